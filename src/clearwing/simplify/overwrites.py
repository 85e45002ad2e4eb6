"""Drops a write that the next one replaces, so that `m *= a; m += b` stores `m` once."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass

_MOST_PENDING = 16


def merge_writes(graph: Graph) -> Graph:
    merger = _MergeWrites(graph)
    merger.find(graph.body)
    return merger.run() if merger.dropped else graph


class _MergeWrites(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliasing = Aliasing(graph)
        self.dropped: set[Node] = set()
        self.sources: dict[Node, Node] = {}  # The write whose tensor each read gets, if that write is dropped.

    def find(self, region: Region) -> None:
        unseen: dict[Value, Node] = {}  # The last write to each ref, while only reads of that very ref have seen it.
        for node in region.nodes:
            match node.op, node.inputs:
                case ops.Read(), [ref]:
                    if ref in unseen:
                        self.sources[node] = unseen[ref]
                    unseen = {at: write for at, write in unseen.items() if at is ref or self._apart(at, ref)}
                case ops.Write(), [ref, _]:
                    if ref in unseen:
                        self.dropped.add(unseen[ref])
                    kept = [(at, write) for at, write in unseen.items() if self._survives(write, ref)]
                    unseen = dict([*kept[-_MOST_PENDING:], (ref, node)])
                case ops.Check(), _:
                    unseen = {at: write for at, write in unseen.items() if not self.aliasing.is_exposed(at)}
                case op, _ if not op.pure and not isinstance(op, ops.Allocate):
                    unseen = {}
            for inner in node.regions:
                self.find(inner)

    def _apart(self, left: Value, right: Value) -> bool:
        return not self.aliasing.may_overlap(left, right)

    def _survives(self, write: Node, target: Value) -> bool:
        """Whether a write can still be put off once `target` is written, without a copy of what it was made from."""
        ref, tensor = write.inputs
        return self._apart(ref, target) and not self._may_read(tensor, target, depth=4)

    def _may_read(self, tensor: Value, target: Value, depth: int) -> bool:
        if tensor.is_scalar:
            return False
        if isinstance(tensor.op, ops.Read):
            return not self._apart(tensor.operands[0], target)
        return depth == 0 or any(
            self._may_read(part, target, depth - 1) for part in tensor.operands if tensor.node and tensor.node.op.pure
        )

    def visit(self, node: Node) -> None:
        if self.sources.get(node) in self.dropped:
            self.define(node.output, self.value(self.sources[node].inputs[1]))
        elif node not in self.dropped:
            self.copy(node)
