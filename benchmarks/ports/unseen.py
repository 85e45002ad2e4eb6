"""Ports of the programs in `benchmarks.unseen`, tuned by any means. They build on those in `unseen_plain`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    FUSED,
    WORD,
    aligned_empty,
    aligned_zeros,
    decay,
    exp32,
    f32,
    horner,
    i64,
    largest,
    leaf,
    ones,
    repeated,
    round_up,
    row_pointer,
    scaled,
    share,
    shuffled,
    subtract_rows,
    threaded,
    unpack_arrays,
    unrolled,
    vector_at,
)
from benchmarks.ports.unseen_plain import (
    FAR,
    adaptive_lattice,  # noqa: F401
    boris_rotation,
    climate_means,
    climate_tables,
    five_from,
    frost_mean,
    mirror_row,
    mirrored,
    node_terms,
    relax_nodes,
    speck_round,
    surface_rate,
    total_variation,
    u32,
)

FAST = ("fast",)
DELAY, ROWS, COLUMNS = 16, 4, 32  # The eliminations that wait, and the shape of a tile.


def greater(builder, a, b):
    return builder.select(builder.fcmp_ordered(">", a, b, flags=FAST), a, b, flags=FAST)


def lesser(builder, a, b):
    return builder.select(builder.fcmp_ordered("<", a, b, flags=FAST), a, b, flags=FAST)


@intrinsic
def subtract_tile(_, tile, left, right):
    """`tile[:4, :32] -= left[:, :4].T @ right[:, :32]`, in registers."""

    def generate(context, builder, signature, args):
        target, factors, source = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(ir.DoubleType(), COLUMNS)
        places = [row_pointer(builder, target, i, vector) for i in range(ROWS)]
        totals = [builder.load(place, align=8) for place in places]
        for k in range(DELAY):
            row = builder.load(row_pointer(builder, source, k, vector), align=8)
            weights = row_pointer(builder, factors, k, ir.DoubleType())
            totals = [
                builder.fsub(t, scaled(builder, weights, WORD(i), row), flags=FUSED) for i, t in enumerate(totals)
            ]
        for total, place in zip(totals, places):
            builder.store(total, place, align=8)
        return context.get_dummy_value()

    return types.void(tile, left, right), generate


@leaf
def apply_eliminations(part, parts, m, Q, columns, rows):
    lo, hi = share(part, parts, (m + ROWS - 1) // ROWS)
    for i in range(lo * ROWS, hi * ROWS, ROWS):
        for j in range(0, m, COLUMNS):
            subtract_tile(Q[i:, j:], columns[:, i:], rows[:, j:])


@leaf
def choose_states(size, Q, columns, rows, reward, time, states, weights, indices):
    """The chain is `Q - columns.T @ rows`, of which only the chosen rows and columns are worked out."""
    for k in range(min(DELAY, size)):
        m, row, column, best = size - 1 - k, rows[k], columns[k], 0
        for i in range(m + 1):
            row[i] = reward[i] / time[i]
        top = largest(row[: m + 1])
        for i in range(m + 1):
            best = max(best, i if row[i] == top else 0)
        gained, spent, indices[states[best]] = reward[best], time[best], row[best]
        reward[best], time[best], states[best] = reward[m], time[m], states[m]
        for j in range(m + 1):
            row[j] = Q[best, j]
        for j in range(m + 1):
            Q[best, j] = Q[m, j]
        for i in range(m):
            column[i], Q[i, best] = Q[i, best], Q[i, m]
        stay, row[best] = row[best], row[m]
        for p in range(k):
            weights[0, p], columns[p, best] = columns[p, best], columns[p, m]
            weights[1, p], rows[p, best] = rows[p, best], rows[p, m]
            stay -= weights[0, p] * weights[1, p]
        subtract_rows(row[:m], weights[0, :k], rows, 0)
        subtract_rows(column[:m], weights[1, :k], columns, 0)
        for i in range(m):
            column[i] /= stay - 1
            reward[i] -= column[i] * gained
            time[i] -= column[i] * spent


@threaded
def rank_states(transitions, discount, reward, Q, columns, rows, parts):
    n = len(reward)
    time, states, weights, indices = np.full(n, 1.0), np.arange(n), np.empty((2, DELAY)), np.empty(n)
    for i in prange(n):
        for j in range(n):
            Q[i, j] = discount * transitions[i, j]
    for size in range(n, 0, -DELAY):
        choose_states(size, Q, columns, rows, reward, time, states, weights, indices)
        for part in prange(parts):
            apply_eliminations(part, parts, max(size - DELAY, 0), Q, columns, rows)
    return indices


def gittins_indices(transitions, rewards, discount=0.95):
    n, wide = len(rewards), round_up(len(rewards), COLUMNS) + 8
    Q, (columns, rows) = aligned_empty((round_up(n, ROWS), wide)), aligned_zeros((2, DELAY, wide))
    Q[n:], Q[:, n:] = 0, 0
    return rank_states(transitions, discount, rewards.copy(), Q, columns, rows, get_num_threads())


@unrolled
def wrap_ends(row, nx):
    row[0], row[1], row[nx + 2], row[nx + 3] = row[nx], row[nx + 1], row[2], row[3]


@unrolled
def ring_rows(ring, i):
    n = len(ring)
    return ring[(i - 2) % n, 6:], ring[(i - 1) % n, 6:], ring[i % n, 6:], ring[(i + 1) % n, 6:], ring[(i + 2) % n, 6:]


@leaf
def heun_rows(lo, hi, nx, h, new, ring, dt, terms):
    """The first stage exists only as a ring of rows. A row's first cell is at column 8, on a cache line."""
    total = squares = 0.0
    for i in range(lo - 2, hi + 2):
        (a, b, c, d, e), out = ring_rows(h, i), ring[i % len(ring), 6:]
        for j in range(nx):
            out[j + 2] = c[j + 2] + dt * surface_rate(a, b, c, d, e, j, terms)
        wrap_ends(out, nx)
        if i >= lo + 2:
            (a, b, c, d, e), old, out = ring_rows(ring, i - 2), h[i - 2, 8:], new[i - 2, 6:]
            for j in range(nx):
                out[j + 2] = value = 0.5 * (old[j] + c[j + 2] + dt * surface_rate(a, b, c, d, e, j, terms))
                total, squares = total + value, squares + value * value
            wrap_ends(out, nx)
    return total, squares


@threaded
def erode_surface(grids, nx, rings, dt, terms, roughness):
    ny = grids.shape[1]
    for step in range(len(roughness)):
        h, new, total, squares = grids[step & 1], grids[~step & 1], 0.0, 0.0
        for part in prange(len(rings)):
            lo, hi = share(part, len(rings), ny)
            own, own_squares = heun_rows(lo, hi, nx, h, new, rings[part], dt, terms)
            total += own
            squares += own_squares
        roughness[step] = math.sqrt(squares / (ny * nx) - (total / (ny * nx)) ** 2)


def sputtered_ripples(height, steps, dt=0.02, along=1.0, across=0.4, mobility=1.0, tilt=(0.4, 0.25), damping=0.05):
    (ny, nx), wide, roughness = height.shape, round_up(height.shape[1] + 10, 8), np.empty(steps)
    grids, rings = aligned_empty((2, ny, wide)), aligned_empty((get_num_threads(), 5, wide))
    grids[0, :, 6:8], grids[0, :, 8 : nx + 8], grids[0, :, nx + 8 : nx + 10] = height[:, -2:], height, height[:, :2]
    erode_surface(grids, nx, rings, dt, (along, across, mobility, *tilt, damping), roughness)
    height[:] = grids[steps & 1, :, 8 : nx + 8]
    return roughness


@unrolled
def static_energy(T, latent, row):
    """A row's first cell is at column 8, on a cache line."""
    total, n = 0.0, len(T)
    for j in range(n):
        row[j + 8] = 17.67 * T[j] / (T[j] + 243.5)
    for j in range(n):
        row[j + 8] = energy = T[j] + latent * decay(row[j + 8])
        total += energy
    row[7], row[n + 8] = row[n + 7], row[8]
    return total


@leaf
def advance_climate(lo, hi, state, energy, fresh, sun, warming, rows, latent, thaw, absorbed, energies):
    for i in range(lo, hi):
        T, south, here, north, rate = state[i], energy[i, 8:], energy[i + 1, 7:], energy[i + 2, 8:], warming[i]
        down, up, along, light, total = rows[i, 1], rows[i, 2], rows[i, 3], sun[i], 0.0
        for j in range(len(T)):
            thaw[j] = decay(0.5 * T[j] + 5)
        for j in range(len(T)):
            radiation, e = light * (0.7 - 0.32 / (thaw[j] + 1)) - (203.3 + 2.09 * T[j]), here[j + 1]
            inflow = down * (south[j] - e) + up * (north[j] - e) + along * (here[j] + here[j + 2] - 2 * e)
            T[j] += rate[j] * (radiation + inflow)
            total += radiation
        absorbed[i], energies[i] = total, static_energy(T, latent, fresh[i + 1])


@threaded
def run_seasons(T, sun, warming, rows, latent, energy, thaw, absorbed, energies):
    for i in prange(len(T)):
        energies[0, i] = static_energy(T[i], latent, energy[0, i + 1])
    for step in range(len(sun)):
        old, new, light, gains, sums = (
            energy[step & 1],
            energy[~step & 1],
            sun[step],
            absorbed[step],
            energies[step + 1],
        )
        for part in prange(len(thaw)):
            lo, hi = share(part, len(thaw), len(T))
            advance_climate(lo, hi, T, old, new, light, warming, rows, latent, thaw[part], gains, sums)


def moist_energy_balance(T, capacity, latitude, steps, day=30.0, diffusivity=0.27, humidity=0.8):
    (ny, nx), (sun, warming, rows, edges) = T.shape, climate_tables(capacity, latitude, steps, day, diffusivity)
    wide, absorbed, energies = round_up(nx + 9, 8), np.empty((steps, ny)), np.empty((steps + 1, ny))
    energy, thaw = aligned_zeros((2, ny + 2, wide)), aligned_empty((get_num_threads(), wide))
    run_seasons(T, sun, warming, rows, 2490 * 3.8e-3 * humidity, energy, thaw, absorbed, energies)
    return climate_means(absorbed, energies[:-1].sum(axis=0), rows, edges, nx)


RAYS = 256  # They lie side by side.
HALF_WAVE = np.polynomial.Chebyshev.interpolate(lambda s: np.sinc(2 * np.sqrt(s)) * 2 * np.pi, 7, (0, 1 / 16))
SINE_OF_TURNS = tuple(HALF_WAVE.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


@unrolled
def cosine_of_turns(turns):
    r = 0.25 - abs(turns - np.rint(turns))
    return r * horner(SINE_OF_TURNS, r * r)


@leaf
def gyrate(x, v, modes, dt, guide, spreads, work):
    """A mode has its wave vector and phase in turns, and its amplitudes times half the time step."""
    n, lanes = len(x), round_up(len(x), 32)
    work[:] = 0
    for i in range(n):
        for c in range(3):
            work[c, i], work[3 + c, i], work[6 + c, i] = x[i, c], v[i, c], x[i, c]
    px, py, pz, tx, ty, tz = work[0], work[1], work[2], work[9], work[10], work[11]
    for step in range(len(spreads)):
        tx[:], ty[:], tz[:], across, along = 0, 0, guide * dt / 2, 0.0, 0.0
        for mode in modes:
            kx, ky, kz, phase, ax, ay, az = mode[0], mode[1], mode[2], mode[3], mode[4], mode[5], mode[6]
            for i in range(lanes):
                wave = cosine_of_turns(phase + kx * px[i] + ky * py[i] + kz * pz[i])
                tx[i], ty[i], tz[i] = tx[i] + ax * wave, ty[i] + ay * wave, tz[i] + az * wave
        for i in range(n):
            work[3, i], work[4, i], work[5, i] = boris_rotation(work[3, i], work[4, i], work[5, i], tx[i], ty[i], tz[i])
        for c in range(3):
            for i in range(n):
                work[c, i] += dt * work[3 + c, i]
        for i in range(n):
            across += (px[i] - work[6, i]) ** 2 + (py[i] - work[7, i]) ** 2
            along += (pz[i] - work[8, i]) ** 2
        spreads[step, 0] += across / 2
        spreads[step, 1] += along
    for i in range(n):
        for c in range(3):
            x[i, c], v[i, c] = work[c, i], work[3 + c, i]


@threaded
def gyrate_all(x, v, modes, dt, guide, spreads, work):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(x))
        for top in range(lo, hi, RAYS):
            end = min(top + RAYS, hi)
            gyrate(x[top:end], v[top:end], modes, dt, guide, spreads[part], work[part])


def cosmic_ray_diffusion(x, v, wavevectors, amplitudes, phases, steps, dt=0.2, guide=1.0):
    modes, parts = (
        np.column_stack([wavevectors / (2 * np.pi), phases / (2 * np.pi), amplitudes * dt / 2]),
        get_num_threads(),
    )
    spreads = np.zeros((parts, steps, 2))
    gyrate_all(x, v, modes, dt, guide, spreads, aligned_empty((parts, 12, RAYS)))
    return spreads.sum(axis=0) / (2 * dt * len(x) * np.arange(1, steps + 1)[:, None])


@leaf
def frost_rows(image, lo, hi, damping, work, out):
    (height, width), sums, squares, w1, w2, w5 = image.shape, work[5], work[6], work[7], work[8], work[9]
    for i in range(lo - 4, hi):
        mirror_row(image[mirrored(i + 2, height)], work[(i + 4) % 5])
        if i < lo:
            continue
        a, b, c, d, e = work[i % 5], work[(i + 1) % 5], work[(i + 2) % 5], work[(i + 3) % 5], work[(i + 4) % 5]
        for j in range(width + 4):
            sums[j] = a[j] + b[j] + c[j] + d[j] + e[j]
            squares[j] = a[j] * a[j] + b[j] * b[j] + c[j] * c[j] + d[j] * d[j] + e[j] * e[j]
        for j in range(width):
            total = five_from(sums, j)
            w1[j] = damping * (f32(1) - f32(25) * five_from(squares, j) / (total * total))
        for j in range(width):
            fall = w1[j]
            w1[j], w2[j], w5[j] = exp32(fall), exp32(f32(2**0.5) * fall), exp32(f32(5**0.5) * fall)
        for j in range(width):
            out[i, j] = frost_mean(a, b, c, d, e, j, w1[j], w2[j], w5[j], w2[j] * w2[j])


@threaded
def frost_image(image, damping, work, out):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(image))
        if lo < hi:
            frost_rows(image, lo, hi, damping, work[part], out)


def frost_despeckle(image, damping=2.0):
    out, work = np.empty_like(image), aligned_empty((get_num_threads(), 10, round_up(image.shape[1] + 4, 16)), f32)
    frost_image(image, f32(damping), work, out)
    return out


NARROW, WIDE, POINTS = 16, 64, 4  # The layers' widths, and the points that share a row of weights.


def layer(builder, starts, inputs, matrix, rows):
    """Each start plus its input's product with those rows of the matrix."""
    for k, row in enumerate(rows):
        weights = builder.load(row_pointer(builder, matrix, row, starts[0].type), align=4)
        terms = (scaled(builder, given, WORD(k), weights) for given in inputs)
        starts = [builder.fadd(start, term, flags=FUSED) for start, term in zip(starts, terms)]
    return starts


@intrinsic
def encode_voxel(_, out, points, W1, W2, hidden, count):
    """`W1` has rows for a point, its centroid and the bias. `W2` has rows for a point, the maximum and the bias."""

    def generate(context, builder, signature, args):
        target, given, first, second, scratch = unpack_arrays(context, builder, signature, args)
        single, index, n = ir.FloatType(), ir.IntType(64), args[5]
        point, narrow, wide = (ir.VectorType(single, lanes) for lanes in (4, NARROW, WIDE))
        total, pooled = (cgutils.alloca_once_value(builder, kind(None)) for kind in (point, narrow))
        top, last = cgutils.alloca_once_value(builder, wide([-1e30] * WIDE)), builder.sub(n, index(1))
        with cgutils.for_range(builder, n) as loop:
            place = builder.load(row_pointer(builder, given, loop.index, point), align=4)
            builder.store(builder.fadd(builder.load(total), place), total)
        builder.store(builder.fdiv(builder.load(total), repeated(builder, builder.sitofp(n, single), 4)), total)
        bias = builder.load(row_pointer(builder, first, 7, narrow), align=4)
        start = layer(builder, [bias], [builder.bitcast(total, single.as_pointer())], first, range(4, 7))
        with cgutils.for_range(builder, n) as loop:
            [row] = layer(builder, start, [row_pointer(builder, given, loop.index, single)], first, range(4))
            row = greater(builder, row, narrow(None))
            builder.store(row, row_pointer(builder, scratch, loop.index, narrow), align=4)
            builder.store(greater(builder, row, builder.load(pooled)), pooled)
        with cgutils.for_range_slice(builder, index(0), n, index(POINTS)) as (p, _):
            wanted = (builder.add(p, index(i)) for i in range(POINTS))
            rows = (builder.select(builder.icmp_signed("<", i, n), i, last) for i in wanted)
            inputs = [row_pointer(builder, scratch, i, single) for i in rows]
            sums = [cgutils.alloca_once_value(builder, wide(None)) for _ in inputs]
            with cgutils.for_range(builder, builder.extract_value(scratch.shape, 1)) as loop:
                weights = builder.load(row_pointer(builder, second, loop.index, wide), align=4)
                for own, row in zip(sums, inputs):
                    term = scaled(builder, row, loop.index, weights)
                    builder.store(builder.fadd(builder.load(own), term, flags=FUSED), own)
            for own in sums:
                builder.store(greater(builder, builder.load(own), builder.load(top)), top)
        start = builder.fadd(builder.load(top), builder.load(row_pointer(builder, second, 2 * NARROW, wide), align=4))
        [row] = layer(
            builder, [start], [builder.bitcast(pooled, single.as_pointer())], second, range(NARROW, 2 * NARROW)
        )
        builder.store(greater(builder, row, wide(None)), vector_at(builder, target, wide), align=4)
        return context.get_dummy_value()

    return types.void(out, points, W1, W2, hidden, types.int64), generate


@leaf
def encode_run(points, counts, W1, W2, hidden, out):
    for k in range(len(points)):
        encode_voxel(out[k], points[k], W1, W2, hidden, counts[k])


@threaded
def encode_all(points, counts, W1, W2, hidden, out):
    for part in prange(len(hidden)):
        lo, hi = share(part, len(hidden), len(points))
        encode_run(points[lo:hi], counts[lo:hi], W1, W2, hidden[part], out[lo:hi])


def voxel_features(points, counts, W1, b1, W2, b2):
    if W1.shape != (7, NARROW) or W2.shape != (2 * NARROW, WIDE):
        raise ValueError("expected layers of 16 and 64 units")
    first, second = aligned_empty((8, NARROW), f32), aligned_empty((2 * NARROW + 1, WIDE), f32)
    first[:4], first[4:7], first[7], second[:-1], second[-1] = W1[:4], -W1[4:], b1, W2, b2
    first[:3] += W1[4:]
    out, hidden = np.empty((len(points), WIDE), f32), aligned_empty((get_num_threads(), points.shape[1], NARROW), f32)
    encode_all(points, counts, first, second, hidden, out)
    return out


EDGES = 8  # Their norms fill a vector.


@intrinsic
def relax_group(_, half, pull, dual, ends, limits):
    """Eight edges, with their tails and heads in turn in `ends`. A node or an edge is a vector of four."""

    def generate(context, builder, signature, args):
        values, pulls, duals, nodes, bounds = unpack_arrays(context, builder, signature, args)
        four, eight, whole = (ir.VectorType(ir.DoubleType(), lanes) for lanes in (4, EDGES, 4 * EDGES))
        ids = [builder.zext(builder.load(builder.gep(nodes.data, [WORD(k)])), ir.IntType(64)) for k in range(2 * EDGES)]
        rows = [builder.load(builder.gep(vector_at(builder, values, four), [i]), align=8) for i in ids]
        gaps = [builder.fsub(head, tail) for tail, head in zip(rows[::2], rows[1::2])]
        while len(gaps) > 1:
            gaps = [shuffled(builder, a, b, range(2 * a.type.count)) for a, b in zip(gaps[::2], gaps[1::2])]
        flow = builder.fadd(builder.load(vector_at(builder, duals, whole), align=8), gaps[0])
        squares = builder.fmul(flow, flow)
        for lanes in (4 * EDGES, 2 * EDGES):
            squares = builder.fadd(*(shuffled(builder, squares, squares, range(k, lanes, 2)) for k in (0, 1)))
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(eight, [eight]), "llvm.sqrt.v8f64")
        limit = builder.load(vector_at(builder, bounds, eight), align=8)
        scale = builder.fdiv(limit, greater(builder, limit, builder.call(root, [squares])))
        flow = builder.fmul(flow, shuffled(builder, scale, scale, [k // 4 for k in range(4 * EDGES)]))
        builder.store(flow, vector_at(builder, duals, whole), align=8)
        for k, i in enumerate(ids):
            place = builder.gep(vector_at(builder, pulls, four), [i])
            own = shuffled(builder, flow, flow, range(k // 2 * 4, k // 2 * 4 + 4))
            builder.store((builder.fadd if k % 2 else builder.fsub)(builder.load(place, align=8), own), place, align=8)
        return context.get_dummy_value()

    return types.void(half, pull, dual, ends, limits), generate


@leaf
def relax_groups(lo, hi, half, pull, dual, ends, limits):
    for g in range(lo, hi):
        relax_group(half, pull, dual[g], ends[g], limits[g])


@threaded
def cluster_nodes(x, half, pulls, dual, terms, ends, limits, rounds):
    (step, keep, target), parts = terms, len(pulls)
    for k in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, len(x))
            relax_nodes(lo, hi, x, half, pulls, step, keep, target)
        for part in prange(parts if k + 1 < rounds else 0):
            lo, hi = share(part, parts, len(ends))
            relax_groups(lo, hi, half, pulls[part], dual, ends, limits)


def network_lasso(figures, surveyed, tail, head, weights, penalty=0.1, rounds=20):
    if figures.shape[1] != 4:
        raise ValueError("expected four figures for each node")
    n, groups, terms = len(tail), -(-len(tail) // EDGES), node_terms(figures, surveyed, tail, head)
    ends, limits = np.zeros((groups * EDGES, 2), u32), np.ones(groups * EDGES)  # Spare edges are loops at node 0.
    ends[:n, 0], ends[:n, 1], limits[:n] = tail, head, penalty * weights
    x, half, dual = aligned_zeros((figures.size,)), aligned_empty((figures.size,)), aligned_zeros((groups, 4 * EDGES))
    pulls = aligned_zeros((get_num_threads(), figures.size))
    cluster_nodes(x, half, pulls, dual, terms, ends.reshape(groups, -1), limits.reshape(groups, -1), rounds)
    x = x.reshape(figures.shape)
    return x, np.float64(total_variation(x, tail, head, weights))


LANES = 32  # Tracks that lie side by side.


@intrinsic
def walk_past(_, row, xs, ys, x, y, corner):
    """The next row of squared leashes, in place, with its neighbours in registers."""

    def generate(context, builder, signature, args):
        arrays, vector = unpack_arrays(context, builder, signature, args), ir.VectorType(ir.DoubleType(), LANES)
        x, y, start = (repeated(builder, value, LANES) for value in args[3:])
        reach = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 0)) as loop:
            places = [row_pointer(builder, array, loop.index, vector) for array in arrays]
            above, a, b = (builder.load(place, align=8) for place in places)
            a, b = builder.fsub(a, x), builder.fsub(b, y)
            distance = builder.fadd(builder.fmul(a, a), builder.fmul(b, b, flags=FUSED), flags=FUSED)
            leash = greater(builder, distance, lesser(builder, above, builder.load(reach)))
            builder.store(leash, places[0], align=8)
            builder.store(lesser(builder, leash, above), reach)
        return context.get_dummy_value()

    return types.void(row, xs, ys, *[types.float64] * 3), generate


@leaf
def walk_block(tracks, route, row, xs, ys, out):
    row[:] = FAR
    for j in range(len(row)):
        for i in range(len(tracks)):
            xs[j, i], ys[j, i] = tracks[i, j, 0], tracks[i, j, 1]
    for k in range(len(route)):
        walk_past(row, xs, ys, route[k, 0], route[k, 1], FAR if k else 0.0)
    for i in range(len(tracks)):
        out[i] = math.sqrt(row[-1, i])


@threaded
def walk_all(tracks, route, work, out):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(tracks))
        for top in range(lo, hi, LANES):
            walk_block(
                tracks[top : min(top + LANES, hi)], route, work[part, 0], work[part, 1], work[part, 2], out[top:]
            )


def frechet_distances(tracks, route):
    out = np.empty(len(tracks))
    walk_all(tracks, route, aligned_zeros((get_num_threads(), 3, tracks.shape[1], LANES)), out)
    return out


PAIRS = 15 * 128  # They stay in the cache, and a count of fifteen fits in four bits.


@unrolled
def count_positions(words, partial, flips):
    """Counters of four bits, and then of eight, lie side by side in a word."""
    for low in range(4):
        for i in range(PAIRS // 15):
            total = u32(0)
            for k in range(15):
                total = u32(total + (words[k * (PAIRS // 15) + i] >> u32(low) & u32(0x11111111)))
            partial[i] = total
        for bit in range(low, 16, 4):
            total = u32(0)
            for i in range(PAIRS // 15):
                total = u32(total + (partial[i] >> u32(bit - low) & u32(0x000F000F)))
            flips[bit] += total & u32(0xFFFF)
            flips[bit + 16] += total >> u32(16)


@leaf
def trace_pairs(left, right, keys, difference, work, spread, flips):
    x, y, p, q, n = work[0], work[1], work[2], work[3], len(left)
    for i in range(n):
        x[i], y[i], p[i], q[i] = left[i], right[i], left[i] ^ difference[0], right[i] ^ difference[1]
    for k in range(len(keys)):
        key, count = keys[k], u32(0)
        for i in range(n):
            a, b = speck_round(x[i], y[i], key)
            c, d = speck_round(p[i], q[i], key)
            x[i], y[i], p[i], q[i] = a, b, c, d
            count = u32(count + ones(u32(a ^ c)) + ones(u32(b ^ d)))
        spread[k] += count
    for i in range(n):
        x[i], y[i] = x[i] ^ p[i], y[i] ^ q[i]
    x[n:], y[n:] = 0, 0
    count_positions(x, p, flips[0])
    count_positions(y, p, flips[1])


@threaded
def trace_all(left, right, keys, difference, work, spread, flips):
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(left))
        for top in range(lo, hi, PAIRS):
            end = min(top + PAIRS, hi)
            trace_pairs(left[top:end], right[top:end], keys, difference, work[part], spread[part], flips[part])


def speck_avalanche(left, right, keys, difference=(0x80, 0x80000000)):
    parts = get_num_threads()
    spread, flips = np.zeros((parts, len(keys) + 8), i64), np.zeros((parts, 2, 40), i64)  # No cache line is shared.
    trace_all(left, right, keys, tuple(u32(difference)), aligned_empty((parts, 4, PAIRS), u32), spread, flips)
    return spread.sum(axis=0)[:-8] / len(left), flips.sum(axis=0)[:, :32] / len(left)
