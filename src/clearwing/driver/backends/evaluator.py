"""Runs the optimised graph on the evaluator, which tells a fault before scheduling from one after it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clearwing.driver.backends import Runner
from clearwing.driver.pipeline import Compilation, optimize
from clearwing.ir import ops
from clearwing.ir.evaluate import Evaluator
from clearwing.ir.graph import Graph, Node
from clearwing.support.tracebacks import located


class _LocatingEvaluator(Evaluator):
    def run(self, node: Node) -> None:
        try:
            super().run(node)
        except Exception as error:
            if isinstance(node.op, ops.Check):
                raise located(error.with_traceback(None), node.spans) from None
            if isinstance(node.op, ops.Call):
                located(error, node.spans)
            raise


def build(compilation: Compilation) -> Runner:
    return runner(optimize(compilation))


def runner(graph: Graph) -> Runner:
    body = graph.body

    def run(inputs: Sequence[Any], symbols: Sequence[int], threads: int) -> list[Any]:
        evaluator = _LocatingEvaluator()
        evaluator.symbols.update(zip(body.symbols, symbols, strict=True))
        for parameter, given in zip(body.parameters, inputs, strict=True):
            evaluator.define(parameter, given)
        return evaluator.run_region(body)

    return run
