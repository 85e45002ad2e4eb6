"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    CHUNKS,
    add_multiple,
    chunk,
    dot,
    f32,
    finite,
    i32,
    i64,
    inlined,
    largest,
    magnitude,
    mean_and_variance,
    serial,
    share,
    threaded,
)

u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64


@finite
def eliminate_rows(L, given, order, h, j, lo, hi, v):
    """Four rows at a time. Column `j` is filled in on the way, from the previous `v`."""
    for i in range(lo, hi):
        L[i, j] = v[i]
    whole = hi - (hi - lo) % 4
    for i in range(lo, whole, 4):
        p, q, r, s = L[i], L[i + 1], L[i + 2], L[i + 3]
        a = b = c = d = 0.0
        for k in range(len(h)):
            a, b, c, d = a + p[k] * h[k], b + q[k] * h[k], c + r[k] * h[k], d + s[k] * h[k]
        v[i], v[i + 1], v[i + 2], v[i + 3] = a, b, c, d
    for i in range(whole, hi):
        v[i] = dot(h, L[i])
    for i in range(lo, hi):
        v[i] = given[u64(order[i])] - v[i]


@finite
def hessenberg_column(row, corner, j, alpha, beta, h):
    row[j], h[0] = 1.0, 0.0
    for k in range(j):
        h[k + 1] = beta[k] * row[k]
    for k in range(j):
        h[k] += alpha[k] * row[k] + beta[k] * row[k + 1]
    alpha[j] = corner - dot(h[: j + 1], row)
    h[j] += alpha[j]


@finite
def bring_up_pivot(L, order, v, j):
    rest, top, q = v[j:], 0, 0
    for i in range(len(rest)):
        top = max(top, magnitude(rest[i]))
    while magnitude(rest[q]) != top:
        q += 1
    pivot, first, second = rest[q], L[j], L[j + q]
    rest[q], order[j], order[j + q] = rest[0], order[j + q], order[j]
    for k in range(j):
        first[k], second[k] = second[k], first[k]
    for i in range(len(rest)):
        rest[i] /= pivot
    return pivot


@threaded
def tridiagonalise(A, L, order, alpha, beta, h, v, parts):
    n = len(A)
    for j in range(n):
        hessenberg_column(L[j], A[order[j], order[j]], j, alpha, beta, h)
        if j * (n - j) < 20_000:
            eliminate_rows(L, A[order[j]], order, h[: j + 1], j, j + 1, n, v)
        else:
            for part in prange(parts):
                lo, hi = share(part, parts, n - j - 1)
                eliminate_rows(L, A[order[j]], order, h[: j + 1], j, j + 1 + lo, j + 1 + hi, v)
        if j < n - 1:
            beta[j] = bring_up_pivot(L, order, v, j + 1)


@serial
def substitute(L, y):
    for i in range(1, len(y)):
        y[i] -= dot(y[:i], L[i])
    return y


def aasen_reduction(A, b):
    n = len(A)
    L, order, alpha, beta = np.zeros((n, n)), np.arange(n), np.empty(n), np.empty(n - 1)
    tridiagonalise(A, L, order, alpha, beta, np.empty(n), np.zeros(n), get_num_threads())
    return alpha, beta, substitute(L, b[order]), order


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


@serial
def greatest_size(values):
    top = 0
    for k in range(len(values)):
        top = max(top, magnitude(values[k]))
    return i64(top).view(np.float64)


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
def accelerate(wind, gain, p, p_behind, rho, rho_behind):
    for i in range(len(wind)):
        wind[i] -= gain * (p[i] - p_behind[i]) / (rho[i] + rho_behind[i])


@finite
def push_north(slabs, j, nx, gain):
    slab, south = slabs[j], slabs[j - 1]
    accelerate(slab[V, :-nx], gain, slab[DAMPED], south[DAMPED], slab[DENSITY], south[DENSITY])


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
    accelerate(u[1 : len(spread)], gain, p[1:], p, rho[1:], rho)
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
def screened_pairs(x, q, box, alpha, first, forces):
    """Each pair once. Those within the cutoff are packed, and the calls to libm have a loop of their own."""
    n, energy = len(q), 0.0
    d, squares, near, gauss, pull = np.empty((3, n)), np.empty(n), np.empty(n, u32), np.empty(n), np.empty(n)
    packed = np.empty(n)
    for i in range(first, n, CHUNKS):
        squares[:i] = 0
        for axis in range(3):
            row, out, own = x[axis], d[axis], x[axis, i]
            for j in range(i):
                gap = own - row[j]
                out[j] = gap = gap - box * np.rint(gap / box)
                squares[j] += gap * gap
        count = u64(0)
        for j in range(i):
            near[count] = j
            count += u64(squares[j] < 0.25 * box * box)
        for e in range(count):
            packed[e], pull[e] = squares[near[e]], q[i] * q[near[e]]
            gauss[e] = math.exp(-alpha * alpha * packed[e])
        for e in range(count):
            r = math.sqrt(packed[e])
            both = 1 / (r * (1 + 0.3275911 * alpha * r))
            t, inverse, strength = both * r, both * (1 + 0.3275911 * alpha * r), pull[e] * gauss[e]
            series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
            energy += strength * series * both
            pull[e] = strength * (series * both + 2 * alpha / math.sqrt(math.pi)) * inverse * inverse
        fx = fy = fz = 0.0
        for e in range(count):
            other = near[e]
            px, py, pz = pull[e] * d[0, other], pull[e] * d[1, other], pull[e] * d[2, other]
            fx, fy, fz = fx + px, fy + py, fz + pz
            forces[0, other] -= px
            forces[1, other] -= py
            forces[2, other] -= pz
        forces[0, i] += fx
        forces[1, i] += fy
        forces[2, i] += fz
    return energy


@finite
def plane_waves(x, q, box, alpha, waves, forces):
    cosines, sines, energy = np.empty(len(q)), np.empty(len(q)), 0.0
    for k in waves:
        kx, ky, kz = k[0], k[1], k[2]
        for i in range(len(q)):
            phase = kx * x[0, i] + ky * x[1, i] + kz * x[2, i]
            cosines[i], sines[i] = math.cos(phase), math.sin(phase)
        k2, real, imag = kx * kx + ky * ky + kz * kz, dot(q, cosines), dot(q, sines)
        weight = 4 * math.pi / box**3 * math.exp(-k2 / (4 * alpha**2)) / k2
        energy += weight * (real * real + imag * imag)
        for i in range(len(q)):
            sines[i] = 2 * weight * q[i] * (sines[i] * real - cosines[i] * imag)
        for axis in range(3):
            add_multiple(forces[axis], k[axis], sines)
    return energy


@threaded
def ewald_sums(x, q, box, alpha, waves, forces):
    energy = 0.0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(waves))
        near = screened_pairs(x, q, box, alpha, i64(c), forces[c])
        energy += near + plane_waves(x, q, box, alpha, waves[lo:hi], forces[c])
    return energy


def ewald_forces(x, q, box, kmax):
    m, alpha = np.indices((2 * kmax + 1,) * 3).reshape(3, -1).T - kmax, 5.6 / box
    m, forces = m[len(m) // 2 + 1 :], np.zeros((CHUNKS, 3, len(q)))
    energy = ewald_sums(x.T.copy(), q, box, alpha, 2 * np.pi / box * m[np.sum(m**2, axis=1) <= kmax**2], forces)
    return forces.sum(axis=0).T, energy - alpha / np.sqrt(np.pi) * dot(q, q)


@finite
def count_matches(x, radius, first, parts, matches):
    for scale in range(1, len(matches) + 1):
        y, short, long = np.empty(len(x) // scale), 0, 0
        for i in range(len(y)):
            y[i] = x[i * scale : (i + 1) * scale].sum() / scale
        for i in range(first, len(y) - 2, parts):
            a, b, c = y[i], y[i + 1], y[i + 2]
            for j in range(i):
                similar = (abs(y[j] - a) <= radius) & (abs(y[j + 1] - b) <= radius)
                short += similar
                long += similar & (abs(y[j + 2] - c) <= radius)
        matches[scale - 1, 0], matches[scale - 1, 1] = short, long


@threaded
def count_all_matches(x, tolerance, partial):
    radius = tolerance * math.sqrt(mean_and_variance(x)[1])
    for part in prange(len(partial)):
        count_matches(x, radius, i64(part), len(partial), partial[part])


def multiscale_entropy(x, scales, m=2, tolerance=0.2):
    if m != 2:
        raise ValueError("expected templates of two samples")
    partial = np.empty((get_num_threads(), scales, 2), i64)
    count_all_matches(x, tolerance, partial)
    matches = partial.sum(axis=0)
    return np.log((matches[:, 0] + 1) / (matches[:, 1] + 1)), matches


@inlined
def mirrored(i, n):
    return n - 1 - abs(n - 1 - abs(i))


@serial
def split_colours(pixels, red, green, blue, grey):
    for x in range(len(red)):
        r, g, b = pixels[3 * x], pixels[3 * x + 1], pixels[3 * x + 2]
        red[x], green[x], blue[x], grey[x + 1] = r, g, b, r + g + b
    grey[0], grey[-1] = grey[1], grey[-2]


@finite
def weigh_row(colours, grey, exposed, y, weights):
    shots, height, width = weights.shape
    total = np.zeros(width)
    for k in range(shots):
        up, mid, down, out = grey[k, max(y - 1, 0)], grey[k, y], grey[k, min(y + 1, height - 1)], weights[k, y]
        red, green, blue = colours[3 * k, y], colours[3 * k + 1, y], colours[3 * k + 2, y]
        for x in range(width):
            out[x] = exposed[red[x]] * exposed[green[x]] * exposed[blue[x]]
        for x in range(width):
            contrast = abs(i32(up[x + 1] + down[x + 1] + mid[x] + mid[x + 2] - 4 * mid[x + 1]))
            a, b = i32(red[x]) - i32(green[x]), i32(green[x]) - i32(blue[x])
            saturation = math.sqrt(np.float64(i32(2 * (a * a + a * b + b * b))))
            out[x] = weight = out[x] * i32(contrast) * saturation * (1 / 765**2) + 1e-6
            total[x] += weight
    for x in range(width):
        total[x] = 1 / total[x]
    for k in range(shots):
        out = weights[k, y]
        for x in range(width):
            out[x] *= total[x]


@threaded
def weigh_shots(shots, exposed, colours, grey, weights):
    for y in prange(shots.shape[1]):
        for k in range(len(shots)):
            split_colours(shots[k, y], colours[3 * k, y], colours[3 * k + 1, y], colours[3 * k + 2, y], grey[k, y])
    for y in prange(shots.shape[1]):
        weigh_row(colours, grey, exposed, i64(y), weights)


@finite
def shrink_rows(planes, lo, hi, coarse):
    _, height, width = planes.shape
    line = np.empty(width + 4)
    for plane, small in zip(planes, coarse):
        for y in range(lo, hi):
            a, b, c = plane[mirrored(2 * y - 2, height)], plane[mirrored(2 * y - 1, height)], plane[2 * y]
            d, e, out = plane[mirrored(2 * y + 1, height)], plane[mirrored(2 * y + 2, height)], small[y]
            for x in range(width):
                line[x + 2] = a[x] + e[x] + 4 * (b[x] + d[x]) + 6 * c[x]
            line[0], line[1], line[-2], line[-1] = line[4], line[3], line[-4], line[-5]
            for x in range(len(out)):
                outer, inner = line[2 * x] + line[2 * x + 4], line[2 * x + 1] + line[2 * x + 3]
                out[x] = (outer + 4 * inner + 6 * line[2 * x + 2]) / 256


@threaded
def shrink(colours, weights, parts, coarse_colours, coarse_weights):
    for part in prange(parts):
        lo, hi = share(part, parts, coarse_weights.shape[1])
        shrink_rows(colours, lo, hi, coarse_colours)
        shrink_rows(weights, lo, hi, coarse_weights)


@finite
def enlarged_row(coarse, y, height, width, line, out):
    """Skips the zeros that the source spreads between samples."""
    reach, side, centre = (1, 4 / 64, 0.0) if y % 2 else (2, 1 / 64, 6 / 64)
    a, b, c = coarse[mirrored(y - reach, height) // 2], coarse[y // 2], coarse[mirrored(y + reach, height) // 2]
    for x in range(len(b)):
        line[x + 1] = side * (a[x] + c[x]) + centre * b[x]
    line[0], line[-1] = line[2], line[-2 - width % 2]
    for x in range(len(b)):
        out[2 * x], out[2 * x + 1] = line[x] + 6 * line[x + 1] + line[x + 2], 4 * (line[x + 1] + line[x + 2])


@finite
def blend_rows(colours, weights, coarse, fused, lo, hi, finest, out):
    """Colours run from 0 to 255 until the finest level."""
    shots, height, width = weights.shape
    line, smooth, total = np.empty(fused.shape[2] + 2), np.empty(width + 1), np.empty(width + 1)
    for y in range(lo, hi):
        for c in range(3):
            enlarged_row(fused[c], y, height, width, line, total)
            for k in range(shots):
                enlarged_row(coarse[3 * k + c], y, height, width, line, smooth)
                weight, colour = weights[k, y], colours[3 * k + c, y]
                for x in range(width):
                    total[x] += weight[x] * (colour[x] - smooth[x])
            row = out[c, y]
            for x in range(width):
                row[x] = min(max(total[x] / 255, 0.0), 1.0) if finest else total[x]


@threaded
def blend(colours, weights, coarse, fused, finest, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, weights.shape[1])
        blend_rows(colours, weights, coarse, fused, lo, hi, finest, out)


def exposure_fusion(shots, levels):
    (n, height, width, channels), parts = shots.shape, get_num_threads()
    if channels != 3 or levels < 1 or min(height, width) <= 2**levels:
        raise ValueError("expected three channels, and a pyramid that fits the image")
    colours, weights = [np.empty((3 * n, height, width), u8)], [np.empty((n, height, width))]
    exposed, grey = np.exp(-((np.arange(256) / 255 - 0.5) ** 2) / 0.08), np.empty((n, height, width + 2), np.int16)
    weigh_shots(shots.reshape(n, height, -1), exposed, colours[0], grey, weights[0])
    for level in range(levels):
        height, width = (height + 1) // 2, (width + 1) // 2
        colours.append(np.empty((3 * n, height, width)))
        weights.append(np.empty((n, height, width)))
        shrink(colours[level], weights[level], parts, colours[-1], weights[-1])
    fused = np.sum(weights[-1][:, None] * colours[-1].reshape(n, 3, height, width), axis=0)
    for level in reversed(range(levels)):
        coarse, fused = fused, np.empty((3, *weights[level].shape[1:]))
        blend(colours[level], weights[level], colours[level + 1], coarse, level == 0, parts, fused)
    return fused.transpose(1, 2, 0)


@inlined
def rescale(row, count):
    total = f32(0)
    for c in range(len(row)):
        total += row[c] * row[c]
    scale = f32(1) / math.sqrt(total / f32(count) + f32(1e-6))
    for c in range(len(row)):
        row[c] *= scale


TOKENS = 32  # At a time. Products of so few stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def convolve_and_gate(x, W, taps, history, work, out):
    """The first rows of `history` hold the last projections of the block before."""
    n, back = len(x), len(taps) - 1
    np.dot(x, W, history[back : back + n])
    out[:] = 0
    for t in range(n):
        for i in range(len(taps)):
            for c in range(out.shape[1]):
                out[t, c] += taps[i, c] * history[t + i, c]
    for t in range(back):
        for c in range(out.shape[1]):
            history[t, c] = history[n + t, c]
    flat = out[:n].reshape(-1)
    for c in range(len(flat)):
        work[c] = math.exp(-flat[c])
    for c in range(len(flat)):
        flat[c] /= f32(1) + work[c]


@finite
def recall(memory, k, held):
    held[:] = 0
    for i in range(0, len(k), 4):
        a, b, c, d = k[i], k[i + 1], k[i + 2], k[i + 3]
        for j in range(len(held)):
            held[j] += a * memory[i, j] + b * memory[i + 1, j] + c * memory[i + 2, j] + d * memory[i + 3, j]


@finite
def rewrite(memory, keep, k, error, q, answer):
    """Two rows at a time. The same pass answers the query."""
    answer[:] = 0
    for i in range(0, len(k), 2):
        k0, k1, q0, q1 = k[i], k[i + 1], q[i], q[i + 1]
        for j in range(len(error)):
            a, b = keep * memory[i, j] + k0 * error[j], keep * memory[i + 1, j] + k1 * error[j]
            memory[i, j], memory[i + 1, j] = a, b
            answer[j] += q0 * a + q1 * b


@finite
def run_head(x, W, W_gates, taps, rate, memory, out):
    depth = len(memory)
    history, mixed = np.zeros((3, TOKENS + taps.shape[1], depth), f32), np.empty((3, TOKENS, depth), f32)
    work, held = np.empty(TOKENS * depth, f32), np.empty(depth, f32)
    for lo in range(0, len(x), TOKENS):
        part = x[lo : lo + TOKENS]
        for f in range(3):
            convolve_and_gate(part, W[f], taps[f], history[f], work, mixed[f])
        gates = part @ W_gates
        for t in range(len(part)):
            q, k, v = mixed[0, t], mixed[1, t], mixed[2, t]
            rescale(q, 1)
            rescale(k, 1)
            keep = math.exp(-rate * math.log1p(math.exp(gates[t, 0])))
            write = f32(1) / (f32(1) + math.exp(-gates[t, 1]))
            recall(memory, k, held)
            for j in range(depth):
                v[j] = write * (v[j] - keep * held[j])
            rewrite(memory, keep, k, v, q, out[lo + t])
            rescale(out[lo + t], depth)


@finite
def merge_heads(x, out, W, lo, hi, result):
    product = np.empty((TOKENS, x.shape[1]), f32)
    for first in range(lo, hi, TOKENS):
        last = min(first + TOKENS, hi)
        total = result[first:last].reshape(-1)
        for h in range(len(W)):
            np.dot(out[h, first:last], W[h], product[: last - first])
            add_multiple(total, f32(1), product.reshape(-1))


@threaded
def run_heads(x, W_qkv, W_gates, W_out, taps, rates, memory, out, result):
    for h in prange(len(rates)):
        run_head(x, W_qkv[h], W_gates[h], taps[h], rates[h], memory[h], out[h])
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(x))
        merge_heads(x, out, W_out, lo, hi, result)


def gated_delta_rule(x, W_qkv, W_gates, W_out, taps, rates):
    heads, depth = len(rates), len(W_out) // len(rates)
    if depth % 4:
        raise ValueError("expected heads whose depth is a multiple of four")
    W_qkv, taps = (a.reshape(-1, 3, heads, depth).transpose(2, 1, 0, 3).copy() for a in (W_qkv, taps))
    W_gates, W_out = W_gates.reshape(-1, 2, heads).transpose(2, 0, 1).copy(), W_out.reshape(heads, depth, -1)
    memory, out, result = np.zeros((heads, depth, depth), f32), np.empty((heads, len(x), depth), f32), x.copy()
    run_heads(x, W_qkv, W_gates, W_out, taps, rates, memory, out, result)
    return result, memory


scalar = njit(fastmath={"contract"}, error_model="numpy")  # For rows that are too short for vector gathers.


@inlined
def row_product(columns, data, lo, hi, v):
    total = 0.0
    for e in range(lo, hi):
        total += data[e] * v[columns[e]]
    return total


@scalar
def gradient_rows(indptr, columns, data, y, C, w, lo, hi, curvature, descent, diagonal):
    descent[:], diagonal[:], loss = 0, 0, 0.0
    for i in range(lo, hi):
        first, last = u64(indptr[i]), u64(indptr[i + 1])
        right = 1 / (1 + math.exp(-y[i] * row_product(columns, data, first, last, w)))
        loss -= C * math.log(right)
        pull, curvature[i] = C * (1 - right) * y[i], C * right * (1 - right)
        bend = curvature[i]
        for e in range(first, last):
            column, value = columns[e], data[e]
            descent[column] += pull * value
            diagonal[column] += bend * value * value
    return loss


@scalar
def hessian_rows(indptr, columns, data, curvature, direction, lo, hi, pushed):
    """Both products in one pass over the rows."""
    pushed[:] = 0
    for i in range(lo, hi):
        first, last = u64(indptr[i]), u64(indptr[i + 1])
        weight = curvature[i] * row_product(columns, data, first, last, direction)
        for e in range(first, last):
            pushed[columns[e]] += weight * data[e]


@inlined
def add_parts(partial):
    for part in range(1, len(partial)):
        add_multiple(partial[0], 1.0, partial[part])
    return partial[0]


@finite
def first_direction(w, partial, diagonals, residual, direction):
    descent, inverse = add_parts(partial), add_parts(diagonals)
    for j in range(len(w)):
        residual[j], inverse[j] = descent[j] - w[j], 1 / (1 + inverse[j])
        direction[j] = residual[j] * inverse[j]
    return dot(residual, direction)


@finite
def next_direction(w, partial, inverse, residual, direction, size):
    pushed, fresh = add_parts(partial), 0.0
    add_multiple(pushed, 1.0, direction)
    step = size / dot(direction, pushed)
    for j in range(len(w)):
        residual[j] = left = residual[j] - step * pushed[j]
        fresh += left * left * inverse[j]
    for j in range(len(w)):
        w[j] += step * direction[j]
        direction[j] = residual[j] * inverse[j] + fresh / size * direction[j]
    return fresh


@threaded
def newton_step(indptr, columns, data, y, C, inner, w, curvature, partial, diagonals, residual, direction):
    parts, loss = len(partial), 0.5 * dot(w, w)
    for part in prange(parts):
        lo, hi = share(part, parts, len(y))
        loss += gradient_rows(indptr, columns, data, y, C, w, lo, hi, curvature, partial[part], diagonals[part])
    size = first_direction(w, partial, diagonals, residual, direction)
    for _ in range(inner):
        for part in prange(parts):
            lo, hi = share(part, parts, len(y))
            hessian_rows(indptr, columns, data, curvature, direction, lo, hi, partial[part])
        size = next_direction(w, partial, diagonals[0], residual, direction, size)
    return loss


def truncated_newton(indptr, indices, data, y, features, C, rounds, inner=6):
    w, columns = np.zeros(features), indices.astype(u32)
    work = np.empty(len(y)), *np.empty((2, get_num_threads(), features)), *np.empty((2, features))
    return w, np.array([newton_step(indptr, columns, data, y, C, inner, w, *work) for _ in range(rounds)])


LANES = 64  # Blocks at a time, one to each lane.


@finite
def branch_metrics(systematic, parity, t, gamma):
    """A row for each pair of a data bit and a parity bit."""
    for b in range(len(systematic)):
        x, y = f32(0.5) * systematic[b, t], f32(0.5) * parity[b, t]
        gamma[0, b], gamma[1, b] = x + y, x - y
    for b in range(LANES):
        gamma[2, b], gamma[3, b] = -gamma[1, b], -gamma[0, b]


@inlined
def subtract_first(best, out):
    for s in range(len(best)):
        for b in range(LANES):
            out[s, b] = best[s, b] - best[0, b]


@finite
def decode_lanes(systematic, parity, following, label, incoming, ratios):
    length, states = systematic.shape[1], len(following)
    alpha, gamma = np.empty((length, states, LANES), f32), np.zeros((length, 4, LANES), f32)
    best, beta = np.empty((states, LANES), f32), np.zeros((states, LANES), f32)
    zero, one = np.empty(LANES, f32), np.empty(LANES, f32)
    alpha[0], alpha[0, 0] = -1e9, 0
    for t in range(length):
        branch_metrics(systematic, parity, t, gamma[t])
    for t in range(length - 1):
        for s in range(states):
            p, q = incoming[s, 0], incoming[s, 1]
            a0, a1, g0, g1 = alpha[t, p >> 1], alpha[t, q >> 1], gamma[t, label[p]], gamma[t, label[q]]
            for b in range(LANES):
                best[s, b] = max(a0[b] + g0[b], a1[b] + g1[b])
        subtract_first(best, alpha[t + 1])
    for t in range(length - 1, -1, -1):
        zero[:], one[:] = -3e38, -3e38
        for s in range(states):
            b0, b1, a = beta[following[s, 0]], beta[following[s, 1]], alpha[t, s]
            g0, g1 = gamma[t, label[2 * s]], gamma[t, label[2 * s + 1]]
            for b in range(LANES):
                x, y = g0[b] + b0[b], g1[b] + b1[b]
                best[s, b], zero[b], one[b] = max(x, y), max(zero[b], a[b] + x), max(one[b], a[b] + y)
        subtract_first(best, beta)
        for b in range(len(ratios)):
            ratios[b, t] = zero[b] - one[b]


@threaded
def decode_blocks(systematic, parity, following, label, incoming, ratios):
    for group in prange(-(-len(ratios) // LANES)):
        lo, hi = i64(group) * LANES, (i64(group) + 1) * LANES
        decode_lanes(systematic[lo:hi], parity[lo:hi], following, label, incoming, ratios[lo:hi])


def soft_decoding(systematic, parity, following, emitted):
    incoming, ratios = np.argsort(following.ravel(), kind="stable").reshape(-1, 2), np.empty_like(systematic)
    decode_blocks(systematic, parity, following, (emitted + [0, 2]).ravel(), incoming, ratios)
    return ratios


HANDS = 1024  # At a time. Their suits are at fixed offsets in one array, and are ranked in lanes of 16 bits.


@inlined
def without_highest(mask):
    below = u16(mask >> 1)
    below = u16(below | below >> 1)
    below = u16(below | below >> 2)
    below = u16(below | below >> 4)
    return u16(mask & (below | below >> 8))


@inlined
def without_lowest(mask):
    return u16(mask & u16(mask - 1))


@inlined
def if_flush(suit):
    return suit if without_lowest(without_lowest(without_lowest(without_lowest(suit)))) else u16(0)


@inlined
def straights(ranks):
    run = u16(ranks << 1 | ranks >> 12)
    two = u16(run & run >> 1)
    return u16(two & two >> 2 & run >> 4)


@serial
def classify(work, n):
    """Replaces the suits by the class, the ranks that make it, the ranks that may be kickers, and their number.

    As one loop, this is widened to lanes of 64 bits.
    """
    for p in range(min(n, HANDS)):
        c, d, h, s = work[p], work[p + HANDS], work[p + 2 * HANDS], work[p + 3 * HANDS]
        work[p + 4 * HANDS] = if_flush(c) + if_flush(d) + if_flush(h) + if_flush(s)
        both, others = u16(c & d), u16(h & s)
        work[p], work[p + HANDS] = c | d | h | s, both | others | (c | d) & (h | s)
        work[p + 2 * HANDS], work[p + 3 * HANDS] = (both | others) & (c & h | d & s), both & others
    for p in range(min(n, HANDS)):
        ranks, twice, thrice, four = work[p], work[p + HANDS], work[p + 2 * HANDS], work[p + 3 * HANDS]
        flush = work[p + 4 * HANDS]
        three, second = u16(thrice ^ without_highest(thrice)), without_highest(twice)
        pairs, filler, run, suited = (
            u16(twice ^ without_highest(second)),
            u16(twice & ~three),
            straights(ranks),
            straights(flush),
        )
        top = suited if suited else run
        top = u16(top ^ without_highest(top))
        kind, made, spare, count = u16(0), u16(0), ranks, u16(5)
        kind, made, spare, count = (u16(1), pairs, u16(ranks ^ pairs), u16(3)) if pairs else (kind, made, spare, count)
        kind, count = (u16(2), u16(1)) if second else (kind, count)
        kind, made, spare, count = (u16(3), three, u16(ranks ^ three), u16(2)) if three else (kind, made, spare, count)
        kind, made, spare = (u16(4), top, u16(0)) if run else (kind, made, spare)
        kind, made, spare, count = (u16(5), u16(0), flush, u16(5)) if flush else (kind, made, spare, count)
        kind, made, spare, count = (u16(6), three, filler, u16(1)) if min(three, filler) else (kind, made, spare, count)
        kind, made, spare, count = (u16(7), four, u16(ranks ^ four), u16(1)) if four else (kind, made, spare, count)
        kind, made, spare = (u16(8), top, u16(0)) if suited else (kind, made, spare)
        work[p], work[p + HANDS], work[p + 2 * HANDS], work[p + 3 * HANDS] = kind, made, spare, count


@serial
def rank_hands(suits, strength, counts):
    work = np.empty(5 * HANDS, u16)
    for lo in range(0, len(strength), HANDS):
        out, part = strength[lo : lo + HANDS], suits[4 * lo :]
        n = min(len(out), HANDS)
        for p in range(n):
            for k in range(4):
                work[p + k * HANDS] = part[4 * p + k]
        classify(work, n)
        for p in range(n):
            rest, count = work[p + 2 * HANDS], work[p + 3 * HANDS]
            for k in range(5):
                rest = without_highest(rest) if count > u16(k) else rest
            work[p + 2 * HANDS] ^= rest
        for p in range(n):
            out[p] = i32(work[p] << 26 | work[p + HANDS] << 13 | work[p + 2 * HANDS])
        for p in range(n):
            counts[p & 3, work[p]] += 1


@threaded
def rank_all_hands(suits, strength, counts):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(strength))
        rank_hands(suits[4 * lo :], strength[lo:hi], counts[c])


def poker_hands(hands):
    strength, counts = np.empty(len(hands), i64), np.zeros((CHUNKS, 4, 16), i64)
    rank_all_hands(hands.view(u16), strength, counts)
    return strength, counts.sum(axis=(0, 1))[:9]
