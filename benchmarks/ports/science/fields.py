"""Ports of programs in `benchmarks.science.fields`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    CHUNKS,
    EXP_SERIES,
    aligned_empty,
    aligned_zeros,
    chunk,
    decay,
    finite,
    flagged,
    greatest_size,
    horner,
    inlined,
    largest,
    leaf,
    logarithm,
    magnitude,
    offset_zeros,
    ordered,
    round_up,
    serial,
    share,
    threaded,
    unrolled,
)
from benchmarks.science.fields import HEAT_CAPACITY, LATENT_HEAT, LIQUIDUS, RK_STAGES, SOFTNESS, SOLIDUS

i32, i64, u8, u32, u64 = np.int32, np.int64, np.uint8, np.uint32, np.uint64


@serial
def pressure_sweep(old, new, b, along, across):
    ny, nx = old.shape
    for i in range(1, ny - 1):
        up, mid, down, source, out = old[i - 1], old[i], old[i + 1], b[i], new[i]
        for j in range(nx - 2):
            out[j + 1] = (mid[j + 2] + mid[j]) * along + (down[j + 1] + up[j + 1]) * across - source[j + 1]
        out[0], out[nx - 1] = out[1], out[nx - 2]
    for j in range(nx):
        new[0, j], new[ny - 1, j] = new[1, j], 0.0


@inlined
def transported(f, i, j, east, north, along, across):
    here, west, south = f[i + 1, j + 1], f[i + 1, j], f[i, j + 1]
    diffused = along * (f[i + 1, j + 2] - 2 * here + west) + across * (f[i + 2, j + 1] - 2 * here + south)
    return here - east * (here - west) - north * (here - south) + diffused


@serial
def driven_cavity(nx, ny, nt, nit, u, v, p, dt, dx, dy, rho, nu):
    b, now, spare, un, vn = np.zeros((ny, nx)), p, p.copy(), np.empty_like(u), np.empty_like(v)
    share = 1 / (2 * (dx * dx + dy * dy))
    hx, hy, along, across = 0.5 / dx, 0.5 / dy, nu * dt / dx**2, nu * dt / dy**2
    for _ in range(nt):
        for i in range(ny):
            for j in range(nx):
                un[i, j], vn[i, j] = u[i, j], v[i, j]
        for i in range(ny - 2):
            for j in range(nx - 2):
                ux, uy = (un[i + 1, j + 2] - un[i + 1, j]) * hx, (un[i + 2, j + 1] - un[i, j + 1]) * hy
                vx, vy = (vn[i + 1, j + 2] - vn[i + 1, j]) * hx, (vn[i + 2, j + 1] - vn[i, j + 1]) * hy
                b[i + 1, j + 1] = (dx * dy) ** 2 * share * rho * ((ux + vy) / dt - ux * ux - 2 * uy * vx - vy * vy)
        for _ in range(nit):
            pressure_sweep(now, spare, b, dy * dy * share, dx * dx * share)
            now, spare = spare, now
        for i in range(ny - 2):
            for j in range(nx - 2):
                moved = transported(un, i, j, un[i + 1, j + 1] * dt / dx, vn[i + 1, j + 1] * dt / dy, along, across)
                u[i + 1, j + 1] = moved - dt * hx / rho * (now[i + 1, j + 2] - now[i + 1, j])
            for j in range(nx - 2):
                moved = transported(vn, i, j, un[i + 1, j + 1] * dt / dx, vn[i + 1, j + 1] * dt / dy, along, across)
                v[i + 1, j + 1] = moved - dt * hy / rho * (now[i + 2, j + 1] - now[i, j + 1])
        u[0, :] = u[:, 0] = u[:, -1] = 0
        u[-1, :] = 1
        v[0, :] = v[-1, :] = v[:, 0] = v[:, -1] = 0
    if nt * nit % 2:
        p[:] = now


@threaded
def elastic_step(vx, vz, sxx, szz, sxz, lam, mu, buoyancy, courant):
    nz, nx = vx.shape
    for i in prange(nz - 2):
        b, u, w = buoyancy[i + 1], vx[i + 1], vz[i + 1]
        xx, xz, xz_up, zz, zz_down = sxx[i + 1], sxz[i + 1], sxz[i], szz[i + 1], szz[i + 2]
        for j in range(nx - 2):
            u[j + 1] += courant * b[j + 1] * (xx[j + 2] - xx[j + 1] + xz[j + 1] - xz_up[j + 1])
        for j in range(nx - 2):
            w[j + 1] += courant * b[j + 1] * (xz[j + 1] - xz[j] + zz_down[j + 1] - zz[j + 1])
    for i in prange(nz - 2):
        xx, zz, xz, first, second = sxx[i + 1], szz[i + 1], sxz[i + 1], lam[i + 1], mu[i + 1]
        u, u_down, w, w_up = vx[i + 1], vx[i + 2], vz[i + 1], vz[i]
        for j in range(nx - 2):
            exx, ezz = u[j + 1] - u[j], w[j + 1] - w_up[j + 1]
            bulk, shear = first[j + 1] * (exx + ezz), 2 * second[j + 1]
            xx[j + 1] += courant * (bulk + shear * exx)
            zz[j + 1] += courant * (bulk + shear * ezz)
        for j in range(nx - 2):
            xz[j + 1] += courant * second[j + 1] * (u_down[j + 1] - u[j + 1] + w[j + 2] - w[j + 1])


@serial
def elastic_waves(prestress, lam, mu, buoyancy, wavelet, courant):
    nz, nx = prestress.shape
    vx, vz, sxz = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    sxx, szz, record = prestress.copy(), prestress.copy(), np.empty((len(wavelet), nx))
    for it in range(len(wavelet)):
        elastic_step(vx, vz, sxx, szz, sxz, lam, mu, buoyancy, courant)
        sxx[nz // 2, nx // 2] += wavelet[it]
        szz[nz // 2, nx // 2] += wavelet[it]
        for j in range(nx):
            record[it, j] = vz[2, j]
    return record, vx, vz


@finite
def godunov_row(up, row, down, speed, out, per_dx, per_dy):
    """Rows have a ghost cell at each end. Flipping the differences inside the front makes the two cases one."""
    for j in range(len(speed)):
        here, side = row[j + 1], 1.0 if speed[j] > 0 else -1.0
        gx = max(side * (here - row[j]), side * (here - row[j + 2]), 0.0) * per_dx
        gy = max(side * (here - up[j + 1]), side * (here - down[j + 1]), 0.0) * per_dy
        out[j + 1] = here - speed[j] * (math.sqrt(gx * gx + gy * gy) - 1)
    out[0], out[-1] = out[1], out[-2]


@threaded
def redistance(phi0, dx, dy, steps):
    ny, nx = phi0.shape
    phi, fresh, speed = np.empty((ny, nx + 2)), np.empty((ny, nx + 2)), np.empty((ny, nx))
    dt = 0.3 * min(dx, dy)
    for i in prange(ny):
        for j in range(nx):
            phi[i, j + 1], speed[i, j] = phi0[i, j], dt * phi0[i, j] / math.sqrt(phi0[i, j] ** 2 + dx * dy)
        phi[i, 0], phi[i, nx + 1] = phi0[i, 0], phi0[i, nx - 1]
    for _ in range(steps):
        for i in prange(ny):
            k = np.int64(i)
            godunov_row(phi[max(k - 1, 0)], phi[k], phi[min(k + 1, ny - 1)], speed[k], fresh[k], 1 / dx, 1 / dy)
        phi, fresh = fresh, phi
    return phi[:, 1:-1]


@inlined
def weno5(a, b, c, d, e):
    """The three weights are put over one denominator, which leaves one division."""
    s0 = (1e-6 + 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2) ** 2
    s1 = (1e-6 + 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2) ** 2
    s2 = (1e-6 + 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2) ** 2
    w0, w1, w2 = 0.1 * s1 * s2, 0.6 * s0 * s2, 0.3 * s0 * s1
    blend = w0 * (2 * a - 7 * b + 11 * c) + w1 * (-b + 5 * c + 2 * d) + w2 * (2 * c + 5 * d - e)
    return blend / (6 * (w0 + w1 + w2))


@serial
def top_speed(u):
    """Magnitudes are ordered as their bits are, and an integer maximum vectorises."""
    bits, top = u.view(np.int64), 0
    for i in range(len(bits)):
        top = max(top, bits[i] & 0x7FFFFFFFFFFFFFFF)
    return np.int64(top).view(np.float64)


@finite
def burgers_stretch(g, start, out, speed, keep, ratio):
    n = len(out)
    right, left, flux = np.empty(n + 6), np.empty(n + 6), np.empty(n + 1)
    for i in range(n + 6):
        right[i], left[i] = 0.5 * g[i] * (0.5 * g[i] + speed), 0.5 * g[i] * (0.5 * g[i] - speed)
    for i in range(n + 1):
        forward = weno5(right[i], right[i + 1], right[i + 2], right[i + 3], right[i + 4])
        flux[i] = forward + weno5(left[i + 5], left[i + 4], left[i + 3], left[i + 2], left[i + 1])
    for i in range(n):
        out[i] = keep * start[i] + (1 - keep) * (g[i + 3] - ratio * (flux[i + 1] - flux[i]))


@threaded
def burgers_stage(g, start, out, keep, ratio):
    """The arrays have three periodic ghost cells at each end."""
    n, speed = len(g) - 6, top_speed(g)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, n)
        burgers_stretch(g[lo:], start[lo + 3 :], out[lo + 3 : hi + 3], speed, keep, ratio)
    for i in range(3):
        out[i], out[n + 3 + i] = out[n + i], out[3 + i]


@serial
def burgers_weno(u, dx, steps, cfl=0.4):
    g = np.concatenate((u[-3:], u, u[:3]))
    first, second, fresh = np.empty_like(g), np.empty_like(g), np.empty_like(g)
    for _ in range(steps):
        ratio = cfl / top_speed(g)
        burgers_stage(g, g, first, 0.0, ratio)
        burgers_stage(first, g, second, 0.75, ratio)
        burgers_stage(second, g, fresh, 1 / 3, ratio)
        g, fresh = fresh, g
    return g[3:-3]


@inlined
def wrap_row(z, i):
    z[i, 0], z[i, -1] = z[i, -2], z[i, 1]


@serial
def potential_row(c, up, i, down, well, stiffness, mu):
    for j in range(c.shape[1] - 2):
        here = c[i, j + 1]
        laplacian = c[up, j + 1] + c[down, j + 1] + c[i, j] + c[i, j + 2] - 4 * here
        mu[i, j + 1] = well * here * (1 - here) * (1 - 2 * here) - stiffness * laplacian
    wrap_row(mu, i)


@inlined
def inflow(c, mu, other_c, other_mu):
    """Four times the flux through a face."""
    twice = c + other_c
    return twice * (2 - twice) * (other_mu - mu)


@serial
def alloy_row(c, mu, up, i, down, rate, out):
    for j in range(c.shape[1] - 2):
        a, m = c[i, j + 1], mu[i, j + 1]
        along = inflow(a, m, c[i, j], mu[i, j]) + inflow(a, m, c[i, j + 2], mu[i, j + 2])
        across = inflow(a, m, c[up, j + 1], mu[up, j + 1]) + inflow(a, m, c[down, j + 1], mu[down, j + 1])
        out[i, j + 1] = a + rate * (along + across)
    wrap_row(out, i)


@threaded
def alloy_step(c, mu, out, well, stiffness, rate):
    n = len(c)
    for i in prange(n):
        potential_row(c, np.int64(i) - 1, np.int64(i), (np.int64(i) + 1) % n, well, stiffness, mu)
    for i in prange(n):
        alloy_row(c, mu, np.int64(i) - 1, np.int64(i), (np.int64(i) + 1) % n, rate, out)


@serial
def cahn_hilliard(c, dx, dt, steps, kappa=0.5, barrier=1.0):
    now = np.concatenate((c[:, -1:], c, c[:, :1]), axis=1)  # Each row has a periodic ghost cell at both ends.
    mu, after = np.empty_like(now), np.empty_like(now)
    for _ in range(steps):
        alloy_step(now, mu, after, 2 * barrier, kappa / dx**2, 0.25 * dt / dx**2)
        now, after = after, now
    return now[:, 1:-1].copy()


@finite
def diffusivity_rows(S, H, scale, lo, hi, D):
    top = 0.0
    for i in range(lo, hi):
        s0, s1, h0, h1, out = S[i], S[i + 1], H[i], H[i + 1], D[i]
        for j in range(len(out)):
            rise, fall = s1[j + 1] - s0[j], s1[j] - s0[j + 1]
            h = h0[j] + h0[j + 1] + h1[j] + h1[j + 1]
            out[j] = scale * h * (h * h) * (h * h) * (rise * rise + fall * fall)
        top = max(top, largest(out))
    return top


@finite
def thicken_rows(bed, S, D, rate, dt, snowline, lo, hi, H, new_S):
    for i in range(lo, hi):
        up, mid, down, d0, d1, h = S[i], S[i + 1], S[i + 2], D[i], D[i + 1], H[i + 1]
        for j in range(len(mid) - 2):
            s = mid[j + 1]
            along = (d0[j] + d1[j]) * (mid[j] - s) + (d0[j + 1] + d1[j + 1]) * (mid[j + 2] - s)
            across = (d0[j] + d0[j + 1]) * (up[j + 1] - s) + (d1[j] + d1[j + 1]) * (down[j + 1] - s)
            h[j + 1] = max(h[j + 1] + dt * min(0.007 * (s - snowline), 1.5) + rate * (along + across), 0.0)
        ground, surface = bed[i + 1], new_S[i + 1]
        for j in range(len(h)):
            surface[j] = ground[j] + h[j]


@threaded
def ice_step(bed, S, H, D, tops, dx, snowline, new_S):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(D))
        tops[c] = diffusivity_rows(S, H, SOFTNESS / (2 * 4**5 * dx * dx), lo, hi, D)
    dt = min(dx * dx / (12 * largest(tops)), 1.0)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(H) - 2)
        thicken_rows(bed, S, D, 0.5 * dt / (dx * dx), dt, snowline, lo, hi, H, new_S)
    return dt


@serial
def shallow_ice(bed, H, dx, steps, snowline=1400.0):
    H, S, new_S, years = H.copy(), bed + H, bed + H, 0.0
    D, tops = np.empty((H.shape[0] - 1, H.shape[1] - 1)), np.empty(CHUNKS)
    for _ in range(steps):
        years += ice_step(bed, S, H, D, tops, dx, snowline, new_S)
        S, new_S = new_S, S
    return H, years


@threaded
def film_step(re, im, growth, xr, xi, yr, yi, dt, new_re, new_im):
    for i in prange(growth.shape[0]):
        for j in range(growth.shape[1]):
            a, b = re[i + 1, j + 1], im[i + 1, j + 1]
            own = growth[i, j] - dt * (a * a + b * b)
            p, q = own * a, own * b
            c, s, x, y = xr[i, j + 1], xi[i, j + 1], re[i + 1, j + 2], im[i + 1, j + 2]
            p, q = p + c * x - s * y, q + c * y + s * x
            c, s, x, y = xr[i, j], xi[i, j], re[i + 1, j], im[i + 1, j]
            p, q = p + c * x + s * y, q + c * y - s * x
            c, s, x, y = yr[i + 1, j], yi[i + 1, j], re[i + 2, j + 1], im[i + 2, j + 1]
            p, q = p + c * x - s * y, q + c * y + s * x
            c, s, x, y = yr[i, j], yi[i, j], re[i, j + 1], im[i, j + 1]
            new_re[i + 1, j + 1], new_im[i + 1, j + 1] = p + c * x + s * y, q + c * y - s * x


@threaded
def film_coefficients(alpha, Ax, Ay, h, dt):
    """The links include the step's factor, and those that cross an edge are zero."""
    (ny, nx), rate = alpha.shape, dt / (h * h)
    growth, along, across = np.empty((ny, nx)), np.zeros((2, ny, nx + 1)), np.zeros((2, ny + 1, nx))
    for row in prange(ny):
        i = np.int64(row)
        for j in range(nx):
            growth[i, j] = 1 + dt * alpha[i, j] - rate * (4 - (i == 0) - (i == ny - 1) - (j == 0) - (j == nx - 1))
        for j in range(nx - 1):
            along[0, i, j + 1], along[1, i, j + 1] = rate * math.cos(h * Ax[i, j]), -rate * math.sin(h * Ax[i, j])
        for j in range(nx if i < ny - 1 else 0):
            across[0, i + 1, j], across[1, i + 1, j] = rate * math.cos(h * Ay[i, j]), -rate * math.sin(h * Ay[i, j])
    return growth, along, across


@serial
def ginzburg_landau(psi, alpha, Ax, Ay, h, dt, steps):
    (ny, nx), out = psi.shape, np.empty_like(psi)
    growth, along, across = film_coefficients(alpha, Ax, Ay, h, dt)
    now, after = np.zeros((2, ny + 2, nx + 2)), np.zeros((2, ny + 2, nx + 2))
    for i in range(ny):
        for j in range(nx):
            now[0, i + 1, j + 1], now[1, i + 1, j + 1] = psi[i, j].real, psi[i, j].imag
    for _ in range(steps):
        film_step(now[0], now[1], growth, along[0], along[1], across[0], across[1], dt, after[0], after[1])
        now, after = after, now
    for i in range(ny):
        for j in range(nx):
            out[i, j] = complex(now[0, i + 1, j + 1], now[1, i + 1, j + 1])
    return out


@inlined
def wrap(row):
    row[0], row[-1] = row[-2], row[1]


@threaded
def surface_terms(phi, dx, folds, anisotropy, width, along, across, stiffness):
    for row in prange(len(phi)):
        i = np.int64(row)
        up, mid, down, a, b, own = phi[i - 1], phi[i], phi[(i + 1) % len(phi)], along[i], across[i], stiffness[i]
        for j in range(len(mid) - 2):  # Calls of one kind overlap better in a loop of their own.
            own[j] = folds * math.atan2(down[j + 1] - up[j + 1], mid[j + 2] - mid[j])
        for j in range(len(mid) - 2):
            eps = width * (1 + anisotropy * math.cos(own[j]))
            twist = -eps * width * anisotropy * folds * math.sin(own[j]) / (4 * dx * dx)
            a[j + 1], b[j + 1] = twist * (mid[j + 2] - mid[j]), twist * (down[j + 1] - up[j + 1])
            own[j] = eps * eps / (dx * dx)
        wrap(b)


@threaded
def freeze(phi, T, along, across, stiffness, rate, conduction, latent_heat, new_phi, new_T):
    for row in prange(len(phi)):
        i, below = np.int64(row), (np.int64(row) + 1) % len(phi)
        up, mid, down, solid = phi[i - 1], phi[i], phi[below], new_phi[i]
        before, t, after, heat = T[i - 1], T[i], T[below], new_T[i]
        a0, a1, b, own = along[i - 1], along[below], across[i], stiffness[i]
        for j in range(len(mid) - 2):
            solid[j + 1] = math.atan(10 * (1 - t[j + 1]))
        for j in range(len(mid) - 2):
            p = mid[j + 1]
            surface = a1[j + 1] - a0[j + 1] - b[j + 2] + b[j]
            surface += own[j] * (up[j + 1] + down[j + 1] + mid[j] + mid[j + 2] - 4 * p)
            solid[j + 1] = p + rate * (surface + p * (1 - p) * (p - 0.5 + 0.9 / math.pi * solid[j + 1]))
        for j in range(len(mid) - 2):
            curvature = before[j + 1] + after[j + 1] + t[j] + t[j + 2] - 4 * t[j + 1]
            heat[j + 1] = t[j + 1] + conduction * curvature + latent_heat * (solid[j + 1] - mid[j + 1])
        wrap(solid)
        wrap(heat)


def dendrite_growth(phi, T, dx, dt, steps, folds=6, anisotropy=0.04, width=0.01, tau=3e-4, latent_heat=1.6):
    """Each row has a ghost cell at both ends."""
    phi, T = (np.concatenate((a[:, -1:], a, a[:, :1]), axis=1) for a in (phi, T))
    new_phi, new_T, *terms = np.empty((5, *phi.shape))
    for _ in range(steps):
        surface_terms(phi, dx, folds, anisotropy, width, *terms)
        freeze(phi, T, *terms, dt / tau, dt / dx**2, latent_heat, new_phi, new_T)
        phi, T, new_phi, new_T = new_phi, new_T, phi, T
    return phi[:, 1:-1].copy(), T[:, 1:-1].copy()


@finite
def upwind_states(p, u, Z, share, p_star, u_star):
    n = len(Z)

    def face(left, e):
        jump = share[e] * (Z[left] * (u[4, left] - u[0, e]) + p[4, left] - p[0, e])
        p_star[e], u_star[e] = p[0, e] + Z[e] * jump, u[0, e] + jump

    face(n - 1, 0)
    for e in range(n - 1):
        face(e, e + 1)
    p_star[n], u_star[n] = p_star[0], u_star[0]


@finite
def advance_nodes(source, star, factor, D, a, b, residual, old, new, lo, hi):
    f0, f1, f2, f3, f4 = source[0, lo:], source[1, lo:], source[2, lo:], source[3, lo:], source[4, lo:]
    scale = factor[lo:]
    for i in range(5):
        d0, d1, d2, d3, d4 = D[i]
        lift = -10.0 if i == 0 else 10.0 if i == 4 else 0.0
        d0, d4 = d0 - min(lift, 0.0), d4 - max(lift, 0.0)
        res, before, after, flux = residual[i, lo:], old[i, lo:], new[i, lo:], star[lo + i // 4 :]
        for e in range(hi - lo):
            slope = d0 * f0[e] + d1 * f1[e] + d2 * f2[e] + d3 * f3[e] + d4 * f4[e] + lift * flux[e]
            res[e] = a * res[e] + scale[e] * slope
        for e in range(hi - lo):
            after[e] = before[e] + b * res[e]


@threaded
def acoustic_stage(now, star, factors, D, a, b, residual, new):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, now.shape[2])
        for f in range(2):
            advance_nodes(now[1 - f], star[1 - f], factors[f], D, a, b, residual[f], now[f], new[f], lo, hi)


@serial
def galerkin_acoustics(p, u, rho, c, D, h, dt, steps):
    if len(D) != 5:
        raise ValueError("expected five nodes in an element")
    now, Z, star = np.stack((p, u)), rho * c, np.empty((2, len(c) + 1))
    share, factors = 1 / (Z + np.roll(Z, 1)), -2 * dt / h * np.stack((Z * c, 1 / rho))
    residual, new = np.zeros_like(now), np.empty_like(now)
    for _ in range(steps):
        for a, b in RK_STAGES:
            upwind_states(now[0], now[1], Z, share, star[0], star[1])
            acoustic_stage(now, star, factors, D, a, b, residual, new)
            now, new = new, now
    return now[0], now[1]


@finite
def primitive_row(U, gamma, dx, dy, u, v, total, sx, sy, rate):
    for j in range(len(u)):
        inverse, magnetic = 1 / U[0, j], 0.5 * (U[3, j] ** 2 + U[4, j] ** 2)
        p = (gamma - 1) * (U[5, j] - 0.5 * inverse * (U[1, j] ** 2 + U[2, j] ** 2) - magnetic)
        u[j], v[j], total[j] = U[1, j] * inverse, U[2, j] * inverse, p + magnetic
        rate[j] = (gamma * p + 2 * magnetic) * inverse
    for j in range(len(u)):
        fast = math.sqrt(rate[j])
        along, across = abs(u[j]) + fast, abs(v[j]) + fast
        sx[j], sy[j], rate[j] = along, across, along / dx + across / dy
    return largest(rate)


@finite
def flux_row(U, W, axis, F):
    """The fluxes along x if `axis` is 0, and along y if it is 1."""
    un, ut, total, bn, bt = W[axis], W[1 - axis], W[2], U[3 + axis], U[4 - axis]
    mn, mt, normal, tangent, induction = U[1 + axis], U[2 - axis], F[1 + axis], F[2 - axis], F[4 - axis]
    for j in range(len(un)):
        F[0, j], F[3 + axis, j] = mn[j], 0.0
    for j in range(len(un)):
        normal[j], tangent[j] = mn[j] * un[j] + total[j] - bn[j] * bn[j], mt[j] * un[j] - bn[j] * bt[j]
    for j in range(len(un)):
        induction[j] = un[j] * bt[j] - ut[j] * bn[j]
        F[5, j] = (U[5, j] + total[j]) * un[j] - bn[j] * (un[j] * bn[j] + ut[j] * bt[j])


@finite
def conserve_row(south, U, north, F, G_south, G_north, sx, sy_south, sy, sy_north, cx, cy, faces, new):
    n = len(sx) - 2
    for j in range(n + 1):
        faces[0, j] = cx * max(sx[j], sx[j + 1])
    for j in range(n + 2):
        faces[1, j], faces[2, j] = cy * max(sy[j], sy_south[j]), cy * max(sy[j], sy_north[j])
    for q in range(6):
        for j in range(n):
            own = U[q, j + 1]
            change = faces[0, j + 1] * (U[q, j + 2] - own) + faces[0, j] * (U[q, j] - own)
            change += faces[1, j + 1] * (south[q, j + 1] - own) + faces[2, j + 1] * (north[q, j + 1] - own)
            change -= cx * (F[q, j + 2] - F[q, j]) + cy * (G_north[q, j + 1] - G_south[q, j + 1])
            new[q, j + 1] = own + change
        new[q, 0], new[q, n + 1] = new[q, n], new[q, 1]


@serial
def conserve_band(U, W, lo, hi, cx, cy, new):
    """The fluxes along y live in a ring of three rows."""
    ny, _, width = U.shape
    F, G, faces = np.empty((6, width)), np.empty((3, 6, width)), np.empty((3, width))
    flux_row(U[lo - 1], W[lo - 1], 1, G[(lo + 2) % 3])
    flux_row(U[lo], W[lo], 1, G[lo % 3])
    for i in range(lo, hi):
        up, behind, ahead = (i + 1) % ny, G[(i + 2) % 3], G[(i + 1) % 3]
        flux_row(U[i], W[i], 0, F)
        flux_row(U[up], W[up], 1, ahead)
        conserve_row(
            U[i - 1], U[i], U[up], F, behind, ahead, W[i, 3], W[i - 1, 4], W[i, 4], W[up, 4], cx, cy, faces, new[i]
        )


@threaded
def magnetic_step(U, W, rates, dx, dy, gamma, courant, bands, new):
    ny = len(U)
    for i in prange(ny):
        rates[i] = primitive_row(U[i], gamma, dx, dy, W[i, 0], W[i, 1], W[i, 2], W[i, 3], W[i, 4], W[i, 5])
    dt = courant / largest(rates)
    for band in prange(bands):
        b = np.int64(band)
        conserve_band(U, W, b * ny // bands, (b + 1) * ny // bands, 0.5 * dt / dx, 0.5 * dt / dy, new)
    return dt


def magnetised_vortex(U, dx, dy, steps, gamma=5 / 3, courant=0.8):
    """Rows come first, and each has a ghost cell at either end."""
    U = np.pad(U.transpose(1, 0, 2), ((0, 0), (0, 0), (1, 1)), mode="wrap")
    W, new, rates, bands, t = np.empty_like(U), np.empty_like(U), np.empty(len(U)), get_num_threads(), np.float64(0)
    for _ in range(steps):
        t += magnetic_step(U, W, rates, dx, dy, gamma, courant, bands, new)
        U, new = new, U
    return U[:, :, 1:-1].transpose(1, 0, 2), t


ATANH_SERIES = tuple(2 / k for k in range(17, 0, -2))


@inlined
def power(x, exponent):
    """For a positive `x` and a result far from overflow and underflow. Unlike a call to libm, this vectorises."""
    bits = np.float64(x).view(i64)
    octave = (bits - 0x3FE6A09E667F3BCD) >> 52  # Leaves a mantissa within a factor of sqrt(2) of one.
    mantissa = i64(bits - (octave << 52)).view(np.float64)
    z = (mantissa - 1) / (mantissa + 1)
    y = exponent * (i32(octave) + z * horner(ATANH_SERIES, z * z) / math.log(2))
    whole = np.rint(y)
    return horner(EXP_SERIES, (y - whole) * math.log(2)) * i64((i32(whole) + 1023) << 52).view(np.float64)


@finite
def soil_row(S, Ks, alpha, m, head, K):
    """Two powers give all four."""
    for j in range(len(S)):
        head[j] = power(S[j], 1 / m)
    for j in range(len(S)):
        K[j] = power(1 - head[j], m)
    for j in range(len(S)):
        p, q = head[j], K[j]
        head[j], K[j] = (p - 1) * S[j] / (alpha * p * q), Ks[j] * math.sqrt(S[j]) * (1 - q) ** 2


@finite
def seep_row(S, head, K, i, rain, dx, rate):
    nz, n, half = len(K), len(S), 0.5 * rate / dx
    h, k, up, down = head[i], K[i], max(i - 1, 0), min(i + 1, nz - 1)
    h_up, k_up, h_down, k_down = head[up], K[up], head[down], K[down]  # The last row, as its own neighbour, drains.
    for j in range(n):
        inflow = half * (k[j] + k_up[j]) * (h_up[j] - h[j] + dx) if i else rate * rain[j]
        S[j] += inflow - half * (k[j] + k_down[j]) * (h[j] - h_down[j] + dx)
    for j in range(n - 2):
        S[j + 1] += half * ((k[j + 1] + k[j]) * (h[j] - h[j + 1]) + (k[j + 1] + k[j + 2]) * (h[j + 2] - h[j + 1]))
    S[0] += half * (k[0] + k[1]) * (h[1] - h[0])
    S[-1] += half * (k[-1] + k[-2]) * (h[-2] - h[-1])


@threaded
def infiltrate(S, Ks, rain, dx, rate, alpha, m, head, K):
    for i in prange(len(S)):
        soil_row(S[i], Ks[i], alpha, m, head[i], K[i])
    for i in prange(len(S)):
        seep_row(S[i], head, K, i64(i), rain, dx, rate)


def soil_infiltration(S, Ks, rain, dx, dt, steps, alpha=3.6, n=1.56, porosity=0.35):
    S, head, K, drained = S.copy(), np.empty_like(S), np.empty_like(S), 0.0
    for _ in range(steps):
        infiltrate(S, Ks, rain, dx, dt / (porosity * dx), alpha, 1 - 1 / n, head, K)
        drained += dt * dx * K[-1].sum()
    return S, drained


@finite
def add_neighbours(f, i, constant, out):
    """The centre's share of the Laplacian is parallel to the spin, and exerts no torque."""
    up, mid, down = f[i - 1], f[i], f[i + 1]
    for j in range(len(out)):
        out[j] = constant + up[j + 1] + down[j + 1] + mid[j] + mid[j + 2]


@finite
def torque_row(m, i, applied, dmi, anisotropy, damping, out):
    for d in range(3):
        add_neighbours(m[d], i, applied[d], out[d])
    mx, my, mz, tx, ty, tz = m[0, i], m[1, i], m[2, i], out[0], out[1], out[2]
    y_up, y_down, z_up, z_down = m[1, i - 1], m[1, i + 1], m[2, i - 1], m[2, i + 1]
    for j in range(len(tx)):
        x, y, z = mx[j + 1], my[j + 1], mz[j + 1]
        hx, hy = tx[j] + dmi * (mz[j + 2] - mz[j]), ty[j] + dmi * (z_down[j + 1] - z_up[j + 1])
        hz = tz[j] + 2 * anisotropy * z - dmi * (mx[j + 2] - mx[j] + y_down[j + 1] - y_up[j + 1])
        a, b, c = y * hz - z * hy, z * hx - x * hz, x * hy - y * hx
        tx[j], ty[j], tz[j] = (
            a + damping * (y * c - z * b),
            b + damping * (z * a - x * c),
            c + damping * (x * b - y * a),
        )


@finite
def heun_rows(m, guess, lo, hi, correct, applied, rate, dmi, anisotropy, damping):
    """Predict from `m` into `guess`, or correct from `guess` into `m`, and refresh the halo."""
    source, target = (guess, m) if correct else (m, guess)
    ny, nx = m.shape[1] - 2, m.shape[2] - 2
    torque = np.empty((3, nx))
    for i in range(lo + 1, hi + 1):
        torque_row(source, i, applied, dmi, anisotropy, damping, torque)
        for d in range(3):
            own, other, t = m[d, i, 1:], guess[d, i, 1:], torque[d]
            if correct:
                for j in range(nx):
                    own[j] += other[j] + rate * t[j]
            else:
                for j in range(nx):
                    other[j] = own[j] + rate * t[j]
        if correct:
            x, y, z = m[0, i, 1:], m[1, i, 1:], m[2, i, 1:]
            for j in range(nx):
                scale = 1 / math.sqrt(x[j] * x[j] + y[j] * y[j] + z[j] * z[j])
                x[j], y[j], z[j] = scale * x[j], scale * y[j], scale * z[j]
        for d in range(3):
            target[d, i, 0], target[d, i, nx + 1] = target[d, i, nx], target[d, i, 1]
            if i == 1 or i == ny:
                for j in range(nx + 2):
                    target[d, ny + 1 if i == 1 else 0, j] = target[d, i, j]


@threaded
def precess(m, guess, steps, applied, rate, dmi, anisotropy, damping):
    for stage in range(2 * steps):
        for c in prange(CHUNKS):
            lo, hi = chunk(c, m.shape[1] - 2)
            heun_rows(m, guess, lo, hi, stage % 2 == 1, applied, rate, dmi, anisotropy, damping)


def chiral_magnet(m, applied, steps, dt=0.04, dmi=0.2, anisotropy=0.05, damping=0.3):
    planes = np.pad(m.transpose(2, 0, 1).copy(), ((0, 0), (1, 1), (1, 1)), mode="wrap")
    precess(planes, np.empty_like(planes), steps, applied, -dt / (1 + damping**2), dmi, anisotropy, damping)
    return planes[:, 1:-1, 1:-1].transpose(1, 2, 0).copy()


@inlined
def face_flux(a, b, c, d, velocity):
    """The flux between `b` and `c`, times the spacing. Minmod is the median of its arguments and zero."""
    jump, forward = c - b, velocity > 0
    other = b - a if forward else d - c
    slope = 0.5 * max(min(jump, other), min(max(jump, other), 0.0))
    return velocity * (b + slope if forward else c - slope) - jump


@finite
def flux_below(rho, c, i, chi, out):
    """Rows beyond the walls repeat the last, which makes the flux there zero."""
    last = len(rho) - 1
    here, below = max(i, 0), min(i + 1, last)
    r0, r1, r2, r3, c1, c2 = rho[max(i - 1, 0)], rho[here], rho[below], rho[min(i + 2, last)], c[here], c[below]
    for j in range(len(out)):
        out[j] = face_flux(r0[j + 2], r1[j + 2], r2[j + 2], r3[j + 2], chi * (c2[j + 2] - c1[j + 2]))


@finite
def migrate_rows(rho, c, lo, hi, rate, dt, chi, growth, new_rho, new_c):
    nx = rho.shape[1] - 4
    above, below, across = np.empty(nx), np.empty(nx), np.empty(nx + 1)
    flux_below(rho, c, lo - 1, chi, above)
    for i in range(lo, hi):
        flux_below(rho, c, i, chi, below)
        r, mid, up, down, out, new = rho[i], c[i], c[max(i - 1, 0)], c[min(i + 1, len(c) - 1)], new_rho[i], new_c[i]
        for j in range(nx + 1):
            across[j] = face_flux(r[j], r[j + 1], r[j + 2], r[j + 3], chi * (mid[j + 2] - mid[j + 1]))
        for j in range(nx):
            cells = r[j + 2]
            out[j + 2] = (
                cells + dt * growth * cells * (1 - cells) - rate * (below[j] - above[j] + across[j + 1] - across[j])
            )
        for j in range(nx):
            around = up[j + 2] + down[j + 2] + mid[j + 1] + mid[j + 3]
            new[j + 2] = (1 - dt - 4 * rate) * mid[j + 2] + rate * around + dt * r[j + 2]
        out[0] = out[1] = out[2]
        out[-1] = out[-2] = out[-3]
        new[1], new[-2] = new[2], new[-3]
        above, below = below, above


@threaded
def migrate(rho, c, parts, rate, dt, chi, growth, new_rho, new_c):
    for p in prange(parts):
        lo, hi = share(p, parts, len(rho))
        migrate_rows(rho, c, lo, hi, rate, dt, chi, growth, new_rho, new_c)


@serial
def culture(now, new, parts, steps, rate, dt, chi, growth):
    for _ in range(steps):
        migrate(now[0], now[1], parts, rate, dt, chi, growth, new[0], new[1])
        now, new = new, now
    return now


def keller_segel(rho, c, h, dt, steps, chi=6.0, growth=0.5):
    now = np.empty((2, len(rho), rho.shape[1] + 4))
    now[0, :, 2:-2], now[1, :, 2:-2] = rho, c
    now[..., :2], now[..., -2:] = now[..., 2:3], now[..., -3:-2]
    now = culture(now, np.empty_like(now), get_num_threads(), steps, dt / h**2, dt, chi, growth)
    return now[0, :, 2:-2].copy(), now[1, :, 2:-2].copy()


@finite
def excite_plane(below, u, above, v, fired, new, stride, weights, constants, time):
    """Planes are flat, with a border of one. One loop runs over all rows, and the border is mended after it."""
    wx, wy, wz, wxy = weights[0], weights[1], weights[2], weights[3]
    dt, k, a, mu1, mu2 = constants
    keep, first, n = 1 - 2 * (wx + wy + wz), stride + 1, len(u) - 2 * stride - 2
    mid, south, down, up = u[stride:], u[2 * stride :], below[first:], above[first:]
    gate, out, when = v[first:], new[first:], fired[first:]
    for j in range(n):
        c, g = mid[j + 1], gate[j]
        around = wx * (mid[j] + mid[j + 2]) + wy * (u[j + 1] + south[j + 1]) + wz * (down[j] + up[j])
        around += wxy * (south[j + 2] - south[j] - u[j + 2] + u[j])
        out[j] = value = around + c * (keep - dt * (k * (c - a) * (c - 1) + g))
        gate[j] = g - dt * (0.002 + mu1 * g / (c + mu2)) * (g + k * c * (c - a - 1))
        if (c < 0.5) & (value >= 0.5):
            when[j] = time
    for at in range(stride, len(u) - stride, stride):
        new[at], new[at + stride - 1] = new[at + 2], new[at + stride - 3]
    last = len(u) - stride
    for j in range(stride):
        new[j], new[last + j] = new[2 * stride + j], new[last - 2 * stride + j]


@threaded
def excite(u, v, fired, new, stride, weights, constants, time):
    for plane in prange(len(u)):
        z, top = i64(plane), len(u) - 1
        below, above = u[abs(z - 1)], u[top - abs(top - z - 1)]
        excite_plane(below, u[z], above, v[z], fired[z], new[z], stride, weights[z], constants, time)


def scroll_wave(u, v, fibres, dx, dt, steps, along=1.0, across=0.2, k=8.0, a=0.15, mu1=0.2, mu2=0.3):
    nz, ny, nx = u.shape
    cos, sin, extra = np.cos(fibres), np.sin(fibres), along - across
    tensor = across + extra * cos**2, across + extra * sin**2, np.full(nz, across), 0.5 * extra * cos * sin
    u, v = (np.pad(f, ((0, 0), (1, 1), (1, 1)), mode="reflect").reshape(nz, -1) for f in (u, v))
    weights, fired, new = dt / dx**2 * np.column_stack(tensor), np.full_like(u, -1), np.empty_like(u)
    for step in range(steps):
        excite(u, v, fired, new, nx + 2, weights, (dt, k, a, mu1, mu2), (step + 1) * dt)
        u, new = new, u
    return tuple(f.reshape(nz, ny + 2, nx + 2)[:, 1:-1, 1:-1].copy() for f in (u, v, fired))


@finite
def relax_rows(phi, ions, weight, lo, hi, new):
    for i in range(lo, hi):
        south, mid, north, out = phi[i, 1:], phi[i + 1], phi[i + 2, 1:], new[i + 1, 1:]
        plus, minus = ions[0, i], ions[1, i]
        for j in range(len(plus)):
            out[j] = 0.25 * (north[j] + south[j] + mid[j + 2] + mid[j] + weight * (plus[j] - minus[j]))


@finite
def face_fluxes(near, far, ions, i, di, dj, plus, minus):
    """From each cell of row `i` to the one at the offset. The calls to libm have a loop of their own."""
    p0, p1, m0, m1 = ions[0, i], ions[0, i + di, dj:], ions[1, i], ions[1, i + di, dj:]
    for j in range(len(plus)):
        plus[j] = math.expm1(far[j] - near[j])
    for j in range(len(plus)):
        rise = far[j] - near[j]
        B = 1 - rise / 2 if abs(rise) < 1e-6 else rise / plus[j]
        plus[j], minus[j] = B * p0[j] - (B + rise) * p1[j], (B + rise) * m0[j] - B * m1[j]


@finite
def drift_rows(phi, ions, rates, lo, hi, new):
    _, ny, nx = ions.shape
    south, north, across = np.zeros((2, nx)), np.zeros((2, nx)), np.zeros((2, nx + 1))
    if lo > 0:
        face_fluxes(phi[lo, 1:], phi[lo + 1, 1:], ions, lo - 1, 1, 0, south[0], south[1])
    for i in range(lo, hi):
        if i < ny - 1:
            face_fluxes(phi[i + 1, 1:], phi[i + 2, 1:], ions, i, 1, 0, north[0], north[1])
        else:
            north[:] = 0
        face_fluxes(phi[i + 1, 1:], phi[i + 1, 2:], ions, i, 0, 1, across[0, 1:nx], across[1, 1:nx])
        for f in range(2):
            c, out, below, above, side, rate = ions[f, i], new[f, i], south[f], north[f], across[f], rates[f]
            for j in range(nx):
                out[j] = c[j] + rate * (below[j] - above[j] + side[j] - side[j + 1])
        south, north = north, south


@threaded
def relax_potential(phi, ions, weight, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, ions.shape[1])
        relax_rows(phi, ions, weight, lo, hi, new)


@threaded
def drift_ions(phi, ions, rates, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, ions.shape[1])
        drift_rows(phi, ions, rates, lo, hi, new)


def electrodiffusion(cations, anions, phi, h, dt, steps, sweeps=4, diffusivities=(1.33, 2.03)):
    ions, phi, relaxed = np.array([cations, anions]), phi.copy(), phi.copy()
    moved, rates, parts = np.empty_like(ions), np.array(diffusivities) * dt / h**2, get_num_threads()
    for _ in range(steps):
        for _ in range(sweeps):
            relax_potential(phi, ions, 0.5 * h**2, parts, relaxed)
            phi, relaxed = relaxed, phi
        drift_ions(phi, ions, rates, parts, moved)
        ions, moved = moved, ions
    return ions[0], ions[1], phi


@inlined
def relax_face(q, before, after, keep, push):
    for j in range(len(q)):
        q[j] = keep * q[j] - push * (after[j] - before[j])


@finite
def relax_darcy(T, P, qx, qy, ny, lo, hi, keep, push, lift, squeeze):
    """One pass in place, over a few flat rows at a time. The faces between two threads' rows are already new."""
    for first in range(lo, hi, 8):
        a, b = first * ny, min(first + 8, hi) * ny
        p, t, west, east, q = P[a:b], T[a:b], qx[a:], qx[a + ny :], qy[a:]
        relax_face(qx[a + ny : min(b + ny, hi * ny)], p, P[a + ny :], keep, push)
        for j in range(len(p) - 1):
            q[j + 1] = keep * q[j + 1] - push * (p[j + 1] - p[j]) + lift * (t[j + 1] + t[j])
        for j in range(ny, len(p), ny):
            q[j] = 0.0  # One row's roof is the next one's floor.
        for j in range(len(p)):
            p[j] -= squeeze * (east[j] - west[j] + q[j + 1] - q[j])


@serial
def relax_seams(P, qx, ny, parts, keep, push):
    for part in range(parts):
        lo, hi = share(part, parts, len(P) // ny)
        if 0 < lo < hi:
            relax_face(qx[lo * ny : (lo + 1) * ny], P[(lo - 1) * ny :], P[lo * ny :], keep, push)


@finite
def carry_heat(T, qx, qy, ny, lo, hi, conduct, carry, new):
    a, b = (lo + 1) * ny, (hi + 1) * ny
    left, mid, right, west, east, q, out = T[a - ny :], T[a - 1 :], T[a + ny :], qx[a:], qx[a + ny :], qy[a:], new[a:b]
    for j in range(len(out)):
        c = mid[j + 1]
        w, e, s, n = c - left[j], right[j] - c, c - mid[j], mid[j + 2] - c
        carried = max(west[j], 0.0) * w + min(east[j], 0.0) * e + max(q[j], 0.0) * s + min(q[j + 1], 0.0) * n
        out[j] = c + conduct * (e - w + n - s) - carry * carried
    for j in range(a, b, ny):
        new[j], new[j + ny - 1] = T[j], T[j + ny - 1]


@threaded
def convection_step(T, P, qx, qy, ny, dx, rayleigh, iterations, theta, beta, speeds, new):
    nx, parts, rate = len(P) // ny, len(speeds), 1 / (1 + theta)
    for _ in range(iterations):
        relax_seams(P, qx, ny, parts, 1 - rate, rate / dx)
        for part in prange(parts):
            lo, hi = share(part, parts, nx)
            relax_darcy(T, P, qx, qy, ny, lo, hi, 1 - rate, rate / dx, 0.5 * rayleigh * rate, 1 / (dx * beta))
    for part in prange(parts):
        lo, hi = share(part, parts, len(P))
        speeds[part] = max(greatest_size(qx[lo:hi]), greatest_size(qy[lo:hi]))
    dt = 0.5 * min(dx**2 / 4.1, dx / largest(speeds) / 2.1)
    for part in prange(parts):
        lo, hi = share(part, parts, nx - 2)
        carry_heat(T, qx, qy, ny, lo, hi, dt / dx**2, dt / dx, new)
    for j in range(ny):
        new[j], new[j - ny] = new[j + ny], new[j - 2 * ny]
    return dt


def porous_convection(T, dx, rayleigh, steps, iterations=12):
    (nx, ny), T, new, speeds = T.shape, T.flatten(), np.empty(T.size), np.empty(get_num_threads())
    P, qx, qy, time = np.zeros(nx * ny), np.zeros((nx + 1) * ny), np.zeros(nx * ny + 1), np.float64(0)
    cfl, reynolds = 1 / math.sqrt(2.1), 4 * math.pi
    theta, beta = max(nx, ny) / (reynolds * cfl), reynolds / (cfl * dx**2 * max(nx, ny))
    for _ in range(steps):
        time += convection_step(T, P, qx, qy, ny, dx, rayleigh, iterations, theta, beta, speeds, new)
        T, new = new, T
    return T.reshape(nx, ny), P.reshape(nx, ny), time


@inlined
def molten(H):
    return min(
        max((H - HEAT_CAPACITY * SOLIDUS) * (1 / (HEAT_CAPACITY * (LIQUIDUS - SOLIDUS) + LATENT_HEAT)), 0.0), 1.0
    )


@finite
def conduct(T, k, T_next, k_next, rate, flow):
    for i in range(len(flow)):
        flow[i] = rate * k[i] * k_next[i] * (T_next[i] - T[i]) / (k[i] + k_next[i])


@finite
def heat_surface(H, T, x, y, intensity, radius, gain):
    """The beam is a product of one Gaussian along each axis."""
    along = np.exp(-2 * (x / radius) ** 2)
    for j in range(len(y)):
        across, row, warm = intensity * math.exp(-2 * (y[j] / radius) ** 2), H[j * len(x) :], T[j * len(x) :]
        for i in range(len(x)):
            row[i] += gain * (across * along[i] - 0.4 * 5.67e-8 * (warm[i] ** 4 - 300.0**4))


@finite
def heat_planes(H, T, k, peak, nx, lo, hi, rate, above, last, work):
    """One pass in place over flat planes. `above` and `last` hold the flows between two threads' planes."""
    n, west, south, spare = H.shape[1], work[0], work[1], work[2]
    east, north = west[1:], south[nx:]
    for z in range(lo, hi):
        h, t, c, top, below = H[z], T[z], k[z], peak[z], spare if z + 1 < hi else last
        conduct(t, c, t[1:], c[1:], rate, east[: n - 1])
        for i in range(nx, n, nx):
            west[i] = 0.0
        conduct(t, c, t[nx:], c[nx:], rate, north[: n - nx])
        if z + 1 < hi:
            conduct(t, c, T[z + 1], k[z + 1], rate, below[:n])
        for i in range(n):
            h[i] += east[i] - west[i] + north[i] - south[i] + below[i] - above[i]
        for i in range(n):
            melt = molten(h[i])
            t[i] = new = (h[i] - LATENT_HEAT * melt) * (1 / HEAT_CAPACITY)
            c[i], top[i] = 9 + 0.012 * min(new, LIQUIDUS) + 30 * melt, max(top[i], new)
        above, spare = below, work[2 + (z - lo + 1) % 2]


@threaded
def melt_track(H, T, k, peak, x, y, dx, dt, intensity, radius, steps, seams, work):
    parts, rate, pool = len(work), 2 * dt / dx**2, 0.0
    for step in range(steps):
        heat_surface(H[0], T[0], x[step], y, intensity, radius, dt / dx)
        for part in range(1, parts):
            z, _ = share(part, parts, len(H))
            conduct(T[z - 1], k[z - 1], T[z], k[z], rate, seams[part])
        for part in prange(parts):
            lo, hi = share(part, parts, len(H))
            heat_planes(H, T, k, peak, x.shape[1], lo, hi, rate, seams[part], seams[i64(part) + 1], work[part])
    for plane in prange(len(H)):
        for i in range(H.shape[1]):
            pool += molten(H[plane, i])
    return pool


def laser_melting(T, dx, power, speed, steps, radius=4e-5):
    (nz, ny, nx), dt, parts = T.shape, 0.15 * HEAT_CAPACITY * dx**2 / 60, min(get_num_threads(), len(T))
    y, x = (np.arange(ny) - ny / 2) * dx, (np.arange(nx) - nx / 4) * dx - speed * dt * np.arange(steps)[:, None]
    flat, intensity = T.reshape(nz, -1), 2 * power / (math.pi * radius**2)
    H, new, k, peak = HEAT_CAPACITY * flat, flat.copy(), 9 + 0.012 * np.minimum(flat, LIQUIDUS), flat.copy()
    seams, work = np.zeros((parts + 1, ny * nx)), np.zeros((parts, 4, (ny + 1) * nx))
    pool = melt_track(H, new, k, peak, x, y, dx, dt, intensity, radius, steps, seams, work)
    return new.reshape(T.shape), peak.reshape(T.shape), np.float64(pool * dx**3)


@finite
def crack_rows(u, d, v, weakness, lo, hi, dt, spread, mobility, drag, new_u, new_d):
    """`u` and `d` have a ghost column on each side."""
    for i in range(lo, hi):
        a, b, c, p, q, r = u[i - 1], u[i], u[i + 1], d[i - 1], d[i], d[i + 1]
        speed, weak, moved, worn = v[i], weakness[i], new_u[i], new_d[i]
        for j in range(len(speed)):
            here, own = b[j + 1], (1 - q[j + 1]) ** 2 + 2e-4
            force = (own + (1 - q[j]) ** 2) * (b[j] - here) + (own + (1 - q[j + 2]) ** 2) * (b[j + 2] - here)
            force += (own + (1 - p[j + 1]) ** 2) * (a[j + 1] - here) + (own + (1 - r[j + 1]) ** 2) * (c[j + 1] - here)
            speed[j] = now = speed[j] + dt * (0.5 * force - drag * speed[j])
            moved[j + 1] = here + dt * now
        for j in range(len(speed)):
            old, drive = q[j + 1], weak[j] * ((b[j + 2] - b[j]) ** 2 + (c[j + 1] - a[j + 1]) ** 2)
            laplacian = q[j] + q[j + 2] + p[j + 1] + r[j + 1] - 4 * old
            worn[j + 1] = max(old, (old + drive + spread * laplacian) / (1 + mobility + drive))
        moved[0], moved[-1], worn[0], worn[-1] = moved[1], moved[-2], worn[1], worn[-2]


@threaded
def crack_step(u, d, v, weakness, dt, spread, mobility, drag, parts, new_u, new_d):
    for part in prange(parts):
        lo, hi = share(part, parts, len(u) - 2)
        crack_rows(u, d, v, weakness, lo + 1, hi + 1, dt, spread, mobility, drag, new_u, new_d)


def brittle_fracture(u, damage, toughness, steps, dt=0.5, length=2.0, mobility=0.04, drag=0.02):
    old = [np.pad(a, ((0, 0), (1, 1)), mode="edge") for a in (u, damage)]
    new, v, weakness = [a.copy() for a in old], np.zeros_like(u), mobility * length / 4 / toughness
    parts = get_num_threads()
    for _ in range(steps):
        crack_step(*old, v, weakness, dt, mobility * length**2, mobility, drag, parts, *new)
        old, new = new, old
    u, damage = (a[:, 1:-1] for a in old)
    return u, damage, np.einsum("ij,ij,ij->", toughness, damage, damage) / length


@finite
def flow_row(a, b, i, activity, u, v):
    """All rows have a ghost cell at each end."""
    above, here, below = (i - 1) % len(a), i % len(a), (i + 1) % len(a)
    a0, a1, a2, b0, b1, b2 = a[above], a[here], a[below], b[above], b[here], b[below]
    for j in range(len(u) - 2):
        u[j + 1] = -0.5 * activity * (a1[j + 2] - a1[j] + b2[j + 1] - b0[j + 1])
        v[j + 1] = -0.5 * activity * (b1[j + 2] - b1[j] - a2[j + 1] + a0[j + 1])
    u[0], u[-1], v[0], v[-1] = u[-2], u[1], v[-2], v[1]


@finite
def nematic_rows(a, b, lo, hi, constants, measure, new_a, new_b):
    """Keeps three rows of the flow. Returns the sum of the speeds, if asked to measure it."""
    dt, activity, alignment, elasticity, ordering = constants
    (u0, u1, u2, v0, v1, v2), total = np.empty((6, a.shape[1])), 0.0
    flow_row(a, b, lo - 1, activity, u0, v0)
    flow_row(a, b, lo, activity, u1, v1)
    for i in range(lo, hi):
        flow_row(a, b, i + 1, activity, u2, v2)
        below, out_a, out_b = (i + 1) % len(a), new_a[i], new_b[i]
        a0, a1, a2, b0, b1, b2 = a[i - 1], a[i], a[below], b[i - 1], b[i], b[below]
        for j in range(len(u1) - 2):
            p, q, u, v = a1[j + 1], b1[j + 1], u1[j + 1], v1[j + 1]
            ux, uy, vx, vy = u1[j + 2] - u1[j], u2[j + 1] - u0[j + 1], v1[j + 2] - v1[j], v2[j + 1] - v0[j + 1]
            bulk = ordering * (1 - p * p - q * q) - 4 * elasticity
            field_a = bulk * p + elasticity * (a1[j] + a1[j + 2] + a0[j + 1] + a2[j + 1])
            field_b = bulk * q + elasticity * (b1[j] + b1[j + 2] + b0[j + 1] + b2[j + 1])
            carried_a = u * (a1[j + 2] - a1[j]) + v * (a2[j + 1] - a0[j + 1]) + (vx - uy) * q
            carried_b = u * (b1[j + 2] - b1[j]) + v * (b2[j + 1] - b0[j + 1]) - (vx - uy) * p
            out_a[j + 1] = p + dt * (field_a - 0.5 * carried_a + 0.25 * alignment * (ux - vy))
            out_b[j + 1] = q + dt * (field_b - 0.5 * carried_b + 0.25 * alignment * (vx + uy))
        out_a[0], out_a[-1], out_b[0], out_b[-1] = out_a[-2], out_a[1], out_b[-2], out_b[1]
        for j in range(len(u1) - 2 if measure else 0):
            total += math.sqrt(u1[j + 1] ** 2 + v1[j + 1] ** 2)
        u0, u1, u2, v0, v1, v2 = u1, u2, u0, v1, v2, v0
    return total


@threaded
def nematic_step(a, b, constants, measure, parts, new_a, new_b):
    total = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(a))
        total += nematic_rows(a, b, lo, hi, constants, measure, new_a, new_b)
    return total


def active_nematic(a, b, steps, dt=0.1, activity=1.5, alignment=0.3, elasticity=1.0, ordering=0.5):
    old, constants = [np.pad(f, ((0, 0), (1, 1)), mode="wrap") for f in (a, b)], (dt, activity, alignment)
    new, parts = [np.empty_like(f) for f in old], get_num_threads()
    for step in range(steps):
        total = nematic_step(*old, (*constants, elasticity, ordering), step == steps - 1, parts, *new)
        old, new = new, old
    return old[0][:, 1:-1], old[1][:, 1:-1], np.float64(total / a.size)


@finite
def square_gradient(f, g, j):
    """Between rows `f` and `g`."""
    down, up = g[j + 1] - f[j], f[j + 1] - g[j]
    return 0.5 * (down + up), 0.5 * (down - up)


@finite
def membrane_row(old, swelling, i, poisson, out):
    """The three stresses, and the two that act across the plate. Loops with fewer rows need fewer checks of overlap."""
    u0, u1, v0, v1, w0, w1 = old[0, i], old[0, i + 1], old[1, i], old[1, i + 1], old[2, i], old[2, i + 1]
    grown, nxx, nxy, nyy, qx, qy = swelling[i], out[0], out[1], out[2], out[3], out[4]
    for j in range(len(grown)):
        (ux, uy), (vx, vy) = square_gradient(u0, u1, j), square_gradient(v0, v1, j)
        wx, wy = square_gradient(w0, w1, j)
        exx, eyy = ux + 0.5 * wx * wx - grown[j], vy + 0.5 * wy * wy - grown[j]
        nxx[j], nyy[j] = exx + poisson * eyy, eyy + poisson * exx
        nxy[j] = 0.5 * (1 - poisson) * (uy + vx + wx * wy)
    for j in range(len(grown)):
        wx, wy = square_gradient(w0, w1, j)
        qx[j], qy[j] = nxx[j] * wx + nxy[j] * wy, nxy[j] * wx + nyy[j] * wy


@finite
def curvature_row(w, i, out):
    if i == 0 or i == len(w) - 1:
        out[:] = 0
        return
    above, here, below = w[i - 1], w[i], w[i + 1]
    for j in range(len(out) - 2):
        out[j + 1] = above[j + 1] + below[j + 1] + here[j] + here[j + 2] - 4 * here[j + 1]


@finite
def square_divergence(a, b, p, j):
    """Of the fields `p` and `p + 1`, between rows `a` and `b`."""
    across = a[p, j + 1] - a[p, j] + b[p, j + 1] - b[p, j]
    return 0.5 * (across + b[p + 1, j] - a[p + 1, j] + b[p + 1, j + 1] - a[p + 1, j + 1])


@finite
def film_rows(old, swelling, lo, hi, constants, new):
    """Keeps two rows of the stresses and three of the curvature."""
    (dt, bending, substrate, poisson), nx = constants, old.shape[2]
    a, b, c0, c1, c2 = np.empty((5, nx)), np.empty((5, nx)), np.zeros(nx), np.zeros(nx), np.zeros(nx)
    membrane_row(old, swelling, lo - 1, poisson, a)
    curvature_row(old[2], lo - 1, c0)
    curvature_row(old[2], lo, c1)
    for i in range(lo, hi):
        membrane_row(old, swelling, i, poisson, b)
        curvature_row(old[2], i + 1, c2)
        for j in range(nx - 2):
            new[0, i, j + 1] = old[0, i, j + 1] + dt * square_divergence(a, b, 0, j)
        for j in range(nx - 2):
            new[1, i, j + 1] = old[1, i, j + 1] + dt * square_divergence(a, b, 1, j)
        for j in range(nx - 2):
            w, stiff = old[2, i, j + 1], c0[j + 1] + c2[j + 1] + c1[j] + c1[j + 2] - 4 * c1[j + 1]
            new[2, i, j + 1] = w + dt * (square_divergence(a, b, 3, j) - substrate * w - bending * stiff)
        a, b, c0, c1, c2 = b, a, c1, c2, c0


@threaded
def wrinkle_step(old, swelling, constants, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, old.shape[1] - 2)
        film_rows(old, swelling, lo + 1, hi + 1, constants, new)


def wrinkling_film(w, swelling, steps, dt=0.1, bending=0.2, substrate=0.005, poisson=0.3):
    (old, new), parts = np.zeros((2, 3, *w.shape)), get_num_threads()
    old[2] = new[2] = w
    for _ in range(steps):
        wrinkle_step(old, swelling, (dt, bending, substrate, poisson), parts, new)
        old, new = new, old
    return tuple(old)


@finite
def pressure_row(state, i, out):
    """The closure is rearranged to need one root and one division."""
    E, Fx, Fy, Pxx, Pxy, Pyy = state[0, i], state[1, i], state[2, i], out[0], out[1], out[2]
    for j in range(len(E)):
        e, x, y = E[j], Fx[j], Fy[j]
        square = x * x + y * y
        root = math.sqrt(max(4 * e * e - 3 * square, e * e))
        diffuse, beamed = (root - e) * (1 / 3), 3 * e / max(e * (2 * e + root), 3 * square)
        Pxx[j], Pxy[j], Pyy[j] = diffuse + beamed * x * x, beamed * x * y, diffuse + beamed * y * y


@finite
def friedrichs_row(q, i, f, south, north, half, source, keep, out):
    below, here, above, row = q[i - 1], q[i], q[i + 1], out[i]
    for j in range(len(keep)):
        spread = below[j + 1] + above[j + 1] + here[j] + here[j + 2] - 4 * here[j + 1]
        change = spread - f[j + 2] + f[j] - north[j + 1] + south[j + 1]
        row[j + 1] = (here[j + 1] + half * change + source[j]) * keep[j]
    row[0], row[-1] = row[1], row[-2]
    if i == 1:
        out[0] = row
    if i == len(q) - 2:
        out[-1] = row


@finite
def radiation_rows(old, source, keep_energy, keep_flux, lo, hi, half, new):
    """Keeps three rows of the pressure."""
    width = old.shape[2]
    a, b, c, dark = np.empty((3, width)), np.empty((3, width)), np.empty((3, width)), np.zeros(width)
    pressure_row(old, lo - 1, a)
    pressure_row(old, lo, b)
    for i in range(lo, hi):
        pressure_row(old, i + 1, c)
        south, north = old[2, i - 1], old[2, i + 1]
        friedrichs_row(old[0], i, old[1, i], south, north, half, source[i - 1], keep_energy[i - 1], new[0])
        friedrichs_row(old[1], i, b[0], a[1], c[1], half, dark, keep_flux[i - 1], new[1])
        friedrichs_row(old[2], i, b[1], a[2], c[2], half, dark, keep_flux[i - 1], new[2])
        a, b, c = b, c, a


@threaded
def radiation_step(old, source, keep_energy, keep_flux, half, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, len(source))
        radiation_rows(old, source, keep_energy, keep_flux, lo + 1, hi + 1, half, new)


def radiation_moments(opacity, emission, steps, dt=0.45, albedo=0.4):
    (old, new), parts = np.zeros((2, 3, opacity.shape[0] + 2, opacity.shape[1] + 2)), get_num_threads()
    old[0] = 1e-3
    medium = dt * emission, 1 / (1 + dt * (1 - albedo) * opacity), 1 / (1 + dt * opacity)
    for _ in range(steps):
        radiation_step(old, *medium, dt / 2, parts, new)
        old, new = new, old
    return old[0, 1:-1, 1:-1], old[1:, 1:-1, 1:-1]


@finite
def grain_rows(eta, particles, lo, hi, dt, kappa, gamma, pinning, new):
    """The stencil is a sum down the columns, and then one along the row. Counts the cells on boundaries."""
    (fields, ny, nx), count = eta.shape, 0
    shared, column = np.empty(nx), np.empty(nx + 2)
    spread, cubic = dt * kappa / 6, dt * (2 * gamma - 1)
    for i in range(lo, hi):
        shared[:] = 0
        for f in range(fields):
            for j in range(nx):
                shared[j] += eta[f, i, j] ** 2
        for j in range(nx):
            count += (shared[j] < 0.8) & (not particles[i, j])
            shared[j] = 1 - 36 * spread + dt * (1 - 2 * gamma * shared[j] - pinning * particles[i, j])
        for f in range(fields):
            below, here, above, out = eta[f, i - 1], eta[f, i], eta[f, (i + 1) % ny], new[f, i]
            for j in range(nx):
                column[j + 1] = below[j] + 4 * here[j] + above[j]
            column[0], column[-1] = column[-2], column[1]
            for j in range(nx):
                around = column[j] + 4 * column[j + 1] + column[j + 2]
                out[j] = here[j] * (shared[j] + cubic * here[j] ** 2) + spread * around
    return count


@threaded
def grain_step(eta, particles, dt, kappa, gamma, pinning, parts, new):
    count = 0
    for part in prange(parts):
        lo, hi = share(part, parts, len(particles))
        count += grain_rows(eta, particles, lo, hi, dt, kappa, gamma, pinning, new)
    return count


@threaded
def label_grains(eta, particles, labels):
    for i in prange(len(labels)):
        best, row = np.full(labels.shape[1], -np.inf), labels[i]
        for f in range(len(eta)):
            for j in range(len(row)):
                better = (eta[f, i, j] > best[j]) & (not particles[i, j])
                best[j], row[j] = eta[f, i, j] if better else best[j], f if better else row[j]


def grain_growth(eta, particles, steps, dt=0.1, kappa=1.0, gamma=1.5, pinning=2.0):
    old, new, boundaries, labels = eta, np.empty_like(eta), np.empty(steps), np.full(particles.shape, -1)
    for step in range(steps):
        boundaries[step] = grain_step(old, particles, dt, kappa, gamma, pinning, get_num_threads(), new)
        old, new = new, old
    if old is not eta:
        eta[:] = old
    label_grains(eta, particles, labels)
    return labels, boundaries / particles.size


@inlined
def conductivities(row, eps, kappa, K):
    for j in range(len(row)):
        K[j] = 1 + kappa * (1 + eps * row[j]) ** 3


@finite
def burn_rows(old, fuel, u, v, lo, hi, step, constants, arrival, new):
    """Temperatures have a rim. The few burning cells of a row are gathered, and only they take an exponential."""
    (dt, h, eps, kappa, cooling, ignition), (ny, nx) = constants, fuel.shape
    K, rate, hot, places = np.empty((3, nx + 2)), np.empty(nx), np.zeros(-(-nx // 8) * 8, u8), np.empty(nx + 8, u32)
    spread, carry, kept = 0.5 * dt / h**2, dt / h, 1 - dt * cooling
    conductivities(old[lo], eps, kappa, K[lo % 3])
    conductivities(old[lo + 1], eps, kappa, K[(lo + 1) % 3])
    for i in range(lo, hi):
        south, here, north, out, east_wind, north_wind = old[i], old[i + 1], old[i + 2], new[i + 1], u[i], v[i]
        Ks, Kh, Kn = K[i % 3], K[(i + 1) % 3], K[(i + 2) % 3]
        conductivities(north, eps, kappa, Kn)
        for j in range(nx):
            T, k, a, b = here[j + 1], Kh[j + 1], east_wind[j], north_wind[j]
            w, e, s, n = here[j] - T, here[j + 2] - T, south[j + 1] - T, north[j + 1] - T
            diffusion = (k + Kh[j]) * w + (k + Kh[j + 2]) * e + (k + Ks[j + 1]) * s + (k + Kn[j + 1]) * n
            advection = abs(a) * (w if a > 0 else e) + abs(b) * (s if b > 0 else n)
            out[j + 1] = kept * T + spread * diffusion + carry * advection
        for j in range(nx):
            hot[j] = here[j + 1] > ignition
        count = flagged(hot, places)
        for k in range(count):
            rate[k] = here[places[k] + u64(1)]
        for k in range(count):
            rate[k] = dt * decay(rate[k] / (1 + eps * rate[k]))
        for k in range(count):
            at = places[k]
            burnt = rate[k] * fuel[i, at]
            out[at + u64(1)] += burnt
            fuel[i, at] -= eps * burnt
            arrival[i, at] = step if arrival[i, at] < 0 else arrival[i, at]
        out[0], out[-1] = out[1], out[-2]
        if i == 0 or i == ny - 1:
            rim = new[0 if i == 0 else ny + 1]
            for j in range(nx + 2):
                rim[j] = out[j]


@threaded
def burn(old, fuel, u, v, step, constants, parts, arrival, new):
    for part in prange(parts):
        lo, hi = share(part, parts, len(fuel))
        burn_rows(old, fuel, u, v, lo, hi, step, constants, arrival, new)


def wildfire_spread(heat, fuel, u, v, steps, dt=0.01, h=0.5, eps=0.3, kappa=0.1, cooling=0.05, ignition=1.0):
    old, arrival, parts = np.pad(heat, 1, mode="edge"), np.full(heat.shape, -1), get_num_threads()
    new, constants = np.empty_like(old), (dt, h, eps, kappa, cooling, ignition)
    for step in range(steps):
        burn(old, fuel, u, v, step, constants, parts, arrival, new)
        old, new = new, old
    heat[:] = old[1:-1, 1:-1]
    return arrival


@inlined
def upwind_slope(a, b, c, d, speed):
    across, outer = c - b, b - a if speed > 0 else d - c
    return max(min(across, outer), min(max(across, outer), 0.0))


@inlined
def upwind_flux(a, b, c, d, speed):
    """Through the face between `b` and `c`. Only the upwind slope is limited."""
    slope = upwind_slope(a, b, c, d, speed)
    return speed * b + 0.5 * speed * slope if speed > 0 else speed * c - 0.5 * speed * slope


@inlined
def upwind_fluxes(q, at, step, speeds, out):
    a, b, c, d = u64(at - 2 * step), u64(at - step), u64(at), u64(at + step)
    for k in range(len(out)):
        x = u64(k)
        out[k] = upwind_flux(q[a + x], q[b + x], q[c + x], q[d + x], speeds[k])


@finite
def stretch_rows(old, u, v, shear, lo, hi, rate, extensibility, new):
    """Fields have a periodic rim of two cells, and speeds are in cells per step. Returns the sum of the new traces."""
    (_, height, stride), flat, total = old.shape, old.reshape(-1), 0.0
    nx, plane = stride - 4, height * stride
    east, north, sources = np.empty(nx + 1), np.empty((2, 3, nx)), np.empty((3, nx))
    for c in range(3):
        upwind_fluxes(flat, c * plane + (lo + 2) * stride + 2, stride, v[lo], north[lo % 2, c])
    for i in range(lo, hi):
        xx, xy, yy, uy, vx, speeds = old[0, i + 2], old[1, i + 2], old[2, i + 2], shear[0, i], shear[1, i], u[i]
        for j in range(nx):
            a, b, d = xx[j + 2], xy[j + 2], yy[j + 2]
            kept, ux = 1 - rate * extensibility / (extensibility - a - d), speeds[j + 1] - speeds[j]
            sources[0, j] = kept * a + rate + 2 * (ux * a + uy[j] * b)
            sources[1, j] = kept * b + vx[j] * a + uy[j] * d
            sources[2, j] = kept * d + rate + 2 * (vx[j] * b + (v[i + 1, j] - v[i, j]) * d)
        for c in range(3):
            at, out, below, above = c * plane + (i + 2) * stride + 2, new[c, i + 2], north[i % 2, c], north[~i % 2, c]
            upwind_fluxes(flat, at, 1, speeds, east)
            upwind_fluxes(flat, at + stride, stride, v[i + 1], above)
            trace = 0.0
            for j in range(nx):
                value = sources[c, j] - (east[j + 1] - east[j]) - (above[j] - below[j])
                out[j + 2], trace = value, trace + value
            total += trace * (c != 1)
            out[0], out[1], out[-2], out[-1] = out[-4], out[-3], out[2], out[3]
            if i < 2 or i >= height - 6:
                rim = new[c, i + height - 2 if i < 2 else i - height + 6]
                for j in range(stride):
                    rim[j] = out[j]
    return total


@threaded
def stretch(old, u, v, shear, rate, extensibility, parts, new):
    total = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(u))
        total += stretch_rows(old, u, v, shear, lo, hi, rate, extensibility, new)
    return total


def polymer_stretching(C, u, v, steps, h=0.05, courant=0.3, relaxation=2.0, extensibility=100.0):
    scale, old = courant / (np.abs(u).max() + np.abs(v).max()), np.pad(C, ((0, 0), (2, 2), (2, 2)), mode="wrap")
    u, v, new = scale * np.hstack([u, u[:, :1]]), scale * np.vstack([v, v[:1]]), np.empty_like(old)
    uc, vc, stretches, parts = u[:, :-1] + u[:, 1:], v[:-1] + v[1:], np.empty(steps), get_num_threads()
    shear = np.stack([np.roll(uc, -1, 0) - np.roll(uc, 1, 0), np.roll(vc, -1, 1) - np.roll(vc, 1, 1)]) / 4
    for step in range(steps):
        stretches[step] = stretch(old, u, v, shear, scale * h / relaxation, extensibility, parts, new) / uc.size
        old, new = new, old
    C[:], before = old[:, 2:-2, 2:-2], new[:, 2:-2, 2:-2]
    stress = before / (relaxation - (before[0] + before[2]) * (relaxation / extensibility))
    stress[::2] -= 1 / relaxation
    return stress, stretches


@finite
def film_forces(film, i, bond, stiffness, beta, pressure, tension):
    below, h, above, soap = film[0, max(i - 1, 0)], film[0, i], film[0, min(i + 1, film.shape[1] - 1)], film[1, i]
    for j in range(len(h) - 2):
        pressure[j + 1] = bond * h[j + 1] - stiffness * (below[j + 1] + above[j + 1] + h[j] + h[j + 2] - 4 * h[j + 1])
    for j in range(len(h)):
        tension[j] = (1 + beta) / (1 + beta * soap[j]) ** 3
    pressure[0], pressure[-1] = pressure[1], pressure[-2]


@inlined
def film_fluxes(h0, h1, s0, s1, p0, p1, t0, t1, diffusivity, liquid, surfactant):
    for j in range(len(h1)):
        depth, push, pull = 0.5 * (h0[j] + h1[j]), p0[j] - p1[j], t1[j] - t0[j]
        liquid[j] = depth * depth * (depth * push * (1 / 3) + 0.5 * pull)
        surfactant[j] = 0.5 * (s0[j] + s1[j]) * depth * (0.5 * depth * push + pull) - diffusivity * (s1[j] - s0[j])


@finite
def spread_rows(old, lo, hi, constants, new):
    """A row has a copy of each end beyond it, which closes the walls. Returns the bits of the least depth."""
    (rate, bond, stiffness, beta, diffusivity), (_, ny, width) = constants, old.shape
    forces, north, east = np.empty((2, 2, width)), np.zeros((2, 2, width)), np.empty((2, width))
    first, least = max(lo - 1, 0), magnitude(np.inf)
    film_forces(old, first, bond, stiffness, beta, forces[first % 2, 0], forces[first % 2, 1])
    for i in range(first, hi):
        h, s, p, t = old[0, i], old[1, i], forces[i % 2, 0], forces[i % 2, 1]
        up, p1, t1 = min(i + 1, ny - 1), forces[~i % 2, 0], forces[~i % 2, 1]
        film_forces(old, up, bond, stiffness, beta, p1, t1)
        film_fluxes(h, old[0, up], s, old[1, up], p, p1, t, t1, diffusivity, north[i % 2, 0], north[i % 2, 1])
        if i >= lo:
            film_fluxes(h, h[1:], s, s[1:], p, p[1:], t, t[1:], diffusivity, east[0], east[1])
            for c in range(2):
                row, out, fx, above, below = old[c, i], new[c, i], east[c], north[i % 2, c], north[~i % 2, c]
                for j in range(width - 2):
                    out[j + 1] = row[j + 1] - rate * (above[j + 1] - below[j + 1] + fx[j + 1] - fx[j])
                out[0], out[-1] = out[1], out[-2]
            depths = new[0, i]
            for j in range(width):
                least = min(least, magnitude(depths[j]))
    return least


@threaded
def spread(old, constants, least, new):
    for part in prange(len(least)):
        lo, hi = share(part, len(least), old.shape[1])
        least[part] = spread_rows(old, lo, hi, constants, new)


def marangoni_spreading(h, soap, steps, dx=0.2, dt=4e-3, capillarity=0.005, bond=0.5, peclet=20.0, beta=0.4):
    old = np.pad([h, soap], ((0, 0), (0, 0), (1, 1)), mode="edge")
    new, least = np.empty_like(old), np.empty((steps, get_num_threads()), i64)
    for step in range(steps):
        spread(old, (dt / dx**2, bond, capillarity / dx**2, beta, 1 / peclet), least[step], new)
        old, new = new, old
    h[:], soap[:] = old[:, :, 1:-1]
    return least.min(axis=1).view(float)


@inlined
def plane_laplacian(field, i, n, out):
    """As one flat run, with the rows and columns that wrap around mended afterwards."""
    own, below, above, size = field[i], field[i - 1], field[(i + 1) % n], n * n
    middle, west, east, north = own[n:], own[n - 1 :], own[n + 1 :], own[2 * n :]
    under, over, inner = below[n:], above[n:], out[n:]
    for k in range(size - 2 * n):
        inner[k] = under[k] + over[k] + west[k] + east[k] + own[k] + north[k] - 6 * middle[k]
    for row, before, after in ((0, size - n, n), (size - n, size - 2 * n, 0)):
        for k in range(n):
            at, sides = u64(row + k), own[u64(before + k)] + own[u64(after + k)]
            sides += own[u64(row + (k - 1 if k else n - 1))] + own[u64(row + (k + 1 if k < n - 1 else 0))]
            out[at] = below[at] + above[at] + sides - 6 * own[at]
    for row in range(n, size - n, n):
        out[u64(row)] += own[u64(row + n - 1)] - own[u64(row - 1)]
        out[u64(row + n - 1)] += own[u64(row)] - own[u64(row + n)]


@finite
def kick_and_drift(own, other, speed, laplacian, mass, quartic, constants, new):
    """Returns twice the kinetic, gradient and potential energies, with half of the coupling's."""
    (dt, stiffness, drag, coupling), kinetic, gradient, potential = constants, 0.0, 0.0, 0.0
    for k in range(len(own)):
        f, pull, mixed = own[k], stiffness * laplacian[k], coupling * other[k] ** 2
        rate = drag * speed[k] + dt * (pull - (mass + mixed + quartic * f * f) * f)
        speed[k], new[k] = rate, f + dt * rate
        kinetic, gradient = kinetic + rate * rate, gradient - f * pull
        potential += f * f * (mass + 0.5 * (mixed + quartic * f * f))
    return kinetic, gradient, potential


@finite
def advance_planes(fields, speeds, lo, hi, quartic, constants, new, sums):
    laplacian = np.empty(fields[0].shape[1])
    for i in range(lo, hi):
        for c in range(2):
            plane_laplacian(fields[c], i, len(fields[c]), laplacian)
            own, other = fields[c][i], fields[1 - c][i]
            energies = kick_and_drift(own, other, speeds[c][i], laplacian, 1.0 - c, quartic * c, constants, new[c][i])
            for k in range(3):
                sums[k] += energies[k]


@threaded
def advance_fields(phi, chi, phi_dot, chi_dot, quartic, dt, stiffness, drag, coupling, new_phi, new_chi, sums):
    for part in prange(len(sums)):
        lo, hi = share(part, len(sums), len(phi))
        constants = dt, stiffness, drag, coupling
        advance_planes((phi, chi), (phi_dot, chi_dot), lo, hi, quartic, constants, (new_phi, new_chi), sums[part])


def cosmic_preheating(phi, chi, phi_dot, chi_dot, steps, dx=0.2, dt=0.02, coupling=100.0, quartic=10.0, hubble=0.5):
    old, speeds = ([f.reshape(len(f), -1) for f in pair] for pair in ((phi, chi), (phi_dot, chi_dot)))
    a, new, history = 1.0, np.empty((2, *old[0].shape)), np.empty((steps, 4))
    for step in range(steps):
        sums = np.zeros((get_num_threads(), 16))
        advance_fields(*old, *speeds, quartic, dt, (a * dx) ** -2, 1 - 3 * hubble * dt, coupling, *new, sums)
        kinetic, gradient, potential = sums.sum(axis=0)[:3] / (2 * phi.size)
        hubble -= dt * (kinetic + gradient / 3)
        a *= math.exp(hubble * dt)
        history[step], old, new = (a, kinetic, gradient, potential), new, old
    if steps % 2:
        phi[:], chi[:] = (f.reshape(phi.shape) for f in old)
    return history


VX, VY, P, TXX, TYY, TXY, EXY, ETA, VISCOSITY, STEP_X, STEP_Y, WEIGHT, G_CORNER = range(13)
SKEWED = 4  # Iterations in one pass over the rows.


@leaf
def stokes_row(F, j, stage, nx, constants):
    """One of an iteration's four stages on one row, in place. It reads only the rows next to it."""
    per_h, modulus, softening, bulk, relax = constants
    below, row, above = F[max(j - 1, 0)], F[j], F[j + 1]
    padded = (nx + 7) // 8 * 8  # Beyond the wall, the steps are zero.
    if stage == 0 and j > 0:
        for i in range(padded):
            row[EXY, i + 1] = 0.5 * per_h * (row[VX, i + 1] - below[VX, i + 1] + row[VY, i + 1] - row[VY, i])
        row[EXY, nx] = 0
    elif stage == 1:
        for i in range(padded):
            exx, eyy = per_h * (row[VX, i + 1] - row[VX, i]), per_h * (above[VY, i] - row[VY, i])
            exy, own = 0.25 * (row[EXY, i] + row[EXY, i + 1] + above[EXY, i] + above[EXY, i + 1]), row[VISCOSITY, i]
            rate = math.sqrt(0.5 * (exx * exx + eyy * eyy) + exy * exy)
            row[ETA, i] += relax * (own / (1 + softening * own * rate) - row[ETA, i])
            G = modulus * own
            kept = row[ETA, i] / (row[ETA, i] + G)
            row[P, i] -= bulk * G * (exx + eyy)
            row[TXX, i] = (row[TXX, i] + 2 * G * exx) * kept
            row[TYY, i] = (row[TYY, i] + 2 * G * eyy) * kept
    elif stage == 2 and j > 0:
        for i in range(padded):
            eta, G = 0.25 * (below[ETA, i] + below[ETA, i + 1] + row[ETA, i] + row[ETA, i + 1]), row[G_CORNER, i + 1]
            row[TXY, i + 1] = (row[TXY, i + 1] + 2 * G * row[EXY, i + 1]) * eta / (eta + G)
    elif stage == 3:
        for i in range(padded):
            normal = row[TXX, i + 1] - row[P, i + 1] - row[TXX, i] + row[P, i]
            row[VX, i + 1] += row[STEP_X, i + 1] * (normal + above[TXY, i + 1] - row[TXY, i + 1])
        for i in range(padded):
            normal = row[TYY, i] - row[P, i] - below[TYY, i] + below[P, i]
            row[VY, i] += row[STEP_Y, i] * (normal + row[TXY, i + 1] - row[TXY, i] - row[WEIGHT, i])


@leaf
def stokes_trapezoid(F, lo, hi, stages, nx, constants):
    """Skewed in time. A band shrinks away from its neighbours; an empty band grows into the gap that they leave."""
    ny = len(F) - 1
    for front in range(lo - stages, hi + stages + 1):
        for stage in range(stages):
            lag = (stage + 1) // 2
            j, first, last = front - lag, lo + stage // 2 if lo else 0, hi - lag if hi < ny else ny
            if (first <= j < last) if hi > lo else (last <= j < first):
                stokes_row(F, j, stage % 4, nx, constants)


@threaded
def stokes_iterations(F, density, viscosity, mean, iterations, step, constants, parts):
    ny, nx = density.shape
    for row in prange(ny):
        j, f, own = i64(row), F[row], viscosity[row]
        f[ETA], f[VISCOSITY] = 1, 1
        for i in range(nx):
            f[ETA, i] = f[VISCOSITY, i] = own[i]
        for i in range(nx - 1):
            f[STEP_X, i + 1] = step / (own[i] + own[i + 1])
        if j:
            below = viscosity[j - 1]
            for i in range(nx):
                f[STEP_Y, i] = step / (own[i] + below[i])
                f[WEIGHT, i] = (0.5 * (density[j, i] + density[j - 1, i]) - mean) / ny
            for i in range(nx - 1):
                f[G_CORNER, i + 1] = 0.25 * constants[1] * (own[i] + own[i + 1] + below[i] + below[i + 1])
    for done in range(0, iterations, SKEWED):
        stages = 4 * min(SKEWED, iterations - done)
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            stokes_trapezoid(F, lo, hi, stages, nx, constants)
        for part in prange(parts - 1):
            seam = share(part, parts, ny)[1]
            stokes_trapezoid(F, seam, seam, stages, nx, constants)


def salt_diapir(density, viscosity, iterations, strength=0.05, reynolds=15.0, bulk=0.7, relax=0.1):
    ny, nx = density.shape
    F, parts = aligned_zeros((ny + 1, 13, (nx + 15) // 8 * 8)), max(min(get_num_threads(), ny // (5 * SKEWED)), 1)
    constants = float(ny), 0.5 / ny * reynolds / (bulk + 2), 2 / strength, bulk, relax
    stokes_iterations(F, density, viscosity, density.mean(), iterations, 1 / reynolds, constants, parts)
    return F[:ny, VX, : nx + 1].copy(), F[:, VY, :nx].copy(), F[:ny, P, :nx].copy(), F[:ny, ETA, :nx].copy()


@finite
def bellman_rows(later, now, m, discomfort, lo, hi, dt, noise, aversion, congestion):
    ny, nx = m.shape
    for y in range(lo, hi):
        i, north, south = u64(y), u64(max(y - 1, 0)), u64(min(y + 1, ny - 1))
        for j in range(nx):
            c = later[i, j + 1]
            a, b, d, e = c - later[north, j + 1], c - later[south, j + 1], c - later[i, j], c - later[i, j + 2]
            falls = a + b + d + e
            a, b, d, e = max(a, 0.0), max(b, 0.0), max(d, 0.0), max(e, 0.0)
            hamiltonian = 0.5 * (a * a + b * b + d * d + e * e) / (1 + congestion * m[i, j])
            now[i, j + 1] = c + dt * (discomfort[i, j] + aversion * m[i, j] - hamiltonian - noise * falls)
        now[i, 0], now[i, nx + 1] = now[i, 1], now[i, nx]


@inlined
def crowd_inflow(rise, theirs, own):
    return rise * (theirs if rise > 0 else own)


@finite
def planck_rows(u, reply, moving, new_reply, new_moving, m, new_m, lo, hi, dt, noise, congestion, weight):
    """One step forwards. `moving` is the density times the mobility and `dt`. Returns the squared change."""
    (ny, nx), change = m.shape, 0.0
    for y in range(lo, hi):
        i, north, south = u64(y), u64(max(y - 1, 0)), u64(min(y + 1, ny - 1))
        for j in range(nx):
            c, own, here = u[i, j + 1], moving[i, j + 1], reply[i, j + 1]
            total = here + dt * noise * (
                reply[north, j + 1] + reply[south, j + 1] + reply[i, j] + reply[i, j + 2] - 4 * here
            )
            total += crowd_inflow(u[north, j + 1] - c, moving[north, j + 1], own)
            total += crowd_inflow(u[south, j + 1] - c, moving[south, j + 1], own)
            total += crowd_inflow(u[i, j] - c, moving[i, j], own) + crowd_inflow(u[i, j + 2] - c, moving[i, j + 2], own)
            new_reply[i, j + 1] = total
        for j in range(nx):
            new_moving[i, j + 1] = dt * new_reply[i, j + 1] / (1 + congestion * m[i, j])
            change += (new_reply[i, j + 1] - m[i, j]) ** 2
        if weight == 1:
            for j in range(nx):
                new_m[i, j] = new_reply[i, j + 1]
        else:
            for j in range(nx):
                new_m[i, j] += weight * (new_reply[i, j + 1] - new_m[i, j])
        new_reply[i, 0], new_reply[i, nx + 1] = new_reply[i, 1], new_reply[i, nx]
    return change


@threaded
def fictitious_play(crowd, discomfort, m, u, first_reply, first_moving, rounds, dt, noise, aversion, congestion, parts):
    steps, (ny, padded), changes = len(m) - 1, first_reply.shape, np.empty(rounds)
    reply, moving = np.empty((2, ny, padded)), np.zeros((2, ny, padded))
    for k in range(rounds):
        for t in range(steps - 1, -1, -1):
            guess, later, now = m[t] if k > 0 and t > 0 else crowd, u[t + 1], u[t]
            for part in prange(parts):
                lo, hi = share(part, parts, ny)
                bellman_rows(later, now, guess, discomfort, lo, hi, dt, noise, aversion, congestion)
        change, weight = 0.0, 1 / (k + 1)
        for t in range(steps):
            guess, cost, new_m = m[t + 1] if k else crowd, u[t + 1], m[t + 1]
            a, b = (reply[t % 2], moving[t % 2]) if t else (first_reply, first_moving)
            c, d = reply[1 - t % 2], moving[1 - t % 2]
            for part in prange(parts):
                lo, hi = share(part, parts, ny)
                change += planck_rows(cost, a, b, c, d, guess, new_m, lo, hi, dt, noise, congestion, weight)
        changes[k] = math.sqrt(change / m.size)
    return changes


def mean_field_crowd(crowd, discomfort, final_cost, steps, rounds=4, dt=0.2, noise=0.3, aversion=0.2, congestion=1.5):
    ny, nx = crowd.shape
    columns = np.clip(np.arange(-1, nx + 1), 0, nx - 1)
    m, u, reply = np.empty((steps + 1, ny, nx)), np.empty((steps + 1, ny, nx + 2)), crowd.take(columns, axis=1)
    u[-1], moving = final_cost.take(columns, axis=1), dt * reply / (1 + congestion * reply)
    constants = dt, noise, aversion, congestion, get_num_threads()
    changes = fictitious_play(crowd, discomfort, m, u, reply, moving, rounds, *constants)
    return u[0, :, 1:-1].copy(), m[-1].copy(), changes


@leaf
def accelerate_rock(v, normal, other_normal, p, other_p, shear, other_shear, dt, biot):
    for j in range(len(v)):
        force = other_normal[j] - normal[j] - biot * (other_p[j] - p[j]) + other_shear[j] - shear[j]
        v[j] = 0.98 * v[j] + dt * force


@leaf
def open_pores(permeability, sxx, syy, p, k, opening):
    for j in range(len(k)):
        k[j] = permeability[j] * decay(min(opening * (0.5 * (sxx[j] + syy[j]) + p[j]), 709.0))


@leaf
def darcy_flux(k, other_k, p, other_p, q):
    for j in range(len(q)):
        q[j] = 2 * k[j] * other_k[j] * (p[j] - other_p[j]) / (k[j] + other_k[j])


@leaf
def drive_row(i, p, permeability, rock, k, qx, qy, dt, biot, opening):
    """The velocities and fluxes within row `i`, and between it and the row before. `k` has a row for each parity."""
    nx, (vx, vy, sxx, syy, sxy) = p.shape[1], (rock[i, 0], rock[i, 1], rock[i, 2], rock[i, 3], rock[i, 4])
    accelerate_rock(vx[1:nx], sxx, sxx[1:], p[i], p[i, 1:], sxy[1:], rock[i + 1, 4, 1:], dt, biot)
    open_pores(permeability[i], sxx, syy, p[i], k[i & 1, :nx], opening)
    darcy_flux(k[i & 1], k[i & 1, 1:], p[i], p[i, 1:], qx[1:nx])
    if i:
        accelerate_rock(vy[:nx], rock[i - 1, 3], syy, p[i - 1], p[i], sxy, sxy[1:], dt, biot)
        darcy_flux(k[1 - (i & 1)], k[i & 1], p[i - 1], p[i], qy[:nx])


@leaf
def strain_row(i, p, source, rock, qx, entering, leaving, dt, lame, shear, biot):
    u, v, below, xx, yy = rock[i, 0], rock[i, 1], rock[i + 1, 1], rock[i, 2], rock[i, 3]
    for j in range(len(p)):
        outflow = qx[j + 1] - qx[j] + leaving[j] - entering[j]
        p[j] += dt * (source[j] - outflow - biot * (u[j + 1] - u[j] + below[j] - v[j]))
    soft, stiff = dt * lame, dt * (lame + 2 * shear)
    for j in range(len(p)):
        exx, eyy = u[j + 1] - u[j], below[j] - v[j]
        xx[j] += stiff * exx + soft * eyy
        yy[j] += soft * exx + stiff * eyy


@leaf
def shear_row(i, nx, rock, rate):
    xy, above, u, v = rock[i, 4], rock[i - 1, 0], rock[i, 0], rock[i, 1]
    for j in range(nx - 1):
        xy[j + 1] += rate * (u[j + 1] - above[j + 1] + v[j + 1] - v[j])


@threaded
def inject(p, permeability, source, rock, k, qx, qy, seams, steps, dt, lame, shear, biot, opening):
    """Each thread passes once a step over its band of rows. The seams between the bands go before and after."""
    (ny, nx), parts = p.shape, len(k)
    for _ in range(steps):
        for band in range(parts):
            i = band * ny // parts
            if i:
                open_pores(permeability[i - 1], rock[i - 1, 2], rock[i - 1, 3], p[i - 1], k[band, ~i & 1, :nx], opening)
            drive_row(i, p, permeability, rock, k[band], qx[band, i & 1], seams[band], dt, biot, opening)
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            for row in range(lo, hi):
                entering = qy[part, row & 1] if row > lo else seams[part]
                leaving = qy[part, ~row & 1] if row + 1 < hi else seams[i64(part) + 1]
                if row + 1 < hi:
                    drive_row(row + 1, p, permeability, rock, k[part], qx[part, ~row & 1], leaving, dt, biot, opening)
                strain_row(row, p[row], source[row], rock, qx[part, row & 1], entering, leaving, dt, lame, shear, biot)
                if row > lo:
                    shear_row(row, nx, rock, dt * shear)
        for band in range(1, parts):
            shear_row(band * ny // parts, nx, rock, dt * shear)
    out = np.empty((ny, nx))
    for y in prange(ny):
        sxx, syy, sxy, below = rock[y, 2], rock[y, 3], rock[y, 4], rock[y + 1, 4]
        for j in range(nx):
            centred = 0.25 * (sxy[j] + sxy[j + 1] + below[j] + below[j + 1])
            out[y, j] = math.sqrt(0.25 * (sxx[j] - syy[j]) ** 2 + centred**2) + 0.25 * (sxx[j] + syy[j])
    return out


def poroelastic_injection(p, permeability, source, steps, dt=0.2, lame=1.0, shear=0.8, biot=0.7, opening=0.2):
    parts, wide = min(get_num_threads(), len(p)), p.shape[1] // 8 * 8 + 8
    rock = aligned_zeros((len(p) + 1, 5, wide))  # Each row holds two velocities and three stresses.
    rock[:, 2], rock[:, 3] = -2, -3
    (k, qx, qy), seams = aligned_zeros((3, parts, 2, wide)), aligned_zeros((parts + 1, wide))
    return inject(p, permeability, source, rock, k, qx, qy, seams, steps, dt, lame, shear, biot, opening)


@leaf
def find_mobility(porosity, T, out):
    for j in range(len(T)):
        out[j] = porosity[j] * porosity[j] * T[j] * math.sqrt(T[j])


@leaf
def gas_fluxes(a, next_a, b, next_b, mobility, next_mobility, frictions, n, out):
    (ab, ac, bc), flux_a, flux_b = frictions, out[0], out[1]
    for j in range(n):
        xa, xb, da, db = 0.5 * (a[j] + next_a[j]), 0.5 * (b[j] + next_b[j]), next_a[j] - a[j], next_b[j] - b[j]
        m11, m12, m21, m22 = ac + xb * (ab - ac), xa * (ac - ab), xb * (bc - ab), bc + xa * (ab - bc)
        scale = -0.5 * (mobility[j] + next_mobility[j]) / (m11 * m22 - m12 * m21)
        flux_a[j], flux_b[j] = scale * (m22 * da - m12 * db), scale * (m11 * db - m21 * da)


@leaf
def fluxes_below(i, a, b, T, mobility, next_mobility, frictions, n, out):
    gas_fluxes(a[i, 1:], a[i + 1, 1:], b[i, 1:], b[i + 1, 1:], mobility[1:], next_mobility[1:], frictions, n, out)
    for j in range(n):
        out[2, j] = T[i + 1, j + 1] - T[i, j + 1]


@leaf
def react_row(a, b, T, porosity, made, above, below, across, dt, activation, heat):
    exponent, rate, warming = across[2], across[3], across[4]
    for j in range(len(made)):
        exponent[j] = min(activation * (1 - 1 / T[j + 1]), 709.0)
        rate[j] = dt * 0.03 * (1 - porosity[j + 1]) * a[j + 1] / (1 + 2 * a[j + 1] + b[j + 1]) ** 2
    for j in range(len(made)):
        rate[j] = amount = rate[j] * decay(exponent[j])
        made[j] += amount
    for j in range(len(made)):
        warming[j] = dt * (below[2, j] - above[2, j] + T[j] + T[j + 2] - 2 * T[j + 1]) + heat * rate[j]
    for j in range(len(made)):
        scale = 1 / porosity[j + 1]
        a[j + 1] -= scale * (dt * (below[0, j] - above[0, j] + across[0, j + 1] - across[0, j]) + rate[j])
        b[j + 1] -= scale * (dt * (below[1, j] - above[1, j] + across[1, j + 1] - across[1, j]) - rate[j])
        T[j + 1] += warming[j]


@leaf
def react_band(lo, hi, a, b, T, porosity, made, first, last, work, dt, frictions, activation, heat):
    n, mobility, across, above = made.shape[1], work[0], work[1], first
    find_mobility(porosity[lo], T[lo], mobility[lo & 1])
    for i in range(lo, hi):
        own, below = mobility[i & 1], work[2 + (i & 1)] if i + 1 < hi else last
        if i + 1 < hi:
            find_mobility(porosity[i + 1], T[i + 1], mobility[~i & 1])
            fluxes_below(i, a, b, T, own, mobility[~i & 1], frictions, n, below)
        gas_fluxes(a[i], a[i, 1:], b[i], b[i, 1:], own, own[1:], frictions, n + 1, across)
        react_row(a[i], b[i], T[i], porosity[i], made[i - 1], above, below, across, dt, activation, heat)
        above = below


@threaded
def run_reactor(a, b, T, porosity, made, seams, work, steps, dt, frictions, activation, heat):
    """Each thread passes once a step over its band of rows. The fluxes between the bands go first."""
    (rows, n), parts = made.shape, len(work)
    for _ in range(steps):
        for band in range(parts + 1):
            i, seam = band * rows // parts, seams[band]
            find_mobility(porosity[i], T[i], seam[3])
            find_mobility(porosity[i + 1], T[i + 1], seam[4])
            fluxes_below(i, a, b, T, seam[3], seam[4], frictions, n, seam)
        for part in prange(parts):
            lo, hi = share(part, parts, rows)
            first, last, own = seams[part], seams[i64(part) + 1], work[part]
            react_band(lo + 1, hi + 1, a, b, T, porosity, made, first, last, own, dt, frictions, activation, heat)


def porous_catalyst(a, b, T, porosity, steps, dt=0.15, frictions=(1.2, 1.5, 4.9), activation=8.0, heat=0.4):
    made = np.zeros_like(a[1:-1, 1:-1])
    parts, wide = min(get_num_threads(), len(made)), a.shape[1] // 8 * 8 + 8
    seams, work = aligned_zeros((parts + 1, 5, wide)), aligned_zeros((parts, 4, 5, wide))
    run_reactor(a, b, T, porosity, made, seams, work, steps, dt, frictions, activation, heat)
    return made


STIFFNESS, STEEPENING, DAMPING, AXIAL, RADIAL, TENSION, SQUARES = range(7)


@leaf
def advance_row(south, p, north, out, medium, axial_south, by_r, n):
    """`out` holds the pressure of the step before. Column 0 is a ghost, whose face is closed."""
    for w in range(n):
        j, e = w + 1, w + 2
        here, steepening = p[j], medium[STEEPENING, j]
        radial = medium[RADIAL, j] * (p[e] - here) - medium[RADIAL, w] * (here - p[w])
        axial = medium[AXIAL, j] * (north[j] - here) - axial_south[j] * (here - south[j])
        rise = here - out[j]
        force = medium[STIFFNESS, j] * (axial + radial * by_r[j]) + rise * (steepening * rise - medium[DAMPING, j])
        out[j] = here + rise + force / (1 - steepening * here)


@leaf
def finish_row(p, out, mur, medium, nr):
    out[nr] = p[nr - 1] + mur * (out[nr - 1] - p[nr])
    for w in range(len(p) - 8):
        value = out[w + 1]
        medium[TENSION, w + 1] = max(medium[TENSION, w + 1], -value) + 0.0
        medium[SQUARES, w + 1] += value * value


@leaf
def advance_band(lo, hi, p, out, media, mur, by_r):
    nz, nr = mur.shape
    for i in range(lo, hi):
        advance_row(p[i - 1], p[i], p[i + 1], out[i], media[i], media[i - 1, AXIAL], by_r, p.shape[1] - 8)
        for edge, inner in ((0, 1), (nz - 1, nz - 2)):
            if i == inner:
                for j in range(1, nr):
                    out[edge, j] = p[i, j] + mur[edge, j - 1] * (out[i, j] - p[edge, j])
                finish_row(p[edge], out[edge], mur[edge, nr - 1], media[edge], nr)
        finish_row(p[i], out[i], mur[i, nr - 1], media[i], nr)


@finite
def tabulate_tissue(speed, density, nonlinearity, absorption, dt, media):
    nz, nr = speed.shape
    for i in range(nz):
        medium, north = media[i], density[min(i + 1, nz - 1)]
        for j in range(nr - 1):
            stiffness = density[i, j] * speed[i, j] ** 2
            medium[STIFFNESS, j + 1], medium[STEEPENING, j + 1] = (
                dt * dt * stiffness,
                2 * nonlinearity[i, j] / stiffness,
            )
            medium[DAMPING, j + 1] = 2 * dt * absorption[i, j] * speed[i, j]
            medium[AXIAL, j + 1] = 2 / (density[i, j] + north[j])
            medium[RADIAL, j + 1] = 2 * (j + 1) / (density[i, j] + density[i, j + 1])
    return (speed * dt - 1) / (speed * dt + 1)


@threaded
def propagate(waves, media, mur, by_r, steps, parts):
    for step in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, len(mur) - 2)
            advance_band(lo + 1, hi + 1, waves[step & 1], waves[~step & 1], media, mur, by_r)


def focused_ultrasound(p, before, speed, density, nonlinearity, absorption, steps, dt=0.4):
    nz, nr = p.shape
    wide, real = (nr + 7) // 8 * 8 + 8, np.s_[1 : nr + 1]
    waves, media, by_r = offset_zeros(2, nz, wide), offset_zeros(nz, SQUARES + 1, wide), offset_zeros(wide)
    waves[0, :, real], waves[1, :, real], by_r[real] = p, before, 1 / (np.arange(nr) + 0.5)
    mur = tabulate_tissue(speed, density, nonlinearity, absorption, dt, media)
    propagate(waves, media, mur, by_r, steps, get_num_threads())
    heat = 2 * dt * absorption * media[:, SQUARES, real] / (density * speed)
    return waves[steps & 1, :, real].copy(), media[:, TENSION, real].copy(), heat


VALUE, TRIAL, ALONG_VARIANCE, PREMIUM, PIVOT = range(5)
INTEREST = 0.04


@unrolled
def price_bands(variance, dx, dt):
    spread, drift = variance * (dt / (2 * dx * dx)), (INTEREST - variance / 2) * (dt / (2 * dx))
    return spread - drift, -2 * spread - dt * INTEREST, spread + drift


@leaf
def start_grid(grid, v, local, payoff, dx, dt):
    """The pivots are held as reciprocals. Column 0 is a ghost."""
    nx = len(local)
    for i in range(nx):
        own, earlier = dt * (0 < i < nx - 1), dt * (i > 1)
        value, pivots, before = grid[VALUE, i], grid[PIVOT, i], grid[PIVOT, max(i - 1, 0)]
        square, last = local[i] ** 2, local[max(i - 1, 0)] ** 2
        for j in range(len(v)):
            lower, diagonal, _ = price_bands(square * v[j], dx, own)
            upper = price_bands(last * v[j], dx, earlier)[2]
            value[j + 1], pivots[j + 1] = payoff[i], 1 / (1 - diagonal - lower * upper * before[j + 1])


@leaf
def sweep_prices(grid, v, local, bands, cross, dx, dt, theta):
    """The explicit step and the elimination go down the grid together."""
    nx, n, down, up = len(local), len(v), bands[0], bands[1]
    for i in range(nx):
        own, square, above, below = dt * (0 < i < nx - 1), local[i] ** 2, max(i - 1, 0), min(i + 1, nx - 1)
        p, u, q, mixed = grid[VALUE, above], grid[VALUE, i], grid[VALUE, below], own * local[i]
        y, before, along = grid[TRIAL, i], grid[TRIAL, above], grid[ALONG_VARIANCE, i]
        premium, pivots = grid[PREMIUM, i], grid[PIVOT, i]
        for w in range(n):
            along[w + 1] = down[w] * (u[w] - u[w + 1]) + up[w] * (u[w + 2] - u[w + 1])
        for w in range(n):
            j, e = w + 1, w + 2
            lower, diagonal, upper = price_bands(square * v[w], dx, own)
            right = u[j] + (1 - theta) * (lower * p[j] + diagonal * u[j] + upper * q[j]) + along[j] + premium[j]
            right += mixed * cross[w] * (q[e] - q[w] - p[e] + p[w])
            y[j] = (right + theta * lower * before[j]) * pivots[j]


@leaf
def substitute_prices(grid, lo, hi, v, local, dx, dt, theta, carry):
    """`carry` holds the solution in the row below."""
    for i in range(hi - 1, lo - 1, -1):
        own, square = theta * dt * (0 < i < len(local) - 1), local[i] ** 2
        y, along, pivots = grid[TRIAL, i], grid[ALONG_VARIANCE, i], grid[PIVOT, i]
        for w in range(len(v)):
            carry[w] = value = y[w + 1] + price_bands(square * v[w], dx, own)[2] * pivots[w + 1] * carry[w]
            y[w + 1] = value - theta * along[w + 1]


@ordered
def sweep_variances(y, factors, n):
    """Eight rows at once hide the latency of the recurrence."""
    p, q, r, s, t, u, v, w = y[0], y[1], y[2], y[3], y[4], y[5], y[6], y[7]
    a = b = c = d = e = f = g = h = 0.0
    for k in range(n):
        j, m, z = k + 1, factors[0, k], factors[1, k]
        a, b, c, d = z * p[j] + m * a, z * q[j] + m * b, z * r[j] + m * c, z * s[j] + m * d
        e, f, g, h = z * t[j] + m * e, z * u[j] + m * f, z * v[j] + m * g, z * w[j] + m * h
        p[j], q[j], r[j], s[j], t[j], u[j], v[j], w[j] = a, b, c, d, e, f, g, h
    for k in range(1, n):
        j, m = u64(n - k), factors[2, u64(n - k - 1)]
        a, b, c, d = p[j] + m * a, q[j] + m * b, r[j] + m * c, s[j] + m * d
        e, f, g, h = t[j] + m * e, u[j] + m * f, v[j] + m * g, w[j] + m * h
        p[j], q[j], r[j], s[j], t[j], u[j], v[j], w[j] = a, b, c, d, e, f, g, h


@leaf
def exercise(y, u, premium, payoff, n):
    """The premium is held times the step."""
    for w in range(n):
        held = y[w + 1] - premium[w + 1]
        u[w + 1], premium[w + 1] = max(held, payoff), max(payoff - held, 0.0)


@finite
def alternate(grid, v, local, payoff, bands, cross, nv, dx, dt, theta, steps):
    """One thread: with more, each change of direction would move the grid between their caches."""
    factors, carry, upper = np.empty((3, nv)), aligned_empty((len(v),)), 0.0
    for j in range(nv):
        pivot = 1 + theta * (bands[0, j] + bands[1, j] - bands[0, j] * upper)
        upper = theta * bands[1, j] / pivot
        factors[0, j], factors[1, j], factors[2, j] = theta * bands[0, j] / pivot, 1 / pivot, upper
    start_grid(grid, v, local, payoff, dx, theta * dt)
    carry[:] = 0
    for _ in range(steps):
        sweep_prices(grid, v, local, bands, cross, dx, dt, theta)
        for lo in range(grid.shape[1] - 8, -1, -8):
            hi = min(lo + 8, len(local))
            substitute_prices(grid, lo, hi, v, local, dx, dt, theta, carry)
            sweep_variances(grid[TRIAL, lo:], factors, nv)
            for i in range(lo, hi):
                exercise(grid[TRIAL, i], grid[VALUE, i], grid[PREMIUM, i], payoff[i], len(v))


def heston_put(x, v, local, steps, maturity=0.5, theta=0.6, reversion=2.0, level=0.06, wobble=0.4, correlation=-0.6):
    nx, nv, dx, dv, dt = len(x), len(v), x[1] - x[0], v[1] - v[0], maturity / steps
    wide, tall = (nv + 15) // 16 * 16, (nx + 7) // 8 * 8
    grid, lines = offset_zeros(PIVOT + 1, tall, wide + 8), aligned_zeros((4, wide))
    spread, drift = wobble**2 * v / (2 * dv**2), reversion * (level - v) / dv
    spread[-1] = 0
    lines[:2, :nv] = dt * (spread + np.maximum([-drift, drift], 0))
    lines[2, :nv], lines[3, 1 : nv - 1] = v, correlation * wobble * v[1:-1] / (4 * dx * dv)
    alternate(grid, lines[2], local, np.maximum(1 - np.exp(x), 0), lines[:2], lines[3], nv, dx, dt, theta, steps)
    u = grid[VALUE, :nx, 1 : nv + 1].copy()
    return u, np.diff(u, axis=0) / np.diff(np.exp(x))[:, None]


@leaf
def relax_colour(psi, source, bands, i, colour):
    """Even and odd columns are held apart. The factors carry `omega / diagonal`, and leave the border as it is."""
    odd = (i + colour) & 1
    at = 1 - odd
    own, above, below, given = psi[odd, i, at:], psi[odd, i - 1, at:], psi[odd, i + 1, at:], source[odd, i, at:]
    beside, inner, outer, vertical = psi[at, i], bands[0, odd, at:], bands[1, odd, at:], bands[2, odd, at:]
    keep = bands[5, odd, at:]
    for k in range(psi.shape[2] - 8):
        radial = inner[k] * beside[k] + outer[k] * beside[k + 1]
        own[k] = keep[k] * own[k] + radial + vertical[k] * (above[k] + below[k]) + given[k]


@leaf
def relax_band(lo, hi, psi, source, bands):
    """Black follows a row behind red. It leaves out the first and last rows, which the next bands still read."""
    for i in range(lo, hi):
        relax_colour(psi, source, bands, i, 0)
        if i > lo + 1:
            relax_colour(psi, source, bands, i - 1, 1)


@leaf
def flux_extremes(lo, hi, psi, region, nr, tops):
    """`tops` has the greatest flux of each column, within the wall and then beyond it."""
    inside, outside = tops[0], tops[1]
    tops[:] = -1e308
    for odd in range(2):
        for i in range(lo, hi):
            row, walled = psi[odd, i], region[odd, i]
            for k in range((nr + 1 - odd) // 2):
                a, b = (-1e308, row[k]) if walled[k] else (row[k], -1e308)
                inside[k], outside[k] = max(inside[k], a) + 0.0, max(outside[k], b) + 0.0


@leaf
def current_profile(lo, hi, psi, shape, axis, inverse, density):
    total = 0.0
    for odd in range(2):
        for i in range(lo, hi):
            row, out, radial = psi[odd, i], density[odd, i], shape[odd]
            for k in range(len(row) - 8):
                rest = 1 - min(max((axis - row[k]) * inverse, 0.0), 1.0) ** 2
                out[k] = value = radial[k] * (0.02 + rest * math.sqrt(rest))
                total += value
    return total


@leaf
def scale_profile(lo, hi, source, factors, scale):
    for odd in range(2):
        for i in range(lo, hi):
            row, radial = source[odd, i], factors[odd]
            for k in range(len(row) - 8):
                row[k] *= scale * radial[k]


@leaf
def join_columns(lo, hi, halves, scale, out):
    for i in range(lo, hi):
        row, even, odd = out[i], halves[0, i], halves[1, i]
        for k in range(len(row) // 2):
            row[2 * k], row[2 * k + 1] = scale * even[k], scale * odd[k]
        if len(row) & 1:
            row[-1] = scale * even[len(row) // 2]


@leaf
def field_energy(lo, hi, psi, wall, inverse, dz, dr):
    (nz, nr), total = psi.shape, 0.0
    for i in range(lo, hi):
        a, b = max(i - 1, 0), min(i + 1, nz - 1)
        above, row, below, walled, scale = psi[a], psi[i], psi[b], wall[i], 1 / ((b - a) * dz)
        for k in range(nr - 2):
            square = ((below[k + 1] - above[k + 1]) * scale) ** 2 + ((row[k + 2] - row[k]) * (0.5 / dr)) ** 2
            total += square * inverse[k + 1] * (not walled[k + 1])
        for j, k in ((0, 1), (nr - 1, nr - 2)):
            total += (
                (((below[j] - above[j]) * scale) ** 2 + ((row[k] - row[j]) / dr) ** 2) * inverse[j] * (not walled[j])
            )
    return total


@threaded
def balance_plasma(whole, wall, psi, region, source, bands, inverse, iterations, sweeps, current, dz, dr, tops):
    (nz, nr), parts, scale = whole.shape, len(tops), 0.0
    density, depths = np.empty(whole.shape), np.empty(iterations)
    for turn in range(iterations):
        for part in prange(parts):
            lo, hi = share(part, parts, nz)
            flux_extremes(lo, hi, psi, region, nr, tops[part])
        axis = edge = -1e308
        for each in range(parts):
            for k in range(tops.shape[2]):
                axis, edge = max(axis, tops[each, 0, k]), max(edge, tops[each, 1, k])
        total = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, nz)
            total += current_profile(lo, hi, psi, bands[3], axis, 1 / (axis - edge), source)
        scale, depths[turn] = current / (total * dr * dz), axis - edge
        for part in prange(parts):
            lo, hi = share(part, parts, nz)
            if turn == iterations - 1:
                join_columns(lo, hi, source, scale, density)
            scale_profile(lo, hi, source, bands[4], scale)
        for _ in range(sweeps):
            for part in prange(parts):
                lo, hi = share(part, parts, nz - 2)
                relax_band(lo + 1, hi + 1, psi, source, bands)
            for each in range(parts):
                first, last = share(each, parts, nz - 2)
                relax_colour(psi, source, bands, first + 1, 1)
                if last > first + 1:
                    relax_colour(psi, source, bands, last, 1)
    for part in prange(parts):
        lo, hi = share(part, parts, nz)
        join_columns(lo, hi, psi, 1.0, whole)
    energy = 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, nz)
        energy += field_energy(lo, hi, whole, wall, inverse, dz, dr)
    return density, depths, energy


def split_columns(a, out):
    out[0, :, : (a.shape[1] + 1) // 2], out[1, :, : a.shape[1] // 2] = a[:, ::2], a[:, 1::2]
    return out


def plasma_equilibrium(psi, z, r, wall, iterations, sweeps=8, current=1.0, beta=0.6, omega=1.7):
    (nz, nr), dz, dr, major = psi.shape, z[1] - z[0], r[1] - r[0], r.mean()
    inner, outer, wide = r / (r - dr / 2) / dr**2, r / (r + dr / 2) / dr**2, (nr + 63) // 64 * 32 + 8
    gain, bands = omega / (inner + outer + 2 / dz**2), aligned_zeros((6, 2, wide))
    gain[[0, -1]] = 0
    lines = np.array([gain * inner, gain * outer, gain / dz**2, beta * r / major + (1 - beta) * major / r, gain * r])
    split_columns(lines, bands[:5].swapaxes(0, 1))
    bands[5] = np.where(bands[2], 1 - omega, 1)
    halves = split_columns(psi, aligned_zeros((2, nz, wide))), split_columns(wall, np.zeros((2, nz, wide), bool))
    settings, tops = (
        (iterations, sweeps, current, dz, dr),
        np.empty((min(get_num_threads(), nz - 2), 2, wide)),
    )
    density, depths, energy = balance_plasma(
        psi, wall, *halves, aligned_zeros((2, nz, wide)), bands, 1 / r, *settings, tops
    )
    return density, depths, np.pi * np.float64(energy) * dr * dz


@unrolled
def advance_spinor(own, other, i, sign, barrier, absorption, gate, mass, dt):
    """One row of a component, whose real and imaginary rows start at column eight, between ghosts.

    `sign` points to the neighbours. Returns the probability in the row's second half.
    """
    ny, nx = barrier.shape
    beyond = 0 if i + sign == ny else ny - 1 if i + sign < 0 else i + sign
    re, im, height, total = own[i, 0, 8:], own[i, 1, 8:], barrier[i], 0.0
    here_re, here_im, far_re, far_im = other[i, 0, 8:], other[i, 1, 8:], other[beyond, 0, 8:], other[beyond, 1, 8:]
    side_re, side_im = other[i, 0, 8 + sign :], other[i, 1, 8 + sign :]
    for j in range(nx):
        a, b, p, q = dt / 2 * absorption[j], dt / 2 * (height[j] * gate + sign * mass), re[j], im[j]
        x = (1 - a) * p + b * q - dt * (sign * (side_re[j] - here_re[j]) + far_im[j] - here_im[j])
        y = (1 - a) * q - b * p - dt * (sign * (side_im[j] - here_im[j]) - far_re[j] + here_re[j])
        scale = 1 / ((1 + a) ** 2 + b * b)
        re[j], im[j] = (x * (1 + a) + y * b) * scale, (y * (1 + a) - x * b) * scale
    own[i, 0, 7], own[i, 1, 7], re[nx], im[nx] = re[nx - 1], im[nx - 1], re[0], im[0]
    re, im = re[nx // 2 : nx], im[nx // 2 : nx]
    for j in range(len(re)):
        total += re[j] ** 2 + im[j] ** 2
    return total


@leaf
def advance_sheet(lo, hi, u, v, barrier, absorption, gate, mass, dt):
    """Leaves out the first row of `v`, which the band before still reads."""
    total = 0.0
    for i in range(lo, hi):
        total += advance_spinor(u, v, i, 1, barrier, absorption, gate, mass, dt)
        if i > lo:
            total += advance_spinor(v, u, i, -1, barrier, absorption, gate, mass, dt)
    return total


@threaded
def tunnel(upper, lower, u, v, barrier, absorption, steps, dt, mass, ripple, frequency, parts):
    (ny, nx), passed, current = barrier.shape, np.empty(steps), np.empty(barrier.shape)
    for i in prange(ny):
        for j in range(nx):
            u[i, 0, j + 8], u[i, 1, j + 8] = upper[i, j].real, upper[i, j].imag
            v[i, 0, j + 8], v[i, 1, j + 8] = lower[i, j].real, lower[i, j].imag
        v[i, 0, nx + 8], v[i, 1, nx + 8] = v[i, 0, 8], v[i, 1, 8]
    for step in range(steps):
        gate, total, seams = 1 + ripple * math.sin(frequency * step * dt), 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            total += advance_sheet(lo, hi, u, v, barrier, absorption, gate, mass, dt)
        for each in range(parts):
            seams += advance_spinor(v, u, share(each, parts, ny)[0], -1, barrier, absorption, gate, mass, dt)
        passed[step] = total + seams
    for i in prange(ny):
        for j in range(nx):
            a, b, c, d = u[i, 0, j + 8], u[i, 1, j + 8], v[i, 0, j + 8], v[i, 1, j + 8]
            upper[i, j], lower[i, j], current[i, j] = complex(a, b), complex(c, d), 2 * (a * c + b * d)
    return passed, current


def klein_tunnelling(u, v, barrier, absorption, steps, dt=0.5, mass=0.05, ripple=0.3, frequency=0.1):
    halves, parts = aligned_empty((2, len(u), 2, u.shape[1] // 8 * 8 + 16)), min(get_num_threads(), len(u))
    return tunnel(u, v, *halves, barrier, absorption, steps, dt, mass, ripple, frequency, parts)


@leaf
def recover_row(state, gamma, out, v2):
    """`out` gets the pressure, and then the velocity and the two signal speeds along each axis."""
    p = out[0]
    for j in range(len(p)):
        p[j] = state[4, j]
    for _ in range(3):
        for j in range(len(p)):
            total = state[3, j] + p[j]
            speed2 = (state[1, j] ** 2 + state[2, j] ** 2) / (total * total)
            enthalpy = total * (1 - speed2)
            error = (gamma - 1) * (enthalpy - p[j] - state[0, j] * math.sqrt(1 - speed2)) - p[j]
            p[j] = max(p[j] - error * enthalpy / (speed2 * gamma * p[j] - enthalpy), 1e-10)
    for j in range(len(p)):
        scale = 1 / (state[3, j] + p[j])
        vx, vy = state[1, j] * scale, state[2, j] * scale
        out[1, j], out[4, j], v2[j] = vx, vy, vx * vx + vy * vy
    fastest = greatest_size(v2)
    for j in range(len(p)):
        v2[j] = math.sqrt(gamma * p[j] / ((state[3, j] + p[j]) * (1 - v2[j])))
    for k in (1, 4):
        for j in range(len(p)):
            v, sound = out[k, j], v2[j]
            scale = 1 / (1 - (v * sound) ** 2)
            out[k + 1, j], out[k + 2, j] = (v - sound) * (1 + v * sound) * scale, (v + sound) * (1 - v * sound) * scale
    return fastest


@unrolled
def hll_row(n, axis, shift, U, own, V, other, flux):
    k = 1 + 3 * axis
    for j in range(n):
        t = j + shift
        left, right = min(own[k + 1, j], other[k + 1, t], 0.0), max(own[k + 2, j], other[k + 2, t], 0.0)
        scale, v, w = 1 / (right - left), own[k, j], other[k, t]
        a, b, p, q = right * scale * (v - left), left * scale * (right - w), right * own[0, j], left * other[0, t]
        push = (p - q) * scale
        mass, energy = a * U[0, j] + b * V[0, t], a * U[3, j] + b * V[3, t] + (p * v - q * w) * scale
        along, across = a * U[1 + axis, j] + b * V[1 + axis, t] + push, a * U[2 - axis, j] + b * V[2 - axis, t]
        flux[0, j], flux[1 + axis, j], flux[2 - axis, j], flux[3, j] = mass, along, across, energy


@leaf
def advance_gas(lo, hi, nx, old, new, courant, gamma, work):
    """Each row starts with a ghost, and goes on periodically to its end."""
    (ny, _, wide), fastest = old.shape, 0.0
    here, above, south, north, sideways, scratch = work[:7], work[7:14], work[14:18], work[18:22], work[22:26], work[26]
    recover_row(old[(lo - 1) % ny], gamma, here, scratch)
    for i in range(lo - 1, hi):
        U, V = old[i % ny], old[(i + 1) % ny]
        fastest = max(fastest, recover_row(V, gamma, above, scratch))
        hll_row(wide, 1, 0, U, here, V, above, north)
        if i >= lo:
            hll_row(wide - 8, 0, 1, U, here, U, here, sideways)
            out = new[i]
            for c in range(4):
                for j in range(wide - 8):
                    change = sideways[c, j] - sideways[c, j + 1] + south[c, j + 1] - north[c, j + 1]
                    out[c, j + 1] = U[c, j + 1] + courant * change
            for j in range(wide):
                out[4, j] = here[0, j]
            for c in range(5):
                out[c, 0] = out[c, nx]
                for j in range(nx + 1, wide):
                    out[c, j] = out[c, j - nx]
        here, above, south, north = above, here, north, south
    return fastest


@threaded
def expand_gas(both, nx, steps, courant, gamma, work):
    parts, speeds = len(work), np.empty((steps, len(work)))
    for step in range(steps):
        old, new = both[step & 1], both[1 - (step & 1)]
        for part in prange(parts):
            lo, hi = share(part, parts, len(old))
            speeds[step, part] = advance_gas(lo, hi, nx, old, new, courant, gamma, work[part])
    return speeds


def relativistic_blast(U, p, steps, courant=0.4, gamma=4 / 3):
    (ny, nx), wide = p.shape, p.shape[1] // 8 * 8 + 16
    both, around = aligned_empty((2, ny, 5, wide)), np.arange(-1, wide - 1) % nx
    both[0, :, :4, 1 : nx + 1], both[0, :, 4, 1 : nx + 1] = U.swapaxes(0, 1), p
    both[0, ..., 0], both[0, ..., nx + 1 :] = both[0, ..., nx], both[0][..., around[nx + 1 :] + 1]
    speeds = expand_gas(both, nx, steps, courant, gamma, aligned_zeros((get_num_threads(), 27, wide)))
    U[:], p[:] = both[steps & 1, :, :4, 1 : nx + 1].swapaxes(0, 1), both[steps & 1, :, 4, 1 : nx + 1]
    return 1 / np.sqrt(1 - speeds.max(axis=1))


@unrolled
def limited_flux(courant, a, b, c, d):
    """Through the face between `b` and `c`."""
    slope = upwind_slope(a, b, c, d, courant)
    return courant * (b if courant > 0 else c) + 0.5 * abs(courant) * (1 - abs(courant)) * slope


@leaf
def stream_and_relax(lo, hi, old, new, v, grid, rate, work, moments):
    """`v` is a tuple, so that long loops have known lengths. Short ones must not, or they are unrolled as scalars."""
    nx, nv, cell, short = len(old), len(v), (v[1] - v[0]) ** 2, old.shape[1] // len(v)
    courant, vx, vy, flux, bells, speeds = grid[0], grid[1], grid[2], work[0], work[1], grid[3]
    a, b, c, d = old[lo - 2], old[lo - 1], old[lo], old[(lo + 1) % nx]
    for q in range(nv * nv):
        flux[q] = limited_flux(courant[q], a[q], b[q], c[q], d[q])
    for i in range(lo, hi):
        a, b, c, d, out = b, c, d, old[(i + 2) % nx], new[i]
        for q in range(nv * nv):
            leaving = limited_flux(courant[q], a[q], b[q], c[q], d[q])
            out[q], flux[q] = b[q] + flux[q] - leaving, leaving
        mass = px = py = squares = 0.0
        for q in range(nv * nv):
            x, y = vx[q] * out[q], vy[q] * out[q]
            mass, px, py, squares = mass + out[q], px + x, py + y, squares + x * vx[q] + y * vy[q]
        density, ux, uy = cell * mass, px / mass, py / mass
        temperature = (squares / mass - ux * ux - uy * uy) / 2
        moments[0, i], moments[1, i], moments[2, i], moments[3, i] = density, temperature, ux, uy
        for k in range(2 * short):
            bells[k] = decay((speeds[k] - (ux if k < nv else uy)) ** 2 * (-0.5 / temperature))
        collisions = rate * density * math.sqrt(temperature)
        kept = 1 / (1 + collisions)
        gained = collisions * kept * density / (2 * math.pi * temperature)
        for j in range(nv):
            row, weight, bell = out[j * nv :], gained * bells[j], bells[nv:]
            for k in range(short):
                row[k] = kept * row[k] + weight * bell[k]


@leaf
def heat_flux(f, vx, vy, ux, uy):
    total = 0.0
    for q in range(len(f)):
        total += (vx[q] - ux) * ((vx[q] - ux) ** 2 + (vy[q] - uy) ** 2) * f[q]
    return total / 2


@threaded
def evolve_gas(old, new, v, grid, steps, rate, work):
    moments, heat = np.empty((4, len(old))), np.empty(len(old))
    for _ in range(steps):
        for part in prange(len(work)):
            lo, hi = share(part, len(work), len(old))
            stream_and_relax(lo, hi, old, new, v, grid, rate, work[part], moments)
        old, new = new, old
    for i in prange(len(old)):
        heat[i] = (v[1] - v[0]) ** 2 * heat_flux(old[i], grid[1], grid[2], moments[2, i], moments[3, i])
    return moments[0], moments[1], heat


def rarefied_gas(f, v, steps, dx=0.025, dt=0.002, knudsen=0.05):
    nx, nv = len(f), len(v)
    both, grid = aligned_empty((2, nx, nv * nv)), aligned_empty((4, nv * nv))
    both[0], grid[1], grid[2:] = f.reshape(nx, -1), np.repeat(v, nv), np.tile(v, nv)
    grid[0], work = grid[1] * dt / dx, aligned_empty((get_num_threads(), 2, nv * nv))
    results = evolve_gas(*both, tuple(v), grid, steps, dt / knudsen, work)
    f[:] = both[steps & 1].reshape(f.shape)
    return results


@unrolled
def coupled_fluxes(before, after, shift, conductance, frictions, out):
    """Each array has the second gas in its second half."""
    (r12, r13, r23), n = frictions, len(out) // 2
    a0, b0, a1, b1, first, second = before, before[n:], after[shift:], after[n + shift :], out, out[n:]
    for j in range(len(conductance)):
        a, b, da, db = a0[j] + a1[j], b0[j] + b1[j], a1[j] - a0[j], b1[j] - b0[j]
        m11, m12 = r13 + b * ((r12 - r13) / 2), a * ((r13 - r12) / 2)
        m21, m22 = b * ((r23 - r12) / 2), r23 + a * ((r12 - r23) / 2)
        scale = conductance[j] / (m11 * m22 - m12 * m21)
        first[j], second[j] = scale * (m12 * db - m22 * da), scale * (m21 * da - m11 * db)


@leaf
def diffuse_rows(lo, hi, state, medium, frictions, before, after, edges, work):
    """In place. `before` and `after` are the neighbouring threads' copies of their outer rows."""
    n, east, upper, lower = state.shape[1] // 2, work[0], work[1], work[2]
    if lo:
        coupled_fluxes(before, state[lo], 0, medium[lo - 1, 1], frictions, upper[: 2 * n])
    else:
        upper[:] = 0
    for i in range(lo, hi):
        row, rate = state[i], medium[i, 2]
        coupled_fluxes(row, row, 1, medium[i, 0], frictions, east[8 : 2 * n + 8])
        coupled_fluxes(row, state[i + 1] if i + 1 < hi else after, 0, medium[i, 1], frictions, lower[: 2 * n])
        for at in (0, n):
            own, x, above, below = row[at:], east[at + 7 :], upper[at:], lower[at:]
            for j in range(len(rate)):
                own[j] -= rate[j] * (x[j + 1] - x[j] + below[j] - above[j])
        upper, lower = lower, upper
    for j in range(2 * n):
        edges[0, j], edges[1, j] = state[lo, j], state[hi - 1, j]


@leaf
def mixing_entropy(first, second, porosity):
    total = 0.0
    for j in range(len(porosity)):
        a, b, c = first[j], second[j], 1 - first[j] - second[j]
        total -= porosity[j] * (a * logarithm(a) + b * logarithm(b) + c * logarithm(c))
    return total


@leaf
def prepare_medium(porosity, following, rate, out):
    """The conductances to the east and to the next row, and the rate of change for each unit of flux."""
    out[:] = 0
    for j in range(len(porosity)):
        out[2, j] = 1 / (porosity[j] * math.sqrt(porosity[j]))
    for j in range(len(porosity) - 1):
        out[0, j] = 2 / (out[2, j] + out[2, j + 1])
    for j in range(len(following)):
        out[1, j] = 2 / (out[2, j] + 1 / (following[j] * math.sqrt(following[j])))
    for j in range(len(porosity)):
        out[2, j] = rate / porosity[j]


@threaded
def diffuse_gases(state, porosity, medium, rate, frictions, steps, edges, work):
    (ny, nx), parts, entropy = porosity.shape, len(work), 0.0
    for i in prange(ny):
        prepare_medium(porosity[i], porosity[min(i64(i) + 1, ny - 1), : nx if i < ny - 1 else 0], rate, medium[i])
    for step in range(steps):
        old, new = edges[step & 1], edges[~step & 1]
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            before, after = old[i64(part) - 1, 1], old[(i64(part) + 1) % parts, 0]
            diffuse_rows(lo, hi, state, medium, frictions, before, after, new[part], work[part])
    for i in prange(ny):
        entropy += mixing_entropy(state[i], state[i, state.shape[1] // 2 :], porosity[i])
    return entropy


def maxwell_stefan(fractions, porosity, steps, dx=1.0, dt=2e-3, d12=83.3, d13=68.0, d23=16.8):
    (ny, nx), parts = porosity.shape, min(get_num_threads(), len(porosity))
    wide, bounds = round_up(nx, 8) + 8, np.arange(parts + 1) * ny // parts
    state, edges = aligned_empty((ny, 2 * wide)), aligned_empty((2, parts, 2, 2 * wide))
    gases = state.reshape(ny, 2, wide).swapaxes(0, 1)
    gases[..., :nx], gases[..., nx:] = fractions, 0
    edges[0, :, 0], edges[0, :, 1] = state[bounds[:-1]], state[bounds[1:] - 1]
    medium, work = aligned_empty((ny, 3, wide - 8)), aligned_zeros((parts, 3, 2 * wide + 8))
    entropy = diffuse_gases(state, porosity, medium, dt / dx**2, (1 / d12, 1 / d13, 1 / d23), steps, edges, work)
    fractions[:] = gases[..., :nx]
    return np.float64(entropy)
