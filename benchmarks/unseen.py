"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


@workload(lambda r, s: ((a := r.standard_normal((n := 2 * s(250, 3), n))) - a.T,))
def log_pfaffian(A):
    """Sign and logarithm of the Pfaffian of a skew-symmetric matrix, by Parlett-Reid elimination with pivoting."""
    A = A.copy()
    n = A.shape[0]
    sign, log_value = 1.0, 0.0
    for k in range(0, n - 1, 2):
        p = k + 1 + np.argmax(np.abs(A[k, k + 1 :]))
        if p != k + 1:
            A[[k + 1, p], k:] = A[[p, k + 1], k:]
            A[k:, [k + 1, p]] = A[k:, [p, k + 1]]
            sign = -sign
        pivot = A[k, k + 1]
        sign *= np.sign(pivot)
        log_value += np.log(abs(pivot))
        tau, column = A[k, k + 2 :] / pivot, A[k + 2 :, k + 1]
        A[k + 2 :, k + 2 :] += np.outer(tau, column) - np.outer(column, tau)
    return sign, log_value


def weno5(a, b, c, d, e):
    w0 = 0.1 / (1e-6 + 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2) ** 2
    w1 = 0.6 / (1e-6 + 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2) ** 2
    w2 = 0.3 / (1e-6 + 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2) ** 2
    blend = w0 * (2 * a - 7 * b + 11 * c) + w1 * (-b + 5 * c + 2 * d) + w2 * (2 * c + 5 * d - e)
    return blend / (6 * (w0 + w1 + w2))


def burgers_rate(u, dx):
    g = np.concatenate([u[-3:], u, u[:3]])
    speed = np.abs(u).max()
    right, left = 0.5 * (0.5 * g**2 + speed * g), 0.5 * (0.5 * g**2 - speed * g)
    flux = weno5(right[:-5], right[1:-4], right[2:-3], right[3:-2], right[4:-1])
    flux += weno5(left[5:], left[4:-1], left[3:-2], left[2:-3], left[1:-4])
    return -np.diff(flux) / dx


@workload(lambda r, s: (1.5 + np.sin(np.linspace(0, 80 * np.pi, n := s(12_000, 2, least=9))), 1 / n, s(40, 2)))
def burgers_weno(u, dx, steps, cfl=0.4):
    """Burgers' equation on a ring, with Lax-Friedrichs splitting, fifth-order WENO and three Runge-Kutta stages."""
    for _ in range(steps):
        dt = cfl * dx / np.abs(u).max()
        u1 = u + dt * burgers_rate(u, dx)
        u2 = 0.75 * u + 0.25 * (u1 + dt * burgers_rate(u1, dx))
        u = u / 3 + 2 / 3 * (u2 + dt * burgers_rate(u2, dx))
    return u


@workload(lambda r, s: (*r.normal(0, 8, (2, s(30, 4), s(96, 4, least=7), s(128, 4, least=9))), 2e3, 20.0, s(8, 4)))
def smagorinsky_mixing(u, v, dx, dt, steps, cs=0.2):
    """Mix the winds on each level in place, with an eddy viscosity that follows the deformation of the flow."""
    for _ in range(steps):
        tension = (u[:, 1:-1, 2:] - u[:, 1:-1, :-2] - v[:, 2:, 1:-1] + v[:, :-2, 1:-1]) / (2 * dx)
        shear = (u[:, 2:, 1:-1] - u[:, :-2, 1:-1] + v[:, 1:-1, 2:] - v[:, 1:-1, :-2]) / (2 * dx)
        viscosity = np.zeros_like(u)
        viscosity[:, 1:-1, 1:-1] = np.minimum((cs * dx) ** 2 * np.sqrt(tension**2 + shear**2), 0.125 * dx**2 / dt)
        kx = 0.5 * (viscosity[:, 1:-1, 1:] + viscosity[:, 1:-1, :-1])
        ky = 0.5 * (viscosity[:, 1:, 1:-1] + viscosity[:, :-1, 1:-1])
        for wind in (u, v):
            fx = kx * np.diff(wind[:, 1:-1, :], axis=2)
            fy = ky * np.diff(wind[:, :, 1:-1], axis=1)
            wind[:, 1:-1, 1:-1] += dt / dx**2 * (np.diff(fx, axis=2) + np.diff(fy, axis=1))
    return u, v


@workload(
    lambda r, s: (r.uniform(0, 10, (n := s(600, 2), 2)), r.uniform(-3, 3, n), r.uniform(-0.3, 0.3, (12, n)), 10.0)
)
def flocking(position, heading, noise, box, radius=1.0, speed=0.1):
    """Vicsek's model in a periodic box: each bird turns to the mean heading of those near it."""
    order = []
    for kick in noise:
        dx = np.abs(position[:, 0, None] - position[:, 0])
        dy = np.abs(position[:, 1, None] - position[:, 1])
        near = np.minimum(dx, box - dx) ** 2 + np.minimum(dy, box - dy) ** 2 < radius**2
        heading = np.arctan2(near @ np.sin(heading), near @ np.cos(heading)) + kick
        direction = np.column_stack([np.cos(heading), np.sin(heading)])
        position = (position + speed * direction) % box
        order.append(np.linalg.norm(direction.mean(axis=0)))
    return position, np.array(order)


def pulse_shape(taps, factor):
    return np.sinc((np.arange(taps) - (taps - 1) / 2) / factor) * np.hamming(taps) / factor


@workload(lambda r, s: (r.standard_normal(s(1_500_000, least=301)), 0.11, pulse_shape(64, 8), 8))
def fm_receiver(samples, carrier, taps, factor):
    """Mix down to baseband, low-pass and decimate, and read the frequency from the turn between samples."""
    baseband = samples * np.exp(-2j * np.pi * carrier * np.arange(len(samples)))
    count = (len(samples) - len(taps)) // factor + 1
    filtered = np.zeros(count, dtype=complex)
    for k, tap in enumerate(taps):
        filtered += tap * baseband[k : k + count * factor : factor]
    return np.angle(filtered[1:] * np.conj(filtered[:-1])) * (1 / (2 * np.pi * factor))


@workload(lambda r, s: (r.integers(0, 256, (s(600, 2, least=7), s(800, 2, least=9), 3), dtype=np.uint8), 0.18, 0.03))
def undistort(image, k1, k2):
    """Undo a lens's radial distortion by bilinear sampling. What falls outside the picture is black."""
    height, width = image.shape[:2]
    cy, cx, focal = (height - 1) / 2, (width - 1) / 2, 0.8 * width
    rows, cols = np.indices((height, width))
    r2 = ((cols - cx) ** 2 + (rows - cy) ** 2) / focal**2
    stretch = 1 + k1 * r2 + k2 * r2**2
    x, y = cx + (cols - cx) * stretch, cy + (rows - cy) * stretch
    x0 = np.clip(np.floor(x).astype(int), 0, width - 2)
    y0 = np.clip(np.floor(y).astype(int), 0, height - 2)
    fx, fy = (x - x0)[..., None], (y - y0)[..., None]
    top = (1 - fx) * image[y0, x0] + fx * image[y0, x0 + 1]
    bottom = (1 - fx) * image[y0 + 1, x0] + fx * image[y0 + 1, x0 + 1]
    out = ((1 - fy) * top + fy * bottom) / 255
    out[(x < 0) | (x > width - 1) | (y < 0) | (y > height - 1)] = 0
    return out


def state_space_layer(rng, batch, length, channels=256, states=16):
    x, gate = rng.standard_normal((2, batch, length, channels), dtype=np.float32)
    W_step = 0.06 * rng.standard_normal((channels, channels), dtype=np.float32)
    W_in, W_out = 0.02 * rng.standard_normal((2, channels, states), dtype=np.float32)
    return x, gate, W_step, W_in, W_out, -rng.uniform(0.5, 4, (channels, states)).astype(np.float32)


@workload(lambda r, s: state_space_layer(r, s(8, 2), s(384, 2, least=5)))
def selective_scan(x, gate, W_step, W_in, W_out, A):
    """A gated state-space layer whose step, input map and output map all depend on the input."""
    batch, length, channels = x.shape
    delta = np.log1p(np.exp(x @ W_step))
    B, C = x @ W_in, x @ W_out
    h = np.zeros((batch, channels, A.shape[1]), dtype=x.dtype)
    y = np.empty_like(x)
    for t in range(length):
        step = delta[:, t, :, None]
        h = np.exp(step * A) * h + step * x[:, t, :, None] * B[:, t, None, :]
        y[:, t] = (h * C[:, t, None, :]).sum(axis=-1)
    return (y + x) * gate / (1 + np.exp(-gate))


def ray_equations(rng, rays, cells):
    rows = [np.unique(rng.integers(0, cells, n)) for n in rng.integers(20, 120, rays)]
    indptr, indices = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    return indptr, indices, rng.random(indices.size), rng.uniform(20, 40, rays), cells, 4


@workload(lambda r, s: ray_equations(r, s(5000, least=5), s(10_000, least=31)))
def kaczmarz(indptr, indices, data, b, unknowns, sweeps, relaxation=0.7):
    """Project onto each equation of a matrix in compressed rows in turn, and keep the solution non-negative."""
    x = np.zeros(unknowns)
    row_norms = np.add.reduceat(data**2, indptr[:-1])
    for _ in range(sweeps):
        for i in range(len(b)):
            cols, values = indices[indptr[i] : indptr[i + 1]], data[indptr[i] : indptr[i + 1]]
            x[cols] += relaxation * (b[i] - values @ x[cols]) / row_norms[i] * values
        np.maximum(x, 0, out=x)
    return x


@workload(lambda r, s: (r.standard_normal(n := s(5000, 2, least=9)) + 3 * (np.arange(n) // 170 % 3), 18.0))
def change_points(series, penalty):
    """The best partition into stretches of constant mean, with a fixed penalty for each stretch."""
    n = len(series)
    sums = np.concatenate([[0], np.cumsum(series)])
    squares = np.concatenate([[0], np.cumsum(series**2)])
    best, last = np.zeros(n + 1), np.zeros(n + 1, dtype=int)
    for end in range(1, n + 1):
        lengths = end - np.arange(end)
        cost = best[:end] + squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / lengths
        last[end] = np.argmin(cost)
        best[end] = cost[last[end]] + penalty
    starts = np.zeros(n, dtype=bool)
    end = n
    while end > 0:
        end = last[end]
        starts[end] = True
    return best[n], np.flatnonzero(starts)


INNER_FILES, ALL_SQUARES = np.uint64(0x7E7E7E7E7E7E7E7E), np.uint64(0xFFFFFFFFFFFFFFFF)
DIRECTIONS = ((1, INNER_FILES), (7, INNER_FILES), (8, ALL_SQUARES), (9, INNER_FILES))


def legal_moves(own, other):
    moves = np.zeros_like(own)
    for shift, mask in DIRECTIONS:
        between = other & mask
        up, down = between & (own << shift), between & (own >> shift)
        for _ in range(5):
            up |= between & (up << shift)
            down |= between & (down >> shift)
        moves |= (up << shift) | (down >> shift)
    return moves & ~(own | other)


def random_boards(rng, count):
    taken, colour = rng.integers(0, 2**64, (2, count), dtype=np.uint64)
    return taken & colour, taken & ~colour


@workload(lambda r, s: random_boards(r, s(400_000, least=9)))
def reversi_mobility(black, white):
    """How many more moves black has than white, on boards held as two words each."""
    return np.bitwise_count(legal_moves(black, white)).astype(int) - np.bitwise_count(legal_moves(white, black))
