"""Rows that are gathered or broadcast are multiplied once. The inputs are whole numbers, so every order agrees."""

import numpy as np
import pytest

import clearwing as cw
from tests.oracle import check
from tests.rewrite.work import compiled, multiplications, optimized, rules_of

RNG = np.random.default_rng(0)


def graph(nodes=20, edges=300, dtype=float):
    features, weights = (RNG.integers(-3, 4, shape).astype(dtype) for shape in [(nodes, 64), (131, 24)])
    return features, weights, *RNG.integers(-nodes, nodes, (2, edges))


def all_pairs(h, w, i, j):
    own = np.broadcast_to(h[:, None], (len(h), *h.shape))
    return np.concatenate([own, own.swapaxes(0, 1), h[:, None, :3] - h[:, :3]], axis=-1) @ w


REPEATING = {
    "gathered": lambda h, w, i, j: h[i] @ w[:64],
    "on the right": lambda h, w, i, j: w[:64].T @ h[i].T,
    "by columns": lambda h, w, i, j: w[:64].T @ (h.T * 2)[:, i],
    "by a table of indices": lambda h, w, i, j: h[np.stack([i, j], axis=1)] @ w[:64],
    "by two indices": lambda h, w, i, j: np.stack([h, -h])[i % 2, j] @ w[:64],
    "in a batch": lambda h, w, i, j: np.stack([h, -h])[:, i] @ w[:64],
    "along edges": lambda h, w, i, j: np.concatenate([h[i], h[j], h[i, :3] - h[j, :3]], axis=1) @ w,
    "in einsum": lambda h, w, i, j: np.einsum("ke,ko->oe", np.vstack([h[i].T, h[j].T]), w[3:]),
    "all pairs": all_pairs,
}
AS_WRITTEN = {
    "a few rows": lambda h, w, i, j: np.tile(h, (40, 1))[i] @ w[:64],
    "summed over the rows": lambda h, w, i, j: h[i].T @ h[j],
    "row by row": lambda h, w, i, j: np.einsum("ek,ek->e", h[i], h[j]),
    "joined end to end": lambda h, w, i, j: np.concatenate([h[i], h[j] + 1]) @ w[:64],
    "mostly distinct": lambda h, w, i, j: np.hstack([h[i, :3], h[i] * h[j], h[i] - h[j]]) @ w,
}


@pytest.mark.parametrize("name", REPEATING)
def test_each_distinct_row_is_multiplied_once(name):
    compilation = compiled(REPEATING[name], *graph(), exact=True)
    assert "multiply-once" in rules_of(compilation)
    assert 3 * multiplications(optimized(compilation)) < multiplications(compilation.product("simplify"))


@pytest.mark.parametrize("name", REPEATING)
def test_as_machine_code_at_other_sizes(name):
    jitted = cw.jit(REPEATING[name], strict=True)
    for sizes in [(20, 300), (25, 411), (30, 2), (3, 0)]:
        check(jitted, *graph(*sizes, dtype=np.float32), exact=True)


@pytest.mark.parametrize("name", AS_WRITTEN)
def test_what_would_not_gain_stays(name):
    assert "multiply-once" not in rules_of(compiled(AS_WRITTEN[name], *graph(), exact=True))


def test_exact_math_keeps_the_written_product():
    assert not rules_of(compiled(REPEATING["along edges"], *graph(), math="exact"))


def test_a_row_that_is_not_picked_cannot_spoil_the_others():
    h, w, i, j = graph()
    h[7] = np.nan
    check(REPEATING["gathered"], h, w, i % 7, j, exact=True)


def test_a_bad_index_still_raises():
    h, w, i, j = graph()
    check(REPEATING["along edges"], h, w, i, j + 1000, raises=IndexError)


def test_a_table_that_has_outgrown_its_picks_is_not_multiplied():
    jitted = cw.jit(lambda h, w, i: h[i] @ w, strict=True)
    for nodes, edges, width in [(20, 300, 24), (25, 400, 30)]:
        check(jitted, np.ones((nodes, 64)), np.ones((64, width)), np.arange(edges) % nodes)
    table = np.broadcast_to(np.ones(64), (2**36, 64))  # Its product would not fit in memory.
    for rows in (table[:20], table[:25], table):
        assert (jitted(rows, np.ones((64, 30)), np.arange(400) % 20) == 64).all()


def test_a_scalar_factor():
    check(lambda x, i, c: np.einsum("i,->i", x[i], c), np.arange(5.0), np.array([1, 3]), np.array(2.0))


def test_a_report_shows_the_product_of_the_table():
    def kept(h, w, i, j):
        return h[i[j > 0]] @ w[:64]

    assert "after:  (h @ w[:64])[" in str(cw.explain(cw.jit(kept, strict=True))(*graph()))
