"""Replaces primitives by their definitions, for a back end that has no formulas of its own for them."""

from __future__ import annotations

from collections.abc import Callable

from clearwing.array.convert import as_tensor
from clearwing.array.trace import Trace
from clearwing.array.tracer import array_or_scalar
from clearwing.ir import ops
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.graph import Graph, Node
from clearwing.ir.rebuild import Rebuilder
from clearwing.simplify.dead_code import remove_dead_code


def expand_definitions(graph: Graph, keeps: Callable[[Node], bool] = lambda node: False) -> Graph:
    """`keeps` tells the nodes that the back end can spell after all."""
    chosen = {
        node: definition
        for node in graph.body.walk()
        if isinstance(node.op, ops.Elementwise) and (definition := PRIMITIVES[node.op.name].definition)
        if not keeps(node)
    }

    class Expander(Rebuilder):
        def visit(self, node: Node) -> None:
            if node not in chosen:
                self.copy(node)
                return
            with Trace(self.builder).active():
                result = chosen[node](*map(array_or_scalar, self.operands(node)))
                self.define(node.output, as_tensor(result, node.output.dtype))

    return remove_dead_code(Expander(graph).run()) if chosen else graph
