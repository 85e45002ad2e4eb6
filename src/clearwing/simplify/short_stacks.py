"""Combines the few members of a stack one by one, as in `np.max([a, b, c, d], axis=0)`, and so never builds it."""

from __future__ import annotations

from functools import partial, reduce

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node
from clearwing.simplify.base import Pass
from clearwing.simplify.folding.broadcasts import keep_axes
from clearwing.simplify.sizes import is_small

_MOST_MEMBERS = 64


def combine_short_stacks(graph: Graph) -> Graph:
    if not (found := list(filter(_reduces_a_stack, graph.body.walk()))):
        return graph
    uses = Uses(graph)

    def is_all_that_needs_it(node: Node) -> bool:
        (stack,) = node.inputs
        return not uses.is_result(stack) and all(user in found for user in uses.users(stack))

    chosen = set(filter(is_all_that_needs_it, found))
    return _Combiner(graph, chosen).run() if chosen else graph


def _reduces_a_stack(node: Node) -> bool:
    if not isinstance(node.op, ops.Reduce) or not isinstance((stack := node.inputs[0]).op, ops.Concatenate):
        return False
    is_stack = len(stack.operands) <= _MOST_MEMBERS and all(part.shape[stack.op.axis] == 1 for part in stack.operands)
    return is_stack and node.op.axes == (stack.op.axis,) and not is_small(node.output)


class _Combiner(Pass):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        if node not in self.chosen:
            return self.copy(node)
        assert isinstance(node.op, ops.Reduce)
        (stack,), builder, combiner = node.inputs, self.builder, node.op.combiner
        kept = [k for k in range(len(stack.shape)) if k not in node.op.axes]
        members = [keep_axes(builder, self.value(part), kept) for part in stack.operands]
        start_shows = combiner in ("add", "multiply")  # In the sign of a zero, or beside a complex infinity.
        start = [builder.constant(identity_of(combiner, stack.dtype), stack.dtype)] if start_shows else []
        return self.define(node.output, reduce(partial(builder.elementwise, combiner), [*start, *members]))
