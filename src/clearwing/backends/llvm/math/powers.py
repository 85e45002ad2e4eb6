"""Powers and roots. A pair is a rounded number and its rounding error, which together have twice the precision."""

from __future__ import annotations

import math
from typing import TypeAlias

from clearwing.backends.llvm.math import coefficients
from clearwing.backends.llvm.math.calls import outlined
from clearwing.backends.llvm.math.exponential import exp2, exp_limit, nearest_multiple, saturated, scale
from clearwing.backends.llvm.math.floats import rint
from clearwing.backends.llvm.math.logarithm import decompose, log2
from clearwing.backends.llvm.math.terms import (
    Term,
    copysign,
    fma,
    isfinite,
    isinf,
    isnan,
    multiply_add,
    patch,
    polynomial,
    signbit,
    sqrt,
    where,
)

Pair: TypeAlias = tuple[Term, Term]

_LONGEST_CHAIN = 64  # Larger constant exponents take the general formula.
_PLAIN_CHAIN = 4  # Up to this exponent, plain products stay within three units in the last place.


def power(x: Term, y: Term, *, fast: bool = False) -> Term:
    if y.constant is not None and abs(y.constant) <= _LONGEST_CHAIN and (2 * y.constant).is_integer():
        return _constant_power(x, y.constant, fast)
    if y.constant is not None and -1 < y.constant < 2 and (4 * y.constant).is_integer():
        return _quarter_power(x, int(4 * y.constant))
    if x.constant == 2:
        return exp2(y)
    if x.constant is not None:  # In line, the logarithm is computed by the compiler.
        return _general_power(x, y)
    return outlined("power", lambda x, y: [_general_power(x, y)], [x, y])[0]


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
    base = x if exponent > 0 else 1 / x
    base_error = x.like(0) if exponent > 0 else base * fma(-x, base, 1)
    total, error = base, base_error
    for digit in f"{abs(exponent):b}"[1:]:
        if plain:
            total = total * total * base if digit == "1" else total * total
            continue
        square, lost = exact_product(total, total)
        total, error = square, multiply_add(total + total, error, lost)
        if digit == "1":
            product, lost = exact_product(total, base)
            total, error = product, multiply_add(error, base, multiply_add(total, base_error, lost))
    # The error means nothing beside a zero, an infinity or a NaN.
    return total if plain else where(abs(error) < abs(total), total + error, total)


def exact_product(a: Term, b: Term) -> Pair:
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(larger: Term, smaller: Term) -> Pair:
    total = larger + smaller
    return total, (larger - total) + smaller


def _general_power(x: Term, y: Term) -> Term:
    logarithm, logarithm_error = _log_pair(abs(x))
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
        leading, trailing = multiply_add(n, -high, x), multiply_add(n, -low, error)
        r = leading + trailing
        return scale(leading + multiply_add(r * r, polynomial(r, coefficients.EXPM1[x.width]), trailing), biased)

    return saturated(formula, x, exp_limit(x))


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
