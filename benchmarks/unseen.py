"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


@workload(lambda r, s: (np.triu(r.standard_normal((n := s(320, 3), n)), 1) / n + np.diag(r.uniform(1, 4, n)),))
def triangular_root(T):
    """The principal square root of a Schur factor with positive eigenvalues, by Bjorck and Hammarling's recurrence."""
    n = T.shape[0]
    U = np.zeros_like(T)
    for j in range(n):
        U[j, j] = np.sqrt(T[j, j])
        for i in range(j - 1, -1, -1):
            U[i, j] = (T[i, j] - U[i, i + 1 : j] @ U[i + 1 : j, j]) / (U[i, i] + U[j, j])
    return U


GLEN = 3
SOFTNESS = 2e-16 * (910 * 9.81) ** GLEN / (GLEN + 2)


def ice_cap(rng, ny, nx):
    y, x = np.meshgrid(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx), indexing="ij")
    bed = 1500 - 400 * (x**2 + y**2) + 80 * np.sin(7 * x) * np.cos(5 * y) + rng.standard_normal((ny, nx))
    return bed, 400 * np.sqrt(np.maximum(0.9 - x**2 - y**2, 0))


@workload(lambda r, s: (*ice_cap(r, s(240, 3, least=7), s(320, 3, least=9)), 200.0, s(50, 3)))
def shallow_ice(bed, H, dx, steps, snowline=1400.0):
    """An ice cap spreads under its own weight, by Glen's flow law. The diffusivity at the corners sets each step."""
    H = H.copy()
    years = 0.0
    for _ in range(steps):
        surface = bed + H
        dsdx, dsdy = np.diff(surface, axis=1) / dx, np.diff(surface, axis=0) / dx
        slope2 = (0.5 * (dsdx[1:] + dsdx[:-1])) ** 2 + (0.5 * (dsdy[:, 1:] + dsdy[:, :-1])) ** 2
        corner = 0.25 * (H[:-1, :-1] + H[:-1, 1:] + H[1:, :-1] + H[1:, 1:])
        D = SOFTNESS * corner ** (GLEN + 2) * slope2 ** ((GLEN - 1) / 2)
        qx = -0.5 * (D[1:] + D[:-1]) * dsdx[1:-1]
        qy = -0.5 * (D[:, 1:] + D[:, :-1]) * dsdy[:, 1:-1]
        dt = min(dx**2 / (12 * D.max()), 1.0)
        balance = np.minimum(0.007 * (surface[1:-1, 1:-1] - snowline), 1.5)
        dHdt = balance - (np.diff(qx, axis=1) + np.diff(qy, axis=0)) / dx
        H[1:-1, 1:-1] = np.maximum(H[1:-1, 1:-1] + dt * dHdt, 0)
        years += dt
    return H, years


def parabolic_sweep(q, courant, axis):
    """Advance along one periodic axis. `courant` is given on the face before each cell."""
    before, after = np.roll(q, 1, axis), np.roll(q, -1, axis)
    slope = 0.25 * (after - before)
    highest, lowest = np.maximum(np.maximum(before, q), after), np.minimum(np.minimum(before, q), after)
    dm = np.sign(slope) * np.minimum(np.abs(slope), np.minimum(highest - q, q - lowest))
    edge = 0.5 * (before + q) + (np.roll(dm, 1, axis) - dm) / 3
    bl = -np.sign(dm) * np.minimum(2 * np.abs(dm), np.abs(edge - q))
    br = np.sign(dm) * np.minimum(2 * np.abs(dm), np.abs(np.roll(edge, -1, axis) - q))
    b0 = bl + br
    forward = before + (1 - courant) * (np.roll(br, 1, axis) - courant * np.roll(b0, 1, axis))
    backward = q + (1 + courant) * (bl + courant * b0)
    flux = courant * np.where(courant > 0, forward, backward)
    return q + flux - np.roll(flux, -1, axis) + q * (np.roll(courant, -1, axis) - courant)


def moist_flow(rng, nz, ny, nx):
    z, y, x = np.meshgrid(*(np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (nz, ny, nx)), indexing="ij")
    humidity = 0.01 * np.exp(-z / 3) * (1 + 0.5 * np.sin(3 * x + y) + 0.1 * rng.random(x.shape))
    return humidity, 0.1 + 0.4 * np.sin(x + z) * np.cos(y), -0.4 * np.cos(x + z) * np.sin(y)


@workload(lambda r, s: (*moist_flow(r, s(16, 4), s(96, 4, least=7), s(144, 4, least=9)), s(8, 4)))
def parabolic_advection(q, cx, cy, steps):
    """Carry humidity along model levels by the monotone piecewise parabolic method, one direction at a time."""
    for _ in range(steps):
        q = parabolic_sweep(q, cx, axis=2)
        q = parabolic_sweep(q, cy, axis=1)
    return q


def sutton_chen(pos, epsilon=0.012382, a=3.61, c=39.432, n=9, m=6):
    rij = pos[:, None] - pos[None, :]
    r = np.sqrt((rij**2).sum(axis=2))
    np.fill_diagonal(r, np.inf)
    pair, overlap = (a / r) ** n, (a / r) ** m
    root = np.sqrt(overlap.sum(axis=1))
    push = epsilon * (n * pair - 0.5 * c * m * (1 / root[:, None] + 1 / root[None, :]) * overlap) / r**2
    return (push[:, :, None] * rij).sum(axis=1), epsilon * (0.5 * pair.sum() - c * root.sum())


def copper_grain(rng, atoms):
    sites = np.indices((25, 25, 25)).reshape(3, -1).T - 12
    sites = sites[sites.sum(axis=1) % 2 == 0]
    nearest = sites[np.argsort((sites**2).sum(axis=1), kind="stable")[:atoms]]
    return 1.805 * nearest + rng.normal(0, 0.05, (atoms, 3)), rng.normal(0, 0.02, (atoms, 3))


@workload(lambda r, s: (*copper_grain(r, s(430, 2)), 0.4, 5))
def metal_cluster(pos, vel, dt, steps, mass=63.546):
    """Molecular dynamics of a copper nanoparticle. Each atom is embedded in the electron density of all the others."""
    pos, vel = pos.copy(), vel.copy()
    force, _ = sutton_chen(pos)
    energy = np.empty(steps)
    for step in range(steps):
        vel += 0.5 * dt * force / mass
        pos += dt * vel
        force, potential = sutton_chen(pos)
        vel += 0.5 * dt * force / mass
        energy[step] = potential + 0.5 * mass * np.sum(vel**2)
    return pos, energy


def midpoint_gather(rng, traces, samples, dt=0.004):
    offsets, t = np.linspace(50, 2400, traces), np.arange(samples) * dt
    gather = 0.1 * rng.standard_normal((traces, samples))
    for t0 in np.linspace(0.1, 0.9, 6) * t[-1]:
        phase = (25 * np.pi * (t - np.hypot(t0, offsets[:, None] / (1600 + 400 * t0)))) ** 2
        gather += (1 - 2 * phase) * np.exp(-phase)
    return gather, offsets, dt


@workload(lambda r, s: (*midpoint_gather(r, s(60, 3), s(1250, 3, least=31)), np.linspace(1500, 4500, s(100, 3))))
def velocity_spectrum(gather, offsets, dt, velocities, window=11):
    """The semblance of seismic traces along the reflection hyperbola of each trial velocity and time."""
    t0 = np.arange(gather.shape[1]) * dt
    taper = np.hanning(window + 2)[1:-1]
    semblance = np.zeros((len(velocities), len(t0)))
    for k, v in enumerate(velocities):
        corrected = np.zeros_like(gather)
        for i, x in enumerate(offsets):
            corrected[i] = np.interp(np.sqrt(t0**2 + (x / v) ** 2), t0, gather[i], right=0.0)
        coherent = np.convolve(corrected.sum(axis=0) ** 2, taper, mode="same")
        total = np.convolve((corrected**2).sum(axis=0), taper, mode="same")
        semblance[k] = coherent / (len(offsets) * total + 1e-6)
    return semblance


def box_mean(image, radius):
    size = 2 * radius + 1
    table = np.cumsum(np.pad(image, ((radius + 1, radius), (0, 0)), mode="edge"), axis=0)
    columns = table[size:] - table[:-size]
    table = np.cumsum(np.pad(columns, ((0, 0), (radius + 1, radius)), mode="edge"), axis=1)
    return (table[:, size:] - table[:, :-size]) / size**2


def photo_and_matte(rng, height, width):
    subject = np.sin(np.arange(height)[:, None] / 37) * np.cos(np.arange(width) / 53) > 0.2
    photo = rng.integers(20, 120, (height, width, 3)) + 110 * subject[:, :, None]
    return photo.astype(np.uint8), 0.2 + 0.6 * subject + rng.uniform(-0.2, 0.2, subject.shape)


@workload(lambda r, s: photo_and_matte(r, s(800, 2, least=19), s(1100, 2, least=23)))
def guided_filter(photo, matte, radius=8, eps=1e-3):
    """Smooth a rough matte so that its edges follow a photograph's, by a linear fit in every window."""
    guide = photo @ np.array([0.299, 0.587, 0.114]) / 255
    mean_guide, mean_matte = box_mean(guide, radius), box_mean(matte, radius)
    variance = box_mean(guide * guide, radius) - mean_guide**2
    covariance = box_mean(guide * matte, radius) - mean_guide * mean_matte
    a = covariance / (variance + eps)
    b = mean_matte - a * mean_guide
    return np.clip(box_mean(a, radius) * guide + box_mean(b, radius), 0, 1)


def spline_layer(rng, batch, inputs=64, outputs=64, intervals=5, order=3):
    knots = (np.arange(-order, intervals + order + 1) * 4 / intervals - 2).astype(np.float32)
    base = rng.standard_normal((inputs, outputs), dtype=np.float32) / 8
    coefficients = rng.standard_normal((inputs, intervals + order, outputs), dtype=np.float32) / 8
    return rng.standard_normal((batch, inputs), dtype=np.float32), knots, base, coefficients


@workload(lambda r, s: spline_layer(r, s(6000)))
def kolmogorov_arnold(x, knots, base, coefficients, order=3):
    """A layer with a learned B-spline on every edge, beside a linear map of the inputs' SiLU."""
    t = x[:, :, None]
    B = ((t >= knots[:-1]) & (t < knots[1:])).astype(x.dtype)
    for k in range(1, order + 1):
        rising = (t - knots[: -k - 1]) / (knots[k:-1] - knots[: -k - 1])
        falling = (knots[k + 1 :] - t) / (knots[k + 1 :] - knots[1:-k])
        B = rising * B[:, :, :-1] + falling * B[:, :, 1:]
    return (x / (1 + np.exp(-x))) @ base + np.tensordot(B, coefficients, axes=2)


def word_counts(rng, documents, words, topics=16):
    own = np.repeat(np.arange(documents), rng.integers(10, 70, documents))
    cells, counts = np.unique(own * words + (words * rng.random(own.size) ** 2).astype(int), return_counts=True)
    W, H = rng.uniform(0.5, 1.5, (documents, topics)), rng.uniform(0.5, 1.5, (words, topics))
    return cells // words, cells % words, counts.astype(float), W, H


@workload(lambda r, s: (*word_counts(r, s(1500), s(2000, least=19)), 4))
def poisson_topics(row, col, counts, W, H, rounds, prior=0.01):
    """Factor a sparse matrix of counts as W H^T, by multiplicative updates that visit only the stored entries."""
    for _ in range(rounds):
        ratio = counts / np.einsum("ek,ek->e", W[row], H[col])
        gain = np.zeros_like(W)
        np.add.at(gain, row, ratio[:, None] * H[col])
        W = (W * gain + prior) / H.sum(axis=0)
        ratio = counts / np.einsum("ek,ek->e", W[row], H[col])
        gain = np.zeros_like(H)
        np.add.at(gain, col, ratio[:, None] * W[row])
        H = (H * gain + prior) / W.sum(axis=0)
    return W, H


def utterances(rng, batch, frames, symbols=29):
    log_probs = np.log(rng.dirichlet(np.ones(symbols), (batch, frames)))
    return log_probs, rng.integers(1, symbols, (batch, frames // 5))


@workload(lambda r, s: utterances(r, s(32, 3), s(400, 3, least=11)))
def ctc_loss(log_probs, labels, blank=0):
    """Minus the log probability of each transcript, summed over all its alignments with the frames."""
    batch, frames, _ = log_probs.shape
    states = np.full((batch, 2 * labels.shape[1] + 1), blank)
    states[:, 1::2] = labels
    may_skip = states[:, 2:] != states[:, :-2]
    emit = np.take_along_axis(log_probs, states[:, None, :], axis=2)
    alpha = np.full(states.shape, -np.inf)
    alpha[:, :2] = emit[:, 0, :2]
    for t in range(1, frames):
        arrive = alpha.copy()
        arrive[:, 1:] = np.logaddexp(arrive[:, 1:], alpha[:, :-1])
        arrive[:, 2:] = np.where(may_skip, np.logaddexp(arrive[:, 2:], alpha[:, :-2]), arrive[:, 2:])
        alpha = arrive + emit[:, t]
    return -np.logaddexp(alpha[:, -1], alpha[:, -2])


def reads_with_adapter(rng, count, length=150):
    adapter, reads = rng.integers(0, 4, 34, dtype=np.uint8), rng.integers(0, 4, (count, length), dtype=np.uint8)
    places = rng.integers(0, length - len(adapter), (count, 1)) + np.arange(len(adapter))
    np.put_along_axis(reads, places, adapter ^ (rng.random(places.shape) < 0.08), axis=1)
    return reads, adapter


@workload(lambda r, s: reads_with_adapter(r, s(40_000)))
def find_adapter(reads, adapter):
    """The fewest edits with which an adapter occurs in each read, and where it ends, by Myers's bit vectors."""
    m = len(adapter)
    masks = np.zeros(4, dtype=np.uint64)
    for i, base in enumerate(adapter):
        masks[base] |= np.uint64(1 << i)
    last = np.uint64(1 << (m - 1))
    pv, mv = np.full(len(reads), ~np.uint64(0)), np.zeros(len(reads), dtype=np.uint64)
    score = np.full(len(reads), m)
    best, end = score.copy(), np.zeros(len(reads), dtype=int)
    for j in range(reads.shape[1]):
        eq = masks[reads[:, j]]
        xv = eq | mv
        xh = (((eq & pv) + pv) ^ pv) | eq
        ph, mh = mv | ~(xh | pv), pv & xh
        score += (ph & last) != 0
        score -= (mh & last) != 0
        ph <<= 1
        pv, mv = (mh << 1) | ~(xv | ph), ph & xv
        end[score < best] = j + 1
        best = np.minimum(best, score)
    return best, end
