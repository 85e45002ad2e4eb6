"""Clearwing's own passes: for each stage, its text and where each part of that came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from clearwing.backends.llvm.debug_text import assembly_lines, ir_lines
from clearwing.backends.llvm.target import assembly, host_target, optimized_ir
from clearwing.backends.numpy_source import print_numpy
from clearwing.ir import printer
from clearwing.kernels.launch import Kernel
from clearwing.loops.printer import program_lines
from clearwing.support.spans import Spans
from clearwing.tools.sourcemaps.hlo import hlo_lines
from clearwing.tools.sourcemaps.kernel_passes import KernelStages, ptx_lines
from clearwing.tools.sourcemaps.maps import Piece, SourceMapDump
from clearwing.tools.sourcemaps.registry import NotApplicable, Pass
from clearwing.tools.sourcemaps.stages import Stages

Lines = Iterable[tuple[str, Spans]]


def compile_stages(work_dir: Path, fn: Any, args: Any, kwargs: Any, **options: Any) -> Stages:
    return KernelStages(fn, args, kwargs, options) if isinstance(fn, Kernel) else Stages(fn, args, kwargs, options)


def _of_nodes(lines: Iterable[printer.Line]) -> Lines:
    return ((line.text, line.node.spans if line.node else ()) for line in lines)


def _by_line(name: str, lines: Callable[[Stages], Lines]) -> Pass:
    return Pass(name, compile_stages, lambda stages, **options: SourceMapDump.of_lines(name, lines(stages)))


def _numpy(stages: Stages, **options: Any) -> SourceMapDump:
    """A bare name goes with the expression around it, since its own spans are those of the array's first reader."""
    if isinstance(stages, KernelStages):
        raise NotApplicable("a kernel has no form in NumPy")
    source = stages.run("numpy", print_numpy, stages.optimized)
    lines = source.text.split("\n")
    pieces = (Piece(piece.line - 1, piece.column, piece.end_column, piece.spans) for piece in source.mapped)
    kept = (piece for piece in pieces if not lines[piece.line][piece.column : piece.end_column].isidentifier())
    return SourceMapDump.of_pieces("numpy", source.text, kept)


PASSES = (
    _by_line("ir:traced", lambda s: _of_nodes(printer.graph_lines(s.traced))),
    _by_line("ir:optimized", lambda s: _of_nodes(printer.graph_lines(s.optimized))),
    _by_line("ir:loops", lambda s: ((line.text, line.spans) for line in program_lines(s.program))),
    Pass("numpy", compile_stages, _numpy),
    _by_line("llvm:original", lambda s: ir_lines(s.llvm.text, s.llvm.origins)),
    _by_line("llvm:optimized", lambda s: ir_lines(optimized_ir(s.llvm.text, host_target()), s.llvm.origins)),
    _by_line("asm", lambda s: assembly_lines(assembly(s.llvm.text, host_target()), s.llvm.origins)),
    _by_line("hlo:stable-hlo", lambda s: _of_nodes(s.xla.module.lines)),
    _by_line("hlo:original", lambda s: hlo_lines(s.xla.original_hlo(), s.xla.module)),
    _by_line("hlo:optimized", lambda s: hlo_lines(s.xla.optimized_hlo(), s.xla.module)),
    _by_line("ptx", ptx_lines),
)
