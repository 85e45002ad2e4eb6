"""Every operation of a program of loops, with where it came from, what is around it, and an estimate of its cost."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from clearwing.loops import statements as st
from clearwing.loops.costs import term_cost, typical_work
from clearwing.loops.statements import UNKNOWN_TRIPS
from clearwing.support.spans import Spans

_SELDOM = 0.01


class Work(NamedTuple):
    """`path` leads from the outermost statement to the one that does the work. `cost` is for a whole call."""

    spans: Spans
    path: tuple[st.Statement, ...]
    cost: float

    @property
    def lanes(self) -> int:
        return next((step.width for step in self.path if isinstance(step, st.Lanes)), 1)

    @property
    def is_threaded(self) -> bool:
        return any(isinstance(step, st.For) and step.parallel for step in self.path)


def work_of(program: st.Program, vector_bytes: int) -> list[Work]:
    def of_block(block: st.Block, outer: Work) -> Iterator[Work]:
        for statement in block.statements:
            here = Work(statement.spans or outer.spans, (*outer.path, statement), outer.cost)
            yield here._replace(cost=here.cost * _own_cost(statement, vector_bytes))
            for term in statement.terms:
                vectors = max(here.lanes * term.dtype.itemsize / vector_bytes, 1)
                yield Work(term.spans or here.spans, here.path, here.cost * term_cost(term) * vectors)
            for inner in statement.blocks.values():
                yield from of_block(inner, here._replace(cost=here.cost * _runs(statement, inner)))

    return [item for item in of_block(program.body, Work((), (), 1)) if item.cost]


def _own_cost(statement: st.Statement, vector_bytes: int) -> float:
    if isinstance(statement, st.Routine | st.HostCall):
        return typical_work(statement, vector_bytes)
    if isinstance(statement, st.For):
        return statement.typical_trips
    return _SELDOM if isinstance(statement, st.Poll | st.Lanes) else 1


def _runs(statement: st.Statement, block: st.Block) -> float:
    """How often one of its blocks runs each time that a statement does."""
    match statement:
        case st.For():
            return statement.typical_trips
        case st.While():
            return UNKNOWN_TRIPS
        case st.If() if any(isinstance(inner, st.Fail) for inner in block.statements):
            return 0
        case st.If(_, then, otherwise) if block is otherwise and _loop_spans(then) & _loop_spans(otherwise):
            return _SELDOM  # Two versions of one loop: the second is for borders, short rows or failing checks.
    return 1


def _loop_spans(block: st.Block) -> set[Spans]:
    return {statement.spans for statement in block.walk() if isinstance(statement, st.For | st.Lanes)}
