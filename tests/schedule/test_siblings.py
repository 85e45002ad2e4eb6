"""Long statements that cannot be split run on a thread each, if none waits for another."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

N = 60_000


def positions(n):
    return np.random.default_rng(n).integers(0, 30_000, n)


def siblings(made):
    loops = (loop for loop in made.parallel_loops if isinstance(loop.body.statements[0], st.If))
    return [loop.trips for loop in loops if not isinstance(loop.body.statements[0].then.statements[0], st.Lanes)]


def two_scatters(first, second, at, x):
    np.add.at(first, at, x)
    np.subtract.at(second, at, x)


def two_filters(x, y):
    slow, fast, a, b = np.empty_like(x), np.empty_like(y), 0.0, 1.0
    for i in range(len(x)):
        slow[i] = a = 0.99 * a + x[i]
    for i in range(len(y)):
        fast[i] = b = 0.5 * b - y[i]
    return slow, fast, a, b


def test_scatters_into_two_arrays():
    made = Scheduled(two_scatters, random(30_000), random(30_000), positions(N), random(N), exact=True)
    assert siblings(made) == [2]
    for n in (N + 1, 1, 0):
        check(made.jitted, random(30_000), random(30_000), positions(n), random(n), exact=True)


def test_scatters_into_one_array_keep_their_order():
    assert not siblings(Scheduled(lambda a, *rest: two_scatters(a, a, *rest), random(30_000), positions(N), random(N)))


def test_each_recurrence_hands_back_its_variables():
    assert siblings(Scheduled(two_filters, random(N), random(N + 5), exact=True)) == [2]


@pytest.mark.parametrize(("count", "expected"), [(1, []), (3, [3]), (6, [4, 2])])
def test_sorts(count, expected):
    made = Scheduled(lambda *arrays: [np.sort(a) for a in arrays], *(random(N + k) for k in range(count)), exact=True)
    assert siblings(made) == expected


def test_a_sort_waits_for_the_scatter_that_it_reads():
    def sorted_totals(at, x):
        totals = np.zeros(30_000)
        np.add.at(totals, at, x)
        return np.sort(totals)

    assert not siblings(Scheduled(sorted_totals, positions(N), random(N), exact=True))


def test_a_bad_index_between_them_shows_only_the_first():
    def scatters(first, second, at, x):
        np.add.at(first, at, x)
        np.add.at(second, at + 1, x)

    check(scatters, random(30_000), random(30_000), np.r_[positions(N), 29_999], random(N + 1), raises=IndexError)


def test_sizes_that_change_keep_a_way_without_tasks():
    jitted = check(two_filters, random(N), random(N + 5), exact=True)
    for n in (N + 9, 3, 0):
        check(jitted, random(n), random(2 * n), exact=True)
    programs = (variant.compilation.product("schedule") for variant in jitted.dispatcher.variants)
    branches = (part for program in programs if program for part in program.body.walk() if isinstance(part, st.If))
    assert any(getattr(b.then.statements[0], "parallel", False) and b.otherwise.statements for b in branches)
