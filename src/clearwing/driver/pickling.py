"""Sends a jitted function to another process: by name if `pickle` would, and with its source if by value."""

from __future__ import annotations

import gc
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from clearwing.support.wrappers import Compiled

SUFFIX = ".portable_func"
Sources = dict[str, list[str]]


def portable_copy(function: FunctionType) -> FunctionType:
    """A copy that goes by its own name, since the function's name now finds the wrapper around it.

    Each pickler can then choose for itself between a reference and a copy.
    """
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, None, function.__closure__)
    for name in ("__defaults__", "__kwdefaults__", "__module__", "__doc__", "__annotations__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__qualname__ = function.__qualname__ + SUFFIX
    return copy


def sources_of(function: Any) -> Sources:
    """The text of the script or the notebook cells that define the function and its helpers."""
    files = {found.__code__.co_filename for found in _reachable(function, set()) if found.__module__ == "__main__"}
    return {file: lines for file in files if (lines := linecache.getlines(file))}


def install_sources(sources: Sources) -> None:
    """Makes the text available where no file has it. Capture still checks that it is the code's own."""
    for file, lines in sources.items():
        if linecache.getlines(file) != lines:
            linecache.cache[file] = (sum(map(len, lines)), None, lines, file)


def _reachable(item: Any, seen: set[int]) -> Iterator[FunctionType]:
    if id(item) in seen:
        return
    seen.add(id(item))
    nearby: list[Any] = []
    if isinstance(item, Compiled):
        nearby = [item.py_func]
    elif isinstance(item, type) and item.__module__ == "__main__":
        nearby = [getattr(member, "__func__", member) for member in vars(item).values()]
    elif isinstance(item, FunctionType):
        yield item
        nearby = [content for cell in item.__closure__ or () for content in gc.get_referents(cell)]
        if item.__module__ == "__main__":
            nearby += [item.__globals__.get(name) for name in _names(item.__code__)]
    for other in nearby:
        yield from _reachable(other, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
