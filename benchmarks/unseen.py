"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def stiffness_and_mass(rng, n):
    """Two full, symmetric, positive definite matrices."""
    strains, shapes = rng.normal(size=(2, n, 2 * n))
    return strains @ strains.T, np.eye(n) + shapes @ shapes.T / n


@workload(lambda r, s: stiffness_and_mass(r, s(480, 3)))
def standard_eigenproblem(K, M):
    """Turn `K x = w M x` into `C y = w y`, by applying the inverse of `M`'s Cholesky factor to both sides of `K`.

    Returns `C`, and the logarithm of the determinant of `M`.
    """
    n = len(K)
    L = np.zeros((n, n))
    for k in range(n):
        column = M[k:, k] - L[k:, :k] @ L[k, :k]
        L[k:, k] = column / np.sqrt(column[0])

    A, C, diagonal = K.copy(), np.zeros((n, n)), np.empty(n)
    for k in range(n):
        below = L[k + 1 :, k]
        diagonal[k] = A[k, k] / L[k, k] ** 2
        w = A[k + 1 :, k] / L[k, k] - 0.5 * diagonal[k] * below
        A[k + 1 :, k + 1 :] -= np.outer(w, below) + np.outer(below, w)
        C[k + 1 :, k] = w - 0.5 * diagonal[k] * below
    for k in range(1, n):
        C[k, :k] = (C[k, :k] - L[k, :k] @ C[:k, :k]) / L[k, k]
    return C + C.T + np.diag(diagonal), 2 * np.log(np.diag(L)).sum()


def colliding_streams(nx, nv=24):
    """The distribution of a gas, out of equilibrium, over position and two velocities; and the grid of velocities."""
    x, v = np.linspace(0, 2 * np.pi, nx, endpoint=False)[:, None, None], np.linspace(-5, 5, nv)
    spread = (v[:, None] - 0.3 - 0.8 * np.sin(x)) ** 2 / (2.4 + 0.6 * np.cos(x)) + (v - 0.6 * np.cos(2 * x)) ** 2 / 1.6
    return (0.2 + 0.08 * np.tanh(4 * np.sin(x + 1))) * np.exp(-spread), v


@workload(lambda r, s: (*colliding_streams(s(240, 2, least=7)), s(50, 2)))
def rarefied_gas(f, v, steps, dx=0.025, dt=0.002, knudsen=0.05):
    """The BGK kinetic equation in a periodic tube, in place: limited upwind transport, then implicit relaxation.

    Returns the density, the temperature and the flux of heat.
    """
    vx, vy, cell = v[:, None], v[None, :], (v[1] - v[0]) ** 2
    courant = vx * dt / dx

    def moment(weight):
        return cell * np.sum(weight * f, axis=(1, 2), keepdims=True)

    for _ in range(steps):
        ahead, behind = np.roll(f, -1, axis=0) - f, f - np.roll(f, 1, axis=0)
        slope = np.where(ahead * behind > 0, np.sign(ahead) * np.minimum(np.abs(ahead), np.abs(behind)), 0)
        correction = 0.5 * (1 - np.abs(courant)) * slope
        flux = courant * np.where(vx > 0, f + correction, np.roll(f - correction, -1, axis=0))
        f -= flux - np.roll(flux, 1, axis=0)

        density = moment(1)
        ux, uy = moment(vx) / density, moment(vy) / density
        peculiar = (vx - ux) ** 2 + (vy - uy) ** 2
        temperature = moment(peculiar) / (2 * density)
        maxwellian = density / (2 * np.pi * temperature) * np.exp(-peculiar / (2 * temperature))
        collisions = dt * density * np.sqrt(temperature) / knudsen
        f[:] = (f + collisions * maxwellian) / (1 + collisions)
    return density.ravel(), temperature.ravel(), moment(0.5 * (vx - ux) * peculiar).ravel()


def shelf_cavity(rng, ny, nx):
    """A layer's thickness, currents, and warmth and salinity less the ocean's; and the height of channelled ice."""
    y, x = 500.0 * np.indices((ny, nx))
    base = -300 - 500 * np.exp(-x / 6e4) + 12 * np.sin(y / 1500 + np.sin(x / 9000))
    means = np.array([12, 0.06, 0.04, -1.2, -0.5])[:, None, None]
    return means * rng.uniform(0.98, 1.02, (5, ny, nx)), base


@workload(lambda r, s: (*shelf_cavity(r, s(140, 3, least=5), s(200, 3, least=5)), s(50, 3)))
def ice_shelf_plume(state, base, steps, dx=500.0, dt=60.0, coriolis=-1.4e-4, drag=2.5e-3, mixing=60.0):
    """Meltwater rises along the base of an ice shelf and entrains the ocean below, in place.

    Three equations for heat, salt and the freezing point give the rate of melting. Returns it in metres a year.
    """
    ocean_heat, ocean_salt, latent, ratio = 0.5, 34.6, 84.0, 35.0
    for _ in range(steps):
        padded = np.pad(state, ((0, 0), (1, 1), (1, 1)), mode="edge")
        west, east, south, north = padded[:, 1:-1, :-2], padded[:, 1:-1, 2:], padded[:, :-2, 1:-1], padded[:, 2:, 1:-1]
        D, u, v, T, S = state
        speed = np.sqrt(u**2 + v**2 + 1e-4)
        exchange = 0.011 * np.sqrt(drag) * speed
        driving, salt = ocean_heat + T - (0.0832 + 7.61e-4 * base), ocean_salt + S
        b = driving + latent / ratio
        boundary_salt = (np.sqrt(b**2 + 4 * 0.0573 * latent / ratio * salt) - b) / (2 * 0.0573)
        melt = exchange * (driving + 0.0573 * boundary_salt) / latent

        gravity = 9.81 * (3.9e-5 * T - 7.8e-4 * S)
        slope_y, slope_x = np.gradient(base - D, dx)
        richardson = np.maximum(gravity, 0) * D / speed**2
        entrainment = 2e-3 * speed / (1 + 5 * richardson) ** 1.5

        along = u * np.where(u > 0, state - west, east - state) + v * np.where(v > 0, state - south, north - state)
        change = mixing * (west + east + south + north - 4 * state) / dx**2 - along / dx
        change[0] += entrainment + melt - D * (east[1] - west[1] + north[2] - south[2]) / (2 * dx)
        change[1] += gravity * slope_x + coriolis * v - drag * speed * u / D
        change[2] += gravity * slope_y - coriolis * u - drag * speed * v / D
        change[3] -= melt * (latent + ocean_heat) / D
        change[4] -= melt * ocean_salt / D
        change[1:] -= (entrainment + melt) / D * state[1:]
        state += dt * change
        np.maximum(D, 1.0, out=D)
    return melt * 3.156e7


def warm_iron(rng, *cells):
    """Positions, velocities and spins in a body-centred crystal; each atom's 14 neighbours; and the periodic box."""
    sites = np.indices(2 * np.array(cells)).reshape(3, -1).T
    sites, period = sites[np.ptp(sites % 2, axis=1) == 0], 2 * np.array(cells)
    offsets = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    offsets = offsets[np.isin(np.sum(offsets**2, axis=1), (3, 4))]
    number = np.zeros(period, int)
    number[tuple(sites.T)] = np.arange(len(sites))
    neighbours = number[tuple(np.moveaxis((sites[:, None] + offsets) % period, -1, 0))]
    spins = rng.normal((0.2, 0.3, 1), 0.4, sites.shape)
    spins /= np.linalg.norm(spins, axis=1, keepdims=True)
    return rng.normal(1.435 * sites, 0.04), rng.normal(0, 2, sites.shape), spins, neighbours, 1.435 * period


@workload(lambda r, s: (*warm_iron(r, s(10, 3), s(10, 3), s(12, 3)), 24))
def spin_lattice(x, velocity, spins, neighbours, box, steps, dt=5e-4, mass=5.79e-3, hbar=6.58e-4):
    """Atoms vibrate and their spins precess, in place, coupled by an exchange that depends on distance.

    The bonds are Morse's, and the exchange follows the Bethe-Slater curve. Returns the energy and magnetisation.
    """
    energy, magnetisation = np.empty(steps), np.empty((steps, 3))
    for step in range(steps):
        d = x[neighbours] - x[:, None]
        d -= box * np.round(d / box)
        r = np.linalg.norm(d, axis=2)
        morse, q = np.exp(-1.39 * (r - 2.85)), (r / 1.5) ** 2
        envelope = 0.1 * np.exp(-q)
        exchange = envelope * q * (1 - 0.28 * q)
        exchange_slope = envelope * (1 - 1.56 * q + 0.28 * q**2) * 2 * q / r
        others = spins[neighbours]
        misalignment = 1 - np.einsum("ik,ijk->ij", spins, others)
        tension = 2 * 0.417 * 1.39 * morse * (1 - morse) + exchange_slope * misalignment
        energy[step] = 0.5 * np.sum(0.417 * morse * (morse - 2) + exchange * misalignment)
        velocity += dt / mass * np.sum((tension / r)[:, :, None] * d, axis=1)
        x += dt * velocity

        turn = -0.5 * dt / hbar * np.einsum("ij,ijk->ik", exchange, others)
        sideways = np.cross(turn, spins)
        spins += 2 * (sideways + np.cross(turn, sideways)) / (1 + np.sum(turn**2, axis=1, keepdims=True))
        magnetisation[step] = spins.mean(axis=0)
    return energy, magnetisation


def germanium_pulses(rng, n, samples=1500):
    """Digitised steps of charge, which rise at different speeds and then decay."""
    t = np.arange(samples) - rng.uniform(560, 640, (n, 1))
    pulse = rng.uniform(800, 9000, (n, 1)) * (1 + np.tanh(t / rng.uniform(6, 25, (n, 1)))) / 2
    return (rng.normal(rng.uniform(900, 1100, (n, 1)) + pulse * np.exp(-np.maximum(t, 0) / 4000), 6).astype(np.int16),)


@workload(lambda r, s: germanium_pulses(r, s(2000)))
def trapezoidal_shaping(traces, decay_time=4000.0, rise=250, flat=120, quiet=400):
    """Measure a gamma-ray detector's pulses: cancel their decay, shape them to trapezoids, and time their edges.

    Returns each pulse's energy, its times at 10, 50 and 90% of that, and its peak current over its energy; and the
    mean of the normalised trapezoids.
    """
    rows = np.arange(len(traces))
    pulses = traces - traces[:, :quiet].mean(axis=1, keepdims=True)
    charge = pulses + np.cumsum(pulses, axis=1) / decay_time

    def moving_average(signal, width):
        total = np.cumsum(signal, axis=1)
        return (total[:, width:] - total[:, :-width]) / width

    level = moving_average(charge, rise)
    trapezoid = level[:, rise + flat :] - level[:, : -rise - flat]
    energy = trapezoid.max(axis=1)
    smooth = moving_average(charge, 8)
    times = []
    for fraction in (0.1, 0.5, 0.9):
        after = np.argmax(smooth > fraction * energy[:, None], axis=1)
        low, high = smooth[rows, after - 1], smooth[rows, after]
        times.append(after + 3.5 + (fraction * energy - low) / (high - low))
    current = np.max(smooth[:, 4:] - smooth[:, :-4], axis=1) / 4
    return energy, np.stack(times, axis=1), current / energy, np.mean(trapezoid / energy[:, None], axis=0)


def window_scene(rng, height, width):
    """A textured grey image with bright and dark patches."""
    y, x = np.indices((height, width))
    light = 0.55 + 0.25 * np.tanh(8 * np.sin(x / 47) * np.cos(y / 31)) + 0.05 * np.sin(x / 2.3 + y / 3.1)
    return (np.clip(rng.normal(light, 0.02), 0, 1).astype(np.float32),)


@workload(lambda r, s: window_scene(r, s(900, 2, least=19), s(1200, 2, least=19)))
def local_laplacian(image, depth=5, shades=8, boost=1.0, sigma=0.15):
    """Enhance detail without halos: each coefficient of the pyramid comes from a copy remapped about its own grey.

    This is Aubry's fast form, which interpolates between a few such copies.
    """

    def shrink(a):
        for _ in range(2):
            p = np.pad(a, ((2, 2), (0, 0)), mode="edge")
            a = ((p[:-4:2] + p[4::2] + 4 * (p[1:-3:2] + p[3:-1:2]) + 6 * p[2:-2:2]) / 16).T
        return a

    def enlarge(a, shape):
        for size in shape:
            twice = np.repeat(a, 2, axis=0)
            twice[1:-1:2] = (a[:-1] + a[1:]) / 2
            a = twice[:size].T
        return a

    greys = [image]
    for _ in range(depth):
        greys.append(shrink(greys[-1]))
    details = [np.zeros_like(grey) for grey in greys[:-1]]
    for shade in range(shades):
        offset = image - shade / (shades - 1)
        fine = image + boost * offset * np.exp(-(offset**2) / (2 * sigma**2))
        for grey, detail in zip(greys, details):
            coarse = shrink(fine)
            detail += np.maximum(1 - np.abs(grey * (shades - 1) - shade), 0) * (fine - enlarge(coarse, fine.shape))
            fine = coarse
    result = greys[-1]
    for detail in reversed(details):
        result = enlarge(result, detail.shape) + detail
    return result


def random_circuit(rng, batch, gates, layers=5, inputs=196):
    """Soft bits with the batch last, labels, each gate's two wires, and its logits, which favour passing one on."""
    wires = np.stack([rng.integers(0, gates if layer else inputs, (2, gates)) for layer in range(layers)])
    logits = rng.normal(3.0 * (np.arange(16) == 3), 1, (layers, gates, 16))
    bits = rng.beta(0.5, 0.5, (inputs, batch))
    return bits.astype(np.float32), rng.integers(0, 10, batch), wires, logits.astype(np.float32)


@workload(lambda r, s: random_circuit(r, s(256, 2), 10 * s(200, 2)))
def logic_gate_network(x, labels, wires, logits, classes=10, temperature=30.0, rate=500.0):
    """One step of training, in place, for Petersen's network of gates that each blend all 16 Boolean functions.

    Returns the loss, the classes' probabilities, and the norm of the gradient in each layer.
    """
    tables = (np.arange(16)[:, None] >> np.arange(3, -1, -1) & 1).astype(np.float32)
    blend = np.exp(logits - logits.max(axis=2, keepdims=True))
    blend /= blend.sum(axis=2, keepdims=True)
    truth, values = blend @ tables, [x]
    for (left, right), table in zip(wires, truth):
        a, b = values[-1][left], values[-1][right]
        t00, t01, t10, t11 = table.T[:, :, None]
        values.append((1 - a) * (t00 + b * (t01 - t00)) + a * (t10 + b * (t11 - t10)))

    batch, group = len(labels), len(values[-1]) // classes
    scores = (values.pop() - 0.5).reshape(classes, group, batch).sum(axis=1) / temperature
    chances = np.exp(scores - scores.max(axis=0))
    chances /= chances.sum(axis=0)
    loss = -np.log(chances[labels, np.arange(batch)]).mean()
    back = np.repeat((chances - (labels == np.arange(classes)[:, None])) / (temperature * batch), group, axis=0)

    d_truth = np.empty_like(truth)
    for layer in reversed(range(len(wires))):
        (left, right), (t00, t01, t10, t11) = wires[layer], truth[layer].T[:, :, None]
        a, b = values[layer][left], values[layer][right]
        for k, corner in enumerate(((1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b)):
            d_truth[layer, :, k] = np.sum(back * corner, axis=1)
        if layer:
            earlier = np.zeros_like(values[layer])
            np.add.at(earlier, left, back * ((1 - b) * (t10 - t00) + b * (t11 - t01)))
            np.add.at(earlier, right, back * ((1 - a) * (t01 - t00) + a * (t11 - t10)))
            back = earlier
    d_blend = d_truth @ tables.T
    gradient = blend * (d_blend - np.sum(blend * d_blend, axis=2, keepdims=True))
    logits -= rate * gradient
    return loss, chances, np.sqrt(np.sum(gradient**2, axis=(1, 2)))


def citations(rng, n):
    """The weighted links into each node, as compressed rows. Every node has some, and the first nodes give most."""
    starts = np.append(0, np.cumsum(1 + rng.geometric(0.25, n)))
    return starts, (n * rng.random(starts[-1]) ** 2).astype(np.int32), rng.uniform(0.5, 2, starts[-1])


@workload(lambda r, s: citations(r, s(600, 2, least=9)))
def simrank(starts, sources, weights, damping=0.8, rounds=6):
    """Jeh and Widom's similarity: two nodes are alike if the nodes that link to them are alike.

    Returns the similarities, and their largest change in each round.
    """
    n = len(starts) - 1
    shares = weights / np.repeat(np.add.reduceat(weights, starts[:-1]), np.diff(starts))

    def average_over_links(matrix):
        return np.add.reduceat(shares[:, None] * matrix[sources], starts[:-1], axis=0)

    similarity, change = np.eye(n), np.empty(rounds)
    for k in range(rounds):
        updated = damping * average_over_links(average_over_links(similarity).T)
        np.fill_diagonal(updated, 1)
        change[k] = np.abs(updated - similarity).max()
        similarity = updated
    return similarity, change


def street_map(rng, rows, columns):
    """The five moves from each crossing of a grid. A move along a closed street is the same as staying."""
    place = np.arange(rows * columns).reshape(rows, columns)
    moves = np.repeat(place.reshape(-1, 1), 5, axis=1)
    for k, (first, second) in enumerate(((place[:-1], place[1:]), (place[:, :-1], place[:, 1:]))):
        is_open = rng.random(first.shape) < (0.8, 1)[k]
        moves[first[is_open], 1 + 2 * k], moves[second[is_open], 2 + 2 * k] = second[is_open], first[is_open]
    return (moves,)


@workload(lambda r, s: street_map(r, s(9, 7), s(10, 7)))
def cops_and_robber(moves, never=10_000):
    """Solve the pursuit of a robber by two cops on a graph, by backward induction from the captures.

    Returns the rounds that the cops need from each position, their best start, and the positions won in each round.
    """
    n = len(moves)
    first, second, robber = np.ogrid[:n, :n, :n]
    caught = (first == robber) | (second == robber)
    rounds, won = np.where(caught, 0, never).astype(np.int16), []
    while True:
        fleeing = rounds[:, :, moves].max(axis=3)
        fleeing[caught] = 0
        chasing = fleeing[moves].min(axis=1)[:, moves].min(axis=2)
        better = chasing + 1 < rounds
        if not better.any():
            break
        rounds[better] = chasing[better] + 1
        won.append(np.count_nonzero(better))
    return rounds, np.argmin(rounds.max(axis=2)), np.array(won)


BLOOM_SALTS = (0x47B6137B, 0x44974D91, 0x8824AD5B, 0xA2B7289D, 0x705495C7, 0x2DF1424B, 0x9EFC4947, 0x5C6BFB31)


def join_keys(rng, n, probes):
    """The keys of a small table, and those of a large one. A fifth of the second are among the first."""
    keys, strangers = rng.integers(0, 2**48, n, np.uint64), rng.integers(0, 2**48, probes, np.uint64)
    return keys, np.where(rng.random(probes) < 0.2, rng.choice(keys, probes), strangers)


@workload(lambda r, s: join_keys(r, s(200_000), s(1_000_000, least=41)))
def bloom_join(keys, probes, bits_per_key=12):
    """Filter a join with a split-block Bloom filter: a key sets one bit in each of the eight words of one block.

    Returns the filter, the rows that may have a match, and the expected rate of false matches.
    """
    blocks, salts = len(keys) * bits_per_key // 256 + 1, np.array(BLOOM_SALTS, np.uint32)

    def locate(h):
        for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            h = (h ^ h >> 33) * np.uint64(multiplier)
        h ^= h >> 33
        return (h >> 32) * blocks >> 32, np.uint32(1) << (h.astype(np.uint32)[:, None] * salts >> 27)

    words = np.zeros((blocks, 8), np.uint32)
    block, mask = locate(keys)
    np.bitwise_or.at(words, block, mask)
    block, mask = locate(probes)
    passed = np.all(words[block] & mask != 0, axis=1)
    return words, np.flatnonzero(passed), np.prod(np.bitwise_count(words) / 32, axis=1).mean()
