"""Searches in the user's loops are tried as vectors, and still find what the trips in order would."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

SIZE = 30_001


def least_and_where(x):
    least, where = np.inf, -1
    for i in range(len(x)):
        if x[i] < least:
            least, where = x[i], i
    return least, where


def last_of_the_greatest(x):
    most, where = x[0], 0
    for i in range(len(x)):
        if i % 3 and x[i] >= most:
            most, where = x[i], i
    return most, where


def first_above(x):
    for i in range(len(x)):
        if x[i] > 9.9995:
            return i
    return -1


def records_in_place(x):
    most = -1.0
    for i in range(len(x)):
        if x[i] > most:
            most, x[i] = x[i], -7
    return most


def samples():
    x = random(SIZE)
    yield from (np.sort(x), -np.sort(x), np.where(x > 5, np.nan, x), np.round(x), np.full(SIZE, np.nan))
    for at in (0, 63, 64, 20_000, SIZE - 2, SIZE - 1):
        for value in (-0.0, 10.0):
            yield np.where(np.arange(SIZE) == at, value, np.where(np.arange(SIZE) > 999, 0.0, 1.0))


@pytest.mark.parametrize("function", [least_and_where, last_of_the_greatest, first_above, records_in_place])
def test_a_search_is_a_vector(function):
    made = Scheduled(function, random(SIZE))
    assert made.all(st.Lanes)
    for x in samples():
        check(made.jitted, x, exact=True)


def test_an_error_comes_after_the_records_before_it():
    def records(x):
        most = -1.0
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError("negative")
            if x[i] > most:
                most, x[i] = x[i], -7
        return most

    check(records, np.where(np.arange(SIZE) == 9000, -1, random(SIZE)), raises=ValueError)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_whole_number_in_a_table_is_a_reduction(sign):
    def longest_chains(x):
        lengths = np.ones(len(x), int)
        for i in range(len(x)):
            for j in range(i):
                longer = lengths[j] + sign
                if x[j] < x[i] and (longer > lengths[i] if sign > 0 else lengths[i] >= longer):
                    lengths[i] = longer
        return lengths

    made = Scheduled(lambda x: longest_chains(x), random(200))
    assert any(store.combiner == ("maximum" if sign > 0 else "minimum") for store in made.all(st.Store))


@pytest.mark.parametrize(("offset", "is_vector"), [(1, True), (-1, False)])
def test_a_sweep_that_reads_ahead_of_its_writes_is_a_vector(offset, is_vector):
    def roll_back(v):
        for i in range(len(v) - 1, 0, -1):
            for j in range(1, i):
                v[j] = max(0.5 * v[j] + 0.49 * v[j + offset], j * 1e-3)

    assert bool(Scheduled(roll_back, random(900)).all(st.Lanes)) == is_vector
