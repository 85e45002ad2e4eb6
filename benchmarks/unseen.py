"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def random_unitary(rng, n):
    Q, R = np.linalg.qr(rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n)))
    return Q * np.sign(R.diagonal().real)


def beam_splitter(theta, phi):
    c, s, phase = np.cos(theta), np.sin(theta), np.exp(1j * phi)
    return np.array([[phase * c, -s], [phase * s, c]])


@workload(lambda r, s: (random_unitary(r, s(140, 3, least=7)),))
def interferometer_mesh(U):
    """Clements's factors of a unitary matrix: the two angles of each beam splitter, and the phases that are left."""
    n, V = len(U), U.copy()
    theta, phi = np.empty(n * (n - 1) // 2), np.empty(n * (n - 1) // 2)
    k = 0
    for i in range(n - 1):
        for j in range(i + 1):
            if i % 2 == 0:
                m = i - j
                ratio = V[n - 1 - j, m] / V[n - 1 - j, m + 1]
                theta[k], phi[k] = np.arctan(abs(ratio)), np.angle(ratio)
                V[:, m : m + 2] = V[:, m : m + 2] @ beam_splitter(theta[k], phi[k]).conj().T
            else:
                m = n - 2 - i + j
                ratio = -V[m + 1, j] / V[m, j]
                theta[k], phi[k] = np.arctan(abs(ratio)), np.angle(ratio)
                V[m : m + 2] = beam_splitter(theta[k], phi[k]) @ V[m : m + 2]
            k += 1
    return theta, phi, np.diag(V).copy()


def clumpy_nebula(rng, ny, nx):
    """The optical depth of each cell, and the light that a few stars and the gas give off."""
    y, x = np.indices((ny, nx))
    opacity = 0.02 * np.exp(2 * np.sin(x / 7 + np.cos(y / 11)) * np.sin(y / 9) + rng.normal(0, 0.2, (ny, nx)))
    emission = 1e-3 * opacity
    for row, column in rng.uniform(0, 1, (6, 2)) * (ny, nx):
        emission += np.exp(-((y - row) ** 2 + (x - column) ** 2) / 8)
    return opacity, emission


@workload(lambda r, s: (*clumpy_nebula(r, s(160, 3, least=7), s(200, 3, least=9)), s(70, 3)))
def radiation_moments(opacity, emission, steps, dt=0.45, albedo=0.4):
    """The energy and flux of light under Levermore's M1 closure, with Lax-Friedrichs fluxes. Light has unit speed."""
    state = np.zeros((3, *opacity.shape))
    state[0] = 1e-3
    for _ in range(steps):
        padded = np.pad(state, ((0, 0), (1, 1), (1, 1)), mode="edge")
        E, Fx, Fy = padded
        F2 = Fx**2 + Fy**2
        reduced = np.minimum(F2 / E**2, 1.0)
        chi = (3 + 4 * reduced) / (5 + 2 * np.sqrt(4 - 3 * reduced))
        diffuse, beamed = 0.5 * (1 - chi) * E, 0.5 * (3 * chi - 1) * E / (F2 + 1e-30)
        Pxx, Pxy, Pyy = diffuse + beamed * Fx**2, beamed * Fx * Fy, diffuse + beamed * Fy**2
        f, g = np.stack([Fx, Pxx, Pxy])[:, 1:-1], np.stack([Fy, Pxy, Pyy])[:, :, 1:-1]
        east = 0.5 * (f[:, :, :-1] + f[:, :, 1:] - np.diff(padded[:, 1:-1], axis=2))
        north = 0.5 * (g[:, :-1] + g[:, 1:] - np.diff(padded[:, :, 1:-1], axis=1))
        state -= dt * (np.diff(east, axis=2) + np.diff(north, axis=1))
        state[0] = (state[0] + dt * emission) / (1 + dt * (1 - albedo) * opacity)
        state[1:] /= 1 + dt * opacity
    return state[0], state[1:]


def windy_shelf(rng, ny, nx, bands=12, headings=16):
    """The variance of the sea's surface by band and heading, the bands' radian frequencies, the depth and the wind."""
    y, x = np.meshgrid(2 * np.pi * np.arange(ny) / ny, 2 * np.pi * np.arange(nx) / nx, indexing="ij")
    sigma, theta = 0.45 * 1.13 ** np.arange(bands), 2 * np.pi * (np.arange(headings) + 0.5) / headings
    spectrum = np.outer(sigma**-4 * np.exp(-1.25 * (0.7 / sigma) ** 4), 0.02 + np.cos(theta / 2) ** 8)
    variance = 0.4 * (spectrum / spectrum.sum())[:, :, None, None] * rng.uniform(0.8, 1.2, (bands, headings, ny, nx))
    return variance, sigma, 30 + 12 * np.sin(x) * np.cos(y), 14 + 4 * np.cos(y), 6 * np.sin(x + y)


def donor_cell(q, speed, axis):
    flux = np.maximum(speed, 0) * q + np.roll(np.minimum(speed, 0) * q, -1, axis=axis)
    return flux - np.roll(flux, 1, axis=axis)


@workload(lambda r, s: (*windy_shelf(r, s(40, 3, least=5), s(56, 3, least=7)), s(10, 3)))
def wave_forecast(E, sigma, depth, u10, v10, steps, dt=45.0, dx=2000.0):
    """A periodic sea's waves travel, refract, grow in the wind and break. Returns their height and their spectra."""
    dtheta, sigma = 2 * np.pi / E.shape[1], sigma[:, None, None, None]
    theta = dtheta * (np.arange(E.shape[1])[:, None, None] + 0.5)
    deep = sigma**2 / 9.81
    k = deep / np.sqrt(np.tanh(deep * depth))
    group = sigma / k * (0.5 + k * depth / np.sinh(2 * k * depth))
    hy, hx = np.gradient(depth, dx)
    cx, cy = group * np.cos(theta), group * np.sin(theta)
    turning = sigma / np.sinh(2 * k * depth) * (hx * np.sin(theta) - hy * np.cos(theta))
    friction = np.sqrt(8e-4 + 6.5e-5 * np.hypot(u10, v10)) * (u10 * np.cos(theta) + v10 * np.sin(theta))
    growth = 3e-4 * sigma * np.maximum(28 * friction * k / sigma - 1, 0)
    for _ in range(steps):
        total = E.sum(axis=(0, 1))
        mean_sigma, mean_k = (sigma * E).sum(axis=(0, 1)) / total, (k * E).sum(axis=(0, 1)) / total
        whitecapping = 2.36e-5 * mean_sigma * (total * mean_k**2 / 3.02e-3) ** 2 * k / mean_k
        outflow = (donor_cell(E, cx, 3) + donor_cell(E, cy, 2)) / dx + donor_cell(E, turning, 1) / dtheta
        E = (E + dt * (growth * E - outflow)) / (1 + dt * whitecapping)
    return 4 * np.sqrt(E.sum(axis=(0, 1))), E


def twisted_bar(rng, *shape, horizon=2.1):
    """Points near a lattice, their velocities, and each pair within the horizon, in order of its first point."""
    sites, offsets = np.indices(shape).reshape(3, -1).T, np.indices((5, 5, 5)).reshape(3, -1).T[63:] - 2
    others = sites[:, None] + offsets[np.linalg.norm(offsets, axis=1) < horizon]
    inside = ((others >= 0) & (others < shape)).all(axis=2)
    x, y, z = (2 * (sites + 0.5) / shape - 1).T
    velocity = 0.03 * np.column_stack([-x, -x * z, x * y]) + rng.normal(0, 0.003, sites.shape)
    first, second = np.nonzero(inside)[0], np.ravel_multi_index(others[inside].T, shape)
    return sites + rng.uniform(-0.1, 0.1, sites.shape), velocity, first.copy(), second


@workload(lambda r, s: (*twisted_bar(r, s(36, 4, least=5), s(14, 4), s(12, 4)), s(16, 4)))
def peridynamic_solid(reference, velocity, i, j, steps, dt=0.15, bulk=1.0, shear=0.4):
    """Silling's linear solid, whose points pull on all others within a horizon. Also returns each one's dilatation."""
    n, x, v = len(reference), reference.copy(), velocity.copy()

    def over_family(values):
        return np.bincount(i, values, n) + np.bincount(j, values, n)

    rest = np.linalg.norm(x[j] - x[i], axis=1)
    influence = 1 / rest
    weight = over_family(influence * rest**2)
    stiffness = 15 * shear * (1 / weight[i] + 1 / weight[j])
    for _ in range(steps):
        x += dt * v
        bond = x[j] - x[i]
        length = np.linalg.norm(bond, axis=1)
        extension = length - rest
        dilatation = 3 * over_family(influence * rest * extension) / weight
        pressure = (3 * bulk - 5 * shear) * dilatation / weight
        tension = influence * ((pressure[i] + pressure[j]) * rest + stiffness * extension)
        force = (tension / length)[:, None] * bond
        for axis in range(3):
            v[:, axis] += dt * (np.bincount(i, force[:, axis], n) - np.bincount(j, force[:, axis], n))
    return x - reference, v, dilatation


def coupled_modes(rng, channels, n):
    """Two tones whose phases wander, their product, and noise."""
    pitch = rng.uniform(0.2, 1.2, (2, channels, 1))
    a, b = np.cos(np.cumsum(pitch + rng.normal(0, 0.05, (2, channels, n)), axis=2))
    return a + b + 0.6 * a * b + rng.normal(0.3, 0.5, (channels, n))


@workload(lambda r, s: (coupled_modes(r, s(6, 2), s(32_000, 2, least=901)),))
def bicoherence(signals, size=256):
    """Kim and Powers's measure of how well each two frequencies keep in phase with their sum, and the bispectrum."""
    window, k = np.hanning(size), np.arange(1, size // 4 + 1)
    coherences, bispectra = [], []
    for signal in signals:
        segments = sliding_window_view(signal, size)[:: size // 2]
        X = np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window, axis=1)
        pair, third = X[:, k, None] * X[:, None, k], X[:, k[:, None] + k]
        bispectrum = np.mean(pair * third.conj(), axis=0)
        power = np.mean(np.abs(pair) ** 2, axis=0) * np.mean(np.abs(third) ** 2, axis=0)
        coherences.append(np.abs(bispectrum) ** 2 / power)
        bispectra.append(bispectrum)
    return np.array(coherences), np.array(bispectra)


def aerial_view(rng, height, width):
    y, x = np.indices((height, width))
    furrows = np.sin(x * np.cos(y // 90 + x // 130) + y * np.sin(y // 90 + x // 130))
    scene = 128 + 40 * np.sin(x / 170) * np.cos(y / 110) + 35 * furrows + rng.normal(0, 14, x.shape)
    return scene.clip(0, 255).astype(np.uint8)


@workload(lambda r, s: (aerial_view(r, s(1200, 2, least=67), s(1600, 2, least=99)),))
def haralick_texture(image, tile=32, levels=16):
    """Each tile's energy, contrast, homogeneity, correlation and entropy, from pairs of greys in four directions."""
    ny, nx = image.shape[0] // tile, image.shape[1] // tile
    grey = image[: ny * tile, : nx * tile].astype(int) * levels // 256
    tiles = grey.reshape(ny, tile, nx, tile).swapaxes(1, 2).reshape(-1, tile, tile)
    index, (i, j) = np.arange(len(tiles))[:, None, None], np.ogrid[:levels, :levels]
    neighbours = [
        (tiles[:, :, :-1], tiles[:, :, 1:]),
        (tiles[:, :-1, :-1], tiles[:, 1:, 1:]),
        (tiles[:, :-1], tiles[:, 1:]),
        (tiles[:, :-1, 1:], tiles[:, 1:, :-1]),
    ]
    features = np.empty((len(tiles), 4, 5))
    for direction, (a, b) in enumerate(neighbours):
        codes = (index * levels + a) * levels + b
        counts = np.bincount(codes.ravel(), minlength=len(tiles) * levels**2).reshape(-1, levels, levels)
        P = counts + counts.transpose(0, 2, 1)
        P = P / P.sum(axis=(1, 2), keepdims=True)
        mean = np.sum(P * i, axis=(1, 2), keepdims=True)
        variance = np.sum(P * (i - mean) ** 2, axis=(1, 2))
        features[:, direction, 0] = np.sum(P**2, axis=(1, 2))
        features[:, direction, 1] = np.sum(P * (i - j) ** 2, axis=(1, 2))
        features[:, direction, 2] = np.sum(P / (1 + (i - j) ** 2), axis=(1, 2))
        features[:, direction, 3] = np.sum(P * (i - mean) * (j - mean), axis=(1, 2)) / variance
        features[:, direction, 4] = -np.sum(P * np.log2(np.where(P > 0, P, 1)), axis=(1, 2))
    return features.reshape(ny, nx, 4, 5)


def liquid_cell(rng, steps, batch, inputs=20, units=64):
    """Samples, the times between them, the synapses from the inputs and among the units, and the membranes."""

    def synapses(sources):
        shape = sources, units
        weight, midpoint, slope = rng.uniform(0.001, 1, shape), rng.uniform(0.3, 0.8, shape), rng.uniform(3, 8, shape)
        return np.array([weight, midpoint, slope, rng.choice([-1, 1], shape)])

    membrane = np.array([rng.uniform(0.4, 0.6, units), rng.uniform(0.001, 1, units), rng.uniform(-0.2, 0.2, units)])
    samples, gaps = rng.standard_normal((steps, batch, inputs)), rng.uniform(0.5, 1.5, (steps, batch))
    return [a.astype(np.float32) for a in (samples, gaps, synapses(inputs), synapses(units), membrane)]


def synaptic_input(x, synapses):
    weight, midpoint, slope, reversal = synapses
    conductance = weight / (1 + np.exp(-slope * (x[:, :, None] - midpoint)))
    return (conductance * reversal).sum(axis=1), conductance.sum(axis=1)


@workload(lambda r, s: liquid_cell(r, s(32, 2), s(32, 2)))
def liquid_time_constants(samples, gaps, sensory, recurrent, membrane, unfolds=6):
    """Hasani's recurrent layer, with a sigmoid at every synapse and several semi-implicit steps for each sample."""
    capacitance, leak, resting = membrane
    v, states = np.zeros((samples.shape[1], len(leak)), dtype=samples.dtype), []
    for x, gap in zip(samples, gaps):
        outer_drive, outer_load = synaptic_input(x, sensory)
        inertia = capacitance / (gap[:, None] / unfolds)
        for _ in range(unfolds):
            drive, load = synaptic_input(v, recurrent)
            v = (inertia * v + leak * resting + drive + outer_drive) / (inertia + leak + load + outer_load)
        states.append(v)
    return np.stack(states)


def power_grid(rng, n, periods=48):
    """The admittances in compressed rows; the power put in at each bus through a day; generators, and their volts."""
    spurs = rng.choice(n, n // 2, replace=False)
    i = np.r_[:n, spurs]
    j = (i + np.r_[np.ones(n, int), rng.integers(2, min(n // 2, 60), len(spurs))]) % n
    y = 1 / (rng.uniform(0.01, 0.03, len(i)) + 1j * rng.uniform(0.04, 0.12, len(i)))
    own = np.full(n, 0.02j)
    np.add.at(own, np.r_[i, j], np.r_[y, y])
    rows, columns, generators = np.r_[i, j, :n], np.r_[j, i, :n], np.arange(0, n, 6)
    order, day = np.lexsort((columns, rows)), 1 + 0.3 * np.sin(2 * np.pi * np.arange(periods) / periods)
    power = -(0.1 + 0.03j) * day * rng.uniform(0.5, 1.5, (n, periods))
    power[generators] = 0.5 * day
    matrix = np.searchsorted(rows[order], np.arange(n + 1)), columns[order], np.r_[-y, -y, own][order]
    return *matrix, power, generators, rng.uniform(1.0, 1.04, len(generators))


@workload(lambda r, s: (*power_grid(r, s(1200, least=13)), 30))
def load_flow(indptr, indices, admittance, power, generators, setpoints, iterations, relaxation=0.9):
    """Gauss's iteration for a grid's voltages in each period, with bus 0 as the slack. Also returns the losses."""
    rows = np.repeat(np.arange(len(power)), np.diff(indptr))
    diagonal = admittance[rows == indices]

    def currents(V):
        return np.add.reduceat(admittance[:, None] * V[indices], indptr[:-1], axis=0)

    V, S = np.ones_like(power), power.copy()
    V[generators] = setpoints[:, None]
    for _ in range(iterations):
        I = currents(V)
        S[generators] = power[generators].real + 1j * (V[generators] * I[generators].conj()).imag
        V[1:] += relaxation * (np.conj(S[1:] / V[1:]) - I[1:]) / diagonal[1:, None]
        V[generators] *= setpoints[:, None] / np.abs(V[generators])
    return V, np.sum(V * currents(V).conj(), axis=0).real


def protein_families(rng, n, length):
    ancestors = rng.integers(0, 20, (4, length))[rng.integers(0, 4, n)]
    return np.where(rng.random((n, length)) < 0.4, rng.integers(0, 20, (n, length)), ancestors).astype(np.uint8)


@workload(lambda r, s: (protein_families(r, s(40, 4), s(72, 4, least=11)), 4))
def subsequence_kernel(strings, order, decay=0.7):
    """Lodhi's similarity of each two strings: the subsequences of one length that they share, less for every gap."""
    n, length = strings.shape
    K = np.zeros((n, n))
    for a in range(n):
        match = decay**2 * (strings[a][:, None, None] == strings[a:].T)
        ending = match.copy()
        for _ in range(order - 1):
            for i in range(1, length):
                ending[i] += decay * ending[i - 1]
            for j in range(1, length):
                ending[:, j] += decay * ending[:, j - 1]
            longer = np.zeros_like(ending)
            longer[1:, 1:] = match[1:, 1:] * ending[:-1, :-1]
            ending = longer
        K[a, a:] = K[a:, a] = ending.sum(axis=(0, 1))
    norms = np.sqrt(np.diag(K))
    return K / np.outer(norms, norms)


def unpack_posit(p):
    """The power of two, and a significand of twelve bits."""
    body = np.abs(p.astype(np.int32)) << 1 & 0xFFFF
    ones = body >= 0x8000
    run = 16 - np.frexp(np.where(ones, body ^ 0xFFFF, body))[1]
    rest = (body << run & 0x7FFF) << 1
    return 4 * np.where(ones, run - 1, -run) + (rest >> 14), rest >> 3 & 0x7FF | 0x800


@workload(lambda r, s: r.integers(-(2**15), 2**15, (2, s(1_500_000, least=37)), dtype=np.int16))
def multiply_posits(a, b):
    """The products of 16-bit posits with two bits of exponent, rounded to the nearest even and never to zero."""
    (scale_a, significand_a), (scale_b, significand_b) = unpack_posit(a), unpack_posit(b)
    product = significand_a * significand_b
    carry = product >> 23
    fraction = product << 1 - carry & 0x7FFFFF
    scale = np.clip(scale_a + scale_b + carry, -56, 56).astype(np.int64)
    k = scale >> 2
    width = np.where(k >= 0, k + 2, 1 - k)
    word = np.where(k >= 0, (1 << width) - 2, 1) << 25 | (scale & 3) << 23 | fraction
    dropped = width + 10
    size = word + (1 << dropped - 1) - 1 + (word >> dropped & 1) >> dropped
    result = np.where((a ^ b) < 0, -size, size).astype(np.int16)
    result[(a == 0) | (b == 0)] = 0
    result[(a == -0x8000) | (b == -0x8000)] = -0x8000
    return result
