"""Keeps in a register the strided elements that a vector stores again and again, as in `out[i, 0] = 0; out[i, 0] += x`.

Components that are stored just once can be woven into whole vectors. Otherwise they are scattered and gathered.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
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
        block, position = _held_from(block, position, lanes, dependences) or block, position + 1
    return block


def _held_from(block: Block, first: int, lanes: Lanes, dependences: Dependences) -> Block | None:
    """With a variable in place of the element that a statement sets, until the last statement that updates it."""
    start = block.statements[first]
    if not isinstance(start, Store) or start.combiner or typical_step(place := start.place, lanes.index) <= 1:
        return None

    def leaves_it_alone(statement: Statement) -> bool:
        others = (access.place for access in summarise(statement).accesses if access.place != place)
        return not summarise(statement).effects and not any(_may_meet(place, at, dependences) for at in others)

    run = list(takewhile(leaves_it_alone, block.statements[first + 1 :]))
    while run and not any(access.writes and access.place == place for access in summarise(run[-1]).accesses):
        run.pop()
    if not run:
        return None
    own = replace(Array.dense(place.array.name, place.array.native_dtype, (lanes.width,)), per_lane=True).at(
        lanes.index
    )
    held = map(Rewriter(relocate=lambda at: own if at == place else at), run)
    steps = replace(start, place=own), *held, replace(start, value=terms.load(own))
    return Block(
        (*block.statements[:first], *steps, *block.statements[first + 1 + len(run) :]), (*block.arrays, own.array)
    )


def _may_meet(first: Place, second: Place, dependences: Dependences) -> bool:
    """Two components of a point never do."""
    if first.array is not second.array:
        return dependences.may_share(first.array, second.array)
    pairs = zip(first.indices, second.indices, strict=True)
    are_apart = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
    return not (are_apart and first.is_within_axes and second.is_within_axes)
