"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import math

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def scattering_angles(n):
    """The midpoint rule in the square root of the cosine, which crowds its nodes towards grazing angles."""
    t = (np.arange(n) + 0.5) / n
    return t**2, 2 * t / n


def rotate_rows(Qt, R, k, a, b):
    """The plane rotation of rows `k` and `k + 1` that takes `(a, b)` to `(r, 0)`. Returns `r`."""
    r = math.hypot(a, b)
    if r > 0:
        G = np.array([[a, b], [-b, a]]) / r
        R[k : k + 2, k:] = G @ R[k : k + 2, k:]
        Qt[k : k + 2] = G @ Qt[k : k + 2]
    return r


@workload(lambda r, s: (*scattering_angles(s(420, 2, least=7)), np.array([0.3, 0.6, 0.8, 0.9, 0.95])))
def broyden_continuation(mu, weights, albedos, tolerance=1e-6):
    """Chandrasekhar's H function at each albedo, by Broyden's method with updates of the Jacobian's QR factors."""
    n = len(mu)
    kernel = 0.5 * mu[:, None] * weights / (mu[:, None] + mu)
    Qt, R, h = np.eye(n), np.eye(n), np.ones(n)
    solutions = np.empty((len(albedos), n))
    for m, albedo in enumerate(albedos):
        f = h - 1 / (1 - albedo * (kernel @ h))
        while np.abs(f).max() > tolerance:
            step = -(Qt @ f)
            for i in range(n - 1, -1, -1):
                step[i] = (step[i] - R[i, i + 1 :] @ step[i + 1 :]) / R[i, i]
            h += step
            f = h - 1 / (1 - albedo * (kernel @ h))
            w = Qt @ f / (step @ step)
            for k in range(n - 2, -1, -1):
                w[k] = rotate_rows(Qt, R, k, w[k], w[k + 1])
            R[0] += w[0] * step
            for k in range(n - 1):
                rotate_rows(Qt, R, k, R[k, k], R[k + 1, k])
                R[k + 1, k] = 0
        solutions[m] = h
    return solutions


def layered_reservoir(rng, ny, nx):
    """The pore pressure, the permeability of tilted beds, and the rate of injection about a well."""
    y, x = np.ix_(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx))
    beds = np.exp(np.sin(9 * y + 2 * x) - 2) * rng.uniform(0.7, 1.3, (ny, nx))
    return 1 + 0.3 * y + 0.1 * np.cos(5 * x), beds, 0.02 * np.exp(-20 * (x**2 + y**2))


def harmonic_mean(a, b):
    return 2 * a * b / (a + b)


@workload(lambda r, s: (*layered_reservoir(r, s(180, 3, least=7), s(260, 3, least=9)), s(120, 3)))
def poroelastic_injection(p, permeability, source, steps, dt=0.2, lame=1.0, shear=0.8, biot=0.7, opening=0.2):
    """Biot's equations in rock whose pores open under tension, with `p` in place. Returns the Coulomb stress."""
    ny, nx = p.shape
    vx, vy = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx))
    sxx, syy, sxy = np.full((ny, nx), -2.0), np.full((ny, nx), -3.0), np.zeros((ny + 1, nx + 1))
    qx, qy = np.zeros_like(vx), np.zeros_like(vy)
    for _ in range(steps):
        vx[:, 1:-1] = 0.98 * vx[:, 1:-1] + dt * (np.diff(sxx - biot * p, axis=1) + np.diff(sxy[:, 1:-1], axis=0))
        vy[1:-1] = 0.98 * vy[1:-1] + dt * (np.diff(syy - biot * p, axis=0) + np.diff(sxy[1:-1], axis=1))
        k = permeability * np.exp(opening * (0.5 * (sxx + syy) + p))
        qx[:, 1:-1] = -harmonic_mean(k[:, :-1], k[:, 1:]) * np.diff(p, axis=1)
        qy[1:-1] = -harmonic_mean(k[:-1], k[1:]) * np.diff(p, axis=0)
        exx, eyy = np.diff(vx, axis=1), np.diff(vy, axis=0)
        swelling = exx + eyy
        p += dt * (source - np.diff(qx, axis=1) - np.diff(qy, axis=0) - biot * swelling)
        sxx += dt * (lame * swelling + 2 * shear * exx)
        syy += dt * (lame * swelling + 2 * shear * eyy)
        sxy[1:-1, 1:-1] += dt * shear * (np.diff(vx[:, 1:-1], axis=0) + np.diff(vy[1:-1], axis=1))
    centred = 0.25 * (sxy[:-1, :-1] + sxy[:-1, 1:] + sxy[1:, :-1] + sxy[1:, 1:])
    return np.sqrt(0.25 * (sxx - syy) ** 2 + centred**2) + 0.25 * (sxx + syy)


def baroclinic_wave(rng, nz, ny, nx):
    """Temperature, humidity and the three winds by level, latitude and longitude; the pressures; the latitudes."""
    pressure, lat = np.linspace(1000e2, 250e2, nz), np.radians(np.linspace(15, 75, ny))
    p, phi, lon = np.ix_(pressure / 1000e2, lat, np.linspace(0, 2 * np.pi, nx, endpoint=False))
    phase, shape = 6 * lon + 2 * p, (nz, ny, nx)
    front = np.tanh(5 * (phi - 0.8 - 0.08 * np.sin(phase)))
    T = 283 * p**0.19 - 14 * front + rng.normal(0, 0.05, shape)
    q = 0.006 * p**3 * (1.2 - front) * rng.uniform(0.98, 1.02, shape)
    u = 40 * (1.1 - p) * (1 - front**2) + rng.normal(0, 0.3, shape)
    v = 12 * np.cos(phase) * (1 - front**2) + rng.normal(0, 0.3, shape)
    return T, q, u, v, -0.03 * v * np.sin(np.pi * p) + rng.normal(0, 0.01, shape), pressure, lat


@workload(lambda r, s: baroclinic_wave(r, s(24, 3), s(121, 3, least=7), s(360, 3, least=9)))
def frontogenesis(T, q, u, v, omega, pressure, lat, radius=6.371e6):
    """Miller's rate of sharpening of the equivalent potential temperature, and Renard and Clarke's front parameter."""
    dx, dy = radius * np.cos(lat)[:, None] * 2 * np.pi / T.shape[2], radius * (lat[1] - lat[0])
    curvature = np.tan(lat)[:, None] / radius

    def gradient(field):
        return (np.roll(field, -1, axis=2) - np.roll(field, 1, axis=2)) / (2 * dx), np.gradient(field, dy, axis=1)

    theta = T * (1000e2 / pressure[:, None, None]) ** 0.286 * np.exp(2.5e6 * q / (1004 * T))
    theta = 0.5 * theta + 0.25 * (np.roll(theta, 1, axis=2) + np.roll(theta, -1, axis=2))
    theta[:, 1:-1] = 0.5 * theta[:, 1:-1] + 0.25 * (theta[:, :-2] + theta[:, 2:])
    tx, ty = gradient(theta)
    strength = np.sqrt(tx**2 + ty**2 + 1e-14)
    (ux, uy), (vx, vy), (wx, wy) = gradient(u), gradient(v), gradient(omega)
    divergence, stretching, shearing = ux + vy - v * curvature, ux - vy - v * curvature, vx + uy + u * curvature
    horizontal = -0.5 * (divergence * (tx**2 + ty**2) + stretching * (tx**2 - ty**2)) - shearing * tx * ty
    tilting = -np.gradient(theta, pressure[1] - pressure[0], axis=0) * (wx * tx + wy * ty)
    sx, sy = gradient(strength)
    return 1.08e9 * (horizontal + tilting) / strength, -1e10 * (sx * tx + sy * ty) / strength  # Per 100 km and 3 h.


def argon_cluster(rng, n):
    """The `n` sites of a warm face-centred cubic crystal that lie nearest to its middle."""
    side = int(n ** (1 / 3)) + 2
    sites = np.indices((2 * side + 1,) * 3).reshape(3, -1).T - side
    sites = sites[sites.sum(axis=1) % 2 == 0]
    return 0.79 * sites[np.argsort((sites**2).sum(axis=1), kind="stable")[:n]] + rng.normal(0, 0.04, (n, 3))


@workload(lambda r, s: (argon_cluster(r, s(230, 3, least=7)),))
def triple_dipole_forces(x, strength=0.073):
    """Axilrod, Teller and Muto's three-body dispersion: each atom's share of the energy, and the force on it."""
    n = len(x)
    d = x[:, None] - x
    r2 = np.sum(d**2, axis=-1)
    inverse2 = 1 / (r2 + np.eye(n))
    np.fill_diagonal(inverse2, 0)
    inverse3 = inverse2 * np.sqrt(inverse2)
    energy, forces = np.empty(n), np.empty((n, 3))
    for i in range(n):
        ij, ik = r2[i, :, None], r2[i]
        a, b, c = ij + ik - r2, ij + r2 - ik, ik + r2 - ij  # The law of cosines at each corner.
        radial = np.outer(inverse3[i], inverse3[i]) * inverse3
        scale = 0.375 * np.outer(inverse2[i], inverse2[i]) * inverse2
        angular = scale * a * b * c
        slope = radial * (scale * ((a + b) * c - a * b) - (1.5 + 2.5 * angular) * inverse2[i, :, None])
        energy[i] = strength * np.sum(radial * (1 + angular)) / 6
        forces[i] = -2 * strength * slope.sum(axis=1) @ d[i]
    return energy, forces


def wireless_frames(rng, frames, symbols, size=256, prefix=32):
    """64-QAM with an echo, a carrier offset and noise; the pilot and data carriers; and the known first symbol."""
    used = np.r_[1:105, size - 104 : size]
    pilots, data = used[::13], np.delete(used, np.s_[::13])
    known = rng.choice([-1.0, 1.0], size)
    grid = np.zeros((frames, symbols, size), complex)
    points = 2 * rng.integers(0, 8, (2, frames, symbols, len(data))) - 7
    grid[..., data] = (points[0] + 1j * points[1]) / math.sqrt(42)
    grid[..., pilots], grid[:, 0, used] = known[pilots], known[used]
    sent = np.fft.ifft(grid, norm="ortho")[..., np.r_[-prefix:size]].reshape(frames, -1)
    heard = sent + 0.4 * np.exp(2j * np.pi * rng.random((frames, 1))) * np.roll(sent, 3, axis=1)
    heard *= np.exp(2j * np.pi * rng.uniform(0.05, 0.3, (frames, 1)) * np.arange(sent.shape[1]) / size)
    return heard + rng.normal(0, 0.02, heard.shape) + 1j * rng.normal(0, 0.02, heard.shape), pilots, data, known


@workload(lambda r, s: wireless_frames(r, s(64, 2, least=1), s(56, 2)))
def ofdm_receiver(samples, pilots, data, known, prefix=32, noise=8e-4):
    """The max-log likelihood ratio of every Gray-coded bit, and each frame's carrier offset."""
    size = len(known)
    blocks = samples.reshape(len(samples), -1, prefix + size)
    offset = np.angle(np.sum(blocks[..., :prefix].conj() * blocks[..., size:], axis=(1, 2))) / (2 * np.pi)
    steady = samples * np.exp(-2j * np.pi * offset[:, None] * np.arange(samples.shape[1]) / size)
    spectra = np.fft.fft(steady.reshape(blocks.shape)[..., prefix:], norm="ortho")
    channel, payload = spectra[:, :1] / known, spectra[:, 1:]
    drift = np.sum(payload[..., pilots] * (channel * known)[..., pilots].conj(), axis=-1, keepdims=True)
    points = payload[..., data] / channel[..., data] * (drift.conj() / np.abs(drift))
    levels, gray = np.arange(-7, 8, 2) / math.sqrt(42), np.arange(8) ^ np.arange(8) >> 1
    distances = (np.stack([points.real, points.imag], axis=-1)[..., None] - levels) ** 2
    ratios = np.empty((*points.shape, 2, 3))
    for bit in range(3):
        ones = gray >> bit & 1 == 1
        ratios[..., bit] = distances[..., ones].min(axis=-1) - distances[..., ~ones].min(axis=-1)
    ratios *= np.abs(channel[..., data, None, None]) ** 2 / noise
    return ratios.reshape(len(samples), -1), offset


def marked_portraits(rng, height, width, lines=14):
    """Two colour pictures, and the ends of the lines that mark the same features in each."""
    y, x, colour = np.ix_(np.arange(height), np.arange(width), np.arange(3))
    pictures = [128 + 90 * np.sin(x / k + colour) * np.cos(y / (k + 9) - colour) for k in (23, 37)]
    pictures = [np.clip(each + rng.normal(0, 5, each.shape), 0, 255).astype(np.uint8) for each in pictures]
    angle = rng.uniform(0, 2 * np.pi, lines)
    half = 0.09 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    ends = rng.uniform(0.15, 0.85, (lines, 1, 2)) + np.stack([-half, half], axis=1)
    return *pictures, ends * (width, height), (ends + rng.normal(0, 0.015, ends.shape)) * (width, height)


def sample_picture(picture, x, y):
    """Bilinear interpolation, with the edges continued outwards."""
    height, width, _ = picture.shape
    x, y = np.clip(x, 0, width - 1), np.clip(y, 0, height - 1)
    j, i = np.minimum(x.astype(int), width - 2), np.minimum(y.astype(int), height - 2)
    fx, fy = (x - j)[..., None], (y - i)[..., None]
    top = (1 - fx) * picture[i, j] + fx * picture[i, j + 1]
    bottom = (1 - fx) * picture[i + 1, j] + fx * picture[i + 1, j + 1]
    return (1 - fy) * top + fy * bottom


@workload(lambda r, s: marked_portraits(r, s(480, 2, least=11), s(400, 2, least=9)))
def field_morphing(first, second, first_lines, second_lines, t=0.4, softness=2.0):
    """Beier and Neely's frame between two pictures: each pixel keeps its place relative to the lines near it."""
    y, x = np.indices(first.shape[:2], dtype=float)
    total, sources = np.zeros_like(x), np.zeros((2, 2, *x.shape))
    for lines in zip(first_lines, second_lines):
        (px, py), (qx, qy) = (1 - t) * lines[0] + t * lines[1]
        length = math.hypot(qx - px, qy - py)
        along = ((x - px) * (qx - px) + (y - py) * (qy - py)) / length**2
        across = ((y - py) * (qx - px) - (x - px) * (qy - py)) / length
        beyond = (along - np.clip(along, 0, 1)) * length
        weight = length / (softness + np.sqrt(across**2 + beyond**2)) ** 2
        total += weight
        for source, (start, end) in zip(sources, lines):
            ex, ey = end - start
            norm = math.hypot(ex, ey)
            source[0] += weight * (start[0] + along * ex - across * (ey / norm))
            source[1] += weight * (start[1] + along * ey + across * (ex / norm))
    sources /= total
    return (1 - t) * sample_picture(first, *sources[0]) + t * sample_picture(second, *sources[1])


def scanned_surface(rng, rows, cols, width=64, depth=2):
    """The features and places of a range scan's points, sixteen neighbours of each, and each layer's weights."""

    def dense(inputs, outputs):
        return rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5

    i, j = np.indices((rows, cols)).reshape(2, -1)
    places = np.stack([i, j, 4 * np.sin(i / 7) * np.cos(j / 5)], axis=1) + rng.normal(0, 0.2, (len(i), 3))
    di, dj = rng.integers(-3, 4, (2, len(i), 16))
    neighbours = np.clip(i[:, None] + di, 0, rows - 1) * cols + np.clip(j[:, None] + dj, 0, cols - 1)
    layers = [
        (dense(width, 3 * width), dense(3, width), *(dense(width, width) for _ in range(4))) for _ in range(depth)
    ]
    return rng.standard_normal((len(i), width), np.float32), (places / 3).astype(np.float32), neighbours, layers


@workload(lambda r, s: scanned_surface(r, s(56, 2), s(72, 2)))
def point_transformer(x, places, neighbours, layers):
    """Zhao and others' vector attention: every channel of a point weighs the neighbours in its own way."""
    offsets = places[:, None] - places[neighbours]
    for project, lift, encode, compare, score, output in layers:
        query, key, value = np.split(x @ project, 3, axis=1)
        position = np.maximum(offsets @ lift, 0) @ encode
        logits = np.maximum((query[:, None] - key[neighbours] + position) @ compare, 0) @ score
        attention = np.exp(logits - logits.max(axis=1, keepdims=True))
        attention /= attention.sum(axis=1, keepdims=True)
        x = x + np.sum(attention * (value[neighbours] + position), axis=1) @ output
    return x


def resistor_network(rng, n, links=4, reach=300):
    """A grounded Laplacian's entries off the diagonal, by row; its diagonal; the currents; and random priorities."""
    i = np.repeat(np.arange(n), links)
    j = (i + rng.integers(1, min(reach, n), len(i))) % n
    rows, cols, values = np.r_[i, j], np.r_[j, i], np.tile(-rng.uniform(0.5, 2, len(i)), 2)
    order = np.lexsort((cols, rows))
    diagonal = 0.05 - np.bincount(rows, values, n)
    return rows[order], cols[order], values[order], diagonal, rng.uniform(0.5, 1.5, n), rng.permutation(n)


@workload(lambda r, s: resistor_network(r, s(60_000, least=31)))
def multicolour_relaxation(rows, cols, values, diagonal, b, priority, sweeps=12, omega=1.4):
    """Luby's independent sets colour the unknowns, and symmetric over-relaxation updates one colour at a time."""
    n = len(b)
    colour, groups = np.full(n, -1), []
    i, j = rows, cols
    while (colour < 0).any():
        chosen = colour < 0
        chosen[i[priority[j] > priority[i]]] = False
        colour[chosen] = len(groups)
        entries = chosen[rows]
        local = (np.cumsum(chosen) - 1)[rows[entries]]
        groups.append((np.flatnonzero(chosen), local, cols[entries], values[entries]))
        undecided = ~(chosen[i] | chosen[j])
        i, j = i[undecided], j[undecided]
    x = np.zeros(n)
    for _ in range(sweeps):
        for nodes, local, others, weights in groups + groups[::-1]:
            coupling = np.bincount(local, weights * x[others], len(nodes))
            x[nodes] += omega * ((b[nodes] - coupling) / diagonal[nodes] - x[nodes])
    return x, colour


def delivery_district(rng, n, capacity):
    """The distances between a depot and its customers; their demands; the dual price of serving each; the capacity."""
    places = np.vstack([[50, 50], rng.uniform(0, 100, (n, 2))])
    demand = rng.integers(capacity // 100 + 1, capacity // 12 + 3, n)
    prices = rng.uniform(0.5, 1.5, n) * demand * 400 / capacity
    return np.linalg.norm(places[:, None] - places, axis=-1), demand, prices, capacity


@workload(lambda r, s: delivery_district(r, s(250, 3, least=7), s(700, 3, least=13)))
def vehicle_route_pricing(distance, demand, prices, capacity):
    """Christofides, Mingozzi and Toth's q-routes, which never turn straight back.

    For each last customer: the least reduced cost of a route, its load, and the customer before.
    """
    n = len(demand)
    customers = np.arange(n)
    arrive = distance[1:, 1:].T - prices[:, None]
    np.fill_diagonal(arrive, np.inf)
    best, second = np.full((2, capacity + 1, n), np.inf)
    before = np.full((capacity + 1, n), -1)
    best[demand, customers] = distance[0, 1:] - prices
    for load in range(demand.min() + 1, capacity + 1):
        j = np.flatnonzero(demand < load)
        earlier, each = load - demand[j], np.arange(len(j))
        options = np.where(before[earlier] == j[:, None], second[earlier], best[earlier]) + arrive[j]
        i = options.argmin(axis=1)
        best[load, j], before[load, j] = options[each, i], i
        options[each, i] = np.inf
        second[load, j] = options.min(axis=1)
    loads = best.argmin(axis=0)
    return best[loads, customers] + distance[1:, 0], loads, before[loads, customers]


MODULUS, DEGREE = 12289, 512
ROOTS = np.array([pow(10302, int(f"{k:09b}"[::-1], 2), MODULUS) for k in range(DEGREE)], np.int32)


def sealed_letters(rng, count):
    """A transformed public key, messages of 32 bytes, and the random bytes for each one's three noise polynomials."""
    key = rng.integers(0, MODULUS, (2, DEGREE), np.uint16)
    return key, rng.integers(0, 256, (count, 32), np.uint8), rng.integers(0, 256, (count, 3, 2, DEGREE), np.uint8)


def number_transform(a):
    """The values of polynomials at the roots of `x**DEGREE + 1`, in bit-reversed order."""
    a, blocks = a.copy(), 1
    while blocks < DEGREE:
        pairs = a.reshape(len(a), blocks, 2, -1)
        low, high = pairs[:, :, 0], pairs[:, :, 1] * ROOTS[blocks : 2 * blocks, None] % MODULUS
        pairs[:, :, 0], pairs[:, :, 1] = (low + high) % MODULUS, (low - high) % MODULUS
        blocks *= 2
    return a


def inverse_number_transform(a):
    a, blocks = a.copy(), DEGREE // 2
    while blocks:
        pairs = a.reshape(len(a), blocks, 2, -1)
        low, high, roots = pairs[:, :, 0], pairs[:, :, 1], ROOTS[blocks : 2 * blocks][::-1, None]
        pairs[:, :, 0], pairs[:, :, 1] = (low + high) % MODULUS, (high - low) * roots % MODULUS
        blocks //= 2
    return a * pow(DEGREE, -1, MODULUS) % MODULUS


@workload(lambda r, s: sealed_letters(r, s(1000)))
def lattice_encryption(key, messages, coins):
    """Ring learning with errors, after NewHope: a transformed mask, and the message under it at four bits a term."""
    ones = np.bitwise_count(coins).astype(np.int32)
    noise = (ones[:, :, 0] - ones[:, :, 1]) % MODULUS
    secret = number_transform(noise[:, 0])
    mask = (key[0] * secret + number_transform(noise[:, 1])) % MODULUS
    bits = np.tile(np.unpackbits(messages, axis=1, bitorder="little"), 2).astype(np.int32)
    hidden = (inverse_number_transform(key[1] * secret % MODULUS) + noise[:, 2] + bits * (MODULUS // 2)) % MODULUS
    rounded = ((hidden << 4) + MODULUS // 2) // MODULUS & 15
    return mask.astype(np.uint16), (rounded[:, ::2] | rounded[:, 1::2] << 4).astype(np.uint8)
