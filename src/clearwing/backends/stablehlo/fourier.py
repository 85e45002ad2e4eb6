"""`np.fft`, one axis at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearwing.backends.stablehlo import tensors
from clearwing.backends.stablehlo.elementwise import cast
from clearwing.backends.stablehlo.terms import Kind, Term, complex_dtype, conjugate, integers, make_complex, where
from clearwing.ir.types import FLOAT64, real_dtype
from clearwing.support.errors import Unsupported

_FORWARD_POWERS = {None: 0.0, "backward": 0.0, "ortho": -0.5, "forward": -1.0}
"""The power of the length that a forward transform is scaled by, for each `norm`."""


def _transform(kind: str, a: Term, n: Any, axis: int, norm: str | None) -> Term:
    if isinstance(n, Term):
        raise Unsupported("the length of this transform is known only at run time, and XLA needs fixed shapes")
    length = n or (2 * a.shape[axis] - 2 if kind == "IRFFT" else a.shape[axis])
    spectral = complex_dtype(a.dtype if a.dtype.kind in "fc" else FLOAT64)
    signal, spectrum = Kind(spectral, (length,)), Kind(spectral, (length,))
    if "R" in kind:
        signal, spectrum = Kind(real_dtype(spectral), (length,)), Kind(spectral, (length // 2 + 1,))
    given, made = (spectrum, signal) if kind.startswith("I") else (signal, spectrum)
    x = tensors.move_axis(cast(a, given.dtype), axis, -1)
    x, result = tensors.fit(x, x.shape[:-1] + given.shape), Kind(made.dtype, x.shape[:-1] + made.shape)
    if kind == "IRFFT":  # NumPy ignores the imaginary parts that no real signal has, and cuFFT does not.
        frequency = x.code.iota(given.shape)
        x = make_complex(x.real, where(frequency.equals(0) | (2 * frequency).equals(length), 0, x.imag))
    attributes = f"{integers('fft_length', [length])}, fft_type = #stablehlo<fft_type {kind}>"
    is_empty = 0 in x.shape
    y = x.code.full(result.shape, 0, made.dtype) if is_empty else x.code.emit("fft", [x], [result], attributes)[0]
    exponent = _FORWARD_POWERS[norm] * (-1 if kind.startswith("I") else 1)
    return tensors.move_axis(y * length**exponent if exponent else y, -1, axis)


def _along_one(kind: str, a: Term, n: Any, axis: int, norm: str | None) -> list[Term]:
    return [_transform(kind, a, n, axis, norm)]


def _along_several(kind: str, a: Term, s: Sequence[Any] | None, axes: Sequence[int], norm: str | None) -> list[Term]:
    """Only the last axis is real: first on the way to the spectrum, and last on the way back."""
    kinds = [kind.replace("R", "")] * (len(axes) - 1) + [kind]
    steps = list(zip(kinds, s or [None] * len(axes), axes, strict=True))
    for step, n, axis in steps if kind == "IRFFT" else reversed(steps):
        a = _transform(step, a, n, axis, norm)
    return [a]


def _opposite(norm: str | None) -> str:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, "ortho")


FOURIER: dict[Callable[..., Any], Callable[..., list[Term]]] = {
    **{
        getattr(np.fft, kind.lower() + suffix): functools.partial(_along_several if suffix else _along_one, kind)
        for kind in ("FFT", "IFFT", "RFFT", "IRFFT")
        for suffix in ("", "2", "n")
    },
    np.fft.hfft: lambda a, n, axis, norm: [_transform("IRFFT", conjugate(a), n, axis, _opposite(norm))],
    np.fft.ihfft: lambda a, n, axis, norm: [conjugate(_transform("RFFT", a, n, axis, _opposite(norm)))],
}
