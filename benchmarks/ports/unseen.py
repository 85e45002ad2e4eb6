"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import CHUNKS, chunk, dot, f32, finite, inlined, largest, serial, threaded

i32, u32, u64 = np.int32, np.uint32, np.uint64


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


@threaded
def film_step(re, im, growth, xr, xi, yr, yi, dt, new_re, new_im):
    for i in prange(growth.shape[0]):
        for j in range(growth.shape[1]):
            a, b = re[i + 1, j + 1], im[i + 1, j + 1]
            own = growth[i, j] - dt * (a * a + b * b)
            p, q = own * a, own * b
            c, s, x, y = xr[i, j + 1], xi[i, j + 1], re[i + 1, j + 2], im[i + 1, j + 2]
            p, q = p + c * x - s * y, q + c * y + s * x
            c, s, x, y = xr[i, j], xi[i, j], re[i + 1, j], im[i + 1, j]
            p, q = p + c * x + s * y, q + c * y - s * x
            c, s, x, y = yr[i + 1, j], yi[i + 1, j], re[i + 2, j + 1], im[i + 2, j + 1]
            p, q = p + c * x - s * y, q + c * y + s * x
            c, s, x, y = yr[i, j], yi[i, j], re[i, j + 1], im[i, j + 1]
            new_re[i + 1, j + 1], new_im[i + 1, j + 1] = p + c * x + s * y, q + c * y - s * x


@threaded
def film_coefficients(alpha, Ax, Ay, h, dt):
    """The links include the step's factor, and those that cross an edge are zero."""
    (ny, nx), rate = alpha.shape, dt / (h * h)
    growth, along, across = np.empty((ny, nx)), np.zeros((2, ny, nx + 1)), np.zeros((2, ny + 1, nx))
    for row in prange(ny):
        i = np.int64(row)
        for j in range(nx):
            growth[i, j] = 1 + dt * alpha[i, j] - rate * (4 - (i == 0) - (i == ny - 1) - (j == 0) - (j == nx - 1))
        for j in range(nx - 1):
            along[0, i, j + 1], along[1, i, j + 1] = rate * math.cos(h * Ax[i, j]), -rate * math.sin(h * Ax[i, j])
        for j in range(nx if i < ny - 1 else 0):
            across[0, i + 1, j], across[1, i + 1, j] = rate * math.cos(h * Ay[i, j]), -rate * math.sin(h * Ay[i, j])
    return growth, along, across


@serial
def ginzburg_landau(psi, alpha, Ax, Ay, h, dt, steps):
    (ny, nx), out = psi.shape, np.empty_like(psi)
    growth, along, across = film_coefficients(alpha, Ax, Ay, h, dt)
    now, after = np.zeros((2, ny + 2, nx + 2)), np.zeros((2, ny + 2, nx + 2))
    for i in range(ny):
        for j in range(nx):
            now[0, i + 1, j + 1], now[1, i + 1, j + 1] = psi[i, j].real, psi[i, j].imag
    for _ in range(steps):
        film_step(now[0], now[1], growth, along[0], along[1], across[0], across[1], dt, after[0], after[1])
        now, after = after, now
    for i in range(ny):
        for j in range(nx):
            out[i, j] = complex(now[0, i + 1, j + 1], now[1, i + 1, j + 1])
    return out


@inlined
def wrap(rows):
    for k in range(len(rows)):
        rows[k, 0], rows[k, -1] = rows[k, -2], rows[k, 1]


@finite
def layer_thickness(south, here, north, u, v, next_v, rate, out):
    a, b, c = south.ravel(), here.ravel(), north.ravel()
    east, before, after, new = u.ravel(), v.ravel(), next_v.ravel(), out.ravel()
    for j in range(len(b) - 2):
        h = b[j + 1]
        along = (h + b[j + 2]) * east[j + 2] - (b[j] + h) * east[j + 1]
        new[j + 1] = h - rate * (along + (h + c[j + 1]) * after[j + 1] - (a[j + 1] + h) * before[j + 1])
    wrap(out)


@finite
def bernoulli(h, u, v, next_v, ground, gravity, height, B):
    layers, nx = len(h), len(ground)
    for j in range(nx):
        height[j] = ground[j]
    for k in range(layers):
        for j in range(nx):
            height[j] += h[k, j + 1]
    for j in range(nx):
        B[0, j + 1] = gravity[0] * height[j]
    for k in range(layers - 1):
        above, below, thickness, g = B[k], B[k + 1], h[k], gravity[k + 1]
        for j in range(nx):
            level = height[j] = height[j] - thickness[j + 1]
            below[j + 1] = above[j + 1] + g * level
    east, before, after, out = u.ravel(), v.ravel(), next_v.ravel(), B.ravel()
    for j in range(len(out) - 2):
        out[j + 1] += 0.25 * (east[j + 1] ** 2 + east[j + 2] ** 2 + before[j + 1] ** 2 + after[j + 1] ** 2)
    wrap(B)


@finite
def vorticity_fluxes(last_h, h, last_u, u, v, f, dx, dt, qU, qV):
    h0, h1, u0, u1, v1 = last_h.ravel(), h.ravel(), last_u.ravel(), u.ravel(), v.ravel()
    out_u, out_v = qU.ravel(), qV.ravel()
    for j in range(len(h1) - 2):
        a, b, c, d = h0[j], h0[j + 1], h1[j], h1[j + 1]
        west, east, south, north = v1[j], v1[j + 1], u0[j + 1], u1[j + 1]
        q = (0.5 * dt * f + 0.5 * dt / dx * (east - west - north + south)) / (a + b + c + d)
        out_u[j + 1], out_v[j + 1] = q * ((c + d) * north + (a + b) * south), q * ((b + d) * east + (a + c) * west)
    wrap(qU)


@finite
def accelerate(old, first, second, sign, B, behind, rate, out):
    before, own, here, new = old.ravel(), first.ravel(), B.ravel(), out.ravel()
    for j in range(len(new) - 2):
        new[j + 1] = before[j + 1] + sign * (own[j + 1] + second[j]) - rate * (here[j + 1] - behind[j])
    wrap(out)


@finite
def advance_band(now, ground, gravity, f, dx, dt, lo, hi, after):
    """Keeps two slices of each intermediate field. The slice before the band is worked out again."""
    h, u, v, (_, ny, layers, width) = now[0], now[1], now[2], now.shape
    work, height, spare = np.zeros((3, 2, layers, width)), np.empty(width), np.empty((layers, width))
    B, qU, qV = work[0], work[1], work[2]
    for i in range(lo - 1, hi):
        this, other, north, new_h = i % 2, 1 - i % 2, (i + 1) % ny, after[0, i] if i >= lo else spare
        layer_thickness(h[i - 1], h[i], h[north], u[i], v[i], v[north], 0.5 * dt / dx, new_h)
        bernoulli(new_h, u[i], v[i], v[north], ground[i], gravity, height, B[this])
        vorticity_fluxes(h[i], h[north], u[i], u[north], v[north], f, dx, dt, qU[other], qV[other])
        if i >= lo:
            accelerate(u[i], qV[this], qV[other].ravel()[1:], 1.0, B[this], B[this].ravel(), dt / dx, after[1, i])
            accelerate(v[i], qU[this], qU[this].ravel()[2:], -1.0, B[this], B[other].ravel()[1:], dt / dx, after[2, i])


@threaded
def layers_step(now, ground, gravity, f, dx, dt, bands, after):
    for c in prange(bands):
        lo, hi = np.int64(c) * len(ground) // bands, (np.int64(c) + 1) * len(ground) // bands
        advance_band(now, ground, gravity, f, dx, dt, lo, hi, after)


def stacked_layers(h, u, v, ground, reduced_gravity, dx, dt, steps, f=1e-4):
    """All the layers at one latitude make a contiguous slice, in which each row has a ghost cell at both ends."""
    layers, ny, nx = h.shape
    now, after = np.empty((2, 3, ny, layers, nx + 2))
    for padded, field in zip(now, (h, u, v), strict=True):
        padded[..., 1:-1] = field.swapaxes(0, 1)
    now[..., 0], now[..., -1] = now[..., -2], now[..., 1]
    for _ in range(steps):
        layers_step(now, ground, reduced_gravity, f, dx, dt, min(get_num_threads(), ny), after)
        now, after = after, now
    return tuple(padded[..., 1:-1].swapaxes(0, 1).copy() for padded in now)


@threaded
def acceleration_and_jerk(mass, p, v, softening, acc, jerk):
    for i in prange(len(mass)):
        ax, ay, az, jx, jy, jz = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(len(mass)):
            dx, dy, dz = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
            du, dv, dw = v[0, j] - v[0, i], v[1, j] - v[1, i], v[2, j] - v[2, i]
            inverse2 = 1 / (dx * dx + dy * dy + dz * dz + softening * softening)
            pull, approach = mass[j] * inverse2 * math.sqrt(inverse2), 3 * (dx * du + dy * dv + dz * dw) * inverse2
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
            jx += pull * (du - approach * dx)
            jy += pull * (dv - approach * dy)
            jz += pull * (dw - approach * dz)
        acc[0, i], acc[1, i], acc[2, i], jerk[0, i], jerk[1, i], jerk[2, i] = ax, ay, az, jx, jy, jz


@serial
def hermite_orbits(mass, pos, vel, steps, eta=0.05, softening=0.02):
    p, v, work, t = pos.T.copy(), vel.T.copy(), np.empty((6, 3, len(mass))), 0.0
    acc, jerk, new_acc, new_jerk, p_guess, v_guess = work[0], work[1], work[2], work[3], work[4], work[5]
    acceleration_and_jerk(mass, p, v, softening, acc, jerk)
    for _ in range(steps):
        least = np.inf
        for i in range(len(mass)):
            size = acc[0, i] ** 2 + acc[1, i] ** 2 + acc[2, i] ** 2
            least = min(least, size / (jerk[0, i] ** 2 + jerk[1, i] ** 2 + jerk[2, i] ** 2))
        dt = eta * math.sqrt(least)
        for d in range(3):
            for i in range(len(mass)):
                p_guess[d, i] = p[d, i] + dt * (v[d, i] + dt / 2 * (acc[d, i] + dt / 3 * jerk[d, i]))
                v_guess[d, i] = v[d, i] + dt * (acc[d, i] + dt / 2 * jerk[d, i])
        acceleration_and_jerk(mass, p_guess, v_guess, softening, new_acc, new_jerk)
        for d in range(3):
            for i in range(len(mass)):
                gain = dt / 2 * (acc[d, i] + new_acc[d, i] + dt / 6 * (jerk[d, i] - new_jerk[d, i]))
                p[d, i] += dt / 2 * (2 * v[d, i] + gain + dt / 6 * (acc[d, i] - new_acc[d, i]))
                v[d, i] += gain
        acc, jerk, new_acc, new_jerk = new_acc, new_jerk, acc, jerk
        t += dt
    return p.T.copy(), v.T.copy(), t


@finite
def lattice_stage(f, b, k, new_f, new_b):
    """Applies one reflection, and finds the next from the errors as they are made."""
    cross = forward = backward = 0.0
    for i in range(len(f) - 1):
        p, q = f[i + 1] + k * b[i + 1], b[i] + k * f[i]
        new_f[i], new_b[i] = p, q
        cross += p * q
        forward += p * p
        backward += q * q
    return -2 * cross / (forward + backward)


@finite
def epoch_spectrum(x, cosines, sines, work, a, out):
    f, b, new_f, new_b = work[0], work[1], work[2], work[3]
    n, total, power, k = len(x), 0.0, 0.0, 0.0
    for i in range(n):
        total += x[i]
    for i in range(n):
        value = f[i] = b[i] = x[i] - total / n
        power += value * value
    power /= n
    a[:], a[0] = 0.0, 1.0
    for m in range(1, len(a)):
        k = lattice_stage(f[: n + 1 - m], b, k, new_f, new_b)
        f, b, new_f, new_b = new_f, new_b, f, b
        for i in range(m // 2 + 1):
            a[i], a[m - i] = a[i] + k * a[m - i], a[m - i] + k * a[i]
        power *= 1 - k * k
    real, imag = np.zeros(len(out)), np.zeros(len(out))
    for m in range(len(a)):
        weight = a[m]
        for j in range(len(out)):
            real[j] += weight * cosines[m, j]
            imag[j] += weight * sines[m, j]
    for j in range(len(out)):
        out[j] = power / (real[j] * real[j] + imag[j] * imag[j])


@threaded
def burg_spectrum(epochs, frequencies, order):
    cosines, sines = np.empty((order + 1, len(frequencies))), np.empty((order + 1, len(frequencies)))
    for m in prange(order + 1):
        for j in range(len(frequencies)):
            phase = 2 * math.pi * m * frequencies[j]
            cosines[m, j], sines[m, j] = math.cos(phase), math.sin(phase)
    out = np.empty((len(epochs), len(frequencies)))
    for c in prange(CHUNKS):
        work, a = np.empty((4, epochs.shape[1])), np.empty(order + 1)
        lo, hi = chunk(c, len(epochs))
        for e in range(lo, hi):  # An epoch stays in the cache for all the stages.
            epoch_spectrum(epochs[e], cosines, sines, work, a, out[e])
    return out


@inlined
def mirrored(i, n):
    return n - 1 - abs(n - 1 - abs(i))


@finite
def split_sites(row, first, black, colour, green):
    """Part a row of the sensor into its coloured and its green sites, each with a ghost cell at both ends."""
    even, odd = (colour, green) if first == 0 else (green, colour)
    for j in range(len(row) // 2):
        even[j + 1], odd[j + 1] = f32(row[2 * j]) - black, f32(row[2 * j + 1]) - black
    even[0], odd[0], even[-1], odd[-1] = even[2], odd[1], even[-2], odd[-3]


@finite
def chroma_row(colour, beside, far_up, up, down, far_down, out):
    """Colour less green, at the coloured sites of one row."""
    for j in range(len(out) - 2):
        here, left, right, above, below = colour[j + 1], beside[j], beside[j + 1], up[j + 1], down[j + 1]
        bend_x, bend_y = here + here - colour[j] - colour[j + 2], here + here - far_up[j + 1] - far_down[j + 1]
        x, y = f32(0.5) * (left + right) + f32(0.25) * bend_x, f32(0.5) * (above + below) + f32(0.25) * bend_y
        rough_x, rough_y = abs(left - right) + abs(bend_x), abs(above - below) + abs(bend_y)
        out[j + 1] = here - (x if rough_x < rough_y else y if rough_y < rough_x else f32(0.5) * (x + y))
    out[0], out[-1] = out[1], out[-2]


@inlined
def store_pixel(out, at, red, green, blue, gains):
    out[at] = min(max(red * gains[0], f32(0)), f32(1))
    out[at + 1] = min(max(green * gains[1], f32(0)), f32(1))
    out[at + 2] = min(max(blue * gains[2], f32(0)), f32(1))


@finite
def red_row(red, green, up, own, down, gains, out):
    for j in range(len(own) - 2):
        g, blue = red[j + 1] - own[j + 1], up[j + 1] + down[j + 1]
        r1, g1 = f32(0.5) * (own[j + 1] + own[j + 2]), green[j + 1]
        store_pixel(out, 6 * j, red[j + 1], g, g + f32(0.25) * (up[j] + down[j] + blue), gains)
        store_pixel(out, 6 * j + 3, g1 + r1, g1, g1 + f32(0.5) * blue, gains)


@finite
def blue_row(blue, green, up, own, down, gains, out):
    for j in range(len(own) - 2):
        g, red = blue[j + 1] - own[j + 1], up[j + 1] + down[j + 1]
        b0, g0 = f32(0.5) * (own[j] + own[j + 1]), green[j + 1]
        store_pixel(out, 6 * j, g0 + f32(0.5) * red, g0, g0 + b0, gains)
        store_pixel(out, 6 * j + 3, g + f32(0.25) * (red + up[j + 2] + down[j + 2]), g, blue[j + 1], gains)


@finite
def develop_rows(raw, black, gains, lo, hi, out):
    """Streams down the rows, with rings for the sites and for the chroma."""
    sites = raw.shape[1] // 2 + 2
    C, G, chroma = np.empty((8, sites), f32), np.empty((8, sites), f32), np.empty((4, sites), f32)
    for read in range(lo - 3, hi + 3):
        split_sites(raw[mirrored(read, len(raw))], read % 2, black, C[read % 8], G[read % 8])
        i = read - 2
        if i >= lo - 1:
            above, below = G[(i - 1) % 8], G[(i + 1) % 8]
            chroma_row(C[i % 8], G[i % 8, i % 2 :], C[(i - 2) % 8], above, below, C[read % 8], chroma[i % 4])
        i = read - 3
        if i >= lo:
            rows = C[i % 8], G[i % 8], chroma[(i - 1) % 4], chroma[i % 4], chroma[(i + 1) % 4]
            if i % 2:
                blue_row(*rows, gains, out[i].reshape(-1))
            else:
                red_row(*rows, gains, out[i].reshape(-1))


@threaded
def develop(raw, black, gains, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(raw))
        develop_rows(raw, black, (gains[0], gains[1], gains[2]), lo, hi, out)


def demosaic(raw, white_balance, black=256, white=4095):
    out = np.empty((*raw.shape, 3), f32)
    develop(raw, f32(black), white_balance / (white - black), out)
    return out


@finite
def route_tokens(x, router, scales, chosen, weights):
    scores = np.empty(len(router), f32)
    for t in range(len(x)):
        squares, total = f32(0), f32(0)
        for d in range(x.shape[1]):
            squares += x[t, d] * x[t, d]
        scales[t] = f32(1) / math.sqrt(squares / f32(x.shape[1]) + f32(1e-6))
        for e in range(len(router)):
            score = f32(0)
            for d in range(x.shape[1]):
                score += x[t, d] * router[e, d]
            scores[e] = score * scales[t]
        top = largest(scores)
        for slot in range(chosen.shape[1]):
            best = 0
            for e in range(len(scores)):
                best = e if scores[e] > scores[best] else best
            chosen[t, slot], weights[t, slot] = best, math.exp(scores[best] - top)
            total += weights[t, slot]
            scores[best] = -1e30
        for slot in range(chosen.shape[1]):
            weights[t, slot] /= total


@finite
def gate_row(both, out):
    gate, up = both[: len(out)], both[len(out) :]
    for j in range(len(out)):
        out[j] = math.exp(-gate[j])
    for j in range(len(out)):
        out[j] = gate[j] * up[j] / (f32(1) + out[j])


@finite
def mix_experts(x, router, w_in, w_down, top_k, out):
    """The threads are those of BLAS."""
    (n, width), size, block = x.shape, w_down.shape[1], 1024
    scales, chosen, weights = np.empty(n, f32), np.empty((n, top_k), i32), np.empty((n, top_k), f32)
    route_tokens(x, router, scales, chosen, weights)
    tokens, shares = np.empty(n + 1, u64), np.empty(n + 1, f32)
    routed, both, hidden = np.empty((block, width), f32), np.empty((block, 2 * size), f32), np.empty((block, size), f32)
    for t in range(n):
        for d in range(width):
            out[t, d] = x[t, d]
    for expert in range(len(w_in)):
        count = 0
        for t in range(n):
            for slot in range(top_k):
                tokens[count], shares[count] = t, weights[t, slot]
                count += chosen[t, slot] == expert
        for lo in range(0, count, block):
            m = min(block, count - lo)
            for i in range(m):
                token, scale = tokens[lo + i], scales[tokens[lo + i]]
                for d in range(width):
                    routed[i, d] = x[token, d] * scale
            np.dot(routed[:m], w_in[expert], both[:m])
            for i in range(m):
                gate_row(both[i], hidden[i])
            np.dot(hidden[:m], w_down[expert], routed[:m])
            for i in range(m):
                token, share = tokens[lo + i], shares[lo + i]
                for d in range(width):
                    out[token, d] += share * routed[i, d]


def mixture_of_experts(x, router, w_gate, w_up, w_down, top_k=2):
    out = np.empty_like(x)
    mix_experts(x, router.T.copy(), np.concatenate([w_gate, w_up], axis=2), w_down, top_k, out)
    return out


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
def best_sum(a, i, b, j, count):
    top = -1e300
    for k in range(u64(count)):
        value = a[u64(i) + k] + b[u64(j) + k]
        top = value if value > top else top
    return top


@inlined
def best_place(a, i, b, j, count):
    top, at = -1e300, 0
    for k in range(count):
        if a[i + k] + b[j + k] > top:
            top, at = a[i + k] + b[j + k], k
    return at


@finite
def eisner(score, heads):
    """`mirror` is the transpose of `complete`, so that all runs are contiguous. Only the tree's splits are sought."""
    n = len(score)
    complete, mirror, incomplete = np.zeros(n * n), np.zeros(n * n), np.zeros(n * n)
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            ii, ij, ji = i * n + i, i * n + j, j * n + i
            joined = best_sum(complete, ii, complete, ji + 1, width)
            incomplete[ij], incomplete[ji] = joined + score[i, j], joined + score[j, i]
            complete[ji] = mirror[ij] = best_sum(incomplete, ji, mirror, ii, width)
            complete[ij] = mirror[ji] = best_sum(incomplete, ii + 1, mirror, ji + 1, width)
    heads[0], stack = -1, [(0, n - 1)]
    while stack:
        head, end = stack.pop()
        if head != end:
            first = min(head + 1, end)
            child = first + best_place(incomplete, head * n + first, mirror, end * n + first, abs(head - end))
            heads[child], i, j = head, min(head, child), max(head, child)
            k = i + best_place(complete, i * n + i, complete, j * n + i + 1, j - i)
            stack.extend([(child, end), (i, k), (j, k + 1)])
    return complete[n - 1]


@threaded
def dependency_trees(scores):
    heads, totals = np.empty(scores.shape[:2], np.int64), np.empty(len(scores))
    for sentence in prange(len(scores)):
        totals[sentence] = eisner(scores[sentence], heads[sentence])
    return heads, totals


@serial
def encode_row(bits, scales, codes, shared):
    """The casts keep the arithmetic in 32 bits, which Numba would widen."""
    block = len(bits) // len(shared)
    for b in range(len(shared)):
        at, top = u64(b * block), i32(0)
        for j in range(u64(block)):
            top = max(top, i32(bits[at + j] & 0x7F800000))
        scale = shared[b] = max(i32((top >> 23) - 8), i32(0))
        for j in range(u64(block)):
            scales[at + j] = scale - 7
    for j in range(len(bits)):
        word = bits[j]
        stored = i32(word >> 23 & 0xFF)
        significand = u32(word & 0x7FFFFF | 0x800000) if stored > 0 else u32(0)
        exponent = i32(stored - scales[j])
        shift = u32(min(max(i32(21 - exponent), i32(20)), i32(25)) & 31)
        under_half = u32(0xFFFFFF) >> (u32(25 - shift) & u32(31))
        rounded = u32(significand + under_half + (significand >> shift & u32(1))) >> shift
        magnitude = min(i32((max(i32(exponent - 1), i32(0)) << 3) + i32(rounded)), i32(0x7E))
        codes[j] = word >> 24 & 0x80 | magnitude


@threaded
def encode(bits, codes, shared):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(bits))
        scales = np.empty(bits.shape[1], i32)
        for i in range(lo, hi):
            encode_row(bits[i], scales, codes[i], shared[i])


def microscaled_floats(weights, block=32):
    codes, shared = np.empty(weights.shape, np.uint8), np.empty((len(weights), weights.shape[1] // block), np.uint8)
    encode(weights.view(i32), codes, shared)
    return codes, shared
