"""Runs elementwise formulas over arrays, many in one module, and measures their errors."""

import ctypes
import itertools
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from clearwing.backends.llvm.assembler import POINTER, Complex, Module, constant
from clearwing.backends.llvm.elementwise import emit_primitive
from clearwing.backends.llvm.target import Target, compile_object, host_target
from clearwing.ir.types import real_dtype

BYTE = np.dtype("u1")
DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]

_names = itertools.count()


class Freestanding(Target):
    """The host, with the formulas that a device would get."""

    has_c_library = False


FREESTANDING = Freestanding(host_target().triple, host_target().cpu, host_target().features)


@cache
def _jit():
    return llvm.create_lljit_compiler()


def call(module, name, signature, *arguments):
    code = compile_object(str(module), module.target)
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(name)
    library = builder.link(_jit(), f"test{next(_names)}")
    return signature(library[name])(*arguments)


def primitive(name, fast=False):
    return lambda function, *operands: emit_primitive(function, name, operands, fast)


def run(cases, lanes=4, target=None):
    """The result of each `(emit, arrays)`, where `emit(function, *operands)` gives an operand."""
    size = -(-max(len(array) for _, arrays in cases for array in arrays) // lanes) * lanes
    module = Module(target or host_target())
    function = module.define("run", None, [POINTER])
    buffers, loaded, outputs = [], {}, []

    def address(buffer, index):
        buffers.append(buffer)
        start = function.load(function.offset(function.parameters[0], len(buffers) - 1, POINTER), POINTER)
        return function.offset(start, index, buffer.dtype)

    with function.counted_loop(constant(0), constant(size), lanes) as index:
        for emit, arrays in cases:
            for array in arrays:
                if id(array) not in loaded:
                    loaded[id(array)] = _load(function, address(np.resize(array, size), index), array.dtype, lanes)
            result = emit(function, *(loaded[id(array)] for array in arrays))
            _store(function, address(np.zeros(size, result.dtype), index), result)
            outputs.append(buffers[-1][: len(arrays[0])])
    function.ret()
    table = np.array([buffer.ctypes.data for buffer in buffers], np.uintp)
    call(module, "run", ctypes.CFUNCTYPE(None, ctypes.c_void_p), table.ctypes.data)
    return outputs


def _load(function, pointer, dtype, lanes):
    if dtype.kind == "b":
        return function.compare("ne", function.load(pointer, BYTE, lanes), constant(0, BYTE, lanes))
    if dtype.kind != "c":
        return function.load(pointer, dtype, lanes)
    both = function.load(pointer, real_dtype(dtype), 2 * lanes)
    return Complex(*(function.shuffle(both, range(first, 2 * lanes, 2)) for first in (0, 1)))


def _store(function, pointer, value):
    if isinstance(value, Complex):
        order = [lane + part for lane in range(value.lanes) for part in (0, value.lanes)]
        value = function.shuffle(value.real, order, value.imag)
    function.store(pointer, function.convert("zext", value, BYTE) if value.dtype.kind == "b" else value)


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        near = [0, 1, 2, 3, 7, 10, info.bits - 1, info.bits, info.bits + 1, info.max // 2, info.max // 2 + 1]
        near += [
            info.max - 1,
            info.max,
            2 ** (info.bits // 2),
            3037000499,
            3037000500,
            2**50 - 1,
            2**50,
            2**51 - 1,
            2**51,
        ]
        return np.array([n for n in [*near, *(-n for n in near[1:]), info.min] if info.min <= n <= info.max], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 1, 2.5, info.max, np.inf]
    if dtype.kind == "f":
        sizes += [info.smallest_normal, 3 * info.smallest_subnormal, info.eps, 0.1, 0.5, 1 - info.epsneg, 1 + info.eps]
        sizes += [1.5, 2, 3, 10, 255.5, 1000, 2.0**info.nmant - 0.5, 2.0**info.nmant + 1]
    values = np.array([*sizes, *(-float(size) for size in sizes), np.nan], info.dtype)
    return values if dtype.kind == "f" else join(*every_pair(values, values))


def random_values(dtype, count, rng):
    """Half are of ordinary size, and half are any bits at all."""
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind == "c":
        return join(*(random_values(real_dtype(dtype), count, rng) for _ in range(2)))
    ordinary = rng.normal(size=count // 2) * 3 if dtype.kind == "f" else rng.integers(-70, 70, count // 2)
    anything = np.frombuffer(rng.bytes((count - count // 2) * dtype.itemsize), dtype)
    if dtype.kind == "f":
        anything = np.where(np.isnan(anything), dtype.type(np.nan), anything)  # No signalling NaNs.
    return np.concatenate([ordinary.astype(dtype), anything])


def every_pair(first, second):
    return np.repeat(first, len(second)), np.tile(second, len(first))


def join(real, imag):
    joined = np.empty(len(real), f"c{2 * real.itemsize}")
    joined.real, joined.imag = real, imag
    return joined


def wider(array):
    return array.astype({"e": "f", "f": "d", "d": "g", "F": "D", "D": "G"}[array.dtype.char])


def identical(actual, expected):
    """Elementwise: the same bits, but for which NaN it is."""
    assert actual.dtype == expected.dtype
    if actual.dtype.kind == "c":
        return identical(actual.real, expected.real) & identical(actual.imag, expected.imag)
    if actual.dtype.kind != "f":
        return actual == expected
    return np.where(
        np.isnan(expected), np.isnan(actual), (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    )


def ulps(actual, exact, size=None):
    """Errors in units in the last place of `size`, by default the exact value. A wrong special value is infinite."""
    if actual.dtype.kind == "c":
        size = np.fmax(*(np.where(np.isfinite(part), abs(part), 0) for part in (exact.real, exact.imag)))
        return np.maximum(ulps(actual.real, exact.real, size), ulps(actual.imag, exact.imag, size))
    info, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    size = np.clip(abs(exact) if size is None else size, info.smallest_normal, info.max)
    error = abs(actual.astype(exact.dtype) - exact) / np.ldexp(exact.dtype.type(1), np.frexp(size)[1] - info.nmant - 1)
    special = ~np.isfinite(rounded) | ~np.isfinite(actual) | ((exact == 0) & (actual == 0))
    return np.where(special, np.where(identical(actual, rounded), 0, np.inf), error)


def complaint(label, good, arrays, actual, expected):
    """Nothing, or a line about the first few elements that are not good."""
    shown = [([array[n].item() for array in arrays], actual[n].item(), expected[n]) for n in np.flatnonzero(~good)[:3]]
    return [f"{label}: {np.count_nonzero(~good)} wrong (operands, actual, expected): {shown}"] if shown else []
