"""`cw_gemm`: cuts a matrix product into tiles for the pool, and gives each to the routine that suits it."""

from __future__ import annotations

from clearwing.backends.llvm import abi
from clearwing.runtime.dsl import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    PTR,
    VOID,
    Pointer,
    Struct,
    Value,
    Variable,
    as_value,
    call_pointer,
    count,
    external,
    function,
    loop,
    maximum,
    minimum,
    otherwise,
    return_,
    select,
    stack,
    when,
)
from clearwing.runtime.native import calls, gufuncs, memory, openblas, pool
from clearwing.runtime.native.matrices import (
    MATRIX,
    Matrix,
    assign,
    bytes_of,
    copy,
    dense_like,
    describe,
    element,
    is_row_major,
    transposed,
    window,
)
from clearwing.runtime.native.openblas import AS_IS, LOWER, ROW_MAJOR, TRANSPOSED
from clearwing.runtime.native.state import BLOCK, CALL

WORK_PER_THREAD = 2**18  # Multiplications that are worth a thread: some 15 microseconds.
COST_OF_AN_ELEMENT = 8  # That of reading or writing one, in multiplications.
TALL_TILE = 1024  # With this many rows, it costs little that each tile packs the other operand again.
TILE_MULTIPLE = 8
FEWEST_ROWS = 5  # For which to pack the other operand into blocks.
SYRK_DEPTH = 96  # Below this, mirroring the triangle costs more than computing it.

Product = Struct(
    kind=I64,
    blocked=PTR,
    a=Matrix,
    b=Matrix,
    c=Matrix,
    symmetric=I64,
    row_parts=I64,
    column_parts=I64,
    depth_parts=I64,
    partial_sums=PTR,
)
PRODUCT = Pointer(Product)

_square_root = external("llvm.sqrt.f64", F64, F64)


# Operands


@function(I64, MATRIX)
def _leading_dimension(matrix: Value) -> Value:
    by_rows = maximum(matrix.row, matrix.columns)
    return maximum(select(is_row_major(matrix), by_rows, maximum(matrix.column, matrix.rows)), 1)


def _orientation(matrix: Value) -> Value:
    return select(is_row_major(matrix), AS_IS, TRANSPOSED)


@function(BOOL, CALL, MATRIX, Pointer(BLOCK), BOOL)
def _make_usable(call: Value, matrix: Value, owner: Value, is_read: Value) -> Value:
    """Points a matrix whose strides BLAS cannot take at a dense copy. False if there is no memory for that."""
    owner[0] = None
    with when(~is_row_major(matrix) & ~is_row_major(transposed(matrix))):
        owner[0] = memory.cw_allocate(call, bytes_of(matrix))
        with when(owner[0].is_null):
            return_(False)
        dense = dense_like(matrix, owner[0].data)
        with when(is_read):
            copy(dense, matrix, False)
        assign(matrix, dense)
    return as_value(True)


# One tile


@function(BOOL, PRODUCT, MATRIX, MATRIX)
def _suits_blocks(product: Value, a: Value, b: Value) -> Value:
    return ~product.blocked.is_null & (a.rows >= FEWEST_ROWS) & (a.columns > 0) & (b.columns > 1)


@function(VOID, PRODUCT, MATRIX, MATRIX, MATRIX)
def _gemv(product: Value, a: Value, x: Value, y: Value) -> None:
    by_rows = is_row_major(a)
    shape = select(by_rows, a.rows, a.columns), select(by_rows, a.columns, a.rows)
    layout, matrix = (ROW_MAJOR, _orientation(a), *shape), (a.data, _leading_dimension(a))
    source, target = (x.data, maximum(x.row, 1)), (y.data, maximum(y.row, 1))
    openblas.call_routine(
        "cblas_?gemv", product.kind, lambda one, zero: (*layout, one, *matrix, *source, zero, *target)
    )


@function(VOID, PRODUCT, MATRIX, MATRIX, MATRIX)
def _multiply(product: Value, a: Value, b: Value, c: Value) -> None:
    with when((c.rows == 0) | (c.columns == 0)):
        return_()
    with when((c.columns == 1) & (a.columns > 0)):
        _gemv(product, a, b, c)
        return_()
    with when(~is_row_major(c) | ((c.rows == 1) & (a.columns > 0))):
        _multiply(product, transposed(b), transposed(a), transposed(c))
        return_()
    layout = ROW_MAJOR, _orientation(a), _orientation(b), c.rows, c.columns, a.columns
    left, right, target = ((matrix.data, _leading_dimension(matrix)) for matrix in (a, b, c))
    openblas.call_routine("cblas_?gemm", product.kind, lambda one, zero: (*layout, one, *left, *right, zero, *target))


@function(I32, CALL, PRODUCT, MATRIX, MATRIX, MATRIX)
def _multiply_tile(call: Value, product: Value, a: Value, b: Value, c: Value) -> int:
    """`c` is in row-major order, here and in `_symmetric_strip`."""
    with when(_suits_blocks(product, a, b)):
        return_(call_pointer(product.blocked, I32, call, a, b, c, c.columns))
    _multiply(product, a, b, c)
    return 0


@function(I32, CALL, PRODUCT, MATRIX, MATRIX, I64, I64)
def _symmetric_strip(call: Value, product: Value, a: Value, c: Value, top: Value, bottom: Value) -> int:
    """Some rows of the lower triangle of `a @ a.T`, and their mirror image."""
    rows, columns = window(a, top, bottom, 0, a.columns), transposed(window(a, 0, bottom, 0, a.columns))
    left, square = window(c, top, bottom, 0, top), window(c, top, bottom, top, bottom)
    with when(_suits_blocks(product, rows, columns)):
        status = call_pointer(product.blocked, I32, call, rows, columns, window(c, top, bottom, 0, bottom), top)
        with when(status != 0):
            return_(1)
    with otherwise():
        _multiply(product, rows, window(columns, 0, a.columns, 0, top), left)
        layout = ROW_MAJOR, LOWER, _orientation(rows), rows.rows, rows.columns
        source, target = ((matrix.data, _leading_dimension(matrix)) for matrix in (rows, square))
        openblas.call_routine("cblas_?syrk", product.kind, lambda one, zero: (*layout, one, *source, zero, *target))
    copy(window(c, 0, top, top, bottom), transposed(left), False)
    copy(square, transposed(square), True)
    return 0


@function(I64, I64, I64, I64, BOOL)
def _cut(extent: Value, part: Value, parts: Value, triangular: Value) -> Value:
    """Where a part starts, such that all have the same area."""
    fraction = part.to(F64) / parts.to(F64)
    start = (extent.to(F64) * select(triangular, _square_root(fraction), fraction)).to(I64)
    return select(part == parts, extent, start & -TILE_MULTIPLE)


def _partial_sum(product: Value, layer: Value) -> Value:
    """Where a layer after the first goes."""
    return dense_like(product.c, product.partial_sums.advance((layer - 1) * bytes_of(product.c)))


@function(I32, CALL, PRODUCT, I64, I64)
def _run_tiles(call: Value, product: Value, first: Value, last: Value) -> int:
    symmetric, status = product.symmetric != 0, Variable(0, I32)
    for tile in count(last, start=first):
        row, rest = tile % product.row_parts, tile // product.row_parts
        column, layer = rest % product.column_parts, rest // product.column_parts
        top, bottom = (_cut(product.c.rows, row + side, product.row_parts, symmetric) for side in (0, 1))
        left, right = (_cut(product.c.columns, column + side, product.column_parts, False) for side in (0, 1))
        near, far = (_cut(product.a.columns, layer + side, product.depth_parts, False) for side in (0, 1))
        c = select(layer == 0, product.c, _partial_sum(product, layer))
        with when(symmetric):
            status.set(_symmetric_strip(call, product, window(product.a, 0, c.rows, near, far), c, top, bottom))
        with otherwise():
            a, b = window(product.a, top, bottom, near, far), window(product.b, near, far, left, right)
            status.set(_multiply_tile(call, product, a, b, window(c, top, bottom, left, right)))
        with when(status != 0):
            return_(1)
    return 0


# The whole product


@function(VOID, PRODUCT, I64)
def _plan(product: Value, threads: Value) -> None:
    """Cuts the depth if that is the longest side and the result is small, or else the result into squarish tiles."""
    m, n, k = product.c.rows, product.c.columns, product.a.columns
    work = m * n * k + COST_OF_AN_ELEMENT * (m * k + k * n + m * n)
    parts, across, longer = Variable(minimum(work // WORK_PER_THREAD, threads)), Variable(1), maximum(m, n)
    product.row_parts, product.column_parts, product.depth_parts = 1, 1, 1
    with when(parts <= 1):
        return_()
    moves_less = k * (m + n) >= 2 * parts * m * n  # One thread adds up the layers.
    with when((k >= longer) & moves_less & (k >= 64 * parts * parts)):
        product.depth_parts = parts
        return_()
    parts.set(parts * minimum(maximum(longer // (parts * TALL_TILE), 1), 8))
    with when(product.symmetric != 0):
        product.row_parts = parts
        return_()
    with loop(lambda: (parts % 2 == 0) & (minimum(m, n) // across > 2 * longer // parts)):
        parts.set(parts // 2)
        across.set(across * 2)
    product.row_parts, product.column_parts = select(m >= n, parts, across), select(m >= n, across, parts)


@function(VOID, PRODUCT)
def _add_layers(product: Value) -> None:
    c = product.c
    for layer in count(product.depth_parts, start=1):
        partial_sum = _partial_sum(product, layer)
        for real, wanted in ((F32, 0), (F64, 1)):
            with when(product.kind % 2 == wanted):
                for row in count(c.rows):
                    total, term = (element(matrix, row, 0).to(Pointer(real)) for matrix in (c, partial_sum))
                    for index in count(c.columns * c.size // real.size):
                        total[index] += term[index]


@function(I32, CALL, PRODUCT)
def _compute(call: Value, product: Value) -> Value:
    a, b, c = product.a, product.b, product.c
    with when(~is_row_major(c)):
        for matrix, turned in zip((a, b, c), [transposed(matrix) for matrix in (b, a, c)], strict=True):
            assign(matrix, turned)
    mirrored = (a.data == b.data) & (a.rows == b.columns) & (a.row == b.column) & (a.column == b.row)
    product.symmetric = (mirrored & (a.columns >= SYRK_DEPTH) & (a.rows > 1)).to(I64)
    _plan(product, pool.cw_threads(call))
    tiles = product.row_parts * product.column_parts * product.depth_parts
    with when((tiles == 1) & (product.symmetric == 0)):
        with when(_multiply_tile(call, product, a, b, c) != 0):
            return_(1)
        return_(calls.cw_poll(call))
    partial_sums = memory.cw_allocate(call, (product.depth_parts - 1) * bytes_of(c))
    with when(partial_sums.is_null):
        return_(1)
    product.partial_sums = partial_sums.data
    status = pool.cw_parallel(call, _run_tiles, product, tiles)
    _add_layers(product)
    memory.cw_release(call, partial_sums)
    return status


@function(I32, CALL, PTR, I64, I64, I64, I64, PTR, I64, I64, PTR, I64, I64, PTR, I64, I64)
def cw_gemm(call: Value, blocked: Value, kind: Value, m: Value, n: Value, k: Value, *rest: Value) -> Value:
    a, a_row, a_column, b, b_row, b_column, c, c_row, c_column = rest
    openblas.hold_to_one_thread(call)
    size = Variable(0)
    for dtype, code in abi.BLAS_KINDS.items():
        size.set(select(kind == code, dtype.itemsize, size))
    product, owners = stack(Product), stack(BLOCK, 3)
    product.kind, product.blocked = kind, blocked
    describe(product.a, a, m, k, a_row, a_column, size)
    describe(product.b, b, k, n, b_row, b_column, size)
    result = describe(stack(Matrix), c, m, n, c_row, c_column, size)
    assign(product.c, result)
    for position, matrix in enumerate((product.a, product.b, product.c)):
        with when(~_make_usable(call, matrix, owners.advance(position), position < 2)):
            return_(1)
    status = _compute(call, product)
    with when(~owners[2].is_null & (status == 0)):
        copy(result, product.c, False)
    for index in count(3):
        memory.cw_release(call, owners[index])
    return status


EXPORTS = (cw_gemm, gufuncs.cw_gufunc, openblas.cw_gesv, openblas.cw_potrf, openblas.cw_reset_blas)
HOT = (copy, _add_layers)
