"""What the native runtime uses of the C library and of CPython, and the clock and locks built on that."""

from __future__ import annotations

import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from clearwing.runtime.dsl import (
    BOOL,
    F64,
    I32,
    I64,
    PTR,
    VOID,
    Pointer,
    Struct,
    Value,
    Variable,
    as_value,
    atomic,
    atomic_load,
    atomic_store,
    count,
    external,
    function,
    loop,
    minimum,
    stack,
    when,
)

malloc = external("malloc", PTR, I64)
calloc = external("calloc", PTR, I64, I64)
free = external("free", VOID, PTR)
madvise = external("madvise", I32, PTR, I64, I32)
memcpy = external("memcpy", PTR, PTR, PTR, I64)
memset = external("memset", PTR, PTR, I32, I64)
clock_gettime = external("clock_gettime", I32, I32, PTR)
sched_yield = external("sched_yield", I32)
pthread_create = external("pthread_create", I32, PTR, PTR, PTR, PTR)
pthread_join = external("pthread_join", I32, PTR, PTR)
_get_affinity, _set_affinity = (external(f"sched_{verb}affinity", I32, I32, I64, PTR) for verb in ("get", "set"))

Py_IncRef = external("Py_IncRef", VOID, PTR)
Py_DecRef = external("Py_DecRef", VOID, PTR)
PyCapsule_GetPointer = external("PyCapsule_GetPointer", PTR, PTR, PTR)
PyCapsule_New = external("PyCapsule_New", PTR, PTR, PTR, PTR)
PyErr_CheckSignals = external("PyErr_CheckSignals", I32)
PyErr_NoMemory = external("PyErr_NoMemory", PTR)
PyEval_SaveThread = external("PyEval_SaveThread", PTR)
PyEval_RestoreThread = external("PyEval_RestoreThread", VOID, PTR)
PyFloat_AsDouble = external("PyFloat_AsDouble", F64, PTR)
PyLong_FromLongLong = external("PyLong_FromLongLong", PTR, I64)
PyObject_Vectorcall = external("PyObject_Vectorcall", PTR, PTR, PTR, I64, PTR)
PyTuple_GetItem = external("PyTuple_GetItem", PTR, PTR, I64)

# These locks are semaphores, and need no GIL.
PyThread_allocate_lock = external("PyThread_allocate_lock", PTR)
PyThread_acquire_lock_timed = external("PyThread_acquire_lock_timed", I32, PTR, I64, I32)
PyThread_release_lock = external("PyThread_release_lock", VOID, PTR)

MICROSECOND = 1000
MILLISECOND = 1000 * MICROSECOND
FOREVER = -1
_CLOCK_MONOTONIC_COARSE = 6
_MASK_WORDS = 128
_MASK_BYTES = _MASK_WORDS * I64.size


def _read_clock(clock: int) -> Value:
    moment = stack(Struct(seconds=I64, nanoseconds=I64))
    clock_gettime(clock, moment)
    return moment.seconds * (1000 * MILLISECOND) + moment.nanoseconds


@function(I64)
def now() -> Value:
    """Nanoseconds on a clock that never goes back."""
    return _read_clock(time.CLOCK_MONOTONIC)


@function(I64)
def roughly_now() -> Value:
    """The same to within some milliseconds, which Linux gives several times sooner."""
    return _read_clock(_CLOCK_MONOTONIC_COARSE if sys.platform == "linux" else time.CLOCK_MONOTONIC)


def pause() -> None:
    """Tells the core that it is spinning."""
    match platform.machine():
        case "x86_64":
            external("llvm.x86.sse2.pause", VOID)()
        case "aarch64" | "arm64":
            external("llvm.aarch64.isb", VOID, I32)(15)


def current_core() -> Value:
    """The number of the core that this thread is on, or -1 if the system does not say."""
    return external("sched_getcpu", I32)().to(I64) if sys.platform == "linux" else as_value(-1)


@function(I64, I64)
def allowed_cores(most: Value) -> Value:
    """How many cores this thread may run on, up to `most`."""
    allowed = Variable(most)
    if sys.platform == "linux":
        mask = stack(I64, _MASK_WORDS)
        with when(_get_affinity(0, _MASK_BYTES, mask) == 0):
            allowed.set(0)
            for position in count(_MASK_WORDS):
                allowed.set(allowed + external("llvm.ctpop.i64", I64, I64)(mask[position]))
    return minimum(allowed.get(), most)


@function(VOID, I64)
def leave_core(core: Value) -> None:
    """Moves this thread to another core if it is on that one, and leaves its affinity as it was."""
    if sys.platform == "linux":
        mask = stack(I64, _MASK_WORDS)
        with when((core >= 0) & (current_core() == core)), when(_get_affinity(0, _MASK_BYTES, mask) == 0):
            word = mask[core >> 6]
            mask[core >> 6] = word & ~(1 << (core & 63))
            _set_affinity(0, _MASK_BYTES, mask)
            mask[core >> 6] = word
            _set_affinity(0, _MASK_BYTES, mask)


@function(BOOL, Pointer(I64))
def try_lock(lock: Value) -> Value:
    return atomic("xchg", lock, 1) == 0


def unlock(lock: Value) -> None:
    atomic_store(lock, 0)


@contextmanager
def locked(lock: Value) -> Iterator[None]:
    with loop(lambda: ~try_lock(lock)):
        sched_yield()
    yield
    unlock(lock)


Bed = Struct(occupied=I64, alarm=PTR)
"""Where one thread sleeps. It calls `lie_down`, looks once more for a reason to stay up, and calls `sleep`."""


@function(BOOL, Pointer(Bed))
def make_bed(bed: Value) -> Value:
    with when(bed.alarm.is_null):
        bed.alarm = PyThread_allocate_lock()
        with when(~bed.alarm.is_null):
            PyThread_acquire_lock_timed(bed.alarm, 0, 0)
    return ~bed.alarm.is_null


def lie_down(bed: Value) -> None:
    atomic("xchg", bed.address("occupied"), 1)


@function(VOID, Pointer(Bed), I64)
def sleep(bed: Value, microseconds: Value) -> None:
    with when(PyThread_acquire_lock_timed(bed.alarm, microseconds, 0) == 0):
        woken_meanwhile = atomic("xchg", bed.address("occupied"), 0) == 0
        with when(woken_meanwhile):
            PyThread_acquire_lock_timed(bed.alarm, FOREVER, 0)


@function(VOID, Pointer(Bed))
def wake(bed: Value) -> None:
    occupied = bed.address("occupied")
    with when(atomic_load(occupied) != 0), when(atomic("xchg", occupied, 0) != 0):
        PyThread_release_lock(bed.alarm)
