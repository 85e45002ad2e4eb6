"""Powers and roots. A pair is a rounded number and its rounding error, which together have twice the precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from clearwing.backends.llvm.assembler import constant, type_suffix
from clearwing.backends.llvm.math import coefficients
from clearwing.backends.llvm.math.calls import outlined
from clearwing.backends.llvm.math.exponential import exp2, exp_limit, nearest_multiple, saturated, scale
from clearwing.backends.llvm.math.floats import rint, trunc
from clearwing.backends.llvm.math.logarithm import decompose, log1p_deficit, log2
from clearwing.backends.llvm.math.terms import (
    Term,
    at_least,
    copysign,
    fma,
    isfinite,
    isinf,
    isnan,
    multiply_add,
    patch,
    patch_all,
    polynomial,
    repeat,
    signbit,
    sqrt,
    where,
)
from clearwing.ir.types import BOOL

Pair: TypeAlias = tuple[Term, Term]

_LONGEST_CHAIN = 64  # Larger constant exponents take the general formula.
_MODERATE = 6  # Up to this exponent, the errors of a plain logarithm of the mantissa add about one ULP.
_TOP = 1 << 31  # The highest bit of a word.
_PLAIN_CHAIN = 4  # Up to this exponent, plain products stay within three units in the last place.


def power(x: Term, y: Term, *, fast: bool = False) -> Term:
    """Either may be a scalar beside a vector."""
    if y.constant is not None and abs(y.constant) <= _LONGEST_CHAIN and (2 * y.constant).is_integer():
        return _constant_power(x, y.constant, fast)
    if y.constant is not None and -1 < y.constant < 2 and (4 * y.constant).is_integer():
        return _quarter_power(x, int(4 * y.constant))
    if y.constant is not None and abs(y.constant) <= _MODERATE:
        return _moderate_power(x, y)
    if x.constant == 2:
        return exp2(y)
    return _usual_power(x, y)


def shared_power(x: Term, y: Term, *, fast: bool = False) -> Term:
    """An exponent of a few halves takes products and a root. It is usually a scalar, and rounds alike if not."""
    if x.constant is not None or y.constant is not None:
        return power(x, y, fast=fast)
    is_simple = rint(y + y).equals(y + y) & (abs(y) <= _LONGEST_CHAIN)

    def other() -> Term:
        return patch(~(abs(y) <= _MODERATE), _moderate_power(x, y), lambda: _usual_power(x, y))

    if y.lanes > 1:
        return patch(is_simple, other(), lambda: _called("simple_power", _simple_power, x, y))
    square = x * x
    simple = patch(is_simple & y.differs(2), square, lambda: _simple_power(x, y), rare=False)
    return patch(~is_simple, simple, other, rare=False)


def _usual_power(x: Term, y: Term) -> Term:
    """In line, the logarithm of a constant is computed by the compiler, and that of a scalar serves all lanes."""
    is_shared = x.constant is not None or x.lanes < y.lanes
    return _general_power(x, y) if is_shared else _called("power", _general_power, x, y)


def _called(name: str, formula: Callable[[Term, Term], Term], x: Term, y: Term) -> Term:
    lanes = max(x.lanes, y.lanes)
    return outlined(name, lambda x, y: [formula(x, y)], [x.spread(lanes), y.spread(lanes)])[0]


def _constant_power(x: Term, exponent: float, fast: bool) -> Term:
    if exponent.is_integer():
        return _integer_power(x, int(exponent), plain=fast or -1 <= exponent <= _PLAIN_CHAIN)
    if exponent == 0.5:  # NumPy takes a square root too, which differs from C's `pow` at -0 and -inf.
        return sqrt(x)
    if exponent == -1.5:  # The inverse square law, which this does with one division.
        inverse = 1 / x
        return abs(inverse) * where(x.equals(0), math.inf, abs(sqrt(inverse)))
    root = sqrt(x) if fast else _half_power(x)
    whole = _integer_power(abs(x), int(exponent), plain=fast or -1 < exponent < _PLAIN_CHAIN)
    return whole * root if exponent > 0 else whole / root


def _quarter_power(x: Term, quarters: int) -> Term:
    """For an odd number of them, so few that no factor overflows before the result does."""
    half = _half_power(x)
    fraction = sqrt(half) if abs(quarters) % 4 == 1 else half * sqrt(half)
    return 1 / fraction if quarters < 0 else abs(x) * fraction if quarters > 4 else fraction


def _half_power(x: Term) -> Term:
    return where(x.equals(-math.inf), math.inf, abs(sqrt(x)))


def _integer_power(x: Term, exponent: int, *, plain: bool) -> Term:
    if exponent == 0:
        return x.like(1)
    base = (x, x.like(0)) if exponent > 0 else _reciprocal(x)
    total = base
    for digit in f"{abs(exponent):b}"[1:]:
        total = _times(_squared(total), base) if digit == "1" else _squared(total)
    return total[0] if plain else _rounded(total)


def _simple_power(x: Term, y: Term) -> Term:
    """For an exponent of a few halves that only the run knows. It means nothing in lanes that have another."""
    whole = trunc(where(abs(y) <= _LONGEST_CHAIN, y, 0))
    base = patch(whole.differs(y), x, lambda: abs(x), rare=False)
    product = patch(whole.differs(0), x.like(1), lambda: _looped_power(base, whole), rare=False)
    rooted = patch(y > whole, product, lambda: product * _half_power(x), rare=False)
    return patch(y < whole, rooted, lambda: product / _half_power(x), rare=False)


def _looped_power(x: Term, y: Term) -> Term:
    """As `_integer_power`. The digits of the exponent that are still to come are at the top of a word, before a 1."""
    count = at_least(abs(y), 1).convert("fptoui", "u4")
    name = f"llvm.ctlz.{type_suffix(count.dtype, count.lanes)}"
    zeros = count.wrap(x.function.call(name, count.dtype, [count.value, constant(False, BOOL)], count.lanes))
    high, low = patch_all(y < 0, (x, x.like(0)), lambda: _reciprocal(x), rare=False)

    def step(digits: Term, total: Term, error: Term) -> list[Term]:
        square = _squared((total, error))
        state = [digits << 1, *patch_all(digits >= _TOP, square, lambda: _times(square, (high, low)), rare=False)]
        return state if y.lanes == 1 else patch_all(digits.equals(_TOP), state, lambda: (digits, total, error))

    _, total, error = repeat(lambda digits, *_: digits.differs(_TOP), step, (count << 1 | 1) << zeros, high, low)
    return _rounded((total, error))


def _reciprocal(x: Term) -> Pair:
    inverse = 1 / x
    return inverse, inverse * fma(-x, inverse, 1)


def _squared(pair: Pair) -> Pair:
    square, lost = exact_product(pair[0], pair[0])
    return square, multiply_add(pair[0] + pair[0], pair[1], lost)


def _times(left: Pair, right: Pair) -> Pair:
    product, lost = exact_product(left[0], right[0])
    return product, multiply_add(left[1], right[0], multiply_add(left[0], right[1], lost))


def _rounded(pair: Pair) -> Term:
    """The error means nothing beside a zero, an infinity or a NaN."""
    total, error = pair
    return where(abs(error) < abs(total), total + error, total)


def exact_product(a: Term, b: Term) -> Pair:
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(larger: Term, smaller: Term) -> Pair:
    total = larger + smaller
    return total, (larger - total) + smaller


def _moderate_power(x: Term, y: Term) -> Term:
    """For an exponent that is no whole number, from `y * log(x) = k * step + y * f - y * deficit`."""
    k, f = decompose(x)
    k = where(x.equals(-math.inf), math.inf, k)
    high, low = coefficients.LOG_2[y.width]
    last_place = 2.0 ** (y.format.bias.bit_length() - y.format.fraction_bits)  # That of `high`: multiples are exact.
    step = multiply_add(y, high, y.format.rounder * last_place) - y.format.rounder * last_place
    step_error = multiply_add(y, low, fma(y, high, -step))
    parts = (k, f, log1p_deficit(f), y, step, step_error)
    k, f, deficit, y, step, step_error = (part.spread(max(x.lanes, y.lanes)) for part in parts)
    logarithm = y * multiply_add(k, math.log(2), f - deficit)
    biased, n = nearest_multiple(logarithm, 2 * y.format.bias)
    leading = fma(y, f, multiply_add(n, -high, k * step))
    trailing = multiply_add(n, -low, multiply_add(k, step_error, -y * deficit))
    beyond = where(logarithm < 0, 0, logarithm * math.inf)
    return where(abs(logarithm) < exp_limit(y), _reduced_exp(leading, trailing, biased), beyond)


def _general_power(x: Term, y: Term) -> Term:
    x, logarithm, logarithm_error = (term.spread(y.lanes) for term in (x, *_log_pair(abs(x))))
    product, lost = exact_product(y, logarithm)
    size = _exp_pair(product, multiply_add(y, logarithm_error, lost))

    def unusual() -> Term:
        whole = rint(y).equals(y)
        odd = whole & rint(0.5 * y).differs(0.5 * y)
        signed = where(~whole & (x < 0) & isfinite(x), math.nan, where(odd, copysign(size, x), size))
        return where(y.equals(0) | x.equals(1) | (x.equals(-1) & isinf(y)), 1, signed)

    return patch(signbit(x) | isnan(product), size, unusual)


def _log_pair(x: Term) -> Pair:
    """`k * log(2) + 2s + 2s**3 / 3 + ...`, with the first three terms as pairs: `exp` magnifies their errors."""
    k, f = decompose(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_error = fma(-s, f, f - (s + s)) * inverse
    square, square_error = exact_product(s, s)
    cube, cube_error = exact_product(square, s)
    two_thirds, two_thirds_error = coefficients.TWO_THIRDS[x.width]
    small = multiply_add(square_error, s, cube_error) * two_thirds
    small = multiply_add(s_error, polynomial(square, (2, 2, 2)), small)
    series = multiply_add(square, polynomial(square, coefficients.LOG_TAIL[x.width]), two_thirds_error)
    rest = multiply_add(cube, series, small)
    tail = fma(cube, two_thirds, rest)
    fraction, fraction_error = exact_sum(s + s, tail)
    high, low = coefficients.LOG_2[x.width]
    total, total_error = exact_sum(k * high, fraction)
    return total, multiply_add(k, low, total_error + (fraction_error + (fma(cube, two_thirds, -tail) + rest)))


def _exp_pair(x: Term, error: Term) -> Term:
    """Only the last sum rounds by much, so a power that a float can hold, such as `10.0**3`, is exact."""
    error = where(abs(x) < exp_limit(x), error, 0)

    def formula(x: Term) -> Term:
        biased, n = nearest_multiple(x, 2 * x.format.bias)
        high, low = coefficients.LOG_2[x.width]
        return _reduced_exp(multiply_add(n, -high, x), multiply_add(n, -low, error), biased)

    return saturated(formula, x, exp_limit(x))


def _reduced_exp(leading: Term, trailing: Term, biased: Term) -> Term:
    r = leading + trailing
    return scale(leading + multiply_add(r * r, polynomial(r, coefficients.EXPM1[r.width]), trailing), biased)


def cbrt(x: Term) -> Term:
    """An estimate and one step of Newton's method, on a number scaled so that its residual is exact."""
    tiny = abs(x) < 1
    size = abs(x) * where(tiny, x.like(2.0**90), 1)
    root = exp2(log2(size) * (1 / 3))
    square, square_error = exact_product(root, root)
    residual = multiply_add(-square_error, root, fma(-square, root, size))
    root = (root + residual / (3 * square)) * where(tiny, x.like(2.0**-30), 1)
    return where(isnan(root), x, copysign(root, x))


def hypot(x: Term, y: Term) -> Term:
    total = multiply_add(x, x, y * y)

    def rescaled() -> Term:
        step = 2.0 ** (3 * x.format.bias // 4)
        factor = where(total < 1, x.like(step), 1 / step)
        a, b = x * factor, y * factor
        return where(isinf(x) | isinf(y), math.inf, sqrt(multiply_add(a, a, b * b)) / factor)

    return patch(is_extreme(total), sqrt(total), rescaled)


def is_extreme(squares: Term) -> Term:
    """Whether a sum of squares is NaN, has overflowed, or may have lost bits to underflow."""
    fraction_bits, bias = squares.format.fraction_bits, squares.format.bias
    lowest, infinity = fraction_bits << fraction_bits, (2 * bias + 1) << fraction_bits
    return squares.bits - lowest >= infinity - lowest
