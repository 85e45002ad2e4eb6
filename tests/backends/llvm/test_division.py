"""Quotients and roots that avoid the divider have the very bits of its instructions."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.backends.llvm.division import Relief, emit_relieved
from clearwing.backends.llvm.target import Target, host_target
from tests.backends.llvm.harness import identical, run
from tests.schedule.shapes import Scheduled, random

RNG = np.random.default_rng(0)
COUNT = 200_000


def any_bits(dtype):
    return RNG.integers(0, 256, (2, COUNT * dtype.itemsize), np.uint8).view(dtype)


def edges(dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, 1, 3, info.smallest_subnormal, info.tiny, info.tiny / info.eps, info.max / 4, info.max], dtype)
    sizes = np.concatenate([sizes, np.nextafter(sizes, 0), np.nextafter(sizes, np.inf), sizes * 8, sizes / 8, [np.nan]])
    return np.reshape(np.meshgrid(*[np.concatenate([sizes, -sizes], dtype=dtype)] * 2), (2, -1))


def near_ties(dtype):
    """Quotients as close to the middle between two floats as they can be: `a * 2**(p + 1) = b * odd +- 1`."""
    digits = np.finfo(dtype).nmant + 1
    divisors = [int(b) | 1 for b in RNG.integers(2 ** (digits - 1), 2**digits, COUNT // 20)]
    pairs = [(sign * pow(2, -digits - k, b) % b, b) for b in divisors for sign in (1, -1) for k in (0, 1)]
    return np.array(pairs, dtype).T.copy()


def near_underflow(dtype):
    a, b = near_ties(dtype)
    info = np.finfo(dtype)
    lowest = info.minexp - info.nmant
    return np.ldexp(a, RNG.integers(lowest - info.nmant, lowest + 90, len(a))), np.ldexp(
        b, RNG.integers(-90, 9, len(b))
    )


def near_tied_roots(dtype):
    """Squares of the middles between floats, rounded. Those next to 1 and 2 come closest of all."""
    digits = np.finfo(dtype).nmant + 1
    lowest, highest = 2 ** (digits - 1), 2**digits
    roots = [*range(lowest, lowest + 999), *range(highest - 999, highest), *RNG.integers(lowest, highest, COUNT // 20)]
    squares = np.array([float((2 * int(root) + 1) ** 2) for root in roots], dtype)
    return [np.concatenate([squares, np.nextafter(squares, 0), np.nextafter(squares, np.inf), squares / 2])]


needs_estimates = pytest.mark.skipif(host_target().vector_bytes < 64, reason="the estimates are AVX-512's")
ESTIMATED = [pytest.param(relief, marks=needs_estimates) for relief in (Relief.ESTIMATE, Relief.HALF)]


def assert_correctly_rounded(relief, operands):
    with np.errstate(all="ignore"):
        expected = np.sqrt(*operands) if len(operands) == 1 else np.divide(*operands)
    (found,) = run([(lambda f, *values: emit_relieved(f, relief, values), operands)], lanes=32)
    assert identical(found, expected).all()


@pytest.mark.parametrize("relief", [Relief.RECIPROCAL, *ESTIMATED])
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
@pytest.mark.parametrize("operands", [any_bits, edges, near_ties, near_underflow])
def test_a_quotient_is_correctly_rounded(operands, dtype, relief):
    with np.errstate(all="ignore"):
        assert_correctly_rounded(relief, list(operands(dtype)))


@pytest.mark.parametrize("relief", ESTIMATED)
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
@pytest.mark.parametrize("operands", [any_bits, edges, near_tied_roots])
def test_a_root_is_correctly_rounded(operands, dtype, relief):
    with np.errstate(all="ignore"):
        assert_correctly_rounded(relief, [operands(dtype)[0]])


def by_one_number(a, b):
    return (a[1:] - a[:-1]) / b[0] + (a[1:] + a[:-1]) / b[1]


def by_one_array(a, b):
    return a / b + (a + 1) / b - (a + 2) / b


def by_several_arrays(a, b):
    return a / b + b / a


def by_a_root(a, b):
    return a / np.sqrt(b)


def among_much_else(a, b):
    return np.sin(a) * np.cos(a) * np.exp(a / b[0])


@pytest.mark.parametrize(
    ("function", "pays"),
    [(by_one_number, True), (by_one_array, True), (among_much_else, False)]
    + [(function, host_target().vector_bytes == 64) for function in (by_several_arrays, by_a_root)],
)
def test_it_is_used_only_where_the_divider_holds_a_loop_up(function, pays, monkeypatch):
    def code(is_slow):
        monkeypatch.setattr(Target, "divides_slowly", is_slow)
        return Scheduled(function, random(5001), random(5001)).compilation.product("emit").text

    assert (code(True) != code(False)) == pays


def hardest_dividends(divisor):
    """Every significand whose quotient is within seven of the least possible steps from a tie, at many sizes."""
    info = np.finfo(divisor.dtype)
    digits = info.nmant + 1
    whole = int(np.ldexp(abs(np.frexp(divisor)[0]), digits))
    odd = whole // (whole & -whole)
    nearest = [step * pow(2, -digits - k, odd) % odd for step in range(-7, 8) for k in (-1, 0, 1)]
    significands = np.array([a + turn * odd for a in nearest for turn in (0, 1, 2)], divisor.dtype)
    return np.ldexp(significands, RNG.integers(info.minexp - 2 * digits, info.maxexp - digits, (8, 1))).ravel()


def divided_by_one_number(relief, dividends, divisors, lanes):
    """Each row by its own divisor."""
    rows = np.resize(dividends.T, (-(-dividends.shape[1] // lanes) * lanes, len(divisors))).T
    operands = [rows.ravel(), np.repeat(divisors, rows.shape[1])]
    (found,) = run([(lambda f, a, b: emit_relieved(f, relief, [a, f.extract(b, 0)]), operands)], lanes=lanes)
    return found, np.divide(*operands)


@pytest.mark.parametrize("relief", [Relief.PARTS, Relief.SCALING, Relief.SCALING | Relief.PARTS])
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
@pytest.mark.parametrize("lanes", [2, 8, 32])
def test_one_divisor_for_all_lanes_at_the_edges(relief, dtype, lanes):
    with np.errstate(all="ignore"):
        special = np.concatenate([np.unique(edges(dtype)), np.array([0.0, -0.0, 0.1, -0.3, 255, 1e-12, 1e12], dtype)])
        dividends = np.tile(np.repeat(special, lanes), (len(special), 1))
        dividends = np.hstack([dividends, np.where(RNG.random(dividends.shape) < 0.9, 1, dividends)])
        assert identical(*divided_by_one_number(relief, dividends, special, lanes)).all()


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
@pytest.mark.parametrize("lanes", [2, 16])
def test_the_parts_of_a_reciprocal_round_the_hardest_quotients(dtype, lanes):
    divisors = (RNG.uniform(-2, 2, 1500) * 10.0 ** RNG.integers(-3, 4, 1500)).astype(dtype)
    with np.errstate(all="ignore"):
        dividends = np.array([hardest_dividends(divisor) for divisor in divisors])
        assert identical(*divided_by_one_number(Relief.PARTS, dividends, divisors, lanes)).all()


def diffused(a, spacing):
    return ((a[2:] - a[1:-1]) / spacing - (a[1:-1] - a[:-2]) / spacing) / spacing / 3


@pytest.mark.skipif(not host_target().is_x86, reason="other dividers are left alone")
@pytest.mark.parametrize("spacing", [0.25, 0.1, -3.0, 0.0])
def test_a_spacing_known_only_at_run_time_changes_no_bit(spacing):
    a = random(9000) * 10.0 ** RNG.integers(-320, 300, 9000)
    with np.errstate(all="ignore"):
        assert identical(cw.jit(diffused, strict=True)(a, spacing), diffused(a, spacing)).all()
