"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def interlaced_nodes(rng, n, rank=8):
    """Two sets of nodes that alternate, the first in no order; generators; and a right-hand side."""
    t, s = rng.permutation(n) + rng.uniform(0.1, 0.4, n), np.arange(n, dtype=float)
    return t, s, rng.normal(1, 0.4, (n, rank)), rng.normal(1, 0.4, (rank, n)), rng.standard_normal(n)


@workload(lambda r, s: interlaced_nodes(r, s(1350, 2, least=11)))
def cauchy_like_solve(t, s, G, B, b):
    """Solve with the matrix `G @ B / (t[:, None] - s)`, by Gohberg, Kailath and Olshevsky's work on the generators."""
    n, t, G, B, x = len(b), t.copy(), G.copy(), B.copy(), b.copy()
    U = np.zeros((n, n))
    for k in range(n):
        column = G[k:] @ B[:, k] / (t[k:] - s[k])
        p = k + np.argmax(np.abs(column))
        t[[k, p]], x[[k, p]], G[[k, p]], column[[0, p - k]] = t[[p, k]], x[[p, k]], G[[p, k]], column[[p - k, 0]]
        U[k, k:] = G[k] @ B[:, k:] / (t[k] - s[k:])
        multipliers = column[1:] / U[k, k]
        G[k + 1 :] -= np.outer(multipliers, G[k])
        B[:, k + 1 :] -= np.outer(B[:, k] / U[k, k], U[k, k + 1 :])
        x[k + 1 :] -= multipliers * x[k]
    for k in reversed(range(n)):
        x[k] = (x[k] - U[k, k + 1 :] @ x[k + 1 :]) / U[k, k]
    return x, np.sum(np.log(np.abs(np.diag(U))))


def bent_director(rng, ny, nx):
    """The two components of a nematic's order tensor, for rods whose angle waves and jitters."""
    y, x = np.indices((ny, nx))
    angle = np.sin(8 * np.pi * x / nx) + np.cos(6 * np.pi * y / ny) + rng.normal(0, 0.3, (ny, nx))
    return 0.8 * np.cos(2 * angle), 0.8 * np.sin(2 * angle)


def periodic_gradient(f):
    return (np.roll(f, -1, 1) - np.roll(f, 1, 1)) / 2, (np.roll(f, -1, 0) - np.roll(f, 1, 0)) / 2


def periodic_laplacian(f):
    return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f


@workload(lambda r, s: (*bent_director(r, s(160, 3, least=7), s(200, 3, least=9)), s(70, 3)))
def active_nematic(a, b, steps, dt=0.1, activity=1.5, alignment=0.3, elasticity=1.0, ordering=0.5):
    """Beris and Edwards's equation for `Q = [[a, b], [b, -a]]`, in a film where friction balances the active stress."""
    for _ in range(steps):
        (ax, ay), (bx, by) = periodic_gradient(a), periodic_gradient(b)
        u, v = -activity * (ax + by), -activity * (bx - ay)
        (ux, uy), (vx, vy) = periodic_gradient(u), periodic_gradient(v)
        vorticity, bulk = vx - uy, ordering * (1 - a**2 - b**2)
        field_a, field_b = bulk * a + elasticity * periodic_laplacian(a), bulk * b + elasticity * periodic_laplacian(b)
        rate_a = field_a - u * ax - v * ay - vorticity * b + alignment * (ux - vy) / 2
        rate_b = field_b - u * bx - v * by + vorticity * a + alignment * (vx + uy) / 2
        a, b = a + dt * rate_a, b + dt * rate_b
    return a, b, np.mean(np.sqrt(u**2 + v**2))


def marine_weather(rng, times, ny, nx):
    """Winds at 10 m, temperature and humidity at 2 m and pressure at each time; and the sea's temperature."""
    latitude, shape = np.linspace(-1.1, 1.1, ny)[:, None], (times, ny, nx)
    sea = 273 + 28 * np.cos(1.3 * latitude) ** 2 + rng.normal(0, 0.5, (ny, nx))
    u, v = rng.normal(-6 * np.cos(4 * latitude), 4, shape), rng.normal(1, 4, shape)
    air = sea + rng.normal(-1, 1.5, shape)
    humidity = rng.uniform(0.6, 0.9, shape) * 640_380 / 1.22 * np.exp(-5107.4 / air)
    return u, v, air, humidity, rng.normal(101_300, 900, shape), sea


def stability_profiles(zeta):
    """Paulson's corrections to the logarithmic profiles of momentum and of heat."""
    x = np.sqrt(np.sqrt(1 - 16 * np.minimum(zeta, 0)))
    heat = 2 * np.log((1 + x**2) / 2)
    momentum = 2 * np.log((1 + x) / 2) + heat / 2 - 2 * np.arctan(x) + np.pi / 2
    return np.where(zeta > 0, -5 * zeta, momentum), np.where(zeta > 0, -5 * zeta, heat)


@workload(lambda r, s: marine_weather(r, s(8, 3), s(110, 3, least=5), s(240, 3, least=7)))
def air_sea_fluxes(u, v, air, humidity, pressure, sea, iterations=4, kappa=0.4):
    """The mean stress, sensible heat and latent heat at the sea's surface, by Large and Yeager's bulk formulae."""
    speed, virtual = np.maximum(np.hypot(u, v), 0.5), air * (1 + 0.608 * humidity)
    density = pressure / (287.04 * virtual)
    warmer, moister = air + 0.0098 * 2 - sea, humidity - 0.98 * 640_380 / density * np.exp(-5107.4 / sea)
    neutral, zeta, psi_m, psi_h = speed, warmer, 0.0, 0.0
    for _ in range(iterations):
        root = np.sqrt(1e-3 * (2.7 / neutral + 0.142 + 0.0764 * neutral))
        shift, lower = 1 - root * psi_m / kappa, (np.log(2 / 10) - psi_h) / kappa
        stanton = np.where(zeta > 0, 0.018, 0.0327)
        friction, neutral = root / shift * speed, np.maximum(speed / shift, 0.25)
        t_star, q_star = stanton / (1 + stanton * lower) * warmer, 0.0346 / (1 + 0.0346 * lower) * moister
        buoyancy = 9.81 * (t_star / virtual + q_star / (humidity + 1 / 0.608))
        zeta = np.clip(kappa * 10 * buoyancy / friction**2, -10, 10)
        psi_m, psi_h = stability_profiles(zeta)[0], stability_profiles(zeta * 2 / 10)[1]
    flow, drag = density * friction, density * friction**2 / speed
    return tuple(flux.mean(axis=0) for flux in (drag * u, drag * v, 1005 * flow * t_star, 2.5e6 * flow * q_star))


def warm_silicon(rng, *cells):
    """Atoms near a diamond lattice, in units of sigma; the sixteen nearest to each; and the periodic box."""
    shape, quarter = 4 * np.array(cells), 5.431 / 2.0951 / 4
    grid = np.indices(shape).reshape(3, -1).T
    sites = grid[(grid % 2 == grid[:, :1] % 2).all(axis=1) & (grid.sum(axis=1) % 4 == 3 * (grid[:, 0] % 2))]
    number, steps = np.full(shape, -1), np.indices((5, 5, 5)).reshape(3, -1).T - 2
    number[*sites.T] = np.arange(len(sites))
    near = number[*((sites[:, None] + steps[np.isin((steps**2).sum(axis=1), (3, 8))]) % shape).T].T
    return quarter * sites + rng.normal(0, 0.05, sites.shape), near[near >= 0].reshape(-1, 16), quarter * shape


@workload(lambda r, s: warm_silicon(r, s(11, 3), s(12, 3), s(13, 3)))
def stillinger_weber(x, neighbours, box, A=7.049556277, B=0.6022245584, cutoff=1.8, lam=21.0, gamma=1.2):
    """Forces on silicon atoms and the energy of each, from pairs and from the angles between bonds."""
    d = x[neighbours] - x[:, None]
    d -= box * np.round(d / box)
    r = np.linalg.norm(d, axis=2)
    unit, inside = d / r[..., None], r < cutoff
    inverse = 1 / np.where(inside, r - cutoff, -1)
    fade, g = A * np.exp(inverse) * inside, np.exp(gamma * inverse) * inside
    pair = (B / r**4 - 1) * fade
    cosine = unit @ unit.transpose(0, 2, 1)
    bend = lam * g[:, :, None] * g[:, None, :] * (cosine + 1 / 3) * (1 - np.eye(neighbours.shape[1]))
    triple = np.sum(bend * (cosine + 1 / 3), axis=2)
    radial = -2 * B / r**5 * fade - (pair / 2 + gamma * triple) * inverse**2 - 2 * np.sum(bend * cosine, axis=2) / r
    pull = radial[..., None] * unit + 2 * (bend @ unit) / r[..., None]
    forces = pull.sum(axis=1)
    np.subtract.at(forces, neighbours, pull)
    return forces, np.sum(pair + triple, axis=1) / 2


def bursts_in_noise(rng, trials, n, length=64):
    """Recordings of short oscillations in noise, and a dictionary of Gabor atoms of unit length."""
    t = np.arange(length) - length / 2 + 0.3
    widths, rates = (length / 12, length / 6), np.geomspace(0.3, 2.4, 8)
    atoms = np.array([np.exp(-0.5 * (t / w) ** 2) * np.cos(f * t + p) for w in widths for f in rates for p in (0, 1.5)])
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    signals = rng.normal(0, 0.2, (trials, n))
    for signal in signals:
        for at in rng.integers(0, n - length, n // 30):
            signal[at : at + length] += rng.normal(0, 4) * atoms[rng.integers(len(atoms))]
    return signals, atoms, n // 20


@workload(lambda r, s: bursts_in_noise(r, s(12, 3), s(4800, 3, least=131)))
def matching_pursuit(signals, atoms, picks):
    """Mallat and Zhang's greedy choice of shifted atoms. Returns each pick's time, atom and size, and the residuals."""
    length, residuals = atoms.shape[1], signals.copy()
    padded = np.pad(atoms, ((0, 0), (length - 1, length - 1)))
    overlaps = sliding_window_view(padded, length, axis=1) @ atoms.T
    book, sizes = np.zeros((len(signals), picks, 2), dtype=int), np.zeros((len(signals), picks))
    for trial, residual in enumerate(residuals):
        products = sliding_window_view(residual, length) @ atoms.T
        best = np.abs(products).max(axis=1)
        for pick in range(picks):
            at = np.argmax(best)
            atom = np.argmax(np.abs(products[at]))
            size, lo, hi = products[at, atom], max(at - length + 1, 0), min(at + length, len(best))
            residual[at : at + length] -= size * atoms[atom]
            products[lo:hi] -= size * overlaps[atom, lo - at + length - 1 : hi - at + length - 1]
            best[lo:hi] = np.abs(products[lo:hi]).max(axis=1)
            book[trial, pick], sizes[trial, pick] = (at, atom), size
    return book, sizes, residuals


CIRCLE = [(-3, 0), (-3, 1), (-2, 2), (-1, 3), (0, 3), (1, 3), (2, 2), (3, 1)]
CIRCLE += [(-dy, -dx) for dy, dx in CIRCLE]


def city_blocks(rng, height, width):
    """A noisy picture of slanted patches of grey."""
    y, x = np.indices((height, width))
    patches = rng.uniform(30, 220, (64, 64))[(5 * y + x) // 70 % 64, (5 * x - y) // 90 % 64]
    return np.clip(patches + rng.normal(0, 4, patches.shape), 0, 255).astype(np.uint8)


@workload(lambda r, s: (city_blocks(r, s(1024, 2, least=35), s(1360, 2, least=47)), 20))
def segment_test_corners(image, threshold, arc=9):
    """Rosten and Drummond's FAST: the places and scores of corners, where an arc is all brighter or all darker."""
    h, w = image.shape
    centre = image[3:-3, 3:-3].astype(np.int16)
    ring = np.stack([image[3 + dy : h - 3 + dy, 3 + dx : w - 3 + dx] - centre for dy, dx in CIRCLE])
    ring, score = np.concatenate([ring, ring[: arc - 1]]), np.zeros_like(centre)
    for start in range(16):
        segment = ring[start : start + arc]
        score = np.maximum(score, np.maximum(segment.min(axis=0), -segment.max(axis=0)))
    padded, corner = np.pad(score, 1), score > threshold
    for dy, dx in np.ndindex(3, 3):
        if (dy, dx) != (1, 1):
            corner &= score > padded[dy : dy + h - 6, dx : dx + w - 6]
    return np.argwhere(corner) + 3, score[corner]


def impressions(rng, batch, fields=12, rows=5000, bag=6, width=32):
    """Counts and bags of popular categories for each advert shown; embedding tables; and two stacks of layers."""

    def layers(*sizes):
        pairs = [(rng.normal(0, m**-0.5, (m, n)), rng.normal(0, 0.1, n)) for m, n in pairwise(sizes)]
        return [(W.astype(np.float32), b.astype(np.float32)) for W, b in pairs]

    counts, ids = rng.poisson(5, (batch, 13)).astype(np.float32), rows * rng.random((fields, batch, bag)) ** 3
    tables = rng.normal(0, 0.15, (fields, rows, width)).astype(np.float32)
    return counts, ids.astype(int), tables, layers(13, 64, width), layers(width + fields * (fields + 1) // 2, 64, 32, 1)


@workload(lambda r, s: impressions(r, s(20_000, least=5)))
def click_probability(counts, ids, tables, bottom, top):
    """The DLRM recommender: pooled embeddings and dense features meet in dot products, which a small network scores."""
    x = np.log1p(counts)
    for W, b in bottom:
        x = np.maximum(x @ W + b, 0)
    features = np.stack([x] + [table[bags].sum(axis=1) for table, bags in zip(tables, ids)], axis=1)
    products = features @ features.transpose(0, 2, 1)
    i, j = np.tril_indices(features.shape[1], -1)
    h = np.concatenate([x, products[:, i, j]], axis=1)
    for W, b in top[:-1]:
        h = np.maximum(h @ W + b, 0)
    W, b = top[-1]
    return 1 / (1 + np.exp(-(h @ W + b)[:, 0]))


def leaky_mesh(rng, ny, nx):
    """Sorted compressed rows for uneven conductances to eight neighbours and to the ground, and the currents fed in."""
    n, node = ny * nx, np.arange(ny * nx).reshape(ny, nx)
    i = np.concatenate([part.ravel() for part in (node[:, :-1], node[:-1], node[:-1, :-1], node[:-1, 1:])])
    j = np.concatenate([part.ravel() for part in (node[:, 1:], node[1:], node[1:, 1:], node[1:, :-1])])
    c = rng.lognormal(0, 0.7, len(i))
    rows, columns = np.r_[i, j, :n], np.r_[j, i, :n]
    values, order = np.r_[-c, -c, np.bincount(i, c, n) + np.bincount(j, c, n) + 0.1], np.lexsort((columns, rows))
    return np.searchsorted(rows[order], np.arange(n + 1)), columns[order], values[order], rng.normal(0.2, 1, n)


@workload(lambda r, s: (*leaky_mesh(r, s(190, 2, least=11), s(210, 2, least=13)), 20))
def approximate_inverse(indptr, indices, data, b, iterations, width=5):
    """Kolotilina and Yeremin's sparse `G`, with `G.T @ G` near the inverse, preconditions conjugate gradients."""
    n, eye = len(b), np.eye(width)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    at = np.flatnonzero(rows == indices)[:, None] - np.arange(width)  # From the diagonal leftwards.
    stored, keys = at >= indptr[:-1, None], rows * n + indices
    pattern = np.where(stored, indices[at], 0)
    wanted = pattern[:, :, None] * n + pattern[:, None, :]
    found = np.searchsorted(keys, wanted)
    local = np.where(stored[:, :, None] & stored[:, None, :], data[found] * (keys[found] == wanted), eye)
    G = np.linalg.solve(local, eye[0])
    G /= np.sqrt(G[:, :1])
    x, r, p, previous = np.zeros(n), b.copy(), np.zeros(n), 1.0
    for _ in range(iterations):
        half = np.sum(G * r[pattern], axis=1)
        rho = half @ half
        p = np.bincount(pattern.ravel(), (G * half[:, None]).ravel(), n) + rho / previous * p
        q = np.add.reduceat(data * p[indices], indptr[:-1])
        alpha, previous = rho / (p @ q), rho
        x += alpha * p
        r -= alpha * q
    return x, G


def road_network(rng, n):
    """Links between junctions, most of them close in number, and lengths that all differ."""
    tails = np.repeat(np.arange(n), 4)
    heads = (tails + np.ceil(rng.lognormal(3, 2, len(tails))).astype(int)) % n
    return n, tails, heads, 1 + rng.permutation(len(tails)) / len(tails)


@workload(lambda r, s: road_network(r, s(200_000, least=9)))
def spanning_forest(n, tails, heads, lengths):
    """The edges and length of the minimum spanning forest, by Boruvka's rounds. No two lengths may be equal."""
    chosen, edges, u, v, w = np.zeros(len(lengths), dtype=bool), np.arange(len(lengths)), tails, heads, lengths
    while np.any(crossing := u != v):
        edges, u, v, w = edges[crossing], u[crossing], v[crossing], w[crossing]
        least, own, parent = np.full(n, np.inf), np.arange(n), np.arange(n)
        np.minimum.at(least, u, w)
        np.minimum.at(least, v, w)
        for here, there in ((u, v), (v, u)):
            best = w == least[here]
            parent[here[best]], chosen[edges[best]] = there[best], True
        root = (parent[parent] == own) & (own <= parent)
        parent[root] = own[root]
        while not np.all(root[parent]):
            parent = parent[parent]
        label = (np.cumsum(root) - 1)[parent]
        n, u, v = np.count_nonzero(root), label[u], label[v]
    return np.flatnonzero(chosen), lengths[chosen].sum()


def random_circuit(rng, qubits, depth):
    """For each layer, the qubits that take a Hadamard gate, those that take a phase gate, and pairs for CNOTs."""
    order = rng.permuted(np.tile(np.arange(qubits), (depth, 1)), axis=1)
    return *(rng.random((2, depth, qubits)) < 0.5), order[:, : qubits // 2 * 2].reshape(depth, -1, 2)


@workload(lambda r, s: random_circuit(r, s(1536, 3, least=7), s(150, 3)))
def clifford_tableau(hadamards, phases, pairs):
    """Aaronson and Gottesman's tableau after a circuit, with 64 generators to a word, and how many touch each qubit."""
    n = hadamards.shape[1]
    q, words = np.arange(n), (2 * n + 63) // 64
    x, z, sign = np.zeros((n, words), np.uint64), np.zeros((n, words), np.uint64), np.zeros(words, np.uint64)
    x[q, q // 64] = np.uint64(1) << (q % 64).astype(np.uint64)
    z[q, (n + q) // 64] = np.uint64(1) << ((n + q) % 64).astype(np.uint64)
    for h, s, pair in zip(hadamards, phases, pairs):
        sign ^= np.bitwise_xor.reduce(x[h] & z[h], axis=0)
        x[h], z[h] = z[h], x[h]
        sign ^= np.bitwise_xor.reduce(x[s] & z[s], axis=0)
        z[s] ^= x[s]
        control, target = pair.T
        sign ^= np.bitwise_xor.reduce(x[control] & z[target] & ~(x[target] ^ z[control]), axis=0)
        x[target] ^= x[control]
        z[control] ^= z[target]
    return x, z, sign, np.bitwise_count(x | z).sum(axis=1)
