"""Ports of ten of the programs in `benchmarks.science`, one of each kind."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import (
    CHUNKS,
    chunk,
    dot,
    f32,
    finite,
    inlined,
    serial,
    threaded,
)


@serial
def gram_schmidt(A):
    columns = np.ascontiguousarray(A.T)  # A step is too short to be worth threads.
    n, m = columns.shape
    unit, R = np.empty((n, m)), np.zeros((n, n))
    for j in range(n):
        column = columns[j]
        for k in range(j):
            q = unit[k]
            R[k, j] = share = dot(q, column)
            for i in range(m):
                column[i] -= q[i] * share
        R[j, j] = length = math.sqrt(dot(column, column))
        for i in range(m):
            unit[j, i] = column[i] / length
    Q = np.empty((m, n))
    for i in range(m):
        for j in range(n):
            A[i, j], Q[i, j] = columns[j, i], unit[j, i]
    return Q, R


@serial
def pressure_sweep(old, new, b, along, across):
    ny, nx = old.shape
    for i in range(1, ny - 1):
        up, mid, down, source, out = old[i - 1], old[i], old[i + 1], b[i], new[i]
        for j in range(nx - 2):
            out[j + 1] = (mid[j + 2] + mid[j]) * along + (down[j + 1] + up[j + 1]) * across - source[j + 1]
        out[0], out[nx - 1] = out[1], out[nx - 2]
    for j in range(nx):
        new[0, j], new[ny - 1, j] = new[1, j], 0.0


@inlined
def transported(f, i, j, east, north, along, across):
    here, west, south = f[i + 1, j + 1], f[i + 1, j], f[i, j + 1]
    diffused = along * (f[i + 1, j + 2] - 2 * here + west) + across * (f[i + 2, j + 1] - 2 * here + south)
    return here - east * (here - west) - north * (here - south) + diffused


@serial
def driven_cavity(nx, ny, nt, nit, u, v, p, dt, dx, dy, rho, nu):
    b, now, spare, un, vn = np.zeros((ny, nx)), p, p.copy(), np.empty_like(u), np.empty_like(v)
    share = 1 / (2 * (dx * dx + dy * dy))
    hx, hy, along, across = 0.5 / dx, 0.5 / dy, nu * dt / dx**2, nu * dt / dy**2
    for _ in range(nt):
        for i in range(ny):
            for j in range(nx):
                un[i, j], vn[i, j] = u[i, j], v[i, j]
        for i in range(ny - 2):
            for j in range(nx - 2):
                ux, uy = (un[i + 1, j + 2] - un[i + 1, j]) * hx, (un[i + 2, j + 1] - un[i, j + 1]) * hy
                vx, vy = (vn[i + 1, j + 2] - vn[i + 1, j]) * hx, (vn[i + 2, j + 1] - vn[i, j + 1]) * hy
                b[i + 1, j + 1] = (dx * dy) ** 2 * share * rho * ((ux + vy) / dt - ux * ux - 2 * uy * vx - vy * vy)
        for _ in range(nit):
            pressure_sweep(now, spare, b, dy * dy * share, dx * dx * share)
            now, spare = spare, now
        for i in range(ny - 2):
            for j in range(nx - 2):
                moved = transported(un, i, j, un[i + 1, j + 1] * dt / dx, vn[i + 1, j + 1] * dt / dy, along, across)
                u[i + 1, j + 1] = moved - dt * hx / rho * (now[i + 1, j + 2] - now[i + 1, j])
            for j in range(nx - 2):
                moved = transported(vn, i, j, un[i + 1, j + 1] * dt / dx, vn[i + 1, j + 1] * dt / dy, along, across)
                v[i + 1, j + 1] = moved - dt * hy / rho * (now[i + 2, j + 1] - now[i, j + 1])
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0
    if nt * nit % 2:
        p[:] = now


@serial
def laplacian_plane(phi, i, out):
    for j in range(out.shape[0]):
        for k in range(out.shape[1]):
            around = phi[i + 2, j + 1, k] + phi[i, j + 1, k] + phi[i + 1, j + 2, k] + phi[i + 1, j, k]
            out[j, k] = 4.0 * phi[i + 1, j + 1, k] - around


@inlined
def limited(flux, slope):
    return 0.0 if flux * slope > 0 else flux


@serial
def diffuse_planes(phi, out, coeff, lo, hi):
    _, J, K = out.shape
    before, lap, after = np.empty((J + 2, K)), np.empty((J + 2, K)), np.empty((J + 2, K))
    laplacian_plane(phi, lo, before)
    laplacian_plane(phi, lo + 1, lap)
    for i in range(lo, hi):
        laplacian_plane(phi, i + 2, after)
        back, mid, front, weight, target = phi[i + 1], phi[i + 2], phi[i + 3], coeff[i], out[i]
        for j in range(J):
            for k in range(K):
                here, curved = mid[j + 2, k], lap[j + 1, k]
                total = limited(after[j + 1, k] - curved, front[j + 2, k] - here)
                total -= limited(curved - before[j + 1, k], here - back[j + 2, k])
                total += limited(lap[j + 2, k] - curved, mid[j + 3, k] - here)
                total -= limited(curved - lap[j, k], here - mid[j + 1, k])
                target[j, k] = here - weight[j, k] * total
        before, lap, after = lap, after, before


@threaded
def horizontal_diffusion(phi, out, coeff):
    for part in prange(4):
        diffuse_planes(phi, out, coeff, np.int64(part) * len(out) // 4, (np.int64(part) + 1) * len(out) // 4)


@threaded
def gravity(p, m, G, softening, acc):
    potential = 0.0
    for i in prange(len(m)):
        ax, ay, az, own = 0.0, 0.0, 0.0, 0.0
        for j in range(len(m)):
            dx, dy, dz = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
            r2 = dx * dx + dy * dy + dz * dz + softening * softening
            pull = m[j] / (r2 * math.sqrt(r2)) if r2 > 0 else 0.0
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        acc[0, i], acc[1, i], acc[2, i] = G * ax, G * ay, G * az
        row = np.int64(i) // 2 if i % 2 else len(m) - 1 - np.int64(i) // 2  # Long and short rows of the triangle mix.
        for j in range(row):
            r2 = (p[0, j] - p[0, row]) ** 2 + (p[1, j] - p[1, row]) ** 2 + (p[2, j] - p[2, row]) ** 2
            own += m[j] / math.sqrt(r2) if r2 > 0 else 0.0
        potential -= m[row] * own
    return G * potential


@serial
def star_cluster(mass, pos, vel, Nt, dt, G, softening):
    m, p, v = mass.ravel(), np.ascontiguousarray(pos.T), np.ascontiguousarray(vel.T)
    acc, KE, PE = np.empty_like(p), np.zeros(Nt + 1), np.empty(Nt + 1)
    for d in range(3):
        v[d] -= dot(m, v[d]) / m.sum()
    for t in range(Nt + 1):
        kick = dt / 2 if t else 0.0
        if t:
            for d in range(3):
                for i in range(len(m)):
                    v[d, i] += acc[d, i] * kick
                    p[d, i] += v[d, i] * dt
        PE[t], kinetic = gravity(p, m, G, softening, acc), 0.0
        for d in range(3):
            for i in range(len(m)):
                v[d, i] += acc[d, i] * kick
                kinetic += m[i] * v[d, i] ** 2
        KE[t] = 0.5 * kinetic
    pos[:], vel[:] = p.T, v.T
    return KE, PE


@serial
def averaged_payoffs(S0, K, drift, spread, steps, paths, rng):
    S, total = np.full(paths, S0), np.zeros(paths)
    for _ in range(steps):
        z = rng.standard_normal(paths)  # The draws must come in NumPy's order, so one thread makes them.
        advance_prices(S, total, z, drift, spread)
    return np.maximum(total / steps - K, 0.0)


@threaded
def advance_prices(S, total, z, drift, spread):
    for i in prange(len(S)):
        S[i] *= math.exp(drift + spread * z[i])
        total[i] += S[i]


def asian_option(S0, K, T, r, sigma, steps, paths, seed):
    dt, rng = T / steps, np.random.default_rng(seed)
    payoff = np.exp(-r * T) * averaged_payoffs(S0, K, (r - 0.5 * sigma**2) * dt, sigma * dt**0.5, steps, paths, rng)
    price, error = payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)
    print(f"price {price:.3f} +/- {error:.3f}")
    return price, error


@serial
def gray_row(rgb, i, out):
    row = rgb[min(max(i, 0), len(rgb) - 1)].ravel()
    for j in range(len(out) - 2):
        out[j + 1] = (
            f32(0.299 / 255) * row[3 * j] + f32(0.587 / 255) * row[3 * j + 1] + f32(0.114 / 255) * row[3 * j + 2]
        )
    out[0], out[-1] = out[1], out[-2]


@serial
def structure_row(up, mid, down, work, out):
    """The three products of the gradients in one row, each summed over three columns."""
    xx, yy, xy = work[0], work[1], work[2]
    for j in range(len(mid) - 2):
        gx = up[j + 2] - up[j] + f32(2) * (mid[j + 2] - mid[j]) + down[j + 2] - down[j]
        gy = down[j] - up[j] + f32(2) * (down[j + 1] - up[j + 1]) + down[j + 2] - up[j + 2]
        xx[j + 1], yy[j + 1], xy[j + 1] = gx * gx, gy * gy, gx * gy
    for c in range(3):
        row, summed = work[c], out[c]
        row[0], row[-1] = row[1], row[-2]
        for j in range(len(summed)):
            summed[j] = row[j] + row[j + 1] + row[j + 2]


@serial
def harris_rows(rgb, k, out, lo, hi):
    rows, cols = out.shape
    gray, work, sums = np.empty((3, cols + 2), f32), np.empty((3, cols + 2), f32), np.empty((3, 3, cols), f32)
    first = max(lo - 1, 0)
    for i in (first - 1, first):
        gray_row(rgb, i, gray[i % 3])
    for i in range(first, hi + 1):
        if i < rows:
            gray_row(rgb, i + 1, gray[(i + 1) % 3])
            structure_row(gray[(i - 1) % 3], gray[i % 3], gray[(i + 1) % 3], work, sums[i % 3])
        if i > lo:
            a, b, c, target = sums[max(i - 2, 0) % 3], sums[(i - 1) % 3], sums[min(i, rows - 1) % 3], out[i - 1]
            for j in range(cols):
                xx, yy, xy = a[0, j] + b[0, j] + c[0, j], a[1, j] + b[1, j] + c[1, j], a[2, j] + b[2, j] + c[2, j]
                target[j] = (xx * yy - xy * xy - k * (xx + yy) * (xx + yy)) * f32(1 / 81)


@threaded
def harris_corners(rgb, k):
    out = np.empty(rgb.shape[:2], f32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(out))
        harris_rows(rgb, f32(k), out, lo, hi)
    return out


@finite
def convolve_and_pool(x, kernels, bias):
    """One image, as a matrix product of its patches. A row of a patch is contiguous in the image."""
    size, _, inputs, outputs = kernels.shape
    height, width, run = x.shape[0] - size + 1, x.shape[1] - size + 1, size * inputs
    rows, patches = x.reshape(len(x), -1), np.empty((height * width, size, run), f32)
    for i in range(height):
        for j in range(width):
            at, start = np.uint64(i * width + j), np.uint64(j * inputs)
            for a in range(size):
                for b in range(np.uint64(run)):
                    patches[at, a, b] = rows[i + a, start + b]
    full = np.dot(patches.reshape(height * width, -1), kernels.reshape(-1, outputs)).reshape(height, width, outputs)
    out = np.empty((height // 2, width // 2, outputs), f32)
    for i in range(height // 2):
        for j in range(width // 2):
            for c in range(outputs):
                top = max(full[2 * i, 2 * j, c], full[2 * i, 2 * j + 1, c])
                top = max(top, full[2 * i + 1, 2 * j, c], full[2 * i + 1, 2 * j + 1, c])
                out[i, j, c] = max(top + bias[c], f32(0))
    return out


@threaded
def image_features(images, conv1, bias1, conv2, bias2, out):
    for n in prange(len(images)):
        out[n] = convolve_and_pool(convolve_and_pool(images[n], conv1, bias1), conv2, bias2).ravel()


def digit_classifier(images, conv1, bias1, conv2, bias2, fc1, bias3, fc2):
    features = np.empty((len(images), len(fc1)), f32)
    image_features(images, conv1, bias1, conv2, bias2, features)
    logits = np.maximum(features @ fc1 + bias3, 0) @ fc2
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@threaded
def csr_product(indptr, indices, data, x):
    y = np.empty(len(indptr) - 1)
    for i in prange(len(y)):
        total = 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += data[entry] * x[indices[entry]]
        y[i] = total
    return y


@serial
def rna_folding(N, seq):
    table, mirror = np.zeros((N, N), np.int32), np.zeros((N, N), np.int32)  # The mirror makes columns contiguous.
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            best = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                best = max(best, np.int32(table[i + 1, j - 1] + (seq[i] + seq[j] == 3)))
            left, below = table[i, i + 1 : j], mirror[j, i + 2 : j + 1]
            for k in range(len(left)):
                best = max(best, np.int32(left[k] + below[k]))
            table[i, j] = mirror[j, i] = best
    return table


@inlined
def spread_bits(value, lo, hi):
    v = np.uint64(np.int32(min(max((value - lo) / (hi - lo) * 2.0**21, 0.0), 2.0**21 - 1)))
    v = (v | v << np.uint64(32)) & np.uint64(0x1F00000000FFFF)
    v = (v | v << np.uint64(16)) & np.uint64(0x1F0000FF0000FF)
    v = (v | v << np.uint64(8)) & np.uint64(0x100F00F00F00F00F)
    v = (v | v << np.uint64(4)) & np.uint64(0x10C30C30C30C30C3)
    return (v | v << np.uint64(2)) & np.uint64(0x1249249249249249)


@finite
def bounding_box(flat, lo, hi):
    x0 = y0 = z0 = 1e308
    x1 = y1 = z1 = -1e308
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        x0, y0, z0 = x if x < x0 else x0, y if y < y0 else y0, z if z < z0 else z0
        x1, y1, z1 = x if x > x1 else x1, y if y > y1 else y1, z if z > z1 else z1
    lo[0], lo[1], lo[2], hi[0], hi[1], hi[2] = x0, y0, z0, x1, y1, z1


@threaded
def morton_codes(points):
    flat, lows, highs = points.ravel(), np.empty((CHUNKS, 3)), np.empty((CHUNKS, 3))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(points))
        bounding_box(flat[3 * lo : 3 * hi], lows[c], highs[c])
    for c in range(1, CHUNKS):
        for d in range(3):
            lows[0, d], highs[0, d] = min(lows[0, d], lows[c, d]), max(highs[0, d], highs[c, d])
    (x0, y0, z0), (x1, y1, z1), code = lows[0], highs[0], np.empty(len(points), np.uint64)
    for i in prange(len(points)):
        at = 3 * np.int64(i)
        x, y, z = spread_bits(flat[at], x0, x1), spread_bits(flat[at + 1], y0, y1), spread_bits(flat[at + 2], z0, z1)
        code[i] = x | y << np.uint64(1) | z << np.uint64(2)
    return code
