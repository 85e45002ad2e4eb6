"""Indices that last through a loop become narrow positions before it."""

from unittest import mock

import numpy as np
import pytest

from clearwing.loops import positions
from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

RNG = np.random.default_rng(0)


def tables(made):
    return {step.place.array.dtype for step in made.all(st.Store) if step.place.array.name == "positions"}


def relaxed(x, neighbours):
    for _ in range(9):
        x = 0.5 * x + 0.25 * x[neighbours].sum(axis=1)
    return x


def mesh(count):
    return random(count), RNG.integers(-count, count, (count, 2))


def test_negative_indices_are_counted_from_the_end_once():
    assert tables(Scheduled(relaxed, *mesh(500))) == {np.dtype("u2")}


def test_a_long_axis_gets_wider_positions():
    assert tables(Scheduled(relaxed, *mesh(70_000))) == {np.dtype("i4")}


def test_an_axis_may_outgrow_its_positions():
    with mock.patch.object(positions, "_LONG", np.dtype("i2")):
        jitted = check(relaxed, *mesh(500), cache=False, backend="native")
        for count in (600, 32_767, 32_769, 50_000):
            check(jitted, *mesh(count))


def test_an_index_out_of_range_still_raises():
    x, neighbours = mesh(500)
    neighbours[77, 1] = 500
    check(relaxed, x, neighbours, raises=IndexError)


def test_indices_that_change_are_read_each_time():
    def jumping(x, parent):
        for _ in range(9):
            x = x + x[parent]
            parent[:] = parent[parent]
        return x

    assert not tables(Scheduled(jumping, random(500), RNG.integers(0, 500, 500)))


def test_a_branch_that_may_never_run_gets_none():
    def seldom(x, picks, flags):
        for flag in flags:
            if flag:
                x[0] = x[picks].sum()
        return x

    assert not tables(Scheduled(seldom, random(500), RNG.integers(0, 500, 5000), np.arange(50) == 7))


@pytest.mark.parametrize("most", [1, 9])
def test_a_repeat_by_lasting_counts_is_a_gather(most):
    def spread(u, counts):
        total = 0.0
        for _ in range(9):
            u = u * 0.5 + 1
            total += np.repeat(u, counts).sum()
        return total

    assert tables(Scheduled(spread, random(500), RNG.integers(0, most, 500)))
