"""Marks as cold the nests that do too little of their block's work to repay the time that tuning them takes."""

from __future__ import annotations

from dataclasses import replace

from clearwing.loops.costs import work
from clearwing.loops.statements import Block, For, If, Statement, While
from clearwing.loops.summary import summarise
from clearwing.symbolic import hint

_COLD_SHARE = 0.003  # Of the work as scalars. The rest gets many times faster.
_MOST_WORK = 100_000


def mark_cold_nests(block: Block, vector_bytes: int) -> Block:
    """Only sure work counts, and only a nest of fixed size can be cold, or one that leads to an error."""
    if block.fails:
        return block.map(chill)
    loops = (part for part in block.statements if isinstance(part, For) and _is_certain(part))
    works = {loop: work(loop, vector_bytes, frozenset(summarise(loop).defined)) for loop in loops}
    allowance = _COLD_SHARE * sum(amount for amount in works.values() if isinstance(amount, int))
    cold = set()
    for loop, amount in sorted(works.items(), key=lambda pair: hint(pair[1])):
        if isinstance(amount, int) and amount <= min(allowance, _MOST_WORK) and not summarise(loop).effects:
            allowance -= amount
            cold.add(loop)

    def mark(statement: Statement) -> Statement:
        if statement in cold or _only_looks_closer(statement):
            return chill(statement)
        if isinstance(statement, For) and not statement.written and not summarise(statement).effects:
            return statement
        return statement.map_blocks(lambda inner: mark_cold_nests(inner, vector_bytes))

    return block.map(mark)


def chill(statement: Statement) -> Statement:
    """The statement with all its loops cold."""
    statement = statement.map_blocks(lambda block: block.map(chill))
    return replace(statement, cold=True) if isinstance(statement, For) else statement


def slim(part: Statement | Block) -> Block:
    """With all its loops lean."""
    inside = Block.of(part).map(lambda statement: statement.map_blocks(slim))
    return inside.map(lambda statement: replace(statement, lean=True) if isinstance(statement, For) else statement)


def _is_certain(loop: For) -> bool:
    parts = Block.of(loop).walk()
    return not any(isinstance(part, If | While) or (isinstance(part, For) and part.proceed) for part in parts)


def _only_looks_closer(statement: Statement) -> bool:
    """Whether it is a branch that does no more than repeat a check, where one that is stricter has failed."""
    match statement:
        case If(_, Block(()), Block((_, *_, If(is_check=True))) as again):
            return summarise(again).written <= summarise(again).declared
    return False
