"""How fast an expression can rise along a symbol, where it is not linear in it."""

from __future__ import annotations

import math

from clearwing.symbolic.expr import Atom, Compound, Dim, Operator, Symbol, free_symbols, terms
from clearwing.symbolic.proofs import nonnegative

Slopes = tuple[float, float]

_ANY: Slopes = (-math.inf, math.inf)


def slopes(dim: Dim, symbol: Symbol) -> Slopes:
    """The least and the most that `dim` can change by when the symbol goes up by one."""
    least = most = 0.0
    for monomial, factor in terms(dim).items():
        if symbol in free_symbols(*monomial):
            ends = _of_atom(monomial[0], symbol) if len(monomial) == 1 else _ANY
            low, high = sorted(factor * end for end in ends)
            least, most = least + low, most + high
    return least, most


def _of_atom(atom: Atom, symbol: Symbol) -> Slopes:
    if not isinstance(atom, Compound):
        return 1, 1
    left, right = slopes(atom.left, symbol), slopes(atom.right, symbol)
    match atom.operator:
        case Operator.MINIMUM | Operator.MAXIMUM:
            return min(left[0], right[0]), max(left[1], right[1])
        case Operator.WRAP | Operator.MODULO if left[0] >= 0 and right == (0, 0) and nonnegative(atom.right):
            return -math.inf, left[1]
    return _ANY
