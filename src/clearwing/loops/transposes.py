"""Transposes blocks in registers, where the lanes of a vector walk along rows that lie far apart.

Each lane then moves several neighbours at once, in place of one element in every trip.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial

from clearwing.ir.types import DType
from clearwing.loops.arrays import Array, Place, View
from clearwing.loops.costs import typical_work
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index, whole_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Lanes, Statement, Store, Transpose
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Load, Term
from clearwing.loops.unroll import unroll_short_rows
from clearwing.loops.variance import Variance
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, at_most, axis, hint, split_linear

_HALF_BYTES = 16
_LEAST_STEP = 5  # In elements. Nearer rows are shuffled out of whole vectors.
_MOST_COMPONENTS = 4
_LEAST_SHARE = 0.04  # Of a vector's work, that must go into moving elements.


@frozen
class _Row:
    """What a loop walks along in one lane: points of a few `components`, of which `first` is the first."""

    first: Place
    components: int
    is_backward: bool

    @property
    def places(self) -> list[Place]:
        return [self.beyond(self.first, k) for k in range(self.components)]

    @staticmethod
    def beyond(place: Place, count: Dim) -> Place:
        """So many elements on in memory."""
        indices, along = list(place.indices), place.array.order[-1]
        indices[along] += count
        return Place(place.array, tuple(indices))


@frozen
class Rows:
    """The `rows` of a loop that can be taken `side` trips at a time."""

    loop: For
    rows: tuple[_Row, ...]
    side: int

    def holds(self, place: Place) -> bool:
        """Whether it is in one of them, maybe in a loop over components that has yet to be unrolled."""
        points = (row.first for row in self.rows if row.components > 1)
        is_component = any(at.array is place.array and at.indices[:-1] == place.indices[:-1] for at in points)
        return is_component or any(row.first == place for row in self.rows)

    def in_blocks(self, lanes: Lanes) -> Block:
        loop, side, accesses = self.loop, self.side, summarise(self.loop).accesses
        (whole, first, rest), trip = whole_runs(loop, side, "block"), fresh_index(side)
        held = {row: row.first.array.for_lanes((row.components * side,), lanes.width) for row in self.rows}
        slots = {
            place: held[row].at((side - 1 - trip if row.is_backward else trip) * row.components + k, lanes.index)
            for row in self.rows
            for k, place in enumerate(row.places)
        }

        def transposes(row: _Row, stores: bool) -> Block:
            start = Rewriter({lanes.index: axis(0), loop.index: first + (side - 1) * row.is_backward})(row.first)
            is_needed = any(access.writes == stores and access.place in row.places for access in accesses)
            squares = (
                (View(row.beyond(start, k + axis(1)), (lanes.width, side)), held[row].at(k + axis(0), axis(1)))
                for k in range(0, row.components * side * is_needed, side)
            )
            return Block.of(*(Transpose(a, View(b, (side, lanes.width)), stores, spans=loop.spans) for a, b in squares))

        body = Rewriter({loop.index: first + trip})(Rewriter(relocate=lambda at: slots.get(at, at))(loop.body))
        loads, stores = (Block.of(*(transposes(row, writes) for row in self.rows)) for writes in (False, True))
        blocks = Block.of(loads, replace(loop, index=trip, start=0, stop=side, body=body), stores, arrays=held.values())
        whole = replace(whole, body=blocks)
        if isinstance(rest.trips, int) and rest.trips > 1:
            return Block.of(whole, Rows(rest, self.rows, _power_within(rest.trips)).in_blocks(lanes))
        return Block.of(whole) if at_most(rest.trips, 0) else Block.of(whole, rest)


def moving_cost(lanes: int, side: int) -> float:
    """That of one vector, in squares with that side."""
    return 2 * lanes / side + side.bit_length()


def walking_cost(size: int, dtype: DType, lanes: int, vector_bytes: int) -> float:
    """That of moving a whole row of so many elements for each lane."""
    if not size:
        return 0
    side = min(lanes, _side(dtype, vector_bytes), _power_within(size))
    return (size - size % side) * moving_cost(lanes, side) + walking_cost(size % side, dtype, lanes, vector_bytes)


def can_walk(array: Array) -> bool:
    return array.dtype.kind != "c" and array.dtype.isnative and not array.per_lane


def _power_within(count: int) -> int:
    return 1 << count.bit_length() - 1


def find_rows(
    loop: For, lane: Symbol, lanes: int, varying: set[Symbol], vector_bytes: int, dependences: Dependences
) -> Rows | None:
    """For a loop that all the `lanes` of a vector go through, in which the symbols that are `varying` differ."""
    summary = summarise(loop)
    if loop.proceed is not None or loop.cold or summary.effects & ~Effect.ASSIGNS:
        return None
    if summary.mentioned & varying - {lane}:  # A gather wants its indices one by one.
        return None
    if not (steps := {step for access in summary.accesses if (step := _step(access.place, loop.index, lane))}):
        return None
    if not steps <= {1, -1}:
        loop = replace(loop, body=unroll_short_rows(loop.body))
    sure: dict[_Row, set[Place]] = defaultdict(set)
    for store in (part for part in loop.body.statements if isinstance(part, Store)):
        for place in (store.place, *_sure_loads(store.value)):
            if row := _row_of(place, loop, lane):
                sure[row].add(place)
    rows = tuple(row for row in sure if len(sure[row]) == row.components and _is_apart(row, loop, dependences))
    side = min([lanes, *(_side(row.first.array.dtype, vector_bytes) for row in rows)])
    if isinstance(loop.trips, int) and loop.trips > 0:
        side = min(side, _power_within(loop.trips))
    return Rows(loop, rows, side) if rows and 1 < side <= loop.typical_trips else None


def _side(dtype: DType, vector_bytes: int) -> int:
    """How many neighbours a lane moves at once. Narrow ones can be shuffled cheaply only within half a register."""
    return max(vector_bytes // 2 if dtype.itemsize >= 4 else 0, _HALF_BYTES) // dtype.itemsize


def _sure_loads(root: Term) -> list[Place]:
    found = {root: None}
    pending = [root]
    for term in pending:
        fresh = [operand for operand in dict.fromkeys(term.sure_operands) if operand not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return [term.place for term in found if isinstance(term, Load)]


def _step(place: Place, index: Symbol, lane: Symbol) -> int:
    """That from trip to trip, if it is short and the lanes' rows lie at one long stride. Otherwise 0."""
    array = place.array
    if not {index, lane} <= place.symbols or not can_walk(array):
        return 0
    along, across = split_linear(place.offset, index), split_linear(place.offset, lane)
    if along is None or across is None or not isinstance(step := along[0], int) or abs(step) > _MOST_COMPONENTS:
        return 0
    is_dense = array.strides[array.order[-1]] == 1 and array.symbols.isdisjoint((index, lane))
    return step if is_dense and abs(hint(across[0])) >= _LEAST_STEP else 0


def _row_of(place: Place, loop: For, lane: Symbol) -> _Row | None:
    array, step = place.array, _step(place, loop.index, lane)
    if not step or not place.symbols.isdisjoint(summarise(loop.body).defined):
        return None
    if abs(step) == 1:
        return _Row(place, 1, step < 0)
    component = place.indices[-1]
    is_point = (array.shape[-1], array.strides[-1]) == (abs(step), 1) and component in range(abs(step))
    return _Row(_Row.beyond(place, -component), abs(step), step < 0) if is_point else None


def _is_apart(row: _Row, loop: For, dependences: Dependences) -> bool:
    """Whether it may be read a few trips early, and written a few trips late."""
    summary, array = summarise(loop), row.first.array
    rivals = [access for access in summary.accesses if dependences.may_share(access.place.array, array)]
    if array.root in summary.declared or any(access.combiner for access in rivals):
        return False
    if not any(access.writes for access in rivals):
        return True
    always = {part.place for part in loop.body.statements if isinstance(part, Store)}
    return all(access.place in row.places for access in rivals) and always.issuperset(row.places)


def transpose_in_registers(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    def within(lanes: Lanes) -> Statement:
        own = [array for array in summarise(lanes).touched if array.per_lane]
        varying = Variance(lanes.index, lanes.body, own).symbols
        least = _LEAST_SHARE * typical_work(lanes, vector_bytes)

        def visit(part: Statement, runs: int) -> Statement | Block:
            if not isinstance(part, For) or part.proceed is not None:
                return part
            runs *= part.typical_trips
            rows = find_rows(part, lanes.index, lanes.width, varying, vector_bytes, dependences)
            if rows and runs * lanes.width * sum(row.components for row in rows.rows) >= least:
                return rows.in_blocks(lanes)
            return part.map_blocks(lambda body: body.map(partial(visit, runs=runs)))

        return lanes.map_blocks(lambda body: body.map(partial(visit, runs=1)))

    def find(statement: Statement) -> Statement:
        if not isinstance(statement, Lanes):
            return statement.map_blocks(lambda inner: inner.map(find))
        has_loops = any(isinstance(part, For) for part in statement.body.statements)
        return within(statement) if has_loops and statement.active is None else statement

    return block.map(find)
