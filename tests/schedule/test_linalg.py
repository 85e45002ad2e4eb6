"""Routines of `np.linalg` on small matrices, which need no call of NumPy."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled


def _all_routines(a, definite):
    linalg = np.linalg
    return linalg.det(a), tuple(linalg.slogdet(a)), linalg.inv(a), linalg.solve(a, definite), linalg.cholesky(definite)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (50, 2, 2), (5, 9, 4, 4)])
def test_tiny_matrices_stay_in_registers(shape, dtype):
    rng = np.random.default_rng(0)
    a = (rng.uniform(-1, 1, shape) + 5 * np.eye(shape[-1])[rng.permutation(shape[-1])]).astype(dtype)
    made = Scheduled(_all_routines, a, a @ a.mT)
    calls = set(made.all(st.HostCall | st.Routine))
    for branch in made.all(st.If):
        calls -= set(branch.otherwise.walk())
    assert not calls


def test_single_precision_goes_to_lapack_as_double():
    a = (np.random.default_rng(0).random((9, 9)) + 9 * np.eye(9)).astype(np.float32)
    made = Scheduled(lambda a: (np.linalg.inv(a), np.linalg.solve(a, a[0]), np.linalg.cholesky(a)), a)
    assert not made.all(st.HostCall)


def test_determinants_that_are_zero_or_out_of_range():
    special = [[[0, 0], [0, 0]], [[1, 2], [2, 4]], [[0, 1], [0, 2]], [[np.nan, 0], [0, 1]], [[np.inf, 0], [1, 1]]]
    scaled = [[[1e200, 0], [0, -1e200]], [[0, 1e-200], [1e-200, 0]]]
    check(lambda a: (np.linalg.det(a), tuple(np.linalg.slogdet(a))), np.array(special + scaled), backend="native")


@pytest.mark.parametrize("matrix", [[[1, 0], [2, 1]], [[0, 0], [0, 1]], [[-1, 0], [0, 1]], [[1, 0], [1, 1]]])
def test_a_matrix_that_is_not_definite_among_others(matrix):
    stack = np.array([np.eye(2)] * 20 + [matrix] + [np.eye(2)] * 20)
    check(lambda a: np.linalg.cholesky(a), stack, raises=np.linalg.LinAlgError, backend="native")


def test_singular_matrices_get_the_verdict_of_lapack():
    factors = np.random.default_rng(0).integers(-7, 8, (60, 3, 2)).astype(float)
    determinant, factor = (lambda a: (np.linalg.det(a), tuple(np.linalg.slogdet(a)))), lambda a: np.linalg.cholesky(a)
    for matrix in factors @ factors.mT:
        determinant = check(determinant, matrix, exact=True, backend="native")
        factor = check(factor, matrix, raises=..., backend="native")
