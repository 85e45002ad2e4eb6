"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, largest, serial, threaded
from benchmarks.unseen import SOFTNESS

u32, u64 = np.uint32, np.uint64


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


@finite
def diffusivity_rows(S, H, scale, lo, hi, D):
    top = 0.0
    for i in range(lo, hi):
        s0, s1, h0, h1, out = S[i], S[i + 1], H[i], H[i + 1], D[i]
        for j in range(len(out)):
            rise, fall = s1[j + 1] - s0[j], s1[j] - s0[j + 1]
            h = h0[j] + h0[j + 1] + h1[j] + h1[j + 1]
            out[j] = scale * h * (h * h) * (h * h) * (rise * rise + fall * fall)
        top = max(top, largest(out))
    return top


@finite
def thicken_rows(bed, S, D, rate, dt, snowline, lo, hi, H, new_S):
    for i in range(lo, hi):
        up, mid, down, d0, d1, h = S[i], S[i + 1], S[i + 2], D[i], D[i + 1], H[i + 1]
        for j in range(len(mid) - 2):
            s = mid[j + 1]
            along = (d0[j] + d1[j]) * (mid[j] - s) + (d0[j + 1] + d1[j + 1]) * (mid[j + 2] - s)
            across = (d0[j] + d0[j + 1]) * (up[j + 1] - s) + (d1[j] + d1[j + 1]) * (down[j + 1] - s)
            h[j + 1] = max(h[j + 1] + dt * min(0.007 * (s - snowline), 1.5) + rate * (along + across), 0.0)
        ground, surface = bed[i + 1], new_S[i + 1]
        for j in range(len(h)):
            surface[j] = ground[j] + h[j]


@threaded
def ice_step(bed, S, H, D, tops, dx, snowline, new_S):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(D))
        tops[c] = diffusivity_rows(S, H, SOFTNESS / (2 * 4**5 * dx * dx), lo, hi, D)
    dt = min(dx * dx / (12 * largest(tops)), 1.0)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(H) - 2)
        thicken_rows(bed, S, D, 0.5 * dt / (dx * dx), dt, snowline, lo, hi, H, new_S)
    return dt


@serial
def shallow_ice(bed, H, dx, steps, snowline=1400.0):
    H, S, new_S, years = H.copy(), bed + H, bed + H, 0.0
    D, tops = np.empty((H.shape[0] - 1, H.shape[1] - 1)), np.empty(CHUNKS)
    for _ in range(steps):
        years += ice_step(bed, S, H, D, tops, dx, snowline, new_S)
        S, new_S = new_S, S
    return H, years


@finite
def limited_slopes(before, here, after, dm):
    for j in range(len(dm)):
        a, q, b = before[j], here[j], after[j]
        room = min(max(max(a, b), q) - q, q - min(min(a, b), q))
        dm[j] = min(max(0.25 * (b - a), -room), room)


@finite
def edge_offsets(q, dm, stride, bl, br):
    """The neighbours of a cell are `stride` elements away. Element 0 of the results is cell 1 of the inputs."""
    q0, q1, q2, d0, d1, d2 = q, q[stride:], q[2 * stride :], dm, dm[stride:], dm[2 * stride :]
    for j in range(len(bl)):
        left, right = 0.5 * (q0[j] - q1[j]) + (d0[j] - d1[j]) / 3, 0.5 * (q2[j] - q1[j]) + (d1[j] - d2[j]) / 3
        reach = 2 * abs(d1[j])
        bl[j], br[j] = math.copysign(min(reach, abs(left)), -d1[j]), math.copysign(min(reach, abs(right)), d1[j])


@finite
def upwind_fluxes(q, bl, br, courant, stride, flux):
    q1, bl1, br1 = q[stride:], bl[stride:], br[stride:]
    for j in range(len(flux)):
        c = courant[j]
        forward = q[j] + (1 - c) * (br[j] - c * (bl[j] + br[j]))
        backward = q1[j] + (1 + c) * (bl1[j] + c * (bl1[j] + br1[j]))
        flux[j] = c * (forward if c > 0 else backward)


@finite
def parabolic_sweep(q, courant, stride, work, out):
    """`q` has three ghost cells at both ends, and `courant` has one more face than `out` has cells."""
    n = len(out)
    dm, bl, br, flux = work[0, : n + 4 * stride], work[1, : n + 2 * stride], work[2], work[3, : n + stride]
    limited_slopes(q, q[stride:], q[2 * stride :], dm)
    edge_offsets(q[stride:], dm, stride, bl, br)
    upwind_fluxes(q[2 * stride :], bl, br, courant, stride, flux)
    here, next_flux, next_courant = q[3 * stride :], flux[stride:], courant[stride:]
    for j in range(n):
        out[j] = here[j] * (1 + next_courant[j] - courant[j]) + flux[j] - next_flux[j]


@serial
def copy_into(target, source):
    for j in range(len(source)):
        target[j] = source[j]


@serial
def advect_level(q, cx, cy, steps, out):
    ny, nx = q.shape
    line, plane, work = np.empty(nx + 6), np.empty((ny + 6) * nx), np.empty((4, (ny + 4) * nx))
    east, north, flat = np.empty((ny, nx + 1)), np.empty((ny + 1) * nx), out.reshape(-1)
    for i in range(ny):
        copy_into(east[i], cx[i])
        east[i, nx] = cx[i, 0]
    copy_into(north, cy.ravel())
    copy_into(north[ny * nx :], cy[0])
    copy_into(flat, q.ravel())
    for _ in range(steps):
        for i in range(ny):
            copy_into(line[3:], out[i])
            for j in range(3):
                line[j], line[nx + 3 + j] = out[i, nx - 3 + j], out[i, j]
            parabolic_sweep(line, east[i], 1, work, plane[(i + 3) * nx : (i + 4) * nx])
        copy_into(plane, plane[ny * nx : (ny + 3) * nx])
        copy_into(plane[(ny + 3) * nx :], plane[3 * nx : 6 * nx])
        parabolic_sweep(plane, north, nx, work, flat)


@threaded
def parabolic_advection(q, cx, cy, steps):
    out = np.empty_like(q)
    for k in prange(len(q)):  # A level stays in the cache for all the steps.
        advect_level(q[k], cx[k], cy[k], steps, out[k])
    return out


EPSILON, SPACING, EMBEDDING = 0.012382, 3.61, 39.432


@finite
def electron_density(p, i):
    density = 0.0
    for j in range(p.shape[1]):
        dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
        near2 = SPACING**2 / (dx * dx + dy * dy + dz * dz) if j != i else 0.0
        density += near2 * near2 * near2
    return density


@finite
def embedded_force(p, weight, i):
    fx = fy = fz = repulsion = 0.0
    for j in range(p.shape[1]):
        dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
        near2 = SPACING**2 / (dx * dx + dy * dy + dz * dz) if j != i else 0.0
        overlap = near2 * near2 * near2
        pair = overlap * near2 * math.sqrt(near2)
        push = (9 * pair - (weight[i] + weight[j]) * overlap) * near2
        fx, fy, fz, repulsion = fx + push * dx, fy + push * dy, fz + push * dz, repulsion + pair
    return fx, fy, fz, repulsion


@threaded
def sutton_chen(p, weight, force):
    """The forces are in units of `EPSILON / SPACING**2`."""
    cohesion = repulsion = 0.0
    for i in prange(p.shape[1]):
        root = math.sqrt(electron_density(p, np.int64(i)))
        weight[i] = 3 * EMBEDDING / root
        cohesion += root
    for i in prange(p.shape[1]):
        force[0, i], force[1, i], force[2, i], own = embedded_force(p, weight, np.int64(i))
        repulsion += own
    return EPSILON * (0.5 * repulsion - EMBEDDING * cohesion)


@serial
def metal_cluster(pos, vel, dt, steps, mass=63.546):
    p, v, weight, energy = pos.T.copy(), vel.T.copy(), np.empty(len(pos)), np.empty(steps)
    force, kick = np.empty_like(p), 0.5 * dt * EPSILON / (mass * SPACING**2)
    x, u, f = p.reshape(-1), v.reshape(-1), force.reshape(-1)
    sutton_chen(p, weight, force)
    for step in range(steps):
        for i in range(len(x)):
            u[i] += kick * f[i]
            x[i] += dt * u[i]
        potential = sutton_chen(p, weight, force)
        for i in range(len(x)):
            u[i] += kick * f[i]
        energy[step] = potential + 0.5 * mass * dot(u, u)
    return p.T.copy(), energy


@finite
def semblance_row(gather, delays, slowness, taper, out):
    """Times are counted in samples."""
    n, half = len(out), len(taper) // 2
    stack, power = np.zeros(n + 2 * half), np.zeros(n + 2 * half)
    sums, squares, whole, part = stack[half:], power[half:], np.empty(n, u32), np.empty(n)
    for i in range(len(gather)):
        trace, later, delay2 = gather[i], gather[i, 1:], (delays[i] * slowness) ** 2
        live = math.ceil(math.sqrt(max((n - 1) ** 2 - delay2, 0.0)))
        for j in range(live):
            t0 = np.float64(np.int32(j))
            t = math.sqrt(t0 * t0 + delay2)
            sample = min(np.int32(t), np.int32(n - 2))
            whole[j], part[j] = sample, t - sample
        for j in range(live):
            value = trace[whole[j]] + part[j] * (later[whole[j]] - trace[whole[j]])
            sums[j] += value
            squares[j] += value * value
    out[:], part[:] = 0.0, 0.0
    for k in range(len(taper)):
        weight, a, b = taper[k], stack[k:], power[k:]
        for j in range(n):
            out[j] += weight * a[j] * a[j]
            part[j] += weight * b[j]
    for j in range(n):
        out[j] /= len(gather) * part[j] + 1e-6


@threaded
def scan_velocities(gather, delays, velocities, taper):
    out = np.empty((len(velocities), gather.shape[1]))
    for k in prange(len(velocities)):
        semblance_row(gather, delays, 1 / velocities[k], taper, out[k])
    return out


def velocity_spectrum(gather, offsets, dt, velocities, window=11):
    return scan_velocities(gather, offsets / dt, velocities, np.hanning(window + 2)[1:-1])


@finite
def gray_row(colours, out):
    for j in range(len(out)):
        out[j] = (
            (0.299 / 255) * colours[3 * j] + (0.587 / 255) * colours[3 * j + 1] + (0.114 / 255) * colours[3 * j + 2]
        )


@finite
def slide_pair(columns, radius, means):
    """Window means of two rows of column sums, which start after `radius + 1` ghost cells."""
    n, size = means.shape[1], 2 * radius + 1
    p, q, scale, a, b = columns[0], columns[1], 1 / size**2, 0.0, 0.0
    p[: radius + 1], p[radius + 1 + n :] = p[radius + 1], p[radius + n]
    q[: radius + 1], q[radius + 1 + n :] = q[radius + 1], q[radius + n]
    for j in range(size):
        a, b = a + p[j], b + q[j]
    next_p, next_q = p[size:], q[size:]
    for j in range(n):
        a, b = a + (next_p[j] - p[j]), b + (next_q[j] - q[j])
        means[0, j], means[1, j] = a * scale, b * scale


@finite
def slide_down(entering, leaving, sums):
    for j in range(len(entering)):
        sums[j] += entering[j] - leaving[j]


@finite
def slide_products(g, p, old_g, old_p, squares, products):
    for j in range(len(g)):
        squares[j] += g[j] * g[j] - old_g[j] * old_g[j]
        products[j] += g[j] * p[j] - old_g[j] * old_p[j]


@finite
def guide_rows(photo, matte, radius, eps, lo, hi, out):
    """Streams down the rows. Rings hold the rows of the guide and of the fits that are still inside a window."""
    (height, n), size, start = matte.shape, 2 * radius + 1, radius + 1
    gray, fits, zeros = np.zeros((size + 1, n)), np.zeros((size + 1, 2, n)), np.zeros(n)
    columns, means, ring = np.zeros((6, n + size)), np.empty((4, n)), size + 1
    first = max(lo - radius, 0)
    read = first - radius
    for i in range(lo - radius, hi + radius):
        while read <= min(max(i, 0), height - 1) + radius:
            row, g, old_g = min(max(read, 0), height - 1), gray[read % ring], gray[(read + 1) % ring]
            old_p = matte[max(read - size, 0)] if read > first + radius else zeros
            gray_row(photo[row].ravel(), g)
            slide_down(g, old_g, columns[0, start:])
            slide_down(matte[row], old_p, columns[1, start:])
            slide_products(g, matte[row], old_g, old_p, columns[2, start:], columns[3, start:])
            read += 1
        slide_pair(columns[:2], radius, means[:2])
        slide_pair(columns[2:4], radius, means[2:])
        a, b = fits[i % ring, 0], fits[i % ring, 1]
        for j in range(n):
            slope = (means[3, j] - means[0, j] * means[1, j]) / (means[2, j] - means[0, j] ** 2 + eps)
            a[j], b[j] = slope, means[1, j] - slope * means[0, j]
        slide_down(a, fits[(i + 1) % ring, 0], columns[4, start:])
        slide_down(b, fits[(i + 1) % ring, 1], columns[5, start:])
        if i - radius >= lo:
            slide_pair(columns[4:], radius, means[:2])
            g, result = gray[(i - radius) % ring], out[i - radius]
            for j in range(n):
                result[j] = min(max(means[0, j] * g[j] + means[1, j], 0.0), 1.0)


@threaded
def guide_bands(photo, matte, radius, eps, bands, out):
    for c in prange(bands):
        guide_rows(
            photo, matte, radius, eps, np.int64(c) * len(out) // bands, (np.int64(c) + 1) * len(out) // bands, out
        )


def guided_filter(photo, matte, radius=8, eps=1e-3):
    out = np.empty_like(matte)
    guide_bands(photo, matte, radius, eps, min(get_num_threads(), len(out)), out)  # Bands overlap, so they are few.
    return out


@finite
def raise_order(x, left, right, up, down, lower, upper, out):
    for j in range(len(x)):
        out[j] = (x[j] - left) * up * lower[j] + (right - x[j]) * down * upper[j]


@finite
def spline_features(x, knots, inverse, B, after, out):
    """Inputs are innermost, so that the recursion vectorises. The last feature is the SiLU."""
    flat, inputs = x.ravel(), x.shape[1]
    for i in range(len(knots) - 1):
        left, right = knots[i], knots[i + 1]
        for j in range(len(flat)):
            B[i, j] = f32(1) if (flat[j] >= left) & (flat[j] < right) else f32(0)
    for k in range(1, len(inverse)):
        for i in range(len(knots) - 1 - k):
            raise_order(flat, knots[i], knots[i + k + 1], inverse[k, i], inverse[k, i + 1], B[i], B[i + 1], after[i])
        B, after = after, B
    silu = B[out.shape[1] - 1]
    for j in range(len(flat)):
        silu[j] = math.exp(-flat[j])
    for j in range(len(flat)):
        silu[j] = flat[j] / (f32(1) + silu[j])
    for row in range(len(x)):
        for i in range(out.shape[1]):
            for j in range(inputs):
                out[row, i, j] = B[i, u64(row * inputs + j)]


@serial
def spline_rows(x, knots, inverse, weights, out):
    """The recursion takes a few rows at a time, and the product takes many. The threads are those of BLAS."""
    few, many, inputs = 6, 384, x.shape[1]
    B, features = np.empty((2, len(knots), few * inputs), f32), np.empty((many, len(weights) // inputs, inputs), f32)
    for lo in range(0, len(x), many):
        part = x[lo : lo + many]
        for i in range(0, len(part), few):
            spline_features(part[i : i + few], knots, inverse, B[0], B[1], features[i:])
        np.dot(features[: len(part)].reshape(len(part), -1), weights, out[lo : lo + many])


def kolmogorov_arnold(x, knots, base, coefficients, order=3):
    inverse, out = np.zeros((order + 1, len(knots)), f32), np.empty((len(x), base.shape[1]), f32)
    for k in range(1, order + 1):
        inverse[k, :-k] = 1 / (knots[k:] - knots[:-k])
    spline_rows(x, knots, inverse, np.vstack([*coefficients.transpose(1, 0, 2), base]), out)
    return out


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


LANES = 128


@serial
def search_reads(reads, masks, m, best, end):
    """Reads are innermost, so that the loop vectorises. A score and its column share a word, and so one minimum."""
    length, top, one = reads.shape[1], u64(m - 1), u64(1)
    columns, state = np.zeros(length * LANES, np.uint8), np.empty(4 * LANES, u64)
    m0, m1, m2, m3 = masks[0], masks[1], masks[2], masks[3]
    for lo in range(0, len(reads), LANES):
        count = min(LANES, len(reads) - lo)
        for i in range(count):
            read = reads[lo + i]
            for j in range(length):
                columns[j * LANES + i] = read[j]
        for i in range(LANES):
            state[i], state[LANES + i], state[2 * LANES + i], state[3 * LANES + i] = ~u64(0), 0, m, m << 32
        for j in range(length):
            column = columns[j * LANES :]
            for i in range(LANES):
                base, pv, mv = column[i], state[i], state[LANES + i]
                eq = (m3 if base & 1 else m2) if base & 2 else (m1 if base & 1 else m0)
                xv, xh = eq | mv, (((eq & pv) + pv) ^ pv) | eq
                ph, mh = mv | ~(xh | pv), pv & xh
                score = state[2 * LANES + i] + (ph >> top & one) - (mh >> top & one)
                state[i], state[LANES + i] = mh << one | ~(xv | ph << one), ph << one & xv
                state[2 * LANES + i] = score
                state[3 * LANES + i] = min(np.int64(state[3 * LANES + i]), np.int64(score << u64(32) | u64(j + 1)))
        for i in range(count):
            best[lo + i], end[lo + i] = state[3 * LANES + i] >> u64(32), u32(state[3 * LANES + i])


@threaded
def find_adapter(reads, adapter):
    masks, best, end = np.zeros(4, u64), np.empty(len(reads), np.int64), np.empty(len(reads), np.int64)
    for i in range(len(adapter)):
        masks[adapter[i]] |= u64(1) << u64(i)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(reads))
        search_reads(reads[lo:hi], masks, len(adapter), best[lo:hi], end[lo:hi])
    return best, end
