"""Follows a scalar that a loop carries through one trip, into its branches and inner loops."""

from __future__ import annotations

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.elementwise import COMBINERS
from clearwing.ir.graph import Node, Value
from clearwing.support.frozen import frozen

_MOST_STEPS = 64


@frozen(eq=False, slots=True)
class Flow:
    """The `steps` are the values that the variable has, from the parameter on. The `observers` use one otherwise."""

    loop: Node
    position: int
    steps: tuple[Value, ...]
    observers: tuple[Node, ...]

    @property
    def initial(self) -> Value:
        return self.loop.sources(self.position)[0]

    @property
    def following(self) -> Value:
        return self.loop.sources(self.position)[1]

    @property
    def final(self) -> Value:
        return self.loop.outputs[self.position]


def flow_of(loop: Node, position: int, uses: Uses) -> Flow | None:
    """None if the next trip's value does not follow from this one's, or if another variable's does."""
    steps, observers = [loop.regions[0].parameters[position]], []
    for step in steps:
        for user in dict.fromkeys(uses.users(step)):
            if user is loop:
                if [k for k, result in enumerate(loop.regions[0].results) if result is step] != [position + 1]:
                    return None
            elif successors := _successors(user, step):
                steps += [value for value in successors if value not in steps]
            else:
                observers.append(user)
        if len(steps) > _MOST_STEPS:
            return None
    flow = Flow(loop, position, tuple(steps), tuple(dict.fromkeys(observers)))
    return flow if flow.following in steps[1:] else None


def choices_of(value: Value) -> tuple[Value, ...]:
    """The values that it is one of, if `where`, a branch or a loop gives it."""
    if value.node is not None and value.node.regions:
        return value.node.sources(value.node.outputs.index(value))
    return value.operands[1:] if primitive_of(value) == "where" else ()


def _successors(user: Node, step: Value) -> list[Value]:
    if user.regions:
        is_loop = isinstance(user.op, ops.Loop)
        if user.inputs[0] is step or (is_loop and user.regions[0].results[0] is step):
            return []
        positions = [k for k in range(len(user.outputs)) if step in user.sources(k)]
        return [user.outputs[k] for k in positions] + [user.regions[0].parameters[k] for k in positions if is_loop]
    if not isinstance(user.op, ops.Elementwise) or user.output.type != step.type:
        return []
    barred = {"where": 0, "subtract": 1}.get(user.op.name)
    is_step = user.op.name in COMBINERS if barred is None else user.inputs[barred] is not step
    return [user.output] if is_step else []
