"""Loops that compute ahead what they must commit in order."""

import math

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def is_ahead(made):
    return bool(made.all(st.Lanes)) and "ahead" in repr(made)


def test_a_sum_keeps_its_order_while_its_terms_are_vectors():
    def total(x):
        t = 0.0
        for v in x:
            if v > 2:
                t += np.sqrt(v) / (v + 1)
        return t

    made = Scheduled(total, random(60_001), exact=True)
    assert is_ahead(made)
    for size in (50_000, 2049, 5):
        check(made.jitted, random(size), exact=True)


def roots(x, out):
    for i in range(len(x)):
        out[i] = math.sqrt(x[i]) / (float(x[i]) - 20)


@pytest.mark.parametrize(
    ("faults", "error"),
    [
        ({}, None),
        ({0: -1}, ValueError),
        ({30_001: 20, 30_002: -1}, ZeroDivisionError),
        ({4100: -1, 4101: 20, 9000: 20}, ValueError),
        ({50_000: 20}, ZeroDivisionError),
    ],
)
def test_the_writes_before_the_first_error_happen_and_no_others(faults, error):
    x = random(50_001)
    x[list(faults)] = list(faults.values())
    made = Scheduled(roots, x, np.zeros(50_001), raises=error, exact=True)
    assert is_ahead(made)
    assert made.all(st.Attempt)


def test_a_trip_may_read_its_own_element_ahead_but_not_that_of_another():
    def step(reach):
        def update(x):
            for i in range(1, len(x)):
                x[i] = math.sqrt(x[i - reach] + 1) / 3
                x[i] += 1 / float(x[i])

        return update

    assert not is_ahead(Scheduled(step(1), random(50_000), exact=True))
    check(step(0), random(50_000), exact=True)


def test_scattered_writes_stay_in_order():
    def deposit(x, keys, out):
        for i in range(len(x)):
            out[keys[i]] += np.sqrt(x[i]) / np.sqrt(x[i] + 1) / (x[i] + 2) / (x[i] + 3)

    keys = random(50_000, dtype=int)
    made = Scheduled(deposit, random(50_000), keys, np.zeros(10), exact=True)
    assert is_ahead(made)
    keys[33_333] = 10
    check(made.jitted, random(50_000), keys, np.zeros(10), exact=True, raises=IndexError)


def escape_time(c, limit):
    z = 0j
    for n in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag >= 4:
            return n
    return 255


def test_lanes_leave_a_counted_loop_one_by_one():
    def draw(image):
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                image[i, j] = escape_time(complex(j / 32 - 2, i / 16 - 1), 20)

    made = Scheduled(draw, np.zeros((32, 91), np.uint8))
    assert any(isinstance(part, st.For) and part.proceed for lanes in made.all(st.Lanes) for part in lanes.body.walk())


def test_no_work_follows_a_task_that_gave_up():
    def total(table, picks):
        t = 0.0
        for i in range(len(picks)):
            best = 0
            for j in range(picks.shape[1]):
                best ^= table[picks[i, j]]
            t += np.sqrt(best)
        return t

    picks = random(10, 600, dtype=int)
    picks[7, 5] = 10**12
    with tuned(["loops.speculate", "loops.parallelise"], None):
        made = Scheduled(total, random(16, dtype=int), picks, raises=IndexError)
    (attempt,) = made.all(st.Attempt)
    pools = [loop for loop in attempt.body.walk() if isinstance(loop, st.For) and loop.parallel]
    assert pools
    assert all(pool in attempt.body.statements for pool in pools)


@pytest.mark.parametrize("ufunc", [np.add, np.maximum])
@pytest.mark.parametrize("dtype", [float, int])
def test_what_a_scatter_stores_is_computed_ahead(ufunc, dtype):
    def gather_roots(x):
        bins = np.zeros(1024, dtype)
        ufunc.at(bins, (x * 1000).astype(int) & 1023, (np.sqrt(x) / (x + 1) + np.sqrt(x + 2) * 9).astype(dtype))
        return bins

    assert is_ahead(Scheduled(gather_roots, random(50_001)))


def test_an_array_whose_size_has_a_small_bound_is_on_the_stack():
    def walk(steps, x):
        total = np.zeros(9)
        for step in steps:
            chosen = x[x > step]
            total[: len(chosen)] += np.cumsum(chosen)[::-1]
        return total

    assert Scheduled(walk, random(50), random(9)).heap_sizes == [9]


def test_a_search_is_a_vector_ahead_of_the_rows_that_it_scatters():
    def assign(points, centres):
        labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        totals = np.zeros(centres.shape)
        for k in range(len(centres)):
            totals[k] = points[labels == k].sum(axis=0)
        return labels, totals

    made = Scheduled(assign, random(20_000, 8), random(12, 8))
    assert is_ahead(made)
    for count in (25_001, 255, 3):
        check(made.jitted, random(count, 8), random(12, 8))


def test_forces_by_components_are_computed_ahead_of_their_scatters():
    def forces(x, i, j):
        d = x[i] - x[j]
        r = np.sqrt((d * d).sum(axis=1)) + 1
        pull = d / r[:, None] ** 3
        return [np.bincount(i, pull[:, k], len(x)) for k in range(3)], r.sum()

    i, j = np.random.default_rng(0).integers(0, 300, (2, 40_000))
    made = Scheduled(forces, random(300, 3), i, j)
    steps = (term for lanes in made.all(st.Lanes) for part in lanes.body.walk() for term in part.terms)
    assert any(getattr(term, "name", None) == "sqrt" for term in steps)


def _total_of_an_update(k, x):
    counts = np.bincount(k, np.exp(x), 50)
    x *= 2
    return counts, x.sum()


def _total_of_a_result(k, x):
    counts, y = np.bincount(k, np.exp(x), 50), np.sin(x)
    return counts, y, y.sum(), y.max()


@pytest.mark.parametrize("function", [_total_of_an_update, _total_of_a_result])
def test_a_total_does_not_run_ahead_of_a_store_that_follows_a_scatter(function):
    check(function, np.arange(30_000) * 7 % 50, random(30_000), backend="native")
