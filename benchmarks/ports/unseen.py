"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.ports.common import (
    DOUBLES,
    SINGLES,
    aligned_empty,
    aligned_zeros,
    decay,
    exp_fraction,
    f32,
    finite,
    horner,
    i32,
    i64,
    leaf,
    logarithm,
    ordered,
    round_up,
    share,
    sine_and_cosine,
    thread_pools,
    threaded,
    u64,
    unrolled,
    weighted_rows,
)
from benchmarks.unseen import BRANCH, JUMP, LOAD, REGISTER, RETURN, STORE, UPPER

u8, u32 = np.uint8, np.uint32


@leaf
def mix_vectors(weights, columns, pull):
    """The vectors stand in columns, padded with zeros to a multiple of eight rows."""
    for i in range(len(weights)):
        row, squares = weights[i], 0.0
        for k in range(0, len(pull), 8):
            block = columns[k : k + 8]
            a = b = c = d = e = f = g = h = 0.0
            for j in range(len(row)):
                w = row[j]
                a, b, c, d = a + w * block[0, j], b + w * block[1, j], c + w * block[2, j], d + w * block[3, j]
                e, f, g, h = e + w * block[4, j], f + w * block[5, j], g + w * block[6, j], h + w * block[7, j]
            pull[k], pull[k + 1], pull[k + 2], pull[k + 3] = a, b, c, d
            pull[k + 4], pull[k + 5], pull[k + 6], pull[k + 7] = e, f, g, h
        for k in range(len(pull)):
            squares += pull[k] ** 2
        scale = -1 / math.sqrt(squares)
        for k in range(len(pull)):
            columns[k, i] = scale * pull[k]


@threaded
def quadratic_forms(weights, vectors, parts):
    """The diagonal of `vectors.T @ weights @ vectors`."""
    forms = np.zeros((parts, vectors.shape[1]))
    for part in prange(parts):
        lo, hi = share(part, parts, len(weights))
        product, own, total = np.dot(weights[lo:hi], vectors), vectors[lo:hi], forms[part]
        for i in range(hi - lo):
            for k in range(len(total)):
                total[k] += own[i, k] * product[i, k]
    return forms


def semidefinite_cut(weights, vectors, planes, sweeps=10):
    (n, rank), total, relaxed, parts = vectors.shape, weights.sum(), np.empty(sweeps), get_num_threads()
    columns = aligned_zeros(((rank + 7) // 8 * 8, (n + 7) // 8 * 8))
    columns[:rank, :n], pull = vectors.T, np.empty(len(columns))
    with thread_pools().limit(limits=1, user_api="blas"):
        for sweep in range(sweeps):
            mix_vectors(weights, columns, pull)
            vectors[:] = columns[:rank, :n].T
            relaxed[sweep] = (total - quadratic_forms(weights, vectors, parts).sum()) / 4
        sides = np.sign(vectors @ planes)
        cuts = (total - quadratic_forms(weights, sides, parts).sum(axis=0)) / 4
    return relaxed, cuts, sides[:, np.argmax(cuts)] > 0


@unrolled
def advance_spinor(own, other, i, sign, barrier, absorption, gate, mass, dt):
    """One row of a component, whose real and imaginary rows start at column eight, between ghosts.

    `sign` points to the neighbours. Returns the probability in the row's second half.
    """
    ny, nx = barrier.shape
    beyond = 0 if i + sign == ny else ny - 1 if i + sign < 0 else i + sign
    re, im, height, total = own[i, 0, 8:], own[i, 1, 8:], barrier[i], 0.0
    here_re, here_im, far_re, far_im = other[i, 0, 8:], other[i, 1, 8:], other[beyond, 0, 8:], other[beyond, 1, 8:]
    side_re, side_im = other[i, 0, 8 + sign :], other[i, 1, 8 + sign :]
    for j in range(nx):
        a, b, p, q = dt / 2 * absorption[j], dt / 2 * (height[j] * gate + sign * mass), re[j], im[j]
        x = (1 - a) * p + b * q - dt * (sign * (side_re[j] - here_re[j]) + far_im[j] - here_im[j])
        y = (1 - a) * q - b * p - dt * (sign * (side_im[j] - here_im[j]) - far_re[j] + here_re[j])
        scale = 1 / ((1 + a) ** 2 + b * b)
        re[j], im[j] = (x * (1 + a) + y * b) * scale, (y * (1 + a) - x * b) * scale
    own[i, 0, 7], own[i, 1, 7], re[nx], im[nx] = re[nx - 1], im[nx - 1], re[0], im[0]
    re, im = re[nx // 2 : nx], im[nx // 2 : nx]
    for j in range(len(re)):
        total += re[j] ** 2 + im[j] ** 2
    return total


@leaf
def advance_sheet(lo, hi, u, v, barrier, absorption, gate, mass, dt):
    """Leaves out the first row of `v`, which the band before still reads."""
    total = 0.0
    for i in range(lo, hi):
        total += advance_spinor(u, v, i, 1, barrier, absorption, gate, mass, dt)
        if i > lo:
            total += advance_spinor(v, u, i, -1, barrier, absorption, gate, mass, dt)
    return total


@threaded
def tunnel(upper, lower, u, v, barrier, absorption, steps, dt, mass, ripple, frequency, parts):
    (ny, nx), passed, current = barrier.shape, np.empty(steps), np.empty(barrier.shape)
    for i in prange(ny):
        for j in range(nx):
            u[i, 0, j + 8], u[i, 1, j + 8] = upper[i, j].real, upper[i, j].imag
            v[i, 0, j + 8], v[i, 1, j + 8] = lower[i, j].real, lower[i, j].imag
        v[i, 0, nx + 8], v[i, 1, nx + 8] = v[i, 0, 8], v[i, 1, 8]
    for step in range(steps):
        gate, total, seams = 1 + ripple * math.sin(frequency * step * dt), 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            total += advance_sheet(lo, hi, u, v, barrier, absorption, gate, mass, dt)
        for each in range(parts):
            seams += advance_spinor(v, u, share(each, parts, ny)[0], -1, barrier, absorption, gate, mass, dt)
        passed[step] = total + seams
    for i in prange(ny):
        for j in range(nx):
            a, b, c, d = u[i, 0, j + 8], u[i, 1, j + 8], v[i, 0, j + 8], v[i, 1, j + 8]
            upper[i, j], lower[i, j], current[i, j] = complex(a, b), complex(c, d), 2 * (a * c + b * d)
    return passed, current


def klein_tunnelling(u, v, barrier, absorption, steps, dt=0.5, mass=0.05, ripple=0.3, frequency=0.1):
    halves, parts = aligned_empty((2, len(u), 2, u.shape[1] // 8 * 8 + 16)), min(get_num_threads(), len(u))
    return tunnel(u, v, *halves, barrier, absorption, steps, dt, mass, ripple, frequency, parts)


@unrolled
def blend_row(i, t, late, tagged, water, u, v, out):
    """Each layer's store, tagged fraction and two transports. They start at column eight, between ghosts."""
    nx, early = tagged.shape[2], 1 - late
    for layer in range(2):
        rows, own, before, after = out[layer], tagged[layer, i], water[t, layer, i], water[t + 1, layer, i]
        store, fraction, zonal, meridional = rows[0, 8:], rows[1, 8:], rows[2, 8:], rows[3, 8:]
        for j in range(nx):
            store[j] = value = early * before[j] + late * after[j]
            fraction[j] = own[j] / value
        a, b, c, d = u[t, layer, i], u[t + 1, layer, i], v[t, layer, i], v[t + 1, layer, i]
        for j in range(nx):
            value = store[j]
            zonal[j], meridional[j] = (early * a[j] + late * b[j]) * value, (early * c[j] + late * d[j]) * value
        rows[1, 7], rows[2, 7], fraction[nx], zonal[nx] = fraction[nx - 1], zonal[nx - 1], fraction[0], zonal[0]


@unrolled
def converge_row(below, here, above, faces, before, after, rate, residual, gain):
    """`faces` has half the lengths of the side, south and north faces, over the area."""
    side, lower, upper = faces[0], faces[1], faces[2]
    for j in range(len(before)):
        k, own = j + 8, here[1, j + 8]
        west, east = side * (here[2, k - 1] + here[2, k]), side * (here[2, k] + here[2, k + 1])
        south, north = lower * (below[3, k] + here[3, k]), upper * (here[3, k] + above[3, k])
        left, right, down, up = here[1, k - 1], here[1, k + 1], below[1, k], above[1, k]
        zonal = west * (left if west > 0 else own) - east * (own if east > 0 else right)
        residual[j] = (after[j] - before[j]) * rate - (west - east + south - north)
        gain[j] = zonal + south * (down if south > 0 else own) - north * (own if north > 0 else up)


@leaf
def track_moisture(lo, hi, t, late, old, new, fields, faces, dt, rate, mixing, recycled, ring, work):
    (water, u, v, rain, evaporation, source), (ny, nx) = fields, recycled.shape
    for ahead in range(lo - 1, hi + 1):
        blend_row(min(max(ahead, 0), ny - 1), t, late, old, water, u, v, ring[(ahead + 1) % 3])
        i = ahead - 1
        if i < lo:
            continue
        below, here, above = ring[i % 3], ring[(i + 1) % 3], ring[(i + 2) % 3]
        for k in range(2):
            before, after = water[t, k, i], water[t + 1, k, i]
            converge_row(below[k], here[k], above[k], faces[i], before, after, rate, work[k], work[2 + k])
        falling, rising, region, fallen, low, high = (
            rain[t, i],
            evaporation[t, i],
            source[i],
            recycled[i],
            work[2],
            work[3],
        )
        for j in range(nx):
            a, b, p, q = here[0, 0, j + 8], here[1, 0, j + 8], here[0, 1, j + 8], here[1, 1, j + 8]
            scale = 1 / (a + b)
            first, second = falling[j] * a * scale, falling[j] * b * scale
            residual = work[0, j] + first - rising[j]
            sinking = residual - a * scale * (residual + work[1, j] + second)
            exchange = sinking * (q if sinking > 0 else p) + mixing * abs(sinking) * (q - p)
            low[j] += exchange + rising[j] * region[j] - first * p
            high[j] -= exchange + second * q
            fallen[j] += dt * (first * p + second * q)
        for k in range(2):
            given, out, gain, store = old[k, i], new[k, i], work[2 + k], here[k, 0, 8:]
            for j in range(nx):
                out[j] = min(max(given[j] + dt * gain[j], 0.0), store[j])


@threaded
def recycle(both, water, u, v, rain, evaporation, source, faces, substeps, interval, mixing, recycled, rings, work):
    parts, dt = len(work), interval / substeps
    for step in range(len(rain) * substeps):
        t, late, old, new = step // substeps, (step % substeps + 0.5) / substeps, both[step & 1], both[1 - (step & 1)]
        for part in prange(parts):
            lo, hi = share(part, parts, len(source))
            fields, ring = (water, u, v, rain, evaporation, source), rings[part]
            track_moisture(
                lo, hi, t, late, old, new, fields, faces, dt, 1 / interval, mixing, recycled, ring, work[part]
            )


def moisture_recycling(tagged, water, u, v, rain, evaporation, source, lat, substeps, interval=10_800.0, mixing=3.0):
    (ny, nx), parts = source.shape, get_num_threads()
    dy, dx, wide = 6.371e6 * (lat[1] - lat[0]), 6.371e6 * 2 * np.pi / nx, nx // 8 * 8 + 16
    width = np.concatenate([[0], dx * np.cos((lat[1:] + lat[:-1]) / 2), [0]])
    faces = np.column_stack([np.full(ny, dy), width[:-1], width[1:]]) / (2 * dx * dy * np.cos(lat)[:, None])
    both, recycled = aligned_empty((2, 2, ny, nx)), aligned_zeros((ny, nx))
    both[0], scratch = tagged, (aligned_empty((parts, 3, 2, 4, wide)), aligned_empty((parts, 4, wide)))
    recycle(both, water, u, v, rain, evaporation, source, faces, substeps, interval, mixing, recycled, *scratch)
    tagged[:] = both[len(rain) * substeps & 1]
    return recycled


@leaf
def radiate(lo, hi, n, place, outflow, surge, felt):
    """`felt` gets the pressure, the flow and the push. The padding has no strength."""
    x, y, z = place[0], place[1], place[2]
    for i in range(lo, hi):
        radiated = u = v = w = a = b = c = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[i] - x[j], y[i] - y[j], z[i] - z[j]
            inverse = 1 / math.sqrt(max(dx * dx + dy * dy + dz * dz, 1e-100)) * ((j != i) & (j < n))
            flow, push = outflow[j] * inverse**3, surge[j] * inverse**3
            radiated += surge[j] * inverse
            u, v, w, a, b, c = u + flow * dx, v + flow * dy, w + flow * dz, a + push * dx, b + push * dy, c + push * dz
        felt[0, i], felt[1, i], felt[2, i], felt[3, i], felt[4, i], felt[5, i], felt[6, i] = radiated, u, v, w, a, b, c


@leaf
def pulsate(rest, state, felt, angle, dt, drive, wavenumber, viscosity, tension):
    radius, rate, outflow, surge, drag, volume = state[6], state[7], state[8], state[9], state[10], 0.0
    for i in range(len(rest)):
        sine, cosine = sine_and_cosine(angle - wavenumber * state[0, i])
        gas = (1 + 2 * tension / rest[i]) * decay(4.2 * logarithm(rest[i] / radius[i]))
        felt[0, i] = gas - 1 - drive * sine - felt[0, i]
        felt[4, i] += drive * wavenumber * cosine
    for i in range(len(rest)):
        size, speed = radius[i], rate[i]
        acceleration = (felt[0, i] - (2 * tension + 4 * viscosity * speed) / size - 1.5 * speed**2) / size
        surge[i], drag[i] = size**2 * acceleration + 2 * size * speed**2, (3 * speed + 18 * viscosity / size) / size
        rate[i] = speed = speed + dt * acceleration
        radius[i] = size = size + dt * speed
        outflow[i] = size**2 * speed
        volume += size**3
    for k in range(3):
        place, velocity, flow, push = state[k], state[3 + k], felt[1 + k], felt[4 + k]
        for i in range(len(rest)):
            velocity[i] += dt * (3 * push[i] - drag[i] * (velocity[i] - flow[i]))
            place[i] += dt * velocity[i]
    return 4 / 3 * math.pi * volume


@threaded
def drive_bubbles(rest, state, felt, steps, dt, drive, pitch, wavenumber, viscosity, tension, parts):
    volume = np.empty(steps)
    for step in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, len(rest))
            radiate(lo, hi, len(rest), state, state[8], state[9], felt)
        volume[step] = pulsate(rest, state, felt, pitch * step * dt, dt, drive, wavenumber, viscosity, tension)
    return volume


def bubble_cloud(position, rest, steps, dt=0.08, drive=0.3, pitch=1.4, wavenumber=2e-3, viscosity=0.02, tension=0.1):
    n, settings = len(rest), (steps, dt, drive, pitch, wavenumber, viscosity, tension, get_num_threads())
    state = aligned_zeros((18, (n + 15) // 16 * 16))
    state[:3, :n], state[6, :n] = position.T, rest
    volume = drive_bubbles(rest, state[:11], state[11:], *settings)
    position[:] = state[:3, :n].T
    return state[6, :n].copy(), state[3:6, :n].T.copy(), volume


ARCSINE_SERIES = tuple(math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(17, -1, -1))
EVEN_ARCSINE, ODD_ARCSINE = ARCSINE_SERIES[1::2], ARCSINE_SERIES[::2]


@unrolled
def arccosine(x):
    """Unlike a call to libm, this vectorises."""
    wide = abs(x) > 0.5
    root = math.sqrt((1 - abs(x)) / 2)
    r = root if wide else x
    s = r * r
    angle = r * (horner(EVEN_ARCSINE, s * s) + s * horner(ODD_ARCSINE, s * s))
    return (2 * angle if x > 0 else math.pi - 2 * angle) if wide else math.pi / 2 - angle


@leaf
def demodulate(lo, hi, windows, kernels, hop, floor, work, out):
    """Two frames are filtered at a time, for every band. `windows[k]` is the speech from sample `k` on."""
    band, own, differenced, frequency, weight = work[0], work[1], work[2], work[3], work[4]
    for first in range(lo, hi, 2):
        count = min(2, hi - first)
        for k in range(len(kernels)):
            for at in range(0, count * hop + 6, DOUBLES):
                weighted_rows(band[at:], kernels[k], windows[:, first * hop + at :])
            for j in range(round_up(count * hop + 2, 32)):
                a, b, c, d, e = band[j], band[j + 1], band[j + 2], band[j + 3], band[j + 4]
                own[j], differenced[j] = c * c - b * d, (d - b) ** 2 - (c - a) * (e - c)
            for j in range(count * hop):
                p = max(0.25 * (own[j] + own[j + 2]) + 0.5 * own[j + 1], floor)
                q = max(0.25 * (differenced[j] + differenced[j + 2]) + 0.5 * differenced[j + 1], floor)
                frequency[j], weight[j] = min(max(1 - q / (2 * p), -0.99), 0.99), 4 * p * p / q
            for j in range(count * hop):
                frequency[j] = arccosine(frequency[j]) / 2
            for frame in range(count):
                f, w, total, moment, squares = frequency[frame * hop :], weight[frame * hop :], 0.0, 0.0, 0.0
                for j in range(hop):
                    total, moment = total + w[j], moment + w[j] * f[j]
                mean, at = moment / total, first + frame
                for j in range(hop):
                    squares += w[j] * (f[j] - mean) ** 2
                out[0, k, at], out[1, k, at], out[2, k, at] = mean, math.sqrt(squares / total), total / hop


@threaded
def demodulate_all(windows, kernels, hop, floor, work, out):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), out.shape[2])
        demodulate(lo, hi, windows, kernels, hop, floor, work[part], out)


def pyknogram(speech, centres, hop=160, reach=32, sharpness=0.08, floor=1e-4):
    lags = np.arange(reach, -reach - 1, -1)
    envelope = np.exp(-((sharpness * lags) ** 2))
    kernels = 2 * envelope * np.cos(centres[:, None] * lags) / envelope.sum()
    windows = sliding_window_view(np.concatenate([speech, np.zeros(DOUBLES)]), len(lags)).T
    out = np.empty((3, len(centres), (len(speech) - 2 * reach - 6) // hop))
    demodulate_all(windows, kernels, hop, floor, aligned_zeros((get_num_threads(), 5, hop // 4 * 8 + 88)), out)
    return out[0], out[1], out[2]


AROUND = tuple((i, j) for i in range(3) for j in range(3) if (i, j) != (1, 1))


@leaf
def compare_colours(i, colour, width, out):
    for k in range(8):
        (down, across), alike, here = AROUND[k], out[k], colour[i + 1]
        red, green, blue = colour[i + down, 0, across:], colour[i + down, 1, across:], colour[i + down, 2, across:]
        for j in range(width):
            squares = (
                (here[0, j + 1] - red[j]) ** 2 + (here[1, j + 1] - green[j]) ** 2 + (here[2, j + 1] - blue[j]) ** 2
            )
            alike[j] = 1 - math.sqrt(squares) * (1 / math.sqrt(3))


@unrolled
def contest(strength, label, attack, other):
    """A mask keeps the load of `other` out of a branch."""
    return max(strength, attack), u8(label ^ (label ^ other) & u8(-i32(attack > strength)))


@leaf
def attack_rows(lo, hi, width, likeness, strength, labels, new_strength, new_labels):
    changes = 0
    for i in range(lo, hi):
        alike, a, b, c = likeness[i], strength[i], strength[i + 1], strength[i + 2]
        p, q, r, out, named = labels[i], labels[i + 1], labels[i + 2], new_strength[i + 1], new_labels[i + 1]
        for j in range(width):
            best, label = contest(b[j + 1], q[j + 1], alike[0, j] * a[j], p[j])
            best, label = contest(best, label, alike[1, j] * a[j + 1], p[j + 1])
            best, label = contest(best, label, alike[2, j] * a[j + 2], p[j + 2])
            out[j + 1], named[j + 1] = contest(best, label, alike[3, j] * b[j], q[j])
        for j in range(width):
            best, label = contest(out[j + 1], named[j + 1], alike[4, j] * b[j + 2], q[j + 2])
            best, label = contest(best, label, alike[5, j] * c[j], r[j])
            best, label = contest(best, label, alike[6, j] * c[j + 1], r[j + 1])
            out[j + 1], named[j + 1] = contest(best, label, alike[7, j] * c[j + 2], r[j + 2])
        for j in range(width):
            changes += named[j + 1] != q[j + 1]
    return changes


@threaded
def grow_regions(image, marks, colour, likeness, strength, labels, rounds, parts):
    (height, width), changes = marks.shape, np.empty(rounds, i64)
    for i in prange(height + 2):
        row = image[min(max(i64(i) - 1, 0), height - 1)]
        for c in range(3):
            for j in range(width):
                colour[i, c, j + 1] = row[j, c] / 255
            colour[i, c, 0], colour[i, c, width + 1] = colour[i, c, 1], colour[i, c, width]
    for i in prange(height):
        compare_colours(i64(i), colour, width, likeness[i])
        for j in range(width):
            labels[0, i + 1, j + 1], strength[0, i + 1, j + 1] = marks[i, j], marks[i, j] > 0
    for turn in range(rounds):
        old, new, total = turn & 1, 1 - (turn & 1), 0
        for part in prange(parts):
            lo, hi = share(part, parts, height)
            total += attack_rows(lo, hi, width, likeness, strength[old], labels[old], strength[new], labels[new])
        changes[turn] = total
    return changes


def grow_cut(image, marks, rounds=20):
    height, width = marks.shape
    colour, likeness = np.empty((height + 2, 3, width + 2)), aligned_empty((height, 8, (width + 7) // 8 * 8))
    strength, labels = np.zeros((2, height + 2, width + 2)), np.zeros((2, height + 2, width + 2), u8)
    changes = grow_regions(image, marks, colour, likeness, strength, labels, rounds, get_num_threads())
    return labels[rounds & 1, 1:-1, 1:-1].copy(), strength[rounds & 1, 1:-1, 1:-1].copy(), changes


@leaf
def fire(states, out):
    for d in range(len(states)):
        for p in range(SINGLES):
            top, bottom = exp_fraction(min(max(f32(2) * states[d, p], f32(-18)), f32(18)))
            out[d, p] = (top - bottom) / (top + bottom)


@leaf
def predict(firing, transposed, bias, out):
    for d in range(len(out)):
        row, offset = out[d], bias[d]
        weighted_rows(row, transposed[d], firing)
        for p in range(SINGLES):
            row[p] += offset


@leaf
def subtract_from(states, predictions, errors):
    for d in range(len(states)):
        for p in range(SINGLES):
            errors[d, p] = states[d, p] - predictions[d, p]


@leaf
def relax_samples(states, firing, errors, work, weights, transposed, biases, steps, rate):
    """The samples lie side by side. `work` keeps the prediction from the inputs, which never changes."""
    depth, first, scratch = len(weights), work[0], work[1]
    for k in range(depth - 1):
        fire(states[k], firing[k])
        predict(firing[k], transposed[k], biases[k], states[k + 1])
    fire(states[0], firing[0])
    predict(firing[0], transposed[0], biases[0], first)
    for step in range(steps + 1):
        subtract_from(states[1], first, errors[0])
        for k in range(1, depth):
            fire(states[k], firing[k])
            predict(firing[k], transposed[k], biases[k], scratch)
            subtract_from(states[k + 1], scratch, errors[k])
        for k in range(1, depth if step < steps else 0):
            for d in range(len(first)):
                row, active, own, back = states[k, d], firing[k, d], errors[k - 1, d], scratch[0]
                weighted_rows(back, weights[k, d], errors[k])
                for p in range(SINGLES):
                    row[p] += rate * ((f32(1) - active[p] * active[p]) * back[p] - own[p])


@finite
def learn_samples(inputs, targets, weights, transposed, biases, steps, rate, hebbian, drift, energy):
    depth, width = biases.shape
    store = aligned_empty((3 * depth + 3, width, SINGLES), f32)
    states, firing, errors, work = store[: depth + 1], store[depth + 1 :], store[2 * depth + 1 :], store[-2:]
    store[:] = 0
    for top in range(0, len(inputs), SINGLES):
        count, given, wanted, out = min(SINGLES, len(inputs) - top), inputs[top:], targets[top:], energy[top:]
        for d in range(width):
            for p in range(count):
                states[0, d, p], states[depth, d, p] = given[p, d], wanted[p, d]
        relax_samples(states, firing, errors, work, weights, transposed, biases, steps, rate)
        for k in range(depth):
            errors[k, :, count:] = 0
            hebbian[k] += np.dot(firing[k], errors[k].T)
            for d in range(width):
                row, total = errors[k, d], f32(0)
                for p in range(count):
                    total += row[p]
                    out[p] += f32(0.5) * row[p] * row[p]
                drift[k, d] += total


@threaded
def learn_all(inputs, targets, weights, transposed, biases, steps, rate, hebbian, drift, energy):
    for part in prange(len(drift)):
        lo, hi = share(part, len(drift), len(inputs))
        given, wanted, out = inputs[lo:hi], targets[lo:hi], energy[lo:hi]
        learn_samples(given, wanted, weights, transposed, biases, steps, rate, hebbian[part], drift[part], out)


def predictive_coding(inputs, targets, weights, biases, steps=16, rate=0.2):
    n, parts, transposed = len(inputs), get_num_threads(), weights.swapaxes(1, 2).copy()
    hebbian, drift = np.zeros((parts, *weights.shape), f32), np.zeros((parts, *biases.shape), f32)
    energy = np.zeros(n, f32)
    with thread_pools().limit(limits=1, user_api="blas"):
        learn_all(inputs, targets, weights, transposed, biases, steps, f32(rate), hebbian, drift, energy)
    return hebbian.sum(axis=0) / n, drift.sum(axis=0) / n, energy


@ordered
def flood_edges(tails, heads, colour, flooded):
    for e in range(len(tails)):
        head, offer = u64(heads[e]), colour[u64(tails[e])]
        flooded[head] ^= (flooded[head] ^ offer) & -i64(offer > flooded[head])


@leaf
def merge_floods(lo, hi, floods, colour):
    """Leaves the greatest offers in `colour`. Returns whether any is new."""
    own, changed = colour[lo:hi], 0
    for part in range(len(floods)):
        offers = floods[part, lo:hi]
        for k in range(len(own)):
            best = max(own[k], offers[k])
            changed |= best ^ own[k]
            own[k] = best
    return changed != 0


@ordered
def keep_inside(tails, heads, colour, kept_tails, kept_heads):
    kept = u64(0)
    for e in range(len(tails)):
        tail, head = tails[e], heads[e]
        kept_tails[kept], kept_heads[kept] = tail, head
        kept += u64(colour[u64(tail)] == colour[u64(head)])
    return i64(kept)


@ordered
def find_claims(tails, heads, claimed, found):
    count = u64(0)
    for e in range(len(tails)):
        found[count] = tail = tails[e]
        count += u64(claimed[u64(heads[e])] > claimed[u64(tail)])
    return i64(count)


@ordered
def keep_unclaimed(tails, heads, claimed):
    kept = u64(0)
    for e in range(len(tails)):
        tail, head = tails[e], heads[e]
        tails[kept], heads[kept] = tail, head
        kept += u64(claimed[u64(tail)] | claimed[u64(head)] == 0)
    return i64(kept)


@threaded
def colour_components(tails, heads, n, edges, counts):
    """Each thread keeps its own share of the edges, and its own offers of colours."""
    parts, component, colour, claimed = len(counts), np.arange(n), np.empty(n, i64), np.empty(n, u8)
    floods, finds, left, fresh = np.empty((parts, n), i64), np.empty(parts, i64), len(tails), True
    while left:
        for k in prange(n):
            colour[k] = k
        for part in prange(parts):
            floods[part, :] = 0
        changed = 1
        while changed:
            for part in prange(parts):
                lo, m = share(part, parts, len(tails))[0], counts[part]
                a, b = (tails[lo:], heads[lo:]) if fresh else (edges[part, 0], edges[part, 1])
                flood_edges(a[:m], b, colour, floods[part])
            changed = 0
            for part in prange(parts):
                lo, hi = share(part, parts, n)
                changed += merge_floods(lo, hi, floods, colour)
        for part in prange(parts):
            lo, m = share(part, parts, len(tails))[0], counts[part]
            a, b = (tails[lo:], heads[lo:]) if fresh else (edges[part, 0], edges[part, 1])
            counts[part] = keep_inside(a[:m], b, colour, edges[part, 0], edges[part, 1])
        for k in prange(n):
            claimed[k] = colour[k] == i64(k)
        found, fresh = 1, False
        while found:
            found = 0
            for part in prange(parts):
                finds[part] = find_claims(edges[part, 0, : counts[part]], edges[part, 1], claimed, edges[part, 2])
                found += finds[part]
            for part in prange(parts):  # Threads that meet at a vertex write the same values.
                for e in range(finds[part]):
                    vertex = u64(edges[part, 2, e])
                    claimed[vertex], component[vertex] = 1, colour[vertex]
        left = 0
        for part in prange(parts):
            counts[part] = keep_unclaimed(edges[part, 0, : counts[part]], edges[part, 1], claimed)
            left += counts[part]
    return component


def strong_components(tails, heads, n):
    counts = np.diff(np.arange(get_num_threads() + 1) * len(tails) // get_num_threads())
    component = colour_components(tails, heads, n, np.empty((len(counts), 3, counts.max()), i64), counts)
    return component, np.bincount(component)[component]


@leaf
def plan_stretch(i, j, cost, plan, elapsed, taping, sizes, tapes, never, choice):
    best, m = cost[i, j], cost.shape[2]
    need = min(tapes[i], m)
    after, rest = cost[i + 1, j], best[need:]
    best[:need], choice[:] = never, 0
    for s in range(m - need):
        rest[s] = after[s] + taping[i]
    for k in range(i + 1, j):
        need, time, option = min(sizes[k], m), elapsed[k] - elapsed[i], k - i
        for s in range(need):
            if never < best[s]:
                best[s], choice[s] = never, option
        after, before, rest, chosen = cost[k, j], cost[i, k, need:], best[need:], choice[need:]
        for s in range(m - need):
            value, held = time + after[s] + before[s], rest[s]
            rest[s], chosen[s] = min(value, held), max(chosen[s], option if value < held else 0)
    out = plan[i, j]
    for s in range(m):
        best[s], out[s] = min(best[s], never), choice[s]


@threaded
def plan_chain(cost, plan, elapsed, taping, sizes, tapes, never, choices):
    n, parts = len(sizes), len(choices)
    for length in range(1, n + 1):
        for part in prange(parts):
            lo, hi = share(part, parts, n - length + 1)
            for k in range(hi - lo):  # To and fro, so that each length starts on rows that are still in the cache.
                i = lo + k if length & 1 else hi - 1 - k
                plan_stretch(
                    i, i + length, cost, plan, elapsed, taping, sizes, tapes, never, choices[part, : cost.shape[2]]
                )


def rematerialise_chain(forward, backward, sizes, tapes, slots, never=10**9):
    n, elapsed = len(forward), np.concatenate([[0], np.cumsum(forward)])
    cost, plan = np.empty((n + 1, n + 1, slots + 1), int), np.zeros((n + 1, n + 1, slots + 1), np.int16)
    cost[np.arange(n + 1), np.arange(n + 1)] = 0
    choices = np.empty((get_num_threads(), slots + 64), int)
    plan_chain(cost, plan, elapsed, forward + backward, sizes, tapes, never, choices)
    return cost[0, n].copy(), plan


STRIP = 2048  # Instructions whose masks stay in the first cache.


@unrolled
def bit_field(word, high, low):
    return (word >> low) & ((1 << (high - low + 1)) - 1)


@unrolled
def registers_of(word):
    """Masks of those that an instruction reads and writes."""
    opcode = word & 0x7F
    result, first = u32(1 << bit_field(word, 11, 7)), u32(1 << bit_field(word, 19, 15))
    second, silent = u32(1 << bit_field(word, 24, 20)), (opcode == STORE) | (opcode == BRANCH)
    first = u32(0) if (opcode == UPPER) | (opcode == JUMP) else first
    return u32(first | (second if silent | (opcode == REGISTER) else u32(0))), u32(0) if silent else u32(result & ~1)


@leaf
def decode_words(words, immediate, ends, jumps):
    for k in range(len(words)):
        word = words[k]
        opcode, sign = word & 0x7F, word >> 31
        near = bit_field(word, 7, 7) << 11 | bit_field(word, 30, 25) << 5 | bit_field(word, 11, 8) << 1
        far = bit_field(word, 19, 12) << 12 | bit_field(word, 20, 20) << 11 | bit_field(word, 30, 21) << 1
        value = i32(word >> 20) & -i32(opcode != REGISTER)
        value = i32(word >> 25 << 5 | bit_field(word, 11, 7)) if opcode == STORE else i32(value)
        value = i32(word & ~0xFFF) if opcode == UPPER else value
        value = i32(sign << 12 | near) if opcode == BRANCH else value
        immediate[k] = i32(sign << 20 | far) if opcode == JUMP else value
        jumps[k] = leaves = (opcode == BRANCH) | (opcode == JUMP)
        ends[k] = leaves | (opcode == RETURN)


@finite
def mark_targets(jumps, lo, hi, immediate, leader):
    n, places = len(immediate), np.empty(STRIP + 8, i32)
    for top in range(lo, hi, STRIP):
        strip, count = jumps[top : min(top + STRIP, hi)], u64(0)
        for k in range(len(strip)):
            places[count] = k
            count += u64(strip[k])
        for k in range(count):
            origin = top + places[k]
            target = origin + (immediate[u64(origin)] >> 2)
            leader[u64(target if 0 <= target < n else n)] = 1


@leaf
def count_set(flags):
    total = 0
    for k in range(len(flags)):
        total += flags[k]
    return total


@finite
def gather_blocks(lo, hi, block, words, leader, starts, reads, writes):
    """Takes the blocks that start from `lo` to `hi`, of which the first is `block`. Returns the stalls in them."""
    n, stalls, at, read, written = len(words), 0, block - 1, u32(0), u32(0)
    while lo < n and not leader[lo]:
        lo += 1
    while hi < n and not leader[hi]:
        hi += 1
    used, changed, start = np.empty(STRIP + 1, u32), np.empty(STRIP + 1, u32), 0
    for top in range(lo, hi, STRIP):
        count = min(STRIP, hi - top)
        strip, flags = words[top : top + count + 1], leader[top:]
        for k in range(len(strip)):
            used[k], changed[k] = registers_of(strip[k])
        for k in range(len(strip) - 1):
            stalls += (strip[k] & 0x7F == LOAD) & (changed[k] & used[k + 1] != 0)
        for k in range(count):
            fresh = i64(flags[k])
            at, keep = at + fresh, u32(fresh - 1)
            read, written, start = (
                u32(read & keep | used[k]),
                u32(written & keep | changed[k]),
                max(start, (top + k) * fresh),
            )
            starts[u64(at)], reads[u64(at)], writes[u64(at)] = start, read, written
    return stalls


@threaded
def split_code(words, immediate, leader, jumps, parts):
    n, firsts, stalls = len(words), np.empty(parts + 1, i64), 0
    leader[0], firsts[0] = 1, 0
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        decode_words(words[lo:hi], immediate[lo:], leader[lo + 1 :], jumps[lo:])
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        mark_targets(jumps, lo, hi, immediate, leader)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        firsts[part + 1] = count_set(leader[lo:hi])
    for each in range(parts):
        firsts[each + 1] += firsts[each]
    starts, reads, writes = np.empty(firsts[parts], i64), np.empty(firsts[parts], u32), np.empty(firsts[parts], u32)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        stalls += gather_blocks(lo, hi, firsts[part], words, leader, starts, reads, writes)
    return starts, reads, writes, stalls


def basic_blocks(code):
    immediate, (leader, jumps) = np.empty(len(code), i32), np.empty((2, len(code) + 1), u8)
    *blocks, stalls = split_code(code.view(i32), immediate, leader, jumps, get_num_threads())
    return immediate, *blocks, np.intp(stalls)
