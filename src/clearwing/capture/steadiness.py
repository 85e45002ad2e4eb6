"""Guesses which tensors a loop does not change, before the rest of its body is known, and learns from wrong guesses."""

from __future__ import annotations

from clearwing.array.reads import root_of
from clearwing.capture.context import Context, Site
from clearwing.capture.demands import origins_of
from clearwing.ir import ops
from clearwing.ir.graph import Value, walk


class Steadiness:
    """`outside` is the context's `trip` while no loop is open."""

    def __init__(self, outside: object) -> None:
        self._outside = outside
        self._relied_on: set[tuple[Site, Value]] = set()  # Where a guess was made, and each buffer that it reads.

    def guess(self, context: Context, value: Value) -> bool:
        if context.trip is self._outside or context.site in context.lessons.unsteady:
            return False
        if not (origins := origins_of(context, value)).are_inputs(context.boundary):
            return False
        reads = (node for node in origins.nodes if isinstance(node.op, ops.Read))
        self._relied_on.update((context.site, root_of(read.inputs[0])) for read in reads)
        return True

    def review(self, context: Context) -> None:
        if not self._relied_on:
            return
        looped = walk(node for node in walk(context.builder.blocks[0].nodes) if isinstance(node.op, ops.Loop))
        written = {root_of(node.inputs[0]) for node in looped if isinstance(node.op, ops.Write | ops.Scatter)}
        if wrong := {site for site, root in self._relied_on if root in written}:
            context.lessons.unsteady |= wrong
            context.has_learnt = True
