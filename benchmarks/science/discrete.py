"""Sparse matrices, graphs and dynamic programming."""

import numpy as np

from .registry import workload


def sparse_rows(rng, n, per_row):
    indptr = np.concatenate([[0], rng.integers(1, 2 * per_row, n).cumsum()]).astype(np.uint32)
    return indptr, rng.integers(0, n, indptr[-1]).astype(np.uint32), rng.random(indptr[-1]), rng.random(n)


@workload(lambda r, s: sparse_rows(r, s(30_000, least=19), 24))
def csr_product(indptr, indices, data, x):
    y = np.empty(indptr.size - 1, data.dtype)
    for i in range(indptr.size - 1):
        cols = indices[indptr[i] : indptr[i + 1]]
        vals = data[indptr[i] : indptr[i + 1]]
        y[i] = vals @ x[cols]
    return y


@workload(lambda r, s: (*sparse_rows(r, s(15_000, least=19), 4)[:2], 0))
def breadth_first(indptr, indices, source):
    n = len(indptr) - 1
    level = -np.ones(n, dtype=np.int32)
    queue = np.zeros(n, dtype=np.int64)
    head, tail = 0, 1
    queue[0], level[source] = source, 0
    while head < tail:
        node = queue[head]
        head += 1
        for other in indices[indptr[node] : indptr[node + 1]]:
            if level[other] >= 0:
                continue
            level[other] = level[node] + 1
            queue[tail] = other
            tail += 1
    return level, queue[:tail]


def pairs_up(a, b):
    if a + b == 3:
        return 1
    else:
        return 0


@workload(lambda r, s: (n := s(100, 3, least=9), r.integers(0, 4, n).astype(np.int32)))
def rna_folding(N, seq):
    table = np.zeros((N, N), np.int32)
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            table[i, j] = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + pairs_up(seq[i], seq[j]))
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


@workload(lambda r, s: (r.integers(1, 999, (s(500, 3, least=5),) * 2).astype(np.int32),))
def all_shortest_paths(path):
    np.fill_diagonal(path, 0)
    for k in range(path.shape[0]):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))


@workload(lambda r, s: (r.integers(0, 4, s(250, 2, least=9)), r.integers(0, 4, s(300, 2, least=11))))
def local_alignment(a, b, match=3, mismatch=-3, gap=2):
    H = np.zeros((len(a) + 1, len(b) + 1), int)
    for i in range(1, H.shape[0]):
        for j in range(1, H.shape[1]):
            diagonal = H[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            H[i, j] = max(diagonal, H[i - 1, j] - gap, H[i, j - 1] - gap, 0)
    i, j = np.unravel_index(H.argmax(), H.shape)
    score, path = H[i, j], []
    while H[i, j] > 0:
        path.append((i, j))
        if H[i, j] == H[i - 1, j] - gap:
            i -= 1
        elif H[i, j] == H[i, j - 1] - gap:
            j -= 1
        else:
            i, j = i - 1, j - 1
    return score, np.array(path[::-1])


def nearly_banded(rng, n, per_row):
    columns = (np.arange(n)[:, None] + rng.integers(1, min(n, 2000), (n, per_row))) % n
    values = rng.random((n, per_row))
    return values, columns.astype(np.int32), 1.5 * values.sum(axis=1), rng.standard_normal(n), 1e-6


@workload(lambda r, s: nearly_banded(r, s(80_000, least=19), 9))
def ellpack_jacobi(values, columns, diagonal, b, tol, max_iter=200):
    """Damped Jacobi sweeps on a sparse matrix with the same number of entries in each row."""
    x = np.zeros_like(b)
    goal = tol * np.linalg.norm(b)
    for sweeps in range(max_iter):
        residual = b - diagonal * x - (values * x[columns]).sum(axis=1)
        if np.linalg.norm(residual) < goal:
            break
        x += 0.8 * residual / diagonal
    return x, sweeps


@workload(lambda r, s: (*r.integers(1, 200, (2, s(600, 2, least=9))), s(20_000, 2, least=301)))
def knapsack(weights, values, capacity):
    n = len(weights)
    table = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i in range(n):
        w = weights[i]
        table[i + 1, :w] = table[i, :w]
        table[i + 1, w:] = np.maximum(table[i, w:], table[i, :-w] + values[i])
    chosen = np.zeros(n, dtype=bool)
    room = capacity
    for i in range(n, 0, -1):
        if table[i, room] != table[i - 1, room]:
            chosen[i - 1] = True
            room -= weights[i - 1]
    return table[n, capacity], chosen


def detector_counts(rng, detectors, voxels):
    row = np.sort(rng.integers(0, detectors, 20 * detectors))
    return row, rng.integers(0, voxels, row.size), rng.random(row.size), rng.poisson(20, detectors), voxels, 15


@workload(lambda r, s: detector_counts(r, s(30_000, least=9), s(16_384, least=7)))
def emission_tomography(row, col, value, counts, voxels, iterations):
    """Expectation maximisation for Poisson counts, with the system matrix as coordinate triplets."""
    sensitivity = np.bincount(col, weights=value, minlength=voxels)
    activity = np.ones(voxels)
    for _ in range(iterations):
        expected = np.bincount(row, weights=value * activity[col], minlength=len(counts))
        ratio = counts / (expected + 1e-12)
        activity *= np.bincount(col, weights=value * ratio[row], minlength=voxels) / (sensitivity + 1e-12)
    return activity


@workload(lambda r, s: (r.random((s(300, 3, least=5), s(400, 3, least=13))), s(30, 3)))
def seam_carving(energy, seams):
    """Remove the cheapest connected path from top to bottom, again and again."""
    for _ in range(seams):
        rows, cols = energy.shape
        cost = np.full((rows, cols + 2), np.inf)
        cost[0, 1:-1] = energy[0]
        for i in range(1, rows):
            above = cost[i - 1]
            cost[i, 1:-1] = energy[i] + np.minimum(np.minimum(above[:-2], above[1:-1]), above[2:])
        keep = np.ones((rows, cols), dtype=bool)
        j = np.argmin(cost[-1])
        keep[-1, j - 1] = False
        for i in range(rows - 2, -1, -1):
            j += np.argmin(cost[i, j - 1 : j + 2]) - 1
            keep[i, j - 1] = False
        energy = energy[keep].reshape(rows, cols - 1)
    return energy


def ray_equations(rng, rays, cells):
    rows = [np.unique(rng.integers(0, cells, n)) for n in rng.integers(20, 120, rays)]
    indptr, indices = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    return indptr, indices, rng.random(indices.size), rng.uniform(20, 40, rays), cells, 4


@workload(lambda r, s: ray_equations(r, s(5000, least=5), s(10_000, least=31)))
def kaczmarz(indptr, indices, data, b, unknowns, sweeps, relaxation=0.7):
    """Project onto each equation of a matrix in compressed rows in turn, and keep the solution non-negative."""
    x = np.zeros(unknowns)
    row_norms = np.add.reduceat(data**2, indptr[:-1])
    for _ in range(sweeps):
        for i in range(len(b)):
            cols, values = indices[indptr[i] : indptr[i + 1]], data[indptr[i] : indptr[i + 1]]
            x[cols] += relaxation * (b[i] - values @ x[cols]) / row_norms[i] * values
        np.maximum(x, 0, out=x)
    return x


@workload(lambda r, s: (r.standard_normal(n := s(5000, 2, least=9)) + 3 * (np.arange(n) // 170 % 3), 18.0))
def change_points(series, penalty):
    """The best partition into stretches of constant mean, with a fixed penalty for each stretch."""
    n = len(series)
    sums = np.concatenate([[0], np.cumsum(series)])
    squares = np.concatenate([[0], np.cumsum(series**2)])
    best, last = np.zeros(n + 1), np.zeros(n + 1, dtype=int)
    for end in range(1, n + 1):
        lengths = end - np.arange(end)
        cost = best[:end] + squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / lengths
        last[end] = np.argmin(cost)
        best[end] = cost[last[end]] + penalty
    starts = np.zeros(n, dtype=bool)
    end = n
    while end > 0:
        end = last[end]
        starts[end] = True
    return best[n], np.flatnonzero(starts)


def disordered_network(rng, sites, probes=8):
    """A symmetric matrix in compressed rows with a full diagonal, scaled so that its spectrum is inside (-1, 1)."""
    a, own = rng.integers(0, sites, 4 * sites), np.arange(sites)
    b, hopping = (a + rng.integers(1, 200, a.size)) % sites, rng.uniform(0.5, 1, a.size)
    row, col = np.concatenate([own, a, b]), np.concatenate([own, b, a])
    value = np.concatenate([rng.uniform(-1, 1, sites), hopping, hopping])
    value /= 1.01 * np.bincount(row, np.abs(value)).max()
    order = np.lexsort((col, row))
    indptr = np.searchsorted(row[order], np.arange(sites + 1))
    return indptr, col[order], value[order], rng.choice([-1.0, 1.0], (sites, probes))


@workload(lambda r, s: (*disordered_network(r, s(6000, least=19)), 32))
def chebyshev_moments(indptr, indices, data, probes, count):
    """The damped moments of a sparse Hamiltonian's density of states, by the kernel polynomial method."""

    def hamiltonian(v):
        return np.add.reduceat(data[:, None] * v[indices], indptr[:-1], axis=0)

    moments = np.empty(count)
    before, now = probes, hamiltonian(probes)
    moments[0], moments[1] = np.mean(probes * before), np.mean(probes * now)
    for m in range(2, count):
        before, now = now, 2 * hamiltonian(now) - before
        moments[m] = np.mean(probes * now)
    angle = np.pi * np.arange(count) / (count + 1)
    jackson = (count + 1 - np.arange(count)) * np.cos(angle) + np.sin(angle) / np.tan(np.pi / (count + 1))
    return moments * jackson / (count + 1)


@workload(lambda r, s: (r.uniform(1, 100, (n := s(8192, least=9).bit_length(), n)),))
def shortest_tour(distance):
    """The travelling salesman's best tour, by Held and Karp's recurrence over subsets. It starts at the last city."""
    n = len(distance) - 1
    cities = np.arange(n)
    cost = np.full((1 << n, n), np.inf)
    parent = np.zeros((1 << n, n), dtype=int)
    cost[1 << cities, cities] = distance[n, :n]
    for visited in range(1, 1 << n):
        free = cities[(visited >> cities) & 1 == 0]
        options = cost[visited, :, None] + distance[:n, free]
        cost[visited | (1 << free), free] = options.min(axis=0)
        parent[visited | (1 << free), free] = options.argmin(axis=0)
    closed = cost[-1] + distance[:n, n]
    tour = np.full(n + 1, n)
    visited, city = (1 << n) - 1, closed.argmin()
    for stop in range(n, 0, -1):
        tour[stop] = city
        visited, city = visited ^ (1 << city), parent[visited, city]
    return closed.min(), tour


def word_counts(rng, documents, words, topics=16):
    own = np.repeat(np.arange(documents), rng.integers(10, 70, documents))
    cells, counts = np.unique(own * words + (words * rng.random(own.size) ** 2).astype(int), return_counts=True)
    W, H = rng.uniform(0.5, 1.5, (documents, topics)), rng.uniform(0.5, 1.5, (words, topics))
    return cells // words, cells % words, counts.astype(float), W, H


@workload(lambda r, s: (*word_counts(r, s(1500), s(2000, least=19)), 4))
def poisson_topics(row, col, counts, W, H, rounds, prior=0.01):
    """Factor a sparse matrix of counts as W H^T, by multiplicative updates that visit only the stored entries."""
    for _ in range(rounds):
        ratio = counts / np.einsum("ek,ek->e", W[row], H[col])
        gain = np.zeros_like(W)
        np.add.at(gain, row, ratio[:, None] * H[col])
        W = (W * gain + prior) / H.sum(axis=0)
        ratio = counts / np.einsum("ek,ek->e", W[row], H[col])
        gain = np.zeros_like(H)
        np.add.at(gain, col, ratio[:, None] * W[row])
        H = (H * gain + prior) / W.sum(axis=0)
    return W, H


def utterances(rng, batch, frames, symbols=29):
    log_probs = np.log(rng.dirichlet(np.ones(symbols), (batch, frames)))
    return log_probs, rng.integers(1, symbols, (batch, frames // 5))


@workload(lambda r, s: utterances(r, s(32, 3), s(400, 3, least=11)))
def ctc_loss(log_probs, labels, blank=0):
    """Minus the log probability of each transcript, summed over all its alignments with the frames."""
    batch, frames, _ = log_probs.shape
    states = np.full((batch, 2 * labels.shape[1] + 1), blank)
    states[:, 1::2] = labels
    may_skip = states[:, 2:] != states[:, :-2]
    emit = np.take_along_axis(log_probs, states[:, None, :], axis=2)
    alpha = np.full(states.shape, -np.inf)
    alpha[:, :2] = emit[:, 0, :2]
    for t in range(1, frames):
        arrive = alpha.copy()
        arrive[:, 1:] = np.logaddexp(arrive[:, 1:], alpha[:, :-1])
        arrive[:, 2:] = np.where(may_skip, np.logaddexp(arrive[:, 2:], alpha[:, :-2]), arrive[:, 2:])
        alpha = arrive + emit[:, t]
    return -np.logaddexp(alpha[:, -1], alpha[:, -2])
