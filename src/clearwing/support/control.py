"""Explicit control flow. These are ordinary Python, so capture stages them like any other helper."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

State = TypeVar("State")
Result = TypeVar("Result")


def cond(pred: Any, if_true: Callable[..., Result], if_false: Callable[..., Result], *operands: Any) -> Result:
    """`if_true(*operands)` if `pred` is true, else `if_false(*operands)`."""
    return if_true(*operands) if pred else if_false(*operands)


def while_loop(test: Callable[[State], Any], body: Callable[[State], State], init: State) -> State:
    """Replaces the state, at first `init`, with `body(state)` for as long as `test(state)` is true."""
    state = init
    while test(state):
        state = body(state)
    return state


def fori_loop(lo: Any, hi: Any, body: Callable[[Any, State], State], init: State) -> State:
    """Replaces the state, at first `init`, with `body(i, state)` for each `i` in `range(lo, hi)`."""
    state = init
    for i in range(lo, hi):
        state = body(i, state)
    return state
