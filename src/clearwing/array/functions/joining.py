"""Functions that copy arrays side by side: stacking, inserting, deleting, repeating and rolling."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import MOST_BYTES, allocatable, check
from clearwing.array.control import either, for_each, window
from clearwing.array.convert import as_array, as_axis, as_dim, as_extents, as_shape
from clearwing.array.functions.axes import atleast_1d, atleast_2d, atleast_3d, listed_axes
from clearwing.array.functions.toolkit import (
    along,
    axes_of,
    check_at_most,
    composite,
    conformed,
    in_order,
    iota,
    is_sequence,
    looked_up,
    remapped,
    replaced,
    sizes,
    tally,
)
from clearwing.array.layout import order_or_fortran
from clearwing.array.registry import NotNative, call, method
from clearwing.array.scalars import TYPICAL_RUN, python_int
from clearwing.array.trace import builder, current_trace
from clearwing.array.tracer import Tracer
from clearwing.symbolic import Dim, Symbol, at_most, hint, maximum, modulo, product, wrap
from clearwing.symbolic import axis as index

_GATHERED_RUN = 8  # Up to this mean length, to gather rows costs less than a branch at the end of each run.
_FEW_ITEMS = 16  # So many are gathered faster than two slices are copied.
_SHORT_RUN = 16


def flat_or_along(a: Any, axis: Any) -> tuple[Any, int]:
    """The array and the axis that a function works along, where None means all elements in C order."""
    a = as_array(a)
    return (a.flatten(), 0) if axis is None else (a, as_axis(axis, a.ndim))


@composite(np.hstack)
def hstack(tup: Any, **options: Any) -> Any:
    arrays = [atleast_1d(array) for array in tup]
    return call(np.concatenate, arrays, 0 if arrays and arrays[0].ndim == 1 else 1, **options)


@composite(np.vstack)
def vstack(tup: Any, **options: Any) -> Any:
    return call(np.concatenate, [atleast_2d(array) for array in tup], 0, **options)


@composite(np.dstack)
def dstack(tup: Any) -> Any:
    return call(np.concatenate, [atleast_3d(array) for array in tup], 2)


@composite(np.column_stack)
def column_stack(tup: Any) -> Any:
    return call(np.concatenate, [atleast_2d(a).T if a.ndim < 2 else a for a in map(as_array, tup)], 1)


@composite(np.block)
def block(arrays: Any) -> Any:
    def leaves(nest: Any, depth: int) -> list[tuple[Tracer, int]]:
        check(not isinstance(nest, tuple), TypeError, "Only lists can be used to arrange blocks")
        if not isinstance(nest, list):
            return [(as_array(nest), depth)]
        check(len(nest) > 0, ValueError, "List of blocks cannot be empty")
        return [leaf for item in nest for leaf in leaves(item, depth + 1)]

    def joined(nest: Any, depth: int) -> Any:
        if depth:
            return call(np.concatenate, [joined(item, depth - 1) for item in nest], -depth)
        return as_array(nest)[(*[None] * (rank - as_array(nest).ndim), ...)]

    blocks, depths = zip(*leaves(arrays, 0), strict=True)
    check(len({*depths}) == 1, ValueError, "List depths are mismatched")
    rank = max(depths[0], *(part.ndim for part in blocks))
    in_c_order = [part for part in blocks if part.order == tuple(range(part.ndim))]
    if len(in_c_order) < len(blocks) and not any(part.ndim == rank and 1 not in part.dims for part in in_c_order):
        raise NotNative("the layout of `block` of arrays in Fortran order depends on their size")
    return in_order(joined(arrays, depths[0]))


@composite(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    arr, values = as_array(arr), as_array(values)
    return np.concatenate([arr.flatten(), values.flatten()] if axis is None else [arr, values], axis=axis or 0)


def _position(obj: Any, extent: Dim, last: Dim) -> Any:
    """A scalar index that may count from the end, and may be as high as `last`."""
    if as_array(obj).dtype.kind not in "iu":
        raise NotNative("a position that is not an integer")
    place = as_dim(obj)
    check_at_most(-extent, place, IndexError, "index is out of bounds")
    check_at_most(place, last, IndexError, "index is out of bounds")
    return python_int(wrap(place, extent))


@composite(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if isinstance(obj, slice):
        raise NotNative("`insert` is not native at a slice")
    arr, axis = flat_or_along(arr, axis)
    if is_sequence(obj):
        return _inserted_at_several(arr, obj, as_array(values, arr.dtype))
    place = _position(obj, arr.dims[axis], arr.dims[axis])
    values = as_array(values, arr.dtype)
    values = np.moveaxis(values[(*[None] * (arr.ndim - values.ndim), ...)], 0, axis)
    count = values.shape[axis]
    result = call(np.empty, replaced(arr.shape, axis, arr.shape[axis] + count), arr.dtype)
    result[along(axis, slice(place))] = arr[along(axis, slice(place))]
    result[along(axis, slice(place, place + count))] = values
    result[along(axis, slice(place + count, None))] = arr[along(axis, slice(place, None))]
    return in_order(result, order_or_fortran(arr))


def _inserted_at_several(arr: Tracer, obj: Any, values: Tracer) -> Any:
    """In NumPy's steps. It takes a lone position for all values, which is the same only if they are as many."""
    places: Any = as_array(obj)
    if places.dtype != np.intp or (arr.ndim, places.ndim) != (1, 1) or values.dims not in ((), places.dims):
        raise NotNative("`insert` is native at several positions only in a vector, with one value or one for each")
    check(np.all(places >= -arr.size) | (places.size != 1), IndexError, "index is out of bounds")
    places = np.where(places < 0, places + arr.size, places)
    places[np.argsort(places, kind="stable")] += call(np.arange, places.size)
    result, is_old = call(np.empty, arr.size + places.size, arr.dtype), call(np.ones, arr.size + places.size, bool)
    result[places], is_old[places] = values, False
    result[is_old] = arr
    return result


@composite(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = flat_or_along(arr, axis)
    extent = arr.dims[axis]
    if not isinstance(obj, slice) and as_array(obj).dims == (1,) and as_array(obj).dtype.kind != "b":
        obj = as_array(obj)[0]
    if isinstance(obj, slice) or is_sequence(obj):
        keep = call(np.ones, python_int(extent), bool)
        if not isinstance(obj, slice) and as_array(obj).dtype.kind == "b":
            obj = conformed(as_array(obj), (extent,), ValueError, "the mask must match the length of the axis")
        keep[(obj,)] = False
        kept = arr[along(axis, keep)]
        return in_order(kept, order_or_fortran(arr)) if isinstance(obj, slice) else kept
    place = _position(obj, extent, extent - 1)
    if current_trace().is_for_cpu and not at_most(extent, _FEW_ITEMS):
        result = call(np.empty, replaced(arr.shape, axis, call(max, arr.shape[axis] - 1, 0)), arr.dtype)
        result[along(axis, slice(place))] = arr[along(axis, slice(place))]
        result[along(axis, slice(place, None))] = arr[along(axis, slice(place + 1, None))]
        return in_order(result, order_or_fortran(arr))
    sources = call(np.arange, python_int(extent - 1))
    sources += sources >= place
    return in_order(arr[along(axis, sources)], order_or_fortran(arr))


@composite(np.tile)
def tile(A: Any, reps: Any) -> Any:
    array, counts = as_array(A), as_shape(tuple(reps) if is_sequence(reps) else reps)
    rank = max(array.ndim, len(counts))
    array, counts = array[(*[None] * (rank - array.ndim), ...)], (1,) * (rank - len(counts)) + counts
    if all(count == 1 for count in counts):
        return array.copy(order="K")
    pairs = list(zip(counts, array.dims, strict=True))
    shape = allocatable(tuple(extent for pair in pairs for extent in pair), array.dtype)
    copies = remapped(array, shape, axes_of(2 * rank)[1::2])
    return copies.reshape(sizes(count * extent for count, extent in pairs))


@composite(np.repeat, method("repeat"))
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, axis = flat_or_along(atleast_1d(a), axis)
    counts: Any = as_array(repeats)
    extent = a.dims[axis]
    if counts.dtype.kind not in "iu" or counts.ndim > 1:
        raise NotNative("`repeat` is native only for a number or a vector of integers")
    if counts.dims in ((), (1,)):
        (count,) = as_shape(counts[0] if counts.ndim else repeats)
        shape = allocatable(replaced(a.dims, axis, extent, count), a.dtype)
        copies = remapped(a, shape, replaced(axes_of(a.ndim + 1), axis + 1))
        return copies.reshape(sizes(replaced(a.dims, axis, extent * count)))
    counts = np.broadcast_to(counts.astype(np.intp), python_int(extent))
    check(np.all(counts >= 0), ValueError, "repeats may not contain negative values.")
    check(counts.sum(dtype=float) < MOST_BYTES, ValueError, "array is too big")
    total = builder().bind(counts.sum().read(), Symbol("total", 0, MOST_BYTES, TYPICAL_RUN * hint(extent)))
    if not current_trace().is_for_cpu:
        ended = tally(counts.cumsum(), None, total + 1)[:-1].cumsum()  # How many runs have, by each position.
        return np.take(a, ended, axis)

    def sources() -> Any:
        return _in_runs(iota((extent,), index(0)), counts, total, 0)

    if a.ndim > 1:
        is_short = counts.sum() // _GATHERED_RUN <= counts.size
        return either(is_short, lambda: np.take(a, sources(), axis), lambda: _in_runs(a, counts, total, axis))
    is_wide = a.dtype.itemsize >= 8  # A long run of narrower elements is filled much faster than it is gathered.
    if is_wide and current_trace().seems_steady(counts.read()):  # This branch ignores `a`, so it can leave the loop.
        return looked_up(a, either(counts.sum() > 0, sources, lambda: call(np.empty, python_int(total), np.intp)))
    return _in_runs(a, counts, total, 0)


def _in_runs(a: Any, counts: Any, total: Dim, axis: int) -> Any:
    """A vector's short runs are written at one length, which needs no branch. The next runs replace the excess."""
    result = call(np.empty, sizes(replaced(a.dims, axis, total)), a.dtype)
    rows, copies = np.moveaxis(a, axis, 0), np.moveaxis(result, axis, 0)

    def write(source: Any, start: Any) -> tuple[Any]:
        count = counts[source]

        def fill(length: Dim) -> tuple[()]:
            window(copies, start, length)[...] = rows[source]
            return ()

        def exactly() -> tuple[()]:
            return fill(builder().bind(count.read(), Symbol("length", 0, MOST_BYTES, 2 * _SHORT_RUN)))

        if a.ndim == 1:
            either((count <= _SHORT_RUN) & (start + _SHORT_RUN <= python_int(total)), lambda: fill(_SHORT_RUN), exactly)
        else:
            exactly()
        return (start + count,)

    for_each(a.dims[axis], write, np.intp(0))
    return result


@composite(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat = as_array(a).flatten()
    shape = allocatable(as_shape(new_shape), flat.dtype)
    # One zero more, which only an empty array reaches.
    cycled = remapped(call(np.pad, flat, (0, 1)), (product(shape),), (modulo(index(0), maximum(flat.dims[0], 1)),))
    return cycled.reshape(sizes(shape))


@composite(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        return roll(a.flatten(), shift, 0).reshape(a.shape)
    shifts, chosen = as_extents(shift), listed_axes(axis, a.ndim)
    totals: list[Dim] = [0] * a.ndim
    for k in range(np.broadcast_shapes(len(shifts), len(chosen))[0]):
        totals[chosen[k % len(chosen)]] += shifts[k % len(shifts)]
    targets = tuple(wrap(index(k) - modulo(total, a.dims[k]), a.dims[k]) for k, total in enumerate(totals))
    return remapped(a, a.dims, targets, a.order)
