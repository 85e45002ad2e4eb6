"""Fields with a few components are swept point by point, and short rows stay in variables."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.loops.summary import summarise
from clearwing.loops.terms import Choose, Load
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

POINTS = 20_001


def stacked(state):
    x, y, z = state
    return np.array([y - x, x * (2 - z) - y, x * y - z])


def assigned(state):
    rates = np.zeros_like(state)
    rates[0] = state[1] - state[0]
    rates[2] = state[0] * state[1]
    return rates


@pytest.mark.parametrize("rates", [stacked, assigned])
def test_an_ensemble_takes_all_its_steps_in_one_job(rates):
    def integrate(state, steps):
        for _ in range(steps):
            state = state + 0.001 * rates(state + 0.0005 * rates(state))
        return state

    made = Scheduled(integrate, random(3, POINTS), 20)
    (pool,) = made.parallel_loops
    assert any(isinstance(part, st.For) and part.written for part in pool.body.walk())
    assert not any(isinstance(term, Choose) for part in pool.body.walk() for term in part.terms)
    for points, steps in [(POINTS + 7, 5), (40, 3), (1, 2), (0, 2)]:
        check(made.jitted, random(3, points), steps)


def test_a_field_of_matrices_needs_no_temporary():
    def stress(F):
        strain = np.einsum("kin,kjn->ijn", F, F) - np.eye(3)[:, :, None]
        return np.einsum("ikn,kjn->ijn", F, strain * np.trace(strain))

    assert Scheduled(stress, random(3, 3, POINTS)).heap_sizes == [9 * POINTS]


def test_components_that_read_their_neighbours_wait_for_them():
    def exchange(state):
        state[...] = np.roll(stacked(state), 1, axis=1) + state[::-1]
        return state.sum(axis=0)

    check(exchange, random(3, POINTS))


def test_the_interior_of_a_padded_image_is_one_run_of_pixels_and_channels():
    def blur(image):
        padded = np.pad(image, ((0, 0), (1, 1), (0, 0)), "edge")
        return padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]

    made = Scheduled(blur, random(50, 400, 3))
    vectors = [(lanes.index, access.place) for lanes in made.all(st.Lanes) for access in summarise(lanes).accesses]
    assert vectors
    assert all(lane in place.indices[-1].symbols for lane, place in vectors)
    for width in (401, 9, 2, 1):
        check(made.jitted, random(51, width, 3))


def test_a_temporary_with_few_columns_is_laid_out_by_column():
    def spread(x, centres):
        weights = np.exp(x[:, None] - centres)
        weights /= weights.sum(axis=1, keepdims=True)
        return (weights * (x[:, None] - x @ weights)).sum(axis=0)

    made = Scheduled(spread, random(POINTS), random(5))
    assert [part.array.strides for part in made.all(st.Allocate) if part.array.shape == (POINTS, 5)] == [(1, POINTS)]


def field_of_charges(points, charges):
    field = np.zeros_like(points)
    for k in range(len(charges)):
        gap = points - charges[k]
        field += gap * (gap * gap).sum(axis=1, keepdims=True)
    return field


def pair_forces(points, others):
    force = np.zeros_like(points)
    for i in range(len(points)):
        for j in range(len(others)):
            if i != j:
                force[i] += others[j] - points[i]
    return force


@pytest.mark.parametrize("function", [field_of_charges, pair_forces])
def test_a_short_row_stays_in_variables_through_its_updates(function):
    made = Scheduled(function, random(300, 3), random(40, 3))
    inner = [part for lanes in made.all(st.Lanes) for part in lanes.body.walk() if isinstance(part, st.For)]
    assert inner
    assert all(array.per_lane or not array.shape for loop in inner for array in summarise(loop).written)
    for points, others in [(301, 41), (5, 0), (0, 5)]:
        check(made.jitted, random(points, 3), random(others, 3))


def test_the_components_of_a_pixel_fuse_with_its_choice_among_them():
    def learn(mean, weight, frame):
        offset = frame - mean
        nearest = np.arange(3)[:, None, None] == np.argmin(offset * offset, axis=0)
        weight += 0.1 * (nearest - weight)
        mean += nearest * offset / weight
        weight /= weight.sum(axis=0)

    made = Scheduled(learn, random(3, 90, 301), random(3, 90, 301) + 1, random(90, 301))
    assert len([part for part in made.program.body.statements if isinstance(part, st.For)]) == 1
    assert not made.heap_sizes


@pytest.mark.parametrize("dtype", ["f8", "c16", "i2"])
def test_a_running_sum_of_a_few_columns_never_reads_its_result(dtype):
    made = Scheduled(lambda steps: np.cumsum(steps, axis=1), random(4, 500, 3, dtype=dtype))
    summary = summarise(made.program.body)
    loaded = {term.place.array for part in made.all(st.Store) for term in part.terms if isinstance(term, Load)}
    assert all(array.typical_size < 500 for array in loaded & summary.written)
