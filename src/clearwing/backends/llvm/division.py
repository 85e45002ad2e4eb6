"""Divides through a reciprocal, to the very same bits, where vectors would otherwise wait for a slow divider."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator

from clearwing.backends.llvm.assembler import Function, Value
from clearwing.backends.llvm.math import terms as registers
from clearwing.loops.costs import term_cost
from clearwing.loops.statements import Block, Lanes
from clearwing.loops.terms import Apply, Load, Term
from clearwing.loops.variance import Variance

_DIVIDER = {"f": 22, "d": 32}  # The plain operations that fit in the time of one division or root, by dtype.
_REPLACEMENT = 9  # Those that stand for a division.


def divide_by_reciprocal(function: Function, dividend: Value, divisor: Value) -> Value:
    """LLVM computes what depends on the divisor alone once for all who share it.

    A product with the rounded reciprocal, corrected once by its exact residual, is the rounded quotient (Brisebarre,
    Muller and Raina, 2004). That fails only where something overflows or underflows, and such lanes divide after all.
    """

    def spread(term: registers.Term) -> registers.Term:
        return term.wrap(function.splat(term.value, dividend.lanes))

    a, b = registers.Term(function, dividend), registers.Term(function, divisor)
    # The residual and the quotient of a dividend this large are normal. It is infinite if the reciprocal is not.
    least = registers.at_least(abs(b), 1) * 8 * math.ldexp(b.format.smallest_normal, b.format.fraction_bits)
    inverse, least, b = spread(1 / b), spread(least), spread(b)
    rough = a * inverse
    quotient = registers.fma(registers.fma(-rough, b, a), inverse, rough)
    is_extreme = registers.isnan(quotient) | ((abs(a) < least) & a.differs(0))
    return registers.patch(is_extreme, registers.copysign(quotient, rough), lambda: a / b).value


def worth_a_reciprocal(lanes: Lanes) -> set[Term]:
    """Enough of the divisions with a shared divisor that the divider has no more to do than the other units."""
    if not any(_is_division(term) for statement in lanes.body.walk() for term in statement.terms):
        return set()
    varying = Variance(lanes.index, lanes.body).terms
    blocks = [lanes.body, *(block for statement in lanes.body.walk() for block in statement.blocks.values())]
    return {division for block in blocks for division in _chosen(block, varying)}


def _chosen(block: Block, varying: set[Term]) -> Iterator[Apply]:
    work = dict.fromkeys(term for statement in block.statements for term in statement.terms if term in varying)
    waiting = sum(_DIVIDER[term.dtype.char] if _uses_divider(term) else -term_cost(term) for term in work)
    by_vector: dict[Hashable, list[Apply]] = defaultdict(list)
    for term in work:
        if isinstance(term, Apply) and _is_division(term):
            if term.arguments[1] in varying:
                by_vector[_identity(term.arguments[1])].append(term)
            elif waiting > _REPLACEMENT:
                waiting -= _saving(term)
                yield term
    for group in sorted(by_vector.values(), key=len, reverse=True):
        if len(group) > 1 and waiting > _REPLACEMENT * len(group):
            waiting -= sum(map(_saving, group[1:]))  # The reciprocal itself takes a division.
            yield from group


def _identity(divisor: Term) -> Hashable:
    """LLVM sees that two loads are one value only if they are of a variable."""
    return divisor.place if isinstance(divisor, Load) and divisor.place.array.per_lane else divisor


def _saving(division: Term) -> int:
    return _DIVIDER[division.dtype.char] + _REPLACEMENT


def _is_division(term: Term) -> bool:
    return isinstance(term, Apply) and term.name == "divide" and term.dtype.char in _DIVIDER


def _uses_divider(term: Term) -> bool:
    return isinstance(term, Apply) and term.name in ("divide", "sqrt") and term.dtype.char in _DIVIDER
