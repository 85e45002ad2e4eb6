"""A kernel as an LLVM module for a device.

Its parameters are those of the graph, then the graph's symbols as `int64`, the status buffer if it has `sites`, and
whatever the dialect adds. An array is a buffer and an `int64` that counts the real numbers before its first element.
A scalar is its one or two real numbers, as memory holds them.
"""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.assembler import Module, constant
from clearwing.backends.llvm.debug import LocatedModule
from clearwing.backends.llvm.device.memory import GLOBAL, number_count, pointer, stepped
from clearwing.backends.llvm.device.statements import (
    DeviceEmitter,
    DeviceUnit,
    Dialect,
    add_parameter,
    can_fail,
    identifier,
    scalar_parameters,
    subroutines_of,
)
from clearwing.backends.llvm.memory import stored_dtype
from clearwing.backends.llvm.scope import Unit
from clearwing.ir.types import INT32
from clearwing.loops.arrays import Kind
from clearwing.loops.kernel import Kernel, Uniformity, synchronises
from clearwing.loops.unroll import unroll
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans


@frozen
class DeviceModule:
    """`local_bytes` has the size of each shared array, and `origins` belongs to the line tables, if there are any."""

    text: str
    name: str
    group: tuple[int, ...] | None
    local_bytes: tuple[int, ...]
    has_status: bool
    sites: tuple[abi.Site, ...]
    origins: tuple[Spans, ...]


def emit_kernel(kernel: Kernel, dialect: Dialect, *, fast: bool = False, debug: bool = False) -> DeviceModule:
    program, graph = kernel.program, kernel.program.graph
    debug = debug or any(callee.debug for callee in subroutines_of(graph))
    located = LocatedModule(dialect.target, graph) if debug else None
    unit = Unit(located or Module(dialect.target), fast, locate=located.locate if located else None)
    f = unit.module.define(
        identifier(graph.name), None, linkage=dialect.kernel_convention, attributes="convergent nounwind"
    )
    emitter = DeviceEmitter(DeviceUnit(unit, dialect), f)
    for array in program.parameters:
        if array.kind is Kind.OWNED:
            emitter.receive(array, scalar_parameters(f, array))
        else:
            buffer, offset = add_parameter(f, pointer("", GLOBAL)), add_parameter(f, constant(0))
            emitter.scope.fixed[array] = stepped(f, buffer, offset, stored_dtype(array.dtype))
    emitter.scope.symbols |= {symbol: add_parameter(f, constant(0)) for symbol in graph.body.symbols}
    if can_fail(graph):
        emitter.status, emitter.alive = add_parameter(f, pointer("", GLOBAL)), f.alloca(INT32)
        f.store(emitter.alive, constant(1, INT32))
        if synchronises(program.body) and not dialect.items_may_leave:
            emitter.uniform = Uniformity(kernel)
    group = dialect.start(emitter.scope, kernel)
    emitter.block(unroll(program.body))
    if not f.terminated:
        f.ret()
    local_bytes = tuple(number_count(array) * stored_dtype(array.dtype).itemsize for array in kernel.shared)
    origins = tuple(located.origins if located else ())
    return DeviceModule(str(unit.module), f.name, group, local_bytes, can_fail(graph), tuple(unit.sites), origins)
