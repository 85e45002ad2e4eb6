"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def sample_covariance(rng, n):
    return np.cov(rng.standard_normal((n, 2 * n))) + 0.5 * np.eye(n), rng.standard_normal((n, n))


@workload(lambda r, s: sample_covariance(r, s(640, 3, least=37)))
def cholesky_adjoint(A, L_bar):
    """Factor `A`, and carry a gradient from the factor back to the lower triangle of `A`, a column at a time."""
    n, L, A_bar = len(A), np.tril(A), np.tril(L_bar)
    for j in range(n):
        L[j, j] = np.sqrt(L[j, j] - L[j, :j] @ L[j, :j])
        L[j + 1 :, j] = (L[j + 1 :, j] - L[j + 1 :, :j] @ L[j, :j]) / L[j, j]
    for j in range(n - 1, -1, -1):
        A_bar[j, j] -= L[j + 1 :, j] @ A_bar[j + 1 :, j] / L[j, j]
        A_bar[j:, j] /= L[j, j]
        A_bar[j, :j] -= A_bar[j:, j] @ L[j:, :j]
        A_bar[j + 1 :, :j] -= np.outer(A_bar[j + 1 :, j], L[j, :j])
        A_bar[j, j] /= 2
    return L, A_bar


def broken_wavefront(rng, nz, ny, nx):
    """An excited quadrant beside a refractory half, and the angle of the fibres at each depth."""
    u, v = rng.uniform(0, 0.02, (2, nz, ny, nx))
    u[:, : ny // 2, : nx // 2] = 1
    v[:, ny // 2 :, : nx // 2] = 2
    return u, v, np.radians(np.linspace(-60, 60, nz))


@workload(lambda r, s: (*broken_wavefront(r, s(12, 4), s(72, 4, least=7), s(96, 4, least=9)), 0.6, 0.04, s(48, 4)))
def scroll_wave(u, v, fibres, dx, dt, steps, along=1.0, across=0.2, k=8.0, a=0.15, mu1=0.2, mu2=0.3):
    """Aliev and Panfilov's heart muscle, with fibres that turn through the wall. Also returns when each cell fired."""
    cos, sin = np.cos(fibres)[:, None, None], np.sin(fibres)[:, None, None]
    Dxx, Dyy, Dxy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2, (along - across) * cos * sin
    fired = np.full(u.shape, -1.0)
    for step in range(steps):
        p = np.pad(u, 1, mode="reflect")
        uxx = p[1:-1, 1:-1, 2:] - 2 * u + p[1:-1, 1:-1, :-2]
        uyy = p[1:-1, 2:, 1:-1] - 2 * u + p[1:-1, :-2, 1:-1]
        uzz = p[2:, 1:-1, 1:-1] - 2 * u + p[:-2, 1:-1, 1:-1]
        uxy = (p[1:-1, 2:, 2:] - p[1:-1, 2:, :-2] - p[1:-1, :-2, 2:] + p[1:-1, :-2, :-2]) / 4
        diffusion = (Dxx * uxx + Dyy * uyy + 2 * Dxy * uxy + across * uzz) / dx**2
        new = u + dt * (diffusion - k * u * (u - a) * (u - 1) - u * v)
        v = v + dt * (0.002 + mu1 * v / (u + mu2)) * (-v - k * u * (u - a - 1))
        fired[(u < 0.5) & (new >= 0.5)] = (step + 1) * dt
        u = new
    return u, v, fired


def saturation(T, p):
    return 380 / p * np.exp(17.27 * (T - 273) / (T - 36))


def raining_slab(rng, nz, nx):
    """Heat, vapour, cloud and rain, a streamfunction at the corners of the cells, and the pressure on each level."""
    z, x = np.ogrid[0 : 1 : nz * 1j, 0 : 4 * np.pi : nx * 1j]
    p, theta = 1e5 * np.exp(-0.5 * z), 297 + 14 * z + rng.normal(0, 0.1, (nz, nx))
    cloud = np.maximum(np.sin(np.pi * z) * np.cos(x) - 0.4, 0)
    qv = saturation(theta * (p / 1e5) ** 0.286, p) * np.minimum(0.85 + cloud, 1)
    psi = 15 * min(nz, nx) * np.outer(np.sin(np.linspace(0, np.pi, nz + 1)), np.sin(4 * np.pi * np.arange(nx) / nx))
    return theta, qv, 3e-3 * cloud, 2e-3 * np.maximum(np.cos(x) - 0.6, 0) * np.maximum(0.7 - z, 0), psi, p


def donor_cell(q, U, W):
    """The net flux into each cell of a periodic channel, with `U` on west faces and `W` on the inner floors."""
    Fx = U * np.where(U > 0, np.roll(q, 1, axis=1), q)
    Fz = np.zeros((len(q) + 1, q.shape[1]))
    Fz[1:-1] = W * np.where(W > 0, q[:-1], q[1:])
    return Fx - np.roll(Fx, -1, axis=1) + Fz[:-1] - Fz[1:]


@workload(lambda r, s: (*raining_slab(r, s(80, 3, least=7), s(320, 3, least=9)), 100.0, 50.0, 2.0, s(40, 3)))
def warm_rain(theta, qv, qc, qr, psi, p, dx, dz, dt, steps, latent=2490.0):
    """Kessler's cloud and rain in a prescribed overturning flow. Also returns the rain that has reached the ground."""
    exner = (p / 1e5) ** 0.286
    rho = p / (287 * 300 * exner)
    U, W = -np.diff(psi, axis=0), (np.roll(psi, -1, axis=1) - psi)[1:-1]
    ground = np.zeros(theta.shape[1])
    for _ in range(steps):
        theta, qv, qc, qr = (q + dt * donor_cell(q, U, W) / (rho * dx * dz) for q in (theta, qv, qc, qr))
        falling = rho * qr * 36.34 * (1e-3 * rho * qr) ** 0.1364 * np.sqrt(rho[0] / rho)
        qr = qr + dt * np.diff(falling, axis=0, append=0) / (rho * dz)
        ground += dt * falling[0]
        collected = np.minimum(dt * (1e-3 * np.maximum(qc - 1e-3, 0) + 2.2 * qc * qr**0.875), qc)
        qc, qr = qc - collected, qr + collected
        T = theta * exner
        qs = saturation(T, p)
        condensed = np.maximum((qv - qs) / (1 + qs * 4093 * latent / (T - 36) ** 2), -qc)
        content = 1e-3 * rho * qr
        ventilated = (1.6 + 124.9 * content**0.2046) * content**0.525
        rate = np.maximum(1 - qv / qs, 0) * ventilated / (1e-3 * rho * (5.4e5 + 2.55e8 / (p * qs)))
        evaporated = np.minimum(dt * rate, qr)
        theta = theta + latent / exner * (condensed - evaporated)
        qv, qc, qr = qv - condensed + evaporated, qc + condensed, qr - evaporated
    return theta, qv, qc, qr, ground


def water_box(rng, n):
    """Oxygen and two hydrogens for each molecule, the box's side and the cutoff, in nanometres."""
    side = int(np.ceil(n ** (1 / 3)))
    cells = np.column_stack(np.unravel_index(rng.permutation(side**3)[:n], (side, side, side)))
    shape = np.array([[0, 0, 0], [0.08165, 0.05774, 0], [-0.08165, 0.05774, 0]])
    turned = shape @ np.linalg.qr(rng.standard_normal((n, 3, 3)))[0]
    return (0.31 * cells + rng.uniform(-0.02, 0.02, (n, 3)))[:, None] + turned, 0.31 * side, 0.1 * side


@workload(lambda r, s: water_box(r, s(1000, 2, least=41)))
def water_forces(sites, box, cutoff, sigma=0.3166, epsilon=0.65, dielectric=71.0):
    """Forces and torques on rigid SPC/E molecules, and their energy. A reaction field stands for the distant ones."""
    charges, masses = np.array([-0.8476, 0.4238, 0.4238]), np.array([15.999, 1.008, 1.008])
    k_rf = (dielectric - 1) / (2 * dielectric + 1) / cutoff**3
    i, j = np.triu_indices(len(sites), 1)
    d = sites[i, 0] - sites[j, 0]
    image = box * np.round(d / box)
    near = np.sum((d - image) ** 2, axis=1) < cutoff**2
    i, j, image = i[near], j[near], image[near]
    offsets = sites[i][:, :, None] - sites[j][:, None, :] - image[:, None, None]
    r = np.linalg.norm(offsets, axis=-1)
    qq, s6 = 138.935 * np.outer(charges, charges), (sigma / r[:, 0, 0]) ** 6
    energy = np.sum(qq * (1 / r + k_rf * r**2)) + 4 * epsilon * np.sum(s6**2 - s6)
    push = qq * (1 / r**3 - 2 * k_rf)
    push[:, 0, 0] += 24 * epsilon * (2 * s6**2 - s6) / r[:, 0, 0] ** 2
    pair_forces, forces = push[..., None] * offsets, np.zeros_like(sites)
    np.add.at(forces, i, pair_forces.sum(axis=2))
    np.add.at(forces, j, -pair_forces.sum(axis=1))
    arms = sites - np.average(sites, axis=1, weights=masses)[:, None]
    return forces.sum(axis=1), np.cross(arms, forces).sum(axis=1), energy


def radio_burst(rng, channels, samples, trials):
    """Eight-bit power with one dispersed pulse, each channel's frequency in MHz, trial measures and the sample time."""
    freqs, measures = np.linspace(1500, 1200, channels), np.linspace(samples / 200, samples / 30, trials)
    power = rng.normal(100, 12, (channels, samples)) * rng.uniform(0.7, 1.3, (channels, 1))
    arrival = samples / 3 + 4148.808 * measures[trials // 2] * (freqs**-2 - freqs[0] ** -2) / 5e-4
    power += 20 * np.exp(-0.5 * ((np.arange(samples) - arrival[:, None]) / 3) ** 2)
    return np.clip(power, 0, 255).astype(np.uint8), freqs, measures, 5e-4


@workload(lambda r, s: radio_burst(r, s(128, 3, least=11), s(12_000, 3, least=201), s(120, 3, least=5)))
def single_pulse_search(power, freqs, measures, tsamp, widths=(1, 2, 4, 8, 16, 32)):
    """Dedisperse a filterbank at each trial measure. Returns the strength and time of the best boxcar of each width."""
    data = power.astype(np.float32)
    data = (data - data.mean(axis=1, keepdims=True)) / data.std(axis=1, keepdims=True)
    data -= data.mean(axis=0)
    delays = np.round(4148.808 * np.outer(measures, freqs**-2 - freqs.max() ** -2) / tsamp).astype(int)
    n = data.shape[1] - delays.max()
    snr, when = np.zeros((len(measures), len(widths)), np.float32), np.zeros((len(measures), len(widths)), int)
    for trial, shifts in enumerate(delays):
        series = np.zeros(n, np.float32)
        for channel, shift in enumerate(shifts):
            series += data[channel, shift : shift + n]
        running = np.concatenate([[0], np.cumsum(series - series.mean(), dtype=float)]) / series.std()
        for k, width in enumerate(widths):
            boxcar = (running[width:] - running[:-width]) / np.sqrt(width)
            snr[trial, k], when[trial, k] = boxcar.max(), boxcar.argmax()
    return snr, when


def stained_section(rng, height, width):
    y, x = np.indices((height, width))
    tissue, nuclei = np.tanh(5 * np.sin(x / 23 + 2 * np.cos(y / 41))), np.sin(x / 9) * np.sin(y / 11) > 0.7
    lab = np.dstack([65 + 12 * tissue - 25 * nuclei, 20 - 10 * tissue, 8 * np.sin(y / 50) - 20 * nuclei])
    return lab + rng.normal(0, 2, lab.shape)


@workload(lambda r, s: (stained_section(r, s(300, 2, least=35), s(400, 2, least=51)), 16, 10.0, 4))
def slic_superpixels(lab, step, compactness, rounds):
    """Cluster the pixels of a CIELAB image by colour and place. Each centre competes only for the pixels near it."""
    height, width = lab.shape[:2]
    y, x = np.indices((height, width))
    features = np.dstack([lab, y, x])
    centres = features[step // 2 :: step, step // 2 :: step].reshape(-1, 5).copy()
    labels = np.zeros((height, width), dtype=int)
    for _ in range(rounds):
        nearest = np.full((height, width), np.inf)
        for k, centre in enumerate(centres):
            cy, cx = int(centre[3]), int(centre[4])
            window = np.s_[max(cy - step, 0) : cy + step + 1, max(cx - step, 0) : cx + step + 1]
            colour = np.sum((lab[window] - centre[:3]) ** 2, axis=2)
            space = (y[window] - centre[3]) ** 2 + (x[window] - centre[4]) ** 2
            distance = colour + (compactness / step) ** 2 * space
            closer = distance < nearest[window]
            nearest[window][closer] = distance[closer]
            labels[window][closer] = k
        sizes = np.bincount(labels.ravel(), minlength=len(centres))
        for f in range(5):
            sums = np.bincount(labels.ravel(), features[..., f].ravel(), len(centres))
            centres[:, f] = np.where(sizes > 0, sums / np.maximum(sizes, 1), centres[:, f])
    return labels, centres


def coupling_inputs(rng, batch, half=16, hidden=64, bins=8):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    outputs = half * (3 * bins - 1)
    first = normal(half, hidden) / half**0.5, 0.1 * normal(hidden)
    return 1.3 * normal(batch, 2 * half), *first, 0.5 * normal(hidden, outputs) / hidden**0.5, 0.1 * normal(outputs)


def spline_knots(logits, bound):
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    edges = np.cumsum(e / e.sum(axis=-1, keepdims=True), axis=-1)
    return 2 * bound * np.pad(edges, ((0, 0), (0, 0), (1, 0))) - bound


@workload(lambda r, s: coupling_inputs(r, s(8000, least=7)))
def spline_coupling(x, W1, b1, W2, b2, bound=3.0):
    """A flow's layer, and its log determinant: half the features set rational quadratic splines that warp the rest."""
    kept, moved = np.split(x, 2, axis=1)
    raw = (np.maximum(kept @ W1 + b1, 0) @ W2 + b2).reshape(*moved.shape, -1)
    bins = (raw.shape[-1] + 1) // 3
    xs, ys = spline_knots(raw[..., :bins], bound), spline_knots(raw[..., bins : 2 * bins], bound)
    slopes = np.pad(np.log1p(np.exp(raw[..., 2 * bins :])), ((0, 0), (0, 0), (1, 1)), constant_values=1)
    inside, clipped = np.abs(moved) < bound, np.clip(moved, -bound, bound)
    k = np.sum(clipped[..., None] >= xs[..., 1:-1], axis=-1, keepdims=True)
    x0, y0, d0 = (np.take_along_axis(table, k, axis=-1)[..., 0] for table in (xs, ys, slopes))
    x1, y1, d1 = (np.take_along_axis(table, k + 1, axis=-1)[..., 0] for table in (xs, ys, slopes))
    s, t = (y1 - y0) / (x1 - x0), (clipped - x0) / (x1 - x0)
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = y0 + (y1 - y0) * (s * t**2 + d0 * t * (1 - t)) / denominator
    derivative = s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2
    return np.hstack([kept, np.where(inside, y, moved)]), np.where(inside, np.log(derivative), 0).sum(axis=1)


def chromosome_contacts(rng, n):
    """The upper triangle of a Hi-C map as sorted triples. Contacts thin out with distance, and some bins are faint."""
    visibility = rng.uniform(0.4, 1, n) * np.where(rng.random(n) < 0.03, 0.02, 1)
    i = rng.integers(0, n, 160 * n)
    j = i + (n ** rng.random(len(i))).astype(int) - 1
    seen = (j < n) & (rng.random(len(i)) < visibility[i] * visibility[j % n])
    keys, counts = np.unique(i[seen] * n + j[seen], return_counts=True)
    return (keys // n).astype(np.int32), (keys % n).astype(np.int32), counts.astype(np.int32), n


@workload(lambda r, s: (*chromosome_contacts(r, s(6000, least=61)), 30))
def balance_contacts(rows, cols, counts, n, rounds, skipped_diagonals=2, fewest=10):
    """Scale a symmetric matrix in sorted upper triples to equal row sums. Also returns the mean of each diagonal."""
    far = cols - rows >= skipped_diagonals
    rows, cols, counts = rows[far], cols[far], counts[far]
    partners = np.bincount(rows, minlength=n) + np.bincount(cols, minlength=n)
    weights = (partners >= fewest).astype(float)
    for _ in range(rounds):
        balanced = counts * weights[rows] * weights[cols]
        marginals = np.bincount(rows, balanced, n) + np.bincount(cols, balanced, n)
        covered = marginals > 0
        weights[covered] /= marginals[covered] / marginals[covered].mean()
    expected = np.bincount(cols - rows, counts * weights[rows] * weights[cols], n) / np.arange(n, 0, -1)
    return weights, expected


def drum_onsets(rng, frames, period):
    beats = np.cumsum(1 + 0.08 * np.sin(np.arange(frames) / 900)) / period
    return np.cos(np.pi * beats) ** 60 + 0.4 * np.sin(np.pi * beats) ** 60 + rng.exponential(0.2, frames), period


@workload(lambda r, s: drum_onsets(r, s(30_000, least=701), 125))
def track_beats(onsets, period, tightness=100.0):
    """Ellis's beat tracker: the best chain of strong onsets about a period apart, and the best score at each frame."""
    reach = period // 8
    bell = np.exp(-0.5 * (32 * np.arange(-reach, reach + 1) / period) ** 2)
    local = np.convolve(onsets / onsets.std(), bell, mode="same")
    lags = np.arange(2 * period, period // 2 - 1, -1)
    penalty = tightness * np.log(lags / period) ** 2
    score, backlink = local.copy(), np.full(len(local), -1)
    for t in range(2 * period, len(local)):
        candidates = score[t - lags] - penalty
        best = np.argmax(candidates)
        score[t] += candidates[best]
        backlink[t] = t - lags[best]
    beats = [len(score) - period + np.argmax(score[-period:])]
    while backlink[beats[-1]] >= 0:
        beats.append(backlink[beats[-1]])
    return np.array(beats[::-1]), score


def rotate_ring(states, sites):
    return ((states << 1) | (states >> (sites - 1))) & ((1 << sites) - 1)


@workload(lambda r, s: (r.integers(0, 2**36, s(120_000, least=9), dtype=np.uint64), 36))
def spin_orbits(states, sites):
    """Each spin ring's least image under rotation, mirror and flip, the symmetry that gives it, and the orbit size."""
    mirrored, everything = np.zeros_like(states), (1 << sites) - 1
    for i in range(sites):
        mirrored |= ((states >> i) & 1) << (sites - 1 - i)
    least, symmetry, unmoved = states.copy(), np.zeros(len(states), dtype=int), np.zeros(len(states), dtype=int)
    for g, image in enumerate([states, mirrored, states ^ everything, mirrored ^ everything]):
        for shift in range(sites):
            symmetry[image < least] = g * sites + shift
            least = np.minimum(least, image)
            unmoved += image == states
            image = rotate_ring(image, sites)
    return least, symmetry, 4 * sites // unmoved
