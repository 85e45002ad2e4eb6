"""The index spaces that a kernel is launched over."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, field
from typing import Any

_MOST_ITEMS = 2**48  # As `symbolic.LARGEST_EXTENT`, which would cost every `import clearwing` the package.


def as_shape(extents: Any, what: str) -> tuple[int, ...]:
    """An integer, a sequence of them or a `Range`, as a tuple of extents."""
    if isinstance(extents, Range):
        return extents.shape
    try:
        shape = tuple(map(operator.index, extents if isinstance(extents, tuple | list) else [extents]))
    except TypeError:
        raise TypeError(f"the extents of {what} must be integers, not {extents!r}") from None
    if not 1 <= len(shape) <= 3:
        raise ValueError(f"{what} has one to three dimensions, not {len(shape)}")
    if min(shape) < 0 or math.prod(shape) >= _MOST_ITEMS:
        raise ValueError(f"{what} cannot have the extents {shape}")
    return shape


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Range:
    """Work-items that are on their own: `Range(n)`, `Range(rows, columns)` or `Range(array.shape)`.

    Neighbours along the last dimension run side by side, so that one should walk through memory.
    """

    shape: tuple[int, ...]
    runs: bool = field(compare=False)

    def __init__(self, *extents: Any) -> None:
        shape = as_shape(extents[0] if len(extents) == 1 else extents, "a range")
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "runs", 0 not in shape)

    def __repr__(self) -> str:
        return f"Range({', '.join(map(str, self.shape))})"


@dataclass(frozen=True, slots=True, init=False, repr=False)
class NdRange:
    """Work-items in work-groups of `local_shape`, which must divide `global_shape` when a kernel is launched."""

    global_shape: tuple[int, ...]
    local_shape: tuple[int, ...]
    runs: bool = field(compare=False)

    def __init__(self, global_shape: Any, local_shape: Any) -> None:
        object.__setattr__(self, "global_shape", as_shape(global_shape, "a range"))
        object.__setattr__(self, "local_shape", as_shape(local_shape, "a work-group"))
        object.__setattr__(self, "runs", 0 not in self.global_shape and not self.fault())

    def __repr__(self) -> str:
        return f"NdRange({self.global_shape}, {self.local_shape})"

    @property
    def group_shape(self) -> tuple[int, ...]:
        """How many work-groups there are along each dimension."""
        return tuple(map(operator.floordiv, self.global_shape, self.local_shape))

    def fault(self) -> str:
        """Why no device could launch it, if none could."""
        whole, local = self.global_shape, self.local_shape
        if len(whole) != len(local):
            return f"the local size {local} and the global size {whole} differ in their number of dimensions"
        if 0 in local or any(map(operator.mod, whole, local)):
            return f"the local size {local} does not divide the global size {whole}"
        return ""


Space = Range | NdRange


def require_valid(space: object) -> None:
    if not isinstance(space, Space):
        raise TypeError(f"a kernel is launched over a `Range` or an `NdRange`, not {space!r}")
    if isinstance(space, NdRange) and space.fault():
        raise ValueError(space.fault())


def require_group_fits(space: Space, most: int, device: str) -> None:
    if isinstance(space, NdRange) and (size := math.prod(space.local_shape)) > most:
        raise ValueError(
            f"the local size {space.local_shape} has {size} work-items, which exceeds the {most} that {device} allows"
        )
