"""Checks a whole array of indices before a loop that uses a slice of it in each trip, as a sparse product does.

The loop checks its slices only if that fails, since it may never come to the index at fault.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.invariance import Invariance, full_trips
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.schedule.forms import typical_size
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, floor_divide, free_symbols, hint, minimum, nonnegative, product

_EXTREMES = {"greater_equal": "minimum", "less": "maximum"}
_LEAST_READS = 4  # Of each index.
_RAGGED_COST = 16  # Of checking an index in a ragged slice, which is scalar code, against that in a whole pass.
_MOST_READS = 2**31  # To count no further keeps a product from overflowing.


@frozen
class _Bound:
    """`comparison(extreme(part), limit)`, which holds if it does for the `whole` ref or tensor."""

    comparison: str
    part: Value
    whole: Value
    limit: Value


@frozen
class _Check:
    """`needs` are the nodes of the loop that give the bounds. It pays to test those ahead unless `surplus` < 0."""

    node: Node
    bounds: list[_Bound]
    needs: list[Node]
    surplus: Dim


def check_whole_arrays(graph: Graph, aliasing: Aliasing) -> Graph:
    invariance = cache(lambda loop: Invariance(loop, aliasing))
    ahead: dict[Node, list[_Check]] = defaultdict(list)
    for node, loops in _checks_in_loops(graph.body):
        bounds = _bounds(node.inputs[0])
        for depth, loop in enumerate(loops if bounds else ()):
            if (needs := _needs(bounds, invariance(loop))) is not None:
                if hint(surplus := _surplus(bounds[0], loops[depth:], invariance(loop))) >= 0:
                    ahead[loop].append(_Check(node, bounds, needs, surplus))
                break
    return remove_dead_code(_Ahead(graph, ahead).run()) if ahead else graph


def _checks_in_loops(region: Region, loops: tuple[Node, ...] = ()) -> Iterator[tuple[Node, tuple[Node, ...]]]:
    for node in region.nodes:
        if isinstance(node.op, ops.Check) and loops:
            yield node, loops
        for inner in node.regions:
            yield from _checks_in_loops(inner, (*loops, node) if isinstance(node.op, ops.Loop) else loops)


def _bounds(holds: Value) -> list[_Bound]:
    """All that a condition says, or nothing if it says anything else."""
    name = primitive_of(holds)
    if name == "bitwise_and":
        first, second = map(_bounds, holds.operands)
        return first and second and first + second
    if name not in _EXTREMES or not isinstance((extreme := _unwidened(holds.operands[0])).op, ops.Reduce):
        return []
    part = _unwidened(extreme.operands[0])
    view = part.operands[0] if isinstance(part.op, ops.Read) else part
    is_slice = isinstance(view.op, ops.Reindex) and extreme.op.combiner == _EXTREMES[name] and view.dtype.kind in "iu"
    return [_Bound(name, part, view.operands[0], holds.operands[1])] if is_slice else []


def _unwidened(value: Value) -> Value:
    is_widened = isinstance(value.op, ops.Cast) and value.operands[0].dtype.itemsize < value.dtype.itemsize
    return value.operands[0] if is_widened and value.dtype.kind == "i" else value


def _needs(bounds: list[_Bound], invariance: Invariance) -> list[Node] | None:
    """A slice that was read before the loop may hold what its array no longer does."""
    for bound in (bound for bound in bounds if isinstance(bound.whole.type, Ref)):
        is_current = bound.part.node in invariance.nodes and invariance.leaves_alone(bound.whole)
        if not is_current or isinstance(bound.whole.op, ops.VIEWS):
            return None
    return invariance.needs(value for bound in bounds for value in (bound.whole, bound.limit))


def _surplus(bound: _Bound, loops: tuple[Node, ...], invariance: Invariance) -> Dim:
    """By how much the indices that the loops are sure to read outnumber those for which a whole pass pays."""
    reads: Dim = typical_size(bound.part)
    for trips in map(full_trips, loops):
        if trips is not None and invariance.symbols.isdisjoint(free_symbols(trips)):
            reads = minimum(reads, _MOST_READS) * minimum(trips, _MOST_READS)
    is_ragged = hint(product(bound.part.shape)) <= 0
    size = product(bound.whole.shape)
    return reads - (floor_divide(size, _RAGGED_COST) if is_ragged else size * _LEAST_READS)


class _Ahead(Pass):
    def __init__(self, graph: Graph, ahead: dict[Node, list[_Check]]) -> None:
        super().__init__(graph)
        self.ahead, self.uses = ahead, Uses(graph)
        self.passed: dict[Node, Value] = {}
        self.late = {check.node for checks in ahead.values() for check in checks}
        for node in reversed(list(graph.body.walk())):
            if self._serves_only_late_nodes(node):
                self.late.add(node)

    def _serves_only_late_nodes(self, node: Node) -> bool:
        """Whether it gives a scalar that only these checks need, and so belongs in their branches."""
        if not node.op.pure or not node.outputs or not node.output.is_scalar or self.uses.is_result(node.output):
            return False
        home = self.uses.home(node)
        return all(user in self.late and self.uses.home(user) is home for user in self.uses.users(node.output))

    def visit(self, node: Node) -> None:
        for check in self.ahead.get(node, ()):
            with self.builder.located(check.node.spans):
                self.passed[check.node] = self._passes_ahead(check)
        if node in self.passed:
            self.branch(self.passed[node], lambda: None, lambda: self._copy_all(self._with_late_operands(node)))
        elif node not in self.late:
            self.copy(node)

    def _with_late_operands(self, check: Node) -> list[Node]:
        wanted, nodes = set(check.inputs), [check]
        for node in reversed(self.uses.home(check).nodes):
            if node in self.late and not wanted.isdisjoint(node.outputs):
                wanted.update(node.inputs)
                nodes.append(node)
        return nodes[::-1]

    def _copy_all(self, nodes: list[Node]) -> None:
        for node in nodes:
            self.copy(node)

    def _passes_ahead(self, check: _Check) -> Value:
        builder = self.builder
        if nonnegative(surplus := self.dim(check.surplus)):
            return self._holds_for_all(check)
        pays = builder.elementwise("greater_equal", builder.index(surplus), builder.index(0))
        return self.branch(pays, lambda: self._holds_for_all(check), lambda: builder.constant(False)).output

    def _holds_for_all(self, check: _Check) -> Value:
        self._copy_all(check.needs)
        builder, holds = self.builder, self.builder.constant(True)
        for bound in check.bounds:
            whole, limit = self.value(bound.whole), self.value(bound.limit)
            indices = builder.read(whole) if isinstance(whole.type, Ref) else whole
            every_axis = ops.Reduce(_EXTREMES[bound.comparison], tuple(range(len(whole.shape))))
            extreme = builder.apply(every_axis, builder.cast(indices, limit.dtype))
            holds = builder.elementwise("bitwise_and", holds, builder.elementwise(bound.comparison, extreme, limit))
        return holds
