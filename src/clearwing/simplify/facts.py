"""What the checks and branches that lead to a place say about conditions and indices there."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field

from clearwing.analysis.magnitudes import bounds_of
from clearwing.ir.builder import constant_of, dim_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Value
from clearwing.symbolic import Compound, Dim, Operator, free_symbols, nonnegative, subexpressions
from clearwing.symbolic.expr import INT64_MAX, INT64_MIN, split_atom

_MOST_MARGINS = 12
_SUMS = {"add_overflows": 1, "subtract_overflows": -1}


@dataclass(slots=True)
class Facts:
    truths: ChainMap[Value, bool] = field(default_factory=ChainMap)
    margins: tuple[Dim, ...] = ()  # None of these is negative.

    def nested(self) -> Facts:
        return Facts(self.truths.new_child(), self.margins)

    def assume(self, condition: Value, truth: bool, depth: int = 4) -> None:
        self.truths[condition] = truth
        name = primitive_of(condition)
        if depth and name in ("invert", "bitwise_and" if truth else "bitwise_or"):
            for operand in condition.operands:
                self.assume(operand, truth != (name == "invert"), depth - 1)
        elif (margin := margin_of(condition)) is not None:
            self.margins = (*self.margins[-_MOST_MARGINS:], margin if truth else -margin - 1)
        elif name == ("not_equal" if truth else "equal") and (gap := _gap(condition)) is not None:
            self.margins += tuple(side - 1 for side in (gap, -gap) if self.is_nonnegative(side))

    def assume_bound(self, dim: Dim, scalar: Value) -> None:
        """Notes the range of an expression that stands for a choice between numbers."""
        if numbers := _possible_numbers(scalar):
            self.margins = (*self.margins[-_MOST_MARGINS:], dim - min(numbers), max(numbers) - dim)

    def truth(self, condition: Value, depth: int = 4) -> bool | None:
        """What a bool scalar is known to be."""
        if (known := constant_of(condition)) is not None:
            return bool(known)
        if condition in self.truths or not condition.is_scalar or depth == 0:
            return self.truths.get(condition)
        if self.margins and (margin := margin_of(condition)) is not None:
            return True if self.is_nonnegative(margin) else False if self.is_nonnegative(-margin - 1) else None
        name = primitive_of(condition)
        if name in ORDERINGS and condition.operands[0].dtype.kind in "iu":
            sign, slack = ORDERINGS[name]
            (low, high), (least, most) = map(bounds_of, condition.operands[::sign])
            return True if low - most >= slack else False if high - least < slack else None
        if name in _SUMS and self._fits(_SUMS[name], *map(dim_of, condition.operands)):
            return False
        if name not in ("invert", "bitwise_and", "bitwise_or"):
            return None
        parts = [self.truth(operand, depth - 1) for operand in condition.operands]
        if name == "invert":
            return None if parts[0] is None else not parts[0]
        decisive = name == "bitwise_or"
        return decisive if decisive in parts else None if None in parts else not decisive

    def _fits(self, sign: int, left: Dim | None, right: Dim | None) -> bool:
        if left is None or right is None:
            return False
        total = left + sign * right
        return self.is_nonnegative(total - INT64_MIN) and self.is_nonnegative(INT64_MAX - total)

    def is_nonnegative(self, dim: Dim) -> bool:
        symbols = free_symbols(dim)
        symbols |= free_symbols(*(symbol.high for symbol in symbols))  # A loop's index ends where a checked size does.
        related = (margin for margin in self.margins if free_symbols(margin) & symbols)
        return nonnegative(dim) or any(nonnegative(dim - margin) for margin in related)

    def unwrap(self, position: Dim) -> Dim:
        """A position that no longer allows for an index from the end, where the index cannot be negative."""
        for atom in list(subexpressions(position)) if self.margins else ():
            if isinstance(atom, Compound) and atom.operator is Operator.WRAP and self.is_nonnegative(atom.left):
                factor, rest = split_atom(position, atom)
                position = factor * atom.left + rest
        return position


def _possible_numbers(scalar: Value, depth: int = 4) -> list[int]:
    """All that it may be, or none if that is not known."""
    if primitive_of(scalar) != "where" or depth == 0:
        return [] if (number := constant_of(scalar)) is None else [int(number)]
    first, second = (_possible_numbers(side, depth - 1) for side in scalar.operands[1:])
    return first and second and first + second


def _gap(comparison: Value) -> Dim | None:
    left, right = map(dim_of, comparison.operands)
    return None if left is None or right is None else left - right


def margin_of(condition: Value) -> Dim | None:
    """An expression that is negative just when a comparison of indices is false."""
    name = primitive_of(condition)
    if name not in ORDERINGS or (gap := _gap(condition)) is None:
        return None
    sign, slack = ORDERINGS[name]
    return sign * gap - slack
