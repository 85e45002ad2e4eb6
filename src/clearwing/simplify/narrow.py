"""Computes only the part of an elementwise result that is used: `(a + b)[i]` becomes `a[i] + b[i]`."""

from __future__ import annotations

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import typical_size
from clearwing.symbolic import IndexMap

_DEEPEST = 100


def narrow_expressions(graph: Graph) -> Graph:
    if not any(map(_is_narrowing, graph.body.walk())):
        return graph
    rebuilder = _Narrow(graph)
    return rebuilder.run() if any(map(rebuilder.applies_to, graph.body.walk())) else graph


def _is_narrowing(node: Node) -> bool:
    if not isinstance(node.op, ops.Reindex) or not isinstance(node.inputs[0].op, ops.Elementwise | ops.Cast):
        return False
    return not node.inputs[0].is_scalar and 2 * typical_size(node.output) <= typical_size(node.inputs[0])


class _Narrow(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.uses = Uses(graph)

    def applies_to(self, node: Node) -> bool:
        return _is_narrowing(node) and self._is_private(node.inputs[0], node)

    def visit(self, node: Node) -> None:
        if not self.applies_to(node):
            return self.copy(node)
        op = self.op(node.op)
        assert isinstance(op, ops.Reindex)
        return self.define(node.output, self._part(node.inputs[0], node, op.map, _DEEPEST))

    def _is_private(self, tensor: Value, user: Node) -> bool:
        """Whether only `user` needs the tensor, and no more often than it is computed."""
        if not isinstance(tensor.op, ops.Elementwise | ops.Cast) or self.uses.only_user(tensor) is not user:
            return False
        return self.uses.home(tensor) is self.uses.home(user)

    def _part(self, tensor: Value, user: Node, index_map: IndexMap, depth: int) -> Value:
        if tensor.is_scalar:
            return self.value(tensor)
        node = tensor.node
        if node is None or depth == 0 or not self._is_private(tensor, user):
            return self.builder.reindex(self.value(tensor), index_map)
        with self.builder.located(node.spans):
            parts = {old: self._part(old, node, index_map, depth - 1) for old in dict.fromkeys(node.inputs)}
            return self.apply(node, *(parts[old] for old in node.inputs))
