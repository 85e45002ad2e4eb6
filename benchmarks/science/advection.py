"""Schemes that carry tracers with the wind."""

import numpy as np

from .registry import workload


def donor_cell(q, cx, cy):
    fx = np.maximum(cx, 0) * q + np.minimum(cx, 0) * np.roll(q, -1, axis=1)
    fy = np.maximum(cy, 0) * q + np.minimum(cy, 0) * np.roll(q, -1, axis=0)
    return q - (fx - np.roll(fx, 1, axis=1)) - (fy - np.roll(fy, 1, axis=0))


def antidiffusive(q, c, axis, eps=1e-15):
    ahead = np.roll(q, -1, axis=axis)
    return (np.abs(c) - c**2) * (ahead - q) / (ahead + q + eps)


@workload(lambda r, s: (r.random(n := (s(240, 3), s(400, 3, least=7))), *r.uniform(-0.2, 0.2, (2, *n)), s(30, 3)))
def mpdata(tracer, cx, cy, steps, passes=2):
    """Positive-definite advection on a periodic grid: each further pass undoes the diffusion of the one before."""
    for _ in range(steps):
        u, v = cx, cy
        tracer = donor_cell(tracer, u, v)
        for _ in range(passes - 1):
            u, v = antidiffusive(tracer, u, 1), antidiffusive(tracer, v, 0)
            tracer = donor_cell(tracer, u, v)
    return tracer


def model_atmosphere(rng, nz, ny, nx):
    theta = np.linspace(380, 290, nz)[:, None, None] + rng.standard_normal((nz, ny, nx))
    u, v = rng.normal(10, 3, (nz, ny, nx + 1)), rng.normal(0, 3, (nz, ny + 1, nx))
    return theta, rng.normal(1e5, 200, (ny, nx)), u, v, np.diff(np.linspace(0, 1, nz + 1) ** 0.8)


@workload(lambda r, s: (*model_atmosphere(r, s(32, 4), s(90, 4, least=7), s(120, 4, least=9)), 5e4, 30.0, s(10, 4)))
def sigma_transport(theta, ps, u, v, dsigma, dx, dt, steps):
    """Surface pressure and potential temperature on a C grid in sigma levels. Continuity gives the vertical flow."""
    thickness = dsigma[:, None, None]
    for _ in range(steps):
        p = np.pad(ps, 1, mode="edge")
        t = np.pad(theta, 1, mode="edge")
        U = u * 0.5 * (p[1:-1, 1:] + p[1:-1, :-1])
        V = v * 0.5 * (p[1:, 1:-1] + p[:-1, 1:-1])
        convergence = -(np.diff(U, axis=2) + np.diff(V, axis=1)) / dx
        ps_tendency = np.sum(convergence * thickness, axis=0)
        W = np.zeros((len(dsigma) + 1, *ps.shape))
        W[1:-1] = np.cumsum((convergence - ps_tendency) * thickness, axis=0)[:-1]
        Fx = U * 0.5 * (t[1:-1, 1:-1, 1:] + t[1:-1, 1:-1, :-1])
        Fy = V * 0.5 * (t[1:-1, 1:, 1:-1] + t[1:-1, :-1, 1:-1])
        Fz = W * 0.5 * (t[1:, 1:-1, 1:-1] + t[:-1, 1:-1, 1:-1])
        heating = -(np.diff(Fx, axis=2) + np.diff(Fy, axis=1)) / dx - np.diff(Fz, axis=0) / thickness
        ps_new = ps + dt * ps_tendency
        theta = (ps * theta + dt * heating) / ps_new
        ps = ps_new
    return theta, ps


def parabolic_sweep(q, courant, axis):
    """Advance along one periodic axis. `courant` is given on the face before each cell."""
    before, after = np.roll(q, 1, axis), np.roll(q, -1, axis)
    slope = 0.25 * (after - before)
    highest, lowest = np.maximum(np.maximum(before, q), after), np.minimum(np.minimum(before, q), after)
    dm = np.sign(slope) * np.minimum(np.abs(slope), np.minimum(highest - q, q - lowest))
    edge = 0.5 * (before + q) + (np.roll(dm, 1, axis) - dm) / 3
    bl = -np.sign(dm) * np.minimum(2 * np.abs(dm), np.abs(edge - q))
    br = np.sign(dm) * np.minimum(2 * np.abs(dm), np.abs(np.roll(edge, -1, axis) - q))
    b0 = bl + br
    forward = before + (1 - courant) * (np.roll(br, 1, axis) - courant * np.roll(b0, 1, axis))
    backward = q + (1 + courant) * (bl + courant * b0)
    flux = courant * np.where(courant > 0, forward, backward)
    return q + flux - np.roll(flux, -1, axis) + q * (np.roll(courant, -1, axis) - courant)


def moist_flow(rng, nz, ny, nx):
    z, y, x = np.meshgrid(*(np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (nz, ny, nx)), indexing="ij")
    humidity = 0.01 * np.exp(-z / 3) * (1 + 0.5 * np.sin(3 * x + y) + 0.1 * rng.random(x.shape))
    return humidity, 0.1 + 0.4 * np.sin(x + z) * np.cos(y), -0.4 * np.cos(x + z) * np.sin(y)


@workload(lambda r, s: (*moist_flow(r, s(16, 4), s(96, 4, least=7), s(144, 4, least=9)), s(8, 4)))
def parabolic_advection(q, cx, cy, steps):
    """Carry humidity along model levels by the monotone piecewise parabolic method, one direction at a time."""
    for _ in range(steps):
        q = parabolic_sweep(q, cx, axis=2)
        q = parabolic_sweep(q, cy, axis=1)
    return q


def ash_cloud(rng, nz, ny, nx):
    """A sharp plume on each level; and Courant numbers, free of divergence, on the west and south faces."""
    z, y, x = np.ix_(np.linspace(0, 1, nz), np.arange(ny) * 2 * np.pi / ny, np.arange(nx) * 2 * np.pi / nx)
    psi = 0.15 * min(ny, nx) / (2 * np.pi) * np.sin(x + 2 * z) * np.cos(y)
    q = 0.1 + (np.hypot(x - 2 - z, y - 3) < 1) + rng.uniform(0, 0.05, (nz, ny, nx))
    return q, 0.1 + 0.1 * z + psi - np.roll(psi, -1, 1), np.roll(psi, -1, 2) - psi


def donor_and_correction(q, courant, axis):
    """The upwind flux through each face, and what a flux of fourth order in space would add."""
    before = np.roll(q, 1, axis)
    low = courant * np.where(courant > 0, before, q)
    centred = 7 / 12 * (q + before) - 1 / 12 * (np.roll(q, -1, axis) + np.roll(q, 2, axis))
    return low, courant * (centred - 0.5 * courant * (q - before)) - low


def convergence(fx, fy):
    return fx - np.roll(fx, -1, 2) + fy - np.roll(fy, -1, 1)


@workload(lambda r, s: (*ash_cloud(r, s(12, 3), s(72, 3, least=7), s(120, 3, least=9)), 10))
def flux_corrected_transport(q, cx, cy, steps, tiny=1e-15):
    """Zalesak's limiter keeps a tracer between its neighbours' values, on periodic levels."""
    for _ in range(steps):
        (fx, ax), (fy, ay) = donor_and_correction(q, cx, 2), donor_and_correction(q, cy, 1)
        smeared = q + convergence(fx, fy)
        upper, lower = np.maximum(q, smeared), np.minimum(q, smeared)
        shifts = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
        ceiling = np.max([np.roll(upper, shift, (1, 2)) for shift in shifts], axis=0)
        floor = np.min([np.roll(lower, shift, (1, 2)) for shift in shifts], axis=0)
        inward = ax, -np.roll(ax, -1, 2), ay, -np.roll(ay, -1, 1)
        gain, loss = sum(np.maximum(a, 0) for a in inward), sum(np.maximum(-a, 0) for a in inward)
        fill = np.minimum(1, (ceiling - smeared) / (gain + tiny))
        drain = np.minimum(1, (smeared - floor) / (loss + tiny))
        for a, axis in ((ax, 2), (ay, 1)):
            a *= np.where(a > 0, np.minimum(fill, np.roll(drain, 1, axis)), np.minimum(drain, np.roll(fill, 1, axis)))
        q = smeared + convergence(ax, ay)
    return q
