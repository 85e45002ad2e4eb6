"""Correctly rounded division of many vectors by one number, in one or two multiplications each.

The divisor `b` has one lane. LLVM moves what depends on it alone out of the loops around.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from clearwing.backends.llvm.assembler import Value, constant_vector
from clearwing.backends.llvm.math.calls import outlined
from clearwing.backends.llvm.math.terms import Term, fma, intrinsic, where
from clearwing.ir.types import INT32

_HALF = 4  # The 32-bit words in the part of a register within which shuffles are cheap.


def scale_or(a: Term, b: Term, divide: Callable[[], Value]) -> Value:
    """The reciprocal of a power of two is exact, and many a grid has such a spacing."""
    is_power = (b.bits << b.width - b.format.fraction_bits).equals(0)  # Zero and infinity too, which do as well.
    (quotient,) = a.function.choose(is_power.value, lambda: [(a * (1 / b).spread(a.lanes)).value], lambda: [divide()])
    return quotient


def divide_by_parts(a: Term, b: Term) -> Term:
    """The reciprocal is held as a sum of two floats, after Brisebarre, Muller and Raina (2004).

    Its first part is rounded towards zero, so that both have one sign, and zeros and infinities need no care.
    """
    high, low, least = outlined("split_reciprocal", _split_reciprocal, [b], count=3, early=True)
    quotient = fma(a, high.spread(a.lanes), a * low.spread(a.lanes))
    may_underflow = _is_any_under(a, least).value
    (value,) = a.function.choose(
        may_underflow, lambda: [(a / b.spread(a.lanes)).value], lambda: [quotient.value], likely=False
    )
    return a.wrap(value)


def _split_reciprocal(b: Term) -> list[Term]:
    """The two parts, and the least dividend that they serve. That is NaN if they would get some quotient wrong."""
    nearest, limit = 1 / b, 2.0 ** (b.format.bias // 2)
    high = where(fma(-nearest, b, 1) < 0, (nearest.bits - 1).view("f"), nearest)
    rest = fma(-high, b, 1)
    # For a power of two it is just too small to matter. Zero would make NaN of an infinity.
    low = where(rest > 0, rest, math.ldexp(1, -2 * b.format.fraction_bits)) / b
    is_sure = (abs(b) > 1 / limit) & (abs(b) < limit) & _rounds_well(b, high, low)
    least = 2 * b.format.smallest_normal / abs(low)
    return [high, low, where(is_sure, least.bits, -1).view("f")]


def _rounds_well(b: Term, high: Term, low: Term) -> Term:
    """Whether the parts give the right quotient of every dividend whose product with `low` is normal.

    Take significands `A` and `B` of `p` bits as integers. The error can cross the middle `M / 2` between two floats
    only if `M * B` is within 3 of `A` times a power of two, at least `2**p`. So `M` is 1 or 3 times the inverse of the
    odd part of `B` modulo `2**p`, with either sign, which leaves four dividends to try, or none if 4 divides `B`.
    """
    fraction_bits, one = b.format.fraction_bits, b.like(1).bits
    digits = b.bits & ((1 << fraction_bits) - 1) | 1 << fraction_bits
    odd = where((digits & 1).equals(0), digits >> 1, digits)
    inverse = 3 * odd ^ 2  # Right in five bits, and each step doubles that.
    for _ in range(math.ceil(math.log2((fraction_bits + 1) / 5))):
        inverse *= 2 - odd * inverse
    factors = b.wrap(constant_vector([1, -1, 3, -3], b.view("i").dtype)).bits
    below_middles = ((factors * inverse.spread(4)) >> 1 & ((1 << fraction_bits) - 1) | one.spread(4)).view("f")
    b, high, low = (term.spread(4) for term in (b, high, low))
    hardest = fma(below_middles, b, b * math.ldexp(1, -fraction_bits - 1))
    return ~b.wrap(b.function.any_lane(fma(hardest, high, hardest * low).differs(hardest / b).value))


def _is_any_under(x: Term, least: Term) -> Term:
    """Whether some lane is smaller in size, and not zero. If `least` has all bits set, any lane counts."""
    f, top = x.function, (1 << 31) - 1
    step = x.target.vector_bytes // 4
    # Taking one from its bits makes a zero the largest of all. Only the word with the exponent matters after that.
    count = x.lanes * x.width // 32
    words = f.emit(f"bitcast {(x.bits - 1).value} to <{count} x i32>", INT32, count)
    order = [lane if x.width == 32 else lane | 1 for lane in range(count)]
    if x.width == 64 and count > step:  # Any order will do, and this one takes one shuffle for two registers.
        halves = (first + half for first in range(0, count, 2 * step) for half in range(0, step, _HALF))
        order = [half + at for half in halves for at in (1, 3, step + 1, step + 3)]
    registers = (x.wrap(f.shuffle(words, order[first : first + step])) & top for first in range(0, len(order), step))
    smallest = reduce(lambda a, b: intrinsic("smin", a, b), registers)
    smallest = x.wrap(f.fenced(smallest.value))  # Knowing its sign, LLVM would compare it in a slower way.
    bound = least.bits >> (least.width - 32)
    bound = (bound.convert("trunc", INT32) if least.width > 32 else bound.view("i")) & top
    return x.wrap(f.any_lane((smallest <= bound.spread(smallest.lanes)).value))
