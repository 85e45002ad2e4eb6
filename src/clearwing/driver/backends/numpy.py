"""Runs the optimised graph as generated NumPy source."""

from __future__ import annotations

import itertools
import linecache
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from clearwing.backends.numpy_source import Source, print_numpy
from clearwing.driver.pipeline import Compilation, optimize
from clearwing.ir.graph import Graph

_SERIALS = itertools.count(1)


class SourceRunner:
    """Runs a generated module, whose lines tracebacks can show for as long as the runner lives."""

    def __init__(self, source: Source, graph: Graph) -> None:
        self.source, self.body = source, graph.body
        file = f"<generated {source.function} {next(_SERIALS)}>"
        linecache.cache[file] = len(source.text), None, source.text.splitlines(keepends=True), file
        weakref.finalize(self, linecache.cache.pop, file, None)
        namespace = dict(source.objects)
        exec(compile(source.text, file, "exec"), namespace)
        namespace.update(source.objects)
        self.function: Callable[..., Any] = namespace[source.function]

    def arguments(self, inputs: Sequence[Any], symbols: Sequence[int]) -> list[Any]:
        pairs = zip(self.body.parameters, inputs, strict=True)
        given = [parameter.dtype.type(value) if parameter.is_scalar else value for parameter, value in pairs]
        return [*given, *(symbols[position] for position in self.source.symbols)]

    def __call__(self, inputs: Sequence[Any], symbols: Sequence[int], threads: int, /) -> Sequence[Any]:
        returned = self.function(*self.arguments(inputs, symbols))
        return [returned] if len(self.body.results) == 1 else returned or ()


def build(compilation: Compilation) -> SourceRunner:
    graph = optimize(compilation)
    source = compilation.run("numpy", lambda: print_numpy(graph))
    return compilation.run("load", lambda: SourceRunner(source, graph))
