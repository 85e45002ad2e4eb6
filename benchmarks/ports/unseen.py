"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import dot, exp_fraction, f32, finite, i32, i64, inlined, serial, share, threaded

u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64


@finite
def splitter_for(ar, ai, br, bi):
    """The cosine, the sine and the phase that the ratio of `a` to `b` asks for."""
    a, b, re, im = math.sqrt(ar * ar + ai * ai), math.sqrt(br * br + bi * bi), ar * br + ai * bi, ai * br - ar * bi
    over_both, over_product = 1 / math.sqrt(a * a + b * b), 1 / (a * b)
    return b * over_both, a * over_both, re * over_product, im * over_product


@finite
def split_rows(ar, ai, br, bi, c, s, pr, pi):
    for k in range(len(ar)):
        xr, xi, yr, yi = pr * ar[k] - pi * ai[k], pr * ai[k] + pi * ar[k], br[k], bi[k]
        ar[k], ai[k], br[k], bi[k] = c * xr - s * yr, c * xi - s * yi, s * xr + c * yr, s * xi + c * yi


@finite
def split_columns(re, im, rows, m, c, s, pr, pi):
    a, b = u64(m), u64(m + 1)
    for k in range(rows):
        xr, xi, yr, yi = pr * re[k, a] - pi * im[k, a], pr * im[k, a] + pi * re[k, a], re[k, b], im[k, b]
        re[k, a], im[k, a], re[k, b], im[k, b] = c * xr - s * yr, c * xi - s * yi, s * xr + c * yr, s * xi + c * yi


@finite
def null_diagonals(re, im, splitters):
    """A step is too short for threads. The zeros that are already made are left alone."""
    n, k = len(re), 0
    for i in range(n - 1):
        for j in range(i + 1):
            if i % 2 == 0:
                row, m = n - 1 - j, i - j
                c, s, pr, pi = splitter_for(re[row, m], im[row, m], re[row, m + 1], im[row, m + 1])
                split_columns(re, im, row + 1, m, c, s, pr, -pi)
            else:
                m = n - 2 - i + j
                c, s, pr, pi = splitter_for(-re[m + 1, j], -im[m + 1, j], re[m, j], im[m, j])
                split_rows(re[m, j:], im[m, j:], re[m + 1, j:], im[m + 1, j:], c, s, pr, pi)
            splitters[0, k], splitters[1, k], splitters[2, k], k = s / c, pr, pi, k + 1


@threaded
def splitter_angles(splitters):
    return np.arctan(splitters[0]), np.arctan2(splitters[2], splitters[1])


def interferometer_mesh(U):
    re, im, splitters = U.real.copy(), U.imag.copy(), np.empty((3, len(U) * (len(U) - 1) // 2))
    null_diagonals(re, im, splitters)
    return *splitter_angles(splitters), re.diagonal() + 1j * im.diagonal()


@finite
def pressure_row(state, i, out):
    """The closure is rearranged to need one root and one division."""
    E, Fx, Fy, Pxx, Pxy, Pyy = state[0, i], state[1, i], state[2, i], out[0], out[1], out[2]
    for j in range(len(E)):
        e, x, y = E[j], Fx[j], Fy[j]
        square = x * x + y * y
        root = math.sqrt(max(4 * e * e - 3 * square, e * e))
        diffuse, beamed = (root - e) * (1 / 3), 3 * e / max(e * (2 * e + root), 3 * square)
        Pxx[j], Pxy[j], Pyy[j] = diffuse + beamed * x * x, beamed * x * y, diffuse + beamed * y * y


@finite
def friedrichs_row(q, i, f, south, north, half, source, keep, out):
    below, here, above, row = q[i - 1], q[i], q[i + 1], out[i]
    for j in range(len(keep)):
        spread = below[j + 1] + above[j + 1] + here[j] + here[j + 2] - 4 * here[j + 1]
        change = spread - f[j + 2] + f[j] - north[j + 1] + south[j + 1]
        row[j + 1] = (here[j + 1] + half * change + source[j]) * keep[j]
    row[0], row[-1] = row[1], row[-2]
    if i == 1:
        out[0] = row
    if i == len(q) - 2:
        out[-1] = row


@finite
def radiation_rows(old, source, keep_energy, keep_flux, lo, hi, half, new):
    """Keeps three rows of the pressure."""
    width = old.shape[2]
    a, b, c, dark = np.empty((3, width)), np.empty((3, width)), np.empty((3, width)), np.zeros(width)
    pressure_row(old, lo - 1, a)
    pressure_row(old, lo, b)
    for i in range(lo, hi):
        pressure_row(old, i + 1, c)
        south, north = old[2, i - 1], old[2, i + 1]
        friedrichs_row(old[0], i, old[1, i], south, north, half, source[i - 1], keep_energy[i - 1], new[0])
        friedrichs_row(old[1], i, b[0], a[1], c[1], half, dark, keep_flux[i - 1], new[1])
        friedrichs_row(old[2], i, b[1], a[2], c[2], half, dark, keep_flux[i - 1], new[2])
        a, b, c = b, c, a


@threaded
def radiation_step(old, source, keep_energy, keep_flux, half, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, len(source))
        radiation_rows(old, source, keep_energy, keep_flux, lo + 1, hi + 1, half, new)


def radiation_moments(opacity, emission, steps, dt=0.45, albedo=0.4):
    (old, new), parts = np.zeros((2, 3, opacity.shape[0] + 2, opacity.shape[1] + 2)), get_num_threads()
    old[0] = 1e-3
    medium = dt * emission, 1 / (1 + dt * (1 - albedo) * opacity), 1 / (1 + dt * opacity)
    for _ in range(steps):
        radiation_step(old, *medium, dt / 2, parts, new)
        old, new = new, old
    return old[0, 1:-1, 1:-1], old[1:, 1:-1, 1:-1]


@threaded
def dispersion(sigma, depth, k, group, bend):
    for f in prange(len(sigma)):
        deep = sigma[f] ** 2 / 9.81
        for j in range(depth.shape[0]):
            for i in range(depth.shape[1]):
                fall = math.exp(-2 * deep * depth[j, i])
                wavenumber = deep * math.sqrt((1 + fall) / (1 - fall))
                fall = math.exp(-2 * wavenumber * depth[j, i])
                over_sinh = 2 * fall / (1 - fall * fall)
                k[f, j, i], bend[f, j, i] = wavenumber, sigma[f] * over_sinh
                group[f, j, i] = sigma[f] * (0.5 / wavenumber + depth[j, i] * over_sinh)


@finite
def breaking_row(E, sigma, k, j, dt):
    """What whitecapping takes in a step, for each unit of wavenumber."""
    bands, headings, _, nx = E.shape
    total, by_sigma, by_k, band = np.zeros(nx), np.zeros(nx), np.zeros(nx), np.zeros(nx)
    for f in range(bands):
        for d in range(headings):
            for i in range(nx):
                band[i] += E[f, d, j, i]
        for i in range(nx):
            e, band[i] = band[i], 0.0
            total[i], by_sigma[i], by_k[i] = total[i] + e, by_sigma[i] + sigma[f] * e, by_k[i] + k[f, j, i] * e
    for i in range(nx):
        band[i] = dt * 2.36e-5 / 3.02e-3**2 * by_sigma[i] * by_k[i] ** 3 / total[i] ** 2
    return band


@finite
def wave_row(E, sigma, k, group, bend, slope, stress, cosines, sines, j, dt, dx, new):
    """A heading has one upwind side, and speeds and growth are cheaper to compute than to load."""
    bands, headings, ny, nx = E.shape
    breaking, keep, moving = breaking_row(E, sigma, k, j, dt), np.empty(nx), np.empty(nx + 2)
    turned, wind = np.empty((headings, nx)), np.empty((headings, nx))
    tilt, spin = np.empty((headings, nx)), dt * headings / (2 * np.pi)
    for d in range(headings):
        for i in range(nx):
            tilt[d, i] = spin * (slope[1, j, i] * sines[d] - slope[0, j, i] * cosines[d])
            wind[d, i] = dt * 3e-4 * 28 * (stress[0, j, i] * cosines[d] + stress[1, j, i] * sines[d])
    for f in range(bands):
        wavenumber, speed, bar = k[f, j], group[f, j], dt * 3e-4 * sigma[f]
        for i in range(nx):
            keep[i] = 1 / (1 + breaking[i] * wavenumber[i])
        for d in range(headings):
            for i in range(nx):
                turned[d, i] = bend[f, j, i] * tilt[d, i] * E[f, d, j, i]
        for d in range(headings):
            across, along = abs(cosines[d]) * dt / dx, abs(sines[d]) * dt / dx
            source, here, out = (j - 1 if sines[d] > 0 else j + 1) % ny, E[f, d, j], new[f, d, j]
            for i in range(nx):
                moving[i + 1] = speed[i] * here[i]
            moving[0], moving[-1] = moving[-2], moving[1]
            beside, behind, its_speed = moving[0 if cosines[d] > 0 else 2 :], E[f, d, source], group[f, source]
            left, own, right, push = turned[d - 1], turned[d], turned[(d + 1) % headings], wind[d]
            for i in range(nx):
                travel = across * (beside[i] - moving[i + 1]) + along * (its_speed[i] * behind[i] - moving[i + 1])
                refraction = max(left[i], 0.0) - min(right[i], 0.0) - abs(own[i])
                out[i] = (here[i] * (1 + max(push[i] * wavenumber[i] - bar, 0.0)) + travel + refraction) * keep[i]


@threaded
def wave_step(E, sigma, k, group, bend, slope, stress, cosines, sines, dt, dx, new):
    for j in prange(E.shape[2]):
        wave_row(E, sigma, k, group, bend, slope, stress, cosines, sines, i64(j), dt, dx, new)


def wave_forecast(E, sigma, depth, u10, v10, steps, dt=45.0, dx=2000.0):
    theta, buffers = 2 * np.pi / E.shape[1] * (np.arange(E.shape[1]) + 0.5), (np.empty_like(E), np.empty_like(E))
    waves, stress = np.empty((3, len(sigma), *depth.shape)), np.sqrt(8e-4 + 6.5e-5 * np.hypot(u10, v10)) * [u10, v10]
    dispersion(sigma, depth, *waves)
    fixed = sigma, *waves, np.array(np.gradient(depth, dx)), stress, np.cos(theta), np.sin(theta)
    for step in range(steps):
        wave_step(E, *fixed, dt, dx, buffers[step % 2])
        E = buffers[step % 2]
    return 4 * np.sqrt(E.sum(axis=(0, 1))), E


@finite
def measure_bonds(x, starts, others, lo, hi, lengths, sums):
    """Adds each bond's length to both of its ends."""
    sums[:] = 0
    for p in range(u64(lo), u64(hi)):
        px, py, pz, total = x[p, 0], x[p, 1], x[p, 2], 0.0
        for b in range(starts[p], starts[p + u64(1)]):
            q = others[b]
            length = math.sqrt((x[q, 0] - px) ** 2 + (x[q, 1] - py) ** 2 + (x[q, 2] - pz) ** 2)
            lengths[b], total = length, total + length
            sums[q] += length
        sums[p] += total


@finite
def pull_bonds(x, starts, others, lo, hi, lengths, over_rest, pressure, stiffness, force):
    """The stiffness and the pressure of a bond are sums over its ends."""
    force[:] = 0
    for p in range(u64(lo), u64(hi)):
        px, py, pz, own, firm, fx, fy, fz = x[p, 0], x[p, 1], x[p, 2], pressure[p], stiffness[p], 0.0, 0.0, 0.0
        for b in range(starts[p], starts[p + u64(1)]):
            q = others[b]
            pull = (own + pressure[q] + (firm + stiffness[q]) * (lengths[b] * over_rest[b] - 1)) / lengths[b]
            dx, dy, dz = pull * (x[q, 0] - px), pull * (x[q, 1] - py), pull * (x[q, 2] - pz)
            fx, fy, fz = fx + dx, fy + dy, fz + dz
            force[q, 0], force[q, 1], force[q, 2] = force[q, 0] - dx, force[q, 1] - dy, force[q, 2] - dz
        force[p, 0], force[p, 1], force[p, 2] = force[p, 0] + fx, force[p, 1] + fy, force[p, 2] + fz


@threaded
def measure_all_bonds(x, starts, others, lengths, sums):
    for part in prange(len(sums)):
        lo, hi = share(part, len(sums), len(x))
        measure_bonds(x, starts, others, lo, hi, lengths, sums[part])


@threaded
def pull_all_bonds(x, starts, others, lengths, over_rest, pressure, stiffness, forces):
    for part in prange(len(forces)):
        lo, hi = share(part, len(forces), len(x))
        pull_bonds(x, starts, others, lo, hi, lengths, over_rest, pressure, stiffness, forces[part])


@serial
def add_scaled(out, factor, parts):
    for part in parts:
        for k in range(len(out)):
            out[k] += factor * part[k]


def peridynamic_solid(reference, velocity, i, j, steps, dt=0.15, bulk=1.0, shear=0.4):
    """The influence is the inverse of the length at rest, so both sums over a family are sums of lengths."""
    n, parts, x, v = len(reference), get_num_threads(), reference.copy(), velocity.copy()
    bonds = np.searchsorted(i, np.arange(n + 1)).astype(u64), j.astype(u32), np.empty(len(j))
    sums, forces = np.empty((parts, n)), np.empty((parts, n, 3))
    measure_all_bonds(x, *bonds, sums)
    over_rest, over_weight = 1 / bonds[2], 1 / sums.sum(axis=0)
    stiffness, modulus = 15 * shear * over_weight, (3 * bulk - 5 * shear) * over_weight
    for _ in range(steps):
        add_scaled(x.reshape(-1), dt, v.reshape(1, -1))
        measure_all_bonds(x, *bonds, sums)
        dilatation = 3 * (sums.sum(axis=0) * over_weight - 1)
        pull_all_bonds(x, *bonds, over_rest, modulus * dilatation, stiffness, forces)
        add_scaled(v.reshape(-1), dt, forces.reshape(parts, -1))
    return x - reference, v, dilatation


PAIRS = 32  # Of segments at a time. A pair is one complex signal, and vectors run across the pairs.


@finite
def load_segments(signal, first, window, places, out):
    """As columns, in the order that the transform wants. Those beyond the end are zero."""
    size = len(window)
    for lane in range(PAIRS):
        segment = signal[(first + lane) * (size // 2) :][:size]
        if len(segment) < size:
            out[:, lane] = 0
            continue
        total = 0.0
        for t in range(size):
            total += segment[t]
        for t in range(size):
            out[places[t], lane] = (segment[t] - total / size) * window[t]


@finite
def transform_columns(re, im, roots):
    span = 1
    while span < len(re):
        for start in range(0, len(re), 2 * span):
            for k in range(span):
                w, a, b = roots[k * (len(roots) // span)], start + k, start + k + span
                ar, ai, br, bi = re[a], im[a], re[b], im[b]
                for s in range(len(ar)):
                    xr, xi, tr, ti = ar[s], ai[s], w.real * br[s] - w.imag * bi[s], w.real * bi[s] + w.imag * br[s]
                    ar[s], ai[s], br[s], bi[s] = xr + tr, xi + ti, xr - tr, xi - ti
        span *= 2


@finite
def channel_bispectrum(signal, window, places, roots, coherence, bispectrum):
    """Only one triangle is summed. The powers of the pairs are a product of matrices."""
    size, top = len(window), len(coherence)
    count, re, im = (len(signal) - size) // (size // 2) + 1, np.empty((size, PAIRS)), np.empty((size, PAIRS))
    xr, xi, power = np.empty((2 * top, 2 * PAIRS)), np.empty((2 * top, 2 * PAIRS)), np.empty((2 * top, 2 * PAIRS))
    pairs, thirds = np.zeros((top, top)), np.zeros(2 * top)
    for first in range(0, count, 2 * PAIRS):
        load_segments(signal, first, window, places, re)
        load_segments(signal, first + PAIRS, window, places, im)
        transform_columns(re, im, roots)
        for f in range(2 * top):
            a, b, c, d = re[f + 1], im[f + 1], re[size - f - 1], im[size - f - 1]
            for s in range(len(a)):
                xr[f, s], xi[f, s] = 0.5 * (a[s] + c[s]), 0.5 * (b[s] - d[s])
            for s in range(len(a)):
                xr[f, s + PAIRS], xi[f, s + PAIRS] = 0.5 * (b[s] + d[s]), 0.5 * (c[s] - a[s])
            total = 0.0
            for s in range(xr.shape[1]):
                power[f, s] = square = xr[f, s] ** 2 + xi[f, s] ** 2
                total += square
            thirds[f] += total
        pairs += np.dot(power[:top], power[:top].T)
        for f in range(top):
            for g in range(f + 1):
                h, real, imag = f + g + 1, 0.0, 0.0
                for s in range(xr.shape[1]):
                    pr, pi = xr[f, s] * xr[g, s] - xi[f, s] * xi[g, s], xr[f, s] * xi[g, s] + xi[f, s] * xr[g, s]
                    real, imag = real + pr * xr[h, s] + pi * xi[h, s], imag + pi * xr[h, s] - pr * xi[h, s]
                bispectrum[f, g] += complex(real, imag)
    for f in range(top):
        for g in range(f + 1):
            z = bispectrum[f, g]
            coherence[f, g] = coherence[g, f] = (z.real**2 + z.imag**2) / (pairs[f, g] * thirds[f + g + 1])
            bispectrum[f, g] = bispectrum[g, f] = z * (1 / count)


@threaded
def all_bispectra(signals, window, places, roots, coherences, bispectra):
    for c in prange(len(signals)):
        channel_bispectrum(signals[c], window, places, roots, coherences[c], bispectra[c])


def bicoherence(signals, size=256):
    """The size is a power of two."""
    places = np.arange(size, dtype=u32).reshape((2,) * (size.bit_length() - 1)).T.ravel()
    roots, shape = np.exp(-2j * np.pi / size * np.arange(size // 2)), (len(signals), size // 4, size // 4)
    results = np.empty(shape), np.zeros(shape, complex)
    all_bispectra(signals, np.hanning(size), places, roots, *results)
    return results


@finite
def describe_counts(counts, weights, logs, both, out):
    """The weights are each pair's sum, sum of squares, squared difference and closeness."""
    levels, total, entropy = len(counts), 0.0, 0.0
    for i in range(levels):
        for j in range(levels):
            count = counts[i, j] + counts[j, i]
            both[u64(i * levels + j)], total, entropy = count, total + count, entropy + logs[count]
    mean, square = 0.5 * dot(both, weights[0]) / total, 0.5 * dot(both, weights[1]) / total
    contrast = dot(both, weights[2]) / total
    out[0], out[1], out[2] = dot(both, both) / total**2, contrast, dot(both, weights[3]) / total
    out[3], out[4] = 1 - 0.5 * contrast / (square - mean * mean), math.log2(total) - entropy / total


@finite
def texture_row(band, levels, weights, logs, out):
    """One pass counts all four directions. Beyond the tile's edge lies a spare level, which is never read."""
    tile, both, stride = len(band), np.empty(levels * levels), u64(levels + 1)
    grey, counts = np.full((tile + 1, tile + 2), levels, u8), np.empty((levels, 4, levels + 1), u32)
    flat = counts.reshape(-1)
    for t in range(len(out)):
        for y in range(tile):
            pixels = band[y, t * tile :]
            for x in range(tile):
                grey[y, x + 1] = u16(pixels[x] * levels) >> 8
        flat[:] = 0
        for y in range(tile):
            here, below = grey[y], grey[y + 1]
            for x in range(tile):
                at = u64(4) * stride * here[x + 1]
                flat[at + here[x + 2]] += 1
                flat[at + stride + below[x + 2]] += 1
                flat[at + u64(2) * stride + below[x + 1]] += 1
                flat[at + u64(3) * stride + below[x]] += 1
        for direction in range(4):
            describe_counts(counts[:, direction], weights, logs, both, out[t, direction])


@threaded
def texture_rows(image, tile, levels, weights, logs, out):
    for row in prange(len(out)):
        texture_row(image[i64(row) * tile :][:tile], levels, weights, logs, out[row])


def haralick_texture(image, tile=32, levels=16):
    """Counts are small integers, so a table holds their logarithms."""
    (i, j), counts = np.indices((levels, levels)).reshape(2, -1), np.arange(2 * tile * tile)
    weights = np.array([i + j, i * i + j * j, (i - j) ** 2, 1 / (1 + (i - j) ** 2)])
    out = np.empty((image.shape[0] // tile, image.shape[1] // tile, 4, 5))
    texture_rows(image, tile, levels, weights, counts * np.log2(np.maximum(counts, 1)), out)
    return out


@finite
def add_synapses(x, synapses, work, drive, load):
    """The sigmoids have a long loop of their own, whose short chains of operations overlap."""
    for i in range(len(x)):
        value = x[i]
        for j in range(len(drive)):
            work[i, j] = min(max(synapses[2, i, j] * (value - synapses[1, i, j]), f32(-20)), f32(20))
    flat, weights = work.reshape(-1), synapses[0].reshape(-1)
    for k in range(len(weights)):
        above, below = exp_fraction(flat[k])
        flat[k] = weights[k] * above / (above + below)
    for i in range(len(x)):
        for j in range(len(drive)):
            conductance = work[i, j]
            drive[j], load[j] = drive[j] + conductance * synapses[3, i, j], load[j] + conductance


@finite
def liquid_sequence(samples, gaps, sensory, recurrent, membrane, unfolds, b, states):
    (capacitance, leak, resting), units = (membrane[0], membrane[1], membrane[2]), membrane.shape[1]
    v, drive, load = np.zeros(units, f32), np.empty(units, f32), np.empty(units, f32)
    outer_drive, outer_load = np.empty(units, f32), np.empty(units, f32)
    work = np.empty((max(units, samples.shape[2]), units), f32)
    for t in range(len(samples)):
        rate = f32(unfolds) / gaps[t, b]
        for j in range(units):
            outer_drive[j], outer_load[j] = leak[j] * resting[j], leak[j] + rate * capacitance[j]
        add_synapses(samples[t, b], sensory, work, outer_drive, outer_load)
        for _ in range(unfolds):
            for j in range(units):
                drive[j], load[j] = outer_drive[j] + rate * capacitance[j] * v[j], outer_load[j]
            add_synapses(v, recurrent, work, drive, load)
            for j in range(units):
                v[j] = drive[j] / load[j]
        for j in range(units):
            states[t, b, j] = v[j]


@threaded
def liquid_sequences(samples, gaps, sensory, recurrent, membrane, unfolds, states):
    for b in prange(samples.shape[1]):
        liquid_sequence(samples, gaps, sensory, recurrent, membrane, unfolds, i64(b), states)


def liquid_time_constants(samples, gaps, sensory, recurrent, membrane, unfolds=6):
    states = np.empty((*gaps.shape, membrane.shape[1]), f32)
    liquid_sequences(samples, gaps, sensory, recurrent, membrane, unfolds, states)
    return states


@inlined
def bus_current(indptr, indices, admittance, V, bus, re, im):
    """Two entries to a pass. Returns the bus's own admittance."""
    own, end = 0j, indptr[bus + 1]
    for t in range(len(re)):
        re[t] = im[t] = 0.0
    for at in range(indptr[bus], end, 2):
        second = min(at + 1, end - 1)
        p, q, y, z = u64(indices[at]), u64(indices[second]), admittance[at], admittance[second] if second > at else 0j
        own = y if p == bus else z if q == bus else own
        for t in range(len(re)):
            a, b, c, d = V[p, 0, t], V[p, 1, t], V[q, 0, t], V[q, 1, t]
            re[t] += y.real * a - y.imag * b + z.real * c - z.imag * d
            im[t] += y.real * b + y.imag * a + z.real * d + z.imag * c
    return own


@finite
def flow_periods(indptr, indices, admittance, power, volts, iterations, relaxation, lo, hi, out, losses):
    """Periods do not depend on each other, so a thread takes its own to the end. A load has zero for its volts."""
    n, width = len(power), hi - lo
    V, new, S = np.empty((n, 2, width)), np.empty((n, 2, width)), np.empty((n, 2, width))
    re, im = np.empty(width), np.empty(width)
    for bus in range(n):
        for t, value in enumerate(power[bus, lo:hi]):
            V[bus, 0, t], V[bus, 1, t], S[bus, 0, t], S[bus, 1, t] = volts[bus] or 1.0, 0.0, value.real, value.imag
    new[0] = V[0]
    for _ in range(iterations):
        for bus in range(1, n):
            own, held = bus_current(indptr, indices, admittance, V, bus, re, im), volts[bus]
            step = own.conjugate() * (relaxation / (own.real**2 + own.imag**2))
            if held:
                for t in range(width):
                    a, b = V[bus, 0, t], V[bus, 1, t]
                    short = (S[bus, 0, t] - a * re[t] - b * im[t]) / (held * held)
                    x, y = a + short * (step.real * a - step.imag * b), b + short * (step.real * b + step.imag * a)
                    scale = held / math.sqrt(x * x + y * y)
                    new[bus, 0, t], new[bus, 1, t] = scale * x, scale * y
            else:
                for t in range(width):
                    a, b, p, q = V[bus, 0, t], V[bus, 1, t], S[bus, 0, t], S[bus, 1, t]
                    inverse = 1 / (a * a + b * b)
                    x, y = (p * a + q * b) * inverse - re[t], (p * b - q * a) * inverse - im[t]
                    new[bus, 0, t] = a + step.real * x - step.imag * y
                    new[bus, 1, t] = b + step.real * y + step.imag * x
        V, new = new, V
    total = np.zeros(width)
    for bus in range(n):
        bus_current(indptr, indices, admittance, V, bus, re, im)
        row = out[bus, lo:hi]
        for t in range(width):
            total[t] += V[bus, 0, t] * re[t] + V[bus, 1, t] * im[t]
            row[t] = complex(V[bus, 0, t], V[bus, 1, t])
    losses[lo:hi] = total


@threaded
def flow_all_periods(indptr, indices, admittance, power, volts, iterations, relaxation, parts, out, losses):
    for part in prange(parts):
        lo, hi = share(part, parts, len(losses))
        flow_periods(indptr, indices, admittance, power, volts, iterations, relaxation, lo, hi, out, losses)


def load_flow(indptr, indices, admittance, power, generators, setpoints, iterations, relaxation=0.9):
    volts, results = np.zeros(len(power)), (np.empty_like(power), np.empty(power.shape[1]))
    volts[generators] = setpoints
    flow_all_periods(indptr, indices, admittance, power, volts, iterations, relaxation, get_num_threads(), *results)
    return results


LANES = 16  # Pairs of strings side by side, so that the recurrence along a row reaches back by whole vectors.


@finite
def extend_subsequences(match, shorter, decay, run, row):
    for k in range(len(match)):
        along = decay * run[k] + match[k] * shorter[k]
        run[k + LANES], row[k + LANES] = along, decay * row[k + LANES] + along


@finite
def kernel_block(strings, first, second, order, decay, K):
    """Keeps one row of the table for each length, and updates the longest first."""
    length = strings.shape[1]
    ours, theirs = np.zeros((length, LANES), u8), np.zeros((length, LANES), u8)
    for lane in range(len(first)):
        for i in range(length):
            ours[i, lane], theirs[i, lane] = strings[first[lane], i], strings[second[lane], i]
    rows, run = np.zeros((order, (length + 1) * LANES)), np.zeros((length + 1) * LANES)
    match, total, letters = np.empty(length * LANES), np.zeros(length * LANES), np.empty(length * LANES, u8)
    rows[0], other, longest = 1.0, theirs.reshape(-1), rows[-1]
    for i in range(length):
        wide, low, high = letters.view(u64), ours[i].view(u64)[0], ours[i].view(u64)[1]
        for j in range(length):
            wide[2 * j], wide[2 * j + 1] = low, high
        for k in range(len(match)):
            match[k] = same = 1.0 if letters[k] == other[k] else 0.0
            total[k] += same * longest[k]
        for level in range(order - 1, 0, -1):
            extend_subsequences(match, rows[level - 1], decay, run, rows[level])
    for lane in range(len(first)):
        K[first[lane], second[lane]] = K[second[lane], first[lane]] = total[lane::LANES].sum()


@threaded
def kernel_blocks(strings, first, second, order, decay, K):
    for block in prange(-(-len(first) // LANES)):
        lo = i64(block) * LANES
        kernel_block(strings, first[lo : lo + LANES], second[lo : lo + LANES], order, decay, K)


def subsequence_kernel(strings, order, decay=0.7):
    """The decay of the letters that match cancels in the normalisation."""
    K = np.empty((len(strings), len(strings)))
    kernel_blocks(strings, *np.triu_indices(len(strings)), order, decay, K)
    norms = np.sqrt(np.diag(K))
    return K / np.outer(norms, norms)


@inlined
def unpack_posit(p):
    """A conversion to float counts the leading zeros, and vectorises."""
    body = i32(abs(i32(p)) << 1 & 0xFFFF)
    ones = body >= 0x8000
    run = i32(142 - (f32(i32((body ^ 0xFFFF if ones else body) | 1)).view(i32) >> 23))
    rest = u32(u32(body) << u32(run & 15))
    return i32(4 * i32(run - 1 if ones else -run) + i32(rest >> 13 & 3)), i32(rest >> 2 & 0x7FF | 0x800)


@serial
def posit_products(a, b, out):
    """Stays within 32 bits: a shift with the sign makes the regime, and what it would lose is one sticky bit."""
    for n in range(len(out)):
        p, q = a[n], b[n]
        (scale_a, significand_a), (scale_b, significand_b) = unpack_posit(p), unpack_posit(q)
        product = i32(significand_a * significand_b)
        carry = i32(product >> 23)
        scale = min(max(i32(scale_a + scale_b + carry), i32(-56)), i32(56))
        tail = u32((scale & 3) << 28 | (product << 5 if carry else product << 6) & 0xFFFFFFF)
        shift = u32((scale ^ scale >> 31) >> 2 & 15)
        lead = u32(u32(tail | 0x40000000) >> shift)
        word = u32(lead ^ u32(u32(0xC0000000) >> shift) ^ u32(~u32(u32(0xFFFFFFFF) >> shift)) if scale >= 0 else lead)
        word = u32(word | u32(tail & 0xFFFF != 0))
        size = i32(u32(word + 0xFFFF + (word >> 17 & 1)) >> 17)
        signed = i32(0 if (p == 0) | (q == 0) else -size if (p ^ q) < 0 else size)
        out[n] = -0x8000 if (p == -0x8000) | (q == -0x8000) else signed


@threaded
def all_posit_products(a, b, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(out))
        posit_products(a[lo:hi], b[lo:hi], out[lo:hi])


def multiply_posits(a, b):
    out = np.empty_like(a)
    all_posit_products(a, b, get_num_threads(), out)
    return out
