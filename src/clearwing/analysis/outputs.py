"""Which of its arrays a kernel or a device function may write."""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.analysis.aliasing import Aliasing
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.intrinsics import Atomic, Subroutine


def written_parameters(graph: Graph) -> frozenset[int]:
    """Their positions, for a graph whose only calls are intrinsics."""
    aliasing = Aliasing(graph)
    origins = {origin for node in graph.body.walk() for ref in written_refs(node) for origin in aliasing.origins(ref)}
    return frozenset(position for position, value in enumerate(graph.body.parameters) if value in origins)


def written_refs(node: Node) -> Iterator[Value]:
    match node.op:
        case ops.Write() | ops.Scatter():
            yield node.inputs[0]
        case ops.Call(Atomic(operation)) if operation != "load":
            yield node.inputs[0]
        case ops.Call(Subroutine(_, written)):
            yield from (node.inputs[position] for position in written)
