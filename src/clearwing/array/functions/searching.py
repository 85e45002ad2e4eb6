"""Finding positions: of true elements, in sorted tables, and between flat and nested indices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.checks import as_value, is_at_most
from clearwing.array.convert import as_array, as_shape, as_tensor, check, result_type
from clearwing.array.creation import array
from clearwing.array.functions.axes import broadcast_arrays
from clearwing.array.functions.toolkit import check_at_most, choice, conformed, in_order, iota, is_sequence, sizes
from clearwing.array.indexing import true_positions
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.trace import builder
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, INT64, Tensor
from clearwing.symbolic import Dim, Shape, product


@implements(np.nonzero, method("nonzero"))
def nonzero(a: Any) -> tuple[Any, ...]:
    """As in NumPy, the results are the columns of one array."""
    a = as_array(a)
    check(a.ndim > 0, ValueError, "Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero().")
    columns = [new_array(column) for column in true_positions(as_tensor(a, BOOL))]
    return tuple(columns if a.ndim == 1 else np.stack(columns, axis=1).T)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(as_array(a).ravel())[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    a = as_array(a)
    return np.stack(nonzero(a)).T if a.ndim else argwhere(a[None])[:, :0]


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = as_array(a).astype(bool).sum(axis=axis, dtype=np.intp, keepdims=keepdims)
    gives_int = axis is None and not keepdims and np.lib.NumpyVersion(np.__version__) < "2.3.0"
    return call(int, count) if gives_int else count


def looked_up(table: Tracer, places: Any) -> Tracer:
    """`table[places]` with no check: a place that is out of range gives some value."""
    return new_array(builder().apply(ops.Gather(), table.read(), as_tensor(places)))


def _precedes(left: Any, right: Any) -> Any:
    """The order of `np.sort`, in which NaN comes last."""
    return (left < right) | (np.isnan(right) & ~np.isnan(left)) if left.dtype.kind == "f" else left < right


def _first_failing(holds: Callable[[Any], Any], length: Dim, shape: Shape) -> Any:
    """For each of many searches, the first of `length` places at which `holds` stops being true.

    Every search halves its range equally often and takes no branch, so that all can advance in vectors.
    """

    def advanced(low: Any, half: Any) -> Any:
        return np.where(holds(low + half), low + half, low)

    low = iota(shape, 0)
    if isinstance(length, int):
        remaining = length
        while remaining > 1:
            low, remaining = advanced(low, remaining // 2), remaining - remaining // 2
    else:
        with builder().block() as body:
            parameter = Value(Tensor(INT64))
            half = NumpyScalar(parameter) >> 1
            builder().write(low.ref, advanced(low, half).read())
            rest = NumpyScalar(parameter) - half
            region = body.finish([(rest > 1).read(), rest.read()], [parameter])
        inputs = [as_value(is_at_most(2, length)), builder().index(length)]
        builder().emit(ops.Loop(), inputs, [Tensor(INT64)], [region])
    return np.minimum(low + holds(low), python_int(length))


@implements(np.searchsorted, method("searchsorted"))
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    table, keys = as_array(a), as_array(v)
    check(table.ndim == 1, ValueError, "object of the wrong depth for a sorted table")
    check(side in ("left", "right"), ValueError, "search side must be 'left' or 'right'")
    dtype = result_type(table, keys)
    if dtype.kind == "c" or sorter is not None:
        raise NotNative("`searchsorted` is native only for real numbers, without a sorter")
    table, keys = table.astype(dtype, copy=False), keys.astype(dtype, order="C")

    def is_passed(places: Any) -> Any:
        entries = looked_up(table, places)
        return _precedes(entries, keys) if side == "left" else ~_precedes(keys, entries)

    return _first_failing(is_passed, table.dims[0], keys.dims)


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
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = as_array(x), as_array(xp), as_array(fp)
    if result_type(x, xp, fp).kind == "c" or any(is_sequence(end) for end in (left, right) if end is not None):
        raise NotNative("`interp` is native only for real numbers")
    check(xp.ndim == 1, ValueError, "object of the wrong depth for sample points")
    fp = conformed(fp, xp.dims, ValueError, "fp and xp are not of the same length.")
    x, xp, fp = (values.astype(float, order="C", copy=False) for values in (x, xp, fp))
    if xp.dims == (0,):
        raise NotNative("`interp` with no sample points")
    check_at_most(1, xp.dims[0], ValueError, "array of sample points is empty")
    last = xp.size - 1
    below = np.maximum(searchsorted(xp, x, "right") - 1, 0)
    x0, x1, y0, y1 = (looked_up(table, at) for table in (xp, fp) for at in (below, np.minimum(below + 1, last)))
    slope = (y1 - y0) / (x1 - x0)
    # An infinity can spoil the line from one end and not from the other.
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where((x == x0) | (below == last) | (np.isnan(y) & (y0 == y1)), y0, y)
    y = np.where(x < xp[0], fp[0] if left is None else array(left, float), y)
    y = np.where(x > xp[-1], fp[-1] if right is None else array(right, float), y)
    return choice(np.isnan(x) & (last > 0), x, y)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    flat, extents = as_array(indices), as_shape(shape)
    if flat.dtype.kind not in "iu" or not extents or order not in ("C", "F"):
        raise NotNative("`unravel_index` is native only for integers, and a shape with axes")
    flat = flat.astype(np.intp, order="C")
    check(np.all((flat >= 0) & (flat < python_int(product(extents)))), ValueError, "index is out of bounds")
    parts = []
    for extent in sizes(extents[::-1] if order == "C" else extents):
        flat, part = np.divmod(flat, extent)
        parts.append(part)
    table = np.stack(parts[::-1] if order == "C" else parts, axis=-1)
    return tuple(np.moveaxis(table, -1, 0))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    parts, extents = [as_array(part) for part in multi_index], sizes(as_shape(dims))
    if not parts or any(part.dtype.kind not in "iu" or part.order != tuple(range(part.ndim)) for part in parts):
        raise NotNative("`ravel_multi_index` is native only for integers in C order")
    check(len(parts) == len(extents), ValueError, "parameter multi_index must have one entry for each dimension")
    flat: Any = 0
    for part, extent in zip(broadcast_arrays(*parts), extents, strict=True):
        check(np.all((part >= 0) & (part < extent)), ValueError, "invalid entry in coordinates array")
        flat = flat * extent + part.astype(np.intp)
    return in_order(flat)
