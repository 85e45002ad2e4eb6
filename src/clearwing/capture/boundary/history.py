"""What earlier captures of a function saw, which decides what the next one treats as constant."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from clearwing.capture.boundary.layouts import Size, Symbols
from clearwing.capture.boundary.sources import Source
from clearwing.symbolic import LARGEST_EXTENT, Symbol, hint

LARGEST = LARGEST_EXTENT - 1
_LONG = 16  # An extent this long gains little from being a constant.
_TYPICAL, _SMALL = 64, 256
_GROWTH = 1.5  # People try small sizes first, and code for large ones costs small ones less than the reverse.
_REACH, _CACHED = 4, 1 << 16  # Code serves sizes so many times its own, and any in an array of so many elements.
_NEAR = 16  # Sizes that keep at most this far apart, as with ghost cells, share a symbol.
_FLOORS = (64, 16)
_FEW = 8
_REMEMBERED = 64

Place = tuple[Source, Hashable]
"""A number within an input: a source, and which of its extents or strides is meant, if any."""


class Recapture(BaseException):
    """Capture must start again, because the history now says to lift some input differently."""


@dataclass(eq=False)
class History:
    """`seen` has each number's value in each call that was captured, by the call's number."""

    call: int = 1
    first_general: int | None = None  # The first call to have a symbol for a size.
    seen: dict[Place, dict[int, Hashable]] = field(default_factory=dict)
    constant: set[Place] = field(default_factory=set)  # Numbers that capture needs concretely.
    live: set[Source] = field(default_factory=set)  # Containers that the function changes.
    changed_extents: set[Place] = field(default_factory=set)
    widenings: set[int] = field(default_factory=set)  # The calls in which some extent changed for the first time.
    floors: dict[tuple[int, Place], int] = field(default_factory=dict)  # In a call, the least that a size may be.
    assumed: dict[Place, int] = field(default_factory=dict)  # Floors that were chosen only to simplify the code.
    takes_lazy_arrays: bool = False
    allows_symbols: bool = True  # Until a compile with them has proved too long.

    def copy(self) -> History:
        twin = History(**{name: copy.copy(value) for name, value in vars(self).items()})
        twin.seen = {place: dict(values) for place, values in self.seen.items()}
        return twin

    def has_changed(self, place: Place, value: Hashable) -> bool:
        """Notes the number's value in this call, and says whether it ever had another."""
        values = self.seen.setdefault(place, {})
        values[self.call] = value
        if len(values) > _REMEMBERED:
            del values[next(iter(values))]
        return any(earlier != value for earlier in values.values())

    def steady_gap(self, place: Place, other: Place) -> int | None:
        """By how much one size has always exceeded another, if that is a little and unlikely to be chance."""
        theirs = self.seen[other]
        pairs = {(mine, theirs[call]) for call, mine in self.seen[place].items() if call in theirs}
        gaps = {mine - its if isinstance(mine, int) and isinstance(its, int) else None for mine, its in pairs}
        gap = gaps.pop() if len(gaps) == 1 else None
        return gap if not gap or (abs(gap) <= _NEAR and len(pairs) > 1) else None


class Sizes:
    """Chooses a constant or a symbol for each integer of one capture. Unless `general`, always a constant."""

    def __init__(self, history: History, general: bool) -> None:
        self.history = history
        self.general = general
        self.has_generalised = False
        self.is_at_edge = False  # Whether a size is 0, or has become 1.
        self.values: Symbols = {}
        self.places: dict[Symbol, list[Place]] = {}
        self._shareable: list[Symbol] = []

    def extent(self, place: Place, value: int, name: str, rank: int = 1) -> Size:
        """Once a second set of extents has changed, more will, so every long one becomes a symbol."""
        history = self.history
        changed = history.has_changed(place, value)
        if changed and place not in history.changed_extents:
            history.changed_extents.add(place)
            history.widenings.add(history.call)
        self.is_at_edge |= value == 0 or (value == 1 and changed)
        varies = changed or (len(history.widenings) > 1 and value >= _LONG)
        return self._shared(place, value, name, rank) if varies and value > 1 and self.may_vary(place) else value

    def stride(self, place: Place, value: int, name: str, floor: int | None) -> Size:
        varies = self.history.has_changed(place, value) or floor is not None
        if not varies or not self.may_vary(place):
            return value
        typical = max(abs(value), (floor or 0) + 1)
        symbol = Symbol(name, 2, LARGEST, typical) if value > 0 else Symbol(name, -LARGEST, -2, -typical)
        return self._define(symbol, place, value)

    def integer(self, place: Place, value: int, name: str) -> Size:
        if not self.history.has_changed(place, value) or not self.may_vary(place) or not -(2**63) <= value < 2**63:
            return value
        if 2 <= value <= LARGEST:
            return self._shared(place, value, name)
        self.is_at_edge |= value in (0, 1)
        return self._define(Symbol(name, hint=max(value, _TYPICAL)), place, value)

    def keeps_changing(self, place: Place, value: Hashable) -> bool:
        self.history.has_changed(place, value)
        varies = len(set(self.history.seen[place].values())) > _FEW and self.may_vary(place)
        self.has_generalised |= varies
        return varies

    def may_vary(self, place: Place) -> bool:
        return self.general and place not in self.history.constant

    def assume_large(self, symbols: Iterable[Symbol]) -> bool:
        """Gives sizes a floor below all their values so far, unless one has proved wrong. Says whether any rose."""
        history, has_risen = self.history, False

        def least(place: Place) -> int:
            return min(size if isinstance(size, int) else 0 for size in history.seen[place].values())

        if any(least(place) < floor for place, floor in history.assumed.items()):
            return False
        for symbol in (symbol for symbol in symbols if symbol in self._shareable):
            place = self.places[symbol][0]
            floor = next((floor for floor in _FLOORS if floor <= least(place)), 0)
            if floor > hint(symbol.low):
                history.floors[history.call, place] = history.assumed[place] = floor
                has_risen = True
        return has_risen

    def _shared(self, place: Place, value: int, name: str, rank: int = 1) -> Size:
        """One symbol for all the sizes that have always moved together, which spares the checks that they do."""
        history = self.history
        gaps = {symbol: history.steady_gap(place, self.places[symbol][0]) for symbol in self._shareable}
        for symbol, gap in gaps.items():
            if gap is not None:
                if hint(symbol.low) + gap < 2:
                    history.floors[history.call, self.places[symbol][0]] = 2 - gap
                    raise Recapture
                return self._define(symbol, place, value - gap) + gap
        self._shareable.append(self._symbol(place, name, rank))
        return self._define(self._shareable[-1], place, value)

    def _symbol(self, place: Place, name: str, rank: int) -> Symbol:
        """Code is tuned to hints, so the second compile must not serve far larger sizes. The third serves all."""
        history, seen = self.history, set(self.history.seen[place].values())
        history.first_general = history.first_general or history.call
        largest = max(size for size in seen if isinstance(size, int) and size <= LARGEST)
        typical = min(int(_GROWTH * largest), LARGEST)
        least = history.floors.get((history.call, place), 2)
        is_second = history.first_general == history.call and len(seen) <= 2
        if is_second and largest < _TYPICAL:
            return Symbol(name, least, _SMALL, typical)
        if is_second and not history.assumed:  # Otherwise the third compile is kept for a size below the floor.
            return Symbol(name, least, min(max(_REACH * largest, round(_CACHED ** (1 / rank))), LARGEST), typical)
        return Symbol(name, least, LARGEST, max(typical, _TYPICAL))

    def _define(self, symbol: Symbol, place: Place, value: int) -> Symbol:
        self.has_generalised = True
        self.values[symbol] = value
        self.places.setdefault(symbol, []).append(place)
        return symbol
