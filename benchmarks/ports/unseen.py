"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange
from numba.extending import intrinsic
from scipy.linalg.blas import dgemm

from benchmarks.ports.common import (
    decay,
    exp_fraction,
    f32,
    finite,
    horner,
    i32,
    i64,
    inlined,
    magnitude,
    mean_and_variance,
    serial,
    share,
    subtract_rows,
    threaded,
    u64,
)
from benchmarks.unseen import ABUNDANCES, RESIDUES, probit_moments

i16, u8, u16, u32 = np.int16, np.uint8, np.uint16, np.uint32

SITES = 24  # Whose updates of the covariance wait for one matrix product.
tilted_moments = inlined(probit_moments)


@finite
def update_sites(Sigma, labels, lo, mu, tau, nu, columns, scaled):
    weights = np.empty(len(columns))
    for k in range(len(columns)):
        i, column = lo + k, columns[k]
        for j in range(len(mu)):
            column[j] = Sigma[i, j]
        for j in range(k):
            weights[j] = scaled[j, i]
        subtract_rows(column, weights[:k], columns, 0)
        cavity_tau, cavity_nu = 1 / column[i] - tau[i], mu[i] / column[i] - nu[i]
        mean, variance = tilted_moments(labels[i], cavity_nu / cavity_tau, 1 / cavity_tau)
        change, shift = 1 / variance - cavity_tau - tau[i], mean / variance - cavity_nu - nu[i]
        tau[i], nu[i], factor = tau[i] + change, nu[i] + shift, change / (1 + change * column[i])
        step = shift - factor * (mu[i] + shift * column[i])
        for j in range(len(mu)):
            mu[j] += step * column[j]
            scaled[k, j] = factor * column[j]


def expectation_propagation(K, labels, sweeps=3):
    n = len(labels)
    Sigma, (mu, tau, nu), work = K.copy(), np.zeros((3, n)), np.empty((2, SITES, n))
    for _ in range(sweeps):
        for lo in range(0, n, SITES):
            columns, scaled = work[:, : n - lo]
            update_sites(Sigma, labels, lo, mu, tau, nu, columns, scaled)
            dgemm(-1.0, columns.T, scaled.T, 1.0, Sigma.T, trans_b=True, overwrite_c=True)
    return mu, Sigma, tau, nu


@inlined
def plane_laplacian(field, i, n, out):
    """As one flat run, with the rows and columns that wrap around mended afterwards."""
    own, below, above, size = field[i], field[i - 1], field[(i + 1) % n], n * n
    middle, west, east, north = own[n:], own[n - 1 :], own[n + 1 :], own[2 * n :]
    under, over, inner = below[n:], above[n:], out[n:]
    for k in range(size - 2 * n):
        inner[k] = under[k] + over[k] + west[k] + east[k] + own[k] + north[k] - 6 * middle[k]
    for row, before, after in ((0, size - n, n), (size - n, size - 2 * n, 0)):
        for k in range(n):
            at, sides = u64(row + k), own[u64(before + k)] + own[u64(after + k)]
            sides += own[u64(row + (k - 1 if k else n - 1))] + own[u64(row + (k + 1 if k < n - 1 else 0))]
            out[at] = below[at] + above[at] + sides - 6 * own[at]
    for row in range(n, size - n, n):
        out[u64(row)] += own[u64(row + n - 1)] - own[u64(row - 1)]
        out[u64(row + n - 1)] += own[u64(row)] - own[u64(row + n)]


@finite
def kick_and_drift(own, other, speed, laplacian, mass, quartic, constants, new):
    """Returns twice the kinetic, gradient and potential energies, with half of the coupling's."""
    (dt, stiffness, drag, coupling), kinetic, gradient, potential = constants, 0.0, 0.0, 0.0
    for k in range(len(own)):
        f, pull, mixed = own[k], stiffness * laplacian[k], coupling * other[k] ** 2
        rate = drag * speed[k] + dt * (pull - (mass + mixed + quartic * f * f) * f)
        speed[k], new[k] = rate, f + dt * rate
        kinetic, gradient = kinetic + rate * rate, gradient - f * pull
        potential += f * f * (mass + 0.5 * (mixed + quartic * f * f))
    return kinetic, gradient, potential


@finite
def advance_planes(fields, speeds, lo, hi, quartic, constants, new, sums):
    laplacian = np.empty(fields[0].shape[1])
    for i in range(lo, hi):
        for c in range(2):
            plane_laplacian(fields[c], i, len(fields[c]), laplacian)
            own, other = fields[c][i], fields[1 - c][i]
            energies = kick_and_drift(own, other, speeds[c][i], laplacian, 1.0 - c, quartic * c, constants, new[c][i])
            for k in range(3):
                sums[k] += energies[k]


@threaded
def advance_fields(phi, chi, phi_dot, chi_dot, quartic, dt, stiffness, drag, coupling, new_phi, new_chi, sums):
    for part in prange(len(sums)):
        lo, hi = share(part, len(sums), len(phi))
        constants = dt, stiffness, drag, coupling
        advance_planes((phi, chi), (phi_dot, chi_dot), lo, hi, quartic, constants, (new_phi, new_chi), sums[part])


def cosmic_preheating(phi, chi, phi_dot, chi_dot, steps, dx=0.2, dt=0.02, coupling=100.0, quartic=10.0, hubble=0.5):
    old, speeds = ([f.reshape(len(f), -1) for f in pair] for pair in ((phi, chi), (phi_dot, chi_dot)))
    a, new, history = 1.0, np.empty((2, *old[0].shape)), np.empty((steps, 4))
    for step in range(steps):
        sums = np.zeros((get_num_threads(), 16))
        advance_fields(*old, *speeds, quartic, dt, (a * dx) ** -2, 1 - 3 * hubble * dt, coupling, *new, sums)
        kinetic, gradient, potential = sums.sum(axis=0)[:3] / (2 * phi.size)
        hubble -= dt * (kinetic + gradient / 3)
        a *= math.exp(hubble * dt)
        history[step], old, new = (a, kinetic, gradient, potential), new, old
    if steps % 2:
        phi[:], chi[:] = (f.reshape(phi.shape) for f in old)
    return history


ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(7, -1, -1))
ROOT_HALF = int(np.float64(0.5**0.5).view(i64))


@inlined
def logarithm(x):
    """For a positive, normal `x`. Unlike a call to libm, this vectorises."""
    bits = np.float64(x).view(i64)
    exponent = (bits - ROOT_HALF) >> 52
    mantissa = i64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    return i32(exponent) * math.log(2) + s * horner(ATANH_SERIES, s * s)


@finite
def row_gradients(f, z, i, weights, dx, out):
    nz, ny, nx = f.shape
    own, below, above = f[z, i], f[max(z - 1, 0), i], f[min(z + 1, nz - 1), i]
    south, north, per_y = f[z, max(i - 1, 0)], f[z, min(i + 1, ny - 1)], (0.5 if 0 < i < ny - 1 else 1.0) / dx
    down, up, dz, dy, along = weights[z, 0], weights[z, 1], out[0], out[1], out[2]
    for j in range(nx):
        dz[j] = down * (own[j] - below[j]) + up * (above[j] - own[j])
    for j in range(nx):
        dy[j] = (north[j] - south[j]) * per_y
    for j in range(nx - 2):
        along[j + 1] = (own[j + 2] - own[j]) * (0.5 / dx)
    along[0], along[-1] = (own[1] - own[0]) / dx, (own[-1] - own[-2]) / dx


@finite
def row_indices(g, theta, gravity, ellrod, brown, richardson, front):
    for j in range(len(theta)):
        shear, strain = g[0, j] ** 2 + g[3, j] ** 2, (g[2, j] - g[4, j]) ** 2 + (g[5, j] + g[1, j]) ** 2
        ellrod[j] = math.sqrt(shear * strain) + 1e-9
        brown[j] = math.sqrt(0.3 * (g[5, j] - g[1, j] + 1e-4) ** 2 + strain) * shear * (1 / 24) + 1e-13
    for j in range(len(theta)):
        richardson[j] = (g[0, j] ** 2 + g[3, j] ** 2) * theta[j] / max(gravity * g[6, j], 1e-6 * theta[j]) + 1e-4
    for j in range(len(theta)):
        uy, ux, vy, vx, ty, tx = g[1, j], g[2, j], g[4, j], g[5, j], g[7, j], g[8, j]
        slope, turning = math.sqrt(tx * tx + ty * ty) + 1e-9, (ux - vy) * (tx * tx - ty * ty) + 2 * (vx + uy) * tx * ty
        front[j] = 0.5 * abs((ux + vy) * slope + turning / slope) + 1e-11


@finite
def rate_levels(u, v, theta, weights, lo, hi, dx, gravity, log_mean, log_spread, rate, worst):
    _, ny, nx = u.shape
    g, logs = np.empty((9, nx)), np.empty((4, ny, nx))
    for z in range(lo, hi):
        for i in range(ny):
            for c, field in enumerate((u, v, theta)):
                row_gradients(field, z, i, weights, dx, g[3 * c :])
            row_indices(g, theta[z, i], gravity, logs[0, i], logs[1, i], logs[2, i], logs[3, i])
        out = rate[z].ravel()
        out[:] = 0
        for c in range(4):
            values = logs[c].ravel()
            for k in range(len(values)):
                values[k] = logarithm(values[k])
            mean, variance = mean_and_variance(values)
            gain = log_spread / math.sqrt(variance)
            for k in range(len(values)):
                out[k] += 0.25 * decay(log_mean + gain * (values[k] - mean))
        for k in range(len(out)):
            worst[k] = max(worst[k], magnitude(out[k]))


@threaded
def rate_all(u, v, theta, weights, dx, gravity, log_mean, log_spread, rate, worst):
    for part in prange(len(worst)):
        lo, hi = share(part, len(worst), len(u))
        rate_levels(u, v, theta, weights, lo, hi, dx, gravity, log_mean, log_spread, rate, worst[part])


def clear_air_turbulence(u, v, theta, heights, dx=25e3, gravity=9.81, log_mean=-2.57, log_spread=0.51):
    gaps, rate, worst = np.diff(heights), np.empty_like(u), np.zeros((get_num_threads(), u[0].size), i64)
    a, b = gaps[:-1], gaps[1:]
    weights = np.column_stack([np.r_[0, b / (a * (a + b)), 1 / gaps[-1]], np.r_[1 / gaps[0], a / (b * (a + b)), 0]])
    rate_all(u, v, theta, weights, dx, gravity, log_mean, log_spread, rate, worst)
    return rate, worst.max(axis=0).view(float).reshape(u.shape[1:])


@inlined
def inverse_fifths(x, y, z, xs, ys, zs, out):
    total = 0.0
    for j in range(len(out)):
        r2 = (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2
        out[j] = 1 / (r2 * r2 * math.sqrt(r2))
        total += out[j]
    return total


FAR = 1e20  # Where an atom is put to leave it out of a sum.


@finite
def walk(R, steps, uniforms, w, constants, energies):
    """Keeps each pair's inverse fifth power, so that a move takes one row of roots and the energy takes none."""
    (core, alpha, kinetic, epsilon, sigma), atoms, accepted = constants, len(R), 0
    lanes = -(-atoms // 8) * 8
    at, pairs, trial = np.full((3, lanes), FAR), np.empty((atoms, lanes)), np.empty(lanes)
    at[:, :atoms] = R.T
    xs, ys, zs = at[0], at[1], at[2]
    for i in range(atoms):
        x, xs[i] = xs[i], FAR
        inverse_fifths(x, ys[i], zs[i], xs, ys, zs, pairs[i])
        xs[i] = x
    for sweep in range(len(steps)):
        for i in range(atoms):
            x, y, z, before = xs[i], ys[i], zs[i], 0.0
            a, b, c, xs[i] = x + steps[sweep, i, w, 0], y + steps[sweep, i, w, 1], z + steps[sweep, i, w, 2], FAR
            for j in range(lanes):
                before += pairs[i, j]
            gain = core**5 * (before - inverse_fifths(a, b, c, xs, ys, zs, trial))
            xs[i] = x
            if math.log(uniforms[sweep, i, w]) < gain + 2 * alpha * (x * x + y * y + z * z - a * a - b * b - c * c):
                xs[i], ys[i], zs[i], accepted = a, b, c, accepted + 1
                for j in range(atoms):
                    pairs[i, j] = pairs[j, i] = trial[j]
        total = 6 * alpha * atoms * kinetic
        for i in range(atoms):
            x, y, z, fx, fy, fz, pulls, potential = xs[i], ys[i], zs[i], 0.0, 0.0, 0.0, 0.0, 0.0
            for j in range(lanes):
                a, b, c = x - xs[j], y - ys[j], z - zs[j]
                r2, fifth = a * a + b * b + c * c, pairs[i, j]
                six = fifth * fifth * r2 * r2
                pull = fifth * six * r2 * r2
                fx, fy, fz, pulls = fx + pull * a, fy + pull * b, fz + pull * c, pulls + pull
                potential += six * (sigma**6 * six - 1)
            k, trap = 2.5 * core**5, 2 * alpha
            drift = (k * fx - trap * x) ** 2 + (k * fy - trap * y) ** 2 + (k * fz - trap * z) ** 2
            total += 2 * epsilon * sigma**6 * potential + kinetic * (4 * k * pulls - drift)
        energies[sweep, w] = total
    R[:] = at[:, :atoms].T
    return accepted


@threaded
def walk_all(R, steps, uniforms, constants, energies, accepted):
    for w in prange(len(R)):
        accepted[w] = walk(R[w], steps, uniforms, w, constants, energies)


def helium_droplet(R, steps, uniforms, core=3.0, alpha=0.02, kinetic=6.06, epsilon=10.22, sigma=2.556):
    energies, accepted = np.empty((len(steps), len(R))), np.empty(len(R), int)
    walk_all(R, steps, uniforms, (core, alpha, kinetic, epsilon, sigma), energies, accepted)
    return energies, accepted


@finite
def fold_and_search(t, samples, frequencies, widths, bins, spectrum):
    """A sample's weight and signal are one complex number, which a bin takes in one addition."""
    places, folded, reach = np.empty(len(t), u32), np.empty(bins, np.complex128), bins + widths.max()
    weights, signals = np.zeros(reach + 1), np.zeros(reach + 1)
    for k in range(len(frequencies)):
        frequency, total, best = frequencies[k], 0j, 0
        for i in range(len(t)):
            cycles = t[i] * frequency
            places[i] = i32((cycles - np.floor(cycles)) * bins)
        folded[:] = 0
        for i in range(len(t)):
            folded[places[i]] += samples[i]
        for b in range(reach):
            total += folded[u64(b if b < bins else b - bins)]
            weights[b + 1], signals[b + 1] = total.real, total.imag
        for width in widths:
            later_weights, later_signals = weights[width:], signals[width:]
            for b in range(bins):
                inside, dip = later_weights[b] - weights[b], min(later_signals[b] - signals[b], 0.0)
                best = max(best, magnitude(dip * dip / (inside * (1 - inside) + 1e-6)))
        spectrum[k] = math.sqrt(i64(best).view(np.float64))


@threaded
def search_periods(t, samples, frequencies, widths, bins, parts, spectrum):
    for part in prange(parts):
        lo, hi = share(part, parts, len(frequencies))
        fold_and_search(t, samples, frequencies[lo:hi], widths, bins, spectrum[lo:hi])


def transit_search(t, flux, error, frequencies, widths, bins=200):
    """Samples are dealt out, so that one seldom waits for the last to leave the same bin."""
    weight, spectrum = 1 / error**2, np.empty(len(frequencies))
    weight /= weight.sum()
    samples = weight * (1 + 1j * (flux - np.sum(weight * flux)))
    order = np.concatenate([np.arange(k, len(t), 61) for k in range(61)])
    search_periods(t[order] - t[0], samples[order], frequencies, widths, bins, get_num_threads(), spectrum)
    best = np.argmax(spectrum)
    return spectrum, 1 / frequencies[best], (spectrum[best] - spectrum.mean()) / spectrum.std()


REACH = 3
BAND = 48  # Rows that go through all the frames together.


@serial
def measure_band(picture, lo, grey, laplacian, columns, focus):
    """Every sum fits in sixteen bits. The band is one flat run, with the rim in each row."""
    height, width, rim = len(picture), picture.shape[1] // 3, REACH + 1
    w = width + 2 * rim
    for i in range(len(focus) // w + 2 * rim):
        row, out = picture[min(max(lo + i - rim, 0), height - 1)], grey[i * w + rim :]
        for j in range(width):
            out[j] = u16(77 * row[3 * j] + 150 * row[3 * j + 1] + 29 * row[3 * j + 2]) >> 8
        grey[i * w : i * w + rim], out[width : width + rim] = out[0], out[width - 1]
    north, west, own, east, south = grey[1:], grey[w:], grey[w + 1 :], grey[w + 2 :], grey[2 * w + 1 :]
    for k in range(len(focus) + 2 * REACH * w - 2):
        down, across = i16(2 * own[k] - north[k] - south[k]), i16(2 * own[k] - west[k] - east[k])
        laplacian[k] = max(down, i16(-down)) + max(across, i16(-across))
    for k in range(u64(len(focus))):
        total = u16(0)
        for i in range(2 * REACH + 1):
            total = u16(total + laplacian[k + u64(i * w)])
        columns[k] = total
    for k in range(len(focus)):
        total = u16(0)
        for j in range(2 * REACH + 1):
            total = u16(total + columns[k + j])
        focus[k] = total


@finite
def focus_rows(stack, first, last, depth, sharp):
    frames, width = len(stack), stack.shape[2] // 3
    w, ratios = width + 2 * REACH + 2, np.empty((2, width))
    work, focus = np.zeros((4, (BAND + 2 * REACH + 2) * w), u16), np.empty((frames, BAND * w), u16)
    for lo in range(first, last, BAND):
        rows, keys = min(BAND, last - lo), np.zeros(BAND * w, u32)
        for frame in range(frames):
            values = focus[frame, : rows * w]
            measure_band(stack[frame], lo, work[0], work[1], work[2], values)
            for k in range(len(values)):
                keys[k] = max(keys[k], u32(values[k] << 8 | 255 - frame))
        for i in range(rows):
            marks, out, y = keys[i * w :], depth[lo + i, 1:], u64(lo + i)
            for j in range(width):
                best, at = u64(255 - (marks[j] & 255)), u64(i * w + j)
                step = u64(0 < best < frames - 1)
                ratios[0, j], ratios[1, j] = focus[best - step, at], focus[best + step, at]
                for c in range(3):
                    sharp[y, 3 * j + c] = stack[best, y, 3 * j + c]
            for j in range(width):
                inverse = 1 / (1.0 + i32(marks[j] >> 8))
                before, after = logarithm((1 + ratios[0, j]) * inverse), logarithm((1 + ratios[1, j]) * inverse)
                out[j] = i32(255 - (marks[j] & 255)) + 0.5 * (after - before) / (1e-9 - before - after)
            depth[y, 0], out[width] = out[0], out[width - 1]


@inlined
def middle(a, b, c):
    return max(min(a, b), min(max(a, b), c))


@finite
def median_rows(depth, lo, hi, smooth):
    low, mid, high = np.empty(depth.shape[1]), np.empty(depth.shape[1]), np.empty(depth.shape[1])
    for i in range(lo, hi):
        a, b, c, out = depth[max(i - 1, 0)], depth[i], depth[min(i + 1, len(depth) - 1)], smooth[i]
        for j in range(len(b)):
            low[j], mid[j], high[j] = min(a[j], b[j], c[j]), middle(a[j], b[j], c[j]), max(a[j], b[j], c[j])
        for j in range(len(out)):
            floor, ceiling = max(low[j], low[j + 1], low[j + 2]), min(high[j], high[j + 1], high[j + 2])
            out[j] = middle(floor, middle(mid[j], mid[j + 1], mid[j + 2]), ceiling)


@threaded
def focus_all(stack, parts, depth, sharp):
    for part in prange(parts):
        lo, hi = share(part, parts, len(depth))
        focus_rows(stack, lo, hi, depth, sharp)


@threaded
def median_all(depth, parts, smooth):
    for part in prange(parts):
        lo, hi = share(part, parts, len(depth))
        median_rows(depth, lo, hi, smooth)


def shape_from_focus(stack, radius=3):
    """For the usual radius, and up to 256 frames."""
    frames, height, width, _ = stack.shape
    depth, smooth, sharp = np.empty((height, width + 2)), np.empty((height, width)), np.empty((height, 3 * width), u8)
    focus_all(stack.reshape(frames, height, -1), get_num_threads(), depth, sharp)
    median_all(depth, get_num_threads(), smooth)
    return smooth, sharp.reshape(height, width, 3)


RECORDS = 64  # At a time, one to a lane. Products of so few stay on the calling thread.


@inlined
def gated(value, gate):
    above, below = exp_fraction(min(max(gate, f32(-20)), f32(20)))
    return value * above / (above + below)


@finite
def transform_records(features, shared, own, products, hidden):
    np.dot(shared, features, products)
    values, gates, out = products.ravel(), products[len(hidden) :].ravel(), hidden.ravel()
    for k in range(len(out)):
        out[k] = gated(values[k], gates[k])
    np.dot(own, hidden, products)
    for k in range(len(out)):
        out[k] = (out[k] + gated(values[k], gates[k])) * f32(0.5**0.5)


@finite
def simplex_thresholds(z, work):
    """Michelot's iteration, which needs no sort. A threshold only rises, and stops when its support does."""
    work[:RECORDS], before = -1e30, f32(-1)
    while True:
        work[RECORDS:] = 0
        for c in range(0, len(z), 4):
            for k in range(RECORDS):
                total, count = work[k + RECORDS], work[k + 2 * RECORDS]
                for d in range(4):
                    value = z[u64(c + d), k]
                    total += value if value > work[k] else f32(0)
                    count += f32(1) if value > work[k] else f32(0)
                work[k + RECORDS], work[k + 2 * RECORDS] = total, count
        support = f32(0)
        for k in range(RECORDS):
            work[k] = max(work[k], (work[k + RECORDS] - f32(1)) / work[k + 2 * RECORDS]) + f32(0)
            support += work[k + 2 * RECORDS]
        if support == before:
            return
        before = support


@finite
def attend_records(table, shared, own, attend, head, relaxation, shares, importance):
    features, half, work, votes = table.shape[1], len(head), np.empty(3 * RECORDS, f32), np.empty(RECORDS, f32)
    space, products = np.zeros((4, features, RECORDS), f32), np.empty((4 * half, RECORDS), f32)
    x, prior, z, masked = space[0], space[1], space[2], space[3]
    hidden, decisions = np.empty((2 * half, RECORDS), f32), np.empty((half, RECORDS), f32)
    for lo in range(0, len(table), RECORDS):
        some = table[lo : lo + RECORDS]
        for c in range(features):
            for k in range(len(some)):
                x[c, k] = some[k, c]
        prior[:], decisions[:] = 1, 0
        transform_records(x, shared, own[0], products, hidden)
        for step in range(len(attend)):
            np.dot(attend[step], hidden[half:], z)
            scores, priors = z.ravel(), prior.ravel()
            for k in range(len(scores)):
                scores[k] *= priors[k]
            simplex_thresholds(z, work)
            for c in range(features):
                for k in range(x.shape[1]):
                    mask = max(z[c, k] - work[k], f32(0))
                    z[c, k], masked[c, k], prior[c, k] = mask, mask * x[c, k], prior[c, k] * (relaxation - mask)
            transform_records(masked, shared, own[step + 1], products, hidden)
            votes[:] = 0
            for c in range(half):
                for k in range(len(some)):
                    decision = max(hidden[c, k], f32(0))
                    decisions[c, k] += decision
                    votes[k] += decision
            importance += np.dot(z, votes)
        odds = np.dot(head.T, decisions)
        votes[:] = 0
        for c in range(len(odds)):
            for k in range(len(some)):
                above, below = exp_fraction(odds[c, k])
                odds[c, k] = above / below
                votes[k] += above / below
        for k in range(len(some)):
            for c in range(len(odds)):
                shares[u64(lo + k), c] = odds[c, k] / votes[k]


@threaded
def attend_all(x, shared, own, attend, head, relaxation, shares, importance):
    for part in prange(len(importance)):
        lo, hi = share(part, len(importance), len(x))
        attend_records(x[lo:hi], shared, own, attend, head, relaxation, shares[lo:hi], importance[part])


def tabular_attention(x, shared, own, attend, head, relaxation=1.3):
    """For a multiple of four columns."""
    shares, importance = np.empty((len(x), head.shape[1]), f32), np.zeros((get_num_threads(), x.shape[1]))
    attend_all(x, shared.T.copy(), own.mT.copy(), attend.mT.copy(), head, f32(relaxation), shares, importance)
    return shares, (importance.sum(axis=0) / importance.sum()).astype(f32)


SLOTS = 6


@serial
def incoming_rows(source, target, rate, n):
    """Each state's ways in, padded to one length, so that the loop over them unrolls."""
    origins, rates, leaving, used = np.zeros(n * SLOTS, u32), np.zeros(n * SLOTS), np.zeros(n), np.zeros(n, u8)
    for e in range(len(rate)):
        a, b = u64(source[e]), u64(target[e])
        at = b * u64(SLOTS) + used[b]
        origins[at], rates[at] = a, rate[e]
        leaving[a] += rate[e]
        used[b] += 1
    return origins, rates, leaving


@finite
def jump_rows(origins, rates, leaving, tick, term, own, weight, following, p):
    for i in range(len(p)):
        flow = -leaving[i] * own[i]
        for k in range(SLOTS):
            flow += rates[SLOTS * i + k] * term[origins[SLOTS * i + k]]
        following[i] = value = own[i] + tick * flow
        p[i] += weight * value


@threaded
def jump_all(origins, rates, leaving, tick, term, weight, parts, following, p):
    for part in prange(parts):
        lo, hi = share(part, parts, len(p))
        at = SLOTS * lo
        jump_rows(origins[at:], rates[at:], leaving[lo:], tick, term, term[lo:], weight, following[lo:], p[lo:hi])


def uniformisation(source, target, rate, p, rewards, times, tolerance=1e-9):
    """For states with at most six ways in."""
    origins, rates, leaving = incoming_rows(source, target, rate, len(p))
    clock, parts, expected = 1.02 * leaving.max(), get_num_threads(), []
    term, following = np.empty((2, len(p)))
    for interval in np.diff(times, prepend=0):
        weight = covered = math.exp(-clock * interval)
        term[:], p, k = p, weight * p, 0
        while covered < 1 - tolerance:
            k += 1
            weight *= clock * interval / k
            covered += weight
            jump_all(origins, rates, leaving, 1 / clock, term, weight, parts, following, p)
            term, following = following, term
        expected.append(np.einsum("i,ij", p, rewards))
    return p, np.array(expected)


LIGHTEST, HEAVIEST = int(RESIDUES[0]), int(RESIDUES[-1])
RING = 256  # Masses that are kept: more than a residue spans.


@serial
def best_scores(gains, parent):
    """No mass depends on the 56 before it, so those go side by side. Impossible masses stand before zero."""
    best = np.full(HEAVIEST + parent + 1, -(10**6), i32)
    best[HEAVIEST] = 0
    for lo in range(LIGHTEST, parent + 1, LIGHTEST):
        run, extra = best[HEAVIEST + lo : HEAVIEST + lo + LIGHTEST], gains[lo:]
        for residue in RESIDUES:
            earlier = best[HEAVIEST + lo - residue :]
            for k in range(len(run)):
                run[k] = max(run[k], i32(earlier[k] + extra[k]))
    return best


@finite
def judge_spectrum(gains, parent, peptide):
    """Rows count down from each mass's best score. What falls over ten behind can never catch up, and is dropped."""
    best, table, starts = best_scores(gains, parent), np.zeros(RING * 32), np.empty(len(RESIDUES), u32)
    table[16] = 1
    for m in range(LIGHTEST, parent + 1):
        top = best[u64(HEAVIEST + m)] - gains[m]
        for r in range(len(RESIDUES)):
            behind = min(top - best[u64(HEAVIEST + m - RESIDUES[r])], 16)
            starts[r] = ((m - RESIDUES[r]) & RING - 1) * 32 + 16 - max(behind, 0)
        for k in range(11):
            total = 0.0
            for r in range(len(RESIDUES)):
                total += ABUNDANCES[r] * table[starts[r] + u64(k)]
            table[u64((m & RING - 1) * 32 + 16 + k)] = total
    m, length = parent, 0
    while m > 0:
        r = 0
        while best[HEAVIEST + m - RESIDUES[r]] + gains[m] != best[HEAVIEST + m]:
            r += 1
        peptide[length], m, length = RESIDUES[r], m - RESIDUES[r], length + 1
    return best[-1], table[parent % RING * 32 :][:32].sum()


@threaded
def judge_spectra(evidence, parents, peptides, scores, chances):
    for k in prange(len(parents)):
        scores[k], chances[k] = judge_spectrum(evidence[k], parents[k], peptides[k])


def peptide_significance(evidence, parents):
    peptides = np.zeros((len(parents), evidence.shape[1] // LIGHTEST), int)
    scores, chances = np.empty(len(parents), int), np.empty(len(parents))
    judge_spectra(evidence, parents, peptides, scores, chances)
    return peptides, scores, chances


GAMES = 128  # Side by side. Only the look-ups go one at a time.
LOW_BITS = u64(0x1111111111111111)


@intrinsic
def ones(context, word):
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@inlined
def transposed(board):
    swap = (board ^ board >> u64(12)) & u64(0x0000F0F00000F0F0)
    board ^= swap ^ swap << u64(12)
    swap = (board ^ board >> u64(24)) & u64(0x00000000FF00FF00)
    return board ^ swap ^ swap << u64(24)


@inlined
def vacancies(board):
    board |= board >> u64(2)
    return ~(board | board >> u64(1)) & LOW_BITS


@serial
def add_tiles(states, boards, turned):
    """A product counts the vacancies below each nibble, and the one whose count is the pick takes the tile."""
    for k in range(len(states)):
        state = states[k] ^ states[k] << u64(13)
        state ^= state >> u64(7)
        state ^= state << u64(17)
        empty = vacancies(boards[k])
        pick = (state >> u64(32)) * ones(empty) >> u64(32)
        place = empty & vacancies((empty << u64(4)) * LOW_BITS ^ pick * LOW_BITS)
        board = boards[k] | place << u64((state & u64(0xFF)) < u64(26))
        states[k], boards[k], turned[k] = state, board, transposed(board)


@serial
def choose_moves(boards, down, up, played):
    n = len(boards)
    down_turned, up_turned = down[n:], up[n:]
    for k in range(n):
        board, choice, most = boards[k], boards[k], u64(0)
        for option in (down[k], up[k], transposed(down_turned[k]), transposed(up_turned[k])):
            room = ones(vacancies(option)) if option != board else u64(0)
            choice, most = option if room > most else choice, max(most, room)
        boards[k] = choice
        played[k] += most > 0


@serial
def play_games(seeds, slides, moves, out, played):
    n, states = len(seeds), seeds.copy()
    both, down, up = np.zeros(2 * n, u64), np.empty(2 * n, u64), np.empty(2 * n, u64)
    rows, down_rows, up_rows, found = both.view(u16), down.view(u16), up.view(u16), np.empty(8 * n, u32)
    for _ in range(moves):
        add_tiles(states, both[:n], both[n:])
        for k in range(len(rows)):
            found[k] = slides[rows[k]]
        for k in range(len(rows)):
            down_rows[k], up_rows[k] = found[k], found[k] >> 16
        choose_moves(both[:n], down, up, played)
    out[:] = both[:n]


@threaded
def play_all(seeds, slides, moves, boards, played):
    for block in prange(-(-len(seeds) // GAMES)):
        lo, hi = block * GAMES, (block + 1) * GAMES
        play_games(seeds[lo:hi], slides, moves, boards[lo:hi], played[lo:hi])


def sliding_tile_playouts(seeds, tables, moves):
    boards, played = np.empty_like(seeds), np.zeros(len(seeds), int)
    play_all(seeds, tables[0] | tables[1].astype(u32) << 16, moves, boards, played)
    return boards, played
