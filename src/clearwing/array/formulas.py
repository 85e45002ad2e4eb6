"""The ufunc loops that are not primitives, written in NumPy. Operands come in the loop's dtypes and one shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.array.checks import elementwise
from clearwing.array.tracer import array_or_scalar

Formula = Callable[..., Any]


def _primitive(name: str, *operands: Any) -> Any:
    return array_or_scalar(elementwise(name, *(operand.read() for operand in operands)))


def make_complex(real: Any, imag: Any) -> Any:
    return _primitive("complex", real, imag)


def squared_size(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def polynomial(coefficients: Sequence[float], x: Any) -> Any:
    """The highest power comes first."""
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)


def _same(x: Any) -> Any:
    return x


def _truth(x: Any) -> Any:
    return x.astype(bool, copy=False)


def _conjugate(x: Any) -> Any:
    return make_complex(x.real, -x.imag) if x.dtype.kind == "c" else x


def _reciprocal(x: Any) -> Any:
    if x.dtype.kind not in "iu":
        return 1 / x
    with np.errstate(all="ignore"):
        of_zero = np.reciprocal(np.zeros(1, x.dtype))[0]  # Whatever this machine makes of infinity.
    return np.where(x == 0, of_zero, np.where((x == 1) | (x == -1), x, 0))


def _mixed_signs(ufunc: np.ufunc) -> Formula:
    """A comparison of `int64` with `uint64`, either way round."""

    def compare(x: Any, y: Any) -> Any:
        signed, if_negative = (x, ufunc(-1, 0)) if x.dtype.kind == "i" else (y, ufunc(0, -1))
        return np.where(signed < 0, if_negative, ufunc(x.astype(np.uint64), y.astype(np.uint64)))

    return compare


def _ignoring_nan(ufunc: np.ufunc) -> Formula:
    def choose(x: Any, y: Any) -> Any:
        return np.where(np.isnan(y), x, np.where(np.isnan(x), y, ufunc(x, y))) if x.dtype.kind == "c" else ufunc(x, y)

    return choose


def _log_of_sum(exponential: np.ufunc, scale: float) -> Formula:
    def add(x: Any, y: Any) -> Any:
        gap = x - y
        unequal = np.where(gap > 0, x, y) + scale * np.log1p(exponential(-np.abs(gap)))
        return np.where(x == y, x + scale * math.log(2), unequal)

    return add


def _heaviside(x: Any, at_zero: Any) -> Any:
    return np.where(np.isnan(x), x, np.where(x == 0, at_zero, x > 0))


def _lcm(x: Any, y: Any) -> Any:
    unsigned = f"u{x.dtype.itemsize}"
    x, y = np.abs(x).astype(unsigned), np.abs(y).astype(unsigned)
    return x // np.gcd(x, y) * y


def _modf(x: Any) -> tuple[Any, Any]:
    whole = np.trunc(x)
    return np.copysign(np.where(np.isinf(x), 0, x - whole), x), whole


def _frexp(x: Any) -> tuple[Any, Any]:
    limits = np.finfo(x.dtype)
    is_tiny, is_ordinary = np.abs(x) < limits.smallest_normal, np.isfinite(x) & (x != 0)
    bits = np.where(is_tiny, x * 2.0**limits.nmant, x).view(f"u{x.dtype.itemsize}")
    field = (2**limits.nexp - 1) << limits.nmant
    exponent = ((bits & field) >> limits.nmant).astype(np.int32) + limits.minexp
    fraction = (bits & ~bits.dtype.type(field) | -limits.minexp << limits.nmant).view(x.dtype)
    unscaled = np.where(is_tiny, exponent - limits.nmant, exponent)
    return np.where(is_ordinary, fraction, x), np.where(is_ordinary, unscaled, 0)


def _spacing(x: Any) -> Any:
    away = np.inf if x.dtype == np.float16 else np.where(x < 0, -np.inf, np.inf).astype(x.dtype)
    return np.where(np.isinf(x), np.nan, np.nextafter(x, away) - x)


LOGARITHMIC_SUMS: dict[np.ufunc, tuple[np.ufunc, float]] = {
    np.logaddexp: (np.exp, 1.0),
    np.logaddexp2: (np.exp2, 1 / math.log(2)),
}
"""For each, its exponential, and what turns a natural logarithm into its own."""

FORMULAS: dict[np.ufunc, Formula] = {
    **dict.fromkeys((np.positive, np.absolute, np.floor, np.ceil, np.trunc), _same),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
    **dict.fromkeys((np.isnan, np.isinf), lambda x: False),
    **{
        ufunc: _mixed_signs(ufunc)
        for ufunc in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
    },
    np.isfinite: lambda x: True,
    np.fabs: np.absolute,
    np.square: lambda x: x * x,
    np.reciprocal: _reciprocal,
    np.conjugate: _conjugate,
    np.rint: lambda z: make_complex(np.rint(z.real), np.rint(z.imag)),
    np.float_power: np.power,
    np.logical_not: lambda x: ~_truth(x),
    np.logical_and: lambda x, y: _truth(x) & _truth(y),
    np.logical_or: lambda x, y: _truth(x) | _truth(y),
    np.logical_xor: lambda x, y: _truth(x) ^ _truth(y),
    np.fmax: _ignoring_nan(np.maximum),
    np.fmin: _ignoring_nan(np.minimum),
    **{ufunc: _log_of_sum(*base) for ufunc, base in LOGARITHMIC_SUMS.items()},
    np.heaviside: _heaviside,
    np.lcm: _lcm,
    np.bitwise_count: lambda x: _primitive("bit_count", x),
    np.ldexp: lambda x, exponent: _primitive("ldexp", x, exponent.astype(np.int64, copy=False)),
    np.divmod: lambda x, y: (x // y, x % y),
    np.modf: _modf,
    np.frexp: _frexp,
    np.spacing: _spacing,
}

IN_SINGLE_PRECISION = frozenset({np.deg2rad, np.radians, np.rad2deg, np.degrees, np.logaddexp, np.logaddexp2, np.frexp})
"""The formulas that NumPy computes in `float32` for `float16`, and rounds once."""
