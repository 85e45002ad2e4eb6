"""How capture unwinds itself. No signal is an `Exception`, so code that runs on tracers cannot swallow one."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any, NoReturn

from clearwing.capture import limits
from clearwing.ir.graph import Value
from clearwing.support.spans import Span
from clearwing.symbolic import Symbol


class Raised(BaseException):
    """The program raises `error`, an exception or a `Failure`, whenever it gets here.

    If it `is_by_chance`, the error comes from this call's data instead, and perhaps from an earlier line.
    """

    def __init__(self, error: Any, is_by_chance: bool = False) -> None:
        self.error = error
        self.is_by_chance = is_by_chance


class Unreachable(BaseException):
    """The path has ended in a check that always fails."""


class Restart(BaseException):
    """Capture has learnt something about code that it has already passed, and must start again."""


class NeedsUnrolling(BaseException):
    """Something must be known while compiling, but depends on `causes`.

    A staged loop that defines one of them rolls back and unrolls, if it has at most `patience` trips.
    If none does, `remedy` restarts capture with another plan, and without one the function is refused.
    The remedy also takes over if unrolling would make more than `budget` nodes.
    """

    def __init__(
        self,
        reason: str,
        causes: Set[Value | Symbol] | None = None,
        remedy: Callable[[], NoReturn] | None = None,
        patience: int = limits.UNROLLED_TRIPS,
        budget: int = limits.DEAR_NODES,
    ) -> None:
        self.reason = reason
        self.causes = causes  # None stands for the innermost staged loop.
        self.remedy = remedy
        self.patience = patience
        self.budget = budget
        self.span: Span | None = None
