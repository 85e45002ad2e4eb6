"""Integer arithmetic with NumPy's answers where a machine instruction would trap or be undefined."""

from __future__ import annotations

import numpy as np

from clearwing.backends.llvm.math.casts import cast
from clearwing.backends.llvm.math.floats import trunc
from clearwing.backends.llvm.math.terms import (
    Term,
    at_least,
    at_most,
    copysign,
    intrinsic,
    patch,
    patch_all,
    repeat,
    where,
)
from clearwing.ir.types import BOOL, FLOAT32, FLOAT64, INT64

_SMALLEST, _LARGEST = -(2**63), 2**63 - 1


def sign(x: Term) -> Term:
    return at_most(at_least(x, -1) if x.kind == "i" else x, 1)


def left_shift(x: Term, count: Term) -> Term:
    return where(count.bits < x.width, x << count, 0)


def right_shift(x: Term, count: Term) -> Term:
    if x.kind == "i":
        return x >> at_most(count.bits, x.width - 1)
    return where(count < x.width, x >> count, 0)


def floor_divide(a: Term, b: Term) -> Term:
    if _is_power_of_two(b):
        return a >> (int(b.constant).bit_length() - 1)
    if a.kind == "i" and b.constant is not None and b.constant > 0:
        flip = a >> (a.width - 1)  # For a negative `a`, a // b is ~(~a // b).
        return _truncated_division((a ^ flip).bits, b.bits)[0].view("i") ^ flip
    quotient, rest = _truncated_division(a, b)
    if a.kind == "i":
        quotient = where(b.equals(-1), -a, quotient - cast(_signs_differ(rest, b), a.dtype))
    return where(b.equals(0), 0, quotient)


def remainder(a: Term, b: Term) -> Term:
    if _is_power_of_two(b):
        return a & (b - 1)
    rest = fmod(a, b)
    return where(_signs_differ(rest, b), rest + b, rest) if a.kind == "i" else rest


def fmod(a: Term, b: Term) -> Term:
    return _truncated_division(a, b)[1]


def _is_power_of_two(x: Term) -> bool:
    return x.constant is not None and x.constant > 0 and x.constant.bit_count() == 1


def _signs_differ(rest: Term, b: Term) -> Term:
    return rest < 0 if b.constant is not None and b.constant > 0 else rest.differs(0) & ((rest ^ b) < 0)


def _truncated_division(a: Term, b: Term) -> tuple[Term, Term]:
    """The quotient and remainder, with 1 in place of the divisors that trap: 0 and -1."""
    is_safe = b.constant is not None and b.constant > 0
    divisor = b if is_safe else where((b + 1).bits < 2 if b.kind == "i" else b.equals(0), 1, b)
    if a.lanes == 1 or (b.constant is not None and (a.width < 64 or not is_safe)):
        return a / divisor, a % divisor
    if a.width == 64 and a.target.has("avx512dq"):  # Which converts such integers, and multiplies them.
        return _divide_by_estimates(a, divisor)
    quotient = _divide_wide(a, divisor) if a.width == 64 else _divide_narrow(a, divisor)
    return quotient, a - quotient * divisor


# Vectors have no integer division. In a float with bits to spare, rounding never reaches the next integer.


def _divide_narrow(a: Term, b: Term) -> Term:
    wide = FLOAT64 if a.width == 32 else FLOAT32
    return (cast(a, wide) / cast(b, wide)).convert("fptosi" if a.kind == "i" else "fptoui", a.dtype)


def _divide_wide(a: Term, b: Term) -> Term:
    rounder = a.like(a.format.rounder, FLOAT64)
    origin = rounder.view(a.kind)
    dividend, divisor = ((x + origin).view("f") - rounder for x in (a, b))
    if b.constant is None:
        ratio = dividend / divisor
    else:  # The half keeps the product away from the integers, by more than it can err.
        ratio = (dividend + copysign(dividend.like(0.5), dividend)) * (1 / b.constant)
    quotient = (trunc(ratio) + rounder).view(a.kind) - origin
    shift = 2**49 if a.kind == "i" else 0
    return patch(((a + shift) | (b + shift)).bits >= 2**50, quotient, lambda: a / b, rare=False)


def _divide_by_estimates(a: Term, b: Term) -> tuple[Term, Term]:
    """An estimate falls short by less than one part in 2**49, so a small one leaves at most one divisor over."""
    divisor = abs(b).bits
    reciprocal = (1 - 2**-50) / divisor.convert("uitofp", FLOAT64)

    def improved(quotient: Term, rest: Term) -> list[Term]:
        estimate = (rest.convert("uitofp", FLOAT64) * reciprocal).convert("fptoui", rest.dtype)
        return [quotient + estimate, rest - estimate * divisor]

    first = improved(divisor.like(0), abs(a).bits)
    is_enough = b.constant is not None and b.constant > 2**16
    quotient, rest = first if is_enough else patch_all(first[0] >= 2**48, first, lambda: improved(*first), rare=False)
    is_short = rest >= divisor
    quotient, rest = where(is_short, quotient + 1, quotient), where(is_short, rest - divisor, rest)
    if a.kind == "u":
        return quotient, rest
    return where((a ^ b) < 0, -quotient, quotient).view("i"), where(a < 0, -rest, rest).view("i")


def quotient(a: Term, b: Term) -> Term:
    """Doubles hold all but huge operands exactly. Those take a long division, to 55 bits and a sticky one."""
    a, b = cast(a, INT64), cast(where(b.equals(0), 1, b), INT64)
    dividend, divisor = abs(a).bits, abs(b).bits

    def is_short(digits: Term, *_: Term) -> Term:
        return (digits < 2**54) & dividend.differs(0)

    def step(digits: Term, rest: Term, unit: Term) -> list[Term]:
        fits = rest + rest >= divisor
        following = digits + digits + cast(fits, digits.dtype), rest + rest - where(fits, divisor, 0), unit * 0.5
        return [where(is_short(digits), new, old) for new, old in zip(following, (digits, rest, unit))]

    def exactly() -> Term:
        digits, rest, unit = repeat(is_short, step, dividend / divisor, dividend % divisor, a.like(1, FLOAT64))
        size = cast(digits | cast(rest.differs(0), digits.dtype), FLOAT64) * unit
        return where((a ^ b) < 0, -size, size)

    return patch((dividend | divisor) > 2**53, cast(a, FLOAT64) / cast(b, FLOAT64), exactly)


def gcd(a: Term, b: Term) -> Term:
    def step(x: Term, y: Term) -> list[Term]:
        return [where(y.equals(0), x, y), fmod(x, y)]

    return repeat(lambda _, y: y.differs(0), step, abs(a).bits, abs(b).bits)[0].view(a.kind)


def power(base: Term, exponent: Term) -> Term:
    """A negative exponent counts as 0."""
    if exponent.constant is not None:
        total = base.like(1)
        for digit in f"{max(exponent.constant, 0):b}":
            total = total * total * base if digit == "1" else total * total
        return total
    if base.constant == 2:
        return left_shift(base.like(1), at_least(exponent, 0))

    def step(left: Term, square: Term, total: Term) -> list[Term]:
        return [left >> 1, square * square, where((left & 1).differs(0), total * square, total)]

    return repeat(lambda left, *_: left > 0, step, at_least(exponent, 0), base, base.like(1))[2]


def bit_count(x: Term) -> Term:
    return intrinsic("ctpop", abs(x))


# Whether the exact result is outside int64, which is where Python's `int` parts from ours.


def add_overflows(a: Term, b: Term) -> Term:
    a, b = _constant_last(a, b)
    if b.constant is not None or a.width < 64:
        return _outside(a, _SMALLEST - (b.constant or 0), _LARGEST - (b.constant or 0))
    if _has_overflow_flag(a):
        return _overflow_flag("sadd", a, b)
    total = a + b
    return ((a ^ total) & (b ^ total)) < 0


def subtract_overflows(a: Term, b: Term) -> Term:
    if b.constant is not None or a.width < 64:
        return _outside(a, _SMALLEST + (b.constant or 0), _LARGEST + (b.constant or 0))
    if _has_overflow_flag(a):
        return _overflow_flag("ssub", a, b)
    return ((a ^ b) & (a ^ (a - b))) < 0


def multiply_overflows(a: Term, b: Term) -> Term:
    a, b = _constant_last(a, b)
    if b.constant == 0 or a.width < 64:
        return a.like(False, BOOL)
    if b.constant is not None:
        low, high = (_SMALLEST, _LARGEST) if b.constant > 0 else (_LARGEST, _SMALLEST)
        return _outside(a, -(-low // b.constant), high // b.constant)
    if _has_overflow_flag(a):
        return _overflow_flag("smul", a, b)
    # A product that wrapped is off by a multiple of 2**64, far more than doubles round by.
    return abs(cast(a, FLOAT64) * cast(b, FLOAT64) - cast(a * b, FLOAT64)) > 2.0**62


def _constant_last(a: Term, b: Term) -> tuple[Term, Term]:
    return (a, b) if a.constant is None else (b, a)


def _outside(x: Term, low: int, high: int) -> Term:
    limits = np.iinfo(x.dtype)
    return (x < max(low, limits.min)) | (x > min(high, limits.max))


def _has_overflow_flag(x: Term) -> bool:
    return x.lanes == 1 and not x.target.is_device


def _overflow_flag(operation: str, a: Term, b: Term) -> Term:
    function, name = a.function, f"llvm.{operation}.with.overflow.i64"
    function.module.declare(name, "{i64, i1}", ["i64", "i64"])
    pair = function.assign(f"call {{i64, i1}} @{name}({a.value}, {b.value})")
    return a.wrap(function.emit(f"extractvalue {{i64, i1}} {pair}, 1", BOOL))
