"""Which matrix products go to BLAS, and which to loops."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.schedule.shapes import Scheduled, random

FORMS = {
    "plain": lambda a, b: a @ b,
    "turned left": lambda a, b: a.mT @ b,
    "turned right": lambda a, b: a @ b.mT,
}


def scheduled(form, batch, rows, inner, columns, dtype=float):
    left = (inner, rows) if form == "turned left" else (rows, inner)
    right = (columns, inner) if form == "turned right" else (inner, columns)
    return Scheduled(FORMS[form], random(*batch, *left, dtype=dtype), random(*batch, *right, dtype=dtype))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sides", [(17, 21, 19), (9, 70, 8)])
def test_many_small_products_are_loops(form, sides):
    made = scheduled(form, (3, 200), *sides, dtype=np.float32)
    assert not made.all(st.Routine)
    assert max(made.heap_sizes) <= 600 * sides[0] * sides[2]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sides", [(403, 517, 3), (403, 517, 6), (5, 517, 403)])
def test_a_large_matrix_meets_a_few_vectors_in_loops(form, sides):
    assert not scheduled(form, (), *sides).all(st.Routine)


def test_a_short_side_that_the_data_decide_goes_to_blas():
    made = Scheduled(lambda a, x, wanted: a @ x[:, wanted], random(200, 200), random(200, 6), np.arange(6) > 0)
    assert made.all(st.Routine)


@pytest.mark.parametrize("components", [2, 3, 4])
@pytest.mark.parametrize("is_affine", [False, True])
def test_transformed_points_are_stored_once(components, is_affine):
    def transform(points, matrix):
        return np.c_[points[:, 1:], np.ones(len(points))] @ matrix if is_affine else points @ matrix.T

    made = Scheduled(transform, random(1000, components), random(components, components))
    stores = [part for lanes in made.all(st.Lanes) for part in lanes.body.walk() if isinstance(part, st.Store)]
    assert not any(store.combiner for store in stores if not store.place.array.per_lane)
