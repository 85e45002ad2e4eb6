"""Keeps a transposed twin of a table whose columns are read again and again while a loop fills it.

Each store goes to both, so the table is always up to date. `staging` copies a table that is only read.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import Nest, fresh_indices, nest, typical_runs, typical_step
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import Effect, summarise

_LEAST_STEP_BYTES = 64
_LEAST_TRIPS = 16
_READS_PER_WRITE = 6


def keep_twins(block: Block, dependences: Dependences) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and statement.written and not statement.cold and statement.proceed is None:
            tables = [
                array for array in _read_by_columns(statement) if _is_stored_plainly(array, statement, dependences)
            ]
            if tables:
                return _with_twins(statement, tables)
        return statement.map_blocks(lambda inner: keep_twins(inner, dependences))

    return block.map(visit)


def _stores(block: Block, loops: Nest) -> Iterator[tuple[Store, Nest]]:
    """Each store, with the loops around it."""
    for statement in block.statements:
        if isinstance(statement, Store):
            yield statement, loops
        for inner in statement.blocks.values():
            yield from _stores(inner, (*loops, statement) if isinstance(statement, For) else loops)


def _walks_column(place: Place, loops: Nest) -> bool:
    """Whether the last of the loops goes down a column, and no loop could be a vector along the rows instead."""
    sweep, array = loops[-1], place.array
    if len(array.shape) != 2 or not sweep.free or sweep.cold or sweep.typical_trips < _LEAST_TRIPS:
        return False
    if any(loop.free and typical_step(place, loop.index) == 1 for loop in loops):
        return False
    return typical_step(place, sweep.index) * array.dtype.itemsize >= _LEAST_STEP_BYTES


def _read_by_columns(loop: For) -> list[Array]:
    """The tables that the loop writes, and for which a twin would pay."""
    reads: Counter[Array] = Counter()
    writes: Counter[Array] = Counter()
    for store, loops in _stores(loop.body, (loop,)):
        writes[store.place.array] += (runs := typical_runs(loops))
        for term in store.terms:
            if isinstance(term, terms.Load) and _walks_column(term.place, loops):
                reads[term.place.array] += runs
    return [a for a in reads if writes[a] and reads[a] >= _READS_PER_WRITE * (writes[a] + a.typical_size)]


def _is_stored_plainly(table: Array, loop: For, dependences: Dependences) -> bool:
    """Whether nothing changes the table in the loop but stores to its own elements."""
    summary = summarise(loop)
    if table.kind is Kind.ALIAS or table.may_be_absent or table in summary.declared | summary.pinned:
        return False
    if table.symbols & summary.defined or Effect.CALLS_HOST in summary.effects:
        return False
    is_combined = any(access.combiner for access in summary.by_array[table])
    return not is_combined and not dependences.any_shared({table}, summary.written - {table})


def _with_twins(loop: For, tables: list[Array]) -> Block:
    twins = {table: Array.dense(table.name, table.native_dtype, table.shape, table.order[::-1]) for table in tables}

    def mirror(place: Place, like: Statement) -> Store:
        return Store(twins[place.array].at(*place.indices), terms.load(place, like.spans), spans=like.spans)

    def rewrite(statement: Statement, loops: Nest) -> Statement | Block:
        if not isinstance(statement, Store):
            within = (*loops, statement) if isinstance(statement, For) else loops
            return statement.map_blocks(lambda inner: inner.map(lambda part: rewrite(part, within)))

        def relocate(at: Place) -> Place:
            return twins[at.array].at(*at.indices) if at.array in twins and _walks_column(at, loops) else at

        store = replace(statement, value=Rewriter(relocate=relocate)(statement.value))
        return Block.of(store, mirror(store.place, store)) if store.place.array in twins else store

    fills = (nest(at := fresh_indices(table.shape), mirror(table.at(*at), loop), loop.spans) for table in tables)
    return Block.of(*fills, rewrite(loop, ()), arrays=twins.values())
