"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def monitored_plant(rng, n, steps=5):
    """A stable transition matrix and its noise; the sensors and their noise; and their readings at each step."""
    move = 0.8 * np.eye(n) + rng.normal(0, 0.15 / math.sqrt(n), (n, n))
    sensors = rng.normal(0, 1 / math.sqrt(n), (n // 2, n))
    readings = sensors @ rng.uniform(1, 3, n) + rng.normal(0, 0.3, (steps, n // 2))
    return move, rng.uniform(0.1, 0.3, n), sensors, rng.uniform(0.05, 0.2, n // 2), readings


@workload(lambda r, s: monitored_plant(r, s(150, 3, least=7)))
def bierman_thornton(move, process_noise, sensors, sensor_noise, readings):
    """A filter that holds its covariance as `U * d @ U.T`. Returns the state at each step, and the last variances."""
    n = len(move)
    x, U, d = np.zeros(n), np.eye(n), np.ones(n)
    track = np.empty((len(readings), n))
    for t, reading in enumerate(readings):
        x = move @ x
        W, weights = np.hstack([move @ U, np.eye(n)]), np.concatenate([d, process_noise])
        for j in reversed(range(n)):
            weighted = weights * W[j]
            d[j] = W[j] @ weighted
            U[:j, j] = W[:j] @ weighted / d[j]
            W[:j] -= np.outer(U[:j, j], W[j])
        for h, noise, z in zip(sensors, sensor_noise, reading):
            f = h @ U
            v = d * f
            alpha = noise + np.cumsum(f * v)
            gains = np.cumsum(U * v, axis=1)
            U[:, 1:] -= gains[:, :-1] * (f[1:] / alpha[:-1])
            d *= np.append(noise, alpha[:-1]) / alpha
            x += gains[:, -1] * (z - h @ x) / alpha[-1]
        track[t] = x
    return track, U**2 @ d


def catalyst_slab(rng, ny, nx):
    """The mole fractions of a reactant and its product, the temperature, and the porosity."""
    y, x = np.ix_(np.linspace(0, 1, ny), np.linspace(0, 1, nx))
    porosity = 0.4 + 0.1 * np.sin(14 * x) * np.cos(11 * y) + rng.uniform(-0.05, 0.05, (ny, nx))
    return 0.5 - 0.3 * x + 0.05 * np.sin(6 * y), 0.1 + 0.2 * x * y, 1 + 0.1 * np.sin(3 * x + 2 * y), porosity


def mixture_fluxes(a, b, mobility, frictions):
    """The fluxes of two gases out of three, between each row and the next."""
    ab, ac, bc = frictions
    xa, xb = 0.5 * (a[:-1] + a[1:]), 0.5 * (b[:-1] + b[1:])
    da, db = np.diff(a, axis=0), np.diff(b, axis=0)
    m11, m12 = ac + xb * (ab - ac), xa * (ac - ab)
    m21, m22 = xb * (bc - ab), bc + xa * (ab - bc)
    scale = -0.5 * (mobility[:-1] + mobility[1:]) / (m11 * m22 - m12 * m21)
    return scale * (m22 * da - m12 * db), scale * (m11 * db - m21 * da)


@workload(lambda r, s: (*catalyst_slab(r, s(170, 3, least=7), s(230, 3, least=9)), s(100, 3)))
def porous_catalyst(a, b, T, porosity, steps, dt=0.15, frictions=(1.2, 1.5, 4.9), activation=8.0, heat=0.4):
    """Maxwell and Stefan's diffusion feeds a reaction that gives off heat, in place. Returns each cell's yield."""
    inner = np.s_[1:-1, 1:-1]
    made = np.zeros_like(a[inner])
    for _ in range(steps):
        mobility = porosity**2 * T * np.sqrt(T)
        ay, by = mixture_fluxes(a[:, 1:-1], b[:, 1:-1], mobility[:, 1:-1], frictions)
        ax, bx = mixture_fluxes(a[1:-1].T, b[1:-1].T, mobility[1:-1].T, frictions)
        coverage = a[inner] / (1 + 2 * a[inner] + b[inner]) ** 2
        rate = 0.03 * (1 - porosity[inner]) * np.exp(activation * (1 - 1 / T[inner])) * coverage
        a[inner] -= dt * (np.diff(ay, axis=0) + np.diff(ax, axis=0).T + rate) / porosity[inner]
        b[inner] -= dt * (np.diff(by, axis=0) + np.diff(bx, axis=0).T - rate) / porosity[inner]
        T[inner] += dt * (T[:-2, 1:-1] + T[2:, 1:-1] + T[1:-1, :-2] + T[1:-1, 2:] - 4 * T[inner] + heat * rate)
        made += dt * rate
    return made


def eddying_ocean(rng, nz, ny, nx):
    """Currents on a periodic C grid, the energy of the unresolved eddies, and a mask that is zero on the islands."""
    z, y, x = np.ix_(np.linspace(0, 1, nz), np.arange(ny), np.arange(nx))
    wet = (np.sin(x / 11 + 2) * np.sin(y / 7 + 1) < 0.97 - 0.2 * z).astype(float)
    u = np.exp(-z) * (0.2 + 0.3 * np.sin(x / 4) * np.cos(y / 3)) + rng.normal(0, 0.02, wet.shape)
    v = np.exp(-z) * -0.3 * np.cos(x / 4) * np.sin(y / 3) + rng.normal(0, 0.02, wet.shape)
    return u * wet * np.roll(wet, 1, 2), v * wet * np.roll(wet, 1, 1), rng.uniform(1e-3, 3e-3, wet.shape), wet


@workload(lambda r, s: eddying_ocean(r, s(14, 3), s(110, 3, least=7), s(200, 3, least=9)))
def eddy_backscatter(u, v, energy, wet, steps=6, dx=2e4, dt=900.0, leith=0.06, backscatter=0.4, mixing=500.0):
    """Jansen and Held's closure, in place: a negative viscosity gives back what Leith's biharmonic one takes.

    Returns the last rate at which the currents lose energy to the eddies.
    """
    open_u, open_v = wet * np.roll(wet, 1, axis=2), wet * np.roll(wet, 1, axis=1)
    open_corner = open_u * np.roll(open_u, 1, axis=1)

    def forward(field, axis):
        return (np.roll(field, -1, axis) - field) / dx

    def backward(field, axis):
        return (field - np.roll(field, 1, axis)) / dx

    def average(field, shift):
        pairs = field + np.roll(field, shift, axis=2)
        return 0.25 * (pairs + np.roll(pairs, shift, axis=1))

    def strain(u, v):
        return forward(u, 2) - forward(v, 1), open_corner * (backward(u, 1) + backward(v, 2))

    def force(xx, xy):
        return open_u * (backward(xx, 2) + forward(xy, 1)), open_v * (forward(xy, 2) - backward(xx, 1))

    for _ in range(steps):
        tension, shear = strain(u, v)
        del2u, del2v = force(tension, shear)
        del2_tension, del2_shear = strain(del2u, del2v)
        biharmonic = leith * dx**6 * open_corner * np.abs(backward(del2v, 2) - backward(del2u, 1))
        negative = backscatter * dx * np.sqrt(2 * np.maximum(energy, 0))
        xx = -average(biharmonic, -1) * del2_tension - negative * tension
        xy = -biharmonic * del2_shear - average(negative, 1) * shear
        transfer = xx * tension + average(xy * shear, -1)
        spreading = forward(open_u * backward(energy, 2), 2) + forward(open_v * backward(energy, 1), 1)
        energy += dt * wet * (transfer + mixing * spreading)
        fu, fv = force(xx, xy)
        u += dt * fu
        v += dt * fv
    return transfer


def fusion_products(rng, n):
    """The places and velocities of alpha particles that are born about the magnetic axis, in every direction."""
    R, phi, v = rng.normal(1, 0.06, n), rng.uniform(0, 2 * np.pi, n), rng.normal(size=(n, 3))
    x = np.column_stack([R * np.cos(phi), R * np.sin(phi), rng.normal(0, 0.08, n)])
    return x, 0.025 * v / np.linalg.norm(v, axis=1, keepdims=True)


def solovev_field(x, elongation, safety):
    """The magnetic field and the poloidal flux, in units of the major radius and the field on the axis."""
    X, Y, Z = x.T
    R2 = X**2 + Y**2
    strength = elongation / (2 * safety)
    flux = strength * (R2 * Z**2 / elongation**2 + (R2 - 1) ** 2 / 4)
    radial, vertical = -2 * strength * Z / elongation**2, strength * (2 * Z**2 / elongation**2 + R2 - 1)
    return np.column_stack([radial * X - Y / R2, radial * Y + X / R2, vertical]), flux


@workload(lambda r, s: (*fusion_products(r, s(4000, 2)), s(400, 2)))
def banana_orbits(x, v, steps, dt=0.7, elongation=1.6, safety=1.5, drag=2e-4, critical=0.008):
    """Boris's method for fast ions that slow down in a tokamak, in place.

    Returns the greatest flux that each one reaches, and the share of the time in which it runs along the field.
    """
    outermost, along = np.zeros(len(x)), np.zeros(len(x), int)
    for _ in range(steps):
        B, flux = solovev_field(x, elongation, safety)
        t = 0.5 * dt * B
        s = 2 * t / (1 + np.sum(t**2, axis=1, keepdims=True))
        v += np.cross(v + np.cross(v, t), s)
        density, speed = 1 / (1 + 20 * flux), np.linalg.norm(v, axis=1)
        v *= (1 - dt * drag * density * (1 + (critical / speed) ** 3))[:, None]
        x += dt * v
        outermost = np.maximum(outermost, flux)
        along += np.einsum("ij,ij->i", v, B) > 0
    return outermost, along / steps


def crowded_room(rng, length, speakers=4):
    """What each microphone hears of voices that come and go, with a delay and a gain for each path."""
    loudness = np.repeat(rng.gamma(1.0, 1.0, (speakers, length // 900 + 1)), 900, axis=1)[:, :length]
    voices = (0.1 + loudness) * rng.normal(size=(speakers, length))
    gains, delays = np.eye(speakers) + rng.uniform(0.1, 0.4, (speakers,) * 2), rng.integers(0, 12, (speakers,) * 2)
    return np.array([sum(map(np.roll, gain[:, None] * voices, delay)) for gain, delay in zip(gains, delays)])


@workload(lambda r, s: (crowded_room(r, 256 * s(400, least=13)),))
def separate_speakers(recordings, size=512, hop=256, rounds=8):
    """Independent vector analysis by Scheibler and Ono's source steering: each voice at the first microphone."""
    frames = sliding_window_view(recordings, size, axis=1)[:, ::hop]
    mixture = np.fft.rfft(frames * np.hanning(size))
    Y = mixture.copy()
    for _ in range(rounds):
        weights = 1 / np.sqrt(np.mean(np.abs(Y) ** 2, axis=2, keepdims=True) + 1e-10)
        for k in range(len(Y)):
            power = np.mean(weights * np.abs(Y[k]) ** 2, axis=1)
            steering = np.mean(weights * Y * Y[k].conj(), axis=1) / power
            steering[k] = 1 - 1 / np.sqrt(power[k])
            Y -= steering[:, None] * Y[k]
    gain = np.sum(mixture[0] * Y.conj(), axis=1) / np.sum(np.abs(Y) ** 2, axis=1)
    return gain[:, None] * Y


def interlaced_clip(rng, frames, height, width):
    """Slanting stripes that drift behind a still panel. The odd rows are half a frame later than the even ones."""
    t, y, x = np.ix_(np.arange(frames), np.arange(height), np.arange(width))
    moved = np.where(x > 0.8 * width, 0, 5 * (t + y % 2 / 2))
    scene = 128 + 90 * np.tanh(3 * np.sin((x - moved) / 9 + 12 * np.sin(y / 70)))
    return (scene + rng.integers(-4, 5, scene.shape, np.int8)).astype(np.uint8)


@workload(lambda r, s: (interlaced_clip(r, s(20, 3), s(576, 3, least=9), s(720, 3, least=11)),))
def deinterlace(video):
    """Rebuild the odd rows after Niedermayer's yadif: along the edges, within limits that the motion sets."""
    frames, height, width = video.shape
    padded = np.pad(video, ((1, 1), (2, 2), (3, 3)), mode="reflect").astype(np.int16)

    def near(dt, dy, dx=0):
        return padded[1 + dt : 1 + dt + frames, 3 + dy : 2 + dy + height : 2, 3 + dx : 3 + dx + width]

    def mismatch(slope):
        return sum(np.abs(near(0, -1, dx + slope) - near(0, 1, dx - slope)) for dx in (-1, 0, 1))

    above, below = near(0, -1), near(0, 1)
    spatial, best = (above + below) >> 1, mismatch(0) - 1
    for way in (-1, 1):
        better = np.ones(best.shape, bool)
        for slope in (way, 2 * way):
            score = mismatch(slope)
            better &= score < best
            best = np.where(better, score, best)
            spatial = np.where(better, (near(0, -1, slope) + near(0, 1, -slope)) >> 1, spatial)
    upper, temporal, lower = ((near(-1, dy) + near(0, dy)) >> 1 for dy in (-2, 0, 2))
    motion = np.abs(near(-1, 0) - near(0, 0)) >> 1
    for dt in (-1, 1):
        motion = np.maximum(motion, (np.abs(near(dt, -1) - above) + np.abs(near(dt, 1) - below)) >> 1)
    peak = np.minimum(temporal - np.maximum(above, below), np.maximum(upper - above, lower - below))
    trough = np.minimum(np.minimum(above, below) - temporal, np.maximum(above - upper, below - lower))
    motion = np.maximum(motion, np.maximum(peak, trough))
    out = video.copy()
    out[:, 1::2] = np.clip(spatial, temporal - motion, temporal + motion)
    return out


def labelled_samples(rng, n, inputs=48, width=64, trees=12, depth=6, classes=10):
    """Samples and their classes; the weights of a hidden layer and of every split; and uniform leaves."""

    def dense(inputs, outputs):
        weights = rng.standard_normal((inputs + 1, outputs), np.float32) * (2 / inputs) ** 0.5
        return weights[:-1], weights[-1]

    labels = rng.integers(0, classes, n)
    x = rng.standard_normal((classes, inputs), np.float32)[labels] + rng.standard_normal((n, inputs), np.float32)
    leaves = np.full((classes, trees, 2**depth), 1 / classes, np.float32)
    return x, labels, *dense(inputs, width), *dense(width, trees * (2**depth - 1)), leaves


@workload(lambda r, s: labelled_samples(r, s(8000, least=21)))
def neural_forest(x, labels, w_hidden, b_hidden, w_split, b_split, leaves, rounds=5, prior=0.01):
    """Kontschieder's soft decision trees refit their leaves. Returns the class probabilities and the leaves."""
    classes, trees, size = leaves.shape
    features = np.maximum(x @ w_hidden + b_hidden, 0)
    decisions = (1 / (1 + np.exp(-(features @ w_split + b_split)))).reshape(len(x), trees, size - 1)
    reach = np.ones((len(x), trees, 1), np.float32)
    while (nodes := reach.shape[2]) < size:
        left = decisions[:, :, nodes - 1 : 2 * nodes - 1]
        reach = np.stack([reach * left, reach * (1 - left)], axis=-1).reshape(len(x), trees, 2 * nodes)
    for _ in range(rounds):
        shares = reach * leaves[labels]
        shares /= shares.sum(axis=2, keepdims=True)
        counts = prior + np.stack([shares[labels == c].sum(axis=0) for c in range(classes)])
        leaves = counts / counts.sum(axis=0)
    return np.tensordot(reach, leaves, axes=([1, 2], [1, 2])) / trees, leaves


def city_routes(rng, side):
    """Routes as compressed rows of links; each journey's first route and its demand; the links' times and capacities.

    The streets are a periodic grid, and run east and north.
    """
    journeys = 2 * side**2
    options = rng.integers(2, 8, journeys)
    origin, east, north = (np.repeat(rng.integers(1, top, journeys), options) for top in (side**2, 14, 14))
    lengths = east + north
    starts, route = np.r_[0, np.cumsum(lengths)], np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(route)) - starts[route]
    turns = (step >= east[route])[np.argsort(route + rng.random(len(route)))]
    rise = np.cumsum(turns) - turns
    rise -= rise[starts[route]]
    y, x = (origin[route] // side + rise) % side, (origin[route] + step - rise) % side
    roads = rng.uniform(0.5, 1.5, 2 * side**2), rng.uniform(900, 1800, 2 * side**2)
    return starts, 2 * (y * side + x) + turns, np.r_[0, np.cumsum(options)], rng.uniform(20, 120, journeys), *roads


@workload(lambda r, s: city_routes(r, s(80, 2, least=5)))
def traffic_equilibrium(starts, links, choices, demand, free_time, capacity, rounds=25, theta=0.5):
    """Sheffi and Powell's successive averages of logit choices: each link's flow, and each journey's expected cost."""
    lengths, options = np.diff(starts), np.diff(choices)
    flow = np.zeros_like(capacity)
    for k in range(1, rounds + 1):
        time = free_time * (1 + 0.15 * (flow / capacity) ** 4)
        cost = np.add.reduceat(time[links], starts[:-1])
        least = np.minimum.reduceat(cost, choices[:-1])
        appeal = np.exp(-theta * (cost - np.repeat(least, options)))
        total = np.add.reduceat(appeal, choices[:-1])
        trips = appeal * np.repeat(demand / total, options)
        flow += (np.bincount(links, np.repeat(trips, lengths), len(flow)) - flow) / k
    return flow, least - np.log(total) / theta


def genotyped_person(rng, sites, haplotypes):
    """A panel's alleles by site; the Phred cost of each genotype; and the cost of a recombination before each site."""
    panel = (rng.random((sites, haplotypes)) < rng.uniform(0.1, 0.6, (sites, 1))).astype(np.uint8)
    copied = np.repeat(rng.integers(0, haplotypes, (sites // 40 + 1, 2)), 40, axis=0)[:sites]
    genotype = np.take_along_axis(panel, copied, axis=1).sum(axis=1, keepdims=True, dtype=int)
    penalties = np.abs(np.arange(3) - genotype) * rng.integers(3, 30, (sites, 1)) + rng.integers(0, 6, (sites, 3))
    return panel, penalties.astype(np.int32), rng.integers(25, 50, sites, np.int32)


@workload(lambda r, s: genotyped_person(r, s(500, 3, least=9), s(160, 3, least=7)))
def haplotype_mosaic(panel, penalties, recombination):
    """Phase a genotype by Li and Stephens's model: the two haplotypes that it copies at each site, and the cost."""
    sites, n = panel.shape
    cost = np.zeros((n, n), np.int32)
    moves, partners, leaders = np.empty((sites, n, n), np.int8), np.empty((sites, n), int), np.empty(sites, int)
    for t, (alleles, switch) in enumerate(zip(panel, recombination)):
        partners[t], one = cost.argmin(axis=0), cost.min(axis=0) + switch  # The costs are symmetric.
        leaders[t] = one.argmin()
        options = np.stack(np.broadcast_arrays(cost, one[:, None], one, one.min() + switch))
        moves[t] = options.argmin(axis=0)
        cost = options.min(axis=0) + penalties[t, alleles[:, None] + alleles]
    path = np.empty((sites, 2), int)
    i, j = divmod(cost.argmin(), n)
    for t in reversed(range(sites)):
        path[t] = i, j
        move = moves[t, i, j]
        if move == 3:
            i = leaders[t]
        if move == 2:
            i = partners[t, j]
        elif move:
            j = partners[t, i]
    return path, cost.min()


def ledger(rng, n):
    """Signed amounts of up to nineteen digits, and the power of ten that each one counts."""
    return rng.integers(-(2**62), 2**62, n) >> rng.integers(0, 40, n), rng.integers(-12, 4, n)


def declets(numbers):
    """Cowlishaw's ten bits for three digits. An eight or a nine needs one bit, and lends the other two."""
    hundreds, tens, units = numbers // 100, numbers // 10 % 10, numbers % 10
    a, b, c = hundreds & 6, tens & 6, units & 6
    layouts = [
        a << 7 | b << 4 | c,
        a << 7 | b << 4 | 0x08,
        a << 7 | c << 4 | 0x0A,
        a << 7 | 0x4E,
        c << 7 | b << 4 | 0x0C,
        b << 7 | 0x2E,
        c << 7 | 0x0E,
        0x6E,
    ]
    large = (hundreds >> 3) << 2 | (tens >> 3) << 1 | units >> 3
    return np.choose(large, layouts) | (hundreds & 1) << 7 | (tens & 1) << 4 | units & 1


@workload(lambda r, s: ledger(r, s(600_000)))
def pack_decimals(amounts, exponents):
    """IEEE 754's densely packed decimal64 for `amounts * 10**exponents`, rounded to sixteen digits, ties to even."""
    size = np.abs(amounts)
    excess = sum(size >= 10**digits for digits in (16, 17, 18))
    unit = 10**excess
    kept, rest = np.divmod(size, unit)
    kept += 2 * rest + (kept & 1) > unit
    carried = kept == 10**16
    kept[carried] = 10**15
    biased = exponents + excess + carried + 398
    words = (biased & 255) << 50
    for place in range(5):
        kept, group = np.divmod(kept, 1000)
        words |= declets(group.astype(np.int16)).astype(np.int64) << 10 * place
    words |= np.where(kept < 8, (biased >> 8) << 3 | kept, 24 | (biased >> 8) << 1 | kept & 1) << 58
    words[biased > 767] = 30 << 58  # Infinity.
    return words.view(np.uint64) | (amounts < 0).astype(np.uint64) << 63
