"""The native back end: loops, LLVM, and machine code loaded into this process."""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.assembler import Module
from clearwing.backends.llvm.emit import emit_module
from clearwing.backends.llvm.target import compile_object, host_target
from clearwing.driver.backends import Runner
from clearwing.driver.pipeline import Compilation, optimize
from clearwing.loops.vectorise import Vectors
from clearwing.runtime import blas
from clearwing.runtime.executable import Executable
from clearwing.schedule import Machine, schedule
from clearwing.support.options import Math


def build(compilation: Compilation) -> Runner:
    graph, target, options = optimize(compilation), host_target(), compilation.options
    fast = options.math is Math.FAST
    machine = Machine(Vectors(target.vector_bytes, target.has("avx512bw")), blas.available(), reorders_sums=fast)
    program = compilation.run("schedule", lambda: schedule(graph, machine))
    emitted = compilation.run("emit", lambda: emit_module(program, Module(target), fast=fast, check=options.check))
    code = compilation.run("llvm", lambda: compile_object(emitted.text, target))
    return compilation.run("load", lambda: Executable(code, abi.Signature.of(graph), emitted.sites))
