"""Ports of programs in `benchmarks.science.signals`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, serial, threaded
from benchmarks.science.signals import LIFTING

u32, u64 = np.uint32, np.uint64


@serial
def gray_row(rgb, i, out):
    row = rgb[min(max(i, 0), len(rgb) - 1)].ravel()
    for j in range(len(out) - 2):
        out[j + 1] = (
            f32(0.299 / 255) * row[3 * j] + f32(0.587 / 255) * row[3 * j + 1] + f32(0.114 / 255) * row[3 * j + 2]
        )
    out[0], out[-1] = out[1], out[-2]


@serial
def structure_row(up, mid, down, work, out):
    """The three products of the gradients in one row, each summed over three columns."""
    xx, yy, xy = work[0], work[1], work[2]
    for j in range(len(mid) - 2):
        gx = up[j + 2] - up[j] + f32(2) * (mid[j + 2] - mid[j]) + down[j + 2] - down[j]
        gy = down[j] - up[j] + f32(2) * (down[j + 1] - up[j + 1]) + down[j + 2] - up[j + 2]
        xx[j + 1], yy[j + 1], xy[j + 1] = gx * gx, gy * gy, gx * gy
    for c in range(3):
        row, summed = work[c], out[c]
        row[0], row[-1] = row[1], row[-2]
        for j in range(len(summed)):
            summed[j] = row[j] + row[j + 1] + row[j + 2]


@serial
def harris_rows(rgb, k, out, lo, hi):
    rows, cols = out.shape
    gray, work, sums = np.empty((3, cols + 2), f32), np.empty((3, cols + 2), f32), np.empty((3, 3, cols), f32)
    first = max(lo - 1, 0)
    for i in (first - 1, first):
        gray_row(rgb, i, gray[i % 3])
    for i in range(first, hi + 1):
        if i < rows:
            gray_row(rgb, i + 1, gray[(i + 1) % 3])
            structure_row(gray[(i - 1) % 3], gray[i % 3], gray[(i + 1) % 3], work, sums[i % 3])
        if i > lo:
            a, b, c, target = sums[max(i - 2, 0) % 3], sums[(i - 1) % 3], sums[min(i, rows - 1) % 3], out[i - 1]
            for j in range(cols):
                xx, yy, xy = a[0, j] + b[0, j] + c[0, j], a[1, j] + b[1, j] + c[1, j], a[2, j] + b[2, j] + c[2, j]
                target[j] = (xx * yy - xy * xy - k * (xx + yy) * (xx + yy)) * f32(1 / 81)


@threaded
def harris_corners(rgb, k):
    out = np.empty(rgb.shape[:2], f32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(out))
        harris_rows(rgb, f32(k), out, lo, hi)
    return out


@serial
def echo_canceller(x, d, taps, mu):
    w, error = np.zeros(taps), np.zeros(len(x))  # The weights are held reversed, so that the window reads forwards.
    for n in range(taps, len(x)):
        recent, guess, power = x[n - taps + 1 : n + 1], 0.0, 1e-6
        for j in range(taps):
            guess += w[j] * recent[j]
            power += recent[j] * recent[j]
        error[n] = d[n] - guess
        gain = mu * error[n] / power
        for j in range(taps):
            w[j] += gain * recent[j]
    return error, w[::-1].copy()


@serial
def add_mismatch(down, a, b, sign):
    for j in range(len(down)):
        down[j] += np.int32(sign * np.uint8(max(a[j], b[j]) - min(a[j], b[j])))


@serial
def match_rows(left, right, max_shift, window, disparity, best, lo, hi):
    width, cols = left.shape[1] - max_shift, best.shape[1]
    down, cost = np.zeros((max_shift, width), np.int32), np.empty(cols, np.int32)
    for i in range(lo, hi):
        least, which = best[i], disparity[i]
        for shift in range(max_shift):
            sums, start = down[shift], max_shift - shift  # The column sums slide down by one row.
            if i > lo:
                add_mismatch(sums, left[i - 1, max_shift:], right[i - 1, start:], np.int32(-1))
            for row in range(i + window - 1 if i > lo else i, i + window):
                add_mismatch(sums, left[row, max_shift:], right[row, start:], np.int32(1))
            for j in range(cols):
                cost[j] = sums[j]
            for offset in range(1, window):
                moved = sums[offset:]
                for j in range(cols):
                    cost[j] += moved[j]
            for j in range(cols):
                better = np.uint8(cost[j] < least[j])  # Shifts only grow, so a maximum does for a branch.
                least[j], which[j] = min(cost[j], least[j]), max(which[j], np.uint8(better * np.uint8(shift)))


@threaded
def stereo_disparity(left, right, max_shift, window):
    shape = left.shape[0] - window + 1, left.shape[1] - max_shift - window + 1
    disparity, best = np.zeros(shape, np.uint8), np.full(shape, np.iinfo(np.int32).max, np.int32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(best))
        match_rows(left, right, max_shift, window, disparity, best, lo, hi)
    return disparity, best


@serial
def lift_odd(even, odd, factor):
    for j in range(len(odd) - 1):
        odd[j] += factor * (even[j] + even[j + 1])
    odd[-1] += factor * (even[-1] + even[0])


@serial
def lift_even(even, odd, factor):
    even[0] += factor * (odd[0] + odd[-1])
    for j in range(len(odd) - 1):
        even[j + 1] += factor * (odd[j + 1] + odd[j])


@finite
def shrink_row(signal, levels, threshold, work, out):
    """Each level keeps its two halves side by side in `work`, after those of the level before."""
    smooth, at = signal, 0
    for _ in range(levels):
        n = len(smooth) // 2
        even, odd = work[at : at + n], work[at + n : at + 2 * n]
        for j in range(n):
            even[j], odd[j] = smooth[2 * j], smooth[2 * j + 1]
        for predict, update in LIFTING:
            lift_odd(even, odd, predict)
            lift_even(even, odd, update)
        for j in range(n):
            odd[j] -= min(max(odd[j], -threshold), threshold)
        smooth, at = even, at + 2 * n
    for level in range(levels - 1, -1, -1):
        n = len(signal) >> (level + 1)
        at -= 2 * n
        even, odd = work[at : at + n], work[at + n : at + 2 * n]
        for predict, update in LIFTING[::-1]:
            lift_even(even, odd, -update)
            lift_odd(even, odd, -predict)
        smooth = work[at - 4 * n : at - 2 * n] if level else out
        for j in range(n):
            smooth[2 * j], smooth[2 * j + 1] = even[j], odd[j]


@threaded
def shrink_rows(signals, levels, threshold, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(signals))
        work = np.empty(2 * signals.shape[1])
        for i in range(lo, hi):
            shrink_row(signals[i], levels, threshold, work, out[i])


def wavelet_shrinkage(signals, levels, threshold):
    out = np.empty_like(signals)  # NumPy asks for huge pages, and Numba does not.
    shrink_rows(signals, levels, threshold, out)
    return out


@njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Windows are too narrow for vector gathers.
def weigh_windows(padded, closeness, similarity, out):
    size = len(closeness)
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            table = similarity[255 - np.int64(padded[np.int64(i) + size // 2, j + size // 2]) :]
            total = norm = 0.0
            for a in range(size):
                for b in range(size):
                    value = padded[u32(i + a), u32(j + b)]
                    weight = closeness[a, b] * table[value]
                    total += weight * value
                    norm += weight
            out[i, j] = total / norm


def bilateral_filter(image, radius, sigma_space, sigma_range):
    along, out = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_space) ** 2), np.empty(image.shape)
    similarity = np.exp(-0.5 * (np.arange(-255, 256) / sigma_range) ** 2)
    weigh_windows(np.pad(image, radius, mode="edge"), np.outer(along, along), similarity, out)
    return out


BLOCK = 512  # Outputs at a time: their baseband stays in the cache.
exact = njit(fastmath={"contract"}, error_model="numpy")  # Large phases must round as NumPy's do.


@exact
def mix_down(samples, first, rate):
    real, imag = np.empty(len(samples)), np.empty(len(samples))
    for i in range(len(samples)):
        phase = rate * (first + i)
        real[i], imag[i] = samples[i] * math.cos(phase), samples[i] * math.sin(phase)
    return real, imag


@serial
def discriminate(real, imag, taps, factor, out):
    before = 0j
    for i in range(len(out) + 1):
        a, b, re, im = real[i * factor :], imag[i * factor :], 0.0, 0.0
        for k in range(len(taps)):
            re += taps[k] * a[k]
            im += taps[k] * b[k]
        if i:
            turn = complex(re, im) * before.conjugate()
            out[i - 1] = math.atan2(turn.imag, turn.real) / (2 * math.pi * factor)
        before = complex(re, im)


@threaded
def fm_receiver(samples, carrier, taps, factor):
    out = np.empty((len(samples) - len(taps)) // factor)
    for block in prange((len(out) + BLOCK - 1) // BLOCK):
        lo = np.int64(block) * BLOCK
        hi = min(lo + BLOCK, len(out))
        real, imag = mix_down(samples[lo * factor : hi * factor + len(taps)], lo * factor, -2 * math.pi * carrier)
        discriminate(real, imag, taps, factor, out[lo:hi])
    return out


@threaded
def sample_lens(image, k1, k2, out):
    height, width, _ = image.shape
    cy, cx, scale = (height - 1) / 2, (width - 1) / 2, 1 / (0.8 * width) ** 2
    for i in prange(height):
        for j in range(width):
            r2 = ((j - cx) ** 2 + (i - cy) ** 2) * scale
            stretch = 1 + r2 * (k1 + k2 * r2)
            x, y = cx + (j - cx) * stretch, cy + (i - cy) * stretch
            if x < 0 or x > width - 1 or y < 0 or y > height - 1:
                out[i, j, 0] = out[i, j, 1] = out[i, j, 2] = 0.0
                continue
            x0, y0 = min(int(x), width - 2), min(int(y), height - 2)
            fx, fy = x - x0, y - y0
            for c in range(3):
                top = (1 - fx) * image[u64(y0), u64(x0), c] + fx * image[u64(y0), u64(x0 + 1), c]
                bottom = (1 - fx) * image[u64(y0 + 1), u64(x0), c] + fx * image[u64(y0 + 1), u64(x0 + 1), c]
                out[i, j, c] = ((1 - fy) * top + fy * bottom) / 255


def undistort(image, k1, k2):
    out = np.empty(image.shape)  # NumPy asks for huge pages, and Numba does not.
    sample_lens(image, k1, k2, out)
    return out


@serial
def lagged_differences(frame, window, lag):
    """Four lags at a time share their loads of the window."""
    later, a, b, c, d = frame[lag:], 0.0, 0.0, 0.0, 0.0
    for j in range(window):
        a += (frame[j] - later[j]) ** 2
        b += (frame[j] - later[j + 1]) ** 2
        c += (frame[j] - later[j + 2]) ** 2
        d += (frame[j] - later[j + 3]) ** 2
    return a, b, c, d


@serial
def frame_pitch(frame, rate, window, max_lag, threshold):
    d, total = np.ones(max_lag), 0.0
    for first in range(1, max_lag, 4):
        lag = min(first, max_lag - 4)
        d[lag], d[lag + 1], d[lag + 2], d[lag + 3] = lagged_differences(frame, window, lag)
    for lag in range(1, max_lag):
        total += d[lag]
        d[lag] *= lag / total
    for lag in range(1, max_lag - 1):
        before, at, after = d[lag - 1], d[lag], d[lag + 1]
        if at < threshold and at < before and at <= after:
            return rate / (lag + 0.5 * (before - after) / (before - 2 * at + after))
    return 0.0


@threaded
def yin_pitch(audio, rate, window=512, hop=256, max_lag=320, threshold=0.15):
    pitch = np.empty((len(audio) - window - max_lag + hop - 1) // hop)
    for i in prange(len(pitch)):
        pitch[i] = frame_pitch(audio[i * hop :], rate, window, max_lag, threshold)
    return pitch


@serial
def cell_gradients(image, levels, top, gray, gx, gy):
    """The gradients of one row of cells. `gray` has one more row above and below it."""
    cell, width = gx.shape
    last = len(image) // cell * cell - 1
    for i in range(cell + 2):
        row = image[min(max(top + i - 1, 0), last)]
        for j in range(width):
            gray[i, j] = levels[row[j]]
    for i in range(cell):
        weight = 0.5 if 0 < top + i < last else 1.0
        for j in range(width):
            gy[i, j] = weight * (gray[i + 2, j] - gray[i, j])
        for j in range(width - 2):
            gx[i, j + 1] = 0.5 * (gray[i + 1, j + 2] - gray[i + 1, j])
        gx[i, 0], gx[i, -1] = gray[i + 1, 1] - gray[i + 1, 0], gray[i + 1, -1] - gray[i + 1, -2]


@finite
def cast_votes(gx, gy, votes):
    cell, (nx, bins) = len(gx), votes.shape
    angle, lower, share = np.empty(nx * cell), np.empty(nx * cell, np.uint32), np.empty((2, nx * cell))
    for i in range(cell):
        for j in range(nx * cell):
            angle[j] = gy[i, j] / (gx[i, j] if gx[i, j] else 1e-100)
        for j in range(nx * cell):
            angle[j] = math.atan(angle[j])  # Enough for a direction without a sign; libm's atan2 is slow.
        for j in range(nx * cell):
            position = angle[j] * (bins / math.pi) + bins
            whole, magnitude = np.int32(position), math.sqrt(gx[i, j] ** 2 + gy[i, j] ** 2)
            part = magnitude * (position - whole)
            whole -= bins if whole >= bins else 0
            lower[j], share[0, j], share[1, j] = 0 if whole >= bins else whole, magnitude - part, part
        for offset in range(cell):  # Successive votes go to different cells, and so do not wait for each other.
            for x in range(nx):
                j = u64(x * cell + offset)
                votes[x, lower[j]] += share[0, j]
                votes[x, u64(lower[j] + 1 if lower[j] + 1 < bins else 0)] += share[1, j]


@serial
def vote_rows(image, levels, cell, lo, hi, votes):
    width = votes.shape[1] * cell
    gray, gx, gy = np.empty((cell + 2, width)), np.empty((cell, width)), np.empty((cell, width))
    for y in range(lo, hi):
        cell_gradients(image, levels, y * cell, gray, gx, gy)
        cast_votes(gx, gy, votes[y])


@finite
def normalise_blocks(upper, lower, out):
    pair = out.shape[1] // 2
    for x in range(len(out)):
        a, b, block = upper[x * (pair // 2) :][:pair], lower[x * (pair // 2) :][:pair], out[x]
        scale = 1 / math.sqrt(dot(a, a) + dot(b, b) + 1e-6)
        for k in range(pair):
            block[k], block[u64(pair + k)] = min(a[k] * scale, 0.2), min(b[k] * scale, 0.2)
        scale = 1 / math.sqrt(dot(block, block) + 1e-6)
        for k in range(2 * pair):
            block[k] *= scale


@threaded
def oriented_gradients(image, cell=8, bins=9):
    ny, nx = image.shape[0] // cell, image.shape[1] // cell
    levels, votes = np.sqrt(np.arange(256) / 255), np.zeros((ny, nx, bins))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, ny)
        vote_rows(image, levels, cell, lo, hi, votes)
    out = np.empty((ny - 1, nx - 1, 4 * bins))
    for y in prange(ny - 1):
        normalise_blocks(votes[y].ravel(), votes[y + 1].ravel(), out[y])
    return out
