"""Turns terms and rules into egglog's commands, and its tables back into an e-graph."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clearwing.rewrite import engine
from clearwing.rewrite.rules import FACTS, RULES, Rule
from clearwing.rewrite.terms import SIGNATURES, Term
from clearwing.support.frozen import frozen
from clearwing.support.options import Math

MOST_STEPS = 24
MOST_ROWS = 4_000
MOST_ROWS_IN_ALL = 40_000


class Problem(NamedTuple):
    """A term, some pairs of terms that are known to be equal, and the mode whose rules apply."""

    term: Term
    equalities: tuple[tuple[Term, Term], ...]
    math: Math


class ENode(NamedTuple):
    """One way to compute the class `owner`, from the classes in `operands`. `rule` names what derived it."""

    owner: int
    head: str
    indices: int
    detail: int
    operands: tuple[int, ...]
    rule: str


@frozen(slots=True)
class EGraph:
    """The numbers of the classes and the order of the nodes mean nothing. `is_cut_short` if it hit its budget."""

    root: int
    nodes: tuple[ENode, ...]
    is_cut_short: bool


def saturate(problems: Sequence[Problem], rules: Sequence[Rule] = RULES) -> dict[Problem, EGraph]:
    """The e-graph of each problem that the budget reaches. Equal problems, as of a network's layers, run once."""
    distinct = list(dict.fromkeys(problems))
    if not distinct:
        return {}
    job = engine.Job(
        prelude=[*_language(), *FACTS, *(_spelled(rule, number) for number, rule in enumerate(rules))],
        problems=[_commands(problem) for problem in distinct],
        step="(run-schedule (saturate (run facts)) (run rules))",
        exported=["root", *SIGNATURES, *(f"why-{head}" for head in SIGNATURES)],
        most_steps=MOST_STEPS,
        most_rows=MOST_ROWS,
        most_rows_in_all=MOST_ROWS_IN_ALL,
    )
    return {problem: _egraph(tables, rules) for problem, tables in zip(distinct, engine.run(job), strict=False)}


def _language() -> Iterator[str]:
    yield from ("(sort Term)", "(ruleset facts)", "(ruleset rules)", "(relation allows (i64))")
    yield "(function root () Term :merge old)"
    yield "(function indices (Term) i64 :merge old)"
    for head, (has_detail, operands) in SIGNATURES.items():
        sorts = ["i64"] * (1 + has_detail) + ["Term"] * operands
        variables = " ".join(f"x{position}" for position in range(len(sorts)))
        yield f"(constructor {head} ({' '.join(sorts)}) Term)"
        yield f"(function why-{head} ({' '.join(sorts)}) i64 :merge (min old new))"
        yield f"(rule ((= e ({head} {variables}))) ((set (indices e) x0)) :ruleset facts)"


def _spelled(rule: Rule, number: int) -> str:
    """A rule that also notes, beside the node that it makes, its own number."""
    mentioned = sorted(set(re.findall(r"\b[ABC]\b", " ".join([rule.result, *rule.conditions]))))
    lookups = [f"(= {name} (indices {name.lower()}))" for name in mentioned]
    query = " ".join([f"(allows {rule.math.value})", f"(= e {rule.pattern})", *lookups, *rule.conditions])
    return f"(rule ({query}) ((union e {rule.result}) (set (why-{rule.result[1:]} {number})) :ruleset rules)"


def _commands(problem: Problem) -> list[str]:
    modes = [f"(allows {mode.value})" for mode in Math if mode <= problem.math]
    return [*modes, f"(set (root) {problem.term})", *(f"(union {left} {right})" for left, right in problem.equalities)]


def _egraph(tables: engine.Tables, rules: Sequence[Rule]) -> EGraph:
    nodes = []
    for head, (has_detail, _) in SIGNATURES.items():
        reasons = {_inputs(head, row): len(rules) for row in tables[head]}
        for row in tables[f"why-{head}"]:
            reasons[_inputs(head, row)] = min(row[-1], reasons[_inputs(head, row)])
        for inputs, owner in {_inputs(head, row): row[-1] for row in tables[head]}.items():
            rule = rules[reasons[inputs]].name if reasons[inputs] < len(rules) else ""
            nodes.append(ENode(owner, head, inputs[0], inputs[1] if has_detail else 0, inputs[1 + has_detail :], rule))
    return EGraph(tables["root"][0][0], tuple(nodes), sum(map(len, tables.values())) > MOST_ROWS)


def _inputs(head: str, row: list[int]) -> tuple[int, ...]:
    """A product and its mirror image count as one node."""
    return (row[0], *sorted(row[1:-1])) if head == "Product" else tuple(row[:-1])
