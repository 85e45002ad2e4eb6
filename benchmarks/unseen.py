"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def reflector(x):
    """A unit vector whose reflection takes `x` to a multiple of the first axis, and that multiple."""
    alpha = -np.copysign(np.linalg.norm(x), x[0])
    v = x.copy()
    v[0] -= alpha
    return v / np.linalg.norm(v), alpha


@workload(lambda r, s: (r.standard_normal((m := s(560, 3, least=15), s(360, 3, least=9))), r.standard_normal(m)))
def bidiagonal_form(A, b):
    """Golub and Kahan's reduction of a tall least-squares problem to two diagonals, by reflections from both sides."""
    A, b, n = A.copy(), b.copy(), A.shape[1]
    diagonal, upper = np.zeros(n), np.zeros(n - 1)
    for k in range(n):
        u, diagonal[k] = reflector(A[k:, k])
        A[k:, k + 1 :] -= 2 * np.outer(u, u @ A[k:, k + 1 :])
        b[k:] -= 2 * (u @ b[k:]) * u
        if k < n - 1:
            v, upper[k] = reflector(A[k, k + 1 :])
            A[k + 1 :, k + 1 :] -= 2 * np.outer(A[k + 1 :, k + 1 :] @ v, v)
    return diagonal, upper, b[:n], np.linalg.norm(b[n:])


def salt_cell(rng, ny, nx):
    """Cations, anions, and a potential in thermal units whose border is held by wavy electrodes."""
    y, x = np.ogrid[-1 : 1 : (ny + 2) * 1j, 0 : 6 * np.pi : (nx + 2) * 1j]
    return *rng.uniform(0.9, 1.1, (2, ny, nx)), 2 * y * (1 + 0.5 * np.cos(x)) + rng.normal(0, 0.01, (ny + 2, nx + 2))


def bernoulli(x):
    small = np.abs(x) < 1e-6
    return np.where(small, 1 - x / 2, x / np.expm1(np.where(small, 1, x)))


@workload(lambda r, s: (*salt_cell(r, s(160, 3, least=7), s(240, 3, least=9)), 0.5, 0.02, s(44, 3)))
def electrodiffusion(cations, anions, phi, h, dt, steps, sweeps=4, diffusivities=(1.33, 2.03)):
    """The Poisson-Nernst-Planck equations for a salt between blocking walls, with Scharfetter and Gummel's fluxes."""
    ions, phi = [cations.copy(), anions.copy()], phi.copy()
    for _ in range(steps):
        charge = 0.5 * h**2 * (ions[0] - ions[1])
        for _ in range(sweeps):
            phi[1:-1, 1:-1] = 0.25 * (phi[2:, 1:-1] + phi[:-2, 1:-1] + phi[1:-1, 2:] + phi[1:-1, :-2] + charge)
        rise_y, rise_x = np.diff(phi[1:-1, 1:-1], axis=0), np.diff(phi[1:-1, 1:-1], axis=1)
        By, Bx = bernoulli(rise_y), bernoulli(rise_x)
        weights = (By, By + rise_y, Bx, Bx + rise_x), (By + rise_y, By, Bx + rise_x, Bx)
        for c, D, (north, south, east, west) in zip(ions, diffusivities, weights):
            Jy = D * dt / h**2 * (north * c[:-1] - south * c[1:])
            Jx = D * dt / h**2 * (east * c[:, :-1] - west * c[:, 1:])
            c[:-1] -= Jy
            c[1:] += Jy
            c[:, :-1] -= Jx
            c[:, 1:] += Jx
    return ions[0], ions[1], phi


def capped_boundary_layer(rng, nz, ny, nx):
    """Subgrid energy, three winds, and a potential temperature that is well mixed below an inversion."""
    z, shape = np.linspace(0, 1, nz)[:, None, None], (nz, ny, nx)
    u, v, w = rng.normal(0, 0.5, (3, *shape))
    theta = 300 + 0.4 * nz * np.maximum(z - 0.6, 0) + rng.normal(0, 0.05, shape)
    return rng.uniform(0.05, 0.5, shape), u + 8 * z**0.3, v + 2 * z, w, theta


def slopes(f, dx, dz):
    along_x = (np.roll(f, -1, axis=2) - np.roll(f, 1, axis=2)) / (2 * dx)
    along_y = (np.roll(f, -1, axis=1) - np.roll(f, 1, axis=1)) / (2 * dx)
    return along_x, along_y, np.gradient(f, dz, axis=0)


@workload(lambda r, s: (*capped_boundary_layer(r, s(32, 4), s(64, 4), s(80, 4, least=9)), 50.0, 25.0, 2.0, s(10, 4)))
def subgrid_energy(e, u, v, w, theta, dx, dz, dt, steps):
    """Deardorff's turbulent kinetic energy under frozen winds, periodic in x and y. Also returns the eddy viscosity."""
    (ux, uy, uz), (vx, vy, vz), (wx, wy, wz) = (slopes(f, dx, dz) for f in (u, v, w))
    shear = 2 * (ux**2 + vy**2 + wz**2) + (uy + vx) ** 2 + (uz + wx) ** 2 + (vz + wy) ** 2
    N2, delta = 9.81 / theta * np.gradient(theta, dz, axis=0), (dx * dx * dz) ** (1 / 3)
    for _ in range(steps):
        length = np.where(N2 > 0, np.minimum(delta, 0.76 * np.sqrt(e / np.maximum(N2, 1e-12))), delta)
        Km = 0.1 * length * np.sqrt(e)
        Kh = (1 + 2 * length / delta) * Km
        rate = Km * shear - Kh * N2 - (0.19 + 0.51 * length / delta) * e * np.sqrt(e) / length
        for axis in (1, 2):
            flux = (Km + np.roll(Km, -1, axis)) * (np.roll(e, -1, axis) - e) / dx**2
            rate += flux - np.roll(flux, 1, axis)
        flux = (Km[1:] + Km[:-1]) * (e[1:] - e[:-1]) / dz**2
        rate[:-1] += flux
        rate[1:] -= flux
        e = np.maximum(e + dt * rate, 1e-6)
    return e, Km


def compact_cluster(rng, n):
    return rng.standard_normal((n, 3)), 0.4 * rng.standard_normal((n, 3)), rng.uniform(0.5, 1.5, n) / n


@workload(lambda r, s: (*compact_cluster(r, s(900, 2, least=11)), 20.0))
def post_newtonian(x, v, gm, c):
    """The accelerations of point masses by the Einstein-Infeld-Hoffmann equations, and their relativistic part."""
    d = x[None, :] - x[:, None]
    r = np.linalg.norm(d, axis=2)
    np.fill_diagonal(r, np.inf)
    pull, potential, v2 = gm / r**3, (gm / r).sum(axis=1), np.sum(v**2, axis=1)
    newton = np.einsum("ij,ijk->ik", pull, d)
    own, other = np.einsum("ijk,ik->ij", d, v), np.einsum("ijk,jk->ij", d, v)
    bracket = v2[:, None] + 2 * v2 - 4 * v @ v.T - 4 * potential[:, None] - potential
    bracket += 0.5 * np.einsum("ijk,jk->ij", d, newton) - 1.5 * (other / r) ** 2
    extra = np.einsum("ij,ijk->ik", pull * bracket, d)
    extra += np.einsum("ij,ijk->ik", pull * (3 * other - 4 * own), v[:, None] - v[None, :])
    extra += 3.5 * (gm / r) @ newton
    return newton + extra / c**2, extra / c**2


def noisy_glide(rng, samples, rate=16000.0):
    t = np.arange(samples) / rate
    phase = 2 * np.pi * np.cumsum(140 + 30 * np.sin(5 * t)) / rate
    return sum(np.sin(k * phase) / k for k in range(1, 20)) + rng.normal(0, 0.1, samples), rate


@workload(lambda r, s: (*noisy_glide(r, s(10_000, least=401)), 64, 80))
def cochleagram(sound, rate, channels, hop, order=4):
    """The compressed firing rate in each frame and band of a gammatone filterbank, made of complex one-pole stages."""
    erbs = np.linspace(21.4 * np.log10(1 + 0.00437 * 80), 21.4 * np.log10(1 + 0.00437 * 0.45 * rate), channels)
    centres = (10 ** (erbs / 21.4) - 1) / 0.00437
    radius = np.exp(-2 * np.pi * 1.019 * 24.7 * (1 + 0.00437 * centres) / rate)
    poles, gain = radius * np.exp(2j * np.pi * centres / rate), 2 * (1 - radius) ** order
    state, motion = np.zeros((order, channels), dtype=complex), np.empty((len(sound), channels))
    for t, sample in enumerate(sound):
        stage = gain * sample
        for k in range(order):
            stage = state[k] = stage + poles * state[k]
        motion[t] = stage.real
    frames = len(sound) // hop
    firing = np.maximum(motion[: frames * hop], 0).reshape(frames, hop, channels).mean(axis=1)
    return np.cbrt(firing[1:] + firing[:-1] + 1e-6).T, centres


def patchwork(rng, height, width):
    y, x = np.indices((height, width))
    patches = rng.uniform(30, 225, (64, 3))[((x + y // 3) // 37 + 7 * ((y + x // 5) // 29)) % 64]
    return np.clip(patches + rng.normal(0, 12, patches.shape), 0, 255).astype(np.uint8)


def window_sums(a, size):
    table = np.zeros((a.shape[0] + 1, a.shape[1] + 1, *a.shape[2:]), dtype=a.dtype)
    table[1:, 1:] = a.cumsum(axis=0).cumsum(axis=1)
    return table[size:, size:] - table[:-size, size:] - table[size:, :-size] + table[:-size, :-size]


@workload(lambda r, s: (patchwork(r, s(600, 2, least=13), s(800, 2, least=17)), 5))
def kuwahara_filter(image, radius):
    """Give each pixel the mean colour of whichever of its four corner windows varies least in brightness."""
    (height, width, _), size = image.shape, radius + 1
    padded = np.pad(image, ((radius, radius), (radius, radius), (0, 0)), mode="edge").astype(np.int64)
    grey = (77 * padded[..., 0] + 150 * padded[..., 1] + 29 * padded[..., 2]) // 256
    spread = size**2 * window_sums(grey**2, size) - window_sums(grey, size) ** 2
    colour = window_sums(padded, size)
    corners = [np.s_[y : y + height, x : x + width] for y in (0, radius) for x in (0, radius)]
    calmest = np.argmin([spread[corner] for corner in corners], axis=0)
    total = np.choose(calmest[..., None], [colour[corner] for corner in corners])
    return ((total + size**2 // 2) // size**2).astype(np.uint8)


def molecular_graph(rng, atoms, features=64, gaussians=24):
    """Features, places, edges in the order of their receivers, and the weights of five dense layers."""

    def dense(inputs):
        W, b = rng.normal(0, inputs**-0.5, (inputs, features)), rng.normal(0, 0.1, features)
        return W.astype(np.float32), b.astype(np.float32)

    receivers = np.repeat(np.arange(atoms), rng.integers(10, 31, atoms))
    senders = (receivers + rng.integers(1, min(atoms, 40), len(receivers))) % atoms
    h, places = rng.standard_normal((atoms, features), dtype=np.float32), 4 * rng.random((atoms, 3), dtype=np.float32)
    return h, places, senders, receivers, tuple(dense(n) for n in (gaussians, *[features] * 4))


def shifted_softplus(x):
    return np.maximum(x, 0) + np.log(0.5 + 0.5 * np.exp(-np.abs(x)))


@workload(lambda r, s: molecular_graph(r, s(2000, least=7)))
def continuous_filter(h, places, senders, receivers, layers, cutoff=5.0):
    """SchNet's interaction block: a small network turns the length of each edge into a filter on its message."""
    (W1, b1), (W2, b2), (W_in, b_in), (W3, b3), (W4, b4) = layers
    distance = np.linalg.norm(places[senders] - places[receivers], axis=1, keepdims=True)
    basis = np.exp(-2 * (distance - np.linspace(0, cutoff, len(W1), dtype=np.float32)) ** 2)
    envelope = 0.5 * (np.cos(np.pi * distance / cutoff) + 1) * (distance < cutoff)
    filters = (shifted_softplus(basis @ W1 + b1) @ W2 + b2) * envelope
    gathered = np.zeros_like(h)
    np.add.at(gathered, receivers, (h @ W_in + b_in)[senders] * filters)
    return h + shifted_softplus(gathered @ W3 + b3) @ W4 + b4


def sensor_network(rng, n):
    """A dominant symmetric matrix, as its diagonal and sorted triples of the rest, and a right-hand side."""
    i = rng.integers(0, n, 4 * n)
    j = (i + rng.integers(1, min(n, 500), len(i))) % n
    i, j = np.divmod(np.unique(np.minimum(i, j) * n + np.maximum(i, j)), n)
    rows, cols, values = np.r_[i, j], np.r_[j, i], np.tile(rng.uniform(-1, 0.3, len(i)), 2)
    order, diagonal = np.lexsort((cols, rows)), 0.2 + np.bincount(rows, np.abs(values), n)
    return diagonal, rows[order], cols[order], values[order], rng.standard_normal(n)


@workload(lambda r, s: (*sensor_network(r, s(20_000, least=23)), 30))
def belief_propagation(diagonal, rows, cols, values, b, rounds, damping=0.2):
    """Solve a sparse symmetric system by Gaussian messages along its entries. Also estimates the inverse's diagonal."""
    n, reverse = len(b), np.argsort(cols, kind="stable")
    precision, shift = np.zeros(len(values)), np.zeros(len(values))
    P, h = diagonal, b
    for _ in range(rounds):
        ratio = -values / (P[cols] - precision[reverse])
        shift = damping * shift + (1 - damping) * ratio * (h[cols] - shift[reverse])
        precision = damping * precision + (1 - damping) * ratio * values
        P, h = diagonal + np.bincount(rows, precision, n), b + np.bincount(rows, shift, n)
    return h / P, 1 / P


def related_proteins(rng, *lengths):
    """Mutated descendants of one sequence, and a symmetric table of substitution scores."""
    ancestor, noise = rng.integers(0, 20, max(lengths) + 9), rng.integers(-2, 1, (20, 20))
    kept = [ancestor[np.sort(rng.choice(len(ancestor), n, replace=False))] for n in lengths]
    mutated = [np.where(rng.random(len(k)) < 0.3, rng.integers(0, 20, len(k)), k) for k in kept]
    return *mutated, noise + noise.T + 8 * np.eye(20, dtype=int)


@workload(lambda r, s: (*related_proteins(r, s(120, 3), s(130, 3), s(140, 3)), 4))
def three_way_alignment(a, b, c, scores, gap):
    """The best sum-of-pairs score for aligning all of `a` with every prefix of `b` and every prefix of `c`."""
    ab, ac, bc = scores[np.ix_(a, b)], scores[np.ix_(a, c)], scores[np.ix_(b, c)]
    ramp = 2 * gap * np.arange(len(c) + 1)
    plane = np.full((len(b) + 1, len(c) + 1), -(10**8))
    plane[0, 0] = 0
    for i in range(len(a) + 1):
        if i > 0:
            last, plane = plane, plane - 2 * gap
            plane[1:] = np.maximum(plane[1:], last[:-1] + ab[i - 1, :, None] - 2 * gap)
            plane[:, 1:] = np.maximum(plane[:, 1:], last[:, :-1] + ac[i - 1] - 2 * gap)
            plane[1:, 1:] = np.maximum(plane[1:, 1:], last[:-1, :-1] + ab[i - 1, :, None] + ac[i - 1] + bc)
        for j in range(len(b) + 1):
            if j > 0:
                plane[j] = np.maximum(plane[j], plane[j - 1] - 2 * gap)
                plane[j, 1:] = np.maximum(plane[j, 1:], plane[j - 1, :-1] + bc[j - 1] - 2 * gap)
            plane[j] = np.maximum.accumulate(plane[j] + ramp) - ramp
    return plane


@workload(lambda r, s: (r.integers(0, 2**20, (s(150_000, least=9), 3), dtype=np.uint32), 20))
def hilbert_keys(points, bits):
    """How far along the Hilbert curve each point of a cubic lattice lies, by Skilling's reflections and exchanges."""
    X = points.T.copy()
    for level in range(bits - 1, 0, -1):
        below = (1 << level) - 1
        for i in range(3):
            high = (X[i] >> level) & 1 == 1
            exchanged = np.where(high, 0, (X[0] ^ X[i]) & below)
            X[0] ^= np.where(high, below, exchanged)
            X[i] ^= exchanged
    keys = np.zeros(len(points), dtype=np.uint64)
    for level in range(bits - 1, -1, -1):
        for i in range(3):
            keys = (keys << 1) | ((X[i] >> level) & 1)
    for shift in (1, 2, 4, 8, 16, 32):
        keys ^= keys >> shift
    return keys
