"""Removes loops that run never or once, and carried values that do not need carrying."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Graph, Node, Value, arriving_dims
from clearwing.simplify.base import Pass
from clearwing.symbolic import Dim, Symbol, at_most


def simplify_loops(graph: Graph) -> Graph:
    loops = [node for node in graph.body.walk() if isinstance(node.op, ops.Loop)]
    if any(_known_trips(node) is not None or _redundant(node) or _steady_symbols(node) for node in loops):
        return _Loops(graph).run()
    return graph


def always_enters(loop: Node) -> bool:
    assert isinstance(loop.op, ops.Loop)
    return bool(constant_of(loop.inputs[0])) and (loop.op.count is None or at_most(1, loop.op.count))


def _is_false(condition: Value) -> bool:
    return constant_of(condition) is not None and not constant_of(condition)


def _known_trips(loop: Node) -> int | None:
    """0 or 1, if the loop is sure to run that often."""
    assert isinstance(loop.op, ops.Loop)
    count = loop.op.count
    if _is_false(loop.inputs[0]) or (count is not None and at_most(count, 0)):
        return 0
    return 1 if always_enters(loop) and (count == 1 or _is_false(loop.regions[0].results[0])) else None


def _redundant(loop: Node) -> dict[int, int | None]:
    """For each carried value that is redundant, an earlier one that it equals, or None if it never changes."""
    redundant: dict[int, int | None] = {}
    first: dict[tuple[Value, ...], int] = {}
    for position, parameter in enumerate(loop.regions[0].parameters):
        initial, following = sources = loop.sources(position)
        if following is parameter or following is initial:
            redundant[position] = None
        elif first.setdefault(sources, position) != position and not loop.regions[0].symbols:
            redundant[position] = first[sources]
    return redundant


def _steady_symbols(loop: Node) -> dict[Symbol, Dim]:
    """The carried extents and strides that keep their first value."""
    (body,) = loop.regions
    initial = arriving_dims(loop.inputs[1:], body.parameters, body.symbols)
    following = arriving_dims(body.results[1:], body.parameters, body.symbols)
    steady = {symbol: dim for symbol, dim in initial.items() if following[symbol] in (symbol, dim)}
    for after, inside in arriving_dims(body.parameters, loop.outputs, loop.symbols).items():
        if isinstance(inside, Symbol) and inside in steady:
            steady[after] = steady[inside]
    return steady


class _Loops(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.twins: dict[Value, Value] = {}
        self.steady: set[Symbol] = set()

    def visit(self, node: Node) -> None:
        if not isinstance(node.op, ops.Loop):
            return self.copy(node)
        trips = _known_trips(node)
        return self._copy_with_fewer_values(node) if trips is None else self.unroll(node, trips)

    def value(self, old: Value) -> Value:
        return super().value(self.twins.get(old, old))

    def merged_symbols(self, symbols: Sequence[Symbol], values: Sequence[Value]) -> list[Symbol]:
        return super().merged_symbols([symbol for symbol in symbols if symbol not in self.steady], values)

    def _copy_with_fewer_values(self, node: Node) -> None:
        (body,) = node.regions
        steady, redundant = _steady_symbols(node), _redundant(node)
        self.steady.update(steady)
        self.substitution.update({symbol: self.dim(initial) for symbol, initial in steady.items()})
        for position, twin in redundant.items():
            for values in (body.parameters, node.outputs):
                if twin is None:
                    self.define(values[position], self.value(node.inputs[position + 1]))
                else:
                    self.twins[values[position]] = values[twin]
        self.copy_loop(node, [position for position in range(len(node.outputs)) if position not in redundant])
