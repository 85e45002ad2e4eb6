"""Multiplies each distinct row once, where the rows of a product's operand repeat.

`h[edges] @ w` becomes `(h @ w)[edges]`. A product of parts that were joined side by side becomes a sum of products, if
much of its width is gathered or broadcast, as in the messages between the nodes of a graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.rewrite.records import Formula, Rewrite
from clearwing.simplify.base import Pass
from clearwing.simplify.folding.broadcasts import keep_axes, varying_axes
from clearwing.simplify.sizes import typical_size
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, Shape, at_most, axis, hint, product

_LEAST_WORK = 100_000
_MOST_LEFT = 0.7  # The share of the work that may remain.
_PART_COST = 12  # Of fetching an element of a part's product and adding it, in multiply-adds.

Labels = tuple[int, ...]


@frozen
class _Factor:
    """A tensor with a label for each axis."""

    value: Value
    labels: Labels

    @staticmethod
    def of(value: Value, labels: Labels) -> _Factor:
        """It looks through a transpose."""
        if isinstance(value.op, ops.Reindex):
            (source,), axes = value.operands, [axis(k) for k in range(len(labels))]
            order = [axes.index(target) for target in value.op.map.targets if target in axes]
            if sorted(order) == list(range(len(labels))) and source.shape == tuple(value.shape[k] for k in order):
                return _Factor(source, tuple(labels[k] for k in order))
        return _Factor(value, labels)


@frozen
class _Product:
    """Each element of the result takes one row of `rows`, which lies along the labels that `weights` has too."""

    rows: _Factor
    weights: _Factor
    result: Labels

    @property
    def parts(self) -> list[_Factor]:
        rows = self.rows
        is_joined = isinstance(rows.value.op, ops.Concatenate) and rows.labels[rows.value.op.axis] not in self.result
        return [_Factor.of(part, rows.labels) for part in rows.value.operands] if is_joined else [rows]

    def is_own(self, labels: Labels) -> bool:
        """Whether they only number the rows."""
        return all(label in self.result and label not in self.weights.labels for label in labels)

    def distinct(self, part: _Factor) -> _Factor | None:
        """The table from which a part gathers its rows, if that is usually smaller."""
        if not isinstance(part.value.op, ops.Gather):
            return None
        table, *indices = part.value.operands
        picked = part.labels[: len(indices[0].shape)]
        unused = max((*self.rows.labels, *self.weights.labels), default=0) + 1
        labels = (*range(unused, unused + len(indices)), *part.labels[len(picked) :])
        return (
            _Factor(table, labels) if self.is_own(picked) and typical_size(table) < typical_size(part.value) else None
        )

    def kept_axes(self, part: _Factor) -> list[int]:
        """All but those along which it only repeats its rows."""
        tensor, varying = part.value, varying_axes(part.value)
        if isinstance(tensor.op, ops.Read):
            varying = [k for k in varying if tensor.operands[0].strides[k] != 0 or not at_most(1, tensor.shape[k])]
        return [k for k, label in enumerate(part.labels) if k in varying or not self.is_own((label,))]

    def work(self, size: int) -> int:
        pairs = zip(self.weights.labels, self.weights.value.shape, strict=True)
        return size * hint(product(extent for label, extent in pairs if label not in self.rows.labels))

    def work_left(self) -> int:
        tables = (self.distinct(part) for part in self.parts)
        sizes = (hint(product(part.value.shape[k] for k in self.kept_axes(part))) for part in self.parts)
        return self.work(sum(typical_size(table.value) if table else n for table, n in zip(tables, sizes, strict=True)))


def multiply_rows_once(graph: Graph, report: Callable[[Rewrite], object]) -> Graph:
    found = {node: each for node in graph.body.walk() for each in _products(node) if _pays(each, node.output)}
    return _Rewriter(graph, found, report).run() if found else graph


def _products(node: Node) -> Iterator[_Product]:
    if isinstance(node.op, ops.Contract) and len(node.inputs) == 2 and node.output.dtype.char not in "?e":
        factors = list(map(_Factor.of, node.inputs, node.op.operands))
        for rows, weights in (factors, factors[::-1]):
            if all(label in node.op.result or label in weights.labels for label in rows.labels):
                yield _Product(rows, weights, node.op.result)


def _costs(each: _Product, result: Value) -> tuple[int, int]:
    return each.work(typical_size(each.rows.value)), each.work_left() + _PART_COST * len(each.parts) * typical_size(
        result
    )


def _pays(each: _Product, result: Value) -> bool:
    before, after = _costs(each, result)
    return before >= _LEAST_WORK and after <= _MOST_LEFT * before


class _Rewriter(Pass):
    def __init__(self, graph: Graph, found: dict[Node, _Product], report: Callable[[Rewrite], object]) -> None:
        super().__init__(graph)
        self.found, self.report = found, report

    def visit(self, node: Node) -> None:
        if (each := self.found.get(node)) is None:
            return self.copy(node)
        shape = self.dims(node.output.shape)
        terms = (self._term(each, part, weights, shape) for part, weights in self._with_weights(each))
        self.define(node.output, reduce(lambda a, b: self.builder.elementwise("add", a, b), terms))
        givens = frozenset(_givens(each))
        before = Formula(node.output, givens)
        after = Formula(self.value(node.output), frozenset(map(self.value, givens)))
        self.report(Rewrite(("multiply-once",), before, after, *_costs(each, node.output), node.spans))
        return None

    def _with_weights(self, each: _Product) -> Iterator[tuple[_Factor, Value]]:
        """Each part, and the slice of the weights that it meets."""
        join, weights = each.rows.value, self.value(each.weights.value)
        if each.parts == [each.rows]:
            yield each.rows, weights
            return
        assert isinstance(join.op, ops.Concatenate)
        along = each.weights.labels.index(each.rows.labels[join.op.axis])
        start: Dim = 0
        for part, whole in zip(each.parts, join.operands, strict=True):
            width = self.dim(whole.shape[join.op.axis])
            shape = (*weights.shape[:along], width, *weights.shape[along + 1 :])
            targets = tuple(axis(k) + (start if k == along else 0) for k in range(len(shape)))
            yield part, self.builder.reindex(weights, IndexMap(shape, targets))
            start += width

    def _term(self, each: _Product, part: _Factor, weights: Value, shape: Shape) -> Value:
        """One part's product. Sizes may change, or come from the data, so the run sees whether a table is smaller."""
        builder = self.builder

        def stretched(term: Value, labels: Labels) -> Value:
            return builder.reindex(term, IndexMap(shape, tuple(axis(each.result.index(label)) for label in labels)))

        def by_rows() -> Value:
            kept = each.kept_axes(part)
            own = tuple(part.labels[k] for k in kept)
            labels = tuple(label for label in each.result if label in own or label in each.weights.labels)
            op = ops.Contract((own, each.weights.labels), labels)
            return stretched(builder.apply(op, keep_axes(builder, self.value(part.value), kept), weights), labels)

        if (table := each.distinct(part)) is None:
            return by_rows()
        source, *indices = map(self.value, part.value.operands)

        def by_table() -> Value:
            picked = part.labels[: len(indices[0].shape)]
            rest = tuple(label for label in each.result if label not in picked)
            op = ops.Contract((table.labels, each.weights.labels), (*table.labels[: len(indices)], *rest))
            return stretched(builder.apply(ops.Gather(), builder.apply(op, source, weights), *indices), picked + rest)

        rows, picks = product(source.shape[: len(indices)]), product(indices[0].shape)
        if at_most(rows, picks):
            return by_table()
        return self.branch(
            builder.elementwise("less_equal", builder.index(rows), builder.index(picks)), by_table, by_rows
        ).output


def _givens(each: _Product) -> Iterator[Value]:
    yield each.weights.value
    for part in each.parts:
        yield from part.value.operands if isinstance(part.value.op, ops.Gather | ops.Reindex) else [part.value]
