"""Ordered scatters of rows, which threads share by the rows that they own."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from clearwing.loops.terms import Threads
from tests.schedule.shapes import Scheduled, random


def has_owners(scheduled):
    return any(isinstance(term, Threads) for step in scheduled.all(st.Assign) for term in step.terms)


def indices(count, rows):
    return np.random.default_rng(count).integers(-rows, rows, count)


def aggregate(totals, targets, messages):
    np.add.at(totals, targets, messages)


def overwrite(totals, targets, messages):
    totals[targets] = messages


@pytest.mark.parametrize("scatter", [aggregate, overwrite])
def test_each_row_gets_its_terms_in_order(scatter):
    scheduled = Scheduled(scatter, random(101, 70), indices(5000, 101), random(5000, 70))
    assert has_owners(scheduled)
    for threads, (rows, count) in zip([1, 2, 3, 7, 16], [(101, 5000), (90, 9001), (3, 9000), (77, 0), (1000, 20_000)]):
        expected, rest = random(rows, 70), (indices(count, rows), np.exp(random(count, 70)))
        actual = expected.copy()
        scatter(expected, *rest)
        with cw.options(threads=threads):
            scheduled.jitted(actual, *rest)
        np.testing.assert_array_equal(actual, expected)


def test_short_rows_stay_on_one_thread():
    assert not has_owners(Scheduled(aggregate, random(101, 8), indices(50_000, 101), random(50_000, 8)))


def test_single_elements_of_long_rows_stay_on_one_thread():
    at = indices(50_000, 101), indices(50_001, 70)[1:]
    assert not has_owners(Scheduled(aggregate, random(101, 70), at, random(50_000)))


def test_very_long_rows_are_each_shared_instead():
    def damp(rows, targets):
        for target in targets:
            row = rows[target % len(rows)]
            row -= np.sin(row).mean()

    scheduled = Scheduled(damp, random(70, 20_000), indices(20, 70))
    assert scheduled.parallel_loops
    assert not has_owners(scheduled)


def test_a_trip_that_reads_another_row_stays_in_order():
    def follow(rows, targets, sources):
        for target, source in zip(targets % len(rows), sources % len(rows)):
            rows[target] = (rows[target] + rows[source]) / 2

    assert not has_owners(Scheduled(follow, random(101, 70), indices(5000, 101), indices(5001, 101)[1:]))
