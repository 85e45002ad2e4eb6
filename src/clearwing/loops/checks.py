"""Hoists index checks out of the user's loops, where they are all that keeps the trips in order.

A hoisted check never raises. It chooses between the loop without its checks and the loop as it was.
"""

from __future__ import annotations

from dataclasses import replace

from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import Array
from clearwing.loops.dependence import Dependences
from clearwing.loops.effort import chill
from clearwing.loops.interchange import repeated_sweep
from clearwing.loops.statements import Block, Fail, For, If, Statement, Store
from clearwing.loops.summary import Effect, lasts_through, summarise
from clearwing.loops.terms import Term
from clearwing.symbolic import Dim, Symbol, free_symbols, hint, interval, nonnegative, split_linear

_SAFE = 2**62  # Within this, a hoisted bound cannot wrap around.


def hoist_checks(block: Block, dependences: Dependences) -> Block:
    def version(statement: Statement) -> Statement | Block:
        if isinstance(statement, For) and statement.written and Effect.FAILS in summarise(statement).effects:
            hoister = _Hoister(statement)
            fast = replace(statement, body=hoister.strip(statement.body, (statement,)))
            if hoister.guards and _gains_freedom(statement, fast, dependences):
                safe = terms.all_nonnegative(hoister.guards)
                inner = Block.of(fast.map_blocks(lambda body: hoist_checks(body, dependences)))
                # The checked loop will most likely raise, so it is not worth tuning.
                return If(safe, inner, Block.of(chill(statement)), spans=statement.spans)
            if rehearsed := _rehearsed(statement):
                return rehearsed
        return statement.map_blocks(lambda body: hoist_checks(body, dependences))

    return block.map(version)


def _rehearsed(loop: For) -> Block | None:
    """Tries all trips' checks first, if they can be known ahead and then let sweeps be interchanged with the loop."""
    checks = [part for part in loop.body.statements if isinstance(part, If) and _is_known_ahead(part, loop)]
    fast = replace(loop, body=loop.body.map(lambda part: Block() if part in checks else part))
    if not checks or not repeated_sweep(fast):
        return None
    safe = Array("safe", BOOL).at()
    tests = [Store(safe, terms.apply("bitwise_and", terms.load(safe), c.condition), spans=c.spans) for c in checks]
    return Block.of(
        Store(safe, terms.literal(True, BOOL), spans=loop.spans),
        replace(loop, body=Block.of(*tests), proceed=terms.load(safe), cold=True),
        If(terms.load(safe), Block.of(fast), Block.of(chill(loop)), spans=loop.spans),
        arrays=[safe.array],
    )


def _is_known_ahead(check: If, loop: For) -> bool:
    return lasts_through(check.condition, loop.body) and not check.then.statements and check.otherwise.fails


def _gains_freedom(checked: For, fast: For, dependences: Dependences) -> bool:
    """Whether some loop no longer fails, and is then free."""
    failing = {loop.index for loop in _written_loops(checked) if Effect.FAILS in summarise(loop).effects}
    cleared = (loop for loop in _written_loops(fast) if Effect.FAILS not in summarise(loop).effects)
    return any(loop.index in failing and dependences.trips_are_independent(loop) for loop in cleared)


def _written_loops(loop: For) -> list[For]:
    return [part for part in Block.of(loop).walk() if isinstance(part, For) and part.written]


class _Hoister:
    """`guards` are expressions from outside the loop. If none is negative, the stripped checks all pass."""

    def __init__(self, loop: For) -> None:
        self.inner = summarise(loop).defined
        self.guards: dict[Dim, None] = {}

    def strip(self, block: Block, loops: tuple[For, ...]) -> Block:
        def visit(statement: Statement) -> Statement | Block:
            match statement:
                case If(condition, Block(()), Block((*_, Fail()))) if self._hoist(condition, loops):
                    return Block()
                case For():
                    return statement.map_blocks(lambda body: self.strip(body, (*loops, statement)))
            return statement.map_blocks(lambda body: self.strip(body, loops))

        return block.map(visit)

    def _hoist(self, condition: Term, loops: tuple[For, ...]) -> bool:
        bounds = terms.as_bounds(condition)
        least = [self._least(bound, loops) for bound in bounds or ()]
        guards = [bound for bound in least if bound is not None and hint(bound) >= 0]
        if bounds is None or len(guards) < len(bounds):
            return False
        for guard in guards:
            self.guards |= dict.fromkeys([guard, *_size_limits(guard)])
        return True

    def _least(self, bound: Dim, loops: tuple[For, ...]) -> Dim | None:
        """The least that the bound gets over all trips."""
        for loop in reversed(loops):
            parts = split_linear(bound, loop.index)
            if parts is None or not (nonnegative(parts[0]) or nonnegative(-parts[0])):
                return None
            bound = parts[0] * (loop.start if nonnegative(parts[0]) else loop.stop - 1) + parts[1]
        return None if free_symbols(bound) & self.inner else bound


def _size_limits(guard: Dim) -> list[Dim]:
    """Guards that keep the symbols of a guard small, if it could otherwise overflow."""
    if max(map(abs, interval(guard))) < _SAFE:
        return []
    symbols: list[Symbol] = sorted(free_symbols(guard), key=lambda symbol: symbol.key)
    return [limit for symbol in symbols for limit in (2**30 - symbol, symbol + 2**30) if not nonnegative(limit)]
