"""Lays out a private array along the axis that most of its sweeps walk, whatever order NumPy would give it."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from clearwing.loops.arrays import Array, Kind
from clearwing.loops.collapse import collapsed
from clearwing.loops.rewriter import renaming
from clearwing.loops.statements import UNKNOWN_TRIPS, Block, For, While
from clearwing.loops.summary import summarise
from clearwing.symbolic import dense_strides, free_symbols

_LARGE_BYTES = 1 << 15
_LONG = 16
_MAJORITY = 3
_FEW_COMPONENTS = 7


def choose_layouts(block: Block) -> Block:
    summary = summarise(block)
    private = {
        array
        for array in summary.declared - summary.pinned
        if array.kind is Kind.OWNED and len(array.shape) > 1 and array.typical_bytes >= _LARGE_BYTES
    }
    walks: dict[Array, Counter[int]] = defaultdict(Counter)
    if private:
        _count_walks(block, 1, private, walks)
    relaid: dict[Array, Array] = {}
    for array, counts in walks.items():
        ((axis, count),) = counts.most_common(1)
        if count > _MAJORITY * counts[array.order[-1]]:
            order = sorted(array.order, key=lambda position: position == axis)
            relaid[array] = replace(array, strides=dense_strides(array.shape, order))
    return renaming(relaid, declarations=True)(block) if relaid else block


def _count_walks(block: Block, runs: int, arrays: set[Array], walks: dict[Array, Counter[int]]) -> None:
    """Counts the accesses of innermost loops along each axis. Any but a long sweep is a vote to stay as it is."""
    for statement in block.statements:
        if isinstance(statement, For) and _is_innermost(statement):
            is_sweep = statement.free and not statement.written and statement.typical_trips >= _LONG
            for place in (access.place for access in summarise(statement).accesses if access.place.array in arrays):
                axes = [k for k, index in enumerate(place.indices) if statement.index in free_symbols(index)]
                axis = axes[0] if is_sweep and len(axes) == 1 else place.array.order[-1]
                walks[place.array][axis] += runs * statement.typical_trips
            continue
        trips = statement.typical_trips if isinstance(statement, For) else 1
        for inner in statement.blocks.values():
            _count_walks(inner, runs * (UNKNOWN_TRIPS if isinstance(statement, While) else trips), arrays, walks)


def _is_innermost(loop: For) -> bool:
    """Whether it will be, once the loops over a few components within it are unrolled."""
    inner = [part for part in loop.body.walk() if isinstance(part, For)]
    are_short = all(isinstance(part.trips, int) and part.trips <= _FEW_COMPONENTS for part in inner)
    return not inner or (are_short and loop.typical_trips >= _LONG and not collapsed(loop))
