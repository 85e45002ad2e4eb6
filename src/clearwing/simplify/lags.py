"""Reads again an element that a loop keeps for its next trip, as in `last = x[i]`, so that no trip waits for it."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.invariance import Invariance, full_trips
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass
from clearwing.symbolic import Dim, IndexMap, Symbol, maximum, substitute


def reread_lagging_values(graph: Graph) -> Graph:
    loops = (node for node in graph.body.walk() if isinstance(node.op, ops.Loop) and full_trips(node) is not None)
    kept = [(loop, k) for loop in loops for k in range(len(loop.outputs)) if _is_an_element(loop.sources(k)[1])]
    if not kept:
        return graph
    aliasing, uses, lags = Aliasing(graph), Uses(graph), dict[Region, list[int]]()
    for loop, position in kept:
        if uses.users(loop.regions[0].parameters[position]) and _stays_readable(loop, position, aliasing, uses):
            lags.setdefault(loop.regions[0], []).append(position)
    return _Reread(graph, lags, uses).run() if lags else graph


def _is_an_element(value: Value) -> bool:
    return isinstance(value.op, ops.Read) and value.is_scalar and isinstance(value.operands[0].op, ops.Reindex)


def _stays_readable(loop: Node, position: int, aliasing: Aliasing, uses: Uses) -> bool:
    """Whether its place follows from the index alone, needs no check, and is never written by the loop."""
    (body,), read, invariance = loop.regions, loop.sources(position)[1], Invariance(loop, aliasing)
    (view,), (array,) = read.operands, read.operands[0].operands
    if view.node is None or uses.home(view) is not body or uses.home(array) is body:
        return False
    is_checked = any(
        isinstance(node.op, ops.Check) or node.regions for node in body.nodes[: body.nodes.index(read.node)]
    )
    follows_index = view.node.used_symbols() & invariance.symbols == {_index_of(loop)}
    return follows_index and not is_checked and invariance.leaves_alone(array)


class _Reread(Pass):
    def __init__(self, graph: Graph, lags: dict[Region, list[int]], uses: Uses) -> None:
        super().__init__(graph)
        self.lags, self.uses = lags, uses

    def visit(self, node: Node) -> None:
        self.copy(node)
        for position in self.lags.get(node.regions[0], ()) if node.regions else ():
            self.define(node.outputs[position], self._last(node, *node.sources(position)))

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        for position in self.lags.get(region, ()):
            loop = self.uses.owner(region)
            assert loop is not None
            self.define(region.parameters[position], self._earlier(loop, *loop.sources(position)))
        return super().inline(region, results)

    def _earlier(self, loop: Node, first: Value, read: Value) -> Value:
        builder, index = self.builder, _index_of(loop)
        is_first = builder.elementwise("less", builder.index(self.dim(index)), builder.index(1))
        return builder.elementwise(
            "where", is_first, self.value(first), self._in_trip(loop, read, maximum(index - 1, 0))
        )

    def _last(self, loop: Node, first: Value, read: Value) -> Value:
        trips = full_trips(loop)
        assert trips is not None
        sides = lambda: self._in_trip(loop, read, trips - 1), lambda: self.value(first)
        return self.branch(self.is_entered(loop), *sides).output

    def _in_trip(self, loop: Node, read: Value, trip: Dim) -> Value:
        (view,), builder = read.operands, self.builder
        assert isinstance(view.op, ops.Reindex)
        place = self.dims(tuple(substitute(at, {_index_of(loop): trip}) for at in view.op.map.targets))
        return builder.read(builder.reindex(self.value(view.operands[0]), IndexMap((), place)))


def _index_of(loop: Node) -> Symbol:
    assert isinstance(loop.op, ops.Loop) and loop.op.index is not None
    return loop.op.index
