"""Ports of programs in `benchmarks.science.advection`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import CHUNKS, chunk, finite, serial, threaded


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


@serial
def transport_slice(t, p, u, v, dsigma, i, scale, dt, work, new_t, new_p):
    """One row of every level. `t` and `p` have ghost cells at both ends of a row."""
    nz, ny, nx = u.shape[0], u.shape[1], v.shape[2]
    north, south = max(i - 1, 0), min(i + 1, ny - 1)
    px, pn, ps, tendency, W, Fz, inverse = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    convergence, heating = work[7 : 7 + nz], work[7 + nz :]
    for j in range(nx + 1):
        px[j], tendency[j], W[j], Fz[j] = scale * (p[i, j] + p[i, j + 1]), 0.0, 0.0, 0.0
    for j in range(nx):
        pn[j], ps[j] = scale * (p[north, j + 1] + p[i, j + 1]), scale * (p[south, j + 1] + p[i, j + 1])
    for k in range(nz):
        depth = dsigma[k]
        for j in range(nx):
            a, b, c, d = u[k, i, j] * px[j], u[k, i, j + 1] * px[j + 1], v[k, i, j] * pn[j], v[k, i + 1, j] * ps[j]
            net = a - b + c - d
            carried = a * t[k, i, j] - b * t[k, i, j + 2] + c * t[k, north, j + 1] - d * t[k, south, j + 1]
            convergence[k, j], heating[k, j] = net, 0.5 * (carried + net * t[k, i, j + 1])
        for j in range(nx):
            tendency[j] += depth * convergence[k, j]
    for j in range(nx):
        new_p[i, j + 1] = p[i, j + 1] + dt * tendency[j]
        inverse[j] = 1 / new_p[i, j + 1]
    new_p[i, 0], new_p[i, -1] = new_p[i, 1], new_p[i, -2]
    for k in range(nz):
        depth, below, half = dsigma[k], min(k + 1, nz - 1), 0.5 if k < nz - 1 else 0.0
        for j in range(nx):
            W[j] += (convergence[k, j] - tendency[j]) * depth
        for j in range(nx):
            flux = W[j] * half * (t[k, i, j + 1] + t[below, i, j + 1])
            total = heating[k, j] - (flux - Fz[j]) * (1 / depth)
            Fz[j], new_t[k, i, j + 1] = flux, (p[i, j + 1] * t[k, i, j + 1] + dt * total) * inverse[j]
        new_t[k, i, 0], new_t[k, i, -1] = new_t[k, i, 1], new_t[k, i, -2]


@threaded
def sigma_step(t, p, u, v, dsigma, dx, dt, new_t, new_p):
    for c in prange(CHUNKS):
        work = np.empty((7 + 2 * len(t), u.shape[2]))
        lo, hi = chunk(c, len(p))
        for i in range(lo, hi):
            transport_slice(t, p, u, v, dsigma, i, 0.5 / dx, dt, work, new_t, new_p)


def sigma_transport(theta, ps, u, v, dsigma, dx, dt, steps):
    t, p = np.pad(theta, ((0, 0), (0, 0), (1, 1)), mode="edge"), np.pad(ps, ((0, 0), (1, 1)), mode="edge")
    new_t, new_p = np.empty_like(t), np.empty_like(p)
    for _ in range(steps):
        sigma_step(t, p, u, v, dsigma, dx, dt, new_t, new_p)
        t, p, new_t, new_p = new_t, new_p, t, p
    return t[..., 1:-1], p[:, 1:-1]


@finite
def limited_slopes(before, here, after, dm):
    for j in range(len(dm)):
        a, q, b = before[j], here[j], after[j]
        room = min(max(max(a, b), q) - q, q - min(min(a, b), q))
        dm[j] = min(max(0.25 * (b - a), -room), room)


@finite
def edge_offsets(q, dm, stride, bl, br):
    """The neighbours of a cell are `stride` elements away. Element 0 of the results is cell 1 of the inputs."""
    q0, q1, q2, d0, d1, d2 = q, q[stride:], q[2 * stride :], dm, dm[stride:], dm[2 * stride :]
    for j in range(len(bl)):
        left, right = 0.5 * (q0[j] - q1[j]) + (d0[j] - d1[j]) / 3, 0.5 * (q2[j] - q1[j]) + (d1[j] - d2[j]) / 3
        reach = 2 * abs(d1[j])
        bl[j], br[j] = math.copysign(min(reach, abs(left)), -d1[j]), math.copysign(min(reach, abs(right)), d1[j])


@finite
def upwind_fluxes(q, bl, br, courant, stride, flux):
    q1, bl1, br1 = q[stride:], bl[stride:], br[stride:]
    for j in range(len(flux)):
        c = courant[j]
        forward = q[j] + (1 - c) * (br[j] - c * (bl[j] + br[j]))
        backward = q1[j] + (1 + c) * (bl1[j] + c * (bl1[j] + br1[j]))
        flux[j] = c * (forward if c > 0 else backward)


@finite
def parabolic_sweep(q, courant, stride, work, out):
    """`q` has three ghost cells at both ends, and `courant` has one more face than `out` has cells."""
    n = len(out)
    dm, bl, br, flux = work[0, : n + 4 * stride], work[1, : n + 2 * stride], work[2], work[3, : n + stride]
    limited_slopes(q, q[stride:], q[2 * stride :], dm)
    edge_offsets(q[stride:], dm, stride, bl, br)
    upwind_fluxes(q[2 * stride :], bl, br, courant, stride, flux)
    here, next_flux, next_courant = q[3 * stride :], flux[stride:], courant[stride:]
    for j in range(n):
        out[j] = here[j] * (1 + next_courant[j] - courant[j]) + flux[j] - next_flux[j]


@serial
def copy_into(target, source):
    for j in range(len(source)):
        target[j] = source[j]


@serial
def advect_level(q, cx, cy, steps, out):
    ny, nx = q.shape
    line, plane, work = np.empty(nx + 6), np.empty((ny + 6) * nx), np.empty((4, (ny + 4) * nx))
    east, north, flat = np.empty((ny, nx + 1)), np.empty((ny + 1) * nx), out.reshape(-1)
    for i in range(ny):
        copy_into(east[i], cx[i])
        east[i, nx] = cx[i, 0]
    copy_into(north, cy.ravel())
    copy_into(north[ny * nx :], cy[0])
    copy_into(flat, q.ravel())
    for _ in range(steps):
        for i in range(ny):
            copy_into(line[3:], out[i])
            for j in range(3):
                line[j], line[nx + 3 + j] = out[i, nx - 3 + j], out[i, j]
            parabolic_sweep(line, east[i], 1, work, plane[(i + 3) * nx : (i + 4) * nx])
        copy_into(plane, plane[ny * nx : (ny + 3) * nx])
        copy_into(plane[(ny + 3) * nx :], plane[3 * nx : 6 * nx])
        parabolic_sweep(plane, north, nx, work, flat)


@threaded
def parabolic_advection(q, cx, cy, steps):
    out = np.empty_like(q)
    for k in prange(len(q)):  # A level stays in the cache for all the steps.
        advect_level(q[k], cx[k], cy[k], steps, out[k])
    return out
