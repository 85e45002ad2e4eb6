"""A twelve-layer transformer in plain NumPy, with attention written in two ways. Its compile is the figure to watch."""

import numpy as np

from benchmarks.registry import Workloads

WORKLOADS = Workloads()
workload = WORKLOADS.workload

LAYERS, HEADS, WIDTH, VOCABULARY = 12, 12, 192, 500


def model(rng, length):
    def weights(*shape):
        return 0.05 * rng.standard_normal(shape, dtype=np.float32)

    def norm():
        return {"gain": 1 + weights(WIDTH), "bias": weights(WIDTH)}

    def dense(inputs, outputs):
        return {"w": weights(inputs, outputs), "b": weights(outputs)}

    def layer():
        attention = {"qkv": dense(WIDTH, 3 * WIDTH), "merge": dense(WIDTH, WIDTH)}
        feed_forward = {"widen": dense(WIDTH, 4 * WIDTH), "narrow": dense(4 * WIDTH, WIDTH)}
        return {"norm1": norm(), "norm2": norm(), "attention": attention, **feed_forward}

    tokens, layers = rng.integers(0, VOCABULARY, length), [layer() for _ in range(LAYERS)]
    return tokens, weights(VOCABULARY, WIDTH), weights(length, WIDTH), layers, norm()


def gelu(x):
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def softmax(x):
    e = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)


def layer_norm(x, gain, bias):
    return gain * (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + bias


def linear(x, w, b):
    return x @ w + b


def attend(q, k, v, mask):
    return softmax(q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5 + mask) @ v


def all_heads_at_once(parts, mask):
    q, k, v = (part.reshape(len(mask), HEADS, -1).transpose(1, 0, 2) for part in parts)
    return attend(q, k, v, mask).transpose(1, 0, 2).reshape(len(mask), -1)


def head_by_head(parts, mask):
    heads = zip(*(np.split(part, HEADS, axis=-1) for part in parts))
    return np.hstack([attend(q, k, v, mask) for q, k, v in heads])


def self_attention(x, mix, qkv, merge):
    mask = (1 - np.tri(len(x), dtype=x.dtype)) * -1e10
    return linear(mix(np.split(linear(x, **qkv), 3, axis=-1), mask), **merge)


def logits(mix, tokens, embeddings, positions, layers, last_norm):
    x = embeddings[tokens] + positions[: len(tokens)]
    for layer in layers:
        x = x + self_attention(layer_norm(x, **layer["norm1"]), mix, **layer["attention"])
        x = x + linear(gelu(linear(layer_norm(x, **layer["norm2"]), **layer["widen"])), **layer["narrow"])
    return layer_norm(x, **last_norm) @ embeddings.T


@workload(lambda r, s: model(r, s(64)))
def batched_heads(tokens, embeddings, positions, layers, last_norm):
    return logits(all_heads_at_once, tokens, embeddings, positions, layers, last_norm)


@workload(lambda r, s: model(r, s(64)))
def listed_heads(tokens, embeddings, positions, layers, last_norm):
    return logits(head_by_head, tokens, embeddings, positions, layers, last_norm)
