"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import math

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def labelled_points(rng, n):
    """The prior covariance of points in a plane, and on which side of a blurred curve each lies."""
    x = rng.uniform(-3, 3, (n, 2))
    K = 2 * np.exp(-0.5 * np.sum((x[:, None] - x) ** 2, axis=-1)) + 0.05 * np.eye(n)
    return K, np.sign(np.sin(1.5 * x[:, 0]) + 0.5 * x[:, 1] + rng.normal(0, 0.5, n))


def probit_moments(label, mean, variance):
    """Of a normal density times the probit likelihood of a label."""
    spread = math.sqrt(1 + variance)
    z = label * mean / spread
    ratio = math.sqrt(2 / math.pi) * math.exp(-0.5 * z**2) / math.erfc(-z / math.sqrt(2))
    return mean + label * variance * ratio / spread, variance - variance**2 * ratio * (z + ratio) / (1 + variance)


@workload(lambda r, s: labelled_points(r, s(260, 3, least=7)))
def expectation_propagation(K, labels, sweeps=3):
    """Minka's posterior for a Gaussian-process classifier, one site at a time. Also returns the sites."""
    n = len(labels)
    Sigma, mu, tau, nu = K.copy(), np.zeros(n), np.zeros(n), np.zeros(n)
    for _ in range(sweeps):
        for i in range(n):
            cavity_tau, cavity_nu = 1 / Sigma[i, i] - tau[i], mu[i] / Sigma[i, i] - nu[i]
            mean, variance = probit_moments(labels[i], cavity_nu / cavity_tau, 1 / cavity_tau)
            change = 1 / variance - cavity_tau - tau[i]
            tau[i] += change
            nu[i] = mean / variance - cavity_nu
            column = Sigma[:, i].copy()
            Sigma -= np.outer(change / (1 + change * column[i]) * column, column)
            mu = Sigma @ nu
    return mu, Sigma, tau, nu


def end_of_inflation(rng, n):
    """The inflaton, the field that it decays into, and the rate of change of each."""
    return tuple(rng.normal(mean, 0.01, (n, n, n)) for mean in (1.0, 0.0, -0.7, 0.0))


def periodic_laplacian(f, dx):
    return (sum(np.roll(f, shift, axis) for axis in range(3) for shift in (1, -1)) - 6 * f) / dx**2


@workload(lambda r, s: (*end_of_inflation(r, s(44, 4, least=5)), s(32, 4)))
def cosmic_preheating(phi, chi, phi_dot, chi_dot, steps, dx=0.2, dt=0.02, coupling=100.0, quartic=10.0, hubble=0.5):
    """Two scalar fields resonate in an expanding box, in place. Returns each step's scale factor and energies."""
    a, history = 1.0, []
    for _ in range(steps):
        lap_phi, lap_chi = periodic_laplacian(phi, a * dx), periodic_laplacian(chi, a * dx)
        phi_dot += dt * (lap_phi - 3 * hubble * phi_dot - (1 + coupling * chi**2) * phi)
        chi_dot += dt * (lap_chi - 3 * hubble * chi_dot - (coupling * phi**2 + quartic * chi**2) * chi)
        kinetic = 0.5 * np.mean(phi_dot**2 + chi_dot**2)
        gradient = -0.5 * np.mean(phi * lap_phi + chi * lap_chi)
        potential = np.mean(0.5 * phi**2 * (1 + coupling * chi**2) + 0.25 * quartic * (chi**2) ** 2)
        phi += dt * phi_dot
        chi += dt * chi_dot
        hubble -= dt * (kinetic + gradient / 3)
        a *= np.exp(hubble * dt)
        history.append((a, kinetic, gradient, potential))
    return np.array(history)


def jet_stream(rng, nz, ny, nx):
    """The winds and potential temperature about a meandering jet, and the uneven heights of the levels."""
    heights = 5000 + 9000 * np.linspace(0, 1, nz) ** 1.3
    z, y, x = np.ix_(heights, np.linspace(-1, 1, ny), np.linspace(0, 9, nx))
    across = 4 * (y - 0.3 * np.sin(x))
    core = 60 * np.exp(-(across**2) - ((z - 10_000) / 3000) ** 2)
    noise = rng.normal(0, 0.3, (3, nz, ny, nx))
    theta = 290 + 0.005 * z - 8 * np.tanh(across) + 0.2 * noise[2]
    return 10 + core + noise[0], 0.4 * core * np.cos(x) + noise[1], theta, heights


@workload(lambda r, s: jet_stream(r, s(24, 3), s(121, 3, least=7), s(200, 3, least=9)))
def clear_air_turbulence(u, v, theta, heights, dx=25e3, gravity=9.81, log_mean=-2.57, log_spread=0.51):
    """Four indices, each mapped level by level onto a log-normal rate of dissipation. Their mean, and its worst."""
    (uz, uy, ux), (vz, vy, vx), (tz, ty, tx) = (np.gradient(f, heights, dx, dx) for f in (u, v, theta))
    shear = np.hypot(uz, vz)
    stretching, shearing, divergence = ux - vy, vx + uy, ux + vy
    deformation = np.hypot(stretching, shearing)
    ellrod = shear * deformation
    brown = np.sqrt(0.3 * (vx - uy + 1e-4) ** 2 + deformation**2) * shear**2 / 24
    inverse_richardson = shear**2 / np.maximum(gravity / theta * tz, 1e-6)
    slope = np.hypot(tx, ty) + 1e-9
    frontogenesis = -0.5 * (divergence * slope + (stretching * (tx**2 - ty**2) + 2 * shearing * tx * ty) / slope)
    rate = np.zeros_like(u)
    for index, floor in ((ellrod, 1e-9), (brown, 1e-13), (inverse_richardson, 1e-4), (frontogenesis, 1e-11)):
        logs = np.log(np.abs(index) + floor)
        anomaly = (logs - logs.mean(axis=(1, 2), keepdims=True)) / logs.std(axis=(1, 2), keepdims=True)
        rate += np.exp(log_mean + log_spread * anomaly) / 4
    return rate, rate.max(axis=0)


def droplet_walkers(rng, walkers, atoms, sweeps=3):
    """Copies of a shaken cluster, in ångströms; and the steps and the uniform numbers of every move."""
    side = math.ceil(atoms ** (1 / 3))
    sites = 3.8 * (np.indices((side,) * 3).reshape(3, -1).T[:atoms] - (side - 1) / 2)
    moves = rng.normal(0, 0.5, (sweeps, atoms, walkers, 3)), rng.random((sweeps, atoms, walkers))
    return sites + rng.uniform(-0.4, 0.4, (walkers, atoms, 3)), *moves


def log_amplitude(position, others, core, alpha):
    """The terms of McMillan's trial function that hold one atom."""
    r = np.linalg.norm(others - position[:, None], axis=-1)
    return -0.5 * np.sum((core / r) ** 5, axis=1) - alpha * np.sum(position**2, axis=1)


@workload(lambda r, s: droplet_walkers(r, s(200, 3), s(40, 3, least=5)))
def helium_droplet(R, steps, uniforms, core=3.0, alpha=0.02, kinetic=6.06, epsilon=10.22, sigma=2.556):
    """Variational Monte Carlo, in place. Returns the local energies after each sweep, and the moves accepted."""
    walkers, atoms, _ = R.shape
    energies, accepted = np.empty((len(steps), walkers)), np.zeros(walkers, int)
    for sweep in range(len(steps)):
        for i in range(atoms):
            others, trial = np.delete(R, i, axis=1), R[:, i] + steps[sweep, i]
            gain = log_amplitude(trial, others, core, alpha) - log_amplitude(R[:, i], others, core, alpha)
            accept = np.log(uniforms[sweep, i]) < 2 * gain
            R[accept, i] = trial[accept]
            accepted += accept
        d = R[:, :, None] - R[:, None]
        r2 = np.sum(d**2, axis=-1)
        r2[:, np.arange(atoms), np.arange(atoms)] = np.inf
        pull, six = (core**2 / r2) ** 2.5 / r2, (sigma**2 / r2) ** 3
        drift = 2.5 * np.einsum("wij,wijk->wik", pull, d) - 2 * alpha * R
        laplacian = -10 * pull.sum(axis=(1, 2)) - 6 * alpha * atoms
        potential = 2 * epsilon * np.sum(six * (six - 1), axis=(1, 2))
        energies[sweep] = potential - kinetic * (laplacian + np.sum(drift**2, axis=(1, 2)))
    return energies, accepted


def light_curve(rng, n, trials):
    """Ninety days of a star's brightness and its errors, with a planet that dims it; and the frequencies to try."""
    t, error = np.sort(rng.uniform(0, 90, n)), rng.uniform(5e-4, 1e-3, n)
    flux = 1 - 1e-3 * ((t - 1.1) % 3.7 < 0.12) + error * rng.standard_normal(n)
    return t, flux, error, np.linspace(0.1, 0.6, trials)


@workload(lambda r, s: (*light_curve(r, s(6000, 2, least=301), s(900, 2, least=5)), np.array([2, 3, 4, 6, 8, 11, 15])))
def transit_search(t, flux, error, frequencies, widths, bins=200):
    """Kovács, Zucker and Mazeh's box least squares: the spectrum, its best period, and how far that stands out."""
    weight = error**-2 / np.sum(error**-2)
    signal = weight * (flux - np.average(flux, weights=weight))
    start, spectrum = np.arange(bins), np.empty(len(frequencies))
    end = start + widths[:, None]
    for k, frequency in enumerate(frequencies):
        phase = ((t - t[0]) * frequency % 1 * bins).astype(int)
        folded = np.array([np.bincount(phase, weight, bins), np.bincount(phase, signal, bins)])
        running = np.cumsum(np.hstack([np.zeros((2, 1)), folded, folded[:, : widths.max()]]), axis=1)
        inside, dip = running[:, end] - running[:, None, :bins]
        spectrum[k] = np.sqrt(np.max(np.minimum(dip, 0) ** 2 / (inside * (1 - inside) + 1e-6)))
    best = np.argmax(spectrum)
    return spectrum, 1 / frequencies[best], (spectrum[best] - spectrum.mean()) / spectrum.std()


def focal_stack(rng, frames, height, width):
    """Colour pictures of a rough, hilly surface, whose grain fades away from the plane of focus."""
    y, x = np.ix_(np.linspace(0, 5, height), np.linspace(0, 7, width))
    relief, grain = (frames - 1) * (0.5 + 0.45 * np.sin(x) * np.cos(y)), rng.normal(0, 30, (height, width))
    tint = 128 + 40 * np.sin((x + y)[..., None] + np.arange(3))
    pictures = (grain / (1 + (k - relief) ** 2 / 4) + rng.normal(0, 1, grain.shape) for k in range(frames))
    return np.array([np.clip(tint + picture[..., None], 0, 255).astype(np.uint8) for picture in pictures])


def focus_measure(picture, radius):
    """Nayar's modified Laplacian, summed over a square."""
    grey = np.pad(picture @ np.array([77, 150, 29], np.int32) >> 8, radius + 1, mode="edge")
    twice = 2 * grey[1:-1, 1:-1]
    laplacian = np.abs(twice - grey[:-2, 1:-1] - grey[2:, 1:-1]) + np.abs(twice - grey[1:-1, :-2] - grey[1:-1, 2:])
    table, side = np.pad(laplacian.cumsum(axis=0).cumsum(axis=1), (1, 0)), 2 * radius + 1
    return table[side:, side:] - table[side:, :-side] - table[:-side, side:] + table[:-side, :-side]


@workload(lambda r, s: (focal_stack(r, s(15, 3), s(360, 3, least=11), s(480, 3, least=13)),))
def shape_from_focus(stack, radius=3):
    """The depth at which each pixel is sharpest, by a Gaussian through three frames; and a picture all in focus."""
    frames, height, width, _ = stack.shape
    focus = np.array([focus_measure(picture, radius) for picture in stack])
    best, (y, x) = focus.argmax(axis=0), np.ogrid[:height, :width]
    before, peak, after = (np.log1p(focus[np.clip(best + k, 0, frames - 1), y, x]) for k in (-1, 0, 1))
    offset = 0.5 * (after - before) / (2 * peak - before - after + 1e-9)
    depth = np.pad(best + np.where((best > 0) & (best < frames - 1), offset, 0), 1, mode="edge")
    smooth = np.median([depth[i : i + height, j : j + width] for i in range(3) for j in range(3)], axis=0)
    return smooth, stack[best, y, x]


def table_and_weights(rng, rows, features=48, width=32, steps=4, classes=7):
    """Rows of a table; the weights of the shared layer, of each step's own layer and attention, and of the head."""
    shapes = (features, 2 * width), (steps + 1, width, 2 * width), (steps, width // 2, features), (width // 2, classes)
    layers = (rng.standard_normal(shape, np.float32) * 1.5 / shape[-2] ** 0.5 for shape in shapes)
    return rng.standard_normal((rows, features), np.float32), *layers


def gated_linear(x):
    value, gate = np.split(x, 2, axis=1)
    return value / (1 + np.exp(-gate))


def sparsemax(z):
    """Martins and Astudillo's projection of each row onto the simplex."""
    ordered = -np.sort(-z, axis=1)
    thresholds = (np.cumsum(ordered, axis=1) - 1) / np.arange(1, z.shape[1] + 1, dtype=z.dtype)
    support = np.sum(ordered > thresholds, axis=1, keepdims=True)
    return np.maximum(z - np.take_along_axis(thresholds, support - 1, axis=1), 0)


@workload(lambda r, s: table_and_weights(r, s(12_000, least=5)))
def tabular_attention(x, shared, own, attend, head, relaxation=1.3):
    """Arik and Pfister's TabNet picks a few columns at each step. Returns class shares, and columns' importance."""

    def transform(features, step):
        hidden = gated_linear(features @ shared)
        return np.split((hidden + gated_linear(hidden @ own[step])) * 0.5**0.5, 2, axis=1)

    prior, decisions, importance = np.ones_like(x), 0, 0
    _, context = transform(x, 0)
    for step in range(len(attend)):
        mask = sparsemax(prior * (context @ attend[step]))
        prior *= relaxation - mask
        decision, context = transform(mask * x, step + 1)
        decision = np.maximum(decision, 0)
        decisions = decisions + decision
        importance = importance + np.mean(mask * decision.sum(axis=1, keepdims=True), axis=0, dtype=float)
    odds = np.exp(decisions @ head)
    return odds / odds.sum(axis=1, keepdims=True), (importance / importance.sum()).astype(x.dtype)


def queueing_chain(rng, room):
    """The transitions and rates of three queues with rework; a first distribution; and the lengths in each state."""
    lengths = np.indices((room,) * 3).reshape(3, -1).T
    jumps = np.array([[1, 0, 0], [-1, 1, 0], [0, -1, 1], [0, 0, -1], [1, 0, -1], [0, -1, 0]])
    after = lengths[:, None] + jumps
    source, kind = np.nonzero(((after >= 0) & (after < room)).all(axis=-1))
    rate = np.array([1.0, 1.4, 1.1, 0.9, 0.3, 0.2])[kind] * rng.uniform(0.8, 1.2, len(kind))
    start = np.exp(-4 * lengths.sum(axis=1) / room)
    return source, after[source, kind] @ [room**2, room, 1], rate, start / start.sum(), lengths.astype(float)


@workload(lambda r, s: (*queueing_chain(r, s(28, 3)), np.array([0.5, 1.5, 3.0, 5.0, 8.0])))
def uniformisation(source, target, rate, p, rewards, times, tolerance=1e-9):
    """Jensen's method for a Markov chain in continuous time: the last distribution, and the rewards at each time."""
    n = len(p)
    leaving = np.bincount(source, rate, n)
    clock = 1.02 * leaving.max()
    stay, jump, expected = 1 - leaving / clock, rate / clock, []
    for interval in np.diff(times, prepend=0):
        weight = covered = np.exp(-clock * interval)
        term, p, k = p, weight * p, 0
        while covered < 1 - tolerance:
            k += 1
            term = stay * term + np.bincount(target, jump * term[source], n)
            weight *= clock * interval / k
            covered += weight
            p += weight * term
        expected.append(p @ rewards)
    return p, np.array(expected)


RESIDUES = np.array([57, 71, 87, 97, 99, 101, 103, 113, 114, 115, 128, 129, 131, 137, 147, 156, 163, 186])
ABUNDANCES = np.array([71, 83, 66, 47, 69, 54, 14, 156, 41, 55, 98, 67, 24, 23, 39, 55, 29, 9]) / 1000


def scored_spectra(rng, count, mass):
    """For each peptide, the evidence that a prefix has each whole mass; and its own mass."""
    evidence, parents = rng.geometric(0.55, (count, mass + 1)) - 1, np.empty(count, int)
    for k in range(count):
        prefixes = np.cumsum(rng.choice(RESIDUES, mass // 57 + 1, p=ABUNDANCES))
        prefixes = prefixes[prefixes <= mass]
        evidence[k, prefixes] += rng.integers(0, 8, len(prefixes))
        parents[k] = prefixes[-1]
    return evidence, parents


@workload(lambda r, s: scored_spectra(r, s(6, 2, least=1), s(1800, 2, least=301)))
def peptide_significance(evidence, parents):
    """The best peptide for each spectrum, from its end; its score; and the chance of a random one within ten of it."""
    peptides = np.zeros((len(parents), evidence.shape[1] // 57), int)
    scores, chances = np.empty(len(parents), int), np.empty(len(parents))
    for k, (gains, parent) in enumerate(zip(evidence, parents)):
        best, last = np.full(parent + 1, -(10**6)), np.zeros(parent + 1, int)
        best[0] = 0
        for m in range(57, parent + 1):
            options = best[m - RESIDUES[RESIDUES <= m]]
            last[m], best[m] = RESIDUES[options.argmax()], options.max() + gains[m]
        # Kim, Gupta and Pevzner's generating function: the chance of each mass and score.
        width = best.max() + 1
        table = np.zeros((parent + 1, width))
        table[0, 0] = 1
        for m in np.flatnonzero(best >= 0)[1:]:
            fits = RESIDUES <= m
            table[m, gains[m] :] = ABUNDANCES[fits] @ table[m - RESIDUES[fits], : width - gains[m]]
        scores[k], chances[k] = best[parent], table[parent, max(best[parent] - 10, 0) :].sum()
        m, length = parent, 0
        while m > 0:
            peptides[k, length] = last[m]
            m, length = m - last[m], length + 1
    return peptides, scores, chances


def sliding_tables():
    """What each row of four nibbles becomes in the game 2048, when it slides down and when it slides up."""
    shifts = np.arange(0, 16, 4)
    cells, tables = np.arange(2**16)[:, None] >> shifts & 15, []
    for way in (1, -1):
        row = np.take_along_axis(cells[:, ::way], np.argsort(cells[:, ::way] == 0, axis=1, kind="stable"), axis=1)
        for j in range(3):
            merge = (row[:, j] == row[:, j + 1]) & (row[:, j] > 0) & (row[:, j] < 15)
            row[merge, j] += 1
            row[merge, j + 1 :] = np.pad(row[merge, j + 2 :], ((0, 0), (0, 1)))
        tables.append(np.sum(row[:, ::way] << shifts, axis=1))
    return np.array(tables, np.uint16)


def transpose_nibbles(board):
    swap = (board ^ board >> 12) & 0x0000F0F00000F0F0
    board = board ^ swap ^ swap << 12
    swap = (board ^ board >> 24) & 0x00000000FF00FF00
    return board ^ swap ^ swap << 24


def slide_rows(board, table):
    return sum(table[board >> shift & 0xFFFF].astype(np.uint64) << shift for shift in (0, 16, 32, 48))


def empty_nibbles(board):
    board = board | board >> 2
    return ~(board | board >> 1) & 0x1111111111111111


@workload(lambda r, s: (r.integers(1, 2**63, s(3000, 2, least=5), np.uint64), sliding_tables(), s(160, 2)))
def sliding_tile_playouts(seeds, tables, moves):
    """Games of 2048, one to a word, that always take the move which leaves most room. Returns boards and lengths."""
    state, board, played = seeds.copy(), np.zeros_like(seeds), np.zeros(len(seeds), int)
    games = np.arange(len(seeds))
    for _ in range(moves):
        state ^= state << 13
        state ^= state >> 7
        state ^= state << 17
        empty = empty_nibbles(board)
        pick = (state >> 32) * np.bitwise_count(empty) >> 32
        for skipped in range(15):
            empty = np.where(pick > skipped, empty & (empty - 1), empty)
        board |= (empty & (~empty + 1)) << ((state & 0xFF) < 26)
        turned = transpose_nibbles(board)
        options = [slide_rows(board, table) for table in tables]
        options = np.array(options + [transpose_nibbles(slide_rows(turned, table)) for table in tables])
        room = np.where(options != board, np.bitwise_count(empty_nibbles(options)), 0)
        board = options[room.argmax(axis=0), games]
        played += room.any(axis=0)
    return board, played
