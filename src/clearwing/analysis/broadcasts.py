"""Finds the sizes that leave a broadcast to be decided at run time, which keeps loops from fusing."""

from __future__ import annotations

from clearwing.ir import ops
from clearwing.ir.builder import dim_of, primitive_of
from clearwing.ir.graph import Graph
from clearwing.symbolic import Symbol, free_symbols


def sizes_in_doubt(graph: Graph) -> set[Symbol]:
    """Of the graph's own symbols. Two slices may be equally long, except at sizes so small that one is clipped."""
    choices = (node.inputs[0] for node in graph.body.walk() if isinstance(node.op, ops.Bind))
    extents = (dim_of(arm) for choice in choices if primitive_of(choice) == "where" for arm in choice.operands[1:])
    return set(free_symbols(*(extent for extent in extents if extent is not None)) & set(graph.body.symbols))
