"""The machine that code is compiled for, and LLVM's part of a compile: text in, object code out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from clearwing.support.errors import InvalidIR
from clearwing.support.frozen import frozen

LLVM_VERSION: int = llvm.llvm_version_info[0]

_LONGEST_QUICK_TEXT = 1 << 18  # The quickest code generator shares no stack slots, and 900 kB of text overran 8 MB.


@frozen(slots=True)
class Target:
    triple: str
    cpu: str = ""
    features: str = ""  # In LLVM's form: "+avx2,-avx512f".

    def has(self, feature: str) -> bool:
        return f",+{feature}," in f",{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_device(self) -> bool:
        return self.triple.startswith(("spirv", "nvptx"))

    @property
    def has_c_library(self) -> bool:
        return not self.is_device

    @property
    def divides_slowly(self) -> bool:
        """Whether a vector division takes longer than some twenty fused multiply-adds, as on Intel's processors."""
        return self.is_x86 and self.has("fma") and not self.cpu.startswith("znver")

    @property
    def outruns_blas(self) -> bool:
        """Whether the runtime's own matrix product is known to be faster than OpenBLAS's."""
        return self.has("avx512f") and self.cpu.startswith("znver")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx") else 16


@cache
def host_target() -> Target:
    """The CPU that this process runs on."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot read the features on every system. The CPU's name implies them.
        features = ""
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


class Effort(Enum):
    """How hard LLVM works. Loops arrive vectorised and unrolled, so no level asks it for either."""

    AS_WRITTEN = auto()  # No passes, for code that is already as it should run.
    CHECKED = auto()  # The passes of `FUNCTIONS`, so that it computes the same, then the quickest code generator.
    FUNCTIONS = auto()  # Simplifies each function on its own, which hoists and shares work.
    MODULE = auto()  # Also inlines, which takes half as long again.


def compile_object(text: str, target: Target, effort: Effort = Effort.FUNCTIONS, far: bool = False) -> bytes:
    """An object file for the JIT linker. If it is `far`, its sections may be any distance apart."""
    if effort is Effort.CHECKED and len(text) > _LONGEST_QUICK_TEXT:
        effort = Effort.FUNCTIONS
    with _prepared(text, target, effort, far) as (module, machine):
        return bytes(machine.emit_object(module))


def optimized_ir(text: str, target: Target) -> str:
    with _prepared(text, target, Effort.FUNCTIONS) as (module, _):
        return str(module)


def assembly(text: str, target: Target) -> str:
    with _prepared(text, target, Effort.MODULE if target.is_device else Effort.FUNCTIONS) as (module, machine):
        return str(machine.emit_assembly(module))


@contextmanager
def _prepared(text: str, target: Target, effort: Effort, far: bool = False) -> Iterator[tuple[Any, Any]]:
    """The verified module and its machine. A context of its own frees the module's types and constants with it."""
    with llvm.create_context() as context, _machine(target, effort, far) as machine, _parse(text, context) as module:
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        if effort is not Effort.AS_WRITTEN:
            _optimize(module, machine, effort)
        yield module, machine


def _parse(text: str, context: Any) -> Any:
    """LLVM ends the process when it compiles a malformed module, so nothing gets past here unverified."""
    try:
        module = llvm.parse_assembly(text, context)
    except RuntimeError as error:
        raise InvalidIR(str(error)) from None
    try:
        module.verify()
    except RuntimeError as error:
        module.close()
        raise InvalidIR(str(error)) from None
    return module


def _machine(target: Target, effort: Effort, far: bool) -> Any:
    if target.is_device:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    else:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    level = 0 if effort is Effort.CHECKED else 2
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu,
        features=target.features,
        opt=level,
        reloc="static" if far else "pic",
        codemodel="large" if far else "small",
    )


@cache
def _stop_looking_for_checksums() -> None:
    """LLVM's search for a CRC takes time exponential in a loop's chain of selects. The switch is process-wide."""
    if LLVM_VERSION == 22:  # An option that another version lacks would end the process.
        llvm.set_option("clearwing", "-disable-loop-idiom-hashrecognize")


def _optimize(module: Any, machine: Any, effort: Effort) -> None:
    """O1 is the cheapest pipeline in llvmlite that moves work out of loops."""
    _stop_looking_for_checksums()
    with llvm.create_pipeline_tuning_options(speed_level=1) as tuning:
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_interleaving = tuning.loop_unrolling = False
        with llvm.create_pass_builder(machine, tuning) as builder:
            if effort is Effort.MODULE:
                passes, units = builder.getModulePassManager(), [module]
            else:
                passes, units = builder.getFunctionPassManager(), [f for f in module.functions if not f.is_declaration]
                passes.add_aggressive_instcombine_pass()  # It knows idioms, such as counting bits by shifts and masks.
            for unit in units:
                passes.run(unit, builder)
            # llvmlite's `close` finds the wrong base class's method, and would leak the pipeline.
            llvm.newpassmanagers.NewPassManager._dispose(passes)
            passes.detach()
