"""Code that follows an array of either of two types is made once for each."""

import numpy as np
import pytest

from clearwing.ir import ops
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def narrow_or_wide(x):
    return x.astype(np.float32) if x[0] > 5 else x * 2


def chain(x):
    y = np.sqrt(narrow_or_wide(x))
    return ((y + 1) * y - 3).astype(float)


def in_a_loop(x):
    total = np.zeros(len(x))
    for k in range(30):
        y = narrow_or_wide(np.roll(x, k)).copy()
        y[1:] += y[:-1]
        if k % 7 == 3:
            continue
        total += y * y
    return total


def with_a_length_from_data(x):
    y = narrow_or_wide(x) + 1
    kept = x[x > 3]
    z = y * y - 1
    return (z * 2).astype(float), kept * kept


def returned_as_it_is(x):
    y = narrow_or_wide(x)
    z = y + 1
    z *= y
    return z, z[::2], y


def raising_between(x):
    y = narrow_or_wide(x) + 1
    x[0] = -1
    return (y * y - x[int(x[1] * 200)]).astype(float)


def test_one_branch_holds_all_the_operations():
    made = Scheduled(chain, random(5000), exact=True)
    assert sum(isinstance(node.op, ops.If) for node in made.compilation.product("simplify").body.walk()) == 1


@pytest.mark.parametrize("function", [chain, in_a_loop, with_a_length_from_data, returned_as_it_is, raising_between])
def test_both_types_agree_with_numpy(function):
    jitted = function
    for first, second, n in [(9, 1, 500), (1, 1, 500), (9, 8, 300), (1, 8, 301)]:
        jitted = check(jitted, np.r_[first, second, random(n)], raises=..., exact=True)
