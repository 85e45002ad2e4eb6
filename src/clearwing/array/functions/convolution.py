"""`convolve` and `correlate`, as sums over a sliding window."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.control import mended
from clearwing.array.convert import as_array, result_type
from clearwing.array.formulas import make_complex
from clearwing.array.functions.axes import atleast_1d
from clearwing.array.functions.toolkit import (
    check_at_most,
    choice,
    composite,
    conformed,
    iota,
    remapped,
)
from clearwing.array.registry import NotNative
from clearwing.array.routines import routine
from clearwing.array.scalars import python_int
from clearwing.array.trace import current_trace
from clearwing.array.tracer import Tracer
from clearwing.ir.types import real_dtype
from clearwing.symbolic import Dim, floor_divide, hint, maximum, minimum
from clearwing.symbolic import axis as index


@composite(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = _signals(atleast_1d(a), atleast_1d(v), mode)
    return _unless_infinite(np.convolve, a, v, mode, _convolution(a, v, mode, 0))


@composite(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = _signals(as_array(a), as_array(v), mode)
    # Where no sample is in the middle, NumPy leans the other way if it had to swap the operands.
    lean = minimum(maximum(v.dims[0] - a.dims[0], 0), 1)
    return _unless_infinite(np.correlate, a, v, mode, _convolution(a, v[::-1].conj(), mode, lean))


def _unless_infinite(function: Any, a: Tracer, v: Tracer, mode: str, result: Any) -> Any:
    """Whether a complex sum with an infinite term is infinite or NaN is up to the BLAS that NumPy calls."""
    if result.element.kind != "c" or not current_trace().is_for_cpu:
        return result
    return mended(result, np.isfinite(result).all(), lambda: routine(function, [a, v], [result.dims], mode=mode))


def _signals(a: Tracer, v: Tracer, mode: str) -> tuple[Any, ...]:
    """In the result's precision. A real one stays real, which halves the work."""
    dtype = result_type(a, v)
    if mode not in ("full", "same", "valid") or dtype in (bool, np.float16):
        raise NotNative("a convolution is native only for numbers, in the modes 'full', 'same' and 'valid'")
    for signal in (a, v):
        check(signal.ndim == 1, ValueError, "object of the wrong depth for a convolution")
        check_at_most(1, signal.dims[0], ValueError, "the operands of a convolution cannot be empty")
    real = real_dtype(dtype) if current_trace().is_for_cpu else dtype
    return tuple(signal.astype(dtype if signal.element.kind == "c" else real, copy=False) for signal in (a, v))


def _convolution(a: Tracer, v: Tracer, mode: str, lean: Dim) -> Any:
    """A stretch of the full convolution, in three parts: only the outer two have terms to leave out."""
    if a.dtype != v.dtype:
        real, other = (v, a) if a.element.kind == "c" else (a, v)
        return make_complex(*(_convolution(real, part.copy(), mode, lean) for part in (other.real, other.imag)))
    if hint(v.dims[0]) > hint(a.dims[0]):
        a, v = v, a
    (n,), (m,) = a.dims, v.dims
    start, count = {
        "full": (0, n + m - 1),
        "same": (floor_divide(minimum(n, m) - 1 + lean, 2), maximum(n, m)),
        "valid": (minimum(n, m) - 1, maximum(n - m, m - n) + 1),
    }[mode]
    low = minimum(maximum(m - 1, start), start + count)
    high = minimum(maximum(n, low), start + count)
    parts = [_overlaps(a, v, start, low, True), _overlaps(a, v, low, high, False)]
    joined: Any = np.concatenate([*parts, _overlaps(a, v, high, start + count, True)])
    return conformed(joined, (count,), ValueError, "the parts of a convolution add up to its length")


def _overlaps(a: Tracer, v: Tracer, start: Dim, stop: Dim, partial: bool) -> Any:
    """`sum(a[k - j] * v[j] for j)` for each `k` in a range."""
    shape, source = (maximum(stop - start, 0), v.dims[0]), start + index(0) - index(1)
    if not partial:
        return (remapped(a, shape, (source,)) * v).sum(axis=1, dtype=a.dtype)
    terms = remapped(a, shape, (minimum(maximum(source, 0), a.dims[0] - 1),)) * v
    places = iota(shape, source)
    return choice((places >= 0) & (places < python_int(a.dims[0])), terms, 0).sum(axis=1, dtype=a.dtype)
