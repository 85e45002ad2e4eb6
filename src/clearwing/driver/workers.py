"""What is different within a task of a Dask worker: one core, a copy of each function, and unaligned arrays."""

from __future__ import annotations

import hashlib
import importlib
import sys
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from clearwing.driver.pickling import reachable
from clearwing.support.locks import COMPILER_LOCK

MOST_BORROWED_CALLS = 64
"""A copy is compared at each call that borrows code, so after this many it gets its own."""

_MOST_COPIES = 64
_COPIES: OrderedDict[bytes, Any] = OrderedDict()


def in_worker_task() -> bool:
    """Whether a worker with a process of its own runs this thread. One within the user's shares its pool."""
    try:
        return not sys.modules["distributed"].get_worker().address.startswith("inproc:")
    except (KeyError, AttributeError, ValueError):
        return False


def first_copy(jitted: Any) -> Any:
    """The first of the equal copies that tasks have brought, whose compiled code can serve them all."""
    _align_variables(jitted)
    if (digest := _digest(jitted)) is None:
        return jitted
    with COMPILER_LOCK:
        first = _COPIES.pop(digest, None)
        if first is None or _digest(first) != digest:  # Its calls may have changed what it holds.
            first = jitted
        _COPIES[digest] = first
        if len(_COPIES) > _MOST_COPIES:
            _COPIES.popitem(last=False)
    return first


def is_unaligned(value: Any) -> bool:
    """Dask leaves an array wherever it lay in the message that brought it."""
    return type(value) is np.ndarray and not value.flags.aligned


def _align_variables(jitted: Any) -> None:
    copies: dict[int, tuple[Any, Any]] = {}

    def aligned(array: Any) -> Any:
        return copies.setdefault(id(array), (array, array.copy("K")))[1]

    for function in reachable(jitted, set()):
        if function.__module__ == "__main__":
            names = function.__globals__
            names.update({name: aligned(value) for name, value in names.items() if is_unaligned(value)})
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # An empty cell.
                if is_unaligned(cell.cell_contents):
                    cell.cell_contents = aligned(cell.cell_contents)


def needs_alignment(arguments: Sequence[Any]) -> bool:
    """Whether `call_aligned` should make the call. Arrays that share memory would no longer do so as copies."""
    if not any(map(is_unaligned, arguments)) or not in_worker_task():
        return False
    arrays = {id(argument): argument for argument in arguments if isinstance(argument, np.ndarray)}
    return not any(np.may_share_memory(*pair) for pair in combinations(arrays.values(), 2))


def call_aligned(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls with aligned copies, and hands back what was written to them."""
    originals = {id(value): value for value in (*args, *kwargs.values()) if is_unaligned(value)}
    copies = {key: original.copy("K") for key, original in originals.items()}
    for key, original in originals.items():
        copies[key].flags.writeable = original.flags.writeable
    try:
        keywords = {name: copies.get(id(value), value) for name, value in kwargs.items()}
        return function(*(copies.get(id(value), value) for value in args), **keywords)
    finally:
        for key, original in originals.items():
            if original.flags.writeable:
                original[...] = copies[key]


def _digest(jitted: Any) -> bytes | None:
    try:
        return hashlib.sha256(importlib.import_module("cloudpickle").dumps((jitted.py_func, jitted.settings))).digest()
    except Exception:  # Pickling runs the user's code, and a copy that cannot be compared is merely compiled again.
        return None
