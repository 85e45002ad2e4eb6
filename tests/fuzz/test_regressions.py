"""Programs on which the compiler and NumPy once differed, each cut down to the kind of fault that it shows."""

import numpy as np
import pytest

from tests.fuzz.program import data
from tests.oracle import check


def check_sizes(function, arguments, *sizes, **options):
    """The first size is compiled as a constant, and the others as a run-time value."""
    for size in sizes:
        function = check(function, *arguments(size), **{"exact": True} | options)


@pytest.mark.parametrize("row", [(4, 4), (5, 2)])
def test_a_collapsed_loop_reads_all_of_a_short_row(row):
    check(lambda a: (a * a + 1).sum(axis=(1, 2)), data(0, (100, *row), "f4"), exact=True)


def test_a_count_that_is_never_taken_may_be_out_of_range():
    def count(values, position):
        counts = np.zeros(5, int)
        for i in range(len(values)):
            if values[i] > 100:
                counts[position] += 1
        return counts

    check_sizes(count, lambda position: (data(0, (100,), "i8"), position), 1, 10**6, -(10**6))


def test_a_quotient_of_sizes_with_a_constant_remainder():
    check_sizes(lambda a: a[: (2 * len(a) - 1) // 2] * ((4 * len(a) + 7) % 2), lambda n: [data(0, (n,), "f8")], 5, 9)


def test_a_count_in_a_time_loop_is_not_repeated_for_each_row():
    def steps(a, counts):
        total = np.int64(0)
        for k in range(len(counts)):
            a[:] = a * 2 % 7
            counts[k] += 1
            total += k
        return total

    check(steps, data(0, (40, 50), "f8"), np.zeros(20, int))
