"""Thins out the guards of a refusal, which each call that falls back has to pass.

Falling back is always right, so any guard may go. Those stay that tell one sort of call from another: all that are not
about the items of a long container, and among those items, the first of each type.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from clearwing.capture.boundary.guards import Apart, Distinct, Equals, Guard, HasType, Is, IsArray, Same
from clearwing.capture.boundary.sources import Attribute, Converted, Fixed, Item, Source

_FEW_GUARDS = 100
_FEW_ITEMS = 16


def thinned(guards: tuple[Guard, ...]) -> tuple[Guard, ...]:
    """A guard relies on the others on its source and on that source's bases, so they stay or go together."""
    guards = tuple(guard for guard in guards if not _copies_a_list(guard))
    if len(guards) <= _FEW_GUARDS:
        return guards
    single = [guard for guard in guards if not isinstance(guard, Distinct | Apart | Same)]
    sources = {source for guard in single for source in _lineage(guard.source)}
    lengths = Counter(source.base for source in sources if isinstance(source, Item))

    def place(source: Source) -> Hashable:
        """The same for all items of a long container. A module's globals are no such thing."""
        match source:
            case Item(base, key):
                return place(base), Item, key if lengths[base] <= _FEW_ITEMS or isinstance(base, Fixed) else None
            case Attribute(base, name):
                return place(base), Attribute, name
            case Converted(base):
                return place(base), Converted
        return source

    firsts = {(place(guard.source), _expected_type(guard)): guard.source for guard in reversed(single)}
    kept = {source for first in firsts.values() for source in _lineage(first)}
    return tuple(guard for guard in single if guard.source in kept)


def _copies_a_list(guard: Guard) -> bool:
    """A long list of numbers is tested as the array that it becomes. Its first item has a guard of its own."""
    return isinstance(guard, IsArray) and isinstance(guard.source, Converted)


def _lineage(source: Source) -> Iterator[Source]:
    yield source
    if isinstance(source, Item | Attribute | Converted):
        yield from _lineage(source.base)


def _expected_type(guard: Guard) -> object:
    match guard:
        case HasType(_, kind):
            return kind
        case Is(_, value) | Equals(_, value):
            return type(value)
        case IsArray(_, kind, layout):
            return kind, layout.dtype, len(layout.shape)
    return None
