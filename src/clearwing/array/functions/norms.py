"""Norms of vectors and matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check
from clearwing.array.convert import as_array, as_axes
from clearwing.array.formulas import squared_size
from clearwing.array.functions.axes import listed_axes
from clearwing.array.functions.toolkit import items
from clearwing.array.registry import implements
from clearwing.array.traced import concrete


def _inexact(x: Any) -> Any:
    x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, ord = _inexact(x), concrete(ord)
    check(not isinstance(axis, list), TypeError, "'axis' must be None, an integer or a tuple of integers")
    axes = tuple(range(x.ndim) if axis is None else listed_axes(axis, x.ndim))
    if axis is None and ord is None:
        flat = x.flatten() if x.ndim < 2 else x
        length = np.sqrt(np.dot(flat, flat) if flat.ndim == 1 and x.dtype.kind == "f" else squared_size(x).sum())
        return length.reshape((1,) * x.ndim) if keepdims and x.ndim else length
    check(len(axes) in (1, 2), ValueError, "Improper number of dimensions to norm.")
    if len(axes) == 1:
        return _of_vectors(x, ord, axes, keepdims)
    check(axes[0] != axes[1], ValueError, "Duplicate axes given.")
    result = _of_matrices(np.moveaxis(x, axes, (-2, -1)), ord)
    return np.expand_dims(result, axes) if keepdims else result


def _of_vectors(x: Any, ord: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    over = {"axis": axes, "keepdims": keepdims}
    match ord:
        case None | 2:
            return np.sqrt(squared_size(x).sum(**over))
        case 1:
            return abs(x).sum(**over)
        case 0:
            return (x != 0).astype(x.real.dtype).sum(**over)
        case np.inf:
            return abs(x).max(initial=0, **over)
        case str():
            raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == -np.inf:
        return abs(x).min(**over)
    total = (abs(x) ** ord).astype(x.real.dtype).sum(**over)
    return total ** np.reciprocal(ord, dtype=total.dtype)


def _of_matrices(x: Any, ord: Any) -> Any:
    if ord in (None, "fro", "f"):
        return np.sqrt(squared_size(x).sum(axis=(-2, -1)))
    if ord == "nuc":
        return np.linalg.svd(x, compute_uv=False).sum(axis=-1)
    check(ord in (1, -1, 2, -2, np.inf, -np.inf), ValueError, "Invalid norm order for matrices.")
    sizes = np.linalg.svd(x, compute_uv=False) if abs(ord) == 2 else abs(x).sum(axis=-2 if abs(ord) == 1 else -1)
    return sizes.max(axis=-1, initial=0) if ord > 0 else sizes.min(axis=-1)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    x = _inexact(x)
    axes = range(x.ndim) if axis is None else as_axes(tuple(items(axis)), x.ndim)
    return _of_vectors(x, concrete(ord), tuple(axes), keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
