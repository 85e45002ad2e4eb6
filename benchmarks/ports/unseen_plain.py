"""Ports of the programs in `benchmarks.unseen`, with the techniques of the main suite's ports and no others.

They have fused loops, threads, fastmath and layouts that vectorise, but no intrinsics and no elementary functions of
their own.
"""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import CHUNKS, chunk, f32, finite, i64, inlined, serial, share, threaded, u64

u32 = np.uint32


@serial
def best_ratio(reward, time, ratios):
    for i in range(len(ratios)):
        ratios[i] = reward[i] / time[i]
    return ratios.argmax()


@threaded
def eliminate_state(Q, pivot, best, m, scale, reward, time):
    gained, spent = reward[m], time[m]
    for i in prange(m):
        visits = Q[i, best] * scale
        moved = Q[i, m] + visits * pivot[best]
        for j in range(m):
            Q[i, j] += visits * pivot[j]
        Q[i, best] = moved
        reward[i] += visits * gained
        time[i] += visits * spent


@serial
def gittins_indices(transitions, rewards, discount=0.95):
    n = len(rewards)
    Q, reward, time, states = discount * transitions, rewards.copy(), np.ones(n), np.arange(n)
    indices, pivot = np.empty(n), np.empty(n)
    for m in range(n - 1, -1, -1):
        best = best_ratio(reward, time, pivot[: m + 1])
        indices[states[best]], states[best] = pivot[best], states[m]
        reward[best], reward[m], time[best], time[m] = reward[m], reward[best], time[m], time[best]
        for j in range(m + 1):
            pivot[j] = Q[best, j]
        for j in range(m + 1):
            Q[best, j] = Q[m, j]
        scale, pivot[best] = 1 / (1 - pivot[best]), pivot[m]
        eliminate_state(Q, pivot, best, m, scale, reward, time)
    return indices


@inlined
def surface_rate(a, b, c, d, e, j, terms):
    """At column `j + 2` of the middle one of five rows."""
    along, across, mobility, tilt_x, tilt_y, damping = terms
    h, east, west, north, south = c[j + 2], c[j + 3], c[j + 1], d[j + 2], b[j + 2]
    corners, far = b[j + 1] + b[j + 3] + d[j + 1] + d[j + 3], a[j + 2] + e[j + 2] + c[j] + c[j + 4]
    slopes = tilt_x / 4 * (east - west) ** 2 + tilt_y / 4 * (north - south) ** 2
    near = (8 * mobility - along) * (east + west) + (8 * mobility - across) * (north + south)
    return slopes + near + (2 * (along + across) - 20 * mobility - damping) * h - mobility * (2 * corners + far)


@inlined
def five_rows(h, i):
    return h[i - 2], h[i - 1], h[i], h[i + 1 - len(h)], h[i + 2 - len(h)]


@inlined
def wrap_row(row):
    row[0], row[1], row[-2], row[-1] = row[-4], row[-3], row[2], row[3]


@threaded
def roughen(h, guess, dt, terms, roughness):
    ny, nx = h.shape[0], h.shape[1] - 4
    for step in range(len(roughness)):
        for i in prange(ny):
            a, b, c, d, e = five_rows(h, i64(i))
            out = guess[i]
            for j in range(nx):
                out[j + 2] = c[j + 2] + dt * surface_rate(a, b, c, d, e, j, terms)
            wrap_row(out)
        total = squares = 0.0
        for i in prange(ny):
            a, b, c, d, e = five_rows(guess, i64(i))
            out, own, own_squares = h[i], 0.0, 0.0
            for j in range(nx):
                value = 0.5 * (out[j + 2] + c[j + 2] + dt * surface_rate(a, b, c, d, e, j, terms))
                out[j + 2] = value
                own += value
                own_squares += value * value
            wrap_row(out)
            total += own
            squares += own_squares
        roughness[step] = math.sqrt(squares / (ny * nx) - (total / (ny * nx)) ** 2)


def sputtered_ripples(height, steps, dt=0.02, along=1.0, across=0.4, mobility=1.0, tilt=(0.4, 0.25), damping=0.05):
    h, roughness = np.pad(height, ((0, 0), (2, 2)), mode="wrap"), np.empty(steps)
    roughen(h, np.empty_like(h), dt, (along, across, mobility, *tilt, damping), roughness)
    height[:] = h[:, 2:-2]
    return roughness


def climate_tables(capacity, latitude, steps, day, diffusivity):
    """The sunshine at each step and row, the warming for each watt, and each row's area and conductances."""
    dphi, dlam, area = latitude[1] - latitude[0], 2 * np.pi / capacity.shape[1], np.cos(latitude)
    dt = 0.05 * capacity.min() * min(dphi, dlam * area.min()) ** 2 / diffusivity
    declination = 0.409 * np.sin(2 * np.pi * (day + np.arange(steps)[:, None] * dt / 86400) / 365.25)
    dusk = np.clip(-np.tan(latitude) * np.tan(declination), -1, 1)
    sun = np.arccos(dusk) * np.sin(latitude) * np.sin(declination) + area * np.cos(declination) * np.sqrt(1 - dusk**2)
    edges = np.zeros(len(area) + 1)
    edges[1:-1] = diffusivity * np.cos((latitude[:-1] + latitude[1:]) / 2) / dphi
    rows = area, edges[:-1] / (dphi * area), edges[1:] / (dphi * area), diffusivity / (area * dlam) ** 2
    return 1361 / np.pi * sun, dt / capacity, np.stack(rows, axis=1), edges[1:-1]


def climate_means(absorbed, energies, rows, edges, nx):
    """From the sums of radiation over each step's rows, and of energy over each row's steps."""
    transport = -edges * np.diff(energies) / (nx * len(absorbed))
    return absorbed @ rows[:, 0] / (nx * rows[:, 0].sum()), 2 * np.pi * 6.371e6**2 * transport / 1e15


@serial
def moisten_row(T, latent, out):
    for j in range(len(T)):
        out[j + 1] = 17.67 * T[j] / (T[j] + 243.5)
    for j in range(len(T)):  # The calls to libm have a loop of their own, so that the others vectorise.
        out[j + 1] = math.exp(out[j + 1])
    total = 0.0
    for j in range(len(T)):
        out[j + 1] = T[j] + latent * out[j + 1]
        total += out[j + 1]
    out[0], out[-1] = out[-2], out[1]
    return total


@serial
def warm_row(T, south, here, north, sun, warming, conductances, thaw):
    down, up, along, total = conductances[1], conductances[2], conductances[3], 0.0
    for j in range(len(T)):
        thaw[j] = math.exp(0.5 * T[j] + 5)  # For tanh; libm's is slow.
    for j in range(len(T)):
        radiation, e = sun * (0.7 - 0.32 / (thaw[j] + 1)) - (203.3 + 2.09 * T[j]), here[j + 1]
        inflow = down * (south[j + 1] - e) + up * (north[j + 1] - e) + along * (here[j] + here[j + 2] - 2 * e)
        T[j] += warming[j] * (radiation + inflow)
        total += radiation
    return total


@threaded
def run_climate(T, sun, warming, rows, latent):
    ny, nx = T.shape
    energy, absorbed, energies = np.zeros((ny + 2, nx + 2)), np.empty_like(sun), np.zeros(ny)
    thaw = np.empty((CHUNKS, nx))
    for step in range(len(sun)):
        for i in prange(ny):
            energies[i] += moisten_row(T[i], latent, energy[i + 1])
        for c in prange(CHUNKS):
            lo, hi = chunk(c, ny)
            for i in range(lo, hi):
                south, here, north = energy[i], energy[i + 1], energy[i + 2]
                absorbed[step, i] = warm_row(T[i], south, here, north, sun[step, i], warming[i], rows[i], thaw[c])
    return absorbed, energies


def moist_energy_balance(T, capacity, latitude, steps, day=30.0, diffusivity=0.27, humidity=0.8):
    sun, warming, rows, edges = climate_tables(capacity, latitude, steps, day, diffusivity)
    return climate_means(*run_climate(T, sun, warming, rows, 2490 * 3.8e-3 * humidity), rows, edges, T.shape[1])


@inlined
def boris_rotation(u, v, w, tx, ty, tz):
    a, b, c = u + v * tz - w * ty, v + w * tx - u * tz, w + u * ty - v * tx
    scale = 2 / (1 + tx * tx + ty * ty + tz * tz)
    return u + scale * (b * tz - c * ty), v + scale * (c * tx - a * tz), w + scale * (a * ty - b * tx)


@serial
def follow_rays(x, v, k, amplitudes, phases, dt, guide, spreads):
    wave = np.empty(len(phases))
    for i in range(len(x)):
        px, py, pz, vx, vy, vz = x[i, 0], x[i, 1], x[i, 2], v[i, 0], v[i, 1], v[i, 2]
        for step in range(len(spreads)):
            for m in range(len(wave)):
                wave[m] = px * k[0, m] + py * k[1, m] + pz * k[2, m] + phases[m]
            for m in range(len(wave)):
                wave[m] = math.cos(wave[m])
            bx, by, bz = 0.0, 0.0, guide
            for m in range(len(wave)):
                bx += wave[m] * amplitudes[0, m]
                by += wave[m] * amplitudes[1, m]
                bz += wave[m] * amplitudes[2, m]
            vx, vy, vz = boris_rotation(vx, vy, vz, bx * dt / 2, by * dt / 2, bz * dt / 2)
            px, py, pz = px + dt * vx, py + dt * vy, pz + dt * vz
            spreads[step, 0] += ((px - x[i, 0]) ** 2 + (py - x[i, 1]) ** 2) / 2
            spreads[step, 1] += (pz - x[i, 2]) ** 2
        x[i, 0], x[i, 1], x[i, 2], v[i, 0], v[i, 1], v[i, 2] = px, py, pz, vx, vy, vz


@threaded
def follow_all_rays(x, v, k, amplitudes, phases, dt, guide, spreads):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(x))
        follow_rays(x[lo:hi], v[lo:hi], k, amplitudes, phases, dt, guide, spreads[c])


def cosmic_ray_diffusion(x, v, wavevectors, amplitudes, phases, steps, dt=0.2, guide=1.0):
    spreads = np.zeros((CHUNKS, steps, 2))
    follow_all_rays(x, v, wavevectors.T.copy(), amplitudes.T.copy(), phases, dt, guide, spreads)
    return spreads.sum(axis=0) / (2 * dt * len(x) * np.arange(1, steps + 1)[:, None])


CHANNELS = 128  # Their lattices stay in the cache.


@serial
def whiten_channels(x, lo, hi, memory, residual, reflections, gains):
    order, n = len(reflections), hi - lo
    reflection, delayed, power = np.zeros((order, n)), np.zeros((order, n)), np.ones((order, n))
    forward, backward, before, after = np.empty(n), np.empty(n), np.zeros(n), np.zeros(n)
    for t in range(len(x)):
        sample, out = x[t, lo:hi], residual[t, lo:hi]
        for c in range(n):
            forward[c] = backward[c] = sample[c]
            before[c] += sample[c] ** 2
        for m in range(order):
            for c in range(n):
                f, b, k = forward[c], delayed[m, c], reflection[m, c]
                ahead, behind, total = f - k * b, b - k * f, memory * power[m, c] + f * f + b * b
                delayed[m, c], power[m, c] = backward[c], total
                forward[c], backward[c], reflection[m, c] = ahead, behind, k + (ahead * b + behind * f) / total
        for c in range(n):
            out[c] = forward[c]
            after[c] += forward[c] ** 2
    reflections[:, lo:hi], gains[lo:hi] = reflection, 10 * np.log10(before / after)


@threaded
def whiten_all(x, memory, residual, reflection, gains):
    for t in prange(len(x)):  # Otherwise the threads, which share every row, wait on the same page faults.
        for c in range(0, len(gains), 512):
            residual[t, c] = 0
    for block in prange((len(gains) + CHANNELS - 1) // CHANNELS):
        lo = i64(block) * CHANNELS
        whiten_channels(x, lo, min(lo + CHANNELS, len(gains)), memory, residual, reflection, gains)


def adaptive_lattice(x, order=12, memory=0.98):
    results = np.empty_like(x), np.empty((order, x.shape[1])), np.empty(x.shape[1])
    whiten_all(x, memory, *results)
    return results


@inlined
def mirrored(i, n):
    return abs(i) if i < n else 2 * n - 2 - i


@inlined
def mirror_row(row, out):
    for j in range(len(row)):
        out[j + 2] = row[j]
    n = len(row)
    out[0], out[1], out[n + 2], out[n + 3] = row[2], row[1], row[n - 2], row[n - 3]


@inlined
def five_from(row, j):
    return row[j] + row[j + 1] + row[j + 2] + row[j + 3] + row[j + 4]


@inlined
def frost_mean(a, b, c, d, e, j, w1, w2, w5, w8):
    """Each weight is named for its squared distance. Twice the distance has the square of the weight."""
    w4 = w1 * w1
    knights = a[j + 1] + a[j + 3] + e[j + 1] + e[j + 3] + b[j] + b[j + 4] + d[j] + d[j + 4]
    total = c[j + 2] + w1 * (b[j + 2] + d[j + 2] + c[j + 1] + c[j + 3]) + w5 * knights
    total += w2 * (b[j + 1] + b[j + 3] + d[j + 1] + d[j + 3]) + w4 * (a[j + 2] + e[j + 2] + c[j] + c[j + 4])
    total += w8 * (a[j] + a[j + 4] + e[j] + e[j + 4])
    return total / (f32(1) + f32(4) * (w1 + w2 + w4 + w8) + f32(8) * w5)


@finite
def despeckle_rows(image, lo, hi, damping, out):
    height, width = image.shape
    ring, sums, squares = np.empty((5, width + 4), f32), np.empty(width + 4, f32), np.empty(width + 4, f32)
    w1, w2, w5 = np.empty(width, f32), np.empty(width, f32), np.empty(width, f32)
    for i in range(lo - 4, hi):
        mirror_row(image[mirrored(i + 2, height)], ring[(i + 4) % 5])
        if i < lo:
            continue
        a, b, c, d, e = ring[i % 5], ring[(i + 1) % 5], ring[(i + 2) % 5], ring[(i + 3) % 5], ring[(i + 4) % 5]
        for j in range(width + 4):
            sums[j] = a[j] + b[j] + c[j] + d[j] + e[j]
            squares[j] = a[j] * a[j] + b[j] * b[j] + c[j] * c[j] + d[j] * d[j] + e[j] * e[j]
        for j in range(width):
            total = five_from(sums, j)
            w1[j] = damping * (f32(1) - f32(25) * five_from(squares, j) / (total * total))
        for j in range(width):
            fall = w1[j]
            w1[j], w2[j], w5[j] = math.exp(fall), math.exp(f32(2**0.5) * fall), math.exp(f32(5**0.5) * fall)
        for j in range(width):
            out[i, j] = frost_mean(a, b, c, d, e, j, w1[j], w2[j], w5[j], w2[j] * w2[j])


@threaded
def despeckle(image, damping, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(image))
        if lo < hi:
            despeckle_rows(image, lo, hi, damping, out)


def frost_despeckle(image, damping=2.0):
    out = np.empty_like(image)
    despeckle(image, f32(damping), out)
    return out


VOXELS = 12  # Their points share a matrix product that is too small for BLAS to start threads of its own.


@finite
def pool_rows(rows, first, count, out):
    for j in range(len(out)):
        out[j] = rows[first, j]
    for p in range(first + 1, first + count):
        for j in range(len(out)):
            value = rows[u64(p), j]
            out[j] = value if value > out[j] else out[j]


@finite
def encode_voxels(points, counts, W1, b1, W2, b2, out):
    """Only real points are packed. The maximum's share of the second layer is the same for all of a voxel's points."""
    most, width = VOXELS * points.shape[1], len(b1)
    inputs, hidden, wide = np.ones((most, 8), f32), np.empty((most, width), f32), np.empty((most, len(b2)), f32)
    pooled, shared = np.zeros((VOXELS, width), f32), np.empty((VOXELS, len(b2)), f32)
    first_layer, flat = np.vstack((W1, b1.reshape(1, -1))), hidden.reshape(-1)
    for lo in range(0, len(points), VOXELS):
        sizes, n = counts[lo : lo + VOXELS], 0
        for k in range(len(sizes)):
            own, x, y, z = points[lo + k], f32(0), f32(0), f32(0)
            for p in range(sizes[k]):
                x, y, z = x + own[p, 0], y + own[p, 1], z + own[p, 2]
            x, y, z = x / f32(sizes[k]), y / f32(sizes[k]), z / f32(sizes[k])
            for p in range(sizes[k]):
                a, b, c, i = own[p, 0], own[p, 1], own[p, 2], u64(n + p)
                inputs[i, 0], inputs[i, 1], inputs[i, 2], inputs[i, 3] = a, b, c, own[p, 3]
                inputs[i, 4], inputs[i, 5], inputs[i, 6] = a - x, b - y, c - z
            n += sizes[k]
        np.dot(inputs[:n], first_layer, hidden[:n])
        for q in range(n * width):
            flat[q] = max(flat[q], f32(0))
        np.dot(hidden[:n], W2[:width], wide[:n])
        n = 0
        for k in range(len(sizes)):
            pool_rows(hidden, n, sizes[k], pooled[k])
            pool_rows(wide, n, sizes[k], out[lo + k])
            n += sizes[k]
        np.dot(pooled, W2[width:], shared)
        for k in range(len(sizes)):
            row = out[lo + k]
            for j in range(len(b2)):
                row[j] = max(row[j] + shared[k, j] + b2[j], f32(0))


@threaded
def voxel_features(points, counts, W1, b1, W2, b2):
    out = np.empty((len(points), len(b2)), f32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(points))
        encode_voxels(points[lo:hi], counts[lo:hi], W1, b1, W2, b2, out[lo:hi])
    return out


@inlined
def edge_gap(x, i, j):
    return x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2], x[j, 3] - x[i, 3]


@finite
def relax_edges(half, tail, head, weights, penalty, dual, pull):
    """`half` is half of the extrapolated estimates. Short passes let the norms vectorise."""
    block = 128
    work = np.empty((4, block))
    for lo in range(0, len(tail), block):
        tails, heads, limits = tail[lo : lo + block], head[lo : lo + block], weights[lo : lo + block]
        p, q, r, s = dual[lo // block, 0], dual[lo // block, 1], dual[lo // block, 2], dual[lo // block, 3]
        for e in range(len(tails)):
            work[0, e], work[1, e], work[2, e], work[3, e] = edge_gap(half, u64(tails[e]), u64(heads[e]))
        for e in range(len(tails)):
            a, b, c, d = p[e] + work[0, e], q[e] + work[1, e], r[e] + work[2, e], s[e] + work[3, e]
            limit = penalty * limits[e]
            scale = limit / max(limit, math.sqrt(a * a + b * b + c * c + d * d))
            p[e], q[e], r[e], s[e] = scale * a, scale * b, scale * c, scale * d
        for e in range(len(tails)):
            i, j, flow = u64(tails[e]), u64(heads[e]), (p[e], q[e], r[e], s[e])
            for k in range(4):
                pull[j, k] += flow[k]
            for k in range(4):
                pull[i, k] -= flow[k]


@finite
def relax_nodes(lo, hi, x, half, pulls, step, keep, target):
    """All the arrays are flat."""
    pull = pulls[0, lo:hi]
    for part in range(1, len(pulls)):
        other = pulls[part, lo:hi]
        for q in range(len(pull)):
            pull[q], other[q] = pull[q] + other[q], 0.0
    for q in range(u64(lo), u64(hi)):
        fresh = (x[q] - step[q] * pulls[0, q]) * keep[q] + target[q]
        x[q], half[q], pulls[0, q] = fresh, fresh - 0.5 * x[q], 0.0


@serial
def node_terms(figures, surveyed, tail, head):
    degree = np.zeros(len(figures))
    for e in range(len(tail)):
        degree[u64(tail[e])] += 1
        degree[u64(head[e])] += 1
    step, keep, target = np.empty(figures.size), np.empty(figures.size), np.empty(figures.size)
    for i in range(len(figures)):
        inverse, kept = 1 / degree[i], degree[i] / (degree[i] + surveyed[i])
        for k in range(4):
            step[4 * i + k], keep[4 * i + k], target[4 * i + k] = inverse, kept, (1 - kept) * figures[i, k]
    return step, keep, target


@threaded
def total_variation(x, tail, head, weights):
    total = 0.0
    for e in prange(len(tail)):
        a, b, c, d = edge_gap(x, u64(tail[e]), u64(head[e]))
        total += weights[e] * math.sqrt(a * a + b * b + c * c + d * d)
    return total


@threaded
def fuse_nodes(x, half, pulls, dual, terms, tail, head, weights, penalty, rounds):
    (step, keep, target), parts = terms, len(pulls)
    flat_x, flat_half, flat_pulls = x.reshape(-1), half.reshape(-1), pulls.reshape(parts, -1)
    for k in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, x.size)
            relax_nodes(lo, hi, flat_x, flat_half, flat_pulls, step, keep, target)
        for part in prange(parts if k + 1 < rounds else 0):
            lo, hi = share(part, parts, len(tail))
            relax_edges(half, tail[lo:hi], head[lo:hi], weights[lo:hi], penalty, dual[part], pulls[part])


def network_lasso(figures, surveyed, tail, head, weights, penalty=0.1, rounds=20):
    if figures.shape[1] != 4:
        raise ValueError("expected four figures for each node")
    parts, x, terms = get_num_threads(), np.zeros_like(figures), node_terms(figures, surveyed, tail, head)
    pulls, dual = np.zeros((parts, *x.shape)), np.zeros((parts, len(tail) // parts // 128 + 1, 4, 128))
    fuse_nodes(x, np.empty_like(x), pulls, dual, terms, tail, head, weights, penalty, rounds)
    return x, np.float64(total_variation(x, tail, head, weights))


TRACKS = 32  # They lie side by side, so that the loop vectorises.
FAR = 1e300


@finite
def walk_tracks(tracks, route, out):
    """Leashes are compared as squares."""
    n, fixes, _ = tracks.shape
    xs, ys = np.zeros(fixes * TRACKS), np.zeros(fixes * TRACKS)
    for i in range(n):
        for j in range(fixes):
            xs[j * TRACKS + i], ys[j * TRACKS + i] = tracks[i, j, 0], tracks[i, j, 1]
    above, row = np.full(len(xs) + TRACKS, FAR), np.full(len(xs) + TRACKS, FAR)
    above[:TRACKS] = 0
    for k in range(len(route)):
        x, y = route[k, 0], route[k, 1]
        for q in range(len(xs)):
            reached = min(min(above[q], above[q + TRACKS]), row[q])
            row[q + TRACKS] = max((xs[q] - x) ** 2 + (ys[q] - y) ** 2, reached)
        above[:TRACKS] = FAR
        above, row = row, above
    for i in range(n):
        out[i] = math.sqrt(above[len(xs) + i])


@threaded
def frechet_distances(tracks, route):
    out = np.empty(len(tracks))
    for block in prange((len(tracks) + TRACKS - 1) // TRACKS):
        lo = i64(block) * TRACKS
        walk_tracks(tracks[lo : lo + TRACKS], route, out[lo : lo + TRACKS])
    return out


@inlined
def speck_round(x, y, key):
    x = u32((u32(x >> u32(8) | x << u32(24)) + y) ^ key)
    return x, u32(u32(y << u32(3) | y >> u32(29)) ^ x)


@inlined
def bit_count(word):
    word = u32(word - (word >> u32(1) & u32(0x55555555)))
    word = u32((word & u32(0x33333333)) + (word >> u32(2) & u32(0x33333333)))
    return u32(u32(u32(u32(word + (word >> u32(4))) & u32(0x0F0F0F0F)) * u32(0x01010101)) >> u32(24))


@serial
def count_flips(first, second, flips):
    for bit in range(32):
        count, mask = u32(0), u32(1 << bit)
        for i in range(len(first)):
            count = u32(count + u32(u32((first[i] ^ second[i]) & mask) != 0))
        flips[bit] += count


@serial
def follow_pairs(left, right, keys, difference, spread, flips):
    block = 1024  # The pairs stay in the cache through all the rounds.
    x, y, p, q = np.empty(block, u32), np.empty(block, u32), np.empty(block, u32), np.empty(block, u32)
    for lo in range(0, len(left), block):
        lefts, rights = left[lo : lo + block], right[lo : lo + block]
        n = len(lefts)
        for i in range(n):
            x[i], y[i], p[i], q[i] = lefts[i], rights[i], lefts[i] ^ difference[0], rights[i] ^ difference[1]
        for k in range(len(keys)):
            key, count = keys[k], u32(0)
            for i in range(n):
                a, b = speck_round(x[i], y[i], key)
                c, d = speck_round(p[i], q[i], key)
                x[i], y[i], p[i], q[i] = a, b, c, d
                count = u32(count + bit_count(u32(a ^ c)) + bit_count(u32(b ^ d)))
            spread[k] += count
        count_flips(x[:n], p, flips[0])
        count_flips(y[:n], q, flips[1])


@threaded
def follow_all_pairs(left, right, keys, difference, spread, flips):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(left))
        follow_pairs(left[lo:hi], right[lo:hi], keys, difference, spread[c], flips[c])


def speck_avalanche(left, right, keys, difference=(0x80, 0x80000000)):
    spread, flips = np.zeros((CHUNKS, len(keys)), i64), np.zeros((CHUNKS, 2, 32), i64)
    follow_all_pairs(left, right, keys, tuple(u32(difference)), spread, flips)
    return spread.sum(axis=0) / len(left), flips.sum(axis=0) / len(left)
