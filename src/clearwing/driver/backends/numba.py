"""Prints the optimised graph as loops, and has Numba compile them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numba

from clearwing.backends.numpy_source import Source, print_numba
from clearwing.capture.boundary.guards import IsArray
from clearwing.capture.boundary.layouts import Layout
from clearwing.driver.backends.numpy import SourceRunner
from clearwing.driver.pipeline import Compilation, optimize
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Value
from clearwing.support.errors import Unsupported
from clearwing.symbolic import dense_strides


class NumbaRunner(SourceRunner):
    def __init__(self, source: Source, graph: Graph) -> None:
        super().__init__(source, graph)
        self.templates = {node.op.message for node in graph.body.walk() if isinstance(node.op, ops.Check)}

    def compile(self, layouts: Sequence[Layout | None]) -> None:
        """Compiles now, so that a failure is a fallback rather than an error in the middle of a call."""
        types = [*map(_numba_type, self.body.parameters, layouts), *[numba.int64] * len(self.source.symbols)]
        dispatcher: Any = self.function
        try:
            dispatcher.compile(tuple(types))
        except numba.core.errors.NumbaError as error:
            reason = next((line for line in str(error).splitlines()[1:] if line.strip()), type(error).__name__)
            raise Unsupported(
                f"Numba refuses the program ({reason.strip()})", advice="Use another back end."
            ) from error
        dispatcher.disable_compile()

    def __call__(self, inputs: Sequence[Any], symbols: Sequence[int], threads: int, /) -> Sequence[Any]:
        try:
            results = super().__call__(inputs, symbols, threads)
        except Exception as error:
            if len(error.args) > 1 and isinstance(error.args[0], str) and error.args[0] in self.templates:
                error.args = (error.args[0].format(*error.args[1:]),)
            raise
        pairs = zip(self.body.results, results, strict=True)
        return [value.dtype.type(result) if value.is_scalar else result for value, result in pairs]


def _numba_type(parameter: Value, layout: Layout | None) -> Any:
    element = numba.from_dtype(parameter.dtype)
    if layout is None:
        return element
    order = "C" if parameter.strides == dense_strides(parameter.shape) else "A"
    return numba.types.Array(element, len(parameter.shape), order, readonly=not layout.writeable)


def build(compilation: Compilation) -> NumbaRunner:
    graph = optimize(compilation)
    source = compilation.run("numba", lambda: print_numba(graph))

    def load() -> NumbaRunner:
        runner = NumbaRunner(source, graph)
        captured = compilation.captured
        layouts = {guard.source: guard.layout for guard in captured.guards if isinstance(guard, IsArray)}
        runner.compile([layouts.get(each) for each in captured.sources])
        return runner

    return compilation.run("load", load)
