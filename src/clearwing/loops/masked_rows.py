"""Skips the sweep of a row that a mask leaves as it is, as in `a[mask] -= b` with one truth for each row."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.dependence import Dependences
from clearwing.loops.statements import Block, For, If, Return, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Load, Term

_LEAST_BYTES = 256  # A shorter row takes less time than a branch that the processor has not foreseen.


def skip_masked_rows(block: Block, dependences: Dependences) -> Block:
    def guard(statement: Statement) -> Statement:
        if isinstance(statement, For) and (found := _under_one_test(statement, dependences)):
            test, sweep = found
            return If(test, Block.of(sweep), spans=statement.spans)
        return statement.map_blocks(lambda inner: skip_masked_rows(inner, dependences))

    return block.map(guard)


def _under_one_test(loop: For, dependences: Dependences) -> tuple[Term, For] | None:
    """The test on which all that a sweep changes depends, if it is the same in every trip, and the sweep without it."""
    match loop.body:
        case Block((Store(place, Apply(_, "where", (test, new, Load() as old)), None) as store,), ()):
            if old.place != place or loop.typical_trips * place.array.dtype.itemsize < _LEAST_BYTES:
                return None
        case _:
            return None
    needs = summarise(Return((test,)))
    if loop.written or loop.index in needs.mentioned or dependences.any_shared(needs.touched, {place.array.root}):
        return None
    is_in_range = all(access.place.is_within_axes for access in needs.accesses)  # The sweep may have no trips.
    return (test, replace(loop, body=Block.of(replace(store, value=new)))) if is_in_range else None
