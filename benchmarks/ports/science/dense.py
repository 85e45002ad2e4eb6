"""Ports of programs in `benchmarks.science.dense`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from scipy.linalg.blas import dgemm

from benchmarks.ports.common import (
    CHUNKS,
    DOUBLES,
    FUSED,
    LARGEST,
    WORD,
    add_multiple,
    aligned_empty,
    aligned_zeros,
    chunk,
    dot,
    finite,
    greatest_size,
    i64,
    inlined,
    largest,
    leaf,
    magnitude,
    repeated,
    round_up,
    row_pointer,
    scaled,
    serial,
    share,
    strongest,
    subtract_rows,
    thread_pools,
    threaded,
    unpack_arrays,
    vector_at,
    weighted_rows,
)
from benchmarks.science.dense import probit_moments

i32, u32, u64 = np.int32, np.uint32, np.uint64


@serial
def gram_schmidt(A):
    columns = np.ascontiguousarray(A.T)  # A step is too short to be worth threads.
    n, m = columns.shape
    unit, R = np.empty((n, m)), np.zeros((n, n))
    for j in range(n):
        column = columns[j]
        for k in range(j):
            q = unit[k]
            R[k, j] = share = dot(q, column)
            for i in range(m):
                column[i] -= q[i] * share
        R[j, j] = length = math.sqrt(dot(column, column))
        for i in range(m):
            unit[j, i] = column[i] / length
    Q = np.empty((m, n))
    for i in range(m):
        for j in range(n):
            A[i, j], Q[i, j] = columns[j, i], unit[j, i]
    return Q, R


@serial
def subtract_multiple(row, factor, v):
    for j in range(len(row)):
        row[j] -= factor * v[j]


@threaded
def combine_rows(H, k, v, parts):
    for c in prange(CHUNKS):  # Rows are dealt out in turn, so that each stays with its thread as the work shrinks.
        for i in range(np.int64(c), len(H), CHUNKS):
            if i > k:
                subtract_multiple(parts[c], -2 * v[i - k - 1], H[i, k:])


@threaded
def reflect_rows(H, k, v, combined):
    """Both reflections reach a row while it is in the cache."""
    for c in prange(CHUNKS):
        for i in range(np.int64(c), len(H), CHUNKS):
            if i > k:
                subtract_multiple(H[i, k:], v[i - k - 1], combined)
            tail = H[i, k + 1 :]
            subtract_multiple(tail, 2 * dot(tail, v), v)


@serial
def hessenberg_form(A):
    H, n = A.copy(), len(A)
    for k in range(n - 2):
        v = H[k + 1 :, k].copy()
        v[0] += math.copysign(math.sqrt(dot(v, v)), v[0])
        v /= math.sqrt(dot(v, v))
        parts = np.zeros((CHUNKS, n - k))
        combine_rows(H, k, v, parts)
        for c in range(1, CHUNKS):
            subtract_multiple(parts[0], -1.0, parts[c])
        reflect_rows(H, k, v, parts[0])
        H[k + 2 :, k] = v[1:]
    return H


@serial
def rotate(a, b, c, s):
    for i in range(len(a)):
        a[i], b[i] = c * a[i] - s * b[i], s * a[i] + c * b[i]


@serial
def inner_products(a, b):
    alpha = beta = gamma = 0.0
    for i in range(len(a)):
        alpha += a[i] * a[i]
        beta += b[i] * b[i]
        gamma += a[i] * b[i]
    return alpha, beta, gamma


@serial
def jacobi_svd(A, tol=1e-13, max_sweeps=30):
    n = A.shape[1]
    U, V = A.T.copy(), np.eye(n)  # Both are held transposed, so that a column is contiguous.
    for _ in range(max_sweeps):
        converged = True
        for p in range(n - 1):
            for q in range(p + 1, n):
                alpha, beta, gamma = inner_products(U[p], U[q])
                if abs(gamma) > tol * math.sqrt(alpha * beta):
                    converged = False
                    zeta = (beta - alpha) / (2 * gamma)
                    t = np.sign(zeta) / (abs(zeta) + math.sqrt(1 + zeta * zeta))
                    c = 1 / math.sqrt(1 + t * t)
                    rotate(U[p], U[q], c, c * t)
                    rotate(V[p], V[q], c, c * t)
        if converged:
            break
    sigma = np.array([math.sqrt(dot(U[p], U[p])) for p in range(n)])
    return U.T / sigma, sigma, V


@serial
def add_skew_row(row, tau, column, a, b):
    for j in range(len(row)):
        row[j] += a * column[j] - b * tau[j]


@serial
def log_pfaffian(A):
    """Only the upper triangle is kept up to date."""
    A, n = A.copy(), len(A)
    sign, log_value = 1.0, 0.0
    for k in range(0, n - 1, 2):
        q = k + 1
        p = q + np.argmax(np.abs(A[k, q:]))
        if p != q:
            A[k, q], A[k, p] = A[k, p], A[k, q]
            for j in range(q + 1, p):
                A[q, j], A[j, p] = -A[j, p], -A[q, j]
            for j in range(p + 1, n):
                A[q, j], A[p, j] = A[p, j], A[q, j]
            A[q, p], sign = -A[q, p], -sign
        sign *= np.sign(A[k, q])
        log_value += math.log(abs(A[k, q]))
        tau, column = A[k] / A[k, q], -A[q]
        for i in range(k + 2, n):
            add_skew_row(A[i, i + 1 :], tau[i + 1 :], column[i + 1 :], tau[i], column[i])
    return sign, log_value


@serial
def rotate_rows(row, x, c, s, fade):
    for j in range(len(row)):
        a, b = row[j], x[j]
        row[j], x[j] = (c * fade) * a + s * b, c * b - (s * fade) * a


@serial
def cholesky_update(R, observations, forgetting=0.99):
    """A row of the factor meets every observation while it is in the cache."""
    R, X, fade, log_det = R.copy(), observations.copy(), math.sqrt(forgetting), 0.0
    for k in range(len(R)):
        diagonal, row = R[k, k], R[k, k + 1 :]
        for i in range(len(X)):
            a, b = fade * diagonal, X[i, k]
            diagonal = math.sqrt(a * a + b * b)
            rotate_rows(row, X[i, k + 1 :], a / diagonal, b / diagonal, fade)
        R[k, k] = diagonal
        log_det += 2 * math.log(diagonal)
    return R, log_det


@serial
def triangular_root(T):
    """Goes up the rows, so that each element found is eliminated from the rest of its row."""
    n = len(T)
    U, roots, inverse = np.zeros((n, n)), np.sqrt(np.diag(T)), np.empty(n)
    for i in range(n - 1, -1, -1):
        for j in range(u64(i), u64(n)):
            U[i, j], inverse[j] = T[i, j], 1 / (roots[i] + roots[j])
        U[i, i] = roots[i]
        for k in range(i + 1, n):
            found = U[i, k] = U[i, k] * inverse[k]
            for j in range(u64(k + 1), u64(n)):
                U[i, j] -= found * U[k, j]
    return U


@serial
def exchange_rows(B, pivot, j, following):
    """Also finds the next pivot: in the column `following`, or anywhere above 1 once the columns have run out."""
    rank, scale, top, at = B.shape[1], 1 / (pivot[j] + 1), 0.0, 0
    for i in range(len(B)):
        factor = B[i, j] * scale
        if following < rank:
            for k in range(rank):
                B[i, k] -= factor * pivot[k]
            if abs(B[i, following]) > top:
                top, at = abs(B[i, following]), i * rank + following
        else:
            large = 0  # A count vectorises, and a maximum does not.
            for k in range(rank):
                value = B[i, k] = B[i, k] - factor * pivot[k]
                large += abs(value) > 1
            for k in range(rank if large else 0):
                if abs(B[i, k]) > top:
                    top, at = abs(B[i, k]), i * rank + k
    return top, at


@threaded
def exchange(B, pivot, j, following, tops, places):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(B))
        tops[c], at = exchange_rows(B[lo:hi], pivot, j, following)
        places[c] = at + lo * B.shape[1]


@serial
def maximal_volume(A, tolerance=1.01, max_swaps=500):
    B, rank, tops, places = A.copy(), A.shape[1], np.empty(CHUNKS), np.empty(CHUNKS, np.int64)
    rows, i, j = np.zeros(rank, np.int64), np.abs(A[:, 0]).argmax(), 0
    for step in range(rank + max_swaps):
        rows[j], pivot = i, B[i].copy()
        pivot[j] -= 1  # Column `j` then needs no case of its own.
        exchange(B, pivot, j, step + 1, tops, places)
        if step + 1 >= rank and largest(tops) <= tolerance:
            break
        i, j = divmod(places[tops.argmax()], rank)
    return rows, B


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


@serial
def reflect(column, v):
    """Return the squared norm of what lies below the first element."""
    weight, norm = 2 * dot(column, v), 0.0
    column[0] -= weight * v[0]
    for i in range(len(v) - 1):
        value = column[i + 1] - weight * v[i + 1]
        column[i + 1] = value
        norm += value * value
    return norm


@threaded
def reflect_columns(columns, k, v, norms):
    for j in prange(len(columns)):
        norms[j] = reflect(columns[j, k:], v)


@threaded
def solve_columns(columns, R, order, P):
    rank = len(R)
    for j in prange(len(columns)):
        t = columns[j, :rank]
        for i in range(rank - 1, -1, -1):
            t[i] = (t[i] - dot(R[i, i + 1 :], t[i + 1 :])) / R[i, i]
        for i in range(rank):
            P[i, order[j]] = t[i]


@serial
def skeleton_columns(A, rank):
    m, n = A.shape
    columns, order, norms, P = A.T.copy(), np.arange(n), np.empty(n), np.zeros((rank, n))
    for j in range(n):
        norms[j] = dot(columns[j], columns[j])
    for k in range(rank):
        p = k + np.argmax(norms[k:])
        order[k], order[p] = order[p], order[k]
        for i in range(m):
            columns[k, i], columns[p, i] = columns[p, i], columns[k, i]
        v = columns[k, k:].copy()
        v[0] += math.copysign(math.sqrt(norms[p]), v[0])
        v *= 1 / math.sqrt(dot(v, v))
        reflect_columns(columns[k:], k, v, norms[k:])
        P[k, order[k]] = 1.0
    solve_columns(columns[rank:], columns[:rank, :rank].T.copy(), order[rank:], P)
    return order[:rank], P


@serial
def subtract_scaled(row, weight, other):
    for j in range(len(row)):
        row[j] -= weight * other[j]


@threaded
def update_triangle(A, column, inverse):
    for c in prange(CHUNKS):
        for i in range(np.int64(c), len(A), CHUNKS):
            subtract_scaled(A[i, : i + 1], column[i] * inverse, column)


@serial
def sweep(A, k, column):
    """Only the lower triangle is kept."""
    pivot = A[k, k]
    for i in range(len(A)):
        column[i] = A[max(i, k), min(i, k)]
    update_triangle(A, column, 1 / pivot)
    for i in range(len(A)):
        A[max(i, k), min(i, k)] = column[i] / abs(pivot)
    A[k, k] = -1 / pivot


@serial
def stepwise_regression(scatter, samples, f_enter=4.0, f_remove=3.9):
    A, p, dof = scatter.copy(), len(scatter) - 1, samples - 1
    active, column = np.zeros(p, np.bool_), np.empty(p + 1)
    for _ in range(4 * p):
        loss, gain, worst, best = np.inf, 0.0, 0, 0
        for j in range(p):
            change = A[p, j] ** 2 / abs(A[j, j])
            if active[j] and change < loss:
                loss, worst = change, j
            elif not active[j] and change > gain:
                gain, best = change, j
        if loss * dof / A[p, p] < f_remove:
            k, dof = worst, dof + 1
        elif gain * (dof - 1) / (A[p, p] - gain) > f_enter:
            k, dof = best, dof - 1
        else:
            break
        sweep(A, k, column)
        active[k] = not active[k]
    chosen = np.flatnonzero(active)
    return chosen, A[p][chosen], np.sqrt(-A[p, p] / dof * np.diag(A)[chosen])


@serial
def absorb_four(row, A, lo, inverse):
    for k in range(lo + 3, lo - 1, -1):
        row[k] *= inverse[k]
        for j in range(lo, k):
            row[j] += row[k] * A[k, j]
    a, b, c, d = row[lo], row[lo + 1], row[lo + 2], row[lo + 3]
    p, q, r, s = A[lo], A[lo + 1], A[lo + 2], A[lo + 3]
    for j in range(lo):
        row[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]


@threaded
def absorb_panel(A, lo, inverse):
    for i in prange(lo):
        absorb_four(A[i], A, lo, inverse)


@serial
def stationary_distribution(P):
    """Four states go in each pass over the matrix."""
    A, n = P.copy(), len(P)
    inverse, pi = np.empty(n), np.zeros(n)
    for hi in range(n, 0, -4):
        lo = max(hi - 4, 0)
        for k in range(hi - 1, max(lo - 1, 0), -1):
            inverse[k] = 1 / A[k, :k].sum()
            for i in range(lo, k):
                A[i, k] *= inverse[k]
                add_multiple(A[i, :k], A[i, k], A[k])
        absorb_panel(A, lo, inverse)
    pi[0] = 1
    for k in range(n - 1):
        add_multiple(pi[k + 1 :], pi[k], A[k, k + 1 :])
    return pi / pi.sum()


@finite
def subtract_below(re, im, zr, zi, below, factor, weight):
    for j in range(len(re)):
        h = below[j]
        re[j], im[j] = re[j] + factor.real * h, im[j] + factor.imag * h
        zr[j], zi[j] = zr[j] + weight.real * h, zi[j] + weight.imag * h


@finite
def subtract_working(re, im, zr, zi, below, factor, weight):
    for j in range(len(re)):
        a, b = re[j], im[j]
        re[j], im[j] = factor.imag * b - factor.real * a - below[j], -factor.real * b - factor.imag * a
        zr[j], zi[j] = zr[j] - weight.real * a + weight.imag * b, zi[j] - weight.real * b - weight.imag * a


@serial
def respond(H, b, c, omega):
    """`c` is eliminated as one more row, so only the working row is stored and nothing is substituted back."""
    n = len(H)
    re, im, zr, zi = -H[0], np.zeros(n), c.copy(), np.zeros(n)
    im[0], x, total = omega, complex(b[0]), 0j
    for k in range(n - 1):
        pivot, under, z, rest = complex(re[k], im[k]), -H[k + 1, k], complex(zr[k], zi[k]), slice(k + 1, n)
        if under**2 > re[k] ** 2 + im[k] ** 2:
            factor, weight = pivot / under, z / under
            subtract_below(re[rest], im[rest], zr[rest], zi[rest], H[k + 1, rest], factor, weight)
            re[k + 1], im[k + 1] = re[k + 1] + omega * factor.imag, im[k + 1] - omega * factor.real
            zr[k + 1], zi[k + 1] = zr[k + 1] + omega * weight.imag, zi[k + 1] - omega * weight.real
            x, total = x - factor * b[k + 1], total + weight * b[k + 1]
        else:
            factor, weight = under / pivot, z / pivot
            subtract_working(re[rest], im[rest], zr[rest], zi[rest], H[k + 1, rest], factor, weight)
            im[k + 1] += omega
            x, total = b[k + 1] - factor * x, total + weight * x
    return total + complex(zr[-1], zi[-1]) / complex(re[-1], im[-1]) * x


@threaded
def frequency_response(H, b, c, omegas):
    out = np.empty(len(omegas), np.complex128)
    for f in prange(len(omegas)):
        out[f] = respond(H, b, c, omegas[f])
    return out


@finite
def eliminate_rows(A, k, column, lo, hi):
    """Swap two columns and clear one. Returns the largest entry that may be the next pivot, and its row."""
    source, best, where = A[k].copy(), -1, 0
    for i in range(lo, hi):
        if i == k:
            continue
        row, top = A[i], 0
        factor = row[column]
        row[column] = row[k]
        row[k] = 0
        if i < k:
            add_multiple(row, -factor, source)
            continue
        for j in range(len(row)):
            row[j] = value = row[j] - factor * source[j]
            top = max(top, magnitude(value) if j > k else 0)
        if top > best:
            best, where = top, i
    return best, where


@threaded
def eliminate(A, k, column, found):
    for p in prange(len(found)):
        lo, hi = share(p, len(found), len(A))
        found[p, 0], found[p, 1] = eliminate_rows(A, k, column, lo, hi)


@serial
def invert(A, parts):
    n, found = len(A), np.empty((parts, 2), i64)
    rows, cols, log_det, i, best = np.arange(n), np.arange(n), 0.0, 0, 0
    for row in range(n):
        top = 0
        for j in range(n):
            top = max(top, magnitude(A[row, j]))
        if top > best:
            best, i = top, row
    for k in range(n):
        j = k
        while magnitude(A[i, u64(j)]) != best:
            j += 1
        for m in range(n):
            A[k, m], A[i, m] = A[i, m], A[k, m]
        rows[k], rows[i], cols[k], cols[j] = rows[i], rows[k], cols[j], cols[k]
        pivot = A[k, j]
        A[k, j] = A[k, k]
        A[k, k] = 1
        for m in range(n):
            A[k, m] *= 1 / pivot
        log_det += math.log(abs(pivot))
        eliminate(A, k, j, found)
        best, i = found[found[:, 0].argmax()]
    inverse = np.empty_like(A)
    for i in range(n):
        for j in range(n):
            inverse[u64(cols[i]), u64(rows[j])] = A[i, j]
    return inverse, log_det


def gauss_jordan(A):
    inverse, log_det = invert(A.copy(), get_num_threads())
    return inverse, np.float64(log_det)


PANEL = 32  # Columns at a time. What the other columns add to them is a matrix product.


@serial
def factor_panel(A, lo, panel, L):
    """`panel` holds the earlier columns' contribution, and is left holding the factor's columns as rows."""
    width, m = panel.shape
    for i in range(m):
        source = A[lo + i, lo:]
        for j in range(width):
            panel[j, i] = source[j] - panel[j, i]
    for j in range(width):
        column = panel[j, j:]
        for k in range(j):
            add_multiple(column, -panel[k, j], panel[k, j:])
        inverse = 1 / math.sqrt(column[0])
        for i in range(len(column)):
            column[i] *= inverse
    for i in range(m):
        target = L[lo + i, lo:]
        for j in range(min(width, i + 1)):
            target[j] = panel[j, i]


@serial
def reverse_panel(L_bar, lo, factor, later, S):
    """`S` is the gradient plus its transpose, so that both updates from the later columns are one product."""
    width, m = factor.shape
    for j in range(width):
        row, product = S[lo + j, lo + width :], later[j]
        for i in range(m - width):
            row[i] = L_bar[u64(lo + width + i), u64(lo + j)] - product[i]
    for j in range(width - 1, -1, -1):
        row, column = S[lo + j, lo:], factor[j]
        for k in range(j, width):
            row[k] = L_bar[lo + k, lo + j]
        for k in range(j + 1, width):
            done, target, below, weight = S[lo + k, lo + k :], row[k:], column[k:], column[k]
            total = -done[0] * weight
            for i in range(len(done)):
                total += done[i] * below[i]
                target[i] -= weight * done[i]
            row[k] -= total
        target, below, inverse, total = row[j + 1 :], column[j + 1 :], 1 / column[j], 0.0
        for i in range(len(target)):
            target[i] *= inverse
            total += target[i] * below[i]
        row[j] = (row[j] - total) * inverse
    for i in range(m):
        target = S[lo + i, lo:]
        for j in range(min(width, i)):
            target[j] = S[u64(lo + j), u64(lo + i)]


@serial
def keep_lower(S):
    for i in range(len(S)):
        S[i, i] *= 0.5
        S[i, i + 1 :] = 0


def cholesky_adjoint(A, L_bar):
    L, S, panels = np.zeros_like(A), np.empty_like(A), {}
    for lo in range(0, len(A), PANEL):
        panels[lo] = L[lo : lo + PANEL, :lo] @ L[lo:, :lo].T  # Numba would copy these slices.
        factor_panel(A, lo, panels[lo], L)
    for lo, panel in reversed(panels.items()):
        reverse_panel(L_bar, lo, panel, panel[:, PANEL:] @ S[lo + PANEL :, lo + PANEL :], S)
    keep_lower(S)
    return L, S


@serial
def make_reflector(x):
    """Turns `x` into `v`, where the reflection is `1 - v v^T`. Also returns the factor by which it was scaled."""
    norm = math.sqrt(dot(x, x))
    alpha, scale = -math.copysign(norm, x[0]), 1 / math.sqrt(norm * (norm + abs(x[0])))
    x[0] -= alpha
    for i in range(len(x)):
        x[i] *= scale
    return alpha, scale


@finite
def reflect_both_sides(A, k, lo, hi, u, w, v, column, sums):
    """Both reflections, two rows at a time. The same pass sums the next column's products with the rest."""
    overlap, sums = dot(w, v), sums[k + 1 :]
    sums[:] = 0
    for i in range(lo, hi - 1, 2):
        p, q, up, uq = A[i, k + 1 :], A[i + 1, k + 1 :], u[i], u[i + 1]
        tp, tq = -up * overlap, -uq * overlap
        for j in range(len(v)):
            tp += p[j] * v[j]
            tq += q[j] * v[j]
        column[i] = cp = p[0] - up * w[0] - tp * v[0]
        column[i + 1] = cq = q[0] - uq * w[0] - tq * v[0]
        for j in range(len(v)):
            x, y = p[j] - up * w[j] - tp * v[j], q[j] - uq * w[j] - tq * v[j]
            p[j], q[j] = x, y
            sums[j] += cp * x + cq * y
    if (hi - lo) % 2:
        p = A[hi - 1, k + 1 :]
        add_multiple(p, -u[hi - 1], w)
        add_multiple(p, -dot(p, v), v)
        add_multiple(sums, p[0], p)
        column[hi - 1] = p[0]


@serial
def next_reflectors(A, b, k, u, partial, w, diagonal, upper):
    """Leaves the left reflector in `u`, its product with the matrix in `w`, and the right one in row `k`."""
    diagonal[k], scale = make_reflector(u[k:])
    add_multiple(b[k:], -dot(u[k:], b[k:]), u[k:])
    row = A[k, k + 1 :]
    if len(row):
        w[:] = 0
        add_multiple(w, -scale * diagonal[k], row)
        for sums in partial:
            add_multiple(w, scale, sums[k + 1 :])
        add_multiple(row, -u[k], w)
        upper[k] = make_reflector(row)[0]


@threaded
def bidiagonalise(A, b, u, column, partial, w, diagonal, upper):
    (m, n), parts = A.shape, len(partial)
    for k in range(n - 1):
        next_reflectors(A, b, k, u, partial, w[k + 1 :], diagonal, upper)
        for part in prange(parts):
            lo, hi = share(part, parts, m - k - 1)
            reflect_both_sides(A, k, k + 1 + lo, k + 1 + hi, u, w[k + 1 :], A[k, k + 1 :], column, partial[part])
        u, column = column, u
    next_reflectors(A, b, n - 1, u, partial, w[n:], diagonal, upper)


def bidiagonal_form(A, b):
    A, b, u, n = A.copy(), b.copy(), A[:, 0].copy(), A.shape[1]
    diagonal, upper, partial = np.empty(n), np.empty(n - 1), np.zeros((get_num_threads(), n))
    partial[0] = np.einsum("i,ij->j", u, A)  # BLAS would leave its own threads spinning.
    bidiagonalise(A, b, u, np.empty_like(u), partial, np.empty(n), diagonal, upper)
    return diagonal, upper, b[:n], np.linalg.norm(b[n:])


@finite
def aasen_rows(L, given, order, h, j, lo, hi, v):
    """Four rows at a time. Column `j` is filled in on the way, from the previous `v`."""
    for i in range(lo, hi):
        L[i, j] = v[i]
    whole = hi - (hi - lo) % 4
    for i in range(lo, whole, 4):
        p, q, r, s = L[i], L[i + 1], L[i + 2], L[i + 3]
        a = b = c = d = 0.0
        for k in range(len(h)):
            a, b, c, d = a + p[k] * h[k], b + q[k] * h[k], c + r[k] * h[k], d + s[k] * h[k]
        v[i], v[i + 1], v[i + 2], v[i + 3] = a, b, c, d
    for i in range(whole, hi):
        v[i] = dot(h, L[i])
    for i in range(lo, hi):
        v[i] = given[u64(order[i])] - v[i]


@finite
def hessenberg_column(row, corner, j, alpha, beta, h):
    row[j], h[0] = 1.0, 0.0
    for k in range(j):
        h[k + 1] = beta[k] * row[k]
    for k in range(j):
        h[k] += alpha[k] * row[k] + beta[k] * row[k + 1]
    alpha[j] = corner - dot(h[: j + 1], row)
    h[j] += alpha[j]


@finite
def bring_up_pivot(L, order, v, j):
    rest, top, q = v[j:], 0, 0
    for i in range(len(rest)):
        top = max(top, magnitude(rest[i]))
    while magnitude(rest[q]) != top:
        q += 1
    pivot, first, second = rest[q], L[j], L[j + q]
    rest[q], order[j], order[j + q] = rest[0], order[j + q], order[j]
    for k in range(j):
        first[k], second[k] = second[k], first[k]
    for i in range(len(rest)):
        rest[i] /= pivot
    return pivot


@threaded
def tridiagonalise(A, L, order, alpha, beta, h, v, parts):
    n = len(A)
    for j in range(n):
        hessenberg_column(L[j], A[order[j], order[j]], j, alpha, beta, h)
        if j * (n - j) < 20_000:
            aasen_rows(L, A[order[j]], order, h[: j + 1], j, j + 1, n, v)
        else:
            for part in prange(parts):
                lo, hi = share(part, parts, n - j - 1)
                aasen_rows(L, A[order[j]], order, h[: j + 1], j, j + 1 + lo, j + 1 + hi, v)
        if j < n - 1:
            beta[j] = bring_up_pivot(L, order, v, j + 1)


@serial
def substitute(L, y):
    for i in range(1, len(y)):
        y[i] -= dot(y[:i], L[i])
    return y


def aasen_reduction(A, b):
    n = len(A)
    L, order, alpha, beta = np.zeros((n, n)), np.arange(n), np.empty(n), np.empty(n - 1)
    tridiagonalise(A, L, order, alpha, beta, np.empty(n), np.zeros(n), get_num_threads())
    return alpha, beta, substitute(L, b[order]), order


@finite
def extend_factor(given, R, weights, scale, lo, variance):
    out = R[len(weights), lo : lo + len(given)]
    for i in range(len(out)):
        out[i] = given[i]
    subtract_rows(out, weights, R, lo)
    for i in range(len(out)):
        out[i] = value = out[i] * scale
        variance[i] = max(variance[i] - value * value, 0.0)


@finite
def choose_pivot(variance, R, j, weights):
    top, p, total = 0, 0, 0.0
    for i in range(len(variance)):
        top, total = max(top, magnitude(variance[i])), total + variance[i]
    while magnitude(variance[p]) != top:
        p += 1
    for k in range(j):
        weights[k] = R[k, p]
    return p, total


@threaded
def factor_greedily(K, variance, parts, weights, R, pivots, errors):
    p, _ = choose_pivot(variance, R, 0, weights)
    for j in range(len(R)):
        pivots[j], scale, given = p, 1 / math.sqrt(variance[p]), K[p]
        for part in prange(parts):
            lo, hi = share(part, parts, len(K))
            extend_factor(given[lo:hi], R, weights[:j], scale, lo, variance[lo:hi])
        p, errors[j] = choose_pivot(variance, R, j + 1, weights)


def pivoted_cholesky(K, rank):
    results = np.empty((rank, len(K))), np.empty(rank, i64), np.empty(rank)
    factor_greedily(K, K.diagonal().copy(), get_num_threads(), np.empty(rank), *results)
    return results


@njit(fastmath={"contract"})  # The order of the subtractions keeps small gaps accurate.
def exact_gap(pole, origin, shift):
    return (pole - origin) - shift


@finite
def secular_sums(d, squares, origin, shift):
    total = slope = 0.0
    for j in range(len(d)):
        inverse = 1 / exact_gap(d[j], origin, shift)
        term = squares[j] * inverse
        total, slope = total + term, slope + term * inverse
    return total, slope


@finite
def secular_roots(d, squares, gaps, rho, iterations, lo, hi, shifts, product):
    """Each root takes all its iterations, and then joins Loewner's product."""
    for i in range(lo, hi):
        origin, shift = d[i], gaps[i] / 2
        for _ in range(iterations):
            below, left = secular_sums(d[: i + 1], squares, origin, shift)
            above, right = secular_sums(d[i + 1 :], squares[i + 1 :], origin, shift)
            f, p, q = 1 / rho + below + above, -shift, gaps[i] - shift
            a, b, c = (p + q) * f - p * q * (left + right), p * q * f, f - p * left - q * right
            shift += 2 * b / (a + math.sqrt(abs(a * a - 4 * b * c)))
        shifts[i] = shift
        for j in range(len(d)):
            product[j] *= exact_gap(d[j], origin, shift) / (-rho if j == i else d[j] - origin)


@finite
def secular_vector(d, z, origin, shift, out):
    size = 0.0
    for j in range(len(d)):
        out[j] = value = z[j] / exact_gap(d[j], origin, shift)
        size += value * value
    scale = 1 / math.sqrt(size)
    for j in range(len(d)):
        out[j] *= scale


@threaded
def merge_spectrum(d, z, squares, gaps, rho, iterations, products, shifts, vectors):
    for part in prange(len(products)):
        lo, hi = share(part, len(products), len(d))
        secular_roots(d, squares, gaps, rho, iterations, lo, hi, shifts, products[part])
    for j in range(len(d)):
        for other in range(1, len(products)):
            products[0, j] *= products[other, j]
        products[0, j] = math.copysign(math.sqrt(products[0, j]), z[j])
    for i in prange(len(d)):
        secular_vector(d, products[0], d[i], shifts[i], vectors[i])


def secular_eigensystem(d, z, rho, iterations=8):
    n, gaps = len(d), np.diff(d, append=d[-1] + 2 * rho * dot(z, z))
    shifts, vectors = np.empty(n), np.empty((n, n))
    merge_spectrum(d, z, z * z, gaps, rho, iterations, np.ones((get_num_threads(), n)), shifts, vectors)
    return d + shifts, vectors


@finite
def update_generator(M, lo, pivots, last, weights, node, nodes, out):
    """The last step's update of `M[:, lo:]` shares a pass with this step's product, four rows at a time."""
    out[:] = 0
    for r in range(0, len(M), 4):
        a, b, c, d = M[r, lo:], M[r + 1, lo:], M[r + 2, lo:], M[r + 3, lo:]
        pa, pb, pc, pd = pivots[r], pivots[r + 1], pivots[r + 2], pivots[r + 3]
        wa, wb, wc, wd = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for i in range(len(out)):
            e, f, g, h = a[i] - pa * last[i], b[i] - pb * last[i], c[i] - pc * last[i], d[i] - pd * last[i]
            a[i], b[i], c[i], d[i] = e, f, g, h
            out[i] += wa * e + wb * f + wc * g + wd * h
    for i in range(len(out)):
        out[i] /= nodes[i] - node


@finite
def eliminate_generators(t, s, G, B, x, U):
    """A step is too short for threads. `U` holds the rows of the triangle end to end."""
    n, rank, at, logarithm = len(x), len(G), 0, 0.0
    column, last_column, last_row = np.zeros(n), np.zeros(n), np.zeros(n)
    g, b, last_g, last_b = np.zeros(rank), np.zeros(rank), np.zeros(rank), np.zeros(rank)
    for k in range(n):
        for r in range(rank):
            b[r] = B[r, k] - last_b[r] * last_row[0]
        update_generator(G, k, last_g, last_column[k:], b, s[k], t[k:], column[k:])
        p, row = k + strongest(column[k:]), U[at : at + n - k]
        t[k], t[p], x[k], x[p], column[k], column[p] = t[p], t[k], x[p], x[k], column[p], column[k]
        for r in range(rank):
            g[r], G[r, p] = -G[r, p], G[r, k]
        update_generator(B, k, last_b, last_row, g, t[k], s[k:], row)
        for r in range(rank):
            last_g[r], last_b[r] = -g[r] / row[0], b[r] / row[0]
        add_multiple(x[k + 1 :], -x[k] / row[0], column[k + 1 :])
        column, last_column, last_row = last_column, column, row[1:]
        at, logarithm = at + n - k, logarithm + math.log(abs(row[0]))
    for k in range(n - 1, -1, -1):
        at -= n - k
        x[k] = (x[k] - dot(U[at + 1 : at + n - k], x[k + 1 :])) / U[at]
    return logarithm


def cauchy_like_solve(t, s, G, B, b):
    n, x, generators = len(b), b.copy(), np.zeros((2, -(-len(B) // 4) * 4, len(b)))
    generators[0, : len(B)], generators[1, : len(B)] = G.T, B
    return x, np.float64(eliminate_generators(t.copy(), s, *generators, x, np.empty(n * (n + 1) // 2)))


LYAPUNOV_PANEL = 16  # Steps whose work on the rows above them is two products of matrices.


@finite
def shifted_substitution(A, k, bottom, top, products, u):
    """Four rows share each pass over the unknowns that are already found."""
    shift = A[k, k]
    while top >= bottom + 4:
        i, known = top - 4, u[top : k + 1]
        a, b, c, d = A[i, top:], A[i + 1, top:], A[i + 2, top:], A[i + 3, top:]
        p, q, r, s = products[i], products[i + 1], products[i + 2], products[i + 3]
        for j in range(len(known)):
            p, q, r, s = p + a[j] * known[j], q + b[j] * known[j], r + c[j] * known[j], s + d[j] * known[j]
        s = -s / (A[i + 3, i + 3] + shift)
        r = -(r + A[i + 2, i + 3] * s) / (A[i + 2, i + 2] + shift)
        q = -(q + A[i + 1, i + 3] * s + A[i + 1, i + 2] * r) / (A[i + 1, i + 1] + shift)
        p = -(p + A[i, i + 3] * s + A[i, i + 2] * r + A[i, i + 1] * q) / (A[i, i] + shift)
        u[i], u[i + 1], u[i + 2], u[i + 3], top = p, q, r, s, i
    for i in range(top - 1, bottom - 1, -1):
        u[i] = -(products[i] + dot(A[i, i + 1 :][: k - i], u[i + 1 :])) / (A[i, i] + shift)


@finite
def lyapunov_factor(A, B):
    """A step is too short for threads. The rows of `B` that are finished hold their `w`."""
    n, B = len(A), B.copy()
    columns, products = np.zeros((n, n)), np.empty(n)
    for hi in range(n, 0, -LYAPUNOV_PANEL):
        lo = max(hi - LYAPUNOV_PANEL, 0)
        for k in range(hi - 1, lo - 1, -1):
            w, u = B[k], columns[k]
            u[k] = math.sqrt(dot(w, w) / (-2 * A[k, k]))
            w *= 1 / u[k]
            for i in range(lo, k):
                products[i] = dot(B[i], w)
            shifted_substitution(A, k, lo, k, products, u)
            for i in range(lo, k):
                add_multiple(B[i], -u[i], w)
        if lo == 0:
            break
        W = B[lo:hi]
        gram, above = np.dot(W, W.T), np.dot(W, B[:lo].T)
        for k in range(hi - 1, lo - 1, -1):
            subtract_rows(above[k - lo], gram[k - lo, k - lo + 1 :], columns[k + 1 : hi], 0)
            shifted_substitution(A, k, 0, lo, above[k - lo], columns[k])
        update = np.dot(columns[lo:hi, :lo].copy().T, W)
        add_multiple(B[:lo].reshape(-1), -1.0, update.reshape(-1))
    return columns.T.copy()


@finite
def splitter_for(ar, ai, br, bi):
    """The cosine, the sine and the phase that the ratio of `a` to `b` asks for."""
    a, b, re, im = math.sqrt(ar * ar + ai * ai), math.sqrt(br * br + bi * bi), ar * br + ai * bi, ai * br - ar * bi
    over_both, over_product = 1 / math.sqrt(a * a + b * b), 1 / (a * b)
    return b * over_both, a * over_both, re * over_product, im * over_product


@finite
def split_rows(ar, ai, br, bi, c, s, pr, pi):
    for k in range(len(ar)):
        xr, xi, yr, yi = pr * ar[k] - pi * ai[k], pr * ai[k] + pi * ar[k], br[k], bi[k]
        ar[k], ai[k], br[k], bi[k] = c * xr - s * yr, c * xi - s * yi, s * xr + c * yr, s * xi + c * yi


@finite
def split_columns(re, im, rows, m, c, s, pr, pi):
    a, b = u64(m), u64(m + 1)
    for k in range(rows):
        xr, xi, yr, yi = pr * re[k, a] - pi * im[k, a], pr * im[k, a] + pi * re[k, a], re[k, b], im[k, b]
        re[k, a], im[k, a], re[k, b], im[k, b] = c * xr - s * yr, c * xi - s * yi, s * xr + c * yr, s * xi + c * yi


@finite
def null_diagonals(re, im, splitters):
    """A step is too short for threads. The zeros that are already made are left alone."""
    n, k = len(re), 0
    for i in range(n - 1):
        for j in range(i + 1):
            if i % 2 == 0:
                row, m = n - 1 - j, i - j
                c, s, pr, pi = splitter_for(re[row, m], im[row, m], re[row, m + 1], im[row, m + 1])
                split_columns(re, im, row + 1, m, c, s, pr, -pi)
            else:
                m = n - 2 - i + j
                c, s, pr, pi = splitter_for(-re[m + 1, j], -im[m + 1, j], re[m, j], im[m, j])
                split_rows(re[m, j:], im[m, j:], re[m + 1, j:], im[m + 1, j:], c, s, pr, pi)
            splitters[0, k], splitters[1, k], splitters[2, k], k = s / c, pr, pi, k + 1


@threaded
def splitter_angles(splitters):
    return np.arctan(splitters[0]), np.arctan2(splitters[2], splitters[1])


def interferometer_mesh(U):
    re, im, splitters = U.real.copy(), U.imag.copy(), np.empty((3, len(U) * (len(U) - 1) // 2))
    null_diagonals(re, im, splitters)
    return *splitter_angles(splitters), re.diagonal() + 1j * im.diagonal()


@threaded
def sum_known(table, missing, sums):
    for part in prange(len(sums)):
        (lo, hi), total, count = share(part, len(sums), len(table)), sums[part, 0], sums[part, 1]
        total[:], count[:] = 0, 0
        for i in range(lo, hi):
            row, flags = table[i], missing[i]
            for j in range(len(row)):
                flags[j] = gap = row[j] != row[j]
                total[j], count[j] = total[j] + (0.0 if gap else row[j]), count[j] + (0.0 if gap else 1.0)


@threaded
def deflate(table, missing, t, p, X, squares):
    for part in prange(len(squares)):
        (lo, hi), total, row = share(part, len(squares), len(X)), squares[part], np.empty(len(p))
        total[:] = 0
        for i in range(lo, hi):
            old, flags, out, score = table[i], missing[i], X[i], t[i]
            for j in range(len(p)):
                value = old[j] - score * p[j]
                row[j] = 0.0 if flags[j] else value
            for j in range(len(p)):
                out[j], total[j] = row[j], total[j] + row[j] * row[j]


@finite
def regress_rows(X, starts, gaps, p, t, fresh, above, below):
    """Four rows' scores go into the next loadings while they are in the cache. Only the gaps change a denominator."""
    above[:], below[:], whole = 0, 0, 0.0
    for lo in range(0, len(X), 4):
        hi = min(lo + 4, len(X))
        if not fresh:
            i, k, m, n = u64(lo), u64(min(lo + 1, hi - 1)), u64(min(lo + 2, hi - 1)), u64(hi - 1)
            a = b = c = d = 0.0
            for j in range(len(p)):
                a, b, c, d = a + X[i, j] * p[j], b + X[k, j] * p[j], c + X[m, j] * p[j], d + X[n, j] * p[j]
            t[i], t[k], t[m], t[n] = a, b, c, d
        for row in range(lo, hi):
            if not fresh:
                size = 1.0
                for at in range(starts[row], starts[row + 1]):
                    size -= p[gaps[at]] ** 2
                t[row] /= size
            square = t[row] ** 2
            whole += square
            for at in range(starts[row], starts[row + 1]):
                below[gaps[at]] -= square
        subtract_rows(above, t[lo:hi], X[lo:hi], 0)
    for j in range(len(p)):
        above[j], below[j] = -above[j], below[j] + whole


@threaded
def regress(X, starts, gaps, p, t, fresh, sums):
    for part in prange(len(sums)):
        lo, hi = share(part, len(sums), len(X))
        regress_rows(X[lo:hi], starts[lo:], gaps, p, t[lo:hi], fresh, sums[part, 0], sums[part, 1])


@serial
def converge(X, starts, gaps, t, iterations, sums):
    p = np.empty(X.shape[1])
    regress(X, starts, gaps, p, t, True, sums)
    for _ in range(iterations):
        for j in range(len(p)):
            above = below = 0.0
            for part in range(len(sums)):
                above, below = above + sums[part, 0, j], below + sums[part, 1, j]
            p[j] = above / below
        p /= math.sqrt(dot(p, p))
        regress(X, starts, gaps, p, t, False, sums)
    return p


def nipals_components(table, components, iterations):
    (rows, columns), parts = table.shape, get_num_threads()
    X, missing = np.empty_like(table), np.empty(table.shape, bool)
    sums, squares = np.empty((parts, 2, columns)), np.empty((parts, columns))
    scores, loadings = np.empty((rows, components)), np.empty((columns, components))
    sum_known(table, missing, sums)
    deflate(table, missing, np.ones(rows), np.divide(*sums.sum(axis=0)), X, squares)
    places, left = np.flatnonzero(missing), [squares.sum()]
    gaps = np.searchsorted(places, columns * np.arange(rows + 1)).astype(u64), (places % columns).astype(u32)
    for a in range(components):
        t = X[:, squares.sum(axis=0).argmax()].copy()
        p = converge(X, *gaps, t, iterations, sums)
        deflate(X, missing, t, p, X, squares)
        scores[:, a], loadings[:, a] = t, p
        left.append(squares.sum())
    return scores, loadings, -np.diff(left) / left[0]


@inlined
def rotate_runs(A, first, second, count, c, s):
    for k in range(count):
        a, b = A[u64(first + k)], A[u64(second + k)]
        A[u64(first + k)], A[u64(second + k)] = c * a + s * b, c * b - s * a


@finite
def rotate_pair(A, Vt, n, count, p, q, threshold):
    pp, pq, qq = (p * n + p) * count, (p * n + q) * count, (q * n + q) * count
    on = off = 0.0
    for k in range(count):
        gap, twice = A[u64(pp + k)] - A[u64(qq + k)], 2 * A[u64(pq + k)]
        on, off = on + (gap * gap - twice * twice), off + gap * twice
    theta = 0.25 * math.atan2(2 * off, on)
    c, s = math.cos(theta), math.sin(theta)
    if abs(s) <= threshold:
        return
    for r in range(n):
        if r != p and r != q:
            rotate_runs(A, (min(r, p) * n + max(r, p)) * count, (min(r, q) * n + max(r, q)) * count, count, c, s)
    for k in range(count):
        a, b, d = A[u64(pp + k)], A[u64(pq + k)], A[u64(qq + k)]
        moved = 2 * c * s * b - s * s * (a - d)
        A[u64(pp + k)], A[u64(pq + k)], A[u64(qq + k)] = a + moved, (c * c - s * s) * b - c * s * (a - d), d - moved
    rotate_runs(Vt, p * n, q * n, n, c, s)


@finite
def sweep_pairs(A, Vt, threshold, left):
    """The matrices lie side by side, and only their upper triangles turn. A rotation is too short to share."""
    (n, _, count), entries, vectors = A.shape, A.reshape(-1), Vt.reshape(-1)
    for sweep in range(len(left)):
        for p in range(n - 1):
            for q in range(p + 1, n):
                rotate_pair(entries, vectors, n, count, p, q, threshold)
        for p in range(n - 1):
            row = entries[(p * n + p + 1) * count : (p + 1) * n * count]
            left[sweep] += 2 * dot(row, row)


def joint_diagonalisation(matrices, sweeps, threshold=1e-12):
    A, Vt, left = matrices.transpose(1, 2, 0).copy(), np.eye(matrices.shape[1]), np.zeros(sweeps)
    sweep_pairs(A, Vt, threshold, left)
    return Vt.T.copy(), np.diagonal(A).copy(), left


@inlined
def givens(a, b):
    r = math.sqrt(a * a + b * b)
    return (a / r, b / r) if r > 0 else (1.0, 0.0)


@inlined
def turn_rows(M, i, lo, c, s):
    """From the start of a vector, since the rows hold zeros before `lo`."""
    above, below, first = u64(i - 1), u64(i), lo // 8 * 8
    for k in range(M.shape[1] - first):
        at = u64(first + k)
        a, b = M[above, at], M[below, at]
        M[above, at], M[below, at] = c * a + s * b, c * b - s * a


@inlined
def turn_columns(M, row, hi, lo, cosines, sines):
    """Four rows go through the rotations from `hi` down to `lo + 1`, each with its running entry in a register."""
    p, q, r, t = u64(row), u64(row + 1), u64(row + 2), u64(row + 3)
    a, b, d, e = M[p, hi], M[q, hi], M[r, hi], M[t, hi]
    for i in range(hi, lo, -1):
        at, before = u64(i), u64(i - 1)
        c, s, w, x, y, z = cosines[at], sines[at], M[p, before], M[q, before], M[r, before], M[t, before]
        M[p, at], M[q, at], M[r, at], M[t, at] = c * a + s * w, c * b + s * x, c * d + s * y, c * e + s * z
        a, b, d, e = c * w - s * a, c * x - s * b, c * y - s * d, c * z - s * e
    M[p, lo], M[q, lo], M[r, lo], M[t, lo] = a, b, d, e


@finite
def reduce_pencil(H, T, Qt, Zt, n):
    """All of a column's rotations from the left go first, and those from the right follow by rows."""
    cosines, sines = np.empty(n), np.empty(n)
    for j in range(n - 2):
        for i in range(n - 1, j + 1, -1):
            c, s = givens(H[i - 1, j], H[i, j])
            turn_rows(H, i, j, c, s)
            turn_rows(T, i, i - 1, c, s)
            turn_rows(Qt, i, max(i - j - 1, 0), c, s)
            H[i, j] = 0
        for row in range((n - 1) // 4 * 4, -1, -4):
            done = min(max(row + 3, j + 1), n - 1)
            turn_columns(T, row, n - 1, done, cosines, sines)
            turn_columns(H, row, n - 1, done, cosines, sines)
            for i in range(done, max(row - 1, j + 1), -1):
                cosines[i], sines[i] = givens(T[i, i], T[i, i - 1])
                turn_columns(T, row, i, i - 1, cosines, sines)
                T[i, i - 1] = 0
        for row in range(0, n, 4):
            turn_columns(H, row, min(max(row + 3, j + 1), n - 1), j + 1, cosines, sines)
        for i in range(n - 1, j + 1, -1):
            turn_rows(Zt, i, max(i - j - 1, 0), cosines[i], -sines[i])


def hessenberg_triangular(A, B):
    """A rotation is too short to share among threads."""
    n = len(A)
    H, T, Qt, Zt = np.zeros((4, -(-n // 4) * 4, -(-n // 8) * 8))
    H[:n, :n], T[:n, :n], Qt[:n, :n], Zt[:n, :n] = A, B, np.eye(n), np.eye(n)
    reduce_pencil(H, T, Qt, Zt, n)
    return H[:n, :n].copy(), T[:n, :n].copy(), Qt[:n, :n].T.copy(), Zt[:n, :n].T.copy()


@inlined
def last_long_entry(column, halves, end):
    last = i32(-1)
    for j in range(end):
        last = max(last, i32(j) if abs(column[j]) > halves[j] else i32(-1))
    return last


@finite
def reduce_basis(Rt, Zt, delta):
    """Columns lie in rows, which an exchange only renames. Returns their order."""
    n, k = len(Rt), 1
    order, halves = np.arange(n).astype(u64), np.abs(np.diag(Rt)) / 2
    while k < n:
        column, mix = Rt[order[k]], Zt[order[k]]
        j = last_long_entry(column, halves, k)
        while j >= 0:
            other, steps = Rt[order[j]], Zt[order[j]]
            q = np.rint(column[j] / other[j])
            for i in range(j + 1):
                column[i] -= q * other[i]
            for i in range(n):
                mix[i] -= q * steps[i]
            j = last_long_entry(column, halves, j)
        a, b, before, here = column[k - 1], column[k], u64(k - 1), u64(k)
        if 4 * delta * halves[k - 1] ** 2 > a * a + b * b:
            order[k - 1], order[k], r = order[k], order[k - 1], math.sqrt(a * a + b * b)
            c, s = a / r, b / r
            for row in order[k - 1 :]:
                x, y = Rt[row, before], Rt[row, here]
                Rt[row, before], Rt[row, here] = c * x + s * y, s * x - c * y
            column[k], halves[k - 1], halves[k] = 0, r / 2, abs(Rt[order[k], k]) / 2
            k = max(k - 1, 1)
        else:
            k += 1
    return order


def lattice_reduction(basis, delta=0.9):
    """Each exchange depends on the last, so there is nothing for threads to share."""
    Rt, Zt = basis.T.copy(), np.eye(len(basis))
    order = reduce_basis(Rt, Zt, delta)
    return Rt[order].T.copy(), Zt[order].T.astype(int, order="C")


SITES = 24  # Whose updates of the covariance wait for one matrix product.
tilted_moments = inlined(probit_moments)


@finite
def update_sites(Sigma, labels, lo, mu, tau, nu, columns, scaled):
    weights = np.empty(len(columns))
    for k in range(len(columns)):
        i, column = lo + k, columns[k]
        for j in range(len(mu)):
            column[j] = Sigma[i, j]
        for j in range(k):
            weights[j] = scaled[j, i]
        subtract_rows(column, weights[:k], columns, 0)
        cavity_tau, cavity_nu = 1 / column[i] - tau[i], mu[i] / column[i] - nu[i]
        mean, variance = tilted_moments(labels[i], cavity_nu / cavity_tau, 1 / cavity_tau)
        change, shift = 1 / variance - cavity_tau - tau[i], mean / variance - cavity_nu - nu[i]
        tau[i], nu[i], factor = tau[i] + change, nu[i] + shift, change / (1 + change * column[i])
        step = shift - factor * (mu[i] + shift * column[i])
        for j in range(len(mu)):
            mu[j] += step * column[j]
            scaled[k, j] = factor * column[j]


def expectation_propagation(K, labels, sweeps=3):
    n = len(labels)
    Sigma, (mu, tau, nu), work = K.copy(), np.zeros((3, n)), np.empty((2, SITES, n))
    for _ in range(sweeps):
        for lo in range(0, n, SITES):
            columns, scaled = work[:, : n - lo]
            update_sites(Sigma, labels, lo, mu, tau, nu, columns, scaled)
            dgemm(-1.0, columns.T, scaled.T, 1.0, Sigma.T, trans_b=True, overwrite_c=True)
    return mu, Sigma, tau, nu


SOLVED_ROWS, SHIFTS = 8, 64  # The rows of the triangle, and the points of the grid, in one matrix product.


@serial
def real_panels(T):
    """For both sweeps, what each panel takes from the rows solved before it, as a real matrix."""
    n = len(T)
    panels = np.empty((2, -(-n // SOLVED_ROWS), 4 * SOLVED_ROWS * n))
    for lo in range(0, n, SOLVED_ROWS):
        hi = min(lo + SOLVED_ROWS, n)
        for back in range(2):
            width, out = n - hi if back else lo, panels[back, lo // SOLVED_ROWS]
            for i in range(lo, hi):
                re, im = out[4 * (i - lo) * width :], out[(4 * (i - lo) + 2) * width :]
                for k in range(width):
                    t = T[i, hi + k] if back else T[k, i].conjugate()
                    re[2 * k], re[2 * k + 1], im[2 * k], im[2 * k + 1] = t.real, -t.imag, t.imag, t.real
    return panels


@leaf
def solve_panel(T, X, taken, inverse, scale, lo, hi, back):
    sign = 1.0 if back else -1.0
    for step in range(hi - lo):
        i = hi - 1 - step if back else lo + step
        re, im = taken[2 * (i - lo)], taken[2 * (i - lo) + 1]
        for k in range(i + 1 if back else lo, hi if back else i):
            t, a, b = T[i, k] if back else T[k, i].conjugate(), X[2 * k], X[2 * k + 1]
            for j in range(len(re)):
                p, q = a[j], b[j]
                re[j], im[j] = re[j] + t.real * p - t.imag * q, im[j] + t.real * q + t.imag * p
        a, b, c, d = X[2 * i], X[2 * i + 1], inverse[2 * i], inverse[2 * i + 1]
        for j in range(len(re)):
            p, q, r, s = a[j] * scale[j] - re[j], b[j] * scale[j] - im[j], c[j], sign * d[j]
            a[j], b[j] = p * r - q * s, p * s + q * r


@finite
def inverse_iteration(T, panels, shifts, start, rounds, out):
    n, m = len(T), len(shifts)
    X, inverse, taken = aligned_empty((2 * n, m)), aligned_empty((2 * n, m)), aligned_empty((2 * SOLVED_ROWS, m))
    x, y, scale = shifts.real.copy(), shifts.imag.copy(), np.ones(m)
    for i in range(n):
        X[2 * i], X[2 * i + 1], t = start[i].real, start[i].imag, T[i, i]
        for j in range(m):
            a, b = t.real - x[j], t.imag - y[j]
            size = 1 / (a * a + b * b)
            inverse[2 * i, j], inverse[2 * i + 1, j] = a * size, -b * size
    count = panels.shape[1]
    for _ in range(rounds):
        for back in range(2):
            for step in range(count):
                panel = count - 1 - step if back else step
                lo, hi = panel * SOLVED_ROWS, min(panel * SOLVED_ROWS + SOLVED_ROWS, n)
                solved, rows = X[2 * hi :] if back else X[: 2 * lo], 2 * (hi - lo)
                if step:
                    np.dot(panels[back, panel, : rows * len(solved)].reshape(rows, len(solved)), solved, taken[:rows])
                else:
                    taken[:] = 0
                solve_panel(T, X, taken, inverse, scale, lo, hi, back)
            scale[:] = 1 - back
        for i in range(2 * n):
            for j in range(m):
                scale[j] += X[i, j] ** 2
        for j in range(m):
            scale[j] = 1 / math.sqrt(scale[j])
    for j in range(m):
        out[j] = math.sqrt(scale[j])


@threaded
def least_singular_values(T, shifts, start, rounds):
    panels, out = real_panels(T), np.empty(len(shifts))
    for tile in prange(-(-len(shifts) // SHIFTS)):
        lo = tile * SHIFTS
        inverse_iteration(T, panels, shifts[lo : lo + SHIFTS], start, rounds, out[lo : lo + SHIFTS])
    return out


def pseudospectrum(T, grid, start, rounds=12):
    return least_singular_values(T, grid.ravel(), start / np.linalg.norm(start), rounds).reshape(grid.shape)


@finite
def substitute_block(T, spectrum, X, lo, hi, first, last, squares, re, im):
    """Finish rows `lo:hi` of the eigenvectors `first:last`. `X` holds what the rows below add to them."""
    width = last - first
    real, imag, total = spectrum[0, first:last], spectrum[1, first:last], squares[first:last]
    for i in range(hi - 1, lo - 1, -1):
        a, b, row = re[i - lo], im[i - lo], X[i, first:last].view(np.float64)
        for j in range(width):
            a[j], b[j] = row[2 * j], row[2 * j + 1]
        for k in range(i + 1, hi - 1, 2):
            s, t, k0, k1 = T[i, k], T[i, k + 1], u64(k - lo), u64(k - lo + 1)
            for j in range(width):
                p, q, r, z = re[k0, j], im[k0, j], re[k1, j], im[k1, j]
                a[j] += s.real * p - s.imag * q + t.real * r - t.imag * z
                b[j] += s.real * q + s.imag * p + t.real * z + t.imag * r
        if (hi - i - 1) % 2:
            s, k0 = T[i, hi - 1], u64(hi - 1 - lo)
            for j in range(width):
                p, q = re[k0, j], im[k0, j]
                a[j] += s.real * p - s.imag * q
                b[j] += s.real * q + s.imag * p
        own = T[i, i]
        for j in range(width):
            p, q = real[j] - own.real, imag[j] - own.imag
            scale = 1 / (p * p + q * q + 1e-300)
            a[j], b[j] = (a[j] * p + b[j] * q) * scale, (b[j] * p - a[j] * q) * scale
        if i >= first:
            a[i - first] = 1
        for j in range(width):
            row[2 * j], row[2 * j + 1] = a[j], b[j]
        for j in range(width):
            total[j] += a[j] * a[j] + b[j] * b[j]


def triangular_eigenvectors(T, block=32, panel=64):
    n = len(T)
    X, squares, spectrum = np.zeros((n, n), complex), np.zeros(n), np.array([np.diag(T).real, np.diag(T).imag])
    re, im = np.empty((block, panel)), np.empty((block, panel))
    for first in range(0, n, panel):
        last = min(first + panel, n)
        for hi in range(last, 0, -block):
            lo = max(hi - block, 0)
            if hi < last:
                np.matmul(T[lo:hi, hi:last], X[hi:last, first:last], out=X[lo:hi, first:last])
            substitute_block(T, spectrum, X, lo, hi, first, last, squares, re, im)
    return X, np.sqrt(squares)


def eigenvalue_sensitivity(T, Q, panel=128):
    vectors, left_lengths = triangular_eigenvectors(np.ascontiguousarray(T[::-1, ::-1].T))
    right, lengths = triangular_eigenvectors(T)
    for first in range(0, len(T), panel):
        last = first + panel
        part = right[:last, first:last]
        part.view(float)[:] *= np.repeat(1 / lengths[first:last], 2)
        np.matmul(Q[:, :last], part, out=vectors[:, first:last])
    return vectors, lengths * left_lengths[::-1]


@inlined
def rotation(a, b):
    r = math.sqrt(a * a + b * b)
    return (a / r, b / r, r) if r > 0 else (1.0, 0.0, 0.0)


@leaf
def rotate_adjacent(M, k, lo, c, s):
    upper, lower = M[k, lo:], M[k + 1, lo:]
    for j in range(len(upper)):
        a, b = upper[j], lower[j]
        upper[j], lower[j] = c * a + s * b, c * b - s * a


@leaf
def rotate_four(M, k, way, lo, turns):
    """Four rotations in one pass, upwards or downwards from row `k`."""
    p, q, r, s, t = M[k, lo:], M[k + way, lo:], M[k + 2 * way, lo:], M[k + 3 * way, lo:], M[k + 4 * way, lo:]
    at = k if way > 0 else k - 1
    c0, c1, c2, c3 = turns[0, at], turns[0, at + way], turns[0, at + 2 * way], turns[0, at + 3 * way]
    s0, s1 = way * turns[1, at], way * turns[1, at + way]
    s2, s3 = way * turns[1, at + 2 * way], way * turns[1, at + 3 * way]
    for j in range(len(p)):
        a, b, c, d, e = p[j], q[j], r[j], s[j], t[j]
        p[j], b = c0 * a + s0 * b, c0 * b - s0 * a
        q[j], c = c1 * b + s1 * c, c1 * c - s1 * b
        r[j], d = c2 * c + s2 * d, c2 * d - s2 * c
        s[j], t[j] = c3 * d + s3 * e, c3 * e - s3 * d


@leaf
def rotate_upwards(M, turns, triangular):
    k = len(M) - 1
    while k >= 4:
        rotate_four(M, k, -1, (k - 4) // 32 * 32 * triangular, turns)
        k -= 4
    for i in range(k - 1, -1, -1):
        rotate_adjacent(M, i, 0, turns[0, i], turns[1, i])


@leaf
def rotate_downwards(M, turns):
    whole = (len(M) - 1) // 4 * 4
    for k in range(0, whole, 4):
        rotate_four(M, k, 1, 0, turns)
    for k in range(whole, len(M) - 1):
        rotate_adjacent(M, k, 0, turns[0, k], turns[1, k])


@leaf
def multiply_rows(M, x, out):
    n = len(M)
    for i in range(0, n, 4):
        j, k, m = min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
        p, q, r, s = M[i], M[j], M[k], M[m]
        a = b = c = d = 0.0
        for t in range(len(x)):
            a, b, c, d = a + p[t] * x[t], b + q[t] * x[t], c + r[t] * x[t], d + s[t] * x[t]
        out[i], out[j], out[k], out[m] = a, b, c, d


@leaf
def scattering_residual(kernel, h, albedo, f):
    multiply_rows(kernel, h, f)
    for i in range(len(kernel)):
        f[i] = h[i] - 1 / (1 - albedo * f[i])


@leaf
def restore_triangle(R, up, down, weight, step):
    rotate_upwards(R, up, 1)
    for j in range(len(step)):
        R[0, j] += weight * step[j]
    for k in range(len(R) - 1):
        down[0, k], down[1, k], _ = rotation(R[k, k], R[k + 1, k])
        rotate_adjacent(R, k, k // 32 * 32, down[0, k], down[1, k])
        R[k + 1, k] = 0


@threaded
def update_factors(Qt, R, up, down, weight, step):
    for task in prange(2):
        if task:
            rotate_upwards(Qt, up, 0)
        else:
            restore_triangle(R, up, down, weight, step)


@serial
def broyden_continuation(mu, weights, albedos, tolerance=1e-6):
    n = len(mu)
    wide = (n + 31) // 32 * 32
    kernel, Qt, R = aligned_empty((n, wide)), aligned_empty((n, wide)), aligned_empty((n, wide))
    for i in range(n):
        Qt[i], R[i], kernel[i, n:] = 0, 0, 0
        Qt[i, i] = R[i, i] = 1
        for j in range(n):
            kernel[i, j] = 0.5 * mu[i] * weights[j] / (mu[i] + mu[j])
    h, f, w, step, up, down = (
        np.ones(wide),
        np.zeros(wide),
        np.empty(n),
        np.zeros(wide),
        np.empty((2, n)),
        np.empty((2, n)),
    )
    solutions = np.empty((len(albedos), n))
    for m, albedo in enumerate(albedos):
        scattering_residual(kernel, h, albedo, f)
        while greatest_size(f) > tolerance:
            multiply_rows(Qt, f, w)
            step[:] = 0
            for i in range(n - 1, -1, -1):
                step[i] = -(w[i] + dot(R[i, i // 32 * 32 :], step[i // 32 * 32 :])) / R[i, i]
                h[i] += step[i]
            scattering_residual(kernel, h, albedo, f)
            multiply_rows(Qt, f, w)
            scale = 1 / dot(step, step)
            carried = w[n - 1] * scale
            for k in range(n - 2, -1, -1):
                up[0, k], up[1, k], carried = rotation(w[k] * scale, carried)
            update_factors(Qt, R, up, down, carried, step)
            rotate_downwards(Qt, down)
        solutions[m] = h[:n]
    return solutions


@leaf
def project_rows(W, lo, hi, pivot, factors, weighted, products):
    """Take the pivot out of four rows at a time, and find their products with the next one."""
    for i in range(lo, hi, 4):
        p, q, r, s = W[i], W[i + 1], W[i + 2], W[i + 3]
        e, f, g, h = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        a = b = c = d = 0.0
        for k in range(len(pivot)):
            value, weight = pivot[k], weighted[k]
            w, x, y, z = p[k] - e * value, q[k] - f * value, r[k] - g * value, s[k] - h * value
            p[k], q[k], r[k], s[k] = w, x, y, z
            a, b, c, d = a + w * weight, b + x * weight, c + y * weight, d + z * weight
        products[i], products[i + 1], products[i + 2], products[i + 3] = a, b, c, d


@leaf
def orthogonalise(W, n, weights, Ut, d, work):
    """The identity's columns lie in `W` from the last to the first, so that each row ends in zeros."""
    pivot, weighted, factors, products = work[0], work[1], work[2], work[3]
    pivot[:], factors[:] = 0, 0
    for j in range(n - 1, -1, -1):
        row, factor, used, total = W[j], factors[j], round_up(2 * n - j, 32), 0.0
        for k in range(used):
            value = row[k] - factor * pivot[k]
            row[k], weighted[k] = value, weights[k] * value
            total += weights[k] * value * value
        factors[j], d[j] = 0, total
        project_rows(W, 0, j, pivot[:used], factors, weighted, products)
        for k in range(used):
            pivot[k] = row[k]
        for i in range(j):
            Ut[j, i] = factors[i] = products[i] / total


@inlined
def weigh_column(d, j, f, before):
    v = d[j] * f
    alpha = before + f * v
    d[j] *= before / alpha
    return v, f / before, alpha


@leaf
def absorb_reading(Ut, d, h, alpha, gains):
    """Four columns of `U` at a time. Returns the variance of the innovation."""
    gains[:] = 0
    for j in range(0, len(Ut), 4):
        p, q, r, s, used = Ut[j], Ut[j + 1], Ut[j + 2], Ut[j + 3], round_up(j + 4, 32)
        f0 = f1 = f2 = f3 = 0.0
        for i in range(used):
            f0, f1, f2, f3 = f0 + p[i] * h[i], f1 + q[i] * h[i], f2 + r[i] * h[i], f3 + s[i] * h[i]
        v0, m0, alpha = weigh_column(d, j, f0, alpha)
        v1, m1, alpha = weigh_column(d, j + 1, f1, alpha)
        v2, m2, alpha = weigh_column(d, j + 2, f2, alpha)
        v3, m3, alpha = weigh_column(d, j + 3, f3, alpha)
        for i in range(used):
            gain, a, b, c, e = gains[i], p[i], q[i], r[i], s[i]
            p[i], gain = a - m0 * gain, gain + v0 * a
            q[i], gain = b - m1 * gain, gain + v1 * b
            r[i], gain = c - m2 * gain, gain + v2 * c
            s[i], gains[i] = e - m3 * gain, gain + v3 * e
    return alpha


@serial
def bierman_thornton(move, process_noise, sensors, sensor_noise, readings):
    n = len(move)
    tall, wide, both = round_up(n, 4), round_up(n, 32), round_up(2 * n, 32)
    Ut, W, work = aligned_empty((tall, wide)), aligned_empty((tall, both)), aligned_empty((7, both))
    x, d, padded, track = np.zeros(n), np.ones(tall), np.zeros((n, wide)), np.empty((len(readings), n))
    Ut[:], work[:], padded[:, :n] = 0, 0, move
    weights, h, gains = work[4], work[5], work[6, :wide]
    weights[n : 2 * n] = process_noise[::-1]
    for i in range(n):
        Ut[i, i] = 1
    for t in range(len(readings)):
        x, moved, weights[:n] = move @ x, padded @ Ut.T, d[:n]
        for i in range(n):
            for j in range(n):
                W[i, j] = moved[i, j]
            W[i, n:] = 0
            W[i, 2 * n - 1 - i] = 1
        W[n:] = 0
        orthogonalise(W, n, weights, Ut, d, work)
        for m in range(len(sensors)):
            for i in range(n):
                h[i] = sensors[m, i]
            step = (readings[t, m] - dot(x, h)) / absorb_reading(Ut, d, h, sensor_noise[m], gains)
            for i in range(n):
                x[i] += step * gains[i]
        track[t] = x
    variances = np.zeros(n)
    for j in range(n):
        for i in range(j + 1):
            variances[i] += Ut[j, i] ** 2 * d[j]
    return track, variances


@leaf
def flip_field(G, k, factor, pivot, backwards):
    """Four rows at a time. Each pass starts among the rows that the last one left in the cache."""
    for j in range(len(pivot)):
        pivot[j] = factor * G[k, j]
    G[k, k] -= 1
    for step in range(0, len(G), 4):
        i = len(G) - 4 - step if backwards else step
        p, q, r, s = G[i], G[i + 1], G[i + 2], G[i + 3]
        a, b, c, d = p[k], q[k], r[k], s[k]
        for j in range(len(pivot)):
            value = pivot[j]
            p[j], q[j], r[j], s[j] = p[j] + a * value, q[j] + b * value, r[j] + c * value, s[j] + d * value
    G[k, k] += 1


@serial
def sweep_fields(G, fields, draws, coupling):
    n, pivots, backwards = len(fields), aligned_empty((2, G.shape[2])), False
    mean, double = np.zeros((2, n, n)), np.zeros(len(draws))
    for sweep in range(len(draws)):
        for k in range(n):
            up, down = math.expm1(-2 * coupling * fields[k]), math.expm1(2 * coupling * fields[k])
            ratio_up, ratio_down = 1 + (1 - G[0, k, k]) * up, 1 + (1 - G[1, k, k]) * down
            odds = ratio_up * ratio_down
            if draws[sweep, k] < odds / (1 + odds):
                factors = (up / ratio_up, down / ratio_down)
                for turn in range(2):
                    spin = i64(turn) ^ backwards
                    flip_field(G[spin], k, factors[spin], pivots[spin], backwards)
                fields[k], backwards = -fields[k], not backwards
        for i in range(n):
            double[sweep] += (1 - G[0, i, i]) * (1 - G[1, i, i]) / n
            for spin in range(2):
                for j in range(n):
                    mean[spin, i, j] += G[spin, i, j] / len(draws)
    return mean, double


def hirsch_fye(bare, fields, draws, interaction=2.5, dtau=0.25):
    n, coupling = len(fields), math.acosh(math.exp(dtau * interaction / 2))
    G, eye = aligned_zeros((2, (n + 3) // 4 * 4, (n + 15) // 16 * 16)), np.eye(n)
    with thread_pools().limit(limits=1, user_api="blas"):
        for spin, c in enumerate((coupling, -coupling)):
            G[spin, :n, :n] = np.linalg.solve(eye + (eye - bare) * np.expm1(c * fields), bare)
    return sweep_fields(G, fields, draws, coupling)


@leaf
def update_inverse(inverse, v, growth, gain, point, out):
    """Also multiplies the new inverse, which is symmetric, by the next point. Four rows at a time."""
    out[:] = 0
    for i in range(0, len(inverse), 4):
        p, q, r, s = inverse[i], inverse[i + 1], inverse[i + 2], inverse[i + 3]
        a, b, c, d = gain * v[i], gain * v[i + 1], gain * v[i + 2], gain * v[i + 3]
        e, f, g, h = point[i], point[i + 1], point[i + 2], point[i + 3]
        for j in range(len(v)):
            w, x = growth * (p[j] - a * v[j]), growth * (q[j] - b * v[j])
            y, z = growth * (r[j] - c * v[j]), growth * (s[j] - d * v[j])
            p[j], q[j], r[j], s[j] = w, x, y, z
            out[j] += e * w + f * x + g * y + h * z


@leaf
def update_leverage(columns, v, growth, gain, backwards, products, leverage, weights):
    """Each pass starts among the rows that the last one left in the cache. Returns the furthest and nearest points."""
    products[:] = 0
    for step in range(0, len(columns), 4):
        k = len(columns) - 4 - step if backwards else step
        p, q, r, s = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
        a, b, c, d = v[k], v[k + 1], v[k + 2], v[k + 3]
        for i in range(len(products)):
            products[i] += a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for i in range(len(leverage)):
        leverage[i], weights[i] = growth * (leverage[i] - gain * products[i] ** 2), weights[i] / growth
    most, least = 0, LARGEST
    for i in range(len(leverage)):
        size = magnitude(leverage[i])
        most, least = max(most, size), min(least, size if weights[i] > 0 else LARGEST)
    far = near = len(leverage) - 1
    for i in range(len(leverage)):
        size = magnitude(leverage[i])
        far = min(far, i if size == most else LARGEST)
        near = min(near, i if (size == least) & (weights[i] > 0) else LARGEST)
    return far, near


@threaded
def shift_weights(Q, columns, inverse, leverage, weights, d, steps, v, products, extremes):
    n, parts, growth, gain = len(Q), len(columns), 1.0, 0.0
    for turn in range(steps + 1):
        current = v[turn & 1]
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            own, work = columns[part], products[part]
            a, b = update_leverage(own, current, growth, gain, turn & 1, work, leverage[lo:hi], weights[lo:hi])
            extremes[part, 0], extremes[part, 1] = lo + a, lo + b
        far, near = extremes[0, 0], extremes[0, 1]
        for each in range(1, parts):
            top, bottom = extremes[each, 0], extremes[each, 1]
            far = top if leverage[top] > leverage[far] else far
            near = bottom if weights[bottom] > 0 and (leverage[bottom] < leverage[near] or weights[near] <= 0) else near
        j = far if leverage[far] + leverage[near] > 2 * (d + 1) else near
        update_inverse(inverse, current, growth, gain, Q[j], v[~turn & 1])
        if turn < steps:
            step = max((leverage[j] - d - 1) / (d * leverage[j]), -weights[j])
            growth, gain = 1 + step, step / (1 + step * leverage[j])
            weights[j] += step


def enclosing_ellipsoid(points, steps):
    n, d = points.shape
    parts, tall, wide = min(get_num_threads(), n), d // 4 * 4 + 4, d // 16 * 16 + 16
    Q, inverse, weights = np.zeros((n, tall)), aligned_zeros((tall, wide)), np.full(n, 1 / n)
    Q[:, :d], Q[:, d] = points, 1
    columns = aligned_zeros((parts, tall, (n // parts + 16) // 16 * 16))
    for part in range(parts):
        block = Q[part * n // parts : (part + 1) * n // parts]
        columns[part, :, : len(block)] = block.T
    work = aligned_zeros((2, wide)), aligned_zeros((parts, columns.shape[2])), np.empty((parts, 16), i64)
    with thread_pools().limit(limits=1, user_api="blas"):
        inverse[: d + 1, : d + 1] = np.linalg.inv((Q.T @ Q / n)[: d + 1, : d + 1])
        leverage = np.einsum("ij,ij->i", Q @ inverse[:, :tall], Q)
        shift_weights(Q, columns, inverse, leverage, weights, d, steps, *work)
        return weights @ points, inverse[:d, :d] / (leverage.max() - 1), weights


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
def mix_vectors(weights, columns, pull):
    """The vectors stand in columns, padded with zeros to a multiple of eight rows."""
    for i in range(len(weights)):
        row, squares = weights[i], 0.0
        for k in range(0, len(pull), 8):
            block = columns[k : k + 8]
            a = b = c = d = e = f = g = h = 0.0
            for j in range(len(row)):
                w = row[j]
                a, b, c, d = a + w * block[0, j], b + w * block[1, j], c + w * block[2, j], d + w * block[3, j]
                e, f, g, h = e + w * block[4, j], f + w * block[5, j], g + w * block[6, j], h + w * block[7, j]
            pull[k], pull[k + 1], pull[k + 2], pull[k + 3] = a, b, c, d
            pull[k + 4], pull[k + 5], pull[k + 6], pull[k + 7] = e, f, g, h
        for k in range(len(pull)):
            squares += pull[k] ** 2
        scale = -1 / math.sqrt(squares)
        for k in range(len(pull)):
            columns[k, i] = scale * pull[k]


@threaded
def quadratic_forms(weights, vectors, parts):
    """The diagonal of `vectors.T @ weights @ vectors`."""
    forms = np.zeros((parts, vectors.shape[1]))
    for part in prange(parts):
        lo, hi = share(part, parts, len(weights))
        product, own, total = np.dot(weights[lo:hi], vectors), vectors[lo:hi], forms[part]
        for i in range(hi - lo):
            for k in range(len(total)):
                total[k] += own[i, k] * product[i, k]
    return forms


def semidefinite_cut(weights, vectors, planes, sweeps=10):
    (n, rank), total, relaxed, parts = vectors.shape, weights.sum(), np.empty(sweeps), get_num_threads()
    columns = aligned_zeros(((rank + 7) // 8 * 8, (n + 7) // 8 * 8))
    columns[:rank, :n], pull = vectors.T, np.empty(len(columns))
    with thread_pools().limit(limits=1, user_api="blas"):
        for sweep in range(sweeps):
            mix_vectors(weights, columns, pull)
            vectors[:] = columns[:rank, :n].T
            relaxed[sweep] = (total - quadratic_forms(weights, vectors, parts).sum()) / 4
        sides = np.sign(vectors @ planes)
        cuts = (total - quadratic_forms(weights, sides, parts).sum(axis=0)) / 4
    return relaxed, cuts, sides[:, np.argmax(cuts)] > 0


@leaf
def project_column(k, lo, hi, columns, y, d, coefficients, c, residual):
    """Takes the first `k` columns out of the next and out of `y` together. Returns the squares that are left."""
    c, residual, column, y = c[lo:hi], residual[lo:hi], columns[k, lo:], y[lo:]
    for j in range(hi - lo):
        c[j], residual[j] = column[j], y[j]
    for i in range(0, k, 4):  # The weights beyond `k` are zero.
        p, q, r, s = columns[i, lo:], columns[i + 1, lo:], columns[i + 2, lo:], columns[i + 3, lo:]
        d0, d1, d2, d3 = d[i], d[i + 1], d[i + 2], d[i + 3]
        x0, x1, x2, x3 = coefficients[i], coefficients[i + 1], coefficients[i + 2], coefficients[i + 3]
        for j in range(hi - lo):
            e, f, g, h = p[j], q[j], r[j], s[j]
            c[j] -= d0 * e + d1 * f + d2 * g + d3 * h
            residual[j] -= x0 * e + x1 * f + x2 * g + x3 * h
    return dot(c, c), dot(residual, residual)


@leaf
def extend_inverse(k, lo, hi, inverse, c, scale, d, following, y, products):
    """Also multiplies the new inverse by the following column. Returns the new row's product with `y`."""
    b, c, a = inverse[k, lo:hi], c[lo:], following[lo:]
    for j in range(len(b)):
        b[j] = c[j] * scale
    products[k] = dot(b, a)
    for i in range(k - 2, -1, -2):
        p, q, dp, dq, first, second = inverse[i, lo:], inverse[i + 1, lo:], d[i], d[i + 1], 0.0, 0.0
        for j in range(len(b)):
            e, f, g = p[j] - dp * b[j], q[j] - dq * b[j], a[j]
            p[j], q[j], first, second = e, f, first + e * g, second + f * g
        products[i], products[i + 1] = first, second
    if k & 1:
        add_multiple(inverse[0, lo:hi], -d[0], b)
        products[0] = dot(inverse[0, lo:hi], a)
    return dot(b, y[lo:])


@threaded
def grow_inverse(A, y, tolerance, columns, inverse, work, parts):
    (m, n), c, residual = A.shape, work[0], work[1]
    d, coefficients, misfit, products = np.zeros(n + 4), np.zeros(n + 4), np.empty(n), np.empty((parts, n + 8))
    blocks = len(y) // 32
    for block in prange((m + 7) // 8):
        for k in range(n):
            for j in range(8 * block, min(8 * block + 8, m)):
                columns[k, j] = A[j, k]
    for k in range(n + 1):
        squares = errors = newest = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, blocks)
            own, left = project_column(k, 32 * lo, 32 * hi, columns, y, d, coefficients, c, residual)
            squares += own
            errors += left
        if k:
            misfit[k - 1] = math.sqrt(errors)
        if k < n:
            scale = 1 / squares if squares > tolerance else 1 / (1 + dot(d, d))
            if squares <= tolerance:
                for j in range(m):
                    c[j] = dot(d[:k], inverse[:k, j])
            for part in prange(parts):
                lo, hi = share(part, parts, blocks)
                newest += extend_inverse(k, 32 * lo, 32 * hi, inverse, c, scale, d, columns[k + 1], y, products[part])
            coefficients[k] = newest
            add_multiple(coefficients[:k], -coefficients[k], d)
            for i in range(k + 1):
                d[i] = products[0, i]
            for each in range(1, parts):
                add_multiple(d[: k + 1], 1.0, products[each])
    return coefficients[:n], misfit


def greville_inverse(A, y, tolerance=1e-12):
    (m, n), wide = A.shape, round_up(len(A), 32)
    pitch = wide + 40  # Keeps the rows out of one another's sets of the cache.
    columns, inverse, work = aligned_zeros((n + 4, pitch)), aligned_empty((n, pitch)), aligned_zeros((3, pitch))
    work[2, :m] = y
    coefficients, misfit = grow_inverse(A, work[2, :wide], tolerance, columns, inverse, work, get_num_threads())
    return inverse[:, :m], coefficients, misfit


@intrinsic
def subtract_tile(_, out, weights, rows):
    """`out[:4, :32] -= weights[:, :4].T @ rows[:, :32]`, summed in registers."""

    def generate(context, builder, signature, args):
        target, factors, source = unpack_arrays(context, builder, signature, args)
        vector, fast = ir.VectorType(ir.DoubleType(), 32), ("contract",)
        places = [row_pointer(builder, target, i, vector) for i in range(4)]
        totals = [cgutils.alloca_once_value(builder, builder.load(place, align=8)) for place in places]
        with cgutils.for_range(builder, builder.extract_value(factors.shape, 0)) as loop:
            row = builder.load(row_pointer(builder, source, loop.index, vector), align=8)
            first = row_pointer(builder, factors, loop.index, ir.DoubleType())
            for i, total in enumerate(totals):
                term = builder.fmul(repeated(builder, builder.load(builder.gep(first, [WORD(i)])), 32), row, flags=fast)
                builder.store(builder.fsub(builder.load(total), term, flags=fast), total)
        for place, total in zip(places, totals):
            builder.store(builder.load(total), place, align=8)
        return context.get_dummy_value()

    return types.void(out, weights, rows), generate


SLAB = 16  # Rows that take their updates from all earlier rows together.


@leaf
def update_panel(top, left, M, K, U, W):
    """`U` is the transposed factor, and `W` has the other vector of each update of rank two."""
    for k in range(top, min(top + SLAB, len(M))):
        mass, stiffness, u, w = M[k, left : left + 32], K[k, left:], U[k, left:], W[k, left:]
        for j in range(len(mass)):
            u[j], w[j] = mass[j], stiffness[j]
    for k in range(top, top + SLAB, 4):
        subtract_tile(U[k:, left:], U[:top, k:], U[:, left:])
        subtract_tile(W[k:, left:], W[:top, k:], U[:, left:])
        subtract_tile(W[k:, left:], U[:top, k:], W[:, left:])


@leaf
def finish_panel(top, n, U, W, diagonal):
    for k in range(top, min(top + SLAB, n)):
        u, w = U[k, top:], W[k, top:]
        for i in range(top, k):
            a, b, p, q = U[i, k], W[i, k], U[i, top:], W[i, top:]
            for j in range(len(u)):
                u[j], w[j] = u[j] - a * p[j], w[j] - a * q[j] - b * p[j]
        scale, diagonal[k] = 1 / math.sqrt(U[k, k]), W[k, k] / U[k, k]
        half = 0.5 * diagonal[k] * scale
        for j in range(len(u)):
            u[j], w[j] = u[j] * scale, w[j] * scale - half * u[j]


@leaf
def substitute_strip(left, U, W, diagonal, strip, C):
    n, width = len(C), min(32, len(C) - left)
    for top in range(left, n, 4):
        strip[top : top + 4] = 0
        for j in range(width):
            for k in range(top, top + 4):
                if k > left + j:
                    strip[k, j] = W[left + j, k] - 0.5 * diagonal[left + j] * U[left + j, k]
        subtract_tile(strip[top:], U[left:top, top:], strip[left:])
        for k in range(top, min(top + 4, n)):
            for i in range(top, k):
                add_multiple(strip[k], -U[i, k], strip[i])
            row, out, scale = strip[k], C[k, left:], 1 / U[k, k]
            for j in range(width):
                out[j] = row[j] = row[j] * scale
    for j in range(width):
        out, column = C[left + j, left + j :], strip[left + j :, j]
        for k in range(1, len(out)):
            out[k] = column[k]
        out[0] = diagonal[left + j]


@threaded
def standardise_pencil(K, M, U, W, strips):
    n, parts = len(K), len(strips)
    C, diagonal = np.empty((n, n)), np.empty(n)
    for top in range(0, n, SLAB):
        for tile in prange(top // 32, (n + 31) // 32):
            update_panel(top, 32 * i64(tile), M, K, U, W)
        finish_panel(top, n, U, W, diagonal)
    for part in prange(parts):
        for left in range(32 * i64(part), n, 32 * parts):
            substitute_strip(left, U, W, diagonal, strips[part], C)
    return C


def standard_eigenproblem(K, M):
    n, wide = len(K), round_up(len(K), 32)
    U, W = aligned_zeros((2, wide, wide + 8))
    C = standardise_pencil(K, M, U, W, aligned_empty((get_num_threads(), wide, 32)))
    return C, 2 * np.log(U.diagonal()[:n]).sum()


COLUMNS = 32  # They stay in the cache while all the reflections pass over them.


@intrinsic
def reflect_and_project(_, tile, v, w, following):
    """`tile -= np.outer(v, w)`, and then `w[:] = following @ tile`, in one pass."""

    def generate(context, builder, signature, args):
        rows, first, weights, second = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(ir.DoubleType(), COLUMNS)
        old = builder.load(vector_at(builder, weights, vector), align=8)
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, first.nitems) as loop:
            place = row_pointer(builder, rows, loop.index, vector)
            row = builder.fsub(builder.load(place, align=8), scaled(builder, first.data, loop.index, old), flags=FUSED)
            builder.store(row, place, align=8)
            term = scaled(builder, second.data, loop.index, row)
            builder.store(builder.fadd(builder.load(total), term, flags=FUSED), total)
        builder.store(builder.load(total), vector_at(builder, weights, vector), align=8)
        return context.get_dummy_value()

    return types.void(tile, v, w, following), generate


@leaf
def fold_columns(left, H, z, fading, R, V, factors, tile, w):
    """Applies the earlier reflections, and finds these columns' own. The last columns return the batch's misfit."""
    m, n = H.shape
    for i in range(m):
        row, out = H[i, left : left + COLUMNS], tile[i]
        for j in range(len(row)):
            out[j] = row[j]
        if len(row) < COLUMNS:
            out[len(row) :], out[len(row)] = 0, z[i]
    w[:], v = 0, z  # Any vector will do before the first reflection.
    for k in range(min(left + COLUMNS, n + 1)):
        following, own = V[k], k - left
        if own >= 0:
            for i in range(m):
                following[i] = tile[i, own] - v[i] * w[own]
        if k == n:
            return math.sqrt(dot(following, following))
        reflect_and_project(tile, v, w, following)
        r, v = R[k], following
        if own >= 0:
            norm = math.sqrt((fading * r[own]) ** 2 + w[own])
            factors[k, 0] = fading * r[own] + norm
            factors[k, 1] = 1 / (norm * factors[k, 0])
        head, scale = factors[k, 0], factors[k, 1]
        for j in range(len(w)):
            faded = fading * r[j]
            w[j] = weight = (head * faded + w[j]) * scale if j >= own else 0.0
            r[j] = head * weight - faded
    return 0.0


@threaded
def fold_batches(designs, readings, fading, R, V, factors, work):
    """A block of columns waits for those to its left and for the batch before, so the blocks form a wavefront."""
    (batches, m, _), parts, misfit = designs.shape, len(work), np.empty(len(designs))
    for wave in range(batches + len(R) - 1):
        for part in prange(parts):
            tile, w = work[part, :m], work[part, m]
            for block in range(i64(part), len(R), parts):
                t, left = wave - block, COLUMNS * block
                if 0 <= t < batches:
                    misfit[t] = fold_columns(left, designs[t], readings[t], fading, R[block], V[t], factors[t], tile, w)
    return misfit


@leaf
def back_substitute(R, x):
    for k in range(len(x) - 1, -1, -1):
        x[k] = (R[k, len(x)] - dot(x[k + 1 :], R[k, k + 1 :])) / R[k, k]


def information_filter(designs, readings, prior=2.0, fading=0.98):
    batches, m, n = designs.shape
    R, k, x = aligned_zeros((n // COLUMNS + 1, n, COLUMNS)), np.arange(n), np.empty(n)
    R[k // COLUMNS, k, k % COLUMNS], work = prior, aligned_empty((get_num_threads(), m + 1, COLUMNS))
    misfit = fold_batches(designs, readings, fading, R, np.empty((batches, n + 1, m)), np.empty((batches, n, 2)), work)
    R = R.swapaxes(0, 1).reshape(n, -1)
    back_substitute(R, x)
    return x, R[:, :n], misfit
