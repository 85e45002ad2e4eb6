"""How far each run-time extent can reach, which is the fixed size that its tensors are padded to."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator, Sequence

from clearwing.analysis.magnitudes import bounds_of
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Opaque, dims_of
from clearwing.symbolic import Dim, Expr, Symbol, at_most, free_symbols, interval, substitute

UNBOUNDED = 2**31
"""An extent that may be this large counts as having no bound."""

_MOST_ROUNDS = 3


class Capacities:
    """Where paths meet, an extent has no useful bound of its own, so it gets the greatest of those that arrive."""

    def __init__(self, graph: Graph) -> None:
        self._bounded: dict[Symbol, Dim] = {}
        self._known: dict[Dim, int] = {}
        self._visit(graph.body)

    def of(self, extent: Dim) -> int:
        if not isinstance(extent, Expr):
            return max(extent, 0)
        if extent not in self._known:
            self._known[extent] = self._highest(extent)
        return self._known[extent]

    def _highest(self, dim: Dim) -> int:
        """The least bound that can be proved. Intervals alone would not see that `i + 3 - i` is small."""
        dim = substitute(dim, self._bounded)
        ceiling = max(0, min(interval(dim)[1], UNBOUNDED))
        if not at_most(dim, ceiling - 1):
            return ceiling
        return bisect.bisect_left(range(ceiling - 1), True, key=lambda bound: at_most(dim, bound))

    def _visit(self, region: Region) -> None:
        for node in region.nodes:
            match node.op:
                case ops.Loop() as loop:
                    self._visit_loop(loop, node)
                case ops.If():
                    for branch in node.regions:
                        self._visit(branch)
                    self._merge(node.outputs, node.symbols, [branch.results for branch in node.regions])
                case ops.Bind():
                    self._visit_bind(node.symbols[0], node.inputs[0])
                case _:
                    self._inherit(node.symbols)

    def _visit_bind(self, symbol: Symbol, scalar: Value) -> None:
        """The symbol's own bounds stay unless the scalar has a tighter one, since they may relate it to others."""
        self._bounded.pop(symbol, None)
        self._inherit([symbol])
        highest = bounds_of(scalar, self._interval)[1]
        if 0 <= highest < min(self._interval(symbol)[1], UNBOUNDED):
            self._bounded[symbol] = Symbol(symbol.name, substitute(symbol.low, self._bounded), highest)

    def _interval(self, dim: Dim) -> tuple[int, int]:
        return interval(substitute(dim, self._bounded))

    def _visit_loop(self, loop: ops.Loop, node: Node) -> None:
        (body,) = node.regions
        self._inherit([] if loop.index is None else [loop.index])
        limits = entering = self._arriving(body.parameters, body.symbols, [node.inputs[1:]])
        for _ in range(_MOST_ROUNDS):
            self._limit(limits)
            self._visit(body)
            reached = self._arriving(body.parameters, body.symbols, [node.inputs[1:], body.results[1:]])
            if all(reached[symbol] <= limit for symbol, limit in limits.items()):
                break
            limits = reached
        else:
            self._limit(dict.fromkeys(limits, UNBOUNDED))
            self._visit(body)
            self._limit(self._grown(loop, body, entering))
            self._visit(body)
        self._merge(node.outputs, node.symbols, [node.inputs[1:], body.results[1:]])

    def _grown(self, loop: ops.Loop, body: Region, entering: dict[Symbol, int]) -> dict[Symbol, int]:
        """Bounds for extents that grow by a bounded amount in each of a bounded number of iterations."""
        count = UNBOUNDED if loop.count is None else self._highest(loop.count)
        pairs = _arrivals(body.parameters, body.symbols, body.results[1:])
        return {symbol: entering[symbol] + count * self._highest(extent - symbol) for symbol, extent in pairs}

    def _merge(self, targets: Sequence[Value], symbols: Sequence[Symbol], paths: Iterable[Sequence[Value]]) -> None:
        self._limit(self._arriving(targets, symbols, paths))

    def _arriving(
        self, targets: Sequence[Value], symbols: Sequence[Symbol], paths: Iterable[Sequence[Value]]
    ) -> dict[Symbol, int]:
        limits: dict[Symbol, int] = {}
        for sources in paths:
            for symbol, extent in _arrivals(targets, symbols, sources):
                limits[symbol] = max(limits.get(symbol, 0), self._highest(extent))
        return limits

    def _limit(self, limits: dict[Symbol, int]) -> None:
        self._bounded.update({symbol: Symbol(symbol.name, 0, limit) for symbol, limit in limits.items()})

    def _inherit(self, symbols: Iterable[Symbol]) -> None:
        """Passes the new bounds on to symbols whose own bounds mention them."""
        for symbol in symbols:
            if not free_symbols(symbol.low, symbol.high).isdisjoint(self._bounded):
                low, high = (substitute(bound, self._bounded) for bound in (symbol.low, symbol.high))
                self._bounded[symbol] = Symbol(symbol.name, low, high)


def _arrivals(
    targets: Sequence[Value], symbols: Sequence[Symbol], sources: Sequence[Value]
) -> Iterator[tuple[Symbol, Dim]]:
    for target, source in zip(targets, sources, strict=True):
        for symbol, extent in zip(_shape(target), _shape(source), strict=True):
            if isinstance(symbol, Symbol) and symbol in symbols:
                yield symbol, extent


def _shape(value: Value) -> tuple[Dim, ...]:
    return () if isinstance(value.type, Opaque) else value.shape


def sizing_symbols(graph: Graph) -> frozenset[Symbol]:
    """Symbols of a graph that must be constants for its shapes to be fixed. There may be more once these are."""
    body = graph.body
    if of_inputs := free_symbols(*(dim for parameter in body.parameters for dim in dims_of(parameter.type))):
        return of_inputs
    if not body.symbols:
        return frozenset()
    capacities = Capacities(graph)
    needed: set[Symbol] = set()
    for node in body.walk():
        if isinstance(node.op, ops.Call) and not all(value.is_scalar for value in node.inputs):
            return frozenset(body.symbols)
        for extent in (extent for value in node.outputs for extent in _shape(value)):
            if capacities.of(extent) >= UNBOUNDED:
                used = free_symbols(extent)
                needed |= used if used.issubset(body.symbols) else set(body.symbols)
    return frozenset(needed)
