"""Finds the nests that change each element of a matrix by numbers of its row and of its column alone.

The step of an elimination is one, `a -= np.outer(u, v)`, and so is that of Floyd's shortest paths.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Flag, auto
from functools import reduce
from operator import or_

from clearwing.loops.arrays import Array, Place
from clearwing.loops.dependence import Dependences, Trips
from clearwing.loops.statements import Block, For, If, Statement, Store
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Apply, Index, Literal, Load, Term, loaded_places
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, free_symbols

Factors = tuple[list[Term], list[Term]]
"""The terms that the row decides, and those that the column does."""


class _Varies(Flag):
    NEVER = 0
    BY_ROW = auto()
    BY_COLUMN = auto()
    BY_ELEMENT = BY_ROW | BY_COLUMN


@frozen(eq=False)
class OuterUpdate:
    """The loop over `columns` is within that over `rows`, and makes each `element` anew of itself and the `factors`."""

    rows: For
    columns: For
    element: Place
    factors: Factors

    @property
    def matrix(self) -> Array:
        return self.element.array

    @property
    def skips_rows(self) -> bool:
        return self.columns not in self.rows.body.statements

    def span(self, axis: int) -> tuple[Dim, Dim]:
        """Where it starts and stops in the matrix."""
        loop = (self.rows, self.columns)[axis]
        shift = self.element.indices[axis] - loop.index
        return loop.start + shift, loop.stop + shift


def outer_updates(rows: Statement, dependences: Dependences) -> Iterator[OuterUpdate]:
    """Only those of which the rest of the nest could not tell whether they were made at once or after the nest."""
    if isinstance(rows, For) and rows.free and not rows.cold and dependences.distinct_writes(rows) is not None:
        found = (_as_update(rows, columns) for columns in _loops_in(rows.body))
        yield from (update for update in found if update and _can_wait(update))


def _as_update(rows: For, columns: For) -> OuterUpdate | None:
    steps = [step for step in columns.body.statements if isinstance(step, Store) and not step.combiner]
    if not columns.free or len(steps) < len(columns.body.statements) or any(a.shape for a in columns.body.arrays):
        return None
    targets = {step.place for step in steps if step.place.array not in columns.body.arrays}
    if len(targets) != 1 or not _fills_a_box(element := targets.pop(), rows, columns):
        return None
    factors = _factors(steps, element, rows, columns)
    return OuterUpdate(rows, columns, element, factors) if factors else None


def _loops_in(block: Block) -> Iterator[For]:
    for statement in block.statements:
        if isinstance(statement, If):
            yield from (loop for arm in statement.blocks.values() for loop in _loops_in(arm))
        elif isinstance(statement, For):
            yield statement


def _fills_a_box(element: Place, rows: For, columns: For) -> bool:
    if len(element.indices) != 2 or element.array.strides[1] != 1 or not element.is_within_axes:
        return False
    corner = element.indices[0] - rows.index, element.indices[1] - columns.index
    return summarise(rows).defined.isdisjoint(free_symbols(*corner, columns.start, columns.stop))


def _factors(steps: list[Store], element: Place, rows: For, columns: For) -> Factors | None:
    """The largest terms that do not vary by element. None if the steps read more than those and the element."""
    parts = [term for step in steps for term in step.terms]
    varies: dict[Term, _Varies] = {}
    for term in parts:
        if isinstance(term, Apply | Literal):
            varies[term] = reduce(or_, map(varies.__getitem__, term.operands), _Varies.NEVER)
        elif isinstance(term, Load) and (term.place == element or term.place.array in columns.body.arrays):
            varies[term] = _Varies.BY_ELEMENT
        elif (how := _of_leaf(term, rows, columns)) is _Varies.BY_ELEMENT:
            return None
        else:
            varies[term] = how
    used = [operand for term in parts if varies[term] is _Varies.BY_ELEMENT for operand in term.operands]
    used += [step.value for step in steps]
    factors = [t for t in dict.fromkeys(used) if varies[t] is not _Varies.BY_ELEMENT and not isinstance(t, Literal)]
    of_columns = [term for term in factors if varies[term] is _Varies.BY_COLUMN]
    return [term for term in factors if term not in of_columns], of_columns


def _of_leaf(term: Term, rows: For, columns: For) -> _Varies:
    """By element too, if it may not be evaluated where one of the loops has no trips."""
    nest = summarise(rows)
    if isinstance(term, Index):
        symbols, is_own = free_symbols(term.dim), False
    elif isinstance(term, Load) and term.place.is_within_axes:
        symbols, is_own = term.place.symbols, term.place.array.root in nest.declared
    else:
        return _Varies.BY_ELEMENT
    by_row = _Varies.BY_ROW if is_own or symbols & (nest.defined - {columns.index}) else _Varies.NEVER
    return by_row | _Varies.BY_COLUMN if columns.index in symbols else by_row


def _can_wait(update: OuterUpdate) -> bool:
    """Whether the factors may be taken first, and nothing later in the nest reaches what the update changes."""
    rows, columns = update.rows, update.columns
    of_rows, of_columns = ([at for term in each for at in loaded_places(term)] for each in update.factors)
    parts = list(rows.body.walk())
    after = summarise(Block(tuple(parts[parts.index(columns.body.statements[-1]) + 1 :])))
    writes = [access.place for access in summarise(rows).accesses if access.writes]
    trips = Trips(rows, summarise(rows.body), is_thorough=True)
    later = [*of_rows, *(access.place for access in after.accesses)]
    return trips.never_meet(writes, of_columns) and trips.never_meet([update.element], later)
