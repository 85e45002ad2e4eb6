"""Splits the borders off a loop, so that `roll`, `pad` and `if i > 0` have a branch-free interior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from clearwing.ir.elementwise import ORDERINGS
from clearwing.loops.arrays import Place
from clearwing.loops.costs import term_cost
from clearwing.loops.nests import fresh_index
from clearwing.loops.reductions import reductions_of
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Choose, Index, Literal, Term, all_nonnegative, as_bounds, subterms
from clearwing.loops.unroll import unrolls
from clearwing.symbolic import (
    Compound,
    Dim,
    Operator,
    Symbol,
    evaluate,
    free_symbols,
    hint,
    maximum,
    minimum,
    split_linear,
    subexpressions,
)
from clearwing.symbolic.expr import split_atom

_LONG = 16
_LONG_SCAN = 128
_LEAST_VECTORS = 10  # In a row of unknown length, for vector edges to repay their test.
_MOST_VECTORS = 256  # Beyond this, the borders are too little of a row to repay the code.
_WINDOW = 256
_COSTLY = 16
_TURNS = 3  # A remainder that comes round more often than this, as `i % 2` does, has no interior.


def peel(loop: For) -> tuple[For, For, For] | None:
    """The loop as a border, an interior on which no test of its index changes, and a border. None if it has none."""
    low, high = _interior(loop)
    if (low, high) == (loop.start, loop.stop):
        return None
    first = minimum(low, loop.stop)
    return _narrow(loop, loop.start, first), _narrow(loop, low, high), _narrow(loop, maximum(high, first), loop.stop)


def peel_edges(loop: For, lanes: int) -> list[For] | None:
    """The loop as a vector at each end that has a border, and what is between. None if its borders do not suit.

    If its range is not fixed, the pieces hold only where that is long enough for two vectors.
    """
    low, high = _interior(loop)
    before, after = low - loop.start, loop.stop - high
    if not all(isinstance(border, int) and border < lanes for border in (before, after)) or not _is_plain(loop):
        return None
    if isinstance(loop.trips, int) and loop.trips < 2 * lanes:
        cut = loop.start + min(lanes, loop.trips)
        return [part for part in (with_range(loop, loop.start, cut), with_range(loop, cut, loop.stop)) if part.trips]
    vectors = loop.typical_trips // lanes
    if vectors > _MOST_VECTORS or (vectors < _LEAST_VECTORS and not isinstance(loop.trips, int)):
        return None
    first, last = loop.start + lanes * bool(before), loop.stop - lanes * bool(after)
    pieces = [
        replace(_narrow(loop, loop.start, minimum(first, high)), stop=first),
        replace(_narrow(loop, maximum(first, low), minimum(last, high)), start=first, stop=last),
        replace(_narrow(loop, maximum(last, low), loop.stop), start=last),
    ]
    return [piece for piece in pieces if piece.trips != 0]


def _is_plain(loop: For) -> bool:
    """Whether it will be straight code with no reduction, that stores at even steps."""
    others = (part for part in loop.body.walk() if not isinstance(part, Store))
    if not all(isinstance(part, For) and unrolls(part, in_lanes=True) for part in others) or reductions_of(loop):
        return False
    return all(split_linear(access.place.offset, loop.index) for access in summarise(loop).accesses if access.writes)


def _interior(loop: For) -> tuple[Dim, Dim]:
    middle = (hint(loop.start) + hint(loop.stop)) // 2
    inner = summarise(loop.body).defined
    lows: list[Dim] = []
    highs: list[Dim] = []
    for bound in dict.fromkeys(_bounds(loop)):
        holds = evaluate(bound, lambda symbol: middle if symbol is loop.index else symbol.hint) >= 0
        least = _least(bound if holds else -bound - 1, inner)
        parts = None if least is None else split_linear(least, loop.index)
        # The bounds of an inner index may name a loop that has since been fused away.
        if parts is None or parts[0] not in (1, -1) or not free_symbols(parts[1]) <= summarise(loop).mentioned:
            continue
        slope, offset = parts
        if slope == 1:
            lows.append(-offset)
        else:
            highs.append(offset + 1)
    return reduce(maximum, lows, loop.start), reduce(minimum, highs, loop.stop)


def peel_scan(loop: For) -> tuple[For, For, For] | None:
    """The same for a long scan, or several side by side, in which a test for the border is much of each step."""
    if loop.free or loop.written or loop.cold or loop.typical_trips < _LONG_SCAN or summarise(loop).effects:
        return None
    inner = (part for part in loop.body.walk() if isinstance(part, For))
    return peel(loop) if all(not part.free and unrolls(part) for part in inner) else None


def _least(bound: Dim, inner: set[Symbol]) -> Dim | None:
    """Its least over the trips of short inner loops, such as those of a window."""
    for symbol in sorted(free_symbols(bound) & inner, key=lambda symbol: symbol.key):
        parts, reach = split_linear(bound, symbol), symbol.high - symbol.low
        if parts is None or parts[0] not in (1, -1) or hint(reach) > _WINDOW:
            return None
        bound = parts[0] * (symbol.low if parts[0] == 1 else symbol.high) + parts[1]
    return None if free_symbols(bound) & inner else bound


def unswitch(loop: For) -> tuple[Term, For] | None:
    """A test of all that the loop's choices need from outside, and the loop when they go their usual way."""
    inner = summarise(loop).defined
    choices = (term for statement in loop.body.walk() for term in statement.terms if isinstance(term, Choose))
    usual = {b: hint(b) >= 0 for term in choices for b in term.bounds if not free_symbols(b) & inner}
    if not usual or loop.typical_trips < _LONG:
        return None
    test = all_nonnegative([bound if holds else -bound - 1 for bound, holds in usual.items()])
    return test, Rewriter(signs=usual)(loop)


def unstretch(loop: For) -> tuple[Term, For] | None:
    """A test that no extent which might broadcast along the loop is 1 after all, and the loop when none is."""
    inner = summarise(loop).defined
    indices = (index for access in summarise(loop).accesses for index in access.place.indices)
    slopes = (parts[0] for index in indices if (parts := split_linear(index, loop.index)))
    atoms = (atom for slope in slopes for atom in subexpressions(slope) if isinstance(atom, Compound))
    factors = [a for a in dict.fromkeys(atoms) if a.operator is Operator.MINIMUM and 1 in (a.left, a.right)]
    if not factors or free_symbols(*factors) & inner:
        return None
    return all_nonnegative(factor - 1 for factor in factors), _WithoutFactors(factors)(loop)


class _WithoutFactors(Rewriter):
    """Takes them for 1, in the indices of places and in the bounds of choices."""

    def __init__(self, factors: list[Compound]) -> None:
        super().__init__(relocate=lambda place: Place(place.array, tuple(map(self.dim, place.indices))))
        self.factors = factors

    def dim(self, dim: Dim) -> Dim:
        return reduce(lambda rest, factor: sum(split_atom(rest, factor)), self.factors, dim)


def _bounds(loop: For) -> Iterator[Dim]:
    """The expressions whose sign decides something in the body."""
    dims = [index for access in summarise(loop).accesses for index in access.place.indices]
    numbers: list[Dim] = []
    for statement in loop.body.walk():
        if isinstance(statement, If) and not statement.is_check:
            yield from _tested(statement.condition, loop)
        for term in statement.terms:
            if isinstance(term, Apply) and term.name == "where" and _is_costly(term.arguments[1:]):
                yield from _tested(term.arguments[0], loop)
            elif isinstance(term, Choose):
                yield from term.bounds
                dims += term.bounds
            elif isinstance(term, Index):
                numbers.append(term.dim)
    # A clamp is worth a border only where it picks an element. On a mere number it takes one step.
    addressing = {atom for dim in dims for atom in subexpressions(dim)}
    for atom in (atom for dim in dims + numbers for atom in subexpressions(dim)):
        match atom:
            case Compound(operator=Operator.WRAP):
                yield atom.left
            case Compound(operator=Operator.MINIMUM | Operator.MAXIMUM) if atom in addressing:
                yield atom.left - atom.right
            case Compound(operator=Operator.MODULO) if _TURNS * hint(atom.right) >= loop.typical_trips:
                turn = hint(atom.left) // max(hint(atom.right), 1) * atom.right
                yield from (atom.left - turn, turn + atom.right - 1 - atom.left)


def _tested(condition: Term, loop: For) -> Iterator[Dim]:
    """The bounds in a condition. A test for one trip counts only near an end, or it would halve the loop for little."""
    for term in subterms([condition]):
        if isinstance(term, Apply) and term.name in ("equal", "not_equal"):
            bounds = as_bounds(replace(term, name="equal")) or []
            yield from (bound for bound in bounds if 2 * abs(hint(bound)) >= loop.typical_trips - _LONG)
        elif isinstance(term, Apply) and term.name in ORDERINGS:
            yield from as_bounds(term) or []


def _is_costly(choices: tuple[Term, ...]) -> bool:
    return sum(map(term_cost, subterms(choices))) >= _COSTLY


def with_range(loop: For, start: Dim, stop: Dim) -> For:
    """Some of its trips, with an index that knows its narrower bounds."""
    index = fresh_index(stop, start, loop.index.name)
    return replace(loop, index=index, start=start, stop=stop, body=Rewriter({loop.index: index})(loop.body))


def _narrow(loop: For, start: Dim, stop: Dim) -> For:
    part = with_range(loop, start, stop)
    return replace(part, body=part.body.map(_decided))


def _decided(statement: Statement) -> Statement | Block:
    match statement:
        case If(Literal(_, holds), then, otherwise, is_check=False):
            return then if holds else otherwise
    return statement
