"""A loop that sweeps a mask until it is empty goes tile by tile, if a finished element stays as it is."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.schedule.shapes import Scheduled, random


def asking_last(x, limit):
    x, alive, counts = x.copy(), np.ones(x.shape, bool), np.zeros(x.shape, int)
    for _ in range(limit):
        x[alive] *= 1.25
        alive &= x < 50
        counts += alive
        if not alive.any():
            return x, counts, True
    return x, counts, False


def asking_first(x, limit):
    x, last = x.copy(), np.zeros(x.shape, int)
    for step in range(limit):
        small = x < 50
        if not small.any():
            break
        x[small], last[small] = x[small] * 1.25, step
    return x, last


def until_all_are_done(x, limit):
    x, done = x.copy(), x > limit
    while not done.all():
        x = np.where(done, x, x * 1.25)
        done = x > limit
    return x


def euclid(x, limit):
    a, b = (x * 1e6).astype(int), (x[::-1] * limit).astype(int)
    while np.any(b):
        going = b != 0
        a[going], b[going] = b[going], a[going] % b[going]
    return a


def with_an_unmasked_step(x, limit):
    x, total = x.copy(), np.zeros_like(x)
    while (x < limit).any():
        x = np.where(x < limit, x * 1.25, x)
        total += x
    return total


def with_the_trip_in_all_elements(x, limit):
    x, last = x.copy(), np.zeros(x.shape, int)
    for step in range(limit):
        x, last[...] = np.where(x < 50, x * 1.25, x), step
        if not (x < 50).any():
            break
    return last


def with_a_count_of_trips(x, limit):
    x, trips = x.copy(), 0
    while (x < limit).any():
        x, trips = np.where(x < limit, x * 1.25, x), trips + 1
    return x, trips


def with_another_test(x, limit):
    x = x.copy()
    while (x < limit).any():
        x = np.where(x < 2 * limit, x * 1.25, x)
    return x


def with_a_mask_that_comes_back(x, limit):
    x = x.copy()
    for step in range(limit):
        small = x < 20 + step % 3 * 9
        x[small] *= 1.05
        if not small.any():
            break
    return x


def with_an_unmasked_step_after_the_test(x, limit):
    x, previous = x.copy(), np.zeros_like(x)
    for _ in range(limit):
        small = x < 50
        if not small.any():
            break
        previous[...] = x
        x[small] *= 1.25
    return previous


APART = [asking_last, asking_first, until_all_are_done, euclid]
TOGETHER = [
    with_an_unmasked_step,
    with_the_trip_in_all_elements,
    with_a_count_of_trips,
    with_another_test,
    with_an_unmasked_step_after_the_test,
    with_a_mask_that_comes_back,
]


def goes_by_tiles(function, limit):
    made = Scheduled(function, np.sort(random(300, 203), axis=None).reshape(300, 203), limit)
    inside = (part for loop in made.parallel_loops for part in loop.body.walk())
    return any(isinstance(part, st.For | st.While) and part.proceed for part in inside)


@pytest.mark.parametrize("limit", [12, 60])
@pytest.mark.parametrize("function", APART)
def test_each_tile_stops_by_itself(function, limit):
    assert goes_by_tiles(function, limit)


@pytest.mark.parametrize("function", TOGETHER)
def test_tiles_stay_together_if_a_finished_element_could_tell(function):
    assert not goes_by_tiles(function, 60)


@pytest.mark.parametrize("function", APART)
def test_sizes_and_limits_that_change(function):
    jitted = cw.jit(function, strict=True, cache=False)
    for length, limit in [(900, 60), (1000, 50), (1100, 40), (0, 30), (1, 0), (129, 1), (700, 13)]:
        x = random(length)
        np.testing.assert_equal(jitted(x, limit), function(x, limit))
