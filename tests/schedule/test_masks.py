"""Masks that pick elements, which are kept as bits."""

import numpy as np
import pytest

from clearwing.analysis.masks import counted_mask, picking_masks
from clearwing.ir import ops
from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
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


def _heavy_sum(x, y):
    near = x[:, 0] > 9
    return np.exp(np.sin(x[near][:, None] - y).sum(axis=2)).sum()


def test_a_heavy_sum_is_taken_over_the_picked_rows_alone():
    assert "bit_count" in repr(Scheduled(_heavy_sum, random(500, 3), random(4, 3)))


def _count_of_picked(x):
    kept = x[x > 2]
    return kept[kept * kept + kept < 50]


def test_a_mask_that_picks_is_counted_from_its_own_bits():
    graph = Scheduled(_count_of_picked, random(500), math="fast").program.graph
    assert picking_masks(graph) == set(map(counted_mask, graph.body.walk())) - {None}


def _piecewise(x, limit):
    shared = np.log(x)
    return np.where(x > limit, np.sin(shared) * np.exp(x), shared) + np.where(x > limit, 1j, np.exp(1j * x))


@pytest.mark.parametrize("limit", [0.0, 1.2, 5.0, 9.8, 11.0])
@pytest.mark.parametrize("order", [np.sort, np.copy])
def test_costly_arms_are_right_however_few_lanes_take_them(order, limit):
    check(_piecewise, order(random(1003)), limit)


def test_only_a_costly_arm_is_behind_a_branch():
    def tests_lanes(function):
        return "vector.reduce.or" in Scheduled(function, random(1024), checked=False).compilation.product("emit").text

    assert tests_lanes(lambda x: np.where(x > 5, np.exp(x), 0))
    assert not tests_lanes(lambda x: np.where(x > 5, x * x + 1, 0))


def test_rows_that_a_mask_leaves_are_skipped():
    def eliminate(a):
        a[a[:, 3] > 5] -= a[0]

    made = Scheduled(eliminate, random(300, 200))
    assert any(not branch.is_check and branch.then.statements for branch in made.all(st.If))
    check(made.jitted, random(7, 4))


def test_one_mask_read_twice_makes_a_select():
    def relax(u, red):
        for _ in range(9):
            inner = red[1:-1]
            u[1:-1][inner] += 0.5 * (u[2:] - u[:-2])[inner]

    def checkerboard(u):
        relax(u, np.arange(len(u)) % 2 == 0)

    assert "bit_count" not in repr(Scheduled(checkerboard, random(3000)))


def _walks(made):
    return sum(part.symbol.name == "kept" for part in made.all(st.Assign))


def test_arrays_that_one_mask_picks_from_share_a_walk():
    def survivors(x, v, age):
        alive = age < 6
        moved = x[alive] + 1
        return moved, np.exp(v)[alive], age[alive], np.flatnonzero(alive)

    assert _walks(Scheduled(survivors, random(1003, 3), random(1003), random(1003, dtype=np.int8))) == 1


def _after_a_write(x, y, keep):
    first = x[keep]
    x += 1
    return first, x[keep]


def _after_a_sum(x, y, keep):
    first = x[keep]
    return first, (y - first.max())[keep]


def _through_a_gather(x, y, keep):
    first = x[keep]
    return first, first[(y > 5).astype(int)][keep]


def _after_a_change_of_the_first(x, y, keep):
    first = x[keep]
    first[0] = 0
    return first, y[keep]


@pytest.mark.parametrize("function", [_after_a_write, _after_a_sum, _through_a_gather, _after_a_change_of_the_first])
def test_a_pick_does_not_wait_for_one_that_needs_it(function):
    check(function, random(300), random(300)[::-1], random(300) < 4, backend="native")


@pytest.mark.parametrize("share", [0.05, 0.5, 1.0])
@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "f4", "f8"])
def test_dense_words_are_packed_as_vectors(dtype, share):
    mask = np.random.default_rng(0).random((5, 333)) < share
    with tuned([], 64):
        made = Scheduled(lambda a, m: (a[m], np.nonzero(m)), (random(5, 333) - 3).astype("i2").astype(dtype), mask)
    assert made.all(st.Pack)


def test_a_source_with_long_steps_is_read_only_where_it_is_picked():
    with tuned([], 64):
        assert not Scheduled(lambda a, m: a[m], random(200, 300).T, random(300, 200) < 4).all(st.Pack)


def _partitioned(a):
    mask = a * 1.1 + 0.3 > 5
    return np.concatenate([a[~mask], a[mask]])


@pytest.mark.parametrize("shape", [(0,), (1,), (64,), (1025,), (70_001,), (300, 3), (40, 130), (9, 5, 70)])
def test_a_mask_and_its_opposite_share_one_count(shape):
    made = Scheduled(_partitioned, random(*shape))
    assert sum(isinstance(node.op, ops.Reduce) for node in made.program.graph.body.walk()) <= 1
    assert made.program.graph.body.results[0].shape == (np.prod(shape),)
    for growth in (1, 3):
        check(made.jitted, random(shape[0] + growth, *shape[1:]))


def test_an_opposite_mask_outlasts_a_write_to_its_source():
    def late(a, b):
        rest = ~(a > 5)
        a[:] = 0
        b[rest] = -b[rest][::-1]
        return b[rest]

    check(late, random(5000), random(5000) + 1)
