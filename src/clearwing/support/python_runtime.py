"""Settings of Python itself that a compile changes while it runs."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from clearwing.support.locks import COMPILER_LOCK

_FRAMES = 6000
_RARELY = 200_000  # Allocations between collections.


@contextmanager
def deep_stack() -> Iterator[None]:
    """Raises the recursion limit, since each stage recurses for each level of a program's nesting."""
    with COMPILER_LOCK:  # The limit is the whole process's.
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """A compile makes many objects that live until it ends, and each collection would walk them all again."""
    young, *older = gc.get_threshold()
    if not 0 < young < _RARELY:  # The user has chosen, or another compile is under way.
        yield
        return
    gc.set_threshold(_RARELY, *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
