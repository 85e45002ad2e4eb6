"""Finds data races: two accesses to one element, by two work-items, that nothing puts in order.

A barrier orders the items of a group. A fence and then an atomic write order all that came before them ahead of what
follows an atomic read of that element and then a fence.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

Clock = dict[Hashable, int]
"""For an item, how many of its fences are known to have passed. For a group, how many of its barriers."""


def merged(clocks: Iterable[Clock]) -> Clock:
    total: Clock = {}
    for clock in clocks:
        total.update({agent: count for agent, count in clock.items() if count > total.get(agent, 0)})
    return total


class Access(NamedTuple):
    timeline: Timeline
    fences: int
    barriers: int
    writes: bool
    atomic: bool
    line: str

    @property
    def verb(self) -> str:
        return f"{'atomically ' * self.atomic}{'writes' if self.writes else 'reads'}"


@dataclass(eq=False)
class Timeline:
    """How far one work-item has come, and what it knows of the others."""

    name: str
    group: Hashable
    fences: int = 0
    barriers: int = 0
    known: Clock = field(default_factory=dict)
    seen: Clock = field(default_factory=dict)  # What its atomic reads have brought, for its next fence.
    published: Clock = field(default_factory=dict)  # What its atomic writes pass on, from its last fence.

    def follows(self, earlier: Access) -> bool:
        other, known = earlier.timeline, self.known
        barriers = self.barriers if other.group == self.group else known.get(other.group, 0)
        return other is self or earlier.barriers < barriers or earlier.fences < known.get(other, 0)

    def fence(self) -> None:
        self.fences += 1
        self.known = merged([self.known, self.seen])
        self.published = {**self.known, self: self.fences, self.group: self.barriers}


def pass_barrier(timelines: list[Timeline]) -> None:
    known = merged({id(timeline.known): timeline.known for timeline in timelines}.values())
    for timeline in timelines:
        timeline.barriers += 1
        timeline.known = known


@dataclass(slots=True)
class History:
    """Of each kind of access to one element, the first and those of the last two items to make one.

    Groups run one after another, so the first stands for all earlier groups, and the others for this one.
    """

    accesses: dict[tuple[bool, bool], list[Access]] = field(default_factory=dict)
    released: Clock | None = None

    def add(self, access: Access) -> Access | None:
        """Gives an earlier access that this one races with, if there is one."""
        timeline = access.timeline
        for (writes, atomic), earlier in self.accesses.items():
            conflicts = (writes or access.writes) and not (atomic and access.atomic)
            for other in reversed(earlier) if conflicts else ():
                if not timeline.follows(other):
                    return other
        kept = self.accesses.setdefault((access.writes, access.atomic), [])
        kept[1:] = [*[other for other in kept[1:] if other.timeline is not timeline][-1:], access]
        if access.atomic and self.released:
            timeline.seen = merged([timeline.seen, self.released])
        if access.atomic and access.writes and timeline.published:
            self.released = merged([self.released or {}, timeline.published])
        return None
