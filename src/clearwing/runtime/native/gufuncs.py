"""`cw_gufunc`: runs an inner loop of one of NumPy's generalised ufuncs."""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    I32,
    PTR,
    VOID,
    Pointer,
    Struct,
    Value,
    call_pointer,
    external,
    function,
    return_,
    select,
    when,
)
from clearwing.runtime.native import memory, openblas
from clearwing.runtime.native.state import CALL

InnerLoop = Struct(function=PTR, data=PTR)

_INVALID = 8  # `NPY_FPE_INVALID`, by which a loop says that LAPACK failed.
_UNTOUCHED = 0x7FF4_C1EA  # The top of a NaN that no arithmetic gives, in either precision.

_take_flags = external("PyUFunc_getfperr", I32)


@function(I32, CALL, Pointer(InnerLoop), PTR, PTR, PTR, Pointer(I32))
def cw_gufunc(call: Value, loop: Value, data: Value, extents: Value, steps: Value, first: Value) -> Value:
    """A loop that finds no memory for its workspace tells only Python, and leaves its results as they were."""
    openblas.hold_to_one_thread(call)
    with when(~first.is_null):
        first[0] = _UNTOUCHED
    _take_flags()
    call_pointer(loop.function, VOID, data, extents, steps, loop.data)
    with when(~first.is_null), when(first[0] == _UNTOUCHED):
        memory.cw_allocate(call, -1)  # Which records the failure.
        return_(1)
    return select((_take_flags() & _INVALID) != 0, abi.SINGULAR, 0).to(I32)
