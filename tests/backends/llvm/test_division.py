"""Quotients and roots that avoid the divider have the very bits of its instructions."""

import numpy as np
import pytest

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
