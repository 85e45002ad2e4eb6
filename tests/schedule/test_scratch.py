"""Work arrays that are made once, outside the user's loop: each trip gets its own, unless one hands something on."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def tridiagonal(u):
    n, m = u.shape
    c, d, v = np.zeros(m), np.zeros(m), np.empty_like(u)
    for i in range(n):
        c[0], d[0] = 0.3, u[i, 0]
        for j in range(1, m):
            pivot = 2 + u[i, j] - c[j - 1]
            c[j], d[j] = 1 / pivot, (u[i, j] + d[j - 1]) / pivot
        v[i, m - 1] = d[m - 1]
        for j in range(m - 2, -1, -1):
            v[i, j] = d[j] - c[j] * v[i, j + 1]
    return v


def fluxes_between_walls(u):
    n, m = u.shape
    flux = np.full(m + 1, 0.5)
    for i in range(n):
        for j in range(m - 1, 0, -1):
            flux[j] = np.sqrt(u[i, j] / u[i, j - 1])
        for j in range(m):
            u[i, j] += flux[j + 1] - flux[j]


def counts_of_each_row(u):
    counts, out = np.zeros(10), np.empty(len(u))
    for i in range(len(u)):
        counts[:] = 0
        for value in u[i]:
            counts[int(value)] += 1
        out[i] = counts.max()
    return out


def is_rows_free(made):
    return bool(made.parallel_loops) and not any(loop.typical_trips == 700 for loop in made.all(st.For))


@pytest.mark.parametrize("function", [tridiagonal, fluxes_between_walls, counts_of_each_row])
def test_the_rows_are_free(function):
    made = Scheduled(function, random(700, 300))
    assert is_rows_free(made)
    for shape in [(9, 5), (40, 70), (3, 2), (5, 1)]:
        check(made.jitted, random(*shape), exact=True)


def reads_ahead(t, u, i):
    for j in range(1, len(t) - 1):
        t[j] = u[i, j] + t[j + 1] / 2


def writes_some(t, u, i):
    for j in range(len(t)):
        if u[i, j] > 5:
            t[j] = u[i, j]


def writes_every_other(t, u, i):
    for j in range(len(t) // 2):
        t[2 * j + i % 2] = u[i, j]


def writes_fewer_each_time(t, u, i):
    for j in range(i, len(t)):
        t[j] = u[i, j]


def stops_early(t, u, i):
    for j in range(len(t)):
        t[j] = u[i, j]
        if u[i, j] > 9:
            break


def sets_a_border_once(t, u, i):
    if i == 2:
        t[0] = 7
    t[1:] = u[i, 1:]


def accumulates(t, u, i):
    t += u[i]


@pytest.mark.parametrize(
    "fill",
    [
        reads_ahead,
        writes_some,
        writes_every_other,
        writes_fewer_each_time,
        stops_early,
        sets_a_border_once,
        accumulates,
    ],
)
def test_what_a_trip_hands_on_arrives(fill):
    def rows(u):
        t, v = np.ones(u.shape[1]), np.empty_like(u)
        for i in range(len(u)):
            fill(t, u, i)
            v[i] = t[::-1]
        return v

    check(rows, random(50, 100), exact=True)


def test_what_the_last_trip_leaves_stays():
    def twice(u):
        t, s, v = np.ones(100), np.ones(100), np.empty_like(u)
        for i in range(len(u)):
            t[:], s[:] = u[i], u[i] * 2
            v[i] = t[::-1] + s[::-1]
        for i in range(len(u)):
            t[1:] = v[i, 1:]
            u[i] = t[::-1]
        return s[3]

    check(twice, random(50, 100), exact=True)
