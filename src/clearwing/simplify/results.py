"""Gives a result that is a small part of a temporary its own buffer, so that the rest need not be computed."""

from __future__ import annotations

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Tensor
from clearwing.simplify.base import Pass
from clearwing.simplify.sizes import typical_size
from clearwing.symbolic import IndexMap, at_most, axis, dense_strides


def shrink_results(graph: Graph) -> Graph:
    views = [result for result in graph.body.results if _is_small_part(result)]
    if not views:
        return graph
    uses = Uses(graph)
    private = {view.node for view in views if not uses.users(view) and uses.only_user(view.operands[0]) is view.node}
    return _Shrink(graph, private).run() if private else graph


def _is_small_part(view: Value) -> bool:
    if not isinstance(view.op, ops.Reindex):
        return False
    (buffer,) = view.operands
    if not isinstance(buffer.op, ops.Allocate) or not buffer.operands or not buffer.dtype.isnative:
        return False
    room = 1 if _is_dense(view) else 2 if _is_never_dense(view) else None
    return room is not None and room * typical_size(view) * 3 <= typical_size(buffer) * 2


def _is_dense(view: Value) -> bool:
    axes = zip(view.shape, view.strides, dense_strides(view.shape), strict=True)
    return all(extent == 1 or stride == dense for extent, stride, dense in axes)


def _is_never_dense(view: Value) -> bool:
    return all(extent == 1 or at_most(2, stride) for extent, stride in zip(view.shape, view.strides, strict=True))


class _Shrink(Pass):
    def __init__(self, graph: Graph, views: set[Node | None]) -> None:
        super().__init__(graph)
        self.views = views

    def visit(self, node: Node) -> None:
        if node not in self.views:
            return self.copy(node)
        part = self.apply(node, self.value(node.inputs[0].operands[0]))
        if _is_dense(node.output):
            return self.define(node.output, self.builder.allocate(part))
        # The caller can see whether a result is contiguous, so one that was not takes every other element.
        doubled = self.builder.allocate(Tensor(part.dtype, (*part.shape, 2)))
        view = self.builder.reindex(doubled, IndexMap(part.shape, (*map(axis, range(len(part.shape))), 0)))
        self.builder.write(view, part)
        return self.define(node.output, view)
