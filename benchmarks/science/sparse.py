"""Sparse matrices."""

import math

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


def flow_jacobian(rng, cells, unknowns=4):
    own = np.repeat(np.arange(cells), rng.integers(4, 9, cells))
    pairs = own * cells + (own + rng.integers(-80, 81, own.size)) % cells
    row, col = np.divmod(np.union1d(pairs, np.arange(cells) * (cells + 1)), cells)
    indptr = np.searchsorted(row, np.arange(cells + 1))
    blocks = rng.normal(0, 0.15, (len(row), unknowns, unknowns)) - np.eye(unknowns)
    blocks[row == col] += (np.diff(indptr) + 0.5)[:, None, None] * np.eye(unknowns)
    return blocks, col, indptr, rng.standard_normal((cells, unknowns))


@workload(lambda r, s: flow_jacobian(r, s(3600)))
def block_bicgstab(blocks, indices, indptr, b, tolerance=1e-11, max_iterations=200):
    """Solve an unsymmetric system in block sparse rows by BiCGSTAB, preconditioned with its diagonal blocks."""

    def matvec(x):
        return np.add.reduceat(np.einsum("eij,ej->ei", blocks, x[indices]), indptr[:-1], axis=0)

    rows = np.repeat(np.arange(len(b)), np.diff(indptr))
    inverse = np.linalg.inv(blocks[rows == indices])
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    rho, goal = np.vdot(b, r), tolerance * np.linalg.norm(b)
    for _ in range(max_iterations):
        y = np.einsum("nij,nj->ni", inverse, p)
        v = matvec(y)
        alpha = rho / np.vdot(b, v)
        s = r - alpha * v
        z = np.einsum("nij,nj->ni", inverse, s)
        t = matvec(z)
        omega = np.vdot(t, s) / np.vdot(t, t)
        x += alpha * y + omega * z
        r = s - omega * t
        if np.linalg.norm(r) < goal:
            break
        rho, previous = np.vdot(b, r), rho
        p = r + (rho / previous) * (alpha / omega) * (p - omega * v)
    return x


def local_couplings(rng, n):
    own = np.repeat(np.arange(n), rng.integers(4, 17, n))
    row, col = np.divmod(np.unique(own * n + (own + rng.integers(-40, 41, own.size)) % n), n)
    return np.searchsorted(row, np.arange(n + 1)), col, rng.uniform(0.1, 1, len(col))


@workload(lambda r, s: (*local_couplings(r, n := s(4000, least=19)), *local_couplings(r, n), n))
def gustavson_product(a_indptr, a_indices, a_data, b_indptr, b_indices, b_data, columns):
    """The product of two matrices in compressed rows, a row at a time in a dense accumulator. Its rows are sorted."""
    rows = len(a_indptr) - 1
    bound = np.diff(b_indptr)[a_indices].sum()
    indptr, indices, data = np.zeros(rows + 1, dtype=int), np.empty(bound, dtype=int), np.empty(bound)
    accumulator, last_row = np.zeros(columns), np.full(columns, -1)
    count = 0
    for i in range(rows):
        for p in range(a_indptr[i], a_indptr[i + 1]):
            start, stop = b_indptr[a_indices[p]], b_indptr[a_indices[p] + 1]
            cols = b_indices[start:stop]
            accumulator[cols] += a_data[p] * b_data[start:stop]
            new = cols[last_row[cols] != i]
            last_row[new] = i
            indices[count : count + len(new)] = new
            count += len(new)
        pattern = np.sort(indices[indptr[i] : count])
        indices[indptr[i] : count], data[indptr[i] : count] = pattern, accumulator[pattern]
        accumulator[pattern] = 0
        indptr[i + 1] = count
    return indptr, indices[:count], data[:count]


def packing_problem(rng, m, n):
    row, col = np.divmod(np.unique(rng.integers(0, m, 6 * n) * n + np.repeat(np.arange(n), 6)), n)
    return row, col, rng.lognormal(0, 0.7, len(row)), rng.uniform(1, 5, m), rng.uniform(0.5, 2, n)


@workload(lambda r, s: (*packing_problem(r, s(20_000, 2, least=7), s(30_000, 2, least=11)), s(100, 2, least=9)))
def primal_dual_packing(row, col, value, capacity, profit, iterations):
    """Maximise `profit @ x` under `A @ x <= capacity` and `0 <= x <= 1`, by preconditioned primal-dual steps.

    `A` is in coordinate form, sorted by rows. The results are the mean iterates and the worst excess.
    """
    m, n = len(capacity), len(profit)
    sigma = 1 / np.maximum(np.bincount(row, np.abs(value), m), 1e-6)
    tau = 1 / np.maximum(np.bincount(col, np.abs(value), n), 1e-6)
    x, y, x_mean, y_mean = np.zeros(n), np.zeros(m), np.zeros(n), np.zeros(m)
    for k in range(1, iterations + 1):
        x_new = np.clip(x + tau * (profit - np.bincount(col, value * y[row], n)), 0, 1)
        load = np.bincount(row, value * (2 * x_new - x)[col], m)
        x, y = x_new, np.maximum(y + sigma * (load - capacity), 0)
        x_mean += (x - x_mean) / k
        y_mean += (y - y_mean) / k
    return x_mean, y_mean, np.max(np.bincount(row, value * x_mean[col], m) - capacity)


def aquifer(rng, side):
    """A diagonally dominant matrix in compressed rows, which couples each cell of a grid with its eight neighbours."""
    n = side * side
    i, j = np.divmod(np.arange(n), side)
    di, dj = np.divmod(np.arange(9), 3)
    ni, nj = i[:, None] + di - 1, j[:, None] + dj - 1
    inside = (ni >= 0) & (ni < side) & (nj >= 0) & (nj < side)
    values = -rng.lognormal(0, 0.5, (n, 9)) * inside
    values[:, 4] = 0.05 - (values.sum(axis=1) - values[:, 4])
    indptr = np.concatenate([[0], np.cumsum(inside.sum(axis=1))])
    return indptr, (ni * side + nj)[inside], values[inside], rng.uniform(0, 1, n)


@workload(lambda r, s: (*aquifer(r, s(60, 2, least=5)), 6))
def incomplete_lu(indptr, indices, data, b, iterations):
    """Factor a matrix in sorted compressed rows with no fill, and refine a solution with the factors."""
    n = len(b)
    lu = data.copy()
    rows = np.repeat(np.arange(n), np.diff(indptr))
    diagonal = np.flatnonzero(rows == indices)
    work = np.zeros(n)
    for i in range(n):
        row = slice(indptr[i], indptr[i + 1])
        work[indices[row]] = lu[row]
        for k in indices[indptr[i] : diagonal[i]]:
            work[k] /= lu[diagonal[k]]
            upper = slice(diagonal[k] + 1, indptr[k + 1])
            work[indices[upper]] -= work[k] * lu[upper]  # What falls outside the pattern is never read.
        lu[row] = work[indices[row]]
    x = np.zeros(n)
    for _ in range(iterations):
        z = b - np.add.reduceat(data * x[indices], indptr[:-1])
        for i in range(n):
            lower = slice(indptr[i], diagonal[i])
            z[i] -= lu[lower] @ z[indices[lower]]
        for i in reversed(range(n)):
            upper = slice(diagonal[i] + 1, indptr[i + 1])
            z[i] = (z[i] - lu[upper] @ z[indices[upper]]) / lu[diagonal[i]]
        x += z
    return lu, x


def play_counts(rng, users, items, rank=16):
    """A sparse matrix in compressed rows, its transpose likewise, and a first guess at the items' factors."""
    popular = (items * rng.random(30 * users) ** 2).astype(int)
    user, item = np.divmod(np.unique(rng.integers(0, users, len(popular)) * items + popular), items)
    plays = rng.geometric(0.3, len(user)).astype(float)
    order = np.argsort(item, kind="stable")
    by_user = np.searchsorted(user, np.arange(users + 1)), item, plays
    by_item = np.searchsorted(item[order], np.arange(items + 1)), user[order], plays[order]
    return *by_user, *by_item, rng.normal(0, 0.1, (items, rank))


def fit_factors(indptr, indices, plays, Y, alpha, ridge):
    rank = Y.shape[1]
    gram = Y.T @ Y + ridge * np.eye(rank)
    X = np.zeros((len(indptr) - 1, rank))
    for row in range(len(X)):
        entries = slice(indptr[row], indptr[row + 1])
        seen, confidence = Y[indices[entries]], 1 + alpha * np.log1p(plays[entries])
        X[row] = np.linalg.solve(gram + (seen.T * (confidence - 1)) @ seen, confidence @ seen)
    return X


@workload(lambda r, s: (*play_counts(r, s(1500, least=25), s(700, least=21)), 3))
def implicit_feedback(user_ptr, items, user_plays, item_ptr, users, item_plays, Y, sweeps, alpha=4.0, ridge=1.0):
    """Factor a sparse matrix of preferences by alternating least squares, with more trust in larger counts."""
    for _ in range(sweeps):
        X = fit_factors(user_ptr, items, user_plays, Y, alpha, ridge)
        Y = fit_factors(item_ptr, users, item_plays, X, alpha, ridge)
    return X, Y


def survey_equations(rng, unknowns):
    """Four noisy equations for each unknown, in compressed rows. None is empty."""
    lengths = rng.integers(3, 14, 4 * unknowns)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    indices = (np.repeat(np.arange(len(lengths)) // 4, lengths) + rng.integers(-200, 201, indptr[-1])) % unknowns
    data = rng.uniform(0.5, 1.5, len(indices)) * rng.choice([-1, 1], len(indices))
    b = np.add.reduceat(data * rng.normal(5, 1, unknowns)[indices], indptr[:-1]) + rng.normal(0, 0.1, len(lengths))
    return indptr, indices.astype(np.int32), data, b, unknowns


@workload(lambda r, s: (*survey_equations(r, s(6000, least=75)), 0.5, 40))
def damped_lsqr(indptr, indices, data, b, n, damp, iterations):
    """Paige and Saunders's solution of sparse least squares by bidiagonalisation, and its damped residual's norm."""
    lengths = np.diff(indptr)

    def matvec(v):
        return np.add.reduceat(data * v[indices], indptr[:-1])

    def rmatvec(u):
        return np.bincount(indices, weights=data * np.repeat(u, lengths), minlength=n)

    beta = np.linalg.norm(b)
    u = b / beta
    v = rmatvec(u)
    alpha = np.linalg.norm(v)
    v /= alpha
    x, w = np.zeros(n), v.copy()
    phibar, rhobar, lost = beta, alpha, 0.0
    for _ in range(iterations):
        u = matvec(v) - alpha * u
        beta = np.linalg.norm(u)
        u /= beta
        v = rmatvec(u) - beta * v
        alpha = np.linalg.norm(v)
        v /= alpha
        damped = np.hypot(rhobar, damp)
        lost += (damp / damped * phibar) ** 2
        phibar *= rhobar / damped
        rho = np.hypot(damped, beta)
        c, s = damped / rho, beta / rho
        x += c * phibar / rho * w
        w = v - s * alpha / rho * w
        rhobar, phibar = -c * alpha, s * phibar
    return x, np.sqrt(phibar**2 + lost)


def resistor_hierarchy(rng, side):
    """A leaky network of resistors in compressed rows, coarsened by blocks of nine nodes, and its sources."""
    node = np.arange(side * side).reshape(side, side)
    braced = rng.random((side - 1, side - 1)) < 0.5
    i = np.concatenate([node[:, :-1].ravel(), node[:-1].ravel(), node[:-1, :-1][braced]])
    j = np.concatenate([node[:, 1:].ravel(), node[1:].ravel(), node[1:, 1:][braced]])
    g, b = rng.uniform(0.2, 2, len(i)), rng.normal(0.1, 1, node.size)
    rows, cols = np.concatenate([i, j, i, j, node.ravel()]), np.concatenate([j, i, i, j, node.ravel()])
    data, levels = np.concatenate([-g, -g, g, g, np.full(node.size, 0.01)]), []
    while side > 6:
        n, coarse = side * side, -(-side // 3)
        keys, slots = np.unique(rows * n + cols, return_inverse=True)
        (rows, cols), data = np.divmod(keys, n), np.bincount(slots, data)
        aggregate = np.arange(n) // side // 3 * coarse + np.arange(n) % side // 3
        indptr = np.searchsorted(rows, np.arange(n + 1))
        levels.append((indptr, cols.astype(np.int32), data, data[rows == cols], aggregate))
        rows, cols, side = aggregate[rows], aggregate[cols], coarse
    coarsest = np.zeros((side * side, side * side))
    np.add.at(coarsest, (rows, cols), data)
    return levels, np.linalg.inv(coarsest), b


def csr_matvec(indptr, indices, data, x):
    return np.add.reduceat(data * x[indices], indptr[:-1])


def v_cycle(levels, coarse_inverse, b, omega):
    if not levels:
        return coarse_inverse @ b
    *A, diagonal, aggregate = levels[0]
    x = omega * b / diagonal
    residual = b - csr_matvec(*A, x)
    x += v_cycle(levels[1:], coarse_inverse, np.bincount(aggregate, weights=residual), omega)[aggregate]
    return x + omega * (b - csr_matvec(*A, x)) / diagonal


@workload(lambda r, s: (*resistor_hierarchy(r, s(200, 2, least=9)), 16))
def aggregation_multigrid(levels, coarse_inverse, b, cycles, omega=0.7):
    """Solve by algebraic V-cycles with Jacobi smoothing. Also returns the residual's norm before each cycle."""
    x, norms = np.zeros_like(b), []
    for _ in range(cycles):
        residual = b - csr_matvec(*levels[0][:3], x)
        norms.append(np.linalg.norm(residual))
        x += v_cycle(levels, coarse_inverse, residual, omega)
    return x, np.array(norms)


def chromosome_contacts(rng, n):
    """The upper triangle of a Hi-C map as sorted triples. Contacts thin out with distance, and some bins are faint."""
    visibility = rng.uniform(0.4, 1, n) * np.where(rng.random(n) < 0.03, 0.02, 1)
    i = rng.integers(0, n, 160 * n)
    j = i + (n ** rng.random(len(i))).astype(int) - 1
    seen = (j < n) & (rng.random(len(i)) < visibility[i] * visibility[j % n])
    keys, counts = np.unique(i[seen] * n + j[seen], return_counts=True)
    return (keys // n).astype(np.int32), (keys % n).astype(np.int32), counts.astype(np.int32), n


@workload(lambda r, s: (*chromosome_contacts(r, s(6000, least=61)), 30))
def balance_contacts(rows, cols, counts, n, rounds, skipped_diagonals=2, fewest=10):
    """Scale a symmetric matrix in sorted upper triples to equal row sums. Also returns the mean of each diagonal."""
    far = cols - rows >= skipped_diagonals
    rows, cols, counts = rows[far], cols[far], counts[far]
    partners = np.bincount(rows, minlength=n) + np.bincount(cols, minlength=n)
    weights = (partners >= fewest).astype(float)
    for _ in range(rounds):
        balanced = counts * weights[rows] * weights[cols]
        marginals = np.bincount(rows, balanced, n) + np.bincount(cols, balanced, n)
        covered = marginals > 0
        weights[covered] /= marginals[covered] / marginals[covered].mean()
    expected = np.bincount(cols - rows, counts * weights[rows] * weights[cols], n) / np.arange(n, 0, -1)
    return weights, expected


def sensor_network(rng, n):
    """A dominant symmetric matrix, as its diagonal and sorted triples of the rest, and a right-hand side."""
    i = rng.integers(0, n, 4 * n)
    j = (i + rng.integers(1, min(n, 500), len(i))) % n
    i, j = np.divmod(np.unique(np.minimum(i, j) * n + np.maximum(i, j)), n)
    rows, cols, values = np.r_[i, j], np.r_[j, i], np.tile(rng.uniform(-1, 0.3, len(i)), 2)
    order, diagonal = np.lexsort((cols, rows)), 0.2 + np.bincount(rows, np.abs(values), n)
    return diagonal, rows[order], cols[order], values[order], rng.standard_normal(n)


@workload(lambda r, s: (*sensor_network(r, s(20_000, least=23)), 30))
def belief_propagation(diagonal, rows, cols, values, b, rounds, damping=0.2):
    """Solve a sparse symmetric system by Gaussian messages along its entries. Also estimates the inverse's diagonal."""
    n, reverse = len(b), np.argsort(cols, kind="stable")
    precision, shift = np.zeros(len(values)), np.zeros(len(values))
    P, h = diagonal, b
    for _ in range(rounds):
        ratio = -values / (P[cols] - precision[reverse])
        shift = damping * shift + (1 - damping) * ratio * (h[cols] - shift[reverse])
        precision = damping * precision + (1 - damping) * ratio * values
        P, h = diagonal + np.bincount(rows, precision, n), b + np.bincount(rows, shift, n)
    return h / P, 1 / P


def labelled_documents(rng, documents, words):
    """Term weights in compressed rows, none of them empty, with labels of either sign and the number of columns."""
    rows = np.repeat(np.arange(documents), rng.integers(5, 46, documents))
    rows, indices = np.divmod(np.unique(rows * words + (words * rng.random(len(rows)) ** 2).astype(int)), words)
    data = rng.exponential(1, len(rows))
    data /= np.sqrt(np.bincount(rows, data**2))[rows]
    score = np.bincount(rows, data * rng.standard_normal(words)[indices]) + rng.normal(0, 0.5, documents)
    return np.searchsorted(rows, np.arange(documents + 1)), indices, data, np.where(score > 0, 1.0, -1.0), words


@workload(lambda r, s: (*labelled_documents(r, s(16_000, least=23), s(6000, least=17)), 0.5, 4))
def truncated_newton(indptr, indices, data, y, features, C, rounds, inner=6):
    """Fit a penalised logistic model to sparse rows, by Newton steps from a few scaled conjugate gradients each."""
    lengths, w, losses = np.diff(indptr), np.zeros(features), []

    def times(v):
        return np.add.reduceat(data * v[indices], indptr[:-1])

    def transposed_times(values, u):
        return np.bincount(indices, values * np.repeat(u, lengths), features)

    for _ in range(rounds):
        right = 1 / (1 + np.exp(-y * times(w)))
        losses.append(0.5 * w @ w - C * np.log(right).sum())
        curvature = C * right * (1 - right)
        residual, diagonal = transposed_times(data, C * (1 - right) * y) - w, 1 + transposed_times(data**2, curvature)
        direction = residual / diagonal
        size = residual @ direction
        for _ in range(inner):
            pushed = direction + transposed_times(data, curvature * times(direction))
            step = size / (direction @ pushed)
            w += step * direction
            residual -= step * pushed
            size, before = residual @ (residual / diagonal), size
            direction = residual / diagonal + size / before * direction
    return w, np.array(losses)


def leaky_network(rng, n):
    """Flows between nearby nodes that each lose a little, in sorted compressed rows, and a source at each node."""
    rows = np.repeat(np.arange(n), rng.integers(3, 14, n))
    columns = (rows + rng.integers(1, 60, len(rows)) * rng.choice([-1, 1], len(rows))) % n
    rows, columns = np.divmod(np.union1d(rows * n + columns, np.arange(n) * (n + 1)), n)
    data = np.where(rows == columns, 0, -rng.uniform(0.5, 1.5, len(rows)))
    data[rows == columns] = -1.002 * np.bincount(rows, data)
    return np.searchsorted(rows, np.arange(n + 1)), columns, data, rng.normal(0.3, 1, n)


@workload(lambda r, s: (*leaky_network(r, s(40_000, least=401)), 4))
def restarted_gmres(indptr, indices, data, b, restarts, depth=10):
    """Solve an unsymmetric system in compressed rows, scaled by its diagonal. Also returns each cycle's residual."""
    n = len(b)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    diagonal, x, residuals = data[rows == indices], np.zeros(n), np.zeros(restarts)
    for cycle in range(restarts):
        V, H, g = np.zeros((depth + 1, n)), np.zeros((depth + 1, depth)), np.zeros(depth + 1)
        r = b - np.bincount(rows, data * x[indices])
        g[0] = residuals[cycle] = np.linalg.norm(r)
        V[0] = r / g[0]
        for j in range(depth):
            w = np.bincount(rows, data * (V[j] / diagonal)[indices])
            H[: j + 1, j] = V[: j + 1] @ w
            w -= H[: j + 1, j] @ V[: j + 1]
            H[j + 1, j] = np.linalg.norm(w)
            V[j + 1] = w / H[j + 1, j]
        for j in range(depth):
            c, s = H[j : j + 2, j] / np.hypot(H[j, j], H[j + 1, j])
            rotation = np.array([[c, s], [-s, c]])
            H[j : j + 2], g[j : j + 2] = rotation @ H[j : j + 2], rotation @ g[j : j + 2]
        x += np.linalg.solve(H[:-1], g[:-1]) @ V[:-1] / diagonal
    return x, residuals


def tagged_items(rng, users, rank=16):
    """Counts of (user, item, tag) in loose communities, as sorted coordinates, and a first guess at each factor."""
    shape, n = (users, users // 2, users // 4), 30 * users
    community = np.where(rng.random((3, n)) < 0.7, rng.integers(0, rank, n), rng.integers(0, rank, (3, n)))
    members = [rank * rng.integers(0, size // rank, n) + own for size, own in zip(shape, community)]
    cells = np.unique(np.ravel_multi_index(members, shape))
    factors = [rng.random((size, rank)) + 2 * (np.arange(size)[:, None] % rank == np.arange(rank)) for size in shape]
    return np.array(np.unravel_index(cells, shape)), 1.0 + rng.poisson(2, len(cells)), factors


@workload(lambda r, s: (*tagged_items(r, s(2400, least=65)), 3))
def sparse_parafac(coordinates, values, factors, sweeps, ridge=1e-3):
    """Factor a three-way tensor in coordinates by alternating least squares. Also returns the weights and the fit."""
    factors, rank = list(factors), factors[0].shape[1]
    for _ in range(sweeps):
        for mode in range(3):
            a, b = (mode + 1) % 3, (mode + 2) % 3
            rows = values[:, None] * factors[a][coordinates[a]] * factors[b][coordinates[b]]
            M = np.column_stack([np.bincount(coordinates[mode], column, len(factors[mode])) for column in rows.T])
            gram = (factors[a].T @ factors[a]) * (factors[b].T @ factors[b])
            factor = np.linalg.solve(gram + ridge * np.eye(rank), M.T).T
            weights = np.linalg.norm(factor, axis=0)
            factors[mode] = factor / weights
    explained = 2 * np.sum(M * factor) - np.sum(gram * (factor.T @ factor))
    return *factors, weights, explained / (values @ values)


def leaky_mesh(rng, ny, nx):
    """Sorted compressed rows for uneven conductances to eight neighbours and to the ground, and the currents fed in."""
    n, node = ny * nx, np.arange(ny * nx).reshape(ny, nx)
    i = np.concatenate([part.ravel() for part in (node[:, :-1], node[:-1], node[:-1, :-1], node[:-1, 1:])])
    j = np.concatenate([part.ravel() for part in (node[:, 1:], node[1:], node[1:, 1:], node[1:, :-1])])
    c = rng.lognormal(0, 0.7, len(i))
    rows, columns = np.r_[i, j, :n], np.r_[j, i, :n]
    values, order = np.r_[-c, -c, np.bincount(i, c, n) + np.bincount(j, c, n) + 0.1], np.lexsort((columns, rows))
    return np.searchsorted(rows[order], np.arange(n + 1)), columns[order], values[order], rng.normal(0.2, 1, n)


@workload(lambda r, s: (*leaky_mesh(r, s(190, 2, least=11), s(210, 2, least=13)), 20))
def approximate_inverse(indptr, indices, data, b, iterations, width=5):
    """Kolotilina and Yeremin's sparse `G`, with `G.T @ G` near the inverse, preconditions conjugate gradients."""
    n, eye = len(b), np.eye(width)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    at = np.flatnonzero(rows == indices)[:, None] - np.arange(width)  # From the diagonal leftwards.
    stored, keys = at >= indptr[:-1, None], rows * n + indices
    pattern = np.where(stored, indices[at], 0)
    wanted = pattern[:, :, None] * n + pattern[:, None, :]
    found = np.searchsorted(keys, wanted)
    local = np.where(stored[:, :, None] & stored[:, None, :], data[found] * (keys[found] == wanted), eye)
    G = np.linalg.solve(local, eye[0])
    G /= np.sqrt(G[:, :1])
    x, r, p, previous = np.zeros(n), b.copy(), np.zeros(n), 1.0
    for _ in range(iterations):
        half = np.sum(G * r[pattern], axis=1)
        rho = half @ half
        p = np.bincount(pattern.ravel(), (G * half[:, None]).ravel(), n) + rho / previous * p
        q = np.add.reduceat(data * p[indices], indptr[:-1])
        alpha, previous = rho / (p @ q), rho
        x += alpha * p
        r -= alpha * q
    return x, G


def layered_rock(rng, *shape):
    """Compressed rows for flow through a block of uneven rock, and a different fraction for each cell to break ties."""
    n = np.prod(shape)
    cell = np.arange(n).reshape(shape)
    i = np.concatenate([cell[:-1].ravel(), cell[:, :-1].ravel(), cell[:, :, :-1].ravel()])
    j = np.concatenate([cell[1:].ravel(), cell[:, 1:].ravel(), cell[:, :, 1:].ravel()])
    resistance = rng.lognormal(0, 1.2, n)
    c = 2 / (resistance[i] + resistance[j]) * np.where(j - i == shape[1] * shape[2], 0.3, 1)
    rows, columns = np.r_[i, j, :n], np.r_[j, i, :n]
    values, order = np.r_[-c, -c, np.bincount(i, c, n) + np.bincount(j, c, n) + 0.01], np.lexsort((columns, rows))
    return np.searchsorted(rows[order], np.arange(n + 1)), columns[order], values[order], rng.permutation(n) / n


@workload(lambda r, s: layered_rock(r, s(50, 3), s(60, 3), s(70, 3, least=5)))
def coarsen_and_interpolate(indptr, indices, data, ties, threshold=0.25):
    """De Sterck, Yang and Heys's independent sets pick an M-matrix's coarse points. Returns them, and interpolation."""
    n = len(ties)
    rows = np.repeat(np.arange(n), np.diff(indptr))
    on_diagonal = rows == indices
    coupling = np.where(on_diagonal, 0, -data)
    strong = coupling > threshold * np.maximum.reduceat(coupling, indptr[:-1])[rows]
    i, j = rows[strong], indices[strong]
    measure, coarse, undecided = np.bincount(j, minlength=n) + ties, np.zeros(n, dtype=bool), np.ones(n, dtype=bool)
    while undecided.any():
        winners = undecided.copy()
        winners[np.where(measure[i] < measure[j], i, j)] = False
        coarse |= winners
        undecided &= ~winners
        undecided[i[winners[j]]] = False
        live = undecided[i] & undecided[j]
        i, j = i[live], j[live]
    keep = np.where(coarse[rows], on_diagonal, strong & coarse[indices])
    kept_rows, kept = rows[keep], np.where(on_diagonal, 1, coupling)[keep]
    share = np.where(coarse, 1, np.add.reduceat(coupling, indptr[:-1]) / data[on_diagonal])
    weights = kept * (share / np.bincount(kept_rows, kept, n))[kept_rows]
    starts = np.concatenate([[0], np.cumsum(np.bincount(kept_rows, minlength=n))])
    return coarse, starts, (np.cumsum(coarse) - 1)[indices[keep]], weights


def power_grid(rng, n, periods=48):
    """The admittances in compressed rows; the power put in at each bus through a day; generators, and their volts."""
    spurs = rng.choice(n, n // 2, replace=False)
    i = np.r_[:n, spurs]
    j = (i + np.r_[np.ones(n, int), rng.integers(2, min(n // 2, 60), len(spurs))]) % n
    y = 1 / (rng.uniform(0.01, 0.03, len(i)) + 1j * rng.uniform(0.04, 0.12, len(i)))
    own = np.full(n, 0.02j)
    np.add.at(own, np.r_[i, j], np.r_[y, y])
    rows, columns, generators = np.r_[i, j, :n], np.r_[j, i, :n], np.arange(0, n, 6)
    order, day = np.lexsort((columns, rows)), 1 + 0.3 * np.sin(2 * np.pi * np.arange(periods) / periods)
    power = -(0.1 + 0.03j) * day * rng.uniform(0.5, 1.5, (n, periods))
    power[generators] = 0.5 * day
    matrix = np.searchsorted(rows[order], np.arange(n + 1)), columns[order], np.r_[-y, -y, own][order]
    return *matrix, power, generators, rng.uniform(1.0, 1.04, len(generators))


@workload(lambda r, s: (*power_grid(r, s(1200, least=13)), 30))
def load_flow(indptr, indices, admittance, power, generators, setpoints, iterations, relaxation=0.9):
    """Gauss's iteration for a grid's voltages in each period, with bus 0 as the slack. Also returns the losses."""
    rows = np.repeat(np.arange(len(power)), np.diff(indptr))
    diagonal = admittance[rows == indices]

    def currents(V):
        return np.add.reduceat(admittance[:, None] * V[indices], indptr[:-1], axis=0)

    V, S = np.ones_like(power), power.copy()
    V[generators] = setpoints[:, None]
    for _ in range(iterations):
        I = currents(V)
        S[generators] = power[generators].real + 1j * (V[generators] * I[generators].conj()).imag
        V[1:] += relaxation * (np.conj(S[1:] / V[1:]) - I[1:]) / diagonal[1:, None]
        V[generators] *= setpoints[:, None] / np.abs(V[generators])
    return V, np.sum(V * currents(V).conj(), axis=0).real


def small_world(rng, n, reach=4):
    """The adjacency matrix, in compressed rows, of a ring in which some links lead far away."""
    i = np.repeat(np.arange(n), reach)
    j = (i + np.where(rng.random(len(i)) < 0.1, rng.integers(1, n, len(i)), np.tile(np.arange(reach) + 1, n))) % n
    rows, columns = np.divmod(np.unique(np.r_[i * n + j, j * n + i]), n)
    return np.searchsorted(rows, np.arange(n + 1)), columns


def sampled_network(rng, n, sources):
    return *small_world(rng, n), rng.choice(n, sources, replace=False)


@workload(lambda r, s: sampled_network(r, s(8000, 2, least=21), s(32, 2)))
def betweenness(indptr, indices, sources):
    """Brandes's count of the shortest paths through each node, from a sample of sources, and their closeness."""
    n, degree = len(indptr) - 1, np.diff(indptr)
    centrality, closeness = np.zeros(n), np.zeros(len(sources))
    for number, source in enumerate(sources):
        paths, dependency, frontier, levels = np.zeros(n), np.zeros(n), np.array([source]), []
        paths[source] = 1
        while frontier.size:
            counts = degree[frontier]
            entries = np.arange(counts.sum()) + np.repeat(indptr[frontier] + counts - np.cumsum(counts), counts)
            tails, heads = np.repeat(frontier, counts), indices[entries]
            onward = paths[heads] == 0
            tails, heads = tails[onward], heads[onward]
            np.add.at(paths, heads, paths[tails])
            frontier = np.unique(heads)
            levels.append((tails, heads))
            closeness[number] += frontier.size / len(levels)
        for tails, heads in reversed(levels[1:]):
            np.add.at(dependency, tails, paths[tails] / paths[heads] * (1 + dependency[heads]))
        centrality += dependency
    return centrality * n / len(sources), closeness / (n - 1)


def mixed_integer_rows(rng, rows, columns):
    """Feasible constraints `A @ x <= b` in compressed rows, loose bounds on `x`, and which of it are integers."""
    counts, integer = np.minimum(1 + rng.geometric(0.22, rows), columns), rng.random(columns) < 0.5
    indptr, row = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(rows), counts)
    walk = np.cumsum(rng.integers(1, np.minimum(columns // counts, 200)[row] + 1))
    indices, values = (walk + rng.integers(0, columns, rows)[row]) % columns, rng.uniform(0.5, 4, len(row))
    values *= rng.choice([-1, 1], len(row))
    point, (below, above) = rng.integers(5, 50, columns), np.ceil(rng.lognormal(0, 2.5, (2, columns))) - 1
    b = np.bincount(row, values * point[indices]) + rng.uniform(0.1, 2, rows)
    return indptr, indices, values, b, point - below, point + above, integer


@workload(lambda r, s: (*mixed_integer_rows(r, s(50_000, least=45), s(20_000, least=19)), 10))
def tighten_bounds(indptr, indices, values, b, lower, upper, integer, rounds, tolerance=1e-6):
    """Savelsbergh's presolve narrows the bounds in place. Returns the changes of each round, and the redundant rows."""
    rows, positive = np.repeat(np.arange(len(b)), np.diff(indptr)), values > 0
    changes = np.zeros(rounds, int)
    for k in range(rounds):
        cheapest = np.where(positive, lower[indices], upper[indices])
        slack = b - np.add.reduceat(values * cheapest, indptr[:-1])
        limit = cheapest + slack[rows] / values
        low, high = lower.copy(), upper.copy()
        np.minimum.at(high, indices[positive], limit[positive])
        np.maximum.at(low, indices[~positive], limit[~positive])
        low[integer], high[integer] = np.ceil(low[integer] - tolerance), np.floor(high[integer] + tolerance)
        changes[k] = np.count_nonzero(low > lower + tolerance) + np.count_nonzero(high < upper - tolerance)
        if changes[k] == 0:
            break
        lower[:], upper[:] = low, high
    dearest = np.where(positive, upper[indices], lower[indices])
    return changes, np.add.reduceat(values * dearest, indptr[:-1]) <= b + tolerance


def similar_points(rng, n):
    """Compressed rows of negated squared distances to some nearby points, with a preference on the diagonal."""
    counts = np.minimum(rng.integers(6, 24, n), n // 3)
    indptr, row = np.r_[0, np.cumsum(counts)], np.repeat(np.arange(n), counts)
    walk = np.cumsum(rng.integers(1, 4, len(row)))
    indices = (row + walk - walk[indptr[:-1] + counts // 2][row]) % n
    points = np.cumsum(rng.normal(0, 0.3, (n, 3)), axis=0) + rng.standard_normal((n, 3))
    return indptr, indices, np.where(indices == row, -25.0, -np.sum((points[row] - points[indices]) ** 2, axis=1))


@workload(lambda r, s: (*similar_points(r, s(12_000, least=21)), 30))
def affinity_propagation(indptr, indices, similarity, iterations, damping=0.7):
    """Frey and Dueck's clustering of a sparse matrix. Returns each point's exemplar, and its evidence for being one."""
    n, starts = len(indptr) - 1, indptr[:-1]
    rows = np.repeat(np.arange(n), np.diff(indptr))
    diagonal = rows == indices
    R, A = np.zeros_like(similarity), np.zeros_like(similarity)
    for _ in range(iterations):
        offer = A + similarity
        best = np.maximum.reduceat(offer, starts)[rows]
        leading = offer == best
        second = np.maximum.reduceat(np.where(leading, -np.inf, offer), starts)[rows]
        R = damping * R + (1 - damping) * (similarity - np.where(leading, second, best))
        support = np.where(diagonal, R, np.maximum(R, 0))
        others = np.bincount(indices, support, n)[indices] - support
        A = damping * A + (1 - damping) * np.where(diagonal, others, np.minimum(others, 0))
    evidence = A + R
    chosen = evidence == np.maximum.reduceat(evidence, starts)[rows]
    exemplars = np.empty(n, int)
    exemplars[rows[chosen]] = indices[chosen]
    return exemplars, evidence[diagonal]


def social_graph(rng, n):
    """The upper triangle of an adjacency matrix in sorted compressed rows. Most friends have nearby numbers."""
    a = np.repeat(np.arange(n), rng.integers(2, 18, n))
    b = np.where(rng.random(len(a)) < 0.9, (a + rng.geometric(0.1, len(a))) % n, rng.integers(0, n, len(a)))
    rows, columns = np.divmod(np.unique((np.minimum(a, b) * n + np.maximum(a, b))[a != b]), n)
    return np.searchsorted(rows, np.arange(n + 1)), columns


@workload(lambda r, s: social_graph(r, s(14_000, least=41)))
def truss_decomposition(indptr, indices):
    """For each edge, its triangles, and the largest `k` for which Cohen's k-truss holds it."""
    n, m = len(indptr) - 1, len(indices)
    lengths = np.diff(indptr)
    rows = np.repeat(np.arange(n), lengths)
    keys, fan = rows * n + indices, lengths[indices]
    first = np.repeat(np.arange(m), fan)
    second = np.arange(len(first)) + np.repeat(indptr[indices] - (np.cumsum(fan) - fan), fan)
    wanted = rows[first] * n + indices[second]
    third = np.minimum(np.searchsorted(keys, wanted), m - 1)
    triangles = np.column_stack([first, second, third])[keys[third] == wanted]
    counts = np.bincount(triangles.ravel(), minlength=m)
    support, truss, k = counts.copy(), np.zeros(m, int), 2
    while not truss.all():
        weak = (truss == 0) & (support <= k - 2)
        if weak.any():
            truss[weak] = k
            broken = weak[triangles].any(axis=1)
            support -= np.bincount(triangles[broken].ravel(), minlength=m)
            triangles = triangles[~broken]
        else:
            k += 1
    return counts, truss


def queueing_chain(rng, room):
    """The transitions and rates of three queues with rework; a first distribution; and the lengths in each state."""
    lengths = np.indices((room,) * 3).reshape(3, -1).T
    jumps = np.array([[1, 0, 0], [-1, 1, 0], [0, -1, 1], [0, 0, -1], [1, 0, -1], [0, -1, 0]])
    after = lengths[:, None] + jumps
    source, kind = np.nonzero(((after >= 0) & (after < room)).all(axis=-1))
    rate = np.array([1.0, 1.4, 1.1, 0.9, 0.3, 0.2])[kind] * rng.uniform(0.8, 1.2, len(kind))
    start = np.exp(-4 * lengths.sum(axis=1) / room)
    return source, after[source, kind] @ [room**2, room, 1], rate, start / start.sum(), lengths.astype(float)


@workload(lambda r, s: (*queueing_chain(r, s(28, 3)), np.array([0.5, 1.5, 3.0, 5.0, 8.0])))
def uniformisation(source, target, rate, p, rewards, times, tolerance=1e-9):
    """Jensen's method for a Markov chain in continuous time: the last distribution, and the rewards at each time."""
    n = len(p)
    leaving = np.bincount(source, rate, n)
    clock = 1.02 * leaving.max()
    stay, jump, expected = 1 - leaving / clock, rate / clock, []
    for interval in np.diff(times, prepend=0):
        weight = covered = np.exp(-clock * interval)
        term, p, k = p, weight * p, 0
        while covered < 1 - tolerance:
            k += 1
            term = stay * term + np.bincount(target, jump * term[source], n)
            weight *= clock * interval / k
            covered += weight
            p += weight * term
        expected.append(p @ rewards)
    return p, np.array(expected)


def sparse_design(rng, samples, features, rank=6):
    """A matrix by columns, some far fuller than others; the targets; and factors to start from."""
    row = np.repeat(np.arange(samples), 8)
    column, row = np.divmod(np.unique((features * rng.random(len(row)) ** 2).astype(int) * samples + row), samples)
    value = rng.uniform(0.3, 1, len(row))
    linear = np.bincount(row, value * rng.normal(0, 0.5, features)[column], samples)
    y = 3 + linear + 0.3 * linear**2 + rng.normal(0, 0.2, samples)
    return np.searchsorted(column, np.arange(features + 1)), row, value, y, rng.normal(0, 0.1, (rank, features))


@workload(lambda r, s: sparse_design(r, s(20_000, least=51), s(700, least=13)))
def factorisation_machine(starts, rows, values, y, V, sweeps=2, penalty=5.0):
    """Rendle's alternating least squares, with the factors in place. Returns bias, weights and each sweep's error."""
    n, features = len(y), V.shape[1]
    columns = np.repeat(np.arange(features), np.diff(starts))
    bias, w, error, sums, history = 0.0, np.zeros(features), -y, [], []
    for factors in V:
        terms = values * factors[columns]
        sums.append(np.bincount(rows, terms, n))
        error += 0.5 * (sums[-1] ** 2 - np.bincount(rows, terms**2, n))
    for _ in range(sweeps):
        bias -= error.mean()
        error -= error.mean()
        for j in range(features):
            at, x = rows[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]]
            step = -(error[at] @ x + penalty * w[j]) / (x @ x + penalty)
            w[j] += step
            error[at] += step * x
        for factors, total in zip(V, sums):
            for j in range(features):
                at, x = rows[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]]
                slope = x * (total[at] - x * factors[j])
                step = -(error[at] @ slope + penalty * factors[j]) / (slope @ slope + penalty)
                factors[j] += step
                error[at] += step * slope
                total[at] += step * x
        history.append(np.sqrt(np.mean(error**2)))
    return bias, w, np.array(history)


def precision_factor(rng, n, reach=110):
    """A sparse Cholesky factor by columns, diagonal first, with the fill of a graph whose links are short."""
    columns = [{j, *(j + rng.integers(1, reach, 1 + j % 2)).tolist()} for j in range(n)]
    for j in range(n):
        columns[j] = sorted(i for i in columns[j] if i < n)
        if len(columns[j]) > 1:
            columns[columns[j][1]].update(columns[j][1:])
    starts, rows = np.cumsum([0] + [len(column) for column in columns]), np.concatenate(columns)
    values = -rng.uniform(0.2, 1, len(rows)) / np.repeat(np.diff(starts), np.diff(starts))
    values[starts[:-1]] = rng.uniform(0.8, 1.2, n)
    return starts, rows, values


@workload(lambda r, s: precision_factor(r, s(2000, least=31)))
def selected_inversion(starts, rows, values):
    """Takahashi's equations: the inverse of `L L'` wherever `L` has entries, as correlations; and the variances."""
    n = len(starts) - 1
    columns = np.repeat(np.arange(n), np.diff(starts))
    keys, inverse = columns * n + rows, np.zeros_like(values)
    for j in range(n - 1, -1, -1):
        diagonal, below = starts[j], slice(starts[j] + 1, starts[j + 1])
        i, multipliers = rows[below], values[below] / values[diagonal]
        block = inverse[np.searchsorted(keys, np.minimum.outer(i, i) * n + np.maximum.outer(i, i))]
        inverse[below] = -block @ multipliers
        inverse[diagonal] = 1 / values[diagonal] ** 2 - multipliers @ inverse[below]
    variances = inverse[starts[:-1]]
    return inverse / np.sqrt(variances[rows] * variances[columns]), variances


def resistor_network(rng, n, links=4, reach=300):
    """A grounded Laplacian's entries off the diagonal, by row; its diagonal; the currents; and random priorities."""
    i = np.repeat(np.arange(n), links)
    j = (i + rng.integers(1, min(reach, n), len(i))) % n
    rows, cols, values = np.r_[i, j], np.r_[j, i], np.tile(-rng.uniform(0.5, 2, len(i)), 2)
    order = np.lexsort((cols, rows))
    diagonal = 0.05 - np.bincount(rows, values, n)
    return rows[order], cols[order], values[order], diagonal, rng.uniform(0.5, 1.5, n), rng.permutation(n)


@workload(lambda r, s: resistor_network(r, s(60_000, least=31)))
def multicolour_relaxation(rows, cols, values, diagonal, b, priority, sweeps=12, omega=1.4):
    """Luby's independent sets colour the unknowns, and symmetric over-relaxation updates one colour at a time."""
    n = len(b)
    colour, groups = np.full(n, -1), []
    i, j = rows, cols
    while (colour < 0).any():
        chosen = colour < 0
        chosen[i[priority[j] > priority[i]]] = False
        colour[chosen] = len(groups)
        entries = chosen[rows]
        local = (np.cumsum(chosen) - 1)[rows[entries]]
        groups.append((np.flatnonzero(chosen), local, cols[entries], values[entries]))
        undecided = ~(chosen[i] | chosen[j])
        i, j = i[undecided], j[undecided]
    x = np.zeros(n)
    for _ in range(sweeps):
        for nodes, local, others, weights in groups + groups[::-1]:
            coupling = np.bincount(local, weights * x[others], len(nodes))
            x[nodes] += omega * ((b[nodes] - coupling) / diagonal[nodes] - x[nodes])
    return x, colour


def city_routes(rng, side):
    """Routes as compressed rows of links; each journey's first route and its demand; the links' times and capacities.

    The streets are a periodic grid, and run east and north.
    """
    journeys = 2 * side**2
    options = rng.integers(2, 8, journeys)
    origin, east, north = (np.repeat(rng.integers(1, top, journeys), options) for top in (side**2, 14, 14))
    lengths = east + north
    starts, route = np.r_[0, np.cumsum(lengths)], np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(route)) - starts[route]
    turns = (step >= east[route])[np.argsort(route + rng.random(len(route)))]
    rise = np.cumsum(turns) - turns
    rise -= rise[starts[route]]
    y, x = (origin[route] // side + rise) % side, (origin[route] + step - rise) % side
    roads = rng.uniform(0.5, 1.5, 2 * side**2), rng.uniform(900, 1800, 2 * side**2)
    return starts, 2 * (y * side + x) + turns, np.r_[0, np.cumsum(options)], rng.uniform(20, 120, journeys), *roads


@workload(lambda r, s: city_routes(r, s(80, 2, least=5)))
def traffic_equilibrium(starts, links, choices, demand, free_time, capacity, rounds=25, theta=0.5):
    """Sheffi and Powell's successive averages of logit choices: each link's flow, and each journey's expected cost."""
    lengths, options = np.diff(starts), np.diff(choices)
    flow = np.zeros_like(capacity)
    for k in range(1, rounds + 1):
        time = free_time * (1 + 0.15 * (flow / capacity) ** 4)
        cost = np.add.reduceat(time[links], starts[:-1])
        least = np.minimum.reduceat(cost, choices[:-1])
        appeal = np.exp(-theta * (cost - np.repeat(least, options)))
        total = np.add.reduceat(appeal, choices[:-1])
        trips = appeal * np.repeat(demand / total, options)
        flow += (np.bincount(links, np.repeat(trips, lengths), len(flow)) - flow) / k
    return flow, least - np.log(total) / theta


def trade_credit(rng, n):
    """Debts as a list of debtors, creditors and amounts; each firm's outside debt, cash and holding of one asset."""
    size = 1 + rng.pareto(2.5, n)
    debtor = np.repeat(np.arange(n), rng.poisson(7 * size))
    creditor = (debtor + rng.integers(1, n, len(debtor))) % n
    amount = rng.lognormal(0, 0.7, len(debtor))
    outside = rng.uniform(5, 10, n) * size
    net = np.maximum(outside + np.bincount(debtor, amount, n) - np.bincount(creditor, amount, n), 1)
    return debtor, creditor, amount, outside, rng.uniform(0.5, 0.9, n) * net, rng.uniform(0.4, 0.8, n) * net


@workload(lambda r, s: trade_credit(r, s(50_000, least=21)))
def clear_debts(debtor, creditor, amount, outside, cash, holdings, rounds=30, recovery=0.9, impact=0.3):
    """Eisenberg and Noe's clearing payments, with costs of default and fire sales that lower the asset's price.

    Returns what each firm pays, the share of its claims that it collects, and the price after each round.
    """
    n = len(cash)
    owed = outside + np.bincount(debtor, amount, n)
    relative = amount / owed[debtor]
    paid, price, prices = owed.copy(), 1.0, []
    for _ in range(rounds):
        received = np.bincount(creditor, relative * paid[debtor], n)
        assets = cash + price * holdings + received
        paid = np.where(assets < owed, recovery * assets, owed)
        sold = np.clip((owed - cash - received) / price, 0, holdings)
        price = np.exp(-impact * sold.sum() / holdings.sum())
        prices.append(price)
    claims = np.bincount(creditor, amount, n)
    return paid, np.divide(received, claims, out=np.ones(n), where=claims > 0), np.array(prices)


def ranging_network(rng, n, links=6):
    """Rough places, which are exact for the anchors; pairs in earshot; and their ranges, some lengthened by echoes."""
    side = math.isqrt(n)
    truth = np.column_stack(np.divmod(np.arange(n), side)) + rng.uniform(-0.3, 0.3, (n, 2))
    first = np.repeat(np.arange(n), links)
    second = first + side * rng.integers(0, 4, len(first)) + rng.integers(-3, 4, len(first))
    first, second = first[second < n], np.abs(second[second < n])
    ranges = np.linalg.norm(truth[first] - truth[second], axis=1)
    heard = (ranges > 0) & (ranges < 4)
    ranges += rng.normal(0, 0.02, len(ranges)) + rng.exponential(1, len(ranges)) * (rng.random(len(ranges)) < 0.05)
    anchor = rng.random(n) < 0.05
    guess = truth + rng.normal(0, 0.15, (n, 2)) * ~anchor[:, None]
    return guess, anchor, first[heard], second[heard], ranges[heard]


@workload(lambda r, s: ranging_network(r, s(24_000, least=31)))
def locate_sensors(x, anchor, first, second, ranges, sweeps=16, tolerance=0.1, inertia=0.1):
    """Majorise the stress of a graph of ranges under Huber's loss, in place.

    Returns the loss before each sweep, and the last weight of each link.
    """
    n, losses = len(x), []
    for _ in range(sweeps):
        offset = x[first] - x[second]
        distance = np.linalg.norm(offset, axis=1)
        misfit = ranges - distance
        weight = tolerance / np.maximum(np.abs(misfit), tolerance)
        losses.append(np.sum(weight * (1 - weight / 2) * misfit**2))
        push = (weight * misfit / distance)[:, None] * offset
        degree = np.bincount(first, weight, n) + np.bincount(second, weight, n)
        for k in range(2):
            force = np.bincount(first, push[:, k], n) - np.bincount(second, push[:, k], n)
            x[:, k] += np.where(anchor, 0, force / (2 * degree + inertia))
    return np.array(losses), weight


def ride_requests(rng, n):
    """In compressed rows, the cars within reach of each rider and what each is worth; and the number of cars."""
    starts = np.concatenate([[0], np.cumsum(rng.integers(3, 14, n))])
    riders = np.repeat(np.arange(n), np.diff(starts))
    cars = (riders + 9 * (np.arange(starts[-1]) - starts[riders]) + rng.integers(0, 9, len(riders))) % n
    return starts, cars, rng.integers(100, 1000, len(cars)), n


@workload(lambda r, s: ride_requests(r, s(70_000, least=131)))
def auction_matching(starts, items, values, supply, increment=10):
    """Bertsekas's auction for a heavy matching, in which all who hold nothing bid at once until it no longer pays.

    Returns each item's owner and price, and the number of bids.
    """
    n, degree = len(starts) - 1, np.diff(starts)
    owner, price, leading = np.full(supply, -1), np.zeros(supply, int), np.zeros(supply, int)
    bidders, bids = np.arange(n), 0
    while len(bidders):
        counts = degree[bidders]
        firsts, places = np.cumsum(counts) - counts, np.arange(counts.sum())
        edges = places + np.repeat(starts[bidders] - firsts, counts)
        profit = values[edges] - price[items[edges]]
        best = np.maximum.reduceat(profit, firsts)
        choice = np.minimum.reduceat(np.where(profit == np.repeat(best, counts), places, len(places)), firsts)
        profit[choice] = 0
        margin = best - np.maximum.reduceat(profit, firsts)
        keen = best > 0
        bidders, wanted = bidders[keen], items[edges[choice[keen]]]
        offer = price[wanted] + margin[keen] + increment
        ticket = offer * n + bidders  # Breaks ties.
        np.maximum.at(leading, wanted, ticket)
        won = leading[wanted] == ticket
        sold = wanted[won]
        outbid = owner[sold]
        owner[sold], price[sold] = bidders[won], offer[won]
        bids += len(bidders)
        bidders = np.concatenate([bidders[~won], outbid[outbid >= 0]])
    return owner, price, bids


def web_links(rng, n, site=250):
    """Pages link within their own site, and now and then to the portal of a group of eight sites."""
    tails = np.repeat(np.arange(n), rng.poisson(2.5, n))
    home = np.where(rng.random(len(tails)) < 0.03, tails // (8 * site) * 8, tails // site)
    return tails, (home * site + rng.integers(0, site, len(tails))) % n, n


@workload(lambda r, s: web_links(r, s(120_000, least=101)))
def strong_components(tails, heads, n):
    """Orzan's colouring: the highest vertex floods all that it reaches, and claims those of them that lead back to it.

    Returns the highest vertex of each vertex's component, and that component's size.
    """
    vertices = np.arange(n)
    component = vertices.copy()
    while len(tails):
        colour = vertices
        while True:
            flooded = colour.copy()
            np.maximum.at(flooded, heads, colour[tails])
            if np.array_equal(flooded, colour):
                break
            colour = flooded
        inside = colour[tails] == colour[heads]
        tails, heads = tails[inside], heads[inside]
        claimed = colour == vertices
        while len(found := tails[claimed[heads] & ~claimed[tails]]):
            claimed[found] = True
            component[found] = colour[found]
        left = ~(claimed[tails] | claimed[heads])
        tails, heads = tails[left], heads[left]
    return component, np.bincount(component)[component]


def random_rotations(rng, spread):
    """Cayley's transforms of skew matrices, one for each spread."""
    skew = np.cross(np.eye(3), (spread[:, None] * rng.normal(size=(len(spread), 3)))[:, None])
    return np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew)


def view_graph(rng, n, degree=6):
    """Rough attitudes of cameras, pairs of them, and each pair's measured rotation. A tenth of those are wrong."""
    first = np.repeat(np.arange(n), degree)
    second = (first + rng.integers(1, min(n, 200), len(first))) % n
    truth, noise = random_rotations(rng, np.ones(n)), np.where(rng.random(len(first)) < 0.1, 1, 0.01)
    measured = random_rotations(rng, noise) @ truth[first] @ truth[second].mT
    return random_rotations(rng, np.full(n, 0.05)) @ truth, first, second, measured


@workload(lambda r, s: view_graph(r, s(4000, least=11)))
def average_rotations(R, first, second, measured, rounds=10, tolerance=0.5):
    """Each camera turns, in place, to the robust chordal mean of what its neighbours in a graph say of it.

    Newton and Schulz's iteration makes the mean a rotation. Returns each edge's weight, and the cost in each round.
    """
    cost = np.empty(rounds)
    for k in range(rounds):
        forward, backward = measured @ R[second], measured.mT @ R[first]
        misfit = np.sum((R[first] - forward) ** 2, axis=(1, 2)) / tolerance**2
        weight = 1 / (1 + misfit) ** 2
        cost[k] = np.sum(misfit / (1 + misfit))
        total = R.copy()
        np.add.at(total, first, weight[:, None, None] * forward)
        np.add.at(total, second, weight[:, None, None] * backward)
        total *= np.sqrt(3) / np.linalg.norm(total, axis=(1, 2), keepdims=True)
        for _ in range(3):
            total = 1.5 * total - 0.5 * total @ total.mT @ total
        R[:] = total
    return weight, cost


def citations(rng, n):
    """The weighted links into each node, as compressed rows. Every node has some, and the first nodes give most."""
    starts = np.append(0, np.cumsum(1 + rng.geometric(0.25, n)))
    return starts, (n * rng.random(starts[-1]) ** 2).astype(np.int32), rng.uniform(0.5, 2, starts[-1])


@workload(lambda r, s: citations(r, s(600, 2, least=9)))
def simrank(starts, sources, weights, damping=0.8, rounds=6):
    """Jeh and Widom's similarity: two nodes are alike if the nodes that link to them are alike.

    Returns the similarities, and their largest change in each round.
    """
    n = len(starts) - 1
    shares = weights / np.repeat(np.add.reduceat(weights, starts[:-1]), np.diff(starts))

    def average_over_links(matrix):
        return np.add.reduceat(shares[:, None] * matrix[sources], starts[:-1], axis=0)

    similarity, change = np.eye(n), np.empty(rounds)
    for k in range(rounds):
        updated = damping * average_over_links(average_over_links(similarity).T)
        np.fill_diagonal(updated, 1)
        change[k] = np.abs(updated - similarity).max()
        similarity = updated
    return similarity, change


def chess_games(rng, players, games):
    """Who had white and who had black in each game, white's score, and the number of players. Some play far more."""
    skill, white = rng.normal(size=players), (players * rng.random(games) ** 1.5).astype(np.int32)
    black = (white + rng.integers(1, players, games, np.int32)) % players
    margin = rng.logistic(skill[white] - skill[black] + 0.3)
    return white, black, np.digitize(margin, (-0.6, 0.6)) / 2, players


@workload(lambda r, s: chess_games(r, s(20_000), s(500_000, least=61)))
def rate_players(white, black, score, players, rounds=20):
    """Fit Davidson's model of paired comparisons with draws, and an advantage for white, by iterative scaling.

    Everyone also has one win and one loss against a player of strength one. Returns the ratings on Elo's scale, the
    advantage, the propensity to draw, and each round's largest relative change.
    """
    points = np.bincount(white, score, players) + np.bincount(black, 1 - score, players) + 1
    white_points, draws = score.sum(), np.count_nonzero(score == 0.5)
    strength, advantage, drawing, change = np.ones(players), 1.0, 1.0, np.empty(rounds)
    for k in range(rounds):
        first, second = advantage * strength[white], strength[black]
        tie = drawing * np.sqrt(first * second)
        total = first + second + tie
        share = (first + tie / 2) / total
        expected = np.bincount(white, share, players) + np.bincount(black, 1 - share, players)
        ratio = points / (expected + 2 * strength / (1 + strength))
        strength *= ratio
        advantage *= white_points / share.sum()
        drawing *= draws / np.sum(tie / total)
        change[k] = np.abs(ratio - 1).max()
    return 1500 + 400 * np.log10(strength), advantage, drawing, change
