"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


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


def cell_culture(rng, ny, nx):
    y, x = np.indices((ny, nx))
    return rng.uniform(0.9, 1.1, (ny, nx)), 1 + 0.3 * np.cos(x / 5) * np.cos(y / 7 + np.sin(x / 11))


def minmod(a, b):
    return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(np.abs(a), np.abs(b))


def chemotactic_flux(rho, c, chi, h):
    """The flux of cells through the faces along the first axis, by drift and diffusion. None crosses the walls."""
    jumps = np.diff(rho, axis=0)
    slope = np.zeros_like(rho)
    slope[1:-1] = minmod(jumps[:-1], jumps[1:])
    velocity = chi * np.diff(c, axis=0) / h
    upwind = np.where(velocity > 0, rho[:-1] + 0.5 * slope[:-1], rho[1:] - 0.5 * slope[1:])
    return np.pad(velocity * upwind - jumps / h, ((1, 1), (0, 0)))


@workload(lambda r, s: (*cell_culture(r, s(200, 3, least=7), s(240, 3, least=9)), 0.25, 0.008, s(50, 3)))
def keller_segel(rho, c, h, dt, steps, chi=6.0, growth=0.5):
    """Cells multiply, and climb the gradient of an attractant that they secrete. By finite volumes in a closed dish."""
    for _ in range(steps):
        Fy, Fx = chemotactic_flux(rho, c, chi, h), chemotactic_flux(rho.T, c.T, chi, h).T
        divergence = (Fy[1:] - Fy[:-1] + Fx[:, 1:] - Fx[:, :-1]) / h
        p = np.pad(c, 1, mode="edge")
        laplacian = (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * c) / h**2
        rho, c = rho + dt * (growth * rho * (1 - rho) - divergence), c + dt * (laplacian + rho - c)
    return rho, c


def pack_ice(rng, ny, nx):
    """Thickness and cover at the centres of the cells, and a wind and a current at the inner corners."""
    y, x = np.mgrid[0 : 1 : (ny - 1) * 1j, 0 : 1 : (nx - 1) * 1j]
    wind = 5 + 4 * np.array([np.sin(6 * x) * np.sin(3 * y), -np.sin(6 * y) * np.sin(3 * x)])
    current = 0.1 * np.array([2 * y - 1, 1 - 2 * x])
    return rng.uniform(1.5, 2, (ny, nx)), np.linspace(0.7, 1, nx) * rng.uniform(0.98, 1, (ny, nx)), wind, current


def mean_of_four(f):
    return 0.25 * (f[1:, 1:] + f[1:, :-1] + f[:-1, 1:] + f[:-1, :-1])


def ddx(f, dx):
    return (f[1:, 1:] - f[1:, :-1] + f[:-1, 1:] - f[:-1, :-1]) / (2 * dx)


def ddy(f, dx):
    return (f[1:, 1:] - f[:-1, 1:] + f[1:, :-1] - f[:-1, :-1]) / (2 * dx)


@workload(lambda r, s: (*pack_ice(r, s(144, 3, least=7), s(192, 3, least=9)), 2e4, 900.0, s(60, 3)))
def sea_ice_drift(thickness, cover, wind, current, dx, dt, subcycles, alpha=500.0, beta=500.0, coriolis=1.46e-4):
    """Ice starts from rest, under the modified elastic-viscous-plastic rheology on a B grid. Also returns its shear."""
    ny, nx = thickness.shape
    strength = 27500 * thickness * np.exp(-20 * (1 - cover))
    mass, area = 900 * mean_of_four(thickness), mean_of_four(cover)
    tau_x, tau_y = 1.3 * 1.2e-3 * area * np.hypot(*wind) * wind
    u_ocean, v_ocean = current
    u, v = np.zeros((ny + 1, nx + 1)), np.zeros((ny + 1, nx + 1))
    s1, s2, s12 = np.zeros((3, ny, nx))
    for _ in range(subcycles):
        e11, e22, e12 = ddx(u, dx), ddy(v, dx), 0.5 * (ddy(u, dx) + ddx(v, dx))
        delta = np.sqrt((e11 + e22) ** 2 + ((e11 - e22) ** 2 + 4 * e12**2) / 4)
        zeta = strength / (2 * (delta + 2e-9))
        s1 += (2 * zeta * (e11 + e22 - delta) - s1) / alpha
        s2 += (zeta / 2 * (e11 - e22) - s2) / alpha
        s12 += (zeta / 2 * e12 - s12) / alpha
        Fx, Fy = ddx(0.5 * (s1 + s2), dx) + ddy(s12, dx), ddy(0.5 * (s1 - s2), dx) + ddx(s12, dx)
        ui, vi = u[1:-1, 1:-1], v[1:-1, 1:-1]
        drag = 1026 * 5.5e-3 * area * np.sqrt((u_ocean - ui) ** 2 + (v_ocean - vi) ** 2)
        rhs_u = beta * mass / dt * ui + Fx + tau_x + drag * u_ocean + mass * coriolis * (vi - v_ocean)
        rhs_v = beta * mass / dt * vi + Fy + tau_y + drag * v_ocean - mass * coriolis * (ui - u_ocean)
        inertia = (1 + beta) * mass / dt + drag
        u[1:-1, 1:-1], v[1:-1, 1:-1] = rhs_u / inertia, rhs_v / inertia
    return u, v, np.hypot(0.5 * s2, s12)


def sunflower_swarm(rng, n):
    k = np.arange(n) + 0.5
    spiral = np.sqrt(k / n)[:, None] * np.column_stack([np.cos(2.39996 * k), np.sin(2.39996 * k)])
    return spiral + rng.uniform(-0.2, 0.2, (n, 2)) / n**0.5, rng.uniform(0, 2 * np.pi, n), rng.normal(0, 0.1, n)


def swarm_rates(x, theta, omega, J, K):
    offsets = x[None, :, :] - x[:, None, :]
    r = np.linalg.norm(offsets, axis=2)
    np.fill_diagonal(r, np.inf)
    lag = theta[None, :] - theta[:, None]
    pull = (1 + J * np.cos(lag)) / r - 1 / r**2
    return np.mean(pull[:, :, None] * offsets, axis=1), omega + K * np.mean(np.sin(lag) / r, axis=1)


@workload(lambda r, s: (*sunflower_swarm(r, s(360, 3, least=9)), 1.0, -0.75, 0.1, s(5, 3)))
def swarmalators(x, theta, omega, J, K, dt, steps):
    """Oscillators that attract those in phase with them, and couple most to those nearby. By the midpoint rule."""
    for _ in range(steps):
        v, w = swarm_rates(x, theta, omega, J, K)
        v, w = swarm_rates(x + 0.5 * dt * v, theta + 0.5 * dt * w, omega, J, K)
        x, theta = x + dt * v, theta + dt * w
    return x, theta


def drifting_qam(rng, n):
    symbols = (2 * rng.integers(0, 4, (n, 2)) - 3 + rng.normal(0, 0.2, (n, 2))) @ np.array([1, 1j])
    return symbols * np.exp(1j * np.cumsum(rng.normal(0, 0.01, n)))


def nearest_level(x):
    return np.clip(2 * np.floor(x / 2) + 1, -3, 3)


@workload(lambda r, s: (drifting_qam(r, s(60_000, least=75)), 32, 20))
def blind_phase_search(received, trials, half):
    """Recover a 16-QAM carrier: about each symbol, find the rotation that brings its neighbours nearest the grid."""
    angles = (np.arange(trials) / trials - 0.5) * np.pi / 2
    rotated = received[:, None] * np.exp(1j * angles)
    decided = nearest_level(rotated.real) + 1j * nearest_level(rotated.imag)
    errors = np.abs(rotated - decided) ** 2
    running = np.cumsum(np.pad(errors, ((half + 1, half), (0, 0))), axis=0)
    windowed = running[2 * half + 1 :] - running[: -2 * half - 1]
    phase = np.unwrap(4 * angles[np.argmin(windowed, axis=1)]) / 4
    return received * np.exp(1j * phase), phase


def angiogram(rng, height, width):
    y, x = np.indices((height, width))
    thin, thick = np.sin(x / 13 + 2 * np.sin(y / 31)), np.sin(y / 29 + np.cos(x / 37))
    return 0.2 + 0.4 * np.exp(-60 * thin**2) + 0.5 * np.exp(-40 * thick**2) + rng.normal(0, 0.03, (height, width))


def gaussian_taps(sigma):
    radius = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def gaussian_blur(image, sigma):
    height, width = image.shape
    taps = gaussian_taps(sigma)
    padded = np.pad(image, len(taps) // 2, mode="edge")
    columns = sum(tap * padded[k : k + height] for k, tap in enumerate(taps))
    return sum(tap * columns[:, k : k + width] for k, tap in enumerate(taps))


@workload(lambda r, s: (angiogram(r, s(480, 2, least=9), s(560, 2, least=11)), (1.0, 2.0, 3.0)))
def frangi_vesselness(image, sigmas, beta=0.5, gamma=0.08):
    """How much each pixel looks like part of a bright tube, from the eigenvalues of the Hessian at several scales."""
    vesselness = np.zeros_like(image)
    for sigma in sigmas:
        g = np.pad(sigma**2 * gaussian_blur(image, sigma), 1, mode="edge")
        Hxx = g[1:-1, 2:] - 2 * g[1:-1, 1:-1] + g[1:-1, :-2]
        Hyy = g[2:, 1:-1] - 2 * g[1:-1, 1:-1] + g[:-2, 1:-1]
        Hxy = (g[2:, 2:] - g[2:, :-2] - g[:-2, 2:] + g[:-2, :-2]) / 4
        root = np.sqrt((Hxx - Hyy) ** 2 + 4 * Hxy**2)
        mu1, mu2 = (Hxx + Hyy + root) / 2, (Hxx + Hyy - root) / 2
        swap = np.abs(mu1) > np.abs(mu2)
        along, across = np.where(swap, mu2, mu1), np.where(swap, mu1, mu2)
        blobness, structure = along**2 / (across**2 + 1e-20), along**2 + across**2
        response = np.exp(-blobness / (2 * beta**2)) * (1 - np.exp(-structure / (2 * gamma**2)))
        response[across > 0] = 0
        vesselness = np.maximum(vesselness, response)
    return vesselness


def rwkv_inputs(rng, batch, length, width=192):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    params = {name: normal(width, width) / width**0.5 for name in ("key", "value", "receptance", "output")}
    params |= {name: rng.random(width, dtype=np.float32) for name in ("mix_k", "mix_v", "mix_r")}
    return normal(batch, length, width), params | {"decay": normal(width) - 2, "first": 0.5 * normal(width)}


@workload(lambda r, s: rwkv_inputs(r, s(16, 2), s(400, 2, least=7)))
def rwkv_time_mixing(x, params):
    """RWKV's attention: each channel keeps a fading average of values, weighted by the exponentials of their keys."""
    previous = np.concatenate([np.zeros_like(x[:, :1]), x[:, :-1]], axis=1)
    k = (x * params["mix_k"] + previous * (1 - params["mix_k"])) @ params["key"]
    v = (x * params["mix_v"] + previous * (1 - params["mix_v"])) @ params["value"]
    r = (x * params["mix_r"] + previous * (1 - params["mix_r"])) @ params["receptance"]
    w, u = -np.exp(params["decay"]), params["first"]
    num, den, top = np.zeros_like(k[:, 0]), np.zeros_like(k[:, 0]), np.full_like(k[:, 0], -1e30)
    wkv = np.empty_like(v)
    for t in range(x.shape[1]):
        kt, vt = k[:, t], v[:, t]
        peak = np.maximum(top, u + kt)
        old, new = np.exp(top - peak), np.exp(u + kt - peak)
        wkv[:, t] = (old * num + new * vt) / (old * den + new)
        peak = np.maximum(top + w, kt)
        old, new = np.exp(top + w - peak), np.exp(kt - peak)
        num, den, top = old * num + new * vt, old * den + new, peak
    return x + (wkv / (1 + np.exp(-r))) @ params["output"]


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


def seasonal_demand(rng, weeks, most):
    """The chance of each demand in each week, and each week's price from the supplier."""
    mean = most * (0.4 + 0.15 * np.sin(2 * np.pi * np.arange(weeks) / 52))[:, None]
    chances = np.exp(-0.5 * ((np.arange(most) - mean) / (0.35 * mean)) ** 2)
    return chances / chances.sum(axis=1, keepdims=True), rng.uniform(1.8, 2.2, weeks)


@workload(lambda r, s: (*seasonal_demand(r, s(52, 3), s(150, 3, least=5)), s(900, 3, least=17), s(300, 3, least=7)))
def inventory_policy(chances, prices, capacity, lorry, fixed=40.0, holding=0.05, penalty=5.0, discount=0.995):
    """The least expected cost of running a store with lost sales, and the best order for each week and stock."""
    stock, demand, orders = np.arange(capacity + 1), np.arange(chances.shape[1]), np.arange(lorry + 1)
    left, lost = np.maximum(stock[:, None] - demand, 0), np.maximum(demand - stock[:, None], 0)
    filled = stock[:, None] + orders
    V, policy = np.zeros(capacity + 1), np.empty((len(prices), capacity + 1), dtype=int)
    for t in reversed(range(len(prices))):
        expected = (holding * left + penalty * lost + discount * V[left]) @ chances[t]
        cost = fixed * (orders > 0) + prices[t] * orders + expected[np.minimum(filled, capacity)]
        cost[filled > capacity] = np.inf
        policy[t] = cost.argmin(axis=1)
        V = cost.min(axis=1)
    return V, policy


def porous_gas(rng, rows, words):
    def coins(*shape):
        return rng.integers(0, 2**64, (*shape, rows, words), dtype=np.uint64)

    solid = np.bitwise_and.reduce(coins(6))
    return coins(6) & coins(6) & ~solid, solid, coins()


def shift_east(plane):
    return (plane << 1) | (np.roll(plane, 1, axis=1) >> 63)


def shift_west(plane):
    return (plane >> 1) | (np.roll(plane, -1, axis=1) << 63)


@workload(lambda r, s: (*porous_gas(r, s(512, 3, least=5), s(48, 3)), s(80, 3)))
def lattice_gas(cells, solid, spin, steps):
    """The FHP gas on a sheared periodic grid, with 64 sites to a word. `spin` says which way head-on pairs turn."""
    a, b, c, d, e, f = cells
    for _ in range(steps):
        triple = (a ^ b) & (b ^ c) & (c ^ d) & (d ^ e) & (e ^ f)
        ad, be, cf = a & d & ~(b | c | e | f), b & e & ~(a | c | d | f), c & f & ~(a | b | d | e)
        flip_ad = ((triple | ad | (spin & cf) | (~spin & be)) & ~solid) | ((a ^ d) & solid)
        flip_be = ((triple | be | (spin & ad) | (~spin & cf)) & ~solid) | ((b ^ e) & solid)
        flip_cf = ((triple | cf | (spin & be) | (~spin & ad)) & ~solid) | ((c ^ f) & solid)
        a, d = shift_east(a ^ flip_ad), shift_west(d ^ flip_ad)
        b, e = np.roll(b ^ flip_be, 1, axis=0), np.roll(e ^ flip_be, -1, axis=0)
        c, f = shift_west(np.roll(c ^ flip_cf, 1, axis=0)), shift_east(np.roll(f ^ flip_cf, -1, axis=0))
        spin = ~spin
    return np.stack([a, b, c, d, e, f])
