"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import CHUNKS, chunk, dot, exp_fraction, f32, finite, inlined, serial, threaded
from benchmarks.unseen import position_bias

i32, i64, u32, u64 = np.int32, np.int64, np.uint32, np.uint64


@serial
def add_multiple(row, weight, other):
    for j in range(len(row)):
        row[j] += weight * other[j]


@serial
def absorb_four(row, A, lo, inverse):
    for k in range(lo + 3, lo - 1, -1):
        row[k] *= inverse[k]
        for j in range(lo, k):
            row[j] += row[k] * A[k, j]
    a, b, c, d = row[lo], row[lo + 1], row[lo + 2], row[lo + 3]
    p, q, r, s = A[lo], A[lo + 1], A[lo + 2], A[lo + 3]
    for j in range(lo):
        row[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]


@threaded
def absorb_panel(A, lo, inverse):
    for i in prange(lo):
        absorb_four(A[i], A, lo, inverse)


@serial
def stationary_distribution(P):
    """Four states go in each pass over the matrix."""
    A, n = P.copy(), len(P)
    inverse, pi = np.empty(n), np.zeros(n)
    for hi in range(n, 0, -4):
        lo = max(hi - 4, 0)
        for k in range(hi - 1, max(lo - 1, 0), -1):
            inverse[k] = 1 / A[k, :k].sum()
            for i in range(lo, k):
                A[i, k] *= inverse[k]
                add_multiple(A[i, :k], A[i, k], A[k])
        absorb_panel(A, lo, inverse)
    pi[0] = 1
    for k in range(n - 1):
        add_multiple(pi[k + 1 :], pi[k], A[k, k + 1 :])
    return pi / pi.sum()


ATANH_SERIES = tuple(2 / k for k in range(17, 0, -2))
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1))
COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(9, -1, -1))


@finite
def horner(series, x):
    total = 0.0
    for k in range(len(series)):
        total = total * x + series[k]
    return total


@inlined
def power(x, exponent):
    """For a positive `x` and a result far from overflow and underflow. Unlike a call to libm, this vectorises."""
    bits = np.float64(x).view(i64)
    octave = (bits - 0x3FE6A09E667F3BCD) >> 52  # Leaves a mantissa within a factor of sqrt(2) of one.
    mantissa = i64(bits - (octave << 52)).view(np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    y = exponent * (i32(octave) + z * horner(ATANH_SERIES, z * z) / math.log(2))
    whole = np.rint(y)
    return horner(EXP_SERIES, (y - whole) * math.log(2)) * i64((i32(whole) + 1023) << 52).view(np.float64)


@finite
def soil_row(S, Ks, alpha, m, head, K):
    """Two powers give all four."""
    for j in range(len(S)):
        head[j] = power(S[j], 1 / m)
    for j in range(len(S)):
        K[j] = power(1 - head[j], m)
    for j in range(len(S)):
        p, q = head[j], K[j]
        head[j], K[j] = (p - 1) * S[j] / (alpha * p * q), Ks[j] * math.sqrt(S[j]) * (1 - q) ** 2


@finite
def seep_row(S, head, K, i, rain, dx, rate):
    nz, n, half = len(K), len(S), 0.5 * rate / dx
    h, k, up, down = head[i], K[i], max(i - 1, 0), min(i + 1, nz - 1)
    h_up, k_up, h_down, k_down = head[up], K[up], head[down], K[down]  # The last row, as its own neighbour, drains.
    for j in range(n):
        inflow = half * (k[j] + k_up[j]) * (h_up[j] - h[j] + dx) if i else rate * rain[j]
        S[j] += inflow - half * (k[j] + k_down[j]) * (h[j] - h_down[j] + dx)
    for j in range(n - 2):
        S[j + 1] += half * ((k[j + 1] + k[j]) * (h[j] - h[j + 1]) + (k[j + 1] + k[j + 2]) * (h[j + 2] - h[j + 1]))
    S[0] += half * (k[0] + k[1]) * (h[1] - h[0])
    S[-1] += half * (k[-1] + k[-2]) * (h[-2] - h[-1])


@threaded
def infiltrate(S, Ks, rain, dx, rate, alpha, m, head, K):
    for i in prange(len(S)):
        soil_row(S[i], Ks[i], alpha, m, head[i], K[i])
    for i in prange(len(S)):
        seep_row(S[i], head, K, i64(i), rain, dx, rate)


def soil_infiltration(S, Ks, rain, dx, dt, steps, alpha=3.6, n=1.56, porosity=0.35):
    S, head, K, drained = S.copy(), np.empty_like(S), np.empty_like(S), 0.0
    for _ in range(steps):
        infiltrate(S, Ks, rain, dx, dt / (porosity * dx), alpha, 1 - 1 / n, head, K)
        drained += dt * dx * K[-1].sum()
    return S, drained


@serial
def surround(f, padded):
    """Copy a periodic field, with one more row and column before it and two more after."""
    ny, nx = f.shape
    for j in range(ny + 3):
        row, out = f[(j - 1) % ny], padded[j]
        for i in range(nx):
            out[i + 1] = row[i]
        out[0], out[nx + 1], out[nx + 2] = row[-1], row[0], row[1]


@finite
def locate(sy, sx, part, cells, b, a):
    ny, nx = sy.shape
    for j in range(ny):
        for i in range(nx):
            y, x = j - part * sy[j, i], i - part * sx[j, i]
            row, column = np.floor(y), np.floor(x)
            b[j, i], a[j, i] = y - row, x - column
            row, column = row - ny * np.floor((row + 0.5) / ny), column - nx * np.floor((column + 0.5) / nx)
            cells[j, i] = i32(row * (nx + 3) + column)


@finite
def read_linear(f, width, cells, b, a, scale, out):
    for p in range(len(out)):
        at = u64(cells[p] + width + 1)
        up = at + u64(width)
        south, north = f[at] + a[p] * (f[at + u64(1)] - f[at]), f[up] + a[p] * (f[up + u64(1)] - f[up])
        out[p] = scale * (south + b[p] * (north - south))


@finite
def cubic(a, p, q, r, s):
    return a * (a - 1) / 6 * ((a + 1) * s - (a - 2) * p) + (a + 1) * (a - 2) / 2 * ((a - 1) * q - a * r)


@finite
def cubic_along(f, at, a):
    q, r = f[u64(at + 1)], f[u64(at + 2)]
    return cubic(a, f[u64(at)], q, r, f[u64(at + 3)]), min(q, r), max(q, r)


@finite
def read_cubic(f, width, cells, b, a, out):
    for p in range(len(out)):
        at = i64(cells[p])
        south, least, most = cubic_along(f, at + width, a[p])
        north, low, high = cubic_along(f, at + 2 * width, a[p])
        value = cubic(b[p], cubic_along(f, at, a[p])[0], south, north, cubic_along(f, at + 3 * width, a[p])[0])
        out[p] = min(max(value, min(least, low)), max(most, high))


@serial
def carry_level(q, u, v, scale, steps):
    ny, nx = q.shape
    padded, cells, b, a = np.empty((ny + 3, nx + 3)), np.empty((ny, nx), u32), np.empty_like(q), np.empty_like(q)
    sx, sy = u * scale, v * scale
    for _ in range(2):
        locate(sy, sx, 0.5, cells, b, a)
        for wind, shift in ((u, sx), (v, sy)):
            surround(wind, padded)
            read_linear(padded.ravel(), nx + 3, cells.ravel(), b.ravel(), a.ravel(), scale, shift.ravel())
    locate(sy, sx, 1.0, cells, b, a)
    for _ in range(steps):
        surround(q, padded)
        read_cubic(padded.ravel(), nx + 3, cells.ravel(), b.ravel(), a.ravel(), q.ravel())


@threaded
def semi_lagrangian(q, u, v, dx, dt, steps):
    out = q.copy()
    for k in prange(len(q)):
        carry_level(out[k], u[k], v[k], dt / dx, steps)
    return out


@finite
def move_colloid(state, i, applied, dt, stiffness, new):
    x, y, z, mx, my, mz = state[0, i], state[1, i], state[2, i], state[3, i], state[4, i], state[5, i]
    bx, by, bz = applied[0], applied[1], applied[2]
    fx = fy = fz = along = 0.0
    for j in range(state.shape[1]):
        dx, dy, dz, px, py, pz = (
            x - state[0, j],
            y - state[1, j],
            z - state[2, j],
            state[3, j],
            state[4, j],
            state[5, j],
        )
        inv2 = (1.0 if j != i else 0.0) / max(dx * dx + dy * dy + dz * dz, 1e-30)
        inv3 = inv2 * math.sqrt(inv2)
        own, other, strength = mx * dx + my * dy + mz * dz, px * dx + py * dy + pz * dz, 3 * inv3 * inv2
        radial = strength * (mx * px + my * py + mz * pz - 5 * own * other * inv2) + stiffness * inv2 * inv3**4
        own, other = strength * own, strength * other
        bx, by, bz = bx + other * dx - inv3 * px, by + other * dy - inv3 * py, bz + other * dz - inv3 * pz
        fx, fy, fz = fx + radial * dx + own * px, fy + radial * dy + own * py, fz + radial * dz + own * pz
        along += other
    new[0, i], new[1, i], new[2, i] = x + dt * (fx + along * mx), y + dt * (fy + along * my), z + dt * (fz + along * mz)
    keep = 1 - 3 * dt * (mx * bx + my * by + mz * bz)
    mx, my, mz = keep * mx + 3 * dt * bx, keep * my + 3 * dt * by, keep * mz + 3 * dt * bz
    norm = math.sqrt(mx * mx + my * my + mz * mz)
    new[3, i], new[4, i], new[5, i] = mx / norm, my / norm, mz / norm


@threaded
def move_colloids(state, applied, dt, stiffness, new):
    for i in prange(state.shape[1]):
        move_colloid(state, i64(i), applied, dt, stiffness, new)


def magnetic_colloids(x, m, applied, dt, steps, stiffness=12.0):
    state, new = np.hstack([x, m]).T.copy(), np.empty((6, len(x)))
    for _ in range(steps):
        move_colloids(state, applied, dt, stiffness, new)
        state, new = new, state
    return state[:3].T.copy(), state[3:].T.copy()


@finite
def explained(frequency, t, w, wy):
    """The least-squares fit is the same from any origin of time, so one pass will do. Series vectorise, unlike libm."""
    yc = ys = cc = cs = 0.0
    for j in range(len(t)):
        turns = frequency * t[j]
        half = math.pi * (turns - np.rint(turns))
        a, b = half * horner(SINE_SERIES, half * half), horner(COSINE_SERIES, half * half)
        c, s = b * b - a * a, 2 * a * b
        yc, ys, cc, cs = yc + wy[j] * c, ys + wy[j] * s, cc + w[j] * c * c, cs + w[j] * c * s
    return ((1 - cc) * yc * yc + cc * ys * ys - 2 * cs * yc * ys) / (cc * (1 - cc) - cs * cs)


@threaded
def periodogram(t, w, wy, frequencies, variance, out):
    for i in prange(len(out)):
        out[i] = explained(frequencies[i], t, w, wy) / variance


def lomb_scargle(t, magnitude, error, frequencies):
    w = error**-2 / np.sum(error**-2)
    y, out = magnitude - w @ magnitude, np.empty_like(frequencies)
    periodogram(t, w, w * y, frequencies, w @ y**2, out)
    return out, 1 / frequencies[out.argmax()]


@finite
def derivative_row(first, second, i, Ix, Iy, It):
    lo, hi = max(i - 1, 0), min(i + 1, len(first) - 1)
    a, b, scale = first[i], second[i], f32(0.5 / (hi - lo))
    for j in range(len(a)):
        Iy[j] = scale * (f32(first[hi, j]) + f32(second[hi, j]) - f32(first[lo, j]) - f32(second[lo, j]))
        It[j] = f32(b[j]) - f32(a[j])
    for j in range(len(a) - 2):
        Ix[j + 1] = f32(0.25) * (f32(a[j + 2]) + f32(b[j + 2]) - f32(a[j]) - f32(b[j]))
    for edge, j in ((0, 0), (-1, -2)):
        Ix[edge] = f32(0.5) * (f32(a[j + 1]) + f32(b[j + 1]) - f32(a[j]) - f32(b[j]))


@finite
def average_row(f, i, out):
    a, b, c = f[max(i - 1, 0)], f[i], f[min(i + 1, len(f) - 1)]
    for j in range(len(out) - 2):
        sides, corners = a[j + 1] + c[j + 1] + b[j] + b[j + 2], a[j] + a[j + 2] + c[j] + c[j + 2]
        out[j + 1] = f32(1 / 6) * sides + f32(1 / 12) * corners


@finite
def flow_row(flow, i, Ix, Iy, It, alpha2, u, v):
    average_row(flow[0], i, u)
    average_row(flow[1], i, v)
    for j in range(len(Ix)):
        x, y, p, q = Ix[j], Iy[j], u[j + 1], v[j + 1]
        misfit = (x * p + y * q + It[j]) / (alpha2 + x * x + y * y)
        u[j + 1], v[j + 1] = p - x * misfit, q - y * misfit
    u[0], u[-1], v[0], v[-1] = u[1], u[-2], v[1], v[-2]


@threaded
def relax_flow(first, second, alpha2, iterations, Ix, Iy, It, flow, new):
    for i in prange(len(first)):
        derivative_row(first, second, i64(i), Ix[i], Iy[i], It[i])
    for _ in range(iterations):
        for i in prange(len(first)):
            flow_row(flow, i64(i), Ix[i], Iy[i], It[i], alpha2, new[0, i], new[1, i])
        flow, new = new, flow
    return flow


def optical_flow(first, second, alpha, iterations):
    height, width = first.shape
    derivatives, flows = np.empty((3, height, width), f32), np.zeros((2, 2, height, width + 2), f32)
    flow = relax_flow(first, second, f32(alpha**2), iterations, *derivatives, *flows)
    return np.stack(flow[:, :, 1:-1], axis=-1)


@finite
def normalise(x, out):
    total = squares = f32(0)
    for c in range(len(x)):
        total += x[c]
    mean = total / f32(len(x))
    for c in range(len(x)):
        squares += (x[c] - mean) * (x[c] - mean)
    scale = f32(1) / math.sqrt(squares / f32(len(x)) + f32(1e-5))
    for c in range(len(x)):
        out[c] = (x[c] - mean) * scale


@finite
def softmax_columns(scores, bias, region, top, total):
    n, flat = len(scores), scores.ravel()
    for i in range(n):
        top[i], total[i] = -100, 0
    for j in range(n):
        for i in range(n):
            score = scores[j, i] + bias[j, i]
            scores[j, i] = score = score if region[i] == region[j] else f32(-100)
            top[i] = max(top[i], score)
    for j in range(n):
        for i in range(n):
            scores[j, i] -= top[i]
    for p in range(len(flat)):
        above, below = exp_fraction(max(flat[p], f32(-20)))
        flat[p] = above / below
    for j in range(n):
        for i in range(n):
            total[i] += scores[j, i]


@serial
def attend_windows(x, maps, bias, size, shift, lo, hi, out):
    """Each product is small enough that BLAS keeps it on the calling thread."""
    _, height, width, channels = x.shape
    heads, n, depth = len(bias), size * size, maps.shape[3]
    h, mixed, scores = np.empty((n, channels), f32), np.empty((n, channels), f32), np.empty((n, n), f32)
    qkv, part, top, total = np.empty((3, n, depth), f32), np.empty((n, depth), f32), np.empty(n, f32), np.empty(n, f32)
    rows, columns, region = np.empty(n, i64), np.empty(n, i64), np.empty(n, i32)
    for window in range(lo, hi):
        image, tile = divmod(window, height * width // n)
        down, across = divmod(tile, width // size)
        for p in range(n):
            i, j = down * size + p // size + shift, across * size + p % size + shift
            rows[p], columns[p], region[p] = i % height, j % width, (i >= height) + 2 * (j >= width)
            normalise(x[image, rows[p], columns[p]], h[p])
        for head in range(heads):
            for k in range(3):
                np.dot(h, maps[k, head], qkv[k])
            np.dot(qkv[1], qkv[0].T, scores)
            softmax_columns(scores, bias[head], region, top, total)
            np.dot(scores.T, qkv[2], part)
            for p in range(n):
                for c in range(depth):
                    mixed[p, u64(head * depth + c)] = part[p, c] / total[p]
        for head in range(heads):
            np.dot(mixed, maps[3, head], part)
            for p in range(n):
                old, new = (
                    x[image, rows[p], columns[p], head * depth :],
                    out[image, rows[p], columns[p], head * depth :],
                )
                for c in range(depth):
                    new[c] = old[c] + part[p, c]


@threaded
def attend(x, maps, bias, size, shift, windows, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, windows)
        attend_windows(x, maps, bias, size, shift, lo, hi, out)


def window_attention(x, gain, w_qkv, w_out, bias_table, size=7, shift=3):
    channels, heads, out = len(gain), bias_table.shape[1], np.empty_like(x)
    maps = np.hstack([gain[:, None] * w_qkv, w_out]).reshape(channels, 4, heads, -1).transpose(1, 2, 0, 3).copy()
    maps[0] *= (channels // heads) ** -0.5
    attend(x, maps, position_bias(bias_table, size).swapaxes(1, 2).copy(), size, shift, x[..., 0].size // size**2, out)
    return out


@finite
def solve_positive(A, x):
    """By L D L^T, in place."""
    n = len(x)
    for k in range(n):
        for i in range(k + 1, n):
            factor = A[k, i] / A[k, k]
            x[i] -= factor * x[k]
            for j in range(n):  # Whole rows vectorise.
                A[i, j] -= factor * A[k, j]
    for k in range(n - 1, -1, -1):
        x[k] = (x[k] - dot(A[k, k + 1 :], x[k + 1 :])) / A[k, k]


@serial
def fit_rows(indptr, indices, extra, Y, gram, first, X):
    rank, longest = Y.shape[1], np.diff(indptr).max()
    seen, weighted, A = np.empty((longest, rank)), np.empty((longest, rank)), np.empty((rank, rank))
    for row in range(first, len(X), CHUNKS):
        lo, count, x = indptr[row], indptr[row + 1] - indptr[row], X[row]
        x[:] = 0
        if count:
            for e in range(count):
                y, weight = Y[indices[lo + e]], extra[lo + e]
                for c in range(rank):
                    seen[e, c], weighted[e, c] = y[c], weight * y[c]
                    x[c] += (1 + weight) * y[c]
            np.dot(seen[:count].T, weighted[:count], A)
            add_multiple(A.ravel(), 1.0, gram.ravel())
            solve_positive(A, x)


@threaded
def fit_factors(indptr, indices, extra, Y, gram, X):
    for c in prange(CHUNKS):
        fit_rows(indptr, indices, extra, Y, gram, i64(c), X)


def implicit_feedback(user_ptr, items, user_plays, item_ptr, users, item_plays, Y, sweeps, alpha=4.0, ridge=1.0):
    X, Y, penalty = np.empty((len(user_ptr) - 1, Y.shape[1])), Y.copy(), ridge * np.eye(Y.shape[1])
    user_extra, item_extra = alpha * np.log1p(user_plays), alpha * np.log1p(item_plays)
    for _ in range(sweeps):
        fit_factors(user_ptr, items, user_extra, Y, Y.T @ Y + penalty, X)
        fit_factors(item_ptr, users, item_extra, X, X.T @ X + penalty, Y)
    return X, Y


LANES = 32  # Reads that are aligned side by side.
PHRED = 10 ** (np.arange(256) / -10)


@finite
def align_row(above, priors, haplotype, gap_open, gap_extend, row):
    """A row holds the match, insertion and deletion states of every lane, for each place in the haplotype."""
    for j in range(len(haplotype)):
        at, base = u64(3 * LANES * j), u64(haplotype[j]) * u64(LANES)
        for lane in range(LANES):
            m, i, d = at + u64(lane), at + u64(LANES + lane), at + u64(2 * LANES + lane)
            step = u64(3 * LANES)
            reached = (1 - 2 * gap_open) * above[m] + (1 - gap_extend) * (above[i] + above[d])
            match = priors[base + u64(lane)] * reached
            insertion = gap_open * above[m + step] + gap_extend * above[i + step]
            deletion = gap_open * row[m] + gap_extend * row[d]
            row[m + step], row[i + step], row[d + step] = match, insertion, deletion


@serial
def align_reads(reads, quality, haplotype, gap_open, gap_extend, out):
    n = len(haplotype)
    above, row, priors = np.zeros((n + 1, 3, LANES)), np.zeros((n + 1, 3, LANES)), np.ones((4, LANES))
    above[:, 2] = 1 / n
    for i in range(reads.shape[1]):
        for lane in range(len(reads)):
            error = PHRED[quality[lane, i]]
            for base in range(4):
                priors[base, lane] = 1 - error if base == reads[lane, i] else error / 3
        row[0] = 0
        align_row(above.ravel(), priors.ravel(), haplotype, gap_open, gap_extend, row.ravel())
        above, row = row, above
    for lane in range(len(reads)):
        total = 0.0
        for j in range(n):
            total += above[j + 1, 0, lane] + above[j + 1, 1, lane]
        out[lane] = math.log10(total)


@threaded
def read_likelihoods(reads, quality, haplotype, gap_open=1e-4, gap_extend=0.1):
    out = np.empty(len(reads))
    for group in prange((len(reads) + LANES - 1) // LANES):
        lo = i64(group) * LANES
        align_reads(reads[lo : lo + LANES], quality[lo : lo + LANES], haplotype, gap_open, gap_extend, out[lo:])
    return out


@serial
def reverse_bits(x):
    x = u32((x & u32(0x55555555)) << u32(1) | (x >> u32(1)) & u32(0x55555555))
    x = u32((x & u32(0x33333333)) << u32(2) | (x >> u32(2)) & u32(0x33333333))
    x = u32((x & u32(0x0F0F0F0F)) << u32(4) | (x >> u32(4)) & u32(0x0F0F0F0F))
    x = u32((x & u32(0x00FF00FF)) << u32(8) | (x >> u32(8)) & u32(0x00FF00FF))
    return u32(x << u32(16) | x >> u32(16))


@serial
def scramble_block(words, seeds, out):
    for p in range(len(out)):
        x = u32(words[p] + seeds[p])
        x = u32(x ^ x * u32(0x6C50B47C))
        x = u32(x ^ x * u32(0xB82F1E52))
        x = u32(x ^ x * u32(0xC7AFE638))
        x = u32(x ^ x * u32(0x8D22F6E6))
        out[p] = (reverse_bits(x) + 0.5) / 2**32


@serial
def sobol_range(directions, seeds, lo, hi, out):
    """Each point is one xor away from the last. Bits stay reversed until the end."""
    dims, block = directions.shape[1], len(seeds)
    mirrored, point, words = np.empty_like(directions), np.zeros(dims, u32), np.empty((block, dims), u32)
    for bit in range(32):
        for d in range(dims):
            mirrored[bit, d] = reverse_bits(directions[bit, d])
            point[d] ^= mirrored[bit, d] * ((lo ^ lo >> 1) >> bit & 1)
    for start in range(lo, hi, block):
        for i in range(block):
            bit = 0
            while (start + i) >> bit & 1:
                bit += 1
            for d in range(dims):
                words[i, d] = point[d]
                point[d] ^= mirrored[bit, d]
        scramble_block(words.ravel(), seeds.ravel(), out[start : min(start + block, hi)].ravel())


@threaded
def sobol_chunks(directions, seeds, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(out))
        sobol_range(directions, seeds, lo, hi, out)


def scrambled_sobol(directions, seeds, count):
    out = np.empty((count, len(seeds)))
    sobol_chunks(directions, np.tile(seeds, (64, 1)), out)
    return out
