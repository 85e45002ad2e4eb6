"""`np.fft`. The transforms are NumPy's own routines, with the shapes of their results worked out here."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_axes, as_axis, as_dim, as_extents, as_shape
from clearwing.array.functions.axes import listed_axes
from clearwing.array.functions.toolkit import check_at_most, composite, iota, replaced, sizes
from clearwing.array.registry import NotNative
from clearwing.array.routines import routine
from clearwing.array.scalars import python_int
from clearwing.symbolic import Dim, at_most, floor_divide, maximum, modulo
from clearwing.symbolic import axis as index

_HALVING = {np.fft.rfft, np.fft.rfft2, np.fft.rfftn}
_DOUBLING = {np.fft.irfft, np.fft.irfft2, np.fft.irfftn}


def _length(function: Any, extent: Dim, points: Dim | None) -> Dim:
    """The extent of the result along the last transformed axis."""
    if points is None:
        points = 2 * extent - 2 if function in _DOUBLING else extent
    check_at_most(1, points, ValueError, "Invalid number of FFT data points")
    points = maximum(points, 1)
    return floor_divide(points, 2) + 1 if function in _HALVING else points


def _along_one(function: Any, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    a = as_array(a)
    position, points = as_axis(axis, a.ndim), None if n is None else as_dim(n)
    shape = replaced(a.dims, position, _length(function, a.dims[position], points))
    return routine(function, [a], [shape], n=None if points is None else python_int(points), axis=position, norm=norm)


def _along_several(function: Any, default: Any, a: Any, s: Any = None, axes: Any = ..., norm: Any = None) -> Any:
    a, axes = as_array(a), default if axes is ... else axes
    chosen = tuple(range(a.ndim) if axes is None else listed_axes(axes, a.ndim))
    if (s is not None and (axes is None or any(n is None for n in s))) or not 0 < len({*chosen}) == len(chosen):
        raise NotNative("this transform is native only along distinct axes that are named with their sizes")
    points: list[Dim | None] = [None] * len(chosen) if s is None else list(as_extents(s))
    check(len(points) == len(chosen), ValueError, "Shape and axes have different lengths.")
    if not all(count is None or at_most(0, count) for count in points):
        raise NotNative("a size in this transform may be -1, which stands for the whole axis")
    shape = list(a.dims)
    for position, count in zip(chosen, points, strict=True):
        shape[position] = _length(function if position == chosen[-1] else np.fft.fft, shape[position], count)
    return routine(function, [a], [tuple(shape)], s=None if s is None else sizes(as_shape(s)), axes=chosen, norm=norm)


for _function in (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft):
    composite(_function)(functools.partial(_along_one, _function))
for _planar in (np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2):
    composite(_planar)(functools.partial(_along_several, _planar, (-2, -1)))
for _spatial in (np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn):
    composite(_spatial)(functools.partial(_along_several, _spatial, None))


@composite(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return _along_one(np.fft.irfft, np.conjugate(as_array(a)), n, axis, _reversed(norm))


@composite(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    return np.conjugate(_along_one(np.fft.rfft, a, n, axis, _reversed(norm)))


def _reversed(norm: Any) -> Any:
    return "forward" if norm is None or norm == "backward" else "backward" if norm == "forward" else norm


def _points(n: Any) -> Dim:
    check(as_array(n).dtype.kind in "iu", ValueError, "n should be an integer")
    return as_shape([n])[0]


@composite(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    count = _points(n)
    half = floor_divide(count, 2)
    return iota((count,), modulo(index(0) + half, count) - half) * (1.0 / (n * d))


@composite(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return iota((floor_divide(_points(n), 2) + 1,), index(0)) * (1.0 / (n * d))


def _shifted(direction: int, x: Any, axes: Any = None) -> Any:
    x = as_array(x)
    chosen = as_axes(None, x.ndim) if axes is None else listed_axes(axes, x.ndim)
    return np.roll(x, [direction * (x.shape[position] // 2) for position in chosen], chosen)


composite(np.fft.fftshift)(functools.partial(_shifted, 1))
composite(np.fft.ifftshift)(functools.partial(_shifted, -1))
