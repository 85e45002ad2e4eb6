"""Calls the inner loops of NumPy's generalised ufuncs without Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, DType, Tensor
from clearwing.loops import terms
from clearwing.loops.arrays import View
from clearwing.loops.nests import divide_up, fresh_indices, nest
from clearwing.loops.statements import Block, Fail, Gufunc, If
from clearwing.loops.terms import Term
from clearwing.schedule.windows import Indices
from clearwing.schedule.workspace import Workspace
from clearwing.symbolic import Dim, IndexMap, Shape, axis, minimum

Supplier = Callable[[Indices, Dim, Dim, int], View]
"""Computes a run of items, given their outer indices, the first inner one, their count, and a limit on that."""


def call_gufunc(
    space: Workspace,
    name: str,
    inputs: Sequence[View | Supplier],
    outputs: Sequence[View],
    stack: Shape = (),
    run: int = 1,
    failure: ops.Check | None = None,
) -> None:
    """The views start with the axes of the `stack`, unless they have none. Each call takes a `run` of its items."""
    *others, length = stack or (1,)
    *indices, part = fresh_indices((*others, divide_up(length, run)))
    count = minimum(length - part * run, run)

    def items(view: View | Supplier) -> View:
        if not isinstance(view, View):
            return view(tuple(indices), part * run, count, run)
        core = view.shape[len(stack) :]
        first = (*indices, part * run + axis(0))[: len(stack) if view.shape else 0]
        return view.reindex(IndexMap((count, *core), (*first, *(axis(k + 1) for k in range(len(core))))))

    def call() -> None:
        failed = space.temporary(BOOL)
        space.add(Gufunc(name, tuple(map(items, inputs)), (*map(items, outputs), failed.whole())))
        if failure:
            space.add(If(terms.load(failed.at()), Block.of(Fail(failure, protects=False, spans=space.spans))))

    space.add(nest([*indices, part], space.block(call), space.spans))


def converted(space: Workspace, view: View, dtype: DType) -> View:
    """The view itself, if it has that dtype."""
    return view if view.array.dtype == dtype else copied(space, view, dtype)


def copied(space: Workspace, view: View, dtype: DType) -> View:
    copy = space.temporary(dtype, view.shape).whole()
    space.fill(copy, lambda at: terms.cast(terms.load(view.at(*at), space.spans), dtype))
    return copy


def scalar(space: Workspace, term: Term) -> View:
    return space.variable(term).array.whole()


def is_routine(op: ops.Call, inputs: Sequence[Value], functions: Iterable[object]) -> bool:
    """Whether it is one of these functions, as the tracer calls them: with its first arrays by position."""
    is_known = not op.effects and any(op.function is function for function in functions)
    are_first = op.arguments == tuple(map(ops.Operand, range(len(op.arguments))))
    return is_known and are_first and all(isinstance(value.type, Tensor) for value in inputs)
