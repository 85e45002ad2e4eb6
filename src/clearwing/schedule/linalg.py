"""Small solvers, factors and determinants without Python: by our own elimination, or else by LAPACK directly.

As in NumPy, single precision is computed in double. Whether a matrix is singular, or definite, can turn on the last
bit, so one that comes close is left to LAPACK, unless it is a tiny real system that the user's loop solves.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.ir.types import BOOL, FLOAT64
from clearwing.loops import terms
from clearwing.loops.arrays import Place, View, typical_extent
from clearwing.loops.effort import chill
from clearwing.loops.nests import fresh_indices, nest, spanned_by
from clearwing.loops.statements import Block, Fail, If, Routine, Store
from clearwing.loops.terms import Term, apply
from clearwing.schedule.elimination import IN_REGISTERS, Tableau
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import IndexMap, Shape, axis, free_symbols, hint, product

_LEAST_STACK = 16
_MOST_ENTRIES = 512  # Of a matrix and its right-hand sides.
_ON_ONE_THREAD = 200  # A larger matrix goes to NumPy, whose LAPACK then has all the cores.
_FORTRAN = (1, 0)
_SINGULAR = ops.Check(np.linalg.LinAlgError, "Singular matrix")
_NOT_DEFINITE = ops.Check(np.linalg.LinAlgError, "Matrix is not positive definite")
_DETERMINANTS = np.linalg.det, np.linalg.slogdet
_SOLVERS = np.linalg.solve, np.linalg.inv
_ARITY = {np.linalg.solve: 2, np.linalg.inv: 1, np.linalg.cholesky: 1} | dict.fromkeys(_DETERMINANTS, 1)
_ZERO = terms.literal(0, FLOAT64)
_CLEAR_PIVOT, _SOLVABLE_PIVOT = 1e-5, 1e-11  # Relative to the entries that it comes from.


def lower_linalg(space: Workspace, node: Node, is_repeated: bool, call_numpy: Callable[[Node], None]) -> bool:
    """Lowers a `Call` if it is one of these routines on small matrices, and says whether it did."""
    op = node.op
    assert isinstance(op, ops.Call)
    arity = next((count for function, count in _ARITY.items() if function is op.function), None)
    if op.effects or op.keywords or arity != len(node.inputs) or op.arguments != tuple(map(ops.Operand, range(arity))):
        return False
    matrix, sides = node.inputs[0], node.inputs[-1]
    dtypes = "fdFD" if op.function in _SOLVERS else "fd"
    if any(value.dtype.char not in dtypes or 0 in value.shape for value in (*node.inputs, *node.outputs)):
        return False
    size, batch, one_column = matrix.shape[-1], matrix.shape[:-2], len(sides.shape) == 1
    if (not one_column and sides.shape[:-2] != batch) or hint(size) > _ON_ONE_THREAD:
        return False
    shape = size, (1 if one_column else sides.shape[-1]) if op.function in _SOLVERS else 0
    is_tiny = all(isinstance(extent, int) and extent <= IN_REGISTERS for extent in shape)
    is_small = not free_symbols(*shape) and hint(size * sum(shape)) <= _MOST_ENTRIES
    is_own = is_tiny or (is_small and (is_repeated or _is_stack(batch)))
    has_routine = space.machine.has_blas and matrix.dtype.kind == "f" and op.function not in _DETERMINANTS
    if not is_own and not has_routine:
        return False

    system = _System(space, node, fresh_indices(batch), shape)
    routine = system.solve_by_lapack if op.function in _SOLVERS else system.factor_by_lapack
    by_lapack = partial(system.each, routine) if has_routine else partial(system.by_numpy, call_numpy)
    if is_tiny and op.function in _SOLVERS and matrix.dtype.kind == "f" and is_repeated and not _is_stack(batch):
        system.each(system.solve_at_any_rate)
    elif is_own:
        own = system.solve if op.function in _SOLVERS else system.determinant
        system.each_unless_in_doubt(system.factor if op.function is np.linalg.cholesky else own, by_lapack)
    else:
        by_lapack()
    return True


def _is_stack(batch: Shape) -> bool:
    return typical_extent(product(batch)) >= _LEAST_STACK


class _System:
    """One matrix of a batch, its right-hand sides of some `shape`, and the places for the answers."""

    def __init__(self, space: Workspace, node: Node, batch: Indices, shape: Shape) -> None:
        self.space, self.node, self.batch, self.shape = space, node, batch, shape
        self.size, self.columns = map(hint, shape)
        self.dtype = np.result_type(node.inputs[0].dtype, FLOAT64)
        self.results = [space.storage(output) for output in node.outputs]

    @property
    def out(self) -> View:
        (result,) = self.results
        shape = self.shape[0], self.shape[1] if self.columns else self.shape[0]
        return result.whole().reindex(IndexMap(shape, (*self.batch, axis(0), axis(1))[: len(result.shape)]))

    def each(self, method: Callable[[], None]) -> None:
        self.space.add(nest(self.batch, self.space.block(method), self.node.spans))

    def each_unless_in_doubt(self, method: Callable[[], Term], otherwise: Callable[[], None]) -> None:
        """`method` tells whether its answer is sure."""
        space = self.space
        are_sure = space.variable(terms.literal(True, BOOL), "sure")
        self.each(lambda: space.add(Store(are_sure, method(), "bitwise_and")))
        space.add(If(terms.load(are_sure), Block(), space.block(otherwise).map(chill)))

    def by_numpy(self, call_numpy: Callable[[Node], None]) -> None:
        call_numpy(self.node)
        for output, result in zip(self.node.outputs, self.results, strict=True):
            self.space.copy(result.whole(), output)
            self.space.views[output] = result.whole()

    def left(self, at: Indices) -> Term:
        return terms.cast(self.space.elements()(self.node.inputs[0], self.batch + at), self.dtype)

    def right(self, at: Indices) -> Term:
        if len(self.node.inputs) == 1:
            return terms.cast(apply("equal", *map(terms.index, at)), self.dtype)
        sides = self.node.inputs[1]
        entry = self.space.elements()(sides, at[:1] if len(sides.shape) == 1 else self.batch + at)
        return terms.cast(entry, self.dtype)

    def solve(self) -> Term:
        tableau = self._tableau()
        is_sure = tableau.eliminate_clearly(_SOLVABLE_PIVOT)
        self._give_solutions(tableau)
        return apply("bitwise_and", is_sure, tableau.has_finite_solutions()) if self.dtype.kind == "c" else is_sure

    def solve_at_any_rate(self) -> None:
        """With no call to fall back on, the loops around it can be vectors too."""
        tableau = self._tableau()
        tableau.eliminate()
        self._fail_if(tableau.over_diagonal("bitwise_or", lambda pivot: apply("equal", pivot, _ZERO)), _SINGULAR)
        self._give_solutions(tableau)

    def determinant(self) -> Term:
        tableau = self._tableau()
        is_sure = tableau.eliminate_clearly(_CLEAR_PIVOT)
        value = tableau.determinant
        logarithmic = apply("sign", value), apply("log", apply("absolute", value))
        for result, answer in zip(self.results, logarithmic if len(self.results) == 2 else [value], strict=True):
            self._answer(result.at(*self.batch), answer)
        return is_sure

    def factor(self) -> Term:
        tableau = self._tableau()
        is_sure = tableau.factor_clearly(_CLEAR_PIVOT)
        tableau.each_entry(0, self.size, lambda at: self._answer(self.out.at(*at), _if_lower(at, tableau[at])))
        return is_sure

    def solve_by_lapack(self) -> None:
        sides = self.space.temporary(FLOAT64, self.shape, _FORTRAN).whole()
        self.space.fill(sides, self.right)
        self._run("gesv", _SINGULAR, sides)
        self.space.fill(self.out, lambda at: terms.cast(terms.load(sides.at(*at)), self.out.array.dtype))

    def factor_by_lapack(self) -> None:
        lower = self._run("potrf", _NOT_DEFINITE)
        self.space.fill(self.out, lambda at: terms.cast(_if_lower(at, terms.load(lower.at(*at))), self.out.array.dtype))

    def _tableau(self) -> Tableau:
        tableau = Tableau(self.space, self.size, self.columns, self.dtype, not _is_stack(spanned_by(self.batch)))
        tableau.fill(0, self.size, self.left)
        tableau.fill(self.size, tableau.width, self.right)
        return tableau

    def _give_solutions(self, tableau: Tableau) -> None:
        def give(at: Indices) -> None:
            self._answer(self.out.at(at[0], at[1] - self.size), tableau[at])

        tableau.substitute()
        tableau.each_entry(self.size, tableau.width, give)

    def _run(self, routine: str, check: ops.Check, *others: View) -> View:
        """Runs a routine on a copy of the matrix, and gives that copy."""
        space, size = self.space, self.shape[0]
        matrix, failed = space.temporary(FLOAT64, (size, size), _FORTRAN).whole(), space.temporary(BOOL)
        space.fill(matrix, self.left)
        space.add(Routine(routine, (), (matrix, *others, failed.whole())))
        self._fail_if(terms.load(failed.at()), check)
        return matrix

    def _answer(self, place: Place, value: Term) -> None:
        self.space.add(Store(place, terms.cast(value, place.array.dtype)))

    def _fail_if(self, condition: Term, check: ops.Check) -> None:
        self.space.add(If(condition, Block.of(Fail(check, protects=False, spans=self.node.spans))))


def _if_lower(at: Indices, entry: Term) -> Term:
    return apply("where", terms.all_nonnegative([at[0] - at[1]]), entry, _ZERO)
