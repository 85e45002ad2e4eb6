"""The stencils of weather models."""

import numpy as np

from .fields import centred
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


def jet_over_hills(rng, layers, ny, nx):
    y, x = np.meshgrid(*(np.linspace(0, 2 * np.pi, n, endpoint=False) for n in (ny, nx)), indexing="ij")
    ground = 100 * (1 + np.sin(2 * x) * np.cos(y))
    h = 9000 / layers + rng.standard_normal((layers, ny, nx)) - ground / layers
    u = np.linspace(20, 5, layers)[:, None, None] * (1 + 0.5 * np.cos(y))
    return h, u, rng.normal(0, 0.5, h.shape), ground, np.r_[9.81, np.full(layers - 1, 1.5 / layers)]


@workload(lambda r, s: (*jet_over_hills(r, s(8, 4), s(96, 4, least=7), s(160, 4, least=9)), 5e4, 60.0, s(24, 4)))
def stacked_layers(h, u, v, ground, reduced_gravity, dx, dt, steps, f=1e-4):
    """Layers of constant density, the top one first, in Sadourny's energy-conserving form on a periodic C grid."""
    for _ in range(steps):
        hx, hy = 0.5 * (h + np.roll(h, 1, axis=2)), 0.5 * (h + np.roll(h, 1, axis=1))
        U, V = hx * u, hy * v
        vorticity = (v - np.roll(v, 1, axis=2) - u + np.roll(u, 1, axis=1)) / dx
        q = (f + vorticity) / (0.5 * (hx + np.roll(hx, 1, axis=1)))
        h = h - dt / dx * (np.roll(U, -1, axis=2) - U + np.roll(V, -1, axis=1) - V)
        interfaces = ground + np.cumsum(h[::-1], axis=0)[::-1]
        montgomery = np.cumsum(reduced_gravity[:, None, None] * interfaces, axis=0)
        B = montgomery + 0.25 * (u**2 + np.roll(u, -1, axis=2) ** 2 + v**2 + np.roll(v, -1, axis=1) ** 2)
        qU, qV = 0.5 * q * (U + np.roll(U, 1, axis=1)), 0.5 * q * (V + np.roll(V, 1, axis=2))
        u = u + dt * (0.5 * (qV + np.roll(qV, -1, axis=1)) - (B - np.roll(B, 1, axis=2)) / dx)
        v = v - dt * (0.5 * (qU + np.roll(qU, -1, axis=2)) + (B - np.roll(B, 1, axis=1)) / dx)
    return h, u, v


def reanalysis(rng, levels, rows, columns):
    pressure, latitude = np.geomspace(1e5, 1e4, levels), np.linspace(-80, 80, rows)
    shape, p, lat = (levels, rows, columns), pressure[:, None, None] / 1e5, np.radians(latitude)[:, None]
    T = 270 * p**0.15 + 30 * np.cos(lat) + rng.normal(0, 0.5, shape)
    return T, 40 * (1 - p) * np.sin(2 * lat) ** 2 + rng.normal(0, 2, shape), rng.normal(0, 2, shape), pressure, latitude


@workload(lambda r, s: reanalysis(r, s(37, 3), s(161, 3, least=5), s(360, 3, least=7)))
def ertel_vorticity(T, u, v, pressure, latitude, radius=6.371e6, omega=7.292e-5, g=9.81):
    """Potential vorticity in PVU on pressure levels, on a regular grid that goes all round the globe."""
    lat = np.deg2rad(latitude)
    coslat = np.cos(lat)[:, None]
    dx, dy = radius * coslat * 2 * np.pi / T.shape[2], radius * (lat[1] - lat[0])
    theta = T * (1e5 / pressure[:, None, None]) ** 0.286
    dtheta_dp, du_dp, dv_dp = (np.gradient(field, pressure, axis=0) for field in (theta, u, v))
    dtheta_dx, dtheta_dy = centred(theta, 2, dx), np.gradient(theta, dy, axis=1)
    relative = centred(v, 2, dx) - np.gradient(u * coslat, dy, axis=1) / coslat
    absolute = relative + 2 * omega * np.sin(lat)[:, None]
    return -1e6 * g * (absolute * dtheta_dp - dv_dp * dtheta_dx + du_dp * dtheta_dy)


def cold_pool(rng, nz, nx):
    z, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : nx * 1j]
    radius = np.minimum(np.hypot(x / 0.3, (z - 0.45) / 0.3), 1)
    theta = -7.5 * (1 + np.cos(np.pi * radius)) + 0.05 * rng.standard_normal((nz, nx))
    return 10 * z + np.zeros((nz, nx)), np.zeros((nz, nx)), theta, np.zeros((nz, nx))


def fill_halo(f):
    f[0], f[-1] = f[1], f[-2]
    f[:, 0], f[:, -1] = f[:, -2], f[:, 1]


def advect_and_mix(f, u, w, dx, nu):
    east, west, above, below = f[1:-1, 2:], f[1:-1, :-2], f[2:, 1:-1], f[:-2, 1:-1]
    mixing = nu * (east + west + above + below - 4 * f[1:-1, 1:-1]) / dx**2
    return mixing - (u * (east - west) + w * (above - below)) / (2 * dx)


@workload(lambda r, s: (*cold_pool(r, s(130, 3, least=7), s(514, 3, least=9)), 50.0, 0.2, s(70, 3)))
def density_current(u, w, theta, p, dx, dt, steps, nu=75.0, sound=100.0, g=9.81, theta0=300.0):
    """Cold air falls in a quasi-compressible slice on a C grid, with `u` on west faces and `w` on bottom ones."""
    u, w, theta, p = u.copy(), w.copy(), theta.copy(), p.copy()
    c = np.s_[1:-1, 1:-1]
    for f in (u, w, theta, p):
        fill_halo(f)
    for _ in range(steps):
        w_at_u = 0.25 * (w[c] + w[2:, 1:-1] + w[1:-1, :-2] + w[2:, :-2])
        u_at_w = 0.25 * (u[c] + u[1:-1, 2:] + u[:-2, 1:-1] + u[:-2, 2:])
        buoyancy = g * 0.5 * (theta[c] + theta[:-2, 1:-1]) / theta0
        du = advect_and_mix(u, u[c], w_at_u, dx, nu) - (p[c] - p[1:-1, :-2]) / dx
        dw = advect_and_mix(w, u_at_w, w[c], dx, nu) - (p[c] - p[:-2, 1:-1]) / dx + buoyancy
        u[c] += dt * du
        w[c] += dt * dw
        fill_halo(u)
        fill_halo(w)
        w[:2] = w[-1] = 0
        theta[c] += dt * advect_and_mix(theta, 0.5 * (u[c] + u[1:-1, 2:]), 0.5 * (w[c] + w[2:, 1:-1]), dx, nu)
        p[c] -= dt * sound**2 * (u[1:-1, 2:] - u[c] + w[2:, 1:-1] - w[c]) / dx
        fill_halo(theta)
        fill_halo(p)
    return u[c], w[c], theta[c], p[c]


R_DRY, KAPPA = 287.04, 0.2857


def baroclinic_wave(rng, levels, ny, nx, spacing=5e4):
    p = np.linspace(1e5, 1e4, levels)
    y, x = np.ogrid[-1 : 1 : ny * 1j, 0 : nx * spacing : nx * 1j]
    sigma = (p / 1e5)[:, None, None]
    phase, envelope = 2 * np.pi * x / 3e6 - 1.5 * sigma, np.exp(-4 * y**2)
    T = 288 * sigma**0.19 - 12 * np.tanh(2 * y) + 4 * envelope * np.sin(phase + 1) + rng.normal(0, 0.05, phase.shape)
    phi = -R_DRY * np.log(sigma) * (255 - 12 * np.tanh(2 * y)) + 900 * envelope * np.sin(phase)
    return phi, T, p, spacing, spacing


def static_stability(T, p):
    mean = T.mean(axis=(1, 2))
    theta = mean * (1e5 / p) ** KAPPA
    return -R_DRY * mean / p * np.gradient(np.log(theta), p[1] - p[0])


@workload(lambda r, s: (*baroclinic_wave(r, s(19, 4, least=5), s(61, 4, least=7), s(101, 4, least=9)), s(120, 4)))
def omega_equation(phi, T, p, dx, dy, sweeps, f0=1e-4):
    """Quasi-geostrophic vertical motion on evenly spaced pressure levels, forced by the divergence of the Q vector."""
    dphi_dy, dphi_dx = np.gradient(phi, dy, dx, axis=(1, 2))
    du_dy, du_dx = np.gradient(-dphi_dy / f0, dy, dx, axis=(1, 2))
    dv_dy, dv_dx = np.gradient(dphi_dx / f0, dy, dx, axis=(1, 2))
    dT_dy, dT_dx = np.gradient(T, dy, dx, axis=(1, 2))
    factor = -R_DRY / p[:, None, None]
    qx = factor * (du_dx * dT_dx + dv_dx * dT_dy)
    qy = factor * (du_dy * dT_dx + dv_dy * dT_dy)
    forcing = -2 * (np.gradient(qx, dx, axis=2) + np.gradient(qy, dy, axis=1))
    sigma = static_stability(T, p)[1:-1, None, None]
    ax, ay, ap = sigma / dx**2, sigma / dy**2, (f0 / (p[1] - p[0])) ** 2
    omega = np.zeros_like(phi)
    for _ in range(sweeps):
        omega[1:-1, 1:-1, 1:-1] = (
            ax * (omega[1:-1, 1:-1, 2:] + omega[1:-1, 1:-1, :-2])
            + ay * (omega[1:-1, 2:, 1:-1] + omega[1:-1, :-2, 1:-1])
            + ap * (omega[2:, 1:-1, 1:-1] + omega[:-2, 1:-1, 1:-1])
            - forcing[1:-1, 1:-1, 1:-1]
        ) / (2 * (ax + ay + ap))
    return omega


def meandering_jet(rng, levels, ny, nx):
    y, x = 2 * np.pi * np.indices((ny, nx)) / np.array([ny, nx])[:, None, None]
    height = np.linspace(0.1, 1, levels)[:, None, None]
    ozone = height * (2 + np.tanh(4 * np.sin(y + 0.5 * np.sin(3 * x)))) + rng.uniform(0, 0.02, (levels, ny, nx))
    return ozone, 11 + 60 * height * np.cos(y - 0.4 * np.sin(2 * x)) ** 2, 1 + 25 * height * np.cos(2 * x + height)


def interpolate_linear(f, y, x):
    _, ny, nx = f.shape
    k = np.arange(len(f))[:, None, None]
    j, i = np.floor(y).astype(int), np.floor(x).astype(int)
    b, a = y - j, x - i
    south = (1 - a) * f[k, j % ny, i % nx] + a * f[k, j % ny, (i + 1) % nx]
    north = (1 - a) * f[k, (j + 1) % ny, i % nx] + a * f[k, (j + 1) % ny, (i + 1) % nx]
    return (1 - b) * south + b * north


def cubic_weights(a):
    return (
        -a * (a - 1) * (a - 2) / 6,
        (a + 1) * (a - 1) * (a - 2) / 2,
        -(a + 1) * a * (a - 2) / 2,
        (a + 1) * a * (a - 1) / 6,
    )


@workload(lambda r, s: (*meandering_jet(r, s(12, 3), s(64, 3, least=7), s(96, 3, least=9)), 1e5, 3600.0, 6))
def semi_lagrangian(q, u, v, dx, dt, steps):
    """Carry a tracer in steady periodic winds, by cubic interpolation at departure points with no new extremes."""
    levels, ny, nx = q.shape
    k, rows, columns = np.ogrid[:levels, :ny, :nx]
    sx, sy = u * dt / dx, v * dt / dx
    for _ in range(2):
        y, x = rows - sy / 2, columns - sx / 2
        sx, sy = interpolate_linear(u, y, x) * dt / dx, interpolate_linear(v, y, x) * dt / dx
    y, x = rows - sy, columns - sx
    j, i = np.floor(y).astype(int), np.floor(x).astype(int)
    wy, wx = cubic_weights(y - j), cubic_weights(x - i)
    for _ in range(steps):
        new, corners = np.zeros_like(q), []
        for b in range(4):
            for a in range(4):
                value = q[k, (j + b - 1) % ny, (i + a - 1) % nx]
                new += wy[b] * wx[a] * value
                if a in (1, 2) and b in (1, 2):
                    corners.append(value)
        q = np.clip(new, np.min(corners, axis=0), np.max(corners, axis=0))
    return q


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


def pack_ice(rng, ny, nx):
    """Thickness and cover at the centres of the cells, and a wind and a current at the inner corners."""
    y, x = np.mgrid[0 : 1 : (ny - 1) * 1j, 0 : 1 : (nx - 1) * 1j]
    wind = 5 + 4 * np.array([np.sin(6 * x) * np.sin(3 * y), -np.sin(6 * y) * np.sin(3 * x)])
    current = 0.1 * np.array([2 * y - 1, 1 - 2 * x])
    return rng.uniform(1.5, 2, (ny, nx)), np.linspace(0.7, 1, nx) * rng.uniform(0.98, 1, (ny, nx)), wind, current


def mean_of_four(f):
    return 0.25 * (f[1:, 1:] + f[1:, :-1] + f[:-1, 1:] + f[:-1, :-1])


def ddx(f, dx):
    return (f[1:, 1:] - f[1:, :-1] + f[:-1, 1:] - f[:-1, :-1]) / (2 * dx)


def ddy(f, dx):
    return (f[1:, 1:] - f[:-1, 1:] + f[1:, :-1] - f[:-1, :-1]) / (2 * dx)


@workload(lambda r, s: (*pack_ice(r, s(144, 3, least=7), s(192, 3, least=9)), 2e4, 900.0, s(60, 3)))
def sea_ice_drift(thickness, cover, wind, current, dx, dt, subcycles, alpha=500.0, beta=500.0, coriolis=1.46e-4):
    """Ice starts from rest, under the modified elastic-viscous-plastic rheology on a B grid. Also returns its shear."""
    ny, nx = thickness.shape
    strength = 27500 * thickness * np.exp(-20 * (1 - cover))
    mass, area = 900 * mean_of_four(thickness), mean_of_four(cover)
    tau_x, tau_y = 1.3 * 1.2e-3 * area * np.hypot(*wind) * wind
    u_ocean, v_ocean = current
    u, v = np.zeros((ny + 1, nx + 1)), np.zeros((ny + 1, nx + 1))
    s1, s2, s12 = np.zeros((3, ny, nx))
    for _ in range(subcycles):
        e11, e22, e12 = ddx(u, dx), ddy(v, dx), 0.5 * (ddy(u, dx) + ddx(v, dx))
        delta = np.sqrt((e11 + e22) ** 2 + ((e11 - e22) ** 2 + 4 * e12**2) / 4)
        zeta = strength / (2 * (delta + 2e-9))
        s1 += (2 * zeta * (e11 + e22 - delta) - s1) / alpha
        s2 += (zeta / 2 * (e11 - e22) - s2) / alpha
        s12 += (zeta / 2 * e12 - s12) / alpha
        Fx, Fy = ddx(0.5 * (s1 + s2), dx) + ddy(s12, dx), ddy(0.5 * (s1 - s2), dx) + ddx(s12, dx)
        ui, vi = u[1:-1, 1:-1], v[1:-1, 1:-1]
        drag = 1026 * 5.5e-3 * area * np.sqrt((u_ocean - ui) ** 2 + (v_ocean - vi) ** 2)
        rhs_u = beta * mass / dt * ui + Fx + tau_x + drag * u_ocean + mass * coriolis * (vi - v_ocean)
        rhs_v = beta * mass / dt * vi + Fy + tau_y + drag * v_ocean - mass * coriolis * (ui - u_ocean)
        inertia = (1 + beta) * mass / dt + drag
        u[1:-1, 1:-1], v[1:-1, 1:-1] = rhs_u / inertia, rhs_v / inertia
    return u, v, np.hypot(0.5 * s2, s12)


def saturation(T, p):
    return 380 / p * np.exp(17.27 * (T - 273) / (T - 36))


def raining_slab(rng, nz, nx):
    """Heat, vapour, cloud and rain, a streamfunction at the corners of the cells, and the pressure on each level."""
    z, x = np.ogrid[0 : 1 : nz * 1j, 0 : 4 * np.pi : nx * 1j]
    p, theta = 1e5 * np.exp(-0.5 * z), 297 + 14 * z + rng.normal(0, 0.1, (nz, nx))
    cloud = np.maximum(np.sin(np.pi * z) * np.cos(x) - 0.4, 0)
    qv = saturation(theta * (p / 1e5) ** 0.286, p) * np.minimum(0.85 + cloud, 1)
    psi = 15 * min(nz, nx) * np.outer(np.sin(np.linspace(0, np.pi, nz + 1)), np.sin(4 * np.pi * np.arange(nx) / nx))
    return theta, qv, 3e-3 * cloud, 2e-3 * np.maximum(np.cos(x) - 0.6, 0) * np.maximum(0.7 - z, 0), psi, p


def donor_cell(q, U, W):
    """The net flux into each cell of a periodic channel, with `U` on west faces and `W` on the inner floors."""
    Fx = U * np.where(U > 0, np.roll(q, 1, axis=1), q)
    Fz = np.zeros((len(q) + 1, q.shape[1]))
    Fz[1:-1] = W * np.where(W > 0, q[:-1], q[1:])
    return Fx - np.roll(Fx, -1, axis=1) + Fz[:-1] - Fz[1:]


@workload(lambda r, s: (*raining_slab(r, s(80, 3, least=7), s(320, 3, least=9)), 100.0, 50.0, 2.0, s(40, 3)))
def warm_rain(theta, qv, qc, qr, psi, p, dx, dz, dt, steps, latent=2490.0):
    """Kessler's cloud and rain in a prescribed overturning flow. Also returns the rain that has reached the ground."""
    exner = (p / 1e5) ** 0.286
    rho = p / (287 * 300 * exner)
    U, W = -np.diff(psi, axis=0), (np.roll(psi, -1, axis=1) - psi)[1:-1]
    ground = np.zeros(theta.shape[1])
    for _ in range(steps):
        theta, qv, qc, qr = (q + dt * donor_cell(q, U, W) / (rho * dx * dz) for q in (theta, qv, qc, qr))
        falling = rho * qr * 36.34 * (1e-3 * rho * qr) ** 0.1364 * np.sqrt(rho[0] / rho)
        qr = qr + dt * np.diff(falling, axis=0, append=0) / (rho * dz)
        ground += dt * falling[0]
        collected = np.minimum(dt * (1e-3 * np.maximum(qc - 1e-3, 0) + 2.2 * qc * qr**0.875), qc)
        qc, qr = qc - collected, qr + collected
        T = theta * exner
        qs = saturation(T, p)
        condensed = np.maximum((qv - qs) / (1 + qs * 4093 * latent / (T - 36) ** 2), -qc)
        content = 1e-3 * rho * qr
        ventilated = (1.6 + 124.9 * content**0.2046) * content**0.525
        rate = np.maximum(1 - qv / qs, 0) * ventilated / (1e-3 * rho * (5.4e5 + 2.55e8 / (p * qs)))
        evaporated = np.minimum(dt * rate, qr)
        theta = theta + latent / exner * (condensed - evaporated)
        qv, qc, qr = qv - condensed + evaporated, qc + condensed, qr - evaporated
    return theta, qv, qc, qr, ground


def capped_boundary_layer(rng, nz, ny, nx):
    """Subgrid energy, three winds, and a potential temperature that is well mixed below an inversion."""
    z, shape = np.linspace(0, 1, nz)[:, None, None], (nz, ny, nx)
    u, v, w = rng.normal(0, 0.5, (3, *shape))
    theta = 300 + 0.4 * nz * np.maximum(z - 0.6, 0) + rng.normal(0, 0.05, shape)
    return rng.uniform(0.05, 0.5, shape), u + 8 * z**0.3, v + 2 * z, w, theta


def slopes(f, dx, dz):
    along_x = (np.roll(f, -1, axis=2) - np.roll(f, 1, axis=2)) / (2 * dx)
    along_y = (np.roll(f, -1, axis=1) - np.roll(f, 1, axis=1)) / (2 * dx)
    return along_x, along_y, np.gradient(f, dz, axis=0)


@workload(lambda r, s: (*capped_boundary_layer(r, s(32, 4), s(64, 4), s(80, 4, least=9)), 50.0, 25.0, 2.0, s(10, 4)))
def subgrid_energy(e, u, v, w, theta, dx, dz, dt, steps):
    """Deardorff's turbulent kinetic energy under frozen winds, periodic in x and y. Also returns the eddy viscosity."""
    (ux, uy, uz), (vx, vy, vz), (wx, wy, wz) = (slopes(f, dx, dz) for f in (u, v, w))
    shear = 2 * (ux**2 + vy**2 + wz**2) + (uy + vx) ** 2 + (uz + wx) ** 2 + (vz + wy) ** 2
    N2, delta = 9.81 / theta * np.gradient(theta, dz, axis=0), (dx * dx * dz) ** (1 / 3)
    for _ in range(steps):
        length = np.where(N2 > 0, np.minimum(delta, 0.76 * np.sqrt(e / np.maximum(N2, 1e-12))), delta)
        Km = 0.1 * length * np.sqrt(e)
        Kh = (1 + 2 * length / delta) * Km
        rate = Km * shear - Kh * N2 - (0.19 + 0.51 * length / delta) * e * np.sqrt(e) / length
        for axis in (1, 2):
            flux = (Km + np.roll(Km, -1, axis)) * (np.roll(e, -1, axis) - e) / dx**2
            rate += flux - np.roll(flux, 1, axis)
        flux = (Km[1:] + Km[:-1]) * (e[1:] - e[:-1]) / dz**2
        rate[:-1] += flux
        rate[1:] -= flux
        e = np.maximum(e + dt * rate, 1e-6)
    return e, Km


def pressure_pulse(rng, nz, ny, nx):
    """Three winds and a pressure perturbation on a C grid, and the density and temperature of the air."""
    z, y, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : ny * 1j, -1 : 1 : nx * 1j]
    u, v, noise = rng.normal(0, 0.3, (3, nz, ny, nx))
    p, T = 200 * np.exp(-15 * (x**2 + y**2 + (z - 0.3) ** 2)), 290 - 60 * z + 3 * np.cos(np.pi * y) + noise
    return u, v, np.zeros((nz + 1, ny, nx)), p, 1e5 * np.exp(-1.3 * z) / (287 * T), T


@workload(lambda r, s: (*pressure_pulse(r, s(32, 4, least=5), s(56, 4), s(80, 4, least=9)), 2000.0, 300.0, s(20, 4)))
def acoustic_substeps(u, v, w, p, rho, T, dx, dz, steps, dt=3.0, implicit=0.6, damping=0.1):
    """The sound waves of a split-explicit model: forward-backward in the periodic horizontal, implicit in height."""
    u, v, w, previous = u.copy(), v.copy(), w.copy(), p
    rho_u, rho_v = 0.5 * (rho + np.roll(rho, 1, axis=2)), 0.5 * (rho + np.roll(rho, 1, axis=1))
    face, cell = dt / dz / (0.5 * (rho[1:] + rho[:-1])), dt / dz * 1.4 * 287 * rho * T
    lower, upper = -(implicit**2) * face * cell[:-1], -(implicit**2) * face * cell[1:]
    pivot = 1 - lower - upper
    for k in range(1, len(pivot)):
        pivot[k] -= lower[k] * upper[k - 1] / pivot[k - 1]
    for _ in range(steps):
        damped = p + damping * (p - previous)
        u -= dt / dx * (damped - np.roll(damped, 1, axis=2)) / rho_u
        v -= dt / dx * (damped - np.roll(damped, 1, axis=1)) / rho_v
        divergence = np.roll(u, -1, axis=2) - u + np.roll(v, -1, axis=1) - v
        known = p - cell * (dz / dx * divergence + (1 - implicit) * np.diff(w, axis=0))
        rhs = w[1:-1] - face * np.diff(implicit * known + (1 - implicit) * p, axis=0)
        for k in range(len(rhs)):
            w[k + 1] = (rhs[k] - lower[k] * w[k]) / pivot[k]
        for k in range(len(rhs) - 1, 0, -1):
            w[k] -= upper[k - 1] / pivot[k - 1] * w[k + 1]
        previous, p = p, known - implicit * cell * np.diff(w, axis=0)
    return u, v, w, p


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


def winter_columns(rng, layers, columns, points=10):
    """Each layer's air, vapour and cloud water in kg/m2, from the top; a low sun; the ground; and a spectrum."""
    sigma = np.linspace(0.05, 1, layers)[:, None]
    air = np.full((layers, 1), 1 / layers) * rng.normal(10_000, 150, columns)
    vapour = 0.004 * sigma**3 * air * rng.uniform(0.5, 1.5, air.shape)
    cloud = 1e-4 * air * np.maximum(rng.normal(-1, 1, air.shape), 0) * (sigma > 0.5)
    spectrum = np.c_[np.full(points, 1361 / points), np.geomspace(1e-3, 2, points), np.geomspace(3e-5, 1e-6, points)]
    return air, vapour, cloud, rng.uniform(0.15, 0.48, columns), rng.uniform(0.1, 0.8, columns), spectrum


def layer_optics(tau, w, g, mu):
    """Meador and Weaver's reflection and transmission of diffuse light, and of the beam, and the beam that is left."""
    g1, g2, g3 = 2 - w * (1.25 + 0.75 * g), 0.75 * w * (1 - g), 0.5 - 0.75 * mu * g
    g4, k = 1 - g3, np.sqrt((g1 - g2) * (g1 + g2))
    a1, a2, e, left = g1 * g4 + g2 * g3, g1 * g3 + g2 * g4, np.exp(-k * tau), np.exp(-tau / mu)
    scale, plus, minus = 1 / (k + g1 + (k - g1) * e**2), 1 + k * mu, 1 - k * mu
    up = minus * (a2 + k * g3) - plus * (a2 - k * g3) * e**2 - 2 * k * e * (g3 - a2 * mu) * left
    down = 2 * k * e * (g4 + a1 * mu) - left * (plus * (a1 + k * g4) - minus * (a1 - k * g4) * e**2)
    beam = w * scale / (plus * minus)
    return g2 * (1 - e**2) * scale, 2 * k * e * scale, beam * up, beam * down, left


@workload(lambda r, s: winter_columns(r, s(50, 2, least=5), s(2400, 2, least=11)))
def shortwave_heating(air, vapour, cloud, mu, ground, spectrum):
    """Two-stream solar fluxes by adding layers. Returns heating in K/day, and the light reflected and at the ground."""
    n, droplets = len(air), 150 * cloud * (1 - 0.85**2)
    up, down = np.zeros((n + 1, len(mu))), np.zeros((n + 1, len(mu)))
    for sun, absorption, rayleigh in spectrum:
        scattering = droplets + rayleigh * air
        tau = scattering + absorption * vapour + 0.3 * cloud + 1e-6 * air
        R, T, R_beam, T_beam, left = layer_optics(tau, scattering / tau, 0.85 / 1.85 * droplets / scattering, mu)
        direct = sun * mu * np.vstack([np.ones_like(mu), np.cumprod(left, axis=0)])
        albedo, source, diffuse = np.empty_like(up), np.empty_like(up), np.zeros_like(up)
        albedo[n], source[n] = ground, ground * direct[n]
        for k in reversed(range(n)):
            through = T[k] / (1 - albedo[k + 1] * R[k])
            albedo[k] = R[k] + through * T[k] * albedo[k + 1]
            source[k] = R_beam[k] * direct[k] + through * (source[k + 1] + albedo[k + 1] * T_beam[k] * direct[k])
        for k in range(n):
            arriving = T[k] * diffuse[k] + R[k] * source[k + 1] + T_beam[k] * direct[k]
            diffuse[k + 1] = arriving / (1 - albedo[k + 1] * R[k])
        up += albedo * diffuse + source
        down += diffuse + direct
    return 86_400 / 1004 * np.diff(up - down, axis=0) / air, up[0], down[n]


def marine_weather(rng, times, ny, nx):
    """Winds at 10 m, temperature and humidity at 2 m and pressure at each time; and the sea's temperature."""
    latitude, shape = np.linspace(-1.1, 1.1, ny)[:, None], (times, ny, nx)
    sea = 273 + 28 * np.cos(1.3 * latitude) ** 2 + rng.normal(0, 0.5, (ny, nx))
    u, v = rng.normal(-6 * np.cos(4 * latitude), 4, shape), rng.normal(1, 4, shape)
    air = sea + rng.normal(-1, 1.5, shape)
    humidity = rng.uniform(0.6, 0.9, shape) * 640_380 / 1.22 * np.exp(-5107.4 / air)
    return u, v, air, humidity, rng.normal(101_300, 900, shape), sea


def stability_profiles(zeta):
    """Paulson's corrections to the logarithmic profiles of momentum and of heat."""
    x = np.sqrt(np.sqrt(1 - 16 * np.minimum(zeta, 0)))
    heat = 2 * np.log((1 + x**2) / 2)
    momentum = 2 * np.log((1 + x) / 2) + heat / 2 - 2 * np.arctan(x) + np.pi / 2
    return np.where(zeta > 0, -5 * zeta, momentum), np.where(zeta > 0, -5 * zeta, heat)


@workload(lambda r, s: marine_weather(r, s(8, 3), s(110, 3, least=5), s(240, 3, least=7)))
def air_sea_fluxes(u, v, air, humidity, pressure, sea, iterations=4, kappa=0.4):
    """The mean stress, sensible heat and latent heat at the sea's surface, by Large and Yeager's bulk formulae."""
    speed, virtual = np.maximum(np.hypot(u, v), 0.5), air * (1 + 0.608 * humidity)
    density = pressure / (287.04 * virtual)
    warmer, moister = air + 0.0098 * 2 - sea, humidity - 0.98 * 640_380 / density * np.exp(-5107.4 / sea)
    neutral, zeta, psi_m, psi_h = speed, warmer, 0.0, 0.0
    for _ in range(iterations):
        root = np.sqrt(1e-3 * (2.7 / neutral + 0.142 + 0.0764 * neutral))
        shift, lower = 1 - root * psi_m / kappa, (np.log(2 / 10) - psi_h) / kappa
        stanton = np.where(zeta > 0, 0.018, 0.0327)
        friction, neutral = root / shift * speed, np.maximum(speed / shift, 0.25)
        t_star, q_star = stanton / (1 + stanton * lower) * warmer, 0.0346 / (1 + 0.0346 * lower) * moister
        buoyancy = 9.81 * (t_star / virtual + q_star / (humidity + 1 / 0.608))
        zeta = np.clip(kappa * 10 * buoyancy / friction**2, -10, 10)
        psi_m, psi_h = stability_profiles(zeta)[0], stability_profiles(zeta * 2 / 10)[1]
    flow, drag = density * friction, density * friction**2 / speed
    return tuple(flux.mean(axis=0) for flux in (drag * u, drag * v, 1005 * flow * t_star, 2.5e6 * flow * q_star))


def warm_dome(rng, nz, ny, nx):
    """Thicknesses in pressure and potential temperatures, from the top down, and the geopotential of the ground."""
    y, x = np.meshgrid(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx), indexing="ij")
    ground, level = 6000 * np.exp(-8 * (x**2 + y**2)), (np.arange(nz)[:, None, None] + 0.5) / nz
    thickness = (1e5 * np.exp(-ground / 82_000) - 1e4) / nz * rng.normal(1, 0.002, (nz, ny, nx))
    theta = 290 * (0.1 + 0.9 * level) ** -0.15 + 4 * level * np.exp(-12 * ((x + 0.4) ** 2 + y**2))
    return thickness, theta + rng.normal(0, 0.1, theta.shape), ground


def contour_force(phi_a, phi_b, pk_a, pk_b):
    """The force from column `a` towards column `b`, as an integral of the geopotential around each layer's section."""
    work = (phi_a[1:] - phi_b[:-1]) * (pk_b[1:] - pk_a[:-1]) + (phi_a[:-1] - phi_b[1:]) * (pk_a[1:] - pk_b[:-1])
    return work / (np.diff(pk_a, axis=0) + np.diff(pk_b, axis=0))


@workload(lambda r, s: (*warm_dome(r, s(24, 4), s(72, 4, least=5), s(96, 4, least=7)), s(10, 4)))
def floating_layers(delp, theta, ground, steps, dt=40.0, dx=25e3, top=1e4):
    """Hydrostatic layers that move with the air adjust on a C grid, under Lin's finite-volume pressure gradient."""
    nz, ny, nx = delp.shape
    u, v = np.zeros((nz, ny, nx + 1)), np.zeros((nz, ny + 1, nx))
    pressure, phi = np.full((nz + 1, ny, nx), top), np.tile(ground, (nz + 1, 1, 1))

    def convergence(q):
        east, north = np.zeros_like(u), np.zeros_like(v)
        east[:, :, 1:-1] = 0.5 * u[:, :, 1:-1] * (q[:, :, :-1] + q[:, :, 1:])
        north[:, 1:-1] = 0.5 * v[:, 1:-1] * (q[:, :-1] + q[:, 1:])
        return -(np.diff(east, axis=2) + np.diff(north, axis=1)) / dx

    for _ in range(steps):
        pressure[1:] = top + np.cumsum(delp, axis=0)
        pk = (pressure / 1e5) ** (2 / 7)
        phi[:-1] = ground + np.cumsum((1004.6 * theta * np.diff(pk, axis=0))[::-1], axis=0)[::-1]
        u[:, :, 1:-1] += dt / dx * contour_force(phi[:, :, :-1], phi[:, :, 1:], pk[:, :, :-1], pk[:, :, 1:])
        v[:, 1:-1] += dt / dx * contour_force(phi[:, :-1], phi[:, 1:], pk[:, :-1], pk[:, 1:])
        heat = delp * theta
        delp = delp + dt * convergence(delp)
        theta = (heat + dt * convergence(heat)) / delp
    return u, v, delp, theta


def windy_shelf(rng, ny, nx, bands=12, headings=16):
    """The variance of the sea's surface by band and heading, the bands' radian frequencies, the depth and the wind."""
    y, x = np.meshgrid(2 * np.pi * np.arange(ny) / ny, 2 * np.pi * np.arange(nx) / nx, indexing="ij")
    sigma, theta = 0.45 * 1.13 ** np.arange(bands), 2 * np.pi * (np.arange(headings) + 0.5) / headings
    spectrum = np.outer(sigma**-4 * np.exp(-1.25 * (0.7 / sigma) ** 4), 0.02 + np.cos(theta / 2) ** 8)
    variance = 0.4 * (spectrum / spectrum.sum())[:, :, None, None] * rng.uniform(0.8, 1.2, (bands, headings, ny, nx))
    return variance, sigma, 30 + 12 * np.sin(x) * np.cos(y), 14 + 4 * np.cos(y), 6 * np.sin(x + y)


def upwind_outflow(q, speed, axis):
    flux = np.maximum(speed, 0) * q + np.roll(np.minimum(speed, 0) * q, -1, axis=axis)
    return flux - np.roll(flux, 1, axis=axis)


@workload(lambda r, s: (*windy_shelf(r, s(40, 3, least=5), s(56, 3, least=7)), s(10, 3)))
def wave_forecast(E, sigma, depth, u10, v10, steps, dt=45.0, dx=2000.0):
    """A periodic sea's waves travel, refract, grow in the wind and break. Returns their height and their spectra."""
    dtheta, sigma = 2 * np.pi / E.shape[1], sigma[:, None, None, None]
    theta = dtheta * (np.arange(E.shape[1])[:, None, None] + 0.5)
    deep = sigma**2 / 9.81
    k = deep / np.sqrt(np.tanh(deep * depth))
    group = sigma / k * (0.5 + k * depth / np.sinh(2 * k * depth))
    hy, hx = np.gradient(depth, dx)
    cx, cy = group * np.cos(theta), group * np.sin(theta)
    turning = sigma / np.sinh(2 * k * depth) * (hx * np.sin(theta) - hy * np.cos(theta))
    friction = np.sqrt(8e-4 + 6.5e-5 * np.hypot(u10, v10)) * (u10 * np.cos(theta) + v10 * np.sin(theta))
    growth = 3e-4 * sigma * np.maximum(28 * friction * k / sigma - 1, 0)
    for _ in range(steps):
        total = E.sum(axis=(0, 1))
        mean_sigma, mean_k = (sigma * E).sum(axis=(0, 1)) / total, (k * E).sum(axis=(0, 1)) / total
        whitecapping = 2.36e-5 * mean_sigma * (total * mean_k**2 / 3.02e-3) ** 2 * k / mean_k
        outflow = (upwind_outflow(E, cx, 3) + upwind_outflow(E, cy, 2)) / dx + upwind_outflow(E, turning, 1) / dtheta
        E = (E + dt * (growth * E - outflow)) / (1 + dt * whitecapping)
    return 4 * np.sqrt(E.sum(axis=(0, 1))), E


def saturation_humidity(T, p):
    vapour = 611.2 * np.exp(17.67 * (T - 273.15) / (T - 29.65))
    return 0.622 * vapour / (p - 0.378 * vapour)


def summer_soundings(rng, ny, nx, levels=36):
    """The temperature and the specific humidity on pressure levels, from the ground up, and those pressures."""
    pressure, (y, x) = np.linspace(1e5, 1.25e4, levels), np.indices((ny, nx))
    p, ground = pressure[:, None, None], 301 + 4 * np.sin(x / 17) * np.cos(y / 13)
    T = np.maximum(ground * (p / 1e5) ** 0.2, 212) + rng.normal(0, 0.3, (levels, ny, nx))
    return T, (0.72 + 0.17 * np.cos(x / 23 + y / 9)) * (p / 1e5) ** 0.7 * saturation_humidity(T, p), pressure


@workload(lambda r, s: summer_soundings(r, s(180, 2, least=5), s(240, 2, least=7)))
def convective_energy(T, q, pressure, entrainment=0.3):
    """Lift a parcel from each column's foot. Returns its CAPE, its inhibition, and the pressure at the cloud's top."""
    heating = 2.501e6 / 1004.6
    parcel, vapour = T[0] + 0.5, q[0].copy()
    cape, inhibition, top = np.zeros_like(parcel), np.zeros_like(parcel), np.full_like(parcel, np.nan)
    cloudy, free = np.zeros(parcel.shape, bool), np.zeros(parcel.shape, bool)
    for k in range(1, len(pressure)):
        depth = np.log(pressure[k - 1] / pressure[k])
        parcel *= np.exp(-0.2857 * depth)
        parcel += entrainment * depth * (T[k] - parcel)
        vapour += entrainment * depth * (q[k] - vapour)
        condensed = np.zeros_like(parcel)
        for _ in range(3):
            warmed = parcel + heating * condensed
            limit = saturation_humidity(warmed, pressure[k])
            slope = limit * 17.67 * 243.5 / (warmed - 29.65) ** 2
            condensed = np.maximum(condensed + (vapour - condensed - limit) / (1 + heating * slope), 0)
        parcel += heating * condensed
        vapour -= condensed
        work = 287.04 * depth * (parcel * (1 + 0.608 * vapour) - T[k] * (1 + 0.608 * q[k]))
        cloudy |= condensed > 0
        rising = cloudy & (work > 0)
        free |= rising
        cape[rising] += work[rising]
        top[rising] = pressure[k]
        inhibition += np.where(free, 0, np.minimum(work, 0))
    return cape, np.where(free, inhibition, np.nan), top


EARTH_RADIUS, EARTH_SPIN, SCALE_HEIGHT = 6.371e6, 7.292e-5, 7000.0


def winter_reanalysis(rng, days, ny, nx, levels=12):
    """Daily anomalies of height, the climate's wind and squared buoyancy frequency, and the levels and latitudes."""
    z, latitude = np.linspace(1e3, 1.6e4, levels), np.radians(np.linspace(20, 80, ny))
    t, k, y, x = np.ix_(np.arange(days), z / 1e4, latitude, np.arange(nx) * 2 * np.pi / nx)
    train = 90 * np.sin(1.5 * k) * np.sin(2 * y) * np.cos(5 * x + 4 * y + k - 0.3 * t) * (1.2 + np.cos(x - 0.1 * t))
    U = (2 + 30 * np.sin(1.4 * k) * np.exp(-(((y - 0.7) / 0.35) ** 2)) * (1 + 0.3 * np.cos(2 * x)))[0]
    return (
        train + rng.normal(0, 0.5, train.shape),
        U,
        0.2 * U * np.sin(2 * x[0]),
        1e-4 + 3e-4 * (z > 1.1e4),
        z,
        latitude,
    )


def eastward(field):
    """The derivative by longitude."""
    return (np.roll(field, -1, axis=-1) - np.roll(field, 1, axis=-1)) * field.shape[-1] / (4 * np.pi)


@workload(lambda r, s: winter_reanalysis(r, s(18, 3), s(49, 3, least=5), s(180, 3, least=13)))
def wave_activity_flux(height, U, V, N2, z, latitude):
    """Takaya and Nakamura's flux, as a mean over the days. It is undefined where the westerlies are weak."""
    dz, dy, a = z[1] - z[0], latitude[1] - latitude[0], EARTH_RADIUS
    f, cos = 2 * EARTH_SPIN * np.sin(latitude)[:, None], np.cos(latitude)[:, None]
    psi = 9.81 * height / f
    psi_x, psi_y, psi_z = eastward(psi), np.gradient(psi, dy, axis=2), np.gradient(psi, dz, axis=1)
    xx = np.mean(psi_x**2 - psi * eastward(psi_x), axis=0)
    xy = np.mean(psi_x * psi_y - psi * eastward(psi_y), axis=0)
    yy = np.mean(psi_y**2 - psi * np.gradient(psi_y, dy, axis=2), axis=0)
    xz = np.mean(psi_x * psi_z - psi * eastward(psi_z), axis=0)
    yz = np.mean(psi_y * psi_z - psi * np.gradient(psi_z, dy, axis=2), axis=0)
    weight = np.where(U > 5, np.exp(-z / SCALE_HEIGHT)[:, None, None] * cos / (2 * np.hypot(U, V)), np.nan)
    east = weight / a**2 * (U / cos**2 * xx + V / cos * xy)
    north = weight / a**2 * (U / cos * xy + V * yy)
    up = weight * f**2 / N2[:, None, None] / a * (U / cos * xz + V * yz)
    return east, north, up


def seamount(rng, nz, ny, nx):
    """Temperature, salinity and height on levels that follow the sea's floor, the lowest first; and the surface."""
    y, x = np.ix_(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx))
    depth, surface = 4000 - 3000 * np.exp(-6 * (x**2 + y**2)) + 300 * x, 0.3 * np.sin(4 * x + 1) * np.cos(3 * y + 2)
    sigma = ((np.arange(nz) + 0.5) / nz - 1)[:, None, None]
    z = surface + (depth + surface) * np.sinh(3 * sigma) / np.sinh(3)
    T = 3 + (16 + 3 * np.tanh(4 * y + np.sin(5 * x))) * np.exp(z / 700) + rng.normal(0, 0.01, z.shape)
    return T, 34.7 + 0.8 * np.exp(z / 400) + rng.normal(0, 0.002, z.shape), z, surface


def harmonic_slopes(q):
    """Slopes along the first axis with which a cubic makes no new extrema."""
    d = np.diff(q, axis=0)
    d = np.concatenate([d[:1], d, d[-1:]])
    product = d[:-1] * d[1:]
    return np.divide(2 * product, d[:-1] + d[1:], out=np.zeros_like(q), where=product > 0)


def cubic_integrals(rho, z, axis):
    """The integral of `rho dz` from each point to the next along an axis."""
    rho, z = np.moveaxis(rho, axis, 0), np.moveaxis(z, axis, 0)
    dr, dz, rise, jump = harmonic_slopes(rho), harmonic_slopes(z), z[1:] - z[:-1], rho[1:] - rho[:-1]
    bend = (dr[1:] - dr[:-1]) * (rise - (dz[1:] + dz[:-1]) / 12) - (dz[1:] - dz[:-1]) * (jump - (dr[1:] + dr[:-1]) / 12)
    return np.moveaxis(0.5 * (rho[1:] + rho[:-1]) * rise - 0.1 * bend, 0, axis)


@workload(lambda r, s: seamount(r, s(30, 3, least=5), s(128, 3, least=7), s(160, 3, least=9)))
def density_jacobian(T, S, z, surface, dx=2000.0, dy=2500.0, g=9.81, rho0=1025.0):
    """Shchepetkin and McWilliams's pressure gradient force on sloping levels, at the faces of a C grid."""
    rho = 3.1 - T * (0.0562 + T * (0.0063 - 3.7e-5 * T)) + (0.802 - 0.002 * T) * (S - 35) - 2.5e-5 * z * (2 - T)
    lid = surface - z[-1]
    top = rho0 * surface + lid * (rho[-1] + 0.5 * lid * (rho[-1] - rho[-2]) / (z[-1] - z[-2]))
    weights = np.concatenate([cubic_integrals(rho, z, 0), top[None]])
    pressure = np.cumsum(weights[::-1], axis=0)[::-1]
    east = -g / (rho0 * dx) * (np.diff(pressure, axis=2) + cubic_integrals(rho, z, 2))
    north = -g / (rho0 * dy) * (np.diff(pressure, axis=1) + cubic_integrals(rho, z, 1))
    return east, north


def jet_stream(rng, nz, ny, nx):
    """The winds and potential temperature about a meandering jet, and the uneven heights of the levels."""
    heights = 5000 + 9000 * np.linspace(0, 1, nz) ** 1.3
    z, y, x = np.ix_(heights, np.linspace(-1, 1, ny), np.linspace(0, 9, nx))
    across = 4 * (y - 0.3 * np.sin(x))
    core = 60 * np.exp(-(across**2) - ((z - 10_000) / 3000) ** 2)
    noise = rng.normal(0, 0.3, (3, nz, ny, nx))
    theta = 290 + 0.005 * z - 8 * np.tanh(across) + 0.2 * noise[2]
    return 10 + core + noise[0], 0.4 * core * np.cos(x) + noise[1], theta, heights


@workload(lambda r, s: jet_stream(r, s(24, 3), s(121, 3, least=7), s(200, 3, least=9)))
def clear_air_turbulence(u, v, theta, heights, dx=25e3, gravity=9.81, log_mean=-2.57, log_spread=0.51):
    """Four indices, each mapped level by level onto a log-normal rate of dissipation. Their mean, and its worst."""
    (uz, uy, ux), (vz, vy, vx), (tz, ty, tx) = (np.gradient(f, heights, dx, dx) for f in (u, v, theta))
    shear = np.hypot(uz, vz)
    stretching, shearing, divergence = ux - vy, vx + uy, ux + vy
    deformation = np.hypot(stretching, shearing)
    ellrod = shear * deformation
    brown = np.sqrt(0.3 * (vx - uy + 1e-4) ** 2 + deformation**2) * shear**2 / 24
    inverse_richardson = shear**2 / np.maximum(gravity / theta * tz, 1e-6)
    slope = np.hypot(tx, ty) + 1e-9
    frontogenesis = -0.5 * (divergence * slope + (stretching * (tx**2 - ty**2) + 2 * shearing * tx * ty) / slope)
    rate = np.zeros_like(u)
    for index, floor in ((ellrod, 1e-9), (brown, 1e-13), (inverse_richardson, 1e-4), (frontogenesis, 1e-11)):
        logs = np.log(np.abs(index) + floor)
        anomaly = (logs - logs.mean(axis=(1, 2), keepdims=True)) / logs.std(axis=(1, 2), keepdims=True)
        rate += np.exp(log_mean + log_spread * anomaly) / 4
    return rate, rate.max(axis=0)


def baroclinic_channel(rng, nz, ny, nx):
    """Winds, temperature and humidity; the ground's pressure and geopotential; the levels; the Coriolis parameter."""
    half = np.linspace(0.02, 1, nz + 1)
    z, y, x = np.ix_(0.5 * (half[1:] + half[:-1]), np.linspace(-1, 1, ny), np.arange(nx) * 2 * np.pi / nx)
    noise, envelope = rng.normal(0, 0.2, (3, nz, ny, nx)), np.exp(-4 * y**2)
    u, v = 5 + 30 * (1 - z) * envelope + noise[0], 8 * envelope * np.sin(4 * x + z) + noise[1]
    T = 215 + 70 * z - 15 * z * np.tanh(2 * y) + 3 * envelope * np.cos(4 * x) + noise[2]
    ground = 9000 * np.exp(-9 * y[0] ** 2 - 3 * (x[0] - 2) ** 2)
    ps = 1e5 * np.exp(-ground / 8e4) + 600 * envelope[0] * np.sin(4 * x[0])
    q = 0.012 * z**3 * rng.uniform(0.5, 1, T.shape)
    return u, v, T, q, ps, ground, 1e5 * (half - half**2), half**2, 1e-4 + 4e-5 * y.ravel()


@workload(lambda r, s: baroclinic_channel(r, s(30, 3), s(120, 3, least=7), s(240, 3, least=9)))
def hydrostatic_tendencies(u, v, T, q, ps, ground, A, B, coriolis, dx=5e4, R=287.04, kappa=0.2857):
    """The primitive equations on Simmons and Burridge's hybrid levels. Returns how fast u, v, T and ps change."""

    def ddx(f):
        return (np.roll(f, -1, axis=-1) - np.roll(f, 1, axis=-1)) / (2 * dx)

    def ddy(f):
        return np.gradient(f, dx, axis=-2)

    A, B = A[:, None, None], B[:, None, None]
    half = A + B * ps
    dp, log_ratio = np.diff(half, axis=0), np.log(half[1:] / half[:-1])
    alpha, virtual = 1 - half[:-1] / dp * log_ratio, T * (1 + 0.608 * q)
    thickness = R * virtual * log_ratio
    geopotential = ground + np.cumsum(thickness[::-1], axis=0)[::-1] - thickness + alpha * R * virtual
    slope = (log_ratio * B[:-1] + alpha * np.diff(B, axis=0)) / dp
    log_px, log_py = slope * ddx(ps), slope * ddy(ps)
    divergence = ddx(u * dp) + ddy(v * dp)
    above = np.cumsum(divergence, axis=0)
    descent = B[1:-1] * above[-1] - above[:-1]
    omega_over_p = u * log_px + v * log_py - (log_ratio * (above - divergence) + alpha * divergence) / dp

    def advection(f):
        vertical = np.pad(descent * np.diff(f, axis=0), ((1, 1), (0, 0), (0, 0)))
        return u * ddx(f) + v * ddy(f) + (vertical[1:] + vertical[:-1]) / (2 * dp)

    du = coriolis[:, None] * v - advection(u) - ddx(geopotential) - R * virtual * log_px
    dv = -coriolis[:, None] * u - advection(v) - ddy(geopotential) - R * virtual * log_py
    return du, dv, kappa * virtual * omega_over_p - advection(T), -above[-1]


def moving_cyclone(rng, nz, nr, na):
    """The radial and tangential winds; Holland's gradient wind; the radii; and the roughness of sea and land."""
    r, azimuth = 20e3 + 4e3 * np.arange(nr), np.linspace(0, 2 * np.pi, na, endpoint=False)
    shape = (40e3 / r) ** 1.4
    balanced = 50 * np.sqrt(shape * np.exp(1 - shape))
    slowing = 0.3 * np.exp(-np.arange(nz) / 4)[:, None, None] * balanced[:, None]
    u, v = rng.normal(0, 0.3, (2, nz, nr, na))
    return u - slowing, v + balanced[:, None] - slowing, balanced, r, 1 + (np.outer(r, np.cos(azimuth)) > 60e3) * 1.5


@workload(lambda r, s: (*moving_cyclone(r, s(20, 4), s(60, 4, least=5), s(96, 4, least=7)), s(20, 4)))
def hurricane_boundary_layer(u, v, balanced, r, roughness, steps, dz=100.0, dt=4.0, f=5e-5, motion=5.0, spread=4e3):
    """The winds under a moving storm, by height, radius and azimuth, in place. Returns the updraught."""
    dr, da = r[1] - r[0], 2 * np.pi / u.shape[2]
    azimuth, radius = da * np.arange(u.shape[2]), r[1:-1, None]
    pressure_force = balanced[1:-1, None] * (balanced[1:-1, None] / radius + f)
    length = 1 / (1 / (0.4 * dz * np.arange(1, len(u))) + 1 / 80)[:, None, None]

    def tendency(field, U, V, w, K, stress):
        q, inner, outer = field[:, 1:-1], field[:, :-2], field[:, 2:]
        behind, ahead = np.roll(q, 1, axis=2), np.roll(q, -1, axis=2)
        radial = U * np.where(U > 0, q - inner, outer - q) / dr
        around = V * np.where(V > 0, q - behind, ahead - q) / (radius * da)
        flux = np.concatenate([stress[None], K * np.diff(q, axis=0) / dz, np.zeros_like(q[:1])])
        smoothing = (inner - 2 * q + outer) / dr**2 + (behind - 2 * q + ahead) / (radius * da) ** 2
        return np.diff(flux, axis=0) / dz + spread * smoothing - radial - around - w * np.gradient(q, dz, axis=0)

    for _ in range(steps):
        U, V = u[:, 1:-1], v[:, 1:-1]
        outflow = (r[2:, None] * u[:, 2:] - r[:-2, None] * u[:, :-2]) / (2 * dr)
        divergence = (outflow + (np.roll(V, -1, axis=2) - np.roll(V, 1, axis=2)) / (2 * da)) / radius
        w = -dz * (np.cumsum(divergence, axis=0) - 0.5 * divergence)
        K = 1 + length**2 * np.sqrt(np.diff(U, axis=0) ** 2 + np.diff(V, axis=0) ** 2) / dz
        ground_u, ground_v = U[0] + motion * np.cos(azimuth), V[0] - motion * np.sin(azimuth)
        speed = np.sqrt(ground_u**2 + ground_v**2)
        drag = roughness[1:-1] * np.minimum(0.7e-3 + 6.5e-5 * speed, 2.4e-3) * speed
        du = tendency(u, U, V, w, K, drag * ground_u) + (f + V / radius) * V - pressure_force
        dv = tendency(v, U, V, w, K, drag * ground_v) - (f + V / radius) * U
        U += dt * du
        V += dt * dv
    return w


def frontal_wave(rng, nz, ny, nx):
    """Temperature, humidity and the three winds by level, latitude and longitude; the pressures; the latitudes."""
    pressure, lat = np.linspace(1000e2, 250e2, nz), np.radians(np.linspace(15, 75, ny))
    p, phi, lon = np.ix_(pressure / 1000e2, lat, np.linspace(0, 2 * np.pi, nx, endpoint=False))
    phase, shape = 6 * lon + 2 * p, (nz, ny, nx)
    front = np.tanh(5 * (phi - 0.8 - 0.08 * np.sin(phase)))
    T = 283 * p**0.19 - 14 * front + rng.normal(0, 0.05, shape)
    q = 0.006 * p**3 * (1.2 - front) * rng.uniform(0.98, 1.02, shape)
    u = 40 * (1.1 - p) * (1 - front**2) + rng.normal(0, 0.3, shape)
    v = 12 * np.cos(phase) * (1 - front**2) + rng.normal(0, 0.3, shape)
    return T, q, u, v, -0.03 * v * np.sin(np.pi * p) + rng.normal(0, 0.01, shape), pressure, lat


@workload(lambda r, s: frontal_wave(r, s(24, 3), s(121, 3, least=7), s(360, 3, least=9)))
def frontogenesis(T, q, u, v, omega, pressure, lat, radius=6.371e6):
    """Miller's rate of sharpening of the equivalent potential temperature, and Renard and Clarke's front parameter."""
    dx, dy = radius * np.cos(lat)[:, None] * 2 * np.pi / T.shape[2], radius * (lat[1] - lat[0])
    curvature = np.tan(lat)[:, None] / radius

    def gradient(field):
        return (np.roll(field, -1, axis=2) - np.roll(field, 1, axis=2)) / (2 * dx), np.gradient(field, dy, axis=1)

    theta = T * (1000e2 / pressure[:, None, None]) ** 0.286 * np.exp(2.5e6 * q / (1004 * T))
    theta = 0.5 * theta + 0.25 * (np.roll(theta, 1, axis=2) + np.roll(theta, -1, axis=2))
    theta[:, 1:-1] = 0.5 * theta[:, 1:-1] + 0.25 * (theta[:, :-2] + theta[:, 2:])
    tx, ty = gradient(theta)
    strength = np.sqrt(tx**2 + ty**2 + 1e-14)
    (ux, uy), (vx, vy), (wx, wy) = gradient(u), gradient(v), gradient(omega)
    divergence, stretching, shearing = ux + vy - v * curvature, ux - vy - v * curvature, vx + uy + u * curvature
    horizontal = -0.5 * (divergence * (tx**2 + ty**2) + stretching * (tx**2 - ty**2)) - shearing * tx * ty
    tilting = -np.gradient(theta, pressure[1] - pressure[0], axis=0) * (wx * tx + wy * ty)
    sx, sy = gradient(strength)
    return 1.08e9 * (horizontal + tilting) / strength, -1e10 * (sx * tx + sy * ty) / strength  # Per 100 km and 3 h.


def eddying_ocean(rng, nz, ny, nx):
    """Currents on a periodic C grid, the energy of the unresolved eddies, and a mask that is zero on the islands."""
    z, y, x = np.ix_(np.linspace(0, 1, nz), np.arange(ny), np.arange(nx))
    wet = (np.sin(x / 11 + 2) * np.sin(y / 7 + 1) < 0.97 - 0.2 * z).astype(float)
    u = np.exp(-z) * (0.2 + 0.3 * np.sin(x / 4) * np.cos(y / 3)) + rng.normal(0, 0.02, wet.shape)
    v = np.exp(-z) * -0.3 * np.cos(x / 4) * np.sin(y / 3) + rng.normal(0, 0.02, wet.shape)
    return u * wet * np.roll(wet, 1, 2), v * wet * np.roll(wet, 1, 1), rng.uniform(1e-3, 3e-3, wet.shape), wet


@workload(lambda r, s: eddying_ocean(r, s(14, 3), s(110, 3, least=7), s(200, 3, least=9)))
def eddy_backscatter(u, v, energy, wet, steps=6, dx=2e4, dt=900.0, leith=0.06, backscatter=0.4, mixing=500.0):
    """Jansen and Held's closure, in place: a negative viscosity gives back what Leith's biharmonic one takes.

    Returns the last rate at which the currents lose energy to the eddies.
    """
    open_u, open_v = wet * np.roll(wet, 1, axis=2), wet * np.roll(wet, 1, axis=1)
    open_corner = open_u * np.roll(open_u, 1, axis=1)

    def forward(field, axis):
        return (np.roll(field, -1, axis) - field) / dx

    def backward(field, axis):
        return (field - np.roll(field, 1, axis)) / dx

    def average(field, shift):
        pairs = field + np.roll(field, shift, axis=2)
        return 0.25 * (pairs + np.roll(pairs, shift, axis=1))

    def strain(u, v):
        return forward(u, 2) - forward(v, 1), open_corner * (backward(u, 1) + backward(v, 2))

    def force(xx, xy):
        return open_u * (backward(xx, 2) + forward(xy, 1)), open_v * (forward(xy, 2) - backward(xx, 1))

    for _ in range(steps):
        tension, shear = strain(u, v)
        del2u, del2v = force(tension, shear)
        del2_tension, del2_shear = strain(del2u, del2v)
        biharmonic = leith * dx**6 * open_corner * np.abs(backward(del2v, 2) - backward(del2u, 1))
        negative = backscatter * dx * np.sqrt(2 * np.maximum(energy, 0))
        xx = -average(biharmonic, -1) * del2_tension - negative * tension
        xy = -biharmonic * del2_shear - average(negative, 1) * shear
        transfer = xx * tension + average(xy * shear, -1)
        spreading = forward(open_u * backward(energy, 2), 2) + forward(open_v * backward(energy, 1), 1)
        energy += dt * wet * (transfer + mixing * spreading)
        fu, fv = force(xx, xy)
        u += dt * fu
        v += dt * fv
    return transfer


def winter_mixed_layer(rng, nz, ny, nx):
    """Temperature and salinity in a closed basin, from the top down; the layers' thickness; and Coriolis by row."""
    dz = 800 / nz * np.linspace(0.4, 1.6, nz)
    z, y, x = np.ix_(np.cumsum(dz) - dz / 2, np.arange(ny), np.arange(nx))
    below = np.maximum(z - 220 - 120 * np.sin(x / 13) * np.cos(y / 9), 0)
    T = 12 + 2 * np.tanh(2 * np.sin(y / 8 + np.sin(x / 10))) - 0.01 * below + rng.normal(0, 0.005, below.shape)
    return T, 35 + 0.2 * np.sin(x / 7 + y / 11) + 3e-4 * below, dz, np.linspace(7e-5, 1.1e-4, ny)


@workload(lambda r, s: winter_mixed_layer(r, s(30, 3, least=5), s(84, 3, least=7), s(130, 3, least=9)))
def restratification(T, S, dz, coriolis, steps=6, dx=1e4, dt=1800.0, efficiency=0.06, front=2e3, threshold=3e-4):
    """Fox-Kemper's eddies overturn the fronts of the mixed layer, in place. Returns the layer's last depth."""
    interfaces = np.cumsum(dz)[:-1, None, None]
    dz = dz[:, None, None]
    frequency = np.hypot(coriolis, 1 / 86400)[:, None]

    def overturning(depth, gradient, frequency):
        shape = np.minimum((1 - 2 * interfaces / depth) ** 2, 1)
        psi = efficiency * dx / front * depth**2 * gradient / frequency * (1 - shape) * (1 + 5 / 21 * shape)
        return np.pad(psi, ((1, 1), (0, 0), (0, 0)))

    def upwind(velocity, behind, ahead):
        return velocity * np.where(velocity > 0, behind, ahead)

    for _ in range(steps):
        buoyancy = 9.81 * ((1.7e-4 + 5e-6 * (T - 10)) * (T - 10) - 7.6e-4 * (S - 35))
        mixed = np.logical_and.accumulate(buoyancy > buoyancy[0] - threshold, axis=0)
        depth = np.sum(mixed * dz, axis=0)
        mean = np.sum(mixed * dz * buoyancy, axis=0) / depth
        psi_x = overturning(0.5 * (depth[:, 1:] + depth[:, :-1]), np.diff(mean, axis=1) / dx, frequency)
        psi_y = overturning(
            0.5 * (depth[1:] + depth[:-1]), np.diff(mean, axis=0) / dx, 0.5 * (frequency[1:] + frequency[:-1])
        )
        u, v = -np.diff(psi_x, axis=0) / dz, -np.diff(psi_y, axis=0) / dz
        w = (np.diff(psi_x, axis=2, prepend=0, append=0) + np.diff(psi_y, axis=1, prepend=0, append=0))[1:-1] / dx
        for q in (T, S):
            east = np.diff(upwind(u, q[:, :, :-1], q[:, :, 1:]), axis=2, prepend=0, append=0)
            north = np.diff(upwind(v, q[:, :-1], q[:, 1:]), axis=1, prepend=0, append=0)
            down = np.diff(upwind(w, q[:-1], q[1:]), axis=0, prepend=0, append=0)
            q -= dt * ((east + north) / dx + down / dz)
    return depth


def desert_weather(rng, nz, ny, nx):
    """Dust in four sizes; winds on the western and southern faces; mixing between layers; rain; and the bare soil."""
    z, y, x = np.ix_((np.arange(nz) + 0.5) / nz, np.arange(ny) * 2 * np.pi / ny, np.arange(nx) * 2 * np.pi / nx)
    u, v = (1 + z) * (7 + 6 * np.sin(2 * y) * np.cos(x + z)), (1 + z) * 6 * np.sin(3 * x - z) * np.cos(y)
    mixing = 300 * z[1:] * (1 - z[1:]) ** 2 * (1 + 0.5 * np.sin(x + y))
    rain, soil = np.maximum(8 * np.sin(x - 1) * np.sin(2 * y) - 4, 0)[0], rng.random((ny, nx)) * (np.cos(x[0]) > -0.3)
    dust = 20 * np.exp(-2 * z) * rng.uniform(0.8, 1.2, (4, nz, ny, nx))
    return (field.astype(np.float32) for field in (dust, u, v, mixing, rain, soil))


DUST_RADII = np.array([0.7, 1.4, 2.4, 4.5], np.float32)  # Microns.


@workload(lambda r, s: desert_weather(r, s(16, 3, least=5), s(60, 3, least=7), s(100, 3, least=9)))
def dust_storm(dust, u, v, mixing, rain, soil, steps=7, dt=150.0, dx=1e4, dz=250.0):
    """Ginoux's dust is lifted, carried by Crowley's scheme with Koren's limiter, mixed, settled and washed out.

    Works in place, on a periodic grid. Returns the optical depth and the deposit.
    """

    def advect(q, courant, axis):
        behind = np.roll(q, 1, axis)
        jump = q - behind
        upstream = np.where(courant > 0, np.roll(jump, 1, axis), np.roll(jump, -1, axis))
        size = np.minimum(2 * np.minimum(np.abs(jump), np.abs(upstream)), np.abs(2 * jump + upstream) / 3)
        slope = np.where(jump * upstream > 0, np.sign(jump) * size, 0)
        flux = courant * np.where(courant > 0, behind, q) + 0.5 * np.abs(courant) * (1 - np.abs(courant)) * slope
        return q + flux - np.roll(flux, -1, axis)

    radii = DUST_RADII[:, None, None]
    wind = np.hypot(u[0], v[0])
    emission = 0.05 * soil * wind**2 * np.maximum(wind - 9 / radii**0.25 - 2 * rain, 0)
    falling, washout = 3.2e-4 * radii**2 * dt / dz, 1 - np.exp(-4e-5 * dt * np.sqrt(radii) * rain**0.8)
    deposit = np.zeros_like(soil)
    for _ in range(steps):
        q = advect(advect(dust, u * (dt / dx), -1), v * (dt / dx), -2)
        downward = falling[:, None] * q
        downward[:, 1:] += mixing * (dt / dz**2) * np.diff(q, axis=1)
        q -= downward
        q[:, :-1] += downward[:, 1:]
        q[:, 0] += emission * (dt / dz)
        washed = washout[:, None] * q
        dust[:] = q - washed
        deposit += dz * np.sum(downward[:, 0] + washed.sum(axis=1), axis=0)
    return 5.7e-7 * dz * np.sum(dust.sum(axis=1) / radii, axis=0), deposit


def tropical_pacific(rng, ny, nx, steps):
    """Anomalies of the thermocline's depth and the surface's temperature; the mean upwelling; and bursts of wind."""
    y, x = np.linspace(-1, 1, ny)[:, None], np.linspace(0, 1, nx)
    depth = 25 * np.exp(-30 * y**2) * np.sin(5 * x - 2) + 4 * np.cos(7 * y + 9 * x)
    warmth = 2 * np.exp(-20 * y**2 - 10 * (x - 0.7) ** 2) + rng.normal(0, 0.1, (ny, nx))
    return depth, warmth, 2e-5 * np.exp(-60 * y**2) * np.sin(2.5 * x) - 2e-6, rng.exponential(1e-5, steps)


@workload(lambda r, s: tropical_pacific(r, s(100, 3, least=9), s(320, 3, least=13), s(110, 3)))
def el_nino(h, sst, upwelling, bursts, dt=3600.0, dx=4e4, gravity=0.056, layer=150.0, mixed=50.0, drag=5.8e-6):
    """Zebiak and Cane's ocean starts from rest under winds that answer to the warmth of its east, in place.

    Returns that warmth at each step, and the last currents.
    """
    ny, nx = h.shape
    y, x = (np.arange(ny)[:, None] - (ny - 1) / 2) * dx, np.linspace(0, 1, nx)
    f = 2.3e-11 * y
    pattern = np.exp(-((y / 1e6) ** 2) - 12 * (x - 0.45) ** 2)
    u, v, index = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx)), np.empty(len(bursts))
    for step, burst in enumerate(bursts):
        index[step] = sst[ny // 3 : -(ny // 3), nx // 2 : -(nx // 8)].mean()
        stress = (1e-5 * index[step] + burst) * pattern
        force = f * (v[1:] + v[:-1]) / 2 + stress / layer
        u[:, 1:-1] += dt * ((force[:, 1:] + force[:, :-1]) / 2 - gravity * np.diff(h, axis=1) / dx)
        turning = f * (u[:, 1:] + u[:, :-1]) / 2
        v[1:-1] -= dt * ((turning[1:] + turning[:-1]) / 2 + gravity * np.diff(h, axis=0) / dx)
        h -= dt * (layer * (np.diff(u, axis=1) + np.diff(v, axis=0)) / dx + 1.3e-8 * h)

        ekman = stress * (1 / mixed - 1 / layer) / (drag**2 + f**2)
        east, north = (u[:, 1:] + u[:, :-1]) / 2 + drag * ekman, (v[1:] + v[:-1]) / 2 - f * ekman
        rising = upwelling + mixed * (np.gradient(east, dx, axis=1) + np.gradient(north, dx, axis=0))
        below = np.where(h > 0, 6 * np.tanh(h / 80), 4 * np.tanh(h / 33))
        padded = np.pad(sst, 1, mode="edge")
        by_x, by_y = np.diff(padded[1:-1], axis=1) / dx, np.diff(padded[:, 1:-1], axis=0) / dx
        advection = east * (np.where(east > 0, by_x[:, :-1], by_x[:, 1:]) - 5e-7)
        advection += north * np.where(north > 0, by_y[:-1], by_y[1:])
        sst -= dt * (advection + 0.75 * np.maximum(rising, 0) * (sst - below) / mixed + 9e-8 * sst)
    return index, u, v


def humid_reanalysis(rng, ny, nx, times=6):
    """The tagged water of two layers; snapshots of all their water and winds; rain, evaporation, source, latitudes."""
    lat, lon = np.radians(np.linspace(-60, 60, ny)), np.linspace(0, 2 * np.pi, nx, endpoint=False)
    y, layer = lat[:, None], np.arange(2)[:, None, None]
    wave = 5 * lon + 3 * y - 0.1 * np.arange(times)[:, None, None, None] + 0.6 * layer
    water = (26 - 14 * layer) * np.cos(y) ** 2 * (1 + 0.25 * np.sin(wave))
    u, v = (7 + 9 * layer) * (0.3 - np.cos(4 * y)) + 4 * np.sin(wave), 6 * np.cos(wave) * np.cos(1.5 * y)
    rain, evaporation = rng.gamma(0.5, 6e-5, (times - 1, ny, nx)), rng.uniform(1e-5, 5e-5, (times - 1, ny, nx))
    source = np.hypot(y + 0.1, (lon - 2) / 2) < 0.4
    return water[0] * (0.02 + 0.2 * source), water, u, v, rain, evaporation, source, lat


@workload(lambda r, s: (*humid_reanalysis(r, s(80, 3), s(240, 3)), s(14, 3)))
def moisture_recycling(tagged, water, u, v, rain, evaporation, source, lat, substeps, interval=10_800.0, mixing=3.0):
    """Van der Ent's two layers follow the water that evaporates from a region, in place. Returns where it rains out.

    The flow between the layers is whatever closes their budgets.
    """
    dt, dy, dx = interval / substeps, 6.371e6 * (lat[1] - lat[0]), 6.371e6 * 2 * np.pi / tagged.shape[2]
    area, width = dx * dy * np.cos(lat)[:, None], dx * np.cos((lat[1:] + lat[:-1]) / 2)[:, None]

    def convergence(east, north):
        return (np.roll(east, 1, axis=2) - east - np.diff(north, axis=1, prepend=0, append=0)) / area

    recycled = np.zeros(source.shape)
    for t in range(len(rain)):
        for k in range(substeps):
            late = (k + 0.5) / substeps
            store, zonal, meridional = ((1 - late) * a[t] + late * a[t + 1] for a in (water, u, v))
            fraction, portion = tagged / store, store / store.sum(axis=0)
            zonal, meridional = zonal * store, meridional * store
            east = dy * (zonal + np.roll(zonal, -1, axis=2)) / 2
            north = width * (meridional[:, 1:] + meridional[:, :-1]) / 2
            residual = (water[t + 1] - water[t]) / interval - convergence(east, north) + rain[t] * portion
            residual[0] -= evaporation[t]
            sinking = residual[0] - portion[0] * residual.sum(axis=0)
            exchange = sinking * np.where(sinking > 0, fraction[1], fraction[0])
            exchange += mixing * np.abs(sinking) * (fraction[1] - fraction[0])
            gain = convergence(
                east * np.where(east > 0, fraction, np.roll(fraction, -1, axis=2)),
                north * np.where(north > 0, fraction[:, :-1], fraction[:, 1:]),
            )
            gain[0] += exchange + evaporation[t] * source
            gain[1] -= exchange
            fallen = rain[t] * portion * fraction
            tagged[:] = np.clip(tagged + dt * (gain - fallen), 0, store)
            recycled += dt * fallen.sum(axis=0)
    return recycled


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
