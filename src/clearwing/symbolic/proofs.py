"""What the bounds of symbols prove about an expression. False always means "not proved"."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache

from clearwing.symbolic.expr import (
    REMEMBERED,
    Atom,
    Compound,
    Dim,
    Expr,
    Operator,
    Symbol,
    free_symbols,
    key_of,
    split_atom,
    terms,
)

_STEPS = 60  # Each proof gives up after this many eliminations.
_EXTREMES, _MOST_CLIPS = (Operator.MINIMUM, Operator.MAXIMUM), 2


def at_most(left: Dim, right: Dim) -> bool:
    """Whether `left <= right` always holds."""
    return nonnegative(right - left)


def nonnegative(dim: Dim) -> bool:
    """Whether `dim >= 0` always holds."""
    return _nonnegative(dim) if isinstance(dim, Expr) else dim >= 0


@lru_cache(REMEMBERED)
def _nonnegative(expr: Expr) -> bool:
    return _Proof().holds(expr)


class _Proof:
    """Eliminates the newest atom by the bound that makes the expression least, until a number remains."""

    def __init__(self) -> None:
        self.steps = _STEPS

    def holds(self, dim: Dim) -> bool:
        if not isinstance(dim, Expr):
            return dim >= 0
        low, high = interval(dim)
        if low >= 0:
            return True
        self.steps -= 1
        if high < 0 or self.steps < 0:
            return False
        atom = max((atom for monomial in terms(dim) for atom in monomial), key=_age)
        factor, rest = split_atom(dim, atom)
        rising = self.holds(factor)
        if not rising and not self.holds(-factor):
            return False
        return self._holds_at_bound(atom, factor, rest, rising)

    def _holds_at_bound(self, atom: Atom, factor: Dim, rest: Dim, rising: bool) -> bool:
        def at(bound: Dim) -> bool:
            return self.holds(factor * bound + rest)

        if isinstance(atom, Symbol):
            return at(atom.low if rising else atom.high)
        assert isinstance(atom, Compound)
        left, right = atom.left, atom.right
        match atom.operator:
            case Operator.MINIMUM | Operator.MAXIMUM:
                needs_both = rising == (atom.operator is Operator.MINIMUM)
                return at(left) and at(right) if needs_both else at(left) or at(right)
            case Operator.MODULO:
                return at(0) if rising else at(right - 1) and (self._divides(atom) or at(0))
            case Operator.FLOOR_DIVIDE if not self._divides(atom) and not at(left):
                return rising and self.holds(left) and at(0)
            case Operator.FLOOR_DIVIDE:
                least = left - right + 1 if rising else left
                return self.holds(factor * least + rest * right) or (rising and self.holds(left) and at(0))
            case Operator.WRAP if rising:
                return at(left) or (at(0) and at(left + right))
            case Operator.WRAP:
                return at(left) and at(right - 1)

    def _divides(self, atom: Compound) -> bool:
        """Whether the divisor is positive, even above the check that says so. An index in scope has a range that is."""
        spans = (symbol.high - symbol.low for symbol in sorted(free_symbols(atom.left), key=key_of))
        return self.holds(atom.right - 1) or any(self.holds(atom.right - 1 - span) for span in spans)


def _age(atom: Atom) -> tuple[str, int]:
    """Orders atoms so that each comes after all that its bounds mention."""
    return max(symbol.key for symbol in atom.symbols), len(atom.key)


def interval(dim: Dim) -> tuple[int, int]:
    """Inclusive numeric bounds of `dim`."""
    return _interval(dim) if isinstance(dim, Expr) else (dim, dim)


@lru_cache(REMEMBERED)
def _interval(expr: Expr) -> tuple[int, int]:
    if isinstance(expr, Symbol):
        return interval(expr.low)[0], interval(expr.high)[1]
    if isinstance(expr, Compound):
        return _compound_interval(expr)
    low, high = _termwise_interval(expr)
    least, most = _interval_by_cases(expr) or (low, high)
    return max(low, least), min(high, most)


def _interval_by_cases(expr: Expr) -> tuple[int, int] | None:
    """For a clipped window, such as `i - max(i - 20, 0)`, in which the terms cancel on either side of the clip."""
    atoms = [monomial[0] for monomial in terms(expr) if len(monomial) == 1]
    clips = [atom for atom in atoms if isinstance(atom, Compound) and atom.operator in _EXTREMES]
    if not 0 < len(clips) <= _MOST_CLIPS:
        return None
    factor, rest = split_atom(expr, clip := clips[0])
    if not isinstance(factor, int) or clip.symbols.isdisjoint(free_symbols(rest)):
        return None
    (a, b), (c, d) = (interval(factor * side + rest) for side in (clip.left, clip.right))
    pick = max if (factor > 0) == (clip.operator is Operator.MAXIMUM) else min
    return pick(a, c), pick(b, d)


def _termwise_interval(expr: Expr) -> tuple[int, int]:
    low = high = 0
    for monomial, coefficient in terms(expr).items():
        least = most = coefficient
        for atom in monomial:
            corners = [a * b for a in (least, most) for b in _interval(atom)]
            least, most = min(corners), max(corners)
        low, high = low + least, high + most
    return low, high


def _compound_interval(atom: Compound) -> tuple[int, int]:
    (a, b), (c, d) = interval(atom.left), interval(atom.right)
    match atom.operator:
        case Operator.MINIMUM:
            return min(a, c), min(b, d)
        case Operator.MAXIMUM:
            return max(a, c), max(b, d)
        case Operator.MODULO:
            return 0, max(d, 1) - 1
        case Operator.FLOOR_DIVIDE:
            corners = [x // max(y, 1) for x in (a, b) for y in (c, d)]
            return min(corners), max(corners)
        case Operator.WRAP:
            return min(max(a, 0), a + c), max(b, min(b, -1) + d)


def fits_32_bits(*dims: Dim) -> bool:
    return all(abs(end) < 2**31 for dim in dims for end in interval(dim))


def near_range(dims: Collection[Dim], farthest: int) -> tuple[int, int] | None:
    """The tightest bounds of them all, unless one may be farther than that from 0."""
    steps = range(-farthest, farthest + 1)
    if not dims or not all(at_most(-farthest, dim) and at_most(dim, farthest) for dim in dims):
        return None
    low = next(step for step in reversed(steps) if all(at_most(step, dim) for dim in dims))
    return low, next(step for step in steps if all(at_most(dim, step) for dim in dims))
