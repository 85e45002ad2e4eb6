"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def stable_system(rng, n):
    """A stable linear system in Schur form, and an input matrix that reaches every state."""
    A = np.triu(rng.normal(0, n**-0.5, (n, n)), 1) - np.diag(rng.uniform(1, 3, n))
    return A, np.eye(n) + rng.normal(0, 0.3 * n**-0.5, (n, n))


@workload(lambda r, s: stable_system(r, s(300, 3, least=7)))
def lyapunov_factor(A, B):
    """Hammarling's method for the triangular `U` such that `X = U @ U.T` solves `A @ X + X @ A.T + B @ B.T = 0`."""
    n, B = len(A), B.copy()
    U = np.zeros((n, n))
    for k in range(n - 1, -1, -1):
        U[k, k] = np.linalg.norm(B[k]) / np.sqrt(-2 * A[k, k])
        w = B[k] / U[k, k]
        rhs = -(B[:k] @ w + A[:k, k] * U[k, k])
        for i in range(k - 1, -1, -1):
            U[i, k] = (rhs[i] - A[i, i + 1 : k] @ U[i + 1 : k, k]) / (A[i, i] + A[k, k])
        B[:k] -= np.outer(U[:k, k], w)
    return U


def swollen_film(rng, ny, nx):
    """The rough deflection of a film that is held at its edges, and a swelling that is greatest in the middle."""
    y, x = np.meshgrid(np.linspace(-1, 1, ny - 1), np.linspace(-1, 1, nx - 1), indexing="ij")
    return np.pad(rng.normal(0, 0.2, (ny - 2, nx - 2)), 1), 0.05 + 0.1 * np.exp(-3 * (x**2 + y**2))


def corner_gradient(f):
    """The gradient in the middle of each square of four points."""
    fx = 0.5 * (f[:-1, 1:] - f[:-1, :-1] + f[1:, 1:] - f[1:, :-1])
    fy = 0.5 * (f[1:, :-1] - f[:-1, :-1] + f[1:, 1:] - f[:-1, 1:])
    return fx, fy


def corner_divergence(p, q):
    return 0.5 * (p[:-1, 1:] - p[:-1, :-1] + p[1:, 1:] - p[1:, :-1] + q[1:, :-1] - q[:-1, :-1] + q[1:, 1:] - q[:-1, 1:])


def inner_laplacian(f):
    return f[:-2, 1:-1] + f[2:, 1:-1] + f[1:-1, :-2] + f[1:-1, 2:] - 4 * f[1:-1, 1:-1]


@workload(lambda r, s: (*swollen_film(r, s(150, 3, least=7), s(190, 3, least=9)), s(80, 3)))
def wrinkling_film(w, swelling, steps, dt=0.1, bending=0.2, substrate=0.005, poisson=0.3):
    """Foppl and von Karman's plate on a soft substrate creeps towards rest. Returns its three displacements."""
    u, v, w, curvature = np.zeros_like(w), np.zeros_like(w), w.copy(), np.zeros_like(w)
    for _ in range(steps):
        (ux, uy), (vx, vy), (wx, wy) = corner_gradient(u), corner_gradient(v), corner_gradient(w)
        exx, eyy, exy = ux + 0.5 * wx**2 - swelling, vy + 0.5 * wy**2 - swelling, 0.5 * (uy + vx + wx * wy)
        nxx, nyy, nxy = exx + poisson * eyy, eyy + poisson * exx, (1 - poisson) * exy
        curvature[1:-1, 1:-1] = inner_laplacian(w)
        load = corner_divergence(nxx * wx + nxy * wy, nxy * wx + nyy * wy) - substrate * w[1:-1, 1:-1]
        u[1:-1, 1:-1] += dt * corner_divergence(nxx, nxy)
        v[1:-1, 1:-1] += dt * corner_divergence(nxy, nyy)
        w[1:-1, 1:-1] += dt * (load - bending * inner_laplacian(curvature))
    return u, v, w


def warm_dome(rng, nz, ny, nx):
    """Thicknesses in pressure and potential temperatures, from the top down, and the geopotential of the ground."""
    y, x = np.meshgrid(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx), indexing="ij")
    ground, level = 6000 * np.exp(-8 * (x**2 + y**2)), (np.arange(nz)[:, None, None] + 0.5) / nz
    thickness = (1e5 * np.exp(-ground / 82_000) - 1e4) / nz * rng.normal(1, 0.002, (nz, ny, nx))
    theta = 290 * (0.1 + 0.9 * level) ** -0.15 + 4 * level * np.exp(-12 * ((x + 0.4) ** 2 + y**2))
    return thickness, theta + rng.normal(0, 0.1, theta.shape), ground


def contour_force(phi_a, phi_b, pk_a, pk_b):
    """The force from column `a` towards column `b`, as an integral of the geopotential around each layer's section."""
    work = (phi_a[1:] - phi_b[:-1]) * (pk_b[1:] - pk_a[:-1]) + (phi_a[:-1] - phi_b[1:]) * (pk_a[1:] - pk_b[:-1])
    return work / (np.diff(pk_a, axis=0) + np.diff(pk_b, axis=0))


@workload(lambda r, s: (*warm_dome(r, s(24, 4), s(72, 4, least=5), s(96, 4, least=7)), s(10, 4)))
def floating_layers(delp, theta, ground, steps, dt=40.0, dx=25e3, top=1e4):
    """Hydrostatic layers that move with the air adjust on a C grid, under Lin's finite-volume pressure gradient."""
    nz, ny, nx = delp.shape
    u, v = np.zeros((nz, ny, nx + 1)), np.zeros((nz, ny + 1, nx))
    pressure, phi = np.full((nz + 1, ny, nx), top), np.tile(ground, (nz + 1, 1, 1))

    def convergence(q):
        east, north = np.zeros_like(u), np.zeros_like(v)
        east[:, :, 1:-1] = 0.5 * u[:, :, 1:-1] * (q[:, :, :-1] + q[:, :, 1:])
        north[:, 1:-1] = 0.5 * v[:, 1:-1] * (q[:, :-1] + q[:, 1:])
        return -(np.diff(east, axis=2) + np.diff(north, axis=1)) / dx

    for _ in range(steps):
        pressure[1:] = top + np.cumsum(delp, axis=0)
        pk = (pressure / 1e5) ** (2 / 7)
        phi[:-1] = ground + np.cumsum((1004.6 * theta * np.diff(pk, axis=0))[::-1], axis=0)[::-1]
        u[:, :, 1:-1] += dt / dx * contour_force(phi[:, :, :-1], phi[:, :, 1:], pk[:, :, :-1], pk[:, :, 1:])
        v[:, 1:-1] += dt / dx * contour_force(phi[:, :-1], phi[:, 1:], pk[:, :-1], pk[:, 1:])
        heat = delp * theta
        delp = delp + dt * convergence(delp)
        theta = (heat + dt * convergence(heat)) / delp
    return u, v, delp, theta


def polar_droplet(rng, n):
    """Places in angstroms, partial charges that add up to nothing, and polarisabilities."""
    side = int(np.ceil((2 * n) ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T - (side - 1) / 2
    nearest, charge = np.argsort((sites**2).sum(axis=1), kind="stable")[:n], rng.normal(0, 0.4, n)
    return 2.4 * sites[nearest] + rng.uniform(-0.4, 0.4, (n, 3)), charge - charge.mean(), rng.uniform(0.5, 1.3, n)


@workload(lambda r, s: (*polar_droplet(r, s(600, 2, least=9)), 12))
def induced_dipoles(x, charge, alpha, iterations, damping=0.39, mixing=0.7):
    """The dipoles that atoms induce in one another, with Thole's smearing at short range, and their energy."""
    d = x[:, None, :] - x[None, :, :]
    r = np.sqrt(np.sum(d**2, axis=-1))
    np.fill_diagonal(r, 1.0)
    reach = damping * r**3 / np.sqrt(np.outer(alpha, alpha))
    overlap = np.exp(-reach)
    f3, f5 = (1 - overlap) / r**3, 3 * (1 - (1 + reach) * overlap) / r**5
    np.fill_diagonal(f3, 0.0)
    permanent = np.einsum("ij,j,ijk->ik", f3, charge, d)
    mu = alpha[:, None] * permanent
    for _ in range(iterations):
        along = np.einsum("ijk,jk->ij", d, mu)
        field = permanent + np.einsum("ij,ijk->ik", f5 * along, d) - f3 @ mu
        mu += mixing * (alpha[:, None] * field - mu)
    return mu, -0.5 * np.sum(mu * permanent)


def intermittent_noise(rng, channels, n):
    """Noise whose loudness wanders; lengths of windows; and the orders of the moments."""
    knots = rng.normal(0, 0.5, (channels, n // 50 + 2))
    loudness = np.exp([np.interp(np.arange(n) / 50, np.arange(len(row)), row) for row in knots])
    lengths = np.unique(np.geomspace(16, n // 8, 14).astype(int))
    return loudness * rng.standard_normal((channels, n)), lengths, np.array([-4.0, -2, -1, 1, 2, 4])


@workload(lambda r, s: intermittent_noise(r, s(6, 2), s(40_000, 2, least=301)))
def multifractal_spectrum(signals, lengths, orders):
    """Kantelhardt's detrended fluctuation analysis, with parabolas. Returns the fluctuations and Hurst exponents."""
    n = signals.shape[1]
    fluctuation = np.empty((len(signals), len(lengths), len(orders)))
    for channel, signal in enumerate(signals):
        profile = np.cumsum(signal - signal.mean())
        for k, length in enumerate(lengths):
            used, t = n // length * length, np.linspace(-1, 1, length)
            windows = np.concatenate([profile[:used], profile[n - used :]]).reshape(-1, length).T
            trend = np.vander(t, 3) @ np.polyfit(t, windows, 2)
            rms = np.sqrt(np.mean((windows - trend) ** 2, axis=0))
            fluctuation[channel, k] = np.mean(rms[:, None] ** orders, axis=0) ** (1 / orders)
    spread = np.log(lengths) - np.log(lengths).mean()
    return fluctuation, spread @ np.log(fluctuation) / (spread @ spread)


def degraded_photo(rng, height, width):
    """A textured picture, a noisy copy with few levels of grey, and a weight for each scale that fits."""
    y, x = np.indices((height, width))
    scene = 128 + 60 * np.sin(x / 23 + 2 * np.cos(y / 31)) + 30 * np.sin(x * y / 900) + rng.normal(0, 5, x.shape)
    copy = (scene + rng.normal(0, 6, x.shape)) // 12 * 12 + 6
    weights = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])[: (min(height, width) // 11).bit_length()]
    return scene.clip(0, 255).astype(np.uint8), copy.clip(0, 255).astype(np.uint8), weights / weights.sum()


def local_mean(image, taps):
    h, w = image.shape[0] - len(taps) + 1, image.shape[1] - len(taps) + 1
    rows = sum(tap * image[k : k + h] for k, tap in enumerate(taps))
    return sum(tap * rows[:, k : k + w] for k, tap in enumerate(taps))


@workload(lambda r, s: degraded_photo(r, s(600, 2, least=23), s(800, 2, least=31)))
def structural_similarity(reference, picture, weights, c1=6.5025, c2=58.5225):
    """Wang, Simoncelli and Bovik's index over several scales. Also returns the map of the index at each scale."""
    taps = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
    taps /= taps.sum()
    a, b, terms, maps = reference.astype(float), picture.astype(float), [], []
    for level in range(len(weights)):
        mean_a, mean_b = local_mean(a, taps), local_mean(b, taps)
        var_a, var_b = local_mean(a * a, taps) - mean_a**2, local_mean(b * b, taps) - mean_b**2
        covariance = local_mean(a * b, taps) - mean_a * mean_b
        contrast = (2 * covariance + c2) / (var_a + var_b + c2)
        maps.append(contrast * (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1))
        terms.append(maps[-1].mean() if level == len(weights) - 1 else contrast.mean())
        h, w = a.shape[0] // 2, a.shape[1] // 2
        a, b = (f[: 2 * h, : 2 * w].reshape(h, 2, w, 2).mean(axis=(1, 3)) for f in (a, b))
    return np.prod(np.array(terms) ** weights), maps


def memory_head(rng, steps, batch, slots=128, width=40, hidden=100):
    """A controller's states, the layer that turns them into a head's instructions, and the memory at the start."""
    states = np.tanh(rng.standard_normal((steps, batch, hidden)))
    W, bias = rng.normal(0, hidden**-0.5, (hidden, 3 * width + 6)), rng.normal(0, 0.1, 3 * width + 6)
    return tuple(a.astype(np.float32) for a in (states, W, bias, rng.normal(0, 0.5, (batch, slots, width))))


def logistic(x):
    return 1 / (1 + np.exp(-x))


def softmax_rows(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@workload(lambda r, s: memory_head(r, s(64, 2), s(64, 2)))
def turing_memory(states, W, bias, memory):
    """A head of Graves, Wayne and Danihelka's neural Turing machine finds its place, reads, erases and writes."""
    batch, slots, width = memory.shape
    focus, reads = np.full((batch, slots), 1 / slots, dtype=np.float32), []
    for state in states:
        key, erase, add, rest = np.split(state @ W + bias, [width, 2 * width, 3 * width], axis=1)
        strength, gate = 5 * np.log1p(np.exp(rest[:, :1])), logistic(rest[:, 1:2])
        sharpness, shift = 1 + np.log1p(np.exp(rest[:, 2:3] - 2)), softmax_rows(rest[:, 3:])
        norms = np.linalg.norm(memory, axis=2) * np.linalg.norm(key, axis=1, keepdims=True)
        content = softmax_rows(strength * np.einsum("bnm,bm->bn", memory, key) / (norms + 1e-6))
        gated = gate * content + (1 - gate) * focus
        focus = sum(shift[:, k, None] * np.roll(gated, k - 1, axis=1) for k in range(3)) ** sharpness
        focus /= focus.sum(axis=1, keepdims=True)
        reads.append(np.einsum("bn,bnm->bm", focus, memory))
        memory = memory * (1 - focus[:, :, None] * logistic(erase)[:, None]) + focus[:, :, None] * np.tanh(add)[:, None]
    return np.stack(reads), memory, focus


def layered_rock(rng, *shape):
    """Compressed rows for flow through a block of uneven rock, and a different fraction for each cell to break ties."""
    n = np.prod(shape)
    cell = np.arange(n).reshape(shape)
    i = np.concatenate([cell[:-1].ravel(), cell[:, :-1].ravel(), cell[:, :, :-1].ravel()])
    j = np.concatenate([cell[1:].ravel(), cell[:, 1:].ravel(), cell[:, :, 1:].ravel()])
    resistance = rng.lognormal(0, 1.2, n)
    c = 2 / (resistance[i] + resistance[j]) * np.where(j - i == shape[1] * shape[2], 0.3, 1)
    rows, columns = np.r_[i, j, :n], np.r_[j, i, :n]
    values, order = np.r_[-c, -c, np.bincount(i, c, n) + np.bincount(j, c, n) + 0.01], np.lexsort((columns, rows))
    return np.searchsorted(rows[order], np.arange(n + 1)), columns[order], values[order], rng.permutation(n) / n


@workload(lambda r, s: layered_rock(r, s(50, 3), s(60, 3), s(70, 3, least=5)))
def coarsen_and_interpolate(indptr, indices, data, ties, threshold=0.25):
    """De Sterck, Yang and Heys's independent sets pick an M-matrix's coarse points. Returns them, and interpolation."""
    n = len(ties)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    on_diagonal = rows == indices
    coupling = np.where(on_diagonal, 0, -data)
    strong = coupling > threshold * np.maximum.reduceat(coupling, indptr[:-1])[rows]
    i, j = rows[strong], indices[strong]
    measure, coarse, undecided = np.bincount(j, minlength=n) + ties, np.zeros(n, dtype=bool), np.ones(n, dtype=bool)
    while undecided.any():
        winners = undecided.copy()
        winners[np.where(measure[i] < measure[j], i, j)] = False
        coarse |= winners
        undecided &= ~winners
        undecided[i[winners[j]]] = False
        live = undecided[i] & undecided[j]
        i, j = i[live], j[live]
    keep = np.where(coarse[rows], on_diagonal, strong & coarse[indices])
    kept_rows, kept = rows[keep], np.where(on_diagonal, 1, coupling)[keep]
    share = np.where(coarse, 1, np.add.reduceat(coupling, indptr[:-1]) / data[on_diagonal])
    weights = kept * (share / np.bincount(kept_rows, kept, n))[kept_rows]
    starts = np.concatenate([[0], np.cumsum(np.bincount(kept_rows, minlength=n))])
    return coarse, starts, (np.cumsum(coarse) - 1)[indices[keep]], weights


def pins_on_a_chip(rng, n, pins):
    """The lengths of wire, along the axes, between places on a chip, and the places that must be joined."""
    places = rng.integers(0, 10_000, (n, 2))
    return np.abs(places[:, None] - places).sum(axis=2).astype(np.int32), rng.choice(n, pins, replace=False)


@workload(lambda r, s: pins_on_a_chip(r, s(240, 3, least=13), max(4, 12 + round(np.log2(s.factor) / 3))))
def steiner_tree(distance, terminals):
    """Dreyfus and Wagner's shortest tree through the terminals. Also returns that of each subset and one more place."""
    *others, root = terminals
    subsets = np.arange(1 << len(others))
    cost = np.zeros((len(subsets), len(distance)), dtype=distance.dtype)
    for bit, terminal in enumerate(others):
        cost[1 << bit] = distance[terminal]
    for subset in range(1, len(subsets)):
        rest = subset & (subset - 1)
        if rest == 0:
            continue
        parts = np.flatnonzero(subsets[: rest + 1] & ~rest == 0)[1:]
        joined = np.min(cost[parts] + cost[subset ^ parts], axis=0)
        cost[subset] = np.min(joined[:, None] + distance, axis=0)
    return cost[-1, root], cost


@workload(lambda r, s: (r.integers(0, 256, (s(270, 2), s(384, 2, least=5), 16), dtype=np.uint8),))
def decode_texture(blocks):
    """Expand BC3 blocks, of sixteen bytes for four by four pixels, into red, green, blue and alpha."""
    rows, columns, _ = blocks.shape
    words, pixel = blocks.view("<u8"), np.arange(16, dtype=np.uint64)
    alpha_word, colour_word = words[..., :1], words[..., 1:]

    def expand(colour):
        r, g, b = colour >> 11 & 31, colour >> 5 & 63, colour & 31
        return np.concatenate([r << 3 | r >> 2, g << 2 | g >> 4, b << 3 | b >> 2], axis=-1)

    c0, c1 = expand(colour_word.astype(np.uint16)), expand((colour_word >> 16).astype(np.uint16))
    palette = np.stack([c0, c1, (2 * c0 + c1) // 3, (c0 + 2 * c1) // 3], axis=2).astype(np.uint8)
    choice = (colour_word >> 32 + 2 * pixel & 3).astype(np.intp)
    rgb = np.take_along_axis(palette, choice[..., None], axis=2)
    a0, a1 = (alpha_word & 255).astype(np.int16), (alpha_word >> 8 & 255).astype(np.int16)
    code = (alpha_word >> 16 + 3 * pixel & 7).astype(np.int16)
    sevenths, fifths = ((8 - code) * a0 + (code - 1) * a1) // 7, ((6 - code) * a0 + (code - 1) * a1) // 5
    alpha = np.select([code == 0, code == 1, a0 > a1, code == 6, code == 7], [a0, a1, sevenths, 0, 255], fifths)
    rgba = np.concatenate([rgb, alpha[..., None].astype(np.uint8)], axis=-1)
    return rgba.reshape(rows, columns, 4, 4, 4).swapaxes(1, 2).reshape(4 * rows, 4 * columns, 4)
