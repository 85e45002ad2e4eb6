"""The user's own loops over elements: borders, checks and recurrences must not keep them slow, or make them wrong."""

import sys

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.loops.costs import has_function
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Literal
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def warp(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1))
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost


def relax(reach):
    def sweep(u):
        for i in range(1, len(u) - 1):
            for j in range(1, u.shape[1] - reach):
                u[i, j] = (u[i, j - 1] + u[i - 1, j + reach] + u[i + 1, j - 1]) / 3

    return sweep


def rows_at_once(made):
    loops = (loop for loop in made.all(st.For) if not loop.free)
    return max(
        sum(isinstance(s, st.Store) and len(s.place.indices) == 2 for s in loop.body.statements) for loop in loops
    )


def test_the_rows_of_a_table_overlap():
    made = Scheduled(warp, random(150), random(141), exact=True)
    assert rows_at_once(made) == 4
    for sizes in [(160, 170), (13, 2), (2, 13), (9, 5)]:
        check(made.jitted, *map(random, sizes), exact=True)


@pytest.mark.parametrize(("reach", "rows"), [(0, 4), (1, 4), (2, 4), (9, 1)])
def test_a_row_stays_far_enough_behind_the_one_above(reach, rows):
    assert rows_at_once(Scheduled(relax(reach), random(151, 160), exact=True)) == rows


def test_a_row_that_starts_from_the_end_of_the_last_waits_for_it():
    def snake(u):
        for i in range(1, len(u)):
            x = u[i - 1, -1]
            for j in range(u.shape[1]):
                x = u[i, j] = x / 2 + u[i, j]

    assert rows_at_once(Scheduled(snake, random(150, 160), exact=True)) == 1


def test_a_test_for_the_border_leaves_the_interior():
    def smooth(x, taps):
        out = np.zeros(len(x))
        for i in range(len(x)):
            for k in range(len(taps)):
                if 0 <= i + k - 20 < len(x):
                    out[i] += taps[k] * x[i + k - 20]
        return out

    made = Scheduled(smooth, random(700), random(41), exact=True)
    tests = [part.condition for lanes in made.all(st.Lanes) for part in lanes.body.walk() if isinstance(part, st.If)]
    assert any(isinstance(test, Literal) for test in tests)
    for sizes in [(300, 33), (25, 40), (3, 30)]:
        check(made.jitted, *map(random, sizes), exact=True)


def count_bits(x, start):
    out = np.empty(len(x), np.int8)
    for i in range(len(x)):
        value, count = x[i], start
        while value:
            value &= value - 1
            count += 1
        out[i] = count
    return out


def test_a_loop_with_one_kind_of_error_is_a_vector():
    x = random(500, dtype=np.uint32)
    made = Scheduled(count_bits, x, 110)
    assert any(isinstance(part, st.Fail) for lanes in made.all(st.Lanes) for part in lanes.body.walk())
    for position in (0, 77, 499):
        check(made.jitted, np.where(np.arange(500) == position, 2**31 - 1, x), 110, raises=OverflowError)


def test_the_first_of_two_kinds_of_error_wins():
    def look_up(table, keys):
        out = np.empty(len(keys), np.int8)
        for i in range(len(keys)):
            out[i] = int(table[keys[i]] * 1.5)
        return out

    keys = np.zeros(400, int)
    keys[[40, 41]] = 1, 9
    check(look_up, np.array([1.0, 200.0]), keys, raises=OverflowError)


def test_an_element_that_a_branch_updates_is_held_in_a_variable():
    def longest_runs(x):
        length = np.ones(len(x), int)
        for i in range(len(x)):
            for j in range(i):
                if x[j] < x[i] and length[j] >= length[i]:
                    length[i] = length[j] + 1
        return length

    (branch,) = Scheduled(longest_runs, random(200)).all(st.If)
    assert not any(part.place.indices for part in branch.then.walk() if isinstance(part, st.Store))


def test_a_slice_whose_ends_are_data_is_a_vector():
    def sums(x, ends):
        out = np.empty(len(ends) - 1)
        for i in range(len(out)):
            out[i] = x[ends[i] : ends[i + 1]].sum()
        return out

    made = Scheduled(sums, random(900), np.array([0, 3, 3, 400, 899, 5, -1]))
    assert any(
        isinstance(part, st.Store) and part.combiner for lanes in made.all(st.Lanes) for part in lanes.body.walk()
    )


def decay(a, n):
    for i in range(n):
        a[i] = a[i - 1] * 0.5 + 1


def checksum(a, n):
    bits = np.int64(0)
    for i in range(n):
        bits ^= a[i * i % 1009]
    return bits


@pytest.mark.parametrize(("function", "dtype"), [(decay, float), (checksum, int)])
def test_the_longest_range_runs_until_its_error(function, dtype):
    jitted = function
    for n in (100, 101, 102, -sys.maxsize - 1):
        jitted = check(jitted, random(1009, dtype=dtype), n)
    check(jitted, random(1009, dtype=dtype)[:200], sys.maxsize, raises=IndexError)


def test_a_trajectory_of_short_rows_is_carried_in_variables():
    def spiral(start, steps):
        y = np.zeros((steps, 3))
        y[0] = start
        for i in range(steps - 1):
            y[i + 1] = y[i] + 0.01 * np.array([y[i, 1] * y[i, 2], -y[i, 0], 1 - y[i, 2]])
        return y

    (loop,) = (loop for loop in Scheduled(spiral, random(3), 500).all(st.For) if loop.written)
    assert all(access.writes for access in summarise(loop).accesses if access.place.array.shape == (500, 3))


def test_a_trip_that_may_write_where_the_last_one_did_reads_what_it_wrote():
    def halves(a, out):
        for i in range(2, len(out)):
            a[i // 2] = a[(i - 1) // 2] * 0.5 + i
            out[i] = a[(i - 1) // 2]

    check(halves, random(50), np.zeros(100))


def test_a_costly_array_that_is_read_where_the_data_say_is_computed_ahead_in_vectors():
    def walk(a):
        steps, place = (np.exp(np.sin(a)) * 1e4).astype(int), 0
        for _ in range(len(a)):
            place = (place + steps[place]) % len(a)
        return place

    made = Scheduled(walk, random(50_000))
    (loop,) = (loop for loop in made.all(st.For) if loop.written)
    assert not any(map(has_function, loop.body.walk()))
