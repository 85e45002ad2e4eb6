"""Lengths that are compared through their squares."""

import itertools

import numpy as np
import pytest

from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def _around(numbers, dtype):
    """Each number with its nearest neighbours, among enough plain ones that most vectors hold a single case."""
    with np.errstate(all="ignore"):
        bits = np.array(numbers, dtype).view(f"i{dtype.itemsize}")
    return (bits[:, None] + np.arange(-3, 4, dtype=bits.dtype)).view(dtype).ravel()


def _orderings(x, bound):
    return np.sqrt(x) < bound, bound < np.sqrt(x + 0), np.sqrt(x * 1) <= bound, np.sqrt(-x) >= bound


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
def test_roots_compare_as_they_would_once_taken(dtype):
    limits, jitted = np.finfo(dtype), _orderings
    extremes = [np.sqrt(limits.tiny), np.sqrt(limits.smallest_subnormal), np.sqrt(limits.max), limits.max]
    for bound in np.array([2, 0.1, 3, 0, -0.0, -2, np.inf, np.nan, *extremes], dtype):
        with np.errstate(all="ignore"):
            cases = _around([bound * bound, -bound * bound, 0, -0.0, 7, np.inf, limits.max], dtype)
        jitted = check(jitted, np.repeat(cases, 64), bound)


def _within(x, y, bound):
    return abs(x + 1j * y) <= bound, np.hypot(x, y) > bound


def test_moduli_that_tie_overflow_or_underflow():
    jitted = _within
    for scale in (1.0, 2.0**600, 2.0**-600):
        parts = [*np.array([0, 3, -4, 5, 6]) * scale, np.inf, np.nan]
        x, y = np.repeat(np.array(list(itertools.product(parts, parts))).T, 64, axis=1)
        jitted = check(jitted, x, y, 5 * scale)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")])
def test_the_first_of_equal_roots_is_the_nearest(dtype):
    cases = _around([2, 2, 2, 2, 2, 2, 2, 2, 3, 0, np.inf], dtype)
    squares = np.random.default_rng(0).choice(cases, (4000, 5))
    check(lambda x: np.sqrt(x).argmin(axis=1), squares)


def test_a_root_that_is_only_compared_is_off_the_usual_path():
    text = Scheduled(lambda x: np.sqrt(x) < 2, random(4096)).compilation.product("emit").text
    before, _ = text.split("patch", 1)
    assert "call" not in "".join(line for line in before.splitlines() if "sqrt" in line)
