"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import f32, finite, i32, i64, inlined, serial, share, threaded, u64

ordered = njit(fastmath={"contract"}, error_model="numpy")
u32 = np.uint32


@finite
def substitute_block(T, spectrum, X, lo, hi, first, last, squares, re, im):
    """Finish rows `lo:hi` of the eigenvectors `first:last`. `X` holds what the rows below add to them."""
    width = last - first
    real, imag, total = spectrum[0, first:last], spectrum[1, first:last], squares[first:last]
    for i in range(hi - 1, lo - 1, -1):
        a, b, row = re[i - lo], im[i - lo], X[i, first:last].view(np.float64)
        for j in range(width):
            a[j], b[j] = row[2 * j], row[2 * j + 1]
        for k in range(i + 1, hi - 1, 2):
            s, t, k0, k1 = T[i, k], T[i, k + 1], u64(k - lo), u64(k - lo + 1)
            for j in range(width):
                p, q, r, z = re[k0, j], im[k0, j], re[k1, j], im[k1, j]
                a[j] += s.real * p - s.imag * q + t.real * r - t.imag * z
                b[j] += s.real * q + s.imag * p + t.real * z + t.imag * r
        if (hi - i - 1) % 2:
            s, k0 = T[i, hi - 1], u64(hi - 1 - lo)
            for j in range(width):
                p, q = re[k0, j], im[k0, j]
                a[j] += s.real * p - s.imag * q
                b[j] += s.real * q + s.imag * p
        own = T[i, i]
        for j in range(width):
            p, q = real[j] - own.real, imag[j] - own.imag
            scale = 1 / (p * p + q * q + 1e-300)
            a[j], b[j] = (a[j] * p + b[j] * q) * scale, (b[j] * p - a[j] * q) * scale
        if i >= first:
            a[i - first] = 1
        for j in range(width):
            row[2 * j], row[2 * j + 1] = a[j], b[j]
        for j in range(width):
            total[j] += a[j] * a[j] + b[j] * b[j]


def triangular_eigenvectors(T, block=32, panel=64):
    n = len(T)
    X, squares, spectrum = np.zeros((n, n), complex), np.zeros(n), np.array([np.diag(T).real, np.diag(T).imag])
    re, im = np.empty((block, panel)), np.empty((block, panel))
    for first in range(0, n, panel):
        last = min(first + panel, n)
        for hi in range(last, 0, -block):
            lo = max(hi - block, 0)
            if hi < last:
                np.matmul(T[lo:hi, hi:last], X[hi:last, first:last], out=X[lo:hi, first:last])
            substitute_block(T, spectrum, X, lo, hi, first, last, squares, re, im)
    return X, np.sqrt(squares)


def eigenvalue_sensitivity(T, Q, panel=128):
    vectors, left_lengths = triangular_eigenvectors(np.ascontiguousarray(T[::-1, ::-1].T))
    right, lengths = triangular_eigenvectors(T)
    for first in range(0, len(T), panel):
        last = first + panel
        part = right[:last, first:last]
        part.view(float)[:] *= np.repeat(1 / lengths[first:last], 2)
        np.matmul(Q[:, :last], part, out=vectors[:, first:last])
    return vectors, lengths * left_lengths[::-1]


@finite
def bellman_rows(later, now, m, discomfort, lo, hi, dt, noise, aversion, congestion):
    ny, nx = m.shape
    for y in range(lo, hi):
        i, north, south = u64(y), u64(max(y - 1, 0)), u64(min(y + 1, ny - 1))
        for j in range(nx):
            c = later[i, j + 1]
            a, b, d, e = c - later[north, j + 1], c - later[south, j + 1], c - later[i, j], c - later[i, j + 2]
            falls = a + b + d + e
            a, b, d, e = max(a, 0.0), max(b, 0.0), max(d, 0.0), max(e, 0.0)
            hamiltonian = 0.5 * (a * a + b * b + d * d + e * e) / (1 + congestion * m[i, j])
            now[i, j + 1] = c + dt * (discomfort[i, j] + aversion * m[i, j] - hamiltonian - noise * falls)
        now[i, 0], now[i, nx + 1] = now[i, 1], now[i, nx]


@inlined
def inflow(rise, theirs, own):
    return rise * (theirs if rise > 0 else own)


@finite
def planck_rows(u, reply, moving, new_reply, new_moving, m, new_m, lo, hi, dt, noise, congestion, weight):
    """One step forwards. `moving` is the density times the mobility and `dt`. Returns the squared change."""
    (ny, nx), change = m.shape, 0.0
    for y in range(lo, hi):
        i, north, south = u64(y), u64(max(y - 1, 0)), u64(min(y + 1, ny - 1))
        for j in range(nx):
            c, own, here = u[i, j + 1], moving[i, j + 1], reply[i, j + 1]
            total = here + dt * noise * (
                reply[north, j + 1] + reply[south, j + 1] + reply[i, j] + reply[i, j + 2] - 4 * here
            )
            total += inflow(u[north, j + 1] - c, moving[north, j + 1], own)
            total += inflow(u[south, j + 1] - c, moving[south, j + 1], own)
            total += inflow(u[i, j] - c, moving[i, j], own) + inflow(u[i, j + 2] - c, moving[i, j + 2], own)
            new_reply[i, j + 1] = total
        for j in range(nx):
            new_moving[i, j + 1] = dt * new_reply[i, j + 1] / (1 + congestion * m[i, j])
            change += (new_reply[i, j + 1] - m[i, j]) ** 2
        if weight == 1:
            for j in range(nx):
                new_m[i, j] = new_reply[i, j + 1]
        else:
            for j in range(nx):
                new_m[i, j] += weight * (new_reply[i, j + 1] - new_m[i, j])
        new_reply[i, 0], new_reply[i, nx + 1] = new_reply[i, 1], new_reply[i, nx]
    return change


@threaded
def fictitious_play(crowd, discomfort, m, u, first_reply, first_moving, rounds, dt, noise, aversion, congestion, parts):
    steps, (ny, padded), changes = len(m) - 1, first_reply.shape, np.empty(rounds)
    reply, moving = np.empty((2, ny, padded)), np.zeros((2, ny, padded))
    for k in range(rounds):
        for t in range(steps - 1, -1, -1):
            guess, later, now = m[t] if k > 0 and t > 0 else crowd, u[t + 1], u[t]
            for part in prange(parts):
                lo, hi = share(part, parts, ny)
                bellman_rows(later, now, guess, discomfort, lo, hi, dt, noise, aversion, congestion)
        change, weight = 0.0, 1 / (k + 1)
        for t in range(steps):
            guess, cost, new_m = m[t + 1] if k else crowd, u[t + 1], m[t + 1]
            a, b = (reply[t % 2], moving[t % 2]) if t else (first_reply, first_moving)
            c, d = reply[1 - t % 2], moving[1 - t % 2]
            for part in prange(parts):
                lo, hi = share(part, parts, ny)
                change += planck_rows(cost, a, b, c, d, guess, new_m, lo, hi, dt, noise, congestion, weight)
        changes[k] = math.sqrt(change / m.size)
    return changes


def mean_field_crowd(crowd, discomfort, final_cost, steps, rounds=4, dt=0.2, noise=0.3, aversion=0.2, congestion=1.5):
    ny, nx = crowd.shape
    columns = np.clip(np.arange(-1, nx + 1), 0, nx - 1)
    m, u, reply = np.empty((steps + 1, ny, nx)), np.empty((steps + 1, ny, nx + 2)), crowd.take(columns, axis=1)
    u[-1], moving = final_cost.take(columns, axis=1), dt * reply / (1 + congestion * reply)
    constants = dt, noise, aversion, congestion, get_num_threads()
    changes = fictitious_play(crowd, discomfort, m, u, reply, moving, rounds, *constants)
    return u[0, :, 1:-1].copy(), m[-1].copy(), changes


@finite
def close_ring(q, nz, row):
    """Fill a ring's ghosts: periodic in azimuth, and extrapolated in height so that centred differences hold."""
    for z in range(1, nz + 1):
        at = u64(z * row)
        q[at], q[at + u64(row - 1)] = q[at + u64(row - 2)], q[at + u64(1)]
    one, top = u64(row), u64(nz * row)
    for j in range(one):
        q[j] = 2 * q[j + one] - q[j + one + one]
    for j in range(one):
        q[top + one + j] = 2 * q[top + j] - q[top + j - one]


@inlined
def ring_tendency(q, inner, outer, flux, j, row, U, V, w, by_dr, by_arc, by_dz, spread):
    k = u64(j + row)
    c, before, after, behind, ahead = q[k], inner[k], outer[k], q[u64(j + row - 1)], q[u64(j + row + 1)]
    radial, around = U * (c - before if U > 0 else after - c), V * (c - behind if V > 0 else ahead - c)
    smoothing = (before - 2 * c + after) * (spread * by_dr**2) + (behind - 2 * c + ahead) * (spread * by_arc**2)
    vertical = flux[k] - flux[j] - 0.5 * w * (q[u64(j + 2 * row)] - q[j])
    return vertical * by_dz + smoothing - radial * by_dr - around * by_arc


@finite
def radial_step(U, V, w, inner, outer, flux, out, row, by_r, by_dr, by_arc, by_dz, dt, f, force, spread):
    for j in range(len(out)):
        k = u64(j + row)
        a, b = U[k], V[k]
        rate = ring_tendency(U, inner, outer, flux, j, row, a, b, w[k], by_dr, by_arc, by_dz, spread)
        out[j] = a + dt * (rate + (f + b * by_r) * b - force)


@finite
def tangential_step(U, V, w, inner, outer, flux, out, row, by_r, by_dr, by_arc, by_dz, dt, f, spread):
    for j in range(len(out)):
        k = u64(j + row)
        a, b = U[k], V[k]
        rate = ring_tendency(V, inner, outer, flux, j, row, a, b, w[k], by_dr, by_arc, by_dz, spread)
        out[j] = b + dt * (rate - (f + b * by_r) * a)


@finite
def advance_ring(u, v, new_u, new_v, w, work, i, r, balanced, roughness, drift, mixing, nz, dz, dt, f, spread):
    na = len(roughness)
    row, end, one = u64(na + 2), u64((nz + 1) * (na + 2)), u64(1)
    by_dr, by_dz, by_r, by_arc = 1 / (r[1] - r[0]), 1 / dz, 1 / r[i], na / (2 * math.pi * r[i])
    U, V, inner_u, outer_u, inner_v, outer_v = u[i], v[i], u[i - 1], u[i + 1], v[i - 1], v[i + 1]
    flux_u, flux_v, divergence, next_u, next_v = work[0], work[1], work[2], new_u[i], new_v[i]
    outward, inward = 0.25 * dz * r[i + 1] * by_dr * by_r, 0.25 * dz * r[i - 1] * by_dr * by_r
    for k in range(row, end):
        divergence[k] = outward * outer_u[k] - inward * inner_u[k] + 0.25 * dz * by_arc * (V[k + one] - V[k - one])
    for lo in range(0, end - row, row):
        below = u64(lo)
        for j in range(row):
            w[below + row + j] = w[below + j] - divergence[below + j] - divergence[below + row + j]
    for k in range(row, end - row):
        a, b = U[k + row] - U[k], V[k + row] - V[k]
        K = by_dz + mixing[k] * math.sqrt(a * a + b * b)
        flux_u[k], flux_v[k] = K * a, K * b
    for j in range(u64(na)):
        a, b = U[row + one + j] + drift[0, j], V[row + one + j] + drift[1, j]
        speed = math.sqrt(a * a + b * b)
        drag = roughness[j] * min(0.7e-3 + 6.5e-5 * speed, 2.4e-3) * speed
        flux_u[j + one], flux_v[j + one] = drag * a, drag * b
    force = balanced * (balanced * by_r + f)
    radial_step(
        U, V, w, inner_u, outer_u, flux_u, next_u[row:end], na + 2, by_r, by_dr, by_arc, by_dz, dt, f, force, spread
    )
    tangential_step(
        U, V, w, inner_v, outer_v, flux_v, next_v[row:end], na + 2, by_r, by_dr, by_arc, by_dz, dt, f, spread
    )
    close_ring(next_u, nz, na + 2)
    close_ring(next_v, nz, na + 2)


@serial
def load_ring(field, i, q):
    nz, _, na = field.shape
    for z in range(nz):
        at = u64((z + 1) * (na + 2) + 1)
        for j in range(u64(na)):
            q[at + j] = field[z, u64(i), j]
    close_ring(q, nz, na + 2)


@serial
def store_ring(field, i, q):
    nz, _, na = field.shape
    for z in range(nz):
        at = u64((z + 1) * (na + 2) + 1)
        for j in range(u64(na)):
            field[z, u64(i), j] = q[at + j]


@threaded
def spin_down(u, v, updraught, rings, work, balanced, r, roughness, drift, mixing, steps, dz, dt, f, spread):
    (nz, nr, _), parts = u.shape, len(work)
    a, b, c, d = rings[0], rings[1], rings[2], rings[3]
    for i in prange(nr):
        load_ring(u, i, a[i])
        load_ring(v, i, b[i])
        if i == 0 or i == nr - 1:
            load_ring(u, i, c[i])
            load_ring(v, i, d[i])
    for step in range(steps):
        a, b, c, d = rings[step % 2 * 2], rings[step % 2 * 2 + 1], rings[2 - step % 2 * 2], rings[3 - step % 2 * 2]
        for part in prange(parts):
            lo, hi = share(part, parts, nr - 2)
            own, w = work[part], work[part, 3]
            for i in range(lo + 1, hi + 1):
                advance_ring(a, b, c, d, w, own, i, r, balanced[i], roughness[i], drift, mixing, nz, dz, dt, f, spread)
                if step == steps - 1:
                    store_ring(u, i, c[i])
                    store_ring(v, i, d[i])
                    store_ring(updraught, i - 1, w)


def hurricane_boundary_layer(u, v, balanced, r, roughness, steps, dz=100.0, dt=4.0, f=5e-5, motion=5.0, spread=4e3):
    nz, nr, na = u.shape
    azimuth, size = 2 * np.pi / na * np.arange(na), (nz + 2) * (na + 2)
    drift = motion * np.array([np.cos(azimuth), -np.sin(azimuth)])
    length = 0.4 * dz * np.arange(nz)
    mixing = np.repeat((length / (1 + length / 80) / dz) ** 2, na + 2)
    w, rings, work = np.empty((nz, nr - 2, na)), np.empty((4, nr, size)), np.zeros((get_num_threads(), 4, size))
    spin_down(u, v, w, rings, work, balanced, r, roughness, drift, mixing, steps, dz, dt, f, spread)
    return w


@finite
def swim(cells, i, start, out, dt, dipole, core):
    """Move cell `i` on from `start`, at the rates that hold in `cells`."""
    x, y, z, p, q, r = cells[0, i], cells[1, i], cells[2, i], cells[3, i], cells[4, i], cells[5, i]
    ux = uy = uz = tx = ty = tz = 0.0
    for j in range(cells.shape[1]):
        dx, dy, dz, a, b, c = x - cells[0, j], y - cells[1, j], z - cells[2, j], cells[3, j], cells[4, j], cells[5, j]
        inverse = 1 / math.sqrt(core * core + dx * dx + dy * dy + dz * dz)
        inverse2 = inverse * inverse
        theirs, own, inverse3 = dx * a + dy * b + dz * c, dx * p + dy * q + dz * r, inverse2 * inverse
        alignment = theirs * theirs * inverse2
        flow = (3 * alignment - 1) * inverse3
        strain = (theirs * (6 * p * a + 6 * q * b + 6 * r * c) + (3 - 15 * alignment) * own) * inverse3 * inverse2
        ux, uy, uz = ux + flow * dx, uy + flow * dy, uz + flow * dz
        tx, ty, tz = tx + strain * dx, ty + strain * dy, tz + strain * dz
    along = tx * p + ty * q + tz * r
    moves = p + dipole * ux, q + dipole * uy, r + dipole * uz
    turns = tx - along * p, ty - along * q, tz - along * r
    for k in range(3):
        out[k, i], out[k + 3, i] = start[k, i] + dt * moves[k], start[k + 3, i] + dt * dipole * turns[k]


@threaded
def swim_all(cells, n, start, out, dt, dipole, core):
    for i in prange(n):
        swim(cells, i, start, out, dt, dipole, core)


@serial
def pusher_suspension(x, p, steps, dt=0.05, dipole=0.3, core=0.7):
    n, order = len(x), np.empty((steps, 2))
    cells = np.zeros((6, (n + 15) // 16 * 16))
    cells[0, n:] = 1e20  # Cells too far away to matter fill the last vector.
    cells[:3, :n], cells[3:, :n] = x.T, p.T
    middle = cells.copy()
    for step in range(steps):
        swim_all(cells, n, cells, middle, 0.5 * dt, dipole, core)
        swim_all(middle, n, cells, cells, dt, dipole, core)
        for i in range(n):
            scale = 1 / math.sqrt(cells[3, i] ** 2 + cells[4, i] ** 2 + cells[5, i] ** 2)
            for k in range(3, 6):
                cells[k, i] *= scale
        polar = nematic = 0.0
        for a in range(3, 6):
            polar += (cells[a].sum() / n) ** 2
            for b in range(3, 6):
                total = 0.0
                for i in range(n):
                    total += cells[a, i] * cells[b, i]
                nematic += (1.5 * total / n - 0.5 * (a == b)) ** 2
        order[step, 0], order[step, 1] = math.sqrt(polar), math.sqrt(nematic / 1.5)
    x[:], p[:] = cells[:3, :n].T, cells[3:, :n].T
    return order


@finite
def demodulate(echo, real_taps, imag_taps, phases, re, im):
    """Taps that hold the carrier leave a phase at each depth, which is the same in every pulse and so cancels."""
    a, b, c, d = phases[0], phases[1], phases[2], phases[3]
    for j in range(len(echo) // 4):
        a[j], b[j], c[j], d[j] = echo[4 * j], echo[4 * j + 1], echo[4 * j + 2], echo[4 * j + 3]
    for j in range(len(re)):
        p = q = 0.0
        for k in range(6):
            e, f, g, h = a[j + k], b[j + k], c[j + k], d[j + k]
            p += e * real_taps[4 * k] + f * real_taps[4 * k + 1] + g * real_taps[4 * k + 2] + h * real_taps[4 * k + 3]
            q += e * imag_taps[4 * k] + f * imag_taps[4 * k + 1] + g * imag_taps[4 * k + 2] + h * imag_taps[4 * k + 3]
        re[j], im[j] = p, q


@finite
def clutter_weights(signal, slow, out):
    for j in range(len(out)):
        total = 0.0
        for k in range(12):
            total += slow[k] * signal[k, j]
        out[j] = total


@finite
def wall_filter(signal, slow, clutter):
    for p in range(3):
        clutter_weights(signal, slow[p], clutter[p])
    for k in range(12):
        a, b, c = slow[0, k], slow[1, k], slow[2, k]
        for j in range(signal.shape[1]):
            signal[k, j] -= a * clutter[0, j] + b * clutter[1, j] + c * clutter[2, j]


@finite
def autocorrelate(re, im, sums, power, real, imag, spread):
    for j in range(re.shape[1]):
        a, b = re[0, j], im[0, j]
        total, p, q = a * a + b * b, 0.0, 0.0
        for k in range(1, 12):
            c, d = re[k, j], im[k, j]
            total, p, q = total + c * c + d * d, p + c * a + d * b, q + d * a - c * b
            a, b = c, d
        sums[0, j], sums[1, j], sums[2, j] = total / 60, p / 55, q / 55
    for k, out in enumerate((power, real, imag)):
        for j in range(len(out)):
            out[j] = sums[k, j] + sums[k, j + 1] + sums[k, j + 2] + sums[k, j + 3] + sums[k, j + 4]
    for j in range(len(spread)):
        spread[j] = 2 * (1.1 - math.sqrt(real[j] ** 2 + imag[j] ** 2) / power[j])


@threaded
def doppler_lines(rf, real_taps, imag_taps, slow, power, real, imag, spread, parts):
    lines, pulses, samples = rf.shape
    depths = power.shape[1] + 4
    for part in prange(parts):
        re, im = np.empty((pulses, depths)), np.empty((pulses, depths))
        phases, sums = np.empty((4, samples // 4)), np.empty((3, depths))
        lo, hi = share(part, parts, lines)
        for i in range(lo, hi):
            for k in range(pulses):
                demodulate(rf[i, k], real_taps, imag_taps, phases, re[k], im[k])
            wall_filter(re, slow, sums)
            wall_filter(im, slow, sums)
            autocorrelate(re, im, sums, power[i], real[i], imag[i], spread[i])


def colour_doppler(rf, carrier=0.23, decimation=4, length=24, degree=2, gate=5, nyquist=0.6):
    lines, pulses, samples = rf.shape
    if (pulses, decimation, length, degree, gate) != (12, 4, 24, 2, 5):
        raise ValueError("expected twelve pulses and the usual filters")
    taps = np.hamming(length) * np.sinc((np.arange(length) - (length - 1) / 2) / (2 * decimation))
    taps = taps / taps.sum() * np.exp(-2j * np.pi * carrier * np.arange(length))
    slow = np.linalg.qr(np.vander(np.linspace(-1, 1, pulses), degree + 1))[0].T.copy()
    power, real, imag, spread = np.empty((4, lines, (samples - length) // decimation + 2 - gate))
    doppler_lines(
        rf, tuple(taps.real.tolist()), tuple(taps.imag.tolist()), slow, power, real, imag, spread, get_num_threads()
    )
    np.arctan2(imag, real, out=real)
    np.log10(power, out=power)
    real *= nyquist / np.pi
    power *= 10
    return real, spread, power


@finite
def colour_steps(a, b, table, steps, out):
    """The feedback between two runs of pixels. It depends only on the sum of their whole differences."""
    for x in range(len(out)):
        total = 0
        for c in range(3):
            total += abs(i32(i32(a[3 * x + c]) - i32(b[3 * x + c])))
        steps[x] = total
    for x in range(len(out)):
        out[x] = table[steps[x]]


@finite
def square(row):
    for x in range(len(row)):
        row[x] *= row[x]


@ordered
def blend_pixel(row, x, a, r, g, b):
    """Only one multiply-add waits for the pixel before."""
    i, j, k, keep = u64(3) * x, u64(3) * x + u64(1), u64(3) * x + u64(2), f32(1) - a
    r, g, b = a * r + keep * row[i], a * g + keep * row[j], a * b + keep * row[k]
    row[i], row[j], row[k] = r, g, b
    return r, g, b


@ordered
def smooth_two_rows(first, second, first_feedback, second_feedback):
    """Two at once hide the latency of the recurrence."""
    n = len(first_feedback)
    r, g, b, s, h, c = first[0], first[1], first[2], second[0], second[1], second[2]
    for x in range(n):
        r, g, b = blend_pixel(first, u64(x + 1), first_feedback[x], r, g, b)
        s, h, c = blend_pixel(second, u64(x + 1), second_feedback[x], s, h, c)
    for back in range(n):
        at = u64(n - 1 - back)
        r, g, b = blend_pixel(first, at, first_feedback[at], r, g, b)
        s, h, c = blend_pixel(second, at, second_feedback[at], s, h, c)


@finite
def blend_rows(base, y, other, down, link, lo, hi):
    for x in range(u64(lo), u64(hi)):
        a = down[u64(link), x]
        for c in range(3):
            at = u64(3) * x + u64(c)
            base[u64(y), at] += a * (base[u64(other), at] - base[u64(y), at])


@finite
def to_unit(pixels, row):
    for j in range(len(row)):
        row[j] = f32(pixels[j]) * f32(1 / 255)


@finite
def raise_detail(pixels, row, boost, out):
    for j in range(len(row)):
        out[j] = min(max(row[j] + boost * (f32(pixels[j]) * f32(1 / 255) - row[j]), f32(0)), f32(1))


@threaded
def recursive_passes(photo, table, base, detail, across, down, passes, boost, parts):
    height, width = len(photo), down.shape[1]
    for k in range(passes):
        for part in prange(parts):
            first, last = share(part, parts, (height + 1) // 2)
            steps = np.empty(width, np.uint16)
            for pair in range(first, last):
                for y in range(2 * pair, min(2 * pair + 2, height)):
                    if k == 0:
                        to_unit(photo[y], base[y])
                        colour_steps(photo[y], photo[y, 3:], table, steps, across[y])
                        colour_steps(photo[y], photo[min(y + 1, height - 1)], table, steps, down[y])
                    else:  # Each pass halves sigma.
                        square(across[y])
                        square(down[y])
                smooth_two_rows(base[2 * pair], base[2 * pair + 1], across[2 * pair], across[2 * pair + 1])
        for part in prange(parts):
            lo, hi = share(part, parts, width)
            for y in range(1, height):
                blend_rows(base, y, y - 1, down, y - 1, lo, hi)
            for y in range(height - 1, -1, -1):
                if y < height - 1:
                    blend_rows(base, y, y + 1, down, y, lo, hi)
                if k == passes - 1:
                    raise_detail(photo[y, 3 * lo : 3 * hi], base[y, 3 * lo : 3 * hi], boost, detail[y, 3 * lo : 3 * hi])


def domain_transform(photo, sigma_space=20.0, sigma_range=0.4, passes=3, boost=2.5):
    height, width, channels = photo.shape
    if channels != 3:
        raise ValueError("expected three channels")
    sigma = sigma_space * math.sqrt(3) * 2 ** (passes - 1) / math.sqrt(4**passes - 1)
    table = np.exp(-math.sqrt(2) / sigma * (1 + sigma_space / sigma_range * np.arange(766) / 255)).astype(f32)
    base, detail = np.empty((2, height + 1, 3 * width), f32)  # A spare row completes the last pair.
    across, down = np.empty((height + 1, width - 1), f32), np.empty((height, width), f32)
    base[-1] = across[-1] = 0
    recursive_passes(
        photo.reshape(height, -1), table, base, detail, across, down, passes, f32(boost), get_num_threads()
    )
    return base[:-1].reshape(photo.shape), detail[:-1].reshape(photo.shape)


@finite
def transpose_into(source, out):
    rows, cols = source.shape
    for lo in range(0, rows, 16):
        for j in range(cols):
            for i in range(u64(lo), u64(min(lo + 16, rows))):
                out[j, i] = source[i, j]


@finite
def apply_gates(both, hidden):
    width, n = len(hidden), both.shape[1]
    margin = u64(hidden.shape[1] - n)
    for c in range(width):
        for t in range(u64(n)):
            hidden[c, margin + t] = both[c, t] / (f32(1) + both[u64(width + c), t])


@finite
def lower_by_maximum(logits, taps):
    for h in range(len(logits)):
        head, top = logits[h], logits[h, 0].copy()
        for k in range(1, len(taps)):
            for t in range(len(top)):
                top[t] = max(top[t], head[k, t])
        for k in range(len(taps)):
            for t in range(len(top)):
                head[k, t] -= top[t]


@finite
def mix_tokens(kernels, hidden, mixed, tokens, taps):
    """The length of the tuple `taps` fixes the span when this is compiled."""
    (heads, _, n), span = kernels.shape, len(taps)
    group, scale = len(hidden) // heads, np.empty(n, f32)
    for h in range(heads):
        head = kernels[h]
        for t in range(n):
            total = f32(0)
            for k in range(len(taps)):
                total += head[k, t]
            scale[t] = f32(1) / total
        for start in range(0, n, tokens):
            for k in range(span - 1):
                for t in range(min(span - 1 - k, tokens)):
                    head[k, start + t] = 0
        for c in range(h * group, (h + 1) * group, 2):
            a, b = hidden[c, hidden.shape[1] - n - span + 1 :], hidden[c + 1, hidden.shape[1] - n - span + 1 :]
            first, second = mixed[c], mixed[c + 1]
            for t in range(n):
                p = q = f32(0)
                for k in range(len(taps)):
                    p, q = p + head[k, t] * a[t + k], q + head[k, t] * b[t + k]
                first[t], second[t] = p * scale[t], q * scale[t]


@finite
def add_and_normalise(x, update, gain, bias):
    width, n = x.shape
    mean, scale = np.zeros(n, f32), np.zeros(n, f32)
    for c in range(width):
        for t in range(n):
            value = x[c, t] + update[c, t]
            x[c, t] = value
            mean[t] += value
            scale[t] += value * value
    for t in range(n):
        mean[t] /= f32(width)
        scale[t] = f32(1) / math.sqrt(scale[t] / f32(width) - mean[t] * mean[t] + f32(1e-5))
    for c in range(width):
        g, b = gain[c], bias[c]
        for t in range(n):
            x[c, t] = g * (x[c, t] - mean[t]) * scale[t] + b


def dynamic_convolution(x, layers, block=800):
    batch, tokens, width = x.shape
    out, sentences, n = np.empty_like(x), max(block // tokens, 1), 0
    margin, signs = max(layer[1].shape[2] for layer in layers), np.repeat(f32([1, -1]), width)
    layers = [((project * signs).T, *rest) for project, *rest in layers]
    for lo in range(0, batch, sentences):  # Tokens run along the rows, so that every loop vectorises.
        part = x[lo : lo + sentences].reshape(-1, width)
        if len(part) != n:
            n = len(part)
            state, both, hidden = (
                np.empty((width, n), f32),
                np.empty((2 * width, n), f32),
                np.zeros((width, margin + n), f32),
            )
        transpose_into(part, state)
        for project, predict, output, gain, bias in layers:
            _, heads, span = predict.shape
            np.matmul(project, state, out=both)
            np.exp(both[width:], out=both[width:])
            apply_gates(both, hidden)
            kernels = (predict.reshape(width, -1).T @ hidden[:, margin:]).reshape(heads, span, n)
            lower_by_maximum(kernels, (0,) * span)
            mix_tokens(np.exp(kernels, out=kernels), hidden, both[:width], tokens, (0,) * span)
            add_and_normalise(state, np.matmul(output.T, both[:width], out=both[width:]), gain, bias)
        transpose_into(state, out[lo : lo + sentences].reshape(-1, width))
    return out


@finite
def selected_inversion(starts, rows, values):
    """The rows of the inverse that are still needed lie in a dense window, each in a slot that it holds until then."""
    n = len(starts) - 1
    first_use = np.arange(n)
    for j in range(n - 1, -1, -1):
        for p in range(u64(starts[j]), u64(starts[j + 1])):
            first_use[u64(rows[p])] = j
    leaving, live, size = np.bincount(first_use, minlength=n), 0, 0
    for j in range(n - 1, -1, -1):
        size, live = max(size, live + 1), live + 1 - leaving[j]
    size = (size + 31) // 32 * 32
    window, total, free, spare = np.zeros((size, size + 8)), np.empty(size), np.arange(size), size
    slot, places, weights = np.empty(n, u32), np.zeros(size + 4, u32), np.zeros(size + 4)
    out, variances, scales = np.empty_like(values), np.empty(n), np.empty(n)
    for j in range(n - 1, -1, -1):
        lo, count, pivot = u64(starts[j] + 1), u64(starts[j + 1] - starts[j] - 1), 1 / values[starts[j]]
        for a in range(count):
            places[a], weights[a] = slot[u64(rows[lo + a])], -values[lo + a] * pivot
        for a in range(4):
            weights[count + u64(a)] = 0
        spare -= 1
        slot[j] = own = u32(free[spare])
        for k in range(size):
            total[k] = 0
        for a in range(0, i64(count), 4):
            p, q, r, s = places[a], places[a + 1], places[a + 2], places[a + 3]
            b, c, d, e = weights[a], weights[a + 1], weights[a + 2], weights[a + 3]
            for k in range(size):
                total[k] += b * window[p, k] + c * window[q, k] + d * window[r, k] + e * window[s, k]
        variance = pivot * pivot
        for k in range(size):
            window[own, k] = total[k]
        for a in range(count):
            value = total[places[a]]
            window[places[a], own] = value
            variance += weights[a] * value
        window[own, own] = variances[j] = variance
        scales[j] = scale = 1 / math.sqrt(variance)
        out[starts[j]] = 1
        for a in range(count):
            i = u64(rows[lo + a])
            out[lo + a] = total[places[a]] * scale * scales[i]
            if first_use[i] == j:
                free[spare], spare = places[a], spare + 1
        if first_use[j] == j:
            free[spare], spare = own, spare + 1
    return out, variances


ABSENT = -(2**30)


@serial
def best_cuts(strips, diagonals, d, lo, hi, best):
    """For the rectangles `(d - k, k)` with `lo <= k <= hi`, the best cut of the first side. Four cuts go at once."""
    for k in range(len(best)):
        best[k] = ABSENT
    for x in range(1, (d - lo) // 2 + 1, 4):
        a, b, c, e = u64(x), u64(x + 1), u64(x + 2), u64(x + 3)
        p, q, r, s = u64(d - x), u64(max(d - x - 1, 0)), u64(max(d - x - 2, 0)), u64(max(d - x - 3, 0))
        for k in range(u64(lo), u64(lo + (min(hi, d - 2 * x) - lo + 16) // 16 * 16)):
            one = max(i32(strips[a, k] + diagonals[p, k]), i32(strips[b, k] + diagonals[q, k]))
            two = max(i32(strips[c, k] + diagonals[r, k]), i32(strips[e, k] + diagonals[s, k]))
            best[k] = max(best[k], max(one, two))


@serial
def guillotine_cutting(sizes, prices, width, height, cut_cost=3):
    """Fills in one antidiagonal at a time, and finds again only the cuts that the whole sheet needs."""
    value = np.zeros((width + 1, height + 1), i64)
    for k in range(len(sizes)):
        w, h = sizes[k]
        if w <= width and h <= height:
            if prices[k] * (width * height) >= -ABSENT * w * h:
                raise ValueError("expected values that fit 30 bits")
            value[w, h] = max(value[w, h], prices[k])
    whole = np.zeros(height + 1, i64)
    for w in range(1, width + 1):
        top = 0
        for h in range(1, height + 1):
            top = max(top, value[w, h])
            value[w, h] = whole[h] = max(whole[h], top)
    tall, wide, last = height + 17, width + 17, width + height
    by_width, by_height = np.full((width + 4, tall), ABSENT, i32), np.full((height + 4, wide), ABSENT, i32)
    along_height, along_width = np.full((last + 1, tall), ABSENT, i32), np.full((last + 1, wide), ABSENT, i32)
    across, down = np.empty(tall, i32), np.empty(wide, i32)
    for d in range(2, last + 1):
        lo, hi = max(d - width, 1), min(d - 1, height)
        best_cuts(by_width, along_height, d, lo, hi, across)
        best_cuts(by_height, along_width, d, d - hi, d - lo, down)
        for k in range(u64(lo), u64(hi + 1)):
            j = u64(d) - k
            value[j, k] = top = max(value[j, k], max(across[k], down[j]) - cut_cost)
            by_width[j, k] = by_height[k, j] = along_height[u64(d), k] = along_width[u64(d), j] = top
    counts, pieces = np.zeros(len(sizes), i64), [(width, height)]
    while pieces:
        w, h = pieces.pop()
        pane, price = -1, 0
        for k in range(len(sizes)):
            if sizes[k, 0] <= w and sizes[k, 1] <= h and prices[k] > price:
                pane, price = k, prices[k]
        if price == value[w, h]:
            if pane >= 0:
                counts[pane] += 1
            continue
        x = y = 1
        while 2 * x <= w and value[x, h] + value[w - x, h] - cut_cost != value[w, h]:
            x += 1
        if 2 * x <= w:
            pieces.extend([(x, h), (w - x, h)])
            continue
        while value[w, y] + value[w, h - y] - cut_cost != value[w, h]:
            y += 1
        pieces.extend([(w, y), (w, h - y)])
    return value, counts


@inlined
def count_ones(word):
    """LLVM turns this into one instruction."""
    word = word - ((word >> u64(1)) & u64(0x5555555555555555))
    word = (word & u64(0x3333333333333333)) + ((word >> u64(2)) & u64(0x3333333333333333))
    return (((word + (word >> u64(4))) & u64(0x0F0F0F0F0F0F0F0F)) * u64(0x0101010101010101)) >> u64(56)


@serial
def pack_plane(values, level, flags, plane):
    """Each entry of a plane has 32 bits in its low half. Its high half will count the ones before them."""
    mask = np.uint16(1 << level)
    for i in range(len(values)):
        flags[i] = np.uint16(values[i] & mask) != 0
    eights = flags.view(u64)
    for i in range(len(plane)):
        word = u64(0)
        for k in range(4):
            word |= (eights[4 * i + k] * u64(0x0102040810204080)) >> u64(56) << u64(8 * k)
        plane[i] = word


@serial
def partition(values, flags, out, zero, one):
    for i in range(len(values)):
        bit = u64(flags[i])
        out[one if bit else zero] = values[i]
        one, zero = one + bit, zero + u64(1) - bit


@inlined
def ones_before(plane, position):
    entry = plane[u64(position) >> u64(5)]
    return i32((entry >> u64(32)) + count_ones(entry & ((u64(1) << (u64(position) & u64(31))) - u64(1))))


@serial
def answer(planes, zeros, lo, hi, rank, found, repeats):
    n = len(lo)
    state = np.zeros((4, n), u32)
    for q in range(n):
        state[0, q], state[1, q], state[2, q] = lo[q], hi[q], rank[q]
    a, b, k, value = state[0], state[1], state[2], state[3]
    ones = np.empty(2 * n, i32)
    ends = state.reshape(-1)
    for level in range(15, -1, -1):
        plane, offset = planes[level], i32(zeros[level])
        for q in range(2 * n):
            ones[q] = ones_before(plane, ends[q])
        for q in range(n):
            p, r = ones[q], ones[n + q]
            clear = i32(b[q] - a[q] - (r - p))
            high = i32(k[q]) >= clear
            a[q], b[q] = offset + p if high else a[q] - p, offset + r if high else b[q] - r
            k[q], value[q] = k[q] - (clear if high else 0), 2 * value[q] + high
    for q in range(n):
        found[q], repeats[q] = value[q], b[q] - a[q]


@serial
def count_plane(plane):
    total = u64(0)
    for i in range(len(plane)):
        word = plane[i]
        plane[i] = word | total << u64(32)
        total += count_ones(word)
    return i64(total)


@threaded
def index_and_answer(values, lo, hi, rank, flags, parts):
    n, entries = len(values), len(flags) // 32
    planes, zeros, buffers = np.empty((16, entries), u64), np.empty(16, i64), np.empty((2, n), np.uint16)
    for level in range(15, -1, -1):
        source, out, plane = values if level == 15 else buffers[level % 2], buffers[1 - level % 2], planes[level]
        for part in prange(parts):
            a, b = share(part, parts, entries)
            pack_plane(source[32 * a : 32 * b], level, flags[32 * a : 32 * b], plane[a:b])
        zeros[level] = clear = n - count_plane(plane)
        if level:
            for part in prange(parts):
                a, b = share(part, parts, entries)
                ones = i64(plane[a] >> u64(32))
                partition(source[32 * a : 32 * b], flags[32 * a : 32 * b], out, u64(32 * a - ones), u64(clear + ones))
    found, repeats = np.empty(len(lo), np.uint16), np.empty(len(lo), i64)
    for block in prange((len(lo) + 1023) // 1024):
        a, b = 1024 * i64(block), 1024 * i64(block) + 1024
        answer(planes, zeros, lo[a:b], hi[a:b], rank[a:b], found[a:b], repeats[a:b])
    return found, repeats


def wavelet_matrix_quantiles(values, lo, hi, rank):
    return index_and_answer(values, lo, hi, rank, np.zeros((len(values) // 32 + 1) * 32, np.uint8), get_num_threads())
