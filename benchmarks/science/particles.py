"""Particle methods and Monte Carlo."""

import math
from dataclasses import dataclass

import numpy as np

from .registry import workload


def accelerations(pos, mass, G, softening):
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    dx, dy, dz = x.T - x, y.T - y, z.T - z
    inv_r3 = dx**2 + dy**2 + dz**2 + softening**2
    inv_r3[inv_r3 > 0] = inv_r3[inv_r3 > 0] ** (-1.5)
    return np.hstack((G * (dx * inv_r3) @ mass, G * (dy * inv_r3) @ mass, G * (dz * inv_r3) @ mass))


def energies(pos, vel, mass, G):
    kinetic = 0.5 * np.sum(np.sum(mass * vel**2))
    x, y, z = pos[:, 0:1], pos[:, 1:2], pos[:, 2:3]
    inv_r = np.sqrt((x.T - x) ** 2 + (y.T - y) ** 2 + (z.T - z) ** 2)
    inv_r[inv_r > 0] = 1.0 / inv_r[inv_r > 0]
    return kinetic, G * np.sum(np.sum(np.triu(-(mass * mass.T) * inv_r, 1)))


@workload(lambda r, s: (np.full((n := s(300, 2), 1), 20 / n), *r.standard_normal((2, n, 3)), 20, 0.01, 1.0, 0.1))
def star_cluster(mass, pos, vel, Nt, dt, G, softening):
    vel -= np.mean(mass * vel, axis=0) / np.mean(mass)
    acc = accelerations(pos, mass, G, softening)
    KE, PE = np.ndarray(Nt + 1, dtype=np.float64), np.ndarray(Nt + 1, dtype=np.float64)
    KE[0], PE[0] = energies(pos, vel, mass, G)
    for i in range(Nt):
        vel += acc * dt / 2.0
        pos += vel * dt
        acc = accelerations(pos, mass, G, softening)
        vel += acc * dt / 2.0
        KE[i + 1], PE[i + 1] = energies(pos, vel, mass, G)
    return KE, PE


@dataclass
class Plasma:
    cells: int = 64
    length: float = 50.0
    density: float = 1.0
    dt: float = 0.1

    @property
    def dx(self):
        return self.length / self.cells


def electric_field(x, cfg):
    j = np.floor(x / cfg.dx).astype(int)
    right = x / cfg.dx - j
    j, jp1 = np.mod(j, cfg.cells), np.mod(j + 1, cfg.cells)
    n = np.bincount(j, weights=1 - right, minlength=cfg.cells)
    n += np.bincount(jp1, weights=right, minlength=cfg.cells)
    n *= cfg.density * cfg.length / x.size / cfg.dx
    E = np.cumsum(cfg.density - n) * cfg.dx
    E -= E.mean()
    return (1 - right) * E[j] + right * E[jp1], 0.5 * np.sum(E**2) * cfg.dx


@workload(lambda r, s: (50 * r.random(n := s(100_000, least=99)), r.normal(3 * (-1) ** np.arange(n)), Plasma(), 20))
def two_stream(x, v, cfg, steps):
    history = []
    for _ in range(steps):
        E, energy = electric_field(x, cfg)
        v -= E * cfg.dt
        x += v * cfg.dt
        np.mod(x, cfg.length, out=x)
        history.append(energy)
    return np.asarray(history)


@workload(lambda r, s: (r.choice([-1, 1], (s(48, 2), s(48, 2))), 0.42, 8, np.random.default_rng(1)))
def ising_metropolis(spins, beta, sweeps, rng):
    L, M = spins.shape
    magnetisation = np.zeros(sweeps)
    accepted = 0
    for sweep in range(sweeps):
        for _ in range(L * M):
            a, b = rng.integers(0, L), rng.integers(0, M)
            neighbours = spins[(a + 1) % L, b] + spins[a, (b + 1) % M] + spins[(a - 1) % L, b] + spins[a, (b - 1) % M]
            cost = 2 * spins[a, b] * neighbours
            if cost < 0 or rng.random() < np.exp(-cost * beta):
                spins[a, b] *= -1
                accepted += 1
        magnetisation[sweep] = abs(spins.sum()) / spins.size
    return magnetisation, accepted


@workload(lambda r, s: (100.0, 105.0, 1.0, 0.03, 0.25, 50, s(50_000, least=19), 42))
def asian_option(S0, K, T, r, sigma, steps, paths, seed):
    rng = np.random.default_rng(seed)
    dt = T / steps
    S = np.zeros((steps + 1, paths))
    S[0] = S0
    for t in range(1, steps + 1):
        z = rng.standard_normal(paths)
        S[t] = S[t - 1] * np.exp((r - 0.5 * sigma**2) * dt + sigma * dt**0.5 * z)
    payoff = np.exp(-r * T) * np.maximum(S[1:].mean(axis=0) - K, 0)
    price, error = payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)
    print(f"price {price:.3f} +/- {error:.3f}")
    return price, error


@workload(lambda r, s: (r.random((n := s(700, 2, least=9), 2)), 0.1 * r.standard_normal((n, 2)), 1 / n, 0.15, 2e-3, 6))
def fluid_drop(pos, vel, mass, h, dt, steps, stiffness=2.0, drag=0.5):
    """Smoothed particles in a harmonic well, with all pairs considered."""
    for _ in range(steps):
        sep = pos[:, None, :] - pos[None, :, :]
        r2 = np.sum(sep**2, axis=-1)
        rho = mass * 4 / (np.pi * h**8) * np.sum(np.maximum(h**2 - r2, 0) ** 3, axis=1)
        term = stiffness / rho
        r = np.sqrt(r2)
        slope = np.where(r < h, 30 / (np.pi * h**5) * (h - r) ** 2 / (r + 1e-9), 0.0)
        push = mass * (term[:, None] + term[None, :]) * slope
        vel += dt * (np.einsum("ij,ijk->ik", push, sep) - (pos - 0.5) - drag * vel)
        pos += dt * vel
    return rho


def induced_velocity(nodes, circulation, core):
    following = np.roll(nodes, -1, axis=1)
    dl = (circulation[:, None, None] * (following - nodes)).reshape(-1, 3)
    r = nodes.reshape(-1, 1, 3) - 0.5 * (nodes + following).reshape(1, -1, 3)
    kernel = (np.sum(r * r, axis=2) + core**2) ** -1.5
    return (np.cross(dl, r) * kernel[..., None]).sum(axis=1).reshape(nodes.shape) / (4 * np.pi)


def stacked_rings(rng, rings, points):
    angle, height = np.meshgrid(np.linspace(0, 2 * np.pi, points, endpoint=False), 0.4 * np.arange(rings))
    nodes = np.stack([np.cos(angle), np.sin(angle), height], axis=-1)
    return nodes + 0.002 * rng.standard_normal(nodes.shape), rng.uniform(0.8, 1.2, rings), 0.1, 0.01, 4


@workload(lambda r, s: stacked_rings(r, 4, s(110, 2, least=5)))
def vortex_rings(nodes, circulation, core, dt, steps):
    """Closed filaments that move one another by the Biot-Savart law, with midpoint steps."""
    for _ in range(steps):
        half = nodes + 0.5 * dt * induced_velocity(nodes, circulation, core)
        nodes = nodes + dt * induced_velocity(half, circulation, core)
    return nodes


@workload(
    lambda r, s: (r.uniform(0, 10, (n := s(600, 2), 2)), r.uniform(-3, 3, n), r.uniform(-0.3, 0.3, (12, n)), 10.0)
)
def flocking(position, heading, noise, box, radius=1.0, speed=0.1):
    """Vicsek's model in a periodic box: each bird turns to the mean heading of those near it."""
    order = []
    for kick in noise:
        dx = np.abs(position[:, 0, None] - position[:, 0])
        dy = np.abs(position[:, 1, None] - position[:, 1])
        near = np.minimum(dx, box - dx) ** 2 + np.minimum(dy, box - dy) ** 2 < radius**2
        heading = np.arctan2(near @ np.sin(heading), near @ np.cos(heading)) + kick
        direction = np.column_stack([np.cos(heading), np.sin(heading)])
        position = (position + speed * direction) % box
        order.append(np.linalg.norm(direction.mean(axis=0)))
    return position, np.array(order)


def rotne_prager_velocity(pos, force, a):
    d = pos[:, None, :] - pos[None, :, :]
    r = np.linalg.norm(d, axis=-1)
    np.fill_diagonal(r, 1e-12)
    apart = r > 2 * a
    isotropic = np.where(apart, 0.75 * a / r + 0.5 * (a / r) ** 3, 1 - 9 * r / (32 * a))
    radial = np.where(apart, 0.75 * a / r - 1.5 * (a / r) ** 3, 3 * r / (32 * a))
    along = np.einsum("ijk,jk->ij", d, force) / r**2
    return isotropic @ force + np.einsum("ij,ijk->ik", radial * along, d)


@workload(lambda r, s: (r.normal(0, 12, (n := s(500, 2), 3)), r.normal((0, 0, -1), 0.1, (n, 3)), 1.0, 0.05, 6))
def settling_spheres(pos, force, radius, dt, steps, viscosity=0.05):
    """A cloud of spheres sinks through a viscous fluid. Each drags the others, by the Rotne-Prager mobility."""
    mobility = 1 / (6 * np.pi * viscosity * radius)
    previous = None
    for _ in range(steps):
        velocity = mobility * rotne_prager_velocity(pos, force, radius)
        pos = pos + dt * (velocity if previous is None else 1.5 * velocity - 0.5 * previous)
        previous = velocity
    return pos, velocity.mean(axis=0)


def sutton_chen(pos, epsilon=0.012382, a=3.61, c=39.432, n=9, m=6):
    rij = pos[:, None] - pos[None, :]
    r = np.sqrt((rij**2).sum(axis=2))
    np.fill_diagonal(r, np.inf)
    pair, overlap = (a / r) ** n, (a / r) ** m
    root = np.sqrt(overlap.sum(axis=1))
    push = epsilon * (n * pair - 0.5 * c * m * (1 / root[:, None] + 1 / root[None, :]) * overlap) / r**2
    return (push[:, :, None] * rij).sum(axis=1), epsilon * (0.5 * pair.sum() - c * root.sum())


def copper_grain(rng, atoms):
    sites = np.indices((25, 25, 25)).reshape(3, -1).T - 12
    sites = sites[sites.sum(axis=1) % 2 == 0]
    nearest = sites[np.argsort((sites**2).sum(axis=1), kind="stable")[:atoms]]
    return 1.805 * nearest + rng.normal(0, 0.05, (atoms, 3)), rng.normal(0, 0.02, (atoms, 3))


@workload(lambda r, s: (*copper_grain(r, s(430, 2)), 0.4, 5))
def metal_cluster(pos, vel, dt, steps, mass=63.546):
    """Molecular dynamics of a copper nanoparticle. Each atom is embedded in the electron density of all the others."""
    pos, vel = pos.copy(), vel.copy()
    force, _ = sutton_chen(pos)
    energy = np.empty(steps)
    for step in range(steps):
        vel += 0.5 * dt * force / mass
        pos += dt * vel
        force, potential = sutton_chen(pos)
        vel += 0.5 * dt * force / mass
        energy[step] = potential + 0.5 * mass * np.sum(vel**2)
    return pos, energy


def acceleration_and_jerk(mass, pos, vel, softening):
    dr, dv = pos[None, :] - pos[:, None], vel[None, :] - vel[:, None]
    r2 = np.sum(dr**2, axis=-1) + softening**2
    pull = mass / r2**1.5
    approach = 3 * np.sum(dr * dv, axis=-1) / r2
    return np.einsum("ij,ijk->ik", pull, dr), np.einsum("ij,ijk->ik", pull, dv - approach[..., None] * dr)


@workload(lambda r, s: (r.uniform(0.5, 1.5, n := s(400, 2)) / n, r.normal(0, 1, (n, 3)), r.normal(0, 0.4, (n, 3)), 6))
def hermite_orbits(mass, pos, vel, steps, eta=0.05, softening=0.02):
    """Gravitating bodies under the fourth-order Hermite predictor and corrector, with one adaptive step for all."""
    acc, jerk = acceleration_and_jerk(mass, pos, vel, softening)
    t = 0.0
    for _ in range(steps):
        dt = eta * np.min(np.linalg.norm(acc, axis=1) / np.linalg.norm(jerk, axis=1))
        pos_guess = pos + vel * dt + acc * dt**2 / 2 + jerk * dt**3 / 6
        vel_guess = vel + acc * dt + jerk * dt**2 / 2
        new_acc, new_jerk = acceleration_and_jerk(mass, pos_guess, vel_guess, softening)
        new_vel = vel + (acc + new_acc) * dt / 2 + (jerk - new_jerk) * dt**2 / 12
        pos = pos + (vel + new_vel) * dt / 2 + (acc - new_acc) * dt**2 / 12
        vel, acc, jerk = new_vel, new_acc, new_jerk
        t += dt
    return pos, vel, t


def concourse(rng, people):
    side = int(np.ceil(np.sqrt(people)))
    pos = 0.65 * np.column_stack(np.divmod(np.arange(people), side)) + rng.uniform(-0.08, 0.08, (people, 2))
    exits = np.array([[-5.0, 0.3 * side], [0.65 * side + 5, 0.3 * side]])
    return pos, rng.normal(0, 0.3, (people, 2)), exits[rng.integers(0, 2, people)], rng.uniform(0.25, 0.3, people)


@workload(lambda r, s: (*concourse(r, s(400, 3, least=9)), 0.004, s(10, 3)))
def social_forces(pos, vel, goal, radius, dt, steps, speed=1.3, tau=0.5, mass=80.0, A=2e3, B=0.08, k=1.2e5, kappa=2e4):
    """Helbing's pedestrians head for their goals, keep their distance, and push and rub where they touch."""
    pos, vel = pos.copy(), vel.copy()
    for _ in range(steps):
        heading = goal - pos
        heading /= np.linalg.norm(heading, axis=1, keepdims=True)
        offset = pos[:, None, :] - pos[None, :, :]
        distance = np.linalg.norm(offset, axis=2)
        np.fill_diagonal(distance, np.inf)
        normal = offset / distance[:, :, None]
        tangent = np.stack([-normal[:, :, 1], normal[:, :, 0]], axis=2)
        overlap = radius[:, None] + radius[None, :] - distance
        contact = np.maximum(overlap, 0)
        slip = np.sum((vel[None, :, :] - vel[:, None, :]) * tangent, axis=2)
        push, rub = A * np.exp(overlap / B) + k * contact, kappa * contact * slip
        force = np.sum(push[:, :, None] * normal + rub[:, :, None] * tangent, axis=1)
        vel += dt * ((speed * heading - vel) / tau + force / mass)
        pos += dt * vel
    return pos, vel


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


def worked_crystal(rng, n):
    box = float(np.sqrt(n))
    return rng.uniform(0, box, n), rng.uniform(0, box, n), rng.choice([-1.0, 1.0], n), box


@workload(lambda r, s: (*worked_crystal(r, s(600, 3, least=9)), 0.5, 0.01, s(18, 3)))
def dislocation_creep(x, y, burgers, box, load, dt, steps, core=0.2, climb=0.05):
    """Parallel edge dislocations glide and climb in one another's stress fields. Also returns the plastic strain."""
    rate = np.zeros(steps)
    for step in range(steps):
        dx, dy = x[:, None] - x, y[:, None] - y
        dx -= box * np.round(dx / box)
        dy -= box * np.round(dy / box)
        r4 = (dx**2 + dy**2 + core**2) ** 2
        shear = np.sum(burgers * dx * (dx**2 - dy**2) / r4, axis=1)
        normal = -np.sum(burgers * dy * (3 * dx**2 + dy**2) / r4, axis=1)
        glide = burgers * (shear + load)
        x = (x + dt * glide) % box
        y = (y - dt * climb * burgers * normal) % box
        rate[step] = np.dot(burgers, glide) / box**2
    return x, y, dt * np.cumsum(rate)


def ferrofluid(rng, n):
    side = int(np.ceil(n ** (1 / 3)))
    sites = 1.5 * np.indices((side, side, side)).reshape(3, -1).T[:n]
    moments = rng.standard_normal((n, 3))
    return sites + rng.uniform(-0.15, 0.15, (n, 3)), moments / np.linalg.norm(moments, axis=1, keepdims=True)


@workload(lambda r, s: (*ferrofluid(r, s(350, 3, least=9)), np.array([0.0, 0.0, 2.0]), 2e-3, s(10, 3)))
def magnetic_colloids(x, m, applied, dt, steps, stiffness=12.0):
    """Soft spheres with permanent dipoles drift and turn in a viscous liquid, in one another's fields."""
    for _ in range(steps):
        separation = x[:, None, :] - x[None, :, :]
        r = np.linalg.norm(separation, axis=-1)
        np.fill_diagonal(r, np.inf)
        e = separation / r[..., None]
        own, other = np.einsum("ik,ijk->ij", m, e), np.einsum("jk,ijk->ij", m, e)
        field = applied + np.sum((3 * other[..., None] * e - m) / r[..., None] ** 3, axis=1)
        strength = 3 / r**4
        radial = strength * (m @ m.T - 5 * own * other) + stiffness / r**13
        force = np.einsum("ij,ijk->ik", radial, e) + (strength * own) @ m
        force += np.sum(strength * other, axis=1, keepdims=True) * m
        x = x + dt * force
        m = m + 3 * dt * np.cross(np.cross(m, field), m)
        m /= np.linalg.norm(m, axis=1, keepdims=True)
    return x, m


def dust_cloud(rng, n):
    side = int(np.ceil(n ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T[:n] - (side - 1) / 2
    return sites + rng.uniform(-0.2, 0.2, (n, 3)), rng.normal(0, 0.1, (n, 3)), rng.uniform(0.8, 1.2, n)


@workload(lambda r, s: (*dust_cloud(r, s(450, 3, least=9)), np.array([0.1, 0.0, 1.5]), 0.02, s(10, 3)))
def dusty_plasma(x, v, charge, B, dt, steps, debye=1.5, trap=0.3):
    """Trapped grains repel by a screened Coulomb force, and gyrate by Boris's push. Also returns the pair energies."""
    n = len(x)
    i, j = np.triu_indices(n, 1)
    t = 0.5 * dt * charge[:, None] * B
    s = 2 * t / (1 + np.sum(t**2, axis=1, keepdims=True))
    energies = []
    for _ in range(steps):
        rij = x[i] - x[j]
        r = np.sqrt(np.sum(rij**2, axis=1))
        u = charge[i] * charge[j] * np.exp(-r / debye) / r
        fij = (u * (1 + r / debye) / r**2)[:, None] * rij
        force = -trap * x
        for d in range(3):
            force[:, d] += np.bincount(i, fij[:, d], n) - np.bincount(j, fij[:, d], n)
        v_minus = v + 0.5 * dt * force
        v = v_minus + np.cross(v_minus + np.cross(v_minus, t), s) + 0.5 * dt * force
        x = x + dt * v
        energies.append(u.sum())
    return x, v, np.array(energies)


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


def water_box(rng, n):
    """Oxygen and two hydrogens for each molecule, the box's side and the cutoff, in nanometres."""
    side = int(np.ceil(n ** (1 / 3)))
    cells = np.column_stack(np.unravel_index(rng.permutation(side**3)[:n], (side, side, side)))
    shape = np.array([[0, 0, 0], [0.08165, 0.05774, 0], [-0.08165, 0.05774, 0]])
    turned = shape @ np.linalg.qr(rng.standard_normal((n, 3, 3)))[0]
    return (0.31 * cells + rng.uniform(-0.02, 0.02, (n, 3)))[:, None] + turned, 0.31 * side, 0.1 * side


@workload(lambda r, s: water_box(r, s(1000, 2, least=41)))
def water_forces(sites, box, cutoff, sigma=0.3166, epsilon=0.65, dielectric=71.0):
    """Forces and torques on rigid SPC/E molecules, and their energy. A reaction field stands for the distant ones."""
    charges, masses = np.array([-0.8476, 0.4238, 0.4238]), np.array([15.999, 1.008, 1.008])
    k_rf = (dielectric - 1) / (2 * dielectric + 1) / cutoff**3
    i, j = np.triu_indices(len(sites), 1)
    d = sites[i, 0] - sites[j, 0]
    image = box * np.round(d / box)
    near = np.sum((d - image) ** 2, axis=1) < cutoff**2
    i, j, image = i[near], j[near], image[near]
    offsets = sites[i][:, :, None] - sites[j][:, None, :] - image[:, None, None]
    r = np.linalg.norm(offsets, axis=-1)
    qq, s6 = 138.935 * np.outer(charges, charges), (sigma / r[:, 0, 0]) ** 6
    energy = np.sum(qq * (1 / r + k_rf * r**2)) + 4 * epsilon * np.sum(s6**2 - s6)
    push = qq * (1 / r**3 - 2 * k_rf)
    push[:, 0, 0] += 24 * epsilon * (2 * s6**2 - s6) / r[:, 0, 0] ** 2
    pair_forces, forces = push[..., None] * offsets, np.zeros_like(sites)
    np.add.at(forces, i, pair_forces.sum(axis=2))
    np.add.at(forces, j, -pair_forces.sum(axis=1))
    arms = sites - np.average(sites, axis=1, weights=masses)[:, None]
    return forces.sum(axis=1), np.cross(arms, forces).sum(axis=1), energy


def compact_cluster(rng, n):
    return rng.standard_normal((n, 3)), 0.4 * rng.standard_normal((n, 3)), rng.uniform(0.5, 1.5, n) / n


@workload(lambda r, s: (*compact_cluster(r, s(900, 2, least=11)), 20.0))
def post_newtonian(x, v, gm, c):
    """The accelerations of point masses by the Einstein-Infeld-Hoffmann equations, and their relativistic part."""
    d = x[None, :] - x[:, None]
    r = np.linalg.norm(d, axis=2)
    np.fill_diagonal(r, np.inf)
    pull, potential, v2 = gm / r**3, (gm / r).sum(axis=1), np.sum(v**2, axis=1)
    newton = np.einsum("ij,ijk->ik", pull, d)
    own, other = np.einsum("ijk,ik->ij", d, v), np.einsum("ijk,jk->ij", d, v)
    bracket = v2[:, None] + 2 * v2 - 4 * v @ v.T - 4 * potential[:, None] - potential
    bracket += 0.5 * np.einsum("ijk,jk->ij", d, newton) - 1.5 * (other / r) ** 2
    extra = np.einsum("ij,ijk->ik", pull * bracket, d)
    extra += np.einsum("ij,ijk->ik", pull * (3 * other - 4 * own), v[:, None] - v[None, :])
    extra += 3.5 * (gm / r) @ newton
    return newton + extra / c**2, extra / c**2


def molten_salt(rng, n):
    """Ions near the sites of a rock-salt lattice, their charges, and the side of the periodic box."""
    side = int(np.ceil(n ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T[rng.permutation(side**3)[:n]]
    charges = 1.0 - 2 * (sites.sum(axis=1) % 2)
    return 3.1 * (sites + 0.5) + rng.uniform(-0.6, 0.6, (n, 3)), charges - charges.mean(), 3.1 * side


@workload(lambda r, s: (*molten_salt(r, s(1000, 2, least=11)), 6))
def ewald_forces(x, q, box, kmax):
    """Coulomb forces and energy in a periodic box, as a screened sum over near pairs and a sum over plane waves."""
    alpha = 5.6 / box
    d = x[:, None] - x[None, :]
    d -= box * np.round(d / box)
    r = np.sqrt(np.sum(d**2, axis=-1))
    np.fill_diagonal(r, box)
    t, gauss = 1 / (1 + 0.3275911 * alpha * r), np.exp(-((alpha * r) ** 2))
    erfc = gauss * t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    qq = np.where(r < box / 2, np.outer(q, q), 0)
    forces = np.sum((qq * (erfc / r + 2 * alpha / np.sqrt(np.pi) * gauss) / r**2)[..., None] * d, axis=1)
    m = np.mgrid[-kmax : kmax + 1, -kmax : kmax + 1, -kmax : kmax + 1].reshape(3, -1).T
    m = m[len(m) // 2 + 1 :]  # One of each opposite pair.
    k = 2 * np.pi / box * m[np.sum(m**2, axis=1) <= kmax**2]
    k2 = np.sum(k**2, axis=1)
    weight, waves = 4 * np.pi / box**3 * np.exp(-k2 / (4 * alpha**2)) / k2, np.exp(1j * (x @ k.T))
    structure = q @ waves
    forces += 2 * q[:, None] * ((weight * np.imag(waves * structure.conj())) @ k)
    return forces, 0.5 * np.sum(qq * erfc / r) + weight @ np.abs(structure) ** 2 - alpha / np.sqrt(np.pi) * (q @ q)


def nematic_drop(rng, n):
    """The centres of rods near the sites of a stretched lattice, and their nearly parallel axes."""
    side = int(np.ceil(n ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T[:n]
    axes = rng.normal([0, 0, 1], 0.1, (n, 3))
    return sites * [1.4, 1.4, 3.4] + rng.uniform(-0.1, 0.1, (n, 3)), axes / np.linalg.norm(axes, axis=1, keepdims=True)


def anisotropy(chi, a, b, c):
    """Gay and Berne's function of the three cosines of a pair, and its derivative by each."""
    plus, minus = (a + b) / (1 + chi * c), (a - b) / (1 - chi * c)
    value = 1 - chi / 2 * ((a + b) * plus + (a - b) * minus)
    return value, -chi * (plus + minus), -chi * (plus - minus), chi**2 / 2 * (plus**2 - minus**2)


@workload(lambda r, s: (*nematic_drop(r, s(700, 2, least=11)), 3.0, 5.0))
def gay_berne(x, axes, elongation, well_ratio):
    """Forces and torques on the rod-like molecules of a liquid crystal, and their energy."""
    chi, chi_well = (elongation**2 - 1) / (elongation**2 + 1), (well_ratio**0.5 - 1) / (well_ratio**0.5 + 1)
    d = x[:, None] - x[None, :]
    r = np.linalg.norm(d, axis=2)
    np.fill_diagonal(r, np.inf)
    unit = d / r[..., None]
    a, b, c = np.einsum("ijk,ik->ij", unit, axes), np.einsum("ijk,jk->ij", unit, axes), axes @ axes.T
    (g, g_a, g_b, g_c), (h, h_a, h_b, h_c) = anisotropy(chi, a, b, c), anisotropy(chi_well, a, b, c)
    sigma, aligned = 1 / np.sqrt(g), 1 / (1 - (chi * c) ** 2)
    depth, rho = 4 * np.sqrt(aligned) * h**2, 1 / (r - sigma + 1)
    rho6 = rho**6
    U, U_r = depth * rho6 * (rho6 - 1), -6 * depth * rho6 * (2 * rho6 - 1) * rho
    U_g, U_h = 0.5 * U_r * sigma**3, 2 * U / h
    U_a, U_b, U_c = U_g * g_a + U_h * h_a, U_g * g_b + U_h * h_b, U_g * g_c + U_h * h_c + U * chi**2 * c * aligned
    forces = np.sum(((a * U_a + b * U_b) / r - U_r)[..., None] * unit, axis=1)
    forces -= np.sum(U_a / r, axis=1)[:, None] * axes + (U_b / r) @ axes
    return forces, np.cross(np.sum(U_a[..., None] * unit, axis=1) + U_c @ axes, axes), U.sum() / 2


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


def warm_silicon(rng, *cells):
    """Atoms near a diamond lattice, in units of sigma; the sixteen nearest to each; and the periodic box."""
    shape, quarter = 4 * np.array(cells), 5.431 / 2.0951 / 4
    grid = np.indices(shape).reshape(3, -1).T
    sites = grid[(grid % 2 == grid[:, :1] % 2).all(axis=1) & (grid.sum(axis=1) % 4 == 3 * (grid[:, 0] % 2))]
    number, steps = np.full(shape, -1), np.indices((5, 5, 5)).reshape(3, -1).T - 2
    number[*sites.T] = np.arange(len(sites))
    near = number[*((sites[:, None] + steps[np.isin((steps**2).sum(axis=1), (3, 8))]) % shape).T].T
    return quarter * sites + rng.normal(0, 0.05, sites.shape), near[near >= 0].reshape(-1, 16), quarter * shape


@workload(lambda r, s: warm_silicon(r, s(11, 3), s(12, 3), s(13, 3)))
def stillinger_weber(x, neighbours, box, A=7.049556277, B=0.6022245584, cutoff=1.8, lam=21.0, gamma=1.2):
    """Forces on silicon atoms and the energy of each, from pairs and from the angles between bonds."""
    d = x[neighbours] - x[:, None]
    d -= box * np.round(d / box)
    r = np.linalg.norm(d, axis=2)
    unit, inside = d / r[..., None], r < cutoff
    inverse = 1 / np.where(inside, r - cutoff, -1)
    fade, g = A * np.exp(inverse) * inside, np.exp(gamma * inverse) * inside
    pair = (B / r**4 - 1) * fade
    cosine = unit @ unit.transpose(0, 2, 1)
    bend = lam * g[:, :, None] * g[:, None, :] * (cosine + 1 / 3) * (1 - np.eye(neighbours.shape[1]))
    triple = np.sum(bend * (cosine + 1 / 3), axis=2)
    radial = -2 * B / r**5 * fade - (pair / 2 + gamma * triple) * inverse**2 - 2 * np.sum(bend * cosine, axis=2) / r
    pull = radial[..., None] * unit + 2 * (bend @ unit) / r[..., None]
    forces = pull.sum(axis=1)
    np.subtract.at(forces, neighbours, pull)
    return forces, np.sum(pair + triple, axis=1) / 2


def polar_droplet(rng, n):
    """Places in angstroms, partial charges that add up to nothing, and polarisabilities."""
    side = int(np.ceil((2 * n) ** (1 / 3)))
    sites = np.indices((side, side, side)).reshape(3, -1).T - (side - 1) / 2
    nearest, charge = np.argsort((sites**2).sum(axis=1), kind="stable")[:n], rng.normal(0, 0.4, n)
    return 2.4 * sites[nearest] + rng.uniform(-0.4, 0.4, (n, 3)), charge - charge.mean(), rng.uniform(0.5, 1.3, n)


@workload(lambda r, s: (*polar_droplet(r, s(600, 2, least=9)), 12))
def induced_dipoles(x, charge, alpha, iterations, damping=0.39, mixing=0.7):
    """The dipoles that atoms induce in one another, with Thole's smearing at short range, and their energy."""
    d = x[:, None, :] - x[None, :, :]
    r = np.sqrt(np.sum(d**2, axis=-1))
    np.fill_diagonal(r, 1.0)
    reach = damping * r**3 / np.sqrt(np.outer(alpha, alpha))
    overlap = np.exp(-reach)
    f3, f5 = (1 - overlap) / r**3, 3 * (1 - (1 + reach) * overlap) / r**5
    np.fill_diagonal(f3, 0.0)
    permanent = np.einsum("ij,j,ijk->ik", f3, charge, d)
    mu = alpha[:, None] * permanent
    for _ in range(iterations):
        along = np.einsum("ijk,jk->ij", d, mu)
        field = permanent + np.einsum("ij,ijk->ik", f5 * along, d) - f3 @ mu
        mu += mixing * (alpha[:, None] * field - mu)
    return mu, -0.5 * np.sum(mu * permanent)


def twisted_bar(rng, *shape, horizon=2.1):
    """Points near a lattice, their velocities, and each pair within the horizon, in order of its first point."""
    sites, offsets = np.indices(shape).reshape(3, -1).T, np.indices((5, 5, 5)).reshape(3, -1).T[63:] - 2
    others = sites[:, None] + offsets[np.linalg.norm(offsets, axis=1) < horizon]
    inside = ((others >= 0) & (others < shape)).all(axis=2)
    x, y, z = (2 * (sites + 0.5) / shape - 1).T
    velocity = 0.03 * np.column_stack([-x, -x * z, x * y]) + rng.normal(0, 0.003, sites.shape)
    first, second = np.nonzero(inside)[0], np.ravel_multi_index(others[inside].T, shape)
    return sites + rng.uniform(-0.1, 0.1, sites.shape), velocity, first.copy(), second


@workload(lambda r, s: (*twisted_bar(r, s(36, 4, least=5), s(14, 4), s(12, 4)), s(16, 4)))
def peridynamic_solid(reference, velocity, i, j, steps, dt=0.15, bulk=1.0, shear=0.4):
    """Silling's linear solid, whose points pull on all others within a horizon. Also returns each one's dilatation."""
    n, x, v = len(reference), reference.copy(), velocity.copy()

    def over_family(values):
        return np.bincount(i, values, n) + np.bincount(j, values, n)

    rest = np.linalg.norm(x[j] - x[i], axis=1)
    influence = 1 / rest
    weight = over_family(influence * rest**2)
    stiffness = 15 * shear * (1 / weight[i] + 1 / weight[j])
    for _ in range(steps):
        x += dt * v
        bond = x[j] - x[i]
        length = np.linalg.norm(bond, axis=1)
        extension = length - rest
        dilatation = 3 * over_family(influence * rest * extension) / weight
        pressure = (3 * bulk - 5 * shear) * dilatation / weight
        tension = influence * ((pressure[i] + pressure[j]) * rest + stiffness * extension)
        force = (tension / length)[:, None] * bond
        for axis in range(3):
            v[:, axis] += dt * (np.bincount(i, force[:, axis], n) - np.bincount(j, force[:, axis], n))
    return x - reference, v, dilatation


TORSION = (9.28, -12.16, -13.12, 3.06, 26.24, 31.5)  # In kJ/mol, by powers of a cosine that is -1 for trans.


def zigzag_chains(rng, chains, beads):
    """Places in nm, and velocities in nm/ps."""
    k = np.arange(beads)
    straight = np.column_stack([0.127 * k, 0.085 * (k % 2), np.zeros(beads)])
    return straight + rng.normal(0, 0.003, (chains, beads, 3)), rng.normal(0, 0.42, (chains, beads, 3))


def bonded_forces(x, stretching=8e4, rest=0.153, bending=520.0, rest_cosine=0.38):
    """The forces, and each chain's potential energy."""
    bond = np.diff(x, axis=1)
    length = np.linalg.norm(bond, axis=2, keepdims=True)
    unit = bond / length
    gradient = stretching * (length - rest) * unit

    cosine = np.sum(unit[:, :-1] * unit[:, 1:], axis=2, keepdims=True)
    moment = bending * (cosine - rest_cosine)
    gradient[:, :-1] += moment * (unit[:, 1:] - cosine * unit[:, :-1]) / length[:, :-1]
    gradient[:, 1:] += moment * (unit[:, :-1] - cosine * unit[:, 1:]) / length[:, 1:]

    normal = np.cross(bond[:, :-1], bond[:, 1:])
    area = np.linalg.norm(normal, axis=2, keepdims=True)
    m, n = (normal / area)[:, :-1], (normal / area)[:, 1:]
    twist = np.sum(m * n, axis=2, keepdims=True)
    torque = np.polyval(np.polyder(TORSION[::-1]), twist)
    by_normal = np.zeros_like(normal)
    by_normal[:, :-1] += torque * (n - twist * m) / area[:, :-1]
    by_normal[:, 1:] += torque * (m - twist * n) / area[:, 1:]
    gradient[:, :-1] += np.cross(bond[:, 1:], by_normal)
    gradient[:, 1:] += np.cross(by_normal, bond[:, :-1])

    terms = stretching / 2 * (length - rest) ** 2, moment**2 / (2 * bending), np.polyval(TORSION[::-1], twist)
    return np.diff(gradient, axis=1, prepend=0, append=0), sum(term.sum(axis=(1, 2)) for term in terms)


@workload(lambda r, s: (*zigzag_chains(r, s(256, 2), 30), s(40, 2)))
def alkane_chains(x, v, steps, dt=0.002, mass=14.03):
    """Chains stretch, bend and twist in place, with Ryckaert and Bellemans's torsion. Returns their last energies."""
    force, potential = bonded_forces(x)
    for _ in range(steps):
        v += 0.5 * dt / mass * force
        x += dt * v
        force, potential = bonded_forces(x)
        v += 0.5 * dt / mass * force
    return potential, 0.5 * mass * np.sum(v**2, axis=(1, 2))


def packed_grains(rng, n):
    """The places, velocities, spins and radii of spheres on a rough lattice, and the side of their box."""
    side = int(np.ceil(n ** (1 / 3)))
    x = np.column_stack(np.unravel_index(np.arange(n), (side,) * 3)[::-1]) + rng.normal(0.5, 0.01, (n, 3))
    return x, rng.normal(0, 0.5, (n, 3)), rng.normal(0, 0.5, (n, 3)), rng.uniform(0.48, 0.54, n), float(side)


@workload(lambda r, s: (*packed_grains(r, s(640, 2, least=11)), s(80, 2)))
def granular_packing(x, v, spin, radius, box, steps, dt=0.002, stiffness=2e4, damping=30.0, friction=0.4, skin=0.2):
    """Spheres settle in place, with Hertz's contacts and Haff and Werner's friction. Counts the contacts over time."""
    mass = 4 / 3 * np.pi * radius[:, None] ** 3
    inertia, contacts = 0.4 * mass * radius[:, None] ** 2, np.empty(steps, int)
    for step in range(steps):
        if step % 25 == 0:
            near = np.linalg.norm(x[:, None] - x, axis=2) < radius[:, None] + radius + skin
            first, second = np.nonzero(np.triu(near, 1))
        distance = np.linalg.norm(x[first] - x[second], axis=1)
        touching = distance < radius[first] + radius[second]
        i, j, distance = first[touching], second[touching], distance[touching, None]
        ri, rj, normal = radius[i, None], radius[j, None], (x[i] - x[j]) / distance
        overlap = ri + rj - distance
        relative = v[i] - v[j] - np.cross(ri * spin[i] + rj * spin[j], normal)
        parting = np.sum(relative * normal, axis=1, keepdims=True)
        slip = relative - parting * normal
        push = np.maximum(np.sqrt(overlap * ri * rj / (ri + rj)) * (stiffness * overlap - damping * parting), 0)
        drag = -slip * np.minimum(damping, friction * push / (np.linalg.norm(slip, axis=1, keepdims=True) + 1e-12))
        walls = np.maximum(radius[:, None] - x, 0) ** 1.5 - np.maximum(x + radius[:, None] - box, 0) ** 1.5
        force, torque = stiffness * walls - mass * [0, 0, 9.81], np.zeros_like(x)
        total, twist = push * normal + drag, np.cross(drag, normal)
        np.add.at(force, i, total)
        np.subtract.at(force, j, total)
        np.add.at(torque, i, ri * twist)
        np.add.at(torque, j, rj * twist)
        v += dt * force / mass
        spin += dt * torque / inertia
        x += dt * v
        contacts[step] = len(i)
    return contacts


def hot_and_cold_ions(rng, pairs, steps):
    """Velocities and masses; and for each step, a shuffle of the ions, and a normal and a uniform draw for a pair."""
    mass = rng.choice([1.0, 4.0], 2 * pairs)
    v = rng.standard_normal((2 * pairs, 3)) * [1, 1, 2] / mass[:, None]
    shuffles = np.array([rng.permutation(2 * pairs) for _ in range(steps)])
    return v, mass, shuffles, rng.standard_normal((steps, pairs)), rng.random((steps, pairs))


@workload(lambda r, s: hot_and_cold_ions(r, s(15_000, 2, least=7), s(24, 2)))
def coulomb_collisions(v, mass, shuffles, normals, uniforms, rate=0.02):
    """Takizuka and Abe's random pairs scatter in place. Returns the temperature along each axis after each step."""
    temperatures = np.empty((len(shuffles), 3))
    for step, order in enumerate(shuffles):
        a, b = order[::2], order[1::2]
        u, reduced = v[a] - v[b], mass[a] * mass[b] / (mass[a] + mass[b])
        ux, uy, uz = u.T
        speed, across = np.linalg.norm(u, axis=1), np.hypot(ux, uy)
        delta = normals[step] * np.sqrt(rate / (reduced**2 * speed**3))
        sine, versine = 2 * delta / (1 + delta**2), 2 * delta**2 / (1 + delta**2)
        phi = 2 * np.pi * uniforms[step]
        c, s = sine * np.cos(phi), sine * np.sin(phi)
        turn = [(ux * uz * c - uy * speed * s) / across, (uy * uz * c + ux * speed * s) / across, -across * c]
        impulse = reduced[:, None] * (np.column_stack(turn) - versine[:, None] * u)
        v[a] += impulse / mass[a, None]
        v[b] -= impulse / mass[b, None]
        temperatures[step] = np.mean(mass[:, None] * v**2, axis=0)
    return temperatures


def bunch_and_ring(rng, n, cells=8):
    """The rows `x, px, y, py, z, delta`; and each magnet's bend, quadrupole, sextupole and following drift."""
    bunch = rng.standard_normal((6, n)) * np.array([2e-3, 3e-4, 1e-3, 4e-4, 1e-2, 1e-3])[:, None]
    magnets = np.tile([[np.pi / cells, 0.42, 1.5, 2.5], [np.pi / cells, -0.46, -2.0, 2.5]], (cells, 1))
    return bunch, magnets * rng.normal(1, 0.003, magnets.shape)


@workload(lambda r, s: (*bunch_and_ring(r, s(24_000, 2, least=51)), s(24, 2)))
def storage_ring(bunch, magnets, turns, aperture=2e-2, voltage=2e-3, wavenumber=10.0, wake=1e-4, bins=64):
    """Track a bunch through thin magnets, a cavity and its own wake. Returns the survivors, and each turn's sizes."""
    x, px, y, py, z, delta = bunch.copy()
    grid = np.linspace(-0.1, 0.1, bins)
    response = wake / len(x) * np.exp(-np.arange(bins) / 12) * np.cos(np.arange(bins) / 3)
    sizes = []
    for _ in range(turns):
        for bend, quadrupole, sextupole, length in magnets:
            px += bend * delta - quadrupole * x - sextupole / 2 * (x**2 - y**2)
            py += quadrupole * y + sextupole * x * y
            z -= bend * x
            pz = np.sqrt((1 + delta) ** 2 - px**2 - py**2)
            x += length * px / pz
            y += length * py / pz
            z += length * (1 - (1 + delta) / pz)
        inside = (x**2 + y**2 < aperture**2) & (np.abs(z) < grid[-1])
        x, px, y, py, z, delta = (u[inside] for u in (x, px, y, py, z, delta))
        profile, _ = np.histogram(z, bins, (-0.1, 0.1))
        induced = np.convolve(profile[::-1], response)[:bins][::-1]
        delta += voltage * np.sin(wavenumber * z) - np.interp(z, grid, induced)
        sizes.append([x.std(), y.std(), z.std()])
    return np.array([x, px, y, py, z, delta]), np.array(sizes)


def droplet_walkers(rng, walkers, atoms, sweeps=3):
    """Copies of a shaken cluster, in ångströms; and the steps and the uniform numbers of every move."""
    side = math.ceil(atoms ** (1 / 3))
    sites = 3.8 * (np.indices((side,) * 3).reshape(3, -1).T[:atoms] - (side - 1) / 2)
    moves = rng.normal(0, 0.5, (sweeps, atoms, walkers, 3)), rng.random((sweeps, atoms, walkers))
    return sites + rng.uniform(-0.4, 0.4, (walkers, atoms, 3)), *moves


def log_amplitude(position, others, core, alpha):
    """The terms of McMillan's trial function that hold one atom."""
    r = np.linalg.norm(others - position[:, None], axis=-1)
    return -0.5 * np.sum((core / r) ** 5, axis=1) - alpha * np.sum(position**2, axis=1)


@workload(lambda r, s: droplet_walkers(r, s(200, 3), s(40, 3, least=5)))
def helium_droplet(R, steps, uniforms, core=3.0, alpha=0.02, kinetic=6.06, epsilon=10.22, sigma=2.556):
    """Variational Monte Carlo, in place. Returns the local energies after each sweep, and the moves accepted."""
    walkers, atoms, _ = R.shape
    energies, accepted = np.empty((len(steps), walkers)), np.zeros(walkers, int)
    for sweep in range(len(steps)):
        for i in range(atoms):
            others, trial = np.delete(R, i, axis=1), R[:, i] + steps[sweep, i]
            gain = log_amplitude(trial, others, core, alpha) - log_amplitude(R[:, i], others, core, alpha)
            accept = np.log(uniforms[sweep, i]) < 2 * gain
            R[accept, i] = trial[accept]
            accepted += accept
        d = R[:, :, None] - R[:, None]
        r2 = np.sum(d**2, axis=-1)
        r2[:, np.arange(atoms), np.arange(atoms)] = np.inf
        pull, six = (core**2 / r2) ** 2.5 / r2, (sigma**2 / r2) ** 3
        drift = 2.5 * np.einsum("wij,wijk->wik", pull, d) - 2 * alpha * R
        laplacian = -10 * pull.sum(axis=(1, 2)) - 6 * alpha * atoms
        potential = 2 * epsilon * np.sum(six * (six - 1), axis=(1, 2))
        energies[sweep] = potential - kinetic * (laplacian + np.sum(drift**2, axis=(1, 2)))
    return energies, accepted


def oil_and_water(rng, n, steps, lists=3):
    """Beads of two kinds, three to a unit of volume; their box; and a uniform number for each at each step."""
    box = (n / 3) ** (1 / 3)
    x, v = rng.uniform(0, box, (n, 3)), rng.standard_normal((n, 3))
    return x, v, rng.integers(0, 2, n), np.array([[25.0, 40.0], [40.0, 25.0]]), box, rng.random((lists, steps, n))


@workload(lambda r, s: oil_and_water(r, s(750, 2, least=61), s(16, 2, least=1)))
def dissipative_particles(x, v, kind, repulsion, box, uniforms, interval=0.04, friction=4.5, skin=0.3):
    """Groot and Warren's soft beads with neighbour lists, in place. Returns each step's temperature and pressure."""
    n, dt, history = len(x), interval / uniforms.shape[1], []
    for draws in uniforms:
        apart = x[:, None] - x
        apart -= box * np.rint(apart / box)
        i, j = np.nonzero(np.triu(np.sum(apart**2, axis=-1) < (1 + skin) ** 2, 1))
        strength = repulsion[kind[i], kind[j]]
        for draw in draws:
            d = x[i] - x[j]
            d -= box * np.rint(d / box)
            r = np.linalg.norm(d, axis=1)
            e, w = d / r[:, None], np.maximum(1 - r, 0)
            kick = math.sqrt(24 * friction / dt) * ((draw[i] + draw[j]) % 1 - 0.5)
            push = w * (strength + kick - friction * w * np.sum(e * (v[i] - v[j]), axis=1))
            for k in range(3):
                force = push * e[:, k]
                v[:, k] += dt * (np.bincount(i, force, n) - np.bincount(j, force, n))
            x += dt * v
            temperature = np.mean(v**2)
            history.append((temperature, (n * temperature + np.sum(strength * w * r) / 3) / box**3))
    return np.array(history)


def bacterial_cloud(rng, n):
    """The positions of cells, in body lengths, and their headings, which lean one way."""
    headings = rng.standard_normal((n, 3)) + np.array([0, 0, 1.0])
    return rng.uniform(-1, 1, (n, 3)) * n ** (1 / 3), headings / np.linalg.norm(headings, axis=1, keepdims=True)


def swimming_rates(x, p, dipole, core):
    """Each cell swims in the others' force-dipole flows, whose gradient turns it as Jeffery's thin rod."""
    d = x[:, None] - x
    inverse2 = 1 / (np.sum(d**2, axis=-1) + core**2)
    inverse3 = inverse2 * np.sqrt(inverse2)
    theirs, own = np.einsum("ijk,jk->ij", d, p), np.einsum("ijk,ik->ij", d, p)
    alignment = theirs**2 * inverse2
    flow = np.sum(((3 * alignment - 1) * inverse3)[..., None] * d, axis=1)
    strain = (6 * theirs * (p @ p.T) + (3 - 15 * alignment) * own) * inverse3 * inverse2
    turn = np.sum(strain[..., None] * d, axis=1)
    return p + dipole * flow, dipole * (turn - np.sum(turn * p, axis=1, keepdims=True) * p)


@workload(lambda r, s: (*bacterial_cloud(r, s(330, 3, least=7)), s(6, 3, least=1)))
def pusher_suspension(x, p, steps, dt=0.05, dipole=0.3, core=0.7):
    """Swimming bacteria by the midpoint rule, in place. Returns the polar and the nematic order after each step."""
    order = np.empty((steps, 2))
    for step in range(steps):
        velocity, spin = swimming_rates(x, p, dipole, core)
        velocity, spin = swimming_rates(x + 0.5 * dt * velocity, p + 0.5 * dt * spin, dipole, core)
        x += dt * velocity
        p += dt * spin
        p /= np.linalg.norm(p, axis=1, keepdims=True)
        nematic = 1.5 * p.T @ p / len(p) - 0.5 * np.eye(3)
        order[step] = np.linalg.norm(p.mean(axis=0)), np.sqrt(np.sum(nematic**2) / 1.5)
    return order


def argon_cluster(rng, n):
    """The `n` sites of a warm face-centred cubic crystal that lie nearest to its middle."""
    side = int(n ** (1 / 3)) + 2
    sites = np.indices((2 * side + 1,) * 3).reshape(3, -1).T - side
    sites = sites[sites.sum(axis=1) % 2 == 0]
    return 0.79 * sites[np.argsort((sites**2).sum(axis=1), kind="stable")[:n]] + rng.normal(0, 0.04, (n, 3))


@workload(lambda r, s: (argon_cluster(r, s(230, 3, least=7)),))
def triple_dipole_forces(x, strength=0.073):
    """Axilrod, Teller and Muto's three-body dispersion: each atom's share of the energy, and the force on it."""
    n = len(x)
    d = x[:, None] - x
    r2 = np.sum(d**2, axis=-1)
    inverse2 = 1 / (r2 + np.eye(n))
    np.fill_diagonal(inverse2, 0)
    inverse3 = inverse2 * np.sqrt(inverse2)
    energy, forces = np.empty(n), np.empty((n, 3))
    for i in range(n):
        ij, ik = r2[i, :, None], r2[i]
        a, b, c = ij + ik - r2, ij + r2 - ik, ik + r2 - ij  # The law of cosines at each corner.
        radial = np.outer(inverse3[i], inverse3[i]) * inverse3
        scale = 0.375 * np.outer(inverse2[i], inverse2[i]) * inverse2
        angular = scale * a * b * c
        slope = radial * (scale * ((a + b) * c - a * b) - (1.5 + 2.5 * angular) * inverse2[i, :, None])
        energy[i] = strength * np.sum(radial * (1 + angular)) / 6
        forces[i] = -2 * strength * slope.sum(axis=1) @ d[i]
    return energy, forces


def fusion_products(rng, n):
    """The places and velocities of alpha particles that are born about the magnetic axis, in every direction."""
    R, phi, v = rng.normal(1, 0.06, n), rng.uniform(0, 2 * np.pi, n), rng.normal(size=(n, 3))
    x = np.column_stack([R * np.cos(phi), R * np.sin(phi), rng.normal(0, 0.08, n)])
    return x, 0.025 * v / np.linalg.norm(v, axis=1, keepdims=True)


def solovev_field(x, elongation, safety):
    """The magnetic field and the poloidal flux, in units of the major radius and the field on the axis."""
    X, Y, Z = x.T
    R2 = X**2 + Y**2
    strength = elongation / (2 * safety)
    flux = strength * (R2 * Z**2 / elongation**2 + (R2 - 1) ** 2 / 4)
    radial, vertical = -2 * strength * Z / elongation**2, strength * (2 * Z**2 / elongation**2 + R2 - 1)
    return np.column_stack([radial * X - Y / R2, radial * Y + X / R2, vertical]), flux


@workload(lambda r, s: (*fusion_products(r, s(4000, 2)), s(400, 2)))
def banana_orbits(x, v, steps, dt=0.7, elongation=1.6, safety=1.5, drag=2e-4, critical=0.008):
    """Boris's method for fast ions that slow down in a tokamak, in place.

    Returns the greatest flux that each one reaches, and the share of the time in which it runs along the field.
    """
    outermost, along = np.zeros(len(x)), np.zeros(len(x), int)
    for _ in range(steps):
        B, flux = solovev_field(x, elongation, safety)
        t = 0.5 * dt * B
        s = 2 * t / (1 + np.sum(t**2, axis=1, keepdims=True))
        v += np.cross(v + np.cross(v, t), s)
        density, speed = 1 / (1 + 20 * flux), np.linalg.norm(v, axis=1)
        v *= (1 - dt * drag * density * (1 + (critical / speed) ** 3))[:, None]
        x += dt * v
        outermost = np.maximum(outermost, flux)
        along += np.einsum("ij,ij->i", v, B) > 0
    return outermost, along / steps


def colliding_nuclei(rng, n):
    """The places (fm) and momenta (MeV) of the nucleons in two nuclei about to touch, and which are protons."""

    def ball(radius):
        directions = rng.normal(size=(n, 3))
        return radius * rng.random((n, 1)) ** (1 / 3) * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    radius, side = 1.15 * (n / 2) ** (1 / 3), np.where(np.arange(n) < n // 2, -1, 1)[:, None]
    return ball(radius) + side * radius * np.array([0.3, 0, 1]), ball(200) - side * [0, 0, 220], rng.random(n) < 0.42


@workload(lambda r, s: (*colliding_nuclei(r, s(394, 3, least=7)), s(24, 3)))
def nuclear_collision(x, p, proton, steps, dt=0.5, width=2.0, skyrme=(-356.0, 303.0, 7 / 6), symmetry=25.0):
    """Aichelin's quantum molecular dynamics of Gaussian packets, in place. Returns each nucleon's last density."""
    alpha, beta, gamma = skyrme
    isospin = np.where(proton, 1.0, -1.0)
    for _ in range(steps):
        d = x[:, None] - x
        r2 = np.sum(d**2, axis=2)
        overlap = np.exp(-r2 / (4 * width)) / (0.16 * (4 * np.pi * width) ** 1.5)
        np.fill_diagonal(overlap, 0)
        density = overlap.sum(axis=1)
        stiffening = beta * gamma / (gamma + 1) * density ** (gamma - 1)
        strength = alpha + stiffening[:, None] + stiffening + symmetry * np.outer(isospin, isospin)
        coulomb = 1.44 * np.outer(proton, proton) / (r2 + 2 * width) ** 1.5
        p += dt * np.einsum("ij,ijk->ik", strength * overlap / (2 * width) + coulomb, d)
        x += dt * p / np.sqrt(938.9**2 + np.sum(p**2, axis=1, keepdims=True))
    return density


def coarse_solvent(rng, box, steps):
    """Ten particles to a cell, some of them heavy; and for each step, the grid's shift and each cell's axis."""
    cells = math.prod(box)
    mass = np.where(rng.random(10 * cells) < 0.05, 5.0, 1.0)
    axes = rng.normal(size=(steps, cells, 3))
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    x, v = rng.random((len(mass), 3)) * box, rng.normal(size=(len(mass), 3)) / np.sqrt(mass)[:, None]
    return x, v, mass, rng.random((steps, 3)), axes, box


@workload(lambda r, s: coarse_solvent(r, (s(16, 3), s(18, 3), s(20, 3)), 12))
def stochastic_rotation(x, v, mass, shifts, axes, box, dt=0.1, angle=2.27, forcing=0.05):
    """Malevanets and Kapral's fluid under a sinusoidal force, in place, with a thermostat in each cell.

    Returns the amplitude of the flow after each step.
    """
    cells, amplitudes = math.prod(box), []
    for shift, axis in zip(shifts, axes):
        x += dt * v
        x %= box
        profile = np.sin(2 * np.pi * x[:, 2] / box[2])
        v[:, 0] += dt * forcing * profile
        cell = np.ravel_multi_index((x + shift).astype(int).T, box, mode="wrap")
        count, total = np.bincount(cell, minlength=cells), np.bincount(cell, mass, cells)
        momentum = np.column_stack([np.bincount(cell, mass * v[:, k], cells) for k in range(3)])
        flow = (momentum / np.maximum(total, 1e-12)[:, None])[cell]
        relative, n = v - flow, axis[cell]
        heat = np.bincount(cell, mass * np.sum(relative**2, axis=1), cells)
        rescale = np.sqrt(np.divide(3 * (count - 1), heat, out=np.ones(cells), where=count > 1))
        parallel = n * np.sum(n * relative, axis=1, keepdims=True)
        turned = parallel + np.cos(angle) * (relative - parallel) + np.sin(angle) * np.cross(n, relative)
        v[:] = flow + rescale[cell, None] * turned
        amplitudes.append(2 * np.average(v[:, 0] * profile, weights=mass))
    return np.array(amplitudes)


def electron_slices(rng, slices, n):
    """Evenly spread phases with shot noise, energies with a chirp, and the current of each slice."""
    along = np.linspace(-1, 1, slices)
    phase = 2 * np.pi * np.arange(n) / n + rng.normal(0, 0.05, (slices, n))
    return phase, 0.2 * along[:, None] + rng.normal(0, 0.1, (slices, n)), np.exp(-(along**2))


@workload(lambda r, s: (*electron_slices(r, s(120, 3), s(256, 3)), s(90, 3)))
def free_electron_laser(phase, energy, current, steps, length=8.0, seed=0.01, taper=0.3, slip=3):
    """Bonifacio's electrons bunch in an undulator, in place, while their light slips ahead from slice to slice.

    Returns the field, and its power and the mean bunching along the undulator.
    """
    dz = length / steps
    field = np.full(len(phase), seed, complex)
    power, bunched = np.empty(steps), np.empty(steps)
    for step in range(steps):
        phase += dz * energy
        phasor = np.exp(1j * phase)
        bunching = np.conj(phasor.mean(axis=1))
        change = dz * current * bunching
        energy += dz * (taper * (step > 0.7 * steps) - 2 * np.real((field + change / 2)[:, None] * phasor))
        field += change
        if step % slip == slip - 1:
            field = np.concatenate([[seed], field[:-1]])
        power[step], bunched[step] = np.mean(np.abs(field) ** 2), np.average(np.abs(bunching), weights=current)
    return field, power, bunched


@workload(lambda r, s: (r.normal(0, 2 * (n := s(300, 3, least=15)), (n, 3)), r.uniform(0.7, 1.3, n), s(40, 3)))
def bubble_cloud(position, rest, steps, dt=0.08, drive=0.3, pitch=1.4, wavenumber=2e-3, viscosity=0.02, tension=0.1):
    """Rayleigh and Plesset's bubbles pulsate in a sound wave and in one another's, and drift by Bjerknes's forces.

    They move in place. Returns their radii and velocities, and the volume of gas at each step.
    """
    radius, rate, surge = rest.copy(), np.zeros(len(rest)), np.zeros(len(rest))
    velocity, volume = np.zeros_like(position), np.empty(steps)
    for step in range(steps):
        apart = position[:, None] - position
        distance = np.linalg.norm(apart, axis=2)
        np.fill_diagonal(distance, np.inf)
        radiated = (surge / distance).sum(axis=1)
        flow = np.einsum("ij,ijk->ik", radius**2 * rate / distance**3, apart)
        push = np.einsum("ij,ijk->ik", surge / distance**3, apart)
        phase = pitch * step * dt - wavenumber * position[:, 0]
        push[:, 0] += drive * wavenumber * np.cos(phase)

        gas = (1 + 2 * tension / rest) * (rest / radius) ** 4.2
        wall = gas - (2 * tension + 4 * viscosity * rate) / radius
        acceleration = (wall - 1 - drive * np.sin(phase) - radiated - 1.5 * rate**2) / radius
        surge = radius**2 * acceleration + 2 * radius * rate**2
        drag = 3 * rate / radius + 18 * viscosity / radius**2
        velocity += dt * (3 * push - drag[:, None] * (velocity - flow))
        position += dt * velocity
        rate += dt * acceleration
        radius += dt * rate
        volume[step] = 4 / 3 * np.pi * np.sum(radius**3)
    return radius, velocity, volume


def avoided_crossings(x):
    """Tully's second model: the gap between two surfaces, the slopes of their mean and of the gap, and the coupling."""
    well, mixing = 0.1 * np.exp(-0.28 * x**2), 0.015 * np.exp(-0.06 * x**2)
    split, split_slope, mixing_slope = 0.05 - well, 0.56 * x * well, -0.12 * x * mixing
    gap = np.sqrt(split**2 + 4 * mixing**2)
    gap_slope = (split * split_slope + 4 * mixing * mixing_slope) / gap
    return gap, split_slope / 2, gap_slope, (split * mixing_slope - mixing * split_slope) / gap**2


@workload(lambda r, s: (r.normal(-5, 0.5, n := s(7000, least=41)), r.normal(22, 4, n), r.random((160, n))))
def surface_hopping(x, momentum, dice, dt=6.0, mass=2000.0):
    """Tully's fewest switches: classical nuclei hop between two electronic states, and move in place.

    Returns the amplitudes, the upper state's mean population at each step, and the number of hops.
    """
    lower, upper = np.ones(len(x), complex), np.zeros(len(x), complex)
    excited, population, count = np.zeros(len(x), bool), np.empty(len(dice)), 0
    for step, chance in enumerate(dice):
        x += dt * momentum / mass
        gap, mean_slope, gap_slope, coupling = avoided_crossings(x)
        momentum -= dt * (mean_slope + np.where(excited, 0.5, -0.5) * gap_slope)
        angle, phase = dt * coupling * momentum / mass, np.exp(0.5j * dt * gap)
        before = np.abs(np.where(excited, upper, lower)) ** 2
        cos, sin = np.cos(angle), np.sin(angle)
        lower, upper = (cos * lower - sin * upper) * phase, (sin * lower + cos * upper) * phase.conj()
        after = np.abs(np.where(excited, upper, lower)) ** 2

        left = momentum**2 + 2 * mass * np.where(excited, gap, -gap)
        hops = (chance < 1 - after / before) & (left > 0)
        momentum[hops] = np.sign(momentum[hops]) * np.sqrt(left[hops])
        excited ^= hops
        count += hops.sum()
        population[step] = np.mean(np.abs(upper) ** 2)
    return lower, upper, population, count


def warm_iron(rng, *cells):
    """Positions, velocities and spins in a body-centred crystal; each atom's 14 neighbours; and the periodic box."""
    sites = np.indices(2 * np.array(cells)).reshape(3, -1).T
    sites, period = sites[np.ptp(sites % 2, axis=1) == 0], 2 * np.array(cells)
    offsets = np.indices((5, 5, 5)).reshape(3, -1).T - 2
    offsets = offsets[np.isin(np.sum(offsets**2, axis=1), (3, 4))]
    number = np.zeros(period, int)
    number[tuple(sites.T)] = np.arange(len(sites))
    neighbours = number[tuple(np.moveaxis((sites[:, None] + offsets) % period, -1, 0))]
    spins = rng.normal((0.2, 0.3, 1), 0.4, sites.shape)
    spins /= np.linalg.norm(spins, axis=1, keepdims=True)
    return rng.normal(1.435 * sites, 0.04), rng.normal(0, 2, sites.shape), spins, neighbours, 1.435 * period


@workload(lambda r, s: (*warm_iron(r, s(10, 3), s(10, 3), s(12, 3)), 24))
def spin_lattice(x, velocity, spins, neighbours, box, steps, dt=5e-4, mass=5.79e-3, hbar=6.58e-4):
    """Atoms vibrate and their spins precess, in place, coupled by an exchange that depends on distance.

    The bonds are Morse's, and the exchange follows the Bethe-Slater curve. Returns the energy and magnetisation.
    """
    energy, magnetisation = np.empty(steps), np.empty((steps, 3))
    for step in range(steps):
        d = x[neighbours] - x[:, None]
        d -= box * np.round(d / box)
        r = np.linalg.norm(d, axis=2)
        morse, q = np.exp(-1.39 * (r - 2.85)), (r / 1.5) ** 2
        envelope = 0.1 * np.exp(-q)
        exchange = envelope * q * (1 - 0.28 * q)
        exchange_slope = envelope * (1 - 1.56 * q + 0.28 * q**2) * 2 * q / r
        others = spins[neighbours]
        misalignment = 1 - np.einsum("ik,ijk->ij", spins, others)
        tension = 2 * 0.417 * 1.39 * morse * (1 - morse) + exchange_slope * misalignment
        energy[step] = 0.5 * np.sum(0.417 * morse * (morse - 2) + exchange * misalignment)
        velocity += dt / mass * np.sum((tension / r)[:, :, None] * d, axis=1)
        x += dt * velocity

        turn = -0.5 * dt / hbar * np.einsum("ij,ijk->ik", exchange, others)
        sideways = np.cross(turn, spins)
        spins += 2 * (sideways + np.cross(turn, sideways)) / (1 + np.sum(turn**2, axis=1, keepdims=True))
        magnetisation[step] = spins.mean(axis=0)
    return energy, magnetisation


def pinned_film(rng, rows, columns):
    """Skyrmions near a lattice, randomly placed defects with their depths, and the periodic box."""
    sites, box = 1.5 * np.indices((rows, columns)).reshape(2, -1).T, 1.5 * np.array([rows, columns])
    defects = box * rng.random((2 * len(sites) // 3, 2))
    return sites + rng.uniform(0.4, 1.1, sites.shape), defects, rng.uniform(0.05, 0.2, len(defects)), box


@workload(lambda r, s: (*pinned_film(r, s(20, 4), s(24, 4)), 8))
def skyrmion_drift(x, defects, depths, box, steps, dt=0.05, drive=0.15, damping=0.6, magnus=0.8, width=0.4):
    """A current drives magnetic skyrmions past defects, in place. They repel each other, and by Thiele's equation they
    move at an angle to the force.

    Returns the mean velocity at each step, and the Hall angle.
    """

    def offsets(others):
        d = x[:, None] - others
        d -= box * np.rint(d / box)
        return d, np.sum(d**2, axis=-1)

    mobility = np.array([[damping, magnus], [-magnus, damping]]) / (damping**2 + magnus**2)
    drift = np.empty((steps, 2))
    for step in range(steps):
        d, squared = offsets(x)
        r = np.sqrt(squared)
        np.fill_diagonal(r, np.inf)
        force = np.einsum("ij,ijk->ik", np.exp(-r) * (1 + 1 / r) / r**2, d)
        d, squared = offsets(defects)
        force -= np.einsum("ij,ijk->ik", depths / width**2 / (1 + squared / (2 * width**2)) ** 4, d)
        force[:, 0] += drive
        velocity = force @ mobility
        x += dt * velocity
        x %= box
        drift[step] = velocity.mean(axis=0)
    along, sideways = drift.mean(axis=0)
    return drift, np.degrees(np.arctan2(sideways, along))
