"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    COSINE_SERIES,
    SINE_SERIES,
    aligned_empty,
    aligned_zeros,
    decay,
    exp32,
    f32,
    finite,
    horner,
    i32,
    i64,
    leaf,
    logarithm,
    ones,
    ordered,
    prefetch,
    share,
    thread_pools,
    threaded,
    u64,
    unbounded,
    unrolled,
)

DOUBLES, SINGLES = 64, 128  # What `weighted_rows` holds in registers.


@intrinsic
def weighted_rows(_, out, weights, rows):
    """`out = weights @ rows` for the first 512 bytes of each row, which are summed in registers."""

    def generate(context, builder, signature, args):
        target, factors, source = (context.make_array(t)(context, builder, a) for t, a in zip(signature.args, args))
        lanes = 4096 // out.dtype.bitwidth
        vector, fast = ir.VectorType(context.get_value_type(out.dtype), lanes), ("contract",)
        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        stride, zeros = (
            builder.extract_value(source.strides, 0),
            ir.Constant(ir.VectorType(ir.IntType(32), lanes), None),
        )
        with cgutils.for_range(builder, factors.nitems) as loop:
            weight = builder.load(builder.gep(factors.data, [loop.index]))
            weight = builder.insert_element(ir.Constant(vector, None), weight, ir.IntType(32)(0))
            row = cgutils.pointer_add(builder, source.data, builder.mul(loop.index, stride), vector.as_pointer())
            term = builder.fmul(builder.shuffle_vector(weight, weight, zeros), builder.load(row, align=4), flags=fast)
            builder.store(builder.fadd(builder.load(total), term, flags=fast), total)
        builder.store(builder.load(total), builder.bitcast(target.data, vector.as_pointer()), align=4)
        return context.get_dummy_value()

    if out.layout == weights.layout == "C" and out.dtype == weights.dtype == rows.dtype:
        return types.void(out, weights, rows), generate


@finite
def quantise_rows(weights, order, L, levels, codes, offset, step, loss):
    """The rows lie side by side. A column takes its corrections just before it is rounded, and leaves its errors."""
    m, n = weights.shape
    W, work = aligned_empty((n, DOUBLES)), aligned_empty((6, DOUBLES))
    low, size, inverse, owed, squares, code = work[0], work[1], work[2], work[3], work[4], work[5]
    for top in range(0, m, DOUBLES):
        count = min(DOUBLES, m - top)
        for j in range(n):
            for p in range(DOUBLES):
                W[j, p] = weights[u64(min(top + p, m - 1)), u64(order[j])]
        for p in range(DOUBLES):
            low[p], size[p], squares[p] = W[0, p], W[0, p], 0
        for j in range(n):
            for p in range(DOUBLES):
                low[p], size[p] = min(low[p], W[j, p]), max(size[p], W[j, p])
        for p in range(DOUBLES):
            size[p] = (size[p] - low[p]) / levels
            inverse[p] = 1 / size[p]
        for j in range(n):
            weighted_rows(owed, L[j, :j], W)
            column, scale = W[j], 1 / L[j, j]
            for p in range(DOUBLES):
                value = column[p] - owed[p] - low[p]
                code[p] = nearest = min(max(np.rint(value * inverse[p]), 0.0), levels)
                column[p] = error = (value - size[p] * nearest) * scale
                squares[p] += error * error
            for p in range(count):
                codes[u64(top + p), u64(order[j])] = i32(code[p])
        for p in range(count):
            offset[top + p], step[top + p], loss[top + p] = low[p], size[p], squares[p]


@threaded
def quantise_all(weights, order, L, levels, parts):
    m = len(weights)
    codes, offset, step, loss = np.empty(weights.shape, np.uint8), np.empty(m), np.empty(m), np.empty(m)
    for part in prange(parts):
        lo, hi = share(part, parts, m)
        quantise_rows(weights[lo:hi], order, L, levels, codes[lo:hi], offset[lo:hi], step[lo:hi], loss[lo:hi])
    return codes, offset, step, loss


def quantise_matrix(weights, moments, bits=4, damping=0.01):
    n, order = len(moments), np.argsort(-np.diag(moments))
    H = moments.take(order, 0).take(order, 1)
    H.flat[:: n + 1] += damping * np.trace(moments) / n
    with thread_pools().limit(limits=1, user_api="blas"):
        L = np.linalg.cholesky(np.linalg.inv(H))
    return quantise_all(weights, order, L, 2.0**bits - 1, get_num_threads())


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


@leaf
def push_north(i, u, v, h, f, dt, slope):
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
            push_north(i, u, v, h, f, dt, slope)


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
            push_north(each * ny // parts, u, v, h, f, dt, slope)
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
def sine_and_cosine(x):
    """Unlike calls to libm, these vectorise."""
    turns = x * (1 / math.pi)
    whole = np.rint(turns)
    r, sign = math.pi * (turns - whole), 1.0 - 4 * (whole / 2 - np.floor(whole / 2))
    return sign * r * horner(SINE_SERIES, r * r), sign * horner(COSINE_SERIES, r * r)


@leaf
def bunch_slices(lo, hi, phase, energy, current, field, dz, boost, sines, cosines):
    """Returns the sum of the bunching, weighted by the current."""
    n, total = phase.shape[1], 0.0
    for i in range(lo, hi):
        angle, gamma, real, imaginary = phase[i], energy[i], 0.0, 0.0
        for k in range(n):
            angle[k] = value = angle[k] + dz * gamma[k]
            sine, cosine = sine_and_cosine(value)
            sines[k], cosines[k], real, imaginary = sine, cosine, real + cosine, imaginary - sine
        change = complex(real, imaginary) * (dz * current[i] / n)
        middle = 2 * dz * (field[i] + 0.5 * change)
        for k in range(n):
            gamma[k] += boost - middle.real * cosines[k] + middle.imag * sines[k]
        field[i] += change
        total += current[i] * math.sqrt(real**2 + imaginary**2) / n
    return total


@threaded
def amplify(phase, energy, current, charge, steps, dz, seed, taper, slip, field, work):
    slices, parts, power, bunched = len(phase), len(work), np.empty(steps), np.empty(steps)
    for step in range(steps):
        boost, total, squares = dz * taper * (step > 0.7 * steps), 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, slices)
            total += bunch_slices(lo, hi, phase, energy, current, field, dz, boost, work[part, 0], work[part, 1])
        if step % slip == slip - 1:
            for i in range(slices - 1, 0, -1):
                field[i] = field[i - 1]
            field[0] = seed
        for i in range(slices):
            squares += field[i].real ** 2 + field[i].imag ** 2
        power[step], bunched[step] = squares / slices, total / charge
    return field, power, bunched


def free_electron_laser(phase, energy, current, steps, length=8.0, seed=0.01, taper=0.3, slip=3):
    field, work = np.full(len(phase), seed, complex), aligned_empty((get_num_threads(), 2, phase.shape[1] // 8 * 8 + 8))
    return amplify(phase, energy, current, current.sum(), steps, length / steps, seed, taper, slip, field, work)


@leaf
def waver(start, n, delay, rate, depth, size, places, fractions):
    for k in range(n):
        t = float(start + k)
        place = t - delay - depth * sine_and_cosine(rate * t)[0]
        whole = np.floor(place)
        places[k], fractions[k] = i32(whole - size * np.floor((whole + 0.5) / size)), place - whole


@ordered
def read_taps(n, ring, places, fractions, taps):
    """The ring's first sample comes again after its last."""
    for k in range(n):
        at = u64(places[k])
        taps[k] = (1 - fractions[k]) * ring[at] + fractions[k] * ring[at + u64(1)]


@leaf
def read_lines(lo, hi, start, n, delays, rates, depth, filters, memory, last, damped, places, work):
    fractions, taps, size = work[0], work[1], memory.shape[1] - 8
    for line in range(lo, hi):
        waver(start, n, delays[line], rates[line], depth, float(size), places, fractions)
        memory[line, size], taps[0] = memory[line, 0], last[line, 0]
        read_taps(n, memory[line], places, fractions, taps[1:])
        out, now, before, last[line, 0] = damped[line], filters[0, line], filters[1, line], taps[n]
        for k in range(n):
            out[k] = now * taps[k + 1] + before * taps[k]


@leaf
def mix_lines(part, parts, start, x, feedback, pickups, wet, damped, memory, out, work):
    n, total, size = len(x), work[0], memory.shape[1] - 8
    lo, hi = share(part, parts, len(feedback))
    for k in range(0, n, DOUBLES):
        count, at, rows, given = min(DOUBLES, n - k), (start + k) % size, damped[:, k:], x[k:]
        fit = min(count, size - at)
        for line in range(lo, hi):
            weighted_rows(total, feedback[line], rows)
            ring = memory[line, at:]
            for p in range(fit):
                ring[p] = total[p] + given[p]
            for p in range(fit, count):
                memory[line, p - fit] = total[p] + given[p]
        for channel in range(i64(part), len(pickups), parts):
            weighted_rows(total, pickups[channel], rows)
            heard = out[channel, start + k :]
            for p in range(count):
                heard[p] = (1 - wet) * given[p] + wet * total[p]


@threaded
def ring_on(dry, delays, rates, feedback, pickups, block, depth, wet, filters, memory, last, damped, work):
    parts, out = len(work), np.empty((len(pickups), len(dry)))
    places = np.empty((parts, block + 16), np.uint32)
    for start in range(0, len(dry), block):
        x = dry[start : start + block]
        for part in prange(parts):
            lo, hi = share(part, parts, len(delays))
            read_lines(
                lo, hi, start, len(x), delays, rates, depth, filters, memory, last, damped, places[part], work[part]
            )
        for part in prange(parts):
            mix_lines(part, parts, start, x, feedback, pickups, wet, damped, memory, out, work[part])
    return out


def reverberate(dry, delays, rates, feedback, pickups, block=512, size=4096, depth=6.0, ringing=96_000.0, wet=0.4):
    gain, dullness, lines = 10 ** (-3 * delays / ringing), 0.4 * delays / delays.max(), len(delays)
    filters, wide = gain * np.array([1 - dullness, dullness]), -(-block // DOUBLES) * DOUBLES + 8
    state = (
        aligned_zeros(shape) for shape in ((lines, size + 8), (lines, 8), (lines, wide), (get_num_threads(), 2, wide))
    )
    return ring_on(dry, delays, rates, np.ascontiguousarray(feedback), pickups, block, depth, wet, filters, *state)


@ordered
def look_up(codes, response, out):
    for p in range(len(codes)):
        out[p] = response[codes[p]]


@leaf
def solve_normals(m):
    """Gauss's elimination. `m` has the upper triangle and then the right side, which the solution replaces."""
    ridge, n = f32(1e-3), SINGLES
    for p in range(n):
        first, b, c = f32(1) / (m[p] + ridge), m[n + p], m[2 * n + p]
        second, e = f32(1) / (m[3 * n + p] + ridge - b * first * b), m[4 * n + p] - b * first * c
        x = m[6 * n + p]
        y = m[7 * n + p] - b * first * x
        z = (m[8 * n + p] - c * first * x - e * second * y) / (m[5 * n + p] + ridge - c * first * c - e * second * e)
        y = (y - e * z) * second
        m[6 * n + p], m[7 * n + p], m[8 * n + p] = (x - b * y - c * z) * first, y, z


@finite
def fit_pixels(lo, hi, photographs, factors, response, rounds, sharpness, normals, albedo, trust):
    lamps = len(photographs)
    tiles, sums = aligned_empty((4, lamps, SINGLES), f32), aligned_empty((10, SINGLES), f32)
    brightness, usable, weights, weighted, x, y, z = tiles[0], tiles[1], tiles[2], tiles[3], sums[6], sums[7], sums[8]
    tiles[:] = 0
    for top in range(lo, hi, SINGLES):
        count = min(SINGLES, hi - top)
        for k in range(lamps):
            codes = photographs[k, top : top + count]
            look_up(codes, response, brightness[k])
            for p in range(count):
                usable[k, p] = weights[k, p] = weight = f32((codes[p] > 20) & (codes[p] < 250))
                weighted[k, p] = weight * brightness[k, p]
        for _ in range(rounds):
            for entry in range(9):
                weighted_rows(sums[entry], factors[entry], tiles[2 + (entry >= 6)])
            solve_normals(sums.reshape(-1))
            for k in range(lamps):
                a, b, c = factors[6, k], factors[7, k], factors[8, k]
                for p in range(SINGLES):
                    residual = (brightness[k, p] - a * x[p] - b * y[p] - c * z[p]) * sharpness
                    weights[k, p] = weight = usable[k, p] / (f32(1) + residual * residual)
                    weighted[k, p] = weight * brightness[k, p]
        weighted_rows(sums[9], factors[9], weights)
        out, lengths, means = normals[3 * top :], albedo[top:], trust[top:]
        for p in range(count):
            lengths[p] = length = np.sqrt(x[p] * x[p] + y[p] * y[p] + z[p] * z[p])
            scale, means[p] = f32(1) / max(length, f32(1e-6)), sums[9, p]
            x[p], y[p], z[p] = scale * x[p], scale * y[p], scale * z[p]
        for p in range(count):
            out[3 * p], out[3 * p + 1], out[3 * p + 2] = x[p], y[p], z[p]


@threaded
def fit_surface(photographs, factors, response, rounds, sharpness, parts):
    n = photographs.shape[1]
    normals, albedo, trust = np.empty(3 * n, f32), np.empty(n, f32), np.empty(n, f32)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        fit_pixels(lo, hi, photographs, factors, response, rounds, sharpness, normals, albedo, trust)
    return normals, albedo, trust


def photometric_stereo(photographs, lights, response, rounds=3, tolerance=0.1):
    (lamps, *shape), (x, y, z) = photographs.shape, lights.T
    factors = f32([x * x, x * y, x * z, y * y, y * z, z * z, x, y, z, np.full(lamps, 1 / lamps)])
    flat = np.ascontiguousarray(photographs.reshape(lamps, -1))
    normals, albedo, trust = fit_surface(flat, factors, response, rounds, f32(1 / tolerance), get_num_threads())
    return normals.reshape(*shape, 3), albedo.reshape(shape), trust.reshape(shape)


@leaf
def column_squares(x, out):
    """The samples lie side by side, and the features are padded to a multiple of four."""
    out[:] = 0
    for d in range(0, len(x), 4):
        a, b, c, e = x[d], x[d + 1], x[d + 2], x[d + 3]
        for p in range(SINGLES):
            out[p] += a[p] * a[p] + b[p] * b[p] + c[p] * c[p] + e[p] * e[p]


@leaf
def cross_ball(x, inwards, floor, scale):
    """Maps into the ball or out of it, and raises the result to the floor."""
    column_squares(x, scale)
    if inwards:
        for p in range(SINGLES):
            length = max(np.sqrt(scale[p]), f32(1e-7))
            small = decay(-2.0 * length)
            scale[p] = (1 - small) / ((1 + small) * length)
    else:
        for p in range(SINGLES):
            length = max(np.sqrt(scale[p]), f32(1e-7))
            inside = min(length, f32(1 - 1e-5))
            scale[p] = f32(0.5 * logarithm((1.0 + inside) / (1.0 - inside))) / length
    for d in range(len(x)):
        row = x[d]
        for p in range(SINGLES):
            row[p] = max(row[p] * scale[p], floor)


@leaf
def add_bias(x, bias, yy, own, other):
    column_squares(x, other)
    weighted_rows(own, bias, x)
    for p in range(SINGLES):
        xx, common = other[p], f32(1) + f32(2) * own[p]
        scale = f32(1) / (common + xx * yy)
        own[p], other[p] = (common + yy) * scale, (f32(1) - xx) * scale
    for d in range(len(x)):
        row, y = x[d], bias[d]
        for p in range(SINGLES):
            row[p] = own[p] * row[p] + other[p] * y


@leaf
def plane_logits(x, point, normal, xx, size, work, out):
    """`point` is negated. The first row of `work` has the samples' squares."""
    squares, own, other, along, zz = work[0], work[1], work[2], work[3], work[4]
    weighted_rows(own, point, x)
    for p in range(SINGLES):
        common = f32(1) + f32(2) * own[p]
        scale = f32(1) / (common + xx * squares[p])
        own[p], other[p], along[p], zz[p] = (common + squares[p]) * scale, (f32(1) - xx) * scale, 0, 0
    for d in range(0, len(x), 4):
        q, r, s, t = x[d], x[d + 1], x[d + 2], x[d + 3]
        a, b, c, e = point[d], point[d + 1], point[d + 2], point[d + 3]
        f, g, h, k = normal[d], normal[d + 1], normal[d + 2], normal[d + 3]
        for p in range(SINGLES):
            u, v = own[p], other[p]
            z0, z1, z2, z3 = u * a + v * q[p], u * b + v * r[p], u * c + v * s[p], u * e + v * t[p]
            along[p] += f * z0 + g * z1 + h * z2 + k * z3
            zz[p] += z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
    gain = f32(2) / (f32(1) - xx) * size
    for p in range(SINGLES):
        ratio = f32(2) * along[p] / ((f32(1) - zz[p]) * size)
        out[p] = gain * math.copysign(f32(logarithm(abs(ratio) + np.sqrt(f32(1) + ratio * ratio))), ratio)


@leaf
def log_softmax_columns(logits, top, total):
    for p in range(SINGLES):
        top[p], total[p] = logits[0, p], 0
    for k in range(len(logits)):
        for p in range(SINGLES):
            top[p] = max(top[p], logits[k, p]) + f32(0)
    for k in range(len(logits)):
        for p in range(SINGLES):
            logits[k, p] -= top[p]
            total[p] += exp32(logits[k, p])
    for p in range(SINGLES):
        total[p] = logarithm(total[p])


@finite
def classify_samples(features, matrices, biases, points, normals, bias_squares, point_squares, sizes, out):
    (n, width), classes, none = features.shape, len(points), f32(-3e38)
    both, work = aligned_empty((2, biases.shape[1], SINGLES), f32), aligned_empty((5 + classes, SINGLES), f32)
    both[:], logits = 0, work[5:]
    for top in range(0, n, SINGLES):
        x, y, count, given, result = both[0], both[1], min(SINGLES, n - top), features[top:], out[top:]
        for d in range(width):
            for p in range(count):
                x[d, p] = given[p, d]
        cross_ball(x, True, none, work[0])
        for layer in range(len(matrices)):
            cross_ball(x, False, none, work[0])
            for d in range(len(x)):
                weighted_rows(y[d], matrices[layer, d], x)
            x, y = y, x
            cross_ball(x, True, none, work[0])
            add_bias(x, biases[layer], bias_squares[layer], work[0], work[1])
            cross_ball(x, False, f32(0), work[0])
            cross_ball(x, True, none, work[0])
        column_squares(x, work[0])
        for k in range(classes):
            plane_logits(x, points[k], normals[k], point_squares[k], sizes[k], work, logits[k])
        log_softmax_columns(logits, work[0], work[1])
        for p in range(count):
            for k in range(classes):
                result[p, k] = logits[k, p] - work[1, p]


@threaded
def classify_all(features, matrices, biases, points, normals, bias_squares, point_squares, sizes, parts):
    out = np.empty((len(features), len(points)), f32)
    for part in prange(parts):
        lo, hi = share(part, parts, len(features))
        classify_samples(
            features[lo:hi], matrices, biases, points, normals, bias_squares, point_squares, sizes, out[lo:]
        )
    return out


def hyperbolic_classifier(features, matrices, biases, points, normals):
    matrices, vectors = matrices.swapaxes(1, 2).copy(), (biases, -points, normals)
    if extra := -features.shape[1] % 4:
        matrices = np.pad(matrices, ((0, 0), (0, extra), (0, extra)))
        vectors = [np.pad(rows, ((0, 0), (0, extra))) for rows in vectors]
    norms = np.sum(biases**2, axis=1), np.sum(points**2, axis=1), np.linalg.norm(normals, axis=1)
    return classify_all(features, matrices, *vectors, *norms, get_num_threads())


@ordered
def place_bids(lo, hi, bidders, starts, items, values, price, increment, wanted, offers):
    """A bidder who gives up wants -1. The rows of those a little further on are fetched meanwhile."""
    for k in range(u64(lo), u64(hi)):
        prefetch(i64(starts.ctypes.data) + 8 * bidders[u64(min(i64(k) + 16, hi - 1))])
        ahead = 8 * starts[u64(bidders[u64(min(i64(k) + 8, hi - 1))])]
        for offset in (0, 64):
            prefetch(i64(items.ctypes.data) + ahead + offset)
            prefetch(i64(values.ctypes.data) + ahead + offset)
        prefetch(i64(price.ctypes.data) + 8 * items[u64(starts[u64(bidders[u64(min(i64(k) + 3, hi - 1))])])])
        bidder, best, second, choice = u64(bidders[k]), 0, 0, -1
        for edge in range(u64(starts[bidder]), u64(starts[bidder + u64(1)])):
            item = items[edge]
            profit = values[edge] - price[u64(item)]
            choice ^= (choice ^ item) & -i64(profit > best)
            best, second = max(best, profit), max(second, min(best, profit))
        wanted[k], offers[k] = choice, price[u64(max(choice, 0))] + best - second + increment


@ordered
def award_items(count, n, bidders, wanted, offers, leading, owner, price):
    """Each loser, or the owner that a winner displaces, takes the bidder's place. Returns the counts of both lists."""
    bids = kept = 0
    for k in range(count):
        item, bidder, offer, at = wanted[k], bidders[k], offers[k], u64(bids)
        wanted[at], bidders[at], offers[at] = item, bidder, offer
        bids += item >= 0
    for k in range(bids):
        item = u64(wanted[k])
        leading[item] = max(leading[item], offers[k] * n + bidders[k])
    for k in range(bids):
        item, bidder = u64(wanted[k]), bidders[k]
        won = -i64(leading[item] == offers[k] * n + bidder)
        swap = (owner[item] ^ bidder) & won
        owner[item] ^= swap
        price[item] ^= (price[item] ^ offers[k]) & won
        bidders[u64(kept)] = bidder ^ swap
        kept += bidder ^ swap >= 0
    return bids, kept


@threaded
def hold_auction(starts, items, values, increment, bidders, owner, price, leading, parts):
    n = count = len(bidders)
    wanted, offers, total = np.empty(n, i64), np.empty(n, i64), 0
    while count:
        if count < 256:
            place_bids(0, count, bidders, starts, items, values, price, increment, wanted, offers)
        else:
            for part in prange(parts):
                lo, hi = share(part, parts, count)
                place_bids(lo, hi, bidders, starts, items, values, price, increment, wanted, offers)
        bids, count = award_items(count, n, bidders, wanted, offers, leading, owner, price)
        total += bids
    return total


def auction_matching(starts, items, values, supply, increment=10):
    owner, price, leading = np.full(supply, -1), np.zeros(supply, int), np.zeros(supply, int)
    bidders = np.arange(len(starts) - 1)
    return (
        owner,
        price,
        hold_auction(starts, items, values, increment, bidders, owner, price, leading, get_num_threads()),
    )


@intrinsic
def least_rows(_, out, table, after):
    """`out[:8] = table[after[:6] + 1, :8].min(axis=0)`, for rows of eight."""

    def generate(context, builder, signature, args):
        target, source, places = (context.make_array(t)(context, builder, a).data for t, a in zip(signature.args, args))
        vector, word, least = ir.VectorType(ir.DoubleType(), 8).as_pointer(), ir.IntType(64), None
        for k in range(6):
            at = builder.add(builder.sext(builder.load(builder.gep(places, [word(k)])), word), word(1))
            row = builder.load(builder.gep(builder.bitcast(source, vector), [at]), align=8)
            least = row if least is None else builder.select(builder.fcmp_ordered("<", row, least), row, least)
        builder.store(least, builder.bitcast(target, vector), align=8)
        return context.get_dummy_value()

    if after.dtype == types.int32:
        return types.void(out, table, after), generate


@unbounded
def value_boards(lo, hi, moves, once, doubles, pairs, pips, rolls, waste):
    """Boards are shifted by one, past the forbidden move. `once` holds the rolls in column six."""
    for board in range(u64(lo), u64(hi)):
        own, total = board + u64(1), 0.0
        for die in range(6):
            after, third, fourth = moves[board, die], np.inf, np.inf
            least_rows(pairs[die], once, after)
            for point in range(6):
                at = u64(after[point] + 1)
                a, b = doubles[at, die, 0], doubles[at, die, 1]
                third, fourth = a if a < third else third, b if b < fourth else fourth
            once[own, die], doubles[own, die, 0], doubles[own, die, 1] = pairs[die, 6], pairs[die, die], third
            total += fourth
        for die in range(6):
            for other in range(die):
                a, b = pairs[die, other], pairs[other, die]
                total += 2 * (a if a < b else b)
        once[own, 6] = rolls[board] = value = 1 + total / 36
        once[own, 7], waste[board] = 0, 49 / 6 * value - pips


@threaded
def value_levels(moves, levels, once, doubles, pairs):
    parts, rolls, waste = len(pairs), np.empty(len(moves)), np.empty(len(moves))
    rolls[0] = waste[0] = 0
    for pips in range(1, len(levels) - 1):
        first, count = levels[pips], levels[pips + 1] - levels[pips]
        if count < 64:
            value_boards(first, first + count, moves, once, doubles, pairs[0], pips, rolls, waste)
        else:
            for part in prange(parts):
                lo, hi = share(part, parts, count)
                value_boards(first + lo, first + hi, moves, once, doubles, pairs[part], pips, rolls, waste)
    return rolls, waste


def bear_off(moves, levels):
    once, doubles = aligned_empty((len(moves) + 1, 8)), aligned_empty((len(moves) + 1, 6, 2))
    once[0], doubles[0], once[1], doubles[1] = np.inf, np.inf, 0, 0
    return value_levels(np.ascontiguousarray(moves), levels, once, doubles, aligned_empty((get_num_threads(), 64, 8)))


WORDS = 32  # Of every net, at a time.
NIBBLE_MASKS = -(np.arange(16)[:, None] >> np.arange(4) & 1)  # Masks made by shifts would become branches.


@unrolled
def choose(select, low, high):
    return low & ~select | high & select


@unrolled
def quarter_masks(nibble):
    masks = NIBBLE_MASKS[nibble & 15]
    return masks[0], masks[1], masks[2], masks[3]


@unrolled
def quarter_table(masks, a, b):
    return choose(b, choose(a, masks[0], masks[1]), choose(a, masks[2], masks[3]))


@leaf
def evaluate_cells(nets, first, sources, tables):
    for cell in range(len(tables)):
        p, q, r, s = u64(sources[cell, 0]), u64(sources[cell, 1]), u64(sources[cell, 2]), u64(sources[cell, 3])
        a, b, c, d, out, table = nets[p], nets[q], nets[r], nets[s], nets[first + cell], i64(tables[cell])
        e, f = quarter_masks(table), quarter_masks(table >> 4)
        g, h = quarter_masks(table >> 8), quarter_masks(table >> 12)
        for w in range(len(out)):
            x, y, z = a[w], b[w], c[w]
            low = choose(z, quarter_table(e, x, y), quarter_table(f, x, y))
            out[w] = choose(d[w], low, choose(z, quarter_table(g, x, y), quarter_table(h, x, y)))


@leaf
def count_bits(lo, hi, flat, count, masks, opening, tally):
    """`flat` starts a word early. `tally` has the highs, the flips, and the first and last bits so far."""
    valid, inner = masks[0], masks[1]
    for net in range(lo, hi):
        row, high, flips = flat[net * WORDS :], u64(0), u64(0)
        for w in range(len(valid)):
            word = row[w + 1]
            high += ones(word & valid[w])
            flips += ones((word ^ (word << u64(1) | row[w] >> u64(63))) & inner[w])
        first = row[1] & u64(1)
        if opening:
            tally[net, 0], tally[net, 1], tally[net, 2], tally[net, 3] = 0, 0, first, first
        tally[net, 0] += high
        tally[net, 1] += flips + (first ^ tally[net, 3])
        tally[net, 3] = row[count] >> u64(63)


@finite
def simulate_words(lo, hi, pins, sources, tables, store, tally, outputs):
    (depth, width), inputs, masks = tables.shape, len(pins), aligned_empty((2, WORDS), u64)
    nets, flat = store[8:].view(i64).reshape(-1, WORDS), store[7:]
    for top in range(lo, hi, WORDS):
        count = min(WORDS, hi - top)
        masks[:, :count], masks[:, count:] = ~u64(0), 0
        masks[1, 0] = ~u64(1)
        for pin in range(inputs):
            row = pins[pin, top:]
            for w in range(count):
                nets[pin, w] = row[w]
        count_bits(0, inputs, flat, count, masks, top == lo, tally)
        for level in range(depth):
            first = inputs + level * width
            evaluate_cells(nets, first, sources[level], tables[level])
            count_bits(first, first + width, flat, count, masks, top == lo, tally)
        for cell in range(width):
            row, last = outputs[cell, top:], nets[len(nets) - width + cell]
            for w in range(count):
                row[w] = last[w]


@threaded
def simulate_circuit(pins, sources, tables, stores, tallies, outputs):
    parts = len(stores)
    for part in prange(parts):
        lo, hi = share(part, parts, pins.shape[1])
        simulate_words(lo, hi, pins, sources, tables, stores[part], tallies[part], outputs)


def switching_activity(pins, sources, tables):
    (inputs, words), width = pins.shape, tables.shape[1]
    n, parts = inputs + tables.size, min(get_num_threads(), words)
    tallies, outputs = np.empty((parts, n, 4), u64), np.empty((width, words), u64)
    simulate_circuit(pins, sources, tables, aligned_empty((parts, n * WORDS + 8), u64), tallies, outputs)
    high, flips = tallies[..., 0].sum(axis=0), tallies[..., 1].sum(axis=0)
    flips += (tallies[1:, :, 2] ^ tallies[:-1, :, 3]).sum(axis=0)
    return outputs, high, flips, (1 + np.bincount(sources.ravel(), minlength=n)) @ flips / (64 * words)
