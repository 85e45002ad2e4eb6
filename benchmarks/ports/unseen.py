"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    CHUNKS,
    add_multiple,
    chunk,
    dot,
    f32,
    finite,
    i32,
    i64,
    inlined,
    serial,
    share,
    threaded,
)

u32, u64 = np.uint32, np.uint64


@serial
def make_reflector(x):
    """Turns `x` into `v`, where the reflection is `1 - v v^T`. Also returns the factor by which it was scaled."""
    norm = math.sqrt(dot(x, x))
    alpha, scale = -math.copysign(norm, x[0]), 1 / math.sqrt(norm * (norm + abs(x[0])))
    x[0] -= alpha
    for i in range(len(x)):
        x[i] *= scale
    return alpha, scale


@finite
def reflect_rows(A, k, lo, hi, u, w, v, column, sums):
    """Both reflections, two rows at a time. The same pass sums the next column's products with the rest."""
    overlap, sums = dot(w, v), sums[k + 1 :]
    sums[:] = 0
    for i in range(lo, hi - 1, 2):
        p, q, up, uq = A[i, k + 1 :], A[i + 1, k + 1 :], u[i], u[i + 1]
        tp, tq = -up * overlap, -uq * overlap
        for j in range(len(v)):
            tp += p[j] * v[j]
            tq += q[j] * v[j]
        column[i] = cp = p[0] - up * w[0] - tp * v[0]
        column[i + 1] = cq = q[0] - uq * w[0] - tq * v[0]
        for j in range(len(v)):
            x, y = p[j] - up * w[j] - tp * v[j], q[j] - uq * w[j] - tq * v[j]
            p[j], q[j] = x, y
            sums[j] += cp * x + cq * y
    if (hi - lo) % 2:
        p = A[hi - 1, k + 1 :]
        add_multiple(p, -u[hi - 1], w)
        add_multiple(p, -dot(p, v), v)
        add_multiple(sums, p[0], p)
        column[hi - 1] = p[0]


@serial
def next_reflectors(A, b, k, u, partial, w, diagonal, upper):
    """Leaves the left reflector in `u`, its product with the matrix in `w`, and the right one in row `k`."""
    diagonal[k], scale = make_reflector(u[k:])
    add_multiple(b[k:], -dot(u[k:], b[k:]), u[k:])
    row = A[k, k + 1 :]
    if len(row):
        w[:] = 0
        add_multiple(w, -scale * diagonal[k], row)
        for sums in partial:
            add_multiple(w, scale, sums[k + 1 :])
        add_multiple(row, -u[k], w)
        upper[k] = make_reflector(row)[0]


@threaded
def bidiagonalise(A, b, u, column, partial, w, diagonal, upper):
    (m, n), parts = A.shape, len(partial)
    for k in range(n - 1):
        next_reflectors(A, b, k, u, partial, w[k + 1 :], diagonal, upper)
        for part in prange(parts):
            lo, hi = share(part, parts, m - k - 1)
            reflect_rows(A, k, k + 1 + lo, k + 1 + hi, u, w[k + 1 :], A[k, k + 1 :], column, partial[part])
        u, column = column, u
    next_reflectors(A, b, n - 1, u, partial, w[n:], diagonal, upper)


def bidiagonal_form(A, b):
    A, b, u, n = A.copy(), b.copy(), A[:, 0].copy(), A.shape[1]
    diagonal, upper, partial = np.empty(n), np.empty(n - 1), np.zeros((get_num_threads(), n))
    partial[0] = np.einsum("i,ij->j", u, A)  # BLAS would leave its own threads spinning.
    bidiagonalise(A, b, u, np.empty_like(u), partial, np.empty(n), diagonal, upper)
    return diagonal, upper, b[:n], np.linalg.norm(b[n:])


@finite
def relax_rows(phi, ions, weight, lo, hi, new):
    for i in range(lo, hi):
        south, mid, north, out = phi[i, 1:], phi[i + 1], phi[i + 2, 1:], new[i + 1, 1:]
        plus, minus = ions[0, i], ions[1, i]
        for j in range(len(plus)):
            out[j] = 0.25 * (north[j] + south[j] + mid[j + 2] + mid[j] + weight * (plus[j] - minus[j]))


@finite
def face_fluxes(near, far, ions, i, di, dj, plus, minus):
    """From each cell of row `i` to the one at the offset. The calls to libm have a loop of their own."""
    p0, p1, m0, m1 = ions[0, i], ions[0, i + di, dj:], ions[1, i], ions[1, i + di, dj:]
    for j in range(len(plus)):
        plus[j] = math.expm1(far[j] - near[j])
    for j in range(len(plus)):
        rise = far[j] - near[j]
        B = 1 - rise / 2 if abs(rise) < 1e-6 else rise / plus[j]
        plus[j], minus[j] = B * p0[j] - (B + rise) * p1[j], (B + rise) * m0[j] - B * m1[j]


@finite
def drift_rows(phi, ions, rates, lo, hi, new):
    _, ny, nx = ions.shape
    south, north, across = np.zeros((2, nx)), np.zeros((2, nx)), np.zeros((2, nx + 1))
    if lo > 0:
        face_fluxes(phi[lo, 1:], phi[lo + 1, 1:], ions, lo - 1, 1, 0, south[0], south[1])
    for i in range(lo, hi):
        if i < ny - 1:
            face_fluxes(phi[i + 1, 1:], phi[i + 2, 1:], ions, i, 1, 0, north[0], north[1])
        else:
            north[:] = 0
        face_fluxes(phi[i + 1, 1:], phi[i + 1, 2:], ions, i, 0, 1, across[0, 1:nx], across[1, 1:nx])
        for f in range(2):
            c, out, below, above, side, rate = ions[f, i], new[f, i], south[f], north[f], across[f], rates[f]
            for j in range(nx):
                out[j] = c[j] + rate * (below[j] - above[j] + side[j] - side[j + 1])
        south, north = north, south


@threaded
def relax_potential(phi, ions, weight, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, ions.shape[1])
        relax_rows(phi, ions, weight, lo, hi, new)


@threaded
def drift_ions(phi, ions, rates, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, ions.shape[1])
        drift_rows(phi, ions, rates, lo, hi, new)


def electrodiffusion(cations, anions, phi, h, dt, steps, sweeps=4, diffusivities=(1.33, 2.03)):
    ions, phi, relaxed = np.array([cations, anions]), phi.copy(), phi.copy()
    moved, rates, parts = np.empty_like(ions), np.array(diffusivities) * dt / h**2, get_num_threads()
    for _ in range(steps):
        for _ in range(sweeps):
            relax_potential(phi, ions, 0.5 * h**2, parts, relaxed)
            phi, relaxed = relaxed, phi
        drift_ions(phi, ions, rates, parts, moved)
        ions, moved = moved, ions
    return ions[0], ions[1], phi


@finite
def row_slopes(f, k, i, dx, dz, out):
    (nz, ny, nx), along_x, along_y, along_z = f.shape, out[0], out[1], out[2]
    low, high = max(k - 1, 0), min(k + 1, nz - 1)
    row, south, north, below, above = f[k, i], f[k, i - 1], f[k, (i + 1) % ny], f[low, i], f[high, i]
    flat, steep = 0.5 / dx, 1 / (dz * (high - low))
    along_x[0], along_x[-1] = flat * (row[1] - row[-1]), flat * (row[0] - row[-2])
    for j in range(nx - 2):
        along_x[j + 1] = flat * (row[j + 2] - row[j])
    for j in range(nx):
        along_y[j], along_z[j] = flat * (north[j] - south[j]), steep * (above[j] - below[j])


@finite
def level_forcing(u, v, w, theta, k, dx, dz, forcing):
    """The shear, the squared buoyancy frequency, and the longest mixing length for a unit of energy."""
    nz, ny, nx = u.shape
    U, V, W, low, high = np.empty((3, nx)), np.empty((3, nx)), np.empty((3, nx)), max(k - 1, 0), min(k + 1, nz - 1)
    for i in range(ny):
        row_slopes(u, k, i, dx, dz, U)
        row_slopes(v, k, i, dx, dz, V)
        row_slopes(w, k, i, dx, dz, W)
        shear, N2, reach = forcing[0, i * nx :], forcing[1, i * nx :], forcing[2, i * nx :]
        for j in range(nx):
            stretch = 2 * (U[0, j] ** 2 + V[1, j] ** 2 + W[2, j] ** 2)
            shear[j] = stretch + (U[1, j] + V[0, j]) ** 2 + (U[2, j] + W[0, j]) ** 2 + (V[2, j] + W[1, j]) ** 2
        below, mid, above, weight = theta[low, i], theta[k, i], theta[high, i], 9.81 / (dz * (high - low))
        for j in range(nx):
            N2[j] = square = weight * (above[j] - below[j]) / mid[j]
            reach[j] = 0.76 / math.sqrt(max(square, 1e-12)) if square > 0 else 1e30


@finite
def level_closure(e, forcing, delta, dt, Km, new):
    """The viscosity on one flat level, and its energy after the local sources."""
    shear, N2, reach, inverse = forcing[0], forcing[1], forcing[2], 1 / delta
    for j in range(len(e)):
        root = math.sqrt(e[j])
        length = min(delta, reach[j] * root)
        Km[j] = K = 0.1 * length * root
        made = K * (shear[j] - (1 + 2 * length * inverse) * N2[j])
        new[j] = e[j] + dt * (made - (0.19 / length + 0.51 * inverse) * e[j] * root)


@finite
def level_diffusion(e, Km, k, flat, steep, new):
    """A level beyond the ground or the lid is the level itself, which makes that flux zero."""
    nz, ny, nx = e.shape
    low, high, side = max(k - 1, 0), min(k + 1, nz - 1), np.empty(nx + 1)
    for i in range(ny):
        c, K, out, after = e[k, i], Km[k, i], new[k, i], (i + 1) % ny
        es, en, eb, ea = e[k, i - 1], e[k, after], e[low, i], e[high, i]
        Ks, Kn, Kb, Ka = Km[k, i - 1], Km[k, after], Km[low, i], Km[high, i]
        side[0] = side[nx] = (K[0] + K[-1]) * (c[0] - c[-1])
        for j in range(nx - 1):
            side[j + 1] = (K[j] + K[j + 1]) * (c[j + 1] - c[j])
        for j in range(nx):
            level = side[j + 1] - side[j] + (K[j] + Ks[j]) * (es[j] - c[j]) + (K[j] + Kn[j]) * (en[j] - c[j])
            upright = (K[j] + Kb[j]) * (eb[j] - c[j]) + (K[j] + Ka[j]) * (ea[j] - c[j])
            out[j] = max(out[j] + flat * level + steep * upright, 1e-6)


@threaded
def find_forcing(u, v, w, theta, dx, dz, forcing):
    for k in prange(len(u)):
        level_forcing(u, v, w, theta, i64(k), dx, dz, forcing[k])


@threaded
def energy_step(e, forcing, dx, dz, dt, Km, new):
    delta = (dx * dx * dz) ** (1 / 3)
    for k in prange(len(e)):
        level_closure(e[k].reshape(-1), forcing[k], delta, dt, Km[k].reshape(-1), new[k].reshape(-1))
    for k in prange(len(e)):
        level_diffusion(e, Km, i64(k), dt / dx**2, dt / dz**2, new)


def subgrid_energy(e, u, v, w, theta, dx, dz, dt, steps):
    forcing, Km, buffers = np.empty((len(e), 3, e[0].size)), np.empty_like(e), (np.empty_like(e), np.empty_like(e))
    find_forcing(u, v, w, theta, dx, dz, forcing)
    for step in range(steps):
        energy_step(e, forcing, dx, dz, dt, Km, buffers[step % 2])
        e = buffers[step % 2]
    return e, Km


@finite
def newtonian_pull(x, v, gm, i, inverses, newton, terms):
    """Keeps the inverse distances for the second pass. `terms` are each body's share of the bracket, at either end."""
    xi, yi, zi = x[0, i], x[1, i], x[2, i]
    ax = ay = az = potential = 0.0
    for j in range(len(gm)):
        dx, dy, dz = x[0, j] - xi, x[1, j] - yi, x[2, j] - zi
        inverses[j] = inverse = (1.0 if j != i else 0.0) / math.sqrt(max(dx * dx + dy * dy + dz * dz, 1e-300))
        pull = gm[j] * inverse * inverse * inverse
        ax, ay, az, potential = ax + pull * dx, ay + pull * dy, az + pull * dz, potential + gm[j] * inverse
    v2 = v[0, i] ** 2 + v[1, i] ** 2 + v[2, i] ** 2
    newton[0, i], newton[1, i], newton[2, i] = ax, ay, az
    terms[0, i], terms[1, i] = v2 - 4 * potential, 2 * v2 - potential


@finite
def relativistic_pull(x, v, gm, i, inverses, newton, terms, out):
    xi, yi, zi, ui, vi, wi, base = x[0, i], x[1, i], x[2, i], v[0, i], v[1, i], v[2, i], terms[0, i]
    ax = ay = az = 0.0
    for j in range(len(gm)):
        dx, dy, dz, uj, vj, wj = x[0, j] - xi, x[1, j] - yi, x[2, j] - zi, v[0, j], v[1, j], v[2, j]
        nx, ny, nz, depth, square = newton[0, j], newton[1, j], newton[2, j], gm[j] * inverses[j], inverses[j] ** 2
        own, other = dx * ui + dy * vi + dz * wi, dx * uj + dy * vj + dz * wj
        bracket = base + terms[1, j] - 4 * (ui * uj + vi * vj + wi * wj) + 0.5 * (dx * nx + dy * ny + dz * nz)
        radial, drag = square * (bracket - 1.5 * other * other * square), square * (3 * other - 4 * own)
        ax += depth * (radial * dx + drag * (ui - uj) + 3.5 * nx)
        ay += depth * (radial * dy + drag * (vi - vj) + 3.5 * ny)
        az += depth * (radial * dz + drag * (wi - wj) + 3.5 * nz)
    out[0], out[1], out[2] = ax, ay, az


@threaded
def both_pulls(x, v, gm, inverses, newton, terms, extra):
    for i in prange(len(gm)):
        newtonian_pull(x, v, gm, i64(i), inverses[i], newton, terms)
    for i in prange(len(gm)):
        relativistic_pull(x, v, gm, i64(i), inverses[i], newton, terms, extra[i])


def post_newtonian(x, v, gm, c):
    n = len(gm)
    newton, extra = np.empty((3, n)), np.empty((n, 3))
    both_pulls(x.T.copy(), v.T.copy(), gm, np.empty((n, n)), newton, np.empty((2, n)), extra)
    extra /= c**2
    return extra + newton.T, extra


BANDS = 32  # Channels at a time. Their rows are at fixed offsets in one array, so no loop checks for overlap.


@inlined
def resonate(work, at, real, imag, x, y):
    p, q = work[at], work[at + BANDS]
    x, y = x + real * p - imag * q, y + real * q + imag * p
    work[at], work[at + BANDS] = x, y
    return x, y


@finite
def filter_bands(sound, poles, gain, hop, out):
    work, n = np.zeros(13 * BANDS), len(poles)
    for c in range(n):
        work[c], work[c + BANDS], work[c + 2 * BANDS] = poles[c].real, poles[c].imag, gain[c]
    for frame in range(len(sound) // hop):
        for sample in sound[frame * hop : (frame + 1) * hop]:
            for c in range(min(n, BANDS)):
                real, imag = work[c], work[c + BANDS]
                x, y = resonate(work, c + 5 * BANDS, real, imag, work[c + 2 * BANDS] * sample, 0.0)
                x, y = resonate(work, c + 7 * BANDS, real, imag, x, y)
                x, y = resonate(work, c + 9 * BANDS, real, imag, x, y)
                x, y = resonate(work, c + 11 * BANDS, real, imag, x, y)
                work[c + 3 * BANDS] += max(x, 0.0)
        for c in range(n):
            now, before = work[c + 3 * BANDS], work[c + 4 * BANDS]
            if frame:
                out[c, frame - 1] = math.exp(math.log((now + before) / hop + 1e-6) / 3)
            work[c + 3 * BANDS], work[c + 4 * BANDS] = 0.0, now


@threaded
def filter_bank(sound, poles, gain, hop, out):
    for block in prange(-(-len(poles) // BANDS)):
        lo, hi = i64(block) * BANDS, (i64(block) + 1) * BANDS
        filter_bands(sound, poles[lo:hi], gain[lo:hi], hop, out[lo:hi])


def cochleagram(sound, rate, channels, hop, order=4):
    if order != 4:
        raise ValueError("expected four stages")
    erbs = np.linspace(21.4 * np.log10(1 + 0.00437 * 80), 21.4 * np.log10(1 + 0.00437 * 0.45 * rate), channels)
    centres, out = (10 ** (erbs / 21.4) - 1) / 0.00437, np.empty((channels, len(sound) // hop - 1))
    radius = np.exp(-2 * np.pi * 1.019 * 24.7 * (1 + 0.00437 * centres) / rate)
    filter_bank(sound, radius * np.exp(2j * np.pi * centres / rate), 2 * (1 - radius) ** order, hop, out)
    return out, centres


@serial
def slide_columns(pixels, radius, oldest, columns):
    """Replaces the oldest row in the sums down the columns: red, green, blue, grey and grey squared."""
    width = len(pixels) // 3
    for f in range(5):
        total, row = columns[f], oldest[f]
        for x in range(len(row)):
            total[x] -= row[x]
    red, green, blue, grey, square = oldest[0], oldest[1], oldest[2], oldest[3], oldest[4]
    r, g, b = red[radius:], green[radius:], blue[radius:]
    for x in range(width):
        r[x], g[x], b[x] = pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2]
    for f in range(3):
        oldest[f, :radius], oldest[f, radius + width :] = pixels[f], pixels[f - 3]
    for x in range(len(red)):
        level = i32(77 * red[x] + 150 * green[x] + 29 * blue[x]) >> 8
        grey[x], square[x] = level, level * level
    for f in range(5):
        total, row = columns[f], oldest[f]
        for x in range(len(row)):
            total[x] += row[x]


@finite
def window_row(columns, size, sums):
    """Leaves each window's mean colour, packed in one word, in row 0 of `sums`, and its spread in row 1."""
    for f in range(5):
        total, row = sums[f], columns[f]
        for x in range(len(total)):
            total[x] = row[x]
        for k in range(1, size - 1, 2):
            later = row[k:]
            for x in range(len(total)):
                total[x] += later[x] + later[x + 1]
        if size % 2 == 0:
            later = row[size - 1 :]
            for x in range(len(total)):
                total[x] += later[x]
    red, green, blue, grey, square, area = sums[0], sums[1], sums[2], sums[3], sums[4], size * size
    scale, half = f32(1 / area), f32(area // 2 + 0.5)
    for x in range(len(red)):
        r, g, b = (f32(red[x]) + half) * scale, (f32(green[x]) + half) * scale, (f32(blue[x]) + half) * scale
        red[x], green[x] = i32(r) | i32(g) << 8 | i32(b) << 16, area * square[x] - grey[x] * grey[x]


@serial
def calmest_row(upper, lower, radius, out):
    c0, c1, c2, c3 = upper[0], upper[0, radius:], lower[0], lower[0, radius:]
    s0, s1, s2, s3 = upper[1], upper[1, radius:], lower[1], lower[1, radius:]
    for x in range(len(out) // 3):
        a, b, c, d = c0[x], c1[x], c2[x], c3[x]
        top, bottom = b if s1[x] < s0[x] else a, d if s3[x] < s2[x] else c
        colour = bottom if min(s2[x], s3[x]) < min(s0[x], s1[x]) else top
        out[3 * x], out[3 * x + 1], out[3 * x + 2] = colour, colour >> 8, colour >> 16


@serial
def paint_rows(image, radius, lo, hi, out):
    size, width = radius + 1, image.shape[1] // 3
    rows, columns = np.zeros((size, 5, width + 2 * radius), i32), np.zeros((5, width + 2 * radius), i32)
    windows = np.empty((size, 5, width + radius), i32)
    for y in range(lo - radius, hi + radius):
        slide_columns(image[min(max(y, 0), len(image) - 1)], radius, rows[y % size], columns)
        if y >= lo:
            window_row(columns, size, windows[y % size])
        if y >= lo + radius:
            calmest_row(windows[(y - radius) % size], windows[y % size], radius, out[y - radius])


@threaded
def paint(image, radius, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(image))
        paint_rows(image, radius, lo, hi, out)


def kuwahara_filter(image, radius):
    if radius > 12 or image.shape[2] != 3:
        raise ValueError("expected three channels and a radius of at most 12")
    out = np.empty_like(image)
    paint(image.reshape(len(image), -1), radius, get_num_threads(), out.reshape(len(image), -1))
    return out


EDGES = 64  # Rows at a time. Products of so few stay on the calling thread.


@finite
def activate(rows, bias):
    for row in rows:
        for c in range(len(bias)):
            x = row[c] + bias[c]
            row[c] = max(x, f32(0)) + math.log(f32(0.5) + f32(0.5) * math.exp(-abs(x)))


@finite
def embed_atoms(h, W, b, out):
    for lo in range(0, len(h), EDGES):
        np.dot(h[lo : lo + EDGES], W, out[lo : lo + EDGES])
        for row in out[lo : lo + EDGES]:
            add_multiple(row, f32(1), b)


@finite
def gather_messages(x, places, senders, receivers, W1, b1, W2, b2, cutoff, gathered):
    basis, envelope, spacing = np.empty((EDGES, len(W1)), f32), np.empty(EDGES, f32), f32(cutoff / (len(W1) - 1))
    hidden, filters = np.empty((EDGES, len(b1)), f32), np.empty((EDGES, len(b2)), f32)
    for lo in range(0, len(senders), EDGES):
        n = min(EDGES, len(senders) - lo)
        for e in range(n):
            p, q = places[senders[lo + e]], places[receivers[lo + e]]
            distance = math.sqrt((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2)
            envelope[e] = 0.5 * (math.cos(f32(math.pi / cutoff) * distance) + 1) if distance < cutoff else 0.0
            for g in range(len(W1)):
                offset = distance - f32(g) * spacing
                basis[e, g] = math.exp(f32(-2) * offset * offset)
        np.dot(basis[:n], W1, hidden[:n])
        activate(hidden[:n], b1)
        np.dot(hidden[:n], W2, filters[:n])
        for e in range(n):
            source, target, row, weight = x[senders[lo + e]], gathered[receivers[lo + e]], filters[e], envelope[e]
            for c in range(len(b2)):
                target[c] += source[c] * (row[c] + b2[c]) * weight


@finite
def update_atoms(h, W3, b3, W4, b4, gathered):
    """The result replaces `gathered`."""
    for lo in range(0, len(h), EDGES):
        part = gathered[lo : lo + EDGES]
        hidden = part @ W3
        activate(hidden, b3)
        np.dot(hidden, W4, part)
        for i in range(len(part)):
            row, own = part[i], h[lo + i]
            for c in range(len(b4)):
                row[c] += own[c] + b4[c]


@threaded
def embed(h, W, b, x):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(h))
        embed_atoms(h[lo:hi], W, b, x[lo:hi])


@threaded
def interact(h, x, places, senders, receivers, cuts, W1, b1, W2, b2, W3, b3, W4, b4, cutoff, out):
    """Edges are in the order of their receivers, so each chunk of atoms owns a stretch of them."""
    for c in prange(CHUNKS):
        (lo, hi), first, last = chunk(c, len(h)), cuts[c], cuts[c + 1]
        gather_messages(x, places, senders[first:last], receivers[first:last], W1, b1, W2, b2, cutoff, out)
        update_atoms(h[lo:hi], W3, b3, W4, b4, out[lo:hi])


def continuous_filter(h, places, senders, receivers, layers, cutoff=5.0):
    x, out = np.empty_like(h), np.zeros_like(h)
    cuts = np.searchsorted(receivers, np.arange(CHUNKS + 1) * len(h) // CHUNKS)
    embed(h, *layers[2], x)
    interact(h, x, places, senders, receivers, cuts, *layers[0], *layers[1], *layers[3], *layers[4], cutoff, out)
    return out


@serial
def upper_entries(rows, cols, values):
    i, j, weights, count = np.empty(len(rows), u32), np.empty(len(rows), u32), np.empty(len(rows)), u64(0)
    for e in range(len(rows)):
        i[count], j[count], weights[count] = rows[e], cols[e], values[e]
        count += u64(rows[e] < cols[e])
    return i[:count], j[:count], weights[:count]


LINKS = 256  # Pairs of opposite messages at a time. Each block holds four rows of this length.


@finite
def pass_messages(i, j, values, messages, beliefs, damping, sums):
    """Gathers, arithmetic and scatters have a loop each, so that the divisions vectorise."""
    ends, fresh = np.empty(4 * LINKS), 1 - damping
    sums[:] = 0
    for block in range(len(messages)):
        lo, m = block * LINKS, messages[block]
        rows, cols, weights = i[lo : lo + LINKS], j[lo : lo + LINKS], values[lo : lo + LINKS]
        n = min(len(rows), LINKS)
        for e in range(n):
            p, q = u64(2) * rows[e], u64(2) * cols[e]
            ends[e], ends[e + LINKS] = beliefs[p], beliefs[p + u64(1)]
            ends[e + 2 * LINKS], ends[e + 3 * LINKS] = beliefs[q], beliefs[q + u64(1)]
        for e in range(n):
            Pi, hi, Pj, hj, w = m[e], m[e + LINKS], m[e + 2 * LINKS], m[e + 3 * LINKS], weights[e]
            at_i, at_j = ends[e] - Pi, ends[e + 2 * LINKS] - Pj
            both = -fresh * w / (at_i * at_j)
            to_i, to_j = both * at_i, both * at_j
            m[e], m[e + LINKS] = damping * Pi + to_i * w, damping * hi + to_i * (ends[e + 3 * LINKS] - hj)
            m[e + 2 * LINKS], m[e + 3 * LINKS] = damping * Pj + to_j * w, damping * hj + to_j * (ends[e + LINKS] - hi)
        for e in range(n):
            p, q = u64(2) * rows[e], u64(2) * cols[e]
            sums[p] += m[e]
            sums[p + u64(1)] += m[e + LINKS]
            sums[q] += m[e + 2 * LINKS]
            sums[q + u64(1)] += m[e + 3 * LINKS]


@serial
def add_beliefs(prior, partial, lo, hi, beliefs):
    out, own, first = beliefs[lo:hi], prior[lo:hi], partial[0, lo:hi]
    for k in range(len(out)):
        out[k] = own[k] + first[k]
    for part in range(1, len(partial)):
        add_multiple(out, 1.0, partial[part, lo:hi])


@threaded
def propagate(i, j, values, messages, prior, beliefs, rounds, damping, partial):
    parts = len(partial)
    for _ in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, len(messages))
            at = lo * LINKS
            pass_messages(i[at:], j[at:], values[at:], messages[lo:hi], beliefs, damping, partial[part])
        for part in prange(parts):
            lo, hi = share(part, parts, len(prior))
            add_beliefs(prior, partial, lo, hi, beliefs)


def belief_propagation(diagonal, rows, cols, values, b, rounds, damping=0.2):
    (i, j, values), prior = upper_entries(rows, cols, values), np.column_stack([diagonal, b]).ravel()
    messages, beliefs = np.zeros((-(-len(i) // LINKS), 4 * LINKS)), prior.copy()
    propagate(i, j, values, messages, prior, beliefs, rounds, damping, np.empty((get_num_threads(), len(prior))))
    return beliefs[1::2] / beliefs[::2], 1 / beliefs[::2]


@serial
def align_planes(ab, ac, bc, nb, nc, planes):
    """A plane's row is an antidiagonal, whose cells are independent. Two rows and a column of padding come first.

    Scores are raised by `2 * gap` for each letter used, so that a letter against two gaps adds nothing.
    """
    for i in range(len(ab)):
        last, plane = planes[(i + 1) % 2], planes[i % 2]
        plane[2, 1] = 0
        for d in range(1, nb + nc + 1):
            lo = max(d - nc, 0)
            n = (min(d, nb) - lo + 32) // 32 * 32  # Whole vectors: extras are unread or far below zero.
            out, p1, p2 = plane[d + 2, lo + 1 :], plane[d + 1, lo:], plane[d, lo:]
            l0, l1, l2 = last[d + 2, lo + 1 :], last[d + 1, lo:], last[d, lo:]
            x, y, z = ab[i, lo:], ac[i, nc - d + lo :], bc[d, lo:]
            for j in range(n):
                single = max(l0[j], max(p1[j], p1[j + 1]))
                double = max(i32(l1[j] + x[j]), max(i32(l1[j + 1] + y[j]), i32(p2[j] + z[j])))
                out[j] = max(single, max(double, i32(l2[j] + x[j] + y[j] + z[j])))


def three_way_alignment(a, b, c, scores, gap):
    nb, nc, table = len(b), len(c), np.pad(scores + 2 * gap, (0, 1)).astype(i32)
    spare = np.full(32, -1)
    a, b, c = np.r_[-1, a], np.r_[-1, b, spare], np.r_[-1, c]
    j, k = np.ogrid[: nb + 1, : nc + 1]
    bc, planes = np.zeros((nb + nc + 1, len(b)), i32), np.full((2, nb + nc + 3, len(b) + 1), -(10**8), i32)
    bc[j + k, j] = table[b[j], c[k]]
    align_planes(table[a].take(b, axis=1), table[a].take(np.r_[c[::-1], spare], axis=1), bc, nb, nc, planes)
    return planes[(len(a) - 1) % 2, j + k + 2, j + 1] - 2 * gap * (len(a) - 1 + j + k)


POINTS = 512  # At a time: their coordinates stay in the first cache.


@inlined
def reflect_or_exchange(x, y, bit, below):
    exchanged = u32(0) if u32(y & bit) else u32((x ^ y) & below)
    return u32(x ^ (below if u32(y & bit) else exchanged)), u32(y ^ exchanged)


@inlined
def every_third_bit(x):
    x = u64(x)
    x = (x | x << u64(32)) & u64(0x1F00000000FFFF)
    x = (x | x << u64(16)) & u64(0x1F0000FF0000FF)
    x = (x | x << u64(8)) & u64(0x100F00F00F00F00F)
    x = (x | x << u64(4)) & u64(0x10C30C30C30C30C3)
    return (x | x << u64(2)) & u64(0x1249249249249249)


@serial
def curve_keys(flat, bits, keys):
    X = np.empty(3 * POINTS, u32)
    for lo in range(0, len(keys), POINTS):
        out, part = keys[lo : lo + POINTS], flat[3 * lo :]
        n = min(len(out), POINTS)
        for p in range(n):
            X[p], X[p + POINTS], X[p + 2 * POINTS] = part[3 * p], part[3 * p + 1], part[3 * p + 2]
        for level in range(bits - 1, 0, -1):
            bit, below = u32(1 << level), u32((1 << level) - 1)
            for p in range(n):
                x = u32(X[p] ^ (below if u32(X[p] & bit) else u32(0)))
                x, X[p + POINTS] = reflect_or_exchange(x, X[p + POINTS], bit, below)
                X[p], X[p + 2 * POINTS] = reflect_or_exchange(x, X[p + 2 * POINTS], bit, below)
        for p in range(n):
            key = every_third_bit(X[p]) << u64(2) | every_third_bit(X[p + POINTS]) << u64(1)
            key |= every_third_bit(X[p + 2 * POINTS])
            for k in range(6):
                key ^= key >> u64(1 << k)
            out[p] = key


@threaded
def find_keys(flat, bits, keys):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(keys))
        curve_keys(flat[3 * lo :], bits, keys[lo:hi])


def hilbert_keys(points, bits):
    if bits > 21:
        raise ValueError("expected at most 21 bits")
    keys = np.empty(len(points), u64)
    find_keys(points.ravel(), bits, keys)
    return keys
