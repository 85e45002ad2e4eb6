"""Binds the native entry to one function's plans, as a builtin function that Python calls directly."""

from __future__ import annotations

import ctypes
import functools
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from numpy._core.umath import _extobj_contextvar as ERRSTATE

from clearwing.capture.boundary.sources import MISSING, item_of
from clearwing.runtime import loader
from clearwing.runtime.entry.machine import ENTRY, clearwing_entry
from clearwing.runtime.entry.plans import Plan
from clearwing.runtime.entry.tables import STATE
from clearwing.runtime.records import Memory, record
from clearwing.support.errors import GuardFailed, Rerun
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.options import OVERRIDES, Options

_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


@functools.cache
def _method_definition(cache: bool) -> int:
    """The address of the entry's `PyMethodDef`, which builtins may use until the process ends."""
    name = clearwing_entry.name
    with COMPILER_LOCK:
        library = loader.load(ENTRY.object_code(cache), [name], cache=cache)
    memory = Memory()
    memory.keep(library)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    return memory.words(
        [memory.words([int.from_bytes(b"jitted", "little")]), library[name], _FASTCALL_WITH_KEYWORDS, 0]
    )


def native_entry(
    plans: Sequence[Plan],
    slow_path: Callable[..., Any],
    errstate_is_harmless: Callable[[], bool],
    hits: array[int],
    options: Options,
) -> Callable[..., Any]:
    """A function that runs the first plan to suit a call, and counts that in `hits`, or else calls `slow_path`.

    The plans hold for `options`, which are in force now.
    """
    overrides = OVERRIDES.get()
    context = [overrides, ERRSTATE.get()]

    def accept_context() -> bool:
        if OVERRIDES.get() != overrides or not errstate_is_harmless():
            return False
        context[:] = OVERRIDES.get(), ERRSTATE.get()
        return True

    memory = Memory()
    memory.keep((hits, tuple(plans)))
    state = record(
        STATE,
        hits=hits.buffer_info()[0],
        count=len(plans),
        plans=memory.words(plan.address for plan in plans),
        slow_path=memory.keep(slow_path),
        threads=options.threads or 0,
        variables=memory.keep((OVERRIDES, ERRSTATE)),
        context=memory.keep(context),
        accept_context=memory.keep(accept_context),
        missing=id(MISSING),
        item_of=memory.keep(item_of),
        retry_errors=memory.keep((GuardFailed, Rerun)),
    )
    entry: Callable[..., Any] = _new_builtin(
        _method_definition(options.cache), (array("q", state).tobytes(), memory), None
    )
    return entry
