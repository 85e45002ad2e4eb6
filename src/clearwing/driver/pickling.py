"""Sends a jitted function to another process: by name if `pickle` would, and with its source if by value."""

from __future__ import annotations

import gc
import linecache
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType
from typing import Any

from clearwing.support.wrappers import Compiled

SUFFIX = ".portable_func"


def portable_copy(function: FunctionType) -> FunctionType:
    """A copy that goes by its own name, since the function's name now finds the wrapper around it.

    Each pickler can then choose for itself between a reference and a copy.
    """
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, None, function.__closure__)
    for name in ("__defaults__", "__kwdefaults__", "__module__", "__doc__", "__annotations__", "__dict__"):
        setattr(copy, name, getattr(function, name))
    copy.__qualname__ = function.__qualname__ + SUFFIX
    return copy


@dataclass(frozen=True, slots=True)
class Sources:
    """Where a function and its helpers were defined, with the text if that was a script or a notebook's cell."""

    files: dict[Hashable, str]
    lines: dict[str, list[str]]

    @staticmethod
    def of(function: Any) -> Sources:
        found = list(reachable(function, set()))
        unimportable = {each.__code__.co_filename for each in found if each.__module__ == "__main__"}
        return Sources(
            {_key(each.__code__): each.__code__.co_filename for each in found},
            {file: lines for file in unimportable if (lines := linecache.getlines(file))},
        )

    def install(self, function: Any) -> None:
        """Lets capture find the source in this process. It still checks that the text is the code's own."""
        for file, lines in self.lines.items():
            if linecache.getlines(file) != lines:
                linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
        for each in reachable(function, set()):  # Some versions of cloudpickle erase the names of files.
            if each.__code__.co_filename.startswith("<") and (name := self.files.get(_key(each.__code__))):
                each.__code__ = _in_file(each.__code__, name)


def _key(code: CodeType) -> Hashable:
    return code.co_qualname, code.co_firstlineno, code.co_code


def _in_file(code: CodeType, file: str) -> CodeType:
    constants = tuple(_in_file(item, file) if isinstance(item, CodeType) else item for item in code.co_consts)
    return code.replace(co_filename=file, co_consts=constants)


def reachable(item: Any, seen: set[int]) -> Iterator[FunctionType]:
    """The function and the helpers that travel with it."""
    if id(item) in seen:
        return
    seen.add(id(item))
    nearby: list[Any] = []
    if isinstance(item, Compiled):
        nearby = [item.py_func]
    elif isinstance(item, MethodType):
        nearby = [item.__func__, type(item.__self__)]
    elif isinstance(item, type) and item.__module__ == "__main__":
        nearby = [getattr(member, "__func__", member) for member in vars(item).values()]
    elif isinstance(item, FunctionType):
        yield item
        nearby = [content for cell in item.__closure__ or () for content in gc.get_referents(cell)]
        if item.__module__ == "__main__":
            nearby += [item.__globals__.get(name) for name in _names(item.__code__)]
    for other in nearby:
        yield from reachable(other, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
