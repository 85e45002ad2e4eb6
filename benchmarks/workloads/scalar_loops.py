"""Python loops over elements and short slices: the code that people take to Numba."""

import math

import numpy as np

from .registry import workload


def random_links(rng, pages, per_page):
    starts = np.concatenate([[0], np.cumsum(rng.integers(1, 2 * per_page, pages))])
    return starts, rng.integers(0, pages, starts[-1]), rng.random(starts[-1]) / per_page


def positive_definite(rng, n):
    a = rng.random((n, n))
    return a @ a.T + n * np.eye(n)


@workload(lambda r, s: (r.random(s(600, 2)), r.random(s(600, 2))))
def time_warping(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[-1, -1]


@workload(lambda r, s: (r.standard_normal(s(300_000)) * 0.01, 1e-6, 0.1, 0.85))
def garch_likelihood(returns, omega, alpha, beta):
    variance = returns.var()
    total = 0.0
    for r in returns:
        total -= 0.5 * (math.log(variance) + r * r / variance)
        variance = omega + alpha * r * r + beta * variance
    return total


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@workload(lambda r, s: (r.integers(1, 1_000_000, s(8000, least=19)),))
def collatz(starts):
    out = np.empty(len(starts), dtype=np.int64)
    for i, n in enumerate(starts):
        out[i] = collatz_steps(n)
    return out


@workload(lambda r, s: (*random_links(r, s(20_000, least=19), 12), 4))
def pagerank_csr(starts, sources, weights, rounds):
    pages = len(starts) - 1
    rank = np.full(pages, 1.0 / pages)
    for _ in range(rounds):
        fresh = np.empty_like(rank)
        for page in range(pages):
            lo, hi = starts[page], starts[page + 1]
            fresh[page] = 0.15 / pages + 0.85 * np.sum(weights[lo:hi] * rank[sources[lo:hi]])
        rank = fresh
    return rank


@workload(lambda r, s: (positive_definite(r, s(350, 3)),))
def ldl_factor(a):
    n = a.shape[0]
    lower, d = np.eye(n), np.zeros(n)
    for j in range(n):
        d[j] = a[j, j] - np.sum(lower[j, :j] ** 2 * d[:j])
        for i in range(j + 1, n):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j] * lower[j, :j], d[:j])) / d[j]
    return lower, d


@workload(lambda r, s: (np.log(r.random((24, 24))), np.log(r.random((24, 50))), r.integers(0, 50, s(15_000, least=19))))
def viterbi(log_move, log_emit, seen):
    back = np.zeros((len(seen), len(log_move)), dtype=np.int64)
    best = log_emit[:, seen[0]].copy()
    for t in range(1, len(seen)):
        options = best[:, None] + log_move
        back[t] = options.argmax(axis=0)
        best = options.max(axis=0) + log_emit[:, seen[t]]
    path = np.empty(len(seen), dtype=np.int64)
    path[-1] = best.argmax()
    for t in range(len(seen) - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path
