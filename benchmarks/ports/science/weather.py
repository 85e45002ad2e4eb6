"""Ports of programs in `benchmarks.science.weather`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    add_multiple,
    aligned_empty,
    aligned_zeros,
    copy_rows,
    decay,
    f32,
    finite,
    inlined,
    leaf,
    logarithm,
    magnitude,
    mean_and_variance,
    offset_zeros,
    prefetch,
    round_up,
    serial,
    share,
    threaded,
    unrolled,
)
from benchmarks.science.weather import DUST_RADII, EARTH_RADIUS, EARTH_SPIN, R_DRY, SCALE_HEIGHT, static_stability

i32, i64, u32, u64 = np.int32, np.int64, np.uint32, np.uint64


@serial
def laplacian_plane(phi, i, out):
    for j in range(out.shape[0]):
        for k in range(out.shape[1]):
            around = phi[i + 2, j + 1, k] + phi[i, j + 1, k] + phi[i + 1, j + 2, k] + phi[i + 1, j, k]
            out[j, k] = 4.0 * phi[i + 1, j + 1, k] - around


@inlined
def limited(flux, slope):
    return 0.0 if flux * slope > 0 else flux


@serial
def diffuse_planes(phi, out, coeff, lo, hi):
    _, J, K = out.shape
    before, lap, after = np.empty((J + 2, K)), np.empty((J + 2, K)), np.empty((J + 2, K))
    laplacian_plane(phi, lo, before)
    laplacian_plane(phi, lo + 1, lap)
    for i in range(lo, hi):
        laplacian_plane(phi, i + 2, after)
        back, mid, front, weight, target = phi[i + 1], phi[i + 2], phi[i + 3], coeff[i], out[i]
        for j in range(J):
            for k in range(K):
                here, curved = mid[j + 2, k], lap[j + 1, k]
                total = limited(after[j + 1, k] - curved, front[j + 2, k] - here)
                total -= limited(curved - before[j + 1, k], here - back[j + 2, k])
                total += limited(lap[j + 2, k] - curved, mid[j + 3, k] - here)
                total -= limited(curved - lap[j, k], here - mid[j + 1, k])
                target[j, k] = here - weight[j, k] * total
        before, lap, after = lap, after, before


@threaded
def horizontal_diffusion(phi, out, coeff):
    for part in prange(4):
        diffuse_planes(phi, out, coeff, np.int64(part) * len(out) // 4, (np.int64(part) + 1) * len(out) // 4)


@serial
def leapfrog_level(p, old, q, new, factor, asselin):
    ny, nx = q.shape
    for i in range(ny):
        before, now, after = old[i], q[i], new[i]
        if 0 < i < ny - 1:
            ps, pc, pn, qs, qn = p[i - 1], p[i], p[i + 1], q[i - 1], q[i + 1]
            for j in range(nx - 2):
                c, e = j + 1, j + 2
                j1 = (pc[e] - pc[j]) * (qn[c] - qs[c]) - (pn[c] - ps[c]) * (now[e] - now[j])
                j2 = pc[e] * (qn[e] - qs[e]) - pc[j] * (qn[j] - qs[j])
                j2 += ps[c] * (qs[e] - qs[j]) - pn[c] * (qn[e] - qn[j])
                j3 = qn[c] * (pn[e] - pn[j]) - qs[c] * (ps[e] - ps[j])
                j3 += now[j] * (pn[j] - ps[j]) - now[e] * (pn[e] - ps[e])
                after[c] = before[c] - factor * (j1 + j2 + j3)
        else:
            for j in range(nx):
                after[j] = before[j]
        after[0], after[nx - 1] = after[nx - 2], after[1]
        for j in range(nx):
            before[j] = now[j] + asselin * (after[j] - 2 * now[j] + before[j])


@serial
def transport_level(p, start, factor, steps, asselin, out):
    old, q, new = start.copy(), start.copy(), np.empty_like(start)
    for _ in range(steps):
        leapfrog_level(p, old, q, new, factor, asselin)
        q, new = new, q
    for i in range(q.shape[0]):
        for j in range(q.shape[1]):
            out[i, j] = q[i, j]


@threaded
def vorticity_transport(psi, q0, dx, dt, steps, asselin=0.1):
    out = np.empty_like(q0)
    for level in prange(len(q0)):  # Levels never meet, so each takes all its steps within the cache.
        transport_level(psi[level], q0[level], dt / (6 * dx * dx), steps, asselin, out[level])
    return out


@finite
def eddy_viscosity(u, v, factor, limit, out):
    for i in range(u.shape[0] - 2):
        for j in range(u.shape[1] - 2):
            tension = u[i + 1, j + 2] - u[i + 1, j] - v[i + 2, j + 1] + v[i, j + 1]
            shear = u[i + 2, j + 1] - u[i, j + 1] + v[i + 1, j + 2] - v[i + 1, j]
            out[i + 1, j + 1] = min(factor * math.sqrt(tension * tension + shear * shear), limit)


@finite
def mix_level(w, k, out):
    for i in range(w.shape[0] - 2):
        for j in range(w.shape[1] - 2):
            here, own = w[i + 1, j + 1], k[i + 1, j + 1]
            along = (own + k[i + 1, j + 2]) * (w[i + 1, j + 2] - here) + (own + k[i + 1, j]) * (w[i + 1, j] - here)
            across = (own + k[i + 2, j + 1]) * (w[i + 2, j + 1] - here) + (own + k[i, j + 1]) * (w[i, j + 1] - here)
            out[i + 1, j + 1] = here + 0.5 * (along + across)


@serial
def advance_level(u, v, factor, steps):
    viscosity, a, b, next_a, next_b = np.zeros(u.shape), u, v, u.copy(), v.copy()
    for _ in range(steps):
        eddy_viscosity(a, b, factor, 0.125, viscosity)
        mix_level(a, viscosity, next_a)
        mix_level(b, viscosity, next_b)
        a, b, next_a, next_b = next_a, next_b, a, b
    if steps % 2:
        for i in range(u.shape[0]):
            for j in range(u.shape[1]):
                u[i, j], v[i, j] = a[i, j], b[i, j]


@threaded
def smagorinsky_mixing(u, v, dx, dt, steps, cs=0.2):
    """Levels are independent, so each takes all its steps while it is in the cache."""
    for level in prange(len(u)):
        advance_level(u[level], v[level], cs * cs * dt / (2 * dx), steps)
    return u, v


@inlined
def wrap(rows):
    for k in range(len(rows)):
        rows[k, 0], rows[k, -1] = rows[k, -2], rows[k, 1]


@finite
def layer_thickness(south, here, north, u, v, next_v, rate, out):
    a, b, c = south.ravel(), here.ravel(), north.ravel()
    east, before, after, new = u.ravel(), v.ravel(), next_v.ravel(), out.ravel()
    for j in range(len(b) - 2):
        h = b[j + 1]
        along = (h + b[j + 2]) * east[j + 2] - (b[j] + h) * east[j + 1]
        new[j + 1] = h - rate * (along + (h + c[j + 1]) * after[j + 1] - (a[j + 1] + h) * before[j + 1])
    wrap(out)


@finite
def bernoulli(h, u, v, next_v, ground, gravity, height, B):
    layers, nx = len(h), len(ground)
    for j in range(nx):
        height[j] = ground[j]
    for k in range(layers):
        for j in range(nx):
            height[j] += h[k, j + 1]
    for j in range(nx):
        B[0, j + 1] = gravity[0] * height[j]
    for k in range(layers - 1):
        above, below, thickness, g = B[k], B[k + 1], h[k], gravity[k + 1]
        for j in range(nx):
            level = height[j] = height[j] - thickness[j + 1]
            below[j + 1] = above[j + 1] + g * level
    east, before, after, out = u.ravel(), v.ravel(), next_v.ravel(), B.ravel()
    for j in range(len(out) - 2):
        out[j + 1] += 0.25 * (east[j + 1] ** 2 + east[j + 2] ** 2 + before[j + 1] ** 2 + after[j + 1] ** 2)
    wrap(B)


@finite
def vorticity_fluxes(last_h, h, last_u, u, v, f, dx, dt, qU, qV):
    h0, h1, u0, u1, v1 = last_h.ravel(), h.ravel(), last_u.ravel(), u.ravel(), v.ravel()
    out_u, out_v = qU.ravel(), qV.ravel()
    for j in range(len(h1) - 2):
        a, b, c, d = h0[j], h0[j + 1], h1[j], h1[j + 1]
        west, east, south, north = v1[j], v1[j + 1], u0[j + 1], u1[j + 1]
        q = (0.5 * dt * f + 0.5 * dt / dx * (east - west - north + south)) / (a + b + c + d)
        out_u[j + 1], out_v[j + 1] = q * ((c + d) * north + (a + b) * south), q * ((b + d) * east + (a + c) * west)
    wrap(qU)


@finite
def accelerate(old, first, second, sign, B, behind, rate, out):
    before, own, here, new = old.ravel(), first.ravel(), B.ravel(), out.ravel()
    for j in range(len(new) - 2):
        new[j + 1] = before[j + 1] + sign * (own[j + 1] + second[j]) - rate * (here[j + 1] - behind[j])
    wrap(out)


@finite
def advance_band(now, ground, gravity, f, dx, dt, lo, hi, after):
    """Keeps two slices of each intermediate field. The slice before the band is worked out again."""
    h, u, v, (_, ny, layers, width) = now[0], now[1], now[2], now.shape
    work, height, spare = np.zeros((3, 2, layers, width)), np.empty(width), np.empty((layers, width))
    B, qU, qV = work[0], work[1], work[2]
    for i in range(lo - 1, hi):
        this, other, north, new_h = i % 2, 1 - i % 2, (i + 1) % ny, after[0, i] if i >= lo else spare
        layer_thickness(h[i - 1], h[i], h[north], u[i], v[i], v[north], 0.5 * dt / dx, new_h)
        bernoulli(new_h, u[i], v[i], v[north], ground[i], gravity, height, B[this])
        vorticity_fluxes(h[i], h[north], u[i], u[north], v[north], f, dx, dt, qU[other], qV[other])
        if i >= lo:
            accelerate(u[i], qV[this], qV[other].ravel()[1:], 1.0, B[this], B[this].ravel(), dt / dx, after[1, i])
            accelerate(v[i], qU[this], qU[this].ravel()[2:], -1.0, B[this], B[other].ravel()[1:], dt / dx, after[2, i])


@threaded
def layers_step(now, ground, gravity, f, dx, dt, bands, after):
    for c in prange(bands):
        lo, hi = np.int64(c) * len(ground) // bands, (np.int64(c) + 1) * len(ground) // bands
        advance_band(now, ground, gravity, f, dx, dt, lo, hi, after)


def stacked_layers(h, u, v, ground, reduced_gravity, dx, dt, steps, f=1e-4):
    """All the layers at one latitude make a contiguous slice, in which each row has a ghost cell at both ends."""
    layers, ny, nx = h.shape
    now, after = np.empty((2, 3, ny, layers, nx + 2))
    for padded, field in zip(now, (h, u, v), strict=True):
        padded[..., 1:-1] = field.swapaxes(0, 1)
    now[..., 0], now[..., -1] = now[..., -2], now[..., 1]
    for _ in range(steps):
        layers_step(now, ground, reduced_gravity, f, dx, dt, min(get_num_threads(), ny), after)
        now, after = after, now
    return tuple(padded[..., 1:-1].swapaxes(0, 1).copy() for padded in now)


@inlined
def level_weights(p, k):
    """The weights of the levels before, at and after `k` in a derivative, which is one-sided at the ends."""
    if k == 0:
        return 0.0, -1 / (p[1] - p[0]), 1 / (p[1] - p[0])
    if k == len(p) - 1:
        return -1 / (p[k] - p[k - 1]), 1 / (p[k] - p[k - 1]), 0.0
    a, b = p[k] - p[k - 1], p[k + 1] - p[k]
    return -b / (a * (a + b)), (b - a) / (a * b), a / (b * (a + b))


@finite
def vorticity_row(T, u, v, pressure, exner, coslat, coriolis, dx, dy, scale, k, i, out):
    levels, rows, n = T.shape
    k0, k1, i0, i1 = max(k - 1, 0), min(k + 1, levels - 1), max(i - 1, 0), min(i + 1, rows - 1)
    w0, w, w1 = level_weights(pressure, k)
    t0, t, t1, own = w0 * exner[k0], w * exner[k], w1 * exner[k1], exner[k]
    per_x, per_y = 1 / (2 * dx * coslat[i]), 1 / ((i1 - i0) * dy)
    south, north = per_y * coslat[i0] / coslat[i], per_y * coslat[i1] / coslat[i]

    def at(west, j, east):
        absolute = coriolis + per_x * (v[k, i, east] - v[k, i, west]) - north * u[k, i1, j] + south * u[k, i0, j]
        stability = t0 * T[k0, i, j] + t * T[k, i, j] + t1 * T[k1, i, j]
        du, dv = w0 * u[k0, i, j] + w * u[k, i, j] + w1 * u[k1, i, j], w0 * v[k0, i, j] + w * v[k, i, j]
        dv += w1 * v[k1, i, j]
        tilt = du * per_y * (T[k, i1, j] - T[k, i0, j]) - dv * per_x * (T[k, i, east] - T[k, i, west])
        return scale * (absolute * stability + own * tilt)

    for j in range(n - 2):
        out[j + 1] = at(j, j + 1, j + 2)
    out[0], out[n - 1] = at(n - 1, 0, 1), at(n - 2, n - 1, 0)


@threaded
def vorticity_rows(T, u, v, pressure, exner, coslat, coriolis, dx, dy, scale, out):
    for level in prange(len(T)):
        k = np.int64(level)
        for i in range(T.shape[1]):
            vorticity_row(T, u, v, pressure, exner, coslat, coriolis[i], dx, dy, scale, k, i, out[k, i])


def ertel_vorticity(T, u, v, pressure, latitude, radius=6.371e6, omega=7.292e-5, g=9.81):
    lat, exner, out = np.deg2rad(latitude), (1e5 / pressure) ** 0.286, np.empty_like(T)
    dx, dy = radius * 2 * np.pi / T.shape[2], radius * (lat[1] - lat[0])
    vorticity_rows(T, u, v, pressure, exner, np.cos(lat), 2 * omega * np.sin(lat), dx, dy, -1e6 * g, out)
    return out


@serial
def fill_halo(f):
    for j in range(f.shape[1]):
        f[0, j], f[-1, j] = f[1, j], f[-2, j]
    for k in range(len(f)):
        f[k, 0], f[k, -1] = f[k, -2], f[k, 1]


@inlined
def carried(f, k, j, u, w, courant, mixing):
    """The next value at `[k + 1, j + 1]`."""
    own, east, west, above, below = f[k + 1, j + 1], f[k + 1, j + 2], f[k + 1, j], f[k + 2, j + 1], f[k, j + 1]
    advection = 0.5 * courant * (u * (east - west) + w * (above - below))
    return own + mixing * (east + west + above + below - 4 * own) - advection


@finite
def wind_row(u, w, theta, p, courant, mixing, lift, new_u, new_w):
    for j in range(len(new_u) - 2):
        rising = 0.25 * (w[1, j + 1] + w[2, j + 1] + w[1, j] + w[2, j])
        new_u[j + 1] = carried(u, 0, j, u[1, j + 1], rising, courant, mixing) - courant * (p[1, j + 1] - p[1, j])
    for j in range(len(new_w) - 2):
        along = 0.25 * (u[1, j + 1] + u[1, j + 2] + u[0, j + 1] + u[0, j + 2])
        force = lift * (theta[1, j + 1] + theta[0, j + 1]) - courant * (p[1, j + 1] - p[0, j + 1])
        new_w[j + 1] = carried(w, 0, j, along, w[1, j + 1], courant, mixing) + force


@finite
def scalar_row(u, w, theta, courant, mixing, stiffness, new_theta, p):
    for j in range(len(p) - 2):
        along, rising = 0.5 * (u[1, j + 1] + u[1, j + 2]), 0.5 * (w[1, j + 1] + w[2, j + 1])
        new_theta[j + 1] = carried(theta, 0, j, along, rising, courant, mixing)
    for j in range(len(p) - 2):
        p[j + 1] -= stiffness * (u[1, j + 2] - u[1, j + 1] + w[2, j + 1] - w[1, j + 1])


@threaded
def advance_wind(u, w, theta, p, courant, mixing, lift, new_u, new_w):
    for k in prange(len(u) - 2):
        wind_row(u[k:], w[k:], theta[k:], p[k:], courant, mixing, lift, new_u[k + 1], new_w[k + 1])


@threaded
def advance_scalars(u, w, theta, courant, mixing, stiffness, new_theta, p):
    for k in prange(len(u) - 2):
        scalar_row(u[k:], w[k:], theta[k:], courant, mixing, stiffness, new_theta[k + 1], p[k + 1])


@serial
def density_current(u, w, theta, p, dx, dt, steps, nu=75.0, sound=100.0, g=9.81, theta0=300.0):
    u, w, theta, p = u.copy(), w.copy(), theta.copy(), p.copy()
    new_u, new_w, new_theta, courant, mixing = np.zeros_like(u), np.zeros_like(u), np.zeros_like(u), dt / dx, nu * dt
    for f in (u, w, theta, p):
        fill_halo(f)
    for _ in range(steps):
        advance_wind(u, w, theta, p, courant, mixing / dx**2, 0.5 * dt * g / theta0, new_u, new_w)
        u, w, new_u, new_w = new_u, new_w, u, w
        fill_halo(u)
        fill_halo(w)
        w[:2] = w[-1] = 0.0
        advance_scalars(u, w, theta, courant, mixing / dx**2, courant * sound**2, new_theta, p)
        theta, new_theta = new_theta, theta
        fill_halo(theta)
        fill_halo(p)
    return u[1:-1, 1:-1], w[1:-1, 1:-1], theta[1:-1, 1:-1], p[1:-1, 1:-1]


@finite
def along_row(f, scale, out):
    for j in range(len(f) - 2):
        out[j + 1] = 0.5 * scale * (f[j + 2] - f[j])
    out[0], out[-1] = scale * (f[1] - f[0]), scale * (f[-1] - f[-2])


@finite
def across_rows(f, i, scale, out):
    lo, hi = max(i - 1, 0), min(i + 1, len(f) - 1)
    south, north, weight = f[lo], f[hi], scale / (hi - lo)
    for j in range(len(out)):
        out[j] = weight * (north[j] - south[j])


@finite
def level_forcing(phi, T, dx, dy, f0, factor, forcing):
    ny, nx = phi.shape
    u, v, qx, qy, d = np.empty_like(T), np.empty_like(T), np.empty_like(T), np.empty_like(T), np.empty((6, nx))
    for i in range(ny):
        across_rows(phi, i, -1 / (f0 * dy), u[i])
        along_row(phi[i], 1 / (f0 * dx), v[i])
    for i in range(ny):
        for m, f in enumerate((u, v, T)):
            along_row(f[i], 1 / dx, d[m])
            across_rows(f, i, 1 / dy, d[m + 3])
        for j in range(nx):
            qx[i, j], qy[i, j] = d[0, j] * d[2, j] + d[1, j] * d[5, j], d[3, j] * d[2, j] + d[4, j] * d[5, j]
    for i in range(ny - 2):
        for j in range(nx - 2):
            forcing[i, j] = factor * ((qx[i + 1, j + 2] - qx[i + 1, j]) / dx + (qy[i + 2, j + 1] - qy[i, j + 1]) / dy)


@finite
def relax_level(below, own, above, forcing, ax, ay, ap, new):
    for i in range(forcing.shape[0]):
        for j in range(forcing.shape[1]):
            sides = ax * (own[i + 1, j + 2] + own[i + 1, j]) + ay * (own[i + 2, j + 1] + own[i, j + 1])
            new[i + 1, j + 1] = sides + ap * (above[i + 1, j + 1] + below[i + 1, j + 1]) - forcing[i, j]


@threaded
def relax_omega(phi, T, p, dx, dy, f0, weights, sweeps, forcing, omega, new):
    for k in prange(len(forcing)):
        level_forcing(phi[k + 1], T[k + 1], dx, dy, f0, weights[k, 3] * R_DRY / p[k + 1], forcing[k])
    for _ in range(sweeps):
        for k in prange(len(forcing)):
            ax, ay, ap = weights[k, 0], weights[k, 1], weights[k, 2]
            relax_level(omega[k], omega[k + 1], omega[k + 2], forcing[k], ax, ay, ap, new[k + 1])
        omega, new = new, omega
    return omega


def omega_equation(phi, T, p, dx, dy, sweeps, f0=1e-4):
    sigma = static_stability(T, p)[1:-1]
    weights = np.column_stack(np.broadcast_arrays(sigma / dx**2, sigma / dy**2, (f0 / (p[1] - p[0])) ** 2, 1.0))
    weights /= 2 * weights[:, :3].sum(axis=1, keepdims=True)
    forcing = np.empty([extent - 2 for extent in phi.shape])
    return relax_omega(phi, T, p, dx, dy, f0, weights, sweeps, forcing, np.zeros_like(phi), np.zeros_like(phi))


@serial
def surround(f, padded):
    """Copy a periodic field, with one more row and column before it and two more after."""
    ny, nx = f.shape
    for j in range(ny + 3):
        row, out = f[(j - 1) % ny], padded[j]
        for i in range(nx):
            out[i + 1] = row[i]
        out[0], out[nx + 1], out[nx + 2] = row[-1], row[0], row[1]


@finite
def locate(sy, sx, part, cells, b, a):
    ny, nx = sy.shape
    for j in range(ny):
        for i in range(nx):
            y, x = j - part * sy[j, i], i - part * sx[j, i]
            row, column = np.floor(y), np.floor(x)
            b[j, i], a[j, i] = y - row, x - column
            row, column = row - ny * np.floor((row + 0.5) / ny), column - nx * np.floor((column + 0.5) / nx)
            cells[j, i] = i32(row * (nx + 3) + column)


@finite
def read_linear(f, width, cells, b, a, scale, out):
    for p in range(len(out)):
        at = u64(cells[p] + width + 1)
        up = at + u64(width)
        south, north = f[at] + a[p] * (f[at + u64(1)] - f[at]), f[up] + a[p] * (f[up + u64(1)] - f[up])
        out[p] = scale * (south + b[p] * (north - south))


@finite
def cubic(a, p, q, r, s):
    return a * (a - 1) / 6 * ((a + 1) * s - (a - 2) * p) + (a + 1) * (a - 2) / 2 * ((a - 1) * q - a * r)


@finite
def cubic_along(f, at, a):
    q, r = f[u64(at + 1)], f[u64(at + 2)]
    return cubic(a, f[u64(at)], q, r, f[u64(at + 3)]), min(q, r), max(q, r)


@finite
def read_cubic(f, width, cells, b, a, out):
    for p in range(len(out)):
        at = i64(cells[p])
        south, least, most = cubic_along(f, at + width, a[p])
        north, low, high = cubic_along(f, at + 2 * width, a[p])
        value = cubic(b[p], cubic_along(f, at, a[p])[0], south, north, cubic_along(f, at + 3 * width, a[p])[0])
        out[p] = min(max(value, min(least, low)), max(most, high))


@serial
def carry_level(q, u, v, scale, steps):
    ny, nx = q.shape
    padded, cells, b, a = np.empty((ny + 3, nx + 3)), np.empty((ny, nx), u32), np.empty_like(q), np.empty_like(q)
    sx, sy = u * scale, v * scale
    for _ in range(2):
        locate(sy, sx, 0.5, cells, b, a)
        for wind, shift in ((u, sx), (v, sy)):
            surround(wind, padded)
            read_linear(padded.ravel(), nx + 3, cells.ravel(), b.ravel(), a.ravel(), scale, shift.ravel())
    locate(sy, sx, 1.0, cells, b, a)
    for _ in range(steps):
        surround(q, padded)
        read_cubic(padded.ravel(), nx + 3, cells.ravel(), b.ravel(), a.ravel(), q.ravel())


@threaded
def semi_lagrangian(q, u, v, dx, dt, steps):
    out = q.copy()
    for k in prange(len(q)):
        carry_level(out[k], u[k], v[k], dt / dx, steps)
    return out


@finite
def gradient_row(f, k, j, dx, dz, out):
    nz, ny, nx = f.shape
    top, bottom, south, north = max(k - 1, 0), min(k + 1, nz - 1), max(j - 1, 0), min(j + 1, ny - 1)
    a, b, c, d, row, gz, gy, gx = f[top, j], f[bottom, j], f[k, south], f[k, north], f[k, j], out[0], out[1], out[2]
    for i in range(nx):
        gz[i], gy[i] = (b[i] - a[i]) / (dz * (bottom - top)), (d[i] - c[i]) / (dx * (north - south))
    for i in range(nx - 2):
        gx[i + 1] = (row[i + 2] - row[i]) / (2 * dx)
    gx[0], gx[-1] = (row[1] - row[0]) / dx, (row[-1] - row[-2]) / dx


@finite
def flux_level(C, k, constants, slopes, out):
    """`out` is indexed by row, tracer, direction and column. It holds the gradients until they become fluxes."""
    dx, dz, kappa, kappa_v, critical, width = constants
    Sx, Sy, K = slopes[0], slopes[1], slopes[2]
    for j in range(len(out)):
        T, g = C[0, k, j], out[j]
        for tracer in range(2):
            gradient_row(C[tracer], k, j, dx, dz, g[tracer])
        for i in range(len(T)):
            alpha, beta = 5e-5 + 1e-5 * T[i], 7.6e-4
            inverse = 1 / max(beta * g[1, 0, i] - alpha * g[0, 0, i], 1e-8)
            Sy[i] = (alpha * g[0, 1, i] - beta * g[1, 1, i]) * inverse
            Sx[i] = (alpha * g[0, 2, i] - beta * g[1, 2, i]) * inverse
        for i in range(len(T)):
            e = decay(2 * (critical - math.sqrt(Sx[i] ** 2 + Sy[i] ** 2)) / width)
            K[i] = kappa * e / (1 + e)
        for tracer in range(2):
            z, y, x = g[tracer, 0], g[tracer, 1], g[tracer, 2]
            for i in range(len(T)):
                fx, fy = -K[i] * (x[i] + Sx[i] * z[i]), -K[i] * (y[i] + Sy[i] * z[i])
                x[i], y[i], z[i] = fx, fy, Sx[i] * fx + Sy[i] * fy - kappa_v * z[i]


@finite
def mix_levels(C, lo, hi, dt, constants, new):
    """Fluxes are kept for three levels. Beyond a wall the flux is the opposite of that before it."""
    _, nz, ny, nx = C.shape
    ring, slopes = np.empty((3, ny, 2, 3, nx)), np.empty((3, nx))
    h, v = 0.5 * dt / constants[0], 0.5 * dt / constants[1]
    for k in range(max(lo - 1, 0), lo + 1):
        flux_level(C, k, constants, slopes, ring[k % 3])
    for k in range(lo, hi):
        if k + 1 < nz:
            flux_level(C, k + 1, constants, slopes, ring[(k + 1) % 3])
        above, here, below = ring[max(k - 1, 0) % 3], ring[k % 3], ring[min(k + 1, nz - 1) % 3]
        wa, wb = v if k else -v, v if k + 1 < nz else -v
        for j in range(ny):
            ws, wn = h if j else -h, h if j + 1 < ny else -h
            for t in range(2):
                a, b, s, n = above[j, t, 0], below[j, t, 0], here[max(j - 1, 0), t, 1], here[min(j + 1, ny - 1), t, 1]
                x, old, out = here[j, t, 2], C[t, k, j], new[t, k, j]
                for i in range(nx):
                    out[i] = old[i] + wa * a[i] - wb * b[i] + ws * s[i] - wn * n[i]
                for i in range(nx - 2):
                    out[i + 1] += h * (x[i] - x[i + 2])
                out[0] -= h * (x[0] + x[1])
                out[-1] += h * (x[-1] + x[-2])


@threaded
def mix_tracers(C, parts, dt, constants, new):
    nz = C.shape[1]
    for p in prange(parts):
        mix_levels(C, i64(p) * nz // parts, (i64(p) + 1) * nz // parts, dt, constants, new)


def isoneutral_mixing(T, S, dx, dz, dt, steps, kappa=1e3, kappa_v=1e-4, critical=4e-3, width=1e-3):
    C, new = np.stack([T, S]), np.empty((2, *T.shape))
    for _ in range(steps):
        mix_tracers(C, min(get_num_threads(), len(T)), dt, (dx, dz, kappa, kappa_v, critical, width), new)
        C, new = new, C
    return C[0], C[1]


@inlined
def differences(up, down, j):
    """Twice the spacing times the derivatives in x and y, from the two diagonals of a square."""
    falling, rising = down[j + 1] - up[j], up[j + 1] - down[j]
    return falling + rising, falling - rising


@finite
def stress_row(u, v, strength, i, dx, alpha, sxx, syy, sxy):
    """Strain rates are left multiplied by twice the spacing. `strength` is already divided by `alpha`."""
    u0, u1, v0, v1, P, xx, yy, xy = u[i], u[i + 1], v[i], v[i + 1], strength[i], sxx[i], syy[i], sxy[i]
    keep, floor = 1 - 1 / alpha, 4e-9 * dx
    for j in range(len(P)):
        (ux, uy), (vx, vy) = differences(u0, u1, j), differences(v0, v1, j)
        divergence, tension, shear = ux + vy, ux - vy, uy + vx
        delta = math.sqrt(divergence * divergence + 0.25 * (tension * tension + shear * shear))
        zeta = P[j] / (delta + floor)
        bulk, eta = 0.5 * zeta * (divergence - delta), 0.125 * zeta
        xx[j], yy[j], xy[j] = (
            keep * xx[j] + bulk + eta * tension,
            keep * yy[j] + bulk - eta * tension,
            keep * xy[j] + eta * shear,
        )


@finite
def momentum_row(sxx, syy, sxy, fixed, current, i, dx, beta, turn, u, v):
    """Updates the corners between the rows `i` and `i + 1` of cells."""
    xx0, xx1, yy0, yy1, xy0, xy1 = sxx[i], sxx[i + 1], syy[i], syy[i + 1], sxy[i], sxy[i + 1]
    f, uo, vo, ui, vi, scale = fixed[i], current[0, i], current[1, i], u[i + 1], v[i + 1], 0.5 / dx
    for j in range(len(uo)):
        xy_x, xy_y = differences(xy0, xy1, j)
        Fx, Fy = differences(xx0, xx1, j)[0] + xy_y, differences(yy0, yy1, j)[1] + xy_x
        mass, a, b, du, dv = f[0, j], ui[j + 1], vi[j + 1], uo[j] - ui[j + 1], vo[j] - vi[j + 1]
        drag = f[1, j] * math.sqrt(du * du + dv * dv)
        inverse = 1 / ((1 + beta) * mass + drag)
        ui[j + 1], vi[j + 1] = (
            (mass * (beta * a - turn * dv) + scale * Fx + f[2, j] + drag * uo[j]) * inverse,
            (mass * (beta * b + turn * du) + scale * Fy + f[3, j] + drag * vo[j]) * inverse,
        )


@finite
def ice_row(thickness, cover, wind, i, dt, alpha, strength, fixed):
    """`fixed` takes the mass over the time step, the ocean's drag coefficient and the wind's stress."""
    for j in range(cover.shape[1]):
        strength[i, j] = 27500 / alpha * thickness[i, j] * math.exp(-20 * (1 - cover[i, j]))
    if i < len(fixed):
        h0, h1, a0, a1, wx, wy, f = (
            thickness[i],
            thickness[i + 1],
            cover[i],
            cover[i + 1],
            wind[0, i],
            wind[1, i],
            fixed[i],
        )
        for j in range(len(wx)):
            area = 0.25 * (a0[j] + a0[j + 1] + a1[j] + a1[j + 1])
            air = 1.3 * 1.2e-3 * area * math.sqrt(wx[j] ** 2 + wy[j] ** 2)
            f[0, j], f[1, j] = 225 / dt * (h0[j] + h0[j + 1] + h1[j] + h1[j + 1]), 1026 * 5.5e-3 * area
            f[2, j], f[3, j] = air * wx[j], air * wy[j]


@threaded
def subcycle_ice(thickness, cover, wind, current, parts, subcycles, dx, dt, alpha, beta, turn, u, v, sxx, syy, sxy):
    """Velocities follow the stresses a row behind. The rows between two threads' parts wait for both."""
    ny, nx = cover.shape
    strength, fixed, shear = np.empty((ny, nx)), np.empty((ny - 1, 4, nx - 1)), np.empty((ny, nx))
    for i in prange(ny):
        ice_row(thickness, cover, wind, i64(i), dt, alpha, strength, fixed)
    for _ in range(subcycles):
        for p in prange(parts):
            lo, hi = share(p, parts, ny)
            for row in range(lo, hi):
                stress_row(u, v, strength, row, dx, alpha, sxx, syy, sxy)
                if row > lo:
                    momentum_row(sxx, syy, sxy, fixed, current, row - 1, dx, beta, turn, u, v)
        for seam in range(1, parts):
            momentum_row(sxx, syy, sxy, fixed, current, seam * ny // parts - 1, dx, beta, turn, u, v)
    for i in prange(ny):
        for j in range(nx):
            shear[i, j] = math.sqrt(0.25 * (sxx[i, j] - syy[i, j]) ** 2 + sxy[i, j] ** 2)
    return shear


def sea_ice_drift(thickness, cover, wind, current, dx, dt, subcycles, alpha=500.0, beta=500.0, coriolis=1.46e-4):
    ny, nx = cover.shape
    u, v, stress = np.zeros((ny + 1, nx + 1)), np.zeros((ny + 1, nx + 1)), np.zeros((3, ny, nx))
    parts, constants = min(get_num_threads(), ny), (dx, dt, alpha, beta, coriolis * dt)
    return u, v, subcycle_ice(thickness, cover, wind, current, parts, subcycles, *constants, u, v, *stress)


@finite
def carry_row(now, k, lo, hi, U, W, rate, new):
    """Fields have a periodic border of one in x. `W` is zero at the ground and the lid."""
    u, floor, lid = U[k, lo:], W[k, lo:], W[k + 1, lo:]
    for f in range(4):
        below, mid, above = now[f, max(k - 1, 0), lo:], now[f, k, lo:], now[f, min(k + 1, len(U) - 1), lo:]
        out = new[f, k, lo + 1 : hi + 1]
        for j in range(len(out)):
            west, c, east, down, up = mid[j], mid[j + 1], mid[j + 2], below[j + 1], above[j + 1]
            net = u[j] * (west if u[j] > 0 else c) - u[j + 1] * (c if u[j + 1] > 0 else east)
            out[j] = c + rate * (net + floor[j] * (down if floor[j] > 0 else c) - lid[j] * (c if lid[j] > 0 else up))


@finite
def rain_row(new, k, lo, hi, falling, work, p, exner, rho, speed, dz, dt, latent):
    """`falling` comes in from the level above. The powers of the rain are taken only where there is some."""
    span, heat = slice(lo + 1, hi + 1), latent / exner
    flux, inverse, qs, excess = work[0], work[1], work[2], work[3]
    theta, qv, qc, qr = new[0, k, span], new[1, k, span], new[2, k, span], new[3, k, span]
    for j in range(len(qr)):
        flux[j] = speed * qr[j] * math.exp(0.1364 * math.log(1e-3 * rho * qr[j])) if qr[j] > 0 else 0.0
    for j in range(len(qr)):
        qr[j], falling[j] = max(qr[j] + dt / (rho * dz) * (falling[j] - flux[j]), 0.0), flux[j]
    for j in range(len(qr)):
        if qc[j] > 0:
            power = math.exp(0.875 * math.log(qr[j])) if qr[j] > 0 else 0.0
            collected = min(dt * (1e-3 * max(qc[j] - 1e-3, 0.0) + 2.2 * qc[j] * power), qc[j])
            qc[j], qr[j] = qc[j] - collected, qr[j] + collected
    for j in range(len(qr)):
        inverse[j] = 1 / (theta[j] * exner - 36)
    for j in range(len(qr)):
        qs[j] = 380 / p * math.exp(17.27 - 17.27 * 237 * inverse[j])
    for j in range(len(qr)):
        excess[j] = qv[j] - qs[j]
        condensed = max(excess[j] / (1 + 4093 * latent * qs[j] * inverse[j] * inverse[j]), -qc[j])
        theta[j], qv[j], qc[j] = theta[j] + heat * condensed, qv[j] - condensed, qc[j] + condensed
    for j in range(len(qr)):
        if qr[j] > 0 and excess[j] < 0:
            log, rate = math.log(1e-3 * rho * qr[j]), -dt * excess[j] / (1e-3 * rho * (5.4e5 * qs[j] + 2.55e8 / p))
            evaporated = min(rate * (1.6 + 124.9 * math.exp(0.2046 * log)) * math.exp(0.525 * log), qr[j])
            theta[j], qv[j], qr[j] = theta[j] - heat * evaporated, qv[j] + evaporated, qr[j] - evaporated


@finite
def rain_columns(now, new, lo, hi, U, W, p, exner, rho, dx, dz, dt, latent, ground):
    falling, work = np.zeros(hi - lo), np.empty((4, hi - lo))
    for k in range(len(p) - 1, -1, -1):
        carry_row(now, k, lo, hi, U, W, dt / (rho[k] * dx * dz), new)
        speed = 36.34 * math.sqrt(rho[0] * rho[k])
        rain_row(new, k, lo, hi, falling, work, p[k], exner[k], rho[k], speed, dz, dt, latent)
        for f in range(4):
            if lo == 0:
                new[f, k, -1] = new[f, k, 1]
            if hi == len(ground):
                new[f, k, 0] = new[f, k, -2]
    add_multiple(ground[lo:hi], dt, falling)


@threaded
def rain_step(now, new, parts, U, W, p, exner, rho, dx, dz, dt, latent, ground):
    for part in prange(parts):
        lo, hi = share(part, parts, len(ground))
        rain_columns(now, new, lo, hi, U, W, p, exner, rho, dx, dz, dt, latent, ground)


def warm_rain(theta, qv, qc, qr, psi, p, dx, dz, dt, steps, latent=2490.0):
    p, ground, psi = p.ravel(), np.zeros(theta.shape[1]), np.hstack([psi, psi[:, :1]])
    exner, U, W = (p / 1e5) ** 0.286, -np.diff(psi, axis=0), np.diff(psi, axis=1)
    W[0] = W[-1] = 0
    now = np.pad(np.array([theta, qv, qc, qr]), ((0, 0), (0, 0), (1, 1)), mode="wrap")
    new, rho, parts = np.empty_like(now), p / (287 * 300 * exner), min(get_num_threads(), len(ground))
    for _ in range(steps):
        rain_step(now, new, parts, U, W, p, exner, rho, dx, dz, dt, latent, ground)
        now, new = new, now
    return *now[:, :, 1:-1].copy(), ground


@finite
def row_slopes(f, k, i, dx, dz, out):
    (nz, ny, nx), along_x, along_y, along_z = f.shape, out[0], out[1], out[2]
    low, high = max(k - 1, 0), min(k + 1, nz - 1)
    row, south, north, below, above = f[k, i], f[k, i - 1], f[k, (i + 1) % ny], f[low, i], f[high, i]
    flat, steep = 0.5 / dx, 1 / (dz * (high - low))
    along_x[0], along_x[-1] = flat * (row[1] - row[-1]), flat * (row[0] - row[-2])
    for j in range(nx - 2):
        along_x[j + 1] = flat * (row[j + 2] - row[j])
    for j in range(nx):
        along_y[j], along_z[j] = flat * (north[j] - south[j]), steep * (above[j] - below[j])


@finite
def level_production(u, v, w, theta, k, dx, dz, forcing):
    """The shear, the squared buoyancy frequency, and the longest mixing length for a unit of energy."""
    nz, ny, nx = u.shape
    U, V, W, low, high = np.empty((3, nx)), np.empty((3, nx)), np.empty((3, nx)), max(k - 1, 0), min(k + 1, nz - 1)
    for i in range(ny):
        row_slopes(u, k, i, dx, dz, U)
        row_slopes(v, k, i, dx, dz, V)
        row_slopes(w, k, i, dx, dz, W)
        shear, N2, reach = forcing[0, i * nx :], forcing[1, i * nx :], forcing[2, i * nx :]
        for j in range(nx):
            stretch = 2 * (U[0, j] ** 2 + V[1, j] ** 2 + W[2, j] ** 2)
            shear[j] = stretch + (U[1, j] + V[0, j]) ** 2 + (U[2, j] + W[0, j]) ** 2 + (V[2, j] + W[1, j]) ** 2
        below, mid, above, weight = theta[low, i], theta[k, i], theta[high, i], 9.81 / (dz * (high - low))
        for j in range(nx):
            N2[j] = square = weight * (above[j] - below[j]) / mid[j]
            reach[j] = 0.76 / math.sqrt(max(square, 1e-12)) if square > 0 else 1e30


@finite
def level_closure(e, forcing, delta, dt, Km, new):
    """The viscosity on one flat level, and its energy after the local sources."""
    shear, N2, reach, inverse = forcing[0], forcing[1], forcing[2], 1 / delta
    for j in range(len(e)):
        root = math.sqrt(e[j])
        length = min(delta, reach[j] * root)
        Km[j] = K = 0.1 * length * root
        made = K * (shear[j] - (1 + 2 * length * inverse) * N2[j])
        new[j] = e[j] + dt * (made - (0.19 / length + 0.51 * inverse) * e[j] * root)


@finite
def level_diffusion(e, Km, k, flat, steep, new):
    """A level beyond the ground or the lid is the level itself, which makes that flux zero."""
    nz, ny, nx = e.shape
    low, high, side = max(k - 1, 0), min(k + 1, nz - 1), np.empty(nx + 1)
    for i in range(ny):
        c, K, out, after = e[k, i], Km[k, i], new[k, i], (i + 1) % ny
        es, en, eb, ea = e[k, i - 1], e[k, after], e[low, i], e[high, i]
        Ks, Kn, Kb, Ka = Km[k, i - 1], Km[k, after], Km[low, i], Km[high, i]
        side[0] = side[nx] = (K[0] + K[-1]) * (c[0] - c[-1])
        for j in range(nx - 1):
            side[j + 1] = (K[j] + K[j + 1]) * (c[j + 1] - c[j])
        for j in range(nx):
            level = side[j + 1] - side[j] + (K[j] + Ks[j]) * (es[j] - c[j]) + (K[j] + Kn[j]) * (en[j] - c[j])
            upright = (K[j] + Kb[j]) * (eb[j] - c[j]) + (K[j] + Ka[j]) * (ea[j] - c[j])
            out[j] = max(out[j] + flat * level + steep * upright, 1e-6)


@threaded
def find_forcing(u, v, w, theta, dx, dz, forcing):
    for k in prange(len(u)):
        level_production(u, v, w, theta, i64(k), dx, dz, forcing[k])


@threaded
def energy_step(e, forcing, dx, dz, dt, Km, new):
    delta = (dx * dx * dz) ** (1 / 3)
    for k in prange(len(e)):
        level_closure(e[k].reshape(-1), forcing[k], delta, dt, Km[k].reshape(-1), new[k].reshape(-1))
    for k in prange(len(e)):
        level_diffusion(e, Km, i64(k), dt / dx**2, dt / dz**2, new)


def subgrid_energy(e, u, v, w, theta, dx, dz, dt, steps):
    forcing, Km, buffers = np.empty((len(e), 3, e[0].size)), np.empty_like(e), (np.empty_like(e), np.empty_like(e))
    find_forcing(u, v, w, theta, dx, dz, forcing)
    for step in range(steps):
        energy_step(e, forcing, dx, dz, dt, Km, buffers[step % 2])
        e = buffers[step % 2]
    return e, Km


U, V, W, PRESSURE, DAMPED, DENSITY, CELL, PIVOT = range(8)  # The flat fields of a vertical slice. Each has a spare row.


@finite
def gather_slice(field, j, out):
    nz, _, nx = field.shape
    for k in range(nz):
        row, target = field[k, j], out[k * nx :]
        for i in range(nx):
            target[i] = row[i]


@finite
def load_slab(u, v, w, p, rho, T, j, ratio, implicit, slab):
    """Also factors the slice's columns. Pivots are kept as inverses."""
    nz, _, nx = p.shape
    for f, field in ((U, u), (V, v), (W, w), (PRESSURE, p), (DAMPED, p), (DENSITY, rho), (CELL, T)):
        gather_slice(field, j, slab[f])
    density, cell, carried = slab[DENSITY], slab[CELL], np.zeros(nx)
    for i in range(nz * nx):
        cell[i] *= ratio * 1.4 * 287 * density[i]
    for at in range(0, (nz - 1) * nx, nx):
        r0, r1, c0, c1, pivot = density[at:], density[at + nx :], cell[at:], cell[at + nx :], slab[PIVOT, at:]
        for i in range(nx):
            face = 2 * ratio * implicit**2 / (r0[i] + r1[i])
            pivot[i] = inverse = 1 / (1 + face * (c1[i] + c0[i] * (1 - carried[i])))
            carried[i] = face * c1[i] * inverse


@finite
def push_wind(wind, gain, p, p_behind, rho, rho_behind):
    for i in range(len(wind)):
        wind[i] -= gain * (p[i] - p_behind[i]) / (rho[i] + rho_behind[i])


@finite
def push_north(slabs, j, nx, gain):
    slab, south = slabs[j], slabs[j - 1]
    push_wind(slab[V, :-nx], gain, slab[DAMPED], south[DAMPED], slab[DENSITY], south[DENSITY])


@finite
def push_seams(slabs, nx, parts, gain):
    for part in range(parts):
        lo, hi = share(part, parts, len(slabs))
        if lo < hi:
            push_north(slabs, lo, nx, gain)


@finite
def push_east(u, p, rho, nx, gain, seam, spread):
    """Also takes the new wind's differences. The flat loops are wrong where a row wraps round, so that is mended."""
    for k in range(len(seam)):
        a, b = k * nx, k * nx + nx - 1
        seam[k] = u[a] - gain * (p[a] - p[b]) / (rho[a] + rho[b])
    push_wind(u[1 : len(spread)], gain, p[1:], p, rho[1:], rho)
    for k in range(len(seam)):
        u[k * nx] = seam[k]
    for i in range(len(spread) - 1):
        spread[i] = u[i + 1] - u[i]
    for k in range(len(seam)):
        spread[k * nx + nx - 1] = seam[k] - u[k * nx + nx - 1]


@finite
def add_products(out, a, b):
    for i in range(len(out)):
        out[i] += a[i] * b[i]


@finite
def solve_slab(slab, north, nx, aspect, ratio, implicit, damping, known, face, link):
    """`known` comes in as the differences of `u`."""
    v, w, p, damped, rho, cell, pivot = (
        slab[V],
        slab[W],
        slab[PRESSURE],
        slab[DAMPED],
        slab[DENSITY],
        slab[CELL],
        slab[PIVOT],
    )
    top, known_above, p_above, rho_above, cell_above = w[nx:], known[nx:], p[nx:], rho[nx:], cell[nx:]
    for i in range(len(known)):
        known[i] = p[i] - cell[i] * (aspect * (known[i] + north[i] - v[i]) + (1 - implicit) * (top[i] - w[i]))
    for i in range(len(face)):
        face[i] = weight = 2 * ratio * pivot[i] / (rho[i] + rho_above[i])
        link[i] = implicit**2 * weight * cell[i]
    for i in range(len(face)):
        rise = implicit * (known_above[i] - known[i]) + (1 - implicit) * (p_above[i] - p[i])
        top[i] = pivot[i] * top[i] - face[i] * rise
        face[i] *= implicit**2 * cell_above[i]
    for at in range(0, len(face), nx):
        add_products(top[at : at + nx], link[at:], w[at:])
    for at in range(len(face) - 2 * nx, -1, -nx):
        add_products(top[at : at + nx], face[at:], top[at + nx :])
    for i in range(len(known)):
        new = known[i] - implicit * cell[i] * (top[i] - w[i])
        p[i], damped[i] = new, new + damping * (new - p[i])


@finite
def sound_step(slabs, nx, lo, hi, dx, dz, dt, implicit, damping):
    """One pass in place. The winds between two threads' slices are already new."""
    n = slabs.shape[2] - nx
    known, face, link, seam = np.empty(n), np.empty(n - nx), np.empty(n - nx), np.empty(n // nx)
    for j in range(lo, hi):
        slab, north = slabs[j], slabs[(j + 1) % len(slabs), V]
        if j + 1 < hi:
            push_north(slabs, j + 1, nx, 2 * dt / dx)
        push_east(slab[U], slab[DAMPED], slab[DENSITY], nx, 2 * dt / dx, seam, known)
        solve_slab(slab, north, nx, dz / dx, dt / dz, implicit, damping, known, face, link)


@threaded
def integrate_sound(u, v, w, p, rho, T, dx, dz, steps, dt, implicit, damping, parts, slabs):
    for j in prange(len(slabs)):
        load_slab(u, v, w, p, rho, T, i64(j), dt / dz, implicit, slabs[j])
    for _ in range(steps):
        push_seams(slabs, p.shape[2], parts, 2 * dt / dx)
        for part in prange(parts):
            lo, hi = share(part, parts, len(slabs))
            sound_step(slabs, p.shape[2], lo, hi, dx, dz, dt, implicit, damping)


def acoustic_substeps(u, v, w, p, rho, T, dx, dz, steps, dt=3.0, implicit=0.6, damping=0.1):
    nz, ny, nx = p.shape
    slabs = np.empty((ny, 8, (nz + 1) * nx))
    integrate_sound(u, v, w, p, rho, T, dx, dz, steps, dt, implicit, damping, get_num_threads(), slabs)
    fields = slabs.reshape(ny, 8, nz + 1, nx).transpose(1, 2, 0, 3)
    return fields[U, :nz], fields[V, :nz], fields[W], fields[PRESSURE, :nz]


@finite
def terrain_variance(rows, out):
    for i in range(len(out)):
        total = squares = 0.0
        for a in range(4):
            for b in range(4):
                gap = rows[a, 4 * i + b] - rows[0, 4 * i]
                total, squares = total + gap, squares + gap * gap
        out[i] = squares / 16 - (total / 16) ** 2


@finite
def saturation_stress(u, v, nx, dz, slowness, capacity, east, north, out):
    """`slowness` is `1 / N`. The fields are flat vertical slices."""
    nz = len(out) // nx
    for k in range(nz):
        a, b, at = max(k - 1, 0) * nx, min(k + 1, nz - 1) * nx, k * nx
        u0, u1, v0, v1, row, slow, scale = u[a:], u[b:], v[a:], v[b:], out[at:], slowness[at:], nx / (dz * (b - a))
        for i in range(nx):
            row[i] = (math.sqrt((u1[i] - u0[i]) ** 2 + (v1[i] - v0[i]) ** 2) * scale + 1e-8) * slow[i]
        uk, vk, room = u[at:], v[at:], capacity[at:]
        for i in range(nx):
            along, c = max(uk[i] * east[i] + vk[i] * north[i], 0.1), 2 + row[i]
            fraction = min(max(2 * math.sqrt(c) - c, 0.0) / row[i], 1.0)
            row[i] = room[i] * along**3 * fraction**2


@finite
def drag_rows(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, lo, hi, new_u, new_v, surface):
    """Each vertical slice takes all its steps while it is in cache."""
    nz, _, nx = u.shape
    work, lines = np.empty((6, nz * nx)), np.empty((4, nx))
    us, vs, slowness, capacity, response, saturated = work[0], work[1], work[2], work[3], work[4], work[5]
    launch, east, north, stress = lines[0], lines[1], lines[2], lines[3]
    for j in range(lo, hi):
        for k in range(nz):
            a, b, at = max(k - 1, 0), min(k + 1, nz - 1), k * nx
            slow, room, push, uk, vk = slowness[at:], capacity[at:], response[at:], us[at:], vs[at:]
            for i in range(nx):
                rise = 9.81 / (dz * (b - a)) * (theta[b, j, i] - theta[a, j, i])
                slow[i] = math.sqrt(theta[k, j, i] / max(rise, 1e-6 * theta[k, j, i]))
            for i in range(nx):
                room[i], push[i] = wavenumber * rho[k, j, i] * slow[i], dt / dz / rho[k, j, i]
            for i in range(nx):
                uk[i], vk[i] = u[k, j, i], v[k, j, i]
        terrain_variance(terrain[4 * j : 4 * j + 4], launch)
        for i in range(nx):
            launch[i] *= wavenumber * rho[0, j, i] / slowness[i]
        for _ in range(steps):
            for i in range(nx):
                x, y = (us[i] + us[i + nx] + us[i + 2 * nx]) / 3, (vs[i] + vs[i + nx] + vs[i + 2 * nx]) / 3
                speed = math.sqrt(x * x + y * y)
                east[i], north[i], stress[i] = x / speed, y / speed, speed * launch[i]
            saturation_stress(us, vs, nx, dz, slowness, capacity, east, north, saturated)
            for i in range(nx):
                surface[j, i] = stress[i] = min(stress[i], saturated[i])
            for at in range(nx, nz * nx, nx):
                row, push, uk, vk = saturated[at:], response[at:], us[at:], vs[at:]
                for i in range(nx):
                    passed = min(stress[i], row[i])
                    row[i], stress[i] = push[i] * (passed - stress[i]), passed
                for i in range(nx):
                    uk[i], vk[i] = uk[i] + row[i] * east[i], vk[i] + row[i] * north[i]
        for k in range(nz):
            uk, vk = us[k * nx :], vs[k * nx :]
            for i in range(nx):
                new_u[k, j, i], new_v[k, j, i] = uk[i], vk[i]


@threaded
def drag_slices(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, parts, new_u, new_v, surface):
    for part in prange(parts):
        lo, hi = share(part, parts, len(surface))
        drag_rows(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, lo, hi, new_u, new_v, surface)


def mountain_wave_drag(u, v, theta, rho, terrain, dz, steps, dt=120.0, wavenumber=2.5e-5):
    results = np.empty_like(u), np.empty_like(v), np.empty(u.shape[1:])
    drag_slices(u, v, theta, rho, terrain, dz, steps, dt, wavenumber, get_num_threads(), *results)
    return results


COLUMNS = 40  # At a time. A layer's rows are at fixed offsets in one array, so its loops need no checks of overlap.
R, T, UP, DOWN, DIRECT, ALBEDO, SOURCE, ECHO, LAYER = (row * COLUMNS for row in range(9))


@finite
def layer_optics(air, vapour, cloud, mu, absorption, rayleigh, w):
    """The calls to libm have a loop of their own. Until the last loop, the layer's rows are scratch space."""
    n = min(len(mu), COLUMNS)
    for i in range(n):
        droplets = 150 * (1 - 0.85**2) * cloud[i]
        scattering = droplets + rayleigh * air[i]
        tau = scattering + absorption * vapour[i] + 0.3 * cloud[i] + 1e-6 * air[i]
        both = 1 / (tau * scattering)
        single, g = scattering * scattering * both, 0.85 / 1.85 * droplets * tau * both
        k = math.sqrt((2 - 2 * single) * (2 - single * (0.5 + 1.5 * g)))
        w[i + R], w[i + T], w[i + ECHO], w[i + UP], w[i + DOWN] = single, g, k, -k * tau, -tau / mu[i]
    for i in range(n):
        w[i + UP], w[i + DOWN] = math.exp(w[i + UP]), math.exp(w[i + DOWN])
    for i in range(n):
        single, g, k, e, left, m = w[i + R], w[i + T], w[i + ECHO], w[i + UP], w[i + DOWN], mu[i]
        g1, g2, g3 = 2 - single * (1.25 + 0.75 * g), 0.75 * single * (1 - g), 0.5 - 0.75 * m * g
        g4, plus, minus, direct = 1 - g3, 1 + k * m, 1 - k * m, w[i + DIRECT]
        a1, a2, both = g1 * g4 + g2 * g3, g1 * g3 + g2 * g4, 1 / ((k + g1 + (k - g1) * e * e) * plus * minus)
        up = minus * (a2 + k * g3) - plus * (a2 - k * g3) * e * e - 2 * k * e * (g3 - a2 * m) * left
        down = 2 * k * e * (g4 + a1 * m) - left * (plus * (a1 + k * g4) - minus * (a1 - k * g4) * e * e)
        scale, beam = both * plus * minus, single * both * direct
        w[i + R], w[i + T], w[i + UP], w[i + DOWN] = g2 * (1 - e * e) * scale, 2 * k * e * scale, beam * up, beam * down
        w[i + LAYER + DIRECT] = direct * left


@finite
def add_layer(w, n):
    for i in range(min(n, COLUMNS)):
        albedo, source = w[i + LAYER + ALBEDO], w[i + LAYER + SOURCE]
        w[i + ECHO] = echo = 1 / (1 - albedo * w[i + R])
        w[i + ALBEDO] = w[i + R] + w[i + T] ** 2 * echo * albedo
        w[i + SOURCE] = w[i + UP] + w[i + T] * echo * (source + albedo * w[i + DOWN])


@finite
def light_columns(air, vapour, cloud, mu, ground, spectrum, lo, heating, reflected, surface):
    layers, n = len(air), len(mu)
    work, net, diffuse = np.empty((layers + 1) * LAYER), np.zeros((layers, n)), np.empty(n)
    floor = work[layers * LAYER :]
    for point in spectrum:
        for i in range(n):
            work[i + DIRECT], diffuse[i] = point[0] * mu[i], 0.0
        for k in range(layers):
            layer_optics(air[k, lo:], vapour[k, lo:], cloud[k, lo:], mu, point[1], point[2], work[k * LAYER :])
        for i in range(n):
            floor[i + ALBEDO], floor[i + SOURCE] = ground[i], ground[i] * floor[i + DIRECT]
        for k in range(layers - 1, -1, -1):
            add_layer(work[k * LAYER :], n)
        for k in range(layers):
            w, absorbed = work[k * LAYER :], net[k]
            for i in range(n):
                top = diffuse[i] * (1 - w[i + ALBEDO]) + w[i + DIRECT] - w[i + SOURCE]
                source = w[i + LAYER + SOURCE]
                diffuse[i] = below = (w[i + T] * diffuse[i] + w[i + R] * source + w[i + DOWN]) * w[i + ECHO]
                absorbed[i] += top - (below * (1 - w[i + LAYER + ALBEDO]) + w[i + LAYER + DIRECT] - source)
        for i in range(n):
            reflected[i] += work[i + SOURCE]
            surface[i] += diffuse[i] + floor[i + DIRECT]
    for k in range(layers):
        out, mass = heating[k, lo:], air[k, lo:]
        for i in range(n):
            out[i] = 86_400 / 1004 * net[k, i] / mass[i]


@threaded
def light_all_columns(air, vapour, cloud, mu, ground, spectrum, heating, up, down):
    for group in prange(-(-len(mu) // COLUMNS)):
        lo, hi = i64(group) * COLUMNS, (i64(group) + 1) * COLUMNS
        light_columns(air, vapour, cloud, mu[lo:hi], ground[lo:hi], spectrum, lo, heating, up[lo:hi], down[lo:hi])


def shortwave_heating(air, vapour, cloud, mu, ground, spectrum):
    results = np.empty_like(air), np.zeros_like(mu), np.zeros_like(mu)
    light_all_columns(air, vapour, cloud, mu, ground, spectrum, *results)
    return results


POINTS = 64  # At a time. Their rows are at fixed offsets in one array, so its loops need no checks of overlap.
(
    SPEED,
    COLD,
    DRY,
    AIR_DENSITY,
    WARMER,
    MOISTER,
    NEUTRAL,
    ZETA,
    PSI_M,
    PSI_H,
    FRICTION,
    T_STAR,
    Q_STAR,
    ANGLE,
    SURFACE,
) = (row * POINTS for row in range(15))


@finite
def correct_profiles(w, n):
    """The calls to libm have a loop of their own, which skips stable air."""
    for i in range(min(n, POINTS)):
        zeta = min(w[i + ZETA], 0.0)
        square = math.sqrt(1 - 16 * zeta)
        w[i + ANGLE] = x = math.sqrt(square)
        w[i + PSI_M], w[i + PSI_H] = (1 + x) ** 2 * (1 + square) / 8, (1 + math.sqrt(1 - 3.2 * zeta)) / 2
    for i in range(n):
        if w[i + ZETA] > 0:
            w[i + PSI_M], w[i + PSI_H] = -5 * w[i + ZETA], -w[i + ZETA]
        else:
            w[i + PSI_M] = math.log(w[i + PSI_M]) - 2 * math.atan(w[i + ANGLE]) + math.pi / 2
            w[i + PSI_H] = 2 * math.log(w[i + PSI_H])


@finite
def surface_scales(w, n, kappa):
    for i in range(min(n, POINTS)):
        root = math.sqrt(1e-3 * (2.7 / w[i + NEUTRAL] + 0.142 + 0.0764 * w[i + NEUTRAL]))
        wind, lower = w[i + SPEED] / (1 - root * w[i + PSI_M] / kappa), (math.log(2 / 10) - w[i + PSI_H]) / kappa
        heat, vapour = (1 / 0.018 if w[i + ZETA] > 0 else 1 / 0.0327) + lower, 1 / 0.0346 + lower
        both, friction = 1 / (heat * vapour), root * wind
        t_star, q_star = w[i + WARMER] * vapour * both, w[i + MOISTER] * heat * both
        zeta = kappa * 98.1 * (t_star * w[i + COLD] + q_star * w[i + DRY]) / (friction * friction)
        w[i + FRICTION], w[i + T_STAR], w[i + Q_STAR] = friction, t_star, q_star
        w[i + NEUTRAL], w[i + ZETA] = max(wind, 0.25), min(max(zeta, -10.0), 10.0)


@finite
def mean_fluxes(u, v, air, humidity, pressure, sea, lo, iterations, kappa, out):
    n, w, saturated = len(sea), np.empty(SURFACE), 0.98 * 640_380 * np.exp(-5107.4 / sea)
    east, north, sensible, latent = out[0, lo:], out[1, lo:], out[2, lo:], out[3, lo:]
    for t in range(len(u)):
        U, V, T, Q, P = u[t, lo:], v[t, lo:], air[t, lo:], humidity[t, lo:], pressure[t, lo:]
        for i in range(min(n, POINTS)):
            w[i + SPEED] = w[i + NEUTRAL] = max(math.sqrt(U[i] ** 2 + V[i] ** 2), 0.5)
            cold = 1 / (T[i] * (1 + 0.608 * Q[i]))
            density, warmer = P[i] * cold / 287.04, T[i] + 0.0098 * 2 - sea[i]
            w[i + COLD], w[i + DRY], w[i + AIR_DENSITY] = cold, 0.608 * T[i] * cold, density
            w[i + WARMER], w[i + MOISTER] = warmer, Q[i] - saturated[i] / density
            w[i + ZETA], w[i + PSI_M], w[i + PSI_H] = warmer, 0.0, 0.0
        for iteration in range(iterations):
            if iteration:
                correct_profiles(w, n)
            surface_scales(w, n, kappa)
        for i in range(min(n, POINTS)):
            flow = w[i + AIR_DENSITY] * w[i + FRICTION] / len(u)
            drag = flow * w[i + FRICTION] / w[i + SPEED]
            east[i] += drag * U[i]
            north[i] += drag * V[i]
            sensible[i] += 1005 * flow * w[i + T_STAR]
            latent[i] += 2.5e6 * flow * w[i + Q_STAR]


@threaded
def all_mean_fluxes(u, v, air, humidity, pressure, sea, iterations, kappa, out):
    for group in prange(-(-len(sea) // POINTS)):
        lo = i64(group) * POINTS
        mean_fluxes(u, v, air, humidity, pressure, sea[lo : lo + POINTS], lo, iterations, kappa, out)


def air_sea_fluxes(u, v, air, humidity, pressure, sea, iterations=4, kappa=0.4):
    fields, out = (f.reshape(len(f), -1) for f in (u, v, air, humidity, pressure)), np.zeros((4, sea.size))
    all_mean_fluxes(*fields, sea.ravel(), iterations, kappa, out)
    return tuple(out.reshape(4, *sea.shape))


@finite
def hydrostatic_slice(delp, theta, ground, j, top, pk, phi):
    """The calls to libm have a loop of their own."""
    nz, _, nx = delp.shape
    pressure = np.full(nx, top / 1e5)
    pk[0], phi[nz] = (top / 1e5) ** (2 / 7), ground[j]
    for k in range(nz):
        for i in range(nx):
            pressure[i] += delp[k, j, i] / 1e5
        row = pk[k + 1]
        for i in range(nx):
            row[i] = math.log(pressure[i]) * (2 / 7)
        for i in range(nx):
            row[i] = math.exp(row[i])
    for k in range(nz - 1, -1, -1):
        upper, lower, p, q, t = phi[k], phi[k + 1], pk[k], pk[k + 1], theta[k, j]
        for i in range(nx):
            upper[i] = lower[i] + 1004.6 * t[i] * (q[i] - p[i])


@finite
def contour_force(phi_a, phi_b, pk_a, pk_b, k, a, b):
    rising, falling = pk_b[k + 1, b] - pk_a[k, a], pk_a[k + 1, a] - pk_b[k, b]
    work = (phi_a[k + 1, a] - phi_b[k, b]) * rising + (phi_a[k, a] - phi_b[k + 1, b]) * falling
    return work / (rising + falling)


@finite
def accelerate_slices(delp, theta, ground, lo, hi, ratio, top, u, v):
    """Keeps two vertical slices of the pressure and the geopotential."""
    nz, _, nx = delp.shape
    work = np.empty((4, nz + 1, nx))
    pk, phi, last_pk, last_phi = work[0], work[1], work[2], work[3]
    if lo:
        hydrostatic_slice(delp, theta, ground, lo - 1, top, last_pk, last_phi)
    for j in range(lo, hi):
        hydrostatic_slice(delp, theta, ground, j, top, pk, phi)
        for k in range(nz):
            for i in range(nx - 1):
                u[k, j, i + 1] += ratio * contour_force(phi, phi, pk, pk, k, i, i + 1)
            for i in range(nx if j else 0):
                v[k, j, i] += ratio * contour_force(last_phi, phi, last_pk, pk, k, i, i)
        pk, phi, last_pk, last_phi = last_pk, last_phi, pk, phi


@finite
def transport_slices(delp, theta, u, v, lo, hi, ratio, new_delp, new_theta):
    """The winds at the walls are zero, so any row may stand for the one beyond."""
    nz, ny, nx = delp.shape
    mass, heat = np.zeros(nx + 1), np.zeros(nx + 1)
    for k in range(nz):
        for j in range(lo, hi):
            south, north, east, v0, v1 = max(j - 1, 0), min(j + 1, ny - 1), u[k, j], v[k, j], v[k, j + 1]
            d0, d1, d2 = delp[k, south], delp[k, j], delp[k, north]
            t0, t1, t2 = theta[k, south], theta[k, j], theta[k, north]
            for i in range(nx - 1):
                mass[i + 1] = east[i + 1] * (d1[i] + d1[i + 1])
                heat[i + 1] = east[i + 1] * (d1[i] * t1[i] + d1[i + 1] * t1[i + 1])
            for i in range(nx):
                own = d1[i] * t1[i]
                thinning = mass[i + 1] - mass[i] + v1[i] * (d1[i] + d2[i]) - v0[i] * (d0[i] + d1[i])
                cooling = heat[i + 1] - heat[i] + v1[i] * (own + d2[i] * t2[i]) - v0[i] * (own + d0[i] * t0[i])
                thickness = d1[i] - 0.5 * ratio * thinning
                new_delp[k, j, i], new_theta[k, j, i] = thickness, (own - 0.5 * ratio * cooling) / thickness


@threaded
def floating_step(delp, theta, ground, ratio, top, parts, u, v, new_delp, new_theta):
    for part in prange(parts):
        lo, hi = share(part, parts, len(ground))
        accelerate_slices(delp, theta, ground, lo, hi, ratio, top, u, v)
    for part in prange(parts):
        lo, hi = share(part, parts, len(ground))
        transport_slices(delp, theta, u, v, lo, hi, ratio, new_delp, new_theta)


def floating_layers(delp, theta, ground, steps, dt=40.0, dx=25e3, top=1e4):
    (nz, ny, nx), buffers = delp.shape, np.empty((2, 2, *delp.shape))
    u, v = np.zeros((nz, ny, nx + 1)), np.zeros((nz, ny + 1, nx))
    for step in range(steps):
        floating_step(delp, theta, ground, dt / dx, top, get_num_threads(), u, v, *buffers[step % 2])
        delp, theta = buffers[step % 2]
    return u, v, delp, theta


@threaded
def dispersion(sigma, depth, k, group, bend):
    for f in prange(len(sigma)):
        deep = sigma[f] ** 2 / 9.81
        for j in range(depth.shape[0]):
            for i in range(depth.shape[1]):
                fall = math.exp(-2 * deep * depth[j, i])
                wavenumber = deep * math.sqrt((1 + fall) / (1 - fall))
                fall = math.exp(-2 * wavenumber * depth[j, i])
                over_sinh = 2 * fall / (1 - fall * fall)
                k[f, j, i], bend[f, j, i] = wavenumber, sigma[f] * over_sinh
                group[f, j, i] = sigma[f] * (0.5 / wavenumber + depth[j, i] * over_sinh)


@finite
def breaking_row(E, sigma, k, j, dt):
    """What whitecapping takes in a step, for each unit of wavenumber."""
    bands, headings, _, nx = E.shape
    total, by_sigma, by_k, band = np.zeros(nx), np.zeros(nx), np.zeros(nx), np.zeros(nx)
    for f in range(bands):
        for d in range(headings):
            for i in range(nx):
                band[i] += E[f, d, j, i]
        for i in range(nx):
            e, band[i] = band[i], 0.0
            total[i], by_sigma[i], by_k[i] = total[i] + e, by_sigma[i] + sigma[f] * e, by_k[i] + k[f, j, i] * e
    for i in range(nx):
        band[i] = dt * 2.36e-5 / 3.02e-3**2 * by_sigma[i] * by_k[i] ** 3 / total[i] ** 2
    return band


@finite
def wave_row(E, sigma, k, group, bend, slope, stress, cosines, sines, j, dt, dx, new):
    """A heading has one upwind side, and speeds and growth are cheaper to compute than to load."""
    bands, headings, ny, nx = E.shape
    breaking, keep, moving = breaking_row(E, sigma, k, j, dt), np.empty(nx), np.empty(nx + 2)
    turned, wind = np.empty((headings, nx)), np.empty((headings, nx))
    tilt, spin = np.empty((headings, nx)), dt * headings / (2 * np.pi)
    for d in range(headings):
        for i in range(nx):
            tilt[d, i] = spin * (slope[1, j, i] * sines[d] - slope[0, j, i] * cosines[d])
            wind[d, i] = dt * 3e-4 * 28 * (stress[0, j, i] * cosines[d] + stress[1, j, i] * sines[d])
    for f in range(bands):
        wavenumber, speed, bar = k[f, j], group[f, j], dt * 3e-4 * sigma[f]
        for i in range(nx):
            keep[i] = 1 / (1 + breaking[i] * wavenumber[i])
        for d in range(headings):
            for i in range(nx):
                turned[d, i] = bend[f, j, i] * tilt[d, i] * E[f, d, j, i]
        for d in range(headings):
            across, along = abs(cosines[d]) * dt / dx, abs(sines[d]) * dt / dx
            source, here, out = (j - 1 if sines[d] > 0 else j + 1) % ny, E[f, d, j], new[f, d, j]
            for i in range(nx):
                moving[i + 1] = speed[i] * here[i]
            moving[0], moving[-1] = moving[-2], moving[1]
            beside, behind, its_speed = moving[0 if cosines[d] > 0 else 2 :], E[f, d, source], group[f, source]
            left, own, right, push = turned[d - 1], turned[d], turned[(d + 1) % headings], wind[d]
            for i in range(nx):
                travel = across * (beside[i] - moving[i + 1]) + along * (its_speed[i] * behind[i] - moving[i + 1])
                refraction = max(left[i], 0.0) - min(right[i], 0.0) - abs(own[i])
                out[i] = (here[i] * (1 + max(push[i] * wavenumber[i] - bar, 0.0)) + travel + refraction) * keep[i]


@threaded
def wave_step(E, sigma, k, group, bend, slope, stress, cosines, sines, dt, dx, new):
    for j in prange(E.shape[2]):
        wave_row(E, sigma, k, group, bend, slope, stress, cosines, sines, i64(j), dt, dx, new)


def wave_forecast(E, sigma, depth, u10, v10, steps, dt=45.0, dx=2000.0):
    theta, buffers = 2 * np.pi / E.shape[1] * (np.arange(E.shape[1]) + 0.5), (np.empty_like(E), np.empty_like(E))
    waves, stress = np.empty((3, len(sigma), *depth.shape)), np.sqrt(8e-4 + 6.5e-5 * np.hypot(u10, v10)) * [u10, v10]
    dispersion(sigma, depth, *waves)
    fixed = sigma, *waves, np.array(np.gradient(depth, dx)), stress, np.cos(theta), np.sin(theta)
    for step in range(steps):
        wave_step(E, *fixed, dt, dx, buffers[step % 2])
        E = buffers[step % 2]
    return 4 * np.sqrt(E.sum(axis=(0, 1))), E


HEATING = 2.501e6 / 1004.6
PARCELS = 256  # At a time, so that their parcels stay in the first cache.


@finite
def condense(parcel, vapour, p, condensed, over, ratio):
    """One Newton step, in three short loops whose chains of operations overlap."""
    for j in range(len(parcel)):
        over[j] = 1 / (parcel[j] + HEATING * condensed[j] - 29.65)
    for j in range(len(parcel)):
        ratio[j] = decay(17.67 - 17.67 * 243.5 * over[j])
    for j in range(len(parcel)):
        above, below = 0.622 * 611.2 * ratio[j], p - 0.378 * 611.2 * ratio[j]
        slope = below + HEATING * 17.67 * 243.5 * above * over[j] * over[j]
        condensed[j] = max(condensed[j] + ((vapour[j] - condensed[j]) * below - above) / slope, 0.0)


@serial
def lift_parcels(T, q, pressure, entrainment, lo, hi, cape, inhibition, top):
    """A parcel is free once it has any CAPE."""
    parcel, vapour, n = T[0, lo:hi] + 0.5, q[0, lo:hi].copy(), hi - lo
    condensed, over, ratio, cloud = np.empty(n), np.empty(n), np.empty(n), np.zeros(n)
    cape[:], inhibition[:], top[:] = 0, 0, np.nan
    for k in range(1, len(pressure)):
        p, depth, air, humidity = pressure[k], math.log(pressure[k - 1] / pressure[k]), T[k, lo:hi], q[k, lo:hi]
        mixed, kept = entrainment * depth, (1 - entrainment * depth) * math.exp(-0.2857 * depth)
        for j in range(n):
            parcel[j], condensed[j] = kept * parcel[j] + mixed * air[j], 0.0
            vapour[j] += mixed * (humidity[j] - vapour[j])
        for _ in range(3):
            condense(parcel, vapour, p, condensed, over, ratio)
        for j in range(n):
            warm, moist = parcel[j] + HEATING * condensed[j], vapour[j] - condensed[j]
            parcel[j], vapour[j], cloud[j] = warm, moist, cloud[j] + condensed[j]
            ratio[j] = 287.04 * depth * (warm * (1 + 0.608 * moist) - air[j] * (1 + 0.608 * humidity[j]))
        for j in range(n):
            work, before = ratio[j], top[j]
            rising = (cloud[j] > 0) & (work > 0)
            energy = cape[j] + (work if rising else 0.0)
            cape[j], top[j] = energy, p if rising else before
            inhibition[j] += work if (energy == 0) & (work < 0) else 0.0
    for j in range(n):
        inhibition[j] = inhibition[j] if cape[j] > 0 else np.nan


@threaded
def lift_all_parcels(T, q, pressure, entrainment, cape, inhibition, top):
    for block in prange(-(-len(cape) // PARCELS)):
        lo = i64(block) * PARCELS
        hi = min(lo + PARCELS, len(cape))
        lift_parcels(T, q, pressure, entrainment, lo, hi, cape[lo:hi], inhibition[lo:hi], top[lo:hi])


def convective_energy(T, q, pressure, entrainment=0.3):
    results = tuple(np.empty(T.shape[1:]) for _ in range(3))
    lift_all_parcels(T.reshape(len(T), -1), q.reshape(len(q), -1), pressure, entrainment, *map(np.ravel, results))
    return results


@inlined
def neighbours(i, n, spacing):
    """The two places that `np.gradient` takes the difference of, and its factor."""
    lo, hi = max(i - 1, 0), min(i + 1, n - 1)
    return lo, hi, 1 / ((hi - lo) * spacing)


@inlined
def ring(s, a, t, b, out):
    """`s * a - t * b`, with two more places around the globe at each end."""
    for x in range(len(a)):
        out[x + 2] = s * a[x] - t * b[x]
    out[0], out[1], out[-2], out[-1] = out[-4], out[-3], out[2], out[3]


@finite
def sum_days(height, scale, k, j, dz, dy, rows, sums):
    """The five sums of one circle of latitude. `scale` turns a height into a stream function."""
    (days, nz, ny, nx), psi, psi_y, psi_z = height.shape, rows[0], rows[1], rows[2]
    (below, above, by_z), (south, north, by_y) = neighbours(k, nz, dz), neighbours(j, ny, dy)
    (a, b, by_south), (c, d, by_north) = neighbours(south, ny, dy), neighbours(north, ny, dy)
    wa, wb, wc, wd = scale[a] * by_south, scale[b] * by_south, scale[c] * by_north, scale[d] * by_north
    own, ws, wn, by_x = scale[j], scale[south] * by_y, scale[north] * by_y, nx / (4 * np.pi)
    xx, xy, yy, xz, yz = sums[0], sums[1], sums[2], sums[3], sums[4]
    sums[:] = 0
    for day in range(days):
        level, lower, upper = height[day, k], height[day, below], height[day, above]
        ring(own, level[j], 0.0, level[j], psi)
        ring(wn, level[north], ws, level[south], psi_y)
        ring(own * by_z, upper[j], own * by_z, lower[j], psi_z)
        for x in range(nx):
            p, slope = psi[x + 2], psi[x + 3] - psi[x + 1]
            xx[x] += by_x * by_x * (slope * slope - p * (psi[x + 4] - 2 * p + psi[x]))
            xy[x] += by_x * (slope * psi_y[x + 2] - p * (psi_y[x + 3] - psi_y[x + 1]))
            xz[x] += by_x * (slope * psi_z[x + 2] - p * (psi_z[x + 3] - psi_z[x + 1]))
        for x in range(nx):
            bend = by_y * (wd * level[d, x] - wc * level[c, x] - wb * level[b, x] + wa * level[a, x])
            yy[x] += psi_y[x + 2] ** 2 - psi[x + 2] * bend
        for x in range(nx):
            tilt = by_z * (wn * (upper[north, x] - lower[north, x]) - ws * (upper[south, x] - lower[south, x]))
            yz[x] += psi_y[x + 2] * psi_z[x + 2] - psi[x + 2] * tilt


@serial
def flux_circles(height, U, V, N2, z, latitude, lo, hi, out):
    (days, nz, _, nx), f = height.shape, 2 * EARTH_SPIN * np.sin(latitude)
    scale, rows, sums, weight = 9.81 / f, np.empty((3, nx + 4)), np.empty((5, nx)), np.empty(nx)
    for j in range(lo, hi):
        cos = math.cos(latitude[j])
        for k in range(nz):
            u, v, westerly = U[k, j], V[k, j], 0
            for x in range(nx):
                westerly += u[x] > 5
            if westerly == 0:
                out[0, k, j], out[1, k, j], out[2, k, j] = np.nan, np.nan, np.nan
                continue
            sum_days(height, scale, k, j, z[1] - z[0], latitude[1] - latitude[0], rows, sums)
            level = math.exp(-z[k] / SCALE_HEIGHT) / (2 * days * EARTH_RADIUS**2)
            for x in range(nx):
                weight[x] = level / math.sqrt(u[x] ** 2 + v[x] ** 2) if u[x] > 5 else np.nan
            factors = 1 / cos, 1.0, EARTH_RADIUS * f[j] ** 2 / N2[k]
            for axis, (first, second) in enumerate(((0, 1), (1, 2), (3, 4))):
                row, a, b, factor = out[axis, k, j], sums[first], sums[second], factors[axis]
                for x in range(nx):
                    row[x] = factor * weight[x] * (u[x] * a[x] + cos * v[x] * b[x])


@threaded
def flux_everywhere(height, U, V, N2, z, latitude, parts, out):
    """Threads take turns at narrow bands, since circles with no westerlies are skipped."""
    for part in prange(parts):
        for lo in range(3 * i64(part), len(latitude), 3 * parts):
            flux_circles(height, U, V, N2, z, latitude, lo, min(lo + 3, len(latitude)), out)


def wave_activity_flux(height, U, V, N2, z, latitude):
    out = np.empty((3, *U.shape))
    flux_everywhere(height, U, V, N2, z, latitude, get_num_threads(), out)
    return tuple(out)


@inlined
def harmonic_slopes(r0, r1, r2, z0, z1, z2, dr, dz):
    """Of density and height together, with one division."""
    for x in range(len(dr)):
        a, b, c, d = r1[x] - r0[x], r2[x] - r1[x], z1[x] - z0[x], z2[x] - z1[x]
        first, second = a + b if a * b > 0 else 1.0, c + d if c * d > 0 else 1.0
        both = 2 / (first * second)
        dr[x], dz[x] = max(a * b, 0.0) * second * both, max(c * d, 0.0) * first * both


@inlined
def end_slopes(r0, r1, z0, z1, dr, dz):
    for x in range(len(dr)):
        dr[x], dz[x] = r1[x] - r0[x], z1[x] - z0[x]


@inlined
def cubic_integral(r0, r1, z0, z1, dr0, dr1, dz0, dz1):
    bend = (dr1 - dr0) * (z1 - z0 - (dz1 + dz0) / 12) - (dz1 - dz0) * (r1 - r0 - (dr1 + dr0) / 12)
    return 0.5 * (r1 + r0) * (z1 - z0) - 0.1 * bend


@finite
def level_density(T, S, z, rho):
    for x in range(len(rho)):
        t = T[x]
        rho[x] = 3.1 - t * (0.0562 + t * (0.0063 - 3.7e-5 * t)) + (0.802 - 0.002 * t) * (S[x] - 35)
        rho[x] -= 2.5e-5 * z[x] * (2 - t)


@finite
def lower_pressure(rho, z, k, lo, hi, slopes, p):
    """Carries a band's pressure down to level `k`. `rho` is a ring of three levels, and `slopes` one of two."""
    here, above, below, dr, dz = rho[k % 3], rho[(k + 1) % 3], rho[(k - 1) % 3], slopes[k % 2, 0], slopes[k % 2, 1]
    z1, z2, dr2, dz2 = z[k, lo:hi], z[k + 1, lo:hi], slopes[~k % 2, 0], slopes[~k % 2, 1]
    if k == 0:
        end_slopes(here, above, z1, z2, dr, dz)
    else:
        harmonic_slopes(below, here, above, z[k - 1, lo:hi], z1, z2, dr, dz)
    for x in range(len(p)):
        p[x] += cubic_integral(here[x], above[x], z1[x], z2[x], dr[x], dr2[x], dz[x], dz2[x])


@finite
def face_forces(rho, z, p, dr, dz, step, gain, out):
    rho2, z2, p2, dr2, dz2 = rho[step:], z[step:], p[step:], dr[step:], dz[step:]
    for x in range(len(out)):
        out[x] = gain * (p2[x] - p[x] + cubic_integral(rho[x], rho2[x], z[x], z2[x], dr[x], dr2[x], dz[x], dz2[x]))


@finite
def line_slopes(rho, z, step, dr, dz):
    """Along a flat run whose neighbours lie `step` apart."""
    end = len(rho) - step
    harmonic_slopes(rho, rho[step:], rho[2 * step :], z, z[step:], z[2 * step :], dr[step:end], dz[step:end])
    end_slopes(rho, rho[step:], z, z[step:], dr[:step], dz[:step])
    end_slopes(rho[end - step :], rho[end:], z[end - step :], z[end:], dr[end : end + step], dz[end : end + step])


@finite
def band_forces(T, S, z, surface, first, last, gains, rho0, east, north):
    """A band of rows goes down through the levels while it is cached, with the few rows about it that slopes need."""
    nz, ny, nx = len(z), east.shape[1], east.shape[2] + 1
    lo, hi, faces = max(first - 1, 0) * nx, min(last + 2, ny) * nx, min(last, ny - 1)
    rho, slopes, p = np.empty((3, hi - lo)), np.empty((2, 2, hi - lo)), np.empty(hi - lo)
    dr, dz, own = np.empty(hi - lo), np.empty(hi - lo), first * nx - lo
    level_density(T[-1, lo:hi], S[-1, lo:hi], z[-1, lo:hi], rho[(nz - 1) % 3])
    for k in range(nz - 1, -1, -1):
        here, height = rho[k % 3], z[k, lo:hi]
        if k > 0:
            level_density(T[k - 1, lo:hi], S[k - 1, lo:hi], z[k - 1, lo:hi], rho[(k - 1) % 3])
        if k == nz - 1:
            jump, rise, sea = slopes[k % 2, 0], slopes[k % 2, 1], surface[lo:hi]
            end_slopes(rho[(k - 1) % 3], here, z[k - 1, lo:hi], height, jump, rise)
            for x in range(len(p)):
                lid = sea[x] - height[x]
                p[x] = rho0 * sea[x] + lid * (here[x] + 0.5 * lid * jump[x] / rise[x])
        else:
            lower_pressure(rho, z, k, lo, hi, slopes, p)
        for j in range(first, last):
            at = j * nx - lo
            line_slopes(here[at : at + nx], height[at : at + nx], 1, dr, dz)
            face_forces(here[at:], height[at:], p[at:], dr, dz, 1, gains[0], east[k, j])
        line_slopes(here, height, nx, dr, dz)
        face_forces(
            here[own:], height[own:], p[own:], dr[own:], dz[own:], nx, gains[1], north[k, first * nx : faces * nx]
        )


@threaded
def all_forces(T, S, z, surface, gains, rho0, bands, east, north):
    for band in prange(bands):
        first, last = share(band, bands, east.shape[1])
        band_forces(T, S, z, surface, first, last, gains, rho0, east, north)


def density_jacobian(T, S, z, surface, dx=2000.0, dy=2500.0, g=9.81, rho0=1025.0):
    (nz, ny, nx), parts, gains = z.shape, get_num_threads(), (-g / (rho0 * dx), -g / (rho0 * dy))
    east, north, bands = np.empty((nz, ny, nx - 1)), np.empty((nz, ny - 1, nx)), min(-(-ny // (24 * parts)) * parts, ny)
    T, S, z = (field.reshape(nz, -1) for field in (T, S, z))
    all_forces(T, S, z, surface.ravel(), gains, rho0, bands, east, north.reshape(nz, -1))
    return east, north


@finite
def row_gradients(f, z, i, weights, dx, out):
    nz, ny, nx = f.shape
    own, below, above = f[z, i], f[max(z - 1, 0), i], f[min(z + 1, nz - 1), i]
    south, north, per_y = f[z, max(i - 1, 0)], f[z, min(i + 1, ny - 1)], (0.5 if 0 < i < ny - 1 else 1.0) / dx
    down, up, dz, dy, along = weights[z, 0], weights[z, 1], out[0], out[1], out[2]
    for j in range(nx):
        dz[j] = down * (own[j] - below[j]) + up * (above[j] - own[j])
    for j in range(nx):
        dy[j] = (north[j] - south[j]) * per_y
    for j in range(nx - 2):
        along[j + 1] = (own[j + 2] - own[j]) * (0.5 / dx)
    along[0], along[-1] = (own[1] - own[0]) / dx, (own[-1] - own[-2]) / dx


@finite
def row_indices(g, theta, gravity, ellrod, brown, richardson, front):
    for j in range(len(theta)):
        shear, strain = g[0, j] ** 2 + g[3, j] ** 2, (g[2, j] - g[4, j]) ** 2 + (g[5, j] + g[1, j]) ** 2
        ellrod[j] = math.sqrt(shear * strain) + 1e-9
        brown[j] = math.sqrt(0.3 * (g[5, j] - g[1, j] + 1e-4) ** 2 + strain) * shear * (1 / 24) + 1e-13
    for j in range(len(theta)):
        richardson[j] = (g[0, j] ** 2 + g[3, j] ** 2) * theta[j] / max(gravity * g[6, j], 1e-6 * theta[j]) + 1e-4
    for j in range(len(theta)):
        uy, ux, vy, vx, ty, tx = g[1, j], g[2, j], g[4, j], g[5, j], g[7, j], g[8, j]
        slope, turning = math.sqrt(tx * tx + ty * ty) + 1e-9, (ux - vy) * (tx * tx - ty * ty) + 2 * (vx + uy) * tx * ty
        front[j] = 0.5 * abs((ux + vy) * slope + turning / slope) + 1e-11


@finite
def rate_levels(u, v, theta, weights, lo, hi, dx, gravity, log_mean, log_spread, rate, worst):
    _, ny, nx = u.shape
    g, logs = np.empty((9, nx)), np.empty((4, ny, nx))
    for z in range(lo, hi):
        for i in range(ny):
            for c, field in enumerate((u, v, theta)):
                row_gradients(field, z, i, weights, dx, g[3 * c :])
            row_indices(g, theta[z, i], gravity, logs[0, i], logs[1, i], logs[2, i], logs[3, i])
        out = rate[z].ravel()
        out[:] = 0
        for c in range(4):
            values = logs[c].ravel()
            for k in range(len(values)):
                values[k] = logarithm(values[k])
            mean, variance = mean_and_variance(values)
            gain = log_spread / math.sqrt(variance)
            for k in range(len(values)):
                out[k] += 0.25 * decay(log_mean + gain * (values[k] - mean))
        for k in range(len(out)):
            worst[k] = max(worst[k], magnitude(out[k]))


@threaded
def rate_all(u, v, theta, weights, dx, gravity, log_mean, log_spread, rate, worst):
    for part in prange(len(worst)):
        lo, hi = share(part, len(worst), len(u))
        rate_levels(u, v, theta, weights, lo, hi, dx, gravity, log_mean, log_spread, rate, worst[part])


def clear_air_turbulence(u, v, theta, heights, dx=25e3, gravity=9.81, log_mean=-2.57, log_spread=0.51):
    gaps, rate, worst = np.diff(heights), np.empty_like(u), np.zeros((get_num_threads(), u[0].size), i64)
    a, b = gaps[:-1], gaps[1:]
    weights = np.column_stack([np.r_[0, b / (a * (a + b)), 1 / gaps[-1]], np.r_[1 / gaps[0], a / (b * (a + b)), 0]])
    rate_all(u, v, theta, weights, dx, gravity, log_mean, log_spread, rate, worst)
    return rate, worst.max(axis=0).view(float).reshape(u.shape[1:])


@threaded
def pressure_ratios(ps, A, B, out):
    for k in prange(len(out)):
        a, b, c, d, level = A[k], B[k], A[k + 1], B[k + 1], out[k]
        for i in range(len(ps)):
            level[i] = (c + d * ps[i]) / (a + b * ps[i])


@unrolled
def fetch_row(f, k, j):
    start = i64(f.ctypes.data) + k * f.strides[0] + j * f.strides[1]
    for offset in range(0, f.strides[1], 64):
        prefetch(start + offset)


@leaf
def integrate_geopotential(T, q, ps, ground, A, B, logs, j, R, out, running):
    nz, _, nx = T.shape
    for i in range(nx):
        running[i] = ground[j, i]
    for k in range(nz - 1, -1, -1):
        a, b, da, db = A[k], B[k], A[k + 1] - A[k], B[k + 1] - B[k]
        fetch_row(T, k - 2, j)
        fetch_row(q, k - 2, j)
        fetch_row(logs, k - 2, j)
        for i in range(nx):
            gas, log, p = R * T[k, j, i] * (1 + 0.608 * q[k, j, i]), logs[k, j, i], ps[j, i]
            out[k, i] = running[i] + gas * (1 - (a + b * p) / (da + db * p) * log)
            running[i] += gas * log


@leaf
def centred_difference(f, scale, out):
    for i in range(len(f) - 2):
        out[i + 1] = scale * (f[i + 2] - f[i])
    out[0], out[-1] = scale * (f[1] - f[-1]), scale * (f[0] - f[-2])


@leaf
def subtract_advection(f, k, j, across, north, up, down, source, out):
    nz, ny, nx = f.shape
    mid, south_row, north_row = f[k, j], f[k, max(j - 1, 0)], f[k, min(j + 1, ny - 1)]
    higher, lower = f[max(k - 1, 0), j], f[min(k + 1, nz - 1), j]
    for i in range(nx):
        vertical = up[i] * (mid[i] - higher[i]) + down[i] * (lower[i] - mid[i])
        source[i] -= north[i] * (north_row[i] - south_row[i]) + vertical
    for i in range(nx - 2):
        out[i + 1] = source[i + 1] - across[i + 1] * (mid[i + 2] - mid[i])
    out[0], out[-1] = source[0] - across[0] * (mid[1] - mid[-1]), source[-1] - across[-1] * (mid[0] - mid[-2])


@leaf
def row_tendencies(fields, ps, A, B, f, j, geopotentials, constants, above, work, results):
    (u, v, T, q), (du, dv, dT, dps), (dx, R, kappa) = fields, results, constants
    nz, ny, nx = u.shape
    s, n, per_x = max(j - 1, 0), min(j + 1, ny - 1), 0.5 / dx
    per_y, p, (south, middle, north) = 1 / ((n - s) * dx), ps[j], geopotentials
    px, py, flux, slope, per_dp, across, along = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    up, down, force_u, force_v, heating = work[7], work[8], work[9], work[10], work[11]
    centred_difference(p, per_x, px)
    for i in range(nx):
        py[i], up[i] = per_y * (ps[n, i] - ps[s, i]), 0
    for k in range(nz):
        da, db = A[k + 1] - A[k], B[k + 1] - B[k]
        for i in range(nx):
            flux[i] = u[k, j, i] * (da + db * p[i])
        centred_difference(flux, per_x, slope)
        for i in range(nx):
            leaving = v[k, n, i] * (da + db * ps[n, i]) - v[k, s, i] * (da + db * ps[s, i])
            above[k + 1, i] = up[i] = up[i] + slope[i] + per_y * leaving
    for i in range(nx):
        dps[j, i] = -above[nz, i]
    for k in range(nz):
        a, b, da, db = A[k], B[k], A[k + 1] - A[k], B[k + 1] - B[k]
        for i in range(nx):
            per_dp[i] = inverse = 1 / (da + db * p[i])
            up[i] = 0.5 * inverse * (b * above[nz, i] - above[k, i])
            down[i] = 0.5 * inverse * ((b + db) * above[nz, i] - above[k + 1, i])
        for i in range(nx):
            log, virtual = dT[k, j, i], T[k, j, i] * (1 + 0.608 * q[k, j, i]) * per_dp[i]
            alpha = 1 - (a + b * p[i]) * per_dp[i] * log
            slope[i] = virtual * (log * b + alpha * db)
            heating[i] = virtual * (log * above[k, i] + alpha * (above[k + 1, i] - above[k, i]))
        centred_difference(middle[k], per_x, flux)
        fetch_row(u, k, j + 2)
        fetch_row(v, k, j + 2)
        fetch_row(du, k + 1, j)
        fetch_row(dv, k + 1, j)
        for i in range(nx):
            force_u[i] = f * v[k, j, i] - flux[i] - R * slope[i] * px[i]
            force_v[i] = -f * u[k, j, i] - per_y * (north[k, i] - south[k, i]) - R * slope[i] * py[i]
        for i in range(nx):
            east, wind = u[k, j, i], v[k, j, i]
            heating[i] = kappa * (slope[i] * (east * px[i] + wind * py[i]) - heating[i])
            across[i], along[i] = per_x * east, per_y * wind
        subtract_advection(u, k, j, across, along, up, down, force_u, du[k, j])
        subtract_advection(v, k, j, across, along, up, down, force_v, dv[k, j])
        subtract_advection(T, k, j, across, along, up, down, heating, dT[k, j])


@threaded
def all_tendencies(u, v, T, q, ps, ground, A, B, coriolis, constants, du, dv, dT, dps, parts):
    """`dT` comes in holding the logarithms, so the rows beyond each band are integrated before any is written."""
    nz, ny, nx = u.shape
    rings, work, R = aligned_empty((parts, 4, nz, nx)), aligned_empty((parts, 12, nx)), constants[1]
    for part in prange(parts):
        lo, hi = share(part, parts, ny)
        for j, slot in ((max(lo - 1, 0), (lo + 2) % 3), (lo, lo % 3), (min(hi, ny - 1), i64(3))):
            integrate_geopotential(T, q, ps, ground, A, B, dT, j, R, rings[part, slot], work[part, 0])
    for part in prange(parts):
        lo, hi = share(part, parts, ny)
        ring, above = rings[part], aligned_empty((nz + 1, nx))
        above[0] = 0
        for j in range(lo, hi):
            north = ring[(j + 1) % 3 if j + 1 < hi else 3]
            if j + 1 < hi:
                integrate_geopotential(T, q, ps, ground, A, B, dT, j + 1, R, north, work[part, 0])
            rows = ring[(j + 2) % 3], ring[j % 3], north
            row_tendencies(
                (u, v, T, q), ps, A, B, coriolis[j], j, rows, constants, above, work[part], (du, dv, dT, dps)
            )


def hydrostatic_tendencies(u, v, T, q, ps, ground, A, B, coriolis, dx=5e4, R=287.04, kappa=0.2857):
    (du, dv, dT), dps, parts = np.empty((3, *u.shape)), np.empty_like(ps), min(get_num_threads(), len(ps))
    pressure_ratios(ps.ravel(), A, B, dT.reshape(len(u), -1))
    np.log(dT, out=dT)  # NumPy's logarithm is vectorised, and Numba's is not.
    all_tendencies(u, v, T, q, ps, ground, A, B, coriolis, (dx, R, kappa), du, dv, dT, dps, parts)
    return du, dv, dT, dps


@finite
def close_ring(q, nz, row):
    """Fill a ring's ghosts: periodic in azimuth, and extrapolated in height so that centred differences hold."""
    for z in range(1, nz + 1):
        at = u64(z * row)
        q[at], q[at + u64(row - 1)] = q[at + u64(row - 2)], q[at + u64(1)]
    one, top = u64(row), u64(nz * row)
    for j in range(one):
        q[j] = 2 * q[j + one] - q[j + one + one]
    for j in range(one):
        q[top + one + j] = 2 * q[top + j] - q[top + j - one]


@inlined
def ring_tendency(q, inner, outer, flux, j, row, U, V, w, by_dr, by_arc, by_dz, spread):
    k = u64(j + row)
    c, before, after, behind, ahead = q[k], inner[k], outer[k], q[u64(j + row - 1)], q[u64(j + row + 1)]
    radial, around = U * (c - before if U > 0 else after - c), V * (c - behind if V > 0 else ahead - c)
    smoothing = (before - 2 * c + after) * (spread * by_dr**2) + (behind - 2 * c + ahead) * (spread * by_arc**2)
    vertical = flux[k] - flux[j] - 0.5 * w * (q[u64(j + 2 * row)] - q[j])
    return vertical * by_dz + smoothing - radial * by_dr - around * by_arc


@finite
def radial_step(U, V, w, inner, outer, flux, out, row, by_r, by_dr, by_arc, by_dz, dt, f, force, spread):
    for j in range(len(out)):
        k = u64(j + row)
        a, b = U[k], V[k]
        rate = ring_tendency(U, inner, outer, flux, j, row, a, b, w[k], by_dr, by_arc, by_dz, spread)
        out[j] = a + dt * (rate + (f + b * by_r) * b - force)


@finite
def tangential_step(U, V, w, inner, outer, flux, out, row, by_r, by_dr, by_arc, by_dz, dt, f, spread):
    for j in range(len(out)):
        k = u64(j + row)
        a, b = U[k], V[k]
        rate = ring_tendency(V, inner, outer, flux, j, row, a, b, w[k], by_dr, by_arc, by_dz, spread)
        out[j] = b + dt * (rate - (f + b * by_r) * a)


@finite
def advance_ring(u, v, new_u, new_v, w, work, i, r, balanced, roughness, drift, mixing, nz, dz, dt, f, spread):
    na = len(roughness)
    row, end, one = u64(na + 2), u64((nz + 1) * (na + 2)), u64(1)
    by_dr, by_dz, by_r, by_arc = 1 / (r[1] - r[0]), 1 / dz, 1 / r[i], na / (2 * math.pi * r[i])
    U, V, inner_u, outer_u, inner_v, outer_v = u[i], v[i], u[i - 1], u[i + 1], v[i - 1], v[i + 1]
    flux_u, flux_v, divergence, next_u, next_v = work[0], work[1], work[2], new_u[i], new_v[i]
    outward, inward = 0.25 * dz * r[i + 1] * by_dr * by_r, 0.25 * dz * r[i - 1] * by_dr * by_r
    for k in range(row, end):
        divergence[k] = outward * outer_u[k] - inward * inner_u[k] + 0.25 * dz * by_arc * (V[k + one] - V[k - one])
    for lo in range(0, end - row, row):
        below = u64(lo)
        for j in range(row):
            w[below + row + j] = w[below + j] - divergence[below + j] - divergence[below + row + j]
    for k in range(row, end - row):
        a, b = U[k + row] - U[k], V[k + row] - V[k]
        K = by_dz + mixing[k] * math.sqrt(a * a + b * b)
        flux_u[k], flux_v[k] = K * a, K * b
    for j in range(u64(na)):
        a, b = U[row + one + j] + drift[0, j], V[row + one + j] + drift[1, j]
        speed = math.sqrt(a * a + b * b)
        drag = roughness[j] * min(0.7e-3 + 6.5e-5 * speed, 2.4e-3) * speed
        flux_u[j + one], flux_v[j + one] = drag * a, drag * b
    force = balanced * (balanced * by_r + f)
    radial_step(
        U, V, w, inner_u, outer_u, flux_u, next_u[row:end], na + 2, by_r, by_dr, by_arc, by_dz, dt, f, force, spread
    )
    tangential_step(
        U, V, w, inner_v, outer_v, flux_v, next_v[row:end], na + 2, by_r, by_dr, by_arc, by_dz, dt, f, spread
    )
    close_ring(next_u, nz, na + 2)
    close_ring(next_v, nz, na + 2)


@serial
def load_ring(field, i, q):
    nz, _, na = field.shape
    for z in range(nz):
        at = u64((z + 1) * (na + 2) + 1)
        for j in range(u64(na)):
            q[at + j] = field[z, u64(i), j]
    close_ring(q, nz, na + 2)


@serial
def store_ring(field, i, q):
    nz, _, na = field.shape
    for z in range(nz):
        at = u64((z + 1) * (na + 2) + 1)
        for j in range(u64(na)):
            field[z, u64(i), j] = q[at + j]


@threaded
def spin_down(u, v, updraught, rings, work, balanced, r, roughness, drift, mixing, steps, dz, dt, f, spread):
    (nz, nr, _), parts = u.shape, len(work)
    a, b, c, d = rings[0], rings[1], rings[2], rings[3]
    for i in prange(nr):
        load_ring(u, i, a[i])
        load_ring(v, i, b[i])
        if i == 0 or i == nr - 1:
            load_ring(u, i, c[i])
            load_ring(v, i, d[i])
    for step in range(steps):
        a, b, c, d = rings[step % 2 * 2], rings[step % 2 * 2 + 1], rings[2 - step % 2 * 2], rings[3 - step % 2 * 2]
        for part in prange(parts):
            lo, hi = share(part, parts, nr - 2)
            own, w = work[part], work[part, 3]
            for i in range(lo + 1, hi + 1):
                advance_ring(a, b, c, d, w, own, i, r, balanced[i], roughness[i], drift, mixing, nz, dz, dt, f, spread)
                if step == steps - 1:
                    store_ring(u, i, c[i])
                    store_ring(v, i, d[i])
                    store_ring(updraught, i - 1, w)


def hurricane_boundary_layer(u, v, balanced, r, roughness, steps, dz=100.0, dt=4.0, f=5e-5, motion=5.0, spread=4e3):
    nz, nr, na = u.shape
    azimuth, size = 2 * np.pi / na * np.arange(na), (nz + 2) * (na + 2)
    drift = motion * np.array([np.cos(azimuth), -np.sin(azimuth)])
    length = 0.4 * dz * np.arange(nz)
    mixing = np.repeat((length / (1 + length / 80) / dz) ** 2, na + 2)
    w, rings, work = np.empty((nz, nr - 2, na)), np.empty((4, nr, size)), np.zeros((get_num_threads(), 4, size))
    spin_down(u, v, w, rings, work, balanced, r, roughness, drift, mixing, steps, dz, dt, f, spread)
    return w


@leaf
def smoothed_theta(T, q, factor, rows, out):
    """One level. Each row of `out` has a periodic neighbour at both ends."""
    ny, nx = T.shape
    raw = rows[3]
    for i in range(ny):
        t, moisture, row = T[i], q[i], rows[i % 3]
        for j in range(nx):
            raw[j + 1] = t[j] * factor * decay(min(2.5e6 / 1004 * moisture[j] / t[j], 709.0))
        raw[0], raw[nx + 1] = raw[nx], raw[1]
        for j in range(nx):
            row[j + 1] = 0.5 * raw[j + 1] + 0.25 * (raw[j] + raw[j + 2])
        row[0], row[nx + 1] = row[nx], row[1]
        if i >= 2:
            a, b, target = rows[(i - 2) % 3], rows[(i - 1) % 3], out[i - 1]
            for j in range(nx + 2):
                target[j] = 0.5 * b[j] + 0.25 * (a[j] + row[j])
        if i == 0 or i == ny - 1:
            for j in range(nx + 2):
                out[i, j] = row[j]


@inlined
def either_side(i, n, spacing):
    lo, hi = max(i - 1, 0), min(i + 1, n - 1)
    return lo, hi, 1 / ((hi - lo) * spacing)


@leaf
def theta_gradient(theta, i, by_dx, dy, out):
    south, north, by_dy = either_side(i, len(theta), dy)
    a, b, c, tx, ty, strength, nx = theta[south], theta[i], theta[north], out[0], out[1], out[2], theta.shape[1] - 2
    for j in range(nx):
        x, y = (b[j + 2] - b[j]) * by_dx, (c[j + 1] - a[j + 1]) * by_dy
        tx[j], ty[j], strength[j + 1] = x, y, math.sqrt(x * x + y * y + 1e-14)
    strength[0], strength[nx + 1] = strength[nx], strength[1]


@unrolled
def sharpening(u, v, w, rows, j, west, east, tx, ty, tp, by_dx, by_dy, curvature):
    s, i, n = rows
    ux, vx, wx = (u[i, east] - u[i, west]) * by_dx, (v[i, east] - v[i, west]) * by_dx, (w[i, east] - w[i, west]) * by_dx
    uy, vy, wy = (u[n, j] - u[s, j]) * by_dy, (v[n, j] - v[s, j]) * by_dy, (w[n, j] - w[s, j]) * by_dy
    divergence, stretching = ux + vy - v[i, j] * curvature, ux - vy - v[i, j] * curvature
    shearing = vx + uy + u[i, j] * curvature
    horizontal = -0.5 * (divergence * (tx * tx + ty * ty) + stretching * (tx * tx - ty * ty)) - shearing * tx * ty
    return 1.08e9 * (horizontal - tp * (wx * tx + wy * ty))


@leaf
def fronts_of_level(below, theta, above, by_dp, u, v, w, by_dx, dy, curvature, slopes, rate, parameter):
    ny, nx = u.shape
    theta_gradient(theta, 0, by_dx[0], dy, slopes[0])
    for i in range(ny):
        south, north, by_dy = either_side(i, ny, dy)
        if north > i:
            theta_gradient(theta, north, by_dx[north], dy, slopes[north % 3])
        tx, ty, inverse = slopes[i % 3, 0], slopes[i % 3, 1], slopes[i % 3, 3]
        a, b, c, out = slopes[south % 3, 2], slopes[i % 3, 2], slopes[north % 3, 2], parameter[i]
        across, bend, rows = by_dx[i], curvature[i], (u64(south), u64(i), u64(north))
        for j in range(nx):
            inverse[j] = scale = 1 / b[j + 1]
            out[j] = -1e10 * ((b[j + 2] - b[j]) * across * tx[j] + (c[j + 1] - a[j + 1]) * by_dy * ty[j]) * scale
        lower, upper, out = below[i, 1:], above[i, 1:], rate[i]
        for west in range(nx - 2):
            j = west + 1
            tp = (upper[j] - lower[j]) * by_dp
            out[j] = sharpening(u, v, w, rows, j, west, j + 1, tx[j], ty[j], tp, across, by_dy, bend) * inverse[j]
        for j in (0, nx - 1):
            tp, east = (upper[j] - lower[j]) * by_dp, (j + 1) % nx
            out[j] = sharpening(u, v, w, rows, j, j - 1, east, tx[j], ty[j], tp, across, by_dy, bend) * inverse[j]


@threaded
def find_fronts(T, q, u, v, w, factors, dp, by_dx, dy, curvature, planes, rate, parameter):
    nz, _, nx = T.shape
    for part in prange(len(planes)):
        lo, hi = share(part, len(planes), nz)
        theta, rows, slopes, ready = planes[part], np.empty((4, nx + 2)), np.empty((3, 4, nx + 2)), max(lo - 1, 0)
        for k in range(lo, hi):
            down, up, by_dp = either_side(k, nz, dp)
            while ready <= up:
                smoothed_theta(T[ready], q[ready], factors[ready], rows, theta[ready % 3])
                ready += 1
            a, b, c = theta[down % 3], theta[k % 3], theta[up % 3]
            fronts_of_level(a, b, c, by_dp, u[k], v[k], w[k], by_dx, dy, curvature, slopes, rate[k], parameter[k])


def frontogenesis(T, q, u, v, omega, pressure, lat, radius=6.371e6):
    _, ny, nx = T.shape
    by_dx, dy, dp = nx / (4 * np.pi * radius * np.cos(lat)), radius * (lat[1] - lat[0]), pressure[1] - pressure[0]
    planes, rate, parameter = np.empty((get_num_threads(), 3, ny, nx + 2)), np.empty_like(T), np.empty_like(T)
    factors = (1000e2 / pressure) ** 0.286
    find_fronts(T, q, u, v, omega, factors, dp, by_dx, dy, np.tan(lat) / radius, planes, rate, parameter)
    return rate, parameter


HALO = 4
OPEN_U, OPEN_V, CORNER, TENSION, SHEAR, NEGATIVE, QX, QY, DEL2U, DEL2V, BIHARMONIC, XX, XY, WORK, TRANSFER = range(15)


@leaf
def wrap_plane(plane, ny, nx):
    for k in range(HALO):
        west, east = HALO + (k - HALO) % nx, HALO + k % nx
        for i in range(HALO, HALO + ny):
            plane[i, k], plane[i, HALO + nx + k] = plane[i, west], plane[i, east]
    for k in range(HALO):
        south, north = plane[HALO + (k - HALO) % ny], plane[HALO + k % ny]
        for j in range(len(south)):
            plane[k, j], plane[HALO + ny + k, j] = south[j], north[j]


@leaf
def strain_stage(n, u, v, energy, wet, i, out, by_dx, gain):
    """In every stage, `w`, `j` and `e` are the columns to the west, here and to the east."""
    for w in range(n):
        j = w + 1
        open_u, open_v = wet[i, j] * wet[i, w], wet[i, j] * wet[i - u64(1), j]
        out[OPEN_U, j], out[OPEN_V, j] = open_u, open_v
        out[CORNER, j] = open_u * wet[i - u64(1), j] * wet[i - u64(1), w]
    for w in range(n):
        j, e = w + 1, w + 2
        out[TENSION, j] = by_dx * (u[i, e] - u[i, j] - v[i + u64(1), j] + v[i, j])
        out[SHEAR, j] = by_dx * out[CORNER, j] * (u[i, j] - u[i - u64(1), j] + v[i, j] - v[i, w])
    for w in range(n):
        j = w + 1
        out[NEGATIVE, j] = gain * math.sqrt(2 * max(energy[i, j], 0.0))
        out[QX, j] = out[OPEN_U, j] * (energy[i, j] - energy[i, w])
        out[QY, j] = out[OPEN_V, j] * (energy[i, j] - energy[i - u64(1), j])


@leaf
def corner_stage(n, south, row, north, by_dx, leith):
    for w in range(n):
        j, e = w + 1, w + 2
        row[DEL2U, j] = by_dx * row[OPEN_U, j] * (row[TENSION, j] - row[TENSION, w] + north[SHEAR, j] - row[SHEAR, j])
        row[DEL2V, j] = by_dx * row[OPEN_V, j] * (row[SHEAR, e] - row[SHEAR, j] - row[TENSION, j] + south[TENSION, j])
    for w in range(n):
        j = w + 1
        vx, uy, scale = row[DEL2V, j] - row[DEL2V, w], row[DEL2U, j] - south[DEL2U, j], by_dx * row[CORNER, j]
        biharmonic, shear = leith * scale * abs(vx - uy), row[SHEAR, j]
        negative = 0.25 * (row[NEGATIVE, j] + row[NEGATIVE, w] + south[NEGATIVE, j] + south[NEGATIVE, w])
        xy = -biharmonic * scale * (uy + vx) - negative * shear
        row[BIHARMONIC, j], row[XY, j], row[WORK, j] = biharmonic, xy, xy * shear


@leaf
def centre_stage(n, row, north, by_dx):
    for w in range(n):
        j, e = w + 1, w + 2
        biharmonic = 0.25 * (row[BIHARMONIC, j] + row[BIHARMONIC, e] + north[BIHARMONIC, j] + north[BIHARMONIC, e])
        del2_tension = by_dx * (row[DEL2U, e] - row[DEL2U, j] - north[DEL2V, j] + row[DEL2V, j])
        row[XX, j] = -biharmonic * del2_tension - row[NEGATIVE, j] * row[TENSION, j]


@leaf
def update_stage(n, south, row, north, u, v, energy, wet, by_dx, dt, mixing):
    for w in range(n):
        j, e = w + 1, w + 2
        work = 0.25 * (row[WORK, j] + row[WORK, e] + north[WORK, j] + north[WORK, e])
        row[TRANSFER, j] = rate = row[XX, j] * row[TENSION, j] + work
        energy[j] += dt * wet[j] * (rate + mixing * (row[QX, e] - row[QX, j] + north[QY, j] - row[QY, j]))
    for w in range(n):
        j, e = w + 1, w + 2
        u[j] += dt * by_dx * row[OPEN_U, j] * (row[XX, j] - row[XX, w] + north[XY, j] - row[XY, j])
        v[j] += dt * by_dx * row[OPEN_V, j] * (row[XY, e] - row[XY, j] - row[XX, j] + south[XX, j])


@leaf
def backscatter_level(planes, ring, transfer, steps, dx, dt, leith, backscatter, mixing):
    """The stages follow one another down the rows, and `ring` holds the last four rows of each."""
    (ny, nx), u, v, energy, wet = transfer.shape, planes[0], planes[1], planes[2], planes[3]
    n, by_dx, spreading = u.shape[1] - 8, 1 / dx, mixing / dx**2
    wrap_plane(wet, ny, nx)
    for step in range(steps):
        for field in range(3):
            wrap_plane(planes[field], ny, nx)
        for r in range(HALO - 2, HALO + ny + 2):
            a, b, c, d, i = ring[r + 1 & 3], ring[r + 2 & 3], ring[r + 3 & 3], ring[r & 3], r - 2
            strain_stage(n, u, v, energy, wet, u64(r), d, by_dx, backscatter * dx)
            corner_stage(n, b, c, d, by_dx, leith * dx**6)
            centre_stage(n, b, c, by_dx)
            if i >= HALO:
                update_stage(n, a, b, c, u[i], v[i], energy[i], wet[i], by_dx, dt, spreading)
                if step == steps - 1:
                    for j in range(nx):
                        transfer[i - HALO, j] = b[TRANSFER, HALO + j]


@threaded
def backscatter_levels(u, v, energy, wet, transfer, planes, rings, steps, dx, dt, leith, backscatter, mixing):
    nz, ny, nx = u.shape
    for part in prange(len(planes)):
        (lo, hi), own = share(part, len(planes), nz), planes[part]
        for k in range(lo, hi):
            fields = (u[k], v[k], energy[k], wet[k])
            for m in range(4):
                copy_rows(fields[m], own[m], ny, nx, 0, HALO)
            backscatter_level(own, rings[part], transfer[k], steps, dx, dt, leith, backscatter, mixing)
            for m in range(3):
                copy_rows(own[m], fields[m], ny, nx, HALO, 0)


def eddy_backscatter(u, v, energy, wet, steps=6, dx=2e4, dt=900.0, leith=0.06, backscatter=0.4, mixing=500.0):
    parts, wide, transfer = get_num_threads(), (u.shape[2] + 2 * HALO + 5) // 8 * 8 + 8, np.empty_like(u)
    planes, rings = offset_zeros(parts, 4, u.shape[1] + 2 * HALO, wide), offset_zeros(parts, 4, TRANSFER + 1, wide)
    backscatter_levels(u, v, energy, wet, transfer, planes, rings, steps, dx, dt, leith, backscatter, mixing)
    return transfer


@unrolled
def buoyancy(T, S):
    return 9.81 * ((1.7e-4 + 5e-6 * (T - 10)) * (T - 10) - 7.6e-4 * (S - 35))


@leaf
def find_mixed_layer(T, S, j, dz, threshold, depth, mean, limit):
    """A column's limit becomes huge at the base of its mixed layer."""
    t, s = T[0, j], S[0, j]
    for i in range(len(depth)):
        depth[i], mean[i], limit[i] = 0, 0, buoyancy(t[i], s[i]) - threshold
    for k in range(len(dz)):
        t, s, thickness, count = T[k, j], S[k, j], dz[k], 0
        for i in range(len(depth)):
            b = buoyancy(t[i], s[i])
            mixed = b > limit[i]
            weight = thickness * mixed
            depth[i], mean[i], limit[i] = depth[i] + weight, mean[i] + weight * b, max(limit[i], 1e300 * (0.5 - mixed))
            count += mixed
        if count == 0:
            break
    for i in range(len(depth)):
        mean[i] /= depth[i]


@leaf
def face_strengths(depth, next_depth, mean, next_mean, gain, n, work):
    for i in range(n):
        h = 0.5 * (depth[i] + next_depth[i])
        work[0, i], work[1, i] = gain * h * h * (next_mean[i] - mean[i]), 2 / h


@leaf
def cross_faces(work, z, by_dz, upper, t, next_t, s, next_s, n, out):
    """The streamfunction below a layer, and the fluxes of heat and salt within it."""
    for i in range(n):
        shape = min((1 - z * work[1, i]) ** 2, 1.0)
        out[0, i] = work[0, i] * (1 - shape) * (1 + 5 / 21 * shape)
    for i in range(n):
        u, a, b, c, d = (upper[i] - out[0, i]) * by_dz, t[i], next_t[i], s[i], next_s[i]
        out[1, i], out[2, i] = u * (a if u > 0 else b), u * (c if u > 0 else d)


@leaf
def north_faces(T, S, j, dz, z, depth, mean, frequency, gain, work, slab):
    """Layer `k` goes to `slab[k + 1]`."""
    nz, ny, nx = T.shape
    if j < 0 or j == ny - 1:
        slab[:] = 0
        return
    face_strengths(depth[j], depth[j + 1], mean[j], mean[j + 1], 2 * gain / (frequency[j] + frequency[j + 1]), nx, work)
    for k in range(nz):
        cross_faces(work, z[k], 1 / dz[k], slab[k, 0], T[k, j], T[k, j + 1], S[k, j], S[k, j + 1], nx, slab[k + 1])


@leaf
def apply_fluxes(q, below, w, east, south, north, down, by_dx, by_dz):
    for i in range(len(q)):
        here, there = q[i], below[i]
        flux = w[i] * (here if w[i] > 0 else there)
        q[i] = here - by_dx * (east[i + 1] - east[i] + north[i] - south[i]) - by_dz * (flux - down[i])
        down[i] = flux


@leaf
def overturn_row(T, S, j, dz, z, south, north, work, faces, dx, dt):
    """`faces` has the eastern faces of two layers, twice: from the wall, and from the first that is open."""
    (nz, _, nx), (walled, opened), w = T.shape, faces, work[2]
    work[3:5], walled[1, 0] = 0, 0
    for k in range(nz):
        t, s, east, under = T[k, j], S[k, j], walled[k & 1], min(k + 1, nz - 1)
        cross_faces(work, z[k], 1 / dz[k], opened[~k & 1, 0], t, t[1:], s, s[1:], nx - 1, opened[k & 1])
        a, b = south[k + 1], north[k + 1]
        for i in range(nx):
            w[i] = (east[0, i + 1] - east[0, i] + b[0, i] - a[0, i]) / dx
        apply_fluxes(t, T[under, j], w, east[1], a[1], b[1], work[3], dt / dx, dt / dz[k])
        apply_fluxes(s, S[under, j], w, east[2], a[2], b[2], work[4], dt / dx, dt / dz[k])


@finite
def overturn_band(lo, hi, T, S, dz, z, depth, mean, frequency, first, last, slabs, work, constants, more):
    (dx, dt, gain, threshold), south, nx, wide = constants, first, T.shape[2], work.shape[1]
    flat = aligned_empty((6 * wide + 8,))
    flat[:] = 0
    faces = flat[7 : 7 + 6 * wide].reshape(2, 3, wide), flat[8:].reshape(2, 3, wide)
    for j in range(lo, hi):
        north = slabs[j & 1] if j + 1 < hi else last
        if j + 1 < hi:
            north_faces(T, S, j, dz, z, depth, mean, frequency, gain, work, north)
        face_strengths(depth[j], depth[j, 1:], mean[j], mean[j, 1:], gain / frequency[j], nx - 1, work)
        overturn_row(T, S, j, dz, z, south, north, work, faces, dx, dt)
        if more:
            find_mixed_layer(T, S, j, dz, threshold, depth[j], mean[j], work[0])
        south = north


@threaded
def overturn(T, S, dz, z, depth, mean, frequency, seams, slabs, works, steps, dx, dt, gain, threshold):
    """Each thread passes once a step over its band of rows. The fluxes between the bands go first."""
    parts, ny = len(works), len(depth)
    for part in prange(parts):
        lo, hi = share(part, parts, ny)
        for j in range(lo, hi):
            find_mixed_layer(T, S, j, dz, threshold, depth[j], mean[j], works[part, 0])
    for step in range(steps):
        for band in range(1, parts):
            north_faces(T, S, band * ny // parts - 1, dz, z, depth, mean, frequency, gain, works[0], seams[band])
        for part in prange(parts):
            (lo, hi), constants, more = share(part, parts, ny), (dx, dt, gain, threshold), step + 1 < steps
            first, last, own, work = seams[part], seams[i64(part) + 1], slabs[part], works[part]
            overturn_band(lo, hi, T, S, dz, z, depth, mean, frequency, first, last, own, work, constants, more)


def restratification(T, S, dz, coriolis, steps=6, dx=1e4, dt=1800.0, efficiency=0.06, front=2e3, threshold=3e-4):
    nz, ny, nx = T.shape
    parts, wide, depth, mean = min(get_num_threads(), ny), nx // 8 * 8 + 8, np.empty((ny, nx)), np.empty((ny, nx))
    z, frequency = np.cumsum(dz), np.hypot(coriolis, 1 / 86400)
    z[-1] *= 2  # Below every mixed layer, so that nothing crosses the floor.
    work = map(aligned_zeros, ((parts + 1, nz + 1, 3, wide), (parts, 2, nz + 1, 3, wide), (parts, 5, wide)))
    overturn(T, S, dz, z, depth, mean, frequency, *work, steps, dx, dt, efficiency / front, threshold)
    return depth


@leaf
def advect_plane(q, courant, stride, flux, out):
    """`q` starts two strides before `out`, and `courant` starts with it."""
    far, behind, here, ahead = q, q[stride:], q[2 * stride :], q[3 * stride :]
    for i in range(len(out) + stride):
        a, b, c, d, speed = far[i], behind[i], here[i], ahead[i], courant[i]
        jump, upstream = c - b, b - a if speed > 0 else d - c
        size = min(f32(2) * min(abs(jump), abs(upstream)), abs(f32(2) * jump + upstream) * f32(1 / 3))
        slope = math.copysign(size, jump) if jump * upstream > 0 else f32(0)
        flux[i] = speed * (b if speed > 0 else c) + f32(0.5) * abs(speed) * (f32(1) - abs(speed)) * slope
    leaving = flux[stride:]
    for i in range(len(out)):
        out[i] = here[i] + flux[i] - leaving[i]


@leaf
def advect_level(q, u, v, ny, nx, wide, flux, between, out):
    """Rows have two ghosts at each end, and start at 16. `between` has two ghost rows on each side."""
    for j in range(ny):
        at = 16 + j * wide
        q[at - 2], q[at - 1], q[at + nx], q[at + nx + 1] = q[at + nx - 2], q[at + nx - 1], q[at], q[at + 1]
    size = ny * wide
    advect_plane(q[14:], u, 1, flux, between[2 * wide : 2 * wide + size])
    top, last, first, bottom = between, between[size:], between[2 * wide :], between[2 * wide + size :]
    for i in range(2 * wide):
        top[i] = last[i]
    for i in range(2 * wide):
        bottom[i] = first[i]
    advect_plane(between, v, wide, flux, out)


@leaf
def settle_level(q, above, mixing, falling, washout, downward, deposit, out):
    """`downward` holds the flux through the level's floor, and then that through its ceiling."""
    for i in range(len(q)):
        entering = falling * above[i] + mixing[i] * (above[i] - q[i])
        value = q[i] - downward[i] + entering
        washed = washout[i] * value
        out[i], downward[i], deposit[i] = value - washed, entering, deposit[i] + washed


@finite
def blow_dust(q, u, v, mixing, emission, falling, washout, ny, nx, steps, deposit):
    wide = round_up(nx + 4, 8)
    size, room = ny * wide, round_up((ny + 4) * wide, 16)
    work = aligned_empty((5, room), f32)
    flux, between, downward = work[2], work[3], work[4]
    for _ in range(steps):
        advect_level(q[0], u[0], v[0], ny, nx, wide, flux, between, work[0, :size])
        for i in range(size):
            fallen = falling * work[0, i]
            downward[i], deposit[i] = fallen - emission[i], deposit[i] + fallen
        for k in range(len(q)):
            here, above, more = work[k & 1, :size], work[~k & 1, :size], k + 1 < len(q)
            if more:
                advect_level(q[k + 1], u[k + 1], v[k + 1], ny, nx, wide, flux, between, above)
            settle_level(here, above, mixing[k], falling if more else f32(0), washout, downward, deposit, q[k, 16:])


@leaf
def lay_out(planes, factor, wide, start, out):
    """The first row and the first column come again after the last."""
    _, ny, nx = planes.shape
    for k in range(len(planes)):
        for j in range(ny + 1):
            row, target = planes[k, j % ny], out[k, start + j * wide :]
            for i in range(nx):
                target[i] = factor * row[i]
            target[nx] = target[0]


@leaf
def gather_dust(q, wide, dust, column):
    nz, ny, nx = dust.shape
    for k in range(nz):
        for j in range(ny):
            row, out, total = q[k, 16 + j * wide :], dust[k, j], column[j]
            for i in range(nx):
                out[i], total[i] = row[i], total[i] + row[i]


@threaded
def carry_sizes(dust, weather, factors, emission, falling, washout, steps, planes, sheets, columns):
    """Each size of grain has a thread for the whole run."""
    sizes, _, ny, nx = dust.shape
    wide = round_up(nx + 4, 8)
    for k in range(3):
        lay_out(weather[k], factors[k], wide, 0, planes[k])
    for b in prange(sizes):
        q, own = planes[3 + b], sheets[b]
        lay_out(dust[b], f32(1), wide, 16, q)
        lay_out(emission[b : b + 1], f32(1), wide, 0, own)
        lay_out(washout[b : b + 1], f32(1), wide, 0, own[1:])
        blow_dust(q, planes[0], planes[1], planes[2], own[0], falling[b], own[1], ny, nx, steps, own[2])
        gather_dust(q, wide, dust[b], columns[b])


def dust_storm(dust, u, v, mixing, rain, soil, steps=7, dt=150.0, dx=1e4, dz=250.0):
    (sizes, nz, ny, nx), radii, wind = dust.shape, DUST_RADII[:, None, None], np.hypot(u[0], v[0])
    emission = 0.05 * dt / dz * soil * wind**2 * np.maximum(wind - 9 / radii**0.25 - 2 * rain, 0)
    falling, washout = 3.2e-4 * DUST_RADII**2 * dt / dz, 1 - np.exp(-4e-5 * dt * np.sqrt(radii) * rain**0.8)
    wide, factors, columns = (nx + 11) // 8 * 8, f32([dt / dx, dt / dx, dt / dz**2]), np.zeros((sizes, ny, nx), f32)
    room = (ny + 1) * wide // 16 * 8 + 24
    planes, sheets = aligned_zeros((3 + sizes, nz, room)).view(f32), aligned_zeros((sizes, 3, room)).view(f32)
    carry_sizes(dust, (u, v, mixing), factors, emission, falling, washout, steps, planes, sheets, columns)
    deposit = sheets[:, 2, : ny * wide].sum(axis=0).reshape(ny, wide)[:, :nx]
    return 5.7e-7 * dz * np.sum(columns / radii, axis=0), dz * deposit


@leaf
def push_northward(i, u, v, h, f, dt, slope):
    out, p, q, a, b, fp, fq = v[i], u[i - 1], u[i], h[i - 1], h[i], dt / 4 * f[i - 1], dt / 4 * f[i]
    for j in range(len(out)):
        out[j] -= fp * (p[j] + p[j + 1]) + fq * (q[j] + q[j + 1]) + slope * (b[j] - a[j])


@leaf
def push_currents(lo, hi, u, v, h, f, pattern, wind, dt, slope):
    """Leaves out the band's first face, which needs the band before. Reads one element past each row."""
    for i in range(lo, hi):
        out, p, q, depth, shape, turn = u[i, 1:], v[i], v[i + 1], h[i], pattern[i], dt / 4 * f[i]
        for j in range(len(depth)):
            force = turn * (p[j] + q[j] + p[j + 1] + q[j + 1]) + dt / 2 * wind * (shape[j] + shape[j + 1])
            out[j] += force - slope * (depth[j + 1] - depth[j])
        out[-1] = 0
        if i > lo:
            push_northward(i, u, v, h, f, dt, slope)


@leaf
def warm_surface(lo, hi, u, v, h, old, new, upwelling, pattern, slip, wind, dt, dx, layer, mixed, work):
    """The temperatures have ghost columns. `slip` has Ekman's two factors for each row. Returns the index's sum."""
    (ny, nx), total, over = h.shape, 0.0, 1 / dx
    east, north, rising, below = work[0], work[1], work[2], work[3]
    for i in range(lo, hi):
        a, b = max(i - 1, 0), min(i + 1, ny - 1)
        across, p, q, depth, shape, ekman = u[i], v[i], v[i + 1], h[i], pattern[i], wind * slip[0, i]
        for j in range(nx):
            value = depth[j] - dt * (layer * over * (across[j + 1] - across[j] + q[j] - p[j]) + 1.3e-8 * depth[j])
            depth[j], small = value, decay(value * (-2 / 80 if value > 0 else 2 / 33))
            below[j] = (6.0 if value > 0 else -4.0) * (1 - small) / (1 + small)
        turned = wind * slip[1, i]
        for j in range(nx):
            east[j], north[j] = (
                (across[j] + across[j + 1]) / 2 + ekman * shape[j],
                (p[j] + q[j]) / 2 - turned * shape[j],
            )
        p, q, r, s, scale, mean = v[a], v[a + 1], v[b], v[b + 1], mixed * over / (b - a), upwelling[i]
        first, last, before, after = pattern[a], pattern[b], wind * slip[1, a], wind * slip[1, b]
        for j in range(nx):
            rising[j] = mean[j] + scale * ((r[j] + s[j] - p[j] - q[j]) / 2 - after * last[j] + before * first[j])
        rising[0] += mixed * over * (east[1] - east[0])
        shore = rising[nx - 1] + mixed * over * (east[nx - 1] - east[nx - 2])
        for j in range(nx):
            rising[j + 1] += mixed * over / 2 * (east[j + 2] - east[j])
        rising[nx - 1] = shore
        p, row, q, out = old[a, 1:], old[i], old[b, 1:], new[i, 1:]
        for j in range(nx):
            left, t, right, down, up = row[j], row[j + 1], row[j + 2], p[j], q[j]
            advection = east[j] * ((t - left if east[j] > 0 else right - t) * over - 5e-7)
            advection += north[j] * (t - down if north[j] > 0 else up - t) * over
            out[j] = t - dt * (advection + 0.75 / mixed * max(rising[j], 0.0) * (t - below[j]) + 9e-8 * t)
        new[i, 0], out[nx] = out[0], out[nx - 1]
        if ny // 3 <= i < ny - ny // 3:
            box = out[nx // 2 : nx - nx // 8]
            for j in range(len(box)):
                total += box[j]
    return total


@threaded
def couple_ocean(u, v, h, sst, upwelling, pattern, f, slip, bursts, total, cells, dt, dx, gravity, layer, mixed, work):
    ny, parts, index, slope = len(h), len(work), np.empty(len(bursts)), dt * gravity / dx
    for step in range(len(bursts)):
        index[step] = total / cells
        wind, old, new = 1e-5 * index[step] + bursts[step], sst[step & 1], sst[~step & 1]
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            push_currents(lo, hi, u, v, h, f, pattern, wind / layer, dt, slope)
        for each in range(1, parts):
            push_northward(each * ny // parts, u, v, h, f, dt, slope)
        warmth = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            own = work[part]
            warmth += warm_surface(lo, hi, u, v, h, old, new, upwelling, pattern, slip, wind, dt, dx, layer, mixed, own)
        total = warmth
    return index


def el_nino(h, sst, upwelling, bursts, dt=3600.0, dx=4e4, gravity=0.056, layer=150.0, mixed=50.0, drag=5.8e-6):
    ny, nx = h.shape
    y, x = (np.arange(ny) - (ny - 1) / 2) * dx, np.linspace(0, 1, nx)
    f, (v, depth, pattern) = 2.3e-11 * y, aligned_zeros((3, ny + 2, nx))
    v, depth[:ny], pattern[:ny] = v[:-1], h, np.exp(-((y[:, None] / 1e6) ** 2) - 12 * (x - 0.45) ** 2)
    ekman, box = (1 / mixed - 1 / layer) / (drag**2 + f**2), sst[ny // 3 : -(ny // 3), nx // 2 : -(nx // 8)]
    u, both = np.zeros((ny, nx + 1)), np.empty((2, ny, nx + 2))
    both[0, :, 1:-1], both[0, :, 0], both[0, :, -1] = sst, sst[:, 0], sst[:, -1]
    slip, work = np.array([drag * ekman, f * ekman]), aligned_zeros((min(get_num_threads(), ny), 4, nx // 8 * 8 + 16))
    settings = box.sum(), box.size, dt, dx, gravity, layer, mixed
    index = couple_ocean(u, v, depth[:ny], both, upwelling, pattern, f, slip, bursts, *settings, work)
    h[:], sst[:] = depth[:ny], both[len(bursts) & 1, :, 1:-1]
    return index, u, v


@unrolled
def blend_row(i, t, late, tagged, water, u, v, out):
    """Each layer's store, tagged fraction and two transports. They start at column eight, between ghosts."""
    nx, early = tagged.shape[2], 1 - late
    for layer in range(2):
        rows, own, before, after = out[layer], tagged[layer, i], water[t, layer, i], water[t + 1, layer, i]
        store, fraction, zonal, meridional = rows[0, 8:], rows[1, 8:], rows[2, 8:], rows[3, 8:]
        for j in range(nx):
            store[j] = value = early * before[j] + late * after[j]
            fraction[j] = own[j] / value
        a, b, c, d = u[t, layer, i], u[t + 1, layer, i], v[t, layer, i], v[t + 1, layer, i]
        for j in range(nx):
            value = store[j]
            zonal[j], meridional[j] = (early * a[j] + late * b[j]) * value, (early * c[j] + late * d[j]) * value
        rows[1, 7], rows[2, 7], fraction[nx], zonal[nx] = fraction[nx - 1], zonal[nx - 1], fraction[0], zonal[0]


@unrolled
def converge_row(below, here, above, faces, before, after, rate, residual, gain):
    """`faces` has half the lengths of the side, south and north faces, over the area."""
    side, lower, upper = faces[0], faces[1], faces[2]
    for j in range(len(before)):
        k, own = j + 8, here[1, j + 8]
        west, east = side * (here[2, k - 1] + here[2, k]), side * (here[2, k] + here[2, k + 1])
        south, north = lower * (below[3, k] + here[3, k]), upper * (here[3, k] + above[3, k])
        left, right, down, up = here[1, k - 1], here[1, k + 1], below[1, k], above[1, k]
        zonal = west * (left if west > 0 else own) - east * (own if east > 0 else right)
        residual[j] = (after[j] - before[j]) * rate - (west - east + south - north)
        gain[j] = zonal + south * (down if south > 0 else own) - north * (own if north > 0 else up)


@leaf
def track_moisture(lo, hi, t, late, old, new, fields, faces, dt, rate, mixing, recycled, ring, work):
    (water, u, v, rain, evaporation, source), (ny, nx) = fields, recycled.shape
    for ahead in range(lo - 1, hi + 1):
        blend_row(min(max(ahead, 0), ny - 1), t, late, old, water, u, v, ring[(ahead + 1) % 3])
        i = ahead - 1
        if i < lo:
            continue
        below, here, above = ring[i % 3], ring[(i + 1) % 3], ring[(i + 2) % 3]
        for k in range(2):
            before, after = water[t, k, i], water[t + 1, k, i]
            converge_row(below[k], here[k], above[k], faces[i], before, after, rate, work[k], work[2 + k])
        falling, rising, region, fallen, low, high = (
            rain[t, i],
            evaporation[t, i],
            source[i],
            recycled[i],
            work[2],
            work[3],
        )
        for j in range(nx):
            a, b, p, q = here[0, 0, j + 8], here[1, 0, j + 8], here[0, 1, j + 8], here[1, 1, j + 8]
            scale = 1 / (a + b)
            first, second = falling[j] * a * scale, falling[j] * b * scale
            residual = work[0, j] + first - rising[j]
            sinking = residual - a * scale * (residual + work[1, j] + second)
            exchange = sinking * (q if sinking > 0 else p) + mixing * abs(sinking) * (q - p)
            low[j] += exchange + rising[j] * region[j] - first * p
            high[j] -= exchange + second * q
            fallen[j] += dt * (first * p + second * q)
        for k in range(2):
            given, out, gain, store = old[k, i], new[k, i], work[2 + k], here[k, 0, 8:]
            for j in range(nx):
                out[j] = min(max(given[j] + dt * gain[j], 0.0), store[j])


@threaded
def recycle(both, water, u, v, rain, evaporation, source, faces, substeps, interval, mixing, recycled, rings, work):
    parts, dt = len(work), interval / substeps
    for step in range(len(rain) * substeps):
        t, late, old, new = step // substeps, (step % substeps + 0.5) / substeps, both[step & 1], both[1 - (step & 1)]
        for part in prange(parts):
            lo, hi = share(part, parts, len(source))
            fields, ring = (water, u, v, rain, evaporation, source), rings[part]
            track_moisture(
                lo, hi, t, late, old, new, fields, faces, dt, 1 / interval, mixing, recycled, ring, work[part]
            )


def moisture_recycling(tagged, water, u, v, rain, evaporation, source, lat, substeps, interval=10_800.0, mixing=3.0):
    (ny, nx), parts = source.shape, get_num_threads()
    dy, dx, wide = 6.371e6 * (lat[1] - lat[0]), 6.371e6 * 2 * np.pi / nx, nx // 8 * 8 + 16
    width = np.concatenate([[0], dx * np.cos((lat[1:] + lat[:-1]) / 2), [0]])
    faces = np.column_stack([np.full(ny, dy), width[:-1], width[1:]]) / (2 * dx * dy * np.cos(lat)[:, None])
    both, recycled = aligned_empty((2, 2, ny, nx)), aligned_zeros((ny, nx))
    both[0], scratch = tagged, (aligned_empty((parts, 3, 2, 4, wide)), aligned_empty((parts, 4, wide)))
    recycle(both, water, u, v, rain, evaporation, source, faces, substeps, interval, mixing, recycled, *scratch)
    tagged[:] = both[len(rain) * substeps & 1]
    return recycled


@unrolled
def turbulent_speed(friction, forcing, depth):
    return 0.4 * decay(logarithm(friction + forcing * depth) / 3)


@leaf
def find_depth(T, east, north, unresolved, dz, expansion, critical, depth, work):
    """Goes down until every column of the section has passed the critical number."""
    (nz, nx), over, under = T.shape, work[0], work[1]
    depth[:], over[:] = 0, 0
    for k in range(1, nz):
        last, z, waiting = k == nz - 1, dz * (k + 0.5), 0
        above, below, slope = T[k - 1], T[min(k + 1, nz - 1)], expansion / (dz if last else 2 * dz)
        least = 2 * critical if last else -1e300
        for j in range(nx):
            frequency = math.sqrt(max((above[j] - below[j]) * slope, 1e-8))
            shear = (east[0, j] - east[k, j]) ** 2 + (north[0, j] - north[k, j]) ** 2
            under[j] = max(z * expansion * (T[0, j] - T[k, j]) / (shear + unresolved[k, j] * frequency), least)
        for j in range(nx):
            a, b, found = over[j], under[j], depth[j]
            crossing = dz * (k - 0.5 + (critical - a) / max(b - a, 1e-300))
            found += crossing if (found == 0) & (b > critical) else 0.0
            depth[j], waiting = found, waiting + (found == 0)
        if not waiting:
            break
        over, under = under, over


@unrolled
def apply_vertical_fluxes(field, flux, rate):
    for k in range(len(field)):
        for j in range(field.shape[1]):
            field[k, j] -= rate * (flux[k + 1, j] - flux[k, j])


@leaf
def mix_section(T, u, v, south, unresolved, K, surface, settings, depth, work):
    """Finds the diffusivity of one section, and mixes its heat and its eastward current."""
    (nz, nx), (dt, dz, expansion, critical) = T.shape, settings
    east, north, flux, rows = work[:nz], work[nz : 2 * nz], work[2 * nz : 3 * nz + 1], work[3 * nz + 1 :]
    for k in range(nz):
        for j in range(nx):
            north[k, j] = (v[k, j] + south[k, j]) / 2
        for j in range(nx - 1):
            east[k, j + 1] = (u[k, j + 1] + u[k, j]) / 2
        east[k, 0] = (u[k, 0] + u[k, nx - 1]) / 2
    find_depth(T, east, north, unresolved, dz, expansion, critical, depth, rows)
    strength, inverse, cooling = rows[0], rows[1], surface[2]
    for j in range(nx):
        strength[j] = depth[j] * turbulent_speed(surface[3, j], 0.6 * expansion * cooling[j], depth[j])
    for j in range(nx):
        inverse[j], flux[0, j] = dz / depth[j], -cooling[j]
    for k in range(nz - 1):
        for j in range(nx):
            shear = (east[k + 1, j] - east[k, j]) ** 2 + (north[k + 1, j] - north[k, j]) ** 2 + 1e-10
            drop, sigma = T[k, j] - T[k + 1, j], min((k + 1) * inverse[j], 1.0)
            stable, shape = min(max(drop * (expansion * dz / 0.7) / shear, 0.0), 1.0), sigma * (1 - sigma) ** 2
            mixing = 1e-5 + 5e-3 * (1 - stable * stable) ** 3 + strength[j] * shape
            K[k, j], flux[k + 1, j] = mixing, mixing * drop / dz - 6.3 * shape * cooling[j]
        K[k, nx] = K[k, 0]
    apply_vertical_fluxes(T, flux, dt / dz)
    for j in range(nx):
        flux[0, j] = surface[0, j]
    for k in range(nz - 1):
        for j in range(nx):
            flux[k + 1, j] = (K[k, j] + K[k, j + 1]) * (u[k, j] - u[k + 1, j]) * (0.5 / dz)
    apply_vertical_fluxes(u, flux, dt / dz)


@leaf
def mix_northward(v, K, beyond, surface, settings, work):
    (nz, nx), dt, dz = v.shape, settings[0], settings[1]
    flux = work[2 * nz :]
    for j in range(nx):
        flux[0, j] = surface[1, j]
    for k in range(nz - 1):
        for j in range(nx):
            flux[k + 1, j] = (K[k, j] + beyond[k, j]) * (v[k, j] - v[k + 1, j]) * (0.5 / dz)
    apply_vertical_fluxes(v, flux, dt / dz)


@leaf
def unresolved_shear(surface, dz, expansion, out):
    for k in range(len(out)):
        z = dz * (k + 0.5)
        for j in range(out.shape[1]):
            out[k, j] = 5 * z * turbulent_speed(surface[3, j], 0.6 * expansion * surface[2, j], z)


@threaded
def mix_ocean(T, u, v, unresolved, K, surface, steps, settings, work):
    (ny, _, nx), parts = T.shape, len(work)
    depth = np.empty((ny, nx))
    for i in prange(ny):
        unresolved_shear(surface[i], settings[1], settings[2], unresolved[i])
    for _ in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, ny)
            for i in range(lo, hi):
                mix_section(T[i], u[i], v[i], v[i - 1], unresolved[i], K[i], surface[i], settings, depth[i], work[part])
                if i > lo + 1:
                    mix_northward(v[i - 1], K[i - 1], K[i], surface[i - 1], settings, work[part])
        for part in prange(parts):  # The sections at the ends of a band, which other threads have read.
            lo, hi = share(part, parts, ny)
            for i in range(lo, hi, max(hi - lo - 1, 1)):
                mix_northward(v[i], K[i], K[(i + 1) % ny], surface[i], settings, work[part])
    return depth


def k_profile_mixing(T, u, v, stress, cooling, steps, dt=60.0, dz=4.0, expansion=2e-3, critical=0.3):
    (nz, ny, nx), wide = T.shape, T.shape[2] // 8 * 8 + 8
    sections, K = aligned_empty((4, ny, nz, nx)), aligned_empty((ny, nz, wide))
    for field, section in zip((T, u, v), sections):
        section[:] = field.swapaxes(0, 1)
    surface = np.stack([*stress, cooling, np.hypot(*stress) ** 1.5], axis=1)
    work = aligned_zeros((get_num_threads(), 3 * nz + 3, wide))
    depth = mix_ocean(*sections, K, surface, steps, (dt, dz, expansion, critical), work)
    for field, section in zip((T, u, v), sections):
        field[:] = section.swapaxes(0, 1)
    return depth


SPAN = 256  # Columns whose sources are kept at a time.


@unrolled
def plume_sources(n, left, here, south, north, ice, across, settings, work):
    """`work` gets the five sources, the rate of dilution and the melting. The state's rows start at column 8."""
    dx, _, coriolis, drag, _ = settings
    for j in range(n):
        k = max(left, 0) + j
        D, u, v, T, S = here[0, k + 8], here[1, k + 8], here[2, k + 8], here[3, k + 8], here[4, k + 8]
        squared, driving = u * u + v * v + 1e-4, T + (0.5 - 0.0832) - 7.61e-4 * ice[0, k]
        speed, b, gravity = math.sqrt(squared), driving + 2.4, 9.81 * (3.9e-5 * T - 7.8e-4 * S)
        root = math.sqrt(b * b + 4 * 0.0573 * 2.4 * (34.6 + S))
        melt = 0.011 * math.sqrt(drag) / 84 * speed * (driving + (root - b) / 2)
        stable = squared + 5 * max(gravity, 0.0) * D
        below = stable * math.sqrt(stable)
        inverse = 1 / (below * D)
        gain, thin = 2e-3 * squared * squared * D * inverse + melt, below * inverse
        work[j], work[SPAN + j], work[2 * SPAN + j] = gain, gravity, drag * speed * thin
        work[3 * SPAN + j], work[4 * SPAN + j] = -84.5 * melt * thin, -34.6 * melt * thin
        work[5 * SPAN + j], work[6 * SPAN + j] = gain * thin, melt
    for j in range(n):
        k = max(left, 0) + j
        u, v, gravity, friction = here[1, k + 8], here[2, k + 8], work[SPAN + j], work[2 * SPAN + j]
        slope_x = ice[1, k] - (here[0, k + 9] - here[0, k + 7]) * ice[3, k]
        slope_y = ice[2, k] - (north[0, k + 8] - south[0, k + 8]) * across
        spreading = (here[1, k + 9] - here[1, k + 7] + north[2, k + 8] - south[2, k + 8]) * (0.5 / dx)
        work[j] -= here[0, k + 8] * spreading
        work[SPAN + j] = gravity * slope_x + coriolis * v - friction * u
        work[2 * SPAN + j] = gravity * slope_y - coriolis * u - friction * v


@leaf
def advance_plume(lo, hi, old, new, ice, settings, last, melt, work):
    (ny, nx), (dx, dt, _, _, mixing) = melt.shape, settings
    for i in range(lo, hi):
        across = (0.5 if 0 < i < ny - 1 else 1.0) / dx
        for left in range(0, nx, SPAN):
            n, here = min(SPAN, round_up(nx - left, 8)), old[i]
            south, north, at = old[max(i - 1, 0)], old[min(i + 1, ny - 1)], left + 7
            plume_sources(n, left, here, south, north, ice[i], across, settings, work)
            u, v = here[1, at + 1 :], here[2, at + 1 :]
            for c in range(5):
                row, below, above, out = here[c, at:], south[c, at + 1 :], north[c, at + 1 :], new[i, c, at + 1 :]
                source, diluted, least = work[c * SPAN :], 1.0 if c else 0.0, -1e300 if c else 1.0
                for j in range(n):
                    own = row[j + 1]
                    w, e, s, t = own - row[j], row[j + 2] - own, own - below[j], above[j] - own
                    along = u[j] * (w if u[j] > 0 else e) + v[j] * (s if v[j] > 0 else t)
                    change = mixing / dx**2 * (e - w + t - s) - along / dx - diluted * work[5 * SPAN + j] * own
                    out[j] = max(own + dt * (change + source[j]), least)
            if last:
                for j in range(min(n, nx - left)):
                    melt[i, left + j] = 3.156e7 * work[6 * SPAN + j]
        for c in range(5):
            new[i, c, 7], new[i, c, nx + 8 :] = new[i, c, 8], new[i, c, nx + 7]


@threaded
def evolve_plume(old, new, ice, steps, settings, melt, work):
    for step in range(steps):
        for part in prange(len(work)):
            lo, hi = share(part, len(work), len(old))
            advance_plume(lo, hi, old, new, ice, settings, step == steps - 1, melt, work[part])
        old, new = new, old


def ice_shelf_plume(state, base, steps, dx=500.0, dt=60.0, coriolis=-1.4e-4, drag=2.5e-3, mixing=60.0):
    (ny, nx), wide = base.shape, round_up(base.shape[1], 8)
    both, ice, melt = aligned_empty((2, ny, 5, wide + 16)), aligned_zeros((ny, 4, wide)), np.empty(base.shape)
    both[0, ..., 8 : nx + 8] = state.swapaxes(0, 1)
    both[0, ..., :8], both[0, ..., nx + 8 :] = both[0, ..., 8:9], both[0, ..., nx + 7 : nx + 8]
    ice[:, 0, :nx], (ice[:, 2, :nx], ice[:, 1, :nx]) = base, np.gradient(base, dx)
    ice[:, 3], ice[:, 3, [0, nx - 1]] = 0.5 / dx, 1 / dx
    work = aligned_empty((get_num_threads(), 7 * SPAN))
    evolve_plume(*both, ice, steps, (dx, dt, coriolis, drag, mixing), melt, work)
    state[:] = both[steps & 1, ..., 8 : nx + 8].swapaxes(0, 1)
    return melt


BAND = 24  # Rows that climb through the levels together.


@leaf
def spin_of_rows(first, last, u, v, dx, zeta):
    ny, nx = u.shape
    for i in range(first, last):
        south, north, across = either_side(i, ny, dx)
        s, n, row, out = u[south], u[north], v[i], zeta[i - first]
        for j in range(nx - 2):
            out[j + 1] = (row[j + 2] - row[j]) * (0.5 / dx) - (n[j + 1] - s[j + 1]) * across
        out[0] = (row[1] - row[0]) / dx - (n[0] - s[0]) * across
        out[nx - 1] = (row[nx - 1] - row[nx - 2]) / dx - (n[nx - 1] - s[nx - 1]) * across


@unrolled
def surroundings(below, level, above, south, i, north):
    return level[i], level[south], level[north], below[i], above[i]


@unrolled
def vertical(f, j, taps):
    return taps[0] * (f[3][j] - f[0][j]) + taps[1] * (f[4][j] - f[0][j])


@unrolled
def vorticity_tendency(u, v, w, zeta, west, j, east, along, across, taps, coriolis):
    dv_dz, converging = vertical(v, j, taps), zeta[0][j] + coriolis
    x = (w[0][east] - w[0][west]) * dv_dz + converging * (u[0][east] - u[0][west])
    y = (w[2][j] - w[1][j]) * vertical(u, j, taps) - converging * (v[2][j] - v[1][j])
    x, y = x + u[0][j] * (zeta[0][east] - zeta[0][west]), y - v[0][j] * (zeta[2][j] - zeta[1][j])
    return across * y - along * x - w[0][j] * vertical(zeta, j, taps)


@leaf
def diagnose_band(lo, hi, winds, levels, deep, low, dx, coriolis, ring, storm, tendency, updraught, helicity):
    (u, v, w), (z, dz, down, up), (nz, ny, nx) = winds, levels, tendency.shape
    first, last, depth = max(lo - 1, 0), min(hi + 1, ny), dz[:deep].sum()
    for i in range(lo, hi):
        storm_u, storm_v = storm[0, i - lo], storm[1, i - lo]
        for j in range(nx):
            a, b = u[deep, i, j] - u[0, i, j], v[deep, i, j] - v[0, i, j]
            deviation = 7.5 / math.sqrt(a * a + b * b)
            storm_u[j], storm_v[j] = deviation * b, -deviation * a
    storm[2:], updraught[lo:hi], helicity[lo:hi] = 0, 0, 0
    spin_of_rows(first, last, u[0], v[0], dx, ring[0])
    for k in range(nz):
        below, above, taps, weight = max(k - 1, 0), min(k + 1, nz - 1), (down[k], up[k]), dz[k]
        if above > k:
            spin_of_rows(first, last, u[above], v[above], dx, ring[above % 3])
        for i in range(lo, hi):
            south, north, across = either_side(i, ny, dx)
            a = surroundings(u[below], u[k], u[above], south, i, north)
            b = surroundings(v[below], v[k], v[above], south, i, north)
            c, out = (w[k, i], w[k, south], w[k, north]), tendency[k, i]
            zeta = surroundings(ring[below % 3], ring[k % 3], ring[above % 3], south - first, i - first, north - first)
            for j in range(nx - 2):
                out[j + 1] = vorticity_tendency(a, b, c, zeta, j, j + 1, j + 2, 0.5 / dx, across, taps, coriolis)
            for west, j, east in ((0, 0, 1), (nx - 2, nx - 1, nx - 1)):
                out[j] = vorticity_tendency(a, b, c, zeta, west, j, east, 1 / dx, across, taps, coriolis)
            if 2e3 <= z[k] <= 5e3:
                for j in range(nx):
                    updraught[i, j] += max(c[0][j], 0.0) * zeta[0][j] * weight
            if k < deep:
                add_multiple(storm[0, i - lo], weight / depth, a[0])
                add_multiple(storm[1, i - lo], weight / depth, b[0])
            if k < low:
                shear_u, shear_v = storm[2, i - lo], storm[3, i - lo]
                for j in range(nx):
                    du, dv = weight * vertical(a, j, taps), weight * vertical(b, j, taps)
                    helicity[i, j] += b[0][j] * du - a[0][j] * dv
                    shear_u[j], shear_v[j] = shear_u[j] + du, shear_v[j] + dv
    for i in range(hi - lo):  # The storm's motion is the same at all levels, so it comes out of the sum.
        out = helicity[lo + i]
        for j in range(nx):
            out[j] += storm[0, i, j] * storm[3, i, j] - storm[1, i, j] * storm[2, i, j]


@threaded
def diagnose_storms(u, v, w, z, dz, down, up, deep, low, dx, coriolis, work, tendency):
    updraught, helicity = np.empty(u.shape[1:]), np.empty(u.shape[1:])
    for part in prange(len(work)):
        lo, hi = share(part, len(work), u.shape[1])
        winds, levels, ring, storm = (u, v, w), (z, dz, down, up), work[part, :3], work[part, 3:]
        for top in range(lo, hi, BAND):
            end = min(top + BAND, hi)
            diagnose_band(top, end, winds, levels, deep, low, dx, coriolis, ring, storm, tendency, updraught, helicity)
    return tendency, updraught, helicity


def storm_rotation(u, v, w, z, dx=1000.0, coriolis=1e-4):
    h, (down, up), (deep, low) = np.diff(z), np.zeros((2, len(z))), np.searchsorted(z, (6e3, 3e3))
    down[1:-1], down[-1] = -h[1:] / (h[:-1] * (h[:-1] + h[1:])), -1 / h[-1]
    up[1:-1], up[0] = h[:-1] / (h[1:] * (h[:-1] + h[1:])), 1 / h[0]
    work = aligned_empty((get_num_threads(), 7, BAND + 2, u.shape[2]))
    return diagnose_storms(u, v, w, z, np.gradient(z), down, up, deep, low, dx, coriolis, work, np.empty_like(u))
