"""Looks up a costly function of bytes in a table of all 256, as for the gamma of an image."""

from __future__ import annotations

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import INT64
from clearwing.schedule import forms
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.support.frozen import frozen
from clearwing.symbolic import IndexMap, axis

_BYTES = 256
_LEAST_SIZE = 16 * _BYTES
_COSTLY = 35  # More than an exponential or a logarithm, which takes about as long as a gather.


@frozen
class _Formula:
    """The `nodes`, in order, that make a tensor of nothing but the bytes of a `source` and scalars."""

    source: Value
    nodes: tuple[Node, ...] = ()


def tabulate_bytes(graph: Graph, aliasing: Aliasing) -> Graph:
    formulas: dict[Value, _Formula] = {}
    for node in graph.body.walk():
        if formula := _formula_of(node, formulas):
            formulas[node.output] = formula
    if not (costly := [value for value, formula in formulas.items() if _cost(formula) >= _COSTLY]):
        return graph
    uses = Uses(graph)

    def is_last(value: Value) -> bool:
        users = uses.users(value)
        return uses.is_result(value) or any(not user.outputs or user.outputs[0] not in formulas for user in users)

    return remove_dead_code(_Tabulator(graph, {x.node: formulas[x] for x in costly if is_last(x)}).run())


def _formula_of(node: Node, known: dict[Value, _Formula]) -> _Formula | None:
    if not isinstance(node.op, ops.Elementwise | ops.Cast) or forms.typical_size(node.output) < _LEAST_SIZE:
        return None
    parts = [known.get(operand) or _Formula(operand) for operand in node.inputs if operand.shape]
    sources = {part.source for part in parts}
    if len(sources) != 1 or (source := sources.pop()).dtype.char != "B":
        return None
    return _Formula(source, (*dict.fromkeys(earlier for part in parts for earlier in part.nodes), node))


def _cost(formula: _Formula) -> int:
    return sum(forms.element_cost(node, []) for node in formula.nodes)


class _Tabulator(Rebuilder):
    def __init__(self, graph: Graph, formulas: dict[Node | None, _Formula]) -> None:
        super().__init__(graph)
        self.formulas = formulas

    def visit(self, node: Node) -> None:
        if (formula := self.formulas.get(node)) is None:
            return self.copy(node)
        builder, source = self.builder, formula.source
        tables = {source: builder.cast(builder.apply(ops.Iota(IndexMap((_BYTES,), (axis(0),)))), source.dtype)}
        for step in formula.nodes:
            with builder.located(step.spans):
                tables[step.output] = self.apply(step, *(tables.get(x) or self.value(x) for x in step.inputs))
        places = builder.cast(self.value(source), INT64)
        return self.define(node.output, builder.apply(ops.Gather(), tables[node.output], places))
