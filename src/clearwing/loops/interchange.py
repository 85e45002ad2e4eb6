"""Moves one of the user's ordered loops inside the free loops that are its body."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.costs import own_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index, typical_step
from clearwing.loops.rewriter import Rewriter, body_at
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.tile import in_tiles
from clearwing.loops.unroll import SHORT_ROW, unroll_short_rows
from clearwing.symbolic import Symbol, free_symbols, hint, split_linear

_LEAST_ROWS = 16
_LEAST_ROW = 16
_LEAST_TRIPS = 4
_UPDATES = 16
_MOST_OF = 0.9


def rows_outermost(block: Block, dependences: Dependences) -> Block:
    """Runs an ordered loop over whole arrays one row at a time, when no row depends on another.

    `for k: a[:, :, k] = f(a[:, :, k - 1])` sweeps all of memory in every trip. With the rows outermost, each
    stays in cache through all its trips, and the threads fork once.
    """

    def swap(statement: Statement) -> Statement | Block:
        is_candidate = isinstance(statement, For) and statement.written and statement.proceed is None
        if isinstance(statement, For) and is_candidate and (swapped := _by_rows(statement, dependences)):
            return swapped
        return statement.map_blocks(lambda inner: rows_outermost(inner, dependences))

    return block.map(swap)


def _by_rows(loop: For, dependences: Dependences) -> Block | None:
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
    return Block.of(swapped, arrays=shared) if dependences.trips_are_independent(swapped) else None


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
    inner = [part for part in nest.body.statements if isinstance(part, For)]
    written = (access.place for access in summarise(nest).accesses if access.writes)
    is_column = any(typical_step(at, loop.index) == 1 and typical_step(at, nest.index) >= _LEAST_ROW for at in written)
    return nest.typical_trips >= _LEAST_ROWS and (is_column or any(part.typical_trips >= _LEAST_ROW for part in inner))


def _is_outside(array: Array, nests: list[For]) -> bool:
    return not any(array in summarise(nest).declared for nest in nests)


def updates_innermost(block: Block, dependences: Dependences) -> Block:
    """Gives each element several trips of `for k: c[:] += a[k] * b[k, :]` at once, so that it stays in a register."""

    def swap(statement: Statement) -> Statement:
        statement = statement.map_blocks(lambda inner: updates_innermost(inner, dependences))
        if not isinstance(statement, For) or (sweep := repeated_sweep(statement)) is None:
            return statement
        steps = statement.body.statements[:-1]
        tiles, tile = in_tiles(statement, _UPDATES)
        tile = replace(tile, body=Block.of(*steps, sweep.body, arrays=statement.body.arrays))
        swapped = replace(sweep, body=Block.of(tile))
        if not dependences.trips_are_independent(swapped):
            return statement
        return replace(tiles, body=Block.of(swapped), free=False, written=True)

    return block.map(swap)


def repeated_sweep(loop: For) -> For | None:
    """The sweep, with short rows unrolled, that follows a few scalar steps and writes the same elements in every trip.

    No write may be a step of a reduction, which a free loop around this one could rely on, and a register would hide.
    """
    if not loop.written or loop.free or loop.cold or loop.proceed is not None or loop.typical_trips < _LEAST_TRIPS:
        return None
    match loop.body.statements:
        case (*steps, For(free=True) as rows) if all(isinstance(step, Store) for step in steps):
            sweep = replace(rows, body=unroll_short_rows(rows.body))
        case _:
            return None
    if not all(isinstance(part, Store) for part in sweep.body.statements):
        return None
    are_light = sum(map(own_cost, steps)) <= sum(map(own_cost, sweep.body.statements))
    sweep = _along_whole_axis(sweep, loop.index) or sweep
    summary = summarise(replace(loop, body=Block.of(*steps, sweep, arrays=loop.body.arrays)))
    written = [access for access in summary.accesses if access.writes and access.place.array not in summary.declared]
    is_repeated = (
        sweep.typical_trips >= _LEAST_ROWS
        and all(array.greatest_size <= SHORT_ROW for array in summary.declared)
        and loop.index not in free_symbols(sweep.start, sweep.stop)
        and all(access.place.symbols & summary.defined == {sweep.index} and not access.combiner for access in written)
    )
    return sweep if is_repeated and are_light else None


def _along_whole_axis(sweep: For, trip: Symbol) -> For | None:
    """A sweep whose ends move a little with the trip, as in `y[k:] += ...`, as one that skips what is beyond them."""
    summary = summarise(sweep)
    places = {a.place for a in summary.accesses if a.writes and a.place.array not in summary.declared}
    if len(places) != 1:
        return None
    (place,) = places
    for index, extent in zip(place.indices, place.array.shape, strict=True):
        slope, shift = split_linear(index, sweep.index) or (0, 0)
        start, stop = sweep.start + shift, sweep.stop + shift
        if slope == 1 and trip in free_symbols(start, stop) and sweep.typical_trips >= _MOST_OF * hint(extent):
            at = fresh_index(extent)
            body = Rewriter({sweep.index: at - shift})(sweep.body)
            within = If(terms.all_nonnegative([at - start, stop - 1 - at]), body, spans=sweep.spans)
            return replace(sweep, index=at, start=0, stop=extent, body=Block.of(within))
    return None
