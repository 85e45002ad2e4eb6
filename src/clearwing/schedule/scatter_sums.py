"""Makes a histogram of a long `np.add.at`, so that threads can share it. The target then gets each bin's sum at once.

That changes the order of the terms, so it is for fast math alone. Singles stay in order even then, since NumPy's
own long sum of them is too rough for any other to agree with it.
"""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.ranges import is_one_to_one
from clearwing.ir import ops
from clearwing.ir.elementwise import neutral_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import FLOAT64
from clearwing.simplify.base import Pass
from clearwing.symbolic import Dim, hint, maximum, nonnegative, product

_LEAST_INDICES = 4096
_INDICES_PER_PLACE = 4


def sum_scatters_apart(graph: Graph, aliasing: Aliasing) -> Graph:
    chosen = {node for node in graph.body.walk() if _is_long_sum(node, aliasing)}
    return _SumApart(graph, chosen).run() if chosen else graph


def _is_long_sum(node: Node, aliasing: Aliasing) -> bool:
    if node.op != ops.Scatter("add") or node.inputs[0].dtype != FLOAT64 or hint(_surplus(*node.inputs)) < 0:
        return False
    view = aliasing.root(node.inputs[0])[1]
    return view is not None and is_one_to_one(view)


def _surplus(target: Value, _: Value, *indices: Value) -> Dim:
    """Not negative if there are many indices, and enough for each place to repay the filling of its bin."""
    places = product(target.shape[: len(indices)])
    return product(indices[0].shape) - maximum(_INDICES_PER_PLACE * places, _LEAST_INDICES)


class _SumApart(Pass):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        if node not in self.chosen:
            return self.copy(node)
        builder, operands = self.builder, self.operands(node)
        if nonnegative(surplus := _surplus(*operands)):
            return self._sum_apart(*operands)
        is_long = builder.elementwise("greater_equal", builder.index(surplus), builder.index(0))
        self.branch(is_long, lambda: self._sum_apart(*operands), lambda: self.copy(node))
        return None

    def _sum_apart(self, target: Value, terms: Value, *indices: Value) -> None:
        builder = self.builder
        sums = builder.allocate(builder.broadcast(builder.constant(neutral_of("add", FLOAT64)), target.shape))
        builder.emit(ops.Scatter("add", any_order=True), [sums, terms, *indices])
        builder.write(target, builder.elementwise("add", builder.read(target), builder.read(sums)))
