"""Makes one version of a stretch of code for each type that an array may have, as after `sum` of maybe no arrays.

Capture puts a branch around each operation on such an array, and nothing fuses across those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value, walk
from clearwing.ir.types import Ref
from clearwing.simplify.stretches import Stretch, Versioner, stretch_of

_LEAST_BRANCHES = 3
_MOST_NODES = 30  # In a stretch, for each of its branches.


def split_by_type(graph: Graph) -> Graph:
    conditions = {node.inputs[0] for node in graph.body.walk() if _picks_a_type(node)}
    stretches = list(_stretches(graph.body, conditions)) if conditions else []
    return _Versions(graph, stretches).run() if stretches else graph


def _picks_a_type(node: Node) -> bool:
    results = (value for region in node.regions for value in region.results)
    return isinstance(node.op, ops.If) and any(
        isinstance(x.op, ops.Undefined) and isinstance(x.type, Ref) for x in results
    )


def _stretches(region: Region, conditions: set[Value]) -> Iterator[Stretch]:
    """None is within another, so no code is more than doubled."""
    tests: dict[Value, list[int]] = defaultdict(list)
    for position, node in enumerate(region.nodes):
        for branch in walk([node]):
            if isinstance(branch.op, ops.If) and branch.inputs[0] in conditions:
                tests[branch.inputs[0]].append(position)
    taken: set[Node] = set()
    for condition, positions in sorted(tests.items(), key=lambda pair: -len(pair[1])):
        is_tested_here = region.nodes[positions[0]].inputs[:1] == (condition,)
        nodes = region.nodes[positions[0] : positions[-1] + 1]
        if is_tested_here and len(positions) >= _LEAST_BRANCHES and taken.isdisjoint(nodes):
            stretch = stretch_of(region, positions[0], positions[-1] + 1)
            if stretch and sum(1 for _ in walk(nodes)) <= _MOST_NODES * len(positions):
                taken.update(nodes)
                yield stretch
    for inner in (inner for node in region.nodes if node not in taken for inner in node.regions):
        yield from _stretches(inner, conditions)


class _Versions(Versioner):
    """It leaves the branches within each version for `simplify_branches` to decide."""

    def condition(self, stretch: Stretch) -> Value:
        return self.value(stretch.nodes[0].inputs[0])
