"""Where an element of a `Concatenate`, an `Update` or a `Reshape` comes from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from clearwing.ir.graph import Value
from clearwing.support.errors import InvalidIR
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, IndexMap, Shape, axis, split_linear

Indices = tuple[Dim, ...]


@frozen
class Window:
    """The element is the operand's at `indices`, wherever none of `bounds` is negative."""

    indices: Indices
    bounds: tuple[Dim, ...]


def concatenated(parts: Sequence[Value], along: int, indices: Indices) -> Iterator[Window]:
    """The window of each part, given that the element is in no earlier one."""
    start: Dim = 0
    for part in parts:
        position = indices[along] - start
        yield Window((*indices[:along], position, *indices[along + 1 :]), (part.shape[along] - 1 - position,))
        start = start + part.shape[along]


def patched(index_map: IndexMap, indices: Indices) -> Window:
    """The window of the patch of an `Update`."""
    inverse = tuple(_invert(index_map, position, indices) for position in range(len(index_map.shape)))
    bounds = [bound for at, extent in zip(inverse, index_map.shape, strict=True) for bound in (at, extent - 1 - at)]
    for wanted, reached in zip(indices, index_map(*inverse), strict=True):
        bounds += [wanted - reached, reached - wanted]
    return Window(inverse, tuple(bounds))


def _invert(index_map: IndexMap, position: int, indices: Indices) -> Dim:
    if index_map.shape[position] == 1:
        return 0
    for target, index in zip(index_map.targets, indices, strict=True):
        parts = split_linear(target, axis(position))
        if parts and parts[0] in (1, -1):
            return (index - parts[1]) * parts[0]
    raise InvalidIR(f"the map of an update has no inverse: {index_map}")


def splitting(source: Shape, shape: Shape) -> IndexMap | None:
    """The map of a reshape that only splits axes, or None if it also merges some."""
    targets: list[Dim] = []
    position = 0
    for extent in source:
        target: Dim = 0
        covered: Dim = 1
        while covered != extent:
            if position == len(shape):
                return None
            target, covered = target * shape[position] + axis(position), covered * shape[position]
            position += 1
        targets.append(target)
    return IndexMap(shape, tuple(targets))
