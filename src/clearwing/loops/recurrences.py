"""Keeps in a variable what one trip stores and the next one loads: `a[i] = f(a[i - 1])`."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import Effect, summarise


def forward_recurrences(block: Block, dependences: Dependences) -> Block:
    def forward(statement: Statement) -> Statement | Block:
        statement = statement.map_blocks(lambda inner: forward_recurrences(inner, dependences))
        if not isinstance(statement, For) or statement.free or statement.cold or statement.typical_trips < 4:
            return statement
        starts: list[Block] = []
        for position in reversed(range(len(statement.body.statements))):
            if previous := _previous_place(statement, position, dependences):
                start, statement = _carry(statement, position, previous)
                starts.append(start)
        return Block.of(*starts, statement) if starts else statement

    return block.map(forward)


def _previous_place(loop: For, position: int, dependences: Dependences) -> Place | None:
    """Where the statement stored in the trip before, if that is loaded again and nothing else writes the array."""
    store, body = loop.body.statements[position], summarise(loop.body)
    if not isinstance(store, Store) or store.combiner or loop.index not in store.place.symbols:
        return None
    array = store.place.array
    if body.effects & (Effect.MOVES | Effect.CALLS_HOST) or store.place.symbols & body.defined:
        return None
    if loop.index in array.symbols or array.root in body.declared:
        return None
    others = [summarise(other).written for at, other in enumerate(loop.body.statements) if at != position]
    if any(dependences.any_shared({array.root}, written) for written in others):
        return None
    previous = Rewriter({loop.index: loop.index - 1})(store.place)
    before = summarise(Block(loop.body.statements[: position + 1]))
    is_loaded = any(access.place == previous and not access.writes for access in before.accesses)
    return previous if is_loaded and previous != store.place else None


def _carry(loop: For, position: int, previous: Place) -> tuple[Block, For]:
    statements, array = loop.body.statements, previous.array
    last = Array(array.name, array.dtype.newbyteorder("="))
    first = Rewriter({loop.index: loop.start})(previous)
    in_range = [bound for at, n in zip(first.indices, array.shape, strict=True) for bound in (at, n - 1 - at)]
    start = Store(last.at(), terms.choose(in_range, terms.load(first), terms.literal(0, last.dtype)), spans=loop.spans)
    *earlier, store = Rewriter(relocate=lambda at: last.at() if at == previous else at)(statements[: position + 1])
    assert isinstance(store, Store)
    stores = replace(store, place=last.at()), replace(store, value=terms.load(last.at()))
    body = Block((*earlier, *stores, *statements[position + 1 :]), loop.body.arrays)
    return Block.of(start, arrays=[last]), replace(loop, body=body)
