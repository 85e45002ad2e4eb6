"""Whether several expressions can be zero at once, judged by their remainders: that tells red cells from black."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeGuard

from clearwing.symbolic.expr import Atom, Compound, Dim, Operator, split_atom, subexpressions, terms

_MOST_GAPS = 4


def never_all_zero(gaps: Sequence[Dim]) -> bool:
    """Whether some sum or difference of them is no multiple of a divisor that they use."""
    divisors = {atom.right for gap in gaps for atom in subexpressions(gap) if _is_remainder(atom)}
    for divisor in (divisor for divisor in divisors if isinstance(divisor, int) and len(gaps) <= _MOST_GAPS):
        plain = [_congruent(gap, divisor) for gap in gaps]
        for signs in itertools.product((0, 1, -1), repeat=len(gaps)):
            total = terms(sum(sign * gap for sign, gap in zip(signs, plain, strict=True)))
            if {monomial for monomial, coefficient in total.items() if coefficient % divisor} == {()}:
                return True
    return False


def _is_remainder(atom: Atom) -> TypeGuard[Compound]:
    return isinstance(atom, Compound) and atom.operator is Operator.MODULO


def _congruent(dim: Dim, divisor: int) -> Dim:
    """The expression with `x` for each `x % divisor`, which changes it by a multiple of the divisor."""
    for atom in (atom for monomial in terms(dim) for atom in monomial):
        if _is_remainder(atom) and atom.right == divisor:
            factor, rest = split_atom(dim, atom)
            return _congruent(factor * atom.left + rest, divisor)
    return dim
