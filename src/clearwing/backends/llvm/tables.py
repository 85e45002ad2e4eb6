"""Looks up a vector of indices in a small table by permuting registers, which is far quicker than a gather."""

from __future__ import annotations

import numpy as np

from clearwing.backends.llvm.assembler import Function, Value, constant, constant_vector, type_suffix
from clearwing.backends.llvm.math.avx512 import REGISTER_BYTES
from clearwing.backends.llvm.target import Target
from clearwing.backends.llvm.weaving import joined
from clearwing.ir.types import DType

_SUFFIXES = {1: "qi", 2: "hi", 4: "d", 8: "q"}


def can_permute(target: Target, dtype: DType) -> bool:
    return target.has("avx512vbmi" if dtype.itemsize == 1 else "avx512bw")


def look_up(f: Function, table: Value, size: int, dtype: DType, indices: Value) -> Value:
    """An index that is out of range gives some number, and touches no memory."""
    bits, width, lanes = np.dtype(f"i{dtype.itemsize}"), REGISTER_BYTES // dtype.itemsize, indices.lanes
    name = f"llvm.x86.avx512.vpermi2var.{_SUFFIXES[dtype.itemsize]}.{8 * REGISTER_BYTES}"
    narrow = f.emit(f"freeze {f.convert('trunc', indices, bits)}", bits, lanes)

    def register(first: int) -> Value:
        if first >= size:
            return constant(0, bits, width)
        within = f.compare("slt", constant_vector(range(width)), constant(size - first, lanes=width))
        arguments = [f.offset(table, first, bits), within, constant(0, bits, width)]
        return f.call(f"llvm.masked.load.{type_suffix(bits, width)}.p0", bits, arguments, width)

    pairs = {first: (register(first), register(first + width)) for first in range(0, size, 2 * width)}

    def permuted(first_lane: int) -> Value:
        wanted = f.shuffle(narrow, [(first_lane + lane) % lanes for lane in range(width)])
        options = {first: f.call(name, bits, [low, wanted, high], width) for first, (low, high) in pairs.items()}
        found = options.pop(0)
        for first, option in options.items():
            found = f.select(f.compare("ugt", wanted, constant(first - 1, bits, width)), option, found)
        return found

    whole = joined(f, [permuted(first) for first in range(0, lanes, width)])
    return f.convert("bitcast", f.shuffle(whole, range(lanes)), dtype)
