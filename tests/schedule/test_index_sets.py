"""Sweeps in place whose trips are independent once the range is cut or strided, and some that only look so."""

import numpy as np
import pytest

from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def shortest_paths(d):
    n = len(d)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                d[i, j] = min(d[i, j], d[i, k] + d[k, j] - 3)


def red_black_by_test(u):
    change = 0.0
    for colour in range(2):
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                if (i + j) % 2 != colour:
                    continue
                new = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4
                change, u[i, j] = max(change, abs(new - u[i, j])), new
    return change


def red_black_by_range(u):
    for colour in range(2):
        for i in range(1, len(u) - 1):
            for j in range(1 + (i + colour) % 2, len(u) - 1, 2):
                u[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4


@pytest.mark.parametrize(
    ("function", "size"), [(shortest_paths, 200), (red_black_by_test, 400), (red_black_by_range, 400)]
)
def test_the_rows_go_to_threads(function, size):
    made = Scheduled(function, random(size, size))
    assert made.parallel_loops
    for other in (41, 40, 3, 1):
        check(made.jitted, random(other, other), exact=True)


@pytest.mark.parametrize(("colours", "equal"), [(2, True), (2, False), (3, True), (3, False)])
def test_diagonal_neighbours_share_a_colour(colours, equal):
    def sweep(u):
        for colour in range(-1, 4):
            for i in range(1, len(u) - 1):
                for j in range(1, len(u) - 1):
                    if ((i + j) % colours == colour) == equal:
                        u[i, j] = (u[i - 1, j + 1] + u[i, j - 1]) / 2
        for i in range(1, len(u) - 1):
            for j in range(1, len(u) - 1):
                if (i + j) % colours != 1:
                    u[i, j] = (u[i - 1, j + 1] + u[i, j - 1]) / 2

    check(sweep, random(200, 200), exact=True)


def test_the_trips_after_the_pivot_see_it_changed():
    def scale(a):
        for k in range(len(a)):
            for j in range(len(a)):
                a[k, j] /= a[k, k]

    check(scale, np.sqrt(random(70, 70)), exact=True)
