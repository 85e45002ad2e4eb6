"""Lifts the products around one value out of the graph, as a term.

Indexing is pushed down to the leaves on the way. A value that has other uses, or of which only a part is wanted,
becomes a leaf with a *definition*, so that extraction can choose between using the value and looking inside it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.rewrite import structure
from clearwing.rewrite.terms import MOST_INDICES, Term, members, product, total
from clearwing.simplify.folding.broadcasts import varying_axes
from clearwing.support.frozen import frozen
from clearwing.support.options import Math
from clearwing.symbolic import Dim, IndexMap, Shape, axis, free_symbols

_MOST_STEPS = 14
_DEEPEST_DEFINITION = 4
_INDEX_OF = {axis(index): index for index in range(MOST_INDICES)}


@frozen(slots=True)
class Leaf:
    """`source[targets]` in the expression's dtype, or its reciprocal if it `divides`. A `Dim` is that number."""

    source: Value | Dim
    targets: Shape = ()
    divides: bool = False

    @property
    def indices(self) -> int:
        return indices_of(self.targets)


@dataclass(eq=False)
class Expression:
    """A value as a term, in which index `k` runs along the value's axis `k`."""

    value: Value
    math: Math
    extents: list[Dim]
    written: Term = field(init=False)
    leaves: list[Leaf] = field(default_factory=list)
    definitions: dict[Term, Term] = field(default_factory=dict)
    origins: dict[Term, Leaf] = field(default_factory=dict)  # The terms that were lifted, and what each was.
    absorbed: set[Value] = field(default_factory=set)  # The values that exist only as steps of `written`.
    is_cut_short: bool = False

    def terms(self) -> list[Term]:
        return [term for top in (self.written, *self.definitions.values()) for term in top.walk()]

    @property
    def space(self) -> int:
        """All the indices of the expression as written."""
        return _union(list(self.written.walk()))

    def source(self, leaf: Term) -> Value:
        source = self.leaves[leaf.detail].source
        assert isinstance(source, Value)
        return source

    def is_whole(self, view: Leaf) -> bool:
        """Whether a view has each element of its source exactly once."""
        assert isinstance(view.source, Value)
        long = [(target, extent) for target, extent in zip(view.targets, view.source.shape) if extent != 1]
        fits = all(target in _INDEX_OF and self.extents[index_of(target)] == extent for target, extent in long)
        return fits and len({target for target, _ in long}) == len(long)

    @property
    def is_one_loop(self) -> bool:
        """Whether the value is an `einsum` of many operands, which as written runs over all its indices at once."""
        return _is_long_contraction(self.value)


def indices_of(targets: Sequence[Dim]) -> int:
    return sum(1 << _INDEX_OF[symbol] for symbol in free_symbols(*targets) if symbol in _INDEX_OF)


def index_of(target: Dim) -> int:
    (index,) = members(indices_of([target]))
    return index


def _is_long_contraction(value: Value) -> bool:
    return isinstance(value.op, ops.Contract) and len(value.operands) > 2


@frozen(slots=True)
class _Place:
    """Where in an expression a value is met."""

    is_outermost: bool  # No sum and no indexing encloses it, so its elementwise steps are the user's to order.
    is_indexed: bool = False
    is_reduced: bool = False  # The nearest sum around it is a reduction, and not a matrix product.
    definitions: int = 0  # How many enclose it.


def lift(value: Value, math: Math, uses: Uses, bearing: set[Value], *, is_outermost: bool) -> Expression | None:
    """The expression of a value, or None if its op is none that the rules know."""
    if value.dtype == np.float16 or len(value.shape) > MOST_INDICES // 2:
        return None
    expression = Expression(value, math, list(value.shape))
    lifter, place = _Lifter(expression, uses, bearing), _Place(is_outermost)
    targets = IndexMap.identity(value.shape).targets
    if isinstance(value.op, ops.Reindex):
        is_part = not expression.is_whole(Leaf(value.operands[0], value.op.map.targets))
        term = lifter.operand(value, targets, place) if is_part else None
    else:
        term = lifter.step(value, targets, place)
    if term is None:
        return None
    expression.written = term
    return expression


class _Lifter:
    def __init__(self, expression: Expression, uses: Uses, bearing: set[Value]) -> None:
        self.expression, self.uses, self.bearing = expression, uses, bearing
        self.is_free = expression.math is Math.FAST
        self.steps = 0
        self.summed: list[int] = []  # The indices that sums have taken so far.
        self.spare: list[int] = []  # Those that the term being lifted may take again.

    def operand(self, value: Value, targets: Shape, place: _Place) -> Term:
        is_private = self._is_private(value) and (bool(place.definitions) or not self.expression.is_one_loop)
        while isinstance(value.op, ops.Reindex):
            targets, value = value.op.map(*targets), value.operands[0]
            is_private = is_private and self._is_private(value)
        view = Leaf(value, targets)
        if (delta := self._delta(value, targets)) is not None:
            return delta
        if not value.shape or value.dtype != self.expression.value.dtype or view in self.expression.leaves:
            return self._leaf(view)
        is_whole = self.expression.is_whole(view)
        if is_private and is_whole and not _is_long_contraction(value):
            term = self.step(value, targets, place)
            if term is not None and not place.definitions:
                self.expression.absorbed.add(value)
            return term or self._leaf(view)
        leaf = self._leaf(view)
        splits_an_axis = any(indices_of([target]).bit_count() > 1 for target in targets)  # As a `reshape` does.
        if place.definitions < _DEEPEST_DEFINITION and value in self.bearing and not splits_an_axis:
            inner = replace(place, definitions=place.definitions + 1)
            inner = inner if is_whole else replace(inner, is_outermost=False, is_indexed=True)
            definition = self.step(value, targets, inner)
            if definition is not None and definition.indices == leaf.indices and definition != leaf:
                self.expression.definitions[leaf] = definition
        return leaf

    def step(self, value: Value, targets: Shape, place: _Place) -> Term | None:
        """The term for a value's own op, or None if the value is to be a leaf."""
        if not self._opens(value, place):
            return None
        room = MOST_INDICES - len(self.expression.extents) - sum(len(operand.shape) for operand in value.operands)
        if self.steps >= _MOST_STEPS or room < 0:
            self.expression.is_cut_short = True
            return None
        self.steps += 1
        term = self._term(value, targets, place)
        if term is not None and term.operands:
            self.expression.origins.setdefault(term, Leaf(value, targets))
        return term

    def _is_private(self, value: Value) -> bool:
        uses = self.uses
        is_local = uses.home(value) is uses.home(self.expression.value)
        return is_local and len(uses.users(value)) == 1 and not uses.is_result(value)

    def _opens(self, value: Value, place: _Place) -> bool:
        is_enclosed = not place.is_outermost
        match value.op, value.operands:
            case ops.Contract() | ops.Reduce("add") | ops.Elementwise("negative"), _:
                return True
            case ops.Elementwise("multiply"), [left, right]:
                has_scalar = not structure.viewed(left).shape or not structure.viewed(right).shape
                return left is not right and (
                    has_scalar or self.is_free or (is_enclosed and self._is_factor(value, place))
                )
            case ops.Elementwise("divide"), [_, divisor]:
                return self.is_free or not structure.viewed(divisor).shape
            case ops.Elementwise("add" | "subtract"), terms if self.is_free and structure.share_a_factor(*terms):
                return True
            case ops.Elementwise("add" | "subtract"), terms:
                return is_enclosed and (self.is_free or place.is_indexed or any(map(structure.is_diagonal, terms)))
        return is_enclosed and structure.masked_diagonal(value) is not None

    def _is_factor(self, value: Value, place: _Place) -> bool:
        """Whether an elementwise product can join the products around it. One with a full, plain array cannot."""
        plain = (operand for operand in value.operands if operand not in self.bearing)
        is_blocked = any(len(varying_axes(operand)) == len(value.shape) > 1 for operand in plain)
        is_open = place.is_reduced or place.is_indexed or not is_blocked or structure.is_diagonal(value)
        return value in self.bearing and is_open

    def _term(self, value: Value, targets: Shape, place: _Place) -> Term | None:
        def lifted(operand: Value) -> Term:
            return self.operand(operand, targets if operand.shape else (), place)

        match value.op, value.operands:
            case ops.Contract(labels, result), operands:
                return self._contraction(operands, labels, dict(zip(result, targets, strict=True)), place)
            case ops.Reduce(_, axes), [operand]:
                labelled = tuple(range(len(operand.shape)))
                kept = [label for label in labelled if label not in axes]
                return self._contraction([operand], [labelled], dict(zip(kept, targets, strict=True)), place)
            case ops.Elementwise("negative"), [operand]:
                return product(lifted(operand), self._leaf(Leaf(-1)))
            case ops.Elementwise("multiply"), [left, right]:
                return product(lifted(left), lifted(right))
            case ops.Elementwise("divide"), [dividend, divisor]:
                return product(lifted(dividend), self._leaf(replace(_viewing(divisor, targets), divides=True)))
            case ops.Elementwise("add" | "subtract" as name), [left, right]:
                earlier = len(self.summed)
                first = lifted(left)
                with self._reusing(self.summed[earlier:] if self.is_free else []):
                    second = lifted(right)
                return Term("Add", first.indices | second.indices, 1 if name == "add" else -1, (first, second))
        diagonal = structure.masked_diagonal(value)
        delta = diagonal and self._delta(diagonal[0], targets)
        return product(delta, lifted(diagonal[1])) if diagonal and delta else None

    def _contraction(
        self, operands: Sequence[Value], labels: Sequence[Sequence[int]], targets: dict[int, Dim], place: _Place
    ) -> Term:
        earlier = len(self.summed)
        for operand, own in zip(operands, labels, strict=True):
            for label, extent in zip(own, operand.shape, strict=True):
                if label not in targets:
                    targets[label] = 0 if extent == 1 else self._summed_index(extent)
        summed = sum(1 << index for index in self.summed[earlier:])
        views = [_viewing(operand, tuple(targets[label] for label in own)) for operand, own in zip(operands, labels)]
        if _is_delicate(views):
            factors = [self._leaf(view) for view in views]
        else:
            inner = replace(place, is_outermost=False, is_reduced=len(operands) == 1)
            factors = [self.operand(x, tuple(targets[k] for k in own), inner) for x, own in zip(operands, labels)]
        term = total(factors[0], summed) if len(factors) == 1 else factors[0]
        for position in range(1, len(factors)):
            term = product(term, factors[position], summed & ~_union(factors[position + 1 :]))
        for index in members(summed & ~_union(factors)):
            term = product(term, self._leaf(Leaf(self.expression.extents[index])))
        return term

    @contextmanager
    def _reusing(self, indices: Sequence[int]) -> Iterator[None]:
        """The two terms of a sum can have a common factor only if they sum over indices of the same names."""
        offered = [index for index in dict.fromkeys(indices) if index not in self.spare]
        self.spare = offered + self.spare
        yield
        self.spare = [index for index in self.spare if index not in offered]

    def _summed_index(self, extent: Dim) -> Dim:
        extents = self.expression.extents
        index = next((index for index in self.spare if extents[index] == extent), len(extents))
        if index in self.spare:
            self.spare.remove(index)
        else:
            extents.append(extent)
        self.summed.append(index)
        return axis(index)

    def _delta(self, value: Value, targets: Shape) -> Term | None:
        gap = structure.index_gap(value)
        if gap is None or not value.shape:
            return None
        (gap,) = IndexMap(value.shape, (gap,))(*targets)
        if gap == 0:
            return self._leaf(Leaf(1))
        match members(indices_of([gap])):
            case [i, j] if gap in (axis(i) - axis(j), axis(j) - axis(i)):
                is_square = self.expression.extents[i] == self.expression.extents[j]
                return Term("Delta", 1 << i | 1 << j) if is_square else None
        return None

    def _leaf(self, leaf: Leaf) -> Term:
        leaves = self.expression.leaves
        if leaf not in leaves:
            leaves.append(leaf)
        return Term("Leaf", leaf.indices, leaves.index(leaf))


def _is_delicate(factors: Sequence[Leaf]) -> bool:
    """Whether factors must stay whole: a sum of squares could turn negative, and a centred Gram matrix to noise."""
    sources = [factor.source for factor in factors]
    repeated = (source for source in sources if isinstance(source, Value) and sources.count(source) > 1)
    return len(set(factors)) < len(factors) or any(map(structure.is_product_of_difference, repeated))


def _viewing(value: Value, targets: Shape) -> Leaf:
    if isinstance(value.op, ops.Reindex):
        return _viewing(value.operands[0], value.op.map(*targets))
    return Leaf(value, targets if value.shape else ())


def _union(terms: Sequence[Term]) -> int:
    return reduce(int.__or__, (term.indices for term in terms), 0)
