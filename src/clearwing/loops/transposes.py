"""Transposes blocks in registers, where the lanes of a vector walk along rows that lie far apart.

Each lane then moves several neighbours at once, in place of one element in every trip.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from clearwing.ir.types import DType
from clearwing.loops.arrays import Place, View
from clearwing.loops.costs import typical_work
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Lanes, Statement, Store, Transpose
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Load, Term
from clearwing.loops.variance import Variance
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, at_most, axis, floor_divide, hint, maximum, split_linear

_HALF_BYTES = 16
_LEAST_STEP = 8  # In elements. Nearer rows are shuffled out of whole vectors.
_LEAST_SHARE = 0.04  # Of a vector's work, that must go into moving elements.


def block_side(dtype: DType, vector_bytes: int) -> int:
    """How many neighbours a lane moves at once. Narrow ones can be shuffled cheaply only within half a register."""
    return max(vector_bytes // 2 if dtype.itemsize >= 4 else 0, _HALF_BYTES) // dtype.itemsize


@frozen
class Rows:
    """The `places` at which a loop steps along a row of each lane, with their steps of 1 or -1."""

    loop: For
    places: dict[Place, int]
    side: int

    def cost(self, lanes: int) -> float:
        """That of moving one vector."""
        return 2 * lanes / self.side + self.side.bit_length()

    def in_blocks(self, lanes: Lanes) -> Block:
        loop, side = self.loop, self.side
        count = floor_divide(maximum(loop.trips, 0), side)
        block, trip = fresh_index(count, name="block"), fresh_index(side)
        first, summary = loop.start + block * side, summarise(loop)
        held = {place: place.array.for_lanes((side,), lanes.width) for place in self.places}

        def slot(place: Place, nth: Dim) -> Dim:
            return nth if self.places[place] > 0 else side - 1 - nth

        def views(place: Place) -> tuple[View, View]:
            rows = Rewriter({lanes.index: axis(0), loop.index: first + slot(place, axis(1))})(place)
            return View(rows, (lanes.width, side)), held[place].whole()

        def transposes(writes: bool) -> list[Transpose]:
            moved = dict.fromkeys(a.place for a in summary.accesses if a.writes == writes and a.place in held)
            return [Transpose(*views(place), stores=writes, spans=loop.spans) for place in moved]

        body = Rewriter(relocate=lambda at: held[at].at(slot(at, trip), lanes.index) if at in held else at)(loop.body)
        trips = replace(loop, index=trip, start=0, stop=side, body=Rewriter({loop.index: first + trip})(body))
        blocks = Block.of(*transposes(False), trips, *transposes(True), arrays=held.values())
        rest = replace(loop, start=loop.start + count * side)
        whole = replace(loop, index=block, start=0, stop=count, body=blocks)
        return Block.of(whole) if at_most(rest.trips, 0) else Block.of(whole, rest)


def find_rows(
    loop: For, lane: Symbol, lanes: int, varying: set[Symbol], vector_bytes: int, dependences: Dependences
) -> Rows | None:
    """For a loop that all the `lanes` of a vector go through, in which the symbols that are `varying` differ."""
    stores = [part for part in loop.body.statements if isinstance(part, Store)]
    summary = summarise(loop)
    if loop.proceed is not None or loop.cold or summary.effects & ~Effect.ASSIGNS:
        return None
    if summary.mentioned & varying - {lane}:  # A gather wants its indices one by one.
        return None
    inner = summarise(loop.body).defined
    places = {
        place: step
        for store in stores
        for place in (store.place, *_sure_loads(store.value))
        if place.symbols.isdisjoint(inner) and (step := _step_along_row(place, loop.index, lane))
        if _is_apart(place, loop, dependences)
    }
    side = min([lanes, *(block_side(place.array.dtype, vector_bytes) for place in places)])
    return Rows(loop, places, side) if places and side > 1 and loop.typical_trips >= side else None


def _sure_loads(root: Term) -> list[Place]:
    found = {root: None}
    pending = [root]
    for term in pending:
        fresh = [operand for operand in dict.fromkeys(term.sure_operands) if operand not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return [term.place for term in found if isinstance(term, Load)]


def _step_along_row(place: Place, index: Symbol, lane: Symbol) -> int:
    """1 or -1 if it is that, and the lanes' rows lie at one long stride. Otherwise 0."""
    array, along, across = place.array, split_linear(place.offset, index), split_linear(place.offset, lane)
    if along is None or across is None or array.dtype.kind == "c" or not array.dtype.isnative or array.per_lane:
        return 0
    is_far = abs(hint(across[0])) >= _LEAST_STEP and array.symbols.isdisjoint((index, lane))
    return hint(along[0]) if is_far and along[0] in (1, -1) else 0


def _is_apart(place: Place, loop: For, dependences: Dependences) -> bool:
    """Whether it may be read a few trips early, and written a few trips late."""
    summary = summarise(loop)
    rivals = [access for access in summary.accesses if dependences.may_share(access.place.array, place.array)]
    if place.array.root in summary.declared or any(access.combiner for access in rivals):
        return False
    return not any(access.writes for access in rivals) or all(access.place == place for access in rivals)


def transpose_in_registers(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    def within(lanes: Lanes) -> Statement:
        own = [array for array in summarise(lanes).touched if array.per_lane]
        varying, least = (
            Variance(lanes.index, lanes.body, own).symbols,
            _LEAST_SHARE * typical_work(lanes, vector_bytes),
        )

        def visit(part: Statement, runs: int) -> Statement | Block:
            if not isinstance(part, For) or part.proceed is not None:
                return part
            runs *= part.typical_trips
            rows = find_rows(part, lanes.index, lanes.width, varying, vector_bytes, dependences)
            if rows and runs * lanes.width * len(rows.places) >= least:
                return rows.in_blocks(lanes)
            return part.map_blocks(lambda body: body.map(partial(visit, runs=runs)))

        return lanes.map_blocks(lambda body: body.map(partial(visit, runs=1)))

    def find(statement: Statement) -> Statement:
        if not isinstance(statement, Lanes):
            return statement.map_blocks(lambda inner: inner.map(find))
        has_loops = any(isinstance(part, For) for part in statement.body.statements)
        return within(statement) if has_loops and statement.active is None else statement

    return block.map(find)
