"""Ports of the programs in `benchmarks.unseen`."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    add_multiple,
    aligned_empty,
    aligned_zeros,
    decay,
    dot,
    exp_fraction,
    f32,
    finite,
    i32,
    i64,
    inlined,
    leaf,
    ordered,
    serial,
    share,
    thread_pools,
    threaded,
    u64,
    unlocked,
    unrolled,
)

i16, u8, u32 = np.int16, np.uint8, np.uint32


@inlined
def round_up(n, unit):
    return (n + unit - 1) // unit * unit


@leaf
def project_rows(W, lo, hi, pivot, factors, weighted, products):
    """Take the pivot out of four rows at a time, and find their products with the next one."""
    for i in range(lo, hi, 4):
        p, q, r, s = W[i], W[i + 1], W[i + 2], W[i + 3]
        e, f, g, h = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        a = b = c = d = 0.0
        for k in range(len(pivot)):
            value, weight = pivot[k], weighted[k]
            w, x, y, z = p[k] - e * value, q[k] - f * value, r[k] - g * value, s[k] - h * value
            p[k], q[k], r[k], s[k] = w, x, y, z
            a, b, c, d = a + w * weight, b + x * weight, c + y * weight, d + z * weight
        products[i], products[i + 1], products[i + 2], products[i + 3] = a, b, c, d


@leaf
def orthogonalise(W, n, weights, Ut, d, work):
    """The identity's columns lie in `W` from the last to the first, so that each row ends in zeros."""
    pivot, weighted, factors, products = work[0], work[1], work[2], work[3]
    pivot[:], factors[:] = 0, 0
    for j in range(n - 1, -1, -1):
        row, factor, used, total = W[j], factors[j], round_up(2 * n - j, 32), 0.0
        for k in range(used):
            value = row[k] - factor * pivot[k]
            row[k], weighted[k] = value, weights[k] * value
            total += weights[k] * value * value
        factors[j], d[j] = 0, total
        project_rows(W, 0, j, pivot[:used], factors, weighted, products)
        for k in range(used):
            pivot[k] = row[k]
        for i in range(j):
            Ut[j, i] = factors[i] = products[i] / total


@inlined
def weigh_column(d, j, f, before):
    v = d[j] * f
    alpha = before + f * v
    d[j] *= before / alpha
    return v, f / before, alpha


@leaf
def absorb_reading(Ut, d, h, alpha, gains):
    """Four columns of `U` at a time. Returns the variance of the innovation."""
    gains[:] = 0
    for j in range(0, len(Ut), 4):
        p, q, r, s, used = Ut[j], Ut[j + 1], Ut[j + 2], Ut[j + 3], round_up(j + 4, 32)
        f0 = f1 = f2 = f3 = 0.0
        for i in range(used):
            f0, f1, f2, f3 = f0 + p[i] * h[i], f1 + q[i] * h[i], f2 + r[i] * h[i], f3 + s[i] * h[i]
        v0, m0, alpha = weigh_column(d, j, f0, alpha)
        v1, m1, alpha = weigh_column(d, j + 1, f1, alpha)
        v2, m2, alpha = weigh_column(d, j + 2, f2, alpha)
        v3, m3, alpha = weigh_column(d, j + 3, f3, alpha)
        for i in range(used):
            gain, a, b, c, e = gains[i], p[i], q[i], r[i], s[i]
            p[i], gain = a - m0 * gain, gain + v0 * a
            q[i], gain = b - m1 * gain, gain + v1 * b
            r[i], gain = c - m2 * gain, gain + v2 * c
            s[i], gains[i] = e - m3 * gain, gain + v3 * e
    return alpha


@serial
def bierman_thornton(move, process_noise, sensors, sensor_noise, readings):
    n = len(move)
    tall, wide, both = round_up(n, 4), round_up(n, 32), round_up(2 * n, 32)
    Ut, W, work = aligned_empty((tall, wide)), aligned_empty((tall, both)), aligned_empty((7, both))
    x, d, padded, track = np.zeros(n), np.ones(tall), np.zeros((n, wide)), np.empty((len(readings), n))
    Ut[:], work[:], padded[:, :n] = 0, 0, move
    weights, h, gains = work[4], work[5], work[6, :wide]
    weights[n : 2 * n] = process_noise[::-1]
    for i in range(n):
        Ut[i, i] = 1
    for t in range(len(readings)):
        x, moved, weights[:n] = move @ x, padded @ Ut.T, d[:n]
        for i in range(n):
            for j in range(n):
                W[i, j] = moved[i, j]
            W[i, n:] = 0
            W[i, 2 * n - 1 - i] = 1
        W[n:] = 0
        orthogonalise(W, n, weights, Ut, d, work)
        for m in range(len(sensors)):
            for i in range(n):
                h[i] = sensors[m, i]
            step = (readings[t, m] - dot(x, h)) / absorb_reading(Ut, d, h, sensor_noise[m], gains)
            for i in range(n):
                x[i] += step * gains[i]
        track[t] = x
    variances = np.zeros(n)
    for j in range(n):
        for i in range(j + 1):
            variances[i] += Ut[j, i] ** 2 * d[j]
    return track, variances


@leaf
def find_mobility(porosity, T, out):
    for j in range(len(T)):
        out[j] = porosity[j] * porosity[j] * T[j] * math.sqrt(T[j])


@leaf
def face_fluxes(a, next_a, b, next_b, mobility, next_mobility, frictions, n, out):
    (ab, ac, bc), flux_a, flux_b = frictions, out[0], out[1]
    for j in range(n):
        xa, xb, da, db = 0.5 * (a[j] + next_a[j]), 0.5 * (b[j] + next_b[j]), next_a[j] - a[j], next_b[j] - b[j]
        m11, m12, m21, m22 = ac + xb * (ab - ac), xa * (ac - ab), xb * (bc - ab), bc + xa * (ab - bc)
        scale = -0.5 * (mobility[j] + next_mobility[j]) / (m11 * m22 - m12 * m21)
        flux_a[j], flux_b[j] = scale * (m22 * da - m12 * db), scale * (m11 * db - m21 * da)


@leaf
def fluxes_below(i, a, b, T, mobility, next_mobility, frictions, n, out):
    face_fluxes(a[i, 1:], a[i + 1, 1:], b[i, 1:], b[i + 1, 1:], mobility[1:], next_mobility[1:], frictions, n, out)
    for j in range(n):
        out[2, j] = T[i + 1, j + 1] - T[i, j + 1]


@leaf
def react_row(a, b, T, porosity, made, above, below, across, dt, activation, heat):
    exponent, rate, warming = across[2], across[3], across[4]
    for j in range(len(made)):
        exponent[j] = min(activation * (1 - 1 / T[j + 1]), 709.0)
        rate[j] = dt * 0.03 * (1 - porosity[j + 1]) * a[j + 1] / (1 + 2 * a[j + 1] + b[j + 1]) ** 2
    for j in range(len(made)):
        rate[j] = amount = rate[j] * decay(exponent[j])
        made[j] += amount
    for j in range(len(made)):
        warming[j] = dt * (below[2, j] - above[2, j] + T[j] + T[j + 2] - 2 * T[j + 1]) + heat * rate[j]
    for j in range(len(made)):
        scale = 1 / porosity[j + 1]
        a[j + 1] -= scale * (dt * (below[0, j] - above[0, j] + across[0, j + 1] - across[0, j]) + rate[j])
        b[j + 1] -= scale * (dt * (below[1, j] - above[1, j] + across[1, j + 1] - across[1, j]) - rate[j])
        T[j + 1] += warming[j]


@leaf
def react_band(lo, hi, a, b, T, porosity, made, first, last, work, dt, frictions, activation, heat):
    n, mobility, across, above = made.shape[1], work[0], work[1], first
    find_mobility(porosity[lo], T[lo], mobility[lo & 1])
    for i in range(lo, hi):
        own, below = mobility[i & 1], work[2 + (i & 1)] if i + 1 < hi else last
        if i + 1 < hi:
            find_mobility(porosity[i + 1], T[i + 1], mobility[~i & 1])
            fluxes_below(i, a, b, T, own, mobility[~i & 1], frictions, n, below)
        face_fluxes(a[i], a[i, 1:], b[i], b[i, 1:], own, own[1:], frictions, n + 1, across)
        react_row(a[i], b[i], T[i], porosity[i], made[i - 1], above, below, across, dt, activation, heat)
        above = below


@threaded
def run_reactor(a, b, T, porosity, made, seams, work, steps, dt, frictions, activation, heat):
    """Each thread passes once a step over its band of rows. The fluxes between the bands go first."""
    (rows, n), parts = made.shape, len(work)
    for _ in range(steps):
        for band in range(parts + 1):
            i, seam = band * rows // parts, seams[band]
            find_mobility(porosity[i], T[i], seam[3])
            find_mobility(porosity[i + 1], T[i + 1], seam[4])
            fluxes_below(i, a, b, T, seam[3], seam[4], frictions, n, seam)
        for part in prange(parts):
            lo, hi = share(part, parts, rows)
            first, last, own = seams[part], seams[i64(part) + 1], work[part]
            react_band(lo + 1, hi + 1, a, b, T, porosity, made, first, last, own, dt, frictions, activation, heat)


def porous_catalyst(a, b, T, porosity, steps, dt=0.15, frictions=(1.2, 1.5, 4.9), activation=8.0, heat=0.4):
    made = np.zeros_like(a[1:-1, 1:-1])
    parts, wide = min(get_num_threads(), len(made)), a.shape[1] // 8 * 8 + 8
    seams, work = aligned_zeros((parts + 1, 5, wide)), aligned_zeros((parts, 4, 5, wide))
    run_reactor(a, b, T, porosity, made, seams, work, steps, dt, frictions, activation, heat)
    return made


HALO = 4
OPEN_U, OPEN_V, CORNER, TENSION, SHEAR, NEGATIVE, QX, QY, DEL2U, DEL2V, BIHARMONIC, XX, XY, WORK, TRANSFER = range(15)


@leaf
def wrap_plane(plane, ny, nx):
    for k in range(HALO):
        west, east = HALO + (k - HALO) % nx, HALO + k % nx
        for i in range(HALO, HALO + ny):
            plane[i, k], plane[i, HALO + nx + k] = plane[i, west], plane[i, east]
    for k in range(HALO):
        south, north = plane[HALO + (k - HALO) % ny], plane[HALO + k % ny]
        for j in range(len(south)):
            plane[k, j], plane[HALO + ny + k, j] = south[j], north[j]


@leaf
def strain_stage(n, u, v, energy, wet, i, out, by_dx, gain):
    """In every stage, `w`, `j` and `e` are the columns to the west, here and to the east."""
    for w in range(n):
        j = w + 1
        open_u, open_v = wet[i, j] * wet[i, w], wet[i, j] * wet[i - u64(1), j]
        out[OPEN_U, j], out[OPEN_V, j] = open_u, open_v
        out[CORNER, j] = open_u * wet[i - u64(1), j] * wet[i - u64(1), w]
    for w in range(n):
        j, e = w + 1, w + 2
        out[TENSION, j] = by_dx * (u[i, e] - u[i, j] - v[i + u64(1), j] + v[i, j])
        out[SHEAR, j] = by_dx * out[CORNER, j] * (u[i, j] - u[i - u64(1), j] + v[i, j] - v[i, w])
    for w in range(n):
        j = w + 1
        out[NEGATIVE, j] = gain * math.sqrt(2 * max(energy[i, j], 0.0))
        out[QX, j] = out[OPEN_U, j] * (energy[i, j] - energy[i, w])
        out[QY, j] = out[OPEN_V, j] * (energy[i, j] - energy[i - u64(1), j])


@leaf
def corner_stage(n, south, row, north, by_dx, leith):
    for w in range(n):
        j, e = w + 1, w + 2
        row[DEL2U, j] = by_dx * row[OPEN_U, j] * (row[TENSION, j] - row[TENSION, w] + north[SHEAR, j] - row[SHEAR, j])
        row[DEL2V, j] = by_dx * row[OPEN_V, j] * (row[SHEAR, e] - row[SHEAR, j] - row[TENSION, j] + south[TENSION, j])
    for w in range(n):
        j = w + 1
        vx, uy, scale = row[DEL2V, j] - row[DEL2V, w], row[DEL2U, j] - south[DEL2U, j], by_dx * row[CORNER, j]
        biharmonic, shear = leith * scale * abs(vx - uy), row[SHEAR, j]
        negative = 0.25 * (row[NEGATIVE, j] + row[NEGATIVE, w] + south[NEGATIVE, j] + south[NEGATIVE, w])
        xy = -biharmonic * scale * (uy + vx) - negative * shear
        row[BIHARMONIC, j], row[XY, j], row[WORK, j] = biharmonic, xy, xy * shear


@leaf
def centre_stage(n, row, north, by_dx):
    for w in range(n):
        j, e = w + 1, w + 2
        biharmonic = 0.25 * (row[BIHARMONIC, j] + row[BIHARMONIC, e] + north[BIHARMONIC, j] + north[BIHARMONIC, e])
        del2_tension = by_dx * (row[DEL2U, e] - row[DEL2U, j] - north[DEL2V, j] + row[DEL2V, j])
        row[XX, j] = -biharmonic * del2_tension - row[NEGATIVE, j] * row[TENSION, j]


@leaf
def update_stage(n, south, row, north, u, v, energy, wet, by_dx, dt, mixing):
    for w in range(n):
        j, e = w + 1, w + 2
        work = 0.25 * (row[WORK, j] + row[WORK, e] + north[WORK, j] + north[WORK, e])
        row[TRANSFER, j] = rate = row[XX, j] * row[TENSION, j] + work
        energy[j] += dt * wet[j] * (rate + mixing * (row[QX, e] - row[QX, j] + north[QY, j] - row[QY, j]))
    for w in range(n):
        j, e = w + 1, w + 2
        u[j] += dt * by_dx * row[OPEN_U, j] * (row[XX, j] - row[XX, w] + north[XY, j] - row[XY, j])
        v[j] += dt * by_dx * row[OPEN_V, j] * (row[XY, e] - row[XY, j] - row[XX, j] + south[XX, j])


@leaf
def backscatter_level(planes, ring, transfer, steps, dx, dt, leith, backscatter, mixing):
    """The stages follow one another down the rows, and `ring` holds the last four rows of each."""
    (ny, nx), u, v, energy, wet = transfer.shape, planes[0], planes[1], planes[2], planes[3]
    n, by_dx, spreading = u.shape[1] - 8, 1 / dx, mixing / dx**2
    wrap_plane(wet, ny, nx)
    for step in range(steps):
        for field in range(3):
            wrap_plane(planes[field], ny, nx)
        for r in range(HALO - 2, HALO + ny + 2):
            a, b, c, d, i = ring[r + 1 & 3], ring[r + 2 & 3], ring[r + 3 & 3], ring[r & 3], r - 2
            strain_stage(n, u, v, energy, wet, u64(r), d, by_dx, backscatter * dx)
            corner_stage(n, b, c, d, by_dx, leith * dx**6)
            centre_stage(n, b, c, by_dx)
            if i >= HALO:
                update_stage(n, a, b, c, u[i], v[i], energy[i], wet[i], by_dx, dt, spreading)
                if step == steps - 1:
                    for j in range(nx):
                        transfer[i - HALO, j] = b[TRANSFER, HALO + j]


@leaf
def copy_rows(source, target, ny, nx, source_edge, target_edge):
    for i in range(ny):
        row, out = source[source_edge + i, source_edge:], target[target_edge + i, target_edge:]
        for j in range(nx):
            out[j] = row[j]


@threaded
def backscatter_levels(u, v, energy, wet, transfer, planes, rings, steps, dx, dt, leith, backscatter, mixing):
    nz, ny, nx = u.shape
    for part in prange(len(planes)):
        (lo, hi), own = share(part, len(planes), nz), planes[part]
        for k in range(lo, hi):
            fields = (u[k], v[k], energy[k], wet[k])
            for m in range(4):
                copy_rows(fields[m], own[m], ny, nx, 0, HALO)
            backscatter_level(own, rings[part], transfer[k], steps, dx, dt, leith, backscatter, mixing)
            for m in range(3):
                copy_rows(own[m], fields[m], ny, nx, HALO, 0)


def offset_zeros(*shape):
    """The second element starts a cache line."""
    return aligned_zeros((math.prod(shape) + 7,))[7:].reshape(shape)


def eddy_backscatter(u, v, energy, wet, steps=6, dx=2e4, dt=900.0, leith=0.06, backscatter=0.4, mixing=500.0):
    parts, wide, transfer = get_num_threads(), (u.shape[2] + 2 * HALO + 5) // 8 * 8 + 8, np.empty_like(u)
    planes, rings = offset_zeros(parts, 4, u.shape[1] + 2 * HALO, wide), offset_zeros(parts, 4, TRANSFER + 1, wide)
    backscatter_levels(u, v, energy, wet, transfer, planes, rings, steps, dx, dt, leith, backscatter, mixing)
    return transfer


IONS = 128


@leaf
def push_ions(s, steps, dt, elongation, safety, drag, critical):
    """`s` holds twelve runs of `IONS` values: place, velocity, the two results, the field and the flux."""
    strength, squash = elongation / (2 * safety), 1 / elongation**2
    for _ in range(steps):
        for i in range(IONS):
            x, y, z = s[i], s[IONS + i], s[2 * IONS + i]
            r2 = x * x + y * y
            inverse, radial = 1 / r2, -2 * strength * squash * z
            s[8 * IONS + i], s[9 * IONS + i] = radial * x - y * inverse, radial * y + x * inverse
            s[10 * IONS + i] = strength * (2 * squash * z * z + r2 - 1)
            s[11 * IONS + i] = flux = strength * (squash * r2 * z * z + 0.25 * (r2 - 1) ** 2)
            s[6 * IONS + i] = max(s[6 * IONS + i], flux) + 0.0
        for i in range(IONS):
            u, v, w = s[3 * IONS + i], s[4 * IONS + i], s[5 * IONS + i]
            tx, ty, tz = 0.5 * dt * s[8 * IONS + i], 0.5 * dt * s[9 * IONS + i], 0.5 * dt * s[10 * IONS + i]
            scale = 2 / (1 + tx * tx + ty * ty + tz * tz)
            p, q, r = u + v * tz - w * ty, v + w * tx - u * tz, w + u * ty - v * tx
            s[3 * IONS + i] = u + scale * (q * tz - r * ty)
            s[4 * IONS + i] = v + scale * (r * tx - p * tz)
            s[5 * IONS + i] = w + scale * (p * ty - q * tx)
        for i in range(IONS):
            u, v, w = s[3 * IONS + i], s[4 * IONS + i], s[5 * IONS + i]
            square = u * u + v * v + w * w
            cube = square * math.sqrt(square)
            kept = 1 - dt * drag * (cube + critical**3) / (cube * (1 + 20 * s[11 * IONS + i]))
            u, v, w = kept * u, kept * v, kept * w
            s[3 * IONS + i], s[4 * IONS + i], s[5 * IONS + i] = u, v, w
            s[i], s[IONS + i], s[2 * IONS + i] = s[i] + dt * u, s[IONS + i] + dt * v, s[2 * IONS + i] + dt * w
            s[7 * IONS + i] += 1.0 if u * s[8 * IONS + i] + v * s[9 * IONS + i] + w * s[10 * IONS + i] > 0 else 0.0


@threaded
def banana_orbits(x, v, steps, dt=0.7, elongation=1.6, safety=1.5, drag=2e-4, critical=0.008):
    n = len(x)
    outermost, along = np.empty(n), np.empty(n)
    for block in prange((n + IONS - 1) // IONS):
        lo, state = i64(block) * IONS, aligned_empty((12, IONS))
        for i in range(IONS):
            ion, state[6, i], state[7, i] = min(lo + i, n - 1), 0, 0
            for c in range(3):
                state[c, i], state[3 + c, i] = x[ion, c], v[ion, c]
        push_ions(state.reshape(-1), steps, dt, elongation, safety, drag, critical)
        for i in range(min(IONS, n - lo)):
            outermost[lo + i], along[lo + i] = state[6, i], state[7, i] / steps
            for c in range(3):
                x[lo + i, c], v[lo + i, c] = state[c, i], state[3 + c, i]
    return outermost, along


@unlocked
def store_spectra(spectra, lo, m, Y):
    for f in range(len(Y)):
        re, im = Y[f, m, 0, lo:], Y[f, m, 1, lo:]
        for t in range(len(spectra)):
            re[t], im[t] = spectra[t, f].real, spectra[t, f].imag


@leaf
def add_powers(Y, powers):
    for m in range(len(Y)):
        re, im, out = Y[m, 0], Y[m, 1], powers[m]
        for t in range(len(out)):
            out[t] += re[t] * re[t] + im[t] * im[t]


@leaf
def steer_sources(Y, weights, frames):
    """One frequency. A source changes last in its own turn, since the others read it."""
    for k in range(len(Y)):
        a, b = Y[k, 0], Y[k, 1]
        for m in range(len(Y)):
            if m != k:
                re, im, weight = Y[m, 0], Y[m, 1], weights[m]
                power = p = q = 0.0
                for t in range(len(a)):
                    wa, wb = weight[t] * a[t], weight[t] * b[t]
                    power, p, q = (
                        power + wa * a[t] + wb * b[t],
                        p + re[t] * wa + im[t] * wb,
                        q + im[t] * wa - re[t] * wb,
                    )
                p, q = p / power, q / power
                for t in range(len(a)):
                    re[t], im[t] = re[t] - p * a[t] + q * b[t], im[t] - p * b[t] - q * a[t]
        power = 0.0
        for t in range(len(a)):
            power += weights[k, t] * (a[t] * a[t] + b[t] * b[t])
        scale = math.sqrt(frames / power)
        for t in range(len(a)):
            a[t], b[t] = scale * a[t], scale * b[t]


@leaf
def project_back(Y, reference, lo, gains, out):
    """A few frequencies, which fill whole cache lines of the result."""
    for m in range(len(out)):
        for f in range(len(Y)):
            re, im, a, b = Y[f, m, 0], Y[f, m, 1], reference[f, 0], reference[f, 1]
            power = p = q = 0.0
            for t in range(len(re)):
                power, p, q = (
                    power + re[t] ** 2 + im[t] ** 2,
                    p + a[t] * re[t] + b[t] * im[t],
                    q + b[t] * re[t] - a[t] * im[t],
                )
            gains[f] = complex(p / power, q / power)
        for t in range(out.shape[1]):
            row = out[m, t, lo:]
            for f in range(len(Y)):
                row[f] = gains[f] * complex(Y[f, m, 0, t], Y[f, m, 1, t])


@threaded
def steer_all(Y, reference, powers, weights, rounds, out):
    parts, (sources, frames, bins) = len(powers), out.shape
    for part in prange(parts):
        lo, hi = share(part, parts, bins)
        for f in range(lo, hi):
            copy_rows(Y[f, 0], reference[f], 2, Y.shape[3], 0, 0)
            add_powers(Y[f], powers[part])
    for _ in range(rounds):
        for m in range(sources):
            for t in range(frames):
                total = 0.0
                for each in range(parts):
                    total, powers[each, m, t] = total + powers[each, m, t], 0
                weights[m, t] = 1 / math.sqrt(total / bins + 1e-10)
        for part in prange(parts):
            lo, hi = share(part, parts, bins)
            for f in range(lo, hi):
                steer_sources(Y[f], weights, frames)
                add_powers(Y[f], powers[part])
    for block in prange((bins + 15) // 16):
        at = 16 * i64(block)
        project_back(Y[at : at + 16], reference[at : at + 16], at, np.empty(16, np.complex128), out)


def separate_speakers(recordings, size=512, hop=256, rounds=8):
    frames, window = np.lib.stride_tricks.sliding_window_view(recordings, size, axis=1)[:, ::hop], np.hanning(size)
    (sources, count, _), bins, parts = frames.shape, size // 2 + 1, get_num_threads()
    wide = (count + 31) // 32 * 32
    Y, out = aligned_empty((bins, sources, 2, wide)), np.empty((sources, count, bins), complex)
    Y[..., count:] = 0

    def analyse(m):
        for lo in range(0, count, 64):
            store_spectra(np.fft.rfft(frames[m, lo : lo + 64] * window), lo, m, Y)

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(analyse, range(sources)))
    sums = aligned_zeros((parts + 1, sources, wide))
    steer_all(Y, aligned_empty((bins, 2, wide)), sums[1:], sums[0], rounds, out)
    return out


@inlined
def mirrored(i, n):
    period = max(2 * n - 2, 1)
    return min(i % period, -i % period)


@unrolled
def gap(a, b):
    return abs(i16(a - b))


@unrolled
def half(a, b):
    return i16(i16(a + b) >> 1)


@unrolled
def along_slope(above, below, j, slope):
    """The mismatch of two padded rows along a slope, and their mean there."""
    p, q = u64(j + 3 + slope), u64(j + 3 - slope)
    sides = i16(gap(above[p - u64(1)], below[q - u64(1)]) + gap(above[p + u64(1)], below[q + u64(1)]))
    return i16(sides + gap(above[p], below[q])), half(above[p], below[q])


@unrolled
def follow_edge(above, below, j, way, best, spatial):
    (near, first), (far, second) = along_slope(above, below, j, way), along_slope(above, below, j, 2 * way)
    better = near < best
    best, spatial = min(near, best), first if better else spatial
    better &= far < best
    return far if better else best, second if better else spatial


@leaf
def rebuild_row(before, now, after, rows, above, below, out):
    top, up, y, down, bottom = rows
    for j in range(len(out)):
        best, spatial = along_slope(above, below, j, 0)
        best, spatial = follow_edge(above, below, j, -1, i16(best - 1), spatial)
        best, spatial = follow_edge(above, below, j, 1, best, spatial)
        c, e, temporal = above[j + 3], below[j + 3], half(before[y, j], now[y, j])
        upper, lower = i16(half(before[top, j], now[top, j]) - c), i16(half(before[bottom, j], now[bottom, j]) - e)
        past, future = (
            half(gap(before[up, j], c), gap(before[down, j], e)),
            half(gap(after[up, j], c), gap(after[down, j], e)),
        )
        peak = min(i16(temporal - max(c, e)), max(upper, lower))
        trough = min(i16(min(c, e) - temporal), i16(-min(upper, lower)))
        motion = max(i16(gap(before[y, j], now[y, j]) >> 1), past, future, peak, trough)
        out[j] = min(max(spatial, i16(temporal - motion)), i16(temporal + motion))


@leaf
def pad_row(row, edges, out):
    for j in range(len(row)):
        out[j + 3] = row[j]
    for k in range(3):
        out[k], out[len(row) + 3 + k] = row[edges[k]], row[edges[k + 3]]


@leaf
def rebuild_frame(before, now, after, edges, padded, out):
    height, width = now.shape
    pad_row(now[0], edges, padded[0])
    for y in range(height):
        if y & 1:
            top, down, bottom = abs(y - 2), mirrored(y + 1, height), mirrored(y + 2, height)
            rows, above, below = (
                (u64(top), u64(y - 1), u64(y), u64(down), u64(bottom)),
                padded[y >> 1 & 1],
                padded[~y >> 1 & 1],
            )
            pad_row(now[down], edges, below)
            rebuild_row(before, now, after, rows, above, below, out[y])
        else:
            for j in range(width):
                out[y, j] = now[y, j]


@threaded
def rebuild_frames(video, edges, out):
    frames, _, width = video.shape
    for t in prange(frames):
        before, after = video[mirrored(i64(t) - 1, frames)], video[mirrored(i64(t) + 1, frames)]
        rebuild_frame(before, video[t], after, edges, np.empty((2, width + 6), i16), out[t])


def deinterlace(video):
    columns, out = np.pad(np.arange(video.shape[2]), 3, mode="reflect"), np.empty_like(video)
    rebuild_frames(video, np.r_[columns[:3], columns[-3:]], out)
    return out


SAMPLES = 128


@finite
def hidden_features(x, members, weights, bias, out):
    """Each block has the samples along its rows. Places past the end of a class repeat a sample."""
    gathered = np.empty((SAMPLES, x.shape[1]), f32)
    for i in range(SAMPLES):
        row = x[members[i]]
        for c in range(len(row)):
            gathered[i, c] = row[c]
    np.dot(weights.T, gathered.T, out)
    for c in range(len(out)):
        shift = bias[c]
        for i in range(SAMPLES):
            out[c, i] = max(out[c, i] + shift, f32(0))


@leaf
def route_samples(logits, bias, inner, reach):
    nodes = len(logits)
    inner[0] = 1
    for node in range(nodes):
        k = 2 * node + 1
        children = inner[k : k + 2] if k < nodes else reach[k - nodes : k - nodes + 2]
        logit, arriving, shift, left, right = logits[node], inner[node], bias[node], children[0], children[1]
        for i in range(SAMPLES):
            top, bottom = exp_fraction(min(max(logit[i] + shift, f32(-20)), f32(20)))
            scale = arriving[i] / (top + bottom)
            left[i], right[i] = scale * top, scale * bottom


@leaf
def count_shares(reach, leaves, present, scale, counts):
    """Two leaves at a time."""
    scale[:] = 0
    for k in range(0, len(leaves), 2):
        a, b, p, q = leaves[k], leaves[k + 1], reach[k], reach[k + 1]
        for i in range(SAMPLES):
            scale[i] += a * p[i] + b * q[i]
    for i in range(SAMPLES):
        scale[i] = f32(1) / scale[i] if i < present else f32(0)
    for k in range(0, len(leaves), 2):
        a, b, p, q = f32(0), f32(0), reach[k], reach[k + 1]
        for i in range(SAMPLES):
            a, b = a + scale[i] * p[i], b + scale[i] * q[i]
        counts[k] += a * leaves[k]
        counts[k + 1] += b * leaves[k + 1]


@unrolled
def four_terms(w, rows, i):
    return w[0] * rows[i] + w[1] * rows[SAMPLES + i] + w[2] * rows[2 * SAMPLES + i] + w[3] * rows[3 * SAMPLES + i]


@unrolled
def four_weights(weights, m, k):
    return weights[m, k], weights[m, k + 1], weights[m, k + 2], weights[m, k + 3]


@leaf
def add_product(weights, rows, out):
    """`out += weights @ rows`, where the other two are flat runs of `SAMPLES`. It is too small for BLAS to be best."""
    tall, deep = weights.shape
    for m in range(0, tall - 3, 4):
        sums = out[m * SAMPLES :]
        for k in range(0, deep - 3, 4):
            a, b = four_weights(weights, m, k), four_weights(weights, m + 1, k)
            c, d, part = four_weights(weights, m + 2, k), four_weights(weights, m + 3, k), rows[k * SAMPLES :]
            for i in range(SAMPLES):
                p, q, r, s = (
                    four_terms(a, part, i),
                    four_terms(b, part, i),
                    four_terms(c, part, i),
                    four_terms(d, part, i),
                )
                sums[i] += p
                sums[SAMPLES + i] += q
                sums[2 * SAMPLES + i] += r
                sums[3 * SAMPLES + i] += s
    for m in range(tall):
        sums = out[m * SAMPLES :]
        if m >= tall - tall % 4:
            for k in range(0, deep - 3, 4):
                a, part = four_weights(weights, m, k), rows[k * SAMPLES :]
                for i in range(SAMPLES):
                    sums[i] += four_terms(a, part, i)
        for k in range(deep - deep % 4, deep):
            add_multiple(sums[:SAMPLES], weights[m, k], rows[k * SAMPLES :])


@finite
def refit_tree(features, blocks, weights, bias, leaves, rounds, prior, reach, votes):
    size = leaves.shape[1]
    work, counts = aligned_empty((2, size, SAMPLES), f32), np.empty_like(leaves)
    for b in range(len(blocks)):
        work[0] = 0
        add_product(weights, features[b].reshape(-1), work[0].reshape(-1))
        route_samples(work[0, : size - 1], bias, work[1], reach[b])
    for _ in range(rounds):
        counts[:] = prior
        for b in range(len(blocks)):
            count_shares(reach[b], leaves[blocks[b, 0]], blocks[b, 1], work[0, 0], counts[blocks[b, 0]])
        leaves[:] = counts / counts.sum(axis=0)
    for b in range(len(blocks)):
        add_product(leaves, reach[b].reshape(-1), votes[b].reshape(-1))


@serial
def blocks_by_class(labels, classes):
    """The samples of each block, and its class and size."""
    sizes = np.zeros(classes, i64)
    for label in labels:
        sizes[label] += 1
    taken = round_up(sizes, SAMPLES)
    at, count = np.cumsum(taken) - taken, taken.sum() // SAMPLES
    members, blocks = np.zeros(count * SAMPLES, i64), np.zeros((count, 2), i64)
    for i, label in enumerate(labels):
        b, k = divmod(at[label], SAMPLES)
        members[at[label]], blocks[b, 0], blocks[b, 1] = i, label, k + 1
        at[label] += 1
    return members.reshape(count, SAMPLES), blocks


@threaded
def refit_forest(x, members, blocks, w_hidden, b_hidden, weights, bias, leaves, rounds, prior, reach, votes):
    trees, classes, _ = leaves.shape
    features, out = aligned_empty((len(blocks), len(b_hidden), SAMPLES), f32), np.empty((len(x), classes), f32)
    for b in prange(len(blocks)):
        hidden_features(x, members[b], w_hidden, b_hidden, features[b])
    for part in prange(len(votes)):
        lo, hi = share(part, len(votes), trees)
        for t in range(lo, hi):
            refit_tree(features, blocks, weights[t], bias[t], leaves[t], rounds, prior, reach[part], votes[part])
    for b in prange(len(blocks)):
        for i in range(blocks[b, 1]):
            for c in range(classes):
                total = f32(0)
                for each in range(len(votes)):
                    total += votes[each, b, c, i]
                out[members[b, i], c] = total / f32(trees)
    return out


def neural_forest(x, labels, w_hidden, b_hidden, w_split, b_split, leaves, rounds=5, prior=0.01):
    (classes, trees, size), parts = leaves.shape, get_num_threads()
    members, blocks = blocks_by_class(labels, classes)
    splits, leaves = (
        (w_split.T.reshape(trees, size - 1, -1).copy(), b_split.reshape(trees, -1)),
        leaves.swapaxes(0, 1).copy(),
    )
    reach, votes = (
        aligned_empty((parts, len(blocks), size, SAMPLES), f32),
        np.zeros((parts, len(blocks), classes, SAMPLES), f32),
    )
    with thread_pools().limit(limits=1, user_api="blas"):  # Each of Numba's threads has products of its own.
        out = refit_forest(x, members, blocks, w_hidden, b_hidden, *splits, leaves, rounds, prior, reach, votes)
    return out, leaves.swapaxes(0, 1).copy()


@ordered
def cost_routes(starts, links, choices, time, lo, hi, excess, least):
    for journey in range(u64(lo), u64(hi)):
        first, last, best = choices[journey], choices[journey + u64(1)], np.inf
        for route in range(first, last):
            total, p, end = 0.0, starts[route], starts[route + u64(1)]
            while p < end:
                total, p = total + time[links[p]], p + u64(1)
            excess[route], best = total, total if total < best else best
        least[journey] = best
        while first < last:
            excess[first] -= best
            first += u64(1)


@leaf
def weigh_routes(excess, theta):
    for k in range(len(excess)):
        excess[k] = decay(-theta * excess[k])


@ordered
def load_routes(starts, links, choices, demand, lo, hi, appeal, totals, load):
    for journey in range(u64(lo), u64(hi)):
        first, last, total = choices[journey], choices[journey + u64(1)], 0.0
        for route in range(first, last):
            total += appeal[route]
        totals[journey], scale = total, demand[journey] / total
        for route in range(first, last):
            trips, p, end = appeal[route] * scale, starts[route], starts[route + u64(1)]
            while p < end:
                load[links[p]] += trips
                p += u64(1)


@threaded
def average_flows(starts, links, choices, demand, free_time, capacity, rounds, theta, parts):
    """A block of journeys keeps its links in cache between the costs and the loads."""
    n = len(capacity)
    flow, time, loads, appeal = np.zeros(n), np.empty(n), np.zeros((parts, n)), np.empty(len(starts) - 1)
    least, totals = np.empty_like(demand), np.empty_like(demand)
    for k in range(1, rounds + 1):
        for link in range(n):
            time[link] = free_time[link] * (1 + 0.15 * (flow[link] / capacity[link]) ** 4)
            flow[link] -= flow[link] / k
        for part in prange(parts):
            first, last = share(part, parts, len(demand))
            for lo in range(first, last, 32):
                hi = min(lo + 32, last)
                cost_routes(starts, links, choices, time, lo, hi, appeal, least)
                weigh_routes(appeal[choices[lo] : choices[hi]], theta)
                load_routes(starts, links, choices, demand, lo, hi, appeal, totals, loads[part])
        for each in range(parts):
            for link in range(n):
                flow[link], loads[each, link] = flow[link] + loads[each, link] / k, 0
    for journey in prange(len(demand)):
        least[journey] -= math.log(totals[journey]) / theta
    return flow, least


def traffic_equilibrium(starts, links, choices, demand, free_time, capacity, rounds=25, theta=0.5):
    routes = starts.view(u64), links.view(u64), choices.view(u64)
    return average_flows(*routes, demand, free_time, capacity, rounds, theta, get_num_threads())


@leaf
def copy_site(cost, alleles, penalties, one, both, moves, low, partner):
    """One site's costs, and their least in each column. `penalties` has a row for each allele."""
    for i in range(len(cost)):
        row, penalty, move, own, at = cost[i], penalties[alleles[i]], moves[i], one[i], i32(i)
        for j in range(len(row)):
            best, other = row[j], one[j]
            way, best = i32(own < best), min(own, best)
            way, best = i32(2) if other < best else way, min(other, best)
            way, best = i32(3) if both < best else way, i32(min(both, best) + penalty[j])
            row[j], move[j] = best, way
            least, source = low[j], partner[j]
            low[j], partner[j] = min(best, least), max(source, i32(at & -i32(best < least)))


@finite
def trace_mosaic(panel, penalties, recombination, moves):
    (sites, n), wide = panel.shape, moves.shape[2]
    cost, work = aligned_empty((n, wide), i32), aligned_empty((2 + penalties.shape[1], wide), i32)
    partners, leaders = np.zeros((sites + 1, wide), i32), np.empty(sites, i64)
    cost[:], work[:] = 0, 0
    one, low, by_allele = work[0], work[1], work[2:]
    for t in range(sites):
        alleles, switch = panel[t], recombination[t]
        for j in range(wide):
            one[j], low[j] = low[j] + switch, 2**31 - 1
        leaders[t] = one[:n].argmin()
        for allele in range(alleles.min(), alleles.max() + 1):
            for j in range(n):
                by_allele[allele, j] = penalties[t, u64(allele + alleles[j])]
        copy_site(cost, alleles, by_allele, one, i32(one[leaders[t]] + switch), moves[t], low, partners[t + 1])
    path = np.empty((sites, 2), i64)
    i, j = divmod(cost[:, :n].argmin(), n)
    total = cost[i, j]
    for t in range(sites - 1, -1, -1):
        path[t, 0], path[t, 1], move = i, j, moves[t, i, j]
        if move == 3:
            i = leaders[t]
        if move == 2:
            i = partners[t, j]
        elif move:
            j = partners[t, i]
    return path, total


def haplotype_mosaic(panel, penalties, recombination):
    moves = np.empty((*panel.shape, (panel.shape[1] + 15) // 16 * 16), np.int8)  # NumPy asks for huge pages.
    path, total = trace_mosaic(panel, penalties, recombination, moves)
    return path, i32(total)


@unrolled
def divide(a, b, inverse):
    """`divmod` for any `a >= 0` and a small `b`, by two estimates in floating point. This vectorises."""
    rough = i64(min(a * inverse, 9.2e18))
    rest = a - rough * b
    more = i64(np.floor((rest + 0.5) * inverse))
    return rough + more, rest - more * b


@leaf
def round_amounts(amounts, exponents, groups, out):
    """Leaves all but the declets in `out`. The fifteen last digits go to `groups`, as nine and six."""
    for k in range(len(out)):
        size = abs(amounts[k])
        excess = (size >= 10**16) + (size >= 10**17) + (size >= 10**18)
        unit = 1000 if size >= 10**18 else 100 if size >= 10**17 else 10 if size >= 10**16 else 1
        inverse = 1e-3 if size >= 10**18 else 1e-2 if size >= 10**17 else 0.1 if size >= 10**16 else 1.0
        kept, rest = divide(size, unit, inverse)
        kept += 2 * rest + (kept & 1) > unit
        carried = kept == 10**16
        high, low = divide(10**15 if carried else kept, 10**9, 1e-9)
        lead, biased = i64((high + 0.5) * 1e-6), exponents[k] + excess + carried + 398
        head = (biased >> 8) << 3 | lead if lead < 8 else 24 | (biased >> 8) << 1 | lead & 1
        finite_mask = -i64(biased <= 767)
        groups[0, k], groups[1, k] = low & finite_mask, (high - lead * 10**6) & finite_mask
        out[k] = (head << 58 | (biased & 255) << 50 if biased <= 767 else 30 << 58) | amounts[k] & -(2**63)


@leaf
def split_groups(groups, count, triples):
    for k in range(count):
        low, high, thousand = groups[0, k], groups[1, k], u32(1000)
        thousands, millions, top = u32(low // thousand), u32(low // u32(10**6)), u32(high // thousand)
        triples[0, k], triples[1, k] = low - thousands * thousand, thousands - millions * thousand
        triples[2, k], triples[3, k], triples[4, k] = millions, high - top * thousand, top


@leaf
def encode_declets(triples):
    for k in range(len(triples)):
        number, ten = triples[k], np.uint16(10)
        leading = np.uint16(number // ten)
        hundreds = np.uint16(leading // ten)
        tens, units = i16(leading - hundreds * ten), i16(number - leading * ten)
        a, b, c = i16(hundreds & 6), i16(tens & 6), i16(units & 6)
        big_b, big_c = tens > 7, units > 7
        small = (i16(0x4E) if big_c else i16(c << 4 | 0x0A)) if big_b else i16(b << 4 | (i16(8) if big_c else c))
        large = (
            (i16(0x6E) if big_c else i16(c << 7 | 0x0E))
            if big_b
            else i16(b << 7 | 0x2E)
            if big_c
            else i16(c << 7 | b << 4 | 0x0C)
        )
        layout = large if hundreds > 7 else i16(a << 7 | small)
        triples[k] = layout | i16(hundreds & 1) << 7 | (tens & 1) << 4 | units & 1


@leaf
def join_declets(codes, out):
    for k in range(len(out)):
        low = i64(codes[0, k]) | i64(codes[1, k]) << 10 | i64(codes[2, k]) << 20
        out[k] |= low | i64(codes[3, k]) << 30 | i64(codes[4, k]) << 40


@threaded
def pack_all(amounts, exponents, out, parts, block=512):
    for part in prange(parts):
        groups, triples = np.empty((2, block), u32), np.zeros((5, block), np.uint16)
        first, last = share(part, parts, len(out))
        for lo in range(first, last, block):
            hi = min(lo + block, last)
            round_amounts(amounts[lo:hi], exponents[lo:hi], groups, out[lo:hi])
            split_groups(groups, hi - lo, triples)
            encode_declets(triples.reshape(-1))
            join_declets(triples, out[lo:hi])


def pack_decimals(amounts, exponents):
    out = np.empty_like(amounts)
    pack_all(amounts, exponents, out, get_num_threads())
    return out.view(u64)
