"""Small solvers, factors and determinants without Python: in registers if tiny, else by LAPACK directly.

As in NumPy, single precision is computed in double. Whether a determinant is zero, or a matrix definite, can turn on
the last bit, so a matrix that comes close is left to LAPACK.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.ir.types import BOOL, FLOAT32, FLOAT64
from clearwing.loops import terms
from clearwing.loops.arrays import Place, View
from clearwing.loops.effort import chill
from clearwing.loops.nests import fresh_indices, nest
from clearwing.loops.statements import Block, Fail, If, Routine, Store
from clearwing.loops.terms import Term, apply
from clearwing.schedule.machine import Machine
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import IndexMap, Shape, axis, hint

_IN_REGISTERS = 4
_ON_ONE_THREAD = 200  # A larger matrix goes to NumPy, whose LAPACK then has all the cores.
_FORTRAN = (1, 0)
_SINGULAR = ops.Check(np.linalg.LinAlgError, "Singular matrix")
_NOT_DEFINITE = ops.Check(np.linalg.LinAlgError, "Matrix is not positive definite")
_DETERMINANTS = np.linalg.det, np.linalg.slogdet
_ARITY = {np.linalg.solve: 2, np.linalg.inv: 1, np.linalg.cholesky: 1} | dict.fromkeys(_DETERMINANTS, 1)
_ZERO = terms.literal(0, FLOAT64)
_CLEAR_PIVOT = 1e-5  # Relative to the entries that it comes from.
_MODERATE = 1e60  # No product of clear pivots overflows or underflows.


def lower_linalg(space: Workspace, node: Node, machine: Machine, call_numpy: Callable[[Node], None]) -> bool:
    """Lowers a `Call` if it is one of these routines on small real matrices, and says whether it did."""
    op = node.op
    assert isinstance(op, ops.Call)
    arity = next((count for function, count in _ARITY.items() if function is op.function), None)
    if op.effects or op.keywords or arity != len(node.inputs) or op.arguments != tuple(map(ops.Operand, range(arity))):
        return False
    matrix, sides = node.inputs[0], node.inputs[-1]
    if any(value.dtype not in (FLOAT32, FLOAT64) or 0 in value.shape for value in (*node.inputs, *node.outputs)):
        return False
    size, batch, one_column = matrix.shape[-1], matrix.shape[:-2], len(sides.shape) == 1
    if (batch if one_column else sides.shape[:-2] != batch) or hint(size) > _ON_ONE_THREAD:
        return False
    shape = size, 1 if one_column else sides.shape[-1]
    is_tiny = all(isinstance(extent, int) and extent <= _IN_REGISTERS for extent in shape)
    if not is_tiny and (op.function in _DETERMINANTS or not machine.has_blas):
        return False

    system = _System(space, node, fresh_indices(batch), shape)
    by_numpy = partial(system.by_numpy, call_numpy)
    if op.function in _DETERMINANTS:
        system.each_unless_in_doubt(system.determinant, by_numpy)
    elif op.function is not np.linalg.cholesky:
        system.each(system.solve_in_registers if is_tiny else system.solve)
    elif is_tiny:
        by_lapack = partial(system.each, system.factor) if machine.has_blas else by_numpy
        system.each_unless_in_doubt(system.factor_in_registers, by_lapack)
    else:
        system.each(system.factor)
    return True


class _System:
    """One matrix of a batch, its right-hand sides of some `shape`, and the places for the answers."""

    def __init__(self, space: Workspace, node: Node, batch: Indices, shape: Shape) -> None:
        self.space, self.node, self.batch, self.shape = space, node, batch, shape
        self.size = hint(shape[0])
        self.results = [space.storage(output) for output in node.outputs]

    @property
    def out(self) -> View:
        (result,) = self.results
        return result.whole().reindex(IndexMap(self.shape, (*self.batch, axis(0), axis(1))[: len(result.shape)]))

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
        return terms.cast(self.space.elements()(self.node.inputs[0], self.batch + at), FLOAT64)

    def right(self, at: Indices) -> Term:
        if len(self.node.inputs) == 1:
            return terms.cast(apply("equal", *map(terms.index, at)), FLOAT64)
        sides = self.node.inputs[1]
        return terms.cast(self.space.elements()(sides, at[:1] if len(sides.shape) == 1 else self.batch + at), FLOAT64)

    def solve_in_registers(self) -> None:
        size, columns = self.size, hint(self.shape[1])
        rows, _ = self._eliminate(columns)
        zeros = [apply("equal", row[k], _ZERO) for k, row in enumerate(rows)]
        self._fail_if(_combined("bitwise_or", zeros), _SINGULAR)
        for j in range(size, size + columns):
            for k in reversed(range(size)):
                for i in range(k + 1, size):
                    rows[k][j] = self._less(rows[k][j], rows[k][i], rows[i][j])
                rows[k][j] = self._keep(apply("divide", rows[k][j], rows[k][k]))
                self._answer(self.out.at(k, j - size), rows[k][j])

    def determinant(self) -> Term:
        entries = (apply("absolute", self.left(at)) for at in np.ndindex(self.size, self.size))
        largest = self._keep(_combined("maximum", list(entries)))
        rows, swaps = self._eliminate(0)
        pivots = [row[k] for k, row in enumerate(rows)]
        signs = [apply("where", swap, _number(-1), _number(1)) for swap in swaps]
        product = self._keep(_combined("multiply", pivots + signs))
        logarithmic = apply("sign", product), apply("log", apply("absolute", product))
        for result, answer in zip(self.results, logarithmic if len(self.results) == 2 else [product], strict=True):
            self._answer(result.at(*self.batch), answer)
        is_moderate = apply("less", _number(1 / _MODERATE), largest), apply("less", largest, _number(_MODERATE))
        return _combined("bitwise_and", [*is_moderate, *(_is_clear(apply("absolute", x), largest) for x in pivots)])

    def factor_in_registers(self) -> Term:
        size, are_clear = self.size, []
        rows = [[self._keep(self.left((i, j))) if j <= i else _ZERO for j in range(size)] for i in range(size)]
        for k, own in enumerate(rows):
            diagonal = own[k]
            for row in rows[k:]:
                for j in range(k):
                    row[k] = self._less(row[k], row[j], own[j])
            are_clear.append(_is_clear(own[k], apply("absolute", diagonal)))
            own[k] = self._keep(apply("sqrt", own[k]))
            for row in rows[k + 1 :]:
                row[k] = self._keep(apply("divide", row[k], own[k]))
        for i, j in np.ndindex(size, size):
            self._answer(self.out.at(i, j), rows[i][j])
        return _combined("bitwise_and", are_clear)

    def solve(self) -> None:
        sides = self.space.temporary(FLOAT64, self.shape, _FORTRAN).whole()
        self.space.fill(sides, self.right)
        self._run("gesv", _SINGULAR, sides)
        self.space.fill(self.out, lambda at: terms.cast(terms.load(sides.at(*at)), self.out.array.dtype))

    def factor(self) -> None:
        lower = self._run("potrf", _NOT_DEFINITE)

        def element(at: Indices) -> Term:
            return terms.cast(terms.choose([at[0] - at[1]], terms.load(lower.at(*at)), _ZERO), self.out.array.dtype)

        self.space.fill(self.out, element)

    def _eliminate(self, columns: int) -> tuple[list[list[Term]], list[Term]]:
        """Gaussian elimination with partial pivoting, as straight-line code. It gives the rows and its swaps."""
        size, swaps = self.size, []
        rows = [
            [self._keep(self.left((i, j))) for j in range(size)]
            + [self._keep(self.right((i, j))) for j in range(columns)]
            for i in range(size)
        ]
        for k in range(size):
            for i in range(k + 1, size):
                swap = self._keep(apply("greater", apply("absolute", rows[i][k]), apply("absolute", rows[k][k])))
                pairs = list(zip(rows[k][k:], rows[i][k:], strict=True))
                rows[k][k:] = [self._keep(apply("where", swap, b, a)) for a, b in pairs]
                rows[i][k:] = [self._keep(apply("where", swap, a, b)) for a, b in pairs]
                swaps.append(swap)
            for i in range(k + 1, size):
                ratio = self._keep(apply("divide", rows[i][k], rows[k][k]))
                rows[i][k + 1 :] = [
                    self._less(a, ratio, b) for a, b in zip(rows[i][k + 1 :], rows[k][k + 1 :], strict=True)
                ]
        return rows, swaps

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

    def _less(self, value: Term, factor: Term, other: Term) -> Term:
        return self._keep(apply("subtract", value, apply("multiply", factor, other)))

    def _keep(self, term: Term) -> Term:
        return terms.load(self.space.variable(term))


def _number(number: float) -> Term:
    return terms.literal(number, FLOAT64)


def _is_clear(pivot: Term, scale: Term) -> Term:
    return apply("greater", pivot, apply("multiply", scale, _number(_CLEAR_PIVOT)))


def _combined(name: str, parts: list[Term]) -> Term:
    return reduce(lambda a, b: apply(name, a, b), parts)
