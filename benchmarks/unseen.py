"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def related_features(rng, m, n):
    """Columns that share a common factor, and a response that depends on all of them."""
    features = rng.normal(size=(m, n)) + 0.3 * rng.normal(size=(m, 1))
    return features, features @ rng.normal(size=n) + rng.normal(size=m)


@workload(lambda r, s: related_features(r, s(1000, 3), s(330, 3)))
def greville_inverse(A, y, tolerance=1e-12):
    """Greville's pseudo-inverse, which grows by a row for each column of the matrix.

    Also returns the least-squares coefficients, and the misfit of the model after each column.
    """
    m, n = A.shape
    inverse, coefficients, misfit = np.zeros((n, m)), np.zeros(n), np.empty(n)
    for k in range(n):
        d = inverse[:k] @ A[:, k]
        c = A[:, k] - A[:, :k] @ d
        if c @ c > tolerance:
            b = c / (c @ c)
        else:
            b = d @ inverse[:k] / (1 + d @ d)
        inverse[:k] -= np.outer(d, b)
        inverse[k] = b
        coefficients[k] = b @ y
        coefficients[:k] -= coefficients[k] * d
        misfit[k] = np.linalg.norm(y - A[:, : k + 1] @ coefficients[: k + 1])
    return inverse, coefficients, misfit


def fireball(ny, nx):
    """The conserved mass, momenta and energy of a hot spot in a sheared flow of gas; and the pressure."""
    y, x = np.linspace(-1, 1, ny, endpoint=False)[:, None], np.linspace(-1, 1, nx, endpoint=False)
    rho, p = 1 + 0.4 * np.sin(np.pi * x) * np.cos(2 * np.pi * y), 0.3 + 4 * np.exp(-20 * (x**2 + y**2))
    vx, vy = 0.35 + 0.4 * np.sin(np.pi * y), 0.2 + 0.1 * np.cos(2 * np.pi * x)
    lorentz = 1 / np.sqrt(1 - vx**2 - vy**2)
    inertia = (rho + 4 * p) * lorentz**2
    return np.stack([rho * lorentz, inertia * vx, inertia * vy, inertia - p]), p


@workload(lambda r, s: (*fireball(s(150, 3), s(200, 3)), s(36, 3)))
def relativistic_blast(U, p, steps, courant=0.4, gamma=4 / 3):
    """Relativistic gas dynamics in a periodic box with HLL fluxes, in place. Newton's method finds the pressure.

    Returns the largest Lorentz factor at each step.
    """
    fastest = np.empty(steps)
    for step in range(steps):
        D, S, E = U[0], U[1:3], U[3]
        momentum2 = np.sum(S**2, axis=0)
        for _ in range(3):
            v2 = momentum2 / (E + p) ** 2
            enthalpy = (E + p) * (1 - v2)
            error = (gamma - 1) * (enthalpy - p - D * np.sqrt(1 - v2)) - p
            p[:] = np.maximum(p - error / (v2 * gamma * p / enthalpy - 1), 1e-10)
        velocity = S / (E + p)
        v2 = np.sum(velocity**2, axis=0)
        sound = np.sqrt(gamma * p / ((E + p) * (1 - v2)))
        change = np.zeros_like(U)
        for k, axis in enumerate((-1, -2)):
            v = velocity[k]
            F = U * v
            F[1 + k] += p
            F[3] += p * v
            slow, fast = (v - sound) / (1 - v * sound), (v + sound) / (1 + v * sound)
            left = np.minimum(np.minimum(slow, np.roll(slow, -1, axis)), 0)
            right = np.maximum(np.maximum(fast, np.roll(fast, -1, axis)), 0)
            jump = np.roll(U, -1, axis) - U
            flux = (right * F - left * np.roll(F, -1, axis) + left * right * jump) / (right - left)
            change += np.roll(flux, 1, axis) - flux
        U += courant * change
        fastest[step] = 1 / np.sqrt(1 - v2.max())
    return fastest


def winter_ocean(rng, ny, nx, nz=32):
    """Temperature and currents over a wavy thermocline; the wind's stress and the loss of heat, as kinematic fluxes."""
    z = 4 * np.arange(nz)[:, None, None] + 2
    y, x = np.linspace(0, 2 * np.pi, ny, endpoint=False)[:, None], np.linspace(0, 2 * np.pi, nx, endpoint=False)
    below = np.tanh((z - 50 - 15 * np.sin(2 * x + np.cos(y))) / 8)
    T = 14 - 2 * below - 0.01 * np.maximum(z - 60, 0) + 0.5 * np.cos(y) + rng.normal(0, 1e-4, below.shape)
    u, v = 0.3 - 0.2 * below * (1 + 0.4 * np.sin(y)), 0.15 - 0.1 * below * np.cos(x)
    stress = 1e-4 * np.stack([1.5 + np.sin(x + y), 0.5 * np.cos(x - y)])
    return T, u, v, stress, rng.uniform(2e-5, 8e-5, (ny, nx))


@workload(lambda r, s: (*winter_ocean(r, s(48, 3), s(96, 3)), s(14, 3)))
def k_profile_mixing(T, u, v, stress, cooling, steps, dt=60.0, dz=4.0, expansion=2e-3, critical=0.3):
    """Large, McWilliams and Doney's boundary layer mixes a periodic ocean on a C grid, in place. Returns its depth."""
    z = dz * (np.arange(len(T))[:, None, None] + 0.5)
    friction = np.hypot(stress[0], stress[1]) ** 1.5

    def turbulent_speed(depth):
        return 0.4 * np.cbrt(friction + 0.6 * expansion * cooling * depth)

    def diffuse(field, K, surface, extra=0):
        downward = extra - K * np.diff(field, axis=0) / dz
        field -= dt / dz * np.diff(downward, axis=0, prepend=surface[None], append=0)

    unresolved = 5 * z * turbulent_speed(z)
    for _ in range(steps):
        b, east, north = expansion * T, (u + np.roll(u, 1, axis=2)) / 2, (v + np.roll(v, 1, axis=1)) / 2
        frequency = np.sqrt(np.maximum(-np.gradient(b, dz, axis=0), 1e-8))
        bulk = z * (b[0] - b) / ((east[0] - east) ** 2 + (north[0] - north) ** 2 + unresolved * frequency)
        bulk[-1] = np.maximum(bulk[-1], 2 * critical)
        level = np.argmax(bulk > critical, axis=0)
        over, under = (np.take_along_axis(bulk, k[None], axis=0)[0] for k in (level - 1, level))
        depth = dz * (level - 0.5 + (critical - over) / (under - over))

        shear = np.diff(east, axis=0) ** 2 + np.diff(north, axis=0) ** 2 + 1e-10
        richardson = -np.diff(b, axis=0) * dz / shear
        sigma = (z[1:] - dz / 2) / depth
        shape = np.where(sigma < 1, sigma * (1 - sigma) ** 2, 0)
        K = 1e-5 + 5e-3 * (1 - np.clip(richardson / 0.7, 0, 1) ** 2) ** 3 + depth * turbulent_speed(depth) * shape
        diffuse(T, K, -cooling, extra=-6.3 * shape * cooling)
        diffuse(u, (K + np.roll(K, -1, axis=2)) / 2, stress[0])
        diffuse(v, (K + np.roll(K, -1, axis=1)) / 2, stress[1])
    return depth


def avoided_crossings(x):
    """Tully's second model: the gap between two surfaces, the slopes of their mean and of the gap, and the coupling."""
    well, mixing = 0.1 * np.exp(-0.28 * x**2), 0.015 * np.exp(-0.06 * x**2)
    split, split_slope, mixing_slope = 0.05 - well, 0.56 * x * well, -0.12 * x * mixing
    gap = np.sqrt(split**2 + 4 * mixing**2)
    gap_slope = (split * split_slope + 4 * mixing * mixing_slope) / gap
    return gap, split_slope / 2, gap_slope, (split * mixing_slope - mixing * split_slope) / gap**2


@workload(lambda r, s: (r.normal(-5, 0.5, n := s(7000, least=41)), r.normal(22, 4, n), r.random((160, n))))
def surface_hopping(x, momentum, dice, dt=6.0, mass=2000.0):
    """Tully's fewest switches: classical nuclei hop between two electronic states, and move in place.

    Returns the amplitudes, the upper state's mean population at each step, and the number of hops.
    """
    lower, upper = np.ones(len(x), complex), np.zeros(len(x), complex)
    excited, population, count = np.zeros(len(x), bool), np.empty(len(dice)), 0
    for step, chance in enumerate(dice):
        x += dt * momentum / mass
        gap, mean_slope, gap_slope, coupling = avoided_crossings(x)
        momentum -= dt * (mean_slope + np.where(excited, 0.5, -0.5) * gap_slope)
        angle, phase = dt * coupling * momentum / mass, np.exp(0.5j * dt * gap)
        before = np.abs(np.where(excited, upper, lower)) ** 2
        cos, sin = np.cos(angle), np.sin(angle)
        lower, upper = (cos * lower - sin * upper) * phase, (sin * lower + cos * upper) * phase.conj()
        after = np.abs(np.where(excited, upper, lower)) ** 2

        left = momentum**2 + 2 * mass * np.where(excited, gap, -gap)
        hops = (chance < 1 - after / before) & (left > 0)
        momentum[hops] = np.sign(momentum[hops]) * np.sqrt(left[hops])
        excited ^= hops
        count += hops.sum()
        population[step] = np.mean(np.abs(upper) ** 2)
    return lower, upper, population, count


def worn_bearing(rng, n):
    """A resonance that a fault strikes at each turn, under the whine of gears and noise."""
    t = np.arange(n)
    return (3 * np.exp(-(t % 731) / 25) * np.sin(1.9 * t) + 0.5 * np.sin(0.31 * t) + rng.normal(size=n),)


@workload(lambda r, s: worn_bearing(r, s(300_000, least=2001)))
def kurtogram(vibration, levels=6, taps=17):
    """Antoni's tree of analytic filters halves the bands again and again, to find the one that is most impulsive.

    Returns the kurtosis and the power of each level at each frequency, and the best band's squared envelope.
    """
    k = np.arange(taps)
    prototype = np.sinc(0.4 * (k - taps // 2)) * np.hamming(taps)
    low, high = (prototype / prototype.sum() * np.exp(2j * np.pi * centre * k) for centre in (1 / 8, 3 / 8))
    kurtosis, power = np.empty((2, levels, 2**levels))
    bands, best = [vibration - vibration.mean()], -np.inf
    for level in range(levels):
        halves = []
        for band in bands:
            upper = np.convolve(band, high, "valid")[::2]
            upper[1::2] *= -1
            halves += [np.convolve(band, low, "valid")[::2], upper]
        bands = halves
        envelopes = np.abs(np.array(bands)) ** 2
        mean = envelopes.mean(axis=1)
        peakedness = np.mean(envelopes**2, axis=1) / mean**2
        kurtosis[level], power[level] = (np.repeat(a, 2 ** (levels - level - 1)) for a in (peakedness, mean))
        if peakedness.max() > best:
            best, envelope = peakedness.max(), envelopes[np.argmax(peakedness)].copy()
    return kurtosis, power, envelope


def uniform_labels():
    """Each ring of eight bits with at most two changes has a label of its own. The other rings share the label 58."""
    rings = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(rings ^ (rings << 1 | rings >> 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, 58)


def side_lit_faces(rng, n, height, width):
    y, x = np.indices((height, width))
    skin = rng.normal(0.6 + 0.2 * np.sin(x / 5 + rng.uniform(0, 6, (n, 1, 1))) * np.cos(y / 7), 0.05)
    return np.clip(255 * skin * (0.25 + 0.75 * x / width), 0, 255).astype(np.uint8), uniform_labels()


@workload(lambda r, s: side_lit_faces(r, s(90, 3), s(150, 3, least=25), s(130, 3, least=25)))
def ternary_patterns(faces, labels, grid=4, alpha=0.1, tau=10.0, threshold=0.3):
    """Tan and Triggs's description of faces in bad light: even out the contrast, then count local ternary patterns.

    Returns the histograms of the brighter and of the darker neighbours, for each face and cell.
    """
    height, width = faces.shape[1] - 16, faces.shape[2] - 16
    cells = np.arange(height)[:, None] * grid // height * grid + np.arange(width) * grid // width
    histograms = np.empty((len(faces), 2, grid * grid, 59), int)

    def blur(image, sigma):
        bell = np.exp(-0.5 * (np.arange(-6, 7) / sigma) ** 2)
        for axis in (0, 1):
            image = sliding_window_view(image, 13, axis=axis) @ (bell / bell.sum())
        return image

    for face, out in zip(faces, histograms):
        image = (face + 1.0) ** 0.2
        image = blur(image, 1.0) - blur(image, 2.0)
        image /= np.mean(np.abs(image) ** alpha) ** (1 / alpha)
        image /= np.mean(np.minimum(np.abs(image), tau) ** alpha) ** (1 / alpha)
        image = tau * np.tanh(image / tau)
        brighter, darker = np.zeros((2, height, width), np.uint8)
        for bit, (i, j) in enumerate([(0, 0), (0, 2), (0, 4), (2, 4), (4, 4), (4, 2), (4, 0), (2, 0)]):
            contrast = image[i : i + height, j : j + width] - image[2:-2, 2:-2]
            brighter |= (contrast > threshold).astype(np.uint8) << bit
            darker |= (contrast < -threshold).astype(np.uint8) << bit
        for k, codes in enumerate((brighter, darker)):
            out[k] = np.bincount((59 * cells + labels[codes]).ravel(), minlength=59 * grid**2).reshape(-1, 59)
    return histograms


def grey_digits(rng, n, pixels, hidden=128):
    """Intensities from 0 to 1; the weights into and out of the hidden units; the hidden and the visible biases."""
    shapes = (pixels, hidden), (pixels, hidden), hidden, pixels
    return (a.astype(np.float32) for a in (rng.beta(0.4, 1.2, (n, pixels)), *(rng.normal(0, 0.1, k) for k in shapes)))


@workload(lambda r, s: grey_digits(r, s(560, 2), s(324, 2)))
def autoregressive_density(x, W, V, c, b):
    """Larochelle and Murray's NADE predicts each pixel from those before it.

    Returns each image's negative log-likelihood, and the gradients of their mean.
    """
    n, pixels = x.shape
    a, logits = np.tile(c, (n, 1)), np.empty_like(x)
    for i in range(pixels):
        h = 1 / (1 + np.exp(-a))
        logits[:, i] = h @ V[i] + b[i]
        a += np.outer(x[:, i], W[i])
    loss = np.sum(np.logaddexp(0, logits) - x * logits, axis=1)

    error = (1 / (1 + np.exp(-logits)) - x) / n
    dW, dV, da = np.empty_like(W), np.empty_like(V), np.zeros_like(a)
    for i in reversed(range(pixels)):
        a -= np.outer(x[:, i], W[i])
        h = 1 / (1 + np.exp(-a))
        dW[i], dV[i] = x[:, i] @ da, error[:, i] @ h
        da += np.outer(error[:, i], V[i]) * h * (1 - h)
    return loss, dW, dV, da.sum(axis=0), error.sum(axis=0)


def random_rotations(rng, spread):
    """Cayley's transforms of skew matrices, one for each spread."""
    skew = np.cross(np.eye(3), (spread[:, None] * rng.normal(size=(len(spread), 3)))[:, None])
    return np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)


def view_graph(rng, n, degree=6):
    """Rough attitudes of cameras, pairs of them, and each pair's measured rotation. A tenth of those are wrong."""
    first = np.repeat(np.arange(n), degree)
    second = (first + rng.integers(1, min(n, 200), len(first))) % n
    truth, noise = random_rotations(rng, np.ones(n)), np.where(rng.random(len(first)) < 0.1, 1, 0.01)
    measured = random_rotations(rng, noise) @ truth[first] @ truth[second].mT
    return random_rotations(rng, np.full(n, 0.05)) @ truth, first, second, measured


@workload(lambda r, s: view_graph(r, s(4000, least=11)))
def average_rotations(R, first, second, measured, rounds=10, tolerance=0.5):
    """Each camera turns, in place, to the robust chordal mean of what its neighbours in a graph say of it.

    Newton and Schulz's iteration makes the mean a rotation. Returns each edge's weight, and the cost in each round.
    """
    cost = np.empty(rounds)
    for k in range(rounds):
        forward, backward = measured @ R[second], measured.mT @ R[first]
        misfit = np.sum((R[first] - forward) ** 2, axis=(1, 2)) / tolerance**2
        weight = 1 / (1 + misfit) ** 2
        cost[k] = np.sum(misfit / (1 + misfit))
        total = R.copy()
        np.add.at(total, first, weight[:, None, None] * forward)
        np.add.at(total, second, weight[:, None, None] * backward)
        total *= np.sqrt(3) / np.linalg.norm(total, axis=(1, 2), keepdims=True)
        for _ in range(3):
            total = 1.5 * total - 0.5 * total @ total.mT @ total
        R[:] = total
    return weight, cost


def shareholders(rng, shares, n=48):
    """The votes of each holder, and the two thirds of them that carry a motion."""
    votes = 1 + rng.multinomial(shares, rng.dirichlet(np.full(n, 1.5)))
    return votes, 2 * int(votes.sum()) // 3


@workload(lambda r, s: shareholders(r, s(60_000)))
def voting_power(votes, quota):
    """Shapley and Shubik's and Banzhaf's indices, from the number of losing coalitions of each size and weight.

    Also returns how many coalitions each voter turns from losing to winning.
    """
    n = len(votes)
    losing = np.zeros((n + 1, quota), np.int64)
    losing[0, 0] = 1
    for i, w in enumerate(votes):
        for size in range(i, -1, -1):
            losing[size + 1, w:] += losing[size, :-w]

    swings = np.empty((n, n), np.int64)
    for i, w in enumerate(votes):
        without = losing[:n].copy()
        for size in range(1, n):
            without[size, w:] -= without[size - 1, :-w]
        swings[i] = without[:, -w:].sum(axis=1)
    sizes = np.arange(1, n)
    orders = np.cumprod(np.append(1 / n, sizes / (n - sizes)))
    decisive = swings.sum(axis=1)
    return swings @ orders, decisive / decisive.sum(), decisive


GOLAY_ROWS = (0xDC5, 0xB8B, 0x717, 0xE2D, 0xC5B, 0x8B7, 0x16F, 0x2DD, 0x5B9, 0xB71, 0x6E3, 0xFFE)


def golay_parity(words):
    """The product of twelve-bit words and the code's matrix, which is its own inverse."""
    parity = np.zeros_like(words)
    for row in GOLAY_ROWS:
        parity = parity << 1 | np.bitwise_count(words & row) & 1
    return parity


def noisy_telemetry(rng, pairs):
    """An even number of code words, of three bytes each, with one bit in sixteen flipped."""
    data = rng.integers(0, 4096, 2 * pairs, np.uint32)
    words = data << 12 | golay_parity(data)
    sent = np.stack([words >> 16, words >> 8, words], axis=1).astype(np.uint8).ravel()
    return (sent ^ np.bitwise_and.reduce(rng.integers(0, 256, (4, len(sent)), np.uint8)),)


@workload(lambda r, s: noisy_telemetry(r, s(350_000)))
def golay_decode(stream):
    """Correct up to three errors in each word of the extended Golay code, by the weights of its two syndromes.

    Returns the packed payload, and the number of errors in each word. Four means that the word is left as it came.
    """
    octets = stream.reshape(-1, 3).astype(np.uint32)
    data, check = octets[:, 0] << 4 | octets[:, 1] >> 4, (octets[:, 1] & 15) << 8 | octets[:, 2]
    syndrome = golay_parity(data) ^ check
    mirrored = golay_parity(syndrome)
    errors, flips = np.full(len(data), 4, np.uint8), np.zeros_like(data)
    for unit, row in [(0, 0)] + [(0x800 >> i, row) for i, row in enumerate(GOLAY_ROWS)]:
        for in_data, in_check in ((unit, syndrome ^ row), (mirrored ^ row, unit)):
            weight = np.bitwise_count(in_data) + np.bitwise_count(in_check)
            found = weight <= 3
            flips, errors = np.where(found, in_data, flips), np.where(found, weight, errors)
    even, odd = (data ^ flips).reshape(-1, 2).T
    payload = np.stack([even >> 4, (even & 15) << 4 | odd >> 8, odd & 255], axis=1)
    return payload.astype(np.uint8).ravel(), errors
