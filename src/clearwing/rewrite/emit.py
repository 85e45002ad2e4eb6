"""Builds the nodes of a term."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.rewrite.expressions import Expression, Leaf, indices_of
from clearwing.rewrite.terms import Term, members
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, IndexMap, Shape, axis, hint, substitute


class _Array(NamedTuple):
    """A new value, and the index that runs along each of its axes."""

    value: Value
    order: tuple[int, ...]


def emit(rebuilder: Rebuilder, expression: Expression, term: Term) -> Value:
    """A new value that equals the expression's. The rebuilder must have copied all that comes before that."""
    emitter = _Emitter(rebuilder, expression, term)
    with rebuilder.builder.located(emitter.spans(term)):
        return emitter.arranged(emitter.array(term), range(len(expression.value.shape)))


class _Emitter:
    def __init__(self, rebuilder: Rebuilder, expression: Expression, top: Term) -> None:
        self.rebuilder, self.builder, self.expression, self.top = rebuilder, rebuilder.builder, expression, top
        self.dtype = expression.value.dtype
        self.steps: dict[str, Callable[[Term], _Array]] = {
            "Leaf": lambda term: self._view(expression.leaves[term.detail]),
            "Delta": self._delta,
            "Product": self._product,
            "Sum": lambda term: self._summed(self.array(term.operands[0]), term.indices),
            "Add": lambda term: self._elementwise("add" if term.detail > 0 else "subtract", term, term.operands),
            "Select": self._select,
        }

    def array(self, term: Term) -> _Array:
        origin = self.expression.origins.get(term)
        with self.builder.located(self.spans(term)):
            return self._view(origin) if origin and self._is_reusable(term, origin) else self.steps[term.head](term)

    def arranged(self, array: _Array, order: Sequence[int]) -> Value:
        """The array transposed and broadcast, so that its axes follow `order`."""
        return self._reindexed(array.value, tuple(map(axis, array.order)), order)

    def spans(self, term: Term) -> Spans:
        """Those of the least written step that holds all of a term's leaves. The last step has all it replaced."""
        origins = self.expression.origins
        if term is self.top:
            kept = set(term.walk())
            gone = [origin.source for step, origin in reversed(origins.items()) if step not in kept]
            replaced = [self.expression.value, *gone]
        else:
            leaves = self._leaves(term)
            holders = (origin.source for step, origin in origins.items() if leaves <= self._leaves(step))
            replaced = [next(holders, self.expression.value)]
        nodes = [value.node for value in replaced if isinstance(value, Value) and value.node]
        return tuple(dict.fromkeys(span for node in nodes for span in node.spans))

    def _leaves(self, term: Term) -> set[Term]:
        definitions = self.expression.definitions
        tips = {part for part in term.walk() if not part.operands}
        return tips.union(*(self._leaves(definitions[tip]) for tip in tips if tip in definitions))

    def _is_reusable(self, term: Term, origin: Leaf) -> bool:
        """A step that the user wrote keeps its node, and so its name. One within a definition has its own plan."""
        return origin.source in self.expression.absorbed and origin.indices == term.indices

    def _reindexed(self, value: Value, targets: Shape, order: Sequence[int]) -> Value:
        renamed = {axis(index): axis(position) for position, index in enumerate(order)}
        shape = self.rebuilder.dims(tuple(self.expression.extents[index] for index in order))
        return self.builder.reindex(value, IndexMap(shape, tuple(substitute(dim, renamed) for dim in targets)))

    def _view(self, leaf: Leaf) -> _Array:
        if not isinstance(leaf.source, Value):
            return _Array(self.builder.cast(self.builder.index(self.rebuilder.dim(leaf.source)), self.dtype), ())
        slowest_first = [leaf.targets[position] for position in _memory_order(leaf.source)]
        order = tuple(dict.fromkeys(index for target in slowest_first for index in members(indices_of([target]))))
        view = self._reindexed(self.rebuilder.value(leaf.source), self.rebuilder.dims(leaf.targets), order)
        return _Array(self.builder.cast(view, self.dtype), order)

    def _mask(self, delta: Term, order: Sequence[int]) -> Value:
        shape = self.rebuilder.dims(tuple(self.expression.extents[index] for index in order))
        maps = [IndexMap(shape, (axis(order.index(index)),)) for index in members(delta.indices)]
        return self.builder.elementwise("equal", *(self.builder.apply(ops.Iota(each)) for each in maps))

    def _delta(self, term: Term) -> _Array:
        order = tuple(members(term.indices))
        return _Array(self.builder.cast(self._mask(term, order), self.dtype), order)

    def _product(self, term: Term) -> _Array:
        if term.summed:
            return self._contraction(term)
        for one, other in (term.operands, term.operands[::-1]):
            leaf = self.expression.leaves[one.detail] if one.head == "Leaf" else None
            if leaf and leaf.divides:
                return self._elementwise("divide", term, (other, one))
        for one, other in (term.operands, term.operands[::-1]):
            if one.head == "Leaf" and self.expression.leaves[one.detail] == Leaf(-1):
                return self._elementwise("negative", term, (other,))
            if one.head == "Delta":
                return self._on_diagonal(term, one, self.array(other))
        return self._elementwise("multiply", term, sorted(term.operands, key=lambda operand: bool(operand.indices)))

    def _on_diagonal(self, term: Term, delta: Term, contents: _Array) -> _Array:
        order = self._order(term, [contents.order, members(delta.indices)])
        operands = self._mask(delta, order), self.arranged(contents, order), self.builder.constant(0, self.dtype)
        return _Array(self.builder.elementwise("where", *operands), order)

    def _elementwise(self, name: str, term: Term, operands: Sequence[Term]) -> _Array:
        arrays = [self.array(operand) for operand in operands]
        order = self._order(term, sorted((array.order for array in arrays), key=len, reverse=True))
        values = [self.arranged(array, order) if array.order else array.value for array in arrays]
        return _Array(self.builder.elementwise(name, *values), order)

    def _contraction(self, term: Term) -> _Array:
        arrays = [self.array(operand) for operand in term.operands]
        batch = [index for index in arrays[0].order if index in arrays[1].order]
        order = self._order(term, [batch, *(array.order for array in arrays)])
        own = [index for index in order if index not in batch]
        if own and own[0] not in arrays[0].order:
            arrays.reverse()
        labels = {index: label for label, index in enumerate(dict.fromkeys(arrays[0].order + arrays[1].order))}
        operands = tuple(tuple(labels[index] for index in array.order) for array in arrays)
        op = ops.Contract(operands, tuple(labels[index] for index in order))
        return _Array(self.builder.apply(op, *(array.value for array in arrays)), order)

    def _summed(self, array: _Array, kept: int) -> _Array:
        axes = tuple(position for position, index in enumerate(array.order) if not kept >> index & 1)
        order = tuple(index for index in array.order if kept >> index & 1)
        return _Array(self.builder.apply(ops.Reduce("add", axes), array.value), order)

    def _select(self, term: Term) -> _Array:
        array = self.array(term.operands[0])
        dropped = members(term.detail & ~term.indices)[0]
        (partner,) = members(term.detail & ~(1 << dropped))
        renamed = [partner if index == dropped else index for index in array.order]
        order = tuple(dict.fromkeys(renamed))
        view = self._reindexed(array.value, tuple(map(axis, renamed)), order)
        return self._summed(_Array(view, order), term.indices)

    def _order(self, term: Term, preferences: Sequence[Sequence[int]]) -> tuple[int, ...]:
        """The axes of a step follow those of the result if it has no others, and otherwise those of its operands."""
        if not term.indices >> len(self.expression.value.shape):
            return tuple(members(term.indices))
        return tuple(dict.fromkeys(index for order in preferences for index in order if term.indices >> index & 1))


def _memory_order(value: Value) -> list[int]:
    """A value's axes from the slowest to the fastest, as far as that is known."""
    positions = list(range(len(value.shape)))
    if not isinstance(value.op, ops.Read):
        return positions
    strides: Sequence[Dim] = value.operands[0].strides
    return sorted(positions, key=lambda position: -abs(hint(strides[position])))
