"""Turns a reduction over each group in turn, as in `for k in range(n): x[labels == k].sum(axis=0)`, into a histogram.

One pass before the loop then serves all its trips, each of which looks up its own row.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.invariance import Invariance, full_trips
from clearwing.analysis.magnitudes import hull, limits
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, dim_of, primitive_of
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import FLOAT64, INT64
from clearwing.loops.nests import divide_up
from clearwing.schedule.forms import typical_size
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.support.frozen import frozen
from clearwing.symbolic import (
    Dim,
    IndexMap,
    Shape,
    Symbol,
    at_most,
    axis,
    free_symbols,
    hint,
    interval,
    maximum,
    minimum,
    product,
    split_linear,
)

_LEAST_BYTES = 64  # A histogram's step takes as long as to sweep through so many with vectors.
_LEAST_KEYED_BYTES = 160  # The same where the range of the labels must be found first.
_RUN, _RUN_PER_GROUP = 1024, 4  # The terms in one block of a long sum.
_LEAST_LABELS = 256
_TYPICAL_GROUPS = 32
_ROWS_PER_KEY = 256  # A sparser table costs more than the sweeps that it saves.
_FAR = 1 << 61  # Labels beyond it are not in any table.


@frozen
class _Grouped:
    """A reduction of the `terms` whose label is the `key`. No terms stand for ones.

    The key is `first` plus the index of the loop, unless the data decide it, as in a loop over `np.unique(labels)`.
    """

    reduction: Node
    index: Symbol
    count: Dim
    labels: Value
    key: Value
    first: Dim | None
    terms: Value | None
    needs: list[Node]  # Those of the loop's nodes that give the labels and the terms, in order.

    @property
    def combiner(self) -> str:
        """A count also tells whether there are any."""
        assert isinstance(self.reduction.op, ops.Reduce)
        return self.reduction.op.combiner if self.terms else "add"

    @property
    def is_pairwise(self) -> bool:
        """Whether NumPy adds its terms more accurately than doubles can one after another, which it does not rows."""
        return self.combiner == "add" and self.reduction.output.dtype == FLOAT64 and not self.reduction.output.shape


def tabulate_groups(graph: Graph, aliasing: Aliasing) -> Graph:
    found: dict[Node, list[_Grouped]] = {}
    for loop in graph.body.walk():
        if isinstance(loop.op, ops.Loop) and loop.op.index is not None and (count := full_trips(loop)) is not None:
            found[loop] = _Finder(Invariance(loop, aliasing), loop.op.index, count).grouped()
    return remove_dead_code(_Tabulate(graph, found).run()) if any(found.values()) else graph


@frozen
class _Finder:
    invariance: Invariance
    index: Symbol
    count: Dim

    def grouped(self) -> list[_Grouped]:
        """A branch may seldom be taken, so one there counts only if every trip goes through its labels anyway."""
        reductions = (node for node in self.invariance.nodes if isinstance(node.op, ops.Reduce))
        found = [grouped for node in reductions if (grouped := self._as_grouped(node))]
        swept = {grouped.labels for grouped in found if grouped.reduction in self.invariance.regions[0].nodes}
        return [grouped for grouped in found if grouped.labels in swept and self._pays(grouped)]

    def _as_grouped(self, reduction: Node) -> _Grouped | None:
        assert isinstance(reduction.op, ops.Reduce)
        if (masked := _masked(reduction.inputs[0], reduction.op.combiner)) is None:
            return None
        (mask, terms), rank = masked, len(masked[0].shape)
        if primitive_of(mask) != "equal" or not rank or reduction.op.axes[:rank] != tuple(range(rank)):
            return None
        labels, key = sorted(mask.operands, key=lambda operand: operand.is_scalar)
        if not key.is_scalar or key.dtype.kind not in "iu":
            return None
        if (needs := self.invariance.needs([labels, terms or labels])) is None:
            return None
        return _Grouped(reduction, self.index, self.count, labels, key, self._first(key), terms, needs)

    def _first(self, key: Value) -> Dim | None:
        """What the first trip looks for, if each later one looks for the next number."""
        dim = dim_of(key.operands[0] if isinstance(key.op, ops.Cast) else key)
        if dim is None:
            return None
        line, room = split_linear(dim, self.index), limits(key.dtype)
        fits = hull(interval(dim), room) == room and max(map(abs, interval(dim))) < limits(INT64)[1]
        is_next = line and line[0] == 1 and self.invariance.symbols.isdisjoint(free_symbols(line[1]))
        return line[1] if line and is_next and fits else None

    def _pays(self, grouped: _Grouped) -> bool:
        labels, terms = grouped.labels, grouped.terms
        has_rows = terms is not None and len(terms.shape) > len(labels.shape)
        swept = hint(self.count) * (terms or labels).dtype.itemsize * (1 + has_rows)
        is_turned = isinstance(labels.op, ops.Read) and len(labels.shape) > 1 and labels.operands[0].strides[-1] != 1
        if is_turned and grouped.is_pairwise:  # Its blocks are in C order.
            return False
        least = _LEAST_BYTES if grouped.first is not None else _LEAST_KEYED_BYTES
        return swept >= least and typical_size(labels) >= max(hint(self.count), _LEAST_LABELS)


def _masked(tensor: Value, combiner: str) -> tuple[Value, Value | None] | None:
    """What may be a mask on the leading axes of the tensor, and the terms that it lets into a reduction."""
    if combiner == "add" and tensor.op == ops.Cast(INT64):
        return tensor.operands[0], None
    if combiner == "bitwise_or" and primitive_of(tensor) == "equal":
        return tensor, None
    is_plain = tensor.dtype.kind != "c" and tensor.dtype != np.float16 and combiner != "multiply"
    if primitive_of(tensor) != "where" or not is_plain:
        return None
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
        self.ranges: dict[tuple[Value, Symbol], tuple[Dim, Dim]] = {}

    def visit(self, node: Node) -> None:
        made: dict[Hashable, Value] = {}
        for grouped in self.found.get(node, ()):
            for needed in grouped.needs:
                with self.builder.located(needed.spans):
                    self.copy(needed)
            key = grouped.labels, grouped.first, grouped.terms, grouped.combiner, grouped.is_pairwise
            with self.builder.located(grouped.reduction.spans):
                made[key] = made.get(key) or self._table(grouped)
            self.tables[grouped.reduction] = grouped, made[key]
        if node in self.tables:
            self.define(node.output, self._found(*self.tables[node]))
        else:
            self.copy(node)

    def _range(self, grouped: _Grouped) -> tuple[Dim, Dim]:
        """The first group in the table, and how many it has. One stray label must not make it huge."""
        count, size = self.dim(grouped.count), product(self.dims(grouped.labels.shape))
        if grouped.first is not None:
            return self.dim(grouped.first), count if isinstance(count, int) else minimum(count, size)
        if (key := (grouped.labels, grouped.index)) not in self.ranges:
            labels = self.builder.cast(self.value(grouped.labels), INT64)
            first, last = (self._extreme(labels, combiner) for combiner in ("minimum", "maximum"))
            span, most = maximum(last - first + 1, 0), minimum(size, _ROWS_PER_KEY * maximum(count, 0))
            rows = Symbol("groups", 0, size, min(hint(count), _TYPICAL_GROUPS))
            self.ranges[key] = first, self.builder.named(minimum(span, most), rows)
        return self.ranges[key]

    def _extreme(self, labels: Value, combiner: str) -> Dim:
        builder = self.builder
        found = builder.apply(ops.Reduce(combiner, tuple(range(len(labels.shape)))), labels)
        for name, limit in ("minimum", _FAR), ("maximum", -_FAR):
            found = builder.elementwise(name, found, builder.index(limit))
        return builder.bind(found, Symbol("label", -_FAR, _FAR, 0))

    def _table(self, grouped: _Grouped) -> Value:
        """A last row takes the other labels. Singles add up as doubles, since a bin's terms come one by one."""
        builder, combiner, dtype = self.builder, grouped.combiner, grouped.terms.dtype if grouped.terms else INT64
        labels = builder.cast(self.value(grouped.labels), INT64)
        first, rows = self._range(grouped)
        dtype = FLOAT64 if (combiner, dtype.kind) == ("add", "f") else dtype
        ones = builder.broadcast(builder.constant(1, dtype), labels.shape)
        terms = builder.cast(self.value(grouped.terms), dtype) if grouped.terms else ones
        bins = self._bins(labels, first, rows)
        if not grouped.is_pairwise:
            return self._histogram(combiner, (rows + 1,), terms, bins)
        row_sums = builder.apply(ops.Reduce("add", tuple(range(len(labels.shape), len(terms.shape)))), terms)
        return self._by_blocks(row_sums, bins, rows)

    def _bins(self, labels: Value, first: Dim, rows: Dim) -> Value:
        builder = self.builder
        is_late = builder.elementwise("greater_equal", labels, builder.index(first + rows))
        is_other = builder.elementwise("bitwise_or", builder.elementwise("less", labels, builder.index(first)), is_late)
        own = builder.elementwise("subtract", labels, builder.index(first))
        return builder.elementwise("where", is_other, builder.index(rows), own)

    def _histogram(self, combiner: str, shape: Shape, terms: Value, *bins: Value) -> Value:
        builder = self.builder
        empty = builder.constant(identity_of(combiner, terms.dtype), terms.dtype)
        table = builder.allocate(builder.broadcast(empty, (*shape, *terms.shape[len(bins[0].shape) :])))
        builder.emit(ops.Scatter(combiner, any_order=True), [table, terms, *bins])
        return builder.read(table)

    def _by_blocks(self, terms: Value, bins: Value, rows: Dim) -> Value:
        """The sum of a histogram for each block of the terms. Past their end, the last goes in the spare row."""
        builder, size, run = self.builder, product(bins.shape), maximum(_RUN, _RUN_PER_GROUP * rows)
        shape, at = (divide_up(size, run), run), axis(0) * run + axis(1)
        blocked = IndexMap(shape, (minimum(at, size - 1),))
        terms, bins = (builder.reindex(builder.apply(ops.Reshape((size,)), x), blocked) for x in (terms, bins))
        positions, blocks = (builder.apply(ops.Iota(IndexMap(shape, (target,)))) for target in (at, axis(0)))
        is_inside = builder.elementwise("less", positions, builder.index(size))
        bins = builder.elementwise("where", is_inside, bins, builder.index(rows))
        return builder.apply(ops.Reduce("add", (0,)), self._histogram("add", (shape[0], rows + 1), terms, blocks, bins))

    def _found(self, grouped: _Grouped, table: Value) -> Value:
        builder, (first, rows) = self.builder, self._range(grouped)
        row = self.dim(grouped.index) if grouped.first is not None else self._row_of(grouped.key, first, rows)
        if grouped.first is not None and at_most(self.dim(grouped.count), rows):
            return self._looked_up(grouped, table, row)
        is_listed = builder.elementwise("less", builder.index(row), builder.index(rows))

        def swept() -> Value:
            return self.apply(grouped.reduction, *self.operands(grouped.reduction))

        return self.branch(is_listed, lambda: self._looked_up(grouped, table, minimum(row, rows)), swept).output

    def _row_of(self, key: Value, first: Dim, rows: Dim) -> Dim:
        row = self._bins(self.builder.cast(self.value(key), INT64), first, rows)
        return self.builder.bind(row, Symbol("group", 0, rows))

    def _looked_up(self, grouped: _Grouped, table: Value, at: Dim) -> Value:
        builder, op, rank, rest = self.builder, grouped.reduction.op, len(grouped.labels.shape), table.shape[1:]
        assert isinstance(op, ops.Reduce)
        row = builder.reindex(table, IndexMap(rest, (at, *map(axis, range(len(rest))))))
        total = builder.apply(ops.Reduce(op.combiner, tuple(k - rank for k in op.axes[rank:] if rest)), row)
        return builder.cast(total, grouped.reduction.output.dtype)
