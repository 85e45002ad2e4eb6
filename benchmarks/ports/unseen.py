"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    CHUNKS,
    add_multiple,
    chunk,
    dot,
    f32,
    finite,
    i32,
    i64,
    inlined,
    magnitude,
    serial,
    share,
    threaded,
)
from benchmarks.unseen import HEAT_CAPACITY, LATENT_HEAT, LIQUIDUS, SOLIDUS

u8, u32, u64 = np.uint8, np.uint32, np.uint64


@finite
def subtract_rows(out, weights, rows, lo):
    """`out -= weights @ rows[:, lo:]`, four rows at a time."""
    whole = len(weights) - len(weights) % 4
    for k in range(0, whole, 4):
        a, b, c, d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        p, q, r, s = rows[k, lo:], rows[k + 1, lo:], rows[k + 2, lo:], rows[k + 3, lo:]
        for i in range(len(out)):
            out[i] -= a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for k in range(whole, len(weights)):
        add_multiple(out, -weights[k], rows[k, lo:])


@finite
def extend_factor(given, R, weights, scale, lo, variance):
    out = R[len(weights), lo : lo + len(given)]
    for i in range(len(out)):
        out[i] = given[i]
    subtract_rows(out, weights, R, lo)
    for i in range(len(out)):
        out[i] = value = out[i] * scale
        variance[i] = max(variance[i] - value * value, 0.0)


@finite
def choose_pivot(variance, R, j, weights):
    top, p, total = 0, 0, 0.0
    for i in range(len(variance)):
        top, total = max(top, magnitude(variance[i])), total + variance[i]
    while magnitude(variance[p]) != top:
        p += 1
    for k in range(j):
        weights[k] = R[k, p]
    return p, total


@threaded
def factor_greedily(K, variance, parts, weights, R, pivots, errors):
    p, _ = choose_pivot(variance, R, 0, weights)
    for j in range(len(R)):
        pivots[j], scale, given = p, 1 / math.sqrt(variance[p]), K[p]
        for part in prange(parts):
            lo, hi = share(part, parts, len(K))
            extend_factor(given[lo:hi], R, weights[:j], scale, lo, variance[lo:hi])
        p, errors[j] = choose_pivot(variance, R, j + 1, weights)


def pivoted_cholesky(K, rank):
    results = np.empty((rank, len(K))), np.empty(rank, i64), np.empty(rank)
    factor_greedily(K, K.diagonal().copy(), get_num_threads(), np.empty(rank), *results)
    return results


@inlined
def molten(H):
    return min(
        max((H - HEAT_CAPACITY * SOLIDUS) * (1 / (HEAT_CAPACITY * (LIQUIDUS - SOLIDUS) + LATENT_HEAT)), 0.0), 1.0
    )


@finite
def conduct(T, k, T_next, k_next, rate, flow):
    for i in range(len(flow)):
        flow[i] = rate * k[i] * k_next[i] * (T_next[i] - T[i]) / (k[i] + k_next[i])


@finite
def heat_surface(H, T, x, y, intensity, radius, gain):
    """The beam is a product of one Gaussian along each axis."""
    along = np.exp(-2 * (x / radius) ** 2)
    for j in range(len(y)):
        across, row, warm = intensity * math.exp(-2 * (y[j] / radius) ** 2), H[j * len(x) :], T[j * len(x) :]
        for i in range(len(x)):
            row[i] += gain * (across * along[i] - 0.4 * 5.67e-8 * (warm[i] ** 4 - 300.0**4))


@finite
def heat_planes(H, T, k, peak, nx, lo, hi, rate, above, last, work):
    """One pass in place over flat planes. `above` and `last` hold the flows between two threads' planes."""
    n, west, south, spare = H.shape[1], work[0], work[1], work[2]
    east, north = west[1:], south[nx:]
    for z in range(lo, hi):
        h, t, c, top, below = H[z], T[z], k[z], peak[z], spare if z + 1 < hi else last
        conduct(t, c, t[1:], c[1:], rate, east[: n - 1])
        for i in range(nx, n, nx):
            west[i] = 0.0
        conduct(t, c, t[nx:], c[nx:], rate, north[: n - nx])
        if z + 1 < hi:
            conduct(t, c, T[z + 1], k[z + 1], rate, below[:n])
        for i in range(n):
            h[i] += east[i] - west[i] + north[i] - south[i] + below[i] - above[i]
        for i in range(n):
            melt = molten(h[i])
            t[i] = new = (h[i] - LATENT_HEAT * melt) * (1 / HEAT_CAPACITY)
            c[i], top[i] = 9 + 0.012 * min(new, LIQUIDUS) + 30 * melt, max(top[i], new)
        above, spare = below, work[2 + (z - lo + 1) % 2]


@threaded
def melt_track(H, T, k, peak, x, y, dx, dt, intensity, radius, steps, seams, work):
    parts, rate, pool = len(work), 2 * dt / dx**2, 0.0
    for step in range(steps):
        heat_surface(H[0], T[0], x[step], y, intensity, radius, dt / dx)
        for part in range(1, parts):
            z, _ = share(part, parts, len(H))
            conduct(T[z - 1], k[z - 1], T[z], k[z], rate, seams[part])
        for part in prange(parts):
            lo, hi = share(part, parts, len(H))
            heat_planes(H, T, k, peak, x.shape[1], lo, hi, rate, seams[part], seams[i64(part) + 1], work[part])
    for plane in prange(len(H)):
        for i in range(H.shape[1]):
            pool += molten(H[plane, i])
    return pool


def laser_melting(T, dx, power, speed, steps, radius=4e-5):
    (nz, ny, nx), dt, parts = T.shape, 0.15 * HEAT_CAPACITY * dx**2 / 60, min(get_num_threads(), len(T))
    y, x = (np.arange(ny) - ny / 2) * dx, (np.arange(nx) - nx / 4) * dx - speed * dt * np.arange(steps)[:, None]
    flat, intensity = T.reshape(nz, -1), 2 * power / (math.pi * radius**2)
    H, new, k, peak = HEAT_CAPACITY * flat, flat.copy(), 9 + 0.012 * np.minimum(flat, LIQUIDUS), flat.copy()
    seams, work = np.zeros((parts + 1, ny * nx)), np.zeros((parts, 4, (ny + 1) * nx))
    pool = melt_track(H, new, k, peak, x, y, dx, dt, intensity, radius, steps, seams, work)
    return new.reshape(T.shape), peak.reshape(T.shape), np.float64(pool * dx**3)


@finite
def terrain_variance(rows, out):
    for i in range(len(out)):
        total = squares = 0.0
        for a in range(4):
            for b in range(4):
                gap = rows[a, 4 * i + b] - rows[0, 4 * i]
                total, squares = total + gap, squares + gap * gap
        out[i] = squares / 16 - (total / 16) ** 2


@finite
def saturation_stress(u, v, nx, dz, slowness, capacity, east, north, out):
    """`slowness` is `1 / N`. The fields are flat vertical slices."""
    nz = len(out) // nx
    for k in range(nz):
        a, b, at = max(k - 1, 0) * nx, min(k + 1, nz - 1) * nx, k * nx
        u0, u1, v0, v1, row, slow, scale = u[a:], u[b:], v[a:], v[b:], out[at:], slowness[at:], nx / (dz * (b - a))
        for i in range(nx):
            row[i] = (math.sqrt((u1[i] - u0[i]) ** 2 + (v1[i] - v0[i]) ** 2) * scale + 1e-8) * slow[i]
        uk, vk, room = u[at:], v[at:], capacity[at:]
        for i in range(nx):
            along, c = max(uk[i] * east[i] + vk[i] * north[i], 0.1), 2 + row[i]
            fraction = min(max(2 * math.sqrt(c) - c, 0.0) / row[i], 1.0)
            row[i] = room[i] * along**3 * fraction**2


@finite
def drag_rows(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, lo, hi, new_u, new_v, surface):
    """Each vertical slice takes all its steps while it is in cache."""
    nz, _, nx = u.shape
    work, lines = np.empty((6, nz * nx)), np.empty((4, nx))
    us, vs, slowness, capacity, response, saturated = work[0], work[1], work[2], work[3], work[4], work[5]
    launch, east, north, stress = lines[0], lines[1], lines[2], lines[3]
    for j in range(lo, hi):
        for k in range(nz):
            a, b, at = max(k - 1, 0), min(k + 1, nz - 1), k * nx
            slow, room, push, uk, vk = slowness[at:], capacity[at:], response[at:], us[at:], vs[at:]
            for i in range(nx):
                rise = 9.81 / (dz * (b - a)) * (theta[b, j, i] - theta[a, j, i])
                slow[i] = math.sqrt(theta[k, j, i] / max(rise, 1e-6 * theta[k, j, i]))
            for i in range(nx):
                room[i], push[i] = wavenumber * rho[k, j, i] * slow[i], dt / dz / rho[k, j, i]
            for i in range(nx):
                uk[i], vk[i] = u[k, j, i], v[k, j, i]
        terrain_variance(terrain[4 * j : 4 * j + 4], launch)
        for i in range(nx):
            launch[i] *= wavenumber * rho[0, j, i] / slowness[i]
        for _ in range(steps):
            for i in range(nx):
                x, y = (us[i] + us[i + nx] + us[i + 2 * nx]) / 3, (vs[i] + vs[i + nx] + vs[i + 2 * nx]) / 3
                speed = math.sqrt(x * x + y * y)
                east[i], north[i], stress[i] = x / speed, y / speed, speed * launch[i]
            saturation_stress(us, vs, nx, dz, slowness, capacity, east, north, saturated)
            for i in range(nx):
                surface[j, i] = stress[i] = min(stress[i], saturated[i])
            for at in range(nx, nz * nx, nx):
                row, push, uk, vk = saturated[at:], response[at:], us[at:], vs[at:]
                for i in range(nx):
                    passed = min(stress[i], row[i])
                    row[i], stress[i] = push[i] * (passed - stress[i]), passed
                for i in range(nx):
                    uk[i], vk[i] = uk[i] + row[i] * east[i], vk[i] + row[i] * north[i]
        for k in range(nz):
            uk, vk = us[k * nx :], vs[k * nx :]
            for i in range(nx):
                new_u[k, j, i], new_v[k, j, i] = uk[i], vk[i]


@threaded
def drag_slices(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, parts, new_u, new_v, surface):
    for part in prange(parts):
        lo, hi = share(part, parts, len(surface))
        drag_rows(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, lo, hi, new_u, new_v, surface)


def mountain_wave_drag(u, v, theta, rho, terrain, dz, steps, dt=120.0, wavenumber=2.5e-5):
    results = np.empty_like(u), np.empty_like(v), np.empty(u.shape[1:])
    drag_slices(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, get_num_threads(), *results)
    return results


RODS = (
    136  # At a time. Their rows are at fixed offsets in one array, so the loop over pairs needs no checks of overlap.
)


@inlined
def anisotropy(chi, a, b, c):
    both = 1 / (1 - (chi * c) ** 2)
    plus, minus = (a + b) * (1 - chi * c) * both, (a - b) * (1 + chi * c) * both
    value = 1 - chi / 2 * ((a + b) * plus + (a - b) * minus)
    return value, -chi * (plus + minus), -chi * (plus - minus), chi**2 / 2 * (plus**2 - minus**2), both


@finite
def rod_pairs(own, p, tile, count, chi, chi_well):
    """Each pair once. A tile's twelve rows are centres, axes, forces, and the energy's gradient by the axes."""
    x, y, z, ux, uy, uz = (
        own[p],
        own[p + RODS],
        own[p + 2 * RODS],
        own[p + 3 * RODS],
        own[p + 4 * RODS],
        own[p + 5 * RODS],
    )
    fx = fy = fz = gx = gy = gz = energy = 0.0
    for j in range(min(count, RODS)):
        dx, dy, dz = x - tile[j], y - tile[j + RODS], z - tile[j + 2 * RODS]
        vx, vy, vz = tile[j + 3 * RODS], tile[j + 4 * RODS], tile[j + 5 * RODS]
        r = math.sqrt(dx * dx + dy * dy + dz * dz)
        inverse = 1 / r
        dx, dy, dz = dx * inverse, dy * inverse, dz * inverse
        a, b, c = dx * ux + dy * uy + dz * uz, dx * vx + dy * vy + dz * vz, ux * vx + uy * vy + uz * vz
        g, g_a, g_b, g_c, aligned = anisotropy(chi, a, b, c)
        h, h_a, h_b, h_c, _ = anisotropy(chi_well, a, b, c)
        sigma = 1 / math.sqrt(g)
        rho = 1 / (r - sigma + 1)
        rho6 = rho**6
        common = 4 * math.sqrt(aligned) * h * rho6
        U, U_r, U_h = common * h * (rho6 - 1), -6 * common * h * (2 * rho6 - 1) * rho, 2 * common * (rho6 - 1)
        U_g = 0.5 * U_r * sigma**3
        U_a, U_b, U_c = U_g * g_a + U_h * h_a, U_g * g_b + U_h * h_b, U_g * g_c + U_h * h_c + U * chi**2 * c * aligned
        s, t = U_a * inverse, U_b * inverse
        radial = a * s + b * t - U_r
        px, py, pz = radial * dx - s * ux - t * vx, radial * dy - s * uy - t * vy, radial * dz - s * uz - t * vz
        fx, fy, fz, energy = fx + px, fy + py, fz + pz, energy + U
        gx, gy, gz = gx + U_a * dx + U_c * vx, gy + U_a * dy + U_c * vy, gz + U_a * dz + U_c * vz
        tile[j + 6 * RODS] -= px
        tile[j + 7 * RODS] -= py
        tile[j + 8 * RODS] -= pz
        tile[j + 9 * RODS] += U_b * dx + U_c * ux
        tile[j + 10 * RODS] += U_b * dy + U_c * uy
        tile[j + 11 * RODS] += U_b * dz + U_c * uz
    for row, total in enumerate((fx, fy, fz, gx, gy, gz)):
        own[p + (6 + row) * RODS] += total
    return energy


@threaded
def all_rod_pairs(tiles, n, chi, chi_well):
    energy = 0.0
    for part in prange(len(tiles)):
        for i in range(i64(part), n, len(tiles)):
            for t in range(i // RODS + 1):
                energy += rod_pairs(tiles[part, i // RODS], i % RODS, tiles[part, t], i - t * RODS, chi, chi_well)
    return energy


def gay_berne(x, axes, elongation, well_ratio):
    chi, chi_well = (elongation**2 - 1) / (elongation**2 + 1), (well_ratio**0.5 - 1) / (well_ratio**0.5 + 1)
    n, rods = len(x), np.zeros((-(-len(x) // RODS) * RODS, 12))
    rods[:n, :3], rods[:n, 3:6] = x, axes
    tiles = np.repeat(rods.reshape(1, -1, RODS, 12).transpose(0, 1, 3, 2), get_num_threads(), axis=0)
    energy = all_rod_pairs(tiles.reshape(len(tiles), -1, 12 * RODS), n, chi, chi_well)
    sums = tiles[:, :, 6:].sum(axis=0).transpose(0, 2, 1).reshape(-1, 6)[:n]
    return sums[:, :3], np.cross(sums[:, 3:], axes), np.float64(energy)


HOPS = 8  # At a time.


@finite
def filter_block(window, taps, out):
    """Eight taps at a time. They come reversed, and padded with zeros."""
    out[:] = 0
    for k in range(0, len(taps), 8):
        w, h = window[k:], taps[k : k + 8]
        h0, h1, h2, h3, h4, h5, h6, h7 = h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]
        for i in range(len(out)):
            early = h0 * w[i] + h1 * w[i + 1] + h2 * w[i + 2] + h3 * w[i + 3]
            out[i] += early + h4 * w[i + 4] + h5 * w[i + 5] + h6 * w[i + 6] + h7 * w[i + 7]


@finite
def split_bands(x, taps, back, hop, lo, hi, bands, levels):
    window = np.empty(HOPS * hop + taps.shape[1])
    for first in range(lo, hi, HOPS):
        last, start = min(first + HOPS, hi), first * hop - back
        window[:] = 0
        add_multiple(window[max(-start, 0) : len(x) - start], 1.0, x[max(start, 0) :])
        for b in range(len(taps)):
            filter_block(window, taps[b], bands[b, first * hop : last * hop])
            for t in range(first, last):
                part = bands[b, t * hop : (t + 1) * hop]
                levels[t, b] = 10 * math.log10(dot(part, part) / hop + 1e-10)


@finite
def follow_levels(levels, thresholds, ratio, knee, attack, release):
    """Replaces the levels by the cuts."""
    cut = np.zeros(len(thresholds))
    for t in range(len(levels)):
        for b in range(len(cut)):
            over = levels[t, b] - thresholds[b]
            wanted = (1 - 1 / ratio) * (over if over > knee / 2 else max(over + knee / 2, 0.0) ** 2 / (2 * knee))
            levels[t, b] = cut[b] = cut[b] + (attack if wanted > cut[b] else release) * (wanted - cut[b])


@finite
def mix_bands(bands, cuts, hop, lo, hi, out):
    """Stretch `t` runs from the centre of hop `t - 1` to that of hop `t`."""
    gains, ramp = np.exp(-math.log(10) / 20 * cuts[max(lo - 1, 0)]), np.arange(hop) / hop
    for t in range(lo, hi):
        a, z = max((t - 1) * hop + hop // 2, 0), t * hop + hop // 2
        part = out[a:z]
        part[:] = 0
        for b in range(len(bands)):
            band, before = bands[b, a:z], gains[b]
            gains[b] = after = math.exp(-math.log(10) / 20 * cuts[min(t, len(cuts) - 1), b])
            for i in range(len(part)):
                part[i] += band[i] * (before + (after - before) * ramp[i])


@threaded
def compress_bands(x, taps, back, thresholds, ratio, knee, attack, release, hop, bands, cuts, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(cuts))
        split_bands(x, taps, back, hop, lo, hi, bands, cuts)
    follow_levels(cuts, thresholds, ratio, knee, attack, release)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(cuts) + 1)
        mix_bands(bands, cuts, hop, lo, hi, out)


def multiband_compressor(x, filters, thresholds, ratio=4.0, knee=6.0, attack=0.4, release=0.03, hop=128):
    (n, length), out = filters.shape, np.empty_like(x)
    taps, bands, cuts = np.zeros((n, length + -length % 8)), np.empty((n, len(x))), np.empty((len(x) // hop, n))
    taps[:, :length] = filters[:, ::-1]
    compress_bands(x, taps, length // 2, thresholds, ratio, knee, attack, release, hop, bands, cuts, out)
    return out, cuts.mean(axis=0)


@finite
def lesser(a, b, out):
    for i in range(len(out)):
        out[i] = min(a[i], b[i])


@finite
def erode(plane, size, lo, hi, out):
    """Rows `lo` to `hi`. Windows share work: by prefixes and suffixes down columns, and by doubling along rows."""
    (height, width), reach = plane.shape, size // 2
    suffix, prefix = np.empty((size, width), plane.dtype), np.empty((2, width), plane.dtype)
    line, other = np.empty(width + 2 * reach, plane.dtype), np.empty(width + 2 * reach, plane.dtype)
    for first in range(lo, hi, size):
        shared = plane[min(first + reach, height - 1)]
        for k in range(size - 1, -1, -1):
            row = plane[min(max(first - reach + k, 0), height - 1)]
            lesser(row, suffix[k + 1] if k + 1 < size else shared, suffix[k])
        for y in range(first, min(first + size, hi)):
            lesser(plane[min(y + reach, height - 1)], prefix[(y - 1) % 2] if y > first else shared, prefix[y % 2])
            lesser(prefix[y % 2], suffix[y - first], line[reach : reach + width])
            line[:reach], line[reach + width :], span = line[reach], line[reach + width - 1], 1
            while 2 * span < size:
                lesser(line, line[span:], other[: len(line) - 2 * span + 1])
                line, other, span = other, line, 2 * span
            lesser(line, line[size - span :], out[y - lo])


@serial
def dark_rows(pixels, size, lo, hi, dark, counts):
    a, b = max(lo - size // 2, 0), min(hi + size // 2, len(dark))
    least = np.empty((b - a, dark.shape[1]), u8)
    flat, source, result = least.reshape(-1), pixels[a:b].reshape(-1), dark[lo:hi].reshape(-1)
    for i in range(len(flat)):
        flat[i] = min(source[3 * i], source[3 * i + 1], source[3 * i + 2])
    erode(least, size, lo - a, hi - a, dark[lo:hi])
    for i in range(len(result)):
        counts[i & 3, result[i]] += 1


@serial
def airlight(pixels, dark, counts):
    haziest, found = 256, 0
    while found <= dark.size // 1000:
        haziest -= 1
        found += counts[:, :, haziest].sum()
    light = np.zeros(3)
    for y in range(len(dark)):
        row, top = dark[y], u8(0)
        for x in range(len(row)):
            top = max(top, row[x])
        for x in range(len(row) if top >= haziest else 0):
            if row[x] >= haziest:
                for c in range(3):
                    light[c] += pixels[y, 3 * x + c]
    return light / found


STRIP = 90  # Rows at a time.


@finite
def restore_rows(pixels, light, size, strength, floor, lo, hi, scene, transmission):
    """The dilation is an erosion of the negative."""
    (height, width), reach, (red, green, blue) = transmission.shape, size // 2, light
    least, eroded = np.empty((STRIP + 4 * reach, width)), np.empty((STRIP + 2 * reach, width))
    for first in range(lo, hi, STRIP):
        last = min(first + STRIP, hi)
        a, b = max(first - 2 * reach, 0), min(last + 2 * reach, height)
        c, d = max(first - reach, 0), min(last + reach, height)
        flat, p = least[: b - a].reshape(-1), pixels[a:b].reshape(-1)
        for i in range(len(flat)):
            flat[i] = min(p[3 * i] * (1 / red), p[3 * i + 1] * (1 / green), p[3 * i + 2] * (1 / blue))
        erode(least[: b - a], size, c - a, d - a, eroded)
        flat = eroded[: d - c].reshape(-1)
        for i in range(len(flat)):
            flat[i] = -flat[i]
        erode(eroded[: d - c], size, first - c, last - c, transmission[first:last])
        t, p, out = transmission[first:last].reshape(-1), pixels[first:last].reshape(-1), scene[first:last].reshape(-1)
        for i in range(len(t)):
            t[i] = clear = max(1 + strength * t[i], floor)
            gain = (1 / 255) / clear
            out[3 * i] = min(max((p[3 * i] - red) * gain + red / 255, 0.0), 1.0)
            out[3 * i + 1] = min(max((p[3 * i + 1] - green) * gain + green / 255, 0.0), 1.0)
            out[3 * i + 2] = min(max((p[3 * i + 2] - blue) * gain + blue / 255, 0.0), 1.0)


@threaded
def clear_haze(pixels, size, strength, floor, dark, counts, scene, transmission):
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(dark))
        dark_rows(pixels, size, lo, hi, dark, counts[part])
    light = airlight(pixels, dark, counts)
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(dark))
        restore_rows(pixels, light, size, strength, floor, lo, hi, scene, transmission)


def remove_haze(image, size, strength=0.9, floor=0.1):
    if image.shape[2] != 3 or size % 2 == 0:
        raise ValueError("expected three channels, and a window of odd size")
    dark, counts = np.empty(image.shape[:2], u8), np.zeros((get_num_threads(), 4, 256), i64)
    scene, transmission = np.empty(image.shape), np.empty(dark.shape)
    clear_haze(image.reshape(len(image), -1), size, strength, floor, dark, counts, scene, transmission)
    return scene, transmission


PIXELS = 64  # At a time. Products of so few stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def normalise(x, out):
    width = x.shape[1]
    for t in range(len(x)):
        total = squares = f32(0)
        for c in range(width):
            total += x[t, c]
        mean = total / f32(width)
        for c in range(width):
            squares += (x[t, c] - mean) * (x[t, c] - mean)
        scale = f32(1) / math.sqrt(squares / f32(width) + f32(1e-5))
        for c in range(width):
            out[t, c] = (x[t, c] - mean) * scale
    return out[: len(x)]


@finite
def compete(logits, line, totals):
    """A softmax down each column. The calls to libm have a loop of their own."""
    (slots, n), flat = logits.shape, logits.reshape(-1)
    line[:] = -3e38
    for s in range(0, slots, 2):
        one, other = logits[s], logits[min(s + 1, slots - 1)]
        for t in range(n):
            line[t] = max(max(line[t], one[t]), other[t])
    for s in range(slots):
        for t in range(n):
            logits[s, t] -= line[t]
    for i in range(len(flat)):
        flat[i] = math.exp(flat[i])
    line[:] = 0
    for s in range(slots):
        for t in range(n):
            line[t] += logits[s, t]
    for s in range(slots):
        total = f32(0)
        for t in range(n):
            logits[s, t] = mask = logits[s, t] / line[t]
            total += mask
        totals[s] += total


@finite
def recur(given, own, slots):
    width, one = slots.shape[1], f32(1)
    for s in range(len(slots)):
        for c in range(width):
            reset = one / (one + math.exp(-given[s, c] - own[s, c]))
            keep = one / (one + math.exp(-given[s, width + c] - own[s, width + c]))
            fresh = math.tanh(given[s, 2 * width + c] + reset * own[s, 2 * width + c])
            slots[s, c] = keep * slots[s, c] + (one - keep) * fresh


@finite
def bind_slots(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds, k, v, masks):
    (n, width), count = x.shape, len(slots)
    block, work, line = np.empty((PIXELS, width), f32), np.empty(count * PIXELS, f32), np.empty(PIXELS, f32)
    product = np.empty_like(slots)
    for turn in range(rounds):
        q = normalise(slots, product) @ W_q * f32(width**-0.5)
        updates, totals = np.zeros_like(slots), np.zeros(count, f32)
        for lo in range(0, n, PIXELS):
            hi = min(lo + PIXELS, n)
            if turn == 0:
                part = normalise(x[lo:hi], block)
                np.dot(part, W_k, k[lo:hi])
                np.dot(part, W_v, v[lo:hi])
            logits = np.dot(q, k[lo:hi].T, work[: count * (hi - lo)].reshape(count, hi - lo))
            compete(logits, line, totals)
            add_multiple(updates.reshape(-1), f32(1), np.dot(logits, v[lo:hi], product).reshape(-1))
            if turn == rounds - 1:
                out = masks[lo:hi]
                for t in range(hi - lo):
                    for s in range(count):
                        out[t, s] = logits[s, t]
        updates /= totals.reshape(-1, 1) + f32(1e-8)
        recur(updates @ W_input, slots @ W_hidden, slots)


@threaded
def bind_all_slots(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds, k, v, masks):
    for part in prange(len(k)):
        lo, hi = share(part, len(k), len(x))
        for i in range(lo, hi):
            bind_slots(x[i], slots[i], W_q, W_k, W_v, W_input, W_hidden, rounds, k[part], v[part], masks[i])


def slot_attention(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds):
    slots, masks = slots.copy(), np.empty((*x.shape[:2], slots.shape[1]), f32)
    k, v = np.empty((2, get_num_threads(), *x.shape[1:]), f32)
    bind_all_slots(np.ascontiguousarray(x), slots, W_q, W_k, W_v, W_input, W_hidden, rounds, k, v, masks)
    return slots, masks


scalar = njit(fastmath={"contract"}, error_model="numpy")  # For rows that are too short for vector gathers.


@scalar
def read_rows(indptr, indices, data, lo, hi, columns, inverse):
    for i in range(u64(lo), u64(hi)):
        for e in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            columns[e] = indices[e]
            if u64(indices[e]) == i:
                inverse[i] = 1 / data[e]


@scalar
def multiply_rows(indptr, columns, data, v, scale, out):
    for i in range(len(out)):
        total = 0.0
        for e in range(u64(indptr[i]), u64(indptr[i + 1])):
            total += data[e] * v[columns[e]]
        out[i] = scale * total


@finite
def finish_vector(w, inverse, z):
    size = 0.0
    for i in range(len(w)):
        z[i], size = w[i] * inverse[i], size + w[i] * w[i]
    return size


@finite
def project(V, count, lo, w, out):
    """Four rows at a time. The last is repeated to fill the group."""
    for k in range(0, count, 4):
        p, q = V[k, lo:], V[min(k + 1, count - 1), lo:]
        r, s = V[min(k + 2, count - 1), lo:], V[min(k + 3, count - 1), lo:]
        a = b = c = d = 0.0
        for i in range(len(w)):
            a, b, c, d = a + p[i] * w[i], b + q[i] * w[i], c + r[i] * w[i], d + s[i] * w[i]
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d


@serial
def gather_column(partial, norms, j, H, weights):
    for k in range(j + 1):
        H[k, j] = partial[:, k].sum() / norms[k]
        weights[k] = H[k, j] / norms[k]


@serial
def least_squares(H, norms, y):
    """Leaves the weights of the basis as it is stored."""
    depth, g = H.shape[1], np.zeros(len(H))
    g[0] = norms[0]
    for j in range(depth):
        size = math.hypot(H[j, j], norms[j + 1])
        c, s, H[j, j] = H[j, j] / size, norms[j + 1] / size, size
        for k in range(j + 1, depth):
            H[j, k], H[j + 1, k] = c * H[j, k] + s * H[j + 1, k], c * H[j + 1, k] - s * H[j, k]
        g[j], g[j + 1] = c * g[j], -s * g[j]
    for j in range(depth - 1, -1, -1):
        g[j] = (g[j] - dot(H[j, j + 1 :], g[j + 1 :])) / H[j, j]
        y[j] = g[j] / norms[j]


@finite
def correct(V, y, lo, inverse, work, x):
    work[:] = 0
    subtract_rows(work, y, V, lo)
    for i in range(len(x)):
        x[i] -= work[i] * inverse[i]


@threaded
def gmres_cycles(indptr, indices, data, b, columns, inverse, z, V, H, norms, weights, partial, x, residuals):
    """The basis is stored unscaled, beside its norms, which saves a pass at each step."""
    n, parts = len(b), len(partial)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        read_rows(indptr, indices, data, lo, hi, columns, inverse)
    for cycle in range(len(residuals)):
        size = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            multiply_rows(indptr[lo:], columns, data, x, -1.0, V[0, lo:hi])
            add_multiple(V[0, lo:hi], 1.0, b[lo:hi])
            size += finish_vector(V[0, lo:hi], inverse[lo:hi], z[lo:hi])
        residuals[cycle] = norms[0] = math.sqrt(size)
        for j in range(len(weights)):
            for part in prange(parts):
                lo, hi = share(part, parts, n)
                multiply_rows(indptr[lo:], columns, data, z, 1 / norms[j], V[j + 1, lo:hi])
                project(V, j + 1, lo, V[j + 1, lo:hi], partial[part])
            gather_column(partial, norms, j, H, weights)
            left = 0.0
            for part in prange(parts):
                lo, hi = share(part, parts, n)
                subtract_rows(V[j + 1, lo:hi], weights[: j + 1], V, lo)
                left += finish_vector(V[j + 1, lo:hi], inverse[lo:hi], z[lo:hi])
            norms[j + 1] = math.sqrt(left)
        least_squares(H, norms, weights)
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            correct(V, weights, lo, inverse[lo:hi], z[lo:hi], x[lo:hi])


def restarted_gmres(indptr, indices, data, b, restarts, depth=10):
    n, x, residuals = len(b), np.zeros(len(b)), np.empty(restarts)
    large = np.empty(len(data), u32), np.empty(n), np.empty(n), np.empty((depth + 1, n))
    small = np.empty((depth + 1, depth)), np.empty(depth + 1), np.empty(depth), np.empty((get_num_threads(), depth + 3))
    gmres_cycles(indptr, indices, data, b, *large, *small, x, residuals)
    return x, residuals


@finite
def best_durations(opened, log_duration, t, best):
    """Four durations at a time. The last is repeated to fill the group."""
    last = min(t, len(log_duration)) - 1
    best[:] = -1e300
    for first in range(0, last + 1, 4):
        a, b, c, d = u64(first), u64(min(first + 1, last)), u64(min(first + 2, last)), u64(min(first + 3, last))
        now = u64(t - 1)
        for s in range(len(best)):
            near = max(opened[now - a, s] + log_duration[a, s], opened[now - b, s] + log_duration[b, s])
            far = max(opened[now - c, s] + log_duration[c, s], opened[now - d, s] + log_duration[d, s])
            best[s] = max(max(best[s], near), far)


@finite
def best_moves(leave, log_move, best):
    last = len(leave) - 1
    best[:] = -1e300
    for first in range(0, last + 1, 4):
        a, b, c, d = u64(first), u64(min(first + 1, last)), u64(min(first + 2, last)), u64(min(first + 3, last))
        p, q, r, w = leave[a], leave[b], leave[c], leave[d]
        for s in range(len(best)):
            near, far = max(p + log_move[a, s], q + log_move[b, s]), max(r + log_move[c, s], w + log_move[d, s])
            best[s] = max(max(best[s], near), far)


@finite
def best_segments(x, means, log_move, log_duration, opened, leave, labels):
    """`opened` is the score on entry, less the evidence so far. Choices are found again only along the best path."""
    frames, (longest, states) = len(x), log_duration.shape
    evidence, best = np.zeros(states), np.empty(states)
    opened[0] = 0
    for t in range(1, frames + 1):
        for c in range(len(means)):
            value = x[t - 1, c]
            for s in range(states):
                evidence[s] -= 0.5 * (value - means[c, s]) ** 2
        best_durations(opened, log_duration, t, best)
        for s in range(states):
            leave[t, s] = best[s] + evidence[s]
        best_moves(leave[t], log_move, best)
        for s in range(states):
            opened[t, s] = best[s] - evidence[s]
    t, state = frames, leave[frames].argmax()
    while t > 0:
        start = max(t - longest, 0)
        first = t - 1 - (opened[start:t, state][::-1] + log_duration[: t - start, state]).argmax()
        labels[first:t] = state
        t, state = first, (leave[max(first, 1)] + log_move[:, state]).argmax()


def semi_markov_segments(x, means, log_move, log_duration):
    (opened, leave), labels = np.empty((2, len(x) + 1, len(means))), np.empty(len(x), i64)
    best_segments(x, means.T.copy(), log_move, log_duration, opened, leave, labels)
    return labels, leave[-1].max()


BYTES = 2048  # At a time.


@inlined
def leads(byte):
    return u8(byte & 0xC0) != u8(0x80)


@serial
def count_leads(text):
    count = 0
    for i in range(len(text)):
        count += leads(text[i])
    return count


@serial
def decode_words(words, starts, out):
    """Each word holds four bytes from a leading one, which is its highest. There are no branches."""
    errors = i32(0)
    for i in range(len(out)):
        word = words[i]
        bits = u32(word >> 6 & 0xFC0000 | word >> 4 & 0x3F000 | word >> 2 & 0xFC0 | word & 0x3F)
        code, length, least = u32(word >> 24), u32(1), u32(0)
        code, length, least = (
            (u32(bits >> 12 & 0x7FF), u32(2), u32(0x80)) if word >= u32(0xC0000000) else (code, length, least)
        )
        code, length, least = (
            (u32(bits >> 6 & 0xFFFF), u32(3), u32(0x800)) if word >= u32(0xE0000000) else (code, length, least)
        )
        code, length, least = (
            (u32(bits & 0x3FFFFF), u32(4), u32(0x10000)) if word >= u32(0xF0000000) else (code, length, least)
        )
        bad = (u32(starts[i + 1] - starts[i]) != length) | (code < least) | (u32(code >> 11) == u32(0x1B))
        bad |= code > u32(0x10FFFF)  # Which covers leading bytes from 0xF8 up.
        out[i], errors = u32(0xFFFD) if bad else code, i32(errors + bad)
    return errors


@serial
def decode_span(text, lo, hi, codes):
    """Packs the leading bytes' words, so that their decoding vectorises."""
    every, words, starts = np.empty(BYTES, u32), np.empty(BYTES + 1, u32), np.empty(BYTES + 1, u32)
    done = errors = 0
    for first in range(lo, hi, BYTES):
        n, part, count = min(BYTES, hi - first), text[first:], u64(0)
        if len(part) < n + 4:
            part = np.concatenate((part, np.zeros(4, u8)))
        for i in range(n):
            every[i] = u32(part[i]) << 24 | u32(part[i + 1]) << 16 | u32(part[i + 2]) << 8 | u32(part[i + 3])
        for i in range(n):
            words[count], starts[count] = every[i], i
            count += u64(leads(part[i]))
        end = n
        while end < n + 4 and not leads(part[end]):
            end += 1
        starts[count] = end
        errors += decode_words(words, starts, codes[done : done + i64(count)])
        done += i64(count)
    return errors


@threaded
def count_all_leads(text, counts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(text))
        counts[c] = count_leads(text[lo:hi])


@threaded
def decode_spans(text, offsets, codes):
    errors = 0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(text))
        errors += decode_span(text, lo, hi, codes[offsets[c] :])
    return errors


def decode_utf8(text):
    counts = np.zeros(CHUNKS + 1, i64)
    count_all_leads(text, counts[1:])
    offsets = counts.cumsum()
    codes = np.empty(offsets[-1], u32)
    return codes, i64(decode_spans(text, offsets, codes))
