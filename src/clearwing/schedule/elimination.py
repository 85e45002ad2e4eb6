"""Gaussian elimination and Cholesky's method on one small matrix, with no index that depends on its entries.

A loop over many matrices can therefore be a vector. For a tiny one the steps are written out, and stay in registers.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from clearwing.ir.types import BOOL, FLOAT64, DType
from clearwing.loops import terms
from clearwing.loops.nests import fresh_index, nest
from clearwing.loops.statements import If, Store
from clearwing.loops.terms import Term, apply
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import Dim, floor_divide, hint, modulo

IN_REGISTERS = 4
_SAFE_DIGITS = 200  # No product of clear pivots overflows or underflows, if that of as many entries has no more.


class Tableau:
    """A square matrix of some `size`, with `columns` of right-hand sides beside it.

    If it `is_alone`, and not one of a stack, its rows may be vectors.
    """

    def __init__(self, space: Workspace, size: int, columns: int, dtype: DType, is_alone: bool) -> None:
        self.space, self.size, self.width, self.dtype = space, size, size + columns, dtype
        self.is_tiny, self.is_alone = max(size, columns) <= IN_REGISTERS, is_alone
        self.entries = space.temporary(dtype, (size, self.width))
        self.sign = self.space.variable(terms.literal(1, dtype))  # That of the permutation of its rows.

    def __getitem__(self, at: Indices) -> Term:
        return terms.load(self.entries.at(*at))

    def each_entry(self, start: int, stop: int, step: Callable[[Indices], None]) -> None:
        """Of the columns from `start` to `stop`. For a stack it is one loop, whose strided code is not repeated."""
        if self.is_alone:
            self._each(0, self.size, lambda i: self._along_row(start, stop, lambda j: step((i, j))))
        else:
            count = stop - start
            self._each(0, self.size * count, lambda n: step((floor_divide(n, count), start + modulo(n, count))))

    def fill(self, start: int, stop: int, entry: Callable[[Indices], Term]) -> None:
        self.each_entry(start, stop, lambda at: self._set(at, entry((at[0], at[1] - start))))

    def over_diagonal(self, name: str, of: Callable[[Term], Term] = lambda entry: entry) -> Term:
        return reduce(partial(apply, name), (of(self[k, k]) for k in range(self.size)))

    @property
    def determinant(self) -> Term:
        """Once it is an upper triangle."""
        return self._keep(apply("multiply", self.over_diagonal("multiply"), terms.load(self.sign)))

    def eliminate(self) -> None:
        """Leaves an upper triangle, by partial pivoting."""

        def clear_column(k: Dim) -> None:
            self._bring_up_pivot(k)
            over_pivot = self._divider(self[k, k])

            def reduce_row(i: Dim) -> None:
                ratio = self._keep(over_pivot(self[i, k]))
                self._along_row(k + 1, self.width, lambda j: self._set((i, j), _less(self[i, j], ratio, self[k, j])))

            self._each(k + 1, self.size, reduce_row)

        self._each(0, self.size - 1, clear_column)

    def eliminate_clearly(self, margin: float) -> Term:
        """Also says whether every pivot is over that share of the largest entry, which is moderate."""
        largest = self.space.variable(_real(0))
        self.each_entry(0, self.size, lambda at: self.space.add(Store(largest, _magnitude(self[at]), "maximum")))
        self.eliminate()
        scale, limit = terms.load(largest), 10 ** (_SAFE_DIGITS / max(self.size, IN_REGISTERS))
        is_moderate = apply("bitwise_and", apply("less", _real(1 / limit), scale), apply("less", scale, _real(limit)))
        are_clear = self.over_diagonal("bitwise_and", lambda pivot: _is_clear(_magnitude(pivot), scale, margin))
        return self._keep(apply("bitwise_and", is_moderate, are_clear))

    def substitute(self) -> None:
        """Turns the right-hand sides of an upper triangle into the solutions."""

        def solve_row(k: Dim) -> None:
            over_pivot = self._divider(self[k, k])

            def solve(j: Dim) -> None:
                self._set((k, j), over_pivot(self._less_products((k, j), k + 1, self.size, lambda i: (i, j))))

            self._along_row(self.size, self.width, solve)

        self._each(0, self.size, lambda step: solve_row(self.size - 1 - step))

    def has_finite_solutions(self) -> Term:
        """A complex quotient can overflow on the way to a result that does not."""
        finite = self.space.variable(terms.literal(True, BOOL))
        self.each_entry(
            self.size, self.width, lambda at: self.space.add(Store(finite, apply("isfinite", self[at]), "bitwise_and"))
        )
        return terms.load(finite)

    def factor_clearly(self, margin: float) -> Term:
        """Leaves Cholesky's factor in the lower triangle. Says whether each pivot kept that share of its entry."""
        are_clear = self.space.variable(terms.literal(True, BOOL))

        def factor_column(k: Dim) -> None:
            def remainder(i: Dim) -> Term:
                return self._less_products((i, k), 0, k, lambda j: (k, j))

            pivot = remainder(k)
            self.space.add(Store(are_clear, _is_clear(pivot, _magnitude(self[k, k]), margin), "bitwise_and"))
            self._set((k, k), apply("sqrt", pivot))
            over_pivot = self._divider(self[k, k])
            self._each(k + 1, self.size, lambda i: self._set((i, k), over_pivot(remainder(i))))

        self._each(0, self.size, factor_column)
        return terms.load(are_clear)

    def _bring_up_pivot(self, k: Dim) -> None:
        """Row numbers are floats, which share the lanes of the entries."""
        space, best, row = self.space, self.space.variable(_magnitude(self[k, k])), self.space.variable(_real(-1))

        def compare(i: Dim) -> None:
            candidate = self._keep(_magnitude(self[i, k]))
            wins = self._keep(apply("greater", candidate, terms.load(best)))
            for place, value in ((best, candidate), (row, terms.cast(terms.index(i), FLOAT64))):
                space.add(Store(place, apply("where", wins, value, terms.load(place))))

        def swap_if_chosen(i: Dim) -> None:
            is_chosen = self._keep(apply("equal", terms.load(row), terms.cast(terms.index(i), FLOAT64)))

            def swap(j: Dim) -> None:
                upper, lower = self._keep(self[k, j]), self._keep(self[i, j])
                self._set((k, j), apply("where", is_chosen, lower, upper))
                self._set((i, j), apply("where", is_chosen, upper, lower))

            swaps = space.block(partial(self._along_row, k, self.width, swap))
            space.add(swaps if self.is_tiny else If(is_chosen, swaps))

        self._each(k + 1, self.size, compare)
        self._each(k + 1, self.size, swap_if_chosen)
        sign, has_swapped = terms.load(self.sign), apply("greater", terms.load(row), _real(0))
        space.add(Store(self.sign, apply("where", has_swapped, apply("negative", sign), sign)))

    def _divider(self, pivot: Term) -> Callable[[Term], Term]:
        """A tiny system is solved even if a pivot is too small to have a reciprocal."""
        if self.is_tiny:
            return lambda value: apply("divide", value, pivot)
        reciprocal = self._keep(apply("divide", terms.literal(1, self.dtype), pivot))
        return lambda value: apply("multiply", value, reciprocal)

    def _less_products(self, at: Indices, start: Dim, stop: Dim, partner: Callable[[Dim], Indices]) -> Term:
        """An entry, less the products of some others of its row with their partners."""
        rest = self.space.variable(self[at])

        def subtract(j: Dim) -> None:
            self.space.add(Store(rest, _less(terms.load(rest), self[at[0], j], self[partner(j)])))

        self._each(start, stop, subtract)
        return terms.load(rest)

    def _each(self, start: Dim, stop: Dim, step: Callable[[Dim], None], is_free: bool = False) -> None:
        if self.is_tiny:
            for index in range(hint(start), hint(stop)):
                step(index)
            return
        at = fresh_index(stop, start)
        self.space.add(nest([at], self.space.block(partial(step, at)), self.space.spans, [] if is_free else [at]))

    def _along_row(self, start: Dim, stop: Dim, step: Callable[[Dim], None]) -> None:
        self._each(start, stop, step, is_free=self.is_alone)

    def _set(self, at: Indices, value: Term) -> None:
        self.space.add(Store(self.entries.at(*at), value))

    def _keep(self, term: Term) -> Term:
        return terms.load(self.space.variable(term))


def _real(number: float) -> Term:
    return terms.literal(number, FLOAT64)


def _less(value: Term, factor: Term, other: Term) -> Term:
    return apply("subtract", value, apply("multiply", factor, other))


def _magnitude(entry: Term) -> Term:
    """As LAPACK takes it."""
    parts = [apply("real", entry), apply("imag", entry)] if entry.dtype.kind == "c" else [entry]
    return reduce(partial(apply, "add"), (apply("absolute", part) for part in parts))


def _is_clear(pivot: Term, scale: Term, margin: float) -> Term:
    return apply("greater", pivot, apply("multiply", scale, _real(margin)))
