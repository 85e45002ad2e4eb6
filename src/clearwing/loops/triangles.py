"""Skips the trips of a loop that only add zeros, as half of those do in a sum over `np.triu` of a costly matrix."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from clearwing.ir.elementwise import identity_of
from clearwing.loops.arrays import Place
from clearwing.loops.costs import typical_work
from clearwing.loops.nests import Nest, replace_innermost
from clearwing.loops.statements import Block, For, If, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Literal, Load, Term, all_nonnegative, as_bounds
from clearwing.symbolic import Dim, free_symbols

_LEAST_TRIPS = 64
_COSTLY = 32


def skip_idle_trips(block: Block, vector_bytes: int) -> Block:
    """It puts the body under a test, which splits the loop or skips whole vectors, whichever axis they take."""

    def guarded(nest: Nest) -> For | None:
        loop = nest[-1]
        if not loop.free or loop.typical_trips < _LEAST_TRIPS or (bound := _common_bound(loop.body)) is None:
            return None
        if loop.index not in free_symbols(bound) or typical_work(loop.body, vector_bytes) < _COSTLY:
            return None
        return replace(loop, body=Block.of(If(all_nonnegative([bound]), loop.body, spans=loop.spans)))

    return replace_innermost(block, guarded)


def _common_bound(body: Block) -> Dim | None:
    """An expression such that the body changes nothing where it is negative."""
    summary = summarise(body)
    if summary.effects:
        return None
    stores = [part for part in body.walk() if isinstance(part, Store)]
    times = Counter(store.place.array for store in stores)
    variables = {
        store.place: store.value
        for store in body.statements
        if isinstance(store, Store) and store.place.array in body.arrays and times[store.place.array] == 1
        if not store.combiner and not store.place.indices
    }
    bounds = {_bound_of(store, variables) for store in stores if store.place.array.root not in summary.declared}
    bound = bounds.pop() if len(bounds) == 1 else None
    return None if bound is None or free_symbols(bound) & summary.defined else bound


def _bound_of(step: Store, variables: dict[Place, Term]) -> Dim | None:
    def meaning(term: Term) -> Term:
        return variables.get(term.place, term) if isinstance(term, Load) else term

    def is_neutral(term: Term) -> bool:
        return bool(
            step.combiner and isinstance(term, Literal) and term.number == identity_of(step.combiner, term.dtype)
        )

    match meaning(step.value):
        case Apply(_, "where", (test, inside, outside)) if len(bounds := as_bounds(meaning(test)) or []) == 1:
            return bounds[0] if is_neutral(outside) else -bounds[0] - 1 if is_neutral(inside) else None
    return None
