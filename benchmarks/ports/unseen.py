"""Ports of the programs in `benchmarks.unseen`."""

import math

import numpy as np
from numba import get_num_threads, njit, prange

from benchmarks.ports.common import (
    CHUNKS,
    LARGEST,
    add_multiple,
    chunk,
    dot,
    f32,
    finite,
    i32,
    i64,
    inlined,
    magnitude,
    serial,
    share,
    threaded,
)

u8, u32, u64 = np.uint8, np.uint32, np.uint64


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
def crack_rows(u, d, v, weakness, lo, hi, dt, spread, mobility, drag, new_u, new_d):
    """`u` and `d` have a ghost column on each side."""
    for i in range(lo, hi):
        a, b, c, p, q, r = u[i - 1], u[i], u[i + 1], d[i - 1], d[i], d[i + 1]
        speed, weak, moved, worn = v[i], weakness[i], new_u[i], new_d[i]
        for j in range(len(speed)):
            here, own = b[j + 1], (1 - q[j + 1]) ** 2 + 2e-4
            force = (own + (1 - q[j]) ** 2) * (b[j] - here) + (own + (1 - q[j + 2]) ** 2) * (b[j + 2] - here)
            force += (own + (1 - p[j + 1]) ** 2) * (a[j + 1] - here) + (own + (1 - r[j + 1]) ** 2) * (c[j + 1] - here)
            speed[j] = now = speed[j] + dt * (0.5 * force - drag * speed[j])
            moved[j + 1] = here + dt * now
        for j in range(len(speed)):
            old, drive = q[j + 1], weak[j] * ((b[j + 2] - b[j]) ** 2 + (c[j + 1] - a[j + 1]) ** 2)
            laplacian = q[j] + q[j + 2] + p[j + 1] + r[j + 1] - 4 * old
            worn[j + 1] = max(old, (old + drive + spread * laplacian) / (1 + mobility + drive))
        moved[0], moved[-1], worn[0], worn[-1] = moved[1], moved[-2], worn[1], worn[-2]


@threaded
def crack_step(u, d, v, weakness, dt, spread, mobility, drag, parts, new_u, new_d):
    for part in prange(parts):
        lo, hi = share(part, parts, len(u) - 2)
        crack_rows(u, d, v, weakness, lo + 1, hi + 1, dt, spread, mobility, drag, new_u, new_d)


def brittle_fracture(u, damage, toughness, steps, dt=0.5, length=2.0, mobility=0.04, drag=0.02):
    old = [np.pad(a, ((0, 0), (1, 1)), mode="edge") for a in (u, damage)]
    new, v, weakness = [a.copy() for a in old], np.zeros_like(u), mobility * length / 4 / toughness
    parts = get_num_threads()
    for _ in range(steps):
        crack_step(*old, v, weakness, dt, mobility * length**2, mobility, drag, parts, *new)
        old, new = new, old
    u, damage = (a[:, 1:-1] for a in old)
    return u, damage, np.einsum("ij,ij,ij->", toughness, damage, damage) / length


COLUMNS = 40  # At a time. A layer's rows are at fixed offsets in one array, so its loops need no checks of overlap.
R, T, UP, DOWN, DIRECT, ALBEDO, SOURCE, ECHO, LAYER = (row * COLUMNS for row in range(9))


@finite
def layer_optics(air, vapour, cloud, mu, absorption, rayleigh, w):
    """The calls to libm have a loop of their own. Until the last loop, the layer's rows are scratch space."""
    n = min(len(mu), COLUMNS)
    for i in range(n):
        droplets = 150 * (1 - 0.85**2) * cloud[i]
        scattering = droplets + rayleigh * air[i]
        tau = scattering + absorption * vapour[i] + 0.3 * cloud[i] + 1e-6 * air[i]
        both = 1 / (tau * scattering)
        single, g = scattering * scattering * both, 0.85 / 1.85 * droplets * tau * both
        k = math.sqrt((2 - 2 * single) * (2 - single * (0.5 + 1.5 * g)))
        w[i + R], w[i + T], w[i + ECHO], w[i + UP], w[i + DOWN] = single, g, k, -k * tau, -tau / mu[i]
    for i in range(n):
        w[i + UP], w[i + DOWN] = math.exp(w[i + UP]), math.exp(w[i + DOWN])
    for i in range(n):
        single, g, k, e, left, m = w[i + R], w[i + T], w[i + ECHO], w[i + UP], w[i + DOWN], mu[i]
        g1, g2, g3 = 2 - single * (1.25 + 0.75 * g), 0.75 * single * (1 - g), 0.5 - 0.75 * m * g
        g4, plus, minus, direct = 1 - g3, 1 + k * m, 1 - k * m, w[i + DIRECT]
        a1, a2, both = g1 * g4 + g2 * g3, g1 * g3 + g2 * g4, 1 / ((k + g1 + (k - g1) * e * e) * plus * minus)
        up = minus * (a2 + k * g3) - plus * (a2 - k * g3) * e * e - 2 * k * e * (g3 - a2 * m) * left
        down = 2 * k * e * (g4 + a1 * m) - left * (plus * (a1 + k * g4) - minus * (a1 - k * g4) * e * e)
        scale, beam = both * plus * minus, single * both * direct
        w[i + R], w[i + T], w[i + UP], w[i + DOWN] = g2 * (1 - e * e) * scale, 2 * k * e * scale, beam * up, beam * down
        w[i + LAYER + DIRECT] = direct * left


@finite
def add_layer(w, n):
    for i in range(min(n, COLUMNS)):
        albedo, source = w[i + LAYER + ALBEDO], w[i + LAYER + SOURCE]
        w[i + ECHO] = echo = 1 / (1 - albedo * w[i + R])
        w[i + ALBEDO] = w[i + R] + w[i + T] ** 2 * echo * albedo
        w[i + SOURCE] = w[i + UP] + w[i + T] * echo * (source + albedo * w[i + DOWN])


@finite
def light_columns(air, vapour, cloud, mu, ground, spectrum, lo, heating, reflected, surface):
    layers, n = len(air), len(mu)
    work, net, diffuse = np.empty((layers + 1) * LAYER), np.zeros((layers, n)), np.empty(n)
    floor = work[layers * LAYER :]
    for point in spectrum:
        for i in range(n):
            work[i + DIRECT], diffuse[i] = point[0] * mu[i], 0.0
        for k in range(layers):
            layer_optics(air[k, lo:], vapour[k, lo:], cloud[k, lo:], mu, point[1], point[2], work[k * LAYER :])
        for i in range(n):
            floor[i + ALBEDO], floor[i + SOURCE] = ground[i], ground[i] * floor[i + DIRECT]
        for k in range(layers - 1, -1, -1):
            add_layer(work[k * LAYER :], n)
        for k in range(layers):
            w, absorbed = work[k * LAYER :], net[k]
            for i in range(n):
                top = diffuse[i] * (1 - w[i + ALBEDO]) + w[i + DIRECT] - w[i + SOURCE]
                source = w[i + LAYER + SOURCE]
                diffuse[i] = below = (w[i + T] * diffuse[i] + w[i + R] * source + w[i + DOWN]) * w[i + ECHO]
                absorbed[i] += top - (below * (1 - w[i + LAYER + ALBEDO]) + w[i + LAYER + DIRECT] - source)
        for i in range(n):
            reflected[i] += work[i + SOURCE]
            surface[i] += diffuse[i] + floor[i + DIRECT]
    for k in range(layers):
        out, mass = heating[k, lo:], air[k, lo:]
        for i in range(n):
            out[i] = 86_400 / 1004 * net[k, i] / mass[i]


@threaded
def light_all_columns(air, vapour, cloud, mu, ground, spectrum, heating, up, down):
    for group in prange(-(-len(mu) // COLUMNS)):
        lo, hi = i64(group) * COLUMNS, (i64(group) + 1) * COLUMNS
        light_columns(air, vapour, cloud, mu[lo:hi], ground[lo:hi], spectrum, lo, heating, up[lo:hi], down[lo:hi])


def shortwave_heating(air, vapour, cloud, mu, ground, spectrum):
    results = np.empty_like(air), np.zeros_like(mu), np.zeros_like(mu)
    light_all_columns(air, vapour, cloud, mu, ground, spectrum, *results)
    return results


@inlined
def spline(x):
    base = i64(x - 0.5)
    f = x - base
    return base, f, (0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2)


@finite
def points_to_grid(x, v, F, C, width, dt, mu, lam, grid):
    """The grid is flat, with the mass and the momentum of each node together."""
    grid[:] = 0
    for p in range(len(x)):
        (bx, fx, wx), (by, fy, wy) = spline(x[p, 0]), spline(x[p, 1])
        c0, c1, c2, c3, f0, f1, f2, f3 = C[p, 0], C[p, 1], C[p, 2], C[p, 3], F[p, 0], F[p, 1], F[p, 2], F[p, 3]
        a, b = f0 + dt * (c0 * f0 + c1 * f2), f1 + dt * (c0 * f1 + c1 * f3)
        c, d = f2 + dt * (c2 * f0 + c3 * f2), f3 + dt * (c2 * f1 + c3 * f3)
        F[p, 0], F[p, 1], F[p, 2], F[p, 3] = a, b, c, d
        bulk, shear = lam * math.log(a * d - b * c) - mu, 4 * dt * mu * (a * c + b * d)
        c0, c1 = c0 - 4 * dt * (mu * (a * a + b * b) + bulk), c1 - shear
        c2, c3 = c2 - shear, c3 - 4 * dt * (mu * (c * c + d * d) + bulk)
        px, py = v[p, 0] - c0 * fx - c1 * fy, v[p, 1] - c2 * fx - c3 * fy
        for i in range(3):
            at = u64(3 * ((bx + i) * width + by))
            for j in range(3):
                weight = wx[i] * wy[j]
                grid[at + u64(3 * j)] += weight
                grid[at + u64(3 * j + 1)] += weight * (px + c0 * i + c1 * j)
                grid[at + u64(3 * j + 2)] += weight * (py + c2 * i + c3 * j)


@finite
def grid_flow(grids, width, i, fall, flow):
    for node in range(i * width + 4, (i + 1) * width):
        mass = px = py = 0.0
        for part in range(len(grids)):
            mass, px, py = mass + grids[part, 3 * node], px + grids[part, 3 * node + 1], py + grids[part, 3 * node + 2]
        inverse = 1 / max(mass, 1e-12)
        flow[2 * node], flow[2 * node + 1] = px * inverse, py * inverse - fall


@finite
def grid_to_points(flow, width, dt, x, v, C):
    for p in range(len(x)):
        (bx, fx, wx), (by, fy, wy) = spline(x[p, 0]), spline(x[p, 1])
        vx = vy = c0 = c1 = c2 = c3 = 0.0
        for i in range(3):
            at = u64(2 * ((bx + i) * width + by))
            for j in range(3):
                a, b = wx[i] * wy[j] * flow[at + u64(2 * j)], wx[i] * wy[j] * flow[at + u64(2 * j + 1)]
                vx, vy, c0, c1, c2, c3 = vx + a, vy + b, c0 + a * i, c1 + a * j, c2 + b * i, c3 + b * j
        C[p, 0], C[p, 1] = 4 * (c0 - vx * fx), 4 * (c1 - vx * fy)
        C[p, 2], C[p, 3] = 4 * (c2 - vy * fx), 4 * (c3 - vy * fy)
        v[p, 0], v[p, 1], x[p, 0], x[p, 1] = vx, vy, x[p, 0] + dt * vx, x[p, 1] + dt * vy


@threaded
def move_points(x, v, F, C, width, steps, dt, mu, lam, gravity, grids, flow):
    for _ in range(steps):
        for part in prange(len(grids)):
            lo, hi = share(part, len(grids), len(x))
            points_to_grid(x[lo:hi], v[lo:hi], F[lo:hi], C[lo:hi], width, dt, mu, lam, grids[part])
        for i in prange(width):
            grid_flow(grids, width, i64(i), dt * gravity, flow)
        for part in prange(len(grids)):
            lo, hi = share(part, len(grids), len(x))
            grid_to_points(flow, width, dt, x[lo:hi], v[lo:hi], C[lo:hi])


def material_points(x, v, width, steps, dt=0.2, mu=1.0, lam=2.0, gravity=0.01):
    x, v, F, C = x.copy(), v.copy(), np.tile([1.0, 0, 0, 1], (len(x), 1)), np.zeros((len(x), 4))
    grids, flow = np.empty((get_num_threads(), 3 * width**2)), np.zeros(2 * width**2)
    move_points(x, v, F, C, width, steps, dt, mu, lam, gravity, grids, flow)
    return x, v, F.reshape(-1, 2, 2)


SAMPLES = 1024  # At a time.


@njit(fastmath={"contract"})  # The order of the sums keeps the chain of dependent steps short.
def slide_window(third, window):
    even = odd = 0.0
    for quarter in range(len(third) // 4):
        a, b, c, d = third[4 * quarter], third[4 * quarter + 1], third[4 * quarter + 2], third[4 * quarter + 3]
        one, two = window + a, window + (a + b)
        three, window = two + c, window + ((a + b) + (c + d))
        even, odd = even + (one * one + two * two), odd + (three * three + window * window)
    for i in range(len(third) - len(third) % 4, len(third)):
        window += third[i]
        even += window * window
    return window, even + odd


@finite
def span_variances(x, m, out):
    """Each third difference moves the window of second differences on by a sample."""
    n, third, window, allan, hadamard = len(x) - 3 * m, np.empty(SAMPLES), 0.0, 0.0, 0.0
    b, c = x[m:], x[2 * m :]
    for i in range(m):
        second = c[i] - 2 * b[i] + x[i]
        window, allan = window + second, allan + second * second
    modified = window * window
    for lo in range(0, n, SAMPLES):
        a, b, c, d, part = x[lo:], x[lo + m :], x[lo + 2 * m :], x[lo + 3 * m :], third[: min(SAMPLES, n - lo)]
        for i in range(len(part)):
            second = d[i] - 2 * c[i] + b[i]
            part[i] = step = second - (c[i] - 2 * b[i] + a[i])
            allan, hadamard = allan + second * second, hadamard + step * step
        window, squares = slide_window(part, window)
        modified += squares
    out[0], out[1], out[2] = allan / (2 * (n + m)), modified / (2 * m * m * (n + 1)), hadamard / (6 * n)


@threaded
def all_variances(phase, spans, out):
    for job in prange(len(phase) * len(spans)):
        clock, i = divmod(i64(job), len(spans))
        span_variances(phase[clock], spans[i], out[clock, i])


def clock_stability(phase, spans, interval):
    out = np.empty((len(phase), len(spans), 3))
    all_variances(phase, spans, out)
    return tuple(np.sqrt(out.transpose(2, 0, 1)) / (spans * interval))


@finite
def fuse_plane(depths, poses, focal, band, px, py, pz, distance, count):
    """A plane of voxels stays in cache for all the frames. Only the look-up of depths is scalar."""
    (_, height, width), n = depths.shape, len(distance)
    pixel, away, measured = np.empty(n, i32), np.empty(n), np.empty(n, f32)
    distance[:], count[:] = 1, 0
    for frame in range(len(depths)):
        P, depth = poses[frame], depths[frame].reshape(-1)
        x0, y0, z0 = P[0, 0] * px + P[0, 3], P[1, 0] * px + P[1, 3], P[2, 0] * px + P[2, 3]
        xy, xz, yy, yz, zy, zz = P[0, 1], P[0, 2], P[1, 1], P[1, 2], P[2, 1], P[2, 2]
        for i in range(n):
            z = z0 + zy * py[i] + zz * pz[i]
            zoom = focal / z
            column = np.rint((x0 + xy * py[i] + xz * pz[i]) * zoom + width / 2)
            row = np.rint((y0 + yy * py[i] + yz * pz[i]) * zoom + height / 2)
            inside = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
            pixel[i], away[i] = i32(row * width + column if inside else 0.0), z if inside else 1e30
        for i in range(n):
            measured[i] = depth[u32(pixel[i])]
        for i in range(n):
            gap, old, mean = measured[i] - away[i], count[i], distance[i]
            weight = f32((measured[i] > 0) & (gap > -band))
            fresh = f32(max(min(gap * (1 / band), 1.0), -1.0))
            distance[i], count[i] = mean + weight * (fresh - mean) / (old + f32(1)), old + weight


@threaded
def fuse_planes(depths, poses, focal, band, axis, py, pz, distance, count):
    for i in prange(len(axis)):
        fuse_plane(depths, poses, focal, band, axis[i], py, pz, distance[i], count[i])


def fuse_depths(depths, poses, focal, side, band=0.15):
    axis, (distance, count) = (np.arange(side) + 0.45) * (2 / side) - 1, np.empty((2, side, side**2), f32)
    fuse_planes(depths, poses, focal, band, axis, np.repeat(axis, side), np.tile(axis, side), distance, count)
    return distance.reshape(side, side, side), count.reshape(side, side, side)


@finite
def encode_ray(origin, direction, t, features):
    """A row for each feature. Higher octaves come from the formulas for double angles."""
    for c in range(3):
        for i in range(len(t)):
            features[c, i] = x = origin[c] + t[i] * direction[c]
            features[3 + c, i], features[6 + c, i] = math.sin(x), math.cos(x)
    flat, n = features.reshape(-1), 3 * len(t)
    for at in range(n, len(flat) - 2 * n, 2 * n):
        sine, cosine, next_sine, next_cosine = flat[at:], flat[at + n :], flat[at + 2 * n :], flat[at + 3 * n :]
        for i in range(n):
            s, k = sine[i], cosine[i]
            next_sine[i], next_cosine[i] = f32(2) * s * k, (k - s) * (k + s)


@finite
def dense_layer(x, W, b, out):
    """A ray at a time. Products of so few rows stay on the calling thread, so BLAS leaves no threads spinning."""
    np.dot(x, W, out)
    for i in range(len(out)):
        for c in range(len(b)):
            out[i, c] = max(out[i, c] + b[c], f32(0))


@inlined
def project(row, weights):
    total = f32(0)
    for c in range(len(row)):
        total += row[c] * weights[c]
    return total


@finite
def render_rays(origins, directions, t, weights, biases, far, colours, depths):
    W, W_density, W_view, W_colour = weights[0], weights[-3].reshape(-1), weights[-2], weights[-1].T.copy()
    b, b_density, b_view, b_colour, n, one = biases[0], biases[-3][0], biases[-2], biases[-1], t.shape[1], f32(1)
    features, h, spare = np.empty((len(W), n), f32), np.empty((n, len(b)), f32), np.empty((n, len(b)), f32)
    view, bias = np.empty((n, len(b_view)), f32), np.empty_like(b_view)
    for ray in range(len(t)):
        d = directions[ray]
        encode_ray(origins[ray], d, t[ray], features)
        dense_layer(features.T, W, b, h)
        for k in range(1, len(weights) - 3):
            dense_layer(h, weights[k], biases[k], spare)
            h, spare = spare, h
        for c in range(len(bias)):
            bias[c] = b_view[c] + d[0] * W_view[-3, c] + d[1] * W_view[-2, c] + d[2] * W_view[-1, c]
        dense_layer(h, W_view[:-3], bias, view)
        light, depth = one, f32(0)
        colours[ray] = 0
        for i in range(n):
            density = math.log1p(math.exp(project(h[i], W_density) + b_density))
            clear = math.exp(-density * ((t[ray, i + 1] if i + 1 < n else far) - t[ray, i]))
            weight, light = light * (one - clear), light * clear
            depth += weight * t[ray, i]
            for c in range(3):
                colours[ray, c] += weight / (one + math.exp(-project(view[i], W_colour[c]) - b_colour[c]))
        for c in range(3):
            colours[ray, c] += light
        depths[ray] = depth


@threaded
def render_all_rays(origins, directions, t, weights, biases, far, colours, depths):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(t))
        render_rays(origins[lo:hi], directions[lo:hi], t[lo:hi], weights, biases, far, colours[lo:hi], depths[lo:hi])


def radiance_field(origins, directions, t, trunk, density_head, view_layer, colour_head, octaves=6, far=3.0):
    if len(trunk[0][0]) != 3 + 6 * octaves:
        raise ValueError("expected a first layer with a row for each feature")
    colours, depths = np.empty_like(origins), np.empty(len(t), f32)
    weights, biases = zip(*trunk, density_head, view_layer, colour_head)
    render_all_rays(origins, directions, t, weights, biases, f32(far), colours, depths)
    return colours, depths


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
def update_factor(own, first, second, values, A, B, inverse, partial, factor, grams):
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
            inner = update_factor(*entries, factors[a], factors[b], inverse, partials[mode], factors[mode], shares)
            own = shares.sum(axis=0)
            weights = np.sqrt(own.diagonal())
            factors[mode] *= 1 / weights
            grams[mode] = own / np.outer(weights, weights)
    return *factors, weights, (2 * inner - np.sum(gram * own)) / dot(values, values)


CLOSED = 1e300


@finite
def relax_columns(x, y, columns, offset, i, distance, previous):
    """Costs are found as they are needed. Distances are never negative."""
    xs, ys, price, least, j = columns[0], columns[1], columns[2], LARGEST, 0
    for c in range(len(distance)):
        reduced, old, source = offset + (x - xs[c]) ** 2 + (y - ys[c]) ** 2 - price[c], distance[c], previous[c]
        new = min(reduced, old)
        distance[c], previous[c] = new, i if reduced < old else source
        least = min(least, magnitude(new))
    for c in range(len(distance)):
        j = max(j, c if magnitude(distance[c]) == least else 0)
    return j


@finite
def assign(rows, targets, match):
    """A closed column has a price so low that no path reaches it again."""
    n, columns, total = len(rows), np.zeros((3, len(rows))), 0.0
    columns[:2] = targets.T
    u, v, distance, prices, arrivals = np.zeros(n), columns[2], np.empty(n), np.empty(n), np.empty(n)
    owner, previous, passed = np.full(n, -1), np.empty(n, i64), np.empty(n, i64)
    for start in range(n):
        distance[:] = CLOSED
        i, j, reached, count = start, 0, 0.0, 0
        while i >= 0:
            j = relax_columns(rows[i, 0], rows[i, 1], columns, reached - u[i], i, distance, previous)
            i, reached = owner[j], distance[j]
            passed[count], prices[count], arrivals[count], count = j, v[j], reached, count + 1
            v[j], distance[j] = -2 * CLOSED, CLOSED
        u[start] += reached
        for k in range(count):
            c, slack = passed[k], reached - arrivals[k]
            v[c] = prices[k] - slack
            if owner[c] >= 0:
                u[owner[c]] += slack
        while i != start:
            i = owner[j] = previous[j]
            match[i], j = j, match[i]
    for i in range(n):
        total += (rows[i, 0] - targets[match[i], 0]) ** 2 + (rows[i, 1] - targets[match[i], 1]) ** 2
    return total


@threaded
def assign_frames(frames, matches, totals):
    for t in prange(len(totals)):
        totals[t] = assign(frames[t], frames[i64(t) + 1], matches[t])


def link_cells(frames):
    if frames.shape[2] != 2:
        raise ValueError("expected positions in a plane")
    tracks, totals = np.empty(frames.shape[:2], i64), np.empty(len(frames) - 1)
    tracks[0] = np.arange(frames.shape[1])
    assign_frames(frames, tracks[1:], totals)
    for t in range(1, len(tracks)):
        tracks[t] = tracks[t, tracks[t - 1]]
    return tracks, totals


@serial
def fold_steps(samples, lo, folded):
    step = i32(samples[lo] - (samples[lo - 1] if lo else 0))
    folded[0], part = step << 1 ^ step >> 31, samples[lo:]
    for i in range(len(folded) - 1):
        step = i32(part[i + 1] - part[i])
        folded[i + 1] = step << 1 ^ step >> 31


@serial
def rice_cost(folded, bits):
    total, shift = u32(0), u32(bits & 15)
    for i in range(len(folded)):
        total = u32(total + u32(folded[i] >> shift))
    return i64(total) + len(folded) * bits


@serial
def choose_parameters(samples, block, lo, hi, k):
    """Returns the length of the codes in bits."""
    folded, total = np.empty(block, u32), 0
    for b in range(lo, hi):
        fold_steps(samples, b * block, folded)
        best, least = 0, LARGEST
        for bits in range(14):
            cost = rice_cost(folded, bits)
            if cost < least:
                best, least = bits, cost
        k[b], total = best, total + least + block
    return total


@serial
def pack_codes(samples, block, lo, hi, k, fill, words):
    """Begins `fill` bits into the first word. Only a long run of zeros takes a branch."""
    folded, held, at = np.empty(block, u32), 0, u64(0)
    for b in range(lo, hi):
        fold_steps(samples, b * block, folded)
        bits = i64(k[b])
        for i in range(block):
            value = i64(folded[i])
            fill += value >> bits
            while fill > 48:
                words[at], at, held, fill = held, at + u64(1), held >> 32, fill - 32
            held |= ((value & (1 << bits) - 1) << 1 | 1) << fill
            fill += bits + 1
            words[at] = held
            at, held, fill = at + u64(fill >> 5), held >> (fill & 32), fill & 31
    words[at] = held


@threaded
def choose_all_parameters(samples, block, k, lengths):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(k))
        lengths[c] = choose_parameters(samples, block, lo, hi, k)


@threaded
def pack_all_codes(samples, block, k, offsets, apart, words):
    """Neighbouring chunks share a word, so each packs a word further on than the last, and they are joined after."""
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(k))
        pack_codes(samples, block, lo, hi, k, offsets[c] & 31, apart[(offsets[c] >> 5) + i64(c) :])
    for part in range(CHUNKS):
        first, last = offsets[part] >> 5, offsets[part + 1] >> 5
        out, given = words[first : last + 1], apart[first + part :]
        for i in range(len(out)):
            out[i] |= given[i]


def rice_encode(samples, block=128):
    k, lengths = np.empty(len(samples) // block, u8), np.zeros(CHUNKS + 1, i64)
    choose_all_parameters(samples, block, k, lengths[1:])
    offsets = lengths.cumsum()
    words = np.zeros(offsets[-1] // 32 + 2, u32)
    pack_all_codes(samples, block, k, offsets, np.empty(len(words) + CHUNKS, u32), words)
    return words, k
