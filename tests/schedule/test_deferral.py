"""Eliminations whose outer updates are put off, and made several at a time."""

import numpy as np
import pytest

import clearwing as cw
from tests.fuzz.tuning import tuned
from tests.schedule.shapes import Scheduled, random


def defers(scheduled):
    return "awaits" in repr(scheduled)


def dominant(n, dtype=float):
    return (random(n, n) + 10 * n * np.eye(n)).astype(dtype)


def pivoted(a):
    for k in range(len(a) - 1):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def by_rows(a):
    factors = np.zeros(len(a))
    for k in range(len(a) - 1):
        for i in range(k + 1, len(a)):
            factor = a[i, k] / a[k, k]
            a[i, k:] -= factor * a[k, k:]
            factors[i] += factor
    return factors


def by_elements(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k] /= a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= a[i, k] * a[k, j]


def all_but_the_pivot(a):
    for k in range(len(a)):
        a[k] /= a[k, k]
        for i in range(len(a)):
            if i != k:
                a[i] -= a[i, k] * a[k]


def some_rows(a):
    for k in range(len(a) - 1):
        for i in range(k + 1, len(a)):
            if a[i, k] > 5:
                a[i, k + 1 :] -= a[i, k] / a[k, k] * a[k, k + 1 :]


def some_trips(a):
    for k in range(len(a)):
        if a[k, 0] > 4:
            a -= np.outer(a[:, k], a[k] / (2 * a[k, k]))


def growing(a):
    for k in range(1, len(a)):
        a[:k, :k] += np.outer(a[:k, k], a[k, :k] / a[k, k])


def swaps_columns(a):
    for k in range(len(a) - 1):
        p = (7 * k) % len(a)
        a[:, [k, p]] = a[:, [p, k]]
        a[1:, :-1] += np.outer(a[1:, p], 1e-5 * a[k, :-1])


def shortest_paths(a):
    for k in range(len(a)):
        a = np.minimum(a, a[:, k, None] + a[k])
    return a


def until_small(a):
    k = 0
    while k < len(a) - 3:
        a -= np.outer(a[:, k], a[k] / a[k, k])
        k += 1
    return k


def under_a_mask(a):
    for k in range(len(a)):
        others = np.arange(len(a)) != k
        a[others] -= np.outer(a[others, k], a[k] / a[k, k])


def on_both_sides(a):
    b = a[::-1].copy()
    for k in range(len(a)):
        factors = a[k + 1 :, k] / a[k, k]
        a[k + 1 :, k:] -= factors[:, None] * a[k, k:]
        b[k + 1 :] -= factors[:, None] * b[k]
    return b


ELIMINATIONS = [
    under_a_mask,
    on_both_sides,
    pivoted,
    by_rows,
    by_elements,
    all_but_the_pivot,
    some_rows,
    some_trips,
    growing,
    swaps_columns,
    shortest_paths,
    until_small,
]


def assert_same_bits(function, jitted, matrix):
    expected, actual = matrix.copy(), matrix.copy()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(jitted(actual), function(expected))
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.mark.parametrize("function", ELIMINATIONS)
def test_each_element_gets_its_updates_in_order(function):
    with tuned(["loops.deferral"], None):
        scheduled = Scheduled(function, dominant(70))
        assert defers(scheduled)
        for n in (70, 43, 17, 9, 2):
            assert_same_bits(function, scheduled.jitted, dominant(n))
        special = dominant(41)
        special[5, 30], special[33, 20], special[38], special[:, 39] = np.inf, np.nan, -0.0, -0.0
        assert_same_bits(function, scheduled.jitted, special)


def test_a_large_matrix_is_swept_by_threads():
    scheduled = Scheduled(pivoted, random(301, 301))
    assert defers(scheduled)
    assert scheduled.parallel_loops
    with cw.options(threads=3):
        assert_same_bits(pivoted, scheduled.jitted, random(301, 301))


def test_a_small_matrix_is_updated_at_once():
    assert not defers(Scheduled(pivoted, random(60, 60)))


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, ">f8"])
def test_other_dtypes(dtype):
    def relax(a):
        for k in range(len(a)):
            np.minimum(a, a[:, k, None] + a[k], out=a)

    assert defers(Scheduled(relax, (random(371, 371) ** 2).astype(dtype)))


def test_an_error_leaves_the_updates_that_came_before_it():
    def factorise(a):
        for k in range(len(a)):
            if a[k, k] <= 0:
                raise ValueError("not positive definite")
            a[k:, k] /= np.sqrt(a[k, k])
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k + 1 :, k])

    scheduled = Scheduled(factorise, dominant(300))
    assert defers(scheduled)
    expected, actual = dominant(300), dominant(300)
    for function, matrix in ((factorise, expected), (scheduled.jitted, actual)):
        matrix[101, 101] = -1
        with pytest.raises(ValueError, match="definite"):
            function(matrix)
    np.testing.assert_array_equal(actual, expected)


def reads_it_all(a):
    for k in range(len(a)):
        a -= np.outer(a[:, k], a.max(axis=0) * 1e-6)


def reads_the_diagonal(a):
    for k in range(len(a)):
        a -= np.outer(a[:, k], 1 / np.diagonal(a))


def reads_what_it_changed(a):
    total = 0.0
    for k in range(len(a) - 1):
        for i in range(k + 1, len(a)):
            a[i, k:] -= a[i, k] / a[k, k] * a[k, k:]
            total = max(total, a[i, -1])
    return total


def changes_the_pivots_row(a):
    for k in range(len(a)):
        for i in range(len(a)):
            a[i] -= 1e-4 * a[i, k] * a[k]


@pytest.mark.parametrize("function", [reads_it_all, reads_the_diagonal, reads_what_it_changed, changes_the_pivots_row])
def test_what_would_show_is_not_put_off(function):
    with tuned(["loops.deferral"], None):
        assert_same_bits(function, Scheduled(function, dominant(70)).jitted, dominant(70))
