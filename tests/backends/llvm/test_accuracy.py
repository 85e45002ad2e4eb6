"""The vector math is within 4 ULP of a wider float's answer over its whole range, and exact where users count on it."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.backends.llvm.assembler import constant
from clearwing.backends.llvm.elementwise import emit_primitive
from tests.backends.llvm.harness import (
    FREESTANDING,
    complaint,
    join,
    primitive,
    random_values,
    run,
    special_values,
    ulps,
    wider,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

UNARY = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh cbrt"
)
COUNT = 8000


def sweep(dtype, rng, count=COUNT):
    """Numbers of every size, and crowds wherever a formula changes its mind or cancels."""
    info = np.finfo(dtype)
    wobble = 1 + rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant - 1, -1, count)
    limits = np.array([info.maxexp, info.maxexp + 1, -info.minexp, info.nmant - info.minexp])
    sizes = [
        rng.uniform(0, 1, count),
        rng.uniform(0, 20, count),
        rng.uniform(0, 1.2 * info.maxexp, count),
        2 ** rng.uniform(-60, 60, count),
        wobble * rng.choice([0.5, 1, 2**0.5, np.log(2) / 2, np.pi / 4, *limits, *(limits * np.log(2))], count),
        np.rint(2 ** rng.uniform(0, 42 if dtype == "f8" else 18, count)) * np.longdouble(np.pi) / 2,
        rng.uniform(0, 4, count) * float(info.smallest_normal),
    ]
    signed = np.concatenate(sizes) * rng.choice([-1, 1], count * len(sizes))
    return np.concatenate([special_values(dtype), signed.astype(dtype), random_values(dtype, 2 * count, rng)])


def real_cases(dtype, count=COUNT):
    rng = np.random.default_rng(1)
    x = sweep(dtype, rng, count)
    y, near = rng.permutation(x), (x * rng.uniform(-3, 3, len(x))).astype(dtype)
    spanning = (rng.uniform(-1.1, 1.1, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))).astype(dtype)
    cases = [(name, [x]) for name in UNARY.split()]
    cases += [(name, [x, other]) for name in ("hypot", "arctan2") for other in (y, near)]
    return [*cases, ("power", [x, y]), ("power", [abs(x), spanning]), ("power", [x, np.rint(spanning)])]


def complex_cases(dtype, count=COUNT // 4):
    rng = np.random.default_rng(2)
    x = sweep(dtype, rng, count)
    z = join(x, rng.permutation(x))
    z = np.concatenate([z[np.isfinite(z)], np.exp(1j * rng.uniform(-4, 4, count)).astype(z.dtype)])
    return [(name, [z]) for name in ["absolute", "sqrt", "exp", "log", "sin", "cos", "sinh", "cosh"]]


def assert_accurate(labels, cases, references, target=None):
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("needs a float wider than float64")
    complaints = []
    for label, (_, arrays), reference, actual in zip(labels, cases, references, run(cases, target=target)):
        exact = reference(*map(wider, arrays))
        complaints += complaint(label, ulps(actual, exact) <= 4, arrays, actual, exact)
    assert not complaints, "\n".join(complaints)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("make_cases", [real_cases, complex_cases])
def test_functions_are_within_four_ulp(make_cases, dtype):
    names, arrays = zip(*make_cases(np.dtype(dtype)))
    assert_accurate(names, list(zip(map(primitive, names), arrays)), [getattr(np, name) for name in names])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_huge_angles_need_no_c_library(dtype):
    x = sweep(np.dtype(dtype), np.random.default_rng(4), 2000)
    x = np.append(x, np.array(6381956970095103 * 2.0**797, dtype))  # The double nearest to a multiple of pi / 2.
    names = ["sin", "cos", "tan"]
    assert_accurate(names, [(primitive(name), [x]) for name in names], [np.sin, np.cos, np.tan], FREESTANDING)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_constant_powers_are_within_four_ulp(dtype):
    x = sweep(np.dtype(dtype), np.random.default_rng(3), 1000)
    halves = [3, 4, 5, 12, 63, -2, -3, -6, -64, 1.5, 3.5, 4.5, -0.5, -1.5, -2.5]
    exponents = [*halves, 0.25, -0.25, -0.75, 0.75, 1.25, 1.75, 1e-30, 0.1, -0.286, 1.4, 2.25, 5.99, -5.99, 6.1]
    cases = [(lambda f, x, n=n: emit_primitive(f, "power", [x, constant(n, x.dtype, x.lanes)]), [x]) for n in exponents]
    assert_accurate(exponents, cases, [lambda x, n=n: x ** np.full(len(x), n, dtype) for n in exponents])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_results_that_a_float_can_hold_are_exact(dtype):
    info = np.finfo(dtype)
    twos, tens, whole = (
        np.arange(info.minexp - info.nmant, info.maxexp),
        np.arange(info.precision + 4),
        np.arange(1, 250),
    )
    bases, exponents = np.array([(b, e) for b in range(2, 3000) for e in range(40) if b**e < 2 ** (info.nmant + 1)]).T
    rows = [
        ("exp2", [twos], 2.0**twos),
        ("log2", [2.0**twos], twos),
        ("log10", [10**tens], tens),
        ("power", [bases, exponents], bases**exponents),
        ("power", [whole**2, np.full(len(whole), 0.5)], whole),
        ("cbrt", [whole**3], whole),
        ("hypot", [3 * whole, 4 * whole], 5 * whole),
        ("arctan2", [whole, whole], np.full(len(whole), np.pi / 4)),
        ("sin", [[0, np.pi / 2, -np.pi / 2]], [0, 1, -1]),
        ("cos", [[0, 1e-9, np.pi]], [1, 1, -1]),
        ("arccos", [[1, 0, -1]], [0, np.pi / 2, np.pi]),
        ("tanh", [[0, 25, -1e30]], [0, 1, -1]),
        ("cosh", [[0]], [1]),
    ]
    results = run([(primitive(name), [np.array(array, dtype) for array in arrays]) for name, arrays, _ in rows])
    for (name, _, expected), actual in zip(rows, results):
        np.testing.assert_array_equal(actual, np.array(expected, dtype), name)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
def test_a_simple_exponent_that_only_the_run_knows(dtype):
    rng = np.random.default_rng(0)
    x = np.concatenate([sweep(dtype, rng, 200), special_values(dtype), rng.uniform(-2, 2, 2000).astype(dtype)])
    powers = cw.jit(lambda x, exponents: np.stack([x**y for y in exponents]), strict=True)
    exponents = np.array([*np.arange(-66, 67, 0.5), 0.5 + 2**-20, -2.25, 1e-30, 0.1, 5.99, -6.1, np.inf, np.nan], dtype)
    for y, found in zip(exponents, powers(x, exponents), strict=True):
        exact = (x**y if y == 0.5 else wider(x) ** y).astype(dtype)
        np.testing.assert_array_equal(np.signbit(found[exact == exact]), np.signbit(exact[exact == exact]))
        np.testing.assert_allclose(
            found, exact, rtol=3 * np.finfo(dtype).eps, atol=2 * np.finfo(dtype).smallest_subnormal
        )
