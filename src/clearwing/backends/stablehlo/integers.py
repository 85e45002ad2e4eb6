"""The primitives on integers and booleans. StableHLO leaves division by zero and long shifts undefined."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from clearwing.backends.stablehlo.tensors import loop, total
from clearwing.backends.stablehlo.terms import Term, aligned, apply, maximum, minimum, remainder, where
from clearwing.ir.types import DType


def unsigned_dtype(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _is_minus_one(x: Term) -> Term:
    return x.equals(-1) if x.dtype.kind == "i" else x < 0


def _safe(divisor: Term) -> Term:
    """1 in place of the divisors that can fault, which leave no remainder either."""
    return where(divisor.equals(0) | _is_minus_one(divisor), 1, divisor)


def _fmod(a: Term, b: Term) -> Term:
    return remainder(a, _safe(b))


def _rounds_up(rest: Term, b: Term) -> Term:
    return where(b < 0, rest > 0, rest < 0)


def floor_divide(a: Term, b: Term) -> Term:
    quotient = a / _safe(b) - _rounds_up(_fmod(a, b), b).convert(a.dtype)
    return where(b.equals(0), 0, where(_is_minus_one(b), 0 - a, quotient))


def modulo(a: Term, b: Term) -> Term:
    rest = _fmod(a, b)
    return where(_rounds_up(rest, b), rest + b, rest)


def _is_too_far(count: Term) -> Term:
    return (count < 0) | (count >= 8 * count.dtype.itemsize)


def _shift(name: str, a: Term, count: Term) -> Term:
    return where(_is_too_far(count), 0, apply(name, a, count))


def _right_shift(a: Term, count: Term) -> Term:
    if a.dtype.kind == "u":
        return _shift("shift_right_logical", a, count)
    return apply("shift_right_arithmetic", a, where(_is_too_far(count), 8 * a.dtype.itemsize - 1, count))


def raised(base: Term, exponent: int) -> Term:
    """A power by repeated squaring."""
    if exponent <= 1:
        return base if exponent == 1 else base.like(1)
    half = raised(base * base, exponent // 2)
    return half * base if exponent % 2 else half


def _power(base: Term, exponent: Term) -> Term:
    """XLA's own looks only at the lowest bits of the exponent."""
    base, exponent = aligned(base, exponent)
    if exponent.known is not None:
        return raised(base, int(exponent.known))

    def step(result: Term, square: Term, bits: Term) -> list[Term]:
        return [where((bits & 1).equals(1), result * square, result), square * square, bits / 2]

    return loop(lambda result, square, bits: total(bits > 0), step, [base.like(1), base, maximum(exponent, 0)])[0]


def _gcd(a: Term, b: Term) -> Term:
    sizes = [abs(x).convert(unsigned_dtype(a.dtype)) for x in aligned(a, b)]
    euclid = loop(lambda x, y: total(y > 0), lambda x, y: [where(y > 0, y, x), _fmod(x, y)], sizes)
    return euclid[0].convert(a.dtype)


def _multiply_overflows(a: Term, b: Term) -> Term:
    inexact = b.differs(0) & ((a * b) / _safe(b)).differs(a)
    return where(b.equals(-1), a.equals(np.iinfo(a.dtype).min), inexact)


INTEGER: dict[str, Callable[..., Term]] = {
    "negative": lambda x: 0 - x,
    "sign": lambda x: minimum(x, 1) if x.dtype.kind == "u" else apply("sign", x),
    "floor_divide": floor_divide,
    "remainder": modulo,
    "fmod": _fmod,
    "left_shift": functools.partial(_shift, "shift_left"),
    "right_shift": _right_shift,
    "power": _power,
    "gcd": _gcd,
    "bit_count": lambda x: apply("popcnt", abs(x)),
    "add_overflows": lambda a, b: ((a ^ (a + b)) & (b ^ (a + b))) < 0,
    "subtract_overflows": lambda a, b: ((a ^ b) & (a ^ (a - b))) < 0,
    "multiply_overflows": _multiply_overflows,
}

BOOLEAN: dict[str, Callable[..., Term]] = {
    "add": operator.or_,
    "maximum": operator.or_,
    "multiply": operator.and_,
    "minimum": operator.and_,
}
