"""Reads a subscript: its basic parts give a view, and its arrays and masks then choose from that view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.array.checks import all_of, any_of, check, is_at_most, is_equal, negated
from clearwing.array.convert import as_array, as_dim
from clearwing.array.scalars import Scalar, shortened
from clearwing.array.trace import current_trace
from clearwing.array.traced import Traced
from clearwing.array.tracer import Tracer
from clearwing.ir.types import INT64
from clearwing.symbolic import (
    Dim,
    Expr,
    IndexMap,
    at_most,
    axis,
    floor_divide,
    interval,
    maximum,
    minimum,
    nonnegative,
    wrap,
)

OUT_OF_BOUNDS = "index {} is out of bounds for axis {} with size {}"
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) "
    "and integer or boolean arrays are valid indices"
)
_FAR = 2**61  # Sums of a few numbers within this reach cannot overflow.


@dataclass(frozen=True, slots=True)
class Chooser:
    """An integer array or a mask, and the first axis that it indexes in the array as the user sees it."""

    array: Tracer
    axis: int

    @property
    def is_mask(self) -> bool:
        return self.array.element.kind == "b"


@dataclass(frozen=True, slots=True)
class Subscript:
    view: Tracer  # The axes that the choosers index come first, in their order.
    choosers: tuple[Chooser, ...]
    place: int  # How many of the view's other axes come before the chosen ones in the result.
    is_element: bool  # Integers alone name one element.
    copies: bool  # An integer came as an array with no axes.


def read_subscript(array: Tracer, key: Any) -> Subscript:
    parts = list(key) if isinstance(key, tuple) else [key]
    items = [_classified(part) for part in parts]
    is_element = len(items) == array.ndim and all(isinstance(item, int | Expr) for item in items)
    leading = sum(_consumed(item) or 1 for item in items if isinstance(item, Tracer))
    chosen: list[Dim] = []
    kept: list[Dim] = []
    targets: list[Dim] = []
    choosers: list[Chooser] = []
    places: list[int] = []
    for item in _completed(items, array.ndim):
        position = len(targets)
        if isinstance(item, Tracer | int | Expr):
            places.append(len(kept))
        if item is None:
            kept.append(1)
        elif isinstance(item, slice):
            start, step, count = slice_range(item, array.dims[position])
            targets.append(start + step * axis(leading + len(kept)))
            kept.append(count)
        elif isinstance(item, Tracer):
            extents = _chosen_extents(item, array, position)
            targets.extend(axis(len(chosen) + offset) for offset in range(len(extents)))
            chosen.extend(extents or [1])
            choosers.append(Chooser(item if item.dims else item[None], position))
        else:
            targets.append(checked_index(item, array.dims[position], position))
    view = array.reindexed(IndexMap((*chosen, *kept), tuple(targets)))
    copies = any(isinstance(part, Tracer | np.ndarray) for part in parts)
    return Subscript(view, tuple(choosers), places[0] if places and _adjacent(items) else 0, is_element, copies)


def _classified(part: Any) -> Any:
    """None, an ellipsis, a slice, an expression, or a tracer that is a mask or has axes."""
    if part is None or part is Ellipsis or isinstance(part, slice) or type(part) is int:
        return part
    if isinstance(part, Scalar) and part.element.kind in "iu":
        return as_dim(part)
    if not isinstance(part, Traced | np.ndarray | np.bool_ | bool | list | tuple | range):
        if not hasattr(part, "__index__"):
            raise IndexError(_INVALID)
        return as_dim(part)
    array = as_array(part)
    if 0 in array.dims and not isinstance(part, Traced | np.ndarray):
        array = as_array(array, INT64)
    if array.element.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type" if array.dims else _INVALID)
    return array if array.dims or array.element.kind == "b" else as_dim(array)


def _consumed(item: Any) -> int:
    if isinstance(item, Tracer) and item.element.kind == "b":
        return item.ndim
    return 0 if item is None or item is Ellipsis else 1


def _completed(items: Sequence[Any], rank: int) -> list[Any]:
    """The items with whole slices for the ellipsis, or at the end."""
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(map(_consumed, items))
    if used > rank:
        raise IndexError(f"too many indices for array: array is {rank}-dimensional, but {used} were indexed")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]


def _adjacent(items: Sequence[Any]) -> bool:
    positions = [position for position, item in enumerate(items) if isinstance(item, Tracer | int | Expr)]
    return positions[-1] - positions[0] == len(positions) - 1


def _chosen_extents(chooser: Tracer, array: Tracer, position: int) -> tuple[Dim, ...]:
    if chooser.element.kind != "b":
        return (array.dims[position],)
    message = (
        "boolean index did not match indexed array along axis {}; "
        "size of axis is {} but size of corresponding boolean axis is {}"
    )
    for at, extent in enumerate(chooser.dims, position):
        # NumPy lets an empty mask index an axis of any length.
        fits = extent == array.dims[at] or any_of(is_equal(array.dims[at], extent), is_equal(extent, 0))
        check(fits, IndexError, message, at, array.dims[at], extent)
    return chooser.dims


def checked_index(index: Dim, extent: Dim, position: int) -> Dim:
    """Where an integer index points, once it is known to be in range."""
    within = all_of(is_at_most(-extent, index), is_at_most(index, extent - 1))
    check(within, IndexError, OUT_OF_BOUNDS, index, position, extent)
    return wrap(index, extent)


def slice_range(part: slice, extent: Dim) -> tuple[Dim, Dim, Dim]:
    """The start, the step and the length of a slice. The start of an empty one may be out of range."""
    if part.start is None and part.stop is None and part.step is None:
        return 0, 1, extent
    start, stop, step = (None if bound is None else _bound(bound) for bound in (part.start, part.stop, part.step))
    if isinstance(extent, int) and not any(isinstance(bound, Expr) for bound in (start, stop, step)):
        chosen = range(*slice(start, stop, step).indices(extent))
        return (chosen.start, chosen.step, len(chosen)) if chosen else (0, 1, 0)
    step = 1 if step is None else _near(step, -_FAR, _FAR)
    check(negated(is_equal(step, 0)), ValueError, "slice step cannot be zero")
    if nonnegative(step):
        first, count = _ascending(start, stop, maximum(step, 1), extent)
    elif at_most(step, 0):
        first, count = _descending(start, stop, maximum(-step, 1), extent)
    else:
        pace, backward = maximum(maximum(step, -step), 1), maximum(minimum(-step, 1), 0)
        both = zip(_ascending(start, stop, pace, extent), _descending(start, stop, pace, extent), strict=True)
        first, count = (up + backward * (down - up) for up, down in both)
    return shortened(first), step, shortened(count, 0, extent)


def _bound(bound: Any) -> Dim:
    try:
        dim = as_dim(current_trace().slice_bound(bound))
    except TypeError:
        raise TypeError("slice indices must be integers or None or have an __index__ method") from None
    return dim if isinstance(dim, Expr) else _near(dim, -_FAR, _FAR)


def _near(dim: Dim, low: Dim, high: Dim) -> Dim:
    """Clamps only what could overflow, since a clamp hides that an index is affine."""
    least, most = interval(dim)
    dim = minimum(dim, high) if most > _FAR else dim
    return maximum(dim, low) if least < -_FAR else dim


def _ascending(start: Dim | None, stop: Dim | None, pace: Dim, extent: Dim) -> tuple[Dim, Dim]:
    first = 0 if start is None else _near(maximum(wrap(start, extent), 0), 0, extent)
    end = extent if stop is None else _near(minimum(wrap(stop, extent), extent), 0, extent)
    return first, floor_divide(maximum(end - first + pace - 1, 0), pace)


def _descending(start: Dim | None, stop: Dim | None, pace: Dim, extent: Dim) -> tuple[Dim, Dim]:
    first = extent - 1 if start is None else _near(minimum(wrap(start, extent), extent - 1), -1, extent)
    end = -1 if stop is None else _near(maximum(wrap(stop, extent), -1), -1, extent)
    return first, floor_divide(maximum(first - end + pace - 1, 0), pace)
