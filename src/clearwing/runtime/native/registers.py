"""Vector registers for the runtime's language."""

from __future__ import annotations

from collections.abc import Iterable

from clearwing.runtime.dsl import I32, PTR, VOID, Primitive, Value, emit, external, maximum, minimum
from clearwing.support.frozen import frozen

REGISTER_BYTES = 64


@frozen
class Registers:
    """Those that hold floats of one type. No address need be aligned."""

    real: Primitive

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.real.size

    @property
    def type(self) -> Primitive:
        return Primitive(f"<{self.lanes} x {self.real.text}>", REGISTER_BYTES)

    @property
    def zero(self) -> Value:
        return Value(self.type, "zeroinitializer")

    def first(self, count: Value) -> Value:
        """A mask of so many lanes, or of all, or of none."""
        bits = ((1 << maximum(minimum(count, self.lanes), 0)) - 1).to(Primitive(f"i{self.lanes}", self.lanes // 8))
        return emit(self._mask, f"bitcast {bits.type.text} {bits.text} to {self._mask.text}")

    def load(self, address: Value, mask: Value | None = None) -> Value:
        if mask is None:
            return emit(self.type, f"load {self.type.text}, ptr {address.text}, align 1")
        load = external(f"llvm.masked.load.{self._suffix}.p0", self.type, PTR, self._mask, self.type)
        return load(address, mask, self.zero)

    def store(self, address: Value, vector: Value, mask: Value | None = None) -> None:
        if mask is None:
            emit(VOID, f"store {self.type.text} {vector.text}, ptr {address.text}, align 1")
        else:
            external(f"llvm.masked.store.{self._suffix}.p0", VOID, self.type, PTR, self._mask)(vector, address, mask)

    def splat(self, number: Value) -> Value:
        alone = emit(self.type, f"insertelement {self.type.text} poison, {self.real.text} {number.text}, i64 0")
        return self.shuffle(alone, alone, [0] * self.lanes)

    def shuffle(self, first: Value, second: Value, picks: Iterable[int]) -> Value:
        operands = f"{self.type.text} {first.text}, {self.type.text} {second.text}"
        return emit(
            self.type, f"shufflevector {operands}, <{self.lanes} x i32> <{', '.join(f'i32 {k}' for k in picks)}>"
        )

    def negative(self, vector: Value) -> Value:
        return emit(self.type, f"fneg {self.type.text} {vector.text}")

    def add(self, first: Value, second: Value) -> Value:
        return emit(self.type, f"fadd {self.type.text} {first.text}, {second.text}")

    def multiply_add(self, first: Value, second: Value, term: Value) -> Value:
        return external(f"llvm.fmuladd.{self._suffix}", self.type, self.type, self.type, self.type)(first, second, term)

    @property
    def _mask(self) -> Primitive:
        return Primitive(f"<{self.lanes} x i1>", self.lanes // 8)

    @property
    def _suffix(self) -> str:
        return f"v{self.lanes}f{8 * self.real.size}"


def prefetch(address: Value) -> None:
    """For reading, into every cache. Any address will do."""
    external("llvm.prefetch.p0", VOID, PTR, I32, I32, I32)(address, 0, 3, 1)
