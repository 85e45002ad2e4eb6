"""Ports of the programs in `benchmarks.unseen`."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.extending import intrinsic

from benchmarks.ports.common import (
    LARGEST,
    SINE_SERIES,
    aligned_empty,
    aligned_zeros,
    decay,
    f32,
    finite,
    horner,
    i32,
    i64,
    leaf,
    logarithm,
    magnitude,
    offset_zeros,
    ones,
    ordered,
    round_up,
    serial,
    share,
    subtract_rows,
    thread_pools,
    threaded,
    u64,
    unbounded,
    unlocked,
    unrolled,
)
from benchmarks.unseen import DUST_RADII

u8 = np.uint8


@leaf
def update_inverse(inverse, v, growth, gain, point, out):
    """Also multiplies the new inverse, which is symmetric, by the next point. Four rows at a time."""
    out[:] = 0
    for i in range(0, len(inverse), 4):
        p, q, r, s = inverse[i], inverse[i + 1], inverse[i + 2], inverse[i + 3]
        a, b, c, d = gain * v[i], gain * v[i + 1], gain * v[i + 2], gain * v[i + 3]
        e, f, g, h = point[i], point[i + 1], point[i + 2], point[i + 3]
        for j in range(len(v)):
            w, x = growth * (p[j] - a * v[j]), growth * (q[j] - b * v[j])
            y, z = growth * (r[j] - c * v[j]), growth * (s[j] - d * v[j])
            p[j], q[j], r[j], s[j] = w, x, y, z
            out[j] += e * w + f * x + g * y + h * z


@leaf
def update_leverage(columns, v, growth, gain, backwards, products, leverage, weights):
    """Each pass starts among the rows that the last one left in the cache. Returns the furthest and nearest points."""
    products[:] = 0
    for step in range(0, len(columns), 4):
        k = len(columns) - 4 - step if backwards else step
        p, q, r, s = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
        a, b, c, d = v[k], v[k + 1], v[k + 2], v[k + 3]
        for i in range(len(products)):
            products[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for i in range(len(leverage)):
        leverage[i], weights[i] = growth * (leverage[i] - gain * products[i] ** 2), weights[i] / growth
    most, least = 0, LARGEST
    for i in range(len(leverage)):
        size = magnitude(leverage[i])
        most, least = max(most, size), min(least, size if weights[i] > 0 else LARGEST)
    far = near = len(leverage) - 1
    for i in range(len(leverage)):
        size = magnitude(leverage[i])
        far = min(far, i if size == most else LARGEST)
        near = min(near, i if (size == least) & (weights[i] > 0) else LARGEST)
    return far, near


@threaded
def shift_weights(Q, columns, inverse, leverage, weights, d, steps, v, products, extremes):
    n, parts, growth, gain = len(Q), len(columns), 1.0, 0.0
    for turn in range(steps + 1):
        current = v[turn & 1]
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            own, work = columns[part], products[part]
            a, b = update_leverage(own, current, growth, gain, turn & 1, work, leverage[lo:hi], weights[lo:hi])
            extremes[part, 0], extremes[part, 1] = lo + a, lo + b
        far, near = extremes[0, 0], extremes[0, 1]
        for each in range(1, parts):
            top, bottom = extremes[each, 0], extremes[each, 1]
            far = top if leverage[top] > leverage[far] else far
            near = bottom if weights[bottom] > 0 and (leverage[bottom] < leverage[near] or weights[near] <= 0) else near
        j = far if leverage[far] + leverage[near] > 2 * (d + 1) else near
        update_inverse(inverse, current, growth, gain, Q[j], v[~turn & 1])
        if turn < steps:
            step = max((leverage[j] - d - 1) / (d * leverage[j]), -weights[j])
            growth, gain = 1 + step, step / (1 + step * leverage[j])
            weights[j] += step


def enclosing_ellipsoid(points, steps):
    n, d = points.shape
    parts, tall, wide = min(get_num_threads(), n), d // 4 * 4 + 4, d // 16 * 16 + 16
    Q, inverse, weights = np.zeros((n, tall)), aligned_zeros((tall, wide)), np.full(n, 1 / n)
    Q[:, :d], Q[:, d] = points, 1
    columns = aligned_zeros((parts, tall, (n // parts + 16) // 16 * 16))
    for part in range(parts):
        block = Q[part * n // parts : (part + 1) * n // parts]
        columns[part, :, : len(block)] = block.T
    work = aligned_zeros((2, wide)), aligned_zeros((parts, columns.shape[2])), np.empty((parts, 16), i64)
    with thread_pools().limit(limits=1, user_api="blas"):
        inverse[: d + 1, : d + 1] = np.linalg.inv((Q.T @ Q / n)[: d + 1, : d + 1])
        leverage = np.einsum("ij,ij->i", Q @ inverse[:, :tall], Q)
        shift_weights(Q, columns, inverse, leverage, weights, d, steps, *work)
        return weights @ points, inverse[:d, :d] / (leverage.max() - 1), weights


VALUE, TRIAL, ALONG_VARIANCE, PREMIUM, PIVOT = range(5)
INTEREST = 0.04


@unrolled
def price_bands(variance, dx, dt):
    spread, drift = variance * (dt / (2 * dx * dx)), (INTEREST - variance / 2) * (dt / (2 * dx))
    return spread - drift, -2 * spread - dt * INTEREST, spread + drift


@leaf
def start_grid(grid, v, local, payoff, dx, dt):
    """The pivots are held as reciprocals. Column 0 is a ghost."""
    nx = len(local)
    for i in range(nx):
        own, earlier = dt * (0 < i < nx - 1), dt * (i > 1)
        value, pivots, before = grid[VALUE, i], grid[PIVOT, i], grid[PIVOT, max(i - 1, 0)]
        square, last = local[i] ** 2, local[max(i - 1, 0)] ** 2
        for j in range(len(v)):
            lower, diagonal, _ = price_bands(square * v[j], dx, own)
            upper = price_bands(last * v[j], dx, earlier)[2]
            value[j + 1], pivots[j + 1] = payoff[i], 1 / (1 - diagonal - lower * upper * before[j + 1])


@leaf
def sweep_prices(grid, v, local, bands, cross, dx, dt, theta):
    """The explicit step and the elimination go down the grid together."""
    nx, n, down, up = len(local), len(v), bands[0], bands[1]
    for i in range(nx):
        own, square, above, below = dt * (0 < i < nx - 1), local[i] ** 2, max(i - 1, 0), min(i + 1, nx - 1)
        p, u, q, mixed = grid[VALUE, above], grid[VALUE, i], grid[VALUE, below], own * local[i]
        y, before, along = grid[TRIAL, i], grid[TRIAL, above], grid[ALONG_VARIANCE, i]
        premium, pivots = grid[PREMIUM, i], grid[PIVOT, i]
        for w in range(n):
            along[w + 1] = down[w] * (u[w] - u[w + 1]) + up[w] * (u[w + 2] - u[w + 1])
        for w in range(n):
            j, e = w + 1, w + 2
            lower, diagonal, upper = price_bands(square * v[w], dx, own)
            right = u[j] + (1 - theta) * (lower * p[j] + diagonal * u[j] + upper * q[j]) + along[j] + premium[j]
            right += mixed * cross[w] * (q[e] - q[w] - p[e] + p[w])
            y[j] = (right + theta * lower * before[j]) * pivots[j]


@leaf
def substitute_prices(grid, lo, hi, v, local, dx, dt, theta, carry):
    """`carry` holds the solution in the row below."""
    for i in range(hi - 1, lo - 1, -1):
        own, square = theta * dt * (0 < i < len(local) - 1), local[i] ** 2
        y, along, pivots = grid[TRIAL, i], grid[ALONG_VARIANCE, i], grid[PIVOT, i]
        for w in range(len(v)):
            carry[w] = value = y[w + 1] + price_bands(square * v[w], dx, own)[2] * pivots[w + 1] * carry[w]
            y[w + 1] = value - theta * along[w + 1]


@ordered
def sweep_variances(y, factors, n):
    """Eight rows at once hide the latency of the recurrence."""
    p, q, r, s, t, u, v, w = y[0], y[1], y[2], y[3], y[4], y[5], y[6], y[7]
    a = b = c = d = e = f = g = h = 0.0
    for k in range(n):
        j, m, z = k + 1, factors[0, k], factors[1, k]
        a, b, c, d = z * p[j] + m * a, z * q[j] + m * b, z * r[j] + m * c, z * s[j] + m * d
        e, f, g, h = z * t[j] + m * e, z * u[j] + m * f, z * v[j] + m * g, z * w[j] + m * h
        p[j], q[j], r[j], s[j], t[j], u[j], v[j], w[j] = a, b, c, d, e, f, g, h
    for k in range(1, n):
        j, m = u64(n - k), factors[2, u64(n - k - 1)]
        a, b, c, d = p[j] + m * a, q[j] + m * b, r[j] + m * c, s[j] + m * d
        e, f, g, h = t[j] + m * e, u[j] + m * f, v[j] + m * g, w[j] + m * h
        p[j], q[j], r[j], s[j], t[j], u[j], v[j], w[j] = a, b, c, d, e, f, g, h


@leaf
def exercise(y, u, premium, payoff, n):
    """The premium is held times the step."""
    for w in range(n):
        held = y[w + 1] - premium[w + 1]
        u[w + 1], premium[w + 1] = max(held, payoff), max(payoff - held, 0.0)


@finite
def alternate(grid, v, local, payoff, bands, cross, nv, dx, dt, theta, steps):
    """One thread: with more, each change of direction would move the grid between their caches."""
    factors, carry, upper = np.empty((3, nv)), aligned_empty((len(v),)), 0.0
    for j in range(nv):
        pivot = 1 + theta * (bands[0, j] + bands[1, j] - bands[0, j] * upper)
        upper = theta * bands[1, j] / pivot
        factors[0, j], factors[1, j], factors[2, j] = theta * bands[0, j] / pivot, 1 / pivot, upper
    start_grid(grid, v, local, payoff, dx, theta * dt)
    carry[:] = 0
    for _ in range(steps):
        sweep_prices(grid, v, local, bands, cross, dx, dt, theta)
        for lo in range(grid.shape[1] - 8, -1, -8):
            hi = min(lo + 8, len(local))
            substitute_prices(grid, lo, hi, v, local, dx, dt, theta, carry)
            sweep_variances(grid[TRIAL, lo:], factors, nv)
            for i in range(lo, hi):
                exercise(grid[TRIAL, i], grid[VALUE, i], grid[PREMIUM, i], payoff[i], len(v))


def heston_put(x, v, local, steps, maturity=0.5, theta=0.6, reversion=2.0, level=0.06, wobble=0.4, correlation=-0.6):
    nx, nv, dx, dv, dt = len(x), len(v), x[1] - x[0], v[1] - v[0], maturity / steps
    wide, tall = (nv + 15) // 16 * 16, (nx + 7) // 8 * 8
    grid, lines = offset_zeros(PIVOT + 1, tall, wide + 8), aligned_zeros((4, wide))
    spread, drift = wobble**2 * v / (2 * dv**2), reversion * (level - v) / dv
    spread[-1] = 0
    lines[:2, :nv] = dt * (spread + np.maximum([-drift, drift], 0))
    lines[2, :nv], lines[3, 1 : nv - 1] = v, correlation * wobble * v[1:-1] / (4 * dx * dv)
    alternate(grid, lines[2], local, np.maximum(1 - np.exp(x), 0), lines[:2], lines[3], nv, dx, dt, theta, steps)
    u = grid[VALUE, :nx, 1 : nv + 1].copy()
    return u, np.diff(u, axis=0) / np.diff(np.exp(x))[:, None]


@leaf
def advect_plane(q, courant, stride, flux, out):
    """`q` starts two strides before `out`, and `courant` starts with it."""
    far, behind, here, ahead = q, q[stride:], q[2 * stride :], q[3 * stride :]
    for i in range(len(out) + stride):
        a, b, c, d, speed = far[i], behind[i], here[i], ahead[i], courant[i]
        jump, upstream = c - b, b - a if speed > 0 else d - c
        size = min(f32(2) * min(abs(jump), abs(upstream)), abs(f32(2) * jump + upstream) * f32(1 / 3))
        slope = math.copysign(size, jump) if jump * upstream > 0 else f32(0)
        flux[i] = speed * (b if speed > 0 else c) + f32(0.5) * abs(speed) * (f32(1) - abs(speed)) * slope
    leaving = flux[stride:]
    for i in range(len(out)):
        out[i] = here[i] + flux[i] - leaving[i]


@leaf
def advect_level(q, u, v, ny, nx, wide, flux, between, out):
    """Rows have two ghosts at each end, and start at 16. `between` has two ghost rows on each side."""
    for j in range(ny):
        at = 16 + j * wide
        q[at - 2], q[at - 1], q[at + nx], q[at + nx + 1] = q[at + nx - 2], q[at + nx - 1], q[at], q[at + 1]
    size = ny * wide
    advect_plane(q[14:], u, 1, flux, between[2 * wide : 2 * wide + size])
    top, last, first, bottom = between, between[size:], between[2 * wide :], between[2 * wide + size :]
    for i in range(2 * wide):
        top[i] = last[i]
    for i in range(2 * wide):
        bottom[i] = first[i]
    advect_plane(between, v, wide, flux, out)


@leaf
def settle_level(q, above, mixing, falling, washout, downward, deposit, out):
    """`downward` holds the flux through the level's floor, and then that through its ceiling."""
    for i in range(len(q)):
        entering = falling * above[i] + mixing[i] * (above[i] - q[i])
        value = q[i] - downward[i] + entering
        washed = washout[i] * value
        out[i], downward[i], deposit[i] = value - washed, entering, deposit[i] + washed


@finite
def blow_dust(q, u, v, mixing, emission, falling, washout, ny, nx, steps, deposit):
    wide = round_up(nx + 4, 8)
    size, room = ny * wide, round_up((ny + 4) * wide, 16)
    work = aligned_empty((5, room), f32)
    flux, between, downward = work[2], work[3], work[4]
    for _ in range(steps):
        advect_level(q[0], u[0], v[0], ny, nx, wide, flux, between, work[0, :size])
        for i in range(size):
            fallen = falling * work[0, i]
            downward[i], deposit[i] = fallen - emission[i], deposit[i] + fallen
        for k in range(len(q)):
            here, above, more = work[k & 1, :size], work[~k & 1, :size], k + 1 < len(q)
            if more:
                advect_level(q[k + 1], u[k + 1], v[k + 1], ny, nx, wide, flux, between, above)
            settle_level(here, above, mixing[k], falling if more else f32(0), washout, downward, deposit, q[k, 16:])


@leaf
def lay_out(planes, factor, wide, start, out):
    """The first row and the first column come again after the last."""
    _, ny, nx = planes.shape
    for k in range(len(planes)):
        for j in range(ny + 1):
            row, target = planes[k, j % ny], out[k, start + j * wide :]
            for i in range(nx):
                target[i] = factor * row[i]
            target[nx] = target[0]


@leaf
def gather_dust(q, wide, dust, column):
    nz, ny, nx = dust.shape
    for k in range(nz):
        for j in range(ny):
            row, out, total = q[k, 16 + j * wide :], dust[k, j], column[j]
            for i in range(nx):
                out[i], total[i] = row[i], total[i] + row[i]


@threaded
def carry_sizes(dust, weather, factors, emission, falling, washout, steps, planes, sheets, columns):
    """Each size of grain has a thread for the whole run."""
    sizes, _, ny, nx = dust.shape
    wide = round_up(nx + 4, 8)
    for k in range(3):
        lay_out(weather[k], factors[k], wide, 0, planes[k])
    for b in prange(sizes):
        q, own = planes[3 + b], sheets[b]
        lay_out(dust[b], f32(1), wide, 16, q)
        lay_out(emission[b : b + 1], f32(1), wide, 0, own)
        lay_out(washout[b : b + 1], f32(1), wide, 0, own[1:])
        blow_dust(q, planes[0], planes[1], planes[2], own[0], falling[b], own[1], ny, nx, steps, own[2])
        gather_dust(q, wide, dust[b], columns[b])


def dust_storm(dust, u, v, mixing, rain, soil, steps=7, dt=150.0, dx=1e4, dz=250.0):
    (sizes, nz, ny, nx), radii, wind = dust.shape, DUST_RADII[:, None, None], np.hypot(u[0], v[0])
    emission = 0.05 * dt / dz * soil * wind**2 * np.maximum(wind - 9 / radii**0.25 - 2 * rain, 0)
    falling, washout = 3.2e-4 * DUST_RADII**2 * dt / dz, 1 - np.exp(-4e-5 * dt * np.sqrt(radii) * rain**0.8)
    wide, factors, columns = (nx + 11) // 8 * 8, f32([dt / dx, dt / dx, dt / dz**2]), np.zeros((sizes, ny, nx), f32)
    room = (ny + 1) * wide // 16 * 8 + 24
    planes, sheets = aligned_zeros((3 + sizes, nz, room)).view(f32), aligned_zeros((sizes, 3, room)).view(f32)
    carry_sizes(dust, (u, v, mixing), factors, emission, falling, washout, steps, planes, sheets, columns)
    deposit = sheets[:, 2, : ny * wide].sum(axis=0).reshape(ny, wide)[:, :nx]
    return 5.7e-7 * dz * np.sum(columns / radii, axis=0), dz * deposit


@leaf
def stream_axis(x, v, side, shift, dt, cell):
    length = float(side)
    for i in range(len(x)):
        place = x[i] + dt * v[i]
        x[i] = place = place - length * np.floor(place / length)
        whole = np.floor(place + shift)
        cell[i] = cell[i] * side + i32(whole - length * np.floor((whole + 0.5) / length))


@leaf
def stream_particles(state, cell, mass, box, shift, dt, forcing, sums):
    """`state` has the places, the velocities and the profile of the force."""
    n, vx, vy, vz, z, profile = len(mass), state[3], state[4], state[5], state[2], state[6]
    cell[:], sums[:] = 0, 0
    for k in range(3):
        stream_axis(state[k, :n], state[3 + k], box[k], shift[k], dt, cell)
    for i in range(n):
        turns = 2 * z[i] / box[2]
        whole = np.rint(turns)
        r = np.pi * (turns - whole)
        profile[i] = value = (1 - 2 * (i32(whole) & 1)) * r * horner(SINE_SERIES, r * r)
        vx[i] += dt * forcing * value
    for i in range(n):
        c, m = cell[i], mass[i]
        px, py, pz = m * vx[i], m * vy[i], m * vz[i]
        sums[c, 0], sums[c, 1], sums[c, 2], sums[c, 3] = (
            sums[c, 0] + px,
            sums[c, 1] + py,
            sums[c, 2] + pz,
            sums[c, 3] + m,
        )
        sums[c, 4] += 1


@ordered
def measure_heat(state, cell, mass, sums, table, heat):
    """Every thread makes its own table of the cells' flow and count."""
    for c in range(len(table)):
        px = py = pz = total = count = 0.0
        for part in range(len(sums)):
            row = sums[part, c]
            px, py, pz, total, count = px + row[0], py + row[1], pz + row[2], total + row[3], count + row[4]
        scale = 1 / max(total, 1e-12)
        table[c, 0], table[c, 1], table[c, 2], table[c, 3], heat[c] = scale * px, scale * py, scale * pz, count, 0
    vx, vy, vz = state[3], state[4], state[5]
    for i in range(len(mass)):
        c = cell[i]
        heat[c] += mass[i] * ((vx[i] - table[c, 0]) ** 2 + (vy[i] - table[c, 1]) ** 2 + (vz[i] - table[c, 2]) ** 2)


@ordered
def rotate_velocities(state, cell, mass, heats, table, axis, cosine, sine):
    for c in range(len(table)):
        heat, count = 0.0, table[c, 3]
        for part in range(len(heats)):
            heat += heats[part, c]
        table[c, 3] = math.sqrt(3 * (count - 1) / heat) if count > 1 else 1.0
    vx, vy, vz, profile, total = state[3], state[4], state[5], state[6], 0.0
    for i in range(len(mass)):
        c = cell[i]
        p, q, r, scale, u, v, w = table[c, 0], table[c, 1], table[c, 2], table[c, 3], axis[c, 0], axis[c, 1], axis[c, 2]
        x, y, z = vx[i] - p, vy[i] - q, vz[i] - r
        along = (1 - cosine) * (u * x + v * y + w * z)
        vx[i] = forward = p + scale * (along * u + cosine * x + sine * (v * z - w * y))
        vy[i] = q + scale * (along * v + cosine * y + sine * (w * x - u * z))
        vz[i] = r + scale * (along * w + cosine * z + sine * (u * y - v * x))
        total += mass[i] * forward * profile[i]
    return total


@leaf
def load_particles(x, v, state):
    for i in range(len(x)):
        for k in range(3):
            state[k, i], state[3 + k, i] = x[i, k], v[i, k]


@leaf
def store_particles(x, v, state):
    for i in range(len(x)):
        for k in range(3):
            x[i, k], v[i, k] = state[k, i], state[3 + k, i]


@threaded
def stir(x, v, mass, shifts, axes, box, dt, angle, forcing, states):
    steps, cells, parts, n, weight = len(axes), axes.shape[1], len(states), len(x), mass.sum()
    sums, tables, heats = np.empty((parts, cells, 5)), np.empty((parts, cells, 4)), np.empty((parts, cells))
    cell, amplitudes, cosine, sine = np.empty(n, np.uint32), np.empty(steps), math.cos(angle), math.sin(angle)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        load_particles(x[lo:hi], v[lo:hi], states[part])
    for t in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            stream_particles(states[part], cell[lo:hi], mass[lo:hi], box, shifts[t], dt, forcing, sums[part])
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            measure_heat(states[part], cell[lo:hi], mass[lo:hi], sums, tables[part], heats[part])
        total = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            total += rotate_velocities(
                states[part], cell[lo:hi], mass[lo:hi], heats, tables[part], axes[t], cosine, sine
            )
        amplitudes[t] = 2 * total / weight
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        store_particles(x[lo:hi], v[lo:hi], states[part])
    return amplitudes


def stochastic_rotation(x, v, mass, shifts, axes, box, dt=0.1, angle=2.27, forcing=0.05):
    states = aligned_empty((get_num_threads(), 7, len(x) // get_num_threads() // 8 * 8 + 8))
    return stir(x, v, mass, shifts, axes, np.array(box), dt, angle, forcing, states)


@leaf
def lag_products(signal, t, n, out):
    """`signal` has the real and imaginary parts, forwards and then backwards. `out` has the one after the other."""
    back = signal.shape[1] - 1 - t
    a, b, c, d, imaginary = signal[0, t:], signal[1, t:], signal[2, back:], signal[3, back:], out[n:]
    for k in range(n):
        out[k], imaginary[k] = a[k] * c[k] + b[k] * d[k], b[k] * c[k] - a[k] * d[k]


@unlocked
def smooth_products(signal, first, hop, smoother, window, ring, kernel):
    """Leaves the conjugate of the kernel. `ring` holds the products of the last instants."""
    span, n, done = len(smoother), len(window), first
    weights, total = np.empty(span), aligned_empty((ring.shape[1],))
    for frame in range(len(kernel)):
        start = first + frame * hop
        for t in range(max(done, start), start + span):
            lag_products(signal, t + n - 1, n, ring[t % span])
        done, slot, total[:] = start + span, start % span, 0
        for k in range(span):
            weights[slot], slot = -smoother[k], slot + 1 if slot + 1 < span else 0
        subtract_rows(total, weights, ring, 0)
        row, imaginary = kernel[frame], total[n:]
        for k in range(n):
            row[k] = complex(window[k] * total[k], -window[k] * imaginary[k])


@unlocked
def sum_and_cubes(values):
    total = cubes = 0.0
    for i in range(len(values)):
        total, cubes = total + values[i], cubes + values[i] ** 3
    return total, cubes


def wigner_ville(z, lags=128, span=21, hop=4, block=128):
    frames, parts, padded = len(z) // hop, get_num_threads(), np.pad(z, lags + span // 2)
    signal = np.array([padded.real, padded.imag, padded.real[::-1], padded.imag[::-1]])
    smoother, window = np.hamming(span) / np.hamming(span).sum(), np.hanning(2 * lags + 1)[lags:]
    distribution, ridge = np.empty((frames, 2 * lags)), np.empty(frames, i64)

    def transform(part):
        ring, kernel = aligned_zeros((span, (2 * lags + 9) // 8 * 8)), np.empty((block, lags + 1), complex)
        sums, end = np.zeros(2), (part + 1) * frames // parts
        for lo in range(part * frames // parts, end, block):
            out = distribution[lo : min(lo + block, end)]
            smooth_products(signal, lo * hop, hop, smoother, window, ring, kernel[: len(out)])
            np.fft.irfft(kernel[: len(out)], norm="forward", out=out)
            out.argmax(axis=1, out=ridge[lo : lo + len(out)])
            sums += sum_and_cubes(out.reshape(-1))
        return sums

    with ThreadPoolExecutor(parts) as pool:
        total, cubes = sum(pool.map(transform, range(parts)))
    return distribution, ridge / (4 * lags), -0.5 * np.log2(cubes / total**3)


@finite
def darker_than_block(band, block, out):
    columns = band.shape[1]
    sums, means = np.zeros(columns, np.uint32), np.empty(columns)
    for i in range(block):
        row = band[i]
        for j in range(columns):
            sums[j] += row[j]
    for lo in range(0, columns, block):
        means[lo : lo + block] = sums[lo : lo + block].sum()
    for i in range(block):
        row, target = band[i], out[i, 1:]
        for j in range(columns):
            target[j] = i32(row[j]) * float(block * block) < means[j]


@unrolled
def ring_sums(above, row, below, j):
    """The number of neighbours, and the crossing number."""
    a, b, c, d, e, f, g, h = (
        above[j + 1],
        above[j + 2],
        row[j + 2],
        below[j + 2],
        below[j + 1],
        below[j],
        row[j],
        above[j],
    )
    crossings = (~a & b) + (~b & c) + (~c & d) + (~d & e) + (~e & f) + (~f & g) + (~g & h) + (~h & a)
    return u8(a + b + c + d + e + f + g + h), u8(crossings)


@leaf
def thin_rows(lo, hi, source, target, columns, odd):
    for i in range(lo, hi):
        above, row, below, out = source[i], source[i + 1], source[i + 2], target[i + 1, 1:]
        p, q, r, s = (above[1:], row, row[2:], below[1:]) if odd else (row[2:], below[1:], above[1:], row)
        for j in range(round_up(columns, 128)):
            count, crossings = ring_sums(above, row, below, j)
            removed = (u8(count - 2) <= u8(4)) & (crossings == u8(1))
            out[j] = row[j + 1] & u8(u8(not removed) | p[j] & q[j] & (r[j] | s[j]))


@leaf
def classify_rows(lo, hi, source, kinds, skeleton, counts):
    """An ending is marked by one and a fork by two."""
    for i in range(lo, hi):
        above, row, below, out, kept = source[i], source[i + 1], source[i + 2], kinds[i], skeleton[i]
        for j in range(round_up(len(kept), 128)):
            crossings = ring_sums(above, row, below, j)[1]
            out[j] = u8(-row[j + 1]) & (u8(crossings == u8(1)) | u8(crossings >= u8(3)) << 1)
        for j in range(len(kept)):
            kept[j] = row[j + 1]
        endings = forks = i32(0)
        for j in range(round_up(len(kept), 128)):
            endings, forks = i32(endings + (out[j] & 1)), i32(forks + (out[j] >> 1))
        counts[i, 0], counts[i, 1] = endings, forks


@finite
def list_minutiae(kinds, counts, columns):
    places, filled = (np.empty((counts[:, 0].sum(), 2), i64), np.empty((counts[:, 1].sum(), 2), i64)), np.zeros(2, i64)
    for i in range(len(counts)):
        if counts[i, 0] or counts[i, 1]:
            words = kinds[i].view(u64)
            for w in range(round_up(columns, 8) // 8):
                if words[w]:
                    for j in range(8 * w, 8 * w + 8):
                        if kinds[i, j]:
                            kind = 0 if kinds[i, j] == 1 else 1
                            places[kind][filled[kind], 0], places[kind][filled[kind], 1] = i, j
                            filled[kind] += 1
    return places


@threaded
def thin(scan, block, passes, buffers, skeleton, counts, parts):
    rows, columns = scan.shape
    for band in prange(rows // block):
        darker_than_block(scan[band * block :], block, buffers[0, band * block + 1 :])
    for turn in range(2 * passes):
        for part in prange(parts):
            lo, hi = share(part, parts, rows)
            thin_rows(lo, hi, buffers[turn & 1], buffers[~turn & 1], columns, turn & 1)
    for part in prange(parts):
        lo, hi = share(part, parts, rows)
        classify_rows(lo, hi, buffers[0], buffers[1], skeleton, counts)


def ridge_minutiae(scan, block=16, passes=8):
    rows, columns = scan.shape
    buffers = np.zeros((2, rows + 2, (columns + 127) // 128 * 128 + 64), u8)
    skeleton, counts = np.empty_like(scan), np.empty((rows, 2), i64)
    thin(scan, block, passes, buffers, skeleton, counts, get_num_threads())
    return skeleton, *list_minutiae(buffers[1], counts, columns)


@leaf
def score_pairs(embeddings, outputs, centre, target, labels, rate, hidden, pull, error):
    """Returns the loss. Leaves each pair's error, and each word's vector and gradient."""
    n, choices = target.shape
    for b in range(n):
        source, h = embeddings[centre[b]], hidden[b]
        for d in range(len(h)):
            h[d] = source[d]
        for k in range(choices):
            row, score = outputs[target[b, k]], f32(0)
            for d in range(len(h)):
                score += h[d] * row[d]
            error[b * choices + k] = score
    loss = 0.0
    for i in range(n * choices):
        score = error[i]
        small = decay(-abs(score))
        loss += max(score, 0) + logarithm(1 + small) - labels[i] * score
        error[i] = rate * (labels[i] - (1 if score > 0 else small) / (1 + small))
    for b in range(n):
        out = pull[b]
        out[:] = 0
        for k in range(choices):
            row, weight = outputs[target[b, k]], error[b * choices + k]
            for d in range(len(out)):
                out[d] += weight * row[d]
    return loss


@leaf
def push_vectors(embeddings, outputs, centre, target, hidden, pull, error, owners, part):
    n, choices = target.shape
    for b in range(n):
        h, gradient = hidden[b], pull[b]
        if owners[centre[b]] == part:
            row = embeddings[centre[b]]
            for d in range(len(row)):
                row[d] += gradient[d]
        for k in range(choices):
            if owners[target[b, k]] == part:
                row, weight = outputs[target[b, k]], error[b * choices + k]
                for d in range(len(row)):
                    row[d] += weight * h[d]


@threaded
def train_vectors(embeddings, outputs, centres, targets, rate, labels, owners, hidden, pull, parts):
    steps, n, choices = targets.shape
    losses, error = np.empty(steps, f32), np.empty(n * choices, f32)
    for step in range(steps):
        centre, target, pace, loss = centres[step], targets[step], rate * (1 - step / steps), 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            pairs, own = target[lo:hi], error[lo * choices :]
            loss += score_pairs(embeddings, outputs, centre[lo:], pairs, labels, pace, hidden[lo:], pull[lo:], own)
        for part in prange(parts):
            push_vectors(embeddings, outputs, centre, target, hidden, pull, error, owners, i64(part))
        losses[step] = loss / n
    return losses


def skip_gram(embeddings, outputs, centres, targets, rate=0.05):
    (_, n, choices), (words, width), parts = targets.shape, embeddings.shape, get_num_threads()
    labels, owners = (np.arange(n * choices) % choices == 0).astype(f32), (np.arange(words) // 8 % parts).astype(i32)
    hidden, pull = aligned_empty((2, n, width), f32)
    return train_vectors(embeddings, outputs, centres, targets, rate, labels, owners, hidden, pull, parts)


LINKS = 256


@ordered
def link_offsets(x, first, second, dx, dy):
    for k in range(len(first)):
        a, b = first[k], second[k]
        dx[k], dy[k] = x[a, 0] - x[b, 0], x[a, 1] - x[b, 1]


@leaf
def link_pushes(dx, dy, ranges, tolerance, weights):
    loss = 0.0
    for k in range(len(ranges)):
        distance = math.sqrt(dx[k] ** 2 + dy[k] ** 2)
        misfit = ranges[k] - distance
        weights[k] = weight = tolerance / max(abs(misfit), tolerance)
        loss += weight * (1 - weight / 2) * misfit**2
        strength = weight * misfit / distance
        dx[k], dy[k] = strength * dx[k], strength * dy[k]
    return loss


@ordered
def add_pushes(first, second, dx, dy, weights, sums):
    for k in range(len(first)):
        a, b, p, q, w = first[k], second[k], dx[k], dy[k], weights[k]
        sums[a, 0], sums[a, 1], sums[a, 2] = sums[a, 0] + p, sums[a, 1] + q, sums[a, 2] + w
        sums[b, 0], sums[b, 1], sums[b, 2] = sums[b, 0] - p, sums[b, 1] - q, sums[b, 2] + w


@leaf
def relax_links(lo, hi, x, first, second, ranges, tolerance, weight, work, sums):
    loss = 0.0
    for start in range(lo, hi, LINKS):
        end = min(start + LINKS, hi)
        link_offsets(x, first[start:end], second[start:end], work[0], work[1])
        loss += link_pushes(work[0], work[1], ranges[start:end], tolerance, weight[start:end])
        add_pushes(first[start:end], second[start:end], work[0], work[1], weight[start:end], sums)
    return loss


@ordered
def move_sensors(lo, hi, x, anchor, sums, inertia):
    """Clears the sums. Those that are clear already stay in their own thread's cache."""
    for i in range(u64(lo), u64(hi)):
        fx = fy = degree = 0.0
        for part in range(len(sums)):
            if sums[part, i, 2] != 0:
                fx, fy, degree = fx + sums[part, i, 0], fy + sums[part, i, 1], degree + sums[part, i, 2]
                sums[part, i, 0], sums[part, i, 1], sums[part, i, 2] = 0, 0, 0
        scale = (not anchor[i]) / (2 * degree + inertia)
        x[i, 0], x[i, 1] = x[i, 0] + scale * fx, x[i, 1] + scale * fy


@threaded
def majorise(x, anchor, first, second, ranges, sweeps, tolerance, inertia, work):
    parts = len(work)
    sums, losses, weight = np.zeros((parts, len(x), 3)), np.empty(sweeps), np.empty(len(ranges))
    for sweep in range(sweeps):
        loss = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, len(ranges))
            loss += relax_links(lo, hi, x, first, second, ranges, tolerance, weight, work[part], sums[part])
        for part in prange(parts):
            lo, hi = share(part, parts, len(x))
            move_sensors(lo, hi, x, anchor, sums, inertia)
        losses[sweep] = loss
    return losses, weight


def locate_sensors(x, anchor, first, second, ranges, sweeps=16, tolerance=0.1, inertia=0.1):
    work = aligned_empty((get_num_threads(), 2, LINKS))
    return majorise(x, anchor, first.view(u64), second.view(u64), ranges, sweeps, tolerance, inertia, work)


LANES = 32  # Paragraphs that are set side by side.


@unbounded
def line_ratios(start, end, room, stretch, shrink, limit, ratios):
    """Returns whether any of the lines fits."""
    fits = 0
    for p in range(LANES):
        slack = room - (end[p] - start[p])
        ratios[p] = ratio = min(slack / (stretch if slack > 0 else shrink), limit)
        fits += ratio >= -1
    return fits > 0


@unbounded
def line_totals(ratios, best, clash, origin, out):
    """`out` has the totals, the classes, and four times the start plus the class before."""
    for p in range(LANES):
        ratio = ratios[p]
        demerits = (10 + 100 * abs(ratio) ** 3) ** 2 if ratio >= -1 else np.inf
        a, b = best[p] + (clash if ratio >= 0.5 else 0.0), best[LANES + p] + (clash if ratio >= 1 else 0.0)
        c = best[2 * LANES + p] + (clash if ratio < -0.5 else 0.0)
        d = best[3 * LANES + p] + (clash if ratio < 0.5 else 0.0)
        a, first = (b, 1.0) if b < a else (a, 0.0)
        c, second = (d, 3.0) if d < c else (c, 2.0)
        out[p], out[2 * LANES + p] = (c if c < a else a) + demerits, origin + (second if c < a else first)
        out[LANES + p] = (1.0 if ratio >= -0.5 else 0.0) + (1.0 if ratio >= 0.5 else 0.0) + (1.0 if ratio >= 1 else 0.0)


@unbounded
def keep_best(lines, best, origins):
    for c in range(4):
        least, origin = best[c * LANES :], origins[c * LANES :]
        for p in range(LANES):
            total, source = lines[p], lines[2 * LANES + p]
            if (lines[LANES + p] == c) & (total < least[p]):
                least[p], origin[p] = total, source


@unbounded
def fill_breaks(edges, best, origins, work, measure, space, stretch, shrink, most, clash):
    n, ratios, lines = len(edges) - 1, work[:LANES], work[LANES:]
    best[0] = np.inf
    best[0, LANES : 2 * LANES] = 0
    for j in range(1, n + 1):
        first, limit = max(j - most, 0), 0.0 if j == n else np.inf
        for i in range(first, j):
            gaps = j - 1 - i
            room, give = measure - gaps * space, max(gaps, 1)
            if line_ratios(edges[i], edges[j], room, give * stretch, give * shrink, limit, ratios) or i == first:
                line_totals(ratios, best[i], clash, 4.0 * i, lines)
                if i == first:
                    for c in range(4):
                        for p in range(LANES):
                            best[j, c * LANES + p], origins[j, c * LANES + p] = np.inf, lines[2 * LANES + p]
                keep_best(lines, best[j], origins[j])


@serial
def set_paragraphs(lo, hi, widths, measure, space, stretch, shrink, most, clash, begins, demerits):
    n = widths.shape[1]
    edges, work = aligned_empty((n + 1, LANES)), aligned_empty((4 * LANES,))
    best, origins = aligned_empty((n + 1, 4 * LANES)), aligned_empty((n + 1, 4 * LANES))
    edges[0] = 0
    for top in range(lo, hi, LANES):
        for j in range(n):
            for p in range(LANES):
                edges[j + 1, p] = edges[j, p] + widths[min(top + p, hi - 1), j]
        fill_breaks(edges, best, origins, work, measure, space, stretch, shrink, most, clash)
        for p in range(min(LANES, hi - top)):
            j, c = n, best[n, p::LANES].argmin()
            demerits[top + p] = best[n, c * LANES + p]
            while j > 0:
                j, c = divmod(i64(origins[j, c * LANES + p]), 4)
                begins[top + p, j] = True


@threaded
def set_pages(widths, measure, space, stretch, shrink, most, clash, parts):
    begins, demerits = np.zeros(widths.shape, np.bool_), np.empty(len(widths))
    for part in prange(parts):
        lo, hi = share(part, parts, len(widths))
        set_paragraphs(lo, hi, widths, measure, space, stretch, shrink, most, clash, begins, demerits)
    return begins, demerits


def break_paragraphs(widths, measure=340.0, space=3.33, stretch=1.67, shrink=1.11, most=20, clash=3000.0):
    return set_pages(widths, measure, space, stretch, shrink, most, clash, get_num_threads())


@intrinsic
def bytes_equal(_, row, at, character):
    """`np.packbits(row[at : at + 64] == character)` as a word, by one comparison of vectors."""

    def generate(context, builder, signature, args):
        vector = ir.VectorType(ir.IntType(8), 64)
        start = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        block = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
        wanted = ir.Constant(vector, [character.literal_value] * 64)
        return builder.bitcast(builder.icmp_unsigned("==", block, wanted), ir.IntType(64))

    if isinstance(character, types.IntegerLiteral):
        return types.uint64(row, types.int64, character), generate


@leaf
def index_lines(lo, hi, text, tokens, counts, unfinished):
    even, one, last = u64(0x5555555555555555), u64(1), u64(63)
    for i in range(lo, hi):
        row, escaping, quoting, continuing, count = text[i], u64(0), u64(0), u64(0), u64(0)
        for k in range(tokens.shape[1]):
            at = 64 * k
            operators = bytes_equal(row, at, 123) | bytes_equal(row, at, 125) | bytes_equal(row, at, 91)
            operators |= bytes_equal(row, at, 93) | bytes_equal(row, at, 58) | bytes_equal(row, at, 44)
            blanks = bytes_equal(row, at, 32) | bytes_equal(row, at, 9) | bytes_equal(row, at, 13)
            blanks |= bytes_equal(row, at, 10)
            backslash = bytes_equal(row, at, 92) & ~escaping
            follows = backslash << one | escaping
            carried = backslash + (backslash & ~even & ~follows)
            quote = bytes_equal(row, at, 34) & ~((even ^ carried << one) & follows)
            escaping, inside = u64(carried < backslash), quote ^ quoting
            for power in range(6):
                inside ^= inside << u64(1 << power)
            scalar = ~(operators | blanks | quote | inside)
            tokens[i, k] = word = operators & ~inside | quote & inside | scalar & ~(scalar << one | continuing)
            quoting, continuing, count = inside >> last, scalar >> last, count + ones(word)
        counts[i], unfinished[i] = count, quoting == one


@threaded
def index_text(text, parts):
    n = len(text)
    tokens, counts, unfinished = np.empty((n, text.shape[1] // 64), u64), np.empty(n, u64), np.empty(n, np.bool_)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        index_lines(lo, hi, text, tokens, counts, unfinished)
    return tokens, counts, unfinished


def index_json(text):
    return index_text(np.ascontiguousarray(text), get_num_threads())
