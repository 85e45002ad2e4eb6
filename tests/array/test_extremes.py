"""Run-time sizes near the end of 64 bits, and memory that must not be written."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import clearwing as cw
from tests.oracle import check

FOUR = np.arange(4.0)
GROWERS = {
    "repeat": lambda a, n: np.repeat(a, n[0]),
    "repeat each": lambda a, n: np.repeat(a, n),
    "tile": lambda a, n: np.tile(a, n[0]),
    "pad": lambda a, n: np.pad(a, n[0]),
    "resize": lambda a, n: np.resize(a, (n[0], 4)),
    "reshape": lambda a, n: a.reshape(n[0], 4)[-1, 0],
    "broadcast": lambda a, n: np.broadcast_to(a, (n[0], 4)).flatten(),
}


@pytest.mark.parametrize("name", GROWERS)
def test_a_size_that_wraps_around_is_an_error(name):
    function = check(GROWERS[name], FOUR, np.full(4, 1))
    # NumPy is no oracle here: some of its own functions crash.
    with pytest.raises(ValueError, match="too big"):
        function(FOUR, np.full(4, 2**62 + 1))


def first_square_above(limit, step):
    for i in range(0, sys.maxsize, step[0]):
        if i * i > limit:
            return i
    return -1


def test_a_range_without_an_end():
    assert cw.jit(first_square_above, strict=True)(50, np.array([3])) == 9


def test_a_step_longer_than_the_range():
    check(lambda step: np.arange(0, 5, step[0]), np.array([sys.maxsize]))


def write_through_host_view(a):
    np.trim_zeros(a)[0] = 9


def write_through_required_array(a):
    np.require(a, requirements="W")[0] = 9


def write_through_read_only_view(a):
    as_strided(a, writeable=False)[0] = 9


def test_a_view_from_a_host_call_is_written_only_if_it_may_be():
    locked = FOUR.copy()
    locked.flags.writeable = False
    check(write_through_host_view, FOUR)
    check(write_through_required_array, FOUR)
    for function, array in ((write_through_host_view, locked), (write_through_read_only_view, FOUR)):
        with pytest.raises(cw.Unsupported, match="read-only"):
            cw.jit(function, strict=True)(array)


def filled_list(n):
    values = [0.0] * int(n[0])
    values[0] = 1.5
    return sum(values)


def test_a_list_that_is_too_long():
    function = check(filled_list, np.array([3]))
    check(function, np.array([sys.maxsize]), raises=MemoryError)
