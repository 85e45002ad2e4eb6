"""Functions that show the same memory in another way."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.broadcasting import require_broadcast, stretching
from clearwing.array.checks import all_of, allocatable, check, differ, elementwise, is_equal
from clearwing.array.convert import as_array, as_axes, as_shape, as_tensor, is_python_number
from clearwing.array.layout import named_order
from clearwing.array.registry import NotNative, implements, method, setter
from clearwing.array.reshaping import permuted, reshape
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import numeric_dtype
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.types import DType
from clearwing.symbolic import IndexMap, modulo


@implements(np.transpose, method("T"))
def transpose(a: Any, axes: Any = None) -> Any:
    array = as_array(a)
    order = range(array.ndim)[::-1] if axes is None else as_axes(axes, array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return a if isinstance(a, NumpyScalar) else permuted(array, order)


@implements(method("transpose"))
def _transpose_method(array: Any, *axes: Any) -> Any:
    return transpose(array, axes[0] if len(axes) == 1 else axes or None)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    source = as_array(array)
    extents = allocatable(as_shape(shape), source.dtype)
    require_broadcast(source.dims, extents, "operands could not be broadcast together: shape {} and requested shape {}")
    return source.reindexed(stretching(source.dims, extents), writeable=False)


@implements(np.squeeze, method("squeeze"))
def squeeze(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    if axis is None:
        dropped = tuple(k for k, extent in enumerate(array.dims) if not differ(extent, 1) and python_int(extent) == 1)
    else:
        dropped = as_axes(axis, array.ndim)
        single = all_of(*(is_equal(array.dims[position], 1) for position in dropped))
        check(single, ValueError, "cannot select an axis to squeeze out which has size not equal to one")
    if not dropped:
        return a if isinstance(a, NumpyScalar) else array
    kept = tuple(extent for position, extent in enumerate(array.dims) if position not in dropped)
    indices = iter(IndexMap.identity(kept).targets)
    return array.reindexed(IndexMap(kept, tuple(0 if k in dropped else next(indices) for k in range(array.ndim))))


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    array = as_array(a)
    axes = axis if isinstance(axis, list | tuple) else (axis,)
    rank = array.ndim + len(axes)
    added = as_axes(axes, rank)
    view: Tracer = array[tuple(None if position in added else slice(None) for position in range(rank)) or ...]
    return view


@implements(method("view"))
def view(a: Any, dtype: Any = None, type: Any = None) -> Tracer:
    array = as_array(a)
    if type not in (None, np.ndarray):
        raise NotNative("a view as an array subclass is not compiled")
    if dtype is None or dtype is np.ndarray or numeric_dtype(dtype) == array.dtype:
        return Tracer(array.ref, array.writeable, array.order)
    target = numeric_dtype(dtype)
    ratio = target.itemsize // array.dtype.itemsize
    if ratio == 1:
        return _reinterpreted(array, target)
    if not array.dims:
        raise ValueError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    *outer, last = array.ref.strides
    if last != 1 or (ratio and any(modulo(stride, ratio) != 0 for stride in outer)):
        raise NotNative("a view with another item size needs a contiguous last axis")
    if ratio:
        return _reinterpreted(reshape(array, (*array.dims[:-1], -1, ratio), copy=False), target)
    pieces = _reinterpreted(array, target)
    return reshape(pieces, (*array.dims[:-1], pieces.dims[-2] * pieces.dims[-1]), copy=False)


def _reinterpreted(array: Tracer, dtype: DType) -> Tracer:
    ref = builder().apply(ops.Reinterpret(dtype), array.ref)
    rank = len(ref.shape)
    return Tracer(ref, array.writeable, [position for position in (*array.order, array.ndim) if position < rank])


def _component(value: Any, name: str) -> Any:
    if is_python_number(value):
        return getattr(value, name)
    if isinstance(value, NumpyScalar | np.generic):
        number = as_tensor(value)
        if number.dtype.kind == "c":
            return NumpyScalar(elementwise(name, number))
        return NumpyScalar(number if name == "real" else builder().constant(0, number.dtype))
    array = as_array(value)
    if array.element.kind == "c":
        part: Tracer = _reinterpreted(array, np.empty(0, array.dtype).real.dtype)[..., int(name == "imag")]
        current_trace().remember(part.ref, elementwise(name, array.read()))
        return part
    if name == "real":
        return array
    order = named_order("A", array.ndim, array)
    zeros = new_array(builder().broadcast(builder().constant(0, array.element), array.dims), order)
    return Tracer(zeros.ref, False, zeros.order)


@implements(np.real, method("real"))
def real(val: Any) -> Any:
    return _component(val, "real")


@implements(np.imag, method("imag"))
def imag(val: Any) -> Any:
    return _component(val, "imag")


@implements(setter("real"))
def _set_real(array: Tracer, value: Any) -> None:
    real(array)[...] = value


@implements(setter("imag"))
def _set_imag(array: Tracer, value: Any) -> None:
    if array.element.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    imag(array)[...] = value
