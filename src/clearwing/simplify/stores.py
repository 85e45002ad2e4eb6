"""Moves a store that ends both branches of an `If` below it, which leaves branches that can become a select."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import is_small


def sink_common_writes(graph: Graph) -> Graph:
    return _Sink(graph).run() if any(map(_common_writes, graph.body.walk())) else graph


def _common_writes(node: Node) -> list[Node]:
    """The last effect of each branch, if both write a small array to the same place."""
    if not isinstance(node.op, ops.If):
        return []
    last = [next((inner for inner in reversed(region.nodes) if not inner.op.pure), None) for region in node.regions]
    writes = [inner for inner in last if inner is not None and isinstance(inner.op, ops.Write)]
    if len(writes) < 2:
        return []
    ours, theirs = (write.inputs[0] for write in writes)
    same_view = isinstance(ours.op, ops.Reindex) and (ours.op, ours.operands) == (theirs.op, theirs.operands)
    local = {symbol for inner in node.regions[0].nodes for symbol in inner.symbols}
    if ours is theirs or (same_view and ours.node is not None and local.isdisjoint(ours.node.used_symbols())):
        return writes if is_small(ours) else []
    return []


class _Sink(Pass):
    def visit(self, node: Node) -> None:
        writes = _common_writes(node)
        if not writes:
            return self.copy(node)
        (ref, tensor), (other, _) = (write.inputs for write in writes)
        regions = tuple(
            Region((), tuple(inner for inner in region.nodes if inner is not write), (*region.results, write.inputs[1]))
            for region, write in zip(node.regions, writes, strict=True)
        )
        merged = Value(tensor.type)
        self.visit(Node(node.op, node.inputs, (*node.outputs, merged), regions, node.symbols))
        with self.builder.located(writes[0].spans + writes[1].spans):
            target = self.value(ref) if ref is other or not ref.node else self.apply(ref.node, *self.operands(ref.node))
            return self.builder.write(target, self.value(merged))
