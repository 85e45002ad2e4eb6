"""Conditional counts and running extremes become one step of a reduction, and sparse masks a gather."""

import numpy as np
import pytest

from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.simplify import simplify
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

X = np.random.default_rng(0).integers(-9, 10, 300)


def simplified(function, *arguments):
    return simplify(check(function, *arguments).dispatcher.variants[0].compilation.captured.graph)


def balance(x):
    total = 0
    for value in x:
        if value > 5:
            total += value
        elif value < -5:
            total -= 2 * value
    return total


def extremes(x):
    least = most = x[0]
    for value in x:
        most = max(most, value)
        if least >= value:
            least = value
    return least, most


def last_flag(x):
    flag = 3
    for value in x:
        if value == 9:
            flag = -1
    return flag


@pytest.mark.parametrize("function", [balance, extremes, last_flag])
@pytest.mark.parametrize("x", [X, X % 5])
def test_each_carried_integer_is_combined_once(function, x):
    graph = simplified(function, x)
    (loop,) = (node for node in graph.body.walk() if isinstance(node.op, ops.Loop))
    users = [user for parameter in loop.regions[0].parameters for user in Uses(graph).users(parameter)]
    assert len(users) == len(loop.outputs) and {user.op.name for user in users} <= {"add", "maximum", "minimum"}


def test_updates_that_are_no_reduction_keep_their_order():
    def runs(x):
        run = doubled = mixed = flipped = state = x[0]
        for value in x:
            run = run + 1 if value > 0 else x[1] * 0
            doubled = doubled + doubled if value == 9 else doubled + 1
            mixed = mixed * 3 if value == 1 else mixed + value
            flipped = value - flipped if value > 3 else flipped
            state = x[2] if value == 2 else state
        return run, doubled, mixed, flipped, state

    check(runs, X)


def count_beside_stores(u, v):
    count, moved = 0, False
    for i in range(len(u)):
        for j in range(u.shape[1]):
            if u[i, j] > 9:
                continue
            if u[i, j] < 3:
                moved = True
                v[i, j] = np.sqrt(u[i, j])
                count += 2
    return count, moved


def largest_change(u, v):
    error = 0.0
    for i in range(1, len(u)):
        for j in range(u.shape[1]):
            v[i, j] = (u[i, j] + u[i - 1, j]) / 2
            error = max(error, v[i, j] - u[i, j])
    return error


def nearest_chosen(u, v):
    least = np.inf
    for i in range(len(u)):
        for j in range(u.shape[1]):
            if u[i, j] < 8:
                v[i, j] = gap = abs(u[i, j] - 5)
                if j != i and gap < least:
                    least = gap
    return least


@pytest.mark.parametrize("function", [count_beside_stores, largest_change, nearest_chosen])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_tally_leaves_a_nest_free(function, dtype):
    u = random(400, 500, dtype=dtype)
    u[::7, ::3] = np.nan
    made = Scheduled(function, u, u.copy())
    assert made.parallel_loops
    for other in (np.full_like(u, np.nan), np.full_like(u, 9), np.full_like(u, -0.0)):
        check(made.jitted, other, u.copy(), exact=True)


@pytest.mark.parametrize("start", [-1.0, 0.0, -0.0, np.nan, -np.inf])
@pytest.mark.parametrize("first", [0.0, -0.0])
def test_a_running_best_keeps_the_first_zero_and_a_nan_at_the_start(start, first):
    def bests(x):
        signed = unsigned = start
        for value in x:
            signed, unsigned = max(signed, value), max(unsigned, abs(value))
        return signed, unsigned

    check(bests, np.r_[np.nan, first, np.full(200, -first)], exact=True)


def test_a_running_best_that_is_watched_keeps_its_order():
    def records(x):
        best = other = last = 0.0
        breaks = where = 0
        for i, value in enumerate(x):
            if value > best:
                best, breaks = value, breaks + 1
            if value > other:
                other, where = value, i
            last = max(value, last)
        return best, breaks, other, where, last

    check(records, np.where(X == 0, np.nan, X * np.arange(300.0)))


def test_a_choice_between_positions_needs_no_check():
    def sides(x):
        counts = np.zeros(3, int)
        for value in x:
            counts[0 if value > 3 else 1 if value > 0 else -1] += 1
        return counts

    assert not any(isinstance(node.op, ops.Check) for node in simplified(sides, X).body.walk())


@pytest.mark.parametrize("least", [-10, 7, 10])
def test_wide_rows_are_gathered(least):
    graph = simplified(lambda rows, x: (rows[x > least] * 2).sum(axis=0), np.outer(X, X[:40]), X)
    (packed,) = (node.output for node in graph.body.walk() if isinstance(node.op, ops.Compress))
    assert len(packed.shape) == 1
