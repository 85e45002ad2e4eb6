"""Fresh arrays: filled ones, ranges, copies and conversions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.array.broadcasting import assigned, stretch
from clearwing.array.checks import MOST_BYTES, allocatable, check, check_device, elementwise, is_equal, negated
from clearwing.array.convert import (
    as_array,
    as_dim,
    as_operand,
    as_shape,
    as_tensor,
    dims_of,
    native,
    require_castable,
    weak_type,
)
from clearwing.array.layout import is_contiguous, named_order
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.reshaping import view_or_copy
from clearwing.array.scalars import INT64_MAX, INT64_MIN, PYTHON_DTYPES, NumpyScalar, bind, shortened
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import Traced, numeric_dtype
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT64, INT64, DType, Tensor
from clearwing.symbolic import Dim, Expr, IndexMap, Shape, axis, floor_divide, interval, maximum, minimum


def _fresh_dtype(dtype: Any, device: Any = None) -> DType:
    check_device(device)
    return numeric_dtype(dtype)


def _filled(shape: Shape, fill: Any, dtype: DType, order: Sequence[int]) -> Tracer:
    if fill is None:
        return new_array(Tensor(native(dtype), shape), order, dtype)
    contents = assigned(as_tensor(fill, dtype), shape, "could not broadcast input array from shape {} into shape {}")
    return new_array(stretch(contents, shape), order, dtype)


def _fill_value(value: Any, dtype: DType) -> Any:
    """As `np.copyto` takes it with unsafe casting: only a Python integer has to fit."""
    operand = as_operand(value)
    return operand if weak_type(operand) is int and dtype.kind in "iuf" else as_array(operand)


def _new(fill: Any, shape: Any, dtype: Any = None, order: str | None = "C", *, device: Any = None) -> Tracer:
    dtype = _fresh_dtype(dtype, device)
    extents = allocatable(as_shape(shape), dtype)
    return _filled(extents, fill, dtype, named_order(order, len(extents)))


def _new_like(
    fill: Any,
    a: Any,
    dtype: Any = None,
    order: str | None = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    model = as_array(a)
    dtype = _fresh_dtype(model.dtype if dtype is None else dtype, device)
    extents = model.dims if shape is None else allocatable(as_shape(shape), dtype)
    return _filled(extents, fill, dtype, named_order(order or "K", len(extents), model))


empty = implements(np.empty)(functools.partial(_new, None))
zeros = implements(np.zeros)(functools.partial(_new, 0))
ones = implements(np.ones)(functools.partial(_new, 1))
empty_like = implements(np.empty_like)(functools.partial(_new_like, None))
zeros_like = implements(np.zeros_like)(functools.partial(_new_like, 0))
ones_like = implements(np.ones_like)(functools.partial(_new_like, 1))


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str | None = "C", *, device: Any = None) -> Tracer:
    dtype = as_array(fill_value).dtype if dtype is None else numeric_dtype(dtype)
    return _new(_fill_value(fill_value, dtype), shape, dtype, order, device=device)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *others: Any, **keywords: Any) -> Tracer:
    model = as_array(a)
    fill = _fill_value(fill_value, model.dtype if dtype is None else numeric_dtype(dtype))
    return _new_like(fill, model, dtype, *others, **keywords)


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tracer:
    dtype = None if dtype is None else numeric_dtype(dtype)
    if isinstance(object, Traced) and object.python_type is np.flatiter:
        object, copy = call(np.flatiter.__array__, object), None
    if isinstance(object, Tracer | np.ndarray):
        result = _converted(as_array(object), dtype, order, copy)
    elif copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    else:
        contents = as_tensor(object, dtype)
        result = new_array(contents, named_order("F" if order == "F" else "C", len(contents.shape)), dtype)
    return result if result.ndim >= ndmin else result[(None,) * (ndmin - result.ndim)]


def _converted(source: Tracer, dtype: DType | None, order: str | None, copy: bool | None) -> Tracer:
    dtype = source.dtype if dtype is None else dtype
    any_layout = order in (None, "K", "A")
    if not copy and dtype == source.dtype and any_layout:
        return source
    layout = named_order(order or "K", source.ndim, source)
    suits = not copy and dtype == source.dtype and is_contiguous(source, layout)
    if copy is False:
        check(suits, ValueError, "Unable to avoid copy while creating an array as requested.")
    if suits is True or copy is False:
        return source
    if suits is False:
        return new_array(as_tensor(source, dtype), layout, dtype)
    return view_or_copy(suits, None, source, source.read(), layout)


@implements(np.asarray, np.asanyarray)
def asarray(
    a: Any, dtype: Any = None, order: str | None = None, *, device: Any = None, copy: bool | None = None
) -> Tracer:
    check_device(device)
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Tracer:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Tracer:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: str | None = "K", subok: bool = False) -> Tracer:
    return array(a, order=order)


@implements(method("copy"))
def _copy_method(a: Any, order: str | None = "C") -> Tracer:
    return array(a, order=order or "C")


@implements(method("astype"))
def astype(
    a: Any, dtype: Any, order: str | None = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Tracer:
    source = as_array(a)
    if casting == "same_value" or (order == "A" and not copy):
        raise NotNative("`astype` is not compiled with these options")
    require_castable(source.dtype, numeric_dtype(dtype), casting)
    return _converted(source, numeric_dtype(dtype), order, copy or None)


@implements(np.astype)
def _astype_function(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    check_device(device)
    result = astype(x, dtype, copy=copy)
    return result if isinstance(x, Tracer | np.ndarray) else result[()]


def _scalar_of(kind: type[np.generic], value: Any = 0, /) -> Any:
    result = as_array(value, kind)
    return result if result.dims else NumpyScalar(result.read())


for _kind in {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}:
    implements(_kind)(functools.partial(_scalar_of, _kind))


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None) -> Tracer:
    if stop is None:
        start, stop = 0, start
    bounds: list[Any] = [
        as_operand(bound) for bound in (0 if start is None else start, stop, 1 if step is None else step)
    ]
    common = np.result_type(INT64, *(PYTHON_DTYPES.get(kind, kind) for kind in map(weak_type, bounds)))
    dtype = _fresh_dtype(common if dtype is None else dtype, device)
    if (
        any(map(dims_of, bounds))
        or common.kind == "c"
        or dtype.kind in "bc"
        or dtype == np.float16
        or not dtype.isnative
    ):
        raise NotNative("`arange` is not compiled for these types")
    if common != INT64:
        return new_array(_progression(bounds[0], bounds[2], _real_count(*bounds), dtype))
    first, end, pace = map(as_dim, bounds)
    narrow = any(isinstance(bound, NumpyScalar) and bound.element != INT64 for bound in bounds[:2])
    require_countable(first, end, pace)
    count = _whole_count(as_dim(bounds[1] - bounds[0]) if narrow else end - first, pace)  # Their gap may wrap.
    if dtype != INT64 and not (dtype == FLOAT64 and max(map(abs, interval(first) + interval(end))) < 2**53):
        return new_array(_progression(bounds[0], bounds[2], count, dtype))
    whole = builder().apply(ops.Iota(IndexMap(allocatable((count,), dtype), (first + pace * axis(0),))))
    return new_array(builder().cast(whole, dtype))


def _whole_count(span: Dim, step: Dim) -> Dim:
    check(negated(is_equal(step, 0)), ZeroDivisionError, "division by zero")
    sign = maximum(minimum(step, 1), -1)
    pace = maximum(maximum(step, -step), 1)
    return shortened(maximum(steps_across(span * sign, pace), 0), 0)


def require_countable(start: Dim, stop: Dim, step: Dim) -> None:
    """Leaves a range to Python if counting its steps would overflow."""
    if (start, step) == (0, 1):
        return
    for left, right in (stop, start), (start, stop), (0, step):
        low, high = interval(left - right)
        if low < INT64_MIN or high > INT64_MAX:
            overflows = elementwise("subtract_overflows", builder().index(left), builder().index(right))
            current_trace().check_representable(elementwise("invert", overflows), "a range is too long to count")


def steps_across(gap: Dim, stride: Dim) -> Dim:
    """`gap / stride` rounded up, for a positive stride, even where their sum would overflow."""
    if interval(gap + stride - 1)[1] > INT64_MAX:
        return floor_divide(gap - 1, maximum(stride, 1)) + 1
    return floor_divide(gap + stride - 1, maximum(stride, 1))


def _real_count(start: Any, stop: Any, step: Any) -> Dim:
    ratio: Any = NumpyScalar(as_tensor((stop - start) / step, FLOAT64))
    count = np.ceil(ratio) + ((ratio == 0) & ~np.signbit(ratio) & (stop != start))  # The ratio may underflow.
    check(~np.isnan(count), ValueError, "arange: cannot compute length")
    check(np.abs(count) < MOST_BYTES, ValueError, "Maximum allowed size exceeded")
    return maximum(bind(count.read(), "n"), 0)


def _progression(start: Any, step: Any, count: Dim, dtype: DType) -> Value:
    """NumPy stores the first two terms, and goes on by their difference in the result's dtype."""
    if dtype.kind in "iu" and not isinstance(count, Expr) and count < 2:
        step = 0
    first, second = as_tensor(start, dtype), as_tensor(start + step, dtype)
    gap = elementwise("subtract", second, first)
    index = builder().apply(ops.Iota(IndexMap(allocatable((count,), dtype), (axis(0),))))
    terms = elementwise("add", first, elementwise("multiply", builder().cast(index, dtype), gap))
    for position, stored in enumerate((first, second) if dtype.kind == "f" else ()):
        computed = elementwise("add", first, elementwise("multiply", gap, position))
        if computed is not stored:  # Equal constants are one value.
            terms = elementwise("where", elementwise("equal", index, position), stored, terms)
    return terms
