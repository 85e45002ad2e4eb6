"""An element that a loop keeps for its next trip is read again, unless that could give another or fail."""

import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def crossings(x):
    last, count = x.dtype.type(9), 0
    for value in x:
        count += last < 5 <= value
        last = value
    return count, last


def test_the_trips_share_vectors():
    made = Scheduled(crossings, random(1000))
    assert made.all(st.Lanes)
    for size in (0, 1, 2, 77):
        check(made.jitted, random(size))


def overwrites(x, y, n):
    last = x[0] * 2
    for i in range(len(x)):
        value = x[i]
        y[i] = last - value
        last = value


def may_fail(x, y, n):
    last = x[0] * 2
    for i in range(n):
        y[i] = last
        last = x[i + 15]


def backwards_in_strides(x, y, n):
    for start in range(5):
        last = y[start]
        for i in range(len(x) - 1 - start, -1, -3):
            y[i], last = last, x[i]


@pytest.mark.parametrize("function", [overwrites, may_fail, backwards_in_strides])
def test_agrees_whatever_is_written_or_fails(function):
    x = random(40)
    for y in (x, x + 1):
        check(function, x, y, 40, raises=...)
