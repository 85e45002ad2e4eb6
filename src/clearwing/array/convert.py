"""Turns whatever NumPy takes (numbers, nested sequences, real arrays) into traced values, tensors and extents."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clearwing.analysis.magnitudes import bounds_of
from clearwing.array.checks import all_of, check, decided, elementwise, is_at_most, is_equal
from clearwing.array.registry import NotNative
from clearwing.array.scalars import (
    PYTHON_DTYPES,
    NumpyScalar,
    PythonScalar,
    Scalar,
    bind,
    shortened,
)
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import Traced, concrete, numeric_dtype
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import FLOAT64, INT64, DType
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Dim, Expr, IndexMap, Shape, axis, maximum

Operand = Traced | bool | int | float | complex
"""What a ufunc works on. Python's own numbers, traced or not, are weak."""


def native(dtype: Any) -> DType:
    """A numeric dtype in this machine's byte order."""
    result = numeric_dtype(dtype)
    return result if result.isnative else result.newbyteorder()


def require_castable(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}")


def is_python_number(value: Any) -> bool:
    return isinstance(value, PythonScalar) or type(value) in PYTHON_DTYPES


def as_operand(value: Any) -> Operand:
    if isinstance(value, Tracer | Scalar) or type(value) in PYTHON_DTYPES:
        return value  # type: ignore[no-any-return]
    if isinstance(value, np.generic):
        return NumpyScalar(builder().constant(value, numeric_dtype(value.dtype)))
    return as_array(value)


def dims_of(operand: Operand) -> Shape:
    return operand.dims if isinstance(operand, Traced) else ()


def weak_type(operand: Operand) -> Any:
    """What promotion sees: `int`, `float` or `complex` for a Python number, and otherwise a dtype."""
    if isinstance(operand, Traced) and not isinstance(operand, PythonScalar):
        return operand.element
    kind = operand.python_type if isinstance(operand, Traced) else type(operand)
    return PYTHON_DTYPES[bool] if kind is bool else kind


def result_type(*operands: Operand) -> DType:
    kinds = map(weak_type, operands)
    return np.result_type(*(kind if isinstance(kind, np.dtype) else kind() for kind in kinds))


def constant(array: np.ndarray[Any, Any]) -> Tracer:
    """A fresh array with the contents and the layout that a real one has now."""
    order = sorted(range(array.ndim), key=lambda position: -abs(array.strides[position]))
    return new_array(builder().constant(array, native(array.dtype)), order, array.dtype)


def as_array(value: Any, dtype: Any = None) -> Tracer:
    """As `np.asarray`."""
    if isinstance(value, np.ndarray):
        value = _lift(value)
    dtype = None if dtype is None else numeric_dtype(dtype)
    if isinstance(value, Tracer) and (dtype is None or value.dtype == dtype):
        return value
    return new_array(as_tensor(value, dtype), value.order if isinstance(value, Tracer) else None, dtype)


def _lift(array: np.ndarray[Any, Any]) -> Tracer:
    if type(array) not in (np.ndarray, np.memmap):
        raise Unsupported(f"`{type(array).__name__}` is an array subclass with a meaning of its own")
    lifted: Tracer | None = current_trace().lift(array)
    return constant(array) if lifted is None else lifted


def as_tensor(value: Any, dtype: Any = None) -> Value:
    """The contents of `np.asarray(value, dtype)`."""
    if dtype is not None:
        dtype = native(dtype)
    if isinstance(value, np.ndarray):
        value = _lift(value)
    if isinstance(value, Traced):
        if dtype is None:
            return value.read()
        return (
            _converted(value.read(), dtype) if isinstance(value, PythonScalar) else builder().cast(value.read(), dtype)
        )
    if isinstance(value, range) and len(value) > 1 and dtype is None:
        return builder().apply(ops.Iota(IndexMap((len(value),), (value.start + value.step * axis(0),))))
    if isinstance(value, list | tuple) and any(isinstance(leaf, Traced | np.ndarray) for leaf in leaves(value)):
        return _nested(value, np.result_type(*{_own_dtype(leaf) for leaf in leaves(value)}) if dtype is None else dtype)
    return _literal(value, dtype)


def as_stored(value: Any, dtype: DType) -> Value:
    """The contents that assignment stores. There a NumPy scalar must fit a signed integer, as a Python one must."""
    if dtype.kind == "i" and isinstance(value, np.generic | NumpyScalar):
        scalar = as_tensor(value)
        if scalar.dtype.kind != "b":
            return _converted(elementwise("real", scalar) if scalar.dtype.kind == "c" else scalar, dtype)
    return as_tensor(value, dtype)


def _literal(value: Any, dtype: DType | None) -> Value:
    for leaf in leaves(value):
        parsed = dtype is not None and (leaf is None or isinstance(leaf, str))
        if not parsed and not isinstance(leaf, int | float | complex | np.generic | range):
            raise NotNative(f"`{type(leaf).__name__}` cannot be used as an array in compiled code")
    with np.errstate(all="ignore"):
        real = np.asarray(value, dtype)
    return builder().constant(real, numeric_dtype(real.dtype))


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _own_dtype(leaf: Any) -> DType:
    return leaf.element if isinstance(leaf, Traced) else as_tensor(leaf).dtype


def _nested(items: Sequence[Any], dtype: DType) -> Value:
    parts = [as_stored(item, dtype) for item in items]
    shape = parts[0].shape
    message = "setting an array element with a sequence. The requested array has an inhomogeneous shape"
    for part in parts[1:]:
        check(len(part.shape) == len(shape) and all_of(*map(is_equal, part.shape, shape)), ValueError, message)
    row = IndexMap((1, *shape), tuple(axis(position + 1) for position in range(len(shape))))
    return builder().apply(ops.Concatenate(0), *(builder().reindex(part, row) for part in parts))


def _converted(scalar: Value, dtype: DType) -> Value:
    """A scalar as NumPy converts a Python number, which has to fit."""
    if scalar.dtype.kind == "c" and dtype.kind not in "bc":
        raise TypeError("float() argument must be a string or a real number, not 'complex'")
    if dtype.kind in "fc" and scalar.dtype == INT64:
        scalar = builder().cast(scalar, FLOAT64)
    elif dtype.kind in "iu" and scalar.dtype.kind == "f":
        limits = np.iinfo(dtype)
        scalar = truncated(scalar)
        check(_within(scalar, limits.min, limits.max), OverflowError, f"{{}} is out of bounds for {dtype}", scalar)
    elif dtype.kind in "iu":
        limits, (low, high) = np.iinfo(dtype), bounds_of(scalar)
        fits = all_of(
            low >= limits.min or decided(elementwise("greater_equal", scalar, limits.min)),
            high <= limits.max or decided(elementwise("less_equal", scalar, limits.max)),
        )
        check(fits, OverflowError, f"Python integer {{}} out of bounds for {dtype}", scalar)
    return builder().cast(scalar, dtype)


def truncated(number: Value) -> Value:
    """A floating-point scalar without its fraction, as a `float64`, with the errors of `int`."""
    number = builder().cast(number, FLOAT64)
    check(elementwise("equal", number, number), ValueError, "cannot convert float NaN to integer")
    return elementwise("trunc", number)


def _within(whole: Value, low: int, high: int) -> Value:
    above, below = elementwise("greater_equal", whole, float(low)), elementwise("less", whole, float(high + 1))
    return elementwise("bitwise_and", above, below)


def as_dim(value: Any) -> Dim:
    """As `operator.index`."""
    if isinstance(value, PythonScalar) and isinstance(value.held, Expr):
        return value.held
    if isinstance(value, np.ndarray):
        value = _lift(value)
    if not isinstance(value, Traced):
        return value if isinstance(value, Expr) else int(operator.index(value))
    if isinstance(value, Tracer) and (value.dims or value.element.kind not in "iu"):
        raise TypeError("only integer scalar arrays can be converted to a scalar index")
    if value.element.kind not in "iu" and value.python_type is not bool:
        raise TypeError(f"'{value.python_type.__name__}' object cannot be interpreted as an integer")
    number = value.read()
    if number.dtype == np.uint64 and bounds_of(number)[1] >= 2**63:
        number = elementwise("minimum", number, 2**63 - 1)  # As far out of range as the true value.
    return bind(number)


def as_extents(shape: Any) -> Shape:
    """An integer or a sequence of them, which may still be negative."""
    several = isinstance(shape, list | tuple | range) or (isinstance(shape, Tracer | np.ndarray) and shape.ndim)
    return tuple(as_dim(extent) for extent in (shape if several else [shape]))


def as_shape(shape: Any) -> Shape:
    extents = as_extents(shape)
    check(all_of(*(is_at_most(0, extent) for extent in extents)), ValueError, "negative dimensions are not allowed")
    return tuple(shortened(maximum(extent, 0), 0) for extent in extents)


def as_axis(position: Any, rank: int) -> int:
    return int(normalize_axis_index(operator.index(position), rank))


def as_axes(positions: Any, rank: int) -> tuple[int, ...]:
    """An axis or several, in the order given. None is all of them."""
    return tuple(range(rank)) if positions is None else tuple(normalize_axis_tuple(concrete(positions), rank))
