"""A star cluster under its own gravity. The arrays of all pairs are never stored."""

import numpy as np

import clearwing as cw


def accelerations(positions, softening):
    gaps = positions[None, :, :] - positions[:, None, :]
    pulls = ((gaps**2).sum(axis=2) + softening**2) ** -1.5
    return (gaps * pulls[:, :, None]).mean(axis=1)


@cw.jit
def evolve(positions, velocities, dt, steps):
    for step in range(steps):
        velocities += dt * accelerations(positions, softening=0.1)
        positions += dt * velocities
        if step % 50 == 0:
            print(f"step {step:3}: median radius {np.median(np.linalg.norm(positions, axis=1)):.3f}")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    evolve(rng.normal(size=(500, 3)), rng.normal(scale=0.2, size=(500, 3)), 0.02, 200)
