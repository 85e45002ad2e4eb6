"""The windows of signal processing, as formulas of their own indices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.convert import as_array, as_dim
from clearwing.array.functions.toolkit import choice, composite, iota
from clearwing.array.registry import NotNative
from clearwing.array.scalars import python_int
from clearwing.symbolic import axis as index
from clearwing.symbolic import maximum


def _window(shape_of: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    """A window from its formula in `n`, which runs from `-last` to `last` in steps of two."""

    def window(M: Any) -> Any:
        if as_array(M).dtype.kind not in "iu":
            raise NotNative("a window is native only for a whole number of points")
        count = maximum(as_dim(M), 0)
        n = iota((count,), 2 * index(0) + 1 - count).astype(float)
        return choice(python_int(count) == 1, 1.0, shape_of(n, python_int(count - 1)))

    return window


_WINDOWS: dict[Any, Callable[[Any, Any], Any]] = {
    np.hanning: lambda n, last: 0.5 + 0.5 * np.cos(np.pi * n / last),
    np.hamming: lambda n, last: 0.54 + 0.46 * np.cos(np.pi * n / last),
    np.blackman: lambda n, last: 0.42 + 0.5 * np.cos(np.pi * n / last) + 0.08 * np.cos(2 * np.pi * n / last),
    np.bartlett: lambda n, last: 1 - abs(n) / last,
}

for _original, _formula in _WINDOWS.items():
    composite(_original)(_window(_formula))
