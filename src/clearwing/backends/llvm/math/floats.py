"""The float operations whose results are exact, and so agree with NumPy bit for bit."""

from __future__ import annotations

import math

import numpy as np

from clearwing.backends.llvm.math.calls import library
from clearwing.backends.llvm.math.casts import cast
from clearwing.backends.llvm.math.terms import (
    Term,
    at_least,
    at_most,
    copysign,
    fma,
    intrinsic,
    isinf,
    isnan,
    patch,
    repeat,
    where,
)
from clearwing.ir.types import FLOAT16, FLOAT32


def maximum(a: Term, b: Term) -> Term:
    """NaN wins, and of two zeros the second."""
    if _is_number(b):
        return at_least(a, b) if b.constant else where(a <= b, b, a)
    return at_least(b, a) if _is_number(a) else _unless_nan(a, a, at_least(b, a))


def minimum(a: Term, b: Term) -> Term:
    if _is_number(b):
        return at_most(a, b) if b.constant else where(a >= b, b, a)
    return at_most(b, a) if _is_number(a) else _unless_nan(a, a, at_most(b, a))


def fmax(a: Term, b: Term) -> Term:
    return _unless_nan(b, a, at_least(b, a))


def fmin(a: Term, b: Term) -> Term:
    return _unless_nan(b, a, at_most(b, a))


def _unless_nan(tested: Term, instead: Term, extreme: Term) -> Term:
    """Without the fence LLVM merges the two choices, and for a scalar makes a branch that is hard to predict.

    A branch on NaN alone is easy to predict, and keeps the test out of the chain of a running extreme.
    """
    fenced = extreme.wrap(extreme.function.fenced(extreme.value))
    if tested.lanes == 1 and not tested.target.is_device:
        return patch(isnan(tested), fenced, lambda: instead)
    return where(isnan(tested), instead, fenced)


def _is_number(x: Term) -> bool:
    return x.constant is not None and not math.isnan(x.constant)


def sign(x: Term) -> Term:
    return where(abs(x) > 0, copysign(x.like(1), x), abs(x))


def _has_rounding(x: Term) -> bool:
    return not x.target.is_x86 or x.target.has("sse4.1")


def rint(x: Term) -> Term:
    if _has_rounding(x):
        return intrinsic("rint", x)
    whole = 2.0**x.format.fraction_bits
    return where(abs(x) < whole, copysign((abs(x) + whole) - whole, x), x)


def floor(x: Term) -> Term:
    if _has_rounding(x):
        return intrinsic("floor", x)
    nearest = rint(x)
    return where(nearest > x, nearest - 1, nearest)


def ceil(x: Term) -> Term:
    return intrinsic("ceil", x) if _has_rounding(x) else -floor(-x)


def trunc(x: Term) -> Term:
    return intrinsic("trunc", x) if _has_rounding(x) else copysign(floor(abs(x)), x)


def fmod(a: Term, b: Term) -> Term:
    inexact = (abs(a) / abs(b) >= 2.0**a.format.fraction_bits) | isinf(b)
    usual = copysign(_short_division(abs(a), abs(b)), a)
    return patch(inexact, usual, lambda: library("fmod", [a, b])[0] if a.target.has_c_library else _long_division(a, b))


def _short_division(dividend: Term, divisor: Term) -> Term:
    """The exact remainder of positive numbers whose quotient a float can hold."""
    rest = fma(-trunc(dividend / divisor), divisor, dividend)
    return where(rest < 0, rest + divisor, rest)  # The quotient may have been rounded up to an integer.


def _long_division(a: Term, b: Term) -> Term:
    """`fmod` for any operands: shift the divisor up to the dividend, and divide at each digit on the way down."""
    digit = 2.0**20

    def is_small(shifted: Term) -> Term:
        return (shifted > 0) & (shifted * digit < abs(a))

    def divide(rest: Term, shifted: Term) -> list[Term]:
        lower = where(shifted > abs(b), shifted / digit, 0)
        return [where(shifted > 0, _short_division(rest, shifted), rest), lower]

    [top] = repeat(is_small, lambda x: [where(is_small(x), x * digit, x)], where(isinf(b), 0, abs(b)))
    rest, _ = repeat(lambda _, shifted: shifted > 0, divide, abs(a), top)
    return where(isinf(a) | b.equals(0), math.nan, copysign(rest, a))


def remainder(a: Term, b: Term) -> Term:
    rest = fmod(a, b)
    return copysign(where(_signs_differ(rest, b), rest + b, rest), b)


def floor_divide(a: Term, b: Term) -> Term:
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_signs_differ(rest, b), quotient - 1, quotient)
    whole = floor(quotient)
    whole = where(quotient - whole > 0.5, whole + 1, whole)
    ratio = a / b
    return where(b.equals(0), ratio, where(quotient.equals(0), copysign(a.like(0), ratio), whole))


def _signs_differ(rest: Term, b: Term) -> Term:
    return where(b < 0, -rest, rest) < 0


def nextafter(a: Term, b: Term) -> Term:
    """The operands keep their own format, even float16, since the step is in their last place."""
    x, y = (cast(term, FLOAT32) if term.dtype == FLOAT16 else term for term in (a, b))
    stepped = where((x < y) ^ (x < 0), a.bits + 1, a.bits - 1)
    stepped = where(x.equals(0), (b.bits & (1 << (a.width - 1))) | 1, stepped)
    unmoved = a if a.dtype == FLOAT16 else b  # They differ as 0 and -0, where NumPy's float16 parts from C.
    return where(isnan(x), a, where(isnan(y), b, where(x.equals(y), unmoved, stepped.view("f"))))


def ldexp(x: Term, exponent: Term) -> Term:
    """Three factors span every result. A step down leaves room for all the bits, so that only the last rounds."""
    bias, fraction_bits = x.format.bias, x.format.fraction_bits
    left = cast(at_most(at_least(exponent, -3 * bias), 3 * bias), np.dtype(f"i{x.dtype.itemsize}"))
    for _ in range(2):
        step = where(left > bias, bias, where(left <= -bias, left.like(fraction_bits + 2 - bias), 0))
        x, left = x * _power_of_two(step), left - step
    return x * _power_of_two(at_least(left, 1 - bias))


def _power_of_two(exponent: Term) -> Term:
    return ((exponent + exponent.format.bias) << exponent.format.fraction_bits).view("f")
