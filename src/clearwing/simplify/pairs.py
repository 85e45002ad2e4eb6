"""Picks the pairs that pass a test straight from a triangle, where the program first listed them all.

After `i, j = np.triu_indices(n, 1)`, a test of `x[i] - x[j]` then reads `x` in order. What the program keeps of each
pair is computed again for those that pass.
"""

from __future__ import annotations

from clearwing.analysis.masks import counted_mask
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import INT64
from clearwing.simplify.base import Pass
from clearwing.simplify.spreading import Sifter, Spreader, is_triangle
from clearwing.symbolic import Dim, IndexMap


def sift_pairs(graph: Graph) -> Graph:
    picks = [node for node in graph.body.walk() if isinstance(node.op, ops.Compress)]
    triangles = {
        node.output.shape[0]: node.inputs[1] for node in picks if is_triangle(node.inputs[1], node.output.shape[0])
    }
    tests = {mask for _, mask in (node.inputs for node in picks) if len(mask.shape) == 1 and mask.shape[0] in triangles}
    if tests:
        tests -= {node.inputs[1] for node in graph.body.walk() if isinstance(node.op, ops.Expand)}
    return _Sift(graph, triangles, tests).run_if_useful() if tests else graph


class _Sift(Pass):
    def __init__(self, graph: Graph, triangles: dict[Dim, Value], tests: set[Value]) -> None:
        super().__init__(graph)
        self.triangles, self.tests = triangles, tests
        self.merged: dict[Value, tuple[Value, Value]] = {}  # For an old test, its triangle and the part that passes.

    def visit(self, node: Node) -> None:
        if (test := counted_mask(node)) in self.merged:
            ones = self.builder.cast(self.merged[test][1], INT64)
            self.define(node.output, self.builder.apply(ops.Reduce("add", (0, 1)), ones))
        elif isinstance(node.op, ops.Compress) and node.inputs[1] in self.merged:
            rows, test = node.inputs
            self.define(node.output, self._sifted(self.value(rows), *self.merged[test], self.dim(node.op.count)))
        else:
            self.copy(node)
            for test in self.tests.intersection(node.outputs):
                self._merge(test)

    def _merge(self, test: Value) -> None:
        triangle = self.values.get(self.triangles[test.shape[0]])
        if triangle is None:
            return
        spreader = Spreader(self.builder, triangle)
        if (passes := spreader.spread(self.value(test), 0)) is not None and spreader.has_met_mask:
            self.merged[test] = triangle, self.builder.elementwise("bitwise_and", triangle, passes)
            self.changed = True

    def _sifted(self, rows: Value, triangle: Value, passing: Value, count: Dim) -> Value:
        if (again := Sifter(self.builder, triangle, passing, count).spread(rows, 0)) is not None:
            return again
        numbers = self.builder.apply(
            ops.Expand(), self.builder.apply(ops.Iota(IndexMap.identity(rows.shape[:1]))), triangle
        )
        return self.builder.apply(ops.Gather(), rows, self.builder.apply(ops.Compress(count), numbers, passing))
