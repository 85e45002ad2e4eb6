"""Finds the sizes whose smallest values leave something to be decided at run time, in the way of fast loops."""

from __future__ import annotations

from collections.abc import Iterator

from clearwing.ir import ops
from clearwing.ir.builder import dim_of, primitive_of
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Ref
from clearwing.symbolic import Compound, Dim, Operator, Symbol, free_symbols, hint, product, subexpressions

_ROUND = (Operator.MODULO, Operator.WRAP)
_LARGE = 1 << 15  # In elements. A loop over less gains too little to risk another compile.


def sizes_in_doubt(graph: Graph) -> set[Symbol]:
    """Of the graph's own symbols."""
    nodes = list(graph.body.walk())
    loops = (node for node in nodes if isinstance(node.op, ops.Loop) and _has_a_large_array(node))
    dims = [dim for loop in loops for node in loop.regions[0].walk() for dim in _tested_in_each_trip(node)]
    own = set(graph.body.symbols)
    dims = [dim for dim in dims if len(free_symbols(dim)) == 1]
    return own & free_symbols(*dims, *(extent for node in nodes for extent in _broadcast(node)))


def _broadcast(node: Node) -> Iterator[Dim]:
    """Two slices may be equally long, except at sizes so small that one is clipped."""
    if isinstance(node.op, ops.Bind) and primitive_of(choice := node.inputs[0]) == "where":
        yield from (extent for arm in choice.operands[1:] if (extent := dim_of(arm)) is not None)


def _has_a_large_array(loop: Node) -> bool:
    refs = (x for node in loop.regions[0].walk() for x in node.inputs if isinstance(x.type, Ref))
    return any(hint(product(ref.shape)) >= _LARGE for ref in refs)


def _tested_in_each_trip(node: Node) -> Iterator[Dim]:
    """As a size is by `u[2]`, by the maximum of `u[1:-1]`, and by a roll of two places."""
    if isinstance(node.op, ops.Check):
        yield from _compared(node.inputs[0])
    elif isinstance(node.op, ops.Reindex):
        atoms = (atom for target in node.op.map.targets for atom in subexpressions(target))
        yield from (atom for atom in atoms if isinstance(atom, Compound) and atom.operator in _ROUND)


def _compared(condition: Value) -> Iterator[Dim]:
    sides = [dim_of(operand) for operand in condition.operands] if primitive_of(condition) else []
    match sides:
        case [left, right] if left is not None and right is not None:
            yield left - right
        case _ if primitive_of(condition) == "bitwise_and":
            yield from (dim for operand in condition.operands for dim in _compared(operand))
