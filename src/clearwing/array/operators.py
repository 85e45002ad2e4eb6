"""Python's operators on traced values: Python's arithmetic between its own numbers, and otherwise ufuncs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array import python_numbers
from clearwing.array.convert import as_array, as_operand, is_python_number
from clearwing.array.powers import power, takes_root
from clearwing.array.reductions import deliver
from clearwing.array.registry import NotNative, call, implements, method
from clearwing.array.scalars import NumpyScalar, PythonScalar, Scalar, python_scalar
from clearwing.array.traced import Traced, concrete
from clearwing.array.tracer import Tracer
from clearwing.array.ufuncs import as_output, loop_operands, require_natural_exponent
from clearwing.ir.types import FLOAT64

Operation = Callable[..., Any]

_ARITHMETIC: dict[Operation, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.matmul: np.matmul,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
}
_BINARY: dict[Operation, np.ufunc] = {
    **_ARITHMETIC,
    **{operation: getattr(np, name) for operation, name in python_numbers.COMPARISONS.items()},
    divmod: np.divmod,
}
_UNARY: dict[Operation, np.ufunc] = {
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    abs: np.absolute,
}

# The exponents for which `**` on an array of inexact numbers calls another ufunc.
_SHORTCUTS: dict[tuple[type, float], np.ufunc] = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
_UNEQUAL = (str, bytes, type(None))  # No number equals these, but the type of the answer is NumPy's choice.


def _binary(operation: Operation, left: Any, right: Any, modulus: Any = None) -> Any:
    if modulus is not None:
        raise NotNative("`pow` with a modulus is not compiled")
    if operation is operator.matmul and not any(isinstance(side, Tracer | np.ndarray) for side in (left, right)):
        return NotImplemented
    if is_python_number(left) and is_python_number(right):
        return python_numbers.binary(operation, left, right)
    if operation in (operator.eq, operator.ne) and isinstance(left, NumpyScalar) and isinstance(right, _UNEQUAL):
        return operation(left.python_type(0), right)
    if not _takes(operation, left, right) or not _takes(operation, right, left):
        return NotImplemented
    if _is_complex_with_double(left, right) and operation not in python_numbers.COMPARISONS:
        return python_numbers.binary(operation, left, python_scalar(as_array(right).read()))
    return _power(left, right) if operation is operator.pow else call(_BINARY[operation], left, right)


def _equality(operation: Operation, left: Any, right: Any, /) -> Any:
    """Python's reflection would hide which side a `complex` was on."""
    return operation(left, call(float, right) if _is_complex_with_double(left, right) else right)


def _takes(operation: Operation, own: Any, other: Any) -> bool:
    """Whether a scalar works with the other operand. Times a list, it leaves the list to repeat itself."""
    if not isinstance(own, Scalar) or isinstance(other, Traced | int | float | complex | np.generic | np.ndarray):
        return True
    return isinstance(own, NumpyScalar) and isinstance(other, list | tuple | range) and operation is not operator.mul


def _is_complex_with_double(left: Any, right: Any) -> bool:
    """`np.float64` is a `float`, so a `complex` on its left never asks it, and gives a `complex`."""
    double = isinstance(right, np.float64) or (isinstance(right, NumpyScalar) and right.element == FLOAT64)
    return double and python_numbers.type_of(left) is complex


def _power(base: Any, exponent: Any, out: Tracer | None = None) -> Any:
    operands = [as_operand(base), as_operand(exponent)]
    if not any(isinstance(operand, Tracer) for operand in operands):
        values, _ = loop_operands(np.power, operands)
        require_natural_exponent(values[1], ())
        return NumpyScalar(power(*values))
    if isinstance(base, Tracer) and type(exponent) in (int, float):
        shortcut = _SHORTCUTS.get((type(exponent), exponent))
        if shortcut and (base.element.kind in "fc" or shortcut is np.square):
            return call(shortcut, base, out=out)
    if isinstance(base, Tracer) and python_numbers.type_of(exponent) is int and base.element.kind == "b":
        exponent = concrete(exponent)  # A square has another dtype than other powers.
        return call(np.square, base, out=out) if exponent == 2 else call(np.power, base, exponent, out=out)
    is_float = isinstance(exponent, PythonScalar) and exponent.python_type is float
    if is_float and isinstance(base, Tracer) and base.element.kind in "fc" and not takes_root(base.element):
        result = as_array(np.where(exponent == 0.5, np.sqrt(base), np.power(base, exponent)))
        return deliver(result.read(), result.order, as_output(out))
    result = call(np.power, *operands, out=out)
    if isinstance(base, Tracer) and isinstance(exponent, float | np.number) and out is None:
        # Before NumPy 2.2 the shortcuts took scalars of any type, and kept the dtype of the base.
        return as_array(result, (np.empty(0, base.element) ** exponent).dtype)
    return result


def _in_place(operation: Operation, target: Tracer, other: Any) -> Any:
    if operation is operator.pow:
        return _power(target, other, target)
    if operation is operator.matmul and as_array(other).ndim < 2:
        raise ValueError("inplace matrix multiplication requires the second operand to have at least two dimensions")
    return call(_ARITHMETIC[operation], target, other, out=target)


def _unary(operation: Operation, operand: Traced) -> Any:
    if isinstance(operand, PythonScalar):
        return python_numbers.unary(operation, operand)
    return call(_UNARY[operation], operand)


def _register() -> None:
    for operation in (*_BINARY, *_UNARY):
        name = operation.__name__.rstrip("_")
        implements(method(f"__{name}__"))(functools.partial(_binary if operation in _BINARY else _unary, operation))
        is_equality = operation in (operator.eq, operator.ne)
        implements(operation)(functools.partial(_equality, operation) if is_equality else operation)
        if operation in _ARITHMETIC:
            implements(method(f"__i{name}__"))(functools.partial(_in_place, operation))
            implements(getattr(operator, f"i{name}"))(getattr(operator, f"i{name}"))
    for passing in (operator.abs, operator.getitem):
        implements(passing)(passing)


_register()
