"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    add_multiple,
    aligned_empty,
    aligned_zeros,
    decay,
    exp32,
    f32,
    finite,
    i32,
    i64,
    leaf,
    magnitude,
    ones,
    ordered,
    round_up,
    share,
    threaded,
    u64,
    unrolled,
)
from benchmarks.unseen import BLOOM_SALTS

i16, u32 = np.int16, np.uint32
WORD = ir.IntType(32)


def unpack_arrays(context, builder, signature, args):
    return [
        context.make_array(t)(context, builder, a) for t, a in zip(signature.args, args) if isinstance(t, types.Array)
    ]


def row_pointer(builder, array, row, kind):
    offset = builder.mul(builder.extract_value(array.strides, 0), ir.IntType(64)(row) if isinstance(row, int) else row)
    return cgutils.pointer_add(builder, array.data, offset, kind.as_pointer())


def shuffled(builder, first, second, order):
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(order))(list(order)))


def repeated(builder, value, lanes):
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, WORD(0))
    return shuffled(builder, single, single, [0] * lanes)


@intrinsic
def subtract_tile(_, out, weights, rows):
    """`out[:4, :32] -= weights[:, :4].T @ rows[:, :32]`, summed in registers."""

    def generate(context, builder, signature, args):
        target, factors, source = unpack_arrays(context, builder, signature, args)
        vector, fast = ir.VectorType(ir.DoubleType(), 32), ("contract",)
        places = [row_pointer(builder, target, i, vector) for i in range(4)]
        totals = [cgutils.alloca_once_value(builder, builder.load(place, align=8)) for place in places]
        with cgutils.for_range(builder, builder.extract_value(factors.shape, 0)) as loop:
            row = builder.load(row_pointer(builder, source, loop.index, vector), align=8)
            first = row_pointer(builder, factors, loop.index, ir.DoubleType())
            for i, total in enumerate(totals):
                term = builder.fmul(repeated(builder, builder.load(builder.gep(first, [WORD(i)])), 32), row, flags=fast)
                builder.store(builder.fsub(builder.load(total), term, flags=fast), total)
        for place, total in zip(places, totals):
            builder.store(builder.load(total), place, align=8)
        return context.get_dummy_value()

    return types.void(out, weights, rows), generate


PANEL = 16  # Rows that take their updates from all earlier rows together.


@leaf
def update_panel(top, left, M, K, U, W):
    """`U` is the transposed factor, and `W` has the other vector of each update of rank two."""
    for k in range(top, min(top + PANEL, len(M))):
        mass, stiffness, u, w = M[k, left : left + 32], K[k, left:], U[k, left:], W[k, left:]
        for j in range(len(mass)):
            u[j], w[j] = mass[j], stiffness[j]
    for k in range(top, top + PANEL, 4):
        subtract_tile(U[k:, left:], U[:top, k:], U[:, left:])
        subtract_tile(W[k:, left:], W[:top, k:], U[:, left:])
        subtract_tile(W[k:, left:], U[:top, k:], W[:, left:])


@leaf
def finish_panel(top, n, U, W, diagonal):
    for k in range(top, min(top + PANEL, n)):
        u, w = U[k, top:], W[k, top:]
        for i in range(top, k):
            a, b, p, q = U[i, k], W[i, k], U[i, top:], W[i, top:]
            for j in range(len(u)):
                u[j], w[j] = u[j] - a * p[j], w[j] - a * q[j] - b * p[j]
        scale, diagonal[k] = 1 / math.sqrt(U[k, k]), W[k, k] / U[k, k]
        half = 0.5 * diagonal[k] * scale
        for j in range(len(u)):
            u[j], w[j] = u[j] * scale, w[j] * scale - half * u[j]


@leaf
def substitute_strip(left, U, W, diagonal, strip, C):
    n, width = len(C), min(32, len(C) - left)
    for top in range(left, n, 4):
        strip[top : top + 4] = 0
        for j in range(width):
            for k in range(top, top + 4):
                if k > left + j:
                    strip[k, j] = W[left + j, k] - 0.5 * diagonal[left + j] * U[left + j, k]
        subtract_tile(strip[top:], U[left:top, top:], strip[left:])
        for k in range(top, min(top + 4, n)):
            for i in range(top, k):
                add_multiple(strip[k], -U[i, k], strip[i])
            row, out, scale = strip[k], C[k, left:], 1 / U[k, k]
            for j in range(width):
                out[j] = row[j] = row[j] * scale
    for j in range(width):
        out, column = C[left + j, left + j :], strip[left + j :, j]
        for k in range(1, len(out)):
            out[k] = column[k]
        out[0] = diagonal[left + j]


@threaded
def reduce_pencil(K, M, U, W, strips):
    n, parts = len(K), len(strips)
    C, diagonal = np.empty((n, n)), np.empty(n)
    for top in range(0, n, PANEL):
        for tile in prange(top // 32, (n + 31) // 32):
            update_panel(top, 32 * i64(tile), M, K, U, W)
        finish_panel(top, n, U, W, diagonal)
    for part in prange(parts):
        for left in range(32 * i64(part), n, 32 * parts):
            substitute_strip(left, U, W, diagonal, strips[part], C)
    return C


def standard_eigenproblem(K, M):
    n, wide = len(K), round_up(len(K), 32)
    U, W = aligned_zeros((2, wide, wide + 8))
    C = reduce_pencil(K, M, U, W, aligned_empty((get_num_threads(), wide, 32)))
    return C, 2 * np.log(U.diagonal()[:n]).sum()


@unrolled
def limited_flux(courant, a, b, c, d):
    """Through the face between `b` and `c`."""
    across, upwind = c - b, b - a if courant > 0 else d - c
    slope = max(min(across, upwind), min(max(across, upwind), 0.0))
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


ATOMS = 64  # They lie side by side: own position and spin, the neighbour's, the force and field, and scratch.


@ordered
def gather_atoms(atoms, chosen, tile):
    for j in range(len(chosen)):
        atom = u64(chosen[j])
        for c in range(6):
            tile[c * ATOMS + j] = atoms[atom, c]


@unrolled
def triple(tile, row, j):
    return tile[row * ATOMS + j], tile[(row + 1) * ATOMS + j], tile[(row + 2) * ATOMS + j]


@unrolled
def store_triple(tile, row, j, a, b, c):
    tile[row * ATOMS + j], tile[(row + 1) * ATOMS + j], tile[(row + 2) * ATOMS + j] = a, b, c


@unrolled
def add_triple(tile, row, j, weight, other):
    a, b, c = triple(tile, row, j)
    store_triple(tile, row, j, a + weight * other[0], b + weight * other[1], c + weight * other[2])


@unrolled
def nearest_image(d, period):
    return d - period * np.rint(d * (1 / period))


@leaf
def add_bonds(n, t, box):
    energy, (wide, deep, high) = 0.0, box
    for j in range(n):
        (x, y, z), (a, b, c) = triple(t, 0, j), triple(t, 6, j)
        a, b, c = nearest_image(a - x, wide), nearest_image(b - y, deep), nearest_image(c - z, high)
        store_triple(t, 6, j, a, b, c)
        t[18 * ATOMS + j] = math.sqrt(a * a + b * b + c * c)
    for j in range(n):
        r = t[18 * ATOMS + j]
        t[19 * ATOMS + j], t[20 * ATOMS + j] = decay(-1.39 * (r - 2.85)), 0.1 * decay(r * r * (-1 / 2.25))
    for j in range(n):
        (r, morse, envelope), own, other = triple(t, 18, j), triple(t, 3, j), triple(t, 9, j)
        q, misalignment = r * r / 2.25, 1 - own[0] * other[0] - own[1] * other[1] - own[2] * other[2]
        exchange, slope = envelope * q * (1 - 0.28 * q), envelope * (1 - 1.56 * q + 0.28 * q * q) * (2 / 2.25)
        pull = 2 * 0.417 * 1.39 * morse * (1 - morse) / r + slope * misalignment
        energy += 0.417 * morse * (morse - 2) + exchange * misalignment
        add_triple(t, 12, j, pull, triple(t, 6, j))
        add_triple(t, 15, j, exchange, other)
    return energy / 2


@unrolled
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@leaf
def move_atoms(lo, hi, old, new, velocity, bonds, box, dt, kick, rate, tile, sums):
    energy = mx = my = mz = 0.0
    for top in range(lo, hi, ATOMS):
        n = min(ATOMS, hi - top)
        gather_atoms(old, bonds[0, top : top + n], tile)
        tile[12 * ATOMS : 18 * ATOMS] = 0
        for k in range(1, len(bonds)):
            gather_atoms(old, bonds[k, top : top + n], tile[6 * ATOMS :])
            energy += add_bonds(n, tile, box)
        for j in range(n):
            spin, (a, b, c) = triple(tile, 3, j), triple(tile, 15, j)
            turn = rate * a, rate * b, rate * c
            sideways, scale = cross(turn, spin), 2 / (1 + rate * rate * (a * a + b * b + c * c))
            add_triple(tile, 3, j, scale, sideways)
            add_triple(tile, 3, j, scale, cross(turn, sideways))
            a, b, c = triple(tile, 3, j)
            mx, my, mz = mx + a, my + b, mz + c
        for j in range(n):
            i = u64(top + j)
            for k in range(3):
                velocity[i, k] += kick * tile[(12 + k) * ATOMS + j]
                new[i, k], new[i, 3 + k] = old[i, k] + dt * velocity[i, k], tile[(3 + k) * ATOMS + j]
    sums[0], sums[1], sums[2], sums[3] = energy, mx, my, mz


@threaded
def evolve_crystal(old, new, velocity, bonds, box, dt, kick, rate, tiles, sums):
    for step in range(len(sums)):
        for part in prange(len(tiles)):
            lo, hi = share(part, len(tiles), len(old))
            move_atoms(lo, hi, old, new, velocity, bonds, box, dt, kick, rate, tiles[part], sums[step, part])
        old, new = new, old


def spin_lattice(x, velocity, spins, neighbours, box, steps, dt=5e-4, mass=5.79e-3, hbar=6.58e-4):
    n, parts = len(x), get_num_threads()
    both, bonds, sums = np.empty((2, n, 6)), np.empty((1 + neighbours.shape[1], n), u32), np.empty((steps, parts, 4))
    both[0, :, :3], both[0, :, 3:], bonds[0], bonds[1:] = x, spins, np.arange(n), neighbours.T
    tiles = aligned_empty((parts, 21 * ATOMS))
    evolve_crystal(*both, velocity, bonds, tuple(box), dt, dt / mass, -0.5 * dt / hbar, tiles, sums)
    x[:], spins[:], totals = both[steps & 1, :, :3], both[steps & 1, :, 3:], sums.sum(axis=1)
    return totals[:, 0], totals[:, 1:] / n


@ordered
def integrate_charge(pulse, rate, total):
    running = charge = 0.0
    for t in range(len(pulse)):
        running += pulse[t]
        charge += pulse[t] + running * rate
        total[t] = charge


@unrolled
def highest_double_difference(total, width, gap, out):
    """The highest is positive, so it is also the highest as an integer."""
    first, second, third, top = total[width:], total[gap:], total[gap + width :], 0
    for t in range(len(third)):
        out[t] = value = ((third[t] - second[t]) - (first[t] - total[t])) * (1 / width)
        top = max(top, np.float64(value).view(i64))
    return i64(top).view(np.float64)


@leaf
def shape_pulses(traces, rate, rise, flat, quiet, energy, times, current, mean, work):
    samples = traces.shape[1]
    pulse, total, trapezoid = work[0, :samples], work[1, :samples], work[2]
    for i in range(len(traces)):
        trace, pedestal = traces[i], 0
        for t in range(quiet):
            pedestal += trace[t]
        for t in range(samples):
            pulse[t] = trace[t] - pedestal / quiet
        integrate_charge(pulse, rate, total)
        energy[i] = height = highest_double_difference(total, rise, rise + flat, trapezoid)
        add_multiple(mean, 1 / height, trapezoid)
        current[i] = highest_double_difference(total, 8, 4, trapezoid) / (4 * height)
        t = u64(0)
        for k, fraction in enumerate((0.1, 0.5, 0.9)):
            wanted = 8 * fraction * height
            while t < samples - 9 and total[t + u64(8)] - total[t] <= wanted:
                t += u64(1)
            low, high = total[t + u64(7)] - total[i64(t) - 1], total[t + u64(8)] - total[t]
            times[i, k] = t + 3.5 + (wanted - low) / (high - low)


@threaded
def shape_all(traces, rate, rise, flat, quiet, means, work):
    n = len(traces)
    energy, times, current = np.empty(n), np.empty((n, 3)), np.empty(n)
    for part in prange(len(work)):
        lo, hi = share(part, len(work), n)
        own, mean = traces[lo:hi], means[part]
        shape_pulses(own, rate, rise, flat, quiet, energy[lo:], times[lo:], current[lo:], mean, work[part])
    return energy, times, current


def trapezoidal_shaping(traces, decay_time=4000.0, rise=250, flat=120, quiet=400):
    (n, samples), parts = traces.shape, get_num_threads()
    means, work = np.zeros((parts, samples - 2 * rise - flat)), aligned_empty((parts, 3, round_up(samples, 8)))
    return *shape_all(traces, 1 / decay_time, rise, flat, quiet, means, work), means.sum(axis=0) / n


@unrolled
def remapped(grey, centre, boost, sharpness):
    offset = grey - centre
    return grey + boost * offset * exp32(offset * offset * sharpness)


@unrolled
def binomial(a, b, c, d, e):
    return (a + e + f32(4) * (b + d) + f32(6) * c) * f32(1 / 16)


@leaf
def shrink_row(rows, width, work, out):
    """Five rows become one, of half the width and a copy of its last pixel."""
    (a, b, c, d, e), half, line, even, odd = rows, (width + 1) // 2, work[5], work[6], work[7]
    for j in range(width):
        line[j + 2] = binomial(a[j], b[j], c[j], d[j], e[j])
    line[:2], line[width + 2 : width + 4] = line[2], line[width + 1]
    for j in range(half + 2):
        even[j], odd[j] = line[2 * j], line[2 * j + 1]
    for j in range(half):
        out[j] = binomial(even[j], odd[j], even[j + 1], odd[j + 1], even[j + 2])
    out[half] = out[half - 1]


@unrolled
def five_rows(rows, i, last, period):
    a, b, c, d, e = max(i - 2, 0), max(i - 1, 0), i, min(i + 1, last), min(i + 2, last)
    return rows[a % period], rows[b % period], rows[c % period], rows[d % period], rows[e % period]


@leaf
def shrink_copies(lo, hi, image, boost, sharpness, coarse, ring):
    """The remapped copies exist only as five rows at full size. The last plane is that of the image itself."""
    (height, width), shades = image.shape, len(coarse) - 1
    for shade in range(shades):
        ready, centre = max(2 * lo - 2, 0), f32(shade / (shades - 1))
        for i in range(lo, hi):
            while ready < min(2 * i + 3, height):
                row, out = image[ready], ring[ready % 5]
                for j in range(width):
                    out[j] = remapped(row[j], centre, boost, sharpness)
                ready += 1
            shrink_row(five_rows(ring, 2 * i, height - 1, 5), width, ring, coarse[shade, i])
    for i in range(lo, hi):
        shrink_row(five_rows(image, 2 * i, height - 1, height), width, ring, coarse[shades, i])


@threaded
def shrink_image(image, boost, sharpness, coarse, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), coarse.shape[1])
        shrink_copies(lo, hi, image, boost, sharpness, coarse, work[part])


@threaded
def shrink_level(fine, width, coarse, work):
    height = fine.shape[1]
    for part in prange(len(work)):
        lo, hi = share(part, len(work), coarse.shape[1])
        for k in range(len(fine)):
            for i in range(lo, hi):
                shrink_row(five_rows(fine[k], 2 * i, height - 1, height), width, work[part], coarse[k, i])


@unrolled
def nearness(level, shade):
    return max(f32(1) - abs(level - f32(shade)), f32(0))


@leaf
def collapse_row(i, fine, coarse, below, width, finest, boost, sharpness, out, work):
    """Even and odd pixels are enlarged apart. At full size, the two copies that count are remapped again."""
    shades, half, up, down = len(coarse) - 1, (width + 1) // 2, i // 2, min((i + 1) // 2, coarse.shape[1] - 1)
    level, even_level, odd_level, even, odd, own = work[0], work[1], work[2], work[3], work[4], work[5]
    grey = fine[-1, i]
    for j in range(width):
        level[j], own[j] = grey[j] * f32(shades - 1), 0
    if finest:
        for j in range(width):
            shade, step = min(max(np.floor(level[j]), f32(0)), f32(shades - 2)), f32(1 / (shades - 1))
            darker = nearness(level[j], shade) * remapped(grey[j], shade * step, boost, sharpness)
            shade += f32(1)
            own[j] = darker + nearness(level[j], shade) * remapped(grey[j], shade * step, boost, sharpness)
    else:
        for shade in range(shades):
            for j in range(width):
                own[j] += nearness(level[j], shade) * fine[shade, i, j]
    a, b = below[up], below[down]
    for j in range(half):
        even_level[j], odd_level[j] = level[2 * j], level[2 * j + 1]
    for j in range(half):
        even[j], odd[j] = a[j] + b[j], a[j] + b[j] + a[j + 1] + b[j + 1]
    for shade in range(shades):
        a, b = coarse[shade, up], coarse[shade, down]
        for j in range(half):
            left, right = a[j] + b[j], a[j + 1] + b[j + 1]
            even[j] -= nearness(even_level[j], shade) * left
            odd[j] -= nearness(odd_level[j], shade) * (left + right)
    for j in range(half):
        level[2 * j], level[2 * j + 1] = f32(0.5) * even[j], f32(0.25) * odd[j]
    for j in range(width):
        out[j] = own[j] + level[j]
    out[width:] = out[width - 1]


@threaded
def collapse_level(fine, coarse, below, width, finest, boost, sharpness, out, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(out))
        for i in range(lo, hi):
            collapse_row(i, fine, coarse, below, width, finest, boost, sharpness, out[i], work[part])


def local_laplacian(image, depth=5, shades=8, boost=1.0, sigma=0.15):
    sizes = [[-(-extent >> level) for extent in image.shape] for level in range(depth + 1)]
    levels = [image[None]] + [aligned_empty((shades + 1, h, round_up(w + 1, 16)), f32) for h, w in sizes[1:]]
    work = aligned_empty((get_num_threads(), 8, round_up(sizes[0][1] + 5, 16)), f32)
    work[:], curve = 0, (f32(boost), f32(-0.5 / sigma**2))
    shrink_image(image, *curve, levels[1], work)
    for k in range(1, depth):
        shrink_level(levels[k], sizes[k][1], levels[k + 1], work)
    result = levels[-1][-1]
    for k in reversed(range(depth)):
        below, result = result, np.empty(levels[k].shape[1:], f32)
        collapse_level(levels[k], levels[k + 1], below, sizes[k][1], k == 0, *curve, result, work)
    return result


SAMPLES = 64  # They go through the whole circuit side by side.


@leaf
def blend_gates(logits, blend, truth):
    """Each gate's output is `t0 + t1 * a + t2 * b + t3 * a * b`. `blend` has one row for each function."""
    n = len(logits)
    for g in range(n):
        for k in range(16):
            blend[k, g] = logits[g, k]
    for g in range(n):
        top = blend[0, g]
        for k in range(1, 16):
            top = max(top, blend[k, g])
        truth[0, g] = top
    for k in range(16):
        for g in range(n):
            blend[k, g] = exp32(blend[k, g] - truth[0, g])
    for g in range(n):
        total = f32(0)
        for k in range(16):
            total += blend[k, g]
        truth[0, g] = f32(1) / total
    for k in range(16):
        for g in range(n):
            blend[k, g] *= truth[0, g]
    truth[:] = 0
    for k in range(16):
        for c in range(4):
            weight = gate_term(k, c)
            if weight:
                add_multiple(truth[c], weight, blend[k])


@unrolled
def gate_term(k, c):
    t00, t01, t10, t11 = k >> 3 & 1, k >> 2 & 1, k >> 1 & 1, k & 1
    return f32((t00, t10 - t00, t01 - t00, t11 - t10 - t01 + t00)[c])


@leaf
def run_gates(given, wires, truth, out):
    for g in range(len(out)):
        a, b, own = given[u64(wires[0, g])], given[u64(wires[1, g])], out[g]
        t0, t1, t2, t3 = truth[0, g], truth[1, g], truth[2, g], truth[3, g]
        for j in range(SAMPLES):
            own[j] = t0 + t2 * b[j] + a[j] * (t1 + t3 * b[j])


@leaf
def blame_gates(given, wires, truth, back, group, d_truth, earlier, onward):
    """Each row of `back` serves `group` gates."""
    if onward:
        earlier[:] = 0
    for g in range(truth.shape[1]):
        left, right, error = u64(wires[0, g]), u64(wires[1, g]), back[u32(g) // u32(group)]
        a, b, d0, d1, d2, d3 = given[left], given[right], f32(0), f32(0), f32(0), f32(0)
        for j in range(SAMPLES):
            e = error[j]
            d0, d1, d2, d3 = d0 + e, d1 + e * a[j], d2 + e * b[j], d3 + e * a[j] * b[j]
        for c, d in enumerate((d0, d1, d2, d3)):
            d_truth[c, g] += d
        if onward:
            t1, t2, t3, first, second = truth[1, g], truth[2, g], truth[3, g], earlier[left], earlier[right]
            for j in range(SAMPLES):
                first[j] += error[j] * (t1 + t3 * b[j])
            for j in range(SAMPLES):
                second[j] += error[j] * (t2 + t3 * a[j])


@finite
def train_circuit(lo, hi, x, labels, wires, truth, temperature, chances, d_truth):
    (layers, _, gates), classes, loss = truth.shape, len(chances), 0.0
    values, bits = aligned_empty((layers, gates, SAMPLES), f32), aligned_empty((len(x), SAMPLES), f32)
    spare, scores = aligned_empty((gates, SAMPLES), f32), aligned_empty((classes, SAMPLES), f32)
    bits[:], d_truth[:], group = 0, 0, gates // classes
    for top in range(lo, hi, SAMPLES):
        count = min(SAMPLES, hi - top)
        for i in range(len(x)):
            for j in range(count):
                bits[i, j] = x[i, u64(top + j)]
        for layer in range(layers):
            run_gates(values[layer - 1] if layer else bits, wires[layer], truth[layer], values[layer])
        scores[:] = 0
        for c in range(classes):
            for g in range(c * group, (c + 1) * group):
                for j in range(SAMPLES):
                    scores[c, j] += values[layers - 1, u64(g), j] - f32(0.5)
        for j in range(count):
            highest, total = scores[:, j].max(), f32(0)
            for c in range(classes):
                scores[c, j] = exp32((scores[c, j] - highest) / temperature)
                total += scores[c, j]
            for c in range(classes):
                chances[c, top + j] = scores[c, j] / total
                scores[c, j] = (chances[c, top + j] - (c == labels[top + j])) / (temperature * len(labels))
            loss -= math.log(chances[labels[top + j], top + j])
        scores[:, count:] = 0
        back, earlier, other = scores, spare, values[layers - 1]
        for layer in range(layers - 1, -1, -1):
            given, served = values[layer - 1] if layer else bits, group if layer == layers - 1 else 1
            blame_gates(given, wires[layer], truth[layer], back, served, d_truth[layer], earlier, layer > 0)
            back, earlier, other = earlier, other, earlier
    return loss


@leaf
def update_gates(logits, blend, truth, d_truths, layer, rate):
    """Overwrites `blend` with the gradient, and returns its norm."""
    d, squares = d_truths[0, layer], 0.0
    for part in range(1, len(d_truths)):
        for c in range(4):
            for g in range(len(logits)):
                d[c, g] += d_truths[part, layer, c, g]
    for k in range(16):
        t0, t1, t2, t3, total = gate_term(k, 0), gate_term(k, 1), gate_term(k, 2), gate_term(k, 3), f32(0)
        for g in range(len(logits)):
            slope = (t0 - truth[0, g]) * d[0, g] + (t1 - truth[1, g]) * d[1, g]
            blend[k, g] *= slope + (t2 - truth[2, g]) * d[2, g] + (t3 - truth[3, g]) * d[3, g]
            total += blend[k, g] * blend[k, g]
        squares += total
    for g in range(len(logits)):
        for k in range(16):
            logits[g, k] -= rate * blend[k, g]
    return math.sqrt(squares)


@threaded
def train_gates(x, labels, wires, logits, classes, temperature, rate, parts):
    (layers, gates, _), loss = logits.shape, 0.0
    blend, truth = np.empty((layers, 16, gates), f32), np.empty((layers, 4, gates), f32)
    d_truth, chances = np.empty((parts, layers, 4, gates), f32), np.empty((classes, len(labels)), f32)
    norms = np.empty(layers, f32)
    for layer in prange(layers):
        blend_gates(logits[layer], blend[layer], truth[layer])
    for part in prange(parts):
        lo, hi = share(part, parts, len(labels))
        loss += train_circuit(lo, hi, x, labels, wires, truth, temperature, chances, d_truth[part])
    for layer in prange(layers):
        norms[layer] = update_gates(logits[layer], blend[layer], truth[layer], d_truth, layer, rate)
    return loss / len(labels), chances, norms


def logic_gate_network(x, labels, wires, logits, classes=10, temperature=30.0, rate=500.0):
    loss, *rest = train_gates(x, labels, wires, logits, classes, f32(temperature), f32(rate), get_num_threads())
    return f32(loss), *rest


@intrinsic
def transpose_tile(_, out, tile):
    """`out[:8, :8] = tile[:8, :8].T`, in registers."""

    def generate(context, builder, signature, args):
        target, source = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(context.get_value_type(tile.dtype), 8)
        rows = [builder.load(row_pointer(builder, source, i, vector), align=2) for i in range(8)]
        for run in (1, 2, 4):
            order = [first + k + side for first in range(0, 8, run) for side in (0, 8) for k in range(run)]
            pairs = [(rows[i], rows[i + run]) for i in range(8) if not i & run]
            rows = [shuffled(builder, *pair, half) for pair in pairs for half in (order[:8], order[8:])]
        for i, row in enumerate(rows):
            builder.store(row, row_pointer(builder, target, i, vector), align=2)
        return context.get_dummy_value()

    return types.void(out, tile), generate


NODES = 64  # Rows of the first product, which are transposed while they are in the cache.


@unrolled
def average_rows(node, starts, sources, shares, matrix, out):
    """Two links at a time. An odd one goes first."""
    first, end = starts[node], starts[node + 1]
    odd = (end - first) & 1
    a, b = shares[first], 0.0 if odd else shares[first + 1]
    p, q = matrix[u64(sources[first])], matrix[u64(sources[first + 1 - odd])]
    for j in range(len(out)):
        out[j] = a * p[j] + b * q[j]
    for e in range(first + 2 - odd, end, 2):
        a, b, p, q = shares[e], shares[e + 1], matrix[u64(sources[e])], matrix[u64(sources[e + 1])]
        for j in range(len(out)):
            out[j] += a * p[j] + b * q[j]


@leaf
def compare_nodes(lo, hi, starts, sources, shares, damping, similarity, updated, rows, columns):
    n, change = len(similarity), 0
    for top in range(lo, hi, NODES):
        count = min(NODES, hi - top)
        for first in range(0, count, 8):
            for i in range(min(8, count - first)):
                average_rows(top + first + i, starts, sources, shares, similarity, rows[i, :n])
            for j in range(0, n, 8):
                transpose_tile(columns[j:, first:], rows[:, j:])
        for node in range(n):
            total, out, before = rows[8, :NODES], updated[node, top:], similarity[node, top:]
            average_rows(node, starts, sources, shares, columns, total)
            for j in range(count):
                out[j] = value = 1.0 if top + j == node else damping * total[j]
                change = max(change, magnitude(value - before[j]))
    return i64(change).view(np.float64)


@threaded
def iterate_similarity(starts, sources, shares, damping, rounds, old, new, rows, columns):
    parts, changes = len(rows), np.empty((rounds, len(rows)))
    for k in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, (len(old) + 7) // 8)
            lo, hi, own = 8 * lo, min(8 * hi, len(old)), columns[part]
            changes[k, part] = compare_nodes(lo, hi, starts, sources, shares, damping, old, new, rows[part], own)
        old, new = new, old
    return old, changes


def simrank(starts, sources, weights, damping=0.8, rounds=6):
    n, parts = len(starts) - 1, get_num_threads()
    shares = weights / np.repeat(np.add.reduceat(weights, starts[:-1]), np.diff(starts))
    old, new = aligned_zeros((n, n)), aligned_empty((n, n))
    np.fill_diagonal(old, 1)
    rows, columns = aligned_zeros((parts, 9, round_up(n, NODES) + 8)), aligned_zeros((parts, n + 7, NODES + 8))
    similarity, changes = iterate_similarity(starts, sources, shares, damping, rounds, old, new, rows, columns)
    return similarity, changes.max(axis=1)


@intrinsic
def least_of_rows(_, out, table, chosen):
    """`out[:32] = table[chosen, :32].min(axis=0)`, for a tuple of rows."""

    def generate(context, builder, signature, args):
        target, source = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(context.get_value_type(table.dtype), 32)
        places = [row_pointer(builder, source, row, vector) for row in cgutils.unpack_tuple(builder, args[2])]
        least, *rows = (builder.load(place, align=2) for place in places)
        for row in rows:
            least = builder.select(builder.icmp_signed("<", row, least), row, least)
        builder.store(least, builder.bitcast(target.data, vector.as_pointer()), align=2)
        return context.get_dummy_value()

    return types.void(out, table, chosen), generate


@unrolled
def move_cop(moves, table, out):
    for i in range(len(moves)):
        chosen = moves[i, 0], moves[i, 1], moves[i, 2], moves[i, 3], moves[i, 4]
        for j in range(0, table.shape[1], 32):
            least_of_rows(out[i, j:], table[:, j:], chosen)


@leaf
def pursue(robber, moves, old, new, first, second, flat):
    """The robber's place is the first index. The table is symmetric in the cops, so one transpose is enough."""
    n, wide, won, to = len(moves), first.shape[1], 0, moves[robber]
    a, b, c, d, e = old[to[0]], old[to[1]], old[to[2]], old[to[3]], old[to[4]]
    for q in range(n * wide):
        flat[0, q] = max(a[q], b[q], c[q], d[q], e[q])
    first[robber], first[:, robber] = 0, 0
    move_cop(moves, first, second)
    for i in range(0, n, 8):
        for j in range(0, n, 8):
            transpose_tile(first[j:, i:], second[i:, j:])
    move_cop(moves, first, second)
    before, after, chasing = old[robber], new[robber], flat[1]
    for q in range(n * wide):
        later = i16(chasing[q] + 1)
        after[q], won = min(later, before[q]), i32(won + (later < before[q]))
    return won


@threaded
def pursue_all(moves, old, new, work, flat):
    won = 0
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(moves))
        for robber in range(lo, hi):
            won += pursue(robber, moves, old, new, work[part, 0], work[part, 1], flat[part])
    return won


def cops_and_robber(moves, never=10_000):
    if moves.shape[1] != 5:
        raise ValueError("expected five moves")
    n, wide, parts, won = len(moves), round_up(len(moves), 32), get_num_threads(), []
    (old, new), work = aligned_empty((2, n, n * wide), i16), aligned_empty((parts, 2, wide, wide), i16)
    start, places = old.reshape(n, n, wide), np.arange(n)
    start[:], work[:] = never, 0
    start[..., n:] = start[places, places] = start[places, :, places] = 0
    while count := pursue_all(moves, old, new, work, work.reshape(parts, 2, -1)):
        won.append(count)
        old, new = new, old
    rounds = old.reshape(n, n, wide)
    return rounds[..., :n].transpose(1, 2, 0), np.argmin(rounds.max(axis=0)[:, :n]), np.array(won)


KEYS = 512  # They are hashed together.


def block_and_mask(context, builder, signature, args):
    (words,), vector = unpack_arrays(context, builder, signature, args), ir.VectorType(WORD, 8)
    bits = builder.lshr(builder.mul(repeated(builder, args[2], 8), vector(list(BLOOM_SALTS))), vector([27] * 8))
    return builder.gep(builder.bitcast(words.data, vector.as_pointer()), [args[1]]), builder.shl(vector([1] * 8), bits)


@intrinsic
def set_bits(_, words, block, low):
    def generate(context, builder, signature, args):
        place, mask = block_and_mask(context, builder, signature, args)
        builder.store(builder.or_(builder.load(place, align=4), mask), place, align=4)
        return context.get_dummy_value()

    return types.void(words, types.uint64, types.uint32), generate


@intrinsic
def has_bits(_, words, block, low):
    def generate(context, builder, signature, args):
        place, mask = block_and_mask(context, builder, signature, args)
        missing = builder.and_(builder.not_(builder.load(place, align=4)), mask)
        return builder.icmp_unsigned("==", builder.bitcast(missing, ir.IntType(256)), ir.IntType(256)(0))

    return types.boolean(words, types.uint64, types.uint32), generate


@unrolled
def hash_keys(keys, blocks, work):
    for j in range(len(keys)):
        h = (keys[j] ^ keys[j] >> u64(33)) * u64(0xFF51AFD7ED558CCD)
        h = (h ^ h >> u64(33)) * u64(0xC4CEB9FE1A85EC53)
        work[j], work[KEYS + j] = (h >> u64(32)) * u64(u32(blocks)) >> u64(32), h ^ h >> u64(33)


@leaf
def insert_keys(keys, words, work):
    words[:] = 0
    for top in range(0, len(keys), KEYS):
        hash_keys(keys[top : top + KEYS], len(words), work)
        for j in range(min(KEYS, len(keys) - top)):
            set_bits(words, work[j], work[KEYS + j])


@leaf
def probe_keys(lo, hi, probes, words, rows, work):
    count = u64(0)
    for top in range(lo, hi, KEYS):
        hash_keys(probes[top : min(top + KEYS, hi)], len(words), work)
        for j in range(min(KEYS, hi - top)):
            rows[count] = top + j
            count += u64(has_bits(words, work[j], work[KEYS + j]))
    return count


@leaf
def merge_filters(lo, hi, filters):
    """Into the first. Returns the sum of the blocks' rates of false matches."""
    words, total = filters[0, 8 * lo : 8 * hi], 0
    for part in range(1, len(filters)):
        other = filters[part, 8 * lo :]
        for q in range(len(words)):
            words[q] |= other[q]
    for block in range(hi - lo):
        product = 1
        for k in range(8):
            product *= i64(ones(words[8 * block + k]))
        total += product
    return total / 32**8


@threaded
def filter_rows(keys, probes, filters, flat, rows, work):
    (parts, blocks, _), rate = filters.shape, 0.0
    spans = np.empty((parts, 2), i64)
    for part in prange(parts):
        lo, hi = share(part, parts, len(keys))
        insert_keys(keys[lo:hi], filters[part], work[part])
    for part in prange(parts):
        lo, hi = share(part, parts, blocks)
        rate += merge_filters(lo, hi, flat)
    for part in prange(parts):
        lo, hi = share(part, parts, len(probes))
        spans[part, 0], spans[part, 1] = lo, lo + i64(probe_keys(lo, hi, probes, filters[0], rows[lo:], work[part]))
    return spans, rate / blocks


def bloom_join(keys, probes, bits_per_key=12):
    parts, blocks, rows = get_num_threads(), len(keys) * bits_per_key // 256 + 1, np.empty(len(probes), i64)
    filters, work = aligned_empty((parts, blocks, 8), u32), aligned_empty((parts, 2 * KEYS), u64)
    spans, rate = filter_rows(keys, probes, filters, filters.reshape(parts, -1), rows, work)
    return filters[0], np.concatenate([rows[lo:hi] for lo, hi in spans]), np.float64(rate)
