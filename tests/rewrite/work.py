"""Measures of a compiled function's optimised graph."""

import math
import os

from clearwing.ir import ops
from clearwing.ir.types import Tensor
from clearwing.symbolic import hint
from tests.oracle import check

BACKEND = os.getenv("ORACLE_BACKEND", "_evaluator")


def compiled(function, *args, **options):
    """The compilation of a call that agrees with NumPy."""
    return check(function, *args, backend=BACKEND, **options).dispatcher.variants[0].compilation


def optimized(compilation):
    return compilation.product("rewrite")


def multiplications(graph, size=hint):
    """How many multiplications the contractions make, in one pass through each loop."""
    total = 0
    for node in graph.body.walk():
        if isinstance(node.op, ops.Contract):
            extents = {k: n for labels, x in zip(node.op.operands, node.inputs) for k, n in zip(labels, x.shape)}
            total += math.prod(map(size, extents.values()))
    return total


def largest_tensor(graph):
    outputs = [output for node in graph.body.walk() for output in node.outputs if isinstance(output.type, Tensor)]
    return max(hint(output.type.size) for output in outputs)


def rules_of(compilation):
    return {rule for rewrite in compilation.rewrites for rule in rewrite.rules}
