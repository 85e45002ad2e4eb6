"""Turns `while k < n: ...; k += step` into a counted loop, in which the range of `k` is known."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from clearwing.analysis.flows import choices_of
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, dim_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import INT64, Tensor
from clearwing.simplify.base import Pass
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, floor_divide, free_symbols, hint, interval
from clearwing.symbolic.expr import INT64_MAX, INT64_MIN

# A counter that starts within these bounds cannot wrap around in any number of steps that a machine can take.
_FARTHEST_START, _LONGEST_STEP = 2**62, 2**10


@frozen(slots=True)
class _Counter:
    position: int
    step: int
    test: Value  # Part of the condition for another iteration.
    side: int  # Which operand of the test is the counter.


def count_while_loops(graph: Graph) -> Graph:
    counters = {node: counter for node in graph.body.walk() if (counter := _find_counter(node))}
    return _Counters(graph, counters).run_if_useful() if counters else graph


def _conjuncts(condition: Value) -> list[Value]:
    """Conditions that all hold when this one does."""
    parts = [condition]
    for part in itertools.islice(parts, 16):
        if primitive_of(part) == "bitwise_and":
            parts += part.operands
        elif part.node is not None and isinstance(part.op, ops.If):  # `a and b`, where `b` needs `a`.
            otherwise = constant_of(part.node.sources(part.node.outputs.index(part))[1])
            parts += part.operands if otherwise is not None and not otherwise else ()
    return parts


def _when_proceeding(value: Value, facts: list[Value]) -> Value:
    """What a value is in an iteration that does not `break`."""
    node = value.node
    if node is None or not (primitive_of(value) == "where" or isinstance(node.op, ops.If)):
        return value
    choices = choices_of(value)
    for fact in facts:
        if fact is node.inputs[0] or (primitive_of(fact) == "invert" and fact.operands[0] is node.inputs[0]):
            return _when_proceeding(choices[fact is not node.inputs[0]], facts)
    return value


def _step_of(following: Value, parameter: Value) -> int | None:
    match primitive_of(following), following.operands:
        case "add" | "subtract" as name, [left, right] if left is parameter and constant_of(right) is not None:
            return int(constant_of(right)) * (1 if name == "add" else -1)
        case "add", [left, right] if right is parameter and constant_of(left) is not None:
            return int(constant_of(left))
    return None


def _find_counter(loop: Node) -> _Counter | None:
    if loop.op != ops.Loop():
        return None
    (body,) = loop.regions
    facts = _conjuncts(body.results[0])
    parts = (part for fact in facts for part in _conjuncts(_when_proceeding(fact, facts)))
    tests = [part for part in parts if primitive_of(part) in ORDERINGS]
    for position, parameter in enumerate(body.parameters):
        following = _when_proceeding(body.results[position + 1], facts)
        step = _step_of(following, parameter) if parameter.type == Tensor(INT64) else None
        if step is None or abs(step) > _LONGEST_STEP:
            continue
        for test, side in itertools.product(tests, (0, 1)):
            approaches = step * ORDERINGS[primitive_of(test)][0] * (-1) ** side < 0
            tested, limit = _when_proceeding(test.operands[side], facts), test.operands[1 - side]
            if approaches and tested is following and _is_invariant(limit, body):
                return _Counter(position, step, test, side)
    return None


def _is_invariant(limit: Value, body: Region) -> bool:
    nodes = list(body.walk())
    if (dim := dim_of(limit)) is not None:
        return free_symbols(dim).isdisjoint([*body.symbols, *(symbol for node in nodes for symbol in node.symbols)])
    return limit not in body.parameters and limit.node not in nodes


def _trips(start: Dim, limit: Dim, step: int, slack: int) -> Dim | None:
    """How many steps stay short of the limit, or None if that cannot be computed in 64 bits."""
    if max(map(abs, interval(start))) > _FARTHEST_START:
        return None
    distance = (limit - start if step > 0 else start - limit) - slack + abs(step)
    low, high = interval(distance)
    return floor_divide(distance, abs(step)) if low >= INT64_MIN and high <= INT64_MAX else None


class _Counters(Pass):
    def __init__(self, graph: Graph, counters: dict[Node, _Counter]) -> None:
        super().__init__(graph)
        self.counters = counters
        self.positions: dict[Region, tuple[_Counter, Dim]] = {}  # Each counter, and its value in terms of the index.

    def visit(self, node: Node) -> None:
        self.copy((node in self.counters and self._counted(node, self.counters[node])) or node)

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        if region not in self.positions:
            return super().inline(region, results)
        counter, position = self.positions[region]
        self.define(region.parameters[counter.position], self.builder.index(position))
        proceed, *carried = super().inline(region, results)
        return [self._without(proceed, self.values.get(counter.test)), *carried]

    def _counted(self, loop: Node, counter: _Counter) -> Node | None:
        """The old loop with a count, if its first test is the one that it repeats."""
        name, old_limit = primitive_of(counter.test), counter.test.operands[1 - counter.side]
        proceed, initial = self.value(loop.inputs[0]), self.value(loop.inputs[counter.position + 1])
        known = dim_of(old_limit)
        limit = self.value(old_limit) if known is None else self.builder.index(self.dim(known))
        first_test = self.builder.elementwise(name, *[initial, limit][:: (-1) ** counter.side])
        start = dim_of(initial)
        if start is None or not (constant_of(first_test) or first_test in _conjuncts(proceed)):
            return None
        count = _trips(start, self.builder.bind(limit, Symbol("limit")), counter.step, ORDERINGS[name][1])
        if count is None:
            return None
        index = Symbol("i", 0, count - 1, max(hint(count), 0) // 2)
        self.positions[loop.regions[0]] = counter, start + counter.step * index
        self.changed = True
        rest = Value(proceed.type)
        self.values[rest] = self._without(proceed, first_test)
        return Node(ops.Loop(index, count), (rest, *loop.inputs[1:]), loop.outputs, loop.regions, loop.symbols)

    def _without(self, condition: Value, test: Value | None, depth: int = 4) -> Value:
        if condition is test:
            return self.builder.constant(True)
        if primitive_of(condition) != "bitwise_and" or depth == 0:
            return condition
        return self.builder.elementwise(
            "bitwise_and", *(self._without(part, test, depth - 1) for part in condition.operands)
        )
