"""An array that each trip makes anew from the last keeps one buffer, unless something still needs the old one."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.loops.summary import summarise
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

SIZE = 5001


def relax(x, target, steps):
    for _ in range(steps):
        x = x + (target - x) / (x * x).sum()
    return x


def relax_in_rounds(x, target, steps):
    for k in range(steps):
        for _ in range(steps - k):
            x = x + (target - x) / (x * x).sum()
    return x


def clamp_and_relax(x, target, steps):
    x = x * 2
    for k in range(steps):
        x[k % 2 :: 7] = 1
        x = x + (target - x) / (x * x).sum()
    return x


@pytest.mark.parametrize("function", [relax, relax_in_rounds, clamp_and_relax])
def test_no_trip_makes_a_new_array(function):
    made = Scheduled(function, random(SIZE), random(SIZE), 20)
    loop = next(loop for loop in made.all(st.For) if loop.written)
    assert not [array for array in summarise(loop).declared if array.typical_size >= SIZE]
    assert made.heap_sizes.count(SIZE) == 1
    for size, steps in [(SIZE, 0), (SIZE + 3, 1), (7, 0), (1, 2), (0, 2)]:
        check(made.jitted, random(size), random(size), steps)


def keeps_the_last(x, steps):
    last = x
    for _ in range(steps):
        last, x = x, x * 0.5 + 1
    return x, last


def reads_it_afterwards(x, steps):
    change = 0.0
    for _ in range(steps):
        new = x * 0.5 + 1
        new[0] = 2
        change += np.abs(new - x).max()
        x = new
    return x, change


def reads_neighbours(x, steps):
    for _ in range(steps):
        x = np.roll(x, 1, axis=0) + x[::-1] * 0.25
    return x


def reads_a_row(x, steps):
    for _ in range(steps):
        x = x - 0.5 * x[0]
    return x


def multiplies(x, steps):
    for _ in range(steps):
        x = x @ x.T / x.sum()
    return x


def takes_turns(x, steps):
    y = x + 1
    for _ in range(steps):
        x, y = y * 0.5, x + y
    return x, y


def keeps_the_first(x, steps):
    first = x = x * 2
    for _ in range(steps):
        x = x * 0.5 + 1
    return x, first


def keeps_a_view(x, steps):
    row = x[0]
    for k in range(steps):
        x = x * 0.5 + 1
        if k == 1:
            row = x[0]
    return x, row


def keeps_the_best(x, steps):
    best = x
    for _ in range(steps):
        x = np.abs(x - 3)
        if x.max() > 2:
            best = x
    return x, best


def stops_early(x, steps):
    for _ in range(steps):
        if x.max() < 4:
            break
        x = x * 0.5
    return x


def starts_again(x, steps):
    start, total = x + 1, np.zeros_like(x)
    for k in range(steps):
        y = start
        for _ in range(k):
            y = y * 0.5
        total += y
    return total


def writes_the_argument(x, steps):
    for _ in range(steps):
        x[0] += 1
        x = x * 0.5
    return x


def writes_what_is_kept(x, steps):
    first = x = x * 2
    for _ in range(steps):
        x[0] += 1
        x = x * 0.5
    return x, first


def writes_it_afterwards(x, steps):
    x = x * 2
    for _ in range(steps):
        old, x = x, x * 0.5
        old[0] = 0
    return x


@pytest.mark.parametrize(
    "function",
    [
        writes_the_argument,
        writes_what_is_kept,
        writes_it_afterwards,
        keeps_the_last,
        reads_it_afterwards,
        reads_neighbours,
        reads_a_row,
        multiplies,
        takes_turns,
        keeps_the_first,
        keeps_a_view,
        keeps_the_best,
        stops_early,
        starts_again,
    ],
)
def test_what_is_still_needed_is_not_overwritten(function):
    jitted = check(function, random(40, 40), 21)
    for steps in (0, 1, 5):
        check(jitted, random(40, 40), steps)


def test_a_loop_that_never_runs_asks_for_no_memory():
    def last_of(size, steps):
        for k in range(steps):
            y = np.zeros(size) + k
            y[0] = 1
        return y.sum() if steps > 0 else 0.0

    jitted = check(last_of, 3, 3)
    for size, steps in [(4, 4), (10**15, 0)]:
        check(jitted, size, steps)


def test_beside_a_parameter_that_is_no_array():
    jitted = check(lambda x, rng: sum(row for row in x) * 2 + rng.random(), random(5, 6), np.random.default_rng(0))
    check(jitted, random(7, 9), np.random.default_rng(0))
