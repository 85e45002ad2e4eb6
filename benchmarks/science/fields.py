"""Solvers for partial differential equations."""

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


def weno5(a, b, c, d, e):
    w0 = 0.1 / (1e-6 + 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2) ** 2
    w1 = 0.6 / (1e-6 + 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2) ** 2
    w2 = 0.3 / (1e-6 + 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2) ** 2
    blend = w0 * (2 * a - 7 * b + 11 * c) + w1 * (-b + 5 * c + 2 * d) + w2 * (2 * c + 5 * d - e)
    return blend / (6 * (w0 + w1 + w2))


def burgers_rate(u, dx):
    g = np.concatenate([u[-3:], u, u[:3]])
    speed = np.abs(u).max()
    right, left = 0.5 * (0.5 * g**2 + speed * g), 0.5 * (0.5 * g**2 - speed * g)
    flux = weno5(right[:-5], right[1:-4], right[2:-3], right[3:-2], right[4:-1])
    flux += weno5(left[5:], left[4:-1], left[3:-2], left[2:-3], left[1:-4])
    return -np.diff(flux) / dx


@workload(lambda r, s: (1.5 + np.sin(np.linspace(0, 80 * np.pi, n := s(12_000, 2, least=9))), 1 / n, s(40, 2)))
def burgers_weno(u, dx, steps, cfl=0.4):
    """Burgers' equation on a ring, with Lax-Friedrichs splitting, fifth-order WENO and three Runge-Kutta stages."""
    for _ in range(steps):
        dt = cfl * dx / np.abs(u).max()
        u1 = u + dt * burgers_rate(u, dx)
        u2 = 0.75 * u + 0.25 * (u1 + dt * burgers_rate(u1, dx))
        u = u / 3 + 2 / 3 * (u2 + dt * burgers_rate(u2, dx))
    return u


@workload(lambda r, s: (r.uniform(0.4, 0.6, (s(256, 3, least=7), s(256, 3, least=9))), 1.0, 0.02, s(60, 3)))
def cahn_hilliard(c, dx, dt, steps, kappa=0.5, barrier=1.0):
    """Spinodal decomposition of a periodic binary alloy, with a mobility that vanishes in the pure phases."""
    for _ in range(steps):
        laplacian = (np.roll(c, 1, 0) + np.roll(c, -1, 0) + np.roll(c, 1, 1) + np.roll(c, -1, 1) - 4 * c) / dx**2
        mu = 2 * barrier * c * (1 - c) * (1 - 2 * c) - kappa * laplacian
        rate = np.zeros_like(c)
        for axis in (0, 1):
            face = 0.5 * (c + np.roll(c, -1, axis))
            flux = face * (1 - face) * (np.roll(mu, -1, axis) - mu) / dx
            rate += (flux - np.roll(flux, 1, axis)) / dx
        c = c + dt * rate
    return c


GLEN = 3
SOFTNESS = 2e-16 * (910 * 9.81) ** GLEN / (GLEN + 2)


def ice_cap(rng, ny, nx):
    y, x = np.meshgrid(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx), indexing="ij")
    bed = 1500 - 400 * (x**2 + y**2) + 80 * np.sin(7 * x) * np.cos(5 * y) + rng.standard_normal((ny, nx))
    return bed, 400 * np.sqrt(np.maximum(0.9 - x**2 - y**2, 0))


@workload(lambda r, s: (*ice_cap(r, s(240, 3, least=7), s(320, 3, least=9)), 200.0, s(50, 3)))
def shallow_ice(bed, H, dx, steps, snowline=1400.0):
    """An ice cap spreads under its own weight, by Glen's flow law. The diffusivity at the corners sets each step."""
    H = H.copy()
    years = 0.0
    for _ in range(steps):
        surface = bed + H
        dsdx, dsdy = np.diff(surface, axis=1) / dx, np.diff(surface, axis=0) / dx
        slope2 = (0.5 * (dsdx[1:] + dsdx[:-1])) ** 2 + (0.5 * (dsdy[:, 1:] + dsdy[:, :-1])) ** 2
        corner = 0.25 * (H[:-1, :-1] + H[:-1, 1:] + H[1:, :-1] + H[1:, 1:])
        D = SOFTNESS * corner ** (GLEN + 2) * slope2 ** ((GLEN - 1) / 2)
        qx = -0.5 * (D[1:] + D[:-1]) * dsdx[1:-1]
        qy = -0.5 * (D[:, 1:] + D[:, :-1]) * dsdy[:, 1:-1]
        dt = min(dx**2 / (12 * D.max()), 1.0)
        balance = np.minimum(0.007 * (surface[1:-1, 1:-1] - snowline), 1.5)
        dHdt = balance - (np.diff(qx, axis=1) + np.diff(qy, axis=0)) / dx
        H[1:-1, 1:-1] = np.maximum(H[1:-1, 1:-1] + dt * dHdt, 0)
        years += dt
    return H, years


def pinned_film(rng, ny, nx, h=0.5, field=0.05):
    y, x = np.meshgrid(h * (np.arange(ny) - ny / 2), h * (np.arange(nx) - nx / 2), indexing="ij")
    psi = 0.5 + 0.2 * (rng.standard_normal((ny, nx)) + 1j * rng.standard_normal((ny, nx)))
    return psi, np.where(rng.random((ny, nx)) < 0.02, -1.0, 1.0), -0.5 * field * y[:, 1:], 0.5 * field * x[1:], h


@workload(lambda r, s: (*pinned_film(r, s(200, 3, least=7), s(260, 3, least=9)), 0.04, s(100, 3)))
def ginzburg_landau(psi, alpha, Ax, Ay, h, dt, steps):
    """A superconducting film with defects relaxes in a magnetic field. No current crosses its edges."""
    Ux, Uy = np.exp(-1j * h * Ax), np.exp(-1j * h * Ay)
    for _ in range(steps):
        laplacian = np.zeros_like(psi)
        laplacian[:, :-1] += Ux * psi[:, 1:] - psi[:, :-1]
        laplacian[:, 1:] += Ux.conj() * psi[:, :-1] - psi[:, 1:]
        laplacian[:-1] += Uy * psi[1:] - psi[:-1]
        laplacian[1:] += Uy.conj() * psi[:-1] - psi[1:]
        psi = psi + dt * (laplacian / h**2 + (alpha - np.abs(psi) ** 2) * psi)
    return psi


def seeded_melt(rng, ny, nx):
    y, x = np.ogrid[:ny, :nx]
    radius = np.hypot(y - ny / 2, x - nx / 2)
    return 0.495 * (1 - np.tanh(radius - ny / 10)) + 0.01 * rng.random((ny, nx)), np.zeros((ny, nx))


def centred(f, axis, dx):
    return (np.roll(f, -1, axis) - np.roll(f, 1, axis)) / (2 * dx)


def five_point(f, dx):
    return (np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f) / dx**2


@workload(lambda r, s: (*seeded_melt(r, s(240, 3, least=7), s(300, 3, least=9)), 0.03, 1e-4, s(24, 3)))
def dendrite_growth(phi, T, dx, dt, steps, folds=6, anisotropy=0.04, width=0.01, tau=3e-4, latent_heat=1.6):
    """Kobayashi's phase field for a crystal that grows into a supercooled melt, on a periodic grid."""
    for _ in range(steps):
        phi_x, phi_y = centred(phi, 1, dx), centred(phi, 0, dx)
        theta = np.arctan2(phi_y, phi_x)
        eps = width * (1 + anisotropy * np.cos(folds * theta))
        deps = -width * anisotropy * folds * np.sin(folds * theta)
        surface = centred(eps * deps * phi_x, 0, dx) - centred(eps * deps * phi_y, 1, dx) + eps**2 * five_point(phi, dx)
        drive = 0.9 / np.pi * np.arctan(10 * (1 - T))
        change = dt / tau * (surface + phi * (1 - phi) * (phi - 0.5 + drive))
        phi = phi + change
        T = T + dt * five_point(T, dx) + latent_heat * change
    return phi, T


# The weights of Williamson's low-storage Runge-Kutta scheme of the third order.
RK_STAGES = ((0.0, 1 / 3), (-5 / 9, 15 / 16), (-153 / 128, 8 / 15))


def layered_rod(rng, elements):
    nodes = np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1])
    V = np.vander(nodes, increasing=True)
    D = (V[:, :-1] * np.arange(1, 5)) @ np.linalg.inv(V)[1:]
    x = np.arange(elements) + (nodes[:, None] + 1) / 2
    p = np.sin(2 * np.pi * (1 + elements // 10) * x / elements)
    return p, np.zeros_like(p), rng.uniform(0.8, 1.2, elements), rng.uniform(0.8, 1.2, elements), D


def acoustic_rates(p, u, rho, c, D, h):
    Z = rho * c
    end_weight = 2 / (len(D) * (len(D) - 1))
    p_left, u_left, Z_left = np.roll(p[-1], 1), np.roll(u[-1], 1), np.roll(Z, 1)
    u_star = (Z_left * u_left + Z * u[0] + p_left - p[0]) / (Z_left + Z)
    p_star = p[0] + Z * (u_star - u[0])
    dudx, dpdx = D @ u, D @ p
    dudx[0] -= (u_star - u[0]) / end_weight
    dpdx[0] -= (p_star - p[0]) / end_weight
    dudx[-1] += (np.roll(u_star, -1) - u[-1]) / end_weight
    dpdx[-1] += (np.roll(p_star, -1) - p[-1]) / end_weight
    return -2 / h * rho * c**2 * dudx, -2 / h / rho * dpdx


@workload(lambda r, s: (*layered_rod(r, s(6000, 2, least=7)), 1.0, 0.03, s(160, 2)))
def galerkin_acoustics(p, u, rho, c, D, h, dt, steps):
    """Sound in a layered ring, by nodal discontinuous Galerkin with upwind fluxes. Each column is an element."""
    res_p, res_u = np.zeros_like(p), np.zeros_like(u)
    for _ in range(steps):
        for a, b in RK_STAGES:
            dpdt, dudt = acoustic_rates(p, u, rho, c, D, h)
            res_p = a * res_p + dt * dpdt
            res_u = a * res_u + dt * dudt
            p = p + b * res_p
            u = u + b * res_u
    return p, u


def orszag_tang(rng, ny, nx, gamma=5 / 3):
    y, x = 2 * np.pi * (np.indices((ny, nx)) + 0.5) / np.array([ny, nx])[:, None, None]
    rho = gamma**2 * (1 + 0.01 * rng.standard_normal((ny, nx)))
    u, v, bx, by = -np.sin(y), np.sin(x), -np.sin(y), np.sin(2 * x)
    energy = gamma / (gamma - 1) + 0.5 * rho * (u**2 + v**2) + 0.5 * (bx**2 + by**2)
    return np.array([rho, rho * u, rho * v, bx, by, energy]), 2 * np.pi / nx, 2 * np.pi / ny


def rusanov(U, F, speed, axis):
    """The flux through the far face of each cell."""
    fastest = np.maximum(speed, np.roll(speed, -1, axis))
    return 0.5 * (F + np.roll(F, -1, axis)) - 0.5 * fastest * (np.roll(U, -1, axis) - U)


@workload(lambda r, s: (*orszag_tang(r, s(160, 3, least=7), s(160, 3, least=9)), s(32, 3)))
def magnetised_vortex(U, dx, dy, steps, gamma=5 / 3, courant=0.8):
    """Ideal magnetohydrodynamics in a periodic box, by finite volumes. Returns the state and the time reached."""
    t = 0.0
    for _ in range(steps):
        rho, mx, my, bx, by, energy = U
        u, v = mx / rho, my / rho
        b2 = bx**2 + by**2
        p = (gamma - 1) * (energy - 0.5 * rho * (u**2 + v**2) - 0.5 * b2)
        total, ub, ez = p + 0.5 * b2, u * bx + v * by, v * bx - u * by
        zero = np.zeros_like(rho)
        F = np.array([mx, mx * u + total - bx**2, my * u - bx * by, zero, -ez, (energy + total) * u - bx * ub])
        G = np.array([my, mx * v - bx * by, my * v + total - by**2, ez, zero, (energy + total) * v - by * ub])
        fast = np.sqrt((gamma * p + b2) / rho)
        sx, sy = np.abs(u) + fast, np.abs(v) + fast
        dt = courant / np.max(sx / dx + sy / dy)
        F, G = rusanov(U, F, sx, -1), rusanov(U, G, sy, -2)
        U = U - dt / dx * (F - np.roll(F, 1, -1)) - dt / dy * (G - np.roll(G, 1, -2))
        t += dt
    return U, t


def irrigated_loam(rng, nz, nx):
    z, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : nx * 1j]
    saturation = 0.45 + 0.1 * z + 0.3 * np.exp(-8 * x**2 - 20 * z**2)
    return saturation, 0.25 * rng.lognormal(0, 0.2, (nz, nx)), 0.02 * np.exp(-8 * x[0] ** 2)


def van_genuchten(S, Ks, alpha, n):
    """The pressure head and the conductivity at an effective saturation."""
    m = 1 - 1 / n
    head = -((S ** (-1 / m) - 1) ** (1 / n)) / alpha
    return head, Ks * np.sqrt(S) * (1 - (1 - S ** (1 / m)) ** m) ** 2


@workload(lambda r, s: (*irrigated_loam(r, s(120, 3, least=7), s(200, 3, least=9)), 0.02, 5e-4, s(240, 3)))
def soil_infiltration(S, Ks, rain, dx, dt, steps, alpha=3.6, n=1.56, porosity=0.35):
    """Richards' equation in a vertical section that drains freely. Also returns the water that left at the bottom."""
    S = S.copy()
    nz, nx = S.shape
    qx, qz = np.zeros((nz, nx + 1)), np.zeros((nz + 1, nx))
    drained = 0.0
    for _ in range(steps):
        head, K = van_genuchten(S, Ks, alpha, n)
        qx[:, 1:-1] = -0.5 * (K[:, 1:] + K[:, :-1]) * np.diff(head, axis=1) / dx
        qz[1:-1] = -0.5 * (K[1:] + K[:-1]) * (np.diff(head, axis=0) / dx - 1)
        qz[0], qz[-1] = rain, K[-1]
        S -= dt / (porosity * dx) * (np.diff(qx, axis=1) + np.diff(qz, axis=0))
        drained += dt * dx * qz[-1].sum()
    return S, drained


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


def cell_culture(rng, ny, nx):
    y, x = np.indices((ny, nx))
    return rng.uniform(0.9, 1.1, (ny, nx)), 1 + 0.3 * np.cos(x / 5) * np.cos(y / 7 + np.sin(x / 11))


def minmod(a, b):
    return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(np.abs(a), np.abs(b))


def chemotactic_flux(rho, c, chi, h):
    """The flux of cells through the faces along the first axis, by drift and diffusion. None crosses the walls."""
    jumps = np.diff(rho, axis=0)
    slope = np.zeros_like(rho)
    slope[1:-1] = minmod(jumps[:-1], jumps[1:])
    velocity = chi * np.diff(c, axis=0) / h
    upwind = np.where(velocity > 0, rho[:-1] + 0.5 * slope[:-1], rho[1:] - 0.5 * slope[1:])
    return np.pad(velocity * upwind - jumps / h, ((1, 1), (0, 0)))


@workload(lambda r, s: (*cell_culture(r, s(200, 3, least=7), s(240, 3, least=9)), 0.25, 0.008, s(50, 3)))
def keller_segel(rho, c, h, dt, steps, chi=6.0, growth=0.5):
    """Cells multiply, and climb the gradient of an attractant that they secrete. By finite volumes in a closed dish."""
    for _ in range(steps):
        Fy, Fx = chemotactic_flux(rho, c, chi, h), chemotactic_flux(rho.T, c.T, chi, h).T
        divergence = (Fy[1:] - Fy[:-1] + Fx[:, 1:] - Fx[:, :-1]) / h
        p = np.pad(c, 1, mode="edge")
        laplacian = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * c) / h**2
        rho, c = rho + dt * (growth * rho * (1 - rho) - divergence), c + dt * (laplacian + rho - c)
    return rho, c


def broken_wavefront(rng, nz, ny, nx):
    """An excited quadrant beside a refractory half, and the angle of the fibres at each depth."""
    u, v = rng.uniform(0, 0.02, (2, nz, ny, nx))
    u[:, : ny // 2, : nx // 2] = 1
    v[:, ny // 2 :, : nx // 2] = 2
    return u, v, np.radians(np.linspace(-60, 60, nz))


@workload(lambda r, s: (*broken_wavefront(r, s(12, 4), s(72, 4, least=7), s(96, 4, least=9)), 0.6, 0.04, s(48, 4)))
def scroll_wave(u, v, fibres, dx, dt, steps, along=1.0, across=0.2, k=8.0, a=0.15, mu1=0.2, mu2=0.3):
    """Aliev and Panfilov's heart muscle, with fibres that turn through the wall. Also returns when each cell fired."""
    cos, sin = np.cos(fibres)[:, None, None], np.sin(fibres)[:, None, None]
    Dxx, Dyy, Dxy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2, (along - across) * cos * sin
    fired = np.full(u.shape, -1.0)
    for step in range(steps):
        p = np.pad(u, 1, mode="reflect")
        uxx = p[1:-1, 1:-1, 2:] - 2 * u + p[1:-1, 1:-1, :-2]
        uyy = p[1:-1, 2:, 1:-1] - 2 * u + p[1:-1, :-2, 1:-1]
        uzz = p[2:, 1:-1, 1:-1] - 2 * u + p[:-2, 1:-1, 1:-1]
        uxy = (p[1:-1, 2:, 2:] - p[1:-1, 2:, :-2] - p[1:-1, :-2, 2:] + p[1:-1, :-2, :-2]) / 4
        diffusion = (Dxx * uxx + Dyy * uyy + 2 * Dxy * uxy + across * uzz) / dx**2
        new = u + dt * (diffusion - k * u * (u - a) * (u - 1) - u * v)
        v = v + dt * (0.002 + mu1 * v / (u + mu2)) * (-v - k * u * (u - a - 1))
        fired[(u < 0.5) & (new >= 0.5)] = (step + 1) * dt
        u = new
    return u, v, fired


def salt_cell(rng, ny, nx):
    """Cations, anions, and a potential in thermal units whose border is held by wavy electrodes."""
    y, x = np.ogrid[-1 : 1 : (ny + 2) * 1j, 0 : 6 * np.pi : (nx + 2) * 1j]
    return *rng.uniform(0.9, 1.1, (2, ny, nx)), 2 * y * (1 + 0.5 * np.cos(x)) + rng.normal(0, 0.01, (ny + 2, nx + 2))


def bernoulli(x):
    small = np.abs(x) < 1e-6
    return np.where(small, 1 - x / 2, x / np.expm1(np.where(small, 1, x)))


@workload(lambda r, s: (*salt_cell(r, s(160, 3, least=7), s(240, 3, least=9)), 0.5, 0.02, s(44, 3)))
def electrodiffusion(cations, anions, phi, h, dt, steps, sweeps=4, diffusivities=(1.33, 2.03)):
    """The Poisson-Nernst-Planck equations for a salt between blocking walls, with Scharfetter and Gummel's fluxes."""
    ions, phi = [cations.copy(), anions.copy()], phi.copy()
    for _ in range(steps):
        charge = 0.5 * h**2 * (ions[0] - ions[1])
        for _ in range(sweeps):
            phi[1:-1, 1:-1] = 0.25 * (phi[2:, 1:-1] + phi[:-2, 1:-1] + phi[1:-1, 2:] + phi[1:-1, :-2] + charge)
        rise_y, rise_x = np.diff(phi[1:-1, 1:-1], axis=0), np.diff(phi[1:-1, 1:-1], axis=1)
        By, Bx = bernoulli(rise_y), bernoulli(rise_x)
        weights = (By, By + rise_y, Bx, Bx + rise_x), (By + rise_y, By, Bx + rise_x, Bx)
        for c, D, (north, south, east, west) in zip(ions, diffusivities, weights):
            Jy = D * dt / h**2 * (north * c[:-1] - south * c[1:])
            Jx = D * dt / h**2 * (east * c[:, :-1] - west * c[:, 1:])
            c[:-1] -= Jy
            c[1:] += Jy
            c[:, :-1] -= Jx
            c[:, 1:] += Jx
    return ions[0], ions[1], phi


def heated_aquifer(rng, nx, ny):
    """A warm blob between a hot floor and a cold roof, and the spacing of its grid."""
    x, y = np.ogrid[-1 : 1 : nx * 1j, -0.5 : 0.5 : ny * 1j]
    T = 0.5 * np.exp(-20 * (x**2 + y**2)) + rng.normal(0, 0.01, (nx, ny))
    T[:, 0], T[:, -1] = 0.5, -0.5
    return T, 1 / ny


@workload(lambda r, s: (*heated_aquifer(r, s(256, 3, least=11), s(128, 3, least=7)), 1000.0, s(30, 3)))
def porous_convection(T, dx, rayleigh, steps, iterations=12):
    """Heat drives Darcy flow in a closed box. Damped waves in pseudo-time relax the pressure on a staggered grid."""
    T, (nx, ny) = T.copy(), T.shape
    P, qx, qy, time = np.zeros((nx, ny)), np.zeros((nx + 1, ny)), np.zeros((nx, ny + 1)), 0.0
    cfl, reynolds = 1 / np.sqrt(2.1), 4 * np.pi
    theta, beta = max(nx, ny) / (reynolds * cfl), reynolds / (cfl * dx**2 * max(nx, ny))
    for _ in range(steps):
        buoyancy = rayleigh * 0.5 * (T[:, 1:] + T[:, :-1])
        for _ in range(iterations):
            qx[1:-1] -= (qx[1:-1] + np.diff(P, axis=0) / dx) / (1 + theta)
            qy[:, 1:-1] -= (qy[:, 1:-1] + np.diff(P, axis=1) / dx - buoyancy) / (1 + theta)
            P -= (np.diff(qx, axis=0) + np.diff(qy, axis=1)) / (dx * beta)
        dt = 0.5 * min(dx**2 / 4.1, dx / max(np.abs(qx).max(), np.abs(qy).max()) / 2.1)
        Tx, Ty = np.diff(T[:, 1:-1], axis=0) / dx, np.diff(T[1:-1], axis=1) / dx
        carried = np.maximum(qx[1:-2, 1:-1], 0) * Tx[:-1] + np.minimum(qx[2:-1, 1:-1], 0) * Tx[1:]
        carried += np.maximum(qy[1:-1, 1:-2], 0) * Ty[:, :-1] + np.minimum(qy[1:-1, 2:-1], 0) * Ty[:, 1:]
        T[1:-1, 1:-1] += dt * ((np.diff(Tx, axis=0) + np.diff(Ty, axis=1)) / dx - carried)
        T[0], T[-1] = T[1], T[-2]
        time += dt
    return T, P, time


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


def notched_strip(rng, ny, nx):
    """The displacement of a sheared strip, the damage of a notch in its side, and its uneven toughness."""
    y, x = np.indices((ny, nx))
    notch = np.exp(-np.hypot(np.maximum(x - nx // 4, 0), y - ny // 2) / 2)
    return 0.25 * y, notch, rng.uniform(0.8, 1.2, (ny, nx))


@workload(lambda r, s: (*notched_strip(r, s(160, 3, least=7), s(320, 3, least=9)), s(90, 3)))
def brittle_fracture(u, damage, toughness, steps, dt=0.5, length=2.0, mobility=0.04, drag=0.02):
    """A phase-field crack runs through a strip in antiplane shear. Lengths are in cells. Also returns its energy."""
    u, damage, v = u.copy(), damage.copy(), np.zeros_like(u[1:-1])
    for _ in range(steps):
        U, D = np.pad(u, ((0, 0), (1, 1)), mode="edge"), np.pad(damage, ((0, 0), (1, 1)), mode="edge")
        stiffness, d = (1 - D) ** 2 + 1e-4, damage[1:-1]
        stress_x = 0.5 * (stiffness[1:-1, 1:] + stiffness[1:-1, :-1]) * np.diff(U[1:-1], axis=1)
        stress_y = 0.5 * (stiffness[1:, 1:-1] + stiffness[:-1, 1:-1]) * np.diff(u, axis=0)
        v += dt * (np.diff(stress_x, axis=1) + np.diff(stress_y, axis=0) - drag * v)
        drive = length / toughness[1:-1] * ((U[1:-1, 2:] - U[1:-1, :-2]) ** 2 + (u[2:] - u[:-2]) ** 2) / 4
        laplacian = D[1:-1, 2:] + D[1:-1, :-2] + damage[2:] + damage[:-2] - 4 * d
        damage[1:-1] = np.maximum(d, (d + mobility * (drive + length**2 * laplacian)) / (1 + mobility * (1 + drive)))
        u[1:-1] += dt * v
    return u, damage, np.sum(toughness * damage**2) / length


def bent_director(rng, ny, nx):
    """The two components of a nematic's order tensor, for rods whose angle waves and jitters."""
    y, x = np.indices((ny, nx))
    angle = np.sin(8 * np.pi * x / nx) + np.cos(6 * np.pi * y / ny) + rng.normal(0, 0.3, (ny, nx))
    return 0.8 * np.cos(2 * angle), 0.8 * np.sin(2 * angle)


def periodic_gradient(f):
    return (np.roll(f, -1, 1) - np.roll(f, 1, 1)) / 2, (np.roll(f, -1, 0) - np.roll(f, 1, 0)) / 2


def periodic_laplacian(f):
    return np.roll(f, 1, 0) + np.roll(f, -1, 0) + np.roll(f, 1, 1) + np.roll(f, -1, 1) - 4 * f


@workload(lambda r, s: (*bent_director(r, s(160, 3, least=7), s(200, 3, least=9)), s(70, 3)))
def active_nematic(a, b, steps, dt=0.1, activity=1.5, alignment=0.3, elasticity=1.0, ordering=0.5):
    """Beris and Edwards's equation for `Q = [[a, b], [b, -a]]`, in a film where friction balances the active stress."""
    for _ in range(steps):
        (ax, ay), (bx, by) = periodic_gradient(a), periodic_gradient(b)
        u, v = -activity * (ax + by), -activity * (bx - ay)
        (ux, uy), (vx, vy) = periodic_gradient(u), periodic_gradient(v)
        vorticity, bulk = vx - uy, ordering * (1 - a**2 - b**2)
        field_a, field_b = bulk * a + elasticity * periodic_laplacian(a), bulk * b + elasticity * periodic_laplacian(b)
        rate_a = field_a - u * ax - v * ay - vorticity * b + alignment * (ux - vy) / 2
        rate_b = field_b - u * bx - v * by + vorticity * a + alignment * (vx + uy) / 2
        a, b = a + dt * rate_a, b + dt * rate_b
    return a, b, np.mean(np.sqrt(u**2 + v**2))


def swollen_film(rng, ny, nx):
    """The rough deflection of a film that is held at its edges, and a swelling that is greatest in the middle."""
    y, x = np.meshgrid(np.linspace(-1, 1, ny - 1), np.linspace(-1, 1, nx - 1), indexing="ij")
    return np.pad(rng.normal(0, 0.2, (ny - 2, nx - 2)), 1), 0.05 + 0.1 * np.exp(-3 * (x**2 + y**2))


def corner_gradient(f):
    """The gradient in the middle of each square of four points."""
    fx = 0.5 * (f[:-1, 1:] - f[:-1, :-1] + f[1:, 1:] - f[1:, :-1])
    fy = 0.5 * (f[1:, :-1] - f[:-1, :-1] + f[1:, 1:] - f[:-1, 1:])
    return fx, fy


def corner_divergence(p, q):
    return 0.5 * (p[:-1, 1:] - p[:-1, :-1] + p[1:, 1:] - p[1:, :-1] + q[1:, :-1] - q[:-1, :-1] + q[1:, 1:] - q[:-1, 1:])


def inner_laplacian(f):
    return f[:-2, 1:-1] + f[2:, 1:-1] + f[1:-1, :-2] + f[1:-1, 2:] - 4 * f[1:-1, 1:-1]


@workload(lambda r, s: (*swollen_film(r, s(150, 3, least=7), s(190, 3, least=9)), s(80, 3)))
def wrinkling_film(w, swelling, steps, dt=0.1, bending=0.2, substrate=0.005, poisson=0.3):
    """Foppl and von Karman's plate on a soft substrate creeps towards rest. Returns its three displacements."""
    u, v, w, curvature = np.zeros_like(w), np.zeros_like(w), w.copy(), np.zeros_like(w)
    for _ in range(steps):
        (ux, uy), (vx, vy), (wx, wy) = corner_gradient(u), corner_gradient(v), corner_gradient(w)
        exx, eyy, exy = ux + 0.5 * wx**2 - swelling, vy + 0.5 * wy**2 - swelling, 0.5 * (uy + vx + wx * wy)
        nxx, nyy, nxy = exx + poisson * eyy, eyy + poisson * exx, (1 - poisson) * exy
        curvature[1:-1, 1:-1] = inner_laplacian(w)
        load = corner_divergence(nxx * wx + nxy * wy, nxy * wx + nyy * wy) - substrate * w[1:-1, 1:-1]
        u[1:-1, 1:-1] += dt * corner_divergence(nxx, nxy)
        v[1:-1, 1:-1] += dt * corner_divergence(nxy, nyy)
        w[1:-1, 1:-1] += dt * (load - bending * inner_laplacian(curvature))
    return u, v, w


def clumpy_nebula(rng, ny, nx):
    """The optical depth of each cell, and the light that a few stars and the gas give off."""
    y, x = np.indices((ny, nx))
    opacity = 0.02 * np.exp(2 * np.sin(x / 7 + np.cos(y / 11)) * np.sin(y / 9) + rng.normal(0, 0.2, (ny, nx)))
    emission = 1e-3 * opacity
    for row, column in rng.uniform(0, 1, (6, 2)) * (ny, nx):
        emission += np.exp(-((y - row) ** 2 + (x - column) ** 2) / 8)
    return opacity, emission


@workload(lambda r, s: (*clumpy_nebula(r, s(160, 3, least=7), s(200, 3, least=9)), s(70, 3)))
def radiation_moments(opacity, emission, steps, dt=0.45, albedo=0.4):
    """The energy and flux of light under Levermore's M1 closure, with Lax-Friedrichs fluxes. Light has unit speed."""
    state = np.zeros((3, *opacity.shape))
    state[0] = 1e-3
    for _ in range(steps):
        padded = np.pad(state, ((0, 0), (1, 1), (1, 1)), mode="edge")
        E, Fx, Fy = padded
        F2 = Fx**2 + Fy**2
        reduced = np.minimum(F2 / E**2, 1.0)
        chi = (3 + 4 * reduced) / (5 + 2 * np.sqrt(4 - 3 * reduced))
        diffuse, beamed = 0.5 * (1 - chi) * E, 0.5 * (3 * chi - 1) * E / (F2 + 1e-30)
        Pxx, Pxy, Pyy = diffuse + beamed * Fx**2, beamed * Fx * Fy, diffuse + beamed * Fy**2
        f, g = np.stack([Fx, Pxx, Pxy])[:, 1:-1], np.stack([Fy, Pxy, Pyy])[:, :, 1:-1]
        east = 0.5 * (f[:, :, :-1] + f[:, :, 1:] - np.diff(padded[:, 1:-1], axis=2))
        north = 0.5 * (g[:, :-1] + g[:, 1:] - np.diff(padded[:, :, 1:-1], axis=1))
        state -= dt * (np.diff(east, axis=2) + np.diff(north, axis=1))
        state[0] = (state[0] + dt * emission) / (1 + dt * (1 - albedo) * opacity)
        state[1:] /= 1 + dt * opacity
    return state[0], state[1:]


def polycrystal(rng, ny, nx, orientations=12):
    """One field for each orientation, on rough grains, and where the particles of a second phase lie."""
    y, x = np.indices((ny, nx))
    seeds = rng.integers(0, orientations, (ny // 12 + 2, nx // 12 + 2))
    grains = seeds[(y + 4 + 4 * np.sin(x / 5)).astype(int) // 12, (x + 4 + 4 * np.cos(y / 6)).astype(int) // 12]
    eta = 0.8 * (grains == np.arange(orientations)[:, None, None]) + rng.uniform(0.01, 0.1, (orientations, ny, nx))
    return eta, (rng.random((ny // 3 + 1, nx // 3 + 1)) < 0.03)[y // 3, x // 3]


@workload(lambda r, s: (*polycrystal(r, s(128, 3, least=7), s(160, 3, least=9)), s(24, 3)))
def grain_growth(eta, particles, steps, dt=0.1, kappa=1.0, gamma=1.5, pinning=2.0):
    """Fan and Chen's fields coarsen in place. Returns each cell's orientation, and the boundaries' share over time."""
    boundaries = np.empty(steps)
    for step in range(steps):
        squares = np.sum(eta**2, axis=0)
        boundaries[step] = np.mean((squares < 0.8) & ~particles)
        beside = np.roll(eta, 1, axis=2) + np.roll(eta, -1, axis=2)
        edges = beside + np.roll(eta, 1, axis=1) + np.roll(eta, -1, axis=1)
        corners = np.roll(beside, 1, axis=1) + np.roll(beside, -1, axis=1)
        laplacian = (4 * edges + corners - 20 * eta) / 6
        bulk = eta * (eta**2 - 1 + 2 * gamma * (squares - eta**2) + pinning * particles)
        eta += dt * (kappa * laplacian - bulk)
    return np.where(particles, -1, eta.argmax(axis=0)), boundaries


def dry_forest(rng, ny, nx):
    """The scaled temperature, with scattered fires; patchy fuel; and the two components of the wind."""
    y, x = np.indices((ny, nx))
    heat = 0.05 + 6 * np.exp(-((x % 70 - 5) ** 2 + (y % 55 - 4) ** 2) / 30)
    fuel = 0.6 + 0.2 * np.sin(x / 7) * np.cos(y / 11) + rng.uniform(-0.15, 0.15, (ny, nx))
    return heat, fuel, 2 + 1.5 * np.sin(y / 25), 1.5 * np.cos(x / 31 + y / 47)


@workload(lambda r, s: (*dry_forest(r, s(160, 3, least=9), s(200, 3, least=11)), s(90, 3)))
def wildfire_spread(heat, fuel, u, v, steps, dt=0.01, h=0.5, eps=0.3, kappa=0.1, cooling=0.05, ignition=1.0):
    """Asensio and Ferragut's fire burns in place. Returns the step at which it reaches each cell, or -1."""
    arrival = np.full(heat.shape, -1)
    for step in range(steps):
        T = np.pad(heat, 1, mode="edge")
        K = 1 + kappa * (1 + eps * T) ** 3
        dx, dy = np.diff(T[1:-1], axis=1) / h, np.diff(T[:, 1:-1], axis=0) / h
        flux_x, flux_y = 0.5 * (K[1:-1, 1:] + K[1:-1, :-1]) * dx, 0.5 * (K[1:, 1:-1] + K[:-1, 1:-1]) * dy
        diffusion = (np.diff(flux_x, axis=1) + np.diff(flux_y, axis=0)) / h
        advection = u * np.where(u > 0, dx[:, :-1], dx[:, 1:]) + v * np.where(v > 0, dy[:-1], dy[1:])
        burning = heat > ignition
        reaction = burning * fuel * np.exp(heat / (1 + eps * heat))
        arrival[burning & (arrival < 0)] = step
        heat += dt * (diffusion - advection + reaction - cooling * heat)
        fuel -= dt * eps * reaction
    return arrival


def four_roll_mill(rng, ny, nx, h=0.05):
    """Nearly relaxed polymers, as `xx`, `xy` and `yy`; and a periodic flow on the west and south faces of the cells."""
    y, x = np.ix_(np.arange(ny) * 2 * np.pi / ny, np.arange(nx) * 2 * np.pi / nx)
    psi = h * min(ny, nx) / (2 * np.pi) * (np.sin(x) * np.sin(y) + 0.15 * np.cos(2 * x + y))
    C = np.array([1.0, 0.0, 1.0])[:, None, None] + 0.2 * np.cos(3 * x - 2 * y) + rng.normal(0, 0.01, (3, ny, nx))
    return C, (np.roll(psi, -1, 0) - psi) / h, (psi - np.roll(psi, -1, 1)) / h


def outflow(q, speed, axis):
    """What leaves each cell along an axis, from upwind values with minmod slopes."""
    behind = q - np.roll(q, 1, axis)
    ahead = np.roll(behind, -1, axis)
    slope = np.where(behind * ahead > 0, np.sign(ahead) * np.minimum(np.abs(behind), np.abs(ahead)), 0)
    flux = speed * np.where(speed > 0, np.roll(q + slope / 2, 1, axis), q - slope / 2)
    return np.roll(flux, -1, axis) - flux


@workload(lambda r, s: (*four_roll_mill(r, s(96, 3, least=7), s(112, 3, least=9)), s(40, 3)))
def polymer_stretching(C, u, v, steps, h=0.05, courant=0.3, relaxation=2.0, extensibility=100.0):
    """The FENE-P conformation tensor evolves in place in a steady flow. Returns the stress, and the mean stretches."""
    dt = courant * h / (np.abs(u).max() + np.abs(v).max())
    uc, vc = (u + np.roll(u, -1, 1)) / 2, (v + np.roll(v, -1, 0)) / 2
    ux, vy = (np.roll(u, -1, 1) - u) / h, (np.roll(v, -1, 0) - v) / h
    uy, vx = (np.roll(uc, -1, 0) - np.roll(uc, 1, 0)) / (2 * h), (np.roll(vc, -1, 1) - np.roll(vc, 1, 1)) / (2 * h)
    identity, stretches = np.array([1.0, 0.0, 1.0])[:, None, None], []
    for _ in range(steps):
        xx, xy, yy = C
        stress = (C / (1 - (xx + yy) / extensibility) - identity) / relaxation
        stretching = np.stack([2 * (ux * xx + uy * xy), vx * xx + uy * yy, 2 * (vx * xy + vy * yy)])
        C += dt * (stretching - stress - (outflow(C, u, 2) + outflow(C, v, 1)) / h)
        stretches.append(np.mean(C[0] + C[2]))
    return stress, np.array(stretches)


def soapy_film(rng, ny, nx):
    """The depth of a rippled film, and a patch of surfactant on it."""
    y, x = np.ix_(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx))
    depth = 1 + 0.1 * np.cos(7 * x) * np.cos(5 * y + 1) + rng.normal(0, 0.002, (ny, nx))
    return depth, 0.05 + 0.4 * (1 - np.tanh(12 * (np.hypot(x - 0.1, y) - 0.4)))


def face_fluxes(h, soap, pressure, tension, dx, peclet):
    """Of liquid and of surfactant, between neighbours along the first axis."""
    depth, cover = (h[1:] + h[:-1]) / 2, (soap[1:] + soap[:-1]) / 2
    push, pull = -np.diff(pressure, axis=0) / dx, np.diff(tension, axis=0) / dx
    liquid = depth**3 / 3 * push + depth**2 / 2 * pull
    surface_speed = depth**2 / 2 * push + depth * pull
    return liquid, cover * surface_speed - np.diff(soap, axis=0) / (dx * peclet)


@workload(lambda r, s: (*soapy_film(r, s(144, 3, least=7), s(176, 3, least=9)), s(100, 3)))
def marangoni_spreading(h, soap, steps, dx=0.2, dt=4e-3, capillarity=0.005, bond=0.5, peclet=20.0, beta=0.4):
    """Surfactant drags a thin film outwards in a closed tray, in place. Returns the least depth after each step."""
    thinnest = np.empty(steps)
    for step in range(steps):
        rim = np.pad(h, 1, mode="edge")
        curvature = (rim[2:, 1:-1] + rim[:-2, 1:-1] + rim[1:-1, 2:] + rim[1:-1, :-2] - 4 * h) / dx**2
        pressure = bond * h - capillarity * curvature
        tension = (1 + beta) / (1 + beta * soap) ** 3
        north = face_fluxes(h, soap, pressure, tension, dx, peclet)
        east = face_fluxes(h.T, soap.T, pressure.T, tension.T, dx, peclet)
        for field, fy, fx in zip((h, soap), north, east):
            field -= dt / dx * (np.diff(fy, axis=0, prepend=0, append=0) + np.diff(fx.T, axis=1, prepend=0, append=0))
        thinnest[step] = h.min()
    return thinnest


def end_of_inflation(rng, n):
    """The inflaton, the field that it decays into, and the rate of change of each."""
    return tuple(rng.normal(mean, 0.01, (n, n, n)) for mean in (1.0, 0.0, -0.7, 0.0))


def box_laplacian(f, dx):
    return (sum(np.roll(f, shift, axis) for axis in range(3) for shift in (1, -1)) - 6 * f) / dx**2


@workload(lambda r, s: (*end_of_inflation(r, s(44, 4, least=5)), s(32, 4)))
def cosmic_preheating(phi, chi, phi_dot, chi_dot, steps, dx=0.2, dt=0.02, coupling=100.0, quartic=10.0, hubble=0.5):
    """Two scalar fields resonate in an expanding box, in place. Returns each step's scale factor and energies."""
    a, history = 1.0, []
    for _ in range(steps):
        lap_phi, lap_chi = box_laplacian(phi, a * dx), box_laplacian(chi, a * dx)
        phi_dot += dt * (lap_phi - 3 * hubble * phi_dot - (1 + coupling * chi**2) * phi)
        chi_dot += dt * (lap_chi - 3 * hubble * chi_dot - (coupling * phi**2 + quartic * chi**2) * chi)
        kinetic = 0.5 * np.mean(phi_dot**2 + chi_dot**2)
        gradient = -0.5 * np.mean(phi * lap_phi + chi * lap_chi)
        potential = np.mean(0.5 * phi**2 * (1 + coupling * chi**2) + 0.25 * quartic * (chi**2) ** 2)
        phi += dt * phi_dot
        chi += dt * chi_dot
        hubble -= dt * (kinetic + gradient / 3)
        a *= np.exp(hubble * dt)
        history.append((a, kinetic, gradient, potential))
    return np.array(history)


def buried_salt(rng, ny, nx):
    """The density and viscosity of sediments over a light, weak layer with a wavy top."""
    y, x = np.ix_(np.linspace(0, 1, ny), np.linspace(0, 1, nx))
    salt = 0.5 - 0.5 * np.tanh((y - 0.35 - 0.1 * np.cos(7 * x + 0.4)) / 0.06)
    return 1 - salt + rng.normal(0, 0.01, (ny, nx)), 10.0**-salt


def four_point_mean(f):
    return 0.25 * (f[:-1, :-1] + f[:-1, 1:] + f[1:, :-1] + f[1:, 1:])


@workload(lambda r, s: (*buried_salt(r, s(144, 3, least=9), s(200, 3, least=11)), s(128, 3)))
def salt_diapir(density, viscosity, iterations, strength=0.05, reynolds=15.0, bulk=0.7, relax=0.1):
    """Viscoplastic Stokes flow between slippery walls, by pseudo-transient iteration on a staggered grid."""
    ny, nx = density.shape
    h, wave = 1 / ny, 0.5 / ny
    vx, vy = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx))
    p, txx, tyy = np.zeros((ny, nx)), np.zeros((ny, nx)), np.zeros((ny, nx))
    exy, txy, eta = np.zeros((ny + 1, nx + 1)), np.zeros((ny + 1, nx + 1)), viscosity.copy()
    G = wave * reynolds * viscosity / (bulk + 2)
    G_corner = four_point_mean(G)
    step_x = 2 * wave / reynolds / (viscosity[:, 1:] + viscosity[:, :-1])
    step_y = 2 * wave / reynolds / (viscosity[1:] + viscosity[:-1])
    weight = 0.5 * (density[1:] + density[:-1]) - density.mean()
    for _ in range(iterations):
        exx, eyy = np.diff(vx, axis=1) / h, np.diff(vy, axis=0) / h
        exy[1:-1, 1:-1] = 0.5 * (np.diff(vx[:, 1:-1], axis=0) + np.diff(vy[1:-1], axis=1)) / h
        rate = np.sqrt(0.5 * (exx**2 + eyy**2) + four_point_mean(exy) ** 2)
        eta += relax * (viscosity / (1 + 2 * viscosity * rate / strength) - eta)
        p -= bulk * G * (exx + eyy)
        txx = (txx + 2 * G * exx) / (1 + G / eta)
        tyy = (tyy + 2 * G * eyy) / (1 + G / eta)
        txy[1:-1, 1:-1] = (txy[1:-1, 1:-1] + 2 * G_corner * exy[1:-1, 1:-1]) / (1 + G_corner / four_point_mean(eta))
        vx[:, 1:-1] += step_x * (np.diff(txx - p, axis=1) + np.diff(txy[:, 1:-1], axis=0)) / h
        vy[1:-1] += step_y * ((np.diff(tyy - p, axis=0) + np.diff(txy[1:-1], axis=1)) / h - weight)
    return vx, vy, p, eta


def crowded_hall(rng, ny, nx):
    """Where people stand, the cost of standing there, and the cost of ending there, far from both doors."""
    y, x = np.ix_(np.arange(ny), np.arange(nx))
    crowd = 0.1 + np.exp(-12 * ((x / nx - 0.5) ** 2 + (y / ny - 0.6) ** 2)) * rng.uniform(0.8, 1.2, (ny, nx))
    to_door = np.minimum(np.hypot(x, y - 0.3 * ny), np.hypot(x - 0.8 * nx, y))
    return crowd, 0.1 + 0.05 * np.sin(0.2 * x) * np.sin(0.15 * y), 0.7 * to_door


def drops(u):
    """How far a field falls towards each of the four neighbours. It is level across the walls."""
    p = np.pad(u, 1, mode="edge")
    return u - p[:-2, 1:-1], u - p[2:, 1:-1], u - p[1:-1, :-2], u - p[1:-1, 2:]


@workload(lambda r, s: (*crowded_hall(r, s(120, 3, least=7), s(160, 3, least=9)), s(48, 3)))
def mean_field_crowd(crowd, discomfort, final_cost, steps, rounds=4, dt=0.2, noise=0.3, aversion=0.2, congestion=1.5):
    """Lasry and Lions's game by fictitious play: the first cost to go, the last density, and each round's change."""
    m = np.repeat(crowd[None], steps + 1, axis=0)
    u, changes = np.empty_like(m), np.empty(rounds)
    u[-1] = final_cost
    for k in range(rounds):
        mobility = 1 / (1 + congestion * m)
        for t in range(steps - 1, -1, -1):  # Hamilton-Jacobi-Bellman, backwards.
            falls = drops(u[t + 1])
            hamiltonian = 0.5 * mobility[t] * sum(np.maximum(fall, 0) ** 2 for fall in falls)
            u[t] = u[t + 1] + dt * (discomfort + aversion * m[t] - hamiltonian - noise * sum(falls))
        reply = np.empty_like(m)
        reply[0] = crowd
        for t in range(steps):  # Fokker-Planck, forwards.
            north, south, west, east = (
                dt * reply[t] * (noise + mobility[t] * np.maximum(fall, 0)) for fall in drops(u[t + 1])
            )
            down, across = south[:-1] - north[1:], east[:, :-1] - west[:, 1:]
            reply[t + 1] = reply[t]
            reply[t + 1, :-1] -= down
            reply[t + 1, 1:] += down
            reply[t + 1, :, :-1] -= across
            reply[t + 1, :, 1:] += across
        changes[k] = np.sqrt(np.mean((reply - m) ** 2))
        m += (reply - m) / (k + 1)
    return u[0], m[-1], changes


def layered_reservoir(rng, ny, nx):
    """The pore pressure, the permeability of tilted beds, and the rate of injection about a well."""
    y, x = np.ix_(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx))
    beds = np.exp(np.sin(9 * y + 2 * x) - 2) * rng.uniform(0.7, 1.3, (ny, nx))
    return 1 + 0.3 * y + 0.1 * np.cos(5 * x), beds, 0.02 * np.exp(-20 * (x**2 + y**2))


def harmonic_mean(a, b):
    return 2 * a * b / (a + b)


@workload(lambda r, s: (*layered_reservoir(r, s(180, 3, least=7), s(260, 3, least=9)), s(120, 3)))
def poroelastic_injection(p, permeability, source, steps, dt=0.2, lame=1.0, shear=0.8, biot=0.7, opening=0.2):
    """Biot's equations in rock whose pores open under tension, with `p` in place. Returns the Coulomb stress."""
    ny, nx = p.shape
    vx, vy = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx))
    sxx, syy, sxy = np.full((ny, nx), -2.0), np.full((ny, nx), -3.0), np.zeros((ny + 1, nx + 1))
    qx, qy = np.zeros_like(vx), np.zeros_like(vy)
    for _ in range(steps):
        vx[:, 1:-1] = 0.98 * vx[:, 1:-1] + dt * (np.diff(sxx - biot * p, axis=1) + np.diff(sxy[:, 1:-1], axis=0))
        vy[1:-1] = 0.98 * vy[1:-1] + dt * (np.diff(syy - biot * p, axis=0) + np.diff(sxy[1:-1], axis=1))
        k = permeability * np.exp(opening * (0.5 * (sxx + syy) + p))
        qx[:, 1:-1] = -harmonic_mean(k[:, :-1], k[:, 1:]) * np.diff(p, axis=1)
        qy[1:-1] = -harmonic_mean(k[:-1], k[1:]) * np.diff(p, axis=0)
        exx, eyy = np.diff(vx, axis=1), np.diff(vy, axis=0)
        swelling = exx + eyy
        p += dt * (source - np.diff(qx, axis=1) - np.diff(qy, axis=0) - biot * swelling)
        sxx += dt * (lame * swelling + 2 * shear * exx)
        syy += dt * (lame * swelling + 2 * shear * eyy)
        sxy[1:-1, 1:-1] += dt * shear * (np.diff(vx[:, 1:-1], axis=0) + np.diff(vy[1:-1], axis=1))
    centred = 0.25 * (sxy[:-1, :-1] + sxy[:-1, 1:] + sxy[1:, :-1] + sxy[1:, 1:])
    return np.sqrt(0.25 * (sxx - syy) ** 2 + centred**2) + 0.25 * (sxx + syy)


def catalyst_slab(rng, ny, nx):
    """The mole fractions of a reactant and its product, the temperature, and the porosity."""
    y, x = np.ix_(np.linspace(0, 1, ny), np.linspace(0, 1, nx))
    porosity = 0.4 + 0.1 * np.sin(14 * x) * np.cos(11 * y) + rng.uniform(-0.05, 0.05, (ny, nx))
    return 0.5 - 0.3 * x + 0.05 * np.sin(6 * y), 0.1 + 0.2 * x * y, 1 + 0.1 * np.sin(3 * x + 2 * y), porosity


def mixture_fluxes(a, b, mobility, frictions):
    """The fluxes of two gases out of three, between each row and the next."""
    ab, ac, bc = frictions
    xa, xb = 0.5 * (a[:-1] + a[1:]), 0.5 * (b[:-1] + b[1:])
    da, db = np.diff(a, axis=0), np.diff(b, axis=0)
    m11, m12 = ac + xb * (ab - ac), xa * (ac - ab)
    m21, m22 = xb * (bc - ab), bc + xa * (ab - bc)
    scale = -0.5 * (mobility[:-1] + mobility[1:]) / (m11 * m22 - m12 * m21)
    return scale * (m22 * da - m12 * db), scale * (m11 * db - m21 * da)


@workload(lambda r, s: (*catalyst_slab(r, s(170, 3, least=7), s(230, 3, least=9)), s(100, 3)))
def porous_catalyst(a, b, T, porosity, steps, dt=0.15, frictions=(1.2, 1.5, 4.9), activation=8.0, heat=0.4):
    """Maxwell and Stefan's diffusion feeds a reaction that gives off heat, in place. Returns each cell's yield."""
    inner = np.s_[1:-1, 1:-1]
    made = np.zeros_like(a[inner])
    for _ in range(steps):
        mobility = porosity**2 * T * np.sqrt(T)
        ay, by = mixture_fluxes(a[:, 1:-1], b[:, 1:-1], mobility[:, 1:-1], frictions)
        ax, bx = mixture_fluxes(a[1:-1].T, b[1:-1].T, mobility[1:-1].T, frictions)
        coverage = a[inner] / (1 + 2 * a[inner] + b[inner]) ** 2
        rate = 0.03 * (1 - porosity[inner]) * np.exp(activation * (1 - 1 / T[inner])) * coverage
        a[inner] -= dt * (np.diff(ay, axis=0) + np.diff(ax, axis=0).T + rate) / porosity[inner]
        b[inner] -= dt * (np.diff(by, axis=0) + np.diff(bx, axis=0).T - rate) / porosity[inner]
        T[inner] += dt * (T[:-2, 1:-1] + T[2:, 1:-1] + T[1:-1, :-2] + T[1:-1, 2:] - 4 * T[inner] + heat * rate)
        made += dt * rate
    return made


def insonified_tissue(rng, nz, nr):
    """A converging wave at two instants; and the tissue's speed of sound, density, nonlinearity and absorption."""
    z, r = np.ix_(np.arange(nz), np.arange(nr) + 0.5)
    distance, fat = np.hypot(z - 0.7 * nz, r), np.sin(z / 17 + r / 40) > 0.6
    waves = (0.001 * np.sin(0.4 * (distance + 0.4 * t)) / (1 + distance / 20) for t in (0, -1))
    speed, density = (np.where(fat, value, 1.0) + rng.normal(0, 0.005, fat.shape) for value in (0.94, 0.9))
    return *waves, speed, density, np.where(fat, 6.0, 4.4), np.where(fat, 3e-3, 2e-3)


@workload(lambda r, s: (*insonified_tissue(r, s(260, 3, least=9), s(150, 3, least=7)), s(200, 3)))
def focused_ultrasound(p, before, speed, density, nonlinearity, absorption, steps, dt=0.4):
    """Westervelt's equation about an axis, with Mur's open boundaries.

    Returns the last pressure, the greatest tension, and the heat that each cell has taken up.
    """
    r = np.arange(p.shape[1]) + 0.5
    stiffness = density * speed**2
    axial, radial = 2 / (density[1:] + density[:-1]), 2 * (r[:-1] + 0.5) / (density[:, 1:] + density[:, :-1])
    mur = (speed * dt - 1) / (speed * dt + 1)
    tension, heat = np.zeros_like(p), np.zeros_like(p)
    for _ in range(steps):
        divergence = np.zeros_like(p)
        divergence[1:-1] = np.diff(axial * np.diff(p, axis=0), axis=0)
        divergence[:, :-1] += np.diff(radial * np.diff(p, axis=1), axis=1, prepend=0) / r[:-1]
        rate = (p - before) / dt
        steepening = 2 * nonlinearity / stiffness
        force = stiffness * divergence + steepening * rate**2 - 2 * absorption * speed * rate
        after = 2 * p - before + dt**2 * force / (1 - steepening * p)
        after[0] = p[1] + mur[0] * (after[1] - p[0])
        after[-1] = p[-2] + mur[-1] * (after[-2] - p[-1])
        after[:, -1] = p[:, -2] + mur[:, -1] * (after[:, -2] - p[:, -1])
        before, p = p, after
        tension = np.maximum(tension, -p)
        heat += 2 * dt * absorption * p**2 / (density * speed)
    return p, tension, heat


def factor_tridiagonal(lower, diagonal, upper):
    """One system for each column."""
    pivots = diagonal.copy()
    for i in range(1, len(pivots)):
        pivots[i] -= lower[i] * upper[i - 1] / pivots[i - 1]
    return lower, pivots, upper / pivots


def solve_tridiagonal(factors, right):
    lower, pivots, upper = factors
    out = np.empty_like(right)
    out[0] = right[0] / pivots[0]
    for i in range(1, len(out)):
        out[i] = (right[i] - lower[i] * out[i - 1]) / pivots[i]
    for i in range(len(out) - 2, -1, -1):
        out[i] -= upper[i] * out[i + 1]
    return out


def apply_tridiagonal(bands, u):
    lower, diagonal, upper = bands
    out = diagonal * u
    out[1:] += lower[1:] * u[:-1]
    out[:-1] += upper[:-1] * u[1:]
    return out


def heston_operators(x, v, local, rate=0.04, reversion=2.0, level=0.06, wobble=0.4, correlation=-0.6):
    """The bands along the log price, those along the variance (transposed), and the weight of the mixed derivative."""
    dx, dv = x[1] - x[0], v[1] - v[0]
    variance = np.outer(local**2, v)
    spread, drift = variance / (2 * dx**2), (rate - variance / 2) / (2 * dx)
    by_price = np.array([spread - drift, -2 * spread - rate, spread + drift])
    by_price[:, [0, -1]] = 0
    spread, drift = wobble**2 * v / (2 * dv**2), reversion * (level - v) / dv
    spread[-1] = 0
    down, up = spread + np.maximum(-drift, 0), spread + np.maximum(drift, 0)
    mixed = correlation * wobble * np.outer(local, v)[1:-1, 1:-1] / (4 * dx * dv)
    return by_price, np.array([down, -down - up, up])[:, :, None], mixed


def volatility_smile(nx, nv):
    """The grids of log price and variance, and the local factor of the volatility."""
    x = np.linspace(-1.2, 1.2, nx)
    return x, np.linspace(0, 0.8, nv), 1 - 0.25 * np.tanh(2 * x)


@workload(lambda r, s: (*volatility_smile(s(260, 3, least=9), s(140, 3, least=7)), s(60, 3)))
def heston_put(x, v, local, steps, maturity=0.5, theta=0.6):
    """An American put under Heston's equation, by Douglas's alternating directions and Ikonen and Toivanen's splitting.

    Returns its value and its delta.
    """
    dt = maturity / steps
    by_price, by_variance, mixed = heston_operators(x, v, local)
    identity = np.array([0, 1, 0])[:, None, None]
    price_factors = factor_tridiagonal(*(identity - theta * dt * by_price))
    variance_factors = factor_tridiagonal(*(identity - theta * dt * by_variance))
    payoff = np.maximum(1 - np.exp(x), 0)[:, None]
    u = np.tile(payoff, len(v))
    premium = np.zeros_like(u)
    for _ in range(steps):
        along_price, along_variance = apply_tridiagonal(by_price, u), apply_tridiagonal(by_variance, u.T).T
        y = u + dt * (along_price + along_variance + premium)
        y[1:-1, 1:-1] += dt * mixed * (u[2:, 2:] - u[2:, :-2] - u[:-2, 2:] + u[:-2, :-2])
        y = solve_tridiagonal(price_factors, y - theta * dt * along_price)
        y = solve_tridiagonal(variance_factors, (y - theta * dt * along_variance).T).T
        u = np.maximum(y - dt * premium, payoff)
        premium = np.maximum(premium + (payoff - y) / dt, 0)
    return u, np.diff(u, axis=0) / np.diff(np.exp(x))[:, None]


def tokamak_section(nz, nr):
    """A first guess at the poloidal flux, which the coils hold fixed on the border; the grid; and the limiter."""
    z, r = np.linspace(-1.2, 1.2, nz), np.linspace(0.9, 2.5, nr)
    Z, R = np.meshgrid(z, r, indexing="ij")
    minor = np.hypot((R - 1.7) / 0.7, Z / 1.05)
    return 0.25 * np.exp(-2 * minor**2) - 0.02 * (R**2 - 1.7**2) + 0.01 * Z**2, z, r, minor > 1


@workload(lambda r, s: (*tokamak_section(s(360, 3, least=11), s(240, 3, least=9)), s(16, 3)))
def plasma_equilibrium(psi, z, r, wall, iterations, sweeps=8, current=1.0, beta=0.6, omega=1.7):
    """Grad and Shafranov's equation by Picard's iteration and red-black over-relaxation, in place.

    Returns the current density, the flux between the axis and the edge at each iteration, and the field's energy.
    """
    nz, nr = psi.shape
    dz, dr, major = z[1] - z[0], r[1] - r[0], r.mean()
    inner, outer = r / (r - dr / 2) / dr**2, r / (r + dr / 2) / dr**2
    diagonal = inner + outer + 2 / dz**2
    depths = []
    for _ in range(iterations):
        axis, edge = psi[~wall].max(), psi[wall].max()
        label = np.clip((axis - psi) / (axis - edge), 0, 1)
        density = (beta * r / major + (1 - beta) * major / r) * (0.02 + (1 - label**2) ** 1.5)
        density *= current / (density.sum() * dr * dz)
        source = r * density
        for _ in range(sweeps):
            for i, j in ((1, 1), (2, 2), (1, 2), (2, 1)):
                rows, columns = slice(i, nz - 1, 2), slice(j, nr - 1, 2)
                radial = inner[columns] * psi[rows, j - 1 : -2 : 2] + outer[columns] * psi[rows, j + 1 :: 2]
                vertical = (psi[i - 1 : -2 : 2, columns] + psi[i + 1 :: 2, columns]) / dz**2
                relaxed = (radial + vertical + source[rows, columns]) / diagonal[columns]
                psi[rows, columns] += omega * (relaxed - psi[rows, columns])
        depths.append(axis - edge)
    by_z, by_r = np.gradient(psi, dz, dr)
    return density, np.array(depths), np.pi * np.sum((by_z**2 + by_r**2) / r * ~wall) * dr * dz


def gated_graphene(ny, nx):
    """The two components of a wave packet, a slanted barrier ahead of it, and the absorption at the strip's ends."""
    y, x = np.linspace(-1, 1, ny)[:, None], np.linspace(-1, 1, nx)
    packet = np.exp(-4 * (x + 0.3) ** 2 - 3 * y**2 + 0.4j * np.arange(nx))
    barrier = 0.6 / np.cosh(8 * (x + 0.2 * np.sin(np.pi * y))) ** 2
    return packet, 0.9 * packet * np.exp(0.2j), barrier, 2 * np.maximum(np.abs(x) - 0.8, 0) ** 2


@workload(lambda r, s: (*gated_graphene(s(160, 3), s(256, 3)), s(90, 3)))
def klein_tunnelling(u, v, barrier, absorption, steps, dt=0.5, mass=0.05, ripple=0.3, frequency=0.1):
    """Dirac's equation on a periodic sheet under a gate that oscillates, by leapfrog steps of the spinor, in place.

    Returns the probability beyond the barrier at each step, and the last current along the strip.
    """
    middle, passed = u.shape[1] // 2, np.empty(steps)
    for step in range(steps):
        potential = barrier * (1 + ripple * np.sin(frequency * step * dt))
        half = dt / 2 * (absorption + 1j * (potential + mass))
        slope = np.roll(v, -1, axis=1) - v - 1j * (np.roll(v, -1, axis=0) - v)
        u[:] = ((1 - half) * u - dt * slope) / (1 + half)
        half = dt / 2 * (absorption + 1j * (potential - mass))
        slope = u - np.roll(u, 1, axis=1) + 1j * (u - np.roll(u, 1, axis=0))
        v[:] = ((1 - half) * v - dt * slope) / (1 + half)
        passed[step] = np.sum(np.abs(u[:, middle:]) ** 2 + np.abs(v[:, middle:]) ** 2)
    return passed, 2 * np.real(np.conj(u) * v)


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


def colliding_streams(nx, nv=24):
    """The distribution of a gas, out of equilibrium, over position and two velocities; and the grid of velocities."""
    x, v = np.linspace(0, 2 * np.pi, nx, endpoint=False)[:, None, None], np.linspace(-5, 5, nv)
    spread = (v[:, None] - 0.3 - 0.8 * np.sin(x)) ** 2 / (2.4 + 0.6 * np.cos(x)) + (v - 0.6 * np.cos(2 * x)) ** 2 / 1.6
    return (0.2 + 0.08 * np.tanh(4 * np.sin(x + 1))) * np.exp(-spread), v


@workload(lambda r, s: (*colliding_streams(s(240, 2, least=7)), s(50, 2)))
def rarefied_gas(f, v, steps, dx=0.025, dt=0.002, knudsen=0.05):
    """The BGK kinetic equation in a periodic tube, in place: limited upwind transport, then implicit relaxation.

    Returns the density, the temperature and the flux of heat.
    """
    vx, vy, cell = v[:, None], v[None, :], (v[1] - v[0]) ** 2
    courant = vx * dt / dx

    def moment(weight):
        return cell * np.sum(weight * f, axis=(1, 2), keepdims=True)

    for _ in range(steps):
        ahead, behind = np.roll(f, -1, axis=0) - f, f - np.roll(f, 1, axis=0)
        slope = np.where(ahead * behind > 0, np.sign(ahead) * np.minimum(np.abs(ahead), np.abs(behind)), 0)
        correction = 0.5 * (1 - np.abs(courant)) * slope
        flux = courant * np.where(vx > 0, f + correction, np.roll(f - correction, -1, axis=0))
        f -= flux - np.roll(flux, 1, axis=0)

        density = moment(1)
        ux, uy = moment(vx) / density, moment(vy) / density
        peculiar = (vx - ux) ** 2 + (vy - uy) ** 2
        temperature = moment(peculiar) / (2 * density)
        maxwellian = density / (2 * np.pi * temperature) * np.exp(-peculiar / (2 * temperature))
        collisions = dt * density * np.sqrt(temperature) / knudsen
        f[:] = (f + collisions * maxwellian) / (1 + collisions)
    return density.ravel(), temperature.ravel(), moment(0.5 * (vx - ux) * peculiar).ravel()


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
