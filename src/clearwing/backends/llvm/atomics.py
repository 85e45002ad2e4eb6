"""Atomic operations, for every target. They order nothing but themselves."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clearwing.backends.llvm.assembler import Function, Value, constant
from clearwing.backends.llvm.elementwise import emit_primitive
from clearwing.ir.types import BOOL, DType

_OPCODES = {"add": "add", "subtract": "sub", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_EXTREMES = {"fmin": ("minimum", "min"), "fmax": ("maximum", "max")}


def emit_atomic(f: Function, address: Value, dtype: DType, operation: str, operands: Sequence[Value]) -> list[Value]:
    """The outputs of `ir.intrinsics.Atomic`."""
    bits = np.dtype(f"i{dtype.itemsize}")
    words = [f.convert("bitcast", operand, bits) for operand in operands]
    match operation, dtype.kind:
        case "load", _:
            results = [_load(f, address, bits)]
        case "compare_exchange", _:
            results = _compare_exchange(f, address, *words)
        case "exchange", _:
            results = [_update(f, "xchg", address, words[0])]
        case "add", "f" if f.module.target.triple.startswith("nvptx"):
            return [_update(f, "fadd", address, operands[0])]
        case _, "f":
            results = [_retried(f, address, operation, operands[0])]
        case _:
            opcode = _OPCODES.get(operation) or ("u" if dtype.kind == "u" else "") + _EXTREMES[operation][1]
            results = [_update(f, opcode, address, words[0])]
    return [f.convert("bitcast", results[0], dtype), *results[1:]]


def emit_exclusive(f: Function, address: Value, dtype: DType, operation: str, operands: Sequence[Value]) -> list[Value]:
    """The same, for memory that no other thread can reach."""
    old = f.load(address, dtype)
    if operation == "compare_exchange":
        bits = np.dtype(f"i{dtype.itemsize}")
        matches = f.compare("eq", f.convert("bitcast", old, bits), f.convert("bitcast", operands[0], bits))
        f.store(address, f.select(matches, operands[1], old))
        return [old, matches]
    if operation != "load":
        f.store(address, operands[0] if operation == "exchange" else _combined(f, operation, old, operands[0]))
    return [old]


def _combined(f: Function, operation: str, old: Value, operand: Value) -> Value:
    name = _EXTREMES[operation][0] if operation in _EXTREMES and old.dtype.kind != "f" else operation
    new = emit_primitive(f, name, [old, operand])
    assert isinstance(new, Value)
    return new


def _order(f: Function) -> str:
    return 'syncscope("device") monotonic' if f.module.target.is_device else "monotonic"


def _update(f: Function, opcode: str, address: Value, operand: Value) -> Value:
    return f.emit(f"atomicrmw {opcode} {address}, {operand} {_order(f)}", operand.dtype)


def _load(f: Function, address: Value, bits: DType) -> Value:
    zero = constant(0, bits)
    if f.module.target.triple.startswith("spirv"):  # LLVM would make a plain load of an atomic one.
        return _update(f, "add", address, zero)
    return f.emit(f"load atomic {zero.type}, {address} {_order(f)}, align {bits.itemsize}", bits)


def _compare_exchange(f: Function, address: Value, expected: Value, desired: Value) -> list[Value]:
    pair = f.assign(f"cmpxchg {address}, {expected}, {desired} {_order(f)} monotonic")
    old = f.emit(f"extractvalue {{{expected.type}, i1}} {pair}, 0", expected.dtype)
    return [old, f.emit(f"icmp eq {old}, {expected.text}", BOOL)]


def _retried(f: Function, address: Value, operation: str, operand: Value) -> Value:
    """Updates a float by exchanging its bits, until no other thread has come between."""
    bits = np.dtype(f"i{operand.dtype.itemsize}")
    first, before, again, done = _load(f, address, bits), f.block, f.fresh("retry"), f.fresh("stored")
    f.start(again)
    seen = f.phi(bits, 1, [(first, before)])
    new = _combined(f, operation, f.convert("bitcast", seen.value, operand.dtype), operand)
    old, stored = _compare_exchange(f, address, seen.value, f.convert("bitcast", new, bits))
    seen.add(old, f.block)
    f.branch(stored, done, again)
    f.start(done)
    return old
