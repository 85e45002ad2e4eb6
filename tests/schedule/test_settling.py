"""A chain of masked steps ends once no lane is busy, and only if nothing would change after that."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.schedule.shapes import Scheduled, random


def counted(x, steps):
    x, counts = x.copy(), np.zeros(x.shape, np.int32)
    for _ in range(steps):
        small = x < 50
        x[small] = x[small] * 1.25
        counts += small
    return x, counts


def with_a_lasting_mask(x, steps):
    x, done, when = x.copy(), np.zeros(x.shape, bool), np.full(x.shape, -1)
    for step in range(steps):
        x[~done] = x[~done] * 1.25
        now = (x > 50) & ~done
        when[now] = step
        done |= now
    return x, when


def with_the_mask_in_place(x, steps):
    x = x.copy()
    for _ in range(steps):
        x[x > 1] /= 3
    return x


def with_a_mask_that_comes_back(x, steps):
    x = x.copy()
    for step in range(steps):
        small = x < 5 * step - 20
        x[small] = x[small] * 1.25
    return x


def with_an_unmasked_step(x, steps):
    x, total = x.copy(), np.zeros_like(x)
    for _ in range(steps):
        small = x < 50
        x[small] = x[small] * 1.25
        total += x
    return total


def with_zeros_whose_sign_changes(x, steps):
    x, total = x.copy(), np.full_like(x, -0.0)
    for _ in range(steps):
        small = x < 0
        x[small] = x[small] * 1.25
        total += small
    return np.signbit(total)


def ends_early(function):
    made = Scheduled(function, random(70, 203), 40)
    return any(isinstance(part, st.For) and part.proceed for lanes in made.all(st.Lanes) for part in lanes.body.walk())


@pytest.mark.parametrize("function", [counted, with_a_lasting_mask, with_the_mask_in_place])
def test_a_settled_chain_ends(function):
    assert ends_early(function)


@pytest.mark.parametrize(
    "function", [with_a_mask_that_comes_back, with_an_unmasked_step, with_zeros_whose_sign_changes]
)
def test_a_chain_that_may_change_again_goes_on(function):
    assert not ends_early(function)
