"""Ten held-out programs, one of each kind. They estimate speed on code that the compiler was not tuned on.

That holds only while nobody profiles them. One that has guided a change moves to `benchmarks.science`, and a new one
takes its place.
"""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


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


def notched_strip(rng, ny, nx):
    """The displacement of a sheared strip, the damage of a notch in its side, and its uneven toughness."""
    y, x = np.indices((ny, nx))
    notch = np.exp(-np.hypot(np.maximum(x - nx // 4, 0), y - ny // 2) / 2)
    return 0.25 * y, notch, rng.uniform(0.8, 1.2, (ny, nx))


@workload(lambda r, s: (*notched_strip(r, s(160, 3, least=7), s(320, 3, least=9)), s(90, 3)))
def brittle_fracture(u, damage, toughness, steps, dt=0.5, length=2.0, mobility=0.04, drag=0.02):
    """A phase-field crack runs through a strip in antiplane shear. Lengths are in cells. Also returns its energy."""
    u, damage, v = u.copy(), damage.copy(), np.zeros_like(u[1:-1])
    for _ in range(steps):
        U, D = np.pad(u, ((0, 0), (1, 1)), mode="edge"), np.pad(damage, ((0, 0), (1, 1)), mode="edge")
        stiffness, d = (1 - D) ** 2 + 1e-4, damage[1:-1]
        stress_x = 0.5 * (stiffness[1:-1, 1:] + stiffness[1:-1, :-1]) * np.diff(U[1:-1], axis=1)
        stress_y = 0.5 * (stiffness[1:, 1:-1] + stiffness[:-1, 1:-1]) * np.diff(u, axis=0)
        v += dt * (np.diff(stress_x, axis=1) + np.diff(stress_y, axis=0) - drag * v)
        drive = length / toughness[1:-1] * ((U[1:-1, 2:] - U[1:-1, :-2]) ** 2 + (u[2:] - u[:-2]) ** 2) / 4
        laplacian = D[1:-1, 2:] + D[1:-1, :-2] + damage[2:] + damage[:-2] - 4 * d
        damage[1:-1] = np.maximum(d, (d + mobility * (drive + length**2 * laplacian)) / (1 + mobility * (1 + drive)))
        u[1:-1] += dt * v
    return u, damage, np.sum(toughness * damage**2) / length


def winter_columns(rng, layers, columns, points=10):
    """Each layer's air, vapour and cloud water in kg/m2, from the top; a low sun; the ground; and a spectrum."""
    sigma = np.linspace(0.05, 1, layers)[:, None]
    air = np.full((layers, 1), 1 / layers) * rng.normal(10_000, 150, columns)
    vapour = 0.004 * sigma**3 * air * rng.uniform(0.5, 1.5, air.shape)
    cloud = 1e-4 * air * np.maximum(rng.normal(-1, 1, air.shape), 0) * (sigma > 0.5)
    spectrum = np.c_[np.full(points, 1361 / points), np.geomspace(1e-3, 2, points), np.geomspace(3e-5, 1e-6, points)]
    return air, vapour, cloud, rng.uniform(0.15, 0.48, columns), rng.uniform(0.1, 0.8, columns), spectrum


def layer_optics(tau, w, g, mu):
    """Meador and Weaver's reflection and transmission of diffuse light, and of the beam, and the beam that is left."""
    g1, g2, g3 = 2 - w * (1.25 + 0.75 * g), 0.75 * w * (1 - g), 0.5 - 0.75 * mu * g
    g4, k = 1 - g3, np.sqrt((g1 - g2) * (g1 + g2))
    a1, a2, e, left = g1 * g4 + g2 * g3, g1 * g3 + g2 * g4, np.exp(-k * tau), np.exp(-tau / mu)
    scale, plus, minus = 1 / (k + g1 + (k - g1) * e**2), 1 + k * mu, 1 - k * mu
    up = minus * (a2 + k * g3) - plus * (a2 - k * g3) * e**2 - 2 * k * e * (g3 - a2 * mu) * left
    down = 2 * k * e * (g4 + a1 * mu) - left * (plus * (a1 + k * g4) - minus * (a1 - k * g4) * e**2)
    beam = w * scale / (plus * minus)
    return g2 * (1 - e**2) * scale, 2 * k * e * scale, beam * up, beam * down, left


@workload(lambda r, s: winter_columns(r, s(50, 2, least=5), s(2400, 2, least=11)))
def shortwave_heating(air, vapour, cloud, mu, ground, spectrum):
    """Two-stream solar fluxes by adding layers. Returns heating in K/day, and the light reflected and at the ground."""
    n, droplets = len(air), 150 * cloud * (1 - 0.85**2)
    up, down = np.zeros((n + 1, len(mu))), np.zeros((n + 1, len(mu)))
    for sun, absorption, rayleigh in spectrum:
        scattering = droplets + rayleigh * air
        tau = scattering + absorption * vapour + 0.3 * cloud + 1e-6 * air
        R, T, R_beam, T_beam, left = layer_optics(tau, scattering / tau, 0.85 / 1.85 * droplets / scattering, mu)
        direct = sun * mu * np.vstack([np.ones_like(mu), np.cumprod(left, axis=0)])
        albedo, source, diffuse = np.empty_like(up), np.empty_like(up), np.zeros_like(up)
        albedo[n], source[n] = ground, ground * direct[n]
        for k in reversed(range(n)):
            through = T[k] / (1 - albedo[k + 1] * R[k])
            albedo[k] = R[k] + through * T[k] * albedo[k + 1]
            source[k] = R_beam[k] * direct[k] + through * (source[k + 1] + albedo[k + 1] * T_beam[k] * direct[k])
        for k in range(n):
            arriving = T[k] * diffuse[k] + R[k] * source[k + 1] + T_beam[k] * direct[k]
            diffuse[k + 1] = arriving / (1 - albedo[k + 1] * R[k])
        up += albedo * diffuse + source
        down += diffuse + direct
    return 86_400 / 1004 * np.diff(up - down, axis=0) / air, up[0], down[n]


def wobbling_block(rng, side):
    """Four particles to a cell in a block that drifts and swirls, and the width of a grid with room around it."""
    x = 4 + (np.indices((side, side)).reshape(2, -1).T + rng.uniform(0.2, 0.8, (side**2, 2))) / 2
    return x, [0.1, -0.15] + 0.05 * np.sin(x[:, ::-1] / 5 + x / 9), side // 2 + 10


@workload(lambda r, s: (*wobbling_block(r, s(120, 2, least=5)), 5))
def material_points(x, v, width, steps, dt=0.2, mu=1.0, lam=2.0, gravity=0.01):
    """A neo-Hookean solid falls to a sticky floor, by the moving least squares material point method on unit cells."""
    F, C = np.tile(np.eye(2), (len(x), 1, 1)), np.zeros((len(x), 2, 2))
    for _ in range(steps):
        base = (x - 0.5).astype(int)
        f = x - base
        w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
        F = F + dt * C @ F
        J = F[:, 0, 0] * F[:, 1, 1] - F[:, 0, 1] * F[:, 1, 0]
        stress = mu * (F @ F.transpose(0, 2, 1) - np.eye(2)) + lam * np.log(J)[:, None, None] * np.eye(2)
        affine, mass, momentum = C - 4 * dt * stress, np.zeros((width, width)), np.zeros((width, width, 2))
        for i, j in np.ndindex(3, 3):
            weight, node = w[i][:, 0] * w[j][:, 1], (base[:, 0] + i, base[:, 1] + j)
            np.add.at(mass, node, weight)
            np.add.at(momentum, node, weight[:, None] * (v + np.einsum("pab,pb->pa", affine, [i, j] - f)))
        flow = momentum / np.maximum(mass, 1e-12)[..., None] - [0, dt * gravity]
        flow[:, :4] = 0
        v, C = np.zeros_like(v), np.zeros_like(C)
        for i, j in np.ndindex(3, 3):
            part = (w[i][:, 0] * w[j][:, 1])[:, None] * flow[base[:, 0] + i, base[:, 1] + j]
            v += part
            C += 4 * part[:, :, None] * ([i, j] - f)[:, None, :]
        x = x + dt * v
    return x, v, F


def clock_errors(rng, clocks, n):
    """Time errors in seconds, with white phase, white frequency and wandering frequency noise; and averaging spans."""
    jitter, white, wander = rng.standard_normal((3, clocks, n))
    phase = 1e-12 * (3 * jitter + np.cumsum(white + 1e-3 * np.cumsum(wander, axis=1), axis=1))
    return phase, np.geomspace(1, n // 5, 20).round().astype(int)


@workload(lambda r, s: (*clock_errors(r, s(8, 2), s(60_000, 2, least=41)), 1.0))
def clock_stability(phase, spans, interval):
    """The overlapping Allan, modified Allan and Hadamard deviations of each clock, over each span of samples."""
    allan, modified, hadamard = (np.empty((len(phase), len(spans))) for _ in range(3))
    for i, m in enumerate(spans):
        second = phase[:, 2 * m :] - 2 * phase[:, m:-m] + phase[:, : -2 * m]
        running = np.cumsum(np.pad(second, ((0, 0), (1, 0))), axis=1)
        allan[:, i] = np.mean(second**2, axis=1) / 2
        modified[:, i] = np.mean((running[:, m:] - running[:, :-m]) ** 2, axis=1) / (2 * m**2)
        hadamard[:, i] = np.mean((second[:, m:] - second[:, :-m]) ** 2, axis=1) / 6
    tau = spans * interval
    return np.sqrt(allan) / tau, np.sqrt(modified) / tau, np.sqrt(hadamard) / tau


def scanned_ball(rng, frames, height, width):
    """Depth images with holes, of a ball before a wall; the pose of each, from world to camera; the focal length."""
    focal, (row, column) = 1.1 * width, np.indices((height, width))
    ray = 1 + ((column - width / 2) ** 2 + (row - height / 2) ** 2) / focal**2
    reach = 2.5**2 - ray * (2.5**2 - 0.5**2)
    depth = np.where(reach > 0, (2.5 - np.sqrt(np.abs(reach))) / ray, 4) + rng.normal(0, 0.005, (frames, height, width))
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3], poses[:, 2, 3] = np.linalg.qr(rng.standard_normal((frames, 3, 3))).Q, 2.5
    poses[:, 0] *= np.linalg.det(poses)[:, None]
    return (depth * (rng.random(depth.shape) > 0.02)).astype(np.float32), poses, focal


@workload(lambda r, s: (*scanned_ball(r, 8, s(240, 2, least=15), s(320, 2, least=19)), s(72, 3, least=5)))
def fuse_depths(depths, poses, focal, side, band=0.15):
    """Average depth images into a cube of truncated signed distances, as KinectFusion does. Also returns the counts."""
    _, height, width = depths.shape
    points = (np.indices((side, side, side)).reshape(3, -1) + 0.45) * (2 / side) - 1
    distance, count = np.ones(side**3, dtype=np.float32), np.zeros(side**3, dtype=np.float32)
    for depth, pose in zip(depths, poses):
        x, y, z = pose[:3, :3] @ points + pose[:3, 3:]
        column, row = np.rint(focal * x / z + width / 2).astype(int), np.rint(focal * y / z + height / 2).astype(int)
        inside = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
        measured = np.zeros(len(z))
        measured[inside] = depth[row[inside], column[inside]]
        seen = (measured > 0) & (measured - z > -band)
        fresh, old = np.minimum((measured[seen] - z[seen]) / band, 1), count[seen]
        distance[seen], count[seen] = (old * distance[seen] + fresh) / (old + 1), old + 1
    return distance.reshape(side, side, side), count.reshape(side, side, side)


def camera_rays(rng, rays, samples, width=64, octaves=6):
    """Origins and directions, jittered depths along each ray, and the layers of the trunk and of the two heads."""
    directions = rng.normal([0, 0, 1], 0.2, (rays, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    t = 1 + 2 * (np.arange(samples) + rng.random((rays, samples))) / samples
    shapes = [(3 + 6 * octaves, width), (width, width), (width, width), (width, 1), (width + 3, 32), (32, 3)]
    layers = [(rng.normal(0, (2 / m) ** 0.5, (m, n)), rng.normal(0, 0.1, n)) for m, n in shapes]
    layers = [(W.astype(np.float32), b.astype(np.float32)) for W, b in layers]
    geometry = (a.astype(np.float32) for a in (rng.normal([0, 0, -2], 0.1, (rays, 3)), directions, t))
    return *geometry, layers[:3], *layers[3:]


@workload(lambda r, s: camera_rays(r, s(1600, least=5), 48))
def radiance_field(origins, directions, t, trunk, density_head, view_layer, colour_head, octaves=6, far=3.0):
    """Render rays through a neural radiance field, on white. Returns each one's colour and its expected depth."""
    points = (origins[:, None] + t[..., None] * directions[:, None]).reshape(-1, 3)
    h = np.concatenate([points] + [wave(2.0**k * points) for k in range(octaves) for wave in (np.sin, np.cos)], axis=1)
    for W, b in trunk:
        h = np.maximum(h @ W + b, 0)
    density = np.log1p(np.exp(h @ density_head[0] + density_head[1])).reshape(t.shape)
    h = np.maximum(np.hstack([h, np.repeat(directions, t.shape[1], axis=0)]) @ view_layer[0] + view_layer[1], 0)
    colour = 1 / (1 + np.exp(-(h @ colour_head[0] + colour_head[1]).reshape(*t.shape, 3)))
    clear = np.exp(-density * np.diff(t, axis=1, append=np.float32(far)))
    weights = (1 - clear) * np.cumprod(np.hstack([np.ones_like(t[:, :1]), clear[:, :-1]]), axis=1)
    return np.sum(weights[..., None] * colour, axis=1) + 1 - weights.sum(axis=1)[:, None], np.sum(weights * t, axis=1)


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


def wandering_cells(rng, frames, n):
    """The positions of cells at unit density that move at random, in a new order in each frame."""
    paths = rng.uniform(0, n**0.5, (n, 2)) + np.cumsum(rng.normal(0, 0.5, (frames + 1, n, 2)), axis=0)
    return (np.array([rng.permutation(frame) for frame in paths]),)


def assign(cost):
    """The column of each row in a cheapest matching, by the Hungarian method with shortest augmenting paths."""
    n = len(cost)
    u, v, owner, match = np.zeros(n), np.zeros(n), np.full(n, -1), np.full(n, -1)
    for start in range(n):
        distance, previous, done = np.full(n, np.inf), np.zeros(n, dtype=int), np.zeros(n, dtype=bool)
        i, reached = start, 0.0
        while i >= 0:
            reduced = reached + cost[i] - u[i] - v
            closer = ~done & (reduced < distance)
            distance[closer], previous[closer] = reduced[closer], i
            j = np.argmin(np.where(done, np.inf, distance))
            i, reached, done[j] = owner[j], distance[j], True
        passed = done & (owner >= 0)
        u[start] += reached
        u[owner[passed]] += reached - distance[passed]
        v[passed] -= reached - distance[passed]
        while i != start:
            i = owner[j] = previous[j]
            match[i], j = j, match[i]
    return match


@workload(lambda r, s: wandering_cells(r, s(4, 3), s(300, 3, least=7)))
def link_cells(frames):
    """Follow each cell from frame to frame, with the least squared movement. Also returns each frame's total."""
    tracks, totals = [np.arange(frames.shape[1])], np.zeros(len(frames) - 1)
    for t in range(len(frames) - 1):
        cost = np.sum((frames[t, :, None] - frames[t + 1]) ** 2, axis=2)
        match = assign(cost)
        totals[t] = cost[np.arange(len(match)), match].sum()
        tracks.append(match[tracks[-1]])
    return np.array(tracks), totals


def telemetry(rng, blocks):
    t = np.arange(128 * blocks)
    noise = rng.laplace(0, 1, len(t)) * 20 * np.exp(2 * np.sin(t / 3000))
    return ((8000 * np.sin(t / 700) + noise).astype(np.int16),)


@workload(lambda r, s: telemetry(r, s(14_000, least=3)))
def rice_encode(samples, block=128):
    """Pack the differences of samples in Rice codes, lowest bit first. Also returns each block's best parameter."""
    step = np.diff(samples.astype(np.int32), prepend=np.int32(0))
    folded = (step << 1 ^ step >> 31).reshape(-1, block)
    k = np.argmin([(folded >> bits).sum(axis=1) + block * bits for bits in range(14)], axis=0)[:, None]
    ends = np.cumsum((folded >> k) + 1 + k).reshape(folded.shape)
    starts = (ends - 1 - k).ravel()  # After the zeros that spell the quotient.
    codes = ((folded & (1 << k) - 1) << 1 | 1).ravel() << (starts & 31)
    words = np.zeros(ends[-1, -1] // 32 + 2, dtype=np.uint32)
    np.bitwise_or.at(words, starts >> 5, (codes & 0xFFFFFFFF).astype(np.uint32))
    np.bitwise_or.at(words, (starts >> 5) + 1, (codes >> 32).astype(np.uint32))
    return words, k.ravel().astype(np.uint8)
