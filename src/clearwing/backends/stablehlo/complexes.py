"""The primitives on complex numbers that StableHLO lacks. The inverse functions follow Kahan's formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from clearwing.backends.stablehlo.floats import arcsinh, copysign, cosh, hypot, isfinite, isinf, isnan, sinh
from clearwing.backends.stablehlo.integers import raised
from clearwing.backends.stablehlo.terms import Term, aligned, apply, atan2, cos, exp, log, log1p, power, sin, where
from clearwing.backends.stablehlo.terms import make_complex as pair
from clearwing.backends.stablehlo.terms import sqrt as any_sqrt

_MOST_MULTIPLIED = 100  # NumPy multiplies for whole exponents below this.


def _has_nan(z: Term) -> Term:
    return isnan(z.real) | isnan(z.imag)


def _less(a: Term, b: Term, last: Callable[[Term, Term], Term] = Term.__lt__) -> Term:
    """The real parts decide, and then the imaginary ones."""
    ordered = ~(isnan(a.imag) | isnan(b.imag))
    return ((a.real < b.real) & ordered) | (a.real.equals(b.real) & last(a.imag, b.imag))


_at_most = functools.partial(_less, last=Term.__le__)


def _scaled(z: Term, factor: float) -> Term:
    return pair(z.real * factor, z.imag * factor)


def _turned(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    """`function(iz) / i`, which turns a circular function into its hyperbolic one, and back."""

    def turned(z: Term) -> Term:
        result = function(pair(-z.imag, z.real))
        return pair(result.imag, -result.real)

    return turned


def _sqrt(z: Term) -> Term:
    """The sign of a zero chooses the side of the cut."""
    root = any_sqrt(z)
    return pair(root.real, copysign(root.imag, z.imag))


def _roots(z: Term) -> tuple[Term, Term]:
    return _sqrt(pair(1 - z.real, -z.imag)), _sqrt(pair(1 + z.real, z.imag))


def _arcsin(z: Term) -> Term:
    a, b = _roots(z)
    return pair(atan2(z.real, a.real * b.real - a.imag * b.imag), arcsinh(a.real * b.imag - a.imag * b.real))


def _arccos(z: Term) -> Term:
    a, b = _roots(z)
    return pair(2 * atan2(a.real, b.real), arcsinh(b.real * a.imag - b.imag * a.real))


def _arccosh(z: Term) -> Term:
    angle = _arccos(z)
    return pair(abs(angle.imag), copysign(angle.real, z.imag))


def _arctanh(z: Term) -> Term:
    x, y = abs(z.real), z.imag
    real = log1p(4 * x / ((1 - x) * (1 - x) + y * y)) * 0.25
    return pair(copysign(real, z.real), atan2(2 * y, (1 - x) * (1 + x) - y * y) * 0.5)


def _power(base: Term, exponent: Term) -> Term:
    base, exponent = aligned(base, exponent)
    if exponent.known in range(_MOST_MULTIPLIED):
        return raised(base, int(exponent.known.real))
    of_zero = where(exponent.real > 0, base.like(0), complex(math.nan, math.nan))
    return where(exponent.equals(0), 1, where(base.equals(0), of_zero, power(base, exponent)))


def _sign(z: Term) -> Term:
    size = hypot(z.real, z.imag)
    return where(size.equals(0), 0, pair(z.real / size, z.imag / size))


COMPLEX: dict[str, Callable[..., Term]] = {
    "less": _less,
    "less_equal": _at_most,
    "greater": lambda a, b: _less(b, a),
    "greater_equal": lambda a, b: _at_most(b, a),
    "maximum": lambda a, b: where(_has_nan(a) | _at_most(b, a), a, b),
    "minimum": lambda a, b: where(_has_nan(a) | _at_most(a, b), a, b),
    "isnan": _has_nan,
    "isinf": lambda z: isinf(z.real) | isinf(z.imag),
    "isfinite": lambda z: isfinite(z.real) & isfinite(z.imag),
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "absolute": lambda z: where(isinf(z.real) | isinf(z.imag), math.inf, abs(z)),
    "sign": _sign,
    "sqrt": _sqrt,
    "power": _power,
    "exp2": lambda z: exp(_scaled(z, math.log(2))),
    "log2": lambda z: _scaled(log(z), 1 / math.log(2)),
    "log10": lambda z: _scaled(log(z), 1 / math.log(10)),
    "sinh": lambda z: pair(sinh(z.real) * cos(z.imag), cosh(z.real) * sin(z.imag)),
    "cosh": lambda z: pair(cosh(z.real) * cos(z.imag), sinh(z.real) * sin(z.imag)),
    "tan": _turned(lambda z: apply("tanh", z)),
    "arcsin": _arcsin,
    "arccos": _arccos,
    "arctan": _turned(_arctanh),
    "arcsinh": _turned(_arcsin),
    "arccosh": _arccosh,
    "arctanh": _arctanh,
}
