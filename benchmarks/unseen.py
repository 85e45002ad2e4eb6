"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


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


# The weights of Williamson's low-storage Runge-Kutta scheme of the third order.
RK_STAGES = ((0.0, 1 / 3), (-5 / 9, 15 / 16), (-153 / 128, 8 / 15))


def layered_rod(rng, elements):
    nodes = np.array([-1, -np.sqrt(3 / 7), 0, np.sqrt(3 / 7), 1])
    V = np.vander(nodes, increasing=True)
    D = (V[:, :-1] * np.arange(1, 5)) @ np.linalg.inv(V)[1:]
    x = np.arange(elements) + (nodes[:, None] + 1) / 2
    p = np.sin(2 * np.pi * (1 + elements // 10) * x / elements)
    return p, np.zeros_like(p), rng.uniform(0.8, 1.2, elements), rng.uniform(0.8, 1.2, elements), D


def acoustic_rates(p, u, rho, c, D, h):
    Z = rho * c
    end_weight = 2 / (len(D) * (len(D) - 1))
    p_left, u_left, Z_left = np.roll(p[-1], 1), np.roll(u[-1], 1), np.roll(Z, 1)
    u_star = (Z_left * u_left + Z * u[0] + p_left - p[0]) / (Z_left + Z)
    p_star = p[0] + Z * (u_star - u[0])
    dudx, dpdx = D @ u, D @ p
    dudx[0] -= (u_star - u[0]) / end_weight
    dpdx[0] -= (p_star - p[0]) / end_weight
    dudx[-1] += (np.roll(u_star, -1) - u[-1]) / end_weight
    dpdx[-1] += (np.roll(p_star, -1) - p[-1]) / end_weight
    return -2 / h * rho * c**2 * dudx, -2 / h / rho * dpdx


@workload(lambda r, s: (*layered_rod(r, s(6000, 2, least=7)), 1.0, 0.03, s(160, 2)))
def galerkin_acoustics(p, u, rho, c, D, h, dt, steps):
    """Sound in a layered ring, by nodal discontinuous Galerkin with upwind fluxes. Each column is an element."""
    res_p, res_u = np.zeros_like(p), np.zeros_like(u)
    for _ in range(steps):
        for a, b in RK_STAGES:
            dpdt, dudt = acoustic_rates(p, u, rho, c, D, h)
            res_p = a * res_p + dt * dpdt
            res_u = a * res_u + dt * dudt
            p = p + b * res_p
            u = u + b * res_u
    return p, u


def cold_pool(rng, nz, nx):
    z, x = np.ogrid[0 : 1 : nz * 1j, -1 : 1 : nx * 1j]
    radius = np.minimum(np.hypot(x / 0.3, (z - 0.45) / 0.3), 1)
    theta = -7.5 * (1 + np.cos(np.pi * radius)) + 0.05 * rng.standard_normal((nz, nx))
    return 10 * z + np.zeros((nz, nx)), np.zeros((nz, nx)), theta, np.zeros((nz, nx))


def fill_halo(f):
    f[0], f[-1] = f[1], f[-2]
    f[:, 0], f[:, -1] = f[:, -2], f[:, 1]


def advect_and_mix(f, u, w, dx, nu):
    east, west, above, below = f[1:-1, 2:], f[1:-1, :-2], f[2:, 1:-1], f[:-2, 1:-1]
    mixing = nu * (east + west + above + below - 4 * f[1:-1, 1:-1]) / dx**2
    return mixing - (u * (east - west) + w * (above - below)) / (2 * dx)


@workload(lambda r, s: (*cold_pool(r, s(130, 3, least=7), s(514, 3, least=9)), 50.0, 0.2, s(70, 3)))
def density_current(u, w, theta, p, dx, dt, steps, nu=75.0, sound=100.0, g=9.81, theta0=300.0):
    """Cold air falls in a quasi-compressible slice on a C grid, with `u` on west faces and `w` on bottom ones."""
    u, w, theta, p = u.copy(), w.copy(), theta.copy(), p.copy()
    c = np.s_[1:-1, 1:-1]
    for f in (u, w, theta, p):
        fill_halo(f)
    for _ in range(steps):
        w_at_u = 0.25 * (w[c] + w[2:, 1:-1] + w[1:-1, :-2] + w[2:, :-2])
        u_at_w = 0.25 * (u[c] + u[1:-1, 2:] + u[:-2, 1:-1] + u[:-2, 2:])
        buoyancy = g * 0.5 * (theta[c] + theta[:-2, 1:-1]) / theta0
        du = advect_and_mix(u, u[c], w_at_u, dx, nu) - (p[c] - p[1:-1, :-2]) / dx
        dw = advect_and_mix(w, u_at_w, w[c], dx, nu) - (p[c] - p[:-2, 1:-1]) / dx + buoyancy
        u[c] += dt * du
        w[c] += dt * dw
        fill_halo(u)
        fill_halo(w)
        w[:2] = w[-1] = 0
        theta[c] += dt * advect_and_mix(theta, 0.5 * (u[c] + u[1:-1, 2:]), 0.5 * (w[c] + w[2:, 1:-1]), dx, nu)
        p[c] -= dt * sound**2 * (u[1:-1, 2:] - u[c] + w[2:, 1:-1] - w[c]) / dx
        fill_halo(theta)
        fill_halo(p)
    return u[c], w[c], theta[c], p[c]


def globule(rng, atoms):
    side = int(np.ceil(atoms ** (1 / 3)))
    sites = np.column_stack(np.unravel_index(np.arange(atoms), (side, side, side)))
    element = rng.integers(0, 4, atoms)
    radius, screen = np.array([1.2, 1.7, 1.55, 1.5]), np.array([0.85, 0.72, 0.79, 0.85])
    return 2.4 * sites + rng.uniform(-0.4, 0.4, (atoms, 3)), rng.normal(0, 0.3, atoms), radius[element], screen[element]


@workload(lambda r, s: globule(r, s(1000, 2, least=9)))
def born_solvation(pos, charge, radius, screen, dielectric=78.5, offset=0.09):
    """Generalised Born radii by pairwise descreening, the solvation energy, and the forces at fixed radii."""
    delta = pos[:, None, :] - pos[None, :, :]
    r2 = np.einsum("ijk,ijk->ij", delta, delta)
    r = np.sqrt(r2) + np.eye(len(pos))
    rho = radius - offset
    scaled = screen * rho
    lower = 1 / np.maximum(rho[:, None], np.abs(r - scaled))
    upper = 1 / (r + scaled)
    shell = lower - upper + 0.25 * (r - scaled**2 / r) * (upper**2 - lower**2) + 0.5 * np.log(upper / lower) / r
    shell[rho[:, None] >= r + scaled] = 0
    np.fill_diagonal(shell, 0)
    psi = 0.5 * rho * shell.sum(axis=1)
    born = 1 / (1 / rho - np.tanh(psi - 0.8 * psi**2 + 4.85 * psi**3) / radius)
    product = np.outer(born, born)
    damping = np.exp(-r2 / (4 * product))
    f2 = r2 + product * damping
    pair = -332.06 * (1 - 1 / dielectric) * np.outer(charge, charge) / np.sqrt(f2)
    forces = np.einsum("ij,ijk->ik", pair * (1 - 0.25 * damping) / f2, delta)
    return born, 0.5 * pair.sum(), forces


def warped_tape(rng, n):
    t = np.arange(n)
    return np.sin(0.06 * t) + 0.3 * rng.standard_normal(n), 1 + 0.02 * np.sin(t / 5000) + 0.003 * np.sin(t / 310)


def sinc_table(zeros, density):
    """One wing of a windowed sinc, with `density` entries between zero crossings, and the steps between entries."""
    n = zeros * density
    table = np.sinc(np.arange(n + 1) / density) * np.kaiser(2 * n + 1, 9.0)[n:]
    return table, np.diff(table, append=0)


@workload(lambda r, s: warped_tape(r, s(400_000, least=41)))
def varispeed_resample(signal, speed, zeros=16, density=128):
    """Read a signal at a speed that varies, by band-limited interpolation from a table."""
    table, slope = sinc_table(zeros, density)
    times = np.cumsum(speed)
    times = times[times < len(signal) - 1]
    whole = times.astype(int)
    fraction = times - whole
    padded = np.pad(signal, zeros)
    out = np.zeros(len(times))
    for start, direction, distance in ((whole, -1, fraction), (whole + 1, 1, 1 - fraction)):
        entry = (distance * density).astype(int)
        eta = distance * density - entry
        for k in range(zeros):
            at = entry + k * density
            out += (table[at] + eta * slope[at]) * padded[zeros + start + direction * k]
    return out


def tiled_floor(rng, height, width):
    y, x = np.ogrid[:height, :width]
    tiles = np.sin(x / 9 + y / 23) * np.sin(y / 11 - x / 31) > 0
    return np.clip(70 + tiles * (55 + 30 * np.sin(x / 5) * np.cos(y / 7)) + rng.normal(0, 6, tiles.shape), 0, 255)


@workload(lambda r, s: (tiled_floor(r, s(1200, 2, least=25), s(1600, 2, least=37)).astype(np.uint8), 70, 170))
def canny_edges(image, low, high):
    """Canny's detector in integers. Weak edges stay where they connect to strong ones."""
    f = np.pad(image, 3, mode="edge").astype(np.int32)
    f = f[:-4] + 4 * f[1:-3] + 6 * f[2:-2] + 4 * f[3:-1] + f[4:]
    f = (f[:, :-4] + 4 * f[:, 1:-3] + 6 * f[:, 2:-2] + 4 * f[:, 3:-1] + f[:, 4:] + 128) // 256
    gx = f[:-2, 2:] + 2 * f[1:-1, 2:] + f[2:, 2:] - f[:-2, :-2] - 2 * f[1:-1, :-2] - f[2:, :-2]
    gy = f[2:, :-2] + 2 * f[2:, 1:-1] + f[2:, 2:] - f[:-2, :-2] - 2 * f[:-2, 1:-1] - f[:-2, 2:]
    ax, ay = np.abs(gx), np.abs(gy)
    strength = ax + ay
    m = np.pad(strength, 1)
    sectors = [70 * ay < 29 * ax, 70 * ax < 29 * ay, gx * gy > 0]  # 29 / 70 is the tangent of 22.5 degrees.
    behind = np.select(sectors, [m[1:-1, :-2], m[:-2, 1:-1], m[:-2, :-2]], m[:-2, 2:])
    ahead = np.select(sectors, [m[1:-1, 2:], m[2:, 1:-1], m[2:, 2:]], m[2:, :-2])
    weak = (strength > behind) & (strength >= ahead) & (strength > low)
    edges = weak & (strength > high)
    while True:
        near = np.pad(edges, 1)
        near = near[:-2] | near[1:-1] | near[2:]
        grown = weak & (near[:, :-2] | near[:, 1:-1] | near[:, 2:])
        if np.array_equal(grown, edges):
            return edges
        edges = grown


def deformable_layer(rng, batch, height, width, channels=64, filters=64):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    pixels = batch, height, width
    weights = normal(9, channels, filters) / (9 * channels) ** 0.5
    return normal(*pixels, channels), normal(*pixels, 9, 2), normal(*pixels, 9), weights, 0.1 * normal(filters)


def sample_bilinear(x, rows, cols):
    """The features at fractional places in each image of the batch, which are zero outside it."""
    batch, height, width, _ = x.shape
    image = np.arange(batch)[:, None, None]
    top, left = np.floor(rows), np.floor(cols)
    out = np.zeros_like(x)
    for i in (top, top + 1):
        for j in (left, left + 1):
            inside = (i >= 0) & (i < height) & (j >= 0) & (j < width)
            weight = (1 - np.abs(rows - i)) * (1 - np.abs(cols - j)) * inside
            out += weight[..., None] * x[image, i.astype(int).clip(0, height - 1), j.astype(int).clip(0, width - 1)]
    return out


@workload(lambda r, s: deformable_layer(r, s(8, 3), s(56, 3, least=5), s(56, 3, least=7)))
def deformable_convolution(x, offsets, gates, weights, bias):
    """A modulated 3 by 3 convolution whose taps move by learned offsets, and then a ReLU. Channels come last."""
    rows, cols = np.indices(x.shape[1:3], dtype=x.dtype)
    modulation = 1 / (1 + np.exp(-gates))
    out = bias
    for k in range(9):
        dy, dx = k // 3 - 1, k % 3 - 1
        taps = sample_bilinear(x, rows + dy + offsets[..., k, 0], cols + dx + offsets[..., k, 1])
        out = out + np.tensordot(taps * modulation[..., k, None], weights[k], axes=1)
    return np.maximum(out, 0)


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


def drive_cycle(rng, seconds, levels, settings):
    demand = 12 + 18 * np.sin(np.arange(seconds) / 17) + rng.normal(0, 3, seconds)
    return demand, np.linspace(0.4, 0.8, levels), np.linspace(-20, 25, settings)


@workload(lambda r, s: drive_cycle(r, s(400, 3, least=5), s(301, 3, least=9), s(91, 3, least=7)))
def hybrid_power_split(demand, charge, motor, resistance=0.25, capacity=9000.0, target=0.6):
    """The least fuel for a hybrid car's journey from each state of charge, and the motor's best setting at each second.

    Powers are in kW. The levels of charge are evenly spaced, and the cost to go is interpolated between them.
    """
    voltage = (280 + 60 * charge)[:, None]
    drawn = 1e3 * np.where(motor > 0, motor / 0.9, motor * 0.9)
    current = (voltage - np.sqrt(voltage**2 - 4 * resistance * drawn)) / (2 * resistance)
    following = charge[:, None] - current / capacity
    feasible = (following >= charge[0]) & (following <= charge[-1])
    cost = 4e3 * np.maximum(target - charge, 0) ** 2 + 200 * (charge[-1] - charge)
    policy = np.empty((len(demand), len(charge)), dtype=int)
    for t in reversed(range(len(demand))):
        engine = demand[t] - motor
        fuel = np.where(engine > 0, 0.15 + 0.055 * engine + 4e-4 * engine**2, 0) + 1e-4 * motor**2
        total = np.where(feasible, fuel + np.interp(following, charge, cost), np.inf)
        policy[t] = np.argmin(total, axis=1)
        cost = total.min(axis=1)
    return cost, motor[policy]


def transpose_bits(x):
    """Transpose the 8 by 8 matrix of bits in each word."""
    for shift, mask in ((7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0x00000000F0F0F0F0)):
        t = (x ^ (x >> shift)) & mask
        x = x ^ t ^ (t << shift)
    return x


@workload(lambda r, s: (r.integers(-40, 41, (s(16_000), 512), dtype=np.int16).cumsum(axis=1, dtype=np.int16),))
def shuffle_bit_planes(blocks):
    """Prepare blocks of 16-bit samples for compression: take differences, fold in the sign, and gather bit planes.

    The second result has a bit for each plane of a block that is not all zero.
    """
    n, length = blocks.shape
    delta = blocks.copy()
    delta[:, 1:] -= blocks[:, :-1]
    folded = ((delta << 1) ^ (delta >> 15)).view(np.uint16)
    halves = np.stack([(folded & 0xFF).astype(np.uint8), (folded >> 8).astype(np.uint8)], axis=1)
    octets = transpose_bits(halves.view(np.uint64)).view(np.uint8)
    planes = octets.reshape(n, 2, length // 8, 8).transpose(0, 1, 3, 2).reshape(n, 16, length // 8)
    return planes, np.bitwise_or.reduce(folded, axis=1)
