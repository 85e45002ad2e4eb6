"""Who uses each value and symbol of a graph, and what a region takes from outside itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import dims_of
from clearwing.symbolic import Symbol, free_symbols


class Uses:
    """A result of a region counts as a use by the node that owns the region."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._users: dict[Value, list[Node]] = defaultdict(list)
        self._results: set[Value] = set()
        self._homes: dict[Node | Value, Region] = {}
        self._owners: dict[Region, Node] = {}
        self._free: dict[Region, tuple[tuple[Value, ...], frozenset[Symbol]]] = {}
        self._record(graph.body)

    def _record(self, region: Region) -> None:
        self._results.update(region.results)
        self._homes.update(dict.fromkeys(region.parameters, region))
        for node in region.nodes:
            self._homes[node] = region
            for value in node.inputs:
                self._users[value].append(node)
            for inner in node.regions:
                self._owners[inner] = node
                self._record(inner)
                for value in inner.results:
                    self._users[value].append(node)

    def users(self, value: Value) -> Sequence[Node]:
        """The nodes that use a value, once for each use. Being a result of the graph is not among them."""
        return self._users.get(value, ())

    def views(self, ref: Value) -> list[Value]:
        """The ref itself, and all the views that are taken of it."""
        direct = (user.output for user in self.users(ref) if isinstance(user.op, ops.VIEWS))
        return [ref, *(view for each in direct for view in self.views(each))]

    def accesses(self, ref: Value) -> list[Node]:
        """The users of those, but for the nodes that only take another view."""
        return [user for view in self.views(ref) for user in self.users(view) if not isinstance(user.op, ops.VIEWS)]

    def is_result(self, value: Value) -> bool:
        """Whether any region, or the graph, has the value as a result."""
        return value in self._results

    def only_user(self, value: Value) -> Node | None:
        """The node that has the value as an input, if nothing else uses it."""
        users = set(self.users(value))
        return users.pop() if len(users) == 1 and not self.is_result(value) else None

    def symbol_users(self, symbol: Symbol) -> Sequence[Node]:
        """The nodes whose op or output types mention a symbol."""
        return self._symbol_users.get(symbol, ())

    @cached_property
    def _symbol_users(self) -> dict[Symbol, list[Node]]:
        users = defaultdict(list)
        for node in self._graph.body.walk():
            for symbol in node.used_symbols():
                users[symbol].append(node)
        return users

    def home(self, item: Node | Value) -> Region:
        """The region that holds a node or defines a value."""
        return self._homes[item.node or item if isinstance(item, Value) else item]

    def owner(self, region: Region) -> Node | None:
        """The `If` or `Loop` that a region belongs to."""
        return self._owners.get(region)

    def free_values(self, region: Region) -> tuple[Value, ...]:
        """The values of enclosing regions that a region uses at any depth, in order of first use."""
        return self._free_in(region)[0]

    def free_symbols(self, region: Region) -> frozenset[Symbol]:
        """The symbols that a region mentions at any depth and does not define. Its loop's index is not one."""
        return self._free_in(region)[1]

    def _free_in(self, region: Region) -> tuple[tuple[Value, ...], frozenset[Symbol]]:
        if region not in self._free:
            values: list[Value] = []
            symbols = set(free_symbols(*(dim for value in region.parameters for dim in dims_of(value.type))))
            for node in region.nodes:
                values += node.inputs
                symbols |= node.used_symbols()
                for inner in node.regions:
                    values += self.free_values(inner)
                    symbols |= self.free_symbols(inner)
            outer = tuple(
                value for value in dict.fromkeys([*values, *region.results]) if self.home(value) is not region
            )
            symbols |= free_symbols(*(dim for value in outer for dim in dims_of(value.type)))
            symbols -= {*region.symbols, *(symbol for node in region.nodes for symbol in node.symbols)}
            owner = self.owner(region)
            if owner is not None and isinstance(owner.op, ops.Loop):
                symbols -= {owner.op.index}
            self._free[region] = outer, frozenset(symbols)
        return self._free[region]
