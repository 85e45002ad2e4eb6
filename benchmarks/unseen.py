"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def wilkinson_shift(a, b, coupling):
    half = (a - b) / 2
    return b - coupling**2 / (half + np.copysign(np.hypot(half, coupling), half))


@workload(lambda r, s: (0.05 * np.arange(n := s(130, 2, least=5)) + r.uniform(-0.5, 0.5, n), -np.ones(n - 1)))
def chain_eigenstates(onsite, hopping, tolerance=1e-15):
    """The levels of a tight-binding chain and the density of each state, by implicit QR steps on its tridiagonal."""
    d, e, Z = onsite.copy(), hopping.copy(), np.eye(len(onsite))
    hi = len(d) - 1
    while hi > 0:
        lo = hi
        while lo > 0 and abs(e[lo - 1]) > tolerance:
            lo -= 1
        if lo == hi:
            hi -= 1
            continue
        x, bulge = d[lo] - wilkinson_shift(d[hi - 1], d[hi], e[hi - 1]), e[lo]
        for k in range(lo, hi):
            r = np.hypot(x, bulge)
            c, s = x / r, bulge / r
            if k > lo:
                e[k - 1] = r
            w = s * (d[k + 1] - d[k]) + 2 * c * e[k]
            d[k] += s * w
            d[k + 1] -= s * w
            e[k] = c * w - e[k]
            if k < hi - 1:
                x, bulge = e[k], s * e[k + 1]
                e[k + 1] *= c
            Z[:, k], Z[:, k + 1] = c * Z[:, k] + s * Z[:, k + 1], c * Z[:, k + 1] - s * Z[:, k]
    order = np.argsort(d)
    return d[order], Z[:, order] ** 2


def seeded_melt(rng, ny, nx):
    y, x = np.ogrid[:ny, :nx]
    radius = np.hypot(y - ny / 2, x - nx / 2)
    return 0.495 * (1 - np.tanh(radius - ny / 10)) + 0.01 * rng.random((ny, nx)), np.zeros((ny, nx))


def centred(f, axis, dx):
    return (np.roll(f, -1, axis) - np.roll(f, 1, axis)) / (2 * dx)


def five_point(f, dx):
    return (np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f) / dx**2


@workload(lambda r, s: (*seeded_melt(r, s(240, 3, least=7), s(300, 3, least=9)), 0.03, 1e-4, s(24, 3)))
def dendrite_growth(phi, T, dx, dt, steps, folds=6, anisotropy=0.04, width=0.01, tau=3e-4, latent_heat=1.6):
    """Kobayashi's phase field for a crystal that grows into a supercooled melt, on a periodic grid."""
    for _ in range(steps):
        phi_x, phi_y = centred(phi, 1, dx), centred(phi, 0, dx)
        theta = np.arctan2(phi_y, phi_x)
        eps = width * (1 + anisotropy * np.cos(folds * theta))
        deps = -width * anisotropy * folds * np.sin(folds * theta)
        surface = centred(eps * deps * phi_x, 0, dx) - centred(eps * deps * phi_y, 1, dx) + eps**2 * five_point(phi, dx)
        drive = 0.9 / np.pi * np.arctan(10 * (1 - T))
        change = dt / tau * (surface + phi * (1 - phi) * (phi - 0.5 + drive))
        phi = phi + change
        T = T + dt * five_point(T, dx) + latent_heat * change
    return phi, T


def reanalysis(rng, levels, rows, columns):
    pressure, latitude = np.geomspace(1e5, 1e4, levels), np.linspace(-80, 80, rows)
    shape, p, lat = (levels, rows, columns), pressure[:, None, None] / 1e5, np.radians(latitude)[:, None]
    T = 270 * p**0.15 + 30 * np.cos(lat) + rng.normal(0, 0.5, shape)
    return T, 40 * (1 - p) * np.sin(2 * lat) ** 2 + rng.normal(0, 2, shape), rng.normal(0, 2, shape), pressure, latitude


@workload(lambda r, s: reanalysis(r, s(37, 3), s(161, 3, least=5), s(360, 3, least=7)))
def ertel_vorticity(T, u, v, pressure, latitude, radius=6.371e6, omega=7.292e-5, g=9.81):
    """Potential vorticity in PVU on pressure levels, on a regular grid that goes all round the globe."""
    lat = np.deg2rad(latitude)
    coslat = np.cos(lat)[:, None]
    dx, dy = radius * coslat * 2 * np.pi / T.shape[2], radius * (lat[1] - lat[0])
    theta = T * (1e5 / pressure[:, None, None]) ** 0.286
    dtheta_dp, du_dp, dv_dp = (np.gradient(field, pressure, axis=0) for field in (theta, u, v))
    dtheta_dx, dtheta_dy = centred(theta, 2, dx), np.gradient(theta, dy, axis=1)
    relative = centred(v, 2, dx) - np.gradient(u * coslat, dy, axis=1) / coslat
    absolute = relative + 2 * omega * np.sin(lat)[:, None]
    return -1e6 * g * (absolute * dtheta_dp - dv_dp * dtheta_dx + du_dp * dtheta_dy)


def concourse(rng, people):
    side = int(np.ceil(np.sqrt(people)))
    pos = 0.65 * np.column_stack(np.divmod(np.arange(people), side)) + rng.uniform(-0.08, 0.08, (people, 2))
    exits = np.array([[-5.0, 0.3 * side], [0.65 * side + 5, 0.3 * side]])
    return pos, rng.normal(0, 0.3, (people, 2)), exits[rng.integers(0, 2, people)], rng.uniform(0.25, 0.3, people)


@workload(lambda r, s: (*concourse(r, s(400, 3, least=9)), 0.004, s(10, 3)))
def social_forces(pos, vel, goal, radius, dt, steps, speed=1.3, tau=0.5, mass=80.0, A=2e3, B=0.08, k=1.2e5, kappa=2e4):
    """Helbing's pedestrians head for their goals, keep their distance, and push and rub where they touch."""
    pos, vel = pos.copy(), vel.copy()
    for _ in range(steps):
        heading = goal - pos
        heading /= np.linalg.norm(heading, axis=1, keepdims=True)
        offset = pos[:, None, :] - pos[None, :, :]
        distance = np.linalg.norm(offset, axis=2)
        np.fill_diagonal(distance, np.inf)
        normal = offset / distance[:, :, None]
        tangent = np.stack([-normal[:, :, 1], normal[:, :, 0]], axis=2)
        overlap = radius[:, None] + radius[None, :] - distance
        contact = np.maximum(overlap, 0)
        slip = np.sum((vel[None, :, :] - vel[:, None, :]) * tangent, axis=2)
        push, rub = A * np.exp(overlap / B) + k * contact, kappa * contact * slip
        force = np.sum(push[:, :, None] * normal + rub[:, :, None] * tangent, axis=1)
        vel += dt * ((speed * heading - vel) / tau + force / mass)
        pos += dt * vel
    return pos, vel


def radar_returns(rng, pulses, gates, taps=31):
    chirp = np.exp(0.8j * np.pi * (np.arange(taps) - taps // 2) ** 2 / taps)
    echoes = rng.standard_normal((pulses, gates)) + 1j * rng.standard_normal((pulses, gates))
    for gate in rng.integers(0, gates - taps, 12):
        echoes[:, gate : gate + taps] += np.outer(np.exp(1j * rng.uniform(1, 3) * np.arange(pulses)), chirp)
    return echoes + 30 * rng.standard_normal(gates), chirp


@workload(lambda r, s: radar_returns(r, s(256, 2, least=5), s(8000, 2, least=101)))
def radar_detection(echoes, chirp, guard=3, training=16, factor=3.0):
    """Cancel still clutter, compress the pulses, and find the peaks that stand above the mean of the gates nearby."""
    moving = echoes[2:] - 2 * echoes[1:-1] + echoes[:-2]
    replica = chirp * np.hamming(len(chirp))
    compressed = np.array([np.correlate(pulse, replica, mode="valid") for pulse in moving])
    power = np.mean(np.abs(compressed) ** 2, axis=0)
    window = np.ones(2 * (guard + training) + 1)
    window[training:-training] = 0
    noise = np.convolve(power, window, mode="same") / np.convolve(np.ones_like(power), window, mode="same")
    peak = (power[1:-1] > power[:-2]) & (power[1:-1] > power[2:])
    gates = 1 + np.flatnonzero(peak & (power[1:-1] > factor * noise[1:-1]))
    return gates, 10 * np.log10(power / noise)


def radiograph(rng, height, width):
    shading = 90 + 60 * np.sin(np.arange(height)[:, None] / 170) * np.cos(np.arange(width) / 230)
    return np.clip(shading + rng.normal(0, 9, shading.shape), 0, 255).astype(np.uint8)


def nearest_tiles(size, tiles):
    """For each pixel along an axis: the tiles whose centres lie on either side, and the weight of the second."""
    place = np.clip((np.arange(size) + 0.5) * tiles / size - 0.5, 0, tiles - 1)
    first = place.astype(int)
    return first, np.minimum(first + 1, tiles - 1), (place - first).astype(np.float32)


@workload(lambda r, s: (radiograph(r, 8 * s(200, 2), 8 * s(250, 2)),))
def adaptive_equalisation(image, tiles=8, clip_limit=3.0):
    """Contrast-limited equalisation of each tile's histogram, blended between the tiles. The result is in [0, 1]."""
    height, width = image.shape[0] // tiles, image.shape[1] // tiles
    limit = max(int(clip_limit * height * width / 256), 1)
    maps = np.empty((tiles, tiles, 256), dtype=np.float32)
    for i in range(tiles):
        for j in range(tiles):
            tile = image[i * height : (i + 1) * height, j * width : (j + 1) * width]
            counts = np.bincount(tile.ravel(), minlength=256)
            excess = np.sum(counts[counts > limit] - limit)
            maps[i, j] = np.cumsum(np.minimum(counts, limit) + excess / 256) / tile.size
    top, bottom, wy = (a[:, None] for a in nearest_tiles(image.shape[0], tiles))
    left, right, wx = nearest_tiles(image.shape[1], tiles)
    upper = (1 - wx) * maps[top, left, image] + wx * maps[top, right, image]
    lower = (1 - wx) * maps[bottom, left, image] + wx * maps[bottom, right, image]
    return (1 - wy) * upper + wy * lower


def translation_batch(rng, batch, targets, sources, width=128, hidden=96):
    queries, memory = (rng.standard_normal((batch, n, width), dtype=np.float32) for n in (targets, sources))
    shapes = (width, hidden), (width, hidden), (hidden,), (hidden,)
    weights = [rng.standard_normal(shape, dtype=np.float32) / shape[0] ** 0.5 for shape in shapes]
    return queries, memory, rng.integers(sources // 2 + 1, sources + 1, batch), *weights


@workload(lambda r, s: translation_batch(r, s(64, 3), s(48, 3), s(56, 3, least=5)))
def additive_attention(queries, memory, lengths, W_query, W_key, bias, v):
    """Bahdanau's attention, in which a small network scores each pair of positions. Padding gets no weight."""
    features = np.tanh((queries @ W_query)[:, :, None, :] + (memory @ W_key + bias)[:, None, :, :])
    scores = features @ v
    valid = np.arange(memory.shape[1]) < lengths[:, None]
    scores = np.where(valid[:, None, :], scores, -1e9)
    alignment = np.exp(scores - scores.max(axis=-1, keepdims=True))
    alignment /= alignment.sum(axis=-1, keepdims=True)
    return alignment @ memory, alignment


def local_couplings(rng, n):
    own = np.repeat(np.arange(n), rng.integers(4, 17, n))
    row, col = np.divmod(np.unique(own * n + (own + rng.integers(-40, 41, own.size)) % n), n)
    return np.searchsorted(row, np.arange(n + 1)), col, rng.uniform(0.1, 1, len(col))


@workload(lambda r, s: (*local_couplings(r, n := s(4000, least=19)), *local_couplings(r, n), n))
def gustavson_product(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns):
    """The product of two matrices in compressed rows, a row at a time in a dense accumulator. Its rows are sorted."""
    rows = len(a_indptr) - 1
    bound = np.diff(b_indptr)[a_indices].sum()
    indptr, indices, data = np.zeros(rows + 1, dtype=int), np.empty(bound, dtype=int), np.empty(bound)
    accumulator, last_row = np.zeros(columns), np.full(columns, -1)
    count = 0
    for i in range(rows):
        for p in range(a_indptr[i], a_indptr[i + 1]):
            start, stop = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]
            cols = b_indices[start:stop]
            accumulator[cols] += a_data[p] * b_data[start:stop]
            new = cols[last_row[cols] != i]
            last_row[new] = i
            indices[count : count + len(new)] = new
            count += len(new)
        pattern = np.sort(indices[indptr[i] : count])
        indices[indptr[i] : count], data[indptr[i] : count] = pattern, accumulator[pattern]
        accumulator[pattern] = 0
        indptr[i + 1] = count
    return indptr, indices[:count], data[:count]


def aligned_species(rng, species, sites):
    roots, children = list(range(species)), []
    for node in range(species, 2 * species - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    bases = np.where(
        rng.random((species, sites)) < 0.2, rng.integers(0, 5, (species, sites)), rng.integers(0, 4, sites)
    )
    lengths = rng.uniform(0.01, 0.2, (species - 1, 2))
    return bases.astype(np.uint8), np.array(children), lengths, np.array([0.14, 0.48, 1.0, 2.38])


def kimura_transitions(t, kappa):
    """The chance of each substitution among A, C, G and T, for each of the distances `t`."""
    slow, fast = np.exp(-4 * t / (kappa + 2)), np.exp(-2 * t * (kappa + 1) / (kappa + 2))
    chances = np.stack([1 + slow + 2 * fast, 1 - slow, 1 + slow - 2 * fast, 1 - slow], axis=-1) / 4
    return chances[..., (np.arange(4)[:, None] - np.arange(4)) % 4]


@workload(lambda r, s: aligned_species(r, s(60, 2), s(4000, 2)))
def tree_likelihood(bases, children, lengths, rates, kappa=2.0):
    """The log likelihood of each site on a phylogeny, by Felsenstein's pruning over equally likely rates.

    Nodes are numbered with the leaves first and the root last. Base 4 is a gap.
    """
    species, sites = bases.shape
    leaf = np.vstack([np.eye(4), np.ones(4)])
    partial = np.empty((2 * species - 1, len(rates), sites, 4))
    partial[:species] = leaf[bases][:, None]
    log_scale = np.zeros(sites)
    for node, (left, right) in enumerate(children):
        P = kimura_transitions(np.outer(lengths[node], rates), kappa)
        joint = (partial[left] @ P[0]) * (partial[right] @ P[1])
        scale = joint.max(axis=(0, 2))
        partial[species + node] = joint / scale[:, None]
        log_scale += np.log(scale)
    return np.log(partial[-1].mean(axis=(0, 2))) + log_scale


# The place of each data bit in a Hamming code word, and the data bits that each check bit covers.
PLACES = [place for place in range(3, 72) if place & (place - 1)]
COVERS = np.array([sum(1 << i for i, place in enumerate(PLACES) if place >> j & 1) for j in range(7)], dtype=np.uint64)


def parity(x):
    for shift in (32, 16, 8, 4, 2, 1):
        x = x ^ (x >> shift)
    return (x & 1).astype(np.uint8)


def check_bits(words):
    checks = np.zeros(len(words), dtype=np.uint8)
    for j, cover in enumerate(COVERS):
        checks |= parity(words & cover) << j
    return checks


def upset_memory(rng, n):
    words = rng.integers(0, 2**64, n, dtype=np.uint64)
    checks = check_bits(words)
    checks |= parity(words ^ checks) << 7
    for _ in range(2):
        words ^= (rng.random(n) < 0.1).astype(np.uint64) << rng.integers(0, 64, n, dtype=np.uint64)
    return words, checks


@workload(lambda r, s: upset_memory(r, s(1_500_000)))
def scrub_memory(words, checks):
    """Correct single errors in words under the extended Hamming (72, 64) code, and flag the double ones."""
    flips = np.zeros(128, dtype=np.uint64)
    flips[PLACES] = np.uint64(1) << np.arange(64, dtype=np.uint64)
    syndrome = check_bits(words) ^ (checks & 0x7F)
    odd = parity(words ^ checks) == 1
    return np.where(odd, words ^ flips[syndrome], words), ~odd & (syndrome != 0), np.count_nonzero(odd)
