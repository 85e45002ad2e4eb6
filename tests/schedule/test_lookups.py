"""Small tables are looked up in registers, where the processor can permute them."""

import numpy as np
import pytest

from clearwing.backends.llvm.target import host_target
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def table_and_codes(size, dtype, count=1003):
    rng = np.random.default_rng(size)
    return (rng.random(size) * 200 - 100).astype(int).astype(dtype), rng.integers(-size, size, count, np.int16)


def translate(table, codes):
    return table[codes]


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "f2", "f4", ">i4", "f8", "c8"])
def test_every_size_of_table_gives_numpys_elements(dtype):
    for size in (2, 17, 64, 65, 129, 256, 257):
        check(translate, *table_and_codes(size, dtype), exact=True)


@pytest.mark.skipif(not host_target().has("avx512vbmi"), reason="needs AVX-512's permutations of bytes")
@pytest.mark.parametrize(("size", "dtype"), [(256, "u1"), (100, "i2"), (40, "f4"), (20, "f8")])
def test_a_small_table_is_permuted(size, dtype):
    assembly = Scheduled(translate, *table_and_codes(size, dtype)).assembly
    assert "vpermi2" in assembly or "vpermt2" in assembly


def test_an_index_out_of_range_still_raises():
    table, codes = table_and_codes(20, "f4")
    codes[700] = 20
    check(translate, table, codes, raises=IndexError)


def test_lanes_that_a_branch_leaves_out_may_hold_any_index():
    def some(table, codes):
        found = np.zeros(len(codes))
        for k in range(len(codes)):
            if 0 <= codes[k] < len(table):
                found[k] = table[codes[k]]
        return found

    table, codes = table_and_codes(20, "f8")
    check(some, table, codes * 3)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, np.flipud, lambda grid: grid[:, :4], lambda grid: grid[1:]])
def test_a_table_may_have_two_axes_in_any_layout(view):
    table, codes = table_and_codes(30, "f4")
    check(lambda grid, codes: grid[codes % 4, codes // 8], view(table.reshape(5, 6)), codes)


@pytest.mark.parametrize("limit", [np.remainder, lambda at, n: np.clip(at, -n, n - 1)])
def test_indices_that_count_up_until_they_wrap_or_stop(limit):
    def sheared(a, shifts):
        rows, columns = a.shape
        return a[np.arange(rows)[:, None], limit(shifts[:, None] + np.arange(columns), columns)]

    check(sheared, random(9, 200), np.array([0, 1, -1, 7, -8, 33, -150, 199, -333]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, float])
def test_a_row_of_a_large_table_is_a_small_table(dtype):
    def by_rows(tables, codes):
        return np.array([table[row] for table, row in zip(tables, codes)])

    codes = np.random.default_rng(0).integers(-5, 5, (300, 203))
    made = Scheduled(by_rows, random(300, 5, dtype=dtype), codes)
    assert "vpermi2" in made.assembly or "vpermt2" in made.assembly or not host_target().has("avx512vbmi")
    check(by_rows, random(5, 300, dtype=dtype).T, codes)
    check(by_rows, random(300, 4, dtype=dtype), codes, raises=IndexError)
