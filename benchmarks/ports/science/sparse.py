"""Ports of programs in `benchmarks.science.sparse`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    CHUNKS,
    add_multiple,
    aligned_empty,
    aligned_zeros,
    chunk,
    decay,
    dot,
    exact,
    finite,
    higher,
    inlined,
    leaf,
    magnitude,
    ordered,
    prefetch,
    round_up,
    serial,
    share,
    subtract_rows,
    threaded,
    transpose_tile,
    unrolled,
)

i32, i64, u8, u16, u32, u64 = np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64


@threaded
def csr_product(indptr, indices, data, x):
    y = np.empty(len(indptr) - 1)
    for i in prange(len(y)):
        total = 0.0
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += data[entry] * x[indices[entry]]
        y[i] = total
    return y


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


@inlined
def block_row(a, at, x0, x1, x2, x3):
    return a[at] * x0 + a[at + u64(1)] * x1 + a[at + u64(2)] * x2 + a[at + u64(3)] * x3


@inlined
def block_times(a, e, x, i):
    """Block `e` times cell `i`, both in flat arrays."""
    at, j = u64(16 * e), u64(4 * i)
    x0, x1, x2, x3 = x[j], x[j + u64(1)], x[j + u64(2)], x[j + u64(3)]
    return (
        block_row(a, at, x0, x1, x2, x3),
        block_row(a, at + u64(4), x0, x1, x2, x3),
        block_row(a, at + u64(8), x0, x1, x2, x3),
        block_row(a, at + u64(12), x0, x1, x2, x3),
    )


@serial
def invert_diagonal(blocks, indices, indptr):
    inverse, work = np.empty((len(indptr) - 1, 4, 4)), np.empty((4, 8))
    for cell in range(len(inverse)):
        e = indptr[cell]
        while indices[e] != cell:
            e += 1
        for i in range(4):
            for j in range(4):
                work[i, j], work[i, 4 + j] = blocks[e, i, j], i == j
        for k in range(4):
            pivot = k
            for i in range(k + 1, 4):
                pivot = i if abs(work[i, k]) > abs(work[pivot, k]) else pivot
            scale = 1 / work[pivot, k]
            for j in range(8):
                value = work[pivot, j] * scale
                work[pivot, j] = work[k, j]
                work[k, j] = value
            for i in range(4):
                if i != k:
                    factor = work[i, k]
                    for j in range(8):
                        work[i, j] -= factor * work[k, j]
        for i in range(4):
            for j in range(4):
                inverse[cell, i, j] = work[i, 4 + j]
    return inverse.reshape(-1)


@njit(fastmath={"contract"}, error_model="numpy")  # Rows are too short for vector gathers.
def multiply_cells(a, indices, indptr, x, lo, hi, out):
    for i in range(lo, hi):
        t0 = t1 = t2 = t3 = 0.0
        for e in range(u64(indptr[i]), u64(indptr[i + 1])):
            p0, p1, p2, p3 = block_times(a, np.int64(e), x, indices[e])
            t0, t1, t2, t3 = t0 + p0, t1 + p1, t2 + p2, t3 + p3
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = t0, t1, t2, t3


@threaded
def multiply(a, indices, indptr, x, other, out):
    """Also returns the product's inner products with `other` and with itself."""
    mixed = squares = 0.0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(indptr) - 1)
        multiply_cells(a, indices, indptr, x, lo, hi, out)
        part = out[4 * lo : 4 * hi]
        mixed += dot(part, other[4 * lo :])
        squares += dot(part, part)
    return mixed, squares


@serial
def precondition(inverse, x, out):
    for i in range(len(x) // 4):
        out[4 * i], out[4 * i + 1], out[4 * i + 2], out[4 * i + 3] = block_times(inverse, i, x, i)


@threaded
def new_direction(inverse, r, v, beta, omega, p, y):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(p) // 4)
        for i in range(u64(4 * lo), u64(4 * hi)):
            p[i] = r[i] + beta * (p[i] - omega * v[i])
        precondition(inverse[16 * lo :], p[4 * lo : 4 * hi], y[4 * lo :])


@threaded
def half_step(inverse, v, alpha, r, z):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(r) // 4)
        for i in range(u64(4 * lo), u64(4 * hi)):
            r[i] -= alpha * v[i]
        precondition(inverse[16 * lo :], r[4 * lo : 4 * hi], z[4 * lo :])


@threaded
def full_step(b, y, z, t, alpha, omega, x, r):
    size = rho = 0.0
    for i in prange(len(x)):
        x[i] += alpha * y[i] + omega * z[i]
        left = r[i] - omega * t[i]
        r[i] = left
        size += left * left
        rho += b[i] * left
    return size, rho


@serial
def block_bicgstab(blocks, indices, indptr, b, tolerance=1e-11, max_iterations=200):
    if b.shape[1] != 4:
        raise ValueError("expected four unknowns in a cell")
    a, inverse, rhs = blocks.ravel(), invert_diagonal(blocks, indices, indptr), b.ravel()
    x, r, work = np.zeros(b.size), rhs.copy(), np.zeros((5, b.size))
    p, v, y, z, t = work[0], work[1], work[2], work[3], work[4]
    rho, beta, omega = dot(rhs, rhs), 0.0, 0.0
    goal = tolerance * math.sqrt(rho)
    for _ in range(max_iterations):
        new_direction(inverse, r, v, beta, omega, p, y)
        alpha = rho / multiply(a, indices, indptr, y, rhs, v)[0]
        half_step(inverse, v, alpha, r, z)
        mixed, squares = multiply(a, indices, indptr, z, r, t)
        omega, previous = mixed / squares, rho
        size, rho = full_step(rhs, y, z, t, alpha, omega, x, r)
        if math.sqrt(size) < goal:
            break
        beta = rho / previous * alpha / omega
    return x.reshape(b.shape)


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


short_rows = njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Too short for vector gathers.


@serial
def compress(own, other, value, n):
    starts, weight = np.zeros(n + 2, np.uint32), np.zeros(n)
    indices, data = np.empty(len(own), np.uint32), np.empty(len(own))
    for e in range(len(own)):
        starts[u64(own[e] + 2)] += 1
        weight[u64(own[e])] += abs(value[e])
    for i in range(n):
        starts[i + 2] += starts[i + 1]
    for e in range(len(own)):
        at = starts[u64(own[e] + 1)]
        indices[at], data[at], starts[u64(own[e] + 1)] = other[e], value[e], at + 1
    return starts, indices, data, 1 / np.maximum(weight, 1e-6)


@inlined
def row_product(starts, indices, data, i, x):
    total = 0.0
    for e in range(u64(starts[i]), u64(starts[u64(i + 1)])):
        total += data[e] * x[indices[e]]
    return total


@short_rows
def primal_step(starts, indices, data, tau, profit, y, share, x, ahead, mean):
    for j in prange(len(x)):
        new = min(max(x[j] + tau[j] * (profit[j] - row_product(starts, indices, data, j, y)), 0.0), 1.0)
        x[j], ahead[j], mean[j] = new, 2 * new - x[j], mean[j] + share * (new - mean[j])


@short_rows
def dual_step(starts, indices, data, sigma, capacity, ahead, share, y, mean):
    for i in prange(len(y)):
        new = max(y[i] + sigma[i] * (row_product(starts, indices, data, i, ahead) - capacity[i]), 0.0)
        y[i], mean[i] = new, mean[i] + share * (new - mean[i])


@serial
def worst_excess(starts, indices, data, capacity, x):
    worst = -np.inf
    for i in range(len(capacity)):
        worst = max(worst, row_product(starts, indices, data, i, x) - capacity[i])
    return worst


def primal_dual_packing(row, col, value, capacity, profit, iterations):
    """A copy of the matrix by columns makes both products gathers, which threads can share."""
    rows, columns = compress(row, col, value, len(capacity)), compress(col, row, value, len(profit))
    (x, ahead, x_mean), (y, y_mean) = np.zeros((3, len(profit))), np.zeros((2, len(capacity)))
    for k in range(1, iterations + 1):
        primal_step(*columns, profit, y, 1 / k, x, ahead, x_mean)
        dual_step(*rows, capacity, ahead, 1 / k, y, y_mean)
    return x_mean, y_mean, np.float64(worst_excess(*rows[:3], capacity, x_mean))


serial_short_rows = njit(fastmath={"contract"}, error_model="numpy")  # Too short for vector gathers.


@serial_short_rows
def subtract_entries(total, data, indices, lo, hi, x):
    for e in range(u64(lo), u64(hi)):
        total -= data[e] * x[u64(indices[e])]
    return total


@serial_short_rows
def incomplete_lu(indptr, indices, data, b, iterations):
    n = len(b)
    lu, diagonal, inverse, work, x = np.empty_like(data), np.empty(n, u64), np.empty(n), np.zeros(n), np.zeros(n)
    for i in range(n):
        lo, hi = u64(indptr[i]), u64(indptr[i + 1])
        for e in range(lo, hi):
            work[u64(indices[e])] = data[e]
        at = lo
        while indices[at] < i:
            k = u64(indices[at])
            work[k] = factor = work[k] * inverse[k]
            for e in range(diagonal[k] + u64(1), u64(indptr[k + u64(1)])):
                work[u64(indices[e])] -= factor * lu[e]
            at += u64(1)
        diagonal[i], inverse[i] = at, 1 / work[i]
        for e in range(lo, hi):
            lu[e] = work[u64(indices[e])]
    for _ in range(iterations):
        for i in range(n):
            residual = subtract_entries(b[i], data, indices, indptr[i], indptr[i + 1], x)
            work[i] = subtract_entries(residual, lu, indices, indptr[i], diagonal[i], work)
        for i in range(n - 1, -1, -1):
            work[i] = inverse[i] * subtract_entries(work[i], lu, indices, diagonal[i] + u64(1), indptr[i + 1], work)
            x[i] += work[i]
    return lu, x


@finite
def solve_positive(A, x):
    """By L D L^T, in place."""
    n = len(x)
    for k in range(n):
        for i in range(k + 1, n):
            factor = A[k, i] / A[k, k]
            x[i] -= factor * x[k]
            for j in range(n):  # Whole rows vectorise.
                A[i, j] -= factor * A[k, j]
    for k in range(n - 1, -1, -1):
        x[k] = (x[k] - dot(A[k, k + 1 :], x[k + 1 :])) / A[k, k]


@serial
def fit_rows(indptr, indices, extra, Y, gram, first, X):
    rank, longest = Y.shape[1], np.diff(indptr).max()
    seen, weighted, A = np.empty((longest, rank)), np.empty((longest, rank)), np.empty((rank, rank))
    for row in range(first, len(X), CHUNKS):
        lo, count, x = indptr[row], indptr[row + 1] - indptr[row], X[row]
        x[:] = 0
        if count:
            for e in range(count):
                y, weight = Y[indices[lo + e]], extra[lo + e]
                for c in range(rank):
                    seen[e, c], weighted[e, c] = y[c], weight * y[c]
                    x[c] += (1 + weight) * y[c]
            np.dot(seen[:count].T, weighted[:count], A)
            add_multiple(A.ravel(), 1.0, gram.ravel())
            solve_positive(A, x)


@threaded
def fit_factors(indptr, indices, extra, Y, gram, X):
    for c in prange(CHUNKS):
        fit_rows(indptr, indices, extra, Y, gram, i64(c), X)


def implicit_feedback(user_ptr, items, user_plays, item_ptr, users, item_plays, Y, sweeps, alpha=4.0, ridge=1.0):
    X, Y, penalty = np.empty((len(user_ptr) - 1, Y.shape[1])), Y.copy(), ridge * np.eye(Y.shape[1])
    user_extra, item_extra = alpha * np.log1p(user_plays), alpha * np.log1p(item_plays)
    for _ in range(sweeps):
        fit_factors(user_ptr, items, user_extra, Y, Y.T @ Y + penalty, X)
        fit_factors(item_ptr, users, item_extra, X, X.T @ X + penalty, Y)
    return X, Y


@njit(fastmath={"contract"}, error_model="numpy")  # Rows are too short for vector gathers.
def bidiagonal_rows(indptr, indices, data, v, keep, lo, hi, u, back):
    """Each row serves the product with the matrix and then that with its transpose. `u` is left unnormalised."""
    back[:] = 0
    squares = 0.0
    for row in range(u64(lo), u64(hi)):
        start, stop, total = u64(indptr[row]), u64(indptr[row + u64(1)]), keep * u[row]
        for e in range(start, stop):
            total += data[e] * v[u32(indices[e])]
        for e in range(start, stop):
            back[u32(indices[e])] += data[e] * total
        u[row] = total
        squares += total * total
    return squares


@threaded
def bidiagonal_products(indptr, indices, data, v, keep, u, back):
    squares, parts = 0.0, len(back)
    for p in prange(parts):
        lo, hi = i64(p) * len(u) // parts, (i64(p) + 1) * len(u) // parts
        squares += bidiagonal_rows(indptr, indices, data, v, keep, lo, hi, u, back[p])
    return squares


@serial
def bidiagonal_step(indptr, indices, data, v, keep, u, back):
    beta = math.sqrt(bidiagonal_products(indptr, indices, data, v, keep, u, back))
    v *= -beta
    for p in range(len(back)):
        add_multiple(v, 1 / beta, back[p])
    alpha = math.sqrt(dot(v, v))
    v *= 1 / alpha
    return alpha, beta


@serial
def solve_damped(indptr, indices, data, u, back, damp, iterations):
    x, v = np.zeros(back.shape[1]), np.zeros(back.shape[1])
    alpha, beta = bidiagonal_step(indptr, indices, data, v, 1.0, u, back)
    w, phibar, rhobar, lost = v.copy(), beta, alpha, 0.0
    for _ in range(iterations):
        alpha, beta = bidiagonal_step(indptr, indices, data, v, -alpha / beta, u, back)
        damped = math.hypot(rhobar, damp)
        lost += (damp / damped * phibar) ** 2
        phibar *= rhobar / damped
        rho = math.hypot(damped, beta)
        c, s = damped / rho, beta / rho
        for j in range(len(x)):
            x[j], w[j] = x[j] + c * phibar / rho * w[j], v[j] - s * alpha / rho * w[j]
        rhobar, phibar = -c * alpha, s * phibar
    return x, phibar**2 + lost


def damped_lsqr(indptr, indices, data, b, n, damp, iterations):
    x, squares = solve_damped(indptr, indices, data, b.copy(), np.empty((get_num_threads(), n)), damp, iterations)
    return x, np.sqrt(squares)


@threaded
def pad_rows(indptr, indices, data, width):
    """Fill out every row with zeros to `len(width)` entries, so that the loop over a row unrolls."""
    n = len(indptr) - 1
    columns, values = np.empty((n, len(width)), u32), np.empty((n, len(width)))
    for i in prange(n):
        start, stop = indptr[i], indptr[i + 1]
        for e in range(len(width)):
            at = u64(min(start + e, stop - 1))
            columns[i, e], values[i, e] = indices[at], data[at] if start + e < stop else 0.0
    return columns, values


scalar_rows = njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Rows are too short for vector gathers.


@njit(fastmath={"contract"}, error_model="numpy", inline="always")
def row_residual(width, columns, values, x, b, i):
    total = b[i]
    for e in range(len(width)):
        total -= values[i, e] * x[columns[i, e]]
    return total


@scalar_rows
def find_residual(width, columns, values, weights, x, b, residual, guess):
    """Also makes the first smoothing step, which starts from zero."""
    squares = 0.0
    for i in prange(len(b)):
        residual[i] = left = row_residual(width, columns, values, x, b, i)
        guess[i] = weights[i] * left
        squares += left * left
    return math.sqrt(squares)


@scalar_rows
def restrict(width, columns, values, aggregate, x, b, partial):
    for p in prange(len(partial)):
        lo, hi = share(p, len(partial), len(b))
        coarse = partial[p]
        for i in range(len(coarse)):
            coarse[i] = 0
        for i in range(u64(lo), u64(hi)):
            coarse[u64(aggregate[i])] += row_residual(width, columns, values, x, b, i)


@scalar_rows
def correct_and_smooth(width, columns, values, weights, aggregate, coarse, x, b, total):
    for i in prange(len(b)):
        x[i] += coarse[u64(aggregate[i])]
    for i in prange(len(b)):
        total[i] += x[i] + weights[i] * row_residual(width, columns, values, x, b, i)


@serial
def cycle_levels(levels, weights, coarse_inverse, b, parts, norms):
    sizes = [len(level[3]) for level in levels] + [len(coarse_inverse)]
    work = [np.zeros((3, n)) for n in sizes]  # The right-hand side, the smoothed guess and the solution.
    partials = [np.empty((parts, n)) for n in sizes[1:]]
    for cycle in range(len(norms)):
        width, columns, values, _, aggregate = levels[0]
        norms[cycle] = find_residual(width, columns, values, weights[0], work[0][2], b, work[0][0], work[0][1])
        for k in range(len(levels)):
            width, columns, values, _, aggregate = levels[k]
            partial, below, weight = partials[k], work[k + 1], weights[k + 1]
            restrict(width, columns, values, aggregate, work[k][1], work[k][0], partial)
            for i in range(len(weight)):
                total = 0.0
                for p in range(parts):
                    total += partial[p, i]
                below[0, i], below[1, i], below[2, i] = total, weight[i] * total, 0
        np.dot(coarse_inverse, work[-1][0], work[-1][2])
        for k in range(len(levels) - 1, -1, -1):
            width, columns, values, _, aggregate = levels[k]
            here = work[k]
            correct_and_smooth(width, columns, values, weights[k], aggregate, work[k + 1][2], here[1], here[0], here[2])
    return work[0][2].copy()


def aggregation_multigrid(levels, coarse_inverse, b, cycles, omega=0.7):
    weights, norms = (*(omega / level[3] for level in levels), np.zeros(len(coarse_inverse))), np.empty(cycles)
    width = (0,) * max(np.diff(level[0]).max() for level in levels)  # A tuple's length is known when compiling.
    padded = tuple((width, *pad_rows(*level[:3], width), *level[3:]) for level in levels)
    return cycle_levels(padded, weights, coarse_inverse, b, get_num_threads(), norms), norms


@serial
def contact_rows(spans, cols, counts, weights, lo, hi, sums):
    """The product of the symmetric matrix and the weights, from the rows `lo` to `hi` of its upper triangle."""
    sums[:] = 0
    for i in range(lo, hi):
        own, start, stop, even, odd = weights[i], spans[i, 0], spans[i, 1], 0.0, 0.0
        if not own:
            continue
        while start + u64(1) < stop:
            j, k, a, b = cols[start], cols[start + u64(1)], float(counts[start]), float(counts[start + u64(1)])
            even, odd, start = even + a * weights[j], odd + b * weights[k], start + u64(2)
            sums[j] += a * own
            sums[k] += b * own
        if start < stop:
            even += counts[start] * weights[cols[start]]
            sums[cols[start]] += counts[start] * own
        sums[i] += even + odd


@serial
def diagonal_rows(spans, cols, counts, weights, lo, hi, sums):
    sums[:] = 0
    for i in range(lo, hi):
        own = weights[i]
        for e in range(spans[i, 0], spans[i, 1]):
            sums[u64(cols[e] - i)] += counts[e] * own * weights[cols[e]]


@serial
def partner_rows(starts, cols, skipped, lo, hi, spans, partners):
    """The skipped diagonals are the first entries of each row, so nothing is copied."""
    partners[:] = 0
    for i in range(lo, hi):
        start, stop = starts[i], starts[i + 1]
        while start < stop and cols[start] - i < skipped:
            start += 1
        spans[i, 0], spans[i, 1] = start, stop
        partners[i] += stop - start
        for e in range(u64(start), u64(stop)):
            partners[cols[e]] += 1


@serial
def add_parts(partial):
    for p in range(1, len(partial)):
        add_multiple(partial[0], 1.0, partial[p])
    return partial[0]


@finite
def reweigh(sums, weights):
    total, covered = 0.0, 0
    for i in range(len(sums)):
        total += sums[i] * weights[i]
        covered += sums[i] * weights[i] > 0
    for i in range(len(sums)):
        if sums[i] * weights[i] > 0:
            weights[i] = total / covered / sums[i]


@threaded
def balance(starts, cols, counts, cuts, rounds, skipped, fewest):
    n, parts = len(starts) - 1, len(cuts) - 1
    spans, partial, weights = np.empty((n, 2), u64), np.empty((parts, n)), np.empty(n)
    for p in prange(parts):
        partner_rows(starts, cols, skipped, cuts[p], cuts[p + 1], spans, partial[p])
    for i, partners in enumerate(add_parts(partial)):
        weights[i] = partners >= fewest
    for _ in range(rounds):
        for p in prange(parts):
            contact_rows(spans, cols, counts, weights, cuts[p], cuts[p + 1], partial[p])
        reweigh(add_parts(partial), weights)
    for p in prange(parts):
        diagonal_rows(spans, cols, counts, weights, cuts[p], cuts[p + 1], partial[p])
    return weights, add_parts(partial)


def balance_contacts(rows, cols, counts, n, rounds, skipped_diagonals=2, fewest=10):
    starts, parts = np.searchsorted(rows, np.arange(n + 1, dtype=rows.dtype)), get_num_threads()
    cuts = np.append(np.searchsorted(starts, np.arange(parts) * len(rows) // parts), n)
    weights, sums = balance(starts, cols.view(u32), counts, cuts, rounds, skipped_diagonals, fewest)
    return weights, sums / np.arange(n, 0, -1)


@serial
def upper_entries(rows, cols, values):
    i, j, weights, count = np.empty(len(rows), u32), np.empty(len(rows), u32), np.empty(len(rows)), u64(0)
    for e in range(len(rows)):
        i[count], j[count], weights[count] = rows[e], cols[e], values[e]
        count += u64(rows[e] < cols[e])
    return i[:count], j[:count], weights[:count]


LINKS = 256  # Pairs of opposite messages at a time. Each block holds four rows of this length.


@finite
def pass_messages(i, j, values, messages, beliefs, damping, sums):
    """Gathers, arithmetic and scatters have a loop each, so that the divisions vectorise."""
    ends, fresh = np.empty(4 * LINKS), 1 - damping
    sums[:] = 0
    for block in range(len(messages)):
        lo, m = block * LINKS, messages[block]
        rows, cols, weights = i[lo : lo + LINKS], j[lo : lo + LINKS], values[lo : lo + LINKS]
        n = min(len(rows), LINKS)
        for e in range(n):
            p, q = u64(2) * rows[e], u64(2) * cols[e]
            ends[e], ends[e + LINKS] = beliefs[p], beliefs[p + u64(1)]
            ends[e + 2 * LINKS], ends[e + 3 * LINKS] = beliefs[q], beliefs[q + u64(1)]
        for e in range(n):
            Pi, hi, Pj, hj, w = m[e], m[e + LINKS], m[e + 2 * LINKS], m[e + 3 * LINKS], weights[e]
            at_i, at_j = ends[e] - Pi, ends[e + 2 * LINKS] - Pj
            both = -fresh * w / (at_i * at_j)
            to_i, to_j = both * at_i, both * at_j
            m[e], m[e + LINKS] = damping * Pi + to_i * w, damping * hi + to_i * (ends[e + 3 * LINKS] - hj)
            m[e + 2 * LINKS], m[e + 3 * LINKS] = damping * Pj + to_j * w, damping * hj + to_j * (ends[e + LINKS] - hi)
        for e in range(n):
            p, q = u64(2) * rows[e], u64(2) * cols[e]
            sums[p] += m[e]
            sums[p + u64(1)] += m[e + LINKS]
            sums[q] += m[e + 2 * LINKS]
            sums[q + u64(1)] += m[e + 3 * LINKS]


@serial
def add_beliefs(prior, partial, lo, hi, beliefs):
    out, own, first = beliefs[lo:hi], prior[lo:hi], partial[0, lo:hi]
    for k in range(len(out)):
        out[k] = own[k] + first[k]
    for part in range(1, len(partial)):
        add_multiple(out, 1.0, partial[part, lo:hi])


@threaded
def propagate(i, j, values, messages, prior, beliefs, rounds, damping, partial):
    parts = len(partial)
    for _ in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, len(messages))
            at = lo * LINKS
            pass_messages(i[at:], j[at:], values[at:], messages[lo:hi], beliefs, damping, partial[part])
        for part in prange(parts):
            lo, hi = share(part, parts, len(prior))
            add_beliefs(prior, partial, lo, hi, beliefs)


def belief_propagation(diagonal, rows, cols, values, b, rounds, damping=0.2):
    (i, j, values), prior = upper_entries(rows, cols, values), np.column_stack([diagonal, b]).ravel()
    messages, beliefs = np.zeros((-(-len(i) // LINKS), 4 * LINKS)), prior.copy()
    propagate(i, j, values, messages, prior, beliefs, rounds, damping, np.empty((get_num_threads(), len(prior))))
    return beliefs[1::2] / beliefs[::2], 1 / beliefs[::2]


scalar = njit(fastmath={"contract"}, error_model="numpy")  # For rows that are too short for vector gathers.


@inlined
def span_product(columns, data, lo, hi, v):
    total = 0.0
    for e in range(lo, hi):
        total += data[e] * v[columns[e]]
    return total


@scalar
def gradient_rows(indptr, columns, data, y, C, w, lo, hi, curvature, descent, diagonal):
    descent[:], diagonal[:], loss = 0, 0, 0.0
    for i in range(lo, hi):
        first, last = u64(indptr[i]), u64(indptr[i + 1])
        right = 1 / (1 + math.exp(-y[i] * span_product(columns, data, first, last, w)))
        loss -= C * math.log(right)
        pull, curvature[i] = C * (1 - right) * y[i], C * right * (1 - right)
        bend = curvature[i]
        for e in range(first, last):
            column, value = columns[e], data[e]
            descent[column] += pull * value
            diagonal[column] += bend * value * value
    return loss


@scalar
def hessian_rows(indptr, columns, data, curvature, direction, lo, hi, pushed):
    """Both products in one pass over the rows."""
    pushed[:] = 0
    for i in range(lo, hi):
        first, last = u64(indptr[i]), u64(indptr[i + 1])
        weight = curvature[i] * span_product(columns, data, first, last, direction)
        for e in range(first, last):
            pushed[columns[e]] += weight * data[e]


@finite
def first_direction(w, partial, diagonals, residual, direction):
    descent, inverse = add_parts(partial), add_parts(diagonals)
    for j in range(len(w)):
        residual[j], inverse[j] = descent[j] - w[j], 1 / (1 + inverse[j])
        direction[j] = residual[j] * inverse[j]
    return dot(residual, direction)


@finite
def next_direction(w, partial, inverse, residual, direction, size):
    pushed, fresh = add_parts(partial), 0.0
    add_multiple(pushed, 1.0, direction)
    step = size / dot(direction, pushed)
    for j in range(len(w)):
        residual[j] = left = residual[j] - step * pushed[j]
        fresh += left * left * inverse[j]
    for j in range(len(w)):
        w[j] += step * direction[j]
        direction[j] = residual[j] * inverse[j] + fresh / size * direction[j]
    return fresh


@threaded
def newton_step(indptr, columns, data, y, C, inner, w, curvature, partial, diagonals, residual, direction):
    parts, loss = len(partial), 0.5 * dot(w, w)
    for part in prange(parts):
        lo, hi = share(part, parts, len(y))
        loss += gradient_rows(indptr, columns, data, y, C, w, lo, hi, curvature, partial[part], diagonals[part])
    size = first_direction(w, partial, diagonals, residual, direction)
    for _ in range(inner):
        for part in prange(parts):
            lo, hi = share(part, parts, len(y))
            hessian_rows(indptr, columns, data, curvature, direction, lo, hi, partial[part])
        size = next_direction(w, partial, diagonals[0], residual, direction, size)
    return loss


def truncated_newton(indptr, indices, data, y, features, C, rounds, inner=6):
    w, columns = np.zeros(features), indices.astype(u32)
    work = np.empty(len(y)), *np.empty((2, get_num_threads(), features)), *np.empty((2, features))
    return w, np.array([newton_step(indptr, columns, data, y, C, inner, w, *work) for _ in range(rounds)])


@scalar
def read_rows(indptr, indices, data, lo, hi, columns, inverse):
    for i in range(u64(lo), u64(hi)):
        for e in range(u64(indptr[i]), u64(indptr[i + u64(1)])):
            columns[e] = indices[e]
            if u64(indices[e]) == i:
                inverse[i] = 1 / data[e]


@scalar
def scaled_product(indptr, columns, data, v, scale, out):
    for i in range(len(out)):
        total = 0.0
        for e in range(u64(indptr[i]), u64(indptr[i + 1])):
            total += data[e] * v[columns[e]]
        out[i] = scale * total


@finite
def finish_vector(w, inverse, z):
    size = 0.0
    for i in range(len(w)):
        z[i], size = w[i] * inverse[i], size + w[i] * w[i]
    return size


@finite
def project_on_basis(V, count, lo, w, out):
    """Four rows at a time. The last is repeated to fill the group."""
    for k in range(0, count, 4):
        p, q = V[k, lo:], V[min(k + 1, count - 1), lo:]
        r, s = V[min(k + 2, count - 1), lo:], V[min(k + 3, count - 1), lo:]
        a = b = c = d = 0.0
        for i in range(len(w)):
            a, b, c, d = a + p[i] * w[i], b + q[i] * w[i], c + r[i] * w[i], d + s[i] * w[i]
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d


@serial
def gather_column(partial, norms, j, H, weights):
    for k in range(j + 1):
        H[k, j] = partial[:, k].sum() / norms[k]
        weights[k] = H[k, j] / norms[k]


@serial
def least_squares(H, norms, y):
    """Leaves the weights of the basis as it is stored."""
    depth, g = H.shape[1], np.zeros(len(H))
    g[0] = norms[0]
    for j in range(depth):
        size = math.hypot(H[j, j], norms[j + 1])
        c, s, H[j, j] = H[j, j] / size, norms[j + 1] / size, size
        for k in range(j + 1, depth):
            H[j, k], H[j + 1, k] = c * H[j, k] + s * H[j + 1, k], c * H[j + 1, k] - s * H[j, k]
        g[j], g[j + 1] = c * g[j], -s * g[j]
    for j in range(depth - 1, -1, -1):
        g[j] = (g[j] - dot(H[j, j + 1 :], g[j + 1 :])) / H[j, j]
        y[j] = g[j] / norms[j]


@finite
def correct(V, y, lo, inverse, work, x):
    work[:] = 0
    subtract_rows(work, y, V, lo)
    for i in range(len(x)):
        x[i] -= work[i] * inverse[i]


@threaded
def gmres_cycles(indptr, indices, data, b, columns, inverse, z, V, H, norms, weights, partial, x, residuals):
    """The basis is stored unscaled, beside its norms, which saves a pass at each step."""
    n, parts = len(b), len(partial)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        read_rows(indptr, indices, data, lo, hi, columns, inverse)
    for cycle in range(len(residuals)):
        size = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            scaled_product(indptr[lo:], columns, data, x, -1.0, V[0, lo:hi])
            add_multiple(V[0, lo:hi], 1.0, b[lo:hi])
            size += finish_vector(V[0, lo:hi], inverse[lo:hi], z[lo:hi])
        residuals[cycle] = norms[0] = math.sqrt(size)
        for j in range(len(weights)):
            for part in prange(parts):
                lo, hi = share(part, parts, n)
                scaled_product(indptr[lo:], columns, data, z, 1 / norms[j], V[j + 1, lo:hi])
                project_on_basis(V, j + 1, lo, V[j + 1, lo:hi], partial[part])
            gather_column(partial, norms, j, H, weights)
            left = 0.0
            for part in prange(parts):
                lo, hi = share(part, parts, n)
                subtract_rows(V[j + 1, lo:hi], weights[: j + 1], V, lo)
                left += finish_vector(V[j + 1, lo:hi], inverse[lo:hi], z[lo:hi])
            norms[j + 1] = math.sqrt(left)
        least_squares(H, norms, weights)
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            correct(V, weights, lo, inverse[lo:hi], z[lo:hi], x[lo:hi])


def restarted_gmres(indptr, indices, data, b, restarts, depth=10):
    n, x, residuals = len(b), np.zeros(len(b)), np.empty(restarts)
    large = np.empty(len(data), u32), np.empty(n), np.empty(n), np.empty((depth + 1, n))
    small = np.empty((depth + 1, depth)), np.empty(depth + 1), np.empty(depth), np.empty((get_num_threads(), depth + 3))
    gmres_cycles(indptr, indices, data, b, *large, *small, x, residuals)
    return x, residuals


@finite
def khatri_rao_rows(own, first, second, values, A, B, M):
    M[:] = 0
    for e in range(len(values)):
        i, j, k, value = u64(own[e]), u64(first[e]), u64(second[e]), values[e]
        for r in range(M.shape[1]):
            M[i, r] += value * A[j, r] * B[k, r]


@finite
def solve_rows(partial, inverse, lo, hi, factor, gram):
    """Adds up the threads' rows, a few at a time so that BLAS stays on this thread. Returns `sum(M * factor)`."""
    inner, product = 0.0, np.empty_like(gram)
    gram[:] = 0
    for first in range(lo, hi, 128):
        last = min(first + 128, hi)
        M, out = partial[0, first:last], factor[first:last]
        for part in range(1, len(partial)):
            add_multiple(M.reshape(-1), 1.0, partial[part, first:last].reshape(-1))
        np.dot(M, inverse, out)
        add_multiple(gram.reshape(-1), 1.0, np.dot(out.T, out, product).reshape(-1))
        inner += dot(M.reshape(-1), out.reshape(-1))
    return inner


@threaded
def update_mode(own, first, second, values, A, B, inverse, partial, factor, grams):
    parts, inner = len(partial), 0.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(values))
        khatri_rao_rows(own[lo:], first[lo:], second[lo:], values[lo:hi], A, B, partial[part])
    for part in prange(parts):
        lo, hi = share(part, parts, len(factor))
        inner += solve_rows(partial, inverse, lo, hi, factor, grams[part])
    return inner


def sparse_parafac(coordinates, values, factors, sweeps, ridge=1e-3):
    factors, rank, parts = [f.copy() for f in factors], factors[0].shape[1], get_num_threads()
    grams, partials = [np.einsum("ir,is->rs", f, f) for f in factors], [np.empty((parts, *f.shape)) for f in factors]
    shares = np.empty((parts, rank, rank))
    for _ in range(sweeps):
        for mode in range(3):
            a, b = (mode + 1) % 3, (mode + 2) % 3
            gram, entries = grams[a] * grams[b], (coordinates[mode], coordinates[a], coordinates[b], values)
            inverse = np.linalg.inv(gram + ridge * np.eye(rank))
            inner = update_mode(*entries, factors[a], factors[b], inverse, partials[mode], factors[mode], shares)
            own = shares.sum(axis=0)
            weights = np.sqrt(own.diagonal())
            factors[mode] *= 1 / weights
            grams[mode] = own / np.outer(weights, weights)
    return *factors, weights, (2 * inner - np.sum(gram * own)) / dot(values, values)


@finite
def inverse_rows(indptr, indices, data, lo, hi, pattern, G):
    """Merges sorted rows to gather each small system, and eliminates towards its first unknown."""
    width = G.shape[1]
    local = np.empty((width, width))
    for i in range(lo, hi):
        diagonal = indptr[i]
        while indices[diagonal] != i:
            diagonal += 1
        m = min(width, diagonal - indptr[i] + 1)
        for k in range(width):
            pattern[i, k], G[i, k] = indices[diagonal - k] if k < m else i, 0.0
        for k in range(m):
            at = u64(indptr[pattern[i, k]])
            for c in range(m - 1, k - 1, -1):
                while indices[at] < pattern[i, c]:
                    at += u64(1)
                local[c, k] = data[at] if indices[at] == pattern[i, c] else 0.0
        for k in range(m - 1, 0, -1):
            inverse = 1 / local[k, k]
            for c in range(k - 1, -1, -1):
                factor = local[k, c] * inverse
                for e in range(c + 1):
                    local[c, e] -= factor * local[k, e]
                local[k, c] = factor
        G[i, 0] = 1 / math.sqrt(local[0, 0])
        for k in range(1, m):
            for c in range(k):
                G[i, k] -= local[k, c] * G[i, c]


@finite
def precondition_rows(pattern, G, r, z):
    """Each row serves both of the products with `G`. Returns the share of `r @ z`."""
    rho = 0.0
    for i in range(len(G)):
        half = 0.0
        for k in range(G.shape[1]):
            half += G[i, k] * r[pattern[i, k]]
        for k in range(G.shape[1]):
            z[pattern[i, k]] += G[i, k] * half
        rho += half * half
    return rho


@finite
def turn_direction(z, lo, beta, p):
    """Adds up the threads' shares of `z`, and clears them."""
    for part in range(len(z)):
        own, keep = z[part, lo:], 1.0 if part else beta
        for i in range(len(p)):
            p[i], own[i] = keep * p[i] + own[i], 0.0


@finite
def curvature_rows(indptr, indices, data, p, lo, hi, q):
    curvature = 0.0
    for i in range(u64(lo), u64(hi)):
        total, at, end = 0.0, u64(indptr[i]), u64(indptr[i + u64(1)])
        while at < end:
            total, at = total + data[at] * p[indices[at]], at + u64(1)
        q[i], curvature = total, curvature + total * p[i]
    return curvature


@threaded
def preconditioned_gradients(indptr, indices, data, iterations, pattern, G, z, x, r, p, q):
    parts, n, previous = len(z), len(x), 1.0
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        inverse_rows(indptr, indices, data, lo, hi, pattern, G)
    for _ in range(iterations):
        rho, curvature = 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            rho += precondition_rows(pattern[lo:hi], G[lo:hi], r, z[part])
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            turn_direction(z, lo, rho / previous, p[lo:hi])
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            curvature += curvature_rows(indptr, indices, data, p, lo, hi, q)
        alpha, previous = rho / curvature, rho
        for i in prange(n):
            x[i] += alpha * p[i]
            r[i] -= alpha * q[i]


def approximate_inverse(indptr, indices, data, b, iterations, width=5):
    n = len(b)
    pattern, G, z, x = np.empty((n, width), u32), np.empty((n, width)), np.zeros((get_num_threads(), n)), np.zeros(n)
    vectors = x, b.copy(), np.zeros(n), np.empty(n)
    preconditioned_gradients(indptr, indices.astype(u32), data, iterations, pattern, G, z, *vectors)
    return x, G


@finite
def strong_links(indptr, indices, data, threshold, lo, hi, starts, ends, links, values, fraction, votes):
    """Packs the strong links of these rows, from where the first row begins."""
    count = u64(indptr[lo])
    for i in range(u64(lo), u64(hi)):
        first, end, top, total, diagonal = u64(indptr[i]), u64(indptr[i + u64(1)]), 0.0, 0.0, 0.0
        at = first
        while at < end:  # The diagonal is the only positive entry.
            top, total, diagonal, at = min(top, data[at]), total + data[at], max(diagonal, data[at]), at + u64(1)
        starts[i], fraction[i], bar = count, 1 - total / diagonal, threshold * top
        for at in range(first, end):
            j, strong = u64(indices[at]), data[at] < bar
            links[count], values[count], count = j, data[at], count + u64(strong)
            votes[j] += i32(strong)
        ends[i] = count


@threaded
def find_strong_links(indptr, indices, data, ties, threshold, starts, ends, links, values, fraction, votes, measure):
    for part in prange(len(votes)):
        lo, hi = share(part, len(votes), len(ties))
        strong_links(indptr, indices, data, threshold, lo, hi, starts, ends, links, values, fraction, votes[part])
    for i in prange(len(ties)):
        count = 0
        for part in range(len(votes)):
            count += votes[part, i]
        measure[i] = count + ties[i]


@finite
def contest(points, starts, ends, links, measure, beaten):
    """A point that has been decided has a measure below all others. Threads only ever write ones."""
    for i in points:
        own = measure[i]
        for at in range(u64(starts[i]), u64(ends[i])):
            j = links[at]
            beaten[j ^ (i ^ j) & -i64(own < measure[j])] = 1


@finite
def settle(points, starts, ends, links, beaten, measure, coarse):
    """Winners stay unbeaten for good. Keeps the points that are still undecided, and returns how many."""
    count = u64(0)
    for i in points:
        alone = u8(1)
        for at in range(u64(starts[i]), u64(ends[i])):
            alone &= beaten[links[at]]
        stays = beaten[i] & alone
        coarse[i], points[count], count = beaten[i] == 0, i, count + u64(stays)
        measure[i] = measure[i] * stays + (stays - 1.0)
    return count


@threaded
def independent_sets(points, bounds, counts, starts, ends, links, measure, beaten, coarse):
    for part in prange(len(counts)):
        for i in points[bounds[part] :][: counts[part]]:
            beaten[i] = 0
    for part in prange(len(counts)):
        contest(points[bounds[part] :][: counts[part]], starts, ends, links, measure, beaten)
    for part in prange(len(counts)):
        counts[part] = settle(points[bounds[part] :][: counts[part]], starts, ends, links, beaten, measure, coarse)


@finite
def interpolation_rows(lo, hi, starts, ends, links, values, fraction, coarse, lengths):
    """Packs the weights over the strong links that they come from."""
    count = u64(starts[lo])
    for i in range(u64(lo), u64(hi)):
        first, total = count, 0.0
        if coarse[i]:
            lengths[i] = 1
            continue
        for at in range(u64(starts[i]), u64(ends[i])):
            j, value = links[at], values[at]
            links[count], values[count], count, total = j, value, count + u64(coarse[j]), total + value * coarse[j]
        lengths[i] = count - first
        fraction[i] /= total


@serial
def number_points(coarse, pointers, number):
    count = total = 0
    for i in range(len(coarse)):
        number[i], count, total = count, count + coarse[i], total + pointers[i + 1]
        pointers[i + 1] = total


@finite
def copy_weights(lo, hi, at, links, values, fraction, coarse, number, pointers, columns, weights):
    for i in range(u64(lo), u64(hi)):
        first = u64(pointers[i])
        if coarse[i]:
            columns[first], weights[first] = number[i], 1.0
            continue
        for k in range(first, u64(pointers[i + u64(1)])):
            columns[k], weights[k], at = number[links[at]], values[at] * fraction[i], at + u64(1)


@threaded
def interpolate(bounds, starts, ends, links, values, fraction, coarse, number, pointers):
    for part in prange(len(bounds) - 1):
        interpolation_rows(bounds[part], bounds[part + 1], starts, ends, links, values, fraction, coarse, pointers[1:])
    number_points(coarse, pointers, number)
    columns, weights = np.empty(pointers[-1], i64), np.empty(pointers[-1])
    for part in prange(len(bounds) - 1):
        lo, hi = bounds[part], bounds[part + 1]
        copy_weights(lo, hi, u64(starts[lo]), links, values, fraction, coarse, number, pointers, columns, weights)
    return columns, weights


def coarsen_and_interpolate(indptr, indices, data, ties, threshold=0.25):
    n, parts = len(ties), get_num_threads()
    graph = *np.empty((2, n), u32), np.empty(len(data), u32)
    values, (fraction, measure), votes = np.empty_like(data), np.empty((2, n)), np.zeros((parts, n), i32)
    find_strong_links(indptr, indices, data, ties, threshold, *graph, values, fraction, votes, measure)
    bounds, points, beaten = np.arange(parts + 1) * n // parts, np.arange(n, dtype=u32), np.empty(n, u8)
    counts, coarse, pointers = np.diff(bounds), np.empty(n, bool), np.zeros(n + 1, i64)
    while counts.any():
        independent_sets(points, bounds, counts, *graph, measure, beaten, coarse)
    return coarse, pointers, *interpolate(bounds, *graph, values, fraction, coarse, points, pointers)


@inlined
def bus_current(indptr, indices, admittance, V, bus, re, im):
    """Two entries to a pass. Returns the bus's own admittance."""
    own, end = 0j, indptr[bus + 1]
    for t in range(len(re)):
        re[t] = im[t] = 0.0
    for at in range(indptr[bus], end, 2):
        second = min(at + 1, end - 1)
        p, q, y, z = u64(indices[at]), u64(indices[second]), admittance[at], admittance[second] if second > at else 0j
        own = y if p == bus else z if q == bus else own
        for t in range(len(re)):
            a, b, c, d = V[p, 0, t], V[p, 1, t], V[q, 0, t], V[q, 1, t]
            re[t] += y.real * a - y.imag * b + z.real * c - z.imag * d
            im[t] += y.real * b + y.imag * a + z.real * d + z.imag * c
    return own


@finite
def flow_periods(indptr, indices, admittance, power, volts, iterations, relaxation, lo, hi, out, losses):
    """Periods do not depend on each other, so a thread takes its own to the end. A load has zero for its volts."""
    n, width = len(power), hi - lo
    V, new, S = np.empty((n, 2, width)), np.empty((n, 2, width)), np.empty((n, 2, width))
    re, im = np.empty(width), np.empty(width)
    for bus in range(n):
        for t, value in enumerate(power[bus, lo:hi]):
            V[bus, 0, t], V[bus, 1, t], S[bus, 0, t], S[bus, 1, t] = volts[bus] or 1.0, 0.0, value.real, value.imag
    new[0] = V[0]
    for _ in range(iterations):
        for bus in range(1, n):
            own, held = bus_current(indptr, indices, admittance, V, bus, re, im), volts[bus]
            step = own.conjugate() * (relaxation / (own.real**2 + own.imag**2))
            if held:
                for t in range(width):
                    a, b = V[bus, 0, t], V[bus, 1, t]
                    short = (S[bus, 0, t] - a * re[t] - b * im[t]) / (held * held)
                    x, y = a + short * (step.real * a - step.imag * b), b + short * (step.real * b + step.imag * a)
                    scale = held / math.sqrt(x * x + y * y)
                    new[bus, 0, t], new[bus, 1, t] = scale * x, scale * y
            else:
                for t in range(width):
                    a, b, p, q = V[bus, 0, t], V[bus, 1, t], S[bus, 0, t], S[bus, 1, t]
                    inverse = 1 / (a * a + b * b)
                    x, y = (p * a + q * b) * inverse - re[t], (p * b - q * a) * inverse - im[t]
                    new[bus, 0, t] = a + step.real * x - step.imag * y
                    new[bus, 1, t] = b + step.real * y + step.imag * x
        V, new = new, V
    total = np.zeros(width)
    for bus in range(n):
        bus_current(indptr, indices, admittance, V, bus, re, im)
        row = out[bus, lo:hi]
        for t in range(width):
            total[t] += V[bus, 0, t] * re[t] + V[bus, 1, t] * im[t]
            row[t] = complex(V[bus, 0, t], V[bus, 1, t])
    losses[lo:hi] = total


@threaded
def flow_all_periods(indptr, indices, admittance, power, volts, iterations, relaxation, parts, out, losses):
    for part in prange(parts):
        lo, hi = share(part, parts, len(losses))
        flow_periods(indptr, indices, admittance, power, volts, iterations, relaxation, lo, hi, out, losses)


def load_flow(indptr, indices, admittance, power, generators, setpoints, iterations, relaxation=0.9):
    volts, results = np.zeros(len(power)), (np.empty_like(power), np.empty(power.shape[1]))
    volts[generators] = setpoints
    flow_all_periods(indptr, indices, admittance, power, volts, iterations, relaxation, get_num_threads(), *results)
    return results


@finite
def search_from(source, indptr, indices, depth, queue, tails, heads, paths, shares, centrality):
    """The search has no branch for an edge, and lists those that lead onward. Returns the sum of inverse distances."""
    depth[:], paths[:], shares[:] = 0xFFFFFFFF, 0, 0
    depth[source], paths[source], queue[0] = 0, 1, source
    at, end, edges, closeness = u64(0), u64(1), u64(0), 0.0
    while at < end:
        tail = queue[at]
        level, at = u32(depth[tail] + 1), at + u64(1)
        for entry in range(indptr[tail], indptr[tail + u64(1)]):
            head = indices[entry]
            seen = depth[head]
            queue[end], tails[edges], heads[edges], depth[head] = head, tail, head, min(seen, level)
            end, edges = end + u64(seen > level), edges + u64(seen >= level)
    for edge in range(edges):
        paths[heads[edge]] += paths[tails[edge]]
    for edge in range(i64(edges) - 1, -1, -1):
        head = heads[u64(edge)]
        shares[tails[u64(edge)]] += 1 / paths[head] + shares[head]
    for place in range(u64(1), end):
        node = queue[place]
        centrality[node] += paths[node] * shares[node]
        closeness += 1 / depth[node]
    return closeness


@threaded
def search_from_all(indptr, indices, sources, centralities, closeness):
    parts, n = centralities.shape
    for part in prange(parts):
        depth, queue, paths, shares = np.empty(n, u32), np.empty(n + 1, u32), np.empty(n), np.empty(n)
        tails, heads, own = np.empty(len(indices) + 1, u32), np.empty(len(indices) + 1, u32), centralities[part]
        for k in range(i64(part), len(sources), parts):
            closeness[k] = search_from(sources[k], indptr, indices, depth, queue, tails, heads, paths, shares, own)


def betweenness(indptr, indices, sources):
    n = len(indptr) - 1
    centralities, closeness = np.zeros((get_num_threads(), n)), np.empty(len(sources))
    search_from_all(indptr.astype(u64), indices.astype(u32), sources, centralities, closeness)
    return centralities.sum(axis=0) * n / len(sources), closeness / (n - 1)


@serial
def sort_rows(indptr, indices, values, lo, hi, sides, active):
    """Lists the rows by length, a few hundred at a time, so that the ends of their loops are predicted."""
    for k in range(u64(indptr[lo]), u64(indptr[hi])):
        sides[k] = 2 * indices[k] + (values[k] < 0)
    starts = np.empty(33, i64)
    for first in range(lo, hi, 512):
        starts[:], starts[0] = 0, first
        for row in range(first, min(first + 512, hi)):
            starts[min(indptr[row + 1] - indptr[row], 31) + 1] += 1
        for length in range(32):
            starts[length + 1] += starts[length]
        for row in range(first, min(first + 512, hi)):
            length = min(indptr[row + 1] - indptr[row], 31)
            active[starts[length]] = row
            starts[length] += 1


@exact
def tighten_rows(indptr, sides, values, b, box, margin, active, redundant, new):
    """A row that holds over the whole box leaves the list, since the box only shrinks. Returns how many stay."""
    for k in range(len(box)):
        new[k] = box[k]
    kept, tight, slacks = u64(0), np.empty(257, u32), np.empty(257)
    for first in range(0, len(active), 256):
        count = u64(0)
        for row in active[first : first + 256]:
            slack, spare, widest = b[row], b[row] + margin, 0
            for k in range(u64(indptr[row]), u64(indptr[row + u64(1)])):
                least, most = abs(values[k]) * box[sides[k]], abs(values[k]) * box[sides[k] ^ u32(1)]
                slack, spare, widest = slack - least, spare + most, max(widest, magnitude(most + least))
            active[kept], redundant[row], tight[count], slacks[count] = row, spare >= 0, row, slack
            kept, count = kept + u64(spare < 0), count + u64(widest > np.float64(slack).view(i64))
        for at in range(count):
            row, slack = tight[at], slacks[at]
            for k in range(u64(indptr[row]), u64(indptr[row + u64(1)])):
                other, limit = sides[k] ^ u32(1), -box[sides[k]] - slack / abs(values[k])
                new[other] = higher(new[other], limit)
    return i64(kept)


@threaded
def sort_all_rows(indptr, indices, values, sides, active, counts):
    for part in prange(len(counts)):
        lo, hi = share(part, len(counts), len(active))
        sort_rows(indptr, indices, values, lo, hi, sides, active)
        counts[part] = hi - lo


@threaded
def tighten_round(indptr, sides, values, b, box, margin, active, counts, redundant, boxes):
    for part in prange(len(boxes)):
        lo, _ = share(part, len(boxes), len(b))
        own = active[lo : lo + counts[part]]
        counts[part] = tighten_rows(indptr, sides, values, b, box, margin, own, redundant, boxes[part])


@exact
def merge_bounds(box, boxes, whole, tolerance):
    new, changes = boxes[0], 0
    for part in range(1, len(boxes)):
        for k in range(len(box)):
            new[k] = higher(new[k], boxes[part, k])
    for k in range(len(box)):
        new[k] = np.ceil(new[k] - tolerance) if whole[k] else new[k]
        changes += new[k] > box[k] + tolerance
    for k in range(len(box) if changes else 0):
        box[k] = new[k]
    return changes


def tighten_bounds(indptr, indices, values, b, lower, upper, integer, rounds, tolerance=1e-6):
    """The box holds each lower bound beside its negated upper bound, so that all bounds rise and no sign branches."""
    box, whole, sides = np.column_stack([lower, -upper]).ravel(), np.repeat(integer, 2), np.empty(len(values), u32)
    changes, redundant, boxes = np.zeros(rounds, int), np.empty(len(b), bool), np.empty((get_num_threads(), len(box)))
    lists = np.empty(len(b), u32), np.empty(len(boxes), int)
    sort_all_rows(indptr, indices, values, sides, *lists)
    for k in range(rounds):
        tighten_round(indptr, sides, values, b, box, 0.0, *lists, redundant, boxes)
        changes[k] = merge_bounds(box, boxes, whole, tolerance)
        if changes[k] == 0:
            break
    tighten_round(indptr, sides, values, b, box, tolerance, *lists, redundant, boxes)  # Only for the redundant rows.
    lower[:], upper[:] = box[::2], -box[1::2]
    return changes, redundant


ROWS = 64  # Of like length, side by side, one to a lane.
ABSENT = -1e30


@serial
def lay_slice(indptr, indices, similarity, rows, columns, values):
    """The diagonal comes first. Padding points at its own row, and never lends it support."""
    for lane in range(ROWS):
        row, at = rows[min(lane, len(rows) - 1)], lane + ROWS
        for k in range(lane, len(columns), ROWS):
            columns[k], values[k] = row, ABSENT * (1 + k // ROWS)
        if lane < len(rows):
            for k in range(u64(indptr[row]), u64(indptr[row + 1])):
                off = indices[k] != row
                columns[u64(at if off else lane)], values[u64(at if off else lane)] = indices[k], similarity[k]
                at += ROWS * off


@threaded
def lay_slices(indptr, indices, similarity, order, starts, columns, values, parts):
    for part in prange(parts):
        for i in range(i64(part), len(starts) - 1, parts):
            lo, hi = starts[i], starts[i + 1]
            lay_slice(indptr, indices, similarity, order[i * ROWS : (i + 1) * ROWS], columns[lo:hi], values[lo:hi])


@inlined
def update_availability(columns, R, totals, damping, work, A):
    for k in range(len(A)):
        work[k] = totals[columns[k]]
    for k in range(len(A)):
        others = work[k] - R[k] if k < ROWS else min(work[k] - max(R[k], 0.0), 0.0)
        A[k] = damping * A[k] + (1 - damping) * others


@finite
def exchange_slices(starts, columns, values, R, A, totals, n, damping, part, parts, sums):
    """A slice finishes one iteration and begins the next while it is cached. No two offers of a row are equal."""
    best, second, work = np.empty(ROWS), np.empty(ROWS), np.empty(starts[1])
    sums[:] = 0
    for i in range(part, len(starts) - 1, parts):
        lo, hi, lanes = starts[i], starts[i + 1], min(ROWS, n - i * ROWS)
        c, s, r, a = columns[lo:hi], values[lo:hi], R[lo:hi], A[lo:hi]
        update_availability(c, r, totals, damping, work, a)
        best[:], second[:] = ABSENT, ABSENT
        for slot in range(0, hi - lo, ROWS):
            for k in range(lanes):
                offer = a[u64(slot + k)] + s[u64(slot + k)]
                best[k], second[k] = higher(best[k], offer), higher(second[k], min(best[k], offer))
        for slot in range(0, hi - lo, ROWS):
            for k in range(lanes):
                at, top, next_best = u64(slot + k), best[k], second[k]
                rival = next_best if a[at] + s[at] == top else top
                r[at] = damping * r[at] + (1 - damping) * (s[at] - rival)
        for k in range(lanes):
            sums[c[k]] += r[k]
        for k in range(len(r)):
            work[k] = max(r[k], 0.0)
        for k in range(len(r) - ROWS):
            sums[c[k + ROWS]] += work[k + ROWS]


@threaded
def exchange(starts, columns, values, R, A, totals, damping, sums):
    for part in prange(len(sums)):
        exchange_slices(starts, columns, values, R, A, totals, len(totals), damping, i64(part), len(sums), sums[part])


@finite
def pick_exemplars(order, starts, columns, R, A, totals, damping, exemplars, evidence):
    work = np.empty(starts[1])
    for i in range(len(starts) - 1):
        c, r, a = columns[starts[i] : starts[i + 1]], R[starts[i] : starts[i + 1]], A[starts[i] : starts[i + 1]]
        update_availability(c, r, totals, damping, work, a)
        for lane, row in enumerate(order[i * ROWS : (i + 1) * ROWS]):
            best = evidence[row] = a[lane] + r[lane]
            choice = c[lane]
            for k in range(u64(lane + ROWS), u64(len(c)), u64(ROWS)):
                best, choice = max(best, a[k] + r[k]), c[k] if a[k] + r[k] > best else choice
            exemplars[row] = choice


def affinity_propagation(indptr, indices, similarity, iterations, damping=0.7):
    """Every row holds its diagonal."""
    counts, parts, n = np.diff(indptr), get_num_threads(), len(indptr) - 1
    order = np.argsort(counts.astype(u16), kind="stable")[::-1].copy()
    starts = np.r_[0, np.cumsum(ROWS * counts[order[::ROWS]])]
    columns, (values, R, A) = np.empty(starts[-1], u32), np.zeros((3, starts[-1]))
    totals, sums, results = np.zeros(n), np.empty((parts, n)), (np.empty(n, int), np.empty(n))
    lay_slices(indptr, indices, similarity, order, starts, columns, values, parts)
    for _ in range(iterations):
        exchange(starts, columns, values, R, A, totals, damping, sums)
        sums.sum(axis=0, out=totals)
    pick_exemplars(order, starts, columns, R, A, totals, damping, *results)
    return results


@serial
def list_triangles(indptr, indices, lo, hi):
    """A row marks its columns with its edges' numbers, which only grow, so that old marks need no wiping."""
    wedges, count = 1, u64(0)
    for e in range(indptr[lo], indptr[hi]):
        wedges += indptr[indices[e] + 1] - indptr[indices[e]]
    marks, found = np.full(len(indptr), -1, i32), np.empty((wedges, 3), u32)
    for row in range(lo, hi):
        start = indptr[row]
        for e in range(u64(start), u64(indptr[row + 1])):
            marks[u64(indices[e])] = e
        for e in range(u64(start), u64(max(indptr[row + 1] - 1, 0))):
            middle = u64(indices[e])
            for f in range(u64(indptr[middle]), u64(indptr[middle + u64(1)])):
                g = marks[u64(indices[f])]
                found[count, 0], found[count, 1], found[count, 2] = e, f, g
                count += u64(g >= start)
    return found[: i64(count)]


@threaded
def all_triangles(indptr, indices, parts):
    lists = [np.empty((0, 3), u32) for _ in range(parts)]
    for part in prange(parts):
        lo, hi = share(part, parts, len(indptr) - 1)
        lists[part] = list_triangles(indptr, indices, lo, hi)
    return lists


@serial
def peel(triangles, counts, truss):
    """Sweeps without branches over the triangles that remain. A loss takes effect at once, so few sweeps are needed."""
    for t in range(len(triangles)):
        for side in range(3):
            counts[triangles[t, side]] += 1
    support, left, k = counts.astype(i32), len(triangles), 3
    while left:
        before = -1
        while left != before:
            before, kept = left, u64(0)
            for t in range(before):
                a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
                x, y, z = support[a], support[b], support[c]
                broken = min(x, y, z) <= k - 2
                support[a], support[b], support[c] = x - broken, y - broken, z - broken
                triangles[kept, 0], triangles[kept, 1], triangles[kept, 2] = a, b, c
                kept += u64(not broken)
            left = i64(kept)
        for e in range(len(truss)):
            truss[e] += support[e] > 0
        k += 1


def truss_decomposition(indptr, indices):
    counts = np.zeros(len(indices), int)
    truss = np.full_like(counts, 2)
    peel(np.concatenate(all_triangles(indptr, indices, get_num_threads())), counts, truss)
    return counts, truss + (counts > 0)


SLOTS = 6


@serial
def incoming_rows(source, target, rate, n):
    """Each state's ways in, padded to one length, so that the loop over them unrolls."""
    origins, rates, leaving, used = np.zeros(n * SLOTS, u32), np.zeros(n * SLOTS), np.zeros(n), np.zeros(n, u8)
    for e in range(len(rate)):
        a, b = u64(source[e]), u64(target[e])
        at = b * u64(SLOTS) + used[b]
        origins[at], rates[at] = a, rate[e]
        leaving[a] += rate[e]
        used[b] += 1
    return origins, rates, leaving


@finite
def jump_rows(origins, rates, leaving, tick, term, own, weight, following, p):
    for i in range(len(p)):
        flow = -leaving[i] * own[i]
        for k in range(SLOTS):
            flow += rates[SLOTS * i + k] * term[origins[SLOTS * i + k]]
        following[i] = value = own[i] + tick * flow
        p[i] += weight * value


@threaded
def jump_all(origins, rates, leaving, tick, term, weight, parts, following, p):
    for part in prange(parts):
        lo, hi = share(part, parts, len(p))
        at = SLOTS * lo
        jump_rows(origins[at:], rates[at:], leaving[lo:], tick, term, term[lo:], weight, following[lo:], p[lo:hi])


def uniformisation(source, target, rate, p, rewards, times, tolerance=1e-9):
    """For states with at most six ways in."""
    origins, rates, leaving = incoming_rows(source, target, rate, len(p))
    clock, parts, expected = 1.02 * leaving.max(), get_num_threads(), []
    term, following = np.empty((2, len(p)))
    for interval in np.diff(times, prepend=0):
        weight = covered = math.exp(-clock * interval)
        term[:], p, k = p, weight * p, 0
        while covered < 1 - tolerance:
            k += 1
            weight *= clock * interval / k
            covered += weight
            jump_all(origins, rates, leaving, 1 / clock, term, weight, parts, following, p)
            term, following = following, term
        expected.append(np.einsum("i,ij", p, rewards))
    return p, np.array(expected)


scalar_sums = njit(error_model="numpy", _nrt=False)  # Vector gathers and chains of fused adds are slower.


@scalar_sums
def fit_weights(starts, rows, values, w, error, penalty):
    for j in range(len(w)):
        pull, size = penalty * w[j], penalty
        for k in range(u64(starts[j]), u64(starts[j + 1])):
            pull += error[rows[k]] * values[k]
            size += values[k] * values[k]
        step = -pull / size
        w[j] += step
        for k in range(u64(starts[j]), u64(starts[j + 1])):
            error[rows[k]] += step * values[k]


@scalar_sums
def fit_one_factor(starts, rows, values, factors, state, slopes, penalty):
    """`state` holds each sample's error and sum side by side, as one complex number."""
    for j in range(len(factors)):
        at, x, factor = rows[starts[j] : starts[j + 1]], values[starts[j] : starts[j + 1]], factors[j]
        pull, size = penalty * factor, penalty
        for k in range(len(at)):
            pair = state[at[k]]
            slopes[k] = slope = x[k] * (pair.imag - x[k] * factor)
            pull += pair.real * slope
            size += slope * slope
        step = -pull / size
        factors[j] += step
        for k in range(len(at)):
            state[at[k]] += complex(step * slopes[k], step * x[k])


@scalar_sums
def scatter_columns(starts, rows, values, factors, out, squared):
    for j in range(len(factors)):
        factor = factors[j]
        for k in range(u64(starts[j]), u64(starts[j + 1])):
            out[rows[k]] += factor * (values[k] * values[k] if squared else values[k])


@serial
def first_sums(starts, rows, values, V, n):
    sums, lengths = np.empty((len(V) + 1, n)), np.sum(V * V, axis=0)
    for f in range(len(V) + 1):
        sums[f] = 0
        scatter_columns(starts, rows, values, V[f] if f < len(V) else lengths, sums[f], f == len(V))
    return sums


@finite
def alternate(starts, rows, values, y, V, sums, sweeps, penalty):
    n, bias, w, history = len(y), 0.0, np.zeros(V.shape[1]), np.empty(sweeps)
    error, state, slopes = -y - 0.5 * sums[-1], np.empty(n, np.complex128), np.empty(n)
    for f in range(len(V)):
        for i in range(n):
            error[i] += 0.5 * sums[f, i] ** 2
    for sweep in range(sweeps):
        mean = error.mean()
        bias -= mean
        error -= mean
        fit_weights(starts, rows, values, w, error, penalty)
        for f in range(len(V)):
            for i in range(n):
                state[i] = complex(error[i], sums[f, i])
            fit_one_factor(starts, rows, values, V[f], state, slopes, penalty)
            for i in range(n):
                error[i], sums[f, i] = state[i].real, state[i].imag
        history[sweep] = math.sqrt(dot(error, error) / n)
    return bias, w, history


def factorisation_machine(starts, rows, values, y, V, sweeps=2, penalty=5.0):
    rows = rows.astype(u32)
    bias, w, history = alternate(
        starts, rows, values, y, V, first_sums(starts, rows, values, V, len(y)), sweeps, penalty
    )
    return np.float64(bias), w, history


@finite
def selected_inversion(starts, rows, values):
    """The rows of the inverse that are still needed lie in a dense window, each in a slot that it holds until then."""
    n = len(starts) - 1
    first_use = np.arange(n)
    for j in range(n - 1, -1, -1):
        for p in range(u64(starts[j]), u64(starts[j + 1])):
            first_use[u64(rows[p])] = j
    leaving, live, size = np.bincount(first_use, minlength=n), 0, 0
    for j in range(n - 1, -1, -1):
        size, live = max(size, live + 1), live + 1 - leaving[j]
    size = (size + 31) // 32 * 32
    window, total, free, spare = np.zeros((size, size + 8)), np.empty(size), np.arange(size), size
    slot, places, weights = np.empty(n, u32), np.zeros(size + 4, u32), np.zeros(size + 4)
    out, variances, scales = np.empty_like(values), np.empty(n), np.empty(n)
    for j in range(n - 1, -1, -1):
        lo, count, pivot = u64(starts[j] + 1), u64(starts[j + 1] - starts[j] - 1), 1 / values[starts[j]]
        for a in range(count):
            places[a], weights[a] = slot[u64(rows[lo + a])], -values[lo + a] * pivot
        for a in range(4):
            weights[count + u64(a)] = 0
        spare -= 1
        slot[j] = own = u32(free[spare])
        for k in range(size):
            total[k] = 0
        for a in range(0, i64(count), 4):
            p, q, r, s = places[a], places[a + 1], places[a + 2], places[a + 3]
            b, c, d, e = weights[a], weights[a + 1], weights[a + 2], weights[a + 3]
            for k in range(size):
                total[k] += b * window[p, k] + c * window[q, k] + d * window[r, k] + e * window[s, k]
        variance = pivot * pivot
        for k in range(size):
            window[own, k] = total[k]
        for a in range(count):
            value = total[places[a]]
            window[places[a], own] = value
            variance += weights[a] * value
        window[own, own] = variances[j] = variance
        scales[j] = scale = 1 / math.sqrt(variance)
        out[starts[j]] = 1
        for a in range(count):
            i = u64(rows[lo + a])
            out[lo + a] = total[places[a]] * scale * scales[i]
            if first_use[i] == j:
                free[spare], spare = places[a], spare + 1
        if first_use[j] == j:
            free[spare], spare = own, spare + 1
    return out, variances


@leaf
def choose_nodes(waiting, starts, cols, rank, colour, now):
    """`rank` is the priority of an undecided node, and the least integer for the others."""
    for at in range(len(waiting)):
        i = waiting[at]
        own, p, end = rank[i], starts[i], starts[i + u64(1)]
        while p < end and rank[cols[p]] <= own:
            p += u64(1)
        colour[i] = now if p == end else -1


@serial
def entries_by_row(rows, cols, values, n):
    starts, in_order = np.zeros(n + 1, u64), True
    for p in range(len(rows) - 1):
        in_order &= rows[p] <= rows[p + 1]
    if not in_order:
        order = np.argsort(rows, kind="mergesort")
        rows, cols, values = rows[order], cols[order], values[order]
    for p in range(len(rows)):
        starts[u64(rows[p] + 1)] = p + 1
    for i in range(n):
        starts[i + 1] = max(starts[i + 1], starts[i])
    return starts, cols.view(u64), values


@serial
def by_degree(starts):
    """Rows of one length go together, so that the ends of their loops are predicted."""
    degrees = starts[1:] - starts[:-1]
    counts = np.bincount(degrees.view(i64))
    first, order = np.cumsum(counts) - counts, np.empty(len(degrees), u64)
    for i, degree in enumerate(degrees):
        order[first[degree]] = i
        first[degree] += 1
    return order


@leaf
def settle_nodes(waiting, colour, rank, order, done):
    kept = u64(0)
    for at in range(len(waiting)):
        i = waiting[at]
        chosen = colour[i] >= 0
        order[done], waiting[kept] = i, i
        rank[i] = -(2**63) if chosen else rank[i]
        done, kept = done + u64(chosen), kept + u64(not chosen)
    return done


@ordered
def relax_nodes(starts, cols, values, b, scale, x, keep, lo, hi, out):
    for i in range(u64(lo), u64(hi)):
        total, p, end = b[i], starts[i], starts[i + u64(1)]
        while p < end:
            total, p = total - values[p] * x[cols[p]], p + u64(1)
        out[i] = keep * x[i] + scale[i] * total


@threaded
def colour_and_relax(rows, cols, values, diagonal, b, rank, entries, sweeps, omega, parts):
    n = len(b)
    starts, others, weights = entries_by_row(rows, cols, values, n)
    colour, waiting, order, bounds = np.empty(n, i64), by_degree(starts), np.empty(n + 1, u64), np.zeros(n + 1, i64)
    colours = 0
    while bounds[colours] < n:
        left = n - bounds[colours]
        for part in prange(parts):
            lo, hi = share(part, parts, left)
            choose_nodes(waiting[lo:hi], starts, others, rank, colour, colours)
        bounds[colours + 1] = settle_nodes(waiting[:left], colour, rank, order, u64(bounds[colours]))
        colours += 1
    place, new_starts = np.empty(n, u64), np.zeros(n + 1, u64)  # The unknowns of each colour lie together.
    for at in range(n):
        i = order[at]
        place[i], new_starts[at + 1] = at, new_starts[at] + starts[i + u64(1)] - starts[i]
    new_cols, new_values, new_b, scale = entries[0].view(u64), entries[1], np.empty(n), np.empty(n)
    for i in prange(n):
        at = place[i]
        new_b[at], scale[at], p, q = b[i], omega / diagonal[i], starts[i], new_starts[at]
        while p < starts[i + 1]:
            new_cols[q], new_values[q] = place[others[p]], weights[p]
            p, q = p + u64(1), q + u64(1)
    x, fresh = np.zeros(n), np.empty(n)
    for turn in range(2 * colours * sweeps):
        c = min(turn % (2 * colours), 2 * colours - 1 - turn % (2 * colours))
        first, last = bounds[c], bounds[c + 1]
        if last - first > 1000:
            for part in prange(parts):
                lo, hi = share(part, parts, last - first)
                relax_nodes(new_starts, new_cols, new_values, new_b, scale, x, 1 - omega, first + lo, first + hi, fresh)
        else:
            relax_nodes(new_starts, new_cols, new_values, new_b, scale, x, 1 - omega, first, last, fresh)
        for k in range(u64(first), u64(last)):
            x[k] = fresh[k]
    for k in range(n):
        fresh[k] = x[place[k]]
    return fresh, colour


def multicolour_relaxation(rows, cols, values, diagonal, b, priority, sweeps=12, omega=1.4):
    entries = np.empty((2, len(cols)))  # NumPy asks for huge pages, and Numba does not.
    return colour_and_relax(rows, cols, values, diagonal, b, priority.copy(), entries, sweeps, omega, get_num_threads())


@ordered
def cost_routes(starts, links, choices, time, lo, hi, excess, least):
    for journey in range(u64(lo), u64(hi)):
        first, last, best = choices[journey], choices[journey + u64(1)], np.inf
        for route in range(first, last):
            total, p, end = 0.0, starts[route], starts[route + u64(1)]
            while p < end:
                total, p = total + time[links[p]], p + u64(1)
            excess[route], best = total, total if total < best else best
        least[journey] = best
        while first < last:
            excess[first] -= best
            first += u64(1)


@leaf
def weigh_routes(excess, theta):
    for k in range(len(excess)):
        excess[k] = decay(-theta * excess[k])


@ordered
def load_routes(starts, links, choices, demand, lo, hi, appeal, totals, load):
    for journey in range(u64(lo), u64(hi)):
        first, last, total = choices[journey], choices[journey + u64(1)], 0.0
        for route in range(first, last):
            total += appeal[route]
        totals[journey], scale = total, demand[journey] / total
        for route in range(first, last):
            trips, p, end = appeal[route] * scale, starts[route], starts[route + u64(1)]
            while p < end:
                load[links[p]] += trips
                p += u64(1)


@threaded
def average_flows(starts, links, choices, demand, free_time, capacity, rounds, theta, parts):
    """A block of journeys keeps its links in cache between the costs and the loads."""
    n = len(capacity)
    flow, time, loads, appeal = np.zeros(n), np.empty(n), np.zeros((parts, n)), np.empty(len(starts) - 1)
    least, totals = np.empty_like(demand), np.empty_like(demand)
    for k in range(1, rounds + 1):
        for link in range(n):
            time[link] = free_time[link] * (1 + 0.15 * (flow[link] / capacity[link]) ** 4)
            flow[link] -= flow[link] / k
        for part in prange(parts):
            first, last = share(part, parts, len(demand))
            for lo in range(first, last, 32):
                hi = min(lo + 32, last)
                cost_routes(starts, links, choices, time, lo, hi, appeal, least)
                weigh_routes(appeal[choices[lo] : choices[hi]], theta)
                load_routes(starts, links, choices, demand, lo, hi, appeal, totals, loads[part])
        for each in range(parts):
            for link in range(n):
                flow[link], loads[each, link] = flow[link] + loads[each, link] / k, 0
    for journey in prange(len(demand)):
        least[journey] -= math.log(totals[journey]) / theta
    return flow, least


def traffic_equilibrium(starts, links, choices, demand, free_time, capacity, rounds=25, theta=0.5):
    routes = starts.view(u64), links.view(u64), choices.view(u64)
    return average_flows(*routes, demand, free_time, capacity, rounds, theta, get_num_threads())


@ordered
def tally_debts(debtor, creditor, amount, debts, claims):
    for k in range(len(amount)):
        debts[debtor[k]] += amount[k]
        claims[creditor[k]] += amount[k]


@ordered
def pay_creditors(debtor, creditor, amount, share_paid, received):
    received[:] = 0
    for k in range(len(amount)):
        received[creditor[k]] += amount[k] * share_paid[debtor[k]]


@leaf
def settle_debts(lo, hi, inflows, cash, holdings, owed, price, recovery, paid, share_paid):
    """Leaves the sum of the inflows in the first of them. Returns what is sold."""
    received, sold = inflows[0], 0.0
    for part in range(1, len(inflows)):
        add_multiple(received[lo:hi], 1.0, inflows[part, lo:hi])
    for i in range(u64(lo), u64(hi)):
        assets = cash[i] + price * holdings[i] + received[i]
        paid[i] = payment = recovery * assets if assets < owed[i] else owed[i]
        share_paid[i] = payment / owed[i]
        sold += min(max((owed[i] - cash[i] - received[i]) / price, 0.0), holdings[i])
    return sold


@threaded
def clear_rounds(debtor, creditor, amount, outside, cash, holdings, rounds, recovery, impact, parts):
    n, price, stock = len(cash), 1.0, holdings.sum()
    inflows, claims, prices = np.zeros((parts, n)), np.zeros((parts, n)), np.empty(rounds)
    owed, paid, share_paid, collected = np.empty(n), np.empty(n), np.ones(n), np.empty(n)
    for part in prange(parts):
        lo, hi = share(part, parts, len(amount))
        tally_debts(debtor[lo:hi], creditor[lo:hi], amount[lo:hi], inflows[part], claims[part])
    for i in prange(n):
        debt, claim = outside[i], 0.0
        for each in range(parts):
            debt, claim = debt + inflows[each, i], claim + claims[each, i]
        owed[i], collected[i] = debt, claim
    for k in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, len(amount))
            pay_creditors(debtor[lo:hi], creditor[lo:hi], amount[lo:hi], share_paid, inflows[part])
        sold = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            sold += settle_debts(lo, hi, inflows, cash, holdings, owed, price, recovery, paid, share_paid)
        prices[k] = price = math.exp(-impact * sold / stock)
    for i in prange(n):
        collected[i] = inflows[0, i] / collected[i] if collected[i] > 0 else 1.0
    return paid, collected, prices


def clear_debts(debtor, creditor, amount, outside, cash, holdings, rounds=30, recovery=0.9, impact=0.3):
    debts = debtor.view(u64), creditor.view(u64), amount
    return clear_rounds(*debts, outside, cash, holdings, rounds, recovery, impact, get_num_threads())


LINK_RUN = 256


@ordered
def link_offsets(x, first, second, dx, dy):
    for k in range(len(first)):
        a, b = first[k], second[k]
        dx[k], dy[k] = x[a, 0] - x[b, 0], x[a, 1] - x[b, 1]


@leaf
def link_pushes(dx, dy, ranges, tolerance, weights):
    loss = 0.0
    for k in range(len(ranges)):
        distance = math.sqrt(dx[k] ** 2 + dy[k] ** 2)
        misfit = ranges[k] - distance
        weights[k] = weight = tolerance / max(abs(misfit), tolerance)
        loss += weight * (1 - weight / 2) * misfit**2
        strength = weight * misfit / distance
        dx[k], dy[k] = strength * dx[k], strength * dy[k]
    return loss


@ordered
def add_pushes(first, second, dx, dy, weights, sums):
    for k in range(len(first)):
        a, b, p, q, w = first[k], second[k], dx[k], dy[k], weights[k]
        sums[a, 0], sums[a, 1], sums[a, 2] = sums[a, 0] + p, sums[a, 1] + q, sums[a, 2] + w
        sums[b, 0], sums[b, 1], sums[b, 2] = sums[b, 0] - p, sums[b, 1] - q, sums[b, 2] + w


@leaf
def relax_links(lo, hi, x, first, second, ranges, tolerance, weight, work, sums):
    loss = 0.0
    for start in range(lo, hi, LINK_RUN):
        end = min(start + LINK_RUN, hi)
        link_offsets(x, first[start:end], second[start:end], work[0], work[1])
        loss += link_pushes(work[0], work[1], ranges[start:end], tolerance, weight[start:end])
        add_pushes(first[start:end], second[start:end], work[0], work[1], weight[start:end], sums)
    return loss


@ordered
def move_sensors(lo, hi, x, anchor, sums, inertia):
    """Clears the sums. Those that are clear already stay in their own thread's cache."""
    for i in range(u64(lo), u64(hi)):
        fx = fy = degree = 0.0
        for part in range(len(sums)):
            if sums[part, i, 2] != 0:
                fx, fy, degree = fx + sums[part, i, 0], fy + sums[part, i, 1], degree + sums[part, i, 2]
                sums[part, i, 0], sums[part, i, 1], sums[part, i, 2] = 0, 0, 0
        scale = (not anchor[i]) / (2 * degree + inertia)
        x[i, 0], x[i, 1] = x[i, 0] + scale * fx, x[i, 1] + scale * fy


@threaded
def majorise(x, anchor, first, second, ranges, sweeps, tolerance, inertia, work):
    parts = len(work)
    sums, losses, weight = np.zeros((parts, len(x), 3)), np.empty(sweeps), np.empty(len(ranges))
    for sweep in range(sweeps):
        loss = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, len(ranges))
            loss += relax_links(lo, hi, x, first, second, ranges, tolerance, weight, work[part], sums[part])
        for part in prange(parts):
            lo, hi = share(part, parts, len(x))
            move_sensors(lo, hi, x, anchor, sums, inertia)
        losses[sweep] = loss
    return losses, weight


def locate_sensors(x, anchor, first, second, ranges, sweeps=16, tolerance=0.1, inertia=0.1):
    work = aligned_empty((get_num_threads(), 2, LINK_RUN))
    return majorise(x, anchor, first.view(u64), second.view(u64), ranges, sweeps, tolerance, inertia, work)


@ordered
def place_bids(lo, hi, bidders, starts, items, values, price, increment, wanted, offers):
    """A bidder who gives up wants -1. The rows of those a little further on are fetched meanwhile."""
    for k in range(u64(lo), u64(hi)):
        prefetch(i64(starts.ctypes.data) + 8 * bidders[u64(min(i64(k) + 16, hi - 1))])
        ahead = 8 * starts[u64(bidders[u64(min(i64(k) + 8, hi - 1))])]
        for offset in (0, 64):
            prefetch(i64(items.ctypes.data) + ahead + offset)
            prefetch(i64(values.ctypes.data) + ahead + offset)
        prefetch(i64(price.ctypes.data) + 8 * items[u64(starts[u64(bidders[u64(min(i64(k) + 3, hi - 1))])])])
        bidder, best, second, choice = u64(bidders[k]), 0, 0, -1
        for edge in range(u64(starts[bidder]), u64(starts[bidder + u64(1)])):
            item = items[edge]
            profit = values[edge] - price[u64(item)]
            choice ^= (choice ^ item) & -i64(profit > best)
            best, second = max(best, profit), max(second, min(best, profit))
        wanted[k], offers[k] = choice, price[u64(max(choice, 0))] + best - second + increment


@ordered
def award_items(count, n, bidders, wanted, offers, leading, owner, price):
    """Each loser, or the owner that a winner displaces, takes the bidder's place. Returns the counts of both lists."""
    bids = kept = 0
    for k in range(count):
        item, bidder, offer, at = wanted[k], bidders[k], offers[k], u64(bids)
        wanted[at], bidders[at], offers[at] = item, bidder, offer
        bids += item >= 0
    for k in range(bids):
        item = u64(wanted[k])
        leading[item] = max(leading[item], offers[k] * n + bidders[k])
    for k in range(bids):
        item, bidder = u64(wanted[k]), bidders[k]
        won = -i64(leading[item] == offers[k] * n + bidder)
        swap = (owner[item] ^ bidder) & won
        owner[item] ^= swap
        price[item] ^= (price[item] ^ offers[k]) & won
        bidders[u64(kept)] = bidder ^ swap
        kept += bidder ^ swap >= 0
    return bids, kept


@threaded
def hold_auction(starts, items, values, increment, bidders, owner, price, leading, parts):
    n = count = len(bidders)
    wanted, offers, total = np.empty(n, i64), np.empty(n, i64), 0
    while count:
        if count < 256:
            place_bids(0, count, bidders, starts, items, values, price, increment, wanted, offers)
        else:
            for part in prange(parts):
                lo, hi = share(part, parts, count)
                place_bids(lo, hi, bidders, starts, items, values, price, increment, wanted, offers)
        bids, count = award_items(count, n, bidders, wanted, offers, leading, owner, price)
        total += bids
    return total


def auction_matching(starts, items, values, supply, increment=10):
    owner, price, leading = np.full(supply, -1), np.zeros(supply, int), np.zeros(supply, int)
    bidders = np.arange(len(starts) - 1)
    return (
        owner,
        price,
        hold_auction(starts, items, values, increment, bidders, owner, price, leading, get_num_threads()),
    )


@ordered
def flood_edges(tails, heads, colour, flooded):
    for e in range(len(tails)):
        head, offer = u64(heads[e]), colour[u64(tails[e])]
        flooded[head] ^= (flooded[head] ^ offer) & -i64(offer > flooded[head])


@leaf
def merge_floods(lo, hi, floods, colour):
    """Leaves the greatest offers in `colour`. Returns whether any is new."""
    own, changed = colour[lo:hi], 0
    for part in range(len(floods)):
        offers = floods[part, lo:hi]
        for k in range(len(own)):
            best = max(own[k], offers[k])
            changed |= best ^ own[k]
            own[k] = best
    return changed != 0


@ordered
def keep_inside(tails, heads, colour, kept_tails, kept_heads):
    kept = u64(0)
    for e in range(len(tails)):
        tail, head = tails[e], heads[e]
        kept_tails[kept], kept_heads[kept] = tail, head
        kept += u64(colour[u64(tail)] == colour[u64(head)])
    return i64(kept)


@ordered
def find_claims(tails, heads, claimed, found):
    count = u64(0)
    for e in range(len(tails)):
        found[count] = tail = tails[e]
        count += u64(claimed[u64(heads[e])] > claimed[u64(tail)])
    return i64(count)


@ordered
def keep_unclaimed(tails, heads, claimed):
    kept = u64(0)
    for e in range(len(tails)):
        tail, head = tails[e], heads[e]
        tails[kept], heads[kept] = tail, head
        kept += u64(claimed[u64(tail)] | claimed[u64(head)] == 0)
    return i64(kept)


@threaded
def colour_components(tails, heads, n, edges, counts):
    """Each thread keeps its own share of the edges, and its own offers of colours."""
    parts, component, colour, claimed = len(counts), np.arange(n), np.empty(n, i64), np.empty(n, u8)
    floods, finds, left, fresh = np.empty((parts, n), i64), np.empty(parts, i64), len(tails), True
    while left:
        for k in prange(n):
            colour[k] = k
        for part in prange(parts):
            floods[part, :] = 0
        changed = 1
        while changed:
            for part in prange(parts):
                lo, m = share(part, parts, len(tails))[0], counts[part]
                a, b = (tails[lo:], heads[lo:]) if fresh else (edges[part, 0], edges[part, 1])
                flood_edges(a[:m], b, colour, floods[part])
            changed = 0
            for part in prange(parts):
                lo, hi = share(part, parts, n)
                changed += merge_floods(lo, hi, floods, colour)
        for part in prange(parts):
            lo, m = share(part, parts, len(tails))[0], counts[part]
            a, b = (tails[lo:], heads[lo:]) if fresh else (edges[part, 0], edges[part, 1])
            counts[part] = keep_inside(a[:m], b, colour, edges[part, 0], edges[part, 1])
        for k in prange(n):
            claimed[k] = colour[k] == i64(k)
        found, fresh = 1, False
        while found:
            found = 0
            for part in prange(parts):
                finds[part] = find_claims(edges[part, 0, : counts[part]], edges[part, 1], claimed, edges[part, 2])
                found += finds[part]
            for part in prange(parts):  # Threads that meet at a vertex write the same values.
                for e in range(finds[part]):
                    vertex = u64(edges[part, 2, e])
                    claimed[vertex], component[vertex] = 1, colour[vertex]
        left = 0
        for part in prange(parts):
            counts[part] = keep_unclaimed(edges[part, 0, : counts[part]], edges[part, 1], claimed)
            left += counts[part]
    return component


def strong_components(tails, heads, n):
    counts = np.diff(np.arange(get_num_threads() + 1) * len(tails) // get_num_threads())
    component = colour_components(tails, heads, n, np.empty((len(counts), 3, counts.max()), i64), counts)
    return component, np.bincount(component)[component]


@unrolled
def matrix_at(a, k):
    return a[k, 0], a[k, 1], a[k, 2], a[k, 3], a[k, 4], a[k, 5], a[k, 6], a[k, 7], a[k, 8]


@unrolled
def transposed(a):
    return a[0], a[3], a[6], a[1], a[4], a[7], a[2], a[5], a[8]


@unrolled
def row_times(x, y, z, b):
    return x * b[0] + y * b[3] + z * b[6], x * b[1] + y * b[4] + z * b[7], x * b[2] + y * b[5] + z * b[8]


@unrolled
def times(a, b):
    return row_times(a[0], a[1], a[2], b) + row_times(a[3], a[4], a[5], b) + row_times(a[6], a[7], a[8], b)


@ordered
def poll_edges(R, first, second, measured, sharpness, weights, total):
    cost = 0.0
    for e in range(len(first)):
        i, j, turn = u64(first[e]), u64(second[e]), matrix_at(measured, e)
        own, misfit = matrix_at(R, i), 0.0
        forward, backward = times(turn, matrix_at(R, j)), times(transposed(turn), own)
        for k in range(9):
            misfit += (own[k] - forward[k]) ** 2
        inverse = 1 / (1 + misfit * sharpness)
        weights[e] = weight = inverse * inverse
        cost += misfit * sharpness * inverse
        for k in range(9):
            total[i, k] += weight * forward[k]
        for k in range(9):
            total[j, k] += weight * backward[k]
    return cost


CAMERAS = 64  # They lie side by side while they are made orthogonal.


@leaf
def turn_cameras(lo, hi, R, totals, tile):
    """Clears the totals as it reads them."""
    for top in range(lo, hi, CAMERAS):
        count = min(CAMERAS, hi - top)
        own = R[9 * top : 9 * (top + count)]
        for part in range(len(totals)):
            votes = totals[part, 9 * top :]
            for k in range(len(own)):
                own[k], votes[k] = own[k] + votes[k], 0.0
        for j in range(count):
            for k in range(9):
                tile[k * CAMERAS + j] = own[9 * j + k]
        for j in range(CAMERAS):
            squares = 0.0
            for k in range(9):
                squares += tile[k * CAMERAS + j] ** 2
            scale = math.sqrt(3 / squares)
            for k in range(9):
                tile[k * CAMERAS + j] *= scale
        for _ in range(3):
            for j in range(CAMERAS):
                t, c = tile, CAMERAS
                a = t[j], t[j + c], t[j + 2 * c], t[j + 3 * c], t[j + 4 * c], t[j + 5 * c]
                m = (*a, t[j + 6 * c], t[j + 7 * c], t[j + 8 * c])
                cube = times(times(m, transposed(m)), m)
                for k in range(9):
                    tile[k * CAMERAS + j] = 1.5 * m[k] - 0.5 * cube[k]
        for j in range(count):
            for k in range(9):
                own[9 * j + k] = tile[k * CAMERAS + j]


@threaded
def settle_cameras(R, flat, first, second, measured, rounds, sharpness, totals, flat_totals, tiles):
    parts, weight, cost = len(totals), np.empty(len(first)), np.empty(rounds)
    for k in range(rounds):
        total = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, len(first))
            total += poll_edges(R, first[lo:hi], second[lo:], measured[lo:], sharpness, weight[lo:], totals[part])
        cost[k] = total
        for part in prange(parts):
            lo, hi = share(part, parts, len(R))
            turn_cameras(lo, hi, flat, flat_totals, tiles[part])
    return weight, cost


def average_rotations(R, first, second, measured, rounds=10, tolerance=0.5):
    parts, turns = get_num_threads(), np.ascontiguousarray(R).reshape(-1, 9)
    totals, tiles, edges = np.zeros((parts, len(R), 9)), aligned_empty((parts, 9 * CAMERAS)), measured.reshape(-1, 9)
    tiles[:], scratch = 1, (totals, totals.reshape(parts, -1), tiles)
    results = settle_cameras(turns, turns.ravel(), first, second, edges, rounds, tolerance**-2, *scratch)
    R[:] = turns.reshape(R.shape)
    return results


NODES = 64  # Rows of the first product, which are transposed while they are in the cache.


@unrolled
def average_rows(node, starts, sources, shares, matrix, out):
    """Two links at a time. An odd one goes first."""
    first, end = starts[node], starts[node + 1]
    odd = (end - first) & 1
    a, b = shares[first], 0.0 if odd else shares[first + 1]
    p, q = matrix[u64(sources[first])], matrix[u64(sources[first + 1 - odd])]
    for j in range(len(out)):
        out[j] = a * p[j] + b * q[j]
    for e in range(first + 2 - odd, end, 2):
        a, b, p, q = shares[e], shares[e + 1], matrix[u64(sources[e])], matrix[u64(sources[e + 1])]
        for j in range(len(out)):
            out[j] += a * p[j] + b * q[j]


@leaf
def compare_nodes(lo, hi, starts, sources, shares, damping, similarity, updated, rows, columns):
    n, change = len(similarity), 0
    for top in range(lo, hi, NODES):
        count = min(NODES, hi - top)
        for first in range(0, count, 8):
            for i in range(min(8, count - first)):
                average_rows(top + first + i, starts, sources, shares, similarity, rows[i, :n])
            for j in range(0, n, 8):
                transpose_tile(columns[j:, first:], rows[:, j:])
        for node in range(n):
            total, out, before = rows[8, :NODES], updated[node, top:], similarity[node, top:]
            average_rows(node, starts, sources, shares, columns, total)
            for j in range(count):
                out[j] = value = 1.0 if top + j == node else damping * total[j]
                change = max(change, magnitude(value - before[j]))
    return i64(change).view(np.float64)


@threaded
def iterate_similarity(starts, sources, shares, damping, rounds, old, new, rows, columns):
    parts, changes = len(rows), np.empty((rounds, len(rows)))
    for k in range(rounds):
        for part in prange(parts):
            lo, hi = share(part, parts, (len(old) + 7) // 8)
            lo, hi, own = 8 * lo, min(8 * hi, len(old)), columns[part]
            changes[k, part] = compare_nodes(lo, hi, starts, sources, shares, damping, old, new, rows[part], own)
        old, new = new, old
    return old, changes


def simrank(starts, sources, weights, damping=0.8, rounds=6):
    n, parts = len(starts) - 1, get_num_threads()
    shares = weights / np.repeat(np.add.reduceat(weights, starts[:-1]), np.diff(starts))
    old, new = aligned_zeros((n, n)), aligned_empty((n, n))
    np.fill_diagonal(old, 1)
    rows, columns = aligned_zeros((parts, 9, round_up(n, NODES) + 8)), aligned_zeros((parts, n + 7, NODES + 8))
    similarity, changes = iterate_similarity(starts, sources, shares, damping, rounds, old, new, rows, columns)
    return similarity, changes.max(axis=1)


GAMES = 128  # Their players are still in the cache when the results are added.


@ordered
def look_up(white, black, table, first, second):
    for g in range(len(white)):
        first[g], second[g] = table[u32(white[g]), 0], table[u32(black[g]), 0]


@ordered
def credit(white, black, shares, table):
    for g in range(len(white)):
        i, j, share = u32(white[g]), u32(black[g]), shares[g]
        table[i, 1] += share
        table[j, 1] += 1 - share


@leaf
def expect_scores(white, black, advantage, drawing, table, work):
    """`table` has the root of each player's strength beside the points that are expected."""
    first, second, lead, shares, ties = work[0], work[1], math.sqrt(advantage), 0.0, 0.0
    for top in range(0, len(white), GAMES):
        whites, blacks = white[top : top + GAMES], black[top : top + GAMES]
        look_up(whites, blacks, table, first, second)
        for g in range(len(whites)):
            a, b = lead * first[g], second[g]
            tie = drawing * a * b
            inverse = 1 / (a * a + b * b + tie)
            first[g] = share = (a * a + tie / 2) * inverse
            shares, ties = shares + share, ties + tie * inverse
        credit(whites, blacks, first, table)
    return shares, ties


@leaf
def reset_table(roots, table):
    for p in range(len(roots)):
        table[p, 0], table[p, 1] = roots[p], 0


@leaf
def collect_points(lo, hi, tables, out):
    for p in range(u64(lo), u64(hi)):
        out[p] = tables[0, p, 1]
    for part in range(1, len(tables)):
        for p in range(u64(lo), u64(hi)):
            out[p] += tables[part, p, 1]


@leaf
def rescale_players(points, strength, roots):
    """`roots` comes in with the expected points."""
    change = 0
    for p in range(len(points)):
        ratio = (points[p] + 1) * (1 + strength[p]) / (roots[p] * (1 + strength[p]) + 2 * strength[p])
        strength[p] *= ratio
        roots[p], change = math.sqrt(strength[p]), max(change, magnitude(ratio - 1))
    return i64(change).view(np.float64)


@leaf
def tally(score):
    total, draws = 0.0, 0
    for g in range(len(score)):
        total, draws = total + score[g], draws + (score[g] == 0.5)
    return total, draws


@threaded
def fit_strengths(white, black, score, strength, roots, tables, work, changes):
    parts, points, white_points, draws, advantage, drawing = len(tables), np.empty(len(roots)), 0.0, 0, 1.0, 1.0
    for part in prange(parts):
        lo, hi = share(part, parts, len(score))
        reset_table(roots, tables[part])
        credit(white[lo:hi], black[lo:hi], score[lo:hi], tables[part])
        won, drawn = tally(score[lo:hi])
        white_points += won
        draws += drawn
    collect_points(0, len(points), tables, points)
    for k in range(len(changes)):
        shares, ties = 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, len(score))
            reset_table(roots, tables[part])
            expected, tied = expect_scores(white[lo:hi], black[lo:hi], advantage, drawing, tables[part], work[part])
            shares += expected
            ties += tied
        for part in prange(parts):
            lo, hi = share(part, parts, len(points))
            collect_points(lo, hi, tables, roots)
            changes[k, part] = rescale_players(points[lo:hi], strength[lo:hi], roots[lo:hi])
        advantage, drawing = advantage * white_points / shares, drawing * draws / ties
    return advantage, drawing


def rate_players(white, black, score, players, rounds=20):
    parts, (strength, roots) = get_num_threads(), np.ones((2, players))
    tables, work = aligned_empty((parts, players, 2)), aligned_empty((parts, 2, GAMES))
    changes = np.empty((rounds, parts))
    advantage, drawing = fit_strengths(white, black, score, strength, roots, tables, work, changes)
    return 1500 + 400 * np.log10(strength), np.float64(advantage), np.float64(drawing), changes.max(axis=1)
