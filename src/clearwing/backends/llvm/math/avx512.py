"""Instructions of AVX-512 that LLVM does not find by itself, on vectors of whole registers."""

from __future__ import annotations

import numpy as np

from clearwing.backends.llvm.assembler import Value, constant
from clearwing.backends.llvm.math.terms import Term
from clearwing.backends.llvm.weaving import joined
from clearwing.ir.types import INT32

REGISTER_BYTES = 64
_USUAL_ROUNDING = constant(4, INT32)


def fills_registers(x: Term) -> bool:
    return x.target.vector_bytes == REGISTER_BYTES and x.lanes * x.dtype.itemsize % REGISTER_BYTES == 0


def rough_reciprocal(x: Term) -> Term:
    """Within `2**-14`."""
    return _by_register("rcp14", [x])


def rough_reciprocal_root(x: Term) -> Term:
    """Within `2**-14`."""
    return _by_register("rsqrt14", [x])


def times_power_of_two(x: Term, exponent: Term) -> Term:
    return _by_register("mask.scalef", [x, exponent], _USUAL_ROUNDING)


def _by_register(instruction: str, operands: list[Term], *options: Value) -> Term:
    x = operands[0]
    f, lanes = x.function, REGISTER_BYTES // x.dtype.itemsize
    name = f"llvm.x86.avx512.{instruction}.{'pd' if x.width == 64 else 'ps'}.512"
    every_lane = constant(-1, np.dtype(f"i{lanes // 8}"))

    def of_register(first: int) -> Value:
        parts = [f.shuffle(operand.value, range(first, first + lanes)) for operand in operands]
        return f.call(name, x.dtype, [*parts, parts[0], every_lane, *options], lanes)

    return x.wrap(joined(f, [of_register(first) for first in range(0, x.lanes, lanes)]))
