"""Moves between vectors and memory in which their lanes are apart: pairs such as complex numbers, or any stride.

LLVM does both with more work. It moves pairs across the halves of a register, and takes each address out of a vector.
"""

from __future__ import annotations

from itertools import accumulate

from clearwing.backends.llvm.assembler import Function, Value
from clearwing.ir.types import DType

_HALF = 16  # Bytes. Within this, AVX2 shuffles cheaply.


def joined(function: Function, pieces: list[Value]) -> Value:
    """Equal vectors end to end, of which there are a power of two."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [function.shuffle(a, range(2 * a.lanes), b) for a, b in pairs]
    return pieces[0]


def goes_by_halves(function: Function, dtype: DType, lanes: int) -> bool:
    fills_registers = dtype.itemsize >= 4 and lanes.bit_count() == 1 and lanes * dtype.itemsize >= 2 * _HALF
    return fills_registers and function.module.target.vector_bytes == 2 * _HALF


def load_from_pairs(f: Function, address: Value, dtype: DType, lanes: int, phase: int) -> Value:
    """One number of each pair."""
    half = _HALF // dtype.itemsize
    wanted = [source + side + at for side in (0, half) for source in (0, 2 * half) for at in range(phase, half, 2)]
    registers = []
    for first in range(0, 2 * lanes, 4 * half):
        pieces = [f.load(f.offset(address, first + k * half, dtype), dtype, half) for k in range(4)]
        even, odd = (f.fenced(joined(f, pieces[k::2])) for k in (0, 1))
        registers.append(f.shuffle(even, wanted, odd))
    return joined(f, registers)


def store_pairs(f: Function, address: Value, firsts: Value, seconds: Value) -> None:
    dtype, lanes = firsts.dtype, firsts.lanes
    half = _HALF // dtype.itemsize
    for first in range(0, lanes, 2 * half):
        for k in (0, 1):
            own = [first + side + k * half // 2 + at for side in (0, half) for at in range(half // 2)]
            woven = f.fenced(f.shuffle(firsts, [lane + source for lane in own for source in (0, lanes)], seconds))
            for side in (0, half):
                piece = f.shuffle(woven, range(side, side + half))
                f.store(f.offset(address, 2 * (first + side) + k * half, dtype), piece)


def _addresses(f: Function, address: Value, step: Value, dtype: DType, lanes: int) -> list[Value]:
    return list(accumulate(range(1, lanes), lambda last, _: f.offset(last, step, dtype), initial=address))


def load_strided(f: Function, address: Value, step: Value, dtype: DType, lanes: int) -> Value:
    return _load_each(f, _addresses(f, address, step, dtype, lanes), dtype)


def load_scattered(f: Function, address: Value, offsets: Value, dtype: DType) -> Value:
    return _load_each(f, [f.offset(address, f.extract(offsets, lane), dtype) for lane in range(offsets.lanes)], dtype)


def _load_each(f: Function, addresses: list[Value], dtype: DType) -> Value:
    vector = Value("poison", dtype, len(addresses))
    for lane, place in enumerate(addresses):
        vector = f.insert(vector, f.load(place, dtype), lane)
    return vector


def store_strided(f: Function, address: Value, step: Value, vector: Value) -> None:
    for lane, place in enumerate(_addresses(f, address, step, vector.dtype, vector.lanes)):
        f.store(place, f.extract(vector, lane))


def store_first(f: Function, address: Value, vector: Value, count: int) -> None:
    """So many lanes, in pieces whose lengths are powers of two. Before AVX-512, a masked store is slower."""
    first = 0
    for length in (1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1):
        f.store(f.offset(address, first, vector.dtype), f.shuffle(vector, range(first, first + length)))
        first += length
