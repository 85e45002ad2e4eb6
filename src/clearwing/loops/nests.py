"""Loop nests: makes them, orders them so that the innermost loop walks through memory, and searches them."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place, Section, typical_extent
from clearwing.loops.statements import UNKNOWN_TRIPS, Block, For, Statement, Store, While
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Shape, Symbol, evaluate, floor_divide, free_symbols, hint, interval, maximum
from clearwing.symbolic.expr import INT64_MAX

_SHORT = 16
_FEW_ROWS, _LONG_ROW = 64, 64

Nest = tuple[For, ...]
"""Loops that are each within the one before."""


def fresh_index(extent: Dim, start: Dim = 0, name: str = "i") -> Symbol:
    """An index for `range(start, extent)`, whose typical value is the middle one."""
    return Symbol(name, start, extent - 1, (hint(start) + hint(extent)) // 2)


def fresh_indices(shape: Shape) -> tuple[Dim, ...]:
    """An index for each axis. An axis of one element needs no loop."""
    return tuple(0 if extent == 1 else fresh_index(extent) for extent in shape)


def spanned_by(indices: Iterable[Dim]) -> Shape:
    """The shape for which these are the `fresh_indices`."""
    return tuple(index.high + 1 if isinstance(index, Symbol) else 1 for index in indices)


def divide_up(count: Dim, size: Dim) -> Dim:
    """How many pieces hold `count`. It cannot overflow, even for `range(sys.maxsize)`, which an error may end."""
    if interval(count + size)[1] <= INT64_MAX:
        return floor_divide(count + size - 1, size)
    return floor_divide(maximum(count, 0) - 1, size) + 1


def whole_runs(loop: For, size: int, name: str) -> tuple[For, Dim, For]:
    """A loop over the whole runs of so many trips, with no body yet; the first trip of a run; and the trips left."""
    count = floor_divide(maximum(loop.trips, 0), size)
    runs = replace(loop, index=fresh_index(count, name=name), start=0, stop=count, body=Block())
    return runs, loop.start + runs.index * size, replace(loop, start=loop.start + count * size)


def nest(
    indices: Iterable[Dim], body: Statement | Block, spans: Spans = (), ordered: Collection[Dim] = ()
) -> Statement | Block:
    """Loops over the bounds of `indices`, outermost first. All are free but those in `ordered`."""
    for index in reversed(list(indices)):
        if isinstance(index, Symbol):
            if isinstance(trips := index.high + 1 - index.low, int) and trips <= 0:
                return Block()
            body = For(index, index.low, index.high + 1, Block.of(body), free=index not in ordered, spans=spans)
    return body


def renest(loops: Sequence[For], body: Block) -> For:
    """These loops, each within the one before, around another body."""
    outer, *inner = loops
    return replace(outer, body=Block.of(renest(inner, body)) if inner else body)


def copy_nest(target: Array | Section, source: Array | Section, spans: Spans) -> Statement | Block:
    """Copies each element to the same indices."""
    at = fresh_indices(target.shape)
    return nest(at, Store(target.at(*at), terms.load(source.at(*at), spans), spans=spans), spans)


def is_array_loop(statement: Statement) -> bool:
    return isinstance(statement, For) and statement.free and not statement.written


def perfect_nest(statement: Statement) -> list[For]:
    """The rectangular free loops, each the whole body of the last, down to one that holds no more."""
    chain: list[For] = []
    while isinstance(statement, For) and statement.free and not statement.written:
        if free_symbols(statement.start, statement.stop) & {loop.index for loop in chain}:
            break
        chain.append(statement)
        if not any(part.blocks for part in statement.body.statements):
            return chain
        if len(statement.body.statements) > 1 or statement.body.arrays:
            break
        statement = statement.body.statements[0]
    return []


def replace_innermost(block: Block, transform: Callable[[Nest], Statement | Block | None], outer: Nest = ()) -> Block:
    """Offers each loop that is not cold, last in its nest, to `transform`, unless that took one inside it."""

    def visit(statement: Statement) -> Statement | Block:
        if not isinstance(statement, For):
            return statement.map_blocks(lambda inner: replace_innermost(inner, transform, outer))
        if statement.cold:
            return statement
        loops = (*outer, statement)
        inside = statement.map_blocks(lambda inner: replace_innermost(inner, transform, loops))
        return (transform(loops) or statement) if inside is statement else inside

    return block.map(visit)


def typical_runs(loops: Iterable[For]) -> int:
    """How often the body of the last of these nested loops runs."""
    return math.prod(loop.typical_trips for loop in loops)


def with_runs(block: Block, runs: int = 1) -> Iterator[tuple[Statement, int]]:
    """Each statement, and about how often it runs."""
    for statement in block.statements:
        yield statement, runs
        trips = statement.typical_trips if isinstance(statement, For) else 1
        for inner in statement.blocks.values():
            yield from with_runs(inner, runs * (UNKNOWN_TRIPS if isinstance(statement, While) else trips))


def order_by_stride(indices: Sequence[Dim], places: Iterable[Place], reduced: Collection[Dim] = ()) -> list[Dim]:
    """`indices` from the slowest to the fastest, by a vote of the places in which large arrays count most.

    Short reductions go innermost wherever they lie in memory, so that their sums stay in registers. Somewhat longer
    ones go just outside a long row, which then stays in cache through all their steps.
    """
    symbols = [index for index in indices if isinstance(index, Symbol)]
    if len(symbols) < 2:
        return list(indices)
    votes = [(place.array.typical_size, {s: typical_step(place, s) for s in symbols}) for place in places]

    def preference(outer: Symbol, inner: Symbol) -> int:
        pairs = ((weight, steps[outer], steps[inner]) for weight, steps in votes)
        return sum(weight * ((a > b) - (a < b)) for weight, a, b in pairs if a and b)

    order: list[Symbol] = []
    for symbol in symbols:
        position = len(order)
        for candidate in reversed(range(len(order))):
            wish = preference(symbol, order[candidate])
            if wish < 0:
                break
            if wish > 0:
                position = candidate
        order.insert(position, symbol)
    steps = math.prod(typical_extent(symbol.high + 1) for symbol in symbols if symbol in reduced)
    if steps <= _SHORT:
        order.sort(key=lambda symbol: symbol in reduced)
    elif steps <= _FEW_ROWS and order[-1] not in reduced and hint(order[-1].high) + 1 >= _LONG_ROW:
        order[:-1] = sorted(order[:-1], key=lambda symbol: symbol in reduced)
    return [*(index for index in indices if not isinstance(index, Symbol)), *order]


def typical_step(place: Place, index: Symbol) -> int:
    """How far through memory one step of `index` usually moves."""
    if index not in place.symbols:
        return 0
    stepped = evaluate(place.offset, lambda symbol: symbol.hint + (symbol is index))
    return abs(int(stepped) - hint(place.offset))
