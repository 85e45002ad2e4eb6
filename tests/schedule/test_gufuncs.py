"""Fourier transforms and factorisations go straight to the inner loops of NumPy's gufuncs."""

import subprocess
import sys

import numpy as np
import pytest
from numpy import fft, linalg

from clearwing.loops import statements as st
from clearwing.runtime import blas, numpy_api
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

pytestmark = pytest.mark.skipif(not blas.available(), reason="needs NumPy's own OpenBLAS")


def sample(dtype, *shape):
    numbers = random(*shape)
    return (numbers + 1j * numbers[::-1] if np.dtype(dtype).kind == "c" else numbers).astype(dtype)


def transforms(a, norm):
    return (
        (fft.fft(a, 16, axis=0, norm=norm), fft.ifft(a[0, 0], norm=norm), fft.irfft(a, norm=norm)),
        (fft.rfft(a.real, axis=1, norm=norm), fft.rfft(a.real, len(a) + 1, norm=norm), fft.fft2(a, norm=norm)),
        (fft.ifftn(a.T, s=(15, 4), axes=(0, 2), norm=norm), fft.rfftn(a.real, norm=norm)),
        fft.irfftn(a, s=a.shape, axes=(0, 1, 2), norm=norm),
    )


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("dtype", ["f", "F", "D", "h"])
def test_transforms_have_numpys_bits(dtype, norm):
    assert not Scheduled(transforms, sample(dtype, 7, 45, 10), norm, exact=True).all(st.HostCall)


def test_transforms_of_any_size():
    jitted = check(transforms, random(3, 4, 5), None)
    for shape in ((4, 5, 6), (5, 70, 3), (2, 1, 2)):
        check(jitted, random(*shape), None, exact=True)


def test_frames_are_transformed_on_threads():
    def spectrogram(x):
        return np.array([abs(fft.rfft(x[start : start + 64])) for start in range(0, len(x) - 64, 32)])

    made = Scheduled(spectrogram, random(20_000))
    assert any(loop.written for pool in made.parallel_loops for loop in pool.body.walk() if isinstance(loop, st.For))


def factorisations(a, square):
    definite = square + 99 * np.eye(square.shape[-1], dtype=square.dtype)
    return (
        (linalg.svd(a), linalg.svd(a.mT, False), linalg.svdvals(a), linalg.eigh(square, "U"), linalg.eigvalsh(square)),
        (linalg.qr(a), linalg.qr(a.mT), linalg.qr(a, "r"), linalg.qr(a, "complete")),
        (linalg.det(square), linalg.slogdet(square), linalg.inv(definite), linalg.solve(definite, a.mT)),
        linalg.cholesky(definite, upper=True),
    )


@pytest.mark.parametrize("dtype", "fdFD")
def test_stacks_of_matrices(dtype):
    made = Scheduled(factorisations, sample(dtype, 2, 41, 7, 5), sample(dtype, 2, 41, 5, 5))
    assert made.parallel_loops
    assert not made.all(st.HostCall)


@pytest.mark.parametrize("rcond", [None, 0.3])
@pytest.mark.parametrize("dtype", "fdD")
def test_least_squares_of_every_shape_and_rank(dtype, rcond):
    def fits(a, b, rcond):
        log = np.zeros((len(a) + 1, 4), a.dtype)
        for rows in range(len(a) + 1):
            x, residuals, rank, values = linalg.lstsq(a[:rows], b[:rows], rcond)
            log[rows] = x.sum() + linalg.lstsq(a[:rows], b[:rows, 0])[0][0], residuals.sum(), rank, values.sum()
        return log

    assert not Scheduled(fits, sample(dtype, 9, 4), sample(dtype, 9, 2), rcond).all(st.HostCall)


@pytest.mark.parametrize("routine", [linalg.svd, linalg.eigh, linalg.qr, linalg.det, linalg.inv])
@pytest.mark.parametrize("entry", [np.nan, 0])
def test_lapack_fails_where_it_does_for_numpy(routine, entry):
    stack = sample("D", 90, 5, 5)
    stack[70] = entry
    check(lambda a: routine(a), stack, raises=..., backend="native")


def test_matrices_that_turn_out_empty():
    def corners(a):
        total = 0.0
        for k in range(len(a)):
            total += linalg.det(a[:k, :k]) + linalg.eigvalsh(a[:k, :k]).sum() + linalg.svd(a[:k])[2].sum()
            total += linalg.qr(a[:, :k]).R.sum() + linalg.lstsq(a[:, :k], a[0])[0].sum()
        return total

    assert not Scheduled(corners, random(12, 12)).all(st.HostCall)


def test_python_calls_them_if_numpy_hides_its_loops(monkeypatch):
    monkeypatch.setattr(numpy_api, "inner_loops", dict)
    assert len(Scheduled(lambda a: (fft.fft(a), linalg.eigh(a)), random(3, 5, 5)).all(st.HostCall)) == 2


SHORT_OF_MEMORY = """
import resource
import numpy as np
import clearwing as cw

@cw.jit(strict=True)
def totals(a):
    return np.fft.fft(a)[..., :2].sum(-1).real

a = np.ones((2, 1, 1 << 21), complex)
totals(a)
_, ceiling = resource.getrlimit(resource.RLIMIT_AS)
for spare in range(0, 200, 8):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), ceiling))
    try:
        print((totals(a) == 1 << 21).all())
    except MemoryError:
        print("MemoryError")
    resource.setrlimit(resource.RLIMIT_AS, (ceiling, ceiling))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_transform_that_finds_no_memory_on_any_thread_says_so(tmp_path):
    (script := tmp_path / "short.py").write_text(SHORT_OF_MEMORY)
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert set(finished.stdout.split()) == {"True", "MemoryError"}


@pytest.mark.parametrize("rcond", [None, 0.3, -1])
@pytest.mark.parametrize("kind", ["plain", "deficient", "steep", "square", "nan", "inf"])
def test_least_squares_with_many_sides(kind, rcond):
    a, b = sample("d", 4 if kind == "square" else 30, 4), sample("d", 4 if kind == "square" else 30, 21)
    a[:, 1] = {"deficient": a[:, 0], "steep": 1e-7 * a[:, 1]}.get(kind, a[:, 1])
    b[2, 3] = {"nan": np.nan, "inf": np.inf}.get(kind, b[2, 3])
    check(lambda a, b: linalg.lstsq(a, b, rcond), a, b, backend="native")


def test_many_sides_and_any_number_of_rows():
    def fits(a, b):
        log = np.zeros((len(a) + 1, 4))
        for rows in range(len(a) + 1):
            x, residuals, rank, values = linalg.lstsq(a[:rows], b[:rows])
            log[rows] = x.sum(), residuals.sum() + len(residuals), rank, values.sum()
        return log

    assert "svd" in repr(Scheduled(fits, sample("d", 12, 3), sample("d", 12, 9)))


def test_lines_go_along_a_long_axis_of_the_stack():
    made = Scheduled(lambda a: fft.rfft(a, axis=0), random(32, 128, 3))
    assert {call.inputs[0].shape[0] for call in made.all(st.Gufunc)} == {32}


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_frames_are_windowed_and_padded_a_few_at_a_time(dtype):
    def spectra(frames, window, points):
        return fft.rfft(frames * window, points), fft.ifft(frames, points), fft.irfft(frames, 4 * points)

    made = Scheduled(spectra, sample(dtype, 3, 700, 40), sample(dtype, 40), 64)
    assert 3 * 700 * 40 not in made.heap_sizes
    for lines, points in ((701, 64), (33, 17), (1, 40), (5, 100)):
        arguments = sample(dtype, 3, lines, 40), sample(dtype, 40), points
        for actual, expected in zip(made.jitted(*arguments), spectra(*arguments), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_lines_across_rows_of_a_crowded_length_get_padded_ones():
    def columns(a):
        turned = fft.fft(a, axis=0)
        return turned.reshape(-1)[::3] * 2, turned.view(float) + 1, fft.ifft2(turned)

    assert 32 * (128 + 4) in Scheduled(columns, sample("c16", 32, 128)).heap_sizes
