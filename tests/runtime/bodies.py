"""Helpers for tests that write `cw_main` by hand."""

import numpy as np

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.target import Effort, compile_object, host_target
from clearwing.ir.types import Ref, Tensor
from clearwing.runtime.dsl import I32, I64, Function, Pointer, assemble, return_, when
from clearwing.runtime.executable import Executable
from clearwing.runtime.native.state import CALL
from clearwing.symbolic import Symbol

INTEGER = Tensor(np.dtype(np.int64))
SLOTS = Pointer(I64)


def vector(dtype=np.float64):
    return Ref(np.dtype(dtype), (Symbol("n"),), (Symbol("stride"),))


def executable(inputs=(), symbols=0, outputs=(), sites=()):
    """Compiles `body(call, frame)`, which succeeds if it reaches its end."""

    def build(body):
        def main(call, frame):
            body(call, frame)
            return 0

        text = assemble(Function(abi.MAIN, I32, (CALL, SLOTS), main))
        signature = abi.Signature(tuple(inputs), symbols, tuple(outputs))
        return Executable(compile_object(text, host_target(), Effort.AS_WRITTEN), signature, sites)

    return build


def or_fail(status):
    with when(status != 0):
        return_(1)


def put(slots, start, *values):
    for position, value in enumerate(values, start):
        slots[position] = value if isinstance(value, int) else value.to(I64)
