"""Circular functions, from `x = n * pi / 2 + r` with `|r| <= pi / 4`, and their inverses."""

from __future__ import annotations

import math

from clearwing.backends.llvm.math import coefficients
from clearwing.backends.llvm.math.calls import library
from clearwing.backends.llvm.math.huge_angles import reduce_huge
from clearwing.backends.llvm.math.terms import (
    Term,
    at_least,
    at_most,
    copysign,
    fma,
    multiply_add,
    patch,
    patch_all,
    polynomial,
    signbit,
    sqrt,
    where,
)

REDUCIBLE = {32: 2.0**17, 64: 2.0**40}
"""Up to here, three parts of `pi / 2` leave `r` accurate even beside a multiple of it."""


def sin(x: Term) -> Term:
    return _unless_huge("sin", x, sin_and_cos(x)[0])


def cos(x: Term) -> Term:
    return _unless_huge("cos", x, sin_and_cos(x)[1])


def tan(x: Term) -> Term:
    quadrant, r = _reduce(x)
    square = r * r
    near_zero = multiply_add(r, multiply_add(square, polynomial(square, coefficients.TAN[x.width]), 0), r)
    return _unless_huge("tan", x, where(_is_odd(quadrant), -1 / near_zero, near_zero))


def _unless_huge(name: str, x: Term, usual: Term) -> Term:
    """The C library compiles faster than `reduce_huge`, so it is the choice where there is one."""
    if not x.target.has_c_library:
        return usual
    return patch(abs(x) > REDUCIBLE[x.width], usual, lambda: library(name, [x])[0])


def sin_and_cos(x: Term) -> tuple[Term, Term]:
    """For an `x` that is reducible. Each is taken where it is small, so neither exceeds 1 and `cos(0)` is exact."""
    quadrant, r = _reduce(x)
    square = r * r
    # Adding +0 to the correction keeps the sign of a zero `r`.
    sine = multiply_add(r, multiply_add(square, polynomial(square, coefficients.SIN[x.width]), 0), r)
    cosine = multiply_add(square, polynomial(square, coefficients.COS[x.width]), 1)
    odd = _is_odd(quadrant)
    return _negate_in_half(where(odd, cosine, sine), quadrant), _negate_in_half(where(odd, sine, cosine), quadrant + 1)


def _reduce(x: Term) -> list[Term]:
    """An integer whose low bits are those of `n`, and `r`."""
    shifted = multiply_add(x, 2 / math.pi, x.format.rounder)
    n, r = shifted - x.format.rounder, x
    for part in coefficients.HALF_PI[x.width]:
        r = fma(n, -part, r)
    if x.target.has_c_library:
        return [shifted.bits, r]
    return patch_all(abs(x) > REDUCIBLE[x.width], [shifted.bits, r], lambda: reduce_huge(x))


def _is_odd(quadrant: Term) -> Term:
    return signbit(quadrant << (quadrant.width - 1))


def _negate_in_half(x: Term, quadrant: Term) -> Term:
    """`-x` in quadrants 2 and 3."""
    return (x.bits ^ ((quadrant << (x.width - 2)) & (1 << (x.width - 1)))).view("f")


def arcsin(x: Term) -> Term:
    steep, angle = _arcsin_reduced(x)
    return copysign(where(steep, multiply_add(angle, -2, math.pi / 2), angle), x)


def arccos(x: Term) -> Term:
    steep, angle = _arcsin_reduced(x)
    doubled = angle + angle
    return where(steep, where(x < 0, math.pi - doubled, doubled), math.pi / 2 - copysign(angle, x))


def _arcsin_reduced(x: Term) -> tuple[Term, Term]:
    """Whether `|x|` is above one half, and then `arccos(|x|) / 2`, or else `arcsin(|x|)`."""
    size = abs(x)
    steep = size > 0.5
    square = at_most(multiply_add(size, -0.5, 0.5), x * x)
    sine = where(steep, sqrt(square), size)
    return steep, multiply_add(sine * square, polynomial(square, coefficients.ARCSIN[x.width]), sine)


def arctan(x: Term) -> Term:
    size = abs(x)
    angle = _first_octant(at_most(size, 1), at_least(size, 1))
    return copysign(where(size > 1, math.pi / 2 - angle, angle), x)


def arctan2(y: Term, x: Term) -> Term:
    steep = abs(y) > abs(x)
    rise, run = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    factor = where(run > 1, x.like(0.5), 2.0**60)  # Away from overflow, and from subnormals.
    degenerate = where(run.equals(0), x.like(0), math.pi / 4)
    angle = where(rise.equals(run), degenerate, _first_octant(rise * factor, run * factor))
    angle = where(steep, math.pi / 2 - angle, angle)
    return copysign(where(signbit(x), math.pi - angle, angle), y)


def _first_octant(rise: Term, run: Term) -> Term:
    """`arctan(rise / run)` for `0 <= rise <= run`. Past one half the difference is exact, so turn by `pi / 4`."""
    turned = rise + rise > run
    slope = where(turned, rise - run, rise) / where(turned, rise + run, run)
    square = slope * slope
    angle = multiply_add(slope * square, polynomial(square, coefficients.ARCTAN[run.width]), slope)
    return angle + where(turned, run.like(math.pi / 4), 0)
