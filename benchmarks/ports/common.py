"""The compiler settings and the small routines that the ports share."""

import importlib
import math
from functools import cache

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

SAFE = {"reassoc", "contract", "nsz", "arcp"}
FINITE = SAFE | {"nnan", "ninf"}  # Only for programs that never meet NaN or inf.
serial = njit(fastmath=SAFE, error_model="numpy")
threaded = njit(fastmath=SAFE, error_model="numpy", parallel=True)
inlined = njit(fastmath=SAFE, error_model="numpy", inline="always")
finite = njit(fastmath=FINITE, error_model="numpy")
unlocked = njit(fastmath=FINITE, error_model="numpy", nogil=True)
exact = njit(error_model="numpy")
# For routines that allocate nothing and are called often: their views need no counting of references.
leaf = njit(fastmath=FINITE, error_model="numpy", _nrt=False)
unrolled = njit(fastmath=FINITE, error_model="numpy", _nrt=False, forceinline=True)
unbounded = njit(fastmath=SAFE, error_model="numpy", _nrt=False)
ordered = njit(fastmath={"contract"}, error_model="numpy", _nrt=False)  # For rows too short for vector gathers.
f32, i32, i64, u64 = np.float32, np.int32, np.int64, np.uint64
LARGEST = np.iinfo(i64).max
CHUNKS = 16  # Partial sums, where threads reduce into an array.


@inlined
def share(part, parts, n):
    return i64(part) * n // parts, (i64(part) + 1) * n // parts


@inlined
def chunk(c, n):
    return share(c, CHUNKS, n)


@inlined
def magnitude(x):
    """An integer that is ordered as `abs(x)` is. A maximum of integers vectorises."""
    return np.float64(x).view(i64) & 0x7FFFFFFFFFFFFFFF


@leaf
def greatest_size(values):
    top = 0
    for k in range(len(values)):
        top = max(top, magnitude(values[k]))
    return i64(top).view(np.float64)


@serial
def dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@finite
def largest(row):
    top = row[0]
    for j in range(len(row)):
        top = row[j] if row[j] > top else top
    return top


@serial
def mean_and_variance(values):
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i]
    mean = total / len(values)
    for i in range(len(values)):
        squares += (values[i] - mean) ** 2
    return mean, squares / len(values)


@inlined
def exp_fraction(x):
    """A numerator and a denominator for `exp(x)`, where `abs(x) <= 20`. Unlike a call to libm, this vectorises."""
    r = x * f32(1 / 8)
    s = r * r
    even, odd = f32(1) + s * (f32(1 / 9) + s * f32(1 / 1008)), r * (f32(0.5) + s * (f32(1 / 72) + s * f32(1 / 30240)))
    top, bottom = even + odd, even - odd
    top, bottom = top * top, bottom * bottom
    top, bottom = top * top, bottom * bottom
    return top * top, bottom * bottom


@serial
def add_multiple(row, weight, other):
    for j in range(len(row)):
        row[j] += weight * other[j]


@finite
def subtract_rows(out, weights, rows, lo):
    """`out -= weights @ rows[:, lo:]`, four rows at a time."""
    whole = len(weights) - len(weights) % 4
    for k in range(0, whole, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        p, q, r, s = rows[k, lo:], rows[k + 1, lo:], rows[k + 2, lo:], rows[k + 3, lo:]
        for i in range(len(out)):
            out[i] -= a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for k in range(whole, len(weights)):
        add_multiple(out, -weights[k], rows[k, lo:])


@finite
def horner(series, x):
    total = 0.0
    for k in range(len(series)):
        total = total * x + series[k]
    return total


SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1))
COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(9, -1, -1))
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))


@inlined
def decay(x):
    """`exp(x)` for an `x` that cannot overflow. Unlike a call to libm, this vectorises."""
    y = max(x, -700.0) / math.log(2)
    whole = np.rint(y)
    return horner(EXP_SERIES, (y - whole) * math.log(2)) * i64((i32(whole) + 1023) << 52).view(np.float64)


@finite
def strongest(values):
    """The first place of the largest magnitude. Only the block that holds it is searched again."""
    best, at = -1, 0
    for lo in range(0, len(values), 128):
        block, top = values[lo : lo + 128], 0
        for i in range(len(block)):
            top = max(top, magnitude(block[i]))
        if top > best:
            best, at = top, lo
    while magnitude(values[at]) != best:
        at += 1
    return at


@inlined
def flagged(flags, places):
    """List the flags that are set, passing over eight clear ones at a time. Returns how many there are."""
    words, count = flags.view(u64), u64(0)
    for w in range(len(words)):
        if words[w]:
            for j in range(8 * w, 8 * w + 8):
                places[count] = j
                count += u64(flags[u64(j)])
    return i64(count)


@exact
def higher(a, b):
    """Adding zero keeps `x[k] = higher(x[k], y)` from becoming a branch or a masked store, which are slow."""
    return (a if a > b else b) + 0.0


ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(7, -1, -1))
ROOT_HALF = int(np.float64(0.5**0.5).view(i64))


@inlined
def logarithm(x):
    """For a positive, normal `x`. Unlike a call to libm, this vectorises."""
    bits = np.float64(x).view(i64)
    exponent = (bits - ROOT_HALF) >> 52
    mantissa = i64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    return i32(exponent) * math.log(2) + s * horner(ATANH_SERIES, s * s)


@serial
def aligned_empty(shape, dtype=np.float64):
    """An empty array that starts on a cache line."""
    size = 1
    for extent in shape:
        size *= extent
    raw = np.empty(size + 16, dtype)
    skip = (-i64(raw.ctypes.data) & 63) // raw.itemsize
    return raw[skip : skip + size].reshape(shape)


def aligned_zeros(shape):
    out = aligned_empty(shape)
    out.fill(0)
    return out


@cache
def thread_pools():
    importlib.import_module("scipy.linalg")  # Loads the BLAS that Numba calls.
    return importlib.import_module("threadpoolctl").ThreadpoolController()


@inlined
def round_up(n, unit):
    return (n + unit - 1) // unit * unit


@leaf
def copy_rows(source, target, ny, nx, source_edge, target_edge):
    for i in range(ny):
        row, out = source[source_edge + i, source_edge:], target[target_edge + i, target_edge:]
        for j in range(nx):
            out[j] = row[j]


@inlined
def exp32(x):
    """Without SVML, Numba's own `exp` is a scalar call. This one vectorises."""
    x = min(max(x, f32(-87)), f32(87))
    n = np.floor(x * f32(1 / math.log(2)) + f32(0.5))
    r = x - n * f32(math.log(2))
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * np.int32((np.int32(n) + 127) << 23).view(f32)


def offset_zeros(*shape):
    """The second element starts a cache line."""
    return aligned_zeros((math.prod(shape) + 7,))[7:].reshape(shape)


@intrinsic
def ones(context, word):
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def prefetch(context, address):
    def generate(context, builder, signature, args):
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), word(0), word(2), word(1)])

    return types.void(address), generate


DOUBLES, SINGLES = 64, 128  # What `weighted_rows` holds in registers.


@intrinsic
def weighted_rows(_, out, weights, rows):
    """`out = weights @ rows` for the first 512 bytes of each row, which are summed in registers."""

    def generate(context, builder, signature, args):
        target, factors, source = (context.make_array(t)(context, builder, a) for t, a in zip(signature.args, args))
        lanes = 4096 // out.dtype.bitwidth
        vector, fast = ir.VectorType(context.get_value_type(out.dtype), lanes), ("contract",)
        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        stride, zeros = (
            builder.extract_value(source.strides, 0),
            ir.Constant(ir.VectorType(ir.IntType(32), lanes), None),
        )
        with cgutils.for_range(builder, factors.nitems) as loop:
            weight = builder.load(builder.gep(factors.data, [loop.index]))
            weight = builder.insert_element(ir.Constant(vector, None), weight, ir.IntType(32)(0))
            row = cgutils.pointer_add(builder, source.data, builder.mul(loop.index, stride), vector.as_pointer())
            term = builder.fmul(builder.shuffle_vector(weight, weight, zeros), builder.load(row, align=4), flags=fast)
            builder.store(builder.fadd(builder.load(total), term, flags=fast), total)
        builder.store(builder.load(total), builder.bitcast(target.data, vector.as_pointer()), align=4)
        return context.get_dummy_value()

    if out.layout == weights.layout == "C" and out.dtype == weights.dtype == rows.dtype:
        return types.void(out, weights, rows), generate


@unrolled
def sine_and_cosine(x):
    """Unlike calls to libm, these vectorise."""
    turns = x * (1 / math.pi)
    whole = np.rint(turns)
    r, sign = math.pi * (turns - whole), 1.0 - 4 * (whole / 2 - np.floor(whole / 2))
    return sign * r * horner(SINE_SERIES, r * r), sign * horner(COSINE_SERIES, r * r)


@leaf
def total_of(counts):
    total = 0
    for k in range(len(counts)):
        total += counts[k]
    return total


WORD = ir.IntType(32)


def unpack_arrays(context, builder, signature, args):
    return [
        context.make_array(t)(context, builder, a) for t, a in zip(signature.args, args) if isinstance(t, types.Array)
    ]


def row_pointer(builder, array, row, kind):
    offset = builder.mul(builder.extract_value(array.strides, 0), ir.IntType(64)(row) if isinstance(row, int) else row)
    return cgutils.pointer_add(builder, array.data, offset, kind.as_pointer())


def shuffled(builder, first, second, order):
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(order))(list(order)))


def repeated(builder, value, lanes):
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, WORD(0))
    return shuffled(builder, single, single, [0] * lanes)


@intrinsic
def transpose_tile(_, out, tile):
    """`out[:8, :8] = tile[:8, :8].T`, in registers."""

    def generate(context, builder, signature, args):
        target, source = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(context.get_value_type(tile.dtype), 8)
        rows = [builder.load(row_pointer(builder, source, i, vector), align=2) for i in range(8)]
        for run in (1, 2, 4):
            order = [first + k + side for first in range(0, 8, run) for side in (0, 8) for k in range(run)]
            pairs = [(rows[i], rows[i + run]) for i in range(8) if not i & run]
            rows = [shuffled(builder, *pair, half) for pair in pairs for half in (order[:8], order[8:])]
        for i, row in enumerate(rows):
            builder.store(row, row_pointer(builder, target, i, vector), align=2)
        return context.get_dummy_value()

    return types.void(out, tile), generate


@unrolled
def binomial(a, b, c, d, e):
    return (a + e + f32(4) * (b + d) + f32(6) * c) * f32(1 / 16)


@inlined
def softmax(out):
    top, total = largest(out), f32(0)
    for j in range(len(out)):
        out[j] = math.exp(out[j] - top)
        total += out[j]
    for j in range(len(out)):
        out[j] /= total


FUSED = ("contract",)


def vector_at(builder, array, vector):
    return builder.bitcast(array.data, vector.as_pointer())


def scaled(builder, factors, k, row):
    factor = repeated(builder, builder.load(builder.gep(factors, [k])), row.type.count)
    return builder.fmul(factor, row, flags=FUSED)
