"""The stencils of weather models."""

import numpy as np

from .registry import workload


def diffusion_fields(rng, i, j, k):
    return rng.random((i + 4, j + 4, k)), rng.random((i, j, k)), rng.random((i, j, k))


@workload(lambda r, s: diffusion_fields(r, s(160, 3), s(160, 3), s(80, 3)))
def horizontal_diffusion(phi, out, coeff):
    I, J, _K = out.shape[0], out.shape[1], out.shape[2]
    lap = 4.0 * phi[1 : I + 3, 1 : J + 3, :] - (
        phi[2 : I + 4, 1 : J + 3, :]
        + phi[0 : I + 2, 1 : J + 3, :]
        + phi[1 : I + 3, 2 : J + 4, :]
        + phi[1 : I + 3, 0 : J + 2, :]
    )
    res = lap[1:, 1 : J + 1, :] - lap[:-1, 1 : J + 1, :]
    flx = np.where(res * (phi[2 : I + 3, 2 : J + 2, :] - phi[1 : I + 2, 2 : J + 2, :]) > 0, 0, res)
    res = lap[1 : I + 1, 1:, :] - lap[1 : I + 1, :-1, :]
    fly = np.where(res * (phi[2 : I + 2, 2 : J + 3, :] - phi[2 : I + 2, 1 : J + 2, :]) > 0, 0, res)
    out[:, :, :] = phi[2 : I + 2, 2 : J + 2, :] - coeff * (flx[1:] - flx[:-1] + fly[:, 1:] - fly[:, :-1])


IMPLICIT, EXPLICIT = 0.5, 0.5


def advection_fields(rng, i, j, k):
    return rng.random((i, j, k)), rng.random((i, j, k)), 0.1 * rng.random((i + 1, j, k)), 0.15


@workload(lambda r, s: advection_fields(r, s(128, 3), s(128, 3), s(80, 3, least=5)))
def vertical_advection(tend, u, w, rdt):
    I, J, K = u.shape
    ccol = np.ndarray((I, J, K), dtype=u.dtype)
    dcol = np.ndarray((I, J, K), dtype=u.dtype)
    above = np.ndarray((I, J), dtype=u.dtype)
    for k in range(K):
        rhs = rdt * u[:, :, k] + tend[:, :, k]
        diag = np.full((I, J), rdt)
        if k < K - 1:
            up = 0.25 * (w[1:, :, k + 1] + w[:-1, :, k + 1])
            rhs -= up * EXPLICIT * (u[:, :, k + 1] - u[:, :, k])
            diag -= up * IMPLICIT
            ccol[:, :, k] = up * IMPLICIT
        else:
            ccol[:, :, k] = 0.0
        if k > 0:
            down = -0.25 * (w[1:, :, k] + w[:-1, :, k])
            rhs -= down * EXPLICIT * (u[:, :, k - 1] - u[:, :, k]) + dcol[:, :, k - 1] * down * IMPLICIT
            diag -= down * IMPLICIT * (1 + ccol[:, :, k - 1])
        ccol[:, :, k] /= diag
        dcol[:, :, k] = rhs / diag
    above[:] = 0
    for k in reversed(range(K)):
        above[:] = dcol[:, :, k] - ccol[:, :, k] * above
        tend[:, :, k] = rdt * (above - u[:, :, k])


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


@workload(lambda r, s: (*r.normal(0, 8, (2, s(30, 4), s(96, 4, least=7), s(128, 4, least=9))), 2e3, 20.0, s(8, 4)))
def smagorinsky_mixing(u, v, dx, dt, steps, cs=0.2):
    """Mix the winds on each level in place, with an eddy viscosity that follows the deformation of the flow."""
    for _ in range(steps):
        tension = (u[:, 1:-1, 2:] - u[:, 1:-1, :-2] - v[:, 2:, 1:-1] + v[:, :-2, 1:-1]) / (2 * dx)
        shear = (u[:, 2:, 1:-1] - u[:, :-2, 1:-1] + v[:, 1:-1, 2:] - v[:, 1:-1, :-2]) / (2 * dx)
        viscosity = np.zeros_like(u)
        viscosity[:, 1:-1, 1:-1] = np.minimum((cs * dx) ** 2 * np.sqrt(tension**2 + shear**2), 0.125 * dx**2 / dt)
        kx = 0.5 * (viscosity[:, 1:-1, 1:] + viscosity[:, 1:-1, :-1])
        ky = 0.5 * (viscosity[:, 1:, 1:-1] + viscosity[:, :-1, 1:-1])
        for wind in (u, v):
            fx = kx * np.diff(wind[:, 1:-1, :], axis=2)
            fy = ky * np.diff(wind[:, :, 1:-1], axis=1)
            wind[:, 1:-1, 1:-1] += dt / dx**2 * (np.diff(fx, axis=2) + np.diff(fy, axis=1))
    return u, v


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
