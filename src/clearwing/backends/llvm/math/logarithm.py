"""Logarithms and inverse hyperbolic functions, from `x = 2**k * (1 + f)` with `1/2 <= (1 + f)**2 < 2`."""

from __future__ import annotations

import math

import numpy as np

from clearwing.backends.llvm.math import coefficients
from clearwing.backends.llvm.math.terms import Term, copysign, multiply_add, patch_all, polynomial, sqrt, where

_HUGE = 2.0**60  # Adding 1 changes nothing from here on, and the square is still finite in every format.


def log(x: Term) -> Term:
    k, f = decompose(x)
    return multiply_add(k, math.log(2), _log1p_near_zero(f))


def log2(x: Term) -> Term:
    k, f = decompose(x)
    return multiply_add(_log1p_near_zero(f), 1 / math.log(2), k)


def log10(x: Term) -> Term:
    """The constant is in two parts so that powers of ten come out exact."""
    k, f = decompose(x)
    high, low = coefficients.LOG10_2[x.width]
    return multiply_add(k, high, multiply_add(_log1p_near_zero(f), math.log10(math.e), k * low))


def log1p(x: Term) -> Term:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded  # NaN where the logarithm is infinite, and any number will do.
    return copysign(log(rounded) + where(lost > -1, lost, -1), x)


def arcsinh(x: Term) -> Term:
    size, square = abs(x), x * x
    return copysign(_log1p_or_doubled(size, size + square / (1 + sqrt(1 + square))), x)


def arccosh(x: Term) -> Term:
    excess = x - 1
    return where(x < 1, math.nan, _log1p_or_doubled(x, excess + sqrt(multiply_add(excess, excess, excess + excess))))


def arctanh(x: Term) -> Term:
    size = abs(x)
    return copysign(0.5 * log1p((size + size) / (1 - size)), x)


def _log1p_or_doubled(x: Term, argument: Term) -> Term:
    """`log1p(argument)`, which is `log(2 * x)` for an `x` so large that the argument may have overflowed."""
    huge = x > _HUGE
    return log1p(where(huge, x, argument)) + where(huge, x.like(math.log(2)), 0)


def decompose(x: Term) -> tuple[Term, Term]:
    """`k` and `f`. Where the logarithm is infinite or NaN, `k` is that value and `f` is finite."""
    fraction_bits, bias = x.format.fraction_bits, x.format.bias
    origin = 2.0**fraction_bits + bias  # What `k` is read with: a float whose low bits are a biased exponent.

    def unusual() -> list[Term]:
        special = where(x.equals(0), math.inf, where(x < 0, math.nan, -x))
        subnormal = (x > 0) & (x < 1)
        return [x * 2.0**fraction_bits, where(subnormal, origin + fraction_bits, special)]

    smallest, infinity = _bits_of(x, x.format.smallest_normal), _bits_of(x, math.inf)
    normal, offset = patch_all(x.bits - smallest >= infinity - smallest, [x, x.like(origin)], unusual)
    lowest = _bits_of(x, math.sqrt(0.5))
    moved = normal.bits + (_bits_of(x, 1) - lowest)
    k = ((moved >> fraction_bits) | _bits_of(x, 2.0**fraction_bits)).view("f") - offset
    return k, ((moved & (smallest - 1)) + lowest).view("f") - 1


def _bits_of(model: Term, number: float) -> int:
    return int(np.array(number, model.dtype).view(f"u{model.dtype.itemsize}"))


def log1p_deficit(f: Term) -> Term:
    """`f - log1p(f)`."""
    s, rest = _series(f)
    return -(s * rest)


def _log1p_near_zero(f: Term) -> Term:
    return multiply_add(*_series(f), f)


def _series(f: Term) -> tuple[Term, Term]:
    """Two factors of `2 * arctanh(s) - f` for `s = f / (2 + f)`. Its first term is `-s * f`, since `f` is exact."""
    s = f / (f + 2)
    square = s * s
    return s, multiply_add(square, polynomial(square, coefficients.LOG[f.width]), -f)
