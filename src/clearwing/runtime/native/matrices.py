"""Strided matrices, as the products of the runtime pass them around."""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    BOOL,
    I64,
    PTR,
    VOID,
    Operand,
    Pointer,
    Struct,
    Value,
    count,
    divide_up,
    external,
    function,
    maximum,
    minimum,
    select,
    stack,
    when,
)
from clearwing.runtime.native import system

COPY_STRIP = 32

Matrix = Struct(data=PTR, rows=I64, columns=I64, row=I64, column=I64, size=I64)
"""`row` and `column` are strides in elements, each of `size` bytes."""
MATRIX = Pointer(Matrix)

_inline_copy = external("llvm.memcpy.p0.p0.i64", VOID, PTR, PTR, I64, BOOL)


def describe(matrix: Value, *fields: Operand) -> Value:
    for name, value in zip(Matrix.fields, fields, strict=True):
        setattr(matrix, name, value)
    return matrix


def element(matrix: Value, row: Operand, column: Operand) -> Value:
    return matrix.data.advance((matrix.row * row + matrix.column * column) * matrix.size)


def window(matrix: Value, top: Value | int, bottom: Value, left: Value | int, right: Value) -> Value:
    data = element(matrix, top, left)
    return describe(stack(Matrix), data, bottom - top, right - left, matrix.row, matrix.column, matrix.size)


def transposed(matrix: Value) -> Value:
    return describe(stack(Matrix), matrix.data, matrix.columns, matrix.rows, matrix.column, matrix.row, matrix.size)


def dense_like(matrix: Value, data: Value) -> Value:
    return describe(stack(Matrix), data, matrix.rows, matrix.columns, matrix.columns, 1, matrix.size)


def bytes_of(matrix: Value) -> Value:
    return matrix.rows * matrix.columns * matrix.size


def assign(target: Value, source: Value) -> None:
    system.memcpy(target, source, Matrix.size)


@function(BOOL, MATRIX)
def is_row_major(matrix: Value) -> Value:
    unit_stride = (matrix.columns <= 1) | (matrix.column == 1)
    return unit_stride & ((matrix.rows <= 1) | (matrix.row >= matrix.columns))


@function(VOID, MATRIX, MATRIX, BOOL)
def copy(target: Value, source: Value, above_diagonal: Value) -> None:
    """Goes in strips, which suits either order. `above_diagonal` leaves the rest of the target alone."""
    size, columns = target.size, target.columns
    target_step, source_step = target.column * size, source.column * size
    for strip in count(divide_up(columns, COPY_STRIP)):
        end = minimum((strip + 1) * COPY_STRIP, columns)
        for row in count(target.rows):
            target_row, source_row = element(target, row, 0), element(source, row, 0)
            for column in count(end, start=maximum(strip * COPY_STRIP, select(above_diagonal, row + 1, 0))):
                to, from_ = target_row.advance(column * target_step), source_row.advance(column * source_step)
                for itemsize in sorted({dtype.itemsize for dtype in abi.BLAS_KINDS}):
                    with when(size == itemsize):
                        _inline_copy(to, from_, itemsize, False)
