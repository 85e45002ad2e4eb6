"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import math

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def schur_form(rng, n, rows, columns):
    """A complex triangle that is far from normal, a grid about its eigenvalues, and a vector to start from."""
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    above = np.triu(rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n)), 1) * 0.4 / math.sqrt(n)
    grid = np.linspace(-1.9, 2.1, columns) + 1j * np.linspace(-1.6, 1.7, rows)[:, None]
    return above + np.diag(np.exp(1j * angle) + 0.4 * np.exp(-2j * angle)), grid, np.exp(2j * np.pi * rng.random(n))


@workload(lambda r, s: schur_form(r, s(140, 4, least=9), s(28, 4), s(32, 4)))
def pseudospectrum(T, grid, start, rounds=12):
    """The least singular value of `T - z` at each point of a grid, by Lui's inverse iteration."""
    n = len(T)
    pivots = np.diag(T)[:, None] - grid.ravel()
    X = np.outer(start / np.linalg.norm(start), np.ones(grid.size))
    for _ in range(rounds):
        for i in range(n):
            X[i] = (X[i] - T[:i, i].conj() @ X[:i]) / pivots[i].conj()
        for i in range(n - 1, -1, -1):
            X[i] = (X[i] - T[i, i + 1 :] @ X[i + 1 :]) / pivots[i]
        growth = np.linalg.norm(X, axis=0)
        X /= growth
    return (1 / np.sqrt(growth)).reshape(grid.shape)


def buried_salt(rng, ny, nx):
    """The density and viscosity of sediments over a light, weak layer with a wavy top."""
    y, x = np.ix_(np.linspace(0, 1, ny), np.linspace(0, 1, nx))
    salt = 0.5 - 0.5 * np.tanh((y - 0.35 - 0.1 * np.cos(7 * x + 0.4)) / 0.06)
    return 1 - salt + rng.normal(0, 0.01, (ny, nx)), 10.0**-salt


def four_point_mean(f):
    return 0.25 * (f[:-1, :-1] + f[:-1, 1:] + f[1:, :-1] + f[1:, 1:])


@workload(lambda r, s: (*buried_salt(r, s(144, 3, least=9), s(200, 3, least=11)), s(128, 3)))
def salt_diapir(density, viscosity, iterations, strength=0.05, reynolds=15.0, bulk=0.7, relax=0.1):
    """Viscoplastic Stokes flow between slippery walls, by pseudo-transient iteration on a staggered grid."""
    ny, nx = density.shape
    h, wave = 1 / ny, 0.5 / ny
    vx, vy = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx))
    p, txx, tyy = np.zeros((ny, nx)), np.zeros((ny, nx)), np.zeros((ny, nx))
    exy, txy, eta = np.zeros((ny + 1, nx + 1)), np.zeros((ny + 1, nx + 1)), viscosity.copy()
    G = wave * reynolds * viscosity / (bulk + 2)
    G_corner = four_point_mean(G)
    step_x = 2 * wave / reynolds / (viscosity[:, 1:] + viscosity[:, :-1])
    step_y = 2 * wave / reynolds / (viscosity[1:] + viscosity[:-1])
    weight = 0.5 * (density[1:] + density[:-1]) - density.mean()
    for _ in range(iterations):
        exx, eyy = np.diff(vx, axis=1) / h, np.diff(vy, axis=0) / h
        exy[1:-1, 1:-1] = 0.5 * (np.diff(vx[:, 1:-1], axis=0) + np.diff(vy[1:-1], axis=1)) / h
        rate = np.sqrt(0.5 * (exx**2 + eyy**2) + four_point_mean(exy) ** 2)
        eta += relax * (viscosity / (1 + 2 * viscosity * rate / strength) - eta)
        p -= bulk * G * (exx + eyy)
        txx = (txx + 2 * G * exx) / (1 + G / eta)
        tyy = (tyy + 2 * G * eyy) / (1 + G / eta)
        txy[1:-1, 1:-1] = (txy[1:-1, 1:-1] + 2 * G_corner * exy[1:-1, 1:-1]) / (1 + G_corner / four_point_mean(eta))
        vx[:, 1:-1] += step_x * (np.diff(txx - p, axis=1) + np.diff(txy[:, 1:-1], axis=0)) / h
        vy[1:-1] += step_y * ((np.diff(tyy - p, axis=0) + np.diff(txy[1:-1], axis=1)) / h - weight)
    return vx, vy, p, eta


def baroclinic_channel(rng, nz, ny, nx):
    """Winds, temperature and humidity; the ground's pressure and geopotential; the levels; the Coriolis parameter."""
    half = np.linspace(0.02, 1, nz + 1)
    z, y, x = np.ix_(0.5 * (half[1:] + half[:-1]), np.linspace(-1, 1, ny), np.arange(nx) * 2 * np.pi / nx)
    noise, envelope = rng.normal(0, 0.2, (3, nz, ny, nx)), np.exp(-4 * y**2)
    u, v = 5 + 30 * (1 - z) * envelope + noise[0], 8 * envelope * np.sin(4 * x + z) + noise[1]
    T = 215 + 70 * z - 15 * z * np.tanh(2 * y) + 3 * envelope * np.cos(4 * x) + noise[2]
    ground = 9000 * np.exp(-9 * y[0] ** 2 - 3 * (x[0] - 2) ** 2)
    ps = 1e5 * np.exp(-ground / 8e4) + 600 * envelope[0] * np.sin(4 * x[0])
    q = 0.012 * z**3 * rng.uniform(0.5, 1, T.shape)
    return u, v, T, q, ps, ground, 1e5 * (half - half**2), half**2, 1e-4 + 4e-5 * y.ravel()


@workload(lambda r, s: baroclinic_channel(r, s(30, 3), s(120, 3, least=7), s(240, 3, least=9)))
def hydrostatic_tendencies(u, v, T, q, ps, ground, A, B, coriolis, dx=5e4, R=287.04, kappa=0.2857):
    """The primitive equations on Simmons and Burridge's hybrid levels. Returns how fast u, v, T and ps change."""

    def ddx(f):
        return (np.roll(f, -1, axis=-1) - np.roll(f, 1, axis=-1)) / (2 * dx)

    def ddy(f):
        return np.gradient(f, dx, axis=-2)

    A, B = A[:, None, None], B[:, None, None]
    half = A + B * ps
    dp, log_ratio = np.diff(half, axis=0), np.log(half[1:] / half[:-1])
    alpha, virtual = 1 - half[:-1] / dp * log_ratio, T * (1 + 0.608 * q)
    thickness = R * virtual * log_ratio
    geopotential = ground + np.cumsum(thickness[::-1], axis=0)[::-1] - thickness + alpha * R * virtual
    slope = (log_ratio * B[:-1] + alpha * np.diff(B, axis=0)) / dp
    log_px, log_py = slope * ddx(ps), slope * ddy(ps)
    divergence = ddx(u * dp) + ddy(v * dp)
    above = np.cumsum(divergence, axis=0)
    descent = B[1:-1] * above[-1] - above[:-1]
    omega_over_p = u * log_px + v * log_py - (log_ratio * (above - divergence) + alpha * divergence) / dp

    def advection(f):
        vertical = np.pad(descent * np.diff(f, axis=0), ((1, 1), (0, 0), (0, 0)))
        return u * ddx(f) + v * ddy(f) + (vertical[1:] + vertical[:-1]) / (2 * dp)

    du = coriolis[:, None] * v - advection(u) - ddx(geopotential) - R * virtual * log_px
    dv = -coriolis[:, None] * u - advection(v) - ddy(geopotential) - R * virtual * log_py
    return du, dv, kappa * virtual * omega_over_p - advection(T), -above[-1]


def oil_and_water(rng, n, steps, lists=3):
    """Beads of two kinds, three to a unit of volume; their box; and a uniform number for each at each step."""
    box = (n / 3) ** (1 / 3)
    x, v = rng.uniform(0, box, (n, 3)), rng.standard_normal((n, 3))
    return x, v, rng.integers(0, 2, n), np.array([[25.0, 40.0], [40.0, 25.0]]), box, rng.random((lists, steps, n))


@workload(lambda r, s: oil_and_water(r, s(750, 2, least=61), s(16, 2, least=1)))
def dissipative_particles(x, v, kind, repulsion, box, uniforms, interval=0.04, friction=4.5, skin=0.3):
    """Groot and Warren's soft beads with neighbour lists, in place. Returns each step's temperature and pressure."""
    n, dt, history = len(x), interval / uniforms.shape[1], []
    for draws in uniforms:
        apart = x[:, None] - x
        apart -= box * np.rint(apart / box)
        i, j = np.nonzero(np.triu(np.sum(apart**2, axis=-1) < (1 + skin) ** 2, 1))
        strength = repulsion[kind[i], kind[j]]
        for draw in draws:
            d = x[i] - x[j]
            d -= box * np.rint(d / box)
            r = np.linalg.norm(d, axis=1)
            e, w = d / r[:, None], np.maximum(1 - r, 0)
            kick = math.sqrt(24 * friction / dt) * ((draw[i] + draw[j]) % 1 - 0.5)
            push = w * (strength + kick - friction * w * np.sum(e * (v[i] - v[j]), axis=1))
            for k in range(3):
                force = push * e[:, k]
                v[:, k] += dt * (np.bincount(i, force, n) - np.bincount(j, force, n))
            x += dt * v
            temperature = np.mean(v**2)
            history.append((temperature, (n * temperature + np.sum(strength * w * r) / 3) / box**3))
    return np.array(history)


def seismograms(rng, stations, n):
    """Three components of ground motion at each station, with one quake in the noise; and a band-pass filter."""
    after = np.maximum(np.arange(n) - rng.uniform(0.5, 0.7, (stations, 1, 1)) * n, 0)
    ray = rng.uniform(0.3, 1, (stations, 3, 1)) * rng.choice([-1, 1], (stations, 3, 1))
    traces = 12 * ray * np.sin(0.5 * after) * np.exp(-after / 150) + rng.normal(3, 1, (stations, 3, n))
    k = np.arange(-15, 16)
    return traces, np.hamming(31) * (0.4 * np.sinc(0.4 * k) - 0.06 * np.sinc(0.06 * k))


def trailing_mean(x, width):
    total = np.cumsum(x, axis=-1)
    total[:, width:] = total[:, width:] - total[:, :-width]
    return total / np.minimum(np.arange(1, x.shape[-1] + 1), width)


@workload(lambda r, s: seismograms(r, s(128, 2), s(8000, 2, least=801)))
def pick_arrivals(traces, taps, short=25, long=300, reach=100):
    """Triggers on a ratio of energies, then refines by Akaike's criterion. Returns onsets and what marks them."""
    centred = traces - traces.mean(axis=-1, keepdims=True)
    motion = np.array([[np.convolve(trace, taps, "same") for trace in station] for station in centred])
    energy = np.sum(motion**2, axis=1)
    background = trailing_mean(energy, long)
    ratio = trailing_mean(energy, short) / background
    kurtosis = trailing_mean(energy**2, long) / background**2
    triggers = long + ratio[:, long:-reach].argmax(axis=1)
    onsets, linearity, incidence = np.empty(len(traces), int), np.empty(len(traces)), np.empty(len(traces))
    k = np.arange(10, 2 * reach - 10)
    for station, trigger in enumerate(triggers):
        power = np.cumsum(energy[station, trigger - reach : trigger + reach])
        before, after = power[k - 1] / k, (power[-1] - power[k - 1]) / (2 * reach - k)
        onset = trigger - reach + k[np.argmin(k * np.log(before) + (2 * reach - k) * np.log(after))]
        values, vectors = np.linalg.eigh(np.cov(motion[station, :, onset : onset + 2 * short]))
        onsets[station], linearity[station] = onset, 1 - (values[0] + values[1]) / (2 * values[2])
        incidence[station] = np.degrees(np.arccos(abs(vectors[2, 2])))
    return onsets, ratio[:, long:].max(axis=1), kurtosis[:, long:].max(axis=1), linearity, incidence


def stained_page(rng, height, width):
    """Lines of wavy strokes on blotchy paper."""
    y, x = np.ogrid[:height, :width]
    paper = 185 + 40 * np.sin(x / 90) * np.cos(y / 130)
    strokes = (np.sin(0.55 * x + 2 * np.sin(0.3 * y + 0.02 * x)) > 0.45) & (y % 32 < 20) & (x % 71 < 58)
    return np.clip(paper * (1 - 0.5 * strokes) + rng.normal(0, 12, (height, width)), 1, 255).astype(np.uint8)


def square_filter(image, radius, combine):
    """Combines the pixels of each square, down and then across."""
    height, width = image.shape
    padded = np.pad(image, radius, mode="edge")
    down = padded[:height].copy()
    for k in range(1, 2 * radius + 1):
        combine(down, padded[k : k + height], out=down)
    across = down[:, :width].copy()
    for k in range(1, 2 * radius + 1):
        combine(across, down[:, k : k + width], out=across)
    return across


@workload(lambda r, s: (stained_page(r, s(1800, 2, least=33), s(1300, 2, least=33)),))
def binarise_manuscript(page, stroke=5, window=7, bias=0.23):
    """Divides out the paper, applies Sauvola's threshold and drops specks. Returns page, ink and each row's ink."""
    paper = square_filter(square_filter(page, stroke, np.maximum), stroke, np.minimum)
    flat = page.astype(np.int32) * 255 // np.maximum(paper, 1)
    area = (2 * window + 1) ** 2
    mean = square_filter(flat, window, np.add) / area
    spread = np.sqrt(np.maximum(square_filter(flat**2, window, np.add) / area - mean**2, 0))
    dark = flat < mean * (1 + bias * (spread / 128 - 1))
    company = square_filter(dark.astype(np.uint8), 1, np.add)
    ink = np.where(dark, company > 2, company > 6)
    return flat.astype(np.uint8), ink, ink.sum(axis=1)


def cells_and_rule(rng, height, width, steps, channels=12, hidden=96):
    """A grid of cells, the weights of the rule that they share, and which of them fire at each step."""
    shapes = (height, width, channels), (4 * channels, hidden), (hidden,), (hidden, channels)
    arrays = (rng.standard_normal(shape, np.float32) * size for shape, size in zip(shapes, (0.5, 0.04, 0.1, 0.02)))
    return *arrays, rng.random((steps, height, width)) < 0.5


def perceive(state):
    """Each channel, its two Sobel derivatives and its Laplacian, on a torus."""
    z = np.pad(state, ((1, 1), (1, 1), (0, 0)), mode="wrap")
    down, across = z[:-2] + 2 * z[1:-1] + z[2:], z[:, :-2] + 2 * z[:, 1:-1] + z[:, 2:]
    laplacian = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:] - 16 * state
    return np.concatenate([state, down[:, 2:] - down[:, :-2], across[2:] - across[:-2], laplacian], axis=-1)


@workload(lambda r, s: cells_and_rule(r, s(80, 2, least=5), s(96, 2, least=5), 32))
def neural_automaton(state, w1, b1, w2, firing, leak=0.05):
    """Niklasson and Mordvintsev's self-organising texture. Returns the last state, and its colours."""
    for fires in firing:
        seen = perceive(state).reshape(fires.size, -1)
        change = (np.maximum(seen @ w1 + b1, 0) @ w2).reshape(state.shape)
        state = state + (change - leak * state) * fires[..., None]
    return state, 1 / (1 + np.exp(-state[..., :3]))


def sparse_design(rng, samples, features, rank=6):
    """A matrix by columns, some far fuller than others; the targets; and factors to start from."""
    row = np.repeat(np.arange(samples), 8)
    column, row = np.divmod(np.unique((features * rng.random(len(row)) ** 2).astype(int) * samples + row), samples)
    value = rng.uniform(0.3, 1, len(row))
    linear = np.bincount(row, value * rng.normal(0, 0.5, features)[column], samples)
    y = 3 + linear + 0.3 * linear**2 + rng.normal(0, 0.2, samples)
    return np.searchsorted(column, np.arange(features + 1)), row, value, y, rng.normal(0, 0.1, (rank, features))


@workload(lambda r, s: sparse_design(r, s(20_000, least=51), s(700, least=13)))
def factorisation_machine(starts, rows, values, y, V, sweeps=2, penalty=5.0):
    """Rendle's alternating least squares, with the factors in place. Returns bias, weights and each sweep's error."""
    n, features = len(y), V.shape[1]
    columns = np.repeat(np.arange(features), np.diff(starts))
    bias, w, error, sums, history = 0.0, np.zeros(features), -y, [], []
    for factors in V:
        terms = values * factors[columns]
        sums.append(np.bincount(rows, terms, n))
        error += 0.5 * (sums[-1] ** 2 - np.bincount(rows, terms**2, n))
    for _ in range(sweeps):
        bias -= error.mean()
        error -= error.mean()
        for j in range(features):
            at, x = rows[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]]
            step = -(error[at] @ x + penalty * w[j]) / (x @ x + penalty)
            w[j] += step
            error[at] += step * x
        for factors, total in zip(V, sums):
            for j in range(features):
                at, x = rows[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]]
                slope = x * (total[at] - x * factors[j])
                step = -(error[at] @ slope + penalty * factors[j]) / (slope @ slope + penalty)
                factors[j] += step
                error[at] += step * slope
                total[at] += step * x
        history.append(np.sqrt(np.mean(error**2)))
    return bias, w, np.array(history)


SLOPES = [(a, b) for a in range(1, 5) for b in range(1, 5) if math.gcd(a, b) == 1]


def growth_curves(rng, count, n):
    """Curves that pass through the same spurts, each at its own pace; and their template."""
    t, pace = np.linspace(0, 1, n), rng.uniform(-0.6, 0.6, (count + 1, 1))
    age = t + pace * t * (1 - t)
    curves = 1 + 2 * age + rng.uniform(0.2, 0.4, (count + 1, 1)) * np.sin(17 * age) + rng.normal(0, 0.02 / n, age.shape)
    return curves[1:], curves[0]


def root_velocity(f):
    slope = np.gradient(f, 1 / (f.shape[-1] - 1), axis=-1)
    return np.sign(slope) * np.sqrt(np.abs(slope))


@workload(lambda r, s: growth_curves(r, s(24, 3), s(260, 3, least=15)))
def elastic_registration(curves, template):
    """Srivastava's warps of time, through a grid by a few slopes. Returns warps, aligned curves and distances."""
    count, n = curves.shape
    q, target, ticks = root_velocity(curves), root_velocity(template), np.arange(n)
    stretched = []
    for a, b in SLOPES:
        places = ticks[: n - b] + np.arange(1, a + 1)[:, None] * b / a
        stretched.append(math.sqrt(b / a) * np.array([np.interp(places, ticks, row) for row in q]))
    cost, choice = np.full((n, count, n), np.inf), np.zeros((n, count, n), np.int8)
    cost[0, :, 0] = 0
    for i in range(1, n):
        options = np.full((len(SLOPES), count, n), np.inf)
        for k, (a, b) in enumerate(SLOPES):
            if a <= i:
                misfit = np.sum((stretched[k] - target[i - a + 1 : i + 1, None]) ** 2, axis=1)
                options[k, :, b:] = cost[i - a, :, :-b] + misfit
        cost[i], choice[i] = options.min(axis=0), options.argmin(axis=0)
    warps, aligned = np.empty((count, n)), np.empty((count, n))
    for c in range(count):
        path = [(n - 1, n - 1)]
        while path[-1][0] > 0:
            i, j = path[-1]
            a, b = SLOPES[choice[i, c, j]]
            path.append((i - a, j - b))
        knots = np.array(path[::-1])
        warps[c] = np.interp(ticks, knots[:, 0], knots[:, 1])
        aligned[c] = np.interp(warps[c], ticks, curves[c])
    return warps / (n - 1), aligned, np.sqrt(cost[-1, :, -1] / (n - 1))


def video_frame(rng, height, width):
    y, x, colour = np.ogrid[:height, :width, :3]
    smooth = (120 + 100 * np.sin(x / 70 + colour) * np.cos(y / 50)).astype(np.uint8)
    return smooth + rng.integers(0, 32, smooth.shape, np.uint8)


@workload(lambda r, s: (video_frame(r, s(720, 2, least=5), s(1280, 2, least=9)),))
def tmds_encode(frame):
    """DVI's ten-bit symbols, three to a word. Also returns each line's last disparities, and its count of edges."""
    height, width, _ = frame.shape
    ones = np.bitwise_count(frame)
    by_xnor = (ones > 4) | ((ones == 4) & (frame & 1 == 0))
    chained = frame.copy()
    for shift in (1, 2, 4):
        chained ^= chained << shift
    chained ^= by_xnor * np.uint8(0xAA)
    balance = 2 * np.bitwise_count(chained).astype(np.int8) - 8
    disparity, inverted = np.zeros((height, 3), np.int8), np.empty(frame.shape, bool)
    for x in range(width):
        excess, xnor = balance[:, x], by_xnor[:, x]
        flip = np.where((disparity == 0) | (excess == 0), xnor, (disparity > 0) == (excess > 0))
        disparity += np.where(flip, -excess, excess) + 2 * (flip.astype(np.int8) - xnor)
        inverted[:, x] = flip
    symbols = np.where(inverted, ~chained, chained).astype(np.uint32)
    symbols |= (~by_xnor).astype(np.uint32) << 8 | inverted.astype(np.uint32) << 9
    words = symbols[..., 0] | symbols[..., 1] << 10 | symbols[..., 2] << 20
    inside = np.bitwise_count((words ^ words >> 1) & 0x1FF7FDFF).sum(axis=1, dtype=int)
    between = np.bitwise_count((words[:, :-1] >> 9 ^ words[:, 1:]) & 0x100401).sum(axis=1, dtype=int)
    return words, disparity, inside + between
