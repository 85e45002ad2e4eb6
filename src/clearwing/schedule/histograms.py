"""Makes one histogram of several with the same bins, as of `np.bincount(i, force[:, k])` for each `k`.

Each index is then read once, and its whole row is added as a vector.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.ranges import in_range
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Ref
from clearwing.schedule.forms import typical_size
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.simplify.twins import Twins, steps_of
from clearwing.symbolic import IndexMap, axis

_FEWEST = 3
_DEEPEST = 6
_COSTLY = 4  # A row is too short a vector for such a function.


def merge_histograms(graph: Graph, aliasing: Aliasing) -> Graph:
    scatters = [node for node in graph.body.walk() if _is_crowded_histogram(node)]
    if len(scatters) < _FEWEST:
        return graph
    merging = _Merge(graph, aliasing, scatters)
    return remove_dead_code(merging.run()) if merging.groups else graph


def _is_crowded_histogram(node: Node) -> bool:
    """Where the bins outnumber the terms, to fill them is the work, and each histogram is better by itself."""
    is_histogram = node.op == ops.Scatter("add", any_order=True)
    return is_histogram and typical_size(node.inputs[1]) >= typical_size(node.inputs[0])


class _Merge(Pass):
    def __init__(self, graph: Graph, aliasing: Aliasing, scatters: list[Node]) -> None:
        super().__init__(graph)
        self.uses, self.aliasing = Uses(graph), aliasing
        alike: dict[Hashable, list[Node]] = defaultdict(list)
        for node in filter(self._fills_fresh_bins, scatters):
            bins, weights, *indices = node.inputs
            alike[self.uses.home(node), bins.operands[0], weights.type, *indices].append(node)
        groups = (nodes for nodes in alike.values() if len(nodes) >= _FEWEST and self._can_stack(_weights(nodes)))
        self.groups = {node: nodes for nodes in groups for node in nodes}
        self.columns: dict[Value, Value] = {}  # What stands for each old buffer.

    @cached_property
    def order(self) -> dict[Node, int]:
        return {node: position for position, node in enumerate(self.graph.body.walk())}

    def _fills_fresh_bins(self, scatter: Node) -> bool:
        """Whether its buffer starts as one number, and is only read afterwards."""
        bins = scatter.inputs[0]
        match bins.op, bins.operands:
            case ops.Allocate(), [Value(op=ops.Reindex(), operands=[Value(is_scalar=True)])]:
                are_later = all(self.order[user] >= self.order[scatter] for user in self.uses.users(bins))
                return are_later and self.uses.home(bins) is self.uses.home(scatter) and self._is_read(bins, scatter)
        return False

    def _is_read(self, ref: Value, writer: Node | None = None) -> bool:
        users = (user for user in self.uses.users(ref) if user is not writer and not isinstance(user.op, ops.Read))
        are_views = all(isinstance(user.op, ops.Reindex) and self._is_read(user.output) for user in users)
        return are_views and not self.uses.is_result(ref)

    def _can_stack(self, twins: Twins, depth: int = _DEEPEST) -> bool:
        """Whether they are one formula of an index, on operands that are all there by the time of the first."""
        first = twins[0]
        if len(set(twins)) == 1:
            return True
        if not depth or len({(type(value.op), value.type) for value in twins}) > 1:
            return False
        operands = list(zip(*(value.operands for value in twins), strict=False))
        is_same_op = len({value.op for value in twins}) == 1
        match first.op:
            case ops.Reindex() if not is_same_op:
                return len(set(operands[0])) == 1 and _are_even_slices(twins)
            case ops.Read():
                is_sliced = isinstance(operands[0][0].op, ops.Reindex) and len(set(operands[0])) > 1
                is_constant = all(map(self.aliasing.is_constant, operands[0]))
                return is_sliced and is_constant and self._can_stack(operands[0], depth - 1)
            case ops.Elementwise(name) if PRIMITIVES[name].cost >= _COSTLY:
                return False
            case ops.Gather() if any(len(set(indices)) > 1 for indices in operands[1:]):
                return False
            case ops.Elementwise() | ops.Cast() | ops.Gather() | ops.Reindex() if not isinstance(first.type, Ref):
                return is_same_op and all(self._can_stack(operand, depth - 1) for operand in operands)
        return False

    def _stacked(self, twins: Twins) -> Value:
        """Along a new last axis."""
        builder, first = self.builder, twins[0]
        shape, last = (*self.dims(first.shape), len(twins)), axis(len(first.shape))
        if len(set(twins)) == 1:
            return builder.reindex(self.value(first), IndexMap(shape, IndexMap.identity(first.shape).targets))
        assert first.node is not None
        source, *others = zip(*(value.operands for value in twins), strict=True)
        with builder.located(first.node.spans):
            match first.op:
                case ops.Reindex(index_map) if len(set(source)) == 1:
                    lines = zip(self.dims(index_map.targets), steps_of(twins) or (), strict=True)
                    targets = tuple(start + step * last for start, step in lines)
                    return builder.reindex(self.value(source[0]), IndexMap(shape, targets))
                case ops.Reindex(index_map):
                    targets = (*self.dims(index_map.targets), last)
                    return builder.reindex(self._stacked(source), IndexMap(shape, targets))
                case ops.Gather():
                    return self.apply(first.node, self._stacked(source), *map(self.value, first.operands[1:]))
            return self.apply(first.node, *(builder.broadcast(self._stacked(x), shape) for x in (source, *others)))

    def value(self, old: Value) -> Value:
        return self.columns.get(old) or super().value(old)

    def visit(self, node: Node) -> None:
        if node not in self.groups:
            self.copy(node)
        elif node is self.groups[node][0]:
            self._fill_together(self.groups[node])

    def _fill_together(self, scatters: list[Node]) -> None:
        builder, (bins, _, *indices) = self.builder, scatters[0].inputs
        rows = builder.allocate(self._stacked(bins.operands * len(scatters)))
        builder.emit(scatters[0].op, [rows, self._stacked(_weights(scatters)), *map(self.value, indices)])
        whole = IndexMap.identity(self.dims(bins.shape))
        for column, scatter in enumerate(scatters):
            self.columns[scatter.inputs[0]] = builder.reindex(rows, IndexMap(whole.shape, (*whole.targets, column)))


def _are_even_slices(twins: Twins) -> bool:
    """They must be in range by themselves, since their checks come too late for the first."""
    steps = steps_of(twins)
    are_inside = all(isinstance(x.op, ops.Reindex) and in_range(x.op.map, x.operands[0].shape) for x in twins)
    return are_inside and steps is not None and all(isinstance(step, int) for step in steps)


def _weights(scatters: list[Node]) -> Twins:
    return tuple(node.inputs[1] for node in scatters)
