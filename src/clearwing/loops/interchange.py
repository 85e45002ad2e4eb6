"""Moves one of the user's ordered loops inside the free loops that are its body."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.costs import own_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index, typical_step
from clearwing.loops.reductions import reductions_of
from clearwing.loops.rewriter import body_at
from clearwing.loops.rows import shifted
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import Access, summarise
from clearwing.loops.tile import in_tiles
from clearwing.loops.unroll import SHORT_ROW, unroll_short_rows
from clearwing.symbolic import Dim, Symbol, free_symbols, maximum, minimum, slopes, split_linear, substitute

_LEAST_ROWS = 16
_LEAST_MOVING_ROWS = 256
_LEAST_ROW = 16
_LEAST_REDUCED_ROW = 128  # A shorter row by itself would wait for its total in every trip.
_LEAST_TRIPS = 4
_UPDATES = 16  # The trips that go at once, if each reads a row of its own,
_CHAINED_UPDATES = 256  # and if they need only registers.
_CHEAP_STEPS = 32  # Each vector repeats the scalar steps.
_HELD_PER_PASSING = 4  # To write another row in each trip is slower this way, unless registers hold much more.


def rows_outermost(block: Block, dependences: Dependences) -> Block:
    """Runs an ordered loop over whole arrays one row at a time, when no row depends on another.

    `for k: a[:, :, k] = f(a[:, :, k - 1])` sweeps all of memory in every trip. With the rows outermost, each
    stays in cache through all its trips, and the threads fork once.
    """

    def swap(statement: Statement) -> Statement | Block:
        if swapped := _by_rows(statement, dependences):
            return swapped
        inside = statement.map_blocks(lambda inner: rows_outermost(inner, dependences))
        return statement if inside is statement else _by_rows(inside, dependences) or inside

    return block.map(swap)


def _by_rows(loop: Statement, dependences: Dependences) -> Block | None:
    if not isinstance(loop, For) or not loop.written or loop.proceed is not None:
        return None
    summary, nests = summarise(loop), _nests(loop.body)
    if not nests or summary.effects or loop.typical_trips < _LEAST_TRIPS:
        return None
    rows = nests[0]
    if any((nest.start, nest.stop) != (rows.start, rows.stop) or not _has_long_rows(nest, loop) for nest in nests):
        return None
    # What the nests write is then shared by the rows, until contraction finds that it is not.
    written = [array for nest in nests for array in summarise(nest).by_array if array.root in summarise(nest).written]
    shared = [a for a in dict.fromkeys(a.root for a in written) if a in summary.declared and _is_outside(a, nests)]
    if summary.defined & free_symbols(rows.start, rows.stop, *(dim for array in shared for dim in array.shape)):
        return None

    def one_row(block: Block) -> Block:
        def narrow(statement: Statement) -> Statement | Block:
            if isinstance(statement, For):
                return body_at(statement, rows.index)
            return statement.map_blocks(one_row)

        narrowed = block.map(narrow)
        return Block(narrowed.statements, tuple(array for array in narrowed.arrays if array not in shared))

    swapped = replace(rows, body=Block.of(replace(loop, body=one_row(loop.body))))
    return Block.of(swapped, arrays=shared) if dependences.trips_are_independent(_showing_tiles(swapped)) else None


def _showing_tiles(tiles: For) -> For:
    """With the loops over a tile's rows counting from 0, so that their indices tell whose rows they are."""

    def visit(statement: Statement) -> Statement:
        if isinstance(statement, For) and tiles.index in free_symbols(statement.start):
            return shifted(statement, -statement.start)
        return statement.map_blocks(lambda inner: inner.map(visit))

    return replace(tiles, body=tiles.body.map(visit))


def _nests(block: Block) -> list[For] | None:
    """The array loops of a block that otherwise holds only scalar steps and branches."""
    nests: list[For] = []
    for statement in block.statements:
        match statement:
            case For(free=True, written=False):
                nests.append(statement)
            case If(_, then, otherwise) if (a := _nests(then)) is not None and (b := _nests(otherwise)) is not None:
                nests += a + b
            case Store(combiner=None):  # Each row repeats the scalar steps, which a count would not survive.
                pass
            case _:
                return None
    return nests


def _has_long_rows(nest: For, loop: For) -> bool:
    """Whether each row is a loop itself, or is what the ordered loop walks along."""
    inner = [part for part in nest.body.walk() if isinstance(part, For)]
    written = (access.place for access in summarise(nest).accesses if access.writes)
    is_column = any(typical_step(at, loop.index) == 1 and typical_step(at, nest.index) >= _LEAST_ROW for at in written)
    least = _LEAST_REDUCED_ROW if any(map(reductions_of, inner)) else _LEAST_ROW
    return nest.typical_trips >= _LEAST_ROWS and (is_column or any(part.typical_trips >= least for part in inner))


def _is_outside(array: Array, nests: list[For]) -> bool:
    return not any(array in summarise(nest).declared for nest in nests)


def updates_innermost(block: Block, dependences: Dependences) -> Block:
    """Gives each element several trips of `for k: c[:] += a[k] * b[k, :]` at once, so that it stays in a register."""

    def swap(statement: Statement) -> Statement:
        statement = statement.map_blocks(lambda inner: updates_innermost(inner, dependences))
        if not isinstance(statement, For) or (sweep := repeated_sweep(statement)) is None:
            return statement
        tiles, tile = in_tiles(statement, _UPDATES if _meets_new_rows(statement, sweep) else _CHAINED_UPDATES)
        if statement.index in free_symbols(sweep.start, sweep.stop):
            sweep = _over_all_trips(sweep, tile)
        steps = statement.body.statements[:-1]
        tile = replace(tile, body=Block.of(*steps, sweep.body, arrays=statement.body.arrays))
        swapped = replace(sweep, body=Block.of(tile))
        if not dependences.trips_are_independent(swapped):
            return statement
        return replace(tiles, body=Block.of(swapped), free=False, written=True)

    return block.map(swap)


def _meets_new_rows(loop: For, sweep: For) -> bool:
    moves = loop.index in free_symbols(sweep.start, sweep.stop)
    return moves or any({loop.index, sweep.index} <= access.place.symbols for access in summarise(sweep).accesses)


def repeated_sweep(loop: For) -> For | None:
    """The sweep, with short rows unrolled, that follows a few scalar steps and writes the same elements in every trip.

    Its ends may move by one element a trip, as in `y[k:] += ...`, or else it may write a little elsewhere. No write
    may be a step of a reduction, which a free loop around this one could rely on, and a register would hide.
    """
    if not loop.written or loop.free or loop.cold or loop.proceed is not None or loop.typical_trips < _LEAST_TRIPS:
        return None
    match loop.body.statements:
        case (*steps, For(free=True) as rows) if all(isinstance(step, Store) for step in steps):
            sweep = _by_target(replace(rows, body=unroll_short_rows(rows.body)), loop.index)
        case _:
            return None
    if not all(isinstance(part, Store) for part in sweep.body.statements):
        return None
    summary = summarise(replace(loop, body=Block.of(*steps, sweep, arrays=loop.body.arrays)))
    written = [access for access in summary.accesses if access.writes and access.place.array not in summary.declared]
    held = [access for access in written if access.place.symbols & summary.defined == {sweep.index}]
    passing = [access for access in written if access not in held]
    moves = [slopes(end, loop.index) for end in (sweep.start, sweep.stop) if loop.index in free_symbols(end)]
    is_repeated = (
        sweep.typical_trips >= (_LEAST_MOVING_ROWS if moves else _LEAST_ROWS)
        and all(array.greatest_size <= SHORT_ROW for array in summary.declared)
        and all(0 <= least <= most <= 1 or -1 <= least <= most <= 0 for least, most in moves)
        and not (passing and (moves or _HELD_PER_PASSING * _bytes(passing) > _bytes(held)))
        and not any(access.combiner for access in written)
        and sum(map(own_cost, steps)) <= min(sum(map(own_cost, sweep.body.statements)), _CHEAP_STEPS)
    )
    return sweep if is_repeated else None


def _bytes(accesses: list[Access]) -> int:
    return sum(access.place.array.dtype.itemsize for access in accesses)


def _by_target(sweep: For, trip: Symbol) -> For:
    """The sweep, indexed by the position that it writes, if that moves with the trip."""
    summary = summarise(sweep)
    indices = (index for access in summary.accesses if access.writes for index in access.place.indices)
    lines = (split_linear(index, sweep.index) for index in indices if trip in free_symbols(index))
    slope, shift = next(lines, None) or (0, 0)
    return shifted(sweep, shift) if slope == 1 and summary.defined.isdisjoint(free_symbols(shift)) else sweep


def _over_all_trips(sweep: For, trips: For) -> For:
    """A sweep with moving ends as one over all that some trip reaches, in which each trip skips what is not its own."""
    ends: list[dict[Symbol, Dim]] = [{trips.index: trips.start}, {trips.index: trips.stop - 1}]
    start = minimum(*(substitute(sweep.start, end) for end in ends))
    stop = maximum(*(substitute(sweep.stop, end) for end in ends))
    # What is written is in range. To say so of the whole stretch lets a register hold each element.
    for place in (access.place for access in summarise(sweep).accesses if access.writes):
        for index, extent in zip(place.indices, place.array.shape, strict=True):
            if index == sweep.index and trips.index not in free_symbols(extent):
                start, stop = maximum(start, 0), minimum(stop, extent)
    at = fresh_index(stop, start)
    is_own = terms.all_nonnegative([at - sweep.start, sweep.stop - 1 - at])
    body = Block.of(If(is_own, body_at(sweep, at), spans=sweep.spans))
    return replace(sweep, index=at, start=start, stop=stop, body=body)
