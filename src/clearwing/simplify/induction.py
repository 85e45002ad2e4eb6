"""Proves bounds on the integers that loops carry, such as a stride that halves, so that indices can use them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence

from clearwing.ir import ops
from clearwing.ir.builder import dim_of, primitive_of
from clearwing.ir.elementwise import ORDERINGS
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import INT64, Tensor
from clearwing.simplify.base import Pass
from clearwing.simplify.facts import Facts
from clearwing.symbolic import LARGEST_EXTENT, Dim, Symbol, at_most, floor_divide, hint, interval

_RING: dict[str, Callable[[Dim, Dim], Dim]] = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def bound_carried_integers(graph: Graph) -> Graph:
    loops = [node for node in graph.body.walk() if isinstance(node.op, ops.Loop)]
    bounded = {
        parameter: symbol
        for loop in loops
        for position, parameter in enumerate(loop.regions[0].parameters)
        if parameter.type == Tensor(INT64) and (symbol := _bounded(loop, position)) is not None
    }
    return _Bind(graph, bounded).run() if bounded else graph


def _bounded(loop: Node, position: int) -> Symbol | None:
    """A symbol whose bounds hold on entry, and hold again whenever the loop goes on."""
    (body,), (first, following) = loop.regions, loop.sources(position)
    parameter, start = body.parameters[position], dim_of(first)
    if start is None or not at_most(start, LARGEST_EXTENT):
        return None
    for low, high in itertools.product([low for low in (1, 0) if at_most(low, start)], (start, LARGEST_EXTENT)):
        symbol = Symbol(parameter.name or "k", low, high, hint(start))
        step = _exact(following, parameter, symbol)
        facts = Facts(margins=tuple(_margins(body.results[0], parameter, symbol)))
        if step is not None and facts.is_nonnegative(step - low) and facts.is_nonnegative(high - step):
            return symbol
    return None


def _margins(condition: Value, parameter: Value, symbol: Symbol) -> list[Dim]:
    name = primitive_of(condition)
    if name == "bitwise_and":
        return [margin for part in condition.operands for margin in _margins(part, parameter, symbol)]
    if name not in ORDERINGS:
        return []
    (sign, slack), (left, right) = ORDERINGS[name], (_exact(side, parameter, symbol) for side in condition.operands)
    return [] if left is None or right is None else [sign * (left - right) - slack]


def _exact(value: Value, parameter: Value, symbol: Symbol, depth: int = 4) -> Dim | None:
    """A value as an expression that cannot overflow, with the symbol for the parameter."""
    if value is parameter:
        return symbol
    name = primitive_of(value)
    if depth == 0 or len(value.operands) != 2 or value.type != parameter.type:
        return dim_of(value)
    left, right = (_exact(operand, parameter, symbol, depth - 1) for operand in value.operands)
    if left is None or right is None:
        return None
    if name == "floor_divide" and at_most(1, right):
        return floor_divide(left, right)
    if name == "right_shift" and isinstance(right, int) and 0 <= right < 63:
        return floor_divide(left, 1 << right)
    result = _RING[name](left, right) if name in _RING else None
    return result if result is not None and max(map(abs, interval(result))) < 2**63 else None


class _Bind(Pass):
    def __init__(self, graph: Graph, bounded: dict[Value, Symbol]) -> None:
        super().__init__(graph)
        self.bounded = bounded

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        for parameter in filter(self.bounded.__contains__, region.parameters):
            self.define(
                parameter,
                self.builder.index(self.builder.bind(self.value(parameter), *self.declare([self.bounded[parameter]]))),
            )
        return super().inline(region, results)
