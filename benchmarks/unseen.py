"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def survey_batches(rng, batches, rows, n):
    """Batches of linear observations of one state, and their noisy readings."""
    designs = rng.normal(size=(batches, rows, n))
    return designs, designs @ rng.normal(size=n) + rng.normal(0, 0.1, (batches, rows))


@workload(lambda r, s: survey_batches(r, 10, s(64, 3), s(400, 3)))
def information_filter(designs, readings, prior=2.0, fading=0.98):
    """Fold each batch of observations into the triangular root of the information matrix, by Householder reflections.

    Returns the estimate of the state, the root, and the misfit of each batch.
    """
    n = designs.shape[2]
    R, misfit = prior * np.eye(n, n + 1), np.empty(len(designs))
    for batch, (H, z) in enumerate(zip(designs, readings)):
        R *= fading
        A = np.column_stack([H, z])
        for k in range(n):
            v = A[:, k]
            norm = np.sqrt(R[k, k] ** 2 + v @ v)
            head = R[k, k] + norm
            w = (head * R[k, k + 1 :] + v @ A[:, k + 1 :]) / (norm * head)
            A[:, k + 1 :] -= np.outer(v, w)
            R[k, k + 1 :] = head * w - R[k, k + 1 :]
            R[k, k] = norm
        misfit[batch] = np.linalg.norm(A[:, n])

    x = np.zeros(n)
    for k in reversed(range(n)):
        x[k] = (R[k, n] - R[k, k + 1 : n] @ x[k + 1 :]) / R[k, k]
    return x, R[:, :n], misfit


def layered_gases(rng, ny, nx):
    """The mole fractions of hydrogen and nitrogen, with carbon dioxide for the rest; and the medium's porosity."""
    y, x = np.indices((ny, nx))
    hydrogen = 0.25 + 0.2 * np.tanh(3 * np.sin(x / 9 + np.sin(y / 13)))
    return np.stack([hydrogen, 0.45 + 0.04 * np.cos(y / 7)]), rng.uniform(0.3, 0.6, (ny, nx))


@workload(lambda r, s: (*layered_gases(r, s(150, 3), s(200, 3)), s(50, 3)))
def maxwell_stefan(fractions, porosity, steps, dx=1.0, dt=2e-3, d12=83.3, d13=68.0, d23=16.8):
    """Three gases diffuse through each other in a closed, porous slab, in place.

    The friction between each pair couples their fluxes, so one may flow up its gradient. Returns the entropy of mixing.
    """

    def fluxes(before, after, conductance):
        a, b = (before + after) / 2
        da, db = (after - before) / dx
        m11, m12 = b / d12 + (1 - b) / d13, a * (1 / d13 - 1 / d12)
        m21, m22 = b * (1 / d23 - 1 / d12), a / d12 + (1 - a) / d23
        return conductance / (m11 * m22 - m12 * m21) * np.stack([m12 * db - m22 * da, m21 * da - m11 * db])

    ny, nx = porosity.shape
    openness = porosity**1.5
    across = 2 / (1 / openness[:, :-1] + 1 / openness[:, 1:])
    down = 2 / (1 / openness[:-1] + 1 / openness[1:])
    flux_x, flux_y = np.zeros((2, ny, nx + 1)), np.zeros((2, ny + 1, nx))
    for _ in range(steps):
        flux_x[:, :, 1:-1] = fluxes(fractions[:, :, :-1], fractions[:, :, 1:], across)
        flux_y[:, 1:-1] = fluxes(fractions[:, :-1], fractions[:, 1:], down)
        fractions -= dt / (dx * porosity) * (np.diff(flux_x, axis=2) + np.diff(flux_y, axis=1))
    rest = 1 - fractions.sum(axis=0)
    return -np.sum(porosity * (np.sum(fractions * np.log(fractions), axis=0) + rest * np.log(rest)))


def sheared_storms(rng, nz, ny, nx):
    """Winds that veer with height, around rotating updraughts; and the heights of the stretched levels."""
    z = 12e3 * np.linspace(0.02, 1, nz) ** 1.4
    height, (y, x) = z[:, None, None], np.indices((ny, nx)) / 9 + 0.4
    core, noise = np.sin(np.pi * height / 13e3), rng.normal(0, 0.3, (3, nz, ny, nx))
    u = 18 * np.tanh(height / 4e3) - 8 * core * np.sin(x) * np.cos(y)
    v = 9 * np.sin(height / 2e3) + 8 * core * np.cos(x) * np.sin(y)
    return u + noise[0], v + noise[1], 15 * core * np.sin(x + 0.5) * np.sin(y) + noise[2], z


@workload(lambda r, s: sheared_storms(r, s(56, 3, least=9), s(180, 3), s(200, 3)))
def storm_rotation(u, v, w, z, dx=1000.0, coriolis=1e-4):
    """Diagnose supercells: the tendency of vertical vorticity by tilting, stretching and advection, and two helicities.

    Returns the tendency, the updraught's helicity from 2 to 5 km, and the helicity below 3 km that a storm ingests if
    it moves by Bunkers' rule.
    """
    du_dz, du_dy, du_dx = np.gradient(u, z, dx, dx)
    dv_dz, dv_dy, dv_dx = np.gradient(v, z, dx, dx)
    dw_dy, dw_dx = np.gradient(w, dx, axis=(1, 2))
    zeta = dv_dx - du_dy
    dzeta_dz, dzeta_dy, dzeta_dx = np.gradient(zeta, z, dx, dx)
    tilting = dw_dy * du_dz - dw_dx * dv_dz
    stretching = -(zeta + coriolis) * (du_dx + dv_dy)
    tendency = tilting + stretching - (u * dzeta_dx + v * dzeta_dy + w * dzeta_dz)

    dz = np.gradient(z)[:, None, None]
    middle, deep, low = (z >= 2e3) & (z <= 5e3), np.searchsorted(z, 6e3), np.searchsorted(z, 3e3)
    updraught = np.sum((np.maximum(w, 0) * zeta * dz)[middle], axis=0)
    shear_u, shear_v = u[deep] - u[0], v[deep] - v[0]
    deviation = 7.5 / np.hypot(shear_u, shear_v)
    storm_u = np.sum(u[:deep] * dz[:deep], axis=0) / dz[:deep].sum() + deviation * shear_v
    storm_v = np.sum(v[:deep] * dz[:deep], axis=0) / dz[:deep].sum() - deviation * shear_u
    ingested = (v[:low] - storm_v) * du_dz[:low] - (u[:low] - storm_u) * dv_dz[:low]
    return tendency, updraught, np.sum(ingested * dz[:low], axis=0)


def pinned_film(rng, rows, columns):
    """Skyrmions near a lattice, randomly placed defects with their depths, and the periodic box."""
    sites, box = 1.5 * np.indices((rows, columns)).reshape(2, -1).T, 1.5 * np.array([rows, columns])
    defects = box * rng.random((2 * len(sites) // 3, 2))
    return sites + rng.uniform(0.4, 1.1, sites.shape), defects, rng.uniform(0.05, 0.2, len(defects)), box


@workload(lambda r, s: (*pinned_film(r, s(20, 4), s(24, 4)), 8))
def skyrmion_drift(x, defects, depths, box, steps, dt=0.05, drive=0.15, damping=0.6, magnus=0.8, width=0.4):
    """A current drives magnetic skyrmions past defects, in place. They repel each other, and by Thiele's equation they
    move at an angle to the force.

    Returns the mean velocity at each step, and the Hall angle.
    """

    def offsets(others):
        d = x[:, None] - others
        d -= box * np.rint(d / box)
        return d, np.sum(d**2, axis=-1)

    mobility = np.array([[damping, magnus], [-magnus, damping]]) / (damping**2 + magnus**2)
    drift = np.empty((steps, 2))
    for step in range(steps):
        d, squared = offsets(x)
        r = np.sqrt(squared)
        np.fill_diagonal(r, np.inf)
        force = np.einsum("ij,ijk->ik", np.exp(-r) * (1 + 1 / r) / r**2, d)
        d, squared = offsets(defects)
        force -= np.einsum("ij,ijk->ik", depths / width**2 / (1 + squared / (2 * width**2)) ** 4, d)
        force[:, 0] += drive
        velocity = force @ mobility
        x += dt * velocity
        x %= box
        drift[step] = velocity.mean(axis=0)
    along, sideways = drift.mean(axis=0)
    return drift, np.degrees(np.arctan2(sideways, along))


def amplified_symbols(rng, antennas, n):
    """What each antenna should send, and what its amplifier, which compresses and has a memory, makes of that."""
    sent = rng.normal(0, 0.5**0.5, (antennas, n, 2)) @ np.array([1, 1j])
    driven = sent + 0.08j * np.roll(sent, 1, axis=1) - 0.03 * np.roll(sent, 2, axis=1)
    load = rng.uniform(0.08, 0.15, (antennas, 1)) * np.abs(driven) ** 2
    return sent, driven * np.exp(0.3j * load / (1 + load)) / np.sqrt(1 + load)


@workload(lambda r, s: amplified_symbols(r, s(16, 2), s(40_000, 2, least=1100)))
def predistortion(sent, received, taps=5, block=512, rate=0.3):
    """Learn the inverse of each amplifier as a memory polynomial in Laguerre's basis, by least mean squares in blocks.

    Returns the coefficients, and each block's error in decibels.
    """
    antennas, n = sent.shape
    weights = np.zeros((antennas, 4, taps), complex)
    weights[:, 0, -1] = 1
    errors = []
    for start in range(taps - 1, n - block + 1, block):
        y, wanted = received[:, start - taps + 1 : start + block], sent[:, start : start + block]
        p = np.abs(y) ** 2
        terms = [y, y * (p - 2) / 2**0.5, y * (p**2 - 6 * p + 6) / 12**0.5, y * (p**3 - 12 * p**2 + 36 * p - 24) / 12]
        basis = sliding_window_view(np.stack(terms, axis=1), taps, axis=2)
        error = wanted - np.einsum("aktm,akm->at", basis, weights)
        weights += rate / block * np.einsum("aktm,at->akm", basis.conj(), error)
        errors.append(np.sum(np.abs(error) ** 2, axis=1) / np.sum(np.abs(wanted) ** 2, axis=1))
    return weights, 10 * np.log10(np.stack(errors, axis=1))


def studio_frames(rng, height, width):
    """Figures with soft edges before a green screen, and the scene to put behind them."""
    y, x = np.indices((height, width))[..., None]
    cover = np.clip(0.5 + 6 * np.sin(x / 83) * np.cos(y / 59), 0, 1)
    front = cover * (np.array([190, 140, 120]) + 30 * np.sin(y / 11)) + (1 - cover) * np.array([40, 180, 70])
    back = 128 + 90 * np.sin(x / np.array([31, 47, 71]) + y / 53)
    return [np.clip(rng.normal(frame, 5), 0, 255).astype(np.uint8) for frame in (front, back)]


@workload(lambda r, s: studio_frames(r, s(1200, 2), s(1920, 2)))
def chroma_key(front, back, key=(-0.09, -0.24), inner=0.08, outer=0.25):
    """Replace a green screen: pull a matte from the distance in chroma, choke and feather it, take the green spill out
    of the figures, and blend in linear light, with a gamma of two.
    """
    colour = front.astype(np.float32) / 255
    red, green, blue = np.moveaxis(colour, -1, 0)
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    distance = np.sqrt(((blue - luma) / 1.8556 - key[0]) ** 2 + ((red - luma) / 1.5748 - key[1]) ** 2)
    t = np.clip((distance - inner) / (outer - inner), 0, 1)

    matte = np.pad(t * t * (3 - 2 * t), 3, mode="edge")
    matte = np.minimum(np.minimum(matte[:-2], matte[1:-1]), matte[2:])
    matte = np.minimum(np.minimum(matte[:, :-2], matte[:, 1:-1]), matte[:, 2:])
    matte = (matte[:-4] + 4 * matte[1:-3] + 6 * matte[2:-2] + 4 * matte[3:-1] + matte[4:]) / 16
    matte = (matte[:, :-4] + 4 * matte[:, 1:-3] + 6 * matte[:, 2:-2] + 4 * matte[:, 3:-1] + matte[:, 4:]) / 16

    spill = np.maximum(green - (red + blue) / 2, 0)
    colour[..., 1] -= spill
    colour += 0.3 * spill[..., None]
    alpha = matte[..., None]
    return np.sqrt(alpha * colour**2 + (1 - alpha) * (back.astype(np.float32) / 255) ** 2)


def sentiment_model(rng, sentences, words=32, vocabulary=5000, size=64, classes=5):
    """Sentences of tokens, their embeddings, the weights and biases of the five gates, and the classifier's weights."""
    shapes = (vocabulary, size), (2 * size, 5 * size), (5 * size,), (size, classes)
    parameters = [rng.normal(0, spread, shape) for spread, shape in zip((1, 0.12, 0.2, 0.5), shapes)]
    return rng.integers(0, vocabulary, (sentences, words)), *(p.astype(np.float32) for p in parameters)


@workload(lambda r, s: sentiment_model(r, s(2400)))
def tree_lstm(tokens, embeddings, W, bias, classifier):
    """Classify sentences by an LSTM over a balanced binary tree of their words, with a forget gate for each child.

    Returns the classes' probabilities, and the state at each root.
    """

    def sigmoid(a):
        return 1 / (1 + np.exp(-a))

    size = embeddings.shape[1]
    cell = embeddings[tokens.ravel()]
    hidden = np.tanh(cell)
    while len(hidden) > len(tokens):
        gates = hidden.reshape(-1, 2 * size) @ W + bias
        write, keep_left, keep_right, show, candidate = np.split(gates, 5, axis=1)
        cell = sigmoid(write) * np.tanh(candidate) + sigmoid(keep_left) * cell[::2] + sigmoid(keep_right) * cell[1::2]
        hidden = sigmoid(show) * np.tanh(cell)
    scores = hidden @ classifier
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True), hidden


def chess_games(rng, players, games):
    """Who had white and who had black in each game, white's score, and the number of players. Some play far more."""
    skill, white = rng.normal(size=players), (players * rng.random(games) ** 1.5).astype(np.int32)
    black = (white + rng.integers(1, players, games, np.int32)) % players
    margin = rng.logistic(skill[white] - skill[black] + 0.3)
    return white, black, np.digitize(margin, (-0.6, 0.6)) / 2, players


@workload(lambda r, s: chess_games(r, s(20_000), s(500_000, least=61)))
def rate_players(white, black, score, players, rounds=20):
    """Fit Davidson's model of paired comparisons with draws, and an advantage for white, by iterative scaling.

    Everyone also has one win and one loss against a player of strength one. Returns the ratings on Elo's scale, the
    advantage, the propensity to draw, and each round's largest relative change.
    """
    points = np.bincount(white, score, players) + np.bincount(black, 1 - score, players) + 1
    white_points, draws = score.sum(), np.count_nonzero(score == 0.5)
    strength, advantage, drawing, change = np.ones(players), 1.0, 1.0, np.empty(rounds)
    for k in range(rounds):
        first, second = advantage * strength[white], strength[black]
        tie = drawing * np.sqrt(first * second)
        total = first + second + tie
        share = (first + tie / 2) / total
        expected = np.bincount(white, share, players) + np.bincount(black, 1 - share, players)
        ratio = points / (expected + 2 * strength / (1 + strength))
        strength *= ratio
        advantage *= white_points / share.sum()
        drawing *= draws / np.sum(tie / total)
        change[k] = np.abs(ratio - 1).max()
    return 1500 + 400 * np.log10(strength), advantage, drawing, change


def two_exon_genes(rng, n, length, span):
    """Reads with a few errors, and the loci that they were spliced from. The bases A, C, G and T are 0 to 3."""
    loci, rows = rng.integers(0, 4, (n, span), np.uint8), np.arange(n)[:, None]
    start, first = rng.integers(0, span // 4, (n, 1)), rng.integers(length // 3, 2 * length // 3, (n, 1))
    intron = rng.integers(span // 4, span // 2, (n, 1))
    loci[rows, start + first + [0, 1]], loci[rows, start + first + intron - [2, 1]] = (2, 3), (0, 2)
    reads = loci[rows, start + np.arange(length) + intron * (np.arange(length) >= first)]
    return np.where(rng.random(reads.shape) < 0.04, rng.integers(0, 4, reads.shape, np.uint8), reads), loci


@workload(lambda r, s: two_exon_genes(r, s(120, 3), s(120, 3, least=19), s(1000, 3, least=101)))
def spliced_alignment(reads, loci, match=2, mismatch=-3, gap=4, intron=12, unusual=8, shortest=20):
    """Align each whole read within its locus. An intron of any length costs the same, and more unless it is GT...AG.

    Returns the best scores, and where in the loci those alignments end.
    """
    n, span = loci.shape
    opening, closing = np.full((2, n, span + 1), unusual, np.int32)
    opening[:, :-2][(loci[:, :-1] == 2) & (loci[:, 1:] == 3)] = 0
    closing[:, 2:][(loci[:, :-1] == 0) & (loci[:, 1:] == 2)] = 0
    ramp = gap * np.arange(span + 1, dtype=np.int32)
    score = np.zeros((n, span + 1), np.int32)
    for base in reads.T:
        diagonal = score[:, :-1] + np.where(loci == base[:, None], np.int32(match), np.int32(mismatch))
        score -= gap
        score[:, 1:] = np.maximum(score[:, 1:], diagonal)
        score = np.maximum.accumulate(score + ramp, axis=1) - ramp
        inside = np.maximum.accumulate(score - opening, axis=1) - intron
        score[:, shortest:] = np.maximum(score[:, shortest:], inside[:, :-shortest] - closing[:, shortest:])
    return score.max(axis=1), score.argmax(axis=1)


INPUT_TABLES = tuple(np.uint64(sum(1 << row for row in range(64) if row >> k & 1)) for k in range(6))


def cut_functions(rng, n):
    """The truth tables of small random circuits of six inputs, each as one word."""
    inputs = np.array(INPUT_TABLES)
    tables = rng.choice(inputs, n)
    for _ in range(7):
        other, gate = rng.choice(inputs, n), rng.integers(0, 4, n)
        tables = np.choose(gate, [tables & other, ~tables & other, tables | ~other, tables ^ other])
    return (tables,)


@workload(lambda r, s: cut_functions(r, s(800_000)))
def canonical_logic(tables):
    """Bring Boolean functions near a canonical form, by negating the output and inputs and then sorting the inputs.

    Returns the new tables, masks of the inputs that matter and of those that act both ways, and the number of terms
    in each new table's algebraic normal form.
    """
    tables = np.where(np.bitwise_count(tables) > 32, ~tables, tables)
    support, binate = np.zeros((2, len(tables)), np.uint8)
    for k, mask in enumerate(INPUT_TABLES):
        high, low = (tables & mask) >> 2**k, tables & ~mask
        support |= (high != low).astype(np.uint8) << k
        binate |= ((high & ~low != 0) & (low & ~high != 0)).astype(np.uint8) << k
        tables = np.where(np.bitwise_count(high) > np.bitwise_count(low), low << 2**k | high, tables)

    for unsorted in range(5, 0, -1):
        for k in range(unsorted):
            this, following = INPUT_TABLES[k], INPUT_TABLES[k + 1]
            delta = (tables ^ tables >> 2**k) & this & ~following
            heavier = np.bitwise_count(tables & this) > np.bitwise_count(tables & following)
            tables = np.where(heavier, tables ^ delta ^ delta << 2**k, tables)

    terms = tables.copy()
    for k, mask in enumerate(INPUT_TABLES):
        terms ^= terms << 2**k & mask
    return tables, support, binate, np.bitwise_count(terms)
