"""Every primitive and cast against the evaluator, on special and random values."""

import itertools
import re

import numpy as np
import pytest

import clearwing as cw
from clearwing.backends.stablehlo import Rounding
from clearwing.ir.elementwise import PRIMITIVES
from clearwing.ir.evaluate import evaluate
from tests.backends.stablehlo.harness import agrees, normal, run, runner, xla
from tests.ir.sketch import Sketch

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.dtype(code) for code in "? i1 i8 u4 f2 f4 f8 c16".split()]
APPROXIMATE = {name for name, row in PRIMITIVES.items() if row.cost >= 20} - {"floor_divide", "remainder", "fmod"}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin"}  # Which of 0 and -0 NumPy gives depends on the CPU.
COMPLEX_EXACT = {name for name, row in PRIMITIVES.items() if row.cost < 6} - {"multiply", "absolute", "sign"}
ULPS = 16


def specials(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 70, 2 ** (info.bits // 2), info.max // 2 + 1, info.max]
        return np.array([n for n in [*sizes, *(-n for n in sizes), info.min] if n >= info.min], dtype)
    if dtype.kind == "c":
        parts = [0.0, 1.0, -2.5, np.inf, np.nan]
        return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    sizes = [0, 1e-3, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 8, 85, 1000, np.finfo(dtype).max / 8, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def samples(dtype):
    rng, special = np.random.default_rng(0), specials(dtype)
    drawn = rng.normal(size=(4, 200)) * (30 if dtype.kind in "iu" else 2)
    drawn = (
        drawn[:2] + 1j * drawn[2:] if dtype.kind == "c" else drawn[:2] if dtype.kind == "f" else drawn[:2].astype(int)
    )
    first, second = np.repeat(special, len(special)), np.tile(special, len(special))
    return [np.concatenate([pairs, row.astype(dtype)]) for pairs, row in zip((first, second), drawn)]


def identical(actual, expected):
    if actual.dtype.kind == "c":
        return identical(actual.real, expected.real) & identical(actual.imag, expected.imag)
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    return same | (np.isnan(actual) & np.isnan(expected))


def acceptable(name, operands, actual, expected):
    """Leaves out the documented differences: subnormal results, and complex arithmetic at infinities and on cuts."""
    good, kind = identical(actual, expected), operands[-1].dtype.kind
    if name in EITHER_ZERO or (name, actual.dtype) == ("nextafter", "f2"):
        good |= actual == expected
    if expected.dtype.kind not in "fc":
        return good
    limits = np.finfo(expected.dtype)
    good |= (abs(expected) < limits.smallest_normal) & (expected != 0) & (actual == 0)
    if name in APPROXIMATE or (kind == "c" and name not in COMPLEX_EXACT):
        error = abs(actual.astype(complex) - expected)
        ulps = ULPS * (4 if (name, kind) == ("power", "c") else 1)  # The error in its logarithm is multiplied.
        good |= (error <= ulps * limits.eps * abs(expected)) & np.isfinite(expected) & (expected != 0)
    if kind == "c" and name not in COMPLEX_EXACT:
        good |= ~np.isfinite(expected) | ~np.isfinite(operands).all(axis=0) | (actual == expected)
    return good


def complaints(label, good, operands, actual, expected):
    shown = [([x[n] for x in operands], actual[n], expected[n]) for n in np.flatnonzero(~good)[:3]]
    return [f"{label}: {np.count_nonzero(~good)} wrong (operands, actual, expected): {shown}"] * bool(shown)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_primitive(dtype):
    first, second = samples(dtype)
    rng = np.random.default_rng(1)
    inputs = [first, second, rng.random(len(first)) < 0.5, rng.choice([-5000, -20, -1, 0, 3, 200, 5000], len(first))]
    sketch = Sketch()
    refs = [sketch.array("x", len(first), dtype=x.dtype) for x in inputs]
    chosen = {
        name: {"where": [2, 0, 1], "ldexp": [0, 3]}.get(name, range(row.arity))
        for name, row in PRIMITIVES.items()
        if dtype.kind in row.kinds
        and not (name.endswith("_overflows") and dtype != np.int64)
        and (name, dtype) != ("complex", "f2")
    }
    graph = sketch.graph(*(sketch.allocate(sketch(name, *(refs[k] for k in used))) for name, used in chosen.items()))
    faults = []
    for (name, used), actual, expected in zip(chosen.items(), run(runner(graph), inputs), evaluate(graph, inputs)):
        operands = [inputs[k] for k in used if (name, k) != ("ldexp", 3)]
        faults += complaints(name, acceptable(name, operands, actual, expected), operands, actual, expected)
    assert not faults, "\n".join(faults)


def test_casts():
    """A float that the integer type cannot hold is left out, as NumPy leaves that to the CPU."""
    names = "?:i1,f2,c8 i1:?,u8,f4 i8:u1,f2,f4,c16 u8:i4,f4,f8 f2:i1,u4,f8 f4:i4,u2,c16 f8:?,i8,u8,f2,f4 c16:?,i2,f4,c8"
    rows = [re.split("[:,]", row) for row in names.split()]
    inputs = [specials(np.dtype(source)) for source, *_ in rows]
    sketch, cases = Sketch(), []
    for x, (_, *targets) in zip(inputs, rows):
        tensor = sketch.read(sketch.array("x", len(x), dtype=x.dtype))
        cases += [(x, sketch.allocate(sketch.cast(tensor, np.dtype(target)))) for target in targets]
    graph = sketch.graph(*(result for _, result in cases))
    faults = []
    for (x, _), actual, expected in zip(cases, run(runner(graph), inputs), evaluate(graph, inputs)):
        good = identical(actual, expected)
        if x.dtype.kind in "fc" and actual.dtype.kind in "iu":
            limits, reals = np.iinfo(actual.dtype), x.real.astype(float)
            good |= ~((limits.min <= reals) & (reals < limits.max))
        faults += complaints(f"{x.dtype} to {actual.dtype}", good, [x], actual, expected)
    assert not faults, "\n".join(faults)


def test_arithmetic_is_rounded_as_it_is_written():
    def arithmetic(x, y, s):
        return (
            x * y + s,
            x / 3,
            x / s,
            x / y / s,
            (x + 0.1) + 0.2,
            x * 0.1 * 3,
            y / np.sqrt(abs(x)),
            np.sqrt(x * x * 1e308),
        )

    agrees(cw.jit(arithmetic, backend="xla", strict=True), normal(99), normal(99, seed=1), 0.7, exact=True)
    agrees(lambda x: np.log(np.exp(x)), np.array([800.0, -800.0]))


def test_the_quotients_and_roots_that_a_gpu_gets(monkeypatch):
    monkeypatch.setattr(xla, "_rounding", lambda math, platform: Rounding.WIDENED)
    x = abs(normal(999, dtype=np.float32))
    agrees(lambda x, y: (x / x[::-1], np.sqrt(x), y / 3, np.sqrt(y)), x, x.astype(np.float16), exact=True)


def test_floats_wrap_around_narrow_integers():
    sketch = Sketch()
    graph = sketch.graph(sketch.allocate(sketch.cast(sketch.read(sketch.array("x", 3)), np.dtype("u1"))))
    assert run(runner(graph), [np.array([-1.5, 256.0, 300.9])])[0].tolist() == [255, 0, 44]
