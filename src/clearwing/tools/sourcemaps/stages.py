"""One call, compiled as far as each tool needs and no further. Nothing here runs it or touches a cache."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from clearwing.backends.llvm.debug import LocatedModule
from clearwing.backends.llvm.target import host_target
from clearwing.capture.boundary import History
from clearwing.driver import pipeline
from clearwing.driver.backends import BACKENDS, native
from clearwing.driver.jit import Jitted
from clearwing.driver.pipeline import Compilation
from clearwing.driver.reporting import reporting
from clearwing.driver.settings import Settings
from clearwing.driver.variants import Call, Runnable
from clearwing.ir import ops
from clearwing.ir.graph import Graph
from clearwing.loops.statements import Program
from clearwing.support.errors import GuardFailed, Unsupported
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.spans import Spans
from clearwing.tools.sourcemaps.registry import NotApplicable

Product = TypeVar("Product")


class LocatedText(NamedTuple):
    """An LLVM module with line tables, and the spans that they refer to."""

    text: str
    origins: Sequence[Spans]


class Stages:
    """Captures a call at once, and compiles on demand.

    What is compiled is what the call would run. For a jitted function that may be a variant that it has already, or
    one with run-time sizes because of its earlier calls.
    """

    def __init__(self, fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self.settings = settings_for(fn, options)
        self.xla_settings = settings_for(fn, {**options, "backend": "xla"})
        self.function = fn.py_func if isinstance(fn, Jitted) else fn
        self.call = Call(args, kwargs, self.settings.options())
        is_as_jitted = isinstance(fn, Jitted) and fn.settings.backend == self.settings.backend
        self.dispatcher = fn.dispatcher if is_as_jitted else None
        self.compilation = self._of_variant() or self._captured(self.settings)

    def inputs(self) -> tuple[list[Any], list[int]]:
        """What the call passes for the graph's parameters, and for its symbols."""
        sizes = {**self.compilation.sizes, **self.call.symbols}
        sources = self.compilation.captured.sources
        return list(map(self.call.fetch, sources)), [sizes[symbol] for symbol in self.traced.body.symbols]

    def run(self, name: str, work: Callable[..., Product], *arguments: Any) -> Product:
        with self.compiling():
            return self.compilation.run(name, partial(work, *arguments))

    @property
    def traced(self) -> Graph:
        return self.compilation.captured.graph

    @property
    def optimized(self) -> Graph:
        with self.compiling():
            return pipeline.optimize(self.compilation)

    @cached_property
    def program(self) -> Program:
        with self.compiling():
            program: Program = self.compilation.product("schedule") or native.schedule_loops(self.compilation)
        return program

    @cached_property
    def llvm(self) -> LocatedText:
        module = LocatedModule(host_target(), self.traced)
        emitted = self.run("emit", native.emit, self.program, module, self.compilation.options)
        return LocatedText(emitted.text, module.origins)

    @property
    def xla(self) -> Any:
        """The `Executable` of the XLA back end."""
        if isinstance(self._xla, Unsupported):
            raise NotApplicable(str(self._xla), self._xla.span, self._xla.advice) from self._xla
        return self._xla

    @cached_property
    def _xla(self) -> Any:
        backend = BACKENDS["xla"].load()
        try:
            if backend.sizing_symbols(self.traced):
                compilation = self._captured(replace(self.xla_settings, on_traced=None, on_optimized=None))
            else:
                compilation = copy.copy(self.compilation)
                compilation.settings = replace(self.xla_settings, on_optimized=self.settings.on_optimized)
            with self.compiling():
                backend.build(compilation)
        except Unsupported as refusal:
            return refusal
        return compilation.product("xla")

    def _of_variant(self) -> Compilation | None:
        """The capture that the jitted function would use, unless only a run could tell."""
        variants = self.dispatcher.variants if self.dispatcher and self.settings.on_traced is None else ()
        variant = next((variant for variant in variants if variant.admits(self.call)), None)
        if variant is None or _is_guarded_by_values(variant):
            return None
        earlier = variant.compilation
        compilation = Compilation(self.settings, self.call.options, earlier.cause, earlier.guards, earlier.stages[:1])
        compilation.captured, compilation.sizes = earlier.captured, earlier.sizes
        return compilation

    def _captured(self, settings: Settings) -> Compilation:
        compilation, call = Compilation(settings, self.call.options), self.call
        with self.compiling():
            history = self.dispatcher.history.copy() if self.dispatcher else History()
            pipeline.trace(compilation, self.function, call.args, call.kwargs, history)
        call.refresh()
        return compilation

    @contextmanager
    def compiling(self) -> Iterator[None]:
        with reporting(self.function), COMPILER_LOCK:
            yield


def settings_for(fn: Any, options: Mapping[str, Any]) -> Settings:
    """A jitted function's observers hear only of its own compiles, and only XLA gets XLA's options."""
    if not callable(fn):
        raise TypeError(f"expected a function, not {fn!r}")
    own = fn.settings if isinstance(fn, Jitted) else Settings()
    names = [field.name for field in fields(Settings)]
    if unknown := [name for name in options if name not in names]:
        raise TypeError(f"unknown option {unknown[0]!r}: the options are {', '.join(names)}")
    changes: dict[str, Any] = {"on_traced": None, "on_optimized": None, **options}
    if changes.get("backend", own.backend) != "xla":
        changes["xla_options"] = None
    return replace(own, **changes)


def _is_guarded_by_values(variant: Runnable) -> bool:
    nodes = variant.compilation.captured.graph.body.walk()
    return any(isinstance(node.op, ops.Check) and node.op.error is GuardFailed for node in nodes)
