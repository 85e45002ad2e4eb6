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
