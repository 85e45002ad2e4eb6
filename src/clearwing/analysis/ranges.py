"""What can be proved about the positions that an index map reaches. False always means "not proved"."""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import permutations

from clearwing.symbolic import (
    Compound,
    Dim,
    IndexMap,
    Operator,
    Shape,
    Symbol,
    at_most,
    axes_in,
    axis,
    maximum,
    minimum,
    nonnegative,
    split_linear,
    subexpressions,
)
from clearwing.symbolic.expr import terms


@lru_cache(maxsize=4096)
def any_position(index_map: IndexMap) -> tuple[Dim, ...]:
    """The targets at an arbitrary index, whose symbols know the map's extents and belong to no other map."""
    return index_map(*(Symbol("index", 0, extent - 1) for extent in index_map.shape))


def within(position: Dim, start: Dim, stop: Dim) -> bool:
    return at_most(start, position) and at_most(position, stop - 1)


def in_range(index_map: IndexMap, shape: Shape) -> bool:
    """Whether the map stays inside an array of `shape`, whatever has or has not been checked."""
    pairs = zip(any_position(index_map), shape, strict=True)
    return all(map(nonnegative, index_map.shape)) and all(within(position, 0, extent) for position, extent in pairs)


def disjoint(left: IndexMap, right: IndexMap) -> bool:
    """Whether two maps into one array have no position in common, when each symbol is the same in both."""
    if 0 in left.shape or 0 in right.shape:
        return True
    return left != right and any(
        never_zero(a - b) for a, b in zip(any_position(left), any_position(right), strict=True)
    )


def never_zero(gap: Dim) -> bool:
    if isinstance(gap, int):
        return gap != 0
    step = math.gcd(*(coefficient for monomial, coefficient in terms(gap).items() if monomial))
    return terms(gap).get((), 0) % step != 0 or at_most(1, gap) or at_most(gap, -1) or _are_other_turns(gap)


def _are_other_turns(gap: Dim) -> bool:
    """Whether it is the difference of two places in a ring that never meet, such as `(t + 1) % 3 - t % 3`."""
    atoms = (part for part in subexpressions(gap) if isinstance(part, Compound) and part.operator is Operator.MODULO)
    for a, b in permutations(dict.fromkeys(atoms), 2):
        apart, size = a.left - b.left, a.right
        if gap == a - b and size == b.right and isinstance(apart, int) and isinstance(size, int) and size > 0:
            return apart % size != 0
    return False


def unit_step(target: Dim) -> tuple[int, int, Dim] | None:
    """`(k, sign, offset)` if the target is `sign * axis(k) + offset`, with a sign of 1 or -1."""
    match axes_in(target):
        case [k] if (parts := split_linear(target, axis(k))) is not None and parts[0] in (1, -1):
            return k, 1 if parts[0] == 1 else -1, parts[1]
    return None


def is_one_to_one(view: IndexMap) -> bool:
    """Whether each axis moves some target that no other axis does."""
    alone = ((axes[0], target) for target in view.targets if len(axes := axes_in(target)) == 1)
    moved = {k for k, target in alone if (parts := split_linear(target, axis(k))) and isinstance(parts[0], int)}
    return all(extent == 1 or k in moved for k, extent in enumerate(view.shape))


def is_patch(index_map: IndexMap) -> bool:
    """Whether `Update` takes the map: a box, or a diagonal of one, walked in steps of one element."""
    steps = [unit_step(target) for target in index_map.targets if axes_in(target)]
    walked = {step[0] for step in steps if step is not None}
    return None not in steps and all(extent == 1 or k in walked for k, extent in enumerate(index_map.shape))


def position_in_patch(part: IndexMap, patch: IndexMap) -> IndexMap | None:
    """The map into a patch that reads what `part` does, if all of that lies within the patch."""
    if part == patch:
        return IndexMap.identity(patch.shape)
    position: list[Dim] = [0] * len(patch.shape)
    for wanted, target in zip(part.targets, patch.targets, strict=True):
        if (step := unit_step(target)) is not None:
            position[step[0]] = step[1] * (wanted - step[2])
    inside = IndexMap(part.shape, tuple(position))
    return inside if patch.after(inside) == part and in_range(inside, patch.shape) else None


def covers(patch: IndexMap, part: IndexMap) -> bool:
    return position_in_patch(part, patch) is not None


def is_box(index_map: IndexMap) -> bool:
    walked = [k for target in index_map.targets for k in axes_in(target)]
    return is_patch(index_map) and len(walked) == len(set(walked))


def around(box: IndexMap, shape: Shape) -> list[IndexMap]:
    """The rest of an array of some shape, as boxes that are in range even if this one is not."""
    spans: list[tuple[Dim, Dim]] = [(0, extent) for extent in shape]
    borders = []
    for k, (target, extent) in enumerate(zip(box.targets, shape, strict=True)):
        along, sign, offset = unit_step(target) or (None, 1, target)
        length = 1 if along is None else box.shape[along]
        first = offset if sign > 0 else offset + 1 - length
        start = minimum(maximum(first, 0), extent)
        stop = minimum(maximum(first + length, start), extent)
        for span in (0, start), (stop, extent):
            spans[k] = span
            targets = tuple(low + axis(position) for position, (low, _) in enumerate(spans))
            borders.append(IndexMap(tuple(high - low for low, high in spans), targets))
        spans[k] = start, stop
    return [border for border in borders if 0 not in border.shape]
