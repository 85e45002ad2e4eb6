"""Splits the body of an ordered loop into what could be computed ahead for any trip, and what must stay in order.

Values go from the first part to the second through buffers, which hold one for each trip of a tile.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.dependence import Dependences
from clearwing.loops.reductions import reductions_of
from clearwing.loops.statements import Assign, Block, For, If, Return, Statement, Store
from clearwing.loops.summary import Effect, Summary, summarise
from clearwing.loops.terms import Apply, Index, Literal, Load, Position, Term
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, free_symbols


@frozen
class Parts:
    ahead: Block
    in_order: Block
    buffers: list[Array]


def distribute(loop: For, dependences: Dependences, slot: Dim, size: int) -> Parts | None:
    """`slot` is the trip's position in buffers of `size` elements. None if some value cannot go through one."""
    # If no trip hands anything on, an array is as it was before the loop until the trip itself writes it.
    body, unordered = summarise(loop.body), _apart_from_scatters(loop, dependences)
    rest = summarise(Block(tuple(part for part in loop.body.statements if part not in unordered)))
    changing = set() if dependences.reads_only_ahead(loop) else rest.written - body.declared
    late_locals: set[Array] = set()
    while True:
        splitter = _Splitter(dependences, body, changing | late_locals, slot, size)
        ahead, in_order = splitter.block(loop.body, unordered)
        if splitter.late & body.declared == late_locals:
            break
        late_locals = splitter.late & body.declared
    early, late = summarise(ahead), summarise(in_order)
    is_entangled = late.touched & early.declared or late.free_symbols & early.defined
    return None if is_entangled else Parts(ahead, in_order, splitter.buffers)


def scatters_in(loop: For) -> list[Statement]:
    """The statements of its body that store at indices which a trip computes."""
    picked = {step.symbol for step in loop.body.statements if isinstance(step, Assign)}
    return [
        step
        for step in loop.body.statements
        if any(access.writes and access.place.symbols & picked for access in summarise(step).accesses)
    ]


def _apart_from_scatters(loop: For, dependences: Dependences) -> set[Statement]:
    """What can go ahead with all that it writes, since no order of the trips shows: all before them, and totals."""
    if not loop.free or Effect.FAILS in summarise(loop).effects or not (scatters := scatters_in(loop)):
        return set()
    first = loop.body.statements.index(scatters[0])
    before, after = loop.body.statements[:first], loop.body.statements[first:]
    totals = {reduction.array.root for reduction in reductions_of(loop)} - summarise(Block(tuple(scatters))).touched
    steps = Block(tuple(part for part in after if isinstance(part, Store) and part.place.array.root in totals))
    added, rest = summarise(steps), summarise(Block(tuple(part for part in after if part not in steps.statements)))
    waits = dependences.any_shared(added.touched, rest.written) or dependences.any_shared(added.written, rest.touched)
    return {*before} if waits or added.mentioned & rest.defined else {*before, *steps.statements}


class _Splitter:
    """The `late` arrays and symbols are those whose values cannot be known ahead."""

    def __init__(self, dependences: Dependences, body: Summary, late: set[Array], slot: Dim, size: int) -> None:
        self.dependences, self.late, self.slot, self.size = dependences, late, slot, size
        self.locals, self.defined = body.declared, body.defined
        self.late_symbols: set[Symbol] = set()
        self.buffers: list[Array] = []

    def block(self, block: Block, unordered: Collection[Statement] = ()) -> tuple[Block, Block]:
        ahead: list[Statement] = []
        in_order: list[Statement] = []
        for position, statement in enumerate(block.statements):
            if statement not in unordered and self._is_late(statement):
                in_order.append(self._in_order(statement, ahead))
                self.late |= summarise(statement).written
                continue
            ahead.append(statement)
            if isinstance(statement, Assign) and self._is_needed(statement.symbol, block.statements[position:]):
                held = terms.index(statement.symbol)
                value = statement.value if self._is_at_hand(statement.value) else self._buffered(held, statement, ahead)
                in_order.append(replace(statement, value=value))
        return _scoped(ahead, block), _scoped(in_order, block)

    def _is_late(self, statement: Statement) -> bool:
        summary = summarise(statement)
        return bool(summary.written - self.locals) or self._reads_late(statement)

    def _reads_late(self, statement: Statement) -> bool:
        summary = summarise(statement)
        return self.dependences.any_shared(summary.touched, self.late) or bool(summary.mentioned & self.late_symbols)

    def _is_known_ahead(self, term: Term) -> bool:
        return not self._reads_late(Return((term,)))

    def _is_at_hand(self, term: Term) -> bool:
        """Whether it only reads what is there before the trip, so that a buffer would save nothing."""
        match term:
            case Load(_, place):
                return place.array.root not in self.locals and place.symbols.isdisjoint(self.defined)
            case Index(_, dim):
                return free_symbols(dim).isdisjoint(self.defined)
            case Position() | Literal():
                return all(map(self._is_at_hand, term.operands))
        return False

    def _is_needed(self, symbol: Symbol, statements: tuple[Statement, ...]) -> bool:
        """Whether a place that stays in order may mention the symbol."""
        written = summarise(Block(statements)).written - self.locals | self.late
        places = (access.place for access in summarise(Block(statements)).accesses)
        return any(symbol in at.symbols and self.dependences.any_shared({at.array.root}, written) for at in places)

    def _in_order(self, statement: Statement, ahead: list[Statement]) -> Statement:
        match statement:
            case Store(value=value):
                return replace(statement, value=self._term(value, statement, ahead, {}))
            case If(condition, then, otherwise) if self._is_known_ahead(condition):
                held = self._buffered(condition, statement, ahead)
                (early, late), (other_early, other_late) = self.block(then), self.block(otherwise)
                ahead.append(replace(statement, condition=held, then=early, otherwise=other_early))
                return replace(statement, condition=held, then=late, otherwise=other_late)
        self.late |= summarise(statement).written
        self.late_symbols |= summarise(statement).defined
        return statement

    def _term(self, term: Term, owner: Statement, ahead: list[Statement], done: dict[Term, Term]) -> Term:
        """The term, with its largest parts that can be known ahead read from buffers."""
        if term not in done:
            if self._is_at_hand(term):
                done[term] = term
            elif self._is_known_ahead(term):
                done[term] = self._buffered(term, owner, ahead)
            elif isinstance(term, Apply):
                done[term] = replace(term, arguments=tuple(self._term(x, owner, ahead, done) for x in term.arguments))
            else:
                done[term] = term
        return done[term]

    def _buffered(self, term: Term, owner: Statement, ahead: list[Statement]) -> Term:
        self.buffers.append(buffer := Array.dense("ahead", term.dtype, (self.size,)))
        ahead.append(Store(buffer.at(self.slot), term, spans=owner.spans))
        return terms.load(buffer.at(self.slot), owner.spans)


def _scoped(statements: list[Statement], like: Block) -> Block:
    touched = summarise(Block(tuple(statements))).touched
    return Block(tuple(statements), tuple(array for array in like.arrays if array in touched))
