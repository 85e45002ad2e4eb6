"""Solvers for partial differential equations, and the stencils of weather models."""

import numpy as np

from .registry import workload


def conduct(src, dst):
    c = src[1:-1, 1:-1, 1:-1]
    dst[1:-1, 1:-1, 1:-1] = (
        0.125 * (src[2:, 1:-1, 1:-1] - 2.0 * c + src[:-2, 1:-1, 1:-1])
        + 0.125 * (src[1:-1, 2:, 1:-1] - 2.0 * c + src[1:-1, :-2, 1:-1])
        + 0.125 * (src[1:-1, 1:-1, 2:] - 2.0 * c + src[1:-1, 1:-1, :-2])
        + c
    )


@workload(lambda r, s: (15, a := r.random((s(64, 3, least=5),) * 3), a.copy()))
def heat_3d(TSTEPS, A, B):
    for t in range(1, TSTEPS):
        conduct(A, B)
        conduct(B, A)


@workload(lambda r, s: (*r.random((3, s(400, 2), s(450, 2, least=5))), np.sin(0.3 * np.arange(60))))
def maxwell_2d(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def pressure_source(b, rho, dt, u, v, dx, dy):
    dudx = (u[1:-1, 2:] - u[1:-1, 0:-2]) / (2 * dx)
    dvdy = (v[2:, 1:-1] - v[0:-2, 1:-1]) / (2 * dy)
    dudy = (u[2:, 1:-1] - u[0:-2, 1:-1]) / (2 * dy)
    dvdx = (v[1:-1, 2:] - v[1:-1, 0:-2]) / (2 * dx)
    b[1:-1, 1:-1] = rho * (1 / dt * (dudx + dvdy) - dudx**2 - 2 * dudy * dvdx - dvdy**2)


def relax_pressure(nit, p, dx, dy, b):
    pn = np.empty_like(p)
    for q in range(nit):
        pn = p.copy()
        p[1:-1, 1:-1] = ((pn[1:-1, 2:] + pn[1:-1, 0:-2]) * dy**2 + (pn[2:, 1:-1] + pn[0:-2, 1:-1]) * dx**2) / (
            2 * (dx**2 + dy**2)
        ) - dx**2 * dy**2 / (2 * (dx**2 + dy**2)) * b[1:-1, 1:-1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[:, 0] = p[:, 1]
        p[-1, :] = 0


def transported(f, un, vn, dt, dx, dy, nu):
    return (
        f[1:-1, 1:-1]
        - un[1:-1, 1:-1] * dt / dx * (f[1:-1, 1:-1] - f[1:-1, 0:-2])
        - vn[1:-1, 1:-1] * dt / dy * (f[1:-1, 1:-1] - f[0:-2, 1:-1])
        + nu * dt / dx**2 * (f[1:-1, 2:] - 2 * f[1:-1, 1:-1] + f[1:-1, 0:-2])
        + nu * dt / dy**2 * (f[2:, 1:-1] - 2 * f[1:-1, 1:-1] + f[0:-2, 1:-1])
    )


@workload(lambda r, s: (n := s(101, 2, least=5), n, 40, 30, *np.zeros((3, n, n)), 0.5 / n**2, 2 / n, 2 / n, 1.0, 0.1))
def driven_cavity(nx, ny, nt, nit, u, v, p, dt, dx, dy, rho, nu):
    b = np.zeros((ny, nx))
    for n in range(nt):
        un, vn = u.copy(), v.copy()
        pressure_source(b, rho, dt, u, v, dx, dy)
        relax_pressure(nit, p, dx, dy, b)
        u[1:-1, 1:-1] = transported(un, un, vn, dt, dx, dy, nu) - dt / (2 * rho * dx) * (p[1:-1, 2:] - p[1:-1, 0:-2])
        v[1:-1, 1:-1] = transported(vn, un, vn, dt, dx, dy, nu) - dt / (2 * rho * dy) * (p[2:, 1:-1] - p[0:-2, 1:-1])
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0


class Basin:
    """Shallow water on a periodic grid, with Lax-Friedrichs steps."""

    g = 9.81

    def __init__(self, height, dx=1.0):
        self.h = height.copy()
        self.hu, self.hv = np.zeros(height.shape), np.zeros(height.shape)
        self.dx = dx
        self.time = 0.0

    @property
    def wave_speed(self):
        return np.max(np.hypot(self.hu, self.hv) / self.h + np.sqrt(self.g * self.h))

    @staticmethod
    def smooth(q):
        return 0.25 * sum(np.roll(q, shift, axis) for shift in (1, -1) for axis in (0, 1))

    def ddx(self, q, axis):
        return (np.roll(q, -1, axis=axis) - np.roll(q, 1, axis=axis)) / (2 * self.dx)

    def step(self, cfl=0.4):
        dt = cfl * self.dx / self.wave_speed
        h, hu, hv = self.h, self.hu, self.hv
        pressure = 0.5 * self.g * h**2
        self.h = self.smooth(h) - dt * (self.ddx(hu, 0) + self.ddx(hv, 1))
        self.hu = self.smooth(hu) - dt * (self.ddx(hu**2 / h + pressure, 0) + self.ddx(hu * hv / h, 1))
        self.hv = self.smooth(hv) - dt * (self.ddx(hu * hv / h, 0) + self.ddx(hv**2 / h + pressure, 1))
        self.time += dt


@workload(lambda r, s: (1 + 0.1 * r.random((s(200, 2, least=5), s(200, 2, least=5))), 40))
def shallow_water(height, nsteps):
    basin = Basin(height, dx=0.5)
    mass = []
    for n in range(nsteps):
        basin.step()
        if n % 10 == 0:
            mass.append(basin.h.sum())
    return basin.h, basin.time, np.array(mass)


def red_black(u, f, h, sweeps):
    for _ in range(sweeps):
        for i, j in ((1, 1), (2, 2), (1, 2), (2, 1)):
            u[i:-1:2, j:-1:2] = 0.25 * (
                u[i - 1 : -2 : 2, j:-1:2]
                + u[i + 1 :: 2, j:-1:2]
                + u[i:-1:2, j - 1 : -2 : 2]
                + u[i:-1:2, j + 1 :: 2]
                + h * h * f[i:-1:2, j:-1:2]
            )


def v_cycle(u, f, h):
    red_black(u, f, h, 2)
    if u.shape[0] <= 5:
        return u
    res = np.zeros_like(u)
    res[1:-1, 1:-1] = (
        f[1:-1, 1:-1] + (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]) / h**2
    )
    coarse = 0.5 * res[::2, ::2]
    e = v_cycle(np.zeros_like(coarse), coarse, 2 * h)
    u[::2, ::2] += e
    u[1::2, ::2] += 0.5 * (e[:-1] + e[1:])
    u[::2, 1::2] += 0.5 * (e[:, :-1] + e[:, 1:])
    u[1::2, 1::2] += 0.25 * (e[:-1, :-1] + e[1:, :-1] + e[:-1, 1:] + e[1:, 1:])
    red_black(u, f, h, 2)
    return u


@workload(lambda r, s: (r.random((2 ** round(np.log2(s(512, 2, least=7))) + 1,) * 2), 6))
def multigrid(f, cycles):
    u = np.zeros(f.shape)
    for _ in range(cycles):
        u = v_cycle(u, f, 1.0 / (f.shape[0] - 1))
    return u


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


def distorted_circle(ny, nx):
    y, x = np.ogrid[-2 : 2 : ny * 1j, -2 : 2 : nx * 1j]
    return (0.1 + (x - 1) ** 2 + (y - 0.7) ** 2) * (np.hypot(x, y) - 1.1), 4 / (nx - 1), 4 / (ny - 1)


@workload(lambda r, s: (*distorted_circle(s(300, 3, least=7), s(360, 3, least=9)), s(40, 3)))
def redistance(phi0, dx, dy, steps):
    """Relax a level set towards a signed distance, with Godunov's upwind gradient."""
    phi = phi0.copy()
    dt = 0.3 * min(dx, dy)
    sign = phi0 / np.sqrt(phi0**2 + dx * dy)
    for _ in range(steps):
        ghost = np.pad(phi, 1, mode="edge")
        a, b = (phi - ghost[1:-1, :-2]) / dx, (ghost[1:-1, 2:] - phi) / dx
        c, d = (phi - ghost[:-2, 1:-1]) / dy, (ghost[2:, 1:-1] - phi) / dy
        outside = np.maximum(np.maximum(a, 0) ** 2, np.minimum(b, 0) ** 2)
        outside += np.maximum(np.maximum(c, 0) ** 2, np.minimum(d, 0) ** 2)
        inside = np.maximum(np.minimum(a, 0) ** 2, np.maximum(b, 0) ** 2)
        inside += np.maximum(np.minimum(c, 0) ** 2, np.maximum(d, 0) ** 2)
        phi -= dt * sign * (np.sqrt(np.where(phi0 > 0, outside, inside)) - 1)
    return phi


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
