"""Takes a band of columns through a whole run of statements, which fusion cannot merge.

Column physics sweeps up and down the levels, and makes many whole fields on its way. Those of one band stay in the
cache, and the threads fork once.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import cached_property
from itertools import starmap

from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import typical_work
from clearwing.loops.cuts import Cut, cut_runs
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_indices, is_array_loop, typical_runs, with_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.loops.tile import in_tiles
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, dense_strides, hint, minimum

_UNCACHED_BYTES = 1 << 20
_BAND_BYTES, _MOST_BYTES = 1 << 18, 1 << 21
_FIRST_CACHE, _OFTEN = 24 << 10, 16  # That cache should hold the arrays that a band goes through so often.
_LEAST_BANDS = 8
_WHOLE_VECTORS = 32
_STARTING_BYTES = 512  # To start on a new stretch of memory takes as long as to read this much more of it.
_HANDOVER = 3  # Other sweeps give each thread a part of the slowest axis, so bands along another fetch from its cache.
_WRITTEN_WEIGHT = 1.5
_LEAST_BYTES_PER_STEP = 0.2  # To save less traffic than this for each step of arithmetic would not show.
_REPEATED_SHARE = 0.05


def cut_into_bands(block: Block, dependences: Dependences) -> Block:
    return cut_runs(block, dependences, _large_extents, _Bands)


def _large_extents(block: Block) -> list[Dim]:
    summary = summarise(block)
    if sum(array.typical_bytes for array in summary.written) < _UNCACHED_BYTES:
        return []
    sizes: Counter[Dim] = Counter()
    for array in summary.by_array:
        sizes.update(dict.fromkeys(array.shape, array.typical_bytes))
    return [extent for extent, size in sizes.items() if size >= _UNCACHED_BYTES and hint(extent) >= _LEAST_BANDS]


@frozen
class _Bands(Cut):
    @cached_property
    def handed_over(self) -> set[Array]:
        """What the run passes to the rest of the block, or takes from it."""
        rest = summarise(Block(tuple(part for part in self.block.statements if part not in self.run.body.statements)))
        return rest.written | (rest.touched & self.run.written)

    @cached_property
    def columns(self) -> int:
        return self.run.sweeps[0].typical_trips

    @cached_property
    def width(self) -> int:
        """As many columns as the cache holds, in equal bands if that can be."""
        column = sum(map(self._column_bytes, self.axes))
        is_fastest = any(array.order[-1] == axis for array, axis in self.axes.items() if len(array.shape) > 1)
        unit = _WHOLE_VECTORS if is_fastest or any(map(_is_innermost, self.run.sweeps)) else 1
        most = min(_BAND_BYTES // max(column, 1), self.columns // _LEAST_BANDS)
        hot = sum(self._column_bytes(a) for a, moved in self.traffic.items() if moved >= _OFTEN * a.typical_bytes)
        if 0 < hot * unit * _LEAST_BANDS <= _FIRST_CACHE:
            most = min(most, _FIRST_CACHE // hot)
        widths = range(max(most - most % unit, unit), most // 2, -unit)
        return next((width for width in widths if self.columns % width == 0), widths.start)

    def _column_bytes(self, array: Array) -> int:
        return array.typical_bytes // max(hint(array.shape[self.axes[array]]), 1)

    @cached_property
    def gain(self) -> float:
        """The traffic with memory that bands save, beyond what would be too little to matter."""
        run, bands = self.run, -(-self.columns // self.width)
        if (
            len(run.sweeps) < 2
            or sum(array.typical_bytes for array in self.axes) < _UNCACHED_BYTES
            or bands < _LEAST_BANDS // 2
        ):
            return 0
        work = typical_work(run.body)
        is_cached = self.width * sum(map(self._column_bytes, self.axes)) <= _MOST_BYTES
        if not is_cached or bands * sum(typical_work(each.steps) for each in run.members) > _REPEATED_SHARE * work:
            return 0
        return sum(starmap(self._saving, self.traffic.items())) - _LEAST_BYTES_PER_STEP * work

    def _saving(self, array: Array, traffic: int) -> float:
        """What outlives the run still goes to and from memory once, perhaps in short stretches."""
        axis, is_written = self.axes[array], array in self.run.written
        stretch = self.width * abs(hint(array.strides[axis])) * array.dtype.itemsize
        slowness = 1 if array.order[0] == axis else 1 + _STARTING_BYTES / max(stretch, 1)
        if self.is_repeated and array.order[0] != axis and array in self.handed_over:
            slowness += _HANDOVER
        left = 0 if array in self.private else min(traffic, array.typical_bytes) * slowness
        return (traffic - left) * (_WRITTEN_WEIGHT if is_written else 1)

    @cached_property
    def traffic(self) -> dict[Array, int]:
        """The bytes of each array that the outermost loops over arrays go through, in all."""
        moved = dict.fromkeys(self.axes, 0)
        inner: set[Statement] = set()
        for nest, runs in with_runs(self.run.body):
            if isinstance(nest, For) and is_array_loop(nest) and nest not in inner:
                inner.update(nest.body.walk())
                loops = [part for part in Block.of(nest).walk() if isinstance(part, For)]
                for array, accesses in summarise(nest).by_array.items():
                    if array in moved:
                        walking = {loop.index: loop for loop in loops if loop.index in accesses[0].place.symbols}
                        moved[array] += runs * min(
                            typical_runs(walking.values()) * array.dtype.itemsize, array.typical_bytes
                        )
        return moved

    @cached_property
    def loop(self) -> For:
        run, sweeps = self.run, set(self.run.sweeps)
        bands, band = in_tiles(run.sweeps[0], self.width)
        own = {array: _narrowed(array, self.axes[array], self.width) for array in self.axes if array in self.private}

        def relocate(place: Place) -> Place:
            if place.array not in own:
                return place
            axis = self.axes[place.array]
            return own[place.array].at(*(at - band.start * (k == axis) for k, at in enumerate(place.indices)))

        def narrow(statement: Statement) -> Statement | Block:
            if not isinstance(statement, For) or statement not in sweeps:
                return statement.map_blocks(lambda inner: inner.map(narrow))
            (column,) = fresh_indices((band.trips,))
            body = Rewriter({statement.index: band.start + column})(statement.body)
            return replace(statement, index=column, stop=band.trips, body=body) if isinstance(column, Symbol) else body

        return replace(bands, body=Rewriter(relocate=relocate, arrays=own)(self.scope.map(narrow)))


def _is_innermost(loop: For) -> bool:
    return not any(isinstance(part, For) and part.typical_trips >= _LEAST_BANDS for part in loop.body.walk())


def _narrowed(array: Array, axis: int, width: int) -> Array:
    shape = tuple(minimum(width, extent) if k == axis else extent for k, extent in enumerate(array.shape))
    return Array(array.name, array.dtype, shape, dense_strides(shape, array.order))
