"""Recognises the loops that group the same elements in another way in each trip, as the stages of a butterfly do.

No one order of loops suits all their trips, since rows of one element need other vectors than rows of a thousand.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clearwing.ir import ops
from clearwing.ir.graph import Node, arriving_dims, walk
from clearwing.ir.types import Opaque
from clearwing.symbolic import Dim, axes_in, axis, free_symbols, interval, product, split_linear, substitute


def regroups(nodes: Sequence[Node]) -> bool:
    """Whether the length of some rows, or a step, depends on what these nodes define."""
    inside = list(walk(nodes))
    own = {symbol for node in inside for symbol in node.defined_symbols()}
    return any(not own.isdisjoint(free_symbols(*_steps(node))) or _turns_what_it_carries(node) for node in inside)


def _steps(node: Node) -> Iterator[Dim]:
    if isinstance(node.op, ops.Reshape):
        yield from node.op.shape[1:]
    elif isinstance(node.op, ops.Reindex):
        lines = (split_linear(target, axis(k)) for target in node.op.map.targets for k in axes_in(target))
        yield from (line[0] for line in lines if line and max(map(abs, interval(line[0]))) > 1)


def _turns_what_it_carries(loop: Node) -> bool:
    """Whether the first trip gives some array another shape of the same size."""
    if not isinstance(loop.op, ops.Loop) or not (body := loop.regions[0]).symbols:
        return False
    first = arriving_dims(loop.inputs[1:], body.parameters, body.symbols)
    pairs = (
        loop.sources(position) for position, value in enumerate(loop.outputs) if not isinstance(value.type, Opaque)
    )
    shapes = ((before.shape, tuple(substitute(n, first) for n in after.shape)) for before, after in pairs)
    return any(before != after and product(before) == product(after) for before, after in shapes)
