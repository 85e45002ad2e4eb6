"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    CHUNKS,
    add_multiple,
    chunk,
    dot,
    exp_fraction,
    f32,
    finite,
    horner,
    inlined,
    serial,
    threaded,
)

i32, i64, u32, u64 = np.int32, np.int64, np.uint32, np.uint64
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))


@inlined
def decay(x):
    """`exp(x)` for an `x` that cannot overflow. Unlike a call to libm, this vectorises."""
    y = max(x, -700.0) / math.log(2)
    whole = np.rint(y)
    return horner(EXP_SERIES, (y - whole) * math.log(2)) * i64((i32(whole) + 1023) << 52).view(np.float64)


@finite
def subtract_below(re, im, zr, zi, below, factor, weight):
    for j in range(len(re)):
        h = below[j]
        re[j], im[j] = re[j] + factor.real * h, im[j] + factor.imag * h
        zr[j], zi[j] = zr[j] + weight.real * h, zi[j] + weight.imag * h


@finite
def subtract_working(re, im, zr, zi, below, factor, weight):
    for j in range(len(re)):
        a, b = re[j], im[j]
        re[j], im[j] = factor.imag * b - factor.real * a - below[j], -factor.real * b - factor.imag * a
        zr[j], zi[j] = zr[j] - weight.real * a + weight.imag * b, zi[j] - weight.real * b - weight.imag * a


@serial
def respond(H, b, c, omega):
    """`c` is eliminated as one more row, so only the working row is stored and nothing is substituted back."""
    n = len(H)
    re, im, zr, zi = -H[0], np.zeros(n), c.copy(), np.zeros(n)
    im[0], x, total = omega, complex(b[0]), 0j
    for k in range(n - 1):
        pivot, under, z, rest = complex(re[k], im[k]), -H[k + 1, k], complex(zr[k], zi[k]), slice(k + 1, n)
        if under**2 > re[k] ** 2 + im[k] ** 2:
            factor, weight = pivot / under, z / under
            subtract_below(re[rest], im[rest], zr[rest], zi[rest], H[k + 1, rest], factor, weight)
            re[k + 1], im[k + 1] = re[k + 1] + omega * factor.imag, im[k + 1] - omega * factor.real
            zr[k + 1], zi[k + 1] = zr[k + 1] + omega * weight.imag, zi[k + 1] - omega * weight.real
            x, total = x - factor * b[k + 1], total + weight * b[k + 1]
        else:
            factor, weight = under / pivot, z / pivot
            subtract_working(re[rest], im[rest], zr[rest], zi[rest], H[k + 1, rest], factor, weight)
            im[k + 1] += omega
            x, total = b[k + 1] - factor * x, total + weight * x
    return total + complex(zr[-1], zi[-1]) / complex(re[-1], im[-1]) * x


@threaded
def frequency_response(H, b, c, omegas):
    out = np.empty(len(omegas), np.complex128)
    for f in prange(len(omegas)):
        out[f] = respond(H, b, c, omegas[f])
    return out


@finite
def add_neighbours(f, i, constant, out):
    """The centre's share of the Laplacian is parallel to the spin, and exerts no torque."""
    up, mid, down = f[i - 1], f[i], f[i + 1]
    for j in range(len(out)):
        out[j] = constant + up[j + 1] + down[j + 1] + mid[j] + mid[j + 2]


@finite
def torque_row(m, i, applied, dmi, anisotropy, damping, out):
    for d in range(3):
        add_neighbours(m[d], i, applied[d], out[d])
    mx, my, mz, tx, ty, tz = m[0, i], m[1, i], m[2, i], out[0], out[1], out[2]
    y_up, y_down, z_up, z_down = m[1, i - 1], m[1, i + 1], m[2, i - 1], m[2, i + 1]
    for j in range(len(tx)):
        x, y, z = mx[j + 1], my[j + 1], mz[j + 1]
        hx, hy = tx[j] + dmi * (mz[j + 2] - mz[j]), ty[j] + dmi * (z_down[j + 1] - z_up[j + 1])
        hz = tz[j] + 2 * anisotropy * z - dmi * (mx[j + 2] - mx[j] + y_down[j + 1] - y_up[j + 1])
        a, b, c = y * hz - z * hy, z * hx - x * hz, x * hy - y * hx
        tx[j], ty[j], tz[j] = (
            a + damping * (y * c - z * b),
            b + damping * (z * a - x * c),
            c + damping * (x * b - y * a),
        )


@finite
def heun_rows(m, guess, lo, hi, correct, applied, rate, dmi, anisotropy, damping):
    """Predict from `m` into `guess`, or correct from `guess` into `m`, and refresh the halo."""
    source, target = (guess, m) if correct else (m, guess)
    ny, nx = m.shape[1] - 2, m.shape[2] - 2
    torque = np.empty((3, nx))
    for i in range(lo + 1, hi + 1):
        torque_row(source, i, applied, dmi, anisotropy, damping, torque)
        for d in range(3):
            own, other, t = m[d, i, 1:], guess[d, i, 1:], torque[d]
            if correct:
                for j in range(nx):
                    own[j] += other[j] + rate * t[j]
            else:
                for j in range(nx):
                    other[j] = own[j] + rate * t[j]
        if correct:
            x, y, z = m[0, i, 1:], m[1, i, 1:], m[2, i, 1:]
            for j in range(nx):
                scale = 1 / math.sqrt(x[j] * x[j] + y[j] * y[j] + z[j] * z[j])
                x[j], y[j], z[j] = scale * x[j], scale * y[j], scale * z[j]
        for d in range(3):
            target[d, i, 0], target[d, i, nx + 1] = target[d, i, nx], target[d, i, 1]
            if i == 1 or i == ny:
                for j in range(nx + 2):
                    target[d, ny + 1 if i == 1 else 0, j] = target[d, i, j]


@threaded
def precess(m, guess, steps, applied, rate, dmi, anisotropy, damping):
    for stage in range(2 * steps):
        for c in prange(CHUNKS):
            lo, hi = chunk(c, m.shape[1] - 2)
            heun_rows(m, guess, lo, hi, stage % 2 == 1, applied, rate, dmi, anisotropy, damping)


def chiral_magnet(m, applied, steps, dt=0.04, dmi=0.2, anisotropy=0.05, damping=0.3):
    planes = np.pad(m.transpose(2, 0, 1).copy(), ((0, 0), (1, 1), (1, 1)), mode="wrap")
    precess(planes, np.empty_like(planes), steps, applied, -dt / (1 + damping**2), dmi, anisotropy, damping)
    return planes[:, 1:-1, 1:-1].transpose(1, 2, 0).copy()


@finite
def gradient_row(f, k, j, dx, dz, out):
    nz, ny, nx = f.shape
    top, bottom, south, north = max(k - 1, 0), min(k + 1, nz - 1), max(j - 1, 0), min(j + 1, ny - 1)
    a, b, c, d, row, gz, gy, gx = f[top, j], f[bottom, j], f[k, south], f[k, north], f[k, j], out[0], out[1], out[2]
    for i in range(nx):
        gz[i], gy[i] = (b[i] - a[i]) / (dz * (bottom - top)), (d[i] - c[i]) / (dx * (north - south))
    for i in range(nx - 2):
        gx[i + 1] = (row[i + 2] - row[i]) / (2 * dx)
    gx[0], gx[-1] = (row[1] - row[0]) / dx, (row[-1] - row[-2]) / dx


@finite
def flux_level(C, k, constants, slopes, out):
    """`out` is indexed by row, tracer, direction and column. It holds the gradients until they become fluxes."""
    dx, dz, kappa, kappa_v, critical, width = constants
    Sx, Sy, K = slopes[0], slopes[1], slopes[2]
    for j in range(len(out)):
        T, g = C[0, k, j], out[j]
        for tracer in range(2):
            gradient_row(C[tracer], k, j, dx, dz, g[tracer])
        for i in range(len(T)):
            alpha, beta = 5e-5 + 1e-5 * T[i], 7.6e-4
            inverse = 1 / max(beta * g[1, 0, i] - alpha * g[0, 0, i], 1e-8)
            Sy[i] = (alpha * g[0, 1, i] - beta * g[1, 1, i]) * inverse
            Sx[i] = (alpha * g[0, 2, i] - beta * g[1, 2, i]) * inverse
        for i in range(len(T)):
            e = decay(2 * (critical - math.sqrt(Sx[i] ** 2 + Sy[i] ** 2)) / width)
            K[i] = kappa * e / (1 + e)
        for tracer in range(2):
            z, y, x = g[tracer, 0], g[tracer, 1], g[tracer, 2]
            for i in range(len(T)):
                fx, fy = -K[i] * (x[i] + Sx[i] * z[i]), -K[i] * (y[i] + Sy[i] * z[i])
                x[i], y[i], z[i] = fx, fy, Sx[i] * fx + Sy[i] * fy - kappa_v * z[i]


@finite
def mix_levels(C, lo, hi, dt, constants, new):
    """Fluxes are kept for three levels. Beyond a wall the flux is the opposite of that before it."""
    _, nz, ny, nx = C.shape
    ring, slopes = np.empty((3, ny, 2, 3, nx)), np.empty((3, nx))
    h, v = 0.5 * dt / constants[0], 0.5 * dt / constants[1]
    for k in range(max(lo - 1, 0), lo + 1):
        flux_level(C, k, constants, slopes, ring[k % 3])
    for k in range(lo, hi):
        if k + 1 < nz:
            flux_level(C, k + 1, constants, slopes, ring[(k + 1) % 3])
        above, here, below = ring[max(k - 1, 0) % 3], ring[k % 3], ring[min(k + 1, nz - 1) % 3]
        wa, wb = v if k else -v, v if k + 1 < nz else -v
        for j in range(ny):
            ws, wn = h if j else -h, h if j + 1 < ny else -h
            for t in range(2):
                a, b, s, n = above[j, t, 0], below[j, t, 0], here[max(j - 1, 0), t, 1], here[min(j + 1, ny - 1), t, 1]
                x, old, out = here[j, t, 2], C[t, k, j], new[t, k, j]
                for i in range(nx):
                    out[i] = old[i] + wa * a[i] - wb * b[i] + ws * s[i] - wn * n[i]
                for i in range(nx - 2):
                    out[i + 1] += h * (x[i] - x[i + 2])
                out[0] -= h * (x[0] + x[1])
                out[-1] += h * (x[-1] + x[-2])


@threaded
def mix_tracers(C, parts, dt, constants, new):
    nz = C.shape[1]
    for p in prange(parts):
        mix_levels(C, i64(p) * nz // parts, (i64(p) + 1) * nz // parts, dt, constants, new)


def isoneutral_mixing(T, S, dx, dz, dt, steps, kappa=1e3, kappa_v=1e-4, critical=4e-3, width=1e-3):
    C, new = np.stack([T, S]), np.empty((2, *T.shape))
    for _ in range(steps):
        mix_tracers(C, min(get_num_threads(), len(T)), dt, (dx, dz, kappa, kappa_v, critical, width), new)
        C, new = new, C
    return C[0], C[1]


@finite
def repel_later(p, charge, i, debye, pull, force):
    """Each pair is visited once, and acts on both of its grains."""
    x, y, z, q = p[0, i + 1 :], p[1, i + 1 :], p[2, i + 1 :], charge[i + 1 :]
    px, py, pz, own, energy = p[0, i], p[1, i], p[2, i], charge[i], 0.0
    for j in range(len(q)):
        r2 = (px - x[j]) ** 2 + (py - y[j]) ** 2 + (pz - z[j]) ** 2
        r = math.sqrt(r2)
        inverse = 1 / r
        u = own * q[j] * decay(-r / debye) * inverse
        pull[j] = u * (inverse + 1 / debye) * inverse
        energy += u
    for d in range(3):
        here, others, reaction, total = p[d, i], p[d, i + 1 :], force[d, i + 1 :], 0.0
        for j in range(len(q)):
            f = pull[j] * (here - others[j])
            reaction[j] -= f
            total += f
        force[d, i] += total
    return energy


@threaded
def repel(p, charge, debye, forces):
    energy, parts = 0.0, len(forces)
    for part in prange(parts):
        pull = np.empty(len(charge))
        for i in range(i64(part), len(charge), parts):
            energy += repel_later(p, charge, i, debye, pull, forces[part])
    return energy


@inlined
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@serial
def push_grains(p, v, charge, B, dt, debye, trap, parts, energies):
    forces, kick = np.zeros((parts, 3, len(charge))), np.empty(3)
    for step in range(len(energies)):
        energies[step] = repel(p, charge, debye, forces)
        for i in range(len(charge)):
            for d in range(3):
                total = -trap * p[d, i]
                for part in range(parts):
                    total += forces[part, d, i]
                    forces[part, d, i] = 0
                kick[d] = 0.5 * dt * total
            half = 0.5 * dt * charge[i]
            t, u = (half * B[0], half * B[1], half * B[2]), (v[i, 0] + kick[0], v[i, 1] + kick[1], v[i, 2] + kick[2])
            w = cross(u, t)
            turn, scale = cross((u[0] + w[0], u[1] + w[1], u[2] + w[2]), t), 2 / (1 + t[0] ** 2 + t[1] ** 2 + t[2] ** 2)
            for d in range(3):
                v[i, d] = u[d] + scale * turn[d] + kick[d]
                p[d, i] += dt * v[i, d]


def dusty_plasma(x, v, charge, B, dt, steps, debye=1.5, trap=0.3):
    p, v, energies = x.T.copy(), v.copy(), np.empty(steps)
    push_grains(p, v, charge, B, dt, debye, trap, get_num_threads(), energies)
    return p.T.copy(), v, energies


SAMPLES = 256  # Windows that are sorted side by side.


@finite
def sort_columns(rows):
    """Batcher's odd-even merge sort."""
    n, p = len(rows), 1
    while p < n:
        k = p
        while k:
            for j in range(k % p, n - k, 2 * k):
                for i in range(j, min(j + k, n - k)):
                    if i // (2 * p) == (i + k) // (2 * p):
                        a, b = rows[i], rows[i + k]
                        for s in range(SAMPLES):
                            a[s], b[s] = min(a[s], b[s]), max(a[s], b[s])
            k //= 2
        p *= 2


@finite
def despike_channel(x, taps, half, threshold, out):
    """The median deviation is the least reach of any `half + 1` neighbours in sorted order, so one sort will do."""
    n, spikes = len(x), 0
    padded, clean = np.zeros(n + 2 * half + SAMPLES), np.empty(n)
    rows, spread = np.empty((2 * half + 1, SAMPLES)), np.empty(SAMPLES)
    for i in range(n):
        padded[u64(i + half)] = x[i]
    for i in range(half):
        padded[i], padded[n + half + i] = x[half - i], x[n - 2 - i]
    for lo in range(0, n, SAMPLES):
        for k in range(len(rows)):
            for s in range(SAMPLES):
                rows[k, s] = padded[u64(lo + k + s)]
        sort_columns(rows)
        median, raw, kept = rows[half], x[lo : lo + SAMPLES], clean[lo:]
        for s in range(SAMPLES):
            spread[s] = median[s] - rows[0, s]
        for k in range(1, half + 1):
            low, high = rows[k], rows[k + half]
            for s in range(SAMPLES):
                spread[s] = min(spread[s], max(median[s] - low[s], high[s] - median[s]))
        for s in range(len(raw)):
            spike = abs(raw[s] - median[s]) > threshold * 1.4826 * spread[s]
            kept[s] = median[s] if spike else raw[s]
            spikes += spike
    for lo in range(0, len(out), SAMPLES):
        part = out[lo : lo + SAMPLES]
        part[:] = 0
        for k in range(len(taps)):
            add_multiple(part, taps[-1 - k], clean[lo + k :])
    return spikes


@threaded
def hampel_despike(x, taps, half, threshold):
    out, counts = np.empty((len(x), x.shape[1] - len(taps) + 1)), np.empty(len(x), i64)
    for c in prange(len(x)):
        counts[c] = despike_channel(x[c], taps, half, threshold, out[c])
    return out, counts


@finite
def correlate_row(padded, kernel, i, start, out):
    """Rows are padded, and mirrored here at the top and the bottom."""
    height = len(padded)
    out[:] = start
    for k in range(7):
        at = i + k - 3
        row, w = padded[-1 - at if at < 0 else min(at, 2 * height - 1 - at)], kernel[k]
        a, b, c, d, e, f, g = w[0], w[1], w[2], w[3], w[4], w[5], w[6]
        for j in range(len(out)):
            left = a * row[j] + b * row[j + 1] + c * row[j + 2] + d * row[j + 3]
            out[j] += left + e * row[j + 4] + f * row[j + 5] + g * row[j + 6]


@finite
def restore_rows(photons, source, kernel, start, divide, lo, hi, target):
    total = np.empty(photons.shape[1], f32)
    for i in range(lo, hi):
        correlate_row(source, kernel, i, start, total)
        row, seen = target[i], photons[i]
        if divide:
            for j in range(len(total)):
                row[j + 3] = f32(seen[j]) / total[j]
        else:
            for j in range(len(total)):
                row[j + 3] *= total[j]
        for j in range(3):
            row[j], row[-1 - j] = row[5 - j], row[j - 6]


@threaded
def restore(photons, psf, flipped, background, iterations, estimate, ratio):
    for _ in range(iterations):
        for c in prange(CHUNKS):
            lo, hi = chunk(c, len(photons))
            restore_rows(photons, estimate, flipped, background, True, lo, hi, ratio)
        for c in prange(CHUNKS):
            lo, hi = chunk(c, len(photons))
            restore_rows(photons, ratio, psf, f32(0), False, lo, hi, estimate)


def richardson_lucy(photons, psf, background, iterations):
    if psf.shape != (7, 7):
        raise ValueError("expected a 7 by 7 point spread function")
    estimate = np.pad(photons, ((0, 0), (3, 3)), mode="symmetric").astype(f32)
    restore(photons, psf, psf[::-1, ::-1].copy(), f32(background), iterations, estimate, np.empty_like(estimate))
    return estimate[:, 3:-3].copy()


@finite
def normalise_rows(x, out):
    n = f32(x.shape[1])
    for i in range(len(x)):
        total = squares = f32(0)
        for c in range(x.shape[1]):
            total += x[i, c]
        mean = total / n
        for c in range(x.shape[1]):
            squares += (x[i, c] - mean) * (x[i, c] - mean)
        scale = f32(1) / math.sqrt(squares / n + f32(1e-5))
        for c in range(x.shape[1]):
            out[i, c] = (x[i, c] - mean) * scale


@inlined
def logistic(x):
    above, below = exp_fraction(min(max(x, f32(-20)), f32(20)))
    return above / (above + below)


PAIRS = 64  # Products of so few rows stay on the calling thread.


@finite
def project_pairs(z, mask, maps, lo, hi, sides):
    """The results have their channels first, so that the triangles are products of matrices."""
    h, hidden = np.zeros((PAIRS, z.shape[1]), f32), maps.shape[1]
    value, gate = np.empty((hidden, PAIRS), f32), np.empty((hidden, PAIRS), f32)
    for start in range(lo, hi, PAIRS):
        stop = min(start + PAIRS, hi)
        normalise_rows(z[start:stop], h)
        present, columns = mask[start:stop], h.T.copy()
        for side in range(2):
            np.dot(maps[2 * side], columns, value)
            np.dot(maps[2 * side + 1], columns, gate)
            for c in range(hidden):
                out = sides[side, c, start:stop]
                for p in range(len(out)):
                    out[p] = present[p] * logistic(gate[c, p]) * value[c, p]


@finite
def update_pairs(z, triangles, w_out, w_gate, lo, hi, out):
    h, t = np.zeros((PAIRS, z.shape[1]), f32), np.zeros((len(triangles), PAIRS), f32)
    value, gate, mean, scale = np.empty_like(h), np.empty_like(h), np.empty(PAIRS, f32), np.empty(PAIRS, f32)
    share = f32(1 / len(t))
    for start in range(lo, hi, PAIRS):
        stop = min(start + PAIRS, hi)
        normalise_rows(z[start:stop], h)
        mean[:], scale[:] = 0, 1e-5
        for c in range(len(t)):
            add_multiple(mean[: stop - start], share, triangles[c, start:stop])
        for c in range(len(t)):
            row = triangles[c, start:stop]
            for p in range(len(row)):
                t[c, p] = centred = row[p] - mean[p]
                scale[p] += share * centred * centred
        for p in range(PAIRS):
            scale[p] = f32(1) / math.sqrt(scale[p])
        np.dot(t.T, w_out, value)
        np.dot(h, w_gate, gate)
        old, new = z[start:stop], out[start:stop]
        for p in range(len(old)):
            for c in range(z.shape[1]):
                new[p, c] = old[p, c] + logistic(gate[p, c]) * scale[p] * value[p, c]


@serial
def close_triangles(a, b, out):
    n, columns = len(a), b.T.copy()
    rows = max(PAIRS**3 // n**2, 8)
    for lo in range(0, n, rows):
        np.dot(a[lo : lo + rows], columns, out[lo : lo + rows])


@threaded
def update_triangles(z, mask, maps, w_out, w_gate, sides, triangles, out):
    hidden, pairs = len(triangles), len(z)
    flat_mask, flat_sides, flat_triangles = mask.ravel(), sides.reshape(2, hidden, -1), triangles.reshape(hidden, -1)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, pairs)
        project_pairs(z, flat_mask, maps, lo, hi, flat_sides)
    for c in prange(hidden):
        close_triangles(sides[0, c], sides[1, c], triangles[c])
    for c in prange(CHUNKS):
        lo, hi = chunk(c, pairs)
        update_pairs(z, flat_triangles, w_out, w_gate, lo, hi, out)


def triangle_update(z, mask, weights):
    maps = np.array([weights[name].T for name in ("left", "left_gate", "right", "right_gate")], order="C")
    work, pairs = np.empty((3, maps.shape[1], *mask.shape), f32), z.reshape(mask.size, -1)
    out = np.empty_like(pairs)
    update_triangles(pairs, mask, maps, weights["out"], weights["out_gate"], work[:2], work[2], out)
    return out.reshape(z.shape)


@njit(fastmath={"contract"}, error_model="numpy")  # Rows are too short for vector gathers.
def bidiagonal_rows(indptr, indices, data, v, keep, lo, hi, u, back):
    """Each row serves the product with the matrix and then that with its transpose. `u` is left unnormalised."""
    back[:] = 0
    squares = 0.0
    for row in range(u64(lo), u64(hi)):
        start, stop, total = u64(indptr[row]), u64(indptr[row + u64(1)]), keep * u[row]
        for e in range(start, stop):
            total += data[e] * v[u32(indices[e])]
        for e in range(start, stop):
            back[u32(indices[e])] += data[e] * total
        u[row] = total
        squares += total * total
    return squares


@threaded
def bidiagonal_products(indptr, indices, data, v, keep, u, back):
    squares, parts = 0.0, len(back)
    for p in prange(parts):
        lo, hi = i64(p) * len(u) // parts, (i64(p) + 1) * len(u) // parts
        squares += bidiagonal_rows(indptr, indices, data, v, keep, lo, hi, u, back[p])
    return squares


@serial
def bidiagonal_step(indptr, indices, data, v, keep, u, back):
    beta = math.sqrt(bidiagonal_products(indptr, indices, data, v, keep, u, back))
    v *= -beta
    for p in range(len(back)):
        add_multiple(v, 1 / beta, back[p])
    alpha = math.sqrt(dot(v, v))
    v *= 1 / alpha
    return alpha, beta


@serial
def solve_damped(indptr, indices, data, u, back, damp, iterations):
    x, v = np.zeros(back.shape[1]), np.zeros(back.shape[1])
    alpha, beta = bidiagonal_step(indptr, indices, data, v, 1.0, u, back)
    w, phibar, rhobar, lost = v.copy(), beta, alpha, 0.0
    for _ in range(iterations):
        alpha, beta = bidiagonal_step(indptr, indices, data, v, -alpha / beta, u, back)
        damped = math.hypot(rhobar, damp)
        lost += (damp / damped * phibar) ** 2
        phibar *= rhobar / damped
        rho = math.hypot(damped, beta)
        c, s = damped / rho, beta / rho
        for j in range(len(x)):
            x[j], w[j] = x[j] + c * phibar / rho * w[j], v[j] - s * alpha / rho * w[j]
        rhobar, phibar = -c * alpha, s * phibar
    return x, phibar**2 + lost


def damped_lsqr(indptr, indices, data, b, n, damp, iterations):
    x, squares = solve_damped(indptr, indices, data, b.copy(), np.empty((get_num_threads(), n)), damp, iterations)
    return x, np.sqrt(squares)


@finite
def choose_treatments(V, n, s1, top, prior, new):
    """States with over `top` outcomes lead to nothing that is returned."""
    a1, b1, a2, b2 = prior[0, 0], prior[0, 1], prior[1, 0], prior[1, 1]
    for f1 in range(min(n, top - s1) + 1):
        cured, failed, same, out = V[s1 + 1, f1], V[s1, f1 + 1], V[s1, f1], new[s1, f1]
        p1, rest, count = (a1 + s1) / (a1 + b1 + s1 + f1), float(n - s1 - f1), min(n, top - s1 - f1) + 1
        for s2 in range(count):
            cures = float(i32(s2))
            p2 = (a2 + cures) / (a2 + b2 + max(rest, cures))
            first = failed[s2] + p1 * (1 + cured[s2] - failed[s2])
            out[s2] = max(first, same[s2] + p2 * (1 + same[s2 + 1] - same[s2]))


@threaded
def induct(V, new, prior, pilot):
    for n in range(len(V) - 2, pilot - 1, -1):
        for c in prange(CHUNKS):
            for s1 in range(i64(c), n + 1, CHUNKS):
                choose_treatments(V, n, s1, n + 2 * pilot, prior, new)
        V, new = new, V
    return V


def adaptive_trial(patients, prior, pilot):
    V = induct(*np.zeros((2, patients + 1, patients + 1, patients + 1)), prior, pilot)
    return V[: pilot + 1, : pilot + 1, : pilot + 1].copy()


WORDS = 256  # A block of every shard stays in the first cache.


@serial
def encode_words(shards, matrix, lo, hi, parity):
    """By Horner's rule over the bits, which doubles each parity and not each of the more numerous shards."""
    for start in range(lo, hi, WORDS):
        stop = min(start + WORDS, hi)
        for i in range(len(matrix)):
            total = parity[i, start:stop]
            total[:] = 0
            for bit in range(7, -1, -1):
                for j in range(len(shards)):
                    if matrix[i, j] >> bit & 1:
                        shard = shards[j, start:stop]
                        for w in range(len(total)):
                            total[w] ^= shard[w]
                if bit:
                    octets = total.view(np.int8)
                    for w in range(len(octets)):
                        octets[w] = octets[w] << 1 ^ (0x1D if octets[w] < 0 else 0)


@threaded
def erasure_parity(shards, matrix):
    parity = np.empty((len(matrix), shards.shape[1]), u64)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, shards.shape[1])
        encode_words(shards, matrix, lo, hi, parity)
    return parity
