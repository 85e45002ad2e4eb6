"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, inlined, serial, threaded

u64 = np.uint64


@serial
def rotate_rows(row, x, c, s, fade):
    for j in range(len(row)):
        a, b = row[j], x[j]
        row[j], x[j] = (c * fade) * a + s * b, c * b - (s * fade) * a


@serial
def cholesky_update(R, observations, forgetting=0.99):
    """A row of the factor meets every observation while it is in the cache."""
    R, X, fade, log_det = R.copy(), observations.copy(), math.sqrt(forgetting), 0.0
    for k in range(len(R)):
        diagonal, row = R[k, k], R[k, k + 1 :]
        for i in range(len(X)):
            a, b = fade * diagonal, X[i, k]
            diagonal = math.sqrt(a * a + b * b)
            rotate_rows(row, X[i, k + 1 :], a / diagonal, b / diagonal, fade)
        R[k, k] = diagonal
        log_det += 2 * math.log(diagonal)
    return R, log_det


@inlined
def wrap_row(z, i):
    z[i, 0], z[i, -1] = z[i, -2], z[i, 1]


@serial
def potential_row(c, up, i, down, well, stiffness, mu):
    for j in range(c.shape[1] - 2):
        here = c[i, j + 1]
        laplacian = c[up, j + 1] + c[down, j + 1] + c[i, j] + c[i, j + 2] - 4 * here
        mu[i, j + 1] = well * here * (1 - here) * (1 - 2 * here) - stiffness * laplacian
    wrap_row(mu, i)


@inlined
def inflow(c, mu, other_c, other_mu):
    """Four times the flux through a face."""
    twice = c + other_c
    return twice * (2 - twice) * (other_mu - mu)


@serial
def alloy_row(c, mu, up, i, down, rate, out):
    for j in range(c.shape[1] - 2):
        a, m = c[i, j + 1], mu[i, j + 1]
        along = inflow(a, m, c[i, j], mu[i, j]) + inflow(a, m, c[i, j + 2], mu[i, j + 2])
        across = inflow(a, m, c[up, j + 1], mu[up, j + 1]) + inflow(a, m, c[down, j + 1], mu[down, j + 1])
        out[i, j + 1] = a + rate * (along + across)
    wrap_row(out, i)


@threaded
def alloy_step(c, mu, out, well, stiffness, rate):
    n = len(c)
    for i in prange(n):
        potential_row(c, np.int64(i) - 1, np.int64(i), (np.int64(i) + 1) % n, well, stiffness, mu)
    for i in prange(n):
        alloy_row(c, mu, np.int64(i) - 1, np.int64(i), (np.int64(i) + 1) % n, rate, out)


@serial
def cahn_hilliard(c, dx, dt, steps, kappa=0.5, barrier=1.0):
    now = np.concatenate((c[:, -1:], c, c[:, :1]), axis=1)  # Each row has a periodic ghost cell at both ends.
    mu, after = np.empty_like(now), np.empty_like(now)
    for _ in range(steps):
        alloy_step(now, mu, after, 2 * barrier, kappa / dx**2, 0.25 * dt / dx**2)
        now, after = after, now
    return now[:, 1:-1].copy()


@serial
def transport_slice(t, p, u, v, dsigma, i, scale, dt, work, new_t, new_p):
    """One row of every level. `t` and `p` have ghost cells at both ends of a row."""
    nz, ny, nx = u.shape[0], u.shape[1], v.shape[2]
    north, south = max(i - 1, 0), min(i + 1, ny - 1)
    px, pn, ps, tendency, W, Fz, inverse = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    convergence, heating = work[7 : 7 + nz], work[7 + nz :]
    for j in range(nx + 1):
        px[j], tendency[j], W[j], Fz[j] = scale * (p[i, j] + p[i, j + 1]), 0.0, 0.0, 0.0
    for j in range(nx):
        pn[j], ps[j] = scale * (p[north, j + 1] + p[i, j + 1]), scale * (p[south, j + 1] + p[i, j + 1])
    for k in range(nz):
        depth = dsigma[k]
        for j in range(nx):
            a, b, c, d = u[k, i, j] * px[j], u[k, i, j + 1] * px[j + 1], v[k, i, j] * pn[j], v[k, i + 1, j] * ps[j]
            net = a - b + c - d
            carried = a * t[k, i, j] - b * t[k, i, j + 2] + c * t[k, north, j + 1] - d * t[k, south, j + 1]
            convergence[k, j], heating[k, j] = net, 0.5 * (carried + net * t[k, i, j + 1])
        for j in range(nx):
            tendency[j] += depth * convergence[k, j]
    for j in range(nx):
        new_p[i, j + 1] = p[i, j + 1] + dt * tendency[j]
        inverse[j] = 1 / new_p[i, j + 1]
    new_p[i, 0], new_p[i, -1] = new_p[i, 1], new_p[i, -2]
    for k in range(nz):
        depth, below, half = dsigma[k], min(k + 1, nz - 1), 0.5 if k < nz - 1 else 0.0
        for j in range(nx):
            W[j] += (convergence[k, j] - tendency[j]) * depth
        for j in range(nx):
            flux = W[j] * half * (t[k, i, j + 1] + t[below, i, j + 1])
            total = heating[k, j] - (flux - Fz[j]) * (1 / depth)
            Fz[j], new_t[k, i, j + 1] = flux, (p[i, j + 1] * t[k, i, j + 1] + dt * total) * inverse[j]
        new_t[k, i, 0], new_t[k, i, -1] = new_t[k, i, 1], new_t[k, i, -2]


@threaded
def sigma_step(t, p, u, v, dsigma, dx, dt, new_t, new_p):
    for c in prange(CHUNKS):
        work = np.empty((7 + 2 * len(t), u.shape[2]))
        lo, hi = chunk(c, len(p))
        for i in range(lo, hi):
            transport_slice(t, p, u, v, dsigma, i, 0.5 / dx, dt, work, new_t, new_p)


def sigma_transport(theta, ps, u, v, dsigma, dx, dt, steps):
    t, p = np.pad(theta, ((0, 0), (0, 0), (1, 1)), mode="edge"), np.pad(ps, ((0, 0), (1, 1)), mode="edge")
    new_t, new_p = np.empty_like(t), np.empty_like(p)
    for _ in range(steps):
        sigma_step(t, p, u, v, dsigma, dx, dt, new_t, new_p)
        t, p, new_t, new_p = new_t, new_p, t, p
    return t[..., 1:-1], p[:, 1:-1]


@finite
def dragged_velocity(p, f, i, a):
    vx = vy = vz = 0.0
    for j in range(p.shape[1]):
        dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
        r = math.sqrt(dx * dx + dy * dy + dz * dz + 1e-24)
        inverse = 1 / r
        q, overlap = a * inverse, r * (3 / (32 * a))
        isotropic = q * (0.75 + 0.5 * q * q) if r > 2 * a else 1 - 3 * overlap
        radial = q * (0.75 - 1.5 * q * q) if r > 2 * a else overlap
        along = radial * (dx * f[0, j] + dy * f[1, j] + dz * f[2, j]) * inverse * inverse
        vx += isotropic * f[0, j] + along * dx
        vy += isotropic * f[1, j] + along * dy
        vz += isotropic * f[2, j] + along * dz
    return vx, vy, vz


@threaded
def sphere_velocities(p, f, a, out):
    for i in prange(p.shape[1]):
        out[0, i], out[1, i], out[2, i] = dragged_velocity(p, f, i, a)


@serial
def settling_spheres(pos, force, radius, dt, steps, viscosity=0.05):
    p, f = pos.T.copy(), force.T.copy() / (6 * math.pi * viscosity * radius)
    velocity, previous = np.zeros_like(p), np.zeros_like(p)
    for step in range(steps):
        velocity, previous = previous, velocity
        sphere_velocities(p, f, radius, velocity)
        lag = 0.5 if step else 0.0
        for d in range(3):
            for i in range(len(pos)):
                p[d, i] += dt * ((1 + lag) * velocity[d, i] - lag * previous[d, i])
    return p.T.copy(), velocity.sum(axis=1) / len(pos)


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


@finite
def attend(h, own, other, neighbours, slope, out):
    (heads, width), degree = h.shape[1:], neighbours.shape[1]
    if degree % 4:
        raise ValueError("expected neighbours in fours")
    weights, negative = np.empty((heads, degree), f32), np.empty(heads * width, np.uint32)
    for i in range(len(out)):
        for head in range(heads):
            top, total = f32(-1e30), f32(0)
            for k in range(degree):
                score = own[i, head] + other[u64(neighbours[i, k]), head]
                weights[head, k] = score if score > 0 else slope * score
                top = max(top, weights[head, k])
            for k in range(degree):
                weights[head, k] = math.exp(weights[head, k] - top)
                total += weights[head, k]
            for k in range(degree):
                weights[head, k] /= total
        row = out[i].reshape(-1)
        row[:] = 0
        for k in range(0, degree, 4):
            near = neighbours[i]
            n0, n1, n2, n3 = u64(near[k]), u64(near[k + 1]), u64(near[k + 2]), u64(near[k + 3])
            for head in range(heads):
                w0, w1, w2, w3 = weights[head, k], weights[head, k + 1], weights[head, k + 2], weights[head, k + 3]
                for d in range(width):
                    pair = w0 * h[n0, head, d] + w1 * h[n1, head, d]
                    out[i, head, d] += pair + w2 * h[n2, head, d] + w3 * h[n3, head, d]
        count = u64(0)
        for d in range(len(row)):  # Listing the negative elements first avoids a branch that cannot be predicted.
            negative[count] = d
            count += u64(row[d] <= 0)
        for k in range(count):
            row[negative[k]] = math.exp(row[negative[k]]) - f32(1)


@serial
def project_nodes(x, W, a_self, a_other, h, own, other):
    block = 32  # Small enough for the cache, and for BLAS to leave its own threads asleep.
    for lo in range(0, len(x), block):
        hi = min(lo + block, len(x))
        np.dot(x[lo:hi], W, h[lo:hi].reshape(hi - lo, -1))
        for i in range(lo, hi):
            for head in range(h.shape[1]):
                a = b = f32(0)
                for d in range(h.shape[2]):
                    a += h[i, head, d] * a_self[head, d]
                    b += h[i, head, d] * a_other[head, d]
                own[i, head], other[i, head] = a, b


@threaded
def attend_all(x, neighbours, W, a_self, a_other, slope, h, out):
    own, other = np.empty(h.shape[:2], f32), np.empty(h.shape[:2], f32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(h))
        project_nodes(x[lo:hi], W, a_self, a_other, h[lo:hi], own[lo:hi], other[lo:hi])
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(h))
        attend(h, own[lo:hi], other, neighbours[lo:hi], slope, out[lo:hi])


def graph_attention(x, neighbours, W, a_self, a_other, slope=0.2):
    shape = len(x), *a_self.shape
    h, out = np.empty(shape, f32), np.empty(shape, f32)  # NumPy asks for huge pages, and Numba does not.
    attend_all(x, neighbours, W, a_self, a_other, f32(slope), h, out)
    return out.reshape(len(x), -1)


PROBES = 8


@serial
def recur_rows(indptr, indices, data, probes, now, before, factor, lo, hi):
    """Overwrites `before` with the next term, and returns its product with the probes."""
    for i in range(u64(lo), u64(hi)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        for link in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            w, j = data[link], u64(indices[link])
            s0, s1, s2, s3 = s0 + w * now[j, 0], s1 + w * now[j, 1], s2 + w * now[j, 2], s3 + w * now[j, 3]
            s4, s5, s6, s7 = s4 + w * now[j, 4], s5 + w * now[j, 5], s6 + w * now[j, 6], s7 + w * now[j, 7]
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for k in range(PROBES):
            before[i, k] = factor * sums[k] - before[i, k]
    return dot(probes[lo:hi].ravel(), before[lo:hi].ravel())


@threaded
def next_moment(indptr, indices, data, probes, now, before, factor):
    total = 0.0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(now))
        total += recur_rows(indptr, indices, data, probes, now, before, factor, lo, hi)
    return total / probes.size


@serial
def chebyshev_moments(indptr, indices, data, probes, count):
    if probes.shape[1] != PROBES:
        raise ValueError("expected eight probes")
    moments, before, now = np.empty(count), np.zeros_like(probes), probes.copy()
    moments[0] = dot(probes.ravel(), probes.ravel()) / probes.size
    for m in range(1, count):
        moments[m] = next_moment(indptr, indices, data, probes, now, before, 2.0 if m > 1 else 1.0)
        before, now = now, before
    angle = np.pi * np.arange(count) / (count + 1)
    jackson = (count + 1 - np.arange(count)) * np.cos(angle) + np.sin(angle) / np.tan(np.pi / (count + 1))
    return moments * jackson / (count + 1)


@finite
def shortest_tour(distance):
    """Walks the set bits alone, and finds each parent again on the way back instead of storing them all."""
    n = len(distance) - 1
    everything, cost, arrive = (1 << n) - 1, np.empty((1 << n, n)), distance.T.copy()
    lowest = np.zeros(1 << n, np.uint8)  # The first city of each subset.
    for city in range(n):
        cost[1 << city, city], lowest[1 << city :: 2 << city] = distance[n, city], city
    for visited in range(1, everything):
        free = everything ^ visited
        while free:
            city, rest, best = lowest[u64(free)], visited, 1e308
            while rest:
                last = lowest[u64(rest)]
                best = min(best, cost[u64(visited), last] + arrive[city, last])
                rest &= rest - 1
            cost[u64(visited | (free & -free)), city] = best
            free &= free - 1
    tour, visited, city = np.full(n + 1, n), everything, n
    for stop in range(n, 0, -1):
        best = 1e308
        for last in range(n):
            if visited >> last & 1 and cost[visited, last] + arrive[city, last] < best:
                best, tour[stop] = cost[visited, last] + arrive[city, last], last
        city = tour[stop]
        visited ^= 1 << city
    return cost[everything, tour[n]] + distance[tour[n], n], tour


@serial
def least_hashes(keys, precision, least):
    shift, low = u64(64 - precision), u64((1 << (64 - precision)) - 1)
    least[:] = ~u64(0)
    for i in range(len(keys)):
        h = (keys[i] ^ (keys[i] >> u64(33))) * u64(0xFF51AFD7ED558CCD)
        h = (h ^ (h >> u64(33))) * u64(0xC4CEB9FE1A85EC53)
        h ^= h >> u64(33)
        least[h >> shift] = min(least[h >> shift], h & low)


@threaded
def hash_parts(keys, precision, parts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(keys))
        least_hashes(keys[lo:hi], precision, parts[c])


@serial
def hyperloglog(keys, precision=12):
    """The least hash in a bucket has the most leading zeros, so they are counted once for each bucket."""
    m = 1 << precision
    parts, registers, total, empty = np.empty((CHUNKS, m), u64), np.zeros(m, np.uint8), 0.0, 0
    hash_parts(keys, precision, parts)
    for c in range(1, CHUNKS):
        for j in range(m):
            parts[0, j] = min(parts[0, j], parts[c, j])
    for j in range(m):
        rank = 0
        if parts[0, j] != ~u64(0):
            rank = 1
            while rank <= 64 - precision and not parts[0, j] >> u64(64 - precision - rank):
                rank += 1
        registers[j] = rank
        total += 1 / (1 << rank)
        empty += rank == 0
    estimate = 0.7213 / (1 + 1.079 / m) * m * m / total
    return m * math.log(m / empty) if estimate < 2.5 * m and empty else estimate, registers
