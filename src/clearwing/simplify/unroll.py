"""Unrolls short loops that accumulate shifted slices into one array, so that they fuse into a single sweep."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Graph, Node
from clearwing.ir.types import Ref
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import is_small

_MOST_TRIPS = 16
_MOST_NODES = 400

_FUSIBLE = (*ops.VIEWS, ops.Constant, ops.Iota, ops.Elementwise, ops.Cast, ops.Read, ops.Write, ops.Allocate, ops.Check)


def unroll_accumulations(graph: Graph) -> Graph:
    return _Unroll(graph).run() if any(map(_is_short_accumulation, graph.body.walk())) else graph


def _is_short_accumulation(node: Node) -> bool:
    """A loop that never looks at its index is a time loop, whose steps are better left apart."""
    if not isinstance(node.op, ops.Loop) or not isinstance(node.op.count, int):
        return False
    (body,), index = node.regions, node.op.index
    if node.op.count > _MOST_TRIPS or node.op.count * len(body.nodes) > _MOST_NODES:
        return False
    if not constant_of(node.inputs[0]) or not constant_of(body.results[0]):
        return False
    if not all(isinstance(inner.op, _FUSIBLE) for inner in body.nodes):
        return False
    indexed = {value for inner in body.nodes if index in inner.used_symbols() for value in inner.outputs}
    targets = [inner.inputs[0] for inner in body.nodes if isinstance(inner.op, ops.Write)]
    arrays = [ref for ref in (*targets, *body.parameters) if isinstance(ref.type, Ref) and not is_small(ref)]
    return bool(arrays) and indexed.isdisjoint(arrays) and not all(map(is_small, indexed))


class _Unroll(Pass):
    def visit(self, node: Node) -> None:
        if not _is_short_accumulation(node):
            return self.copy(node)
        assert isinstance(node.op, ops.Loop) and isinstance(node.op.count, int)
        return self.unroll(node, node.op.count)
