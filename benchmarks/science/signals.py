"""Signal and image processing."""

import numpy as np

from .registry import workload

SOBEL = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], dtype=np.float32)


def filter2d(image, kernel):
    kh, kw = kernel.shape
    padded = np.pad(image, ((kh // 2, kh // 2), (kw // 2, kw // 2)), mode="edge")
    out = np.zeros_like(image)
    for i in range(kh):
        for j in range(kw):
            out += kernel[i, j] * padded[i : i + image.shape[0], j : j + image.shape[1]]
    return out


@workload(lambda r, s: (r.integers(0, 256, (s(900, 2, least=7), s(1200, 2, least=9), 3), dtype=np.uint8), 0.04))
def harris_corners(rgb, k):
    gray = (0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]).astype(np.float32) / 255
    Ix, Iy = filter2d(gray, SOBEL), filter2d(gray, SOBEL.T)
    window = np.ones((3, 3), np.float32) / 9
    Sxx, Syy, Sxy = (filter2d(product, window) for product in (Ix * Ix, Iy * Iy, Ix * Iy))
    return Sxx * Syy - Sxy**2 - k * (Sxx + Syy) ** 2


@workload(lambda r, s: (r.random(2 ** round(np.log2(s(2**19, least=63)))),))
def radix2_fft(x):
    x = np.asarray(x, dtype=float)
    N = x.shape[0]
    if np.log2(N) % 1 > 0:
        raise ValueError("the size must be a power of 2")
    base = min(N, 16)
    n = np.arange(base)
    X = np.dot(np.exp(-2j * np.pi * n * n[:, None] / base), x.reshape((base, -1)))
    while X.shape[0] < N:
        even, odd = X[:, : X.shape[1] // 2], X[:, X.shape[1] // 2 :]
        twiddle = np.exp(-1j * np.pi * np.arange(X.shape[0]) / X.shape[0])[:, None]
        X = np.vstack([even + twiddle * odd, even - twiddle * odd])
    return X.ravel()


SECTIONS = np.array([[0.02, 0.04, 0.02, 1, -1.48, 0.56], [1, 2, 1, 1, -1.7, 0.79], [1, -2, 1, 1, -1.9, 0.91]])


@workload(lambda r, s: (SECTIONS.copy(), r.standard_normal(s(15_000, least=19))))
def biquad_cascade(sos, x):
    y = np.empty(len(x))
    state = np.zeros((len(sos), 2))
    for n, sample in enumerate(x):
        for k, (b0, b1, b2, _, a1, a2) in enumerate(sos):
            out = b0 * sample + state[k, 0]
            state[k, 0] = b1 * sample - a1 * out + state[k, 1]
            state[k, 1] = b2 * sample - a2 * out
            sample = out
        y[n] = sample
    return y, state


def echo(rng, samples, taps):
    x = rng.standard_normal(samples + taps)
    return x, np.convolve(x, rng.standard_normal(taps))[: len(x)] + 0.1 * rng.standard_normal(len(x)), taps, 0.5


@workload(lambda r, s: echo(r, s(25_000, least=19), 128))
def echo_canceller(x, d, taps, mu):
    """A normalised least-mean-squares filter."""
    w = np.zeros(taps)
    error = np.zeros(len(x))
    for n in range(taps, len(x)):
        recent = x[n : n - taps : -1]
        error[n] = d[n] - w @ recent
        w += mu * error[n] / (1e-6 + recent @ recent) * recent
    return error, w


def stereo_pair(rng, rows, columns):
    left = rng.integers(0, 200, (rows, columns), dtype=np.uint8)
    return left, np.roll(left, -7, axis=1) + rng.integers(0, 56, (rows, columns), dtype=np.uint8), 32, 5


@workload(lambda r, s: stereo_pair(r, s(480, 2, least=9), s(640, 2, least=41)))
def stereo_disparity(left, right, max_shift, window):
    """Block matching by the sum of absolute differences."""
    left, right = left.astype(np.int32), right.astype(np.int32)
    rows, cols = left.shape[0] - window + 1, left.shape[1] - max_shift - window + 1
    best = np.full((rows, cols), np.iinfo(np.int32).max, dtype=np.int32)
    disparity = np.zeros((rows, cols), dtype=np.uint8)
    for shift in range(max_shift):
        mismatch = np.abs(left[:, max_shift:] - right[:, max_shift - shift : right.shape[1] - shift])
        down = sum(mismatch[i : i + rows] for i in range(window))
        cost = sum(down[:, j : j + cols] for j in range(window))
        better = cost < best
        best[better] = cost[better]
        disparity[better] = shift
    return disparity, best


LIFTING = ((-1.586134342, -0.05298011854), (0.8829110762, 0.4435068522))


@workload(lambda r, s: (r.standard_normal((s(64, 2), 32 * s(1000, 2))).cumsum(axis=1), 5, 0.8))
def wavelet_shrinkage(signals, levels, threshold):
    """Denoise each row by soft thresholds on its periodic 9/7 wavelet transform, computed by lifting."""
    smooth, details = signals, []
    for _ in range(levels):
        even, odd = smooth[:, ::2].copy(), smooth[:, 1::2].copy()
        for predict, update in LIFTING:
            odd += predict * (even + np.roll(even, -1, axis=1))
            even += update * (odd + np.roll(odd, 1, axis=1))
        details.append(np.sign(odd) * np.maximum(np.abs(odd) - threshold, 0))
        smooth = even
    for odd in reversed(details):
        even = smooth
        for predict, update in reversed(LIFTING):
            even = even - update * (odd + np.roll(odd, 1, axis=1))
            odd = odd - predict * (even + np.roll(even, -1, axis=1))
        smooth = np.empty((len(even), 2 * even.shape[1]))
        smooth[:, ::2], smooth[:, 1::2] = even, odd
    return smooth


@workload(lambda r, s: (r.integers(0, 256, (s(480, 2, least=7), s(640, 2, least=9)), dtype=np.uint8), 3, 2.0, 30.0))
def bilateral_filter(image, radius, sigma_space, sigma_range):
    height, width = image.shape
    centre = image.astype(int)
    padded = np.pad(centre, radius, mode="edge")
    similarity = np.exp(-0.5 * (np.arange(256) / sigma_range) ** 2)
    total, norm = np.zeros(image.shape), np.zeros(image.shape)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = padded[radius + dy : radius + dy + height, radius + dx : radius + dx + width]
            weight = np.exp(-(dx**2 + dy**2) / (2 * sigma_space**2)) * similarity[np.abs(shifted - centre)]
            total += weight * shifted
            norm += weight
    return total / norm


def pulse_shape(taps, factor):
    return np.sinc((np.arange(taps) - (taps - 1) / 2) / factor) * np.hamming(taps) / factor


@workload(lambda r, s: (r.standard_normal(s(1_500_000, least=301)), 0.11, pulse_shape(64, 8), 8))
def fm_receiver(samples, carrier, taps, factor):
    """Mix down to baseband, low-pass and decimate, and read the frequency from the turn between samples."""
    baseband = samples * np.exp(-2j * np.pi * carrier * np.arange(len(samples)))
    count = (len(samples) - len(taps)) // factor + 1
    filtered = np.zeros(count, dtype=complex)
    for k, tap in enumerate(taps):
        filtered += tap * baseband[k : k + count * factor : factor]
    return np.angle(filtered[1:] * np.conj(filtered[:-1])) * (1 / (2 * np.pi * factor))


@workload(lambda r, s: (r.integers(0, 256, (s(600, 2, least=7), s(800, 2, least=9), 3), dtype=np.uint8), 0.18, 0.03))
def undistort(image, k1, k2):
    """Undo a lens's radial distortion by bilinear sampling. What falls outside the picture is black."""
    height, width = image.shape[:2]
    cy, cx, focal = (height - 1) / 2, (width - 1) / 2, 0.8 * width
    rows, cols = np.indices((height, width))
    r2 = ((cols - cx) ** 2 + (rows - cy) ** 2) / focal**2
    stretch = 1 + k1 * r2 + k2 * r2**2
    x, y = cx + (cols - cx) * stretch, cy + (rows - cy) * stretch
    x0 = np.clip(np.floor(x).astype(int), 0, width - 2)
    y0 = np.clip(np.floor(y).astype(int), 0, height - 2)
    fx, fy = (x - x0)[..., None], (y - y0)[..., None]
    top = (1 - fx) * image[y0, x0] + fx * image[y0, x0 + 1]
    bottom = (1 - fx) * image[y0 + 1, x0] + fx * image[y0 + 1, x0 + 1]
    out = ((1 - fy) * top + fy * bottom) / 255
    out[(x < 0) | (x > width - 1) | (y < 0) | (y > height - 1)] = 0
    return out


def sung_vowel(rng, samples, rate):
    phase = 2 * np.pi * np.cumsum(180 + 60 * np.sin(np.arange(samples) * 3 / rate)) / rate
    return np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.1 * rng.standard_normal(samples), rate


@workload(lambda r, s: sung_vowel(r, s(128_000, least=1501), 16_000))
def yin_pitch(audio, rate, window=512, hop=256, max_lag=320, threshold=0.15):
    """The pitch of each frame, from the first dip of its normalised difference function. Zero if there is none."""
    starts = np.arange(0, len(audio) - window - max_lag, hop)
    frames = audio[starts[:, None] + np.arange(window + max_lag)]
    difference = np.zeros((len(frames), max_lag))
    for lag in range(1, max_lag):
        difference[:, lag] = np.sum((frames[:, :window] - frames[:, lag : lag + window]) ** 2, axis=1)
    d = np.ones_like(difference)
    d[:, 1:] = difference[:, 1:] * np.arange(1, max_lag) / np.cumsum(difference[:, 1:], axis=1)
    dips = (d[:, 1:-1] < threshold) & (d[:, 1:-1] < d[:, :-2]) & (d[:, 1:-1] <= d[:, 2:])
    period = dips.argmax(axis=1) + 1
    rows = np.arange(len(frames))
    before, at, after = d[rows, period - 1], d[rows, period], d[rows, period + 1]
    refined = period + 0.5 * (before - after) / (before - 2 * at + after)
    return np.where(dips.any(axis=1), rate / refined, 0.0)


@workload(lambda r, s: (r.integers(0, 256, (s(900, 2, least=25), s(1200, 2, least=33)), dtype=np.uint8),))
def oriented_gradients(image, cell=8, bins=9):
    """Histograms of gradient direction in square cells, normalised over blocks of two by two cells."""
    ny, nx = image.shape[0] // cell, image.shape[1] // cell
    gy, gx = np.gradient(np.sqrt(image[: ny * cell, : nx * cell] / 255))
    magnitude = np.sqrt(gx**2 + gy**2)
    position = (np.arctan2(gy, gx) % np.pi) * bins / np.pi
    lower = np.floor(position).astype(int)
    share = position - lower
    first = (np.arange(ny * cell)[:, None] // cell * nx + np.arange(nx * cell) // cell) * bins
    votes = np.bincount((first + lower % bins).ravel(), (magnitude * (1 - share)).ravel(), ny * nx * bins)
    votes += np.bincount((first + (lower + 1) % bins).ravel(), (magnitude * share).ravel(), ny * nx * bins)
    h = votes.reshape(ny, nx, bins)
    blocks = np.concatenate([h[:-1, :-1], h[:-1, 1:], h[1:, :-1], h[1:, 1:]], axis=-1)
    blocks = np.minimum(blocks / np.sqrt(np.sum(blocks**2, axis=-1, keepdims=True) + 1e-6), 0.2)
    return blocks / np.sqrt(np.sum(blocks**2, axis=-1, keepdims=True) + 1e-6)
