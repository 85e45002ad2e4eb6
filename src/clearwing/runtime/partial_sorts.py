"""Sorts of which only one end is used, as in `np.argsort(distances)[:, :k]`. The rest of a result is left unset."""

from __future__ import annotations

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

LEAST_LENGTH = 64
GREATEST_SHARE = 1 / 8
LEAST_SIZE = 4096


def sort(a: Array, count: int, *, axis: int, at_end: bool, **kind: Any) -> Array:
    """As `np.sort` of floats, in the first or last `count` places of each line."""
    if not _suits(a, count, axis):
        return np.sort(a, axis, **kind)
    pivot, kept = _places(a.shape[axis], count, at_end)
    result = np.partition(a, pivot, axis)
    end = np.moveaxis(result, axis, -1)[..., kept]
    if not end.all() and np.signbit(a[a == 0]).any():  # Only the whole sort knows how it orders zeros.
        return np.sort(a, axis, **kind)
    end.sort()
    return result


def argsort(a: Array, count: int, *, axis: int, at_end: bool, **kind: Any) -> Array:
    """As `np.argsort` of floats, in those places. A line with a tie there is sorted whole, to break it alike."""
    if not _suits(a, count, axis):
        return np.argsort(a, axis, **kind)
    pivot, kept = _places(length := a.shape[axis], count, at_end)
    shape = np.moveaxis(a, axis, -1).shape
    lines = np.moveaxis(a, axis, -1).reshape(-1, length)
    beyond = (np.greater if at_end else np.less)(lines, np.partition(lines, pivot)[:, pivot, None])
    rows, places = np.divmod(np.flatnonzero(beyond), length)
    is_clear = np.bincount(rows, minlength=len(lines)) == count
    clear, places = np.flatnonzero(is_clear), places[is_clear[rows]].reshape(-1, count)
    values = lines[clear[:, None], places]
    order = np.empty(lines.shape, np.intp)
    order[clear, kept] = np.take_along_axis(places, np.argsort(values), -1)
    values.sort()
    is_clear[clear] = (values[:, 1:] != values[:, :-1]).all(axis=1)
    if not is_clear.any():
        return np.argsort(a, axis, **kind)
    order[~is_clear] = np.argsort(lines[~is_clear], **kind)
    return np.ascontiguousarray(np.moveaxis(order.reshape(shape), -1, axis))


def _suits(a: Array, count: int, axis: int) -> bool:
    return a.size >= LEAST_SIZE and a.shape[axis] >= LEAST_LENGTH and 0 < count <= GREATEST_SHARE * a.shape[axis]


def _places(length: int, count: int, at_end: bool) -> tuple[int, slice]:
    """The place next to an end of a line, and that end."""
    return (length - 1 - count, slice(-count, None)) if at_end else (count, slice(count))
