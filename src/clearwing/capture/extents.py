"""Finds what is known of the extents that a loop carries, so that few broadcasts are left for the run to decide.

Those that change together share a symbol, as in `x, v = x[alive], v[alive]`. Those that follow a formula, as in a
pyramid of images, get their ranges.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TypeAlias

from clearwing.analysis.magnitudes import Bounds
from clearwing.capture.heap import Location
from clearwing.ir.graph import Value
from clearwing.simplify.facts import margin_of
from clearwing.symbolic import Dim, Symbol, evaluate, free_symbols, interval

_MOST_PARTINGS = 3
_MOST_TRIPS = 64

Extents: TypeAlias = "Mapping[tuple[Location, int], Dim | None]"
"""For each place where a carried layout is free: what it holds there, if that is plain to see."""


class Kinship:
    """Takes extents that start equal to stay so, and parts them until a trip bears that out."""

    def __init__(self) -> None:
        self._partings: list[Extents] = []
        self.ranges: dict[Hashable, Bounds] = {}

    def keys(self, first: Extents) -> dict[tuple[Location, int], Hashable]:
        """Equal for the extents that share a symbol."""
        histories = {slot: (dim, *(parting[slot] for parting in self._partings)) for slot, dim in first.items()}
        has_given_up = len(self._partings) == _MOST_PARTINGS
        return {slot: slot if has_given_up or None in history else history for slot, history in histories.items()}

    def holds(self, first: Extents, following: Extents) -> bool:
        """Whether a trip left the extents of each key equal. If not, they get new keys."""
        keys = self.keys(first)
        outcomes = {(key, slot if following[slot] is None else following[slot]) for slot, key in keys.items()}
        if len(outcomes) == len(set(keys.values())):
            return True
        self._partings.append(following)
        self.ranges = {}
        return False

    def find_ranges(
        self, first: Extents, following: Extents, symbols: Mapping[Hashable, Symbol], index: Symbol, goes_on: Value
    ) -> bool:
        """Follows them through all the trips, if the loop is sure to end soon, and says whether it could."""
        keys, known = self.keys(first), {*symbols.values(), index}
        starts = {symbols[key]: dim for slot, key in keys.items() if isinstance(dim := first[slot], int)}
        steps = {symbols[key]: dim for slot, key in keys.items() if (dim := following[slot]) is not None}
        if not 0 < len(symbols) == len(starts) == len(steps) or not free_symbols(*steps.values()) <= known:
            return False
        margin = margin_of(goes_on)
        margin = margin if margin is not None and free_symbols(margin) <= known else 0
        trips = [{**starts, index: 0}]
        while len(trips) <= interval(index)[1] and evaluate(margin, (last := trips[-1]).__getitem__) >= 0:
            if len(trips) == _MOST_TRIPS:
                return False
            trips.append(
                {s: _within(s, evaluate(step, last.__getitem__)) for s, step in steps.items()} | {index: len(trips)}
            )
        columns = {key: [trip[symbol] for trip in trips] for key, symbol in symbols.items()}
        self.ranges = {key: (min(column), max(column)) for key, column in columns.items()}
        return True


def _within(symbol: Symbol, number: int) -> int:
    """Only a trip that raises can give a number beyond the bounds."""
    low, high = interval(symbol)
    return min(max(number, low), high)
