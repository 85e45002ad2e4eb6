"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def factor_and_observations(rng, n, count):
    return np.triu(rng.standard_normal((n, n)), 1) / n + np.eye(n), rng.standard_normal((count, n))


@workload(lambda r, s: factor_and_observations(r, s(400, 3), s(40, 3)))
def cholesky_update(R, observations, forgetting=0.99):
    """Fold observations into the upper Cholesky factor of a fading scatter matrix, by Givens rotations."""
    R = R.copy()
    n = R.shape[0]
    for row in observations:
        x = row.copy()
        R *= np.sqrt(forgetting)
        for k in range(n):
            r = np.hypot(R[k, k], x[k])
            c, s = R[k, k] / r, x[k] / r
            R[k, k] = r
            rotated = c * R[k, k + 1 :] + s * x[k + 1 :]
            x[k + 1 :] = c * x[k + 1 :] - s * R[k, k + 1 :]
            R[k, k + 1 :] = rotated
    return R, 2 * np.sum(np.log(np.diag(R)))


@workload(lambda r, s: (r.uniform(0.4, 0.6, (s(256, 3, least=7), s(256, 3, least=9))), 1.0, 0.02, s(60, 3)))
def cahn_hilliard(c, dx, dt, steps, kappa=0.5, barrier=1.0):
    """Spinodal decomposition of a periodic binary alloy, with a mobility that vanishes in the pure phases."""
    for _ in range(steps):
        laplacian = (np.roll(c, 1, 0) + np.roll(c, -1, 0) + np.roll(c, 1, 1) + np.roll(c, -1, 1) - 4 * c) / dx**2
        mu = 2 * barrier * c * (1 - c) * (1 - 2 * c) - kappa * laplacian
        rate = np.zeros_like(c)
        for axis in (0, 1):
            face = 0.5 * (c + np.roll(c, -1, axis))
            flux = face * (1 - face) * (np.roll(mu, -1, axis) - mu) / dx
            rate += (flux - np.roll(flux, 1, axis)) / dx
        c = c + dt * rate
    return c


def model_atmosphere(rng, nz, ny, nx):
    theta = np.linspace(380, 290, nz)[:, None, None] + rng.standard_normal((nz, ny, nx))
    u, v = rng.normal(10, 3, (nz, ny, nx + 1)), rng.normal(0, 3, (nz, ny + 1, nx))
    return theta, rng.normal(1e5, 200, (ny, nx)), u, v, np.diff(np.linspace(0, 1, nz + 1) ** 0.8)


@workload(lambda r, s: (*model_atmosphere(r, s(32, 4), s(90, 4, least=7), s(120, 4, least=9)), 5e4, 30.0, s(10, 4)))
def sigma_transport(theta, ps, u, v, dsigma, dx, dt, steps):
    """Surface pressure and potential temperature on a C grid in sigma levels. Continuity gives the vertical flow."""
    thickness = dsigma[:, None, None]
    for _ in range(steps):
        p = np.pad(ps, 1, mode="edge")
        t = np.pad(theta, 1, mode="edge")
        U = u * 0.5 * (p[1:-1, 1:] + p[1:-1, :-1])
        V = v * 0.5 * (p[1:, 1:-1] + p[:-1, 1:-1])
        convergence = -(np.diff(U, axis=2) + np.diff(V, axis=1)) / dx
        ps_tendency = np.sum(convergence * thickness, axis=0)
        W = np.zeros((len(dsigma) + 1, *ps.shape))
        W[1:-1] = np.cumsum((convergence - ps_tendency) * thickness, axis=0)[:-1]
        Fx = U * 0.5 * (t[1:-1, 1:-1, 1:] + t[1:-1, 1:-1, :-1])
        Fy = V * 0.5 * (t[1:-1, 1:, 1:-1] + t[1:-1, :-1, 1:-1])
        Fz = W * 0.5 * (t[1:, 1:-1, 1:-1] + t[:-1, 1:-1, 1:-1])
        heating = -(np.diff(Fx, axis=2) + np.diff(Fy, axis=1)) / dx - np.diff(Fz, axis=0) / thickness
        ps_new = ps + dt * ps_tendency
        theta = (ps * theta + dt * heating) / ps_new
        ps = ps_new
    return theta, ps


def rotne_prager_velocity(pos, force, a):
    d = pos[:, None, :] - pos[None, :, :]
    r = np.linalg.norm(d, axis=-1)
    np.fill_diagonal(r, 1e-12)
    apart = r > 2 * a
    isotropic = np.where(apart, 0.75 * a / r + 0.5 * (a / r) ** 3, 1 - 9 * r / (32 * a))
    radial = np.where(apart, 0.75 * a / r - 1.5 * (a / r) ** 3, 3 * r / (32 * a))
    along = np.einsum("ijk,jk->ij", d, force) / r**2
    return isotropic @ force + np.einsum("ij,ijk->ik", radial * along, d)


@workload(lambda r, s: (r.normal(0, 12, (n := s(500, 2), 3)), r.normal((0, 0, -1), 0.1, (n, 3)), 1.0, 0.05, 6))
def settling_spheres(pos, force, radius, dt, steps, viscosity=0.05):
    """A cloud of spheres sinks through a viscous fluid. Each drags the others, by the Rotne-Prager mobility."""
    mobility = 1 / (6 * np.pi * viscosity * radius)
    previous = None
    for _ in range(steps):
        velocity = mobility * rotne_prager_velocity(pos, force, radius)
        pos = pos + dt * (velocity if previous is None else 1.5 * velocity - 0.5 * previous)
        previous = velocity
    return pos, velocity.mean(axis=0)


def sung_vowel(rng, samples, rate):
    phase = 2 * np.pi * np.cumsum(180 + 60 * np.sin(np.arange(samples) * 3 / rate)) / rate
    return np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.1 * rng.standard_normal(samples), rate


@workload(lambda r, s: sung_vowel(r, s(128_000, least=1501), 16_000))
def yin_pitch(audio, rate, window=512, hop=256, max_lag=320, threshold=0.15):
    """The pitch of each frame, from the first dip of its normalised difference function. Zero if there is none."""
    starts = np.arange(0, len(audio) - window - max_lag, hop)
    frames = audio[starts[:, None] + np.arange(window + max_lag)]
    difference = np.zeros((len(frames), max_lag))
    for lag in range(1, max_lag):
        difference[:, lag] = np.sum((frames[:, :window] - frames[:, lag : lag + window]) ** 2, axis=1)
    d = np.ones_like(difference)
    d[:, 1:] = difference[:, 1:] * np.arange(1, max_lag) / np.cumsum(difference[:, 1:], axis=1)
    dips = (d[:, 1:-1] < threshold) & (d[:, 1:-1] < d[:, :-2]) & (d[:, 1:-1] <= d[:, 2:])
    period = dips.argmax(axis=1) + 1
    rows = np.arange(len(frames))
    before, at, after = d[rows, period - 1], d[rows, period], d[rows, period + 1]
    refined = period + 0.5 * (before - after) / (before - 2 * at + after)
    return np.where(dips.any(axis=1), rate / refined, 0.0)


@workload(lambda r, s: (r.integers(0, 256, (s(900, 2, least=25), s(1200, 2, least=33)), dtype=np.uint8),))
def oriented_gradients(image, cell=8, bins=9):
    """Histograms of gradient direction in square cells, normalised over blocks of two by two cells."""
    ny, nx = image.shape[0] // cell, image.shape[1] // cell
    gy, gx = np.gradient(np.sqrt(image[: ny * cell, : nx * cell] / 255))
    magnitude = np.sqrt(gx**2 + gy**2)
    position = (np.arctan2(gy, gx) % np.pi) * bins / np.pi
    lower = np.floor(position).astype(int)
    share = position - lower
    first = (np.arange(ny * cell)[:, None] // cell * nx + np.arange(nx * cell) // cell) * bins
    votes = np.bincount((first + lower % bins).ravel(), (magnitude * (1 - share)).ravel(), ny * nx * bins)
    votes += np.bincount((first + (lower + 1) % bins).ravel(), (magnitude * share).ravel(), ny * nx * bins)
    h = votes.reshape(ny, nx, bins)
    blocks = np.concatenate([h[:-1, :-1], h[:-1, 1:], h[1:, :-1], h[1:, 1:]], axis=-1)
    blocks = np.minimum(blocks / np.sqrt(np.sum(blocks**2, axis=-1, keepdims=True) + 1e-6), 0.2)
    return blocks / np.sqrt(np.sum(blocks**2, axis=-1, keepdims=True) + 1e-6)


def sampled_graph(rng, nodes, degree=16, features=64, heads=4, width=32):
    x = rng.standard_normal((nodes, features), dtype=np.float32)
    W = 0.125 * rng.standard_normal((features, heads * width), dtype=np.float32)
    a_self, a_other = 0.2 * rng.standard_normal((2, heads, width), dtype=np.float32)
    return x, rng.integers(0, nodes, (nodes, degree)), W, a_self, a_other


@workload(lambda r, s: sampled_graph(r, s(10_000, least=9)))
def graph_attention(x, neighbours, W, a_self, a_other, slope=0.2):
    """A graph attention layer with several heads, over a fixed number of sampled neighbours for each node."""
    h = (x @ W).reshape(len(x), *a_self.shape)
    scores = (h * a_self).sum(axis=-1)[:, None, :] + (h * a_other).sum(axis=-1)[neighbours]
    scores = np.where(scores > 0, scores, slope * scores)
    attention = np.exp(scores - scores.max(axis=1, keepdims=True))
    attention /= attention.sum(axis=1, keepdims=True)
    out = (attention[..., None] * h[neighbours]).sum(axis=1).reshape(len(x), -1)
    return np.where(out > 0, out, np.exp(out) - 1)


def disordered_network(rng, sites, probes=8):
    """A symmetric matrix in compressed rows with a full diagonal, scaled so that its spectrum is inside (-1, 1)."""
    a, own = rng.integers(0, sites, 4 * sites), np.arange(sites)
    b, hopping = (a + rng.integers(1, 200, a.size)) % sites, rng.uniform(0.5, 1, a.size)
    row, col = np.concatenate([own, a, b]), np.concatenate([own, b, a])
    value = np.concatenate([rng.uniform(-1, 1, sites), hopping, hopping])
    value /= 1.01 * np.bincount(row, np.abs(value)).max()
    order = np.lexsort((col, row))
    indptr = np.searchsorted(row[order], np.arange(sites + 1))
    return indptr, col[order], value[order], rng.choice([-1.0, 1.0], (sites, probes))


@workload(lambda r, s: (*disordered_network(r, s(6000, least=19)), 32))
def chebyshev_moments(indptr, indices, data, probes, count):
    """The damped moments of a sparse Hamiltonian's density of states, by the kernel polynomial method."""

    def hamiltonian(v):
        return np.add.reduceat(data[:, None] * v[indices], indptr[:-1], axis=0)

    moments = np.empty(count)
    before, now = probes, hamiltonian(probes)
    moments[0], moments[1] = np.mean(probes * before), np.mean(probes * now)
    for m in range(2, count):
        before, now = now, 2 * hamiltonian(now) - before
        moments[m] = np.mean(probes * now)
    angle = np.pi * np.arange(count) / (count + 1)
    jackson = (count + 1 - np.arange(count)) * np.cos(angle) + np.sin(angle) / np.tan(np.pi / (count + 1))
    return moments * jackson / (count + 1)


@workload(lambda r, s: (r.uniform(1, 100, (n := s(8192, least=9).bit_length(), n)),))
def shortest_tour(distance):
    """The travelling salesman's best tour, by Held and Karp's recurrence over subsets. It starts at the last city."""
    n = len(distance) - 1
    cities = np.arange(n)
    cost = np.full((1 << n, n), np.inf)
    parent = np.zeros((1 << n, n), dtype=int)
    cost[1 << cities, cities] = distance[n, :n]
    for visited in range(1, 1 << n):
        free = cities[(visited >> cities) & 1 == 0]
        options = cost[visited, :, None] + distance[:n, free]
        cost[visited | (1 << free), free] = options.min(axis=0)
        parent[visited | (1 << free), free] = options.argmin(axis=0)
    closed = cost[-1] + distance[:n, n]
    tour = np.full(n + 1, n)
    visited, city = (1 << n) - 1, closed.argmin()
    for stop in range(n, 0, -1):
        tour[stop] = city
        visited, city = visited ^ (1 << city), parent[visited, city]
    return closed.min(), tour


def scramble(h):
    h = (h ^ (h >> 33)) * np.uint64(0xFF51AFD7ED558CCD)
    h = (h ^ (h >> 33)) * np.uint64(0xC4CEB9FE1A85EC53)
    return h ^ (h >> 33)


def leading_zeros(v):
    for shift in (1, 2, 4, 8, 16, 32):
        v = v | (v >> shift)
    return np.bitwise_count(~v)


@workload(lambda r, s: (r.integers(0, n := s(3_000_000, least=9), n, dtype=np.uint64),))
def hyperloglog(keys, precision=12):
    """Estimate the number of distinct keys from the longest run of leading zeros among the hashes in each bucket."""
    m = 1 << precision
    hashes = scramble(keys)
    bucket = (hashes >> (64 - precision)).astype(np.intp)
    rank = leading_zeros((hashes << precision) | (1 << (precision - 1))) + 1
    registers = np.zeros(m, dtype=np.uint8)
    np.maximum.at(registers, bucket, rank)
    estimate = 0.7213 / (1 + 1.079 / m) * m**2 / np.sum(0.5**registers)
    empty = np.count_nonzero(registers == 0)
    if estimate < 2.5 * m and empty > 0:
        estimate = m * np.log(m / empty)
    return estimate, registers
