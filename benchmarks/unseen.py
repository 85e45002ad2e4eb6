"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def matrix_pencil(rng, n):
    """A general matrix, and a triangular one that is far from singular."""
    return rng.standard_normal((n, n)), np.triu(rng.normal(0, 0.5 / n**0.5, (n, n)), 1) + np.diag(rng.uniform(1, 2, n))


def givens(a, b):
    """The rotation that takes `(a, b)` to the first axis."""
    r = np.hypot(a, b)
    return np.array([[a, b], [-b, a]]) / r if r > 0 else np.eye(2)


@workload(lambda r, s: matrix_pencil(r, s(104, 3, least=5)))
def hessenberg_triangular(A, B):
    """Moler and Stewart's first stage of QZ: `Q.T @ A @ Z` becomes Hessenberg, while `Q.T @ B @ Z` stays triangular."""
    H, T, n = A.copy(), B.copy(), len(A)
    Q, Z = np.eye(n), np.eye(n)
    for j in range(n - 2):
        for i in range(n - 1, j + 1, -1):
            pair = slice(i - 1, i + 1)
            G = givens(H[i - 1, j], H[i, j])
            H[pair, j:] = G @ H[pair, j:]
            T[pair, i - 1 :] = G @ T[pair, i - 1 :]
            Q[:, pair] = Q[:, pair] @ G.T
            G = givens(T[i, i], T[i, i - 1])
            T[: i + 1, pair] = T[: i + 1, pair] @ G
            H[:, pair] = H[:, pair] @ G
            Z[:, pair] = Z[:, pair] @ G
            H[i, j] = T[i, i - 1] = 0
    return H, T, Q, Z


def four_roll_mill(rng, ny, nx, h=0.05):
    """Nearly relaxed polymers, as `xx`, `xy` and `yy`; and a periodic flow on the west and south faces of the cells."""
    y, x = np.ix_(np.arange(ny) * 2 * np.pi / ny, np.arange(nx) * 2 * np.pi / nx)
    psi = h * min(ny, nx) / (2 * np.pi) * (np.sin(x) * np.sin(y) + 0.15 * np.cos(2 * x + y))
    C = np.array([1.0, 0.0, 1.0])[:, None, None] + 0.2 * np.cos(3 * x - 2 * y) + rng.normal(0, 0.01, (3, ny, nx))
    return C, (np.roll(psi, -1, 0) - psi) / h, (psi - np.roll(psi, -1, 1)) / h


def outflow(q, speed, axis):
    """What leaves each cell along an axis, from upwind values with minmod slopes."""
    behind = q - np.roll(q, 1, axis)
    ahead = np.roll(behind, -1, axis)
    slope = np.where(behind * ahead > 0, np.sign(ahead) * np.minimum(np.abs(behind), np.abs(ahead)), 0)
    flux = speed * np.where(speed > 0, np.roll(q + slope / 2, 1, axis), q - slope / 2)
    return np.roll(flux, -1, axis) - flux


@workload(lambda r, s: (*four_roll_mill(r, s(96, 3, least=7), s(112, 3, least=9)), s(40, 3)))
def polymer_stretching(C, u, v, steps, h=0.05, courant=0.3, relaxation=2.0, extensibility=100.0):
    """The FENE-P conformation tensor evolves in place in a steady flow. Returns the stress, and the mean stretches."""
    dt = courant * h / (np.abs(u).max() + np.abs(v).max())
    uc, vc = (u + np.roll(u, -1, 1)) / 2, (v + np.roll(v, -1, 0)) / 2
    ux, vy = (np.roll(u, -1, 1) - u) / h, (np.roll(v, -1, 0) - v) / h
    uy, vx = (np.roll(uc, -1, 0) - np.roll(uc, 1, 0)) / (2 * h), (np.roll(vc, -1, 1) - np.roll(vc, 1, 1)) / (2 * h)
    identity, stretches = np.array([1.0, 0.0, 1.0])[:, None, None], []
    for _ in range(steps):
        xx, xy, yy = C
        stress = (C / (1 - (xx + yy) / extensibility) - identity) / relaxation
        stretching = np.stack([2 * (ux * xx + uy * xy), vx * xx + uy * yy, 2 * (vx * xy + vy * yy)])
        C += dt * (stretching - stress - (outflow(C, u, 2) + outflow(C, v, 1)) / h)
        stretches.append(np.mean(C[0] + C[2]))
    return stress, np.array(stretches)


def seamount(rng, nz, ny, nx):
    """Temperature, salinity and height on levels that follow the sea's floor, the lowest first; and the surface."""
    y, x = np.ix_(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx))
    depth, surface = 4000 - 3000 * np.exp(-6 * (x**2 + y**2)) + 300 * x, 0.3 * np.sin(4 * x + 1) * np.cos(3 * y + 2)
    sigma = ((np.arange(nz) + 0.5) / nz - 1)[:, None, None]
    z = surface + (depth + surface) * np.sinh(3 * sigma) / np.sinh(3)
    T = 3 + (16 + 3 * np.tanh(4 * y + np.sin(5 * x))) * np.exp(z / 700) + rng.normal(0, 0.01, z.shape)
    return T, 34.7 + 0.8 * np.exp(z / 400) + rng.normal(0, 0.002, z.shape), z, surface


def harmonic_slopes(q):
    """Slopes along the first axis with which a cubic makes no new extrema."""
    d = np.diff(q, axis=0)
    d = np.concatenate([d[:1], d, d[-1:]])
    product = d[:-1] * d[1:]
    return np.divide(2 * product, d[:-1] + d[1:], out=np.zeros_like(q), where=product > 0)


def cubic_integrals(rho, z, axis):
    """The integral of `rho dz` from each point to the next along an axis."""
    rho, z = np.moveaxis(rho, axis, 0), np.moveaxis(z, axis, 0)
    dr, dz, rise, jump = harmonic_slopes(rho), harmonic_slopes(z), z[1:] - z[:-1], rho[1:] - rho[:-1]
    bend = (dr[1:] - dr[:-1]) * (rise - (dz[1:] + dz[:-1]) / 12) - (dz[1:] - dz[:-1]) * (jump - (dr[1:] + dr[:-1]) / 12)
    return np.moveaxis(0.5 * (rho[1:] + rho[:-1]) * rise - 0.1 * bend, 0, axis)


@workload(lambda r, s: seamount(r, s(30, 3, least=5), s(128, 3, least=7), s(160, 3, least=9)))
def density_jacobian(T, S, z, surface, dx=2000.0, dy=2500.0, g=9.81, rho0=1025.0):
    """Shchepetkin and McWilliams's pressure gradient force on sloping levels, at the faces of a C grid."""
    rho = 3.1 - T * (0.0562 + T * (0.0063 - 3.7e-5 * T)) + (0.802 - 0.002 * T) * (S - 35) - 2.5e-5 * z * (2 - T)
    lid = surface - z[-1]
    top = rho0 * surface + lid * (rho[-1] + 0.5 * lid * (rho[-1] - rho[-2]) / (z[-1] - z[-2]))
    weights = np.concatenate([cubic_integrals(rho, z, 0), top[None]])
    pressure = np.cumsum(weights[::-1], axis=0)[::-1]
    east = -g / (rho0 * dx) * (np.diff(pressure, axis=2) + cubic_integrals(rho, z, 2))
    north = -g / (rho0 * dy) * (np.diff(pressure, axis=1) + cubic_integrals(rho, z, 1))
    return east, north


def hot_and_cold_ions(rng, pairs, steps):
    """Velocities and masses; and for each step, a shuffle of the ions, and a normal and a uniform draw for a pair."""
    mass = rng.choice([1.0, 4.0], 2 * pairs)
    v = rng.standard_normal((2 * pairs, 3)) * [1, 1, 2] / mass[:, None]
    shuffles = np.array([rng.permutation(2 * pairs) for _ in range(steps)])
    return v, mass, shuffles, rng.standard_normal((steps, pairs)), rng.random((steps, pairs))


@workload(lambda r, s: hot_and_cold_ions(r, s(15_000, 2, least=7), s(24, 2)))
def coulomb_collisions(v, mass, shuffles, normals, uniforms, rate=0.02):
    """Takizuka and Abe's random pairs scatter in place. Returns the temperature along each axis after each step."""
    temperatures = np.empty((len(shuffles), 3))
    for step, order in enumerate(shuffles):
        a, b = order[::2], order[1::2]
        u, reduced = v[a] - v[b], mass[a] * mass[b] / (mass[a] + mass[b])
        ux, uy, uz = u.T
        speed, across = np.linalg.norm(u, axis=1), np.hypot(ux, uy)
        delta = normals[step] * np.sqrt(rate / (reduced**2 * speed**3))
        sine, versine = 2 * delta / (1 + delta**2), 2 * delta**2 / (1 + delta**2)
        phi = 2 * np.pi * uniforms[step]
        c, s = sine * np.cos(phi), sine * np.sin(phi)
        turn = [(ux * uz * c - uy * speed * s) / across, (uy * uz * c + ux * speed * s) / across, -across * c]
        impulse = reduced[:, None] * (np.column_stack(turn) - versine[:, None] * u)
        v[a] += impulse / mass[a, None]
        v[b] -= impulse / mass[b, None]
        temperatures[step] = np.mean(mass[:, None] * v**2, axis=0)
    return temperatures


def noisy_voices(rng, clips, n, rate=16000):
    """Syllables of a few harmonics with a gliding pitch, in noise that swells."""
    t = np.arange(n) / rate
    phase = 2 * np.pi * rng.uniform(100, 240, (clips, 1)) * (t + 0.02 * np.sin(5 * t))
    voice = sum(np.sin(k * phase) / k for k in range(1, 5)) * np.maximum(-np.sin(11 * t), 0)
    return voice + rng.standard_normal((clips, n)) * (0.2 + 0.05 * np.sin(t))


@workload(lambda r, s: (noisy_voices(r, s(8, 2, least=1), 256 * s(900, 2, least=9)),))
def suppress_noise(audio, size=512, memory=0.98, floor=0.1, speech_snr=31.6):
    """Gerkmann and Hendriks's noise tracker drives a decision-directed Wiener filter. Also returns the last noise."""
    hop, window = size // 2, np.sin(np.pi * (np.arange(size) + 0.5) / size)
    frames = np.lib.stride_tricks.sliding_window_view(audio, size, axis=1)[:, ::hop]
    spectra = np.fft.rfft(frames * window)
    power = np.abs(spectra) ** 2
    noise = power[:, :6].mean(axis=1)
    clean, usual = np.zeros_like(noise), np.full_like(noise, 0.5)
    for t in range(spectra.shape[1]):
        present = 1 / (1 + (1 + speech_snr) * np.exp(-power[:, t] / noise * speech_snr / (1 + speech_snr)))
        usual = 0.9 * usual + 0.1 * present
        present = np.where(usual > 0.99, np.minimum(present, 0.99), present)
        noise = 0.8 * noise + 0.2 * (present * noise + (1 - present) * power[:, t])
        prior = memory * clean / noise + (1 - memory) * np.maximum(power[:, t] / noise - 1, 0)
        gain = np.maximum(prior / (1 + prior), floor)
        spectra[:, t] *= gain
        clean = gain**2 * power[:, t]
    pieces, out = np.fft.irfft(spectra) * window, np.zeros_like(audio)
    out[:, :-hop] += pieces[..., :hop].reshape(len(audio), -1)
    out[:, hop:] += pieces[..., hop:].reshape(len(audio), -1)
    return out, noise


def drifting_texture(rng, height, width, count):
    """Two frames of a pattern that moves by a few pixels, and the rows and columns of points to follow."""
    y, x = np.indices((height, width))

    def frame(y, x):
        coarse = 40 * np.sin(x / 7 + np.sin(y / 23)) + 40 * np.sin(y / 6 + np.cos(x / 19))
        return (128 + coarse + 25 * np.sin(x / 2.5) * np.cos(y / 3) + rng.normal(0, 1, y.shape)).astype(np.uint8)

    points = rng.uniform(4, [height - 5, width - 5], (count, 2))
    return frame(y, x), frame(y - 2.5 * np.sin(x / 90), x - 3 * np.cos(y / 70)), points


def bilinear(image, y, x):
    y, x = np.clip(y, 0, image.shape[0] - 1), np.clip(x, 0, image.shape[1] - 1)
    i, j = np.minimum(y.astype(int), image.shape[0] - 2), np.minimum(x.astype(int), image.shape[1] - 2)
    b, a = y - i, x - j
    upper, lower = (1 - a) * image[i, j] + a * image[i, j + 1], (1 - a) * image[i + 1, j] + a * image[i + 1, j + 1]
    return (1 - b) * upper + b * lower


def halved(image):
    even = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2]
    return (even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]) / 4


@workload(lambda r, s: drifting_texture(r, s(360, 2, least=33), s(480, 2, least=41), s(600)))
def track_features(first, second, points, levels=3, radius=7, iterations=4, ridge=10.0):
    """Lucas and Kanade's tracker on a pyramid. Returns each point's motion, and the mean mismatch of its window."""
    pyramid = [(first.astype(float), second.astype(float))]
    for _ in range(levels - 1):
        pyramid.append((halved(pyramid[-1][0]), halved(pyramid[-1][1])))
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    motion = np.zeros_like(points)
    for level in reversed(range(levels)):
        (old, new), centres = pyramid[level], (points + 0.5) / 2**level - 0.5
        y, x = centres[:, :1] + down, centres[:, 1:] + across
        template = bilinear(old, y, x)
        gy, gx = (bilinear(slope, y, x) for slope in np.gradient(old))
        yy, xy, xx = np.sum(gy * gy, axis=1) + ridge, np.sum(gx * gy, axis=1), np.sum(gx * gx, axis=1) + ridge
        motion *= 2
        for _ in range(iterations):
            error = template - bilinear(new, y + motion[:, :1], x + motion[:, 1:])
            by, bx = np.sum(error * gy, axis=1), np.sum(error * gx, axis=1)
            motion += np.column_stack([xx * by - xy * bx, yy * bx - xy * by]) / (xx * yy - xy**2)[:, None]
    return motion, np.abs(error).mean(axis=1)


def padded_molecules(rng, batch, atoms, width=64, layers=2):
    """Features, places, which atoms are real, and each layer's weights."""

    def weights(*shape):
        return rng.standard_normal((layers, *shape), np.float32) / shape[0] ** 0.5

    h, x = rng.standard_normal((batch, atoms, width), np.float32), rng.standard_normal((batch, atoms, 3), np.float32)
    real = np.arange(atoms) < rng.integers(atoms * 3 // 4, atoms + 1, (batch, 1))
    edge = weights(2 * width + 1, width), weights(width), weights(width, width), weights(width)
    return h, x, real, *edge, weights(2 * width, width), weights(width, width)


def silu(x):
    return x / (1 + np.exp(-x))


@workload(lambda r, s: padded_molecules(r, s(56, 3, least=1), s(29, 3, least=5)))
def equivariant_layers(h, x, real, edge_in, edge_bias, edge_out, pull, node_in, node_out):
    """Satorras, Hoogeboom and Welling's graph layers, whose messages update the features and move the atoms."""
    batch, atoms, width = h.shape
    linked = (real[:, :, None] & real[:, None, :] & ~np.eye(atoms, dtype=bool))[..., None]
    for W1, b1, W2, w, U1, U2 in zip(edge_in, edge_bias, edge_out, pull, node_in, node_out):
        gap = x[:, :, None] - x[:, None, :]
        square = np.sum(gap**2, axis=-1, keepdims=True)
        own = np.broadcast_to(h[:, :, None], (batch, atoms, atoms, width))
        pairs = np.concatenate([own, own.swapaxes(1, 2), square], axis=-1)
        messages = silu(silu(pairs @ W1 + b1) @ W2) * linked
        x = x + np.mean(gap / (np.sqrt(square) + 1) * np.tanh(messages @ w)[..., None], axis=2)
        h = h + silu(np.concatenate([h, messages.mean(axis=2)], axis=-1) @ U1) @ U2
    return h, x


def similar_points(rng, n):
    """Compressed rows of negated squared distances to some nearby points, with a preference on the diagonal."""
    counts = np.minimum(rng.integers(6, 24, n), n // 3)
    indptr, row = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(n), counts)
    walk = np.cumsum(rng.integers(1, 4, len(row)))
    indices = (row + walk - walk[indptr[:-1] + counts // 2][row]) % n
    points = np.cumsum(rng.normal(0, 0.3, (n, 3)), axis=0) + rng.standard_normal((n, 3))
    return indptr, indices, np.where(indices == row, -25.0, -np.sum((points[row] - points[indices]) ** 2, axis=1))


@workload(lambda r, s: (*similar_points(r, s(12_000, least=21)), 30))
def affinity_propagation(indptr, indices, similarity, iterations, damping=0.7):
    """Frey and Dueck's clustering of a sparse matrix. Returns each point's exemplar, and its evidence for being one."""
    n, starts = len(indptr) - 1, indptr[:-1]
    rows = np.repeat(np.arange(n), np.diff(indptr))
    diagonal = rows == indices
    R, A = np.zeros_like(similarity), np.zeros_like(similarity)
    for _ in range(iterations):
        offer = A + similarity
        best = np.maximum.reduceat(offer, starts)[rows]
        leading = offer == best
        second = np.maximum.reduceat(np.where(leading, -np.inf, offer), starts)[rows]
        R = damping * R + (1 - damping) * (similarity - np.where(leading, second, best))
        support = np.where(diagonal, R, np.maximum(R, 0))
        others = np.bincount(indices, support, n)[indices] - support
        A = damping * A + (1 - damping) * np.where(diagonal, others, np.minimum(others, 0))
    evidence = A + R
    chosen = evidence == np.maximum.reduceat(evidence, starts)[rows]
    exemplars = np.empty(n, int)
    exemplars[rows[chosen]] = indices[chosen]
    return exemplars, evidence[diagonal]


def random_tree(rng, leaves):
    """The two children of each inner node. The leaves are numbered first, and children come before their parents."""
    roots, children = list(range(leaves)), []
    for node, draw in enumerate(rng.random(leaves - 1), leaves):
        k = int(draw * (len(roots) - 1))
        children.append(roots[k : k + 2])
        roots[k : k + 2] = [node]
    return np.array(children)


def gene_families(rng, families, genes, species):
    """A tree of species, a tree for each family, and the species of each gene."""
    hosts = (np.sort(rng.integers(0, species, (families, genes))) + (rng.random((families, genes)) < 0.1) * 7) % species
    return random_tree(rng, species), np.array([random_tree(rng, genes) for _ in range(families)]), hosts


@workload(lambda r, s: gene_families(r, s(600, 3), s(64, 3), s(48, 3, least=5)))
def reconcile_trees(species_tree, gene_trees, hosts, duplication=2, transfer=3, loss=1, never=10_000):
    """Bansal, Alm and Kellis's least cost of duplications, transfers and losses for each family, and its origin."""
    (families, genes), species = hosts.shape, len(species_tree) + 1
    nodes, each, (left, right) = 2 * species - 1, np.arange(families), species_tree.T
    below, elsewhere = np.empty((2, 2 * genes - 1, families, nodes), np.int32)
    for g in range(2 * genes - 1):
        if g < genes:
            cost = np.where(np.arange(nodes) == hosts[:, g, None], 0, never)
        else:
            first, second = gene_trees[:, g - genes].T
            a, b = below[first, each], below[second, each]
            jump = np.minimum(a + elsewhere[second, each], b + elsewhere[first, each])
            cost = np.minimum(duplication + a + b, transfer + jump)
            split = np.minimum(a[:, left] + b[:, right], a[:, right] + b[:, left])
            cost[:, species:] = np.minimum(cost[:, species:], split)
        down, free, apart = cost.copy(), cost.copy(), np.full_like(cost, never)
        for node, (l, r) in enumerate(species_tree, species):
            down[:, node] = np.minimum(cost[:, node], loss + np.minimum(down[:, l], down[:, r]))
            free[:, node] = np.minimum(cost[:, node], np.minimum(free[:, l], free[:, r]))
        for node in range(nodes - 1, species - 1, -1):
            l, r = species_tree[node - species]
            apart[:, l], apart[:, r] = np.minimum(apart[:, node], free[:, r]), np.minimum(apart[:, node], free[:, l])
        below[g], elsewhere[g] = down, apart
    return cost.min(axis=1), cost.argmin(axis=1)


SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61)


def power_modulo(base, exponent, modulus):
    result, square = np.ones_like(modulus), base % modulus
    while exponent.any():
        result = np.where(exponent & 1, result * square % modulus, result)
        square, exponent = square * square % modulus, exponent >> 1
    return result


@workload(lambda r, s: (r.integers(2, 2**32, s(800_000, least=101), np.uint32),))
def miller_rabin(numbers):
    """Which 32-bit numbers above one are prime: trial division, then strong tests to the three bases that suffice."""
    rough = np.ones(len(numbers), bool)
    for p in SMALL_PRIMES:
        rough &= numbers % p != 0
    suspects = np.flatnonzero(rough)
    for base in (2, 7, 61):
        n = numbers[suspects].astype(np.uint64)
        twos = np.bitwise_count((n - 1) ^ (n - 2)) - 1
        x = power_modulo(base, (n - 1) >> twos, n)
        passed = (x == 1) | (x == n - 1)
        for k in range(1, twos.max(initial=0)):
            x = x * x % n
            passed |= (x == n - 1) & (k < twos)
        suspects = suspects[passed]
    prime = np.isin(numbers, SMALL_PRIMES)
    prime[suspects] = True
    return prime
