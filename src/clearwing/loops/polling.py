"""Makes long loops look for Ctrl-C."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.costs import typical_work, work
from clearwing.loops.statements import Block, For, Poll, Statement, While
from clearwing.loops.tile import in_tiles
from clearwing.symbolic import interval

_LIGHT, _FEW, _LONG, _STRETCH = 60, 8, 64, 4096
_BRIEF = 3 * 10**7  # A loop that can never do more work than this ends too soon to need stopping.


def add_polls(block: Block, vector_bytes: int) -> Block:
    """A loop over an array needs none if those inside it are short, since memory bounds it."""

    def add(statement: Statement) -> Statement:
        if isinstance(statement, For) and _is_brief(statement, vector_bytes):
            return statement
        statement = statement.map_blocks(lambda inner: add_polls(inner, vector_bytes))
        if not isinstance(statement, For | While):
            return statement
        is_flat = not any(map(_may_be_long, statement.body.walk()))
        if isinstance(statement, For) and not statement.written and is_flat:
            return statement
        amount = max(typical_work(statement.body, vector_bytes), 1)
        if isinstance(statement, For) and is_flat and _is_light_and_long(statement, amount):
            tiles, tile = in_tiles(statement, _STRETCH)
            poll = Poll(amount * min(statement.typical_trips, _STRETCH), spans=statement.spans)
            return replace(tiles, body=Block.of(tile, poll), free=statement.free)
        return replace(statement, body=Block.of(statement.body, Poll(amount, spans=statement.spans)))

    return block.map(add)


def _may_be_long(statement: Statement) -> bool:
    return isinstance(statement, While) or (isinstance(statement, For) and interval(statement.trips)[1] > _FEW)


def _is_light_and_long(loop: For, amount: int) -> bool:
    """Whether to count in every trip would show in its time."""
    return amount <= _LIGHT and loop.typical_trips >= _LONG and loop.proceed is None and not loop.parallel


def _is_brief(loop: For, vector_bytes: int) -> bool:
    if any(isinstance(statement, While) for statement in loop.body.walk()):
        return False
    return interval(work(loop, vector_bytes))[1] < _BRIEF
