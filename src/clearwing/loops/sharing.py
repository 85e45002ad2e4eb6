"""Computes once what several statements of a fused loop each compute.

LLVM cannot, since for all it knows a store between them changes what they load.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import term_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Choose, Index, Let, Literal, Load, Position, Term, subterms
from clearwing.loops.unroll import unroll, unrolls
from clearwing.symbolic import Symbol

_COSTLY = 4
_MANY = 4


def share_terms(block: Block, dependences: Dependences) -> Block:
    def share(statement: Statement) -> Statement:
        if isinstance(statement, For) and statement.cold:
            return statement
        statement = statement.map_blocks(lambda inner: share_terms(inner, dependences))
        if isinstance(statement, For) and not summarise(statement).effects & (Effect.MOVES | Effect.CALLS_HOST):
            return statement.map_blocks(lambda body: _shared(body, dependences))
        return statement

    return block.map(share)


def share_between_components(loop: For, dependences: Dependences) -> For:
    """For a loop that will be a vector, whose short inner loops will be unrolled. Does that now, if it helps."""
    inner = [part for part in loop.body.walk() if isinstance(part, For) and unrolls(part, in_lanes=True)]
    is_costly = any(_is_costly(term) for part in inner for step in part.body.statements for term in step.terms)
    if not is_costly or Effect.ASSIGNS in summarise(loop).effects:  # Copies would define one symbol again.
        return loop
    unrolled = unroll(loop.body, in_lanes=True)
    shared = _shared(share_terms(unrolled, dependences), dependences)
    return loop if shared is unrolled else replace(loop, body=shared)


def _shared(body: Block, dependences: Dependences) -> Block:
    stores = [part for part in body.statements if isinstance(part, Store) and _are_costly(part.terms)]
    if len(stores) < 2:
        return body
    numbering = _Numbering(dependences)
    numbers = [numbering.of_statement(part, is_wanted=part in stores) for part in body.statements]
    sharer = _Sharer(Counter(number for known in numbers for number in set(known.values())))
    for statement, known in zip(body.statements, numbers, strict=True):
        sharer.add(statement, known)
    variables = [place.array for place in sharer.variables.values()]
    return Block.of(*sharer.statements, arrays=[*body.arrays, *variables]) if variables else body


class _Sharer:
    """Copies statements, and puts a costly term in a variable before the first of the several that use it."""

    def __init__(self, uses: Counter[int]) -> None:
        self.uses = uses
        self.variables: dict[int, Place] = {}
        self.statements: list[Statement] = []

    def add(self, statement: Statement, numbers: dict[Term, int]) -> None:
        copies: dict[Term, Term] = {}

        def copy(term: Term, outer_uses: int) -> Term:
            """A term with no more uses than a shared one around it occurs only there."""
            number = numbers[term]
            if term not in copies and number not in self.variables:
                is_shared = self.uses[number] > outer_uses and _are_costly(subterms([term]))
                parts = [copy(part, self.uses[number] if is_shared else outer_uses) for part in term.sure_operands]
                copies[term] = _with_parts(term, parts)
                if is_shared:
                    self.variables[number] = variable = Array("shared", term.dtype).at()
                    self.statements.append(Store(variable, copies[term], spans=term.spans or statement.spans))
            return terms.load(self.variables[number], term.spans) if number in self.variables else copies[term]

        if isinstance(statement, Store) and numbers:
            self.statements.append(replace(statement, value=copy(statement.value, 1)))
        else:
            self.statements.append(statement)


def _are_costly(parts: list[Term]) -> bool:
    """Whether one of them is, or they are many."""
    return any(map(_is_costly, parts)) or sum(isinstance(part, Apply) for part in parts) >= _MANY


def _is_costly(term: Term) -> bool:
    return isinstance(term, Let) or term_cost(term) >= _COSTLY


def _with_parts(term: Term, parts: list[Term]) -> Term:
    match term:
        case Apply():
            return replace(term, arguments=tuple(parts))
        case Position():
            return replace(term, index=parts[0], extent=parts[1])
        case Let():
            return replace(term, value=parts[0])
    return term


class _Numbering:
    """Gives one number to the terms that have one value, in statements that run in turn."""

    def __init__(self, dependences: Dependences) -> None:
        self.dependences = dependences
        self.numbers: dict[Hashable, int] = {}
        self.writes: list[set[Array]] = []
        self.pickers: dict[Hashable, Symbol] = {}  # For each number and range, the symbol that stands for that index.

    def of_statement(self, statement: Statement, is_wanted: bool) -> dict[Term, int]:
        """The numbers of the terms that it is sure to evaluate."""
        known: dict[Term, int] = {}
        if is_wanted and isinstance(statement, Store):
            self._number(statement.value, known)
        self.writes.append(summarise(statement).written)
        return known

    def _number(self, term: Term, known: dict[Term, int]) -> int:
        if term not in known:
            parts = [self._number(part, known) for part in term.sure_operands]
            known[term] = self.numbers.setdefault((term.dtype, self._key(term, parts), *parts), len(self.numbers))
        return known[term]

    def _key(self, term: Term, parts: list[int]) -> Hashable:
        match term:
            case Literal(_, number):
                return bytes(number.tobytes())
            case Index(_, dim):
                return Index, dim
            case Load(_, place):
                return place, sum(self.dependences.any_shared({place.array.root}, written) for written in self.writes)
            case Apply(_, name):
                return name
            case Choose(_, bounds, inside, outside):
                return bounds, self._number(inside, {}), self._number(outside, {})
            case Let(_, symbol, _, body):
                fresh = Symbol(symbol.name, symbol.low, symbol.high, symbol.hint)
                picker = self.pickers.setdefault((parts[0], symbol.low, symbol.high), fresh)
                return Let, self._number(Rewriter({symbol: picker})(body), {})
        return type(term).__name__
