"""Decides a whole cluster: which shared values are computed, and by what term each value is."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from clearwing.ir.graph import Value
from clearwing.rewrite.clusters import Cluster
from clearwing.rewrite.costs import Costs, Sizes
from clearwing.rewrite.expressions import Expression
from clearwing.rewrite.extract import Choice, extract
from clearwing.rewrite.saturate import EGraph
from clearwing.rewrite.structure import Repetitions
from clearwing.rewrite.terms import Term
from clearwing.support.frozen import frozen
from clearwing.symbolic import Shape

_WORTHWHILE = 0.95  # A change must cost less than this share of what it replaces.


@frozen(slots=True)
class Plan:
    """The expressions that are computed, each with its choice, or None if it stays as written."""

    choices: Mapping[Expression, Choice | None]
    cost: int


class Planner:
    """Plans a cluster for one set of sizes. An expression with no e-graph stays as written."""

    def __init__(
        self, cluster: Cluster, egraphs: Mapping[Expression, EGraph], repetitions: Repetitions, sizes: Sizes
    ) -> None:
        self.cluster, self.egraphs = cluster, egraphs
        self.costs = {expression: Costs(expression, repetitions, sizes) for expression in cluster.expressions}
        self._choose = cache(self._choose_afresh)

    def as_written(self) -> Plan:
        return self._needed(dict.fromkeys(self.cluster.expressions))

    def best(self) -> Plan:
        """Searches over the sets of shared values that are taken as paid for, and so are free to each user."""
        required = self.cluster.required
        optional = [each.value for each in reversed(self.cluster.expressions) if each.value not in required]
        paid = min([required.union(optional), required], key=lambda paid: self._given(paid).cost)
        plan = self._given(paid)
        for value in optional:
            if (other := self._given(paid ^ {value})).cost < plan.cost:
                paid, plan = paid ^ {value}, other
        return min([self.as_written(), plan], key=lambda plan: plan.cost)

    def work(self, plan: Plan) -> list[Shape]:
        """For each step of a plan, the dims whose product is its count of operations."""
        return [dims for each, choice in plan.choices.items() for dims in self.costs[each].work(_term(choice))]

    def share(self, expression: Expression, plan: Plan) -> int:
        """What a plan spends on an expression, and on the optional values that it needs."""
        needed, cost = {expression.value}, 0
        for each in reversed(self.cluster.expressions):
            if each.value in needed and (each is expression or each.value not in self.cluster.required):
                cost += self.costs[each].total(_term(plan.choices.get(each)))
                needed.update(shared_values(each, plan.choices.get(each)))
        return cost

    def _given(self, paid: frozenset[Value]) -> Plan:
        choices: dict[Expression, Choice | None] = {}
        prices: dict[Value, int] = {}
        for expression in self.cluster.expressions:
            asked = tuple(prices.get(expression.source(leaf), 0) for leaf in expression.definitions)
            choices[expression], cost = self._choose(expression, asked)
            prices[expression.value] = 0 if expression.value in paid else cost
        return self._needed(choices)

    def _choose_afresh(self, expression: Expression, asked: tuple[int, ...]) -> tuple[Choice | None, int]:
        costs, prices = self.costs[expression], dict(zip(expression.definitions, asked, strict=True))
        written = costs.total(None) + sum(prices.get(term, 0) for term in set(expression.written.walk()))
        if expression not in self.egraphs:
            return None, written
        choice = extract(self.egraphs[expression], costs, prices)
        return (choice, choice.cost) if choice.cost < _WORTHWHILE * written else (None, written)

    def _needed(self, choices: Mapping[Expression, Choice | None]) -> Plan:
        needed, kept = set(self.cluster.required), {}
        for expression in reversed(self.cluster.expressions):
            if expression.value in needed:
                kept[expression] = choices[expression]
                needed.update(shared_values(expression, choices[expression]))
        return Plan(kept, sum(self.costs[each].total(_term(choice)) for each, choice in kept.items()))


def shared_values(expression: Expression, choice: Choice | None) -> list[Value]:
    """The values with a definition that a choice uses as they are."""
    terms = (_term(choice) or expression.written).walk()
    return [expression.source(term) for term in terms if term in expression.definitions]


def _term(choice: Choice | None) -> Term | None:
    return choice.term if choice else None
