"""Computes once what several statements of a fused loop each compute.

LLVM can do so only where alias tags show that no store between them changes what they load.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import term_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Assign, Block, For, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Choose, Index, Let, Literal, Load, Position, Term, subterms
from clearwing.loops.unroll import unroll, unrolls
from clearwing.symbolic import Dim, Symbol

_COSTLY = 4
_MANY = 4


def share_terms(block: Block, dependences: Dependences) -> Block:
    def share(statement: Statement) -> Statement:
        if isinstance(statement, For) and statement.cold:
            return statement
        statement = statement.map_blocks(lambda inner: share_terms(inner, dependences))
        if isinstance(statement, For) and not summarise(statement).effects & (Effect.MOVES | Effect.CALLS_HOST):
            return statement.map_blocks(lambda body: _shared(_with_shared_symbols(body, dependences), dependences))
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


def _with_shared_symbols(body: Block, dependences: Dependences) -> Block:
    """Fused scatters each find their own positions, which are often the same."""
    symbols = [part.symbol for part in body.statements if isinstance(part, Assign)]
    if len(symbols) < 2 or len(set(symbols)) < len(symbols):  # An unrolled loop defines its own again.
        return body
    numbering, first = _Numbering(dependences), dict[Hashable, Symbol]()
    same: dict[Symbol, Dim] = {}
    kept: list[Statement] = []
    for statement in body.statements:
        known = numbering.of_statement(statement, is_wanted=isinstance(statement, Assign))
        if isinstance(statement, Assign) and isinstance(statement.value, Position):
            symbol = statement.symbol
            same[symbol] = first.setdefault((known[statement.value], symbol.low, symbol.high), symbol)
            if same[symbol] is not symbol:
                continue
        kept.append(statement)
    return Rewriter(same)(Block(tuple(kept), body.arrays)) if len(kept) < len(body.statements) else body


def _shared(body: Block, dependences: Dependences) -> Block:
    stores = [part for part in body.statements if isinstance(part, Store) and _are_costly(part.terms)]
    if len(stores) < 2:
        return body
    numbering = _Numbering(dependences)
    numbers = [numbering.of_statement(part, is_wanted=part in stores) for part in body.statements]
    sharer = _Sharer(_worth_sharing(body.statements, numbers))
    for statement, known in zip(body.statements, numbers, strict=True):
        sharer.add(statement, known)
    variables = [place.array for place in sharer.variables.values()]
    return Block.of(*sharer.statements, arrays=[*body.arrays, *variables]) if variables else body


def _worth_sharing(statements: Sequence[Statement], numbers: list[dict[Term, int]]) -> set[int]:
    """The costly terms that several statements would compute, where each one that is shared becomes a statement."""
    users: dict[int, set[Statement | int]] = defaultdict(set)
    examples = {number: (term, known) for known in numbers for term, number in known.items()}
    for statement, known in zip(statements, numbers, strict=True):
        if isinstance(statement, Store) and known:
            users[known[statement.value]].add(statement)
    shared = set()
    for number, (term, known) in sorted(examples.items(), reverse=True):  # Each comes before its parts.
        if len(users[number]) > 1 and _are_costly(subterms([term])):
            shared.add(number)
        for part in term.sure_operands:
            users[known[part]] |= {number} if number in shared else users[number]
    return shared


class _Sharer:
    """Copies statements, and puts each `shared` term in a variable before the first that uses it."""

    def __init__(self, shared: set[int]) -> None:
        self.shared = shared
        self.variables: dict[int, Place] = {}
        self.statements: list[Statement] = []

    def add(self, statement: Statement, numbers: dict[Term, int]) -> None:
        copies: dict[int, Term] = {}

        def copy(term: Term) -> Term:
            number = numbers[term]
            if number not in copies and number not in self.variables:
                copies[number] = _with_parts(term, list(map(copy, term.sure_operands)))
                if number in self.shared:
                    self.variables[number] = variable = Array("shared", term.dtype).at()
                    self.statements.append(Store(variable, copies[number], spans=term.spans or statement.spans))
            return terms.load(self.variables[number], term.spans) if number in self.variables else copies[number]

        if isinstance(statement, Store) and numbers:
            self.statements.append(replace(statement, value=copy(statement.value)))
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
        if is_wanted and isinstance(statement, Store | Assign):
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
