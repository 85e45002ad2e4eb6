"""Each lane of a vector works on a copy of its own short row."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def stress(f):
    strain = f.swapaxes(-1, -2) @ f - np.eye(3, dtype=f.dtype)
    return f @ strain


def orbit(state):
    x, y, z, u, v, w = state.T
    pull = 1 / (x * x + y * y + z * z)
    return np.stack([u, v, w, 2 * v - x * pull, -2 * u - y * pull, -z * pull], axis=1)


def directions(made):
    return {transpose.stores for transpose in made.all(st.Transpose)}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("function", "shape"), [(stress, (2003, 3, 3)), (stress, (41, 50, 3, 3)), (orbit, (2003, 6))])
def test_small_records_are_transposed_in_and_out(function, shape, dtype):
    with tuned([], 64):
        assert directions(Scheduled(function, random(*shape, dtype=dtype))) == {False, True}


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("width", [5, 7, 19])
def test_rows_of_any_length_are_updated_in_place(width, dtype, vector_bytes):
    def rotate(a):
        first = a[:, 0].copy()
        for k in range(width - 1):
            a[:, k] = a[:, k + 1] + first
        a[:, -1] = first

    with tuned(["loops.vector_costs", "loops.transposes"], vector_bytes):
        check(rotate, random(1003, width, dtype=dtype), cache=False)


def test_a_row_that_is_only_partly_written_is_not_stored():
    def kick(state):
        x, y, z, u, v, w = state.T
        u += x * y
        v += y * z * w

    assert True not in directions(Scheduled(kick, random(2003, 6)))


@pytest.mark.parametrize("view", [np.flipud, np.fliplr, lambda a: a[::2, :6], lambda a: a.astype(">f8")])
def test_rows_may_lie_anywhere(view):
    check(lambda state: orbit(state[:, :6]), view(random(2003, 7)))


def test_a_window_of_bounded_length_fits_in_a_lane():
    def cheapest(costs, most=12):
        best = np.zeros((len(costs), costs.shape[1] + 1))
        for j in range(1, best.shape[1]):
            first = max(j - most, 0)
            options = best[:, first:j] + (costs[:, first:j] - (j - np.arange(first, j))) ** 2
            best[:, j] = options[np.arange(len(costs)), options.argmin(axis=1)]
        return best[:, -1]

    made = Scheduled(cheapest, random(400, 60))
    assert not any("large temporary" in reason for reason in made.program.scalar_reasons.values())
