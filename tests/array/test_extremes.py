"""Run-time sizes near the end of 64 bits, and memory that must not be written."""

import itertools
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import clearwing as cw
from tests.array.harness import agree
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
    np.trim_zeros(a, "FB")[0] = 9  # In capitals, it is a host call.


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


def test_a_range_too_long_to_count():
    def ends(bounds):
        return np.arange(*bounds), sum(1 for _ in range(bounds[0], bounds[1], bounds[2]))

    for bounds in [-(2**62) - 8, 2**62 + 8, 2**62], [2**62 + 8, -(2**62) - 8, 2**62], [5, -9, -(2**63)], [1, 9, 3]:
        ends = check(ends, np.array(bounds))


def negative_powers(out, base):
    for k in range(len(out)):
        out[k] = base**-k
    return base ** -len(out)


def test_a_power_that_changes_its_type_after_a_write():
    check(negative_powers, np.zeros(40), 3)


def test_a_run_time_exponent_of_one_half():
    for dtype, exponent in itertools.product("efd", (0.5, 1.5)):
        values = np.array([-np.inf, -0.0, 0, 4, -4], dtype)
        agree(lambda a, p: (a**p, np.power(a, p), a ** np.full_like(a[:1], p)), values, exponent, modes=(False,))
    check(lambda a, n: a**n, np.array([True, False]), 2)


def test_a_scalar_beside_what_is_no_number():
    check(lambda a: (a[0] == "a", a[0] != b"a", a[0] == None, "a" != a[1]), FOUR)  # noqa: E711


@pytest.mark.parametrize(
    "items",
    [
        lambda a, n: [a[1], a[0]],
        lambda a, n: (a[0, ::-1], [a[0, 0], 7]),
        lambda a, n: [[1, 2], [3, 300]],
        lambda a, n: [[1, 2], [n, 4]],
        lambda a, n: [1, n],
        lambda a, n: [[1], [n]],
        lambda a, n: [[1, 2], [3]],
        lambda a, n: [a[1], a[0], a[1]],
    ],
)
def test_a_sequence_is_stored_item_by_item(items):
    def assign(a, n):
        a[:] = items(a, n)

    check(assign, np.arange(4, dtype=np.uint8).reshape(2, 2), 300, raises=...)


def test_the_array_of_a_flat_iterator():
    check(lambda a: (np.array(a.flat), np.asarray(a.T.flat), np.array(a.flat, "f4")), FOUR.reshape(2, 2))


def test_an_empty_mask_indexes_any_axis():
    function = check(lambda a, n: a[a[: n[0]] > 1], FOUR, np.array([0]))
    check(function, FOUR, np.array([2]), raises=IndexError)


def test_the_order_of_a_reshape_that_turns_out_to_be_a_view():
    def reshape(a, rows, columns):
        return a.T.reshape(rows, columns) + 1

    for n in 3, 4, 5:
        reshape = check(reshape, np.ones((n, n + 2)), n + 2, n)


def test_a_complex_number_compares_a_double_itself():
    check(lambda a: (1j == a[0], a[0] == 1j, 1 + 0j != a[1]), FOUR)
