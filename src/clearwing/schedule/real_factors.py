"""Multiplies complex numbers by a real matrix or filter in real arithmetic, at half the work of widening it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import real_dtype
from clearwing.loops.arrays import typical_extent
from clearwing.schedule.forms import typical_size
from clearwing.schedule.products import Labels
from clearwing.schedule.sums import label_extents
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.symbolic import Dim, IndexMap, axis

_LEAST_ROW = 4  # Complex numbers that lie side by side, and pass for twice as many real ones.
_LEAST_USES = 3  # Of each complex number. With fewer, a loop that computes them as it goes is better.
_LEAST_SIDE = 48  # A smaller product does not repay taking the parts apart and joining them again.


def keep_factors_real(graph: Graph, _: Aliasing) -> Graph:
    chosen = {node for node in graph.body.walk() if _is_mixed_product(node)}
    changed = _RealFactors(graph, chosen).run_if_useful() if chosen else graph
    return graph if changed is graph else remove_dead_code(changed)


def _is_mixed_product(node: Node) -> bool:
    is_complex_pair = isinstance(node.op, ops.Contract) and len(node.inputs) == 2 and node.output.dtype.char in "FD"
    return is_complex_pair and sum(map(_is_widened, node.inputs)) == 1


def _is_widened(tensor: Value) -> bool:
    """Whether a complex tensor is made of real numbers."""
    match tensor.op:
        case ops.Reindex() | ops.Contract():
            return all(map(_is_widened, tensor.operands))
        case ops.Constant() as constant:
            return not constant.array.imag.any()
    return isinstance(tensor.op, ops.Cast) and tensor.operands[0].dtype.kind != "c"


def _untransposed(tensor: Value, labels: Labels) -> tuple[Value, Labels]:
    axes: list[Dim] = [axis(position) for position in range(len(labels))]
    if isinstance(tensor.op, ops.Reindex) and Counter(targets := tensor.op.map.targets) == Counter(axes):
        source, moved = tensor.operands[0], [axes.index(target) for target in targets]
        if source.shape == tuple(tensor.shape[position] for position in moved):
            return source, tuple(labels[position] for position in moved)
    return tensor, labels


def _overlaps_itself(tensor: Value) -> bool:
    """Whether it looks at each element of another several times, as the windows of a filter do."""
    return isinstance(tensor.op, ops.Reindex) and typical_size(tensor) >= _LEAST_USES * typical_size(tensor.operands[0])


def _has_dense_rows(tensor: Value) -> bool:
    """Whether it is, or is likely to be stored, with its last axis the fastest."""
    if isinstance(tensor.op, ops.Read):
        return tensor.operands[0].strides[-1] == 1
    return not isinstance(tensor.op, ops.Reindex)


class _RealFactors(Pass):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        product = self._product(node) if node in self.chosen else None
        if product is None:
            return self.copy(node)
        self.changed = True
        return self.define(node.output, product)

    def _product(self, node: Node) -> Value | None:
        assert isinstance(node.op, ops.Contract)
        factors, result = zip(node.inputs, node.op.operands, strict=True), node.op.result
        (other, theirs), (real, own) = sorted(factors, key=lambda factor: _is_widened(factor[0]))

        def size(labels: Iterable[int]) -> int:
            return math.prod(typical_extent(label_extents(node)[label]) for label in labels)

        uses, rest, inner = size({*own} - {*theirs}), size({*theirs} - {*own}), size({*own} - {*result})
        source, order = _untransposed(other, theirs)
        if order and order[-1] in result and order[-1] not in own and _has_dense_rows(source):
            pays = uses >= _LEAST_USES and size(order[-1:]) >= _LEAST_ROW
            return self._by_pairs(real, source, ops.Contract((own, order), result)) if pays else None
        if rest >= _LEAST_ROW and (_overlaps_itself(other) or min(uses, inner) >= _LEAST_SIDE):
            return self._by_parts(real, other, ops.Contract((own, theirs), result))
        return None

    def _by_pairs(self, real: Value, other: Value, op: ops.Contract) -> Value:
        """Each row of complex numbers is one of twice as many real numbers, and so is each row of the product."""
        builder, other, last = self.builder, self.value(other), op.operands[1][-1]
        pairs = builder.apply(ops.Reinterpret(real_dtype(other.dtype)), other)
        rows = builder.apply(ops.Reshape((*other.shape[:-1], 2 * other.shape[-1])), pairs)
        order = (*(label for label in op.result if label != last), last)
        product = builder.apply(ops.Contract(op.operands, order), self._narrow(real), rows)
        shape = tuple(other.shape[-1] if label == last else product.shape[order.index(label)] for label in op.result)
        *at, pair = (axis(op.result.index(label)) for label in order)
        parts = (builder.reindex(product, IndexMap(shape, (*at, 2 * pair + part))) for part in range(2))
        return builder.elementwise("complex", *parts)

    def _by_parts(self, real: Value, other: Value, op: ops.Contract) -> Value:
        turned, real = ops.Contract(op.operands[::-1], op.result), self._narrow(real)
        parts = (self.builder.apply(turned, self._part(name, other), real) for name in ("real", "imag"))
        return self.builder.elementwise("complex", *parts)

    def _part(self, name: str, old: Value) -> Value:
        if old.node is not None and isinstance(old.op, ops.Reindex):
            return self.apply(old.node, self._part(name, old.operands[0]))
        return self.builder.elementwise(name, self.value(old))

    def _narrow(self, widened: Value) -> Value:
        assert widened.node is not None
        if isinstance(widened.op, ops.Constant):
            return self.builder.constant(widened.op.array.real)
        if isinstance(widened.op, ops.Cast):
            return self.builder.cast(self.value(widened.operands[0]), real_dtype(widened.dtype))
        return self.apply(widened.node, *map(self._narrow, widened.operands))
