"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, inlined, serial, threaded


@serial
def subtract_multiple(row, factor, v):
    for j in range(len(row)):
        row[j] -= factor * v[j]


@threaded
def combine_rows(H, k, v, parts):
    for c in prange(CHUNKS):  # Rows are dealt out in turn, so that each stays with its thread as the work shrinks.
        for i in range(np.int64(c), len(H), CHUNKS):
            if i > k:
                subtract_multiple(parts[c], -2 * v[i - k - 1], H[i, k:])


@threaded
def reflect_rows(H, k, v, combined):
    """Both reflections reach a row while it is in the cache."""
    for c in prange(CHUNKS):
        for i in range(np.int64(c), len(H), CHUNKS):
            if i > k:
                subtract_multiple(H[i, k:], v[i - k - 1], combined)
            tail = H[i, k + 1 :]
            subtract_multiple(tail, 2 * dot(tail, v), v)


@serial
def hessenberg_form(A):
    H, n = A.copy(), len(A)
    for k in range(n - 2):
        v = H[k + 1 :, k].copy()
        v[0] += math.copysign(math.sqrt(dot(v, v)), v[0])
        v /= math.sqrt(dot(v, v))
        parts = np.zeros((CHUNKS, n - k))
        combine_rows(H, k, v, parts)
        for c in range(1, CHUNKS):
            subtract_multiple(parts[0], -1.0, parts[c])
        reflect_rows(H, k, v, parts[0])
        H[k + 2 :, k] = v[1:]
    return H


@threaded
def elastic_step(vx, vz, sxx, szz, sxz, lam, mu, buoyancy, courant):
    nz, nx = vx.shape
    for i in prange(nz - 2):
        b, u, w = buoyancy[i + 1], vx[i + 1], vz[i + 1]
        xx, xz, xz_up, zz, zz_down = sxx[i + 1], sxz[i + 1], sxz[i], szz[i + 1], szz[i + 2]
        for j in range(nx - 2):
            u[j + 1] += courant * b[j + 1] * (xx[j + 2] - xx[j + 1] + xz[j + 1] - xz_up[j + 1])
        for j in range(nx - 2):
            w[j + 1] += courant * b[j + 1] * (xz[j + 1] - xz[j] + zz_down[j + 1] - zz[j + 1])
    for i in prange(nz - 2):
        xx, zz, xz, first, second = sxx[i + 1], szz[i + 1], sxz[i + 1], lam[i + 1], mu[i + 1]
        u, u_down, w, w_up = vx[i + 1], vx[i + 2], vz[i + 1], vz[i]
        for j in range(nx - 2):
            exx, ezz = u[j + 1] - u[j], w[j + 1] - w_up[j + 1]
            bulk, shear = first[j + 1] * (exx + ezz), 2 * second[j + 1]
            xx[j + 1] += courant * (bulk + shear * exx)
            zz[j + 1] += courant * (bulk + shear * ezz)
        for j in range(nx - 2):
            xz[j + 1] += courant * second[j + 1] * (u_down[j + 1] - u[j + 1] + w[j + 2] - w[j + 1])


@serial
def elastic_waves(prestress, lam, mu, buoyancy, wavelet, courant):
    nz, nx = prestress.shape
    vx, vz, sxz = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    sxx, szz, record = prestress.copy(), prestress.copy(), np.empty((len(wavelet), nx))
    for it in range(len(wavelet)):
        elastic_step(vx, vz, sxx, szz, sxz, lam, mu, buoyancy, courant)
        sxx[nz // 2, nx // 2] += wavelet[it]
        szz[nz // 2, nx // 2] += wavelet[it]
        for j in range(nx):
            record[it, j] = vz[2, j]
    return record, vx, vz


@serial
def leapfrog_level(p, old, q, new, factor, asselin):
    ny, nx = q.shape
    for i in range(ny):
        before, now, after = old[i], q[i], new[i]
        if 0 < i < ny - 1:
            ps, pc, pn, qs, qn = p[i - 1], p[i], p[i + 1], q[i - 1], q[i + 1]
            for j in range(nx - 2):
                c, e = j + 1, j + 2
                j1 = (pc[e] - pc[j]) * (qn[c] - qs[c]) - (pn[c] - ps[c]) * (now[e] - now[j])
                j2 = pc[e] * (qn[e] - qs[e]) - pc[j] * (qn[j] - qs[j])
                j2 += ps[c] * (qs[e] - qs[j]) - pn[c] * (qn[e] - qn[j])
                j3 = qn[c] * (pn[e] - pn[j]) - qs[c] * (ps[e] - ps[j])
                j3 += now[j] * (pn[j] - ps[j]) - now[e] * (pn[e] - ps[e])
                after[c] = before[c] - factor * (j1 + j2 + j3)
        else:
            for j in range(nx):
                after[j] = before[j]
        after[0], after[nx - 1] = after[nx - 2], after[1]
        for j in range(nx):
            before[j] = now[j] + asselin * (after[j] - 2 * now[j] + before[j])


@serial
def transport_level(p, start, factor, steps, asselin, out):
    old, q, new = start.copy(), start.copy(), np.empty_like(start)
    for _ in range(steps):
        leapfrog_level(p, old, q, new, factor, asselin)
        q, new = new, q
    for i in range(q.shape[0]):
        for j in range(q.shape[1]):
            out[i, j] = q[i, j]


@threaded
def vorticity_transport(psi, q0, dx, dt, steps, asselin=0.1):
    out = np.empty_like(q0)
    for level in prange(len(q0)):  # Levels never meet, so each takes all its steps within the cache.
        transport_level(psi[level], q0[level], dt / (6 * dx * dx), steps, asselin, out[level])
    return out


@finite
def crowding(x, y, px, py, h):
    total = 0.0
    for j in range(len(x)):
        gap = max(h * h - (px - x[j]) ** 2 - (py - y[j]) ** 2, 0.0)
        total += gap * gap * gap
    return total


@finite
def repulsion(x, y, term, px, py, own, h):
    ax, ay = 0.0, 0.0
    for j in range(len(x)):
        dx, dy = px - x[j], py - y[j]
        r = math.sqrt(dx * dx + dy * dy)
        overlap = max(h - r, 0.0)
        push = (own + term[j]) * overlap * overlap / (r + 1e-9)
        ax += push * dx
        ay += push * dy
    return ax, ay


@threaded
def fluid_drop(pos, vel, mass, h, dt, steps, stiffness=2.0, drag=0.5):
    n = len(pos)
    x, y, rho, term = pos[:, 0].copy(), pos[:, 1].copy(), np.empty(n), np.empty(n)
    for _ in range(steps):
        for i in prange(n):
            rho[i] = mass * 4 / (math.pi * h**8) * crowding(x, y, x[i], y[i], h)
            term[i] = stiffness / rho[i]
        for i in prange(n):
            ax, ay = repulsion(x, y, term, x[i], y[i], term[i], h)
            strength = mass * 30 / (math.pi * h**5)
            vel[i, 0] += dt * (strength * ax - (x[i] - 0.5) - drag * vel[i, 0])
            vel[i, 1] += dt * (strength * ay - (y[i] - 0.5) - drag * vel[i, 1])
        for i in range(n):
            pos[i, 0] = x[i] = x[i] + dt * vel[i, 0]
            pos[i, 1] = y[i] = y[i] + dt * vel[i, 1]
    return rho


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


@finite
def depthwise_image(x, taps, shift, y):
    """`taps` and `shift` are tiled along a row, which makes each row one long loop. Returns the channels' means."""
    height, width, channels = x.shape
    run, source, target = width * channels, x.reshape(height, -1), y.reshape(height, -1)
    padded, totals = np.zeros(run + 2 * channels, f32), np.zeros(run, f32)
    west, centre, east = padded[:run], padded[channels:], padded[2 * channels :]
    for i in range(height):
        out = target[i]
        for j in range(run):
            out[j] = shift[j]
        for a in range(max(1 - i, 0), min(height + 1 - i, 3)):
            row, first, second, third = source[i + a - 1], taps[a, 0], taps[a, 1], taps[a, 2]
            for j in range(run):
                centre[j] = row[j]
            for j in range(run):
                out[j] += west[j] * first[j] + centre[j] * second[j] + east[j] * third[j]
        for j in range(run):
            out[j] = min(max(out[j], f32(0)), f32(6))
            totals[j] += out[j]
    return totals.reshape(width, channels).sum(axis=0) / f32(height * width)


@threaded
def depthwise_images(x, taps, shift, y, means):
    for n in prange(len(x)):
        means[n] = depthwise_image(x[n], taps, shift, y[n])


@serial
def gated_pointwise(x, gate, pointwise, y):
    """The gate scales the small matrix instead of the image. BLAS brings its own threads."""
    channels = len(pointwise)
    product = np.empty((x[0].size // channels, channels), f32)
    for n in range(len(x)):
        np.dot(y[n].reshape(-1, channels), gate[n].reshape(-1, 1) * pointwise, product)
        skip, mixed, out = x[n].ravel(), product.ravel(), y[n].reshape(-1)
        for j in range(len(out)):
            out[j] = skip[j] + mixed[j]


def separable_block(x, depthwise, scale, shift, squeeze, excite, pointwise):
    y, means, width = np.empty_like(x), np.empty((len(x), x.shape[3]), f32), x.shape[2]
    depthwise_images(x, np.tile(depthwise * scale, width), np.tile(shift, width), y, means)
    gated_pointwise(x, 1 / (1 + np.exp(-np.maximum(means @ squeeze, 0) @ excite)), pointwise, y)
    return y


@njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Rows are too short for vector gathers.
def ellpack_jacobi(values, columns, diagonal, b, tol, max_iter=200):
    x, fresh, goal = np.zeros_like(b), np.empty_like(b), tol * math.sqrt(dot(b, b))
    for sweeps in range(max_iter):
        size = 0.0
        for i in prange(len(b)):
            residual = b[i] - diagonal[i] * x[i]
            for k in range(values.shape[1]):
                residual -= values[i, k] * x[np.uint32(columns[i, k])]
            fresh[i] = x[i] + 0.8 * residual / diagonal[i]
            size += residual * residual
        if math.sqrt(size) < goal:
            break
        x, fresh = fresh, x
    return x, sweeps


@serial
def knapsack(weights, values, capacity):
    n = len(weights)
    row, fresh = np.zeros(capacity + 1, np.int64), np.empty(capacity + 1, np.int64)
    taken = np.empty((n, capacity + 1), np.bool_)  # Two rows of values and the decisions stand for the table.
    for i in range(n):
        w, value = weights[i], values[i]
        for j in range(w):
            fresh[j], taken[i, j] = row[j], False
        without, out, took = row[w:], fresh[w:], taken[i, w:]
        for j in range(len(out)):
            kept, packed = without[j], row[j] + value
            out[j], took[j] = max(kept, packed), packed > kept
        row, fresh = fresh, row
    chosen, room = np.zeros(n, np.bool_), capacity
    for i in range(n - 1, -1, -1):
        if taken[i, room]:
            chosen[i] = True
            room -= weights[i]
    return row[capacity], chosen


@inlined
def count_bits(v):
    """LLVM recognises this, and uses the processor's own instruction."""
    v = v - ((v >> np.uint64(1)) & np.uint64(0x5555555555555555))
    v = (v & np.uint64(0x3333333333333333)) + ((v >> np.uint64(2)) & np.uint64(0x3333333333333333))
    v = (v + (v >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (v * np.uint64(0x0101010101010101)) >> np.uint64(56)


@serial
def nearest_descriptor(query, library):
    (a, b, c, d), least, which = query, np.uint64(257), 0
    for j in range(len(library) // 4):
        distance = count_bits(a ^ library[4 * j]) + count_bits(b ^ library[4 * j + 1])
        distance += count_bits(c ^ library[4 * j + 2]) + count_bits(d ^ library[4 * j + 3])
        if distance < least:
            least, which = distance, j
    return which, least


@threaded
def match_descriptors(queries, library):
    if queries.shape[1] != 4:
        raise ValueError("expected descriptors of 256 bits")
    nearest, distances, words = np.empty(len(queries), np.int64), np.empty(len(queries), np.uint64), library.ravel()
    for i in prange(len(queries)):
        nearest[i], distances[i] = nearest_descriptor(queries[i], words)
    return nearest, distances
