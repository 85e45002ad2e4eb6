"""Finds the ranges of the extents that a loop carries, if each follows from those of the trip before.

In a pyramid of images that shows that no slice is ever clipped, so that no broadcast is left for the run to decide.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from clearwing.analysis.magnitudes import Bounds
from clearwing.ir.graph import Value
from clearwing.simplify.facts import margin_of
from clearwing.symbolic import Dim, Symbol, evaluate, free_symbols, interval

_MOST_TRIPS = 64


def ranges_over_trips(
    symbols: Sequence[Symbol],
    first: Mapping[Symbol, Dim],
    following: Mapping[Symbol, Dim],
    index: Symbol,
    goes_on: Value,
) -> list[Bounds]:
    """For each symbol, at the start of any trip. Nothing, unless the loop is sure to end soon."""
    known = {*symbols, index}
    if not len(symbols) == len(first) == len(following):
        return []
    if free_symbols(*first.values()) or not free_symbols(*following.values()) <= known:
        return []
    margin = margin_of(goes_on)
    margin = margin if margin is not None and free_symbols(margin) <= known else 0
    trips = [{**first, index: 0}]
    while len(trips) <= interval(index)[1] and evaluate(margin, (last := trips[-1]).__getitem__) >= 0:
        if len(trips) == _MOST_TRIPS:
            return []
        trips.append({s: _within(s, evaluate(following[s], last.__getitem__)) for s in symbols} | {index: len(trips)})
    columns = ([interval(trip[symbol])[0] for trip in trips] for symbol in symbols)
    return [(min(column), max(column)) for column in columns]


def _within(symbol: Symbol, number: int) -> Dim:
    """Only a trip that raises can give a number beyond the bounds."""
    low, high = interval(symbol)
    return min(max(number, low), high)
