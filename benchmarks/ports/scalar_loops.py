"""Ports of the programs in `benchmarks.workloads.scalar_loops`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import (
    dot,
    mean_and_variance,
    serial,
    threaded,
)


@serial
def time_warping(a, b):
    above, row = np.full(len(b) + 1, np.inf), np.empty(len(b) + 1)
    above[0] = 0.0
    for i in range(len(a)):
        left = row[0] = np.inf
        for j in range(len(b)):
            best = above[j] if above[j] < above[j + 1] else above[j + 1]
            left = row[j + 1] = abs(a[i] - b[j]) + (left if left < best else best)
        above, row = row, above
    return above[-1]


@serial
def garch_likelihood(returns, omega, alpha, beta):
    variance, total = mean_and_variance(returns)[1], 0.0
    for r in returns:
        total -= 0.5 * (math.log(variance) + r * r / variance)
        variance = omega + alpha * r * r + beta * variance
    return total


@threaded
def collatz(starts):
    out = np.empty(len(starts), np.int64)
    for i in prange(len(starts)):
        n, steps = starts[i], 0
        while n != 1:
            n = 3 * n + 1 if n & 1 else n >> 1
            steps += 1
        out[i] = steps
    return out


@njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Rows are too short for vector gathers.
def pagerank_csr(starts, sources, weights, rounds):
    pages = len(starts) - 1
    rank, fresh = np.full(pages, 1.0 / pages), np.empty(pages)
    for _ in range(rounds):
        for page in prange(pages):
            total = 0.0
            for link in range(np.uint64(starts[page]), np.uint64(starts[page + 1])):
                total += weights[link] * rank[np.uint64(sources[link])]
            fresh[page] = 0.15 / pages + 0.85 * total
        rank, fresh = fresh, rank
    return rank


@serial
def ldl_factor(a):
    n = len(a)
    lower, d, scaled = np.eye(n), np.zeros(n), np.empty(n)
    for j in range(n):
        for k in range(j):
            scaled[k] = lower[j, k] * d[k]
        d[j] = a[j, j] - dot(lower[j, :j], scaled)
        for i in range(j + 1, n):
            lower[i, j] = (a[i, j] - dot(lower[i, :j], scaled)) / d[j]
    return lower, d


@serial
def viterbi(log_move, log_emit, seen):
    steps, n = len(seen), len(log_move)
    back, path = np.empty((steps, n), np.int32), np.empty(steps, np.int64)
    arrive, best, fresh = np.ascontiguousarray(log_move.T), log_emit[:, seen[0]].copy(), np.empty(n)
    for t in range(1, steps):
        for j in range(n):
            top, source = -np.inf, 0
            for i in range(n):
                option = best[i] + arrive[j, i]
                if option > top:
                    top, source = option, i
            fresh[j], back[t, j] = top + log_emit[j, seen[t]], source
        best, fresh = fresh, best
    path[-1] = best.argmax()
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path
