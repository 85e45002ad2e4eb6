"""What a kernel receives as its first argument. The methods are SYCL's.

The simulator fills these objects with integers and capture with expressions, which `number` makes traced integers of.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from clearwing.support.wrappers import Native


@dataclass(frozen=True, eq=False)
class Position:
    """A point within extents, whose last dimension is the fastest."""

    ids: Sequence[Any]
    extents: Sequence[Any]
    number: Callable[[Any], Any] = int

    def id(self, dimension: int) -> Any:
        return self.number(self.ids[self._checked(dimension)])

    def extent(self, dimension: int) -> Any:
        return self.number(self.extents[self._checked(dimension)])

    def linear_id(self) -> Any:
        return self.number(sum(index * math.prod(self.extents[axis + 1 :]) for axis, index in enumerate(self.ids)))

    def size(self) -> Any:
        return self.number(math.prod(self.extents))

    def _checked(self, dimension: int) -> int:
        if dimension not in range(len(self.ids)):
            raise IndexError(f"a range of {len(self.ids)} dimensions has no dimension {dimension}")
        return dimension.__index__()


class Item(Native):
    """A work-item of a `Range`."""

    def __init__(self, position: Position) -> None:
        self._position = position
        self.dimensions = len(position.ids)

    def get_id(self, dimension: int) -> Any:
        return self._position.id(dimension)

    def get_range(self, dimension: int) -> Any:
        return self._position.extent(dimension)

    def get_linear_id(self) -> Any:
        return self._position.linear_id()

    def get_linear_range(self) -> Any:
        return self._position.size()


class Group(Native):
    """A work-group, as one of its items sees it."""

    def __init__(self, group: Position, local: Position) -> None:
        self._group, self._local = group, local
        self.dimensions = len(group.ids)

    @property
    def leader(self) -> Any:
        """Whether this is the group's first item."""
        return self._local.linear_id() == 0

    def get_group_id(self, dimension: int) -> Any:
        return self._group.id(dimension)

    def get_group_range(self, dimension: int) -> Any:
        return self._group.extent(dimension)

    def get_group_linear_id(self) -> Any:
        return self._group.linear_id()

    def get_group_linear_range(self) -> Any:
        return self._group.size()

    def get_local_id(self, dimension: int) -> Any:
        return self._local.id(dimension)

    def get_local_range(self, dimension: int) -> Any:
        return self._local.extent(dimension)

    def get_local_linear_id(self) -> Any:
        return self._local.linear_id()

    def get_local_linear_range(self) -> Any:
        return self._local.size()


class NdItem(Native):
    """A work-item of an `NdRange`."""

    def __init__(self, group: Position, local: Position, extents: Sequence[Any]) -> None:
        ids = [number * size + index for number, size, index in zip(group.ids, local.extents, local.ids)]
        self._global, self._group = Position(ids, extents, local.number), Group(group, local)
        self.dimensions = len(ids)

    def get_global_id(self, dimension: int) -> Any:
        return self._global.id(dimension)

    def get_global_range(self, dimension: int) -> Any:
        return self._global.extent(dimension)

    def get_global_linear_id(self) -> Any:
        return self._global.linear_id()

    def get_global_linear_range(self) -> Any:
        return self._global.size()

    def get_local_id(self, dimension: int) -> Any:
        return self._group.get_local_id(dimension)

    def get_local_range(self, dimension: int) -> Any:
        return self._group.get_local_range(dimension)

    def get_local_linear_id(self) -> Any:
        return self._group.get_local_linear_id()

    def get_local_linear_range(self) -> Any:
        return self._group.get_local_linear_range()

    def get_group(self, dimension: int | None = None) -> Any:
        """The work-group, or its id along a dimension."""
        return self._group if dimension is None else self._group.get_group_id(dimension)

    def get_group_range(self, dimension: int) -> Any:
        return self._group.get_group_range(dimension)

    def get_group_linear_id(self) -> Any:
        return self._group.get_group_linear_id()
