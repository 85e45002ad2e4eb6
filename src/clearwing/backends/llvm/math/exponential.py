"""Exponentials and hyperbolic functions, from `exp(x) = 2**n * exp(r)` with `|r| <= log(2) / 2`."""

from __future__ import annotations

import math
from collections.abc import Callable

from clearwing.backends.llvm.math import avx512, coefficients
from clearwing.backends.llvm.math.terms import Term, at_least, at_most, copysign, multiply_add, polynomial, where

LOG2_E = 1 / math.log(2)
_SATURATED = 40.0  # exp(-40) is lost when added to 1, in every format.


def exp(x: Term, doublings: int = 0) -> Term:
    """`exp(x) * 2**doublings`, with no overflow on the way."""

    def formula(x: Term) -> Term:
        biased, n = nearest_multiple(x, 2 * x.format.bias + doublings)
        return scale(_expm1_near_zero(_reduce(x, n), coefficients.EXP), biased)

    return saturated(formula, x, exp_limit(x))


def exp2(x: Term) -> Term:
    def formula(x: Term) -> Term:
        rounder = x.format.rounder + 2 * x.format.bias
        biased = x + rounder
        r = x - (biased - rounder)
        return scale(r * polynomial(r, coefficients.EXP2[x.width]), biased)

    return saturated(formula, x, exp_limit(x) * LOG2_E)


def expm1(x: Term) -> Term:
    # Half of the result, since 2**n alone can overflow. Halving would lose the last bit of a tiny number.
    half = _scaled_expm1(at_most(at_least(x, -_SATURATED), (x.format.bias + 1.25) / LOG2_E), -1)
    return where(abs(x) < 2.0**-60, x, half + half)


def tanh(x: Term) -> Term:
    size = abs(x)
    grown = _scaled_expm1(at_most(size + size, _SATURATED), 0)
    return copysign(grown / (grown + 2), x)


def cosh(x: Term) -> Term:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def sinh(x: Term) -> Term:
    size, square = abs(x), x * x
    half = exp(size, doublings=-1)
    near_zero = multiply_add(size * square, polynomial(square, coefficients.SINH[x.width]), size)
    return copysign(where(size < 1, near_zero, half - 0.25 / half), x)


def exp_limit(x: Term) -> float:
    """Beyond this, either way, an exponential is certainly zero or infinite."""
    return (x.format.bias + x.format.fraction_bits + 4) / LOG2_E


def saturated(exponential: Callable[[Term], Term], x: Term, limit: float) -> Term:
    """An exponential whose formula holds within the limit.

    The zeros below it are not computed, since Intel's processors take ten times as long when a lane underflows.
    """
    vanishes = x < -limit
    return where(vanishes, 0, exponential(where(vanishes, 0, at_most(x, limit))))


def nearest_multiple(x: Term, bias: int) -> tuple[Term, Term]:
    """The integer `n` nearest to `x / log(2)`: a float whose low bits hold `n + bias`, and `n` itself."""
    rounder = x.format.rounder + bias
    biased = multiply_add(x, LOG2_E, rounder)
    return biased, biased - rounder


def scale(excess: Term, biased: Term) -> Term:
    """`(1 + excess) * 2**n`, where `biased` holds `n` with twice the format's bias.

    Two factors of about `2**(n/2)` reach subnormals and infinity with no special case. AVX-512 gives the same bits
    with one instruction.
    """
    if avx512.fills_registers(excess):
        return avx512.times_power_of_two(1 + excess, biased - (biased.format.rounder + 2 * biased.format.bias))
    first = (biased.bits >> 1) << biased.format.fraction_bits
    second = (biased.bits << biased.format.fraction_bits) - first
    return multiply_add(excess, first.view("f"), first.view("f")) * second.view("f")


def _reduce(x: Term, n: Term) -> Term:
    high, low = coefficients.LOG_2[x.width]
    return multiply_add(n, -low, multiply_add(n, -high, x))


def _expm1_near_zero(r: Term, table: dict[int, tuple[float, ...]]) -> Term:
    return multiply_add(r * r, polynomial(r, table[r.width]), r)


def _scaled_expm1(x: Term, doublings: int) -> Term:
    """`expm1(x) * 2**doublings`, where `2**(n + doublings)` is a normal number."""
    biased, n = nearest_multiple(x, x.format.bias + doublings)
    factor = (biased.bits << x.format.fraction_bits).view("f")
    return multiply_add(_expm1_near_zero(_reduce(x, n), coefficients.EXPM1), factor, factor - 2.0**doublings)
