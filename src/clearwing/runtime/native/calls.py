"""The life of a call: its start and end, and the moments at which it needs Python.

With the GIL held, a caller does `cw_begin` and `cw_run`, makes its results, and always ends with `cw_end`.
"""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    I32,
    I64,
    PTR,
    VOID,
    Global,
    Value,
    Variable,
    atomic_load,
    call_pointer,
    count,
    function,
    minimum,
    otherwise,
    return_,
    stack,
    when,
)
from clearwing.runtime.native import arrays, boxes, draws, memory, objects, system
from clearwing.runtime.native.state import CALL, Call, Event

SIGNAL_INTERVAL = 100 * system.MILLISECOND

# NumPy cannot allocate from our cache, so a full one would add to the peak memory of a host call.
CACHED_DURING_HOST_CALLS = 32 * memory.MEGABYTE

_idle = Global("idle_calls", CALL)  # They keep their spare blocks. The GIL guards the list.


@function(CALL, I64, PTR)
def cw_begin(threads: Value, handler: Value) -> Value:
    """A call, or null with an exception set. 0 threads means one for each core. The handler is borrowed."""
    call = Variable(_idle[0])
    with when(call.is_null):
        call.set(system.calloc(Call.size, 1))
        with when(call.is_null):
            return_(system.PyErr_NoMemory())
    with otherwise():
        _idle[0] = call.next
    call.root, call.threads, call.handler = call, threads, handler
    call.next_signal_check, call.failure.event = 0, Event.NOTHING
    return call


@function(VOID, CALL)
def cw_end(call: Value) -> None:
    """Drops every owner that is left, those of the results included."""
    memory.cw_release_all(call)
    memory.drop_dead(call)
    call.next = _idle[0]
    _idle[0] = call


@function(VOID, CALL)
def _enter_python(call: Value) -> None:
    with when(~call.restore_blas.is_null):
        call_pointer(call.restore_blas, VOID)
        call.restore_blas = None
    system.PyEval_RestoreThread(call.thread_state)
    draws.end_lease(call)


@function(VOID, CALL)
def _raise_failure(call: Value) -> None:
    """Has the handler set the exception for the call's failure."""
    numbers = (call.failure.event, call.failure.subject, call.failure.details.to(I64))
    arguments, complete = stack(PTR, len(numbers)), Variable(True)
    for position, number in enumerate(numbers):
        arguments[position] = system.PyLong_FromLongLong(number)
        complete.set(complete & ~arguments[position].is_null)
    with when(complete):
        system.PyObject_Vectorcall(objects.items_of(call.handler)[0], arguments, len(numbers), None)
    for index in count(len(numbers)):
        system.Py_DecRef(arguments[index])
    call.failure.event = Event.EXCEPTION


@function(I32, CALL, PTR, PTR)
def cw_run(call: Value, main: Value, frame: Value) -> Value:
    """Runs compiled code without the GIL. If that fails, an exception is set."""
    call.thread_state = system.PyEval_SaveThread()
    status = call_pointer(main, I32, call, frame)
    _enter_python(call)
    return _conclude(call, status)


@function(I32, CALL, PTR, PTR)
def cw_run_briefly(call: Value, main: Value, frame: Value) -> Value:
    """The same with the GIL held, for code that waits for nothing: no host call, pool or BLAS."""
    call.thread_state = None
    return _conclude(call, call_pointer(main, I32, call, frame))


def _conclude(call: Value, status: Value) -> Value:
    with when((status != 0) & (call.failure.event != Event.EXCEPTION)):
        _raise_failure(call)
    return status


@function(VOID, CALL, I64, I64, PTR)
def cw_fail(call: Value, site: Value, scalars: Value, details: Value) -> None:
    call.failure.event, call.failure.subject = Event.FAILED_CHECK, site
    size = minimum(scalars, abi.MAX_DETAILS) * (abi.SCALAR_SLOTS * abi.SLOT_BYTES)
    system.memcpy(call.failure.details, details, size)


@function(VOID, CALL)
def cw_enter_python(call: Value) -> None:
    """Takes the GIL for a host call."""
    _enter_python(call)
    memory.drop_dead(call)
    with when(memory.cache.bytes > CACHED_DURING_HOST_CALLS):
        memory.cw_trim(CACHED_DURING_HOST_CALLS)


@function(I32, CALL)
def cw_poll(call: Value) -> Value:
    with when(~call.earliest_failure.is_null), when(atomic_load(call.earliest_failure) < call.task):
        return_(1)
    with when(call.thread_state.is_null):
        return_(0)
    now = system.roughly_now()
    with when(now < call.next_signal_check):
        return_(0)
    status = Variable(0, I32)
    with when(call.next_signal_check != 0):  # The first poll only starts the clock, so short calls never wait here.
        system.PyEval_RestoreThread(call.thread_state)
        draws.end_lease(call)
        with when(system.PyErr_CheckSignals() != 0):
            call.failure.event = Event.EXCEPTION
            status.set(1)
        system.PyEval_SaveThread()
    call.next_signal_check = now + SIGNAL_INTERVAL
    return status


EXPORTS = (
    *(cw_begin, cw_run, cw_run_briefly, cw_end, cw_fail, cw_enter_python, cw_poll),
    *(arrays.cw_start, boxes.cw_box),
    *(memory.cw_allocate, memory.cw_allocate_zeroed, memory.cw_wrap, memory.cw_retain, memory.cw_release),
    *(memory.cw_release_all, memory.cw_trim, memory.cw_memory_usage),
)
