"""Drops the overflow checks of counters.

An integer that starts below 2**61, and only ever takes steps of at most 2**8, needs 2**54 steps to
outgrow 64 bits. That is over half a year at one a nanosecond.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clearwing.analysis.magnitudes import bounds_of
from clearwing.ir import ops
from clearwing.ir.graph import Node, Value, walk
from clearwing.ir.types import INT64

_START, _STEP = 2**61, 2**8


def without_counter_checks(nodes: Sequence[Node]) -> list[Node]:
    """The nodes of a whole graph, with their regions changed in place."""
    every = list(walk(nodes))
    candidates = {node: found for node in every if (found := _checked_step(node)) is not None}
    if not candidates:
        return list(nodes)
    counters = _counters(every)
    needless = {node for node, value in candidates.items() if value in counters}
    for node in every:
        node.regions = tuple(
            replace(region, nodes=tuple(inner for inner in region.nodes if inner not in needless))
            for region in node.regions
        )
    return [node for node in nodes if node not in needless]


def _checked_step(node: Node) -> Value | None:
    """The integer to which the check makes sure that a small step can be added."""
    if isinstance(node.op, ops.Check) and node.inputs[0].op == ops.Elementwise("invert"):
        (overflows,) = node.inputs[0].operands
        if isinstance(overflows.op, ops.Elementwise) and overflows.op.name in ("add_overflows", "subtract_overflows"):
            return _stepped(overflows)
    return None


def _stepped(value: Value) -> Value | None:
    first, second = value.operands
    return first if _is_within(second, _STEP) else second if _is_within(first, _STEP) else None


def _is_within(value: Value, limit: int) -> bool:
    return max(map(abs, bounds_of(value))) <= limit


def _counters(nodes: Sequence[Node]) -> set[Value]:
    """Assumes that each value that has sources is a counter, and then withdraws that wherever a source is none."""
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for node in nodes:
        for source, target in _flows(node):
            if target.is_scalar and target.dtype == INT64:
                users[source].append(target)
    derived = {target for targets in users.values() for target in targets}
    pending = [value for value in users if value not in derived and not _is_start(value)]
    while pending:
        for target in users[pending.pop()]:
            if target in derived:
                derived.remove(target)
                pending.append(target)
    return derived


def _is_start(value: Value) -> bool:
    return isinstance(value.op, ops.Undefined) or _is_within(value, _START)


def _flows(node: Node) -> Iterator[tuple[Value, Value]]:
    match node.op:
        case ops.If():
            for region in node.regions:
                yield from zip(region.results, node.outputs)
        case ops.Loop():
            (body,) = node.regions
            for sources in (node.inputs[1:], body.results[1:]):
                yield from zip(sources, body.parameters)
            yield from zip(body.parameters, node.outputs)
        case ops.Elementwise("where"):
            yield from ((source, node.output) for source in node.inputs[1:])
        case ops.Elementwise("add" | "subtract") if node.output.is_scalar and node.output.dtype == INT64:
            if (source := _stepped(node.output)) is not None:
                yield source, node.output
