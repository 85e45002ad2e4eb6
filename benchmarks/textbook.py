"""Formulas from statistics and physics, typed as they are printed. Each docstring gives an expert's order."""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload


def design(rng, rows, columns):
    return rng.standard_normal((rows, columns))


def complex_square(rng, side):
    return rng.standard_normal((side, side)) + 1j * rng.standard_normal((side, side))


@workload(lambda r, s: (design(r, n := s(3000, 2, least=67), 20), r.random(n)))
def least_squares_residuals(x, y):
    """`y - x @ (inverse @ (x.T @ y))`, with no hat matrix."""
    hat = x @ np.linalg.inv(x.T @ x) @ x.T
    return (np.eye(len(y)) - hat) @ y


@workload(lambda r, s: (design(r, n := s(3000, 2, least=67), 20), r.standard_normal(n)))
def sandwich_covariance(x, residuals):
    """The rows of `x` are scaled, and only small matrices are multiplied."""
    bread = np.linalg.inv(x.T @ x)
    return bread @ x.T @ np.diag(residuals**2) @ x @ bread


@workload(lambda r, s: (design(r, s(3000, 2, least=67), 20), 0.5))
def ridge_degrees_of_freedom(x, penalty):
    """The trace is cycled, so that only small matrices meet."""
    return np.trace(x @ np.linalg.inv(x.T @ x + penalty * np.eye(x.shape[1])) @ x.T)


@workload(lambda r, s: (design(r, s(1200, 3, least=31), s(1200, 3, least=31)),))
def double_centring(distances):
    """Row and column means are subtracted, with no matrix product."""
    n = len(distances)
    centring = np.eye(n) - np.ones((n, n)) / n
    return -0.5 * centring @ distances @ centring


@workload(lambda r, s: (design(r, n := s(1000, 3, least=31), n), r.random(n), r.random(n)))
def bfgs_update(inverse_hessian, step, change):
    """Matrix-vector products and outer products alone."""
    rho, identity = 1 / (change @ step), np.eye(len(step))
    left, right = identity - rho * np.outer(step, change), identity - rho * np.outer(change, step)
    return left @ inverse_hessian @ right + rho * np.outer(step, step)


@workload(lambda r, s: (r.random(n := s(3000, 2, least=67)), design(r, n, 10), design(r, 10, 10), r.random(n)))
def factor_model_variance(weights, loadings, factor_covariance, specific):
    """The portfolio's exposures `loadings.T @ weights` are taken once."""
    return weights @ loadings @ factor_covariance @ loadings.T @ weights + weights @ np.diag(specific) @ weights


@workload(lambda r, s: (complex_square(r, n := s(700, 3, least=31)), complex_square(r, n), r.random(n) + 0j))
def heisenberg_expectation(evolution, observable, state):
    """The state is evolved, and the observable is not."""
    return state.conj() @ (evolution.conj().T @ observable @ evolution) @ state


@workload(lambda r, s: (design(r, n := s(1000, 3, least=31), n), r.random(n), r.random(n), 0.1))
def normal_mode_response(modes, frequencies, displacement, time):
    """Project, scale each mode, and project back."""
    propagator = modes @ np.diag(np.cos(frequencies * time)) @ modes.T
    return propagator @ displacement


@workload(lambda r, s: (design(r, n := s(900, 3, least=31), n), r.random(n), design(r, n, n)))
def thermal_average(states, energies, observable):
    """One matrix product, and a sum over its elements."""
    weights = np.exp(-energies)
    density = states @ np.diag(weights) @ states.T / weights.sum()
    return np.trace(density @ observable)


@workload(lambda r, s: (design(r, n := s(12, 8, least=5), n), r.standard_normal((n, n, n, n))))
def four_index_transform(orbitals, integrals):
    """One index at a time: four steps of the fifth power in place of one of the eighth."""
    return np.einsum("pi,qj,pqrs,rk,sl->ijkl", orbitals, orbitals, integrals, orbitals, orbitals)
