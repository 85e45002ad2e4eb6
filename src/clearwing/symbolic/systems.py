"""Whether several conditions on integers can hold at once, by Fourier-Motzkin elimination.

`proofs` bounds one expression at a time, which cannot show that `a[i + k, i]` and `a[j, j + m]` never meet.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from clearwing.symbolic.expr import Atom, Compound, Dim, Monomial, Operator, Symbol, key_of, subexpressions, terms
from clearwing.symbolic.proofs import interval

Row = frozenset[tuple[Monomial, int]]
"""The terms of a sum that is not negative. Each monomial counts as an unknown of its own."""

_MOST_ROWS = 150
_MOST_CASES = 3  # How many of the atoms that choose between two values are tried both ways.
_FAR = 2**40  # A bound so far away never decides anything.


def is_impossible(margins: Sequence[Dim]) -> bool:
    """Whether some margin is negative, whatever values the symbols take within their bounds."""
    atoms = _atoms(margins)
    known = [*margins, *(margin for atom in atoms for margin in _margins(atom))]
    choices = [cases for atom in atoms if (cases := _cases(atom))]
    return _fails_in_every_case(known, choices[:_MOST_CASES])


def _fails_in_every_case(margins: list[Dim], choices: list[list[list[Dim]]]) -> bool:
    if _contradict(frozenset(terms(margin).items()) for margin in margins):
        return True
    return bool(choices) and all(_fails_in_every_case(margins + case, choices[1:]) for case in choices[0])


def _atoms(dims: Iterable[Dim]) -> list[Atom]:
    """Those in the expressions, and in the bounds of their symbols."""
    found: dict[Atom, None] = {}
    pending = list(dims)
    for dim in pending:
        for atom in subexpressions(dim):
            if atom not in found and isinstance(atom, Symbol):
                pending += atom.low, atom.high
            found[atom] = None
    return list(found)


def _margins(atom: Atom) -> Iterator[Dim]:
    """What is never negative, by the atom's definition."""
    low, high = (atom.low, atom.high) if isinstance(atom, Symbol) else interval(atom)
    for margin, bound in ((atom - low, low), (high - atom, high)):
        if not isinstance(bound, int) or abs(bound) < _FAR:
            yield margin
    match atom:
        case Compound(operator=Operator.MINIMUM):
            yield from (atom.left - atom, atom.right - atom)
        case Compound(operator=Operator.MAXIMUM):
            yield from (atom - atom.left, atom - atom.right)
        case Compound(operator=Operator.FLOOR_DIVIDE, right=int(divisor)) if divisor > 0:
            yield from (atom.left - atom * divisor, atom * divisor + (divisor - 1) - atom.left)


def _cases(atom: Atom) -> list[list[Dim]]:
    """For an atom that is one of two values, the margins that say which."""
    match atom:
        case Compound(operator=Operator.MINIMUM):
            return [[atom - atom.left], [atom - atom.right]]
        case Compound(operator=Operator.MAXIMUM):
            return [[atom.left - atom], [atom.right - atom]]
        case Compound(operator=Operator.WRAP):
            gaps = (atom - atom.left, atom.left), (atom - atom.left - atom.right, -atom.left - 1)
            return [[gap, -gap, sign] for gap, sign in gaps]
    return []


def _contradict(rows: Iterable[Row]) -> bool:
    """Takes out one unknown at a time, first that which makes the fewest new rows."""
    system = [dict(row) for row in dict.fromkeys(rows)]
    while len(system) <= _MOST_ROWS:
        if any(row.keys() == {()} and row[()] < 0 for row in system):
            return True
        unknowns = sorted({m for row in system for m in row if m}, key=lambda m: [*map(key_of, m)])
        if not unknowns:
            break
        unknown = min(unknowns, key=lambda m: math.prod(map(len, _sides(system, m))))
        lower, upper = _sides(system, unknown)
        combined = dict.fromkeys(_without(unknown, a, b) for a in lower for b in upper)
        system = [row for row in system if unknown not in row] + [dict(row) for row in combined]
    return False


def _sides(system: list[dict[Monomial, int]], unknown: Monomial) -> list[list[dict[Monomial, int]]]:
    """The rows that bound an unknown from below, and those that bound it from above."""
    return [[row for row in system if sign * row.get(unknown, 0) > 0] for sign in (1, -1)]


def _without(unknown: Monomial, lower: dict[Monomial, int], upper: dict[Monomial, int]) -> Row:
    """Their sum in which the unknown cancels. Among integers, dividing it through may round its constant down."""
    total = {m: lower.get(m, 0) * -upper[unknown] + upper.get(m, 0) * lower[unknown] for m in lower | upper}
    divisor = math.gcd(*(coefficient for m, coefficient in total.items() if m)) or 1
    return frozenset((m, coefficient // divisor) for m, coefficient in total.items() if coefficient // divisor)
