"""Turns a reduction over each group in turn, as in `for k in range(n): x[labels == k].sum(axis=0)`, into a histogram.

One pass before the loop then serves all its trips, each of which looks up its own row.
"""

from __future__ import annotations

from dataclasses import dataclass

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.invariance import Invariance
from clearwing.analysis.magnitudes import hull, limits
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, dim_of, primitive_of
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import FLOAT64, INT64
from clearwing.schedule.forms import typical_size
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.symbolic import Dim, IndexMap, Symbol, axis, free_symbols, hint, interval, maximum, split_linear

_LEAST_BYTES = 64  # To sweep vectors once for each group costs less than a histogram, up to so many for an element.
_LEAST_LABELS = 256


@dataclass(frozen=True)
class _Grouped:
    """A reduction of the `terms` whose label is `first` plus the index of the loop. No terms stand for ones."""

    reduction: Node
    index: Symbol
    count: Dim
    labels: Value
    first: Dim
    terms: Value | None
    needs: list[Node]  # Those of the loop's nodes that give the labels and the terms, in order.

    @property
    def combiner(self) -> str:
        """A count also tells whether there are any."""
        assert isinstance(self.reduction.op, ops.Reduce)
        return self.reduction.op.combiner if self.terms else "add"


def tabulate_groups(graph: Graph, aliasing: Aliasing) -> Graph:
    loops = (node for node in graph.body.walk() if isinstance(node.op, ops.Loop) and _runs_to_the_end(node))
    found = {loop: grouped for loop in loops if (grouped := _Finder(loop, aliasing).grouped())}
    return remove_dead_code(_Tabulate(graph, found).run()) if found else graph


def _runs_to_the_end(loop: Node) -> bool:
    assert isinstance(loop.op, ops.Loop)
    is_counted = loop.op.index is not None and loop.op.count is not None
    return is_counted and all(map(constant_of, (loop.inputs[0], loop.regions[0].results[0])))


class _Finder:
    def __init__(self, loop: Node, aliasing: Aliasing) -> None:
        assert isinstance(loop.op, ops.Loop)
        assert loop.op.index is not None
        assert loop.op.count is not None
        self.invariance, self.index, self.count = Invariance(loop, aliasing), loop.op.index, loop.op.count

    def grouped(self) -> list[_Grouped]:
        reductions = (node for node in self.invariance.nodes if isinstance(node.op, ops.Reduce))
        return [found for node in reductions if (found := self._as_grouped(node))]

    def _as_grouped(self, reduction: Node) -> _Grouped | None:
        assert isinstance(reduction.op, ops.Reduce)
        if (masked := _masked(reduction.inputs[0], reduction.op.combiner)) is None:
            return None
        (mask, terms), rank = masked, len(masked[0].shape)
        if primitive_of(mask) != "equal" or not rank or reduction.op.axes[:rank] != tuple(range(rank)):
            return None
        labels, key = sorted(mask.operands, key=lambda operand: operand.is_scalar)
        if (first := self._first(key)) is None or not self._pays(labels, terms):
            return None
        needs = self.invariance.needs([labels, terms or labels])
        return None if needs is None else _Grouped(reduction, self.index, self.count, labels, first, terms, needs)

    def _first(self, key: Value) -> Dim | None:
        """What the first trip looks for, if each later one looks for the next number."""
        dim = dim_of(key.operands[0] if isinstance(key.op, ops.Cast) else key)
        if dim is None or key.dtype.kind not in "iu":
            return None
        line, room = split_linear(dim, self.index), limits(key.dtype)
        fits = hull(interval(dim), room) == room and max(map(abs, interval(dim))) < limits(INT64)[1]
        is_next = line and line[0] == 1 and self.invariance.symbols.isdisjoint(free_symbols(line[1]))
        return line[1] if line and is_next and fits else None

    def _pays(self, labels: Value, terms: Value | None) -> bool:
        has_rows = terms is not None and len(terms.shape) > len(labels.shape)
        swept = hint(self.count) * (terms or labels).dtype.itemsize * (1 + has_rows)
        return swept >= _LEAST_BYTES and typical_size(labels) >= max(hint(self.count), _LEAST_LABELS)


def _masked(tensor: Value, combiner: str) -> tuple[Value, Value | None] | None:
    """What may be a mask on the leading axes of the tensor, and the terms that it lets into a reduction."""
    if combiner == "add" and tensor.op == ops.Cast(INT64):
        return tensor.operands[0], None
    if primitive_of(tensor) != "where" or tensor.dtype.char in "eFD" or combiner == "multiply":
        return (tensor, None) if combiner == "bitwise_or" else None
    mask, terms, other = tensor.operands
    if constant_of(other) != identity_of(combiner, tensor.dtype) or terms.is_scalar:
        return None
    if isinstance(mask.op, ops.Reindex) and (source := mask.operands[0]).shape == mask.shape[: len(source.shape)]:
        mask = source if mask.op.map.targets == IndexMap.identity(source.shape).targets else mask
    return mask, terms


class _Tabulate(Pass):
    def __init__(self, graph: Graph, found: dict[Node, list[_Grouped]]) -> None:
        super().__init__(graph)
        self.found = found
        self.tables: dict[Node, tuple[_Grouped, Value]] = {}

    def visit(self, node: Node) -> None:
        made: dict[tuple[Value, Dim, Value | None, str], Value] = {}
        for grouped in self.found.get(node, ()):
            for needed in grouped.needs:
                with self.builder.located(needed.spans):
                    self.copy(needed)
            with self.builder.located(grouped.reduction.spans):
                if (key := (grouped.labels, grouped.first, grouped.terms, grouped.combiner)) not in made:
                    made[key] = self._table(grouped)
            self.tables[grouped.reduction] = grouped, made[key]
        if node in self.tables:
            self.define(node.output, self._looked_up(*self.tables[node]))
        else:
            self.copy(node)

    def _table(self, grouped: _Grouped) -> Value:
        """A last row takes the other labels. Singles add up as doubles, since a bin's terms come one by one."""
        builder, combiner, dtype = self.builder, grouped.combiner, grouped.terms.dtype if grouped.terms else INT64
        labels, first = builder.cast(self.value(grouped.labels), INT64), self.dim(grouped.first)
        count = maximum(self.dim(grouped.count), 0)
        dtype = FLOAT64 if (combiner, dtype.kind) == ("add", "f") else dtype
        ones = builder.broadcast(builder.constant(1, dtype), labels.shape)
        terms = builder.cast(self.value(grouped.terms), dtype) if grouped.terms else ones
        is_late = builder.elementwise("greater_equal", labels, builder.index(first + count))
        is_other = builder.elementwise("bitwise_or", builder.elementwise("less", labels, builder.index(first)), is_late)
        own = builder.elementwise("subtract", labels, builder.index(first))
        bins = builder.elementwise("where", is_other, builder.index(count), own)
        empty = builder.constant(identity_of(combiner, dtype), dtype)
        table = builder.allocate(builder.broadcast(empty, (count + 1, *terms.shape[len(labels.shape) :])))
        builder.emit(ops.Scatter(combiner, any_order=True), [table, terms, bins])
        return builder.read(table)

    def _looked_up(self, grouped: _Grouped, table: Value) -> Value:
        builder, op, rank, rest = self.builder, grouped.reduction.op, len(grouped.labels.shape), table.shape[1:]
        assert isinstance(op, ops.Reduce)
        row = builder.reindex(table, IndexMap(rest, (self.dim(grouped.index), *map(axis, range(len(rest))))))
        total = builder.apply(ops.Reduce(op.combiner, tuple(k - rank for k in op.axes[rank:])), row)
        return builder.cast(total, grouped.reduction.output.dtype)
