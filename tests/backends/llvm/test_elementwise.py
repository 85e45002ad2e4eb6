"""Every primitive and cast against NumPy, on special and random values."""

from functools import cache

import numpy as np
import pytest

from clearwing.backends.llvm.assembler import constant_operand
from clearwing.backends.llvm.elementwise import FORMULAS, emit_cast, emit_primitive
from clearwing.backends.llvm.target import Target, host_target
from clearwing.ir.elementwise import PRIMITIVES
from tests.backends.llvm.harness import (
    DTYPES,
    FREESTANDING,
    complaint,
    every_pair,
    identical,
    primitive,
    random_values,
    run,
    special_values,
    ulps,
    wider,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")

FUNCTIONS = {name for name, row in PRIMITIVES.items() if row.cost >= 20} - {"floor_divide", "remainder", "fmod"}
APPROXIMATE = {"f": FUNCTIONS, "c": FUNCTIONS | {"multiply", "divide", "absolute", "sign", "sqrt"}}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin"}  # Which of 0 and -0 NumPy gives depends on the CPU.
OLDEST_X86 = Target(host_target().triple, "x86-64")
only_x86 = pytest.mark.skipif(not host_target().is_x86, reason="needs an x86 CPU")


@cache
def samples(dtype):
    rng, special = np.random.default_rng(0), special_values(dtype)
    first, second = (np.concatenate([part, random_values(dtype, 2000, rng)]) for part in every_pair(special, special))
    exponents = np.concatenate([rng.integers(-2200, 2200, 50), rng.integers(-300, 300, 100), [2**31 - 1, -(2**31)]])
    return first, second, rng.random(len(first)) < 0.5, np.resize(exponents, len(first))


def operands(name, dtype):
    first, second, condition, exponents = samples(dtype)
    special = {"where": [condition, first, second], "ldexp": [first, exponents]}
    return special.get(name, [first, second][: PRIMITIVES[name].arity])


def check(name, arrays, actual, label=""):
    dtype, expected = arrays[-1].dtype, PRIMITIVES[name].function(*arrays)
    good = identical(actual, expected)
    if name in EITHER_ZERO or (name, dtype) == ("nextafter", "f2"):
        good |= actual == expected
    if dtype.kind == "c" and name.startswith("arc"):  # Beside a NaN, NumPy's own builds give different parts.
        good |= np.isnan(arrays[0]) & np.isnan(actual)
    if name in APPROXIMATE.get(dtype.kind, ()):
        # NumPy's own error can be a few ULP, so its answer in a wider float will do too.
        precise = PRIMITIVES[name].function(*map(wider, arrays)).astype(actual.dtype)
        good |= (ulps(actual, expected) <= 4) | (ulps(actual, precise) <= 4)
    return complaint(f"{name} {label}", good, arrays, actual, expected)


def check_all(dtype, lanes, target=None, names=PRIMITIVES):
    names = [name for name in names if dtype.kind in PRIMITIVES[name].kinds and (name, dtype) != ("complex", "f2")]
    results = run([(primitive(name), operands(name, dtype)) for name in names], lanes, target)
    complaints = [line for name, result in zip(names, results) for line in check(name, operands(name, dtype), result)]
    assert not complaints, "\n".join(complaints)
    return results


def test_every_primitive_has_a_formula_for_each_kind_that_it_takes():
    assert not [(name, kind) for name, row in PRIMITIVES.items() for kind in row.kinds if name not in FORMULAS[kind]]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_primitives_agree_with_numpy_whatever_the_lanes(dtype):
    lanes = {"int32": 3, "int64": 6, "float32": 3, "float64": 8}.get(dtype.name, 4)
    for scalar, vector in zip(check_all(dtype, 1), check_all(dtype, lanes)):
        assert identical(scalar, vector).all()


@only_x86
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_primitives_on_a_cpu_without_fma_rounding_or_float16(dtype):
    names = PRIMITIVES if dtype == "f8" else ["add", "divide", "sqrt", "less", "where", "maximum", "nextafter", "floor"]
    check_all(np.dtype(dtype), 2, OLDEST_X86, names)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_division_needs_no_c_library(dtype):
    check_all(np.dtype(dtype), 2, FREESTANDING, ["fmod", "remainder", "floor_divide"])


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_wide_division_beside_each_multiple(dtype):
    rng, names = np.random.default_rng(0), ["floor_divide", "remainder", "fmod"]
    bits, shifts = rng.integers(0, 2**64, (2, 20_000), "u8").view(dtype), rng.integers(0, 64, (2, 20_000)).astype(dtype)
    near, divisors = bits >> shifts
    fixed = [np.array(number, dtype) for number in (3, 65_521, 65_537, 998_244_353, 2**61 - 1, 2**63 - 1)]

    def by(name, number):
        return lambda f, x: emit_primitive(f, name, [x, constant_operand(number.item(), x.dtype, x.lanes)])

    complaints = []
    for divisor in (divisors, *fixed):
        a = np.concatenate([near - near % divisor + np.array(step).astype(dtype) for step in (-1, 0, 1)])
        b = np.resize(divisor, a.shape)
        cases = [(primitive(name), [a, b]) if divisor.ndim else (by(name, divisor), [a]) for name in names]
        complaints += [line for name, actual in zip(names, run(cases, 8)) for line in check(name, [a, b], actual)]
    assert not complaints, "\n".join(complaints)


INTEGER_CONSTANTS = {
    "floor_divide remainder fmod": [0, 1, -1, 8, -8, 7, -7],
    "power left_shift right_shift": [0, 2, 5, 70],
    "add_overflows subtract_overflows multiply_overflows": [0, 1, -1, 3, -3, -(2**63)],
}
FLOAT_CONSTANTS = {
    "power": [0, 1, 2, 3, 4, 7, 64, -1, -2, -13, 1.5, -0.5, -1.5, 3.5, -2.5, 10, 0.25, 0.3, -0.75, 1.25],
    "maximum minimum": [0, -1, np.nan],
    "remainder floor_divide": [1, -0.3],
}
COMPLEX_CONSTANTS = {"power": [0, 1, 3, 5, -2], "multiply divide": [2, 2j]}


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in ["i1", "u4", "i8", "f4", "f8", "c16"]], ids=str)
def test_constant_operands(dtype):
    table = {"f": FLOAT_CONSTANTS, "c": COMPLEX_CONSTANTS}.get(dtype.kind, INTEGER_CONSTANTS)
    rows = [
        (name, np.array(number).astype(dtype), step)
        for names, numbers in table.items()
        for name in names.split()
        for number in numbers
        for step in ((1, -1) if number in (0, 2, 10, -1) and dtype.kind != "c" else (1,))
        if dtype.kind in PRIMITIVES[name].kinds
    ]

    def emitter(name, number, step):
        return lambda f, x: emit_primitive(f, name, [x, constant_operand(number.item(), dtype, x.lanes)][::step])

    x = samples(dtype)[0]
    complaints = []
    for (name, number, step), actual in zip(rows, run([(emitter(*row), [x]) for row in rows], lanes=2)):
        complaints += check(name, [x, np.full_like(x, number)][::step], actual, number)
    assert not complaints, "\n".join(complaints)


def check_casts(pairs, lanes, target=None):
    every_half = np.arange(2**16, dtype="u2").view("f2")
    midpoints = (every_half[1:0x7C00:97].astype("f8") + every_half[2:0x7C01:97]) / 2
    edges = [sign * 2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1) for step in (-1, 0)]
    floats = np.concatenate(
        [midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, 1e9), edges, [65519, 65520]]
    )
    sources = {dtype: np.concatenate([samples(dtype)[0], floats.astype(dtype)]) for dtype, _ in pairs}
    cases = [(lambda f, x, dtype=dtype: emit_cast(f, x, dtype), [sources[source]]) for source, dtype in pairs]
    complaints = []
    for (source, dtype), actual in zip(pairs, run(cases, lanes, target)):
        x = sources[source]
        good = identical(actual, x.astype(dtype))
        if source.kind in "fc" and dtype == np.uint32:  # Out of range, NumPy's vector and scalar loops disagree.
            good |= ~((x.real.astype("f8") >= -(2.0**31)) & (x.real.astype("f8") < 2.0**32))
        complaints += complaint(f"{source} to {dtype}", good, [x], actual, x.astype(dtype))
    assert not complaints, "\n".join(complaints)


@pytest.mark.parametrize("lanes", [1, 4])
def test_casts(lanes):
    check_casts([(source, dtype) for source in DTYPES for dtype in DTYPES], lanes)


@only_x86
def test_float16_casts_on_a_cpu_without_them():
    half = np.dtype("f2")
    check_casts([pair for dtype in DTYPES for pair in [(half, dtype), (dtype, half)]], 2, OLDEST_X86)


def test_fast_math_agrees_on_ordinary_numbers():
    x, y = np.random.default_rng(0).uniform(0.5, 2, (2, 100))
    names = ["add", "subtract", "multiply", "divide", "maximum", "minimum", "power"]

    def with_constant(name, number):
        return lambda f, z: emit_primitive(f, name, [z, constant_operand(number, z.dtype, z.lanes)], fast=True)

    cases = [(primitive(name, fast=True), [x, y]) for name in names]
    cases += [(with_constant("power", -6.5), [x]), (with_constant("multiply", 2j), [x + 1j * y])]
    expected = [*(getattr(np, name)(x, y) for name in names), x**-6.5, (x + 1j * y) * 2j]
    for actual, wanted in zip(run(cases), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-14)


def test_exponentials_of_whole_registers_have_the_bits_of_scalars():
    dtype, names = np.dtype("f4"), ["exp", "exp2", "cosh", "sinh", "power"]
    for scalar, vector in zip(check_all(dtype, 1, names=names), check_all(dtype, 32, names=names)):
        assert identical(scalar, vector).all()
