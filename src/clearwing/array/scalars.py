"""Traced scalars. NumPy's and Python's are both tensors with no axes: only their class tells them apart."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.analysis.magnitudes import bounds_of
from clearwing.array.registry import call
from clearwing.array.trace import builder
from clearwing.array.traced import Traced, forward
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, dim_of
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, FLOAT64, INT64, DType
from clearwing.symbolic import Dim, Expr, Symbol, hint, interval, product

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: np.dtype(np.complex128)}
PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}

_TYPICAL = 64
TYPICAL_RUN = 8  # Of the lengths that the data give, such as those of sparse rows.
_ARITHMETIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "floor_divide": lambda dividend, divisor: dividend // (divisor or 1),
}
_LONGEST_KEY = 320  # Proofs about longer expressions cost more than they find.


class Scalar(Traced):
    __slots__ = ()

    @property
    def value(self) -> Value:
        return self.read()

    def __copy__(self) -> Scalar:
        return self

    def __deepcopy__(self, memo: Any) -> Scalar:
        return self


class NumpyScalar(Scalar):
    """Stands for a `np.generic`."""

    __slots__ = ("_value",)
    shape: tuple[()] = ()
    ndim = 0
    size = 1

    def __init__(self, value: Value) -> None:
        self._value = value

    @property
    def python_type(self) -> type:
        return self._value.dtype.type

    @property
    def element(self) -> DType:
        return self._value.dtype

    dtype = element

    def read(self) -> Value:
        return self._value

    def _invoke(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        """As in NumPy, a scalar's methods are those of an array with no axes, but give scalars."""
        result = call(getattr(np.ndarray, name, None) or getattr(self.python_type, name), self, *arguments, **keywords)
        return NumpyScalar(result.read()) if isinstance(result, Traced) and _is_boxed(result) else result

    __array_namespace__ = forward("array_namespace")
    __getitem__ = forward("getitem")
    __iter__ = None


def _is_boxed(value: Traced) -> bool:
    return value.python_type is np.ndarray and not value.dims


class PythonScalar(Scalar):
    """Stands for a `bool`, an `int`, a `float` or a `complex`. An `int` may be an expression and no node yet."""

    __slots__ = ("held",)

    def __init__(self, held: Value | Expr) -> None:
        self.held = held

    @property
    def python_type(self) -> type:
        return PYTHON_TYPES[self.element.kind]

    @property
    def element(self) -> DType:
        return self.held.dtype if isinstance(self.held, Value) else INT64

    def read(self) -> Value:
        return self.held if isinstance(self.held, Value) else builder().index(self.held)

    def concrete(self) -> Any:
        return super().concrete().item()


def python_scalar(value: Value) -> Any:
    """The Python number that a scalar holds: a plain one if it is constant."""
    if (known := constant_of(value)) is not None:
        return known.item()
    dim = dim_of(value)
    return PythonScalar(dim if isinstance(dim, Expr) else value)


def python_int(dim: Dim) -> Any:
    """The Python `int` that an expression gives: a plain one if it is constant."""
    dim = shortened(dim)
    return PythonScalar(dim) if isinstance(dim, Expr) else dim


def shortened(dim: Dim, low: Dim = INT64_MIN, high: Dim = INT64_MAX) -> Dim:
    """An expression that lies within the bounds, or a symbol for it if it is long."""
    if not isinstance(dim, Expr) or len(dim.key) <= _LONGEST_KEY:
        return dim
    least, most = interval(dim)
    low = low if isinstance(low, Expr) else max(low, least)
    high = high if isinstance(high, Expr) else min(high, most)
    return builder().named(dim, Symbol("n", low, high, hint(dim)))


def bind(value: Value, name: str = "k") -> Dim:
    """An integer scalar as an expression."""
    value = builder().cast(value, INT64)
    known = dim_of(value)
    if known is not None:
        return known
    low, high = bounds_of(value)
    return builder().bind(value, Symbol(name, low, high, min(max(low, _typical(value)), high)))


def _typical(value: Value, depth: int = 3, is_scaled: bool = False) -> int:
    """A guess at an integer, which agrees with the guesses at its neighbours, such as the other end of a slice.

    One more does not count, since `a[lo : hi + 1]` would seem to hold just one element.
    """
    if (known := dim_of(value)) is not None:
        return hint(known)
    if depth and isinstance(value.op, ops.Elementwise) and (combine := _ARITHMETIC.get(value.op.name)):
        name = value.op.name
        guesses = [_typical(operand, depth - 1, is_scaled or name == "multiply") for operand in value.operands]
        is_one_more = name == "add" and 1 in guesses and not is_scaled
        return int(combine(*guesses)) - is_one_more
    if isinstance(value.op, ops.Reduce) and value.op.combiner == "add":
        return max(TYPICAL_RUN * hint(product(value.operands[0].shape)), _TYPICAL)
    return _TYPICAL
