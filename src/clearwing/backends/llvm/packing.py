"""Packs the lanes that a mask keeps, a register at a time."""

from __future__ import annotations

import numpy as np

from clearwing.backends.llvm.assembler import Value, constant, constant_vector, type_suffix
from clearwing.backends.llvm.memory import Memory, stored_dtype, view_address
from clearwing.ir.types import BOOL, INT64
from clearwing.loops.statements import Pack
from clearwing.symbolic import hint

_WORD = 64


def emit_pack(memory: Memory, pack: Pack, bits: Value) -> None:
    """The store is a step of its own, since some processors are very slow to pack straight into memory."""
    f, dtype, count = memory.function, stored_dtype(pack.elements.array.dtype), hint(pack.elements.shape[0])
    lanes = min(f.module.target.vector_bytes // dtype.itemsize, count)
    source, target = view_address(memory.scope, pack.elements), view_address(memory.scope, pack.kept)
    suffix, word = type_suffix(dtype, lanes), f.convert("bitcast", bits, INT64)
    counter = np.dtype(f"i{dtype.itemsize}")
    truths = f.emit(f"bitcast {word} to <{_WORD} x i1>", BOOL, _WORD)
    for first in range(0, count, lanes):
        vector = f.load(f.offset(source, first, dtype), dtype, lanes)
        arguments = [vector, f.shuffle(truths, range(first, first + lanes)), Value("undef", dtype, lanes)]
        packed = f.call(f"llvm.experimental.vector.compress.{suffix}", dtype, arguments, lanes)
        own = f.binary("lshr", f.binary("shl", word, constant(_WORD - lanes - first)), constant(_WORD - lanes))
        kept = f.intrinsic("ctpop", own)
        limit = f.splat(f.convert("trunc", kept, counter), lanes)
        filled = f.compare("slt", constant_vector(range(lanes), counter), limit)
        f.call_void(f"llvm.masked.store.{suffix}.p0", [packed, target, filled])
        target = f.offset(target, kept, dtype)
