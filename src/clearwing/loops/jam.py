"""Unroll-and-jam: runs a few trips of a free loop side by side, through the vector loops inside it.

What those trips all read is then loaded once, and their sums hide each other's latency. It turns the plain
loops of a matrix product or a convolution into a register-blocked kernel.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from functools import reduce
from itertools import pairwise

from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.costs import own_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import fresh_index
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Load
from clearwing.loops.tile import spread_rows
from clearwing.loops.vector_choice import Chooser
from clearwing.symbolic import (
    Dim,
    Symbol,
    at_most,
    floor_divide,
    free_symbols,
    maximum,
    minimum,
    split_linear,
    substitute,
)

ROWS = 4
_LEAST_WORK = 400_000  # Less does not repay the compile time.
_LEAST_SHARE = 0.25  # Of a loop's cost, that jamming must save.
_LEAST_STEPS = 24
_CACHED_BYTES = 1 << 16
_UNCACHED_LOAD = 5
_LATENCY = 2


def jam_rows(block: Block, vector_bytes: int, dependences: Dependences) -> Block:
    """Of the loops that would gain, and that are outside any vector, the innermost is jammed."""
    chooser = Chooser(vector_bytes, dependences)

    def is_scalar(nest: tuple[For, ...]) -> bool:
        if not chooser.has_seen(nest[0]):
            chooser.choose(Block.of(nest[0]))
        return chooser.choices.keys().isdisjoint(nest)

    def within(block: Block, outer: tuple[For, ...]) -> Block:
        return block.map(lambda statement: jam(statement, outer))

    def jam(loop: Statement, outer: tuple[For, ...]) -> Statement | Block:
        if not isinstance(loop, For):
            return loop.map_blocks(lambda inner: within(inner, outer))
        if loop.cold or math.prod(each.typical_trips for each in outer) * _cost(loop) < _LEAST_WORK:
            return loop
        nest = (*outer, loop)
        if loop.free and (spread := spread_rows(loop)) and is_scalar(nest):
            return spread
        inside = loop.map_blocks(lambda inner: within(inner, nest))
        return _jammed(loop) if inside is loop and _gains(loop) and is_scalar(nest) else inside

    return within(block, ())


# Whether it pays


def _cost(statement: Statement) -> int:
    inside = sum(_cost(inner) for block in statement.blocks.values() for inner in block.statements)
    return statement.typical_trips * inside if isinstance(statement, For) else own_cost(statement) + inside


def _gains(loop: For) -> bool:
    summary, statements = summarise(loop), loop.body.statements
    if not loop.free or loop.typical_trips < 2 * ROWS:
        return False
    shared = [inner for inner in statements if _is_shared(inner, loop.index)]
    if not shared or sum(map(_cost, shared)) * loop.typical_trips < _LEAST_SHARE * _cost(loop):
        return False
    # What follows the last shared loop stays in order, and so may do anything.
    front = summarise(Block(statements[: statements.index(shared[-1]) + 1]))
    own = front.touched & summary.declared
    if front.effects or own & summary.pinned:
        return False
    return all(array.kind is Kind.OWNED and loop.index not in free_symbols(*array.strides) for array in own)


def _is_shared(statement: Statement, row: Symbol) -> bool:
    """Whether rows gain by going through a loop together."""
    cost = _cost(statement)
    return isinstance(statement, For) and cost >= _LEAST_STEPS and _saving(statement, row) >= _LEAST_SHARE * cost


def _saving(loop: For, row: Symbol, outer: tuple[For, ...] = ()) -> int:
    if (aligned := _aligned(loop, row)) is None:
        return 0
    saving, nest = 0, (*outer, aligned)
    for statement in aligned.body.statements:
        if isinstance(statement, For):
            saving += _saving(statement, row, nest)
        elif isinstance(statement, Store):
            places = {term.place for term in statement.terms if isinstance(term, Load)}
            shared = [at for at in places if row not in at.symbols and aligned.index in at.symbols]
            saving += sum(_load_cost(at, nest) for at in shared) + _LATENCY * bool(shared and statement.contracts)
    return saving * loop.typical_trips


def _load_cost(place: Place, nest: tuple[For, ...]) -> int:
    """By whether all that one row reads there is still in cache for the next."""
    elements = math.prod(loop.typical_trips for loop in nest if loop.index in place.symbols)
    return 1 if elements * place.array.dtype.itemsize <= _CACHED_BYTES else _UNCACHED_LOAD


def _aligned(loop: For, row: Symbol) -> For | None:
    """The loop with its index shifted so that rows read alike: in each, `a[row + k]` becomes `a[k]`.

    None if the ranges of neighbouring rows are not nearly the same.
    """
    slopes = [split_linear(end, row) for end in (loop.start, loop.stop)]
    if loop.proceed is not None or loop.cold or any(parts is None or parts[0] not in (-1, 0, 1) for parts in slopes):
        return None
    if row not in free_symbols(loop.start, loop.stop):
        return loop
    votes: Counter[Dim] = Counter()
    for place in (access.place for access in summarise(loop).accesses if not access.writes):
        for position in place.indices:
            along, across = split_linear(position, loop.index), split_linear(position, row)
            if along and across and along[0] == 1 and across[0] in (-1, 0, 1):
                votes[across[0]] += place.array.typical_size
    shift = row * max(votes, key=votes.__getitem__, default=0)
    index = fresh_index(loop.stop + shift, loop.start + shift)
    body = Rewriter({loop.index: index - shift})(loop.body)
    return replace(loop, index=index, start=loop.start + shift, stop=loop.stop + shift, body=body)


# The transform


def _jammed(loop: For) -> Block:
    whole = floor_divide(maximum(loop.trips, 0), ROWS)
    tile, row = fresh_index(whole, name="tile"), fresh_index(ROWS, name="row")
    body = Rewriter({loop.index: loop.start + tile * ROWS + row})(loop.body)
    tiles = replace(loop, index=tile, start=0, stop=whole, body=_sink(row, body, top=True))
    rest = replace(loop, start=loop.start + whole * ROWS)
    return Block.of(tiles) if at_most(rest.trips, 0) else Block.of(tiles, rest)


def _sink(row: Symbol, block: Block, top: bool = False) -> Block:
    """The block for each row, with the loop over rows as far inside as it pays. At the `top`, that may be a vector."""
    inside = [at for at, statement in enumerate(block.statements) if _goes_inside(statement, row, top)]
    end = inside[-1] + 1 if inside else 0
    touched = summarise(Block(block.statements[:end])).touched
    tall = {array: _for_each_row(array, row) for array in block.arrays if array in touched}
    block = Rewriter(relocate=lambda at: tall[at.array].at(row, *at.indices) if at.array in tall else at)(block)
    parts: list[Block] = []
    for start, at in pairwise([-1, *inside]):
        parts += _each_row(row, Block(block.statements[start + 1 : at]), top), _together(row, block.statements[at])
    rest = Block(block.statements[end:], tuple(array for array in block.arrays if array not in tall))
    return Block.of(*parts, _each_row(row, rest, top), arrays=tall.values())


def _goes_inside(statement: Statement, row: Symbol, top: bool) -> bool:
    return _is_shared(statement, row) if top else isinstance(statement, For) and _saving(statement, row) > 0


def _together(row: Symbol, statement: Statement) -> Block:
    """The trips that all rows have in common, between those that only some have."""
    assert isinstance(statement, For)
    loop = _aligned(statement, row)
    assert loop is not None
    if loop is statement:
        return Block.of(replace(loop, body=_sink(row, loop.body)))
    first, last = reduce(maximum, _at_ends(loop.start, row)), reduce(minimum, _at_ends(loop.stop, row))
    index = fresh_index(last, first)
    common = replace(loop, index=index, start=first, stop=last)
    common = replace(common, body=_sink(row, Rewriter({loop.index: index})(loop.body)))
    edges = replace(loop, stop=minimum(first, loop.stop)), replace(loop, start=maximum(first, last))
    head, tail = (
        _each_row(row, Block.of(replace(edge, free=False))) if row in free_symbols(end) else Block()
        for edge, end in zip(edges, (loop.start, loop.stop), strict=True)
    )
    return Block.of(head, common, tail)


def _each_row(row: Symbol, block: Block, free: bool = False) -> Block:
    return Block.of(For(row, 0, ROWS, block, free=free, spans=block.statements[0].spans)) if block.statements else block


def _at_ends(dim: Dim, row: Symbol) -> list[Dim]:
    return [substitute(dim, {row: end}) for end in (0, ROWS - 1)]


def _for_each_row(array: Array, row: Symbol) -> Array:
    shape = tuple(reduce(maximum, (substitute(extent, {row: n}) for n in range(ROWS))) for extent in array.shape)
    return replace(array, shape=shape).stacked(ROWS)
