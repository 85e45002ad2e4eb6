"""Turns a branch that only touches up a fresh array, as in `if last: x = np.minimum(x, 0)`, into a select.

The branch would keep the array in memory, and the loops on its two sides apart.
"""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.totality import is_total
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Ref
from clearwing.schedule import forms
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.forward import forward_buffers

_LEAST_SIZE = 256
_MOST_COST = 6  # For each element, of both arms together.
_LIGHT = (ops.Constant, ops.Iota, ops.Reindex, ops.Read, ops.Elementwise, ops.Cast)


def select_between_arrays(graph: Graph, aliasing: Aliasing) -> Graph:
    branches = (node for node in graph.body.walk() if isinstance(node.op, ops.If) and _gives_large_arrays(node))
    light = [branch for branch in branches if _is_light(branch, aliasing)]
    uses = Uses(graph) if light else None
    chosen = {node for node in light if uses and _passes_fresh_arrays(node, uses)}
    return remove_dead_code(forward_buffers(_Selector(graph, chosen).run())) if chosen else graph


def _is_light(branch: Node, aliasing: Aliasing) -> bool:
    inside = [node for region in branch.regions for node in region.nodes if not isinstance(node.op, ops.Allocate)]
    if not all(isinstance(node.op, _LIGHT) and is_total(node, aliasing) for node in inside):
        return False
    steps = (node for node in inside if isinstance(node.op, ops.Elementwise | ops.Cast) and node.output.shape)
    return sum(forms.element_cost(node, []) for node in steps) <= _MOST_COST


def _gives_large_arrays(branch: Node) -> bool:
    are_arrays = all(isinstance(output.type, Ref) for output in branch.outputs) and not branch.symbols
    return are_arrays and max(map(forms.typical_size, branch.outputs), default=0) >= _LEAST_SIZE


def _passes_fresh_arrays(branch: Node, uses: Uses) -> bool:
    """Whether each result is only read, and its two sources are there for nothing else."""
    inside = {branch, *(node for region in branch.regions for node in region.nodes)}

    def is_fresh(source: Value, output: Value) -> bool:
        is_filled = isinstance(source.op, ops.Allocate) and bool(source.operands) and source.type == output.type
        is_near = uses.home(source) in (uses.home(branch), *branch.regions)
        return is_filled and is_near and inside.issuperset(uses.users(source)) and is_read(source, but_by=branch)

    def is_read(ref: Value, but_by: Node | None = None) -> bool:
        is_passed_on = any(view in uses.home(branch).results for view in uses.views(ref))
        return not is_passed_on and all(isinstance(x.op, ops.Read) or x is but_by for x in uses.accesses(ref))

    return all(
        is_read(output) and all(is_fresh(x, output) for x in branch.sources(k))
        for k, output in enumerate(branch.outputs)
    )


class _Selector(Pass):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        if node not in self.chosen:
            return self.copy(node)
        builder, (condition,) = self.builder, self.operands(node)
        for output, *sources in zip(node.outputs, *map(self.inline, node.regions), strict=True):
            chosen = builder.elementwise("where", condition, *map(builder.read, sources))
            first = sources[0].op
            assert isinstance(first, ops.Allocate)
            self.define(output, builder.allocate(chosen, first.order))
        return None
