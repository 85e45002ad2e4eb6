"""Ports of programs in `benchmarks.science.discrete`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, finite, serial, threaded

u32, u64 = np.uint32, np.uint64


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


@serial
def kaczmarz(indptr, indices, data, b, unknowns, sweeps, relaxation=0.7):
    x = np.zeros(unknowns)
    for _ in range(sweeps):
        for i in range(len(b)):
            cols, values = indices[indptr[i] : indptr[i + 1]], data[indptr[i] : indptr[i + 1]]
            product = norm = 0.0
            for k in range(len(cols)):
                product += values[k] * x[u64(cols[k])]
                norm += values[k] * values[k]
            step = relaxation * (b[i] - product) / norm
            for k in range(len(cols)):
                x[u64(cols[k])] += step * values[k]
        for j in range(unknowns):
            x[j] = max(x[j], 0.0)
    return x


@finite
def cheapest_start(offset, sums, weights, end, bound):
    """Counts the starts under the bound a block at a time, which vectorises, and searches only blocks that have one."""
    at, total = 0, sums[end]
    for lo in range(0, end, 128):
        a, s, w, under = offset[lo : min(lo + 128, end)], sums[lo:], weights[lo:], 0
        for j in range(len(a)):
            under += a[j] - (total - s[j]) ** 2 * w[j] < bound
        for j in range(len(a) if under else 0):
            cost = a[j] - (total - s[j]) ** 2 * w[j]
            if cost < bound:
                bound, at = cost, lo + j
    return at, bound


@serial
def change_points(series, penalty):
    n = len(series)
    sums, offset, last = np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1, np.int64)
    weights = 1 / np.arange(n, 0, -1)
    for end in range(1, n + 1):
        sums[end] = sums[end - 1] + series[end - 1]
        guess = last[end - 1]
        bound = offset[guess] - (sums[end] - sums[guess]) ** 2 / (end - guess) + 1e-3
        last[end], cost = cheapest_start(offset, sums, weights[n - end :], end, bound)
        offset[end] = cost + penalty  # The best cost so far, less the sum of squares so far.
    starts, end = np.zeros(n, np.bool_), n
    while end > 0:
        end = last[end]
        starts[end] = True
    return offset[n] + np.sum(series * series), np.flatnonzero(starts)


PROBES = 8


@serial
def recur_rows(indptr, indices, data, probes, now, before, factor, lo, hi):
    """Overwrites `before` with the next term, and returns its product with the probes."""
    for i in range(u64(lo), u64(hi)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
        for link in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            w, j = data[link], u64(indices[link])
            s0, s1, s2, s3 = s0 + w * now[j, 0], s1 + w * now[j, 1], s2 + w * now[j, 2], s3 + w * now[j, 3]
            s4, s5, s6, s7 = s4 + w * now[j, 4], s5 + w * now[j, 5], s6 + w * now[j, 6], s7 + w * now[j, 7]
        sums = (s0, s1, s2, s3, s4, s5, s6, s7)
        for k in range(PROBES):
            before[i, k] = factor * sums[k] - before[i, k]
    return dot(probes[lo:hi].ravel(), before[lo:hi].ravel())


@threaded
def next_moment(indptr, indices, data, probes, now, before, factor):
    total = 0.0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(now))
        total += recur_rows(indptr, indices, data, probes, now, before, factor, lo, hi)
    return total / probes.size


@serial
def chebyshev_moments(indptr, indices, data, probes, count):
    if probes.shape[1] != PROBES:
        raise ValueError("expected eight probes")
    moments, before, now = np.empty(count), np.zeros_like(probes), probes.copy()
    moments[0] = dot(probes.ravel(), probes.ravel()) / probes.size
    for m in range(1, count):
        moments[m] = next_moment(indptr, indices, data, probes, now, before, 2.0 if m > 1 else 1.0)
        before, now = now, before
    angle = np.pi * np.arange(count) / (count + 1)
    jackson = (count + 1 - np.arange(count)) * np.cos(angle) + np.sin(angle) / np.tan(np.pi / (count + 1))
    return moments * jackson / (count + 1)


@finite
def shortest_tour(distance):
    """Walks the set bits alone, and finds each parent again on the way back instead of storing them all."""
    n = len(distance) - 1
    everything, cost, arrive = (1 << n) - 1, np.empty((1 << n, n)), distance.T.copy()
    lowest = np.zeros(1 << n, np.uint8)  # The first city of each subset.
    for city in range(n):
        cost[1 << city, city], lowest[1 << city :: 2 << city] = distance[n, city], city
    for visited in range(1, everything):
        free = everything ^ visited
        while free:
            city, rest, best = lowest[u64(free)], visited, 1e308
            while rest:
                last = lowest[u64(rest)]
                best = min(best, cost[u64(visited), last] + arrive[city, last])
                rest &= rest - 1
            cost[u64(visited | (free & -free)), city] = best
            free &= free - 1
    tour, visited, city = np.full(n + 1, n), everything, n
    for stop in range(n, 0, -1):
        best = 1e308
        for last in range(n):
            if visited >> last & 1 and cost[visited, last] + arrive[city, last] < best:
                best, tour[stop] = cost[visited, last] + arrive[city, last], last
        city = tour[stop]
        visited ^= 1 << city
    return cost[everything, tour[n]] + distance[tour[n], n], tour


@finite
def gather_gains(own, other, counts, A, B, gain):
    block, topics = 128, A.shape[1]  # Rows stay in the cache between the two passes.
    ratio, a, b, g = np.empty(block), A.ravel(), B.ravel(), gain.reshape(-1)
    for lo in range(0, len(counts), block):
        rows, cols, seen = own[lo : lo + block], other[lo : lo + block], counts[lo : lo + block]
        for e in range(len(seen)):
            i, j, rate = u64(rows[e] * topics), u64(cols[e] * topics), 0.0
            for k in range(u64(topics)):
                rate += a[i + k] * b[j + k]
            ratio[e] = seen[e] / rate
        for e in range(len(seen)):
            i, j, weight = u64(rows[e] * topics), u64(cols[e] * topics), ratio[e]
            for k in range(u64(topics)):
                g[i + k] += weight * b[j + k]


@finite
def apply_gains(A, B, gains, prior):
    scale = np.zeros(B.shape[1])
    for j in range(len(B)):
        for k in range(B.shape[1]):
            scale[k] += B[j, k]
    scale, total = 1 / scale, gains[0].reshape(-1)
    for c in range(1, len(gains)):
        part = gains[c].ravel()
        for i in range(len(total)):
            total[i] += part[i]
    for i in range(len(A)):
        for k in range(A.shape[1]):
            A[i, k] = (A[i, k] * gains[0, i, k] + prior) * scale[k]


@threaded
def update_factor(own, other, counts, A, B, gains, prior):
    for c in prange(len(gains)):
        lo, hi = np.int64(c) * len(own) // len(gains), (np.int64(c) + 1) * len(own) // len(gains)
        gains[c] = 0.0
        gather_gains(own[lo:hi], other[lo:hi], counts[lo:hi], A, B, gains[c])
    apply_gains(A, B, gains, prior)


def poisson_topics(row, col, counts, W, H, rounds, prior=0.01):
    W, H, parts = W.copy(), H.copy(), get_num_threads()
    gains_W, gains_H = np.empty((parts, *W.shape)), np.empty((parts, *H.shape))
    for _ in range(rounds):
        update_factor(row, col, counts, W, H, gains_W, prior)
        update_factor(col, row, counts, H, W, gains_H, prior)
    return W, H


NEVER = -1e30  # Stands for the logarithm of zero.


@finite
def transcript_loss(log_probs, labels, blank):
    """Blanks and labels are kept apart. What may enter a label is what enters the blank before it, or that blank."""
    frames, n = len(log_probs), len(labels)
    blanks, letters = np.full(n + 1, NEVER), np.full(n + 1, NEVER)  # `letters[i]` comes just before `blanks[i]`.
    joined, entering, gap = np.empty(n + 1), np.empty(n), np.empty(n + 1)
    blanks[0], letters[1] = log_probs[0, blank], log_probs[0, labels[0]]
    for t in range(1, frames):
        lo, hi = max(n - (frames - t) - 1, 0), min(t + 1, n)  # The states that lie on a whole alignment.
        add_logs(blanks[lo : hi + 1], letters[lo:], gap, joined[lo:])
        for i in range(u64(lo), u64(hi)):
            entering[i] = joined[i] if labels[i] != labels[np.int64(i) - 1] else blanks[i]
        add_logs(entering[lo:hi], letters[lo + 1 :], gap, entering[lo:])
        for i in range(u64(lo), u64(hi)):
            letters[i + u64(1)] = entering[i] + log_probs[t, u64(labels[i])]
        for i in range(u64(lo), u64(hi + 1)):
            blanks[i] = joined[i] + log_probs[t, blank]
    return -np.logaddexp(blanks[n], letters[n])


@finite
def add_logs(a, b, gap, out):
    for i in range(len(a)):
        gap[i] = math.exp(max(-abs(a[i] - b[i]), -40.0))
    for i in range(len(a)):
        out[i] = max(a[i], b[i]) + math.log(1 + gap[i])  # libm's log1p is slow.


@threaded
def ctc_loss(log_probs, labels, blank=0):
    loss = np.empty(len(labels))
    for b in prange(len(labels)):
        loss[b] = transcript_loss(log_probs[b], labels[b], blank)
    return loss
