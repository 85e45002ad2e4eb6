"""`np.pad`: along each axis in turn, the array between two borders. The interior thus needs no index arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from clearwing.array.checks import MOST_BYTES, check
from clearwing.array.convert import as_array, as_axis, as_dim
from clearwing.array.functions.toolkit import (
    axes_of,
    check_at_most,
    composite,
    in_order,
    is_sequence,
    items,
    order_or_fortran,
    remapped,
    replaced,
)
from clearwing.array.registry import NotNative
from clearwing.array.scalars import python_int
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.types import DType
from clearwing.symbolic import Dim, Symbol, axis, maximum, minimum, modulo, substitute


def _mirrored(place: Dim, period: Dim, last: Dim) -> Dim:
    phase = modulo(place, maximum(period, 1))
    return minimum(phase, last - phase)


# Which element of an axis of `n` stands at the place `i` beyond its ends.
_SOURCES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "edge": lambda i, n: minimum(maximum(i, 0), n - 1),
    "wrap": modulo,
    "reflect": lambda i, n: _mirrored(i, 2 * n - 2, 2 * n - 2),
    "symmetric": lambda i, n: _mirrored(i, 2 * n, 2 * n - 1),
}


@composite(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    array = as_array(array)
    values = kwargs.pop("constant_values", 0) if mode == "constant" else 0
    if kwargs or mode not in ("constant", *_SOURCES):
        raise NotNative(f"`pad` in the mode {mode!r} with these options has no native implementation")
    if isinstance(pad_width, dict):
        given = {as_axis(key, array.ndim): width for key, width in pad_width.items()}
        pad_width = [_pairs(given.get(position, 0), 1)[0] for position in range(array.ndim)]
    order, fills = order_or_fortran(array), _pairs(values, array.ndim)
    for position, widths in enumerate(_pairs(pad_width, array.ndim)):
        before, after = (_width(width) for width in widths)
        parts = [array]
        if before != 0:
            parts.insert(0, _border(array, position, -before, before, mode, fills[position][0]))
        if after != 0:
            parts.append(_border(array, position, array.dims[position], after, mode, fills[position][1]))
        array = np.concatenate(parts, axis=position)
    return in_order(array, order)


def _pairs(given: Any, rank: int) -> list[list[Any]]:
    """A number, a pair or a pair for each axis, as a pair for each axis."""
    rows = [items(row) for row in given] if any(map(is_sequence, items(given))) else [items(given)]
    fits = len(rows) in (1, rank) and {len(row) for row in rows} in ({1}, {2})
    check(fits, ValueError, "operands could not be broadcast to a pair for each axis")
    return [[row[0], row[-1]] for row in (rows * rank if len(rows) == 1 else rows)]


def _width(width: Any) -> Dim:
    check(as_array(width).dtype.kind == "i", TypeError, "`pad_width` must be of integral type.")
    check_at_most(0, as_dim(width), ValueError, "index can't contain negative values")
    check_at_most(as_dim(width), MOST_BYTES // 4, ValueError, "array is too big")
    return maximum(as_dim(width), 0)


def _border(array: Tracer, position: int, start: Dim, width: Dim, mode: str, fill: Any) -> Tracer:
    """What stands at `width` places from `start` on, along an axis."""
    shape, extent = replaced(array.dims, position, width), array.dims[position]
    if mode == "constant":
        return remapped(_element(fill, array.dtype), shape, ())
    check((python_int(extent) > 0) | (python_int(width) == 0), ValueError, "can't extend an empty axis")
    step = Symbol("step", 0, width - 1)  # Its bounds let the index simplify.
    source = substitute(_SOURCES[mode](start + step, extent), {step: axis(position)})
    return remapped(array, shape, replaced(axes_of(array.ndim), position, source))


def _element(fill: Any, dtype: DType) -> Tracer:
    if isinstance(fill, Traced):
        return as_array(as_array(fill).astype(dtype))
    cell = np.empty(1, dtype)
    cell[:] = np.array(fill)[()]
    return as_array(cell[0])
