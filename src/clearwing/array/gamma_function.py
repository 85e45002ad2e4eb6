"""`math.gamma` and `math.lgamma`, by the approximation of Lanczos that Python also uses."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import constant
from clearwing.array.formulas import polynomial
from clearwing.array.python_builtins import on_traced
from clearwing.array.python_math import DOMAIN_ERROR, RANGE_ERROR, as_double
from clearwing.array.python_numbers import require_no_overflow
from clearwing.array.scalars import python_scalar

# gamma(x) is close to `ratio(x) * y ** (x - 1/2) / exp(y)`, where `y = x + _SHIFT`. The ratio's denominator is
# `x (x + 1) ... (x + 11)`, and its numerator, with the highest power first, makes that exact for x = 1, 2, ... 13.
_SHIFT = 5.524680040776729583740234375
# fmt: off
_NUMERATOR = (
    2.5066282746310002, 210.82427775157936, 8071.672002365816, 186056.26539522348, 2876370.6289353725,
    31426415.585400194, 248874557.86205417, 1439720407.3117216, 6039542586.352028, 17921034426.03721,
    35711959237.35567, 42919803642.6491, 23531376880.41076,
)
# fmt: on
_DENOMINATOR = tuple(np.poly(-np.arange(12)).tolist())
_FACTORIALS = np.array([math.factorial(n) for n in range(23)], float)  # All that a double holds exactly.
_TINY = 1e-20  # Below this, gamma(x) is 1 / x.
_HUGE = 200.0  # Beyond this, it is infinite or zero.


def _ratio(x: Any) -> Any:
    """For a large argument both polynomials are divided by its highest power, so that they cannot overflow."""

    def divided(coefficients: tuple[float, ...]) -> Any:
        return functools.reduce(lambda total, coefficient: total / x + coefficient, reversed(coefficients))

    small = polynomial(_NUMERATOR, x) / polynomial(_DENOMINATOR, x)
    return np.where(x < 5, small, divided(_NUMERATOR) / divided(_DENOMINATOR))


def _sine_of_half_turns(size: Any) -> Any:
    """`sin(pi * size)`, which keeps its precision beside the whole numbers."""
    whole = np.rint(size)
    sine = np.sin(np.pi * (size - whole))
    return np.where(np.floor(whole / 2) == whole / 2, sine, -sine)


def gamma_function(x: Any) -> Any:
    """For doubles. It is NaN at the negative poles."""
    size = np.minimum(abs(x), _HUGE)
    y = size + _SHIFT
    lost = np.where(size > _SHIFT, y - size - _SHIFT, y - _SHIFT - size) * (_SHIFT + 0.5) / y  # In rounding `y`.
    ratio, growth = _ratio(size), np.exp(y)
    direct, reflected = ratio / growth, -np.pi / _sine_of_half_turns(size) / size * growth / ratio
    is_large = size >= 140  # Then the power alone would overflow, so it comes as two roots.
    power = np.power(y, np.where(is_large, size / 2 - 0.25, size - 0.5))
    again = np.where(is_large, power, 1)
    result = np.where(x < 0, (reflected - lost * reflected) / power / again, (direct + lost * direct) * power * again)
    result = np.where(size < _TINY, 1 / x, result)
    is_whole = np.floor(x) == x
    is_listed = is_whole & (x >= 1) & (x <= len(_FACTORIALS))
    listed = constant(_FACTORIALS)[np.where(is_listed, x - 1, 0).astype(np.intp)]
    far = np.where(x > 0, np.inf, 0 / -_sine_of_half_turns(abs(x)))
    return np.where(is_listed, listed, np.where(is_whole & (x < 0), np.nan, np.where(size == _HUGE, far, result)))


def _log_gamma(x: Any) -> Any:
    size = abs(x)
    result = np.log(_ratio(size)) - (_SHIFT + 0.5) + (size - 0.5) * (np.log(size + _SHIFT) - 1)
    reflected = math.log(math.pi) - np.log(abs(_sine_of_half_turns(size))) - np.log(size) - result
    result = np.where(size < _TINY, -np.log(size), np.where(x < 0, reflected, result))
    return np.where((x == 1) | (x == 2), 0, np.where(np.isinf(x), np.inf, result))


def _checked(result: Any, x: Any, is_pole: Any) -> Any:
    check(~is_pole, ValueError, DOMAIN_ERROR)
    require_no_overflow(result.read(), [x.read()], RANGE_ERROR)
    return python_scalar(result.read())


@on_traced(math.gamma)
def gamma(number: Any, /) -> Any:
    x = as_double(number)
    return _checked(gamma_function(x), x, (x <= 0) & (np.floor(x) == x))


@on_traced(math.lgamma)
def lgamma(number: Any, /) -> Any:
    x = as_double(number)
    return _checked(_log_gamma(x), x, (x <= 0) & (np.floor(x) == x) & np.isfinite(x))
