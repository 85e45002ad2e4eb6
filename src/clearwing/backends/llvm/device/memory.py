"""Memory on a device, where a pointer has an address space."""

from __future__ import annotations

from typing import Any

import numpy as np

from clearwing.backends.llvm.assembler import INT8, NULL, POINTER, Function, Value, constant, llvm_type
from clearwing.backends.llvm.dims import emit_dim
from clearwing.backends.llvm.memory import Memory, stored_dtype
from clearwing.backends.llvm.scope import Scope, Unit
from clearwing.ir.types import DType
from clearwing.loops.arrays import Array, View
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, floor_divide

PRIVATE, GLOBAL, LOCAL = 0, 1, 3
"""LLVM numbers these alike for SPIR-V and for PTX."""


@frozen(slots=True)
class Pointer(Value):
    space: int = PRIVATE

    @property
    def type(self) -> str:
        return f"ptr addrspace({self.space})" if self.space else "ptr"


def pointer(text: str, space: int) -> Pointer:
    return Pointer(text, POINTER, space=space)


def space_of(address: Value) -> int:
    return address.space if isinstance(address, Pointer) else PRIVATE


def stepped(f: Function, address: Value, count: Value, dtype: DType) -> Pointer:
    return pointer(f.offset(address, count, dtype).text, space_of(address))


def part_count(array: Array) -> int:
    """How many real numbers one element takes in memory."""
    return 2 if array.dtype.kind == "c" else 1


def number_count(array: Array) -> int:
    """How many real numbers an array of fixed size takes in memory."""
    assert array.fixed_size is not None
    return max(array.fixed_size * part_count(array), 1)


class DeviceScope(Scope):
    """Nothing is counted or freed, so an array has no owner. A handle that is rebound stays in one address space."""

    def __init__(self, unit: Unit, function: Function, constant_space: int) -> None:
        super().__init__(unit, function, NULL)
        self.constant_space = constant_space
        self.fixed: dict[Array, Value] = {}
        self.rebound: dict[Array, tuple[Value, int]] = {}

    def rebind(self, handle: Array, address: Value) -> None:
        if handle not in self.rebound:
            self.rebound[handle] = self.function.alloca(address.type), space_of(address)
        cell, space = self.rebound[handle]
        if space != space_of(address):
            raise Unsupported(
                f"`{handle.name}` may be an array in global, local or private memory, but must be one of these",
                next(iter(self.spans), None),
            )
        self.function.store(cell, address)

    def data(self, array: Array) -> Value:
        f = self.function
        if array in self.rebound:
            cell, space = self.rebound[array]
            return pointer(f.assign(f"load {pointer('', space).type}, {cell}, align 8"), space)
        if array.data and array not in self.fixed:
            self.fixed[array] = self._table(array)
        return self.fixed.get(array) or self.stack[array]

    def _table(self, array: Array) -> Pointer:
        dtype, name = stored_dtype(array.dtype), f"@{self.function.name}_table{len(self.fixed)}"
        numbers = ", ".join(str(constant(number, dtype)) for number in np.frombuffer(array.data, dtype))
        type_ = f"[{number_count(array)} x {llvm_type(dtype)}]"
        self.function.module.add(f"{name} = internal addrspace({self.constant_space}) constant {type_} [{numbers}]")
        return pointer(name, self.constant_space)


def base_address(scope: Scope, array: Array) -> Value:
    """Steps are in numbers where they can be, since SPIR-V's pointers are typed by their uses."""
    if array.parent is None:
        return scope.data(array)
    dtype = stored_dtype(array.parent.dtype)
    unit = dtype if floor_divide(array.offset, dtype.itemsize) * dtype.itemsize == array.offset else INT8
    count = emit_dim(scope, floor_divide(array.offset, unit.itemsize))
    return stepped(scope.function, base_address(scope, array.parent), count, unit)


def view_address(scope: Scope, view: View) -> Value:
    assert view.layout is not None
    array = view.array
    count = emit_dim(scope, view.layout[0] * part_count(array))
    return stepped(scope.function, base_address(scope, array), count, stored_dtype(array.dtype))


class DeviceMemory(Memory):
    def _address(self, run: Any, offset: Dim) -> Value:
        base = base_address(self.scope, run.array)
        is_variable = not run.array.shape and offset == 0 and run.array.dtype.kind != "c"
        return base if is_variable else stepped(self.function, base, emit_dim(self.scope, offset), run.dtype)
