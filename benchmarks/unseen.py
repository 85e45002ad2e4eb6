"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def indefinite_system(rng, n):
    A = rng.standard_normal((n, n))
    return A + A.T, rng.standard_normal(n)


@workload(lambda r, s: indefinite_system(r, s(900, 3, least=9)))
def aasen_reduction(A, b):
    """Reduce a symmetric indefinite system to a tridiagonal one, by Aasen's `A[order][:, order] = L T L^T`."""
    n = len(A)
    L, order, alpha, beta, h = np.eye(n), np.arange(n), np.zeros(n), np.zeros(n - 1), np.zeros(n)
    for j in range(n):
        row = L[j, : j + 1]
        h[:j] = alpha[:j] * row[:-1] + beta[:j] * row[1:]
        h[j] = 0
        h[1 : j + 1] += beta[:j] * row[:-1]
        alpha[j] = A[order[j], order[j]] - row @ h[: j + 1]
        h[j] += alpha[j]
        if j < n - 1:
            v = A[order[j], order[j + 1 :]] - L[j + 1 :, : j + 1] @ h[: j + 1]
            q = np.argmax(np.abs(v))
            v[[0, q]] = v[[q, 0]]
            order[[j + 1, j + 1 + q]] = order[[j + 1 + q, j + 1]]
            L[[j + 1, j + 1 + q], : j + 1] = L[[j + 1 + q, j + 1], : j + 1]
            beta[j] = v[0]
            L[j + 2 :, j + 1] = v[1:] / v[0]
    y = b[order]
    for i in range(1, n):
        y[i] -= L[i, :i] @ y[:i]
    return alpha, beta, y, order


def heated_aquifer(rng, nx, ny):
    """A warm blob between a hot floor and a cold roof, and the spacing of its grid."""
    x, y = np.ogrid[-1 : 1 : nx * 1j, -0.5 : 0.5 : ny * 1j]
    T = 0.5 * np.exp(-20 * (x**2 + y**2)) + rng.normal(0, 0.01, (nx, ny))
    T[:, 0], T[:, -1] = 0.5, -0.5
    return T, 1 / ny


@workload(lambda r, s: (*heated_aquifer(r, s(256, 3, least=11), s(128, 3, least=7)), 1000.0, s(30, 3)))
def porous_convection(T, dx, rayleigh, steps, iterations=12):
    """Heat drives Darcy flow in a closed box. Damped waves in pseudo-time relax the pressure on a staggered grid."""
    T, (nx, ny) = T.copy(), T.shape
    P, qx, qy, time = np.zeros((nx, ny)), np.zeros((nx + 1, ny)), np.zeros((nx, ny + 1)), 0.0
    cfl, reynolds = 1 / np.sqrt(2.1), 4 * np.pi
    theta, beta = max(nx, ny) / (reynolds * cfl), reynolds / (cfl * dx**2 * max(nx, ny))
    for _ in range(steps):
        buoyancy = rayleigh * 0.5 * (T[:, 1:] + T[:, :-1])
        for _ in range(iterations):
            qx[1:-1] -= (qx[1:-1] + np.diff(P, axis=0) / dx) / (1 + theta)
            qy[:, 1:-1] -= (qy[:, 1:-1] + np.diff(P, axis=1) / dx - buoyancy) / (1 + theta)
            P -= (np.diff(qx, axis=0) + np.diff(qy, axis=1)) / (dx * beta)
        dt = 0.5 * min(dx**2 / 4.1, dx / max(np.abs(qx).max(), np.abs(qy).max()) / 2.1)
        Tx, Ty = np.diff(T[:, 1:-1], axis=0) / dx, np.diff(T[1:-1], axis=1) / dx
        carried = np.maximum(qx[1:-2, 1:-1], 0) * Tx[:-1] + np.minimum(qx[2:-1, 1:-1], 0) * Tx[1:]
        carried += np.maximum(qy[1:-1, 1:-2], 0) * Ty[:, :-1] + np.minimum(qy[1:-1, 2:-1], 0) * Ty[:, 1:]
        T[1:-1, 1:-1] += dt * ((np.diff(Tx, axis=0) + np.diff(Ty, axis=1)) / dx - carried)
        T[0], T[-1] = T[1], T[-2]
        time += dt
    return T, P, time


def pressure_pulse(rng, nz, ny, nx):
    """Three winds and a pressure perturbation on a C grid, and the density and temperature of the air."""
    z, y, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : ny * 1j, -1 : 1 : nx * 1j]
    u, v, noise = rng.normal(0, 0.3, (3, nz, ny, nx))
    p, T = 200 * np.exp(-15 * (x**2 + y**2 + (z - 0.3) ** 2)), 290 - 60 * z + 3 * np.cos(np.pi * y) + noise
    return u, v, np.zeros((nz + 1, ny, nx)), p, 1e5 * np.exp(-1.3 * z) / (287 * T), T


@workload(lambda r, s: (*pressure_pulse(r, s(32, 4, least=5), s(56, 4), s(80, 4, least=9)), 2000.0, 300.0, s(20, 4)))
def acoustic_substeps(u, v, w, p, rho, T, dx, dz, steps, dt=3.0, implicit=0.6, damping=0.1):
    """The sound waves of a split-explicit model: forward-backward in the periodic horizontal, implicit in height."""
    u, v, w, previous = u.copy(), v.copy(), w.copy(), p
    rho_u, rho_v = 0.5 * (rho + np.roll(rho, 1, axis=2)), 0.5 * (rho + np.roll(rho, 1, axis=1))
    face, cell = dt / dz / (0.5 * (rho[1:] + rho[:-1])), dt / dz * 1.4 * 287 * rho * T
    lower, upper = -(implicit**2) * face * cell[:-1], -(implicit**2) * face * cell[1:]
    pivot = 1 - lower - upper
    for k in range(1, len(pivot)):
        pivot[k] -= lower[k] * upper[k - 1] / pivot[k - 1]
    for _ in range(steps):
        damped = p + damping * (p - previous)
        u -= dt / dx * (damped - np.roll(damped, 1, axis=2)) / rho_u
        v -= dt / dx * (damped - np.roll(damped, 1, axis=1)) / rho_v
        divergence = np.roll(u, -1, axis=2) - u + np.roll(v, -1, axis=1) - v
        known = p - cell * (dz / dx * divergence + (1 - implicit) * np.diff(w, axis=0))
        rhs = w[1:-1] - face * np.diff(implicit * known + (1 - implicit) * p, axis=0)
        for k in range(len(rhs)):
            w[k + 1] = (rhs[k] - lower[k] * w[k]) / pivot[k]
        for k in range(len(rhs) - 1, 0, -1):
            w[k] -= upper[k - 1] / pivot[k - 1] * w[k + 1]
        previous, p = p, known - implicit * cell * np.diff(w, axis=0)
    return u, v, w, p


def molten_salt(rng, n):
    """Ions near the sites of a rock-salt lattice, their charges, and the side of the periodic box."""
    side = int(np.ceil(n ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T[rng.permutation(side**3)[:n]]
    charges = 1.0 - 2 * (sites.sum(axis=1) % 2)
    return 3.1 * (sites + 0.5) + rng.uniform(-0.6, 0.6, (n, 3)), charges - charges.mean(), 3.1 * side


@workload(lambda r, s: (*molten_salt(r, s(1000, 2, least=11)), 6))
def ewald_forces(x, q, box, kmax):
    """Coulomb forces and energy in a periodic box, as a screened sum over near pairs and a sum over plane waves."""
    alpha = 5.6 / box
    d = x[:, None] - x[None, :]
    d -= box * np.round(d / box)
    r = np.sqrt(np.sum(d**2, axis=-1))
    np.fill_diagonal(r, box)
    t, gauss = 1 / (1 + 0.3275911 * alpha * r), np.exp(-((alpha * r) ** 2))
    erfc = gauss * t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    qq = np.where(r < box / 2, np.outer(q, q), 0)
    forces = np.sum((qq * (erfc / r + 2 * alpha / np.sqrt(np.pi) * gauss) / r**2)[..., None] * d, axis=1)
    m = np.mgrid[-kmax : kmax + 1, -kmax : kmax + 1, -kmax : kmax + 1].reshape(3, -1).T
    m = m[len(m) // 2 + 1 :]  # One of each opposite pair.
    k = 2 * np.pi / box * m[np.sum(m**2, axis=1) <= kmax**2]
    k2 = np.sum(k**2, axis=1)
    weight, waves = 4 * np.pi / box**3 * np.exp(-k2 / (4 * alpha**2)) / k2, np.exp(1j * (x @ k.T))
    structure = q @ waves
    forces += 2 * q[:, None] * ((weight * np.imag(waves * structure.conj())) @ k)
    return forces, 0.5 * np.sum(qq * erfc / r) + weight @ np.abs(structure) ** 2 - alpha / np.sqrt(np.pi) * (q @ q)


def heartbeat_intervals(rng, beats):
    t = np.arange(beats)
    return 0.85 + 0.04 * np.sin(0.11 * t) + 0.02 * np.sin(1.4 * t) + rng.normal(0, 0.01, beats)


@workload(lambda r, s: (heartbeat_intervals(r, s(1500, 2, least=201)), 5))
def multiscale_entropy(x, scales, m=2, tolerance=0.2):
    """The sample entropy of ever coarser averages of a series: how rarely stretches that match go on matching."""
    radius, matches = tolerance * np.std(x), np.zeros((scales, 2), dtype=int)
    for scale in range(1, scales + 1):
        y = x[: len(x) // scale * scale].reshape(-1, scale).mean(axis=1)
        templates = np.lib.stride_tricks.sliding_window_view(y, m + 1)
        for i in range(len(templates) - 1):
            gaps = np.abs(templates[i + 1 :] - templates[i])
            similar = gaps[:, :m].max(axis=1) <= radius
            matches[scale - 1, 0] += np.count_nonzero(similar)
            matches[scale - 1, 1] += np.count_nonzero(similar & (gaps[:, m] <= radius))
    return np.log((matches[:, 0] + 1) / (matches[:, 1] + 1)), matches


def bracketed_shots(rng, height, width):
    y, x = np.indices((height, width))
    radiance = np.exp(2 * np.sin(x / 47) * np.cos(y / 31))[..., None] * rng.uniform(0.15, 0.25, (height, width, 3))
    return np.array([255 * np.minimum(radiance * time, 1) ** 0.45 for time in (0.25, 1, 4)]).astype(np.uint8)


def binomial_blur(a):
    p = np.pad(a, ((2, 2), (2, 2), (0, 0)), mode="reflect")
    p = p[:-4] + 4 * p[1:-3] + 6 * p[2:-2] + 4 * p[3:-1] + p[4:]
    return (p[:, :-4] + 4 * p[:, 1:-3] + 6 * p[:, 2:-2] + 4 * p[:, 3:-1] + p[:, 4:]) / 256


def enlarge(a, shape):
    spread = np.zeros(shape)
    spread[::2, ::2] = 4 * a
    return binomial_blur(spread)


@workload(lambda r, s: (bracketed_shots(r, s(300, 2, least=33), s(400, 2, least=35)), 4))
def exposure_fusion(shots, levels):
    """Mertens's blend of Laplacian pyramids, which favours pixels that are sharp, colourful and well exposed."""
    images = shots / 255
    grey = np.pad(images.mean(axis=3), ((0, 0), (1, 1), (1, 1)), mode="edge")
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    exposure = np.exp(-((images - 0.5) ** 2) / 0.08).prod(axis=3)
    weights = np.abs(around - 4 * grey[:, 1:-1, 1:-1]) * images.std(axis=3) * exposure + 1e-6
    weights /= weights.sum(axis=0)
    blend = [0] * (levels + 1)
    for image, weight in zip(images, weights[..., None]):
        for level in range(levels):
            coarse = binomial_blur(image)[::2, ::2]
            blend[level] += weight * (image - enlarge(coarse, image.shape))
            image, weight = coarse, binomial_blur(weight)[::2, ::2]
        blend[levels] += weight * image
    fused = blend[levels]
    for detail in blend[-2::-1]:
        fused = detail + enlarge(fused, detail.shape)
    return np.clip(fused, 0, 1)


def delta_layer(rng, tokens, width=128, heads=4, depth=64):
    """Tokens, three projections, the taps of a short convolution, and each head's rate of forgetting."""
    shapes = (width, 3 * heads * depth), (width, 2 * heads), (heads * depth, width), (4, 3 * heads * depth)
    weights = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    rates = np.geomspace(0.01, 0.3, heads, dtype=np.float32)
    return rng.standard_normal((tokens, width), dtype=np.float32), *weights, rates


@workload(lambda r, s: delta_layer(r, s(1500, least=7)))
def gated_delta_rule(x, W_qkv, W_gates, W_out, taps, rates):
    """A residual block of linear attention. Each head's fading memory corrects what it holds under each new key."""
    tokens, heads = len(x), len(rates)
    padded = np.pad(x @ W_qkv, ((len(taps) - 1, 0), (0, 0)))
    mixed = sum(tap * padded[i : i + tokens] for i, tap in enumerate(taps))
    q, k, v = (mixed / (1 + np.exp(-mixed))).reshape(tokens, 3, heads, -1).transpose(1, 0, 2, 3)
    q, k = (a / np.sqrt(np.sum(a * a, axis=-1, keepdims=True) + 1e-6) for a in (q, k))
    a, b = np.split(x @ W_gates, 2, axis=1)
    keep, write = np.exp(-rates * np.log1p(np.exp(a))), 1 / (1 + np.exp(-b))
    memory, out = np.zeros((heads, k.shape[2], v.shape[2]), dtype=x.dtype), np.empty(v.shape, dtype=x.dtype)
    for t in range(tokens):
        memory *= keep[t, :, None, None]
        error = v[t] - np.einsum("hk,hkv->hv", k[t], memory)
        memory += k[t, :, :, None] * (write[t, :, None] * error)[:, None, :]
        out[t] = np.einsum("hk,hkv->hv", q[t], memory)
    out /= np.sqrt(np.mean(out**2, axis=-1, keepdims=True) + 1e-6)
    return x + out.reshape(tokens, -1) @ W_out, memory


def labelled_documents(rng, documents, words):
    """Term weights in compressed rows, none of them empty, with labels of either sign and the number of columns."""
    rows = np.repeat(np.arange(documents), rng.integers(5, 46, documents))
    rows, indices = np.divmod(np.unique(rows * words + (words * rng.random(len(rows)) ** 2).astype(int)), words)
    data = rng.exponential(1, len(rows))
    data /= np.sqrt(np.bincount(rows, data**2))[rows]
    score = np.bincount(rows, data * rng.standard_normal(words)[indices]) + rng.normal(0, 0.5, documents)
    return np.searchsorted(rows, np.arange(documents + 1)), indices, data, np.where(score > 0, 1.0, -1.0), words


@workload(lambda r, s: (*labelled_documents(r, s(16_000, least=23), s(6000, least=17)), 0.5, 4))
def truncated_newton(indptr, indices, data, y, features, C, rounds, inner=6):
    """Fit a penalised logistic model to sparse rows, by Newton steps from a few scaled conjugate gradients each."""
    lengths, w, losses = np.diff(indptr), np.zeros(features), []

    def times(v):
        return np.add.reduceat(data * v[indices], indptr[:-1])

    def transposed_times(values, u):
        return np.bincount(indices, values * np.repeat(u, lengths), features)

    for _ in range(rounds):
        right = 1 / (1 + np.exp(-y * times(w)))
        losses.append(0.5 * w @ w - C * np.log(right).sum())
        curvature = C * right * (1 - right)
        residual, diagonal = transposed_times(data, C * (1 - right) * y) - w, 1 + transposed_times(data**2, curvature)
        direction = residual / diagonal
        size = residual @ direction
        for _ in range(inner):
            pushed = direction + transposed_times(data, curvature * times(direction))
            step = size / (direction @ pushed)
            w += step * direction
            residual -= step * pushed
            size, before = residual @ (residual / diagonal), size
            direction = residual / diagonal + size / before * direction
    return w, np.array(losses)


def coded_blocks(rng, blocks, length):
    """Noisy log likelihood ratios of data and parity, and the trellis of a recursive code with eight states."""
    state, bit = np.ogrid[:8, :2]
    fed = (bit ^ state >> 1 ^ state) & 1
    following, emitted = fed << 2 | state >> 1, (fed ^ state >> 2 ^ state) & 1
    data, parity, now = rng.integers(0, 2, (blocks, length)), np.empty((blocks, length)), np.zeros(blocks, dtype=int)
    for t in range(length):
        parity[:, t], now = emitted[now, data[:, t]], following[now, data[:, t]]
    received = 1 - 2 * np.array([data, parity]) + rng.normal(0, 0.8, (2, blocks, length))
    return *(2 / 0.8**2 * received).astype(np.float32), following, emitted


@workload(lambda r, s: coded_blocks(r, s(256, 2), s(500, 2, least=9)))
def soft_decoding(systematic, parity, following, emitted):
    """Max-log BCJR: for each bit, how far the best path through a trellis with a zero beats the best with a one."""
    (blocks, length), states, sign = systematic.shape, len(following), np.array([0.5, -0.5], dtype=np.float32)
    gamma = systematic.T[:, :, None, None] * sign + parity.T[:, :, None, None] * sign[emitted]
    source, bit = np.divmod(np.argsort(following.ravel(), kind="stable").reshape(states, 2), 2)
    alpha = np.full((length, blocks, states), -1e9, dtype=np.float32)
    alpha[0, :, 0] = 0
    for t in range(length - 1):
        best = np.max(alpha[t][:, source] + gamma[t][:, source, bit], axis=2)
        alpha[t + 1] = best - best[:, :1]
    beta, ratios = np.zeros((blocks, states), dtype=np.float32), np.empty_like(systematic)
    for t in reversed(range(length)):
        onward = gamma[t] + beta[:, following]
        through = np.max(alpha[t][:, :, None] + onward, axis=1)
        ratios[:, t] = through[:, 0] - through[:, 1]
        best = onward.max(axis=2)
        beta = best - best[:, :1]
    return ratios


def dealt_hands(rng, n):
    """Seven cards in each word, with thirteen bits in sixteen for each suit."""
    hands = np.zeros(n, dtype=np.uint64)
    while len(short := np.flatnonzero(np.bitwise_count(hands) < 7)):
        suit, rank = np.divmod(rng.integers(0, 52, len(short), dtype=np.uint64), 13)
        hands[short] |= 1 << (16 * suit + rank)
    return (hands,)


def highest_bits(mask, count):
    rest = mask
    for _ in range(count):
        below = rest >> 1
        for shift in (1, 2, 4, 8):
            below |= below >> shift
        rest = rest & below
    return mask ^ rest


def best_straight(ranks):
    run = ranks << 1 | ranks >> 12  # An ace is also low.
    return highest_bits(run & run >> 1 & run >> 2 & run >> 3 & run >> 4, 1)


@workload(lambda r, s: dealt_hands(r, s(1_000_000, least=9)))
def poker_hands(hands):
    """A strength that orders hands by their best five cards, and how many hands fall in each of the nine classes."""
    c, d, h, s = suits = [(hands >> shift).astype(np.uint16) for shift in (0, 16, 32, 48)]
    ranks, twice, four = c | d | h | s, c & d | h & s | (c | d) & (h | s), c & d & h & s
    three, pairs = highest_bits((c & d | h & s) & (c & h | d & s), 1), highest_bits(twice, 2)
    flush = sum(np.where(np.bitwise_count(suit) >= 5, suit, 0) for suit in suits)
    straight, straight_flush, filler = best_straight(ranks), best_straight(flush), highest_bits(twice & ~three, 1)
    none = np.zeros_like(ranks)
    classes = [
        (straight_flush > 0, straight_flush, none),
        (four > 0, four, highest_bits(ranks ^ four, 1)),
        ((three > 0) & (filler > 0), three, filler),
        (flush > 0, none, highest_bits(flush, 5)),
        (straight > 0, straight, none),
        (three > 0, three, highest_bits(ranks ^ three, 2)),
        (pairs & (pairs - 1) > 0, pairs, highest_bits(ranks ^ pairs, 1)),
        (pairs > 0, pairs, highest_bits(ranks ^ pairs, 3)),
    ]
    found, made, kickers = zip(*classes)
    kind = np.select(found, range(8, 0, -1))
    strength = kind << 26 | np.select(found, made).astype(int) << 13 | np.select(found, kickers, highest_bits(ranks, 5))
    return strength, np.bincount(kind, minlength=9)
