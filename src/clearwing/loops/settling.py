"""Ends a chain of masked steps once the mask is empty in all of a vector's lanes, as in `z[alive] = f(z[alive])`.

Such a trip changes nothing. The mask follows from what the trips change, so every later one would be the same.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache

import numpy as np

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.statements import Block, For, Lanes, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Index, Literal, Load, Term, subterms
from clearwing.symbolic import free_symbols

_LEAST_TRIPS = 8
_MOST_MASKS = 4  # That are tried.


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
    trip = _Trip(loop)
    for mask, (position, test) in list(trip.masks.items())[:_MOST_MASKS]:
        for idle in (False, True):
            if trip.is_idle_if(mask, idle):
                return _while_busy(loop, position, terms.apply("invert", test) if idle else test)
    return None


def _while_busy(loop: For, position: int, is_busy: Term) -> Block:
    busy, steps, spans = Array("busy", BOOL).at(), loop.body.statements, loop.spans
    start, clear = (Store(busy, terms.literal(truth, BOOL), spans=spans) for truth in (True, False))
    test = clear, Store(busy, is_busy, "bitwise_or", spans=spans)
    body = Block((*steps[:position], *test, *steps[position:]), loop.body.arrays)
    return Block.of(start, replace(loop, body=body, proceed=terms.load(busy)), arrays=[busy.array])


class _Trip:
    """What a trip leaves in each variable, in terms of the state before it. Equal terms are one object.

    `masks` has the truths that follow from that state alone, each with a step that tests it and its term there.
    """

    def __init__(self, loop: For) -> None:
        self.loop, self.known = loop, dict[Hashable, Term]()
        self.after: dict[Place, Term] = {}
        self.masks: dict[Term, tuple[int, Term]] = {}
        for position, step in enumerate(loop.body.statements):
            assert isinstance(step, Store)
            value = terms.apply(step.combiner, terms.load(step.place), step.value) if step.combiner else step.value
            self.after[step.place] = self._copier(self._stored)(value)
            for test in (term.arguments[0] for term in _applications(value) if term.name == "where"):
                if self._is_steady(mask := self._copier(self._stored)(test)):
                    self.masks.setdefault(mask, (position, test))

    def is_idle_if(self, mask: Term, truth: bool) -> bool:
        given = self._copier(lambda term: terms.literal(truth, BOOL) if term is mask else None)
        lasting = (place for place in self.after if place.array not in self.loop.body.arrays)
        return all(given(self.after[place]) is given(self._one(terms.load(place))) for place in lasting)

    def _stored(self, term: Term) -> Term | None:
        return self.after.get(term.place) if isinstance(term, Load) else None

    def _copier(self, replacement: Callable[[Term], Term | None]) -> Callable[[Term], Term]:
        @cache
        def copy(term: Term) -> Term:
            if isinstance(term, Apply) and not replacement(term):
                return self._one(_folded(term, tuple(map(copy, term.arguments))))
            return self._one(replacement(term) or term)

        return copy

    def _one(self, term: Term) -> Term:
        match term:
            case Literal(dtype, number):
                return self.known.setdefault((dtype, number.tobytes()), term)
            case Load(_, place):
                return self.known.setdefault(place, term)
            case Apply(dtype, name, arguments):
                return self.known.setdefault((dtype, name, arguments), term)
        return term

    def _is_steady(self, mask: Term) -> bool:
        def is_steady(term: Term) -> bool:
            if isinstance(term, Load | Index):
                return self.loop.index not in (term.place.symbols if isinstance(term, Load) else free_symbols(term.dim))
            return isinstance(term, Apply | Literal)

        return all(map(is_steady, subterms([mask])))


def _applications(term: Term) -> list[Apply]:
    """Those that are evaluated whenever the term is."""
    found = [term] if isinstance(term, Apply) else []
    for application in found:
        found += [
            part for part in dict.fromkeys(application.arguments) if isinstance(part, Apply) and part not in found
        ]
    return found


def _folded(term: Apply, arguments: tuple[Term, ...]) -> Term:
    match term.name, arguments:
        case "cast", [Literal(number=np.bool_() as truth)]:
            return terms.literal(truth, term.dtype)
        case name, _ if name in terms.CONVERSIONS:
            return replace(term, arguments=arguments)
        case "add" | "subtract", [other, Literal(number=0)] if term.dtype.kind in "iu":
            return other
    return terms.apply(term.name, *arguments)
