"""`cw_gufunc`: runs an inner loop of one of NumPy's generalised ufuncs."""

from __future__ import annotations

import sys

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
from clearwing.runtime.native import memory, objects, openblas
from clearwing.runtime.native.state import CALL

InnerLoop = Struct(function=PTR, data=PTR)

_INVALID = 8  # `NPY_FPE_INVALID`, by which a loop says that LAPACK failed.

_take_flags = external("PyUFunc_getfperr", I32)
_errno = external("__errno_location" if sys.platform == "linux" else "__error", Pointer(I32))
_own_thread_state = external("PyGILState_GetThisThreadState", PTR)
_new_thread_state = external("PyThreadState_New", PTR, PTR)
_main_interpreter = external("PyInterpreterState_Main", PTR)
_take_gil = external("PyGILState_Ensure", I32)
_release_gil = external("PyGILState_Release", VOID, I32)


@function(I32, CALL, Pointer(InnerLoop), PTR, PTR, PTR)
def cw_gufunc(call: Value, loop: Value, data: Value, extents: Value, steps: Value) -> Value:
    """A loop that finds no memory tells only Python. `errno` shows when it is worth taking the GIL to ask."""
    openblas.hold_to_one_thread(call)
    with when(_own_thread_state().is_null):  # A thread of the pool needs one, or the exception is dropped.
        _new_thread_state(_main_interpreter())
    errno = _errno()
    errno[0] = 0
    _take_flags()
    call_pointer(loop.function, VOID, data, extents, steps, loop.data)
    is_singular = (_take_flags() & _INVALID) != 0
    with when(errno[0] != 0), when(_take_exception()):
        memory.cw_allocate(call, abi.IMPOSSIBLE_SIZE)
        return_(1)
    return select(is_singular, abi.SINGULAR, 0).to(I32)


def _take_exception() -> Value:
    """Whether there was one."""
    held = _take_gil()
    is_pending = ~objects.pending_error().is_null
    objects.clear_error()
    _release_gil(held)
    return is_pending
