"""Dense linear algebra in loops and slices, as it looks after translation from C or Fortran."""

import math

import numpy as np

from .registry import workload


@workload(lambda r, s: (r.random((n := s(220, 3), n)) + n * np.eye(n), r.random(n)))
def lu_solve(A, b):
    N = A.shape[0]
    x, y = np.zeros_like(b), np.zeros_like(b)
    for i in range(N):
        for j in range(i):
            A[i, j] -= A[i, :j] @ A[:j, j]
            A[i, j] /= A[j, j]
        for j in range(i, N):
            A[i, j] -= A[i, :i] @ A[:i, j]
    for i in range(N):
        y[i] = b[i] - A[i, :i] @ y[:i]
    for i in range(N - 1, -1, -1):
        x[i] = (y[i] - A[i, i + 1 :] @ x[i + 1 :]) / A[i, i]
    return x, y


@workload(lambda r, s: (r.standard_normal((s(400, 3, least=9), s(200, 3, least=5))),))
def gram_schmidt(A):
    Q = np.zeros_like(A)
    R = np.zeros((A.shape[1], A.shape[1]), dtype=A.dtype)
    for k in range(A.shape[1]):
        R[k, k] = np.sqrt(np.dot(A[:, k], A[:, k]))
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, A.shape[1]):
            R[k, j] = np.dot(Q[:, k], A[:, j])
            A[:, j] -= Q[:, k] * R[k, j]
    return Q, R


@workload(lambda r, s: (1.5, 1.2, r.random((n := s(200, 3), n)), r.random((n, m := s(150, 3))), r.random((n, m))))
def symmetric_rank_2k(alpha, beta, C, A, B):
    for i in range(A.shape[0]):
        C[i, : i + 1] *= beta
        for k in range(A.shape[1]):
            C[i, : i + 1] += A[: i + 1, k] * alpha * B[i, k] + B[: i + 1, k] * alpha * A[i, k]


@workload(lambda r, s: (1.5, 1.2, r.random((n := s(2500, 2), n)), *r.random((8, n))))
def rank_two_update(alpha, beta, A, u1, v1, u2, v2, w, x, y, z):
    A += np.outer(u1, v1) + np.outer(u2, v2)
    x += beta * y @ A + z
    w += alpha * A @ x


@workload(lambda r, s: (0.5 / (1.0 + np.arange(1, s(5000, 2, least=7))) ** 1.5,))
def levinson_durbin(r):
    y = np.empty_like(r)
    alpha, beta = -r[0], 1.0
    y[0] = -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


@workload(lambda r, s: (m := s(600, 3), float(n := s(1500, 3, least=9)), r.random((n, m))))
def correlation_matrix(M, float_n, data):
    mean = np.mean(data, axis=0)
    stddev = np.std(data, axis=0)
    stddev[stddev <= 0.1] = 1.0
    data -= mean
    data /= np.sqrt(float_n) * stddev
    corr = np.eye(M, dtype=data.dtype)
    for i in range(M - 1):
        corr[i + 1 : M, i] = corr[i, i + 1 : M] = data[:, i] @ data[:, i + 1 : M]
    return corr


@workload(lambda r, s: (r.standard_normal((n := s(400, 3, least=7), n)),))
def hessenberg_form(A):
    """The reflectors are kept in place of the zeros that they make."""
    H = A.copy()
    n = len(H)
    for k in range(n - 2):
        v = H[k + 1 :, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        H[k + 1 :, k:] -= 2 * np.outer(v, v @ H[k + 1 :, k:])
        H[:, k + 1 :] -= 2 * np.outer(H[:, k + 1 :] @ v, v)
        H[k + 2 :, k] = v[1:]
    return H


@workload(lambda r, s: (r.standard_normal((s(400, 3, least=11), s(50, 3, least=5))),))
def jacobi_svd(A, tol=1e-13, max_sweeps=30):
    """One-sided Jacobi: rotate pairs of columns until all are orthogonal."""
    U = A.copy()
    n = U.shape[1]
    V = np.eye(n)
    for _ in range(max_sweeps):
        converged = True
        for p in range(n - 1):
            for q in range(p + 1, n):
                alpha, beta, gamma = U[:, p] @ U[:, p], U[:, q] @ U[:, q], U[:, p] @ U[:, q]
                if abs(gamma) <= tol * np.sqrt(alpha * beta):
                    continue
                converged = False
                zeta = (beta - alpha) / (2 * gamma)
                t = np.sign(zeta) / (abs(zeta) + np.sqrt(1 + zeta**2))
                c = 1 / np.sqrt(1 + t**2)
                s = c * t
                U[:, p], U[:, q] = c * U[:, p] - s * U[:, q], s * U[:, p] + c * U[:, q]
                V[:, p], V[:, q] = c * V[:, p] - s * V[:, q], s * V[:, p] + c * V[:, q]
        if converged:
            break
    sigma = np.linalg.norm(U, axis=0)
    return U / sigma, sigma, V.T


@workload(lambda r, s: ((a := r.standard_normal((n := 2 * s(250, 3), n))) - a.T,))
def log_pfaffian(A):
    """Sign and logarithm of the Pfaffian of a skew-symmetric matrix, by Parlett-Reid elimination with pivoting."""
    A = A.copy()
    n = A.shape[0]
    sign, log_value = 1.0, 0.0
    for k in range(0, n - 1, 2):
        p = k + 1 + np.argmax(np.abs(A[k, k + 1 :]))
        if p != k + 1:
            A[[k + 1, p], k:] = A[[p, k + 1], k:]
            A[k:, [k + 1, p]] = A[k:, [p, k + 1]]
            sign = -sign
        pivot = A[k, k + 1]
        sign *= np.sign(pivot)
        log_value += np.log(abs(pivot))
        tau, column = A[k, k + 2 :] / pivot, A[k + 2 :, k + 1]
        A[k + 2 :, k + 2 :] += np.outer(tau, column) - np.outer(column, tau)
    return sign, log_value


def factor_and_observations(rng, n, count):
    return np.triu(rng.standard_normal((n, n)), 1) / n + np.eye(n), rng.standard_normal((count, n))


@workload(lambda r, s: factor_and_observations(r, s(400, 3), s(40, 3)))
def cholesky_update(R, observations, forgetting=0.99):
    """Fold observations into the upper Cholesky factor of a fading scatter matrix, by Givens rotations."""
    R = R.copy()
    n = R.shape[0]
    for row in observations:
        x = row.copy()
        R *= np.sqrt(forgetting)
        for k in range(n):
            r = np.hypot(R[k, k], x[k])
            c, s = R[k, k] / r, x[k] / r
            R[k, k] = r
            rotated = c * R[k, k + 1 :] + s * x[k + 1 :]
            x[k + 1 :] = c * x[k + 1 :] - s * R[k, k + 1 :]
            R[k, k + 1 :] = rotated
    return R, 2 * np.sum(np.log(np.diag(R)))


@workload(lambda r, s: (np.triu(r.standard_normal((n := s(320, 3), n)), 1) / n + np.diag(r.uniform(1, 4, n)),))
def triangular_root(T):
    """The principal square root of a Schur factor with positive eigenvalues, by Bjorck and Hammarling's recurrence."""
    n = T.shape[0]
    U = np.zeros_like(T)
    for j in range(n):
        U[j, j] = np.sqrt(T[j, j])
        for i in range(j - 1, -1, -1):
            U[i, j] = (T[i, j] - U[i, i + 1 : j] @ U[i + 1 : j, j]) / (U[i, i] + U[j, j])
    return U


def exchange(B, i, j):
    column = B[:, j] / B[i, j]
    B -= np.outer(column, B[i])
    B[:, j] = column


@workload(lambda r, s: (r.standard_normal((s(4500, 3), s(100, 3))),))
def maximal_volume(A, tolerance=1.01, max_swaps=500):
    """Rows of a tall matrix that span a nearly maximal volume, and the coefficients of every row in their basis."""
    B = A.copy()
    rank = B.shape[1]
    rows = np.zeros(rank, dtype=int)
    for j in range(rank):
        rows[j] = np.argmax(np.abs(B[:, j]))
        exchange(B, rows[j], j)
    for _ in range(max_swaps):
        i, j = divmod(np.argmax(np.abs(B)), rank)
        if abs(B[i, j]) <= tolerance:
            break
        rows[j] = i
        exchange(B, i, j)
    return rows, B


def wilkinson_shift(a, b, coupling):
    half = (a - b) / 2
    return b - coupling**2 / (half + np.copysign(np.hypot(half, coupling), half))


@workload(lambda r, s: (0.05 * np.arange(n := s(130, 2, least=5)) + r.uniform(-0.5, 0.5, n), -np.ones(n - 1)))
def chain_eigenstates(onsite, hopping, tolerance=1e-15):
    """The levels of a tight-binding chain and the density of each state, by implicit QR steps on its tridiagonal."""
    d, e, Z = onsite.copy(), hopping.copy(), np.eye(len(onsite))
    hi = len(d) - 1
    while hi > 0:
        lo = hi
        while lo > 0 and abs(e[lo - 1]) > tolerance:
            lo -= 1
        if lo == hi:
            hi -= 1
            continue
        x, bulge = d[lo] - wilkinson_shift(d[hi - 1], d[hi], e[hi - 1]), e[lo]
        for k in range(lo, hi):
            r = np.hypot(x, bulge)
            c, s = x / r, bulge / r
            if k > lo:
                e[k - 1] = r
            w = s * (d[k + 1] - d[k]) + 2 * c * e[k]
            d[k] += s * w
            d[k + 1] -= s * w
            e[k] = c * w - e[k]
            if k < hi - 1:
                x, bulge = e[k], s * e[k + 1]
                e[k + 1] *= c
            Z[:, k], Z[:, k + 1] = c * Z[:, k] + s * Z[:, k + 1], c * Z[:, k + 1] - s * Z[:, k]
    order = np.argsort(d)
    return d[order], Z[:, order] ** 2


def snapshots(rng, m, n):
    modes = min(m, n)
    return rng.standard_normal((m, modes)) * np.geomspace(1, 0.02, modes) @ rng.standard_normal((modes, n))


@workload(lambda r, s: (snapshots(r, s(600, 3, least=9), s(500, 3, least=7)), s(200, 3)))
def skeleton_columns(A, rank):
    """An interpolative decomposition `A ~ A[:, columns] @ P`, by Householder QR with column pivoting."""
    R = A.copy()
    n = R.shape[1]
    order = np.arange(n)
    for k in range(rank):
        norms = np.sum(R[k:, k:] ** 2, axis=0)
        p = k + np.argmax(norms)
        R[:, [k, p]] = R[:, [p, k]]
        order[[k, p]] = order[[p, k]]
        v = R[k:, k].copy()
        v[0] += np.copysign(np.sqrt(norms[p - k]), v[0])
        v /= np.linalg.norm(v)
        R[k:, k:] -= np.outer(2 * v, v @ R[k:, k:])
    T = R[:rank, rank:]
    for i in range(rank - 1, -1, -1):
        T[i] = (T[i] - R[i, i + 1 : rank] @ T[i + 1 :]) / R[i, i]
    P = np.empty((rank, n))
    P[:, order] = np.hstack([np.eye(rank), T])
    return order[:rank], P


def survey(rng, predictors):
    samples = 3 * predictors + 20
    X = rng.standard_normal((samples, predictors))
    X += 0.7 * np.roll(X, 1, axis=1)
    beta = rng.normal(1, 0.3, predictors) * (np.arange(predictors) % 5 % 2 == 1)
    table = np.column_stack([X, X @ beta + rng.standard_normal(samples)])
    table -= table.mean(axis=0)
    return table.T @ table, samples


def sweep(A, k):
    """Sweep a symmetric matrix on pivot `k`, in place. A second sweep undoes the first."""
    pivot = A[k, k]
    column = A[:, k].copy()
    A -= np.outer(column, column / pivot)
    A[k, :] = A[:, k] = column / abs(pivot)
    A[k, k] = -1 / pivot


@workload(lambda r, s: survey(r, s(600, 3, least=7)))
def stepwise_regression(scatter, samples, f_enter=4.0, f_remove=3.9):
    """Efroymson's selection of predictors, with their coefficients and standard errors. The response comes last."""
    A = scatter.copy()
    p = len(A) - 1
    active = np.zeros(p, dtype=bool)
    for _ in range(4 * p):
        rss, dof = A[p, p], samples - 1 - active.sum()
        change = A[:p, p] ** 2 / np.abs(np.diag(A)[:p])
        loss, gain = np.where(active, change, np.inf), np.where(active, 0, change)
        if loss.min() * dof / rss < f_remove:
            k = np.argmin(loss)
        elif gain.max() * (dof - 1) / (rss - gain.max()) > f_enter:
            k = np.argmax(gain)
        else:
            break
        sweep(A, k)
        active[k] = not active[k]
    chosen = np.flatnonzero(active)
    variance = A[p, p] / (samples - 1 - len(chosen))
    return chosen, A[chosen, p], np.sqrt(-variance * A[chosen, chosen])


def markov_chain(rng, n):
    energy = rng.normal(0, 2, n)
    rates = rng.uniform(0.1, 1, (n, n)) * np.exp(np.minimum(energy[:, None] - energy, 0))
    return rates / rates.sum(axis=1, keepdims=True)


@workload(lambda r, s: (markov_chain(r, s(600, 3, least=7)),))
def stationary_distribution(P):
    """The equilibrium of a Markov chain, by Grassmann, Taksar and Heyman's elimination, which never subtracts."""
    A = P.copy()
    n = len(A)
    for k in range(n - 1, 0, -1):
        A[:k, k] /= np.sum(A[k, :k])
        A[:k, :k] += np.outer(A[:k, k], A[k, :k])
    pi = np.zeros(n)
    pi[0] = 1
    for k in range(1, n):
        pi[k] = np.dot(pi[:k], A[:k, k])
    return pi / pi.sum()


def hessenberg_system(rng, n):
    H = np.triu(rng.normal(0, n**-0.5, (n, n)), 1) - np.diag(rng.uniform(0.6, 2.5, n))
    H += np.diag(rng.uniform(0.2, 1.2, n - 1), -1)
    return H, rng.standard_normal(n), rng.standard_normal(n)


@workload(lambda r, s: (*hessenberg_system(r, s(160, 3, least=7)), np.logspace(-1, 1, s(100, 3))))
def frequency_response(H, b, c, omegas):
    """The transfer function `c (i omega - H)^-1 b` by Laub's method: one subdiagonal to eliminate at each frequency."""
    n = len(H)
    response = np.empty(len(omegas), dtype=complex)
    for f, omega in enumerate(omegas):
        U, x = 1j * omega * np.eye(n) - H, b.astype(complex)
        for k in range(n - 1):
            if abs(U[k + 1, k]) > abs(U[k, k]):
                U[[k, k + 1], k:] = U[[k + 1, k], k:]
                x[k], x[k + 1] = x[k + 1], x[k]
            factor = U[k + 1, k] / U[k, k]
            U[k + 1, k:] -= factor * U[k, k:]
            x[k + 1] -= factor * x[k]
        for k in range(n - 1, -1, -1):
            x[k] = (x[k] - U[k, k + 1 :] @ x[k + 1 :]) / U[k, k]
        response[f] = c @ x
    return response


def well_conditioned(rng, n):
    return np.linalg.qr(rng.standard_normal((n, n)))[0] * rng.uniform(1, 4, n)


@workload(lambda r, s: (well_conditioned(r, s(340, 3, least=7)),))
def gauss_jordan(A):
    """The inverse of a matrix and the logarithm of its determinant's size, by elimination with complete pivoting."""
    A, n = A.copy(), len(A)
    rows, cols, log_det = np.arange(n), np.arange(n), 0.0
    for k in range(n):
        i, j = np.unravel_index(np.argmax(np.abs(A[k:, k:])), (n - k, n - k))
        i, j = i + k, j + k
        A[[k, i]] = A[[i, k]]
        A[:, [k, j]] = A[:, [j, k]]
        rows[k], rows[i] = rows[i], rows[k]
        cols[k], cols[j] = cols[j], cols[k]
        pivot, factors = A[k, k], A[:, k].copy()
        log_det += np.log(abs(pivot))
        factors[k] = 0
        A[:, k] = 0
        A[k, k] = 1
        A[k] /= pivot
        A -= np.outer(factors, A[k])
    inverse = np.empty_like(A)
    inverse[np.ix_(cols, rows)] = A
    return inverse, log_det


def sample_covariance(rng, n):
    return np.cov(rng.standard_normal((n, 2 * n))) + 0.5 * np.eye(n), rng.standard_normal((n, n))


@workload(lambda r, s: sample_covariance(r, s(640, 3, least=37)))
def cholesky_adjoint(A, L_bar):
    """Factor `A`, and carry a gradient from the factor back to the lower triangle of `A`, a column at a time."""
    n, L, A_bar = len(A), np.tril(A), np.tril(L_bar)
    for j in range(n):
        L[j, j] = np.sqrt(L[j, j] - L[j, :j] @ L[j, :j])
        L[j + 1 :, j] = (L[j + 1 :, j] - L[j + 1 :, :j] @ L[j, :j]) / L[j, j]
    for j in range(n - 1, -1, -1):
        A_bar[j, j] -= L[j + 1 :, j] @ A_bar[j + 1 :, j] / L[j, j]
        A_bar[j:, j] /= L[j, j]
        A_bar[j, :j] -= A_bar[j:, j] @ L[j:, :j]
        A_bar[j + 1 :, :j] -= np.outer(A_bar[j + 1 :, j], L[j, :j])
        A_bar[j, j] /= 2
    return L, A_bar


def reflector(x):
    """A unit vector whose reflection takes `x` to a multiple of the first axis, and that multiple."""
    alpha = -np.copysign(np.linalg.norm(x), x[0])
    v = x.copy()
    v[0] -= alpha
    return v / np.linalg.norm(v), alpha


@workload(lambda r, s: (r.standard_normal((m := s(560, 3, least=15), s(360, 3, least=9))), r.standard_normal(m)))
def bidiagonal_form(A, b):
    """Golub and Kahan's reduction of a tall least-squares problem to two diagonals, by reflections from both sides."""
    A, b, n = A.copy(), b.copy(), A.shape[1]
    diagonal, upper = np.zeros(n), np.zeros(n - 1)
    for k in range(n):
        u, diagonal[k] = reflector(A[k:, k])
        A[k:, k + 1 :] -= 2 * np.outer(u, u @ A[k:, k + 1 :])
        b[k:] -= 2 * (u @ b[k:]) * u
        if k < n - 1:
            v, upper[k] = reflector(A[k, k + 1 :])
            A[k + 1 :, k + 1 :] -= 2 * np.outer(A[k + 1 :, k + 1 :] @ v, v)
    return diagonal, upper, b[:n], np.linalg.norm(b[n:])


def indefinite_system(rng, n):
    A = rng.standard_normal((n, n))
    return A + A.T, rng.standard_normal(n)


@workload(lambda r, s: indefinite_system(r, s(900, 3, least=9)))
def aasen_reduction(A, b):
    """Reduce a symmetric indefinite system to a tridiagonal one, by Aasen's `A[order][:, order] = L T L^T`."""
    n = len(A)
    L, order, alpha, beta, h = np.eye(n), np.arange(n), np.zeros(n), np.zeros(n - 1), np.zeros(n)
    for j in range(n):
        row = L[j, : j + 1]
        h[:j] = alpha[:j] * row[:-1] + beta[:j] * row[1:]
        h[j] = 0
        h[1 : j + 1] += beta[:j] * row[:-1]
        alpha[j] = A[order[j], order[j]] - row @ h[: j + 1]
        h[j] += alpha[j]
        if j < n - 1:
            v = A[order[j], order[j + 1 :]] - L[j + 1 :, : j + 1] @ h[: j + 1]
            q = np.argmax(np.abs(v))
            v[[0, q]] = v[[q, 0]]
            order[[j + 1, j + 1 + q]] = order[[j + 1 + q, j + 1]]
            L[[j + 1, j + 1 + q], : j + 1] = L[[j + 1 + q, j + 1], : j + 1]
            beta[j] = v[0]
            L[j + 2 :, j + 1] = v[1:] / v[0]
    y = b[order]
    for i in range(1, n):
        y[i] -= L[i, :i] @ y[:i]
    return alpha, beta, y, order


def field_covariance(rng, n):
    """The exponential covariance of a random field between sites scattered in twelve dimensions."""
    spread, r = rng.uniform(0.8, 1.2, n), np.sqrt(sum((c[:, None] - c) ** 2 for c in rng.random((12, n))))
    return np.outer(spread, spread) * np.exp(-r)


@workload(lambda r, s: (field_covariance(r, s(2400, 3, least=21)), s(600, 3, least=7)))
def pivoted_cholesky(K, rank):
    """A low-rank factor `K ~ R.T @ R` that takes the largest variance left, and the trace of the error at each step."""
    R, variance = np.zeros((rank, len(K))), np.diag(K).copy()
    pivots, errors = np.zeros(rank, dtype=int), np.zeros(rank)
    for j in range(rank):
        p = pivots[j] = np.argmax(variance)
        R[j] = (K[p] - R[:j, p] @ R[:j]) / np.sqrt(variance[p])
        variance = np.maximum(variance - R[j] ** 2, 0)
        errors[j] = variance.sum()
    return R, pivots, errors


def separated_spectrum(rng, n):
    """Rising eigenvalues, and a unit vector with no small element, so that nothing deflates."""
    z = rng.uniform(0.5, 1.5, n) * rng.choice([-1, 1], n)
    return 1 + np.cumsum(rng.uniform(0.5, 1.5, n)) / n, z / np.linalg.norm(z)


@workload(lambda r, s: (*separated_spectrum(r, s(1200, 2, least=7)), 0.8))
def secular_eigensystem(d, z, rho, iterations=8):
    """The eigenvalues and eigenvectors of `diag(d) + rho * outer(z, z)`: the merge step of divide and conquer."""
    poles, gaps = d - d[:, None], np.diff(d, append=d[-1] + 2 * rho * (z @ z))
    shift = gaps / 2
    for _ in range(iterations):
        delta = poles - shift[:, None]
        terms = z**2 / delta
        f, slopes = 1 / rho + terms.sum(axis=1), terms / delta
        left, right, p, q = np.tril(slopes).sum(axis=1), np.triu(slopes, 1).sum(axis=1), -shift, gaps - shift
        a, b, c = (p + q) * f - p * q * (left + right), p * q * f, f - p * left - q * right
        shift = shift + 2 * b / (a + np.sqrt(np.abs(a**2 - 4 * b * c)))
    delta = poles - shift[:, None]
    np.fill_diagonal(poles, -rho)
    vectors = np.copysign(np.sqrt(np.prod(delta / poles, axis=0)), z) / delta  # Loewner's `z` keeps them orthogonal.
    return d + shift, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def interlaced_nodes(rng, n, rank=8):
    """Two sets of nodes that alternate, the first in no order; generators; and a right-hand side."""
    t, s = rng.permutation(n) + rng.uniform(0.1, 0.4, n), np.arange(n, dtype=float)
    return t, s, rng.normal(1, 0.4, (n, rank)), rng.normal(1, 0.4, (rank, n)), rng.standard_normal(n)


@workload(lambda r, s: interlaced_nodes(r, s(1350, 2, least=11)))
def cauchy_like_solve(t, s, G, B, b):
    """Solve with the matrix `G @ B / (t[:, None] - s)`, by Gohberg, Kailath and Olshevsky's work on the generators."""
    n, t, G, B, x = len(b), t.copy(), G.copy(), B.copy(), b.copy()
    U = np.zeros((n, n))
    for k in range(n):
        column = G[k:] @ B[:, k] / (t[k:] - s[k])
        p = k + np.argmax(np.abs(column))
        t[[k, p]], x[[k, p]], G[[k, p]], column[[0, p - k]] = t[[p, k]], x[[p, k]], G[[p, k]], column[[p - k, 0]]
        U[k, k:] = G[k] @ B[:, k:] / (t[k] - s[k:])
        multipliers = column[1:] / U[k, k]
        G[k + 1 :] -= np.outer(multipliers, G[k])
        B[:, k + 1 :] -= np.outer(B[:, k] / U[k, k], U[k, k + 1 :])
        x[k + 1 :] -= multipliers * x[k]
    for k in reversed(range(n)):
        x[k] = (x[k] - U[k, k + 1 :] @ x[k + 1 :]) / U[k, k]
    return x, np.sum(np.log(np.abs(np.diag(U))))


def stable_system(rng, n):
    """A stable linear system in Schur form, and an input matrix that reaches every state."""
    A = np.triu(rng.normal(0, n**-0.5, (n, n)), 1) - np.diag(rng.uniform(1, 3, n))
    return A, np.eye(n) + rng.normal(0, 0.3 * n**-0.5, (n, n))


@workload(lambda r, s: stable_system(r, s(300, 3, least=7)))
def lyapunov_factor(A, B):
    """Hammarling's method for the triangular `U` such that `X = U @ U.T` solves `A @ X + X @ A.T + B @ B.T = 0`."""
    n, B = len(A), B.copy()
    U = np.zeros((n, n))
    for k in range(n - 1, -1, -1):
        U[k, k] = np.linalg.norm(B[k]) / np.sqrt(-2 * A[k, k])
        w = B[k] / U[k, k]
        rhs = -(B[:k] @ w + A[:k, k] * U[k, k])
        for i in range(k - 1, -1, -1):
            U[i, k] = (rhs[i] - A[i, i + 1 : k] @ U[i + 1 : k, k]) / (A[i, i] + A[k, k])
        B[:k] -= np.outer(U[:k, k], w)
    return U


def random_unitary(rng, n):
    Q, R = np.linalg.qr(rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n)))
    return Q * np.sign(R.diagonal().real)


def beam_splitter(theta, phi):
    c, s, phase = np.cos(theta), np.sin(theta), np.exp(1j * phi)
    return np.array([[phase * c, -s], [phase * s, c]])


@workload(lambda r, s: (random_unitary(r, s(140, 3, least=7)),))
def interferometer_mesh(U):
    """Clements's factors of a unitary matrix: the two angles of each beam splitter, and the phases that are left."""
    n, V = len(U), U.copy()
    theta, phi = np.empty(n * (n - 1) // 2), np.empty(n * (n - 1) // 2)
    k = 0
    for i in range(n - 1):
        for j in range(i + 1):
            if i % 2 == 0:
                m = i - j
                ratio = V[n - 1 - j, m] / V[n - 1 - j, m + 1]
                theta[k], phi[k] = np.arctan(abs(ratio)), np.angle(ratio)
                V[:, m : m + 2] = V[:, m : m + 2] @ beam_splitter(theta[k], phi[k]).conj().T
            else:
                m = n - 2 - i + j
                ratio = -V[m + 1, j] / V[m, j]
                theta[k], phi[k] = np.arctan(abs(ratio)), np.angle(ratio)
                V[m : m + 2] = beam_splitter(theta[k], phi[k]) @ V[m : m + 2]
            k += 1
    return theta, phi, np.diag(V).copy()


def gappy_table(rng, rows, columns, factors=8):
    """Measurements of a few hidden factors, with noise. One in twelve is missing."""
    scores = rng.standard_normal((rows, factors)) * 0.7 ** np.arange(factors)
    table = scores @ rng.standard_normal((factors, columns)) + rng.normal(2, 0.05, (rows, columns))
    table[rng.random(table.shape) < 1 / 12] = np.nan
    return table


@workload(lambda r, s: (gappy_table(r, s(1500, 2, least=33), s(700, 2, least=21)), 6, 20))
def nipals_components(table, components, iterations):
    """Wold's scores and loadings of a table with gaps, one pair at a time, and each pair's share of the variance."""
    known = np.isfinite(table).astype(float)
    X = np.nan_to_num(table - np.nanmean(table, axis=0))
    scores, loadings = np.empty((X.shape[0], components)), np.empty((X.shape[1], components))
    left = [np.sum(X**2)]
    for a in range(components):
        t = X[:, np.argmax(np.sum(X**2, axis=0))]
        for _ in range(iterations):
            p = (X.T @ t) / (known.T @ t**2)
            p /= np.linalg.norm(p)
            t = (X @ p) / (known @ p**2)
        X -= known * np.outer(t, p)
        scores[:, a], loadings[:, a] = t, p
        left.append(np.sum(X**2))
    return scores, loadings, -np.diff(left) / left[0]


def lagged_covariances(rng, count, n):
    """Symmetric matrices that share their eigenvectors, but for noise."""
    basis, noise = np.linalg.qr(rng.standard_normal((n, n)))[0], rng.normal(0, 0.01, (count, n, n))
    return (basis * rng.uniform(0.2, 2, (count, 1, n))) @ basis.T + noise + noise.swapaxes(1, 2)


@workload(lambda r, s: (lagged_covariances(r, s(64, 4), s(28, 4, least=5)), 5))
def joint_diagonalisation(matrices, sweeps, threshold=1e-12):
    """Cardoso and Souloumiac's common eigenvectors, the diagonals, and what each sweep leaves off the diagonals."""
    A, n = matrices.copy(), matrices.shape[1]
    V, left = np.eye(n), np.empty(sweeps)
    for sweep in range(sweeps):
        for p in range(n - 1):
            for q in range(p + 1, n):
                g = np.array([A[:, p, p] - A[:, q, q], A[:, p, q] + A[:, q, p]])
                G = g @ g.T
                theta = 0.25 * np.arctan2(G[0, 1] + G[1, 0], G[0, 0] - G[1, 1])
                c, s = np.cos(theta), np.sin(theta)
                if abs(s) > threshold:
                    A[:, p], A[:, q] = c * A[:, p] + s * A[:, q], c * A[:, q] - s * A[:, p]
                    A[:, :, p], A[:, :, q] = c * A[:, :, p] + s * A[:, :, q], c * A[:, :, q] - s * A[:, :, p]
                    V[:, [p, q]] = V[:, [p, q]] @ np.array([[c, -s], [s, c]])
        left[sweep] = 2 * np.sum(np.triu(A, 1) ** 2)
    return V, np.diagonal(A, axis1=1, axis2=2).copy(), left


def matrix_pencil(rng, n):
    """A general matrix, and a triangular one that is far from singular."""
    return rng.standard_normal((n, n)), np.triu(rng.normal(0, 0.5 / n**0.5, (n, n)), 1) + np.diag(rng.uniform(1, 2, n))


def givens(a, b):
    """The rotation that takes `(a, b)` to the first axis."""
    r = np.hypot(a, b)
    return np.array([[a, b], [-b, a]]) / r if r > 0 else np.eye(2)


@workload(lambda r, s: matrix_pencil(r, s(104, 3, least=5)))
def hessenberg_triangular(A, B):
    """Moler and Stewart's first stage of QZ: `Q.T @ A @ Z` becomes Hessenberg, while `Q.T @ B @ Z` stays triangular."""
    H, T, n = A.copy(), B.copy(), len(A)
    Q, Z = np.eye(n), np.eye(n)
    for j in range(n - 2):
        for i in range(n - 1, j + 1, -1):
            pair = slice(i - 1, i + 1)
            G = givens(H[i - 1, j], H[i, j])
            H[pair, j:] = G @ H[pair, j:]
            T[pair, i - 1 :] = G @ T[pair, i - 1 :]
            Q[:, pair] = Q[:, pair] @ G.T
            G = givens(T[i, i], T[i, i - 1])
            T[: i + 1, pair] = T[: i + 1, pair] @ G
            H[:, pair] = H[:, pair] @ G
            Z[:, pair] = Z[:, pair] @ G
            H[i, j] = T[i, i - 1] = 0
    return H, T, Q, Z


def skewed_basis(rng, n):
    """The triangular factor of a lattice's basis, whose vectors come in no order of length."""
    return (np.eye(n) + np.triu(rng.normal(0, 1 / n**0.5, (n, n)), 1)) * rng.uniform(1, 4, n)


@workload(lambda r, s: (skewed_basis(r, s(84, 3, least=7)),))
def lattice_reduction(basis, delta=0.9):
    """Lenstra, Lenstra and Lovász's short basis: the triangular factor of `basis @ Z`, and the unimodular `Z`."""
    R, n = basis.copy(), len(basis)
    Z = np.eye(n, dtype=int)
    k = 1
    while k < n:
        for j in range(k - 1, -1, -1):
            q = round(R[j, k] / R[j, j])
            if q != 0:
                R[: j + 1, k] -= q * R[: j + 1, j]
                Z[:, k] -= q * Z[:, j]
        a, b = R[k - 1, k], R[k, k]
        if delta * R[k - 1, k - 1] ** 2 > a**2 + b**2:
            R[:, [k - 1, k]] = R[:, [k, k - 1]]
            Z[:, [k - 1, k]] = Z[:, [k, k - 1]]
            reflection = np.array([[a, b], [b, -a]]) / np.hypot(a, b)
            R[k - 1 : k + 1, k - 1 :] = reflection @ R[k - 1 : k + 1, k - 1 :]
            R[k, k - 1] = 0
            k = max(k - 1, 1)
        else:
            k += 1
    return R, Z


def labelled_points(rng, n):
    """The prior covariance of points in a plane, and on which side of a blurred curve each lies."""
    x = rng.uniform(-3, 3, (n, 2))
    K = 2 * np.exp(-0.5 * np.sum((x[:, None] - x) ** 2, axis=-1)) + 0.05 * np.eye(n)
    return K, np.sign(np.sin(1.5 * x[:, 0]) + 0.5 * x[:, 1] + rng.normal(0, 0.5, n))


def probit_moments(label, mean, variance):
    """Of a normal density times the probit likelihood of a label."""
    spread = math.sqrt(1 + variance)
    z = label * mean / spread
    ratio = math.sqrt(2 / math.pi) * math.exp(-0.5 * z**2) / math.erfc(-z / math.sqrt(2))
    return mean + label * variance * ratio / spread, variance - variance**2 * ratio * (z + ratio) / (1 + variance)


@workload(lambda r, s: labelled_points(r, s(260, 3, least=7)))
def expectation_propagation(K, labels, sweeps=3):
    """Minka's posterior for a Gaussian-process classifier, one site at a time. Also returns the sites."""
    n = len(labels)
    Sigma, mu, tau, nu = K.copy(), np.zeros(n), np.zeros(n), np.zeros(n)
    for _ in range(sweeps):
        for i in range(n):
            cavity_tau, cavity_nu = 1 / Sigma[i, i] - tau[i], mu[i] / Sigma[i, i] - nu[i]
            mean, variance = probit_moments(labels[i], cavity_nu / cavity_tau, 1 / cavity_tau)
            change = 1 / variance - cavity_tau - tau[i]
            tau[i] += change
            nu[i] = mean / variance - cavity_nu
            column = Sigma[:, i].copy()
            Sigma -= np.outer(change / (1 + change * column[i]) * column, column)
            mu = Sigma @ nu
    return mu, Sigma, tau, nu


def schur_form(rng, n, rows, columns):
    """A complex triangle that is far from normal, a grid about its eigenvalues, and a vector to start from."""
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    above = np.triu(rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n)), 1) * 0.4 / math.sqrt(n)
    grid = np.linspace(-1.9, 2.1, columns) + 1j * np.linspace(-1.6, 1.7, rows)[:, None]
    return above + np.diag(np.exp(1j * angle) + 0.4 * np.exp(-2j * angle)), grid, np.exp(2j * np.pi * rng.random(n))


@workload(lambda r, s: schur_form(r, s(140, 4, least=9), s(28, 4), s(32, 4)))
def pseudospectrum(T, grid, start, rounds=12):
    """The least singular value of `T - z` at each point of a grid, by Lui's inverse iteration."""
    n = len(T)
    pivots = np.diag(T)[:, None] - grid.ravel()
    X = np.outer(start / np.linalg.norm(start), np.ones(grid.size))
    for _ in range(rounds):
        for i in range(n):
            X[i] = (X[i] - T[:i, i].conj() @ X[:i]) / pivots[i].conj()
        for i in range(n - 1, -1, -1):
            X[i] = (X[i] - T[i, i + 1 :] @ X[i + 1 :]) / pivots[i]
        growth = np.linalg.norm(X, axis=0)
        X /= growth
    return (1 / np.sqrt(growth)).reshape(grid.shape)


def schur_factors(rng, n):
    """A triangular matrix whose eigenvalues fill a disc evenly, and a unitary one."""
    k = rng.permutation(n)
    spectrum = np.sqrt((k + 0.5) / n) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * k)
    upper = np.triu(rng.standard_normal((n, n)) + 1j * rng.standard_normal((n, n)), 1) * 0.5 / math.sqrt(n)
    return np.diag(spectrum) + upper, np.fft.fft(np.diag(np.exp(2j * np.pi * rng.random(n))), norm="ortho")


@workload(lambda r, s: schur_factors(r, s(640, 3, least=7)))
def eigenvalue_sensitivity(T, Q):
    """The unit eigenvectors of `Q T Q*` by back substitution, and Wilkinson's condition number of each eigenvalue."""
    n, spectrum = len(T), np.diag(T)
    right, left = np.eye(n, dtype=complex), np.eye(n, dtype=complex)
    for i in range(n - 2, -1, -1):
        right[i, i + 1 :] = T[i, i + 1 :] @ right[i + 1 :, i + 1 :] / (spectrum[i + 1 :] - spectrum[i])
    for j in range(1, n):
        left[:j, j] = left[:j, :j] @ T[:j, j] / (spectrum[:j] - spectrum[j])
    lengths = np.linalg.norm(right, axis=0)
    return Q @ (right / lengths), lengths * np.linalg.norm(left, axis=1)


def scattering_angles(n):
    """The midpoint rule in the square root of the cosine, which crowds its nodes towards grazing angles."""
    t = (np.arange(n) + 0.5) / n
    return t**2, 2 * t / n


def rotate_rows(Qt, R, k, a, b):
    """The plane rotation of rows `k` and `k + 1` that takes `(a, b)` to `(r, 0)`. Returns `r`."""
    r = math.hypot(a, b)
    if r > 0:
        G = np.array([[a, b], [-b, a]]) / r
        R[k : k + 2, k:] = G @ R[k : k + 2, k:]
        Qt[k : k + 2] = G @ Qt[k : k + 2]
    return r


@workload(lambda r, s: (*scattering_angles(s(420, 2, least=7)), np.array([0.3, 0.6, 0.8, 0.9, 0.95])))
def broyden_continuation(mu, weights, albedos, tolerance=1e-6):
    """Chandrasekhar's H function at each albedo, by Broyden's method with updates of the Jacobian's QR factors."""
    n = len(mu)
    kernel = 0.5 * mu[:, None] * weights / (mu[:, None] + mu)
    Qt, R, h = np.eye(n), np.eye(n), np.ones(n)
    solutions = np.empty((len(albedos), n))
    for m, albedo in enumerate(albedos):
        f = h - 1 / (1 - albedo * (kernel @ h))
        while np.abs(f).max() > tolerance:
            step = -(Qt @ f)
            for i in range(n - 1, -1, -1):
                step[i] = (step[i] - R[i, i + 1 :] @ step[i + 1 :]) / R[i, i]
            h += step
            f = h - 1 / (1 - albedo * (kernel @ h))
            w = Qt @ f / (step @ step)
            for k in range(n - 2, -1, -1):
                w[k] = rotate_rows(Qt, R, k, w[k], w[k + 1])
            R[0] += w[0] * step
            for k in range(n - 1):
                rotate_rows(Qt, R, k, R[k, k], R[k + 1, k])
                R[k + 1, k] = 0
        solutions[m] = h
    return solutions


def monitored_plant(rng, n, steps=5):
    """A stable transition matrix and its noise; the sensors and their noise; and their readings at each step."""
    move = 0.8 * np.eye(n) + rng.normal(0, 0.15 / math.sqrt(n), (n, n))
    sensors = rng.normal(0, 1 / math.sqrt(n), (n // 2, n))
    readings = sensors @ rng.uniform(1, 3, n) + rng.normal(0, 0.3, (steps, n // 2))
    return move, rng.uniform(0.1, 0.3, n), sensors, rng.uniform(0.05, 0.2, n // 2), readings


@workload(lambda r, s: monitored_plant(r, s(150, 3, least=7)))
def bierman_thornton(move, process_noise, sensors, sensor_noise, readings):
    """A filter that holds its covariance as `U * d @ U.T`. Returns the state at each step, and the last variances."""
    n = len(move)
    x, U, d = np.zeros(n), np.eye(n), np.ones(n)
    track = np.empty((len(readings), n))
    for t, reading in enumerate(readings):
        x = move @ x
        W, weights = np.hstack([move @ U, np.eye(n)]), np.concatenate([d, process_noise])
        for j in reversed(range(n)):
            weighted = weights * W[j]
            d[j] = W[j] @ weighted
            U[:j, j] = W[:j] @ weighted / d[j]
            W[:j] -= np.outer(U[:j, j], W[j])
        for h, noise, z in zip(sensors, sensor_noise, reading):
            f = h @ U
            v = d * f
            alpha = noise + np.cumsum(f * v)
            gains = np.cumsum(U * v, axis=1)
            U[:, 1:] -= gains[:, :-1] * (f[1:] / alpha[:-1])
            d *= np.append(noise, alpha[:-1]) / alpha
            x += gains[:, -1] * (z - h @ x) / alpha[-1]
        track[t] = x
    return track, U**2 @ d


def magnetic_impurity(rng, n, sweeps=10, dtau=0.25):
    """The Green's function of a level in a semicircular band; the Ising fields; and a draw for each proposal."""
    energies = 2 * np.cos(np.pi * np.arange(1, 41) / 41)
    spectrum = (4 - energies**2) / np.sum(4 - energies**2)
    g = np.exp(-dtau * np.outer(np.arange(n), energies) - np.logaddexp(0, -n * dtau * energies)) @ spectrum
    lag = np.subtract.outer(np.arange(n), np.arange(n))
    return np.where(lag >= 0, 1, -1) * g[lag], rng.choice([-1.0, 1.0], n), rng.random((sweeps, n))


@workload(lambda r, s: magnetic_impurity(r, s(180, 3, least=7)))
def hirsch_fye(bare, fields, draws, interaction=2.5, dtau=0.25):
    """Quantum Monte Carlo for Anderson's impurity. Flips the fields in place.

    Returns the mean Green's function of each spin, and the double occupancy after each sweep.
    """
    n = len(fields)
    coupling = np.arccosh(np.exp(dtau * interaction / 2)) * np.array([1, -1])
    eye = np.eye(n)
    G = np.array([np.linalg.solve(eye + (eye - bare) * np.expm1(c * fields), bare) for c in coupling])
    mean, double = np.zeros_like(G), np.empty(len(draws))
    for sweep, thresholds in enumerate(draws):
        for k in range(n):
            change = np.expm1(-2 * coupling * fields[k])
            ratios = 1 + (1 - G[:, k, k]) * change
            odds = ratios[0] * ratios[1]
            if thresholds[k] < odds / (1 + odds):
                for spin in range(2):
                    G[spin] += np.outer(change[spin] / ratios[spin] * (G[spin, :, k] - eye[k]), G[spin, k])
                fields[k] = -fields[k]
        mean += G
        double[sweep] = np.mean((1 - np.diag(G[0])) * (1 - np.diag(G[1])))
    return mean / len(draws), double


def point_cloud(rng, n, d):
    """Correlated measurements, of which some stray further than others."""
    mixing = np.eye(d) + rng.normal(0, 0.3 / math.sqrt(d), (d, d))
    return rng.uniform(0.8, 1.2, (n, 1)) * rng.normal(size=(n, d)) @ mixing + rng.normal(0, 0.2, d)


@workload(lambda r, s: (point_cloud(r, s(1000, 3, least=31), s(100, 3)), s(1400, 3)))
def enclosing_ellipsoid(points, steps):
    """Khachiyan's approach to the least ellipsoid about the points, with Wolfe and Atwood's steps away from them.

    Returns its centre and matrix, and the weight of each point.
    """
    n, d = points.shape
    Q = np.column_stack([points, np.ones(n)])
    weights = np.full(n, 1 / n)
    inverse = np.linalg.inv(Q.T @ Q / n)
    leverage = np.sum(Q @ inverse * Q, axis=1)
    for _ in range(steps):
        far, near = np.argmax(leverage), np.argmin(np.where(weights > 0, leverage, np.inf))
        j = far if leverage[far] + leverage[near] > 2 * (d + 1) else near
        step = max((leverage[j] - d - 1) / (d * leverage[j]), -weights[j])
        gain = step / (1 + step * leverage[j])
        v = inverse @ Q[j]
        inverse = (1 + step) * (inverse - gain * np.outer(v, v))
        leverage = (1 + step) * (leverage - gain * (Q @ v) ** 2)
        weights[j] += step
        weights /= 1 + step
    return weights @ points, inverse[:d, :d] / (leverage.max() - 1), weights


def calibrated_layer(rng, outputs, inputs):
    """A matrix of weights, and the second moments of the correlated inputs that it meets."""
    samples = rng.normal(size=(3 * inputs, inputs)) + rng.normal(size=(3 * inputs, 4)) @ rng.normal(0, 0.4, (4, inputs))
    samples *= rng.uniform(0.5, 2, inputs)
    return rng.normal(0, 0.05, (outputs, inputs)), samples.T @ samples / len(samples)


@workload(lambda r, s: calibrated_layer(r, s(800, 3), s(400, 3)))
def quantise_matrix(weights, moments, bits=4, damping=0.01):
    """Frantar's rounding of one column at a time, whose errors the columns still to come make up for.

    Returns the codes, and each row's offset, step and squared error in the metric of the moments.
    """
    n, levels = len(moments), 2**bits - 1
    order = np.argsort(-np.diag(moments))
    H = moments[np.ix_(order, order)] + damping * np.trace(moments) / n * np.eye(n)
    U = np.linalg.cholesky(np.linalg.inv(H)).T
    W = weights[:, order]
    offset, step = W.min(axis=1), np.ptp(W, axis=1) / levels
    codes, loss = np.empty(W.shape, np.uint8), np.zeros(len(W))
    for j in range(n):
        code = np.clip(np.round((W[:, j] - offset) / step), 0, levels)
        error = (W[:, j] - (offset + step * code)) / U[j, j]
        W[:, j + 1 :] -= np.outer(error, U[j, j + 1 :])
        codes[:, order[j]] = code
        loss += error**2
    return codes, offset, step, loss


def signed_graph(rng, n, rank):
    """Symmetric weights without loops, a unit vector for each vertex, and the normals of random hyperplanes."""
    weights, vectors = np.triu(rng.normal(0.05, 1, (n, n)), 1), rng.normal(size=(n, rank))
    return weights + weights.T, vectors / np.linalg.norm(vectors, axis=1)[:, None], rng.normal(size=(rank, 2 * rank))


@workload(lambda r, s: signed_graph(r, s(800, 3), s(40, 3)))
def semidefinite_cut(weights, vectors, planes, sweeps=10):
    """Goemans and Williamson's relaxation of the maximum cut, by Wang, Chang and Kolter's mixing method, in place.

    Returns the relaxed value after each sweep, the cut that each hyperplane makes, and the sides of the best.
    """
    total, relaxed = weights.sum(), np.empty(sweeps)
    for sweep in range(sweeps):
        for i in range(len(weights)):
            pull = weights[i] @ vectors
            vectors[i] = -pull / np.linalg.norm(pull)
        relaxed[sweep] = (total - np.sum(vectors * (weights @ vectors))) / 4
    sides = np.sign(vectors @ planes)
    cuts = (total - np.einsum("ik,ik->k", sides, weights @ sides)) / 4
    return relaxed, cuts, sides[:, np.argmax(cuts)] > 0


def related_features(rng, m, n):
    """Columns that share a common factor, and a response that depends on all of them."""
    features = rng.normal(size=(m, n)) + 0.3 * rng.normal(size=(m, 1))
    return features, features @ rng.normal(size=n) + rng.normal(size=m)


@workload(lambda r, s: related_features(r, s(1000, 3), s(330, 3)))
def greville_inverse(A, y, tolerance=1e-12):
    """Greville's pseudo-inverse, which grows by a row for each column of the matrix.

    Also returns the least-squares coefficients, and the misfit of the model after each column.
    """
    m, n = A.shape
    inverse, coefficients, misfit = np.zeros((n, m)), np.zeros(n), np.empty(n)
    for k in range(n):
        d = inverse[:k] @ A[:, k]
        c = A[:, k] - A[:, :k] @ d
        if c @ c > tolerance:
            b = c / (c @ c)
        else:
            b = d @ inverse[:k] / (1 + d @ d)
        inverse[:k] -= np.outer(d, b)
        inverse[k] = b
        coefficients[k] = b @ y
        coefficients[:k] -= coefficients[k] * d
        misfit[k] = np.linalg.norm(y - A[:, : k + 1] @ coefficients[: k + 1])
    return inverse, coefficients, misfit


def stiffness_and_mass(rng, n):
    """Two full, symmetric, positive definite matrices."""
    strains, shapes = rng.normal(size=(2, n, 2 * n))
    return strains @ strains.T, np.eye(n) + shapes @ shapes.T / n


@workload(lambda r, s: stiffness_and_mass(r, s(480, 3)))
def standard_eigenproblem(K, M):
    """Turn `K x = w M x` into `C y = w y`, by applying the inverse of `M`'s Cholesky factor to both sides of `K`.

    Returns `C`, and the logarithm of the determinant of `M`.
    """
    n = len(K)
    L = np.zeros((n, n))
    for k in range(n):
        column = M[k:, k] - L[k:, :k] @ L[k, :k]
        L[k:, k] = column / np.sqrt(column[0])

    A, C, diagonal = K.copy(), np.zeros((n, n)), np.empty(n)
    for k in range(n):
        below = L[k + 1 :, k]
        diagonal[k] = A[k, k] / L[k, k] ** 2
        w = A[k + 1 :, k] / L[k, k] - 0.5 * diagonal[k] * below
        A[k + 1 :, k + 1 :] -= np.outer(w, below) + np.outer(below, w)
        C[k + 1 :, k] = w - 0.5 * diagonal[k] * below
    for k in range(1, n):
        C[k, :k] = (C[k, :k] - L[k, :k] @ C[:k, :k]) / L[k, k]
    return C + C.T + np.diag(diagonal), 2 * np.log(np.diag(L)).sum()


def survey_batches(rng, batches, rows, n):
    """Batches of linear observations of one state, and their noisy readings."""
    designs = rng.normal(size=(batches, rows, n))
    return designs, designs @ rng.normal(size=n) + rng.normal(0, 0.1, (batches, rows))


@workload(lambda r, s: survey_batches(r, 10, s(64, 3), s(400, 3)))
def information_filter(designs, readings, prior=2.0, fading=0.98):
    """Fold each batch of observations into the triangular root of the information matrix, by Householder reflections.

    Returns the estimate of the state, the root, and the misfit of each batch.
    """
    n = designs.shape[2]
    R, misfit = prior * np.eye(n, n + 1), np.empty(len(designs))
    for batch, (H, z) in enumerate(zip(designs, readings)):
        R *= fading
        A = np.column_stack([H, z])
        for k in range(n):
            v = A[:, k]
            norm = np.sqrt(R[k, k] ** 2 + v @ v)
            head = R[k, k] + norm
            w = (head * R[k, k + 1 :] + v @ A[:, k + 1 :]) / (norm * head)
            A[:, k + 1 :] -= np.outer(v, w)
            R[k, k + 1 :] = head * w - R[k, k + 1 :]
            R[k, k] = norm
        misfit[batch] = np.linalg.norm(A[:, n])

    x = np.zeros(n)
    for k in reversed(range(n)):
        x[k] = (R[k, n] - R[k, k + 1 : n] @ x[k + 1 :]) / R[k, k]
    return x, R[:, :n], misfit
