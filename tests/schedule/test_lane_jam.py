"""Products whose columns do not fill whole vectors."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from clearwing.loops.summary import summarise
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def two_layers(x, first, second):
    return np.maximum(x @ first - 500, 0) @ second


def most_sums_at_once(made):
    """In any one innermost loop of a vector."""
    loops = (loop for lanes in made.all(st.Lanes) for loop in lanes.body.walk() if isinstance(loop, st.For))
    innermost = (loop for loop in loops if not any(part.blocks for part in loop.body.statements))
    return max(sum(access.combiner == "add" for access in summarise(loop).accesses) for loop in innermost)


@pytest.mark.parametrize("outputs", [5, 10, 13])
def test_several_sums_go_side_by_side(outputs):
    arrays = (random(*shape, dtype="f4") for shape in [(20_003, 20), (20, 37), (37, outputs)])
    with tuned([], 64):
        assert most_sums_at_once(Scheduled(two_layers, *arrays)) >= 4


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("hidden", [7, 24, 30])
def test_idle_lanes_reach_no_total(hidden, vector_bytes):
    def total(x, weights):
        return np.sqrt(x @ weights).sum(axis=1)

    with tuned([], vector_bytes):
        check(total, random(9001, 20), random(20, hidden))


def test_complex_products():
    matrix, vector = random(40, 33) + 1j * random(33, 40).T, random(33) - 2j * random(33)[::-1]
    check(lambda a, v: (a @ v, a[:, 0] @ a, np.vdot(v, v * 1j)), matrix, vector)
