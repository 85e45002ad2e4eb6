"""Unrolls short loops, so that small arrays have constant indices and can live in registers."""

from __future__ import annotations

from clearwing.loops.arrays import Kind
from clearwing.loops.costs import own_cost
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Lanes, Statement, Transpose, While
from clearwing.loops.summary import Effect, summarise

_ALWAYS = 4  # So few trips are unrolled even if their body is long.
SMALL_ARRAY = 64  # Up to this size, loops over an array are unrolled so that it can live in registers.
SHORT_ROW = 8
_TINY = 100
_MAX_TRIPS = 16
_MAX_SIZE = {True: 600, False: 160}  # By whether it has so few trips: the cost of all copies together.
_FOR_REGISTERS = 300  # That, where one loop left would keep a whole array of vectors in memory.


def unrolls(loop: For, in_lanes: bool = False) -> bool:
    """Whether `unroll` will take the loop as it stands."""
    trips = loop.trips
    if not isinstance(trips, int) or loop.proceed is not None or loop.parallel:
        return False
    if summarise(loop).effects & (Effect.CALLS_HOST | Effect.MOVES) or trips > _MAX_TRIPS:
        return False
    if trips <= 1:
        return True
    if any(array.symbols & summarise(loop.body).defined for array in summarise(loop).declared):
        return False  # The copies would share an array whose size differs between them.
    if loop.cold or (size := _size(loop.body, in_lanes)) is None:
        return False
    if in_lanes and trips * size <= _FOR_REGISTERS and _indexes_small_array(loop, writes=True):
        return True
    if in_lanes or _indexes_small_array(loop):
        return trips * size <= _MAX_SIZE[trips <= _ALWAYS]
    return trips * size <= _TINY and not any(isinstance(statement, Lanes) for statement in loop.body.walk())


def _indexes_small_array(loop: For, writes: bool = False) -> bool:
    accesses = (access for access in summarise(loop).accesses if access.writes or not writes)
    places = (access.place for access in accesses if loop.index in access.place.symbols)
    arrays = (place.array for place in places if place.array.kind is Kind.OWNED)
    return any(array.per_lane or (array.fixed_size or SMALL_ARRAY + 1) <= SMALL_ARRAY for array in arrays)


def _size(block: Block, in_lanes: bool) -> int | None:
    """The cost of the block once it is free of loops, or None if it will not be."""
    total = 0
    for statement in block.statements:
        if isinstance(statement, While | Transpose) or (
            isinstance(statement, For) and not unrolls(statement, in_lanes)
        ):
            return None
        sizes = [_size(inner, in_lanes or isinstance(statement, Lanes)) for inner in statement.blocks.values()]
        if None in sizes:
            return None
        inside = sum(size for size in sizes if size)
        if isinstance(statement, For):
            total += statement.typical_trips * inside
        else:
            total += inside + (own_cost(statement) if not isinstance(statement, Lanes | If) else 1)
    return total


def unroll_short_rows(block: Block) -> Block:
    """Unrolls only the loops along the few columns of an array, so that variables can hold a whole row."""

    def expand(statement: Statement) -> Statement | Block:
        statement = statement.map_blocks(unroll_short_rows)
        is_row = isinstance(statement, For) and not statement.written and statement.typical_trips <= SHORT_ROW
        return unroll(Block.of(statement), in_lanes=True) if is_row else statement

    return block.map(expand)


def unroll(block: Block, in_lanes: bool = False) -> Block:
    def expand(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and isinstance(statement.trips, int) and statement.trips <= 0:
            return Block()
        if not isinstance(statement, For) or not unrolls(statement, in_lanes):
            return statement.map_blocks(lambda inner: unroll(inner, in_lanes or isinstance(statement, Lanes)))
        trips = (Rewriter({statement.index: statement.start + n}) for n in range(statement.typical_trips))
        return Block.of(*(unroll(trip(statement.body), in_lanes) for trip in trips))

    return block.map(expand)
