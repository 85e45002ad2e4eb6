"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    decay,
    dot,
    exp_fraction,
    f32,
    finite,
    horner,
    i64,
    inlined,
    serial,
    share,
    subtract_rows,
    threaded,
)
from benchmarks.unseen import HOMES, TORSION, UNITS

u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64


@threaded
def sum_known(table, missing, sums):
    for part in prange(len(sums)):
        (lo, hi), total, count = share(part, len(sums), len(table)), sums[part, 0], sums[part, 1]
        total[:], count[:] = 0, 0
        for i in range(lo, hi):
            row, flags = table[i], missing[i]
            for j in range(len(row)):
                flags[j] = gap = row[j] != row[j]
                total[j], count[j] = total[j] + (0.0 if gap else row[j]), count[j] + (0.0 if gap else 1.0)


@threaded
def deflate(table, missing, t, p, X, squares):
    for part in prange(len(squares)):
        (lo, hi), total, row = share(part, len(squares), len(X)), squares[part], np.empty(len(p))
        total[:] = 0
        for i in range(lo, hi):
            old, flags, out, score = table[i], missing[i], X[i], t[i]
            for j in range(len(p)):
                value = old[j] - score * p[j]
                row[j] = 0.0 if flags[j] else value
            for j in range(len(p)):
                out[j], total[j] = row[j], total[j] + row[j] * row[j]


@finite
def regress_rows(X, starts, gaps, p, t, fresh, above, below):
    """Four rows' scores go into the next loadings while they are in the cache. Only the gaps change a denominator."""
    above[:], below[:], whole = 0, 0, 0.0
    for lo in range(0, len(X), 4):
        hi = min(lo + 4, len(X))
        if not fresh:
            i, k, m, n = u64(lo), u64(min(lo + 1, hi - 1)), u64(min(lo + 2, hi - 1)), u64(hi - 1)
            a = b = c = d = 0.0
            for j in range(len(p)):
                a, b, c, d = a + X[i, j] * p[j], b + X[k, j] * p[j], c + X[m, j] * p[j], d + X[n, j] * p[j]
            t[i], t[k], t[m], t[n] = a, b, c, d
        for row in range(lo, hi):
            if not fresh:
                size = 1.0
                for at in range(starts[row], starts[row + 1]):
                    size -= p[gaps[at]] ** 2
                t[row] /= size
            square = t[row] ** 2
            whole += square
            for at in range(starts[row], starts[row + 1]):
                below[gaps[at]] -= square
        subtract_rows(above, t[lo:hi], X[lo:hi], 0)
    for j in range(len(p)):
        above[j], below[j] = -above[j], below[j] + whole


@threaded
def regress(X, starts, gaps, p, t, fresh, sums):
    for part in prange(len(sums)):
        lo, hi = share(part, len(sums), len(X))
        regress_rows(X[lo:hi], starts[lo:], gaps, p, t[lo:hi], fresh, sums[part, 0], sums[part, 1])


@serial
def converge(X, starts, gaps, t, iterations, sums):
    p = np.empty(X.shape[1])
    regress(X, starts, gaps, p, t, True, sums)
    for _ in range(iterations):
        for j in range(len(p)):
            above = below = 0.0
            for part in range(len(sums)):
                above, below = above + sums[part, 0, j], below + sums[part, 1, j]
            p[j] = above / below
        p /= math.sqrt(dot(p, p))
        regress(X, starts, gaps, p, t, False, sums)
    return p


def nipals_components(table, components, iterations):
    (rows, columns), parts = table.shape, get_num_threads()
    X, missing = np.empty_like(table), np.empty(table.shape, bool)
    sums, squares = np.empty((parts, 2, columns)), np.empty((parts, columns))
    scores, loadings = np.empty((rows, components)), np.empty((columns, components))
    sum_known(table, missing, sums)
    deflate(table, missing, np.ones(rows), np.divide(*sums.sum(axis=0)), X, squares)
    places, left = np.flatnonzero(missing), [squares.sum()]
    gaps = np.searchsorted(places, columns * np.arange(rows + 1)).astype(u64), (places % columns).astype(u32)
    for a in range(components):
        t = X[:, squares.sum(axis=0).argmax()].copy()
        p = converge(X, *gaps, t, iterations, sums)
        deflate(X, missing, t, p, X, squares)
        scores[:, a], loadings[:, a] = t, p
        left.append(squares.sum())
    return scores, loadings, -np.diff(left) / left[0]


@finite
def grain_rows(eta, particles, lo, hi, dt, kappa, gamma, pinning, new):
    """The stencil is a sum down the columns, and then one along the row. Counts the cells on boundaries."""
    (fields, ny, nx), count = eta.shape, 0
    shared, column = np.empty(nx), np.empty(nx + 2)
    spread, cubic = dt * kappa / 6, dt * (2 * gamma - 1)
    for i in range(lo, hi):
        shared[:] = 0
        for f in range(fields):
            for j in range(nx):
                shared[j] += eta[f, i, j] ** 2
        for j in range(nx):
            count += (shared[j] < 0.8) & (not particles[i, j])
            shared[j] = 1 - 36 * spread + dt * (1 - 2 * gamma * shared[j] - pinning * particles[i, j])
        for f in range(fields):
            below, here, above, out = eta[f, i - 1], eta[f, i], eta[f, (i + 1) % ny], new[f, i]
            for j in range(nx):
                column[j + 1] = below[j] + 4 * here[j] + above[j]
            column[0], column[-1] = column[-2], column[1]
            for j in range(nx):
                around = column[j] + 4 * column[j + 1] + column[j + 2]
                out[j] = here[j] * (shared[j] + cubic * here[j] ** 2) + spread * around
    return count


@threaded
def grain_step(eta, particles, dt, kappa, gamma, pinning, parts, new):
    count = 0
    for part in prange(parts):
        lo, hi = share(part, parts, len(particles))
        count += grain_rows(eta, particles, lo, hi, dt, kappa, gamma, pinning, new)
    return count


@threaded
def label_grains(eta, particles, labels):
    for i in prange(len(labels)):
        best, row = np.full(labels.shape[1], -np.inf), labels[i]
        for f in range(len(eta)):
            for j in range(len(row)):
                better = (eta[f, i, j] > best[j]) & (not particles[i, j])
                best[j], row[j] = eta[f, i, j] if better else best[j], f if better else row[j]


def grain_growth(eta, particles, steps, dt=0.1, kappa=1.0, gamma=1.5, pinning=2.0):
    old, new, boundaries, labels = eta, np.empty_like(eta), np.empty(steps), np.full(particles.shape, -1)
    for step in range(steps):
        boundaries[step] = grain_step(old, particles, dt, kappa, gamma, pinning, get_num_threads(), new)
        old, new = new, old
    if old is not eta:
        eta[:] = old
    label_grains(eta, particles, labels)
    return labels, boundaries / particles.size


HEATING = 2.501e6 / 1004.6
COLUMNS = 256  # At a time, so that their parcels stay in the first cache.


@finite
def condense(parcel, vapour, p, condensed, over, ratio):
    """One Newton step, in three short loops whose chains of operations overlap."""
    for j in range(len(parcel)):
        over[j] = 1 / (parcel[j] + HEATING * condensed[j] - 29.65)
    for j in range(len(parcel)):
        ratio[j] = decay(17.67 - 17.67 * 243.5 * over[j])
    for j in range(len(parcel)):
        above, below = 0.622 * 611.2 * ratio[j], p - 0.378 * 611.2 * ratio[j]
        slope = below + HEATING * 17.67 * 243.5 * above * over[j] * over[j]
        condensed[j] = max(condensed[j] + ((vapour[j] - condensed[j]) * below - above) / slope, 0.0)


@serial
def lift_parcels(T, q, pressure, entrainment, lo, hi, cape, inhibition, top):
    """A parcel is free once it has any CAPE."""
    parcel, vapour, n = T[0, lo:hi] + 0.5, q[0, lo:hi].copy(), hi - lo
    condensed, over, ratio, cloud = np.empty(n), np.empty(n), np.empty(n), np.zeros(n)
    cape[:], inhibition[:], top[:] = 0, 0, np.nan
    for k in range(1, len(pressure)):
        p, depth, air, humidity = pressure[k], math.log(pressure[k - 1] / pressure[k]), T[k, lo:hi], q[k, lo:hi]
        mixed, kept = entrainment * depth, (1 - entrainment * depth) * math.exp(-0.2857 * depth)
        for j in range(n):
            parcel[j], condensed[j] = kept * parcel[j] + mixed * air[j], 0.0
            vapour[j] += mixed * (humidity[j] - vapour[j])
        for _ in range(3):
            condense(parcel, vapour, p, condensed, over, ratio)
        for j in range(n):
            warm, moist = parcel[j] + HEATING * condensed[j], vapour[j] - condensed[j]
            parcel[j], vapour[j], cloud[j] = warm, moist, cloud[j] + condensed[j]
            ratio[j] = 287.04 * depth * (warm * (1 + 0.608 * moist) - air[j] * (1 + 0.608 * humidity[j]))
        for j in range(n):
            work, before = ratio[j], top[j]
            rising = (cloud[j] > 0) & (work > 0)
            energy = cape[j] + (work if rising else 0.0)
            cape[j], top[j] = energy, p if rising else before
            inhibition[j] += work if (energy == 0) & (work < 0) else 0.0
    for j in range(n):
        inhibition[j] = inhibition[j] if cape[j] > 0 else np.nan


@threaded
def lift_all_parcels(T, q, pressure, entrainment, cape, inhibition, top):
    for block in prange(-(-len(cape) // COLUMNS)):
        lo = i64(block) * COLUMNS
        hi = min(lo + COLUMNS, len(cape))
        lift_parcels(T, q, pressure, entrainment, lo, hi, cape[lo:hi], inhibition[lo:hi], top[lo:hi])


def convective_energy(T, q, pressure, entrainment=0.3):
    results = tuple(np.empty(T.shape[1:]) for _ in range(3))
    lift_all_parcels(T.reshape(len(T), -1), q.reshape(len(q), -1), pressure, entrainment, *map(np.ravel, results))
    return results


CHAINS = 8  # Side by side. A bead's record holds one run of so many for each quantity.
PLACE, SPEED, UNIT, NORMAL, PULL, GRADIENT = 0, 3, 6, 9, 12, 15
LENGTH, OVER_LENGTH, COSINE, OVER_SINE, TWIST, TORQUE, QUANTITIES = range(18, 25)
RECORD = QUANTITIES * CHAINS
ENERGY_SERIES, TORQUE_SERIES = TORSION[::-1], tuple(k * TORSION[k] for k in range(5, 0, -1))


@inlined
def one(state, at, quantity):
    return state[u64(at + quantity * CHAINS)]


@inlined
def three(state, at, quantity):
    return one(state, at, quantity), one(state, at, quantity + 1), one(state, at, quantity + 2)


@inlined
def put(state, at, quantity, value):
    state[u64(at + quantity * CHAINS)] = value


@inlined
def put_three(state, at, quantity, a):
    put(state, at, quantity, a[0])
    put(state, at, quantity + 1, a[1])
    put(state, at, quantity + 2, a[2])


@finite
def mix(s, a, t, b):
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@finite
def inner(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@finite
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@finite
def measure_chains(state, beads, width):
    """Bonds, then angles, then torsions. The record before the first bead stays zero, as do those past the ends."""
    for bead in range(1, beads):
        for at in range(bead * RECORD, bead * RECORD + width):
            bond = mix(1.0, three(state, at + RECORD, PLACE), -1.0, three(state, at, PLACE))
            length = math.sqrt(inner(bond, bond))
            over = 1 / length
            put(state, at, LENGTH, length)
            put(state, at, OVER_LENGTH, over)
            put_three(state, at, UNIT, mix(over, bond, 0.0, bond))
    for bead in range(1, beads - 1):
        for at in range(bead * RECORD, bead * RECORD + width):
            a, b = three(state, at, UNIT), three(state, at + RECORD, UNIT)
            cosine = inner(a, b)
            over = 1 / math.sqrt(1 - cosine * cosine)
            put(state, at, COSINE, cosine)
            put(state, at, OVER_SINE, over)
            put_three(state, at, NORMAL, mix(over, cross(a, b), 0.0, a))
    for bead in range(1, beads - 2):
        for at in range(bead * RECORD, bead * RECORD + width):
            twist = inner(three(state, at, NORMAL), three(state, at + RECORD, NORMAL))
            put(state, at, TWIST, twist)
            put(state, at, TORQUE, horner(TORQUE_SERIES, twist))


@finite
def push_chains(state, beads, width, kick, drift):
    """Each bond gathers from the angles on both sides of it, so nothing is scattered."""
    for bead in range(1, beads - 1):
        for at in range(bead * RECORD, bead * RECORD + width):
            back, over = at - RECORD, one(state, at, OVER_SINE)
            before, after = over * one(state, back, TORQUE), over * one(state, at, TORQUE)
            own = before * one(state, back, TWIST) + after * one(state, at, TWIST)
            others = mix(before, three(state, back, NORMAL), after, three(state, at + RECORD, NORMAL))
            put_three(state, at, PULL, mix(1.0, others, -own, three(state, at, NORMAL)))
    for bead in range(1, beads):
        first, last = 520.0 * (bead > 1), 520.0 * (bead < beads - 1)
        for at in range(bead * RECORD, bead * RECORD + width):
            back, over = at - RECORD, one(state, at, OVER_LENGTH)
            a, b, c, d = (
                three(state, back, UNIT),
                three(state, at + RECORD, UNIT),
                one(state, back, COSINE),
                one(state, at, COSINE),
            )
            before, after = first * (c - 0.38), last * (d - 0.38)
            twisting = mix(1.0, cross(b, three(state, at, PULL)), 1.0, cross(three(state, back, PULL), a))
            along = 8e4 * (one(state, at, LENGTH) - 0.153) - over * (before * c + after * d)
            across = mix(1.0, twisting, 1.0, mix(before, a, after, b))
            put_three(state, at, GRADIENT, mix(over, across, along, three(state, at, UNIT)))
    for bead in range(1, beads + 1):
        for at in range(bead * RECORD, bead * RECORD + 3 * CHAINS):
            speed = one(state, at, SPEED) + kick * (one(state, at, GRADIENT) - one(state, at - RECORD, GRADIENT))
            put(state, at, SPEED, speed)
            put(state, at, PLACE, one(state, at, PLACE) + drift * speed)


@finite
def run_chains(x, v, steps, dt, mass, potential, kinetic):
    """Chains do not feel each other, so a few go through all the steps together. Half kicks that meet are merged."""
    width, beads, _ = x.shape
    state = np.zeros((beads + 1) * RECORD)
    records = state.reshape(beads + 1, QUANTITIES, CHAINS)[1:]
    for c, bead, axis in np.ndindex(x.shape):
        records[bead, PLACE + axis, c], records[bead, SPEED + axis, c] = x[c, bead, axis], v[c, bead, axis]
    for step in range(steps + 1):
        measure_chains(state, beads, width)
        push_chains(state, beads, width, 0.5 * dt / mass * (i64(step > 0) + i64(step < steps)), dt * (step < steps))
    for c, bead, axis in np.ndindex(x.shape):
        x[c, bead, axis], v[c, bead, axis] = records[bead, PLACE + axis, c], records[bead, SPEED + axis, c]
        kinetic[c] += 0.5 * mass * v[c, bead, axis] ** 2
    for c, bead in np.ndindex(width, beads - 1):
        potential[c] += 4e4 * (records[bead, LENGTH, c] - 0.153) ** 2
        potential[c] += 260 * (records[bead, COSINE, c] - 0.38) ** 2 * (bead < beads - 2)
        potential[c] += horner(ENERGY_SERIES, records[bead, TWIST, c]) * (bead < beads - 3)


@threaded
def run_all_chains(x, v, steps, dt, mass, potential, kinetic):
    for block in prange(-(-len(x) // CHAINS)):
        lo, hi = i64(block) * CHAINS, (i64(block) + 1) * CHAINS
        run_chains(x[lo:hi], v[lo:hi], steps, dt, mass, potential[lo:hi], kinetic[lo:hi])


def alkane_chains(x, v, steps, dt=0.002, mass=14.03):
    energies = np.zeros(len(x)), np.zeros(len(x))
    run_all_chains(x, v, steps, dt, mass, *energies)
    return energies


BINS = 256  # At a time, so that what the modes leave stays in the first cache.


@finite
def filter_mode(frequency, centre, alpha, left_re, left_im, re, im):
    moment = total = 0.0
    for j in range(len(frequency)):
        gain, a, b = 1 / (1 + alpha * (frequency[j] - centre) ** 2), left_re[j] + re[j], left_im[j] + im[j]
        x, y = gain * a, gain * b
        re[j], im[j], left_re[j], left_im[j] = x, y, a - x, b - y
        moment, total = moment + frequency[j] * (x * x + y * y), total + (x * x + y * y)
    return moment, total


@finite
def raise_dual(left, half, tau):
    for j in range(len(left)):
        change = 0.5 * tau * (left[j] - half[j])
        left[j], half[j] = left[j] + change, half[j] + change


@threaded
def sweep_modes(frequency, centres, alpha, tau, left, half, modes, sums):
    """`left` is the spectrum, less all the modes, plus `half` the dual. A sweep needs only the centres of the last."""
    for part in prange(len(sums)):
        start, end = share(part, len(sums), len(frequency))
        sums[part] = 0
        for lo in range(start, end, BINS):
            hi = min(lo + BINS, end)
            re, im, bins = left[0, lo:hi], left[1, lo:hi], frequency[lo:hi]
            for k in range(len(centres)):
                moment, total = filter_mode(bins, centres[k], alpha, re, im, modes[0, k, lo:hi], modes[1, k, lo:hi])
                sums[part, 0, k], sums[part, 1, k] = sums[part, 0, k] + moment, sums[part, 1, k] + total
            raise_dual(re, half[0, lo:hi], tau)
            raise_dual(im, half[1, lo:hi], tau)


@serial
def settle_modes(frequency, centres, alpha, tau, left, modes, parts):
    half, sums = np.zeros_like(left), np.empty((parts, 2, centres.shape[1]))
    for i in range(len(centres) - 1):
        sweep_modes(frequency, centres[i], alpha, tau, left, half, modes, sums)
        for k in range(centres.shape[1]):
            centres[i + 1, k] = sums[:, 0, k].sum() / sums[:, 1, k].sum()


def variational_modes(signal, count, iterations, alpha=2000.0, tau=0.1):
    n, centres = len(signal), np.empty((iterations + 1, count))
    spectrum, modes = np.fft.rfft(np.pad(signal, n // 2, mode="symmetric")), np.zeros((2, count, n + 1))
    centres[0], left = 0.5 * np.arange(count) / count, np.array([spectrum.real, spectrum.imag])
    settle_modes(np.fft.rfftfreq(2 * n), centres, alpha, tau, left, modes, get_num_threads())
    spectra = np.empty((count, n + 1), complex)
    spectra.real, spectra.imag = modes
    return np.fft.irfft(spectra, axis=1)[:, n // 2 : n // 2 + n], centres


PIXELS = 256  # At a time. Their Gaussians stay in the first cache through the whole video.


@inlined
def gaussian(model, j, k):
    return model[j + 3 * k * PIXELS], model[j + (3 * k + 1) * PIXELS], model[j + (3 * k + 2) * PIXELS]


@inlined
def revise(model, j, k, matched, replaced, grey, rate, rho, scale):
    weight, mean, variance = gaussian(model, j, k)
    offset, step = grey - mean, rho if matched else 0.0
    weight, variance = (1 - rate) * weight + (rate if matched else 0.0), variance + step * (offset**2 - variance)
    model[j + 3 * k * PIXELS] = scale * (0.05 if replaced else weight)
    model[j + (3 * k + 1) * PIXELS] = grey if replaced else mean + step * offset
    model[j + (3 * k + 2) * PIXELS] = 225.0 if replaced else max(variance, 15.0)


@finite
def watch_frame(frame, model, rate, background_share, moving):
    """Has no branches. The weights sum to one after a match, so one division serves the match or the replacement."""
    for j in range(len(frame)):
        grey = np.float64(frame[j])
        (wa, ma, va), (wb, mb, vb), (wc, mc, vc) = gaussian(model, j, 0), gaussian(model, j, 1), gaussian(model, j, 2)
        a = wa if (grey - ma) ** 2 < 6.25 * va else -1.0
        b = wb if (grey - mb) ** 2 < 6.25 * vb else -1.0
        c = wc if (grey - mc) ** 2 < 6.25 * vc else -1.0
        own, least = max(a, b, c), min(wa, wb, wc)
        lost, heavier = own < 0, (wa if wa > own else 0.0) + (wb if wb > own else 0.0) + (wc if wc > own else 0.0)
        moving[j] = lost | (heavier > background_share)
        over = 1 / ((1 - rate) * (1 - least) + 0.05 if lost else (1 - rate) * own + rate)
        rho, scale, found = rate * over, over if lost else 1.0, own >= 0
        revise(model, j, 0, found & (a == own), lost & (wa == least), grey, rate, rho, scale)
        revise(model, j, 1, found & (a < own) & (b == own), lost & (wa > least) & (wb == least), grey, rate, rho, scale)
        revise(model, j, 2, (a < own) & (b < own), lost & (wa > least) & (wb > least), grey, rate, rho, scale)


@finite
def watch_pixels(video, lo, hi, rate, background_share, moving, scene):
    model = np.zeros((3, 3, PIXELS))
    model[0, 0], model[0, 1, : hi - lo], model[:, 2] = 1.0, video[0, lo:hi], 225.0
    for t in range(len(video)):
        watch_frame(video[t, lo:hi], model.reshape(-1), rate, background_share, moving[t, lo:hi])
    for j in range(hi - lo):
        k = 1 if model[1, 0, j] > model[0, 0, j] else 0
        scene[lo + j] = model[2 if model[2, 0, j] > model[k, 0, j] else k, 1, j]


@threaded
def watch_all_pixels(video, rate, background_share, moving, scene):
    for block in prange(-(-len(scene) // PIXELS)):
        lo = i64(block) * PIXELS
        watch_pixels(video, lo, min(lo + PIXELS, len(scene)), rate, background_share, moving, scene)


def subtract_background(video, rate=0.03, background_share=0.7):
    moving, scene, frames = np.empty(video.shape, bool), np.empty(video.shape[1:]), len(video)
    watch_all_pixels(video.reshape(frames, -1), rate, background_share, moving.reshape(frames, -1), scene.ravel())
    return moving, scene


POINTS = 48  # At a time. Products of so few rows stay on the calling thread.


@finite
def activate_jets(z, bias, out):
    """The five planes are the value, its three derivatives and its Laplacian."""
    value, h = z[0], out[0]
    for k in range(len(h)):
        above, below = exp_fraction(min(max(f32(2) * (value[k] + bias[k]), f32(-20)), f32(20)))
        h[k] = (above - below) / (above + below)
    second, laplacian, x, y, w = z[4], out[4], z[1], z[2], z[3]
    for k in range(len(h)):
        square = x[k] * x[k] + y[k] * y[k] + w[k] * w[k]
        laplacian[k] = (f32(1) - h[k] * h[k]) * (second[k] - f32(2) * h[k] * square)
    for axis in range(1, 4):
        tangent, derivative = z[axis], out[axis]
        for k in range(len(h)):
            derivative[k] = (f32(1) - h[k] * h[k]) * tangent[k]


@finite
def network_jets(points, first, hidden, last, biases, lo, hi, out):
    """One product carries all five planes through a layer."""
    width = first.shape[1]
    start, z, h = (
        np.zeros((5, POINTS, width), f32),
        np.empty((5, POINTS * width), f32),
        np.empty((5, POINTS * width), f32),
    )
    block, ends, rows = np.zeros((POINTS, 3), f32), np.empty((5, POINTS), f32), h.reshape(-1, width)
    for axis in range(3):
        start[axis + 1] = first[axis]
    for at in range(lo, hi, POINTS):
        count = min(POINTS, hi - at)
        for k, axis in np.ndindex(count, 3):
            block[k, axis] = points[at + k, axis]
        np.dot(block, first, start[0])
        activate_jets(start.reshape(5, -1), biases[0], h)
        for layer in range(len(hidden)):
            np.dot(rows, hidden[layer], z.reshape(-1, width))
            activate_jets(z, biases[layer + 1], h)
        np.dot(rows, last, ends.reshape(-1))
        for plane, k in np.ndindex(5, count):
            out[plane, at + k] = ends[plane, k]


@threaded
def all_network_jets(points, first, hidden, last, biases, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(points))
        network_jets(points, first, hidden, last, biases, lo, hi, out)


def physics_informed_loss(points, source, weights, biases, wavenumber=2.0):
    """Points have three coordinates, and the hidden layers have one width."""
    layers = weights[0], np.array(weights[1:-1]), weights[-1].ravel(), np.tile(biases[:-1], POINTS)
    out = np.empty((5, len(points)), f32)
    all_network_jets(points, *layers, get_num_threads(), out)
    u = out[0] + biases[-1]
    residual = out[4] + wavenumber**2 * u - source
    return np.mean(residual**2), residual, u, out[1:4]


@finite
def search_from(source, indptr, indices, depth, queue, tails, heads, paths, shares, centrality):
    """The search has no branch for an edge, and lists those that lead onward. Returns the sum of inverse distances."""
    depth[:], paths[:], shares[:] = 0xFFFFFFFF, 0, 0
    depth[source], paths[source], queue[0] = 0, 1, source
    at, end, edges, closeness = u64(0), u64(1), u64(0), 0.0
    while at < end:
        tail = queue[at]
        level, at = u32(depth[tail] + 1), at + u64(1)
        for entry in range(indptr[tail], indptr[tail + u64(1)]):
            head = indices[entry]
            seen = depth[head]
            queue[end], tails[edges], heads[edges], depth[head] = head, tail, head, min(seen, level)
            end, edges = end + u64(seen > level), edges + u64(seen >= level)
    for edge in range(edges):
        paths[heads[edge]] += paths[tails[edge]]
    for edge in range(i64(edges) - 1, -1, -1):
        head = heads[u64(edge)]
        shares[tails[u64(edge)]] += 1 / paths[head] + shares[head]
    for place in range(u64(1), end):
        node = queue[place]
        centrality[node] += paths[node] * shares[node]
        closeness += 1 / depth[node]
    return closeness


@threaded
def search_from_all(indptr, indices, sources, centralities, closeness):
    parts, n = centralities.shape
    for part in prange(parts):
        depth, queue, paths, shares = np.empty(n, u32), np.empty(n + 1, u32), np.empty(n), np.empty(n)
        tails, heads, own = np.empty(len(indices) + 1, u32), np.empty(len(indices) + 1, u32), centralities[part]
        for k in range(i64(part), len(sources), parts):
            closeness[k] = search_from(sources[k], indptr, indices, depth, queue, tails, heads, paths, shares, own)


def betweenness(indptr, indices, sources):
    n = len(indptr) - 1
    centralities, closeness = np.zeros((get_num_threads(), n)), np.empty(len(sources))
    search_from_all(indptr.astype(u64), indices.astype(u32), sources, centralities, closeness)
    return centralities.sum(axis=0) * n / len(sources), closeness / (n - 1)


@finite
def solve_plane(demand, thinking, first, second, order, width, north, west, here, throughput):
    """Holds one more than each queue. A class with no jobs has no throughput, so any finite row does for it."""
    for state in order:
        third, fourth = divmod(i64(state), width)
        up, back = u64(state - width * (third > 0)), u64(state - (fourth > 0))
        a, b, c, d = thinking[0], thinking[1], thinking[2], thinking[3]
        for k in range(demand.shape[1]):
            a, b = a + demand[0, k] * north[state, k], b + demand[1, k] * west[state, k]
            c, d = c + demand[2, k] * here[up, k], d + demand[3, k] * here[back, k]
        a, b, c, d = first / a, second / b, third / c, fourth / d
        throughput[state, 0], throughput[state, 1], throughput[state, 2], throughput[state, 3] = a, b, c, d
        for k in range(demand.shape[1]):
            outer = a * demand[0, k] * north[state, k] + b * demand[1, k] * west[state, k]
            here[state, k] = 1 + outer + c * demand[2, k] * here[up, k] + d * demand[3, k] * here[back, k]


@threaded
def solve_planes(demand, thinking, total, order, width, old, new, throughput):
    lo, hi = max(0, total - throughput.shape[1] + 1), min(total + 1, len(throughput))
    for plane in prange(hi - lo):
        i = lo + i64(plane)
        north, out = old[max(i - 1, 0)], throughput[i, total - i]
        solve_plane(demand, thinking, i, total - i, order, width, north, old[i], new[i], out)


def mean_value_analysis(demand, thinking, population):
    """There are four classes. Threads share a diagonal of the first two, and only the last diagonal is kept."""
    a, b, c, d = (population + 1).tolist()
    order = np.argsort(np.add.outer(np.arange(c), np.arange(d)), axis=None, kind="stable").astype(u32)
    (old, new), throughput = np.zeros((2, a, c * d, demand.shape[1])), np.empty((a, b, c * d, 4))
    for total in range(a + b - 1):
        solve_planes(demand, thinking, total, order, d, old, new, throughput)
        old, new = new, old
    return throughput.reshape(a, b, c, d, 4), old[-1, -1] - 1


PUZZLES = 128  # Side by side, one to a lane.


@inlined
def if_settled(bits):
    return u16(bits if u16(bits & u16(bits - 1)) == 0 else 0)


@serial
def narrow_candidates(cells, units, n):
    for unit in range(27):
        members = UNITS[unit]
        for p in range(n):
            taken = u16(0)
            for k in range(9):
                taken = u16(taken | if_settled(cells[u64(members[k]), p]))
            units[unit, p] = taken
    for cell in range(81):
        row, column, box = u64(HOMES[cell, 0]), u64(HOMES[cell, 1]), u64(HOMES[cell, 2])
        for p in range(n):
            bits = cells[cell, p]
            cells[cell, p] = if_settled(bits) | bits & ~(units[row, p] | units[column, p] | units[box, p])
    for unit in range(27):
        members = UNITS[unit]
        for p in range(n):
            once = twice = u16(0)
            for k in range(9):
                bits = cells[u64(members[k]), p]
                once, twice = u16(once | bits), u16(twice | once & bits)
            units[unit, p] = once & ~twice
    for cell in range(81):
        row, column, box = u64(HOMES[cell, 0]), u64(HOMES[cell, 1]), u64(HOMES[cell, 2])
        for p in range(n):
            bits = cells[cell, p]
            forced = u16(bits & (units[row, p] | units[column, p] | units[box, p]))
            cells[cell, p] = forced if forced else bits


@serial
def solve_puzzles(puzzles, rounds, digits, candidates):
    """A conversion to float finds the place of a lone bit, and vectorises."""
    n, cells, units = len(puzzles), np.empty((81, PUZZLES), u16), np.empty((27, PUZZLES), u16)
    given, masks, found = puzzles.reshape(-1), candidates.reshape(-1), digits.reshape(-1)
    for k in range(len(given)):
        masks[k] = u32(1 << (given[k] & 15)) >> 1 if given[k] else 0x1FF
    for p in range(n):
        for cell in range(81):
            cells[cell, p] = candidates[p, cell]
    for _ in range(rounds):
        narrow_candidates(cells, units, n)
    for p in range(n):
        for cell in range(81):
            candidates[p, cell] = cells[cell, p]
    for k in range(len(found)):
        found[k] = max((f32(if_settled(masks[k])).view(np.int32) >> 23) - 126, 0)


@threaded
def solve_all_puzzles(puzzles, rounds, digits, candidates):
    for block in prange(-(-len(puzzles) // PUZZLES)):
        lo, hi = i64(block) * PUZZLES, (i64(block) + 1) * PUZZLES
        solve_puzzles(puzzles[lo:hi], rounds, digits[lo:hi], candidates[lo:hi])


def sudoku_singles(puzzles, rounds):
    results = np.empty_like(puzzles), np.empty(puzzles.shape, u16)
    solve_all_puzzles(puzzles, rounds, *results)
    return results
