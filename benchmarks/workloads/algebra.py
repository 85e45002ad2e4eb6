"""Formulas typed as the textbook prints them: rewriting lowers the order of the work."""

import numpy as np

from .registry import workload


@workload(lambda r, s: (*r.random((3, s(900, 3), s(900, 3))), r.random(s(900, 3))))
def matrix_chain(a, b, c, v):
    return a @ b @ c @ v


@workload(lambda r, s: tuple(r.random((2, s(1200, 3), s(1200, 3)))))
def trace_of_product(a, b):
    return np.trace(a.T @ b)


@workload(lambda r, s: (r.random((s(3500, 2), 60)), r.random((60, 60))))
def predictive_variance(x, covariance):
    return np.diag(x @ covariance @ x.T)


@workload(lambda r, s: (r.standard_normal((n := s(4000, 2, least=67), 30)), r.random(n), r.random(n)))
def weighted_least_squares(x, w, y):
    weights = np.diag(w)
    return np.linalg.solve(x.T @ weights @ x, x.T @ weights @ y)


@workload(lambda r, s: (r.random((s(1200, 3), s(1200, 3))), r.random(s(1200, 3))))
def householder_apply(a, v):
    reflector = np.eye(len(v)) - 2 * np.outer(v, v) / (v @ v)
    return reflector @ a


@workload(lambda r, s: (r.random((s(2500, 2), 20)), r.random((s(2000, 2), 20))))
def low_rank_margins(u, v):
    full = u @ v.T
    return full.sum(axis=0), full.mean(axis=1)
