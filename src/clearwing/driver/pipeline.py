"""One compilation: capture, the one list of passes, and a record of what each stage made."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from clearwing.analysis.doubts import sizes_in_doubt
from clearwing.capture import capture
from clearwing.capture.boundary import Boundary, Captured, History, ProgramRaises, Recapture
from clearwing.capture.boundary.guards import Guard
from clearwing.capture.host_cost import refuse_if_slower
from clearwing.driver.backends import BACKENDS, Runner
from clearwing.driver.settings import Observer, Settings
from clearwing.ir.graph import Graph
from clearwing.ir.printer import PrintedGraph, format_graph
from clearwing.ir.verify import verify
from clearwing.rewrite import Rewrite, rewrite
from clearwing.simplify import simplify
from clearwing.support.errors import Unsupported
from clearwing.support.options import Options
from clearwing.support.python_runtime import collecting_rarely, deep_stack
from clearwing.support.telemetry import telemetry_span
from clearwing.support.wrappers import Staged
from clearwing.symbolic import Symbol
from clearwing.symbolic.effort import TooIntricate, limited_to

Product = TypeVar("Product")

GRAPH_PASSES: tuple[tuple[str, Callable[[Graph, Compilation], Graph]], ...] = (
    ("simplify", lambda graph, compilation: simplify(graph)),
    ("rewrite", lambda graph, record: rewrite(graph, record.options.math, record.sizes, record.rewrites.append)),
)

_MOST_RECAPTURES = 32
_MOST_TERMS = 100_000  # Of algebra, in a compile with run-time sizes. That takes some seconds, and few need half.


class CompilerBug(Unsupported):
    """A stage failed for a reason that is not the program's."""


@dataclass(frozen=True, slots=True, eq=False)
class Stage:
    name: str
    product: Any
    seconds: float


@dataclass(eq=False)
class Compilation:
    """The record of one compilation, which grows as the stages run. `cause` is why no earlier one would do.

    `guards` are those of the capture so far, so they also describe the calls that would fail as this one did.
    """

    settings: Settings
    options: Options
    cause: str = ""
    guards: tuple[Guard, ...] = ()
    stages: list[Stage] = field(default_factory=list)
    sizes: Mapping[Symbol, int] = field(default_factory=dict)  # The graph's symbols in the call that was captured.
    rewrites: list[Rewrite] = field(default_factory=list)
    is_at_edge: bool = False  # Whether one of those sizes is 0, or has become 1.
    from_disk: bool = False
    captured: Captured = field(init=False)

    def run(self, name: str, work: Callable[[], Product]) -> Product:
        """Runs a stage: times it, records its product, and turns an unforeseen error into a refusal."""
        started = time.perf_counter()
        with telemetry_span(name) as annotate, deep_stack():
            try:
                product = work()
                graph = product.graph if isinstance(product, Captured) else product
                if isinstance(graph, Graph):
                    annotate("nodes", sum(1 for _ in graph.body.walk()))
                    if self.options.check:
                        verify(graph)
            except (Unsupported, ProgramRaises):
                raise
            except Exception as error:
                raise self._bug(name, error) from error
        self.stages.append(Stage(name, product, time.perf_counter() - started))
        return product

    def product(self, name: str) -> Any:
        """What the last stage of this name made, or None if there was none."""
        return next((stage.product for stage in reversed(self.stages) if stage.name == name), None)

    def _bug(self, stage: str, error: Exception) -> CompilerBug:
        detail = str(error).strip().partition("\n")[0][:200]
        bug = CompilerBug(
            f"the stage `{stage}` met a bug in the compiler ({type(error).__name__}: {detail})",
            advice="Please report this, with the error that `strict=True` raises.",
        )
        for earlier in reversed(self.stages):
            graph = earlier.product.graph if isinstance(earlier.product, Captured) else earlier.product
            if isinstance(graph, Graph):
                bug.add_note(f"The IR after `{earlier.name}`:\n{format_graph(graph)}")
                break
        return bug


def trace(
    compilation: Compilation, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], history: History
) -> Captured:
    """Captures a call. What cannot be captured with run-time sizes gets a second try with constant ones."""
    history.call += 1
    compilation.captured = compilation.run("capture", partial(_capture, compilation, (function, args, kwargs), history))
    _show(compilation.settings.on_traced, compilation.captured.graph)
    return compilation.captured


def _capture(
    compilation: Compilation, call: tuple[Any, Sequence[Any], Mapping[str, Any]], history: History, general: bool = True
) -> Captured:
    settings = compilation.settings
    is_for_cpu = settings.backend == "native" and not history.takes_lazy_arrays and not isinstance(call[0], Staged)
    sizing_symbols = getattr(BACKENDS[settings.backend].load(), "sizing_symbols", None)
    for _ in range(_MOST_RECAPTURES):
        boundary = Boundary(history, general and history.allows_symbols, is_for_cpu)
        compilation.sizes = boundary.symbols
        try:
            captured = capture(boundary, *call)
        except Recapture:
            continue
        except (Unsupported, ProgramRaises):
            if not boundary.inputs.sizes.has_generalised:
                raise
            return _capture(compilation, call, history, general=False)
        else:
            if is_for_cpu and boundary.inputs.sizes.assume_large(sizes_in_doubt(captured.graph)):
                continue
            if is_for_cpu and not settings.strict:
                refuse_if_slower(captured.graph, boundary)
            if sizing_symbols is None or not (needed := sizing_symbols(captured.graph)):
                compilation.is_at_edge = boundary.inputs.sizes.is_at_edge
                return captured
            boundary.specialise(*needed)
        finally:
            compilation.guards = boundary.close()
    raise Unsupported("capture kept finding more inputs that it needs as constants")


def optimize(compilation: Compilation) -> Graph:
    """The traced graph after every pass. They run once, however many back ends ask."""
    if isinstance(done := compilation.product(GRAPH_PASSES[-1][0]), Graph):
        return done
    graph = compilation.captured.graph
    for name, transform in GRAPH_PASSES:
        graph = compilation.run(name, partial(transform, graph, compilation))
    _show(compilation.settings.on_optimized, graph)
    return graph


def compile_call(
    compilation: Compilation,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    can_wait: Callable[[Compilation], bool] = lambda compilation: False,
) -> Runner | None:
    """Takes a call through every stage, or only captures it if the rest `can_wait`. The arguments stay as they are."""
    settings = compilation.settings

    def attempt() -> Runner | None:
        backend = BACKENDS[settings.backend].load()
        annotate("function", trace(compilation, function, args, kwargs, history).graph.name)
        if can_wait(compilation):
            return None
        runner: Runner = backend.build(compilation)
        annotate("cache", "disk hit" if compilation.from_disk else "miss")
        return runner

    span = telemetry_span("compile", backend=settings.backend, math=str(compilation.options.math))
    with collecting_rarely(), span as annotate:
        if compilation.cause:
            annotate("cause", compilation.cause)
        if history.seen and history.allows_symbols:  # Then sizes may have changed, and become symbols.
            with suppress(TooIntricate), limited_to(_MOST_TERMS):
                return attempt()
            history.allows_symbols = history.first_general is None
            compilation.stages.clear()
            compilation.rewrites.clear()
        return attempt()


def _show(observer: Observer | None, graph: Graph) -> None:
    if observer is not None:
        observer(PrintedGraph(graph))
