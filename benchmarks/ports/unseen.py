"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange
from numba.extending import intrinsic

from benchmarks.ports.common import (
    dot,
    exp_fraction,
    f32,
    finite,
    flagged,
    horner,
    i32,
    i64,
    inlined,
    magnitude,
    serial,
    share,
    threaded,
    u64,
)
from benchmarks.unseen import blur_taps

u8, u32 = np.uint8, np.uint32


@inlined
def last_long_entry(column, halves, end):
    last = i32(-1)
    for j in range(end):
        last = max(last, i32(j) if abs(column[j]) > halves[j] else i32(-1))
    return last


@finite
def reduce_basis(Rt, Zt, delta):
    """Columns lie in rows, which an exchange only renames. Returns their order."""
    n, k = len(Rt), 1
    order, halves = np.arange(n).astype(u64), np.abs(np.diag(Rt)) / 2
    while k < n:
        column, mix = Rt[order[k]], Zt[order[k]]
        j = last_long_entry(column, halves, k)
        while j >= 0:
            other, steps = Rt[order[j]], Zt[order[j]]
            q = np.rint(column[j] / other[j])
            for i in range(j + 1):
                column[i] -= q * other[i]
            for i in range(n):
                mix[i] -= q * steps[i]
            j = last_long_entry(column, halves, j)
        a, b, before, here = column[k - 1], column[k], u64(k - 1), u64(k)
        if 4 * delta * halves[k - 1] ** 2 > a * a + b * b:
            order[k - 1], order[k], r = order[k], order[k - 1], math.sqrt(a * a + b * b)
            c, s = a / r, b / r
            for row in order[k - 1 :]:
                x, y = Rt[row, before], Rt[row, here]
                Rt[row, before], Rt[row, here] = c * x + s * y, s * x - c * y
            column[k], halves[k - 1], halves[k] = 0, r / 2, abs(Rt[order[k], k]) / 2
            k = max(k - 1, 1)
        else:
            k += 1
    return order


def lattice_reduction(basis, delta=0.9):
    """Each exchange depends on the last, so there is nothing for threads to share."""
    Rt, Zt = basis.T.copy(), np.eye(len(basis))
    order = reduce_basis(Rt, Zt, delta)
    return Rt[order].T.copy(), Zt[order].T.astype(int, order="C")


@finite
def film_forces(film, i, bond, stiffness, beta, pressure, tension):
    below, h, above, soap = film[0, max(i - 1, 0)], film[0, i], film[0, min(i + 1, film.shape[1] - 1)], film[1, i]
    for j in range(len(h) - 2):
        pressure[j + 1] = bond * h[j + 1] - stiffness * (below[j + 1] + above[j + 1] + h[j] + h[j + 2] - 4 * h[j + 1])
    for j in range(len(h)):
        tension[j] = (1 + beta) / (1 + beta * soap[j]) ** 3
    pressure[0], pressure[-1] = pressure[1], pressure[-2]


@inlined
def film_fluxes(h0, h1, s0, s1, p0, p1, t0, t1, diffusivity, liquid, surfactant):
    for j in range(len(h1)):
        depth, push, pull = 0.5 * (h0[j] + h1[j]), p0[j] - p1[j], t1[j] - t0[j]
        liquid[j] = depth * depth * (depth * push * (1 / 3) + 0.5 * pull)
        surfactant[j] = 0.5 * (s0[j] + s1[j]) * depth * (0.5 * depth * push + pull) - diffusivity * (s1[j] - s0[j])


@finite
def spread_rows(old, lo, hi, constants, new):
    """A row has a copy of each end beyond it, which closes the walls. Returns the bits of the least depth."""
    (rate, bond, stiffness, beta, diffusivity), (_, ny, width) = constants, old.shape
    forces, north, east = np.empty((2, 2, width)), np.zeros((2, 2, width)), np.empty((2, width))
    first, least = max(lo - 1, 0), magnitude(np.inf)
    film_forces(old, first, bond, stiffness, beta, forces[first % 2, 0], forces[first % 2, 1])
    for i in range(first, hi):
        h, s, p, t = old[0, i], old[1, i], forces[i % 2, 0], forces[i % 2, 1]
        up, p1, t1 = min(i + 1, ny - 1), forces[~i % 2, 0], forces[~i % 2, 1]
        film_forces(old, up, bond, stiffness, beta, p1, t1)
        film_fluxes(h, old[0, up], s, old[1, up], p, p1, t, t1, diffusivity, north[i % 2, 0], north[i % 2, 1])
        if i >= lo:
            film_fluxes(h, h[1:], s, s[1:], p, p[1:], t, t[1:], diffusivity, east[0], east[1])
            for c in range(2):
                row, out, fx, above, below = old[c, i], new[c, i], east[c], north[i % 2, c], north[~i % 2, c]
                for j in range(width - 2):
                    out[j + 1] = row[j + 1] - rate * (above[j + 1] - below[j + 1] + fx[j + 1] - fx[j])
                out[0], out[-1] = out[1], out[-2]
            depths = new[0, i]
            for j in range(width):
                least = min(least, magnitude(depths[j]))
    return least


@threaded
def spread(old, constants, least, new):
    for part in prange(len(least)):
        lo, hi = share(part, len(least), old.shape[1])
        least[part] = spread_rows(old, lo, hi, constants, new)


def marangoni_spreading(h, soap, steps, dx=0.2, dt=4e-3, capillarity=0.005, bond=0.5, peclet=20.0, beta=0.4):
    old = np.pad([h, soap], ((0, 0), (0, 0), (1, 1)), mode="edge")
    new, least = np.empty_like(old), np.empty((steps, get_num_threads()), i64)
    for step in range(steps):
        spread(old, (dt / dx**2, bond, capillarity / dx**2, beta, 1 / peclet), least[step], new)
        old, new = new, old
    h[:], soap[:] = old[:, :, 1:-1]
    return least.min(axis=1).view(float)


RIM = 3  # As far as one step of transport reaches.


@inlined
def wrap_rim(level):
    height, width = level.shape
    for i in range(RIM, height - RIM):
        for j in range(RIM):
            level[i, j], level[i, width - RIM + j] = level[i, width - 2 * RIM + j], level[i, RIM + j]
    for i in range(RIM):
        for j in range(width):
            level[i, j], level[height - RIM + i, j] = level[height - 2 * RIM + i, j], level[RIM + i, j]


@finite
def correct_fluxes(q, courant, step, out):
    b, c, d, speeds, fluxes = q[step:], q[2 * step :], q[3 * step :], courant[2 * step :], out[2 * step :]
    for k in range(len(d)):
        centred = 7 / 12 * (c[k] + b[k]) - 1 / 12 * (d[k] + q[k]) - 0.5 * speeds[k] * (c[k] - b[k])
        fluxes[k] = speeds[k] * centred - donor(speeds[k], b[k], c[k])


@inlined
def donor(speed, before, after):
    return max(speed, 0.0) * before + min(speed, 0.0) * after


@inlined
def cross(field, k, w):
    """About the place `k + w`: its own value, then west, east, south and north."""
    return field[k + w], field[k + w - u64(1)], field[k + w + u64(1)], field[k], field[k + w + w]


@finite
def smear(q, cx, cy, w, smeared):
    for k in range(u64(len(q) - 2 * i64(w))):
        (own, west, east, south, north), at = cross(q, k, w), k + w
        across = donor(cx[at], west, own) - donor(cx[at + u64(1)], own, east)
        smeared[at] = own + across + donor(cy[at], south, own) - donor(cy[at + w], own, north)


@finite
def allowances(q, smeared, ax, ay, w, tiny, fill, drain):
    """Both with one division."""
    for k in range(u64(len(q) - 2 * i64(w))):
        before, after, at = cross(q, k, w), cross(smeared, k, w), k + w
        a, b, c, d = ax[at], -ax[at + u64(1)], ay[at], -ay[at + w]
        gain = max(a, 0.0) + max(b, 0.0) + max(c, 0.0) + max(d, 0.0) + tiny
        loss = tiny - min(a, 0.0) - min(b, 0.0) - min(c, 0.0) - min(d, 0.0)
        room, stock = max(max(before), max(after)) - after[0], after[0] - min(min(before), min(after))
        both = 1 / (gain * loss)
        fill[at], drain[at] = min(1.0, room * loss * both), min(1.0, stock * gain * both)


@inlined
def limited(flux, fill_before, drain_before, fill_after, drain_after):
    return donor(flux, min(fill_after, drain_before), min(drain_after, fill_before))


@finite
def sharpen(smeared, ax, ay, fill, drain, w, q):
    for k in range(u64(len(q) - 2 * i64(w))):
        f, d, at = cross(fill, k, w), cross(drain, k, w), k + w
        across = limited(ax[at], f[1], d[1], f[0], d[0]) - limited(ax[at + u64(1)], f[0], d[0], f[2], d[2])
        q[at] = smeared[at] + across + limited(ay[at], f[3], d[3], f[0], d[0])
        q[at] -= limited(ay[at + w], f[0], d[0], f[4], d[4])


@finite
def transport_levels(tracer, u, v, steps, tiny, out):
    """A level takes all its steps while it is cached, as one flat run with a periodic rim."""
    _, ny, nx = tracer.shape
    w, levels = nx + 2 * RIM, np.empty((3, ny + 2 * RIM, nx + 2 * RIM))
    work, q, cx, cy = np.zeros((5, levels[0].size)), levels[0].ravel(), levels[1].ravel(), levels[2].ravel()
    ax, ay, smeared, fill, drain = work[0], work[1], work[2], work[3], work[4]
    for z in range(len(tracer)):
        for c, field in enumerate((tracer, u, v)):
            for i in range(ny):
                for j in range(nx):
                    levels[c, i + RIM, j + RIM] = field[z, i, j]
            wrap_rim(levels[c])
        for _ in range(steps):
            correct_fluxes(q, cx, 1, ax)
            correct_fluxes(q, cy, w, ay)
            smear(q, cx, cy, u64(w), smeared)
            allowances(q, smeared, ax, ay, u64(w), tiny, fill, drain)
            sharpen(smeared, ax, ay, fill, drain, u64(w), q)
            wrap_rim(levels[0])
        for i in range(ny):
            for j in range(nx):
                out[z, i, j] = levels[0, i + RIM, j + RIM]


@threaded
def transport(q, cx, cy, steps, tiny, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(q))
        transport_levels(q[lo:hi], cx[lo:hi], cy[lo:hi], steps, tiny, out[lo:hi])


def flux_corrected_transport(q, cx, cy, steps, tiny=1e-15):
    out = np.empty_like(q)
    transport(q, cx, cy, steps, tiny, get_num_threads(), out)
    return out


RUN = 128  # Particles in a block. Each of their coordinates is one run of so many.
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1))


@finite
def circulate(block, n, magnets):
    lanes = -(-n // 16) * 16  # The idle ones hold zeros.
    for m in range(len(magnets)):
        bend, quadrupole, sextupole, length = magnets[m, 0], magnets[m, 1], magnets[m, 2], magnets[m, 3]
        for k in range(lanes):
            x, y, delta = block[k], block[k + 2 * RUN], block[k + 5 * RUN]
            px = block[k + RUN] + bend * delta - quadrupole * x - 0.5 * sextupole * (x * x - y * y)
            py = block[k + 3 * RUN] + (quadrupole + sextupole * x) * y
            path = length / math.sqrt((1 + delta) ** 2 - px * px - py * py)
            block[k], block[k + RUN], block[k + 2 * RUN], block[k + 3 * RUN] = x + path * px, px, y + path * py, py
            block[k + 4 * RUN] += length - path * (1 + delta) - bend * x


@inlined
def strays(block, k, aperture):
    return (block[k] ** 2 + block[k + 2 * RUN] ** 2 >= aperture**2) | (abs(block[k + 4 * RUN]) >= 0.1)


@finite
def scrape(block, n, aperture):
    lost, kept = 0, 0
    for k in range(n):
        lost += strays(block, k, aperture)
    if lost:
        for k in range(n):
            if not strays(block, k, aperture):
                for c in range(0, 6 * RUN, RUN):
                    block[u64(kept + c)] = block[k + c]
                kept += 1
        for c in range(0, 6 * RUN, RUN):
            block[kept + c : n + c] = 0
    return n - lost


@finite
def tally(block, n, profile, moments):
    for k in range(n):
        profile[u32((block[k + 4 * RUN] + 0.1) * (len(profile) / 0.2))] += 1
    for axis in range(3):
        values, total, squares = block[2 * axis * RUN :], 0.0, 0.0
        for k in range(n):
            total, squares = total + values[k], squares + values[k] ** 2
        moments[0, axis] += total
        moments[1, axis] += squares


@finite
def accelerate(block, n, induced, voltage, wavenumber):
    for k in range(n):
        phase = wavenumber * block[k + 4 * RUN]
        block[k + 5 * RUN] += voltage * phase * horner(SINE_SERIES, phase * phase)
    for k in range(n):
        place = (block[k + 4 * RUN] + 0.1) * ((len(induced) - 1) / 0.2)
        cell = u32(place)
        block[k + 5 * RUN] -= induced[cell] + (place - cell) * (induced[cell + u32(1)] - induced[cell])


@threaded
def one_turn(blocks, counts, magnets, aperture, induced, voltage, wavenumber, profiles, moments):
    """The kick that ends a turn waits for the start of the next."""
    for part in prange(len(profiles)):
        lo, hi = share(part, len(profiles), len(blocks))
        for b in range(lo, hi):
            accelerate(blocks[b], counts[b], induced, voltage, wavenumber)
            if len(magnets):
                circulate(blocks[b], counts[b], magnets)
                counts[b] = scrape(blocks[b], counts[b], aperture)
                tally(blocks[b], counts[b], profiles[part], moments[part])


@serial
def copy_blocks(bunch, blocks, counts, inward):
    for c in range(6):
        at = 0
        for b in range(len(blocks)):
            flat, run = bunch[c, at:], blocks[b, c * RUN :]
            source, target = (flat, run) if inward else (run, flat)
            for k in range(counts[b]):
                target[k] = source[k]
            at += counts[b]


def storage_ring(bunch, magnets, turns, aperture=2e-2, voltage=2e-3, wavenumber=10.0, wake=1e-4, bins=64):
    """The cavity's phase stays within a radian."""
    n, parts, induced, sizes = bunch.shape[1], get_num_threads(), np.zeros(bins), np.empty((turns, 3))
    counts, response = np.minimum(n - np.arange(0, n, RUN), RUN), wake / n * np.exp(np.arange(bins) * (1j / 3 - 1 / 12))
    blocks = np.zeros((len(counts), 6 * RUN))
    copy_blocks(bunch, blocks, counts, True)
    for turn in range(turns):
        profiles, moments = np.zeros((parts, bins), i64), np.zeros((parts, 2, 16))
        one_turn(blocks, counts, magnets, aperture, induced, voltage * (turn > 0), wavenumber, profiles, moments)
        induced = np.convolve(profiles.sum(axis=0)[::-1], response.real)[bins - 1 :: -1].copy()
        mean, square = moments.sum(axis=0)[:, :3] / counts.sum()
        sizes[turn] = np.sqrt(square - mean**2)
    one_turn(blocks, counts, magnets[:0], aperture, induced, voltage, wavenumber, profiles, moments)
    survivors = np.empty((6, counts.sum()))
    copy_blocks(survivors, blocks, counts, False)
    return survivors, sizes


LAGS = 64  # A quarter of those that are tried.


@finite
def correlate(region, taps, out):
    """Four lags and four taps, each a quarter apart, make sixteen products of seven samples."""
    out[:] = 0
    for lo in range(0, len(taps), 4 * LAGS):
        for k in range(lo, lo + LAGS):
            a, b, c, d, x = taps[k], taps[k + LAGS], taps[k + 2 * LAGS], taps[k + 3 * LAGS], region[k:]
            for j in range(len(out) // 4):
                p, q, r, s = x[j], x[j + LAGS], x[j + 2 * LAGS], x[j + 3 * LAGS]
                t, u, v = x[j + 4 * LAGS], x[j + 5 * LAGS], x[j + 6 * LAGS]
                out[j] += a * p + b * q + c * r + d * s
                out[j + LAGS] += a * q + b * r + c * s + d * t
                out[j + 2 * LAGS] += a * r + b * s + c * t + d * u
                out[j + 3 * LAGS] += a * s + b * t + c * u + d * v
    out[-1] = dot(taps, region[4 * LAGS :])


@finite
def choose_starts(audio, window, tolerance, starts):
    """Each start moves on from the first place that is tried to the best."""
    size, hop, mono = len(window), len(window) // 2, np.empty(len(audio))
    sequel, products, samples = np.empty(size), np.empty(2 * tolerance + 1), audio.ravel()
    for k in range(len(mono)):
        mono[k] = 0.5 * (samples[2 * k] + samples[2 * k + 1])
    for frame in range(1, len(starts)):
        first = starts[frame]
        following, region = mono[starts[frame - 1] + hop :], mono[first:]
        for k in range(size):
            sequel[k] = following[k] * window[k]
        correlate(region, sequel, products)
        energy, best, choice = dot(region[:size], region) + 1e-9, -1e300, 0
        for lag in range(len(products)):
            score = products[lag] * abs(products[lag]) / energy
            best, choice = max(best, score), lag if score > best else choice
            energy += region[u64(lag + size)] ** 2 - region[lag] ** 2
        starts[frame] = first + choice


@threaded
def overlap(samples, starts, fade, out):
    """Each row of `out` is one hop of both channels."""
    for frame in prange(len(out)):
        late = samples[2 * starts[frame - 1] + len(fade) :] if frame > 0 else samples
        early = samples[2 * starts[frame] :] if frame < len(starts) else late
        for k in range(len(fade)):
            out[frame, k] = late[k] + fade[k] * (early[k] - late[k])


def stretch_time(audio, factor=1.3, size=512, tolerance=128):
    """For two channels and the usual tolerance. A frame's search waits for the last, and is too short to share."""
    hop, window = size // 2, np.hanning(size + 2)[1:-1]
    count = int((len(audio) - size - hop - 2 * tolerance) * factor / hop)
    starts, out = (np.arange(count) * hop / factor).astype(int), np.empty((count + 1, size))
    choose_starts(audio, window, tolerance, starts)
    overlap(audio.ravel(), starts, np.repeat(window[:hop] / (window[:hop] + window[hop:]), 2), out)
    return out.reshape(-1, 2), starts


@finite
def blur_rows(image, taps, gain, lo, hi, out):
    """`taps` run outwards from the centre, and are taken two pairs at a time."""
    (height, width), radius = image.shape, len(taps) - 1
    padded = np.empty(width + 2 * radius)
    line = padded[radius : radius + width]
    for i in range(lo, hi):
        own, row, centre = image[i], out[i], taps[0] * gain
        for j in range(width):
            line[j] = taps[0] * own[j]
        for k in range(1, radius, 2):
            a, b, near, far = image[max(i - k, 0)], image[min(i + k, height - 1)], taps[k], taps[k + 1]
            c, d = image[max(i - k - 1, 0)], image[min(i + k + 1, height - 1)]
            for j in range(width):
                line[j] += near * (np.float64(a[j]) + b[j]) + far * (np.float64(c[j]) + d[j])
        padded[:radius], padded[radius + width :] = line[0], line[-1]
        for j in range(width):
            row[j] = centre * line[j]
        for k in range(1, radius, 2):
            left, right, near, far = padded[radius - k - 1 :], padded[radius + k :], taps[k] * gain, taps[k + 1] * gain
            for j in range(width):
                row[j] += near * (left[j + 1] + right[j]) + far * (left[j] + right[j + 1])


@threaded
def blur(image, taps, gain, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(image))
        blur_rows(image, taps, gain, lo, hi, out)


@inlined
def difference(G, k, i, j):
    return G[u64(k + 1), u64(i), u64(j)] - G[u64(k), u64(i), u64(j)]


@finite
def mark_extrema(G, k, lo, hi, contrast, marks):
    """Vectors find the extrema within a plane, and only those are compared with the planes on either side."""
    width = G.shape[2]
    ring, flags, places = np.empty((3, width)), np.zeros(-(-width // 8) * 8, u8), np.empty(width + 8, i64)
    for i in range(lo - 2, hi):
        a, b, c = ring[(i - 1) % 3], ring[i % 3], ring[(i + 1) % 3]
        for j in range(width):
            c[j] = difference(G, k, i + 1, j)
        if i >= lo:
            for j in range(width - 2):
                own, about = b[j + 1], (a[j], a[j + 1], a[j + 2], b[j], b[j + 2], c[j], c[j + 1], c[j + 2])
                flags[j + 1] = ((own >= max(about)) | (own <= min(about))) & (abs(own) > contrast)
            for j in places[: flagged(flags, places)]:
                top = bottom = b[j]
                for plane in range(k - 1, k + 2):
                    for y in range(i - 1, i + 2):
                        for x in range(j - 1, j + 2):
                            value = difference(G, plane, y, x)
                            top, bottom = max(top, value), min(bottom, value)
                marks[i, j] = top == b[j] or bottom == b[j]


@threaded
def all_extrema(G, contrast, parts, marks):
    for part in prange(parts):
        lo, hi = share(part, parts, G.shape[1] - 2)
        for k in range(len(marks)):
            mark_extrema(G, k + 1, lo + 1, hi + 1, contrast, marks[k])


@finite
def refine_extrema(G, places, sigma, edge, zoom):
    (planes, height, width), found, count = G.shape, np.empty((len(places), 4)), 0
    for place in places:
        k, i, j = place // (height * width) + 1, place // width % height, place % width
        own = difference(G, k, i, j)
        ahead = difference(G, k + 1, i, j), difference(G, k, i + 1, j), difference(G, k, i, j + 1)
        behind = difference(G, k - 1, i, j), difference(G, k, i - 1, j), difference(G, k, i, j - 1)
        gs, gy, gx = (ahead[0] - behind[0]) / 2, (ahead[1] - behind[1]) / 2, (ahead[2] - behind[2]) / 2
        ss, yy, xx = ahead[0] + behind[0] - 2 * own, ahead[1] + behind[1] - 2 * own, ahead[2] + behind[2] - 2 * own
        twist = difference(G, k, i + 1, j + 1) - difference(G, k, i + 1, j - 1)
        twist -= difference(G, k, i - 1, j + 1) - difference(G, k, i - 1, j - 1)
        if edge * (yy + xx) ** 2 < (edge + 1) ** 2 * (yy * xx - twist**2 / 16):
            size, peak = sigma * 2 ** ((k - gs / ss) / (planes - 3)), own - (gs**2 / ss + gy**2 / yy + gx**2 / xx) / 2
            found[count] = (i - gy / yy) * zoom, (j - gx / xx) * zoom, size * zoom, peak
            count += 1
    return found[:count]


def scale_space_keypoints(image, octaves=3, scales=3, sigma=1.6, contrast=0.01, edge=10.0):
    increments, parts, found = sigma * np.sqrt(np.diff(4 ** (np.arange(scales + 3) / scales))), get_num_threads(), []
    taps = [np.append(t[len(t) // 2 :], [0] * (len(t) // 2 % 2)) for t in map(blur_taps, (sigma, *increments))]
    G = np.empty((scales + 3, *image.shape))
    blur(image, taps[0], 1 / 255, parts, G[0])
    for octave in range(octaves):
        if octave:
            base = G[scales, ::2, ::2]
            G = G.ravel()[: len(G) * base.size].reshape(-1, *base.shape)
            G[0] = base
        for k in range(1, len(G)):
            blur(G[k - 1], taps[k], 1.0, parts, G[k])
        marks = np.zeros((scales, *G.shape[1:]), bool)
        all_extrema(G, contrast, parts, marks)
        found.append(refine_extrema(G, np.flatnonzero(marks), sigma, edge, 2.0**octave))
    return np.concatenate(found)


DESCRIPTORS = 64  # At a time. Products of so few stay on the calling thread.


@inlined
def inverse_length(row):
    total = f32(0)
    for k in range(len(row)):
        total += row[k] * row[k]
    return f32(1) / max(np.sqrt(total), f32(1e-12))


@finite
def soft_assign(logits, bias, inverses, work, totals):
    """A descriptor to a lane. The shares come out divided by their descriptors' lengths."""
    (clusters, n), top, norm = logits.shape, work[0], work[1]
    top[:], norm[:] = -1e30, 0
    for c in range(clusters):
        for k in range(n):
            value = logits[c, k] * inverses[k] + bias[c]
            logits[c, k], top[k] = value, max(top[k], value) + f32(0)
    for c in range(clusters):
        for k in range(n):
            above, below = exp_fraction(max(logits[c, k] - top[k], f32(-20)))
            logits[c, k] = above / below
            norm[k] += above / below
    for k in range(n):
        norm[k] = f32(1) / norm[k]
    for c in range(len(totals)):
        total = f32(0)
        for k in range(n):
            weight = logits[c, k] * norm[k]
            logits[c, k], total = weight * inverses[k], total + weight
        totals[c] += total


@finite
def pool_image(x, assign, bias, centres, out):
    (clusters, width), totals, sums = centres.shape, np.zeros(len(centres), f32), np.empty_like(centres)
    work, space = np.empty((3, DESCRIPTORS), f32), np.empty((2, DESCRIPTORS * len(bias)), f32)
    out[:] = 0
    for lo in range(0, len(x), DESCRIPTORS):
        some = x[lo : lo + DESCRIPTORS]
        n = len(some)
        products, logits = space[0, : n * len(bias)].reshape(n, -1), space[1, : n * len(bias)].reshape(-1, n)
        for k in range(n):
            work[2, k] = inverse_length(some[k])
        np.dot(some, assign, products)
        for c in range(len(bias)):
            for k in range(n):
                logits[c, k] = products[k, c]
        soft_assign(logits, bias, work[2], work, totals)
        np.dot(logits[:clusters], some, sums)
        for c in range(clusters):
            for k in range(width):
                out[c, k] += sums[c, k]
    for c in range(clusters):
        for k in range(width):
            out[c, k] -= totals[c] * centres[c, k]
        out[c] *= inverse_length(out[c])
    out *= inverse_length(out.ravel())


@finite
def pool_images(x, assign, bias, centres, project, hidden):
    pooled = np.empty((16, *centres.shape), f32)
    for lo in range(0, len(x), len(pooled)):
        some = hidden[lo : lo + len(pooled)]
        for k in range(len(some)):
            pool_image(x[lo + k], assign, bias, centres, pooled[k])
        for c in range(len(centres)):
            some += np.dot(pooled[: len(some), c].copy(), project[c])


@threaded
def pool(x, assign, bias, centres, project, parts, hidden):
    for part in prange(parts):
        lo, hi = share(part, parts, len(x))
        pool_images(x[lo:hi], assign, bias, centres, project, hidden[lo:hi])


def pool_descriptors(x, assign, bias, centres, project, gate):
    x, hidden = x.reshape(len(x), -1, x.shape[-1]), np.zeros((len(x), len(gate)), f32)
    pool(x, assign, bias, centres, project.reshape(*centres.shape, -1), get_num_threads(), hidden)
    hidden /= 1 + np.exp(-np.vecmat(hidden, gate))
    return hidden / np.maximum(np.linalg.norm(hidden, axis=-1, keepdims=True), 1e-12)


@serial
def list_triangles(indptr, indices, lo, hi):
    """A row marks its columns with its edges' numbers, which only grow, so that old marks need no wiping."""
    wedges, count = 1, u64(0)
    for e in range(indptr[lo], indptr[hi]):
        wedges += indptr[indices[e] + 1] - indptr[indices[e]]
    marks, found = np.full(len(indptr), -1, i32), np.empty((wedges, 3), u32)
    for row in range(lo, hi):
        start = indptr[row]
        for e in range(u64(start), u64(indptr[row + 1])):
            marks[u64(indices[e])] = e
        for e in range(u64(start), u64(max(indptr[row + 1] - 1, 0))):
            middle = u64(indices[e])
            for f in range(u64(indptr[middle]), u64(indptr[middle + u64(1)])):
                g = marks[u64(indices[f])]
                found[count, 0], found[count, 1], found[count, 2] = e, f, g
                count += u64(g >= start)
    return found[: i64(count)]


@threaded
def all_triangles(indptr, indices, parts):
    lists = [np.empty((0, 3), u32) for _ in range(parts)]
    for part in prange(parts):
        lo, hi = share(part, parts, len(indptr) - 1)
        lists[part] = list_triangles(indptr, indices, lo, hi)
    return lists


@serial
def peel(triangles, counts, truss):
    """Sweeps without branches over the triangles that remain. A loss takes effect at once, so few sweeps are needed."""
    for t in range(len(triangles)):
        for side in range(3):
            counts[triangles[t, side]] += 1
    support, left, k = counts.astype(i32), len(triangles), 3
    while left:
        before = -1
        while left != before:
            before, kept = left, u64(0)
            for t in range(before):
                a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
                x, y, z = support[a], support[b], support[c]
                broken = min(x, y, z) <= k - 2
                support[a], support[b], support[c] = x - broken, y - broken, z - broken
                triangles[kept, 0], triangles[kept, 1], triangles[kept, 2] = a, b, c
                kept += u64(not broken)
            left = i64(kept)
        for e in range(len(truss)):
            truss[e] += support[e] > 0
        k += 1


def truss_decomposition(indptr, indices):
    counts = np.zeros(len(indices), int)
    truss = np.full_like(counts, 2)
    peel(np.concatenate(all_triangles(indptr, indices, get_num_threads())), counts, truss)
    return counts, truss + (counts > 0)


UNITS = 32  # Side by side, one to a lane.
AGES = 8
BARRED = 1e30


@inlined
def dispatch(table, k, price):
    """A table has a run for each of the limits and the costs, and then for each state's cost of switching."""
    return min(max((price - table[k + 3 * UNITS]) * table[k + 5 * UNITS], table[k]), table[k + UNITS])


@finite
def plan_units(table, lanes, prices, switches, supply, power, keep):
    """An hour's choices for all states are the bits of one word. Returns the sum of the least costs."""
    value, earlier, state = np.zeros(2 * AGES * UNITS), np.empty(2 * AGES * UNITS), np.full(UNITS, AGES - 1, i64)
    costs = np.empty((len(prices), UNITS))
    for t in range(len(prices)):
        for k in range(lanes):
            output = dispatch(table, k, prices[t])
            slope = table[k + 3 * UNITS] + table[k + 4 * UNITS] * output - prices[t]
            costs[t, k], switches[t, k] = table[k + 2 * UNITS] + output * slope, 0
    for t in range(len(prices) - 1, -1, -1):
        for age in range(AGES):
            at, older, half = u64(age * UNITS), u64(min(age + 1, AGES - 1) * UNITS), u64(AGES * UNITS)
            for k in range(u64(lanes)):
                running, fee = costs[u64(t), k], u64(6 * UNITS) + at + k
                idle, start = value[older + k], table[fee] + (value[half + k] + running)
                busy, stop = value[half + older + k] + running, table[half + fee] + value[k]
                earlier[at + k], earlier[half + at + k] = min(idle, start), min(busy, stop)
                switches[u64(t), k] |= i64(start < idle) << age | i64(stop < busy) << AGES + age
        value, earlier = earlier, value
    for t in range(len(prices)):
        price, choices, total, row = prices[t], switches[t], 0.0, power[t * keep]
        for k in range(lanes):
            now = state[k]
            now = ~now & AGES if choices[k] >> now & 1 else min(now + 1, now | AGES - 1)
            output = dispatch(table, k, price) * (now >= AGES)
            state[k], row[k], total = now, output, total + output
        supply[t] += total
    return value[(AGES - 1) * UNITS :][:lanes].sum()


@threaded
def plan_all(tables, prices, keep, supplies, power):
    total = 0.0
    for part in prange(len(supplies)):
        lo, hi = share(part, len(supplies), len(tables))
        switches, outputs = np.empty((len(prices), UNITS), i64), np.empty((len(prices), UNITS))
        for b in range(lo, hi):
            lanes = min(UNITS, power.shape[1] - b * UNITS)
            total += plan_units(tables[b], lanes, prices, switches, supplies[part], outputs, keep)
            for t in range(len(prices) * keep):
                for k in range(lanes):
                    power[t, u64(b * UNITS + k)] = outputs[t, k]
    return total


def unit_commitment(demand, least, most, idle, linear, quadratic, start, up, down, rounds, memory=8, cooling=4.0):
    """For a memory of eight hours."""
    age, capacity, bounds = np.arange(1, AGES + 1)[:, None], most.sum(), np.empty(rounds)
    starting, stopping = np.where(age >= down, start * (2 - np.exp(-age / cooling)), BARRED), BARRED * (age < up)
    rows = np.zeros((6 + 2 * AGES, -(-len(most) // UNITS) * UNITS))
    rows[:, : len(most)] = np.vstack([least, most, idle, linear, quadratic, 0.5 / quadratic, starting, stopping])
    tables = rows.reshape(len(rows), -1, UNITS).swapaxes(0, 1).reshape(-1, len(rows) * UNITS)
    prices, power = 40 * demand / capacity + 5, np.empty((len(demand), len(most)))
    for iteration in range(rounds):
        supplies = np.zeros((get_num_threads(), len(demand)))
        bounds[iteration] = plan_all(tables, prices, iteration == rounds - 1, supplies, power) + prices @ demand
        prices = prices + 15 / (1 + iteration) * (demand - supplies.sum(axis=0)) / capacity
    return power, prices, bounds


@intrinsic
def ones(context, word):
    return word(word), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@serial
def mark_row(word, earlier, marks):
    """A bit for each earlier determinant that is near. Returns how many are."""
    count = u64(0)
    for w in range(-(-len(earlier) // 64)):
        some, near = earlier[64 * w : 64 * w + 64], u64(0)
        for k in range(len(some)):
            near |= u64(ones(word ^ some[k]) <= u64(5)) << u64(k)
        marks[w], count = near, count + ones(near)
    return count


@threaded
def mark_rows(determinants, starts, parts, marks, counts):
    for part in prange(parts):
        for i in range(i64(part), len(determinants), parts):
            counts[part, i] = mark_row(determinants[i], determinants[:i], marks[starts[i] :])


@serial
def describe_row(determinants, i, marks, first, pairs, orbitals, signs):
    at, bra, one = u64(first), determinants[i], u64(1)
    for w in range(len(marks)):
        near = marks[w]
        while near:
            j = u64(64 * w) + ones(~near & (near - one))
            ket, swaps, near = determinants[j], u64(0), near & (near - one)
            for jump in range(2):
                leaving, entering = ket & ~bra, bra & ~ket
                hole, particle = leaving & (~leaving + one), entering & (~entering + one)
                orbitals[at, 2 * jump] = i64(ones(hole - one)) if hole else -1
                orbitals[at, 2 * jump + 1] = i64(ones(particle - one)) if particle else -1
                swaps += ones((ket ^ hole) & ((hole - one) ^ (particle - one)))
                ket ^= hole ^ particle
            pairs[at, 0], pairs[at, 1], signs[at] = i, j, 1 - 2 * i64(swaps & one)
            at += one


@threaded
def describe_rows(determinants, starts, marks, firsts, bounds, pairs, orbitals, signs):
    for part in prange(len(bounds) - 1):
        for i in range(bounds[part], bounds[part + 1]):
            describe_row(determinants, i, marks[starts[i] : starts[i + 1]], firsts[i], pairs, orbitals, signs)


def slater_excitations(determinants, block=256):
    n, parts = len(determinants), get_num_threads()
    starts = np.r_[0, np.cumsum(-(-np.arange(n) // 64))]
    marks, counts = np.empty(starts[-1], u64), np.zeros((parts, n), i64)
    mark_rows(determinants, starts, parts, marks, counts)
    firsts = np.r_[0, np.cumsum(counts.sum(axis=0))]
    total, bounds = firsts[-1], np.searchsorted(firsts, np.arange(parts + 1) * firsts[-1] // parts)
    pairs, orbitals, signs = np.empty((total, 2), int), np.empty((total, 4), np.int8), np.empty(total, np.int8)
    describe_rows(determinants, starts, marks, firsts, bounds, pairs, orbitals, signs)
    return pairs, orbitals.reshape(-1, 2, 2), signs
