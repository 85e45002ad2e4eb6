"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

from itertools import pairwise

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def calibrated_layer(rng, outputs, inputs):
    """A matrix of weights, and the second moments of the correlated inputs that it meets."""
    samples = rng.normal(size=(3 * inputs, inputs)) + rng.normal(size=(3 * inputs, 4)) @ rng.normal(0, 0.4, (4, inputs))
    samples *= rng.uniform(0.5, 2, inputs)
    return rng.normal(0, 0.05, (outputs, inputs)), samples.T @ samples / len(samples)


@workload(lambda r, s: calibrated_layer(r, s(800, 3), s(400, 3)))
def quantise_matrix(weights, moments, bits=4, damping=0.01):
    """Frantar's rounding of one column at a time, whose errors the columns still to come make up for.

    Returns the codes, and each row's offset, step and squared error in the metric of the moments.
    """
    n, levels = len(moments), 2**bits - 1
    order = np.argsort(-np.diag(moments))
    H = moments[np.ix_(order, order)] + damping * np.trace(moments) / n * np.eye(n)
    U = np.linalg.cholesky(np.linalg.inv(H)).T
    W = weights[:, order]
    offset, step = W.min(axis=1), np.ptp(W, axis=1) / levels
    codes, loss = np.empty(W.shape, np.uint8), np.zeros(len(W))
    for j in range(n):
        code = np.clip(np.round((W[:, j] - offset) / step), 0, levels)
        error = (W[:, j] - (offset + step * code)) / U[j, j]
        W[:, j + 1 :] -= np.outer(error, U[j, j + 1 :])
        codes[:, order[j]] = code
        loss += error**2
    return codes, offset, step, loss


def tokamak_section(nz, nr):
    """A first guess at the poloidal flux, which the coils hold fixed on the border; the grid; and the limiter."""
    z, r = np.linspace(-1.2, 1.2, nz), np.linspace(0.9, 2.5, nr)
    Z, R = np.meshgrid(z, r, indexing="ij")
    minor = np.hypot((R - 1.7) / 0.7, Z / 1.05)
    return 0.25 * np.exp(-2 * minor**2) - 0.02 * (R**2 - 1.7**2) + 0.01 * Z**2, z, r, minor > 1


@workload(lambda r, s: (*tokamak_section(s(360, 3, least=11), s(240, 3, least=9)), s(16, 3)))
def plasma_equilibrium(psi, z, r, wall, iterations, sweeps=8, current=1.0, beta=0.6, omega=1.7):
    """Grad and Shafranov's equation by Picard's iteration and red-black over-relaxation, in place.

    Returns the current density, the flux between the axis and the edge at each iteration, and the field's energy.
    """
    nz, nr = psi.shape
    dz, dr, major = z[1] - z[0], r[1] - r[0], r.mean()
    inner, outer = r / (r - dr / 2) / dr**2, r / (r + dr / 2) / dr**2
    diagonal = inner + outer + 2 / dz**2
    depths = []
    for _ in range(iterations):
        axis, edge = psi[~wall].max(), psi[wall].max()
        label = np.clip((axis - psi) / (axis - edge), 0, 1)
        density = (beta * r / major + (1 - beta) * major / r) * (0.02 + (1 - label**2) ** 1.5)
        density *= current / (density.sum() * dr * dz)
        source = r * density
        for _ in range(sweeps):
            for i, j in ((1, 1), (2, 2), (1, 2), (2, 1)):
                rows, columns = slice(i, nz - 1, 2), slice(j, nr - 1, 2)
                radial = inner[columns] * psi[rows, j - 1 : -2 : 2] + outer[columns] * psi[rows, j + 1 :: 2]
                vertical = (psi[i - 1 : -2 : 2, columns] + psi[i + 1 :: 2, columns]) / dz**2
                relaxed = (radial + vertical + source[rows, columns]) / diagonal[columns]
                psi[rows, columns] += omega * (relaxed - psi[rows, columns])
        depths.append(axis - edge)
    by_z, by_r = np.gradient(psi, dz, dr)
    return density, np.array(depths), np.pi * np.sum((by_z**2 + by_r**2) / r * ~wall) * dr * dz


def tropical_pacific(rng, ny, nx, steps):
    """Anomalies of the thermocline's depth and the surface's temperature; the mean upwelling; and bursts of wind."""
    y, x = np.linspace(-1, 1, ny)[:, None], np.linspace(0, 1, nx)
    depth = 25 * np.exp(-30 * y**2) * np.sin(5 * x - 2) + 4 * np.cos(7 * y + 9 * x)
    warmth = 2 * np.exp(-20 * y**2 - 10 * (x - 0.7) ** 2) + rng.normal(0, 0.1, (ny, nx))
    return depth, warmth, 2e-5 * np.exp(-60 * y**2) * np.sin(2.5 * x) - 2e-6, rng.exponential(1e-5, steps)


@workload(lambda r, s: tropical_pacific(r, s(100, 3, least=9), s(320, 3, least=13), s(110, 3)))
def el_nino(h, sst, upwelling, bursts, dt=3600.0, dx=4e4, gravity=0.056, layer=150.0, mixed=50.0, drag=5.8e-6):
    """Zebiak and Cane's ocean starts from rest under winds that answer to the warmth of its east, in place.

    Returns that warmth at each step, and the last currents.
    """
    ny, nx = h.shape
    y, x = (np.arange(ny)[:, None] - (ny - 1) / 2) * dx, np.linspace(0, 1, nx)
    f = 2.3e-11 * y
    pattern = np.exp(-((y / 1e6) ** 2) - 12 * (x - 0.45) ** 2)
    u, v, index = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx)), np.empty(len(bursts))
    for step, burst in enumerate(bursts):
        index[step] = sst[ny // 3 : -(ny // 3), nx // 2 : -(nx // 8)].mean()
        stress = (1e-5 * index[step] + burst) * pattern
        force = f * (v[1:] + v[:-1]) / 2 + stress / layer
        u[:, 1:-1] += dt * ((force[:, 1:] + force[:, :-1]) / 2 - gravity * np.diff(h, axis=1) / dx)
        turning = f * (u[:, 1:] + u[:, :-1]) / 2
        v[1:-1] -= dt * ((turning[1:] + turning[:-1]) / 2 + gravity * np.diff(h, axis=0) / dx)
        h -= dt * (layer * (np.diff(u, axis=1) + np.diff(v, axis=0)) / dx + 1.3e-8 * h)

        ekman = stress * (1 / mixed - 1 / layer) / (drag**2 + f**2)
        east, north = (u[:, 1:] + u[:, :-1]) / 2 + drag * ekman, (v[1:] + v[:-1]) / 2 - f * ekman
        rising = upwelling + mixed * (np.gradient(east, dx, axis=1) + np.gradient(north, dx, axis=0))
        below = np.where(h > 0, 6 * np.tanh(h / 80), 4 * np.tanh(h / 33))
        padded = np.pad(sst, 1, mode="edge")
        by_x, by_y = np.diff(padded[1:-1], axis=1) / dx, np.diff(padded[:, 1:-1], axis=0) / dx
        advection = east * (np.where(east > 0, by_x[:, :-1], by_x[:, 1:]) - 5e-7)
        advection += north * np.where(north > 0, by_y[:-1], by_y[1:])
        sst -= dt * (advection + 0.75 * np.maximum(rising, 0) * (sst - below) / mixed + 9e-8 * sst)
    return index, u, v


def electron_slices(rng, slices, n):
    """Evenly spread phases with shot noise, energies with a chirp, and the current of each slice."""
    along = np.linspace(-1, 1, slices)
    phase = 2 * np.pi * np.arange(n) / n + rng.normal(0, 0.05, (slices, n))
    return phase, 0.2 * along[:, None] + rng.normal(0, 0.1, (slices, n)), np.exp(-(along**2))


@workload(lambda r, s: (*electron_slices(r, s(120, 3), s(256, 3)), s(90, 3)))
def free_electron_laser(phase, energy, current, steps, length=8.0, seed=0.01, taper=0.3, slip=3):
    """Bonifacio's electrons bunch in an undulator, in place, while their light slips ahead from slice to slice.

    Returns the field, and its power and the mean bunching along the undulator.
    """
    dz = length / steps
    field = np.full(len(phase), seed, complex)
    power, bunched = np.empty(steps), np.empty(steps)
    for step in range(steps):
        phase += dz * energy
        phasor = np.exp(1j * phase)
        bunching = np.conj(phasor.mean(axis=1))
        change = dz * current * bunching
        energy += dz * (taper * (step > 0.7 * steps) - 2 * np.real((field + change / 2)[:, None] * phasor))
        field += change
        if step % slip == slip - 1:
            field = np.concatenate([[seed], field[:-1]])
        power[step], bunched[step] = np.mean(np.abs(field) ** 2), np.average(np.abs(bunching), weights=current)
    return field, power, bunched


def concert_hall(rng, n, lines=16):
    """Plucked notes; the lines' delays and the rates at which they waver; and the matrices of feedback and output."""
    t = np.arange(n)
    dry = np.exp(-(t % 9000) / 2000) * np.sin(0.03 * (1 + t // 9000 % 5) * t) + rng.normal(0, 0.01, n)
    feedback = np.linalg.qr(rng.normal(size=(lines, lines)))[0]
    delays, rates = np.geomspace(560, 3400, lines), rng.uniform(5e-5, 2e-4, lines)
    return dry, delays, rates, feedback, rng.normal(0, 0.25, (2, lines))


@workload(lambda r, s: concert_hall(r, s(200_000, least=1201)))
def reverberate(dry, delays, rates, feedback, pickups, block=512, size=4096, depth=6.0, ringing=96_000.0, wet=0.4):
    """Jot's network of delay lines, whose lengths waver and whose highs die first. Returns two channels."""
    lines = np.arange(len(delays))[:, None]
    gain, dullness = 10 ** (-3 * delays[:, None] / ringing), 0.4 * delays[:, None] / delays.max()
    memory, last = np.zeros((len(delays), size)), np.zeros((len(delays), 1))
    out = np.empty((len(pickups), len(dry)))
    for start in range(0, len(dry), block):
        x = dry[start : start + block]
        t = start + np.arange(len(x))
        place = t - delays[:, None] - depth * np.sin(rates[:, None] * t)
        whole = np.floor(place).astype(int)
        fraction = place - whole
        taps = (1 - fraction) * memory[lines, whole % size] + fraction * memory[lines, (whole + 1) % size]
        damped = gain * ((1 - dullness) * taps + dullness * np.hstack([last, taps[:, :-1]]))
        last = taps[:, -1:]
        memory[:, t % size] = feedback @ damped + x
        out[:, start : start + block] = (1 - wet) * x + wet * (pickups @ damped)
    return out


def lit_relief(rng, height, width, lamps=12):
    """Photographs of a glossy relief under one lamp after another, the lamps' directions, and the camera's response."""
    y, x = np.indices((height, width))
    normals = np.stack([0.7 * np.sin(x / 13 + np.cos(y / 31)), 0.7 * np.cos(y / 17 + x / 41), np.ones(x.shape)], -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    around, tilt = 2 * np.pi * np.arange(lamps) / lamps, 0.6 + 0.5 * (np.arange(lamps) % 2)
    lights = np.column_stack([np.sin(tilt) * np.cos(around), np.sin(tilt) * np.sin(around), np.cos(tilt)])
    shading = np.maximum(np.moveaxis(normals @ lights.T, -1, 0), 0)
    radiance = (0.6 + 0.2 * np.sin(x / 7) * np.sin(y / 9)) * shading + 0.3 * shading**60
    photographs = np.clip(255 * radiance ** (1 / 2.2) + rng.normal(0, 1, radiance.shape), 0, 255).astype(np.uint8)
    return photographs, lights.astype(np.float32), np.linspace(0, 1, 256, dtype=np.float32) ** 2.2


@workload(lambda r, s: lit_relief(r, s(240, 2), s(320, 2)))
def photometric_stereo(photographs, lights, response, rounds=3, tolerance=0.1):
    """Woodham's normals and albedo. Shadows and burnt pixels are left out, and highlights lose their weight."""
    brightness = np.moveaxis(response[photographs], 0, -1)
    usable = np.moveaxis((photographs > 20) & (photographs < 250), 0, -1)
    outers = lights[:, :, None] * lights[:, None, :]
    weights = usable.astype(np.float32)
    for _ in range(rounds):
        gram = np.tensordot(weights, outers, axes=1) + 1e-3 * np.eye(3, dtype=np.float32)
        scaled = np.linalg.solve(gram, ((weights * brightness) @ lights)[..., None])[..., 0]
        residual = brightness - scaled @ lights.T
        weights = usable / (1 + (residual / tolerance) ** 2)
    albedo = np.linalg.norm(scaled, axis=-1)
    return scaled / np.maximum(albedo, 1e-6)[..., None], albedo, weights.mean(axis=-1)


def length_of(x):
    return np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-7)


def into_ball(v):
    length = length_of(v)
    return np.tanh(length) * v / length


def out_of_ball(x):
    length = length_of(x)
    return np.arctanh(np.minimum(length, 1 - 1e-5)) * x / length


def mobius_add(x, y):
    xx, yy, xy = (np.sum(product, axis=-1, keepdims=True) for product in (x * x, y * y, x * y))
    return ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy)


def hyperbolic_model(rng, n, width=48, depth=3, classes=20):
    """Features; each layer's matrix and bias; and a point and a normal for each class's hyperplane."""
    shapes = (n, width), (depth, width, width), (depth, width), (classes, width), (classes, width)
    spreads = 0.12, 0.18, 0.03, 0.05, 0.15
    return (rng.normal(0, spread, shape).astype(np.float32) for spread, shape in zip(spreads, shapes))


@workload(lambda r, s: hyperbolic_model(r, s(11_000)))
def hyperbolic_classifier(features, matrices, biases, points, normals):
    """Ganea, Bécigneul and Hofmann's layers in Poincaré's ball. Returns the log probability of each class."""
    x = into_ball(features)
    for matrix, bias in zip(matrices, biases):
        x = mobius_add(into_ball(out_of_ball(x) @ matrix), bias)
        x = into_ball(np.maximum(out_of_ball(x), 0))
    z = mobius_add(-points, x[:, None])
    size = np.linalg.norm(normals, axis=1)
    distance = np.arcsinh(2 * np.sum(z * normals, axis=2) / ((1 - np.sum(z**2, axis=2)) * size))
    logits = 2 / (1 - np.sum(points**2, axis=1)) * size * distance
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def ride_requests(rng, n):
    """In compressed rows, the cars within reach of each rider and what each is worth; and the number of cars."""
    starts = np.concatenate([[0], np.cumsum(rng.integers(3, 14, n))])
    riders = np.repeat(np.arange(n), np.diff(starts))
    cars = (riders + 9 * (np.arange(starts[-1]) - starts[riders]) + rng.integers(0, 9, len(riders))) % n
    return starts, cars, rng.integers(100, 1000, len(cars)), n


@workload(lambda r, s: ride_requests(r, s(70_000, least=131)))
def auction_matching(starts, items, values, supply, increment=10):
    """Bertsekas's auction for a heavy matching, in which all who hold nothing bid at once until it no longer pays.

    Returns each item's owner and price, and the number of bids.
    """
    n, degree = len(starts) - 1, np.diff(starts)
    owner, price, leading = np.full(supply, -1), np.zeros(supply, int), np.zeros(supply, int)
    bidders, bids = np.arange(n), 0
    while len(bidders):
        counts = degree[bidders]
        firsts, places = np.cumsum(counts) - counts, np.arange(counts.sum())
        edges = places + np.repeat(starts[bidders] - firsts, counts)
        profit = values[edges] - price[items[edges]]
        best = np.maximum.reduceat(profit, firsts)
        choice = np.minimum.reduceat(np.where(profit == np.repeat(best, counts), places, len(places)), firsts)
        profit[choice] = 0
        margin = best - np.maximum.reduceat(profit, firsts)
        keen = best > 0
        bidders, wanted = bidders[keen], items[edges[choice[keen]]]
        offer = price[wanted] + margin[keen] + increment
        ticket = offer * n + bidders  # Breaks ties.
        np.maximum.at(leading, wanted, ticket)
        won = leading[wanted] == ticket
        sold = wanted[won]
        outbid = owner[sold]
        owner[sold], price[sold] = bidders[won], offer[won]
        bids += len(bidders)
        bidders = np.concatenate([bidders[~won], outbid[outbid >= 0]])
    return owner, price, bids


def home_boards(checkers):
    """Number the boards by their pips. Returns where each board, die and point leads, and where each count begins.

    A move that is not allowed leads to -1. The empty board leads to itself.
    """
    boards = np.zeros((1, 0), int)
    for _ in range(6):
        fits = [boards[boards.sum(axis=1) + k <= checkers] for k in range(checkers + 1)]
        boards = np.vstack([np.column_stack([part, np.full(len(part), k)]) for k, part in enumerate(fits)])
    worth = (checkers + 1) ** np.arange(6) + np.arange(1, 7) * (checkers + 1) ** 6
    boards = boards[np.argsort(boards @ worth)]
    keys, moves = boards @ worth, np.full((len(boards), 6, 6), -1, np.int32)
    for die, point in np.ndindex(6, 6):
        allowed = (boards[:, point] > 0) & ((point >= die) | ~boards[:, point + 1 :].any(axis=1))
        landing = worth[point - die - 1] if point > die else 0
        moves[allowed, die, point] = np.searchsorted(keys, keys[allowed] - worth[point] + landing)
    moves[0] = 0
    return moves, np.searchsorted(boards @ np.arange(1, 7), np.arange(6 * checkers + 2))


@workload(lambda r, s: home_boards(s(18, 6, least=5) - 3))
def bear_off(moves, levels):
    """Backgammon's ending: the rolls that the best play needs from each board, and the pips that it wastes."""
    n, dice = len(moves), np.arange(6)
    rolls = np.full(n + 1, np.inf)  # Forbidden moves find the last entry.
    once, twice, thrice = np.full((3, n + 1, 6), np.inf)
    rolls[0] = once[0] = twice[0] = thrice[0] = 0
    for lo, hi in pairwise(levels[1:]):
        after = moves[lo:hi]
        once[lo:hi] = rolls[after].min(axis=2)
        pairs = once[after].min(axis=2)
        twice[lo:hi] = pairs[:, dice, dice]
        thrice[lo:hi] = twice[after, dice[:, None]].min(axis=2)
        outcomes = np.minimum(pairs, pairs.transpose(0, 2, 1))
        outcomes[:, dice, dice] = thrice[after, dice[:, None]].min(axis=2)
        rolls[lo:hi] = 1 + outcomes.mean(axis=(1, 2))
    pips = np.repeat(np.arange(len(levels) - 1), np.diff(levels))
    return rolls[:n], 49 / 6 * rolls[:n] - pips


def mapped_circuit(rng, width, words, depth=24):
    """The pins' values, 64 cycles to a word; and level by level, each cell's four sources and its truth table."""
    level = np.arange(depth)[:, None, None]
    sources = np.maximum(level + 1 - rng.geometric(0.6, (depth, width, 4)), 0) * width
    sources += rng.integers(0, width, sources.shape)
    pins = rng.integers(0, 2**64, (width, words), np.uint64)
    return pins, sources, rng.integers(0, 2**16, (depth, width), np.uint16)


@workload(lambda r, s: mapped_circuit(r, s(250, 2), s(400, 2)))
def switching_activity(pins, sources, tables):
    """Simulate a circuit of look-up tables by Shannon's expansion.

    Returns its outputs, how often each net is high and how often it flips, and the load switched in a cycle.
    """
    (depth, width), (inputs, words) = tables.shape, pins.shape
    nets = np.empty((inputs + depth * width, words), np.uint64)
    nets[:inputs] = pins
    for level in range(depth):
        entries = (tables[level, :, None] >> np.arange(16)) & 1
        choices = np.where(entries, ~np.uint64(0), np.uint64(0))[:, :, None]
        for k in range(4):
            select = nets[sources[level, :, k], None]
            choices = choices[:, ::2] & ~select | choices[:, 1::2] & select
        nets[inputs + level * width : inputs + (level + 1) * width] = choices[:, 0]
    earlier = nets << 1
    earlier[:, 0] |= nets[:, 0] & 1
    earlier[:, 1:] |= nets[:, :-1] >> 63
    high, flips = np.bitwise_count(nets).sum(axis=1), np.bitwise_count(nets ^ earlier).sum(axis=1)
    load = 1 + np.bincount(sources.ravel(), minlength=len(nets))
    return nets[-width:].copy(), high, flips, load @ flips / (64 * words)
