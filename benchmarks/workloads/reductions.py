"""Reductions over broadcasts: a good schedule never stores the large temporaries."""

import numpy as np

from .registry import workload


def with_gaps(rng, shape):
    data = rng.normal(3, 2, shape)
    data[rng.random(shape) < 0.05] = np.nan
    return data


def shaken_lattice(rng, side):
    return np.indices((side, side, side)).reshape(3, -1).T * 1.2 + rng.random((side**3, 3)) * 0.1, 1.2 * side


@workload(
    lambda r, s: (
        r.standard_normal((s(4096, 2), s(768, 2)), dtype=np.float32),
        *r.random((2, s(768, 2)), dtype=np.float32),
    )
)
def layernorm_gelu(x, gain, bias):
    mean = x.mean(axis=-1, keepdims=True)
    h = (x - mean) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) * gain + bias
    return 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))


@workload(
    lambda r, s: (r.standard_normal((s(8192, 2), s(1000, 2)), dtype=np.float32), r.integers(0, s(1000, 2), s(8192, 2)))
)
def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    log_probs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -log_probs[np.arange(len(labels)), labels].mean()


@workload(lambda r, s: (r.random((s(1200, 2), 16)), r.random((s(1000, 2), 16))))
def pairwise_distances(x, y):
    return np.sqrt(((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=-1))


@workload(lambda r, s: (r.random((s(30_000, least=301), 8)), r.random((12, 8)), 5))
def kmeans(points, centres, rounds):
    centres = centres.copy()
    for _ in range(rounds):
        labels = np.argmin(np.linalg.norm(points[:, None] - centres, axis=2), axis=1)
        for k in range(len(centres)):
            centres[k] = points[labels == k].mean(axis=0)
    return centres, labels


@workload(lambda r, s: (with_gaps(r, (s(100_000, least=19), 40)),))
def standardise_with_gaps(table):
    scores = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)
    return np.where(np.isnan(scores), 0.0, scores)


@workload(lambda r, s: shaken_lattice(r, s(10, 6)))
def lennard_jones(pos, box):
    delta = pos[:, None, :] - pos[None, :, :]
    delta -= box * np.round(delta / box)
    r2 = (delta**2).sum(axis=2)
    np.fill_diagonal(r2, np.inf)
    inv6 = 1.0 / r2**3
    forces = ((48 * inv6 * (inv6 - 0.5) / r2)[:, :, None] * delta).sum(axis=1)
    return forces, 2 * np.sum(inv6 * (inv6 - 1))


@workload(lambda r, s: (r.standard_t(3, s(1_000_000, least=101)), 3.0))
def sigma_clip(values, limit):
    while True:
        keep = np.abs(values - values.mean()) < limit * values.std()
        if keep.all():
            break
        values = values[keep]
    return values.mean(), values.size


@workload(lambda r, s: tuple(r.standard_normal((8, s(768, 2), 64), dtype=np.float32) for _ in range(3)))
def causal_attention(q, k, v):
    scores = q @ k.transpose(0, 2, 1) / q.shape[-1] ** 0.5
    scores = np.where(np.tril(np.ones(scores.shape[1:], dtype=bool)), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v
