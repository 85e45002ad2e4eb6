"""Computes only the part of a result that is used: `(a + b)[i]` becomes `a[i] + b[i]`, and a sum skips its rows."""

from __future__ import annotations

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import typical_size
from clearwing.symbolic import Dim, IndexMap, axis, floor_divide, maximum, minimum, split_linear

_DEEPEST = 100
_SEEN_THROUGH = (ops.Elementwise, ops.Cast, ops.Reduce, ops.Concatenate)


def narrow_expressions(graph: Graph) -> Graph:
    if not any(map(_is_narrowing, graph.body.walk())):
        return graph
    rebuilder = _Narrow(graph)
    return rebuilder.run() if any(map(rebuilder.applies_to, graph.body.walk())) else graph


def _is_narrowing(node: Node) -> bool:
    if not isinstance(node.op, ops.Reindex) or not isinstance(node.inputs[0].op, _SEEN_THROUGH):
        return False
    return not node.inputs[0].is_scalar and 2 * typical_size(node.output) <= typical_size(node.inputs[0])


class _Narrow(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.uses = Uses(graph)

    def applies_to(self, node: Node) -> bool:
        return _is_narrowing(node) and self._is_private(node.inputs[0], node) and self._is_costly(node.inputs[0])

    def _is_costly(self, tensor: Value) -> bool:
        """Joined parts are read where they are, unless one of them is a reduction."""
        is_joined = isinstance(tensor.op, ops.Concatenate)
        return not is_joined or any(isinstance(part.op, ops.Reduce) for part in tensor.operands)

    def visit(self, node: Node) -> None:
        if not self.applies_to(node):
            return self.copy(node)
        op = self.op(node.op)
        assert isinstance(op, ops.Reindex)
        return self.define(node.output, self._part(node.inputs[0], node, op.map, _DEEPEST))

    def _is_private(self, tensor: Value, user: Node) -> bool:
        """Whether only `user` needs the tensor, and no more often than it is computed."""
        if not isinstance(tensor.op, _SEEN_THROUGH) or self.uses.only_user(tensor) is not user:
            return False
        return self.uses.home(tensor) is self.uses.home(user)

    def _part(self, tensor: Value, user: Node, index_map: IndexMap, depth: int) -> Value:
        if tensor.is_scalar:
            return self.value(tensor)
        node = tensor.node
        if node is None or depth == 0 or not self._is_private(tensor, user) or not self._is_costly(tensor):
            return self.builder.reindex(self.value(tensor), index_map)
        with self.builder.located(node.spans):
            if isinstance(node.op, ops.Reduce):
                return self._part_of_reduction(node, node.op, index_map, depth)
            if isinstance(node.op, ops.Concatenate):
                return self._part_of_joined(node, node.op.axis, index_map, depth)
            parts = {old: self._part(old, node, index_map, depth - 1) for old in dict.fromkeys(node.inputs)}
            return self.apply(node, *(parts[old] for old in node.inputs))

    def _part_of_reduction(self, node: Node, op: ops.Reduce, index_map: IndexMap, depth: int) -> Value:
        (operand,), kept, rank = node.inputs, iter(index_map.targets), len(index_map.shape)
        shape = (*index_map.shape, *(self.dim(operand.shape[k]) for k in op.axes))
        targets = (axis(rank + op.axes.index(k)) if k in op.axes else next(kept) for k in range(len(operand.shape)))
        part = self._part(operand, node, IndexMap(shape, tuple(targets)), depth - 1)
        return self.builder.apply(ops.Reduce(op.combiner, tuple(range(rank, len(shape)))), part)

    def _part_of_joined(self, node: Node, along: int, index_map: IndexMap, depth: int) -> Value:
        """Every few elements of a vector, as those of each of its parts."""
        line = split_linear(index_map.targets[along], axis(0)) if len(index_map.shape) == 1 else None
        if line is None or len(index_map.targets) > 1 or not isinstance(step := line[0], int) or step < 1:
            return self.builder.reindex(self.value(node.output), index_map)
        (count,), parts = index_map.shape, []
        first: Dim = 0
        offset = line[1]
        for part in node.inputs:
            extent = self.dim(part.shape[0])
            last = minimum(maximum(floor_divide(extent - offset + step - 1, step), 0), count)
            own = IndexMap((maximum(last - first, 0),), (offset + step * (first + axis(0)),))
            parts.append(self._part(part, node, own, depth - 1))
            first, offset = last, offset - extent
        return self.builder.reindex(self.builder.apply(ops.Concatenate(0), *parts), IndexMap.identity((count,)))
