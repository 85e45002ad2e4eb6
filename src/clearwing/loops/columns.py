"""Finds the runs of statements in which no column depends on another, whatever loops go through the levels.

A column is one position along an axis that all their arrays share: a column of air, a ray, or a row of a batch.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from clearwing.loops.arrays import Array
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import is_array_loop
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import Effect, combiner_over, summarise
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim

_MOST_PASSED = 24  # Statements that a run may leave behind it, before it ends.


@frozen
class Axis:
    """Names the loops over the columns. Where several with that extent are nested, it means the `innermost` or not."""

    extent: Dim
    innermost: bool

    def sweeps(self, block: Block) -> Iterator[For]:
        for statement in block.statements:
            own = [statement] if isinstance(statement, For) and self._spans(statement) else []
            if own and not self.innermost:
                yield from own
            else:
                yield from [sweep for inner in statement.blocks.values() for sweep in self.sweeps(inner)] or own

    def _spans(self, loop: For) -> bool:
        return is_array_loop(loop) and (loop.start, loop.stop) == (0, self.extent)


@frozen
class Member:
    """A statement as its `sweeps` over the columns, and the `steps` around them, which any column could repeat.

    `axes` has those along which the sweeps keep to their own column, for each array. Some arrays are `written`
    column by column, and all columns combine into the `totals`.
    """

    statement: Statement
    sweeps: list[For]
    steps: Block
    axes: dict[Array, set[int]]
    written: set[Array]
    totals: dict[Array, str]

    @staticmethod
    def of(statement: Statement, axis: Axis) -> Member | None:
        whole, summary = Block.of(statement), summarise(statement)
        if summary.effects & ~Effect.OF_CHECKS or not (sweeps := list(axis.sweeps(whole))):
            return None
        steps = without(whole, sweeps)
        axes: dict[Array, set[int]] = {array: set() for array in summarise(steps).by_array}
        combiners: dict[Array, set[str | None]] = {array: {None} for array in axes}
        written: set[Array] = set()
        for sweep in sweeps:
            own = summarise(sweep)
            for array, accesses in own.by_array.items():
                if array.root not in own.declared:
                    columns = zip(*(access.place.indices for access in accesses), strict=True)
                    kept = {k for k, indices in enumerate(columns) if set(indices) == {sweep.index}}
                    axes[array] = axes.get(array, kept) & kept
                    combiners.setdefault(array, set()).add(combiner_over(sweep.index, accesses))
                    written |= {array for access in accesses if access.writes}
        totals = {a: name for a in written for name in combiners[a] if name and len(combiners[a]) == 1}
        is_repeatable = summarise(steps).written <= summary.declared and summary.declared.isdisjoint(totals)
        return Member(statement, sweeps, steps, axes, written - totals.keys(), totals) if is_repeatable else None


def without(block: Block, sweeps: list[For]) -> Block:
    return block.map(lambda part: Block() if part in sweeps else part.map_blocks(lambda inner: without(inner, sweeps)))


@dataclass
class Run:
    """Some statements in a new order: those that can go `before` the `members`, and those that must come `after`."""

    axis: Axis
    before: list[Statement] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    after: list[Statement] = field(default_factory=list)
    axes: dict[Array, set[int]] = field(default_factory=dict)
    written: set[Array] = field(default_factory=set)
    totals: dict[Array, str] = field(default_factory=dict)

    @staticmethod
    def starting(statements: Sequence[Statement], axis: Axis, dependences: Dependences) -> Run | None:
        """The longest whose first member is the first statement."""
        run = Run(axis)
        for position, statement in enumerate(statements):
            is_held = any(dependences.must_follow(earlier, statement) for earlier in reversed(run.after))
            if not is_held and (member := Member.of(statement, axis)) and run._admits(member, dependences):
                continue
            if not run.members:
                return None
            is_held = is_held or any(dependences.must_follow(each.statement, statement) for each in run.members)
            (run.after if is_held else run.before).append(statement)
            if len(run.after) > _MOST_PASSED:
                run.after += statements[position + 1 :]
                break
        return run

    def _admits(self, member: Member, dependences: Dependences) -> bool:
        """Takes the member in, if every array that changes still has an axis for the columns, and no other name."""
        axes = self.axes | {array: self.axes.get(array, kept) & kept for array, kept in member.axes.items()}
        written, totals = self.written | member.written, self.totals | member.totals
        common = self.axes.keys() & member.axes.keys()
        if not all(axes[a] for a in written) or any(self.totals.get(a) != member.totals.get(a) for a in common):
            return False
        named = [array for array in axes if array.origin or array.parent or array in written or array in totals]
        if any(a is not b and dependences.may_share(a, b) for a in written | totals.keys() for b in named):
            return False
        self.members.append(member)
        self.axes, self.written, self.totals = axes, written, totals
        return True

    @property
    def body(self) -> Block:
        return Block(tuple(member.statement for member in self.members))

    @property
    def sweeps(self) -> list[For]:
        return [sweep for member in self.members for sweep in member.sweeps]
