"""Ports of programs in `benchmarks.science.fields`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import finite, inlined, serial, threaded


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


@finite
def donor_row(up, row, down, u, v_up, v, out):
    """Rows have a periodic ghost cell at each end."""
    for j in range(len(row) - 2):
        c = j + 1
        leaving = max(u[c], 0.0) - min(u[j], 0.0) + max(v[c], 0.0) - min(v_up[c], 0.0)
        along = max(u[j], 0.0) * row[j] - min(u[c], 0.0) * row[j + 2]
        out[c] = row[c] * (1 - leaving) + along + max(v_up[c], 0.0) * up[c] - min(v[c], 0.0) * down[c]
    out[0], out[-1] = out[-2], out[1]


@finite
def antidiffusive_row(row, ahead, c, out):
    for j in range(len(ahead)):
        out[j] = (abs(c[j]) - c[j] * c[j]) * (ahead[j] - row[j]) / (ahead[j] + row[j] + 1e-15)


@threaded
def donor_cell(q, u, v, out):
    for i in prange(len(q)):
        up, down = np.int64(i) - 1, (np.int64(i) + 1) % len(q)
        donor_row(q[up], q[i], q[down], u[i], v[up], v[i], out[i])


@threaded
def antidiffusive(q, u, v, new_u, new_v):
    for i in prange(len(q)):
        antidiffusive_row(q[i], q[i, 1:], u[i], new_u[i])
        antidiffusive_row(q[i], q[(np.int64(i) + 1) % len(q)], v[i], new_v[i])


def mpdata(tracer, cx, cy, steps, passes=2):
    q, cx, cy = (np.concatenate((a[:, -1:], a, a[:, :1]), axis=1) for a in (tracer, cx, cy))
    fresh, new_u, new_v = np.empty_like(q), np.empty_like(q), np.empty_like(q)
    for _ in range(steps):
        u, v = cx, cy
        for k in range(passes):
            if k:
                antidiffusive(q, u, v, new_u, new_v)
                u, v = new_u, new_v
            donor_cell(q, u, v, fresh)
            q, fresh = fresh, q
    return q[:, 1:-1]
