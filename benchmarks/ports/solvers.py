"""Ports of the programs in `benchmarks.workloads.solvers`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import (
    CHUNKS,
    chunk,
    dot,
    inlined,
    serial,
    threaded,
)


@inlined
def product(a, b, out, rows, inner, cols):
    for i in range(rows):
        for j in range(cols):
            total = 0.0
            for k in range(inner):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@serial
def kalman_filter(readings, move, observe, process_noise, reading_noise):
    if observe.shape != (2, 4):
        raise ValueError("expected four states and two readings")
    state, spread, track = np.zeros((4, 1)), np.eye(4), np.empty((len(readings), 4))
    guess, seen, work, prior = np.empty((4, 1)), np.empty((2, 1)), np.empty((4, 4)), np.empty((4, 4))
    cross, s, move_t, observe_t = np.empty((4, 2)), np.empty((2, 2)), move.T.copy(), observe.T.copy()
    for t in range(len(readings)):
        product(move, state, guess, 4, 4, 1)
        product(move, spread, work, 4, 4, 4)
        product(work, move_t, prior, 4, 4, 4)
        for i in range(4):
            for j in range(4):
                prior[i, j] += process_noise[i, j]
        product(prior, observe_t, cross, 4, 4, 2)
        product(observe, cross, s, 2, 4, 2)
        product(observe, guess, seen, 2, 4, 1)
        a, b = s[0, 0] + reading_noise[0, 0], s[0, 1] + reading_noise[0, 1]
        c, d = s[1, 0] + reading_noise[1, 0], s[1, 1] + reading_noise[1, 1]
        det, miss0, miss1 = a * d - b * c, readings[t, 0] - seen[0, 0], readings[t, 1] - seen[1, 0]
        for i in range(4):
            gain0, gain1 = (cross[i, 0] * d - cross[i, 1] * c) / det, (cross[i, 1] * a - cross[i, 0] * b) / det
            track[t, i] = state[i, 0] = guess[i, 0] + gain0 * miss0 + gain1 * miss1
            for j in range(4):
                work[i, j] = (i == j) - gain0 * observe[0, j] - gain1 * observe[1, j]
        product(work, prior, spread, 4, 4, 4)
    return track


@inlined
def epidemic_rates(s, i, beta, gamma):
    infections = beta * s * i
    return -infections, infections - gamma * i, gamma * i


@serial
def runge_kutta(y, beta, gamma, dt, steps):
    history, s, i, r = np.empty((steps, 3)), y[0], y[1], y[2]
    for t in range(steps):
        s1, i1, r1 = epidemic_rates(s, i, beta, gamma)
        s2, i2, r2 = epidemic_rates(s + dt / 2 * s1, i + dt / 2 * i1, beta, gamma)
        s3, i3, r3 = epidemic_rates(s + dt / 2 * s2, i + dt / 2 * i2, beta, gamma)
        s4, i4, r4 = epidemic_rates(s + dt * s3, i + dt * i3, beta, gamma)
        s += dt / 6 * (s1 + 2 * s2 + 2 * s3 + s4)
        i += dt / 6 * (i1 + 2 * i2 + 2 * i3 + i4)
        r += dt / 6 * (r1 + 2 * r2 + 2 * r3 + r4)
        history[t, 0], history[t, 1], history[t, 2] = s, i, r
    return history


@threaded
def conjugate_gradient(b, tolerance):
    rows, cols = b.shape
    x, residual, pushed = np.zeros_like(b), b.copy(), np.empty_like(b)
    direction = np.zeros((rows + 2, cols + 2))  # A border of zeros stands for the edges.
    direction[1:-1, 1:-1] = b
    size = np.sum(b * b)
    while math.sqrt(size) > tolerance:
        curvature = 0.0
        for i in prange(rows):
            up, mid, down = direction[i], direction[i + 1], direction[i + 2]
            for j in range(cols):
                value = 4.05 * mid[j + 1] - up[j + 1] - down[j + 1] - mid[j] - mid[j + 2]
                pushed[i, j] = value
                curvature += mid[j + 1] * value
        step, fresh = size / curvature, 0.0
        for i in prange(rows):
            for j in range(cols):
                left = residual[i, j] - step * pushed[i, j]
                residual[i, j] = left
                fresh += left * left
        ratio, size = fresh / size, fresh
        for i in prange(rows):
            for j in range(cols):
                old = direction[i + 1, j + 1]
                x[i, j] += step * old
                direction[i + 1, j + 1] = residual[i, j] + ratio * old
    return x


@serial
def logistic_gradient(x, y, w):
    block = 64  # Rows stay in cache between the two products.
    gradient, miss = np.zeros(len(w)), np.empty(block)
    for lo in range(0, len(x), block):
        part, truth = x[lo : lo + block], y[lo : lo + block]
        for i in range(len(part)):
            miss[i] = dot(part[i], w)
        for i in range(len(part)):
            miss[i] = 1 / (1 + math.exp(-miss[i])) - truth[i]
        for i in range(len(part)):
            for j in range(len(w)):
                gradient[j] += miss[i] * part[i, j]
    return gradient


@threaded
def logistic_regression(x, y, rate, epochs):
    w, parts = np.zeros(x.shape[1]), np.empty((CHUNKS, x.shape[1]))
    for _ in range(epochs):
        for c in prange(CHUNKS):
            lo, hi = chunk(c, len(y))
            parts[c] = logistic_gradient(x[lo:hi], y[lo:hi], w)
        for part in range(CHUNKS):
            for j in range(len(w)):
                w[j] -= rate * parts[part, j] / len(y)
    return w


@serial
def descend(weights, gradient):
    for i in range(weights.shape[0]):
        for j in range(weights.shape[1]):
            weights[i, j] -= 0.1 * gradient[i, j]


@serial
def train(w1, b1, w2, x, target, epochs):
    n, width = len(x), len(b1)
    hidden, back, error = np.empty((n, width)), np.empty((n, width)), np.empty(target.shape)
    grad1, grad2 = np.empty_like(w1), np.empty_like(w2)
    for _ in range(epochs):
        np.dot(x, w1, hidden)
        for i in range(n):
            for j in range(width):
                hidden[i, j] = 1 - 2 / (math.exp(2 * (hidden[i, j] + b1[j])) + 1)  # tanh; libm's is slow.
        np.dot(hidden, w2, error)
        for i in range(n):
            for j in range(error.shape[1]):
                error[i, j] = (error[i, j] - target[i, j]) / n
        np.dot(error, w2.T, back)
        for i in range(n):
            for j in range(width):
                back[i, j] *= 1 - hidden[i, j] ** 2
                b1[j] -= 0.1 * back[i, j]
        descend(w2, np.dot(hidden.T, error, grad2))
        descend(w1, np.dot(x.T, back, grad1))


def train_two_layers(params, x, target, epochs):
    fitted = {name: params[name].copy() for name in ("w1", "b1", "w2")}
    train(*fitted.values(), x, target, epochs)
    return fitted
