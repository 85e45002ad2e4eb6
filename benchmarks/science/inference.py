"""Statistics and machine learning, as in lecture notes and notebooks."""

import math
from collections import namedtuple

import numpy as np
from numpy.linalg import cholesky, norm, solve

from .registry import workload


def gaussian_pdf(X, mean, cov):
    d = X - mean
    exponent = -0.5 * np.sum(d @ np.linalg.inv(cov) * d, axis=1)
    return np.exp(exponent) / math.sqrt((2 * math.pi) ** X.shape[1] * np.linalg.det(cov))


@workload(lambda r, s: (r.standard_normal((n := s(20_000, least=41), 2)) + 3 * r.integers(0, 3, (n, 1)), 3))
def gaussian_mixture(X, k, max_iter=12, tol=1e-4, verbose=False):
    n, d = X.shape
    means = X[:k].copy()
    covs = [np.cov(X, rowvar=False) for _ in range(k)]
    weights = np.ones(k) / k
    previous = -np.inf
    for iteration in range(max_iter):
        resp = np.column_stack([w * gaussian_pdf(X, m, c) for w, m, c in zip(weights, means, covs)])
        likelihood = np.log(resp.sum(axis=1)).mean()
        if verbose:
            print("iteration", iteration, likelihood)
        if abs(likelihood - previous) < tol:
            break
        previous = likelihood
        resp /= resp.sum(axis=1)[:, np.newaxis]
        Nk = resp.sum(0)
        for j in range(k):
            means[j] = resp[:, j].dot(X) / Nk[j]
            centred = X - means[j]
            covs[j] = (resp[:, j] * centred.T) @ centred / Nk[j] + 1e-3 * np.identity(d)
        weights = Nk / n
    return weights, means, np.array(covs), resp.argmax(1)


def rbf(A, B, length=0.5, variance=1.0):
    sqdist = np.sum(A**2, 1).reshape(-1, 1) + np.sum(B**2, 1) - 2 * np.dot(A, B.T)
    return variance * np.exp(-0.5 / length**2 * sqdist)


Posterior = namedtuple("Posterior", ["mean", "std", "evidence"])


@workload(lambda r, s: (x := r.random((s(700, 3), 2)), np.sin(6 * x).sum(1), r.random((s(400, 3), 2)), {"length": 0.3}))
def gaussian_process(X, y, Xs, hyper, noise=0.1):
    K = rbf(X, X, **hyper)
    K[np.diag_indices_from(K)] += noise
    L = cholesky(K)
    alpha = solve(L.T, solve(L, y))
    Ks = rbf(X, Xs, **hyper)
    v = solve(L, Ks)
    variance = np.diag(rbf(Xs, Xs, **hyper)) - np.sum(v**2, axis=0)
    evidence = -0.5 * y.dot(alpha) - np.sum(np.log(np.diagonal(L))) - len(y) / 2 * np.log(2 * np.pi)
    return Posterior(Ks.T @ alpha, np.sqrt(variance.clip(min=0)), evidence)


def log_posterior(theta, x, y):
    slope, intercept, log_sigma = theta
    if not -10 < log_sigma < 10:
        return -np.inf
    return -0.5 * np.sum((y - slope * x - intercept) ** 2 * np.exp(-2 * log_sigma) + 2 * log_sigma)


@workload(lambda r, s: (log_posterior, [1.0, 0.0, 0.0], s(5000, least=19), x := r.random(50), 2 * x + r.random(50)))
def random_walk_sampler(logp, start, n_samples, *args):
    np.random.seed(3)
    current = np.array(start)
    current_logp = logp(current, *args)
    chain, n_accept = [current], 0
    for _ in range(n_samples):
        proposal = current + 0.1 * np.random.randn(len(current))
        proposal_logp = logp(proposal, *args)
        if np.log(np.random.rand()) < proposal_logp - current_logp:
            current, current_logp = proposal, proposal_logp
            n_accept += 1
        chain.append(current)
    print("acceptance rate: %.2f" % (n_accept / n_samples))
    chain = np.array(chain)[n_samples // 5 :]
    return np.percentile(chain, [16, 50, 84], axis=0)


def soft_threshold(rho, lam):
    if rho < -lam:
        return rho + lam
    elif rho > lam:
        return rho - lam
    return 0


@workload(lambda r, s: (x := r.standard_normal((s(8000, 2, least=19), s(400, 2))), x[:, 0] - 2 * x[:, 1], 0.1))
def lasso_descent(X, y, lam, max_sweeps=30):
    m, n = X.shape
    X = X / norm(X, axis=0)
    theta = np.zeros(n)
    residual = y.copy()
    for sweep in range(max_sweeps):
        before = theta.copy()
        for j in range(n):
            column = X[:, j]
            rho = column @ residual + theta[j]
            updated = soft_threshold(rho, lam)
            residual += column * (theta[j] - updated)
            theta[j] = updated
        if np.allclose(theta, before, atol=1e-6):
            break
    else:
        print("did not converge")
    return theta, np.count_nonzero(theta), m


def gini(counts):
    p = counts / counts.sum(axis=-1, keepdims=True)
    return 1 - (p**2).sum(axis=-1)


@workload(lambda r, s: (x := r.random((s(30_000, least=19), 8)), np.digitize(x[:, 3] + 0.3 * x[:, 1], [0.4, 0.8])))
def best_split(X, y):
    n_classes = y.max() + 1
    best = {"score": float("inf"), "feature": -1, "threshold": 0.0}
    for feature in range(X.shape[1]):
        order = np.argsort(X[:, feature])
        values = X[order, feature]
        left = np.cumsum(np.eye(n_classes)[y[order]], axis=0)
        right = left[-1] - left
        size = np.arange(1, len(y))
        score = (size * gini(left[:-1]) + size[::-1] * gini(right[:-1])) / len(y)
        i = int(np.argmin(score))
        if score[i] < best["score"] - 1e-9:
            best = {"score": score[i], "feature": feature, "threshold": (values[i] + values[i + 1]) / 2}
    return best


def stochastic(rng, *shape):
    return rng.dirichlet(np.full(shape[-1], 5.0), shape[:-1])


@workload(lambda r, s: (r.integers(0, 5, s(1500, least=31)), stochastic(r, 4, 4), stochastic(r, 4, 5), 4))
def baum_welch(obs, A, B, n_iter):
    T, M = len(obs), A.shape[0]
    for _ in range(n_iter):
        alpha, beta, c = np.zeros((T, M)), np.ones((T, M)), np.zeros(T)
        for t, o in enumerate(obs):
            alpha[t] = (alpha[t - 1] @ A if t > 0 else 1 / M) * B[:, o]
            c[t] = alpha[t].sum()
            alpha[t] /= c[t]
        for t in range(T - 1)[::-1]:
            beta[t] = A @ (B[:, obs[t + 1]] * beta[t + 1]) / c[t + 1]
        gamma = alpha * beta
        xi = np.einsum("ti,ij,jt,tj,t->ij", alpha[:-1], A, B[:, obs[1:]], beta[1:], 1 / c[1:])
        A = xi / xi.sum(axis=1).reshape((-1, 1))
        for symbol in range(B.shape[1]):
            B[:, symbol] = np.sum(gamma[obs == symbol], axis=0)
        B = np.divide(B, gamma.sum(axis=0)[:, None])
    return {"A": A, "B": B, "loglik": float(np.log(c).sum())}


class Dense:
    def __init__(self, rng, n_in, n_out):
        self.W, self.b = rng.standard_normal((n_in, n_out)) * np.sqrt(2 / n_in), np.zeros((1, n_out))

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, grad, lr):
        upstream = grad @ self.W.T
        self.W -= lr * self.x.T @ grad
        self.b -= lr * grad.sum(axis=0, keepdims=True)
        return upstream


class ReLU:
    def forward(self, x):
        self.mask = x <= 0
        out = x.copy()
        out[self.mask] = 0
        return out

    def backward(self, grad, lr):
        grad[self.mask] = 0
        return grad


@workload(
    lambda r, s: (
        [Dense(r, 20, 64), ReLU(), Dense(r, 64, 3)],
        r.standard_normal((n := s(20_000, least=71), 20)),
        r.integers(0, 3, n),
    )
)
def minibatch_training(layers, X, y, epochs=2, batch_size=32, lr=0.05):
    losses = []
    for epoch in range(epochs):
        total = 0
        for start in range(0, len(X), batch_size):
            out, labels = X[start : start + batch_size], y[start : start + batch_size]
            for layer in layers:
                out = layer.forward(out)
            probs = np.exp(out - np.max(out, axis=1, keepdims=True))
            probs /= np.sum(probs, axis=1, keepdims=True)
            total += -np.log(probs[range(len(labels)), labels]).sum()
            probs[np.arange(len(labels)), labels] -= 1
            grad = probs / len(labels)
            for layer in reversed(layers):
                grad = layer.backward(grad, lr)
        losses.append(total / len(X))
        print(f"epoch {epoch + 1}/{epochs}: loss {losses[-1]:.4f}")
    return losses
