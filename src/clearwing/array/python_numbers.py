"""Arithmetic on Python's own numbers, with Python's errors. An `int` stays an expression while it can."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.analysis.magnitudes import bounds_of
from clearwing.array.checks import all_of, as_value, check, decided, elementwise, negated
from clearwing.array.convert import as_tensor, truncated
from clearwing.array.powers import by_squaring, multiply, power
from clearwing.array.registry import NotNative, call
from clearwing.array.scalars import (
    INT64_MAX,
    INT64_MIN,
    PYTHON_DTYPES,
    PythonScalar,
    python_int,
    python_scalar,
)
from clearwing.array.trace import builder, current_trace
from clearwing.array.traced import Traced
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, FLOAT64, INT64
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Dim, Expr, floor_divide, hint, interval, modulo, nonnegative

_COMPLEX = PYTHON_DTYPES[complex]
_TOO_LARGE = "a Python integer outgrew 64 bits in compiled code"
_EXACT_IN_FLOAT = 2**53

Operation = Callable[..., Any]

COMPARISONS: dict[Operation, str] = {
    operator.lt: "less",
    operator.le: "less_equal",
    operator.eq: "equal",
    operator.ne: "not_equal",
    operator.ge: "greater_equal",
    operator.gt: "greater",
}
_RING: dict[Operation, str] = {operator.add: "add", operator.sub: "subtract", operator.mul: "multiply"}
_BITWISE: dict[Operation, str] = {operator.and_: "bitwise_and", operator.or_: "bitwise_or", operator.xor: "bitwise_xor"}
_DIVISIONS: dict[Operation, str] = {
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
}


def type_of(number: Any) -> type:
    return number.python_type if isinstance(number, Traced) else type(number)


def dim_in(number: Any) -> Dim | None:
    """The expression that a Python integer already is."""
    if isinstance(number, PythonScalar):
        return number.held if isinstance(number.held, Expr) else None
    return int(number) if isinstance(number, int) else None


def range_of(number: Any) -> tuple[int, int]:
    dim = dim_in(number)
    return bounds_of(number.read()) if dim is None else interval(dim)


def _integer(number: Any) -> Value:
    if isinstance(number, int) and not INT64_MIN <= number <= INT64_MAX:
        raise Unsupported("a Python integer needs more than 64 bits", advice="Use `np.uint64`, which wraps around.")
    return as_tensor(number, INT64)


def require_fit(overflows: Value) -> None:
    current_trace().check_representable(elementwise("invert", overflows), _TOO_LARGE)


def binary(operation: Operation, left: Any, right: Any) -> Any:
    if not isinstance(left, PythonScalar) and not isinstance(right, PythonScalar):
        return operation(left, right)
    kind = type(operation(type_of(left)(1), type_of(right)(1)))  # Raises Python's own `TypeError`.
    if operation is divmod:
        return binary(operator.floordiv, left, right), binary(operator.mod, left, right)
    if operation in COMPARISONS:
        return _compare(operation, left, right)
    if operation is operator.pow:
        return {int: _integer_power, float: _float_power, complex: _complex_power}[kind](left, right)
    if kind is int:
        return _INTEGER_OPERATIONS[operation](operation, left, right)
    first, second = as_tensor(left, PYTHON_DTYPES[kind]), as_tensor(right, PYTHON_DTYPES[kind])
    if operation in _DIVISIONS:
        _require_divisor(right)
    if operation is operator.truediv and _rounds_twice(left, right):
        if not (_fits(left) and _fits(right)):
            raise NotNative("a quotient of Python integers is native only within 64 bits")
        return python_scalar(elementwise("quotient", _integer(left), _integer(right)))
    if operation is operator.mul:
        return python_scalar(multiply(first, second))
    return python_scalar(elementwise((_RING | _BITWISE | _DIVISIONS)[operation], first, second))


def unary(operation: Operation, number: PythonScalar) -> Any:
    kind = type(operation(type_of(number)(1) + 0))
    if number.element.kind in "bi":
        if operation is abs and range_of(number)[0] < 0:
            require_fit(elementwise("equal", _integer(number), INT64_MIN))
            return python_scalar(elementwise("absolute", _integer(number)))
        start = -1 if operation is operator.invert else 0
        return _ring(operator.add if operation in (abs, operator.pos) else operator.sub, start, number)
    if operation is operator.pos:
        return number
    result = elementwise("absolute" if operation is abs else "negative", number.read())
    if kind is not number.python_type:
        require_no_overflow(result, [number.read()], "absolute value too large")
    return python_scalar(result)


def _require_divisor(divisor: Any) -> None:
    check(binary(operator.ne, divisor, 0), ZeroDivisionError, "division by zero")


def require_no_overflow(result: Value, operands: list[Value], message: str) -> None:
    overflows = all_of(elementwise("isinf", result), *(decided(elementwise("isfinite", x)) for x in operands))
    check(negated(overflows), OverflowError, message)


def _compare(operation: Operation, left: Any, right: Any) -> Any:
    kinds = {type_of(left), type_of(right)}
    name = COMPARISONS[operation]
    if kinds <= {bool, int}:
        (low, high), (least, most) = range_of(left), range_of(right)
        if high < least or most < low:
            return operation(low, least)
        return python_scalar(elementwise(name, _integer(left), _integer(right)))
    dtype = _COMPLEX if complex in kinds else FLOAT64
    first, second = as_tensor(left, dtype), as_tensor(right, dtype)
    result = elementwise(name, first, second)
    if kinds == {int, float} and not any(_is_small(side) for side in (left, right)):
        # Rounding can only make unequal numbers look equal, and then both are whole.
        tied = elementwise("bitwise_and", elementwise("equal", first, second), elementwise("less", first, 2.0**63))
        exact = [_integer(side) if type_of(side) is int else builder().cast(first, INT64) for side in (left, right)]
        result = elementwise("where", tied, elementwise(name, *exact), result)
    return python_scalar(result)


def _rounds_twice(dividend: Any, divisor: Any) -> bool:
    """Whether dividing two integers as floats could differ from rounding their exact quotient."""
    if not {type_of(dividend), type_of(divisor)} <= {bool, int}:
        return False
    is_scaling = isinstance(divisor, int) and divisor.bit_count() == 1
    return not is_scaling and not (_is_small(dividend) and _is_small(divisor))


def _is_small(number: Any) -> bool:
    if type_of(number) is float:
        return isinstance(number, float) and abs(number) < _EXACT_IN_FLOAT
    return max(map(abs, range_of(number))) <= _EXACT_IN_FLOAT


def _ring(operation: Operation, left: Any, right: Any) -> Any:
    first, second = dim_in(left), dim_in(right)
    exact = None if first is None or second is None else operation(first, second)
    if exact is None:
        reach = [operation(a, b) for a in range_of(left) for b in range_of(right)]
    else:
        reach = list(interval(exact))
    if min(reach) < INT64_MIN or max(reach) > INT64_MAX:
        require_fit(elementwise(f"{_RING[operation]}_overflows", _integer(left), _integer(right)))
    if exact is not None:
        return python_int(exact)
    return python_scalar(elementwise(_RING[operation], _integer(left), _integer(right)))


def _divide(operation: Operation, left: Any, right: Any) -> Any:
    _require_divisor(right)
    first, second = dim_in(left), dim_in(right)
    if first is not None and second is not None and nonnegative(second) and _fits(left) and _fits(right):
        return python_int((floor_divide if operation is operator.floordiv else modulo)(first, second))
    dividend, divisor = _integer(left), _integer(right)
    if operation is operator.floordiv and range_of(right)[0] < 0:
        require_fit(as_value(all_of(elementwise("equal", dividend, INT64_MIN), elementwise("equal", divisor, -1))))
    return python_scalar(elementwise(_DIVISIONS[operation], dividend, divisor))


def _fits(number: Any) -> bool:
    return isinstance(number, PythonScalar) or INT64_MIN <= number <= INT64_MAX


def _shift(operation: Operation, left: Any, right: Any) -> Any:
    check(binary(operator.ge, right, 0), ValueError, "negative shift count")
    if isinstance(right, int) and right < 63:
        if operation is operator.lshift:
            return _ring(operator.mul, left, 1 << right)
        if dim_in(left) is not None:
            return _divide(operator.floordiv, left, 1 << right)
    if operation is operator.rshift:
        return python_scalar(elementwise("right_shift", _integer(left), _integer(right)))
    return _shifted_left(left, right)


def _shifted_left(left: Any, right: Any) -> Any:
    number, count = _integer(left), _integer(right)
    result = elementwise("left_shift", number, count)
    if max(map(abs, range_of(left))).bit_length() + range_of(right)[1] > INT64_MAX.bit_length():
        require_fit(elementwise("not_equal", elementwise("right_shift", result, count), number))
    return python_scalar(result)


def _bitwise(operation: Operation, left: Any, right: Any) -> Any:
    return python_scalar(elementwise(_BITWISE[operation], _integer(left), _integer(right)))


_INTEGER_OPERATIONS: dict[Operation, Callable[[Operation, Any, Any], Any]] = {
    **dict.fromkeys(_RING, _ring),
    **dict.fromkeys(_BITWISE, _bitwise),
    **dict.fromkeys((operator.floordiv, operator.mod), _divide),
    **dict.fromkeys((operator.lshift, operator.rshift), _shift),
}


def _integer_power(base: Any, exponent: Any) -> Any:
    if range_of(exponent)[1] < 0:
        return _float_power(base, exponent)
    if isinstance(exponent, int):
        return by_squaring(base + 0, exponent, operator.mul) if exponent else 1
    is_natural, known = binary(operator.ge, exponent, 0), dim_in(exponent)
    if range_of(exponent)[1] == 0 or (known is not None and hint(known) < 0):  # Either type is to be expected.
        whole, fraction = _natural_power(base, call(max, exponent, 0)), _float_power(base, call(min, exponent, 0))
        return current_trace().select(is_natural, whole, fraction)
    message = "a negative power of a Python integer is not an integer"
    current_trace().check_representable(as_tensor(is_natural, BOOL), message)
    return _natural_power(base, exponent)


def _natural_power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and base == -1:
        return 1 - 2 * (exponent & 1)
    if isinstance(base, int) and base > 1 and base.bit_count() == 1:
        return _shifted_left(1, exponent * (base.bit_length() - 1))
    size = elementwise("power", elementwise("absolute", as_tensor(base, FLOAT64)), as_tensor(exponent, FLOAT64))
    require_fit(elementwise("greater", size, 2.0**63 - 2.0**14))
    return python_scalar(elementwise("power", _integer(base), _integer(exponent)))


def _float_power(base: Any, exponent: Any) -> Any:
    x, y = as_tensor(base, FLOAT64), as_tensor(exponent, FLOAT64)
    finite = decided(elementwise("isfinite", y))
    pole = all_of(decided(elementwise("equal", x, 0)), decided(elementwise("less", y, 0)), finite)
    check(negated(pole), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    if type_of(exponent) is float:
        negative = as_tensor(binary(operator.lt, base, 0), BOOL)
        fraction = elementwise("less", elementwise("floor", y), y)
        leaves_reals = all_of(decided(negative), decided(fraction), decided(elementwise("isfinite", x)))
        current_trace().check_representable(as_value(negated(leaves_reals)), "a power of a Python float is complex")
    result = power(x, y)
    if isinstance(exponent, PythonScalar) or not 0 <= exponent <= 1:
        require_no_overflow(result, [x, y], "Numerical result out of range")
    return python_scalar(result)


def _complex_power(base: Any, exponent: Any) -> Any:
    x, y = as_tensor(base, _COMPLEX), as_tensor(exponent, _COMPLEX)
    awkward = elementwise(
        "bitwise_or",
        elementwise("less", elementwise("real", y), 0),
        elementwise("not_equal", elementwise("imag", y), 0),
    )
    pole = all_of(decided(elementwise("equal", x, 0)), decided(awkward))
    check(negated(pole), ZeroDivisionError, "0.0 to a negative or complex power")
    result = power(x, y)
    check(elementwise("invert", elementwise("isinf", result)), OverflowError, "complex exponentiation")
    return python_scalar(result)


def to_integer(number: Value) -> Any:
    """As `int`, for a real scalar."""
    if number.dtype.kind == "f":
        number = truncated(number)
        check(elementwise("isfinite", number), OverflowError, "cannot convert float infinity to integer")
        require_fit(elementwise("greater_equal", elementwise("absolute", number), 2.0**63))
    elif number.dtype == np.uint64 and bounds_of(number)[1] > INT64_MAX:
        require_fit(elementwise("greater", number, INT64_MAX))
    return python_scalar(builder().cast(number, INT64))
