"""The pass: finds the clusters, saturates and plans them, and rebuilds the graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from clearwing.ir.graph import Graph, Node, Value
from clearwing.rewrite import guards
from clearwing.rewrite.clusters import Cluster, find_clusters, has_choice
from clearwing.rewrite.costs import Costs, Sizes
from clearwing.rewrite.emit import emit
from clearwing.rewrite.expressions import Expression
from clearwing.rewrite.extract import Choice
from clearwing.rewrite.plans import Plan, Planner
from clearwing.rewrite.records import Rewrite, record
from clearwing.rewrite.repeats import multiply_rows_once
from clearwing.rewrite.saturate import EGraph, Problem, saturate
from clearwing.rewrite.structure import Repetitions
from clearwing.simplify import simplify
from clearwing.simplify.base import Pass
from clearwing.support.options import Math
from clearwing.symbolic import Symbol, free_symbols

_MOST_ROUNDS = 3
_TINY = 256  # Operations. Products this small are done in registers, in any order.


def rewrite(
    graph: Graph, math: Math, sizes: Sizes | None = None, report: Callable[[Rewrite], object] = lambda rewrite: None
) -> Graph:
    """The same function with its products in a cheaper order, or the very graph if there is none.

    `sizes` are the values of the graph's symbols in the call at hand. `report` receives each change.
    """
    if math is Math.EXACT:
        return graph
    if (once := multiply_rows_once(graph, report)) is not graph:
        graph = simplify(once)
    sizes = guards.rounded(graph, sizes or {})
    for _ in range(_MOST_ROUNDS):
        clusters = find_clusters(graph, math)
        if not clusters:
            break
        rewriter = _Rewriter(graph, sizes, report)
        is_complete = rewriter.decide(clusters)
        if rewriter.changes or rewriter.guards:
            graph = simplify(rewriter.run())
        # A search that hit a budget may get further from where it has got to.
        if is_complete or not rewriter.changes:
            break
    return graph


def _problem(expression: Expression) -> Problem:
    return Problem(expression.written, tuple(expression.definitions.items()), expression.math)


class _Rewriter(Pass):
    def __init__(self, graph: Graph, sizes: Sizes, report: Callable[[Rewrite], object]) -> None:
        super().__init__(graph)
        self.sizes, self.report = sizes, report
        self.repetitions = Repetitions(graph)
        self.changes: dict[Value, tuple[Expression, Choice, tuple[int, int]]] = {}
        self.guards: list[guards.Guard] = []

    def decide(self, clusters: Sequence[Cluster]) -> bool:
        """Fills `changes` and `guards`, and says whether every search was complete."""
        clusters = [cluster for cluster in clusters if not all(map(self._is_tiny, cluster.expressions))]
        searched = [each for cluster in clusters for each in cluster.expressions if has_choice(each)]
        solved = saturate([_problem(each) for each in searched])
        egraphs = {each: solved[_problem(each)] for each in searched if _problem(each) in solved}
        for cluster in clusters:
            self._decide(cluster, egraphs)
        return not any(each.is_cut_short or each not in egraphs or egraphs[each].is_cut_short for each in searched)

    def run(self) -> Graph:
        for guard in dict.fromkeys(self.guards):
            guard.emit(self.builder, self.sizes)
        return super().run()

    def visit(self, node: Node) -> None:
        if not node.outputs or node.outputs[0] not in self.changes:
            return self.copy(node)
        expression, choice, costs = self.changes[node.output]
        self.define(node.output, emit(self, expression, choice.term))
        self.report(record(expression, choice, self.value(node.output), self.value, costs))
        return None

    def _is_tiny(self, expression: Expression) -> bool:
        if free_symbols(*expression.extents):
            return False
        costs = Costs(expression, self.repetitions, self.sizes)
        spaces = [expression.space] if expression.is_one_loop else [term.space for term in expression.terms()]
        return max(map(costs.volume, spaces)) <= _TINY

    def _decide(self, cluster: Cluster, egraphs: Mapping[Expression, EGraph]) -> None:
        planner = Planner(cluster, egraphs, self.repetitions, self.sizes)
        plan, written = planner.best(), planner.as_written()
        for expression, choice in plan.choices.items():
            if choice is not None:
                costs = planner.share(expression, written), planner.share(expression, plan)
                self.changes[expression.value] = expression, choice, costs
        if symbols := self._symbols(cluster):
            for sizes in guards.probes(self.sizes, symbols):
                self._guard_against(Planner(cluster, egraphs, self.repetitions, sizes).best(), plan, planner)

    def _symbols(self, cluster: Cluster) -> list[Symbol]:
        """The symbols, known on entry, that a cluster's costs depend on."""
        dims = [dim for each in cluster.expressions for dim in (*each.extents, *self.repetitions[each.value])]
        mentioned = free_symbols(*dims)
        return [symbol for symbol in self.sizes if symbol in mentioned]

    def _guard_against(self, rival: Plan, plan: Plan, planner: Planner) -> None:
        if (guard := guards.Guard.between(planner.work(plan), planner.work(rival), self.sizes)) is not None:
            self.guards.append(guard)
