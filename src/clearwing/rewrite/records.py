"""What was rewritten, for reports."""

from __future__ import annotations

from collections.abc import Callable

from clearwing.ir.graph import Value
from clearwing.rewrite.expressions import Expression
from clearwing.rewrite.extract import Choice
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans


@frozen(slots=True, eq=False)
class Formula:
    """The part of a graph that computes `value` from the `givens`. The NumPy back end can print it."""

    value: Value
    givens: frozenset[Value]


@frozen(slots=True, eq=False)
class Rewrite:
    """One expression that was changed. Costs are estimates for a whole call, in multiply-adds of a large `gemm`.

    A product that several expressions shared counts in the cost of each.
    """

    rules: tuple[str, ...]
    before: Formula
    after: Formula
    cost_before: int
    cost_after: int
    spans: Spans

    @property
    def saving(self) -> float:
        """The share of the cost that is gone."""
        return 1 - self.cost_after / max(self.cost_before, 1)


def record(
    expression: Expression, choice: Choice, result: Value, copy_of: Callable[[Value], Value], costs: tuple[int, int]
) -> Rewrite:
    used = {term.detail for term in choice.term.walk() if term.head == "Leaf"}
    givens = frozenset(source for k in used if isinstance(source := expression.leaves[k].source, Value))
    opened = [leaf for leaf in expression.written.walk() if leaf in expression.definitions and leaf.detail not in used]
    rules = ["split-einsum"] * expression.is_one_loop
    rules += ["inline" if expression.is_whole(expression.leaves[leaf.detail]) else "index-first" for leaf in opened]
    rules += [rule for rule in choice.rules if rule not in ("", "commute")]
    before, after = Formula(expression.value, givens), Formula(result, frozenset(map(copy_of, givens)))
    assert expression.value.node is not None
    return Rewrite(tuple(dict.fromkeys(rules)), before, after, *costs, expression.value.node.spans)
