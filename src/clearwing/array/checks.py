"""Conditions on traced values, and the errors that NumPy raises when they fail."""

from __future__ import annotations

import functools
import math
from typing import Any

from clearwing.array.trace import builder
from clearwing.array.traced import Traced
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, FLOAT64, DType
from clearwing.symbolic import Dim, Expr, Shape, at_most, interval, product

MOST_BYTES = 2**62

Condition = Value | bool
"""A boolean scalar. One that is decided already is a plain `bool`, and costs no node."""


def elementwise(name: str, *operands: Any) -> Value:
    """A primitive on tensors and plain numbers, which take the dtype of the last tensor."""
    dtype: DType = next(operand.dtype for operand in reversed(operands) if isinstance(operand, Value))
    values = [operand if isinstance(operand, Value) else builder().constant(operand, dtype) for operand in operands]
    return builder().elementwise(name, *values)


def decided(condition: Value) -> Condition:
    known = constant_of(condition)
    return condition if known is None else bool(known)


def as_value(condition: Condition) -> Value:
    return condition if isinstance(condition, Value) else builder().constant(condition, BOOL)


def is_at_most(left: Dim, right: Dim) -> Condition:
    if at_most(left, right):
        return True
    return not at_most(right + 1, left) and _compare("less_equal", left, right)


def is_equal(left: Dim, right: Dim) -> Condition:
    if left == right:
        return True
    return not differ(left, right) and _compare("equal", left, right)


def differ(left: Dim, right: Dim) -> bool:
    """Whether two expressions are never equal."""
    return at_most(left + 1, right) or at_most(right + 1, left)


def _compare(name: str, left: Dim, right: Dim) -> Condition:
    return decided(builder().elementwise(name, builder().index(left), builder().index(right)))


def negated(condition: Condition) -> Condition:
    return decided(elementwise("invert", condition)) if isinstance(condition, Value) else not condition


def all_of(*conditions: Condition) -> Condition:
    return _combined("bitwise_and", conditions, neutral=True)


def any_of(*conditions: Condition) -> Condition:
    return _combined("bitwise_or", conditions, neutral=False)


def _combined(name: str, conditions: tuple[Condition, ...], neutral: bool) -> Condition:
    if any(condition is (not neutral) for condition in conditions):
        return not neutral
    values = [condition for condition in conditions if isinstance(condition, Value)]
    return decided(functools.reduce(functools.partial(elementwise, name), values)) if values else neutral


def any_element(mask: Value) -> Value:
    return builder().apply(ops.Reduce("bitwise_or", tuple(range(len(mask.shape)))), mask)


def check(holds: Any, error: type[BaseException], message: str, *details: Any) -> None:
    """Raises `error(message.format(*details))` unless a boolean scalar holds: now, if it never can.

    The condition and the details may be plain, traced, values or expressions.
    """
    holds = holds.read() if isinstance(holds, Traced) else holds
    holds = decided(holds) if isinstance(holds, Value) else bool(holds)
    if holds is True:
        return
    traced = [detail for detail in details if isinstance(detail, Traced | Value | Expr)]
    texts = ["{}" if isinstance(detail, Traced | Value | Expr) else str(detail) for detail in details]
    if holds is False:
        raise error(message.format(*texts).replace("{}", "?"))
    builder().check(as_value(holds), error, message.format(*texts), *map(_detail, traced))


def _detail(detail: Traced | Value | Expr) -> Value:
    if isinstance(detail, Expr):
        return builder().index(detail)
    return detail.read() if isinstance(detail, Traced) else detail


def check_device(device: Any) -> None:
    check(device in (None, "cpu"), ValueError, "Device not understood. Only 'cpu' is allowed.")


def allocatable(shape: Shape, dtype: DType) -> Shape:
    """Checks that the size in bytes cannot overflow."""
    if interval(product(shape))[1] * dtype.itemsize <= MOST_BYTES:
        return shape
    most = 2 * MOST_BYTES // dtype.itemsize
    if len(unknown := [extent for extent in shape if isinstance(extent, Expr)]) == 1:
        # As a bound on an integer, it also shows later that indices along this axis do not overflow.
        fits = is_at_most(unknown[0], (most - 1) // math.prod(n for n in shape if isinstance(n, int)))
    else:
        extents = [builder().cast(builder().index(extent), FLOAT64) for extent in shape]
        fits = elementwise("less", functools.reduce(functools.partial(elementwise, "multiply"), extents), most)
    check(fits, ValueError, "array is too big")
    return shape


def shape_template(shape: Shape) -> str:
    """A shape as NumPy's messages print it, with a field for each extent."""
    return "({},)" if len(shape) == 1 else "(" + ",".join("{}" for _ in shape) + ")"
