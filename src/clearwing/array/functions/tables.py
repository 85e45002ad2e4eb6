"""Searching sorted tables, and interpolating in them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clearwing.array.checks import check
from clearwing.array.control import either, for_each, repeat_while
from clearwing.array.convert import as_array, as_shape, as_tensor, result_type
from clearwing.array.functions.toolkit import (
    check_at_most,
    choice,
    conformed,
    iota,
    is_sequence,
    looked_up,
    precedes,
)
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.routines import emit_call, routine
from clearwing.array.scalars import NumpyScalar
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer, array_or_scalar, new_array
from clearwing.ir.types import INT64, Tensor
from clearwing.symbolic import IndexMap, axis, floor_divide, hint, minimum, product

_SHORT_TABLE = 32  # Up to here, comparing with every entry beats fetching a few.
_TINY_TABLE = 10  # Up to here, choosing among all entries beats fetching one.
_SAMPLE = 256  # How many keys show whether they come in small steps.
_STRETCH = 2048  # The keys of one walk.
_NEARBY = range(-3, 5)  # The entries around the last place, at which a walk looks first.

Way = Callable[[], Any]


@dataclass(frozen=True, slots=True)
class _Table:
    """A sorted vector. The place of a key is the number of entries that it passes."""

    entries: Tracer
    side: str

    def passes(self, keys: Any, entries: Any) -> Any:
        return precedes(entries, keys) if self.side == "left" else ~precedes(keys, entries)

    def passes_at(self, keys: Any, places: Any) -> Any:
        return self.passes(keys, looked_up(self.entries, places))

    @property
    def is_short(self) -> bool:
        return current_trace().is_for_cpu and isinstance(self.entries.size, int) and self.entries.size <= _SHORT_TABLE

    def search(self, keys: Tracer, at_once: Way, in_turn: Way, by_numpy: Way, sparse: float) -> Any:
        """One of three ways to the same result, by how the first keys follow each other.

        Small steps suit a walk. Ascending keys suit NumPy, whose branches the CPU then predicts, if there are more
        than `sparse` entries to each.
        """
        count, length = hint(product(keys.dims)), hint(self.entries.dims[0])
        if not current_trace().is_for_cpu or count < _SAMPLE or self.entries.dims == (0,):
            return at_once()
        steps = np.diff(keys[(slice(1),) * (keys.ndim - 1)][..., :_SAMPLE].astype(float))
        span = np.subtract(looked_up(self.entries, -1), looked_up(self.entries, 0), dtype=float)

        def natively() -> Any:
            reach = choice(self._is_even(), 0.25, 2.0) if self.is_worth_a_look(keys) else 2.0  # In entries.
            return either(abs(steps).mean() * call(max, self.entries.size, 16) < reach * span, in_turn, at_once)

        return either(np.all(steps >= 0), by_numpy, natively) if length > sparse * count else natively()

    def places(self, keys: Tracer) -> Any:
        """The places of all keys at once, with no branch for any one, so that they advance in vectors."""
        if self.is_short:
            return self.passes(keys[..., None], self.entries).sum(axis=-1)
        if not self.is_worth_a_look(keys):
            return self._bisected(keys)

        def scaled() -> Any:
            nearest = np.fmax(np.fmin(np.rint(self._scaled(keys)), self.entries.size - 1), 0)
            return self._settled(keys, nearest.astype(np.intp))

        return either(self._is_even(), scaled, lambda: self._bisected(keys))

    @property
    def is_tiny(self) -> bool:
        return self.is_short and self.entries.size <= _TINY_TABLE

    def at_last_reached(self, keys: Tracer, places: Any) -> Callable[[Any], Any]:
        """Looks up, in a vector as long as this one, the last entry that a number reaches, or else the first."""
        if not self.is_tiny:
            start = np.maximum(places - 1, 0)
            return lambda values: looked_up(values, start)
        reached = {k: keys >= self.entries[k] for k in range(1, self.entries.size)}
        return lambda values: functools.reduce(lambda low, k: choice(reached[k], values[k], low), reached, values[0])

    def is_worth_a_look(self, keys: Tracer) -> bool:
        """Whether a pass over the table costs little beside the searches."""
        return current_trace().is_for_cpu and hint(product(keys.dims)) >= max(hint(self.entries.dims[0]), _SAMPLE)

    def _scaled(self, values: Any) -> Any:
        """Where the values would be among evenly spaced entries. A larger one never comes earlier."""
        first, last = (looked_up(self.entries, end).astype(float) for end in (0, -1))
        return (values.astype(float) - first) * ((self.entries.size - 1) / (last - first))

    def _is_even(self) -> Any:
        """If so, only the entry nearest to a key's scaled value can be on either side of it."""
        errors = self._scaled(self.entries) - call(np.arange, self.entries.size)
        return np.all(abs(errors) < 0.25) & (self.entries.size > 1)

    def _bisected(self, keys: Tracer) -> Any:
        low, remaining = iota(keys.dims, 0), self.entries.size

        def halve_in_place(remaining: Any) -> tuple[Any]:
            low[...], remaining = self._halved(keys, low, remaining)
            return (remaining,)

        if isinstance(remaining, int):
            while remaining > 1:
                low, remaining = self._halved(keys, low, remaining)
        else:
            repeat_while(lambda remaining: remaining > 1, halve_in_place, remaining)
        return self._settled(keys, low)

    def _halved(self, keys: Any, low: Any, remaining: Any) -> tuple[Any, Any]:
        half = remaining >> 1
        return choice(self.passes_at(keys, low + half), low + half, low), remaining - half

    def _settled(self, keys: Any, low: Any) -> Any:
        return np.minimum(low + self.passes_at(keys, low), self.entries.size)

    def is_place(self, key: Any, place: Any) -> Any:
        is_last = place == self.entries.size
        return ((place == 0) | self.passes_at(key, place - 1)) & (is_last | ~self.passes_at(key, place))

    def place_near(self, key: Any, guess: Any) -> Any:
        """The place of one key."""
        low, last = np.maximum(guess + _NEARBY.start, 0), self.entries.size - 1
        count = sum(self.passes_at(key, np.minimum(low + step, last)) for step in range(len(_NEARBY)))
        place = np.minimum(low + count, self.entries.size)

        def anywhere() -> Any:
            step = functools.partial(self._halved, key)
            low, _ = repeat_while(lambda _, remaining: remaining > 1, step, np.intp(0), self.entries.size)
            return self._settled(key, low)

        is_found = ((count > 0) | (low == 0)) & ((count < len(_NEARBY)) | (place == self.entries.size))
        return either(is_found, lambda: place, anywhere)


def _walk(keys: Tracer, step: Callable[..., tuple[Any, ...]], *state: Any) -> Any:
    """`state = step(key, *state)` for each key in turn. Gives what the first part of the state was after each.

    The state is only a guess at where to look, so each stretch of keys starts afresh, and threads can share them.
    """
    flat = keys.flatten()
    results = new_array(Tensor(state[0].dtype, flat.dims))

    def walk_stretch(stretch: Any) -> None:
        first = as_shape([stretch])[0] * _STRETCH
        part = IndexMap((minimum(flat.dims[0] - first, _STRETCH),), (first + axis(0),))
        own_keys, own_results = flat.reindexed(part), results.reindexed(part)

        def advance(index: Any, *state: Any) -> tuple[Any, ...]:
            state = step(own_keys.reindexed(IndexMap((), as_shape([index])))[()], *state)
            own_results.reindexed(IndexMap((), as_shape([index])))[()] = state[0]
            return state

        for_each(part.shape[0], advance, *state)

    for_each(floor_divide(flat.dims[0] + _STRETCH - 1, _STRETCH), walk_stretch)
    return results.reshape(keys.shape)


@implements(np.searchsorted, method("searchsorted"))
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    entries, keys = as_array(a), as_array(v)
    check(entries.ndim == 1, ValueError, "object of the wrong depth for a sorted table")
    check(side in ("left", "right"), ValueError, "search side must be 'left' or 'right'")
    dtype = result_type(entries, keys)
    if dtype.kind == "c":
        raise NotNative("`searchsorted` is native only for real numbers")
    if sorter is not None:
        return _through_sorter(entries, keys, side, as_array(sorter))
    table, keys = _Table(entries.astype(dtype, copy=False), side), keys.astype(dtype, order="C")

    def step(key: Any, last: Any) -> tuple[Any]:
        return (either(table.is_place(key, last), lambda: last, lambda: table.place_near(key, last)),)

    if table.is_short:
        return table.places(keys)
    by_numpy = functools.partial(routine, np.searchsorted, [table.entries, keys], [keys.dims], side=side)
    return table.search(keys, lambda: table.places(keys), lambda: _walk(keys, step, np.intp(0)), by_numpy, sparse=2)


def _through_sorter(entries: Tracer, keys: Tracer, side: str, sorter: Any) -> Any:
    """NumPy minds a position that is out of range only if a search comes upon it."""
    is_whole = sorter.dtype.kind in "iu" and np.can_cast(sorter.dtype, np.intp)
    is_cheap = hint(entries.dims[0]) <= _SHORT_TABLE * max(hint(product(keys.dims)), _SHORT_TABLE)
    if not (current_trace().is_for_cpu and is_whole and sorter.ndim == 1 and is_cheap):
        raise NotNative("a sorter is native only as a vector of integers that is not far longer than the keys")
    sorter = conformed(sorter, entries.dims, ValueError, "sorter.size must equal a.size").astype(np.intp)

    def by_numpy() -> Any:
        (places,) = emit_call(np.searchsorted, [entries, keys, side, sorter], {}, [Tensor(INT64, keys.dims)])
        return array_or_scalar(places)

    is_valid = np.all((sorter >= 0) & (sorter < entries.size))
    return either(is_valid, lambda: searchsorted(looked_up(entries, sorter), keys, side), by_numpy)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    x, bins = as_array(x), as_array(bins)
    check(result_type(x, bins).kind != "c", TypeError, "x may not be complex")
    check(bins.ndim == 1, ValueError, "object of the wrong depth for bins")
    rises, falls = np.any(bins[1:] > bins[:-1]), np.any(bins[1:] < bins[:-1])
    check(~(rises & falls), ValueError, "bins must be monotonically increasing or decreasing")
    found = searchsorted(np.where(falls, bins[::-1], bins), x, "left" if right else "right")
    return choice(falls, bins.size - found, found)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = as_array(x), as_array(xp), as_array(fp)
    if result_type(x, xp, fp).kind == "c" or any(is_sequence(end) for end in (left, right, period)):
        raise NotNative("`interp` is native only for real numbers")
    check(xp.ndim == 1, ValueError, "object of the wrong depth for sample points")
    fp = conformed(fp, xp.dims, ValueError, "fp and xp are not of the same length.")
    x, xp, fp = (values.astype(float, order="C", copy=False) for values in (x, xp, fp))
    if xp.dims == (0,):
        raise NotNative("`interp` with no sample points")
    check_at_most(1, xp.dims[0], ValueError, "array of sample points is empty")
    if period is not None:
        check(period != 0, ValueError, "period must be a non-zero value")
        return interp(x % abs(period), *_one_period(xp, fp, abs(period)))
    before, after = (
        fp[k] if end is None else NumpyScalar(as_tensor(end, float)) for k, end in [(0, left), (-1, right)]
    )
    return _interpolated(x, xp, fp, before, after)


class _Segment(NamedTuple):
    """The line between two sample points. Beyond the ends of the table, both are one point."""

    place: Any
    x0: Any
    x1: Any
    y0: Any
    slope: Any

    def at(self, x: Any) -> Any:
        return self.slope * (x - self.x0) + self.y0

    def holds(self, x: Any) -> Any:
        """Whether `at` is all there is to it."""
        return (self.x0 < x) & (x < self.x1) & ~np.isnan(self.at(x))


def _interpolated(keys: Tracer, xp: Any, fp: Any, before: Any, after: Any) -> Any:
    table, first, final, last = _Table(xp, "right"), xp[0], xp[-1], xp.size - 1

    def segment_at(place: Any) -> _Segment:
        ends = np.maximum(place - 1, 0), np.minimum(place, last)
        x0, x1, y0, y1 = (looked_up(values, end) for values in (xp, fp) for end in ends)
        return _Segment(place, x0, x1, y0, (y1 - y0) / (x1 - x0))

    def carefully(x: Any, place: Any) -> tuple[Any, ...]:
        line, y1 = segment_at(place), looked_up(fp, np.minimum(place, last))
        y = line.at(x)
        y = choice(np.isnan(y), line.slope * (x - line.x1) + y1, y)  # An infinity can spoil one end alone.
        return bounded(x, choice((x == line.x0) | (np.isnan(y) & (line.y0 == y1)), line.y0, y)), *line

    def bounded(x: Any, y: Any) -> Any:
        return choice(np.isnan(x) & (last > 0), x, choice(x > final, after, choice(x < first, before, y)))

    def at_once(places: Any) -> Any:
        """With enough keys, a table of slopes pays. If all are finite, no end of a segment can spoil it."""
        if not table.is_worth_a_look(keys):
            return carefully(keys, places)[0]
        slopes = np.diff(fp) / np.diff(xp)
        is_tame = np.all(np.isfinite(slopes) & np.isfinite(np.diff(xp)))
        at_start = table.at_last_reached(keys, places)
        distance = keys - at_start(xp)

        def plainly() -> Any:
            y0 = at_start(fp)
            return bounded(keys, choice(distance == 0, y0, at_start(np.append(slopes, 0)) * distance + y0))

        return either(is_tame & (last > 0), plainly, lambda: carefully(keys, places)[0])

    def step(x: Any, _: Any, *state: Any) -> Any:
        """The cases in the order of their cost: the same segment, no segment, the next one, and any other."""
        line = _Segment(*state)

        def moved() -> Any:
            beside = segment_at(np.minimum(np.maximum(line.place + (x >= line.x1) - (x < line.x0), 0), last))
            return either(
                beside.holds(x), lambda: (beside.at(x), *beside), lambda: carefully(x, table.place_near(x, line.place))
            )

        def elsewhere() -> Any:
            return either((x < first) | (x > final), lambda: (choice(x < first, before, after), *line), moved)

        return either(line.holds(x), lambda: (line.at(x), *line), elsewhere)

    if table.is_tiny:
        return at_once(table.places(keys))
    if current_trace().is_for_cpu and all(current_trace().seems_steady(values.read()) for values in (keys, xp)):
        return at_once(searchsorted(xp, keys, "right"))  # Which knows nothing of `fp`, and so can leave the loop.
    return table.search(
        keys,
        lambda: at_once(table.places(keys)),
        lambda: _walk(keys, step, first, np.intp(0), *[first] * 4),
        lambda: routine(np.interp, [keys, xp, fp, before, after], [keys.dims]),
        sparse=1.5,
    )


def _one_period(xp: Any, fp: Any, period: Any) -> tuple[Any, Any]:
    """The sample points in order within one period, and one more on either side."""
    order = np.argsort(xp % period)
    xp, fp = looked_up(xp % period, order), looked_up(fp, order)
    return np.concatenate([xp[-1:] - period, xp, xp[:1] + period]), np.concatenate([fp[-1:], fp, fp[:1]])
