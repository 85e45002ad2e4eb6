"""Time stepping on grids: loops must stay loops, and updates must happen in place."""

import numpy as np

from .registry import workload

LATTICE = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
LATTICE_WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


def periodic_laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@workload(lambda r, s: (r.uniform(0.8, 1, (n := s(256, 3), n)), r.uniform(0, 0.3, (n, n)), 0.035, 0.06, s(150, 3)))
def gray_scott(u, v, feed, kill, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * periodic_laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * periodic_laplacian(v) + reaction - (feed + kill) * v
    return u, v


@workload(lambda r, s: (r.random((n := s(400, 3), n)), r.uniform(0.1, 0.4, (n, n)), s(120, 3)))
def wave_2d(start, speed2, steps):
    before, now, after = start.copy(), start.copy(), np.zeros_like(start)
    for _ in range(steps):
        inner = now[1:-1, 1:-1]
        curvature = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * inner
        after[1:-1, 1:-1] = 2 * inner - before[1:-1, 1:-1] + speed2[1:-1, 1:-1] * curvature
        before, now, after = now, after, before
    return now


@workload(lambda r, s: (r.integers(0, 2, (s(1024, 3), s(1024, 3)), dtype=np.uint8), s(40, 3)))
def game_of_life(board, generations):
    for _ in range(generations):
        padded = np.pad(board, 1)
        rows, cols = board.shape
        around = sum(padded[i : i + rows, j : j + cols] for i in range(3) for j in range(3)) - board
        board = ((around == 3) | ((board == 1) & (around == 2))).astype(np.uint8)
    return board


@workload(
    lambda r, s: (LATTICE_WEIGHTS[:, None, None] * r.uniform(0.95, 1.05, (9, s(128, 3), s(256, 3))), 1.2, s(40, 3))
)
def lattice_boltzmann(f, omega, steps):
    for _ in range(steps):
        rho = f.sum(axis=0)
        ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / rho
        uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / rho
        for i, (cx, cy) in enumerate(LATTICE):
            along = 3 * (cx * ux + cy * uy)
            settled = rho * LATTICE_WEIGHTS[i] * (1 + along + 0.5 * along**2 - 1.5 * (ux**2 + uy**2))
            f[i] = np.roll(f[i] + omega * (settled - f[i]), (cx, cy), axis=(0, 1))
    return f.sum(axis=0)


@workload(
    lambda r, s: (np.linspace(-1.5, 1.5, s(500, 2)) + 1j * np.linspace(-1, 1, s(400, 2))[:, None], -0.4 + 0.3j, 40)
)
def julia_masks(z, c, limit):
    z = z.copy()
    counts = np.zeros(z.shape, dtype=np.int32)
    for _ in range(limit):
        alive = np.abs(z) <= 2
        z[alive] = z[alive] * z[alive] + c
        counts += alive
    return counts
