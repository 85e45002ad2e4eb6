"""Divides a graph's products into clusters: expressions that share values, and are therefore decided together."""

from __future__ import annotations

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Value
from clearwing.rewrite.expressions import Expression, lift
from clearwing.rewrite.rules import permitted
from clearwing.rewrite.structure import product_bearing
from clearwing.rewrite.terms import Term
from clearwing.support.frozen import frozen
from clearwing.support.options import Math


@frozen(slots=True, eq=False)
class Cluster:
    """Expressions in the order of the graph. One that is not `required` is computed only if another needs it."""

    expressions: tuple[Expression, ...]
    required: frozenset[Value]


def find_clusters(graph: Graph, math: Math) -> list[Cluster]:
    """The clusters in which some expression could be computed in another way."""
    bearing = product_bearing(graph)
    if not bearing:
        return []
    uses = Uses(graph)
    required: set[Value] = set()
    wanted: set[Value] = set()
    absorbed: set[Value] = set()
    found: dict[Value, Expression] = {}
    for node in reversed(list(graph.body.walk())):
        value = node.outputs[0] if node.outputs else None
        if value is None or value not in bearing:
            if value not in absorbed:
                required.update(node.inputs)
            continue
        is_required = value in required or uses.is_result(value)
        if value in absorbed or (isinstance(node.op, ops.Reindex) and not is_required):
            continue
        expression = lift(value, permitted(math, value.dtype), uses, bearing, is_outermost=is_required)
        if expression is None or not (value in wanted or has_choice(expression)):
            required.update(node.inputs)
            continue
        found[value] = expression
        required.update([value] * is_required)
        absorbed |= expression.absorbed
        for term in expression.terms():
            if term.head == "Leaf" and isinstance(source := expression.leaves[term.detail].source, Value):
                (wanted if term in expression.definitions else required).add(source)
    groups = _connected(dict(reversed(found.items())))
    return [
        Cluster(tuple(group), frozenset(each.value for each in group if each.value in required))
        for group in groups
        if any(map(has_choice, group))
    ]


def has_choice(expression: Expression) -> bool:
    """Whether an expression holds a matrix product, and more than a plain one times some scalars."""
    terms = expression.terms()
    if not any(term.summed for term in terms) or not any(map(_is_matrix_product, terms)):
        return False
    core = _unscaled(expression.written)
    if core.head == "Leaf":
        return core in expression.definitions and not expression.is_whole(expression.leaves[core.detail])
    if any(operand.head != "Leaf" or operand in expression.definitions for operand in core.operands):
        return True
    return core.head == "Product" and bool(core.summed & ~(core.operands[0].indices & core.operands[1].indices))


def _unscaled(term: Term) -> Term:
    """A term without its outermost scalar factors, which cost next to nothing where they are."""
    if term.head == "Product" and not term.summed:
        for factor, other in (term.operands, term.operands[::-1]):
            if factor.head == "Leaf" and not factor.indices:
                return _unscaled(other)
    return term


def _is_matrix_product(term: Term) -> bool:
    if term.head != "Product":
        return term.head == "Delta"
    left, right = (operand.indices for operand in term.operands)
    return bool(term.summed or (left & ~right and right & ~left))


def _connected(expressions: dict[Value, Expression]) -> list[list[Expression]]:
    leaders = {value: value for value in expressions}

    def leader(value: Value) -> Value:
        while leaders[value] is not value:
            value = leaders[value]
        return value

    for value, expression in expressions.items():
        for leaf in expression.definitions:
            if expression.source(leaf) in expressions:
                leaders[leader(expression.source(leaf))] = leader(value)
    groups: dict[Value, list[Expression]] = {}
    for value, expression in expressions.items():
        groups.setdefault(leader(value), []).append(expression)
    return list(groups.values())
