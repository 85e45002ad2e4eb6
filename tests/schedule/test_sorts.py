"""Sorts go straight to NumPy's C functions."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.runtime import numpy_api
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

TIED = np.random.default_rng(0).integers(-4, 5, (7, 40, 30)) * -0.5


def every_sort(a):
    kinds = (sort(a, axis, kind) for sort in (np.sort, np.argsort) for axis, kind in ((1, None), (2, "stable")))
    return *kinds, np.lexsort((a, a[::-1]), axis=1), np.argsort(a[0].ravel())


@pytest.mark.parametrize("dtype", "?bBhHiIlLefdFD")
def test_ties_fall_as_in_numpy(dtype):
    a = (TIED if np.dtype(dtype).kind in "fc" else TIED * 2 + 4).astype(dtype)
    if a.dtype.kind in "fc":
        a[::2, 5, 7] = np.nan
    assert not Scheduled(every_sort, a).all(st.HostCall)


def test_lines_of_any_length_and_layout():
    jitted = check(every_sort, TIED.T)
    for shape in ((2, 1, 30), (3, 35, 0), (1, 33, 1), (2, 34, 31)):
        check(jitted, TIED[tuple(map(slice, shape))])


def test_a_loop_that_sorts_runs_on_threads():
    def middles(values, ends):
        found = np.zeros(len(ends) - 1)
        for row in range(len(found)):
            part = values[ends[row] : ends[row + 1]]
            if part.size:
                found[row] = np.sort(part)[part.size // 2] + np.argsort(part, kind="stable")[0]
        return found

    made = Scheduled(middles, random(40_000), np.sort(random(3000) * 4000).astype(int))
    assert made.parallel_loops
    assert not made.all(st.HostCall)


def test_sorted_rows_are_not_kept_if_a_sum_follows():
    made = Scheduled(lambda a: (np.sort(a * a) * np.arange(100)).sum(axis=1), random(3000, 100))
    assert max(made.heap_sizes) == 3000


def test_python_calls_them_if_numpy_hides_its_functions(monkeypatch):
    monkeypatch.setattr(numpy_api, "sorts", dict)
    assert Scheduled(every_sort, TIED).all(st.HostCall)


@pytest.mark.parametrize(("place", "is_sorted"), [(7, True), (-33, True), (6, False), (slice(8), False)])
def test_a_short_partition_is_a_sort_if_only_its_pivot_shows(place, is_sorted):
    made = Scheduled(lambda a: np.partition(a, 7, axis=1)[:, place] * 2, random(9, 40))
    assert bool(made.all(st.HostCall)) != is_sorted


def many_lines(length, dtype=float):
    return (np.random.default_rng(length).permutation(2500 * length).reshape(-1, length) * 7).astype(dtype)


@pytest.mark.parametrize(("length", "dtype"), [(2, "f8"), (9, "f4"), (13, "u1"), (16, "i8")])
def test_many_short_lines_are_sorted_side_by_side(length, dtype):
    lines = many_lines(length, dtype)
    made = Scheduled(lambda a: (np.sort(a), np.sort(a.T, axis=0)), lines, exact=True)
    assert bool(made.all(st.Sort)) == (lines.dtype.kind == "f")
    for odd in (np.nan, -0.0, 0.0, -np.inf) if lines.dtype.kind == "f" else ():
        lines[1234, :2] = 0, odd
        check(made.jitted, lines, exact=True)


@pytest.mark.parametrize("tied", [[], [0], [8, 1200, 2499], slice(9, None)])
@pytest.mark.parametrize("odd", [np.nan, 5.0, 0.0])
def test_only_a_line_with_ties_is_left_to_numpy(tied, odd):
    lines = many_lines(17)
    lines[tied, 3::4], lines[tied, 1] = odd, -odd
    check(lambda a: (np.argsort(a), a.reshape(50, 50, 17).T.argsort(axis=0)), lines)


def test_a_line_with_ties_gets_the_kind_of_sort_that_was_asked_for():
    lines = many_lines(17)
    lines[50:] %= 5
    check(lambda a: np.argsort(a, kind="heapsort"), lines)
