"""Reading and assigning through subscripts: views, gathers and scatters, and masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clearwing.array.broadcasting import assigned, broadcast_shapes, stretch, stretch_operand
from clearwing.array.checks import differ
from clearwing.array.convert import as_array, as_stored, as_tensor, leaves
from clearwing.array.index_checks import require_in_range
from clearwing.array.layout import result_order
from clearwing.array.registry import NotNative, implements, method
from clearwing.array.scalars import NumpyScalar
from clearwing.array.subscripts import Subscript, read_subscript
from clearwing.array.trace import builder
from clearwing.array.tracer import Tracer, new_array
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import INT64
from clearwing.support.errors import Unsupported
from clearwing.symbolic import IndexMap, Shape, axis, free_symbols, product

Column = tuple[Value, int | None]
"""The indices along one axis, and the number of that axis if they may be out of range."""

_BAD_VALUE = "could not broadcast input array from shape {} into shape {}"
_BAD_CHOSEN_VALUE = "shape mismatch: value array of shape {} could not be broadcast to indexing result of shape {}"
_BAD_INDICES = "shape mismatch: indexing arrays could not be broadcast together with shapes "


@implements(method("__getitem__"))
def getitem(array: Any, key: Any) -> Any:
    subscript = read_subscript(as_array(array), key)
    view = subscript.view
    if subscript.is_element:
        return NumpyScalar(view.read())
    if not subscript.choosers:
        return new_array(view.read(), view.order, view.dtype) if subscript.copies else view
    mask = _only_mask(subscript)
    if mask is None:
        indices = positions(subscript)
        chosen = builder().apply(ops.Gather(), view.read(), *indices)
        arrangement = Arrangement.of(subscript, indices[0].shape, len(indices))
    else:
        count = builder().count(mask)
        chosen = builder().apply(ops.Compress(count), view.read(), mask)
        arrangement = Arrangement.of(subscript, (count,), len(mask.shape))
    return new_array(arrangement.as_seen(chosen), _chosen_order(subscript, arrangement), view.dtype)


@implements(method("__setitem__"))
def setitem(array: Tracer, key: Any, value: Any) -> None:
    array.require_writeable()
    subscript = read_subscript(array, key)
    view = subscript.view
    if not subscript.choosers:
        _assign(subscript, value)
    elif (mask := _only_mask(subscript)) is not None:
        _assign_where(subscript, mask, as_tensor(value, view.element), whole=not _has_basic_part(key))
    else:
        contents = as_tensor(value, view.element)
        columns, shape = _columns(subscript)
        contents = Arrangement.of(subscript, shape, len(columns)).from_seen(contents)  # NumPy checks the shapes first.
        view.scatter(contents, _in_range(columns, shape, view))


def _has_basic_part(key: Any) -> bool:
    return isinstance(key, tuple) and len(key) > 1


def _assign(subscript: Subscript, value: Any) -> None:
    view = subscript.view
    if isinstance(value, Tracer) and value.ref is view.ref:
        return  # The last step of `a[key] += b`.
    if isinstance(value, list | tuple) and _shows_its_order(value, view):
        for position, item in enumerate(value):
            setitem(view, position, item)
        return
    contents = as_stored(value, view.element)
    if contents.shape and subscript.is_element:
        if differ(product(contents.shape), 1) and view.element.kind in "iuf" and isinstance(value, Tracer):
            raise ValueError("setting an array element with a sequence.")
        raise NotNative("a sequence is assigned to one element", advice="Take its element first.")
    if isinstance(value, list | tuple) and len(contents.shape) > view.ndim:
        raise ValueError("setting an array element with a sequence.")
    view.write(stretch(assigned(contents, view.dims, _BAD_VALUE), view.dims))


def _shows_its_order(items: Sequence[Any], view: Tracer) -> bool:
    """NumPy stores a sequence of just the target's shape item by item.

    That shows if an item is a view of the target, or if one does not fit the dtype after others have been stored.
    """
    with builder().block():  # Only a trial, whose nodes are dropped.
        try:
            shape = as_tensor(items).shape
        except (ValueError, Unsupported):
            return False
    if len(shape) != view.ndim or any(
        new != old and (new == 1 or differ(new, old)) for new, old in zip(shape, view.dims)
    ):
        return False
    with builder().block() as trial:
        try:
            as_stored(items, view.element)
            may_fail = any(isinstance(node.op, ops.Check) for node in trial.nodes)
        except (ArithmeticError, TypeError, ValueError):
            may_fail = True
    if not may_fail and not any(isinstance(leaf, Tracer | np.ndarray) for leaf in leaves(items)):
        return False
    assigned(as_tensor(items), view.dims, _BAD_VALUE)
    return True


def _assign_where(subscript: Subscript, mask: Value, contents: Value, whole: bool) -> None:
    view, rank = subscript.view, len(mask.shape)
    if whole and rank == view.ndim and len(contents.shape) > 1:
        raise TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
    if contents.shape:
        arrangement = Arrangement.of(subscript, (builder().count(mask),), rank)
        contents = _spread(arrangement.from_seen(contents), mask, view.dims)
    chosen = builder().reindex(mask, IndexMap(view.dims, IndexMap.identity(mask.shape).targets))
    view.write(builder().elementwise("where", chosen, stretch_operand(contents, view.dims), view.read()))


def _spread(rows: Value, mask: Value, shape: Shape) -> Value:
    """Each row at its place in the mask. Rows that are all one row need no counting."""
    if isinstance(rows.op, ops.Reindex) and axis(0) not in free_symbols(*rows.op.map.targets):
        others = (axis(position) for position in range(len(mask.shape), len(shape)))
        return builder().reindex(rows.operands[0], IndexMap(shape, rows.op.map(0, *others)))
    return builder().apply(ops.Expand(), rows, mask)


def _only_mask(subscript: Subscript) -> Value | None:
    first, *others = subscript.choosers
    return first.array.read() if first.is_mask and not others else None


@dataclass(frozen=True, slots=True)
class Arrangement:
    """Gathers put the chosen axes first, where NumPy may show them further on."""

    shape: Shape  # With the chosen axes first.
    chosen: int  # How many those are.
    seen: tuple[int, ...]  # The axes as NumPy shows them.

    @staticmethod
    def of(subscript: Subscript, chosen: Shape, consumed: int) -> Arrangement:
        shape = chosen + subscript.view.dims[consumed:]
        others = range(len(chosen), len(shape))
        seen = (*others[: subscript.place], *range(len(chosen)), *others[subscript.place :])
        return Arrangement(shape, len(chosen), seen)

    def as_seen(self, value: Value) -> Value:
        return builder().reindex(value, IndexMap.transpose(self.shape, self.seen))

    def from_seen(self, value: Value) -> Value:
        """An assigned value, broadcast and with the chosen axes first."""
        shape = tuple(self.shape[position] for position in self.seen)
        value = stretch(assigned(value, shape, _BAD_CHOSEN_VALUE), shape)
        return builder().reindex(value, IndexMap(self.shape, tuple(map(axis, self.seen))))


def _chosen_order(subscript: Subscript, arrangement: Arrangement) -> Sequence[int]:
    """The chosen axes are the slowest. With no others, they follow the index arrays."""
    view, chosen = subscript.view, arrangement.chosen
    shift = len(arrangement.shape) - view.ndim
    others = [position + shift for position in view.order if position + shift >= chosen]
    arrays = [chooser.array for chooser in subscript.choosers if not chooser.is_mask]
    first = result_order(arrays, chosen) if product(arrangement.shape[chosen:]) == 1 else range(chosen)
    return [arrangement.seen.index(position) for position in (*first, *others)]


def positions(subscript: Subscript) -> list[Value]:
    """Indices of one shape for the view's leading axes, checked to be in range."""
    return _in_range(*_columns(subscript), subscript.view)


def _columns(subscript: Subscript) -> tuple[list[Column], Shape]:
    columns: list[Column] = []
    for chooser in subscript.choosers:
        if chooser.is_mask:
            columns.extend((column, None) for column in true_positions(chooser.array.read()))
        else:
            columns.append((as_tensor(chooser.array, INT64), chooser.axis))
    return columns, broadcast_shapes([column.shape for column, _ in columns], IndexError, _BAD_INDICES)


def _in_range(columns: list[Column], shape: Shape, view: Tracer) -> list[Value]:
    for (column, position), extent in zip(columns, view.dims, strict=False):
        if position is not None:
            require_in_range(column, extent, position, shape)
    return [stretch(column, shape) for column, _ in columns]


def true_positions(mask: Value, count: int | None = None) -> list[Value]:
    """As `np.nonzero`."""
    compress = ops.Compress(builder().count(mask) if count is None else count)
    grids = (builder().apply(ops.Iota(IndexMap(mask.shape, (axis(k),)))) for k in range(len(mask.shape)))
    return [builder().apply(compress, grid, mask) for grid in grids]


@implements(method("__contains__"))
def contains(array: Tracer, item: Any) -> Any:
    return np.any(array == item).item()
