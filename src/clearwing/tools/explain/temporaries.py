"""The arrays that NumPy would allocate for a call, and those that the compiled code still does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from clearwing.ir import ops
from clearwing.ir.graph import Graph
from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, View
from clearwing.support.spans import Spans
from clearwing.symbolic import hint


class Buffer(NamedTuple):
    spans: Spans
    size: int  # In bytes.


def numpy_buffers(traced: Graph) -> Iterator[Buffer]:
    """The largest of each expression, since our definition of a NumPy function may take more steps than NumPy's."""
    largest: dict[Spans, int] = {}
    for node in traced.body.walk():
        if isinstance(node.op, ops.Allocate) and node.output.shape:
            size = math.prod(map(hint, node.output.shape)) * node.output.dtype.itemsize
            largest[node.spans] = max(size, largest.get(node.spans, 0))
    return (Buffer(spans, size) for spans, size in largest.items())


def compiled_buffers(program: st.Program) -> Iterator[Buffer]:
    """Each belongs to the expression that made it, or else to the last that stores into it."""
    writers: dict[Array, Spans] = {}
    allocated: dict[Array, Spans] = {}
    for statement in program.body.walk():
        match statement:
            case st.Store(place) | st.Pack(_, _, View(place)):
                writers[place.array.root] = statement.spans
            case st.Routine(_, _, outputs):
                writers.update((view.array.root, statement.spans) for view in outputs)
            case st.Allocate(array):
                allocated[array] = statement.spans
            case st.HostCall(_, _, outputs):
                allocated.update((array, statement.spans) for array in outputs if array.shape)
    for array, spans in allocated.items():
        maker = array.origin.node if array.origin else None
        yield Buffer(maker.spans if maker else writers.get(array, spans), array.typical_bytes)
