"""Windows at positions that the data decide: a version for when they are whole, and one for when they are clipped."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

EVERYWHERE = np.array([-(2**62), -45, -41, -40, -3, -2, -1, 0, 1, 2, 20, 36, 37, 38, 39, 40, 41, 50, 2**62])


def window_sums(a, places):
    out = np.zeros(len(places))
    for i, k in enumerate(places):
        out[i] = a[k - 1 : k + 3].sum()
    return out


def clipped_by_hand(a, places):
    for k in places:
        a[max(k - 2, 0) : min(k + 3, len(a))] += 1


def stamped(a, places, stamp):
    for y, x in places:
        a[y : y + 3, x : x + 2] += stamp


def has_origin(made):
    return any(assign.symbol.name == "origin" for assign in made.all(st.Assign))


@pytest.mark.parametrize("function", [window_sums, clipped_by_hand])
def test_at_and_beyond_both_ends(function):
    assert has_origin(Scheduled(function, random(40), EVERYWHERE))


@pytest.mark.parametrize("function", [window_sums, clipped_by_hand])
def test_lengths_that_change(function):
    jitted = cw.jit(function, strict=True)
    for length in (40, 41, 5, 4, 3, 2):
        check(jitted, random(length), EVERYWHERE)


def test_a_window_that_counts_from_the_end():
    assert has_origin(Scheduled(stamped, random(9, 8), np.array([[0, 0], [6, 6], [-5, 2], [3, -4]] * 9), random(3, 2)))


def test_a_clipped_window_raises_after_the_earlier_writes():
    check(stamped, random(9, 8), np.array([[0, 0], [6, 6], [7, 2], [3, 3]] * 9), random(3, 2), raises=ValueError)


def test_a_view_that_outlives_its_trip():
    def last_window(a, places):
        window = a[:2]
        for k in places:
            window = a[k : k + 2]
            window += 1
        return window

    check(last_window, random(40), np.array([3, 38, 39, 7] * 9))


def test_a_range_that_includes_its_end_is_not_taken_for_one_element():
    def between(a, ends):
        return np.exp(a[ends[0] : ends[1] + 1])

    assert Scheduled(between, random(400), np.array([3, 300])).all(st.Lanes)
