"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

from itertools import pairwise

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def gappy_table(rng, rows, columns, factors=8):
    """Measurements of a few hidden factors, with noise. One in twelve is missing."""
    scores = rng.standard_normal((rows, factors)) * 0.7 ** np.arange(factors)
    table = scores @ rng.standard_normal((factors, columns)) + rng.normal(2, 0.05, (rows, columns))
    table[rng.random(table.shape) < 1 / 12] = np.nan
    return table


@workload(lambda r, s: (gappy_table(r, s(1500, 2, least=33), s(700, 2, least=21)), 6, 20))
def nipals_components(table, components, iterations):
    """Wold's scores and loadings of a table with gaps, one pair at a time, and each pair's share of the variance."""
    known = np.isfinite(table).astype(float)
    X = np.nan_to_num(table - np.nanmean(table, axis=0))
    scores, loadings = np.empty((X.shape[0], components)), np.empty((X.shape[1], components))
    left = [np.sum(X**2)]
    for a in range(components):
        t = X[:, np.argmax(np.sum(X**2, axis=0))]
        for _ in range(iterations):
            p = (X.T @ t) / (known.T @ t**2)
            p /= np.linalg.norm(p)
            t = (X @ p) / (known @ p**2)
        X -= known * np.outer(t, p)
        scores[:, a], loadings[:, a] = t, p
        left.append(np.sum(X**2))
    return scores, loadings, -np.diff(left) / left[0]


def polycrystal(rng, ny, nx, orientations=12):
    """One field for each orientation, on rough grains, and where the particles of a second phase lie."""
    y, x = np.indices((ny, nx))
    seeds = rng.integers(0, orientations, (ny // 12 + 2, nx // 12 + 2))
    grains = seeds[(y + 4 + 4 * np.sin(x / 5)).astype(int) // 12, (x + 4 + 4 * np.cos(y / 6)).astype(int) // 12]
    eta = 0.8 * (grains == np.arange(orientations)[:, None, None]) + rng.uniform(0.01, 0.1, (orientations, ny, nx))
    return eta, (rng.random((ny // 3 + 1, nx // 3 + 1)) < 0.03)[y // 3, x // 3]


@workload(lambda r, s: (*polycrystal(r, s(128, 3, least=7), s(160, 3, least=9)), s(24, 3)))
def grain_growth(eta, particles, steps, dt=0.1, kappa=1.0, gamma=1.5, pinning=2.0):
    """Fan and Chen's fields coarsen in place. Returns each cell's orientation, and the boundaries' share over time."""
    boundaries = np.empty(steps)
    for step in range(steps):
        squares = np.sum(eta**2, axis=0)
        boundaries[step] = np.mean((squares < 0.8) & ~particles)
        beside = np.roll(eta, 1, axis=2) + np.roll(eta, -1, axis=2)
        edges = beside + np.roll(eta, 1, axis=1) + np.roll(eta, -1, axis=1)
        corners = np.roll(beside, 1, axis=1) + np.roll(beside, -1, axis=1)
        laplacian = (4 * edges + corners - 20 * eta) / 6
        bulk = eta * (eta**2 - 1 + 2 * gamma * (squares - eta**2) + pinning * particles)
        eta += dt * (kappa * laplacian - bulk)
    return np.where(particles, -1, eta.argmax(axis=0)), boundaries


def saturation_humidity(T, p):
    vapour = 611.2 * np.exp(17.67 * (T - 273.15) / (T - 29.65))
    return 0.622 * vapour / (p - 0.378 * vapour)


def summer_soundings(rng, ny, nx, levels=36):
    """The temperature and the specific humidity on pressure levels, from the ground up, and those pressures."""
    pressure, (y, x) = np.linspace(1e5, 1.25e4, levels), np.indices((ny, nx))
    p, ground = pressure[:, None, None], 301 + 4 * np.sin(x / 17) * np.cos(y / 13)
    T = np.maximum(ground * (p / 1e5) ** 0.2, 212) + rng.normal(0, 0.3, (levels, ny, nx))
    return T, (0.72 + 0.17 * np.cos(x / 23 + y / 9)) * (p / 1e5) ** 0.7 * saturation_humidity(T, p), pressure


@workload(lambda r, s: summer_soundings(r, s(180, 2, least=5), s(240, 2, least=7)))
def convective_energy(T, q, pressure, entrainment=0.3):
    """Lift a parcel from each column's foot. Returns its CAPE, its inhibition, and the pressure at the cloud's top."""
    heating = 2.501e6 / 1004.6
    parcel, vapour = T[0] + 0.5, q[0].copy()
    cape, inhibition, top = np.zeros_like(parcel), np.zeros_like(parcel), np.full_like(parcel, np.nan)
    cloudy, free = np.zeros(parcel.shape, bool), np.zeros(parcel.shape, bool)
    for k in range(1, len(pressure)):
        depth = np.log(pressure[k - 1] / pressure[k])
        parcel *= np.exp(-0.2857 * depth)
        parcel += entrainment * depth * (T[k] - parcel)
        vapour += entrainment * depth * (q[k] - vapour)
        condensed = np.zeros_like(parcel)
        for _ in range(3):
            warmed = parcel + heating * condensed
            limit = saturation_humidity(warmed, pressure[k])
            slope = limit * 17.67 * 243.5 / (warmed - 29.65) ** 2
            condensed = np.maximum(condensed + (vapour - condensed - limit) / (1 + heating * slope), 0)
        parcel += heating * condensed
        vapour -= condensed
        work = 287.04 * depth * (parcel * (1 + 0.608 * vapour) - T[k] * (1 + 0.608 * q[k]))
        cloudy |= condensed > 0
        rising = cloudy & (work > 0)
        free |= rising
        cape[rising] += work[rising]
        top[rising] = pressure[k]
        inhibition += np.where(free, 0, np.minimum(work, 0))
    return cape, np.where(free, inhibition, np.nan), top


TORSION = (9.28, -12.16, -13.12, 3.06, 26.24, 31.5)  # In kJ/mol, by powers of a cosine that is -1 for trans.


def zigzag_chains(rng, chains, beads):
    """Places in nm, and velocities in nm/ps."""
    k = np.arange(beads)
    straight = np.column_stack([0.127 * k, 0.085 * (k % 2), np.zeros(beads)])
    return straight + rng.normal(0, 0.003, (chains, beads, 3)), rng.normal(0, 0.42, (chains, beads, 3))


def bonded_forces(x, stretching=8e4, rest=0.153, bending=520.0, rest_cosine=0.38):
    """The forces, and each chain's potential energy."""
    bond = np.diff(x, axis=1)
    length = np.linalg.norm(bond, axis=2, keepdims=True)
    unit = bond / length
    gradient = stretching * (length - rest) * unit

    cosine = np.sum(unit[:, :-1] * unit[:, 1:], axis=2, keepdims=True)
    moment = bending * (cosine - rest_cosine)
    gradient[:, :-1] += moment * (unit[:, 1:] - cosine * unit[:, :-1]) / length[:, :-1]
    gradient[:, 1:] += moment * (unit[:, :-1] - cosine * unit[:, 1:]) / length[:, 1:]

    normal = np.cross(bond[:, :-1], bond[:, 1:])
    area = np.linalg.norm(normal, axis=2, keepdims=True)
    m, n = (normal / area)[:, :-1], (normal / area)[:, 1:]
    twist = np.sum(m * n, axis=2, keepdims=True)
    torque = np.polyval(np.polyder(TORSION[::-1]), twist)
    by_normal = np.zeros_like(normal)
    by_normal[:, :-1] += torque * (n - twist * m) / area[:, :-1]
    by_normal[:, 1:] += torque * (m - twist * n) / area[:, 1:]
    gradient[:, :-1] += np.cross(bond[:, 1:], by_normal)
    gradient[:, 1:] += np.cross(by_normal, bond[:, :-1])

    terms = stretching / 2 * (length - rest) ** 2, moment**2 / (2 * bending), np.polyval(TORSION[::-1], twist)
    return np.diff(gradient, axis=1, prepend=0, append=0), sum(term.sum(axis=(1, 2)) for term in terms)


@workload(lambda r, s: (*zigzag_chains(r, s(256, 2), 30), s(40, 2)))
def alkane_chains(x, v, steps, dt=0.002, mass=14.03):
    """Chains stretch, bend and twist in place, with Ryckaert and Bellemans's torsion. Returns their last energies."""
    force, potential = bonded_forces(x)
    for _ in range(steps):
        v += 0.5 * dt / mass * force
        x += dt * v
        force, potential = bonded_forces(x)
        v += 0.5 * dt / mass * force
    return potential, 0.5 * mass * np.sum(v**2, axis=(1, 2))


def gearbox_vibration(rng, n):
    """Four tones whose strength and pitch waver, and noise."""
    t, pitch = np.arange(n), np.array([[0.03], [0.14], [0.27], [0.39]])
    tones = (1 + 0.4 * np.sin(0.02 * pitch * t)) * np.cos(2 * np.pi * pitch * t + 2 * np.sin(0.05 * pitch * t))
    return tones.sum(axis=0) + rng.normal(0, 0.2, n)


@workload(lambda r, s: (gearbox_vibration(r, 64 * s(256, 2)), 4, s(160, 2)))
def variational_modes(signal, count, iterations, alpha=2000.0, tau=0.1):
    """Dragomiretskiy and Zosso's split of a signal into narrow bands. Also returns their centres at each iteration."""
    n = len(signal)
    spectrum, frequency = np.fft.rfft(np.pad(signal, n // 2, mode="symmetric")), np.fft.rfftfreq(2 * n)
    modes, dual = np.zeros((count, len(spectrum)), complex), np.zeros_like(spectrum)
    centres, total = np.zeros((iterations + 1, count)), np.zeros_like(spectrum)
    centres[0] = 0.5 * np.arange(count) / count
    for i in range(iterations):
        for k in range(count):
            total -= modes[k]
            modes[k] = (spectrum - total + dual / 2) / (1 + alpha * (frequency - centres[i, k]) ** 2)
            total += modes[k]
            power = np.abs(modes[k]) ** 2
            centres[i + 1, k] = frequency @ power / power.sum()
        dual += tau * (spectrum - total)
    return np.fft.irfft(modes, axis=1)[:, n // 2 : n // 2 + n], centres


def traffic_video(rng, frames, height, width):
    """Bright and dark boxes cross a scene in which some pixels flicker."""
    t, y, x = np.ogrid[:frames, :height, :width]
    leaves = (np.sin(x / 15) * np.sin(y / 12) > 0.6) & (rng.random((frames, height, width)) < 0.4)
    scene = 110 + 35 * np.sin(x / 31 + y / 19) + 50 * leaves
    video = np.where(((x + 3 * t + 17 * (y // 20)) % 90 < 14) & (y % 20 < 11), 30 + 190 * (y // 20 % 2), scene)
    return (video + rng.normal(0, 3, video.shape)).clip(0, 255).astype(np.uint8)


@workload(lambda r, s: (traffic_video(r, s(40, 3), s(180, 3, least=7), s(240, 3, least=9)),))
def subtract_background(video, rate=0.03, background_share=0.7):
    """Stauffer and Grimson's three Gaussians for each pixel. Returns what moves in each frame, and the still scene."""
    shape, k = (3, *video.shape[1:]), np.arange(3)[:, None, None]
    weight, mean, variance = np.zeros(shape), np.zeros(shape), np.full(shape, 225.0)
    weight[0], mean[0] = 1, video[0]
    moving = np.empty(video.shape, bool)
    for t, frame in enumerate(video):
        offset = frame - mean
        close = offset**2 < 2.5**2 * variance
        matched = close & (k == np.argmax(np.where(close, weight, -1), axis=0))
        found = matched.any(axis=0)
        heavier = weight > np.sum(weight * matched, axis=0)
        moving[t] = ~found | (np.sum(weight * heavier, axis=0) > background_share)
        replaced = ~found & (k == np.argmin(weight, axis=0))
        weight += rate * (matched - weight)
        rho = matched * rate / np.maximum(weight, rate)
        mean = np.where(replaced, frame, mean + rho * offset)
        variance = np.where(replaced, 225.0, np.maximum(variance + rho * (offset**2 - variance), 15.0))
        weight[replaced] = 0.05
        weight /= weight.sum(axis=0)
    return moving, np.take_along_axis(mean, weight.argmax(axis=0)[None], axis=0)[0]


def collocation_batch(rng, n, widths=(3, 32, 32, 32, 32, 1)):
    """Points in a cube, the source at each, and a network's weights and biases."""
    points = rng.uniform(-1, 1, (n, widths[0])).astype(np.float32)
    weights = [rng.normal(0, 1.3 / np.sqrt(a), (a, b)).astype(np.float32) for a, b in pairwise(widths)]
    biases = [rng.normal(0, 0.2, b).astype(np.float32) for b in widths[1:]]
    return points, np.sin(np.pi * points).prod(axis=1), weights, biases


@workload(lambda r, s: collocation_batch(r, s(40_000, least=37)))
def physics_informed_loss(points, source, weights, biases, wavenumber=2.0):
    """How far a tanh network is from solving Helmholtz's equation. Its derivatives go forward with its values."""
    h, laplacian = points, np.zeros_like(points)
    jacobian = np.eye(points.shape[1], dtype=points.dtype)[:, None, :]
    for W, b in zip(weights[:-1], biases[:-1]):
        h, tangent = np.tanh(h @ W + b), jacobian @ W
        slope = 1 - h**2
        jacobian = slope * tangent
        laplacian = slope * (laplacian @ W - 2 * h * np.sum(tangent**2, axis=0))
    w = weights[-1][:, 0]
    u = h @ w + biases[-1]
    residual = laplacian @ w + wavenumber**2 * u - source
    return np.mean(residual**2), residual, u, jacobian @ w


def small_world(rng, n, reach=4):
    """The adjacency matrix, in compressed rows, of a ring in which some links lead far away."""
    i = np.repeat(np.arange(n), reach)
    j = (i + np.where(rng.random(len(i)) < 0.1, rng.integers(1, n, len(i)), np.tile(np.arange(reach) + 1, n))) % n
    rows, columns = np.divmod(np.unique(np.r_[i * n + j, j * n + i]), n)
    return np.searchsorted(rows, np.arange(n + 1)), columns


def sampled_network(rng, n, sources):
    return *small_world(rng, n), rng.choice(n, sources, replace=False)


@workload(lambda r, s: sampled_network(r, s(8000, 2, least=21), s(32, 2)))
def betweenness(indptr, indices, sources):
    """Brandes's count of the shortest paths through each node, from a sample of sources, and their closeness."""
    n, degree = len(indptr) - 1, np.diff(indptr)
    centrality, closeness = np.zeros(n), np.zeros(len(sources))
    for number, source in enumerate(sources):
        paths, dependency, frontier, levels = np.zeros(n), np.zeros(n), np.array([source]), []
        paths[source] = 1
        while frontier.size:
            counts = degree[frontier]
            entries = np.arange(counts.sum()) + np.repeat(indptr[frontier] + counts - np.cumsum(counts), counts)
            tails, heads = np.repeat(frontier, counts), indices[entries]
            onward = paths[heads] == 0
            tails, heads = tails[onward], heads[onward]
            np.add.at(paths, heads, paths[tails])
            frontier = np.unique(heads)
            levels.append((tails, heads))
            closeness[number] += frontier.size / len(levels)
        for tails, heads in reversed(levels[1:]):
            np.add.at(dependency, tails, paths[tails] / paths[heads] * (1 + dependency[heads]))
        centrality += dependency
    return centrality * n / len(sources), closeness / (n - 1)


def job_classes(rng, *population, stations=32):
    """The service that each class of job needs at each station, its time away from them, and how many there are."""
    return rng.uniform(0.01, 0.3, (len(population), stations)), rng.uniform(1, 5, len(population)), np.array(population)


@workload(lambda r, s: job_classes(r, *(s(size, 4) - 1 for size in (23, 21, 17, 15))))
def mean_value_analysis(demand, thinking, population):
    """Reiser and Lavenberg's throughputs of a closed network for every smaller mix of jobs, and its last queues."""
    shape = tuple(population + 1)
    mixes = np.indices(shape).reshape(len(shape), -1).T
    strides, sizes = np.append(np.cumprod(shape[:0:-1])[::-1], 1), mixes.sum(axis=1)
    queues, throughput = np.zeros((len(mixes), demand.shape[1])), np.zeros(mixes.shape)
    for size in range(1, population.sum() + 1):
        states = np.flatnonzero(sizes == size)
        jobs = mixes[states]
        one_fewer = np.where(jobs > 0, states[:, None] - strides, 0)
        residence = demand * (1 + queues[one_fewer])
        throughput[states] = rate = jobs / (thinking + residence.sum(axis=2))
        queues[states] = np.einsum("sc,sck->sk", rate, residence)
    return throughput.reshape(*shape, -1), queues[-1].copy()


CELLS = np.arange(81).reshape(9, 9)
UNITS = np.vstack([CELLS, CELLS.T, CELLS.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)])  # Rows, columns and boxes.
HOMES = np.argsort(UNITS, axis=None, kind="stable").reshape(81, 3) // 9  # The three units of each cell.


def sudoku_puzzles(rng, n):
    """One full grid, with its digits renamed and most of its cells blank."""
    row, column = np.divmod(np.arange(81), 9)
    names = rng.permuted(np.tile(np.arange(1, 10, dtype=np.uint8), (n, 1)), axis=1)
    return np.where(rng.random((n, 81)) < 0.45, names.take((3 * row + row // 3 + column) % 9, axis=1), 0)


@workload(lambda r, s: (sudoku_puzzles(r, s(8000, least=7)), 8))
def sudoku_singles(puzzles, rounds):
    """Fill cells that have one candidate, and digits that have one place. Also returns the candidates, a bit each."""
    candidates = np.where(puzzles > 0, 1 << puzzles.astype(np.uint16) >> 1, 0x1FF)
    for _ in range(rounds):
        settled = candidates & (candidates - 1) == 0
        taken = np.bitwise_or.reduce(np.where(settled, candidates, 0)[:, UNITS], axis=2)
        candidates = np.where(settled, candidates, candidates & ~np.bitwise_or.reduce(taken[:, HOMES], axis=2))
        once, twice = np.zeros_like(taken), np.zeros_like(taken)
        for members in UNITS.T:
            twice |= once & candidates[:, members]
            once |= candidates[:, members]
        forced = candidates & np.bitwise_or.reduce((once & ~twice)[:, HOMES], axis=2)
        candidates = np.where(forced != 0, forced, candidates)
    return np.where(np.bitwise_count(candidates) == 1, np.bitwise_count(candidates - 1) + 1, 0), candidates
