"""Copies a graph while some buffers stand in for others."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.analysis.invariance import Invariance
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Ref
from clearwing.symbolic import dense_strides, hint

ACCESSES = (ops.Read, ops.Write, ops.Scatter)


def order_of(root: Value) -> tuple[int, ...] | None:
    """Its axes from the slowest to the fastest, if it has no gaps."""
    order = tuple(sorted(range(len(root.shape)), key=lambda axis: -hint(root.strides[axis])))
    return order if root.strides == dense_strides(root.shape, order) else None


def is_used_plainly(root: Value, inside: Invariance) -> bool:
    """Whether a loop only reads and writes views of the buffer, unobserved."""
    aliasing = inside.aliasing

    def shares(value: Value) -> bool:
        return isinstance(value.type, Ref) and aliasing.may_ever_share(value, root)

    if any(map(shares, (*inside.loop.inputs, *(result for region in inside.regions for result in region.results)))):
        return False
    if aliasing.is_exposed(root) and any(isinstance(node.op, ops.Call | ops.Check) for node in inside.nodes):
        return False
    uses = ((node, ref) for node in inside.nodes for ref in filter(shares, node.inputs))
    return all(base_of(ref) is root and isinstance(node.op, (*ACCESSES, *ops.VIEWS)) for node, ref in uses)


class Relocator(Rebuilder):
    """A view of an old root in `homes` is made anew at each use, of the buffer that is there at the time."""

    def __init__(self, graph: Graph, aliasing: Aliasing) -> None:
        super().__init__(graph)
        self.aliasing = aliasing
        self.homes: dict[Value, Value] = {}

    def value(self, old: Value) -> Value:
        if not isinstance(old.type, Ref) or base_of(old) not in self.homes:
            return super().value(old)
        if old in self.homes:
            return self.homes[old]
        assert old.node is not None
        return self.apply(old.node, self.value(old.operands[0]))
