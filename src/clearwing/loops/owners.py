"""Shares an ordered scatter of rows between threads, each of which owns a stretch of the target.

Every thread reads all the indices, and takes the trips that fall in its stretch. Each element thus gets its terms in
their order, however many threads there are.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.ir.types import INT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.costs import typical_work, work
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index
from clearwing.loops.statements import Assign, Block, For, Lanes, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.tile import in_tiles
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Symbol, floor_divide, free_symbols, hint, minimum

_TILE = 256
_MOST_OWNERS, _USUAL_OWNERS = 16, 2
_LEAST_ROWS = 64
_LONG_ROW = 256  # In bytes. Of shorter ones, each thread would fetch the others' terms along with its own.
_LEAST_TRIP, _LEAST_WORK = 30, 60_000


def share_scatters(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        if isinstance(statement, Lanes) or (isinstance(statement, For) and statement.parallel):
            return statement
        if isinstance(statement, For) and (picks := _picks(statement, vector_bytes, dependences)):
            return _by_owners(statement, picks, vector_bytes)
        return statement.map_blocks(lambda inner: inner.map(visit))

    return block.map(visit)


def _picks(loop: For, vector_bytes: int, dependences: Dependences) -> list[Assign]:
    """The first steps of a trip, up to that which picks the one row that it changes. No steps, unless threads pay."""
    body = summarise(loop.body)
    if loop.free or loop.cold or loop.proceed is not None or body.effects != Effect.ASSIGNS:
        return []
    parts = list(loop.body.walk())
    sweeps = any(isinstance(part, Lanes) for part in parts) and typical_work(loop.body, vector_bytes) >= _LEAST_TRIP
    if not sweeps or any(isinstance(part, For) and part.parallel for part in parts):
        return []
    if typical_work(loop, vector_bytes) < _LEAST_WORK or not (written := dependences.distinct_writes(loop)):
        return []
    picks: list[Assign] = []
    for step in loop.body.statements:
        if not isinstance(step, Assign) or not summarise(step).touched.isdisjoint(body.written):
            break
        picks.append(step)
        row = step.symbol
        if all(_stays_in_row(array, row, loop) for array in written):
            is_ranged = row.low == 0 and free_symbols(row.high).isdisjoint(summarise(loop).defined)
            return picks if is_ranged and hint(row.high) >= _LEAST_ROWS else []
    return []


def _stays_in_row(array: Array, row: Symbol, loop: For) -> bool:
    """Whether that is where all its accesses are, and its rows are long enough."""
    summary = summarise(loop)
    columns = zip(*(access.place.indices for access in summary.by_array[array]), strict=True)
    steps = (hint(stride) for column, stride in zip(columns, array.strides, strict=True) if set(column) == {row})
    return array.symbols.isdisjoint(summary.defined) and max(steps, default=0) * array.dtype.itemsize >= _LONG_ROW


def _by_owners(loop: For, picks: list[Assign], vector_bytes: int) -> Block:
    spans, row = loop.spans, picks[-1].symbol
    owners = Symbol("owners", 1, _MOST_OWNERS, _USUAL_OWNERS)
    amount = work(loop, vector_bytes, frozenset(summarise(loop).defined))
    wanted = terms.index(minimum(floor_divide(amount, _LEAST_WORK // 2), _MOST_OWNERS))
    count = terms.apply("maximum", terms.apply("minimum", terms.Threads(INT64), wanted), terms.literal(1))
    task, share = fresh_index(owners, name="task"), floor_divide(row.high, owners) + 1
    tiles, tile = in_tiles(loop, _TILE)
    own = _own_trips(tile, picks, [row - task * share, (task + 1) * share - 1 - row], spans)
    tasks = For(task, 0, owners, Block.of(replace(tiles, body=own, free=False)), free=True, parallel=True, spans=spans)
    return Block.of(Assign(owners, count, spans=spans), tasks)


def _own_trips(tile: For, picks: list[Assign], margins: list[Dim], spans: Spans) -> Block:
    """They are listed first, with no branch to mispredict."""
    listed, length = Array.dense("own", INT64, (_TILE,)), Array("length", INT64).at()
    end, kept = Symbol("end", 0, _TILE - 1, _TILE // 2), Symbol("kept", 0, _TILE, _TILE // 2)
    is_own = terms.cast(terms.all_nonnegative(margins), INT64)
    listing = Block.of(
        *picks,
        Assign(end, terms.load(length), spans=spans),
        Store(listed.at(end), terms.index(tile.index), spans=spans),
        Store(length, terms.apply("add", terms.index(end), is_own), spans=spans),
    )
    nth = fresh_index(kept)
    trip = Block.of(Assign(tile.index, terms.load(listed.at(nth)), spans=spans), tile.body)
    return Block.of(
        Store(length, terms.literal(0), spans=spans),
        replace(tile, body=listing, written=False),
        Assign(kept, terms.load(length), spans=spans),
        For(nth, 0, kept, trip, spans=spans),
        arrays=[listed, length.array],
    )
