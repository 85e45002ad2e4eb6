"""Takes a tile of rows through all the trips of a loop that rebinds arrays, when no row depends on another.

`for k in range(n): y = y * x + c[k]` makes a new array in each trip, and sweeps all of memory to fill it. A tile
keeps its rows of `y` in a small array that it updates in place, and the threads fork once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place, View
from clearwing.loops.costs import work
from clearwing.loops.dependence import Dependences, fails_alike
from clearwing.loops.effort import chill
from clearwing.loops.nests import fresh_indices, nest, typical_step
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Move, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.tile import in_tiles
from clearwing.loops.unroll import SMALL_ARRAY
from clearwing.symbolic import Dim, Symbol, dense_strides, hint, nonnegative

_LEAST_TRIPS = 4
_LEAST_TILES = 4
_TILE_BYTES = 1 << 13  # Of the carried arrays.
_STREAMED_TILE_BYTES = 1 << 16  # Where each trip meets other memory, a tile's run of it must be long.
_WHOLE_VECTORS = 64
_LONG_ROW = 128
_REPEATED_SHARE = 0.1  # Of a tile's work, that the steps which every tile repeats may be.
_PLAIN = Effect.ASSIGNS | Effect.FAILS | Effect.PROTECTS


def tile_time_loops(block: Block, dependences: Dependences) -> Block:
    """It leaves copies between sweeps, which fusion and contraction then remove."""
    for at in range(len(block.statements) - 2):
        match block.statements[at : at + 3]:
            case (Move() as enter, For(proceed=None, cold=False) as loop, Move() as leave):
                before, after = Block(block.statements[:at]), Block(block.statements[at + 3 :])
                if (sweeps := _Sweeps.of(enter, loop, leave)) and sweeps.keep_apart(dependences) and sweeps.gain:
                    arrays = (array for array in block.arrays if array not in enter.handles)
                    tiled = sweeps.tiled(summarise(after).touched)
                    return tile_time_loops(Block.of(before, tiled, after, arrays=arrays), dependences)
    return block.map(lambda statement: statement.map_blocks(lambda inner: tile_time_loops(inner, dependences)))


@dataclass(frozen=True)
class _Sweeps:
    """A loop whose body is `nests` over the same rows, among `steps` that know nothing of rows.

    `following` says what each handle holds in the next trip, in an order in which they can be overwritten.
    `axes` has the axis of the rows for each handle, and for each array that the nests write.
    """

    enter: Move
    loop: For
    leave: Move
    nests: list[For]
    steps: Block
    following: dict[Array, Array]
    axes: dict[Array, int]

    @staticmethod
    def of(enter: Move, loop: For, leave: Move) -> _Sweeps | None:
        *statements, again = loop.body.statements or (None,)
        if not isinstance(again, Move) or again.handles != enter.handles or enter.symbols:
            return None
        body, following = replace(loop.body, statements=tuple(statements)), _in_order(again)
        makers = (part for part in statements if _is_nest(part) and summarise(part).written & {*following.values()})
        if not isinstance(rows := next(makers, None), For) or rows.start != 0 or summarise(body).effects & ~_PLAIN:
            return None
        nests: list[For] = []
        steps = _without_nests(body, rows, nests)
        axes = _row_axes(nests, following)
        if axes is None or any(handle.shape[axes[handle]] != rows.stop for handle in following):
            return None
        return _Sweeps(enter, replace(loop, body=body), leave, nests, steps, following, axes)

    @property
    def counters(self) -> list[Array]:
        """What the steps carry from trip to trip. Each tile has its own."""
        summary = summarise(self.steps)
        return [array for array in summary.by_array if array in summary.written - summary.declared]

    def keep_apart(self, dependences: Dependences) -> bool:
        """Whether each tile can go through the loop alone."""
        return self._has_plain_handles() and self._has_repeatable_steps() and self._writes_own_rows(dependences)

    def _has_plain_handles(self) -> bool:
        """Whether a copy can stand for each: it is never written, is there to be read, and gets what the loop made."""
        summary, handles, sources = summarise(self.loop), self.following.keys(), set(self.following.values())
        read = handles & (summary.touched | sources)
        is_fresh = sources <= summary.declared | handles
        return is_fresh and handles.isdisjoint(summary.written) and not any(handle.may_be_absent for handle in read)

    def _has_repeatable_steps(self) -> bool:
        are_small = all(array.kind is Kind.OWNED and array.greatest_size <= SMALL_ARRAY for array in self.counters)
        return are_small and summarise(self.steps).touched.isdisjoint(self.axes) and fails_alike(self.loop)

    def _writes_own_rows(self, dependences: Dependences) -> bool:
        """Whether nothing that changes has a second name, under which its rows could be others."""
        summary = summarise(self.loop)
        names = summary.touched | self.following.keys()
        is_aliased = any(dependences.any_shared({a}, names - {a}) for a in summary.written - summary.declared)
        return not is_aliased and summary.pinned.isdisjoint(summary.written | self.following.keys())

    @property
    def height(self) -> int:
        """The number of rows in a tile. A long row goes alone, so that several trips can update it in registers."""
        inner = (part for part in self.nests[0].body.statements if isinstance(part, For))
        if len(self.nests) == 1 and any(part.typical_trips >= _LONG_ROW for part in inner):
            return 1
        places = ((access.place, rows.index) for rows in self.nests for access in summarise(rows).accesses)
        is_streamed = any(typical_step(at, self.loop.index) > typical_step(at, row) > 0 for at, row in places)
        held = sum(array.typical_size * array.dtype.itemsize for array in self.following)
        room = _STREAMED_TILE_BYTES if is_streamed else _TILE_BYTES
        height = room * self.nests[0].typical_trips // max(held, 1)
        return height - height % _WHOLE_VECTORS if height > _WHOLE_VECTORS else max(height, 1)

    @property
    def gain(self) -> bool:
        tiles = self.nests[0].typical_trips // self.height
        repeated, whole = (hint(work(part, vector_bytes=16)) for part in (self.steps, self.loop.body))
        is_long = self.loop.typical_trips >= _LEAST_TRIPS and tiles >= _LEAST_TILES
        return is_long and tiles * repeated <= _REPEATED_SHARE * whole

    def tiled(self, wanted: set[Array]) -> Block:
        """The loop by tiles, if it has trips enough to leave a new array in each handle. Some results are `wanted`."""
        finals = {
            handle: replace(result, kind=Kind.OWNED, origin=None, visible=False, may_be_absent=False)
            for handle, result in zip(self.enter.handles, self.leave.handles, strict=True)
            if result in wanted
        }
        results = tuple(finals[handle].whole() if handle in finals else None for handle in self.enter.handles)
        # The steps run once more by themselves, to leave the counters, and to raise even where there are no rows.
        steps_show = self.counters or Effect.FAILS in summarise(self.steps).effects
        count = Block.of(replace(self.loop, body=self.steps)) if steps_show else Block()
        tiled = Block.of(self._tiles(finals), count, replace(self.leave, sources=results), arrays=finals.values())
        handed_on = sum(source in self.following for source in self.following.values())  # Each takes a trip.
        spare = self.loop.trips - handed_on - 1
        if nonnegative(spare):
            return tiled
        sources = tuple(self.following[handle].whole() for handle in self.enter.handles)
        again = replace(self.enter, sources=sources, replaces=True)
        loop = chill(replace(self.loop, body=Block.of(self.loop.body, again)))
        plain = Block.of(self.enter, loop, self.leave, arrays=self.enter.handles)
        return Block.of(If(terms.all_nonnegative([spare]), tiled, plain, spans=self.loop.spans))

    def _tiles(self, finals: dict[Array, Array]) -> For:
        tiles, tile = in_tiles(self.nests[0], self.height)
        summary = summarise(self.loop)
        private = [array for array in self.axes if array in summary.declared or array in self.following]
        own = {array: _private(array, self.axes[array], self.height) for array in private}
        own |= {array: _private(array) for array in self.counters}

        def relocate(place: Place) -> Place:
            if place.array not in own:
                return place
            axis = self.axes.get(place.array)
            return Place(own[place.array], tuple(at - tile.start * (k == axis) for k, at in enumerate(place.indices)))

        def copy(handle: Array, target: View, source: View, reads_own: bool = True) -> Statement | Block:
            indices = list(fresh_indices(handle.shape))
            if (axis := self.axes.get(handle)) is not None:
                (indices[axis],) = fresh_indices((tile.trips,))
            order = sorted(handle.order, key=lambda k: k != axis)
            at = [index + tile.start * (k == axis) for k, index in enumerate(indices)]
            read = relocate(source.at(*at)) if reads_own else source.at(*at)
            store = Store(relocate(target.at(*at)), terms.load(read), spans=self.loop.spans)
            return nest([indices[k] for k in order], store, self.loop.spans)

        def narrow(statement: Statement) -> Statement | Block:
            if not isinstance(statement, For) or statement not in self.nests:
                return statement.map_blocks(lambda inner: inner.map(narrow))
            (row,) = fresh_indices((tile.trips,))
            body = Rewriter({statement.index: tile.start + row})(statement.body)
            return replace(statement, index=row, stop=tile.trips, body=body) if isinstance(row, Symbol) else body

        read = summary.touched | set(self.following.values())
        first = [*zip(self.enter.handles, self.enter.sources, strict=True), *((a, a.whole()) for a in self.counters)]
        starts = [copy(array, array.whole(), view, False) for array, view in first if view and array in read]
        carries = [copy(handle, handle.whole(), source.whole()) for handle, source in self.following.items()]
        ends = [copy(handle, final.whole(), handle.whole()) for handle, final in finals.items()]
        trip = Block.of(Rewriter(relocate=relocate, arrays=own)(self.loop.body.map(narrow)), *carries)
        carried = (own[array] for array in (*self.following, *self.counters))
        return replace(tiles, body=Block.of(*starts, replace(self.loop, body=trip), *ends, arrays=carried))


def _is_nest(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.free and not statement.written


def _in_order(move: Move) -> dict[Array, Array]:
    """What each handle gets, if each gets the whole of an array of its own shape, and no two trade places or share."""
    pairs = zip(move.handles, move.sources, strict=True)
    following = {
        handle: view.array
        for handle, view in pairs
        if view and view == view.array.whole() and (view.shape, view.array.strides) == (handle.shape, handle.strides)
    }
    if len(set(following.values())) < len(move.handles):
        return {}
    try:
        order = TopologicalSorter({source: [handle] for handle, source in following.items()}).static_order()
        return {handle: following[handle] for handle in order if handle in following}
    except CycleError:
        return {}


def _without_nests(block: Block, rows: For, nests: list[For]) -> Block:
    """Moves the nests over those rows to a list."""

    def take(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and _is_nest(statement):
            if (statement.start, statement.stop) != (rows.start, rows.stop):
                return statement
            nests.append(statement)
            return Block()
        return statement.map_blocks(lambda inner: _without_nests(inner, rows, nests))

    return block.map(take)


def _row_axes(nests: list[For], following: dict[Array, Array]) -> dict[Array, int] | None:
    """None unless each row has its own part of every array that changes, which stays its own in the next trip."""
    summaries = [summarise(rows) for rows in nests]
    written = (a for each in summaries for a in each.by_array if a.root in each.written - each.declared)
    options = {array: set(range(len(array.shape))) for array in (*following, *following.values(), *written)}
    for rows, summary in zip(nests, summaries, strict=True):
        for place in (access.place for access in summary.accesses if access.place.array in options):
            options[place.array] &= {axis for axis, at in enumerate(place.indices) if at == rows.index}
    for handle, source in (*following.items(), *reversed(following.items())):
        options[handle] = options[source] = options[handle] & options[source]
    return {array: min(axes) for array, axes in options.items()} if all(options.values()) else None


def _private(array: Array, axis: int | None = None, extent: Dim = 0) -> Array:
    shape = tuple(extent if k == axis else whole for k, whole in enumerate(array.shape))
    return Array(array.name, array.dtype, shape, dense_strides(shape, array.order))
