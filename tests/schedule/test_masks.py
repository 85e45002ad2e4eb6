"""Masks that pick elements, which are kept as bits."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def _pick_and_put(x, limit):
    mask, out = x > limit, np.zeros_like(x)
    out[mask] = x[mask][::-1]
    return x[mask], np.nonzero(mask), out


@pytest.mark.parametrize(
    "shapes",
    [
        [(64,), (63,), (65,), (5000,), (1,), (0,)],
        [(3, 128), (40, 70), (90, 3), (2, 0)],
        [(70, 2, 3), (5, 2, 3)],
        [(200, 1)],
    ],
)
def test_any_length_and_any_share_of_true_elements(shapes):
    jitted = _pick_and_put
    for shape in shapes:
        for limit in (0.0, 1.05, 5.0, 9.9, 11.0):
            jitted = check(jitted, random(*shape), limit)


@pytest.mark.parametrize("function", [lambda x: np.exp(x)[x > 5], lambda x: np.cumsum(np.exp(x))])
def test_a_costly_operand_of_a_serial_step_is_computed_in_vectors_first(function):
    stores = (store for lanes in Scheduled(function, random(100_000)).all(st.Lanes) for store in lanes.body.walk())
    assert any(getattr(term, "name", None) == "exp" for store in stores for term in store.terms)


def test_the_outer_product_of_a_few_picked_elements_is_not_taken_over_all():
    made = Scheduled(lambda x, y: (x[x > 9.9][:, None] * y).max(initial=0), random(60, 70), random(100))
    assert "bit_count" in repr(made)
