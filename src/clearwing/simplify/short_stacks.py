"""Combines the few members of a stack one by one, as in `np.max([a, b, c, d], axis=0)`, and so never builds it."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.elementwise import identity_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import INT64
from clearwing.simplify.base import Pass
from clearwing.simplify.folding.broadcasts import keep_axes
from clearwing.simplify.sizes import is_small

_MOST_MEMBERS = 64
_POSITION = np.dtype(np.int8)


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
    match node.op:
        case ops.Reduce(_, (along,)):
            pass
        case ops.ArgReduce(_, along) if node.inputs[0].dtype.kind in "iuf":
            pass
        case _:
            return False
    (stack,) = node.inputs
    is_stack = stack.op == ops.Concatenate(along) and all(part.shape[along] == 1 for part in stack.operands)
    return is_stack and len(stack.operands) <= _MOST_MEMBERS and not is_small(node.output)


class _Combiner(Pass):
    def __init__(self, graph: Graph, chosen: set[Node]) -> None:
        super().__init__(graph)
        self.chosen = chosen

    def visit(self, node: Node) -> None:
        if node not in self.chosen:
            return self.copy(node)
        (stack,), builder = node.inputs, self.builder
        assert isinstance(node.op, ops.Reduce | ops.ArgReduce)
        assert isinstance(stack.op, ops.Concatenate)
        kept, combiner = [k for k in range(len(stack.shape)) if k != stack.op.axis], node.op.combiner
        members = [keep_axes(builder, self.value(part), kept) for part in stack.operands]
        if isinstance(node.op, ops.ArgReduce):
            return self.define(node.output, self._winner(combiner, members))
        start_shows = combiner in ("add", "multiply")  # In the sign of a zero, or beside a complex infinity.
        start = [builder.constant(identity_of(combiner, stack.dtype), stack.dtype)] if start_shows else []
        return self.define(node.output, reduce(partial(builder.elementwise, combiner), [*start, *members]))

    def _winner(self, combiner: str, members: list[Value]) -> Value:
        """The position of the first NaN, or else of the first extreme."""
        builder, apply = self.builder, self.builder.elementwise
        best, winner = members[0], builder.constant(0, _POSITION)
        for position, member in enumerate(members[1:], 1):
            stays = apply("less_equal" if combiner == "maximum" else "greater_equal", member, best)
            stays = apply("bitwise_or", stays, apply("isnan", best)) if best.dtype.kind == "f" else stays
            winner = apply("where", stays, winner, builder.constant(position, _POSITION))
            best = apply(combiner, best, member)
        return builder.broadcast(builder.cast(winner, INT64), best.shape)
