"""Brings two statements of a block together and makes one of them, moving those between out of the way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clearwing.loops.dependence import Dependences
from clearwing.loops.statements import Block, Statement
from clearwing.support.frozen import frozen

_REACH = 64  # How many statements back one looks for a partner.


@frozen
class Joiner:
    """Offers `join` each pair that `suits`, among the statements that are `wanted`. It may refuse with None."""

    dependences: Dependences
    wanted: Callable[[Statement], bool]
    suits: Callable[[Any, Any], bool]
    join: Callable[[Any, Any], Statement | None]

    def __call__(self, block: Block) -> Block:
        done: list[Statement] = []
        for statement in block.statements:
            done.append(statement)
            position: int | None = len(done) - 1
            while position is not None and self.wanted(done[position]):
                position = self._join_backwards(done, position)
        return Block(tuple(done), block.arrays)

    def _join_backwards(self, statements: list[Statement], position: int) -> int | None:
        """Joins the one at `position` to the nearest earlier one that suits, and gives its new position."""
        second, must_follow = statements[position], self.dependences.must_follow
        needed = [second]  # With what it waits for among the statements from `scanned` on.
        scanned = position
        for earlier in reversed(range(max(position - _REACH, 0), position)):
            first = statements[earlier]
            if not self.wanted(first) or not self.suits(first, second):
                continue
            for statement in reversed(statements[earlier + 1 : scanned]):
                if any(must_follow(statement, later) for later in reversed(needed)):
                    needed.append(statement)
            scanned = earlier + 1
            if not any(must_follow(first, later) for later in reversed(needed[1:])) and (
                one := self.join(first, second)
            ):
                before, after = self._split_by_need(first, statements[earlier + 1 : position])
                statements[earlier : position + 1] = [*before, one, *after]
                return earlier + len(before)
        return None

    def _split_by_need(self, first: Statement, between: list[Statement]) -> tuple[list[Statement], list[Statement]]:
        """The statements that can go before `first`, and those that must stay after it."""
        before: list[Statement] = []
        after: list[Statement] = []
        for statement in between:
            held = any(self.dependences.must_follow(other, statement) for other in (first, *after))
            (after if held else before).append(statement)
        return before, after
