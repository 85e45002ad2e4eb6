"""Turns two nested loops that walk straight through memory into one long loop."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.arrays import Array
from clearwing.loops.nests import fresh_index
from clearwing.loops.reductions import reductions_of
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, Index
from clearwing.symbolic import Symbol, free_symbols, nonnegative, split_linear


def collapse(block: Block, reduced: frozenset[Array] = frozenset()) -> Block:
    """Indices then run past the end of their axes, so they serve only to make addresses in that very array.

    That rules out the arrays that an enclosing loop has `reduced` into, which will get accumulators.
    """

    def merge(statement: Statement) -> Statement:
        reductions = reductions_of(statement) if isinstance(statement, For) else ()
        own = {reduction.array.root for reduction in reductions if reduction.shape}
        statement = statement.map_blocks(lambda body: collapse(body, reduced | own))
        merged = collapsed(statement)
        return merged if merged and reduced.isdisjoint(summarise(merged).written) else statement

    return block.map(merge)


def collapsed(outer: Statement) -> For | None:
    """The loop and the one within it as one, if they can be."""
    match outer:
        case For(body=Block((For(_, 0) as inner,), ())) if _can_collapse(outer, inner):
            index = fresh_index(outer.trips * inner.stop)
            body = Rewriter({outer.index: outer.start, inner.index: index})(inner.body)
            return replace(inner, index=index, stop=index.high + 1, body=body)
    return None


def _can_collapse(outer: For, inner: For) -> bool:
    if not (outer.free and inner.free) or outer.written or inner.written or not nonnegative(inner.stop):
        return False
    indices = {outer.index, inner.index}
    if indices & (free_symbols(inner.stop) | _used_as_numbers(inner.body)):
        return False
    for access in summarise(inner).accesses:
        rows, columns = (split_linear(access.place.offset, index) for index in (outer.index, inner.index))
        if rows is None or columns is None or rows[0] != columns[0] * inner.stop:
            return False
        if indices & (access.place.array.symbols | free_symbols(columns[0])):
            return False
    return True


def _used_as_numbers(block: Block) -> set[Symbol]:
    used: set[Symbol] = set()
    for statement in block.walk():
        if isinstance(statement, For):
            used |= free_symbols(statement.start, statement.stop)
        for term in statement.terms:
            if isinstance(term, Index | Choose):
                used |= free_symbols(*((term.dim,) if isinstance(term, Index) else term.bounds))
    return used
