"""`math.erf` and `math.erfc` as arithmetic, so that a loop which uses them stays native."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clearwing.array.formulas import polynomial
from clearwing.array.python_builtins import on_traced
from clearwing.array.python_math import as_double
from clearwing.array.scalars import python_scalar

# Both are `mpmath.chebyfit` of the function named, with the highest power first.
# fmt: off
_NEAR = (  # erf(x) / x - 1, in x * x from 0 to 1
    5.957176147748911e-11, -1.1372848856791674e-09, 1.4659775274047436e-08, -1.6350312701054695e-07,
    1.6461000484121368e-06, -1.4925595266831182e-05, 0.0001205533111164271, -0.000854832698083379,
    0.0052239776248180145, -0.026866170645076792, 0.11283791670954879, -0.3761263890318375,
    0.1283791670955126,
)
_TAIL = (  # (1 + 2 x) exp(x * x) erfc(x) - 1, in (x - 4) / (x + 4) for x from 0 to 28
    -1.8206098680308682e-09, -1.3670989863347383e-08, -7.71541861441783e-09, 1.1534943745754157e-07,
    6.270727157198311e-08, -8.351619688696847e-07, 3.0135049944875397e-07, 5.7178872846321855e-06,
    -1.1224789135154701e-05, -2.4403169244974074e-05, 0.000150622243948303, -0.00019925550755614952,
    -0.00075777334141333, 0.005031969755895426, -0.016197734059115006, 0.03716751556249286,
    -0.06633036581152939, 0.09373283499679412, -0.10103906603635213, 0.06809705425473732,
    0.01537965210262074, -0.1396211168405629, 0.2329951186255525,
)
# fmt: on


def _near(x: Any) -> Any:
    return x + x * polynomial(_NEAR, x * x)


def _tail(x: Any) -> Any:
    """`erfc(abs(x))`. The square of a single-precision number is exact, so the exponent loses nothing."""
    size = np.minimum(abs(x), 28.0)
    head = size.astype(np.float32).astype(np.float64)
    excess = polynomial(_TAIL, (size - 4) / (size + 4))
    excess = excess + (1 + excess) * np.expm1((head - size) * (head + size))
    return (0.5 + 0.5 * excess) / (0.5 + size) * np.exp(-head * head)


def error_function(x: Any) -> Any:
    return np.where(abs(x) < 1, _near(x), np.copysign(1 - _tail(x), x))


def complement(x: Any) -> Any:
    tail = _tail(x)
    return np.where(abs(x) < 0.5, 1 - _near(x), np.where(x < 0, 2 - tail, tail))


@on_traced(math.erf)
def erf(number: Any, /) -> Any:
    return python_scalar(error_function(as_double(number)).read())


@on_traced(math.erfc)
def erfc(number: Any, /) -> Any:
    return python_scalar(complement(as_double(number)).read())
