"""Counts the work of the algebra, which can grow exponentially with the number of run-time sizes."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class TooIntricate(BaseException):
    """The limit is spent. It is no `Exception`, so that nothing takes it for an error of the program or a stage."""


class _Budget(threading.local):
    terms: float = math.inf


_budget = _Budget()


def spend(terms: int) -> None:
    _budget.terms -= terms
    if _budget.terms < 0:
        raise TooIntricate


@contextmanager
def limited_to(terms: float) -> Iterator[None]:
    """Within it, this thread may add or multiply so many terms of polynomials."""
    outer, _budget.terms = _budget.terms, terms
    try:
        yield
    finally:
        _budget.terms = outer
