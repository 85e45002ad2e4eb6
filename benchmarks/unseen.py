"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def hessenberg_system(rng, n):
    H = np.triu(rng.normal(0, n**-0.5, (n, n)), 1) - np.diag(rng.uniform(0.6, 2.5, n))
    H += np.diag(rng.uniform(0.2, 1.2, n - 1), -1)
    return H, rng.standard_normal(n), rng.standard_normal(n)


@workload(lambda r, s: (*hessenberg_system(r, s(160, 3, least=7)), np.logspace(-1, 1, s(100, 3))))
def frequency_response(H, b, c, omegas):
    """The transfer function `c (i omega - H)^-1 b` by Laub's method: one subdiagonal to eliminate at each frequency."""
    n = len(H)
    response = np.empty(len(omegas), dtype=complex)
    for f, omega in enumerate(omegas):
        U, x = 1j * omega * np.eye(n) - H, b.astype(complex)
        for k in range(n - 1):
            if abs(U[k + 1, k]) > abs(U[k, k]):
                U[[k, k + 1], k:] = U[[k + 1, k], k:]
                x[k], x[k + 1] = x[k + 1], x[k]
            factor = U[k + 1, k] / U[k, k]
            U[k + 1, k:] -= factor * U[k, k:]
            x[k + 1] -= factor * x[k]
        for k in range(n - 1, -1, -1):
            x[k] = (x[k] - U[k, k + 1 :] @ x[k + 1 :]) / U[k, k]
        response[f] = c @ x
    return response


def rippled_film(rng, ny, nx):
    y, x = 2 * np.pi * np.indices((ny, nx)) / np.array([ny, nx])[:, None, None]
    m = np.stack([np.cos(3 * x + np.sin(y)), np.sin(3 * x) * np.cos(2 * y), 0.4 + np.sin(2 * y)], axis=-1)
    m += rng.normal(0, 0.05, m.shape)
    return m / np.linalg.norm(m, axis=-1, keepdims=True)


def spin_torque(m, applied, dmi, anisotropy, damping):
    east, west = np.roll(m, -1, axis=1), np.roll(m, 1, axis=1)
    north, south = np.roll(m, -1, axis=0), np.roll(m, 1, axis=0)
    dm_dx, dm_dy = (east - west) / 2, (north - south) / 2
    H = east + west + north + south - 4 * m + applied
    H[..., 0] += 2 * dmi * dm_dx[..., 2]
    H[..., 1] += 2 * dmi * dm_dy[..., 2]
    H[..., 2] += 2 * anisotropy * m[..., 2] - 2 * dmi * (dm_dx[..., 0] + dm_dy[..., 1])
    precession = np.cross(m, H)
    return -(precession + damping * np.cross(m, precession)) / (1 + damping**2)


@workload(lambda r, s: (rippled_film(r, s(96, 3, least=7), s(160, 3, least=9)), np.array([0.01, 0, 0.05]), s(20, 3)))
def chiral_magnet(m, applied, steps, dt=0.04, dmi=0.2, anisotropy=0.05, damping=0.3):
    """The Landau-Lifshitz-Gilbert equation in a periodic film with a Dzyaloshinskii-Moriya term, by Heun's method."""
    for _ in range(steps):
        k1 = spin_torque(m, applied, dmi, anisotropy, damping)
        k2 = spin_torque(m + dt * k1, applied, dmi, anisotropy, damping)
        m = m + 0.5 * dt * (k1 + k2)
        m /= np.sqrt(np.sum(m**2, axis=-1, keepdims=True))
    return m


def ocean_front(rng, nz, ny, nx):
    z, y, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : ny * 1j, 0 : 6 : nx * 1j]
    front = np.tanh(4 * (y - 0.2 * np.sin(2 * x)))
    T = 4 + 14 * np.exp(-2 * z) * (1 - 0.3 * front) + rng.normal(0, 0.01, (nz, ny, nx))
    return T, 35 + 0.4 * np.exp(-3 * z) * front * np.cos(x) + 0.2 * z


def flux_convergence(flux, spacing, axis):
    """Average a flux from the centres to the faces. None crosses the walls."""
    flux = np.moveaxis(flux, axis, 0)
    faces = np.zeros((len(flux) + 1, *flux.shape[1:]))
    faces[1:-1] = 0.5 * (flux[1:] + flux[:-1])
    return np.moveaxis(faces[:-1] - faces[1:], 0, axis) / spacing


@workload(lambda r, s: (*ocean_front(r, s(24, 3, least=5), s(64, 3, least=7), s(96, 3, least=9)), 2e4, 50.0, 3e4, 4))
def isoneutral_mixing(T, S, dx, dz, dt, steps, kappa=1e3, kappa_v=1e-4, critical=4e-3, width=1e-3):
    """Redi's diffusion of heat and salt along neutral surfaces, tapered where they are steep. Depth is axis 0."""
    for _ in range(steps):
        grad_T, grad_S = np.gradient(T, dz, dx, dx), np.gradient(S, dz, dx, dx)
        alpha, beta = 5e-5 + 1e-5 * T, 7.6e-4
        rho_z, rho_y, rho_x = (beta * dS - alpha * dT for dT, dS in zip(grad_T, grad_S, strict=True))
        stratification = np.maximum(rho_z, 1e-8)
        Sx, Sy = -rho_x / stratification, -rho_y / stratification
        slope2 = Sx**2 + Sy**2
        K = 0.5 * kappa * (1 + np.tanh((critical - np.sqrt(slope2)) / width))
        tendencies = []
        for Cz, Cy, Cx in (grad_T, grad_S):
            Fx, Fy = -K * (Cx + Sx * Cz), -K * (Cy + Sy * Cz)
            Fz = -K * (Sx * Cx + Sy * Cy + slope2 * Cz) - kappa_v * Cz
            tendencies.append(flux_convergence(Fx, dx, 2) + flux_convergence(Fy, dx, 1) + flux_convergence(Fz, dz, 0))
        T, S = T + dt * tendencies[0], S + dt * tendencies[1]
    return T, S


def dust_cloud(rng, n):
    side = int(np.ceil(n ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T[:n] - (side - 1) / 2
    return sites + rng.uniform(-0.2, 0.2, (n, 3)), rng.normal(0, 0.1, (n, 3)), rng.uniform(0.8, 1.2, n)


@workload(lambda r, s: (*dust_cloud(r, s(450, 3, least=9)), np.array([0.1, 0.0, 1.5]), 0.02, s(10, 3)))
def dusty_plasma(x, v, charge, B, dt, steps, debye=1.5, trap=0.3):
    """Trapped grains repel by a screened Coulomb force, and gyrate by Boris's push. Also returns the pair energies."""
    n = len(x)
    i, j = np.triu_indices(n, 1)
    t = 0.5 * dt * charge[:, None] * B
    s = 2 * t / (1 + np.sum(t**2, axis=1, keepdims=True))
    energies = []
    for _ in range(steps):
        rij = x[i] - x[j]
        r = np.sqrt(np.sum(rij**2, axis=1))
        u = charge[i] * charge[j] * np.exp(-r / debye) / r
        fij = (u * (1 + r / debye) / r**2)[:, None] * rij
        force = -trap * x
        for d in range(3):
            force[:, d] += np.bincount(i, fij[:, d], n) - np.bincount(j, fij[:, d], n)
        v_minus = v + 0.5 * dt * force
        v = v_minus + np.cross(v_minus + np.cross(v_minus, t), s) + 0.5 * dt * force
        x = x + dt * v
        energies.append(u.sum())
    return x, v, np.array(energies)


def spiky_records(rng, channels, n):
    t = np.arange(n)
    x = 3 + np.sin(t / rng.uniform(20, 90, (channels, 1))) + rng.normal(0, 0.1, (channels, n))
    return x + (rng.random(x.shape) < 0.01) * rng.normal(0, 3, x.shape)


def savitzky_golay(half, degree):
    return np.linalg.pinv(np.vander(np.arange(-half, half + 1.0), degree + 1, increasing=True))[0]


@workload(lambda r, s: (spiky_records(r, 8, s(25_000, least=41)), savitzky_golay(10, 3), 5, 3.0))
def hampel_despike(x, taps, half, threshold):
    """Replace what strays from the running median by that median, and smooth. Also counts each channel's spikes."""
    windows = sliding_window_view(np.pad(x, ((0, 0), (half, half)), mode="reflect"), 2 * half + 1, axis=1)
    median = np.median(windows, axis=-1)
    sigma = 1.4826 * np.median(np.abs(windows - median[..., None]), axis=-1)
    spikes = np.abs(x - median) > threshold * sigma
    clean = np.where(spikes, median, x)
    return np.array([np.convolve(channel, taps, mode="valid") for channel in clean]), spikes.sum(axis=1)


def blurred_cells(rng, height, width):
    y, x = np.indices((height, width))
    photons = rng.poisson(200 + 1500 * (np.sin(x / 7) * np.sin(y / 9 + np.cos(x / 23))) ** 4)
    v, u = np.mgrid[-3:4, -3:4]
    psf = np.exp(-((u - 0.3) ** 2 + 0.8 * u * v + 1.5 * v**2) / 4)
    return photons.astype(np.uint16), (psf / psf.sum()).astype(np.float32)


def correlate_mirrored(image, kernel):
    height, width = image.shape
    padded = np.pad(image, len(kernel) // 2, mode="symmetric")
    out = np.zeros_like(image)
    for (i, j), weight in np.ndenumerate(kernel):
        out += weight * padded[i : i + height, j : j + width]
    return out


@workload(lambda r, s: (*blurred_cells(r, s(300, 3, least=9), s(400, 3, least=11)), 20.0, s(14, 3)))
def richardson_lucy(photons, psf, background, iterations):
    """Deconvolve a micrograph with Poisson noise and a known point spread function."""
    observed = photons.astype(np.float32)
    estimate = observed.copy()
    for _ in range(iterations):
        blurred = correlate_mirrored(estimate, psf[::-1, ::-1]) + background
        estimate *= correlate_mirrored(observed / blurred, psf)
    return estimate


def residue_pairs(rng, n, channels=64, hidden=32):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    present = (np.arange(n) < n - n // 16).astype(np.float32)
    shapes = dict.fromkeys(("left", "left_gate", "right", "right_gate"), (channels, hidden))
    shapes |= {"out": (hidden, channels), "out_gate": (channels, channels)}
    weights = {name: normal(*shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    return normal(n, n, channels), np.outer(present, present), weights


def layer_norm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 1e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@workload(lambda r, s: residue_pairs(r, s(160, 3, least=7)))
def triangle_update(z, mask, weights):
    """A residual block that updates each pair of residues from the other two edges of every triangle that it is in."""
    h = layer_norm(z)
    a = mask[..., None] * sigmoid(h @ weights["left_gate"]) * (h @ weights["left"])
    b = mask[..., None] * sigmoid(h @ weights["right_gate"]) * (h @ weights["right"])
    triangles = np.einsum("ikc,jkc->ijc", a, b)
    return z + sigmoid(h @ weights["out_gate"]) * (layer_norm(triangles) @ weights["out"])


def survey_equations(rng, unknowns):
    """Four noisy equations for each unknown, in compressed rows. None is empty."""
    lengths = rng.integers(3, 14, 4 * unknowns)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    indices = (np.repeat(np.arange(len(lengths)) // 4, lengths) + rng.integers(-200, 201, indptr[-1])) % unknowns
    data = rng.uniform(0.5, 1.5, len(indices)) * rng.choice([-1, 1], len(indices))
    b = np.add.reduceat(data * rng.normal(5, 1, unknowns)[indices], indptr[:-1]) + rng.normal(0, 0.1, len(lengths))
    return indptr, indices.astype(np.int32), data, b, unknowns


@workload(lambda r, s: (*survey_equations(r, s(6000, least=75)), 0.5, 40))
def damped_lsqr(indptr, indices, data, b, n, damp, iterations):
    """Paige and Saunders's solution of sparse least squares by bidiagonalisation, and its damped residual's norm."""
    lengths = np.diff(indptr)

    def matvec(v):
        return np.add.reduceat(data * v[indices], indptr[:-1])

    def rmatvec(u):
        return np.bincount(indices, weights=data * np.repeat(u, lengths), minlength=n)

    beta = np.linalg.norm(b)
    u = b / beta
    v = rmatvec(u)
    alpha = np.linalg.norm(v)
    v /= alpha
    x, w = np.zeros(n), v.copy()
    phibar, rhobar, lost = beta, alpha, 0.0
    for _ in range(iterations):
        u = matvec(v) - alpha * u
        beta = np.linalg.norm(u)
        u /= beta
        v = rmatvec(u) - beta * v
        alpha = np.linalg.norm(v)
        v /= alpha
        damped = np.hypot(rhobar, damp)
        lost += (damp / damped * phibar) ** 2
        phibar *= rhobar / damped
        rho = np.hypot(damped, beta)
        c, s = damped / rho, beta / rho
        x += c * phibar / rho * w
        w = v - s * alpha / rho * w
        rhobar, phibar = -c * alpha, s * phibar
    return x, np.sqrt(phibar**2 + lost)


@workload(lambda r, s: (s(68, 4, least=9), r.uniform(0.5, 2, (2, 2)), 4))
def adaptive_trial(patients, prior, pilot):
    """The most cures to expect from two treatments with beta priors, by backward induction on a two-armed bandit.

    The result is for the patients who follow a pilot study. Its axes count the first treatment's cures and failures
    and the second's cures in that study. Counts that add up to more than `pilot` cannot occur.
    """
    (a1, b1), (a2, b2) = prior
    V = np.zeros((patients + 1,) * 3)
    for n in range(patients - 1, pilot - 1, -1):
        s1, f1, s2 = np.ogrid[: n + 1, : n + 1, : n + 1]
        f2 = np.maximum(n - s1 - f1 - s2, 0)
        p1, p2 = (a1 + s1) / (a1 + b1 + s1 + f1), (a2 + s2) / (a2 + b2 + s2 + f2)
        first = p1 * (1 + V[1:, :-1, :-1]) + (1 - p1) * V[:-1, 1:, :-1]
        second = p2 * (1 + V[:-1, :-1, 1:]) + (1 - p2) * V[:-1, :-1, :-1]
        V = np.maximum(first, second)
    return V


def storage_stripe(rng, words, shards=10, spares=4):
    """Random shards, and a Cauchy matrix over the field of 256 elements."""
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] << 1 ^ (0x11D if powers[-1] & 0x80 else 0))
    matrix = [[powers[-powers.index(i ^ (spares + j))] for j in range(shards)] for i in range(spares)]
    return rng.integers(0, 2**64, (shards, words), dtype=np.uint64), np.array(matrix, dtype=np.uint8)


def double_bytes(x):
    """Multiply each of a word's eight bytes by two, modulo the polynomial 0x11D."""
    overflow = (x >> 7) & 0x0101010101010101
    return ((x << 1) & 0xFEFEFEFEFEFEFEFE) ^ (overflow * 0x1D)


@workload(lambda r, s: storage_stripe(r, s(150_000, least=33)))
def erasure_parity(shards, matrix):
    """The parity shards of a Reed-Solomon code, by shifts and xors with no tables."""
    parity = np.zeros((len(matrix), shards.shape[1]), dtype=np.uint64)
    for j, multiple in enumerate(shards):
        for bit in range(8):
            for i in range(len(matrix)):
                if matrix[i, j] >> bit & 1:
                    parity[i] ^= multiple
            multiple = double_bytes(multiple)
    return parity
