"""Makes one version of a stretch of code for each type that an array may have, as after `sum` of maybe no arrays.

Capture puts a branch around each operation on such an array, and nothing fuses across those.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value, walk
from clearwing.ir.types import Ref, dims_of
from clearwing.simplify.base import Pass
from clearwing.support.frozen import frozen
from clearwing.symbolic import free_symbols

_LEAST_BRANCHES = 3
_MOST_NODES = 30  # In a stretch, for each of its branches.


@frozen
class _Stretch:
    """Some nodes of one region, of which the code after them needs the `outputs`."""

    condition: Value
    nodes: tuple[Node, ...]
    outputs: list[Value]


def split_by_type(graph: Graph) -> Graph:
    conditions = {node.inputs[0] for node in graph.body.walk() if _picks_a_type(node)}
    stretches = list(_stretches(graph.body, conditions)) if conditions else []
    return _Versions(graph, stretches).run() if stretches else graph


def _picks_a_type(node: Node) -> bool:
    results = (value for region in node.regions for value in region.results)
    return isinstance(node.op, ops.If) and any(
        isinstance(x.op, ops.Undefined) and isinstance(x.type, Ref) for x in results
    )


def _stretches(region: Region, conditions: set[Value]) -> Iterator[_Stretch]:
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
            outputs = _needed_after(nodes, region.nodes[positions[-1] + 1 :], region.results)
            if outputs is not None and sum(1 for _ in walk(nodes)) <= _MOST_NODES * len(positions):
                taken.update(nodes)
                yield _Stretch(condition, nodes, outputs)
    for inner in (inner for node in region.nodes if node not in taken for inner in node.regions):
        yield from _stretches(inner, conditions)


def _needed_after(nodes: Sequence[Node], later: Sequence[Node], results: Sequence[Value]) -> list[Value] | None:
    """None if one of their symbols is needed too, which a branch could not pass on."""
    inside = list(walk(later))
    regions = [region for node in inside for region in node.regions]
    used = {*results, *(x for node in inside for x in node.inputs), *(x for each in regions for x in each.results)}
    typed = (*used, *(x for region in regions for x in region.parameters))
    defined = [*(s for node in inside for s in node.symbols), *(s for region in regions for s in region.symbols)]
    dims = [*(dim for x in typed for dim in dims_of(x.type)), *(end for s in defined for end in (s.low, s.high))]
    symbols = free_symbols(*dims).union(*(node.used_symbols() for node in inside))
    if any(not symbols.isdisjoint(node.symbols) for node in nodes):
        return None
    return [value for node in nodes for value in node.outputs if value in used]


class _Versions(Pass):
    """It leaves the branches within each version for `simplify_branches` to decide."""

    def __init__(self, graph: Graph, stretches: list[_Stretch]) -> None:
        super().__init__(graph)
        self.starts = {stretch.nodes[0]: stretch for stretch in stretches}
        self.within = {node for stretch in stretches for node in stretch.nodes}

    def visit(self, node: Node) -> None:
        if node in self.starts:
            self._branch(self.starts[node])
        elif node not in self.within:
            self.copy(node)

    def _branch(self, stretch: _Stretch) -> None:
        condition, versions = self.value(stretch.condition), [self._version(stretch) for _ in range(2)]
        self._emit(ops.If(), [condition], stretch.outputs, versions, ())

    def _version(self, stretch: _Stretch) -> Region:
        with self.builder.block() as block:
            for node in stretch.nodes:
                with self.builder.located(node.spans):
                    self.copy(node)
            return block.finish([self.value(output) for output in stretch.outputs])
