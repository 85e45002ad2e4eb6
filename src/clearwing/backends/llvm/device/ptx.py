"""The PTX dialect, for CUDA. Grids and blocks have one dimension, which spares the limits of the other two."""

from __future__ import annotations

from collections.abc import Sequence

from clearwing.backends.llvm.assembler import Function, Value, constant, llvm_type
from clearwing.backends.llvm.device.memory import GLOBAL, LOCAL, DeviceScope, number_count, pointer
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.memory import stored_dtype
from clearwing.backends.llvm.target import Target, assembly
from clearwing.ir.types import INT32, INT64
from clearwing.loops.kernel import Kernel, extent_of
from clearwing.symbolic import Dim, floor_divide, hint

_BLOCK = 256


class Ptx:
    target = Target("nvptx64-nvidia-cuda", "sm_75", "+ptx78")  # The driver compiles it for this GPU or any later one.
    kernel_convention = "ptx_kernel"
    function_convention = ""
    function_linkage = ""
    constant_space = GLOBAL
    items_may_leave = True

    def start(self, scope: DeviceScope, kernel: Kernel) -> tuple[int, ...]:
        f, extents = scope.function, [extent_of(index) for index in kernel.items]
        for position, array in enumerate(kernel.shared):
            type_ = f"[{number_count(array)} x {llvm_type(stored_dtype(array.dtype))}]"
            f.module.add(f"@local{position} = internal addrspace({LOCAL}) global {type_} undef, align 16")
            scope.fixed[array] = pointer(f"@local{position}", LOCAL)
        if kernel.groups:
            scope.symbols |= zip(kernel.groups, _unravel(scope, "ctaid", [extent_of(index) for index in kernel.groups]))
            scope.symbols |= zip(kernel.items, _unravel(scope, "tid", extents))
            return tuple(map(hint, extents))
        block = _block_for(extents)
        counts = [floor_divide(extent + size - 1, size) for extent, size in zip(extents, block)]
        parts = zip(_unravel(scope, "ctaid", counts), block, _unravel(scope, "tid", block), strict=True)
        for index, (number, size, within) in zip(kernel.items, parts, strict=True):
            scope.symbols[index] = f.binary("add", f.binary("mul", number, constant(size)), within)
            with f.if_then(f.compare("sge", scope.symbols[index], emit_dim(scope, extent_of(index)))):
                f.ret()
        return block

    def barrier(self, f: Function) -> None:
        f.call_void("llvm.nvvm.barrier.cta.sync.aligned.all", [constant(0, INT32)])

    def fence(self, f: Function) -> None:
        f.do('fence syncscope("device") seq_cst')


def _block_for(extents: Sequence[Dim]) -> tuple[int, ...]:
    """As many threads as fit along the last dimension, and the rest along the others."""
    block, room = [], _BLOCK
    for extent in reversed(extents):
        block.append(min(1 << (max(hint(extent), 1) - 1).bit_length(), room))
        room //= block[-1]
    return (block[-1] * room, *reversed(block[:-1]))


def _unravel(scope: DeviceScope, register: str, extents: Sequence[Dim]) -> list[Value]:
    f, ids = scope.function, []
    number = f.call(f"llvm.nvvm.read.ptx.sreg.{register}.x", INT32)
    for extent in reversed(extents[1:]):
        divisor = f.convert("trunc", emit_dim(scope, extent), INT32)
        ids.append(f.binary("urem", number, divisor))
        number = f.binary("udiv", number, divisor)
    return [f.convert("zext", index, INT64) for index in reversed([*ids, number])]


def compile_ptx(text: str) -> str:
    return assembly(text, Ptx.target)
