"""Which masks a graph picks elements by, and where it counts them."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import BOOL, INT64


def picking_masks(graph: Graph) -> set[Value]:
    """Each must be counted as it stands: a count that came by another route might round otherwise under fast math."""
    return {node.inputs[1] for node in graph.body.walk() if isinstance(node.op, ops.Compress | ops.Expand)}


def counted_mask(node: Node) -> Value | None:
    """The mask whose true elements a node counts, if it does."""
    if not isinstance(node.op, ops.Reduce) or node.op.combiner != "add" or node.output.shape:
        return None
    (ones,) = node.inputs
    return ones.operands[0] if ones.op == ops.Cast(INT64) and ones.operands[0].dtype == BOOL else None
