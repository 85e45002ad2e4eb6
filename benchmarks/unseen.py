"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import json
import math

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def point_cloud(rng, n, d):
    """Correlated measurements, of which some stray further than others."""
    mixing = np.eye(d) + rng.normal(0, 0.3 / math.sqrt(d), (d, d))
    return rng.uniform(0.8, 1.2, (n, 1)) * rng.normal(size=(n, d)) @ mixing + rng.normal(0, 0.2, d)


@workload(lambda r, s: (point_cloud(r, s(1000, 3, least=31), s(100, 3)), s(1400, 3)))
def enclosing_ellipsoid(points, steps):
    """Khachiyan's approach to the least ellipsoid about the points, with Wolfe and Atwood's steps away from them.

    Returns its centre and matrix, and the weight of each point.
    """
    n, d = points.shape
    Q = np.column_stack([points, np.ones(n)])
    weights = np.full(n, 1 / n)
    inverse = np.linalg.inv(Q.T @ Q / n)
    leverage = np.sum(Q @ inverse * Q, axis=1)
    for _ in range(steps):
        far, near = np.argmax(leverage), np.argmin(np.where(weights > 0, leverage, np.inf))
        j = far if leverage[far] + leverage[near] > 2 * (d + 1) else near
        step = max((leverage[j] - d - 1) / (d * leverage[j]), -weights[j])
        gain = step / (1 + step * leverage[j])
        v = inverse @ Q[j]
        inverse = (1 + step) * (inverse - gain * np.outer(v, v))
        leverage = (1 + step) * (leverage - gain * (Q @ v) ** 2)
        weights[j] += step
        weights /= 1 + step
    return weights @ points, inverse[:d, :d] / (leverage.max() - 1), weights


def factor_tridiagonal(lower, diagonal, upper):
    """One system for each column."""
    pivots = diagonal.copy()
    for i in range(1, len(pivots)):
        pivots[i] -= lower[i] * upper[i - 1] / pivots[i - 1]
    return lower, pivots, upper / pivots


def solve_tridiagonal(factors, right):
    lower, pivots, upper = factors
    out = np.empty_like(right)
    out[0] = right[0] / pivots[0]
    for i in range(1, len(out)):
        out[i] = (right[i] - lower[i] * out[i - 1]) / pivots[i]
    for i in range(len(out) - 2, -1, -1):
        out[i] -= upper[i] * out[i + 1]
    return out


def apply_tridiagonal(bands, u):
    lower, diagonal, upper = bands
    out = diagonal * u
    out[1:] += lower[1:] * u[:-1]
    out[:-1] += upper[:-1] * u[1:]
    return out


def heston_operators(x, v, local, rate=0.04, reversion=2.0, level=0.06, wobble=0.4, correlation=-0.6):
    """The bands along the log price, those along the variance (transposed), and the weight of the mixed derivative."""
    dx, dv = x[1] - x[0], v[1] - v[0]
    variance = np.outer(local**2, v)
    spread, drift = variance / (2 * dx**2), (rate - variance / 2) / (2 * dx)
    by_price = np.array([spread - drift, -2 * spread - rate, spread + drift])
    by_price[:, [0, -1]] = 0
    spread, drift = wobble**2 * v / (2 * dv**2), reversion * (level - v) / dv
    spread[-1] = 0
    down, up = spread + np.maximum(-drift, 0), spread + np.maximum(drift, 0)
    mixed = correlation * wobble * np.outer(local, v)[1:-1, 1:-1] / (4 * dx * dv)
    return by_price, np.array([down, -down - up, up])[:, :, None], mixed


def volatility_smile(nx, nv):
    """The grids of log price and variance, and the local factor of the volatility."""
    x = np.linspace(-1.2, 1.2, nx)
    return x, np.linspace(0, 0.8, nv), 1 - 0.25 * np.tanh(2 * x)


@workload(lambda r, s: (*volatility_smile(s(260, 3, least=9), s(140, 3, least=7)), s(60, 3)))
def heston_put(x, v, local, steps, maturity=0.5, theta=0.6):
    """An American put under Heston's equation, by Douglas's alternating directions and Ikonen and Toivanen's splitting.

    Returns its value and its delta.
    """
    dt = maturity / steps
    by_price, by_variance, mixed = heston_operators(x, v, local)
    identity = np.array([0, 1, 0])[:, None, None]
    price_factors = factor_tridiagonal(*(identity - theta * dt * by_price))
    variance_factors = factor_tridiagonal(*(identity - theta * dt * by_variance))
    payoff = np.maximum(1 - np.exp(x), 0)[:, None]
    u = np.tile(payoff, len(v))
    premium = np.zeros_like(u)
    for _ in range(steps):
        along_price, along_variance = apply_tridiagonal(by_price, u), apply_tridiagonal(by_variance, u.T).T
        y = u + dt * (along_price + along_variance + premium)
        y[1:-1, 1:-1] += dt * mixed * (u[2:, 2:] - u[2:, :-2] - u[:-2, 2:] + u[:-2, :-2])
        y = solve_tridiagonal(price_factors, y - theta * dt * along_price)
        y = solve_tridiagonal(variance_factors, (y - theta * dt * along_variance).T).T
        u = np.maximum(y - dt * premium, payoff)
        premium = np.maximum(premium + (payoff - y) / dt, 0)
    return u, np.diff(u, axis=0) / np.diff(np.exp(x))[:, None]


def desert_weather(rng, nz, ny, nx):
    """Dust in four sizes; winds on the western and southern faces; mixing between layers; rain; and the bare soil."""
    z, y, x = np.ix_((np.arange(nz) + 0.5) / nz, np.arange(ny) * 2 * np.pi / ny, np.arange(nx) * 2 * np.pi / nx)
    u, v = (1 + z) * (7 + 6 * np.sin(2 * y) * np.cos(x + z)), (1 + z) * 6 * np.sin(3 * x - z) * np.cos(y)
    mixing = 300 * z[1:] * (1 - z[1:]) ** 2 * (1 + 0.5 * np.sin(x + y))
    rain, soil = np.maximum(8 * np.sin(x - 1) * np.sin(2 * y) - 4, 0)[0], rng.random((ny, nx)) * (np.cos(x[0]) > -0.3)
    dust = 20 * np.exp(-2 * z) * rng.uniform(0.8, 1.2, (4, nz, ny, nx))
    return (field.astype(np.float32) for field in (dust, u, v, mixing, rain, soil))


DUST_RADII = np.array([0.7, 1.4, 2.4, 4.5], np.float32)  # Microns.


@workload(lambda r, s: desert_weather(r, s(16, 3, least=5), s(60, 3, least=7), s(100, 3, least=9)))
def dust_storm(dust, u, v, mixing, rain, soil, steps=7, dt=150.0, dx=1e4, dz=250.0):
    """Ginoux's dust is lifted, carried by Crowley's scheme with Koren's limiter, mixed, settled and washed out.

    Works in place, on a periodic grid. Returns the optical depth and the deposit.
    """

    def advect(q, courant, axis):
        behind = np.roll(q, 1, axis)
        jump = q - behind
        upstream = np.where(courant > 0, np.roll(jump, 1, axis), np.roll(jump, -1, axis))
        size = np.minimum(2 * np.minimum(np.abs(jump), np.abs(upstream)), np.abs(2 * jump + upstream) / 3)
        slope = np.where(jump * upstream > 0, np.sign(jump) * size, 0)
        flux = courant * np.where(courant > 0, behind, q) + 0.5 * np.abs(courant) * (1 - np.abs(courant)) * slope
        return q + flux - np.roll(flux, -1, axis)

    radii = DUST_RADII[:, None, None]
    wind = np.hypot(u[0], v[0])
    emission = 0.05 * soil * wind**2 * np.maximum(wind - 9 / radii**0.25 - 2 * rain, 0)
    falling, washout = 3.2e-4 * radii**2 * dt / dz, 1 - np.exp(-4e-5 * dt * np.sqrt(radii) * rain**0.8)
    deposit = np.zeros_like(soil)
    for _ in range(steps):
        q = advect(advect(dust, u * (dt / dx), -1), v * (dt / dx), -2)
        downward = falling[:, None] * q
        downward[:, 1:] += mixing * (dt / dz**2) * np.diff(q, axis=1)
        q -= downward
        q[:, :-1] += downward[:, 1:]
        q[:, 0] += emission * (dt / dz)
        washed = washout[:, None] * q
        dust[:] = q - washed
        deposit += dz * np.sum(downward[:, 0] + washed.sum(axis=1), axis=0)
    return 5.7e-7 * dz * np.sum(dust.sum(axis=1) / radii, axis=0), deposit


def coarse_solvent(rng, box, steps):
    """Ten particles to a cell, some of them heavy; and for each step, the grid's shift and each cell's axis."""
    cells = math.prod(box)
    mass = np.where(rng.random(10 * cells) < 0.05, 5.0, 1.0)
    axes = rng.normal(size=(steps, cells, 3))
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    x, v = rng.random((len(mass), 3)) * box, rng.normal(size=(len(mass), 3)) / np.sqrt(mass)[:, None]
    return x, v, mass, rng.random((steps, 3)), axes, box


@workload(lambda r, s: coarse_solvent(r, (s(16, 3), s(18, 3), s(20, 3)), 12))
def stochastic_rotation(x, v, mass, shifts, axes, box, dt=0.1, angle=2.27, forcing=0.05):
    """Malevanets and Kapral's fluid under a sinusoidal force, in place, with a thermostat in each cell.

    Returns the amplitude of the flow after each step.
    """
    cells, amplitudes = math.prod(box), []
    for shift, axis in zip(shifts, axes):
        x += dt * v
        x %= box
        profile = np.sin(2 * np.pi * x[:, 2] / box[2])
        v[:, 0] += dt * forcing * profile
        cell = np.ravel_multi_index((x + shift).astype(int).T, box, mode="wrap")
        count, total = np.bincount(cell, minlength=cells), np.bincount(cell, mass, cells)
        momentum = np.column_stack([np.bincount(cell, mass * v[:, k], cells) for k in range(3)])
        flow = (momentum / np.maximum(total, 1e-12)[:, None])[cell]
        relative, n = v - flow, axis[cell]
        heat = np.bincount(cell, mass * np.sum(relative**2, axis=1), cells)
        rescale = np.sqrt(np.divide(3 * (count - 1), heat, out=np.ones(cells), where=count > 1))
        parallel = n * np.sum(n * relative, axis=1, keepdims=True)
        turned = parallel + np.cos(angle) * (relative - parallel) + np.sin(angle) * np.cross(n, relative)
        v[:] = flow + rescale[cell, None] * turned
        amplitudes.append(2 * np.average(v[:, 0] * profile, weights=mass))
    return np.array(amplitudes)


def dolphin_whistles(rng, n):
    """The complex baseband of two gliding tones in noise."""
    t = np.arange(n)
    first, second = 0.9 * t + 150 * np.sin(t / 400), 2.1 * t + 60 * np.sin(t / 170)
    return np.exp(1j * first) + 0.6 * np.exp(1j * second) + rng.normal(0, 0.3, n) + 1j * rng.normal(0, 0.3, n)


@workload(lambda r, s: (dolphin_whistles(r, s(12_000, least=41)),))
def wigner_ville(z, lags=128, span=21, hop=4):
    """The smoothed pseudo Wigner-Ville distribution. Also returns its ridge, and its Rényi entropy of order three."""
    frames = len(z) // hop
    padded = np.pad(z, lags + span // 2)
    t, tau = np.arange(len(z) + span - 1)[:, None] + lags, np.arange(lags + 1)
    products = padded[t + tau] * np.conj(padded[t - tau])
    smoother = np.hamming(span) / np.hamming(span).sum()
    kernel = np.zeros((frames, lags + 1), complex)
    for k in range(span):
        kernel += smoother[k] * products[k : k + frames * hop : hop]
    distribution = np.fft.hfft(kernel * np.hanning(2 * lags + 1)[lags:], axis=1)
    ridge = np.argmax(distribution, axis=1) / (4 * lags)
    return distribution, ridge, -0.5 * np.log2(np.sum((distribution / distribution.sum()) ** 3))


def inked_palm(rng, height, width):
    """Dark ridges that end and fork at scattered places, under uneven pressure."""
    y, x = np.indices((height, width))
    phase = 0.4 * np.hypot(y - 0.4 * height, x - 0.5 * width) + 3 * np.sin(x / 37) * np.sin(y / 45)
    phase += np.arctan2(np.sin(y / 23 + np.sin(x / 61)), np.sin(x / 29 + np.cos(y / 53)))
    return (128 + 80 * np.cos(phase) + 25 * np.sin(x / 90 + y / 70) + rng.uniform(-4, 4, x.shape)).astype(np.uint8)


def eight_neighbours(image):
    """Clockwise from the north."""
    rows, columns = image.shape
    padded = np.pad(image, 1)
    places = ((0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0))
    return [padded[i : i + rows, j : j + columns] for i, j in places]


def crossing_number(ring):
    return sum((a < b).astype(np.uint8) for a, b in zip(ring, ring[1:] + ring[:1]))


@workload(lambda r, s: (inked_palm(r, 16 * s(72, 2, least=1), 16 * s(90, 2, least=3)),))
def ridge_minutiae(scan, block=16, passes=8):
    """Zhang and Suen's thinning of what is darker than its block. Returns the skeleton, its endings and its forks."""
    rows, columns = scan.shape
    tiles = scan.reshape(rows // block, block, columns // block, block)
    skeleton = (tiles < tiles.mean(axis=(1, 3), keepdims=True)).reshape(rows, columns).astype(np.uint8)
    for turn in range(2 * passes):
        ring = eight_neighbours(skeleton)
        north, east, south, west = ring[::2]
        count = sum(ring)
        inner = east & south & (north | west) if turn % 2 == 0 else north & west & (east | south)
        skeleton[(count >= 2) & (count <= 6) & (crossing_number(ring) == 1) & (inner == 0)] = 0
    branches = skeleton * crossing_number(eight_neighbours(skeleton))
    return skeleton, np.argwhere(branches == 1), np.argwhere(branches >= 3)


def word_pairs(rng, batches, words, size=512, negatives=5, width=96):
    """Two tables of vectors; batches of words; and for each word, one from its context and several drawn as noise."""
    frequency = 1 / (np.arange(words) + 50)
    drawn = rng.choice(words, (batches, size, 2 + negatives), p=frequency / frequency.sum())
    drawn[..., 1] = (drawn[..., 0] + rng.integers(1, 9, (batches, size))) % words
    return *rng.normal(0, 0.1, (2, words, width)).astype(np.float32), drawn[..., 0].copy(), drawn[..., 1:].copy()


@workload(lambda r, s: word_pairs(r, s(24, least=1), s(6000, least=301), size=min(512, s(512 * 24, least=9))))
def skip_gram(embeddings, outputs, centres, targets, rate=0.05):
    """Mikolov's word vectors, trained in place by negative sampling. Returns the loss of each batch."""
    labels = np.zeros(targets.shape[2], np.float32)
    labels[0] = 1
    losses = np.empty(len(centres), np.float32)
    for step, (centre, target) in enumerate(zip(centres, targets)):
        hidden, candidates = embeddings[centre], outputs[target]
        scores = np.einsum("bd,bkd->bk", hidden, candidates)
        losses[step] = np.mean(np.sum(np.logaddexp(0, scores) - labels * scores, axis=1))
        error = rate * (1 - step / len(centres)) * (labels - 1 / (1 + np.exp(-scores)))
        np.add.at(embeddings, centre, np.einsum("bk,bkd->bd", error, candidates))
        np.add.at(outputs, target, error[:, :, None] * hidden[:, None])
    return losses


def ranging_network(rng, n, links=6):
    """Rough places, which are exact for the anchors; pairs in earshot; and their ranges, some lengthened by echoes."""
    side = math.isqrt(n)
    truth = np.column_stack(np.divmod(np.arange(n), side)) + rng.uniform(-0.3, 0.3, (n, 2))
    first = np.repeat(np.arange(n), links)
    second = first + side * rng.integers(0, 4, len(first)) + rng.integers(-3, 4, len(first))
    first, second = first[second < n], np.abs(second[second < n])
    ranges = np.linalg.norm(truth[first] - truth[second], axis=1)
    heard = (ranges > 0) & (ranges < 4)
    ranges += rng.normal(0, 0.02, len(ranges)) + rng.exponential(1, len(ranges)) * (rng.random(len(ranges)) < 0.05)
    anchor = rng.random(n) < 0.05
    guess = truth + rng.normal(0, 0.15, (n, 2)) * ~anchor[:, None]
    return guess, anchor, first[heard], second[heard], ranges[heard]


@workload(lambda r, s: ranging_network(r, s(24_000, least=31)))
def locate_sensors(x, anchor, first, second, ranges, sweeps=16, tolerance=0.1, inertia=0.1):
    """Majorise the stress of a graph of ranges under Huber's loss, in place.

    Returns the loss before each sweep, and the last weight of each link.
    """
    n, losses = len(x), []
    for _ in range(sweeps):
        offset = x[first] - x[second]
        distance = np.linalg.norm(offset, axis=1)
        misfit = ranges - distance
        weight = tolerance / np.maximum(np.abs(misfit), tolerance)
        losses.append(np.sum(weight * (1 - weight / 2) * misfit**2))
        push = (weight * misfit / distance)[:, None] * offset
        degree = np.bincount(first, weight, n) + np.bincount(second, weight, n)
        for k in range(2):
            force = np.bincount(first, push[:, k], n) - np.bincount(second, push[:, k], n)
            x[:, k] += np.where(anchor, 0, force / (2 * degree + inertia))
    return np.array(losses), weight


@workload(lambda r, s: (r.uniform(4.2, 5.8, shape := (s(450, 2), s(160, 2, least=31))) * r.integers(2, 10, shape),))
def break_paragraphs(widths, measure=340.0, space=3.33, stretch=1.67, shrink=1.11, most=20, clash=3000.0):
    """Knuth and Plass's lines, with demerits for badness and for a tight line next to a loose one.

    Returns which words of each paragraph begin a line, and its demerits.
    """
    paragraphs, n = widths.shape
    rows, classes = np.arange(paragraphs), np.arange(4)
    edges = np.pad(np.cumsum(widths, axis=1), ((0, 0), (1, 0)))
    contrast = clash * (np.abs(classes[:, None] - classes) > 1)
    best = np.full((paragraphs, n + 1, 4), np.inf)
    best[:, 0, 1] = 0
    start, former = np.zeros(best.shape, int), np.zeros(best.shape, int)
    for j in range(1, n + 1):
        first = max(j - most, 0)
        gaps = j - 1 - np.arange(first, j)
        slack = measure - (edges[:, j, None] - edges[:, first:j]) - gaps * space
        ratio = slack / (np.maximum(gaps, 1) * np.where(slack > 0, stretch, shrink))
        if j == n:
            ratio = np.minimum(ratio, 0)
        demerits = np.where(ratio >= -1, (10 + 100 * np.abs(ratio) ** 3) ** 2, np.inf)
        fitness = np.digitize(ratio, [-0.5, 0.5, 1])
        options = best[:, first:j] + contrast[fitness]
        totals, came_from = options.min(axis=2) + demerits, options.argmin(axis=2)
        for c in classes:
            candidates = np.where(fitness == c, totals, np.inf)
            i = candidates.argmin(axis=1)
            best[:, j, c], start[:, j, c], former[:, j, c] = candidates[rows, i], first + i, came_from[rows, i]
    begins = np.zeros((paragraphs, n), bool)
    j, c = np.full(paragraphs, n), best[:, n].argmin(axis=1)
    while np.any(j > 0):
        j, c = start[rows, j, c], former[rows, j, c]
        begins[rows, j] = True
    return begins, best[:, n].min(axis=1)


def event_log(rng, n, width=256):
    """Lines of JSON, padded with blanks or cut short."""
    words = ["pump", "valve 7", 'a "soft" fault', "C:\\logs\\", "{idle}", "up, then down", "line\nbreak"]
    events = (
        {"id": k, "text": " ".join(rng.choice(words, 1 + k % 13)), "ok": k % 3 > 0, "at": rng.random(k % 6).tolist()}
        for k in range(200)
    )
    lines = np.array([list(json.dumps(event).ljust(width)[:width].encode()) for event in events], np.uint8)
    return lines[rng.integers(0, len(lines), n)]


def places_of(text, characters):
    """A word for each 64 bytes, with a bit set wherever one of the characters stands."""
    found = np.zeros(text.shape, bool)
    for character in characters:
        found |= text == character
    return np.packbits(found, axis=1, bitorder="little").view(np.uint64)


@workload(lambda r, s: (event_log(r, s(60_000, least=41)),))
def index_json(text):
    """Langdale and Lemire's first stage of parsing: a bit for the start of each token of each line.

    Also returns the number of tokens, and whether the line ends within a string.
    """
    backslashes, quotes = places_of(text, b"\\"), places_of(text, b'"')
    operators, blanks = places_of(text, b"{}[]:,"), places_of(text, b" \t\r\n")
    even = np.uint64(0x5555555555555555)
    escaping, quoting, continuing = np.zeros((3, len(text)), np.uint64)
    tokens = np.empty_like(quotes)
    for k in range(tokens.shape[1]):
        backslash = backslashes[:, k] & ~escaping
        follows = backslash << 1 | escaping
        carried = backslash + (backslash & ~even & ~follows)  # Clears the runs that start on an odd bit.
        quote = quotes[:, k] & ~((even ^ carried << 1) & follows)
        escaping = (carried < backslash).astype(np.uint64)
        inside = quote ^ quoting
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << shift
        scalar = ~(operators[:, k] | blanks[:, k] | quote | inside)
        tokens[:, k] = operators[:, k] & ~inside | quote & inside | scalar & ~(scalar << 1 | continuing)
        quoting, continuing = inside >> 63, scalar >> 63
    return tokens, np.bitwise_count(tokens).sum(axis=1), quoting == 1
