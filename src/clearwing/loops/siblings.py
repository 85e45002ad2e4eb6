"""Gives long statements that cannot be split, such as scatters and sorts, a thread each if none waits for another."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from clearwing.loops import terms
from clearwing.loops.arrays import Kind
from clearwing.loops.costs import typical_work, work
from clearwing.loops.dependence import Dependences
from clearwing.loops.joining import Joiner
from clearwing.loops.nests import copy_nest, fresh_index
from clearwing.loops.rewriter import renaming
from clearwing.loops.statements import Abandon, Block, For, Gufunc, If, Lanes, Routine, Sort, Statement, While
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.unroll import SMALL_ARRAY
from clearwing.symbolic import nonnegative

_LEAST_WORK = 30_000
_MOST_TASKS = 4  # All that they need is in memory at once.


def run_siblings_together(block: Block, dependences: Dependences, vector_bytes: int) -> Block:
    members: dict[Statement, list[Statement]] = {}

    @cache
    def wanted(statement: Statement) -> bool:
        return statement in members or _is_long_and_serial(statement, vector_bytes)

    def group(*statements: Statement) -> list[Statement]:
        return [member for statement in statements for member in members.get(statement, [statement])]

    def suits(first: Statement, second: Statement) -> bool:
        return len(group(first, second)) <= _MOST_TASKS and not dependences.must_follow(first, second)

    def join(first: Statement, second: Statement) -> Statement:
        members[tasks := _as_tasks(group(first, second))] = group(first, second)
        return tasks

    def visit(inner: Block) -> Block:
        joined = Joiner(dependences, wanted, suits, join)(inner)
        return joined.map(finish)

    def finish(statement: Statement) -> Statement:
        if statement in members:
            return _if_long(statement, members[statement], vector_bytes)
        return statement if _is_shared(statement) or isinstance(statement, Lanes) else statement.map_blocks(visit)

    return visit(block)


def _is_shared(statement: Statement) -> bool:
    """Whether it uses the threads itself, or may."""
    if isinstance(statement, Routine):
        return not isinstance(statement, Sort | Gufunc)
    return isinstance(statement, For) and statement.parallel


def _is_long_and_serial(statement: Statement, vector_bytes: int) -> bool:
    is_ordered = isinstance(statement, For) and not statement.free and not statement.cold
    if (
        not (is_ordered or isinstance(statement, While | Routine))
        or typical_work(statement, vector_bytes) < _LEAST_WORK
    ):
        return False
    is_plain = not summarise(statement).effects & ~(Effect.ASSIGNS | Effect.CALLS_ROUTINE)
    return is_plain and not any(_is_shared(part) or isinstance(part, Abandon) for part in Block.of(statement).walk())


def _as_tasks(statements: list[Statement]) -> For:
    task = fresh_index(len(statements), name="task")
    turns = (terms.apply("equal", terms.index(task), terms.literal(k)) for k in range(len(statements)))
    body = Block.of(
        *(If(turn, _in_private(each), spans=each.spans) for turn, each in zip(turns, statements, strict=True))
    )
    spans = tuple(dict.fromkeys(span for statement in statements for span in statement.spans))
    return For(task, 0, len(statements), body, free=True, parallel=True, spans=spans)


def _if_long(tasks: Statement, members: list[Statement], vector_bytes: int) -> Statement:
    """At sizes for which one of them is brief, they stay in line."""
    amounts = (work(member, vector_bytes, frozenset(summarise(member).defined)) for member in members)
    if not (unsure := [spare for amount in amounts if not nonnegative(spare := amount - _LEAST_WORK // 4)]):
        return tasks
    return If(terms.all_nonnegative(unsure), Block.of(tasks), Block.of(*members), spans=tasks.spans)


def _in_private(statement: Statement) -> Block:
    """With its own copies of the variables that it changes, which can then stay in registers."""
    summary, spans = summarise(statement), statement.spans
    changed = summary.written - summary.declared - summary.pinned
    small = (a for a in summary.by_array if a in changed and a.kind is Kind.OWNED and a.greatest_size <= SMALL_ARRAY)
    own = {array: replace(array, origin=None, visible=False) for array in small}

    starts = (copy_nest(own[array], array, spans) for array in own)
    ends = (copy_nest(array, own[array], spans) for array in own)
    return Block.of(*starts, renaming(own)(statement), *ends, arrays=own.values())
