"""Takes a tile of rows through all the trips of an ordered loop, when no row depends on another.

`for k in range(n): y = y * x + c[k]` makes a new array in each trip, and sweeps all of memory to fill it. A tile
keeps its rows of `y` in a small array that it updates in place. The threads fork once, so they also share a loop
whose single trips are too short for that.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place, View
from clearwing.loops.costs import typical_work
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import chill
from clearwing.loops.interchange import repeated_sweep
from clearwing.loops.nests import Nest, fresh_indices, nest, typical_step
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.rows import ROWS
from clearwing.loops.statements import Block, For, If, Move, Statement, Store
from clearwing.loops.summary import Access, Effect, summarise
from clearwing.loops.sweeps import Sweeps
from clearwing.loops.tile import in_tiles
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, dense_strides, nonnegative

_LEAST_TRIPS = 4
_LEAST_TILES = 4
_ENOUGH_TILES = 16  # For threads to share them evenly.
_TILE_BYTES = 1 << 13  # Of the carried arrays.
_STREAMED_TILE_BYTES = 1 << 16  # Where each trip meets other memory, a tile's run of it must be long.
_WHOLE_VECTORS = 64
_LONG_ROW = 128
_REPEATED_SHARE = 0.1  # Of a tile's work, that the steps which every tile repeats may be.

_SHARED_WORK = 400_000  # The least work for which rows that fit in the cache are cut up for the threads.
_OVERHEADS = {8: 0.05, 4: 0.1, 2: 0.5}  # The share of a trip that so many tiles may add. The first cut gains the most.
_TRIP_COST = 200  # Of starting a sweep, in steps of single lanes.
_READ_COST, _WRITE_COST = 600, 6000  # Of a run of other memory. Where it is written, threads contend for its ends.
_SCALAR_COST = 4
_LANES = 8
_UNEVEN = 1.3


def tile_rebinding_loops(block: Block, dependences: Dependences, outer: Nest = ()) -> Block:
    """It leaves copies between sweeps, which fusion and contraction then remove."""
    for at in range(len(block.statements) - 2):
        match block.statements[at : at + 3]:
            case (Move() as enter, For(proceed=None, cold=False) as loop, Move() as leave):
                before, after = Block(block.statements[:at]), Block(block.statements[at + 3 :])
                if tiling := _Tiling.of(Sweeps.rebinding(enter, loop, leave), dependences, outer):
                    arrays = (array for array in block.arrays if array not in enter.handles)
                    tiled = Block.of(before, tiling.tiled(summarise(after).touched), after, arrays=arrays)
                    return tile_rebinding_loops(tiled, dependences, outer)

    def visit(statement: Statement) -> Statement:
        around = (*outer, statement) if isinstance(statement, For) else outer
        return statement.map_blocks(lambda inner: tile_rebinding_loops(inner, dependences, around))

    return block.map(visit)


def tile_updating_loops(block: Block, dependences: Dependences, outer: Nest = ()) -> Block:
    """For the loops that write their arrays in place."""

    def visit(statement: Statement) -> Statement | Block:
        if not isinstance(statement, For):
            return statement.map_blocks(lambda inner: tile_updating_loops(inner, dependences, outer))
        is_ordered = not (statement.free or statement.cold or statement.proceed or any(loop.free for loop in outer))
        if is_ordered and (tiling := _Tiling.of(Sweeps.in_place(statement), dependences, outer)):
            return tiling.tiled(set())
        return statement.map_blocks(lambda inner: tile_updating_loops(inner, dependences, (*outer, statement)))

    return block.map(visit)


@frozen
class _Tiling:
    """Tiles of `height` rows. Each has its own copy of the `held` state, so that threads write no line in common."""

    sweeps: Sweeps
    height: int
    held: list[Array]

    @staticmethod
    def of(sweeps: Sweeps | None, dependences: Dependences, outer: Nest) -> _Tiling | None:
        if sweeps is None or sweeps.loop.typical_trips < _LEAST_TRIPS or not sweeps.keep_apart(dependences):
            return None
        height = _height_for_cache(sweeps)
        tiles = sweeps.nests[0].typical_trips // height
        repeated = tiles * typical_work(sweeps.steps)
        fits = tiles >= _LEAST_TILES and repeated <= _REPEATED_SHARE * typical_work(sweeps.loop.body)
        if fits and sweeps.following:
            return _Tiling(sweeps, height, [])
        loops = outer if sweeps.following else (*outer, sweeps.loop)
        if any(loop.free or (loop.written and dependences.trips_are_independent(loop)) for loop in loops):
            return None
        if fits:  # A repeated sweep does better in registers, which `updates_innermost` sees to.
            held = sweeps.state if 1 < _row_length(sweeps) < _LONG_ROW else []  # So that it may be laid out anew.
            return None if repeated_sweep(sweeps.loop) else _Tiling(sweeps, height, held)
        return _Tiling(sweeps, shared, sweeps.state) if (shared := _height_for_threads(sweeps)) else None

    def tiled(self, wanted: set[Array]) -> Block:
        """The loop by tiles, if it has trips enough to leave a new array in each handle. Some results are `wanted`."""
        sweeps = self.sweeps
        enter, loop, leave, following = sweeps.enter, sweeps.loop, sweeps.leave, sweeps.following
        finals = {
            handle: replace(result, kind=Kind.OWNED, origin=None, visible=False, may_be_absent=False)
            for handle, result in zip(enter.handles, leave.handles, strict=True)
            if result in wanted
        }
        # The steps run once more by themselves, to leave what they write, and to raise even where there are no rows.
        steps_show = sweeps.counters or sweeps.logs or Effect.FAILS in summarise(sweeps.steps).effects
        tiled = Block.of(self._tiles(finals), replace(loop, body=sweeps.steps) if steps_show else Block())
        if not following:
            return tiled
        results = tuple(finals[handle].whole() if handle in finals else None for handle in enter.handles)
        tiled = Block.of(tiled, replace(leave, sources=results), arrays=finals.values())
        handed_on = sum(source in following for source in following.values())  # Each takes a trip.
        spare = loop.trips - handed_on - 1
        if nonnegative(spare):
            return tiled
        again = replace(enter, sources=tuple(following[handle].whole() for handle in enter.handles), replaces=True)
        plain = Block.of(enter, chill(replace(loop, body=Block.of(loop.body, again))), leave, arrays=enter.handles)
        return Block.of(If(terms.all_nonnegative([spare]), tiled, plain, spans=loop.spans))

    def _tiles(self, finals: dict[Array, Array]) -> For:
        sweeps, loop, axes, following = self.sweeps, self.sweeps.loop, self.sweeps.axes, self.sweeps.following
        tiles, tile = in_tiles(sweeps.nests[0], self.height)
        summary = summarise(loop)
        private = [array for array in axes if array in summary.declared or array in following or array in self.held]
        own = {array: _private(array, axes[array], self.height) for array in private}
        own |= {array: _private(array) for array in sweeps.counters}

        def relocate(place: Place) -> Place:
            if place.array not in own:
                return place
            axis = axes.get(place.array)
            return Place(own[place.array], tuple(at - tile.start * (k == axis) for k, at in enumerate(place.indices)))

        def inside(array: Array) -> View:
            return View(relocate(array.whole().place), array.shape)

        def copy(like: Array, target: View, source: View) -> Statement | Block:
            indices = list(fresh_indices(like.shape))
            if (axis := axes.get(like)) is not None:
                (indices[axis],) = fresh_indices((tile.trips,))
            order = sorted(like.order, key=lambda k: k != axis)
            at = [index + tile.start * (k == axis) for k, index in enumerate(indices)]
            store = Store(target.at(*at), terms.load(source.at(*at)), spans=loop.spans)
            return nest([indices[k] for k in order], store, loop.spans)

        def narrow(statement: Statement) -> Statement | Block:
            if not isinstance(statement, For) or statement not in sweeps.nests:
                return statement.map_blocks(lambda inner: inner.map(narrow))
            (row,) = fresh_indices((tile.trips,))
            body = Rewriter({statement.index: tile.start + row})(statement.body)
            return replace(statement, index=row, stop=tile.trips, body=body) if isinstance(row, Symbol) else body

        read, kept = summary.touched | set(following.values()), [*self.held, *sweeps.counters]
        first = [*zip(sweeps.enter.handles, sweeps.enter.sources, strict=True), *((a, a.whole()) for a in kept)]
        last = [*finals.items(), *((array, array) for array in self.held)]
        starts = [copy(array, inside(array), view) for array, view in first if view and array in read]
        carries = [copy(handle, inside(handle), inside(source)) for handle, source in following.items()]
        ends = [copy(array, final.whole(), inside(array)) for array, final in last]
        trip = Rewriter(relocate=relocate, arrays=own)(sweeps.without_logs(loop.body.map(narrow)))
        body = Block.of(*starts, replace(loop, body=Block.of(trip, *carries)), *ends)
        return replace(tiles, body=Block.of(body, arrays=(own[array] for array in (*following, *kept))))


def _height_for_cache(sweeps: Sweeps) -> int:
    """A long row goes alone, so that several trips can update it in registers."""
    rows = sweeps.nests[0]
    if len(sweeps.nests) == 1 and _row_length(sweeps) >= _LONG_ROW:
        return 1
    streams = _streams(sweeps)
    carried = sum(array.typical_bytes for array in (*sweeps.following, *sweeps.state))
    whole = max(carried or sum(streams.values()) * rows.typical_trips, 1)
    room = min(max(whole // _ENOUGH_TILES, _TILE_BYTES), _STREAMED_TILE_BYTES) if streams else _TILE_BYTES
    height = room * rows.typical_trips // whole
    unit = _WHOLE_VECTORS if height > _WHOLE_VECTORS else ROWS if height > ROWS else 1
    return max(height - height % unit, 1)


def _height_for_threads(sweeps: Sweeps) -> int | None:
    """For as many tiles as leave each enough to do in a trip, beside what every tile does again."""
    rows, trip = sweeps.nests[0].typical_trips, typical_work(sweeps.loop.body)
    if sweeps.loop.typical_trips * trip < _SHARED_WORK:
        return None
    summary = summarise(sweeps.loop)
    outside = sweeps.axes.keys() - {*sweeps.state, *summary.declared}
    writes = sum(access.writes and access.place.array in outside for access in summary.accesses)
    reads = sum(not access.writes for access in _streams(sweeps))
    repeated = _TRIP_COST + _SCALAR_COST * typical_work(sweeps.steps) + _READ_COST * reads + _WRITE_COST * writes
    unit = 1 if _row_length(sweeps) >= _LANES else _LANES
    for tiles, share in _OVERHEADS.items():
        height = -(-rows // (tiles * unit)) * unit
        if tiles * height <= _UNEVEN * rows and tiles * repeated <= share * trip:
            return height
    return None


def _row_length(sweeps: Sweeps) -> int:
    return max((part.typical_trips for part in sweeps.nests[0].body.statements if isinstance(part, For)), default=1)


def _streams(sweeps: Sweeps) -> dict[Access, int]:
    """The accesses in which every trip meets new cache lines, and their bytes from row to row."""
    steps = {a: typical_step(a.place, rows.index) for rows in sweeps.nests for a in summarise(rows).accesses}
    moving = (a for a, step in steps.items() if typical_step(a.place, sweeps.loop.index) > step > 0)
    return {access: steps[access] * access.place.array.dtype.itemsize for access in moving}


def _private(array: Array, axis: int | None = None, extent: Dim = 0) -> Array:
    shape = tuple(extent if k == axis else whole for k, whole in enumerate(array.shape))
    return Array(array.name, array.dtype, shape, dense_strides(shape, array.order))
