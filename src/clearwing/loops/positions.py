"""Turns an array of indices that a loop uses again and again into positions, once, and in as few bytes as hold them.

A sparse product then reads a quarter or a half as much for its indices, and tests none of them.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from clearwing.ir.types import INT32, INT64, DType
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Kind, Place
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import chill
from clearwing.loops.nests import fresh_indices, nest, with_runs
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Statement, Store, While
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Load, Position, Term, as_dim, loaded_places
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, free_symbols, interval, nonnegative

_LEAST_READS = 4  # Of each index.
_LEAST_SIZE = 256
_SHORT, _LONG = np.dtype(np.uint16), INT32


@frozen
class _Indices:
    """An array of indices, along an axis of some extent."""

    array: Array
    extent: Dim

    @property
    def dtype(self) -> DType:
        """An extent that only the run knows may outgrow it, but seldom."""
        return _SHORT if interval(self.extent)[1] <= np.iinfo(_SHORT).max else _LONG


def store_positions(block: Block, dependences: Dependences, done: frozenset[_Indices] = frozenset()) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and (statement.cold or not statement.written):
            return statement
        found = _lasting_indices(statement, dependences) if isinstance(statement, For | While) else []
        statement = statement.map_blocks(lambda inner: store_positions(inner, dependences, done.union(found)))
        return _with_positions(statement, new) if (new := [each for each in found if each not in done]) else statement

    return block.map(visit)


def _looked_up(term: Term) -> tuple[_Indices, Place] | None:
    """The indices of which a term is a position, and where it reads one."""
    match term:
        case Position(_, Load(dtype, place) | Apply(_, "cast", (Load(dtype, place),)), length) if dtype.kind in "iu":
            extent = as_dim(length)
            return None if extent is None else (_Indices(place.array, extent), place)
    return None


def _lasting_indices(loop: Statement, dependences: Dependences) -> list[_Indices]:
    summary = summarise(loop)
    reads: Counter[_Indices] = Counter()
    for statement, runs in with_runs(Block.of(loop).map(_without_rare_work)):
        reads.update({found[0]: runs for term in statement.terms if (found := _looked_up(term))})

    def lasts(array: Array, extent: Dim) -> bool:
        if array.kind is Kind.ALIAS or array.may_be_absent or array in summary.declared:
            return False
        is_exposed = array.origin is not None and dependences.aliasing.is_exposed(array.origin)
        is_open = is_exposed and Effect.CALLS_HOST in summary.effects
        is_written = is_open or dependences.any_shared({array}, summary.written)
        return not is_written and summary.defined.isdisjoint(array.symbols | free_symbols(extent))

    return [
        indices
        for indices, count in reads.items()
        if _LEAST_SIZE <= indices.array.typical_size <= count // _LEAST_READS and lasts(indices.array, indices.extent)
    ]


def _without_rare_work(statement: Statement) -> Statement | Block:
    """A branch on the data may never be taken, unless the other way is an error or a slow path."""
    if isinstance(statement, If) and loaded_places(statement.condition) and not _is_guard(statement):
        return Block()
    return statement.map_blocks(lambda block: block.map(_without_rare_work))


def _is_guard(branch: If) -> bool:
    arms = branch.blocks.values()
    return any(arm.fails or any(isinstance(part, For) and part.cold for part in arm.statements) for arm in arms)


def _with_positions(loop: Statement, lasting: list[_Indices]) -> Block:
    tables = {each: Array.dense("positions", each.dtype, each.array.shape, each.array.order) for each in lasting}

    def fill(indices: _Indices, table: Array) -> Statement | Block:
        at = fresh_indices(table.shape)
        position = terms.position(terms.cast(terms.load(indices.array.at(*at)), INT64), terms.index(indices.extent))
        store = Store(table.at(*at), terms.cast(position, table.dtype), spans=loop.spans)
        return nest([at[axis] for axis in table.order], store, loop.spans)

    def use(statement: Statement) -> Statement:
        """Each sweep gets a second form, for an extent that its positions cannot hold."""
        if not isinstance(statement, For) or not _is_sweep(statement):
            return statement.map_blocks(lambda block: block.map(use))
        rewriter = _Stored(tables)
        stored = statement if statement.cold else rewriter(statement)
        if limits := [
            room for each in rewriter.used if not nonnegative(room := np.iinfo(each.dtype).max - each.extent)
        ]:
            return If(
                terms.all_nonnegative(limits), Block.of(stored), Block.of(chill(statement)), spans=statement.spans
            )
        return stored if rewriter.used else statement

    return Block.of(*map(fill, tables, tables.values()), use(loop), arrays=tables.values())


def _is_sweep(loop: For) -> bool:
    return loop.free or not loop.written or not any(isinstance(part, For) for part in loop.body.walk())


class _Stored(Rewriter):
    def __init__(self, tables: dict[_Indices, Array]) -> None:
        super().__init__()
        self.tables = tables
        self.used: dict[_Indices, None] = {}

    def _copy(self, term: Term) -> Term:
        if (found := _looked_up(term)) and (table := self.tables.get(found[0])):
            self.used[found[0]] = None
            return terms.cast(terms.load(table.at(*found[1].indices), term.spans), INT64, term.spans)
        return super()._copy(term)
