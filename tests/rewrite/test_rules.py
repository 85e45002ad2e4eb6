"""Every rule keeps the value of random terms, as the evaluator computes it."""

import random
import re

import numpy as np
import pytest

from clearwing.ir.evaluate import evaluate
from clearwing.ir.graph import Graph, Value
from clearwing.ir.rebuild import Rebuilder
from clearwing.ir.types import Tensor
from clearwing.rewrite.emit import emit
from clearwing.rewrite.expressions import Expression, Leaf
from clearwing.rewrite.rules import RULES
from clearwing.rewrite.saturate import Problem, saturate
from clearwing.rewrite.terms import Term, make, members, product, total
from clearwing.support.options import Math
from clearwing.symbolic import axis
from tests.ir.sketch import Sketch

EXTENTS = [3, 3, 3, 2]  # A diagonal needs equal extents, and an unequal one exposes a mix-up of indices.
SETS = 2 ** len(EXTENTS)
LEAVES = [Term("Leaf", number % SETS, number) for number in range(2 * SETS)]


def random_term(rng, pattern):
    """A term of a pattern's form, in which each variable is a leaf or a diagonal matrix."""
    tokens, variables = iter(re.findall(r"[\w-]+", pattern)), {}

    def delta():
        return Term("Delta", rng.choice([3, 5, 6]))

    def parse():
        head = next(tokens)
        if head.islower():
            term = product(delta(), rng.choice(LEAVES[:3])) if rng.random() < 0.3 else rng.choice(LEAVES)
            return variables.setdefault(head, term)
        next(tokens)
        if head == "Delta":
            return delta()
        if head == "Add":
            next(tokens)
            left, right = parse(), parse()
            return Term("Add", left.indices | right.indices, rng.choice([1, -1]), (left, right))
        summed = rng.randrange(SETS) & rng.randrange(SETS) | 1 << rng.randrange(5)
        return total(parse(), summed) if head == "Sum" else product(parse(), parse(), summed)

    return parse()


def values_of(terms, dtype):
    """Each term's value, broadcast over all the indices."""
    rng, sketch = np.random.default_rng(0), Sketch()
    shapes = [tuple(EXTENTS[index] for index in members(leaf.indices)) for leaf in LEAVES]
    sources = [Value(Tensor(dtype, shape)) for shape in shapes]
    expression = Expression(Value(Tensor(dtype, tuple(EXTENTS))), Math.FAST, EXTENTS)
    expression.leaves += [Leaf(x, tuple(map(axis, members(leaf.indices)))) for x, leaf in zip(sources, LEAVES)]
    rebuilder = Rebuilder(Graph("f", sketch.blocks[0].finish([], sources)), sketch)
    results = [emit(rebuilder, expression, term) for term in terms]
    inputs = [rng.integers(-1, 2, shape) > 0 if dtype.kind == "b" else rng.integers(-99, 99, shape) for shape in shapes]
    return evaluate(Graph("f", sketch.blocks[0].finish(results, sources)), [x.astype(dtype) for x in inputs])


def derivations(egraph):
    """Each term that a rule made, beside the first term of its class that could be built without one."""
    first, pairs = {}, []
    waiting = sorted(egraph.nodes, key=lambda node: bool(node.rule))
    while waiting:
        node = next(node for node in waiting if all(operand in first for operand in node.operands))
        waiting.remove(node)
        term = make(node.head, node.indices, node.detail, tuple(first[operand] for operand in node.operands))
        first.setdefault(node.owner, term)
        pairs += [(first[node.owner], term)] * bool(node.rule)
    return pairs


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_rule_keeps_values(rule):
    rng = random.Random(rule.name)
    problems = [Problem(random_term(rng, rule.pattern), (), Math.FAST) for _ in range(60)]
    commute = [other for other in RULES if other.name == "commute" and other is not rule]
    egraphs = saturate(problems, [rule, *commute])
    fired = [egraph for egraph in egraphs.values() if any(node.rule == rule.name for node in egraph.nodes)]
    assert len(fired) >= 3
    terms = [term for egraph in fired[:12] for pair in derivations(egraph) for term in pair]
    for dtype in map(np.dtype, ["f8", "i1", "?"]):
        subtracts = any(step.head == "Add" and step.detail < 0 for term in terms for step in term.walk())
        if dtype.kind != "b" or not subtracts:
            values = values_of(terms, dtype)
            for position in range(0, len(terms), 2):
                np.testing.assert_array_equal(*values[position : position + 2], err_msg=str(terms[position + 1]))


@pytest.mark.parametrize("math", Math)
def test_a_mode_uses_only_its_own_rules(math):
    rng = random.Random(0)
    problems = [Problem(random_term(rng, rule.pattern), (), math) for rule in RULES for _ in range(4)]
    used = {node.rule for egraph in saturate(problems).values() for node in egraph.nodes} - {""}
    allowed = {rule.name for rule in RULES if rule.math <= math}
    assert used <= allowed
    assert ("distribute" in used) == (math is Math.FAST)
