"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def field_covariance(rng, n):
    """The exponential covariance of a random field between sites scattered in twelve dimensions."""
    spread, r = rng.uniform(0.8, 1.2, n), np.sqrt(sum((c[:, None] - c) ** 2 for c in rng.random((12, n))))
    return np.outer(spread, spread) * np.exp(-r)


@workload(lambda r, s: (field_covariance(r, s(2400, 3, least=21)), s(600, 3, least=7)))
def pivoted_cholesky(K, rank):
    """A low-rank factor `K ~ R.T @ R` that takes the largest variance left, and the trace of the error at each step."""
    R, variance = np.zeros((rank, len(K))), np.diag(K).copy()
    pivots, errors = np.zeros(rank, dtype=int), np.zeros(rank)
    for j in range(rank):
        p = pivots[j] = np.argmax(variance)
        R[j] = (K[p] - R[:j, p] @ R[:j]) / np.sqrt(variance[p])
        variance = np.maximum(variance - R[j] ** 2, 0)
        errors[j] = variance.sum()
    return R, pivots, errors


HEAT_CAPACITY, LATENT_HEAT, SOLIDUS, LIQUIDUS = 4.5e6, 2e9, 1650.0, 1720.0  # Of steel, by volume.


def warm_plate(rng, nz, ny, nx):
    return rng.normal(600, 5, (nz, ny, nx))


@workload(lambda r, s: (warm_plate(r, s(24, 4, least=5), s(48, 4), s(96, 4)), 1e-5, 30.0, 2.0, s(50, 4)))
def laser_melting(T, dx, power, speed, steps, radius=4e-5):
    """A moving beam melts a plate, by the enthalpy method. Also returns peak temperatures and the molten volume."""
    _, ny, nx = T.shape
    y, x = (np.arange(ny)[:, None] - ny / 2) * dx, (np.arange(nx) - nx / 4) * dx
    dt, H, peak, melt = 0.15 * HEAT_CAPACITY * dx**2 / 60, HEAT_CAPACITY * T, T, np.zeros_like(T)
    for step in range(steps):
        k = 9 + 0.012 * np.minimum(T, LIQUIDUS) + 30 * melt
        for axis in range(3):
            Ta, ka, Ha = (np.moveaxis(a, axis, 0) for a in (T, k, H))
            flow = dt / dx**2 * 2 * ka[1:] * ka[:-1] / (ka[1:] + ka[:-1]) * (Ta[1:] - Ta[:-1])
            Ha[:-1] += flow
            Ha[1:] -= flow
        beam = 2 * power / (np.pi * radius**2) * np.exp(-2 * ((x - speed * step * dt) ** 2 + y**2) / radius**2)
        H[0] += dt / dx * (beam - 0.4 * 5.67e-8 * (T[0] ** 4 - 300.0**4))
        melt = np.clip((H - HEAT_CAPACITY * SOLIDUS) / (HEAT_CAPACITY * (LIQUIDUS - SOLIDUS) + LATENT_HEAT), 0, 1)
        T = (H - LATENT_HEAT * melt) / HEAT_CAPACITY
        peak = np.maximum(peak, T)
    return T, peak, melt.sum() * dx**3


def jet_over_mountains(rng, nz, ny, nx):
    """Winds, potential temperature and density on even levels, terrain on a finer grid, and the levels' spacing."""
    z, y, x = np.ogrid[0 : 24 : nz * 1j, -1 : 1 : ny * 1j, -1 : 1 : nx * 1j]
    noise = rng.normal(0, 0.2, (3, nz, ny, nx))
    u, v = 10 + 25 * np.exp(-(((z - 10) / 5) ** 2) - 2 * y**2) + noise[0], 4 + 3 * np.sin(3 * x + z / 6) + noise[1]
    theta, rho = 288 * np.exp(0.011 * z + 0.0006 * z**2) + noise[2], 1.2 * np.exp(-z / 8) * (1 + 0.01 * noise[2])
    return u, v, theta, rho, rng.gamma(2, 200, (4 * ny, 4 * nx)), 24_000 / (nz - 1)


@workload(lambda r, s: (*jet_over_mountains(r, s(40, 3, least=7), s(64, 3), s(112, 3)), 8))
def mountain_wave_drag(u, v, theta, rho, terrain, dz, steps, dt=120.0, wavenumber=2.5e-5):
    """Waves from unresolved terrain slow the wind where they break, after Palmer. Also returns the surface stress."""
    u, v, (_, ny, nx) = u.copy(), v.copy(), u.shape
    variance = terrain.reshape(ny, 4, nx, 4).var(axis=(1, 3))
    N = np.sqrt(np.maximum(9.81 * np.gradient(theta, dz, axis=0) / theta, 1e-6))
    for _ in range(steps):
        u_low, v_low = u[:3].mean(axis=0), v[:3].mean(axis=0)
        speed = np.hypot(u_low, v_low)
        along = np.maximum((u * u_low + v * v_low) / speed, 0.1)
        shear = np.sqrt(np.gradient(u, dz, axis=0) ** 2 + np.gradient(v, dz, axis=0) ** 2)
        richardson = (N / (shear + 1e-8)) ** 2
        b = 2 + 1 / np.sqrt(richardson)
        displacement = along / N * np.sqrt(richardson) * np.maximum(2 * np.sqrt(b) - b, 0)
        saturated = wavenumber * rho * N * along * np.minimum(displacement, along / N) ** 2
        saturated[0] = np.minimum(saturated[0], wavenumber * rho[0] * N[0] * speed * variance)
        stress = np.minimum.accumulate(saturated, axis=0)
        drag = np.diff(stress, axis=0) / (rho[1:] * dz)
        u[1:] += dt * drag * u_low / speed
        v[1:] += dt * drag * v_low / speed
    return u, v, stress[0]


def nematic_drop(rng, n):
    """The centres of rods near the sites of a stretched lattice, and their nearly parallel axes."""
    side = int(np.ceil(n ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T[:n]
    axes = rng.normal([0, 0, 1], 0.1, (n, 3))
    return sites * [1.4, 1.4, 3.4] + rng.uniform(-0.1, 0.1, (n, 3)), axes / np.linalg.norm(axes, axis=1, keepdims=True)


def anisotropy(chi, a, b, c):
    """Gay and Berne's function of the three cosines of a pair, and its derivative by each."""
    plus, minus = (a + b) / (1 + chi * c), (a - b) / (1 - chi * c)
    value = 1 - chi / 2 * ((a + b) * plus + (a - b) * minus)
    return value, -chi * (plus + minus), -chi * (plus - minus), chi**2 / 2 * (plus**2 - minus**2)


@workload(lambda r, s: (*nematic_drop(r, s(700, 2, least=11)), 3.0, 5.0))
def gay_berne(x, axes, elongation, well_ratio):
    """Forces and torques on the rod-like molecules of a liquid crystal, and their energy."""
    chi, chi_well = (elongation**2 - 1) / (elongation**2 + 1), (well_ratio**0.5 - 1) / (well_ratio**0.5 + 1)
    d = x[:, None] - x[None, :]
    r = np.linalg.norm(d, axis=2)
    np.fill_diagonal(r, np.inf)
    unit = d / r[..., None]
    a, b, c = np.einsum("ijk,ik->ij", unit, axes), np.einsum("ijk,jk->ij", unit, axes), axes @ axes.T
    (g, g_a, g_b, g_c), (h, h_a, h_b, h_c) = anisotropy(chi, a, b, c), anisotropy(chi_well, a, b, c)
    sigma, aligned = 1 / np.sqrt(g), 1 / (1 - (chi * c) ** 2)
    depth, rho = 4 * np.sqrt(aligned) * h**2, 1 / (r - sigma + 1)
    rho6 = rho**6
    U, U_r = depth * rho6 * (rho6 - 1), -6 * depth * rho6 * (2 * rho6 - 1) * rho
    U_g, U_h = 0.5 * U_r * sigma**3, 2 * U / h
    U_a, U_b, U_c = U_g * g_a + U_h * h_a, U_g * g_b + U_h * h_b, U_g * g_c + U_h * h_c + U * chi**2 * c * aligned
    forces = np.sum(((a * U_a + b * U_b) / r - U_r)[..., None] * unit, axis=1)
    forces -= np.sum(U_a / r, axis=1)[:, None] * axes + (U_b / r) @ axes
    return forces, np.cross(np.sum(U_a[..., None] * unit, axis=1) + U_c @ axes, axes), U.sum() / 2


def swelling_music(rng, hops, taps=127):
    """A signal whose loudness varies, filters that split it into four bands, and a threshold in decibels for each."""
    t, lag = np.arange(128 * hops) / 48_000, np.arange(taps) - taps // 2
    x = (0.6 + 0.4 * np.sin(19 * t)) ** 2 * (0.4 * np.sin(2 * np.pi * 220 * t) + rng.normal(0, 0.2, len(t)))
    edges = np.array([0, 600, 2500, 8000, 24_000])[:, None] / 24_000
    return x, np.diff(edges * np.sinc(edges * lag) * np.hamming(taps), axis=0), np.array([-22.0, -34.0, -30.0, -26.0])


@workload(lambda r, s: swelling_music(r, s(3600, least=5)))
def multiband_compressor(x, filters, thresholds, ratio=4.0, knee=6.0, attack=0.4, release=0.03, hop=128):
    """Turn each band down while it is loud, with a soft knee. Also returns each band's mean cut in decibels."""
    bands = np.array([np.convolve(x, taps, mode="same") for taps in filters])
    level = 10 * np.log10(np.mean(bands.reshape(len(bands), -1, hop) ** 2, axis=2) + 1e-10)
    over = level.T - thresholds
    wanted = (1 - 1 / ratio) * np.where(over > knee / 2, over, np.maximum(over + knee / 2, 0) ** 2 / (2 * knee))
    cuts, cut = np.empty_like(wanted), np.zeros(len(bands))
    for t in range(len(wanted)):
        cut += np.where(wanted[t] > cut, attack, release) * (wanted[t] - cut)
        cuts[t] = cut
    samples, centres, out = np.arange(len(x)), hop * np.arange(len(cuts)) + hop // 2, np.zeros_like(x)
    for band, gain in zip(bands, 10 ** (-cuts.T / 20)):
        out += band * np.interp(samples, centres, gain)
    return out, cuts.mean(axis=0)


def hazy_landscape(rng, height, width):
    y, x = np.indices((height, width))
    clear = np.exp(-2.5 * (1 - y / height) ** 2 - 0.2 * np.sin(x / 60) ** 2)[..., None]
    ground = (110 + 60 * np.sin(x / 23) * np.cos(y / 17))[..., None] * rng.uniform(0.3, 1.3, (height, width, 3))
    return (clear * ground + (1 - clear) * [215, 225, 240]).astype(np.uint8)


def window_extreme(a, size, pick):
    padded = np.pad(a, size // 2, mode="edge")
    columns = pick(sliding_window_view(padded, size, axis=0), axis=2)
    return pick(sliding_window_view(columns, size, axis=1), axis=2)


@workload(lambda r, s: (hazy_landscape(r, s(540, 2, least=17), s(800, 2, least=19)), 15))
def remove_haze(image, size, strength=0.9, floor=0.1):
    """He's dark channel prior, with an opening to keep edges. Returns the scene and the transmission of the air."""
    dark = window_extreme(image.min(axis=2), size, np.min)
    haziest = np.sort(dark, axis=None)[-(dark.size // 1000 + 1)]
    light = image[dark >= haziest].mean(axis=0)
    veil = window_extreme(window_extreme((image / light).min(axis=2), size, np.min), size, np.max)
    transmission = np.maximum(1 - strength * veil, floor)
    return np.clip(((image - light) / transmission[..., None] + light) / 255, 0, 1), transmission


def scene_features(rng, images, pixels, slots=8, width=64):
    """Features that cluster by object, the first slots, three projections and the two matrices of a recurrent unit."""
    objects = rng.standard_normal((images, 5, width), dtype=np.float32)
    x = objects[:, rng.integers(0, 5, pixels)] + rng.standard_normal((images, pixels, width), dtype=np.float32)
    weights = [rng.normal(0, width**-0.5, (width, k * width)).astype(np.float32) for k in (1, 1, 1, 3, 3)]
    return x, rng.standard_normal((images, slots, width), dtype=np.float32), *weights


def normalise(x):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)


@workload(lambda r, s: (*scene_features(r, s(32, 2), s(2304, 2, least=19)), 3))
def slot_attention(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds):
    """Slots compete for the pixels of each image, and a gated recurrent unit updates each from those that it wins."""
    x = normalise(x)
    k, v = x @ W_k, x @ W_v
    for _ in range(rounds):
        q = normalise(slots) @ W_q * x.shape[2] ** -0.5
        logits = k @ q.transpose(0, 2, 1)
        masks = np.exp(logits - logits.max(axis=2, keepdims=True))
        masks /= masks.sum(axis=2, keepdims=True)
        updates = (masks / (masks.sum(axis=1, keepdims=True) + 1e-8)).transpose(0, 2, 1) @ v
        (r_in, z_in, n_in), (r_own, z_own, n_own) = np.split(updates @ W_input, 3, 2), np.split(slots @ W_hidden, 3, 2)
        reset, keep = 1 / (1 + np.exp(-r_in - r_own)), 1 / (1 + np.exp(-z_in - z_own))
        slots = keep * slots + (1 - keep) * np.tanh(n_in + reset * n_own)
    return slots, masks


def leaky_network(rng, n):
    """Flows between nearby nodes that each lose a little, in sorted compressed rows, and a source at each node."""
    rows = np.repeat(np.arange(n), rng.integers(3, 14, n))
    columns = (rows + rng.integers(1, 60, len(rows)) * rng.choice([-1, 1], len(rows))) % n
    rows, columns = np.divmod(np.union1d(rows * n + columns, np.arange(n) * (n + 1)), n)
    data = np.where(rows == columns, 0, -rng.uniform(0.5, 1.5, len(rows)))
    data[rows == columns] = -1.002 * np.bincount(rows, data)
    return np.searchsorted(rows, np.arange(n + 1)), columns, data, rng.normal(0.3, 1, n)


@workload(lambda r, s: (*leaky_network(r, s(40_000, least=401)), 4))
def restarted_gmres(indptr, indices, data, b, restarts, depth=10):
    """Solve an unsymmetric system in compressed rows, scaled by its diagonal. Also returns each cycle's residual."""
    n = len(b)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    diagonal, x, residuals = data[rows == indices], np.zeros(n), np.zeros(restarts)
    for cycle in range(restarts):
        V, H, g = np.zeros((depth + 1, n)), np.zeros((depth + 1, depth)), np.zeros(depth + 1)
        r = b - np.bincount(rows, data * x[indices])
        g[0] = residuals[cycle] = np.linalg.norm(r)
        V[0] = r / g[0]
        for j in range(depth):
            w = np.bincount(rows, data * (V[j] / diagonal)[indices])
            H[: j + 1, j] = V[: j + 1] @ w
            w -= H[: j + 1, j] @ V[: j + 1]
            H[j + 1, j] = np.linalg.norm(w)
            V[j + 1] = w / H[j + 1, j]
        for j in range(depth):
            c, s = H[j : j + 2, j] / np.hypot(H[j, j], H[j + 1, j])
            rotation = np.array([[c, s], [-s, c]])
            H[j : j + 2], g[j : j + 2] = rotation @ H[j : j + 2], rotation @ g[j : j + 2]
        x += np.linalg.solve(H[:-1], g[:-1]) @ V[:-1] / diagonal
    return x, residuals


def behaviour_recording(rng, frames, states=32, longest=96):
    """Noisy features, each state's mean, and the log probabilities of its successors and of its durations."""
    means, moves, typical = rng.normal(0, 1, (states, 6)), rng.random((states, states)), rng.uniform(10, 40, states)
    np.fill_diagonal(moves, 1e-30)
    durations = np.exp(-2 * np.log(np.arange(1, longest + 1)[:, None] / typical) ** 2)
    truth = np.repeat(rng.integers(0, states, frames), rng.integers(8, 50, frames))[:frames]
    x = means[truth] + rng.standard_normal((frames, 6))
    return x, means, np.log(moves / moves.sum(axis=1, keepdims=True)), np.log(durations / durations.sum(axis=0))


@workload(lambda r, s: behaviour_recording(r, s(3200, least=31)))
def semi_markov_segments(x, means, log_move, log_duration):
    """The likeliest state at each frame, where each state has its own law of durations, and the score of that path."""
    frames, (longest, states) = len(x), log_duration.shape
    evidence, enter = np.zeros((frames + 1, states)), np.zeros((frames + 1, states))
    evidence[1:] = np.cumsum(-0.5 * np.sum((x[:, None] - means) ** 2, axis=2), axis=0)
    length, source = np.zeros((frames + 1, states), dtype=int), np.zeros((frames + 1, states), dtype=int)
    for t in range(1, frames + 1):
        first = max(t - longest, 0)
        options = (enter[first:t] + evidence[t] - evidence[first:t])[::-1] + log_duration[: t - first]
        leave, length[t] = options.max(axis=0), options.argmax(axis=0) + 1
        moves = leave[:, None] + log_move
        enter[t], source[t] = moves.max(axis=0), moves.argmax(axis=0)
    labels, t, state = np.empty(frames, dtype=int), frames, leave.argmax()
    while t > 0:
        first = t - length[t, state]
        labels[first:t] = state
        t, state = first, source[first, state]
    return labels, leave.max()


def damaged_text(rng, characters):
    """Latin, Cyrillic, Chinese and emoji in UTF-8, with about one byte in five hundred overwritten."""
    codes = rng.choice([0x30, 0x410, 0x4E00, 0x1F600], characters, p=[0.6, 0.2, 0.17, 0.03])
    codes += rng.integers(0, 64, characters)
    text = np.frombuffer(codes.astype("<u4").tobytes().decode("utf-32-le").encode(), dtype=np.uint8).copy()
    damaged = rng.integers(0, len(text), len(text) // 500 + 1)
    text[damaged] = rng.integers(0, 256, len(damaged))
    return (text,)


@workload(lambda r, s: damaged_text(r, s(2_000_000, least=9)))
def decode_utf8(text):
    """The code point that begins at each leading byte, or U+FFFD for a malformed one, and the number of those."""
    starts, padded = np.flatnonzero(text & 0xC0 != 0x80), np.pad(text, (0, 3))
    lead = text[starts]
    length = 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
    codes = np.where(length == 1, lead, lead & (0x7F >> length))
    for k in range(1, 4):
        codes = np.where(length > k, codes << 6 | padded[starts + k] & 0x3F, codes)
    overlong, surrogate = codes < np.array([0, 0, 0x80, 0x800, 0x10000])[length], codes >> 11 == 0x1B
    bad = (np.diff(starts, append=len(text)) != length) | (lead >= 0xF8) | overlong | surrogate | (codes > 0x10FFFF)
    return np.where(bad, 0xFFFD, codes).astype(np.uint32), bad.sum()
