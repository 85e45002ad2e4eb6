"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    add_multiple,
    aligned_empty,
    aligned_zeros,
    decay,
    dot,
    exp32,
    f32,
    finite,
    greatest_size,
    i32,
    i64,
    leaf,
    logarithm,
    ones,
    ordered,
    round_up,
    share,
    sine_and_cosine,
    threaded,
    u64,
    unrolled,
)
from benchmarks.unseen import GOLAY_ROWS

u8, u32 = np.uint8, np.uint32


@leaf
def project_column(k, lo, hi, columns, y, d, coefficients, c, residual):
    """Takes the first `k` columns out of the next and out of `y` together. Returns the squares that are left."""
    c, residual, column, y = c[lo:hi], residual[lo:hi], columns[k, lo:], y[lo:]
    for j in range(hi - lo):
        c[j], residual[j] = column[j], y[j]
    for i in range(0, k, 4):  # The weights beyond `k` are zero.
        p, q, r, s = columns[i, lo:], columns[i + 1, lo:], columns[i + 2, lo:], columns[i + 3, lo:]
        d0, d1, d2, d3 = d[i], d[i + 1], d[i + 2], d[i + 3]
        x0, x1, x2, x3 = coefficients[i], coefficients[i + 1], coefficients[i + 2], coefficients[i + 3]
        for j in range(hi - lo):
            e, f, g, h = p[j], q[j], r[j], s[j]
            c[j] -= d0 * e + d1 * f + d2 * g + d3 * h
            residual[j] -= x0 * e + x1 * f + x2 * g + x3 * h
    return dot(c, c), dot(residual, residual)


@leaf
def extend_inverse(k, lo, hi, inverse, c, scale, d, following, y, products):
    """Also multiplies the new inverse by the following column. Returns the new row's product with `y`."""
    b, c, a = inverse[k, lo:hi], c[lo:], following[lo:]
    for j in range(len(b)):
        b[j] = c[j] * scale
    products[k] = dot(b, a)
    for i in range(k - 2, -1, -2):
        p, q, dp, dq, first, second = inverse[i, lo:], inverse[i + 1, lo:], d[i], d[i + 1], 0.0, 0.0
        for j in range(len(b)):
            e, f, g = p[j] - dp * b[j], q[j] - dq * b[j], a[j]
            p[j], q[j], first, second = e, f, first + e * g, second + f * g
        products[i], products[i + 1] = first, second
    if k & 1:
        add_multiple(inverse[0, lo:hi], -d[0], b)
        products[0] = dot(inverse[0, lo:hi], a)
    return dot(b, y[lo:])


@threaded
def grow_inverse(A, y, tolerance, columns, inverse, work, parts):
    (m, n), c, residual = A.shape, work[0], work[1]
    d, coefficients, misfit, products = np.zeros(n + 4), np.zeros(n + 4), np.empty(n), np.empty((parts, n + 8))
    blocks = len(y) // 32
    for block in prange((m + 7) // 8):
        for k in range(n):
            for j in range(8 * block, min(8 * block + 8, m)):
                columns[k, j] = A[j, k]
    for k in range(n + 1):
        squares = errors = newest = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, blocks)
            own, left = project_column(k, 32 * lo, 32 * hi, columns, y, d, coefficients, c, residual)
            squares += own
            errors += left
        if k:
            misfit[k - 1] = math.sqrt(errors)
        if k < n:
            scale = 1 / squares if squares > tolerance else 1 / (1 + dot(d, d))
            if squares <= tolerance:
                for j in range(m):
                    c[j] = dot(d[:k], inverse[:k, j])
            for part in prange(parts):
                lo, hi = share(part, parts, blocks)
                newest += extend_inverse(k, 32 * lo, 32 * hi, inverse, c, scale, d, columns[k + 1], y, products[part])
            coefficients[k] = newest
            add_multiple(coefficients[:k], -coefficients[k], d)
            for i in range(k + 1):
                d[i] = products[0, i]
            for each in range(1, parts):
                add_multiple(d[: k + 1], 1.0, products[each])
    return coefficients[:n], misfit


def greville_inverse(A, y, tolerance=1e-12):
    (m, n), wide = A.shape, round_up(len(A), 32)
    pitch = wide + 40  # Keeps the rows out of one another's sets of the cache.
    columns, inverse, work = aligned_zeros((n + 4, pitch)), aligned_empty((n, pitch)), aligned_zeros((3, pitch))
    work[2, :m] = y
    coefficients, misfit = grow_inverse(A, work[2, :wide], tolerance, columns, inverse, work, get_num_threads())
    return inverse[:, :m], coefficients, misfit


@leaf
def recover_row(state, gamma, out, v2):
    """`out` gets the pressure, and then the velocity and the two signal speeds along each axis."""
    p = out[0]
    for j in range(len(p)):
        p[j] = state[4, j]
    for _ in range(3):
        for j in range(len(p)):
            total = state[3, j] + p[j]
            speed2 = (state[1, j] ** 2 + state[2, j] ** 2) / (total * total)
            enthalpy = total * (1 - speed2)
            error = (gamma - 1) * (enthalpy - p[j] - state[0, j] * math.sqrt(1 - speed2)) - p[j]
            p[j] = max(p[j] - error * enthalpy / (speed2 * gamma * p[j] - enthalpy), 1e-10)
    for j in range(len(p)):
        scale = 1 / (state[3, j] + p[j])
        vx, vy = state[1, j] * scale, state[2, j] * scale
        out[1, j], out[4, j], v2[j] = vx, vy, vx * vx + vy * vy
    fastest = greatest_size(v2)
    for j in range(len(p)):
        v2[j] = math.sqrt(gamma * p[j] / ((state[3, j] + p[j]) * (1 - v2[j])))
    for k in (1, 4):
        for j in range(len(p)):
            v, sound = out[k, j], v2[j]
            scale = 1 / (1 - (v * sound) ** 2)
            out[k + 1, j], out[k + 2, j] = (v - sound) * (1 + v * sound) * scale, (v + sound) * (1 - v * sound) * scale
    return fastest


@unrolled
def hll_row(n, axis, shift, U, own, V, other, flux):
    k = 1 + 3 * axis
    for j in range(n):
        t = j + shift
        left, right = min(own[k + 1, j], other[k + 1, t], 0.0), max(own[k + 2, j], other[k + 2, t], 0.0)
        scale, v, w = 1 / (right - left), own[k, j], other[k, t]
        a, b, p, q = right * scale * (v - left), left * scale * (right - w), right * own[0, j], left * other[0, t]
        push = (p - q) * scale
        mass, energy = a * U[0, j] + b * V[0, t], a * U[3, j] + b * V[3, t] + (p * v - q * w) * scale
        along, across = a * U[1 + axis, j] + b * V[1 + axis, t] + push, a * U[2 - axis, j] + b * V[2 - axis, t]
        flux[0, j], flux[1 + axis, j], flux[2 - axis, j], flux[3, j] = mass, along, across, energy


@leaf
def advance_gas(lo, hi, nx, old, new, courant, gamma, work):
    """Each row starts with a ghost, and goes on periodically to its end."""
    (ny, _, wide), fastest = old.shape, 0.0
    here, above, south, north, sideways, scratch = work[:7], work[7:14], work[14:18], work[18:22], work[22:26], work[26]
    recover_row(old[(lo - 1) % ny], gamma, here, scratch)
    for i in range(lo - 1, hi):
        U, V = old[i % ny], old[(i + 1) % ny]
        fastest = max(fastest, recover_row(V, gamma, above, scratch))
        hll_row(wide, 1, 0, U, here, V, above, north)
        if i >= lo:
            hll_row(wide - 8, 0, 1, U, here, U, here, sideways)
            out = new[i]
            for c in range(4):
                for j in range(wide - 8):
                    change = sideways[c, j] - sideways[c, j + 1] + south[c, j + 1] - north[c, j + 1]
                    out[c, j + 1] = U[c, j + 1] + courant * change
            for j in range(wide):
                out[4, j] = here[0, j]
            for c in range(5):
                out[c, 0] = out[c, nx]
                for j in range(nx + 1, wide):
                    out[c, j] = out[c, j - nx]
        here, above, south, north = above, here, north, south
    return fastest


@threaded
def expand_gas(both, nx, steps, courant, gamma, work):
    parts, speeds = len(work), np.empty((steps, len(work)))
    for step in range(steps):
        old, new = both[step & 1], both[1 - (step & 1)]
        for part in prange(parts):
            lo, hi = share(part, parts, len(old))
            speeds[step, part] = advance_gas(lo, hi, nx, old, new, courant, gamma, work[part])
    return speeds


def relativistic_blast(U, p, steps, courant=0.4, gamma=4 / 3):
    (ny, nx), wide = p.shape, p.shape[1] // 8 * 8 + 16
    both, around = aligned_empty((2, ny, 5, wide)), np.arange(-1, wide - 1) % nx
    both[0, :, :4, 1 : nx + 1], both[0, :, 4, 1 : nx + 1] = U.swapaxes(0, 1), p
    both[0, ..., 0], both[0, ..., nx + 1 :] = both[0, ..., nx], both[0][..., around[nx + 1 :] + 1]
    speeds = expand_gas(both, nx, steps, courant, gamma, aligned_zeros((get_num_threads(), 27, wide)))
    U[:], p[:] = both[steps & 1, :, :4, 1 : nx + 1].swapaxes(0, 1), both[steps & 1, :, 4, 1 : nx + 1]
    return 1 / np.sqrt(1 - speeds.max(axis=1))


@unrolled
def turbulent_speed(friction, forcing, depth):
    return 0.4 * decay(logarithm(friction + forcing * depth) / 3)


@leaf
def find_depth(T, east, north, unresolved, dz, expansion, critical, depth, work):
    """Goes down until every column of the section has passed the critical number."""
    (nz, nx), over, under = T.shape, work[0], work[1]
    depth[:], over[:] = 0, 0
    for k in range(1, nz):
        last, z, waiting = k == nz - 1, dz * (k + 0.5), 0
        above, below, slope = T[k - 1], T[min(k + 1, nz - 1)], expansion / (dz if last else 2 * dz)
        least = 2 * critical if last else -1e300
        for j in range(nx):
            frequency = math.sqrt(max((above[j] - below[j]) * slope, 1e-8))
            shear = (east[0, j] - east[k, j]) ** 2 + (north[0, j] - north[k, j]) ** 2
            under[j] = max(z * expansion * (T[0, j] - T[k, j]) / (shear + unresolved[k, j] * frequency), least)
        for j in range(nx):
            a, b, found = over[j], under[j], depth[j]
            crossing = dz * (k - 0.5 + (critical - a) / max(b - a, 1e-300))
            found += crossing if (found == 0) & (b > critical) else 0.0
            depth[j], waiting = found, waiting + (found == 0)
        if not waiting:
            break
        over, under = under, over


@unrolled
def apply_fluxes(field, flux, rate):
    for k in range(len(field)):
        for j in range(field.shape[1]):
            field[k, j] -= rate * (flux[k + 1, j] - flux[k, j])


@leaf
def mix_section(T, u, v, south, unresolved, K, surface, settings, depth, work):
    """Finds the diffusivity of one section, and mixes its heat and its eastward current."""
    (nz, nx), (dt, dz, expansion, critical) = T.shape, settings
    east, north, flux, rows = work[:nz], work[nz : 2 * nz], work[2 * nz : 3 * nz + 1], work[3 * nz + 1 :]
    for k in range(nz):
        for j in range(nx):
            north[k, j] = (v[k, j] + south[k, j]) / 2
        for j in range(nx - 1):
            east[k, j + 1] = (u[k, j + 1] + u[k, j]) / 2
        east[k, 0] = (u[k, 0] + u[k, nx - 1]) / 2
    find_depth(T, east, north, unresolved, dz, expansion, critical, depth, rows)
    strength, inverse, cooling = rows[0], rows[1], surface[2]
    for j in range(nx):
        strength[j] = depth[j] * turbulent_speed(surface[3, j], 0.6 * expansion * cooling[j], depth[j])
    for j in range(nx):
        inverse[j], flux[0, j] = dz / depth[j], -cooling[j]
    for k in range(nz - 1):
        for j in range(nx):
            shear = (east[k + 1, j] - east[k, j]) ** 2 + (north[k + 1, j] - north[k, j]) ** 2 + 1e-10
            drop, sigma = T[k, j] - T[k + 1, j], min((k + 1) * inverse[j], 1.0)
            stable, shape = min(max(drop * (expansion * dz / 0.7) / shear, 0.0), 1.0), sigma * (1 - sigma) ** 2
            mixing = 1e-5 + 5e-3 * (1 - stable * stable) ** 3 + strength[j] * shape
            K[k, j], flux[k + 1, j] = mixing, mixing * drop / dz - 6.3 * shape * cooling[j]
        K[k, nx] = K[k, 0]
    apply_fluxes(T, flux, dt / dz)
    for j in range(nx):
        flux[0, j] = surface[0, j]
    for k in range(nz - 1):
        for j in range(nx):
            flux[k + 1, j] = (K[k, j] + K[k, j + 1]) * (u[k, j] - u[k + 1, j]) * (0.5 / dz)
    apply_fluxes(u, flux, dt / dz)


@leaf
def mix_northward(v, K, beyond, surface, settings, work):
    (nz, nx), dt, dz = v.shape, settings[0], settings[1]
    flux = work[2 * nz :]
    for j in range(nx):
        flux[0, j] = surface[1, j]
    for k in range(nz - 1):
        for j in range(nx):
            flux[k + 1, j] = (K[k, j] + beyond[k, j]) * (v[k, j] - v[k + 1, j]) * (0.5 / dz)
    apply_fluxes(v, flux, dt / dz)


@leaf
def unresolved_shear(surface, dz, expansion, out):
    for k in range(len(out)):
        z = dz * (k + 0.5)
        for j in range(out.shape[1]):
            out[k, j] = 5 * z * turbulent_speed(surface[3, j], 0.6 * expansion * surface[2, j], z)


@threaded
def mix_ocean(T, u, v, unresolved, K, surface, steps, settings, work):
    (ny, _, nx), parts = T.shape, len(work)
    depth = np.empty((ny, nx))
    for i in prange(ny):
        unresolved_shear(surface[i], settings[1], settings[2], unresolved[i])
    for _ in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            for i in range(lo, hi):
                mix_section(T[i], u[i], v[i], v[i - 1], unresolved[i], K[i], surface[i], settings, depth[i], work[part])
                if i > lo + 1:
                    mix_northward(v[i - 1], K[i - 1], K[i], surface[i - 1], settings, work[part])
        for part in prange(parts):  # The sections at the ends of a band, which other threads have read.
            lo, hi = share(part, parts, ny)
            for i in range(lo, hi, max(hi - lo - 1, 1)):
                mix_northward(v[i], K[i], K[(i + 1) % ny], surface[i], settings, work[part])
    return depth


def k_profile_mixing(T, u, v, stress, cooling, steps, dt=60.0, dz=4.0, expansion=2e-3, critical=0.3):
    (nz, ny, nx), wide = T.shape, T.shape[2] // 8 * 8 + 8
    sections, K = aligned_empty((4, ny, nz, nx)), aligned_empty((ny, nz, wide))
    for field, section in zip((T, u, v), sections):
        section[:] = field.swapaxes(0, 1)
    surface = np.stack([*stress, cooling, np.hypot(*stress) ** 1.5], axis=1)
    work = aligned_zeros((get_num_threads(), 3 * nz + 3, wide))
    depth = mix_ocean(*sections, K, surface, steps, (dt, dz, expansion, critical), work)
    for field, section in zip((T, u, v), sections):
        field[:] = section.swapaxes(0, 1)
    return depth


SWARM = 256  # Trajectories that go through all the steps together.


@leaf
def hop_swarm(x, momentum, dice, first, dt, mass, state, population):
    """`state` has the amplitudes' four parts, the side (a half, signed) of the active surface, and scratch."""
    n, count, side, gaps, angles, odds = len(x), 0, state[4], state[5], state[6], state[7]
    state[:4], state[0], side[:] = 0, 1, -0.5
    for step in range(len(dice)):
        for j in range(n):
            x[j] = at = x[j] + dt / mass * momentum[j]
            gaps[j], angles[j] = 0.1 * decay(-0.28 * at * at), 0.015 * decay(-0.06 * at * at)
        for j in range(n):
            well, mixing = gaps[j], angles[j]
            split, split_slope, mixing_slope = 0.05 - well, 0.56 * x[j] * well, -0.12 * x[j] * mixing
            gap = math.sqrt(split * split + 4 * mixing * mixing)
            inverse = 1 / gap
            gap_slope = (split * split_slope + 4 * mixing * mixing_slope) * inverse
            momentum[j] = p = momentum[j] - dt * (split_slope / 2 + side[j] * gap_slope)
            gaps[j], angles[j] = gap, dt / mass * p * (split * mixing_slope - mixing * split_slope) * inverse * inverse
        for j in range(n):
            state[8, j], state[9, j] = sine_and_cosine(angles[j])
        for j in range(n):
            state[10, j], state[11, j] = sine_and_cosine(0.5 * dt * gaps[j])
        total, chance = 0.0, dice[step, first:]
        for j in range(n):
            a, b, c, d, sin, cos = state[0, j], state[1, j], state[2, j], state[3, j], state[8, j], state[9, j]
            e, f, g, h = cos * a - sin * c, cos * b - sin * d, sin * a + cos * c, sin * b + cos * d
            im, re, excited, above = state[10, j], state[11, j], side[j] > 0, g * g + h * h
            before, after = c * c + d * d if excited else a * a + b * b, above if excited else e * e + f * f
            state[0, j], state[1, j] = e * re - f * im, f * re + e * im
            state[2, j], state[3, j] = g * re + h * im, h * re - g * im
            odds[j], total = before * (1 - chance[j]) - after, total + above
        population[step] += total
        for j in range(n):
            p, own = momentum[j], side[j]
            left = p * p + 4 * mass * own * gaps[j]
            hops = (odds[j] > 0) & (left > 0)
            momentum[j] = math.copysign(math.sqrt(left if hops else p * p), p)
            side[j], count = own * (1 - 2 * hops), count + hops
    return count


@threaded
def hop_all(x, momentum, dice, dt, mass, states, populations):
    n, parts, count = len(x), len(states), 0
    lower, upper = np.empty(n, np.complex128), np.empty(n, np.complex128)
    for part in prange(parts):
        (lo, hi), state = share(part, parts, n), states[part]
        for first in range(lo, hi, SWARM):
            last = min(first + SWARM, hi)
            count += hop_swarm(x[first:last], momentum[first:last], dice, first, dt, mass, state, populations[part])
            for j in range(last - first):
                lower[first + j] = complex(state[0, j], state[1, j])
                upper[first + j] = complex(state[2, j], state[3, j])
    return lower, upper, count


def surface_hopping(x, momentum, dice, dt=6.0, mass=2000.0):
    states, populations = aligned_empty((get_num_threads(), 12, SWARM + 8)), np.zeros((get_num_threads(), len(dice)))
    lower, upper, count = hop_all(x, momentum, dice, dt, mass, states, populations)
    return lower, upper, populations.sum(axis=0) / len(x), np.int64(count)


STRETCH = 512  # Outputs whose inputs stay in the first cache.


@unrolled
def quarter_sum(taps, planes, j, phase):
    """The terms of every fourth tap. `planes` has the real and imaginary parts of the even and of the odd samples."""
    re = im = 0.0
    for q in range(len(taps)):
        at, plane = j + 2 * q + phase // 2, 2 * (phase & 1)
        a, b = planes[plane, at], planes[plane + 1, at]
        re, im = re + taps[q].real * a - taps[q].imag * b, im + taps[q].real * b + taps[q].imag * a
    return re, im


@leaf
def split_stretch(re, im, n, taps, planes, out, moments):
    """The upper filter is the lower one times powers of `i`, so they share four partial sums."""
    for j in range(len(re) // 2):
        planes[0, j], planes[2, j] = re[2 * j], re[2 * j + 1]
    for j in range(len(re) // 2):
        planes[1, j], planes[3, j] = im[2 * j], im[2 * j + 1]
    planes[0, (len(re) - 1) // 2], planes[1, (len(re) - 1) // 2] = re[len(re) - 1 & ~1], im[len(re) - 1 & ~1]
    low_re, low_im, high_re, high_im = out
    for j in range(n):
        (a, b), (c, d) = quarter_sum(taps[0], planes, j, 0), quarter_sum(taps[2], planes, j, 2)
        planes[4, j], planes[5, j], planes[6, j], planes[7, j] = a + c, b + d, a - c, b - d
    for j in range(n):
        (a, b), (c, d) = quarter_sum(taps[1], planes, j, 1), quarter_sum(taps[3], planes, j, 3)
        e, f, g, h, sign = planes[4, j], planes[5, j], planes[6, j], planes[7, j], 1.0 - 2 * i32(j & 1)
        low_re[j], low_im[j], high_re[j], high_im[j] = e + a + c, f + b + d, sign * (g + b - d), sign * (h - a + c)
    p = q = r = s = 0.0
    for j in range(n):
        low, high = low_re[j] ** 2 + low_im[j] ** 2, high_re[j] ** 2 + high_im[j] ** 2
        p, q, r, s = p + low, q + low * low, r + high, s + high * high
    moments[0], moments[1], moments[2], moments[3] = moments[0] + p, moments[1] + q, moments[2] + r, moments[3] + s


@threaded
def split_bands(re, im, first, second, third, fourth, reach, halves, planes, moments):
    """The upper halves come out turned by a constant phase, which no magnitude shows."""
    parts, n = len(planes), halves.shape[2]
    stretches = (n + STRETCH - 1) // STRETCH
    for part in prange(parts):
        lo, hi = share(part, parts, len(re) * stretches)
        for task in range(lo, hi):
            k, at = task // stretches, task % stretches * STRETCH
            count = min(STRETCH, n - at)
            end, taps = 2 * (at + count) + reach - 2, (first, second, third, fourth)
            out = halves[0, 2 * k, at:], halves[1, 2 * k, at:], halves[0, 2 * k + 1, at:], halves[1, 2 * k + 1, at:]
            split_stretch(re[k, 2 * at : end], im[k, 2 * at : end], count, taps, planes[part], out, moments[part, k])


def kurtogram(vibration, levels=6, taps=17):
    k, n, parts = np.arange(taps), len(vibration), get_num_threads()
    prototype = np.sinc(0.4 * (k - taps // 2)) * np.hamming(taps)
    low = (prototype / prototype.sum() * np.exp(0.25j * np.pi * k))[::-1]
    quarters = tuple(tuple(low[phase::4].tolist()) for phase in range(4))
    store, planes = np.empty((2, 2 * n)), aligned_zeros((parts, 8, round_up(STRETCH + taps, 8)))
    bands, best, (kurtosis, power) = store[0].reshape(2, 1, n), -np.inf, np.empty((2, levels, 2**levels))
    np.subtract(vibration, vibration.mean(), out=bands[0, 0])
    bands[1] = 0
    for level in range(levels):
        n, count = (n - taps) // 2 + 1, 2 << level
        halves, moments = store[1 - level % 2, : 2 * count * n].reshape(2, count, n), np.zeros((parts, count // 2, 4))
        split_bands(*bands, *quarters, taps, halves, planes, moments)
        bands, (mean, squares) = halves, moments.sum(axis=0).reshape(count, 2).T / n
        peakedness = squares / mean**2
        kurtosis[level], power[level] = (np.repeat(a, 2 ** (levels - level - 1)) for a in (peakedness, mean))
        if peakedness.max() > best:
            best, band = peakedness.max(), bands[:, np.argmax(peakedness)]
            envelope = np.einsum("ij,ij->j", band, band)
    return kurtosis, power, envelope


RING = (0, 0), (0, 2), (0, 4), (2, 4), (4, 4), (4, 2), (4, 0), (2, 0)


@leaf
def subtract_blurs(image, narrow, wide, rows, out):
    """The taps go from the edge of each bell to its middle."""
    for i in range(len(out)):
        window = image[i:]
        for j in range(image.shape[1]):
            a, b = narrow[6] * window[6, j], wide[6] * window[6, j]
            for k in range(6):
                pair = window[k, j] + window[12 - k, j]
                a, b = a + narrow[k] * pair, b + wide[k] * pair
            rows[0, j], rows[1, j] = a, b
        for j in range(out.shape[1]):
            total = narrow[6] * rows[0, j + 6] - wide[6] * rows[1, j + 6]
            for k in range(6):
                total += narrow[k] * (rows[0, j + k] + rows[0, j + 12 - k])
                total -= wide[k] * (rows[1, j + k] + rows[1, j + 12 - k])
            out[i, j] = total


@leaf
def even_contrast(values, powers, alpha, tau):
    n, first, second = len(values), 0.0, 0.0
    for j in range(n):
        powers[j] = alpha * logarithm(max(abs(values[j]), 1e-300))
    for j in range(n):
        powers[j] = decay(powers[j])
        first += powers[j]
    cap = tau**alpha * first / n
    for j in range(n):
        second += min(powers[j], cap)
    scale = -2 / (tau * (second / n) ** (1 / alpha))
    for j in range(n):
        small = decay(scale * abs(values[j]))
        values[j] = math.copysign(tau * (1 - small) / (1 + small), values[j])


@leaf
def find_patterns(flat, width, threshold, codes):
    """Runs over the ends of the rows too. The darker neighbours are in the second byte."""
    for j in range(len(flat) - 4 * width - 4):
        centre, code = flat[u64(j + 2 * width + 2)], 0
        for bit in range(8):
            contrast = flat[u64(j + RING[bit][0] * width + RING[bit][1])] - centre
            code |= (1 << bit if contrast > threshold else 0) | (256 << bit if contrast < -threshold else 0)
        codes[j] = code


@ordered
def count_patterns(codes, labels, grid, out):
    height, width = codes.shape[0] - 4, codes.shape[1] - 4
    for i in range(height):
        for column in range(grid):
            cell = i * grid // height * grid + column
            brighter, darker = out[0, cell], out[1, cell]
            for code in codes[i, (column * width + grid - 1) // grid : ((column + 1) * width + grid - 1) // grid]:
                brighter[u64(labels[code & 255])] += 1
                darker[u64(labels[code >> 8])] += 1


@finite
def describe_faces(faces, labels, tones, narrow, wide, grid, alpha, tau, threshold, histograms):
    _, height, width = faces.shape
    shape = height - 12, width - 12
    toned, rows = aligned_empty((height, round_up(width, 8))), aligned_empty((2, round_up(width, 8)))
    image, codes = aligned_empty(shape), np.empty(shape, np.uint16)
    powers, toned[:] = aligned_empty((image.size,)), 0
    for k in range(len(faces)):
        for i in range(height):
            for j in range(width):
                toned[i, j] = tones[faces[k, i, j]]
        subtract_blurs(toned, narrow, wide, rows, image)
        even_contrast(image.ravel(), powers, alpha, tau)
        find_patterns(image.ravel(), shape[1], threshold, codes.ravel())
        count_patterns(codes, labels, grid, histograms[k])


@threaded
def describe_all(faces, labels, tones, narrow, wide, grid, alpha, tau, threshold, histograms, parts):
    for part in prange(parts):
        lo, hi = share(part, parts, len(faces))
        describe_faces(faces[lo:hi], labels, tones, narrow, wide, grid, alpha, tau, threshold, histograms[lo:hi])


def ternary_patterns(faces, labels, grid=4, alpha=0.1, tau=10.0, threshold=0.3):
    bells = (np.exp(-0.5 * (np.arange(-6, 7) / sigma) ** 2) for sigma in (1.0, 2.0))
    taps, tones = [tuple(bell[:7] / bell.sum()) for bell in bells], np.arange(1.0, 257) ** 0.2
    histograms = np.zeros((len(faces), 2, grid * grid, 59), int)
    describe_all(faces, labels, tones, *taps, grid, alpha, tau, threshold, histograms, get_num_threads())
    return histograms


BATCH = 64  # Images that lie side by side.


@unrolled
def sigmoid(a):
    return f32(1) / (f32(1) + exp32(-a))


@leaf
def predict_pixels(x, W, V, c, b, a, logits):
    for k in range(len(c)):
        for j in range(BATCH):
            a[k * BATCH + j] = c[k]
    for i in range(len(W)):
        given, out = x[i], logits[i]
        out[:] = b[i]
        for k in range(len(c)):
            w, v, own = W[i, k], V[i, k], a[k * BATCH :]
            for j in range(BATCH):
                s = own[j]
                own[j], out[j] = s + w * given[j], out[j] + v * sigmoid(s)


@leaf
def score_pixels(x, logits, weight, loss, db):
    """Turns the logits into errors."""
    for i in range(len(x)):
        total = f32(0)
        for j in range(len(loss)):
            z = logits[i, j]
            small = exp32(-abs(z))
            loss[j] += max(z, f32(0)) - x[i, j] * z + logarithm(1.0 + small)
            logits[i, j] = error = ((f32(1) if z > 0 else small) / (f32(1) + small) - x[i, j]) * weight
            total += error
        logits[i, len(loss) :] = 0
        db[i] += total


@leaf
def blame_pixels(x, W, V, errors, a, da, dW, dV, dc):
    da[:] = 0
    for i in range(len(W) - 1, -1, -1):
        given, error = x[i], errors[i]
        for k in range(len(dc)):
            w, v, own, back, first, second = W[i, k], V[i, k], a[k * BATCH :], da[k * BATCH :], f32(0), f32(0)
            for j in range(BATCH):
                p, e, d = given[j], error[j], back[j]
                s = own[j] - w * p
                h = sigmoid(s)
                own[j], back[j], first, second = s, d + e * v * (h - h * h), first + p * d, second + e * h
            dW[i, k] += first
            dV[i, k] += second
    for k in range(len(dc)):
        for j in range(BATCH):
            dc[k] += da[k * BATCH + j]


@finite
def learn_images(x, W, V, c, b, weight, loss, gradients, dc, db):
    batch, logits = aligned_empty((len(W), BATCH), f32), aligned_empty((len(W), BATCH), f32)
    a, da = aligned_empty((len(c) * BATCH,), f32), aligned_empty((len(c) * BATCH,), f32)
    gradients[:], batch[:] = 0, 0
    for top in range(0, len(x), BATCH):
        count = min(BATCH, len(x) - top)
        for i in range(len(W)):
            for j in range(count):
                batch[i, j] = x[top + j, i]
        predict_pixels(batch, W, V, c, b, a, logits)
        score_pixels(batch, logits, weight, loss[top : top + count], db)
        blame_pixels(batch, W, V, logits, a, da, gradients[0], gradients[1], dc)


@threaded
def learn_density(x, W, V, c, b, loss, gradients, dc, db):
    for part in prange(len(dc)):
        lo, hi = share(part, len(dc), len(x))
        learn_images(x[lo:hi], W, V, c, b, f32(1 / len(x)), loss[lo:hi], gradients[part], dc[part], db[part])


def autoregressive_density(x, W, V, c, b):
    parts, loss = get_num_threads(), np.zeros(len(x))
    gradients, dc, db = (
        np.empty((parts, 2, *W.shape), f32),
        np.zeros((parts, len(c)), f32),
        np.zeros((parts, len(b)), f32),
    )
    learn_density(x, W, V, c, b, loss, gradients, dc, db)
    return loss.astype(f32), *gradients.sum(axis=0), dc.sum(axis=0), db.sum(axis=0)


@unrolled
def matrix_at(a, k):
    return a[k, 0], a[k, 1], a[k, 2], a[k, 3], a[k, 4], a[k, 5], a[k, 6], a[k, 7], a[k, 8]


@unrolled
def transposed(a):
    return a[0], a[3], a[6], a[1], a[4], a[7], a[2], a[5], a[8]


@unrolled
def row_times(x, y, z, b):
    return x * b[0] + y * b[3] + z * b[6], x * b[1] + y * b[4] + z * b[7], x * b[2] + y * b[5] + z * b[8]


@unrolled
def times(a, b):
    return row_times(a[0], a[1], a[2], b) + row_times(a[3], a[4], a[5], b) + row_times(a[6], a[7], a[8], b)


@ordered
def poll_edges(R, first, second, measured, sharpness, weights, total):
    cost = 0.0
    for e in range(len(first)):
        i, j, turn = u64(first[e]), u64(second[e]), matrix_at(measured, e)
        own, misfit = matrix_at(R, i), 0.0
        forward, backward = times(turn, matrix_at(R, j)), times(transposed(turn), own)
        for k in range(9):
            misfit += (own[k] - forward[k]) ** 2
        inverse = 1 / (1 + misfit * sharpness)
        weights[e] = weight = inverse * inverse
        cost += misfit * sharpness * inverse
        for k in range(9):
            total[i, k] += weight * forward[k]
        for k in range(9):
            total[j, k] += weight * backward[k]
    return cost


CAMERAS = 64  # They lie side by side while they are made orthogonal.


@leaf
def turn_cameras(lo, hi, R, totals, tile):
    """Clears the totals as it reads them."""
    for top in range(lo, hi, CAMERAS):
        count = min(CAMERAS, hi - top)
        own = R[9 * top : 9 * (top + count)]
        for part in range(len(totals)):
            votes = totals[part, 9 * top :]
            for k in range(len(own)):
                own[k], votes[k] = own[k] + votes[k], 0.0
        for j in range(count):
            for k in range(9):
                tile[k * CAMERAS + j] = own[9 * j + k]
        for j in range(CAMERAS):
            squares = 0.0
            for k in range(9):
                squares += tile[k * CAMERAS + j] ** 2
            scale = math.sqrt(3 / squares)
            for k in range(9):
                tile[k * CAMERAS + j] *= scale
        for _ in range(3):
            for j in range(CAMERAS):
                t, c = tile, CAMERAS
                a = t[j], t[j + c], t[j + 2 * c], t[j + 3 * c], t[j + 4 * c], t[j + 5 * c]
                m = (*a, t[j + 6 * c], t[j + 7 * c], t[j + 8 * c])
                cube = times(times(m, transposed(m)), m)
                for k in range(9):
                    tile[k * CAMERAS + j] = 1.5 * m[k] - 0.5 * cube[k]
        for j in range(count):
            for k in range(9):
                own[9 * j + k] = tile[k * CAMERAS + j]


@threaded
def settle_cameras(R, flat, first, second, measured, rounds, sharpness, totals, flat_totals, tiles):
    parts, weight, cost = len(totals), np.empty(len(first)), np.empty(rounds)
    for k in range(rounds):
        total = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, len(first))
            total += poll_edges(R, first[lo:hi], second[lo:], measured[lo:], sharpness, weight[lo:], totals[part])
        cost[k] = total
        for part in prange(parts):
            lo, hi = share(part, parts, len(R))
            turn_cameras(lo, hi, flat, flat_totals, tiles[part])
    return weight, cost


def average_rotations(R, first, second, measured, rounds=10, tolerance=0.5):
    parts, turns = get_num_threads(), np.ascontiguousarray(R).reshape(-1, 9)
    totals, tiles, edges = np.zeros((parts, len(R), 9)), aligned_empty((parts, 9 * CAMERAS)), measured.reshape(-1, 9)
    tiles[:], scratch = 1, (totals, totals.reshape(parts, -1), tiles)
    results = settle_cameras(turns, turns.ravel(), first, second, edges, rounds, tolerance**-2, *scratch)
    R[:] = turns.reshape(R.shape)
    return results


@leaf
def add_counts(target, source):
    for q in range(len(target)):
        target[q] += source[q]


@leaf
def total_count(counts):
    total = 0
    for q in range(len(counts)):
        total += counts[q]
    return total


@finite
def count_coalitions(votes, losing, lightest, heaviest):
    """Each row is empty outside its bounds. Two voters go down the rows together, while these are in the cache."""
    n, quota = len(votes), losing.shape[1]
    for first in range(0, n, 2):
        for lead in range(first, -2, -1):
            for lag in range(min(2, n - first)):
                size, w = lead + lag, votes[first + lag]
                if size >= 0 and lightest[size] + w < quota:
                    lo, hi = lightest[size] + w, min(heaviest[size] + w, quota - 1)
                    add_counts(losing[size + 1, lo : hi + 1], losing[size, lo - w :])
                    lightest[size + 1], heaviest[size + 1] = min(lightest[size + 1], lo), max(heaviest[size + 1], hi)


@threaded
def count_swings(votes, losing, lightest, heaviest, swings):
    """Taking a voter out and summing are fused: each stretch of a row counts towards one size, with a sign."""
    parts, n, quota = len(swings), len(votes), losing.shape[1]
    for part in prange(parts):
        for size in range(i64(part), n, parts):
            for i in range(n):
                for back in range(n - size):
                    lo = max(quota - (back + 1) * votes[i], lightest[size])
                    hi = min(quota - back * votes[i], heaviest[size] + 1)
                    if lo < hi:
                        swings[part, i, size + back] += (1 - 2 * (back & 1)) * total_count(losing[size, lo:hi])


def voting_power(votes, quota):
    n, sizes = len(votes), np.arange(1, len(votes))
    losing, lightest, heaviest = np.zeros((n + 1, quota), i64), np.full(n + 1, quota), np.zeros(n + 1, i64)
    losing[0, 0], lightest[0], shares = 1, 0, np.zeros((get_num_threads(), n, n), i64)
    count_coalitions(np.sort(votes), losing, lightest, heaviest)  # The small first, so that the rows stay short.
    count_swings(votes, losing, lightest, heaviest, shares)
    swings = shares.sum(axis=0)
    decisive = swings.sum(axis=1)
    return swings @ np.cumprod(np.append(1 / n, sizes / (n - sizes))), decisive / decisive.sum(), decisive


WORDS = 2048  # Code words that stay in the first cache.


@unrolled
def golay_parity(word):
    parity = u32(0)
    for i in range(12):
        parity = u32(parity << 1 | ones(u32(word & GOLAY_ROWS[i])) & 1)
    return parity


@unrolled
def lesser(a, b):
    a, b = u32(a), u32(b)
    return a if a < b else b


@leaf
def correct_words(data, syndromes, mirrors, errors):
    """A candidate has its weight above its flips, so that the least one is the only one of three errors or fewer."""
    for k in range(len(errors)):
        syndromes[k] ^= golay_parity(data[k])
    for k in range(len(errors)):
        mirrors[k] = golay_parity(syndromes[k])
    for k in range(len(errors)):
        syndrome = syndromes[k]
        best = lesser(4 << 12, ones(syndrome) << 12)
        for i in range(12):
            best = lesser(best, (ones(u32(syndrome ^ GOLAY_ROWS[i])) << 12) + (0x1000 | 0x800 >> i))
        syndromes[k] = best
    for k in range(len(errors)):
        mirrored = mirrors[k]
        best = lesser(syndromes[k], ones(mirrored) << 12 | mirrored)
        for i in range(12):
            other = u32(mirrored ^ GOLAY_ROWS[i])
            best = lesser(best, (ones(other) << 12) + (0x1000 | other))
        data[k], errors[k] = data[k] ^ best & 0xFFF, best >> 12


@leaf
def decode_strip(octets, payload, errors, work):
    data, check = work[0], work[1]
    for k in range(len(errors)):
        a, b, c = u32(octets[3 * k]), u32(octets[3 * k + 1]), u32(octets[3 * k + 2])
        data[k], check[k] = a << 4 | b >> 4, (b & 15) << 8 | c
    correct_words(data, check, work[2], errors)
    for k in range(len(errors) // 2):
        even, odd = data[2 * k], data[2 * k + 1]
        payload[3 * k], payload[3 * k + 1], payload[3 * k + 2] = even >> 4, even << 4 | odd >> 8, odd


@threaded
def decode_stream(stream, payload, errors, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(errors) // 2)
        for top in range(2 * lo, 2 * hi, WORDS):
            decode_strip(stream[3 * top :], payload[3 * top // 2 :], errors[top : min(top + WORDS, 2 * hi)], work[part])


def golay_decode(stream):
    payload, errors = np.empty(len(stream) // 2, u8), np.empty(len(stream) // 3, u8)
    decode_stream(stream, payload, errors, aligned_empty((get_num_threads(), 3, WORDS + 16), u32))
    return payload, errors
