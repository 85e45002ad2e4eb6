"""A band of columns goes through a whole run of statements, if no column depends on another."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

LEVELS, COLUMNS = 40, 4001


def two_streams(depth, ground):
    clear = 1 / (1 + depth)
    beam = np.cumprod(clear, axis=0)
    up = np.empty_like(depth)
    up[-1] = ground * beam[-1]
    for k in reversed(range(len(depth) - 1)):
        up[k] = up[k + 1] * clear[k] + beam[k]
    return np.diff(up - beam, axis=0).max(axis=0)


def over_a_spectrum(depth, ground):
    total = np.zeros_like(ground)
    for scale in np.arange(1.0, 9.0):
        total += two_streams(depth * scale, ground)
    return total


def with_a_total(depth, ground):
    peak = two_streams(depth, ground)
    return peak / peak.max(initial=1)


@pytest.mark.parametrize("function", [two_streams, over_a_spectrum, with_a_total])
def test_no_whole_field_is_stored(function):
    made = Scheduled(function, random(LEVELS, COLUMNS), random(COLUMNS), exact=True)
    assert max(made.heap_sizes) < LEVELS * COLUMNS // 8
    for levels, columns in [(LEVELS + 1, COLUMNS + 50), (3, 1), (2, 0), (LEVELS, 33)]:
        check(made.jitted, random(levels, columns), random(columns), exact=True)


def test_the_threads_fork_once_for_all_trips():
    made = Scheduled(over_a_spectrum, random(LEVELS, COLUMNS), random(COLUMNS))
    written = [loop for loop in made.all(st.For) if loop.written]
    assert not any(getattr(part, "parallel", False) for loop in written for part in loop.body.walk())


MIXERS = {
    "neighbours": lambda a: np.roll(a, 1, axis=1),
    "mirrored": lambda a: a[:, ::-1],
    "first": lambda a: a[:, :1],
    "largest": lambda a: a.max(axis=1, keepdims=True),
    "running": lambda a: np.maximum.accumulate(a, axis=1),
}


@pytest.mark.parametrize("name", MIXERS)
def test_columns_that_meet_wait_for_each_other(name):
    mix = MIXERS[name]

    def mixing(depth):
        for _ in range(5):
            below = np.maximum.accumulate(depth[::-1], axis=0)
            depth -= np.minimum.accumulate(mix(below) - depth, axis=0) / 8

    check(mixing, random(LEVELS, COLUMNS), exact=True)


def test_arguments_that_overlap_are_one_array():
    def shifted(source, target):
        target[:] = np.cumsum(np.cumsum(source, axis=0)[::-1], axis=0)

    field = random(LEVELS, COLUMNS + 1)
    check(shifted, field[:, :-1], field[:, 1:], exact=True)


@pytest.mark.parametrize("last", [LEVELS - 1, LEVELS])
def test_an_error_leaves_the_writes_before_it(last):
    def lowering(depth, levels):
        for level in levels:
            depth -= np.cumsum(np.cumsum(depth, axis=0)[::-1], axis=0)[level] / 2**20

    check(lowering, random(LEVELS, COLUMNS), np.array([0, 3, 5, 7, last, 2]), raises=..., exact=True)
