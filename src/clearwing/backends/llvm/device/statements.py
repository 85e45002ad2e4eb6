"""The statements that mean something else on a device: barriers, failed checks, and calls of device functions.

A work-item whose check fails notes that in the status buffer and stops. Where every item must reach each barrier, it
goes on instead, but skips all that is not the same for the whole group.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.assembler import POINTER, Function, Value, constant
from clearwing.backends.llvm.atomics import emit_atomic
from clearwing.backends.llvm.device.memory import (
    GLOBAL,
    PRIVATE,
    DeviceMemory,
    DeviceScope,
    part_count,
    pointer,
    space_of,
    stepped,
    view_address,
)
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.memory import stored_dtype
from clearwing.backends.llvm.scope import Unit
from clearwing.backends.llvm.statements import Emitter
from clearwing.backends.llvm.target import Target
from clearwing.backends.llvm.values import Values, parts_of
from clearwing.ir import ops
from clearwing.ir.graph import Graph
from clearwing.ir.intrinsics import Subroutine
from clearwing.ir.types import BOOL, INT32, INT64
from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, Kind, View
from clearwing.loops.kernel import Kernel, Uniformity, synchronises
from clearwing.loops.terms import Term
from clearwing.loops.unroll import unroll
from clearwing.schedule.kernels import lower_function

STATUS_WORDS = 2 + 2 * abi.SCALAR_SLOTS * abi.MAX_DETAILS
"""The status buffer's 32-bit words: one more than the site that failed, a gap, and the slots of its details."""


class Dialect(Protocol):
    """What differs between the devices."""

    target: Target
    kernel_convention: str
    function_convention: str
    function_linkage: str
    constant_space: int
    items_may_leave: bool  # Whether a barrier does without the items that have returned.

    def start(self, scope: DeviceScope, kernel: Kernel) -> tuple[int, ...] | None:
        """Defines the ids and the shared arrays. Gives the shape of a group, unless the device is to choose it."""

    def barrier(self, f: Function) -> None: ...

    def fence(self, f: Function) -> None: ...


@dataclass
class DeviceUnit:
    """A device function is emitted once for each set of address spaces that its arrays are in."""

    unit: Unit
    dialect: Dialect
    functions: dict[tuple[Subroutine, tuple[int, ...]], str] = field(default_factory=dict)


def subroutines_of(graph: Graph) -> list[Subroutine]:
    """All that a graph calls, directly or not."""
    calls = (node.op.function for node in graph.body.walk() if isinstance(node.op, ops.Call))
    direct = dict.fromkeys(function for function in calls if isinstance(function, Subroutine))
    return [*direct, *(inner for callee in direct for inner in subroutines_of(callee.graph))]


def can_fail(graph: Graph) -> bool:
    graphs = [graph, *(callee.graph for callee in subroutines_of(graph))]
    return any(isinstance(node.op, ops.Check) for each in graphs for node in each.body.walk())


def identifier(name: str) -> str:
    return "cw_" + re.sub(r"\W", "_", name, flags=re.ASCII)


def add_parameter(f: Function, like: Value) -> Value:
    text = f"%p{len(f.parameters)}"
    f.parameters.append(pointer(text, space_of(like)) if like.dtype == POINTER else Value(text, like.dtype))
    return f.parameters[-1]


def scalar_parameters(f: Function, array: Array) -> list[Value]:
    """A number goes as memory holds it, in one or two parts."""
    return [add_parameter(f, constant(0, stored_dtype(array.dtype))) for _ in range(part_count(array))]


class DeviceEmitter(Emitter):
    """`status` and `alive` exist if the function can fail. With `uniform`, a failed item must still reach barriers."""

    scope: DeviceScope

    def __init__(self, device: DeviceUnit, function: Function, result: Value | None = None) -> None:
        super().__init__(DeviceScope(device.unit, function, device.dialect.constant_space))
        self.device, self.dialect, self.result = device, device.dialect, result
        self.memory = DeviceMemory(self.scope)
        self.status: Value | None = None
        self.alive: Value | None = None
        self.uniform: Uniformity | None = None
        self.escape: str | None = None
        self.outputs: list[Value] = []

    def declare(self, array: Array) -> None:
        if array.kind is Kind.OWNED and array.fixed_size is not None:
            super().declare(array)

    def receive(self, variable: Array, parts: Sequence[Value]) -> None:
        self.declare(variable)
        for position, part in enumerate(parts):
            address = self.scope.data(variable)
            self.function.store(self.function.offset(address, position, part.dtype) if parts[1:] else address, part)

    def block(self, block: st.Block) -> None:
        uniform, f = self.uniform, self.function
        if uniform is None or self.escape is not None or self.alive is None:
            super().block(block)
            return
        super().block(st.Block((), block.arrays))
        for is_common, run in itertools.groupby(block.statements, lambda s: synchronises(s) or uniform.holds(s)):
            if is_common or f.terminated:
                super().block(st.Block(tuple(run)))
                continue
            going, self.escape = f.fresh("alive"), f.fresh("skipped")
            f.branch(self._is_alive(), going, self.escape)
            f.start(going)
            super().block(st.Block(tuple(run)))
            f.start(self.escape)
            self.escape = None

    def _statement(self, statement: st.Statement, values: Values) -> None:
        scope, f = self.scope, self.function
        match statement:
            case st.Assign(symbol, value):  # What follows a skipped stretch may still mention it.
                f.store(scope.cell(symbol), values.real(value))
            case st.Barrier():
                self.dialect.barrier(f)
            case st.Fence():
                self.dialect.fence(f)
            case st.Fail():
                self._fail(statement, values)
            case st.HostCall():
                self._call(statement, values)
            case _:
                super()._statement(statement, values)

    def _move(self, move: st.Move) -> None:
        scope = self.scope
        addresses = [view_address(scope, view) if view else None for view in move.sources]
        numbers = [emit_dim(scope, dim) for dim in move.dims]
        for handle, address in zip(move.handles, addresses, strict=True):
            if address is not None:
                scope.rebind(handle, address)
        for symbol, number in zip(move.symbols, numbers, strict=True):
            self.function.store(scope.cell(symbol), number)

    # Failures

    def _fail(self, fail: st.Fail, values: Values) -> None:
        assert self.status is not None and self.alive is not None
        f, status = self.function, self.status
        site = abi.CheckSite(fail.check, tuple(detail.dtype for detail in fail.details), fail.spans)
        number = constant(self.scope.unit.site_number(site).constant + 1, INT32)
        with f.if_then(emit_atomic(f, status, INT32, "compare_exchange", [constant(0, INT32), number])[1]):
            for position, detail in enumerate(fail.details):
                words = [word for part in parts_of(values(detail)) for word in _words(f, part)]
                for slot, word in enumerate(words, 2 + 2 * abi.SCALAR_SLOTS * position):
                    f.store(stepped(f, status, constant(slot), INT32), word)
        f.store(self.alive, constant(0, INT32))
        self._leave()

    def _is_alive(self) -> Value:
        assert self.alive is not None
        return self.function.compare("ne", self.function.load(self.alive, INT32), constant(0, INT32))

    def _leave(self) -> None:
        if self.escape is None:
            self.function.ret(self.result)
        else:
            self.function.jump(self.escape)

    # Device functions. One gives the first part of its result, and stores any others through pointers.

    def _call(self, call: st.HostCall, values: Values) -> None:
        assert isinstance(call.node.op, ops.Call) and isinstance(call.node.op.function, Subroutine)
        f, callee = self.function, call.node.op.function
        inputs = [self._passed(value, values) for value in call.inputs]
        parts = [stored_dtype(array.dtype) for array in call.outputs for _ in range(part_count(array))]
        cells = [f.alloca(dtype) for dtype in parts[1:]]
        fails = can_fail(callee.graph)
        arguments = [*itertools.chain(*inputs), *cells, *([self.status, self.alive] if fails else [])]
        key = callee, tuple(space_of(value[0]) for value in inputs)
        if key not in self.device.functions:
            self._define(key, [value[0] for value in inputs], [constant(0, dtype) for dtype in parts])
        self.scope.locate(call.spans)
        result = constant(0, parts[0]).type if parts else "void"
        text = f"call {self.dialect.function_convention} {result} @{self.device.functions[key]}"
        text += f"({', '.join(map(str, arguments))})"
        first = [f.emit(text, parts[0])] if parts else []
        if not parts:
            f.do(text)
        if fails and (self.uniform is None or self.escape is not None):
            with f.if_then(f.binary("xor", self._is_alive(), constant(True, BOOL))):
                self._leave()
        numbers = iter([*first, *(f.load(cell, dtype) for cell, dtype in zip(cells, parts[1:]))])
        for array in call.outputs:
            self.receive(array, list(itertools.islice(numbers, part_count(array))))

    def _passed(self, value: Term | View, values: Values) -> list[Value]:
        if isinstance(value, View):
            return [view_address(self.scope, value)]
        return [self.function.convert("zext", part, stored_dtype(part.dtype)) for part in parts_of(values(value))]

    def _define(self, key: tuple[Subroutine, tuple[int, ...]], inputs: list[Value], results: list[Value]) -> None:
        device, dialect, graph = self.device, self.dialect, key[0].graph
        name = device.functions[key] = f"{identifier(graph.name)}_{len(device.functions)}"
        linkage = f"{dialect.function_linkage} {dialect.function_convention}"
        f = device.unit.module.define(name, results[0].dtype if results else None, linkage=linkage)
        inner, program = DeviceEmitter(device, f, next(iter(results), None)), lower_function(graph)
        for array, like in zip(program.parameters, inputs):
            if array.kind is Kind.OWNED:
                inner.receive(array, scalar_parameters(f, array))
            else:
                inner.scope.fixed[array] = add_parameter(f, like)
        inner.scope.symbols |= {symbol: add_parameter(f, constant(0, INT64)) for symbol in graph.body.symbols}
        inner.outputs = [add_parameter(f, pointer("", PRIVATE)) for _ in results[1:]]
        if can_fail(graph):
            inner.status, inner.alive = add_parameter(f, pointer("", GLOBAL)), add_parameter(f, pointer("", PRIVATE))
        inner.block(unroll(program.body))

    def _return(self, statement: st.Return, values: Values) -> None:
        parts = [part for result in statement.results if result is not None for part in self._passed(result, values)]
        for address, part in zip(self.outputs, parts[1:], strict=True):
            self.function.store(address, part)
        self.function.ret(next(iter(parts), None))


def _words(f: Function, number: Value) -> list[Value]:
    """A number's bytes in 32-bit words, lowest first."""
    bits = number if number.dtype == BOOL else f.convert("bitcast", number, np.dtype(f"i{number.dtype.itemsize}"))
    if bits.dtype.itemsize < 8:
        return [f.convert("zext", bits, INT32)]
    return [f.convert("trunc", part, INT32) for part in (bits, f.binary("lshr", bits, constant(32)))]
