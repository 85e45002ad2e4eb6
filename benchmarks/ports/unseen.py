"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import CHUNKS, chunk, f32, finite, inlined, largest, serial, threaded
from benchmarks.unseen import COVERS, PLACES, kimura_transitions, nearest_tiles

u64 = np.uint64


@serial
def chain_eigenstates(onsite, hopping, tolerance=1e-15):
    n = len(onsite)
    d, e, states, hi = onsite.copy(), hopping.copy(), np.eye(n), n - 1  # Each state is a row.
    while hi > 0:
        lo = hi
        while lo > 0 and abs(e[lo - 1]) > tolerance:
            lo -= 1
        if lo == hi:
            hi -= 1
            continue
        half, square = (d[hi - 1] - d[hi]) / 2, e[hi - 1] ** 2
        x, bulge = d[lo] - d[hi] + square / (half + math.copysign(math.sqrt(half * half + square), half)), e[lo]
        for k in range(lo, hi):
            r = math.sqrt(x * x + bulge * bulge)
            c, s = x / r, bulge / r
            if k > lo:
                e[k - 1] = r
            w = s * (d[k + 1] - d[k]) + 2 * c * e[k]
            d[k], d[k + 1], e[k] = d[k] + s * w, d[k + 1] - s * w, c * w - e[k]
            if k < hi - 1:
                x, bulge = e[k], s * e[k + 1]
                e[k + 1] *= c
            first, second = states[k], states[k + 1]
            for i in range(n):
                a, b = first[i], second[i]
                first[i], second[i] = c * a + s * b, c * b - s * a
    order, density = np.argsort(d), np.empty((n, n))
    for k in range(n):
        for i in range(n):
            density[k, i] = states[order[k], i] ** 2
    return d[order], density.T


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


@finite
def force_on(i, p, v, radius, A, B, k, kappa, inverse, overlap, repulsion):
    """The exponentials have a loop of their own, so that the other two vectorise."""
    x, y, vx, vy, own, n = p[0, i], p[1, i], v[0, i], v[1, i], radius[i], len(radius)
    for j in range(n):
        distance = math.sqrt((x - p[0, j]) ** 2 + (y - p[1, j]) ** 2)
        inverse[j], overlap[j] = 1 / (distance if j != i else 1.0), own + radius[j] - distance
    for j in range(n):
        repulsion[j] = math.exp(overlap[j] / B)
    fx = fy = 0.0
    for j in range(n):
        nx, ny, contact = (x - p[0, j]) * inverse[j], (y - p[1, j]) * inverse[j], max(overlap[j], 0.0)
        push, rub = A * repulsion[j] + k * contact, kappa * contact * ((v[1, j] - vy) * nx - (v[0, j] - vx) * ny)
        fx += push * nx - rub * ny
        fy += push * ny + rub * nx
    return fx, fy


@threaded
def crowd_forces(p, v, radius, A, B, k, kappa, work, force):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(radius))
        for i in range(lo, hi):
            force[0, i], force[1, i] = force_on(i, p, v, radius, A, B, k, kappa, work[c, 0], work[c, 1], work[c, 2])


@serial
def social_forces(pos, vel, goal, radius, dt, steps, speed=1.3, tau=0.5, mass=80.0, A=2e3, B=0.08, k=1.2e5, kappa=2e4):
    p, v, force, work = pos.T.copy(), vel.T.copy(), np.empty((2, len(pos))), np.empty((CHUNKS, 3, len(pos)))
    for _ in range(steps):
        crowd_forces(p, v, radius, A, B, k, kappa, work, force)
        for i in range(len(pos)):
            pace = speed / math.sqrt((goal[i, 0] - p[0, i]) ** 2 + (goal[i, 1] - p[1, i]) ** 2)
            for d in range(2):
                v[d, i] += dt * ((pace * (goal[i, d] - p[d, i]) - v[d, i]) / tau + force[d, i] / mass)
                p[d, i] += dt * v[d, i]
    return p.T.copy(), v.T.copy()


@finite
def integrate_gates(echoes, replica, first, power):
    """A stretch of gates, short enough to stay in the cache, with real and imaginary parts in separate rows."""
    n, taps = len(power), len(replica)
    re, im, sum_re, sum_im = np.empty(n + taps - 1), np.empty(n + taps - 1), np.empty(n), np.empty(n)
    for pulse in range(len(echoes) - 2):
        a, b, c = echoes[pulse, first:], echoes[pulse + 1, first:], echoes[pulse + 2, first:]
        for j in range(len(re)):
            re[j], im[j] = a[j].real - 2 * b[j].real + c[j].real, a[j].imag - 2 * b[j].imag + c[j].imag
        for j in range(n):
            sum_re[j] = sum_im[j] = 0.0
        for tap in range(taps):
            p, q, x, y = replica[tap].real, replica[tap].imag, re[tap:], im[tap:]
            for j in range(n):
                s, t = x[j], y[j]
                sum_re[j], sum_im[j] = sum_re[j] + p * s + q * t, sum_im[j] + p * t - q * s
        for j in range(n):
            power[j] += (sum_re[j] * sum_re[j] + sum_im[j] * sum_im[j]) / (len(echoes) - 2)


@threaded
def integrate_pulses(echoes, replica, power):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(power))
        integrate_gates(echoes, replica, lo, power[lo:hi])


@serial
def detect(power, guard, training, factor):
    n, found = len(power), 0
    gates, ratio = np.empty(n, np.int64), np.empty(n)
    for i in range(n):
        before = power[max(i - guard - training, 0) : max(i - guard, 0)]
        after = power[i + guard + 1 : i + guard + training + 1]
        noise = (before.sum() + after.sum()) / (len(before) + len(after))
        ratio[i] = 10 * math.log10(power[i] / noise)
        if 0 < i < n - 1 and power[i] > factor * noise and power[i - 1] < power[i] > power[i + 1]:
            gates[found] = i
            found += 1
    return gates[:found], ratio


def radar_detection(echoes, chirp, guard=3, training=16, factor=3.0):
    power = np.zeros(echoes.shape[1] - len(chirp) + 1)
    integrate_pulses(echoes, chirp * np.hamming(len(chirp)), power)
    return detect(power, guard, training, factor)


@threaded
def tile_maps(image, tiles, clip_limit):
    height, width = image.shape[0] // tiles, image.shape[1] // tiles
    limit, maps = max(int(clip_limit * height * width / 256), 1), np.empty((tiles, tiles * 256), f32)
    for tile in prange(tiles * tiles):
        i, j = divmod(np.int64(tile), tiles)
        counts, excess, total = np.zeros(256, np.int32), 0, 0.0
        for y in range(i * height, (i + 1) * height):
            row = image[y, j * width :]
            for x in range(width):
                counts[row[x]] += 1
        for level in range(256):
            excess += max(counts[level] - limit, 0)
        for level in range(256):
            total += min(counts[level], limit) + excess / 256
            maps[i, 256 * j + level] = total / (height * width)
    return maps


@threaded
def blend_maps(image, maps, top, bottom, wy, left, right, wx, out):
    for i in prange(len(image)):
        above, below, weight, blended = maps[top[i]], maps[bottom[i]], wy[i], np.empty(maps.shape[1], f32)
        for level in range(len(blended)):  # The weight down the image is the same for a whole row.
            blended[level] = above[level] + weight * (below[level] - above[level])
        for j in range(image.shape[1]):
            a, b = blended[left[j] + image[i, j]], blended[right[j] + image[i, j]]
            out[i, j] = a + wx[j] * (b - a)


def adaptive_equalisation(image, tiles=8, clip_limit=3.0):
    (left, right, wx), out = nearest_tiles(image.shape[1], tiles), np.empty(image.shape, f32)
    columns = (256 * left).astype(np.uint32), (256 * right).astype(np.uint32), wx
    blend_maps(image, tile_maps(image, tiles, clip_limit), *nearest_tiles(len(image), tiles), *columns, out)
    return out


@finite
def align_row(query, keys, length, v, work, out):
    for j in range(len(keys)):
        for h in range(len(v)):
            work[h] = f32(2) * (query[h] + keys[j, h])
        for h in range(len(v)):
            work[h] = math.exp(work[h])
        score = f32(0)
        for h in range(len(v)):
            score += v[h] * (f32(1) - f32(2) / (work[h] + f32(1)))  # tanh; libm's is slow.
        out[j] = score if j < length else f32(-1e9)
    top, total = largest(out), f32(0)
    for j in range(len(out)):
        out[j] = math.exp(out[j] - top)
        total += out[j]
    for j in range(len(out)):
        out[j] /= total


@finite
def add_product(a, b, out):
    for i in range(len(a)):
        for k in range(len(b)):
            weight = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += weight * b[k, j]


@finite
def attend(queries, memory, length, W_query, W_key, bias, v, context, alignment):
    """The products are small, and the threads of BLAS would compete with Numba's."""
    asked, keys, work = np.zeros((len(queries), len(v)), f32), np.empty((len(memory), len(v)), f32), np.empty_like(v)
    keys[:] = bias
    add_product(queries, W_query, asked)
    add_product(memory, W_key, keys)
    for i in range(len(asked)):
        align_row(asked[i], keys, length, v, work, alignment[i])
    add_product(alignment, memory, context)


@threaded
def additive_attention(queries, memory, lengths, W_query, W_key, bias, v):
    (batch, targets, _), (_, sources, width) = queries.shape, memory.shape
    context, alignment = np.zeros((batch, targets, width), f32), np.empty((batch, targets, sources), f32)
    for b in prange(batch):
        attend(queries[b], memory[b], lengths[b], W_query, W_key, bias, v, context[b], alignment[b])
    return context, alignment


@inlined
def insertion_sort(values, lo, hi):
    for p in range(lo + 1, hi):
        value, q = values[u64(p)], p
        while q > lo and values[u64(q - 1)] > value:
            values[u64(q)] = values[u64(q - 1)]
            q -= 1
        values[u64(q)] = value


@serial
def multiply_rows(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns, lo, hi, ends, indices, data):
    accumulator, last_row, count = np.zeros(columns), np.full(columns, -1, np.int32), 0
    for i in range(lo, hi):
        first = count
        for p in range(u64(a_indptr[i]), u64(a_indptr[i + 1])):
            k, weight = a_indices[p], a_data[p]
            for q in range(u64(b_indptr[k]), u64(b_indptr[k + 1])):
                j = u64(b_indices[q])
                accumulator[j] += weight * b_data[q]
                indices[u64(count)] = j
                count += last_row[j] != i
                last_row[j] = i
        if count - first > 200:
            indices[first:count].sort()
        else:
            insertion_sort(indices, first, count)
        for p in range(u64(first), u64(count)):
            j = u64(indices[p])
            data[p], accumulator[j] = accumulator[j], 0.0
        ends[i] = count
    return count


@threaded
def multiply_parts(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns, starts, ends, indices, data):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(ends))
        part = indices[starts[c] :], data[starts[c] :]
        multiply_rows(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns, lo, hi, ends, part[0], part[1])


@serial
def gustavson_product(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns):
    """Each chunk of rows fills its own stretch of the result, and the gaps are closed afterwards."""
    rows, starts, count = len(a_indptr) - 1, np.zeros(CHUNKS + 1, np.int64), 0
    for c in range(CHUNKS):
        lo, hi = chunk(c, rows)
        starts[c + 1] = starts[c]
        for k in a_indices[a_indptr[lo] : a_indptr[hi]]:
            starts[c + 1] += b_indptr[k + 1] - b_indptr[k]
    indptr, indices, data = np.zeros(rows + 1, np.int64), np.empty(starts[-1], np.int64), np.empty(starts[-1])
    multiply_parts(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns, starts, indptr[1:], indices, data)
    for c in range(CHUNKS):
        lo, hi = chunk(c, rows)
        size, source, target = indptr[hi] if hi > lo else 0, u64(starts[c]), u64(count)
        for p in range(u64(size)):
            indices[target + p], data[target + p] = indices[source + p], data[source + p]
        indptr[lo + 1 : hi + 1] += count
        count += size
    return indptr, indices[:count], data[:count]


SITES = 64  # The partial likelihoods of this many sites stay in the cache for the whole tree.


@finite
def prune_sites(bases, first, children, P, partial, out):
    species, rates, n = len(bases), partial.shape[1], len(out)
    scale = np.empty(n)
    for leaf in range(species):
        seen = bases[leaf, first:]
        for a in range(4):
            for j in range(n):
                partial[leaf, 0, a, j] = (seen[j] == a) | (seen[j] == 4)
    for j in range(n):
        out[j] = 0.0
    for node in range(len(children)):
        left, right, joint = children[node, 0], children[node, 1], partial[species + node]
        for j in range(n):
            scale[j] = 0.0
        for rate in range(rates):
            x, y = partial[left, rate if left >= species else 0], partial[right, rate if right >= species else 0]
            for a in range(4):
                p0, p1, p2, p3 = P[node, 0, rate, :, a]
                q0, q1, q2, q3 = P[node, 1, rate, :, a]
                for j in range(n):
                    value = p0 * x[0, j] + p1 * x[1, j] + p2 * x[2, j] + p3 * x[3, j]
                    value *= q0 * y[0, j] + q1 * y[1, j] + q2 * y[2, j] + q3 * y[3, j]
                    joint[rate, a, j], scale[j] = value, max(scale[j], value)
        for j in range(n):
            out[j] += math.log(scale[j])
        for j in range(n):
            scale[j] = 1 / scale[j]
        for rate in range(rates):
            for a in range(4):
                for j in range(n):
                    joint[rate, a, j] *= scale[j]
    for j in range(n):
        total = 0.0
        for rate in range(rates):
            for a in range(4):
                total += partial[-1, rate, a, j]
        out[j] += math.log(total / (4 * rates))


@threaded
def prune(bases, children, P, out):
    for c in prange(CHUNKS):
        partial = np.empty((2 * len(bases) - 1, P.shape[2], 4, SITES))
        lo, hi = chunk(c, (len(out) + SITES - 1) // SITES)
        for first in range(lo * SITES, hi * SITES, SITES):
            prune_sites(bases, first, children, P, partial, out[first : first + SITES])


def tree_likelihood(bases, children, lengths, rates, kappa=2.0):
    out = np.empty(bases.shape[1])
    prune(bases, children, np.ascontiguousarray(kimura_transitions(lengths[..., None] * rates, kappa)), out)
    return out


FLIPS = np.zeros(128, u64)
FLIPS[PLACES] = u64(1) << np.arange(64, dtype=u64)


@inlined
def parity(x):
    x ^= x >> u64(32)
    x ^= x >> u64(16)
    x ^= x >> u64(8)
    x ^= x >> u64(4)
    x ^= x >> u64(2)
    return (x ^ x >> u64(1)) & u64(1)


@serial
def scrub_block(words, checks, syndromes, out, lost):
    """The lookup has a loop of its own, so that the parities vectorise."""
    corrected = 0
    for i in range(len(words)):
        syndromes[i] = checks[i] & 0x7F
    for j in range(7):
        cover = COVERS[j]
        for i in range(len(words)):
            syndromes[i] ^= parity(words[i] & cover) << u64(j)
    for i in range(len(words)):
        odd, syndrome = parity(words[i] ^ u64(checks[i])), syndromes[i]
        syndromes[i], lost[i] = syndrome if odd else u64(0), (odd == 0) & (syndrome != 0)
        corrected += np.int64(odd)
    for i in range(len(words)):
        out[i] = words[i] ^ FLIPS[syndromes[i]]
    return corrected


@threaded
def scrub(words, checks, out, lost):
    block, corrected = 1024, 0
    for c in prange(CHUNKS):
        (lo, hi), syndromes = chunk(c, len(words)), np.empty(block, u64)
        for at in range(lo, hi, block):
            corrected += scrub_block(words[at : min(at + block, hi)], checks[at:], syndromes, out[at:], lost[at:])
    return corrected


def scrub_memory(words, checks):
    out, lost = np.empty_like(words), np.empty(len(words), np.bool_)
    return out, lost, np.intp(scrub(words, checks, out, lost))
