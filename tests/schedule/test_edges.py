"""The borders of a row as part of its first and last vectors."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def rolled(a):
    return np.roll(a, 1, 1) - 2 * a + np.roll(a, -2, 1)


def clamped(a):
    at = np.arange(a.shape[1])
    return a[:, np.minimum(at + 1, len(at) - 1)] - a[:, np.maximum(at - 1, 0)]


def padded(a):
    wide = np.pad(a, ((0, 0), (1, 1)), mode="reflect")
    return wide[:, 2:] - wide[:, :-2]


def rolled_and_joined(a):
    return np.concatenate([a[:, :1], np.roll(a, 2, 1)[:, :-1] * 3], axis=1) + a


def added_in_place(a):
    out = a * 2
    for _ in range(3):
        out += np.roll(a, 1, 1)
    return out


STENCILS = [rolled, clamped, padded, rolled_and_joined, added_in_place]


@pytest.mark.parametrize("function", STENCILS)
@pytest.mark.parametrize(("length", "dtype"), [(6, "f8"), (8, "f8"), (13, "c16"), (37, "f4"), (64, "i8"), (131, "u1")])
def test_rows_of_any_length(function, length, dtype, monkeypatch):
    monkeypatch.setenv("CLEARWING_CHECK", "1")
    check(function, random(40, length, dtype=dtype), cache=False)


@pytest.mark.parametrize("function", [rolled, clamped, padded])
def test_no_element_of_a_row_goes_alone(function):
    scheduled = Scheduled(function, random(192, 64))  # NumPy stores `clamped` by columns, so these are whole vectors.
    in_lanes = {part for lanes in scheduled.all(st.Lanes) for part in lanes.body.walk()}
    assert in_lanes.issuperset(scheduled.all(st.Store))
    assert "gather" not in scheduled.compilation.product("emit").text


@pytest.mark.parametrize("function", STENCILS)
def test_rows_whose_length_changes(function):
    jitted = cw.jit(function, strict=True, cache=False)
    with tuned(["loops.peel"], None):
        for length in (150, 170, 3, 7, 8, 15, 16, 17, 24, 33):
            a = random(9, length)
            np.testing.assert_array_equal(jitted(a), function(a), strict=True)


def test_strided_rows():
    check(rolled, random(30, 96)[:, ::3])
    check(rolled, random(30, 40)[::-1, ::-1])
    check(rolled, random(30, 24, 3))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_rows_that_repeat_one_element(dtype):
    check(rolled, np.broadcast_to(random(6, 1, dtype=dtype), (6, 16)))
