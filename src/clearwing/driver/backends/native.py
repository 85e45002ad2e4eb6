"""Compiles to machine code through LLVM, or loads what an earlier process compiled from the same graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from clearwing.backends.llvm.abi import Signature
from clearwing.backends.llvm.assembler import Module
from clearwing.backends.llvm.debug import LocatedModule
from clearwing.backends.llvm.emit import Emitted, emit_module
from clearwing.backends.llvm.scope import Probe
from clearwing.backends.llvm.target import Effort, compile_object, host_target
from clearwing.capture.boundary.results import existing_arrays
from clearwing.driver.backends import stored
from clearwing.driver.backends.routines import with_own_routines, with_shared_routines
from clearwing.driver.pipeline import Compilation, optimize
from clearwing.ir.graph import Graph
from clearwing.ir.printer import graph_key
from clearwing.loops.statements import Program
from clearwing.loops.vectorise import Vectors
from clearwing.rewrite import size_class
from clearwing.runtime import blas, disk_cache, numpy_api
from clearwing.runtime.executable import Executable
from clearwing.schedule import Machine, schedule
from clearwing.support.options import Math, Options

Scheduler = Callable[[Compilation], Program]


class NativeRunner:
    """The dispatcher hands the `executable` of a runner to the native entry."""

    def __init__(self, code: stored.Code, traced: Graph, cache: bool) -> None:
        self.executable = Executable(code.object_code, Signature.of(traced), code.sites, cache=cache)
        self.views = set(range(len(traced.body.results))) - existing_arrays(traced.body.results)

    def __call__(self, inputs: Sequence[Any], symbols: Sequence[int], threads: int, /) -> list[Any]:
        return self.executable(inputs, symbols, threads, self.views)


def build(compilation: Compilation, scheduler: Scheduler | None = None) -> NativeRunner:
    traced, options = compilation.captured.graph, compilation.options
    if not options.cache or options.debug:
        code = generate(compilation, scheduler)
    else:
        key = _key(compilation)
        code = _load(compilation, key) or _generate_and_store(compilation, key, scheduler)
    return compilation.run("load", lambda: NativeRunner(code, traced, options.cache))


def generate(compilation: Compilation, scheduler: Scheduler | None = None) -> stored.Code:
    """Takes the traced graph through every stage down to object code."""
    target, options = host_target(), compilation.options
    program = (scheduler or schedule_loops)(compilation)
    module = LocatedModule(target, compilation.captured.graph) if options.debug else Module(target)
    emitted = compilation.run("emit", lambda: emit(program, module, options))
    effort = Effort.CHECKED if options.check else Effort.FUNCTIONS
    far = options.debug  # Such code goes to the linker that serves debuggers, which may scatter it.
    code = compilation.run("llvm", lambda: compile_object(emitted.text, target, effort, far))
    return stored.Code(code, emitted.sites)


def schedule_loops(compilation: Compilation) -> Program:
    graph, target, options = optimize(compilation), host_target(), compilation.options
    if options.math is not Math.EXACT:
        graph = compilation.run("routines", partial(with_own_routines, graph))
    graph = compilation.run("shared routines", partial(with_shared_routines, graph))
    machine = Machine(
        Vectors(target.vector_bytes, target.has("avx512bw")),
        has_blas=blas.available(),
        has_sorts=bool(numpy_api.sorts()),
        has_gufuncs=blas.available() and bool(numpy_api.inner_loops()),
        reorders_sums=options.math is Math.FAST,
    )
    return compilation.run("schedule", lambda: schedule(graph, machine))


def emit(program: Program, module: Module, options: Options, probe: Probe | None = None) -> Emitted:
    locate = module.locate if isinstance(module, LocatedModule) else None
    fast = options.math is Math.FAST
    return emit_module(program, module, fast=fast, check=options.check, locate=locate, probe=probe)


def _key(compilation: Compilation) -> str:
    """The order of products follows the sizes, so an entry is found only by sizes that pass its guard on them."""
    traced, options = compilation.captured.graph, compilation.options
    choices = options.math, options.check, size_class(traced, compilation.sizes)
    return disk_cache.make_key(graph_key(traced), stored.sharing(traced), repr(choices))


def _load(compilation: Compilation, key: str) -> stored.Code | None:
    if compilation.settings.on_optimized is not None:
        return None
    data = disk_cache.load(key)
    code = compilation.run("disk cache", lambda: stored.decode(data, compilation.captured.graph)) if data else None
    compilation.from_disk = code is not None
    return code


def _generate_and_store(compilation: Compilation, key: str, scheduler: Scheduler | None) -> stored.Code:
    code = generate(compilation, scheduler)
    if (data := stored.encode(code, compilation.captured.graph)) is not None:
        disk_cache.store(key, data)
    return code
