"""Functions that give views: moving, flipping, adding, splitting and sliding along axes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.broadcasting import broadcast_shapes, stretching
from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_axes, as_axis, as_extents, as_shape
from clearwing.array.functions.toolkit import along, axes_of, check_at_most, fixed, is_sequence, items, sizes
from clearwing.array.registry import NotNative, implements, method
from clearwing.array.scalars import python_int
from clearwing.array.traced import concrete
from clearwing.array.tracer import Tracer
from clearwing.symbolic import IndexMap, Shape, floor_divide, minimum, modulo
from clearwing.symbolic import axis as index


def listed_axes(axes: Any, rank: int) -> list[int]:
    """Axes in the order given, repeats included."""
    return [as_axis(axis, rank) for axis in items(axes)]


@implements(np.swapaxes, method("swapaxes"))
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    a = as_array(a)
    first, second = listed_axes((axis1, axis2), a.ndim)
    return a.transpose([{first: second, second: first}.get(k, k) for k in range(a.ndim)])


@implements(np.matrix_transpose, np.linalg.matrix_transpose, method("mT"))
def matrix_transpose(x: Any, /) -> Any:
    x = as_array(x)
    check(x.ndim >= 2, ValueError, "matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    a = as_array(a)
    sources, destinations = listed_axes(source, a.ndim), listed_axes(destination, a.ndim)
    distinct = len(sources) == len(destinations) == len({*sources}) == len({*destinations})
    check(distinct, ValueError, "`source` and `destination` must name as many axes, and none twice")
    moved = dict(zip(destinations, sources, strict=True))
    others = (k for k in range(a.ndim) if k not in sources)
    return a.transpose([moved[k] if k in moved else next(others) for k in range(a.ndim)])


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    source = as_axis(axis, a.ndim)
    before = a.ndim if fixed(start) == a.ndim else as_axis(start, a.ndim)
    return moveaxis(a, source, before - (source < before))


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    flipped = range(m.ndim) if axis is None else as_axes(tuple(items(axis)), m.ndim)
    return m[tuple(slice(None, None, -1 if k in flipped else 1) for k in range(m.ndim))]


@implements(np.flipud)
def flipud(m: Any) -> Any:
    m = as_array(m)
    check(m.ndim >= 1, ValueError, "Input must be >= 1-d.")
    return m[::-1]


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    m = as_array(m)
    check(m.ndim >= 2, ValueError, "Input must be >= 2-d.")
    return m[:, ::-1]


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = as_array(m)
    first, second = concrete(tuple(axes))
    valid = all(-m.ndim <= axis < m.ndim for axis in (first, second)) and (first - second) % m.ndim != 0
    check(valid, ValueError, "Axes must be different and in range.")
    for _ in range(fixed(k) % 4):
        m = swapaxes(flip(m, second), first, second)
    return m[:]


def _at_least(keys: list[tuple[Any, ...]]) -> Callable[..., Any]:
    """`keys[n]` raises an array of `n` axes to the least rank."""

    def raised(*arrays: Any) -> Any:
        results = tuple(a[keys[a.ndim]] if a.ndim < len(keys) else a for a in map(as_array, arrays))
        return results[0] if len(results) == 1 else results

    return raised


atleast_1d = implements(np.atleast_1d)(_at_least([(None,)]))
atleast_2d = implements(np.atleast_2d)(_at_least([(None, None), (None,)]))
atleast_3d = implements(np.atleast_3d)(_at_least([(None, None, None), (None, ..., None), (..., None)]))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [as_array(array) for array in args]
    shape = broadcast_shapes([array.dims for array in arrays])
    return tuple(array if array.dims == shape else _stretched(array, shape) for array in arrays)


def _stretched(array: Tracer, shape: Shape) -> Tracer:
    return array.reindexed(stretching(array.dims, shape))


@implements(np.broadcast_shapes)
def _broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return sizes(broadcast_shapes([as_shape(shape) for shape in args]))


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None, *, writeable: Any = False) -> Tracer:
    if writeable:
        raise NotNative("the elements of writeable windows overlap")
    array, windows = as_array(x), as_extents(window_shape)
    chosen = range(array.ndim) if axis is None else listed_axes(axis, array.ndim)
    check(len(windows) == len(chosen), ValueError, "Must provide matching length window_shape and axis")
    shape, targets = list(array.dims), list(axes_of(array.ndim))
    for position, window in zip(chosen, windows, strict=True):
        check_at_most(0, window, ValueError, "`window_shape` cannot contain negative values")
        check_at_most(window, shape[position], ValueError, "window shape cannot be larger than input array shape")
        shape[position] -= window - 1
        targets[position] += index(len(shape))
        shape.append(window)
    return array.reindexed(IndexMap(tuple(shape), tuple(targets)), writeable=False)


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    ary = as_array(ary)
    position = range(ary.ndim)[fixed(axis)]
    if is_sequence(indices_or_sections):
        cuts = [0, *indices_or_sections, None]
    else:
        count, extent = fixed(indices_or_sections), ary.dims[position]
        check(count > 0, ValueError, "number sections must be larger than 0.")
        cuts = [python_int(k * floor_divide(extent, count) + minimum(k, modulo(extent, count))) for k in range(count)]
        cuts.append(None)
    return [ary[along(position, slice(start, stop))] for start, stop in itertools.pairwise(cuts)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    if not is_sequence(indices_or_sections):
        step, rest = divmod(ary.shape[axis], fixed(indices_or_sections))
        check(rest == 0, ValueError, "array split does not result in an equal division")
        check(fixed(indices_or_sections) > 0, ValueError, "number sections must be larger than 0.")
        indices_or_sections = [step * k for k in range(1, fixed(indices_or_sections))]
    return array_split(ary, indices_or_sections, axis)


def _split_along(axis: int, least: int, ary: Any, indices_or_sections: Any) -> list[Any]:
    check(ary.ndim >= least, ValueError, f"this split only works on arrays of {least} or more dimensions")
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


implements(np.vsplit)(functools.partial(_split_along, 0, 2))
implements(np.hsplit)(functools.partial(_split_along, 1, 1))
implements(np.dsplit)(functools.partial(_split_along, 2, 3))


@implements(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    check(x.ndim > 0, ValueError, "Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))
