"""Splits the borders off a loop, so that `roll`, `pad` and `concatenate` have a branch-free interior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from clearwing.loops.nests import fresh_index
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import For
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, Index, Term, all_nonnegative
from clearwing.symbolic import (
    Compound,
    Dim,
    Operator,
    evaluate,
    free_symbols,
    hint,
    maximum,
    minimum,
    split_linear,
    subexpressions,
)

_LONG = 16


def peel(loop: For) -> tuple[For, For, For] | None:
    """The loop as a border, an interior on which no test of its index changes, and a border. None if it has none."""
    middle = (hint(loop.start) + hint(loop.stop)) // 2
    inner = summarise(loop.body).defined
    lows: list[Dim] = []
    highs: list[Dim] = []
    for bound in dict.fromkeys(_bounds(loop)):
        parts = split_linear(bound, loop.index)
        if parts is None or parts[0] not in (1, -1) or free_symbols(bound) & inner:
            continue
        slope, offset = parts
        if evaluate(bound, lambda symbol: middle if symbol is loop.index else symbol.hint) < 0:
            slope, offset = -slope, -offset - 1
        if slope == 1:
            lows.append(-offset)
        else:
            highs.append(offset + 1)
    low, high = reduce(maximum, lows, loop.start), reduce(minimum, highs, loop.stop)
    if (low, high) == (loop.start, loop.stop):
        return None
    first = minimum(low, loop.stop)
    return _narrow(loop, loop.start, first), _narrow(loop, low, high), _narrow(loop, maximum(high, first), loop.stop)


def unswitch(loop: For) -> tuple[Term, For] | None:
    """A test of all that the loop's choices need from outside, and the loop when they go their usual way."""
    inner = summarise(loop).defined
    choices = (term for statement in loop.body.walk() for term in statement.terms if isinstance(term, Choose))
    usual = {b: hint(b) >= 0 for term in choices for b in term.bounds if not free_symbols(b) & inner}
    if not usual or loop.typical_trips < _LONG:
        return None
    test = all_nonnegative([bound if holds else -bound - 1 for bound, holds in usual.items()])
    return test, Rewriter(signs=usual)(loop)


def _bounds(loop: For) -> Iterator[Dim]:
    """The expressions whose sign decides something in the body."""
    dims = [index for access in summarise(loop).accesses for index in access.place.indices]
    for statement in loop.body.walk():
        for term in statement.terms:
            if isinstance(term, Choose):
                yield from term.bounds
                dims += term.bounds
            elif isinstance(term, Index):
                dims.append(term.dim)
    for atom in (atom for dim in dims for atom in subexpressions(dim)):
        match atom:
            case Compound(operator=Operator.WRAP):
                yield atom.left
            case Compound(operator=Operator.MINIMUM | Operator.MAXIMUM):
                yield atom.left - atom.right
            case Compound(operator=Operator.MODULO):
                turn = hint(atom.left) // max(hint(atom.right), 1) * atom.right
                yield from (atom.left - turn, turn + atom.right - 1 - atom.left)


def _narrow(loop: For, start: Dim, stop: Dim) -> For:
    index = fresh_index(stop, start, loop.index.name)
    return replace(loop, index=index, start=start, stop=stop, body=Rewriter({loop.index: index})(loop.body))
