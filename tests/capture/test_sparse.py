"""SciPy's compressed matrices are multiplied natively, and anything else is left to SciPy."""

import numpy as np
import pytest
import scipy.sparse

import clearwing as cw
from clearwing.ir import ops
from tests.capture.programs import graph_of, nodes_of

RNG = np.random.default_rng(0)
KINDS = [scipy.sparse.csr_array, scipy.sparse.csc_array, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix]


def matrix(kind=scipy.sparse.csr_array, dtype=float, shape=(7, 5)):
    return kind((RNG.integers(-9, 9, shape) * (RNG.random(shape) < 0.4)).astype(dtype))


def agree(function, a, *others, jitted=None):
    jitted = jitted or cw.jit(function, strict=True)
    mine, theirs = a.copy(), a.copy()
    np.testing.assert_allclose(jitted(mine, *others), function(theirs, *others), rtol=1e-5, atol=1e-6, strict=True)
    np.testing.assert_array_equal(mine.toarray(), theirs.toarray())
    return jitted


def normal_equations(a, x):
    for _ in range(3):
        x = x - a.T @ a.dot(x) / a.shape[0] + a.T.dot(a @ x) / 2
    return x


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("stored", "dtype", "shape"),
    [("d", "d", (5,)), ("f", "f", (5, 3)), ("l", "d", (5, 1)), ("D", "f", (5,)), ("?", "F", (5,))],
)
def test_products_need_no_host(kind, stored, dtype, shape):
    arguments = matrix(kind, stored), RNG.random(shape).astype(dtype)
    agree(normal_equations, *arguments)
    assert not nodes_of(graph_of(normal_equations, *arguments), ops.Call)


def changes_the_entries(a, x):
    before = a @ x
    a.data *= 2
    return before + a @ x + a.toarray() @ x


def changes_the_pattern(a, x):
    before = a @ x
    a.data[::2] = 0
    a.eliminate_zeros()
    return before + a @ x + len(a.data)


def keeps_the_transpose(a, x):
    flipped = a.T
    return (flipped @ a).toarray() @ x + flipped.shape[0] + flipped @ (a @ x)


def divides_in_place(a, x):
    if x[0] > 9:
        a /= x[0]
    a /= 2
    return a @ x


def star(a, x):
    product = a * x
    return product if isinstance(product, np.ndarray) else product.toarray()


@pytest.mark.parametrize("kind", KINDS[::3])
@pytest.mark.parametrize(
    "function", [changes_the_entries, changes_the_pattern, keeps_the_transpose, divides_in_place, star]
)
def test_other_uses_agree(kind, function):
    agree(function, matrix(kind), RNG.random(5))


def test_integers_and_vectors_are_left_to_scipy():
    agree(lambda a, x: a @ x, matrix(dtype="b"), np.arange(50, 55, dtype="b"))
    agree(lambda a, x: a.T @ x, matrix(shape=(5,)), RNG.random(5))


def test_a_question_about_the_type_needs_no_host():
    def asks(a, x):
        return scipy.sparse.issparse(a), scipy.sparse.issparse(x + 1), np.ma.isMaskedArray(x)

    assert cw.jit(asks, strict=True)(matrix(), np.ones(3)) == (True, False, False)
    assert not nodes_of(graph_of(asks, matrix(), np.ones(3)), ops.Call)


def test_a_mismatch_raises():
    jitted = cw.jit(lambda a, x: a @ x, strict=True)
    for size in (5, 6):
        jitted(matrix(shape=(7, size)), np.ones(size))
    with pytest.raises(ValueError, match="dimension mismatch"):
        jitted(matrix(), np.ones(4))


def test_new_matrices_do_not_compile_again_but_a_new_dtype_does():
    def relax(a, x):
        return a @ x / (a.diagonal() + 20) + np.zeros(a.shape[1], a.dtype)

    jitted = cw.jit(relax, strict=True)
    for _ in range(8):
        agree(relax, matrix(shape=(9, 9), dtype="f"), np.ones(9, "f"), jitted=jitted)
    assert jitted.cache_info().compiles <= 2
    agree(relax, matrix(shape=(9, 9), dtype=complex), np.ones(9, "f"), jitted=jitted)
