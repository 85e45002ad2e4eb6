"""Reshapes the range of the user's loop, where its trips depend on one another only as it is written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from clearwing.ir.elementwise import identity_of
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import divide_up, fresh_index
from clearwing.loops.peel import with_range
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Literal, Load, as_dim
from clearwing.symbolic import Compound, Dim, Operator, at_most, free_symbols, maximum, minimum, modulo, split_linear

_LEAST_TRIPS = 32
_MOST_STATEMENTS = 24  # A pivot's loop is written three times.


def reshape_ranges(block: Block, dependences: Dependences) -> Block:
    def reshape(statement: Statement) -> Statement | Block:
        parts = Block.of(statement)
        if isinstance(statement, For) and statement.written and statement.proceed is None and not statement.cold:
            loop = _strided(statement) or statement
            parts = _around_pivot(loop, dependences) or Block.of(loop)
        reshaped = parts.map(lambda part: part.map_blocks(lambda inner: inner.map(reshape)))
        return statement if reshaped.statements == (statement,) else reshaped

    return block.map(reshape)


def _strided(loop: For) -> For | None:
    """Only the trips that do something, if all of the body is under a test such as `(i + j) % 2 == colour`."""
    match loop.body.statements:
        case If(Apply(_, "equal" | "not_equal" as name, sides), then, otherwise), *steps:
            idle, busy = (otherwise, then) if _is_idle(otherwise, steps, loop) else (then, otherwise)
            body, wants_equal = Block.of(busy, *steps, arrays=loop.body.arrays), (name == "equal") == (busy is then)
        case _:
            return None
    if not _is_idle(idle, steps, loop):
        return None
    for remainder, wanted in permutations(map(as_dim, sides)):
        if not isinstance(remainder, Compound) or remainder.operator is not Operator.MODULO or wanted is None:
            continue
        step, line = remainder.right, split_linear(remainder.left, loop.index)
        if not isinstance(step, int) or line is None or line[0] != 1 or loop.index in free_symbols(wanted):
            continue
        if (wants_equal or step == 2) and at_most(0, wanted) and at_most(wanted, step - 1):
            colour, at_start = wanted if wants_equal else 1 - wanted, loop.start + line[1]
            first = loop.start + modulo(colour - at_start, step)
            index = fresh_index(trips := divide_up(loop.stop - first, step), name=loop.index.name)
            body = Rewriter({loop.index: first + step * index})(body)
            return replace(loop, index=index, start=0, stop=trips, body=body)
    return None


def _is_idle(arm: Block, steps: list[Statement], loop: For) -> bool:
    """Whether a trip that takes this arm only hands neutral numbers to the `steps` of reductions after it."""
    given = {s.place: s.value for s in arm.statements if isinstance(s, Store) and s.place.array in loop.body.arrays}

    def is_neutral(step: Statement) -> bool:
        if not (isinstance(step, Store) and step.combiner and isinstance(step.value, Load)):
            return False
        number = given.get(step.value.place)
        is_exact = step.value.dtype.kind != "f" or step.combiner in ("maximum", "minimum")
        return is_exact and isinstance(number, Literal) and number.number == identity_of(step.combiner, number.dtype)

    return len(given) == len(arm.statements) and all(map(is_neutral, steps))


def _around_pivot(loop: For, dependences: Dependences) -> Block | None:
    """Three loops, if one trip alone writes what all of them read, as that for `j == k` does `d[i, k]`."""
    if loop.typical_trips < _LEAST_TRIPS or sum(1 for _ in loop.body.walk()) > _MOST_STATEMENTS:
        return None
    pivots = [at for at in set(_pivots(loop)) if not at_most(at + 1, loop.start) and not at_most(loop.stop, at)]
    if len(pivots) != 1 or dependences.trips_keep_apart(loop):
        return None
    (pivot,) = pivots
    before, after = _part(loop, loop.start, pivot), _part(loop, pivot + 1, loop.stop)
    if not dependences.trips_are_independent(before) or not dependences.trips_are_independent(after):
        return None
    return Block.of(before, _part(loop, pivot, pivot + 1), after)


def _pivots(loop: For) -> Iterator[Dim]:
    summary = summarise(loop)
    for accesses in summary.by_array.values():
        stores = [access.place for access in accesses if access.writes]
        pairs = (pair for store in stores for access in accesses for pair in zip(store.indices, access.place.indices))
        for moving, fixed in pairs:
            pivot = fixed - (moving - loop.index)
            if loop.index in free_symbols(moving) and summary.defined.isdisjoint(free_symbols(pivot)):
                yield pivot


def _part(loop: For, start: Dim, stop: Dim) -> For:
    return with_range(loop, maximum(start, loop.start), minimum(stop, loop.stop))
