"""Counting into bins: one pass finds each sample's bin, and a scatter adds to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.analysis.magnitudes import bounds_of
from clearwing.array.checks import as_value, check, is_at_most
from clearwing.array.control import mended
from clearwing.array.convert import as_array, as_dim, as_operand, as_shape, is_python_number, result_type
from clearwing.array.functions.grids import linspace
from clearwing.array.functions.tables import searchsorted
from clearwing.array.functions.toolkit import (
    check_at_most,
    choice,
    conformed,
    is_sequence,
    lying_along,
    sizes,
    tally,
)
from clearwing.array.registry import NotNative, call, implements
from clearwing.array.routines import emit_call
from clearwing.array.scalars import python_int
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir.types import FLOAT64, INT32, INT64, Tensor
from clearwing.symbolic import LARGEST_EXTENT, Symbol, at_most, maximum, product


def _real_weights(weights: Any, samples: Tracer) -> Any:
    if weights is None:
        return None
    if as_array(weights).dtype.kind == "c":
        raise NotNative("complex weights have no native implementation")
    return conformed(as_array(weights), samples.dims, ValueError, "The weights and samples differ in shape.").flatten()


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = as_array(x)
    if not np.can_cast(x.dtype, np.intp) or (x.dims == (0,) and weights is not None):
        raise NotNative("`bincount` is native only for integers")
    check(x.ndim == 1, ValueError, "object of the wrong depth for counting")
    if weights is not None and (is_filled := is_at_most(1, x.dims[0])) is not True:
        current_trace().assume(as_value(is_filled), "NumPy counts no elements in integers, whatever their weights")
    (least,), places = as_shape([minlength]), x.astype(np.intp)
    low, high = bounds_of(places.read())
    top = places.max(initial=-1)  # Before any check, so that one sweep finds both ends.
    if low < 0:
        check(places.min(initial=0) >= 0, ValueError, "'list' argument must have no negative elements")
    if at_most(high + 1, least):
        return tally(places, _real_weights(weights, x), least)
    check(top < LARGEST_EXTENT, MemoryError, "Unable to allocate that many bins")
    needed = builder().bind((top + 1).read(), Symbol("bins", 0, LARGEST_EXTENT))
    return tally(places, _real_weights(weights, x), maximum(needed, least))


def _limits(samples: Any, span: Any) -> tuple[Any, Any]:
    """The outer edges of equal bins, which are one apart if they would coincide."""
    first: Any
    last: Any
    if span is not None:
        first, last = map(as_operand, span)
    elif at_most(1, samples.dims[0]) or samples.dtype.kind == "f":
        present = samples.size > 0
        low, high = (-np.inf, np.inf) if samples.dtype.kind == "f" else _extremes(samples.dtype)
        first, last = choice(present, samples.min(initial=high), 0), choice(present, samples.max(initial=low), 1)
    else:
        raise NotNative("the range of integers that may be none")
    check(call(np.isfinite, first) & call(np.isfinite, last), ValueError, "the range of a histogram is not finite")
    check(first <= last, ValueError, "max must be larger than min in range parameter.")
    tied = first == last
    if tied is False:
        return first, last
    if is_python_number(tied):
        return first - 0.5 * tied, last + 0.5 * tied
    return choice(tied, first - 0.5, first), choice(tied, last + 0.5, last)


def _extremes(dtype: Any) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _bin_count(bins: Any) -> Any:
    check_at_most(1, as_dim(bins), ValueError, "`bins` must be positive, when an integer")
    return python_int(maximum(as_dim(bins), 1))


def _given_edges(bins: Any) -> Any:
    edges = as_array(bins)
    check(edges.ndim == 1, ValueError, "`bins` must be 1d, when an array")
    check(~np.any(edges[:-1] > edges[1:]), ValueError, "`bins` must increase monotonically, when an array")
    if not at_most(1, edges.dims[0]):
        raise NotNative("bin edges that may be none")
    return edges


def _bins_by_search(samples: Any, edges: Any) -> Any:
    """Each sample's bin, counted from 1. The outliers get 0, or the number of edges."""
    return searchsorted(edges, samples, "right") - (samples == edges[-1])


def _bins_by_scaling(samples: Any, edges: Any, first: Any, last: Any) -> Any:
    """As `_bins_by_search`, for equal bins. Rounding can leave the scaled sample one bin off."""
    inside, count = (samples >= first) & (samples <= last), edges.size - 1
    samples, working = samples.astype(edges.dtype), result_type(first, last, 1.0)
    start, stop = as_array(first, working), as_array(last, working)

    def edge(place: Any) -> Any:
        """Any edge but the last, which must have the bits that `linspace` gives it. A lookup would take longer."""
        return (place.astype(working) * ((stop - start) / count) + start).astype(edges.dtype)

    guess = np.floor((samples - edges[0]) / (edges[-1] - edges[0]) * count).astype(FLOAT64)
    guess = np.where(guess < count, guess, count - 1)
    place = np.where(inside, guess + (samples >= edge(guess)) + (samples >= edge(guess + 1)), 0)
    return np.clip(place.astype(INT32 if at_most(edges.dims[0], 2**31 - 1) else INT64), 0, count).astype(np.intp)


def _unless_spoilt(totals: Tracer, samples: Tracer, edges: Tracer, weights: Any) -> Any:
    """Between given edges NumPy takes differences of a running sum, so an infinite weight spoils later bins."""
    if not current_trace().is_for_cpu:
        raise NotNative("a histogram with both weights and edges needs NumPy's own at hand")

    def by_numpy() -> Any:
        types = [Tensor(part.element, part.dims) for part in (totals, edges)]
        return new_array(emit_call(np.histogram, [samples, edges], {"weights": weights}, types, unpacks=True)[0])

    return mended(totals, np.isfinite(weights).all(), by_numpy)


def _real_samples(a: Any) -> Tracer:
    samples = as_array(a)
    if samples.dtype.kind not in "iuf" or samples.dtype == np.float16:
        raise NotNative(f"a histogram of {samples.dtype} has no native implementation")
    return samples


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Any, Any]:
    a = _real_samples(a)
    samples, weights = a.flatten(), _real_weights(weights, a)
    if isinstance(bins, str) or (
        weights is not None and weights.dtype.kind not in ("iuf" if is_sequence(bins) else "f")
    ):
        raise NotNative("`histogram` is native for a number of bins or their edges, with whole weights only for edges")
    if is_sequence(bins):
        edges = _given_edges(bins)
        places = _bins_by_search(samples, edges)
    else:
        count, (first, last) = _bin_count(bins), _limits(samples, range)
        edges = linspace(first, last, count + 1, dtype=result_type(first, last, samples, 1.0))
        check(np.all(edges[:-1] < edges[1:]), ValueError, "Too many bins for data range.")
        places = _bins_by_scaling(samples, edges, first, last)
    dtype = INT64 if weights is None else weights.dtype
    totals = tally(places, weights, edges.dims[0] + 1, FLOAT64 if dtype.kind == "f" else dtype)[1:-1].astype(dtype)
    if is_sequence(bins) and dtype.kind == "f":
        totals = _unless_spoilt(totals, samples, edges, weights)
    return totals / np.diff(edges).astype(float) / totals.sum() if density else totals, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Any]]:
    table = _real_samples(sample)
    check(table.ndim in (1, 2), ValueError, "the sample must be a vector or a table")
    columns = [table] if table.ndim == 1 else list(table.T if isinstance(sample, Traced | np.ndarray) else table)
    per_axis = list(bins) if is_sequence(bins) else [bins] * len(columns)
    spans: Sequence[Any] = [None] * len(columns) if range is None else list(range)
    check(len(per_axis) == len(spans) == len(columns), ValueError, "bins and range need one entry per dimension")
    edges = [
        _given_edges(given) if is_sequence(given) else linspace(*_limits(column, span), _bin_count(given) + 1)
        for column, given, span in zip(columns, per_axis, spans, strict=True)
    ]
    places: Any = 0
    for column, line in zip(columns, edges, strict=True):
        places = places * (line.size + 1) + _bins_by_search(column, line)
    shape = tuple(line.dims[0] + 1 for line in edges)
    totals = tally(places, _real_weights(weights, columns[0]), product(shape)).astype(float).reshape(sizes(shape))
    result = totals = totals[(slice(1, -1),) * len(edges)]
    for position, line in enumerate(edges if density else ()):
        result = result / lying_along(np.diff(line), position, len(edges))
    return result / totals.sum() if density else result, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any, Any]:
    if is_sequence(bins) and len(bins) > 2:
        bins = [as_array(bins)] * 2
    totals, (across, up) = histogramdd([x, y], bins, range, density, weights)
    return totals, across, up
