"""Takes a band of a large grid through several steps of time while it is in the cache.

A band's edges wait for its neighbours, so it narrows from step to step. The triangles that this leaves between the
bands are filled in afterwards. Nothing is computed twice, and the threads meet only twice in all those steps.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import typical_work
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import copy_nest, divide_up, fresh_index, fresh_indices, nest
from clearwing.loops.reductions import redirect
from clearwing.loops.rings import Rings
from clearwing.loops.skews import Skew
from clearwing.loops.statements import Assign, Block, For, If, Statement, Store
from clearwing.loops.stencils import Stage, Stencil, as_stencils
from clearwing.loops.summary import summarise
from clearwing.symbolic import (
    Dim,
    Symbol,
    floor_divide,
    free_symbols,
    hint,
    interval,
    maximum,
    minimum,
    modulo,
    product,
)

_LEAST_BYTES = 3 << 19
_GROWTH = 4  # Sizes that have changed may well grow this much, and a cut costs a smaller grid nothing.
_FEW_PLANES, _LEAST_IF_IN_PLANES = 8, 24 << 20  # Across many planes, a band is many short stretches of memory.
_BAND_BYTES, _LARGEST_BAND = 1 << 19, 8 << 20
_TRIPS = 16, 8, 4  # That a band should be high enough for, if it can be.
_LONGEST_RUN = 64
_LEAST_BANDS = 8
_REPEATED_SHARE = 0.05  # Of a trip's work, that the steps which every band repeats may be.


def cut_into_trapezoids(block: Block, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and _is_large(statement):
            for stencil in filter(_spreads, as_stencils(statement, dependences)):
                if (height := _height(stencil, skew := Skew.of(stencil))) is not None:
                    return _Cutter(stencil, skew, height).loop()
        return statement.map_blocks(lambda inner: inner.map(visit))

    return block.map(visit)


def _is_large(loop: For) -> bool:
    if loop.free or loop.cold or loop.proceed is not None or loop.typical_trips < _TRIPS[-1]:
        return False
    return _GROWTH * sum(array.typical_bytes for array in summarise(loop).touched) >= _LEAST_BYTES


def _spreads(stencil: Stencil) -> bool:
    """Whether a row depends on what others held a trip before. If not, its temporaries do better as tiles."""
    temporaries = summarise(stencil.loop).declared - stencil.rotating
    for stage in stencil.stages.values():
        fills = any(reach.writes and reach.array in temporaries for reach in stage.reaches)
        lasting = (reach for reach in stage.reaches if not reach.writes and reach.array not in temporaries)
        if any(fills or reach.low or reach.high for reach in lasting):
            return True
    return False


def _height(stencil: Stencil, skew: Skew) -> Dim | None:
    """That of a band, if to cut the loop pays."""
    loop, rows, accesses = stencil.loop, stencil.rows, summarise(stencil.loop).accesses
    logs = {access.place.array for access in accesses if loop.index in access.place.symbols}
    grids = [(array, axis) for array, axis in stencil.axes.items() if axis is not None and array not in logs]
    row_bytes = sum(a.dtype.itemsize * product(a.shape[:axis] + a.shape[axis + 1 :]) for a, axis in grids)
    planes = max((a.typical_size // max(hint(a.strides[axis] * a.shape[axis]), 1) for a, axis in grids), default=1)
    least = _LEAST_IF_IN_PLANES if planes > _FEW_PLANES else _LEAST_BYTES // (_GROWTH if free_symbols(rows) else 1)
    if not skew.slope or hint(row_bytes * rows) < least:
        return None
    wanted = minimum(floor_divide(_BAND_BYTES, maximum(row_bytes, 1)), floor_divide(rows, _LEAST_BANDS))
    for height in (maximum(wanted, skew.least_height(trips)) for trips in _TRIPS):
        bands = hint(rows) // hint(height)
        is_cheap = 2 * bands * typical_work(stencil.steps) <= _REPEATED_SHARE * typical_work(loop.body)
        if bands >= _LEAST_BANDS and hint(height * row_bytes) <= _LARGEST_BAND and is_cheap:
            return height
    return None


class _Cutter:
    """The bands go through a `run` of trips at a time. A grid that turns out too small for one band is not cut."""

    def __init__(self, stencil: Stencil, skew: Skew, height: Dim) -> None:
        self.stencil, self.skew, self.rings, self.spans = stencil, skew, Rings(stencil), stencil.loop.spans
        self.sizes: dict[Symbol, Dim] = {}
        self.bands = self._named("bands", maximum(2 * floor_divide(stencil.rows, 2 * height), 1))  # Even, for threads.
        self.phases = self._named("phases", 1 + minimum(floor_divide(stencil.rows, height), 1))
        longest = floor_divide(height - skew.least_height(1), skew.slope) + 1
        self.run = self._named("run", minimum(longest, _LONGEST_RUN))
        self.partials = {
            (stage, total): total.accumulator(before=(self.run, self.phases, self.bands))
            for stage in stencil.stages.values()
            for total in stage.totals
        }

    def loop(self) -> Block:
        """The steps run once more by themselves, to keep the logs and leave the counters and handles as they end."""
        loop = self.stencil.loop
        run = fresh_index(divide_up(loop.trips, self.run), name="run")
        start = loop.start + run * self.run
        trips = replace(loop, start=start, stop=start + minimum(self.run, loop.stop - start))
        phase, band = fresh_index(self.phases, name="phase"), fresh_index(self.bands, name="band")
        bands = nest([phase, band], self._band(trips, phase, band), self.spans, [phase])
        steps = self.rings.trip(loop.body.map(lambda part: self._gathering(part, loop.index - start)), {})
        runs = nest([run], Block.of(bands, replace(trips, body=steps)), self.spans, [run])
        return Block.of(self._assigned(self.sizes), self.rings.around(Block.of(runs)), arrays=self.partials.values())

    def _band(self, trips: For, phase: Symbol, band: Symbol) -> Block:
        """Its trapezoid in the first phase, and in the second the triangle at its start.

        Its loop must not pass for the user's, whose transforms may load and store elements that another band owns.
        """
        stencil, rings, trip = self.stencil, self.rings, trips.index - trips.start
        start, stop = (floor_divide(k * stencil.rows, self.bands) for k in (band, band + 1))
        inward, outward = self.phases - 1 - phase, phase  # Neither is 1 if the grid is not cut.
        sums = {pair: pair[1].accumulator() for pair in self.partials}

        def narrowed(stage: Stage) -> Block:
            low, high = self.skew.margins(stage, trip)
            first = start + inward * low - outward * high
            end = (1 - outward) * stop - inward * high + outward * (start + low)
            return redirect(self._within(stage, first, end), {total: sums[stage, total] for total in stage.totals})

        body = Block.of(
            *(total.start(own.at()) for (_, total), own in sums.items()),
            stencil.without_logs(trips.body.replacing({part: narrowed(s) for part, s in stencil.stages.items()})),
            *(self._kept(self.partials[pair].at(trip, phase, band), own) for pair, own in sums.items()),
            arrays=sums.values(),
        )
        own = {array: replace(array) for array in (*rings.following, *stencil.counters)}
        enter = rings.move({own[handle]: handle for handle in rings.following})
        copies = (copy_nest(own[counter], counter, self.spans) for counter in stencil.counters)
        return Block.of(enter, *copies, replace(trips, body=rings.trip(body, own), written=False), arrays=own.values())

    def _kept(self, place: Place, own: Array) -> Store:
        return Store(place, terms.load(own.at()), spans=self.spans)

    def _gathering(self, part: Statement, trip: Dim) -> Block:
        """The steps in a statement, and then what the bands found of the totals in it."""
        at, inside = (trip, *fresh_indices((self.phases, self.bands))), list(Block.of(part).walk())
        ends = (
            nest(at[1:], total.finish(partial.at(*at), ()), total.spans, at)
            for (stage, total), partial in self.partials.items()
            if stage.statement in inside
        )
        return Block.of(Block.of(part).replacing(dict.fromkeys(self.stencil.stages, Block())), *ends)

    def _within(self, stage: Stage, first: Dim, end: Dim) -> Block:
        """A stage for those rows alone. Any before the first row are the last."""
        rows, statement = self.stencil.rows, stage.statement
        usual = hint(rows) // hint(self.bands)
        low, high = Symbol("low", hint=usual), Symbol("high", hint=2 * usual)
        define = self._assigned({low: first, high: end})
        if not stage.sweeps:
            is_own = terms.all_nonnegative([high - low - 1 - modulo(stage.row - low, maximum(rows, 1))])
            return Block.of(define, If(is_own, Block.of(statement), spans=statement.spans))
        assert isinstance(statement, For)
        turn = fresh_index(1 + minimum(maximum(-low, 0), 1), name="turn")
        shift = turn * rows - (stage.row - statement.index)
        start, stop = Symbol("first", statement.start, hint=usual), Symbol("end", high=statement.stop, hint=2 * usual)
        ends = {start: maximum(low + shift, statement.start), stop: minimum(high + shift, statement.stop)}
        sweep = Block.of(self._assigned(ends), replace(statement, start=start, stop=stop))
        return Block.of(define, nest([turn], sweep, statement.spans, [turn]))

    def _named(self, name: str, count: Dim) -> Dim:
        if isinstance(count, int):
            return count
        self.sizes[symbol := Symbol(name, 1, interval(count)[1], hint(count))] = count
        return symbol

    def _assigned(self, values: dict[Symbol, Dim]) -> Block:
        return Block.of(*(Assign(symbol, terms.index(dim), spans=self.spans) for symbol, dim in values.items()))
