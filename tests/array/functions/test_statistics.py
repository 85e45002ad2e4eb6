"""Reductions, histograms, calculus and transforms."""

import numpy as np
import pytest

from tests.array.functions.cases import check_host_call, check_native, check_raises, table
from tests.array.harness import agree


@table(
    lambda gaps: (np.nansum(gaps), np.nanprod(gaps, 0), np.nancumsum(gaps, axis=1), np.nancumprod(gaps)),
    lambda gaps, ints: (np.nanmin(gaps, 0), np.nanmax(gaps), np.nanmax(ints, 1, keepdims=True)),
    lambda special, gaps: (np.nanargmin(gaps, 1), np.nanargmax(special)),
    lambda gaps, single, ints: (
        np.nanmean(gaps),
        np.nanmean(gaps, 0),
        np.nanmean(ints),
        np.nanmean(single, axis=(0, 1), keepdims=True),
    ),
    lambda gaps, mask: np.nanmean(gaps, 1, where=mask),
    lambda gaps, single, z, ints: (
        np.nanvar(gaps, 1, ddof=1),
        np.nanstd(gaps, axis=0),
        np.nanstd(single),
        np.nanvar(z),
        np.nanstd(gaps, 1, mean=0.5, correction=1),
        np.nanstd(ints),
    ),
)
def test_nans(program):
    check_native(program)


@table(
    lambda pixels: np.ptp(pixels, 0),
    lambda ints: np.average(ints),
    lambda w, m: np.average(m, 1, w, True),
    lambda single: np.average(single, axis=0, returned=True),
    lambda p, cube: np.average(cube, (2, 1), p.T, keepdims=True),
    lambda ints, pixels: np.average(ints, weights=pixels),
    lambda m: np.median(m),
    lambda ints: np.median(ints, 0, keepdims=True),
    lambda gaps: np.nanmedian(gaps, axis=1),
    lambda single: np.percentile(single, [25, 75], axis=1),
    lambda cube, x: np.quantile(cube, x / 2, (0, 2), method="lower"),
    lambda gaps: np.nanpercentile(gaps, 30, 0),
    lambda m: np.cov(m),
    lambda v, w: np.cov(v, w, ddof=0),
    lambda z: np.cov(z, rowvar=False, bias=True),
    lambda v: np.cov(v),
    lambda w, m, i: (np.cov(m, aweights=w), np.cov(m, fweights=i), np.cov(m, None, True, True, 2, i, w)),
    lambda v, m, gaps: (np.nanmean(gaps, 0, out=v), np.median(m, 0, out=gaps[0]), np.ptp(m, out=None)),
    lambda ints: np.corrcoef(ints),
    lambda v, w: np.corrcoef(v, w),
    lambda gaps, ints: (np.count_nonzero(ints), np.count_nonzero(gaps, 0)),
)
def test_statistics(program):
    check_native(program)


@table(
    lambda i: np.bincount(i),
    lambda w, i: np.bincount(i, w, minlength=9),
    lambda i: np.bincount(i[:0]),
    lambda m: np.histogram(m),
    lambda single, n, x: np.histogram(single, n, (-1, x)),
    lambda ints: np.histogram(ints, 5, density=True),
    lambda v, w: np.histogram(v, 3, weights=w),
    lambda special: np.histogram(special, [-1, 0, 0.5]),
    lambda v: np.histogram(v * 0),
    lambda none: np.histogram(none, 2),
    lambda: np.histogram(np.linspace(0, 1, 101), 10, (0, 1)),
    lambda special: np.histogram(special, 4, (0, 0)),
    lambda v, w: np.histogram2d(v, w, 3),
    lambda v, w: np.histogram2d(v, w, [2, [0, 0.5, 1]], density=True),
    lambda v, w: np.histogram2d(v, w, (2, 3), [(-1, 1), (0, 1)], weights=w),
    lambda triples: np.histogramdd(triples, 2),
)
def test_histograms(program):
    check_native(program)


@table(
    lambda m: np.diff(m),
    lambda pixels: np.diff(pixels, 2, 0),
    lambda mask: np.diff(mask),
    lambda m, square: np.diff(m, prepend=0, append=square),
    lambda m: np.ediff1d(m, to_begin=[1, 2]),
    lambda i: np.gradient(i),
    lambda single, x: np.gradient(single, x),
    lambda rising, m: np.gradient(m, 2, rising, edge_order=2),
    lambda rising, m: np.gradient(m, rising, axis=1),
    lambda v, n: np.gradient(v, np.arange(n + 1)),
    lambda m: np.trapezoid(m),
    lambda rising, m: np.trapezoid(m, rising),
    lambda ints, x: np.trapezoid(ints, dx=x, axis=0),
    lambda m: np.unwrap(m * 5),
    lambda single: np.unwrap(single * 9, axis=0, period=4),
    lambda m: np.cumulative_sum(m, axis=1, include_initial=True),
    lambda i: np.cumulative_prod(i),
    lambda m, x: np.polyval([1, -2, x], m),
    lambda triples, x: np.polyval(triples[0], x),
    lambda v, i: (np.polyder(v), np.polyder(i, 2), np.polyder(v[:2], 3)),
    lambda v, i: (np.polyint(v), np.polyint(i, 2)),
    lambda single, z: (np.polyder(single[0]), np.polyint(single[0]), np.polyint(z[0])),
    lambda v: [np.convolve(v, [1, 2, 3, 4], mode) for mode in ("full", "same", "valid")],
    lambda u, i: [np.convolve(i[:2], u, mode) for mode in ("full", "same", "valid")],
    lambda v: np.convolve(v, [np.inf, 1]),
    lambda v, z: [np.correlate(z[0, :2], v, mode) for mode in ("full", "same", "valid")],
    lambda v, z: [np.correlate(v, z[:, 0], mode) for mode in ("full", "same", "valid")],
)
def test_calculus(program):
    check_native(program)


@table(
    lambda m: np.fft.fft(m),
    lambda z, n: np.fft.ifft(z, 2 * n, 0, "ortho"),
    lambda single: np.fft.rfft(single),
    lambda z: np.fft.irfft(z),
    lambda z, n: np.fft.irfft(z, n),
    lambda v: (np.fft.hfft(v), np.fft.ihfft(v)),
    lambda v: [f(v, 5, norm=norm) for f in (np.fft.hfft, np.fft.ihfft) for norm in ("forward", "backward", "ortho")],
    lambda cube: np.fft.fft2(cube),
    lambda z: np.fft.ifftn(z),
    lambda cube: np.fft.rfftn(cube, (3, 6), (2, 0)),
    lambda m: np.fft.irfft2(np.fft.rfft2(m), m.shape),
    lambda n, x: (np.fft.fftfreq(n, x), np.fft.rfftfreq(n)),
    lambda m, cube: (np.fft.fftshift(m), np.fft.ifftshift(cube, 2)),
)
def test_transforms(program):
    check_native(program)


@table(
    lambda m, p: np.isclose(m, m + p * 1e-5),
    lambda special: np.isclose(special, special[::-1], equal_nan=True),
    lambda x: np.isclose(x, 1),
    lambda pixels: np.isclose(pixels, 7, atol=50),
    lambda m, p: np.allclose(m, p),
    lambda single: np.allclose(single, single * 1.000001),
    lambda u, v, special, m: (
        np.array_equal(m, m + 0),
        np.array_equal(u, v),
        np.array_equal(special, special, True),
        np.array_equal(v[v > 0], v[v > 0.5]),
    ),
    lambda special: np.nan_to_num(special),
    lambda gaps, x: np.nan_to_num(gaps, False, x),
    lambda z: np.nan_to_num(z / 0, posinf=1),
    lambda special, m: (np.isposinf(special), np.isneginf(special), np.fix(m * 3)),
    lambda v, z, x: (np.iscomplexobj(z), np.isrealobj(x), np.isscalar(x), np.isscalar(v), np.isscalar(v[0])),
    lambda z, i: (np.angle(z, True), np.angle(i)),
    lambda m, z: (np.iscomplex(z), np.iscomplex(m), np.isreal(z), np.isreal(m)),
    lambda single: (np.sinc(single), np.sinc(0)),
)
def test_numbers(program):
    check_native(program)


@table(
    lambda gaps: np.nanmean(gaps, 0, None, None, True),
    lambda m: np.histogram(m, "auto"),
    lambda ints: np.unwrap(ints, period=4),
)
def test_other_arguments_go_to_numpy(program):
    check_host_call(program)


@table(
    lambda gaps: np.nanargmax(gaps, 0),
    lambda v, w: np.average(v, weights=w * 0),
    lambda w, m: np.average(m, weights=w),
    lambda m, x: np.percentile(m, 200 * x),
    lambda i, n: np.bincount(i - n),
    lambda u, i: np.bincount(i, u),
    lambda special: np.histogram(special),
    lambda v, rising: np.histogram(v, -rising),
    lambda u: np.gradient(u[:1]),
    lambda v, none: np.convolve(v, none),
    lambda none: np.fft.fft(none),
    lambda z: np.fft.rfft(z),
    lambda i: np.ediff1d(i, 0.5),
)
def test_errors(program):
    check_raises(program)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32, bool])
@pytest.mark.parametrize("last", [3, np.inf])
def test_a_real_signal_convolves_with_a_complex_one(dtype, last):
    def both_ways(a, v):
        return np.convolve(a, v), np.convolve(v, a, "same"), np.correlate(a, v, "same"), np.correlate(v, a, "same")

    agree(both_ways, np.array([1, 0, 2, 5, 3, 1], dtype), np.array([1 + 1j, 2, -1j, last], np.complex64), exact=True)


def test_a_complex_convolution_with_an_infinite_element():
    signal = np.array([1 + 1j, 2, -1j, 0, 3])
    agree(lambda a, v: (np.convolve(a, v), np.correlate(a, v, "same")), signal, np.array([np.inf, 1j]), exact=True)


def test_a_weighted_histogram_between_edges():
    samples = np.array([0.5, 2.5, np.nan, 1.5, 3, -1, 0.25])
    for weights in np.arange(7) * 40, np.arange(7, dtype="f4") / 4, np.array([np.inf, *range(6)]):
        agree(lambda a, w: np.histogram(a, [0, 1, 2, 3], weights=w), samples, weights, modes=(False,))
