"""Stable indirect sorts by NumPy's direct one, which runs in vectors and is many times faster than its merges.

Each element's rank and position are packed into one integer. No two are then equal, so any sort of them is stable.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

LEAST_LENGTH = 2048
_LONG_RUN = 16
_FAR = 32


def argsort(a: Array, axis: int) -> Array:
    """As `np.argsort` with `kind="stable"`, for real numbers."""
    if not _suits(a, axis) or _suits_numpy(lines := np.moveaxis(a, axis, -1)):
        return np.argsort(a, axis, kind="stable")
    if _span(lines) is not None:
        return lexsort([a], axis)
    order, rises = _sorted_anyhow(lines)
    if not rises.all():
        order = _packed_sort(_running_count(rises), order)
    return np.ascontiguousarray(np.moveaxis(order, -1, axis))


def lexsort(keys: Sequence[Array], axis: int) -> Array:
    """As `np.lexsort`, for real numbers. Each sort takes as many keys as fit beside the positions."""
    if not _suits(keys[0], axis) or all(_suits_numpy(np.moveaxis(key, axis, -1)) for key in keys):
        return np.lexsort(keys, axis)
    positions, groups = np.arange(keys[0].shape[axis]), list[tuple[Array, int]]()
    for key in keys:
        ranks, count = _ranked(np.moveaxis(key, axis, -1))
        if groups and groups[-1][1] * count <= _room(ranks):
            lesser, unit = groups.pop()
            ranks *= unit
            ranks += lesser
            count *= unit
        groups.append((ranks, count))
    order = _packed_sort(groups[0][0], positions)
    for ranks, _ in groups[1:]:
        order = np.take_along_axis(order, _packed_sort(np.take_along_axis(ranks, order, -1), positions), -1)
    return np.ascontiguousarray(np.moveaxis(order, -1, axis))


def _suits(a: Array, axis: int) -> bool:
    return a.size > 0 and -a.ndim <= axis < a.ndim and LEAST_LENGTH <= a.shape[axis] < 2**31


def _suits_numpy(lines: Array) -> bool:
    """NumPy sorts short integers by their digits, and merges quickly what has long runs or only local disorder."""
    has_few_digits = lines.dtype.kind != "f" and lines.itemsize <= 2
    return has_few_digits or _has_long_runs(lines[..., ::_FAR]) or _has_long_runs(lines)


def _has_long_runs(lines: Array) -> bool:
    descents = np.count_nonzero(lines[..., 1:] < lines[..., :-1])
    return bool(min(descents, lines[..., 1:].size - descents) * _LONG_RUN < lines[..., 1:].size)


def _room(lines: Array) -> int:
    """How many ranks fit beside the positions."""
    return 1 << (63 - int(lines.shape[-1]).bit_length())


def _span(lines: Array) -> range | None:
    """The integers from the least element to the greatest, if they can serve as ranks."""
    if lines.dtype.kind == "f":
        return None
    low, high = int(lines.min()), int(lines.max())
    return range(low, high + 1) if high - low < _room(lines) else None


def _ranked(lines: Array) -> tuple[Array, int]:
    """Fresh integers from 0 that are ordered and tied as the elements of each line are, and a bound on them."""
    if (span := _span(lines)) is not None:
        least = lines.dtype.type(span.start)
        return np.subtract(lines, least, dtype=np.int64, casting="unsafe", order="C"), len(span)
    order, rises = _sorted_anyhow(lines)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, _running_count(rises), -1)
    return ranks, lines.shape[-1]


def _sorted_anyhow(lines: Array) -> tuple[Array, Array]:
    """An order that sorts each line, and in it whether each element but the first is above the one before."""
    order = np.argsort(lines)
    ordered = np.take_along_axis(lines, order, -1)
    before, after = ordered[..., :-1], ordered[..., 1:]
    return order, (after != before) & (before == before)  # NaNs come last, and tie.


def _running_count(rises: Array) -> Array:
    counts = np.zeros((*rises.shape[:-1], rises.shape[-1] + 1), np.int64)
    np.cumsum(rises, -1, out=counts[..., 1:])
    return counts


def _packed_sort(ranks: Array, positions: Array) -> Array:
    """The positions by rank, and then by themselves. They take the place of the ranks."""
    shift = ranks.shape[-1].bit_length()
    ranks <<= shift
    ranks |= positions
    ranks.sort()
    ranks &= (1 << shift) - 1
    return ranks
