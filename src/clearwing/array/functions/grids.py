"""Evenly spaced numbers and grids of coordinates. All are formulas of their own indices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clearwing.array.checks import allocatable, check, check_device
from clearwing.array.convert import as_array, as_dim, as_operand, as_shape, result_type
from clearwing.array.creation import arange, array
from clearwing.array.functions.axes import atleast_1d, atleast_2d, broadcast_arrays
from clearwing.array.functions.toolkit import composite, in_order, iota, lying_along
from clearwing.array.registry import NotNative, call
from clearwing.array.scalars import python_int
from clearwing.array.traced import numeric_dtype
from clearwing.symbolic import at_most, maximum
from clearwing.symbolic import axis as index


@composite(np.ndarray)
def ndarray(shape: Any, dtype: Any = float, *, order: Any = None) -> Any:
    return call(np.empty, shape, dtype, order)


@composite(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    check_device(device)
    working = result_type(as_operand(start), as_operand(stop), 1.0)
    start, stop, (count,) = as_array(start, working), as_array(stop, working), as_shape([num])
    gaps = count - 1 if endpoint else count
    if retstep and not at_most(1, gaps):
        raise NotNative("the step of `linspace` may be undefined")
    span, divisor = stop - start, python_int(maximum(gaps, 1))
    step = span / divisor
    places = iota((count, *[1] * span.ndim), index(0))
    ramp = places.astype(working)
    # A step that underflows to zero is never formed.
    points = np.where(np.any(step == 0), ramp / divisor * span, ramp * step) + start
    if endpoint:
        points = np.where(places == divisor, stop, points)
    points = np.moveaxis(points, 0, axis)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    return (points, step) if retstep else points


@composite(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Any:
    if as_array(base).ndim:
        raise NotNative("`logspace` is native only for one base")
    powers = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return powers if dtype is None else powers.astype(dtype)


@composite(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, dtype: Any = None, axis: Any = 0) -> Any:
    start, stop, dtype = as_array(start), as_array(stop), numeric_dtype(dtype)
    working = np.result_type(start.dtype, stop.dtype, dtype)
    # A last place that differs from NumPy's would show in an integer, and is magnified by a power in low precision.
    if working != np.float64 or dtype.kind != "f" or any(end.order != tuple(range(end.ndim)) for end in (start, stop)):
        raise NotNative("`geomspace` is native only for real numbers in C order, computed in double precision")
    check(np.all(start != 0) & np.all(stop != 0), ValueError, "Geometric sequence cannot include zero")
    sign = np.sign(start.astype(float))
    first, last = start.astype(float) / sign, stop.astype(float) / sign
    points = logspace(np.log10(first), np.log10(last), num, endpoint)
    places = lying_along(arange(points.shape[0]), 0, points.ndim)
    points = np.where(places == places.size - 1, last, points) if endpoint else points
    return np.moveaxis(np.where(places == 0, first, points) * sign, 0, axis).astype(dtype)


@composite(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: str = "xy") -> tuple[Any, ...]:
    check(indexing in ("xy", "ij"), ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    if not copy:
        raise NotNative("`meshgrid` is native only when it copies")
    places = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [lying_along(as_array(x).ravel(), place, len(xi)) for x, place in zip(xi, places, strict=True)]
    return tuple(line.copy() for line in (lines if sparse else broadcast_arrays(*lines)))


@composite(np.ix_)
def ix_(*args: Any) -> tuple[Any, ...]:
    vectors = [as_array(v, np.intp if isinstance(v, list | tuple | range) and not v else None) for v in args]
    check(all(v.ndim == 1 for v in vectors), ValueError, "Cross index must be 1 dimensional")
    return tuple(lying_along(v.nonzero()[0] if v.dtype == bool else v, k, len(args)) for k, v in enumerate(vectors))


@composite(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = as_shape(tuple(dimensions))
    if not shape or np.dtype(dtype).kind == "b":
        raise NotNative("`indices` is native only for numbers along some axis")
    if sparse:
        return tuple(lying_along(iota((n,), index(0)).astype(dtype), k, len(shape)) for k, n in enumerate(shape))
    return np.stack([iota(shape, index(k)).astype(dtype) for k in range(len(shape))])


@composite(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def _is_count(step: Any) -> bool:
    """Whether the step of a slice is complex, and so gives the number of points."""
    return step is not None and as_array(step).dtype.kind == "c"


def _start_and_step(span: slice) -> tuple[Any, Any]:
    return 0 if span.start is None else span.start, 1 if span.step is None else span.step


def _grid_line(span: slice, dtype: Any, may_reverse: bool = False) -> Any:
    """If the span `may_reverse`, an end before its start gives no points, and otherwise an error."""
    start, step = _start_and_step(span)
    gap = span.stop - start
    if _is_count(step):
        count = call(int, abs(step))
        step = gap / call(float, python_int(maximum(as_dim(count) - 1, 1)))
    else:
        count = gap if span.step is None and as_array(gap).dtype.kind in "iu" else math.ceil(gap / step)
    shape = (maximum(as_dim(count), 0),) if may_reverse else as_shape([count])
    return iota(allocatable(shape, dtype), index(0)).astype(dtype) * step + start


@composite(type(np.mgrid).__getitem__)
def grid(maker: Any, key: Any) -> Any:
    """`np.mgrid[key]` and `np.ogrid[key]`."""
    spans = key if isinstance(key, tuple) else (key,)
    if not spans or not all(isinstance(span, slice) and span.stop is not None for span in spans):
        raise NotNative("a grid is native only for slices with an end")
    if isinstance(key, slice) and not _is_count(key.step):
        return arange(_start_and_step(key)[0], key.stop, key.step)
    numbers = [number for span in spans for number in (*_start_and_step(span), span.stop)]
    dtype = result_type(0, *(as_operand(abs(number) if _is_count(number) else number) for number in numbers))
    if isinstance(key, slice):
        return _grid_line(key, dtype)
    lines = [lying_along(_grid_line(span, dtype, maker.sparse), k, len(spans)) for k, span in enumerate(spans)]
    return tuple(lines) if maker.sparse else in_order(np.stack(broadcast_arrays(*lines)).astype(dtype))


@composite(type(np.r_).__getitem__)
def joined(maker: Any, key: Any) -> Any:
    """`np.r_[key]` and `np.c_[key]`."""
    pieces = key if isinstance(key, tuple) else (key,)
    if not pieces or any(isinstance(piece, str) for piece in pieces) or not (maker is np.r_ or maker is np.c_):
        raise NotNative("`np.r_` and `np.c_` are native only without directives")
    operands = [_range_of(piece) if isinstance(piece, slice) else as_operand(piece) for piece in pieces]
    arrays = [array(operand, result_type(*operands), copy=None) for operand in operands]
    if maker is np.r_:
        return np.concatenate([atleast_1d(part) for part in arrays])
    return np.concatenate([atleast_2d(part).T if part.ndim < 2 else part for part in arrays], axis=-1)


def _range_of(span: slice) -> Any:
    start, step = _start_and_step(span)
    return linspace(start, span.stop, call(int, abs(step))) if _is_count(step) else arange(start, span.stop, step)
