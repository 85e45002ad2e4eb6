"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


@workload(lambda r, s: (r.standard_normal((n := s(400, 3, least=7), n)),))
def hessenberg_form(A):
    """The reflectors are kept in place of the zeros that they make."""
    H = A.copy()
    n = len(H)
    for k in range(n - 2):
        v = H[k + 1 :, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        H[k + 1 :, k:] -= 2 * np.outer(v, v @ H[k + 1 :, k:])
        H[:, k + 1 :] -= 2 * np.outer(H[:, k + 1 :] @ v, v)
        H[k + 2 :, k] = v[1:]
    return H


def layered_ground(rng, nz, nx, steps):
    lam, mu, buoyancy = rng.uniform(0.8, 1.2, (3, nz, nx))
    return 0.1 * rng.standard_normal((nz, nx)), lam, mu, buoyancy, np.sin(0.2 * np.arange(steps)), 0.25


@workload(lambda r, s: layered_ground(r, s(250, 3, least=7), s(300, 3, least=7), s(80, 3)))
def elastic_waves(prestress, lam, mu, buoyancy, wavelet, courant):
    """Velocities and stresses on a staggered grid, with a line of receivers."""
    nz, nx = prestress.shape
    vx, vz, sxz = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    sxx, szz = prestress.copy(), prestress.copy()
    record = np.zeros((len(wavelet), nx))
    c = (slice(1, -1), slice(1, -1))
    for it in range(len(wavelet)):
        vx[c] += courant * buoyancy[c] * (sxx[1:-1, 2:] - sxx[c] + sxz[c] - sxz[:-2, 1:-1])
        vz[c] += courant * buoyancy[c] * (sxz[c] - sxz[1:-1, :-2] + szz[2:, 1:-1] - szz[c])
        exx = vx[c] - vx[1:-1, :-2]
        ezz = vz[c] - vz[:-2, 1:-1]
        sxx[c] += courant * ((lam[c] + 2 * mu[c]) * exx + lam[c] * ezz)
        szz[c] += courant * ((lam[c] + 2 * mu[c]) * ezz + lam[c] * exx)
        sxz[c] += courant * mu[c] * (vx[2:, 1:-1] - vx[c] + vz[1:-1, 2:] - vz[c])
        sxx[nz // 2, nx // 2] += wavelet[it]
        szz[nz // 2, nx // 2] += wavelet[it]
        record[it] = vz[2]
    return record, vx, vz


def arakawa_jacobian(p, q, dx):
    mid, lo, hi = slice(1, -1), slice(None, -2), slice(2, None)
    pe, pw, pn, ps = p[:, mid, hi], p[:, mid, lo], p[:, hi, mid], p[:, lo, mid]
    qe, qw, qn, qs = q[:, mid, hi], q[:, mid, lo], q[:, hi, mid], q[:, lo, mid]
    pne, pnw, pse, psw = p[:, hi, hi], p[:, hi, lo], p[:, lo, hi], p[:, lo, lo]
    qne, qnw, qse, qsw = q[:, hi, hi], q[:, hi, lo], q[:, lo, hi], q[:, lo, lo]
    j1 = (pe - pw) * (qn - qs) - (pn - ps) * (qe - qw)
    j2 = pe * (qne - qse) - pw * (qnw - qsw) - pn * (qne - qnw) + ps * (qse - qsw)
    j3 = qn * (pne - pnw) - qs * (pse - psw) - qe * (pne - pse) + qw * (pnw - psw)
    return (j1 + j2 + j3) / (12 * dx**2)


@workload(lambda r, s: (*r.random((2, s(20, 3), s(90, 3, least=5), s(180, 3, least=7))), 1.0, 0.2, 12))
def vorticity_transport(psi, q0, dx, dt, steps, asselin=0.1):
    """Leapfrog steps with a time filter, on each level of a channel that is periodic from west to east."""
    old, q = q0.copy(), q0.copy()
    for _ in range(steps):
        new = old.copy()
        new[:, 1:-1, 1:-1] -= 2 * dt * arakawa_jacobian(psi, q, dx)
        new[:, :, 0] = new[:, :, -2]
        new[:, :, -1] = new[:, :, 1]
        old = q + asselin * (new - 2 * q + old)
        q = new
    return q


@workload(lambda r, s: (r.random((n := s(700, 2, least=9), 2)), 0.1 * r.standard_normal((n, 2)), 1 / n, 0.15, 2e-3, 6))
def fluid_drop(pos, vel, mass, h, dt, steps, stiffness=2.0, drag=0.5):
    """Smoothed particles in a harmonic well, with all pairs considered."""
    for _ in range(steps):
        sep = pos[:, None, :] - pos[None, :, :]
        r2 = np.sum(sep**2, axis=-1)
        rho = mass * 4 / (np.pi * h**8) * np.sum(np.maximum(h**2 - r2, 0) ** 3, axis=1)
        term = stiffness / rho
        r = np.sqrt(r2)
        slope = np.where(r < h, 30 / (np.pi * h**5) * (h - r) ** 2 / (r + 1e-9), 0.0)
        push = mass * (term[:, None] + term[None, :]) * slope
        vel += dt * (np.einsum("ij,ijk->ik", push, sep) - (pos - 0.5) - drag * vel)
        pos += dt * vel
    return rho


def echo(rng, samples, taps):
    x = rng.standard_normal(samples + taps)
    return x, np.convolve(x, rng.standard_normal(taps))[: len(x)] + 0.1 * rng.standard_normal(len(x)), taps, 0.5


@workload(lambda r, s: echo(r, s(25_000, least=19), 128))
def echo_canceller(x, d, taps, mu):
    """A normalised least-mean-squares filter."""
    w = np.zeros(taps)
    error = np.zeros(len(x))
    for n in range(taps, len(x)):
        recent = x[n : n - taps : -1]
        error[n] = d[n] - w @ recent
        w += mu * error[n] / (1e-6 + recent @ recent) * recent
    return error, w


def stereo_pair(rng, rows, columns):
    left = rng.integers(0, 200, (rows, columns), dtype=np.uint8)
    return left, np.roll(left, -7, axis=1) + rng.integers(0, 56, (rows, columns), dtype=np.uint8), 32, 5


@workload(lambda r, s: stereo_pair(r, s(480, 2, least=9), s(640, 2, least=41)))
def stereo_disparity(left, right, max_shift, window):
    """Block matching by the sum of absolute differences."""
    left, right = left.astype(np.int32), right.astype(np.int32)
    rows, cols = left.shape[0] - window + 1, left.shape[1] - max_shift - window + 1
    best = np.full((rows, cols), np.iinfo(np.int32).max, dtype=np.int32)
    disparity = np.zeros((rows, cols), dtype=np.uint8)
    for shift in range(max_shift):
        mismatch = np.abs(left[:, max_shift:] - right[:, max_shift - shift : right.shape[1] - shift])
        down = sum(mismatch[i : i + rows] for i in range(window))
        cost = sum(down[:, j : j + cols] for j in range(window))
        better = cost < best
        best[better] = cost[better]
        disparity[better] = shift
    return disparity, best


def mobile_layer(rng, images, side, channels):
    def normal(*shape, fan_in=1):
        return rng.standard_normal(shape, dtype=np.float32) / fan_in**0.5

    depthwise = normal(3, 3, channels, fan_in=9), normal(channels), normal(channels)
    gate = normal(channels, channels // 4, fan_in=channels), normal(channels // 4, channels, fan_in=channels)
    return normal(images, side, side, channels), *depthwise, *gate, normal(channels, channels, fan_in=channels)


@workload(lambda r, s: mobile_layer(r, s(16, 3), s(56, 3), 96))
def separable_block(x, depthwise, scale, shift, squeeze, excite, pointwise):
    """A depthwise convolution, a gate on each channel, a pointwise convolution and a skip connection."""
    _, height, width, _ = x.shape
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    y = np.zeros_like(x)
    for i in range(3):
        for j in range(3):
            y += padded[:, i : i + height, j : j + width, :] * depthwise[i, j]
    y = np.clip(y * scale + shift, 0, 6)
    gate = 1 / (1 + np.exp(-np.maximum(y.mean(axis=(1, 2)) @ squeeze, 0) @ excite))
    return x + (y * gate[:, None, None, :]) @ pointwise


def nearly_banded(rng, n, per_row):
    columns = (np.arange(n)[:, None] + rng.integers(1, min(n, 2000), (n, per_row))) % n
    values = rng.random((n, per_row))
    return values, columns.astype(np.int32), 1.5 * values.sum(axis=1), rng.standard_normal(n), 1e-6


@workload(lambda r, s: nearly_banded(r, s(80_000, least=19), 9))
def ellpack_jacobi(values, columns, diagonal, b, tol, max_iter=200):
    """Damped Jacobi sweeps on a sparse matrix with the same number of entries in each row."""
    x = np.zeros_like(b)
    goal = tol * np.linalg.norm(b)
    for sweeps in range(max_iter):
        residual = b - diagonal * x - (values * x[columns]).sum(axis=1)
        if np.linalg.norm(residual) < goal:
            break
        x += 0.8 * residual / diagonal
    return x, sweeps


@workload(lambda r, s: (*r.integers(1, 200, (2, s(600, 2, least=9))), s(20_000, 2, least=301)))
def knapsack(weights, values, capacity):
    n = len(weights)
    table = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i in range(n):
        w = weights[i]
        table[i + 1, :w] = table[i, :w]
        table[i + 1, w:] = np.maximum(table[i, w:], table[i, :-w] + values[i])
    chosen = np.zeros(n, dtype=bool)
    room = capacity
    for i in range(n, 0, -1):
        if table[i, room] != table[i - 1, room]:
            chosen[i - 1] = True
            room -= weights[i - 1]
    return table[n, capacity], chosen


def count_bits(v):
    v = v - ((v >> np.uint64(1)) & np.uint64(0x5555555555555555))
    v = (v & np.uint64(0x3333333333333333)) + ((v >> np.uint64(2)) & np.uint64(0x3333333333333333))
    v = (v + (v >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (v * np.uint64(0x0101010101010101)) >> np.uint64(56)


@workload(lambda r, s: tuple(r.integers(0, 2**64, (s(n, 2), 4), dtype=np.uint64) for n in (800, 1500)))
def match_descriptors(queries, library):
    """The nearest binary descriptor to each query, by Hamming distance."""
    distances = count_bits(queries[:, None, :] ^ library[None, :, :]).sum(axis=2)
    return distances.argmin(axis=1), distances.min(axis=1)
