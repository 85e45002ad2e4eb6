"""Finds the one or two stretches of a row from which a vector can be shuffled, if its index wraps or clamps."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.loops.arrays import Place
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, at_most, free_symbols, hint, nonnegative, split_linear, substitute


@frozen
class Shuffle:
    """Each lane `picks` an element of the `stretches`, laid end to end. Those step along with the lane."""

    stretches: tuple[Place, ...]
    picks: tuple[int, ...]


def shuffle_for(place: Place, lane: Symbol, lanes: int, active: int, margins: Sequence[Dim]) -> Shuffle | None:
    """For the first `active` lanes, which is also the length of a stretch. None of the `margins` is negative."""
    along = [k for k, index in enumerate(place.indices) if lane in free_symbols(index)]
    if len(along) != 1 or split_linear(place.offset, lane):
        return None
    index, last = place.indices[along[0]], place.array.shape[along[0]] - active
    if not free_symbols(index) <= {lane, *free_symbols(last)} or not any(at_most(m, last) for m in (0, *margins)):
        return None
    positions = [substitute(index, {lane: at}) for at in range(active)]
    starts = _starts(positions, last, active)
    picks = [_pick(position, starts, lanes, active) for position in positions]
    if len(starts) > 2 or -1 in picks:
        return None
    indices = ((*place.indices[: along[0]], start + lane, *place.indices[along[0] + 1 :]) for start in starts)
    return Shuffle(tuple(Place(place.array, at) for at in indices), (*picks, *picks[:1] * (lanes - active)))


def _starts(positions: list[Dim], last: Dim, length: int) -> list[Dim]:
    """Of stretches that hold the positions, and that begin between 0 and `last`."""
    starts: list[Dim] = []
    for position in sorted(positions, key=hint):
        if _pick(position, starts, length, length) < 0:
            inside = [position] if nonnegative(position) and at_most(position, last) else []
            starts += [start for start in (0, last, *inside) if _pick(position, [start], length, length) >= 0][:1]
    return starts


def _pick(position: Dim, starts: list[Dim], lanes: int, length: int) -> int:
    offsets = ((k, position - start) for k, start in enumerate(starts))
    return next((k * lanes + at for k, at in offsets if isinstance(at, int) and 0 <= at < length), -1)
