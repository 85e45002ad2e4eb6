"""Corners where NumPy's answer follows from how it works, rather than from what it promises."""

import cmath
import itertools
import math

import numpy as np
import pytest

from tests.array.harness import agree, layouts, numbers, special, via
from tests.oracle import check

FIXED = (False,)


@pytest.mark.parametrize("length", [599, 600])
def test_the_order_of_a_nanmedian_depends_on_the_length_of_its_lines(length):
    agree(lambda a: np.nanmedian(a, 1), np.asfortranarray(numbers(2, length, 3)), modes=FIXED)


@pytest.mark.parametrize("mode, option", [("constant", "constant_values"), ("linear_ramp", "end_values")])
def test_the_numbers_of_pad_share_a_dtype(mode, option):
    for given, dtype in itertools.product([-1, (1, 2.5), ((1,), (2,)), ((-1, 2), (3, 4))], ("u1", "i8", "f4")):
        agree(lambda a: np.pad(a, 3, mode, **{option: given}), numbers(2, 3, dtype=dtype), modes=FIXED, exact=True)


def test_pad_stores_its_constants_as_assignment_does():
    for given in np.nan, 1e30, (2**60 + 1, 0.5), np.ones((2, 2), "f4"), np.ones((2, 2), "u8"):
        agree(lambda a, x: np.pad(a, 1, constant_values=x), numbers(2, 3, dtype=int), given, modes=FIXED)


def test_a_failing_put_writes_only_to_a_contiguous_array():
    for array, places in itertools.product(layouts(2, 3)[:4], ([0, 4, 99], [0, 4, 5])):
        agree(lambda a, places: np.put(a, places, -7), array, np.array(places))
    check(lambda a: np.put(a, a, 7), np.array([0, 1, 99]), raises=IndexError, backend="_evaluator")


def test_folds():
    agree(lambda a: np.power.reduce(a), np.array([-np.inf, 0.5]))
    check(lambda a: np.subtract.reduce(a), (numbers(50) / 37).astype("f2"), exact=True, backend="_evaluator")


@pytest.mark.parametrize("sorter", [[1, 2, 0], [1, 7, 0], [-1, 2, 0], [9, 2, 0], [1, 2]])
def test_searching_through_a_sorter(sorter):
    for keys in numbers(2, 3).T / 2, 99.0:
        agree(lambda a, v, s: np.searchsorted(a, v, "right", s), np.array([2, 1, 1.5]), keys, np.array(sorter))


@pytest.mark.parametrize("axes", [[(0, 1)] * 3, [(1, 0), (-1, 0), (2, 0)], [(0, 0), (0, 1), (0, 1)]])
def test_matmul_along_axes(axes):
    for array in layouts(3, 3, 3):
        agree(lambda a, b: np.matmul(a, b, axes=axes), array, numbers(3, 3, 3, 3).T, modes=FIXED)


def test_remainder_ulp_and_isclose():
    values = [*special(float).tolist(), 2.0, 7.0, 1e-323, np.finfo(float).max.item()]
    for x in values:
        agree(via(math.ulp), x, modes=FIXED, exact=True)
    for x, y in itertools.product(values, repeat=2):
        agree(via(math.remainder), x, y, modes=FIXED, exact=True)
    for x, y in itertools.product([1j, 1j + 1e-10, 1j + 1e-8, complex(math.inf, 1), math.nan], repeat=2):
        agree(via(cmath.isclose), x, y, modes=FIXED)
