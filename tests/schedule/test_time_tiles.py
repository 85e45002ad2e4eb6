"""Ordered loops over arrays go tile by tile, if their rows keep apart."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

SIZE = 40_001


def is_tiled(made):
    """Whether the user's loop runs within the tasks of the pool, and rebinds nothing there."""
    inside = (part for loop in made.parallel_loops for part in loop.body.walk())
    loops = [part for part in inside if isinstance(part, st.For) and part.written]
    return bool(loops) and not any(isinstance(part, st.Move) for loop in loops for part in loop.body.walk())


def horner(x, steps):
    y = x
    for k in range(steps):
        y = y * 0.5 + k
    return y


def three_terms(x, steps):
    now, before = x * 2, x
    for _ in range(steps):
        now, before = 0.3 * x * now - before, now
    return now, before


def with_clock_and_history(x, steps):
    time, history = 0.0, np.empty((steps, len(x)))
    for k in range(steps):
        time += 0.1
        x = x * 0.9 + time
        history[k] = x
    return x, time, history


def normalised_rows(x, steps):
    rows = x[:-1].reshape(-1, 40) * 2
    for _ in range(steps):
        rows = np.roll(rows, 1, axis=1) / rows.max(axis=1, keepdims=True)
    return rows


@pytest.mark.parametrize("function", [horner, three_terms, with_clock_and_history, normalised_rows])
def test_rows_that_keep_apart_go_by_tiles(function):
    made = Scheduled(function, random(SIZE), 30)
    assert is_tiled(made)
    for size, steps in [(SIZE + 40, 25), (SIZE, 0), (81, 1), (41, 2), (SIZE + 80, 3)]:
        check(made.jitted, random(size), steps)


def few_members(x, steps):
    v, times = np.zeros_like(x), np.zeros(steps)
    for k in range(steps):
        v += 0.01 * np.exp(-x) * np.cos(0.1 * k)
        x = x + 0.01 * v
        times[k] = 0.01 * k
    return x, v, times


def in_an_argument(x, steps):
    for k in range(steps):
        x -= 0.001 * np.sin(x + k)


def down_the_columns(x, steps):
    table = np.ones((steps + 1, len(x) + 2))
    for k in range(steps):
        table[k + 1, 1:-1] = np.tanh(table[k, 1:-1] * x)
    return table


@pytest.mark.parametrize("function", [few_members, in_an_argument, down_the_columns])
def test_threads_share_a_long_loop_of_short_sweeps(function):
    made = Scheduled(function, random(900), 200)
    assert is_tiled(made)
    for size, steps in [(611, 150), (3, 40), (5000, 2), (600, 0)]:
        check(made.jitted, random(size), steps)


def test_two_rows_of_a_tall_array_are_not_worth_a_copy_of_it():
    def two_rows(a, y):
        for k in range(400):
            if k % 7:
                a[0] += a[1] * y
            a[1] -= a[0] * y

    assert not Scheduled(two_rows, random(500, 1000), random(1000) / 1000).heap_sizes


def test_columns_that_meet_go_trip_by_trip():
    def sideways(x, steps):
        table = np.ones((steps + 1, len(x) + 1))
        for k in range(steps):
            table[k + 1, 1:] = np.tanh(table[k, :-1] * x)
        return table

    assert not is_tiled(Scheduled(sideways, random(900), 200))


def from_neighbours(x, steps):
    for _ in range(steps):
        x = np.roll(x, 1) + x * 0.5
    return x


def from_all_rows(x, steps):
    for _ in range(steps):
        x = x / x.max() + 1
    return x


def one_array_under_two_names(x, steps):
    y = x * 2
    for _ in range(steps):
        x = y = x * 0.5 + y * 0.25
    return x, y


def starts_as_what_it_overwrites(x, steps):
    y = x
    for _ in range(steps):
        x += 1
        y = y * 0.5
    return y


@pytest.mark.parametrize(
    "function", [from_neighbours, from_all_rows, one_array_under_two_names, starts_as_what_it_overwrites]
)
def test_rows_that_meet_go_trip_by_trip(function):
    assert not is_tiled(Scheduled(function, random(SIZE), 30))


def test_an_error_in_a_late_trip_is_raised():
    def weighted(x, weights):
        for k in range(30):
            x = x * weights[k] + 1
        return x

    check(weighted, random(SIZE), random(25), raises=IndexError)


def test_of_several_errors_between_the_sweeps_the_first_is_raised():
    def weighted(x, weights, pole):
        for k in range(30):
            x = x * weights[k] + 1 / (k - pole)
        return x

    made = Scheduled(weighted, random(SIZE), random(30), 0.5)
    assert is_tiled(made)
    for pole, error in [(20.0, ZeroDivisionError), (27.0, IndexError)]:
        check(weighted, random(SIZE), random(25), pole, raises=error)


def test_an_error_is_raised_where_there_are_no_rows():
    def weighted(x, weights):
        y = x[x > 20]
        for k in range(30):
            y = y * weights[k] + 1
        return y

    check(weighted, random(5 * SIZE), random(25), raises=IndexError)


def automaton(moves, text):
    state = np.zeros(text.shape[1], dtype=int)
    for letters in text:
        state = moves[state, letters]
    return state


def test_each_tile_checks_its_own_indices():
    moves, text = random(10, 11, dtype=int), random(40, SIZE, dtype=int) - 5
    made = Scheduled(automaton, moves, text)
    assert is_tiled(made)
    for wrong in (11, -12):
        text[4, -1] = wrong
        check(made.jitted, moves, text, raises=IndexError)


@pytest.mark.parametrize("holds", [lambda s: s.max() > 8, lambda s: s.min() < 2, lambda s: s.sum() > SIZE])
def test_a_check_that_a_part_could_fail_sees_all_rows(holds):
    def guarded(x):
        for _ in range(8):
            x = 10 - x
            assert holds(x)
        return x

    x = np.full(SIZE, 5)
    x[:2] = 1, 9
    assert not is_tiled(Scheduled(guarded, x))
