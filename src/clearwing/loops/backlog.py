"""The updates of a matrix that have been put off, and the code that notes and makes them.

Each has a slot, which holds its factors. Each row and column has a bit for each slot, and an element awaits the updates
whose bits both have. It gets them in their order, so the result is the same to the bit.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from clearwing.ir.types import INT64
from clearwing.loops import terms
from clearwing.loops.arrays import Array, Place
from clearwing.loops.effort import slim
from clearwing.loops.nests import fresh_index, fresh_indices, nest
from clearwing.loops.outer_updates import OuterUpdate
from clearwing.loops.rewriter import Rewriter
from clearwing.loops.statements import Assign, Block, If, Statement, Store
from clearwing.loops.terms import Term
from clearwing.symbolic import Dim, Symbol, floor_divide, hint

_SLOTS = 8  # At most, since a matrix of bytes has bytes for its bits.
_AXES = _ROWS, _COLUMNS = 0, 1


class Backlog:
    def __init__(self, update: OuterUpdate) -> None:
        self.update, self.matrix, self.spans = update, update.matrix, update.columns.spans
        self._set = partial(Store, spans=self.spans)
        self._assign = partial(Assign, spans=self.spans)
        self._if = partial(If, spans=self.spans)
        self.word = np.dtype(f"u{min(self.matrix.dtype.itemsize, 8)}")
        self.none, self.all = terms.literal(0, self.word), terms.literal((1 << _SLOTS) - 1, self.word)
        self.count = Array("pending", INT64).at()
        self.bits = [Array.dense("awaits", self.word, (extent,)) for extent in self.matrix.shape]
        self.ends = [(Array("first", INT64).at(), Array("end", INT64).at()) for _ in _AXES]  # Of the lines with bits.
        self.factors = {
            (axis, term): Array.dense("factors", term.dtype, (_SLOTS, self.matrix.shape[axis]))
            for axis in _AXES
            for term in update.factors[axis]
        }

    def around(self, loop: Statement | Block) -> Block:
        """Elements that await nothing compute with the factors too, so none is left unset."""
        variables = [place.array for place in (self.count, *self.ends[_ROWS], *self.ends[_COLUMNS])]
        start = Block.of(*map(self._zeroed, self.factors.values()), self._clear())
        return Block.of(start, loop, self.finish(), arrays=[*variables, *self.bits, *self.factors.values()])

    def note(self) -> Block:
        """In place of the update's nest. Once the slots are full, it makes all their updates."""
        rows, columns = self.update.rows, self.update.columns
        slot = Symbol("slot", 0, _SLOTS - 1, _SLOTS // 2)

        return Block.of(
            self._assign(slot, terms.load(self.count)),
            self._set(self.count, terms.index(slot + 1)),
            *map(self._widened, _AXES),
            replace(columns, body=self._noted(_COLUMNS, slot), lean=True),
            replace(rows, body=rows.body.replacing({columns: self._noted(_ROWS, slot)}), lean=True),
            self._if(terms.all_nonnegative([slot + 1 - _SLOTS]), Block.of(self._make_all(), self._clear())),
        )

    def finish(self) -> Block:
        """Makes whichever updates are left."""
        return self._each_line(_ROWS, unless=self.none)

    def catch_up(self, axis: int, position: Term) -> Block:
        """Brings one row or column up to date, if there is such a line."""
        line, at = Symbol("line"), Symbol("at", 0, self.matrix.shape[axis] - 1)
        found = Block.of(self._assign(at, terms.index(line)), self._line(axis, at, unless=self.none))
        return Block.of(self._assign(line, position), self._if(terms.all_nonnegative([line, at.high - line]), found))

    # Noting

    def _noted(self, axis: int, slot: Symbol) -> Block:
        at = self.update.element.indices[axis]
        bits = self.bits[axis].at(at)
        factors = (self._set(self.factors[axis, term].at(slot, at), term) for term in self.update.factors[axis])
        return Block.of(*factors, self._set(bits, terms.apply("bitwise_or", terms.load(bits), self._bit(slot))))

    def _widened(self, axis: int) -> Block:
        sides = zip(self.ends[axis], ("minimum", "maximum"), map(terms.index, self.update.span(axis)), strict=True)
        return Block.of(*(self._set(end, terms.apply(name, terms.load(end), to)) for end, name, to in sides))

    def _clear(self) -> Block:
        starts = [self._set(first, terms.index(n)) for (first, _), n in zip(self.ends, self.matrix.shape, strict=True)]
        zeros = [self._set(place, terms.literal(0)) for place in (self.count, *(end for _, end in self.ends))]
        return Block.of(*starts, *zeros, *map(self._zeroed, self.bits))

    def _zeroed(self, array: Array) -> Block:
        at = fresh_indices(array.shape)
        return slim(nest(at, self._set(array.at(*at), terms.literal(0, array.dtype)), self.spans))

    # Updating

    def _make_all(self) -> Block:
        """If the loop may skip rows, they go one by one unless most await everything."""
        columns = self._each_line(_COLUMNS, unless=self.all)
        if not self.update.skips_rows:
            return Block.of(self._each_line(_ROWS, unless=self.all), columns, self._sweep())
        (row, define), full = self._range(_ROWS), Array("full", INT64).at()
        is_full = terms.cast(terms.apply("equal", self._bits_of(_ROWS, row), self.all), INT64)
        count = Block.of(
            self._set(full, terms.literal(0)), slim(nest([row], self._set(full, is_full, "add"), self.spans))
        )
        are_most = terms.apply("greater", terms.load(full), terms.index(floor_divide(row.high - row.low, 2)))
        rows = self._each_line(_ROWS, unless=terms.apply("where", are_most, self.all, self.none))
        return Block.of(define, count, rows, self._if(are_most, Block.of(columns, self._sweep())), arrays=[full.array])

    def _sweep(self) -> Block:
        """Once each line has all bits or none, an element needs no test between one update and the next."""
        (row, define_rows), (column, define_columns) = map(self._range, _AXES)
        held, slot, element = self._variable(), fresh_index(_SLOTS, name="slot"), self.matrix.at(row, column)
        steps = Block.of(
            self._set(held, terms.load(element)),
            nest([slot], self._steps(element, held, slot), self.spans, [slot]),
            self._set_if(self._is_set(self._awaited(element)), element, held),
            arrays=[held.array],
        )
        return Block.of(define_rows, define_columns, nest([row, column], steps, self.spans))

    def _each_line(self, axis: int, unless: Term) -> Block:
        line, define = self._range(axis)
        is_common = axis == _ROWS and self.update.skips_rows  # Else too few await anything for threads to gain.
        return Block.of(define, nest([line], self._line(axis, line, unless), self.spans, () if is_common else [line]))

    def _line(self, axis: int, at: Symbol, unless: Term) -> If:
        """It gets what it awaits, `unless` its bits are those."""
        bits, count = self.bits[axis].at(at), Symbol("count", 0, _SLOTS, _SLOTS // 2)
        (along, define), slot = self._range(1 - axis), fresh_index(count, name="slot")
        line = slim(self._row(at, along, slot) if axis == _ROWS else self._column(along, at, slot))
        differs = (terms.apply("not_equal", terms.load(bits), other) for other in (self.none, unless))
        body = Block.of(self._assign(count, terms.load(self.count)), define, line, self._set(bits, self.none))
        return self._if(terms.apply("bitwise_and", *differs), body)

    def _row(self, row: Symbol, column: Symbol, slot: Symbol) -> Statement | Block:
        """A pass for each update that it awaits, which in a sparse matrix may be few."""
        element = self.matrix.at(row, column)
        sweep = Block.of(nest([column], self._step_if_due(element, element, slot), self.spans))
        return nest([slot], self._if(self._has(self._bits_of(_ROWS, row), slot), sweep), self.spans, [slot])

    def _column(self, row: Symbol, column: Symbol, slot: Symbol) -> Statement | Block:
        """One pass, since each element has a cache line to itself."""
        element, held = self.matrix.at(row, column), self._variable()
        steps = nest([slot], self._step_if_due(element, held, slot), self.spans, [slot])
        load, store = self._set(held, terms.load(element)), self._set(element, terms.load(held))
        return nest([row], Block.of(load, steps, store, arrays=[held.array]), self.spans)

    def _step_if_due(self, element: Place, held: Place, slot: Symbol) -> Block:
        tried = self._variable()
        keep = self._set_if(self._has(self._awaited(element), slot), held, tried)
        return Block.of(
            self._set(tried, terms.load(held)), self._steps(element, tried, slot), keep, arrays=[tried.array]
        )

    def _steps(self, element: Place, held: Place, slot: Symbol) -> Block:
        """One slot's update of an element, which is `held` in a variable."""
        rewriter = Rewriter(relocate=lambda place: held if place == self.update.element else place)
        for (axis, term), factors in self.factors.items():
            rewriter.done[term] = terms.load(factors.at(slot, element.indices[axis]), term.spans)
        return rewriter(self.update.columns.body)

    def _range(self, axis: int) -> tuple[Symbol, Block]:
        """An index for the lines that may await something, and what defines its bounds."""
        extent, (first, end) = self.matrix.shape[axis], map(terms.load, self.ends[axis])
        start, stop = (Symbol(name, 0, extent, hint(at)) for name, at in zip(("first", "end"), self.update.span(axis)))
        ends = terms.apply("maximum", first, terms.literal(0)), terms.apply("minimum", end, terms.index(extent))
        return fresh_index(stop, start), Block.of(*map(self._assign, (start, stop), ends))

    def _variable(self) -> Place:
        return Array(self.matrix.name, self.matrix.native_dtype).at()

    def _bits_of(self, axis: int, line: Dim) -> Term:
        return terms.load(self.bits[axis].at(line))

    def _awaited(self, element: Place) -> Term:
        return terms.apply("bitwise_and", *map(self._bits_of, _AXES, element.indices))

    def _bit(self, slot: Symbol) -> Term:
        return terms.apply("left_shift", terms.literal(1, self.word), terms.cast(terms.index(slot), self.word))

    def _has(self, bits: Term, slot: Symbol) -> Term:
        return self._is_set(terms.apply("bitwise_and", bits, self._bit(slot)))

    def _is_set(self, bits: Term) -> Term:
        return terms.apply("not_equal", bits, self.none)

    def _set_if(self, test: Term, target: Place, source: Place) -> Store:
        return self._set(target, terms.apply("where", test, terms.load(source), terms.load(target)))
