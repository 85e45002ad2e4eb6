"""The SVD of tall, thin matrices against LAPACK's, signs included."""

import numpy as np
import pytest

from clearwing.runtime.tall_svd import tall_svd
from tests.oracle import check

ROWS = 2500


def matrix(columns, condition=1.0, seed=0):
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.standard_normal((columns, columns))).Q
    return rng.standard_normal((ROWS, columns)) * np.geomspace(1, 1 / condition, columns) @ rotation


@pytest.fixture
def lapack_rows(monkeypatch):
    """The number of rows of each matrix that LAPACK is given."""
    seen, svd = [], np.linalg.svd
    monkeypatch.setattr(np.linalg, "svd", lambda a, *rest, **named: seen.append(len(a)) or svd(a, *rest, **named))
    return seen


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("columns", "condition"), [(2, 1), (7, 1), (30, 1), (20, 1e2), (12, 1e5)])
def test_agrees_with_lapack_without_giving_it_the_matrix(columns, condition, dtype, lapack_rows):
    a = matrix(columns, condition).astype(dtype)
    found = tall_svd(a, wants_left=True, is_rounded=False)
    assert ROWS not in lapack_rows
    for actual, expected in zip(found, np.linalg.svd(a, full_matrices=False), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=max(1e-10, 64 * np.finfo(dtype).eps), strict=True)


@pytest.mark.parametrize("condition", [1e9, 1e14, 1e30])
def test_tiny_singular_values_keep_their_absolute_accuracy(condition, lapack_rows):
    a = matrix(10, condition)
    values, _ = tall_svd(a, wants_left=False, is_rounded=True)
    assert ROWS not in lapack_rows
    np.testing.assert_allclose(values, np.linalg.svdvals(a), rtol=0, atol=1e-14 * values[0])


@pytest.mark.parametrize(
    "a",
    [
        np.eye(5)[np.arange(ROWS) % 7 % 5],
        matrix(4)[:, [0, 1, 2, 3, 1]],
        matrix(4) * [1, 0, 1, 1],
        matrix(4) * 1e200,
        matrix(4) * 1e-200,
        np.linalg.qr(matrix(4)).Q,
        matrix(4)[:50],
    ],
    ids=["one-hot", "repeated column", "zero column", "huge", "tiny", "orthonormal", "short"],
)
def test_lapack_decides_what_hangs_on_rounding(a):
    for actual, expected in zip(tall_svd(a, wants_left=True, is_rounded=False), np.linalg.svd(a, False), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_nan_raises_as_in_numpy():
    with pytest.raises(np.linalg.LinAlgError):
        tall_svd(matrix(3) * [1, np.nan, 1], wants_left=False, is_rounded=True)


@pytest.mark.parametrize("first", [0, 1])
def test_compiled_code_uses_it(first):
    jitted = check(lambda a: np.linalg.svd(a - a.mean(0), full_matrices=False)[first:], matrix(3, 10), backend="native")
    (variant,) = jitted.dispatcher.variants
    calls = [node.op for node in variant.compilation.product("routines").body.walk() if hasattr(node.op, "function")]
    assert [(call.function, call.keywords["wants_left"]) for call in calls] == [(tall_svd, first == 0)]
