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

_DEEPEST = 6  # Of the containers around an array. A list may hold itself.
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
    arrays = _arrays_in(list(arguments)) if in_worker_task() else {}
    if not any(map(is_unaligned, arrays.values())):
        return False
    return not any(np.may_share_memory(*pair) for pair in combinations(arrays.values(), 2))


def call_aligned(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls with aligned copies, and hands back what was written to them."""
    call = [*args, *kwargs.values()]
    pairs = [(array, array.copy("K")) for array in _arrays_in(call).values() if is_unaligned(array)]
    for original, copy in pairs:
        copy.flags.writeable = original.flags.writeable
    _swapped(call, {id(original): copy for original, copy in pairs})
    try:
        return function(*call[: len(args)], **dict(zip(kwargs, call[len(args) :], strict=True)))
    finally:
        _swapped(call, {id(copy): original for original, copy in pairs})
        for original, copy in pairs:
            if original.flags.writeable:
                original[...] = copy


def _items(value: Any, depth: int) -> list[tuple[Any, Any]]:
    """The keys and the items of a plain container."""
    if depth > _DEEPEST or type(value) not in (tuple, list, dict):
        return []
    return list(value.items() if type(value) is dict else enumerate(value))


def _arrays_in(value: Any, depth: int = 0) -> dict[int, Any]:
    if isinstance(value, np.ndarray):
        return {id(value): value}
    return {key: array for _, item in _items(value, depth) for key, array in _arrays_in(item, depth + 1).items()}


def _swapped(value: Any, others: Mapping[int, Any], depth: int = 0) -> Any:
    """The value with some arrays in place of others. A list or a dict stays itself, since the call may change it."""
    changed = {key: new for key, old in _items(value, depth) if (new := _swapped(old, others, depth + 1)) is not old}
    if changed and type(value) is tuple:
        return tuple(changed.get(position, item) for position, item in enumerate(value))
    for key, new in changed.items():
        value[key] = new
    return others.get(id(value), value)


def _digest(jitted: Any) -> bytes | None:
    try:
        return hashlib.sha256(importlib.import_module("cloudpickle").dumps((jitted.py_func, jitted.settings))).digest()
    except Exception:  # Pickling runs the user's code, and a copy that cannot be compared is merely compiled again.
        return None
