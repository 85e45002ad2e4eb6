"""Ports of the programs in `benchmarks.workloads.stencils`."""

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, inlined, serial, threaded


@serial
def diffuse(z, i, rate, out):
    up, mid, down = z[i - 1], z[i], z[(i + 1) % len(z)]
    for j in range(len(mid) - 2):
        out[j + 1] = mid[j + 1] + rate * (up[j + 1] + down[j + 1] + mid[j] + mid[j + 2] - 4 * mid[j + 1])
    for j in (-1, 0):
        out[j] = mid[j] + rate * (up[j] + down[j] + mid[j - 1] + mid[j + 1] - 4 * mid[j])


@threaded
def gray_scott_step(u, v, new_u, new_v, feed, kill):
    for i in prange(len(u)):
        a, b, new_a, new_b = u[i], v[i], new_u[i], new_v[i]
        diffuse(u, np.int64(i), 0.16, new_a)  # One loop over both fields does not vectorise.
        diffuse(v, np.int64(i), 0.08, new_b)
        for j in range(len(a)):
            p, q = a[j], b[j]
            new_a[j] += feed * (1 - p) - p * q * q
            new_b[j] += p * q * q - (feed + kill) * q


@serial
def gray_scott(u, v, feed, kill, steps):
    a, b, new_a, new_b = u, v, np.empty_like(u), np.empty_like(v)
    for _ in range(steps):
        gray_scott_step(a, b, new_a, new_b, feed, kill)
        a, b, new_a, new_b = new_a, new_b, a, b
    if steps % 2:
        u[:], v[:] = a, b
    return u, v


@threaded
def wave_step(before, now, after, speed2):
    for i in prange(now.shape[0] - 2):
        up, mid, down, old, new, c2 = now[i], now[i + 1], now[i + 2], before[i + 1], after[i + 1], speed2[i + 1]
        for j in range(len(mid) - 2):
            curvature = down[j + 1] + up[j + 1] + mid[j + 2] + mid[j] - 4 * mid[j + 1]
            new[j + 1] = 2 * mid[j + 1] - old[j + 1] + c2[j + 1] * curvature


@serial
def wave_2d(start, speed2, steps):
    before, now, after = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        wave_step(before, now, after, speed2)
        before, now, after = now, after, before
    return now


@threaded
def life_step(now, after):
    for i in prange(now.shape[0] - 2):
        a, b, c, new = now[i], now[i + 1], now[i + 2], after[i + 1]
        for j in range(len(b) - 2):
            around = np.uint8(a[j] + a[j + 1] + a[j + 2] + b[j] + b[j + 2] + c[j] + c[j + 1] + c[j + 2])
            new[j + 1] = (around == 3) | ((b[j + 1] == 1) & (around == 2))


def game_of_life(board, generations):
    now = np.pad(board, 1)  # Numba has no np.pad.
    after = np.zeros_like(now)
    for _ in range(generations):
        life_step(now, after)
        now, after = after, now
    return now[1:-1, 1:-1].copy()


LATTICE = np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])
LATTICE_WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


@inlined
def collide(value, rho, ux, uy, cx, cy, weight, omega):
    along = 3 * (cx * ux + cy * uy)
    return value + omega * (rho * weight * (1 + along + 0.5 * along * along - 1.5 * (ux * ux + uy * uy)) - value)


@threaded
def lattice_step(f, new, omega):
    _, nx, ny = f.shape
    for c in prange(CHUNKS):
        rho, ux, uy, hit = np.empty(ny), np.empty(ny), np.empty(ny), np.empty(ny)
        lo, hi = chunk(c, nx)
        for x in range(lo, hi):
            for y in range(ny):
                f1, f2, f3, f4 = f[1, x, y], f[2, x, y], f[3, x, y], f[4, x, y]
                f5, f6, f7, f8 = f[5, x, y], f[6, x, y], f[7, x, y], f[8, x, y]
                mass = f[0, x, y] + f1 + f2 + f3 + f4 + f5 + f6 + f7 + f8
                rho[y], ux[y], uy[y] = mass, (f1 + f5 + f8 - f3 - f6 - f7) / mass, (f2 + f5 + f6 - f4 - f7 - f8) / mass
            for i in range(9):
                cx, cy, weight = LATTICE[i, 0], LATTICE[i, 1], LATTICE_WEIGHTS[i]
                for y in range(ny):
                    hit[y] = collide(f[i, x, y], rho[y], ux[y], uy[y], cx, cy, weight, omega)
                target, shift = new[i, (x + cx) % nx], cy % ny
                for y in range(ny - shift):
                    target[np.uint64(y + shift)] = hit[y]
                for y in range(shift):
                    target[y] = hit[np.uint64(ny - shift + y)]


def lattice_boltzmann(f, omega, steps):
    now, after = f, np.empty_like(f)
    for _ in range(steps):
        lattice_step(now, after, omega)
        now, after = after, now
    if now is not f:
        f[:] = now
    return f.sum(axis=0)


@njit(error_model="numpy", parallel=True)
def julia_masks(z, c, limit):
    rows, cols = z.shape
    counts = np.zeros((rows, cols), np.int32)
    for i in prange(rows):
        re, im = z[i].real.copy(), z[i].imag.copy()
        for _ in range(limit):
            for j in range(cols):  # Pixels innermost, so that the loop vectorises.
                a, b = re[j], im[j]
                if a * a + b * b <= 4:
                    re[j], im[j] = a * a - b * b + c.real, 2 * a * b + c.imag
                    counts[i, j] += 1
    return counts
