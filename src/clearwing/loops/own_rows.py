"""Lets each lane of a vector work on a copy of its own short row, as of one of many small matrices.

The copies in and out are plain walks along the row, which become transposes in registers. Whatever order the trip
takes its elements in, it then finds them side by side with those of the other lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.coverage import writes_all, writes_before_reading
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index, nest
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, at_most, free_symbols, hint, product, split_linear

_MOST_ELEMENTS = 512
_LONG_LINE = 256  # In bytes.


@frozen
class OwnRow:
    """So many neighbours in memory, from the `first` on."""

    first: Place
    size: int

    @staticmethod
    def around(place: Place, index: Symbol) -> OwnRow | None:
        """What lies along the axes that are faster than the one which a loop's index walks."""
        array, indices, size = place.array, list(place.indices), 1
        for axis in reversed(array.order):
            if index in free_symbols(indices[axis]):
                is_linear = split_linear(place.offset, index) is not None
                return OwnRow(array.at(*indices), size) if is_linear and 1 < size <= _MOST_ELEMENTS else None
            if not isinstance(extent := array.shape[axis], int) or (extent != 1 and array.strides[axis] != size):
                return None
            indices[axis], size = 0, size * extent
        return None

    @property
    def is_awkward(self) -> bool:
        """Whether vectors along it would be few and short."""
        array = self.first.array
        return hint(array.shape[array.order[-1]]) * array.dtype.itemsize <= _LONG_LINE

    @property
    def is_in_range(self) -> bool:
        """The index of a collapsed loop runs past its axis, but stays within a dense array."""
        array, start = self.first.array, self.first.offset
        is_whole = array.whole().is_dense and not array.root.may_be_absent
        is_inside = is_whole and at_most(0, start) and at_most(start + self.size, product(array.shape))
        return is_inside or self.first.is_within_axes

    def position(self, place: Place) -> Dim | None:
        """Where a place is in the row, if it is sure to be there."""
        at = place.offset - self.first.offset
        return at if place.array is self.first.array and at_most(0, at) and at_most(at, self.size - 1) else None

    def at(self, position: Dim) -> Place:
        indices, array = list(self.first.indices), self.first.array
        indices[next(axis for axis in reversed(array.order) if array.shape[axis] != 1)] = position
        return array.at(*indices)


@frozen
class RowCopy:
    """A trip's copy of a row, which it `loads` at its start, or `stores` at its end, or both."""

    row: OwnRow
    own: Array
    loads: bool = True
    stores: bool = False

    @staticmethod
    def of(row: OwnRow, loop: For, dependences: Dependences) -> RowCopy | None:
        """Another thread may own what a trip leaves unwritten, so a row is stored only if all of it is."""
        array, body = row.first.array, summarise(loop.body)
        if array.root in body.declared or not row.first.symbols.isdisjoint(body.defined):
            return None
        if not row.is_in_range:
            return None
        copy = RowCopy(row, Array.dense(array.name, array.native_dtype, (row.size,)))
        rivals = [access for access in body.accesses if dependences.may_share(access.place.array, array)]
        if not any(access.writes for access in rivals):
            return copy
        if any(row.position(access.place) is None for access in rivals):
            return None
        if not writes_all(moved := _redirected(loop.body, [copy]), copy.own):
            return None
        loads = not writes_before_reading(moved, copy.own)
        is_total = loads and any(access.combiner for access in rivals)  # Outer loops may count on that.
        return None if is_total else replace(copy, loads=loads, stores=True)

    def walk(self, loop: For, is_back: bool) -> Statement | Block:
        position = fresh_index(self.row.size)
        there, here = self.row.at(position), self.own.at(position)
        source, target = (here, there) if is_back else (there, here)
        return nest([position], Store(target, terms.load(source, loop.spans), spans=loop.spans), loop.spans)


def on_row_copies(loop: For, copies: Sequence[RowCopy]) -> For:
    loads = (copy.walk(loop, is_back=False) for copy in copies if copy.loads)
    stores = (copy.walk(loop, is_back=True) for copy in copies if copy.stores)
    body = Block.of(*loads, _redirected(loop.body, copies), *stores, arrays=(copy.own for copy in copies))
    return replace(loop, body=body)


def _redirected(body: Block, copies: Sequence[RowCopy]) -> Block:
    def relocate(place: Place) -> Place:
        own = (copy for copy in copies if copy.row.first.array is place.array)
        return next((copy.own.at(at) for copy in own if (at := copy.row.position(place)) is not None), place)

    return Rewriter(relocate=relocate)(body)
