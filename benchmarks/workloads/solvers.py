"""Iterative methods: many small or middling operations, with BLAS calls between them."""

import numpy as np

from .registry import workload


def tracking_model(rng, steps):
    move = np.eye(4) + 0.1 * np.eye(4, k=2)
    return rng.standard_normal((steps, 2)).cumsum(axis=0), move, np.eye(2, 4), 0.01 * np.eye(4), np.eye(2)


@workload(lambda r, s: tracking_model(r, s(5000, least=19)))
def kalman_filter(readings, move, observe, process_noise, reading_noise):
    state, spread = np.zeros(4), np.eye(4)
    track = np.empty((len(readings), 4))
    for t in range(len(readings)):
        state = move @ state
        spread = move @ spread @ move.T + process_noise
        gain = spread @ observe.T @ np.linalg.inv(observe @ spread @ observe.T + reading_noise)
        state = state + gain @ (readings[t] - observe @ state)
        spread = (np.eye(4) - gain @ observe) @ spread
        track[t] = state
    return track


def epidemic_rates(y, beta, gamma):
    infections = beta * y[0] * y[1]
    return np.array([-infections, infections - gamma * y[1], gamma * y[1]])


@workload(lambda r, s: (np.array([0.99, 0.01, 0.0]), 0.3, 0.1, 0.01, s(10_000, least=19)))
def runge_kutta(y, beta, gamma, dt, steps):
    history = np.empty((steps, 3))
    for i in range(steps):
        k1 = epidemic_rates(y, beta, gamma)
        k2 = epidemic_rates(y + dt / 2 * k1, beta, gamma)
        k3 = epidemic_rates(y + dt / 2 * k2, beta, gamma)
        k4 = epidemic_rates(y + dt * k3, beta, gamma)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        history[i] = y
    return history


def screened_poisson(u):
    out = 4.05 * u
    out[1:] -= u[:-1]
    out[:-1] -= u[1:]
    out[:, 1:] -= u[:, :-1]
    out[:, :-1] -= u[:, 1:]
    return out


@workload(lambda r, s: (r.random((s(400, 2), s(400, 2))), 1e-10))
def conjugate_gradient(b, tolerance):
    x, residual = np.zeros_like(b), b.copy()
    direction = residual.copy()
    size = np.sum(residual * residual)
    while np.sqrt(size) > tolerance:
        pushed = screened_poisson(direction)
        step = size / np.sum(direction * pushed)
        x += step * direction
        residual -= step * pushed
        size, previous = np.sum(residual * residual), size
        direction = residual + size / previous * direction
    return x


@workload(lambda r, s: (r.standard_normal((n := s(100_000), 32)), (r.random(n) < 0.4).astype(np.float64), 0.5, 30))
def logistic_regression(x, y, rate, epochs):
    w = np.zeros(x.shape[1])
    for _ in range(epochs):
        p = 1 / (1 + np.exp(-(x @ w)))
        w -= rate * x.T @ (p - y) / len(y)
    return w


def two_layer_problem(rng, rows, epochs):
    x = rng.standard_normal((rows, 64))
    params = {
        "w1": rng.standard_normal((64, 128)) * 0.1,
        "b1": np.zeros(128),
        "w2": rng.standard_normal((128, 10)) * 0.1,
    }
    return params, x, rng.standard_normal((rows, 10)), epochs


@workload(lambda r, s: two_layer_problem(r, s(256, 2), s(200, 2)))
def train_two_layers(params, x, target, epochs):
    w1, b1, w2 = params["w1"], params["b1"], params["w2"]
    for _ in range(epochs):
        hidden = np.tanh(x @ w1 + b1)
        error = (hidden @ w2 - target) / len(x)
        back = error @ w2.T * (1 - hidden**2)
        w2 = w2 - 0.1 * hidden.T @ error
        w1 = w1 - 0.1 * x.T @ back
        b1 = b1 - 0.1 * back.sum(axis=0)
    return {"w1": w1, "b1": b1, "w2": w2}
