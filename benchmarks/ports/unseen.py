"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    add_multiple,
    dot,
    f32,
    finite,
    i32,
    i64,
    inlined,
    largest,
    serial,
    share,
    subtract_rows,
    threaded,
)

u8, u32, u64 = np.uint8, np.uint32, np.uint64


PANEL = 16  # Steps whose work on the rows above them is two products of matrices.


@finite
def shifted_substitution(A, k, bottom, top, products, u):
    """Four rows share each pass over the unknowns that are already found."""
    shift = A[k, k]
    while top >= bottom + 4:
        i, known = top - 4, u[top : k + 1]
        a, b, c, d = A[i, top:], A[i + 1, top:], A[i + 2, top:], A[i + 3, top:]
        p, q, r, s = products[i], products[i + 1], products[i + 2], products[i + 3]
        for j in range(len(known)):
            p, q, r, s = p + a[j] * known[j], q + b[j] * known[j], r + c[j] * known[j], s + d[j] * known[j]
        s = -s / (A[i + 3, i + 3] + shift)
        r = -(r + A[i + 2, i + 3] * s) / (A[i + 2, i + 2] + shift)
        q = -(q + A[i + 1, i + 3] * s + A[i + 1, i + 2] * r) / (A[i + 1, i + 1] + shift)
        p = -(p + A[i, i + 3] * s + A[i, i + 2] * r + A[i, i + 1] * q) / (A[i, i] + shift)
        u[i], u[i + 1], u[i + 2], u[i + 3], top = p, q, r, s, i
    for i in range(top - 1, bottom - 1, -1):
        u[i] = -(products[i] + dot(A[i, i + 1 :][: k - i], u[i + 1 :])) / (A[i, i] + shift)


@finite
def lyapunov_factor(A, B):
    """A step is too short for threads. The rows of `B` that are finished hold their `w`."""
    n, B = len(A), B.copy()
    columns, products = np.zeros((n, n)), np.empty(n)
    for hi in range(n, 0, -PANEL):
        lo = max(hi - PANEL, 0)
        for k in range(hi - 1, lo - 1, -1):
            w, u = B[k], columns[k]
            u[k] = math.sqrt(dot(w, w) / (-2 * A[k, k]))
            w *= 1 / u[k]
            for i in range(lo, k):
                products[i] = dot(B[i], w)
            shifted_substitution(A, k, lo, k, products, u)
            for i in range(lo, k):
                add_multiple(B[i], -u[i], w)
        if lo == 0:
            break
        W = B[lo:hi]
        gram, above = np.dot(W, W.T), np.dot(W, B[:lo].T)
        for k in range(hi - 1, lo - 1, -1):
            subtract_rows(above[k - lo], gram[k - lo, k - lo + 1 :], columns[k + 1 : hi], 0)
            shifted_substitution(A, k, 0, lo, above[k - lo], columns[k])
        update = np.dot(columns[lo:hi, :lo].copy().T, W)
        add_multiple(B[:lo].reshape(-1), -1.0, update.reshape(-1))
    return columns.T.copy()


@finite
def square_gradient(f, g, j):
    """Between rows `f` and `g`."""
    down, up = g[j + 1] - f[j], f[j + 1] - g[j]
    return 0.5 * (down + up), 0.5 * (down - up)


@finite
def membrane_row(old, swelling, i, poisson, out):
    """The three stresses, and the two that act across the plate. Loops with fewer rows need fewer checks of overlap."""
    u0, u1, v0, v1, w0, w1 = old[0, i], old[0, i + 1], old[1, i], old[1, i + 1], old[2, i], old[2, i + 1]
    grown, nxx, nxy, nyy, qx, qy = swelling[i], out[0], out[1], out[2], out[3], out[4]
    for j in range(len(grown)):
        (ux, uy), (vx, vy) = square_gradient(u0, u1, j), square_gradient(v0, v1, j)
        wx, wy = square_gradient(w0, w1, j)
        exx, eyy = ux + 0.5 * wx * wx - grown[j], vy + 0.5 * wy * wy - grown[j]
        nxx[j], nyy[j] = exx + poisson * eyy, eyy + poisson * exx
        nxy[j] = 0.5 * (1 - poisson) * (uy + vx + wx * wy)
    for j in range(len(grown)):
        wx, wy = square_gradient(w0, w1, j)
        qx[j], qy[j] = nxx[j] * wx + nxy[j] * wy, nxy[j] * wx + nyy[j] * wy


@finite
def curvature_row(w, i, out):
    if i == 0 or i == len(w) - 1:
        out[:] = 0
        return
    above, here, below = w[i - 1], w[i], w[i + 1]
    for j in range(len(out) - 2):
        out[j + 1] = above[j + 1] + below[j + 1] + here[j] + here[j + 2] - 4 * here[j + 1]


@finite
def square_divergence(a, b, p, j):
    """Of the fields `p` and `p + 1`, between rows `a` and `b`."""
    across = a[p, j + 1] - a[p, j] + b[p, j + 1] - b[p, j]
    return 0.5 * (across + b[p + 1, j] - a[p + 1, j] + b[p + 1, j + 1] - a[p + 1, j + 1])


@finite
def film_rows(old, swelling, lo, hi, constants, new):
    """Keeps two rows of the stresses and three of the curvature."""
    (dt, bending, substrate, poisson), nx = constants, old.shape[2]
    a, b, c0, c1, c2 = np.empty((5, nx)), np.empty((5, nx)), np.zeros(nx), np.zeros(nx), np.zeros(nx)
    membrane_row(old, swelling, lo - 1, poisson, a)
    curvature_row(old[2], lo - 1, c0)
    curvature_row(old[2], lo, c1)
    for i in range(lo, hi):
        membrane_row(old, swelling, i, poisson, b)
        curvature_row(old[2], i + 1, c2)
        for j in range(nx - 2):
            new[0, i, j + 1] = old[0, i, j + 1] + dt * square_divergence(a, b, 0, j)
        for j in range(nx - 2):
            new[1, i, j + 1] = old[1, i, j + 1] + dt * square_divergence(a, b, 1, j)
        for j in range(nx - 2):
            w, stiff = old[2, i, j + 1], c0[j + 1] + c2[j + 1] + c1[j] + c1[j + 2] - 4 * c1[j + 1]
            new[2, i, j + 1] = w + dt * (square_divergence(a, b, 3, j) - substrate * w - bending * stiff)
        a, b, c0, c1, c2 = b, a, c1, c2, c0


@threaded
def film_step(old, swelling, constants, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, old.shape[1] - 2)
        film_rows(old, swelling, lo + 1, hi + 1, constants, new)


def wrinkling_film(w, swelling, steps, dt=0.1, bending=0.2, substrate=0.005, poisson=0.3):
    (old, new), parts = np.zeros((2, 3, *w.shape)), get_num_threads()
    old[2] = new[2] = w
    for _ in range(steps):
        film_step(old, swelling, (dt, bending, substrate, poisson), parts, new)
        old, new = new, old
    return tuple(old)


@finite
def hydrostatic_slice(delp, theta, ground, j, top, pk, phi):
    """The calls to libm have a loop of their own."""
    nz, _, nx = delp.shape
    pressure = np.full(nx, top / 1e5)
    pk[0], phi[nz] = (top / 1e5) ** (2 / 7), ground[j]
    for k in range(nz):
        for i in range(nx):
            pressure[i] += delp[k, j, i] / 1e5
        row = pk[k + 1]
        for i in range(nx):
            row[i] = math.log(pressure[i]) * (2 / 7)
        for i in range(nx):
            row[i] = math.exp(row[i])
    for k in range(nz - 1, -1, -1):
        upper, lower, p, q, t = phi[k], phi[k + 1], pk[k], pk[k + 1], theta[k, j]
        for i in range(nx):
            upper[i] = lower[i] + 1004.6 * t[i] * (q[i] - p[i])


@finite
def contour_force(phi_a, phi_b, pk_a, pk_b, k, a, b):
    rising, falling = pk_b[k + 1, b] - pk_a[k, a], pk_a[k + 1, a] - pk_b[k, b]
    work = (phi_a[k + 1, a] - phi_b[k, b]) * rising + (phi_a[k, a] - phi_b[k + 1, b]) * falling
    return work / (rising + falling)


@finite
def accelerate_slices(delp, theta, ground, lo, hi, ratio, top, u, v):
    """Keeps two vertical slices of the pressure and the geopotential."""
    nz, _, nx = delp.shape
    work = np.empty((4, nz + 1, nx))
    pk, phi, last_pk, last_phi = work[0], work[1], work[2], work[3]
    if lo:
        hydrostatic_slice(delp, theta, ground, lo - 1, top, last_pk, last_phi)
    for j in range(lo, hi):
        hydrostatic_slice(delp, theta, ground, j, top, pk, phi)
        for k in range(nz):
            for i in range(nx - 1):
                u[k, j, i + 1] += ratio * contour_force(phi, phi, pk, pk, k, i, i + 1)
            for i in range(nx if j else 0):
                v[k, j, i] += ratio * contour_force(last_phi, phi, last_pk, pk, k, i, i)
        pk, phi, last_pk, last_phi = last_pk, last_phi, pk, phi


@finite
def transport_slices(delp, theta, u, v, lo, hi, ratio, new_delp, new_theta):
    """The winds at the walls are zero, so any row may stand for the one beyond."""
    nz, ny, nx = delp.shape
    mass, heat = np.zeros(nx + 1), np.zeros(nx + 1)
    for k in range(nz):
        for j in range(lo, hi):
            south, north, east, v0, v1 = max(j - 1, 0), min(j + 1, ny - 1), u[k, j], v[k, j], v[k, j + 1]
            d0, d1, d2 = delp[k, south], delp[k, j], delp[k, north]
            t0, t1, t2 = theta[k, south], theta[k, j], theta[k, north]
            for i in range(nx - 1):
                mass[i + 1] = east[i + 1] * (d1[i] + d1[i + 1])
                heat[i + 1] = east[i + 1] * (d1[i] * t1[i] + d1[i + 1] * t1[i + 1])
            for i in range(nx):
                own = d1[i] * t1[i]
                thinning = mass[i + 1] - mass[i] + v1[i] * (d1[i] + d2[i]) - v0[i] * (d0[i] + d1[i])
                cooling = heat[i + 1] - heat[i] + v1[i] * (own + d2[i] * t2[i]) - v0[i] * (own + d0[i] * t0[i])
                thickness = d1[i] - 0.5 * ratio * thinning
                new_delp[k, j, i], new_theta[k, j, i] = thickness, (own - 0.5 * ratio * cooling) / thickness


@threaded
def layers_step(delp, theta, ground, ratio, top, parts, u, v, new_delp, new_theta):
    for part in prange(parts):
        lo, hi = share(part, parts, len(ground))
        accelerate_slices(delp, theta, ground, lo, hi, ratio, top, u, v)
    for part in prange(parts):
        lo, hi = share(part, parts, len(ground))
        transport_slices(delp, theta, u, v, lo, hi, ratio, new_delp, new_theta)


def floating_layers(delp, theta, ground, steps, dt=40.0, dx=25e3, top=1e4):
    (nz, ny, nx), buffers = delp.shape, np.empty((2, 2, *delp.shape))
    u, v = np.zeros((nz, ny, nx + 1)), np.zeros((nz, ny + 1, nx))
    for step in range(steps):
        layers_step(delp, theta, ground, dt / dx, top, get_num_threads(), u, v, *buffers[step % 2])
        delp, theta = buffers[step % 2]
    return u, v, delp, theta


@finite
def couple_atoms(places, charge, softness, damping, lo, hi, f3, f5, field):
    """Each pair once, with the rows of the triangle end to end. Beyond a reach of 42 the smearing rounds to nothing."""
    x, y, z, ex, ey, ez, reach = places[0], places[1], places[2], np.zeros(hi), np.zeros(hi), np.zeros(hi), np.empty(hi)
    for i in range(lo, hi):
        a, b, xi, yi, zi = f3[i * (i - 1) // 2 :], f5[i * (i - 1) // 2 :], x[i], y[i], z[i]
        own, q, sx, sy, sz = damping * softness[i], charge[i], 0.0, 0.0, 0.0
        for j in range(i):
            square = (xi - x[j]) ** 2 + (yi - y[j]) ** 2 + (zi - z[j]) ** 2
            r = math.sqrt(square)
            fifth = 1 / (square * square * r)
            a[j], b[j], reach[j] = fifth * square, 3 * fifth, own * softness[j] * square * r
        for j in range(i):
            if reach[j] < 42:
                overlap = math.exp(-reach[j])
                a[j], b[j] = a[j] * (1 - overlap), b[j] * (1 - (1 + reach[j]) * overlap)
        for j in range(i):
            dx, dy, dz = a[j] * (xi - x[j]), a[j] * (yi - y[j]), a[j] * (zi - z[j])
            sx, sy, sz = sx + charge[j] * dx, sy + charge[j] * dy, sz + charge[j] * dz
            ex[j], ey[j], ez[j] = ex[j] - q * dx, ey[j] - q * dy, ez[j] - q * dz
        ex[i], ey[i], ez[i] = sx, sy, sz
    for j in range(hi):
        field[0, j], field[1, j], field[2, j] = ex[j], ey[j], ez[j]


@finite
def dipole_field(places, mu, lo, hi, f3, f5, field):
    """Sums go to fresh arrays, which are known to overlap nothing."""
    x, y, z, mx, my, mz = places[0], places[1], places[2], mu[0], mu[1], mu[2]
    ex, ey, ez = np.zeros(hi), np.zeros(hi), np.zeros(hi)
    for i in range(lo, hi):
        a, b, sx, sy, sz = f3[i * (i - 1) // 2 :], f5[i * (i - 1) // 2 :], 0.0, 0.0, 0.0
        xi, yi, zi, px, py, pz = x[i], y[i], z[i], mx[i], my[i], mz[i]
        for j in range(i):
            dx, dy, dz, f = xi - x[j], yi - y[j], zi - z[j], a[j]
            theirs, ours = b[j] * (dx * mx[j] + dy * my[j] + dz * mz[j]), b[j] * (dx * px + dy * py + dz * pz)
            sx, sy, sz = sx + theirs * dx - f * mx[j], sy + theirs * dy - f * my[j], sz + theirs * dz - f * mz[j]
            ex[j], ey[j], ez[j] = ex[j] + ours * dx - f * px, ey[j] + ours * dy - f * py, ez[j] + ours * dz - f * pz
        ex[i], ey[i], ez[i] = sx, sy, sz
    for j in range(hi):
        field[0, j], field[1, j], field[2, j] = ex[j], ey[j], ez[j]


@finite
def mix_dipoles(partial, permanent, alpha, mixing, mu):
    for c in range(3):
        for i in range(len(alpha)):
            field = permanent[c, i]
            for part in range(len(partial)):
                field += partial[part, c, i]
            mu[c, i] += mixing * (alpha[i] * field - mu[c, i])


@threaded
def couple_all_atoms(places, charge, softness, damping, bounds, f3, f5, partial):
    for part in prange(len(partial)):
        couple_atoms(places, charge, softness, damping, bounds[part], bounds[part + 1], f3, f5, partial[part])


@threaded
def relax_dipoles(places, permanent, alpha, iterations, mixing, bounds, f3, f5, partial, mu):
    for _ in range(iterations):
        for part in prange(len(partial)):
            dipole_field(places, mu, bounds[part], bounds[part + 1], f3, f5, partial[part])
        mix_dipoles(partial, permanent, alpha, mixing, mu)


def induced_dipoles(x, charge, alpha, iterations, damping=0.39, mixing=0.7):
    n, parts, places = len(x), get_num_threads(), x.T.copy()
    bounds = (n * np.sqrt(np.arange(parts + 1) / parts)).astype(i64)
    work = bounds, *np.empty((2, n * (n - 1) // 2)), np.zeros((parts, 3, n))
    couple_all_atoms(places, charge, alpha**-0.5, damping, *work)
    permanent = work[-1].sum(axis=0)
    mu = alpha * permanent
    relax_dipoles(places, permanent, alpha, iterations, mixing, *work, mu)
    return mu.T.copy(), -0.5 * np.sum(mu * permanent)


@finite
def running_profile(signal, out):
    mean = total = 0.0
    for i in range(len(signal)):
        mean += signal[i]
    mean /= len(signal)
    for i in range(len(signal)):
        total += signal[i] - mean
        out[i] = total


@finite
def detrended_moments(profile, length, orders, out):
    """Fits by projection on orthogonal polynomials. Whole orders need no logarithms."""
    line, count = np.arange(length) - (length - 1) / 2, len(profile) // length
    bowl = line * line - (length * length - 1) / 12
    over_line, over_bowl, rms = 1 / dot(line, line), 1 / dot(bowl, bowl), np.empty(2 * count)
    for k in range(2 * count):
        at = u64(k * length if k < count else len(profile) - (k - count + 1) * length)
        level = slope = bend = squares = 0.0
        for i in range(u64(length)):
            value = profile[at + i]
            level, slope, bend = level + value, slope + value * line[i], bend + value * bowl[i]
        level, slope, bend = level / length, slope * over_line, bend * over_bowl
        for i in range(u64(length)):
            squares += (profile[at + i] - level - slope * line[i] - bend * bowl[i]) ** 2
        rms[k] = squares
    rms = np.sqrt(rms / length)
    inverse = 1 / rms
    for k, order in enumerate(orders):
        if order == int(order):
            powers, base = np.ones(len(rms)), rms if order > 0 else inverse
            for _ in range(abs(int(order)) - 1):
                for i in range(len(rms)):
                    powers[i] *= base[i]
            total = dot(powers, base)
        else:
            total = np.sum(rms**order)
        out[k] = (total / len(rms)) ** (1 / order)


@threaded
def all_fluctuations(signals, lengths, orders, profiles, out):
    for channel in prange(len(signals)):
        running_profile(signals[channel], profiles[channel])
    for task in prange(len(signals) * len(lengths)):
        channel, k = divmod(i64(task), len(lengths))
        detrended_moments(profiles[channel], lengths[k], orders, out[channel, k])


def multifractal_spectrum(signals, lengths, orders):
    fluctuation = np.empty((len(signals), len(lengths), len(orders)))
    all_fluctuations(signals, lengths, orders, np.empty_like(signals), fluctuation)
    spread = np.log(lengths) - np.log(lengths).mean()
    return fluctuation, spread @ np.log(fluctuation) / (spread @ spread)


BELL = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
T0, T1, T2, T3, T4, T5 = (BELL / BELL.sum())[:6].tolist()


@finite
def blur_along(f, j):
    outer = T0 * (f[j] + f[j + 10]) + T1 * (f[j + 1] + f[j + 9]) + T2 * (f[j + 2] + f[j + 8])
    return outer + T3 * (f[j + 3] + f[j + 7]) + T4 * (f[j + 4] + f[j + 6]) + T5 * f[j + 5]


@finite
def blur_down(ring, first, out):
    """The ring holds the last eleven rows."""
    a, b, c, d = ring[first % 11], ring[(first + 1) % 11], ring[(first + 2) % 11], ring[(first + 3) % 11]
    e, f, g, h = ring[(first + 4) % 11], ring[(first + 5) % 11], ring[(first + 6) % 11], ring[(first + 7) % 11]
    p, q, r = ring[(first + 8) % 11], ring[(first + 9) % 11], ring[(first + 10) % 11]
    for j in range(len(out)):
        outer = T0 * (a[j] + r[j]) + T1 * (b[j] + q[j]) + T2 * (c[j] + p[j])
        out[j] = outer + T3 * (d[j] + h[j]) + T4 * (e[j] + g[j]) + T5 * f[j]


@finite
def similarity_rows(a, b, lo, hi, c1, c2, out):
    """The two variances are only ever added, so four blurs serve. Returns the sum of the contrast terms."""
    width, total = a.shape[1], 0.0
    ring, row, means = np.empty((4, 11, width)), np.empty(width), np.empty((4, width))
    for i in range(lo, hi + 10):
        first, second, squares, cross = ring[0, i % 11], ring[1, i % 11], ring[2, i % 11], ring[3, i % 11]
        for j in range(width):
            p, q = np.float64(a[i, j]), np.float64(b[i, j])
            first[j], second[j], squares[j], cross[j] = p, q, p * p + q * q, p * q
        if i < lo + 10:
            continue
        for field in range(4):
            blur_down(ring[field], i - 10, row)
            for j in range(width - 10):
                means[field, j] = blur_along(row, j)
        index = out[i - 10]
        for j in range(width - 10):
            product, power = means[0, j] * means[1, j], means[0, j] ** 2 + means[1, j] ** 2
            both = (2 * (means[3, j] - product) + c2) / ((means[2, j] - power + c2) * (power + c1))
            index[j], total = both * (2 * product + c1), total + both * (power + c1)
    return total


@finite
def halve_rows(image, lo, hi, out):
    for i in range(lo, hi):
        upper, lower, row = image[2 * i], image[2 * i + 1], out[i]
        for j in range(len(row)):
            row[j] = f32(0.25) * (f32(upper[2 * j]) + f32(upper[2 * j + 1]) + f32(lower[2 * j]) + f32(lower[2 * j + 1]))


@threaded
def similarity_level(a, b, c1, c2, parts, out, half_a, half_b):
    total = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(out))
        total += similarity_rows(a, b, lo, hi, c1, c2, out)
        lo, hi = share(part, parts, len(half_a))
        halve_rows(a, lo, hi, half_a)
        halve_rows(b, lo, hi, half_b)
    return total / out.size


def structural_similarity(a, b, weights, c1=6.5025, c2=58.5225):
    """Single precision holds the smaller copies of pictures of bytes exactly."""
    terms, maps = np.empty(len(weights)), []
    for level in range(len(weights)):
        (h, w), halves = a.shape, np.empty((2, a.shape[0] // 2, a.shape[1] // 2), f32)
        maps.append(np.empty((h - 10, w - 10)))
        terms[level] = similarity_level(a, b, c1, c2, get_num_threads(), maps[-1], *halves)
        a, b = halves
    terms[-1] = maps[-1].mean()
    return np.prod(terms**weights), maps


@inlined
def logistic(x):
    return f32(1) / (f32(1) + math.exp(-x))


@finite
def normalise(values):
    total = f32(0)
    for i in range(len(values)):
        total += values[i]
    for i in range(len(values)):
        values[i] /= total


@finite
def soften(values):
    top = largest(values)
    for i in range(len(values)):
        values[i] = math.exp(values[i] - top)
    normalise(values)


@finite
def run_head(states, W, bias, start, reads, final, last_focus):
    """One sequence. The memory is transposed, and a write shares its pass with the next step's comparison."""
    (slots, width), one = start.shape, f32(1)
    memory, orders = start.T.copy(), np.zeros((len(states) + 1, len(bias)), f32)
    for lo in range(0, len(states), 16):  # Products of so few rows stay on the calling thread.
        hi = min(lo + 16, len(states))
        np.dot(states[lo:hi].copy(), W, orders[lo:hi])
    for t in range(len(states)):
        for c in range(len(bias)):
            orders[t, c] += bias[c]
    focus, gated = np.full(slots, f32(1 / slots)), np.empty(slots + 2, f32)
    match, squares = np.zeros(slots, f32), np.zeros(slots, f32)
    for c in range(width):
        for n in range(slots):
            match[n] += memory[c, n] * orders[0, c]
            squares[n] += memory[c, n] * memory[c, n]
    for t in range(len(states)):
        order, rest, power = orders[t], orders[t, 3 * width :], f32(0)
        strength, gate, shift = f32(5) * math.log1p(math.exp(rest[0])), logistic(rest[1]), rest[3:]
        sharpness = one + math.log1p(math.exp(rest[2] - f32(2)))
        for c in range(width):
            power += order[c] * order[c]
        for n in range(slots):
            match[n] *= strength / (math.sqrt(squares[n] * power) + f32(1e-6))
        soften(match)
        soften(shift)
        for n in range(slots):
            gated[n + 1], match[n], squares[n] = gate * match[n] + (one - gate) * focus[n], 0, 0
        gated[0], gated[-1] = gated[-2], gated[1]
        for n in range(slots):
            focus[n] = shift[0] * gated[n + 2] + shift[1] * gated[n + 1] + shift[2] * gated[n]
        for n in range(slots):
            focus[n] **= sharpness
        normalise(focus)
        for c in range(width, 3 * width):
            order[c] = math.exp(-order[c] if c < 2 * width else f32(-2) * order[c])
        for c in range(width):
            erase, add = one / (one + order[width + c]), f32(2) / (one + order[2 * width + c]) - one
            key, read = orders[t + 1, c], f32(0)
            for n in range(slots):
                old = memory[c, n]
                new = old + focus[n] * (add - erase * old)
                read += focus[n] * old
                memory[c, n], match[n], squares[n] = new, match[n] + new * key, squares[n] + new * new
            reads[t, c] = read
    for n in range(slots):
        last_focus[n] = focus[n]
        for c in range(width):
            final[n, c] = memory[c, n]


@threaded
def run_heads(states, W, bias, memory, reads, final, focus):
    for b in prange(len(memory)):
        run_head(states[:, b], W, bias, memory[b], reads[:, b], final[b], focus[b])


def turing_memory(states, W, bias, memory):
    batch, slots, width = memory.shape
    results = np.empty((len(states), batch, width), f32), np.empty_like(memory), np.empty((batch, slots), f32)
    run_heads(states, W, bias, memory, *results)
    return results


@finite
def strong_links(indptr, indices, data, threshold, lo, hi, starts, ends, links, values, fraction, votes):
    """Packs the strong links of these rows, from where the first row begins."""
    count = u64(indptr[lo])
    for i in range(u64(lo), u64(hi)):
        first, end, top, total, diagonal = u64(indptr[i]), u64(indptr[i + u64(1)]), 0.0, 0.0, 0.0
        at = first
        while at < end:  # The diagonal is the only positive entry.
            top, total, diagonal, at = min(top, data[at]), total + data[at], max(diagonal, data[at]), at + u64(1)
        starts[i], fraction[i], bar = count, 1 - total / diagonal, threshold * top
        for at in range(first, end):
            j, strong = u64(indices[at]), data[at] < bar
            links[count], values[count], count = j, data[at], count + u64(strong)
            votes[j] += i32(strong)
        ends[i] = count


@threaded
def find_strong_links(indptr, indices, data, ties, threshold, starts, ends, links, values, fraction, votes, measure):
    for part in prange(len(votes)):
        lo, hi = share(part, len(votes), len(ties))
        strong_links(indptr, indices, data, threshold, lo, hi, starts, ends, links, values, fraction, votes[part])
    for i in prange(len(ties)):
        count = 0
        for part in range(len(votes)):
            count += votes[part, i]
        measure[i] = count + ties[i]


@finite
def contest(points, starts, ends, links, measure, beaten):
    """A point that has been decided has a measure below all others. Threads only ever write ones."""
    for i in points:
        own = measure[i]
        for at in range(u64(starts[i]), u64(ends[i])):
            j = links[at]
            beaten[j ^ (i ^ j) & -i64(own < measure[j])] = 1


@finite
def settle(points, starts, ends, links, beaten, measure, coarse):
    """Winners stay unbeaten for good. Keeps the points that are still undecided, and returns how many."""
    count = u64(0)
    for i in points:
        alone = u8(1)
        for at in range(u64(starts[i]), u64(ends[i])):
            alone &= beaten[links[at]]
        stays = beaten[i] & alone
        coarse[i], points[count], count = beaten[i] == 0, i, count + u64(stays)
        measure[i] = measure[i] * stays + (stays - 1.0)
    return count


@threaded
def independent_sets(points, bounds, counts, starts, ends, links, measure, beaten, coarse):
    for part in prange(len(counts)):
        for i in points[bounds[part] :][: counts[part]]:
            beaten[i] = 0
    for part in prange(len(counts)):
        contest(points[bounds[part] :][: counts[part]], starts, ends, links, measure, beaten)
    for part in prange(len(counts)):
        counts[part] = settle(points[bounds[part] :][: counts[part]], starts, ends, links, beaten, measure, coarse)


@finite
def interpolation_rows(lo, hi, starts, ends, links, values, fraction, coarse, lengths):
    """Packs the weights over the strong links that they come from."""
    count = u64(starts[lo])
    for i in range(u64(lo), u64(hi)):
        first, total = count, 0.0
        if coarse[i]:
            lengths[i] = 1
            continue
        for at in range(u64(starts[i]), u64(ends[i])):
            j, value = links[at], values[at]
            links[count], values[count], count, total = j, value, count + u64(coarse[j]), total + value * coarse[j]
        lengths[i] = count - first
        fraction[i] /= total


@serial
def number_points(coarse, pointers, number):
    count = total = 0
    for i in range(len(coarse)):
        number[i], count, total = count, count + coarse[i], total + pointers[i + 1]
        pointers[i + 1] = total


@finite
def copy_weights(lo, hi, at, links, values, fraction, coarse, number, pointers, columns, weights):
    for i in range(u64(lo), u64(hi)):
        first = u64(pointers[i])
        if coarse[i]:
            columns[first], weights[first] = number[i], 1.0
            continue
        for k in range(first, u64(pointers[i + u64(1)])):
            columns[k], weights[k], at = number[links[at]], values[at] * fraction[i], at + u64(1)


@threaded
def interpolate(bounds, starts, ends, links, values, fraction, coarse, number, pointers):
    for part in prange(len(bounds) - 1):
        interpolation_rows(bounds[part], bounds[part + 1], starts, ends, links, values, fraction, coarse, pointers[1:])
    number_points(coarse, pointers, number)
    columns, weights = np.empty(pointers[-1], i64), np.empty(pointers[-1])
    for part in prange(len(bounds) - 1):
        lo, hi = bounds[part], bounds[part + 1]
        copy_weights(lo, hi, u64(starts[lo]), links, values, fraction, coarse, number, pointers, columns, weights)
    return columns, weights


def coarsen_and_interpolate(indptr, indices, data, ties, threshold=0.25):
    n, parts = len(ties), get_num_threads()
    graph = *np.empty((2, n), u32), np.empty(len(data), u32)
    values, (fraction, measure), votes = np.empty_like(data), np.empty((2, n)), np.zeros((parts, n), i32)
    find_strong_links(indptr, indices, data, ties, threshold, *graph, values, fraction, votes, measure)
    bounds, points, beaten = np.arange(parts + 1) * n // parts, np.arange(n, dtype=u32), np.empty(n, u8)
    counts, coarse, pointers = np.diff(bounds), np.empty(n, bool), np.zeros(n + 1, i64)
    while counts.any():
        independent_sets(points, bounds, counts, *graph, measure, beaten, coarse)
    return coarse, pointers, *interpolate(bounds, *graph, values, fraction, coarse, points, pointers)


@serial
def join_parts(cost, subset, out):
    """Two splits to a pass."""
    rest = subset & (subset - 1)
    for j in range(len(out)):
        out[j] = cost[rest, j] + cost[subset ^ rest, j]
    p = (rest - 1) & rest
    while p:
        q = (p - 1) & rest
        a, b, c, d = u64(p), u64(subset ^ p), u64(q), u64(subset ^ q)
        for j in range(len(out)):
            out[j] = min(out[j], i32(cost[a, j] + cost[b, j]), i32(cost[c, j] + cost[d, j]))
        p = (q - 1) & rest


@serial
def grow_trees(distance, subsets, cost):
    """Two subsets share each pass over four rows of the distances."""
    n = len(distance)
    first, second, x, y = np.empty(n, i32), np.empty(n, i32), np.empty(n, i32), np.empty(n, i32)
    for k in range(0, len(subsets), 2):
        s, t = subsets[k], subsets[min(k + 1, len(subsets) - 1)]
        join_parts(cost, s, first)
        join_parts(cost, t, second)
        x[:] = y[:] = np.iinfo(i32).max
        for i in range(0, n, 4):
            a, b, c, d = u64(i), u64(min(i + 1, n - 1)), u64(min(i + 2, n - 1)), u64(min(i + 3, n - 1))
            xa, xb, xc, xd = first[a], first[b], first[c], first[d]
            ya, yb, yc, yd = second[a], second[b], second[c], second[d]
            for j in range(n):
                e, f, g, h = distance[a, j], distance[b, j], distance[c, j], distance[d, j]
                x[j] = min(x[j], i32(xa + e), i32(xb + f), i32(xc + g), i32(xd + h))
                y[j] = min(y[j], i32(ya + e), i32(yb + f), i32(yc + g), i32(yd + h))
        for j in range(n):
            cost[s, j], cost[t, j] = x[j], y[j]


@threaded
def grow_all_trees(distance, subsets, parts, cost):
    for part in prange(parts):
        lo, hi = share(part, parts, len(subsets))
        grow_trees(distance, subsets[lo:hi], cost)


def steiner_tree(distance, terminals):
    """Subsets of one size do not depend on each other."""
    k, n = len(terminals) - 1, len(distance)
    cost, sizes = np.zeros((1 << k, n), i32), np.bitwise_count(np.arange(1 << k))
    cost[1 << np.arange(k)] = distance[terminals[:-1]]
    for size in range(2, k + 1):
        grow_all_trees(distance, np.flatnonzero(sizes == size), get_num_threads(), cost)
    return cost[-1, terminals[-1]], cost


@inlined
def spread_colour(colour):
    """Eight bits of red, green and blue."""
    r, g, b = colour >> 11 & 31, colour >> 5 & 63, colour & 31
    return u32(r << 3 | r >> 2), u32(g << 2 | g >> 4), u32(b << 3 | b >> 2)


@inlined
def blend_third(a, b):
    red, green, blue = (2 * a[0] + b[0]) * 683 >> 11, (2 * a[1] + b[1]) * 683 >> 11, (2 * a[2] + b[2]) * 683 >> 11
    return u32(red | green << 8 | blue << 16)


@inlined
def texel(w, at, x, codes, choices):
    code, choice = u32(codes >> 3 * x), u32(choices >> 2 * x)
    low, high = w[at + LOW_ALPHAS], w[at + HIGH_ALPHAS]
    c0, c1, c2, c3 = w[at], w[at + BLOCKS], w[at + 2 * BLOCKS], w[at + 3 * BLOCKS]
    colour = (c3 if choice & 1 else c2) if choice & 2 else (c1 if choice & 1 else c0)
    return u32(colour | u32(high if code & 4 else low) >> u32(code << 3 & 24) << 24)


BLOCKS = 128  # At a time. Their palettes are rows at fixed offsets in one array, so that loops across them vectorise.
LOW_ALPHAS, HIGH_ALPHAS, CODES, CHOICES = 4 * BLOCKS, 5 * BLOCKS, 6 * BLOCKS, 8 * BLOCKS


@inlined
def alpha_level(a0, a1, code):
    """Division is by a multiplication and a shift."""
    sevenths, fifths = (
        ((8 - code) * a0 + (code - 1) * a1) * 9363 >> 16,
        ((6 - code) * a0 + (code - 1) * a1) * 13108 >> 16,
    )
    return u32(sevenths if a0 > a1 else fifths if code < 6 else 255 * (code - 6))


@serial
def decode_rows(words, lo, hi, out):
    w = np.empty(9 * BLOCKS, u32)
    for row in range(lo, hi):
        for first in range(0, words.shape[1] // 4, BLOCKS):
            source = words[row, 4 * first :]
            n = min(len(source) // 4, BLOCKS)
            for k in range(n):
                head, tail, colours = source[4 * k], source[4 * k + 1], source[4 * k + 2]
                a, b, a0, a1 = spread_colour(colours), spread_colour(colours >> 16), head & 255, head >> 8 & 255
                w[k], w[k + BLOCKS] = a[0] | a[1] << 8 | a[2] << 16, b[0] | b[1] << 8 | b[2] << 16
                w[k + 2 * BLOCKS], w[k + 3 * BLOCKS] = blend_third(a, b), blend_third(b, a)
                w[k + LOW_ALPHAS] = head & 0xFFFF | alpha_level(a0, a1, 2) << 16 | alpha_level(a0, a1, 3) << 24
                lower = alpha_level(a0, a1, 4) | alpha_level(a0, a1, 5) << 8
                w[k + HIGH_ALPHAS] = lower | alpha_level(a0, a1, 6) << 16 | alpha_level(a0, a1, 7) << 24
                w[k + CODES], w[k + CODES + BLOCKS], w[k + CHOICES] = (
                    head >> 16 | tail << 16,
                    tail >> 8,
                    source[4 * k + 3],
                )
            for y in range(4):
                line, half = out[4 * row + y, 4 * first :], w[CODES + y // 2 * BLOCKS :]
                for k in range(n):
                    codes, choices = u32(half[k] >> 12 * (y & 1)), u32(w[k + CHOICES] >> 8 * y)
                    p, q = texel(w, k, 0, codes, choices), texel(w, k, 1, codes, choices)
                    r, s = texel(w, k, 2, codes, choices), texel(w, k, 3, codes, choices)
                    line[4 * k], line[4 * k + 1], line[4 * k + 2], line[4 * k + 3] = p, q, r, s


@threaded
def decode_all_rows(words, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(words))
        decode_rows(words, lo, hi, out)


def decode_texture(blocks):
    rows, columns, _ = blocks.shape
    out = np.empty((4 * rows, 4 * columns, 4), u8)
    decode_all_rows(blocks.view(u32).reshape(rows, -1), get_num_threads(), out.view(u32).reshape(4 * rows, -1))
    return out
