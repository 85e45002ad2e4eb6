"""Shares the lines of a sort or a Fourier transform between threads. NumPy runs these without the GIL.

The pieces depend on sizes alone, so the number of threads never changes a result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import fft

from clearwing.runtime.python_pool import share

Array = np.ndarray[Any, Any]
Routine = Callable[..., Array]

LEAST_SIZE = 120_000  # Less takes no longer than waking a thread.
_PIECE = 1 << 17  # Elements, which take long enough to repay handing the GIL over.
_MOST_PAIRS = 32
_SIDE_BY_SIDE = 8  # The most lines that NumPy transforms as one vector.

TRANSFORMS = (fft.fft, fft.ifft, fft.rfft, fft.irfft)
PASSES: dict[Routine, tuple[Routine, Routine]] = {
    **dict.fromkeys((fft.fft2, fft.fftn), (fft.fft, fft.fft)),
    **dict.fromkeys((fft.ifft2, fft.ifftn), (fft.ifft, fft.ifft)),
    **dict.fromkeys((fft.rfft2, fft.rfftn), (fft.fft, fft.rfft)),
    **dict.fromkeys((fft.irfft2, fft.irfftn), (fft.ifft, fft.irfft)),
}
"""For each transform of several axes, that along the others and that along the last."""


class Shared:
    """A function of each line along an `axis`, or one of `PASSES`. Compiled code says how many `threads` it may use."""

    def __init__(self, function: Routine) -> None:
        self.function = function
        self.__name__ = self.__qualname__ = function.__name__

    def __call__(self, a: Array, *rest: Any, threads: int = 1, **keywords: Any) -> Array:
        if a.size < LEAST_SIZE or a.ndim < 2:
            return self.function(a, *rest, **keywords)
        if self.function in PASSES:
            return _by_axes(*PASSES[self.function], a, threads, **keywords)
        return _by_lines(self.function, a, rest, threads, **keywords)


def _by_axes(
    other: Routine, last: Routine, a: Array, threads: int, s: Sequence[int] | None, axes: Sequence[int], norm: Any
) -> Array:
    """In NumPy's order."""
    lengths: Sequence[int | None] = s or (None,) * len(axes)
    passes = list(zip([*[other] * (len(axes) - 1), last], lengths, axes, strict=True))
    for done, (transform, n, axis) in enumerate(passes if last is fft.irfft else reversed(passes)):
        is_spare = done > 0 and transform is other and n in (None, a.shape[axis])
        a = _by_lines(transform, a, (), threads, a if is_spare else None, axis=axis, n=n, norm=norm)
    return a


def _by_lines(
    function: Routine, a: Array, rest: Sequence[Any], threads: int, out: Array | None = None, **keywords: Any
) -> Array:
    across, cuts = _cuts(a.shape, keywords["axis"])
    before = (slice(None),) * across
    if out is None:
        empty = function(a[*before, :0], *rest, **keywords)
        out = np.empty((*empty.shape[:across], a.shape[across], *empty.shape[across + 1 :]), empty.dtype)

    def run(piece: tuple[slice, ...], out: Array) -> None:
        if function in TRANSFORMS:
            function(a[piece], out=out[piece], **keywords)
        elif function is np.partition:
            out[piece] = a[piece]
            out[piece].partition(*rest, **keywords)
        else:
            out[piece] = function(a[piece], *rest, **keywords)

    share([partial(run, (*before, slice(*ends)), out) for ends in pairwise(cuts)], threads)
    return out


def _cuts(shape: tuple[int, ...], axis: int) -> tuple[int, list[int]]:
    """The axis to cut, and where, for an even number of pieces. The slowest axis that is long enough is the best."""
    wanted = 2 * min(-(-math.prod(shape) // (2 * _PIECE)), _MOST_PAIRS)
    across = max((k for k in range(len(shape)) if k != axis % len(shape)), key=lambda k: min(shape[k], wanted))
    step = -(-shape[across] // wanted)
    step += -step % _SIDE_BY_SIDE if step > _SIDE_BY_SIDE else 0
    return across, [*range(0, shape[across], step), shape[across]]
