"""Identities of elementwise operations that hold bit for bit, NaN, infinities and signed zeros included."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.ir import ops
from clearwing.ir.builder import Builder, constant_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Value


def cast_of_cast(builder: Builder, op: ops.Cast, value: Value) -> Value | None:
    """Skips a first cast that changes no value, if the second then does what it did before."""
    if not isinstance(value.op, ops.Cast):
        return None
    (source,) = value.operands
    widens = source.dtype.kind in (value.dtype.kind, "b") and source.dtype.itemsize <= value.dtype.itemsize
    stays_in_kind = source.dtype.kind != "f" or op.dtype.kind in "fc"
    return builder.cast(source, op.dtype) if widens and stays_in_kind else None


def identities(builder: Builder, op: ops.Elementwise, *operands: Value) -> Value | None:
    rule = _IDENTITIES.get(op.name)
    result = rule(builder, *operands) if rule else None
    return result and builder.broadcast(result, max((operand.shape for operand in operands), key=len))


def _is_zero(value: Value, *, negative: bool) -> bool:
    """Whether a scalar is an integer zero, or the real zero of that sign."""
    number = constant_of(value)
    return number == 0 and (value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.signbit(number) == negative))


def _add(builder: Builder, left: Value, right: Value) -> Value | None:
    return left if _is_zero(right, negative=True) else right if _is_zero(left, negative=True) else None


def _subtract(builder: Builder, left: Value, right: Value) -> Value | None:
    return left if _is_zero(right, negative=False) else None


def _multiply(builder: Builder, left: Value, right: Value) -> Value | None:
    for factor, other in ((left, right), (right, left)):
        if constant_of(factor) == 1 and factor.dtype.kind != "c":
            return other
        if constant_of(factor) == 0 and factor.dtype.kind in "biu":
            return factor
    return None


def _divide(builder: Builder, dividend: Value, divisor: Value) -> Value | None:
    """Only a power of two has an exact reciprocal."""
    number = constant_of(divisor)
    if number is None or divisor.dtype.kind != "f" or abs(math.frexp(number)[0]) != 0.5:
        return None
    if not np.finfo(divisor.dtype).tiny <= abs(number) <= 1 / np.finfo(divisor.dtype).tiny:
        return None
    return builder.elementwise("multiply", dividend, builder.constant(1 / number, divisor.dtype))


def _where(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value | None:
    if isinstance(if_true.op, ops.Undefined) or isinstance(if_false.op, ops.Undefined):
        return if_false if isinstance(if_true.op, ops.Undefined) else if_true
    if primitive_of(condition) == "invert":
        return builder.elementwise("where", condition.operands[0], if_false, if_true)
    if primitive_of(if_true) == "where" and if_true.operands[0] is condition:
        return builder.elementwise("where", condition, if_true.operands[1], if_false)
    if primitive_of(if_false) == "where" and if_false.operands[0] is condition:
        return builder.elementwise("where", condition, if_true, if_false.operands[2])
    rule = {"b": _choose_truth, "i": _choose_extreme, "u": _choose_extreme}.get(if_true.dtype.kind)
    return rule(builder, condition, if_true, if_false) if rule else None


def _choose_extreme(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value | None:
    if primitive_of(condition) not in ORDERINGS or {*condition.operands} != {if_true, if_false}:
        return None
    takes_greater = (ORDERINGS[primitive_of(condition)][0] > 0) == (condition.operands[0] is if_true)
    return builder.elementwise("maximum" if takes_greater else "minimum", if_true, if_false)


def _choose_truth(builder: Builder, condition: Value, if_true: Value, if_false: Value) -> Value | None:
    first = True if if_true is condition else constant_of(if_true)
    second = False if if_false is condition else constant_of(if_false)
    if first is not None:
        side = condition if first else builder.elementwise("invert", condition)
        return builder.elementwise("bitwise_or" if first else "bitwise_and", side, if_false)
    if second is not None:
        side = builder.elementwise("invert", condition) if second else condition
        return builder.elementwise("bitwise_or" if second else "bitwise_and", side, if_true)
    return None


def _equal(builder: Builder, left: Value, right: Value) -> Value | None:
    """A test of a number that only records the outcome of other tests, as the tag of a type does."""
    if primitive_of(left) != "where" or constant_of(right) is None or not _is_tag(left):
        return None
    condition, *tags = left.operands
    return builder.elementwise("where", condition, *(builder.elementwise("equal", tag, right) for tag in tags))


def _is_tag(value: Value, depth: int = 3) -> bool:
    if primitive_of(value) == "where" and value.is_scalar and depth:
        return all(_is_tag(side, depth - 1) for side in value.operands[1:])
    return constant_of(value) is not None


def _undoes(name: str, position: int = 0) -> Callable[[Builder, Value], Value | None]:
    return lambda builder, value: value.operands[position] if primitive_of(value) == name else None


def _idempotent(builder: Builder, left: Value, right: Value) -> Value | None:
    return left if left is right else None


_IDENTITIES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "where": _where,
    "equal": _equal,
    "negative": _undoes("negative"),
    "invert": _undoes("invert"),
    "real": _undoes("complex", 0),
    "imag": _undoes("complex", 1),
    **dict.fromkeys(["maximum", "minimum", "bitwise_and", "bitwise_or"], _idempotent),
}
