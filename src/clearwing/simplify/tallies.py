"""Gives a loop's integer tallies the one form that the scheduler knows as a reduction.

`if c: count += 1` becomes `count += where(c, 1, 0)`, which is exact for integers.
"""

from __future__ import annotations

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, primitive_of
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.simplify.base import Pass
from clearwing.support.frozen import frozen

_MOST_STEPS = 32


@frozen(slots=True)
class _Tally:
    """`steps` are all the values that follow from `parameter` in one trip."""

    parameter: Value
    steps: frozenset[Value]
    combiner: str
    neutral: int


def combine_tallies(graph: Graph) -> Graph:
    carried = [
        (loop, position)
        for loop in graph.body.walk()
        if isinstance(loop.op, ops.Loop)
        for position, output in enumerate(loop.outputs)
        if output.is_scalar and output.dtype.kind in "iu"
    ]
    uses = Uses(graph) if carried else None
    tallies = {loop.sources(k)[1]: tally for loop, k in carried if uses and (tally := _find_tally(loop, k, uses))}
    return _Combine(graph, tallies).run() if tallies else graph


def _find_tally(loop: Node, position: int, uses: Uses) -> _Tally | None:
    parameter, (initial, following) = loop.regions[0].parameters[position], loop.sources(position)
    steps = [parameter]
    for step in steps:
        if step is following:
            continue
        users = uses.users(step)
        if uses.is_result(step) or len(steps) > _MOST_STEPS or any(not _is_step(user, step) for user in users):
            return None
        steps += [output for output in dict.fromkeys(user.output for user in users) if output not in steps]
    names = {primitive_of(step) for step in steps[1:]}
    if following not in steps or len(uses.users(following)) > 1 or (len(steps) == 2 and names <= set(COMBINERS)):
        return None
    if any(primitive_of(step) != "where" and set(step.operands) <= set(steps) for step in steps[1:]):
        return None  # It is combined with itself.
    choices = [side for step in steps if primitive_of(step) == "where" for side in step.operands[1:]]
    assigned = {constant_of(side) for side in choices if side not in steps}
    match list({"add" if name == "subtract" else name for name in names} - {"where"}), list(assigned):
        case [combiner], []:
            return _Tally(parameter, frozenset(steps), combiner, int(identity_of(combiner, parameter.dtype)))
        case [], [flag] if flag is not None and (first := constant_of(initial)) is not None:
            return _Tally(parameter, frozenset(steps), "maximum" if flag > first else "minimum", int(first))
    return None


def _is_step(user: Node, value: Value) -> bool:
    if not isinstance(user.op, ops.Elementwise) or user.output.type != value.type:
        return False
    return user.op.name in (*COMBINERS, "where") or (user.op.name == "subtract" and user.inputs[1] is not value)


class _Combine(Pass):
    def __init__(self, graph: Graph, tallies: dict[Value, _Tally]) -> None:
        super().__init__(graph)
        self.tallies = tallies  # By the value that each has after a trip.
        self.gains: dict[Value, Value] = {}

    def visit(self, node: Node) -> None:
        if len(node.outputs) != 1 or (tally := self.tallies.get(node.output)) is None:
            return self.copy(node)
        self.gains = {tally.parameter: self.builder.constant(tally.neutral, node.output.dtype)}
        gain = self._gain(node.output, tally)
        return self.define(node.output, self.builder.elementwise(tally.combiner, self.value(tally.parameter), gain))

    def _gain(self, value: Value, tally: _Tally) -> Value:
        """What a value would be if the trip had started from the neutral number."""
        if value.node is not None and value in tally.steps and value not in self.gains:
            self.gains[value] = self.apply(value.node, *(self._gain(operand, tally) for operand in value.operands))
        return self.gains.get(value) or self.value(value)
