"""Which writes have to reach more than one root, and which roots therefore need an address at run time.

As a value, each root holds its own copy of its elements. That is all it takes unless one root is written while
another that may be the same memory is still to be used.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

from clearwing.analysis.aliasing import Aliasing, base_of
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref


def _roots(values: Iterable[Value]) -> list[Value]:
    return [base_of(value) for value in values if isinstance(value.type, Ref)]


class Sharing:
    """`sharers` has the other roots that each write must reach, and `writers` the first write of each origin.

    `overlapping` has the arguments whose distances matter, because they share memory that is written. With
    `locate_results`, a result that may be an argument or another result has an address too.
    """

    def __init__(self, graph: Graph, locate_results: bool) -> None:
        self.aliasing = Aliasing(graph)
        self._arguments = _roots(graph.body.parameters)
        self._overlapping = {graph.body.parameters[position] for pair in graph.overlaps for position in pair}
        self._clock = 0
        self._last_use: dict[Value, float] = dict.fromkeys(self._arguments, math.inf)
        self._writes: list[tuple[Node, int, list[Value]]] = []
        self._record(graph.body, self._arguments)
        self.sharers = {node: self._live_sharers(node, time, visible) for node, time, visible in self._writes}
        self.writers = {origin: node for node, _, _ in self._writes[::-1] for origin in self._origins(node.inputs[:1])}
        pairs = [(node.inputs[0], other) for node, others in self.sharers.items() for other in others]
        is_written = not self._overlapping.isdisjoint(self.writers)
        self.overlapping = [root for root in self._arguments if is_written and root in self._overlapping]
        if locate_results:
            results = dict.fromkeys(_roots(graph.body.results))
            candidates = [*itertools.combinations(results, 2), *itertools.product(results, self._arguments)]
            pairs += [pair for pair in candidates if self.aliasing.may_share(*pair)]
        self._located = self._origins(itertools.chain(*pairs))

    def is_located(self, root: Value) -> bool:
        return self.aliasing.origins(root) <= self._located

    def is_whole(self, root: Value) -> bool:
        """Whether a root is always all of its buffer, as that was first seen."""
        pending, seen = [root], {root}
        while pending:
            ref = pending.pop()
            if isinstance(ref.op, ops.VIEWS) or ref in self._overlapping:
                return False
            pending += set(self.aliasing.sources(ref)) - seen
            seen.update(pending)
        return True

    def _origins(self, refs: Iterable[Value]) -> set[Value]:
        return {origin for ref in refs for origin in self.aliasing.origins(ref)}

    def _live_sharers(self, node: Node, time: int, visible: Sequence[Value]) -> list[Value]:
        root = base_of(node.inputs[0])
        live = (other for other in visible if other is not root and self._last_use.get(other, 0) > time)
        return [other for other in live if self.aliasing.may_share(root, other)]

    def _record(self, region: Region, outer: Sequence[Value]) -> None:
        visible = [*outer]
        self._define(visible, region.parameters)
        for node in region.nodes:
            self._use(node.inputs)
            if isinstance(node.op, ops.Write | ops.Scatter):
                self._writes.append((node, self._clock, visible.copy()))
            start = self._clock
            for inner in node.regions:
                self._record(inner, visible)
            if isinstance(node.op, ops.Loop):  # What one iteration uses, the next may too.
                self._use([root for root in visible if self._last_use.get(root, 0) > start])
            if not isinstance(node.op, ops.VIEWS):
                self._define(visible, node.outputs)
        self._use(region.results)

    def _define(self, visible: list[Value], values: Sequence[Value]) -> None:
        visible += [root for root in _roots(values) if root not in self._arguments]

    def _use(self, values: Iterable[Value]) -> None:
        self._clock += 1
        for root in _roots(values):
            self._last_use[root] = max(self._last_use.get(root, 0), self._clock)
