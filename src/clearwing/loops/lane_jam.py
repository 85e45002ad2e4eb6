"""Unroll-and-jam inside a vector, for when its lanes are the rows of a product and each sum is one of the columns.

A lone sum waits for its last step. Several of them keep the processor busy, and share what they load.
"""

from __future__ import annotations

from clearwing.loops.costs import own_cost, typical_work
from clearwing.loops.nests import Nest, typical_runs
from clearwing.loops.rows import can_go_side_by_side, side_by_side
from clearwing.loops.statements import Block, For, Lanes, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.symbolic import Symbol, free_symbols

_REGISTERS = 12  # For sums. That leaves a few for the operands, even with only sixteen.
_MOST_COLUMNS = 8
_LEAST_STEPS = 8
_LIGHT_STEP = 12  # With more work than this, a step hides its own wait.
_LEAST_WORK = 400_000  # Less does not repay the compile time.


def jam_within_lanes(block: Block, outer: Nest = (), lanes: Lanes | None = None) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        within = (*outer, statement) if isinstance(statement, For) else outer
        if lanes and isinstance(statement, For):
            is_hot = typical_runs(outer) * typical_work(statement) >= _LEAST_WORK
            if is_hot and (jammed := _jammed(statement, _REGISTERS // lanes.registers)):
                return jammed
        around = statement if isinstance(statement, Lanes) else lanes
        return statement.map_blocks(lambda inner: jam_within_lanes(inner, within, around))

    return block.map(visit)


def _jammed(columns: For, room: int) -> Block | None:
    """With `room` for so many sums. The columns that are left over go together too."""
    summary = summarise(columns)
    sums = [part for part in columns.body.statements if isinstance(part, For) and _is_light_sum(part, columns)]
    if not columns.free or columns.cold or summary.effects or not sums or not can_go_side_by_side(columns, sums[-1]):
        return None
    most = min(room // max(len(summarise(inner).written) for inner in sums), _MOST_COLUMNS)
    if min(most, columns.typical_trips) < 2:
        return None

    def align(inner: For, row: Symbol, is_outermost: bool) -> For | None:
        return inner if is_outermost and _is_steady(inner, row) and inner.index in {x.index for x in sums} else None

    tiles, *rest = side_by_side(columns, sums[-1], align, _columns_at_once(columns, most)).statements
    are_few = isinstance(columns.trips, int)
    return Block.of(tiles, *((isinstance(part, For) and are_few and _jammed(part, room)) or part for part in rest))


def _is_light_sum(inner: For, columns: For) -> bool:
    """Whether it only adds floats into sums that belong to the column."""
    steps, own = inner.body.statements, summarise(columns).declared
    are_sums = all(
        isinstance(step, Store) and step.combiner and step.value.dtype.kind == "f" and step.place.array in own
        for step in steps
    )
    is_light = sum(map(own_cost, steps)) <= _LIGHT_STEP * len(steps)
    return are_sums and is_light and inner.typical_trips >= _LEAST_STEPS and _is_steady(inner, columns.index)


def _is_steady(inner: For, column: Symbol) -> bool:
    return inner.proceed is None and free_symbols(inner.start, inner.stop).isdisjoint([column])


def _columns_at_once(columns: For, most: int) -> int:
    """As few as will do in the fewest tiles."""
    if not isinstance(columns.trips, int):
        return min(most, 4)
    return -(-columns.trips // -(-columns.trips // most))
