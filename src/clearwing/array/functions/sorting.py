"""Sorting, which is NumPy's own routine, and the set operations that are built on it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.convert import as_array, as_dim, check, result_type
from clearwing.array.creation import arange
from clearwing.array.functions.joining import flat_or_along
from clearwing.array.functions.routines import emit_call, routine
from clearwing.array.functions.searching import looked_up, searchsorted
from clearwing.array.functions.toolkit import composite, conformed, in_order, is_sequence, items
from clearwing.array.registry import NotNative, call, method
from clearwing.array.scalars import python_int
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir.types import INT64, Tensor

_SHORTEST_SEARCH = 16  # Up to this many candidates, comparing with each beats sorting them.


def _sorted_by(function: Any, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Back ends meet a routine with an `axis` that counts from the front, and maybe a `kind`."""
    a, axis = flat_or_along(a, axis)
    check(kind is None or stable is None, ValueError, "`kind` and `stable` can't be provided at the same time")
    kind = "stable" if stable or kind == "mergesort" else kind
    return routine(function, [a], [a.dims], axis=axis, **({"kind": kind} if kind else {}))


sort = composite(np.sort)(functools.partial(_sorted_by, np.sort))
argsort = composite(np.argsort, method("argsort"))(functools.partial(_sorted_by, np.argsort))


@composite(method("sort"))
def sort_in_place(a: Tracer, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    check(axis is not None, TypeError, "'NoneType' object cannot be interpreted as an integer")
    a[...] = sort(a, axis, kind, stable=stable)


def _partitioned_by(function: Any, a: Any, kth: Any, axis: Any = -1) -> Tracer:
    a, axis = flat_or_along(a, axis)
    if any(as_array(place).dtype.kind not in "iu" for place in items(kth)):
        raise NotNative("a partition is native only at integer positions")
    places = [python_int(as_dim(place)) for place in items(kth)]
    dtype, order = (a.element, a.order) if function is np.partition else (INT64, None)
    (result,) = emit_call(
        function, [a, places if is_sequence(kth) else places[0]], {"axis": axis}, [Tensor(dtype, a.dims)]
    )
    return new_array(result, order)


partition = composite(np.partition)(functools.partial(_partitioned_by, np.partition))
composite(np.argpartition, method("argpartition"))(functools.partial(_partitioned_by, np.argpartition))


@composite(method("partition"))
def partition_in_place(a: Tracer, kth: Any, axis: Any = -1) -> None:
    check(axis is not None, TypeError, "'NoneType' object cannot be interpreted as an integer")
    a[...] = partition(a, kth, axis)


@composite(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Any:
    keys = [as_array(key) for key in keys]
    check(len(keys) > 0, TypeError, "need sequence of keys with len > 0 in lexsort")
    keys = [conformed(key, keys[0].dims, ValueError, "all keys need to be the same shape") for key in keys]
    return routine(np.lexsort, [keys], [keys[0].dims], axis=as_dim(axis))


@composite(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    *,
    equal_nan: Any = True,
) -> Any:
    results = distinct(ar, return_index, return_inverse, return_counts, equal_nan)
    return results if len(results) > 1 else results[0]


def distinct(
    ar: Any, index: Any, inverse: Any, counts: Any, equal_nan: Any, settle: Callable[[Tracer], Tracer] = lambda a: a
) -> tuple[Any, ...]:
    """The results of `np.unique`. `settle` may fix the length of an array with one element for each value."""
    ar = as_array(ar)
    if ar.dtype.kind == "c" or not ar.dtype.isnative:
        raise NotNative("`unique` is native only for real numbers")
    flat = ar.ravel()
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
    element, candidates = as_array(element), as_array(test_elements).ravel()
    dtype = result_type(element, candidates)
    if assume_unique or dtype.kind == "c" or dtype.kind not in element.dtype.kind + candidates.dtype.kind:
        raise NotNative("`isin` is native only for real numbers with a common dtype")
    count = candidates.dims[0]
    if isinstance(count, int) and count <= _SHORTEST_SEARCH:
        found = (element[..., None] == candidates).any(axis=-1)
    else:
        table = sort(candidates)
        places = searchsorted(table, element)
        found = (places < table.size) & (looked_up(table, places) == element)
    return in_order(as_array(~found if invert else found))


@composite(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(call(np.append, ar1, ar2))
