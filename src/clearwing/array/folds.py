"""Reductions and scans by any binary ufunc, as loops that apply it from left to right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clearwing.array.control import for_each
from clearwing.array.convert import as_tensor
from clearwing.array.formulas import LOGARITHMIC_SUMS
from clearwing.array.registry import call
from clearwing.array.reshaping import reshaped
from clearwing.array.trace import builder
from clearwing.array.tracer import array_or_scalar, new_array
from clearwing.ir.graph import Value
from clearwing.symbolic import IndexMap, hint, product

_STRETCHES = 16


def folded(ufunc: np.ufunc, contents: Value, axes: Sequence[int], start: Value | None, mask: Value | None) -> Value:
    """With no `start`, the first element is the start, and there is no mask."""
    rows, chosen = _rows(contents, axes), None if mask is None else _rows(mask, axes)
    if ufunc in LOGARITHMIC_SUMS and start is not None and contents.dtype != np.float16:
        rows = rows if chosen is None else np.where(chosen, rows, -np.inf)
        return as_tensor(ufunc(array_or_scalar(start), _logarithm_of_sum(rows, *LOGARITHMIC_SUMS[ufunc])))
    rows = rows[:, None]  # A row must not be a scalar, for which `power` has shortcuts.
    total = new_array(rows[0].read() if start is None else builder().broadcast(start, rows.dims[1:]))
    rows = rows[1:] if start is None else rows

    def step(index: Any) -> None:
        ufunc(total, rows[index], out=total, where=True if chosen is None else chosen[index])

    for_each(rows.dims[0], step)
    return as_tensor(total[0])


def _rows(contents: Value, axes: Sequence[int]) -> Any:
    """An array whose first axis runs over the given ones."""
    kept = [position for position in range(len(contents.shape)) if position not in axes]
    moved = builder().reindex(contents, IndexMap.transpose(contents.shape, [*axes, *kept]))
    return new_array(reshaped(moved, (product(moved.shape[: len(axes)]), *moved.shape[len(axes) :])))


def _logarithm_of_sum(rows: Any, exponential: np.ufunc, scale: float) -> Any:
    """One logarithm for the whole sum, which is taken relative to its largest term."""
    top = rows.max(axis=0, initial=-np.inf)
    others = np.where(rows < top, exponential(rows - top), 0).sum(axis=0)
    ties = (rows == top).sum(axis=0) - 1
    return top + scale * np.log1p(others + ties.astype(rows.dtype))


def scanned(ufunc: np.ufunc, contents: Value, axis: int, order: Sequence[int]) -> Value:
    result = new_array(contents, order)
    if ufunc in LOGARITHMIC_SUMS and result.ndim == 1 and hint(result.dims[0]) >= _STRETCHES**2:
        return as_tensor(_in_stretches(ufunc, result))
    _scan_rows(ufunc, call(np.moveaxis, result, axis, 0))
    return result.read()


def _scan_rows(ufunc: np.ufunc, rows: Any) -> None:
    def step(index: Any) -> None:
        rows[index + 1] = ufunc(rows[index], rows[index + 1])

    for_each(rows.dims[0] - 1, step)


def _in_stretches(ufunc: np.ufunc, line: Any) -> Any:
    """A sum may be regrouped. So stretches of the line advance side by side, and each then gains those before it."""
    length = line.size // _STRETCHES + 1
    stretches = call(np.zeros, (_STRETCHES, length), line.dtype)
    stretches.reshape(-1)[: line.size] = line
    _scan_rows(ufunc, stretches.T)
    before = stretches[:-1, -1:].copy()
    _scan_rows(ufunc, before)
    stretches[1:] = ufunc(before, stretches[1:])
    return call(np.ravel, stretches).reindexed(IndexMap.identity(line.dims))
