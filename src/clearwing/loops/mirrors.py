"""Visits each pair of points once in a sum over all pairs, if `(i, j)` and `(j, i)` share much of their work.

That is Newton's third law, found from the arithmetic: the two have one distance, and so one root, quotient or
exponential. Each term keeps its value, and only their order changes. What holds for sums holds for other reductions.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

from clearwing.ir.elementwise import identity_of
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.costs import term_cost
from clearwing.loops.dependence import Dependences
from clearwing.loops.nests import Nest, fresh_index, is_array_loop, nest, replace_innermost, typical_runs, typical_step
from clearwing.loops.rewriter import ReplacingLoads, Rewriter
from clearwing.loops.signs import Signs
from clearwing.loops.statements import Assign, Block, For, Return, Statement, Store
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Index, Literal, Load, Term, loaded_places, subterms
from clearwing.loops.unroll import unroll
from clearwing.support.frozen import frozen
from clearwing.symbolic import Symbol, floor_divide, modulo

_LEAST_POINTS = 96  # With fewer, the rows of a triangle are too short for vectors.
_LEAST_WORK = 1_000_000
_LEAST_GAIN = 1.38
_MOST_SUMS = 6  # More would leave no registers for the work.
_SUM_IN_MEMORY = 2
_ACROSS_ROWS = 12  # The cost of reading a table at `(j, i)`.


def mirror_pairs(block: Block, dependences: Dependences) -> Block:
    def mirrored(loops: Nest) -> Block | None:
        *outer, rows = loops
        if not rows.free or rows.start != 0 or rows.typical_trips < _LEAST_POINTS:
            return None
        if summarise(rows).effects & ~Effect.ASSIGNS or any(loop.free for loop in outer):
            return None
        found = (_Triangle.best(rows, part, typical_runs(loops), dependences) for part in rows.body.statements)
        triangles: dict[Statement, _Triangle] = {triangle.columns: triangle for triangle in found if triangle}
        body = rows.body.map(lambda part: triangles[part].rest_of_row() if part in triangles else part)
        return Block.of(*(each.sweep() for each in triangles.values()), replace(rows, body=body)) if triangles else None

    return replace_innermost(block, mirrored)


def _steps(rows: For, columns: For, dependences: Dependences) -> list[Store] | None:
    """The inner loop as steps of sums, each in terms of what neither loop changes. None if it does anything else."""
    variables, own, steps = _row_variables(rows, columns), summarise(columns).declared, []
    for part in unroll(columns.body, in_lanes=True).statements:
        if not isinstance(part, Store) or columns.index in part.place.symbols:
            return None
        place, value = part.place, ReplacingLoads(variables.get)(part.value)
        if place.array in own and not place.symbols:
            before = variables.get(place, terms.load(place))
            variables[place] = terms.apply(part.combiner, before, value, spans=part.spans) if part.combiner else value
        elif part.combiner and place.array not in own:
            steps.append(replace(part, value=value))
        else:
            return None
    return steps if _stand_alone(steps, rows, columns, dependences) else None


def _row_variables(rows: For, columns: For) -> dict[Place, Term]:
    """What the variables of a row hold all through its inner loop."""
    variables: dict[Place, Term] = {}
    for part in rows.body.statements[: rows.body.statements.index(columns) + 1]:
        variables = {at: term for at, term in variables.items() if at.array not in summarise(part).written}
        match part:
            case Store(Place(array, ()) as place, value, None) if array in rows.body.arrays:
                variables[place] = ReplacingLoads(variables.get)(value)
    return variables


def _stand_alone(steps: list[Store], rows: For, columns: For, dependences: Dependences) -> bool:
    """Whether they are plain arithmetic, and mean the same before the outer loop."""
    summary, needs = summarise(rows), summarise(Return(tuple(step.value for step in steps)))
    inner = summary.defined - {rows.index, columns.index}
    if needs.mentioned & inner or any(step.place.symbols & inner for step in steps):
        return False
    if dependences.any_shared(needs.touched, summary.written) or summary.pinned & summary.written:
        return False
    return all(isinstance(term, Apply | Index | Literal | Load) for step in steps for term in step.terms)


@frozen
class _Triangle:
    """The pairs whose `column` is on one side of their `row`. Each of the `steps` has a term for either point."""

    rows: For
    columns: For
    row: Symbol
    column: Symbol
    steps: list[Store]
    pairs: list[tuple[Term, Term]]

    @staticmethod
    def best(rows: For, columns: Statement, runs: int, dependences: Dependences) -> _Triangle | None:
        if not isinstance(columns, For) or (columns.start, columns.stop) != (0, rows.stop):
            return None
        if not is_array_loop(columns) or not (steps := _steps(rows, columns, dependences)):
            return None
        signs, row = Signs(), fresh_index(rows.stop)
        cost = _cost([_signed(signs, step, step.value) for step in steps], rows.index, columns.index)
        if runs * rows.typical_trips * cost < _LEAST_WORK:
            return None
        sides = fresh_index(row), fresh_index(rows.stop, row + 1)
        best = min((_Triangle._on_side(rows, columns, row, column, steps) for column in sides), key=lambda t: t.cost)
        return best if _LEAST_GAIN * best.cost <= 2 * cost and len(best.by_point) <= _MOST_SUMS else None

    @staticmethod
    def _on_side(rows: For, columns: For, row: Symbol, column: Symbol, steps: list[Store]) -> _Triangle:
        signs = Signs()
        views = (Rewriter({rows.index: i, columns.index: j}) for i, j in ((row, column), (column, row)))
        own, mirrored = ([_signed(signs, step, view(step.value)) for step in steps] for view in views)
        return _Triangle(rows, columns, row, column, steps, list(zip(own, mirrored, strict=True)))

    @cached_property
    def cost(self) -> int:
        in_memory = _SUM_IN_MEMORY * len(self.by_point)
        return _cost([term for pair in self.pairs for term in pair], self.row, self.column) + in_memory

    @cached_property
    def by_point(self) -> dict[Store, Array]:
        """An accumulator for each sum that belongs to a row. The others are totals over all pairs."""
        local = summarise(self.rows).declared
        owned = (step for step in self.steps if step.place.array in local or self.rows.index in step.place.symbols)
        return {step: Array.dense(step.place.array.name, step.value.dtype, (self.rows.stop,)) for step in owned}

    def sweep(self) -> Block:
        """Long rows and short ones take turns, so that every task has as much to do."""
        count, spans = self.rows.stop, self.columns.spans
        turn, point = fresh_index(count), fresh_index(count)
        half = floor_divide(turn, 2)
        row = Assign(self.row, terms.index(half + modulo(turn, 2) * (count - 1 - 2 * half)), spans=spans)
        in_row = {step: Array(step.place.array.name, step.value.dtype).at() for step in self.by_point}
        inner = nest([self.column], self._visit(in_row), spans)
        starts = [_start(step, place) for step, place in in_row.items()]
        with_itself = Rewriter({self.rows.index: self.row, self.columns.index: self.row})
        starts += [_step(step, in_row.get(step, step.place), with_itself(step.value)) for step in self.steps]
        ends = [_step(step, self.by_point[step].at(self.row), terms.load(place)) for step, place in in_row.items()]
        body = Block.of(row, *starts, inner, *ends, arrays=(place.array for place in in_row.values()))
        clear = Block.of(*(_start(step, array.at(point)) for step, array in self.by_point.items()))
        return Block.of(nest([point], clear, spans), nest([turn], body, spans), arrays=self.by_point.values())

    def _visit(self, in_row: dict[Store, Place]) -> Block:
        """All terms come before any store to memory, after which LLVM would load their operands again."""
        wanted = [
            (step, place, term)
            for step, pair in zip(self.steps, self.pairs, strict=True)
            for place, term in zip(self._targets(step, in_row), pair, strict=True)
            if not _is_neutral(step, term)
        ]
        held = {term: Array("term", term.dtype).at() for _, _, term in wanted}
        computed = (Store(place, term, spans=term.spans or self.columns.spans) for term, place in held.items())
        added = (_step(step, place, terms.load(held[term])) for step, place, term in wanted)
        return Block.of(*computed, *added, arrays=(place.array for place in held.values()))

    def _targets(self, step: Store, in_row: dict[Store, Place]) -> tuple[Place, Place]:
        return (in_row[step], self.by_point[step].at(self.column)) if step in in_row else (step.place, step.place)

    def rest_of_row(self) -> Block:
        """What stands for the inner loop."""
        index = self.rows.index
        return Block.of(*(_step(step, step.place, terms.load(sums.at(index))) for step, sums in self.by_point.items()))


def _signed(signs: Signs, step: Store, term: Term) -> Term:
    """A sum forgets the sign of a zero. A product or an extreme does not."""
    return signs.loosely(term) if step.combiner == "add" else signs.exactly(term)


def _cost(roots: list[Term], row: Symbol, column: Symbol) -> int:
    places = {place for root in roots for place in loaded_places(root)}
    strided = sum(row in at.symbols and typical_step(at, column) > typical_step(at, row) for at in places)
    return sum(map(term_cost, subterms(roots))) + len(roots) + _ACROSS_ROWS * strided


def _identity(step: Store) -> Any:
    assert step.combiner is not None
    return identity_of(step.combiner, step.value.dtype)


def _is_neutral(step: Store, term: Term) -> bool:
    return isinstance(term, Literal) and bool(term.number == _identity(step))


def _start(step: Store, place: Place) -> Store:
    return Store(place, terms.literal(_identity(step), step.value.dtype), spans=step.spans)


def _step(like: Store, place: Place, term: Term) -> Store:
    return Store(place, term, like.combiner, spans=like.spans)
