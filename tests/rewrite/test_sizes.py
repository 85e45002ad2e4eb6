"""With run-time sizes, an order serves until the sizes reverse it."""

import itertools

import numpy as np

import clearwing as cw
from clearwing.ir import ops
from tests.rewrite.work import compiled, multiplications, optimized


def chain(a, b, c):
    return a @ b @ c


def call(jitted, *extents):
    rng = np.random.default_rng(0)
    args = [rng.random(shape) for shape in itertools.pairwise(extents)]
    np.testing.assert_allclose(jitted(*args), chain(*args))
    return jitted.cache_info().compiles


def test_sizes_that_reverse_the_order_compile_again():
    jitted = cw.jit(chain, backend="_evaluator", strict=True)
    call(jitted, 100, 101, 102, 2)
    assert call(jitted, 200, 230, 260, 3) == 2
    assert call(jitted, 500, 300, 400, 5) == 2
    assert call(jitted, 4, 5, 6, 70) == 2, "so little work is not worth a compilation"
    assert call(jitted, 3, 300, 400, 500) == 3
    latest = jitted.dispatcher.variants[0].compilation
    assert multiplications(optimized(latest), latest.sizes.get) == 3 * 300 * 400 + 3 * 400 * 500
    assert call(jitted, 500, 300, 400, 5) == call(jitted, 4, 350, 450, 550) == 3


def test_an_order_that_is_always_best_needs_no_other():
    jitted = cw.jit(lambda a, b, v: a @ b @ v, backend="_evaluator", strict=True)
    for side in (300, 301, 17, 700):
        square = np.ones((side, side))
        assert jitted(square, square + 1, square[0] + 2)[0] == 6 * side * side
    assert jitted.cache_info().compiles == 2


def test_a_product_is_not_computed_again_for_each_slice_that_the_data_choose():
    def overlaps(a, b, ends):
        table, total = a @ b, 0.0
        for first, last in ends:
            total += np.abs(table[first:last]).max()
        return total

    rng = np.random.default_rng(0)
    graph = optimized(compiled(overlaps, rng.random((900, 64)), rng.random((64, 32)), np.tile([5, 400], (40, 1))))
    assert sum(isinstance(node.op, ops.Contract) for node in graph.body.nodes) == 1
