"""Unrolls short loops that fuse into a single sweep: sums of shifted slices, and a few steps on each element."""

from __future__ import annotations

import math

from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Graph, Node, Region
from clearwing.ir.types import Ref
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import is_small

_MOST_TRIPS = 16
_MOST_NODES = 400
_MOST_POINTWISE_COST = 160  # A longer chain of steps is better taken a tile at a time, where the chains overlap.

_FUSIBLE = (*ops.VIEWS, ops.Constant, ops.Iota, ops.Elementwise, ops.Cast, ops.Read, ops.Write, ops.Allocate, ops.Check)


def unroll_short_sweeps(graph: Graph) -> Graph:
    return _Unroll(graph).run() if any(map(_fuses_unrolled, graph.body.walk())) else graph


def _fuses_unrolled(node: Node) -> bool:
    """A stencil that never looks at its index is a time loop, whose steps are better left apart."""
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
    if not arrays or not indexed.isdisjoint(arrays):
        return False
    return not all(map(is_small, indexed)) or node.op.count * _pointwise_cost(body) <= _MOST_POINTWISE_COST


def _pointwise_cost(body: Region) -> float:
    """That of a trip for one element, if it takes no view of a large array, and so needs no other element."""
    large = [inner for inner in body.nodes if not all(map(is_small, (*inner.inputs, *inner.outputs)))]
    if any(isinstance(inner.op, ops.VIEWS) and not is_small(inner.inputs[0]) for inner in large):
        return math.inf
    return sum(PRIMITIVES[inner.op.name].cost for inner in large if isinstance(inner.op, ops.Elementwise))


class _Unroll(Pass):
    def visit(self, node: Node) -> None:
        if not _fuses_unrolled(node):
            return self.copy(node)
        assert isinstance(node.op, ops.Loop) and isinstance(node.op.count, int)
        return self.unroll(node, node.op.count)
