"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def skewed_basis(rng, n):
    """The triangular factor of a lattice's basis, whose vectors come in no order of length."""
    return (np.eye(n) + np.triu(rng.normal(0, 1 / n**0.5, (n, n)), 1)) * rng.uniform(1, 4, n)


@workload(lambda r, s: (skewed_basis(r, s(84, 3, least=7)),))
def lattice_reduction(basis, delta=0.9):
    """Lenstra, Lenstra and Lovász's short basis: the triangular factor of `basis @ Z`, and the unimodular `Z`."""
    R, n = basis.copy(), len(basis)
    Z = np.eye(n, dtype=int)
    k = 1
    while k < n:
        for j in range(k - 1, -1, -1):
            q = round(R[j, k] / R[j, j])
            if q != 0:
                R[: j + 1, k] -= q * R[: j + 1, j]
                Z[:, k] -= q * Z[:, j]
        a, b = R[k - 1, k], R[k, k]
        if delta * R[k - 1, k - 1] ** 2 > a**2 + b**2:
            R[:, [k - 1, k]] = R[:, [k, k - 1]]
            Z[:, [k - 1, k]] = Z[:, [k, k - 1]]
            reflection = np.array([[a, b], [b, -a]]) / np.hypot(a, b)
            R[k - 1 : k + 1, k - 1 :] = reflection @ R[k - 1 : k + 1, k - 1 :]
            R[k, k - 1] = 0
            k = max(k - 1, 1)
        else:
            k += 1
    return R, Z


def soapy_film(rng, ny, nx):
    """The depth of a rippled film, and a patch of surfactant on it."""
    y, x = np.ix_(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx))
    depth = 1 + 0.1 * np.cos(7 * x) * np.cos(5 * y + 1) + rng.normal(0, 0.002, (ny, nx))
    return depth, 0.05 + 0.4 * (1 - np.tanh(12 * (np.hypot(x - 0.1, y) - 0.4)))


def face_fluxes(h, soap, pressure, tension, dx, peclet):
    """Of liquid and of surfactant, between neighbours along the first axis."""
    depth, cover = (h[1:] + h[:-1]) / 2, (soap[1:] + soap[:-1]) / 2
    push, pull = -np.diff(pressure, axis=0) / dx, np.diff(tension, axis=0) / dx
    liquid = depth**3 / 3 * push + depth**2 / 2 * pull
    surface_speed = depth**2 / 2 * push + depth * pull
    return liquid, cover * surface_speed - np.diff(soap, axis=0) / (dx * peclet)


@workload(lambda r, s: (*soapy_film(r, s(144, 3, least=7), s(176, 3, least=9)), s(100, 3)))
def marangoni_spreading(h, soap, steps, dx=0.2, dt=4e-3, capillarity=0.005, bond=0.5, peclet=20.0, beta=0.4):
    """Surfactant drags a thin film outwards in a closed tray, in place. Returns the least depth after each step."""
    thinnest = np.empty(steps)
    for step in range(steps):
        rim = np.pad(h, 1, mode="edge")
        curvature = (rim[2:, 1:-1] + rim[:-2, 1:-1] + rim[1:-1, 2:] + rim[1:-1, :-2] - 4 * h) / dx**2
        pressure = bond * h - capillarity * curvature
        tension = (1 + beta) / (1 + beta * soap) ** 3
        north = face_fluxes(h, soap, pressure, tension, dx, peclet)
        east = face_fluxes(h.T, soap.T, pressure.T, tension.T, dx, peclet)
        for field, fy, fx in zip((h, soap), north, east):
            field -= dt / dx * (np.diff(fy, axis=0, prepend=0, append=0) + np.diff(fx.T, axis=1, prepend=0, append=0))
        thinnest[step] = h.min()
    return thinnest


def ash_cloud(rng, nz, ny, nx):
    """A sharp plume on each level; and Courant numbers, free of divergence, on the west and south faces."""
    z, y, x = np.ix_(np.linspace(0, 1, nz), np.arange(ny) * 2 * np.pi / ny, np.arange(nx) * 2 * np.pi / nx)
    psi = 0.15 * min(ny, nx) / (2 * np.pi) * np.sin(x + 2 * z) * np.cos(y)
    q = 0.1 + (np.hypot(x - 2 - z, y - 3) < 1) + rng.uniform(0, 0.05, (nz, ny, nx))
    return q, 0.1 + 0.1 * z + psi - np.roll(psi, -1, 1), np.roll(psi, -1, 2) - psi


def donor_and_correction(q, courant, axis):
    """The upwind flux through each face, and what a flux of fourth order in space would add."""
    before = np.roll(q, 1, axis)
    low = courant * np.where(courant > 0, before, q)
    centred = 7 / 12 * (q + before) - 1 / 12 * (np.roll(q, -1, axis) + np.roll(q, 2, axis))
    return low, courant * (centred - 0.5 * courant * (q - before)) - low


def convergence(fx, fy):
    return fx - np.roll(fx, -1, 2) + fy - np.roll(fy, -1, 1)


@workload(lambda r, s: (*ash_cloud(r, s(12, 3), s(72, 3, least=7), s(120, 3, least=9)), 10))
def flux_corrected_transport(q, cx, cy, steps, tiny=1e-15):
    """Zalesak's limiter keeps a tracer between its neighbours' values, on periodic levels."""
    for _ in range(steps):
        (fx, ax), (fy, ay) = donor_and_correction(q, cx, 2), donor_and_correction(q, cy, 1)
        smeared = q + convergence(fx, fy)
        upper, lower = np.maximum(q, smeared), np.minimum(q, smeared)
        shifts = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
        ceiling = np.max([np.roll(upper, shift, (1, 2)) for shift in shifts], axis=0)
        floor = np.min([np.roll(lower, shift, (1, 2)) for shift in shifts], axis=0)
        inward = ax, -np.roll(ax, -1, 2), ay, -np.roll(ay, -1, 1)
        gain, loss = sum(np.maximum(a, 0) for a in inward), sum(np.maximum(-a, 0) for a in inward)
        fill = np.minimum(1, (ceiling - smeared) / (gain + tiny))
        drain = np.minimum(1, (smeared - floor) / (loss + tiny))
        for a, axis in ((ax, 2), (ay, 1)):
            a *= np.where(a > 0, np.minimum(fill, np.roll(drain, 1, axis)), np.minimum(drain, np.roll(fill, 1, axis)))
        q = smeared + convergence(ax, ay)
    return q


def bunch_and_ring(rng, n, cells=8):
    """The rows `x, px, y, py, z, delta`; and each magnet's bend, quadrupole, sextupole and following drift."""
    bunch = rng.standard_normal((6, n)) * np.array([2e-3, 3e-4, 1e-3, 4e-4, 1e-2, 1e-3])[:, None]
    magnets = np.tile([[np.pi / cells, 0.42, 1.5, 2.5], [np.pi / cells, -0.46, -2.0, 2.5]], (cells, 1))
    return bunch, magnets * rng.normal(1, 0.003, magnets.shape)


@workload(lambda r, s: (*bunch_and_ring(r, s(24_000, 2, least=51)), s(24, 2)))
def storage_ring(bunch, magnets, turns, aperture=2e-2, voltage=2e-3, wavenumber=10.0, wake=1e-4, bins=64):
    """Track a bunch through thin magnets, a cavity and its own wake. Returns the survivors, and each turn's sizes."""
    x, px, y, py, z, delta = bunch.copy()
    grid = np.linspace(-0.1, 0.1, bins)
    response = wake / len(x) * np.exp(-np.arange(bins) / 12) * np.cos(np.arange(bins) / 3)
    sizes = []
    for _ in range(turns):
        for bend, quadrupole, sextupole, length in magnets:
            px += bend * delta - quadrupole * x - sextupole / 2 * (x**2 - y**2)
            py += quadrupole * y + sextupole * x * y
            z -= bend * x
            pz = np.sqrt((1 + delta) ** 2 - px**2 - py**2)
            x += length * px / pz
            y += length * py / pz
            z += length * (1 - (1 + delta) / pz)
        inside = (x**2 + y**2 < aperture**2) & (np.abs(z) < grid[-1])
        x, px, y, py, z, delta = (u[inside] for u in (x, px, y, py, z, delta))
        profile, _ = np.histogram(z, bins, (-0.1, 0.1))
        induced = np.convolve(profile[::-1], response)[:bins][::-1]
        delta += voltage * np.sin(wavenumber * z) - np.interp(z, grid, induced)
        sizes.append([x.std(), y.std(), z.std()])
    return np.array([x, px, y, py, z, delta]), np.array(sizes)


def sung_notes(rng, n, rate=16000):
    """Two channels of harmonics with vibrato, and a little noise."""
    t = np.arange(n) / rate
    phase = 2 * np.pi * np.cumsum(180 + 50 * np.sin(1.3 * t) + 4 * np.sin(35 * t)) / rate
    voice = sum(np.sin(k * phase + k) / k for k in range(1, 6)) * (1.1 + np.sin(9 * t))
    return voice[:, None] * [1.0, 0.7] + rng.normal(0, 0.05, (n, 2))


@workload(lambda r, s: (sung_notes(r, s(480_000, least=3001)),))
def stretch_time(audio, factor=1.3, size=512, tolerance=128):
    """Verhelst and Roelands's overlap-add of the most similar waveforms. Also returns where each frame was taken."""
    hop, window = size // 2, np.hanning(size + 2)[1:-1]
    count = int((len(audio) - size - hop - 2 * tolerance) * factor / hop)
    mono = audio.mean(axis=1)
    out, weight = np.zeros((count * hop + hop, audio.shape[1])), np.zeros(count * hop + hop)
    starts, start = np.empty(count, int), 0
    for frame in range(count):
        if frame > 0:
            sequel = mono[start + hop : start + hop + size] * window
            first = int(frame * hop / factor)
            region = mono[first : first + size + 2 * tolerance]
            energy = np.concatenate([[0], np.cumsum(region**2)])
            similarity = np.correlate(region, sequel) / np.sqrt(energy[size:] - energy[:-size] + 1e-9)
            start = first + np.argmax(similarity)
        starts[frame] = start
        out[frame * hop : frame * hop + size] += window[:, None] * audio[start : start + size]
        weight[frame * hop : frame * hop + size] += window
    return out / weight[:, None], starts


def spotted_image(rng, height, width):
    """Bright and dark spots of several sizes, with noise."""
    y, x = np.indices((height, width))
    spots = sum(np.sin(x / r + np.sin(y / (5 * r))) * np.sin(y / r + np.cos(x / (4 * r))) for r in (1.9, 4.3, 9.1))
    return np.clip(128 + 40 * spots + rng.normal(0, 4, y.shape), 0, 255).astype(np.uint8)


def blur_taps(sigma):
    radius = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def blurred(image, sigma):
    taps = blur_taps(sigma)
    padded = np.pad(image, len(taps) // 2, mode="edge")
    columns = sliding_window_view(padded, len(taps), axis=0) @ taps
    return sliding_window_view(columns, len(taps), axis=1) @ taps


@workload(lambda r, s: (spotted_image(r, s(540, 2, least=33), s(720, 2, least=41)),))
def scale_space_keypoints(image, octaves=3, scales=3, sigma=1.6, contrast=0.01, edge=10.0):
    """Lowe's extrema of differences of Gaussians, refined by parabolas: rows of `y, x, size, response`."""
    base, found = blurred(image / 255, sigma), []
    increments = sigma * np.sqrt(np.diff(4 ** (np.arange(scales + 3) / scales)))
    for octave in range(octaves):
        stack = [base]
        for increment in increments:
            stack.append(blurred(stack[-1], increment))
        D = np.diff(stack, axis=0)
        top = bottom = D
        for _ in range(3):
            top = np.moveaxis(np.maximum(np.maximum(top[:-2], top[2:]), top[1:-1]), 0, -1)
            bottom = np.moveaxis(np.minimum(np.minimum(bottom[:-2], bottom[2:]), bottom[1:-1]), 0, -1)
        inner = D[1:-1, 1:-1, 1:-1]
        k, i, j = np.argwhere(((inner == top) | (inner == bottom)) & (np.abs(inner) > contrast)).T + 1
        ahead = np.array([D[k + 1, i, j], D[k, i + 1, j], D[k, i, j + 1]])
        behind = np.array([D[k - 1, i, j], D[k, i - 1, j], D[k, i, j - 1]])
        slope, bend = (ahead - behind) / 2, ahead + behind - 2 * D[k, i, j]
        twist = (D[k, i + 1, j + 1] - D[k, i + 1, j - 1] - D[k, i - 1, j + 1] + D[k, i - 1, j - 1]) / 4
        rounded = edge * (bend[1] + bend[2]) ** 2 < (edge + 1) ** 2 * (bend[1] * bend[2] - twist**2)
        offset = -slope / bend
        place = np.array([i + offset[1], j + offset[2], sigma * 2 ** ((k + offset[0]) / scales)]) * 2**octave
        found.append(np.vstack([place, D[k, i, j] + 0.5 * np.sum(slope * offset, axis=0)]).T[rounded])
        base = stack[scales][::2, ::2]
    return np.concatenate(found)


def feature_maps(rng, batch, side, width=128, clusters=32, out=128):
    """Local descriptors, and the weights of the assignment, the centres, the projection and the gate."""
    x = np.maximum(rng.standard_normal((batch, side, side, width), np.float32), 0)
    shapes = (width, clusters + 2), (clusters + 2,), (clusters, width), (clusters * width, out), (out, out)
    scales = 4, 0.5, 0.05, 1, 0.1
    return x, *(scale * rng.standard_normal(shape, np.float32) for scale, shape in zip(scales, shapes))


def normalised(x):
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


@workload(lambda r, s: feature_maps(r, s(96, 3, least=1), s(30, 3)))
def pool_descriptors(x, assign, bias, centres, project, gate):
    """Arandjelović's NetVLAD, with ghost clusters that soak up clutter, then a projection and a context gate."""
    batch, clusters = len(x), len(centres)
    x = normalised(x.reshape(batch, -1, x.shape[-1]))
    logits = x @ assign + bias
    shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares = (shares / shares.sum(axis=-1, keepdims=True))[..., :clusters]
    residuals = np.einsum("bnk,bnd->bkd", shares, x, optimize=True) - shares.sum(axis=1)[..., None] * centres
    hidden = normalised(normalised(residuals).reshape(batch, -1)) @ project
    return normalised(hidden / (1 + np.exp(-hidden @ gate)))


def social_graph(rng, n):
    """The upper triangle of an adjacency matrix in sorted compressed rows. Most friends have nearby numbers."""
    a = np.repeat(np.arange(n), rng.integers(2, 18, n))
    b = np.where(rng.random(len(a)) < 0.9, (a + rng.geometric(0.1, len(a))) % n, rng.integers(0, n, len(a)))
    rows, columns = np.divmod(np.unique((np.minimum(a, b) * n + np.maximum(a, b))[a != b]), n)
    return np.searchsorted(rows, np.arange(n + 1)), columns


@workload(lambda r, s: social_graph(r, s(14_000, least=41)))
def truss_decomposition(indptr, indices):
    """For each edge, its triangles, and the largest `k` for which Cohen's k-truss holds it."""
    n, m = len(indptr) - 1, len(indices)
    lengths = np.diff(indptr)
    rows = np.repeat(np.arange(n), lengths)
    keys, fan = rows * n + indices, lengths[indices]
    first = np.repeat(np.arange(m), fan)
    second = np.arange(len(first)) + np.repeat(indptr[indices] - (np.cumsum(fan) - fan), fan)
    wanted = rows[first] * n + indices[second]
    third = np.minimum(np.searchsorted(keys, wanted), m - 1)
    triangles = np.column_stack([first, second, third])[keys[third] == wanted]
    counts = np.bincount(triangles.ravel(), minlength=m)
    support, truss, k = counts.copy(), np.zeros(m, int), 2
    while not truss.all():
        weak = (truss == 0) & (support <= k - 2)
        if weak.any():
            truss[weak] = k
            broken = weak[triangles].any(axis=1)
            support -= np.bincount(triangles[broken].ravel(), minlength=m)
            triangles = triangles[~broken]
        else:
            k += 1
    return counts, truss


def power_stations(rng, units, hours):
    """Demand; each unit's limits, its three coefficients of cost, its cost to start and least hours up and down."""
    most = rng.uniform(50, 400, units)
    t = np.arange(hours) * 2 * np.pi / 24
    demand = most.sum() * (0.55 - 0.2 * np.cos(t) + 0.05 * np.sin(2 * t) + rng.normal(0, 0.01, hours))
    costs = rng.uniform(1, 3, units) * most, rng.uniform(12, 35, units), rng.uniform(1, 4, units) / most
    return demand, 0.3 * most, most, *costs, rng.uniform(2, 10, units) * most, *rng.integers(1, 9, (2, units))


@workload(lambda r, s: (*power_stations(r, s(400, 2, least=7), s(168, 2, least=13)), 8))
def unit_commitment(demand, least, most, idle, linear, quadratic, start, up, down, rounds, memory=8, cooling=4.0):
    """Each unit plans its cheapest hours at prices that move to meet demand. Returns output, prices and dual bounds."""
    units, hours, each = len(most), len(demand), np.arange(len(most))
    age, prices, bounds = np.arange(1, memory + 1), 40 * demand / most.sum() + 5, []
    # A state is whether the unit runs, and for how many hours that has been so.
    starting = np.where(age >= down[:, None], start[:, None] * (2 - np.exp(-age / cooling)), np.inf)
    switching = np.stack([starting, np.where(age >= up[:, None], 0, np.inf)], axis=1)
    for iteration in range(rounds):
        power = np.clip((prices[:, None] - linear) / (2 * quadratic), least, most)
        running = idle + power * (linear + quadratic * power - prices[:, None])
        value, switches = np.zeros((units, 2, memory)), np.empty((hours, units, 2, memory), bool)
        for t in reversed(range(hours)):
            value[:, 1] += running[t, :, None]
            stay, change = value[:, :, np.minimum(age, memory - 1)], switching + value[:, ::-1, :1]
            switches[t] = change < stay
            value = np.minimum(stay, change)
        on, held = np.zeros(units, int), np.full(units, memory - 1)
        for t in range(hours):
            switch = switches[t, each, on, held]
            on, held = on ^ switch, np.where(switch, 0, np.minimum(held + 1, memory - 1))
            power[t] *= on
        bounds.append(value[:, 0, -1].sum() + prices @ demand)
        prices = prices + 15 / (1 + iteration) * (demand - power.sum(axis=1)) / most.sum()
    return power, prices, np.array(bounds)


def excited_determinants(rng, n, orbitals=40, electrons=12):
    """Distinct sets of occupied spin orbitals, as words. Each is up to four jumps of an electron from the lowest."""
    words = np.full(4 * n, 2**electrons - 1, np.uint64)
    for _ in range(4):
        hole = np.uint64(1) << rng.integers(0, electrons, 4 * n, np.uint64)
        particle = np.uint64(1) << np.minimum(electrons - 1 + rng.geometric(0.2, 4 * n), orbitals - 1).astype(np.uint64)
        words ^= np.where((words & hole != 0) & (words & particle == 0), hole | particle, 0)
    return rng.permutation(np.unique(words))[:n]


def lowest_bit(words):
    return words & (~words + 1)


@workload(lambda r, s: (excited_determinants(r, s(6500, 2, least=101)),))
def slater_excitations(determinants, block=256):
    """The pairs that differ in at most two electrons, the orbitals that those leave and enter, and the signs."""
    pairs = []
    for lo in range(0, len(determinants), block):
        degree = np.bitwise_count(determinants[lo : lo + block, None] ^ determinants[: lo + block]) // 2
        i, j = np.nonzero(np.tril(degree <= 2, lo - 1))
        pairs.append(np.column_stack([lo + i, j]))
    pairs = np.concatenate(pairs)
    bra, ket = determinants[pairs.T]
    orbitals, swaps = np.empty((len(pairs), 2, 2), np.int8), np.zeros(len(pairs), np.uint8)
    for jump in range(2):
        hole, particle = lowest_bit(ket & ~bra), lowest_bit(bra & ~ket)
        for side, bit in enumerate((hole, particle)):
            orbitals[:, jump, side] = np.where(bit != 0, np.bitwise_count(bit - 1).astype(np.int8), -1)
        swaps += np.bitwise_count((ket ^ hole) & ((hole - 1) ^ (particle - 1)))
        ket = ket ^ hole ^ particle
    return pairs, orbitals, 1 - 2 * (swaps & 1).astype(np.int8)
