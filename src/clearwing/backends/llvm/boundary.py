"""Values on their way to and from the runtime: slots and host calls. `abi` has the layouts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.assembler import INT8, NULL, POINTER, Operand, Value, constant
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.draws import draw_arguments
from clearwing.backends.llvm.memory import stored_dtype, view_address
from clearwing.backends.llvm.scope import Scope
from clearwing.backends.llvm.values import Values, each_part, parts_of
from clearwing.ir.types import INT32, INT64, Opaque, Ref, Tensor, Type
from clearwing.loops.arrays import Array, Kind, View
from clearwing.loops.statements import Fail, HostCall
from clearwing.loops.terms import Term
from clearwing.symbolic import Symbol


class Slots:
    """An array of slots at some address."""

    def __init__(self, scope: Scope, address: Value) -> None:
        self.scope, self.function, self.address = scope, scope.function, address

    @staticmethod
    def on_stack(scope: Scope, count: int) -> Slots:
        return Slots(scope, scope.function.alloca(INT64, count=max(count, 2)))

    def at(self, slot: int) -> Value:
        return self.function.offset(self.address, slot, INT64)

    def put(self, slot: int, *values: Value) -> None:
        for position, value in enumerate(values, slot):
            self.function.store(self.at(position), value)

    def put_scalar(self, slot: int, scalar: Operand) -> None:
        f = self.function
        for position, part in enumerate(parts_of(scalar)):
            stored = f.convert("zext", part, INT8) if part.dtype.kind == "b" else part
            f.store(f.offset(self.at(slot), position, stored.dtype), stored)

    def put_value(self, slot: int, type_: Type, value: Term | View | None, values: Values) -> Value:
        """Gives the owner that it put there, or null."""
        scope = self.scope
        if isinstance(value, Term):
            self.put_scalar(slot, values(value))
            return NULL
        if value is None:
            self.put(slot, *[constant(0)] * abi.slot_count(type_))
            return NULL
        owner = scope.owner(value.array)
        if isinstance(type_, Opaque):
            self.put(slot, owner)
            return owner
        assert value.layout is not None
        strides = type_.strides if isinstance(type_, Ref) else value.layout[1]
        dims = (*value.shape, *(stride * value.array.dtype.itemsize for stride in strides))
        self.put(slot, view_address(scope, value), owner, *(emit_dim(scope, dim) for dim in dims))
        return owner

    def take(self, slot: int, array: Array) -> None:
        """Makes a variable or a handle of what the slots hold."""
        f = self.function
        if array.kind is Kind.OWNED:
            dtype = stored_dtype(array.dtype)
            for part in range(2 if array.dtype.kind == "c" else 1):
                number = f.load(f.offset(self.at(slot), part, dtype), dtype)
                f.store(f.offset(self.scope.data(array), part, dtype), number)
        elif array.dtype == POINTER:
            self.scope.point(array, NULL, f.load(self.at(slot), POINTER))
        else:
            self.scope.point(array, f.load(self.at(slot), POINTER), f.load(self.at(slot + 1), POINTER))


def emit_fail(scope: Scope, values: Values, fail: Fail) -> None:
    slots = Slots.on_stack(scope, abi.SCALAR_SLOTS * len(fail.details)) if fail.details else Slots(scope, NULL)
    for position, detail in enumerate(fail.details):
        slots.put_scalar(position * abi.SCALAR_SLOTS, each_part(values(detail), scope.one_lane))
    scope.fail(abi.CheckSite(fail.check, tuple(detail.dtype for detail in fail.details), fail.spans), slots.address)


def emit_host_call(scope: Scope, values: Values, call: HostCall) -> None:
    site, f = abi.site_of(call.node), scope.function
    assert isinstance(site, abi.HostSite)
    slots = Slots.on_stack(scope, site.layout.size)
    for slot, type_, value in zip(site.layout.inputs, site.inputs, call.inputs, strict=True):
        slots.put_value(slot, type_, value, values)
    for slot, known in zip(site.layout.symbols, site.known, strict=True):
        slots.put(slot, emit_dim(scope, known))
    with _unless_drawn(scope, values, call, slots, site):
        scope.attempt("cw_host", scope.unit.site_number(site), slots.address)
    unbound = set(call.node.symbols)
    for slot, type_, array in zip(site.layout.outputs, site.outputs, call.outputs, strict=True):
        slots.take(slot, array)
        strides = type_.strides if isinstance(type_, Ref) else ()
        for position, dim in enumerate(type_.shape + strides if isinstance(type_, Ref | Tensor) else ()):
            if isinstance(dim, Symbol) and dim in unbound:
                unbound.remove(dim)
                number = f.load(slots.at(slot + 2 + position), INT64)
                is_stride = position >= len(array.shape)
                scope.symbols[dim] = f.binary("sdiv", number, constant(array.dtype.itemsize)) if is_stride else number


@contextmanager
def _unless_drawn(scope: Scope, values: Values, call: HostCall, slots: Slots, site: abi.HostSite) -> Iterator[None]:
    if (arguments := draw_arguments(scope, values, call)) is None:
        yield
        return
    distribution, generator, numbers, length = arguments
    f, parameters, output = scope.function, Slots.on_stack(scope, 2), slots.at(site.layout.outputs[0])
    parameters.put(0, *numbers)
    status = scope.runtime("cw_draw", INT32, distribution, generator, parameters.address, length, output)
    with f.if_then(f.compare("ne", status, constant(0, INT32)), likely=False):
        scope.leave_if(f.compare("ne", status, constant(abi.DECLINED, INT32)))
        yield
