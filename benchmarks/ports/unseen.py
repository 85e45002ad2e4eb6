"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, f32, finite, inlined, serial, threaded
from benchmarks.unseen import ALL_SQUARES, INNER_FILES

u64 = np.uint64


@serial
def add_skew_row(row, tau, column, a, b):
    for j in range(len(row)):
        row[j] += a * column[j] - b * tau[j]


@serial
def log_pfaffian(A):
    """Only the upper triangle is kept up to date."""
    A, n = A.copy(), len(A)
    sign, log_value = 1.0, 0.0
    for k in range(0, n - 1, 2):
        q = k + 1
        p = q + np.argmax(np.abs(A[k, q:]))
        if p != q:
            A[k, q], A[k, p] = A[k, p], A[k, q]
            for j in range(q + 1, p):
                A[q, j], A[j, p] = -A[j, p], -A[q, j]
            for j in range(p + 1, n):
                A[q, j], A[p, j] = A[p, j], A[q, j]
            A[q, p], sign = -A[q, p], -sign
        sign *= np.sign(A[k, q])
        log_value += math.log(abs(A[k, q]))
        tau, column = A[k] / A[k, q], -A[q]
        for i in range(k + 2, n):
            add_skew_row(A[i, i + 1 :], tau[i + 1 :], column[i + 1 :], tau[i], column[i])
    return sign, log_value


@inlined
def weno5(a, b, c, d, e):
    """The three weights are put over one denominator, which leaves one division."""
    s0 = (1e-6 + 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2) ** 2
    s1 = (1e-6 + 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2) ** 2
    s2 = (1e-6 + 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2) ** 2
    w0, w1, w2 = 0.1 * s1 * s2, 0.6 * s0 * s2, 0.3 * s0 * s1
    blend = w0 * (2 * a - 7 * b + 11 * c) + w1 * (-b + 5 * c + 2 * d) + w2 * (2 * c + 5 * d - e)
    return blend / (6 * (w0 + w1 + w2))


@serial
def top_speed(u):
    """Magnitudes are ordered as their bits are, and an integer maximum vectorises."""
    bits, top = u.view(np.int64), 0
    for i in range(len(bits)):
        top = max(top, bits[i] & 0x7FFFFFFFFFFFFFFF)
    return np.int64(top).view(np.float64)


@finite
def burgers_stretch(g, start, out, speed, keep, ratio):
    n = len(out)
    right, left, flux = np.empty(n + 6), np.empty(n + 6), np.empty(n + 1)
    for i in range(n + 6):
        right[i], left[i] = 0.5 * g[i] * (0.5 * g[i] + speed), 0.5 * g[i] * (0.5 * g[i] - speed)
    for i in range(n + 1):
        forward = weno5(right[i], right[i + 1], right[i + 2], right[i + 3], right[i + 4])
        flux[i] = forward + weno5(left[i + 5], left[i + 4], left[i + 3], left[i + 2], left[i + 1])
    for i in range(n):
        out[i] = keep * start[i] + (1 - keep) * (g[i + 3] - ratio * (flux[i + 1] - flux[i]))


@threaded
def burgers_stage(g, start, out, keep, ratio):
    """The arrays have three periodic ghost cells at each end."""
    n, speed = len(g) - 6, top_speed(g)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, n)
        burgers_stretch(g[lo:], start[lo + 3 :], out[lo + 3 : hi + 3], speed, keep, ratio)
    for i in range(3):
        out[i], out[n + 3 + i] = out[n + i], out[3 + i]


@serial
def burgers_weno(u, dx, steps, cfl=0.4):
    g = np.concatenate((u[-3:], u, u[:3]))
    first, second, fresh = np.empty_like(g), np.empty_like(g), np.empty_like(g)
    for _ in range(steps):
        ratio = cfl / top_speed(g)
        burgers_stage(g, g, first, 0.0, ratio)
        burgers_stage(first, g, second, 0.75, ratio)
        burgers_stage(second, g, fresh, 1 / 3, ratio)
        g, fresh = fresh, g
    return g[3:-3]


@finite
def eddy_viscosity(u, v, factor, limit, out):
    for i in range(u.shape[0] - 2):
        for j in range(u.shape[1] - 2):
            tension = u[i + 1, j + 2] - u[i + 1, j] - v[i + 2, j + 1] + v[i, j + 1]
            shear = u[i + 2, j + 1] - u[i, j + 1] + v[i + 1, j + 2] - v[i + 1, j]
            out[i + 1, j + 1] = min(factor * math.sqrt(tension * tension + shear * shear), limit)


@finite
def mix_level(w, k, out):
    for i in range(w.shape[0] - 2):
        for j in range(w.shape[1] - 2):
            here, own = w[i + 1, j + 1], k[i + 1, j + 1]
            along = (own + k[i + 1, j + 2]) * (w[i + 1, j + 2] - here) + (own + k[i + 1, j]) * (w[i + 1, j] - here)
            across = (own + k[i + 2, j + 1]) * (w[i + 2, j + 1] - here) + (own + k[i, j + 1]) * (w[i, j + 1] - here)
            out[i + 1, j + 1] = here + 0.5 * (along + across)


@serial
def advance_level(u, v, factor, steps):
    viscosity, a, b, next_a, next_b = np.zeros(u.shape), u, v, u.copy(), v.copy()
    for _ in range(steps):
        eddy_viscosity(a, b, factor, 0.125, viscosity)
        mix_level(a, viscosity, next_a)
        mix_level(b, viscosity, next_b)
        a, b, next_a, next_b = next_a, next_b, a, b
    if steps % 2:
        for i in range(u.shape[0]):
            for j in range(u.shape[1]):
                u[i, j], v[i, j] = a[i, j], b[i, j]


@threaded
def smagorinsky_mixing(u, v, dx, dt, steps, cs=0.2):
    """Levels are independent, so each takes all its steps while it is in the cache."""
    for level in prange(len(u)):
        advance_level(u[level], v[level], cs * cs * dt / (2 * dx), steps)
    return u, v


@finite
def mean_heading(x, y, cosines, sines, i, box, radius):
    c = s = 0.0
    for j in range(len(x)):
        dx, dy = abs(x[i] - x[j]), abs(y[i] - y[j])
        near = 1.0 if min(dx, box - dx) ** 2 + min(dy, box - dy) ** 2 < radius * radius else 0.0
        c += near * cosines[j]
        s += near * sines[j]
    return math.atan2(s, c)


@threaded
def turn_birds(x, y, cosines, sines, kick, box, radius):
    turned = np.empty((2, len(x)))
    for i in prange(len(x)):
        heading = mean_heading(x, y, cosines, sines, i, box, radius) + kick[i]
        turned[0, i], turned[1, i] = math.cos(heading), math.sin(heading)
    return turned[0], turned[1]


@serial
def flocking(position, heading, noise, box, radius=1.0, speed=0.1):
    x, y, order = position[:, 0].copy(), position[:, 1].copy(), np.empty(len(noise))
    cosines, sines = np.cos(heading), np.sin(heading)
    for t in range(len(noise)):
        cosines, sines = turn_birds(x, y, cosines, sines, noise[t], box, radius)
        x, y = (x + speed * cosines) % box, (y + speed * sines) % box
        order[t] = math.hypot(cosines.mean(), sines.mean())
    return np.column_stack((x, y)), order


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


@inlined
def exp32(x):
    """Without SVML, Numba's own `exp` is a scalar call. This one vectorises."""
    x = min(max(x, f32(-87)), f32(87))
    n = np.floor(x * f32(1 / math.log(2)) + f32(0.5))
    r = x - n * f32(math.log(2))
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * np.int32((np.int32(n) + 127) << 23).view(f32)


@finite
def scan_sequence(x, gate, delta, B, C, A, y):
    h = np.zeros(A.shape, f32)
    for t in range(len(x)):
        step, row, out = delta[t], x[t], y[t]
        for d in range(len(row)):
            out[d] = row[d]
        for n in range(len(A)):
            b, c, state, decay = B[t, n], C[t, n], h[n], A[n]
            for d in range(len(row)):
                state[d] = exp32(step[d] * decay[d]) * state[d] + step[d] * row[d] * b
                out[d] += state[d] * c
        for d in range(len(row)):
            out[d] *= gate[t, d] / (f32(1) + exp32(-gate[t, d]))


@threaded
def scan_batch(x, gate, delta, B, C, A, y):
    for b in prange(len(x)):
        scan_sequence(x[b], gate[b], delta[b], B[b], C[b], A, y[b])


def selective_scan(x, gate, W_step, W_in, W_out, A):
    """The products and the softplus stay with NumPy, which has them vectorised. Channels go on the last axis."""
    delta, y = x @ W_step, np.empty_like(x)
    np.log1p(np.exp(delta, out=delta), out=delta)
    scan_batch(x, gate, delta, x @ W_in, x @ W_out, A.T.copy(), y)
    return y


@serial
def kaczmarz(indptr, indices, data, b, unknowns, sweeps, relaxation=0.7):
    x = np.zeros(unknowns)
    for _ in range(sweeps):
        for i in range(len(b)):
            cols, values = indices[indptr[i] : indptr[i + 1]], data[indptr[i] : indptr[i + 1]]
            product = norm = 0.0
            for k in range(len(cols)):
                product += values[k] * x[u64(cols[k])]
                norm += values[k] * values[k]
            step = relaxation * (b[i] - product) / norm
            for k in range(len(cols)):
                x[u64(cols[k])] += step * values[k]
        for j in range(unknowns):
            x[j] = max(x[j], 0.0)
    return x


@finite
def cheapest_start(offset, sums, weights, end, bound):
    """Counts the starts under the bound a block at a time, which vectorises, and searches only blocks that have one."""
    at, total = 0, sums[end]
    for lo in range(0, end, 128):
        a, s, w, under = offset[lo : min(lo + 128, end)], sums[lo:], weights[lo:], 0
        for j in range(len(a)):
            under += a[j] - (total - s[j]) ** 2 * w[j] < bound
        for j in range(len(a) if under else 0):
            cost = a[j] - (total - s[j]) ** 2 * w[j]
            if cost < bound:
                bound, at = cost, lo + j
    return at, bound


@serial
def change_points(series, penalty):
    n = len(series)
    sums, offset, last = np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1, np.int64)
    weights = 1 / np.arange(n, 0, -1)
    for end in range(1, n + 1):
        sums[end] = sums[end - 1] + series[end - 1]
        guess = last[end - 1]
        bound = offset[guess] - (sums[end] - sums[guess]) ** 2 / (end - guess) + 1e-3
        last[end], cost = cheapest_start(offset, sums, weights[n - end :], end, bound)
        offset[end] = cost + penalty  # The best cost so far, less the sum of squares so far.
    starts, end = np.zeros(n, np.bool_), n
    while end > 0:
        end = last[end]
        starts[end] = True
    return offset[n] + np.sum(series * series), np.flatnonzero(starts)


@inlined
def moves_along(own, between, shift):
    up, down = between & (own << shift), between & (own >> shift)
    for _ in range(5):
        up |= between & (up << shift)
        down |= between & (down >> shift)
    return (up << shift) | (down >> shift)


@serial
def count_moves(own, other):
    inner = other & INNER_FILES
    moves = moves_along(own, inner, u64(1)) | moves_along(own, other & ALL_SQUARES, u64(8))
    v = (moves | moves_along(own, inner, u64(7)) | moves_along(own, inner, u64(9))) & ~(own | other)
    v -= (v >> u64(1)) & u64(0x5555555555555555)
    v = (v & u64(0x3333333333333333)) + ((v >> u64(2)) & u64(0x3333333333333333))
    return np.int64((((v + (v >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101)) >> u64(56))


@threaded
def reversi_mobility(black, white):
    out = np.empty(len(black), np.int64)
    for i in prange(len(black)):
        out[i] = count_moves(black[i], white[i]) - count_moves(white[i], black[i])
    return out
