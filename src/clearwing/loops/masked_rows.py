"""Skips the sweep of a row that a mask leaves out, as in `a[mask] -= b` or `a[labels == k].var(axis=0)`."""

from __future__ import annotations

from dataclasses import replace

from clearwing.ir.elementwise import identity_of
from clearwing.loops.arrays import Array
from clearwing.loops.dependence import Dependences
from clearwing.loops.statements import Block, For, If, Return, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Literal, Load, Term

_LEAST_BYTES = 256  # A shorter row takes less time than a branch that the processor has not foreseen.
_LEAST_RARE_BYTES = 64  # A test for one label mostly fails, and so is foreseen.


def skip_masked_rows(block: Block, dependences: Dependences) -> Block:
    rare = {part.place.array for part in block.walk() if isinstance(part, Store) and _is_rare(part.value, set())}

    def guard(statement: Statement) -> Statement:
        if isinstance(statement, For) and (found := _under_one_test(statement, rare, dependences)):
            test, sweep = found
            return If(test, Block.of(sweep), spans=statement.spans)
        return statement.map_blocks(lambda inner: inner.map(guard))

    return block.map(guard)


def _is_rare(test: Term, rare: set[Array]) -> bool:
    return (isinstance(test, Apply) and test.name == "equal") or (isinstance(test, Load) and test.place.array in rare)


def _under_one_test(loop: For, rare: set[Array], dependences: Dependences) -> tuple[Term, For] | None:
    """The test on which all that a sweep changes depends, if it is the same in every trip, and the sweep without it."""
    match loop.body:
        case Block((Store(place, Apply(_, "where", (test, new, other))) as store,), ()) if _is_idle(store, other):
            least = _LEAST_RARE_BYTES if _is_rare(test, rare) else _LEAST_BYTES
            if loop.typical_trips * place.array.dtype.itemsize < least:
                return None
        case _:
            return None
    needs = summarise(Return((test,)))
    if loop.written or loop.index in needs.mentioned or dependences.any_shared(needs.touched, {place.array.root}):
        return None
    is_in_range = all(access.place.is_within_axes for access in needs.accesses)  # The sweep may have no trips.
    return (test, replace(loop, body=Block.of(replace(store, value=new)))) if is_in_range else None


def _is_idle(store: Store, value: Term) -> bool:
    """Whether it would change nothing with that value. A sum starts at 0.0, so the sign of a zero is not at stake."""
    if store.combiner is None:
        return isinstance(value, Load) and value.place == store.place
    if (store.combiner, value.dtype.kind) == ("multiply", "c"):  # A complex infinity times one is not itself.
        return False
    return isinstance(value, Literal) and bool(value.number == identity_of(store.combiner, value.dtype))
