"""Ports of the programs in `benchmarks.unseen`."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    add_multiple,
    aligned_empty,
    aligned_zeros,
    decay,
    exp32,
    exp_fraction,
    f32,
    finite,
    i32,
    i64,
    leaf,
    logarithm,
    offset_zeros,
    ordered,
    round_up,
    serial,
    share,
    thread_pools,
    threaded,
    u64,
    unlocked,
    unrolled,
)
from benchmarks.unseen import LANE_OFFSETS, ROUND_CONSTANTS


@leaf
def flip_field(G, k, factor, pivot, backwards):
    """Four rows at a time. Each pass starts among the rows that the last one left in the cache."""
    for j in range(len(pivot)):
        pivot[j] = factor * G[k, j]
    G[k, k] -= 1
    for step in range(0, len(G), 4):
        i = len(G) - 4 - step if backwards else step
        p, q, r, s = G[i], G[i + 1], G[i + 2], G[i + 3]
        a, b, c, d = p[k], q[k], r[k], s[k]
        for j in range(len(pivot)):
            value = pivot[j]
            p[j], q[j], r[j], s[j] = p[j] + a * value, q[j] + b * value, r[j] + c * value, s[j] + d * value
    G[k, k] += 1


@serial
def sweep_fields(G, fields, draws, coupling):
    n, pivots, backwards = len(fields), aligned_empty((2, G.shape[2])), False
    mean, double = np.zeros((2, n, n)), np.zeros(len(draws))
    for sweep in range(len(draws)):
        for k in range(n):
            up, down = math.expm1(-2 * coupling * fields[k]), math.expm1(2 * coupling * fields[k])
            ratio_up, ratio_down = 1 + (1 - G[0, k, k]) * up, 1 + (1 - G[1, k, k]) * down
            odds = ratio_up * ratio_down
            if draws[sweep, k] < odds / (1 + odds):
                factors = (up / ratio_up, down / ratio_down)
                for turn in range(2):
                    spin = i64(turn) ^ backwards
                    flip_field(G[spin], k, factors[spin], pivots[spin], backwards)
                fields[k], backwards = -fields[k], not backwards
        for i in range(n):
            double[sweep] += (1 - G[0, i, i]) * (1 - G[1, i, i]) / n
            for spin in range(2):
                for j in range(n):
                    mean[spin, i, j] += G[spin, i, j] / len(draws)
    return mean, double


def hirsch_fye(bare, fields, draws, interaction=2.5, dtau=0.25):
    n, coupling = len(fields), math.acosh(math.exp(dtau * interaction / 2))
    G, eye = aligned_zeros((2, (n + 3) // 4 * 4, (n + 15) // 16 * 16)), np.eye(n)
    with thread_pools().limit(limits=1, user_api="blas"):
        for spin, c in enumerate((coupling, -coupling)):
            G[spin, :n, :n] = np.linalg.solve(eye + (eye - bare) * np.expm1(c * fields), bare)
    return sweep_fields(G, fields, draws, coupling)


STIFFNESS, STEEPENING, DAMPING, AXIAL, RADIAL, TENSION, SQUARES = range(7)


@leaf
def advance_row(south, p, north, out, medium, axial_south, by_r, n):
    """`out` holds the pressure of the step before. Column 0 is a ghost, whose face is closed."""
    for w in range(n):
        j, e = w + 1, w + 2
        here, steepening = p[j], medium[STEEPENING, j]
        radial = medium[RADIAL, j] * (p[e] - here) - medium[RADIAL, w] * (here - p[w])
        axial = medium[AXIAL, j] * (north[j] - here) - axial_south[j] * (here - south[j])
        rise = here - out[j]
        force = medium[STIFFNESS, j] * (axial + radial * by_r[j]) + rise * (steepening * rise - medium[DAMPING, j])
        out[j] = here + rise + force / (1 - steepening * here)


@leaf
def finish_row(p, out, mur, medium, nr):
    out[nr] = p[nr - 1] + mur * (out[nr - 1] - p[nr])
    for w in range(len(p) - 8):
        value = out[w + 1]
        medium[TENSION, w + 1] = max(medium[TENSION, w + 1], -value) + 0.0
        medium[SQUARES, w + 1] += value * value


@leaf
def advance_band(lo, hi, p, out, media, mur, by_r):
    nz, nr = mur.shape
    for i in range(lo, hi):
        advance_row(p[i - 1], p[i], p[i + 1], out[i], media[i], media[i - 1, AXIAL], by_r, p.shape[1] - 8)
        for edge, inner in ((0, 1), (nz - 1, nz - 2)):
            if i == inner:
                for j in range(1, nr):
                    out[edge, j] = p[i, j] + mur[edge, j - 1] * (out[i, j] - p[edge, j])
                finish_row(p[edge], out[edge], mur[edge, nr - 1], media[edge], nr)
        finish_row(p[i], out[i], mur[i, nr - 1], media[i], nr)


@finite
def tabulate_tissue(speed, density, nonlinearity, absorption, dt, media):
    nz, nr = speed.shape
    for i in range(nz):
        medium, north = media[i], density[min(i + 1, nz - 1)]
        for j in range(nr - 1):
            stiffness = density[i, j] * speed[i, j] ** 2
            medium[STIFFNESS, j + 1], medium[STEEPENING, j + 1] = (
                dt * dt * stiffness,
                2 * nonlinearity[i, j] / stiffness,
            )
            medium[DAMPING, j + 1] = 2 * dt * absorption[i, j] * speed[i, j]
            medium[AXIAL, j + 1] = 2 / (density[i, j] + north[j])
            medium[RADIAL, j + 1] = 2 * (j + 1) / (density[i, j] + density[i, j + 1])
    return (speed * dt - 1) / (speed * dt + 1)


@threaded
def propagate(waves, media, mur, by_r, steps, parts):
    for step in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, len(mur) - 2)
            advance_band(lo + 1, hi + 1, waves[step & 1], waves[~step & 1], media, mur, by_r)


def focused_ultrasound(p, before, speed, density, nonlinearity, absorption, steps, dt=0.4):
    nz, nr = p.shape
    wide, real = (nr + 7) // 8 * 8 + 8, np.s_[1 : nr + 1]
    waves, media, by_r = offset_zeros(2, nz, wide), offset_zeros(nz, SQUARES + 1, wide), offset_zeros(wide)
    waves[0, :, real], waves[1, :, real], by_r[real] = p, before, 1 / (np.arange(nr) + 0.5)
    mur = tabulate_tissue(speed, density, nonlinearity, absorption, dt, media)
    propagate(waves, media, mur, by_r, steps, get_num_threads())
    heat = 2 * dt * absorption * media[:, SQUARES, real] / (density * speed)
    return waves[steps & 1, :, real].copy(), media[:, TENSION, real].copy(), heat


@unrolled
def buoyancy(T, S):
    return 9.81 * ((1.7e-4 + 5e-6 * (T - 10)) * (T - 10) - 7.6e-4 * (S - 35))


@leaf
def find_mixed_layer(T, S, j, dz, threshold, depth, mean, limit):
    """A column's limit becomes huge at the base of its mixed layer."""
    t, s = T[0, j], S[0, j]
    for i in range(len(depth)):
        depth[i], mean[i], limit[i] = 0, 0, buoyancy(t[i], s[i]) - threshold
    for k in range(len(dz)):
        t, s, thickness, count = T[k, j], S[k, j], dz[k], 0
        for i in range(len(depth)):
            b = buoyancy(t[i], s[i])
            mixed = b > limit[i]
            weight = thickness * mixed
            depth[i], mean[i], limit[i] = depth[i] + weight, mean[i] + weight * b, max(limit[i], 1e300 * (0.5 - mixed))
            count += mixed
        if count == 0:
            break
    for i in range(len(depth)):
        mean[i] /= depth[i]


@leaf
def face_strengths(depth, next_depth, mean, next_mean, gain, n, work):
    for i in range(n):
        h = 0.5 * (depth[i] + next_depth[i])
        work[0, i], work[1, i] = gain * h * h * (next_mean[i] - mean[i]), 2 / h


@leaf
def cross_faces(work, z, by_dz, upper, t, next_t, s, next_s, n, out):
    """The streamfunction below a layer, and the fluxes of heat and salt within it."""
    for i in range(n):
        shape = min((1 - z * work[1, i]) ** 2, 1.0)
        out[0, i] = work[0, i] * (1 - shape) * (1 + 5 / 21 * shape)
    for i in range(n):
        u, a, b, c, d = (upper[i] - out[0, i]) * by_dz, t[i], next_t[i], s[i], next_s[i]
        out[1, i], out[2, i] = u * (a if u > 0 else b), u * (c if u > 0 else d)


@leaf
def north_faces(T, S, j, dz, z, depth, mean, frequency, gain, work, slab):
    """Layer `k` goes to `slab[k + 1]`."""
    nz, ny, nx = T.shape
    if j < 0 or j == ny - 1:
        slab[:] = 0
        return
    face_strengths(depth[j], depth[j + 1], mean[j], mean[j + 1], 2 * gain / (frequency[j] + frequency[j + 1]), nx, work)
    for k in range(nz):
        cross_faces(work, z[k], 1 / dz[k], slab[k, 0], T[k, j], T[k, j + 1], S[k, j], S[k, j + 1], nx, slab[k + 1])


@leaf
def apply_fluxes(q, below, w, east, south, north, down, by_dx, by_dz):
    for i in range(len(q)):
        here, there = q[i], below[i]
        flux = w[i] * (here if w[i] > 0 else there)
        q[i] = here - by_dx * (east[i + 1] - east[i] + north[i] - south[i]) - by_dz * (flux - down[i])
        down[i] = flux


@leaf
def overturn_row(T, S, j, dz, z, south, north, work, faces, dx, dt):
    """`faces` has the eastern faces of two layers, twice: from the wall, and from the first that is open."""
    (nz, _, nx), (walled, opened), w = T.shape, faces, work[2]
    work[3:5], walled[1, 0] = 0, 0
    for k in range(nz):
        t, s, east, under = T[k, j], S[k, j], walled[k & 1], min(k + 1, nz - 1)
        cross_faces(work, z[k], 1 / dz[k], opened[~k & 1, 0], t, t[1:], s, s[1:], nx - 1, opened[k & 1])
        a, b = south[k + 1], north[k + 1]
        for i in range(nx):
            w[i] = (east[0, i + 1] - east[0, i] + b[0, i] - a[0, i]) / dx
        apply_fluxes(t, T[under, j], w, east[1], a[1], b[1], work[3], dt / dx, dt / dz[k])
        apply_fluxes(s, S[under, j], w, east[2], a[2], b[2], work[4], dt / dx, dt / dz[k])


@finite
def overturn_band(lo, hi, T, S, dz, z, depth, mean, frequency, first, last, slabs, work, constants, more):
    (dx, dt, gain, threshold), south, nx, wide = constants, first, T.shape[2], work.shape[1]
    flat = aligned_empty((6 * wide + 8,))
    flat[:] = 0
    faces = flat[7 : 7 + 6 * wide].reshape(2, 3, wide), flat[8:].reshape(2, 3, wide)
    for j in range(lo, hi):
        north = slabs[j & 1] if j + 1 < hi else last
        if j + 1 < hi:
            north_faces(T, S, j, dz, z, depth, mean, frequency, gain, work, north)
        face_strengths(depth[j], depth[j, 1:], mean[j], mean[j, 1:], gain / frequency[j], nx - 1, work)
        overturn_row(T, S, j, dz, z, south, north, work, faces, dx, dt)
        if more:
            find_mixed_layer(T, S, j, dz, threshold, depth[j], mean[j], work[0])
        south = north


@threaded
def overturn(T, S, dz, z, depth, mean, frequency, seams, slabs, works, steps, dx, dt, gain, threshold):
    """Each thread passes once a step over its band of rows. The fluxes between the bands go first."""
    parts, ny = len(works), len(depth)
    for part in prange(parts):
        lo, hi = share(part, parts, ny)
        for j in range(lo, hi):
            find_mixed_layer(T, S, j, dz, threshold, depth[j], mean[j], works[part, 0])
    for step in range(steps):
        for band in range(1, parts):
            north_faces(T, S, band * ny // parts - 1, dz, z, depth, mean, frequency, gain, works[0], seams[band])
        for part in prange(parts):
            (lo, hi), constants, more = share(part, parts, ny), (dx, dt, gain, threshold), step + 1 < steps
            first, last, own, work = seams[part], seams[i64(part) + 1], slabs[part], works[part]
            overturn_band(lo, hi, T, S, dz, z, depth, mean, frequency, first, last, own, work, constants, more)


def restratification(T, S, dz, coriolis, steps=6, dx=1e4, dt=1800.0, efficiency=0.06, front=2e3, threshold=3e-4):
    nz, ny, nx = T.shape
    parts, wide, depth, mean = min(get_num_threads(), ny), nx // 8 * 8 + 8, np.empty((ny, nx)), np.empty((ny, nx))
    z, frequency = np.cumsum(dz), np.hypot(coriolis, 1 / 86400)
    z[-1] *= 2  # Below every mixed layer, so that nothing crosses the floor.
    work = map(aligned_zeros, ((parts + 1, nz + 1, 3, wide), (parts, 2, nz + 1, 3, wide), (parts, 5, wide)))
    overturn(T, S, dz, z, depth, mean, frequency, *work, steps, dx, dt, efficiency / front, threshold)
    return depth


@leaf
def overlap_row(state, i, width, out):
    x, y, z, present, spread = state[0], state[1], state[2], state[3], -1 / (4 * width)
    a, b, c, scale, total = x[i], y[i], z[i], 1 / (0.16 * (4 * np.pi * width) ** 1.5), 0.0
    for j in range(len(out)):
        out[j] = spread * ((a - x[j]) ** 2 + (b - y[j]) ** 2 + (c - z[j]) ** 2)
    for j in range(len(out)):
        out[j] = scale * present[j] * decay(out[j])
    out[i] = 0
    for j in range(len(out)):
        total += out[j]
    return total


@leaf
def nucleon_force(state, i, protons, overlap, alpha, symmetry, width):
    x, y, z, isospin, stiffening = state[0], state[1], state[2], state[4], state[5]
    a, b, c, own, sign = x[i], y[i], z[i], alpha + stiffening[i], symmetry * isospin[i]
    fx = fy = fz = 0.0
    for j in range(len(overlap)):
        weight = (own + stiffening[j] + sign * isospin[j]) * overlap[j]
        fx, fy, fz = fx + weight * (a - x[j]), fy + weight * (b - y[j]), fz + weight * (c - z[j])
    fx, fy, fz = fx / (2 * width), fy / (2 * width), fz / (2 * width)
    if i < protons:
        for j in range(min(round_up(protons, 16), len(overlap))):
            dx, dy, dz = a - x[j], b - y[j], c - z[j]
            square = dx * dx + dy * dy + dz * dz + 2 * width
            weight = 1.44 * max(isospin[j], 0.0) / (square * math.sqrt(square))
            fx, fy, fz = fx + weight * dx, fy + weight * dy, fz + weight * dz
    return fx, fy, fz


@threaded
def collide(state, p, protons, overlap, density, owners, steps, dt, width, alpha, beta, gamma, symmetry):
    n = len(p)
    for _ in range(steps):
        for slot in prange(n):
            i = owners[slot]
            density[i] = overlap_row(state, i, width, overlap[slot])
            state[5, i] = beta * gamma / (gamma + 1) * density[i] ** (gamma - 1)
        for slot in prange(n):
            i = owners[slot]
            fx, fy, fz = nucleon_force(state, i, protons, overlap[slot], alpha, symmetry, width)
            p[slot, 0], p[slot, 1], p[slot, 2] = p[slot, 0] + dt * fx, p[slot, 1] + dt * fy, p[slot, 2] + dt * fz
        for k in range(n):
            scale = dt / math.sqrt(938.9**2 + p[k, 0] ** 2 + p[k, 1] ** 2 + p[k, 2] ** 2)
            for c in range(3):
                state[c, owners[k]] += scale * p[k, c]


def nuclear_collision(x, p, proton, steps, dt=0.5, width=2.0, skyrme=(-356.0, 303.0, 7 / 6), symmetry=25.0):
    """The columns hold the protons first. The rows keep their order, which shares the protons among the threads."""
    n, order = len(x), np.argsort(~proton, kind="stable")
    wide, owners, density = (n + 15) // 16 * 16, np.argsort(order), np.empty(n)
    state = aligned_zeros((6, wide))
    state[:3, :n], state[3, :n], state[4, :n] = x[order].T, 1, np.where(proton[order], 1, -1)
    collide(state, p, proton.sum(), aligned_empty((n, wide)), density, owners, steps, dt, width, *skyrme, symmetry)
    x[:] = state[:3, owners].T
    return density[owners]


@unlocked
def fold_blocks(samples, prototype, blocks, out):
    """Four taps at a time."""
    taps, size = prototype.shape
    flat = blocks.reshape(-1)
    for k in range(len(flat)):
        flat[k] = samples[k]
    for t in range(len(out)):
        row = out[t]
        for j in range(size):
            row[j] = 0
        for k in range(0, taps - 3, 4):
            a, b, c, d = prototype[k], prototype[k + 1], prototype[k + 2], prototype[k + 3]
            p, q, r, s = blocks[t + k], blocks[t + k + 1], blocks[t + k + 2], blocks[t + k + 3]
            for j in range(size):
                row[j] += a[j] * p[j] + b[j] * q[j] + c[j] * r[j] + d[j] * s[j]
        for k in range(taps - taps % 4, taps):
            for j in range(size):
                row[j] += prototype[k, j] * blocks[t + k, j]


@unlocked
def power_moments(spectra, first, kurtosis):
    frames = len(spectra)
    first[:], kurtosis[:] = 0, 0
    for t in range(frames):
        row = spectra[t, 1:]
        for f in range(len(first)):
            power = row[f].real ** 2 + row[f].imag ** 2
            first[f], kurtosis[f] = first[f] + power, kurtosis[f] + power * power
    for f in range(len(first)):
        kurtosis[f] = (frames + 1) / (frames - 1) * (frames * kurtosis[f] / first[f] ** 2 - 1)


def excise_interference(voltages, size=512, taps=8, frames=64, sigmas=3.0):
    prototype = aligned_empty((taps, size))
    prototype.flat = np.sinc(np.arange(taps * size) / size - taps / 2) * np.hamming(taps * size)
    count, parts = (voltages.shape[1] // size - taps + 1) // frames, get_num_threads()
    first, kurtosis = np.empty((2, len(voltages), count, size // 2 - 1))

    def integrate(part):
        blocks, folded = aligned_empty((frames + taps - 1, size)), aligned_empty((frames, size))
        spectra = np.empty((frames, size // 2 + 1), complex)
        for job in range(part, len(voltages) * count, parts):
            feed, k = divmod(job, count)
            fold_blocks(voltages[feed, k * frames * size :], prototype, blocks, folded)
            power_moments(np.fft.rfft(folded, out=spectra), first[feed, k], kurtosis[feed, k])

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(integrate, range(parts)))
    deviation = math.sqrt(4 * frames**2 / ((frames - 1) * (frames + 2) * (frames + 3)))
    clean = np.all(np.abs(kurtosis - 1) < sigmas * deviation, axis=0)
    return kurtosis, np.sum(first * clean, axis=1) / (frames * np.maximum(clean.sum(axis=0), 1))


@leaf
def place_drops(y, weight, pose, stretch, rows, columns, side, cells, shares):
    """The grid has a margin of two cells, which takes whatever falls outside. Returns the span of the cells."""
    (down, right, sine, cosine), centre, lowest, highest = pose, (len(weight) - 1) / 2, 2**62, 0
    for k in range(len(weight)):
        x = i32(k) - centre
        top, left = stretch[k] * (x * sine + y * cosine) + down, stretch[k] * (x * cosine - y * sine) + right
        i, j = np.floor(top), np.floor(left)
        shares[0, k], shares[1, k] = weight[k] * min((i + 1 - top) / side, 1.0), min((j + 1 - left) / side, 1.0)
        cell = i64((min(max(i, -2.0), rows) + 2) * (columns + 4) + min(max(j, -2.0), columns) + 2)
        cells[k], lowest, highest = cell, min(lowest, cell), max(highest, cell)
    return lowest, highest


@ordered
def add_drops(values, weight, cells, shares, stride, sums):
    """A cell's flux is the real part of its sum, and its coverage is the imaginary part."""
    for k in range(len(values)):
        cell, value, upper, former = u64(cells[k]), values[k], shares[0, k], shares[1, k]
        for at, tall in ((cell, upper), (cell + stride, weight[k] - upper)):
            near = tall * former
            sums[at] += complex(near * value, near)
            sums[at + u64(1)] += complex((tall - near) * value, tall - near)


@finite
def drizzle_band(lo, hi, exposures, weights, poses, rows, columns, zoom, side, distortion, sums):
    """The same row of every exposure falls on nearly the same cells. Returns the first and last rows that it meets."""
    count, height, width = exposures.shape
    stretch, shares, cells = np.empty(width), np.empty((2, width)), np.empty(width, i64)
    lowest, highest = len(sums), 0
    for i in range(lo, hi):
        y = i - (height - 1) / 2
        for j in range(width):
            stretch[j] = zoom * (1 + distortion * ((j - (width - 1) / 2) ** 2 + y * y) / (height**2 + width**2))
        for e in range(count):
            pose = poses[e, 0], poses[e, 1], poses[e, 2], poses[e, 3]
            a, b = place_drops(y, weights[e, i], pose, stretch, float(rows), float(columns), side, cells, shares)
            add_drops(exposures[e, i], weights[e, i], cells, shares, u64(columns + 4), sums)
            lowest, highest = min(lowest, a), max(highest, b)
    return lowest // (columns + 4), highest // (columns + 4) + 1


@leaf
def normalise_row(i, sums, spans, picture, coverage):
    owner, start = 0, i * (len(picture) + 4) + 2
    while owner + 1 < len(sums) and not spans[owner, 0] <= i <= spans[owner, 1]:
        owner += 1
    row = sums[owner, start:]
    for part in range(owner + 1, len(sums)):
        if spans[part, 0] <= i <= spans[part, 1]:
            other = sums[part, start:]
            for j in range(len(picture)):
                row[j] += other[j]
    for j in range(len(picture)):
        picture[j], coverage[j] = row[j].real / max(row[j].imag, 1e-3), row[j].imag


@threaded
def stack_exposures(exposures, weights, poses, zoom, side, distortion, sums, picture, coverage):
    (rows, columns), parts = picture.shape, len(sums)
    spans = np.empty((parts, 2), i64)
    for part in prange(parts):
        (lo, hi), own = share(part, parts, exposures.shape[1]), sums[part]
        first, last = drizzle_band(lo, hi, exposures, weights, poses, rows, columns, zoom, side, distortion, own)
        spans[part, 0], spans[part, 1] = first, last
    for i in prange(rows):
        normalise_row(i64(i) + 2, sums, spans, picture[i], coverage[i])


def drizzle(exposures, weights, pointings, zoom=1.5, drop=0.6, distortion=0.02):
    rows, columns, side = int(zoom * exposures.shape[1]), int(zoom * exposures.shape[2]), drop * zoom
    dy, dx, angle = pointings.T
    poses = np.c_[zoom * dy + (rows - side) / 2, zoom * dx + (columns - side) / 2, np.sin(angle), np.cos(angle)]
    sums = np.zeros((get_num_threads(), (rows + 4) * (columns + 4)), complex)
    picture, coverage = np.empty((2, rows, columns), f32)
    stack_exposures(exposures, weights, poses, zoom, side, distortion, sums, picture, coverage)
    return picture, coverage


BATCH = 256


@leaf
def squash_hidden(hidden):
    for i in range(len(hidden)):
        top, bottom = exp_fraction(min(max(f32(2) * hidden[i], f32(-20)), f32(20)))
        hidden[i] = (top - bottom) / (top + bottom)


@leaf
def softmax_columns(rows, peak, total):
    """Leaves the exponentials in `rows`, and their sum in `total`."""
    for i in range(BATCH):
        peak[i], total[i] = rows[0, i], 0
    for c in range(1, len(rows)):
        for i in range(BATCH):
            peak[i] = max(peak[i], rows[c, i])
    for c in range(len(rows)):
        for i in range(BATCH):
            rows[c, i] = value = exp32(rows[c, i] - peak[i])
            total[i] += value


@leaf
def mixture_gradient(out, y, present, joint, work):
    """Replace the outputs with their gradients. Returns the log-likelihood of the samples that are present."""
    k, joints, (peak, total, evidence) = len(joint), len(y), (work[0], work[1], work[2])
    softmax_columns(out[:k], peak, total)
    for c in range(k):
        density = joint[c]
        density[:] = 0
        for d in range(joints):
            mean, scale, target = out[k + c * joints + d], out[k + (k + c) * joints + d], y[d]
            for i in range(BATCH):
                precision = exp32(-scale[i])
                z = (target[i] - mean[i]) * precision
                density[i] -= f32(0.5) * z * z + scale[i]
                mean[i], scale[i] = -z * precision, f32(1) - z * z
    softmax_columns(joint, peak, evidence)
    evidence[:] = 0
    for c in range(k):
        for i in range(BATCH):
            out[c, i] = prior = out[c, i] / total[i]
            joint[c, i] = value = prior * joint[c, i]
            evidence[i] += value
    likelihood = 0.0
    for i in range(present):
        likelihood += peak[i] + logarithm(evidence[i])
    for c in range(k):
        posterior = joint[c]
        for i in range(BATCH):
            posterior[i] /= evidence[i]
            out[c, i] -= posterior[i]
        for d in range(joints):
            mean, scale = out[k + c * joints + d], out[k + (k + c) * joints + d]
            for i in range(BATCH):
                mean[i], scale[i] = mean[i] * posterior[i], scale[i] * posterior[i]
    out[:, present:] = 0
    return likelihood


@leaf
def through_tanh(back, hidden):
    for i in range(len(back)):
        back[i] *= f32(1) - hidden[i] * hidden[i]


@finite
def batch_gradients(lo, hi, x, y, n, first, second, sum_first, sum_second):
    """The samples lie along the rows. A row of ones carries the biases."""
    width, outputs = first.shape[1], second.shape[1]
    hidden, back = aligned_empty((width + 1, BATCH), f32), aligned_empty((width, BATCH), f32)
    out, work = aligned_empty((outputs, BATCH), f32), aligned_empty((3 + outputs // (1 + 2 * y.shape[1]), BATCH), f32)
    d_first, d_second, likelihood = np.empty_like(first), np.empty_like(second), 0.0
    hidden[width], sum_first[:], sum_second[:] = 1, 0, 0
    for b in range(lo, hi):
        np.dot(first.T, x[b], hidden[:width])
        squash_hidden(hidden[:width].reshape(-1))
        np.dot(second.T, hidden, out)
        likelihood += mixture_gradient(out, y[b], min(BATCH, n - b * BATCH), work[3:], work)
        np.dot(second[:width], out, back)
        through_tanh(back.reshape(-1), hidden.reshape(-1))
        add_multiple(sum_second.reshape(-1), f32(1), np.dot(hidden, out.T, d_second).reshape(-1))
        add_multiple(sum_first.reshape(-1), f32(1), np.dot(x[b], back.T, d_first).reshape(-1))
    return likelihood


@finite
def in_batches(samples):
    """Transposed, and with a row of ones. Places past the end repeat the last sample."""
    n, width = samples.shape
    out = aligned_empty((round_up(n, BATCH) // BATCH, width + 1, BATCH), f32)
    for b in range(len(out)):
        for i in range(BATCH):
            row = samples[min(b * BATCH + i, n - 1)]
            for c in range(width):
                out[b, c, i] = row[c]
        out[b, width] = 1
    return out


@threaded
def descend(x, y, n, first, second, epochs, rate, parts):
    sums_first, sums_second = np.empty((parts,) + first.shape, f32), np.empty((parts,) + second.shape, f32)
    losses, likelihoods, joints = np.empty(epochs, f32), np.empty(parts), y.shape[1]
    for epoch in range(epochs):
        for part in prange(parts):
            lo, hi = share(part, parts, len(x))
            likelihoods[part] = batch_gradients(lo, hi, x, y, n, first, second, sums_first[part], sums_second[part])
        loss = 0.5 * joints * math.log(2 * math.pi)
        for each in range(parts):
            loss -= likelihoods[each] / n
            add_multiple(first.reshape(-1), f32(-rate / n), sums_first[each].reshape(-1))
            add_multiple(second.reshape(-1), f32(-rate / n), sums_second[each].reshape(-1))
        losses[epoch] = loss
    return losses


def mixture_density_network(x, y, w1, b1, w2, b2, epochs=8, rate=0.1):
    first, second, targets = np.vstack([w1, b1]), np.vstack([w2, b2]), in_batches(y)[:, :-1].copy()
    with thread_pools().limit(limits=1, user_api="blas"):  # Each of Numba's threads has products of its own.
        losses = descend(in_batches(x), targets, len(x), first, second, epochs, rate, get_num_threads())
    w1[:], b1[:], w2[:], b2[:] = first[:-1], first[-1], second[:-1], second[-1]
    return losses


@ordered
def tally_debts(debtor, creditor, amount, debts, claims):
    for k in range(len(amount)):
        debts[debtor[k]] += amount[k]
        claims[creditor[k]] += amount[k]


@ordered
def pay_creditors(debtor, creditor, amount, share_paid, received):
    received[:] = 0
    for k in range(len(amount)):
        received[creditor[k]] += amount[k] * share_paid[debtor[k]]


@leaf
def settle(lo, hi, inflows, cash, holdings, owed, price, recovery, paid, share_paid):
    """Leaves the sum of the inflows in the first of them. Returns what is sold."""
    received, sold = inflows[0], 0.0
    for part in range(1, len(inflows)):
        add_multiple(received[lo:hi], 1.0, inflows[part, lo:hi])
    for i in range(u64(lo), u64(hi)):
        assets = cash[i] + price * holdings[i] + received[i]
        paid[i] = payment = recovery * assets if assets < owed[i] else owed[i]
        share_paid[i] = payment / owed[i]
        sold += min(max((owed[i] - cash[i] - received[i]) / price, 0.0), holdings[i])
    return sold


@threaded
def clear_rounds(debtor, creditor, amount, outside, cash, holdings, rounds, recovery, impact, parts):
    n, price, stock = len(cash), 1.0, holdings.sum()
    inflows, claims, prices = np.zeros((parts, n)), np.zeros((parts, n)), np.empty(rounds)
    owed, paid, share_paid, collected = np.empty(n), np.empty(n), np.ones(n), np.empty(n)
    for part in prange(parts):
        lo, hi = share(part, parts, len(amount))
        tally_debts(debtor[lo:hi], creditor[lo:hi], amount[lo:hi], inflows[part], claims[part])
    for i in prange(n):
        debt, claim = outside[i], 0.0
        for each in range(parts):
            debt, claim = debt + inflows[each, i], claim + claims[each, i]
        owed[i], collected[i] = debt, claim
    for k in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, len(amount))
            pay_creditors(debtor[lo:hi], creditor[lo:hi], amount[lo:hi], share_paid, inflows[part])
        sold = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            sold += settle(lo, hi, inflows, cash, holdings, owed, price, recovery, paid, share_paid)
        prices[k] = price = math.exp(-impact * sold / stock)
    for i in prange(n):
        collected[i] = inflows[0, i] / collected[i] if collected[i] > 0 else 1.0
    return paid, collected, prices


def clear_debts(debtor, creditor, amount, outside, cash, holdings, rounds=30, recovery=0.9, impact=0.3):
    debts = debtor.view(u64), creditor.view(u64), amount
    return clear_rounds(*debts, outside, cash, holdings, rounds, recovery, impact, get_num_threads())


@cache
def trellis_for(choices):
    """With the number of quantisers fixed, the search among them unrolls and the loop over the levels vectorises."""

    @ordered
    def best_arrivals(cost, jump, best, previous):
        for level in range(len(best)):
            least, source = cost[0, level] + jump[0], 0
            for q in range(1, choices):
                candidate = cost[q, level] + jump[q]
                source, least = (q, candidate) if candidate < least else (source, least)
            best[level], previous[level] = least, source

    @ordered
    def encode_frame(lo, hi, cost, jump, sizes, distortion, capacity, drain, best, previous, out):
        for q in range(lo, hi):
            best_arrivals(cost, jump[q], best, previous[q])
            shift, added = min(max(sizes[q] - drain, -capacity), capacity), distortion[q]
            start, stop = max(shift, 0), min(capacity + shift, capacity)
            source, target = best[start - shift :], out[q, start:stop]
            for level in range(len(target)):
                target[level] = source[level] + added
            out[q, :start], out[q, stop:] = np.inf, np.inf

    @threaded
    def fill_trellis(costs, jump, sizes, distortion, capacity, drain, best, previous):
        for t in range(len(sizes)):
            for part in prange(len(best)):
                (lo, hi), cost, out = share(part, len(best), choices), costs[t & 1], costs[~t & 1]
                encode_frame(lo, hi, cost, jump, sizes[t], distortion[t], capacity, drain, best[part], previous[t], out)

    return fill_trellis


@serial
def trace_quantisers(previous, sizes, drain, q, level):
    chosen, fullness = np.empty(len(sizes), i64), np.empty(len(sizes), i64)
    for t in range(len(sizes) - 1, -1, -1):
        chosen[t], fullness[t] = q, level
        level -= sizes[t, q] - drain
        q = i64(previous[t, q, level])
    return chosen, fullness


def rate_control(sizes, distortion, capacity, drain=20, flicker=0.4):
    (frames, choices), wide = sizes.shape, (capacity + 15) // 16 * 16
    jump = flicker * np.subtract.outer(np.arange(choices), np.arange(choices)) ** 2
    costs, previous = aligned_empty((2, choices, wide)), np.empty((frames, choices, wide), np.uint8)
    costs[:] = np.inf
    costs[0, :, capacity // 2] = 0
    best = aligned_empty((get_num_threads(), wide))
    trellis_for(choices)(costs, jump, sizes, distortion, capacity, drain, best, previous)
    cost = costs[frames & 1, :, : capacity // 2 + 1]
    return *trace_quantisers(previous, sizes, drain, *np.unravel_index(cost.argmin(), cost.shape)), cost.min()


HASHES = 32
TURNS = np.array(LANE_OFFSETS, u64)


@unrolled
def rotated(word, turn):
    return word << u64(turn) | word >> u64(-i64(turn) & 63)


@unrolled
def column_parity(s, at, x):
    at += x * HASHES
    return s[at] ^ s[at + 5 * HASHES] ^ s[at + 10 * HASHES] ^ s[at + 15 * HASHES] ^ s[at + 20 * HASHES]


@unrolled
def moved_lane(s, at, effects, column, row):
    """The lane that the permutation brings to a place."""
    x = (column + 3 * row) % 5
    return rotated(s[at + (5 * column + x) * HASHES] ^ effects[x], TURNS[x, column])


@unrolled
def mix_row(s, at, to, effects, row, constant):
    a, b = moved_lane(s, at, effects, 0, row), moved_lane(s, at, effects, 1, row)
    c, d = moved_lane(s, at, effects, 2, row), moved_lane(s, at, effects, 3, row)
    e = moved_lane(s, at, effects, 4, row)
    to += 5 * row * HASHES
    s[to], s[to + HASHES], s[to + 2 * HASHES] = a ^ (~b & c) ^ constant, b ^ (~c & d), c ^ (~d & e)
    s[to + 3 * HASHES], s[to + 4 * HASHES] = d ^ (~e & a), e ^ (~a & b)


@unrolled
def keccak_round(s, source, target, constant):
    for i in range(HASHES):
        at, to = source + i, target + i
        a, b, c = column_parity(s, at, 0), column_parity(s, at, 1), column_parity(s, at, 2)
        d, e = column_parity(s, at, 3), column_parity(s, at, 4)
        effects = e ^ rotated(b, 1), a ^ rotated(c, 1), b ^ rotated(d, 1), c ^ rotated(e, 1), d ^ rotated(a, 1)
        mix_row(s, at, to, effects, 0, constant)
        mix_row(s, at, to, effects, 1, u64(0))
        mix_row(s, at, to, effects, 2, u64(0))
        mix_row(s, at, to, effects, 3, u64(0))
        mix_row(s, at, to, effects, 4, u64(0))


@leaf
def permute(s):
    """`s` holds two states, each as 25 runs of `HASHES` words."""
    for k in range(0, 24, 2):
        keccak_round(s, 0, 25 * HASHES, ROUND_CONSTANTS[k])
        keccak_round(s, 25 * HASHES, 0, ROUND_CONSTANTS[k + 1])


@finite
def hash_blocks(first, last, messages, out):
    words, state = messages.shape[1], aligned_empty((50, HASHES), u64)
    for lo in range(first * HASHES, last * HASHES, HASHES):
        count = min(HASHES, len(out) - lo)
        state[:25] = 0
        state[words], state[16] = 6, u64(1 << 63)
        for i in range(count):
            message = messages[lo + i]
            for w in range(words):
                state[w, i] = message[w]
        permute(state.reshape(-1))
        for i in range(count):
            for w in range(4):
                out[lo + i, w] = state[w, i]


@threaded
def hash_rows(messages, out, parts):
    for part in prange(parts):
        first, last = share(part, parts, round_up(len(out), HASHES) // HASHES)
        hash_blocks(first, last, messages, out)


def merkle_tree(records):
    sizes, parts = [len(records)], get_num_threads()
    while sizes[-1] > 1:
        sizes.append((sizes[-1] + 1) // 2)
    tree, at = np.empty((sum(sizes), 4), u64), 0
    hash_rows(records, tree[: sizes[0]], parts)
    for size, above in pairwise(sizes):
        tree[at + size] = tree[at + size - 1]  # A sibling for the last node, until its place is taken.
        pairs = tree[at : at + 2 * above].reshape(-1, 8)
        hash_rows(pairs.copy() if size % 2 else pairs, tree[at + size : at + size + above], parts)
        at += size
    return tree
