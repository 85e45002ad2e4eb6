"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def signed_graph(rng, n, rank):
    """Symmetric weights without loops, a unit vector for each vertex, and the normals of random hyperplanes."""
    weights, vectors = np.triu(rng.normal(0.05, 1, (n, n)), 1), rng.normal(size=(n, rank))
    return weights + weights.T, vectors / np.linalg.norm(vectors, axis=1)[:, None], rng.normal(size=(rank, 2 * rank))


@workload(lambda r, s: signed_graph(r, s(800, 3), s(40, 3)))
def semidefinite_cut(weights, vectors, planes, sweeps=10):
    """Goemans and Williamson's relaxation of the maximum cut, by Wang, Chang and Kolter's mixing method, in place.

    Returns the relaxed value after each sweep, the cut that each hyperplane makes, and the sides of the best.
    """
    total, relaxed = weights.sum(), np.empty(sweeps)
    for sweep in range(sweeps):
        for i in range(len(weights)):
            pull = weights[i] @ vectors
            vectors[i] = -pull / np.linalg.norm(pull)
        relaxed[sweep] = (total - np.sum(vectors * (weights @ vectors))) / 4
    sides = np.sign(vectors @ planes)
    cuts = (total - np.einsum("ik,ik->k", sides, weights @ sides)) / 4
    return relaxed, cuts, sides[:, np.argmax(cuts)] > 0


def gated_graphene(ny, nx):
    """The two components of a wave packet, a slanted barrier ahead of it, and the absorption at the strip's ends."""
    y, x = np.linspace(-1, 1, ny)[:, None], np.linspace(-1, 1, nx)
    packet = np.exp(-4 * (x + 0.3) ** 2 - 3 * y**2 + 0.4j * np.arange(nx))
    barrier = 0.6 / np.cosh(8 * (x + 0.2 * np.sin(np.pi * y))) ** 2
    return packet, 0.9 * packet * np.exp(0.2j), barrier, 2 * np.maximum(np.abs(x) - 0.8, 0) ** 2


@workload(lambda r, s: (*gated_graphene(s(160, 3), s(256, 3)), s(90, 3)))
def klein_tunnelling(u, v, barrier, absorption, steps, dt=0.5, mass=0.05, ripple=0.3, frequency=0.1):
    """Dirac's equation on a periodic sheet under a gate that oscillates, by leapfrog steps of the spinor, in place.

    Returns the probability beyond the barrier at each step, and the last current along the strip.
    """
    middle, passed = u.shape[1] // 2, np.empty(steps)
    for step in range(steps):
        potential = barrier * (1 + ripple * np.sin(frequency * step * dt))
        half = dt / 2 * (absorption + 1j * (potential + mass))
        slope = np.roll(v, -1, axis=1) - v - 1j * (np.roll(v, -1, axis=0) - v)
        u[:] = ((1 - half) * u - dt * slope) / (1 + half)
        half = dt / 2 * (absorption + 1j * (potential - mass))
        slope = u - np.roll(u, 1, axis=1) + 1j * (u - np.roll(u, 1, axis=0))
        v[:] = ((1 - half) * v - dt * slope) / (1 + half)
        passed[step] = np.sum(np.abs(u[:, middle:]) ** 2 + np.abs(v[:, middle:]) ** 2)
    return passed, 2 * np.real(np.conj(u) * v)


def humid_reanalysis(rng, ny, nx, times=6):
    """The tagged water of two layers; snapshots of all their water and winds; rain, evaporation, source, latitudes."""
    lat, lon = np.radians(np.linspace(-60, 60, ny)), np.linspace(0, 2 * np.pi, nx, endpoint=False)
    y, layer = lat[:, None], np.arange(2)[:, None, None]
    wave = 5 * lon + 3 * y - 0.1 * np.arange(times)[:, None, None, None] + 0.6 * layer
    water = (26 - 14 * layer) * np.cos(y) ** 2 * (1 + 0.25 * np.sin(wave))
    u, v = (7 + 9 * layer) * (0.3 - np.cos(4 * y)) + 4 * np.sin(wave), 6 * np.cos(wave) * np.cos(1.5 * y)
    rain, evaporation = rng.gamma(0.5, 6e-5, (times - 1, ny, nx)), rng.uniform(1e-5, 5e-5, (times - 1, ny, nx))
    source = np.hypot(y + 0.1, (lon - 2) / 2) < 0.4
    return water[0] * (0.02 + 0.2 * source), water, u, v, rain, evaporation, source, lat


@workload(lambda r, s: (*humid_reanalysis(r, s(80, 3), s(240, 3)), s(14, 3)))
def moisture_recycling(tagged, water, u, v, rain, evaporation, source, lat, substeps, interval=10_800.0, mixing=3.0):
    """Van der Ent's two layers follow the water that evaporates from a region, in place. Returns where it rains out.

    The flow between the layers is whatever closes their budgets.
    """
    dt, dy, dx = interval / substeps, 6.371e6 * (lat[1] - lat[0]), 6.371e6 * 2 * np.pi / tagged.shape[2]
    area, width = dx * dy * np.cos(lat)[:, None], dx * np.cos((lat[1:] + lat[:-1]) / 2)[:, None]

    def convergence(east, north):
        return (np.roll(east, 1, axis=2) - east - np.diff(north, axis=1, prepend=0, append=0)) / area

    recycled = np.zeros(source.shape)
    for t in range(len(rain)):
        for k in range(substeps):
            late = (k + 0.5) / substeps
            store, zonal, meridional = ((1 - late) * a[t] + late * a[t + 1] for a in (water, u, v))
            fraction, portion = tagged / store, store / store.sum(axis=0)
            zonal, meridional = zonal * store, meridional * store
            east = dy * (zonal + np.roll(zonal, -1, axis=2)) / 2
            north = width * (meridional[:, 1:] + meridional[:, :-1]) / 2
            residual = (water[t + 1] - water[t]) / interval - convergence(east, north) + rain[t] * portion
            residual[0] -= evaporation[t]
            sinking = residual[0] - portion[0] * residual.sum(axis=0)
            exchange = sinking * np.where(sinking > 0, fraction[1], fraction[0])
            exchange += mixing * np.abs(sinking) * (fraction[1] - fraction[0])
            gain = convergence(
                east * np.where(east > 0, fraction, np.roll(fraction, -1, axis=2)),
                north * np.where(north > 0, fraction[:, :-1], fraction[:, 1:]),
            )
            gain[0] += exchange + evaporation[t] * source
            gain[1] -= exchange
            fallen = rain[t] * portion * fraction
            tagged[:] = np.clip(tagged + dt * (gain - fallen), 0, store)
            recycled += dt * fallen.sum(axis=0)
    return recycled


@workload(lambda r, s: (r.normal(0, 2 * (n := s(300, 3, least=15)), (n, 3)), r.uniform(0.7, 1.3, n), s(40, 3)))
def bubble_cloud(position, rest, steps, dt=0.08, drive=0.3, pitch=1.4, wavenumber=2e-3, viscosity=0.02, tension=0.1):
    """Rayleigh and Plesset's bubbles pulsate in a sound wave and in one another's, and drift by Bjerknes's forces.

    They move in place. Returns their radii and velocities, and the volume of gas at each step.
    """
    radius, rate, surge = rest.copy(), np.zeros(len(rest)), np.zeros(len(rest))
    velocity, volume = np.zeros_like(position), np.empty(steps)
    for step in range(steps):
        apart = position[:, None] - position
        distance = np.linalg.norm(apart, axis=2)
        np.fill_diagonal(distance, np.inf)
        radiated = (surge / distance).sum(axis=1)
        flow = np.einsum("ij,ijk->ik", radius**2 * rate / distance**3, apart)
        push = np.einsum("ij,ijk->ik", surge / distance**3, apart)
        phase = pitch * step * dt - wavenumber * position[:, 0]
        push[:, 0] += drive * wavenumber * np.cos(phase)

        gas = (1 + 2 * tension / rest) * (rest / radius) ** 4.2
        wall = gas - (2 * tension + 4 * viscosity * rate) / radius
        acceleration = (wall - 1 - drive * np.sin(phase) - radiated - 1.5 * rate**2) / radius
        surge = radius**2 * acceleration + 2 * radius * rate**2
        drag = 3 * rate / radius + 18 * viscosity / radius**2
        velocity += dt * (3 * push - drag[:, None] * (velocity - flow))
        position += dt * velocity
        rate += dt * acceleration
        radius += dt * rate
        volume[step] = 4 / 3 * np.pi * np.sum(radius**3)
    return radius, velocity, volume


def gliding_vowels(rng, n):
    """Three formants that wander and pulse with the voice, in noise; and the centres of the bands, in radians."""
    t = np.arange(n)
    formants = (np.sin(centre * t + 300 * np.sin(t * centre / 3000)) for centre in (0.2, 0.6, 1.0))
    return sum(formants) * (1 + 0.5 * np.sin(0.05 * t)) + rng.normal(0, 0.2, n), np.linspace(0.15, 1.35, 24)


def teager_energy(x):
    return np.convolve(x[1:-1] ** 2 - x[:-2] * x[2:], [0.25, 0.5, 0.25], "valid")


@workload(lambda r, s: gliding_vowels(r, s(100_000, least=501)))
def pyknogram(speech, centres, hop=160, reach=32, sharpness=0.08, floor=1e-4):
    """Potamianos and Maragos's formants: Teager's energy separates amplitude from frequency in each of Gabor's bands.

    Returns the mean frequency, its spread and the power, for each band and frame.
    """
    lags = np.arange(-reach, reach + 1)
    envelope = np.exp(-((sharpness * lags) ** 2))
    frames = (len(speech) - 2 * reach - 6) // hop
    mean, spread, power = np.empty((3, len(centres), frames))
    for k, centre in enumerate(centres):
        band = np.convolve(speech, 2 * envelope * np.cos(centre * lags) / envelope.sum(), "valid")
        own = np.maximum(teager_energy(band[1:-1]), floor)
        differenced = np.maximum(teager_energy(band[2:] - band[:-2]), floor)
        frequency = np.arccos(np.clip(1 - differenced / (2 * own), -0.99, 0.99)) / 2
        weight = 4 * own**2 / differenced
        frequency, weight = (a[: frames * hop].reshape(frames, hop) for a in (frequency, weight))
        mean[k] = np.average(frequency, axis=1, weights=weight)
        spread[k] = np.sqrt(np.average((frequency - mean[k, :, None]) ** 2, axis=1, weights=weight))
        power[k] = weight.mean(axis=1)
    return mean, spread, power


def dotted_tissue(rng, height, width):
    """A picture of four kinds of tissue, and scattered marks that name the kind beneath them. Zero is no mark."""
    y, x = np.indices((height, width))
    kind = (np.sin(x / 19 + np.cos(y / 23)) > 0) + 2 * (np.cos(y / 15 - x / 47) > 0.2)
    stains = np.array([[220, 190, 210], [170, 90, 160], [200, 120, 130], [90, 60, 140]])
    image = np.clip(stains[kind] + rng.normal(0, 10, (height, width, 3)), 0, 255).astype(np.uint8)
    return image, np.where(rng.random(kind.shape) < 0.01, kind + 1, 0).astype(np.uint8)


@workload(lambda r, s: dotted_tissue(r, s(300, 2), s(400, 2)))
def grow_cut(image, marks, rounds=20):
    """Vezhnevets and Konouchine's segmentation: pixels conquer their neighbours, the more easily the more alike.

    Returns the labels, their strengths, and how many labels change in each round.
    """
    height, width = marks.shape
    around = [np.s_[i : i + height, j : j + width] for i in range(3) for j in range(3) if (i, j) != (1, 1)]
    colour = image / 255
    padded = np.pad(colour, ((1, 1), (1, 1), (0, 0)), mode="edge")
    likeness = [1 - np.linalg.norm(colour - padded[shift], axis=2) / np.sqrt(3) for shift in around]
    labels, strength, changes = marks.copy(), (marks > 0).astype(float), []
    for _ in range(rounds):
        old_labels, old_strength = np.pad(labels, 1), np.pad(strength, 1)
        for shift, alike in zip(around, likeness):
            attack = alike * old_strength[shift]
            labels = np.where(attack > strength, old_labels[shift], labels)
            strength = np.maximum(strength, attack)
        changes.append(np.count_nonzero(labels != old_labels[1:-1, 1:-1]))
    return labels, strength, np.array(changes)


def cortical_model(rng, n, width=64, depth=4):
    """Inputs and targets, and each layer's weights and biases."""
    shapes, spreads = ((n, width), (n, width), (depth, width, width), (depth, width)), (1, 0.5, 0.14, 0.1)
    return (rng.normal(0, spread, shape).astype(np.float32) for spread, shape in zip(spreads, shapes))


@workload(lambda r, s: cortical_model(r, s(2400)))
def predictive_coding(inputs, targets, weights, biases, steps=16, rate=0.2):
    """Whittington and Bogacz's network relaxes between its clamped ends, and learns from the errors that are left.

    Returns the Hebbian changes of the weights and biases, and each sample's energy.
    """
    states = [inputs]
    for W, b in zip(weights[:-1], biases):
        states.append(np.tanh(states[-1]) @ W + b)
    states.append(targets)

    def compare():
        firing = [np.tanh(x) for x in states[:-1]]
        return firing, [x - (a @ W + b) for x, a, W, b in zip(states[1:], firing, weights, biases)]

    for _ in range(steps):
        firing, errors = compare()
        for k in range(1, len(weights)):
            states[k] += rate * ((1 - firing[k] ** 2) * (errors[k] @ weights[k].T) - errors[k - 1])
    firing, errors = compare()
    hebbian = np.stack([a.T @ e for a, e in zip(firing, errors)]) / len(inputs)
    return hebbian, np.stack([e.mean(axis=0) for e in errors]), sum(np.sum(e**2, axis=1) for e in errors) / 2


def web_links(rng, n, site=250):
    """Pages link within their own site, and now and then to the portal of a group of eight sites."""
    tails = np.repeat(np.arange(n), rng.poisson(2.5, n))
    home = np.where(rng.random(len(tails)) < 0.03, tails // (8 * site) * 8, tails // site)
    return tails, (home * site + rng.integers(0, site, len(tails))) % n, n


@workload(lambda r, s: web_links(r, s(120_000, least=101)))
def strong_components(tails, heads, n):
    """Orzan's colouring: the highest vertex floods all that it reaches, and claims those of them that lead back to it.

    Returns the highest vertex of each vertex's component, and that component's size.
    """
    vertices = np.arange(n)
    component = vertices.copy()
    while len(tails):
        colour = vertices
        while True:
            flooded = colour.copy()
            np.maximum.at(flooded, heads, colour[tails])
            if np.array_equal(flooded, colour):
                break
            colour = flooded
        inside = colour[tails] == colour[heads]
        tails, heads = tails[inside], heads[inside]
        claimed = colour == vertices
        while len(found := tails[claimed[heads] & ~claimed[tails]]):
            claimed[found] = True
            component[found] = colour[found]
        left = ~(claimed[tails] | claimed[heads])
        tails, heads = tails[left], heads[left]
    return component, np.bincount(component)[component]


def layer_profile(rng, n, slots):
    """Each layer's times forward and backward, the slots that its input and its whole tape take, and the budget."""
    forward, sizes = rng.integers(50, 900, n), rng.integers(1, slots // 25 + 3, n)
    return forward, 2 * forward + rng.integers(0, 200, n), sizes, sizes + rng.integers(1, slots // 12 + 2, n), slots


@workload(lambda r, s: layer_profile(r, s(64, 4), s(300, 4, least=9)))
def rematerialise_chain(forward, backward, sizes, tapes, slots, never=10**9):
    """Beaumont and others' quickest way to differentiate a chain of layers, for each amount of memory.

    Also returns the plan for each stretch: zero to tape its first layer, or how many to run before a checkpoint.
    """
    n, memory = len(forward), np.arange(slots + 1)
    elapsed = np.concatenate([[0], np.cumsum(forward)])
    cost, plan = np.zeros((n + 1, n + 1, slots + 1), int), np.zeros((n + 1, n + 1, slots + 1), np.int16)
    for length in range(1, n + 1):
        for i in range(n - length + 1):
            j = i + length
            spare = memory - np.append(tapes[i], sizes[i + 1 : j])[:, None]
            following = np.append(i + 1, np.arange(i + 1, j))
            options = cost[following[:, None], j, np.maximum(spare, 0)]
            options[0] += forward[i] + backward[i]
            options[1:] += (elapsed[i + 1 : j] - elapsed[i])[:, None] + cost[i, i + 1 : j]
            options[spare < 0] = never
            cost[i, j], plan[i, j] = np.minimum(options.min(axis=0), never), options.argmin(axis=0)
    return cost[0, n].copy(), plan


LOAD, IMMEDIATE, STORE, REGISTER, UPPER, BRANCH, RETURN, JUMP = 0x03, 0x13, 0x23, 0x33, 0x37, 0x63, 0x67, 0x6F


def machine_code(rng, n):
    opcodes = np.array([LOAD, IMMEDIATE, STORE, REGISTER, UPPER, BRANCH, RETURN, JUMP], np.uint32)
    mix = [0.22, 0.28, 0.12, 0.17, 0.05, 0.11, 0.02, 0.03]
    return (rng.integers(0, 2**25, n, np.uint32) << 7 | rng.choice(opcodes, n, p=mix),)


def bit_field(words, high, low):
    return (words >> low) & ((1 << (high - low + 1)) - 1)


@workload(lambda r, s: machine_code(r, s(1_200_000)))
def basic_blocks(code):
    """Decode RISC-V's instructions, and cut them into blocks that are entered only at the top.

    Returns the immediates, each block's start and the registers that it reads and writes, and the stalls after loads.
    """
    words = code.view(np.int32)
    opcode, sign = words & 0x7F, words >> 31
    store, upper, branch, jump = opcode == STORE, opcode == UPPER, opcode == BRANCH, opcode == JUMP
    near = bit_field(words, 7, 7) << 11 | bit_field(words, 30, 25) << 5 | bit_field(words, 11, 8) << 1
    far = bit_field(words, 19, 12) << 12 | bit_field(words, 20, 20) << 11 | bit_field(words, 30, 21) << 1
    immediate = np.select(
        [store, upper, branch, jump, opcode == REGISTER],
        [words >> 25 << 5 | bit_field(words, 11, 7), words & ~0xFFF, sign << 12 | near, sign << 20 | far, 0],
        words >> 20,
    )
    result, first, second = (np.uint32(1) << bit_field(code, low + 4, low) for low in (7, 15, 20))
    reads = np.where(upper | jump, 0, first) | np.where(store | branch | (opcode == REGISTER), second, 0)
    writes = np.where(store | branch, 0, result) & ~np.uint32(1)  # Register zero never changes.
    stalls = np.count_nonzero((opcode[:-1] == LOAD) & (writes[:-1] & reads[1:] != 0))

    leader = np.concatenate([[True], (branch | jump | (opcode == RETURN))[:-1]])
    origins = np.flatnonzero(branch | jump)
    targets = origins + (immediate[origins] >> 2)
    leader[targets[(targets >= 0) & (targets < len(code))]] = True
    starts = np.flatnonzero(leader)
    return immediate, starts, np.bitwise_or.reduceat(reads, starts), np.bitwise_or.reduceat(writes, starts), stalls
