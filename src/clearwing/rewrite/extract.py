"""Finds a cheap term in an e-graph, counting a step that it needs twice once."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from clearwing.rewrite.costs import Costs
from clearwing.rewrite.saturate import EGraph, ENode
from clearwing.rewrite.terms import Term, make


@dataclass(frozen=True, order=True, slots=True)
class Choice:
    """A term for a class. `steps` has the cost of each class that it computes, and `rules` what derived each step."""

    cost: int
    novelty: int  # How many of its steps the user did not write. Among equals, the written order wins.
    term: Term
    owner: int = field(compare=False)
    steps: Mapping[int, int] = field(compare=False)
    rules: tuple[str, ...] = field(compare=False)


def extract(egraph: EGraph, costs: Costs, prices: Mapping[Term, int]) -> Choice:
    """Settles the classes from the cheapest up, as Dijkstra's search does. `prices` are those of the leaves."""
    users: dict[int, list[ENode]] = defaultdict(list)
    for node in egraph.nodes:
        for operand in set(node.operands):
            users[operand].append(node)
    written = set(costs.expression.terms())
    settled: dict[int, Choice] = {}
    offers: list[Choice] = []

    def offer(node: ENode) -> None:
        operands = sorted(settled[operand] for operand in node.operands)
        term = make(node.head, node.indices, node.detail, tuple(settled[operand].term for operand in node.operands))
        if (cost := costs.step(term)) is None:
            return
        steps = {node.owner: cost + (0 if operands else prices.get(term, 0))}
        for operand in operands:
            steps.update(operand.steps)
        is_new = term not in written
        rules = (*(rule for operand in operands for rule in operand.rules), *[node.rule] * is_new)
        heapq.heappush(offers, Choice(sum(steps.values()), len(rules), term, node.owner, steps, rules))

    for node in egraph.nodes:
        if not node.operands:
            offer(node)
    while egraph.root not in settled:
        choice = heapq.heappop(offers)
        if settled.setdefault(choice.owner, choice) is choice:
            for node in users[choice.owner]:
                if node.owner not in settled and all(operand in settled for operand in node.operands):
                    offer(node)
    return settled[egraph.root]
