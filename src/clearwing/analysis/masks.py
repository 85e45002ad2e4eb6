"""Which masks a graph picks elements by, and where it counts them."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import BOOL, INT64


def picked_by(graph: Graph) -> set[Value]:
    return {node.inputs[1] for node in graph.body.walk() if isinstance(node.op, ops.Compress | ops.Expand)}


def opposite_of(mask: Value) -> Value | None:
    """`m`, if the mask is `~m`."""
    return mask.operands[0] if mask.op == ops.Elementwise("invert") else None


def picking_masks(graph: Graph) -> set[Value]:
    """Each must be counted as it stands: a count that came by another route might round otherwise under fast math.

    `~m` takes its count from `m`, which is therefore among them.
    """
    masks = picked_by(graph)
    return masks | {opposite for mask in masks if (opposite := opposite_of(mask))}


def counted_mask(node: Node) -> Value | None:
    """The mask whose true elements a node counts, if it does."""
    if not isinstance(node.op, ops.Reduce) or node.op.combiner != "add" or node.output.shape:
        return None
    (ones,) = node.inputs
    return ones.operands[0] if ones.op == ops.Cast(INT64) and ones.operands[0].dtype == BOOL else None
