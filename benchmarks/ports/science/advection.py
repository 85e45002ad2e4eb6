"""Ports of programs in `benchmarks.science.advection`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import CHUNKS, chunk, finite, i64, inlined, serial, share, threaded, u64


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


RIM = 3  # As far as one step of transport reaches.


@inlined
def wrap_rim(level):
    height, width = level.shape
    for i in range(RIM, height - RIM):
        for j in range(RIM):
            level[i, j], level[i, width - RIM + j] = level[i, width - 2 * RIM + j], level[i, RIM + j]
    for i in range(RIM):
        for j in range(width):
            level[i, j], level[height - RIM + i, j] = level[height - 2 * RIM + i, j], level[RIM + i, j]


@finite
def correct_fluxes(q, courant, step, out):
    b, c, d, speeds, fluxes = q[step:], q[2 * step :], q[3 * step :], courant[2 * step :], out[2 * step :]
    for k in range(len(d)):
        centred = 7 / 12 * (c[k] + b[k]) - 1 / 12 * (d[k] + q[k]) - 0.5 * speeds[k] * (c[k] - b[k])
        fluxes[k] = speeds[k] * centred - donor(speeds[k], b[k], c[k])


@inlined
def donor(speed, before, after):
    return max(speed, 0.0) * before + min(speed, 0.0) * after


@inlined
def cross(field, k, w):
    """About the place `k + w`: its own value, then west, east, south and north."""
    return field[k + w], field[k + w - u64(1)], field[k + w + u64(1)], field[k], field[k + w + w]


@finite
def smear(q, cx, cy, w, smeared):
    for k in range(u64(len(q) - 2 * i64(w))):
        (own, west, east, south, north), at = cross(q, k, w), k + w
        across = donor(cx[at], west, own) - donor(cx[at + u64(1)], own, east)
        smeared[at] = own + across + donor(cy[at], south, own) - donor(cy[at + w], own, north)


@finite
def allowances(q, smeared, ax, ay, w, tiny, fill, drain):
    """Both with one division."""
    for k in range(u64(len(q) - 2 * i64(w))):
        before, after, at = cross(q, k, w), cross(smeared, k, w), k + w
        a, b, c, d = ax[at], -ax[at + u64(1)], ay[at], -ay[at + w]
        gain = max(a, 0.0) + max(b, 0.0) + max(c, 0.0) + max(d, 0.0) + tiny
        loss = tiny - min(a, 0.0) - min(b, 0.0) - min(c, 0.0) - min(d, 0.0)
        room, stock = max(max(before), max(after)) - after[0], after[0] - min(min(before), min(after))
        both = 1 / (gain * loss)
        fill[at], drain[at] = min(1.0, room * loss * both), min(1.0, stock * gain * both)


@inlined
def limited(flux, fill_before, drain_before, fill_after, drain_after):
    return donor(flux, min(fill_after, drain_before), min(drain_after, fill_before))


@finite
def sharpen(smeared, ax, ay, fill, drain, w, q):
    for k in range(u64(len(q) - 2 * i64(w))):
        f, d, at = cross(fill, k, w), cross(drain, k, w), k + w
        across = limited(ax[at], f[1], d[1], f[0], d[0]) - limited(ax[at + u64(1)], f[0], d[0], f[2], d[2])
        q[at] = smeared[at] + across + limited(ay[at], f[3], d[3], f[0], d[0])
        q[at] -= limited(ay[at + w], f[0], d[0], f[4], d[4])


@finite
def transport_levels(tracer, u, v, steps, tiny, out):
    """A level takes all its steps while it is cached, as one flat run with a periodic rim."""
    _, ny, nx = tracer.shape
    w, levels = nx + 2 * RIM, np.empty((3, ny + 2 * RIM, nx + 2 * RIM))
    work, q, cx, cy = np.zeros((5, levels[0].size)), levels[0].ravel(), levels[1].ravel(), levels[2].ravel()
    ax, ay, smeared, fill, drain = work[0], work[1], work[2], work[3], work[4]
    for z in range(len(tracer)):
        for c, field in enumerate((tracer, u, v)):
            for i in range(ny):
                for j in range(nx):
                    levels[c, i + RIM, j + RIM] = field[z, i, j]
            wrap_rim(levels[c])
        for _ in range(steps):
            correct_fluxes(q, cx, 1, ax)
            correct_fluxes(q, cy, w, ay)
            smear(q, cx, cy, u64(w), smeared)
            allowances(q, smeared, ax, ay, u64(w), tiny, fill, drain)
            sharpen(smeared, ax, ay, fill, drain, u64(w), q)
            wrap_rim(levels[0])
        for i in range(ny):
            for j in range(nx):
                out[z, i, j] = levels[0, i + RIM, j + RIM]


@threaded
def transport(q, cx, cy, steps, tiny, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(q))
        transport_levels(q[lo:hi], cx[lo:hi], cy[lo:hi], steps, tiny, out[lo:hi])


def flux_corrected_transport(q, cx, cy, steps, tiny=1e-15):
    out = np.empty_like(q)
    transport(q, cx, cy, steps, tiny, get_num_threads(), out)
    return out
