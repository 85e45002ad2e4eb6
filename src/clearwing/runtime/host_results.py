"""Holds the results of host calls to their declared types, on which compiled code relies blindly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from clearwing.ir.ops import Call
from clearwing.ir.types import INT64, DType, Ref, Tensor
from clearwing.support.errors import IntegerOverflow, Rerun
from clearwing.symbolic import Dim, Symbol, evaluate
from clearwing.symbolic.expr import INT64_MAX, INT64_MIN

Array: TypeAlias = np.ndarray[Any, Any]
Known: TypeAlias = dict[Symbol, int]

PYTHON_TYPES: dict[DType, type] = {np.dtype(kind): kind for kind in (bool, int, float, complex)}


def conform_scalar(op: Call, dtype: DType, value: Any) -> Any:
    """The value, if an array of `dtype` takes it exactly."""
    if type(value) is int and dtype == INT64 and not INT64_MIN <= value <= INT64_MAX:
        raise (IntegerOverflow if op.early else OverflowError)(f"`{_name(op)}` returned an integer beyond 64 bits")
    if PYTHON_TYPES.get(dtype) is type(value):
        return value
    if (isinstance(value, np.generic) or (type(value) is np.ndarray and not value.ndim)) and value.dtype == dtype:
        return value
    raise _mismatch(op, value, f"a {dtype} scalar")


def conform_array(op: Call, type_: Tensor | Ref, value: Any, inputs: Sequence[Any], known: Known) -> Array:
    """The array, or a copy in the declared layout. Adds the symbols that its type defines to `known`."""
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if type(value) not in (np.ndarray, np.memmap) or value.dtype != type_.dtype or value.ndim != len(type_.shape):
        raise _mismatch(op, value, f"a {type_.dtype} array with {len(type_.shape)} axes")
    array: Array = value
    shape = _expected(type_.shape, array.shape, known)
    if shape != array.shape:
        raise _mismatch(op, array, f"an array of shape {shape}")
    if isinstance(type_, Tensor):
        usable = array.flags.c_contiguous and array.flags.aligned and not op.effects and _is_fresh(array, inputs)
        return array if usable else np.array(array, order="C")
    if (op.effects or _is_fresh(array, inputs)) and _has_layout(array, type_, known):
        return array
    if op.effects and (array.base is not None or any(array is given for given in inputs)):
        raise _mismatch(op, array, "another memory layout")  # A copy would miss the writes made through the original.
    return _relaid(op, array, type_, known)


def _expected(declared: Sequence[Dim], actual: Sequence[int], known: Known) -> tuple[int, ...]:
    """The values of the dims. A symbol that is not known yet, and stands alone, takes the actual one."""
    values = [known.setdefault(dim, number) if type(dim) is Symbol else dim for dim, number in zip(declared, actual)]
    return tuple([dim if isinstance(dim, int) else int(evaluate(dim, known.__getitem__)) for dim in values])


def _is_fresh(array: Array, inputs: Sequence[Any]) -> bool:
    for given in inputs:
        if isinstance(given, np.ndarray) and np.may_share_memory(array, given):
            return False
    return array.flags.writeable


def _strides(array: Array) -> list[int]:
    return [stride // array.itemsize for stride in array.strides]


def _has_layout(array: Array, type_: Ref, known: Known) -> bool:
    trial = dict(known)
    expected = _expected(type_.strides, _strides(array), trial)
    axes = zip(array.shape, array.strides, expected, strict=True)
    agrees = all(extent == 1 or stride == elements * array.itemsize for extent, stride, elements in axes)
    if array.size and not (agrees and array.flags.aligned):
        return False
    known.update(trial)
    return True


def _relaid(op: Call, array: Array, type_: Ref, known: Known) -> Array:
    strides = _expected(type_.strides, _strides(array), dict(known))
    order = sorted(range(array.ndim), key=lambda axis: -abs(strides[axis]))
    copy = np.array(array.transpose(order), order="C").transpose(np.argsort(order))
    if not _has_layout(copy, type_, known):
        raise _mismatch(op, array, "another memory layout")
    return copy


def _name(op: Call) -> str:
    return getattr(op.function, "__name__", repr(op.function))


def _mismatch(op: Call, value: Any, expected: str) -> Exception:
    actual = f"a {type(value).__name__}"
    if type(value) is np.ndarray:
        actual = f"a {value.dtype} array of shape {value.shape}"
    return (Rerun if op.early else TypeError)(
        f"`{_name(op)}` returned {actual}, but the code around it was compiled for {expected}. "
        "Call it outside the compiled function."
    )
