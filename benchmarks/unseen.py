"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def markov_chain(rng, n):
    energy = rng.normal(0, 2, n)
    rates = rng.uniform(0.1, 1, (n, n)) * np.exp(np.minimum(energy[:, None] - energy, 0))
    return rates / rates.sum(axis=1, keepdims=True)


@workload(lambda r, s: (markov_chain(r, s(600, 3, least=7)),))
def stationary_distribution(P):
    """The equilibrium of a Markov chain, by Grassmann, Taksar and Heyman's elimination, which never subtracts."""
    A = P.copy()
    n = len(A)
    for k in range(n - 1, 0, -1):
        A[:k, k] /= np.sum(A[k, :k])
        A[:k, :k] += np.outer(A[:k, k], A[k, :k])
    pi = np.zeros(n)
    pi[0] = 1
    for k in range(1, n):
        pi[k] = np.dot(pi[:k], A[:k, k])
    return pi / pi.sum()


def irrigated_loam(rng, nz, nx):
    z, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : nx * 1j]
    saturation = 0.45 + 0.1 * z + 0.3 * np.exp(-8 * x**2 - 20 * z**2)
    return saturation, 0.25 * rng.lognormal(0, 0.2, (nz, nx)), 0.02 * np.exp(-8 * x[0] ** 2)


def van_genuchten(S, Ks, alpha, n):
    """The pressure head and the conductivity at an effective saturation."""
    m = 1 - 1 / n
    head = -((S ** (-1 / m) - 1) ** (1 / n)) / alpha
    return head, Ks * np.sqrt(S) * (1 - (1 - S ** (1 / m)) ** m) ** 2


@workload(lambda r, s: (*irrigated_loam(r, s(120, 3, least=7), s(200, 3, least=9)), 0.02, 5e-4, s(240, 3)))
def soil_infiltration(S, Ks, rain, dx, dt, steps, alpha=3.6, n=1.56, porosity=0.35):
    """Richards' equation in a vertical section that drains freely. Also returns the water that left at the bottom."""
    S = S.copy()
    nz, nx = S.shape
    qx, qz = np.zeros((nz, nx + 1)), np.zeros((nz + 1, nx))
    drained = 0.0
    for _ in range(steps):
        head, K = van_genuchten(S, Ks, alpha, n)
        qx[:, 1:-1] = -0.5 * (K[:, 1:] + K[:, :-1]) * np.diff(head, axis=1) / dx
        qz[1:-1] = -0.5 * (K[1:] + K[:-1]) * (np.diff(head, axis=0) / dx - 1)
        qz[0], qz[-1] = rain, K[-1]
        S -= dt / (porosity * dx) * (np.diff(qx, axis=1) + np.diff(qz, axis=0))
        drained += dt * dx * qz[-1].sum()
    return S, drained


def meandering_jet(rng, levels, ny, nx):
    y, x = 2 * np.pi * np.indices((ny, nx)) / np.array([ny, nx])[:, None, None]
    height = np.linspace(0.1, 1, levels)[:, None, None]
    ozone = height * (2 + np.tanh(4 * np.sin(y + 0.5 * np.sin(3 * x)))) + rng.uniform(0, 0.02, (levels, ny, nx))
    return ozone, 11 + 60 * height * np.cos(y - 0.4 * np.sin(2 * x)) ** 2, 1 + 25 * height * np.cos(2 * x + height)


def interpolate_linear(f, y, x):
    _, ny, nx = f.shape
    k = np.arange(len(f))[:, None, None]
    j, i = np.floor(y).astype(int), np.floor(x).astype(int)
    b, a = y - j, x - i
    south = (1 - a) * f[k, j % ny, i % nx] + a * f[k, j % ny, (i + 1) % nx]
    north = (1 - a) * f[k, (j + 1) % ny, i % nx] + a * f[k, (j + 1) % ny, (i + 1) % nx]
    return (1 - b) * south + b * north


def cubic_weights(a):
    return (
        -a * (a - 1) * (a - 2) / 6,
        (a + 1) * (a - 1) * (a - 2) / 2,
        -(a + 1) * a * (a - 2) / 2,
        (a + 1) * a * (a - 1) / 6,
    )


@workload(lambda r, s: (*meandering_jet(r, s(12, 3), s(64, 3, least=7), s(96, 3, least=9)), 1e5, 3600.0, 6))
def semi_lagrangian(q, u, v, dx, dt, steps):
    """Carry a tracer in steady periodic winds, by cubic interpolation at departure points with no new extremes."""
    levels, ny, nx = q.shape
    k, rows, columns = np.ogrid[:levels, :ny, :nx]
    sx, sy = u * dt / dx, v * dt / dx
    for _ in range(2):
        y, x = rows - sy / 2, columns - sx / 2
        sx, sy = interpolate_linear(u, y, x) * dt / dx, interpolate_linear(v, y, x) * dt / dx
    y, x = rows - sy, columns - sx
    j, i = np.floor(y).astype(int), np.floor(x).astype(int)
    wy, wx = cubic_weights(y - j), cubic_weights(x - i)
    for _ in range(steps):
        new, corners = np.zeros_like(q), []
        for b in range(4):
            for a in range(4):
                value = q[k, (j + b - 1) % ny, (i + a - 1) % nx]
                new += wy[b] * wx[a] * value
                if a in (1, 2) and b in (1, 2):
                    corners.append(value)
        q = np.clip(new, np.min(corners, axis=0), np.max(corners, axis=0))
    return q


def ferrofluid(rng, n):
    side = int(np.ceil(n ** (1 / 3)))
    sites = 1.5 * np.indices((side, side, side)).reshape(3, -1).T[:n]
    moments = rng.standard_normal((n, 3))
    return sites + rng.uniform(-0.15, 0.15, (n, 3)), moments / np.linalg.norm(moments, axis=1, keepdims=True)


@workload(lambda r, s: (*ferrofluid(r, s(350, 3, least=9)), np.array([0.0, 0.0, 2.0]), 2e-3, s(10, 3)))
def magnetic_colloids(x, m, applied, dt, steps, stiffness=12.0):
    """Soft spheres with permanent dipoles drift and turn in a viscous liquid, in one another's fields."""
    for _ in range(steps):
        separation = x[:, None, :] - x[None, :, :]
        r = np.linalg.norm(separation, axis=-1)
        np.fill_diagonal(r, np.inf)
        e = separation / r[..., None]
        own, other = np.einsum("ik,ijk->ij", m, e), np.einsum("jk,ijk->ij", m, e)
        field = applied + np.sum((3 * other[..., None] * e - m) / r[..., None] ** 3, axis=1)
        strength = 3 / r**4
        radial = strength * (m @ m.T - 5 * own * other) + stiffness / r**13
        force = np.einsum("ij,ijk->ik", radial, e) + (strength * own) @ m
        force += np.sum(strength * other, axis=1, keepdims=True) * m
        x = x + dt * force
        m = m + 3 * dt * np.cross(np.cross(m, field), m)
        m /= np.linalg.norm(m, axis=1, keepdims=True)
    return x, m


def variable_star(rng, n):
    t, error = np.sort(rng.uniform(0, 200, n)), rng.uniform(0.02, 0.1, n)
    phase = 2 * np.pi * t / 0.5673
    return t, 15 + 0.4 * np.sin(phase) + 0.15 * np.sin(2 * phase + 1) + rng.normal(0, error), error


@workload(lambda r, s: (*variable_star(r, s(400, 2, least=15)), np.linspace(0.05, 4, s(4000, 2, least=21))))
def lomb_scargle(t, magnitude, error, frequencies):
    """The weighted periodogram of unevenly spaced observations, and the period at its highest peak."""
    w = error**-2 / np.sum(error**-2)
    y = magnitude - np.dot(w, magnitude)
    omega = 2 * np.pi * frequencies[:, None]
    tau = np.arctan2(np.sin(2 * omega * t) @ w, np.cos(2 * omega * t) @ w)[:, None] / (2 * omega)
    phase = omega * (t - tau)
    c, s = np.cos(phase), np.sin(phase)
    power = ((c @ (w * y)) ** 2 / (c**2 @ w) + (s @ (w * y)) ** 2 / (s**2 @ w)) / np.dot(w, y**2)
    return power, 1 / frequencies[np.argmax(power)]


def drifting_texture(rng, height, width):
    def frame(y, x):
        texture = np.sin(x / 4) * np.cos(y / 5) + 0.6 * np.sin((x - 2 * y) / 11)
        return (128 + 70 * texture + rng.normal(0, 1, texture.shape)).clip(0, 255).astype(np.uint8)

    y, x = np.indices((height, width))
    return frame(y, x), frame(y - 0.5 - 0.2 * np.sin(x / 60), x - 0.7 - 0.3 * np.cos(y / 45))


def neighbour_mean(f):
    p = np.pad(f, 1, mode="edge")
    sides = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    corners = p[:-2, :-2] + p[:-2, 2:] + p[2:, :-2] + p[2:, 2:]
    return sides / 6 + corners / 12


@workload(lambda r, s: (*drifting_texture(r, s(360, 3, least=9), s(480, 3, least=11)), 15.0, s(60, 3)))
def optical_flow(first, second, alpha, iterations):
    """Horn and Schunck's smooth field of motion between two frames."""
    first, second = first.astype(np.float32), second.astype(np.float32)
    Iy, Ix = np.gradient(0.5 * (first + second))
    It = second - first
    u, v = np.zeros_like(first), np.zeros_like(first)
    for _ in range(iterations):
        u_mean, v_mean = neighbour_mean(u), neighbour_mean(v)
        misfit = (Ix * u_mean + Iy * v_mean + It) / (alpha**2 + Ix**2 + Iy**2)
        u, v = u_mean - Ix * misfit, v_mean - Iy * misfit
    return np.stack([u, v], axis=-1)


def window_layer(rng, across, batch=6, channels=96, heads=3, size=7):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    x = normal(batch, across * size, across * size, channels)
    projections = normal(channels, 3 * channels) / channels**0.5, normal(channels, channels) / channels**0.5
    return x, 1 + 0.1 * normal(channels), *projections, 0.5 * normal((2 * size - 1) ** 2, heads)


def partition(x, size):
    batch, height, width, channels = x.shape
    tiles = x.reshape(batch, height // size, size, width // size, size, channels)
    return tiles.swapaxes(2, 3).reshape(batch, -1, size * size, channels)


def position_bias(table, size):
    row, column = np.divmod(np.arange(size * size), size)
    offsets = (row[:, None] - row + size - 1) * (2 * size - 1) + column[:, None] - column + size - 1
    return table[offsets].transpose(2, 0, 1)


@workload(lambda r, s: window_layer(r, s(8, 2, least=1)))
def window_attention(x, gain, w_qkv, w_out, bias_table, size=7, shift=3):
    """A residual block of attention within shifted windows. Pixels that wrap round do not see their new neighbours."""
    batch, height, width, channels = x.shape
    heads = bias_table.shape[1]
    h = gain * (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    windows = partition(np.roll(h, (-shift, -shift), axis=(1, 2)), size)
    q, k, v = (windows @ w_qkv).reshape(batch, -1, size * size, 3, heads, channels // heads).transpose(3, 0, 1, 4, 2, 5)
    region = np.zeros((1, height, width, 1), dtype=int)
    region[:, -shift:] += 1
    region[:, :, -shift:] += 2
    region = partition(region, size)[:, :, None]
    scores = q @ k.swapaxes(-1, -2) * (channels // heads) ** -0.5 + position_bias(bias_table, size)
    scores = np.where(region == region.swapaxes(-1, -2), scores, -100.0)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    out = (weights @ v).swapaxes(2, 3).reshape(windows.shape) @ w_out
    out = out.reshape(batch, height // size, width // size, size, size, channels).swapaxes(2, 3).reshape(x.shape)
    return x + np.roll(out, (shift, shift), axis=(1, 2))


def play_counts(rng, users, items, rank=16):
    """A sparse matrix in compressed rows, its transpose likewise, and a first guess at the items' factors."""
    popular = (items * rng.random(30 * users) ** 2).astype(int)
    user, item = np.divmod(np.unique(rng.integers(0, users, len(popular)) * items + popular), items)
    plays = rng.geometric(0.3, len(user)).astype(float)
    order = np.argsort(item, kind="stable")
    by_user = np.searchsorted(user, np.arange(users + 1)), item, plays
    by_item = np.searchsorted(item[order], np.arange(items + 1)), user[order], plays[order]
    return *by_user, *by_item, rng.normal(0, 0.1, (items, rank))


def fit_factors(indptr, indices, plays, Y, alpha, ridge):
    rank = Y.shape[1]
    gram = Y.T @ Y + ridge * np.eye(rank)
    X = np.zeros((len(indptr) - 1, rank))
    for row in range(len(X)):
        entries = slice(indptr[row], indptr[row + 1])
        seen, confidence = Y[indices[entries]], 1 + alpha * np.log1p(plays[entries])
        X[row] = np.linalg.solve(gram + (seen.T * (confidence - 1)) @ seen, confidence @ seen)
    return X


@workload(lambda r, s: (*play_counts(r, s(1500, least=25), s(700, least=21)), 3))
def implicit_feedback(user_ptr, items, user_plays, item_ptr, users, item_plays, Y, sweeps, alpha=4.0, ridge=1.0):
    """Factor a sparse matrix of preferences by alternating least squares, with more trust in larger counts."""
    for _ in range(sweeps):
        X = fit_factors(user_ptr, items, user_plays, Y, alpha, ridge)
        Y = fit_factors(item_ptr, users, item_plays, X, alpha, ridge)
    return X, Y


def pileup(rng, count, length=100, span=250):
    haplotype = rng.integers(0, 4, span, dtype=np.uint8)
    reads = haplotype[rng.integers(0, span - length, (count, 1)) + np.arange(length)]
    quality = rng.integers(10, 41, reads.shape, dtype=np.uint8)
    reads[rng.random(reads.shape) < 0.02] ^= 1
    return reads, quality, haplotype


@workload(lambda r, s: pileup(r, s(256)))
def read_likelihoods(reads, quality, haplotype, gap_open=1e-4, gap_extend=0.1):
    """The log likelihood of each read over all its alignments, by a pair hidden Markov model along antidiagonals."""
    count, m = reads.shape
    n = len(haplotype)
    error = 10 ** (quality / -10)
    before, last = np.zeros((2, 3, count, m + 1))
    before[2, :, 0] = last[2, :, 0] = 1 / n  # A read may start anywhere.
    total = np.zeros(count)
    for d in range(2, m + n + 1):
        lo, hi = max(1, d - n), min(m, d - 1) + 1
        here, above = slice(lo, hi), slice(lo - 1, hi - 1)
        same = reads[:, above] == haplotype[d - hi : d - lo][::-1]
        prior = np.where(same, 1 - error[:, above], error[:, above] / 3)
        current = np.zeros_like(last)
        match, insertion, deletion = current
        closed = (1 - gap_extend) * (before[1, :, above] + before[2, :, above])
        match[:, here] = prior * ((1 - 2 * gap_open) * before[0, :, above] + closed)
        insertion[:, here] = gap_open * last[0, :, above] + gap_extend * last[1, :, above]
        deletion[:, here] = gap_open * last[0, :, here] + gap_extend * last[2, :, here]
        deletion[:, 0] = 1 / n
        total += match[:, m] + insertion[:, m]
        before, last = last, current
    return np.log10(total)


def direction_numbers(rng, polynomials=(3, 7, 11, 13, 19, 25, 37, 41, 47, 55, 59, 61, 67, 91, 97)):
    """Sobol's recurrence for each primitive polynomial, from random odd starts, and a seed for each dimension."""
    table = [[1] * 32]
    for polynomial in polynomials:
        degree = polynomial.bit_length() - 1
        m = [2 * int(rng.integers(2**i)) + 1 for i in range(degree)]
        while len(m) < 32:
            new = m[-degree]
            for lag in range(1, degree + 1):
                new ^= (polynomial >> (degree - lag) & 1) * m[-lag] << lag
            m.append(new)
        table.append(m)
    directions = (np.array(table).T << np.arange(31, -1, -1)[:, None]).astype(np.uint32, order="C")
    return directions, rng.integers(0, 2**32, len(table), dtype=np.uint32)


def reverse_bits(x):
    x = (x & 0x55555555) << 1 | (x >> 1) & 0x55555555
    x = (x & 0x33333333) << 2 | (x >> 2) & 0x33333333
    x = (x & 0x0F0F0F0F) << 4 | (x >> 4) & 0x0F0F0F0F
    x = (x & 0x00FF00FF) << 8 | (x >> 8) & 0x00FF00FF
    return x << 16 | x >> 16


@workload(lambda r, s: (*direction_numbers(r), s(120_000, least=33)))
def scrambled_sobol(directions, seeds, count):
    """Quasi-random points in the unit cube, in Gray code order, with Owen's scrambling by Laine and Karras's hash."""
    index = np.arange(count, dtype=np.uint32)
    gray = index ^ (index >> 1)
    x = np.zeros((count, len(seeds)), dtype=np.uint32)
    for bit in range((count - 1).bit_length()):
        x ^= ((gray >> bit) & 1)[:, None] * directions[bit]
    x = reverse_bits(x) + seeds
    for multiplier in (0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6):
        x ^= x * np.uint32(multiplier)
    return (reverse_bits(x) + 0.5) / 2**32
