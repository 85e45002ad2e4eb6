"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


@workload(lambda r, s: (r.standard_normal((s(400, 3, least=11), s(50, 3, least=5))),))
def jacobi_svd(A, tol=1e-13, max_sweeps=30):
    """One-sided Jacobi: rotate pairs of columns until all are orthogonal."""
    U = A.copy()
    n = U.shape[1]
    V = np.eye(n)
    for _ in range(max_sweeps):
        converged = True
        for p in range(n - 1):
            for q in range(p + 1, n):
                alpha, beta, gamma = U[:, p] @ U[:, p], U[:, q] @ U[:, q], U[:, p] @ U[:, q]
                if abs(gamma) <= tol * np.sqrt(alpha * beta):
                    continue
                converged = False
                zeta = (beta - alpha) / (2 * gamma)
                t = np.sign(zeta) / (abs(zeta) + np.sqrt(1 + zeta**2))
                c = 1 / np.sqrt(1 + t**2)
                s = c * t
                U[:, p], U[:, q] = c * U[:, p] - s * U[:, q], s * U[:, p] + c * U[:, q]
                V[:, p], V[:, q] = c * V[:, p] - s * V[:, q], s * V[:, p] + c * V[:, q]
        if converged:
            break
    sigma = np.linalg.norm(U, axis=0)
    return U / sigma, sigma, V.T


def distorted_circle(ny, nx):
    y, x = np.ogrid[-2 : 2 : ny * 1j, -2 : 2 : nx * 1j]
    return (0.1 + (x - 1) ** 2 + (y - 0.7) ** 2) * (np.hypot(x, y) - 1.1), 4 / (nx - 1), 4 / (ny - 1)


@workload(lambda r, s: (*distorted_circle(s(300, 3, least=7), s(360, 3, least=9)), s(40, 3)))
def redistance(phi0, dx, dy, steps):
    """Relax a level set towards a signed distance, with Godunov's upwind gradient."""
    phi = phi0.copy()
    dt = 0.3 * min(dx, dy)
    sign = phi0 / np.sqrt(phi0**2 + dx * dy)
    for _ in range(steps):
        ghost = np.pad(phi, 1, mode="edge")
        a, b = (phi - ghost[1:-1, :-2]) / dx, (ghost[1:-1, 2:] - phi) / dx
        c, d = (phi - ghost[:-2, 1:-1]) / dy, (ghost[2:, 1:-1] - phi) / dy
        outside = np.maximum(np.maximum(a, 0) ** 2, np.minimum(b, 0) ** 2)
        outside += np.maximum(np.maximum(c, 0) ** 2, np.minimum(d, 0) ** 2)
        inside = np.maximum(np.minimum(a, 0) ** 2, np.maximum(b, 0) ** 2)
        inside += np.maximum(np.minimum(c, 0) ** 2, np.maximum(d, 0) ** 2)
        phi -= dt * sign * (np.sqrt(np.where(phi0 > 0, outside, inside)) - 1)
    return phi


def donor_cell(q, cx, cy):
    fx = np.maximum(cx, 0) * q + np.minimum(cx, 0) * np.roll(q, -1, axis=1)
    fy = np.maximum(cy, 0) * q + np.minimum(cy, 0) * np.roll(q, -1, axis=0)
    return q - (fx - np.roll(fx, 1, axis=1)) - (fy - np.roll(fy, 1, axis=0))


def antidiffusive(q, c, axis, eps=1e-15):
    ahead = np.roll(q, -1, axis=axis)
    return (np.abs(c) - c**2) * (ahead - q) / (ahead + q + eps)


@workload(lambda r, s: (r.random(n := (s(240, 3), s(400, 3, least=7))), *r.uniform(-0.2, 0.2, (2, *n)), s(30, 3)))
def mpdata(tracer, cx, cy, steps, passes=2):
    """Positive-definite advection on a periodic grid: each further pass undoes the diffusion of the one before."""
    for _ in range(steps):
        u, v = cx, cy
        tracer = donor_cell(tracer, u, v)
        for _ in range(passes - 1):
            u, v = antidiffusive(tracer, u, 1), antidiffusive(tracer, v, 0)
            tracer = donor_cell(tracer, u, v)
    return tracer


def induced_velocity(nodes, circulation, core):
    following = np.roll(nodes, -1, axis=1)
    dl = (circulation[:, None, None] * (following - nodes)).reshape(-1, 3)
    r = nodes.reshape(-1, 1, 3) - 0.5 * (nodes + following).reshape(1, -1, 3)
    kernel = (np.sum(r * r, axis=2) + core**2) ** -1.5
    return (np.cross(dl, r) * kernel[..., None]).sum(axis=1).reshape(nodes.shape) / (4 * np.pi)


def stacked_rings(rng, rings, points):
    angle, height = np.meshgrid(np.linspace(0, 2 * np.pi, points, endpoint=False), 0.4 * np.arange(rings))
    nodes = np.stack([np.cos(angle), np.sin(angle), height], axis=-1)
    return nodes + 0.002 * rng.standard_normal(nodes.shape), rng.uniform(0.8, 1.2, rings), 0.1, 0.01, 4


@workload(lambda r, s: stacked_rings(r, 4, s(110, 2, least=5)))
def vortex_rings(nodes, circulation, core, dt, steps):
    """Closed filaments that move one another by the Biot-Savart law, with midpoint steps."""
    for _ in range(steps):
        half = nodes + 0.5 * dt * induced_velocity(nodes, circulation, core)
        nodes = nodes + dt * induced_velocity(half, circulation, core)
    return nodes


LIFTING = ((-1.586134342, -0.05298011854), (0.8829110762, 0.4435068522))


@workload(lambda r, s: (r.standard_normal((s(64, 2), 32 * s(1000, 2))).cumsum(axis=1), 5, 0.8))
def wavelet_shrinkage(signals, levels, threshold):
    """Denoise each row by soft thresholds on its periodic 9/7 wavelet transform, computed by lifting."""
    smooth, details = signals, []
    for _ in range(levels):
        even, odd = smooth[:, ::2].copy(), smooth[:, 1::2].copy()
        for predict, update in LIFTING:
            odd += predict * (even + np.roll(even, -1, axis=1))
            even += update * (odd + np.roll(odd, 1, axis=1))
        details.append(np.sign(odd) * np.maximum(np.abs(odd) - threshold, 0))
        smooth = even
    for odd in reversed(details):
        even = smooth
        for predict, update in reversed(LIFTING):
            even = even - update * (odd + np.roll(odd, 1, axis=1))
            odd = odd - predict * (even + np.roll(even, -1, axis=1))
        smooth = np.empty((len(even), 2 * even.shape[1]))
        smooth[:, ::2], smooth[:, 1::2] = even, odd
    return smooth


@workload(lambda r, s: (r.integers(0, 256, (s(480, 2, least=7), s(640, 2, least=9)), dtype=np.uint8), 3, 2.0, 30.0))
def bilateral_filter(image, radius, sigma_space, sigma_range):
    height, width = image.shape
    centre = image.astype(int)
    padded = np.pad(centre, radius, mode="edge")
    similarity = np.exp(-0.5 * (np.arange(256) / sigma_range) ** 2)
    total, norm = np.zeros(image.shape), np.zeros(image.shape)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = padded[radius + dy : radius + dy + height, radius + dx : radius + dx + width]
            weight = np.exp(-(dx**2 + dy**2) / (2 * sigma_space**2)) * similarity[np.abs(shifted - centre)]
            total += weight * shifted
            norm += weight
    return total / norm


def squash(s):
    length2 = np.sum(s**2, axis=-1, keepdims=True)
    return length2 / (1 + length2) * s / np.sqrt(length2 + 1e-9)


def capsule_layer(rng, batch, inputs):
    weights = 0.1 * rng.standard_normal((inputs, 8, 10, 16), dtype=np.float32)
    return squash(rng.standard_normal((batch, inputs, 8), dtype=np.float32)), weights


@workload(lambda r, s: capsule_layer(r, s(32, 2), s(1152, 2, least=9)))
def capsule_routing(u, W, rounds=3):
    """Routing by agreement between two layers of capsules. Returns the length of each output capsule."""
    votes = np.einsum("bik,ikjd->bijd", u, W)
    logits = np.zeros(votes.shape[:3], dtype=u.dtype)
    for i in range(rounds):
        coupling = np.exp(logits - logits.max(axis=2, keepdims=True))
        coupling /= coupling.sum(axis=2, keepdims=True)
        v = squash(np.sum(coupling[..., None] * votes, axis=1))
        if i < rounds - 1:
            logits += np.sum(votes * v[:, None], axis=-1)
    return np.linalg.norm(v, axis=-1)


def detector_counts(rng, detectors, voxels):
    row = np.sort(rng.integers(0, detectors, 20 * detectors))
    return row, rng.integers(0, voxels, row.size), rng.random(row.size), rng.poisson(20, detectors), voxels, 15


@workload(lambda r, s: detector_counts(r, s(30_000, least=9), s(16_384, least=7)))
def emission_tomography(row, col, value, counts, voxels, iterations):
    """Expectation maximisation for Poisson counts, with the system matrix as coordinate triplets."""
    sensitivity = np.bincount(col, weights=value, minlength=voxels)
    activity = np.ones(voxels)
    for _ in range(iterations):
        expected = np.bincount(row, weights=value * activity[col], minlength=len(counts))
        ratio = counts / (expected + 1e-12)
        activity *= np.bincount(col, weights=value * ratio[row], minlength=voxels) / (sensitivity + 1e-12)
    return activity


@workload(lambda r, s: (r.random((s(300, 3, least=5), s(400, 3, least=13))), s(30, 3)))
def seam_carving(energy, seams):
    """Remove the cheapest connected path from top to bottom, again and again."""
    for _ in range(seams):
        rows, cols = energy.shape
        cost = np.full((rows, cols + 2), np.inf)
        cost[0, 1:-1] = energy[0]
        for i in range(1, rows):
            above = cost[i - 1]
            cost[i, 1:-1] = energy[i] + np.minimum(np.minimum(above[:-2], above[1:-1]), above[2:])
        keep = np.ones((rows, cols), dtype=bool)
        j = np.argmin(cost[-1])
        keep[-1, j - 1] = False
        for i in range(rows - 2, -1, -1):
            j += np.argmin(cost[i, j - 1 : j + 2]) - 1
            keep[i, j - 1] = False
        energy = energy[keep].reshape(rows, cols - 1)
    return energy


def rotate_left(v, bits):
    return (v << bits) | (v >> (32 - bits))


def quarter_round(x, a, b, c, d):
    x[a] += x[b]
    x[d] = rotate_left(x[d] ^ x[a], 16)
    x[c] += x[d]
    x[b] = rotate_left(x[b] ^ x[c], 12)
    x[a] += x[b]
    x[d] = rotate_left(x[d] ^ x[a], 8)
    x[c] += x[d]
    x[b] = rotate_left(x[b] ^ x[c], 7)


@workload(lambda r, s: (r.integers(0, 2**32, 16, dtype=np.uint32), s(100_000, least=9)))
def chacha_stream(seed, blocks):
    """Random words from twenty rounds of additions, rotations and xors, with one column for each block."""
    start = np.repeat(seed[:, None], blocks, axis=1)
    start[12] = np.arange(blocks)
    x = start.copy()
    for _ in range(10):
        for i in range(4):
            quarter_round(x, i, 4 + i, 8 + i, 12 + i)
        for i in range(4):
            quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4)
    return (x + start).T.ravel()
