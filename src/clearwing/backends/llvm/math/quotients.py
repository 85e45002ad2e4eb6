"""Correctly rounded quotients and square roots from multiplications, for vectors that would wait for the divider."""

from __future__ import annotations

import math

from clearwing.backends.llvm.math.avx512 import rough_reciprocal, rough_reciprocal_root
from clearwing.backends.llvm.math.terms import Term, at_least, copysign, fma, isnan, patch, sqrt

_DOUBT = {32: 2.0**-20, 64: 2.0**-37}  # More than the relative error of a refined estimate, by the bits of a float.


def divide_by_reciprocal(a: Term, b: Term) -> Term:
    """`b` may have one lane. LLVM computes what depends on it alone once for all who share it.

    A product with the rounded reciprocal, corrected once by its exact residual, is the rounded quotient (Brisebarre,
    Muller and Raina, 2004). That fails only where something overflows or underflows, and such lanes divide after all.
    """
    # The residual and the quotient of a dividend this large are normal. It is infinite if the reciprocal is not.
    least = (8 * at_least(abs(b), 1)) * (_least_with_residual(b) / 8)
    inverse, least, b = (term.spread(a.lanes) for term in (1 / b, least, b))
    rough = a * inverse
    quotient = fma(fma(-rough, b, a), inverse, rough)
    return patch(isnan(quotient) | ((abs(a) < least) & a.differs(0)), copysign(quotient, rough), lambda: a / b)


def divide_by_estimate(a: Term, b: Term) -> Term:
    inverse = rough_reciprocal(b)
    error = fma(-b, inverse, 1)
    inverse = fma(inverse, fma(error, error, error) if b.width == 64 else error, inverse)
    rough = a * inverse
    quotient, is_unsure = _corrected(rough, fma(-rough, b, a), inverse)
    is_tiny = (abs(a) < _least_with_residual(a)) & a.differs(0)
    return patch(is_unsure | is_tiny, copysign(quotient, rough), lambda: a / b)


def sqrt_by_estimate(x: Term) -> Term:
    least = _least_with_residual(x)
    inverse = rough_reciprocal_root(at_least(x, least))
    rough, half_inverse = x * inverse, 0.5 * inverse
    error = fma(-rough, half_inverse, 0.5)
    step = error * fma(error, 1.5, 1) if x.width == 64 else error
    rough, half_inverse = fma(rough, step, rough), fma(half_inverse, step, half_inverse)
    root, is_unsure = _corrected(rough, fma(-rough, rough, x), half_inverse)
    return patch(is_unsure | ((x < least) & x.differs(0)), root, lambda: sqrt(x))


def _corrected(rough: Term, residual: Term, slope: Term) -> tuple[Term, Term]:
    """`rough + residual * slope`, and whether the slope's error could change its rounding, or it is NaN.

    The exact answer lies between those for a slope that is too small and one that is too large. So if these two round
    alike, it does as well.
    """
    low, high = (fma(residual, slope * (1 + side * _DOUBT[slope.width]), rough) for side in (-1, 1))
    return low, low.differs(high)


def _least_with_residual(x: Term) -> float:
    """From this size on, underflow takes nothing from what is left once a product near it is subtracted."""
    return 8 * math.ldexp(x.format.smallest_normal, x.format.fraction_bits)
