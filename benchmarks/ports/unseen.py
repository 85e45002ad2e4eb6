"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import CHUNKS, add_multiple, chunk, f32, finite, inlined, serial, threaded
from benchmarks.unseen import gaussian_taps

i64, u32, u64 = np.int64, np.uint32, np.uint64


@inlined
def share(part, parts, n):
    return i64(part) * n // parts, (i64(part) + 1) * n // parts


@inlined
def magnitude(x):
    """An integer that is ordered as `abs(x)` is. A maximum of integers vectorises."""
    return np.float64(x).view(i64) & 0x7FFFFFFFFFFFFFFF


@finite
def eliminate_rows(A, k, column, lo, hi):
    """Swap two columns and clear one. Returns the largest entry that may be the next pivot, and its row."""
    source, best, where = A[k].copy(), -1, 0
    for i in range(lo, hi):
        if i == k:
            continue
        row, top = A[i], 0
        factor = row[column]
        row[column] = row[k]
        row[k] = 0
        if i < k:
            add_multiple(row, -factor, source)
            continue
        for j in range(len(row)):
            row[j] = value = row[j] - factor * source[j]
            top = max(top, magnitude(value) if j > k else 0)
        if top > best:
            best, where = top, i
    return best, where


@threaded
def eliminate(A, k, column, found):
    for p in prange(len(found)):
        lo, hi = share(p, len(found), len(A))
        found[p, 0], found[p, 1] = eliminate_rows(A, k, column, lo, hi)


@serial
def invert(A, parts):
    n, found = len(A), np.empty((parts, 2), i64)
    rows, cols, log_det, i, best = np.arange(n), np.arange(n), 0.0, 0, 0
    for row in range(n):
        top = 0
        for j in range(n):
            top = max(top, magnitude(A[row, j]))
        if top > best:
            best, i = top, row
    for k in range(n):
        j = k
        while magnitude(A[i, u64(j)]) != best:
            j += 1
        for m in range(n):
            A[k, m], A[i, m] = A[i, m], A[k, m]
        rows[k], rows[i], cols[k], cols[j] = rows[i], rows[k], cols[j], cols[k]
        pivot = A[k, j]
        A[k, j] = A[k, k]
        A[k, k] = 1
        for m in range(n):
            A[k, m] *= 1 / pivot
        log_det += math.log(abs(pivot))
        eliminate(A, k, j, found)
        best, i = found[found[:, 0].argmax()]
    inverse = np.empty_like(A)
    for i in range(n):
        for j in range(n):
            inverse[u64(cols[i]), u64(rows[j])] = A[i, j]
    return inverse, log_det


def gauss_jordan(A):
    inverse, log_det = invert(A.copy(), get_num_threads())
    return inverse, np.float64(log_det)


@inlined
def face_flux(a, b, c, d, velocity):
    """The flux between `b` and `c`, times the spacing. Minmod is the median of its arguments and zero."""
    jump, forward = c - b, velocity > 0
    other = b - a if forward else d - c
    slope = 0.5 * max(min(jump, other), min(max(jump, other), 0.0))
    return velocity * (b + slope if forward else c - slope) - jump


@finite
def flux_below(rho, c, i, chi, out):
    """Rows beyond the walls repeat the last, which makes the flux there zero."""
    last = len(rho) - 1
    here, below = max(i, 0), min(i + 1, last)
    r0, r1, r2, r3, c1, c2 = rho[max(i - 1, 0)], rho[here], rho[below], rho[min(i + 2, last)], c[here], c[below]
    for j in range(len(out)):
        out[j] = face_flux(r0[j + 2], r1[j + 2], r2[j + 2], r3[j + 2], chi * (c2[j + 2] - c1[j + 2]))


@finite
def migrate_rows(rho, c, lo, hi, rate, dt, chi, growth, new_rho, new_c):
    nx = rho.shape[1] - 4
    above, below, across = np.empty(nx), np.empty(nx), np.empty(nx + 1)
    flux_below(rho, c, lo - 1, chi, above)
    for i in range(lo, hi):
        flux_below(rho, c, i, chi, below)
        r, mid, up, down, out, new = rho[i], c[i], c[max(i - 1, 0)], c[min(i + 1, len(c) - 1)], new_rho[i], new_c[i]
        for j in range(nx + 1):
            across[j] = face_flux(r[j], r[j + 1], r[j + 2], r[j + 3], chi * (mid[j + 2] - mid[j + 1]))
        for j in range(nx):
            cells = r[j + 2]
            out[j + 2] = (
                cells + dt * growth * cells * (1 - cells) - rate * (below[j] - above[j] + across[j + 1] - across[j])
            )
        for j in range(nx):
            around = up[j + 2] + down[j + 2] + mid[j + 1] + mid[j + 3]
            new[j + 2] = (1 - dt - 4 * rate) * mid[j + 2] + rate * around + dt * r[j + 2]
        out[0] = out[1] = out[2]
        out[-1] = out[-2] = out[-3]
        new[1], new[-2] = new[2], new[-3]
        above, below = below, above


@threaded
def migrate(rho, c, parts, rate, dt, chi, growth, new_rho, new_c):
    for p in prange(parts):
        lo, hi = share(p, parts, len(rho))
        migrate_rows(rho, c, lo, hi, rate, dt, chi, growth, new_rho, new_c)


@serial
def culture(now, new, parts, steps, rate, dt, chi, growth):
    for _ in range(steps):
        migrate(now[0], now[1], parts, rate, dt, chi, growth, new[0], new[1])
        now, new = new, now
    return now


def keller_segel(rho, c, h, dt, steps, chi=6.0, growth=0.5):
    now = np.empty((2, len(rho), rho.shape[1] + 4))
    now[0, :, 2:-2], now[1, :, 2:-2] = rho, c
    now[..., :2], now[..., -2:] = now[..., 2:3], now[..., -3:-2]
    now = culture(now, np.empty_like(now), get_num_threads(), steps, dt / h**2, dt, chi, growth)
    return now[0, :, 2:-2].copy(), now[1, :, 2:-2].copy()


@inlined
def differences(up, down, j):
    """Twice the spacing times the derivatives in x and y, from the two diagonals of a square."""
    falling, rising = down[j + 1] - up[j], up[j + 1] - down[j]
    return falling + rising, falling - rising


@finite
def stress_row(u, v, strength, i, dx, alpha, sxx, syy, sxy):
    """Strain rates are left multiplied by twice the spacing. `strength` is already divided by `alpha`."""
    u0, u1, v0, v1, P, xx, yy, xy = u[i], u[i + 1], v[i], v[i + 1], strength[i], sxx[i], syy[i], sxy[i]
    keep, floor = 1 - 1 / alpha, 4e-9 * dx
    for j in range(len(P)):
        (ux, uy), (vx, vy) = differences(u0, u1, j), differences(v0, v1, j)
        divergence, tension, shear = ux + vy, ux - vy, uy + vx
        delta = math.sqrt(divergence * divergence + 0.25 * (tension * tension + shear * shear))
        zeta = P[j] / (delta + floor)
        bulk, eta = 0.5 * zeta * (divergence - delta), 0.125 * zeta
        xx[j], yy[j], xy[j] = (
            keep * xx[j] + bulk + eta * tension,
            keep * yy[j] + bulk - eta * tension,
            keep * xy[j] + eta * shear,
        )


@finite
def momentum_row(sxx, syy, sxy, fixed, current, i, dx, beta, turn, u, v):
    """Updates the corners between the rows `i` and `i + 1` of cells."""
    xx0, xx1, yy0, yy1, xy0, xy1 = sxx[i], sxx[i + 1], syy[i], syy[i + 1], sxy[i], sxy[i + 1]
    f, uo, vo, ui, vi, scale = fixed[i], current[0, i], current[1, i], u[i + 1], v[i + 1], 0.5 / dx
    for j in range(len(uo)):
        xy_x, xy_y = differences(xy0, xy1, j)
        Fx, Fy = differences(xx0, xx1, j)[0] + xy_y, differences(yy0, yy1, j)[1] + xy_x
        mass, a, b, du, dv = f[0, j], ui[j + 1], vi[j + 1], uo[j] - ui[j + 1], vo[j] - vi[j + 1]
        drag = f[1, j] * math.sqrt(du * du + dv * dv)
        inverse = 1 / ((1 + beta) * mass + drag)
        ui[j + 1], vi[j + 1] = (
            (mass * (beta * a - turn * dv) + scale * Fx + f[2, j] + drag * uo[j]) * inverse,
            (mass * (beta * b + turn * du) + scale * Fy + f[3, j] + drag * vo[j]) * inverse,
        )


@finite
def ice_row(thickness, cover, wind, i, dt, alpha, strength, fixed):
    """`fixed` takes the mass over the time step, the ocean's drag coefficient and the wind's stress."""
    for j in range(cover.shape[1]):
        strength[i, j] = 27500 / alpha * thickness[i, j] * math.exp(-20 * (1 - cover[i, j]))
    if i < len(fixed):
        h0, h1, a0, a1, wx, wy, f = (
            thickness[i],
            thickness[i + 1],
            cover[i],
            cover[i + 1],
            wind[0, i],
            wind[1, i],
            fixed[i],
        )
        for j in range(len(wx)):
            area = 0.25 * (a0[j] + a0[j + 1] + a1[j] + a1[j + 1])
            air = 1.3 * 1.2e-3 * area * math.sqrt(wx[j] ** 2 + wy[j] ** 2)
            f[0, j], f[1, j] = 225 / dt * (h0[j] + h0[j + 1] + h1[j] + h1[j + 1]), 1026 * 5.5e-3 * area
            f[2, j], f[3, j] = air * wx[j], air * wy[j]


@threaded
def subcycle_ice(thickness, cover, wind, current, parts, subcycles, dx, dt, alpha, beta, turn, u, v, sxx, syy, sxy):
    """Velocities follow the stresses a row behind. The rows between two threads' parts wait for both."""
    ny, nx = cover.shape
    strength, fixed, shear = np.empty((ny, nx)), np.empty((ny - 1, 4, nx - 1)), np.empty((ny, nx))
    for i in prange(ny):
        ice_row(thickness, cover, wind, i64(i), dt, alpha, strength, fixed)
    for _ in range(subcycles):
        for p in prange(parts):
            lo, hi = share(p, parts, ny)
            for row in range(lo, hi):
                stress_row(u, v, strength, row, dx, alpha, sxx, syy, sxy)
                if row > lo:
                    momentum_row(sxx, syy, sxy, fixed, current, row - 1, dx, beta, turn, u, v)
        for seam in range(1, parts):
            momentum_row(sxx, syy, sxy, fixed, current, seam * ny // parts - 1, dx, beta, turn, u, v)
    for i in prange(ny):
        for j in range(nx):
            shear[i, j] = math.sqrt(0.25 * (sxx[i, j] - syy[i, j]) ** 2 + sxy[i, j] ** 2)
    return shear


def sea_ice_drift(thickness, cover, wind, current, dx, dt, subcycles, alpha=500.0, beta=500.0, coriolis=1.46e-4):
    ny, nx = cover.shape
    u, v, stress = np.zeros((ny + 1, nx + 1)), np.zeros((ny + 1, nx + 1)), np.zeros((3, ny, nx))
    parts, constants = min(get_num_threads(), ny), (dx, dt, alpha, beta, coriolis * dt)
    return u, v, subcycle_ice(thickness, cover, wind, current, parts, subcycles, *constants, u, v, *stress)


@finite
def swarm_sums(state, i, J):
    """The sine and cosine of a lag come from those of the two phases."""
    x, y, cos, sin = state[0], state[1], state[3], state[4]
    px, py, c, s, vx, vy, w = x[i], y[i], cos[i], sin[i], 0.0, 0.0, 0.0
    for j in range(len(x)):
        dx, dy = x[j] - px, y[j] - py
        inverse = 1 / math.sqrt(dx * dx + dy * dy) if j != i else 0.0
        pull = (1 + J * c * cos[j] + J * s * sin[j] - inverse) * inverse
        vx += pull * dx
        vy += pull * dy
        w += (c * sin[j] - s * cos[j]) * inverse
    return vx, vy, w


@threaded
def swarm_stage(start, at, omega, J, K, dt, out):
    n = len(omega)
    for i in prange(n):
        vx, vy, w = swarm_sums(at, i64(i), J)
        theta = start[2, i] + dt * (omega[i] + K * w / n)
        out[0, i], out[1, i], out[2, i] = start[0, i] + dt * vx / n, start[1, i] + dt * vy / n, theta
        out[3, i], out[4, i] = math.cos(theta), math.sin(theta)


def swarmalators(x, theta, omega, J, K, dt, steps):
    state = np.array([x[:, 0], x[:, 1], theta, np.cos(theta), np.sin(theta)])
    middle = np.empty_like(state)
    for _ in range(steps):
        swarm_stage(state, state, omega, J, K, 0.5 * dt, middle)
        swarm_stage(state, middle, omega, J, K, dt, state)
    return state[:2].T.copy(), state[2].copy()


@inlined
def level_error(x):
    """The levels are -3, -1, 1 and 3, so folding twice leaves the distance from the nearest."""
    return (abs(abs(x) - 2) - 1) ** 2


@finite
def search_phases(received, cos, sin, half, lo, hi, best):
    """The window's errors stay in a ring. Each sum carries its trial in its last bits, so a minimum finds both."""
    trials, slot = len(cos), 0
    ring, sums = np.zeros((2 * half + 1, trials)), np.zeros(trials)
    for t in range(lo - half, hi + half):
        present = 0 <= t < len(received)
        z, weight, least = received[t] if present else 0j, 1.0 if present else 0.0, 0x7FFFFFFFFFFFFFFF
        for k in range(trials):
            error = weight * (
                level_error(z.real * cos[k] - z.imag * sin[k]) + level_error(z.real * sin[k] + z.imag * cos[k])
            )
            total = sums[k] + (error - ring[u64(slot), k])
            sums[k], ring[u64(slot), k] = total, error
            least = min(least, magnitude(total) & ~255 | k)
        slot = slot + 1 if slot < 2 * half else 0
        if t - half >= lo:
            best[t - half] = least & 255


@threaded
def search_parts(received, cos, sin, half, best):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(received))
        search_phases(received, cos, sin, half, lo, hi, best)


@serial
def unwind(received, best, angles, rotations):
    out, phase, turns, last = np.empty_like(received), np.empty(len(received)), 0, i64(best[0])
    for t in range(len(received)):
        k = i64(best[t])
        if 2 * abs(k - last) > len(angles):
            turns += 1 if k < last else -1
        out[t], phase[t], last = received[t] * rotations[turns & 3, u64(k)], angles[u64(k)] + turns * math.pi / 2, k
    return out, phase


def blind_phase_search(received, trials, half):
    if trials > 256:
        raise ValueError("expected at most 256 trials")
    angles, best = (np.arange(trials) / trials - 0.5) * np.pi / 2, np.empty(len(received), np.uint8)
    search_parts(received, np.cos(angles), np.sin(angles), half, best)
    return unwind(received, best, angles, np.outer([1, 1j, -1, -1j], np.exp(1j * angles)))


@finite
def blur_row(image, i, taps, line, out):
    """`taps` is a tuple from the centre outwards, so the loops over it unroll. `out` gets a border of one."""
    height, width = image.shape
    radius, i = len(taps) - 1, min(max(i, 0), height - 1)
    for j in range(width):
        total = taps[0] * image[u64(i), j]
        for k in range(1, len(taps)):
            total += taps[k] * (image[u64(max(i - k, 0)), j] + image[u64(min(i + k, height - 1)), j])
        line[j + radius] = total
    line[:radius], line[radius + width :] = line[radius], line[radius + width - 1]
    for j in range(width):
        total = taps[0] * line[j + radius]
        for k in range(1, len(taps)):
            total += taps[k] * (line[u64(j + radius - k)] + line[u64(j + radius + k)])
        out[j + 1] = total
    out[0], out[-1] = out[1], out[-2]


@finite
def vessel_rows(image, taps, lo, hi, blob_rate, structure_rate, vesselness):
    """Only pixels where the Hessian's trace is not positive respond. They are listed, to spare a random branch."""
    width = image.shape[1]
    line, up, mid, down = np.empty(width + 2 * len(taps)), np.empty(width + 2), np.empty(width + 2), np.empty(width + 2)
    blobness, structure, ridges = np.empty(width), np.empty(width), np.empty(width, u32)
    blur_row(image, lo - 1, taps, line, up)
    blur_row(image, lo, taps, line, mid)
    for i in range(lo, hi):
        blur_row(image, i + 1, taps, line, down)
        for j in range(width):
            xx, yy = mid[j] + mid[j + 2] - 2 * mid[j + 1], up[j + 1] + down[j + 1] - 2 * mid[j + 1]
            xy = 0.5 * (down[j + 2] - down[j] - up[j + 2] + up[j])
            root = math.sqrt((xx - yy) ** 2 + xy * xy)
            along, across = (xx + yy + root) ** 2, (xx + yy - root) ** 2
            blobness[j] = blob_rate * along / (across + 4e-20)
            structure[j] = structure_rate * (along + across) if xx + yy <= 0 else 0.0
        count, out = u64(0), vesselness[i]
        for j in range(width):
            ridges[count] = j
            count += u64(structure[j] < 0)
        for m in range(count):
            at = ridges[m]
            out[at] = max(out[at], math.exp(blobness[at]) * (1 - math.exp(structure[at])))
        up, mid, down = mid, down, up


@threaded
def vessel_scale(image, taps, blob_rate, structure_rate, vesselness):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(image))
        vessel_rows(image, taps, lo, hi, blob_rate, structure_rate, vesselness)


def frangi_vesselness(image, sigmas, beta=0.5, gamma=0.08):
    vesselness = np.zeros_like(image)
    for sigma in sigmas:
        taps = gaussian_taps(sigma)
        outwards = tuple(taps[len(taps) // 2 :].tolist())
        vessel_scale(image, outwards, -0.5 / beta**2, -(sigma**4) / (8 * gamma**2), vesselness)
    return vesselness


TOKENS = 24  # Products of so few rows stay on the calling thread.


@finite
def mix_sequence(x, mixes, maps, w, u, output, out):
    """Of each two weights one is `exp(0)`. Exponentials have a loop of their own, so that the others vectorise."""
    length, width = x.shape
    mixed, kvr, e = np.empty((TOKENS, width), f32), np.empty((3, TOKENS, width), f32), np.empty(3 * width, f32)
    num, den, top, blank = np.zeros(width, f32), np.zeros(width, f32), np.full(width, f32(-1e30)), np.zeros(width, f32)
    now, later, gate, one = e[:width], e[width : 2 * width], e[2 * width :], f32(1)
    for lo in range(0, length, TOKENS):
        n = min(TOKENS, length - lo)
        for m in range(3):
            mix = mixes[m]
            for t in range(n):
                here, previous = x[lo + t], x[lo + t - 1] if lo + t else blank
                for c in range(width):
                    mixed[t, c] = previous[c] + mix[c] * (here[c] - previous[c])
            np.dot(mixed[:n], maps[m], kvr[m, :n])
        for t in range(n):
            k, v, r, wkv = kvr[0, t], kvr[1, t], kvr[2, t], mixed[t]
            for c in range(width):
                now[c], later[c], gate[c] = -abs(top[c] - u[c] - k[c]), -abs(top[c] + w[c] - k[c]), -r[c]
            for c in range(len(e)):
                e[c] = math.exp(e[c])
            for c in range(width):
                small, ahead = now[c], top[c] > u[c] + k[c]
                old, new = one if ahead else small, small if ahead else one
                wkv[c] = (old * num[c] + new * v[c]) / ((old * den[c] + new) * (one + gate[c]))
            for c in range(width):
                small, faded = later[c], top[c] + w[c]
                old, new = one if faded > k[c] else small, small if faded > k[c] else one
                num[c], den[c], top[c] = old * num[c] + new * v[c], old * den[c] + new, max(faded, k[c])
        source, target = x[lo : lo + n], out[lo : lo + n]
        np.dot(mixed[:n], output, target)
        for t in range(n):
            for c in range(width):
                target[t, c] += source[t, c]


@threaded
def mix_sequences(x, mixes, maps, w, u, output):
    out = np.empty_like(x)
    for b in prange(len(x)):
        mix_sequence(x[b], mixes, maps, w, u, output, out[b])
    return out


def rwkv_time_mixing(x, params):
    mixes = np.array([params[name] for name in ("mix_k", "mix_v", "mix_r")])
    maps = np.array([params[name] for name in ("key", "value", "receptance")])
    return mix_sequences(x, mixes, maps, -np.exp(params["decay"]), params["first"], params["output"])


@threaded
def pad_rows(indptr, indices, data, width):
    """Fill out every row with zeros to `len(width)` entries, so that the loop over a row unrolls."""
    n = len(indptr) - 1
    columns, values = np.empty((n, len(width)), u32), np.empty((n, len(width)))
    for i in prange(n):
        start, stop = indptr[i], indptr[i + 1]
        for e in range(len(width)):
            at = u64(min(start + e, stop - 1))
            columns[i, e], values[i, e] = indices[at], data[at] if start + e < stop else 0.0
    return columns, values


scalar_rows = njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Rows are too short for vector gathers.


@njit(fastmath={"contract"}, error_model="numpy", inline="always")
def row_residual(width, columns, values, x, b, i):
    total = b[i]
    for e in range(len(width)):
        total -= values[i, e] * x[columns[i, e]]
    return total


@scalar_rows
def find_residual(width, columns, values, weights, x, b, residual, guess):
    """Also makes the first smoothing step, which starts from zero."""
    squares = 0.0
    for i in prange(len(b)):
        residual[i] = left = row_residual(width, columns, values, x, b, i)
        guess[i] = weights[i] * left
        squares += left * left
    return math.sqrt(squares)


@scalar_rows
def restrict(width, columns, values, aggregate, x, b, partial):
    for p in prange(len(partial)):
        lo, hi = share(p, len(partial), len(b))
        coarse = partial[p]
        for i in range(len(coarse)):
            coarse[i] = 0
        for i in range(u64(lo), u64(hi)):
            coarse[u64(aggregate[i])] += row_residual(width, columns, values, x, b, i)


@scalar_rows
def correct_and_smooth(width, columns, values, weights, aggregate, coarse, x, b, total):
    for i in prange(len(b)):
        x[i] += coarse[u64(aggregate[i])]
    for i in prange(len(b)):
        total[i] += x[i] + weights[i] * row_residual(width, columns, values, x, b, i)


@serial
def cycle_levels(levels, weights, coarse_inverse, b, parts, norms):
    sizes = [len(level[3]) for level in levels] + [len(coarse_inverse)]
    work = [np.zeros((3, n)) for n in sizes]  # The right-hand side, the smoothed guess and the solution.
    partials = [np.empty((parts, n)) for n in sizes[1:]]
    for cycle in range(len(norms)):
        width, columns, values, _, aggregate = levels[0]
        norms[cycle] = find_residual(width, columns, values, weights[0], work[0][2], b, work[0][0], work[0][1])
        for k in range(len(levels)):
            width, columns, values, _, aggregate = levels[k]
            partial, below, weight = partials[k], work[k + 1], weights[k + 1]
            restrict(width, columns, values, aggregate, work[k][1], work[k][0], partial)
            for i in range(len(weight)):
                total = 0.0
                for p in range(parts):
                    total += partial[p, i]
                below[0, i], below[1, i], below[2, i] = total, weight[i] * total, 0
        np.dot(coarse_inverse, work[-1][0], work[-1][2])
        for k in range(len(levels) - 1, -1, -1):
            width, columns, values, _, aggregate = levels[k]
            here = work[k]
            correct_and_smooth(width, columns, values, weights[k], aggregate, work[k + 1][2], here[1], here[0], here[2])
    return work[0][2].copy()


def aggregation_multigrid(levels, coarse_inverse, b, cycles, omega=0.7):
    weights, norms = (*(omega / level[3] for level in levels), np.zeros(len(coarse_inverse))), np.empty(cycles)
    width = (0,) * max(np.diff(level[0]).max() for level in levels)  # A tuple's length is known when compiling.
    padded = tuple((width, *pad_rows(*level[:3], width), *level[3:]) for level in levels)
    return cycle_levels(padded, weights, coarse_inverse, b, get_num_threads(), norms), norms


@finite
def cheapest(costs):
    """Takes the bits of costs, which are not negative and so keep their order. A minimum of integers vectorises."""
    least = costs[0]
    for q in range(len(costs)):
        least = min(least, costs[q])
    return least


@finite
def order_stocks(bought, lorry, fixed, price, lo, hi, V, orders):
    """`bought` is the cost of filling an empty store to each level and carrying on from there."""
    bits, at = bought.view(i64), -1
    for x in range(lo, hi):
        stop = min(x + lorry + 1, len(bought))
        best, orders[x] = bought[x], 0
        if x + 1 < stop:
            least = cheapest(bits[x + 1 : stop])
            if fixed + i64(least).view(np.float64) < best:
                if at <= x or bits[at] != least:
                    at = x + 1
                    while bits[u64(at)] != least:
                        at += 1
                best, orders[x] = fixed + bought[at], at - x
        V[x] = best - price * x


@finite
def expect_costs(after, chance, price, bought):
    """`after` is the cost by stock less demand, starting from the largest shortfall."""
    most = len(chance)
    for y in range(len(bought)):
        bought[y] = price * y
    for d in range(0, most - 3, 4):
        shifted, a, b, c, e = after[most - 4 - d :], chance[d + 3], chance[d + 2], chance[d + 1], chance[d]
        for y in range(len(bought)):
            bought[y] += a * shifted[y] + b * shifted[y + 1] + c * shifted[y + 2] + e * shifted[y + 3]
    for d in range(most - most % 4, most):
        shifted, a = after[most - 1 - d :], chance[d]
        for y in range(len(bought)):
            bought[y] += a * shifted[y]


@threaded
def order_week(bought, lorry, fixed, price, V, orders):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(V))
        order_stocks(bought, lorry, fixed, price, lo, hi, V, orders)


@serial
def plan_orders(chances, prices, capacity, lorry, fixed, holding, penalty, discount):
    most, V, policy = chances.shape[1], np.zeros(capacity + 1), np.empty((len(prices), capacity + 1), i64)
    after, bought = np.empty(most + capacity), np.empty(capacity + 1)
    stocked = after[most - 1 :]
    for t in range(len(prices) - 1, -1, -1):
        for k in range(most - 1):
            after[k] = penalty * (most - 1 - k) + discount * V[0]
        for k in range(len(V)):
            stocked[k] = holding * k + discount * V[k]
        expect_costs(after, chances[t], prices[t], bought)
        order_week(bought, lorry, fixed, prices[t], V, policy[t])
    return V, policy


def inventory_policy(chances, prices, capacity, lorry, fixed=40.0, holding=0.05, penalty=5.0, discount=0.995):
    return plan_orders(chances, prices, capacity, lorry, fixed, holding, penalty, discount)


BLOCK = 264  # Words of each plane that are collided together, and streamed while they are in the first cache.


@serial
def collide_words(planes, solid, spin, parity, n, hit):
    A, B, C, D, E, F = planes
    for w in range(n):
        a, b, c, d, e, f, wall, left = A[w], B[w], C[w], D[w], E[w], F[w], solid[w], spin[w] ^ parity
        triple = (a ^ b) & (b ^ c) & (c ^ d) & (d ^ e) & (e ^ f)
        ad, be, cf = a & d & ~(b | c | e | f), b & e & ~(a | c | d | f), c & f & ~(a | b | d | e)
        flip_ad = (triple | ad | left & cf | ~left & be) & ~wall | (a ^ d) & wall
        flip_be = (triple | be | left & ad | ~left & cf) & ~wall | (b ^ e) & wall
        flip_cf = (triple | cf | left & be | ~left & ad) & ~wall | (c ^ f) & wall
        hit[w], hit[w + BLOCK], hit[w + 2 * BLOCK] = a ^ flip_ad, b ^ flip_be, c ^ flip_cf
        hit[w + 3 * BLOCK], hit[w + 4 * BLOCK], hit[w + 5 * BLOCK] = d ^ flip_ad, e ^ flip_be, f ^ flip_cf


@inlined
def stream_east(source, words, n, target):
    for w in range(n - 1):
        target[w + 1] = source[w + 1] << u64(1) | source[w] >> u64(63)
    for w in range(0, n, words):
        target[w] = source[w] << u64(1) | source[w + words - 1] >> u64(63)


@inlined
def stream_west(source, words, n, target):
    for w in range(n - 1):
        target[w] = source[w] >> u64(1) | source[w + 1] << u64(63)
    for w in range(0, n, words):
        target[w + words - 1] = source[w + words - 1] >> u64(1) | source[w] << u64(63)


@serial
def gas_rows(cells, solid, spin, step, words, lo, hi):
    """Planes are flat and change in place. One that moves down or up keeps its rows, and moves its origin."""
    hit, size, start = np.empty(6 * BLOCK, u64), len(solid), lo * words
    while start < hi * words:
        down, up = (start - step * words) % size, (start + step * words) % size
        n = min(BLOCK // words * words, hi * words - start, size - down, size - up)
        a, d = cells[0, start:], cells[3, start:]
        b, c, e, f = cells[1, down:], cells[2, down:], cells[4, up:], cells[5, up:]
        collide_words((a, b, c, d, e, f), solid[start:], spin[start:], u64(-(step & 1)), n, hit)
        stream_east(hit, words, n, a)
        stream_west(hit[2 * BLOCK :], words, n, c)
        stream_west(hit[3 * BLOCK :], words, n, d)
        stream_east(hit[5 * BLOCK :], words, n, f)
        for w in range(n):
            b[w], e[w] = hit[w + BLOCK], hit[w + 4 * BLOCK]
        start += n


@threaded
def flow_gas(cells, solid, spin, words, parts, steps):
    for step in range(steps):
        for p in prange(parts):
            lo, hi = share(p, parts, len(solid) // words)
            gas_rows(cells, solid, spin, step, words, lo, hi)


def lattice_gas(cells, solid, spin, steps):
    if solid.shape[1] > BLOCK:
        raise ValueError(f"expected at most {BLOCK} words in a row")
    cells = cells.copy()
    flow_gas(cells.reshape(6, -1), solid.ravel(), spin.ravel(), solid.shape[1], get_num_threads(), steps)
    cells[1:3], cells[4:] = np.roll(cells[1:3], steps, axis=1), np.roll(cells[4:], -steps, axis=1)
    return cells
