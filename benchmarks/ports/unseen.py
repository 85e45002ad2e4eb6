"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    WORD,
    add_multiple,
    aligned_empty,
    aligned_zeros,
    binomial,
    decay,
    dot,
    exp_fraction,
    f32,
    i32,
    i64,
    leaf,
    logarithm,
    magnitude,
    ones,
    ordered,
    repeated,
    round_up,
    row_pointer,
    share,
    softmax,
    threaded,
    u64,
    unpack_arrays,
    unrolled,
)
from benchmarks.unseen import INPUT_TABLES

u8, u32 = np.uint8, np.uint32
FUSED = ("contract",)
COLUMNS = 32  # They stay in the cache while all the reflections pass over them.


def vector_at(builder, array, vector):
    return builder.bitcast(array.data, vector.as_pointer())


def scaled(builder, factors, k, row):
    factor = repeated(builder, builder.load(builder.gep(factors, [k])), row.type.count)
    return builder.fmul(factor, row, flags=FUSED)


@intrinsic
def reflect_and_project(_, tile, v, w, following):
    """`tile -= np.outer(v, w)`, and then `w[:] = following @ tile`, in one pass."""

    def generate(context, builder, signature, args):
        rows, first, weights, second = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(ir.DoubleType(), COLUMNS)
        old = builder.load(vector_at(builder, weights, vector), align=8)
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, first.nitems) as loop:
            place = row_pointer(builder, rows, loop.index, vector)
            row = builder.fsub(builder.load(place, align=8), scaled(builder, first.data, loop.index, old), flags=FUSED)
            builder.store(row, place, align=8)
            term = scaled(builder, second.data, loop.index, row)
            builder.store(builder.fadd(builder.load(total), term, flags=FUSED), total)
        builder.store(builder.load(total), vector_at(builder, weights, vector), align=8)
        return context.get_dummy_value()

    return types.void(tile, v, w, following), generate


@leaf
def fold_columns(left, H, z, fading, R, V, factors, tile, w):
    """Applies the earlier reflections, and finds these columns' own. The last columns return the batch's misfit."""
    m, n = H.shape
    for i in range(m):
        row, out = H[i, left : left + COLUMNS], tile[i]
        for j in range(len(row)):
            out[j] = row[j]
        if len(row) < COLUMNS:
            out[len(row) :], out[len(row)] = 0, z[i]
    w[:], v = 0, z  # Any vector will do before the first reflection.
    for k in range(min(left + COLUMNS, n + 1)):
        following, own = V[k], k - left
        if own >= 0:
            for i in range(m):
                following[i] = tile[i, own] - v[i] * w[own]
        if k == n:
            return math.sqrt(dot(following, following))
        reflect_and_project(tile, v, w, following)
        r, v = R[k], following
        if own >= 0:
            norm = math.sqrt((fading * r[own]) ** 2 + w[own])
            factors[k, 0] = fading * r[own] + norm
            factors[k, 1] = 1 / (norm * factors[k, 0])
        head, scale = factors[k, 0], factors[k, 1]
        for j in range(len(w)):
            faded = fading * r[j]
            w[j] = weight = (head * faded + w[j]) * scale if j >= own else 0.0
            r[j] = head * weight - faded
    return 0.0


@threaded
def fold_batches(designs, readings, fading, R, V, factors, work):
    """A block of columns waits for those to its left and for the batch before, so the blocks form a wavefront."""
    (batches, m, _), parts, misfit = designs.shape, len(work), np.empty(len(designs))
    for wave in range(batches + len(R) - 1):
        for part in prange(parts):
            tile, w = work[part, :m], work[part, m]
            for block in range(i64(part), len(R), parts):
                t, left = wave - block, COLUMNS * block
                if 0 <= t < batches:
                    misfit[t] = fold_columns(left, designs[t], readings[t], fading, R[block], V[t], factors[t], tile, w)
    return misfit


@leaf
def back_substitute(R, x):
    for k in range(len(x) - 1, -1, -1):
        x[k] = (R[k, len(x)] - dot(x[k + 1 :], R[k, k + 1 :])) / R[k, k]


def information_filter(designs, readings, prior=2.0, fading=0.98):
    batches, m, n = designs.shape
    R, k, x = aligned_zeros((n // COLUMNS + 1, n, COLUMNS)), np.arange(n), np.empty(n)
    R[k // COLUMNS, k, k % COLUMNS], work = prior, aligned_empty((get_num_threads(), m + 1, COLUMNS))
    misfit = fold_batches(designs, readings, fading, R, np.empty((batches, n + 1, m)), np.empty((batches, n, 2)), work)
    R = R.swapaxes(0, 1).reshape(n, -1)
    back_substitute(R, x)
    return x, R[:, :n], misfit


@unrolled
def face_fluxes(before, after, shift, conductance, frictions, out):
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
        face_fluxes(before, state[lo], 0, medium[lo - 1, 1], frictions, upper[: 2 * n])
    else:
        upper[:] = 0
    for i in range(lo, hi):
        row, rate = state[i], medium[i, 2]
        face_fluxes(row, row, 1, medium[i, 0], frictions, east[8 : 2 * n + 8])
        face_fluxes(row, state[i + 1] if i + 1 < hi else after, 0, medium[i, 1], frictions, lower[: 2 * n])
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


BAND = 24  # Rows that climb through the levels together.


@unrolled
def either_side(i, n, dx):
    before, after = max(i - 1, 0), min(i + 1, n - 1)
    return before, after, 1 / ((after - before) * dx)


@leaf
def vorticity_rows(first, last, u, v, dx, zeta):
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
    vorticity_rows(first, last, u[0], v[0], dx, ring[0])
    for k in range(nz):
        below, above, taps, weight = max(k - 1, 0), min(k + 1, nz - 1), (down[k], up[k]), dz[k]
        if above > k:
            vorticity_rows(first, last, u[above], v[above], dx, ring[above % 3])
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


@unrolled
def separation(x, y, other_x, other_y, box):
    a, b = x - other_x, y - other_y
    return a - box[0] * np.rint(a * (1 / box[0])), b - box[1] * np.rint(b * (1 / box[1]))


@leaf
def push_skyrmions(lo, hi, places, counted, defects, box, sharpness, forces, work):
    """Each meets the half of the others that follow it, in a list that wraps around."""
    forces[:] = 0
    along, across, distance, push = work[0], work[1], work[2], work[3]
    for i in range(lo, hi):
        x, y, xs, ys, fx, fy = places[0, i], places[1, i], places[0, i + 1 :], places[1, i + 1 :], 0.0, 0.0
        for j in range(len(counted)):
            along[j], across[j] = a, b = separation(x, y, xs[j], ys[j], box)
            distance[j] = math.sqrt(max(a * a + b * b, 1e-100))
        for j in range(len(counted)):
            r = distance[j]
            push[j] = decay(-r) * (counted[j] * (r + 1) / (r * r * r))
        back_x, back_y = forces[0, i + 1 :], forces[1, i + 1 :]
        for j in range(len(counted)):
            a, b = push[j] * along[j], push[j] * across[j]
            back_x[j], back_y[j], fx, fy = back_x[j] - a, back_y[j] - b, fx + a, fy + b
        for j in range(defects.shape[1]):
            a, b = separation(x, y, defects[0, j], defects[1, j], box)
            pull = defects[2, j] / (1 + sharpness * (a * a + b * b)) ** 4
            fx, fy = fx - pull * a, fy - pull * b
        forces[0, i] += fx
        forces[1, i] += fy


@leaf
def move_skyrmions(x, forces, box, dt, drive, mobility, drift):
    (n, _), (damping, magnus) = x.shape, mobility
    for i in range(n):
        fx, fy = drive, 0.0
        for part in range(len(forces)):
            for j in range(i, forces.shape[2], n):
                fx, fy = fx + forces[part, 0, j], fy + forces[part, 1, j]
        for c, speed in enumerate((damping * fx - magnus * fy, magnus * fx + damping * fy)):
            moved = x[i, c] + dt * speed
            x[i, c], drift[c] = moved - box[c] * np.floor(moved / box[c]), drift[c] + speed / n


@threaded
def drive_film(x, counted, defects, box, sharpness, dt, drive, mobility, forces, work, drift):
    places = np.empty(forces.shape[1:])
    for step in range(len(drift)):
        for j in range(places.shape[1]):
            places[0, j], places[1, j] = x[j % len(x), 0], x[j % len(x), 1]
        for part in prange(len(work)):
            lo, hi = share(part, len(work), len(x))
            push_skyrmions(lo, hi, places, counted, defects, box, sharpness, forces[part], work[part])
        move_skyrmions(x, forces, box, dt, drive, mobility, drift[step])


def skyrmion_drift(x, defects, depths, box, steps, dt=0.05, drive=0.15, damping=0.6, magnus=0.8, width=0.4):
    n, parts, norm, drift = len(x), get_num_threads(), damping**2 + magnus**2, np.zeros((steps, 2))
    counted = np.clip((n - 1) / 2 - np.arange(round_up(n // 2, 16)), 0, 1)  # Opposite pairs are met twice.
    wells = aligned_zeros((3, round_up(len(depths), 16)))
    wells[:2, : len(depths)], wells[2, : len(depths)] = defects.T, depths / width**2
    forces, work = aligned_empty((parts, 2, n + len(counted))), aligned_empty((parts, 4, len(counted)))
    mobility = damping / norm, magnus / norm
    drive_film(x, counted, wells, tuple(box), 0.5 / width**2, dt, drive, mobility, forces, work, drift)
    along, sideways = drift.mean(axis=0)
    return drift, np.degrees(np.arctan2(sideways, along))


@unrolled
def delayed(work, m):
    return work[0, m:], work[1, m:], work[2, m:], work[3, m:], work[4, m:]


@leaf
def learn_inverse(sent, received, block, rate, weights, errors, work):
    """The terms of one delay are real multiples of one sample, so they share a complex product."""
    taps, miss_re, miss_im = weights.shape[1], work[5], work[6]
    for b in range(len(errors)):
        y, wanted, power = received[2 * b * block :], sent[2 * (b * block + taps - 1) :], 0.0
        re, im, first, second, third = delayed(work, 0)
        for t in range(block + taps - 1):
            re[t], im[t] = y[2 * t], y[2 * t + 1]
        for t in range(block + taps - 1):
            p = re[t] * re[t] + im[t] * im[t]
            first[t], second[t] = (p - 2) / 2**0.5, ((p - 6) * p + 6) / 12**0.5
            third[t] = (((p - 12) * p + 36) * p - 24) / 12
        for t in range(block):
            miss_re[t], miss_im[t] = u, v = wanted[2 * t], wanted[2 * t + 1]
            power += u * u + v * v
        for m in range(taps):
            re, im, first, second, third = delayed(work, m)
            w0, w1, w2, w3 = weights[0, m], weights[1, m], weights[2, m], weights[3, m]
            for t in range(block):
                u = w0.real + w1.real * first[t] + w2.real * second[t] + w3.real * third[t]
                v = w0.imag + w1.imag * first[t] + w2.imag * second[t] + w3.imag * third[t]
                miss_re[t], miss_im[t] = miss_re[t] - u * re[t] + v * im[t], miss_im[t] - u * im[t] - v * re[t]
        for m in range(taps):
            re, im, first, second, third = delayed(work, m)
            u0 = u1 = u2 = u3 = v0 = v1 = v2 = v3 = 0.0
            for t in range(block):
                u, v = re[t] * miss_re[t] + im[t] * miss_im[t], re[t] * miss_im[t] - im[t] * miss_re[t]
                u0, u1, u2, u3 = u0 + u, u1 + u * first[t], u2 + u * second[t], u3 + u * third[t]
                v0, v1, v2, v3 = v0 + v, v1 + v * first[t], v2 + v * second[t], v3 + v * third[t]
            for k, slope in enumerate((complex(u0, v0), complex(u1, v1), complex(u2, v2), complex(u3, v3))):
                weights[k, m] += rate / block * slope
        errors[b] = 10 * math.log10((dot(miss_re[:block], miss_re) + dot(miss_im[:block], miss_im)) / power)


@threaded
def learn_inverses(sent, received, block, rate, weights, errors, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(sent))
        for a in range(lo, hi):
            learn_inverse(sent[a], received[a], block, rate, weights[a], errors[a], work[part])


def predistortion(sent, received, taps=5, block=512, rate=0.3):
    antennas, n = sent.shape
    weights, errors = np.zeros((antennas, 4, taps), complex), np.empty((antennas, (n - taps + 1) // block))
    weights[:, 0, -1], work = 1, aligned_empty((get_num_threads(), 7, round_up(block + taps, 8)))
    learn_inverses(sent.view(float), received.view(float), block, rate, weights, errors, work)
    return weights, errors


@unrolled
def pull_matte(pixels, settings, line, out):
    """One row, choked along its length and with a border of two."""
    (key_blue, key_red, inner, outer), width, inside = settings, len(pixels) // 3, line[16:]
    for j in range(width):
        r, g, b = f32(pixels[3 * j]), f32(pixels[3 * j + 1]), f32(pixels[3 * j + 2])
        luma = f32(0.2126) * r + f32(0.7152) * g + f32(0.0722) * b
        p, q = (b - luma) * f32(1 / 255 / 1.8556) - key_blue, (r - luma) * f32(1 / 255 / 1.5748) - key_red
        t = min(max((math.sqrt(p * p + q * q) - inner) / (outer - inner), f32(0)), f32(1))
        inside[j] = t * t * (f32(3) - f32(2) * t)
    line[13:16], inside[width : width + 3] = inside[0], inside[width - 1]
    for j in range(len(out)):
        out[j] = min(line[j + 13], line[j + 14], line[j + 15])


@unrolled
def blended(alpha, colour, behind):
    return math.sqrt(alpha * (colour * colour) + (f32(1) - alpha) * (f32(behind) * f32(behind))) * f32(1 / 255)


@leaf
def key_rows(lo, hi, front, back, settings, work, out):
    """The matte exists only as three rows before it is choked, and five after."""
    width, n, pulled, choked, line = front.shape[1] // 3, work.shape[1] - 16, work[:3], work[3:8], work[8]
    for row in range(lo, hi + 6):
        pull_matte(front[min(max(row - 3, 0), len(front) - 1)], settings, line, pulled[row % 3, :n])
        newest = choked[row % 5]
        for j in range(n):
            newest[j] = min(pulled[0, j], pulled[1, j], pulled[2, j])
        if row < lo + 6:
            continue
        p, q, s, t = choked[(row + 1) % 5], choked[(row + 2) % 5], choked[(row + 3) % 5], choked[(row + 4) % 5]
        for j in range(n):
            line[j] = binomial(p[j], q[j], s[j], t[j], newest[j])
        pixels, scene, result = front[row - 6], back[row - 6], out[row - 6]
        for j in range(width):
            alpha = binomial(line[j], line[j + 1], line[j + 2], line[j + 3], line[j + 4])
            r, g, b = f32(pixels[3 * j]), f32(pixels[3 * j + 1]), f32(pixels[3 * j + 2])
            spill = max(g - (r + b) * f32(0.5), f32(0))
            r = blended(alpha, r + f32(0.3) * spill, scene[3 * j])
            g = blended(alpha, g - f32(0.7) * spill, scene[3 * j + 1])
            b = blended(alpha, b + f32(0.3) * spill, scene[3 * j + 2])
            result[3 * j], result[3 * j + 1], result[3 * j + 2] = r, g, b


@threaded
def key_frame(front, back, settings, work, out):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(front))
        key_rows(lo, hi, front, back, settings, work[part], out)


def chroma_key(front, back, key=(-0.09, -0.24), inner=0.08, outer=0.25):
    (height, width, _), out = front.shape, np.empty(front.shape, f32)
    work = aligned_empty((get_num_threads(), 9, round_up(width + 4, 16) + 16), f32)
    work[:], settings = 0, tuple(f32([*key, inner, outer]))
    key_frame(front.reshape(height, -1), back.reshape(height, -1), settings, work, out.reshape(height, -1))
    return out


UNITS, SENTENCES, NODES = 64, 12, 6  # The size of a state, the trees in a block, and the rows of a tile.


@intrinsic
def affine_tile(_, out, inputs, weights, bias):
    """`out[:6] = inputs[:6] @ weights + bias`, summed in registers."""

    def generate(context, builder, signature, args):
        target, given, matrix, offsets = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(ir.FloatType(), UNITS)
        start = builder.load(vector_at(builder, offsets, vector), align=4)
        totals = [cgutils.alloca_once_value(builder, start) for _ in range(NODES)]
        with cgutils.for_range(builder, builder.extract_value(matrix.shape, 0)) as loop:
            row = builder.load(row_pointer(builder, matrix, loop.index, vector), align=4)
            for i, total in enumerate(totals):
                term = scaled(builder, row_pointer(builder, given, i, ir.FloatType()), loop.index, row)
                builder.store(builder.fadd(builder.load(total), term, flags=FUSED), total)
        for i, total in enumerate(totals):
            builder.store(builder.load(total), row_pointer(builder, target, i, vector), align=4)
        return context.get_dummy_value()

    return types.void(out, inputs, weights, bias), generate


@unrolled
def sigmoid(a):
    top, bottom = exp_fraction(min(max(a, f32(-20)), f32(20)))
    return top / (top + bottom)


@unrolled
def tanh(a):
    top, bottom = exp_fraction(f32(2) * min(max(a, f32(-10)), f32(10)))
    return (top - bottom) / (top + bottom)


@leaf
def climb_trees(tokens, trees, embeddings, W, bias, cell, hidden, gates, flat, roots):
    """Parents overwrite their children. A row of `cell` or `hidden` holds two siblings."""
    count, size = len(tokens), embeddings.shape[1]
    for i in range(count):
        word, c, h = embeddings[u64(tokens[i])], cell[i >> 1, (i & 1) * size :], hidden[i >> 1, (i & 1) * size :]
        for j in range(size):
            c[j], h[j] = word[j], tanh(word[j])
    while count > trees:
        count //= 2
        for top in range(0, count, gates.shape[1]):
            n = min(gates.shape[1], count - top)
            for k in range(5):
                for i in range(0, n, NODES):
                    affine_tile(gates[k, i:], hidden[top + i :], W[k], bias[k])
                values = flat[k, : n * size]
                if k < 4:
                    for q in range(len(values)):
                        values[q] = sigmoid(values[q])
                else:
                    for q in range(len(values)):
                        values[q] = flat[0, q] * tanh(values[q])
            for i in range(n):
                left, right = cell[top + i], cell[top + i, size:]
                for j in range(size):
                    gates[4, i, j] += gates[1, i, j] * left[j] + gates[2, i, j] * right[j]
            for i in range(n):
                row, at = (top + i) >> 1, ((top + i) & 1) * size
                c, h = cell[row, at:], hidden[row, at:]
                for j in range(size):
                    c[j], h[j] = gates[4, i, j], gates[3, i, j] * tanh(gates[4, i, j])
    for i in range(trees):
        h = hidden[i >> 1, (i & 1) * size :]
        for j in range(size):
            roots[i, j] = h[j]


@leaf
def classify(roots, classes, scores):
    for i in range(len(roots)):
        for c in range(len(classes)):
            scores[i, c] = dot(roots[i], classes[c])
        softmax(scores[i])


@threaded
def read_sentences(tokens, words, embeddings, W, bias, classes, states, gates, flat):
    n = len(tokens) // words
    chances, roots = np.empty((n, len(classes)), f32), np.empty((n, UNITS), f32)
    for part in prange(len(gates)):
        lo, hi = share(part, len(gates), n)
        cell, hidden = states[part, 0], states[part, 1]
        for top in range(lo, hi, SENTENCES):
            end = min(top + SENTENCES, hi)
            own, out = tokens[top * words : end * words], roots[top:end]
            climb_trees(own, end - top, embeddings, W, bias, cell, hidden, gates[part], flat[part], out)
            classify(out, classes, chances[top:end])
    return chances, roots


def tree_lstm(tokens, embeddings, W, bias, classifier):
    words, parts = tokens.shape[1], get_num_threads()
    if embeddings.shape[1] != UNITS or words.bit_count() != 1:
        raise ValueError("expected 64 units, and a number of words that is a power of two")
    packed, gates = aligned_empty((5, 2 * UNITS, UNITS), f32), aligned_empty((parts, 5, 8 * NODES, UNITS), f32)
    states = aligned_empty((parts, 2, SENTENCES * words // 2, 2 * UNITS), f32)
    packed[:], states[:] = W.reshape(-1, 5, UNITS).swapaxes(0, 1), 0
    model = embeddings, packed, bias.reshape(5, UNITS), classifier.T.copy()
    return read_sentences(tokens.ravel(), words, *model, states, gates, gates.reshape(parts, 5, -1))


GAMES = 128  # Their players are still in the cache when the results are added.


@ordered
def look_up(white, black, table, first, second):
    for g in range(len(white)):
        first[g], second[g] = table[u32(white[g]), 0], table[u32(black[g]), 0]


@ordered
def credit(white, black, shares, table):
    for g in range(len(white)):
        i, j, share = u32(white[g]), u32(black[g]), shares[g]
        table[i, 1] += share
        table[j, 1] += 1 - share


@leaf
def expect_scores(white, black, advantage, drawing, table, work):
    """`table` has the root of each player's strength beside the points that are expected."""
    first, second, lead, shares, ties = work[0], work[1], math.sqrt(advantage), 0.0, 0.0
    for top in range(0, len(white), GAMES):
        whites, blacks = white[top : top + GAMES], black[top : top + GAMES]
        look_up(whites, blacks, table, first, second)
        for g in range(len(whites)):
            a, b = lead * first[g], second[g]
            tie = drawing * a * b
            inverse = 1 / (a * a + b * b + tie)
            first[g] = share = (a * a + tie / 2) * inverse
            shares, ties = shares + share, ties + tie * inverse
        credit(whites, blacks, first, table)
    return shares, ties


@leaf
def reset_table(roots, table):
    for p in range(len(roots)):
        table[p, 0], table[p, 1] = roots[p], 0


@leaf
def collect_points(lo, hi, tables, out):
    for p in range(u64(lo), u64(hi)):
        out[p] = tables[0, p, 1]
    for part in range(1, len(tables)):
        for p in range(u64(lo), u64(hi)):
            out[p] += tables[part, p, 1]


@leaf
def rescale_players(points, strength, roots):
    """`roots` comes in with the expected points."""
    change = 0
    for p in range(len(points)):
        ratio = (points[p] + 1) * (1 + strength[p]) / (roots[p] * (1 + strength[p]) + 2 * strength[p])
        strength[p] *= ratio
        roots[p], change = math.sqrt(strength[p]), max(change, magnitude(ratio - 1))
    return i64(change).view(np.float64)


@leaf
def tally(score):
    total, draws = 0.0, 0
    for g in range(len(score)):
        total, draws = total + score[g], draws + (score[g] == 0.5)
    return total, draws


@threaded
def fit_strengths(white, black, score, strength, roots, tables, work, changes):
    parts, points, white_points, draws, advantage, drawing = len(tables), np.empty(len(roots)), 0.0, 0, 1.0, 1.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(score))
        reset_table(roots, tables[part])
        credit(white[lo:hi], black[lo:hi], score[lo:hi], tables[part])
        won, drawn = tally(score[lo:hi])
        white_points += won
        draws += drawn
    collect_points(0, len(points), tables, points)
    for k in range(len(changes)):
        shares, ties = 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, len(score))
            reset_table(roots, tables[part])
            expected, tied = expect_scores(white[lo:hi], black[lo:hi], advantage, drawing, tables[part], work[part])
            shares += expected
            ties += tied
        for part in prange(parts):
            lo, hi = share(part, parts, len(points))
            collect_points(lo, hi, tables, roots)
            changes[k, part] = rescale_players(points[lo:hi], strength[lo:hi], roots[lo:hi])
        advantage, drawing = advantage * white_points / shares, drawing * draws / ties
    return advantage, drawing


def rate_players(white, black, score, players, rounds=20):
    parts, (strength, roots) = get_num_threads(), np.ones((2, players))
    tables, work = aligned_empty((parts, players, 2)), aligned_empty((parts, 2, GAMES))
    changes = np.empty((rounds, parts))
    advantage, drawing = fit_strengths(white, black, score, strength, roots, tables, work, changes)
    return 1500 + 400 * np.log10(strength), np.float64(advantage), np.float64(drawing), changes.max(axis=1)


READS = 32  # They lie side by side.
LOWEST = -(2**30)


@intrinsic
def sweep_loci(_, score, ring, bases, donors, acceptors, read, costs, shortest):
    """One base of each read against the whole of its locus, with the running maxima in registers.

    `bases` starts one column late. The length of `ring` is a power of two, and it holds the introns that are open.
    """

    def generate(context, builder, signature, args):
        scores, opened, *flags, own = unpack_arrays(context, builder, signature, args)
        words, octets = ir.VectorType(WORD, READS), ir.VectorType(ir.IntType(8), READS)
        match, mismatch, gap, intron, unusual = (
            repeated(builder, cost, READS) for cost in cgutils.unpack_tuple(builder, args[6])
        )
        base = builder.load(vector_at(builder, own, octets), align=1)
        wrap = builder.sub(builder.extract_value(opened.shape, 0), ir.IntType(64)(1))
        corner, run, inside = (cgutils.alloca_once_value(builder, words([LOWEST] * READS)) for _ in range(3))

        def greater(a, b):
            return builder.select(builder.icmp_signed(">", a, b), a, b)

        def slot(column):
            return row_pointer(builder, opened, builder.and_(column, wrap), words)

        with cgutils.for_range(builder, builder.extract_value(scores.shape, 0)) as loop:
            rows = (builder.load(row_pointer(builder, array, loop.index, octets), align=1) for array in flags)
            same, donor, acceptor = (
                builder.icmp_unsigned("==", row, wanted) for row, wanted in zip(rows, (base, *[octets(None)] * 2))
            )
            place = row_pointer(builder, scores, loop.index, words)
            above = builder.load(place, align=4)
            diagonal = builder.add(builder.load(corner), builder.select(same, match, mismatch))
            best = greater(greater(builder.sub(above, gap), diagonal), builder.sub(builder.load(run), gap))
            entered = greater(builder.load(inside), builder.select(donor, best, builder.sub(best, unusual)))
            builder.store(entered, slot(loop.index), align=4)
            spliced = builder.sub(builder.load(slot(builder.sub(loop.index, args[7])), align=4), intron)
            builder.store(greater(best, builder.select(acceptor, spliced, builder.sub(spliced, unusual))), place, 4)
            for value, variable in ((above, corner), (best, run), (entered, inside)):
                builder.store(value, variable)
        return context.get_dummy_value()

    return types.void(score, ring, bases, donors, acceptors, read, costs, types.int64), generate


@leaf
def align_reads(reads, loci, costs, shortest, score, ring, letters, flat, best, ends):
    """In the second and third planes of `letters`, zero marks a usual end of an intron."""
    (n, span), bases, read = loci.shape, letters[0], letters[0, 0]
    bases[:], score[:] = 255, 0
    for i in range(n):
        for j in range(span):
            bases[j + 2, i] = loci[i, j]
    for q in range(READS * (span + 1)):
        flat[1, q] = flat[0, q + 2 * READS] ^ 2 | flat[0, q + 3 * READS] ^ 3
    for q in range(READS * (span + 1)):
        flat[2, q] = flat[0, q] | flat[0, q + READS] ^ 2
    for k in range(reads.shape[1]):
        ring[:] = LOWEST
        for i in range(n):
            read[i] = reads[i, k]
        sweep_loci(score, ring, bases[1:], letters[1], letters[2], read, costs, shortest)
    top, at = ring[0], ring[1]
    top[:] = LOWEST
    for j in range(span + 1):
        for i in range(len(top)):
            top[i], at[i] = max(top[i], score[j, i]), i32(j) if score[j, i] > top[i] else at[i]
    for i in range(n):
        best[i], ends[i] = top[i], at[i]


@threaded
def align_all(reads, loci, costs, shortest, scores, rings, letters, flat):
    best, ends = np.empty(len(reads), i32), np.empty(len(reads), i64)
    for part in prange(len(scores)):
        lo, hi = share(part, len(scores), len(reads))
        score, ring = scores[part], rings[part]
        for top in range(lo, hi, READS):
            own, places = reads[top : min(top + READS, hi)], loci[top : min(top + READS, hi)]
            align_reads(own, places, costs, shortest, score, ring, letters[part], flat[part], best[top:], ends[top:])
    return best, ends


def spliced_alignment(reads, loci, match=2, mismatch=-3, gap=4, intron=12, unusual=8, shortest=20):
    span, parts, costs = loci.shape[1], get_num_threads(), tuple(i32([match, mismatch, gap, intron, unusual]))
    scores, letters = aligned_empty((parts, span + 1, READS), i32), np.empty((parts, 3, span + 4, READS), u8)
    rings = aligned_empty((parts, 1 << shortest.bit_length(), READS), i32)
    return align_all(reads, loci, costs, shortest, scores, rings, letters, letters.reshape(parts, 3, -1))


TABLES = 512  # They take each step together.


@unrolled
def order_inputs(t, k):
    this, following, shift = INPUT_TABLES[k], INPUT_TABLES[k + 1], u64(1 << k)
    delta = (t ^ t >> shift) & (this & ~following)
    return t ^ delta ^ delta << shift if ones(t & this) > ones(t & following) else t


@leaf
def canonise(tables, out, support, binate, terms, work):
    n, t, masks = len(tables), work[0], work[1]
    for j in range(n):
        t[j], masks[j] = ~tables[j] if ones(tables[j]) > u64(32) else tables[j], 0
    for k in range(6):
        mask, shift, matters, both = INPUT_TABLES[k], u64(1 << k), u64(1 << k), u64(256 << k)
        for j in range(n):
            high, low = (t[j] & mask) >> shift, t[j] & ~mask
            found = (matters if high != low else u64(0)) | (both if min(high & ~low, low & ~high) else u64(0))
            t[j], masks[j] = low << shift | high if ones(high) > ones(low) else t[j], masks[j] | found
    for unsorted in range(5, 0, -1):
        for k in range(unsorted):
            for j in range(n):
                t[j] = order_inputs(t[j], k)
    for j in range(n):
        out[j] = table = t[j]
        for k in range(6):
            table ^= table << u64(1 << k) & INPUT_TABLES[k]
        terms[j] = ones(table)
    for j in range(n):
        support[j], binate[j] = masks[j], masks[j] >> u64(8)


@threaded
def canonise_all(tables, out, support, binate, terms, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(tables))
        for top in range(lo, hi, TABLES):
            own = tables[top : min(top + TABLES, hi)]
            canonise(own, out[top:], support[top:], binate[top:], terms[top:], work[part])


def canonical_logic(tables):
    results = np.empty_like(tables), *np.empty((3, len(tables)), u8)
    canonise_all(tables, *results, aligned_empty((get_num_threads(), 2, TABLES), u64))
    return results
