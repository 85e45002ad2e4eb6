"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def lagged_covariances(rng, count, n):
    """Symmetric matrices that share their eigenvectors, but for noise."""
    basis, noise = np.linalg.qr(rng.standard_normal((n, n)))[0], rng.normal(0, 0.01, (count, n, n))
    return (basis * rng.uniform(0.2, 2, (count, 1, n))) @ basis.T + noise + noise.swapaxes(1, 2)


@workload(lambda r, s: (lagged_covariances(r, s(64, 4), s(28, 4, least=5)), 5))
def joint_diagonalisation(matrices, sweeps, threshold=1e-12):
    """Cardoso and Souloumiac's common eigenvectors, the diagonals, and what each sweep leaves off the diagonals."""
    A, n = matrices.copy(), matrices.shape[1]
    V, left = np.eye(n), np.empty(sweeps)
    for sweep in range(sweeps):
        for p in range(n - 1):
            for q in range(p + 1, n):
                g = np.array([A[:, p, p] - A[:, q, q], A[:, p, q] + A[:, q, p]])
                G = g @ g.T
                theta = 0.25 * np.arctan2(G[0, 1] + G[1, 0], G[0, 0] - G[1, 1])
                c, s = np.cos(theta), np.sin(theta)
                if abs(s) > threshold:
                    A[:, p], A[:, q] = c * A[:, p] + s * A[:, q], c * A[:, q] - s * A[:, p]
                    A[:, :, p], A[:, :, q] = c * A[:, :, p] + s * A[:, :, q], c * A[:, :, q] - s * A[:, :, p]
                    V[:, [p, q]] = V[:, [p, q]] @ np.array([[c, -s], [s, c]])
        left[sweep] = 2 * np.sum(np.triu(A, 1) ** 2)
    return V, np.diagonal(A, axis1=1, axis2=2).copy(), left


def dry_forest(rng, ny, nx):
    """The scaled temperature, with scattered fires; patchy fuel; and the two components of the wind."""
    y, x = np.indices((ny, nx))
    heat = 0.05 + 6 * np.exp(-((x % 70 - 5) ** 2 + (y % 55 - 4) ** 2) / 30)
    fuel = 0.6 + 0.2 * np.sin(x / 7) * np.cos(y / 11) + rng.uniform(-0.15, 0.15, (ny, nx))
    return heat, fuel, 2 + 1.5 * np.sin(y / 25), 1.5 * np.cos(x / 31 + y / 47)


@workload(lambda r, s: (*dry_forest(r, s(160, 3, least=9), s(200, 3, least=11)), s(90, 3)))
def wildfire_spread(heat, fuel, u, v, steps, dt=0.01, h=0.5, eps=0.3, kappa=0.1, cooling=0.05, ignition=1.0):
    """Asensio and Ferragut's fire burns in place. Returns the step at which it reaches each cell, or -1."""
    arrival = np.full(heat.shape, -1)
    for step in range(steps):
        T = np.pad(heat, 1, mode="edge")
        K = 1 + kappa * (1 + eps * T) ** 3
        dx, dy = np.diff(T[1:-1], axis=1) / h, np.diff(T[:, 1:-1], axis=0) / h
        flux_x, flux_y = 0.5 * (K[1:-1, 1:] + K[1:-1, :-1]) * dx, 0.5 * (K[1:, 1:-1] + K[:-1, 1:-1]) * dy
        diffusion = (np.diff(flux_x, axis=1) + np.diff(flux_y, axis=0)) / h
        advection = u * np.where(u > 0, dx[:, :-1], dx[:, 1:]) + v * np.where(v > 0, dy[:-1], dy[1:])
        burning = heat > ignition
        reaction = burning * fuel * np.exp(heat / (1 + eps * heat))
        arrival[burning & (arrival < 0)] = step
        heat += dt * (diffusion - advection + reaction - cooling * heat)
        fuel -= dt * eps * reaction
    return arrival


EARTH_RADIUS, EARTH_SPIN, SCALE_HEIGHT = 6.371e6, 7.292e-5, 7000.0


def winter_reanalysis(rng, days, ny, nx, levels=12):
    """Daily anomalies of height, the climate's wind and squared buoyancy frequency, and the levels and latitudes."""
    z, latitude = np.linspace(1e3, 1.6e4, levels), np.radians(np.linspace(20, 80, ny))
    t, k, y, x = np.ix_(np.arange(days), z / 1e4, latitude, np.arange(nx) * 2 * np.pi / nx)
    train = 90 * np.sin(1.5 * k) * np.sin(2 * y) * np.cos(5 * x + 4 * y + k - 0.3 * t) * (1.2 + np.cos(x - 0.1 * t))
    U = (2 + 30 * np.sin(1.4 * k) * np.exp(-(((y - 0.7) / 0.35) ** 2)) * (1 + 0.3 * np.cos(2 * x)))[0]
    return (
        train + rng.normal(0, 0.5, train.shape),
        U,
        0.2 * U * np.sin(2 * x[0]),
        1e-4 + 3e-4 * (z > 1.1e4),
        z,
        latitude,
    )


def eastward(field):
    """The derivative by longitude."""
    return (np.roll(field, -1, axis=-1) - np.roll(field, 1, axis=-1)) * field.shape[-1] / (4 * np.pi)


@workload(lambda r, s: winter_reanalysis(r, s(18, 3), s(49, 3, least=5), s(180, 3, least=13)))
def wave_activity_flux(height, U, V, N2, z, latitude):
    """Takaya and Nakamura's flux, as a mean over the days. It is undefined where the westerlies are weak."""
    dz, dy, a = z[1] - z[0], latitude[1] - latitude[0], EARTH_RADIUS
    f, cos = 2 * EARTH_SPIN * np.sin(latitude)[:, None], np.cos(latitude)[:, None]
    psi = 9.81 * height / f
    psi_x, psi_y, psi_z = eastward(psi), np.gradient(psi, dy, axis=2), np.gradient(psi, dz, axis=1)
    xx = np.mean(psi_x**2 - psi * eastward(psi_x), axis=0)
    xy = np.mean(psi_x * psi_y - psi * eastward(psi_y), axis=0)
    yy = np.mean(psi_y**2 - psi * np.gradient(psi_y, dy, axis=2), axis=0)
    xz = np.mean(psi_x * psi_z - psi * eastward(psi_z), axis=0)
    yz = np.mean(psi_y * psi_z - psi * np.gradient(psi_z, dy, axis=2), axis=0)
    weight = np.where(U > 5, np.exp(-z / SCALE_HEIGHT)[:, None, None] * cos / (2 * np.hypot(U, V)), np.nan)
    east = weight / a**2 * (U / cos**2 * xx + V / cos * xy)
    north = weight / a**2 * (U / cos * xy + V * yy)
    up = weight * f**2 / N2[:, None, None] / a * (U / cos * xz + V * yz)
    return east, north, up


def packed_grains(rng, n):
    """The places, velocities, spins and radii of spheres on a rough lattice, and the side of their box."""
    side = int(np.ceil(n ** (1 / 3)))
    x = np.column_stack(np.unravel_index(np.arange(n), (side,) * 3)[::-1]) + rng.normal(0.5, 0.01, (n, 3))
    return x, rng.normal(0, 0.5, (n, 3)), rng.normal(0, 0.5, (n, 3)), rng.uniform(0.48, 0.54, n), float(side)


@workload(lambda r, s: (*packed_grains(r, s(640, 2, least=11)), s(80, 2)))
def granular_packing(x, v, spin, radius, box, steps, dt=0.002, stiffness=2e4, damping=30.0, friction=0.4, skin=0.2):
    """Spheres settle in place, with Hertz's contacts and Haff and Werner's friction. Counts the contacts over time."""
    mass = 4 / 3 * np.pi * radius[:, None] ** 3
    inertia, contacts = 0.4 * mass * radius[:, None] ** 2, np.empty(steps, int)
    for step in range(steps):
        if step % 25 == 0:
            near = np.linalg.norm(x[:, None] - x, axis=2) < radius[:, None] + radius + skin
            first, second = np.nonzero(np.triu(near, 1))
        distance = np.linalg.norm(x[first] - x[second], axis=1)
        touching = distance < radius[first] + radius[second]
        i, j, distance = first[touching], second[touching], distance[touching, None]
        ri, rj, normal = radius[i, None], radius[j, None], (x[i] - x[j]) / distance
        overlap = ri + rj - distance
        relative = v[i] - v[j] - np.cross(ri * spin[i] + rj * spin[j], normal)
        parting = np.sum(relative * normal, axis=1, keepdims=True)
        slip = relative - parting * normal
        push = np.maximum(np.sqrt(overlap * ri * rj / (ri + rj)) * (stiffness * overlap - damping * parting), 0)
        drag = -slip * np.minimum(damping, friction * push / (np.linalg.norm(slip, axis=1, keepdims=True) + 1e-12))
        walls = np.maximum(radius[:, None] - x, 0) ** 1.5 - np.maximum(x + radius[:, None] - box, 0) ** 1.5
        force, torque = stiffness * walls - mass * [0, 0, 9.81], np.zeros_like(x)
        total, twist = push * normal + drag, np.cross(drag, normal)
        np.add.at(force, i, total)
        np.subtract.at(force, j, total)
        np.add.at(torque, i, ri * twist)
        np.add.at(torque, j, rj * twist)
        v += dt * force / mass
        spin += dt * torque / inertia
        x += dt * v
        contacts[step] = len(i)
    return contacts


def scalp_recording(rng, channels, n, rate=256.0):
    """Rhythms that reach each electrode with their own delays, and noise."""
    pitch = np.array([[6.0], [10.0], [20.0], [38.0]])
    phase = 2 * np.pi * pitch * np.arange(n) / rate + np.cumsum(rng.normal(0, 0.05, (4, n)), axis=1)
    gains = rng.standard_normal((channels, 4)) + 1j * rng.standard_normal((channels, 4))
    return (gains @ np.exp(1j * phase)).real + rng.normal(0, 2, (channels, n)), pitch.ravel() / rate


@workload(lambda r, s: scalp_recording(r, s(48, 3), 64 * s(64, 3)))
def phase_lag_index(recording, centres, cycles=5.0):
    """For each band and pair of channels, Stam's index and Vinck's weighted one, from Morlet wavelets."""
    channels, n = recording.shape
    spectrum, frequency = np.fft.fft(recording - recording.mean(axis=1, keepdims=True)), np.fft.fftfreq(n)
    plain, weighted = np.zeros((2, len(centres), channels, channels))
    for band, centre in enumerate(centres):
        analytic = np.fft.ifft(spectrum * np.exp(-0.5 * (cycles * (frequency / centre - 1)) ** 2) * (frequency > 0))
        for i in range(channels - 1):
            lag = np.imag(analytic[i] * analytic[i + 1 :].conj())
            plain[band, i, i + 1 :] = np.abs(np.mean(np.sign(lag), axis=1))
            weighted[band, i, i + 1 :] = np.abs(lag.sum(axis=1)) / np.abs(lag).sum(axis=1)
    return plain + plain.swapaxes(1, 2), weighted + weighted.swapaxes(1, 2)


def stained_nuclei(rng, height, width):
    """Bright discs of several sizes, with noise."""
    y, x = np.indices((height, width))
    size, down, across = rng.uniform(-3, 3, (3, height // 26 + 1, width // 26 + 1))[:, y // 26, x // 26]
    outside = np.hypot(y % 26 - 12 - down, x % 26 - 12 - across) - 6 - size
    return (110 - 60 * np.tanh(outside / 1.5) + rng.normal(0, 4, y.shape)).clip(0, 255).astype(np.uint8)


def bell(sigma):
    taps = np.exp(-0.5 * (np.arange(-int(2 * sigma + 1), int(2 * sigma + 1) + 1) / sigma) ** 2)
    return taps / taps.sum()


@workload(lambda r, s: (stained_nuclei(r, s(480, 2, least=21), s(640, 2, least=23)), (3, 5, 7, 9)))
def radial_symmetry(image, radii, least_share=0.07, saturation=9.9):
    """Loy and Zelinsky's transform. Each edge votes for a bright centre ahead of it, and for a dark one behind."""
    (height, width), p = image.shape, np.pad(image.astype(float), 1, mode="edge")
    down, across = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    gx, gy = down[:, 2:] - down[:, :-2], across[2:] - across[:-2]
    strength = np.sqrt(gx**2 + gy**2)
    y, x = np.nonzero(strength > least_share * strength.max())
    gx, gy, strength = gx[y, x], gy[y, x], strength[y, x]
    symmetry = np.zeros(image.shape)
    for radius in radii:
        dy, dx = np.rint(radius * gy / strength).astype(int), np.rint(radius * gx / strength).astype(int)
        votes, weights = np.zeros(image.shape), np.zeros(image.shape)
        for sign in (1, -1):
            row, column = y + sign * dy, x + sign * dx
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            np.add.at(votes, (row[inside], column[inside]), sign)
            np.add.at(weights, (row[inside], column[inside]), sign * strength[inside])
        taps = bell(radius / 4)
        F = np.pad(weights / saturation * (np.minimum(np.abs(votes), saturation) / saturation) ** 2, len(taps) // 2)
        F = sum(tap * F[k : k + height] for k, tap in enumerate(taps))
        symmetry += radius * sum(tap * F[:, k : k + width] for k, tap in enumerate(taps))
    return symmetry / len(radii)


def involution_stage(rng, batch, side, channels=64, hidden=16, groups=4, size=7, layers=2):
    """Feature maps; and for each layer, the weights and biases that narrow a pixel, and those that make its kernels."""
    x = rng.standard_normal((batch, channels, side, side), np.float32)
    narrow = rng.standard_normal((layers, hidden, channels), np.float32) / channels**0.5
    span = rng.standard_normal((layers, groups, size, size, hidden), np.float32) / (size * hidden**0.5)
    return x, narrow, 0.1 * rng.standard_normal((layers, hidden), np.float32), span


@workload(lambda r, s: involution_stage(r, s(4, 3, least=1), s(56, 3, least=5)))
def involution_layers(x, narrow, biases, span):
    """Li's residual layers, in which each pixel makes its own kernels, one for each group of channels."""
    (batch, channels, height, width), (_, groups, size, _, hidden) = x.shape, span.shape
    for W, b, S in zip(narrow, biases, span):
        code = np.maximum(W @ x.reshape(batch, channels, -1) + b[:, None], 0)
        kernels = (S.reshape(-1, hidden) @ code).reshape(batch, groups, 1, size, size, height, width)
        grouped = x.reshape(batch, groups, -1, height, width)
        padded = np.pad(grouped, [(0, 0)] * 3 + [(size // 2, size // 2)] * 2)
        out = np.zeros_like(grouped)
        for i in range(size):
            for j in range(size):
                out += kernels[:, :, :, i, j] * padded[..., i : i + height, j : j + width]
        x = x + np.maximum(out, 0.1 * out).reshape(x.shape)
    return x


def mixed_integer_rows(rng, rows, columns):
    """Feasible constraints `A @ x <= b` in compressed rows, loose bounds on `x`, and which of it are integers."""
    counts, integer = np.minimum(1 + rng.geometric(0.22, rows), columns), rng.random(columns) < 0.5
    indptr, row = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(rows), counts)
    walk = np.cumsum(rng.integers(1, np.minimum(columns // counts, 200)[row] + 1))
    indices, values = (walk + rng.integers(0, columns, rows)[row]) % columns, rng.uniform(0.5, 4, len(row))
    values *= rng.choice([-1, 1], len(row))
    point, (below, above) = rng.integers(5, 50, columns), np.ceil(rng.lognormal(0, 2.5, (2, columns))) - 1
    b = np.bincount(row, values * point[indices]) + rng.uniform(0.1, 2, rows)
    return indptr, indices, values, b, point - below, point + above, integer


@workload(lambda r, s: (*mixed_integer_rows(r, s(50_000, least=45), s(20_000, least=19)), 10))
def tighten_bounds(indptr, indices, values, b, lower, upper, integer, rounds, tolerance=1e-6):
    """Savelsbergh's presolve narrows the bounds in place. Returns the changes of each round, and the redundant rows."""
    rows, positive = np.repeat(np.arange(len(b)), np.diff(indptr)), values > 0
    changes = np.zeros(rounds, int)
    for k in range(rounds):
        cheapest = np.where(positive, lower[indices], upper[indices])
        slack = b - np.add.reduceat(values * cheapest, indptr[:-1])
        limit = cheapest + slack[rows] / values
        low, high = lower.copy(), upper.copy()
        np.minimum.at(high, indices[positive], limit[positive])
        np.maximum.at(low, indices[~positive], limit[~positive])
        low[integer], high[integer] = np.ceil(low[integer] - tolerance), np.floor(high[integer] + tolerance)
        changes[k] = np.count_nonzero(low > lower + tolerance) + np.count_nonzero(high < upper - tolerance)
        if changes[k] == 0:
            break
        lower[:], upper[:] = low, high
    dearest = np.where(positive, upper[indices], lower[indices])
    return changes, np.add.reduceat(values * dearest, indptr[:-1]) <= b + tolerance


def family_scores(rng, n):
    """For each variable and each set of the others as its parents, a fit less a penalty on the set's size."""
    fit = np.zeros((n, 1))
    for gain in rng.exponential(6, (n - 1, n, 1)):
        fit = np.hstack([fit, fit + gain])
    return fit + rng.normal(-200, 2, fit.shape) - 2.0 ** np.bitwise_count(np.arange(fit.shape[1]))


def among_others(sets, v):
    """Renumber sets that lack variable `v`, so that they leave no gap for it."""
    return sets & ((1 << v) - 1) | sets >> (v + 1) << v


@workload(lambda r, s: (family_scores(r, s(330_000, least=31).bit_length() - 1),))
def bayesian_structure(scores):
    """Silander and Myllymäki's best Bayesian network, as a matrix of arcs, and the best score of every subset."""
    n, best = len(scores), scores.copy()
    for bit in range(n - 1):
        halves = best.reshape(n, -1, 2, 1 << bit)
        halves[:, :, 1] = np.maximum(halves[:, :, 0], halves[:, :, 1])
    sizes = np.bitwise_count(np.arange(1 << n))
    total, sink = np.where(sizes == 0, 0, -np.inf), np.zeros(1 << n, int)
    for size in range(n):
        sets = np.flatnonzero(sizes == size)
        for v in range(n):
            before = sets[sets >> v & 1 == 0]
            score, after = total[before] + best[v, among_others(before, v)], before | 1 << v
            better = score > total[after]
            total[after[better]], sink[after[better]] = score[better], v
    arcs, left, families = np.zeros((n, n), bool), (1 << n) - 1, np.arange(scores.shape[1])
    while left:
        v = sink[left]
        left ^= 1 << v
        parents = np.argmax(np.where(families & ~among_others(left, v) == 0, scores[v], -np.inf))
        arcs[np.arange(n) != v, v] = parents >> np.arange(n - 1) & 1
    return arcs, total


RANK_SHARES = np.array([0.0052854502, 0.1283502644, 0.5775761902, 0.2887880952])  # Of ranks up to 29, 30, 31 and 32.


@workload(lambda r, s: (r.integers(0, 2**32, 32 * s(32_000, least=11), np.uint32),))
def binary_rank_test(words):
    """Marsaglia's test of a generator: the ranks modulo 2 of 32 by 32 matrices of its bits, and their chi-square."""
    rows = words.reshape(-1, 32).copy()
    each, ranks = np.arange(len(rows)), np.zeros(len(rows), int)
    for column in range(32):
        bits = rows >> column & 1
        pivot = rows[each, bits.argmax(axis=1)]
        ranks += pivot >> column & 1
        rows ^= bits * pivot[:, None]
    counts, expected = np.bincount(np.maximum(ranks - 29, 0), minlength=4), len(rows) * RANK_SHARES
    return ranks, np.sum((counts - expected) ** 2 / expected)
