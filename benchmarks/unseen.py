"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import math

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def schur_factors(rng, n):
    """A triangular matrix whose eigenvalues fill a disc evenly, and a unitary one."""
    k = rng.permutation(n)
    spectrum = np.sqrt((k + 0.5) / n) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * k)
    upper = np.triu(rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n)), 1) * 0.5 / math.sqrt(n)
    return np.diag(spectrum) + upper, np.fft.fft(np.diag(np.exp(2j * np.pi * rng.random(n))), norm="ortho")


@workload(lambda r, s: schur_factors(r, s(640, 3, least=7)))
def eigenvalue_sensitivity(T, Q):
    """The unit eigenvectors of `Q T Q*` by back substitution, and Wilkinson's condition number of each eigenvalue."""
    n, spectrum = len(T), np.diag(T)
    right, left = np.eye(n, dtype=complex), np.eye(n, dtype=complex)
    for i in range(n - 2, -1, -1):
        right[i, i + 1 :] = T[i, i + 1 :] @ right[i + 1 :, i + 1 :] / (spectrum[i + 1 :] - spectrum[i])
    for j in range(1, n):
        left[:j, j] = left[:j, :j] @ T[:j, j] / (spectrum[:j] - spectrum[j])
    lengths = np.linalg.norm(right, axis=0)
    return Q @ (right / lengths), lengths * np.linalg.norm(left, axis=1)


def crowded_hall(rng, ny, nx):
    """Where people stand, the cost of standing there, and the cost of ending there, far from both doors."""
    y, x = np.ix_(np.arange(ny), np.arange(nx))
    crowd = 0.1 + np.exp(-12 * ((x / nx - 0.5) ** 2 + (y / ny - 0.6) ** 2)) * rng.uniform(0.8, 1.2, (ny, nx))
    to_door = np.minimum(np.hypot(x, y - 0.3 * ny), np.hypot(x - 0.8 * nx, y))
    return crowd, 0.1 + 0.05 * np.sin(0.2 * x) * np.sin(0.15 * y), 0.7 * to_door


def drops(u):
    """How far a field falls towards each of the four neighbours. It is level across the walls."""
    p = np.pad(u, 1, mode="edge")
    return u - p[:-2, 1:-1], u - p[2:, 1:-1], u - p[1:-1, :-2], u - p[1:-1, 2:]


@workload(lambda r, s: (*crowded_hall(r, s(120, 3, least=7), s(160, 3, least=9)), s(48, 3)))
def mean_field_crowd(crowd, discomfort, final_cost, steps, rounds=4, dt=0.2, noise=0.3, aversion=0.2, congestion=1.5):
    """Lasry and Lions's game by fictitious play: the first cost to go, the last density, and each round's change."""
    m = np.repeat(crowd[None], steps + 1, axis=0)
    u, changes = np.empty_like(m), np.empty(rounds)
    u[-1] = final_cost
    for k in range(rounds):
        mobility = 1 / (1 + congestion * m)
        for t in range(steps - 1, -1, -1):  # Hamilton-Jacobi-Bellman, backwards.
            falls = drops(u[t + 1])
            hamiltonian = 0.5 * mobility[t] * sum(np.maximum(fall, 0) ** 2 for fall in falls)
            u[t] = u[t + 1] + dt * (discomfort + aversion * m[t] - hamiltonian - noise * sum(falls))
        reply = np.empty_like(m)
        reply[0] = crowd
        for t in range(steps):  # Fokker-Planck, forwards.
            north, south, west, east = (
                dt * reply[t] * (noise + mobility[t] * np.maximum(fall, 0)) for fall in drops(u[t + 1])
            )
            down, across = south[:-1] - north[1:], east[:, :-1] - west[:, 1:]
            reply[t + 1] = reply[t]
            reply[t + 1, :-1] -= down
            reply[t + 1, 1:] += down
            reply[t + 1, :, :-1] -= across
            reply[t + 1, :, 1:] += across
        changes[k] = np.sqrt(np.mean((reply - m) ** 2))
        m += (reply - m) / (k + 1)
    return u[0], m[-1], changes


def moving_cyclone(rng, nz, nr, na):
    """The radial and tangential winds; Holland's gradient wind; the radii; and the roughness of sea and land."""
    r, azimuth = 20e3 + 4e3 * np.arange(nr), np.linspace(0, 2 * np.pi, na, endpoint=False)
    shape = (40e3 / r) ** 1.4
    balanced = 50 * np.sqrt(shape * np.exp(1 - shape))
    slowing = 0.3 * np.exp(-np.arange(nz) / 4)[:, None, None] * balanced[:, None]
    u, v = rng.normal(0, 0.3, (2, nz, nr, na))
    return u - slowing, v + balanced[:, None] - slowing, balanced, r, 1 + (np.outer(r, np.cos(azimuth)) > 60e3) * 1.5


@workload(lambda r, s: (*moving_cyclone(r, s(20, 4), s(60, 4, least=5), s(96, 4, least=7)), s(20, 4)))
def hurricane_boundary_layer(u, v, balanced, r, roughness, steps, dz=100.0, dt=4.0, f=5e-5, motion=5.0, spread=4e3):
    """The winds under a moving storm, by height, radius and azimuth, in place. Returns the updraught."""
    dr, da = r[1] - r[0], 2 * np.pi / u.shape[2]
    azimuth, radius = da * np.arange(u.shape[2]), r[1:-1, None]
    pressure_force = balanced[1:-1, None] * (balanced[1:-1, None] / radius + f)
    length = 1 / (1 / (0.4 * dz * np.arange(1, len(u))) + 1 / 80)[:, None, None]

    def tendency(field, U, V, w, K, stress):
        q, inner, outer = field[:, 1:-1], field[:, :-2], field[:, 2:]
        behind, ahead = np.roll(q, 1, axis=2), np.roll(q, -1, axis=2)
        radial = U * np.where(U > 0, q - inner, outer - q) / dr
        around = V * np.where(V > 0, q - behind, ahead - q) / (radius * da)
        flux = np.concatenate([stress[None], K * np.diff(q, axis=0) / dz, np.zeros_like(q[:1])])
        smoothing = (inner - 2 * q + outer) / dr**2 + (behind - 2 * q + ahead) / (radius * da) ** 2
        return np.diff(flux, axis=0) / dz + spread * smoothing - radial - around - w * np.gradient(q, dz, axis=0)

    for _ in range(steps):
        U, V = u[:, 1:-1], v[:, 1:-1]
        outflow = (r[2:, None] * u[:, 2:] - r[:-2, None] * u[:, :-2]) / (2 * dr)
        divergence = (outflow + (np.roll(V, -1, axis=2) - np.roll(V, 1, axis=2)) / (2 * da)) / radius
        w = -dz * (np.cumsum(divergence, axis=0) - 0.5 * divergence)
        K = 1 + length**2 * np.sqrt(np.diff(U, axis=0) ** 2 + np.diff(V, axis=0) ** 2) / dz
        ground_u, ground_v = U[0] + motion * np.cos(azimuth), V[0] - motion * np.sin(azimuth)
        speed = np.sqrt(ground_u**2 + ground_v**2)
        drag = roughness[1:-1] * np.minimum(0.7e-3 + 6.5e-5 * speed, 2.4e-3) * speed
        du = tendency(u, U, V, w, K, drag * ground_u) + (f + V / radius) * V - pressure_force
        dv = tendency(v, U, V, w, K, drag * ground_v) - (f + V / radius) * U
        U += dt * du
        V += dt * dv
    return w


def bacterial_cloud(rng, n):
    """The positions of cells, in body lengths, and their headings, which lean one way."""
    headings = rng.standard_normal((n, 3)) + np.array([0, 0, 1.0])
    return rng.uniform(-1, 1, (n, 3)) * n ** (1 / 3), headings / np.linalg.norm(headings, axis=1, keepdims=True)


def swimming_rates(x, p, dipole, core):
    """Each cell swims in the others' force-dipole flows, whose gradient turns it as Jeffery's thin rod."""
    d = x[:, None] - x
    inverse2 = 1 / (np.sum(d**2, axis=-1) + core**2)
    inverse3 = inverse2 * np.sqrt(inverse2)
    theirs, own = np.einsum("ijk,jk->ij", d, p), np.einsum("ijk,ik->ij", d, p)
    alignment = theirs**2 * inverse2
    flow = np.sum(((3 * alignment - 1) * inverse3)[..., None] * d, axis=1)
    strain = (6 * theirs * (p @ p.T) + (3 - 15 * alignment) * own) * inverse3 * inverse2
    turn = np.sum(strain[..., None] * d, axis=1)
    return p + dipole * flow, dipole * (turn - np.sum(turn * p, axis=1, keepdims=True) * p)


@workload(lambda r, s: (*bacterial_cloud(r, s(330, 3, least=7)), s(6, 3, least=1)))
def pusher_suspension(x, p, steps, dt=0.05, dipole=0.3, core=0.7):
    """Swimming bacteria by the midpoint rule, in place. Returns the polar and the nematic order after each step."""
    order = np.empty((steps, 2))
    for step in range(steps):
        velocity, spin = swimming_rates(x, p, dipole, core)
        velocity, spin = swimming_rates(x + 0.5 * dt * velocity, p + 0.5 * dt * spin, dipole, core)
        x += dt * velocity
        p += dt * spin
        p /= np.linalg.norm(p, axis=1, keepdims=True)
        nematic = 1.5 * p.T @ p / len(p) - 0.5 * np.eye(3)
        order[step] = np.linalg.norm(p.mean(axis=0)), np.sqrt(np.sum(nematic**2) / 1.5)
    return order


def artery_echoes(rng, lines, samples, pulses=12, carrier=0.23):
    """Ultrasound by line, pulse and depth: bright, slow tissue and faint, fast blood."""
    depth, pulse = np.arange(samples), np.arange(pulses)[:, None]
    across = (depth / samples - 0.4 - 0.2 * np.linspace(0, 1, lines)[:, None, None]) / 0.45
    tissue, blood = np.repeat(rng.uniform(0, 2 * np.pi, (2, lines, 1, samples // 16 + 1)), 16, axis=-1)[..., :samples]
    wave = 2 * np.pi * carrier * depth
    echo = 4000 * np.cos(wave + tissue + 0.02 * pulse) + 300 * np.cos(
        wave + blood + (0.9 + 1 / (1 + across**2)) * pulse
    )
    return (echo + rng.normal(0, 20, echo.shape)).astype(np.int16)


@workload(lambda r, s: (artery_echoes(r, s(192, 2), s(2400, 2, least=101)),))
def colour_doppler(rf, carrier=0.23, decimation=4, length=24, degree=2, gate=5, nyquist=0.6):
    """Kasai's autocorrelator behind a polynomial wall filter: the velocity, its spread, and the power in decibels."""
    _, pulses, samples = rf.shape
    taps = np.hamming(length) * np.sinc((np.arange(length) - (length - 1) / 2) / (2 * decimation))
    mixed = rf * np.exp(-2j * np.pi * carrier * np.arange(samples))
    iq = np.lib.stride_tricks.sliding_window_view(mixed, length, axis=-1)[:, :, ::decimation] @ (taps / taps.sum())
    slow, _ = np.linalg.qr(np.vander(np.linspace(-1, 1, pulses), degree + 1))
    iq -= slow @ (slow.T @ iq)
    power, lag = np.mean(np.abs(iq) ** 2, axis=1), np.mean(iq[:, 1:] * iq[:, :-1].conj(), axis=1)
    power, lag = (np.array([np.convolve(line, np.ones(gate) / gate, "valid") for line in a]) for a in (power, lag))
    return nyquist * np.angle(lag) / np.pi, 2 * (1.1 - np.abs(lag) / power), 10 * np.log10(power)


def stone_wall(rng, height, width):
    """A colour photograph of blocks with a fine grain."""
    y, x = np.ix_(np.arange(height), np.arange(width))
    course = (y + 4 * np.sin(x / 31)).astype(int) // 29
    colours = rng.uniform(50, 205, (height // 29 + 2, width // 47 + 2, 3))
    picture = colours[course, (x + 23 * (course % 2)) // 47] + rng.normal(0, 4, (height, width, 3))
    return np.clip(picture, 0, 255).astype(np.uint8)


def smooth_rows(image, feedback):
    """A first-order recursive filter along each row and back, in place."""
    for x in range(1, image.shape[1]):
        image[:, x] += feedback[:, x - 1, None] * (image[:, x - 1] - image[:, x])
    for x in range(image.shape[1] - 2, -1, -1):
        image[:, x] += feedback[:, x, None] * (image[:, x + 1] - image[:, x])


@workload(lambda r, s: (stone_wall(r, s(480, 2, least=11), s(640, 2, least=13)),))
def domain_transform(photo, sigma_space=20.0, sigma_range=0.4, passes=3, boost=2.5):
    """Gastal and Oliveira's edge-aware smoothing, and the photograph with its detail raised."""
    image = photo.astype(np.float32) / 255
    across = 1 + sigma_space / sigma_range * np.abs(np.diff(image, axis=1)).sum(axis=2)
    down = 1 + sigma_space / sigma_range * np.abs(np.diff(image, axis=0)).sum(axis=2)
    base = image.copy()
    for k in range(passes):
        sigma = sigma_space * math.sqrt(3) * 2 ** (passes - k - 1) / math.sqrt(4**passes - 1)
        rate = -math.sqrt(2) / sigma
        smooth_rows(base, np.exp(rate * across))
        smooth_rows(base.transpose(1, 0, 2), np.exp(rate * down).T)
    return base, np.clip(base + boost * (image - base), 0, 1)


def decoder_layers(rng, batch, tokens, width=128, heads=8, spans=(3, 7, 15)):
    """Embedded sentences; and each layer's weights for the gate, the kernels, the output and the normalisation."""

    def dense(*shape):
        return rng.standard_normal(shape, np.float32) / shape[0] ** 0.5

    layers = [
        (dense(width, 2 * width), dense(width, heads, span), dense(width, width), 1 + dense(width), dense(width))
        for span in spans
    ]
    return rng.standard_normal((batch, tokens, width), np.float32), layers


@workload(lambda r, s: decoder_layers(r, s(32, 2, least=1), s(200, 2, least=9)))
def dynamic_convolution(x, layers):
    """Wu and others' stand-in for attention: each token predicts the kernels that mix it with those before it."""
    batch, tokens, width = x.shape
    for project, predict, output, gain, bias in layers:
        _, heads, span = predict.shape
        hidden = x @ project
        hidden = hidden[..., :width] / (1 + np.exp(-hidden[..., width:]))
        logits = np.tensordot(hidden, predict, 1)
        kernels = np.exp(logits - logits.max(axis=-1, keepdims=True))
        kernels /= kernels.sum(axis=-1, keepdims=True)
        past = np.pad(hidden, ((0, 0), (span - 1, 0), (0, 0))).reshape(batch, -1, heads, width // heads)
        mixed = np.zeros_like(past[:, :tokens])
        for k in range(span):
            mixed += kernels[..., k, None] * past[:, k : k + tokens]
        x = x + mixed.reshape(x.shape) @ output
        x = gain * (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) + bias
    return x


def precision_factor(rng, n, reach=110):
    """A sparse Cholesky factor by columns, diagonal first, with the fill of a graph whose links are short."""
    columns = [{j, *(j + rng.integers(1, reach, 1 + j % 2)).tolist()} for j in range(n)]
    for j in range(n):
        columns[j] = sorted(i for i in columns[j] if i < n)
        if len(columns[j]) > 1:
            columns[columns[j][1]].update(columns[j][1:])
    starts, rows = np.cumsum([0] + [len(column) for column in columns]), np.concatenate(columns)
    values = -rng.uniform(0.2, 1, len(rows)) / np.repeat(np.diff(starts), np.diff(starts))
    values[starts[:-1]] = rng.uniform(0.8, 1.2, n)
    return starts, rows, values


@workload(lambda r, s: precision_factor(r, s(2000, least=31)))
def selected_inversion(starts, rows, values):
    """Takahashi's equations: the inverse of `L L'` wherever `L` has entries, as correlations; and the variances."""
    n = len(starts) - 1
    columns = np.repeat(np.arange(n), np.diff(starts))
    keys, inverse = columns * n + rows, np.zeros_like(values)
    for j in range(n - 1, -1, -1):
        diagonal, below = starts[j], slice(starts[j] + 1, starts[j + 1])
        i, multipliers = rows[below], values[below] / values[diagonal]
        block = inverse[np.searchsorted(keys, np.minimum.outer(i, i) * n + np.maximum.outer(i, i))]
        inverse[below] = -block @ multipliers
        inverse[diagonal] = 1 / values[diagonal] ** 2 - multipliers @ inverse[below]
    variances = inverse[starts[:-1]]
    return inverse / np.sqrt(variances[rows] * variances[columns]), variances


def glass_orders(rng, width, height, kinds=30):
    """The sizes and prices of the panes that sell, and the size of the sheet."""
    sizes = rng.integers([width // 14 + 1, height // 14 + 1], [width // 3 + 2, height // 3 + 2], (kinds, 2))
    return sizes, (sizes.prod(axis=1) * rng.uniform(8, 12, kinds)).astype(int), width, height


@workload(lambda r, s: glass_orders(r, s(220, 3, least=9), s(170, 3, least=7)))
def guillotine_cutting(sizes, prices, width, height, cut_cost=3):
    """Gilmore and Gomory's best value of every rectangle, and how many of each pane the whole sheet gives."""
    value, pane = np.zeros((width + 1, height + 1), int), np.full((width + 1, height + 1), -1)
    for k, (w, h) in enumerate(sizes):
        better = prices[k] > value[w:, h:]
        value[w:, h:][better], pane[w:, h:][better] = prices[k], k
    cut = np.zeros_like(value)  # Positive across the width, negative across the height.
    for w in range(1, width + 1):
        if w > 1:
            x = np.arange(1, w // 2 + 1)
            options = value[x] + value[w - x] - cut_cost
            best = options.max(axis=0)
            cut[w] = np.where(best > value[w], x[options.argmax(axis=0)], 0)
            value[w] = np.maximum(value[w], best)
        for h in range(2, height + 1):
            options = value[w, 1 : h // 2 + 1] + value[w, h - 1 : (h - 1) // 2 : -1]
            y = options.argmax()
            if options[y] - cut_cost > value[w, h]:
                value[w, h], cut[w, h] = options[y] - cut_cost, -(y + 1)
    counts, pieces = np.zeros(len(sizes), int), [(width, height)]
    while pieces:
        w, h = pieces.pop()
        if cut[w, h] > 0:
            pieces += [(cut[w, h], h), (w - cut[w, h], h)]
        elif cut[w, h] < 0:
            pieces += [(w, -cut[w, h]), (w, h + cut[w, h])]
        elif pane[w, h] >= 0:
            counts[pane[w, h]] += 1
    return value, counts


def latency_log(rng, n, queries):
    """Response times; and ranges of them, each with the rank that is wanted from it."""
    times = np.minimum(rng.lognormal(8, 1, n), 2**16 - 1).astype(np.uint16)
    lo, last = np.sort(rng.integers(0, n, (2, queries)), axis=0)
    return times, lo, last + 1, ((last - lo) * rng.choice([0.5, 0.9, 0.99], queries)).astype(int)


def ones_before(words, totals, position):
    word, offset = position >> 6, (position & 63).astype(np.uint64)
    return totals[word] + np.bitwise_count(words[word] & ((np.uint64(1) << offset) - 1))


@workload(lambda r, s: latency_log(r, s(300_000, least=71), s(100_000, least=9)))
def wavelet_matrix_quantiles(values, lo, hi, rank):
    """An index of bit planes finds the value of a given rank in each range, and how often it occurs there."""
    planes = []
    for level in range(15, -1, -1):
        bits = (values >> level & 1).astype(bool)
        words = np.packbits(np.pad(bits, (0, 64 - len(bits) % 64)), bitorder="little").view(np.uint64)
        counts = np.bitwise_count(words).astype(int)
        planes.append((words, np.cumsum(counts) - counts, len(bits) - counts.sum()))
        values = np.concatenate([values[~bits], values[bits]])
    found = np.zeros(len(rank), np.uint16)
    for words, totals, zeros in planes:
        ones_lo, ones_hi = ones_before(words, totals, lo), ones_before(words, totals, hi)
        clear = (hi - lo) - (ones_hi - ones_lo)
        high = rank >= clear
        found = found << 1 | high
        rank = rank - high * clear
        lo, hi = np.where(high, zeros + ones_lo, lo - ones_lo), np.where(high, zeros + ones_hi, hi - ones_hi)
    return found, hi - lo
