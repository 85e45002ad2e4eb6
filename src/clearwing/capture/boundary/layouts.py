"""The family of arrays that one compiled variant accepts for one input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from clearwing.ir.types import DType, Ref
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Expr, Symbol, hint, interval

Size: TypeAlias = Dim
"""A constant, a symbol, or a symbol plus a constant."""

Symbols: TypeAlias = dict[Symbol, int]
Array: TypeAlias = np.ndarray[Any, Any]


def split_size(size: Expr) -> tuple[Symbol, int]:
    """The symbol of a size, and the constant that is added to it."""
    (symbol,) = size.symbols
    return symbol, hint(size - symbol)


def matches(size: Size, value: int, symbols: Symbols) -> bool:
    """Whether `size` can be `value`. A symbol takes the first value that it meets."""
    if isinstance(size, int):
        return size == value
    (low, high), (symbol, offset) = interval(size), split_size(size)
    return low <= value <= high and symbols.setdefault(symbol, value - offset) == value - offset


@frozen(slots=True)
class Layout:
    """A dtype, extents, and strides in elements.

    `steps` has an axis and its stride for each axis that has a meaningful one, from the fastest to the slowest.
    A stride of None is packed: it steps exactly over the axis before. Any other stride is not packed, because that
    decides whether a reshape is a view. If the layout is `nested`, each such stride also steps past all
    the axes before it, so the axes keep their order and no two elements share memory.
    """

    dtype: DType
    shape: tuple[Size, ...]
    steps: tuple[tuple[int, Size | None], ...]
    nested: bool
    writeable: bool

    @property
    def ref(self) -> Ref:
        strides: dict[int, Dim] = {}
        packed: Dim = 1
        for axis, stride in self.steps or [(axis, None) for axis in reversed(range(len(self.shape)))]:
            strides[axis] = packed if stride is None else stride
            packed = strides[axis] * self.shape[axis]
        for axis in reversed(range(len(self.shape))):
            if axis not in strides:
                strides[axis] = strides[axis + 1] * self.shape[axis + 1] if axis + 1 in strides else 1
        return Ref(self.dtype, self.shape, tuple(strides[axis] for axis in range(len(self.shape))))

    @property
    def overlaps_itself(self) -> bool:
        return not self.nested or any(stride == 0 for _, stride in self.steps)

    def fits(self, array: Array, symbols: Symbols) -> bool:
        if type(array.dtype) is not type(self.dtype) or array.dtype != self.dtype or array.ndim != len(self.shape):
            return False
        if array.flags.writeable != self.writeable or not array.flags.aligned:
            return False
        if not all(matches(size, extent, symbols) for size, extent in zip(self.shape, array.shape, strict=True)):
            return False
        packed, reach = 1, 0
        for axis, size in self.steps:
            stride, remainder = divmod(array.strides[axis], array.itemsize)
            if remainder or (size is None) != (stride == packed):
                return False
            if size is not None and (not matches(size, stride, symbols) or (self.nested and 0 < abs(stride) <= reach)):
                return False
            packed, reach = stride * array.shape[axis], reach + abs(stride) * (array.shape[axis] - 1)
        return True

    def __str__(self) -> str:
        dense = all(stride is None for _, stride in self.steps)
        in_c_order = dense and [axis for axis, _ in self.steps] == sorted(dict(self.steps), reverse=True)
        strides = "in C order" if in_c_order else f"with strides {self.ref.strides}"
        return f"{'an' if self.writeable else 'a read-only'} array of {self.dtype} {self.shape} {strides}"


def layout_of(
    array: Array, extent: Callable[[int, int], Size], stride: Callable[[int, int, int | None], Size]
) -> Layout:
    """The layout of an array, given what stands for each of its extents and strides.

    `stride` also receives the packed stride's hint if that is a run-time value, and then must give one too.
    """
    moving = [axis for axis, length in enumerate(array.shape) if length > 1] if array.size else []
    if not array.flags.aligned or any(array.strides[axis] % array.itemsize for axis in moving):
        raise Unsupported("its elements are not aligned in memory", advice="Pass a copy of the array.")
    strides = {axis: array.strides[axis] // array.itemsize for axis in moving}
    moving.sort(key=lambda axis: (strides[axis] == 0, abs(strides[axis]), -axis))
    reach, nested = 0, True
    for axis in moving:
        nested &= not 0 < abs(strides[axis]) <= reach
        reach += abs(strides[axis]) * (array.shape[axis] - 1)

    shape = tuple(extent(axis, length) for axis, length in enumerate(array.shape))
    steps: list[tuple[int, Size | None]] = []
    packed_now = 1
    packed: Dim = 1
    for axis in moving:
        step: Size | None = None
        if strides[axis] != packed_now:
            floor = abs(hint(packed)) if isinstance(packed, Expr) else None
            step = stride(axis, strides[axis], floor) if nested and abs(strides[axis]) > 1 else strides[axis]
        steps.append((axis, step))
        packed_now, packed = strides[axis] * array.shape[axis], (packed if step is None else step) * shape[axis]
    return Layout(array.dtype, shape, tuple(steps), nested, array.flags.writeable)
