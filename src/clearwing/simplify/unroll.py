"""Unrolls short loops that fuse into a single sweep: sums of shifted slices, and a few steps on each element."""

from __future__ import annotations

import math

from clearwing.analysis.invariance import full_trips
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import is_small
from clearwing.symbolic import Symbol

_MOST_TRIPS = 16
_MOST_NODES = 400
_SETTLED_SIZE = 0.1  # A constant leaves no node, but takes time to fold.
_MOST_POINTWISE_COST = 160  # A longer chain of steps is better taken a tile at a time, where the chains overlap.

_FUSIBLE = (*ops.VIEWS, ops.Constant, ops.Iota, ops.Elementwise, ops.Cast, ops.Read, ops.Write, ops.Allocate, ops.Check)


def unroll_short_sweeps(graph: Graph) -> Graph:
    return _Unroll(graph).run() if any(map(_fuses_unrolled, graph.body.walk())) else graph


def _fuses_unrolled(node: Node) -> bool:
    """A stencil that never looks at its index is a time loop, whose steps are better left apart."""
    if not isinstance(node.op, ops.Loop) or not isinstance(node.op.count, int):
        return False
    (body,), index = node.regions, node.op.index
    inside = list(body.walk())
    kinds = {type(inner.op) for inner in inside}
    if ops.Loop in kinds and ops.If not in kinds:  # Such a nest unrolls from the inside, as far as that pays.
        return False
    if _Copies().size(node) > _MOST_NODES:
        return False
    indexed = {value for inner in inside if index in inner.used_symbols() for value in inner.outputs}
    targets = [inner.inputs[0] for inner in inside if isinstance(inner.op, ops.Write)]
    arrays = [ref for ref in (*targets, *body.parameters) if isinstance(ref.type, Ref) and not is_small(ref)]
    if not arrays or not indexed.isdisjoint(arrays):
        return False
    if not all(map(is_small, indexed)):
        return True
    return ops.Loop not in kinds and node.op.count * _pointwise_cost(body) <= _MOST_POINTWISE_COST


class _Copies:
    """Counts the nodes that a loop unrolls to, or gives infinity if they would not fuse.

    A branch on indices alone, such as one that skips a centre, is gone. A carried scalar that starts as a constant is
    guessed to stay one. If it does not, the loops and branches within may have been counted on a false ground.
    """

    def __init__(self) -> None:
        self.indices: set[Symbol | None] = set()
        self.settled: set[Value] = set()  # The scalars that are constants in each copy.

    def size(self, node: Node) -> float:
        match node.op:
            case ops.Loop(index, int(count)) if count <= _MOST_TRIPS and full_trips(node) is not None:
                (body,) = node.regions
                self.indices.add(index)
                guessed = [k for k, first in enumerate(node.inputs[1:]) if self._is_settled(first)]
                self.settled.update(body.parameters[k] for k in guessed)
                size = count * self._of_region(body)
                if all(self._is_settled(body.results[k + 1]) for k in guessed):
                    self.settled.update(node.outputs[k] for k in guessed)
                elif any(inner.regions for inner in body.nodes):
                    return math.inf
                return size
            case ops.If() if self._is_settled(node.inputs[0]):
                size = max(map(self._of_region, node.regions))
                settled = (x for k, x in enumerate(node.outputs) if all(map(self._is_settled, node.sources(k))))
                self.settled.update(settled)
                return size
            case ops.Iota() | ops.Elementwise() | ops.Cast() if node.output.is_scalar:
                if node.used_symbols() <= self.indices and all(map(self._is_settled, node.inputs)):
                    self.settled.add(node.output)
                    return _SETTLED_SIZE
        return 1 if isinstance(node.op, _FUSIBLE) else math.inf

    def _of_region(self, region: Region) -> float:
        return sum(map(self.size, region.nodes))

    def _is_settled(self, value: Value) -> bool:
        return value in self.settled or constant_of(value) is not None


def _pointwise_cost(body: Region) -> float:
    """That of a trip for one element, if it takes no view of a large array, and so needs no other element."""
    large = [inner for inner in body.walk() if not all(map(is_small, (*inner.inputs, *inner.outputs)))]
    if any(isinstance(inner.op, ops.VIEWS) and not is_small(inner.inputs[0]) for inner in large):
        return math.inf
    return sum(PRIMITIVES[inner.op.name].cost for inner in large if isinstance(inner.op, ops.Elementwise))


class _Unroll(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        loops = [node for node in graph.body.walk() if _fuses_unrolled(node)]
        self.flattened = {*loops, *(inner for loop in loops for inner in loop.regions[0].walk())}

    def visit(self, node: Node) -> None:
        match node.op if node in self.flattened else None:
            case ops.Loop(count=int(count)):
                self.unroll(node, count)
            case ops.If() if (holds := constant_of(self.value(node.inputs[0]))) is not None:
                self.pass_along(self.inline(node.regions[0 if holds else 1]), node.outputs, node.symbols)
            case _:
                self.copy(node)
