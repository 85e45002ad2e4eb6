"""Compares a length with a bound through their squares, which spares the root wherever the answer is clear."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from clearwing.backends.llvm.assembler import Function, Value
from clearwing.backends.llvm.math.powers import hypot
from clearwing.backends.llvm.math.terms import Term, multiply_add, patch, sqrt, where
from clearwing.loops import terms
from clearwing.support.frozen import frozen

_MARGIN = 16  # In units in the last place of a square. The rounding of both sides stays well within it.


def is_root(term: terms.Term) -> bool:
    """Whether it is a square root, a hypotenuse or a modulus, in single or double precision."""
    if not isinstance(term, terms.Apply) or term.dtype.char not in "fd":
        return False
    return term.name in ("sqrt", "hypot") or (term.name == "absolute" and term.arguments[0].dtype.kind == "c")


@frozen
class Length:
    """A plain number, or else the root of its one part, or of the sum of the squares of two."""

    function: Function
    parts: Sequence[Value]
    takes_root: bool

    @property
    def lanes(self) -> int:
        return self.parts[0].lanes

    def spread(self, lanes: int) -> Length:
        return replace(self, parts=[self.function.splat(part, lanes) for part in self.parts])

    def exact(self) -> Term:
        parts = [Term(self.function, part) for part in self.parts]
        return parts[0] if not self.takes_root else sqrt(*parts) if len(parts) == 1 else hypot(*parts)

    def square(self) -> Term:
        """It is negative for a negative number."""
        first, *rest = (Term(self.function, part) for part in self.parts)
        if rest:
            return multiply_add(first, first, rest[0] * rest[0])
        return first if self.takes_root else first * abs(first)


def compare_lengths(root: Length, bound: Length, *, greater: bool, strict: bool) -> Value:
    """Lanes that are close to a tie, or are not ordinary numbers, take their roots after all."""
    bound = bound.spread(root.lanes)
    square, limit = root.square(), bound.square()
    ulp = math.ldexp(1, -square.format.fraction_bits)
    limit = where(limit > square.format.smallest_normal / ulp, limit, math.nan)
    below, above = square < limit * (1 - _MARGIN * ulp), square > limit * (1 + _MARGIN * ulp)
    is_clear = (below & (square >= 0) if len(root.parts) == 1 else below) | above

    def exactly() -> Term:
        less, more = (bound.exact(), root.exact()) if greater else (root.exact(), bound.exact())
        return less < more if strict else less <= more

    return patch(~is_clear, above if greater else below, exactly).value
