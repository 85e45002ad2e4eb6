"""Keeps in a register the strided elements that a vector stores again and again, as in `out[i, 0] = 0; out[i, 0] += x`.

Components that are stored just once can be woven into whole vectors. Otherwise they are scattered and gathered.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from clearwing.loops import terms
from clearwing.loops.arrays import Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import typical_step
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, Lanes, Statement, Store
from clearwing.loops.summary import summarise


def keep_last_stores(block: Block, dependences: Dependences, lanes: Lanes | None = None) -> Block:
    def visit(statement: Statement) -> Statement:
        around = statement if isinstance(statement, Lanes) else lanes
        return statement.map_blocks(lambda body: keep_last_stores(body, dependences, around))

    block, position = block.map(visit), 0
    while lanes and position < len(block.statements):
        block = _held_from(block, position, lanes, dependences) or block
        position += 1
    return block


def _held_from(block: Block, first: int, lanes: Lanes, dependences: Dependences) -> Block | None:
    """With a variable in place of the element that a statement sets, until the last statement that updates it."""
    start = block.statements[first]
    if not isinstance(start, Store) or start.combiner or typical_step(place := start.place, lanes.index) <= 1:
        return None

    def may_meet(other: Place) -> bool:
        is_collapsed = other.array is place.array and not (place.is_within_axes and other.is_within_axes)
        return is_collapsed or dependences.may_meet(place, other)

    def leaves_it_alone(statement: Statement) -> bool:
        others = (access.place for access in summarise(statement).accesses if access.place != place)
        return not summarise(statement).effects and not any(map(may_meet, others))

    run = list(takewhile(leaves_it_alone, block.statements[first + 1 :]))
    while run and not any(access.writes and access.place == place for access in summarise(run[-1]).accesses):
        run.pop()
    if not run:
        return None
    own = place.array.for_lanes((), lanes.width).at(lanes.index)
    held = map(Rewriter(relocate=lambda at: own if at == place else at), run)
    steps = replace(start, place=own), *held, replace(start, value=terms.load(own))
    return Block(
        (*block.statements[:first], *steps, *block.statements[first + 1 + len(run) :]), (*block.arrays, own.array)
    )
