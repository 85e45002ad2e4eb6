"""Payne and Hanek's reduction of an angle of any size, for targets that have no C library to do it."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from clearwing.backends.llvm.math import coefficients
from clearwing.backends.llvm.math.casts import cast
from clearwing.backends.llvm.math.terms import Term, fma, where

_WORD = np.dtype(np.uint64)
_HALF_WORD = 2**32 - 1


def reduce_huge(x: Term) -> list[Term]:
    """The low bits of `n`, and `r`, where `x = n * pi / 2 + r`.

    The significand is an integer, so the bits of `1 / (2 pi)` above its scale add only whole turns. The
    next 192 give the fraction of a turn to 128 bits, of which at most 64 cancel.
    """
    fraction_bits = x.format.fraction_bits
    bits = cast(abs(x).bits, _WORD)
    significand = (bits & (2**fraction_bits - 1)) | 2**fraction_bits
    first, second, third = _window((bits >> fraction_bits) + (64 - x.format.bias - fraction_bits))
    middle = significand * second
    low = middle + _high_product(significand, third)
    high = significand * first + _high_product(significand, second) + cast(low < middle, _WORD)
    quadrant = (high + 2**61) >> 62
    high = high - (quadrant << 62) + (low >> 63)  # Both words are now signed, so they cannot cancel.
    part = fma(cast(low.view("i"), x.dtype), 2.0**-64, cast(high.view("i"), x.dtype)) * 2.0**-62
    half_pi = coefficients.HALF_PI[x.width]
    r = fma(part, half_pi[0], part * half_pi[1]) + (x - x)  # NaN for an infinity.
    return [cast(where(x < 0, -quadrant, quadrant), x.bits.dtype), where(x < 0, -r, r)]


def _window(start: Term) -> list[Term]:
    """Three words from bit `start` on. Selects, unlike a table, need no address space."""
    table, index, shift = coefficients.INVERSE_TWO_PI, start >> 6, start & 63
    words = [start.like(word) for word in table[:4]]
    for n in range(1, len(table) - 3):
        words = [where(index.equals(n), new, old) for new, old in zip(table[n:], words)]
    return [(word << shift) | ((after >> 1) >> (63 - shift)) for word, after in pairwise(words)]


def _high_product(a: Term, b: Term) -> Term:
    a_high, a_low, b_high, b_low = a >> 32, a & _HALF_WORD, b >> 32, b & _HALF_WORD
    cross = a_high * b_low + ((a_low * b_low) >> 32)
    return a_high * b_high + (cross >> 32) + ((a_low * b_high + (cross & _HALF_WORD)) >> 32)
