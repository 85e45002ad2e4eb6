"""Layers of neural networks, written from scratch."""

import math
from itertools import pairwise

import numpy as np

from .registry import workload


def weights(rng, *shapes):
    return [(rng.standard_normal(shape) / np.prod(shape[:-1]) ** 0.5).astype(np.float32) for shape in shapes]


def relu(x):
    return np.maximum(x, 0)


def conv2d(images, kernels):
    K = kernels.shape[0]
    N, H, W = images.shape[0], images.shape[1] - K + 1, images.shape[2] - K + 1
    output = np.empty((N, H, W, kernels.shape[3]), dtype=np.float32)
    for i in range(H):
        for j in range(W):
            output[:, i, j, :] = np.sum(
                images[:, i : i + K, j : j + K, :, np.newaxis] * kernels[np.newaxis, :, :, :], axis=(1, 2, 3)
            )
    return output


def maxpool2d(x):
    output = np.empty([x.shape[0], x.shape[1] // 2, x.shape[2] // 2, x.shape[3]], dtype=x.dtype)
    for i in range(x.shape[1] // 2):
        for j in range(x.shape[2] // 2):
            output[:, i, j, :] = np.max(x[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2))
    return output


@workload(
    lambda r, s: (
        r.random((s(48), 28, 28, 1), np.float32),
        *weights(r, (5, 5, 1, 6), (6,), (5, 5, 6, 16), (16,), (256, 84), (84,), (84, 10)),
    )
)
def digit_classifier(images, conv1, bias1, conv2, bias2, fc1, bias3, fc2):
    x = maxpool2d(relu(conv2d(images, conv1) + bias1))
    x = maxpool2d(relu(conv2d(x, conv2) + bias2))
    x = np.reshape(x, (len(images), -1))
    logits = relu(x @ fc1 + bias3) @ fc2
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


class LSTMCell:
    def __init__(self, Wx, Wh, b):
        self.Wx, self.Wh, self.b = Wx, Wh, b
        self.hidden_size = Wh.shape[0]

    def __call__(self, x, state):
        h, c = state
        i, f, o, g = np.split(x.dot(self.Wx) + h.dot(self.Wh) + self.b, 4, axis=1)
        sigmoid = lambda z: 1.0 / (1.0 + np.exp(-z))
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c


@workload(
    lambda r, s: (
        LSTMCell(*weights(r, (32, 4 * (h := s(96, 3))), (h, 4 * h), (4 * h,))),
        r.standard_normal((s(400, 3), 32, 32), np.float32),
    )
)
def lstm_sequence(cell, xs):
    h = np.zeros((xs.shape[1], cell.hidden_size), dtype=xs.dtype)
    state = (h, np.zeros_like(h))
    outputs = []
    for x in xs:
        state = cell(x, state)
        outputs.append(state[0])
    return np.stack(outputs, axis=1), state


def batchnorm_forward(x, gamma, beta, eps=1e-5):
    mu = x.mean(axis=(0, 2, 3), keepdims=True)
    var = x.var(axis=(0, 2, 3), keepdims=True)
    xhat = (x - mu) / np.sqrt(var + eps)
    return gamma.reshape(1, -1, 1, 1) * xhat + beta.reshape(1, -1, 1, 1), {"xhat": xhat, "var": var, "eps": eps}


@workload(lambda r, s: (*r.standard_normal((2, s(32, 3), 32, n := s(56, 3), n)), *r.random((2, 32))))
def batchnorm_backward(x, dout, gamma, beta):
    out, cache = batchnorm_forward(x, gamma, beta)
    dout = dout * (out > 0)
    m = np.prod(x.shape) / x.shape[1]
    dbeta = np.sum(dout, axis=(0, 2, 3))
    dgamma = np.einsum("nchw,nchw->c", dout, cache["xhat"])
    scale = gamma[None, :, None, None] / np.sqrt(cache["var"] + cache["eps"])
    dx = scale * (dout - dbeta[:, None, None] / m - cache["xhat"] * dgamma[:, None, None] / m)
    return dx, dgamma, dbeta


def mobile_layer(rng, images, side, channels):
    def normal(*shape, fan_in=1):
        return rng.standard_normal(shape, dtype=np.float32) / fan_in**0.5

    depthwise = normal(3, 3, channels, fan_in=9), normal(channels), normal(channels)
    gate = normal(channels, channels // 4, fan_in=channels), normal(channels // 4, channels, fan_in=channels)
    return normal(images, side, side, channels), *depthwise, *gate, normal(channels, channels, fan_in=channels)


@workload(lambda r, s: mobile_layer(r, s(16, 3), s(56, 3), 96))
def separable_block(x, depthwise, scale, shift, squeeze, excite, pointwise):
    """A depthwise convolution, a gate on each channel, a pointwise convolution and a skip connection."""
    _, height, width, _ = x.shape
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    y = np.zeros_like(x)
    for i in range(3):
        for j in range(3):
            y += padded[:, i : i + height, j : j + width, :] * depthwise[i, j]
    y = np.clip(y * scale + shift, 0, 6)
    gate = 1 / (1 + np.exp(-np.maximum(y.mean(axis=(1, 2)) @ squeeze, 0) @ excite))
    return x + (y * gate[:, None, None, :]) @ pointwise


def squash(s):
    length2 = np.sum(s**2, axis=-1, keepdims=True)
    return length2 / (1 + length2) * s / np.sqrt(length2 + 1e-9)


def capsule_layer(rng, batch, inputs):
    weights = 0.1 * rng.standard_normal((inputs, 8, 10, 16), dtype=np.float32)
    return squash(rng.standard_normal((batch, inputs, 8), dtype=np.float32)), weights


@workload(lambda r, s: capsule_layer(r, s(32, 2), s(1152, 2, least=9)))
def capsule_routing(u, W, rounds=3):
    """Routing by agreement between two layers of capsules. Returns the length of each output capsule."""
    votes = np.einsum("bik,ikjd->bijd", u, W)
    logits = np.zeros(votes.shape[:3], dtype=u.dtype)
    for i in range(rounds):
        coupling = np.exp(logits - logits.max(axis=2, keepdims=True))
        coupling /= coupling.sum(axis=2, keepdims=True)
        v = squash(np.sum(coupling[..., None] * votes, axis=1))
        if i < rounds - 1:
            logits += np.sum(votes * v[:, None], axis=-1)
    return np.linalg.norm(v, axis=-1)


def state_space_layer(rng, batch, length, channels=256, states=16):
    x, gate = rng.standard_normal((2, batch, length, channels), dtype=np.float32)
    W_step = 0.06 * rng.standard_normal((channels, channels), dtype=np.float32)
    W_in, W_out = 0.02 * rng.standard_normal((2, channels, states), dtype=np.float32)
    return x, gate, W_step, W_in, W_out, -rng.uniform(0.5, 4, (channels, states)).astype(np.float32)


@workload(lambda r, s: state_space_layer(r, s(8, 2), s(384, 2, least=5)))
def selective_scan(x, gate, W_step, W_in, W_out, A):
    """A gated state-space layer whose step, input map and output map all depend on the input."""
    batch, length, channels = x.shape
    delta = np.log1p(np.exp(x @ W_step))
    B, C = x @ W_in, x @ W_out
    h = np.zeros((batch, channels, A.shape[1]), dtype=x.dtype)
    y = np.empty_like(x)
    for t in range(length):
        step = delta[:, t, :, None]
        h = np.exp(step * A) * h + step * x[:, t, :, None] * B[:, t, None, :]
        y[:, t] = (h * C[:, t, None, :]).sum(axis=-1)
    return (y + x) * gate / (1 + np.exp(-gate))


def sampled_graph(rng, nodes, degree=16, features=64, heads=4, width=32):
    x = rng.standard_normal((nodes, features), dtype=np.float32)
    W = 0.125 * rng.standard_normal((features, heads * width), dtype=np.float32)
    a_self, a_other = 0.2 * rng.standard_normal((2, heads, width), dtype=np.float32)
    return x, rng.integers(0, nodes, (nodes, degree)), W, a_self, a_other


@workload(lambda r, s: sampled_graph(r, s(10_000, least=9)))
def graph_attention(x, neighbours, W, a_self, a_other, slope=0.2):
    """A graph attention layer with several heads, over a fixed number of sampled neighbours for each node."""
    h = (x @ W).reshape(len(x), *a_self.shape)
    scores = (h * a_self).sum(axis=-1)[:, None, :] + (h * a_other).sum(axis=-1)[neighbours]
    scores = np.where(scores > 0, scores, slope * scores)
    attention = np.exp(scores - scores.max(axis=1, keepdims=True))
    attention /= attention.sum(axis=1, keepdims=True)
    out = (attention[..., None] * h[neighbours]).sum(axis=1).reshape(len(x), -1)
    return np.where(out > 0, out, np.exp(out) - 1)


def spline_layer(rng, batch, inputs=64, outputs=64, intervals=5, order=3):
    knots = (np.arange(-order, intervals + order + 1) * 4 / intervals - 2).astype(np.float32)
    base = rng.standard_normal((inputs, outputs), dtype=np.float32) / 8
    coefficients = rng.standard_normal((inputs, intervals + order, outputs), dtype=np.float32) / 8
    return rng.standard_normal((batch, inputs), dtype=np.float32), knots, base, coefficients


@workload(lambda r, s: spline_layer(r, s(6000)))
def kolmogorov_arnold(x, knots, base, coefficients, order=3):
    """A layer with a learned B-spline on every edge, beside a linear map of the inputs' SiLU."""
    t = x[:, :, None]
    B = ((t >= knots[:-1]) & (t < knots[1:])).astype(x.dtype)
    for k in range(1, order + 1):
        rising = (t - knots[: -k - 1]) / (knots[k:-1] - knots[: -k - 1])
        falling = (knots[k + 1 :] - t) / (knots[k + 1 :] - knots[1:-k])
        B = rising * B[:, :, :-1] + falling * B[:, :, 1:]
    return (x / (1 + np.exp(-x))) @ base + np.tensordot(B, coefficients, axes=2)


def expert_layer(rng, tokens, width=96, hidden=192, experts=8):
    shapes = (width, experts), (experts, width, hidden), (experts, width, hidden), (experts, hidden, width)
    weights = [rng.standard_normal(shape, dtype=np.float32) / shape[-2] ** 0.5 for shape in shapes]
    x = rng.standard_normal((tokens, width), dtype=np.float32)
    scores = np.sort(x @ weights[0], axis=1)
    return x[scores[:, -2] - scores[:, -3] > 1e-4], *weights  # Rounding must not decide a token's route.


@workload(lambda r, s: expert_layer(r, s(18_000)))
def mixture_of_experts(x, router, w_gate, w_up, w_down, top_k=2):
    """A residual block that normalises each token, and sends it through the gated networks that score highest."""
    h = x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6)
    scores = h @ router
    chosen = np.argsort(-scores, axis=-1)[:, :top_k]
    top = np.take_along_axis(scores, chosen, axis=-1)
    weights = np.exp(top - top[:, :1])
    weights /= weights.sum(axis=-1, keepdims=True)
    out = x.copy()
    for expert in range(len(w_gate)):
        token, slot = np.nonzero(chosen == expert)
        routed = h[token]
        gate = routed @ w_gate[expert]
        hidden = gate / (1 + np.exp(-gate)) * (routed @ w_up[expert])
        out[token] += weights[token, slot][:, None] * (hidden @ w_down[expert])
    return out


def translation_batch(rng, batch, targets, sources, width=128, hidden=96):
    queries, memory = (rng.standard_normal((batch, n, width), dtype=np.float32) for n in (targets, sources))
    shapes = (width, hidden), (width, hidden), (hidden,), (hidden,)
    weights = [rng.standard_normal(shape, dtype=np.float32) / shape[0] ** 0.5 for shape in shapes]
    return queries, memory, rng.integers(sources // 2 + 1, sources + 1, batch), *weights


@workload(lambda r, s: translation_batch(r, s(64, 3), s(48, 3), s(56, 3, least=5)))
def additive_attention(queries, memory, lengths, W_query, W_key, bias, v):
    """Bahdanau's attention, in which a small network scores each pair of positions. Padding gets no weight."""
    features = np.tanh((queries @ W_query)[:, :, None, :] + (memory @ W_key + bias)[:, None, :, :])
    scores = features @ v
    valid = np.arange(memory.shape[1]) < lengths[:, None]
    scores = np.where(valid[:, None, :], scores, -1e9)
    alignment = np.exp(scores - scores.max(axis=-1, keepdims=True))
    alignment /= alignment.sum(axis=-1, keepdims=True)
    return alignment @ memory, alignment


def deformable_layer(rng, batch, height, width, channels=64, filters=64):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    pixels = batch, height, width
    weights = normal(9, channels, filters) / (9 * channels) ** 0.5
    return normal(*pixels, channels), normal(*pixels, 9, 2), normal(*pixels, 9), weights, 0.1 * normal(filters)


def sample_bilinear(x, rows, cols):
    """The features at fractional places in each image of the batch, which are zero outside it."""
    batch, height, width, _ = x.shape
    image = np.arange(batch)[:, None, None]
    top, left = np.floor(rows), np.floor(cols)
    out = np.zeros_like(x)
    for i in (top, top + 1):
        for j in (left, left + 1):
            inside = (i >= 0) & (i < height) & (j >= 0) & (j < width)
            weight = (1 - np.abs(rows - i)) * (1 - np.abs(cols - j)) * inside
            out += weight[..., None] * x[image, i.astype(int).clip(0, height - 1), j.astype(int).clip(0, width - 1)]
    return out


@workload(lambda r, s: deformable_layer(r, s(8, 3), s(56, 3, least=5), s(56, 3, least=7)))
def deformable_convolution(x, offsets, gates, weights, bias):
    """A modulated 3 by 3 convolution whose taps move by learned offsets, and then a ReLU. Channels come last."""
    rows, cols = np.indices(x.shape[1:3], dtype=x.dtype)
    modulation = 1 / (1 + np.exp(-gates))
    out = bias
    for k in range(9):
        dy, dx = k // 3 - 1, k % 3 - 1
        taps = sample_bilinear(x, rows + dy + offsets[..., k, 0], cols + dx + offsets[..., k, 1])
        out = out + np.tensordot(taps * modulation[..., k, None], weights[k], axes=1)
    return np.maximum(out, 0)


def vocoder(rng, samples, batch=2, channels=64, layers=10):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    filters = normal(layers, 2, channels, 2 * channels) / (2 * channels) ** 0.5
    mixers = normal(layers, channels, 2 * channels) / channels**0.5
    return normal(batch, samples, channels), 0.3 * normal(layers, batch, 2 * channels), filters, mixers


@workload(lambda r, s: vocoder(r, s(4000, least=19)))
def wavenet_stack(x, speaker, filters, mixers):
    """Gated causal convolutions whose dilation doubles at each layer. Returns the sum of the skip connections."""
    length = x.shape[1]
    skips = np.zeros_like(x)
    for layer, (taps, mixer) in enumerate(zip(filters, mixers, strict=True)):
        past = np.pad(x, ((0, 0), (2**layer, 0), (0, 0)))[:, :length]
        value, gate = np.split(past @ taps[0] + x @ taps[1] + speaker[layer][:, None, :], 2, axis=-1)
        z = np.tanh(value) / (1 + np.exp(-gate))
        residual, skip = np.split(z @ mixer, 2, axis=-1)
        x = (x + residual) * 0.5**0.5
        skips += skip
    return skips / len(filters) ** 0.5


def window_layer(rng, across, batch=6, channels=96, heads=3, size=7):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    x = normal(batch, across * size, across * size, channels)
    projections = normal(channels, 3 * channels) / channels**0.5, normal(channels, channels) / channels**0.5
    return x, 1 + 0.1 * normal(channels), *projections, 0.5 * normal((2 * size - 1) ** 2, heads)


def partition(x, size):
    batch, height, width, channels = x.shape
    tiles = x.reshape(batch, height // size, size, width // size, size, channels)
    return tiles.swapaxes(2, 3).reshape(batch, -1, size * size, channels)


def position_bias(table, size):
    row, column = np.divmod(np.arange(size * size), size)
    offsets = (row[:, None] - row + size - 1) * (2 * size - 1) + column[:, None] - column + size - 1
    return table[offsets].transpose(2, 0, 1)


@workload(lambda r, s: window_layer(r, s(8, 2, least=1)))
def window_attention(x, gain, w_qkv, w_out, bias_table, size=7, shift=3):
    """A residual block of attention within shifted windows. Pixels that wrap round do not see their new neighbours."""
    batch, height, width, channels = x.shape
    heads = bias_table.shape[1]
    h = gain * (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    windows = partition(np.roll(h, (-shift, -shift), axis=(1, 2)), size)
    q, k, v = (windows @ w_qkv).reshape(batch, -1, size * size, 3, heads, channels // heads).transpose(3, 0, 1, 4, 2, 5)
    region = np.zeros((1, height, width, 1), dtype=int)
    region[:, -shift:] += 1
    region[:, :, -shift:] += 2
    region = partition(region, size)[:, :, None]
    scores = q @ k.swapaxes(-1, -2) * (channels // heads) ** -0.5 + position_bias(bias_table, size)
    scores = np.where(region == region.swapaxes(-1, -2), scores, -100.0)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    out = (weights @ v).swapaxes(2, 3).reshape(windows.shape) @ w_out
    out = out.reshape(batch, height // size, width // size, size, size, channels).swapaxes(2, 3).reshape(x.shape)
    return x + np.roll(out, (shift, shift), axis=(1, 2))


def residue_pairs(rng, n, channels=64, hidden=32):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    present = (np.arange(n) < n - n // 16).astype(np.float32)
    shapes = dict.fromkeys(("left", "left_gate", "right", "right_gate"), (channels, hidden))
    shapes |= {"out": (hidden, channels), "out_gate": (channels, channels)}
    weights = {name: normal(*shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    return normal(n, n, channels), np.outer(present, present), weights


def layer_norm(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 1e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@workload(lambda r, s: residue_pairs(r, s(160, 3, least=7)))
def triangle_update(z, mask, weights):
    """A residual block that updates each pair of residues from the other two edges of every triangle that it is in."""
    h = layer_norm(z)
    a = mask[..., None] * sigmoid(h @ weights["left_gate"]) * (h @ weights["left"])
    b = mask[..., None] * sigmoid(h @ weights["right_gate"]) * (h @ weights["right"])
    triangles = np.einsum("ikc,jkc->ijc", a, b)
    return z + sigmoid(h @ weights["out_gate"]) * (layer_norm(triangles) @ weights["out"])


def rwkv_inputs(rng, batch, length, width=192):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    params = {name: normal(width, width) / width**0.5 for name in ("key", "value", "receptance", "output")}
    params |= {name: rng.random(width, dtype=np.float32) for name in ("mix_k", "mix_v", "mix_r")}
    return normal(batch, length, width), params | {"decay": normal(width) - 2, "first": 0.5 * normal(width)}


@workload(lambda r, s: rwkv_inputs(r, s(16, 2), s(400, 2, least=7)))
def rwkv_time_mixing(x, params):
    """RWKV's attention: each channel keeps a fading average of values, weighted by the exponentials of their keys."""
    previous = np.concatenate([np.zeros_like(x[:, :1]), x[:, :-1]], axis=1)
    k = (x * params["mix_k"] + previous * (1 - params["mix_k"])) @ params["key"]
    v = (x * params["mix_v"] + previous * (1 - params["mix_v"])) @ params["value"]
    r = (x * params["mix_r"] + previous * (1 - params["mix_r"])) @ params["receptance"]
    w, u = -np.exp(params["decay"]), params["first"]
    num, den, top = np.zeros_like(k[:, 0]), np.zeros_like(k[:, 0]), np.full_like(k[:, 0], -1e30)
    wkv = np.empty_like(v)
    for t in range(x.shape[1]):
        kt, vt = k[:, t], v[:, t]
        peak = np.maximum(top, u + kt)
        old, new = np.exp(top - peak), np.exp(u + kt - peak)
        wkv[:, t] = (old * num + new * vt) / (old * den + new)
        peak = np.maximum(top + w, kt)
        old, new = np.exp(top + w - peak), np.exp(kt - peak)
        num, den, top = old * num + new * vt, old * den + new, peak
    return x + (wkv / (1 + np.exp(-r))) @ params["output"]


def coupling_inputs(rng, batch, half=16, hidden=64, bins=8):
    def normal(*shape):
        return rng.standard_normal(shape, dtype=np.float32)

    outputs = half * (3 * bins - 1)
    first = normal(half, hidden) / half**0.5, 0.1 * normal(hidden)
    return 1.3 * normal(batch, 2 * half), *first, 0.5 * normal(hidden, outputs) / hidden**0.5, 0.1 * normal(outputs)


def spline_knots(logits, bound):
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    edges = np.cumsum(e / e.sum(axis=-1, keepdims=True), axis=-1)
    return 2 * bound * np.pad(edges, ((0, 0), (0, 0), (1, 0))) - bound


@workload(lambda r, s: coupling_inputs(r, s(8000, least=7)))
def spline_coupling(x, W1, b1, W2, b2, bound=3.0):
    """A flow's layer, and its log determinant: half the features set rational quadratic splines that warp the rest."""
    kept, moved = np.split(x, 2, axis=1)
    raw = (np.maximum(kept @ W1 + b1, 0) @ W2 + b2).reshape(*moved.shape, -1)
    bins = (raw.shape[-1] + 1) // 3
    xs, ys = spline_knots(raw[..., :bins], bound), spline_knots(raw[..., bins : 2 * bins], bound)
    slopes = np.pad(np.log1p(np.exp(raw[..., 2 * bins :])), ((0, 0), (0, 0), (1, 1)), constant_values=1)
    inside, clipped = np.abs(moved) < bound, np.clip(moved, -bound, bound)
    k = np.sum(clipped[..., None] >= xs[..., 1:-1], axis=-1, keepdims=True)
    x0, y0, d0 = (np.take_along_axis(table, k, axis=-1)[..., 0] for table in (xs, ys, slopes))
    x1, y1, d1 = (np.take_along_axis(table, k + 1, axis=-1)[..., 0] for table in (xs, ys, slopes))
    s, t = (y1 - y0) / (x1 - x0), (clipped - x0) / (x1 - x0)
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = y0 + (y1 - y0) * (s * t**2 + d0 * t * (1 - t)) / denominator
    derivative = s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2
    return np.hstack([kept, np.where(inside, y, moved)]), np.where(inside, np.log(derivative), 0).sum(axis=1)


def molecular_graph(rng, atoms, features=64, gaussians=24):
    """Features, places, edges in the order of their receivers, and the weights of five dense layers."""

    def dense(inputs):
        W, b = rng.normal(0, inputs**-0.5, (inputs, features)), rng.normal(0, 0.1, features)
        return W.astype(np.float32), b.astype(np.float32)

    receivers = np.repeat(np.arange(atoms), rng.integers(10, 31, atoms))
    senders = (receivers + rng.integers(1, min(atoms, 40), len(receivers))) % atoms
    h, places = rng.standard_normal((atoms, features), dtype=np.float32), 4 * rng.random((atoms, 3), dtype=np.float32)
    return h, places, senders, receivers, tuple(dense(n) for n in (gaussians, *[features] * 4))


def shifted_softplus(x):
    return np.maximum(x, 0) + np.log(0.5 + 0.5 * np.exp(-np.abs(x)))


@workload(lambda r, s: molecular_graph(r, s(2000, least=7)))
def continuous_filter(h, places, senders, receivers, layers, cutoff=5.0):
    """SchNet's interaction block: a small network turns the length of each edge into a filter on its message."""
    (W1, b1), (W2, b2), (W_in, b_in), (W3, b3), (W4, b4) = layers
    distance = np.linalg.norm(places[senders] - places[receivers], axis=1, keepdims=True)
    basis = np.exp(-2 * (distance - np.linspace(0, cutoff, len(W1), dtype=np.float32)) ** 2)
    envelope = 0.5 * (np.cos(np.pi * distance / cutoff) + 1) * (distance < cutoff)
    filters = (shifted_softplus(basis @ W1 + b1) @ W2 + b2) * envelope
    gathered = np.zeros_like(h)
    np.add.at(gathered, receivers, (h @ W_in + b_in)[senders] * filters)
    return h + shifted_softplus(gathered @ W3 + b3) @ W4 + b4


def delta_layer(rng, tokens, width=128, heads=4, depth=64):
    """Tokens, three projections, the taps of a short convolution, and each head's rate of forgetting."""
    shapes = (width, 3 * heads * depth), (width, 2 * heads), (heads * depth, width), (4, 3 * heads * depth)
    weights = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    rates = np.geomspace(0.01, 0.3, heads, dtype=np.float32)
    return rng.standard_normal((tokens, width), dtype=np.float32), *weights, rates


@workload(lambda r, s: delta_layer(r, s(1500, least=7)))
def gated_delta_rule(x, W_qkv, W_gates, W_out, taps, rates):
    """A residual block of linear attention. Each head's fading memory corrects what it holds under each new key."""
    tokens, heads = len(x), len(rates)
    padded = np.pad(x @ W_qkv, ((len(taps) - 1, 0), (0, 0)))
    mixed = sum(tap * padded[i : i + tokens] for i, tap in enumerate(taps))
    q, k, v = (mixed / (1 + np.exp(-mixed))).reshape(tokens, 3, heads, -1).transpose(1, 0, 2, 3)
    q, k = (a / np.sqrt(np.sum(a * a, axis=-1, keepdims=True) + 1e-6) for a in (q, k))
    a, b = np.split(x @ W_gates, 2, axis=1)
    keep, write = np.exp(-rates * np.log1p(np.exp(a))), 1 / (1 + np.exp(-b))
    memory, out = np.zeros((heads, k.shape[2], v.shape[2]), dtype=x.dtype), np.empty(v.shape, dtype=x.dtype)
    for t in range(tokens):
        memory *= keep[t, :, None, None]
        error = v[t] - np.einsum("hk,hkv->hv", k[t], memory)
        memory += k[t, :, :, None] * (write[t, :, None] * error)[:, None, :]
        out[t] = np.einsum("hk,hkv->hv", q[t], memory)
    out /= np.sqrt(np.mean(out**2, axis=-1, keepdims=True) + 1e-6)
    return x + out.reshape(tokens, -1) @ W_out, memory


def scene_features(rng, images, pixels, slots=8, width=64):
    """Features that cluster by object, the first slots, three projections and the two matrices of a recurrent unit."""
    objects = rng.standard_normal((images, 5, width), dtype=np.float32)
    x = objects[:, rng.integers(0, 5, pixels)] + rng.standard_normal((images, pixels, width), dtype=np.float32)
    weights = [rng.normal(0, width**-0.5, (width, k * width)).astype(np.float32) for k in (1, 1, 1, 3, 3)]
    return x, rng.standard_normal((images, slots, width), dtype=np.float32), *weights


def normalise(x):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)


@workload(lambda r, s: (*scene_features(r, s(32, 2), s(2304, 2, least=19)), 3))
def slot_attention(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds):
    """Slots compete for the pixels of each image, and a gated recurrent unit updates each from those that it wins."""
    x = normalise(x)
    k, v = x @ W_k, x @ W_v
    for _ in range(rounds):
        q = normalise(slots) @ W_q * x.shape[2] ** -0.5
        logits = k @ q.transpose(0, 2, 1)
        masks = np.exp(logits - logits.max(axis=2, keepdims=True))
        masks /= masks.sum(axis=2, keepdims=True)
        updates = (masks / (masks.sum(axis=1, keepdims=True) + 1e-8)).transpose(0, 2, 1) @ v
        (r_in, z_in, n_in), (r_own, z_own, n_own) = np.split(updates @ W_input, 3, 2), np.split(slots @ W_hidden, 3, 2)
        reset, keep = 1 / (1 + np.exp(-r_in - r_own)), 1 / (1 + np.exp(-z_in - z_own))
        slots = keep * slots + (1 - keep) * np.tanh(n_in + reset * n_own)
    return slots, masks


def camera_rays(rng, rays, samples, width=64, octaves=6):
    """Origins and directions, jittered depths along each ray, and the layers of the trunk and of the two heads."""
    directions = rng.normal([0, 0, 1], 0.2, (rays, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    t = 1 + 2 * (np.arange(samples) + rng.random((rays, samples))) / samples
    shapes = [(3 + 6 * octaves, width), (width, width), (width, width), (width, 1), (width + 3, 32), (32, 3)]
    layers = [(rng.normal(0, (2 / m) ** 0.5, (m, n)), rng.normal(0, 0.1, n)) for m, n in shapes]
    layers = [(W.astype(np.float32), b.astype(np.float32)) for W, b in layers]
    geometry = (a.astype(np.float32) for a in (rng.normal([0, 0, -2], 0.1, (rays, 3)), directions, t))
    return *geometry, layers[:3], *layers[3:]


@workload(lambda r, s: camera_rays(r, s(1600, least=5), 48))
def radiance_field(origins, directions, t, trunk, density_head, view_layer, colour_head, octaves=6, far=3.0):
    """Render rays through a neural radiance field, on white. Returns each one's colour and its expected depth."""
    points = (origins[:, None] + t[..., None] * directions[:, None]).reshape(-1, 3)
    h = np.concatenate([points] + [wave(2.0**k * points) for k in range(octaves) for wave in (np.sin, np.cos)], axis=1)
    for W, b in trunk:
        h = np.maximum(h @ W + b, 0)
    density = np.log1p(np.exp(h @ density_head[0] + density_head[1])).reshape(t.shape)
    h = np.maximum(np.hstack([h, np.repeat(directions, t.shape[1], axis=0)]) @ view_layer[0] + view_layer[1], 0)
    colour = 1 / (1 + np.exp(-(h @ colour_head[0] + colour_head[1]).reshape(*t.shape, 3)))
    clear = np.exp(-density * np.diff(t, axis=1, append=np.float32(far)))
    weights = (1 - clear) * np.cumprod(np.hstack([np.ones_like(t[:, :1]), clear[:, :-1]]), axis=1)
    return np.sum(weights[..., None] * colour, axis=1) + 1 - weights.sum(axis=1)[:, None], np.sum(weights * t, axis=1)


def impressions(rng, batch, fields=12, rows=5000, bag=6, width=32):
    """Counts and bags of popular categories for each advert shown; embedding tables; and two stacks of layers."""

    def layers(*sizes):
        pairs = [(rng.normal(0, m**-0.5, (m, n)), rng.normal(0, 0.1, n)) for m, n in pairwise(sizes)]
        return [(W.astype(np.float32), b.astype(np.float32)) for W, b in pairs]

    counts, ids = rng.poisson(5, (batch, 13)).astype(np.float32), rows * rng.random((fields, batch, bag)) ** 3
    tables = rng.normal(0, 0.15, (fields, rows, width)).astype(np.float32)
    return counts, ids.astype(int), tables, layers(13, 64, width), layers(width + fields * (fields + 1) // 2, 64, 32, 1)


@workload(lambda r, s: impressions(r, s(20_000, least=5)))
def click_probability(counts, ids, tables, bottom, top):
    """The DLRM recommender: pooled embeddings and dense features meet in dot products, which a small network scores."""
    x = np.log1p(counts)
    for W, b in bottom:
        x = np.maximum(x @ W + b, 0)
    features = np.stack([x] + [table[bags].sum(axis=1) for table, bags in zip(tables, ids)], axis=1)
    products = features @ features.transpose(0, 2, 1)
    i, j = np.tril_indices(features.shape[1], -1)
    h = np.concatenate([x, products[:, i, j]], axis=1)
    for W, b in top[:-1]:
        h = np.maximum(h @ W + b, 0)
    W, b = top[-1]
    return 1 / (1 + np.exp(-(h @ W + b)[:, 0]))


def memory_head(rng, steps, batch, slots=128, width=40, hidden=100):
    """A controller's states, the layer that turns them into a head's instructions, and the memory at the start."""
    states = np.tanh(rng.standard_normal((steps, batch, hidden)))
    W, bias = rng.normal(0, hidden**-0.5, (hidden, 3 * width + 6)), rng.normal(0, 0.1, 3 * width + 6)
    return tuple(a.astype(np.float32) for a in (states, W, bias, rng.normal(0, 0.5, (batch, slots, width))))


def logistic(x):
    return 1 / (1 + np.exp(-x))


def softmax_rows(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@workload(lambda r, s: memory_head(r, s(64, 2), s(64, 2)))
def turing_memory(states, W, bias, memory):
    """A head of Graves, Wayne and Danihelka's neural Turing machine finds its place, reads, erases and writes."""
    batch, slots, width = memory.shape
    focus, reads = np.full((batch, slots), 1 / slots, dtype=np.float32), []
    for state in states:
        key, erase, add, rest = np.split(state @ W + bias, [width, 2 * width, 3 * width], axis=1)
        strength, gate = 5 * np.log1p(np.exp(rest[:, :1])), logistic(rest[:, 1:2])
        sharpness, shift = 1 + np.log1p(np.exp(rest[:, 2:3] - 2)), softmax_rows(rest[:, 3:])
        norms = np.linalg.norm(memory, axis=2) * np.linalg.norm(key, axis=1, keepdims=True)
        content = softmax_rows(strength * np.einsum("bnm,bm->bn", memory, key) / (norms + 1e-6))
        gated = gate * content + (1 - gate) * focus
        focus = sum(shift[:, k, None] * np.roll(gated, k - 1, axis=1) for k in range(3)) ** sharpness
        focus /= focus.sum(axis=1, keepdims=True)
        reads.append(np.einsum("bn,bnm->bm", focus, memory))
        memory = memory * (1 - focus[:, :, None] * logistic(erase)[:, None]) + focus[:, :, None] * np.tanh(add)[:, None]
    return np.stack(reads), memory, focus


def liquid_cell(rng, steps, batch, inputs=20, units=64):
    """Samples, the times between them, the synapses from the inputs and among the units, and the membranes."""

    def synapses(sources):
        shape = sources, units
        weight, midpoint, slope = rng.uniform(0.001, 1, shape), rng.uniform(0.3, 0.8, shape), rng.uniform(3, 8, shape)
        return np.array([weight, midpoint, slope, rng.choice([-1, 1], shape)])

    membrane = np.array([rng.uniform(0.4, 0.6, units), rng.uniform(0.001, 1, units), rng.uniform(-0.2, 0.2, units)])
    samples, gaps = rng.standard_normal((steps, batch, inputs)), rng.uniform(0.5, 1.5, (steps, batch))
    return [a.astype(np.float32) for a in (samples, gaps, synapses(inputs), synapses(units), membrane)]


def synaptic_input(x, synapses):
    weight, midpoint, slope, reversal = synapses
    conductance = weight / (1 + np.exp(-slope * (x[:, :, None] - midpoint)))
    return (conductance * reversal).sum(axis=1), conductance.sum(axis=1)


@workload(lambda r, s: liquid_cell(r, s(32, 2), s(32, 2)))
def liquid_time_constants(samples, gaps, sensory, recurrent, membrane, unfolds=6):
    """Hasani's recurrent layer, with a sigmoid at every synapse and several semi-implicit steps for each sample."""
    capacitance, leak, resting = membrane
    v, states = np.zeros((samples.shape[1], len(leak)), dtype=samples.dtype), []
    for x, gap in zip(samples, gaps):
        outer_drive, outer_load = synaptic_input(x, sensory)
        inertia = capacitance / (gap[:, None] / unfolds)
        for _ in range(unfolds):
            drive, load = synaptic_input(v, recurrent)
            v = (inertia * v + leak * resting + drive + outer_drive) / (inertia + leak + load + outer_load)
        states.append(v)
    return np.stack(states)


def collocation_batch(rng, n, widths=(3, 32, 32, 32, 32, 1)):
    """Points in a cube, the source at each, and a network's weights and biases."""
    points = rng.uniform(-1, 1, (n, widths[0])).astype(np.float32)
    weights = [rng.normal(0, 1.3 / np.sqrt(a), (a, b)).astype(np.float32) for a, b in pairwise(widths)]
    biases = [rng.normal(0, 0.2, b).astype(np.float32) for b in widths[1:]]
    return points, np.sin(np.pi * points).prod(axis=1), weights, biases


@workload(lambda r, s: collocation_batch(r, s(40_000, least=37)))
def physics_informed_loss(points, source, weights, biases, wavenumber=2.0):
    """How far a tanh network is from solving Helmholtz's equation. Its derivatives go forward with its values."""
    h, laplacian = points, np.zeros_like(points)
    jacobian = np.eye(points.shape[1], dtype=points.dtype)[:, None, :]
    for W, b in zip(weights[:-1], biases[:-1]):
        h, tangent = np.tanh(h @ W + b), jacobian @ W
        slope = 1 - h**2
        jacobian = slope * tangent
        laplacian = slope * (laplacian @ W - 2 * h * np.sum(tangent**2, axis=0))
    w = weights[-1][:, 0]
    u = h @ w + biases[-1]
    residual = laplacian @ w + wavenumber**2 * u - source
    return np.mean(residual**2), residual, u, jacobian @ w


def involution_stage(rng, batch, side, channels=64, hidden=16, groups=4, size=7, layers=2):
    """Feature maps; and for each layer, the weights and biases that narrow a pixel, and those that make its kernels."""
    x = rng.standard_normal((batch, channels, side, side), np.float32)
    narrow = rng.standard_normal((layers, hidden, channels), np.float32) / channels**0.5
    span = rng.standard_normal((layers, groups, size, size, hidden), np.float32) / (size * hidden**0.5)
    return x, narrow, 0.1 * rng.standard_normal((layers, hidden), np.float32), span


@workload(lambda r, s: involution_stage(r, s(4, 3, least=1), s(56, 3, least=5)))
def involution_layers(x, narrow, biases, span):
    """Li's residual layers, in which each pixel makes its own kernels, one for each group of channels."""
    (batch, channels, height, width), (_, groups, size, _, hidden) = x.shape, span.shape
    for W, b, S in zip(narrow, biases, span):
        code = np.maximum(W @ x.reshape(batch, channels, -1) + b[:, None], 0)
        kernels = (S.reshape(-1, hidden) @ code).reshape(batch, groups, 1, size, size, height, width)
        grouped = x.reshape(batch, groups, -1, height, width)
        padded = np.pad(grouped, [(0, 0)] * 3 + [(size // 2, size // 2)] * 2)
        out = np.zeros_like(grouped)
        for i in range(size):
            for j in range(size):
                out += kernels[:, :, :, i, j] * padded[..., i : i + height, j : j + width]
        x = x + np.maximum(out, 0.1 * out).reshape(x.shape)
    return x


def padded_molecules(rng, batch, atoms, width=64, layers=2):
    """Features, places, which atoms are real, and each layer's weights."""

    def weights(*shape):
        return rng.standard_normal((layers, *shape), np.float32) / shape[0] ** 0.5

    h, x = rng.standard_normal((batch, atoms, width), np.float32), rng.standard_normal((batch, atoms, 3), np.float32)
    real = np.arange(atoms) < rng.integers(atoms * 3 // 4, atoms + 1, (batch, 1))
    edge = weights(2 * width + 1, width), weights(width), weights(width, width), weights(width)
    return h, x, real, *edge, weights(2 * width, width), weights(width, width)


def silu(x):
    return x / (1 + np.exp(-x))


@workload(lambda r, s: padded_molecules(r, s(56, 3, least=1), s(29, 3, least=5)))
def equivariant_layers(h, x, real, edge_in, edge_bias, edge_out, pull, node_in, node_out):
    """Satorras, Hoogeboom and Welling's graph layers, whose messages update the features and move the atoms."""
    batch, atoms, width = h.shape
    linked = (real[:, :, None] & real[:, None, :] & ~np.eye(atoms, dtype=bool))[..., None]
    for W1, b1, W2, w, U1, U2 in zip(edge_in, edge_bias, edge_out, pull, node_in, node_out):
        gap = x[:, :, None] - x[:, None, :]
        square = np.sum(gap**2, axis=-1, keepdims=True)
        own = np.broadcast_to(h[:, :, None], (batch, atoms, atoms, width))
        pairs = np.concatenate([own, own.swapaxes(1, 2), square], axis=-1)
        messages = silu(silu(pairs @ W1 + b1) @ W2) * linked
        x = x + np.mean(gap / (np.sqrt(square) + 1) * np.tanh(messages @ w)[..., None], axis=2)
        h = h + silu(np.concatenate([h, messages.mean(axis=2)], axis=-1) @ U1) @ U2
    return h, x


def feature_maps(rng, batch, side, width=128, clusters=32, out=128):
    """Local descriptors, and the weights of the assignment, the centres, the projection and the gate."""
    x = np.maximum(rng.standard_normal((batch, side, side, width), np.float32), 0)
    shapes = (width, clusters + 2), (clusters + 2,), (clusters, width), (clusters * width, out), (out, out)
    scales = 4, 0.5, 0.05, 1, 0.1
    return x, *(scale * rng.standard_normal(shape, np.float32) for scale, shape in zip(scales, shapes))


def normalised(x):
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


@workload(lambda r, s: feature_maps(r, s(96, 3, least=1), s(30, 3)))
def pool_descriptors(x, assign, bias, centres, project, gate):
    """Arandjelović's NetVLAD, with ghost clusters that soak up clutter, then a projection and a context gate."""
    batch, clusters = len(x), len(centres)
    x = normalised(x.reshape(batch, -1, x.shape[-1]))
    logits = x @ assign + bias
    shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares = (shares / shares.sum(axis=-1, keepdims=True))[..., :clusters]
    residuals = np.einsum("bnk,bnd->bkd", shares, x, optimize=True) - shares.sum(axis=1)[..., None] * centres
    hidden = normalised(normalised(residuals).reshape(batch, -1)) @ project
    return normalised(hidden / (1 + np.exp(-hidden @ gate)))


def table_and_weights(rng, rows, features=48, width=32, steps=4, classes=7):
    """Rows of a table; the weights of the shared layer, of each step's own layer and attention, and of the head."""
    shapes = (features, 2 * width), (steps + 1, width, 2 * width), (steps, width // 2, features), (width // 2, classes)
    layers = (rng.standard_normal(shape, np.float32) * 1.5 / shape[-2] ** 0.5 for shape in shapes)
    return rng.standard_normal((rows, features), np.float32), *layers


def gated_linear(x):
    value, gate = np.split(x, 2, axis=1)
    return value / (1 + np.exp(-gate))


def sparsemax(z):
    """Martins and Astudillo's projection of each row onto the simplex."""
    ordered = -np.sort(-z, axis=1)
    thresholds = (np.cumsum(ordered, axis=1) - 1) / np.arange(1, z.shape[1] + 1, dtype=z.dtype)
    support = np.sum(ordered > thresholds, axis=1, keepdims=True)
    return np.maximum(z - np.take_along_axis(thresholds, support - 1, axis=1), 0)


@workload(lambda r, s: table_and_weights(r, s(12_000, least=5)))
def tabular_attention(x, shared, own, attend, head, relaxation=1.3):
    """Arik and Pfister's TabNet picks a few columns at each step. Returns class shares, and columns' importance."""

    def transform(features, step):
        hidden = gated_linear(features @ shared)
        return np.split((hidden + gated_linear(hidden @ own[step])) * 0.5**0.5, 2, axis=1)

    prior, decisions, importance = np.ones_like(x), 0, 0
    _, context = transform(x, 0)
    for step in range(len(attend)):
        mask = sparsemax(prior * (context @ attend[step]))
        prior *= relaxation - mask
        decision, context = transform(mask * x, step + 1)
        decision = np.maximum(decision, 0)
        decisions = decisions + decision
        importance = importance + np.mean(mask * decision.sum(axis=1, keepdims=True), axis=0, dtype=float)
    odds = np.exp(decisions @ head)
    return odds / odds.sum(axis=1, keepdims=True), (importance / importance.sum()).astype(x.dtype)


def cells_and_rule(rng, height, width, steps, channels=12, hidden=96):
    """A grid of cells, the weights of the rule that they share, and which of them fire at each step."""
    shapes = (height, width, channels), (4 * channels, hidden), (hidden,), (hidden, channels)
    arrays = (rng.standard_normal(shape, np.float32) * size for shape, size in zip(shapes, (0.5, 0.04, 0.1, 0.02)))
    return *arrays, rng.random((steps, height, width)) < 0.5


def perceive(state):
    """Each channel, its two Sobel derivatives and its Laplacian, on a torus."""
    z = np.pad(state, ((1, 1), (1, 1), (0, 0)), mode="wrap")
    down, across = z[:-2] + 2 * z[1:-1] + z[2:], z[:, :-2] + 2 * z[:, 1:-1] + z[:, 2:]
    laplacian = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:] - 16 * state
    return np.concatenate([state, down[:, 2:] - down[:, :-2], across[2:] - across[:-2], laplacian], axis=-1)


@workload(lambda r, s: cells_and_rule(r, s(80, 2, least=5), s(96, 2, least=5), 32))
def neural_automaton(state, w1, b1, w2, firing, leak=0.05):
    """Niklasson and Mordvintsev's self-organising texture. Returns the last state, and its colours."""
    for fires in firing:
        seen = perceive(state).reshape(fires.size, -1)
        change = (np.maximum(seen @ w1 + b1, 0) @ w2).reshape(state.shape)
        state = state + (change - leak * state) * fires[..., None]
    return state, 1 / (1 + np.exp(-state[..., :3]))


def decoder_layers(rng, batch, tokens, width=128, heads=8, spans=(3, 7, 15)):
    """Embedded sentences; and each layer's weights for the gate, the kernels, the output and the normalisation."""

    def dense(*shape):
        return rng.standard_normal(shape, np.float32) / shape[0] ** 0.5

    layers = [
        (dense(width, 2 * width), dense(width, heads, span), dense(width, width), 1 + dense(width), dense(width))
        for span in spans
    ]
    return rng.standard_normal((batch, tokens, width), np.float32), layers


@workload(lambda r, s: decoder_layers(r, s(32, 2, least=1), s(200, 2, least=9)))
def dynamic_convolution(x, layers):
    """Wu and others' stand-in for attention: each token predicts the kernels that mix it with those before it."""
    batch, tokens, width = x.shape
    for project, predict, output, gain, bias in layers:
        _, heads, span = predict.shape
        hidden = x @ project
        hidden = hidden[..., :width] / (1 + np.exp(-hidden[..., width:]))
        logits = np.tensordot(hidden, predict, 1)
        kernels = np.exp(logits - logits.max(axis=-1, keepdims=True))
        kernels /= kernels.sum(axis=-1, keepdims=True)
        past = np.pad(hidden, ((0, 0), (span - 1, 0), (0, 0))).reshape(batch, -1, heads, width // heads)
        mixed = np.zeros_like(past[:, :tokens])
        for k in range(span):
            mixed += kernels[..., k, None] * past[:, k : k + tokens]
        x = x + mixed.reshape(x.shape) @ output
        x = gain * (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5) + bias
    return x


def scanned_surface(rng, rows, cols, width=64, depth=2):
    """The features and places of a range scan's points, sixteen neighbours of each, and each layer's weights."""

    def dense(inputs, outputs):
        return rng.standard_normal((inputs, outputs), np.float32) / inputs**0.5

    i, j = np.indices((rows, cols)).reshape(2, -1)
    places = np.stack([i, j, 4 * np.sin(i / 7) * np.cos(j / 5)], axis=1) + rng.normal(0, 0.2, (len(i), 3))
    di, dj = rng.integers(-3, 4, (2, len(i), 16))
    neighbours = np.clip(i[:, None] + di, 0, rows - 1) * cols + np.clip(j[:, None] + dj, 0, cols - 1)
    layers = [
        (dense(width, 3 * width), dense(3, width), *(dense(width, width) for _ in range(4))) for _ in range(depth)
    ]
    return rng.standard_normal((len(i), width), np.float32), (places / 3).astype(np.float32), neighbours, layers


@workload(lambda r, s: scanned_surface(r, s(56, 2), s(72, 2)))
def point_transformer(x, places, neighbours, layers):
    """Zhao and others' vector attention: every channel of a point weighs the neighbours in its own way."""
    offsets = places[:, None] - places[neighbours]
    for project, lift, encode, compare, score, output in layers:
        query, key, value = np.split(x @ project, 3, axis=1)
        position = np.maximum(offsets @ lift, 0) @ encode
        logits = np.maximum((query[:, None] - key[neighbours] + position) @ compare, 0) @ score
        attention = np.exp(logits - logits.max(axis=1, keepdims=True))
        attention /= attention.sum(axis=1, keepdims=True)
        x = x + np.sum(attention * (value[neighbours] + position), axis=1) @ output
    return x


def labelled_samples(rng, n, inputs=48, width=64, trees=12, depth=6, classes=10):
    """Samples and their classes; the weights of a hidden layer and of every split; and uniform leaves."""

    def dense(inputs, outputs):
        weights = rng.standard_normal((inputs + 1, outputs), np.float32) * (2 / inputs) ** 0.5
        return weights[:-1], weights[-1]

    labels = rng.integers(0, classes, n)
    x = rng.standard_normal((classes, inputs), np.float32)[labels] + rng.standard_normal((n, inputs), np.float32)
    leaves = np.full((classes, trees, 2**depth), 1 / classes, np.float32)
    return x, labels, *dense(inputs, width), *dense(width, trees * (2**depth - 1)), leaves


@workload(lambda r, s: labelled_samples(r, s(8000, least=21)))
def neural_forest(x, labels, w_hidden, b_hidden, w_split, b_split, leaves, rounds=5, prior=0.01):
    """Kontschieder's soft decision trees refit their leaves. Returns the class probabilities and the leaves."""
    classes, trees, size = leaves.shape
    features = np.maximum(x @ w_hidden + b_hidden, 0)
    decisions = (1 / (1 + np.exp(-(features @ w_split + b_split)))).reshape(len(x), trees, size - 1)
    reach = np.ones((len(x), trees, 1), np.float32)
    while (nodes := reach.shape[2]) < size:
        left = decisions[:, :, nodes - 1 : 2 * nodes - 1]
        reach = np.stack([reach * left, reach * (1 - left)], axis=-1).reshape(len(x), trees, 2 * nodes)
    for _ in range(rounds):
        shares = reach * leaves[labels]
        shares /= shares.sum(axis=2, keepdims=True)
        counts = prior + np.stack([shares[labels == c].sum(axis=0) for c in range(classes)])
        leaves = counts / counts.sum(axis=0)
    return np.tensordot(reach, leaves, axes=([1, 2], [1, 2])) / trees, leaves


def ambiguous_poses(rng, n, inputs=16, width=64, components=8, joints=6):
    """What a robot sees, the angles of its joints (of which two sets look alike), and the weights of two layers."""
    x = rng.standard_normal((n, inputs), np.float32)
    angles = rng.choice([-1, 1], (n, 1)) * np.sin(x @ rng.normal(0, 0.3, (inputs, joints)))
    outputs = components * (1 + 2 * joints)
    layers = (rng.normal(0, 0.5 / math.sqrt(a), (a + 1, b)) for a, b in ((inputs, width), (width, outputs)))
    first, second = (layer.astype(np.float32) for layer in layers)
    return x, rng.normal(angles, 0.1).astype(np.float32), first[:-1], first[-1], second[:-1], second[-1]


@workload(lambda r, s: ambiguous_poses(r, s(10_000, least=21)))
def mixture_density_network(x, y, w1, b1, w2, b2, epochs=8, rate=0.1):
    """Train Bishop's network by gradient descent, in place. Returns the loss at each epoch."""
    n, joints = y.shape
    k = len(b2) // (1 + 2 * joints)
    losses = np.empty(epochs, np.float32)
    for epoch in range(epochs):
        hidden = np.tanh(x @ w1 + b1)
        logits, means, log_scales = np.split(hidden @ w2 + b2, [k, k + k * joints], axis=1)
        means, log_scales = means.reshape(n, k, joints), log_scales.reshape(n, k, joints)
        prior = np.exp(logits - logits.max(axis=1, keepdims=True))
        prior /= prior.sum(axis=1, keepdims=True)
        precision = np.exp(-log_scales)
        z = (y[:, None] - means) * precision
        log_density = -np.sum(0.5 * z**2 + log_scales, axis=2)
        peak = log_density.max(axis=1, keepdims=True)
        joint = prior * np.exp(log_density - peak)
        evidence = joint.sum(axis=1, keepdims=True)
        losses[epoch] = 0.5 * joints * math.log(2 * math.pi) - np.mean(peak + np.log(evidence))
        posterior = joint / evidence
        d_means, d_scales = -posterior[..., None] * z * precision, posterior[..., None] * (1 - z**2)
        d_out = np.hstack([prior - posterior, d_means.reshape(n, -1), d_scales.reshape(n, -1)]) / n
        d_hidden = d_out @ w2.T * (1 - hidden**2)
        w2 -= rate * (hidden.T @ d_out)
        b2 -= rate * d_out.sum(axis=0)
        w1 -= rate * (x.T @ d_hidden)
        b1 -= rate * d_hidden.sum(axis=0)
    return losses


def word_pairs(rng, batches, words, size=512, negatives=5, width=96):
    """Two tables of vectors; batches of words; and for each word, one from its context and several drawn as noise."""
    frequency = 1 / (np.arange(words) + 50)
    drawn = rng.choice(words, (batches, size, 2 + negatives), p=frequency / frequency.sum())
    drawn[..., 1] = (drawn[..., 0] + rng.integers(1, 9, (batches, size))) % words
    return *rng.normal(0, 0.1, (2, words, width)).astype(np.float32), drawn[..., 0].copy(), drawn[..., 1:].copy()


@workload(lambda r, s: word_pairs(r, s(24, least=1), s(6000, least=301), size=min(512, s(512 * 24, least=9))))
def skip_gram(embeddings, outputs, centres, targets, rate=0.05):
    """Mikolov's word vectors, trained in place by negative sampling. Returns the loss of each batch."""
    labels = np.zeros(targets.shape[2], np.float32)
    labels[0] = 1
    losses = np.empty(len(centres), np.float32)
    for step, (centre, target) in enumerate(zip(centres, targets)):
        hidden, candidates = embeddings[centre], outputs[target]
        scores = np.einsum("bd,bkd->bk", hidden, candidates)
        losses[step] = np.mean(np.sum(np.logaddexp(0, scores) - labels * scores, axis=1))
        error = rate * (1 - step / len(centres)) * (labels - 1 / (1 + np.exp(-scores)))
        np.add.at(embeddings, centre, np.einsum("bk,bkd->bd", error, candidates))
        np.add.at(outputs, target, error[:, :, None] * hidden[:, None])
    return losses


def length_of(x):
    return np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-7)


def into_ball(v):
    length = length_of(v)
    return np.tanh(length) * v / length


def out_of_ball(x):
    length = length_of(x)
    return np.arctanh(np.minimum(length, 1 - 1e-5)) * x / length


def mobius_add(x, y):
    xx, yy, xy = (np.sum(product, axis=-1, keepdims=True) for product in (x * x, y * y, x * y))
    return ((1 + 2 * xy + yy) * x + (1 - xx) * y) / (1 + 2 * xy + xx * yy)


def hyperbolic_model(rng, n, width=48, depth=3, classes=20):
    """Features; each layer's matrix and bias; and a point and a normal for each class's hyperplane."""
    shapes = (n, width), (depth, width, width), (depth, width), (classes, width), (classes, width)
    spreads = 0.12, 0.18, 0.03, 0.05, 0.15
    return (rng.normal(0, spread, shape).astype(np.float32) for spread, shape in zip(spreads, shapes))


@workload(lambda r, s: hyperbolic_model(r, s(11_000)))
def hyperbolic_classifier(features, matrices, biases, points, normals):
    """Ganea, Bécigneul and Hofmann's layers in Poincaré's ball. Returns the log probability of each class."""
    x = into_ball(features)
    for matrix, bias in zip(matrices, biases):
        x = mobius_add(into_ball(out_of_ball(x) @ matrix), bias)
        x = into_ball(np.maximum(out_of_ball(x), 0))
    z = mobius_add(-points, x[:, None])
    size = np.linalg.norm(normals, axis=1)
    distance = np.arcsinh(2 * np.sum(z * normals, axis=2) / ((1 - np.sum(z**2, axis=2)) * size))
    logits = 2 / (1 - np.sum(points**2, axis=1)) * size * distance
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def cortical_model(rng, n, width=64, depth=4):
    """Inputs and targets, and each layer's weights and biases."""
    shapes, spreads = ((n, width), (n, width), (depth, width, width), (depth, width)), (1, 0.5, 0.14, 0.1)
    return (rng.normal(0, spread, shape).astype(np.float32) for spread, shape in zip(spreads, shapes))


@workload(lambda r, s: cortical_model(r, s(2400)))
def predictive_coding(inputs, targets, weights, biases, steps=16, rate=0.2):
    """Whittington and Bogacz's network relaxes between its clamped ends, and learns from the errors that are left.

    Returns the Hebbian changes of the weights and biases, and each sample's energy.
    """
    states = [inputs]
    for W, b in zip(weights[:-1], biases):
        states.append(np.tanh(states[-1]) @ W + b)
    states.append(targets)

    def compare():
        firing = [np.tanh(x) for x in states[:-1]]
        return firing, [x - (a @ W + b) for x, a, W, b in zip(states[1:], firing, weights, biases)]

    for _ in range(steps):
        firing, errors = compare()
        for k in range(1, len(weights)):
            states[k] += rate * ((1 - firing[k] ** 2) * (errors[k] @ weights[k].T) - errors[k - 1])
    firing, errors = compare()
    hebbian = np.stack([a.T @ e for a, e in zip(firing, errors)]) / len(inputs)
    return hebbian, np.stack([e.mean(axis=0) for e in errors]), sum(np.sum(e**2, axis=1) for e in errors) / 2


def grey_digits(rng, n, pixels, hidden=128):
    """Intensities from 0 to 1; the weights into and out of the hidden units; the hidden and the visible biases."""
    shapes = (pixels, hidden), (pixels, hidden), hidden, pixels
    return (a.astype(np.float32) for a in (rng.beta(0.4, 1.2, (n, pixels)), *(rng.normal(0, 0.1, k) for k in shapes)))


@workload(lambda r, s: grey_digits(r, s(560, 2), s(324, 2)))
def autoregressive_density(x, W, V, c, b):
    """Larochelle and Murray's NADE predicts each pixel from those before it.

    Returns each image's negative log-likelihood, and the gradients of their mean.
    """
    n, pixels = x.shape
    a, logits = np.tile(c, (n, 1)), np.empty_like(x)
    for i in range(pixels):
        h = 1 / (1 + np.exp(-a))
        logits[:, i] = h @ V[i] + b[i]
        a += np.outer(x[:, i], W[i])
    loss = np.sum(np.logaddexp(0, logits) - x * logits, axis=1)

    error = (1 / (1 + np.exp(-logits)) - x) / n
    dW, dV, da = np.empty_like(W), np.empty_like(V), np.zeros_like(a)
    for i in reversed(range(pixels)):
        a -= np.outer(x[:, i], W[i])
        h = 1 / (1 + np.exp(-a))
        dW[i], dV[i] = x[:, i] @ da, error[:, i] @ h
        da += np.outer(error[:, i], V[i]) * h * (1 - h)
    return loss, dW, dV, da.sum(axis=0), error.sum(axis=0)


def random_circuit(rng, batch, gates, layers=5, inputs=196):
    """Soft bits with the batch last, labels, each gate's two wires, and its logits, which favour passing one on."""
    wires = np.stack([rng.integers(0, gates if layer else inputs, (2, gates)) for layer in range(layers)])
    logits = rng.normal(3.0 * (np.arange(16) == 3), 1, (layers, gates, 16))
    bits = rng.beta(0.5, 0.5, (inputs, batch))
    return bits.astype(np.float32), rng.integers(0, 10, batch), wires, logits.astype(np.float32)


@workload(lambda r, s: random_circuit(r, s(256, 2), 10 * s(200, 2)))
def logic_gate_network(x, labels, wires, logits, classes=10, temperature=30.0, rate=500.0):
    """One step of training, in place, for Petersen's network of gates that each blend all 16 Boolean functions.

    Returns the loss, the classes' probabilities, and the norm of the gradient in each layer.
    """
    tables = (np.arange(16)[:, None] >> np.arange(3, -1, -1) & 1).astype(np.float32)
    blend = np.exp(logits - logits.max(axis=2, keepdims=True))
    blend /= blend.sum(axis=2, keepdims=True)
    truth, values = blend @ tables, [x]
    for (left, right), table in zip(wires, truth):
        a, b = values[-1][left], values[-1][right]
        t00, t01, t10, t11 = table.T[:, :, None]
        values.append((1 - a) * (t00 + b * (t01 - t00)) + a * (t10 + b * (t11 - t10)))

    batch, group = len(labels), len(values[-1]) // classes
    scores = (values.pop() - 0.5).reshape(classes, group, batch).sum(axis=1) / temperature
    chances = np.exp(scores - scores.max(axis=0))
    chances /= chances.sum(axis=0)
    loss = -np.log(chances[labels, np.arange(batch)]).mean()
    back = np.repeat((chances - (labels == np.arange(classes)[:, None])) / (temperature * batch), group, axis=0)

    d_truth = np.empty_like(truth)
    for layer in reversed(range(len(wires))):
        (left, right), (t00, t01, t10, t11) = wires[layer], truth[layer].T[:, :, None]
        a, b = values[layer][left], values[layer][right]
        for k, corner in enumerate(((1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b)):
            d_truth[layer, :, k] = np.sum(back * corner, axis=1)
        if layer:
            earlier = np.zeros_like(values[layer])
            np.add.at(earlier, left, back * ((1 - b) * (t10 - t00) + b * (t11 - t01)))
            np.add.at(earlier, right, back * ((1 - a) * (t01 - t00) + a * (t11 - t10)))
            back = earlier
    d_blend = d_truth @ tables.T
    gradient = blend * (d_blend - np.sum(blend * d_blend, axis=2, keepdims=True))
    logits -= rate * gradient
    return loss, chances, np.sqrt(np.sum(gradient**2, axis=(1, 2)))


def sentiment_model(rng, sentences, words=32, vocabulary=5000, size=64, classes=5):
    """Sentences of tokens, their embeddings, the weights and biases of the five gates, and the classifier's weights."""
    shapes = (vocabulary, size), (2 * size, 5 * size), (5 * size,), (size, classes)
    parameters = [rng.normal(0, spread, shape) for spread, shape in zip((1, 0.12, 0.2, 0.5), shapes)]
    return rng.integers(0, vocabulary, (sentences, words)), *(p.astype(np.float32) for p in parameters)


@workload(lambda r, s: sentiment_model(r, s(2400)))
def tree_lstm(tokens, embeddings, W, bias, classifier):
    """Classify sentences by an LSTM over a balanced binary tree of their words, with a forget gate for each child.

    Returns the classes' probabilities, and the state at each root.
    """

    def sigmoid(a):
        return 1 / (1 + np.exp(-a))

    size = embeddings.shape[1]
    cell = embeddings[tokens.ravel()]
    hidden = np.tanh(cell)
    while len(hidden) > len(tokens):
        gates = hidden.reshape(-1, 2 * size) @ W + bias
        write, keep_left, keep_right, show, candidate = np.split(gates, 5, axis=1)
        cell = sigmoid(write) * np.tanh(candidate) + sigmoid(keep_left) * cell[::2] + sigmoid(keep_right) * cell[1::2]
        hidden = sigmoid(show) * np.tanh(cell)
    scores = hidden @ classifier
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True), hidden
