"""Ports of the programs in `benchmarks.unseen`."""

import cmath
import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import CHUNKS, chunk, f32, finite, inlined, largest, serial, threaded
from benchmarks.unseen import CARRIER, CHIP_RATE, INTERMEDIATE, R_DRY, SAMPLE_RATE, static_stability

i32, u32, u64 = np.int32, np.uint32, np.uint64


@serial
def subtract_multiple(row, weight, other):
    for j in range(len(row)):
        row[j] -= weight * other[j]


@threaded
def update_triangle(A, column, inverse):
    for c in prange(CHUNKS):
        for i in range(np.int64(c), len(A), CHUNKS):
            subtract_multiple(A[i, : i + 1], column[i] * inverse, column)


@serial
def sweep(A, k, column):
    """Only the lower triangle is kept."""
    pivot = A[k, k]
    for i in range(len(A)):
        column[i] = A[max(i, k), min(i, k)]
    update_triangle(A, column, 1 / pivot)
    for i in range(len(A)):
        A[max(i, k), min(i, k)] = column[i] / abs(pivot)
    A[k, k] = -1 / pivot


@serial
def stepwise_regression(scatter, samples, f_enter=4.0, f_remove=3.9):
    A, p, dof = scatter.copy(), len(scatter) - 1, samples - 1
    active, column = np.zeros(p, np.bool_), np.empty(p + 1)
    for _ in range(4 * p):
        loss, gain, worst, best = np.inf, 0.0, 0, 0
        for j in range(p):
            change = A[p, j] ** 2 / abs(A[j, j])
            if active[j] and change < loss:
                loss, worst = change, j
            elif not active[j] and change > gain:
                gain, best = change, j
        if loss * dof / A[p, p] < f_remove:
            k, dof = worst, dof + 1
        elif gain * (dof - 1) / (A[p, p] - gain) > f_enter:
            k, dof = best, dof - 1
        else:
            break
        sweep(A, k, column)
        active[k] = not active[k]
    chosen = np.flatnonzero(active)
    return chosen, A[p][chosen], np.sqrt(-A[p, p] / dof * np.diag(A)[chosen])


@finite
def primitive_row(U, gamma, dx, dy, u, v, total, sx, sy, rate):
    for j in range(len(u)):
        inverse, magnetic = 1 / U[0, j], 0.5 * (U[3, j] ** 2 + U[4, j] ** 2)
        p = (gamma - 1) * (U[5, j] - 0.5 * inverse * (U[1, j] ** 2 + U[2, j] ** 2) - magnetic)
        u[j], v[j], total[j] = U[1, j] * inverse, U[2, j] * inverse, p + magnetic
        rate[j] = (gamma * p + 2 * magnetic) * inverse
    for j in range(len(u)):
        fast = math.sqrt(rate[j])
        along, across = abs(u[j]) + fast, abs(v[j]) + fast
        sx[j], sy[j], rate[j] = along, across, along / dx + across / dy
    return largest(rate)


@finite
def flux_row(U, W, axis, F):
    """The fluxes along x if `axis` is 0, and along y if it is 1."""
    un, ut, total, bn, bt = W[axis], W[1 - axis], W[2], U[3 + axis], U[4 - axis]
    mn, mt, normal, tangent, induction = U[1 + axis], U[2 - axis], F[1 + axis], F[2 - axis], F[4 - axis]
    for j in range(len(un)):
        F[0, j], F[3 + axis, j] = mn[j], 0.0
    for j in range(len(un)):
        normal[j], tangent[j] = mn[j] * un[j] + total[j] - bn[j] * bn[j], mt[j] * un[j] - bn[j] * bt[j]
    for j in range(len(un)):
        induction[j] = un[j] * bt[j] - ut[j] * bn[j]
        F[5, j] = (U[5, j] + total[j]) * un[j] - bn[j] * (un[j] * bn[j] + ut[j] * bt[j])


@finite
def conserve_row(south, U, north, F, G_south, G_north, sx, sy_south, sy, sy_north, cx, cy, faces, new):
    n = len(sx) - 2
    for j in range(n + 1):
        faces[0, j] = cx * max(sx[j], sx[j + 1])
    for j in range(n + 2):
        faces[1, j], faces[2, j] = cy * max(sy[j], sy_south[j]), cy * max(sy[j], sy_north[j])
    for q in range(6):
        for j in range(n):
            own = U[q, j + 1]
            change = faces[0, j + 1] * (U[q, j + 2] - own) + faces[0, j] * (U[q, j] - own)
            change += faces[1, j + 1] * (south[q, j + 1] - own) + faces[2, j + 1] * (north[q, j + 1] - own)
            change -= cx * (F[q, j + 2] - F[q, j]) + cy * (G_north[q, j + 1] - G_south[q, j + 1])
            new[q, j + 1] = own + change
        new[q, 0], new[q, n + 1] = new[q, n], new[q, 1]


@serial
def conserve_band(U, W, lo, hi, cx, cy, new):
    """The fluxes along y live in a ring of three rows."""
    ny, _, width = U.shape
    F, G, faces = np.empty((6, width)), np.empty((3, 6, width)), np.empty((3, width))
    flux_row(U[lo - 1], W[lo - 1], 1, G[(lo + 2) % 3])
    flux_row(U[lo], W[lo], 1, G[lo % 3])
    for i in range(lo, hi):
        up, behind, ahead = (i + 1) % ny, G[(i + 2) % 3], G[(i + 1) % 3]
        flux_row(U[i], W[i], 0, F)
        flux_row(U[up], W[up], 1, ahead)
        conserve_row(
            U[i - 1], U[i], U[up], F, behind, ahead, W[i, 3], W[i - 1, 4], W[i, 4], W[up, 4], cx, cy, faces, new[i]
        )


@threaded
def magnetic_step(U, W, rates, dx, dy, gamma, courant, bands, new):
    ny = len(U)
    for i in prange(ny):
        rates[i] = primitive_row(U[i], gamma, dx, dy, W[i, 0], W[i, 1], W[i, 2], W[i, 3], W[i, 4], W[i, 5])
    dt = courant / largest(rates)
    for band in prange(bands):
        b = np.int64(band)
        conserve_band(U, W, b * ny // bands, (b + 1) * ny // bands, 0.5 * dt / dx, 0.5 * dt / dy, new)
    return dt


def magnetised_vortex(U, dx, dy, steps, gamma=5 / 3, courant=0.8):
    """Rows come first, and each has a ghost cell at either end."""
    U = np.pad(U.transpose(1, 0, 2), ((0, 0), (0, 0), (1, 1)), mode="wrap")
    W, new, rates, bands, t = np.empty_like(U), np.empty_like(U), np.empty(len(U)), get_num_threads(), np.float64(0)
    for _ in range(steps):
        t += magnetic_step(U, W, rates, dx, dy, gamma, courant, bands, new)
        U, new = new, U
    return U[:, :, 1:-1].transpose(1, 0, 2), t


@finite
def along_row(f, scale, out):
    for j in range(len(f) - 2):
        out[j + 1] = 0.5 * scale * (f[j + 2] - f[j])
    out[0], out[-1] = scale * (f[1] - f[0]), scale * (f[-1] - f[-2])


@finite
def across_rows(f, i, scale, out):
    lo, hi = max(i - 1, 0), min(i + 1, len(f) - 1)
    south, north, weight = f[lo], f[hi], scale / (hi - lo)
    for j in range(len(out)):
        out[j] = weight * (north[j] - south[j])


@finite
def level_forcing(phi, T, dx, dy, f0, factor, forcing):
    ny, nx = phi.shape
    u, v, qx, qy, d = np.empty_like(T), np.empty_like(T), np.empty_like(T), np.empty_like(T), np.empty((6, nx))
    for i in range(ny):
        across_rows(phi, i, -1 / (f0 * dy), u[i])
        along_row(phi[i], 1 / (f0 * dx), v[i])
    for i in range(ny):
        for m, f in enumerate((u, v, T)):
            along_row(f[i], 1 / dx, d[m])
            across_rows(f, i, 1 / dy, d[m + 3])
        for j in range(nx):
            qx[i, j], qy[i, j] = d[0, j] * d[2, j] + d[1, j] * d[5, j], d[3, j] * d[2, j] + d[4, j] * d[5, j]
    for i in range(ny - 2):
        for j in range(nx - 2):
            forcing[i, j] = factor * ((qx[i + 1, j + 2] - qx[i + 1, j]) / dx + (qy[i + 2, j + 1] - qy[i, j + 1]) / dy)


@finite
def relax_level(below, own, above, forcing, ax, ay, ap, new):
    for i in range(forcing.shape[0]):
        for j in range(forcing.shape[1]):
            sides = ax * (own[i + 1, j + 2] + own[i + 1, j]) + ay * (own[i + 2, j + 1] + own[i, j + 1])
            new[i + 1, j + 1] = sides + ap * (above[i + 1, j + 1] + below[i + 1, j + 1]) - forcing[i, j]


@threaded
def relax_omega(phi, T, p, dx, dy, f0, weights, sweeps, forcing, omega, new):
    for k in prange(len(forcing)):
        level_forcing(phi[k + 1], T[k + 1], dx, dy, f0, weights[k, 3] * R_DRY / p[k + 1], forcing[k])
    for _ in range(sweeps):
        for k in prange(len(forcing)):
            ax, ay, ap = weights[k, 0], weights[k, 1], weights[k, 2]
            relax_level(omega[k], omega[k + 1], omega[k + 2], forcing[k], ax, ay, ap, new[k + 1])
        omega, new = new, omega
    return omega


def omega_equation(phi, T, p, dx, dy, sweeps, f0=1e-4):
    sigma = static_stability(T, p)[1:-1]
    weights = np.column_stack(np.broadcast_arrays(sigma / dx**2, sigma / dy**2, (f0 / (p[1] - p[0])) ** 2, 1.0))
    weights /= 2 * weights[:, :3].sum(axis=1, keepdims=True)
    forcing = np.empty([extent - 2 for extent in phi.shape])
    return relax_omega(phi, T, p, dx, dy, f0, weights, sweeps, forcing, np.zeros_like(phi), np.zeros_like(phi))


@finite
def stresses(own_x, own_y, x, y, burgers, box, core):
    shear = normal = 0.0
    for j in range(len(x)):
        dx, dy = own_x - x[j], own_y - y[j]
        dx -= box * np.rint(dx / box)
        dy -= box * np.rint(dy / box)
        weight = burgers[j] / (dx * dx + dy * dy + core * core) ** 2
        shear += weight * dx * (dx * dx - dy * dy)
        normal -= weight * dy * (3 * dx * dx + dy * dy)
    return shear, normal


@threaded
def move_dislocations(x, y, burgers, box, load, dt, core, climb, new_x, new_y):
    slip = 0.0
    for i in prange(len(x)):
        shear, normal = stresses(x[i], y[i], x, y, burgers, box, core)
        glide = burgers[i] * (shear + load)
        new_x[i], new_y[i] = (x[i] + dt * glide) % box, (y[i] - dt * climb * burgers[i] * normal) % box
        slip += burgers[i] * glide
    return slip


@serial
def dislocation_creep(x, y, burgers, box, load, dt, steps, core=0.2, climb=0.05):
    x, y, new_x, new_y, strain, slip = x.copy(), y.copy(), np.empty_like(x), np.empty_like(y), np.empty(steps), 0.0
    for step in range(steps):
        slip += move_dislocations(x, y, burgers, box, load, dt, core, climb, new_x, new_y)
        x, y, new_x, new_y, strain[step] = new_x, new_y, x, y, dt * slip / box**2
    return x, y, strain


STRETCH = 128  # Samples that share one table of the carrier.


@finite
def correlate(samples, cosines, sines, code, chip, step, spacing):
    early_i = early_q = prompt_i = prompt_q = late_i = late_q = 0.0
    for j in range(len(samples)):
        i, q, at = samples[j] * cosines[j], samples[j] * sines[j], chip + step * j
        early, prompt, late = code[u32(i32(at + spacing))], code[u32(i32(at))], code[u32(i32(at - spacing))]
        early_i, prompt_i, late_i = early_i + early * i, prompt_i + prompt * i, late_i + late * i
        early_q, prompt_q, late_q = early_q + early * q, prompt_q + prompt * q, late_q + late * q
    return complex(early_i, early_q), complex(prompt_i, prompt_q), complex(late_i, late_q)


@serial
def track(blocks, code, shift, chip, pll_gains, dll_gain, spacing, prompts, shifts):
    """The code is repeated, so that no index wraps. The carrier is a table, turned once for each stretch."""
    length, cosines, sines = blocks.shape[1], np.empty(STRETCH), np.empty(STRETCH)
    repeated = code[(np.arange(len(code) + length) - 1) % len(code)]
    phase = phase_error = code_error = 0.0
    for k in range(len(blocks)):
        turn = (INTERMEDIATE + shift + pll_gains[0] * phase_error) / SAMPLE_RATE
        step = (CHIP_RATE * (1 + shift / CARRIER) + dll_gain * code_error) / SAMPLE_RATE
        small, large = cmath.exp(-2j * math.pi * turn), 1 + 0j
        for j in range(STRETCH):
            cosines[j], sines[j], large = large.real, large.imag, large * small
        carrier, early, prompt, late = cmath.exp(-2j * math.pi * phase), 0j, 0j, 0j
        for lo in range(0, length, STRETCH):
            a, b, c = correlate(
                blocks[k, lo : lo + STRETCH], cosines, sines, repeated, chip + 1 + step * lo, step, spacing
            )
            early, prompt, late = early + carrier * a, prompt + carrier * b, late + carrier * c
            carrier *= large
        phase, chip = (phase + turn * length) % 1, (chip + step * length) % len(code)
        phase_error = math.atan(prompt.imag / prompt.real) / (2 * math.pi)
        code_error = (abs(early) - abs(late)) / (abs(early) + abs(late))
        shift += pll_gains[1] * phase_error
        prompts[k], shifts[k] = prompt, shift


@threaded
def track_channels(blocks, codes, doppler, delay, pll_gains, dll_gain, spacing, prompts, shifts):
    for c in prange(len(codes)):
        track(blocks, codes[c], doppler[c], delay[c], pll_gains, dll_gain, spacing, prompts[c], shifts[c])


def track_satellites(blocks, codes, doppler, delay, pll_gains=(66.0, 2.2), dll_gain=8.0, spacing=0.5):
    prompts, shifts = np.empty((len(codes), len(blocks)), complex), np.empty((len(codes), len(blocks)))
    track_channels(blocks, codes, doppler, delay, pll_gains, dll_gain, spacing, prompts, shifts)
    return prompts, shifts


@inlined
def exp_fraction(x):
    """A numerator and a denominator for `exp(x)`, where `abs(x) <= 20`. Unlike a call to libm, this vectorises."""
    r = x * f32(1 / 8)
    s = r * r
    even, odd = f32(1) + s * (f32(1 / 9) + s * f32(1 / 1008)), r * (f32(0.5) + s * (f32(1 / 72) + s * f32(1 / 30240)))
    top, bottom = even + odd, even - odd
    top, bottom = top * top, bottom * bottom
    top, bottom = top * top, bottom * bottom
    return top * top, bottom * bottom


@finite
def weigh_row(centre, moved, dx, floor, scale, columns, total, weights):
    for j in range(len(columns)):
        column = f32(0)
        for k in range(5):
            gap = centre[k, j + 5] - moved[k, u64(j) + dx]
            column += gap * gap
        columns[j] = column
    for j in range(len(total)):
        distance = columns[j] + columns[j + 1] + columns[j + 2] + columns[j + 3] + columns[j + 4]
        top, bottom = exp_fraction(max(min(floor - scale * distance, f32(0)), f32(-20)))
        w = top / bottom
        total[j] += w * moved[2, u64(j + 2) + dx]
        weights[j] += w


@threaded
def average_patches(padded, floor, scale, out):
    height, width = out.shape
    for c in prange(CHUNKS):
        lo, hi = chunk(c, height)
        columns, total, weights = np.empty(width + 4, f32), np.empty(width, f32), np.empty(width, f32)
        for i in range(lo, hi):
            for j in range(width):
                total[j] = weights[j] = 0
            for dy in range(11):
                for dx in range(11):
                    weigh_row(padded[i + 5 :], padded[i + dy :], u64(dx), floor, scale, columns, total, weights)
            for j in range(width):
                out[i, j] = total[j] / weights[j]


def nonlocal_means(image, sigma, h, search=5, patch=2):
    if (search, patch) != (5, 2):
        raise ValueError("expected the usual radii")
    out = np.empty_like(image)
    average_patches(np.pad(image, 7, mode="reflect"), f32(2 * sigma**2 / h**2), f32(1 / (25 * h**2)), out)
    return out


@finite
def gate_rows(h, bias, z):
    n = u64(z.shape[1])
    for t in range(len(z)):
        for c in range(n):
            a, b = exp_fraction(max(min(f32(2) * (h[t, c] + bias[c]), f32(20)), f32(-20)))
            p, q = exp_fraction(max(min(h[t, n + c] + bias[n + c], f32(20)), f32(-20)))
            z[t, c] = (a - b) * p / ((a + b) * (p + q))


@finite
def add_outputs(h, scale, x, skips):
    n = u64(x.shape[1])
    for t in range(len(x)):
        for c in range(n):
            x[t, c] = (x[t, c] + h[t, c]) * f32(0.5**0.5)
            skips[t, c] += scale * h[t, n + c]


@serial
def wavenet_stack(x, speaker, filters, mixers):
    """Blocks go backwards in time, so that a layer can work in place. The threads are those of BLAS."""
    batch, length, n = x.shape
    x, skips, block, scale = x.copy(), np.zeros_like(x), 1024, f32(len(filters) ** -0.5)
    pairs, h, z = np.empty((block, 2 * n), f32), np.empty((block, 2 * n), f32), np.empty((block, n), f32)
    for b in range(batch):
        for layer in range(len(filters)):
            for hi in range(length, 0, -block):
                lo = max(hi - block, 0)
                rows = hi - lo
                for t in range(rows):
                    past = lo + t - (1 << layer)
                    for c in range(u64(n)):
                        pairs[t, c] = x[b, past, c] if past >= 0 else f32(0)
                        pairs[t, u64(n) + c] = x[b, lo + t, c]
                np.dot(pairs[:rows], filters[layer].reshape(2 * n, 2 * n), h[:rows])
                gate_rows(h, speaker[layer, b], z[:rows])
                np.dot(z[:rows], mixers[layer], h[:rows])
                add_outputs(h, scale, x[b, lo:hi], skips[b, lo:hi])
    return skips


short_rows = njit(fastmath={"contract"}, error_model="numpy")  # Too short for vector gathers.


@short_rows
def subtract_entries(total, data, indices, lo, hi, x):
    for e in range(u64(lo), u64(hi)):
        total -= data[e] * x[u64(indices[e])]
    return total


@short_rows
def incomplete_lu(indptr, indices, data, b, iterations):
    n = len(b)
    lu, diagonal, inverse, work, x = np.empty_like(data), np.empty(n, u64), np.empty(n), np.zeros(n), np.zeros(n)
    for i in range(n):
        lo, hi = u64(indptr[i]), u64(indptr[i + 1])
        for e in range(lo, hi):
            work[u64(indices[e])] = data[e]
        at = lo
        while indices[at] < i:
            k = u64(indices[at])
            work[k] = factor = work[k] * inverse[k]
            for e in range(diagonal[k] + u64(1), u64(indptr[k + u64(1)])):
                work[u64(indices[e])] -= factor * lu[e]
            at += u64(1)
        diagonal[i], inverse[i] = at, 1 / work[i]
        for e in range(lo, hi):
            lu[e] = work[u64(indices[e])]
    for _ in range(iterations):
        for i in range(n):
            residual = subtract_entries(b[i], data, indices, indptr[i], indptr[i + 1], x)
            work[i] = subtract_entries(residual, lu, indices, indptr[i], diagonal[i], work)
        for i in range(n - 1, -1, -1):
            work[i] = inverse[i] * subtract_entries(work[i], lu, indices, diagonal[i] + u64(1), indptr[i + 1], work)
            x[i] += work[i]
    return lu, x


@serial
def least_sum(left, right):
    best = left[0] + right[0]
    for r in range(len(left)):
        best = min(best, left[r] + right[r])
    return best


@threaded
def fill_diagonal(cost, length, misses, cumulative):
    for i in prange(len(misses) - length):
        lo = np.int64(i)
        hi = lo + length
        total = least_sum(cost[lo, lo:hi], cost[hi, lo + 1 :]) + misses[lo] + cumulative[hi] - cumulative[lo]
        cost[lo, hi] = cost[hi, lo] = total


@serial
def optimal_search_tree(hits, misses):
    """The table is mirrored, so that both operands are contiguous. Only the roots of the final tree are sought."""
    n = len(hits)
    cost, cumulative, depth = np.diag(misses), np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    cumulative[1:] = np.cumsum(hits + misses[1:])
    for length in range(1, n + 1):
        fill_diagonal(cost, length, misses, cumulative)
    pending = [(0, n, 0)]
    while pending:
        lo, hi, level = pending.pop()
        if lo < hi:
            root = lo + np.argmin(cost[lo, lo:hi] + cost[hi, lo + 1 : hi + 1])
            depth[root] = level
            pending.append((lo, root, level + 1))
            pending.append((root + 1, hi, level + 1))
    return cost[0, n], depth


@serial
def hash_kmers(letters, k, hashes):
    """Both strands roll along together."""
    forward, backward, mask, top = u64(0), u64(0), u64(-1) >> u64(64 - 2 * k), u64(2 * k - 2)
    for i in range(len(letters)):
        base = u64((letters[i] >> 1) ^ (letters[i] >> 2)) & u64(3)
        forward, backward = (forward << u64(2) | base) & mask, backward >> u64(2) | (base ^ u64(3)) << top
        hashes[u64(max(i - k + 1, 0))] = min(forward, backward)
    for i in range(len(letters) - k + 1):
        x = hashes[i]
        x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
        hashes[i] = x ^ (x >> u64(31))


@serial
def keep_lower(hashes, offset, lowest, where):
    for i in range(len(lowest)):
        lower = hashes[i] < lowest[i]
        lowest[i], where[i] = hashes[i] if lower else lowest[i], offset + i if lower else where[i]


@serial
def scan_windows(sequence, k, window, lo, hi, places, values):
    """Each block starts one window early, to learn which place came last."""
    block, count = 1024, u64(0)
    hashes, lowest, where = np.empty(block + window, u64), np.empty(block + 1, u64), np.empty(block + 1, np.int64)
    for start in range(lo, hi, block):
        first = max(start - 1, 0)
        n = min(start + block, hi) - first
        hash_kmers(sequence[first : first + n + window + k - 2], k, hashes)
        for i in range(n):
            lowest[i], where[i] = hashes[i], first + i
        for offset in range(1, window):
            keep_lower(hashes[offset:], first + offset, lowest[:n], where)
        last = where[0] if start else -1
        for i in range(u64(start - first), u64(n)):
            places[count], values[count] = where[i], lowest[i]
            count, last = count + u64(where[i] != last), where[i]
    return count


@threaded
def scan_chunks(sequence, k, window, places, values, counts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(sequence) - k - window + 2)
        counts[c] = scan_windows(sequence, k, window, lo, hi, places[c], values[c])


def genome_minimisers(sequence, k, window):
    shape, counts = (CHUNKS, len(sequence) // CHUNKS + 1), np.empty(CHUNKS, np.int64)
    found = np.empty(shape, np.int64), np.empty(shape, u64)
    scan_chunks(sequence, k, window, *found, counts)
    return tuple(np.concatenate([row[:n] for row, n in zip(rows, counts, strict=True)]) for rows in found)
