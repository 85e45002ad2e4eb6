"""Small `solve`, `inv` and `cholesky` without Python: in registers if tiny, else by LAPACK directly."""

from __future__ import annotations

from functools import reduce

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Node
from clearwing.ir.types import BOOL
from clearwing.loops import terms
from clearwing.loops.arrays import View
from clearwing.loops.nests import fresh_indices, nest
from clearwing.loops.statements import Block, Fail, If, Routine, Store
from clearwing.loops.terms import Term, apply
from clearwing.schedule.machine import Machine
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import IndexMap, axis, hint

_IN_REGISTERS = 4
_ON_ONE_THREAD = 200  # A larger matrix goes to NumPy, whose LAPACK then has all the cores.
_FORTRAN = (1, 0)
_SINGULAR = ops.Check(np.linalg.LinAlgError, "Singular matrix")
_NOT_DEFINITE = ops.Check(np.linalg.LinAlgError, "Matrix is not positive definite")
_ARITY = {np.linalg.solve: 2, np.linalg.inv: 1, np.linalg.cholesky: 1}


def lower_linalg(space: Workspace, node: Node, machine: Machine) -> bool:
    """Lowers a `Call` if it is one of these routines on small real matrices, and says whether it did."""
    op = node.op
    assert isinstance(op, ops.Call)
    arity = next((count for function, count in _ARITY.items() if function is op.function), None)
    if op.effects or op.keywords or arity != len(node.inputs) or op.arguments != tuple(map(ops.Operand, range(arity))):
        return False
    matrix, result = node.inputs[0], node.output
    size, batch = matrix.shape[-1], matrix.shape[:-2]
    if any(value.dtype != np.float64 or 0 in value.shape for value in (*node.inputs, result)):
        return False
    one_column = len(node.inputs[-1].shape) == 1
    if (batch if one_column else node.inputs[-1].shape[:-2] != batch) or hint(size) > _ON_ONE_THREAD:
        return False
    columns = 1 if one_column else result.shape[-1]
    tiny = (
        all(isinstance(n, int) and n <= _IN_REGISTERS for n in (size, columns))
        and op.function is not np.linalg.cholesky
    )
    if not tiny and not machine.has_blas:
        return False

    at = fresh_indices(batch)
    targets = (*at, axis(0)) if one_column else (*at, axis(0), axis(1))
    out = space.storage(result).whole().reindex(IndexMap((size, columns), targets))
    system = _System(space, node, at, out)
    method = system.factor if op.function is np.linalg.cholesky else system.eliminate if tiny else system.solve
    space.add(nest(at, space.block(method), node.spans))
    return True


class _System:
    """One matrix of a batch, its right-hand sides, and the place for the answer."""

    def __init__(self, space: Workspace, node: Node, batch: Indices, out: View) -> None:
        self.space, self.node, self.batch, self.out = space, node, batch, out

    def left(self, at: Indices) -> Term:
        return self.space.elements()(self.node.inputs[0], self.batch + at)

    def right(self, at: Indices) -> Term:
        if len(self.node.inputs) == 1:
            return terms.cast(apply("equal", *map(terms.index, at)), self.out.array.dtype)
        sides = self.node.inputs[1]
        return self.space.elements()(sides, at[:1] if len(sides.shape) == 1 else self.batch + at)

    def eliminate(self) -> None:
        """Gaussian elimination with partial pivoting, as straight-line code."""
        size, columns = map(hint, self.out.shape)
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
            for i in range(k + 1, size):
                ratio = self._keep(apply("divide", rows[i][k], rows[k][k]))
                rows[i][k + 1 :] = [
                    self._less(a, ratio, b) for a, b in zip(rows[i][k + 1 :], rows[k][k + 1 :], strict=True)
                ]
        zeros = [apply("equal", row[k], terms.literal(0, row[k].dtype)) for k, row in enumerate(rows)]
        self._fail_if(reduce(lambda a, b: apply("bitwise_or", a, b), zeros), _SINGULAR)
        for j in range(size, size + columns):
            for k in reversed(range(size)):
                for i in range(k + 1, size):
                    rows[k][j] = self._less(rows[k][j], rows[k][i], rows[i][j])
                rows[k][j] = self._keep(apply("divide", rows[k][j], rows[k][k]))
                self.space.add(Store(self.out.at(k, j - size), rows[k][j]))

    def solve(self) -> None:
        sides = self.space.temporary(self.out.array.dtype, self.out.shape, _FORTRAN).whole()
        self.space.fill(sides, self.right)
        self._run("gesv", _SINGULAR, sides)
        self.space.fill(self.out, lambda at: terms.load(sides.at(*at)))

    def factor(self) -> None:
        lower, zero = self._run("potrf", _NOT_DEFINITE), terms.literal(0, self.out.array.dtype)
        self.space.fill(self.out, lambda at: terms.choose([at[0] - at[1]], terms.load(lower.at(*at)), zero))

    def _run(self, routine: str, check: ops.Check, *others: View) -> View:
        """Runs a routine on a copy of the matrix, and gives that copy."""
        space, size = self.space, self.out.shape[0]
        matrix, failed = space.temporary(self.out.array.dtype, (size, size), _FORTRAN).whole(), space.temporary(BOOL)
        space.fill(matrix, self.left)
        space.add(Routine(routine, (), (matrix, *others, failed.whole())))
        self._fail_if(terms.load(failed.at()), check)
        return matrix

    def _fail_if(self, condition: Term, check: ops.Check) -> None:
        self.space.add(If(condition, Block.of(Fail(check, protects=False, spans=self.node.spans))))

    def _less(self, value: Term, factor: Term, other: Term) -> Term:
        return self._keep(apply("subtract", value, apply("multiply", factor, other)))

    def _keep(self, term: Term) -> Term:
        return terms.load(self.space.variable(term))
