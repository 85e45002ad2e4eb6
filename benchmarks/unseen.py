"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def exchange(B, i, j):
    column = B[:, j] / B[i, j]
    B -= np.outer(column, B[i])
    B[:, j] = column


@workload(lambda r, s: (r.standard_normal((s(4500, 3), s(100, 3))),))
def maximal_volume(A, tolerance=1.01, max_swaps=500):
    """Rows of a tall matrix that span a nearly maximal volume, and the coefficients of every row in their basis."""
    B = A.copy()
    rank = B.shape[1]
    rows = np.zeros(rank, dtype=int)
    for j in range(rank):
        rows[j] = np.argmax(np.abs(B[:, j]))
        exchange(B, rows[j], j)
    for _ in range(max_swaps):
        i, j = divmod(np.argmax(np.abs(B)), rank)
        if abs(B[i, j]) <= tolerance:
            break
        rows[j] = i
        exchange(B, i, j)
    return rows, B


def pinned_film(rng, ny, nx, h=0.5, field=0.05):
    y, x = np.meshgrid(h * (np.arange(ny) - ny / 2), h * (np.arange(nx) - nx / 2), indexing="ij")
    psi = 0.5 + 0.2 * (rng.standard_normal((ny, nx)) + 1j * rng.standard_normal((ny, nx)))
    return psi, np.where(rng.random((ny, nx)) < 0.02, -1.0, 1.0), -0.5 * field * y[:, 1:], 0.5 * field * x[1:], h


@workload(lambda r, s: (*pinned_film(r, s(200, 3, least=7), s(260, 3, least=9)), 0.04, s(100, 3)))
def ginzburg_landau(psi, alpha, Ax, Ay, h, dt, steps):
    """A superconducting film with defects relaxes in a magnetic field. No current crosses its edges."""
    Ux, Uy = np.exp(-1j * h * Ax), np.exp(-1j * h * Ay)
    for _ in range(steps):
        laplacian = np.zeros_like(psi)
        laplacian[:, :-1] += Ux * psi[:, 1:] - psi[:, :-1]
        laplacian[:, 1:] += Ux.conj() * psi[:, :-1] - psi[:, 1:]
        laplacian[:-1] += Uy * psi[1:] - psi[:-1]
        laplacian[1:] += Uy.conj() * psi[:-1] - psi[1:]
        psi = psi + dt * (laplacian / h**2 + (alpha - np.abs(psi) ** 2) * psi)
    return psi


def jet_over_hills(rng, layers, ny, nx):
    y, x = np.meshgrid(*(np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (ny, nx)), indexing="ij")
    ground = 100 * (1 + np.sin(2 * x) * np.cos(y))
    h = 9000 / layers + rng.standard_normal((layers, ny, nx)) - ground / layers
    u = np.linspace(20, 5, layers)[:, None, None] * (1 + 0.5 * np.cos(y))
    return h, u, rng.normal(0, 0.5, h.shape), ground, np.r_[9.81, np.full(layers - 1, 1.5 / layers)]


@workload(lambda r, s: (*jet_over_hills(r, s(8, 4), s(96, 4, least=7), s(160, 4, least=9)), 5e4, 60.0, s(24, 4)))
def stacked_layers(h, u, v, ground, reduced_gravity, dx, dt, steps, f=1e-4):
    """Layers of constant density, the top one first, in Sadourny's energy-conserving form on a periodic C grid."""
    for _ in range(steps):
        hx, hy = 0.5 * (h + np.roll(h, 1, axis=2)), 0.5 * (h + np.roll(h, 1, axis=1))
        U, V = hx * u, hy * v
        vorticity = (v - np.roll(v, 1, axis=2) - u + np.roll(u, 1, axis=1)) / dx
        q = (f + vorticity) / (0.5 * (hx + np.roll(hx, 1, axis=1)))
        h = h - dt / dx * (np.roll(U, -1, axis=2) - U + np.roll(V, -1, axis=1) - V)
        interfaces = ground + np.cumsum(h[::-1], axis=0)[::-1]
        montgomery = np.cumsum(reduced_gravity[:, None, None] * interfaces, axis=0)
        B = montgomery + 0.25 * (u**2 + np.roll(u, -1, axis=2) ** 2 + v**2 + np.roll(v, -1, axis=1) ** 2)
        qU, qV = 0.5 * q * (U + np.roll(U, 1, axis=1)), 0.5 * q * (V + np.roll(V, 1, axis=2))
        u = u + dt * (0.5 * (qV + np.roll(qV, -1, axis=1)) - (B - np.roll(B, 1, axis=2)) / dx)
        v = v - dt * (0.5 * (qU + np.roll(qU, -1, axis=2)) + (B - np.roll(B, 1, axis=1)) / dx)
    return h, u, v


def acceleration_and_jerk(mass, pos, vel, softening):
    dr, dv = pos[None, :] - pos[:, None], vel[None, :] - vel[:, None]
    r2 = np.sum(dr**2, axis=-1) + softening**2
    pull = mass / r2**1.5
    approach = 3 * np.sum(dr * dv, axis=-1) / r2
    return np.einsum("ij,ijk->ik", pull, dr), np.einsum("ij,ijk->ik", pull, dv - approach[..., None] * dr)


@workload(lambda r, s: (r.uniform(0.5, 1.5, n := s(400, 2)) / n, r.normal(0, 1, (n, 3)), r.normal(0, 0.4, (n, 3)), 6))
def hermite_orbits(mass, pos, vel, steps, eta=0.05, softening=0.02):
    """Gravitating bodies under the fourth-order Hermite predictor and corrector, with one adaptive step for all."""
    acc, jerk = acceleration_and_jerk(mass, pos, vel, softening)
    t = 0.0
    for _ in range(steps):
        dt = eta * np.min(np.linalg.norm(acc, axis=1) / np.linalg.norm(jerk, axis=1))
        pos_guess = pos + vel * dt + acc * dt**2 / 2 + jerk * dt**3 / 6
        vel_guess = vel + acc * dt + jerk * dt**2 / 2
        new_acc, new_jerk = acceleration_and_jerk(mass, pos_guess, vel_guess, softening)
        new_vel = vel + (acc + new_acc) * dt / 2 + (jerk - new_jerk) * dt**2 / 12
        pos = pos + (vel + new_vel) * dt / 2 + (acc - new_acc) * dt**2 / 12
        vel, acc, jerk = new_vel, new_acc, new_jerk
        t += dt
    return pos, vel, t


def brain_waves(rng, epochs, samples, rate=256):
    phase = 2 * np.pi * rng.uniform(8, 12, (epochs, 1)) * np.arange(samples) / rate
    return np.sin(phase) + 0.4 * np.cos(2.3 * phase) + 0.5 * rng.standard_normal((epochs, samples))


@workload(lambda r, s: (brain_waves(r, s(400, 2), s(1536, 2, least=67)), np.linspace(0, 0.5, 129), 24))
def burg_spectrum(epochs, frequencies, order):
    """The maximum-entropy spectrum of each epoch, from an autoregressive model that Burg's lattice fits."""
    x = epochs - epochs.mean(axis=1, keepdims=True)
    power = np.mean(x**2, axis=1)
    a = np.zeros((len(x), order + 1))
    a[:, 0] = 1
    forward, backward = x, x
    for m in range(1, order + 1):
        f, b = forward[:, 1:], backward[:, :-1]
        k = -2 * np.sum(f * b, axis=1) / np.sum(f**2 + b**2, axis=1)
        forward, backward = f + k[:, None] * b, b + k[:, None] * f
        a[:, : m + 1] = a[:, : m + 1] + k[:, None] * a[:, m::-1]
        power *= 1 - k**2
    response = a @ np.exp(-2j * np.pi * np.outer(np.arange(order + 1), frequencies))
    return power[:, None] / np.abs(response) ** 2


def green_estimate(far_before, before, here, after, far_after):
    curvature = 2 * here - far_before - far_after
    return (before + after) / 2 + curvature / 4, np.abs(before - after) + np.abs(curvature)


def interpolate_green(cfa):
    p = np.pad(cfa, 2, mode="reflect")
    along, rough_along = green_estimate(p[2:-2, :-4], p[2:-2, 1:-3], cfa, p[2:-2, 3:-1], p[2:-2, 4:])
    down, rough_down = green_estimate(p[:-4, 2:-2], p[1:-3, 2:-2], cfa, p[3:-1, 2:-2], p[4:, 2:-2])
    green = np.where(rough_along < rough_down, along, np.where(rough_down < rough_along, down, (along + down) / 2))
    green[0::2, 1::2], green[1::2, 0::2] = cfa[0::2, 1::2], cfa[1::2, 0::2]
    return green


def sensor_frame(rng, height, width):
    scene = 1500 + 900 * np.sign(np.sin(np.arange(height)[:, None] / 23)) * np.cos(np.arange(width) / 41)
    return (scene + rng.integers(0, 120, scene.shape)).astype(np.uint16), np.array([1.9, 1, 1.5], np.float32)


@workload(lambda r, s: sensor_frame(r, 2 * s(600, 2), 2 * s(900, 2)))
def demosaic(raw, white_balance, black=256, white=4095):
    """Colours from an RGGB sensor, after Hamilton and Adams: green follows the edges, and red and blue follow green."""
    cfa = raw.astype(np.float32) - black
    green = interpolate_green(cfa)
    rgb = np.empty((*raw.shape, 3), dtype=np.float32)
    rgb[..., 1] = green
    for channel, first in ((0, 0), (2, 1)):
        chroma = np.zeros_like(cfa)
        chroma[first::2, first::2] = cfa[first::2, first::2] - green[first::2, first::2]
        chroma = np.pad(chroma, 1, mode="reflect")
        chroma = chroma[1:-1] + (chroma[:-2] + chroma[2:]) / 2
        rgb[..., channel] = green + chroma[:, 1:-1] + (chroma[:, :-2] + chroma[:, 2:]) / 2
    return np.clip(rgb * (white_balance / (white - black)), 0, 1)


def expert_layer(rng, tokens, width=96, hidden=192, experts=8):
    shapes = (width, experts), (experts, width, hidden), (experts, width, hidden), (experts, hidden, width)
    weights = [rng.standard_normal(shape, dtype=np.float32) / shape[-2] ** 0.5 for shape in shapes]
    x = rng.standard_normal((tokens, width), dtype=np.float32)
    scores = np.sort(x @ weights[0], axis=1)
    return x[scores[:, -2] - scores[:, -3] > 1e-4], *weights  # Rounding must not decide a token's route.


@workload(lambda r, s: expert_layer(r, s(18_000)))
def mixture_of_experts(x, router, w_gate, w_up, w_down, top_k=2):
    """A residual block that normalises each token, and sends it through the gated networks that score highest."""
    h = x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6)
    scores = h @ router
    chosen = np.argsort(-scores, axis=-1)[:, :top_k]
    top = np.take_along_axis(scores, chosen, axis=-1)
    weights = np.exp(top - top[:, :1])
    weights /= weights.sum(axis=-1, keepdims=True)
    out = x.copy()
    for expert in range(len(w_gate)):
        token, slot = np.nonzero(chosen == expert)
        routed = h[token]
        gate = routed @ w_gate[expert]
        hidden = gate / (1 + np.exp(-gate)) * (routed @ w_up[expert])
        out[token] += weights[token, slot][:, None] * (hidden @ w_down[expert])
    return out


def flow_jacobian(rng, cells, unknowns=4):
    own = np.repeat(np.arange(cells), rng.integers(4, 9, cells))
    pairs = own * cells + (own + rng.integers(-80, 81, own.size)) % cells
    row, col = np.divmod(np.union1d(pairs, np.arange(cells) * (cells + 1)), cells)
    indptr = np.searchsorted(row, np.arange(cells + 1))
    blocks = rng.normal(0, 0.15, (len(row), unknowns, unknowns)) - np.eye(unknowns)
    blocks[row == col] += (np.diff(indptr) + 0.5)[:, None, None] * np.eye(unknowns)
    return blocks, col, indptr, rng.standard_normal((cells, unknowns))


@workload(lambda r, s: flow_jacobian(r, s(3600)))
def block_bicgstab(blocks, indices, indptr, b, tolerance=1e-11, max_iterations=200):
    """Solve an unsymmetric system in block sparse rows by BiCGSTAB, preconditioned with its diagonal blocks."""

    def matvec(x):
        return np.add.reduceat(np.einsum("eij,ej->ei", blocks, x[indices]), indptr[:-1], axis=0)

    rows = np.repeat(np.arange(len(b)), np.diff(indptr))
    inverse = np.linalg.inv(blocks[rows == indices])
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    rho, goal = np.vdot(b, r), tolerance * np.linalg.norm(b)
    for _ in range(max_iterations):
        y = np.einsum("nij,nj->ni", inverse, p)
        v = matvec(y)
        alpha = rho / np.vdot(b, v)
        s = r - alpha * v
        z = np.einsum("nij,nj->ni", inverse, s)
        t = matvec(z)
        omega = np.vdot(t, s) / np.vdot(t, t)
        x += alpha * y + omega * z
        r = s - omega * t
        if np.linalg.norm(r) < goal:
            break
        rho, previous = np.vdot(b, r), rho
        p = r + (rho / previous) * (alpha / omega) * (p - omega * v)
    return x


def eisner(score):
    """Index `[h, e]` is the span from the head `h` to the end `e`, which may lie on either side of it."""
    n = len(score)
    complete, incomplete = np.zeros((n, n)), np.zeros((n, n))
    complete_split, incomplete_split = np.zeros((n, n), dtype=int), np.zeros((n, n), dtype=int)
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            joined = complete[i, i:j] + complete[j, i + 1 : j + 1]
            k = joined.argmax()
            incomplete[i, j], incomplete[j, i] = joined[k] + score[i, j], joined[k] + score[j, i]
            incomplete_split[i, j] = incomplete_split[j, i] = i + k
            leftward = incomplete[j, i:j] + complete[i:j, i]
            k = leftward.argmax()
            complete[j, i], complete_split[j, i] = leftward[k], i + k
            rightward = incomplete[i, i + 1 : j + 1] + complete[i + 1 : j + 1, j]
            k = rightward.argmax()
            complete[i, j], complete_split[i, j] = rightward[k], i + 1 + k
    heads = np.full(n, -1)
    stack = [(0, n - 1)]
    while stack:
        head, end = stack.pop()
        if head != end:
            child = complete_split[head, end]
            heads[child] = head
            k = incomplete_split[head, child]
            stack += [(child, end), (min(head, child), k), (max(head, child), k + 1)]
    return heads, complete[0, n - 1]


@workload(lambda r, s: (r.standard_normal((s(16, 3), n := s(50, 3), n)),))
def dependency_trees(scores):
    """The best projective tree of each sentence, by Eisner's algorithm. Word 0 is the root."""
    heads, totals = np.empty(scores.shape[:2], dtype=int), np.empty(len(scores))
    for sentence, score in enumerate(scores):
        heads[sentence], totals[sentence] = eisner(score)
    return heads, totals


@workload(lambda r, s: (r.laplace(0, 0.02, (s(4500), 1024)).astype(np.float32),))
def microscaled_floats(weights, block=32):
    """Encode as 8-bit floats with three bits of mantissa, to the nearest even. Each block shares a power of two."""
    bits = weights.view(np.int32).reshape(-1, block)
    exponent = (bits >> 23) & 0xFF
    significand = np.where(exponent > 0, (bits & 0x7FFFFF) | 0x800000, 0)
    shared = np.maximum(exponent.max(axis=1) - 8, 0)
    exponent = exponent - shared[:, None] + 7
    shift = np.clip(21 - exponent, 20, 25)  # Subnormal codes keep fewer bits.
    rounded = (significand + (1 << (shift - 1)) - 1 + ((significand >> shift) & 1)) >> shift
    magnitude = np.minimum((np.maximum(exponent - 1, 0) << 3) + rounded, 0x7E)
    codes = ((bits >> 24) & 0x80) | magnitude
    return codes.astype(np.uint8).reshape(weights.shape), shared.astype(np.uint8).reshape(len(weights), -1)
