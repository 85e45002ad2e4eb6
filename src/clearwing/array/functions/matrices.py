"""Diagonals and triangles. Patterns are comparisons of indices, so they cost no memory and can be rewritten."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.array.checks import check, check_device
from clearwing.array.convert import as_array, as_axis, as_dim, as_shape
from clearwing.array.functions.toolkit import check_equal, composite, fixed, in_order, iota, remapped
from clearwing.array.indexing import true_positions
from clearwing.array.registry import NotNative, call, method
from clearwing.array.scalars import python_int
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer, new_array
from clearwing.symbolic import LARGEST_EXTENT, Dim, IndexMap, Shape, axis, hint, maximum, minimum, modulo


def _rows_and_columns(shape: Shape, k: Any) -> tuple[Tracer, Tracer]:
    """Two arrays of indices that are equal on the `k`-th diagonal."""
    return iota(shape, axis(0) + _diagonal(k)), iota(shape, axis(1))


def _diagonal(k: Any) -> Dim:
    """One that is further out than any array reaches acts like the last, but could make a sum overflow."""
    return minimum(maximum(as_dim(k), -LARGEST_EXTENT), LARGEST_EXTENT)


@composite(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C", *, device: Any = None) -> Any:
    check_device(device)
    check(order in ("C", "F"), ValueError, "only 'C' or 'F' order is permitted")
    rows, columns = _rows_and_columns(as_shape((N, N if M is None else M)), k)
    return (rows == columns).astype(dtype, order=order)


@composite(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@composite(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    rows, columns = _rows_and_columns((maximum(as_dim(N), 0), maximum(as_dim(N if M is None else M), 0)), k)
    return (rows >= columns).astype(dtype, copy=False)


def _lower_part(m: Tracer, k: Any) -> Any:
    """A vector counts as the square matrix that repeats it."""
    check(m.ndim > 0, TypeError, "a scalar has no triangle")
    return tri(m.shape[-min(m.ndim, 2)], m.shape[-1], k, bool)


@composite(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    m = as_array(m)
    return np.where(_lower_part(m, k), m, m.dtype.type(0))


@composite(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    m = as_array(m)
    return np.where(_lower_part(m, k - 1), m.dtype.type(0), m)


@composite(np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    v = as_array(v)
    check(v.ndim in (1, 2), ValueError, "Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonal(v, k)
    k = fixed(k)
    v = np.pad(v, (0, abs(k)))
    square = v.dims * 2
    return np.where(eye(v.size, k=k, dtype=bool), remapped(v, square, (axis(0 if k >= 0 else 1),)), v.dtype.type(0))


@composite(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(as_array(v).flatten(), k)


@composite(np.diagonal, method("diagonal"))
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tracer:
    array = as_array(a)
    check(array.ndim >= 2, ValueError, "diag requires an array of at least two dimensions")
    first, second, shift = as_axis(axis1, array.ndim), as_axis(axis2, array.ndim), as_dim(offset)
    check(first != second, ValueError, "axis1 and axis2 cannot be the same")
    others = [position for position in range(array.ndim) if position not in (first, second)]
    down, right = maximum(-shift, 0), maximum(shift, 0)
    length = maximum(minimum(array.dims[first] - down, array.dims[second] - right), 0)
    targets: dict[int, Dim] = {position: axis(place) for place, position in enumerate(others)}
    targets |= {first: axis(len(others)) + down, second: axis(len(others)) + right}
    shape = (*(array.dims[position] for position in others), length)
    return array.reindexed(IndexMap(shape, tuple(targets[k] for k in range(array.ndim))), writeable=False)


@composite(np.linalg.diagonal)
def last_diagonal(x: Any, /, *, offset: Any = 0) -> Tracer:
    return diagonal(x, offset, -2, -1)


@composite(np.trace, method("trace"))
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return diagonal(a, offset, axis1, axis2).sum(axis=-1, dtype=dtype)


@composite(np.linalg.trace)
def last_trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@composite(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    if wrap or not isinstance(a, Tracer | np.ndarray):
        raise NotNative("`fill_diagonal` is native only for an array, without `wrap`")
    a = as_array(a)
    check(a.ndim >= 2, ValueError, "array must be at least 2-d")
    for extent in a.dims[1:] if a.ndim > 2 else ():
        check_equal(extent, a.dims[0], ValueError, "All dimensions of input must be of equal length")
    length = minimum(a.dims[0], a.dims[1])
    values = as_array(val, a.dtype).flatten()
    if (not isinstance(values.dims[0], int) and values.dims[0] != length) or values.dims[0] == 0:
        raise NotNative("`fill_diagonal` with values that may be empty")
    cycled = remapped(values, (length,), (axis(0) if values.dims[0] == length else modulo(axis(0), values.dims[0]),))
    a.reindexed(IndexMap((length,), (axis(0),) * a.ndim))[...] = cycled


@composite(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Any, ...]:
    return (call(np.arange, n),) * fixed(ndim)


@composite(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    check(arr.ndim >= 2, ValueError, "input array must be at least 2-d")
    for extent in arr.shape:
        check(extent == arr.shape[0], ValueError, "All dimensions of input must be of equal length")
    return diag_indices(arr.shape[0], arr.ndim)


def _true_positions(mask: Tracer, count: Any) -> tuple[Any, ...]:
    """Rows and columns of a triangle. A `count` that is known spares a run-time extent."""
    return tuple(new_array(part, (0,)) for part in true_positions(mask.read(), count))


def _triangle_size(shape: Shape, k: Any) -> int | None:
    """How many elements lie on or below the `k`-th diagonal, if that is known now."""
    rows, columns = shape
    if isinstance(rows, int) and isinstance(columns, int) and not isinstance(k, Traced):
        return int(np.clip(np.arange(rows) + hint(_diagonal(k)) + 1, 0, columns).sum())
    return None


@composite(np.tril_indices)
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Any, ...]:
    mask = tri(n, m, k, bool)
    return _true_positions(mask, _triangle_size(mask.dims, k))


@composite(np.triu_indices)
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Any, ...]:
    mask = ~tri(n, m, k - 1, bool)
    return _true_positions(mask, _triangle_size(mask.dims[::-1], -k))


@composite(np.tril_indices_from)
def tril_indices_from(arr: Any, k: Any = 0) -> tuple[Any, ...]:
    check(arr.ndim == 2, ValueError, "input array must be 2-d")
    return tril_indices(arr.shape[0], k, arr.shape[1])


@composite(np.triu_indices_from)
def triu_indices_from(arr: Any, k: Any = 0) -> tuple[Any, ...]:
    check(arr.ndim == 2, ValueError, "input array must be 2-d")
    return triu_indices(arr.shape[0], k, arr.shape[1])


@composite(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = as_array(x)
    check(x.ndim == 1, ValueError, "x must be a one-dimensional array or sequence.")
    shape = as_shape((python_int(x.dims[0]), x.size if N is None else N))
    factors = np.where(iota(shape, axis(1)) == 0, 1, x.astype(np.promote_types(x.dtype, int))[:, None])
    powers = np.cumprod(factors, axis=1)
    return in_order(powers if increasing else powers[:, ::-1])
