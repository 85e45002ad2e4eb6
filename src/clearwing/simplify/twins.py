"""The values that have the same role in several copies of some code, such as the trips of a comprehension."""

from __future__ import annotations

from itertools import pairwise

from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.symbolic import Dim

Twins = tuple[Value, ...]


def steps_of(twins: Twins) -> tuple[Dim, ...] | None:
    """How far the targets of their maps move from each to the next, if that is always the same."""
    maps = [value.op.map.targets for value in twins if isinstance(value.op, ops.Reindex | ops.Iota)]
    gaps = {tuple(b - a for a, b in zip(*pair, strict=True)) for pair in pairwise(maps)}
    return gaps.pop() if len(maps) == len(twins) and len(gaps) == 1 else None
