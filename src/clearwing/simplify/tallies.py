"""Gives a loop's counts, flags and running extremes the one form that the scheduler knows as a reduction.

Each trip starts from a neutral number, and ends by combining what it has gained with the variable: `if c: count += 1`
becomes `count += where(c, 1, 0)`. That is exact, and works through branches and inner loops alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.analysis.flows import Flow, choices_of, flow_of
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.builder import constant_of, primitive_of
from clearwing.ir.elementwise import COMBINERS, identity_of
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.simplify.base import Pass
from clearwing.simplify.records import BEATS, Record, find_record
from clearwing.support.frozen import frozen


@frozen(slots=True)
class _Tally:
    flow: Flow
    combiner: str
    neutral: Any
    record: Record | None = None


def combine_tallies(graph: Graph) -> Graph:
    carried = [
        (loop, position)
        for loop in graph.body.walk()
        if isinstance(loop.op, ops.Loop)
        for position, output in enumerate(loop.outputs)
        if output.is_scalar and output.dtype.kind in "biuf"
    ]
    if not carried:
        return graph
    uses, finder = Uses(graph), _Finder()
    flows = filter(None, (flow_of(loop, position, uses) for loop, position in carried))
    tallies = [tally for flow in flows if (tally := finder.find(flow, uses))]
    return _Combine(graph, tallies).run() if tallies else graph


class _Finder:
    """It is asked about outer loops first, and an inner one that continues their variable inherits what they know."""

    def __init__(self) -> None:
        self.starts: dict[Value, Any] = {}  # The steps of flags, and what each is until it is raised.
        self.ignoring_zeros: set[Value] = set()  # The steps of records that no zero can win.

    def find(self, flow: Flow, uses: Uses) -> _Tally | None:
        return self._record(flow, uses) if flow.observers else self._count(flow)

    def _record(self, flow: Flow, uses: Uses) -> _Tally | None:
        if flow.final.dtype.kind == "b" or not (record := find_record(flow, uses, flow.initial in self.ignoring_zeros)):
            return None
        self.ignoring_zeros.update(flow.steps if record.ignores_zeros else ())
        return _Tally(flow, record.combiner, identity_of(record.combiner, flow.final.dtype), record)

    def _count(self, flow: Flow) -> _Tally | None:
        dtype, steps = flow.final.dtype, set(flow.steps)
        updates = [step for step in flow.steps if step.node and not choices_of(step)]
        if any(set(update.operands) <= steps for update in updates) or _is_in_form(flow):
            return None
        names = {"add" if primitive_of(update) == "subtract" else primitive_of(update) for update in updates}
        assigned = {constant_of(side) for step in steps for side in choices_of(step) if side not in steps}
        first = self.starts.get(flow.initial, constant_of(flow.initial))
        match list(names), list(assigned):
            case [combiner], [] if dtype.kind != "f" or combiner in BEATS:
                return _Tally(flow, combiner, identity_of(combiner, dtype))
            case [], [flag] if dtype.kind != "f" and flag is not None and first is not None:
                self.starts.update(dict.fromkeys(steps, first))
                return _Tally(flow, "maximum" if flag > first else "minimum", first)
        return None


def _is_in_form(flow: Flow) -> bool:
    """Whether there is one update, and no store after it that would make the scheduler compute it ahead."""
    if len(flow.steps) != 2 or primitive_of(flow.following) not in COMBINERS:
        return False
    nodes = flow.loop.regions[0].nodes
    later = nodes[nodes.index(flow.following.node) :]
    return all(node.outputs and not node.regions for node in later)


class _Combine(Pass):
    def __init__(self, graph: Graph, tallies: list[_Tally]) -> None:
        super().__init__(graph)
        self.by_body: dict[Region, list[_Tally]] = {}
        for tally in tallies:
            self.by_body.setdefault(tally.flow.loop.regions[0], []).append(tally)

    def visit(self, node: Node) -> None:
        self.copy(node)
        for tally in self.by_body.get(node.regions[0], ()) if node.regions else ():
            if tally.record is not None:
                self._settle(tally.flow, tally.record)

    def inline(self, region: Region, results: Sequence[Value] | None = None) -> list[Value]:
        tallies, outer = self.by_body.get(region, []), self.builder.spans
        totals = [self.value(tally.flow.steps[0]) for tally in tallies]
        for tally, total in zip(tallies, totals, strict=True):
            self.values[tally.flow.steps[0]] = self.builder.constant(tally.neutral, total.dtype)
        ends = super().inline(region, results)
        for tally, total in zip(tallies, totals, strict=True):
            self.builder.spans = next((s.node.spans for s in tally.flow.steps if s.node and not s.node.regions), outer)
            ends[tally.flow.position + 1] = self.builder.elementwise(
                tally.combiner, total, ends[tally.flow.position + 1]
            )
        self.builder.spans = outer
        return ends

    def _settle(self, flow: Flow, record: Record) -> None:
        """After the loop, one comparison with the start tells whether any candidate has won."""
        build, start, best = self.builder.elementwise, self.value(flow.initial), self.value(flow.final)
        has_won = build(BEATS[record.combiner], best, start)
        self.define(flow.final, build("where", has_won, best, start))
        for position, mark in record.marks:
            given = self.builder.constant(constant_of(mark), mark.dtype)
            self.define(
                flow.loop.outputs[position], build("where", has_won, given, self.value(flow.loop.sources(position)[0]))
            )
