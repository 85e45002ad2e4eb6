"""Which matrix products go to BLAS, and which to loops."""

import numpy as np
import pytest

from clearwing.backends.llvm.target import host_target
from clearwing.ir import ops
from clearwing.loops import statements as st
from tests.oracle import check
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


def _complex(*shape, dtype=complex):
    return (random(*shape) + 1j * random(*shape)[::-1] - 4).astype(dtype)


@pytest.mark.parametrize(
    "function",
    [
        lambda w, x: w @ x,
        lambda w, x: x.transpose(0, 2, 1) @ w.T,
        lambda w, x: np.einsum("ij,ajb->aib", w, x),
        lambda w, x: x - w.T @ (w @ x),
    ],
)
@pytest.mark.parametrize("make", [random, _complex])
def test_a_matrix_meets_each_of_a_stack_where_it_lies(function, make):
    made = Scheduled(function, random(50, 70), make(20, 70, 200))
    assert len([size for size in made.heap_sizes if size >= 20 * 50 * 200]) <= 2
    assert all(call.inputs[0].array.dtype == float for call in made.all(st.Routine))
    for shape in ((21, 70, 190), (1, 70, 1), (0, 70, 5)):
        check(made.jitted, random(50, 70), make(*shape))


@pytest.mark.parametrize(
    "function",
    [
        lambda w, z: z @ w,
        lambda w, z: w @ z.T,
        lambda w, z: w[:, :60] @ z[:60, ::2],
        lambda w, z: w.astype(np.int16) @ z[:80],
        lambda w, z: np.lib.stride_tricks.sliding_window_view(z * 2, 12, axis=1)[:, ::2] @ w[0, :12],
    ],
)
@pytest.mark.parametrize("dtype", [np.complex64, complex])
def test_a_real_factor_stays_real(function, dtype):
    z = _complex(300, 80, dtype=dtype)
    made = Scheduled(function, random(80, 80, dtype=z.real.dtype), z)
    products = [node for node in made.program.graph.body.walk() if isinstance(node.op, ops.Contract)]
    assert {node.output.dtype.kind for node in products} == {"f"}


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: np.tensordot(x, w, 1).max(axis=(1, 2)), [(40_000, 12), (12, 3, 3)]),
        (lambda x, w: (x.T @ w).max(axis=1), [(12, 40_000), (12, 9)]),
    ],
)
def test_a_tiny_matrix_fuses_whatever_the_axes_of_its_partner(function, shapes):
    made = Scheduled(function, *(random(*shape) for shape in shapes))
    assert not made.all(st.Routine) and max(made.heap_sizes) == 40_000


@pytest.mark.parametrize(("rows", "inner", "columns"), [(8, 8, 8), (4, 9, 9), (16, 16, 2)])
def test_a_small_matrix_meets_a_stack_of_small_ones_in_loops(rows, inner, columns):
    made = Scheduled(lambda w, x: w @ x, random(rows, inner), random(30, 100, inner, columns))
    assert not made.all(st.Routine)
    assert len(made.heap_sizes) == 1


@pytest.mark.skipif(not host_target().outruns_blas, reason="BLAS takes every product here")
@pytest.mark.parametrize("dtype", "fdFD")
def test_only_a_large_product_brings_in_the_blocked_one(dtype):
    for side, is_blocked in ((40, False), (301, True)):
        made = Scheduled(lambda a, b: a @ b.T, random(side, 270, dtype=dtype), random(side, 270, dtype=dtype))
        assert ("cw_blocked" in made.compilation.product("emit").text) == is_blocked


def test_a_scaled_factor_is_made_once_for_a_loop():
    def descend(x, w):
        for _ in range(9):
            w = w - 1e-6 * x.T @ np.tanh(x @ w)
        return w

    made = Scheduled(descend, random(300, 70), random(70, 90))
    (loop,) = (node for node in made.program.graph.body.walk() if isinstance(node.op, ops.Loop))
    assert all(
        node.output.shape != (70, 300) for node in loop.regions[0].nodes if node.op == ops.Elementwise("multiply")
    )
