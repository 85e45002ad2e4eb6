"""Tiling: of nests that cross memory against its grain, and of sums of rows."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.arrays import Array
from clearwing.loops.costs import CACHE_PERIOD
from clearwing.loops.nests import divide_up, perfect_nest, renest, typical_step, whole_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.symbolic import Symbol, free_symbols, hint, minimum

_SIDE_BYTES = 256
_UNCACHED_BYTES = 1 << 18
_LEAST_SIDE = 16
_ADDED_ROWS = 8
_LONG_ROW = 64


def in_tiles(loop: For, size: int) -> tuple[For, For]:
    """A loop over tiles, with no body yet, and the loop over one tile."""
    count = divide_up(loop.trips, size)
    index = Symbol("tile", 0, count - 1, max(hint(count) - 1, 0) // 2)  # Of two, the first is whole.
    start = loop.start + index * size
    whole = size == 1 or (isinstance(loop.trips, int) and loop.trips % size == 0)
    stop = start + (size if whole else minimum(size, loop.stop - start))
    return For(index, 0, count, Block(), free=True, spans=loop.spans), replace(loop, start=start, stop=stop)


def tile_nests(block: Block) -> Block:
    def tile(statement: Statement) -> Statement | Block:
        chain = perfect_nest(statement)
        partner = _partner(chain) if len(chain) > 1 else None
        if partner is None:
            if isinstance(statement, For) and _sums_long_rows(statement):
                return _add_rows_together(statement)
            return statement.map_blocks(tile_nests)
        crossing, size, is_transposed = partner
        rows, row = in_tiles(crossing, size)
        outer, column = [rows if loop is crossing else loop for loop in chain[:-1]], chain[-1]
        if is_transposed:
            return renest([*outer, column, row], column.body)
        columns, column = in_tiles(column, size)
        return renest([*outer, columns, row, column], column.body)

    return block.map(tile)


def _sums_long_rows(rows: For) -> bool:
    """Whether each trip takes a few scalar steps, and then adds a long row to the same sums."""
    match rows.body.statements:
        case (*steps, For(free=True, written=False) as columns) if rows.free and not rows.written:
            is_plain = all(isinstance(part, Store) for part in (*steps, *columns.body.statements))
        case _:
            return False
    if not is_plain or rows.typical_trips < 2 * _ADDED_ROWS or columns.typical_trips <= _LONG_ROW:
        return False
    summary, indices = summarise(columns), {rows.index, columns.index}
    if rows.index in free_symbols(columns.start, columns.stop):
        return False
    if any(array.shape or array in summary.written for array in rows.body.arrays):
        return False
    writes = [access for access in summary.accesses if access.writes and access.place.indices]
    return bool(writes) and all(a.combiner and a.place.symbols & indices == {columns.index} for a in writes)


def _add_rows_together(loop: For) -> Block:
    """Adds up several rows at a time, so that the sums go through memory that much less often.

    The last few go alone. A tile of fixed height is unrolled, so each row has a load of its own for the prefetcher.
    """
    tiles, first, rest = whole_runs(loop, _ADDED_ROWS, "tile")
    rows = replace(loop, start=first, stop=first + _ADDED_ROWS)
    tall = {array: array.stacked(_ADDED_ROWS) for array in loop.body.arrays}
    *steps, columns = for_each_row(tall, rows)(loop.body.statements)
    assert isinstance(columns, For)
    ahead = Block.of(replace(rows, body=Block.of(*steps))) if steps else Block()
    sums = replace(columns, body=Block.of(replace(rows, body=columns.body)))
    tiles = replace(tiles, body=Block.of(ahead, sums, arrays=tall.values()))
    return Block.of(tiles, Block() if rest.trips == 0 else replace(rest, free=False))


def for_each_row(tall: dict[Array, Array], rows: For) -> Rewriter:
    """Sends each row of a tile to its own copy of some arrays."""
    return Rewriter(
        relocate=lambda at: tall[at.array].at(rows.index - rows.start, *at.indices) if at.array in tall else at
    )


def _partner(chain: list[For]) -> tuple[For, int, bool] | None:
    """The outer loop along which some array is contiguous though the innermost strides it, and a tile's side.

    Tiles are for the sake of the cache, or else of transposes in registers, which the last result tells.
    """
    inner = chain[-1]
    for place in (access.place for access in summarise(inner).accesses):
        itemsize, step = place.array.dtype.itemsize, typical_step(place, inner.index)
        size = min(_SIDE_BYTES // itemsize, 64)
        is_large = place.array.typical_bytes >= _UNCACHED_BYTES and inner.typical_trips >= 4 * size
        for loop in (loop for loop in chain[:-1] if typical_step(place, loop.index) == 1):
            if place.array.dtype.kind != "c" and step >= _LEAST_SIDE and _can_transpose(loop, inner):
                return loop, size, True
            if is_large and step * itemsize >= _SIDE_BYTES and loop.typical_trips >= size:
                return loop, size, False
    return None


def _can_transpose(rows: For, columns: For) -> bool:
    """A reduction gets no good from it, and nor do lanes whose rows all compete for one set of the cache."""
    accesses = summarise(columns).accesses
    steps = (typical_step(access.place, columns.index) * access.place.array.dtype.itemsize for access in accesses)
    if any(access.combiner for access in accesses) or any(step and step % CACHE_PERIOD == 0 for step in steps):
        return False
    return min(rows.typical_trips, columns.typical_trips) >= _LEAST_SIDE
