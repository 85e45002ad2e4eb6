"""Gives one symbol to the extents of arrays that shrink or grow together, as in `x, v = x[alive], v[alive]`.

Such arrays then need no checks that they broadcast, and their sweeps can fuse.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value, arriving_dims
from clearwing.simplify.base import Pass
from clearwing.symbolic import Symbol


def merge_equal_extents(graph: Graph) -> Graph:
    if not any(node.regions and len(node.symbols) > 1 for node in graph.body.walk()):
        return graph
    return _Lockstep(graph).run_if_useful()


class _Lockstep(Pass):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.merged: set[Symbol] = set()

    def visit(self, node: Node) -> None:
        if isinstance(node.op, ops.Loop) and len(node.symbols) > 1:
            self._merge_carried(node)
        elif isinstance(node.op, ops.If) and len(node.symbols) > 1:
            return self._copy_branches(node)
        return self.copy(node)

    def merged_symbols(self, symbols: Sequence[Symbol], values: Sequence[Value]) -> list[Symbol]:
        return super().merged_symbols([symbol for symbol in symbols if symbol not in self.merged], values)

    def _merge_carried(self, loop: Node) -> None:
        """Takes those that start equal to stay so, and parts them until a trip bears that out."""
        assert isinstance(loop.op, ops.Loop)
        (body,), had_changed = loop.regions, self.changed
        keys: Mapping[Symbol, Hashable] = arriving_dims(self.operands(loop)[1:], body.parameters, body.symbols)
        self.declare([] if loop.op.index is None else [loop.op.index])
        while count := self._merge(keys):
            trip = self.copy_region(loop, body, body.results, body.parameters)
            following = arriving_dims(trip.results[1:], body.parameters, body.symbols)
            keys = {symbol: (key, following[symbol]) for symbol, key in keys.items()}
            if self._merge(keys) == count:
                break
        inside = arriving_dims(body.parameters, loop.outputs, loop.symbols)
        self._merge({after: self.dim(dim) if dim in self.merged else dim for after, dim in inside.items()})
        self.changed = had_changed or count > 0

    def _copy_branches(self, node: Node) -> None:
        regions = [self.copy_region(node, region, region.results) for region in node.regions]
        then, otherwise = (arriving_dims(region.results, node.outputs, node.symbols) for region in regions)
        self.changed |= self._merge({symbol: (dim, otherwise[symbol]) for symbol, dim in then.items()}) > 0
        symbols = self.declare(self.merged_symbols(node.symbols, node.outputs))
        self._emit(node.op, self.operands(node), node.outputs, regions, symbols)

    def _merge(self, keys: Mapping[Symbol, Hashable]) -> int:
        """Lets the first symbol with each key stand for the others, and says how many those are."""
        first: dict[Hashable, Symbol] = {}
        self.merged -= keys.keys()
        for symbol, key in keys.items():
            self.substitution.pop(symbol, None)
            has_fixed_bounds = isinstance(symbol.low, int) and isinstance(symbol.high, int)
            if has_fixed_bounds and (twin := first.setdefault((key, symbol.low, symbol.high), symbol)) is not symbol:
                self.substitution[symbol] = twin
                self.merged.add(symbol)
        return len(self.merged & keys.keys())
