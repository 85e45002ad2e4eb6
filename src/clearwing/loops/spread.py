"""Gives the scalar work of a loop over rows loops of its own, a tile of rows at a time. Those can then be vectors.

That work is a costly step, as the `exp` between the two products of `x.T @ exp(x @ w)`, or a chain of steps along
the row, as in a column of air. The rest of the row keeps the vectors that run along it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from clearwing.loops.arrays import Kind
from clearwing.loops.costs import own_cost, typical_work
from clearwing.loops.dependence import fails_alike
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.tile import for_each_row, in_tiles

_COSTLY = 16
_ROWS, _FEWEST_ROWS = 32, 8
_STEP_BUFFER_BYTES, _CHAIN_BUFFER_BYTES = 1 << 15, 1 << 18
_LEAST_LINKS = 4
_LEAST_SHARE = 0.1  # Of a row's work, before any of it is a vector.


def spread_steps(loop: For) -> For | None:
    runs = [list(run) for _, run in groupby(loop.body.statements, key=lambda part: isinstance(part, Store))]
    costs = [sum(map(own_cost, run)) if isinstance(run[0], Store) else 0 for run in runs]
    inner = [part for part in loop.body.walk() if isinstance(part, For)]
    if loop.written or summarise(loop).effects or not inner:
        return None
    if max(costs) < _COSTLY or sum(part.typical_trips for part in inner) > 16 * max(costs):
        return None
    costly = {step for run, cost in zip(runs, costs, strict=True) if cost >= _COSTLY for step in run}
    return _spread(loop, costly, _STEP_BUFFER_BYTES, _ROWS)


def spread_chains(loop: For, is_vector: Callable[[For], bool]) -> For | None:
    """`is_vector` says whether a loop over rows would become one."""
    least = _LEAST_SHARE * typical_work(loop.body)
    chains = {part for part in loop.body.statements if _is_costly_chain(part) and typical_work(part) >= least}
    if not chains or summarise(loop).effects & ~Effect.OF_CHECKS or not fails_alike(loop):
        return None
    if (tiles := _spread(loop, chains, _CHAIN_BUFFER_BYTES, _FEWEST_ROWS)) is None:
        return None
    groups = (part for part in tiles.body.statements if isinstance(part, For))
    chained = (rows for rows in groups if any(map(_is_costly_chain, rows.body.statements)))
    return tiles if any(map(is_vector, chained)) else None


def _is_costly_chain(statement: Statement) -> bool:
    if not isinstance(statement, For) or statement.free or statement.typical_trips < _LEAST_LINKS:
        return False
    steps = (part for part in statement.body.statements if not isinstance(part, For))
    return sum(map(own_cost, steps)) >= _COSTLY


def _spread(loop: For, apart: set[Statement], room: int, fewest_rows: int) -> For | None:
    """What passes between the statements that go `apart` and the others is kept for each row, in so much `room`."""
    summary = summarise(loop)
    groups = [Block(tuple(run)) for _, run in groupby(loop.body.statements, key=apart.__contains__)]
    own = summarise(loop.body).defined
    if len(groups) < 2 or any(summarise(group).free_symbols & own for group in groups):
        return None
    crossing = [a for a in loop.body.arrays if sum(a in summarise(group).touched for group in groups) > 1]
    if any(a.kind is not Kind.OWNED or a.symbols & summary.defined or a in summary.pinned for a in crossing):
        return None
    fitting = min(room // max(sum(a.typical_bytes for a in crossing), 1), loop.typical_trips // 2)
    if fitting < fewest_rows:
        return None

    height = min(_ROWS, 1 << fitting.bit_length() - 1)
    tiles, rows = in_tiles(loop, height)
    tall = {array: array.stacked(height) for array in crossing}

    def over_rows(group: Block) -> For:
        own = [array for array in loop.body.arrays if array not in tall and array in summarise(group).touched]
        return replace(rows, body=Block.of(for_each_row(tall, rows)(group), arrays=own))

    return replace(tiles, body=Block.of(*map(over_rows, groups), arrays=tall.values()))
