"""The stages of a kernel: those of a launch on the CPU, and its PTX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from clearwing.backends.llvm.debug_text import Line, assembly_lines
from clearwing.backends.llvm.device.ptx import Ptx, compile_ptx
from clearwing.capture.boundary import History
from clearwing.driver.jit import Jitted
from clearwing.driver.pipeline import Compilation
from clearwing.driver.settings import Settings
from clearwing.ir.graph import Graph
from clearwing.kernels.devices import cpu
from clearwing.kernels.devices.compiled import capture_launch, optimized
from clearwing.kernels.devices.offload import emit_for
from clearwing.kernels.launch import Kernel
from clearwing.kernels.spaces import require_valid
from clearwing.loops.statements import Program
from clearwing.tools.sourcemaps.registry import NotApplicable
from clearwing.tools.sourcemaps.stages import Stages


class KernelStages(Stages):
    """The arguments are those of `call_kernel` after the kernel. No device need be there."""

    def __init__(
        self, kernel: Kernel, args: Sequence[Any], kwargs: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        if kwargs.keys() - {"device"}:
            raise TypeError("a kernel takes its arguments by position")
        require_valid(next(iter(args), None))
        self.kernel = kernel
        super().__init__(Jitted(kernel.py_func, kernel.settings), args, {}, options)

    @property
    def optimized(self) -> Graph:
        with self.compiling():
            return optimized(self.compilation)

    @cached_property
    def program(self) -> Program:
        with self.compiling():
            return cpu.schedule_loops(self.compilation)

    @property
    def xla(self) -> Any:
        raise NotApplicable("XLA does not run kernels")

    def _captured(self, settings: Settings, target: str = "cpu") -> Compilation:
        compilation = Compilation(settings, self.call.options)
        with self.compiling():
            capture_launch(compilation, self.kernel, self.call.args, target, History())
        return compilation

    def ptx_lines(self) -> list[Line]:
        compilation = self._captured(self.settings, "cuda")
        compilation.options = replace(compilation.options, debug=True)
        with self.compiling():
            module = emit_for(Ptx(), compilation)
        return list(assembly_lines(self.run("llvm", compile_ptx, module.text), module.origins))


def ptx_lines(stages: Stages) -> list[Line]:
    if not isinstance(stages, KernelStages):
        raise NotApplicable("only a kernel is compiled to PTX")
    return stages.ptx_lines()
