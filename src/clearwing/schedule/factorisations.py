"""The routines of `np.linalg` on stacks of small matrices, or on one in a loop, where Python would take the longest."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import linalg

from clearwing.ir import ops
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import FLOAT64, INT32, INT64, DType
from clearwing.loops import terms
from clearwing.loops.arrays import View, typical_extent
from clearwing.loops.statements import Assign
from clearwing.loops.terms import Term, apply
from clearwing.schedule.gufuncs import call_gufunc, converted, copied, is_routine, scalar
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import IndexMap, at_most, axis, maximum, minimum

_ON_ONE_THREAD = 96**3  # The volume of a factorisation. A larger one goes to NumPy, whose LAPACK has all the cores.
_RUN_ELEMENTS = 512  # The matrices of one call share their workspace.

_COMPLAINTS: dict[Any, str | None] = {
    **dict.fromkeys((linalg.det, linalg.slogdet)),
    **dict.fromkeys((linalg.solve, linalg.inv), "Singular matrix"),
    **dict.fromkeys((linalg.eigh, linalg.eigvalsh), "Eigenvalues did not converge"),
    linalg.cholesky: "Matrix is not positive definite",
    linalg.svd: "SVD did not converge",
    linalg.lstsq: "SVD did not converge in Linear Least Squares",
    linalg.qr: "Incorrect argument found while performing QR factorization",
}
_SIDES = {"L": "lo", "U": "up"}


def lower_factorisation(space: Workspace, node: Node, is_repeated: bool) -> bool:
    """Lowers a `Call` if it is one of these, and says whether it did."""
    op = node.op
    assert isinstance(op, ops.Call)
    if not is_routine(op, node.inputs, _COMPLAINTS) or any(0 in value.shape for value in node.inputs):
        return False
    *stack, rows, columns = map(typical_extent, node.inputs[0].shape)
    if not (stack or is_repeated) or rows * columns * min(rows, columns) > _ON_ONE_THREAD:
        return False
    call = _Call(space, node, op, max(_RUN_ELEMENTS // max(rows * columns, 1), 1))
    return {linalg.qr: call.qr, linalg.lstsq: call.lstsq}.get(op.function, call.plainly)()


class _Call:
    """Each way of lowering it says whether it could."""

    def __init__(self, space: Workspace, node: Node, op: ops.Call, run: int) -> None:
        self.space, self.node, self.op, self.run = space, node, op, run
        self.matrix = node.inputs[0]
        self.stack, (self.rows, self.columns) = self.matrix.shape[:-2], self.matrix.shape[-2:]
        self.dtype = _in_double(self.matrix.dtype)

    def plainly(self) -> bool:
        """Where the gufunc's operands and results are the function's."""
        space, node = self.space, self.node
        operands = [self._operand(value) for value in node.inputs]
        if len(shape := operands[-1].shape) == 1:  # One vector serves the whole stack.
            operands[-1] = operands[-1].reindex(IndexMap.broadcast(shape, self.stack + shape))
        results = [space.temporary(_in_double(value.dtype), value.shape).whole() for value in node.outputs]
        self._call(self._name(), operands, results)
        for value, result in zip(node.outputs, results, strict=True):
            self._deliver(value, result)
        return True

    def _name(self) -> str:
        name, options = self.op.function.__name__, self.op.keywords
        match name:
            case "solve" if len(self.node.inputs[1].shape) == 1:
                return "solve1"
            case "eigh" | "eigvalsh":
                return f"{name}_{_SIDES[options['UPLO']]}"
            case "cholesky":
                return "cholesky_up" if options.get("upper") else "cholesky_lo"
            case "svd" if "full_matrices" in options:
                return "svd_f" if options["full_matrices"] else "svd_s"
        return str(name)

    def qr(self) -> bool:
        space, (*basis, triangle) = self.space, self.node.outputs
        is_complete = self.op.keywords["mode"] == "complete" and not at_most(self.rows, self.columns)
        if is_complete and not at_most(self.columns + 1, self.rows):
            return False
        packed = copied(space, space.in_memory(self.matrix), self.dtype)
        scales = space.temporary(self.dtype, (*self.stack, minimum(self.rows, self.columns))).whole()
        self._call("qr_r_raw", [packed], [packed, scales])
        for value in basis:
            result = space.temporary(self.dtype, value.shape).whole()
            self._call("qr_complete" if is_complete else "qr_reduced", [packed, scales], [result])
            self._deliver(value, result)
        zero = terms.literal(0, triangle.dtype)
        space.fill(
            space.storage(triangle).whole(),
            lambda at: terms.choose([at[-1] - at[-2]], terms.cast(terms.load(packed.at(*at)), zero.dtype), zero),
        )
        return True

    def lstsq(self) -> bool:
        space, node, rows, columns = self.space, self.node, self.rows, self.columns
        solution, residuals, rank, singular = node.outputs
        is_matrix = len(solution.shape) == 2
        width = solution.shape[1] if is_matrix else 1
        if not at_most(1, width):
            return False
        sides = self._operand(node.inputs[1])
        sides = sides.reindex(IndexMap((rows, width), (axis(0), axis(1))[: len(sides.shape)]))
        types = (self.dtype, (columns, width)), (FLOAT64, (width,)), (INT32, ()), (FLOAT64, singular.shape)
        found, squares, count, values = (space.temporary(*type_).whole() for type_ in types)
        inputs = [self._operand(self.matrix), sides, scalar(space, self._cutoff())]
        self._call("lstsq", inputs, [found, squares, count, values])

        def element(at: tuple[Any, ...]) -> Term:
            number = terms.cast(terms.load(found.at(at[0], at[1] if is_matrix else 0)), solution.dtype)
            return terms.choose([rows - 1], number, terms.literal(0, solution.dtype))

        space.fill(space.storage(solution).whole(), element)
        is_full = apply("equal", terms.cast(terms.load(count.at()), INT64), terms.index(columns))
        has_residuals = apply("bitwise_and", is_full, terms.all_nonnegative([rows - columns - 1]))
        space.add(Assign(node.symbols[0], apply("where", has_residuals, terms.index(width), terms.index(0))))
        self._deliver(residuals, squares.reindex(IndexMap.identity(residuals.shape)))
        self._deliver(rank, count)
        self._deliver(singular, values)
        return True

    def _cutoff(self) -> Term:
        match self.op.keywords["rcond"]:
            case ops.Operand(position):
                return terms.cast(self.space.elements()(self.node.inputs[position]), FLOAT64)
            case None:
                longest = terms.cast(terms.index(maximum(self.rows, self.columns)), FLOAT64)
                return apply("multiply", longest, terms.literal(np.finfo(float).eps, FLOAT64))
            case number:
                return terms.literal(number, FLOAT64)

    def _call(self, name: str, inputs: list[View], outputs: list[View]) -> None:
        complaint = _COMPLAINTS[self.op.function]
        failure = ops.Check(linalg.LinAlgError, complaint) if complaint else None
        call_gufunc(self.space, name, inputs, outputs, self.stack, self.run, failure)

    def _operand(self, value: Value) -> View:
        return converted(self.space, self.space.in_memory(value), self.dtype)

    def _deliver(self, value: Value, result: View) -> None:
        self.space.views[value] = converted(self.space, result, value.dtype)


def _in_double(dtype: DType) -> DType:
    """NumPy's wrappers compute in nothing less."""
    return np.result_type(dtype, FLOAT64)
