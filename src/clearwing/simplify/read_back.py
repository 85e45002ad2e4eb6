"""Takes a large tensor from the buffer that it was stored in, so that it is neither kept nor computed twice."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.simplify.sizes import needs_no_storage

_MOST_TRACKED = 48


def read_back_stores(graph: Graph) -> Graph:
    stored: set[Value] = set()
    for node in graph.body.walk():
        if not stored.isdisjoint(node.inputs):
            return _ReadBack(graph).run()
        if _stores_costly_tensor(node):
            stored.add(node.inputs[-1])
    return graph


def _stores_costly_tensor(node: Node) -> bool:
    if not isinstance(node.op, ops.Allocate | ops.Write) or not node.inputs:
        return False
    source = tensor = node.inputs[-1]
    while isinstance(source.op, ops.VIEWS):
        source = source.operands[0]
    return not isinstance(source.op, ops.Read) and not needs_no_storage(tensor)


class _ReadBack(Rebuilder):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliasing = Aliasing(graph)
        self.homes: dict[Value, Value] = {}  # The old ref that still holds each old tensor.
        self.reads: dict[Value, Value] = {}  # The new read of that ref, once there is one.

    def visit(self, node: Node) -> None:
        if isinstance(node.op, ops.Loop):
            self._forget(node)
        self.copy(node)
        self._forget(node)
        if _stores_costly_tensor(node) and len(self.homes) < _MOST_TRACKED:
            self.homes.setdefault(node.inputs[-1], node.outputs[0] if node.outputs else node.inputs[0])

    def value(self, old: Value) -> Value:
        if old not in self.homes:
            return super().value(old)
        if old not in self.reads:
            self.reads[old] = self.builder.read(super().value(self.homes[old]))
            self.lend_name(old, self.reads[old])
        return self.reads[old]

    def copy_region(
        self, owner: Node, region: Region, results: Sequence[Value], parameters: Sequence[Value] = ()
    ) -> Region:
        outer = self.homes, self.reads
        self.homes, self.reads = dict(self.homes), dict(self.reads)
        copied = super().copy_region(owner, region, results, parameters)
        self.homes, self.reads = outer
        return copied

    def _forget(self, node: Node) -> None:
        if self.aliasing.writes(node):
            self.homes = {tensor: ref for tensor, ref in self.homes.items() if not self.aliasing.may_write(node, ref)}
            self.reads = {tensor: read for tensor, read in self.reads.items() if tensor in self.homes}
