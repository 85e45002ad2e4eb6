"""Ports of the programs in `benchmarks.unseen`."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    FINITE,
    decay,
    dot,
    f32,
    finite,
    i32,
    i64,
    inlined,
    magnitude,
    serial,
    share,
    threaded,
)
from benchmarks.unseen import EARTH_RADIUS, EARTH_SPIN, RANK_SHARES, SCALE_HEIGHT, bell

u8, u32, u64 = np.uint8, np.uint32, np.uint64


@inlined
def rotate_runs(A, first, second, count, c, s):
    for k in range(count):
        a, b = A[u64(first + k)], A[u64(second + k)]
        A[u64(first + k)], A[u64(second + k)] = c * a + s * b, c * b - s * a


@finite
def rotate_pair(A, Vt, n, count, p, q, threshold):
    pp, pq, qq = (p * n + p) * count, (p * n + q) * count, (q * n + q) * count
    on = off = 0.0
    for k in range(count):
        gap, twice = A[u64(pp + k)] - A[u64(qq + k)], 2 * A[u64(pq + k)]
        on, off = on + (gap * gap - twice * twice), off + gap * twice
    theta = 0.25 * math.atan2(2 * off, on)
    c, s = math.cos(theta), math.sin(theta)
    if abs(s) <= threshold:
        return
    for r in range(n):
        if r != p and r != q:
            rotate_runs(A, (min(r, p) * n + max(r, p)) * count, (min(r, q) * n + max(r, q)) * count, count, c, s)
    for k in range(count):
        a, b, d = A[u64(pp + k)], A[u64(pq + k)], A[u64(qq + k)]
        moved = 2 * c * s * b - s * s * (a - d)
        A[u64(pp + k)], A[u64(pq + k)], A[u64(qq + k)] = a + moved, (c * c - s * s) * b - c * s * (a - d), d - moved
    rotate_runs(Vt, p * n, q * n, n, c, s)


@finite
def sweep_pairs(A, Vt, threshold, left):
    """The matrices lie side by side, and only their upper triangles turn. A rotation is too short to share."""
    (n, _, count), entries, vectors = A.shape, A.reshape(-1), Vt.reshape(-1)
    for sweep in range(len(left)):
        for p in range(n - 1):
            for q in range(p + 1, n):
                rotate_pair(entries, vectors, n, count, p, q, threshold)
        for p in range(n - 1):
            row = entries[(p * n + p + 1) * count : (p + 1) * n * count]
            left[sweep] += 2 * dot(row, row)


def joint_diagonalisation(matrices, sweeps, threshold=1e-12):
    A, Vt, left = matrices.transpose(1, 2, 0).copy(), np.eye(matrices.shape[1]), np.zeros(sweeps)
    sweep_pairs(A, Vt, threshold, left)
    return Vt.T.copy(), np.diagonal(A).copy(), left


@inlined
def flagged(flags, places):
    """List the flags that are set, passing over eight clear ones at a time. Returns how many there are."""
    words, count = flags.view(u64), u64(0)
    for w in range(len(words)):
        if words[w]:
            for j in range(8 * w, 8 * w + 8):
                places[count] = j
                count += u64(flags[u64(j)])
    return i64(count)


@inlined
def conduct(row, eps, kappa, K):
    for j in range(len(row)):
        K[j] = 1 + kappa * (1 + eps * row[j]) ** 3


@finite
def burn_rows(old, fuel, u, v, lo, hi, step, constants, arrival, new):
    """Temperatures have a rim. The few burning cells of a row are gathered, and only they take an exponential."""
    (dt, h, eps, kappa, cooling, ignition), (ny, nx) = constants, fuel.shape
    K, rate, hot, places = np.empty((3, nx + 2)), np.empty(nx), np.zeros(-(-nx // 8) * 8, u8), np.empty(nx + 8, u32)
    spread, carry, kept = 0.5 * dt / h**2, dt / h, 1 - dt * cooling
    conduct(old[lo], eps, kappa, K[lo % 3])
    conduct(old[lo + 1], eps, kappa, K[(lo + 1) % 3])
    for i in range(lo, hi):
        south, here, north, out, east_wind, north_wind = old[i], old[i + 1], old[i + 2], new[i + 1], u[i], v[i]
        Ks, Kh, Kn = K[i % 3], K[(i + 1) % 3], K[(i + 2) % 3]
        conduct(north, eps, kappa, Kn)
        for j in range(nx):
            T, k, a, b = here[j + 1], Kh[j + 1], east_wind[j], north_wind[j]
            w, e, s, n = here[j] - T, here[j + 2] - T, south[j + 1] - T, north[j + 1] - T
            diffusion = (k + Kh[j]) * w + (k + Kh[j + 2]) * e + (k + Ks[j + 1]) * s + (k + Kn[j + 1]) * n
            advection = abs(a) * (w if a > 0 else e) + abs(b) * (s if b > 0 else n)
            out[j + 1] = kept * T + spread * diffusion + carry * advection
        for j in range(nx):
            hot[j] = here[j + 1] > ignition
        count = flagged(hot, places)
        for k in range(count):
            rate[k] = here[places[k] + u64(1)]
        for k in range(count):
            rate[k] = dt * decay(rate[k] / (1 + eps * rate[k]))
        for k in range(count):
            at = places[k]
            burnt = rate[k] * fuel[i, at]
            out[at + u64(1)] += burnt
            fuel[i, at] -= eps * burnt
            arrival[i, at] = step if arrival[i, at] < 0 else arrival[i, at]
        out[0], out[-1] = out[1], out[-2]
        if i == 0 or i == ny - 1:
            rim = new[0 if i == 0 else ny + 1]
            for j in range(nx + 2):
                rim[j] = out[j]


@threaded
def burn(old, fuel, u, v, step, constants, parts, arrival, new):
    for part in prange(parts):
        lo, hi = share(part, parts, len(fuel))
        burn_rows(old, fuel, u, v, lo, hi, step, constants, arrival, new)


def wildfire_spread(heat, fuel, u, v, steps, dt=0.01, h=0.5, eps=0.3, kappa=0.1, cooling=0.05, ignition=1.0):
    old, arrival, parts = np.pad(heat, 1, mode="edge"), np.full(heat.shape, -1), get_num_threads()
    new, constants = np.empty_like(old), (dt, h, eps, kappa, cooling, ignition)
    for step in range(steps):
        burn(old, fuel, u, v, step, constants, parts, arrival, new)
        old, new = new, old
    heat[:] = old[1:-1, 1:-1]
    return arrival


@inlined
def neighbours(i, n, spacing):
    """The two places that `np.gradient` takes the difference of, and its factor."""
    lo, hi = max(i - 1, 0), min(i + 1, n - 1)
    return lo, hi, 1 / ((hi - lo) * spacing)


@inlined
def ring(s, a, t, b, out):
    """`s * a - t * b`, with two more places around the globe at each end."""
    for x in range(len(a)):
        out[x + 2] = s * a[x] - t * b[x]
    out[0], out[1], out[-2], out[-1] = out[-4], out[-3], out[2], out[3]


@finite
def sum_days(height, scale, k, j, dz, dy, rows, sums):
    """The five sums of one circle of latitude. `scale` turns a height into a stream function."""
    (days, nz, ny, nx), psi, psi_y, psi_z = height.shape, rows[0], rows[1], rows[2]
    (below, above, by_z), (south, north, by_y) = neighbours(k, nz, dz), neighbours(j, ny, dy)
    (a, b, by_south), (c, d, by_north) = neighbours(south, ny, dy), neighbours(north, ny, dy)
    wa, wb, wc, wd = scale[a] * by_south, scale[b] * by_south, scale[c] * by_north, scale[d] * by_north
    own, ws, wn, by_x = scale[j], scale[south] * by_y, scale[north] * by_y, nx / (4 * np.pi)
    xx, xy, yy, xz, yz = sums[0], sums[1], sums[2], sums[3], sums[4]
    sums[:] = 0
    for day in range(days):
        level, lower, upper = height[day, k], height[day, below], height[day, above]
        ring(own, level[j], 0.0, level[j], psi)
        ring(wn, level[north], ws, level[south], psi_y)
        ring(own * by_z, upper[j], own * by_z, lower[j], psi_z)
        for x in range(nx):
            p, slope = psi[x + 2], psi[x + 3] - psi[x + 1]
            xx[x] += by_x * by_x * (slope * slope - p * (psi[x + 4] - 2 * p + psi[x]))
            xy[x] += by_x * (slope * psi_y[x + 2] - p * (psi_y[x + 3] - psi_y[x + 1]))
            xz[x] += by_x * (slope * psi_z[x + 2] - p * (psi_z[x + 3] - psi_z[x + 1]))
        for x in range(nx):
            bend = by_y * (wd * level[d, x] - wc * level[c, x] - wb * level[b, x] + wa * level[a, x])
            yy[x] += psi_y[x + 2] ** 2 - psi[x + 2] * bend
        for x in range(nx):
            tilt = by_z * (wn * (upper[north, x] - lower[north, x]) - ws * (upper[south, x] - lower[south, x]))
            yz[x] += psi_y[x + 2] * psi_z[x + 2] - psi[x + 2] * tilt


@serial
def flux_circles(height, U, V, N2, z, latitude, lo, hi, out):
    (days, nz, _, nx), f = height.shape, 2 * EARTH_SPIN * np.sin(latitude)
    scale, rows, sums, weight = 9.81 / f, np.empty((3, nx + 4)), np.empty((5, nx)), np.empty(nx)
    for j in range(lo, hi):
        cos = math.cos(latitude[j])
        for k in range(nz):
            u, v, westerly = U[k, j], V[k, j], 0
            for x in range(nx):
                westerly += u[x] > 5
            if westerly == 0:
                out[0, k, j], out[1, k, j], out[2, k, j] = np.nan, np.nan, np.nan
                continue
            sum_days(height, scale, k, j, z[1] - z[0], latitude[1] - latitude[0], rows, sums)
            level = math.exp(-z[k] / SCALE_HEIGHT) / (2 * days * EARTH_RADIUS**2)
            for x in range(nx):
                weight[x] = level / math.sqrt(u[x] ** 2 + v[x] ** 2) if u[x] > 5 else np.nan
            factors = 1 / cos, 1.0, EARTH_RADIUS * f[j] ** 2 / N2[k]
            for axis, (first, second) in enumerate(((0, 1), (1, 2), (3, 4))):
                row, a, b, factor = out[axis, k, j], sums[first], sums[second], factors[axis]
                for x in range(nx):
                    row[x] = factor * weight[x] * (u[x] * a[x] + cos * v[x] * b[x])


@threaded
def flux_everywhere(height, U, V, N2, z, latitude, parts, out):
    """Threads take turns at narrow bands, since circles with no westerlies are skipped."""
    for part in prange(parts):
        for lo in range(3 * i64(part), len(latitude), 3 * parts):
            flux_circles(height, U, V, N2, z, latitude, lo, min(lo + 3, len(latitude)), out)


def wave_activity_flux(height, U, V, N2, z, latitude):
    out = np.empty((3, *U.shape))
    flux_everywhere(height, U, V, N2, z, latitude, get_num_threads(), out)
    return tuple(out)


PAIRS = 64  # Contacts at a time. Each of their quantities is one run of so many in a batch.


@finite
def list_pairs(grains, part, parts, skin, pairs):
    """One thread's share of the pairs that are near."""
    n, count = len(grains), 0
    x, y, z, radius = grains[:, 0].copy(), grains[:, 1].copy(), grains[:, 2].copy(), grains[:, 3].copy()
    near, places = np.zeros(-(-n // 8) * 8, u8), np.empty(n + 8, u32)
    for i in range(part, n, parts):
        a, b, c, reach = x[i], y[i], z[i], radius[i] + skin
        for j in range(i):
            near[j] = (x[j] - a) ** 2 + (y[j] - b) ** 2 + (z[j] - c) ** 2 < (radius[j] + reach) ** 2
        for k in range(flagged(near[: -(-i // 8) * 8], places)):
            pairs[count, 0], pairs[count, 1], count = places[k], i, count + 1
    return count


@inlined
def vector(batch, k, at):
    return batch[k + at * PAIRS], batch[k + (at + 1) * PAIRS], batch[k + (at + 2) * PAIRS]


@finite
def press(batch, count, stiffness, damping, friction):
    """Turns gaps into forces, and velocities into twists."""
    for k in range(count):
        (x, y, z), (u, v, w), (a, b, c) = vector(batch, k, 0), vector(batch, k, 3), vector(batch, k, 6)
        ri, rj, square = batch[k + 9 * PAIRS], batch[k + 10 * PAIRS], x * x + y * y + z * z
        distance = math.sqrt(square)
        both = 1 / (distance * (ri + rj))
        over, overlap = both * (ri + rj), max(ri + rj - distance, 0.0)
        x, y, z = x * over, y * over, z * over
        u, v, w = u - (b * z - c * y), v - (c * x - a * z), w - (a * y - b * x)
        parting = u * x + v * y + w * z
        u, v, w = u - parting * x, v - parting * y, w - parting * z
        push = max(math.sqrt(overlap * ri * rj * both * distance) * (stiffness * overlap - damping * parting), 0.0)
        grip = -min(damping, friction * push / (math.sqrt(u * u + v * v + w * w) + 1e-12))
        u, v, w = grip * u, grip * v, grip * w
        batch[k], batch[k + PAIRS], batch[k + 2 * PAIRS] = push * x + u, push * y + v, push * z + w
        batch[k + 3 * PAIRS], batch[k + 4 * PAIRS], batch[k + 5 * PAIRS] = v * z - w * y, w * x - u * z, u * y - v * x


@finite
def touch(grains, pairs, stiffness, damping, friction, touching, batch, loads):
    """Picks the pairs that touch without a branch; then gathers, computes in vectors, and scatters."""
    found = u64(0)
    loads[:] = 0
    for k in range(len(pairs)):
        i, j, square = pairs[k, 0], pairs[k, 1], 0.0
        for axis in range(3):
            square += (grains[i, axis] - grains[j, axis]) ** 2
        touching[found, 0], touching[found, 1] = i, j
        found += u64(square < (grains[i, 3] + grains[j, 3]) ** 2)
    for lo in range(0, i64(found), PAIRS):
        some = touching[lo : min(lo + PAIRS, i64(found))]
        for k in range(len(some)):
            i, j = some[k, 0], some[k, 1]
            for at in range(3):
                batch[k + at * PAIRS] = grains[i, at] - grains[j, at]
                batch[k + (at + 3) * PAIRS] = grains[i, at + 4] - grains[j, at + 4]
                batch[k + (at + 6) * PAIRS] = grains[i, at + 7] + grains[j, at + 7]
            batch[k + 9 * PAIRS], batch[k + 10 * PAIRS] = grains[i, 3], grains[j, 3]
        press(batch, len(some), stiffness, damping, friction)
        for k in range(len(some)):
            i, j = some[k, 0], some[k, 1]
            for at in range(3):
                force, twist = batch[k + at * PAIRS], batch[k + (at + 3) * PAIRS]
                loads[i, at], loads[i, at + 3] = loads[i, at] + force, loads[i, at + 3] + twist
                loads[j, at], loads[j, at + 3] = loads[j, at] - force, loads[j, at + 3] + twist
    return i64(found)


@threaded
def touch_all(grains, fresh, constants, pairs, counts, touching, batches, loads):
    (stiffness, damping, friction, skin), found = constants, 0
    for part in prange(len(loads)):
        if fresh:
            counts[part] = list_pairs(grains, i64(part), len(loads), skin, pairs[part])
        own = pairs[part, : counts[part]]
        found += touch(grains, own, stiffness, damping, friction, touching[part], batches[part], loads[part])
    return found


@finite
def settle(grains, box, dt, constants, parts, contacts):
    """A grain's record is its place, radius, velocity, and spin times radius."""
    n, stiffness = len(grains), constants[0]
    (pairs, touching), counts = np.empty((2, parts, (n // parts + 1) * n, 2), u32), np.zeros(parts, i64)
    batches, loads = np.empty((parts, 12 * PAIRS)), np.empty((parts, n, 6))
    kicks = dt / (4 / 3 * np.pi * grains[:, 3] ** 3)
    for step in range(len(contacts)):
        contacts[step] = touch_all(grains, step % 25 == 0, constants, pairs, counts, touching, batches, loads)
        total = loads[0].reshape(-1)
        for part in range(1, parts):
            other = loads[part].reshape(-1)
            for k in range(len(total)):
                total[k] += other[k]
        for i in range(n):
            for axis in range(3):
                force, low, high = total[6 * i + axis], grains[i, 3] - grains[i, axis], grains[i, axis] + grains[i, 3]
                if low > 0:
                    force += stiffness * low * math.sqrt(low)
                if high > box:
                    force -= stiffness * (high - box) * math.sqrt(high - box)
                grains[i, axis + 4] += kicks[i] * force - dt * 9.81 * (axis == 2)
                grains[i, axis + 7] += 2.5 * kicks[i] * total[6 * i + axis + 3]
                grains[i, axis] += dt * grains[i, axis + 4]


def granular_packing(x, v, spin, radius, box, steps, dt=0.002, stiffness=2e4, damping=30.0, friction=0.4, skin=0.2):
    grains, contacts = np.column_stack([x, radius, v, spin * radius[:, None]]), np.empty(steps, int)
    settle(grains, box, dt, (stiffness, damping, friction, skin), get_num_threads(), contacts)
    x[:], v[:], spin[:] = grains[:, :3], grains[:, 4:7], grains[:, 7:] / radius[:, None]
    return contacts


SAMPLES = 512  # At a time, so that all the channels stay in the second cache.


@njit(fastmath=FINITE, error_model="numpy", nogil=True)
def compare_phases(analytic, plain, weighted):
    """Two channels meet each later one together. A lag is never exactly zero, so sign bits give the sum of signs."""
    channels, n = analytic.shape
    re, im = np.zeros((channels, SAMPLES + 8)), np.zeros((channels, SAMPLES + 8))
    sums = np.zeros((channels, channels, 3))
    for lo in range(0, n, SAMPLES):
        count = min(SAMPLES, n - lo)
        for i in range(channels):
            block = analytic[i, lo:]
            for t in range(count):
                re[i, t], im[i, t] = block[t].real, block[t].imag
        for i in range(0, channels - 1, 2):
            first, second = u64(i), u64(i + 1)
            for j in range(second, u64(channels)):
                total = size = total2 = size2 = 0.0
                behind = behind2 = u64(0)
                for t in range(count):
                    lag = im[first, t] * re[j, t] - re[first, t] * im[j, t]
                    lag2 = im[second, t] * re[j, t] - re[second, t] * im[j, t]
                    total, size, total2, size2 = total + lag, size + abs(lag), total2 + lag2, size2 + abs(lag2)
                    behind += np.float64(lag).view(u64) >> u64(63)
                    behind2 += np.float64(lag2).view(u64) >> u64(63)
                for k, (a, b) in enumerate(((total, total2), (size, size2), (float(behind), float(behind2)))):
                    sums[first, j, k], sums[second, j, k] = sums[first, j, k] + a, sums[second, j, k] + b
    for i in range(channels):
        for j in range(i + 1, channels):
            plain[i, j] = plain[j, i] = abs(n - 2 * sums[i, j, 2]) / n
            weighted[i, j] = weighted[j, i] = abs(sums[i, j, 0]) / sums[i, j, 1]


def phase_lag_index(recording, centres, cycles=5.0):
    """Python's threads share the bands, since NumPy's transforms release the lock. Only positive frequencies count."""
    channels, n = recording.shape
    half, (plain, weighted) = (n + 1) // 2, np.zeros((2, len(centres), channels, channels))
    spectrum, frequency, parts = np.fft.rfft(recording)[:, 1:half], np.arange(1, half) / n, get_num_threads()

    def bands(part):
        analytic = np.empty((channels, n), complex)
        for band in range(part, len(centres), parts):
            analytic[:, 0] = analytic[:, half:] = 0
            np.multiply(spectrum, np.exp(-0.5 * (cycles * (frequency / centres[band] - 1)) ** 2), analytic[:, 1:half])
            compare_phases(np.fft.ifft(analytic, norm="forward", out=analytic), plain[band], weighted[band])

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(bands, range(min(parts, len(centres)))))
    return plain, weighted


@threaded
def sobel(p, gx, gy):
    """In integers. Returns the largest squared gradient."""
    tops = np.empty(len(gx), i32)
    for y in prange(len(gx)):
        a, b, c, across, down, top = p[y], p[y + 1], p[y + 2], gx[y], gy[y], i32(0)
        for x in range(len(across)):
            rising, falling = i32(c[x + 2]) - i32(a[x]), i32(a[x + 2]) - i32(c[x])
            u = i32(rising + falling + 2 * (i32(b[x + 2]) - i32(b[x])))
            v = i32(rising - falling + 2 * (i32(c[x + 1]) - i32(a[x + 1])))
            across[x], down[x], top = u, v, max(top, i32(u * u + v * v))
        tops[y] = top
    return tops.max()


@threaded
def list_edges(gx, gy, least, columns, edges, counts):
    """For each row, the columns of its strong edges, and their directions and strengths."""
    for y in prange(len(gx)):
        across, down, places, count = gx[y], gy[y], columns[y], u64(0)
        for x in range(len(across)):
            places[count] = x
            count += u64(i64(across[x]) ** 2 + i64(down[x]) ** 2 > least)
        n = counts[y] = i64(count)
        u, v, strength = edges[y, :n], edges[y, n : 2 * n], edges[y, 2 * n : 3 * n]
        for k in range(n):
            u[k], v[k] = across[places[k]], down[places[k]]
        for k in range(n):
            size = math.sqrt(u[k] * u[k] + v[k] * v[k])
            u[k], v[k], strength[k] = u[k] / size, v[k] / size, size


@inlined
def add_taps(out, gain, a, b, other_gain, c, d):
    for x in range(len(out)):
        out[x] += gain * (a[x] + b[x]) + other_gain * (c[x] + d[x])


@finite
def vote_band(columns, edges, counts, radius, taps, gain, saturation, lo, hi, symmetry):
    """Rows stream through: one votes, an earlier one is complete and is blurred across, and a third is blurred down."""
    (height, width), reach = symmetry.shape, len(taps) // 2
    stride, rows = width + 2 * radius, 1 << math.frexp(2 * radius + 1.0)[1]
    tally, blurred = np.zeros(2 * rows * stride), np.zeros((len(taps), width))
    F, ahead, behind = np.zeros(width + 2 * reach), np.empty(width, u32), np.empty(width, u32)
    sides = np.zeros(reach + 2)
    sides[: reach + 1] = taps[reach:]
    sides[0] /= 2
    for y in range(lo - reach - radius, hi + reach + radius):
        if 0 <= y < height:
            n, places = counts[y], columns[y]
            u, v, strength = edges[y, :n], edges[y, n : 2 * n], edges[y, 2 * n : 3 * n]
            for k in range(n):
                dx, dy, x = i32(np.rint(radius * u[k])), i32(np.rint(radius * v[k])), i32(places[k] + radius)
                ahead[k] = 2 * (((y + dy) & (rows - 1)) * stride + x + dx)
                behind[k] = 2 * (((y - dy) & (rows - 1)) * stride + x - dx)
            for k in range(n):
                a, b, size = u64(ahead[k]), u64(behind[k]), strength[k]
                tally[a], tally[a + u64(1)] = tally[a] + 1, tally[a + u64(1)] + size
                tally[b], tally[b + u64(1)] = tally[b] - 1, tally[b + u64(1)] - size
        done = y - radius
        start, across = 2 * (done & (rows - 1)) * stride, blurred[done % len(taps)]
        across[:] = 0
        if max(lo - reach, 0) <= done < height:
            cells, middle = tally[start + 2 * radius :], F[reach:]
            for x in range(width):
                middle[x] = cells[2 * x + 1] * min(abs(cells[2 * x]), saturation) ** 2
            for k in range(0, reach + 1, 2):
                m = min(k + 1, reach)
                add_taps(across, sides[k], F[reach - k :], F[reach + k :], sides[k + 1], F[reach - m :], F[reach + m :])
        tally[start : start + 2 * stride] = 0
        row, size = done - reach, len(taps)
        if row >= lo:
            for k in range(0, reach + 1, 2):
                a, b = blurred[(row - k) % size], blurred[(row + k) % size]
                c, d = blurred[(row - k - 1) % size], blurred[(row + k + 1) % size]
                add_taps(symmetry[row], gain * sides[k], a, b, gain * sides[k + 1], c, d)


@threaded
def vote(columns, edges, counts, radius, taps, gain, saturation, parts, symmetry):
    for part in prange(parts):
        lo, hi = share(part, parts, len(symmetry))
        vote_band(columns, edges, counts, radius, taps, gain, saturation, lo, hi, symmetry)


def radial_symmetry(image, radii, least_share=0.07, saturation=9.9):
    (height, width), (gx, gy), symmetry = image.shape, np.empty((2, *image.shape), np.int16), np.zeros(image.shape)
    edges = np.empty(image.shape, u32), np.empty((height, 3 * width)), np.empty(height, int)
    list_edges(gx, gy, int(least_share**2 * sobel(np.pad(image, 1, mode="edge"), gx, gy)), *edges)
    for radius in radii:
        gain = radius / (len(radii) * saturation**3)
        vote(*edges, radius, bell(radius / 4), gain, saturation, get_num_threads(), symmetry)
    return symmetry


PIXELS = 128  # At a time. Products of so few columns stay on the calling thread.
SIZE = 7


@finite
def spread_kernels(source, at, plane, stride, kernels, sums):
    """Four channels share each load of a kernel. `at` is the corner of the first pixel's window in the first one."""
    sums[:] = 0
    for i in range(SIZE):
        row, start = u64(at + i * stride), u64(i * SIZE * PIXELS)
        p, q, r = row + u64(plane), row + u64(2 * plane), row + u64(3 * plane)
        for k in range(PIXELS):
            a, b, c, d = sums[k], sums[k + PIXELS], sums[k + 2 * PIXELS], sums[k + 3 * PIXELS]
            for j in range(SIZE):
                weight, x = kernels[start + u64(j * PIXELS + k)], u64(k + j)
                a, b = a + weight * source[row + x], b + weight * source[p + x]
                c, d = c + weight * source[q + x], d + weight * source[r + x]
            sums[k], sums[k + PIXELS], sums[k + 2 * PIXELS], sums[k + 3 * PIXELS] = a, b, c, d


@finite
def involve_tiles(old, inside, stride, narrow, bias, span, lo, hi, new):
    """A plane is flat, with a rim of zeros that its rows share, so a tile runs on from one row to the next."""
    (_, channels, plane), tiles, centre = old.shape, len(inside) // PIXELS, SIZE // 2 * (stride + 1)
    block, code = np.empty((channels, PIXELS), f32), np.empty((len(bias), PIXELS), f32)
    kernels, sums, members = np.empty((SIZE * SIZE, PIXELS), f32), np.empty(4 * PIXELS, f32), channels // len(span)
    weights, source, target = kernels.reshape(-1), old.reshape(-1), new.reshape(-1)
    for tile in range(lo, hi):
        image, first = tile // tiles, tile % tiles * PIXELS
        corner, mask = image * channels * plane + first, inside[first:]
        for c in range(channels):
            at = u64(corner + c * plane + centre)
            for k in range(PIXELS):
                block[c, k] = source[at + u64(k)]
        np.dot(narrow, block, code)
        for c in range(len(bias)):
            shift = bias[c]
            for k in range(PIXELS):
                code[c, k] = max(code[c, k] + shift, f32(0)) * mask[k]
        for group in range(len(span)):
            np.dot(span[group], code, kernels)
            for c in range(group * members, (group + 1) * members, 4):
                spread_kernels(source, corner + c * plane, plane, stride, weights, sums)
                for m in range(4):
                    at, own = u64(corner + (c + m) * plane + centre), u64(c + m)
                    for k in range(PIXELS):
                        value = sums[m * PIXELS + k]
                        target[at + u64(k)] = block[own, k] + max(value, f32(0.1) * value)


@threaded
def involve(old, inside, stride, narrow, bias, span, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, len(old) * (len(inside) // PIXELS))
        involve_tiles(old, inside, stride, narrow, bias, span, lo, hi, new)


@threaded
def lay_out(x, stride, old, new):
    (planes, height, width), centre = x.shape, SIZE // 2 * (stride + 1)
    for p in prange(planes):
        old[p], new[p, :centre], new[p, -centre:] = 0, 0, 0
        for y in range(height):
            row = old[p, centre + y * stride :]
            for k in range(width):
                row[k] = x[p, y, k]


@threaded
def take_back(flat, stride, x):
    (planes, height, width), centre = x.shape, SIZE // 2 * (stride + 1)
    for p in prange(planes):
        for y in range(height):
            row = flat[p, centre + y * stride :]
            for k in range(width):
                x[p, y, k] = row[k]


def involution_layers(x, narrow, biases, span):
    """Kernels are seven pixels wide, and a group's channels come in fours."""
    (batch, channels, height, width), out = x.shape, np.empty_like(x)
    stride = width + SIZE // 2
    pixels = np.arange(-(-height * stride // PIXELS) * PIXELS)
    inside = ((pixels % stride < width) & (pixels < height * stride)).astype(f32)
    old, new = np.empty((2, batch * channels, len(pixels) + SIZE // 2 * 2 * (stride + 1)), f32)
    lay_out(x.reshape(-1, height, width), stride, old, new)
    old, new = old.reshape(batch, channels, -1), new.reshape(batch, channels, -1)
    for W, b, S in zip(narrow, biases, span):
        involve(old, inside, stride, W, b, S.reshape(len(S), SIZE * SIZE, -1), get_num_threads(), new)
        old, new = new, old
    take_back(old.reshape(batch * channels, -1), stride, out.reshape(-1, height, width))
    return out


exact = njit(error_model="numpy")


@exact
def larger(a, b):
    """Adding zero keeps `x[k] = larger(x[k], y)` from becoming a branch or a masked store, which are slow."""
    return (a if a > b else b) + 0.0


@serial
def sort_rows(indptr, indices, values, lo, hi, sides, active):
    """Lists the rows by length, a few hundred at a time, so that the ends of their loops are predicted."""
    for k in range(u64(indptr[lo]), u64(indptr[hi])):
        sides[k] = 2 * indices[k] + (values[k] < 0)
    starts = np.empty(33, i64)
    for first in range(lo, hi, 512):
        starts[:], starts[0] = 0, first
        for row in range(first, min(first + 512, hi)):
            starts[min(indptr[row + 1] - indptr[row], 31) + 1] += 1
        for length in range(32):
            starts[length + 1] += starts[length]
        for row in range(first, min(first + 512, hi)):
            length = min(indptr[row + 1] - indptr[row], 31)
            active[starts[length]] = row
            starts[length] += 1


@exact
def tighten_rows(indptr, sides, values, b, box, margin, active, redundant, new):
    """A row that holds over the whole box leaves the list, since the box only shrinks. Returns how many stay."""
    for k in range(len(box)):
        new[k] = box[k]
    kept, tight, slacks = u64(0), np.empty(257, u32), np.empty(257)
    for first in range(0, len(active), 256):
        count = u64(0)
        for row in active[first : first + 256]:
            slack, spare, widest = b[row], b[row] + margin, 0
            for k in range(u64(indptr[row]), u64(indptr[row + u64(1)])):
                least, most = abs(values[k]) * box[sides[k]], abs(values[k]) * box[sides[k] ^ u32(1)]
                slack, spare, widest = slack - least, spare + most, max(widest, magnitude(most + least))
            active[kept], redundant[row], tight[count], slacks[count] = row, spare >= 0, row, slack
            kept, count = kept + u64(spare < 0), count + u64(widest > np.float64(slack).view(i64))
        for at in range(count):
            row, slack = tight[at], slacks[at]
            for k in range(u64(indptr[row]), u64(indptr[row + u64(1)])):
                other, limit = sides[k] ^ u32(1), -box[sides[k]] - slack / abs(values[k])
                new[other] = larger(new[other], limit)
    return i64(kept)


@threaded
def sort_all_rows(indptr, indices, values, sides, active, counts):
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(active))
        sort_rows(indptr, indices, values, lo, hi, sides, active)
        counts[part] = hi - lo


@threaded
def tighten_round(indptr, sides, values, b, box, margin, active, counts, redundant, boxes):
    for part in prange(len(boxes)):
        lo, _ = share(part, len(boxes), len(b))
        own = active[lo : lo + counts[part]]
        counts[part] = tighten_rows(indptr, sides, values, b, box, margin, own, redundant, boxes[part])


@exact
def merge_bounds(box, boxes, whole, tolerance):
    new, changes = boxes[0], 0
    for part in range(1, len(boxes)):
        for k in range(len(box)):
            new[k] = larger(new[k], boxes[part, k])
    for k in range(len(box)):
        new[k] = np.ceil(new[k] - tolerance) if whole[k] else new[k]
        changes += new[k] > box[k] + tolerance
    for k in range(len(box) if changes else 0):
        box[k] = new[k]
    return changes


def tighten_bounds(indptr, indices, values, b, lower, upper, integer, rounds, tolerance=1e-6):
    """The box holds each lower bound beside its negated upper bound, so that all bounds rise and no sign branches."""
    box, whole, sides = np.column_stack([lower, -upper]).ravel(), np.repeat(integer, 2), np.empty(len(values), u32)
    changes, redundant, boxes = np.zeros(rounds, int), np.empty(len(b), bool), np.empty((get_num_threads(), len(box)))
    lists = np.empty(len(b), u32), np.empty(len(boxes), int)
    sort_all_rows(indptr, indices, values, sides, *lists)
    for k in range(rounds):
        tighten_round(indptr, sides, values, b, box, 0.0, *lists, redundant, boxes)
        changes[k] = merge_bounds(box, boxes, whole, tolerance)
        if changes[k] == 0:
            break
    tighten_round(indptr, sides, values, b, box, tolerance, *lists, redundant, boxes)  # Only for the redundant rows.
    lower[:], upper[:] = box[::2], -box[1::2]
    return changes, redundant


@inlined
def among_others(sets, v):
    return sets & ((1 << v) - 1) | sets >> (v + 1) << v


@inlined
def lowest_bit(k):
    return (np.float64(k & -k).view(i64) >> 52) - 1023


@exact
def best_subsets(scores, best):
    """Eight sets at a time. Each aligned run is folded into the next as soon as both are complete, while cached."""
    for lo in range(0, len(best), 8):
        at = u64(lo)
        a, c, e, g = scores[at], scores[at + u64(2)], scores[at + u64(4)], scores[at + u64(6)]
        b, d = max(a, scores[at + u64(1)]), max(c, scores[at + u64(3)])
        f, h = max(e, scores[at + u64(5)]), max(g, scores[at + u64(7)])
        c, d, g, h = max(a, c), max(b, d), max(e, g), max(f, h)
        for k, value in enumerate((a, b, c, d, max(a, e), max(b, f), max(c, g), max(d, h))):
            best[at + u64(k)] = value
        end, run = lo + 8, 8
        while end & run == 0:
            first, second = u64(end - 2 * run), u64(end - run)
            for k in range(run):
                best[second + u64(k)] = larger(best[second + u64(k)], best[first + u64(k)])
            run *= 2


@threaded
def best_families(scores, best):
    for v in prange(len(scores)):
        best_subsets(scores[v], best[v])


@exact
def best_orders(best, total):
    """Sets go in numerical order. One whose lowest variable is `v` starts a run that can all end with `v`."""
    for lo in range(0, len(total), 8):
        if lo:
            v = lowest_bit(lo)
            before, after, family = u64(lo - (1 << v)), u64(lo), u64(among_others(lo - (1 << v), v))
            for k in range(1 << v):
                score, known = total[before + u64(k)] + best[u64(v), family + u64(k)], total[after + u64(k)]
                total[after + u64(k)] = larger(known, score)
        for k in range(1, 8):
            top = total[u64(lo + k)]
            for v in range(3):
                if k >> v & 1:
                    score = total[u64(lo + k - (1 << v))] + best[v, u64(lo // 2 + among_others(k - (1 << v), v))]
                    top = score if score > top else top
            total[u64(lo + k)] = top


@serial
def trace_arcs(best, total, arcs):
    """Sinks and parents are found again from the tables, so no choice is stored."""
    n, left = len(best), len(total) - 1
    while left:
        v = 0
        while not left >> v & 1 or total[left ^ 1 << v] + best[v, among_others(left ^ 1 << v, v)] != total[left]:
            v += 1
        left ^= 1 << v
        parents = among_others(left, v)
        for bit in range(n - 2, -1, -1):
            if best[v, parents & ~(1 << bit)] == best[v, parents]:
                parents &= ~(1 << bit)
            arcs[bit + (bit >= v), v] = parents >> bit & 1


def bayesian_structure(scores):
    """There are at least four variables."""
    n, best = len(scores), np.empty_like(scores)
    arcs, total = np.zeros((n, n), bool), np.full(1 << n, -np.inf)
    total[0] = 0
    best_families(scores, best)
    best_orders(best, total)
    trace_arcs(best, total, arcs)
    return arcs, total


MATRICES = 64  # Side by side, one to a lane.


@inlined
def reduced(row, by):
    """Clears the leading bit of `by` from the row, if it is there."""
    return min(u32(row), u32(row ^ by))


@serial
def rank_matrices(words, ranks):
    """Each row is reduced by those before it. Four finished rows at a time go through all the later ones."""
    rows, found = np.zeros(32 * MATRICES, u32), np.empty(MATRICES, u32)
    for lo in range(0, len(ranks), MATRICES):
        count, block = min(MATRICES, len(ranks) - lo), words[32 * lo :]
        for m in range(count):
            for i in range(32):
                rows[i * MATRICES + m] = block[32 * m + i]
        found[:] = 0
        for i in range(0, 32, 4):
            p, q, r, s = u64(i * MATRICES), u64((i + 1) * MATRICES), u64((i + 2) * MATRICES), u64((i + 3) * MATRICES)
            for k in range(count):
                m = u64(k)
                a = rows[p + m]
                b = reduced(rows[q + m], a)
                c = reduced(reduced(rows[r + m], a), b)
                d = reduced(reduced(reduced(rows[s + m], a), b), c)
                rows[q + m], rows[r + m], rows[s + m] = b, c, d
                found[m] += u32(a != 0) + u32(b != 0) + u32(c != 0) + u32(d != 0)
            for later in range(i + 4, 32):
                at = u64(later * MATRICES)
                for k in range(count):
                    m = u64(k)
                    row = reduced(reduced(rows[at + m], rows[p + m]), rows[q + m])
                    rows[at + m] = reduced(reduced(row, rows[r + m]), rows[s + m])
        for m in range(count):
            ranks[u64(lo + m)] = found[m]


@threaded
def rank_all_matrices(words, parts, ranks):
    for part in prange(parts):
        lo, hi = share(part, parts, len(ranks))
        rank_matrices(words[32 * lo : 32 * hi], ranks[lo:hi])


def binary_rank_test(words):
    ranks = np.empty(len(words) // 32, int)
    rank_all_matrices(words, get_num_threads(), ranks)
    each, expected = np.bincount(ranks, minlength=33), len(ranks) * RANK_SHARES
    return ranks, np.sum((np.r_[each[:30].sum(), each[30:]] - expected) ** 2 / expected)
