"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import math

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def magnetic_impurity(rng, n, sweeps=10, dtau=0.25):
    """The Green's function of a level in a semicircular band; the Ising fields; and a draw for each proposal."""
    energies = 2 * np.cos(np.pi * np.arange(1, 41) / 41)
    spectrum = (4 - energies**2) / np.sum(4 - energies**2)
    g = np.exp(-dtau * np.outer(np.arange(n), energies) - np.logaddexp(0, -n * dtau * energies)) @ spectrum
    lag = np.subtract.outer(np.arange(n), np.arange(n))
    return np.where(lag >= 0, 1, -1) * g[lag], rng.choice([-1.0, 1.0], n), rng.random((sweeps, n))


@workload(lambda r, s: magnetic_impurity(r, s(180, 3, least=7)))
def hirsch_fye(bare, fields, draws, interaction=2.5, dtau=0.25):
    """Quantum Monte Carlo for Anderson's impurity. Flips the fields in place.

    Returns the mean Green's function of each spin, and the double occupancy after each sweep.
    """
    n = len(fields)
    coupling = np.arccosh(np.exp(dtau * interaction / 2)) * np.array([1, -1])
    eye = np.eye(n)
    G = np.array([np.linalg.solve(eye + (eye - bare) * np.expm1(c * fields), bare) for c in coupling])
    mean, double = np.zeros_like(G), np.empty(len(draws))
    for sweep, thresholds in enumerate(draws):
        for k in range(n):
            change = np.expm1(-2 * coupling * fields[k])
            ratios = 1 + (1 - G[:, k, k]) * change
            odds = ratios[0] * ratios[1]
            if thresholds[k] < odds / (1 + odds):
                for spin in range(2):
                    G[spin] += np.outer(change[spin] / ratios[spin] * (G[spin, :, k] - eye[k]), G[spin, k])
                fields[k] = -fields[k]
        mean += G
        double[sweep] = np.mean((1 - np.diag(G[0])) * (1 - np.diag(G[1])))
    return mean / len(draws), double


def insonified_tissue(rng, nz, nr):
    """A converging wave at two instants; and the tissue's speed of sound, density, nonlinearity and absorption."""
    z, r = np.ix_(np.arange(nz), np.arange(nr) + 0.5)
    distance, fat = np.hypot(z - 0.7 * nz, r), np.sin(z / 17 + r / 40) > 0.6
    waves = (0.001 * np.sin(0.4 * (distance + 0.4 * t)) / (1 + distance / 20) for t in (0, -1))
    speed, density = (np.where(fat, value, 1.0) + rng.normal(0, 0.005, fat.shape) for value in (0.94, 0.9))
    return *waves, speed, density, np.where(fat, 6.0, 4.4), np.where(fat, 3e-3, 2e-3)


@workload(lambda r, s: (*insonified_tissue(r, s(260, 3, least=9), s(150, 3, least=7)), s(200, 3)))
def focused_ultrasound(p, before, speed, density, nonlinearity, absorption, steps, dt=0.4):
    """Westervelt's equation about an axis, with Mur's open boundaries.

    Returns the last pressure, the greatest tension, and the heat that each cell has taken up.
    """
    r = np.arange(p.shape[1]) + 0.5
    stiffness = density * speed**2
    axial, radial = 2 / (density[1:] + density[:-1]), 2 * (r[:-1] + 0.5) / (density[:, 1:] + density[:, :-1])
    mur = (speed * dt - 1) / (speed * dt + 1)
    tension, heat = np.zeros_like(p), np.zeros_like(p)
    for _ in range(steps):
        divergence = np.zeros_like(p)
        divergence[1:-1] = np.diff(axial * np.diff(p, axis=0), axis=0)
        divergence[:, :-1] += np.diff(radial * np.diff(p, axis=1), axis=1, prepend=0) / r[:-1]
        rate = (p - before) / dt
        steepening = 2 * nonlinearity / stiffness
        force = stiffness * divergence + steepening * rate**2 - 2 * absorption * speed * rate
        after = 2 * p - before + dt**2 * force / (1 - steepening * p)
        after[0] = p[1] + mur[0] * (after[1] - p[0])
        after[-1] = p[-2] + mur[-1] * (after[-2] - p[-1])
        after[:, -1] = p[:, -2] + mur[:, -1] * (after[:, -2] - p[:, -1])
        before, p = p, after
        tension = np.maximum(tension, -p)
        heat += 2 * dt * absorption * p**2 / (density * speed)
    return p, tension, heat


def winter_mixed_layer(rng, nz, ny, nx):
    """Temperature and salinity in a closed basin, from the top down; the layers' thickness; and Coriolis by row."""
    dz = 800 / nz * np.linspace(0.4, 1.6, nz)
    z, y, x = np.ix_(np.cumsum(dz) - dz / 2, np.arange(ny), np.arange(nx))
    below = np.maximum(z - 220 - 120 * np.sin(x / 13) * np.cos(y / 9), 0)
    T = 12 + 2 * np.tanh(2 * np.sin(y / 8 + np.sin(x / 10))) - 0.01 * below + rng.normal(0, 0.005, below.shape)
    return T, 35 + 0.2 * np.sin(x / 7 + y / 11) + 3e-4 * below, dz, np.linspace(7e-5, 1.1e-4, ny)


@workload(lambda r, s: winter_mixed_layer(r, s(30, 3, least=5), s(84, 3, least=7), s(130, 3, least=9)))
def restratification(T, S, dz, coriolis, steps=6, dx=1e4, dt=1800.0, efficiency=0.06, front=2e3, threshold=3e-4):
    """Fox-Kemper's eddies overturn the fronts of the mixed layer, in place. Returns the layer's last depth."""
    interfaces = np.cumsum(dz)[:-1, None, None]
    dz = dz[:, None, None]
    frequency = np.hypot(coriolis, 1 / 86400)[:, None]

    def overturning(depth, gradient, frequency):
        shape = np.minimum((1 - 2 * interfaces / depth) ** 2, 1)
        psi = efficiency * dx / front * depth**2 * gradient / frequency * (1 - shape) * (1 + 5 / 21 * shape)
        return np.pad(psi, ((1, 1), (0, 0), (0, 0)))

    def upwind(velocity, behind, ahead):
        return velocity * np.where(velocity > 0, behind, ahead)

    for _ in range(steps):
        buoyancy = 9.81 * ((1.7e-4 + 5e-6 * (T - 10)) * (T - 10) - 7.6e-4 * (S - 35))
        mixed = np.logical_and.accumulate(buoyancy > buoyancy[0] - threshold, axis=0)
        depth = np.sum(mixed * dz, axis=0)
        mean = np.sum(mixed * dz * buoyancy, axis=0) / depth
        psi_x = overturning(0.5 * (depth[:, 1:] + depth[:, :-1]), np.diff(mean, axis=1) / dx, frequency)
        psi_y = overturning(
            0.5 * (depth[1:] + depth[:-1]), np.diff(mean, axis=0) / dx, 0.5 * (frequency[1:] + frequency[:-1])
        )
        u, v = -np.diff(psi_x, axis=0) / dz, -np.diff(psi_y, axis=0) / dz
        w = (np.diff(psi_x, axis=2, prepend=0, append=0) + np.diff(psi_y, axis=1, prepend=0, append=0))[1:-1] / dx
        for q in (T, S):
            east = np.diff(upwind(u, q[:, :, :-1], q[:, :, 1:]), axis=2, prepend=0, append=0)
            north = np.diff(upwind(v, q[:, :-1], q[:, 1:]), axis=1, prepend=0, append=0)
            down = np.diff(upwind(w, q[:-1], q[1:]), axis=0, prepend=0, append=0)
            q -= dt * ((east + north) / dx + down / dz)
    return depth


def colliding_nuclei(rng, n):
    """The places (fm) and momenta (MeV) of the nucleons in two nuclei about to touch, and which are protons."""

    def ball(radius):
        directions = rng.normal(size=(n, 3))
        return radius * rng.random((n, 1)) ** (1 / 3) * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    radius, side = 1.15 * (n / 2) ** (1 / 3), np.where(np.arange(n) < n // 2, -1, 1)[:, None]
    return ball(radius) + side * radius * np.array([0.3, 0, 1]), ball(200) - side * [0, 0, 220], rng.random(n) < 0.42


@workload(lambda r, s: (*colliding_nuclei(r, s(394, 3, least=7)), s(24, 3)))
def nuclear_collision(x, p, proton, steps, dt=0.5, width=2.0, skyrme=(-356.0, 303.0, 7 / 6), symmetry=25.0):
    """Aichelin's quantum molecular dynamics of Gaussian packets, in place. Returns each nucleon's last density."""
    alpha, beta, gamma = skyrme
    isospin = np.where(proton, 1.0, -1.0)
    for _ in range(steps):
        d = x[:, None] - x
        r2 = np.sum(d**2, axis=2)
        overlap = np.exp(-r2 / (4 * width)) / (0.16 * (4 * np.pi * width) ** 1.5)
        np.fill_diagonal(overlap, 0)
        density = overlap.sum(axis=1)
        stiffening = beta * gamma / (gamma + 1) * density ** (gamma - 1)
        strength = alpha + stiffening[:, None] + stiffening + symmetry * np.outer(isospin, isospin)
        coulomb = 1.44 * np.outer(proton, proton) / (r2 + 2 * width) ** 1.5
        p += dt * np.einsum("ij,ijk->ik", strength * overlap / (2 * width) + coulomb, d)
        x += dt * p / np.sqrt(938.9**2 + np.sum(p**2, axis=1, keepdims=True))
    return density


def dish_voltages(rng, length):
    """Eight-bit samples of two polarisations: noise, a steady carrier, and a radar's pulses."""
    t = np.arange(length)
    interference = 6 * np.sin(0.83 * t) + 30 * (t % 40_000 < 1500) * np.sin(2.1 * t)
    return np.clip(np.rint(rng.normal(0, 18, (2, length)) + interference), -128, 127).astype(np.int8)


@workload(lambda r, s: (dish_voltages(r, 512 * (64 * s(80, least=1) + 7)),))
def excise_interference(voltages, size=512, taps=8, frames=64, sigmas=3.0):
    """A polyphase spectrometer that drops the integrations whose spectral kurtosis is not that of noise.

    Returns the kurtosis, and the mean power of each polarisation in what is left.
    """
    prototype = np.sinc(np.arange(taps * size) / size - taps / 2) * np.hamming(taps * size)
    blocks = voltages.reshape(len(voltages), -1, size).astype(float)
    count = (blocks.shape[1] - taps + 1) // frames * frames
    folded = sum(weights * blocks[:, k : k + count] for k, weights in enumerate(prototype.reshape(taps, size)))
    spectra = np.fft.rfft(folded)[..., 1:-1]
    power = (spectra.real**2 + spectra.imag**2).reshape(len(voltages), count // frames, frames, -1)
    first, second = power.sum(axis=2), np.sum(power**2, axis=2)
    kurtosis = (frames + 1) / (frames - 1) * (frames * second / first**2 - 1)
    deviation = math.sqrt(4 * frames**2 / ((frames - 1) * (frames + 2) * (frames + 3)))
    clean = np.all(np.abs(kurtosis - 1) < sigmas * deviation, axis=0)
    return kurtosis, np.sum(first * clean, axis=1) / (frames * np.maximum(clean.sum(axis=0), 1))


def dithered_exposures(rng, count, height, width):
    """Pictures of one field; the weight of each pixel, which is zero where it is bad; and each pointing."""
    pointings = np.column_stack([rng.uniform(-3, 3, (count, 2)), rng.normal(0, 0.01, count)])
    y, x = np.indices((height, width))
    sky = np.array([100 + 900 * (np.sin((x + dx) / 5) * np.sin((y + dy) / 7)) ** 8 for dy, dx, _ in pointings])
    weights = rng.uniform(0.7, 1, sky.shape) * (rng.random(sky.shape) > 0.01)
    return rng.normal(sky, np.sqrt(sky)).astype(np.float32), weights.astype(np.float32), pointings


@workload(lambda r, s: dithered_exposures(r, s(8, 3), s(360, 3, least=9), s(480, 3, least=11)))
def drizzle(exposures, weights, pointings, zoom=1.5, drop=0.6, distortion=0.02):
    """Fruchter and Hook's stacking on a finer grid, with square drops that are no wider than its cells.

    Returns the picture and its weights.
    """
    _, height, width = exposures.shape
    rows, columns = int(zoom * height), int(zoom * width)
    y, x = np.meshgrid(np.arange(height) - (height - 1) / 2, np.arange(width) - (width - 1) / 2, indexing="ij")
    stretch = zoom * (1 + distortion * (x**2 + y**2) / (height**2 + width**2))
    side = drop * zoom
    flux, coverage = np.zeros(rows * columns), np.zeros(rows * columns)
    for exposure, weight, (dy, dx, angle) in zip(exposures, weights, pointings):
        top = stretch * (x * np.sin(angle) + y * np.cos(angle)) + zoom * dy + (rows - side) / 2
        left = stretch * (x * np.cos(angle) - y * np.sin(angle)) + zoom * dx + (columns - side) / 2
        i, j = np.floor(top).astype(int), np.floor(left).astype(int)
        upper, former = np.minimum((i + 1 - top) / side, 1), np.minimum((j + 1 - left) / side, 1)
        for row, tall in ((i, upper), (i + 1, 1 - upper)):
            for column, wide in ((j, former), (j + 1, 1 - former)):
                inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
                cells, share = (row * columns + column)[inside], (weight * tall * wide)[inside]
                flux += np.bincount(cells, share * exposure[inside], flux.size)
                coverage += np.bincount(cells, share, flux.size)
    picture = flux / np.maximum(coverage, 1e-3)
    return picture.reshape(rows, columns).astype(np.float32), coverage.reshape(rows, columns).astype(np.float32)


def ambiguous_poses(rng, n, inputs=16, width=64, components=8, joints=6):
    """What a robot sees, the angles of its joints (of which two sets look alike), and the weights of two layers."""
    x = rng.standard_normal((n, inputs), np.float32)
    angles = rng.choice([-1, 1], (n, 1)) * np.sin(x @ rng.normal(0, 0.3, (inputs, joints)))
    outputs = components * (1 + 2 * joints)
    layers = (rng.normal(0, 0.5 / math.sqrt(a), (a + 1, b)) for a, b in ((inputs, width), (width, outputs)))
    first, second = (layer.astype(np.float32) for layer in layers)
    return x, rng.normal(angles, 0.1).astype(np.float32), first[:-1], first[-1], second[:-1], second[-1]


@workload(lambda r, s: ambiguous_poses(r, s(10_000, least=21)))
def mixture_density_network(x, y, w1, b1, w2, b2, epochs=8, rate=0.1):
    """Train Bishop's network by gradient descent, in place. Returns the loss at each epoch."""
    n, joints = y.shape
    k = len(b2) // (1 + 2 * joints)
    losses = np.empty(epochs, np.float32)
    for epoch in range(epochs):
        hidden = np.tanh(x @ w1 + b1)
        logits, means, log_scales = np.split(hidden @ w2 + b2, [k, k + k * joints], axis=1)
        means, log_scales = means.reshape(n, k, joints), log_scales.reshape(n, k, joints)
        prior = np.exp(logits - logits.max(axis=1, keepdims=True))
        prior /= prior.sum(axis=1, keepdims=True)
        precision = np.exp(-log_scales)
        z = (y[:, None] - means) * precision
        log_density = -np.sum(0.5 * z**2 + log_scales, axis=2)
        peak = log_density.max(axis=1, keepdims=True)
        joint = prior * np.exp(log_density - peak)
        evidence = joint.sum(axis=1, keepdims=True)
        losses[epoch] = 0.5 * joints * math.log(2 * math.pi) - np.mean(peak + np.log(evidence))
        posterior = joint / evidence
        d_means, d_scales = -posterior[..., None] * z * precision, posterior[..., None] * (1 - z**2)
        d_out = np.hstack([prior - posterior, d_means.reshape(n, -1), d_scales.reshape(n, -1)]) / n
        d_hidden = d_out @ w2.T * (1 - hidden**2)
        w2 -= rate * (hidden.T @ d_out)
        b2 -= rate * d_out.sum(axis=0)
        w1 -= rate * (x.T @ d_hidden)
        b1 -= rate * d_hidden.sum(axis=0)
    return losses


def trade_credit(rng, n):
    """Debts as a list of debtors, creditors and amounts; each firm's outside debt, cash and holding of one asset."""
    size = 1 + rng.pareto(2.5, n)
    debtor = np.repeat(np.arange(n), rng.poisson(7 * size))
    creditor = (debtor + rng.integers(1, n, len(debtor))) % n
    amount = rng.lognormal(0, 0.7, len(debtor))
    outside = rng.uniform(5, 10, n) * size
    net = np.maximum(outside + np.bincount(debtor, amount, n) - np.bincount(creditor, amount, n), 1)
    return debtor, creditor, amount, outside, rng.uniform(0.5, 0.9, n) * net, rng.uniform(0.4, 0.8, n) * net


@workload(lambda r, s: trade_credit(r, s(50_000, least=21)))
def clear_debts(debtor, creditor, amount, outside, cash, holdings, rounds=30, recovery=0.9, impact=0.3):
    """Eisenberg and Noe's clearing payments, with costs of default and fire sales that lower the asset's price.

    Returns what each firm pays, the share of its claims that it collects, and the price after each round.
    """
    n = len(cash)
    owed = outside + np.bincount(debtor, amount, n)
    relative = amount / owed[debtor]
    paid, price, prices = owed.copy(), 1.0, []
    for _ in range(rounds):
        received = np.bincount(creditor, relative * paid[debtor], n)
        assets = cash + price * holdings + received
        paid = np.where(assets < owed, recovery * assets, owed)
        sold = np.clip((owed - cash - received) / price, 0, holdings)
        price = np.exp(-impact * sold.sum() / holdings.sum())
        prices.append(price)
    claims = np.bincount(creditor, amount, n)
    return paid, np.divide(received, claims, out=np.ones(n), where=claims > 0), np.array(prices)


def trial_encodings(rng, frames, quantisers=12):
    """The size in packets and the distortion of each frame at each quantiser."""
    detail = np.repeat(rng.uniform(0.6, 1.6, frames // 25 + 1), 25)[:frames] * rng.uniform(0.8, 1.2, frames)
    detail[::12] *= 2.5
    step = 2 ** (np.arange(quantisers) / 3)
    return np.ceil(60 * detail[:, None] / step).astype(int), np.sqrt(detail[:, None]) * step**1.5


@workload(lambda r, s: (*trial_encodings(r, s(400, 2, least=9)), s(900, 2, least=91)))
def rate_control(sizes, distortion, capacity, drain=20, flicker=0.4):
    """Ortega and Ramchandran's trellis: the best quantisers for which a buffer neither overflows nor runs dry.

    Returns them, the buffer's level after each frame, and the cost.
    """
    frames, choices = sizes.shape
    quantisers, levels = np.arange(choices), np.arange(capacity)
    jump = flicker * np.subtract.outer(quantisers, quantisers) ** 2
    cost = np.full((choices, capacity), np.inf)
    cost[:, capacity // 2] = 0
    previous = np.empty((frames, choices, capacity), np.uint8)
    for t in range(frames):
        candidates = cost + jump[:, :, None]
        previous[t] = candidates.argmin(axis=1)
        before = levels - (sizes[t] - drain)[:, None]
        best = np.take_along_axis(candidates.min(axis=1), np.clip(before, 0, capacity - 1), axis=1)
        cost = np.where((before >= 0) & (before < capacity), best + distortion[t][:, None], np.inf)
    cost = cost[:, : capacity // 2 + 1]  # It must end no fuller than it began.
    q, level = np.unravel_index(cost.argmin(), cost.shape)
    chosen, fullness = np.empty(frames, int), np.empty(frames, int)
    for t in reversed(range(frames)):
        chosen[t], fullness[t] = q, level
        level -= sizes[t, q] - drain
        q = previous[t, q, level]
    return chosen, fullness, cost.min()


def keccak_constants():
    """The rotation of each lane, and the constant of each round."""
    offsets, (x, y) = [[0] * 5 for _ in range(5)], (1, 0)
    for t in range(24):
        offsets[x][y] = (t + 1) * (t + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    constants, register = [0] * 24, 1
    for t in range(24 * 7):
        constants[t // 7] |= (register & 1) << 2 ** (t % 7) - 1
        register = (register << 1 ^ (register >> 7) * 0x71) % 256
    return offsets, np.array(constants, np.uint64)


LANE_OFFSETS, ROUND_CONSTANTS = keccak_constants()


def sha3(messages):
    """The SHA3-256 digest of each row of up to fifteen words."""
    n, words = messages.shape
    state = np.zeros((25, n), np.uint64)
    state[:words], state[words], state[16] = messages.T, 6, 1 << 63
    A = state.reshape(5, 5, n)
    for constant in ROUND_CONSTANTS:
        parities = np.bitwise_xor.reduce(A, axis=0)
        following = np.roll(parities, -1, axis=0)
        A = A ^ np.roll(parities, 1, axis=0) ^ (following << 1 | following >> 63)
        B = np.empty_like(A)
        for x in range(5):
            for y in range(5):
                turn = LANE_OFFSETS[x][y]
                B[(2 * x + 3 * y) % 5, y] = A[y, x] << turn | A[y, x] >> (64 - turn) % 64
        A = B ^ (~np.roll(B, -1, axis=1) & np.roll(B, -2, axis=1))
        A[0, 0] ^= constant
    return A[0, :4].T


@workload(lambda r, s: (r.integers(0, 2**64, (s(20_000, least=5), 12), np.uint64),))
def merkle_tree(records):
    """Every node of a tree of hashes, from the leaves to the root. A node without a sibling is paired with itself."""
    levels = [sha3(records)]
    while len(nodes := levels[-1]) > 1:
        if len(nodes) % 2:
            nodes = np.vstack([nodes, nodes[-1]])
        levels.append(sha3(nodes.reshape(-1, 8)))
    return np.concatenate(levels)
