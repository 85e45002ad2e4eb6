"""Captures device code: the start of a kernel, and the primitives within it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from clearwing.array.convert import as_dim, as_stored
from clearwing.array.scalars import NumpyScalar, python_int
from clearwing.array.tracer import Tracer
from clearwing.capture.branches import branch
from clearwing.capture.builtins.table import HANDLERS, handles
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.natives import natively
from clearwing.capture.signals import Raised, Unreachable
from clearwing.capture.values import Failure
from clearwing.ir import intrinsics, ops
from clearwing.ir.graph import Value
from clearwing.ir.types import BOOL, DType, Ref, Tensor, Type
from clearwing.kernels import primitives
from clearwing.kernels.items import Item, NdItem, Position
from clearwing.kernels.limits import reserve
from clearwing.kernels.primitives import WORKER, LocalAccessor, require_groups_for
from clearwing.kernels.spaces import NdRange, Space
from clearwing.support.errors import Unsupported
from clearwing.symbolic import Dim, Symbol, dense_strides, floor_divide, hint

TARGET: ContextVar[str] = ContextVar("clearwing_target", default="cpu")
"""The kind of device that is being compiled for."""


class TracedWorker:
    """The primitives as nodes of the graph."""

    def __init__(self, context: Context) -> None:
        self.context, self.builder = context, context.builder

    def call(
        self, function: intrinsics.Intrinsic, inputs: Sequence[Value] = (), types: Sequence[Type] = (), **more: Any
    ) -> Sequence[Value]:
        op = ops.Call(function, tuple(map(ops.Operand, range(len(inputs)))), unpacks=len(types) > 1)
        return self.builder.emit(op, inputs, types, **more).outputs

    def barrier(self) -> None:
        self.call(intrinsics.Barrier())

    def fence(self) -> None:
        self.call(intrinsics.Fence())

    def private_array(self, shape: tuple[int, ...], dtype: DType, zeroed: bool) -> Tracer:
        contents = [self.builder.broadcast(self.builder.constant(0, dtype), shape)] if zeroed else []
        ref = Ref(dtype, shape, dense_strides(shape))
        return Tracer(self.builder.emit(reserve(len(shape)), contents, [ref]).output)

    def cell(self, array: Any, index: Any) -> Any:
        indices = index if isinstance(index, tuple) else (index,)
        if not isinstance(array, Tracer) or len(indices) != array.ndim:
            raise Raised(IndexError("`AtomicRef` takes an array and an integer for each of its axes"))
        return natively(lambda: array[(*(python_int(as_dim(part)) for part in indices), ...)])

    def atomic(self, cell: Tracer, operation: str, *operands: Any) -> Any:
        if operation != "load":
            natively(cell.require_writeable)
        values = [natively(as_stored, operand, cell.dtype) for operand in operands]
        if any(value.shape for value in values):
            raise Raised(TypeError("an atomic operation takes numbers, not arrays"))
        types = [Tensor(cell.dtype), *[Tensor(BOOL)] * (operation == "compare_exchange")]
        outputs = tuple(map(NumpyScalar, self.call(intrinsics.Atomic(operation), [cell.ref, *values], types)))
        return outputs if len(outputs) > 1 else outputs[0]

    def branch(self, condition: Any, unless: Callable[[], None]) -> None:
        branch(self.context, self.context.truth(condition), lambda: None, unless)


def _run_natively(function: Callable[..., Any], context: Context, /, *arguments: Any, **keywords: Any) -> Any:
    return natively(function, *arguments, **keywords)


HANDLERS.update(
    (function, functools.partial(_run_natively, function))
    for function in (primitives.PrivateArray, primitives.AtomicRef, primitives.group_barrier, primitives.atomic_fence)
)


@handles(LocalAccessor)
def _refuse_accessor(context: Context, *arguments: Any, **keywords: Any) -> Any:
    raise Unsupported("it makes a `LocalAccessor`", advice="Make it outside the kernel, and pass it as an argument.")


@contextmanager
def device_code(context: Context) -> Iterator[TracedWorker]:
    """Like the body of a loop, device code cannot have a value computed while it is being compiled."""
    worker = TracedWorker(context)
    token = WORKER.set(worker)
    context.regions += 1
    try:
        yield worker
    finally:
        context.regions -= 1
        WORKER.reset(token)


def run_body(context: Context, function: Any, arguments: Arguments, keywords: Keywords) -> Any:
    """Interprets device code. Nothing else will run it, so an error whose message needs the run is left to that."""
    try:
        return context.call(function, *arguments, **keywords)
    except Raised as raised:
        if not isinstance(raised.error, Failure):
            raise
        context.fail(raised.error)
        raise Unreachable from None


def stage_launch(context: Context, function: Any, space: Space, arguments: Arguments) -> None:
    with device_code(context) as worker:
        natively(require_groups_for, space, arguments)
        accessors = {id(argument): argument for argument in arguments if isinstance(argument, LocalAccessor)}
        shared = {key: _local_array(worker, local) for key, local in accessors.items()}
        item, ids = _work_item(context, space)
        launch = intrinsics.Launch(grouped=isinstance(space, NdRange))
        worker.call(launch, [array.ref for array in shared.values()], symbols=ids)
        result = run_body(context, function, [item, *(shared.get(id(value), value) for value in arguments)], {})
    if result is not None:
        raise Unsupported("it returns a value, which a kernel cannot do", advice="Store the value in an array.")


def _local_array(worker: TracedWorker, local: LocalAccessor) -> Tracer:
    shape, dtype = _fixed(worker.context, local, "shape"), worker.context.boundary.attribute(local, "dtype")
    return worker.private_array(shape, dtype, zeroed=False)


def _work_item(context: Context, space: Space) -> tuple[Item | NdItem, list[Symbol]]:
    grouped = isinstance(space, NdRange)
    extents = [as_dim(extent) for extent in context.boundary.attribute(space, "global_shape" if grouped else "shape")]
    if not grouped:
        alone = _anywhere("item", extents)
        return Item(alone), list(alone.ids)
    sizes = _fixed(context, space, "local_shape")
    group, local = _anywhere("group", list(map(floor_divide, extents, sizes))), _anywhere("local", sizes)
    return NdItem(group, local, extents), [*group.ids, *local.ids]


def _anywhere(name: str, extents: Sequence[Dim]) -> Position:
    ids = [Symbol(f"{name}{axis}", 0, extent - 1, hint(extent) // 2) for axis, extent in enumerate(extents)]
    return Position(ids, extents, python_int)


def _fixed(context: Context, owner: object, name: str) -> tuple[int, ...]:
    """A shape that the code is compiled for."""
    extents = [context.boundary.concrete(as_dim(extent)) for extent in context.boundary.attribute(owner, name)]
    return tuple(extent for extent in extents if extent is not None)
