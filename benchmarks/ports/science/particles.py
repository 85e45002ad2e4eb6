"""Ports of programs in `benchmarks.science.particles`."""

import math

import numpy as np
from numba import get_num_threads, prange

from benchmarks.ports.common import (
    CHUNKS,
    add_multiple,
    aligned_empty,
    aligned_zeros,
    chunk,
    decay,
    dot,
    finite,
    flagged,
    horner,
    i32,
    inlined,
    leaf,
    logarithm,
    ordered,
    round_up,
    serial,
    share,
    sine_and_cosine,
    threaded,
    unrolled,
)
from benchmarks.ports.common import SINE_SERIES as SHORT_SINE_SERIES
from benchmarks.science.particles import TORSION

i64, u8, u32, u64 = np.int64, np.uint8, np.uint32, np.uint64


@threaded
def gravity(p, m, G, softening, acc):
    potential = 0.0
    for i in prange(len(m)):
        ax, ay, az, own = 0.0, 0.0, 0.0, 0.0
        for j in range(len(m)):
            dx, dy, dz = p[0, j] - p[0, i], p[1, j] - p[1, i], p[2, j] - p[2, i]
            r2 = dx * dx + dy * dy + dz * dz + softening * softening
            pull = m[j] / (r2 * math.sqrt(r2)) if r2 > 0 else 0.0
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        acc[0, i], acc[1, i], acc[2, i] = G * ax, G * ay, G * az
        row = np.int64(i) // 2 if i % 2 else len(m) - 1 - np.int64(i) // 2  # Long and short rows of the triangle mix.
        for j in range(row):
            r2 = (p[0, j] - p[0, row]) ** 2 + (p[1, j] - p[1, row]) ** 2 + (p[2, j] - p[2, row]) ** 2
            own += m[j] / math.sqrt(r2) if r2 > 0 else 0.0
        potential -= m[row] * own
    return G * potential


@serial
def star_cluster(mass, pos, vel, Nt, dt, G, softening):
    m, p, v = mass.ravel(), np.ascontiguousarray(pos.T), np.ascontiguousarray(vel.T)
    acc, KE, PE = np.empty_like(p), np.zeros(Nt + 1), np.empty(Nt + 1)
    for d in range(3):
        v[d] -= dot(m, v[d]) / m.sum()
    for t in range(Nt + 1):
        kick = dt / 2 if t else 0.0
        if t:
            for d in range(3):
                for i in range(len(m)):
                    v[d, i] += acc[d, i] * kick
                    p[d, i] += v[d, i] * dt
        PE[t], kinetic = gravity(p, m, G, softening, acc), 0.0
        for d in range(3):
            for i in range(len(m)):
                v[d, i] += acc[d, i] * kick
                kinetic += m[i] * v[d, i] ** 2
        KE[t] = 0.5 * kinetic
    pos[:], vel[:] = p.T, v.T
    return KE, PE


@serial
def averaged_payoffs(S0, K, drift, spread, steps, paths, rng):
    S, total = np.full(paths, S0), np.zeros(paths)
    for _ in range(steps):
        z = rng.standard_normal(paths)  # The draws must come in NumPy's order, so one thread makes them.
        advance_prices(S, total, z, drift, spread)
    return np.maximum(total / steps - K, 0.0)


@threaded
def advance_prices(S, total, z, drift, spread):
    for i in prange(len(S)):
        S[i] *= math.exp(drift + spread * z[i])
        total[i] += S[i]


def asian_option(S0, K, T, r, sigma, steps, paths, seed):
    dt, rng = T / steps, np.random.default_rng(seed)
    payoff = np.exp(-r * T) * averaged_payoffs(S0, K, (r - 0.5 * sigma**2) * dt, sigma * dt**0.5, steps, paths, rng)
    price, error = payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)
    print(f"price {price:.3f} +/- {error:.3f}")
    return price, error


@finite
def crowding(x, y, px, py, h):
    total = 0.0
    for j in range(len(x)):
        gap = max(h * h - (px - x[j]) ** 2 - (py - y[j]) ** 2, 0.0)
        total += gap * gap * gap
    return total


@finite
def repulsion(x, y, term, px, py, own, h):
    ax, ay = 0.0, 0.0
    for j in range(len(x)):
        dx, dy = px - x[j], py - y[j]
        r = math.sqrt(dx * dx + dy * dy)
        overlap = max(h - r, 0.0)
        push = (own + term[j]) * overlap * overlap / (r + 1e-9)
        ax += push * dx
        ay += push * dy
    return ax, ay


@threaded
def fluid_drop(pos, vel, mass, h, dt, steps, stiffness=2.0, drag=0.5):
    n = len(pos)
    x, y, rho, term = pos[:, 0].copy(), pos[:, 1].copy(), np.empty(n), np.empty(n)
    for _ in range(steps):
        for i in prange(n):
            rho[i] = mass * 4 / (math.pi * h**8) * crowding(x, y, x[i], y[i], h)
            term[i] = stiffness / rho[i]
        for i in prange(n):
            ax, ay = repulsion(x, y, term, x[i], y[i], term[i], h)
            strength = mass * 30 / (math.pi * h**5)
            vel[i, 0] += dt * (strength * ax - (x[i] - 0.5) - drag * vel[i, 0])
            vel[i, 1] += dt * (strength * ay - (y[i] - 0.5) - drag * vel[i, 1])
        for i in range(n):
            pos[i, 0] = x[i] = x[i] + dt * vel[i, 0]
            pos[i, 1] = y[i] = y[i] + dt * vel[i, 1]
    return rho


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


@finite
def mean_heading(x, y, cosines, sines, i, box, radius):
    c = s = 0.0
    for j in range(len(x)):
        dx, dy = abs(x[i] - x[j]), abs(y[i] - y[j])
        near = 1.0 if min(dx, box - dx) ** 2 + min(dy, box - dy) ** 2 < radius * radius else 0.0
        c += near * cosines[j]
        s += near * sines[j]
    return math.atan2(s, c)


@threaded
def turn_birds(x, y, cosines, sines, kick, box, radius):
    turned = np.empty((2, len(x)))
    for i in prange(len(x)):
        heading = mean_heading(x, y, cosines, sines, i, box, radius) + kick[i]
        turned[0, i], turned[1, i] = math.cos(heading), math.sin(heading)
    return turned[0], turned[1]


@serial
def flocking(position, heading, noise, box, radius=1.0, speed=0.1):
    x, y, order = position[:, 0].copy(), position[:, 1].copy(), np.empty(len(noise))
    cosines, sines = np.cos(heading), np.sin(heading)
    for t in range(len(noise)):
        cosines, sines = turn_birds(x, y, cosines, sines, noise[t], box, radius)
        x, y = (x + speed * cosines) % box, (y + speed * sines) % box
        order[t] = math.hypot(cosines.mean(), sines.mean())
    return np.column_stack((x, y)), order


@finite
def dragged_velocity(p, f, i, a):
    vx = vy = vz = 0.0
    for j in range(p.shape[1]):
        dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
        r = math.sqrt(dx * dx + dy * dy + dz * dz + 1e-24)
        inverse = 1 / r
        q, overlap = a * inverse, r * (3 / (32 * a))
        isotropic = q * (0.75 + 0.5 * q * q) if r > 2 * a else 1 - 3 * overlap
        radial = q * (0.75 - 1.5 * q * q) if r > 2 * a else overlap
        along = radial * (dx * f[0, j] + dy * f[1, j] + dz * f[2, j]) * inverse * inverse
        vx += isotropic * f[0, j] + along * dx
        vy += isotropic * f[1, j] + along * dy
        vz += isotropic * f[2, j] + along * dz
    return vx, vy, vz


@threaded
def sphere_velocities(p, f, a, out):
    for i in prange(p.shape[1]):
        out[0, i], out[1, i], out[2, i] = dragged_velocity(p, f, i, a)


@serial
def settling_spheres(pos, force, radius, dt, steps, viscosity=0.05):
    p, f = pos.T.copy(), force.T.copy() / (6 * math.pi * viscosity * radius)
    velocity, previous = np.zeros_like(p), np.zeros_like(p)
    for step in range(steps):
        velocity, previous = previous, velocity
        sphere_velocities(p, f, radius, velocity)
        lag = 0.5 if step else 0.0
        for d in range(3):
            for i in range(len(pos)):
                p[d, i] += dt * ((1 + lag) * velocity[d, i] - lag * previous[d, i])
    return p.T.copy(), velocity.sum(axis=1) / len(pos)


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
def force_on(i, p, v, radius, A, B, k, kappa, inverse, overlap, repulsion):
    """The exponentials have a loop of their own, so that the other two vectorise."""
    x, y, vx, vy, own, n = p[0, i], p[1, i], v[0, i], v[1, i], radius[i], len(radius)
    for j in range(n):
        distance = math.sqrt((x - p[0, j]) ** 2 + (y - p[1, j]) ** 2)
        inverse[j], overlap[j] = 1 / (distance if j != i else 1.0), own + radius[j] - distance
    for j in range(n):
        repulsion[j] = math.exp(overlap[j] / B)
    fx = fy = 0.0
    for j in range(n):
        nx, ny, contact = (x - p[0, j]) * inverse[j], (y - p[1, j]) * inverse[j], max(overlap[j], 0.0)
        push, rub = A * repulsion[j] + k * contact, kappa * contact * ((v[1, j] - vy) * nx - (v[0, j] - vx) * ny)
        fx += push * nx - rub * ny
        fy += push * ny + rub * nx
    return fx, fy


@threaded
def crowd_forces(p, v, radius, A, B, k, kappa, work, force):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(radius))
        for i in range(lo, hi):
            force[0, i], force[1, i] = force_on(i, p, v, radius, A, B, k, kappa, work[c, 0], work[c, 1], work[c, 2])


@serial
def social_forces(pos, vel, goal, radius, dt, steps, speed=1.3, tau=0.5, mass=80.0, A=2e3, B=0.08, k=1.2e5, kappa=2e4):
    p, v, force, work = pos.T.copy(), vel.T.copy(), np.empty((2, len(pos))), np.empty((CHUNKS, 3, len(pos)))
    for _ in range(steps):
        crowd_forces(p, v, radius, A, B, k, kappa, work, force)
        for i in range(len(pos)):
            pace = speed / math.sqrt((goal[i, 0] - p[0, i]) ** 2 + (goal[i, 1] - p[1, i]) ** 2)
            for d in range(2):
                v[d, i] += dt * ((pace * (goal[i, d] - p[d, i]) - v[d, i]) / tau + force[d, i] / mass)
                p[d, i] += dt * v[d, i]
    return p.T.copy(), v.T.copy()


@finite
def descreening(i, p, rho, scaled, ratio, weight):
    """The logarithms have a loop of their own, so that the rest vectorises."""
    x, y, z, total = p[0, i], p[1, i], p[2, i], 0.0
    for j in range(len(scaled)):
        r, s = math.sqrt((x - p[0, j]) ** 2 + (y - p[1, j]) ** 2 + (z - p[2, j]) ** 2 + (j == i)), scaled[j]
        near, counts = max(rho, abs(r - s)), (j != i) & (rho < r + s)
        lower, upper, inverse = 1 / near, 1 / (r + s), 1 / r
        shell = lower - upper + 0.25 * (r - s * s * inverse) * (upper * upper - lower * lower)
        total += shell if counts else 0.0
        ratio[j], weight[j] = upper * near, 0.5 * inverse if counts else 0.0
    for j in range(len(scaled)):
        ratio[j] = math.log(ratio[j])
    return total + dot(ratio, weight)


@finite
def polarisation(i, p, charge, born, inverse, damping):
    x, y, z, own, rate = p[0, i], p[1, i], p[2, i], born[i], -0.25 * inverse[i]
    for j in range(len(born)):
        damping[j] = ((x - p[0, j]) ** 2 + (y - p[1, j]) ** 2 + (z - p[2, j]) ** 2) * rate * inverse[j]
    for j in range(len(born)):
        damping[j] = math.exp(damping[j])
    energy = fx = fy = fz = 0.0
    for j in range(len(born)):
        dx, dy, dz = x - p[0, j], y - p[1, j], z - p[2, j]
        reach = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + own * born[j] * damping[j])
        pair = charge[j] * reach
        pull = pair * (1 - 0.25 * damping[j]) * reach * reach
        energy, fx, fy, fz = energy + pair, fx + pull * dx, fy + pull * dy, fz + pull * dz
    return energy, fx, fy, fz


@threaded
def solvate(p, charge, radius, rho, scaled, strength):
    n, total = len(charge), 0.0
    born, inverse, forces, work = np.empty(n), np.empty(n), np.empty((n, 3)), np.empty((CHUNKS, 2, n))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, n)
        for i in range(lo, hi):
            psi = 0.5 * rho[i] * descreening(i, p, rho[i], scaled, work[c, 0], work[c, 1])
            inverse[i] = 1 / rho[i] - math.tanh(psi - 0.8 * psi**2 + 4.85 * psi**3) / radius[i]
            born[i] = 1 / inverse[i]
    for c in prange(CHUNKS):
        lo, hi = chunk(c, n)
        for i in range(lo, hi):
            energy, fx, fy, fz = polarisation(i, p, charge, born, inverse, work[c, 0])
            q = strength * charge[i]
            forces[i, 0], forces[i, 1], forces[i, 2] = q * fx, q * fy, q * fz
            total += q * energy
    return born, 0.5 * total, forces


def born_solvation(pos, charge, radius, screen, dielectric=78.5, offset=0.09):
    rho = radius - offset
    born, energy, forces = solvate(pos.T.copy(), charge, radius, rho, screen * rho, -332.06 * (1 - 1 / dielectric))
    return born, np.float64(energy), forces


@finite
def stresses(own_x, own_y, x, y, burgers, box, core):
    shear = normal = 0.0
    for j in range(len(x)):
        dx, dy = own_x - x[j], own_y - y[j]
        dx -= box * np.rint(dx / box)
        dy -= box * np.rint(dy / box)
        weight = burgers[j] / (dx * dx + dy * dy + core * core) ** 2
        shear += weight * dx * (dx * dx - dy * dy)
        normal -= weight * dy * (3 * dx * dx + dy * dy)
    return shear, normal


@threaded
def move_dislocations(x, y, burgers, box, load, dt, core, climb, new_x, new_y):
    slip = 0.0
    for i in prange(len(x)):
        shear, normal = stresses(x[i], y[i], x, y, burgers, box, core)
        glide = burgers[i] * (shear + load)
        new_x[i], new_y[i] = (x[i] + dt * glide) % box, (y[i] - dt * climb * burgers[i] * normal) % box
        slip += burgers[i] * glide
    return slip


@serial
def dislocation_creep(x, y, burgers, box, load, dt, steps, core=0.2, climb=0.05):
    x, y, new_x, new_y, strain, slip = x.copy(), y.copy(), np.empty_like(x), np.empty_like(y), np.empty(steps), 0.0
    for step in range(steps):
        slip += move_dislocations(x, y, burgers, box, load, dt, core, climb, new_x, new_y)
        x, y, new_x, new_y, strain[step] = new_x, new_y, x, y, dt * slip / box**2
    return x, y, strain


@finite
def move_colloid(state, i, applied, dt, stiffness, new):
    x, y, z, mx, my, mz = state[0, i], state[1, i], state[2, i], state[3, i], state[4, i], state[5, i]
    bx, by, bz = applied[0], applied[1], applied[2]
    fx = fy = fz = along = 0.0
    for j in range(state.shape[1]):
        dx, dy, dz, px, py, pz = (
            x - state[0, j],
            y - state[1, j],
            z - state[2, j],
            state[3, j],
            state[4, j],
            state[5, j],
        )
        inv2 = (1.0 if j != i else 0.0) / max(dx * dx + dy * dy + dz * dz, 1e-30)
        inv3 = inv2 * math.sqrt(inv2)
        own, other, strength = mx * dx + my * dy + mz * dz, px * dx + py * dy + pz * dz, 3 * inv3 * inv2
        radial = strength * (mx * px + my * py + mz * pz - 5 * own * other * inv2) + stiffness * inv2 * inv3**4
        own, other = strength * own, strength * other
        bx, by, bz = bx + other * dx - inv3 * px, by + other * dy - inv3 * py, bz + other * dz - inv3 * pz
        fx, fy, fz = fx + radial * dx + own * px, fy + radial * dy + own * py, fz + radial * dz + own * pz
        along += other
    new[0, i], new[1, i], new[2, i] = x + dt * (fx + along * mx), y + dt * (fy + along * my), z + dt * (fz + along * mz)
    keep = 1 - 3 * dt * (mx * bx + my * by + mz * bz)
    mx, my, mz = keep * mx + 3 * dt * bx, keep * my + 3 * dt * by, keep * mz + 3 * dt * bz
    norm = math.sqrt(mx * mx + my * my + mz * mz)
    new[3, i], new[4, i], new[5, i] = mx / norm, my / norm, mz / norm


@threaded
def move_colloids(state, applied, dt, stiffness, new):
    for i in prange(state.shape[1]):
        move_colloid(state, i64(i), applied, dt, stiffness, new)


def magnetic_colloids(x, m, applied, dt, steps, stiffness=12.0):
    state, new = np.hstack([x, m]).T.copy(), np.empty((6, len(x)))
    for _ in range(steps):
        move_colloids(state, applied, dt, stiffness, new)
        state, new = new, state
    return state[:3].T.copy(), state[3:].T.copy()


@finite
def repel_later(p, charge, i, debye, pull, force):
    """Each pair is visited once, and acts on both of its grains."""
    x, y, z, q = p[0, i + 1 :], p[1, i + 1 :], p[2, i + 1 :], charge[i + 1 :]
    px, py, pz, own, energy = p[0, i], p[1, i], p[2, i], charge[i], 0.0
    for j in range(len(q)):
        r2 = (px - x[j]) ** 2 + (py - y[j]) ** 2 + (pz - z[j]) ** 2
        r = math.sqrt(r2)
        inverse = 1 / r
        u = own * q[j] * decay(-r / debye) * inverse
        pull[j] = u * (inverse + 1 / debye) * inverse
        energy += u
    for d in range(3):
        here, others, reaction, total = p[d, i], p[d, i + 1 :], force[d, i + 1 :], 0.0
        for j in range(len(q)):
            f = pull[j] * (here - others[j])
            reaction[j] -= f
            total += f
        force[d, i] += total
    return energy


@threaded
def repel(p, charge, debye, forces):
    energy, parts = 0.0, len(forces)
    for part in prange(parts):
        pull = np.empty(len(charge))
        for i in range(i64(part), len(charge), parts):
            energy += repel_later(p, charge, i, debye, pull, forces[part])
    return energy


@inlined
def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@serial
def push_grains(p, v, charge, B, dt, debye, trap, parts, energies):
    forces, kick = np.zeros((parts, 3, len(charge))), np.empty(3)
    for step in range(len(energies)):
        energies[step] = repel(p, charge, debye, forces)
        for i in range(len(charge)):
            for d in range(3):
                total = -trap * p[d, i]
                for part in range(parts):
                    total += forces[part, d, i]
                    forces[part, d, i] = 0
                kick[d] = 0.5 * dt * total
            half = 0.5 * dt * charge[i]
            t, u = (half * B[0], half * B[1], half * B[2]), (v[i, 0] + kick[0], v[i, 1] + kick[1], v[i, 2] + kick[2])
            w = cross(u, t)
            turn, scale = cross((u[0] + w[0], u[1] + w[1], u[2] + w[2]), t), 2 / (1 + t[0] ** 2 + t[1] ** 2 + t[2] ** 2)
            for d in range(3):
                v[i, d] = u[d] + scale * turn[d] + kick[d]
                p[d, i] += dt * v[i, d]


def dusty_plasma(x, v, charge, B, dt, steps, debye=1.5, trap=0.3):
    p, v, energies = x.T.copy(), v.copy(), np.empty(steps)
    push_grains(p, v, charge, B, dt, debye, trap, get_num_threads(), energies)
    return p.T.copy(), v, energies


@finite
def swarm_sums(state, i, J):
    """The sine and cosine of a lag come from those of the two phases."""
    x, y, cos, sin = state[0], state[1], state[3], state[4]
    px, py, c, s, vx, vy, w = x[i], y[i], cos[i], sin[i], 0.0, 0.0, 0.0
    for j in range(len(x)):
        dx, dy = x[j] - px, y[j] - py
        inverse = 1 / math.sqrt(dx * dx + dy * dy) if j != i else 0.0
        pull = (1 + J * c * cos[j] + J * s * sin[j] - inverse) * inverse
        vx += pull * dx
        vy += pull * dy
        w += (c * sin[j] - s * cos[j]) * inverse
    return vx, vy, w


@threaded
def swarm_stage(start, at, omega, J, K, dt, out):
    n = len(omega)
    for i in prange(n):
        vx, vy, w = swarm_sums(at, i64(i), J)
        theta = start[2, i] + dt * (omega[i] + K * w / n)
        out[0, i], out[1, i], out[2, i] = start[0, i] + dt * vx / n, start[1, i] + dt * vy / n, theta
        out[3, i], out[4, i] = math.cos(theta), math.sin(theta)


def swarmalators(x, theta, omega, J, K, dt, steps):
    state = np.array([x[:, 0], x[:, 1], theta, np.cos(theta), np.sin(theta)])
    middle = np.empty_like(state)
    for _ in range(steps):
        swarm_stage(state, state, omega, J, K, 0.5 * dt, middle)
        swarm_stage(state, middle, omega, J, K, dt, state)
    return state[:2].T.copy(), state[2].copy()


CHARGES = (-0.8476, 0.4238, 0.4238)


@inlined
def site_pair(dx, dy, dz, qq, k_rf):
    """The force on the first of two charges, and their energy."""
    square = dx * dx + dy * dy + dz * dz
    inverse = 1 / math.sqrt(square)
    push = qq * (inverse * inverse * inverse - 2 * k_rf)
    return push * dx, push * dy, push * dz, qq * (inverse + k_rf * square), inverse * inverse


@finite
def push_sites(own, x, y, z, charge, k_rf, sigma, epsilon, force):
    """One molecule against one site of each neighbour. The sites' places are replaced by the forces on them."""
    ox, oy, oz, px, py, pz, qx, qy, qz = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7], own[8]
    f0 = f1 = f2 = f3 = f4 = f5 = f6 = f7 = f8 = energy = 0.0
    for m in range(len(x)):
        dx, dy, dz = ox - x[m], oy - y[m], oz - z[m]
        ax, ay, az, ea, inverse2 = site_pair(dx, dy, dz, charge * CHARGES[0], k_rf)
        bx, by, bz, eb, _ = site_pair(px - x[m], py - y[m], pz - z[m], charge * CHARGES[1], k_rf)
        cx, cy, cz, ec, _ = site_pair(qx - x[m], qy - y[m], qz - z[m], charge * CHARGES[2], k_rf)
        if epsilon:
            s6 = (sigma * sigma * inverse2) ** 3
            push = 24 * epsilon * s6 * (2 * s6 - 1) * inverse2
            ax, ay, az, ea = ax + push * dx, ay + push * dy, az + push * dz, ea + 4 * epsilon * s6 * (s6 - 1)
        x[m], y[m], z[m] = ax + bx + cx, ay + by + cy, az + bz + cz
        f0, f1, f2, f3, f4, f5 = f0 + ax, f1 + ay, f2 + az, f3 + bx, f4 + by, f5 + bz
        f6, f7, f8, energy = f6 + cx, f7 + cy, f8 + cz, energy + (ea + eb + ec)
    for c, total in enumerate((f0, f1, f2, f3, f4, f5, f6, f7, f8)):
        force[c] += total
    return energy


@finite
def push_molecules(sites, oxygens, first, stride, box, cutoff, k_rf, sigma, epsilon, forces):
    """`oxygens` holds one coordinate in each row, in units of the box's side."""
    n, reach, energy = len(sites), (cutoff / box) ** 2, 0.0
    close, partners, near = np.empty(n, np.uint8), np.empty(n, u32), np.empty((9, n))
    for i in range(first, n - 1, stride):
        own, x, y, z = sites[i], oxygens[0, i + 1 :], oxygens[1, i + 1 :], oxygens[2, i + 1 :]
        ox, oy, oz, count = oxygens[0, i], oxygens[1, i], oxygens[2, i], u64(0)
        for j in range(len(x)):
            dx, dy, dz = ox - x[j], oy - y[j], oz - z[j]
            close[j] = (dx - np.rint(dx)) ** 2 + (dy - np.rint(dy)) ** 2 + (dz - np.rint(dz)) ** 2 < reach
        for j in range(len(x)):
            partners[count] = i + 1 + j
            count += u64(close[j])
        for m in range(count):
            other = partners[m]
            for c in range(3):
                image = box * np.rint((own[c] - sites[other, c]) / box)
                for b in range(3):
                    near[3 * b + c, m] = sites[other, 3 * b + c] + image
        for b in range(3):
            x, y, z = near[3 * b, :count], near[3 * b + 1, :count], near[3 * b + 2, :count]
            energy += push_sites(own, x, y, z, 138.935 * CHARGES[b], k_rf, sigma, 0.0 if b else epsilon, forces[i])
        for m in range(count):
            other = partners[m]
            for c in range(9):
                forces[other, c] -= near[c, m]
    return energy


@threaded
def push_water(sites, oxygens, box, cutoff, k_rf, sigma, epsilon, partial):
    energy = 0.0
    for p in prange(len(partial)):
        energy += push_molecules(sites, oxygens, i64(p), len(partial), box, cutoff, k_rf, sigma, epsilon, partial[p])
    return energy


@serial
def forces_and_torques(sites, partial):
    forces, torques, light = np.zeros((len(sites), 3)), np.zeros((len(sites), 3)), 1.008 / (15.999 + 2 * 1.008)
    for p in range(len(partial)):
        for i in range(len(sites)):
            for c in range(3):
                centre = (1 - 2 * light) * sites[i, c] + light * (sites[i, 3 + c] + sites[i, 6 + c])
                for b in range(0, 9, 3):
                    forces[i, c] += partial[p, i, b + c]
                    torques[i, (c + 2) % 3] += (sites[i, b + c] - centre) * partial[p, i, b + (c + 1) % 3]
                    torques[i, (c + 1) % 3] -= (sites[i, b + c] - centre) * partial[p, i, b + (c + 2) % 3]
    return forces, torques


def water_forces(sites, box, cutoff, sigma=0.3166, epsilon=0.65, dielectric=71.0):
    flat, k_rf = sites.reshape(-1, 9), (dielectric - 1) / (2 * dielectric + 1) / cutoff**3
    oxygens, partial = np.ascontiguousarray(sites[:, 0].T) / box, np.zeros((get_num_threads(), *flat.shape))
    energy = push_water(flat, oxygens, box, cutoff, k_rf, sigma, epsilon, partial)
    return *forces_and_torques(flat, partial), np.float64(energy)


@finite
def newtonian_pull(x, v, gm, i, inverses, newton, terms):
    """Keeps the inverse distances for the second pass. `terms` are each body's share of the bracket, at either end."""
    xi, yi, zi = x[0, i], x[1, i], x[2, i]
    ax = ay = az = potential = 0.0
    for j in range(len(gm)):
        dx, dy, dz = x[0, j] - xi, x[1, j] - yi, x[2, j] - zi
        inverses[j] = inverse = (1.0 if j != i else 0.0) / math.sqrt(max(dx * dx + dy * dy + dz * dz, 1e-300))
        pull = gm[j] * inverse * inverse * inverse
        ax, ay, az, potential = ax + pull * dx, ay + pull * dy, az + pull * dz, potential + gm[j] * inverse
    v2 = v[0, i] ** 2 + v[1, i] ** 2 + v[2, i] ** 2
    newton[0, i], newton[1, i], newton[2, i] = ax, ay, az
    terms[0, i], terms[1, i] = v2 - 4 * potential, 2 * v2 - potential


@finite
def relativistic_pull(x, v, gm, i, inverses, newton, terms, out):
    xi, yi, zi, ui, vi, wi, base = x[0, i], x[1, i], x[2, i], v[0, i], v[1, i], v[2, i], terms[0, i]
    ax = ay = az = 0.0
    for j in range(len(gm)):
        dx, dy, dz, uj, vj, wj = x[0, j] - xi, x[1, j] - yi, x[2, j] - zi, v[0, j], v[1, j], v[2, j]
        nx, ny, nz, depth, square = newton[0, j], newton[1, j], newton[2, j], gm[j] * inverses[j], inverses[j] ** 2
        own, other = dx * ui + dy * vi + dz * wi, dx * uj + dy * vj + dz * wj
        bracket = base + terms[1, j] - 4 * (ui * uj + vi * vj + wi * wj) + 0.5 * (dx * nx + dy * ny + dz * nz)
        radial, drag = square * (bracket - 1.5 * other * other * square), square * (3 * other - 4 * own)
        ax += depth * (radial * dx + drag * (ui - uj) + 3.5 * nx)
        ay += depth * (radial * dy + drag * (vi - vj) + 3.5 * ny)
        az += depth * (radial * dz + drag * (wi - wj) + 3.5 * nz)
    out[0], out[1], out[2] = ax, ay, az


@threaded
def both_pulls(x, v, gm, inverses, newton, terms, extra):
    for i in prange(len(gm)):
        newtonian_pull(x, v, gm, i64(i), inverses[i], newton, terms)
    for i in prange(len(gm)):
        relativistic_pull(x, v, gm, i64(i), inverses[i], newton, terms, extra[i])


def post_newtonian(x, v, gm, c):
    n = len(gm)
    newton, extra = np.empty((3, n)), np.empty((n, 3))
    both_pulls(x.T.copy(), v.T.copy(), gm, np.empty((n, n)), newton, np.empty((2, n)), extra)
    extra /= c**2
    return extra + newton.T, extra


@finite
def screened_pairs(x, q, box, alpha, first, forces):
    """Each pair once. Those within the cutoff are packed, and the calls to libm have a loop of their own."""
    n, energy = len(q), 0.0
    d, squares, near, gauss, pull = np.empty((3, n)), np.empty(n), np.empty(n, u32), np.empty(n), np.empty(n)
    packed = np.empty(n)
    for i in range(first, n, CHUNKS):
        squares[:i] = 0
        for axis in range(3):
            row, out, own = x[axis], d[axis], x[axis, i]
            for j in range(i):
                gap = own - row[j]
                out[j] = gap = gap - box * np.rint(gap / box)
                squares[j] += gap * gap
        count = u64(0)
        for j in range(i):
            near[count] = j
            count += u64(squares[j] < 0.25 * box * box)
        for e in range(count):
            packed[e], pull[e] = squares[near[e]], q[i] * q[near[e]]
            gauss[e] = math.exp(-alpha * alpha * packed[e])
        for e in range(count):
            r = math.sqrt(packed[e])
            both = 1 / (r * (1 + 0.3275911 * alpha * r))
            t, inverse, strength = both * r, both * (1 + 0.3275911 * alpha * r), pull[e] * gauss[e]
            series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)))
            energy += strength * series * both
            pull[e] = strength * (series * both + 2 * alpha / math.sqrt(math.pi)) * inverse * inverse
        fx = fy = fz = 0.0
        for e in range(count):
            other = near[e]
            px, py, pz = pull[e] * d[0, other], pull[e] * d[1, other], pull[e] * d[2, other]
            fx, fy, fz = fx + px, fy + py, fz + pz
            forces[0, other] -= px
            forces[1, other] -= py
            forces[2, other] -= pz
        forces[0, i] += fx
        forces[1, i] += fy
        forces[2, i] += fz
    return energy


@finite
def plane_waves(x, q, box, alpha, waves, forces):
    cosines, sines, energy = np.empty(len(q)), np.empty(len(q)), 0.0
    for k in waves:
        kx, ky, kz = k[0], k[1], k[2]
        for i in range(len(q)):
            phase = kx * x[0, i] + ky * x[1, i] + kz * x[2, i]
            cosines[i], sines[i] = math.cos(phase), math.sin(phase)
        k2, real, imag = kx * kx + ky * ky + kz * kz, dot(q, cosines), dot(q, sines)
        weight = 4 * math.pi / box**3 * math.exp(-k2 / (4 * alpha**2)) / k2
        energy += weight * (real * real + imag * imag)
        for i in range(len(q)):
            sines[i] = 2 * weight * q[i] * (sines[i] * real - cosines[i] * imag)
        for axis in range(3):
            add_multiple(forces[axis], k[axis], sines)
    return energy


@threaded
def ewald_sums(x, q, box, alpha, waves, forces):
    energy = 0.0
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(waves))
        near = screened_pairs(x, q, box, alpha, i64(c), forces[c])
        energy += near + plane_waves(x, q, box, alpha, waves[lo:hi], forces[c])
    return energy


def ewald_forces(x, q, box, kmax):
    m, alpha = np.indices((2 * kmax + 1,) * 3).reshape(3, -1).T - kmax, 5.6 / box
    m, forces = m[len(m) // 2 + 1 :], np.zeros((CHUNKS, 3, len(q)))
    energy = ewald_sums(x.T.copy(), q, box, alpha, 2 * np.pi / box * m[np.sum(m**2, axis=1) <= kmax**2], forces)
    return forces.sum(axis=0).T, energy - alpha / np.sqrt(np.pi) * dot(q, q)


RODS = (
    136  # At a time. Their rows are at fixed offsets in one array, so the loop over pairs needs no checks of overlap.
)


@inlined
def anisotropy(chi, a, b, c):
    both = 1 / (1 - (chi * c) ** 2)
    plus, minus = (a + b) * (1 - chi * c) * both, (a - b) * (1 + chi * c) * both
    value = 1 - chi / 2 * ((a + b) * plus + (a - b) * minus)
    return value, -chi * (plus + minus), -chi * (plus - minus), chi**2 / 2 * (plus**2 - minus**2), both


@finite
def rod_pairs(own, p, tile, count, chi, chi_well):
    """Each pair once. A tile's twelve rows are centres, axes, forces, and the energy's gradient by the axes."""
    x, y, z, ux, uy, uz = (
        own[p],
        own[p + RODS],
        own[p + 2 * RODS],
        own[p + 3 * RODS],
        own[p + 4 * RODS],
        own[p + 5 * RODS],
    )
    fx = fy = fz = gx = gy = gz = energy = 0.0
    for j in range(min(count, RODS)):
        dx, dy, dz = x - tile[j], y - tile[j + RODS], z - tile[j + 2 * RODS]
        vx, vy, vz = tile[j + 3 * RODS], tile[j + 4 * RODS], tile[j + 5 * RODS]
        r = math.sqrt(dx * dx + dy * dy + dz * dz)
        inverse = 1 / r
        dx, dy, dz = dx * inverse, dy * inverse, dz * inverse
        a, b, c = dx * ux + dy * uy + dz * uz, dx * vx + dy * vy + dz * vz, ux * vx + uy * vy + uz * vz
        g, g_a, g_b, g_c, aligned = anisotropy(chi, a, b, c)
        h, h_a, h_b, h_c, _ = anisotropy(chi_well, a, b, c)
        sigma = 1 / math.sqrt(g)
        rho = 1 / (r - sigma + 1)
        rho6 = rho**6
        common = 4 * math.sqrt(aligned) * h * rho6
        U, U_r, U_h = common * h * (rho6 - 1), -6 * common * h * (2 * rho6 - 1) * rho, 2 * common * (rho6 - 1)
        U_g = 0.5 * U_r * sigma**3
        U_a, U_b, U_c = U_g * g_a + U_h * h_a, U_g * g_b + U_h * h_b, U_g * g_c + U_h * h_c + U * chi**2 * c * aligned
        s, t = U_a * inverse, U_b * inverse
        radial = a * s + b * t - U_r
        px, py, pz = radial * dx - s * ux - t * vx, radial * dy - s * uy - t * vy, radial * dz - s * uz - t * vz
        fx, fy, fz, energy = fx + px, fy + py, fz + pz, energy + U
        gx, gy, gz = gx + U_a * dx + U_c * vx, gy + U_a * dy + U_c * vy, gz + U_a * dz + U_c * vz
        tile[j + 6 * RODS] -= px
        tile[j + 7 * RODS] -= py
        tile[j + 8 * RODS] -= pz
        tile[j + 9 * RODS] += U_b * dx + U_c * ux
        tile[j + 10 * RODS] += U_b * dy + U_c * uy
        tile[j + 11 * RODS] += U_b * dz + U_c * uz
    for row, total in enumerate((fx, fy, fz, gx, gy, gz)):
        own[p + (6 + row) * RODS] += total
    return energy


@threaded
def all_rod_pairs(tiles, n, chi, chi_well):
    energy = 0.0
    for part in prange(len(tiles)):
        for i in range(i64(part), n, len(tiles)):
            for t in range(i // RODS + 1):
                energy += rod_pairs(tiles[part, i // RODS], i % RODS, tiles[part, t], i - t * RODS, chi, chi_well)
    return energy


def gay_berne(x, axes, elongation, well_ratio):
    chi, chi_well = (elongation**2 - 1) / (elongation**2 + 1), (well_ratio**0.5 - 1) / (well_ratio**0.5 + 1)
    n, rods = len(x), np.zeros((-(-len(x) // RODS) * RODS, 12))
    rods[:n, :3], rods[:n, 3:6] = x, axes
    tiles = np.repeat(rods.reshape(1, -1, RODS, 12).transpose(0, 1, 3, 2), get_num_threads(), axis=0)
    energy = all_rod_pairs(tiles.reshape(len(tiles), -1, 12 * RODS), n, chi, chi_well)
    sums = tiles[:, :, 6:].sum(axis=0).transpose(0, 2, 1).reshape(-1, 6)[:n]
    return sums[:, :3], np.cross(sums[:, 3:], axes), np.float64(energy)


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


@finite
def silicon_atoms(x, neighbours, box, lo, hi, constants, forces, energy):
    """Only the neighbours within the cutoff go on to the pairs and the angles."""
    (A, B, cutoff, lam, gamma), (lx, ly, lz), most = constants, box, neighbours.shape[1]
    ex, ey, ez, near, g, slope, radial, px, py, pz = np.empty((10, most))
    other = np.empty(most, u64)
    forces[:] = 0
    for i in range(lo, hi):
        count, total, fx, fy, fz = 0, 0.0, 0.0, 0.0, 0.0
        for k in range(most):
            j = u64(neighbours[i, k])
            dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
            dx, dy, dz = dx - lx * np.rint(dx / lx), dy - ly * np.rint(dy / ly), dz - lz * np.rint(dz / lz)
            square, at = dx * dx + dy * dy + dz * dz, u64(count)
            ex[at], ey[at], ez[at], near[at], other[at] = dx, dy, dz, square, j
            count += square < cutoff * cutoff
        for k in range(count):
            r = math.sqrt(near[k])
            over, inverse = 1 / r, 1 / min(r - cutoff, -1e-9)
            fade, core = A * math.exp(inverse), B * (over * over) ** 2
            ex[k], ey[k], ez[k], near[k] = ex[k] * over, ey[k] * over, ez[k] * over, over
            g[k], slope[k], px[k], py[k], pz[k] = math.exp(gamma * inverse), gamma * inverse * inverse, 0.0, 0.0, 0.0
            radial[k] = -fade * (2 * core * over + 0.5 * (core - 1) * inverse * inverse)
            total += 0.5 * (core - 1) * fade
        for k in range(count):
            for m in range(k):
                cosine = ex[k] * ex[m] + ey[k] * ey[m] + ez[k] * ez[m]
                bend = lam * g[k] * g[m] * (cosine + 1 / 3)
                triple, a, b = bend * (cosine + 1 / 3), 2 * bend * near[k], 2 * bend * near[m]
                radial[k] -= triple * slope[k] + a * cosine
                radial[m] -= triple * slope[m] + b * cosine
                px[k], py[k], pz[k] = px[k] + a * ex[m], py[k] + a * ey[m], pz[k] + a * ez[m]
                px[m], py[m], pz[m] = px[m] + b * ex[k], py[m] + b * ey[k], pz[m] + b * ez[k]
                total += triple
        for k in range(count):
            j, dx, dy, dz = other[k], px[k] + radial[k] * ex[k], py[k] + radial[k] * ey[k], pz[k] + radial[k] * ez[k]
            forces[j, 0], forces[j, 1], forces[j, 2] = forces[j, 0] - dx, forces[j, 1] - dy, forces[j, 2] - dz
            fx, fy, fz = fx + dx, fy + dy, fz + dz
        forces[i, 0], forces[i, 1], forces[i, 2] = forces[i, 0] + fx, forces[i, 1] + fy, forces[i, 2] + fz
        energy[i] = total


@threaded
def silicon_forces(x, neighbours, box, constants, partial, energy):
    for part in prange(len(partial)):
        lo, hi = share(part, len(partial), len(x))
        silicon_atoms(x, neighbours, box, lo, hi, constants, partial[part], energy)


def stillinger_weber(x, neighbours, box, A=7.049556277, B=0.6022245584, cutoff=1.8, lam=21.0, gamma=1.2):
    partial, energy = np.empty((get_num_threads(), *x.shape)), np.empty(len(x))
    silicon_forces(x, neighbours, box, (A, B, cutoff, lam, gamma), partial, energy)
    return partial.sum(axis=0), energy


@finite
def couple_atoms(places, charge, softness, damping, lo, hi, f3, f5, field):
    """Each pair once, with the rows of the triangle end to end. Beyond a reach of 42 the smearing rounds to nothing."""
    x, y, z, ex, ey, ez, reach = places[0], places[1], places[2], np.zeros(hi), np.zeros(hi), np.zeros(hi), np.empty(hi)
    for i in range(lo, hi):
        a, b, xi, yi, zi = f3[i * (i - 1) // 2 :], f5[i * (i - 1) // 2 :], x[i], y[i], z[i]
        own, q, sx, sy, sz = damping * softness[i], charge[i], 0.0, 0.0, 0.0
        for j in range(i):
            square = (xi - x[j]) ** 2 + (yi - y[j]) ** 2 + (zi - z[j]) ** 2
            r = math.sqrt(square)
            fifth = 1 / (square * square * r)
            a[j], b[j], reach[j] = fifth * square, 3 * fifth, own * softness[j] * square * r
        for j in range(i):
            if reach[j] < 42:
                overlap = math.exp(-reach[j])
                a[j], b[j] = a[j] * (1 - overlap), b[j] * (1 - (1 + reach[j]) * overlap)
        for j in range(i):
            dx, dy, dz = a[j] * (xi - x[j]), a[j] * (yi - y[j]), a[j] * (zi - z[j])
            sx, sy, sz = sx + charge[j] * dx, sy + charge[j] * dy, sz + charge[j] * dz
            ex[j], ey[j], ez[j] = ex[j] - q * dx, ey[j] - q * dy, ez[j] - q * dz
        ex[i], ey[i], ez[i] = sx, sy, sz
    for j in range(hi):
        field[0, j], field[1, j], field[2, j] = ex[j], ey[j], ez[j]


@finite
def dipole_field(places, mu, lo, hi, f3, f5, field):
    """Sums go to fresh arrays, which are known to overlap nothing."""
    x, y, z, mx, my, mz = places[0], places[1], places[2], mu[0], mu[1], mu[2]
    ex, ey, ez = np.zeros(hi), np.zeros(hi), np.zeros(hi)
    for i in range(lo, hi):
        a, b, sx, sy, sz = f3[i * (i - 1) // 2 :], f5[i * (i - 1) // 2 :], 0.0, 0.0, 0.0
        xi, yi, zi, px, py, pz = x[i], y[i], z[i], mx[i], my[i], mz[i]
        for j in range(i):
            dx, dy, dz, f = xi - x[j], yi - y[j], zi - z[j], a[j]
            theirs, ours = b[j] * (dx * mx[j] + dy * my[j] + dz * mz[j]), b[j] * (dx * px + dy * py + dz * pz)
            sx, sy, sz = sx + theirs * dx - f * mx[j], sy + theirs * dy - f * my[j], sz + theirs * dz - f * mz[j]
            ex[j], ey[j], ez[j] = ex[j] + ours * dx - f * px, ey[j] + ours * dy - f * py, ez[j] + ours * dz - f * pz
        ex[i], ey[i], ez[i] = sx, sy, sz
    for j in range(hi):
        field[0, j], field[1, j], field[2, j] = ex[j], ey[j], ez[j]


@finite
def mix_dipoles(partial, permanent, alpha, mixing, mu):
    for c in range(3):
        for i in range(len(alpha)):
            field = permanent[c, i]
            for part in range(len(partial)):
                field += partial[part, c, i]
            mu[c, i] += mixing * (alpha[i] * field - mu[c, i])


@threaded
def couple_all_atoms(places, charge, softness, damping, bounds, f3, f5, partial):
    for part in prange(len(partial)):
        couple_atoms(places, charge, softness, damping, bounds[part], bounds[part + 1], f3, f5, partial[part])


@threaded
def relax_dipoles(places, permanent, alpha, iterations, mixing, bounds, f3, f5, partial, mu):
    for _ in range(iterations):
        for part in prange(len(partial)):
            dipole_field(places, mu, bounds[part], bounds[part + 1], f3, f5, partial[part])
        mix_dipoles(partial, permanent, alpha, mixing, mu)


def induced_dipoles(x, charge, alpha, iterations, damping=0.39, mixing=0.7):
    n, parts, places = len(x), get_num_threads(), x.T.copy()
    bounds = (n * np.sqrt(np.arange(parts + 1) / parts)).astype(i64)
    work = bounds, *np.empty((2, n * (n - 1) // 2)), np.zeros((parts, 3, n))
    couple_all_atoms(places, charge, alpha**-0.5, damping, *work)
    permanent = work[-1].sum(axis=0)
    mu = alpha * permanent
    relax_dipoles(places, permanent, alpha, iterations, mixing, *work, mu)
    return mu.T.copy(), -0.5 * np.sum(mu * permanent)


@finite
def measure_bonds(x, starts, others, lo, hi, lengths, sums):
    """Adds each bond's length to both of its ends."""
    sums[:] = 0
    for p in range(u64(lo), u64(hi)):
        px, py, pz, total = x[p, 0], x[p, 1], x[p, 2], 0.0
        for b in range(starts[p], starts[p + u64(1)]):
            q = others[b]
            length = math.sqrt((x[q, 0] - px) ** 2 + (x[q, 1] - py) ** 2 + (x[q, 2] - pz) ** 2)
            lengths[b], total = length, total + length
            sums[q] += length
        sums[p] += total


@finite
def pull_bonds(x, starts, others, lo, hi, lengths, over_rest, pressure, stiffness, force):
    """The stiffness and the pressure of a bond are sums over its ends."""
    force[:] = 0
    for p in range(u64(lo), u64(hi)):
        px, py, pz, own, firm, fx, fy, fz = x[p, 0], x[p, 1], x[p, 2], pressure[p], stiffness[p], 0.0, 0.0, 0.0
        for b in range(starts[p], starts[p + u64(1)]):
            q = others[b]
            pull = (own + pressure[q] + (firm + stiffness[q]) * (lengths[b] * over_rest[b] - 1)) / lengths[b]
            dx, dy, dz = pull * (x[q, 0] - px), pull * (x[q, 1] - py), pull * (x[q, 2] - pz)
            fx, fy, fz = fx + dx, fy + dy, fz + dz
            force[q, 0], force[q, 1], force[q, 2] = force[q, 0] - dx, force[q, 1] - dy, force[q, 2] - dz
        force[p, 0], force[p, 1], force[p, 2] = force[p, 0] + fx, force[p, 1] + fy, force[p, 2] + fz


@threaded
def measure_all_bonds(x, starts, others, lengths, sums):
    for part in prange(len(sums)):
        lo, hi = share(part, len(sums), len(x))
        measure_bonds(x, starts, others, lo, hi, lengths, sums[part])


@threaded
def pull_all_bonds(x, starts, others, lengths, over_rest, pressure, stiffness, forces):
    for part in prange(len(forces)):
        lo, hi = share(part, len(forces), len(x))
        pull_bonds(x, starts, others, lo, hi, lengths, over_rest, pressure, stiffness, forces[part])


@serial
def add_scaled(out, factor, parts):
    for part in parts:
        for k in range(len(out)):
            out[k] += factor * part[k]


def peridynamic_solid(reference, velocity, i, j, steps, dt=0.15, bulk=1.0, shear=0.4):
    """The influence is the inverse of the length at rest, so both sums over a family are sums of lengths."""
    n, parts, x, v = len(reference), get_num_threads(), reference.copy(), velocity.copy()
    bonds = np.searchsorted(i, np.arange(n + 1)).astype(u64), j.astype(u32), np.empty(len(j))
    sums, forces = np.empty((parts, n)), np.empty((parts, n, 3))
    measure_all_bonds(x, *bonds, sums)
    over_rest, over_weight = 1 / bonds[2], 1 / sums.sum(axis=0)
    stiffness, modulus = 15 * shear * over_weight, (3 * bulk - 5 * shear) * over_weight
    for _ in range(steps):
        add_scaled(x.reshape(-1), dt, v.reshape(1, -1))
        measure_all_bonds(x, *bonds, sums)
        dilatation = 3 * (sums.sum(axis=0) * over_weight - 1)
        pull_all_bonds(x, *bonds, over_rest, modulus * dilatation, stiffness, forces)
        add_scaled(v.reshape(-1), dt, forces.reshape(parts, -1))
    return x - reference, v, dilatation


CHAINS = 8  # Side by side. A bead's record holds one run of so many for each quantity.
PLACE, SPEED, UNIT, NORMAL, PULL, GRADIENT = 0, 3, 6, 9, 12, 15
LENGTH, OVER_LENGTH, COSINE, OVER_SINE, TWIST, TORQUE, QUANTITIES = range(18, 25)
RECORD = QUANTITIES * CHAINS
ENERGY_SERIES, TORQUE_SERIES = TORSION[::-1], tuple(k * TORSION[k] for k in range(5, 0, -1))


@inlined
def one(state, at, quantity):
    return state[u64(at + quantity * CHAINS)]


@inlined
def three(state, at, quantity):
    return one(state, at, quantity), one(state, at, quantity + 1), one(state, at, quantity + 2)


@inlined
def put(state, at, quantity, value):
    state[u64(at + quantity * CHAINS)] = value


@inlined
def put_three(state, at, quantity, a):
    put(state, at, quantity, a[0])
    put(state, at, quantity + 1, a[1])
    put(state, at, quantity + 2, a[2])


@finite
def mix(s, a, t, b):
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@finite
def inner(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@finite
def cross_product(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@finite
def measure_chains(state, beads, width):
    """Bonds, then angles, then torsions. The record before the first bead stays zero, as do those past the ends."""
    for bead in range(1, beads):
        for at in range(bead * RECORD, bead * RECORD + width):
            bond = mix(1.0, three(state, at + RECORD, PLACE), -1.0, three(state, at, PLACE))
            length = math.sqrt(inner(bond, bond))
            over = 1 / length
            put(state, at, LENGTH, length)
            put(state, at, OVER_LENGTH, over)
            put_three(state, at, UNIT, mix(over, bond, 0.0, bond))
    for bead in range(1, beads - 1):
        for at in range(bead * RECORD, bead * RECORD + width):
            a, b = three(state, at, UNIT), three(state, at + RECORD, UNIT)
            cosine = inner(a, b)
            over = 1 / math.sqrt(1 - cosine * cosine)
            put(state, at, COSINE, cosine)
            put(state, at, OVER_SINE, over)
            put_three(state, at, NORMAL, mix(over, cross_product(a, b), 0.0, a))
    for bead in range(1, beads - 2):
        for at in range(bead * RECORD, bead * RECORD + width):
            twist = inner(three(state, at, NORMAL), three(state, at + RECORD, NORMAL))
            put(state, at, TWIST, twist)
            put(state, at, TORQUE, horner(TORQUE_SERIES, twist))


@finite
def push_chains(state, beads, width, kick, drift):
    """Each bond gathers from the angles on both sides of it, so nothing is scattered."""
    for bead in range(1, beads - 1):
        for at in range(bead * RECORD, bead * RECORD + width):
            back, over = at - RECORD, one(state, at, OVER_SINE)
            before, after = over * one(state, back, TORQUE), over * one(state, at, TORQUE)
            own = before * one(state, back, TWIST) + after * one(state, at, TWIST)
            others = mix(before, three(state, back, NORMAL), after, three(state, at + RECORD, NORMAL))
            put_three(state, at, PULL, mix(1.0, others, -own, three(state, at, NORMAL)))
    for bead in range(1, beads):
        first, last = 520.0 * (bead > 1), 520.0 * (bead < beads - 1)
        for at in range(bead * RECORD, bead * RECORD + width):
            back, over = at - RECORD, one(state, at, OVER_LENGTH)
            a, b, c, d = (
                three(state, back, UNIT),
                three(state, at + RECORD, UNIT),
                one(state, back, COSINE),
                one(state, at, COSINE),
            )
            before, after = first * (c - 0.38), last * (d - 0.38)
            twisting = mix(
                1.0, cross_product(b, three(state, at, PULL)), 1.0, cross_product(three(state, back, PULL), a)
            )
            along = 8e4 * (one(state, at, LENGTH) - 0.153) - over * (before * c + after * d)
            across = mix(1.0, twisting, 1.0, mix(before, a, after, b))
            put_three(state, at, GRADIENT, mix(over, across, along, three(state, at, UNIT)))
    for bead in range(1, beads + 1):
        for at in range(bead * RECORD, bead * RECORD + 3 * CHAINS):
            speed = one(state, at, SPEED) + kick * (one(state, at, GRADIENT) - one(state, at - RECORD, GRADIENT))
            put(state, at, SPEED, speed)
            put(state, at, PLACE, one(state, at, PLACE) + drift * speed)


@finite
def run_chains(x, v, steps, dt, mass, potential, kinetic):
    """Chains do not feel each other, so a few go through all the steps together. Half kicks that meet are merged."""
    width, beads, _ = x.shape
    state = np.zeros((beads + 1) * RECORD)
    records = state.reshape(beads + 1, QUANTITIES, CHAINS)[1:]
    for c, bead, axis in np.ndindex(x.shape):
        records[bead, PLACE + axis, c], records[bead, SPEED + axis, c] = x[c, bead, axis], v[c, bead, axis]
    for step in range(steps + 1):
        measure_chains(state, beads, width)
        push_chains(state, beads, width, 0.5 * dt / mass * (i64(step > 0) + i64(step < steps)), dt * (step < steps))
    for c, bead, axis in np.ndindex(x.shape):
        x[c, bead, axis], v[c, bead, axis] = records[bead, PLACE + axis, c], records[bead, SPEED + axis, c]
        kinetic[c] += 0.5 * mass * v[c, bead, axis] ** 2
    for c, bead in np.ndindex(width, beads - 1):
        potential[c] += 4e4 * (records[bead, LENGTH, c] - 0.153) ** 2
        potential[c] += 260 * (records[bead, COSINE, c] - 0.38) ** 2 * (bead < beads - 2)
        potential[c] += horner(ENERGY_SERIES, records[bead, TWIST, c]) * (bead < beads - 3)


@threaded
def run_all_chains(x, v, steps, dt, mass, potential, kinetic):
    for block in prange(-(-len(x) // CHAINS)):
        lo, hi = i64(block) * CHAINS, (i64(block) + 1) * CHAINS
        run_chains(x[lo:hi], v[lo:hi], steps, dt, mass, potential[lo:hi], kinetic[lo:hi])


def alkane_chains(x, v, steps, dt=0.002, mass=14.03):
    energies = np.zeros(len(x)), np.zeros(len(x))
    run_all_chains(x, v, steps, dt, mass, *energies)
    return energies


PAIRS = 64  # Contacts at a time. Each of their quantities is one run of so many in a batch.


@finite
def list_pairs(grains, part, parts, skin, pairs):
    """One thread's share of the pairs that are near."""
    n, count = len(grains), 0
    x, y, z, radius = grains[:, 0].copy(), grains[:, 1].copy(), grains[:, 2].copy(), grains[:, 3].copy()
    near, places = np.zeros(-(-n // 8) * 8, u8), np.empty(n + 8, u32)
    for i in range(part, n, parts):
        a, b, c, reach = x[i], y[i], z[i], radius[i] + skin
        for j in range(i):
            near[j] = (x[j] - a) ** 2 + (y[j] - b) ** 2 + (z[j] - c) ** 2 < (radius[j] + reach) ** 2
        for k in range(flagged(near[: -(-i // 8) * 8], places)):
            pairs[count, 0], pairs[count, 1], count = places[k], i, count + 1
    return count


@inlined
def vector(batch, k, at):
    return batch[k + at * PAIRS], batch[k + (at + 1) * PAIRS], batch[k + (at + 2) * PAIRS]


@finite
def press(batch, count, stiffness, damping, friction):
    """Turns gaps into forces, and velocities into twists."""
    for k in range(count):
        (x, y, z), (u, v, w), (a, b, c) = vector(batch, k, 0), vector(batch, k, 3), vector(batch, k, 6)
        ri, rj, square = batch[k + 9 * PAIRS], batch[k + 10 * PAIRS], x * x + y * y + z * z
        distance = math.sqrt(square)
        both = 1 / (distance * (ri + rj))
        over, overlap = both * (ri + rj), max(ri + rj - distance, 0.0)
        x, y, z = x * over, y * over, z * over
        u, v, w = u - (b * z - c * y), v - (c * x - a * z), w - (a * y - b * x)
        parting = u * x + v * y + w * z
        u, v, w = u - parting * x, v - parting * y, w - parting * z
        push = max(math.sqrt(overlap * ri * rj * both * distance) * (stiffness * overlap - damping * parting), 0.0)
        grip = -min(damping, friction * push / (math.sqrt(u * u + v * v + w * w) + 1e-12))
        u, v, w = grip * u, grip * v, grip * w
        batch[k], batch[k + PAIRS], batch[k + 2 * PAIRS] = push * x + u, push * y + v, push * z + w
        batch[k + 3 * PAIRS], batch[k + 4 * PAIRS], batch[k + 5 * PAIRS] = v * z - w * y, w * x - u * z, u * y - v * x


@finite
def touch(grains, pairs, stiffness, damping, friction, touching, batch, loads):
    """Picks the pairs that touch without a branch; then gathers, computes in vectors, and scatters."""
    found = u64(0)
    loads[:] = 0
    for k in range(len(pairs)):
        i, j, square = pairs[k, 0], pairs[k, 1], 0.0
        for axis in range(3):
            square += (grains[i, axis] - grains[j, axis]) ** 2
        touching[found, 0], touching[found, 1] = i, j
        found += u64(square < (grains[i, 3] + grains[j, 3]) ** 2)
    for lo in range(0, i64(found), PAIRS):
        some = touching[lo : min(lo + PAIRS, i64(found))]
        for k in range(len(some)):
            i, j = some[k, 0], some[k, 1]
            for at in range(3):
                batch[k + at * PAIRS] = grains[i, at] - grains[j, at]
                batch[k + (at + 3) * PAIRS] = grains[i, at + 4] - grains[j, at + 4]
                batch[k + (at + 6) * PAIRS] = grains[i, at + 7] + grains[j, at + 7]
            batch[k + 9 * PAIRS], batch[k + 10 * PAIRS] = grains[i, 3], grains[j, 3]
        press(batch, len(some), stiffness, damping, friction)
        for k in range(len(some)):
            i, j = some[k, 0], some[k, 1]
            for at in range(3):
                force, twist = batch[k + at * PAIRS], batch[k + (at + 3) * PAIRS]
                loads[i, at], loads[i, at + 3] = loads[i, at] + force, loads[i, at + 3] + twist
                loads[j, at], loads[j, at + 3] = loads[j, at] - force, loads[j, at + 3] + twist
    return i64(found)


@threaded
def touch_all(grains, fresh, constants, pairs, counts, touching, batches, loads):
    (stiffness, damping, friction, skin), found = constants, 0
    for part in prange(len(loads)):
        if fresh:
            counts[part] = list_pairs(grains, i64(part), len(loads), skin, pairs[part])
        own = pairs[part, : counts[part]]
        found += touch(grains, own, stiffness, damping, friction, touching[part], batches[part], loads[part])
    return found


@finite
def settle(grains, box, dt, constants, parts, contacts):
    """A grain's record is its place, radius, velocity, and spin times radius."""
    n, stiffness = len(grains), constants[0]
    (pairs, touching), counts = np.empty((2, parts, (n // parts + 1) * n, 2), u32), np.zeros(parts, i64)
    batches, loads = np.empty((parts, 12 * PAIRS)), np.empty((parts, n, 6))
    kicks = dt / (4 / 3 * np.pi * grains[:, 3] ** 3)
    for step in range(len(contacts)):
        contacts[step] = touch_all(grains, step % 25 == 0, constants, pairs, counts, touching, batches, loads)
        total = loads[0].reshape(-1)
        for part in range(1, parts):
            other = loads[part].reshape(-1)
            for k in range(len(total)):
                total[k] += other[k]
        for i in range(n):
            for axis in range(3):
                force, low, high = total[6 * i + axis], grains[i, 3] - grains[i, axis], grains[i, axis] + grains[i, 3]
                if low > 0:
                    force += stiffness * low * math.sqrt(low)
                if high > box:
                    force -= stiffness * (high - box) * math.sqrt(high - box)
                grains[i, axis + 4] += kicks[i] * force - dt * 9.81 * (axis == 2)
                grains[i, axis + 7] += 2.5 * kicks[i] * total[6 * i + axis + 3]
                grains[i, axis] += dt * grains[i, axis + 4]


def granular_packing(x, v, spin, radius, box, steps, dt=0.002, stiffness=2e4, damping=30.0, friction=0.4, skin=0.2):
    grains, contacts = np.column_stack([x, radius, v, spin * radius[:, None]]), np.empty(steps, int)
    settle(grains, box, dt, (stiffness, damping, friction, skin), get_num_threads(), contacts)
    x[:], v[:], spin[:] = grains[:, :3], grains[:, 4:7], grains[:, 7:] / radius[:, None]
    return contacts


BATCH = 128  # At a time. Each of their quantities is one run of so many in a batch.
SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


@finite
def deflect(batch, normals, uniforms, rate):
    """Turns relative velocities into their changes over the sum of the masses. The angle is doubled from a series."""
    for k in range(len(normals)):
        x, y, z, a, b = batch[k], batch[k + BATCH], batch[k + 2 * BATCH], batch[k + 3 * BATCH], batch[k + 4 * BATCH]
        flat = x * x + y * y
        speed, across, half = math.sqrt(flat + z * z), math.sqrt(flat), np.pi * (uniforms[k] - 0.5)
        top, bottom = normals[k] * (a + b), a * b * speed * math.sqrt(speed / rate)
        over = 2 * top / ((top * top + bottom * bottom) * across * (a + b))
        sin, cos = half * horner(SINE_SERIES, half * half), horner(COSINE_SERIES, half * half)
        c, s, versine = over * bottom * (2 * sin * sin - 1), over * bottom * -2 * sin * cos, over * top * across
        batch[k], batch[k + BATCH] = x * z * c - y * speed * s - versine * x, y * z * c + x * speed * s - versine * y
        batch[k + 2 * BATCH] = -flat * c - versine * z


@finite
def collide(ions, shuffles, normals, uniforms, rate, temperatures):
    """An ion's record is its velocity and mass. Threads would only pass the shuffled records from cache to cache."""
    batch, pairs = np.empty(5 * BATCH), normals.shape[1]
    for step in range(len(shuffles)):
        xx = yy = zz = 0.0
        for lo in range(0, pairs, BATCH):
            hi, order = min(lo + BATCH, pairs), shuffles[step, 2 * lo :]
            for k in range(hi - lo):
                a, b = u64(order[2 * k]), u64(order[2 * k + 1])
                for axis in range(3):
                    batch[k + axis * BATCH] = ions[a, axis] - ions[b, axis]
                batch[k + 3 * BATCH], batch[k + 4 * BATCH] = ions[a, 3], ions[b, 3]
            deflect(batch, normals[step, lo:hi], uniforms[step, lo:hi], rate)
            for k in range(hi - lo):
                a, b = u64(order[2 * k]), u64(order[2 * k + 1])
                for i, gain in ((a, ions[b, 3]), (b, -ions[a, 3])):
                    x, y = ions[i, 0] + gain * batch[k], ions[i, 1] + gain * batch[k + BATCH]
                    z, mass = ions[i, 2] + gain * batch[k + 2 * BATCH], ions[i, 3]
                    ions[i, 0], ions[i, 1], ions[i, 2] = x, y, z
                    xx, yy, zz = xx + mass * x * x, yy + mass * y * y, zz + mass * z * z
        temperatures[step] = xx / len(ions), yy / len(ions), zz / len(ions)


def coulomb_collisions(v, mass, shuffles, normals, uniforms, rate=0.02):
    ions, temperatures = np.column_stack([v, mass]), np.empty((len(shuffles), 3))
    collide(ions, shuffles, normals, uniforms, rate, temperatures)
    v[:] = ions[:, :3]
    return temperatures


RUN = 128  # Particles in a block. Each of their coordinates is one run of so many.
CAVITY_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, -1, -1))


@finite
def circulate(block, n, magnets):
    lanes = -(-n // 16) * 16  # The idle ones hold zeros.
    for m in range(len(magnets)):
        bend, quadrupole, sextupole, length = magnets[m, 0], magnets[m, 1], magnets[m, 2], magnets[m, 3]
        for k in range(lanes):
            x, y, delta = block[k], block[k + 2 * RUN], block[k + 5 * RUN]
            px = block[k + RUN] + bend * delta - quadrupole * x - 0.5 * sextupole * (x * x - y * y)
            py = block[k + 3 * RUN] + (quadrupole + sextupole * x) * y
            path = length / math.sqrt((1 + delta) ** 2 - px * px - py * py)
            block[k], block[k + RUN], block[k + 2 * RUN], block[k + 3 * RUN] = x + path * px, px, y + path * py, py
            block[k + 4 * RUN] += length - path * (1 + delta) - bend * x


@inlined
def strays(block, k, aperture):
    return (block[k] ** 2 + block[k + 2 * RUN] ** 2 >= aperture**2) | (abs(block[k + 4 * RUN]) >= 0.1)


@finite
def scrape(block, n, aperture):
    lost, kept = 0, 0
    for k in range(n):
        lost += strays(block, k, aperture)
    if lost:
        for k in range(n):
            if not strays(block, k, aperture):
                for c in range(0, 6 * RUN, RUN):
                    block[u64(kept + c)] = block[k + c]
                kept += 1
        for c in range(0, 6 * RUN, RUN):
            block[kept + c : n + c] = 0
    return n - lost


@finite
def tally(block, n, profile, moments):
    for k in range(n):
        profile[u32((block[k + 4 * RUN] + 0.1) * (len(profile) / 0.2))] += 1
    for axis in range(3):
        values, total, squares = block[2 * axis * RUN :], 0.0, 0.0
        for k in range(n):
            total, squares = total + values[k], squares + values[k] ** 2
        moments[0, axis] += total
        moments[1, axis] += squares


@finite
def accelerate(block, n, induced, voltage, wavenumber):
    for k in range(n):
        phase = wavenumber * block[k + 4 * RUN]
        block[k + 5 * RUN] += voltage * phase * horner(CAVITY_SERIES, phase * phase)
    for k in range(n):
        place = (block[k + 4 * RUN] + 0.1) * ((len(induced) - 1) / 0.2)
        cell = u32(place)
        block[k + 5 * RUN] -= induced[cell] + (place - cell) * (induced[cell + u32(1)] - induced[cell])


@threaded
def one_turn(blocks, counts, magnets, aperture, induced, voltage, wavenumber, profiles, moments):
    """The kick that ends a turn waits for the start of the next."""
    for part in prange(len(profiles)):
        lo, hi = share(part, len(profiles), len(blocks))
        for b in range(lo, hi):
            accelerate(blocks[b], counts[b], induced, voltage, wavenumber)
            if len(magnets):
                circulate(blocks[b], counts[b], magnets)
                counts[b] = scrape(blocks[b], counts[b], aperture)
                tally(blocks[b], counts[b], profiles[part], moments[part])


@serial
def copy_blocks(bunch, blocks, counts, inward):
    for c in range(6):
        at = 0
        for b in range(len(blocks)):
            flat, run = bunch[c, at:], blocks[b, c * RUN :]
            source, target = (flat, run) if inward else (run, flat)
            for k in range(counts[b]):
                target[k] = source[k]
            at += counts[b]


def storage_ring(bunch, magnets, turns, aperture=2e-2, voltage=2e-3, wavenumber=10.0, wake=1e-4, bins=64):
    """The cavity's phase stays within a radian."""
    n, parts, induced, sizes = bunch.shape[1], get_num_threads(), np.zeros(bins), np.empty((turns, 3))
    counts, response = np.minimum(n - np.arange(0, n, RUN), RUN), wake / n * np.exp(np.arange(bins) * (1j / 3 - 1 / 12))
    blocks = np.zeros((len(counts), 6 * RUN))
    copy_blocks(bunch, blocks, counts, True)
    for turn in range(turns):
        profiles, moments = np.zeros((parts, bins), i64), np.zeros((parts, 2, 16))
        one_turn(blocks, counts, magnets, aperture, induced, voltage * (turn > 0), wavenumber, profiles, moments)
        induced = np.convolve(profiles.sum(axis=0)[::-1], response.real)[bins - 1 :: -1].copy()
        mean, square = moments.sum(axis=0)[:, :3] / counts.sum()
        sizes[turn] = np.sqrt(square - mean**2)
    one_turn(blocks, counts, magnets[:0], aperture, induced, voltage, wavenumber, profiles, moments)
    survivors = np.empty((6, counts.sum()))
    copy_blocks(survivors, blocks, counts, False)
    return survivors, sizes


@inlined
def inverse_fifths(x, y, z, xs, ys, zs, out):
    total = 0.0
    for j in range(len(out)):
        r2 = (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2
        out[j] = 1 / (r2 * r2 * math.sqrt(r2))
        total += out[j]
    return total


FAR = 1e20  # Where an atom is put to leave it out of a sum.


@finite
def walk(R, steps, uniforms, w, constants, energies):
    """Keeps each pair's inverse fifth power, so that a move takes one row of roots and the energy takes none."""
    (core, alpha, kinetic, epsilon, sigma), atoms, accepted = constants, len(R), 0
    lanes = -(-atoms // 8) * 8
    at, pairs, trial = np.full((3, lanes), FAR), np.empty((atoms, lanes)), np.empty(lanes)
    at[:, :atoms] = R.T
    xs, ys, zs = at[0], at[1], at[2]
    for i in range(atoms):
        x, xs[i] = xs[i], FAR
        inverse_fifths(x, ys[i], zs[i], xs, ys, zs, pairs[i])
        xs[i] = x
    for sweep in range(len(steps)):
        for i in range(atoms):
            x, y, z, before = xs[i], ys[i], zs[i], 0.0
            a, b, c, xs[i] = x + steps[sweep, i, w, 0], y + steps[sweep, i, w, 1], z + steps[sweep, i, w, 2], FAR
            for j in range(lanes):
                before += pairs[i, j]
            gain = core**5 * (before - inverse_fifths(a, b, c, xs, ys, zs, trial))
            xs[i] = x
            if math.log(uniforms[sweep, i, w]) < gain + 2 * alpha * (x * x + y * y + z * z - a * a - b * b - c * c):
                xs[i], ys[i], zs[i], accepted = a, b, c, accepted + 1
                for j in range(atoms):
                    pairs[i, j] = pairs[j, i] = trial[j]
        total = 6 * alpha * atoms * kinetic
        for i in range(atoms):
            x, y, z, fx, fy, fz, pulls, potential = xs[i], ys[i], zs[i], 0.0, 0.0, 0.0, 0.0, 0.0
            for j in range(lanes):
                a, b, c = x - xs[j], y - ys[j], z - zs[j]
                r2, fifth = a * a + b * b + c * c, pairs[i, j]
                six = fifth * fifth * r2 * r2
                pull = fifth * six * r2 * r2
                fx, fy, fz, pulls = fx + pull * a, fy + pull * b, fz + pull * c, pulls + pull
                potential += six * (sigma**6 * six - 1)
            k, trap = 2.5 * core**5, 2 * alpha
            drift = (k * fx - trap * x) ** 2 + (k * fy - trap * y) ** 2 + (k * fz - trap * z) ** 2
            total += 2 * epsilon * sigma**6 * potential + kinetic * (4 * k * pulls - drift)
        energies[sweep, w] = total
    R[:] = at[:, :atoms].T
    return accepted


@threaded
def walk_all(R, steps, uniforms, constants, energies, accepted):
    for w in prange(len(R)):
        accepted[w] = walk(R[w], steps, uniforms, w, constants, energies)


def helium_droplet(R, steps, uniforms, core=3.0, alpha=0.02, kinetic=6.06, epsilon=10.22, sigma=2.556):
    energies, accepted = np.empty((len(steps), len(R))), np.empty(len(R), int)
    walk_all(R, steps, uniforms, (core, alpha, kinetic, epsilon, sigma), energies, accepted)
    return energies, accepted


GATHERED = 256  # Gathered at once, so that their forces vectorise.


@finite
def list_neighbours(beads, kind, repulsion, box, reach, part, parts):
    n, count = len(beads), 0
    x, y, z = beads[:, 0] / box, beads[:, 1] / box, beads[:, 2] / box
    flags, places, pairs = np.zeros(n // 8 * 8 + 8, u8), np.empty(n + 8, u32), np.empty((32 * n, 2), u32)
    for i in range(part, n, parts):
        a, b, c, limit = x[i], y[i], z[i], (reach / box) ** 2
        for j in range(i):
            dx, dy, dz = a - x[j], b - y[j], c - z[j]
            flags[j] = (dx - np.rint(dx)) ** 2 + (dy - np.rint(dy)) ** 2 + (dz - np.rint(dz)) ** 2 < limit
        found = flagged(flags[: i // 8 * 8 + 8], places)
        if count + found > len(pairs):
            pairs = np.concatenate((pairs, pairs))
        for k in range(found):
            pairs[count + k, 0], pairs[count + k, 1] = i, places[k]
        count += found
    strength = np.empty(count)
    for k in range(count):
        strength[k] = repulsion[kind[pairs[k, 1]], kind[pairs[k, 0]]]
    return pairs[:count].reshape(-1), strength


@leaf
def pair_forces(beads, pairs, strength, box, noise, friction, d, force):
    virial = 0.0
    for lo in range(0, len(strength), GATHERED):
        own, ends = strength[lo : lo + GATHERED], pairs[2 * lo :]
        for k in range(len(own)):
            i, j = 8 * u64(ends[2 * k]), 8 * u64(ends[2 * k + 1])
            for c in range(7):
                p, q = beads[u64(i + c)], beads[u64(j + c)]
                d[c * GATHERED + k] = p + q if c == 6 else p - q
        for k in range(len(own)):
            x, y, z, draw = d[k], d[GATHERED + k], d[2 * GATHERED + k], d[6 * GATHERED + k]
            x, y, z = x - box * np.rint(x / box), y - box * np.rint(y / box), z - box * np.rint(z / box)
            r = math.sqrt(x * x + y * y + z * z)
            w, closing = max(1 - r, 0.0), x * d[3 * GATHERED + k] + y * d[4 * GATHERED + k] + z * d[5 * GATHERED + k]
            scaled = w / r
            push = scaled * (own[k] + noise * (draw - np.floor(draw) - 0.5) - friction * scaled * closing)
            d[k], d[GATHERED + k], d[2 * GATHERED + k] = push * x, push * y, push * z
            virial += own[k] * w * r
        for k in range(len(own)):
            i, j, x, y, z = 3 * i64(ends[2 * k]), 3 * i64(ends[2 * k + 1]), d[k], d[GATHERED + k], d[2 * GATHERED + k]
            force[u64(j)] -= x
            force[u64(j + 1)] -= y
            force[u64(j + 2)] -= z
            force[u64(i)] += x
            force[u64(i + 1)] += y
            force[u64(i + 2)] += z
    return virial


@finite
def move_beads(beads, forces, dt):
    squares = 0.0
    for i in range(len(beads)):
        for c in range(3):
            v = beads[i, 3 + c]
            for part in range(len(forces)):
                v += dt * forces[part, 3 * i + c]
            beads[i, c], beads[i, 3 + c] = beads[i, c] + dt * v, v
            squares += v * v
    return squares / (3 * len(beads))


@threaded
def bead_steps(beads, kind, repulsion, box, uniforms, dt, friction, skin, parts):
    (lists, steps, n), noise = uniforms.shape, math.sqrt(24 * friction / dt)
    history, forces, work = (
        np.empty((lists * steps, 2)),
        np.empty((parts, 3 * n + 8)),
        aligned_empty((parts, 7 * GATHERED)),
    )
    neighbours, flat = [(np.empty(0, u32), np.empty(0)) for _ in range(parts)], beads.reshape(-1)
    for t in range(lists * steps):
        for i in range(n):
            beads[i, 6] = uniforms[t // steps, t % steps, i]
        virial = 0.0
        for part in prange(parts):
            if t % steps == 0:
                neighbours[i64(part)] = list_neighbours(beads, kind, repulsion, box, 1 + skin, i64(part), parts)
            pairs, strength = neighbours[i64(part)]
            forces[part] = 0
            virial += pair_forces(flat, pairs, strength, box, noise, friction, work[part], forces[part])
        temperature = move_beads(beads, forces, dt)
        history[t, 0], history[t, 1] = temperature, (n * temperature + virial / 3) / box**3
    return history


def dissipative_particles(x, v, kind, repulsion, box, uniforms, interval=0.04, friction=4.5, skin=0.3):
    beads, dt = aligned_zeros((len(x), 8)), interval / uniforms.shape[1]
    beads[:, :3], beads[:, 3:6] = x, v
    history = bead_steps(beads, kind, repulsion, box, uniforms, dt, friction, skin, get_num_threads())
    x[:], v[:] = beads[:, :3], beads[:, 3:6]
    return history


@finite
def swim(cells, i, start, out, dt, dipole, core):
    """Move cell `i` on from `start`, at the rates that hold in `cells`."""
    x, y, z, p, q, r = cells[0, i], cells[1, i], cells[2, i], cells[3, i], cells[4, i], cells[5, i]
    ux = uy = uz = tx = ty = tz = 0.0
    for j in range(cells.shape[1]):
        dx, dy, dz, a, b, c = x - cells[0, j], y - cells[1, j], z - cells[2, j], cells[3, j], cells[4, j], cells[5, j]
        inverse = 1 / math.sqrt(core * core + dx * dx + dy * dy + dz * dz)
        inverse2 = inverse * inverse
        theirs, own, inverse3 = dx * a + dy * b + dz * c, dx * p + dy * q + dz * r, inverse2 * inverse
        alignment = theirs * theirs * inverse2
        flow = (3 * alignment - 1) * inverse3
        strain = (theirs * (6 * p * a + 6 * q * b + 6 * r * c) + (3 - 15 * alignment) * own) * inverse3 * inverse2
        ux, uy, uz = ux + flow * dx, uy + flow * dy, uz + flow * dz
        tx, ty, tz = tx + strain * dx, ty + strain * dy, tz + strain * dz
    along = tx * p + ty * q + tz * r
    moves = p + dipole * ux, q + dipole * uy, r + dipole * uz
    turns = tx - along * p, ty - along * q, tz - along * r
    for k in range(3):
        out[k, i], out[k + 3, i] = start[k, i] + dt * moves[k], start[k + 3, i] + dt * dipole * turns[k]


@threaded
def swim_all(cells, n, start, out, dt, dipole, core):
    for i in prange(n):
        swim(cells, i, start, out, dt, dipole, core)


@serial
def pusher_suspension(x, p, steps, dt=0.05, dipole=0.3, core=0.7):
    n, order = len(x), np.empty((steps, 2))
    cells = np.zeros((6, (n + 15) // 16 * 16))
    cells[0, n:] = 1e20  # Cells too far away to matter fill the last vector.
    cells[:3, :n], cells[3:, :n] = x.T, p.T
    middle = cells.copy()
    for step in range(steps):
        swim_all(cells, n, cells, middle, 0.5 * dt, dipole, core)
        swim_all(middle, n, cells, cells, dt, dipole, core)
        for i in range(n):
            scale = 1 / math.sqrt(cells[3, i] ** 2 + cells[4, i] ** 2 + cells[5, i] ** 2)
            for k in range(3, 6):
                cells[k, i] *= scale
        polar = nematic = 0.0
        for a in range(3, 6):
            polar += (cells[a].sum() / n) ** 2
            for b in range(3, 6):
                total = 0.0
                for i in range(n):
                    total += cells[a, i] * cells[b, i]
                nematic += (1.5 * total / n - 0.5 * (a == b)) ** 2
        order[step, 0], order[step, 1] = math.sqrt(polar), math.sqrt(nematic / 1.5)
    x[:], p[:] = cells[:3, :n].T, cells[3:, :n].T
    return order


@unrolled
def triangle(ij, ik, jk, radial, scale):
    a, b, c = ij + ik - jk, ij + jk - ik, ik + jk - ij
    both, weight = a * b, radial * scale
    return weight * both * c, weight * ((a + b) * c - both)


@leaf
def triangles_at(i, x, pairs):
    """Two rows at a time. What does not depend on the third atom is applied after the sum over it."""
    n, own = len(x), pairs[i]
    energy = fx = fy = fz = 0.0
    for j in range(0, n, 2):
        first, second, ij, im = pairs[j], pairs[j + 1], own[0, j], own[0, j + 1]
        plain = angular = slope = next_plain = next_angular = next_slope = 0.0
        for k in range(pairs.shape[2]):
            radial, next_radial = own[2, k] * first[2, k], own[2, k] * second[2, k]
            a, b = triangle(ij, own[0, k], first[0, k], radial, own[1, k] * first[1, k])
            c, d = triangle(im, own[0, k], second[0, k], next_radial, own[1, k] * second[1, k])
            plain, angular, slope = plain + radial, angular + a, slope + b
            next_plain, next_angular, next_slope = next_plain + next_radial, next_angular + c, next_slope + d
        for m, p, a, b in ((j, plain, angular, slope), (j + 1, next_plain, next_angular, next_slope)):
            if m < n:
                inverse2, inverse3 = own[1, m], own[2, m]
                energy += inverse3 * (p + 0.375 * inverse2 * a)
                pull = inverse3 * inverse2 * (0.375 * b - 1.5 * p - 2.5 * 0.375 * inverse2 * a)
                fx += pull * (x[i, 0] - x[m, 0])
                fy += pull * (x[i, 1] - x[m, 1])
                fz += pull * (x[i, 2] - x[m, 2])
    return energy, fx, fy, fz


@threaded
def sum_triangles(x, columns, pairs, strength):
    n = len(x)
    for i in prange(n):
        row = pairs[i]
        for j in range(n):
            r2 = (x[i, 0] - columns[0, j]) ** 2 + (x[i, 1] - columns[1, j]) ** 2 + (x[i, 2] - columns[2, j]) ** 2
            inverse2 = 1 / r2 if j != i64(i) else 0.0
            row[0, j], row[1, j], row[2, j] = r2, inverse2, inverse2 * math.sqrt(inverse2)
    energy, forces = np.empty(n), np.empty((n, 3))
    for i in prange(n):
        e, fx, fy, fz = triangles_at(i64(i), x, pairs)
        energy[i] = strength * e / 6
        forces[i, 0], forces[i, 1], forces[i, 2] = -2 * strength * fx, -2 * strength * fy, -2 * strength * fz
    return energy, forces


def triple_dipole_forces(x, strength=0.073):
    return sum_triangles(x, x.T.copy(), aligned_zeros((len(x) + 1, 3, (len(x) + 15) // 16 * 16)), strength)


IONS = 128


@leaf
def push_ions(s, steps, dt, elongation, safety, drag, critical):
    """`s` holds twelve runs of `IONS` values: place, velocity, the two results, the field and the flux."""
    strength, squash = elongation / (2 * safety), 1 / elongation**2
    for _ in range(steps):
        for i in range(IONS):
            x, y, z = s[i], s[IONS + i], s[2 * IONS + i]
            r2 = x * x + y * y
            inverse, radial = 1 / r2, -2 * strength * squash * z
            s[8 * IONS + i], s[9 * IONS + i] = radial * x - y * inverse, radial * y + x * inverse
            s[10 * IONS + i] = strength * (2 * squash * z * z + r2 - 1)
            s[11 * IONS + i] = flux = strength * (squash * r2 * z * z + 0.25 * (r2 - 1) ** 2)
            s[6 * IONS + i] = max(s[6 * IONS + i], flux) + 0.0
        for i in range(IONS):
            u, v, w = s[3 * IONS + i], s[4 * IONS + i], s[5 * IONS + i]
            tx, ty, tz = 0.5 * dt * s[8 * IONS + i], 0.5 * dt * s[9 * IONS + i], 0.5 * dt * s[10 * IONS + i]
            scale = 2 / (1 + tx * tx + ty * ty + tz * tz)
            p, q, r = u + v * tz - w * ty, v + w * tx - u * tz, w + u * ty - v * tx
            s[3 * IONS + i] = u + scale * (q * tz - r * ty)
            s[4 * IONS + i] = v + scale * (r * tx - p * tz)
            s[5 * IONS + i] = w + scale * (p * ty - q * tx)
        for i in range(IONS):
            u, v, w = s[3 * IONS + i], s[4 * IONS + i], s[5 * IONS + i]
            square = u * u + v * v + w * w
            cube = square * math.sqrt(square)
            kept = 1 - dt * drag * (cube + critical**3) / (cube * (1 + 20 * s[11 * IONS + i]))
            u, v, w = kept * u, kept * v, kept * w
            s[3 * IONS + i], s[4 * IONS + i], s[5 * IONS + i] = u, v, w
            s[i], s[IONS + i], s[2 * IONS + i] = s[i] + dt * u, s[IONS + i] + dt * v, s[2 * IONS + i] + dt * w
            s[7 * IONS + i] += 1.0 if u * s[8 * IONS + i] + v * s[9 * IONS + i] + w * s[10 * IONS + i] > 0 else 0.0


@threaded
def banana_orbits(x, v, steps, dt=0.7, elongation=1.6, safety=1.5, drag=2e-4, critical=0.008):
    n = len(x)
    outermost, along = np.empty(n), np.empty(n)
    for block in prange((n + IONS - 1) // IONS):
        lo, state = i64(block) * IONS, aligned_empty((12, IONS))
        for i in range(IONS):
            ion, state[6, i], state[7, i] = min(lo + i, n - 1), 0, 0
            for c in range(3):
                state[c, i], state[3 + c, i] = x[ion, c], v[ion, c]
        push_ions(state.reshape(-1), steps, dt, elongation, safety, drag, critical)
        for i in range(min(IONS, n - lo)):
            outermost[lo + i], along[lo + i] = state[6, i], state[7, i] / steps
            for c in range(3):
                x[lo + i, c], v[lo + i, c] = state[c, i], state[3 + c, i]
    return outermost, along


@leaf
def overlap_row(state, i, width, out):
    x, y, z, present, spread = state[0], state[1], state[2], state[3], -1 / (4 * width)
    a, b, c, scale, total = x[i], y[i], z[i], 1 / (0.16 * (4 * np.pi * width) ** 1.5), 0.0
    for j in range(len(out)):
        out[j] = spread * ((a - x[j]) ** 2 + (b - y[j]) ** 2 + (c - z[j]) ** 2)
    for j in range(len(out)):
        out[j] = scale * present[j] * decay(out[j])
    out[i] = 0
    for j in range(len(out)):
        total += out[j]
    return total


@leaf
def nucleon_force(state, i, protons, overlap, alpha, symmetry, width):
    x, y, z, isospin, stiffening = state[0], state[1], state[2], state[4], state[5]
    a, b, c, own, sign = x[i], y[i], z[i], alpha + stiffening[i], symmetry * isospin[i]
    fx = fy = fz = 0.0
    for j in range(len(overlap)):
        weight = (own + stiffening[j] + sign * isospin[j]) * overlap[j]
        fx, fy, fz = fx + weight * (a - x[j]), fy + weight * (b - y[j]), fz + weight * (c - z[j])
    fx, fy, fz = fx / (2 * width), fy / (2 * width), fz / (2 * width)
    if i < protons:
        for j in range(min(round_up(protons, 16), len(overlap))):
            dx, dy, dz = a - x[j], b - y[j], c - z[j]
            square = dx * dx + dy * dy + dz * dz + 2 * width
            weight = 1.44 * max(isospin[j], 0.0) / (square * math.sqrt(square))
            fx, fy, fz = fx + weight * dx, fy + weight * dy, fz + weight * dz
    return fx, fy, fz


@threaded
def move_nucleons(state, p, protons, overlap, density, owners, steps, dt, width, alpha, beta, gamma, symmetry):
    n = len(p)
    for _ in range(steps):
        for slot in prange(n):
            i = owners[slot]
            density[i] = overlap_row(state, i, width, overlap[slot])
            state[5, i] = beta * gamma / (gamma + 1) * density[i] ** (gamma - 1)
        for slot in prange(n):
            i = owners[slot]
            fx, fy, fz = nucleon_force(state, i, protons, overlap[slot], alpha, symmetry, width)
            p[slot, 0], p[slot, 1], p[slot, 2] = p[slot, 0] + dt * fx, p[slot, 1] + dt * fy, p[slot, 2] + dt * fz
        for k in range(n):
            scale = dt / math.sqrt(938.9**2 + p[k, 0] ** 2 + p[k, 1] ** 2 + p[k, 2] ** 2)
            for c in range(3):
                state[c, owners[k]] += scale * p[k, c]


def nuclear_collision(x, p, proton, steps, dt=0.5, width=2.0, skyrme=(-356.0, 303.0, 7 / 6), symmetry=25.0):
    """The columns hold the protons first. The rows keep their order, which shares the protons among the threads."""
    n, order = len(x), np.argsort(~proton, kind="stable")
    wide, owners, density = (n + 15) // 16 * 16, np.argsort(order), np.empty(n)
    state = aligned_zeros((6, wide))
    state[:3, :n], state[3, :n], state[4, :n] = x[order].T, 1, np.where(proton[order], 1, -1)
    move_nucleons(
        state, p, proton.sum(), aligned_empty((n, wide)), density, owners, steps, dt, width, *skyrme, symmetry
    )
    x[:] = state[:3, owners].T
    return density[owners]


@leaf
def stream_axis(x, v, side, shift, dt, cell):
    length = float(side)
    for i in range(len(x)):
        place = x[i] + dt * v[i]
        x[i] = place = place - length * np.floor(place / length)
        whole = np.floor(place + shift)
        cell[i] = cell[i] * side + i32(whole - length * np.floor((whole + 0.5) / length))


@leaf
def stream_particles(state, cell, mass, box, shift, dt, forcing, sums):
    """`state` has the places, the velocities and the profile of the force."""
    n, vx, vy, vz, z, profile = len(mass), state[3], state[4], state[5], state[2], state[6]
    cell[:], sums[:] = 0, 0
    for k in range(3):
        stream_axis(state[k, :n], state[3 + k], box[k], shift[k], dt, cell)
    for i in range(n):
        turns = 2 * z[i] / box[2]
        whole = np.rint(turns)
        r = np.pi * (turns - whole)
        profile[i] = value = (1 - 2 * (i32(whole) & 1)) * r * horner(SHORT_SINE_SERIES, r * r)
        vx[i] += dt * forcing * value
    for i in range(n):
        c, m = cell[i], mass[i]
        px, py, pz = m * vx[i], m * vy[i], m * vz[i]
        sums[c, 0], sums[c, 1], sums[c, 2], sums[c, 3] = (
            sums[c, 0] + px,
            sums[c, 1] + py,
            sums[c, 2] + pz,
            sums[c, 3] + m,
        )
        sums[c, 4] += 1


@ordered
def measure_heat(state, cell, mass, sums, table, heat):
    """Every thread makes its own table of the cells' flow and count."""
    for c in range(len(table)):
        px = py = pz = total = count = 0.0
        for part in range(len(sums)):
            row = sums[part, c]
            px, py, pz, total, count = px + row[0], py + row[1], pz + row[2], total + row[3], count + row[4]
        scale = 1 / max(total, 1e-12)
        table[c, 0], table[c, 1], table[c, 2], table[c, 3], heat[c] = scale * px, scale * py, scale * pz, count, 0
    vx, vy, vz = state[3], state[4], state[5]
    for i in range(len(mass)):
        c = cell[i]
        heat[c] += mass[i] * ((vx[i] - table[c, 0]) ** 2 + (vy[i] - table[c, 1]) ** 2 + (vz[i] - table[c, 2]) ** 2)


@ordered
def rotate_velocities(state, cell, mass, heats, table, axis, cosine, sine):
    for c in range(len(table)):
        heat, count = 0.0, table[c, 3]
        for part in range(len(heats)):
            heat += heats[part, c]
        table[c, 3] = math.sqrt(3 * (count - 1) / heat) if count > 1 else 1.0
    vx, vy, vz, profile, total = state[3], state[4], state[5], state[6], 0.0
    for i in range(len(mass)):
        c = cell[i]
        p, q, r, scale, u, v, w = table[c, 0], table[c, 1], table[c, 2], table[c, 3], axis[c, 0], axis[c, 1], axis[c, 2]
        x, y, z = vx[i] - p, vy[i] - q, vz[i] - r
        along = (1 - cosine) * (u * x + v * y + w * z)
        vx[i] = forward = p + scale * (along * u + cosine * x + sine * (v * z - w * y))
        vy[i] = q + scale * (along * v + cosine * y + sine * (w * x - u * z))
        vz[i] = r + scale * (along * w + cosine * z + sine * (u * y - v * x))
        total += mass[i] * forward * profile[i]
    return total


@leaf
def load_particles(x, v, state):
    for i in range(len(x)):
        for k in range(3):
            state[k, i], state[3 + k, i] = x[i, k], v[i, k]


@leaf
def store_particles(x, v, state):
    for i in range(len(x)):
        for k in range(3):
            x[i, k], v[i, k] = state[k, i], state[3 + k, i]


@threaded
def stir(x, v, mass, shifts, axes, box, dt, angle, forcing, states):
    steps, cells, parts, n, weight = len(axes), axes.shape[1], len(states), len(x), mass.sum()
    sums, tables, heats = np.empty((parts, cells, 5)), np.empty((parts, cells, 4)), np.empty((parts, cells))
    cell, amplitudes, cosine, sine = np.empty(n, np.uint32), np.empty(steps), math.cos(angle), math.sin(angle)
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        load_particles(x[lo:hi], v[lo:hi], states[part])
    for t in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            stream_particles(states[part], cell[lo:hi], mass[lo:hi], box, shifts[t], dt, forcing, sums[part])
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            measure_heat(states[part], cell[lo:hi], mass[lo:hi], sums, tables[part], heats[part])
        total = 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            total += rotate_velocities(
                states[part], cell[lo:hi], mass[lo:hi], heats, tables[part], axes[t], cosine, sine
            )
        amplitudes[t] = 2 * total / weight
    for part in prange(parts):
        lo, hi = share(part, parts, n)
        store_particles(x[lo:hi], v[lo:hi], states[part])
    return amplitudes


def stochastic_rotation(x, v, mass, shifts, axes, box, dt=0.1, angle=2.27, forcing=0.05):
    states = aligned_empty((get_num_threads(), 7, len(x) // get_num_threads() // 8 * 8 + 8))
    return stir(x, v, mass, shifts, axes, np.array(box), dt, angle, forcing, states)


@leaf
def bunch_slices(lo, hi, phase, energy, current, field, dz, boost, sines, cosines):
    """Returns the sum of the bunching, weighted by the current."""
    n, total = phase.shape[1], 0.0
    for i in range(lo, hi):
        angle, gamma, real, imaginary = phase[i], energy[i], 0.0, 0.0
        for k in range(n):
            angle[k] = value = angle[k] + dz * gamma[k]
            sine, cosine = sine_and_cosine(value)
            sines[k], cosines[k], real, imaginary = sine, cosine, real + cosine, imaginary - sine
        change = complex(real, imaginary) * (dz * current[i] / n)
        middle = 2 * dz * (field[i] + 0.5 * change)
        for k in range(n):
            gamma[k] += boost - middle.real * cosines[k] + middle.imag * sines[k]
        field[i] += change
        total += current[i] * math.sqrt(real**2 + imaginary**2) / n
    return total


@threaded
def amplify(phase, energy, current, charge, steps, dz, seed, taper, slip, field, work):
    slices, parts, power, bunched = len(phase), len(work), np.empty(steps), np.empty(steps)
    for step in range(steps):
        boost, total, squares = dz * taper * (step > 0.7 * steps), 0.0, 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, slices)
            total += bunch_slices(lo, hi, phase, energy, current, field, dz, boost, work[part, 0], work[part, 1])
        if step % slip == slip - 1:
            for i in range(slices - 1, 0, -1):
                field[i] = field[i - 1]
            field[0] = seed
        for i in range(slices):
            squares += field[i].real ** 2 + field[i].imag ** 2
        power[step], bunched[step] = squares / slices, total / charge
    return field, power, bunched


def free_electron_laser(phase, energy, current, steps, length=8.0, seed=0.01, taper=0.3, slip=3):
    field, work = np.full(len(phase), seed, complex), aligned_empty((get_num_threads(), 2, phase.shape[1] // 8 * 8 + 8))
    return amplify(phase, energy, current, current.sum(), steps, length / steps, seed, taper, slip, field, work)


@leaf
def radiate(lo, hi, n, place, outflow, surge, felt):
    """`felt` gets the pressure, the flow and the push. The padding has no strength."""
    x, y, z = place[0], place[1], place[2]
    for i in range(lo, hi):
        radiated = u = v = w = a = b = c = 0.0
        for j in range(len(x)):
            dx, dy, dz = x[i] - x[j], y[i] - y[j], z[i] - z[j]
            inverse = 1 / math.sqrt(max(dx * dx + dy * dy + dz * dz, 1e-100)) * ((j != i) & (j < n))
            flow, push = outflow[j] * inverse**3, surge[j] * inverse**3
            radiated += surge[j] * inverse
            u, v, w, a, b, c = u + flow * dx, v + flow * dy, w + flow * dz, a + push * dx, b + push * dy, c + push * dz
        felt[0, i], felt[1, i], felt[2, i], felt[3, i], felt[4, i], felt[5, i], felt[6, i] = radiated, u, v, w, a, b, c


@leaf
def pulsate(rest, state, felt, angle, dt, drive, wavenumber, viscosity, tension):
    radius, rate, outflow, surge, drag, volume = state[6], state[7], state[8], state[9], state[10], 0.0
    for i in range(len(rest)):
        sine, cosine = sine_and_cosine(angle - wavenumber * state[0, i])
        gas = (1 + 2 * tension / rest[i]) * decay(4.2 * logarithm(rest[i] / radius[i]))
        felt[0, i] = gas - 1 - drive * sine - felt[0, i]
        felt[4, i] += drive * wavenumber * cosine
    for i in range(len(rest)):
        size, speed = radius[i], rate[i]
        acceleration = (felt[0, i] - (2 * tension + 4 * viscosity * speed) / size - 1.5 * speed**2) / size
        surge[i], drag[i] = size**2 * acceleration + 2 * size * speed**2, (3 * speed + 18 * viscosity / size) / size
        rate[i] = speed = speed + dt * acceleration
        radius[i] = size = size + dt * speed
        outflow[i] = size**2 * speed
        volume += size**3
    for k in range(3):
        place, velocity, flow, push = state[k], state[3 + k], felt[1 + k], felt[4 + k]
        for i in range(len(rest)):
            velocity[i] += dt * (3 * push[i] - drag[i] * (velocity[i] - flow[i]))
            place[i] += dt * velocity[i]
    return 4 / 3 * math.pi * volume


@threaded
def drive_bubbles(rest, state, felt, steps, dt, drive, pitch, wavenumber, viscosity, tension, parts):
    volume = np.empty(steps)
    for step in range(steps):
        for part in prange(parts):
            lo, hi = share(part, parts, len(rest))
            radiate(lo, hi, len(rest), state, state[8], state[9], felt)
        volume[step] = pulsate(rest, state, felt, pitch * step * dt, dt, drive, wavenumber, viscosity, tension)
    return volume


def bubble_cloud(position, rest, steps, dt=0.08, drive=0.3, pitch=1.4, wavenumber=2e-3, viscosity=0.02, tension=0.1):
    n, settings = len(rest), (steps, dt, drive, pitch, wavenumber, viscosity, tension, get_num_threads())
    state = aligned_zeros((18, (n + 15) // 16 * 16))
    state[:3, :n], state[6, :n] = position.T, rest
    volume = drive_bubbles(rest, state[:11], state[11:], *settings)
    position[:] = state[:3, :n].T
    return state[6, :n].copy(), state[3:6, :n].T.copy(), volume


SWARM = 256  # Trajectories that go through all the steps together.


@leaf
def hop_swarm(x, momentum, dice, first, dt, mass, state, population):
    """`state` has the amplitudes' four parts, the side (a half, signed) of the active surface, and scratch."""
    n, count, side, gaps, angles, odds = len(x), 0, state[4], state[5], state[6], state[7]
    state[:4], state[0], side[:] = 0, 1, -0.5
    for step in range(len(dice)):
        for j in range(n):
            x[j] = at = x[j] + dt / mass * momentum[j]
            gaps[j], angles[j] = 0.1 * decay(-0.28 * at * at), 0.015 * decay(-0.06 * at * at)
        for j in range(n):
            well, mixing = gaps[j], angles[j]
            split, split_slope, mixing_slope = 0.05 - well, 0.56 * x[j] * well, -0.12 * x[j] * mixing
            gap = math.sqrt(split * split + 4 * mixing * mixing)
            inverse = 1 / gap
            gap_slope = (split * split_slope + 4 * mixing * mixing_slope) * inverse
            momentum[j] = p = momentum[j] - dt * (split_slope / 2 + side[j] * gap_slope)
            gaps[j], angles[j] = gap, dt / mass * p * (split * mixing_slope - mixing * split_slope) * inverse * inverse
        for j in range(n):
            state[8, j], state[9, j] = sine_and_cosine(angles[j])
        for j in range(n):
            state[10, j], state[11, j] = sine_and_cosine(0.5 * dt * gaps[j])
        total, chance = 0.0, dice[step, first:]
        for j in range(n):
            a, b, c, d, sin, cos = state[0, j], state[1, j], state[2, j], state[3, j], state[8, j], state[9, j]
            e, f, g, h = cos * a - sin * c, cos * b - sin * d, sin * a + cos * c, sin * b + cos * d
            im, re, excited, above = state[10, j], state[11, j], side[j] > 0, g * g + h * h
            before, after = c * c + d * d if excited else a * a + b * b, above if excited else e * e + f * f
            state[0, j], state[1, j] = e * re - f * im, f * re + e * im
            state[2, j], state[3, j] = g * re + h * im, h * re - g * im
            odds[j], total = before * (1 - chance[j]) - after, total + above
        population[step] += total
        for j in range(n):
            p, own = momentum[j], side[j]
            left = p * p + 4 * mass * own * gaps[j]
            hops = (odds[j] > 0) & (left > 0)
            momentum[j] = math.copysign(math.sqrt(left if hops else p * p), p)
            side[j], count = own * (1 - 2 * hops), count + hops
    return count


@threaded
def hop_all(x, momentum, dice, dt, mass, states, populations):
    n, parts, count = len(x), len(states), 0
    lower, upper = np.empty(n, np.complex128), np.empty(n, np.complex128)
    for part in prange(parts):
        (lo, hi), state = share(part, parts, n), states[part]
        for first in range(lo, hi, SWARM):
            last = min(first + SWARM, hi)
            count += hop_swarm(x[first:last], momentum[first:last], dice, first, dt, mass, state, populations[part])
            for j in range(last - first):
                lower[first + j] = complex(state[0, j], state[1, j])
                upper[first + j] = complex(state[2, j], state[3, j])
    return lower, upper, count


def surface_hopping(x, momentum, dice, dt=6.0, mass=2000.0):
    states, populations = aligned_empty((get_num_threads(), 12, SWARM + 8)), np.zeros((get_num_threads(), len(dice)))
    lower, upper, count = hop_all(x, momentum, dice, dt, mass, states, populations)
    return lower, upper, populations.sum(axis=0) / len(x), np.int64(count)


ATOMS = 64  # They lie side by side: own position and spin, the neighbour's, the force and field, and scratch.


@ordered
def gather_atoms(atoms, chosen, tile):
    for j in range(len(chosen)):
        atom = u64(chosen[j])
        for c in range(6):
            tile[c * ATOMS + j] = atoms[atom, c]


@unrolled
def triple(tile, row, j):
    return tile[row * ATOMS + j], tile[(row + 1) * ATOMS + j], tile[(row + 2) * ATOMS + j]


@unrolled
def store_triple(tile, row, j, a, b, c):
    tile[row * ATOMS + j], tile[(row + 1) * ATOMS + j], tile[(row + 2) * ATOMS + j] = a, b, c


@unrolled
def add_triple(tile, row, j, weight, other):
    a, b, c = triple(tile, row, j)
    store_triple(tile, row, j, a + weight * other[0], b + weight * other[1], c + weight * other[2])


@unrolled
def nearest_image(d, period):
    return d - period * np.rint(d * (1 / period))


@leaf
def add_bonds(n, t, box):
    energy, (wide, deep, high) = 0.0, box
    for j in range(n):
        (x, y, z), (a, b, c) = triple(t, 0, j), triple(t, 6, j)
        a, b, c = nearest_image(a - x, wide), nearest_image(b - y, deep), nearest_image(c - z, high)
        store_triple(t, 6, j, a, b, c)
        t[18 * ATOMS + j] = math.sqrt(a * a + b * b + c * c)
    for j in range(n):
        r = t[18 * ATOMS + j]
        t[19 * ATOMS + j], t[20 * ATOMS + j] = decay(-1.39 * (r - 2.85)), 0.1 * decay(r * r * (-1 / 2.25))
    for j in range(n):
        (r, morse, envelope), own, other = triple(t, 18, j), triple(t, 3, j), triple(t, 9, j)
        q, misalignment = r * r / 2.25, 1 - own[0] * other[0] - own[1] * other[1] - own[2] * other[2]
        exchange, slope = envelope * q * (1 - 0.28 * q), envelope * (1 - 1.56 * q + 0.28 * q * q) * (2 / 2.25)
        pull = 2 * 0.417 * 1.39 * morse * (1 - morse) / r + slope * misalignment
        energy += 0.417 * morse * (morse - 2) + exchange * misalignment
        add_triple(t, 12, j, pull, triple(t, 6, j))
        add_triple(t, 15, j, exchange, other)
    return energy / 2


@leaf
def move_atoms(lo, hi, old, new, velocity, bonds, box, dt, kick, rate, tile, sums):
    energy = mx = my = mz = 0.0
    for top in range(lo, hi, ATOMS):
        n = min(ATOMS, hi - top)
        gather_atoms(old, bonds[0, top : top + n], tile)
        tile[12 * ATOMS : 18 * ATOMS] = 0
        for k in range(1, len(bonds)):
            gather_atoms(old, bonds[k, top : top + n], tile[6 * ATOMS :])
            energy += add_bonds(n, tile, box)
        for j in range(n):
            spin, (a, b, c) = triple(tile, 3, j), triple(tile, 15, j)
            turn = rate * a, rate * b, rate * c
            sideways, scale = cross(turn, spin), 2 / (1 + rate * rate * (a * a + b * b + c * c))
            add_triple(tile, 3, j, scale, sideways)
            add_triple(tile, 3, j, scale, cross(turn, sideways))
            a, b, c = triple(tile, 3, j)
            mx, my, mz = mx + a, my + b, mz + c
        for j in range(n):
            i = u64(top + j)
            for k in range(3):
                velocity[i, k] += kick * tile[(12 + k) * ATOMS + j]
                new[i, k], new[i, 3 + k] = old[i, k] + dt * velocity[i, k], tile[(3 + k) * ATOMS + j]
    sums[0], sums[1], sums[2], sums[3] = energy, mx, my, mz


@threaded
def evolve_crystal(old, new, velocity, bonds, box, dt, kick, rate, tiles, sums):
    for step in range(len(sums)):
        for part in prange(len(tiles)):
            lo, hi = share(part, len(tiles), len(old))
            move_atoms(lo, hi, old, new, velocity, bonds, box, dt, kick, rate, tiles[part], sums[step, part])
        old, new = new, old


def spin_lattice(x, velocity, spins, neighbours, box, steps, dt=5e-4, mass=5.79e-3, hbar=6.58e-4):
    n, parts = len(x), get_num_threads()
    both, bonds, sums = np.empty((2, n, 6)), np.empty((1 + neighbours.shape[1], n), u32), np.empty((steps, parts, 4))
    both[0, :, :3], both[0, :, 3:], bonds[0], bonds[1:] = x, spins, np.arange(n), neighbours.T
    tiles = aligned_empty((parts, 21 * ATOMS))
    evolve_crystal(*both, velocity, bonds, tuple(box), dt, dt / mass, -0.5 * dt / hbar, tiles, sums)
    x[:], spins[:], totals = both[steps & 1, :, :3], both[steps & 1, :, 3:], sums.sum(axis=1)
    return totals[:, 0], totals[:, 1:] / n


@unrolled
def separation(x, y, other_x, other_y, box):
    a, b = x - other_x, y - other_y
    return a - box[0] * np.rint(a * (1 / box[0])), b - box[1] * np.rint(b * (1 / box[1]))


@leaf
def push_skyrmions(lo, hi, places, counted, defects, box, sharpness, forces, work):
    """Each meets the half of the others that follow it, in a list that wraps around."""
    forces[:] = 0
    along, across, distance, push = work[0], work[1], work[2], work[3]
    for i in range(lo, hi):
        x, y, xs, ys, fx, fy = places[0, i], places[1, i], places[0, i + 1 :], places[1, i + 1 :], 0.0, 0.0
        for j in range(len(counted)):
            along[j], across[j] = a, b = separation(x, y, xs[j], ys[j], box)
            distance[j] = math.sqrt(max(a * a + b * b, 1e-100))
        for j in range(len(counted)):
            r = distance[j]
            push[j] = decay(-r) * (counted[j] * (r + 1) / (r * r * r))
        back_x, back_y = forces[0, i + 1 :], forces[1, i + 1 :]
        for j in range(len(counted)):
            a, b = push[j] * along[j], push[j] * across[j]
            back_x[j], back_y[j], fx, fy = back_x[j] - a, back_y[j] - b, fx + a, fy + b
        for j in range(defects.shape[1]):
            a, b = separation(x, y, defects[0, j], defects[1, j], box)
            pull = defects[2, j] / (1 + sharpness * (a * a + b * b)) ** 4
            fx, fy = fx - pull * a, fy - pull * b
        forces[0, i] += fx
        forces[1, i] += fy


@leaf
def move_skyrmions(x, forces, box, dt, drive, mobility, drift):
    (n, _), (damping, magnus) = x.shape, mobility
    for i in range(n):
        fx, fy = drive, 0.0
        for part in range(len(forces)):
            for j in range(i, forces.shape[2], n):
                fx, fy = fx + forces[part, 0, j], fy + forces[part, 1, j]
        for c, speed in enumerate((damping * fx - magnus * fy, magnus * fx + damping * fy)):
            moved = x[i, c] + dt * speed
            x[i, c], drift[c] = moved - box[c] * np.floor(moved / box[c]), drift[c] + speed / n


@threaded
def drive_film(x, counted, defects, box, sharpness, dt, drive, mobility, forces, work, drift):
    places = np.empty(forces.shape[1:])
    for step in range(len(drift)):
        for j in range(places.shape[1]):
            places[0, j], places[1, j] = x[j % len(x), 0], x[j % len(x), 1]
        for part in prange(len(work)):
            lo, hi = share(part, len(work), len(x))
            push_skyrmions(lo, hi, places, counted, defects, box, sharpness, forces[part], work[part])
        move_skyrmions(x, forces, box, dt, drive, mobility, drift[step])


def skyrmion_drift(x, defects, depths, box, steps, dt=0.05, drive=0.15, damping=0.6, magnus=0.8, width=0.4):
    n, parts, norm, drift = len(x), get_num_threads(), damping**2 + magnus**2, np.zeros((steps, 2))
    counted = np.clip((n - 1) / 2 - np.arange(round_up(n // 2, 16)), 0, 1)  # Opposite pairs are met twice.
    wells = aligned_zeros((3, round_up(len(depths), 16)))
    wells[:2, : len(depths)], wells[2, : len(depths)] = defects.T, depths / width**2
    forces, work = aligned_empty((parts, 2, n + len(counted))), aligned_empty((parts, 4, len(counted)))
    mobility = damping / norm, magnus / norm
    drive_film(x, counted, wells, tuple(box), 0.5 / width**2, dt, drive, mobility, forces, work, drift)
    along, sideways = drift.mean(axis=0)
    return drift, np.degrees(np.arctan2(sideways, along))
