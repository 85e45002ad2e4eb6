"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, inlined, serial, threaded
from benchmarks.unseen import LIFTING

u32 = np.uint32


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


@finite
def godunov_row(up, row, down, speed, out, per_dx, per_dy):
    """Rows have a ghost cell at each end. Flipping the differences inside the front makes the two cases one."""
    for j in range(len(speed)):
        here, side = row[j + 1], 1.0 if speed[j] > 0 else -1.0
        gx = max(side * (here - row[j]), side * (here - row[j + 2]), 0.0) * per_dx
        gy = max(side * (here - up[j + 1]), side * (here - down[j + 1]), 0.0) * per_dy
        out[j + 1] = here - speed[j] * (math.sqrt(gx * gx + gy * gy) - 1)
    out[0], out[-1] = out[1], out[-2]


@threaded
def redistance(phi0, dx, dy, steps):
    ny, nx = phi0.shape
    phi, fresh, speed = np.empty((ny, nx + 2)), np.empty((ny, nx + 2)), np.empty((ny, nx))
    dt = 0.3 * min(dx, dy)
    for i in prange(ny):
        for j in range(nx):
            phi[i, j + 1], speed[i, j] = phi0[i, j], dt * phi0[i, j] / math.sqrt(phi0[i, j] ** 2 + dx * dy)
        phi[i, 0], phi[i, nx + 1] = phi0[i, 0], phi0[i, nx - 1]
    for _ in range(steps):
        for i in prange(ny):
            k = np.int64(i)
            godunov_row(phi[max(k - 1, 0)], phi[k], phi[min(k + 1, ny - 1)], speed[k], fresh[k], 1 / dx, 1 / dy)
        phi, fresh = fresh, phi
    return phi[:, 1:-1]


@finite
def donor_row(up, row, down, u, v_up, v, out):
    """Rows have a periodic ghost cell at each end."""
    for j in range(len(row) - 2):
        c = j + 1
        leaving = max(u[c], 0.0) - min(u[j], 0.0) + max(v[c], 0.0) - min(v_up[c], 0.0)
        along = max(u[j], 0.0) * row[j] - min(u[c], 0.0) * row[j + 2]
        out[c] = row[c] * (1 - leaving) + along + max(v_up[c], 0.0) * up[c] - min(v[c], 0.0) * down[c]
    out[0], out[-1] = out[-2], out[1]


@finite
def antidiffusive_row(row, ahead, c, out):
    for j in range(len(ahead)):
        out[j] = (abs(c[j]) - c[j] * c[j]) * (ahead[j] - row[j]) / (ahead[j] + row[j] + 1e-15)


@threaded
def donor_cell(q, u, v, out):
    for i in prange(len(q)):
        up, down = np.int64(i) - 1, (np.int64(i) + 1) % len(q)
        donor_row(q[up], q[i], q[down], u[i], v[up], v[i], out[i])


@threaded
def antidiffusive(q, u, v, new_u, new_v):
    for i in prange(len(q)):
        antidiffusive_row(q[i], q[i, 1:], u[i], new_u[i])
        antidiffusive_row(q[i], q[(np.int64(i) + 1) % len(q)], v[i], new_v[i])


def mpdata(tracer, cx, cy, steps, passes=2):
    q, cx, cy = (np.concatenate((a[:, -1:], a, a[:, :1]), axis=1) for a in (tracer, cx, cy))
    fresh, new_u, new_v = np.empty_like(q), np.empty_like(q), np.empty_like(q)
    for _ in range(steps):
        u, v = cx, cy
        for k in range(passes):
            if k:
                antidiffusive(q, u, v, new_u, new_v)
                u, v = new_u, new_v
            donor_cell(q, u, v, fresh)
            q, fresh = fresh, q
    return q[:, 1:-1]


@finite
def biot_savart(middle, dl, x, y, z, core):
    u = v = w = 0.0
    for j in range(middle.shape[1]):
        rx, ry, rz = x - middle[0, j], y - middle[1, j], z - middle[2, j]
        r2 = rx * rx + ry * ry + rz * rz + core * core
        kernel = 1 / (r2 * math.sqrt(r2))
        u += kernel * (dl[1, j] * rz - dl[2, j] * ry)
        v += kernel * (dl[2, j] * rx - dl[0, j] * rz)
        w += kernel * (dl[0, j] * ry - dl[1, j] * rx)
    return u, v, w


@threaded
def moved_nodes(start, nodes, circulation, core, dt):
    rings, points, _ = nodes.shape
    middle, dl, out = np.empty((3, rings * points)), np.empty((3, rings * points)), start.copy()
    for ring in range(rings):
        for p in range(points):
            for k in range(3):
                a, b = nodes[ring, p, k], nodes[ring, (p + 1) % points, k]
                middle[k, ring * points + p] = 0.5 * (a + b)
                dl[k, ring * points + p] = dt / (4 * math.pi) * circulation[ring] * (b - a)
    at, to = nodes.reshape(-1, 3), out.reshape(-1, 3)
    for i in prange(rings * points):
        u, v, w = biot_savart(middle, dl, at[i, 0], at[i, 1], at[i, 2], core)
        to[i, 0], to[i, 1], to[i, 2] = to[i, 0] + u, to[i, 1] + v, to[i, 2] + w
    return out


def vortex_rings(nodes, circulation, core, dt, steps):
    for _ in range(steps):
        nodes = moved_nodes(nodes, moved_nodes(nodes, nodes, circulation, core, 0.5 * dt), circulation, core, dt)
    return nodes


@serial
def lift_odd(even, odd, factor):
    for j in range(len(odd) - 1):
        odd[j] += factor * (even[j] + even[j + 1])
    odd[-1] += factor * (even[-1] + even[0])


@serial
def lift_even(even, odd, factor):
    even[0] += factor * (odd[0] + odd[-1])
    for j in range(len(odd) - 1):
        even[j + 1] += factor * (odd[j + 1] + odd[j])


@finite
def shrink_row(signal, levels, threshold, work, out):
    """Each level keeps its two halves side by side in `work`, after those of the level before."""
    smooth, at = signal, 0
    for _ in range(levels):
        n = len(smooth) // 2
        even, odd = work[at : at + n], work[at + n : at + 2 * n]
        for j in range(n):
            even[j], odd[j] = smooth[2 * j], smooth[2 * j + 1]
        for predict, update in LIFTING:
            lift_odd(even, odd, predict)
            lift_even(even, odd, update)
        for j in range(n):
            odd[j] -= min(max(odd[j], -threshold), threshold)
        smooth, at = even, at + 2 * n
    for level in range(levels - 1, -1, -1):
        n = len(signal) >> (level + 1)
        at -= 2 * n
        even, odd = work[at : at + n], work[at + n : at + 2 * n]
        for predict, update in LIFTING[::-1]:
            lift_even(even, odd, -update)
            lift_odd(even, odd, -predict)
        smooth = work[at - 4 * n : at - 2 * n] if level else out
        for j in range(n):
            smooth[2 * j], smooth[2 * j + 1] = even[j], odd[j]


@threaded
def shrink_rows(signals, levels, threshold, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(signals))
        work = np.empty(2 * signals.shape[1])
        for i in range(lo, hi):
            shrink_row(signals[i], levels, threshold, work, out[i])


def wavelet_shrinkage(signals, levels, threshold):
    out = np.empty_like(signals)  # NumPy asks for huge pages, and Numba does not.
    shrink_rows(signals, levels, threshold, out)
    return out


@njit(fastmath={"contract"}, error_model="numpy", parallel=True)  # Windows are too narrow for vector gathers.
def weigh_windows(padded, closeness, similarity, out):
    size = len(closeness)
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            table = similarity[255 - np.int64(padded[np.int64(i) + size // 2, j + size // 2]) :]
            total = norm = 0.0
            for a in range(size):
                for b in range(size):
                    value = padded[u32(i + a), u32(j + b)]
                    weight = closeness[a, b] * table[value]
                    total += weight * value
                    norm += weight
            out[i, j] = total / norm


def bilateral_filter(image, radius, sigma_space, sigma_range):
    along, out = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_space) ** 2), np.empty(image.shape)
    similarity = np.exp(-0.5 * (np.arange(-255, 256) / sigma_range) ** 2)
    weigh_windows(np.pad(image, radius, mode="edge"), np.outer(along, along), similarity, out)
    return out


@finite
def cast_votes(u, W, votes):
    for j in range(W.shape[0]):
        for d in range(W.shape[1]):
            for i in range(W.shape[3]):
                vote = f32(0)
                for k in range(8):
                    vote += u[k, i] * W[j, d, k, i]
                votes[j, d, i] = vote


@finite
def route_sample(votes, rounds, lengths):
    outputs, width, inputs = votes.shape
    logits, coupling, s = (
        np.zeros((outputs, inputs), f32),
        np.full((outputs, inputs), f32(1 / outputs)),
        np.empty(width, f32),
    )
    for turn in range(rounds):
        if turn:
            top, total = logits[0].copy(), np.zeros(inputs, f32)
            for j in range(outputs):
                for i in range(inputs):
                    top[i] = max(top[i], logits[j, i])
            for j in range(outputs):
                for i in range(inputs):
                    coupling[j, i] = math.exp(logits[j, i] - top[i])
                    total[i] += coupling[j, i]
            for j in range(outputs):
                for i in range(inputs):
                    coupling[j, i] /= total[i]
        for j in range(outputs):
            for d in range(width):
                weighted = f32(0)
                for i in range(inputs):
                    weighted += coupling[j, i] * votes[j, d, i]
                s[d] = weighted
            length2 = dot(s, s)
            shrink = length2 / (1 + length2) / math.sqrt(length2 + 1e-9)
            lengths[j] = shrink * math.sqrt(length2)
            for d in range(width if turn < rounds - 1 else 0):
                v = f32(shrink * s[d])
                for i in range(inputs):
                    logits[j, i] += v * votes[j, d, i]


@threaded
def route_samples(u, W, rounds, lengths):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(u))
        votes = np.empty((W.shape[0], W.shape[1], W.shape[3]), f32)
        for b in range(lo, hi):
            cast_votes(u[b], W, votes)
            route_sample(votes, rounds, lengths[b])


def capsule_routing(u, W, rounds=3):
    """The input capsules go on the last axis, which makes every inner loop long."""
    if u.shape[2] != 8:
        raise ValueError("expected input capsules of 8 numbers")
    lengths = np.empty((len(u), W.shape[2]), f32)
    route_samples(u.transpose(0, 2, 1).copy(), W.transpose(2, 3, 1, 0).copy(), rounds, lengths)
    return lengths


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
