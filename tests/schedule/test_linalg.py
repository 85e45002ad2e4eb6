"""Routines of `np.linalg` on small matrices, which need no call of NumPy."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random


def _all_routines(a, definite):
    linalg = np.linalg
    return linalg.det(a), tuple(linalg.slogdet(a)), linalg.inv(a), linalg.solve(a, definite), linalg.cholesky(definite)


def _calls_on_the_usual_path(made):
    calls = set(made.all(st.HostCall | st.Routine))
    for branch in made.all(st.If):
        calls -= set(branch.otherwise.walk())
    return calls


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (50, 2, 2), (5, 9, 4, 4)])
def test_tiny_matrices_stay_in_registers(shape, dtype):
    rng = np.random.default_rng(0)
    a = (rng.uniform(-1, 1, shape) + 5 * np.eye(shape[-1])[rng.permutation(shape[-1])]).astype(dtype)
    assert not _calls_on_the_usual_path(Scheduled(_all_routines, a, a @ a.mT))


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


def _stack(*shape, dtype=float):
    """Matrices whose rows all need swapping, and which are far from singular."""
    rng, size = np.random.default_rng(0), shape[-1]
    order = rng.permuted(np.broadcast_to(np.arange(size), shape[:-1]), axis=-1)
    a = rng.uniform(-1, 1, shape) + 2 * size * np.eye(size)[order]
    return (a * np.exp(1j * rng.uniform(0, 6, shape)) if np.dtype(dtype).kind == "c" else a).astype(dtype)


@pytest.mark.parametrize(("shape", "dtype"), [((37, 5, 5), "d"), ((3, 7, 8, 8), "f"), ((19, 16, 16), "d")])
def test_a_stack_of_small_matrices_goes_side_by_side(shape, dtype):
    a = _stack(*shape, dtype=dtype)
    made = Scheduled(lambda a, b: (*_all_routines(a, b), np.linalg.solve(a, b.reshape(-1)[: a.shape[-1]])), a, a @ a.mT)
    assert not _calls_on_the_usual_path(made)
    assert any(isinstance(part, st.If) for lanes in made.all(st.Lanes) for part in lanes.body.walk())


@pytest.mark.parametrize(("shape", "dtype"), [((2, 2), "D"), ((21, 3, 3), "F"), ((21, 6, 6), "D")])
def test_complex_systems(shape, dtype):
    a = _stack(*shape, dtype=dtype)
    assert not _calls_on_the_usual_path(Scheduled(lambda a: (np.linalg.inv(a), np.linalg.solve(a, a[..., :2].real)), a))


def test_one_small_matrix_in_each_trip():
    def chain(a, x):
        for matrix in a:
            x = np.linalg.solve(matrix, x) * np.linalg.det(matrix) ** 2 / np.linalg.det(matrix @ matrix.T)
            x = np.linalg.cholesky(matrix @ matrix.T) @ x
        return x

    assert not _calls_on_the_usual_path(Scheduled(chain, _stack(9, 7, 7), np.ones(7)))


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize("fault", ["repeated row", "zero", "nan", "inf", "tiny", "huge", "uneven"])
def test_one_odd_matrix_in_a_stack_is_left_to_lapack(fault, dtype):
    a = _stack(20, 6, 6, dtype=dtype)
    a[13] *= {"zero": 0, "tiny": 1e-300, "huge": 1e300, "uneven": np.logspace(0, 15, 6)}.get(fault, 1)
    a[13, 2] = {"repeated row": a[13, 4], "nan": np.nan, "inf": np.inf}.get(fault, a[13, 2])
    check(lambda a: (np.linalg.inv(a), np.linalg.solve(a, np.ones(6))), a, raises=..., exact=True, backend="native")


@pytest.mark.parametrize("count", [(), (40,)])
def test_a_tiny_singular_matrix_raises_as_in_numpy(count):
    singular = np.array([[-1.0, 1, -3], [5, 9, 6], [2, 12, -3]])
    check(lambda a: np.linalg.inv(a), np.tile(singular, (*count, 1, 1)), raises=...)


def test_solutions_at_the_ends_of_the_range():
    check(lambda a, b: np.linalg.solve(a, b), np.eye(2) * (1 + 1j), np.full(2, 1e308 * (1 + 1j)))
    check(lambda a, b: np.linalg.lstsq(a, b)[0], random(10, 3) * 1e-300, random(10, 12) * 1e-320)
