"""Multiplies matrices on one thread, with a tile of the result in 24 of AVX-512's registers.

A block of the right operand is packed into strips, each a register wide, that together stay in the second cache. The
left operand is read where it lies, a few rows at a time. A complex product is two real ones with the same strips: by
the real parts of the left operand, and then, once the strips are multiplied by `1j`, by its imaginary parts.
"""

from __future__ import annotations

from functools import partial
from itertools import product

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.transposes import transposed_squares
from clearwing.ir.types import DType
from clearwing.runtime.dsl import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    PTR,
    VOID,
    Function,
    Pointer,
    Value,
    Variable,
    count,
    divide_up,
    loop,
    minimum,
    otherwise,
    return_,
    select,
    stack,
    when,
)
from clearwing.runtime.native import memory
from clearwing.runtime.native.matrices import MATRIX, Matrix, describe, element, window
from clearwing.runtime.native.registers import REGISTER_BYTES, Registers, prefetch
from clearwing.runtime.native.state import CALL

TILE_ROWS, TILE_STRIPS = 8, 3
BLOCK_DEPTH, BLOCK_STRIPS = 256, 24


def _pitch(registers: Registers, depth: Value) -> Value:
    """The bytes from strip to strip. Whole squares fit, and the strips start in different sets of the cache."""
    return (((depth + registers.lanes - 1) & -registers.lanes) + 1) * REGISTER_BYTES


# Packing


def _pack_rows(registers: Registers, strips: Value, b: Value) -> None:
    """For a block whose rows are dense."""
    pitch, width = _pitch(registers, b.rows), b.columns * b.size
    whole, last = width // REGISTER_BYTES, registers.first(width % REGISTER_BYTES // registers.real.size)
    for row in count(b.rows):
        source, target = element(b, row, 0), strips.advance(row * REGISTER_BYTES)
        for strip in count(whole):
            registers.store(target.advance(strip * pitch), registers.load(source.advance(strip * REGISTER_BYTES)))
        with when(width % REGISTER_BYTES != 0):
            registers.store(target.advance(whole * pitch), registers.load(source.advance(whole * REGISTER_BYTES), last))


def _pack_columns(registers: Registers, parts: int, strips: Value, b: Value) -> None:
    """For a block whose columns are dense, and whose elements have so many `parts`. The last column fills its strip."""
    pitch, side, depth = _pitch(registers, b.rows), registers.lanes // parts, b.rows
    for strip in count(divide_up(b.columns, side)):
        columns = [element(b, 0, minimum(strip * side + k, b.columns - 1)) for k in range(side)]
        for square in count(divide_up(depth, side)):
            within = registers.first((depth - square * side) * parts)
            pieces = [registers.load(column.advance(square * REGISTER_BYTES), within) for column in columns]
            target = strips.advance(strip * pitch + square * side * REGISTER_BYTES)
            for k, row in enumerate(transposed_squares(pieces, registers.lanes, registers.shuffle, parts)):
                registers.store(target.advance(k * REGISTER_BYTES), row)


def _times_i(registers: Registers, strips: Value, depth: Value, width: Value) -> None:
    picks = [k - 1 if k % 2 else registers.lanes + k + 1 for k in range(registers.lanes)]
    for strip in count(divide_up(width, registers.lanes)):
        for row in count(depth):
            address = strips.advance(strip * _pitch(registers, depth) + row * REGISTER_BYTES)
            numbers = registers.load(address)
            registers.store(address, registers.shuffle(numbers, registers.negative(numbers), picks))


# Multiplying


def _accumulate(
    registers: Registers, width: int, a: Value, strips: Value, c: Value, top: Value, left: Value, adds: Value
) -> None:
    """Sets or adds to the tile of so many strips at a corner of `c`. The last row stands in for any beyond it."""
    pitch, step = _pitch(registers, a.columns), a.column
    rows = [minimum(top + k, c.rows - 1) for k in range(TILE_ROWS)]
    factors = [element(a, row, 0).to(Pointer(registers.real)) for row in rows]
    sums = [[Variable(registers.zero) for _ in range(width)] for _ in rows]
    corner, down, height = element(c, top, left), c.row * c.size, c.rows - top
    for k, strip in product(range(TILE_ROWS), range(width)):
        prefetch(corner.advance(k * down + strip * REGISTER_BYTES))
    next_rows, across = element(a, top + TILE_ROWS, 0).to(Pointer(registers.real)), a.row
    for level in count(a.columns):
        prefetch(next_rows.advance((level & TILE_ROWS - 1) * across + level * step))
        terms = [registers.load(strips.advance(k * pitch + level * REGISTER_BYTES)) for k in range(width)]
        for row, totals in zip(factors, sums, strict=True):
            factor = registers.splat(row[level * step])
            for term, total in zip(terms, totals, strict=True):
                total.set(registers.multiply_add(factor, term, total))

    masks = [None] * (width - 1) + [registers.first(c.columns - left - (width - 1) * registers.lanes)]
    for k, totals in enumerate(sums):
        with when(height <= k):
            return_()
        places = [corner.advance(k * down + strip * REGISTER_BYTES) for strip in range(width)]
        with when(adds):
            for address, mask, total in zip(places, masks, totals, strict=True):
                total.set(registers.add(total, registers.load(address, mask)))
        for address, mask, total in zip(places, masks, totals, strict=True):
            registers.store(address, total, mask)


def _multiply_block(
    registers: Registers, parts: int, a: Value, strips: Value, c: Value, diagonal: Value, adds: Value
) -> None:
    parameters = MATRIX, PTR, MATRIX, I64, I64, BOOL
    tiles = {
        width: Function(f"tile{width}", VOID, parameters, partial(_accumulate, registers, width))
        for width in range(1, TILE_STRIPS + 1)
    }
    pitch, strip, end = _pitch(registers, a.columns), Variable(0), Variable(0)
    for band in count(divide_up(c.rows, TILE_ROWS)):
        top = band * TILE_ROWS
        strip.set(0)
        end.set(divide_up(minimum(c.columns, (diagonal + top + TILE_ROWS) * parts), registers.lanes))
        with loop(lambda: strip < end):
            taken = select(end - strip == TILE_STRIPS + 1, 2, minimum(end - strip, TILE_STRIPS))  # One alone is slow.
            for width, tile in tiles.items():
                with when(taken == width):
                    tile(a, strips.advance(strip * pitch), c, top, strip * registers.lanes, adds)
            strip.set(strip + taken)


def _multiply_by_blocks(
    registers: Registers, parts: int, call: Value, a: Value, b: Value, c: Value, diagonal: Value
) -> int:
    size, side = registers.real.size, registers.lanes // parts
    depth, width = divide_up(b.rows, divide_up(b.rows, BLOCK_DEPTH)), minimum(b.columns, BLOCK_STRIPS * side)
    buffer = memory.cw_allocate(call, divide_up(width, side) * _pitch(registers, depth))
    with when(buffer.is_null):
        return_(1)
    parameters = MATRIX, PTR, MATRIX, I64, BOOL
    multiply_block = Function("block", VOID, parameters, partial(_multiply_block, registers, parts))
    for across in count(divide_up(b.columns, width)):
        left, right = across * width, minimum((across + 1) * width, b.columns)
        sums = describe(stack(Matrix), element(c, 0, left), c.rows, (right - left) * parts, c.row * parts, 1, size)
        for down in count(divide_up(b.rows, depth)):
            near, far = down * depth, minimum((down + 1) * depth, b.rows)
            block = window(b, near, far, left, right)
            with when(b.column == 1):
                _pack_rows(registers, buffer.data, block)
            with otherwise():
                _pack_columns(registers, parts, buffer.data, block)
            for part in range(parts):
                if part:
                    _times_i(registers, buffer.data, far - near, sums.columns)
                first = element(a, 0, near).advance(part * size)
                factors = describe(stack(Matrix), first, a.rows, far - near, a.row * parts, a.column * parts, size)
                multiply_block(factors, buffer.data, sums, diagonal - left, near + part > 0)
    memory.cw_release(call, buffer)
    return 0


def _export(dtype: DType) -> Function:
    parts = 2 if dtype.kind == "c" else 1
    registers = Registers(F32 if dtype.itemsize == parts * F32.size else F64)
    parameters = CALL, MATRIX, MATRIX, MATRIX, I64
    return Function(abi.blocked_product(dtype), I32, parameters, partial(_multiply_by_blocks, registers, parts))


EXPORTS = tuple(map(_export, abi.BLAS_KINDS))
"""Each sets `c = a @ b`, at least up to `diagonal` columns right of the diagonal. `c` is in row-major order."""
