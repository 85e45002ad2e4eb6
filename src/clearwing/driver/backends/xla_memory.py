"""Turns the values that a module gives back into NumPy's arrays: writable, in their layouts, and sharing memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearwing.backends.stablehlo import SPACING, Placement, Slot
from clearwing.ir.types import DType

Array = np.ndarray[Any, Any]


@dataclass(frozen=True, slots=True)
class View:
    """A result in one call. `offset` counts bytes from the start of the buffer with this `number`."""

    number: int
    offset: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    contents: Any = field(compare=False)

    @staticmethod
    def of(placement: Placement, dtype: DType, outputs: Sequence[Any], status: Sequence[int]) -> View:
        address, *numbers = (
            status[number.position] if isinstance(number, Slot) else number
            for number in (placement.address, *placement.shape, *placement.strides)
        )
        number, rank = (address + SPACING // 2) // SPACING, len(placement.shape)
        strides = tuple(stride * dtype.itemsize for stride in numbers[rank:])
        return View(
            number, address - number * SPACING, dtype, tuple(numbers[:rank]), strides, outputs[placement.output]
        )

    @property
    def bounds(self) -> tuple[int, int]:
        """The offsets of its first byte, and of the one after its last."""
        reaches = [max(extent - 1, 0) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        low, high = (self.offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        return low, high + self.dtype.itemsize

    @property
    def elements(self) -> tuple[Any, ...]:
        """The subscript that leaves out the padding of its contents."""
        return (*map(slice, self.shape), ...)

    def within(self, owner: Any, start: int, writeable: bool = True) -> Array:
        """The view of the memory that `owner` keeps alive, whose buffer starts at the pointer `start`."""
        return np.asarray(_Memory(owner, start + self.offset, self.dtype, self.shape, self.strides, writeable))


class _Memory:
    def __init__(
        self, owner: Any, pointer: int, dtype: DType, shape: tuple[int, ...], strides: Any, writeable: bool
    ) -> None:
        self.owner = owner
        data = pointer, not writeable
        self.__array_interface__ = {
            "version": 3,
            "data": data,
            "typestr": dtype.str,
            "shape": shape,
            "strides": strides,
        }


def pointer_of(array: Array) -> int:
    pointer: int = array.__array_interface__["data"][0]
    return pointer


def addresses(inputs: Sequence[Any], positions: Sequence[int]) -> list[int]:
    """An address for each of some arguments, such that those which are near in memory keep their distances."""
    pointers = {position: pointer_of(inputs[position]) for position in positions}
    anchors = (
        next((k, anchor) for k, anchor in pointers.items() if abs(pointer - anchor) < SPACING // 4)
        for pointer in pointers.values()
    )
    return [k * SPACING + pointer - anchor for (k, anchor), pointer in zip(anchors, pointers.values(), strict=True)]


def on_host(results: Sequence[Any], existing: Collection[int], inputs: Sequence[Any]) -> list[Any]:
    """The results with an array for each view. Equal views at the `existing` positions are one object."""
    views = {k: result for k, result in enumerate(results) if isinstance(result, View)}
    arrays = dict(zip(views, _as_arrays(list(views.values()), inputs), strict=True))
    shared = {views[k]: array for k, array in arrays.items() if k in existing}
    return [
        shared[result] if k in views and k in existing else arrays.get(k, result) for k, result in enumerate(results)
    ]


def _as_arrays(views: Sequence[View], inputs: Sequence[Any]) -> list[Array]:
    """The arguments have been written already, so views of them need no contents."""
    groups: dict[int, list[View]] = defaultdict(list)
    for view in views:
        groups[view.number].append(view)
    arrays: dict[int, Array] = {}
    for number, group in groups.items():
        if 0 <= number < len(inputs):
            writeable = any(isinstance(given, np.ndarray) and given.flags.writeable for given in inputs)
            made = [view.within(tuple(inputs), pointer_of(inputs[number]), writeable) for view in group]
        elif len(group) == 1 and _can_adopt(group[0], views):
            made = [_adopted(group[0])]
        else:
            made = _in_new_buffer(group)
        arrays.update(zip(map(id, group), made, strict=True))
    return [arrays[id(view)] for view in views]


def _can_adopt(view: View, views: Sequence[View]) -> bool:
    """Whether XLA's own buffer is in this process's memory, is laid out as wanted, and serves nothing else."""
    output = view.contents
    if output.shape != view.shape or output.dtype != view.dtype or output.device.platform != "cpu" or not output.size:
        return False
    dense = np.asarray(output).strides
    is_dense = all(extent == 1 or a == b for extent, a, b in zip(view.shape, view.strides, dense, strict=True))
    return is_dense and sum(other.contents is output for other in views) == 1


def _adopted(view: View) -> Array:
    """JAX marks its buffers read-only for the sake of its arrays, but nobody else will ever see this one."""
    frozen = np.asarray(view.contents)
    return view.within(frozen, pointer_of(frozen) - view.offset)


def _in_new_buffer(views: Sequence[View]) -> list[Array]:
    low = min(view.bounds[0] for view in views) // 16 * 16
    memory = np.empty(max(view.bounds[1] for view in views) - low, np.uint8)
    arrays = [np.ndarray(view.shape, view.dtype, memory, view.offset - low, view.strides) for view in views]
    for array, view in zip(arrays, views, strict=True):
        array[...] = np.asarray(view.contents)[view.elements]
    return arrays
