"""Takes the taps of a filter a register's length apart together, since those read the same vectors of the signal.

Nearly all such vectors straddle two cache lines, so to load them takes longer than the arithmetic.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.nests import fresh_index, whole_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Lanes, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.symbolic import Dim, Symbol, split_linear

_TOGETHER, _MOST_TOGETHER = 4, 6
_LEAST_SHARE = 1.5  # Of taps for each phase.
_MOST_STEPS = 3


def share_between_taps(block: Block, lanes: Lanes | None = None) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        if lanes and lanes.registers > 1 and isinstance(statement, For) and _slides(statement, lanes.index):
            return _by_phases(statement, lanes.width // lanes.registers)
        around = statement if isinstance(statement, Lanes) else lanes
        return statement.map_blocks(lambda inner: share_between_taps(inner, around))

    return block.map(visit)


def _slides(taps: For, lane: Symbol) -> bool:
    """Whether it only adds to sums, and each vector that it reads moves by one element from tap to tap."""
    steps, summary = taps.body.statements, summarise(taps)
    are_sums = all(
        isinstance(step, Store) and step.combiner == "add" and step.place.symbols <= {lane} for step in steps
    )
    if not taps.free or taps.cold or not are_sums or len(steps) > _MOST_STEPS or summary.defined != {taps.index}:
        return False
    offsets = (access.place.offset for access in summary.accesses if {lane, taps.index} <= access.place.symbols)
    slopes = [split_linear(offset, index) for offset in offsets for index in (lane, taps.index)]
    return bool(slopes) and all(slope is not None and slope[0] in (1, -1) for slope in slopes)


def _by_phases(taps: For, period: int) -> Block:
    def phases(first: Dim, count: int, together: int) -> Block:
        phase = fresh_index(count, name="phase")
        steps = (Rewriter({taps.index: first + phase + k * period})(taps.body) for k in range(together))
        body = Block.of(*steps)
        return Block.of(replace(taps, index=phase, start=0, stop=count, body=body)) if count and together else Block()

    if taps.typical_trips < _LEAST_SHARE * period:
        return Block.of(taps)
    if isinstance(taps.trips, int) and taps.trips <= _MOST_TOGETHER * period:
        together, longer = divmod(taps.trips, period)
        return Block.of(
            phases(taps.start, longer, together + 1), phases(taps.start + longer, period - longer, together)
        )
    together = _TOGETHER if taps.typical_trips >= _TOGETHER * period else 2
    runs, first, rest = whole_runs(taps, together * period, "run")
    runs = replace(runs, body=phases(first, period, together))
    return Block.of(runs, _by_phases(rest, period) if isinstance(rest.trips, int) else rest)
