"""Turns a scatter by evenly spaced indices, such as `a[i, i + 1] = x` for `i = np.arange(n)`, into a plain write."""

from __future__ import annotations

from clearwing.analysis.ranges import in_range, is_one_to_one
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node
from clearwing.simplify.base import Pass
from clearwing.simplify.folding.layout import picking_map
from clearwing.symbolic import IndexMap


def write_through_views(graph: Graph) -> Graph:
    return _ThroughViews(graph).run() if any(map(_view_of, graph.body.walk())) else graph


def _view_of(node: Node) -> IndexMap | None:
    if not isinstance(node.op, ops.Scatter):
        return None
    ref, _, *indices = node.inputs
    view = picking_map(ref.shape, indices) if ref.dtype.isnative else None
    is_plain = view and view.strides(ref.strides) and in_range(view, ref.shape) and is_one_to_one(view)
    return view if is_plain else None


class _ThroughViews(Pass):
    def visit(self, node: Node) -> None:
        if (view := _view_of(node)) is None:
            return self.copy(node)
        assert isinstance(node.op, ops.Scatter)
        ref, tensor, *_ = self.operands(node)
        target = self.builder.reindex(ref, IndexMap(self.dims(view.shape), self.dims(view.targets)))
        if node.op.combiner:
            tensor = self.builder.apply(ops.Elementwise(node.op.combiner), self.builder.read(target), tensor)
        return self.builder.write(target, tensor)
