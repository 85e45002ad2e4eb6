"""Shares the lines of a partition, or of one of our own sorts, between threads. NumPy runs these without the GIL.

The pieces depend on sizes alone, so the number of threads never changes a result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from clearwing.runtime.python_pool import share

Array = np.ndarray[Any, Any]
Routine = Callable[..., Array]

LEAST_SIZE = 120_000  # Less takes no longer than waking a thread.
_PIECE = 1 << 17  # Elements, which take long enough to repay handing the GIL over.
_MOST_PAIRS = 32


class Shared:
    """A function of each line along an `axis`. Compiled code says how many `threads` it may use."""

    def __init__(self, function: Routine) -> None:
        self.function = function
        self.__name__ = self.__qualname__ = function.__name__

    def __call__(self, a: Array, *rest: Any, threads: int = 1, **keywords: Any) -> Array:
        if a.size < LEAST_SIZE or a.ndim < 2:
            return self.function(a, *rest, **keywords)
        return _by_lines(self.function, a, rest, threads, **keywords)


def _by_lines(function: Routine, a: Array, rest: Sequence[Any], threads: int, **keywords: Any) -> Array:
    across, cuts = _cuts(a.shape, keywords["axis"])
    before = (slice(None),) * across
    out = np.empty(a.shape, function(a[*before, :0], *rest, **keywords).dtype)

    def run(piece: tuple[slice, ...]) -> None:
        if function is np.partition:
            out[piece] = a[piece]
            out[piece].partition(*rest, **keywords)
        else:
            out[piece] = function(a[piece], *rest, **keywords)

    share([partial(run, (*before, slice(*ends))) for ends in pairwise(cuts)], threads)
    return out


def _cuts(shape: tuple[int, ...], axis: int) -> tuple[int, list[int]]:
    """The axis to cut, and where, for an even number of pieces. The slowest axis that is long enough is the best."""
    wanted = 2 * min(-(-math.prod(shape) // (2 * _PIECE)), _MOST_PAIRS)
    across = max((k for k in range(len(shape)) if k != axis % len(shape)), key=lambda k: min(shape[k], wanted))
    step = -(-shape[across] // wanted)
    return across, [*range(0, shape[across], step), shape[across]]
