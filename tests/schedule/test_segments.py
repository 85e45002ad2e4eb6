"""Runs and segments whose lengths the data decide, on either side of the length that short ones are taken at."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def lengths(count, longest):
    return np.random.default_rng(count).integers(0, longest + 1, count)


@pytest.mark.parametrize(("others", "axis"), [((), 0), ((3,), 0), ((3,), 1)])
@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
def test_runs_of_any_length(others, axis, dtype):
    function = lambda a, counts: np.repeat(a, counts, axis)
    for count, longest in [(200, 20), (150, 1), (2, 3), (7, 0), (30, 90), (0, 0)]:
        function = check(function, np.moveaxis(random(count, *others, dtype=dtype), 0, axis), lengths(count, longest))


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum, np.fmin])
def test_a_segment_is_blind_to_its_neighbours(ufunc):
    function = lambda x, starts: ufunc.reduceat(x, starts)
    for count, longest in [(200, 11), (150, 2), (2, 3), (30, 40)]:
        starts = lengths(count, longest).cumsum()
        x = random(starts[-1] + 1)
        x[::17], x[5::23], x[1::7] = np.nan, -np.inf, -0.0
        function = check(function, x, starts)
        function = check(function, x, starts[::-1].copy())


def test_what_several_tallies_share_is_computed_as_vectors():
    def pulls(x, i, j):
        force = np.exp(-np.sqrt(x)) / x
        return np.bincount(i, force, 50) - np.bincount(j, force, 50)

    made = Scheduled(pulls, random(60_001), lengths(60_001, 49), lengths(60_001, 30), exact=False)
    assert "ahead" in repr(made)


@pytest.mark.parametrize("others", [(), (5,)])
def test_complex_segments_are_added_natively(others):
    terms = random(300, *others) * (1 - 2j)
    terms[10:14], terms[20:22] = complex(-0.0, 1), complex(0.0, -0.0)
    made = Scheduled(lambda a, at: np.add.reduceat(a, at), terms, np.r_[0, 10, 14, 20, 22, 22, 60:300:6])
    assert not made.all(st.HostCall)


def test_what_follows_a_method_that_numpy_runs_is_compiled():
    made = Scheduled(lambda a, at: np.exp(np.logaddexp.reduceat(a, at))[1:] * 2, random(300), np.arange(0, 300, 7))
    assert len(made.all(st.HostCall)) == 1


def test_the_elements_of_runs_that_the_data_pick_are_one_threaded_sweep():
    def follow(starts, counts, values, rows):
        while len(rows) > 9000:
            lengths = counts[rows]
            firsts = np.cumsum(lengths) - lengths
            edges = np.arange(lengths.sum()) + np.repeat(starts[rows] - firsts, lengths)
            rows = rows[np.maximum.reduceat(np.sin(values[edges]), firsts) > 0][1:]
            values = values + 1
        return rows

    counts = np.random.default_rng(0).integers(1, 4, 20_000)
    made = Scheduled(follow, np.cumsum(counts) - counts, counts, random(counts.sum()), np.arange(20_000))
    steps = (part for loop in made.parallel_loops for part in loop.body.walk())
    assert any(getattr(term, "name", "") == "sin" for step in steps for term in step.terms)


def test_rows_of_zeros_keep_their_signs():
    terms = random(40, 9)
    terms[3:6, 2], terms[6:9, 4], terms[9:12, 5] = -0.0, [-0.0, 0.0, -0.0], [-1, 1, -0.0]
    sums = check(lambda a, at: np.add.reduceat(a, at), terms, np.arange(0, 40, 3))(terms, np.arange(0, 40, 3))
    assert list(np.signbit([sums[1, 2], sums[2, 4], sums[3, 5]])) == [True, False, False]


def test_columns_that_segments_pick_again_and_again_are_transposed_first():
    def spread(a, picks, starts):
        return np.add.reduceat(a.T[picks], starts)

    made = Scheduled(spread, random(500, 500), lengths(3000, 499), np.arange(0, 3000, 6))
    assert made.heap_sizes.count(500 * 500) == 2
