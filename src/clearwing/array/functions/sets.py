"""Set operations, which are built on sorting."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.control import either
from clearwing.array.convert import as_array, as_axis, result_type
from clearwing.array.creation import arange
from clearwing.array.functions.sorting import argsort, lexsort, sort
from clearwing.array.functions.tables import searchsorted
from clearwing.array.functions.toolkit import composite, in_order, looked_up
from clearwing.array.registry import NotNative, call
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir.types import Tensor

_SHORTEST_SEARCH = 16  # Up to this many candidates, comparing with each beats sorting them.
_MOST_KEYS = 8  # Each column of the rows is one more key to compile and to sort by.
_MARKS_EACH = 16  # How many entries of a table cost less to clear than one element does to sort or to search for.


@composite(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    wanted = return_index, return_inverse, return_counts
    results = distinct(ar, *wanted, equal_nan) if axis is None else _distinct_rows(as_array(ar), axis, *wanted)
    return results if len(results) > 1 else results[0]


def _distinct_rows(ar: Tracer, axis: Any, index: Any, inverse: Any, counts: Any) -> tuple[Any, ...]:
    is_table = ar.ndim == 2 and as_axis(axis, 2) == 0 and isinstance(ar.dims[1], int) and 0 < ar.dims[1] <= _MOST_KEYS
    if not is_table or ar.dtype.kind not in "iu" or not current_trace().is_for_cpu:
        raise NotNative("along an axis, `unique` is native only for short rows of integers")
    permutation = lexsort(list(ar.T)[::-1])
    ordered, places = looked_up(ar, permutation), arange(ar.shape[0])
    is_new = (places == 0) | np.any(ordered != np.roll(ordered, 1, axis=0), axis=1)
    starts = places[is_new]
    results = [looked_up(ordered, starts)]
    if index:
        results.append(looked_up(permutation, starts))
    if inverse:
        results.append(_unsorted(is_new.cumsum() - 1, permutation))
    if counts:
        results.append(np.diff(starts, append=ar.shape[0]))
    return tuple(results)


def distinct(
    ar: Any, index: Any, inverse: Any, counts: Any, equal_nan: Any, settle: Callable[[Tracer], Tracer] = lambda a: a
) -> tuple[Any, ...]:
    """The results of `np.unique`. `settle` may fix the length of an array with one element for each value."""
    ar = as_array(ar)
    if ar.dtype.kind == "c" or not ar.dtype.isnative:
        raise NotNative("`unique` is native only for real numbers")
    flat = ar.flatten()
    # Labels, which are few and repeat, are found again faster than the permutation that sorts them.
    by_search = not index and (flat.dtype.kind != "f" or not inverse)
    permutation: Any = None if by_search else argsort(flat, stable=True if index else None)
    ordered = sort(flat) if by_search else looked_up(flat, permutation)
    places = arange(flat.size)
    previous = np.roll(ordered, 1)
    is_new = (places == 0) | ((ordered != previous) & ((previous == previous) | (not equal_nan)))
    starts = settle(places[is_new])
    results: list[Any] = [looked_up(ordered, starts)]
    if index:
        results.append(looked_up(permutation, starts))
    if inverse:
        groups = searchsorted(results[0], flat) if by_search else _unsorted(is_new.cumsum() - 1, permutation)
        results.append(groups.reshape(ar.shape))
    if counts:
        results.append(np.diff(starts, append=flat.size))
    return tuple(results)


def _unsorted(values: Tracer, permutation: Tracer) -> Tracer:
    result = new_array(Tensor(values.element, values.dims))
    result.scatter(values.read(), [permutation.read()])
    return result


def named_unique(function: Any, x: Any, settle: Callable[[Tracer], Tracer] = lambda a: a) -> Any:
    """`np.unique_all`, `np.unique_inverse` or `np.unique_counts`."""
    container = type(function(np.zeros(0)))
    index, inverse, counts = (name in container._fields for name in ("indices", "inverse_indices", "counts"))
    return container(*distinct(x, index, inverse, counts, False, settle))


for _named in (np.unique_all, np.unique_inverse, np.unique_counts):
    composite(_named)(functools.partial(named_unique, _named))


@composite(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    element, candidates = as_array(element), as_array(test_elements).flatten()
    dtype = result_type(element, candidates)
    if assume_unique or dtype.kind == "c" or dtype.kind not in element.dtype.kind + candidates.dtype.kind:
        raise NotNative("`isin` is native only for real numbers with a common dtype")
    count = candidates.dims[0]
    if isinstance(count, int) and count <= _SHORTEST_SEARCH:
        found = (element[..., None] == candidates).any(axis=-1)
    elif np.can_cast(dtype, np.intp) and element.ndim and current_trace().is_for_cpu:
        found = _found_among_integers(element, candidates)
    else:
        found = _found_by_search(element, candidates)
    return in_order(as_array(~found if invert else found))


def _found_by_search(element: Tracer, candidates: Tracer) -> Any:
    table = sort(candidates)
    places = searchsorted(table, element)
    return (places < table.size) & (looked_up(table, places) == element)


def _found_among_integers(element: Tracer, candidates: Tracer) -> Any:
    """Candidates that lie close together are marked in a table of all the integers between them."""
    keys, marked, limits = element.astype(np.intp), candidates.astype(np.intp), np.iinfo(np.intp)
    low, high = marked.min(initial=limits.max), marked.max(initial=limits.min)

    def by_table() -> Any:
        table = call(np.zeros, high - low + 1, bool)
        table.scatter(call(np.ones_like, marked, bool).read(), [(marked - low).read()])
        return (keys >= low) & (keys <= high) & looked_up(table, keys - low)

    is_narrow = (high - low >= 0) & (high - low < _MARKS_EACH * (element.size + candidates.size))
    return either((low <= high) & is_narrow, by_table, lambda: _found_by_search(element, candidates))


@composite(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(call(np.append, ar1, ar2))


@composite(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    if assume_unique:  # If they are not, NumPy's answer depends on which of its methods it picks.
        raise NotNative("`setdiff1d` is native only if it makes its arguments unique")
    values = unique(ar1)
    return values[isin(values, ar2, invert=True)]


@composite(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    both = _merged(ar1, ar2, assume_unique)
    return both[:-1][both[1:] == both[:-1]]


@composite(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    both = _merged(ar1, ar2, assume_unique)
    places = arange(both.size)
    is_first = (places == 0) | (both != np.roll(both, 1))
    return both[is_first & np.roll(is_first, -1)]


def _merged(ar1: Any, ar2: Any, assume_unique: Any) -> Any:
    return sort(call(np.append, *(as_array(ar) if assume_unique else unique(ar) for ar in (ar1, ar2))))
