"""Ports of programs in `benchmarks.science.discrete`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, finite, inlined, serial, threaded

u32 = np.uint32


@threaded
def csr_product(indptr, indices, data, x):
    y = np.empty(len(indptr) - 1)
    for i in prange(len(y)):
        total = 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += data[entry] * x[indices[entry]]
        y[i] = total
    return y


@serial
def rna_folding(N, seq):
    table, mirror = np.zeros((N, N), np.int32), np.zeros((N, N), np.int32)  # The mirror makes columns contiguous.
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            best = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                best = max(best, np.int32(table[i + 1, j - 1] + (seq[i] + seq[j] == 3)))
            left, below = table[i, i + 1 : j], mirror[j, i + 2 : j + 1]
            for k in range(len(left)):
                best = max(best, np.int32(left[k] + below[k]))
            table[i, j] = mirror[j, i] = best
    return table


@inlined
def spread_bits(value, lo, hi):
    v = np.uint64(np.int32(min(max((value - lo) / (hi - lo) * 2.0**21, 0.0), 2.0**21 - 1)))
    v = (v | v << np.uint64(32)) & np.uint64(0x1F00000000FFFF)
    v = (v | v << np.uint64(16)) & np.uint64(0x1F0000FF0000FF)
    v = (v | v << np.uint64(8)) & np.uint64(0x100F00F00F00F00F)
    v = (v | v << np.uint64(4)) & np.uint64(0x10C30C30C30C30C3)
    return (v | v << np.uint64(2)) & np.uint64(0x1249249249249249)


@finite
def bounding_box(flat, lo, hi):
    x0 = y0 = z0 = 1e308
    x1 = y1 = z1 = -1e308
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        x0, y0, z0 = x if x < x0 else x0, y if y < y0 else y0, z if z < z0 else z0
        x1, y1, z1 = x if x > x1 else x1, y if y > y1 else y1, z if z > z1 else z1
    lo[0], lo[1], lo[2], hi[0], hi[1], hi[2] = x0, y0, z0, x1, y1, z1


@threaded
def morton_codes(points):
    flat, lows, highs = points.ravel(), np.empty((CHUNKS, 3)), np.empty((CHUNKS, 3))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(points))
        bounding_box(flat[3 * lo : 3 * hi], lows[c], highs[c])
    for c in range(1, CHUNKS):
        for d in range(3):
            lows[0, d], highs[0, d] = min(lows[0, d], lows[c, d]), max(highs[0, d], highs[c, d])
    (x0, y0, z0), (x1, y1, z1), code = lows[0], highs[0], np.empty(len(points), np.uint64)
    for i in prange(len(points)):
        at = 3 * np.int64(i)
        x, y, z = spread_bits(flat[at], x0, x1), spread_bits(flat[at + 1], y0, y1), spread_bits(flat[at + 2], z0, z1)
        code[i] = x | y << np.uint64(1) | z << np.uint64(2)
    return code


@njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Rows are too short for vector gathers.
def ellpack_jacobi(values, columns, diagonal, b, tol, max_iter=200):
    x, fresh, goal = np.zeros_like(b), np.empty_like(b), tol * math.sqrt(dot(b, b))
    for sweeps in range(max_iter):
        size = 0.0
        for i in prange(len(b)):
            residual = b[i] - diagonal[i] * x[i]
            for k in range(values.shape[1]):
                residual -= values[i, k] * x[np.uint32(columns[i, k])]
            fresh[i] = x[i] + 0.8 * residual / diagonal[i]
            size += residual * residual
        if math.sqrt(size) < goal:
            break
        x, fresh = fresh, x
    return x, sweeps


@serial
def knapsack(weights, values, capacity):
    n = len(weights)
    row, fresh = np.zeros(capacity + 1, np.int64), np.empty(capacity + 1, np.int64)
    taken = np.empty((n, capacity + 1), np.bool_)  # Two rows of values and the decisions stand for the table.
    for i in range(n):
        w, value = weights[i], values[i]
        for j in range(w):
            fresh[j], taken[i, j] = row[j], False
        without, out, took = row[w:], fresh[w:], taken[i, w:]
        for j in range(len(out)):
            kept, packed = without[j], row[j] + value
            out[j], took[j] = max(kept, packed), packed > kept
        row, fresh = fresh, row
    chosen, room = np.zeros(n, np.bool_), capacity
    for i in range(n - 1, -1, -1):
        if taken[i, room]:
            chosen[i] = True
            room -= weights[i]
    return row[capacity], chosen


@inlined
def count_bits(v):
    """LLVM recognises this, and uses the processor's own instruction."""
    v = v - ((v >> np.uint64(1)) & np.uint64(0x5555555555555555))
    v = (v & np.uint64(0x3333333333333333)) + ((v >> np.uint64(2)) & np.uint64(0x3333333333333333))
    v = (v + (v >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (v * np.uint64(0x0101010101010101)) >> np.uint64(56)


@serial
def nearest_descriptor(query, library):
    (a, b, c, d), least, which = query, np.uint64(257), 0
    for j in range(len(library) // 4):
        distance = count_bits(a ^ library[4 * j]) + count_bits(b ^ library[4 * j + 1])
        distance += count_bits(c ^ library[4 * j + 2]) + count_bits(d ^ library[4 * j + 3])
        if distance < least:
            least, which = distance, j
    return which, least


@threaded
def match_descriptors(queries, library):
    if queries.shape[1] != 4:
        raise ValueError("expected descriptors of 256 bits")
    nearest, distances, words = np.empty(len(queries), np.int64), np.empty(len(queries), np.uint64), library.ravel()
    for i in prange(len(queries)):
        nearest[i], distances[i] = nearest_descriptor(queries[i], words)
    return nearest, distances


@njit(fastmath={"contract"}, error_model="numpy")
def project(starts, col, value, counts, activity, back, lo, hi):
    """Projects each row forwards, and back while it is in the cache."""
    for j in range(len(back)):
        back[j] = 0.0
    for i in range(lo, hi):
        expected = 1e-12
        for k in range(starts[i], starts[i + 1]):
            expected += value[k] * activity[col[k]]
        ratio = counts[i] / expected
        for k in range(starts[i], starts[i + 1]):
            back[col[k]] += value[k] * ratio


@threaded
def emission_tomography(row, col, value, counts, voxels, iterations):
    starts, narrow, sensitivity = np.zeros(len(counts) + 1, np.uint64), np.empty(len(col), u32), np.zeros(voxels)
    for k in range(len(row)):
        if k and row[k] < row[k - 1]:
            raise ValueError("expected triplets in the order of their rows")
        starts[row[k] + 1] = k + 1
        narrow[k] = col[k]
        sensitivity[col[k]] += value[k]
    for i in range(len(counts)):
        starts[i + 1] = max(starts[i], starts[i + 1])
    activity, parts = np.ones(voxels), np.empty((4, voxels))
    for _ in range(iterations):
        for c in prange(4):
            n, first = len(counts), np.int64(c)
            project(starts, narrow, value, counts, activity, parts[c], first * n // 4, (first + 1) * n // 4)
        for j in range(voxels):
            activity[j] *= (parts[0, j] + parts[1, j] + parts[2, j] + parts[3, j]) / (sensitivity[j] + 1e-12)
    return activity


@finite
def cheapest_steps(above, energy, out, cols):
    for j in range(cols):
        out[j + 1] = energy[j] + min(above[j], above[j + 1], above[j + 2])


@serial
def seam_carving(energy, seams):
    rows, width = energy.shape
    energy, cost = energy.copy(), np.zeros((rows + 1, width + 2))
    wall = np.finfo(np.float64).max
    cost[:, 0] = wall
    for cols in range(width, width - seams, -1):
        for i in range(rows):
            cheapest_steps(cost[i], energy[i], cost[i + 1], cols)
            cost[i + 1, cols + 1] = wall
        j = np.argmin(cost[rows, : cols + 1])
        for i in range(rows - 1, -1, -1):
            tail, above = energy[i, j - 1 : cols], cost[i]
            for k in range(len(tail) - 1):
                tail[k] = tail[k + 1]
            best = j - 1 if above[j - 1] <= above[j] else j
            j = best if above[best] <= above[j + 1] else j + 1
    return energy[:, : width - seams]


LANES = 256  # Blocks at a time: their state fits in the first cache.


@inlined
def mix(a, b, d, bits):
    a = u32(a + b)
    d = u32(d ^ a)
    return a, u32(u32(d << u32(bits)) | u32(d >> u32(32 - bits)))


@serial
def quarter_round(xa, xb, xc, xd):
    for j in range(LANES):
        a, d = mix(xa[j], xb[j], xd[j], 16)
        c, b = mix(xc[j], d, xb[j], 12)
        a, d = mix(a, b, d, 8)
        c, b = mix(c, d, b, 7)
        xa[j], xb[j], xc[j], xd[j] = a, b, c, d


@serial
def chacha_blocks(seed, first, out):
    x = np.empty((16, LANES), u32)
    for word in range(16):
        for j in range(LANES):
            x[word, j] = u32(first + j) if word == 12 else seed[word]
    for _ in range(10):
        for i in range(4):
            quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i])
        for i in range(4):
            quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4])
    for j in range(len(out)):
        for word in range(16):
            out[j, word] = x[word, j] + (u32(first + j) if word == 12 else seed[word])


@threaded
def chacha_fill(seed, out):
    for tile in prange((len(out) + LANES - 1) // LANES):
        first = np.int64(tile) * LANES
        chacha_blocks(seed, first, out[first : first + LANES])


def chacha_stream(seed, blocks):
    out = np.empty((blocks, 16), u32)
    chacha_fill(seed, out)
    return out.ravel()
