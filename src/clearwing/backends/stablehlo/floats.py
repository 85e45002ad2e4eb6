"""The primitives on real floats that StableHLO lacks, or defines otherwise than NumPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from clearwing.backends.stablehlo.terms import (
    Operand,
    Term,
    apply,
    as_terms,
    atan2,
    bitcast,
    ceil,
    exp,
    expm1,
    floor,
    log,
    log1p,
    make_complex,
    maximum,
    minimum,
    power,
    remainder,
    rint,
    sqrt,
    where,
)
from clearwing.ir.types import BOOL, FLOAT64

_LARGE = 2.0**28  # From here on, 1 is lost beside the square.
_NEAR_OVERFLOW = 80.0  # Up to here, the exponential fits in every float that it is computed in.


def isnan(x: Term) -> Term:
    return x.differs(x)


def isinf(x: Term) -> Term:
    return abs(x).equals(math.inf)


def isfinite(x: Term) -> Term:
    return apply("is_finite", x, dtype=BOOL)


def _bits(x: Term) -> Term:
    return bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))


def _signbit(x: Term) -> Term:
    return _bits(x) < 0


def copysign(size: Operand, sign: Term) -> Term:
    magnitude = abs(as_terms(size, sign)[0])
    return where(_signbit(sign), -magnitude, magnitude)


def _rounds_up(rest: Term, b: Term) -> Term:
    return rest.differs(0) & ((b < 0) ^ (rest < 0))


def _modulo(a: Term, b: Term) -> Term:
    rest = remainder(a, b)
    return where(rest.equals(0), copysign(0, b), where(_rounds_up(rest, b), rest + b, rest))


def _floor_divide(a: Term, b: Term) -> Term:
    """Divides what is left after the exact remainder, which gives all but exactly a whole number."""
    rest = remainder(a, b)
    near = (a - rest) / b - _rounds_up(rest, b).convert(a.dtype)
    whole = floor(near) + (near - floor(near) > 0.5).convert(a.dtype)
    return where(b.equals(0), a / b, where(near.equals(0), copysign(0, a / b), whole))


def _nextafter(a: Term, b: Term) -> Term:
    """Compares bits, since subnormal numbers may compare as zero."""
    most = np.iinfo(_bits(a).dtype).max
    here, there = (where(_signbit(x), 0 - (_bits(x) & most), _bits(x)) for x in (a, b))
    moved = where(here < there, here + 1, here - 1)
    result = bitcast(abs(moved), a.dtype)
    result = where((moved < 0) | (here < 0), -result, result)
    return where(isnan(a) | isnan(b), math.nan, where(here.equals(there), b if a.dtype.itemsize > 2 else a, result))


def _ldexp(x: Term, exponent: Term) -> Term:
    """Multiplies by three powers of two, since no one double spans the whole range."""
    exponent = maximum(minimum(exponent, 2200), -2200)
    third = exponent / 3
    scaled = x.convert(FLOAT64)
    for part in (third, third, exponent - 2 * third):
        scaled = scaled * bitcast(apply("shift_left", part + 1023, 52), FLOAT64)
    return scaled.convert(x.dtype)


def _log_base(base: int, x: Term) -> Term:
    """Whole powers of the base come out whole, as programs that take the floor expect."""
    near = log(x) * (1 / math.log(base))
    return where(power(base, rint(near)).equals(x), rint(near), near)


def hypot(a: Operand, b: Operand) -> Term:
    x, y = as_terms(a, b)
    return where(isinf(x) | isinf(y), math.inf, abs(make_complex(x, y)))


def _half_exp(size: Term) -> Term:
    root = exp(size * 0.5)
    return (root * 0.5) * root


def sinh(x: Term) -> Term:
    rise = expm1(abs(x))
    return copysign(where(abs(x) < _NEAR_OVERFLOW, (rise + rise / (rise + 1)) * 0.5, _half_exp(abs(x))), x)


def cosh(x: Term) -> Term:
    return where(abs(x) < _NEAR_OVERFLOW, (exp(x) + exp(-x)) * 0.5, _half_exp(abs(x)))


def arcsinh(x: Term) -> Term:
    size = abs(x)
    near = log1p(size + size * size / (1 + sqrt(1 + size * size)))
    return copysign(where(size < _LARGE, near, log(size) + math.log(2)), x)


def _arccosh(x: Term) -> Term:
    near = log1p((x - 1) + sqrt((x - 1) * (x + 1)))
    return where(x < 1, math.nan, where(x < _LARGE, near, log(x) + math.log(2)))


def _arctanh(x: Term) -> Term:
    return copysign(log1p(2 * abs(x) / (1 - abs(x))) * 0.5, x)


def _other_side(x: Term) -> Term:
    return sqrt((1 - x) * (1 + x))


EXACT: dict[str, Callable[..., Term]] = {
    "isnan": isnan,
    "isinf": isinf,
    "isfinite": isfinite,
    "signbit": _signbit,
    "copysign": copysign,
    "nextafter": _nextafter,
    "ldexp": _ldexp,
    "sign": lambda x: where(x.equals(0), 0, apply("sign", x)),
    "fmax": lambda a, b: where((a >= b) | isnan(b), a, b),
    "fmin": lambda a, b: where((a <= b) | isnan(b), a, b),
}
"""Those that `float16` computes as it is. It computes the others in `float32`, as NumPy does."""

ROUNDED: dict[str, Callable[..., Term]] = {
    "floor": floor,
    "ceil": ceil,
    "rint": rint,
    "trunc": lambda x: where(x < 0, ceil(x), floor(x)),
    "fmod": remainder,
    "remainder": _modulo,
    "floor_divide": _floor_divide,
    "exp2": lambda x: power(2, x),
    "log1p": lambda x: where(x < -0.25, log(1 + x), log1p(x)),  # XLA's series is 90 ULP off near -0.41.
    "log2": functools.partial(_log_base, 2),
    "log10": functools.partial(_log_base, 10),
    "cbrt": lambda x: apply("cbrt", x),
    "hypot": hypot,
    "arctan2": atan2,
    "arctan": lambda x: atan2(x, 1),
    "arcsin": lambda x: atan2(x, _other_side(x)),
    "arccos": lambda x: atan2(_other_side(x), x),
    "sinh": sinh,
    "cosh": cosh,
    "arcsinh": arcsinh,
    "arccosh": _arccosh,
    "arctanh": _arctanh,
}
