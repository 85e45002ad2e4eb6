"""The SPIR-V dialect, for OpenCL. Its builtins have the names that OpenCL C's compilers give them."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from clearwing.backends.llvm.assembler import Function, Value, constant
from clearwing.backends.llvm.device.memory import LOCAL, DeviceScope, pointer
from clearwing.backends.llvm.device.statements import add_parameter
from clearwing.backends.llvm.target import Target
from clearwing.ir.types import INT32, INT64
from clearwing.loops.kernel import Kernel, extent_of
from clearwing.support.errors import InvalidIR
from clearwing.symbolic import hint

_LOCAL_AND_GLOBAL = 3
_DEVICE_SCOPE = 1
_SEQUENTIAL_IN_ALL_MEMORY = 0x10 | 0x100 | 0x200
_CAPABILITY, _HEADER_WORDS = 17, 5
FLOAT16, FLOAT64 = 9, 10
"""The numbers of the `capabilities` that a device may lack."""


class SpirV:
    target = Target("spirv64-unknown-unknown")
    kernel_convention = "spir_kernel"
    function_convention = "spir_func"
    function_linkage = "internal"
    constant_space = 2
    items_may_leave = False

    def start(self, scope: DeviceScope, kernel: Kernel) -> tuple[int, ...] | None:
        """OpenCL's first dimension is the fastest. Shared arrays are the kernel's last parameters."""
        f = scope.function
        items = "_Z12get_local_idj" if kernel.groups else "_Z13get_global_idj"
        for builtin, ids in (("_Z12get_group_idj", kernel.groups), (items, kernel.items)):
            for dimension, symbol in enumerate(reversed(ids)):
                f.module.declare(builtin, "spir_func i64", ["i32"], "nounwind willreturn memory(none)")
                scope.symbols[symbol] = f.emit(f"call spir_func i64 @{builtin}(i32 {dimension})", INT64)
        scope.fixed |= {array: add_parameter(f, pointer("", LOCAL)) for array in kernel.shared}
        return tuple(hint(extent_of(index)) for index in kernel.items) if kernel.groups else None

    def barrier(self, f: Function) -> None:
        _call(f, "_Z7barrierj", constant(_LOCAL_AND_GLOBAL, INT32))

    def fence(self, f: Function) -> None:
        scope, order = constant(_DEVICE_SCOPE, INT32), constant(_SEQUENTIAL_IN_ALL_MEMORY, INT32)
        _call(f, "_Z21__spirv_MemoryBarrierii", scope, order)


def _call(f: Function, builtin: str, *arguments: Value) -> None:
    f.module.declare(builtin, "spir_func void", [argument.type for argument in arguments], "convergent nounwind")
    f.do(f"call spir_func void @{builtin}({', '.join(map(str, arguments))})")


def compile_spirv(text: str) -> bytes:
    """LLVM's SPIR-V back end keeps state between modules and aborts on some, so each gets a process of its own."""
    command = [sys.executable, "-P", "-S", str(Path(__file__).with_name("spirv_process.py")), SpirV.target.triple]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    finished = subprocess.run(command, input=text.encode(), capture_output=True, env=environment, check=False)
    if finished.returncode != 0:
        raise InvalidIR(f"LLVM made no SPIR-V: {finished.stderr.decode(errors='replace').strip() or 'it crashed'}")
    return finished.stdout


def capabilities(module: bytes) -> set[int]:
    """What a module asks of a device. Its first instructions, of two words each, say so."""
    words, found = memoryview(module).cast("I")[_HEADER_WORDS:], set()
    while words[0] & 0xFFFF == _CAPABILITY:
        found.add(words[1])
        words = words[2:]
    return found
