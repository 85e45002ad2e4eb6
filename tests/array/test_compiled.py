"""The graphs that only the tracer's rarer paths make, taken through the whole compiler."""

import numpy as np
import pytest

from tests.array.harness import numbers
from tests.oracle import check


def write_through_view_or_copy(a, sizes):
    flat = a[: sizes[0], : sizes[1]].reshape(-1)
    before = flat[::2] + 0
    flat += 100
    return before, flat


def broadcast_by_count(a, sizes):
    return a[a > 12 - sizes[1]] * a[0]


def step_of_either_sign(a, sizes):
    return a[:, :: sizes[1] - 3] + 0


def byte_swapped_copy(a, sizes):
    return a.astype(">f4")[sizes - 2]


@pytest.mark.parametrize(
    "function", [write_through_view_or_copy, broadcast_by_count, step_of_either_sign, byte_swapped_copy]
)
def test_what_is_decided_at_run_time(function):
    for sizes in ([2, 4], [2, 2], [1, 1], [0, 3]):
        function = check(function, numbers(3, 4), np.array(sizes), raises=...)


def test_a_reshape_that_becomes_a_view_at_other_sizes_keeps_its_order():
    def regrouped(a, calls):
        calls += 1
        return a.T.reshape(-1, 4) + 1

    for shape in (2, 6), (6, 10), (8, 3), (10, 6):
        regrouped = check(regrouped, np.ones(shape), np.zeros(1))
    assert len(regrouped.dispatcher.variants) <= 3
    check(regrouped, np.ones((4, 5)), np.zeros(1))


def test_a_reshape_that_the_data_make_a_view_keeps_its_order():
    jitted = check(lambda a, keep: a[keep].T.reshape(-1, 4) + 1, np.ones((12, 6)), np.arange(12) < 2)
    check(jitted, np.ones((12, 6)), np.arange(12) < 4)
