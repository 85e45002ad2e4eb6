"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import CHUNKS, add_multiple, chunk, f32, finite, i32, i64, inlined, serial, share, threaded

u32, u64 = np.uint32, np.uint64
LARGEST = np.iinfo(i64).max
PANEL = 32  # Columns at a time. What the other columns add to them is a matrix product.


@serial
def factor_panel(A, lo, panel, L):
    """`panel` holds the earlier columns' contribution, and is left holding the factor's columns as rows."""
    width, m = panel.shape
    for i in range(m):
        source = A[lo + i, lo:]
        for j in range(width):
            panel[j, i] = source[j] - panel[j, i]
    for j in range(width):
        column = panel[j, j:]
        for k in range(j):
            add_multiple(column, -panel[k, j], panel[k, j:])
        inverse = 1 / math.sqrt(column[0])
        for i in range(len(column)):
            column[i] *= inverse
    for i in range(m):
        target = L[lo + i, lo:]
        for j in range(min(width, i + 1)):
            target[j] = panel[j, i]


@serial
def reverse_panel(L_bar, lo, factor, later, S):
    """`S` is the gradient plus its transpose, so that both updates from the later columns are one product."""
    width, m = factor.shape
    for j in range(width):
        row, product = S[lo + j, lo + width :], later[j]
        for i in range(m - width):
            row[i] = L_bar[u64(lo + width + i), u64(lo + j)] - product[i]
    for j in range(width - 1, -1, -1):
        row, column = S[lo + j, lo:], factor[j]
        for k in range(j, width):
            row[k] = L_bar[lo + k, lo + j]
        for k in range(j + 1, width):
            done, target, below, weight = S[lo + k, lo + k :], row[k:], column[k:], column[k]
            total = -done[0] * weight
            for i in range(len(done)):
                total += done[i] * below[i]
                target[i] -= weight * done[i]
            row[k] -= total
        target, below, inverse, total = row[j + 1 :], column[j + 1 :], 1 / column[j], 0.0
        for i in range(len(target)):
            target[i] *= inverse
            total += target[i] * below[i]
        row[j] = (row[j] - total) * inverse
    for i in range(m):
        target = S[lo + i, lo:]
        for j in range(min(width, i)):
            target[j] = S[u64(lo + j), u64(lo + i)]


@serial
def keep_lower(S):
    for i in range(len(S)):
        S[i, i] *= 0.5
        S[i, i + 1 :] = 0


def cholesky_adjoint(A, L_bar):
    L, S, panels = np.zeros_like(A), np.empty_like(A), {}
    for lo in range(0, len(A), PANEL):
        panels[lo] = L[lo : lo + PANEL, :lo] @ L[lo:, :lo].T  # Numba would copy these slices.
        factor_panel(A, lo, panels[lo], L)
    for lo, panel in reversed(panels.items()):
        reverse_panel(L_bar, lo, panel, panel[:, PANEL:] @ S[lo + PANEL :, lo + PANEL :], S)
    keep_lower(S)
    return L, S


@finite
def excite_plane(below, u, above, v, fired, new, stride, weights, constants, time):
    """Planes are flat, with a border of one. One loop runs over all rows, and the border is mended after it."""
    wx, wy, wz, wxy = weights[0], weights[1], weights[2], weights[3]
    dt, k, a, mu1, mu2 = constants
    keep, first, n = 1 - 2 * (wx + wy + wz), stride + 1, len(u) - 2 * stride - 2
    mid, south, down, up = u[stride:], u[2 * stride :], below[first:], above[first:]
    gate, out, when = v[first:], new[first:], fired[first:]
    for j in range(n):
        c, g = mid[j + 1], gate[j]
        around = wx * (mid[j] + mid[j + 2]) + wy * (u[j + 1] + south[j + 1]) + wz * (down[j] + up[j])
        around += wxy * (south[j + 2] - south[j] - u[j + 2] + u[j])
        out[j] = value = around + c * (keep - dt * (k * (c - a) * (c - 1) + g))
        gate[j] = g - dt * (0.002 + mu1 * g / (c + mu2)) * (g + k * c * (c - a - 1))
        if (c < 0.5) & (value >= 0.5):
            when[j] = time
    for at in range(stride, len(u) - stride, stride):
        new[at], new[at + stride - 1] = new[at + 2], new[at + stride - 3]
    last = len(u) - stride
    for j in range(stride):
        new[j], new[last + j] = new[2 * stride + j], new[last - 2 * stride + j]


@threaded
def excite(u, v, fired, new, stride, weights, constants, time):
    for plane in prange(len(u)):
        z, top = i64(plane), len(u) - 1
        below, above = u[abs(z - 1)], u[top - abs(top - z - 1)]
        excite_plane(below, u[z], above, v[z], fired[z], new[z], stride, weights[z], constants, time)


def scroll_wave(u, v, fibres, dx, dt, steps, along=1.0, across=0.2, k=8.0, a=0.15, mu1=0.2, mu2=0.3):
    nz, ny, nx = u.shape
    cos, sin, extra = np.cos(fibres), np.sin(fibres), along - across
    tensor = across + extra * cos**2, across + extra * sin**2, np.full(nz, across), 0.5 * extra * cos * sin
    u, v = (np.pad(f, ((0, 0), (1, 1), (1, 1)), mode="reflect").reshape(nz, -1) for f in (u, v))
    weights, fired, new = dt / dx**2 * np.column_stack(tensor), np.full_like(u, -1), np.empty_like(u)
    for step in range(steps):
        excite(u, v, fired, new, nx + 2, weights, (dt, k, a, mu1, mu2), (step + 1) * dt)
        u, new = new, u
    return tuple(f.reshape(nz, ny + 2, nx + 2)[:, 1:-1, 1:-1].copy() for f in (u, v, fired))


@finite
def carry_row(now, k, lo, hi, U, W, rate, new):
    """Fields have a periodic border of one in x. `W` is zero at the ground and the lid."""
    u, floor, lid = U[k, lo:], W[k, lo:], W[k + 1, lo:]
    for f in range(4):
        below, mid, above = now[f, max(k - 1, 0), lo:], now[f, k, lo:], now[f, min(k + 1, len(U) - 1), lo:]
        out = new[f, k, lo + 1 : hi + 1]
        for j in range(len(out)):
            west, c, east, down, up = mid[j], mid[j + 1], mid[j + 2], below[j + 1], above[j + 1]
            net = u[j] * (west if u[j] > 0 else c) - u[j + 1] * (c if u[j + 1] > 0 else east)
            out[j] = c + rate * (net + floor[j] * (down if floor[j] > 0 else c) - lid[j] * (c if lid[j] > 0 else up))


@finite
def rain_row(new, k, lo, hi, falling, work, p, exner, rho, speed, dz, dt, latent):
    """`falling` comes in from the level above. The powers of the rain are taken only where there is some."""
    span, heat = slice(lo + 1, hi + 1), latent / exner
    flux, inverse, qs, excess = work[0], work[1], work[2], work[3]
    theta, qv, qc, qr = new[0, k, span], new[1, k, span], new[2, k, span], new[3, k, span]
    for j in range(len(qr)):
        flux[j] = speed * qr[j] * math.exp(0.1364 * math.log(1e-3 * rho * qr[j])) if qr[j] > 0 else 0.0
    for j in range(len(qr)):
        qr[j], falling[j] = max(qr[j] + dt / (rho * dz) * (falling[j] - flux[j]), 0.0), flux[j]
    for j in range(len(qr)):
        if qc[j] > 0:
            power = math.exp(0.875 * math.log(qr[j])) if qr[j] > 0 else 0.0
            collected = min(dt * (1e-3 * max(qc[j] - 1e-3, 0.0) + 2.2 * qc[j] * power), qc[j])
            qc[j], qr[j] = qc[j] - collected, qr[j] + collected
    for j in range(len(qr)):
        inverse[j] = 1 / (theta[j] * exner - 36)
    for j in range(len(qr)):
        qs[j] = 380 / p * math.exp(17.27 - 17.27 * 237 * inverse[j])
    for j in range(len(qr)):
        excess[j] = qv[j] - qs[j]
        condensed = max(excess[j] / (1 + 4093 * latent * qs[j] * inverse[j] * inverse[j]), -qc[j])
        theta[j], qv[j], qc[j] = theta[j] + heat * condensed, qv[j] - condensed, qc[j] + condensed
    for j in range(len(qr)):
        if qr[j] > 0 and excess[j] < 0:
            log, rate = math.log(1e-3 * rho * qr[j]), -dt * excess[j] / (1e-3 * rho * (5.4e5 * qs[j] + 2.55e8 / p))
            evaporated = min(rate * (1.6 + 124.9 * math.exp(0.2046 * log)) * math.exp(0.525 * log), qr[j])
            theta[j], qv[j], qr[j] = theta[j] - heat * evaporated, qv[j] + evaporated, qr[j] - evaporated


@finite
def rain_columns(now, new, lo, hi, U, W, p, exner, rho, dx, dz, dt, latent, ground):
    falling, work = np.zeros(hi - lo), np.empty((4, hi - lo))
    for k in range(len(p) - 1, -1, -1):
        carry_row(now, k, lo, hi, U, W, dt / (rho[k] * dx * dz), new)
        speed = 36.34 * math.sqrt(rho[0] * rho[k])
        rain_row(new, k, lo, hi, falling, work, p[k], exner[k], rho[k], speed, dz, dt, latent)
        for f in range(4):
            if lo == 0:
                new[f, k, -1] = new[f, k, 1]
            if hi == len(ground):
                new[f, k, 0] = new[f, k, -2]
    add_multiple(ground[lo:hi], dt, falling)


@threaded
def rain_step(now, new, parts, U, W, p, exner, rho, dx, dz, dt, latent, ground):
    for part in prange(parts):
        lo, hi = share(part, parts, len(ground))
        rain_columns(now, new, lo, hi, U, W, p, exner, rho, dx, dz, dt, latent, ground)


def warm_rain(theta, qv, qc, qr, psi, p, dx, dz, dt, steps, latent=2490.0):
    p, ground, psi = p.ravel(), np.zeros(theta.shape[1]), np.hstack([psi, psi[:, :1]])
    exner, U, W = (p / 1e5) ** 0.286, -np.diff(psi, axis=0), np.diff(psi, axis=1)
    W[0] = W[-1] = 0
    now = np.pad(np.array([theta, qv, qc, qr]), ((0, 0), (0, 0), (1, 1)), mode="wrap")
    new, rho, parts = np.empty_like(now), p / (287 * 300 * exner), min(get_num_threads(), len(ground))
    for _ in range(steps):
        rain_step(now, new, parts, U, W, p, exner, rho, dx, dz, dt, latent, ground)
        now, new = new, now
    return *now[:, :, 1:-1].copy(), ground


CHARGES = (-0.8476, 0.4238, 0.4238)


@inlined
def site_pair(dx, dy, dz, qq, k_rf):
    """The force on the first of two charges, and their energy."""
    square = dx * dx + dy * dy + dz * dz
    inverse = 1 / math.sqrt(square)
    push = qq * (inverse * inverse * inverse - 2 * k_rf)
    return push * dx, push * dy, push * dz, qq * (inverse + k_rf * square), inverse * inverse


@finite
def push_sites(own, x, y, z, charge, k_rf, sigma, epsilon, force):
    """One molecule against one site of each neighbour. The sites' places are replaced by the forces on them."""
    ox, oy, oz, px, py, pz, qx, qy, qz = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7], own[8]
    f0 = f1 = f2 = f3 = f4 = f5 = f6 = f7 = f8 = energy = 0.0
    for m in range(len(x)):
        dx, dy, dz = ox - x[m], oy - y[m], oz - z[m]
        ax, ay, az, ea, inverse2 = site_pair(dx, dy, dz, charge * CHARGES[0], k_rf)
        bx, by, bz, eb, _ = site_pair(px - x[m], py - y[m], pz - z[m], charge * CHARGES[1], k_rf)
        cx, cy, cz, ec, _ = site_pair(qx - x[m], qy - y[m], qz - z[m], charge * CHARGES[2], k_rf)
        if epsilon:
            s6 = (sigma * sigma * inverse2) ** 3
            push = 24 * epsilon * s6 * (2 * s6 - 1) * inverse2
            ax, ay, az, ea = ax + push * dx, ay + push * dy, az + push * dz, ea + 4 * epsilon * s6 * (s6 - 1)
        x[m], y[m], z[m] = ax + bx + cx, ay + by + cy, az + bz + cz
        f0, f1, f2, f3, f4, f5 = f0 + ax, f1 + ay, f2 + az, f3 + bx, f4 + by, f5 + bz
        f6, f7, f8, energy = f6 + cx, f7 + cy, f8 + cz, energy + (ea + eb + ec)
    for c, total in enumerate((f0, f1, f2, f3, f4, f5, f6, f7, f8)):
        force[c] += total
    return energy


@finite
def push_molecules(sites, oxygens, first, stride, box, cutoff, k_rf, sigma, epsilon, forces):
    """`oxygens` holds one coordinate in each row, in units of the box's side."""
    n, reach, energy = len(sites), (cutoff / box) ** 2, 0.0
    close, partners, near = np.empty(n, np.uint8), np.empty(n, u32), np.empty((9, n))
    for i in range(first, n - 1, stride):
        own, x, y, z = sites[i], oxygens[0, i + 1 :], oxygens[1, i + 1 :], oxygens[2, i + 1 :]
        ox, oy, oz, count = oxygens[0, i], oxygens[1, i], oxygens[2, i], u64(0)
        for j in range(len(x)):
            dx, dy, dz = ox - x[j], oy - y[j], oz - z[j]
            close[j] = (dx - np.rint(dx)) ** 2 + (dy - np.rint(dy)) ** 2 + (dz - np.rint(dz)) ** 2 < reach
        for j in range(len(x)):
            partners[count] = i + 1 + j
            count += u64(close[j])
        for m in range(count):
            other = partners[m]
            for c in range(3):
                image = box * np.rint((own[c] - sites[other, c]) / box)
                for b in range(3):
                    near[3 * b + c, m] = sites[other, 3 * b + c] + image
        for b in range(3):
            x, y, z = near[3 * b, :count], near[3 * b + 1, :count], near[3 * b + 2, :count]
            energy += push_sites(own, x, y, z, 138.935 * CHARGES[b], k_rf, sigma, 0.0 if b else epsilon, forces[i])
        for m in range(count):
            other = partners[m]
            for c in range(9):
                forces[other, c] -= near[c, m]
    return energy


@threaded
def push_water(sites, oxygens, box, cutoff, k_rf, sigma, epsilon, partial):
    energy = 0.0
    for p in prange(len(partial)):
        energy += push_molecules(sites, oxygens, i64(p), len(partial), box, cutoff, k_rf, sigma, epsilon, partial[p])
    return energy


@serial
def forces_and_torques(sites, partial):
    forces, torques, light = np.zeros((len(sites), 3)), np.zeros((len(sites), 3)), 1.008 / (15.999 + 2 * 1.008)
    for p in range(len(partial)):
        for i in range(len(sites)):
            for c in range(3):
                centre = (1 - 2 * light) * sites[i, c] + light * (sites[i, 3 + c] + sites[i, 6 + c])
                for b in range(0, 9, 3):
                    forces[i, c] += partial[p, i, b + c]
                    torques[i, (c + 2) % 3] += (sites[i, b + c] - centre) * partial[p, i, b + (c + 1) % 3]
                    torques[i, (c + 1) % 3] -= (sites[i, b + c] - centre) * partial[p, i, b + (c + 2) % 3]
    return forces, torques


def water_forces(sites, box, cutoff, sigma=0.3166, epsilon=0.65, dielectric=71.0):
    flat, k_rf = sites.reshape(-1, 9), (dielectric - 1) / (2 * dielectric + 1) / cutoff**3
    oxygens, partial = np.ascontiguousarray(sites[:, 0].T) / box, np.zeros((get_num_threads(), *flat.shape))
    energy = push_water(flat, oxygens, box, cutoff, k_rf, sigma, epsilon, partial)
    return *forces_and_torques(flat, partial), np.float64(energy)


SAMPLES = 1024  # This much of eight channels stays in the first cache from one trial to the next.


@serial
def channel_moments(row):
    total = squares = 0
    for t in range(len(row)):
        total += i64(row[t])
        squares += i64(row[t]) * i64(row[t])
    mean = total / len(row)
    return mean, 1 / math.sqrt(squares / len(row) - mean * mean)


@finite
def whiten_block(power, moments, lo, hi, data):
    common = np.zeros(hi - lo, f32)
    for c in range(len(power)):
        row, mean, scale = power[c, lo:hi], moments[c, 0], moments[c, 1] / f32(len(power))
        for t in range(len(row)):
            common[t] += (f32(row[t]) - mean) * scale
    for c in range(len(power)):
        row, out, mean, scale = power[c, lo:hi], data[c, lo:hi], moments[c, 0], moments[c, 1]
        for t in range(len(row)):
            out[t] = (f32(row[t]) - mean) * scale - common[t]


@finite
def dedisperse_block(flat, starts, lo, hi, plane):
    """`starts` is where each trial begins to read each channel. Eight channels are added in each pass."""
    channels = starts.shape[1]
    plane[:, lo:hi] = 0
    for c in range(0, channels - 7, 8):
        for trial in range(len(starts)):
            out, at = plane[trial, lo:hi], starts[trial, c:]
            a, b, d, e, f, g, h, k = at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
            for t in range(len(out)):
                s = u64(lo + t)
                first = flat[a + s] + flat[b + s] + flat[d + s] + flat[e + s]
                out[t] += first + flat[f + s] + flat[g + s] + flat[h + s] + flat[k + s]
    for c in range(channels - channels % 8, channels):
        for trial in range(len(starts)):
            add_multiple(plane[trial, lo:hi], f32(1), flat[starts[trial, c] + u64(lo) :])


@finite
def best_boxcars(series, widths, snr, when):
    """Maxima are taken of the sums' bits, which keep the order of positive numbers, and vectorise."""
    n, total, squares = len(series), f32(0), f32(0)
    for t in range(n):
        total += series[t]
        squares += series[t] * series[t]
    mean, running, reached = total / f32(n), np.empty(n + 1), 0.0
    running[0] = 0
    for t in range(0, n - 1, 2):
        a, b = np.float64(series[t] - mean), np.float64(series[t + 1] - mean)
        running[u64(t + 1)] = reached + a
        running[u64(t + 2)] = reached = reached + (a + b)
    running[n] = running[n - 1] + (series[n - 1] - mean)
    low = (1 << int(math.log2(n) + 1)) - 1  # The last bits of each sum carry its time.
    for k, width in enumerate(widths):
        ahead, top = running[width:], 0
        for t in range(len(ahead)):
            top = max(top, (np.float64(ahead[t] - running[t]).view(i64) | low) - t)
        when[k] = at = low - (top & low)
        snr[k] = (ahead[at] - running[at]) / math.sqrt(width * (squares / n - mean * mean))


@threaded
def search_pulses(power, starts, widths, data, plane, snr, when):
    channels, samples = power.shape
    moments, flat, n = np.empty((channels, 2), f32), data.reshape(-1), plane.shape[1]
    for c in prange(channels):
        moments[c, 0], moments[c, 1] = channel_moments(power[c])
    for b in prange(-(-samples // SAMPLES)):
        whiten_block(power, moments, i64(b) * SAMPLES, min((i64(b) + 1) * SAMPLES, samples), data)
    for b in prange(-(-n // SAMPLES)):
        dedisperse_block(flat, starts, i64(b) * SAMPLES, min((i64(b) + 1) * SAMPLES, n), plane)
    for trial in prange(len(plane)):
        best_boxcars(plane[trial], widths, snr[trial], when[trial])


def single_pulse_search(power, freqs, measures, tsamp, widths=(1, 2, 4, 8, 16, 32)):
    delays = np.round(4148.808 * np.outer(measures, freqs**-2 - freqs.max() ** -2) / tsamp).astype(int)
    starts, shape = (delays + power.shape[1] * np.arange(len(power))).astype(u64), (len(measures), len(widths))
    data, plane = np.empty(power.shape, f32), np.empty((len(measures), power.shape[1] - delays.max()), f32)
    snr, when = np.empty(shape, f32), np.empty(shape, int)
    search_pulses(power, starts, np.array(widths), data, plane, snr, when)
    return snr, when


@finite
def claim_rows(planes, centres, lo, hi, step, weight, low, labels, sums):
    """Each distance carries its centre in its last bits, `low`, so that one minimum of integers finds both."""
    width = labels.shape[1]
    nearest, across = np.full((hi - lo, width), LARGEST), np.empty(2 * step + 1)
    for k in range(len(centres)):
        l, a, b, cy, cx = centres[k, 0], centres[k, 1], centres[k, 2], centres[k, 3], centres[k, 4]
        top, bottom = max(int(cy) - step, lo), min(int(cy) + step + 1, hi)
        if top >= bottom:
            continue
        left = max(int(cx) - step, 0)
        n = min(int(cx) + step + 1, width) - left
        for j in range(n):
            across[j] = weight * (left + j - cx) ** 2
        for i in range(top, bottom):
            down, y, row = weight * (i - cy) ** 2, u64(i), u64(i - lo)
            for j in range(n):
                x = u64(left + j)
                colour = (planes[y, 0, x] - l) ** 2 + (planes[y, 1, x] - a) ** 2 + (planes[y, 2, x] - b) ** 2
                nearest[row, x] = min(nearest[row, x], np.float64(colour + across[j] + down).view(i64) & ~low | k)
    for i in range(lo, hi):
        found, mine, colours = nearest[i - lo], labels[i], planes[i]
        for j in range(width):
            mine[j] = found[j] & low if found[j] != LARGEST else mine[j]
        for j in range(width):
            label = u64(mine[j])
            for f, value in enumerate((colours[0, j], colours[1, j], colours[2, j], float(i), float(j), 1.0)):
                sums[label, f] += value


@threaded
def split_channels(lab):
    planes = np.empty((len(lab), 3, lab.shape[1]))
    for i in prange(len(lab)):
        pixels = lab[i].reshape(-1)
        for j in range(lab.shape[1]):
            planes[i, 0, j], planes[i, 1, j], planes[i, 2, j] = pixels[3 * j], pixels[3 * j + 1], pixels[3 * j + 2]
    return planes


@threaded
def claim_pixels(planes, centres, step, weight, low, labels, partial):
    for p in prange(len(partial)):
        first, last = share(p, len(partial), len(labels))
        for lo in range(first, last, 3 * step):
            claim_rows(planes, centres, lo, min(lo + 3 * step, last), step, weight, low, labels, partial[p])


def slic_superpixels(lab, step, compactness, rounds):
    y, x = np.mgrid[step // 2 : lab.shape[0] : step, step // 2 : lab.shape[1] : step]
    centres, planes = np.dstack([lab[y, x], y, x]).reshape(-1, 5), split_channels(lab)
    labels, low = np.zeros(lab.shape[:2], int), (1 << len(centres).bit_length()) - 1
    for _ in range(rounds):
        partial = np.zeros((get_num_threads(), len(centres), 6))
        claim_pixels(planes, centres, step, (compactness / step) ** 2, low, labels, partial)
        sums = partial.sum(axis=0)
        np.divide(sums[:, :5], sums[:, 5:], out=centres, where=sums[:, 5:] > 0)
    return labels, centres


LANES = 128  # Samples at a time, along the last axis. Products of so few stay on the calling thread.


@finite
def softmax_sums(logits, bias, top):
    """Replace each column by the running sums of its exponentials."""
    top[:] = -1e30
    for b in range(len(logits)):
        shift = bias[b]
        for s in range(LANES):
            logits[b, s] += shift
            top[s] = logits[b, s] if logits[b, s] > top[s] else top[s]
    for b in range(len(logits)):
        for s in range(LANES):
            logits[b, s] = math.exp(logits[b, s] - top[s])
    for b in range(1, len(logits)):
        add_multiple(logits[b], f32(1), logits[b - 1])


@finite
def warp_feature(raw, bias, values, bound, work, which, jacobian):
    """Only the two slopes at the ends of a value's bin are worked out. Places are scaled to the unit interval."""
    bins, zero, one = (len(raw) + 1) // 3, f32(0), f32(1)
    widths, heights, place = raw[:bins], raw[bins : 2 * bins], work[0]
    softmax_sums(widths, bias, place)
    softmax_sums(heights, bias[bins:], place)
    for s in range(LANES):
        place[s], which[s] = min(max((values[s] + bound) / (bound + bound), zero), one) * widths[bins - 1, s], 0
    for b in range(bins - 1):
        for s in range(LANES):
            which[s] += i32(place[s] >= widths[b, s])
    for s in range(LANES):
        k = which[s]
        before, left, right = u64(max(k - 1, 0)), u64(2 * bins + k - 1), u64(2 * bins + min(k, bins - 2))
        start = f32(k > 0)
        work[1, s], work[2, s] = start * widths[before, s], widths[u64(k), s]
        work[3, s], work[4, s] = start * heights[before, s], heights[u64(k), s]
        work[5, s], work[6, s] = raw[left, s] + bias[left], raw[right, s] + bias[right]
    for end in range(5, 7):
        for s in range(LANES):
            work[end, s] = one + math.exp(work[end, s])
        for s in range(LANES):
            work[end, s] = math.log(work[end, s])
    for s in range(LANES):
        x0, y0, wide, tall = work[1, s], work[3, s], widths[bins - 1, s], one / heights[bins - 1, s]
        inverse, rise, d0, d1 = one / (work[2, s] - x0), work[4, s] - y0, work[5, s], work[6, s]
        d0, d1 = d0 if which[s] > 0 else one, d1 if which[s] < bins - 1 else one
        slope, t = rise * tall * wide * inverse, (place[s] - x0) * inverse
        mixed, inside = t * (one - t), abs(values[s]) < bound
        scale = one / (slope + (d0 + d1 - slope - slope) * mixed)
        y = (y0 + rise * (slope * t * t + d0 * mixed) * scale) * tall
        derivative = (slope * scale) ** 2 * (d1 * t * t + (slope + slope) * mixed + d0 * (one - t) * (one - t))
        values[s] = (y + y - one) * bound if inside else values[s]
        jacobian[s] *= derivative if inside else one


@finite
def couple_samples(x, W1, b1, W2, b2, bound, out, log_det):
    half = len(W2)
    columns, hidden = np.zeros((2 * half, LANES), f32), np.empty((len(W1), LANES), f32)
    raw, work, which = np.empty((W2.shape[1], LANES), f32), np.empty((7, LANES), f32), np.empty(LANES, i32)
    for lo in range(0, len(x), LANES):
        part, target, jacobian = x[lo : lo + LANES], out[lo : lo + LANES], np.ones(LANES)
        for s in range(len(part)):
            for f in range(2 * half):
                columns[f, s] = part[s, f]
        np.dot(W1, columns[:half], hidden)
        for h in range(len(hidden)):
            shift = b1[h]
            for s in range(LANES):
                hidden[h, s] = max(hidden[h, s] + shift, f32(0))
        for f in range(half):
            np.dot(W2[f], hidden, raw)
            warp_feature(raw, b2[f], columns[half + f], bound, work, which, jacobian)
        for s in range(len(part)):
            log_det[lo + s] = math.log(jacobian[s])
            for f in range(2 * half):
                target[s, f] = columns[f, s]


@threaded
def couple(x, W1, b1, W2, b2, bound, parts, out, log_det):
    for p in prange(parts):
        lo, hi = share(p, parts, len(x))
        couple_samples(x[lo:hi], W1, b1, W2, b2, bound, out[lo:hi], log_det[lo:hi])


def spline_coupling(x, W1, b1, W2, b2, bound=3.0):
    half, out, log_det = len(W1), np.empty_like(x), np.empty(len(x), f32)
    second = W2.T.copy().reshape(half, -1, len(W2)), b2.reshape(half, -1)
    couple(x, W1.T.copy(), b1, *second, f32(bound), get_num_threads(), out, log_det)
    return out, log_det


@serial
def contact_rows(spans, cols, counts, weights, lo, hi, sums):
    """The product of the symmetric matrix and the weights, from the rows `lo` to `hi` of its upper triangle."""
    sums[:] = 0
    for i in range(lo, hi):
        own, start, stop, even, odd = weights[i], spans[i, 0], spans[i, 1], 0.0, 0.0
        if not own:
            continue
        while start + u64(1) < stop:
            j, k, a, b = cols[start], cols[start + u64(1)], float(counts[start]), float(counts[start + u64(1)])
            even, odd, start = even + a * weights[j], odd + b * weights[k], start + u64(2)
            sums[j] += a * own
            sums[k] += b * own
        if start < stop:
            even += counts[start] * weights[cols[start]]
            sums[cols[start]] += counts[start] * own
        sums[i] += even + odd


@serial
def diagonal_rows(spans, cols, counts, weights, lo, hi, sums):
    sums[:] = 0
    for i in range(lo, hi):
        own = weights[i]
        for e in range(spans[i, 0], spans[i, 1]):
            sums[u64(cols[e] - i)] += counts[e] * own * weights[cols[e]]


@serial
def partner_rows(starts, cols, skipped, lo, hi, spans, partners):
    """The skipped diagonals are the first entries of each row, so nothing is copied."""
    partners[:] = 0
    for i in range(lo, hi):
        start, stop = starts[i], starts[i + 1]
        while start < stop and cols[start] - i < skipped:
            start += 1
        spans[i, 0], spans[i, 1] = start, stop
        partners[i] += stop - start
        for e in range(u64(start), u64(stop)):
            partners[cols[e]] += 1


@serial
def add_parts(partial):
    for p in range(1, len(partial)):
        add_multiple(partial[0], 1.0, partial[p])
    return partial[0]


@finite
def reweigh(sums, weights):
    total, covered = 0.0, 0
    for i in range(len(sums)):
        total += sums[i] * weights[i]
        covered += sums[i] * weights[i] > 0
    for i in range(len(sums)):
        if sums[i] * weights[i] > 0:
            weights[i] = total / covered / sums[i]


@threaded
def balance(starts, cols, counts, cuts, rounds, skipped, fewest):
    n, parts = len(starts) - 1, len(cuts) - 1
    spans, partial, weights = np.empty((n, 2), u64), np.empty((parts, n)), np.empty(n)
    for p in prange(parts):
        partner_rows(starts, cols, skipped, cuts[p], cuts[p + 1], spans, partial[p])
    for i, partners in enumerate(add_parts(partial)):
        weights[i] = partners >= fewest
    for _ in range(rounds):
        for p in prange(parts):
            contact_rows(spans, cols, counts, weights, cuts[p], cuts[p + 1], partial[p])
        reweigh(add_parts(partial), weights)
    for p in prange(parts):
        diagonal_rows(spans, cols, counts, weights, cuts[p], cuts[p + 1], partial[p])
    return weights, add_parts(partial)


def balance_contacts(rows, cols, counts, n, rounds, skipped_diagonals=2, fewest=10):
    starts, parts = np.searchsorted(rows, np.arange(n + 1, dtype=rows.dtype)), get_num_threads()
    cuts = np.append(np.searchsorted(starts, np.arange(parts) * len(rows) // parts), n)
    weights, sums = balance(starts, cols.view(u32), counts, cuts, rounds, skipped_diagonals, fewest)
    return weights, sums / np.arange(n, 0, -1)


@finite
def smooth_onsets(padded, bell, out):
    """`bell` runs from the centre outwards."""
    reach = len(bell) - 1
    for lo in range(0, len(out), 1024):
        part = out[lo : lo + 1024]
        add_multiple(part, bell[0], padded[lo + reach :])
        for k in range(1, len(bell)):
            before, after, tap = padded[lo + reach - k :], padded[lo + reach + k :], bell[k]
            for t in range(len(part)):
                part[t] += tap * (before[t] + after[t])


@inlined
def larger(a, b):
    return a if a > b else b


@finite
def chain_beats(score, penalty, period):
    """Frames within half a period do not depend on one another, so they are innermost, under eight lags at a time."""
    block, lags = period // 2, len(penalty)
    best = np.empty(-(-block // 16) * 16)  # Whole vectors: the extra lanes read earlier frames or padding.
    for lo in range(2 * period, len(score) - 32, block):
        best[:] = -1e300
        for k in range(0, lags, 8):
            at, p = u64(lo - 2 * period + k), penalty[k:]
            p0, p1, p2, p3, p4, p5, p6, p7 = p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]
            s = score[at:]
            for t in range(len(best)):
                early = larger(larger(s[t] - p0, s[t + 1] - p1), larger(s[t + 2] - p2, s[t + 3] - p3))
                late = larger(larger(s[t + 4] - p4, s[t + 5] - p5), larger(s[t + 6] - p6, s[t + 7] - p7))
                best[t] = larger(best[t], larger(early, late))
        add_multiple(score[lo : min(lo + block, len(score) - 32)], 1.0, best)


@serial
def trace_beats(score, penalty, period):
    """Links are worked out only for the frames on the best chain."""
    beats = [len(score) - period + np.argmax(score[-period:])]
    while beats[-1] >= 2 * period:
        start, top, at = beats[-1] - 2 * period, -1e300, 0
        for k in range(len(penalty)):
            candidate = score[u64(start + k)] - penalty[k]
            if candidate > top:
                top, at = candidate, k
        beats.append(start + at)
    return np.array(beats[::-1])


def track_beats(onsets, period, tightness=100.0):
    reach, padded = period // 8, np.zeros(len(onsets) + 32)
    bell, score = np.exp(-0.5 * (32 * np.arange(reach + 1) / period) ** 2) / onsets.std(), padded[:-32]
    smooth_onsets(np.concatenate([np.zeros(reach), onsets, np.zeros(reach)]), bell, score)
    penalty = tightness * np.log(np.arange(2 * period, period // 2 - 1, -1) / period) ** 2
    chain_beats(padded, np.append(penalty, np.full(-len(penalty) % 8, 1e300)), period)
    return trace_beats(score, penalty, period), score


RINGS = 512  # States at a time: their images stay in the first cache.


@serial
def least_images(states, sites, least, symmetry, orbit):
    """An image carries its symmetry in its last eight bits, so that one minimum finds both."""
    mask, work = u64(((1 << sites) - 1) << 8), np.empty(4 * RINGS, u64)
    for lo in range(0, len(states), RINGS):
        part = states[lo : lo + RINGS]
        n = len(part)
        for j in range(n):
            work[j], work[j + RINGS], work[j + 2 * RINGS], work[j + 3 * RINGS] = part[j] << u64(8), 0, LARGEST, 0
        for i in range(sites):
            up, down = u64(sites + 7 - i) & u64(63), u64(i) & u64(63)
            for j in range(n):
                work[j + RINGS] |= (part[j] >> down & u64(1)) << up
        for shift in range(sites):
            up, down = u64(shift) & u64(63), u64(sites - shift) & u64(63)
            g0, g1 = u64(shift), u64(sites + shift)
            g2, g3 = mask | u64(2 * sites + shift), mask | u64(3 * sites + shift)
            for j in range(n):
                state, mirrored = work[j], work[j + RINGS]
                a, b = (state << up | state >> down) & mask, (mirrored << up | mirrored >> down) & mask
                work[j + 2 * RINGS] = min(work[j + 2 * RINGS], min(min(a | g0, b | g1), min(a ^ g2, b ^ g3)))
                flipped = state ^ mask
                work[j + 3 * RINGS] += u64((a == state) | (a == flipped)) + u64((b == state) | (b == flipped))
        for j in range(n):
            at, key = u64(lo + j), work[j + 2 * RINGS]
            least[at], symmetry[at] = key >> u64(8), key & u64(255)
            orbit[at] = f32(4 * sites) / f32(work[j + 3 * RINGS]) + f32(0.5)


@threaded
def find_orbits(states, sites, least, symmetry, orbit):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(states))
        least_images(states[lo:hi], sites, least[lo:hi], symmetry[lo:hi], orbit[lo:hi])


def spin_orbits(states, sites):
    if sites > 55:
        raise ValueError("expected at most 55 sites")
    found = np.empty_like(states), np.empty(len(states), int), np.empty(len(states), int)
    find_orbits(states, sites, *found)
    return found
