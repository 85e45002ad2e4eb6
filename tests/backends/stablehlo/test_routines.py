"""Linear algebra, FFTs and sorting, from the device's libraries and in plain StableHLO."""

import numpy as np
import optree
import pytest

from clearwing.interop.to_text import export
from tests.backends.stablehlo.harness import agrees, execute, normal

linalg, fft = np.linalg, np.fft


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def solvers(a, b):
    definite = a @ adjoint(a)
    triangles = linalg.cholesky(np.tril(definite)), linalg.cholesky(np.triu(definite), upper=True)
    return linalg.solve(a, b), linalg.inv(a), linalg.det(a), tuple(linalg.slogdet(a)), triangles


def factors(a):
    """Singular vectors and eigenvectors are free to change sign, so they are multiplied back."""
    u, s, vh = linalg.svd(a)
    square = a[..., :3, :3]
    w, v = linalg.eigh(square, "U")
    count = s.shape[-1]
    products = (u[..., :count] * s[..., None, :]) @ vh[..., :count, :], (v * w[..., None, :]) @ adjoint(v)
    return tuple(linalg.qr(a)), s, w, products, adjoint(u) @ u, vh @ adjoint(vh)


def from_singular_values(a):
    return linalg.pinv(a), linalg.matrix_rank(a), linalg.svdvals(a)[0], linalg.eigvalsh(a.T @ a)[-1]


def deficient():
    a = normal(5, 4)
    a[:, 3] = 0
    return a


CALLS = {
    "solvers": (solvers, normal(4, 4), normal(4, seed=1)),
    "stacked complex solvers": (solvers, normal(2, 3, 3, dtype=complex), normal(2, 3, 2, seed=1)),
    "tall": (factors, normal(6, 4, dtype=np.float32)),
    "stacked wide complex": (factors, normal(2, 3, 5, dtype=complex)),
    "deficient": (from_singular_values, deficient()),
}


@pytest.mark.parametrize("name", ["stacked complex solvers", "tall", "deficient"])
def test_with_the_libraries_of_the_device(name):
    agrees(*CALLS[name])


@pytest.mark.parametrize("name", ["solvers", "stacked wide complex", "deficient"])
def test_in_plain_stablehlo(name):
    function, *args = CALLS[name]
    text = export(function, args, {})
    assert "custom_call" not in text
    for actual, expected in zip(execute(text, args), optree.tree_leaves(function(*args)), strict=True):
        assert actual.dtype == expected.dtype
        np.testing.assert_allclose(actual, expected, atol=1e-11)


def test_a_singular_matrix_raises_and_a_nan_does_not():
    inverse = agrees(lambda a: linalg.inv(a), np.ones((2, 2)), raises=linalg.LinAlgError)
    assert np.isnan(inverse(np.full((2, 2), np.nan))).any()
    agrees(lambda a: linalg.cholesky(a), -np.eye(2), raises=linalg.LinAlgError)


def test_transforms():
    def transforms(x, z, single):
        lines = fft.fft(x, 5, axis=0), fft.ifft(z, norm="ortho"), fft.rfft(single, 9), fft.irfft(z, norm="forward")
        planes = fft.fft2(z), fft.rfftn(x, (3, 8), (1, 0)), fft.irfft2(z, (3, 7), norm="ortho")
        return lines, planes, fft.hfft(z), fft.ihfft(x)

    agrees(transforms, normal(4, 6), normal(4, 6, dtype=complex), normal(6, dtype=np.float32))


def test_sorts_put_nans_last_and_keep_ties_in_order():
    def sorts(x, z):
        kept = x[0][x[1] != 0]
        stable = np.argsort(x, 0, stable=True), np.lexsort((x[0], x[1])), np.argsort(kept, stable=True)
        return np.sort(x), np.sort(z), np.sort(kept), stable, np.partition(x[1], 2)[2], np.unique(x[1])

    x = np.array([[np.nan, 1, -np.inf, 1, np.inf, 0], [2, 0, 2, -0.0, 1, 1]])
    agrees(sorts, x, np.array([complex(np.nan, 1), 2 + 1j, complex(1, np.nan), 2 - 1j, 5]))


def test_order_statistics():
    def statistics(x, q):
        medians = np.median(x, axis=1), np.nanmedian(x), np.median(x[x > 0]), np.median((x[1] * 9).astype(int))
        return medians, np.quantile(x, q, axis=0, keepdims=True), np.nanpercentile(x, 30)

    x = normal(3, 6)
    x[0, 0] = np.nan
    statistics = agrees(statistics, x, np.array([0, 0.3, 1]))
    agrees(statistics, x, np.array([0, 0.3, 2]), raises=ValueError)
