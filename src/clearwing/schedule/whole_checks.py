"""Checks a whole array of indices before a loop that uses a slice of it in each trip, as a sparse product does.

The loop checks its slices only if that fails, since it may never come to the index at fault.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.invariance import Invariance
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import primitive_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import Ref
from clearwing.schedule.forms import typical_size, typical_trips
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.symbolic import hint, product

_EXTREMES = {"greater_equal": "minimum", "less": "maximum"}
_LEAST_READS = 4  # Of each index. The check of a ragged slice is scalar code, and so is dearer than all of that.


@dataclass(frozen=True)
class _Bound:
    """`comparison(extreme(part), limit)`, which holds if it does for the `whole` ref or tensor."""

    comparison: str
    part: Value
    whole: Value
    limit: Value


def check_whole_arrays(graph: Graph, aliasing: Aliasing) -> Graph:
    invariance = cache(lambda loop: Invariance(loop, aliasing))
    ahead: dict[Node, dict[Node, list[Node]]] = defaultdict(dict)  # For each loop, its checks and what they need.
    for check, loops in _checks_in_loops(graph.body):
        bounds = _bounds(check.inputs[0])
        for depth, loop in enumerate(loops if bounds else ()):
            if (needs := _needs(bounds, invariance(loop))) is not None:
                if _pays(bounds[0], loops[depth:]):
                    ahead[loop][check] = needs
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
    whole = part = _unwidened(extreme.operands[0])
    whole = whole.operands[0] if isinstance(whole.op, ops.Read) else whole
    is_slice = isinstance(whole.op, ops.Reindex) and extreme.op.combiner == _EXTREMES[name] and whole.dtype.kind in "iu"
    return [_Bound(name, part, whole.operands[0], holds.operands[1])] if is_slice else []


def _unwidened(value: Value) -> Value:
    is_widened = isinstance(value.op, ops.Cast) and value.operands[0].dtype.itemsize < value.dtype.itemsize
    return value.operands[0] if is_widened and value.dtype.kind == "i" else value


def _needs(bounds: list[_Bound], invariance: Invariance) -> list[Node] | None:
    refs = (bound.whole for bound in bounds if isinstance(bound.whole.type, Ref))
    can_read = all(not isinstance(ref.op, ops.VIEWS) and invariance.can_read(ref) for ref in refs)
    return invariance.needs(x for bound in bounds for x in (bound.whole, bound.limit)) if can_read else None


def _pays(bound: _Bound, loops: tuple[Node, ...]) -> bool:
    reads = typical_size(bound.part) * hint(product(map(typical_trips, loops)))
    is_ragged = hint(product(bound.part.shape)) <= 0
    return reads >= typical_size(bound.whole) * (1 if is_ragged else _LEAST_READS)


class _Ahead(Pass):
    def __init__(self, graph: Graph, ahead: dict[Node, dict[Node, list[Node]]]) -> None:
        super().__init__(graph)
        self.ahead = ahead
        self.passed: dict[Node, Value] = {}
        # The nodes that serve these checks alone go into their branches.
        self.late = {check for checks in ahead.values() for check in checks}
        uses = Uses(graph)
        for node in reversed(list(graph.body.walk())):
            is_step = node.op.pure and node.outputs and node.output.is_scalar and not uses.is_result(node.output)
            if is_step and self.late.issuperset(uses.users(node.output)):
                self.late.add(node)

    def visit(self, node: Node) -> None:
        for check, needs in self.ahead.get(node, {}).items():
            with self.builder.located(check.spans):
                for needed in needs:
                    self._copy_with_operands(needed)
                self.passed[check] = self._holds_for_all(_bounds(check.inputs[0]))
        if node in self.passed:
            with self.builder.block() as nothing:
                skipped = nothing.finish([])
            with self.builder.block() as block:
                self._copy_with_operands(node)
                checked = block.finish([])
            self.builder.emit(ops.If(), [self.passed[node]], [], [skipped, checked])
        elif node not in self.late:
            self.copy(node)

    def _copy_with_operands(self, node: Node) -> None:
        for operand in node.inputs:
            self._ready(operand)
        self.copy(node)

    def _ready(self, old: Value) -> Value:
        if old.node is not None and old.node in self.late:
            self._copy_with_operands(old.node)
        return self.value(old)

    def _holds_for_all(self, bounds: list[_Bound]) -> Value:
        builder, holds = self.builder, self.builder.constant(True)
        for bound in bounds:
            whole, limit = self._ready(bound.whole), self._ready(bound.limit)
            indices = builder.read(whole) if isinstance(whole.type, Ref) else whole
            every_axis = ops.Reduce(_EXTREMES[bound.comparison], tuple(range(len(whole.shape))))
            extreme = builder.apply(every_axis, builder.cast(indices, limit.dtype))
            holds = builder.elementwise("bitwise_and", holds, builder.elementwise(bound.comparison, extreme, limit))
        return holds
