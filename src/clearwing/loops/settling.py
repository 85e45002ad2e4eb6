"""Ends a chain of masked steps once the mask is empty in all of a vector's lanes, as in `z[alive] = f(z[alive])`."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.statements import Block, For, Lanes, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Index, Literal, Load, Term
from clearwing.loops.trips import Trip
from clearwing.symbolic import Symbol, free_symbols

_LEAST_TRIPS = 8
_MASKS_TO_TRY = 4


def end_settled_chains(block: Block, in_lanes: bool = False) -> Block:
    def visit(statement: Statement) -> Statement | Block:
        if in_lanes and isinstance(statement, For) and _is_chain(statement):
            return _ending_early(statement) or statement
        return statement.map_blocks(lambda inner: end_settled_chains(inner, in_lanes or isinstance(statement, Lanes)))

    return block.map(visit)


def _is_chain(loop: For) -> bool:
    """Whether it only updates the variables of its lanes."""
    are_stores = all(isinstance(step, Store) for step in loop.body.statements)
    is_plain = are_stores and not (loop.free or loop.proceed) and loop.typical_trips >= _LEAST_TRIPS
    return is_plain and all(array.per_lane and len(array.shape) == 1 for array in summarise(loop).written)


def _ending_early(loop: For) -> Block | None:
    """The mask must follow from the state alone, so that a trip which changes nothing is followed by another."""
    trip = Trip(loop.body)
    masks = [mask for mask in trip.masks if all(_is_steady(term, loop.index) for term in terms.subterms([mask]))]
    lasting = [place for place in trip.after if place.array not in loop.body.arrays]
    for mask, at_rest in product(masks[:_MASKS_TO_TRY], (False, True)):
        given, (position, test) = trip.given(mask, at_rest), trip.masks[mask]
        if all(given(trip.after[place]) is given(trip.before(place)) for place in lasting):
            return _while(terms.apply("invert", test) if at_rest else test, position, loop)
    return None


def _is_steady(term: Term, index: Symbol) -> bool:
    if isinstance(term, Load | Index):
        return index not in (term.place.symbols if isinstance(term, Load) else free_symbols(term.dim))
    return isinstance(term, Apply | Literal)


def _while(is_busy: Term, position: int, loop: For) -> Block:
    """The loop, for as long as the test before one of its steps holds in some lane."""
    busy, steps, spans = Array("busy", BOOL).at(), loop.body.statements, loop.spans
    start, clear = (Store(busy, terms.literal(truth, BOOL), spans=spans) for truth in (True, False))
    test = Store(busy, is_busy, "bitwise_or", spans=spans)
    body = Block((*steps[:position], clear, test, *steps[position:]), loop.body.arrays)
    return Block.of(start, replace(loop, body=body, proceed=terms.load(busy)), arrays=[busy.array])
