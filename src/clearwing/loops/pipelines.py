"""Fuses chains of stencils, whose stages read neighbouring rows and so cannot share a loop.

The last stage is cut into tiles of rows. Each tile first computes the rows that it needs of the earlier
stages, a few of which its neighbours compute too, so the large temporaries shrink to tiles.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.arrays import Array, Place
from clearwing.loops.contract import private_axis, users_of
from clearwing.loops.dependence import Dependences
from clearwing.loops.peel import peel
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.loops.tile import in_tiles
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, at_most, dense_strides, hint, maximum, minimum
from clearwing.symbolic.proofs import near_range

_LARGE_BYTES = 1 << 19
_TILE_BYTES = 1 << 18
_FARTHEST = 8
_REACH = 32
_LEAST_TILES = 8


@frozen
class _Stage:
    """For a row `r` of the last stage, this one must have run for the rows `r + low` to `r + high`."""

    loop: For
    low: int = 0
    high: int = 0
    outputs: tuple[tuple[Array, int], ...] = ()  # Each with the axis of the rows.


def fuse_pipelines(block: Block, dependences: Dependences) -> Block:
    statements, users = list(block.statements), users_of(block)
    done: list[Statement] = []
    shrunk: set[Array] = set()
    while statements:
        last = statements.pop()
        stages = _pipeline(last, statements[-_REACH:], users, dependences) if _has_rows(last) else []
        if len(stages) > 1 and (rows := _tile_rows(stages)):
            statements = [statement for statement in statements if all(statement is not s.loop for s in stages)]
            shrunk.update(array for stage in stages for array, _ in stage.outputs)
            done.append(_tiled(stages, rows))
        else:
            done.append(last.map_blocks(lambda inner: fuse_pipelines(inner, dependences)))
    if not shrunk and tuple(reversed(done)) == block.statements:
        return block
    return Block(tuple(reversed(done)), tuple(array for array in block.arrays if array not in shrunk))


def _has_rows(statement: Statement) -> bool:
    if not isinstance(statement, For) or not statement.free or statement.written or summarise(statement).effects:
        return False
    return statement.typical_trips >= 4 * _LEAST_TILES and any(isinstance(s, For) for s in statement.body.statements)


def _pipeline(
    last: Statement, earlier: list[Statement], users: dict[Array, list[Statement]], dependences: Dependences
) -> list[_Stage]:
    """The stages, last first."""
    assert isinstance(last, For)
    stages, passed = [_Stage(last)], list[Statement]()
    for statement in reversed(earlier):
        stage = _as_stage(statement, stages, users) if isinstance(statement, For) and _has_rows(statement) else None
        can_move = stage and not any(dependences.must_follow(statement, other) for other in passed)
        if stage and can_move and not dependences.any_shared(summarise(last).written, summarise(statement).touched):
            stages.append(stage)
        else:
            passed.append(statement)
    return stages


def _as_stage(loop: For, later: list[_Stage], users: dict[Array, list[Statement]]) -> _Stage | None:
    summary, readers = summarise(loop), {stage.loop: stage for stage in later}
    outputs, reaches = [], []
    for array in (a for a in summary.by_array if a.root in summary.written and a.root not in summary.declared):
        axis = private_axis(array, loop) if array in users else None
        if axis is None or summary.by_array[array][0].place.indices[axis] != loop.index:
            return None
        outputs.append((array, axis))
        for user in (user for user in users[array] if user is not loop):
            stage = readers.get(user) if isinstance(user, For) else None
            if stage is None or array in summarise(user).written | summarise(user).pinned:
                return None
            if (reach := _reach(stage.loop, array, axis)) is None:
                return None
            reaches += [stage.low + reach[0], stage.high + reach[1]]
    is_large = sum(array.typical_bytes for array, _ in outputs) >= _LARGE_BYTES
    return _Stage(loop, min(reaches), max(reaches), tuple(outputs)) if reaches and is_large else None


def _reach(loop: For, array: Array, axis: int) -> tuple[int, int] | None:
    """How far from its own row a loop reads. Its borders go apart, since they may read the edge of the array."""
    gaps = {
        access.place.indices[axis] - piece.index
        for piece in peel(loop) or [loop]
        if not at_most(piece.trips, 0)
        for access in summarise(piece).by_array.get(array, [])
    }
    return near_range(gaps, _FARTHEST)


def _tile_rows(stages: list[_Stage]) -> int | None:
    """Enough rows that the overlap is a small part, and if possible few enough to stay in cache."""
    outputs = [(array, axis) for stage in stages for array, axis in stage.outputs]
    row_bytes = sum(a.typical_bytes // max(hint(a.shape[axis]), 1) for a, axis in outputs)
    overlap = max(stage.high - stage.low for stage in stages)
    rows = min(max(_TILE_BYTES // max(row_bytes, 1), 5 * overlap, 1), stages[0].loop.typical_trips // _LEAST_TILES)
    return rows if rows >= 3 * overlap else None


def _tiled(stages: list[_Stage], rows: int) -> For:
    tiles, last = in_tiles(stages[0].loop, rows)
    windows: dict[Array, tuple[Array, int, Dim]] = {}
    loops = [last]
    for stage in stages[1:]:
        first, count = last.start + stage.low, rows + stage.high - stage.low
        start, stop = maximum(first, stage.loop.start), minimum(first + count, stage.loop.stop)
        loops.append(replace(stage.loop, start=start, stop=stop))
        windows |= {array: (_with_extent(array, axis, count), axis, first) for array, axis in stage.outputs}

    def relocate(place: Place) -> Place:
        if place.array not in windows:
            return place
        window, axis, first = windows[place.array]
        return window.at(*place.indices[:axis], place.indices[axis] - first, *place.indices[axis + 1 :])

    body = Rewriter(relocate=relocate)(Block(tuple(reversed(loops))))
    return replace(tiles, body=Block.of(body, arrays=[window for window, _, _ in windows.values()]))


def _with_extent(array: Array, axis: int, extent: int) -> Array:
    shape = (*array.shape[:axis], extent, *array.shape[axis + 1 :])
    return replace(array, shape=shape, strides=dense_strides(shape, array.order), origin=None)
