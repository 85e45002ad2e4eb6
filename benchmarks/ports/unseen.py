"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    LARGEST,
    add_multiple,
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

i16, u8, u32, u64 = np.int16, np.uint8, np.uint32, np.uint64


@finite
def update_generator(M, lo, pivots, last, weights, node, nodes, out):
    """The last step's update of `M[:, lo:]` shares a pass with this step's product, four rows at a time."""
    out[:] = 0
    for r in range(0, len(M), 4):
        a, b, c, d = M[r, lo:], M[r + 1, lo:], M[r + 2, lo:], M[r + 3, lo:]
        pa, pb, pc, pd = pivots[r], pivots[r + 1], pivots[r + 2], pivots[r + 3]
        wa, wb, wc, wd = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for i in range(len(out)):
            e, f, g, h = a[i] - pa * last[i], b[i] - pb * last[i], c[i] - pc * last[i], d[i] - pd * last[i]
            a[i], b[i], c[i], d[i] = e, f, g, h
            out[i] += wa * e + wb * f + wc * g + wd * h
    for i in range(len(out)):
        out[i] /= nodes[i] - node


@finite
def strongest(values):
    """The first place of the largest magnitude. Only the block that holds it is searched again."""
    best, at = -1, 0
    for lo in range(0, len(values), 128):
        block, top = values[lo : lo + 128], 0
        for i in range(len(block)):
            top = max(top, magnitude(block[i]))
        if top > best:
            best, at = top, lo
    while magnitude(values[at]) != best:
        at += 1
    return at


@finite
def eliminate_generators(t, s, G, B, x, U):
    """A step is too short for threads. `U` holds the rows of the triangle end to end."""
    n, rank, at, logarithm = len(x), len(G), 0, 0.0
    column, last_column, last_row = np.zeros(n), np.zeros(n), np.zeros(n)
    g, b, last_g, last_b = np.zeros(rank), np.zeros(rank), np.zeros(rank), np.zeros(rank)
    for k in range(n):
        for r in range(rank):
            b[r] = B[r, k] - last_b[r] * last_row[0]
        update_generator(G, k, last_g, last_column[k:], b, s[k], t[k:], column[k:])
        p, row = k + strongest(column[k:]), U[at : at + n - k]
        t[k], t[p], x[k], x[p], column[k], column[p] = t[p], t[k], x[p], x[k], column[p], column[k]
        for r in range(rank):
            g[r], G[r, p] = -G[r, p], G[r, k]
        update_generator(B, k, last_b, last_row, g, t[k], s[k:], row)
        for r in range(rank):
            last_g[r], last_b[r] = -g[r] / row[0], b[r] / row[0]
        add_multiple(x[k + 1 :], -x[k] / row[0], column[k + 1 :])
        column, last_column, last_row = last_column, column, row[1:]
        at, logarithm = at + n - k, logarithm + math.log(abs(row[0]))
    for k in range(n - 1, -1, -1):
        at -= n - k
        x[k] = (x[k] - dot(U[at + 1 : at + n - k], x[k + 1 :])) / U[at]
    return logarithm


def cauchy_like_solve(t, s, G, B, b):
    n, x, generators = len(b), b.copy(), np.zeros((2, -(-len(B) // 4) * 4, len(b)))
    generators[0, : len(B)], generators[1, : len(B)] = G.T, B
    return x, np.float64(eliminate_generators(t.copy(), s, *generators, x, np.empty(n * (n + 1) // 2)))


@finite
def flow_row(a, b, i, activity, u, v):
    """All rows have a ghost cell at each end."""
    above, here, below = (i - 1) % len(a), i % len(a), (i + 1) % len(a)
    a0, a1, a2, b0, b1, b2 = a[above], a[here], a[below], b[above], b[here], b[below]
    for j in range(len(u) - 2):
        u[j + 1] = -0.5 * activity * (a1[j + 2] - a1[j] + b2[j + 1] - b0[j + 1])
        v[j + 1] = -0.5 * activity * (b1[j + 2] - b1[j] - a2[j + 1] + a0[j + 1])
    u[0], u[-1], v[0], v[-1] = u[-2], u[1], v[-2], v[1]


@finite
def nematic_rows(a, b, lo, hi, constants, measure, new_a, new_b):
    """Keeps three rows of the flow. Returns the sum of the speeds, if asked to measure it."""
    dt, activity, alignment, elasticity, ordering = constants
    (u0, u1, u2, v0, v1, v2), total = np.empty((6, a.shape[1])), 0.0
    flow_row(a, b, lo - 1, activity, u0, v0)
    flow_row(a, b, lo, activity, u1, v1)
    for i in range(lo, hi):
        flow_row(a, b, i + 1, activity, u2, v2)
        below, out_a, out_b = (i + 1) % len(a), new_a[i], new_b[i]
        a0, a1, a2, b0, b1, b2 = a[i - 1], a[i], a[below], b[i - 1], b[i], b[below]
        for j in range(len(u1) - 2):
            p, q, u, v = a1[j + 1], b1[j + 1], u1[j + 1], v1[j + 1]
            ux, uy, vx, vy = u1[j + 2] - u1[j], u2[j + 1] - u0[j + 1], v1[j + 2] - v1[j], v2[j + 1] - v0[j + 1]
            bulk = ordering * (1 - p * p - q * q) - 4 * elasticity
            field_a = bulk * p + elasticity * (a1[j] + a1[j + 2] + a0[j + 1] + a2[j + 1])
            field_b = bulk * q + elasticity * (b1[j] + b1[j + 2] + b0[j + 1] + b2[j + 1])
            carried_a = u * (a1[j + 2] - a1[j]) + v * (a2[j + 1] - a0[j + 1]) + (vx - uy) * q
            carried_b = u * (b1[j + 2] - b1[j]) + v * (b2[j + 1] - b0[j + 1]) - (vx - uy) * p
            out_a[j + 1] = p + dt * (field_a - 0.5 * carried_a + 0.25 * alignment * (ux - vy))
            out_b[j + 1] = q + dt * (field_b - 0.5 * carried_b + 0.25 * alignment * (vx + uy))
        out_a[0], out_a[-1], out_b[0], out_b[-1] = out_a[-2], out_a[1], out_b[-2], out_b[1]
        for j in range(len(u1) - 2 if measure else 0):
            total += math.sqrt(u1[j + 1] ** 2 + v1[j + 1] ** 2)
        u0, u1, u2, v0, v1, v2 = u1, u2, u0, v1, v2, v0
    return total


@threaded
def nematic_step(a, b, constants, measure, parts, new_a, new_b):
    total = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(a))
        total += nematic_rows(a, b, lo, hi, constants, measure, new_a, new_b)
    return total


def active_nematic(a, b, steps, dt=0.1, activity=1.5, alignment=0.3, elasticity=1.0, ordering=0.5):
    old, constants = [np.pad(f, ((0, 0), (1, 1)), mode="wrap") for f in (a, b)], (dt, activity, alignment)
    new, parts = [np.empty_like(f) for f in old], get_num_threads()
    for step in range(steps):
        total = nematic_step(*old, (*constants, elasticity, ordering), step == steps - 1, parts, *new)
        old, new = new, old
    return old[0][:, 1:-1], old[1][:, 1:-1], np.float64(total / a.size)


POINTS = 64  # At a time. Their rows are at fixed offsets in one array, so its loops need no checks of overlap.
SPEED, COLD, DRY, DENSITY, WARMER, MOISTER, NEUTRAL, ZETA, PSI_M, PSI_H, FRICTION, T_STAR, Q_STAR, ANGLE, SURFACE = (
    row * POINTS for row in range(15)
)


@finite
def correct_profiles(w, n):
    """The calls to libm have a loop of their own, which skips stable air."""
    for i in range(min(n, POINTS)):
        zeta = min(w[i + ZETA], 0.0)
        square = math.sqrt(1 - 16 * zeta)
        w[i + ANGLE] = x = math.sqrt(square)
        w[i + PSI_M], w[i + PSI_H] = (1 + x) ** 2 * (1 + square) / 8, (1 + math.sqrt(1 - 3.2 * zeta)) / 2
    for i in range(n):
        if w[i + ZETA] > 0:
            w[i + PSI_M], w[i + PSI_H] = -5 * w[i + ZETA], -w[i + ZETA]
        else:
            w[i + PSI_M] = math.log(w[i + PSI_M]) - 2 * math.atan(w[i + ANGLE]) + math.pi / 2
            w[i + PSI_H] = 2 * math.log(w[i + PSI_H])


@finite
def surface_scales(w, n, kappa):
    for i in range(min(n, POINTS)):
        root = math.sqrt(1e-3 * (2.7 / w[i + NEUTRAL] + 0.142 + 0.0764 * w[i + NEUTRAL]))
        wind, lower = w[i + SPEED] / (1 - root * w[i + PSI_M] / kappa), (math.log(2 / 10) - w[i + PSI_H]) / kappa
        heat, vapour = (1 / 0.018 if w[i + ZETA] > 0 else 1 / 0.0327) + lower, 1 / 0.0346 + lower
        both, friction = 1 / (heat * vapour), root * wind
        t_star, q_star = w[i + WARMER] * vapour * both, w[i + MOISTER] * heat * both
        zeta = kappa * 98.1 * (t_star * w[i + COLD] + q_star * w[i + DRY]) / (friction * friction)
        w[i + FRICTION], w[i + T_STAR], w[i + Q_STAR] = friction, t_star, q_star
        w[i + NEUTRAL], w[i + ZETA] = max(wind, 0.25), min(max(zeta, -10.0), 10.0)


@finite
def mean_fluxes(u, v, air, humidity, pressure, sea, lo, iterations, kappa, out):
    n, w, saturated = len(sea), np.empty(SURFACE), 0.98 * 640_380 * np.exp(-5107.4 / sea)
    east, north, sensible, latent = out[0, lo:], out[1, lo:], out[2, lo:], out[3, lo:]
    for t in range(len(u)):
        U, V, T, Q, P = u[t, lo:], v[t, lo:], air[t, lo:], humidity[t, lo:], pressure[t, lo:]
        for i in range(min(n, POINTS)):
            w[i + SPEED] = w[i + NEUTRAL] = max(math.sqrt(U[i] ** 2 + V[i] ** 2), 0.5)
            cold = 1 / (T[i] * (1 + 0.608 * Q[i]))
            density, warmer = P[i] * cold / 287.04, T[i] + 0.0098 * 2 - sea[i]
            w[i + COLD], w[i + DRY], w[i + DENSITY] = cold, 0.608 * T[i] * cold, density
            w[i + WARMER], w[i + MOISTER] = warmer, Q[i] - saturated[i] / density
            w[i + ZETA], w[i + PSI_M], w[i + PSI_H] = warmer, 0.0, 0.0
        for iteration in range(iterations):
            if iteration:
                correct_profiles(w, n)
            surface_scales(w, n, kappa)
        for i in range(min(n, POINTS)):
            flow = w[i + DENSITY] * w[i + FRICTION] / len(u)
            drag = flow * w[i + FRICTION] / w[i + SPEED]
            east[i] += drag * U[i]
            north[i] += drag * V[i]
            sensible[i] += 1005 * flow * w[i + T_STAR]
            latent[i] += 2.5e6 * flow * w[i + Q_STAR]


@threaded
def all_mean_fluxes(u, v, air, humidity, pressure, sea, iterations, kappa, out):
    for group in prange(-(-len(sea) // POINTS)):
        lo = i64(group) * POINTS
        mean_fluxes(u, v, air, humidity, pressure, sea[lo : lo + POINTS], lo, iterations, kappa, out)


def air_sea_fluxes(u, v, air, humidity, pressure, sea, iterations=4, kappa=0.4):
    fields, out = (f.reshape(len(f), -1) for f in (u, v, air, humidity, pressure)), np.zeros((4, sea.size))
    all_mean_fluxes(*fields, sea.ravel(), iterations, kappa, out)
    return tuple(out.reshape(4, *sea.shape))


@finite
def silicon_atoms(x, neighbours, box, lo, hi, constants, forces, energy):
    """Only the neighbours within the cutoff go on to the pairs and the angles."""
    (A, B, cutoff, lam, gamma), (lx, ly, lz), most = constants, box, neighbours.shape[1]
    ex, ey, ez, near, g, slope, radial, px, py, pz = np.empty((10, most))
    other = np.empty(most, u64)
    forces[:] = 0
    for i in range(lo, hi):
        count, total, fx, fy, fz = 0, 0.0, 0.0, 0.0, 0.0
        for k in range(most):
            j = u64(neighbours[i, k])
            dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
            dx, dy, dz = dx - lx * np.rint(dx / lx), dy - ly * np.rint(dy / ly), dz - lz * np.rint(dz / lz)
            square, at = dx * dx + dy * dy + dz * dz, u64(count)
            ex[at], ey[at], ez[at], near[at], other[at] = dx, dy, dz, square, j
            count += square < cutoff * cutoff
        for k in range(count):
            r = math.sqrt(near[k])
            over, inverse = 1 / r, 1 / min(r - cutoff, -1e-9)
            fade, core = A * math.exp(inverse), B * (over * over) ** 2
            ex[k], ey[k], ez[k], near[k] = ex[k] * over, ey[k] * over, ez[k] * over, over
            g[k], slope[k], px[k], py[k], pz[k] = math.exp(gamma * inverse), gamma * inverse * inverse, 0.0, 0.0, 0.0
            radial[k] = -fade * (2 * core * over + 0.5 * (core - 1) * inverse * inverse)
            total += 0.5 * (core - 1) * fade
        for k in range(count):
            for m in range(k):
                cosine = ex[k] * ex[m] + ey[k] * ey[m] + ez[k] * ez[m]
                bend = lam * g[k] * g[m] * (cosine + 1 / 3)
                triple, a, b = bend * (cosine + 1 / 3), 2 * bend * near[k], 2 * bend * near[m]
                radial[k] -= triple * slope[k] + a * cosine
                radial[m] -= triple * slope[m] + b * cosine
                px[k], py[k], pz[k] = px[k] + a * ex[m], py[k] + a * ey[m], pz[k] + a * ez[m]
                px[m], py[m], pz[m] = px[m] + b * ex[k], py[m] + b * ey[k], pz[m] + b * ez[k]
                total += triple
        for k in range(count):
            j, dx, dy, dz = other[k], px[k] + radial[k] * ex[k], py[k] + radial[k] * ey[k], pz[k] + radial[k] * ez[k]
            forces[j, 0], forces[j, 1], forces[j, 2] = forces[j, 0] - dx, forces[j, 1] - dy, forces[j, 2] - dz
            fx, fy, fz = fx + dx, fy + dy, fz + dz
        forces[i, 0], forces[i, 1], forces[i, 2] = forces[i, 0] + fx, forces[i, 1] + fy, forces[i, 2] + fz
        energy[i] = total


@threaded
def silicon_forces(x, neighbours, box, constants, partial, energy):
    for part in prange(len(partial)):
        lo, hi = share(part, len(partial), len(x))
        silicon_atoms(x, neighbours, box, lo, hi, constants, partial[part], energy)


def stillinger_weber(x, neighbours, box, A=7.049556277, B=0.6022245584, cutoff=1.8, lam=21.0, gamma=1.2):
    partial, energy = np.empty((get_num_threads(), *x.shape)), np.empty(len(x))
    silicon_forces(x, neighbours, box, (A, B, cutoff, lam, gamma), partial, energy)
    return partial.sum(axis=0), energy


SHIFTS = 96  # At a time. Products of so few rows stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def correlate_atoms(signal, columns, out):
    windows = np.empty((SHIFTS, len(columns)))
    for lo in range(0, len(out), SHIFTS):
        n = min(SHIFTS, len(out) - lo)
        for i in range(n):
            part = signal[lo + i :]
            for k in range(len(columns)):
                windows[i, k] = part[k]
        np.dot(windows[:n], columns, out[lo : lo + n])


@finite
def row_peaks(rows, out):
    for i in range(len(rows)):
        top = 0
        for k in range(rows.shape[1]):
            top = max(top, magnitude(rows[i, k]))
        out[i] = i64(top).view(np.float64)


@finite
def pursue(residuals, atoms, columns, overlaps, book, sizes):
    length, n = len(columns), residuals.shape[1] - len(columns) + 1
    products, best = np.empty((n, len(atoms))), np.empty(n)
    for trial in range(len(residuals)):
        correlate_atoms(residuals[trial], columns, products)
        row_peaks(products, best)
        for pick in range(sizes.shape[1]):
            at = strongest(best)
            atom = strongest(products[at])
            size, lo, hi = products[at, atom], max(at - length + 1, 0), min(at + length, n)
            add_multiple(residuals[trial, at : at + length], -size, atoms[atom])
            add_multiple(products[lo:hi].reshape(-1), -size, overlaps[atom, lo - at + length - 1 :].reshape(-1))
            row_peaks(products[lo:hi], best[lo:hi])
            book[trial, pick, 0], book[trial, pick, 1], sizes[trial, pick] = at, atom, size


@threaded
def pursue_all(residuals, atoms, columns, padded, overlaps, parts, book, sizes):
    for atom in prange(len(atoms)):
        correlate_atoms(padded[atom], columns, overlaps[atom])
    for part in prange(parts):
        lo, hi = share(part, parts, len(residuals))
        pursue(residuals[lo:hi], atoms, columns, overlaps, book[lo:hi], sizes[lo:hi])


def matching_pursuit(signals, atoms, picks):
    (count, length), residuals = atoms.shape, signals.copy()
    padded, overlaps = np.pad(atoms, ((0, 0), (length - 1, length - 1))), np.empty((count, 2 * length - 1, count))
    book, sizes = np.empty((len(signals), picks, 2), i64), np.empty((len(signals), picks))
    pursue_all(residuals, atoms, atoms.T.copy(), padded, overlaps, get_num_threads(), book, sizes)
    return book, sizes, residuals


@serial
def lesser(a, b):
    first = min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return first + (min(a[4], b[4]), min(a[5], b[5]), min(a[6], b[6]), min(a[7], b[7]))


@serial
def greater(a, b):
    first = max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
    return first + (max(a[4], b[4]), max(a[5], b[5]), max(a[6], b[6]), max(a[7], b[7]))


@inlined
def arc_extremes(even, odd):
    """The floor of the brightest arc of nine and the ceiling of the darkest. Two arcs share each run of eight."""
    after, far = even[1:] + even[:1], odd[4:] + odd[:4]
    low, high = lesser(odd, after), greater(odd, after)
    low, high = lesser(low, low[1:] + low[:1]), greater(high, high[1:] + high[:1])
    low, high = lesser(low, low[2:] + low[:2]), greater(high, high[2:] + high[:2])
    return max(lesser(low, greater(even, far))), min(greater(high, lesser(even, far)))


@serial
def score_row(image, i, out):
    a, b, c, d, e, f, g = image[i], image[i + 1], image[i + 2], image[i + 3], image[i + 4], image[i + 5], image[i + 6]
    for j in range(len(out) - 2):
        even = a[j + 3], b[j + 5], d[j + 6], f[j + 5], g[j + 3], f[j + 1], d[j], b[j + 1]
        odd = a[j + 4], c[j + 6], e[j + 6], g[j + 4], g[j + 2], e[j], c[j], a[j + 2]
        (floor, ceiling), centre = arc_extremes(even, odd), d[j + 3]
        out[j + 1] = max(u8(max(floor, centre) - centre), u8(centre - min(ceiling, centre)))


@serial
def band_corners(image, threshold, lo, hi, found):
    """Keeps three rows of scores, and looks for corners eight pixels at a time. Returns how many it found."""
    height, width, count = len(image) - 6, image.shape[1] - 6, 0
    (above, here, below), peaks = np.zeros((3, width + 2), u8), np.zeros(-(-width // 8) * 8, u8)
    words = peaks.view(u64)
    for i in range(max(lo - 2, -1), hi):
        above, here, below = here, below, above
        if i + 1 < height:
            score_row(image, i + 1, below)
        else:
            below[:] = 0
        if i < lo:
            continue
        for j in range(width):
            rival = max(
                above[j], above[j + 1], above[j + 2], here[j], here[j + 2], below[j], below[j + 1], below[j + 2]
            )
            peaks[j] = here[j + 1] > max(rival, threshold)
        for word in range(len(words)):
            if words[word]:
                for j in range(8 * word, 8 * word + 8):
                    if peaks[j]:
                        found[count, 0], found[count, 1], found[count, 2], count = i + 3, j + 3, here[j + 1], count + 1
    return count


@threaded
def all_corners(image, threshold, found, counts):
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(image) - 6)
        counts[part] = band_corners(image, threshold, lo, hi, found[part])


def segment_test_corners(image, threshold, arc=9):
    if arc != 9:
        raise ValueError("expected an arc of nine pixels")
    parts = get_num_threads()
    found, counts = np.empty((parts, (len(image) // parts + 2) * image.shape[1] // 4, 3), i32), np.empty(parts, i64)
    all_corners(image, u8(threshold), found, counts)
    corners = np.concatenate([band[:count] for band, count in zip(found, counts)])
    return corners[:, :2].astype(i64), corners[:, 2].astype(i16)


ADVERTS = 32  # At a time. Products of so few rows stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def rectified_layers(h, weights, biases, lo, hi):
    for k in range(lo, hi):
        h, b = np.dot(h, weights[k]), biases[k]
        for i in range(len(h)):
            for c in range(len(b)):
                h[i, c] = max(h[i, c] + b[c], f32(0))
    return h


@finite
def pool_bags(table, bags, out):
    """Three rows at a time."""
    whole = bags.shape[1] - bags.shape[1] % 3
    for i in range(len(out)):
        for k in range(0, whole, 3):
            p, q, r = u64(bags[i, k]), u64(bags[i, k + 1]), u64(bags[i, k + 2])
            for c in range(out.shape[1]):
                out[i, c] += table[p, c] + table[q, c] + table[r, c]
        for k in range(whole, bags.shape[1]):
            p = u64(bags[i, k])
            for c in range(out.shape[1]):
                out[i, c] += table[p, c]


@finite
def interact(features, h):
    fields, n, width = features.shape
    for i in range(n):
        for c in range(width):
            h[i, c] = features[0, i, c]
        at = u64(width)
        for p in range(fields):
            for q in range(p):
                total = f32(0)
                for c in range(width):
                    total += features[p, i, c] * features[q, i, c]
                h[i, at], at = total, at + u64(1)


@finite
def score_adverts(counts, ids, tables, weights, biases, bottom, lo, out):
    n, fields = len(out), len(tables)
    x = rectified_layers(np.log1p(counts[lo : lo + n]), weights, biases, 0, bottom)
    features, h = np.zeros((fields + 1, n, x.shape[1]), f32), np.empty((n, len(weights[bottom])), f32)
    add_multiple(features[0].reshape(-1), f32(1), x.reshape(-1))
    for field in range(fields):
        pool_bags(tables[field], ids[field, lo : lo + n], features[field + 1])
    interact(features, h)
    logits = np.dot(rectified_layers(h, weights, biases, bottom, len(weights) - 1), weights[-1])
    for i in range(n):
        out[i] = f32(1) / (f32(1) + math.exp(-logits[i, 0] - biases[-1][0]))


@threaded
def score_all_adverts(counts, ids, tables, weights, biases, bottom, out):
    for group in prange(-(-len(out) // ADVERTS)):
        lo = i64(group) * ADVERTS
        score_adverts(counts, ids, tables, weights, biases, bottom, lo, out[lo : lo + ADVERTS])


def click_probability(counts, ids, tables, bottom, top):
    out = np.empty(len(counts), f32)
    score_all_adverts(counts, ids, tables, *zip(*bottom, *top), len(bottom), out)
    return out


@finite
def inverse_rows(indptr, indices, data, lo, hi, pattern, G):
    """Merges sorted rows to gather each small system, and eliminates towards its first unknown."""
    width = G.shape[1]
    local = np.empty((width, width))
    for i in range(lo, hi):
        diagonal = indptr[i]
        while indices[diagonal] != i:
            diagonal += 1
        m = min(width, diagonal - indptr[i] + 1)
        for k in range(width):
            pattern[i, k], G[i, k] = indices[diagonal - k] if k < m else i, 0.0
        for k in range(m):
            at = u64(indptr[pattern[i, k]])
            for c in range(m - 1, k - 1, -1):
                while indices[at] < pattern[i, c]:
                    at += u64(1)
                local[c, k] = data[at] if indices[at] == pattern[i, c] else 0.0
        for k in range(m - 1, 0, -1):
            inverse = 1 / local[k, k]
            for c in range(k - 1, -1, -1):
                factor = local[k, c] * inverse
                for e in range(c + 1):
                    local[c, e] -= factor * local[k, e]
                local[k, c] = factor
        G[i, 0] = 1 / math.sqrt(local[0, 0])
        for k in range(1, m):
            for c in range(k):
                G[i, k] -= local[k, c] * G[i, c]


@finite
def precondition_rows(pattern, G, r, z):
    """Each row serves both of the products with `G`. Returns the share of `r @ z`."""
    rho = 0.0
    for i in range(len(G)):
        half = 0.0
        for k in range(G.shape[1]):
            half += G[i, k] * r[pattern[i, k]]
        for k in range(G.shape[1]):
            z[pattern[i, k]] += G[i, k] * half
        rho += half * half
    return rho


@finite
def turn_direction(z, lo, beta, p):
    """Adds up the threads' shares of `z`, and clears them."""
    for part in range(len(z)):
        own, keep = z[part, lo:], 1.0 if part else beta
        for i in range(len(p)):
            p[i], own[i] = keep * p[i] + own[i], 0.0


@finite
def curvature_rows(indptr, indices, data, p, lo, hi, q):
    curvature = 0.0
    for i in range(u64(lo), u64(hi)):
        total, at, end = 0.0, u64(indptr[i]), u64(indptr[i + u64(1)])
        while at < end:
            total, at = total + data[at] * p[indices[at]], at + u64(1)
        q[i], curvature = total, curvature + total * p[i]
    return curvature


@threaded
def preconditioned_gradients(indptr, indices, data, iterations, pattern, G, z, x, r, p, q):
    parts, n, previous = len(z), len(x), 1.0
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        inverse_rows(indptr, indices, data, lo, hi, pattern, G)
    for _ in range(iterations):
        rho, curvature = 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            rho += precondition_rows(pattern[lo:hi], G[lo:hi], r, z[part])
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            turn_direction(z, lo, rho / previous, p[lo:hi])
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            curvature += curvature_rows(indptr, indices, data, p, lo, hi, q)
        alpha, previous = rho / curvature, rho
        for i in prange(n):
            x[i] += alpha * p[i]
            r[i] -= alpha * q[i]


def approximate_inverse(indptr, indices, data, b, iterations, width=5):
    n = len(b)
    pattern, G, z, x = np.empty((n, width), u32), np.empty((n, width)), np.zeros((get_num_threads(), n)), np.zeros(n)
    vectors = x, b.copy(), np.zeros(n), np.empty(n)
    preconditioned_gradients(indptr, indices.astype(u32), data, iterations, pattern, G, z, *vectors)
    return x, G


@serial
def contract_edges(u, v, w, edges, label, kept, least, best):
    """Relabels the edges, keeps those that still cross, and finds the shortest at each component. Returns how many."""
    (new_u, new_v, new_w, new_edges), count = kept, u64(0)
    for e in range(len(w)):
        a, b = label[u64(u[e])], label[u64(v[e])]
        new_u[count], new_v[count], new_w[count], new_edges[count] = a, b, w[e], edges[e]
        count += u64(a != b)
    least[:] = LARGEST
    for e in range(i64(count)):
        a, b, length = new_u[e], new_v[e], new_w[e]
        mask = -i64(length < least[a])
        least[a], best[a] = min(length, least[a]), best[a] ^ (best[a] ^ e) & mask
        mask = -i64(length < least[b])
        least[b], best[b] = min(length, least[b]), best[b] ^ (best[b] ^ e) & mask
    return count


@threaded
def contract_all_edges(u, v, w, edges, label, n, starts, counts, kept, least, best):
    new_u, new_v, new_w, new_edges = kept
    for part in prange(len(counts)):
        lo, hi = starts[part], starts[part] + counts[part]
        own = new_u[lo:hi], new_v[lo:hi], new_w[lo:hi], new_edges[lo:hi]
        counts[part] = contract_edges(
            u[lo:hi], v[lo:hi], w[lo:hi], edges[lo:hi], label, own, least[part, :n], best[part]
        )


@threaded
def hook_components(u, v, edges, starts, least, best, parent, chosen):
    for c in prange(len(parent)):
        shortest, e = LARGEST, 0
        for part in range(len(least)):
            e = starts[part] + best[part, c] if least[part, c] < shortest else e
            shortest = min(shortest, least[part, c])
        parent[c] = c
        if shortest < LARGEST:
            parent[c], chosen[edges[e]] = u[e] ^ v[e] ^ u32(c), True


@serial
def number_roots(parent, label):
    roots = 0
    for c in range(len(parent)):
        root = (parent[parent[c]] == c) & (c <= parent[c])
        parent[c], label[c] = c if root else parent[c], roots
        roots += root
    return roots


@threaded
def follow_parents(parent, numbers, label):
    for c in prange(len(parent)):
        root = parent[parent[parent[c]]]
        while parent[root] != root:
            root = parent[root]
        label[c] = numbers[root]


def spanning_forest(n, tails, heads, lengths):
    """Each thread keeps its own share of the edges. Positive lengths are compared as integers."""
    m, parts = len(lengths), get_num_threads()
    starts, chosen, label = np.arange(parts + 1) * m // parts, np.zeros(m, bool), np.arange(n, dtype=u32)
    kept = np.empty(m, u32), np.empty(m, u32), np.empty(m, i64), np.arange(m, dtype=u32)
    least, best, (parent, numbers) = np.empty((parts, n), i64), np.zeros((parts, n), u32), np.empty((2, n), u32)
    counts = np.diff(starts)
    contract_all_edges(tails, heads, lengths.view(i64), kept[3], label, n, starts, counts, kept, least, best)
    while counts.any():
        hook_components(kept[0], kept[1], kept[3], starts, least, best, parent[:n], chosen)
        roots = number_roots(parent[:n], numbers)
        follow_parents(parent[:n], numbers, label)
        n = roots
        contract_all_edges(*kept, label, n, starts, counts, kept, least, best)
    edges = np.flatnonzero(chosen)
    return edges, lengths[edges].sum()


STRIP = 16  # Words. Generators do not interact, so a strip of them stays in cache for the whole circuit.


@inlined
def local_gates(x, z, hadamard, phase):
    """The gates are masks of all ones or all zeros. Also returns the signs that flip."""
    swap = (x ^ z) & hadamard
    return x ^ swap, z ^ swap ^ (x ^ swap) & phase, x & z & (hadamard ^ phase)


@inlined
def count_ones(word):
    word -= word >> u64(1) & u64(0x5555555555555555)
    word = (word & u64(0x3333333333333333)) + (word >> u64(2) & u64(0x3333333333333333))
    return (word + (word >> u64(4)) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101) >> u64(56)


@serial
def run_strip(hadamards, phases, pairs, first, x, z, sign):
    """A pair takes its single-qubit gates and its CNOT in one pass."""
    n, words = len(x), len(sign[first : first + STRIP])
    strip, flips = np.zeros((n, 2 * STRIP), u64), np.zeros(STRIP, u64)
    for generator in range(64 * first, min(64 * (first + words), 2 * n)):
        strip[generator % n, generator // n * STRIP + generator // 64 - first] = u64(1) << u64(generator % 64)
    for layer in range(len(pairs)):
        h, s, alone = hadamards[layer], phases[layer], n * (n - 1) // 2
        for k in range(pairs.shape[1]):
            c, t = u64(pairs[layer, k, 0]), u64(pairs[layer, k, 1])
            hc, sc, ht, st = u64(-i64(h[c])), u64(-i64(s[c])), u64(-i64(h[t])), u64(-i64(s[t]))
            for w in range(words):
                xc, zc, flip_c = local_gates(strip[c, w], strip[c, w + STRIP], hc, sc)
                xt, zt, flip_t = local_gates(strip[t, w], strip[t, w + STRIP], ht, st)
                strip[c, w], strip[c, w + STRIP], strip[t, w], strip[t, w + STRIP] = xc, zc ^ zt, xt ^ xc, zt
                flips[w] ^= flip_c ^ flip_t ^ xc & zt & ~(xt ^ zc)
            alone -= i64(c + t)
        for w in range(words if n % 2 else 0):
            masks = u64(-i64(h[alone])), u64(-i64(s[alone]))
            xa, za, flip = local_gates(strip[alone, w], strip[alone, w + STRIP], masks[0], masks[1])
            strip[alone, w], strip[alone, w + STRIP], flips[w] = xa, za, flips[w] ^ flip
    sign[first : first + words] = flips[:words]
    for q in range(n):
        for w in range(words):
            x[q, first + w], z[q, first + w] = strip[q, w], strip[q, w + STRIP]


@threaded
def run_strips(hadamards, phases, pairs, x, z, sign, touching):
    for strip in prange(-(-len(sign) // STRIP)):
        run_strip(hadamards, phases, pairs, i64(strip) * STRIP, x, z, sign)
    for q in prange(len(x)):
        total = u64(0)
        for w in range(len(sign)):
            total += count_ones(x[q, w] | z[q, w])
        touching[q] = total


def clifford_tableau(hadamards, phases, pairs):
    n = hadamards.shape[1]
    if pairs.shape[1] != n // 2:
        raise ValueError("expected layers that leave at most one qubit out of their pairs")
    words = (2 * n + 63) // 64
    results = *np.empty((2, n, words), u64), np.empty(words, u64), np.empty(n, u64)
    run_strips(hadamards, phases, pairs, *results)
    return results
