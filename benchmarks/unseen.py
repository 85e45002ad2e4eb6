"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def survey(rng, predictors):
    samples = 3 * predictors + 20
    X = rng.standard_normal((samples, predictors))
    X += 0.7 * np.roll(X, 1, axis=1)
    beta = rng.normal(1, 0.3, predictors) * (np.arange(predictors) % 5 % 2 == 1)
    table = np.column_stack([X, X @ beta + rng.standard_normal(samples)])
    table -= table.mean(axis=0)
    return table.T @ table, samples


def sweep(A, k):
    """Sweep a symmetric matrix on pivot `k`, in place. A second sweep undoes the first."""
    pivot = A[k, k]
    column = A[:, k].copy()
    A -= np.outer(column, column / pivot)
    A[k, :] = A[:, k] = column / abs(pivot)
    A[k, k] = -1 / pivot


@workload(lambda r, s: survey(r, s(600, 3, least=7)))
def stepwise_regression(scatter, samples, f_enter=4.0, f_remove=3.9):
    """Efroymson's selection of predictors, with their coefficients and standard errors. The response comes last."""
    A = scatter.copy()
    p = len(A) - 1
    active = np.zeros(p, dtype=bool)
    for _ in range(4 * p):
        rss, dof = A[p, p], samples - 1 - active.sum()
        change = A[:p, p] ** 2 / np.abs(np.diag(A)[:p])
        loss, gain = np.where(active, change, np.inf), np.where(active, 0, change)
        if loss.min() * dof / rss < f_remove:
            k = np.argmin(loss)
        elif gain.max() * (dof - 1) / (rss - gain.max()) > f_enter:
            k = np.argmax(gain)
        else:
            break
        sweep(A, k)
        active[k] = not active[k]
    chosen = np.flatnonzero(active)
    variance = A[p, p] / (samples - 1 - len(chosen))
    return chosen, A[chosen, p], np.sqrt(-variance * A[chosen, chosen])


def orszag_tang(rng, ny, nx, gamma=5 / 3):
    y, x = 2 * np.pi * (np.indices((ny, nx)) + 0.5) / np.array([ny, nx])[:, None, None]
    rho = gamma**2 * (1 + 0.01 * rng.standard_normal((ny, nx)))
    u, v, bx, by = -np.sin(y), np.sin(x), -np.sin(y), np.sin(2 * x)
    energy = gamma / (gamma - 1) + 0.5 * rho * (u**2 + v**2) + 0.5 * (bx**2 + by**2)
    return np.array([rho, rho * u, rho * v, bx, by, energy]), 2 * np.pi / nx, 2 * np.pi / ny


def rusanov(U, F, speed, axis):
    """The flux through the far face of each cell."""
    fastest = np.maximum(speed, np.roll(speed, -1, axis))
    return 0.5 * (F + np.roll(F, -1, axis)) - 0.5 * fastest * (np.roll(U, -1, axis) - U)


@workload(lambda r, s: (*orszag_tang(r, s(160, 3, least=7), s(160, 3, least=9)), s(32, 3)))
def magnetised_vortex(U, dx, dy, steps, gamma=5 / 3, courant=0.8):
    """Ideal magnetohydrodynamics in a periodic box, by finite volumes. Returns the state and the time reached."""
    t = 0.0
    for _ in range(steps):
        rho, mx, my, bx, by, energy = U
        u, v = mx / rho, my / rho
        b2 = bx**2 + by**2
        p = (gamma - 1) * (energy - 0.5 * rho * (u**2 + v**2) - 0.5 * b2)
        total, ub, ez = p + 0.5 * b2, u * bx + v * by, v * bx - u * by
        zero = np.zeros_like(rho)
        F = np.array([mx, mx * u + total - bx**2, my * u - bx * by, zero, -ez, (energy + total) * u - bx * ub])
        G = np.array([my, mx * v - bx * by, my * v + total - by**2, ez, zero, (energy + total) * v - by * ub])
        fast = np.sqrt((gamma * p + b2) / rho)
        sx, sy = np.abs(u) + fast, np.abs(v) + fast
        dt = courant / np.max(sx / dx + sy / dy)
        F, G = rusanov(U, F, sx, -1), rusanov(U, G, sy, -2)
        U = U - dt / dx * (F - np.roll(F, 1, -1)) - dt / dy * (G - np.roll(G, 1, -2))
        t += dt
    return U, t


R_DRY, KAPPA = 287.04, 0.2857


def baroclinic_wave(rng, levels, ny, nx, spacing=5e4):
    p = np.linspace(1e5, 1e4, levels)
    y, x = np.ogrid[-1 : 1 : ny * 1j, 0 : nx * spacing : nx * 1j]
    sigma = (p / 1e5)[:, None, None]
    phase, envelope = 2 * np.pi * x / 3e6 - 1.5 * sigma, np.exp(-4 * y**2)
    T = 288 * sigma**0.19 - 12 * np.tanh(2 * y) + 4 * envelope * np.sin(phase + 1) + rng.normal(0, 0.05, phase.shape)
    phi = -R_DRY * np.log(sigma) * (255 - 12 * np.tanh(2 * y)) + 900 * envelope * np.sin(phase)
    return phi, T, p, spacing, spacing


def static_stability(T, p):
    mean = T.mean(axis=(1, 2))
    theta = mean * (1e5 / p) ** KAPPA
    return -R_DRY * mean / p * np.gradient(np.log(theta), p[1] - p[0])


@workload(lambda r, s: (*baroclinic_wave(r, s(19, 4, least=5), s(61, 4, least=7), s(101, 4, least=9)), s(120, 4)))
def omega_equation(phi, T, p, dx, dy, sweeps, f0=1e-4):
    """Quasi-geostrophic vertical motion on evenly spaced pressure levels, forced by the divergence of the Q vector."""
    dphi_dy, dphi_dx = np.gradient(phi, dy, dx, axis=(1, 2))
    du_dy, du_dx = np.gradient(-dphi_dy / f0, dy, dx, axis=(1, 2))
    dv_dy, dv_dx = np.gradient(dphi_dx / f0, dy, dx, axis=(1, 2))
    dT_dy, dT_dx = np.gradient(T, dy, dx, axis=(1, 2))
    factor = -R_DRY / p[:, None, None]
    qx = factor * (du_dx * dT_dx + dv_dx * dT_dy)
    qy = factor * (du_dy * dT_dx + dv_dy * dT_dy)
    forcing = -2 * (np.gradient(qx, dx, axis=2) + np.gradient(qy, dy, axis=1))
    sigma = static_stability(T, p)[1:-1, None, None]
    ax, ay, ap = sigma / dx**2, sigma / dy**2, (f0 / (p[1] - p[0])) ** 2
    omega = np.zeros_like(phi)
    for _ in range(sweeps):
        omega[1:-1, 1:-1, 1:-1] = (
            ax * (omega[1:-1, 1:-1, 2:] + omega[1:-1, 1:-1, :-2])
            + ay * (omega[1:-1, 2:, 1:-1] + omega[1:-1, :-2, 1:-1])
            + ap * (omega[2:, 1:-1, 1:-1] + omega[:-2, 1:-1, 1:-1])
            - forcing[1:-1, 1:-1, 1:-1]
        ) / (2 * (ax + ay + ap))
    return omega


def worked_crystal(rng, n):
    box = float(np.sqrt(n))
    return rng.uniform(0, box, n), rng.uniform(0, box, n), rng.choice([-1.0, 1.0], n), box


@workload(lambda r, s: (*worked_crystal(r, s(600, 3, least=9)), 0.5, 0.01, s(18, 3)))
def dislocation_creep(x, y, burgers, box, load, dt, steps, core=0.2, climb=0.05):
    """Parallel edge dislocations glide and climb in one another's stress fields. Also returns the plastic strain."""
    rate = np.zeros(steps)
    for step in range(steps):
        dx, dy = x[:, None] - x, y[:, None] - y
        dx -= box * np.round(dx / box)
        dy -= box * np.round(dy / box)
        r4 = (dx**2 + dy**2 + core**2) ** 2
        shear = np.sum(burgers * dx * (dx**2 - dy**2) / r4, axis=1)
        normal = -np.sum(burgers * dy * (3 * dx**2 + dy**2) / r4, axis=1)
        glide = burgers * (shear + load)
        x = (x + dt * glide) % box
        y = (y - dt * climb * burgers * normal) % box
        rate[step] = np.dot(burgers, glide) / box**2
    return x, y, dt * np.cumsum(rate)


SAMPLE_RATE, INTERMEDIATE, CHIP_RATE, CARRIER = 5.714e6, 1.405e6, 1.023e6, 1575.42e6


def sky_recording(rng, milliseconds, satellites=6):
    t = np.arange(milliseconds * 5714) / SAMPLE_RATE
    codes = rng.choice([-1.0, 1.0], (satellites, 1023))
    doppler, delay = rng.uniform(-4e3, 4e3, satellites), rng.uniform(0, 1023, satellites)
    signal = rng.normal(0, 8, len(t))
    for code, shift, start in zip(codes, doppler, delay, strict=True):
        chips = (start + CHIP_RATE * (1 + shift / CARRIER) * t).astype(int) % 1023
        signal += 2 * code[chips] * np.cos(2 * np.pi * (INTERMEDIATE + shift) * t + 0.3)
    guesses = doppler + rng.normal(0, 3, satellites), delay + rng.normal(0, 0.1, satellites)
    return signal.round().astype(np.int8).reshape(milliseconds, -1), codes, *guesses


@workload(lambda r, s: sky_recording(r, s(120)))
def track_satellites(blocks, codes, doppler, delay, pll_gains=(66.0, 2.2), dll_gain=8.0, spacing=0.5):
    """Follow each satellite with a Costas loop and a delay-locked loop. Returns its correlations and Doppler shifts."""
    t = np.arange(blocks.shape[1]) / SAMPLE_RATE
    period = blocks.shape[1] / SAMPLE_RATE
    prompts = np.zeros((len(codes), len(blocks)), dtype=complex)
    shifts = np.zeros(prompts.shape)
    for channel, code in enumerate(codes):
        shift, chip, phase, phase_error, code_error = doppler[channel], delay[channel], 0.0, 0.0, 0.0
        for k, block in enumerate(blocks):
            frequency = INTERMEDIATE + shift + pll_gains[0] * phase_error
            chip_rate = CHIP_RATE * (1 + shift / CARRIER) + dll_gain * code_error
            baseband = block * np.exp(-2j * np.pi * (phase + frequency * t))
            chips = chip + chip_rate * t
            early, prompt, late = (
                np.sum(baseband * code[np.floor(chips + offset).astype(int) % len(code)])
                for offset in (spacing, 0, -spacing)
            )
            phase = (phase + frequency * period) % 1
            chip = (chip + chip_rate * period) % len(code)
            phase_error = np.arctan(prompt.imag / prompt.real) / (2 * np.pi)
            code_error = (abs(early) - abs(late)) / (abs(early) + abs(late))
            shift += pll_gains[1] * phase_error
            prompts[channel, k], shifts[channel, k] = prompt, shift
    return prompts, shifts


def noisy_micrograph(rng, height, width):
    y, x = np.ogrid[:height, :width]
    cells = np.sin(x / 13) * np.sin(y / 17) + 0.4 * np.sin((x + y) / 29) > 0.3
    return (0.3 + 0.4 * cells + rng.normal(0, 0.06, cells.shape)).astype(np.float32)


@workload(lambda r, s: (noisy_micrograph(r, s(420, 2, least=13), s(560, 2, least=17)), 0.06, 0.05))
def nonlocal_means(image, sigma, h, search=5, patch=2):
    """Average each pixel with those near it whose patches look like its own, one displacement at a time."""
    height, width = image.shape
    size = 2 * patch + 1
    padded = np.pad(image, search + patch, mode="reflect")
    centre = padded[search:-search, search:-search]
    total, weights = np.zeros_like(image), np.zeros_like(image)
    for dy in range(2 * search + 1):
        for dx in range(2 * search + 1):
            moved = padded[dy : dy + height + 2 * patch, dx : dx + width + 2 * patch]
            squares = (centre - moved) ** 2
            columns = sum(squares[k : k + height] for k in range(size))
            distance = sum(columns[:, k : k + width] for k in range(size)) / size**2
            w = np.exp(-np.maximum(distance - 2 * sigma**2, 0) / h**2)
            total += w * moved[patch:-patch, patch:-patch]
            weights += w
    return total / weights


def vocoder(rng, samples, batch=2, channels=64, layers=10):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    filters = normal(layers, 2, channels, 2 * channels) / (2 * channels) ** 0.5
    mixers = normal(layers, channels, 2 * channels) / channels**0.5
    return normal(batch, samples, channels), 0.3 * normal(layers, batch, 2 * channels), filters, mixers


@workload(lambda r, s: vocoder(r, s(4000, least=19)))
def wavenet_stack(x, speaker, filters, mixers):
    """Gated causal convolutions whose dilation doubles at each layer. Returns the sum of the skip connections."""
    length = x.shape[1]
    skips = np.zeros_like(x)
    for layer, (taps, mixer) in enumerate(zip(filters, mixers, strict=True)):
        past = np.pad(x, ((0, 0), (2**layer, 0), (0, 0)))[:, :length]
        value, gate = np.split(past @ taps[0] + x @ taps[1] + speaker[layer][:, None, :], 2, axis=-1)
        z = np.tanh(value) / (1 + np.exp(-gate))
        residual, skip = np.split(z @ mixer, 2, axis=-1)
        x = (x + residual) * 0.5**0.5
        skips += skip
    return skips / len(filters) ** 0.5


def aquifer(rng, side):
    """A diagonally dominant matrix in compressed rows, which couples each cell of a grid with its eight neighbours."""
    n = side * side
    i, j = np.divmod(np.arange(n), side)
    di, dj = np.divmod(np.arange(9), 3)
    ni, nj = i[:, None] + di - 1, j[:, None] + dj - 1
    inside = (ni >= 0) & (ni < side) & (nj >= 0) & (nj < side)
    values = -rng.lognormal(0, 0.5, (n, 9)) * inside
    values[:, 4] = 0.05 - (values.sum(axis=1) - values[:, 4])
    indptr = np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
    return indptr, (ni * side + nj)[inside], values[inside], rng.uniform(0, 1, n)


@workload(lambda r, s: (*aquifer(r, s(60, 2, least=5)), 6))
def incomplete_lu(indptr, indices, data, b, iterations):
    """Factor a matrix in sorted compressed rows with no fill, and refine a solution with the factors."""
    n = len(b)
    lu = data.copy()
    rows = np.repeat(np.arange(n), np.diff(indptr))
    diagonal = np.flatnonzero(rows == indices)
    work = np.zeros(n)
    for i in range(n):
        row = slice(indptr[i], indptr[i + 1])
        work[indices[row]] = lu[row]
        for k in indices[indptr[i] : diagonal[i]]:
            work[k] /= lu[diagonal[k]]
            upper = slice(diagonal[k] + 1, indptr[k + 1])
            work[indices[upper]] -= work[k] * lu[upper]  # What falls outside the pattern is never read.
        lu[row] = work[indices[row]]
    x = np.zeros(n)
    for _ in range(iterations):
        z = b - np.add.reduceat(data * x[indices], indptr[:-1])
        for i in range(n):
            lower = slice(indptr[i], diagonal[i])
            z[i] -= lu[lower] @ z[indices[lower]]
        for i in reversed(range(n)):
            upper = slice(diagonal[i] + 1, indptr[i + 1])
            z[i] = (z[i] - lu[upper] @ z[indices[upper]]) / lu[diagonal[i]]
        x += z
    return lu, x


def word_counts(rng, n):
    return 100_000 // rng.permutation(np.arange(1, n + 1)), rng.integers(0, 200, n + 1)


@workload(lambda r, s: word_counts(r, s(500, 3, least=7)))
def optimal_search_tree(hits, misses):
    """The least cost of a binary search tree, and the depth of each key. `misses` counts searches between keys."""
    n = len(hits)
    cumulative = np.concatenate([[0], np.cumsum(hits + misses[1:])])
    cost = np.diag(misses)
    root = np.zeros_like(cost)
    for length in range(1, n + 1):
        i = np.arange(n - length + 1)
        j = i + length
        roots = i[:, None] + np.arange(length)
        options = cost[i[:, None], roots] + cost[roots + 1, j[:, None]]
        root[i, j] = i + options.argmin(axis=1)
        cost[i, j] = options.min(axis=1) + misses[i] + cumulative[j] - cumulative[i]
    depth = np.zeros(n, dtype=int)
    for key in range(n):
        lo, hi = 0, n
        while root[lo, hi] != key:
            lo, hi = (lo, root[lo, hi]) if key < root[lo, hi] else (root[lo, hi] + 1, hi)
            depth[key] += 1
    return cost[0, n], depth


def reverse_complement(kmers, k):
    x = ~kmers
    x = (x >> 2) & 0x3333333333333333 | (x & 0x3333333333333333) << 2
    x = (x >> 4) & 0x0F0F0F0F0F0F0F0F | (x & 0x0F0F0F0F0F0F0F0F) << 4
    return x.byteswap() >> (64 - 2 * k)


def scramble(x):
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


@workload(lambda r, s: (r.choice(np.frombuffer(b"ACGT", np.uint8), s(1_200_000, least=101)), 21, 11))
def genome_minimisers(sequence, k, window):
    """The places and hashes of the k-mers that hash lowest in some window, whichever strand they are read from."""
    bases = (((sequence >> 1) ^ (sequence >> 2)) & 3).astype(np.uint64)  # The letters A, C, G and T give 0 to 3.
    n = len(bases) - k + 1
    kmers = np.zeros(n, dtype=np.uint64)
    for i in range(k):
        kmers = (kmers << 2) | bases[i : i + n]
    hashes = scramble(np.minimum(kmers, reverse_complement(kmers, k)))
    places = sliding_window_view(hashes, window).argmin(axis=1) + np.arange(n - window + 1)
    places = places[np.diff(places, prepend=-1) > 0]
    return places, hashes[places]
