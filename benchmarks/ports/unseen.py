"""Ports of the programs in `benchmarks.unseen`."""

import importlib
import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    COSINE_SERIES,
    SAFE,
    SINE_SERIES,
    aligned_empty,
    aligned_zeros,
    decay,
    dot,
    exp_fraction,
    f32,
    finite,
    greatest_size,
    horner,
    i64,
    inlined,
    leaf,
    serial,
    share,
    threaded,
    u64,
    unlocked,
    unrolled,
)
from benchmarks.unseen import DEGREE, MODULUS, ROOTS

u8, u32 = np.uint8, np.uint32
ordered = njit(fastmath={"contract"}, error_model="numpy", _nrt=False)  # For rows too short for vector gathers.
unbounded = njit(fastmath=SAFE, error_model="numpy", _nrt=False)


@inlined
def rotation(a, b):
    r = math.sqrt(a * a + b * b)
    return (a / r, b / r, r) if r > 0 else (1.0, 0.0, 0.0)


@leaf
def rotate_pair(M, k, lo, c, s):
    upper, lower = M[k, lo:], M[k + 1, lo:]
    for j in range(len(upper)):
        a, b = upper[j], lower[j]
        upper[j], lower[j] = c * a + s * b, c * b - s * a


@leaf
def rotate_four(M, k, way, lo, turns):
    """Four rotations in one pass, upwards or downwards from row `k`."""
    p, q, r, s, t = M[k, lo:], M[k + way, lo:], M[k + 2 * way, lo:], M[k + 3 * way, lo:], M[k + 4 * way, lo:]
    at = k if way > 0 else k - 1
    c0, c1, c2, c3 = turns[0, at], turns[0, at + way], turns[0, at + 2 * way], turns[0, at + 3 * way]
    s0, s1 = way * turns[1, at], way * turns[1, at + way]
    s2, s3 = way * turns[1, at + 2 * way], way * turns[1, at + 3 * way]
    for j in range(len(p)):
        a, b, c, d, e = p[j], q[j], r[j], s[j], t[j]
        p[j], b = c0 * a + s0 * b, c0 * b - s0 * a
        q[j], c = c1 * b + s1 * c, c1 * c - s1 * b
        r[j], d = c2 * c + s2 * d, c2 * d - s2 * c
        s[j], t[j] = c3 * d + s3 * e, c3 * e - s3 * d


@leaf
def rotate_upwards(M, turns, triangular):
    k = len(M) - 1
    while k >= 4:
        rotate_four(M, k, -1, (k - 4) // 32 * 32 * triangular, turns)
        k -= 4
    for i in range(k - 1, -1, -1):
        rotate_pair(M, i, 0, turns[0, i], turns[1, i])


@leaf
def rotate_downwards(M, turns):
    whole = (len(M) - 1) // 4 * 4
    for k in range(0, whole, 4):
        rotate_four(M, k, 1, 0, turns)
    for k in range(whole, len(M) - 1):
        rotate_pair(M, k, 0, turns[0, k], turns[1, k])


@leaf
def multiply_rows(M, x, out):
    n = len(M)
    for i in range(0, n, 4):
        j, k, m = min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
        p, q, r, s = M[i], M[j], M[k], M[m]
        a = b = c = d = 0.0
        for t in range(len(x)):
            a, b, c, d = a + p[t] * x[t], b + q[t] * x[t], c + r[t] * x[t], d + s[t] * x[t]
        out[i], out[j], out[k], out[m] = a, b, c, d


@leaf
def scattering_residual(kernel, h, albedo, f):
    multiply_rows(kernel, h, f)
    for i in range(len(kernel)):
        f[i] = h[i] - 1 / (1 - albedo * f[i])


@leaf
def update_triangle(R, up, down, weight, step):
    rotate_upwards(R, up, 1)
    for j in range(len(step)):
        R[0, j] += weight * step[j]
    for k in range(len(R) - 1):
        down[0, k], down[1, k], _ = rotation(R[k, k], R[k + 1, k])
        rotate_pair(R, k, k // 32 * 32, down[0, k], down[1, k])
        R[k + 1, k] = 0


@threaded
def update_factors(Qt, R, up, down, weight, step):
    for task in prange(2):
        if task:
            rotate_upwards(Qt, up, 0)
        else:
            update_triangle(R, up, down, weight, step)


@serial
def broyden_continuation(mu, weights, albedos, tolerance=1e-6):
    n = len(mu)
    wide = (n + 31) // 32 * 32
    kernel, Qt, R = aligned_empty((n, wide)), aligned_empty((n, wide)), aligned_empty((n, wide))
    for i in range(n):
        Qt[i], R[i], kernel[i, n:] = 0, 0, 0
        Qt[i, i] = R[i, i] = 1
        for j in range(n):
            kernel[i, j] = 0.5 * mu[i] * weights[j] / (mu[i] + mu[j])
    h, f, w, step, up, down = (
        np.ones(wide),
        np.zeros(wide),
        np.empty(n),
        np.zeros(wide),
        np.empty((2, n)),
        np.empty((2, n)),
    )
    solutions = np.empty((len(albedos), n))
    for m, albedo in enumerate(albedos):
        scattering_residual(kernel, h, albedo, f)
        while greatest_size(f) > tolerance:
            multiply_rows(Qt, f, w)
            step[:] = 0
            for i in range(n - 1, -1, -1):
                step[i] = -(w[i] + dot(R[i, i // 32 * 32 :], step[i // 32 * 32 :])) / R[i, i]
                h[i] += step[i]
            scattering_residual(kernel, h, albedo, f)
            multiply_rows(Qt, f, w)
            scale = 1 / dot(step, step)
            carried = w[n - 1] * scale
            for k in range(n - 2, -1, -1):
                up[0, k], up[1, k], carried = rotation(w[k] * scale, carried)
            update_factors(Qt, R, up, down, carried, step)
            rotate_downwards(Qt, down)
        solutions[m] = h[:n]
    return solutions


@leaf
def accelerate_rock(v, normal, other_normal, p, other_p, shear, other_shear, dt, biot):
    for j in range(len(v)):
        force = other_normal[j] - normal[j] - biot * (other_p[j] - p[j]) + other_shear[j] - shear[j]
        v[j] = 0.98 * v[j] + dt * force


@leaf
def open_pores(permeability, sxx, syy, p, k, opening):
    for j in range(len(k)):
        k[j] = permeability[j] * decay(min(opening * (0.5 * (sxx[j] + syy[j]) + p[j]), 709.0))


@leaf
def darcy_flux(k, other_k, p, other_p, q):
    for j in range(len(q)):
        q[j] = 2 * k[j] * other_k[j] * (p[j] - other_p[j]) / (k[j] + other_k[j])


@leaf
def drive_row(i, p, permeability, rock, k, qx, qy, dt, biot, opening):
    """The velocities and fluxes within row `i`, and between it and the row before. `k` has a row for each parity."""
    nx, (vx, vy, sxx, syy, sxy) = p.shape[1], (rock[i, 0], rock[i, 1], rock[i, 2], rock[i, 3], rock[i, 4])
    accelerate_rock(vx[1:nx], sxx, sxx[1:], p[i], p[i, 1:], sxy[1:], rock[i + 1, 4, 1:], dt, biot)
    open_pores(permeability[i], sxx, syy, p[i], k[i & 1, :nx], opening)
    darcy_flux(k[i & 1], k[i & 1, 1:], p[i], p[i, 1:], qx[1:nx])
    if i:
        accelerate_rock(vy[:nx], rock[i - 1, 3], syy, p[i - 1], p[i], sxy, sxy[1:], dt, biot)
        darcy_flux(k[1 - (i & 1)], k[i & 1], p[i - 1], p[i], qy[:nx])


@leaf
def strain_row(i, p, source, rock, qx, entering, leaving, dt, lame, shear, biot):
    u, v, below, xx, yy = rock[i, 0], rock[i, 1], rock[i + 1, 1], rock[i, 2], rock[i, 3]
    for j in range(len(p)):
        outflow = qx[j + 1] - qx[j] + leaving[j] - entering[j]
        p[j] += dt * (source[j] - outflow - biot * (u[j + 1] - u[j] + below[j] - v[j]))
    soft, stiff = dt * lame, dt * (lame + 2 * shear)
    for j in range(len(p)):
        exx, eyy = u[j + 1] - u[j], below[j] - v[j]
        xx[j] += stiff * exx + soft * eyy
        yy[j] += soft * exx + stiff * eyy


@leaf
def shear_row(i, nx, rock, rate):
    xy, above, u, v = rock[i, 4], rock[i - 1, 0], rock[i, 0], rock[i, 1]
    for j in range(nx - 1):
        xy[j + 1] += rate * (u[j + 1] - above[j + 1] + v[j + 1] - v[j])


@threaded
def inject(p, permeability, source, rock, k, qx, qy, seams, steps, dt, lame, shear, biot, opening):
    """Each thread passes once a step over its band of rows. The seams between the bands go before and after."""
    (ny, nx), parts = p.shape, len(k)
    for _ in range(steps):
        for band in range(parts):
            i = band * ny // parts
            if i:
                open_pores(permeability[i - 1], rock[i - 1, 2], rock[i - 1, 3], p[i - 1], k[band, ~i & 1, :nx], opening)
            drive_row(i, p, permeability, rock, k[band], qx[band, i & 1], seams[band], dt, biot, opening)
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            for row in range(lo, hi):
                entering = qy[part, row & 1] if row > lo else seams[part]
                leaving = qy[part, ~row & 1] if row + 1 < hi else seams[i64(part) + 1]
                if row + 1 < hi:
                    drive_row(row + 1, p, permeability, rock, k[part], qx[part, ~row & 1], leaving, dt, biot, opening)
                strain_row(row, p[row], source[row], rock, qx[part, row & 1], entering, leaving, dt, lame, shear, biot)
                if row > lo:
                    shear_row(row, nx, rock, dt * shear)
        for band in range(1, parts):
            shear_row(band * ny // parts, nx, rock, dt * shear)
    out = np.empty((ny, nx))
    for y in prange(ny):
        sxx, syy, sxy, below = rock[y, 2], rock[y, 3], rock[y, 4], rock[y + 1, 4]
        for j in range(nx):
            centred = 0.25 * (sxy[j] + sxy[j + 1] + below[j] + below[j + 1])
            out[y, j] = math.sqrt(0.25 * (sxx[j] - syy[j]) ** 2 + centred**2) + 0.25 * (sxx[j] + syy[j])
    return out


def poroelastic_injection(p, permeability, source, steps, dt=0.2, lame=1.0, shear=0.8, biot=0.7, opening=0.2):
    parts, wide = min(get_num_threads(), len(p)), p.shape[1] // 8 * 8 + 8
    rock = aligned_zeros((len(p) + 1, 5, wide))  # Each row holds two velocities and three stresses.
    rock[:, 2], rock[:, 3] = -2, -3
    (k, qx, qy), seams = aligned_zeros((3, parts, 2, wide)), aligned_zeros((parts + 1, wide))
    return inject(p, permeability, source, rock, k, qx, qy, seams, steps, dt, lame, shear, biot, opening)


@leaf
def smoothed_theta(T, q, factor, rows, out):
    """One level. Each row of `out` has a periodic neighbour at both ends."""
    ny, nx = T.shape
    raw = rows[3]
    for i in range(ny):
        t, moisture, row = T[i], q[i], rows[i % 3]
        for j in range(nx):
            raw[j + 1] = t[j] * factor * decay(min(2.5e6 / 1004 * moisture[j] / t[j], 709.0))
        raw[0], raw[nx + 1] = raw[nx], raw[1]
        for j in range(nx):
            row[j + 1] = 0.5 * raw[j + 1] + 0.25 * (raw[j] + raw[j + 2])
        row[0], row[nx + 1] = row[nx], row[1]
        if i >= 2:
            a, b, target = rows[(i - 2) % 3], rows[(i - 1) % 3], out[i - 1]
            for j in range(nx + 2):
                target[j] = 0.5 * b[j] + 0.25 * (a[j] + row[j])
        if i == 0 or i == ny - 1:
            for j in range(nx + 2):
                out[i, j] = row[j]


@inlined
def either_side(i, n, spacing):
    lo, hi = max(i - 1, 0), min(i + 1, n - 1)
    return lo, hi, 1 / ((hi - lo) * spacing)


@leaf
def theta_gradient(theta, i, by_dx, dy, out):
    south, north, by_dy = either_side(i, len(theta), dy)
    a, b, c, tx, ty, strength, nx = theta[south], theta[i], theta[north], out[0], out[1], out[2], theta.shape[1] - 2
    for j in range(nx):
        x, y = (b[j + 2] - b[j]) * by_dx, (c[j + 1] - a[j + 1]) * by_dy
        tx[j], ty[j], strength[j + 1] = x, y, math.sqrt(x * x + y * y + 1e-14)
    strength[0], strength[nx + 1] = strength[nx], strength[1]


@unrolled
def sharpening(u, v, w, rows, j, west, east, tx, ty, tp, by_dx, by_dy, curvature):
    s, i, n = rows
    ux, vx, wx = (u[i, east] - u[i, west]) * by_dx, (v[i, east] - v[i, west]) * by_dx, (w[i, east] - w[i, west]) * by_dx
    uy, vy, wy = (u[n, j] - u[s, j]) * by_dy, (v[n, j] - v[s, j]) * by_dy, (w[n, j] - w[s, j]) * by_dy
    divergence, stretching = ux + vy - v[i, j] * curvature, ux - vy - v[i, j] * curvature
    shearing = vx + uy + u[i, j] * curvature
    horizontal = -0.5 * (divergence * (tx * tx + ty * ty) + stretching * (tx * tx - ty * ty)) - shearing * tx * ty
    return 1.08e9 * (horizontal - tp * (wx * tx + wy * ty))


@leaf
def fronts_of_level(below, theta, above, by_dp, u, v, w, by_dx, dy, curvature, slopes, rate, parameter):
    ny, nx = u.shape
    theta_gradient(theta, 0, by_dx[0], dy, slopes[0])
    for i in range(ny):
        south, north, by_dy = either_side(i, ny, dy)
        if north > i:
            theta_gradient(theta, north, by_dx[north], dy, slopes[north % 3])
        tx, ty, inverse = slopes[i % 3, 0], slopes[i % 3, 1], slopes[i % 3, 3]
        a, b, c, out = slopes[south % 3, 2], slopes[i % 3, 2], slopes[north % 3, 2], parameter[i]
        across, bend, rows = by_dx[i], curvature[i], (u64(south), u64(i), u64(north))
        for j in range(nx):
            inverse[j] = scale = 1 / b[j + 1]
            out[j] = -1e10 * ((b[j + 2] - b[j]) * across * tx[j] + (c[j + 1] - a[j + 1]) * by_dy * ty[j]) * scale
        lower, upper, out = below[i, 1:], above[i, 1:], rate[i]
        for west in range(nx - 2):
            j = west + 1
            tp = (upper[j] - lower[j]) * by_dp
            out[j] = sharpening(u, v, w, rows, j, west, j + 1, tx[j], ty[j], tp, across, by_dy, bend) * inverse[j]
        for j in (0, nx - 1):
            tp, east = (upper[j] - lower[j]) * by_dp, (j + 1) % nx
            out[j] = sharpening(u, v, w, rows, j, j - 1, east, tx[j], ty[j], tp, across, by_dy, bend) * inverse[j]


@threaded
def find_fronts(T, q, u, v, w, factors, dp, by_dx, dy, curvature, planes, rate, parameter):
    nz, _, nx = T.shape
    for part in prange(len(planes)):
        lo, hi = share(part, len(planes), nz)
        theta, rows, slopes, ready = planes[part], np.empty((4, nx + 2)), np.empty((3, 4, nx + 2)), max(lo - 1, 0)
        for k in range(lo, hi):
            down, up, by_dp = either_side(k, nz, dp)
            while ready <= up:
                smoothed_theta(T[ready], q[ready], factors[ready], rows, theta[ready % 3])
                ready += 1
            a, b, c = theta[down % 3], theta[k % 3], theta[up % 3]
            fronts_of_level(a, b, c, by_dp, u[k], v[k], w[k], by_dx, dy, curvature, slopes, rate[k], parameter[k])


def frontogenesis(T, q, u, v, omega, pressure, lat, radius=6.371e6):
    _, ny, nx = T.shape
    by_dx, dy, dp = nx / (4 * np.pi * radius * np.cos(lat)), radius * (lat[1] - lat[0]), pressure[1] - pressure[0]
    planes, rate, parameter = np.empty((get_num_threads(), 3, ny, nx + 2)), np.empty_like(T), np.empty_like(T)
    factors = (1000e2 / pressure) ** 0.286
    find_fronts(T, q, u, v, omega, factors, dp, by_dx, dy, np.tan(lat) / radius, planes, rate, parameter)
    return rate, parameter


@unrolled
def triangle(ij, ik, jk, radial, scale):
    a, b, c = ij + ik - jk, ij + jk - ik, ik + jk - ij
    both, weight = a * b, radial * scale
    return weight * both * c, weight * ((a + b) * c - both)


@leaf
def triangles_at(i, x, pairs):
    """Two rows at a time. What does not depend on the third atom is applied after the sum over it."""
    n, own = len(x), pairs[i]
    energy = fx = fy = fz = 0.0
    for j in range(0, n, 2):
        first, second, ij, im = pairs[j], pairs[j + 1], own[0, j], own[0, j + 1]
        plain = angular = slope = next_plain = next_angular = next_slope = 0.0
        for k in range(pairs.shape[2]):
            radial, next_radial = own[2, k] * first[2, k], own[2, k] * second[2, k]
            a, b = triangle(ij, own[0, k], first[0, k], radial, own[1, k] * first[1, k])
            c, d = triangle(im, own[0, k], second[0, k], next_radial, own[1, k] * second[1, k])
            plain, angular, slope = plain + radial, angular + a, slope + b
            next_plain, next_angular, next_slope = next_plain + next_radial, next_angular + c, next_slope + d
        for m, p, a, b in ((j, plain, angular, slope), (j + 1, next_plain, next_angular, next_slope)):
            if m < n:
                inverse2, inverse3 = own[1, m], own[2, m]
                energy += inverse3 * (p + 0.375 * inverse2 * a)
                pull = inverse3 * inverse2 * (0.375 * b - 1.5 * p - 2.5 * 0.375 * inverse2 * a)
                fx += pull * (x[i, 0] - x[m, 0])
                fy += pull * (x[i, 1] - x[m, 1])
                fz += pull * (x[i, 2] - x[m, 2])
    return energy, fx, fy, fz


@threaded
def sum_triangles(x, columns, pairs, strength):
    n = len(x)
    for i in prange(n):
        row = pairs[i]
        for j in range(n):
            r2 = (x[i, 0] - columns[0, j]) ** 2 + (x[i, 1] - columns[1, j]) ** 2 + (x[i, 2] - columns[2, j]) ** 2
            inverse2 = 1 / r2 if j != i64(i) else 0.0
            row[0, j], row[1, j], row[2, j] = r2, inverse2, inverse2 * math.sqrt(inverse2)
    energy, forces = np.empty(n), np.empty((n, 3))
    for i in prange(n):
        e, fx, fy, fz = triangles_at(i64(i), x, pairs)
        energy[i] = strength * e / 6
        forces[i, 0], forces[i, 1], forces[i, 2] = -2 * strength * fx, -2 * strength * fy, -2 * strength * fz
    return energy, forces


def triple_dipole_forces(x, strength=0.073):
    return sum_triangles(x, x.T.copy(), aligned_zeros((len(x) + 1, 3, (len(x) + 15) // 16 * 16)), strength)


LEVELS = tuple(level / math.sqrt(42) for level in range(-7, 8, 2))


@inlined
def phasor(turns):
    """The cosine and sine of a number of turns. Unlike a call to libm, this vectorises."""
    half = math.pi * (turns - np.rint(turns))
    c, s = horner(COSINE_SERIES, half * half), half * horner(SINE_SERIES, half * half)
    return c * c - s * s, 2 * c * s


@unlocked
def remove_offset(blocks, prefix, out):
    """Both arrays hold real and imaginary parts in turn."""
    size, re, im = out.shape[1] // 2, 0.0, 0.0
    for m in range(len(blocks)):
        a, b = blocks[m], blocks[m, 2 * size :]
        for t in range(prefix):
            re += a[2 * t] * b[2 * t] + a[2 * t + 1] * b[2 * t + 1]
            im += a[2 * t] * b[2 * t + 1] - a[2 * t + 1] * b[2 * t]
    offset = math.atan2(im, re) / (2 * math.pi)
    for m in range(len(blocks)):
        body, row, start = blocks[m, 2 * prefix :], out[m], m * (size + prefix) + prefix
        for t in range(size):
            c, s = phasor(-offset / size * (start + t))
            re, im = body[2 * t], body[2 * t + 1]
            row[2 * t], row[2 * t + 1] = c * re - s * im, c * im + s * re
    return offset


@leaf
def likelihood_ratios(points, gains, out):
    for k in range(len(points)):
        x, gain = points[k], gains[k]
        a, b, c, d = (x - LEVELS[0]) ** 2, (x - LEVELS[1]) ** 2, (x - LEVELS[2]) ** 2, (x - LEVELS[3]) ** 2
        e, f, g, h = (x - LEVELS[4]) ** 2, (x - LEVELS[5]) ** 2, (x - LEVELS[6]) ** 2, (x - LEVELS[7]) ** 2
        out[3 * k] = gain * (min(min(b, c), min(f, g)) - min(min(a, d), min(e, h)))
        out[3 * k + 1] = gain * (min(min(c, d), min(e, f)) - min(min(a, b), min(g, h)))
        out[3 * k + 2] = gain * (min(min(e, f), min(g, h)) - min(min(a, b), min(c, d)))


@unlocked
def demap_frame(spectra, pilots, data, known, noise, out):
    inverse, points, gains = np.empty(len(data), np.complex128), np.empty(2 * len(data)), np.empty(2 * len(data))
    for k in range(len(data)):
        channel = spectra[0, data[k]] / known[data[k]]
        inverse[k] = 1 / channel
        gains[2 * k] = gains[2 * k + 1] = (channel.real**2 + channel.imag**2) / noise
    for m in range(1, len(spectra)):
        row, drift = spectra[m], 0j
        for k in pilots:
            drift += row[k] * spectra[0, k].conjugate()
        turn = drift.conjugate() * (1 / abs(drift))
        for k in range(len(data)):
            point = row[data[k]] * inverse[k] * turn
            points[2 * k], points[2 * k + 1] = point.real, point.imag
        likelihood_ratios(points, gains, out[m - 1])


def ofdm_receiver(samples, pilots, data, known, prefix=32, noise=8e-4):
    frames, size, parts = len(samples), len(known), get_num_threads()
    blocks = samples.reshape(frames, -1, prefix + size).view(float)
    ratios, offset = np.empty((frames, blocks.shape[1] - 1, 6 * len(data))), np.empty(frames)
    carriers = (data % size).astype(u32)

    def receive(part):
        spectra = np.empty((blocks.shape[1], size), complex)
        for k in range(part * frames // parts, (part + 1) * frames // parts):
            offset[k] = remove_offset(blocks[k], prefix, spectra.view(float))
            demap_frame(np.fft.fft(spectra, norm="ortho", out=spectra), pilots, carriers, known, noise, ratios[k])

    with ThreadPoolExecutor(parts) as pool:
        list(pool.map(receive, range(parts)))
    return ratios.reshape(frames, -1), offset


@leaf
def pull_of_line(line, y, softness, total, x0, y0, x1, y1):
    px, py, dx, dy, length = line[0, 0], line[0, 1], line[0, 2], line[0, 3], line[0, 4]
    ax, ay, adx, ady, anx, any_ = line[1, 0], line[1, 1], line[1, 2], line[1, 3], line[1, 5], line[1, 6]
    bx, by, bdx, bdy, bnx, bny = line[2, 0], line[2, 1], line[2, 2], line[2, 3], line[2, 5], line[2, 6]
    tx, ty, by_length = dx / length, dy / length, 1 / length
    for j in range(len(total)):
        along, across = ((j - px) * tx + (y - py) * ty) * by_length, (y - py) * tx - (j - px) * ty
        beyond = (along - min(max(along, 0.0), 1.0)) * length
        weight = length / (softness + math.sqrt(across * across + beyond * beyond)) ** 2
        total[j] += weight
        x0[j] += weight * (ax + along * adx - across * any_)
        y0[j] += weight * (ay + along * ady + across * anx)
        x1[j] += weight * (bx + along * bdx - across * bny)
        y1[j] += weight * (by + along * bdy + across * bnx)


@leaf
def locate_pixels(xs, ys, total, height, width, places):
    """Leaves the fractions in `xs` and `ys`."""
    for k in range(len(total)):
        scale = 1 / total[k]
        x, y = min(max(xs[k] * scale, 0.0), width - 1.0), min(max(ys[k] * scale, 0.0), height - 1.0)
        j, i = min(i64(x), width - 2), min(i64(y), height - 2)
        xs[k], ys[k], places[k] = x - j, y - i, i * width + j


@unrolled
def blend_corners(picture, at, right, down, fx, fy):
    a, b = float(picture[at]), float(picture[at + right])
    c, d = float(picture[at + down]), float(picture[at + down + right])
    top, bottom = a + fx * (b - a), c + fx * (d - c)
    return top + fy * (bottom - top)


@leaf
def dissolve_row(first, second, sums, places, t, colours, out):
    """The length of the tuple `colours` fixes the number of channels when this is compiled."""
    right, width = u64(len(colours)), places.shape[1]
    down = right * u64(width)
    for j in range(width):
        p, q, x0, y0, x1, y1 = (
            right * places[0, j],
            right * places[1, j],
            sums[1, j],
            sums[2, j],
            sums[3, j],
            sums[4, j],
        )
        for c in range(len(colours)):
            a = blend_corners(first, p + u64(c), right, down, x0, y0)
            out[len(colours) * j + c] = a + t * (blend_corners(second, q + u64(c), right, down, x1, y1) - a)


@threaded
def morph_rows(first, second, lines, t, softness, colours, width, out, parts):
    height = len(out)
    for part in prange(parts):
        sums, places = aligned_empty((5, (width + 7) // 8 * 8)), np.empty((2, width), u64)
        lo, hi = share(part, parts, height)
        for y in range(lo, hi):
            sums[:] = 0
            for k in range(len(lines)):
                pull_of_line(lines[k], y, softness, sums[0], sums[1], sums[2], sums[3], sums[4])
            for k in range(2):
                locate_pixels(sums[1 + 2 * k], sums[2 + 2 * k], sums[0, :width], height, width, places[k])
            dissolve_row(first, second, sums, places, t, colours, out[y])


def field_morphing(first, second, first_lines, second_lines, t=0.4, softness=2.0):
    height, width, channels = first.shape
    ends = np.stack([(1 - t) * first_lines + t * second_lines, first_lines, second_lines], axis=1)
    span = ends[:, :, 1] - ends[:, :, 0]
    length = np.linalg.norm(span, axis=-1, keepdims=True)
    lines, out = (
        np.concatenate([ends[:, :, 0], span, length, span / length], axis=-1),
        np.empty((height, width * channels)),
    )
    morph_rows(first.ravel(), second.ravel(), lines, t, softness, (0,) * channels, width, out, get_num_threads())
    return out.reshape(first.shape)


@leaf
def lift_offsets(places, lo, neighbours, lift, out):
    count = neighbours.shape[1]
    for i in range(len(neighbours)):
        for k in range(count):
            own, other, row = places[lo + i], places[neighbours[i, k]], out[i * count + k]
            x, y, z = own[0] - other[0], own[1] - other[1], own[2] - other[2]
            for c in range(len(row)):
                row[c] = max(x * lift[0, c] + y * lift[1, c] + z * lift[2, c], f32(0))


@leaf
def relate_points(projected, lo, neighbours, position, out):
    count, width = neighbours.shape[1], out.shape[1]
    for i in range(len(neighbours)):
        for k in range(count):
            query, key = projected[lo + i], projected[neighbours[i, k], width:]
            row, code = out[i * count + k], position[i * count + k]
            for c in range(width):
                row[c] = query[c] - key[c] + code[c]


@leaf
def rectify(values):
    for k in range(len(values)):
        values[k] = max(values[k], f32(0))


@leaf
def attend_points(projected, neighbours, position, logits, top, total, out):
    count, width = neighbours.shape[1], out.shape[1]
    for i in range(len(neighbours)):
        mixed = out[i]
        for c in range(width):
            top[c], total[c], mixed[c] = logits[i * count, c], 0, 0
        for k in range(1, count):
            row = logits[i * count + k]
            for c in range(width):
                top[c] = max(top[c], row[c])
        for k in range(count):
            row, code, value = logits[i * count + k], position[i * count + k], projected[neighbours[i, k], 2 * width :]
            for c in range(width):
                numerator, denominator = exp_fraction(max(row[c] - top[c], f32(-20)))
                weight = numerator / denominator
                total[c] += weight
                mixed[c] += weight * (value[c] + code[c])
        for c in range(width):
            mixed[c] /= total[c]


@finite
def attend_range(x, projected, places, neighbours, lift, encode, compare, score, output, first, last, out, block=32):
    """A block of points stays in cache from its offsets to its result."""
    count, width = neighbours.shape[1], x.shape[1]
    work, small = aligned_empty((3, block * count, width), f32), aligned_empty((block + 2, width), f32)
    for lo in range(first, last, block):
        hi = min(lo + block, last)
        near, rows, mixed = neighbours[lo:hi], (hi - lo) * count, small[2 : 2 + hi - lo]
        a, b, position = work[0, :rows], work[1, :rows], work[2, :rows]
        lift_offsets(places, lo, near, lift, a)
        np.dot(a, encode, position)
        relate_points(projected, lo, near, position, a)
        np.dot(a, compare, b)
        rectify(b.reshape(-1))
        np.dot(b, score, a)
        attend_points(projected, near, position, a, small[0], small[1], mixed)
        np.dot(mixed, output, out[lo:hi])
        for i in range(u64(lo), u64(hi)):
            for c in range(width):
                out[i, c] += x[i, c]


@threaded
def attention_layer(x, places, neighbours, project, lift, encode, compare, score, output, projected, out, parts):
    for part in prange(parts):
        lo, hi = share(part, parts, len(x))
        np.dot(x[lo:hi], project, projected[lo:hi])
    for part in prange(parts):
        lo, hi = share(part, parts, len(x))
        attend_range(x, projected, places, neighbours, lift, encode, compare, score, output, lo, hi, out)


@cache
def thread_pools():
    importlib.import_module("scipy.linalg")  # Loads the BLAS that Numba calls.
    return importlib.import_module("threadpoolctl").ThreadpoolController()


def point_transformer(x, places, neighbours, layers):
    projected, out = aligned_empty((len(x), 3 * x.shape[1]), f32), aligned_empty((2, *x.shape), f32)
    with thread_pools().limit(limits=1, user_api="blas"):  # Each of Numba's threads has products of its own.
        for k, layer in enumerate(layers):
            attention_layer(x, places, neighbours, *layer, projected, out[k % 2], get_num_threads())
            x = out[k % 2]
    return x


@leaf
def choose_nodes(waiting, starts, cols, rank, colour, now):
    """`rank` is the priority of an undecided node, and the least integer for the others."""
    for at in range(len(waiting)):
        i = waiting[at]
        own, p, end = rank[i], starts[i], starts[i + u64(1)]
        while p < end and rank[cols[p]] <= own:
            p += u64(1)
        colour[i] = now if p == end else -1


@serial
def entries_by_row(rows, cols, values, n):
    starts, in_order = np.zeros(n + 1, u64), True
    for p in range(len(rows) - 1):
        in_order &= rows[p] <= rows[p + 1]
    if not in_order:
        order = np.argsort(rows, kind="mergesort")
        rows, cols, values = rows[order], cols[order], values[order]
    for p in range(len(rows)):
        starts[u64(rows[p] + 1)] = p + 1
    for i in range(n):
        starts[i + 1] = max(starts[i + 1], starts[i])
    return starts, cols.view(u64), values


@serial
def by_degree(starts):
    """Rows of one length go together, so that the ends of their loops are predicted."""
    degrees = starts[1:] - starts[:-1]
    counts = np.bincount(degrees.view(i64))
    first, order = np.cumsum(counts) - counts, np.empty(len(degrees), u64)
    for i, degree in enumerate(degrees):
        order[first[degree]] = i
        first[degree] += 1
    return order


@leaf
def settle_nodes(waiting, colour, rank, order, done):
    kept = u64(0)
    for at in range(len(waiting)):
        i = waiting[at]
        chosen = colour[i] >= 0
        order[done], waiting[kept] = i, i
        rank[i] = -(2**63) if chosen else rank[i]
        done, kept = done + u64(chosen), kept + u64(not chosen)
    return done


@ordered
def relax_nodes(starts, cols, values, b, scale, x, keep, lo, hi, out):
    for i in range(u64(lo), u64(hi)):
        total, p, end = b[i], starts[i], starts[i + u64(1)]
        while p < end:
            total, p = total - values[p] * x[cols[p]], p + u64(1)
        out[i] = keep * x[i] + scale[i] * total


@threaded
def colour_and_relax(rows, cols, values, diagonal, b, rank, entries, sweeps, omega, parts):
    n = len(b)
    starts, others, weights = entries_by_row(rows, cols, values, n)
    colour, waiting, order, bounds = np.empty(n, i64), by_degree(starts), np.empty(n + 1, u64), np.zeros(n + 1, i64)
    colours = 0
    while bounds[colours] < n:
        left = n - bounds[colours]
        for part in prange(parts):
            lo, hi = share(part, parts, left)
            choose_nodes(waiting[lo:hi], starts, others, rank, colour, colours)
        bounds[colours + 1] = settle_nodes(waiting[:left], colour, rank, order, u64(bounds[colours]))
        colours += 1
    place, new_starts = np.empty(n, u64), np.zeros(n + 1, u64)  # The unknowns of each colour lie together.
    for at in range(n):
        i = order[at]
        place[i], new_starts[at + 1] = at, new_starts[at] + starts[i + u64(1)] - starts[i]
    new_cols, new_values, new_b, scale = entries[0].view(u64), entries[1], np.empty(n), np.empty(n)
    for i in prange(n):
        at = place[i]
        new_b[at], scale[at], p, q = b[i], omega / diagonal[i], starts[i], new_starts[at]
        while p < starts[i + 1]:
            new_cols[q], new_values[q] = place[others[p]], weights[p]
            p, q = p + u64(1), q + u64(1)
    x, fresh = np.zeros(n), np.empty(n)
    for turn in range(2 * colours * sweeps):
        c = min(turn % (2 * colours), 2 * colours - 1 - turn % (2 * colours))
        first, last = bounds[c], bounds[c + 1]
        if last - first > 1000:
            for part in prange(parts):
                lo, hi = share(part, parts, last - first)
                relax_nodes(new_starts, new_cols, new_values, new_b, scale, x, 1 - omega, first + lo, first + hi, fresh)
        else:
            relax_nodes(new_starts, new_cols, new_values, new_b, scale, x, 1 - omega, first, last, fresh)
        for k in range(u64(first), u64(last)):
            x[k] = fresh[k]
    for k in range(n):
        fresh[k] = x[place[k]]
    return fresh, colour


def multicolour_relaxation(rows, cols, values, diagonal, b, priority, sweeps=12, omega=1.4):
    entries = np.empty((2, len(cols)))  # NumPy asks for huge pages, and Numba does not.
    return colour_and_relax(rows, cols, values, diagonal, b, priority.copy(), entries, sweeps, omega, get_num_threads())


@inlined
def rank_option(option, i, low, runner, source):
    better = option < low
    worse = low if better else option
    return option if better else low, worse if worse < runner else runner, i if better else source


@unbounded
def extend_routes(cost, start, spare, before, low, runner, source):
    """From every last customer at one load to every next one, four last customers at a time."""
    for j in range(len(low)):
        low[j], runner[j], source[j] = np.inf, np.inf, 0
    for i in range(0, len(cost), 4):
        p, q, r, s = cost[i], cost[i + 1], cost[i + 2], cost[i + 3]
        a, b, c, d = start[i], start[i + 1], start[i + 2], start[i + 3]
        e, f, g, h = spare[i], spare[i + 1], spare[i + 2], spare[i + 3]
        w, x, y, z = before[i], before[i + 1], before[i + 2], before[i + 3]
        for j in range(len(low)):
            one, two, k = rank_option((e if j == w else a) + p[j], i, low[j], runner[j], source[j])
            one, two, k = rank_option((f if j == x else b) + q[j], i + 1, one, two, k)
            one, two, k = rank_option((g if j == y else c) + r[j], i + 2, one, two, k)
            low[j], runner[j], source[j] = rank_option((h if j == z else d) + s[j], i + 3, one, two, k)


@threaded
def price_routes(cost, demand, best, second, before, work, sources):
    """Each load extends its routes to the later loads. Loads closer than the least demand are independent."""
    capacity, least, parts = len(best) - 1, demand.min(), len(work)
    wave = least - least % parts if least > parts else least
    for first in range(least, capacity - least + 1, wave):
        for part in prange(parts):
            low, runner, source = work[part, 0], work[part, 1], sources[part]
            for load in range(first + i64(part), min(first + wave, capacity - least + 1), parts):
                extend_routes(cost, best[load], second[load], before[load], low, runner, source)
                for j in range(len(demand)):
                    later = load + demand[j]
                    if later <= capacity:
                        best[later, j], second[later, j], before[later, j] = low[j], runner[j], source[j]


def vehicle_route_pricing(distance, demand, prices, capacity):
    n, parts = len(demand), get_num_threads()
    customers, tall, wide = np.arange(n), (n + 3) // 4 * 4, (n + 15) // 16 * 16
    cost = aligned_empty((tall, wide))
    cost.fill(np.inf)
    cost[:n, :n] = distance[1:, 1:] - prices
    cost[customers, customers] = np.inf
    (best, second), before = np.full((2, capacity + 1, tall), np.inf), np.full((capacity + 1, tall), -1)
    best[demand, customers] = distance[0, 1:] - prices
    price_routes(cost, demand, best, second, before, aligned_empty((parts, 2, wide)), aligned_empty((parts, wide), i64))
    loads = best[:, :n].argmin(axis=0)
    return best[loads, customers] + distance[1:, 0], loads, before[loads, customers]


LANES = 64
INVERSE_DEGREE = pow(DEGREE, -1, MODULUS)


@inlined
def reduced(a):
    return u32(u32(a) % u32(MODULUS))


@inlined
def wrapped(a):
    """For a value under twice the modulus."""
    return min(u32(a), u32(u32(a) - u32(MODULUS)))


@leaf
def transform_lanes(a):
    """The coefficients of `LANES` polynomials lie side by side."""
    blocks = 1
    while blocks < DEGREE:
        half = len(a) // (2 * blocks)
        for block in range(blocks):
            low, high, root = a[2 * block * half :], a[(2 * block + 1) * half :], u32(ROOTS[blocks + block])
            for k in range(half):
                x, y = low[k], reduced(high[k] * root)
                low[k], high[k] = wrapped(x + y), wrapped(x + u32(MODULUS) - y)
        blocks *= 2


@leaf
def invert_lanes(a):
    blocks = DEGREE // 2
    while blocks:
        half = len(a) // (2 * blocks)
        for block in range(blocks):
            low, high, root = a[2 * block * half :], a[(2 * block + 1) * half :], u32(ROOTS[2 * blocks - 1 - block])
            for k in range(half):
                x, y = low[k], high[k]
                low[k], high[k] = wrapped(x + y), reduced((y + u32(MODULUS) - x) * root)
        blocks //= 2


@inlined
def byte_ones(a):
    a = u8(a - (a >> 1 & 0x55))
    a = u8((a & 0x33) + (a >> 2 & 0x33))
    return u8(u8(a + (a >> 4)) & 15)


@leaf
def draw_noise(coins, out):
    for k in range(len(out)):
        out[k] = wrapped(byte_ones(coins[0, k]) + u32(MODULUS) - byte_ones(coins[1, k]))


@leaf
def spread_lanes(rows, out):
    for lane in range(0, LANES, 4):
        for k in range(DEGREE):
            for m in range(4):
                out[k * LANES + lane + m] = rows[lane + m, k]


@leaf
def gather_lanes(lanes, rows):
    for lo in range(0, DEGREE, 8):
        for lane in range(len(rows)):
            for k in range(8):
                rows[lane, u64(lo + k)] = lanes[u64((lo + k) * LANES + lane)]


@finite
def encrypt_batch(key, messages, coins, work, rows, mask, sealed):
    secret, error, noise, bits = work[0], work[1], np.empty(DEGREE, u32), np.empty(DEGREE, u8)
    for which in range(2):
        for lane in range(len(coins)):
            draw_noise(coins[lane, which], rows[lane])
        spread_lanes(rows, work[which])
        transform_lanes(work[which])
    for k in range(DEGREE):
        a, b, s, e = u32(key[0, k]), u32(key[1, k]), secret[k * LANES : (k + 1) * LANES], error[k * LANES :]
        for lane in range(len(s)):
            s[lane], e[lane] = reduced(b * s[lane]), reduced(a * s[lane] + e[lane])
    gather_lanes(error, mask)
    invert_lanes(secret)
    gather_lanes(secret, rows)
    for lane in range(len(coins)):
        draw_noise(coins[lane, 2], noise)
        words, row, out = bits.view(u64), rows[lane], sealed[lane]
        for k in range(32):
            spread = u64(messages[lane, k]) * u64(0x0101010101010101) & u64(0x8040201008040201)
            words[k] = words[k + 32] = spread
        for k in range(len(row)):
            hidden = reduced(row[k] * u32(INVERSE_DEGREE) + noise[k] + (u32(MODULUS // 2) if bits[k] else u32(0)))
            noise[k] = u32(u32(hidden * u32(16) + u32(MODULUS // 2)) // u32(MODULUS)) & 15
        for k in range(len(out)):
            out[k] = noise[2 * k] | noise[2 * k + 1] << 4


@threaded
def encrypt_all(key, messages, coins, parts):
    n = len(messages)
    mask, sealed = np.empty((n, DEGREE), np.uint16), np.empty((n, DEGREE // 2), u8)
    for part in prange(parts):
        first, last = share(part, parts, n)
        work, rows = aligned_empty((2, DEGREE * LANES), u32), np.zeros((LANES, DEGREE), u32)
        for lo in range(first, last, LANES):
            hi = min(lo + LANES, last)
            encrypt_batch(key, messages[lo:hi], coins[lo:hi], work, rows, mask[lo:hi], sealed[lo:hi])
    return mask, sealed


def lattice_encryption(key, messages, coins):
    return encrypt_all(key, messages, coins, get_num_threads())
