"""Makes a value of a work array that is allocated before a loop, if no trip reads what an earlier one wrote.

NumPy code reuses such arrays to spare the allocator. As values they fuse like any other temporary.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.invariance import Invariance
from clearwing.analysis.ranges import covers, is_patch
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.schedule.relocation import Relocator
from clearwing.simplify import simplify
from clearwing.simplify.forward import MOST_PATCHES
from clearwing.simplify.sizes import typical_size
from clearwing.symbolic import IndexMap

_LEAST_SIZE = 256


def localise_work_arrays(graph: Graph, aliasing: Aliasing) -> Graph:
    allocated = (node.output for node in graph.body.walk() if isinstance(node.op, ops.Allocate))
    buffers = [ref for ref in allocated if not aliasing.is_constant(ref) and typical_size(ref) >= _LEAST_SIZE]
    if not buffers:
        return graph
    finder, found = _Finder(graph, aliasing), dict[Region, list[Value]]()
    for buffer in buffers:
        if trip := finder.trip_that_owns(buffer):
            found.setdefault(trip, []).append(buffer)
    return simplify(_Localise(graph, aliasing, found).run()) if found else graph


class _Finder:
    def __init__(self, graph: Graph, aliasing: Aliasing) -> None:
        self.aliasing, self.uses = aliasing, Uses(graph)
        self.order = {node: position for position, node in enumerate(graph.body.walk())}

    def trip_that_owns(self, buffer: Value) -> Region | None:
        """The body of the loop that writes it last, if nothing that one trip writes is ever read outside that trip."""
        views, users = self.uses.views(buffer), set(self.uses.accesses(buffer))
        if any(map(self.uses.is_result, views)) or not all(isinstance(u.op, ops.Read | ops.Write) for u in users):
            return None
        accesses = sorted(users, key=self.order.__getitem__)
        writes = [node for node in accesses if isinstance(node.op, ops.Write)]
        if not writes or not (around := list(self._between(self.uses.home(buffer), writes[-1]))):
            return None
        trip, inside = self.uses.home(writes[-1]), set(self.uses.home(writes[-1]).walk())
        if not isinstance(around[0].op, ops.Loop):
            return None
        if any(self.order[node] > self.order[around[-1]] for node in accesses if node not in inside):
            return None
        own = [node for node in accesses if node in inside]
        return trip if self._starts_afresh(own, trip, Invariance(around[-1], self.aliasing)) else None

    def _between(self, home: Region, node: Node) -> Iterator[Node]:
        """The loops and branches around a node within a region, innermost first."""
        while self.uses.home(node) is not home and (owner := self.uses.owner(self.uses.home(node))):
            yield (node := owner)

    def _starts_afresh(self, accesses: list[Node], trip: Region, outermost: Invariance) -> bool:
        """Whether every trip writes the same few patches, and none after it has read what was there before."""
        written: list[IndexMap] = []
        unsettled: list[Value] = []  # Reads of elements that the trip may not have written yet.
        for node in accesses:
            ref = node.inputs[0]
            part = self.aliasing.root(ref)[1]
            is_settled = part is not None and any(covers(patch, part) for patch in written)
            if isinstance(node.op, ops.Read):
                unsettled += [] if is_settled else [ref]
                continue
            if part is None or not is_patch(part) or self.uses.home(node) is not trip:
                return False
            is_steady = part.symbols.isdisjoint(outermost.symbols)
            if not is_settled and (not is_steady or any(self.aliasing.may_overlap(ref, read) for read in unsettled)):
                return False
            written.append(part)
        return len(set(written)) <= MOST_PATCHES


class _Localise(Relocator):
    """Each trip starts with a copy of the buffer, which no longer changes."""

    def __init__(self, graph: Graph, aliasing: Aliasing, found: dict[Region, list[Value]]) -> None:
        super().__init__(graph, aliasing)
        self.found = found

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        outer, self.homes = self.homes, dict(self.homes)
        for buffer in self.found.get(region, ()):
            assert buffer.node is not None and isinstance(buffer.op, ops.Allocate)
            with self.builder.located(buffer.node.spans):
                self.homes[buffer] = self.builder.allocate(self.builder.read(self.value(buffer)), buffer.op.order)
            self.lend_name(buffer, self.homes[buffer])
        inlined, self.homes = super().inline(region, results), outer
        return inlined
