"""Draws that the runtime makes without Python give NumPy's numbers, and leave its state."""

import random
import threading

import numpy as np
import pytest

import clearwing as cw
from clearwing.ir.ops import Call
from clearwing.runtime import host
from tests.oracle import check


def shared_methods(rng, x, n):
    out = np.empty((5, 9))
    for i in range(n):
        out[i, :4] = rng.random(), rng.uniform(-x, i), rng.normal(i, scale=x), rng.standard_normal()
        out[i, 4:] = rng.exponential(x), rng.gamma(x, 2), rng.beta(x, 3), rng.lognormal(), rng.poisson(9 * i + x)
    return out, rng.normal(size=(n, 2)), rng.uniform(1, 2, 3), rng.standard_exponential(n), rng.poisson(x, n)


def modern_methods(rng, x, n):
    return rng.integers(n), rng.integers(-n, 2**40), rng.integers(-(2**62), high=2**63 - 1), rng.integers(1, 7, size=n)


def legacy_methods(rng, x, n):
    return np.random.rand(), np.random.poisson(x, n), np.random.randint(n), np.random.randint(-3, 2**40, n)


def standard_library(rng, x, n):
    return random.random(), random.uniform(x, n), random.uniform(2, -1)


def standard_integers(rng, x, n):
    out = np.empty((700, 6), int)
    for i in range(len(out)):
        out[i, :3] = random.randint(-n, i), random.randrange(i + 1), random.randint(n, n)
        out[i, 3:] = random.randrange(2 ** (i % 63)), random.randrange(-n, 2**62), random.randrange(2**32 - 1)
    return out, random.randint(np.int64(n), 9), [random.getrandbits(k) for k in (1, 32, 33, 63)]


def standard_reals(rng, x, n):
    out = np.empty((701, 4))
    for i in range(len(out)):
        out[i] = random.gauss(i, x), random.normalvariate(x, sigma=n), random.expovariate(-x), np.random.rand()
    return out, random.gauss(), random.gauss(np.float64(x)), random.normalvariate()


def permutations(rng, x, n):
    return rng.permutation(n), rng.permutation(1), np.random.permutation(100 * n), rng.integers(n)


@pytest.fixture
def host_calls(monkeypatch):
    calls, invoke = [], Call.invoke
    monkeypatch.setattr(host, "_is_direct", lambda site: False)
    monkeypatch.setattr(Call, "invoke", lambda *arguments: (calls.append(1), invoke(*arguments))[1])
    return calls


@pytest.mark.parametrize(
    "function",
    [shared_methods, modern_methods, legacy_methods, standard_library, standard_integers, standard_reals, permutations],
)
def test_numbers_and_state_without_python(function, host_calls):
    jitted = cw.jit(function, strict=True)
    for bits in (np.random.PCG64, np.random.MT19937, np.random.Philox):
        check(jitted, np.random.Generator(bits(1)), 0.7, 5, exact=True)
    assert not host_calls


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_normal_draws_in_bulk(bits, host_calls):
    def draw(rng, mean, n):
        return rng.integers(5), rng.standard_normal((n, 3)), rng.normal(mean, 0.3, n), rng.integers(5), rng.random()

    check(draw, np.random.Generator(bits(1)), 2.5, 200_000, exact=True)
    assert not host_calls


def test_a_random_state_keeps_its_spare_normal_variate():
    ours, numpys = np.random.RandomState(1), np.random.RandomState(1)
    jitted = cw.jit(shared_methods, strict=True)
    for _ in range(3):
        np.testing.assert_equal(jitted(ours, 1.5, 5), shared_methods(numpys, 1.5, 5))
        assert ours.randn() == numpys.randn()


def test_a_standard_generator_is_left_in_the_very_state_of_plain_python():
    def draw(first, second, n):
        total = first.gauss(0, 1)
        for _ in range(n):
            total += first.random() - second.gauss(0, 1)
        return total

    ours, pythons = ([random.Random(1), random.Random(2)] for _ in range(2))
    jitted = cw.jit(draw, strict=True)
    for n in (0, 0, 310, 1, 309, 0, 0, 5000):  # Some end just as the words do.
        assert jitted(*ours, n) == draw(*pythons, n)
        assert [generator.getstate() for generator in ours] == [generator.getstate() for generator in pythons]


def test_unusual_parameters_are_left_to_python():
    def draw(low, high, rate):
        random.randrange(0, 90, 7), random.getrandbits(0), random.getrandbits(64)
        return random.randint(low, high), random.expovariate(rate), random.randrange(high)

    jitted = cw.jit(draw, strict=True)
    for low, high in [(1, 2), (2, 5), (3, 2), (-4, 0), (-(2**62), 2**62), (5, 2**63 - 1)]:
        for rate in (2.0, 0.0, np.nan):
            check(jitted, low, high, rate, raises=..., exact=True)


def test_unusual_parameters_are_left_to_numpy():
    def draw(rng, a, b, n):
        return rng.random(), rng.uniform(0, a), rng.normal(0, b), rng.poisson(a), rng.integers(n), rng.random(n - 2)

    jitted = cw.jit(draw, strict=True)
    for a, b, n in [(1, 1, 3), (0, 0, 2), (-1, 1, 3), (np.inf, 1, 3), (1e30, 1, 3), (1, np.nan, 5000), (1, -0.0, 3)]:
        check(jitted, np.random.default_rng(0), float(a), float(b), n, raises=..., exact=True)
    for n in (0, 1):
        check(jitted, np.random.default_rng(0), 1.0, 1.0, n, raises=ValueError)


def test_draws_mix_with_host_calls_and_other_generators():
    def mixed(rng):
        total = 0.0
        for i in range(20):
            np.random.seed(i)
            total = (
                total / 2
                + rng.random()
                - np.random.randn()
                + np.random.randn(3)[2]
                + rng.laplace()
                + random.randint(1, 6)
                + random.gauss(0, 1)
                + random.betavariate(1, 2)
                + random.gauss(0, np.float32(1))
                + np.random.default_rng(i).random()
            )
        return total

    check(mixed, np.random.default_rng(0), exact=True)


def test_threads_that_share_a_generator_never_get_the_same_draw():
    @cw.jit(strict=True)
    def fill(rng, out):
        for i in range(len(out)):
            out[i] = rng.random()

    rng, rows = np.random.default_rng(0), np.empty((4, 50_000))
    threads = [threading.Thread(target=fill, args=(rng, row)) for row in rows]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(np.sort(rows, axis=None), np.sort(np.random.default_rng(0).random(rows.size)))


def test_threads_that_share_a_standard_generator_never_get_the_same_draw():
    def fill(generator, out):
        for i in range(len(out)):
            out[i] = generator.random()

    generator, rows, jitted = random.Random(0), np.empty((3, 200_000)), cw.jit(fill, strict=True)
    jitted(generator, rows[0])
    threads = [threading.Thread(target=f, args=(generator, row)) for f, row in zip([jitted, jitted, fill], rows)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(np.unique(rows)) == rows.size
