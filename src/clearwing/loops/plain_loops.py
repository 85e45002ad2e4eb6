"""Takes a user's loop for one over the axis of an array, if that is all it is, as in `[f(row) for row in a]`.

It can then fuse with the operations on whole arrays around it, so that each row stays in cache through them all.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.costs import typical_work
from clearwing.loops.dependence import Dependences
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import Effect, summarise

_LEAST_WORK = 2000  # Of a trip.
_LEAST_TRIPS = 8


def find_plain_loops(block: Block, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement:
        statement = statement.map_blocks(lambda inner: find_plain_loops(inner, dependences))
        if isinstance(statement, For) and statement.written and statement.proceed is None and _is_plain(statement):
            plain = replace(statement, written=False, free=True)
            return plain if dependences.trips_are_independent(plain) else statement
        return statement

    return block.map(visit)


def _is_plain(loop: For) -> bool:
    """Whether it only sweeps arrays, and each trip writes rows of its own."""
    body = summarise(loop.body)
    if body.has_user_loops or body.effects & ~Effect.ASSIGNS or loop.typical_trips < _LEAST_TRIPS:
        return False
    places = (a.place for a in body.accesses if a.writes and a.place.array.root not in body.declared)
    writes_rows = all(at.indices and at.indices[at.array.order[0]] is loop.index for at in places)
    return writes_rows and typical_work(loop.body) >= _LEAST_WORK
