"""Computational physics and engineering, as in course books and research scripts."""

import cmath
import itertools
from math import pi, sqrt
from types import SimpleNamespace

import numpy as np

from .registry import workload


@workload(lambda r, s: (s(4096, least=15), 300, 0.005))
def split_step(N, steps, dt):
    x, dx = np.linspace(-20, 20, N, endpoint=False, retstep=True)
    k = 2 * pi * np.fft.fftfreq(N, d=dx)
    V = np.where(np.abs(x) < 0.5, 5.0, 0.0)
    psi = np.exp(-((x + 5) ** 2) / 4 + 3j * x).astype(complex)
    psi /= sqrt(np.trapezoid(abs(psi) ** 2, x))
    kinetic = np.exp(-0.5j * k**2 * dt)
    frames = []
    for step in range(steps):
        psi *= np.exp(-0.5j * dt * (V + psi.real**2 + psi.imag**2))
        psi = np.fft.ifft(kinetic * np.fft.fft(psi))
        psi *= np.exp(-0.5j * dt * (V + (psi * psi.conj()).real))
        if not step % 100:
            frames.append(np.abs(psi) ** 2)
    return np.vstack(frames), np.vdot(psi, x * psi).real * dx


def triangulated_square(rng, n):
    x, y = np.meshgrid(np.linspace(0, 1, n), np.linspace(0, 1, n))
    corner = (np.arange(n - 1) + n * np.arange(n - 1)[:, None]).reshape(-1, 1)
    cells = np.concatenate([corner + [0, 1, n], corner + [1, n + 1, n]])
    return np.column_stack([x.ravel(), y.ravel()]) + 0.1 / n * rng.random((n * n, 2)), cells, np.arange(n)


@workload(lambda r, s: triangulated_square(r, s(28, 6)))
def finite_elements(nodes, elements, fixed):
    K, F = np.zeros((len(nodes),) * 2), np.zeros(len(nodes))
    for element in elements:
        corners = np.c_[np.ones(3), nodes[element]]
        area = abs(np.linalg.det(corners)) / 2
        assert area > 0, "degenerate element"
        grads = np.linalg.inv(corners)[1:]
        K[np.ix_(element, element)] += area * grads.T @ grads
        F[element] += area / 3
    free = np.setdiff1d(np.arange(len(nodes)), fixed)
    u = np.zeros_like(F)
    u[free] = np.linalg.solve(K[free][:, free], F[free])
    return u


GAMMA = 1.4


def primitives(U):
    rho, momentum, E = U
    u = momentum / rho
    return rho, u, (GAMMA - 1) * (E - 0.5 * rho * u * u)


def euler_flux(U):
    rho, u, p = primitives(U)
    return np.array([rho * u, rho * u**2 + p, u * (U[2] + p)]), np.abs(u) + np.sqrt(GAMMA * p / rho)


def minmod(a, b):
    return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(np.abs(a), np.abs(b))


@workload(lambda r, s: (SimpleNamespace(nx=s(600, 2, least=9), cfl=0.4, t_end=0.1),))
def shock_tube(params):
    dx = 1.0 / params.nx
    x = (np.arange(params.nx) + 0.5) * dx
    U = np.zeros((3, params.nx))
    U[:, x < 0.5] = np.array([[1.0], [0.0], [2.5]])
    U[:, x >= 0.5] = np.array([[0.125], [0.0], [0.25]])
    t, n = 0, 0
    while t < params.t_end:
        G = np.concatenate((U[:, [0, 0]], U, U[:, [-1, -1]]), axis=1)
        jumps = np.diff(G)
        slope = minmod(jumps[:, :-1], jumps[:, 1:])
        UL, UR = (G[:, 1:-1] + slope / 2)[:, :-1], (G[:, 1:-1] - slope / 2)[:, 1:]
        (FL, aL), (FR, aR) = map(euler_flux, (UL, UR))
        speed = np.maximum(aL, aR)
        dt = min(params.cfl * dx / speed.max(), params.t_end - t)
        U = U - dt / dx * np.diff(0.5 * (FL + FR) - 0.5 * speed * (UR - UL), axis=1)
        t += dt
        n += 1
    return (*primitives(U), n)


def solve_tridiagonal(a, b, c, d):
    ac, bc, cc, dc = (np.array(v, dtype=float) for v in (a, b, c, d))
    for it in range(1, len(d)):
        m = ac[it - 1] / bc[it - 1]
        bc[it] = bc[it] - m * cc[it - 1]
        dc[it] = dc[it] - m * dc[it - 1]
    xc = bc
    xc[-1] = dc[-1] / bc[-1]
    for il in range(len(d) - 2, -1, -1):
        xc[il] = (dc[il] - cc[il] * xc[il + 1]) / bc[il]
    del bc, cc, dc
    return xc


@workload(lambda r, s: (r.random(s(500, 2, least=7)), 2.0, s(150, 2), "dirichlet"))
def crank_nicolson(u0, sigma, nt, boundary):
    u, n = u0.copy(), u0.size
    lower, upper = [-sigma / 2] * (n - 1), [-sigma / 2] * (n - 1)
    diag = np.full(n, 1 + sigma)
    if boundary == "neumann":
        diag[[0, -1]] = 1 + sigma / 2
    elif boundary != "dirichlet":
        raise ValueError(f"unknown boundary {boundary!r}")
    for _ in range(nt):
        u = solve_tridiagonal(lower, diag, upper, np.convolve(u, [sigma / 2, 1 - sigma, sigma / 2], "same"))
    return u


def eccentric_anomaly(M, e, tol=1e-12):
    E = np.where(e < 0.8, M, np.pi)
    todo = np.ones(M.shape, dtype=bool)
    for _ in range(50):
        delta = (E[todo] - e[todo] * np.sin(E[todo]) - M[todo]) / (1 - e[todo] * np.cos(E[todo]))
        E[todo] -= delta
        todo[todo] = np.abs(delta) > tol
        if not todo.any():
            return E
    raise RuntimeError("Kepler's equation did not converge")


@workload(lambda r, s: (*r.uniform(0.01, 0.9, (2, s(200_000, least=19))), 23.4, 100.0))
def kepler_orbits(a, e, inclination, t):
    M = (t / a**1.5) % (2 * np.pi)
    E = eccentric_anomaly(M, e)
    nu = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
    r = a * (1 - e * np.cos(E))
    c, s = np.cos(np.deg2rad(inclination)), np.sin(np.deg2rad(inclination))
    rotation = np.array([[1, 0, 0], [0, c, -s], [0, s, c]])
    return np.stack((r * np.cos(nu), r * np.sin(nu), np.zeros_like(r)), -1) @ rotation.T


@workload(lambda r, s: ([1.0, *[2.3, 1.45] * 6, 1.52], [60.0, 95.0] * 6, np.linspace(400, 800, s(700, least=5))))
def thin_film(indices, thicknesses, wavelengths):
    reflectance = []
    for wavelength in wavelengths:
        M = np.eye(2, dtype=np.complex128)
        for n, d in zip(indices[1:-1], thicknesses):
            phase = 2 * pi * (n + 0.001j) * d / wavelength
            M = M @ np.array(
                [[cmath.cos(phase), -1j * cmath.sin(phase) / n], [-1j * n * cmath.sin(phase), cmath.cos(phase)]]
            )
        B, C = M.dot([1, indices[-1]])
        reflectance.append(abs((indices[0] * B - C) / (indices[0] * B + C)) ** 2)
    return np.array(reflectance)


HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)


def apply_gate(state, gate, qubit):
    return np.moveaxis(np.tensordot(gate, state, axes=(1, qubit)), 0, qubit)


@workload(lambda r, s: (r.random(2 ** round(np.log2(s(2**17, least=7)))) + 0j,))
def quantum_fourier(amplitudes):
    n = amplitudes.size.bit_length() - 1
    state = (amplitudes / np.linalg.norm(amplitudes)).reshape([2] * n)
    for target in range(n):
        state = apply_gate(state, HADAMARD, target)
        for control in range(target + 1, n):
            index = [slice(None)] * n
            index[target] = index[control] = 1
            state[tuple(index)] *= np.exp(1j * np.pi / 2 ** (control - target))
    return state.transpose().flatten()


@workload(lambda r, s: (10 * r.random((s(150, 2, least=7), 3)), 10.0, 25))
def radial_distribution(positions, box, n_bins):
    distances = []
    for i, j in itertools.combinations(range(len(positions)), 2):
        rij = positions[i] - positions[j]
        rij -= box * np.round(rij / box)
        r = np.linalg.norm(rij)
        if r < box / 2:
            distances.append(r)
    counts, edges = np.histogram(distances, bins=n_bins, range=(0, box / 2))
    shells = 4 / 3 * np.pi * (edges[1:] ** 3 - edges[:-1] ** 3)
    return 0.5 * (edges[1:] + edges[:-1]), 2 * counts / (shells * len(positions) ** 2 / box**3)
