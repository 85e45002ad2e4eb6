"""The `fft` extension of the standard."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.registry import call

_FUNCTIONS = "fft fftn fftshift hfft ifft ifftn ifftshift ihfft irfft irfftn rfft rfftn"

globals().update({name: functools.partial(call, getattr(np.fft, name)) for name in _FUNCTIONS.split()})


def _frequencies(function: Any, n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Any:
    return call(np.asarray, call(function, n, d), dtype, device=device)


fftfreq = functools.partial(_frequencies, np.fft.fftfreq)
rfftfreq = functools.partial(_frequencies, np.fft.rfftfreq)
