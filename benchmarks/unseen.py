"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def random_project(rng, n):
    """The transition probabilities of a Markov chain, and the reward in each state."""
    transitions = rng.random((n, n)) ** 8
    return transitions / transitions.sum(axis=1, keepdims=True), rng.gamma(2.0, 1.0, n)


@workload(lambda r, s: random_project(r, s(640, 3)))
def gittins_indices(transitions, rewards, discount=0.95):
    """The Gittins index of every state of a bandit's arm, by Sonin's elimination.

    The state with the best reward for its discounted time has that ratio as its index. It then leaves the chain, and
    the others inherit the paths that led through it.
    """
    n = len(rewards)
    Q, reward, time = discount * transitions, rewards.copy(), np.ones(n)
    states, indices = np.arange(n), np.empty(n)
    for m in reversed(range(n)):
        best = np.argmax(reward[: m + 1] / time[: m + 1])
        Q[[best, m]] = Q[[m, best]]
        Q[:, [best, m]] = Q[:, [m, best]]
        for vector in (reward, time, states):
            vector[best], vector[m] = vector[m], vector[best]
        indices[states[m]] = reward[m] / time[m]
        visits = Q[:m, m] / (1 - Q[m, m])
        Q[:m, :m] += np.outer(visits, Q[m, :m])
        reward[:m] += visits * reward[m]
        time[:m] += visits * time[m]
    return indices


@workload(lambda r, s: (r.normal(0, 0.5, (s(240, 3), s(320, 3))), s(40, 3)))
def sputtered_ripples(height, steps, dt=0.02, along=1.0, across=0.4, mobility=1.0, tilt=(0.4, 0.25), damping=0.05):
    """An ion beam raises ripples on a periodic surface, in place: the damped, anisotropic Kuramoto-Sivashinsky
    equation, by Heun's method.

    Returns the roughness after each step.
    """

    def neighbours(f):
        return np.roll(f, -1, axis=1), np.roll(f, 1, axis=1), np.roll(f, -1, axis=0), np.roll(f, 1, axis=0)

    def rate(h):
        east, west, north, south = neighbours(h)
        hx, hy = (east - west) / 2, (north - south) / 2
        hxx, hyy = east - 2 * h + west, north - 2 * h + south
        curvature = hxx + hyy
        erosion = tilt[0] * hx**2 + tilt[1] * hy**2 - along * hxx - across * hyy
        return erosion - mobility * (sum(neighbours(curvature)) - 4 * curvature) - damping * h

    roughness = np.empty(steps)
    for step in range(steps):
        first = rate(height)
        second = rate(height + dt * first)
        height += dt / 2 * (first + second)
        roughness[step] = height.std()
    return roughness


def continents(rng, ny, nx):
    """Temperatures in Celsius, the heat capacity of land or sea, and the latitudes of the rows in radians."""
    latitude, longitude = np.radians(np.linspace(-75, 75, ny)), np.linspace(0, 2 * np.pi, nx, endpoint=False)
    land = np.sin(3 * longitude + 1) * np.cos(2 * latitude[:, None]) + 0.4 * np.sin(latitude[:, None]) > 0.3
    T = 28 - 48 * np.sin(latitude[:, None]) ** 2 - 4 * land + rng.normal(0, 0.5, (ny, nx))
    return T, np.where(land, 1e7, 2e8), latitude


@workload(lambda r, s: (*continents(r, s(150, 3), s(288, 3, least=7)), s(200, 3)))
def moist_energy_balance(T, capacity, latitude, steps, day=30.0, diffusivity=0.27, humidity=0.8):
    """A seasonal climate in which eddies diffuse moist static energy and ice reflects the sun. `T` changes in place.

    Returns the mean imbalance of radiation at each step, and the mean northward transport in petawatts.
    """
    ny, nx = T.shape
    dphi, dlam = latitude[1] - latitude[0], 2 * np.pi / nx
    phi = latitude[:, None]
    area, edges = np.cos(phi), np.cos((phi[:-1] + phi[1:]) / 2)
    dt = 0.05 * capacity.min() * min(dphi, dlam * area.min()) ** 2 / diffusivity
    northward, transport, imbalance = np.zeros((ny + 1, nx)), np.zeros(ny - 1), np.empty(steps)
    for step in range(steps):
        declination = 0.409 * np.sin(2 * np.pi * (day + step * dt / 86400) / 365.25)
        sunset = np.arccos(np.clip(-np.tan(phi) * np.tan(declination), -1, 1))
        sun = 1361 / np.pi * (sunset * np.sin(phi) * np.sin(declination) + area * np.cos(declination) * np.sin(sunset))
        albedo = 0.46 - 0.16 * np.tanh((T + 10) / 4)
        radiation = sun * (1 - albedo) - (203.3 + 2.09 * T)

        saturation = 3.8e-3 * np.exp(17.67 * T / (T + 243.5))
        energy = T + 2490 * humidity * saturation
        northward[1:-1] = -diffusivity * edges * np.diff(energy, axis=0) / dphi
        eastward = -diffusivity * (np.roll(energy, -1, axis=1) - energy) / (area * dlam)
        outflow = (np.diff(northward, axis=0) / dphi + (eastward - np.roll(eastward, 1, axis=1)) / dlam) / area
        T += dt * (radiation - outflow) / capacity

        imbalance[step] = np.sum(area * radiation) / (nx * area.sum())
        transport += northward[1:-1].mean(axis=1)
    return imbalance, 2 * np.pi * 6.371e6**2 * transport / steps / 1e15


def magnetic_turbulence(rng, n, modes=48):
    """Positions and unit velocities; and the wave vectors, transverse amplitudes and phases of Kolmogorov's cascade."""

    def directions(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    k, heading = np.geomspace(0.05, 5, modes)[:, None], directions(rng.normal(size=(modes, 3)))
    amplitudes = 0.08 * k ** (-1 / 3) * directions(np.cross(heading, rng.normal(size=(modes, 3))))
    particles = rng.uniform(0, 200, (n, 3)), directions(rng.normal(size=(n, 3)))
    return *particles, k * heading, amplitudes, rng.uniform(0, 2 * np.pi, modes)


@workload(lambda r, s: (*magnetic_turbulence(r, s(3000)), 30))
def cosmic_ray_diffusion(x, v, wavevectors, amplitudes, phases, steps, dt=0.2, guide=1.0):
    """Charged particles gyrate in a guide field and a sum of frozen waves, in place, by Boris's method.

    Returns the running coefficients of diffusion across and along the guide field.
    """
    start, coefficients = x.copy(), np.empty((steps, 2))
    for step in range(steps):
        B = np.cos(x @ wavevectors.T + phases) @ amplitudes
        B[:, 2] += guide
        t = B * dt / 2
        s = 2 * t / (1 + np.sum(t**2, axis=1, keepdims=True))
        v += np.cross(v + np.cross(v, t), s)
        x += dt * v
        spread = np.mean((x - start) ** 2, axis=0) / (2 * (step + 1) * dt)
        coefficients[step] = (spread[0] + spread[1]) / 2, spread[2]
    return coefficients


def drifting_hum(rng, samples, channels):
    """Each column has a gliding tone and its harmonic in noise."""
    t = np.arange(samples)[:, None]
    phase = rng.uniform(0.2, 1.2, channels) * t * (1 + 0.1 * t / samples)
    return (np.sin(phase) + 0.5 * np.cos(2 * phase) + rng.normal(0, 0.2, phase.shape),)


@workload(lambda r, s: drifting_hum(r, s(1000, 2), s(512, 2)))
def adaptive_lattice(x, order=12, memory=0.98):
    """Whiten each channel with a gradient adaptive lattice, which follows a changing spectrum sample by sample.

    Returns the residuals, the last reflection coefficients, and the gains of prediction in decibels.
    """
    reflection, delayed = np.zeros((2, order, x.shape[1]))
    power, residual = np.ones_like(reflection), np.empty_like(x)
    for t, sample in enumerate(x):
        forward = backward = sample
        for m in range(order):
            f, b = forward, delayed[m].copy()
            delayed[m] = backward
            forward, backward = f - reflection[m] * b, b - reflection[m] * f
            power[m] = memory * power[m] + f**2 + b**2
            reflection[m] += (forward * b + backward * f) / power[m]
        residual[t] = forward
    return residual, reflection, 10 * np.log10(np.sum(x**2, axis=0) / np.sum(residual**2, axis=0))


def farmland_radar(rng, height, width):
    """The intensity that a radar with four looks sees over a patchwork of fields."""
    y, x = np.indices((height, width))
    fields = rng.lognormal(0, 0.7, (16, 16))[(y + x // 5) // 45 % 16, x // 70 % 16]
    return ((fields * rng.gamma(4, 1 / 4, fields.shape)).astype(np.float32),)


@workload(lambda r, s: farmland_radar(r, s(1200, 2), s(1600, 2)))
def frost_despeckle(image, damping=2.0):
    """Frost's filter over five by five pixels: weights fall with distance, and faster where the scene varies more."""
    height, width = image.shape
    padded = np.pad(image, 2, mode="reflect")
    offsets = [(i, j) for i in range(-2, 3) for j in range(-2, 3)]
    windows = [padded[2 + i : 2 + i + height, 2 + j : 2 + j + width] for i, j in offsets]
    mean = sum(windows) / len(windows)
    variance = sum((window - mean) ** 2 for window in windows) / len(windows)
    falloff = damping * variance / mean**2

    smoothed, total = np.zeros_like(image), np.zeros_like(image)
    for (i, j), window in zip(offsets, windows):
        weight = np.exp(-((i * i + j * j) ** 0.5) * falloff)
        smoothed += weight * window
        total += weight
    return smoothed / total


def lidar_voxels(rng, voxels, most=32):
    """Each voxel's points with their reflectance, padded with zeros; how many are real; and two layers' parameters."""
    parameters = (
        rng.normal(0, 0.4, (7, 16)),
        rng.normal(0, 0.2, 16),
        rng.normal(0, 0.15, (32, 64)),
        0.5 + rng.random(64),
    )
    counts = rng.integers(4, most + 1, voxels)
    points = rng.uniform(-1, 1, (voxels, 1, 4)) + rng.uniform(-0.3, 0.3, (voxels, most, 4))
    points *= np.arange(most)[:, None] < counts[:, None, None]
    return points.astype(np.float32), counts, *(p.astype(np.float32) for p in parameters)


@workload(lambda r, s: lidar_voxels(r, s(7000)))
def voxel_features(points, counts, W1, b1, W2, b2):
    """VoxelNet's encoder: a layer on each point, then one on each point beside the maximum over its voxel."""
    real = (np.arange(points.shape[1]) < counts[:, None])[..., None]
    xyz = points[..., :3]
    centroid = xyz.sum(axis=1, keepdims=True) / counts[:, None, None].astype(np.float32)
    hidden = np.maximum(np.concatenate([points, xyz - centroid], axis=-1) @ W1 + b1, 0) * real
    pooled = np.broadcast_to(hidden.max(axis=1, keepdims=True), hidden.shape)
    hidden = np.maximum(np.concatenate([hidden, pooled], axis=-1) @ W2 + b2, 0) * real
    return hidden.max(axis=1)


def surveyed_districts(rng, n):
    """Four noisy figures for each node, which are alike within a district; who was surveyed; and weighted edges."""
    figures = rng.normal(size=(n // 200 + 1, 4))[np.arange(n) // 200] + rng.normal(0, 0.3, (n, 4))
    tail = np.repeat(np.arange(n), 4)
    reach = np.where(rng.random(len(tail)) < 0.9, min(n, 60), n)
    return figures, rng.random(n) < 0.6, tail, (tail + rng.integers(1, reach)) % n, rng.uniform(0.5, 1.5, len(tail))


@workload(lambda r, s: surveyed_districts(r, s(12_000)))
def network_lasso(figures, surveyed, tail, head, weights, penalty=0.1, rounds=20):
    """Estimate a vector at every node, where neighbours pay for the distance between theirs and so form clusters.

    The method is Chambolle and Pock's, with diagonal steps. Returns the estimates and their total variation.
    """
    n = len(figures)
    step = 1 / (np.bincount(tail, minlength=n) + np.bincount(head, minlength=n))[:, None]
    trust = step * surveyed[:, None]
    x, dual = np.zeros_like(figures), np.zeros((len(tail), figures.shape[1]))
    for _ in range(rounds):
        pull = np.zeros_like(x)
        np.add.at(pull, head, dual)
        np.subtract.at(pull, tail, dual)
        previous, x = x, (x - step * pull + trust * figures) / (1 + trust)
        ahead = 2 * x - previous
        dual += (ahead[head] - ahead[tail]) / 2
        dual /= np.maximum(1, np.linalg.norm(dual, axis=1) / (penalty * weights))[:, None]
    return x, weights @ np.linalg.norm(x[head] - x[tail], axis=1)


def vessel_tracks(rng, n, fixes, waypoints):
    """Tracks that stray from a shipping lane and keep their own pace, and the lane."""

    def lane(progress):
        return np.stack([100 * progress, 20 * np.sin(5 * progress)], axis=-1)

    pace = rng.uniform(0.2, 1, (n, fixes)).cumsum(axis=1)
    strays = rng.normal(0, 0.5, (n, fixes, 2)).cumsum(axis=1)
    return lane(pace / pace[:, -1:]) + strays, lane(np.linspace(0, 1, waypoints))


@workload(lambda r, s: vessel_tracks(r, s(600, 3), s(120, 3), s(100, 3)))
def frechet_distances(tracks, route):
    """The discrete Frechet distance of each track from a route: the shortest leash with which both can be walked."""
    n, fixes, _ = tracks.shape
    above = np.full((fixes + 1, n), np.inf)
    above[0] = 0
    for waypoint in route:
        distance = np.linalg.norm(tracks - waypoint, axis=2).T
        reached = np.minimum(above[:-1], above[1:])
        row = np.full_like(above, np.inf)
        for j in range(fixes):
            row[j + 1] = np.maximum(distance[j], np.minimum(reached[j], row[j]))
        above = row
    return above[-1]


@workload(lambda r, s: (*r.integers(0, 2**32, (2, s(1_000_000)), np.uint32), r.integers(0, 2**32, 10, np.uint32)))
def speck_avalanche(left, right, keys, difference=(0x80, 0x80000000)):
    """Follow pairs of blocks that differ in a few bits through some rounds of the cipher Speck64.

    Returns the mean number of differing bits after each round, and how often each bit differs at the end.
    """

    def encrypt_round(x, y, key):
        x = ((x >> 8 | x << 24) + y) ^ key
        return x, (y << 3 | y >> 29) ^ x

    first, second = (left, right), (left ^ difference[0], right ^ difference[1])
    spread = np.empty(len(keys))
    for k, key in enumerate(keys):
        first, second = encrypt_round(*first, key), encrypt_round(*second, key)
        changes = first[0] ^ second[0], first[1] ^ second[1]
        spread[k] = np.mean(np.bitwise_count(changes[0]) + np.bitwise_count(changes[1]))
    flips = [[np.count_nonzero(word >> bit & 1) for bit in range(32)] for word in changes]
    return spread, np.array(flips) / len(left)
