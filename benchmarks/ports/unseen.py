"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, inlined, serial, threaded
from benchmarks.unseen import RK_STAGES, sinc_table

i16, i32, u8, u16, u64 = np.int16, np.int32, np.uint8, np.uint16, np.uint64


@serial
def reflect(column, v):
    """Return the squared norm of what lies below the first element."""
    weight, norm = 2 * dot(column, v), 0.0
    column[0] -= weight * v[0]
    for i in range(len(v) - 1):
        value = column[i + 1] - weight * v[i + 1]
        column[i + 1] = value
        norm += value * value
    return norm


@threaded
def reflect_columns(columns, k, v, norms):
    for j in prange(len(columns)):
        norms[j] = reflect(columns[j, k:], v)


@threaded
def solve_columns(columns, R, order, P):
    rank = len(R)
    for j in prange(len(columns)):
        t = columns[j, :rank]
        for i in range(rank - 1, -1, -1):
            t[i] = (t[i] - dot(R[i, i + 1 :], t[i + 1 :])) / R[i, i]
        for i in range(rank):
            P[i, order[j]] = t[i]


@serial
def skeleton_columns(A, rank):
    m, n = A.shape
    columns, order, norms, P = A.T.copy(), np.arange(n), np.empty(n), np.zeros((rank, n))
    for j in range(n):
        norms[j] = dot(columns[j], columns[j])
    for k in range(rank):
        p = k + np.argmax(norms[k:])
        order[k], order[p] = order[p], order[k]
        for i in range(m):
            columns[k, i], columns[p, i] = columns[p, i], columns[k, i]
        v = columns[k, k:].copy()
        v[0] += math.copysign(math.sqrt(norms[p]), v[0])
        v *= 1 / math.sqrt(dot(v, v))
        reflect_columns(columns[k:], k, v, norms[k:])
        P[k, order[k]] = 1.0
    solve_columns(columns[rank:], columns[:rank, :rank].T.copy(), order[rank:], P)
    return order[:rank], P


@finite
def upwind_states(p, u, Z, share, p_star, u_star):
    n = len(Z)

    def face(left, e):
        jump = share[e] * (Z[left] * (u[4, left] - u[0, e]) + p[4, left] - p[0, e])
        p_star[e], u_star[e] = p[0, e] + Z[e] * jump, u[0, e] + jump

    face(n - 1, 0)
    for e in range(n - 1):
        face(e, e + 1)
    p_star[n], u_star[n] = p_star[0], u_star[0]


@finite
def advance_nodes(source, star, factor, D, a, b, residual, old, new, lo, hi):
    f0, f1, f2, f3, f4 = source[0, lo:], source[1, lo:], source[2, lo:], source[3, lo:], source[4, lo:]
    scale = factor[lo:]
    for i in range(5):
        d0, d1, d2, d3, d4 = D[i]
        lift = -10.0 if i == 0 else 10.0 if i == 4 else 0.0
        d0, d4 = d0 - min(lift, 0.0), d4 - max(lift, 0.0)
        res, before, after, flux = residual[i, lo:], old[i, lo:], new[i, lo:], star[lo + i // 4 :]
        for e in range(hi - lo):
            slope = d0 * f0[e] + d1 * f1[e] + d2 * f2[e] + d3 * f3[e] + d4 * f4[e] + lift * flux[e]
            res[e] = a * res[e] + scale[e] * slope
        for e in range(hi - lo):
            after[e] = before[e] + b * res[e]


@threaded
def acoustic_stage(now, star, factors, D, a, b, residual, new):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, now.shape[2])
        for f in range(2):
            advance_nodes(now[1 - f], star[1 - f], factors[f], D, a, b, residual[f], now[f], new[f], lo, hi)


@serial
def galerkin_acoustics(p, u, rho, c, D, h, dt, steps):
    if len(D) != 5:
        raise ValueError("expected five nodes in an element")
    now, Z, star = np.stack((p, u)), rho * c, np.empty((2, len(c) + 1))
    share, factors = 1 / (Z + np.roll(Z, 1)), -2 * dt / h * np.stack((Z * c, 1 / rho))
    residual, new = np.zeros_like(now), np.empty_like(now)
    for _ in range(steps):
        for a, b in RK_STAGES:
            upwind_states(now[0], now[1], Z, share, star[0], star[1])
            acoustic_stage(now, star, factors, D, a, b, residual, new)
            now, new = new, now
    return now[0], now[1]


@serial
def fill_halo(f):
    for j in range(f.shape[1]):
        f[0, j], f[-1, j] = f[1, j], f[-2, j]
    for k in range(len(f)):
        f[k, 0], f[k, -1] = f[k, -2], f[k, 1]


@inlined
def carried(f, k, j, u, w, courant, mixing):
    """The next value at `[k + 1, j + 1]`."""
    own, east, west, above, below = f[k + 1, j + 1], f[k + 1, j + 2], f[k + 1, j], f[k + 2, j + 1], f[k, j + 1]
    advection = 0.5 * courant * (u * (east - west) + w * (above - below))
    return own + mixing * (east + west + above + below - 4 * own) - advection


@finite
def wind_row(u, w, theta, p, courant, mixing, lift, new_u, new_w):
    for j in range(len(new_u) - 2):
        rising = 0.25 * (w[1, j + 1] + w[2, j + 1] + w[1, j] + w[2, j])
        new_u[j + 1] = carried(u, 0, j, u[1, j + 1], rising, courant, mixing) - courant * (p[1, j + 1] - p[1, j])
    for j in range(len(new_w) - 2):
        along = 0.25 * (u[1, j + 1] + u[1, j + 2] + u[0, j + 1] + u[0, j + 2])
        force = lift * (theta[1, j + 1] + theta[0, j + 1]) - courant * (p[1, j + 1] - p[0, j + 1])
        new_w[j + 1] = carried(w, 0, j, along, w[1, j + 1], courant, mixing) + force


@finite
def scalar_row(u, w, theta, courant, mixing, stiffness, new_theta, p):
    for j in range(len(p) - 2):
        along, rising = 0.5 * (u[1, j + 1] + u[1, j + 2]), 0.5 * (w[1, j + 1] + w[2, j + 1])
        new_theta[j + 1] = carried(theta, 0, j, along, rising, courant, mixing)
    for j in range(len(p) - 2):
        p[j + 1] -= stiffness * (u[1, j + 2] - u[1, j + 1] + w[2, j + 1] - w[1, j + 1])


@threaded
def advance_wind(u, w, theta, p, courant, mixing, lift, new_u, new_w):
    for k in prange(len(u) - 2):
        wind_row(u[k:], w[k:], theta[k:], p[k:], courant, mixing, lift, new_u[k + 1], new_w[k + 1])


@threaded
def advance_scalars(u, w, theta, courant, mixing, stiffness, new_theta, p):
    for k in prange(len(u) - 2):
        scalar_row(u[k:], w[k:], theta[k:], courant, mixing, stiffness, new_theta[k + 1], p[k + 1])


@serial
def density_current(u, w, theta, p, dx, dt, steps, nu=75.0, sound=100.0, g=9.81, theta0=300.0):
    u, w, theta, p = u.copy(), w.copy(), theta.copy(), p.copy()
    new_u, new_w, new_theta, courant, mixing = np.zeros_like(u), np.zeros_like(u), np.zeros_like(u), dt / dx, nu * dt
    for f in (u, w, theta, p):
        fill_halo(f)
    for _ in range(steps):
        advance_wind(u, w, theta, p, courant, mixing / dx**2, 0.5 * dt * g / theta0, new_u, new_w)
        u, w, new_u, new_w = new_u, new_w, u, w
        fill_halo(u)
        fill_halo(w)
        w[:2] = w[-1] = 0.0
        advance_scalars(u, w, theta, courant, mixing / dx**2, courant * sound**2, new_theta, p)
        theta, new_theta = new_theta, theta
        fill_halo(theta)
        fill_halo(p)
    return u[1:-1, 1:-1], w[1:-1, 1:-1], theta[1:-1, 1:-1], p[1:-1, 1:-1]


@finite
def descreening(i, p, rho, scaled, ratio, weight):
    """The logarithms have a loop of their own, so that the rest vectorises."""
    x, y, z, total = p[0, i], p[1, i], p[2, i], 0.0
    for j in range(len(scaled)):
        r, s = math.sqrt((x - p[0, j]) ** 2 + (y - p[1, j]) ** 2 + (z - p[2, j]) ** 2 + (j == i)), scaled[j]
        near, counts = max(rho, abs(r - s)), (j != i) & (rho < r + s)
        lower, upper, inverse = 1 / near, 1 / (r + s), 1 / r
        shell = lower - upper + 0.25 * (r - s * s * inverse) * (upper * upper - lower * lower)
        total += shell if counts else 0.0
        ratio[j], weight[j] = upper * near, 0.5 * inverse if counts else 0.0
    for j in range(len(scaled)):
        ratio[j] = math.log(ratio[j])
    return total + dot(ratio, weight)


@finite
def polarisation(i, p, charge, born, inverse, damping):
    x, y, z, own, rate = p[0, i], p[1, i], p[2, i], born[i], -0.25 * inverse[i]
    for j in range(len(born)):
        damping[j] = ((x - p[0, j]) ** 2 + (y - p[1, j]) ** 2 + (z - p[2, j]) ** 2) * rate * inverse[j]
    for j in range(len(born)):
        damping[j] = math.exp(damping[j])
    energy = fx = fy = fz = 0.0
    for j in range(len(born)):
        dx, dy, dz = x - p[0, j], y - p[1, j], z - p[2, j]
        reach = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + own * born[j] * damping[j])
        pair = charge[j] * reach
        pull = pair * (1 - 0.25 * damping[j]) * reach * reach
        energy, fx, fy, fz = energy + pair, fx + pull * dx, fy + pull * dy, fz + pull * dz
    return energy, fx, fy, fz


@threaded
def solvate(p, charge, radius, rho, scaled, strength):
    n, total = len(charge), 0.0
    born, inverse, forces, work = np.empty(n), np.empty(n), np.empty((n, 3)), np.empty((CHUNKS, 2, n))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, n)
        for i in range(lo, hi):
            psi = 0.5 * rho[i] * descreening(i, p, rho[i], scaled, work[c, 0], work[c, 1])
            inverse[i] = 1 / rho[i] - math.tanh(psi - 0.8 * psi**2 + 4.85 * psi**3) / radius[i]
            born[i] = 1 / inverse[i]
    for c in prange(CHUNKS):
        lo, hi = chunk(c, n)
        for i in range(lo, hi):
            energy, fx, fy, fz = polarisation(i, p, charge, born, inverse, work[c, 0])
            q = strength * charge[i]
            forces[i, 0], forces[i, 1], forces[i, 2] = q * fx, q * fy, q * fz
            total += q * energy
    return born, 0.5 * total, forces


def born_solvation(pos, charge, radius, screen, dielectric=78.5, offset=0.09):
    rho = radius - offset
    born, energy, forces = solvate(pos.T.copy(), charge, radius, rho, screen * rho, -332.06 * (1 - 1 / dielectric))
    return born, np.float64(energy), forces


@njit  # The sums must round as NumPy's do.
def reading_times(speed, end):
    times, now, count = np.empty(len(speed)), 0.0, u64(0)
    for step in speed:
        now += step
        times[count] = now
        count += u64(now < end)
    return times[:count]


@threaded
def interpolate(padded, times, left, left_slope, right, right_slope, out):
    density, zeros = len(left) - 1, left.shape[1]
    for i in prange(len(times)):
        whole = np.int64(times[i])
        back = (times[i] - whole) * density
        a, b, first, total = u64(back), u64(density - back), u64(whole + 1), 0.0
        eta, zeta = back - a, density - back - b
        for k in range(u64(zeros)):
            total += (left[a, k] + eta * left_slope[a, k]) * padded[first + k]
            total += (right[b, k] + zeta * right_slope[b, k]) * padded[first + u64(zeros) + k]
        out[i] = total


def varispeed_resample(signal, speed, zeros=16, density=128):
    """The tables are transposed, so that the taps of one output are contiguous."""
    at, times = np.arange(density + 1)[:, None] + density * np.arange(zeros), reading_times(speed, len(signal) - 1)
    right, out = [table[at] for table in sinc_table(zeros, density)], np.empty(len(times))
    interpolate(np.pad(signal, zeros), times, *(table[:, ::-1].copy() for table in right), *right, out)
    return out


@serial
def blur_row(f, sums, out):
    for j in range(len(sums)):
        sums[j] = f[0, j] + f[4, j] + 4 * (f[1, j] + f[3, j]) + 6 * f[2, j]
    for j in range(len(out)):
        out[j] = u16(sums[j] + sums[j + 4] + 4 * (sums[j + 1] + sums[j + 3]) + 6 * sums[j + 2] + 128) >> 8


@serial
def gradient_row(f, strength, sector):
    for j in range(len(sector)):
        falling, rising = i16(i16(f[2, j + 2]) - i16(f[0, j])), i16(i16(f[0, j + 2]) - i16(f[2, j]))
        gx = i16(falling + rising + 2 * (i16(f[1, j + 2]) - i16(f[1, j])))
        gy = i16(falling - rising + 2 * (i16(f[2, j + 1]) - i16(f[0, j + 1])))
        ax, ay = max(gx, i16(-gx)), max(gy, i16(-gy))
        diagonal = u8(2) if i32(gx * gy) > 0 else u8(3)
        steep = u8(1) if i32(70 * ax) < i32(29 * ay) else diagonal
        strength[j + 1], sector[j] = ax + ay, u8(0) if i32(70 * ay) < i32(29 * ax) else steep


@serial
def thin_row(m, sector, low, high, weak, edges):
    for j in range(len(sector)):
        own, s = m[1, j + 1], sector[j]
        peak = (s == 0) & (own > m[1, j]) & (own >= m[1, j + 2])
        peak |= (s == 1) & (own > m[0, j + 1]) & (own >= m[2, j + 1])
        peak |= (s == 2) & (own > m[0, j]) & (own >= m[2, j + 2])
        peak |= (s == 3) & (own > m[0, j + 2]) & (own >= m[2, j])
        weak[j], edges[j + 1] = peak & (own > low), peak & (own > low) & (own > high)


@threaded
def find_ridges(padded, low, high, smooth, strength, sector, weak, edges):
    for c in prange(CHUNKS):
        (lo, hi), sums = chunk(c, len(smooth)), np.empty(padded.shape[1], u16)
        for i in range(lo, hi):
            blur_row(padded[i:], sums, smooth[i])
    for i in prange(len(weak)):
        gradient_row(smooth[i:], strength[i + 1], sector[i])
    for i in prange(len(weak)):
        thin_row(strength[i:], sector[i], low, high, weak[i], edges[i + 1])


@serial
def grow_row(e, weak, out):
    changed = u8(0)
    for j in range(len(weak)):
        near = e[0, j] | e[0, j + 1] | e[0, j + 2] | e[1, j] | e[1, j + 1] | e[1, j + 2]
        value = u8(weak[j] & (near | e[2, j] | e[2, j + 1] | e[2, j + 2]))
        out[j + 1], changed = value, u8(changed | (value ^ e[1, j + 1]))
    return changed


@threaded
def grow(edges, weak, grown):
    changed = 0
    for i in prange(len(weak)):
        changed += np.int64(grow_row(edges[i:], weak[i], grown[i + 1]))
    return changed


def canny_edges(image, low, high):
    framed = image.shape[0] + 2, image.shape[1] + 2
    (smooth, edges, grown), (sector, weak) = np.zeros((3, *framed), u8), np.empty((2, *image.shape), u8)
    padded = np.pad(image, 3, mode="edge")
    find_ridges(padded, i16(low), i16(high), smooth, np.zeros(framed, i16), sector, weak, edges)
    while grow(edges, weak, grown):
        edges, grown = grown, edges
    return edges[1:-1, 1:-1].astype(np.bool_)


@inlined
def neighbours(place, size):
    """The two pixels round a place along an axis, and their weights, which are zero outside the image."""
    below = np.floor(place)
    i, part = np.int64(below), place - below
    first, second = f32(1) - part if 0 <= i < size else f32(0), part if -1 <= i < size - 1 else f32(0)
    return u64(min(max(i, 0), size - 1)), u64(min(max(i + 1, 0), size - 1)), first, second


@finite
def gather_row(x, i, offsets, gates, taps):
    height, width, channels = x.shape
    for j in range(width):
        for k in range(9):
            i0, i1, up, down = neighbours(f32(i + k // 3 - 1) + offsets[j, k, 0], height)
            j0, j1, left, right = neighbours(f32(j + k % 3 - 1) + offsets[j, k, 1], width)
            gate = f32(1) / (f32(1) + math.exp(-gates[j, k]))
            a, b, c, d = gate * up * left, gate * up * right, gate * down * left, gate * down * right
            for f in range(channels):
                taps[j, k, f] = a * x[i0, j0, f] + b * x[i0, j1, f] + c * x[i1, j0, f] + d * x[i1, j1, f]


@serial
def deformable_convolution(x, offsets, gates, weights, bias):
    """BLAS has the threads, and Numba's would compete with them."""
    batch, height, width, channels = x.shape
    out, taps = np.empty((batch, height * width, len(bias)), f32), np.empty((height, width, 9, channels), f32)
    for b in range(batch):
        for i in range(height):
            gather_row(x[b], i, offsets[b, i], gates[b, i], taps[i])
        np.dot(taps.reshape(-1, 9 * channels), weights.reshape(9 * channels, -1), out[b])
        for pixel in range(height * width):
            for f in range(len(bias)):
                out[b, pixel, f] = max(out[b, pixel, f] + bias[f], f32(0))
    return out.reshape(batch, height, width, len(bias))


short_rows = njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Too short for vector gathers.


@serial
def compress(own, other, value, n):
    starts, weight = np.zeros(n + 2, np.uint32), np.zeros(n)
    indices, data = np.empty(len(own), np.uint32), np.empty(len(own))
    for e in range(len(own)):
        starts[u64(own[e] + 2)] += 1
        weight[u64(own[e])] += abs(value[e])
    for i in range(n):
        starts[i + 2] += starts[i + 1]
    for e in range(len(own)):
        at = starts[u64(own[e] + 1)]
        indices[at], data[at], starts[u64(own[e] + 1)] = other[e], value[e], at + 1
    return starts, indices, data, 1 / np.maximum(weight, 1e-6)


@inlined
def row_product(starts, indices, data, i, x):
    total = 0.0
    for e in range(u64(starts[i]), u64(starts[u64(i + 1)])):
        total += data[e] * x[indices[e]]
    return total


@short_rows
def primal_step(starts, indices, data, tau, profit, y, share, x, ahead, mean):
    for j in prange(len(x)):
        new = min(max(x[j] + tau[j] * (profit[j] - row_product(starts, indices, data, j, y)), 0.0), 1.0)
        x[j], ahead[j], mean[j] = new, 2 * new - x[j], mean[j] + share * (new - mean[j])


@short_rows
def dual_step(starts, indices, data, sigma, capacity, ahead, share, y, mean):
    for i in prange(len(y)):
        new = max(y[i] + sigma[i] * (row_product(starts, indices, data, i, ahead) - capacity[i]), 0.0)
        y[i], mean[i] = new, mean[i] + share * (new - mean[i])


@serial
def worst_excess(starts, indices, data, capacity, x):
    worst = -np.inf
    for i in range(len(capacity)):
        worst = max(worst, row_product(starts, indices, data, i, x) - capacity[i])
    return worst


def primal_dual_packing(row, col, value, capacity, profit, iterations):
    """A copy of the matrix by columns makes both products gathers, which threads can share."""
    rows, columns = compress(row, col, value, len(capacity)), compress(col, row, value, len(profit))
    (x, ahead, x_mean), (y, y_mean) = np.zeros((3, len(profit))), np.zeros((2, len(capacity)))
    for k in range(1, iterations + 1):
        primal_step(*columns, profit, y, 1 / k, x, ahead, x_mean)
        dual_step(*rows, capacity, ahead, 1 / k, y, y_mean)
    return x_mean, y_mean, np.float64(worst_excess(*rows[:3], capacity, x_mean))


@serial
def battery_moves(charge, motor, resistance, capacity):
    """The level below each next state, the weight of the level above, and an infinite cost where it is infeasible."""
    shape, n = (len(charge), len(motor)), len(charge)
    level, weight, barrier = np.empty(shape, np.uint32), np.empty(shape), np.empty(shape)
    for i in range(n):
        voltage = 280 + 60 * charge[i]
        for k in range(len(motor)):
            drawn = 1e3 * (motor[k] / 0.9 if motor[k] > 0 else motor[k] * 0.9)
            current = (voltage - math.sqrt(voltage**2 - 4 * resistance * drawn)) / (2 * resistance)
            following = charge[i] - current / capacity
            place = (following - charge[0]) * (n - 1) / (charge[-1] - charge[0])
            level[i, k] = min(max(int(place), 0), n - 2)
            weight[i, k], barrier[i, k] = place - level[i, k], 0.0 if charge[0] <= following <= charge[-1] else np.inf
    return level, weight, barrier


@threaded
def best_settings(level, weight, barrier, fuel, cost, slope, motor, new_cost, settings):
    for i in prange(len(cost)):
        best, choice = np.inf, 0
        for k in range(len(fuel)):
            total = fuel[k] + barrier[i, k] + cost[level[i, k]] + weight[i, k] * slope[level[i, k]]
            if total < best:
                best, choice = total, k
        new_cost[i], settings[i] = best, motor[choice]


@serial
def hybrid_power_split(demand, charge, motor, resistance=0.25, capacity=9000.0, target=0.6):
    level, weight, barrier = battery_moves(charge, motor, resistance, capacity)
    cost = 4e3 * np.maximum(target - charge, 0) ** 2 + 200 * (charge[-1] - charge)
    new_cost, slope, fuel = np.empty_like(cost), np.empty_like(cost), np.empty_like(motor)
    settings = np.empty((len(demand), len(charge)))
    for t in range(len(demand) - 1, -1, -1):
        for k in range(len(motor)):
            engine = demand[t] - motor[k]
            fuel[k] = (0.15 + 0.055 * engine + 4e-4 * engine**2 if engine > 0 else 0.0) + 1e-4 * motor[k] ** 2
        for i in range(len(cost) - 1):
            slope[i] = cost[i + 1] - cost[i]
        best_settings(level, weight, barrier, fuel, cost, slope, motor, new_cost, settings[t])
        cost, new_cost = new_cost, cost
    return cost, settings


@inlined
def swap_bits(x, shift, mask):
    t = (x ^ (x >> u64(shift))) & u64(mask)
    return x ^ t ^ (t << u64(shift))


@inlined
def fold_sign(delta):
    return u16((delta << 1) ^ (delta >> 15))


@serial
def shuffle_blocks(blocks, planes, used):
    length = blocks.shape[1]
    halves, groups = np.empty(2 * length, u8), length // 8
    words, low, high = halves.view(u64), halves[:length], halves[length:]
    for b in range(len(blocks)):
        seen = fold_sign(blocks[b, 0])
        low[0], high[0] = seen, seen >> 8
        for j in range(length - 1):
            value = fold_sign(i16(blocks[b, j + 1] - blocks[b, j]))
            low[j + 1], high[j + 1], seen = value, value >> 8, u16(seen | value)
        used[b] = seen
        for j in range(len(words)):
            x = swap_bits(swap_bits(words[j], 7, 0x00AA00AA00AA00AA), 14, 0x0000CCCC0000CCCC)
            words[j] = swap_bits(x, 28, 0x00000000F0F0F0F0)
        for plane in range(16):
            first, shift = u64(plane // 8 * groups), u64(plane % 8 * 8)
            for j in range(groups):
                planes[b, plane, j] = words[first + u64(j)] >> shift


@threaded
def shuffle_chunks(blocks, planes, used):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(blocks))
        shuffle_blocks(blocks[lo:hi], planes[lo:hi], used[lo:hi])


def shuffle_bit_planes(blocks):
    planes, used = np.empty((len(blocks), 16, blocks.shape[1] // 8), u8), np.empty(len(blocks), u16)
    shuffle_chunks(blocks, planes, used)
    return planes, used
