"""Removes what nothing observes. Checks, calls and loops that may never end are observed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import dims_of
from clearwing.symbolic import Symbol, free_symbols

_Item = Node | Value | Symbol


def remove_dead_code(graph: Graph) -> Graph:
    live = _Liveness(graph).live
    if all(node in live and (not node.regions or live.issuperset(node.outputs)) for node in graph.body.walk()):
        return graph
    return _Sweep(graph, live).run()


class _Liveness:
    """Marks all that the effects and results of a graph need, directly or not."""

    def __init__(self, graph: Graph) -> None:
        self.live: set[_Item] = set()
        self._aliasing = Aliasing(graph)
        self._pending: list[_Item] = list(graph.body.results)
        self._needs: dict[_Item, list[_Item]] = defaultdict(list)  # Beyond what an item itself mentions.
        self._carriers: dict[Symbol, list[Value]] = defaultdict(list)  # The merged values that can define a symbol.
        self._record(graph.body, None)
        self._mark()

    def _record(self, region: Region, owner: Node | None) -> None:
        for node in region.nodes:
            if owner is not None and not node.op.pure:
                self._needs[node].append(owner)
            match node.op:
                case ops.Check() | ops.Call() | ops.Loop(count=None):
                    self._pending.append(node)
                case ops.Write() | ops.Scatter() if self._aliasing.is_exposed(node.inputs[0]):
                    self._pending.append(node)
                case ops.Write() | ops.Scatter():
                    for origin in self._aliasing.origins(node.inputs[0]):
                        self._needs[origin].append(node)
                case ops.Bind():
                    self._needs[node.symbols[0]].append(node)
            for inner in node.regions:
                self._record(inner, node)
                self._record_merge(inner.parameters, inner.symbols, node)
            if node.regions:
                self._record_merge(node.outputs, node.symbols, node)

    def _record_merge(self, values: tuple[Value, ...], symbols: tuple[Symbol, ...], node: Node) -> None:
        for position, value in enumerate(values):
            twins = [region.parameters[position] for region in node.regions if region.parameters]
            self._needs[value] += [*node.sources(position), node.outputs[position], *twins]
            for dim in dims_of(value.type):
                if isinstance(dim, Symbol) and dim in symbols:
                    self._carriers[dim].append(value)

    def _mark(self) -> None:
        while self._pending:
            item = self._pending.pop()
            if item not in self.live:
                self.live.add(item)
                self._pending += self._needs.get(item, ())
                self._pending += self._mentioned(item)

    def _mentioned(self, item: _Item) -> Iterator[_Item]:
        if isinstance(item, Symbol):
            yield from free_symbols(item.low, item.high)
            if self.live.isdisjoint(carriers := self._carriers.get(item, [])):
                yield from carriers[:1]
        elif isinstance(item, Value):
            if item.node is not None:
                yield item.node
            if item.node is None or item.node.regions:
                yield from free_symbols(*dims_of(item.type))
        elif item.regions:
            yield from _controls(item)
        else:
            yield from item.inputs
            yield from item.used_symbols().union(item.symbols)


def _controls(node: Node) -> Iterable[_Item]:
    """What decides whether, and how often, a node's regions run."""
    if not isinstance(node.op, ops.Loop):
        return node.inputs
    counter = [dim for dim in (node.op.index, node.op.count) if dim is not None]
    return [node.inputs[0], node.regions[0].results[0], *free_symbols(*counter)]


class _Sweep(Rebuilder):
    def __init__(self, graph: Graph, live: set[_Item]) -> None:
        super().__init__(graph)
        self.live = live

    def visit(self, node: Node) -> None:
        if node not in self.live:
            return None
        if not node.regions:
            return self.copy(node) if self.substitution else self._keep(node)
        kept = [position for position, output in enumerate(node.outputs) if output in self.live]
        return self.copy_loop(node, kept) if isinstance(node.op, ops.Loop) else self.copy_if(node, kept)

    def _keep(self, node: Node) -> None:
        """A node whose inputs are as they were can serve in both graphs."""
        if any(self.values[value] is not value for value in node.inputs):
            return self.copy(node)
        self.builder.blocks[-1].nodes.append(node)
        return self.values.update(zip(node.outputs, node.outputs, strict=True))
