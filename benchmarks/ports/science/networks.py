"""Ports of programs in `benchmarks.science.networks`."""

import math

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    CHUNKS,
    FUSED,
    SINGLES,
    add_multiple,
    aligned_empty,
    chunk,
    decay,
    dot,
    exp32,
    exp_fraction,
    f32,
    finite,
    inlined,
    largest,
    leaf,
    logarithm,
    round_up,
    row_pointer,
    scaled,
    serial,
    share,
    softmax,
    thread_pools,
    threaded,
    unpack_arrays,
    unrolled,
    vector_at,
    weighted_rows,
)
from benchmarks.science.networks import position_bias

i32, i64, u32, u64 = np.int32, np.int64, np.uint32, np.uint64


@finite
def convolve_and_pool(x, kernels, bias):
    """One image, as a matrix product of its patches. A row of a patch is contiguous in the image."""
    size, _, inputs, outputs = kernels.shape
    height, width, run = x.shape[0] - size + 1, x.shape[1] - size + 1, size * inputs
    rows, patches = x.reshape(len(x), -1), np.empty((height * width, size, run), f32)
    for i in range(height):
        for j in range(width):
            at, start = np.uint64(i * width + j), np.uint64(j * inputs)
            for a in range(size):
                for b in range(np.uint64(run)):
                    patches[at, a, b] = rows[i + a, start + b]
    full = np.dot(patches.reshape(height * width, -1), kernels.reshape(-1, outputs)).reshape(height, width, outputs)
    out = np.empty((height // 2, width // 2, outputs), f32)
    for i in range(height // 2):
        for j in range(width // 2):
            for c in range(outputs):
                top = max(full[2 * i, 2 * j, c], full[2 * i, 2 * j + 1, c])
                top = max(top, full[2 * i + 1, 2 * j, c], full[2 * i + 1, 2 * j + 1, c])
                out[i, j, c] = max(top + bias[c], f32(0))
    return out


@threaded
def image_features(images, conv1, bias1, conv2, bias2, out):
    for n in prange(len(images)):
        out[n] = convolve_and_pool(convolve_and_pool(images[n], conv1, bias1), conv2, bias2).ravel()


def digit_classifier(images, conv1, bias1, conv2, bias2, fc1, bias3, fc2):
    features = np.empty((len(images), len(fc1)), f32)
    image_features(images, conv1, bias1, conv2, bias2, features)
    logits = np.maximum(features @ fc1 + bias3, 0) @ fc2
    e = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@finite
def depthwise_image(x, taps, shift, y):
    """`taps` and `shift` are tiled along a row, which makes each row one long loop. Returns the channels' means."""
    height, width, channels = x.shape
    run, source, target = width * channels, x.reshape(height, -1), y.reshape(height, -1)
    padded, totals = np.zeros(run + 2 * channels, f32), np.zeros(run, f32)
    west, centre, east = padded[:run], padded[channels:], padded[2 * channels :]
    for i in range(height):
        out = target[i]
        for j in range(run):
            out[j] = shift[j]
        for a in range(max(1 - i, 0), min(height + 1 - i, 3)):
            row, first, second, third = source[i + a - 1], taps[a, 0], taps[a, 1], taps[a, 2]
            for j in range(run):
                centre[j] = row[j]
            for j in range(run):
                out[j] += west[j] * first[j] + centre[j] * second[j] + east[j] * third[j]
        for j in range(run):
            out[j] = min(max(out[j], f32(0)), f32(6))
            totals[j] += out[j]
    return totals.reshape(width, channels).sum(axis=0) / f32(height * width)


@threaded
def depthwise_images(x, taps, shift, y, means):
    for n in prange(len(x)):
        means[n] = depthwise_image(x[n], taps, shift, y[n])


@serial
def gated_pointwise(x, gate, pointwise, y):
    """The gate scales the small matrix instead of the image. BLAS brings its own threads."""
    channels = len(pointwise)
    product = np.empty((x[0].size // channels, channels), f32)
    for n in range(len(x)):
        np.dot(y[n].reshape(-1, channels), gate[n].reshape(-1, 1) * pointwise, product)
        skip, mixed, out = x[n].ravel(), product.ravel(), y[n].reshape(-1)
        for j in range(len(out)):
            out[j] = skip[j] + mixed[j]


def separable_block(x, depthwise, scale, shift, squeeze, excite, pointwise):
    y, means, width = np.empty_like(x), np.empty((len(x), x.shape[3]), f32), x.shape[2]
    depthwise_images(x, np.tile(depthwise * scale, width), np.tile(shift, width), y, means)
    gated_pointwise(x, 1 / (1 + np.exp(-np.maximum(means @ squeeze, 0) @ excite)), pointwise, y)
    return y


@finite
def cast_votes(u, W, votes):
    for j in range(W.shape[0]):
        for d in range(W.shape[1]):
            for i in range(W.shape[3]):
                vote = f32(0)
                for k in range(8):
                    vote += u[k, i] * W[j, d, k, i]
                votes[j, d, i] = vote


@finite
def route_sample(votes, rounds, lengths):
    outputs, width, inputs = votes.shape
    logits, coupling, s = (
        np.zeros((outputs, inputs), f32),
        np.full((outputs, inputs), f32(1 / outputs)),
        np.empty(width, f32),
    )
    for turn in range(rounds):
        if turn:
            top, total = logits[0].copy(), np.zeros(inputs, f32)
            for j in range(outputs):
                for i in range(inputs):
                    top[i] = max(top[i], logits[j, i])
            for j in range(outputs):
                for i in range(inputs):
                    coupling[j, i] = math.exp(logits[j, i] - top[i])
                    total[i] += coupling[j, i]
            for j in range(outputs):
                for i in range(inputs):
                    coupling[j, i] /= total[i]
        for j in range(outputs):
            for d in range(width):
                weighted = f32(0)
                for i in range(inputs):
                    weighted += coupling[j, i] * votes[j, d, i]
                s[d] = weighted
            length2 = dot(s, s)
            shrink = length2 / (1 + length2) / math.sqrt(length2 + 1e-9)
            lengths[j] = shrink * math.sqrt(length2)
            for d in range(width if turn < rounds - 1 else 0):
                v = f32(shrink * s[d])
                for i in range(inputs):
                    logits[j, i] += v * votes[j, d, i]


@threaded
def route_samples(u, W, rounds, lengths):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(u))
        votes = np.empty((W.shape[0], W.shape[1], W.shape[3]), f32)
        for b in range(lo, hi):
            cast_votes(u[b], W, votes)
            route_sample(votes, rounds, lengths[b])


def capsule_routing(u, W, rounds=3):
    """The input capsules go on the last axis, which makes every inner loop long."""
    if u.shape[2] != 8:
        raise ValueError("expected input capsules of 8 numbers")
    lengths = np.empty((len(u), W.shape[2]), f32)
    route_samples(u.transpose(0, 2, 1).copy(), W.transpose(2, 3, 1, 0).copy(), rounds, lengths)
    return lengths


@finite
def scan_sequence(x, gate, delta, B, C, A, y):
    h = np.zeros(A.shape, f32)
    for t in range(len(x)):
        step, row, out = delta[t], x[t], y[t]
        for d in range(len(row)):
            out[d] = row[d]
        for n in range(len(A)):
            b, c, state, decay = B[t, n], C[t, n], h[n], A[n]
            for d in range(len(row)):
                state[d] = exp32(step[d] * decay[d]) * state[d] + step[d] * row[d] * b
                out[d] += state[d] * c
        for d in range(len(row)):
            out[d] *= gate[t, d] / (f32(1) + exp32(-gate[t, d]))


@threaded
def scan_batch(x, gate, delta, B, C, A, y):
    for b in prange(len(x)):
        scan_sequence(x[b], gate[b], delta[b], B[b], C[b], A, y[b])


def selective_scan(x, gate, W_step, W_in, W_out, A):
    """The products and the softplus stay with NumPy, which has them vectorised. Channels go on the last axis."""
    delta, y = x @ W_step, np.empty_like(x)
    np.log1p(np.exp(delta, out=delta), out=delta)
    scan_batch(x, gate, delta, x @ W_in, x @ W_out, A.T.copy(), y)
    return y


@finite
def attend(h, own, other, neighbours, slope, out):
    (heads, width), degree = h.shape[1:], neighbours.shape[1]
    if degree % 4:
        raise ValueError("expected neighbours in fours")
    weights, negative = np.empty((heads, degree), f32), np.empty(heads * width, np.uint32)
    for i in range(len(out)):
        for head in range(heads):
            top, total = f32(-1e30), f32(0)
            for k in range(degree):
                score = own[i, head] + other[u64(neighbours[i, k]), head]
                weights[head, k] = score if score > 0 else slope * score
                top = max(top, weights[head, k])
            for k in range(degree):
                weights[head, k] = math.exp(weights[head, k] - top)
                total += weights[head, k]
            for k in range(degree):
                weights[head, k] /= total
        row = out[i].reshape(-1)
        row[:] = 0
        for k in range(0, degree, 4):
            near = neighbours[i]
            n0, n1, n2, n3 = u64(near[k]), u64(near[k + 1]), u64(near[k + 2]), u64(near[k + 3])
            for head in range(heads):
                w0, w1, w2, w3 = weights[head, k], weights[head, k + 1], weights[head, k + 2], weights[head, k + 3]
                for d in range(width):
                    pair = w0 * h[n0, head, d] + w1 * h[n1, head, d]
                    out[i, head, d] += pair + w2 * h[n2, head, d] + w3 * h[n3, head, d]
        count = u64(0)
        for d in range(len(row)):  # Listing the negative elements first avoids a branch that cannot be predicted.
            negative[count] = d
            count += u64(row[d] <= 0)
        for k in range(count):
            row[negative[k]] = math.exp(row[negative[k]]) - f32(1)


@serial
def project_nodes(x, W, a_self, a_other, h, own, other):
    block = 32  # Small enough for the cache, and for BLAS to leave its own threads asleep.
    for lo in range(0, len(x), block):
        hi = min(lo + block, len(x))
        np.dot(x[lo:hi], W, h[lo:hi].reshape(hi - lo, -1))
        for i in range(lo, hi):
            for head in range(h.shape[1]):
                a = b = f32(0)
                for d in range(h.shape[2]):
                    a += h[i, head, d] * a_self[head, d]
                    b += h[i, head, d] * a_other[head, d]
                own[i, head], other[i, head] = a, b


@threaded
def attend_all(x, neighbours, W, a_self, a_other, slope, h, out):
    own, other = np.empty(h.shape[:2], f32), np.empty(h.shape[:2], f32)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(h))
        project_nodes(x[lo:hi], W, a_self, a_other, h[lo:hi], own[lo:hi], other[lo:hi])
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(h))
        attend(h, own[lo:hi], other, neighbours[lo:hi], slope, out[lo:hi])


def graph_attention(x, neighbours, W, a_self, a_other, slope=0.2):
    shape = len(x), *a_self.shape
    h, out = np.empty(shape, f32), np.empty(shape, f32)  # NumPy asks for huge pages, and Numba does not.
    attend_all(x, neighbours, W, a_self, a_other, f32(slope), h, out)
    return out.reshape(len(x), -1)


@finite
def raise_order(x, left, right, up, down, lower, upper, out):
    for j in range(len(x)):
        out[j] = (x[j] - left) * up * lower[j] + (right - x[j]) * down * upper[j]


@finite
def spline_features(x, knots, inverse, B, after, out):
    """Inputs are innermost, so that the recursion vectorises. The last feature is the SiLU."""
    flat, inputs = x.ravel(), x.shape[1]
    for i in range(len(knots) - 1):
        left, right = knots[i], knots[i + 1]
        for j in range(len(flat)):
            B[i, j] = f32(1) if (flat[j] >= left) & (flat[j] < right) else f32(0)
    for k in range(1, len(inverse)):
        for i in range(len(knots) - 1 - k):
            raise_order(flat, knots[i], knots[i + k + 1], inverse[k, i], inverse[k, i + 1], B[i], B[i + 1], after[i])
        B, after = after, B
    silu = B[out.shape[1] - 1]
    for j in range(len(flat)):
        silu[j] = math.exp(-flat[j])
    for j in range(len(flat)):
        silu[j] = flat[j] / (f32(1) + silu[j])
    for row in range(len(x)):
        for i in range(out.shape[1]):
            for j in range(inputs):
                out[row, i, j] = B[i, u64(row * inputs + j)]


@serial
def spline_rows(x, knots, inverse, weights, out):
    """The recursion takes a few rows at a time, and the product takes many. The threads are those of BLAS."""
    few, many, inputs = 6, 384, x.shape[1]
    B, features = np.empty((2, len(knots), few * inputs), f32), np.empty((many, len(weights) // inputs, inputs), f32)
    for lo in range(0, len(x), many):
        part = x[lo : lo + many]
        for i in range(0, len(part), few):
            spline_features(part[i : i + few], knots, inverse, B[0], B[1], features[i:])
        np.dot(features[: len(part)].reshape(len(part), -1), weights, out[lo : lo + many])


def kolmogorov_arnold(x, knots, base, coefficients, order=3):
    inverse, out = np.zeros((order + 1, len(knots)), f32), np.empty((len(x), base.shape[1]), f32)
    for k in range(1, order + 1):
        inverse[k, :-k] = 1 / (knots[k:] - knots[:-k])
    spline_rows(x, knots, inverse, np.vstack([*coefficients.transpose(1, 0, 2), base]), out)
    return out


@finite
def route_tokens(x, router, scales, chosen, weights):
    scores = np.empty(len(router), f32)
    for t in range(len(x)):
        squares, total = f32(0), f32(0)
        for d in range(x.shape[1]):
            squares += x[t, d] * x[t, d]
        scales[t] = f32(1) / math.sqrt(squares / f32(x.shape[1]) + f32(1e-6))
        for e in range(len(router)):
            score = f32(0)
            for d in range(x.shape[1]):
                score += x[t, d] * router[e, d]
            scores[e] = score * scales[t]
        top = largest(scores)
        for slot in range(chosen.shape[1]):
            best = 0
            for e in range(len(scores)):
                best = e if scores[e] > scores[best] else best
            chosen[t, slot], weights[t, slot] = best, math.exp(scores[best] - top)
            total += weights[t, slot]
            scores[best] = -1e30
        for slot in range(chosen.shape[1]):
            weights[t, slot] /= total


@finite
def gate_row(both, out):
    gate, up = both[: len(out)], both[len(out) :]
    for j in range(len(out)):
        out[j] = math.exp(-gate[j])
    for j in range(len(out)):
        out[j] = gate[j] * up[j] / (f32(1) + out[j])


@finite
def mix_experts(x, router, w_in, w_down, top_k, out):
    """The threads are those of BLAS."""
    (n, width), size, block = x.shape, w_down.shape[1], 1024
    scales, chosen, weights = np.empty(n, f32), np.empty((n, top_k), i32), np.empty((n, top_k), f32)
    route_tokens(x, router, scales, chosen, weights)
    tokens, shares = np.empty(n + 1, u64), np.empty(n + 1, f32)
    routed, both, hidden = np.empty((block, width), f32), np.empty((block, 2 * size), f32), np.empty((block, size), f32)
    for t in range(n):
        for d in range(width):
            out[t, d] = x[t, d]
    for expert in range(len(w_in)):
        count = 0
        for t in range(n):
            for slot in range(top_k):
                tokens[count], shares[count] = t, weights[t, slot]
                count += chosen[t, slot] == expert
        for lo in range(0, count, block):
            m = min(block, count - lo)
            for i in range(m):
                token, scale = tokens[lo + i], scales[tokens[lo + i]]
                for d in range(width):
                    routed[i, d] = x[token, d] * scale
            np.dot(routed[:m], w_in[expert], both[:m])
            for i in range(m):
                gate_row(both[i], hidden[i])
            np.dot(hidden[:m], w_down[expert], routed[:m])
            for i in range(m):
                token, share = tokens[lo + i], shares[lo + i]
                for d in range(width):
                    out[token, d] += share * routed[i, d]


def mixture_of_experts(x, router, w_gate, w_up, w_down, top_k=2):
    out = np.empty_like(x)
    mix_experts(x, router.T.copy(), np.concatenate([w_gate, w_up], axis=2), w_down, top_k, out)
    return out


@finite
def align_row(query, keys, length, v, work, out):
    for j in range(len(keys)):
        for h in range(len(v)):
            work[h] = f32(2) * (query[h] + keys[j, h])
        for h in range(len(v)):
            work[h] = math.exp(work[h])
        score = f32(0)
        for h in range(len(v)):
            score += v[h] * (f32(1) - f32(2) / (work[h] + f32(1)))  # tanh; libm's is slow.
        out[j] = score if j < length else f32(-1e9)
    softmax(out)


@finite
def add_product(a, b, out):
    for i in range(len(a)):
        for k in range(len(b)):
            weight = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += weight * b[k, j]


@finite
def align_sentence(queries, memory, length, W_query, W_key, bias, v, context, alignment):
    """The products are small, and the threads of BLAS would compete with Numba's."""
    asked, keys, work = np.zeros((len(queries), len(v)), f32), np.empty((len(memory), len(v)), f32), np.empty_like(v)
    keys[:] = bias
    add_product(queries, W_query, asked)
    add_product(memory, W_key, keys)
    for i in range(len(asked)):
        align_row(asked[i], keys, length, v, work, alignment[i])
    add_product(alignment, memory, context)


@threaded
def additive_attention(queries, memory, lengths, W_query, W_key, bias, v):
    (batch, targets, _), (_, sources, width) = queries.shape, memory.shape
    context, alignment = np.zeros((batch, targets, width), f32), np.empty((batch, targets, sources), f32)
    for b in prange(batch):
        align_sentence(queries[b], memory[b], lengths[b], W_query, W_key, bias, v, context[b], alignment[b])
    return context, alignment


@inlined
def neighbours(place, size):
    """The two pixels round a place along an axis, and their weights, which are zero outside the image."""
    below = np.floor(place)
    i, part = np.int64(below), place - below
    first, second = f32(1) - part if 0 <= i < size else f32(0), part if -1 <= i < size - 1 else f32(0)
    return u64(min(max(i, 0), size - 1)), u64(min(max(i + 1, 0), size - 1)), first, second


@finite
def gather_row(x, i, offsets, gates, taps):
    height, width, channels = x.shape
    for j in range(width):
        for k in range(9):
            i0, i1, up, down = neighbours(f32(i + k // 3 - 1) + offsets[j, k, 0], height)
            j0, j1, left, right = neighbours(f32(j + k % 3 - 1) + offsets[j, k, 1], width)
            gate = f32(1) / (f32(1) + math.exp(-gates[j, k]))
            a, b, c, d = gate * up * left, gate * up * right, gate * down * left, gate * down * right
            for f in range(channels):
                taps[j, k, f] = a * x[i0, j0, f] + b * x[i0, j1, f] + c * x[i1, j0, f] + d * x[i1, j1, f]


@serial
def deformable_convolution(x, offsets, gates, weights, bias):
    """BLAS has the threads, and Numba's would compete with them."""
    batch, height, width, channels = x.shape
    out, taps = np.empty((batch, height * width, len(bias)), f32), np.empty((height, width, 9, channels), f32)
    for b in range(batch):
        for i in range(height):
            gather_row(x[b], i, offsets[b, i], gates[b, i], taps[i])
        np.dot(taps.reshape(-1, 9 * channels), weights.reshape(9 * channels, -1), out[b])
        for pixel in range(height * width):
            for f in range(len(bias)):
                out[b, pixel, f] = max(out[b, pixel, f] + bias[f], f32(0))
    return out.reshape(batch, height, width, len(bias))


@finite
def gate_rows(h, bias, z):
    n = u64(z.shape[1])
    for t in range(len(z)):
        for c in range(n):
            a, b = exp_fraction(max(min(f32(2) * (h[t, c] + bias[c]), f32(20)), f32(-20)))
            p, q = exp_fraction(max(min(h[t, n + c] + bias[n + c], f32(20)), f32(-20)))
            z[t, c] = (a - b) * p / ((a + b) * (p + q))


@finite
def add_outputs(h, scale, x, skips):
    n = u64(x.shape[1])
    for t in range(len(x)):
        for c in range(n):
            x[t, c] = (x[t, c] + h[t, c]) * f32(0.5**0.5)
            skips[t, c] += scale * h[t, n + c]


@serial
def wavenet_stack(x, speaker, filters, mixers):
    """Blocks go backwards in time, so that a layer can work in place. The threads are those of BLAS."""
    batch, length, n = x.shape
    x, skips, block, scale = x.copy(), np.zeros_like(x), 1024, f32(len(filters) ** -0.5)
    pairs, h, z = np.empty((block, 2 * n), f32), np.empty((block, 2 * n), f32), np.empty((block, n), f32)
    for b in range(batch):
        for layer in range(len(filters)):
            for hi in range(length, 0, -block):
                lo = max(hi - block, 0)
                rows = hi - lo
                for t in range(rows):
                    past = lo + t - (1 << layer)
                    for c in range(u64(n)):
                        pairs[t, c] = x[b, past, c] if past >= 0 else f32(0)
                        pairs[t, u64(n) + c] = x[b, lo + t, c]
                np.dot(pairs[:rows], filters[layer].reshape(2 * n, 2 * n), h[:rows])
                gate_rows(h, speaker[layer, b], z[:rows])
                np.dot(z[:rows], mixers[layer], h[:rows])
                add_outputs(h, scale, x[b, lo:hi], skips[b, lo:hi])
    return skips


@finite
def normalise(x, out):
    total = squares = f32(0)
    for c in range(len(x)):
        total += x[c]
    mean = total / f32(len(x))
    for c in range(len(x)):
        squares += (x[c] - mean) * (x[c] - mean)
    scale = f32(1) / math.sqrt(squares / f32(len(x)) + f32(1e-5))
    for c in range(len(x)):
        out[c] = (x[c] - mean) * scale


@finite
def softmax_columns(scores, bias, region, top, total):
    n, flat = len(scores), scores.ravel()
    for i in range(n):
        top[i], total[i] = -100, 0
    for j in range(n):
        for i in range(n):
            score = scores[j, i] + bias[j, i]
            scores[j, i] = score = score if region[i] == region[j] else f32(-100)
            top[i] = max(top[i], score)
    for j in range(n):
        for i in range(n):
            scores[j, i] -= top[i]
    for p in range(len(flat)):
        above, below = exp_fraction(max(flat[p], f32(-20)))
        flat[p] = above / below
    for j in range(n):
        for i in range(n):
            total[i] += scores[j, i]


@serial
def attend_windows(x, maps, bias, size, shift, lo, hi, out):
    """Each product is small enough that BLAS keeps it on the calling thread."""
    _, height, width, channels = x.shape
    heads, n, depth = len(bias), size * size, maps.shape[3]
    h, mixed, scores = np.empty((n, channels), f32), np.empty((n, channels), f32), np.empty((n, n), f32)
    qkv, part, top, total = np.empty((3, n, depth), f32), np.empty((n, depth), f32), np.empty(n, f32), np.empty(n, f32)
    rows, columns, region = np.empty(n, i64), np.empty(n, i64), np.empty(n, i32)
    for window in range(lo, hi):
        image, tile = divmod(window, height * width // n)
        down, across = divmod(tile, width // size)
        for p in range(n):
            i, j = down * size + p // size + shift, across * size + p % size + shift
            rows[p], columns[p], region[p] = i % height, j % width, (i >= height) + 2 * (j >= width)
            normalise(x[image, rows[p], columns[p]], h[p])
        for head in range(heads):
            for k in range(3):
                np.dot(h, maps[k, head], qkv[k])
            np.dot(qkv[1], qkv[0].T, scores)
            softmax_columns(scores, bias[head], region, top, total)
            np.dot(scores.T, qkv[2], part)
            for p in range(n):
                for c in range(depth):
                    mixed[p, u64(head * depth + c)] = part[p, c] / total[p]
        for head in range(heads):
            np.dot(mixed, maps[3, head], part)
            for p in range(n):
                old, new = (
                    x[image, rows[p], columns[p], head * depth :],
                    out[image, rows[p], columns[p], head * depth :],
                )
                for c in range(depth):
                    new[c] = old[c] + part[p, c]


@threaded
def attend_in_chunks(x, maps, bias, size, shift, windows, out):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, windows)
        attend_windows(x, maps, bias, size, shift, lo, hi, out)


def window_attention(x, gain, w_qkv, w_out, bias_table, size=7, shift=3):
    channels, heads, out = len(gain), bias_table.shape[1], np.empty_like(x)
    maps = np.hstack([gain[:, None] * w_qkv, w_out]).reshape(channels, 4, heads, -1).transpose(1, 2, 0, 3).copy()
    maps[0] *= (channels // heads) ** -0.5
    attend_in_chunks(
        x, maps, position_bias(bias_table, size).swapaxes(1, 2).copy(), size, shift, x[..., 0].size // size**2, out
    )
    return out


@finite
def normalise_rows(x, out):
    n = f32(x.shape[1])
    for i in range(len(x)):
        total = squares = f32(0)
        for c in range(x.shape[1]):
            total += x[i, c]
        mean = total / n
        for c in range(x.shape[1]):
            squares += (x[i, c] - mean) * (x[i, c] - mean)
        scale = f32(1) / math.sqrt(squares / n + f32(1e-5))
        for c in range(x.shape[1]):
            out[i, c] = (x[i, c] - mean) * scale


@inlined
def logistic(x):
    above, below = exp_fraction(min(max(x, f32(-20)), f32(20)))
    return above / (above + below)


PAIRS = 64  # Products of so few rows stay on the calling thread.


@finite
def project_pairs(z, mask, maps, lo, hi, sides):
    """The results have their channels first, so that the triangles are products of matrices."""
    h, hidden = np.zeros((PAIRS, z.shape[1]), f32), maps.shape[1]
    value, gate = np.empty((hidden, PAIRS), f32), np.empty((hidden, PAIRS), f32)
    for start in range(lo, hi, PAIRS):
        stop = min(start + PAIRS, hi)
        normalise_rows(z[start:stop], h)
        present, columns = mask[start:stop], h.T.copy()
        for side in range(2):
            np.dot(maps[2 * side], columns, value)
            np.dot(maps[2 * side + 1], columns, gate)
            for c in range(hidden):
                out = sides[side, c, start:stop]
                for p in range(len(out)):
                    out[p] = present[p] * logistic(gate[c, p]) * value[c, p]


@finite
def update_pairs(z, triangles, w_out, w_gate, lo, hi, out):
    h, t = np.zeros((PAIRS, z.shape[1]), f32), np.zeros((len(triangles), PAIRS), f32)
    value, gate, mean, scale = np.empty_like(h), np.empty_like(h), np.empty(PAIRS, f32), np.empty(PAIRS, f32)
    share = f32(1 / len(t))
    for start in range(lo, hi, PAIRS):
        stop = min(start + PAIRS, hi)
        normalise_rows(z[start:stop], h)
        mean[:], scale[:] = 0, 1e-5
        for c in range(len(t)):
            add_multiple(mean[: stop - start], share, triangles[c, start:stop])
        for c in range(len(t)):
            row = triangles[c, start:stop]
            for p in range(len(row)):
                t[c, p] = centred = row[p] - mean[p]
                scale[p] += share * centred * centred
        for p in range(PAIRS):
            scale[p] = f32(1) / math.sqrt(scale[p])
        np.dot(t.T, w_out, value)
        np.dot(h, w_gate, gate)
        old, new = z[start:stop], out[start:stop]
        for p in range(len(old)):
            for c in range(z.shape[1]):
                new[p, c] = old[p, c] + logistic(gate[p, c]) * scale[p] * value[p, c]


@serial
def close_triangles(a, b, out):
    n, columns = len(a), b.T.copy()
    rows = max(PAIRS**3 // n**2, 8)
    for lo in range(0, n, rows):
        np.dot(a[lo : lo + rows], columns, out[lo : lo + rows])


@threaded
def update_triangles(z, mask, maps, w_out, w_gate, sides, triangles, out):
    hidden, pairs = len(triangles), len(z)
    flat_mask, flat_sides, flat_triangles = mask.ravel(), sides.reshape(2, hidden, -1), triangles.reshape(hidden, -1)
    for c in prange(CHUNKS):
        lo, hi = chunk(c, pairs)
        project_pairs(z, flat_mask, maps, lo, hi, flat_sides)
    for c in prange(hidden):
        close_triangles(sides[0, c], sides[1, c], triangles[c])
    for c in prange(CHUNKS):
        lo, hi = chunk(c, pairs)
        update_pairs(z, flat_triangles, w_out, w_gate, lo, hi, out)


def triangle_update(z, mask, weights):
    maps = np.array([weights[name].T for name in ("left", "left_gate", "right", "right_gate")], order="C")
    work, pairs = np.empty((3, maps.shape[1], *mask.shape), f32), z.reshape(mask.size, -1)
    out = np.empty_like(pairs)
    update_triangles(pairs, mask, maps, weights["out"], weights["out_gate"], work[:2], work[2], out)
    return out.reshape(z.shape)


TOKENS = 24  # Products of so few rows stay on the calling thread.


@finite
def mix_sequence(x, mixes, maps, w, u, output, out):
    """Of each two weights one is `exp(0)`. Exponentials have a loop of their own, so that the others vectorise."""
    length, width = x.shape
    mixed, kvr, e = np.empty((TOKENS, width), f32), np.empty((3, TOKENS, width), f32), np.empty(3 * width, f32)
    num, den, top, blank = np.zeros(width, f32), np.zeros(width, f32), np.full(width, f32(-1e30)), np.zeros(width, f32)
    now, later, gate, one = e[:width], e[width : 2 * width], e[2 * width :], f32(1)
    for lo in range(0, length, TOKENS):
        n = min(TOKENS, length - lo)
        for m in range(3):
            mix = mixes[m]
            for t in range(n):
                here, previous = x[lo + t], x[lo + t - 1] if lo + t else blank
                for c in range(width):
                    mixed[t, c] = previous[c] + mix[c] * (here[c] - previous[c])
            np.dot(mixed[:n], maps[m], kvr[m, :n])
        for t in range(n):
            k, v, r, wkv = kvr[0, t], kvr[1, t], kvr[2, t], mixed[t]
            for c in range(width):
                now[c], later[c], gate[c] = -abs(top[c] - u[c] - k[c]), -abs(top[c] + w[c] - k[c]), -r[c]
            for c in range(len(e)):
                e[c] = math.exp(e[c])
            for c in range(width):
                small, ahead = now[c], top[c] > u[c] + k[c]
                old, new = one if ahead else small, small if ahead else one
                wkv[c] = (old * num[c] + new * v[c]) / ((old * den[c] + new) * (one + gate[c]))
            for c in range(width):
                small, faded = later[c], top[c] + w[c]
                old, new = one if faded > k[c] else small, small if faded > k[c] else one
                num[c], den[c], top[c] = old * num[c] + new * v[c], old * den[c] + new, max(faded, k[c])
        source, target = x[lo : lo + n], out[lo : lo + n]
        np.dot(mixed[:n], output, target)
        for t in range(n):
            for c in range(width):
                target[t, c] += source[t, c]


@threaded
def mix_sequences(x, mixes, maps, w, u, output):
    out = np.empty_like(x)
    for b in prange(len(x)):
        mix_sequence(x[b], mixes, maps, w, u, output, out[b])
    return out


def rwkv_time_mixing(x, params):
    mixes = np.array([params[name] for name in ("mix_k", "mix_v", "mix_r")])
    maps = np.array([params[name] for name in ("key", "value", "receptance")])
    return mix_sequences(x, mixes, maps, -np.exp(params["decay"]), params["first"], params["output"])


LANES = 128  # Samples at a time, along the last axis. Products of so few stay on the calling thread.


@finite
def softmax_sums(logits, bias, top):
    """Replace each column by the running sums of its exponentials."""
    top[:] = -1e30
    for b in range(len(logits)):
        shift = bias[b]
        for s in range(LANES):
            logits[b, s] += shift
            top[s] = logits[b, s] if logits[b, s] > top[s] else top[s]
    for b in range(len(logits)):
        for s in range(LANES):
            logits[b, s] = math.exp(logits[b, s] - top[s])
    for b in range(1, len(logits)):
        add_multiple(logits[b], f32(1), logits[b - 1])


@finite
def warp_feature(raw, bias, values, bound, work, which, jacobian):
    """Only the two slopes at the ends of a value's bin are worked out. Places are scaled to the unit interval."""
    bins, zero, one = (len(raw) + 1) // 3, f32(0), f32(1)
    widths, heights, place = raw[:bins], raw[bins : 2 * bins], work[0]
    softmax_sums(widths, bias, place)
    softmax_sums(heights, bias[bins:], place)
    for s in range(LANES):
        place[s], which[s] = min(max((values[s] + bound) / (bound + bound), zero), one) * widths[bins - 1, s], 0
    for b in range(bins - 1):
        for s in range(LANES):
            which[s] += i32(place[s] >= widths[b, s])
    for s in range(LANES):
        k = which[s]
        before, left, right = u64(max(k - 1, 0)), u64(2 * bins + k - 1), u64(2 * bins + min(k, bins - 2))
        start = f32(k > 0)
        work[1, s], work[2, s] = start * widths[before, s], widths[u64(k), s]
        work[3, s], work[4, s] = start * heights[before, s], heights[u64(k), s]
        work[5, s], work[6, s] = raw[left, s] + bias[left], raw[right, s] + bias[right]
    for end in range(5, 7):
        for s in range(LANES):
            work[end, s] = one + math.exp(work[end, s])
        for s in range(LANES):
            work[end, s] = math.log(work[end, s])
    for s in range(LANES):
        x0, y0, wide, tall = work[1, s], work[3, s], widths[bins - 1, s], one / heights[bins - 1, s]
        inverse, rise, d0, d1 = one / (work[2, s] - x0), work[4, s] - y0, work[5, s], work[6, s]
        d0, d1 = d0 if which[s] > 0 else one, d1 if which[s] < bins - 1 else one
        slope, t = rise * tall * wide * inverse, (place[s] - x0) * inverse
        mixed, inside = t * (one - t), abs(values[s]) < bound
        scale = one / (slope + (d0 + d1 - slope - slope) * mixed)
        y = (y0 + rise * (slope * t * t + d0 * mixed) * scale) * tall
        derivative = (slope * scale) ** 2 * (d1 * t * t + (slope + slope) * mixed + d0 * (one - t) * (one - t))
        values[s] = (y + y - one) * bound if inside else values[s]
        jacobian[s] *= derivative if inside else one


@finite
def couple_samples(x, W1, b1, W2, b2, bound, out, log_det):
    half = len(W2)
    columns, hidden = np.zeros((2 * half, LANES), f32), np.empty((len(W1), LANES), f32)
    raw, work, which = np.empty((W2.shape[1], LANES), f32), np.empty((7, LANES), f32), np.empty(LANES, i32)
    for lo in range(0, len(x), LANES):
        part, target, jacobian = x[lo : lo + LANES], out[lo : lo + LANES], np.ones(LANES)
        for s in range(len(part)):
            for f in range(2 * half):
                columns[f, s] = part[s, f]
        np.dot(W1, columns[:half], hidden)
        for h in range(len(hidden)):
            shift = b1[h]
            for s in range(LANES):
                hidden[h, s] = max(hidden[h, s] + shift, f32(0))
        for f in range(half):
            np.dot(W2[f], hidden, raw)
            warp_feature(raw, b2[f], columns[half + f], bound, work, which, jacobian)
        for s in range(len(part)):
            log_det[lo + s] = math.log(jacobian[s])
            for f in range(2 * half):
                target[s, f] = columns[f, s]


@threaded
def couple(x, W1, b1, W2, b2, bound, parts, out, log_det):
    for p in prange(parts):
        lo, hi = share(p, parts, len(x))
        couple_samples(x[lo:hi], W1, b1, W2, b2, bound, out[lo:hi], log_det[lo:hi])


def spline_coupling(x, W1, b1, W2, b2, bound=3.0):
    half, out, log_det = len(W1), np.empty_like(x), np.empty(len(x), f32)
    second = W2.T.copy().reshape(half, -1, len(W2)), b2.reshape(half, -1)
    couple(x, W1.T.copy(), b1, *second, f32(bound), get_num_threads(), out, log_det)
    return out, log_det


EDGES = 64  # Rows at a time. Products of so few stay on the calling thread.


@finite
def activate(rows, bias):
    for row in rows:
        for c in range(len(bias)):
            x = row[c] + bias[c]
            row[c] = max(x, f32(0)) + math.log(f32(0.5) + f32(0.5) * math.exp(-abs(x)))


@finite
def embed_atoms(h, W, b, out):
    for lo in range(0, len(h), EDGES):
        np.dot(h[lo : lo + EDGES], W, out[lo : lo + EDGES])
        for row in out[lo : lo + EDGES]:
            add_multiple(row, f32(1), b)


@finite
def gather_messages(x, places, senders, receivers, W1, b1, W2, b2, cutoff, gathered):
    basis, envelope, spacing = np.empty((EDGES, len(W1)), f32), np.empty(EDGES, f32), f32(cutoff / (len(W1) - 1))
    hidden, filters = np.empty((EDGES, len(b1)), f32), np.empty((EDGES, len(b2)), f32)
    for lo in range(0, len(senders), EDGES):
        n = min(EDGES, len(senders) - lo)
        for e in range(n):
            p, q = places[senders[lo + e]], places[receivers[lo + e]]
            distance = math.sqrt((p[0] - q[0]) ** 2 + (p[1] - q[1]) ** 2 + (p[2] - q[2]) ** 2)
            envelope[e] = 0.5 * (math.cos(f32(math.pi / cutoff) * distance) + 1) if distance < cutoff else 0.0
            for g in range(len(W1)):
                offset = distance - f32(g) * spacing
                basis[e, g] = math.exp(f32(-2) * offset * offset)
        np.dot(basis[:n], W1, hidden[:n])
        activate(hidden[:n], b1)
        np.dot(hidden[:n], W2, filters[:n])
        for e in range(n):
            source, target, row, weight = x[senders[lo + e]], gathered[receivers[lo + e]], filters[e], envelope[e]
            for c in range(len(b2)):
                target[c] += source[c] * (row[c] + b2[c]) * weight


@finite
def update_atoms(h, W3, b3, W4, b4, gathered):
    """The result replaces `gathered`."""
    for lo in range(0, len(h), EDGES):
        part = gathered[lo : lo + EDGES]
        hidden = part @ W3
        activate(hidden, b3)
        np.dot(hidden, W4, part)
        for i in range(len(part)):
            row, own = part[i], h[lo + i]
            for c in range(len(b4)):
                row[c] += own[c] + b4[c]


@threaded
def embed(h, W, b, x):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(h))
        embed_atoms(h[lo:hi], W, b, x[lo:hi])


@threaded
def interact(h, x, places, senders, receivers, cuts, W1, b1, W2, b2, W3, b3, W4, b4, cutoff, out):
    """Edges are in the order of their receivers, so each chunk of atoms owns a stretch of them."""
    for c in prange(CHUNKS):
        (lo, hi), first, last = chunk(c, len(h)), cuts[c], cuts[c + 1]
        gather_messages(x, places, senders[first:last], receivers[first:last], W1, b1, W2, b2, cutoff, out)
        update_atoms(h[lo:hi], W3, b3, W4, b4, out[lo:hi])


def continuous_filter(h, places, senders, receivers, layers, cutoff=5.0):
    x, out = np.empty_like(h), np.zeros_like(h)
    cuts = np.searchsorted(receivers, np.arange(CHUNKS + 1) * len(h) // CHUNKS)
    embed(h, *layers[2], x)
    interact(h, x, places, senders, receivers, cuts, *layers[0], *layers[1], *layers[3], *layers[4], cutoff, out)
    return out


@inlined
def rescale(row, count):
    total = f32(0)
    for c in range(len(row)):
        total += row[c] * row[c]
    scale = f32(1) / math.sqrt(total / f32(count) + f32(1e-6))
    for c in range(len(row)):
        row[c] *= scale


DELTA_TOKENS = 32  # At a time. Products of so few stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def convolve_and_gate(x, W, taps, history, work, out):
    """The first rows of `history` hold the last projections of the block before."""
    n, back = len(x), len(taps) - 1
    np.dot(x, W, history[back : back + n])
    out[:] = 0
    for t in range(n):
        for i in range(len(taps)):
            for c in range(out.shape[1]):
                out[t, c] += taps[i, c] * history[t + i, c]
    for t in range(back):
        for c in range(out.shape[1]):
            history[t, c] = history[n + t, c]
    flat = out[:n].reshape(-1)
    for c in range(len(flat)):
        work[c] = math.exp(-flat[c])
    for c in range(len(flat)):
        flat[c] /= f32(1) + work[c]


@finite
def recall(memory, k, held):
    held[:] = 0
    for i in range(0, len(k), 4):
        a, b, c, d = k[i], k[i + 1], k[i + 2], k[i + 3]
        for j in range(len(held)):
            held[j] += a * memory[i, j] + b * memory[i + 1, j] + c * memory[i + 2, j] + d * memory[i + 3, j]


@finite
def rewrite(memory, keep, k, error, q, answer):
    """Two rows at a time. The same pass answers the query."""
    answer[:] = 0
    for i in range(0, len(k), 2):
        k0, k1, q0, q1 = k[i], k[i + 1], q[i], q[i + 1]
        for j in range(len(error)):
            a, b = keep * memory[i, j] + k0 * error[j], keep * memory[i + 1, j] + k1 * error[j]
            memory[i, j], memory[i + 1, j] = a, b
            answer[j] += q0 * a + q1 * b


@finite
def run_head(x, W, W_gates, taps, rate, memory, out):
    depth = len(memory)
    history, mixed = np.zeros((3, DELTA_TOKENS + taps.shape[1], depth), f32), np.empty((3, DELTA_TOKENS, depth), f32)
    work, held = np.empty(DELTA_TOKENS * depth, f32), np.empty(depth, f32)
    for lo in range(0, len(x), DELTA_TOKENS):
        part = x[lo : lo + DELTA_TOKENS]
        for f in range(3):
            convolve_and_gate(part, W[f], taps[f], history[f], work, mixed[f])
        gates = part @ W_gates
        for t in range(len(part)):
            q, k, v = mixed[0, t], mixed[1, t], mixed[2, t]
            rescale(q, 1)
            rescale(k, 1)
            keep = math.exp(-rate * math.log1p(math.exp(gates[t, 0])))
            write = f32(1) / (f32(1) + math.exp(-gates[t, 1]))
            recall(memory, k, held)
            for j in range(depth):
                v[j] = write * (v[j] - keep * held[j])
            rewrite(memory, keep, k, v, q, out[lo + t])
            rescale(out[lo + t], depth)


@finite
def merge_heads(x, out, W, lo, hi, result):
    product = np.empty((DELTA_TOKENS, x.shape[1]), f32)
    for first in range(lo, hi, DELTA_TOKENS):
        last = min(first + DELTA_TOKENS, hi)
        total = result[first:last].reshape(-1)
        for h in range(len(W)):
            np.dot(out[h, first:last], W[h], product[: last - first])
            add_multiple(total, f32(1), product.reshape(-1))


@threaded
def run_heads(x, W_qkv, W_gates, W_out, taps, rates, memory, out, result):
    for h in prange(len(rates)):
        run_head(x, W_qkv[h], W_gates[h], taps[h], rates[h], memory[h], out[h])
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(x))
        merge_heads(x, out, W_out, lo, hi, result)


def gated_delta_rule(x, W_qkv, W_gates, W_out, taps, rates):
    heads, depth = len(rates), len(W_out) // len(rates)
    if depth % 4:
        raise ValueError("expected heads whose depth is a multiple of four")
    W_qkv, taps = (a.reshape(-1, 3, heads, depth).transpose(2, 1, 0, 3).copy() for a in (W_qkv, taps))
    W_gates, W_out = W_gates.reshape(-1, 2, heads).transpose(2, 0, 1).copy(), W_out.reshape(heads, depth, -1)
    memory, out, result = np.zeros((heads, depth, depth), f32), np.empty((heads, len(x), depth), f32), x.copy()
    run_heads(x, W_qkv, W_gates, W_out, taps, rates, memory, out, result)
    return result, memory


PIXELS = 64  # At a time. Products of so few stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def normalise_block(x, out):
    width = x.shape[1]
    for t in range(len(x)):
        total = squares = f32(0)
        for c in range(width):
            total += x[t, c]
        mean = total / f32(width)
        for c in range(width):
            squares += (x[t, c] - mean) * (x[t, c] - mean)
        scale = f32(1) / math.sqrt(squares / f32(width) + f32(1e-5))
        for c in range(width):
            out[t, c] = (x[t, c] - mean) * scale
    return out[: len(x)]


@finite
def compete(logits, line, totals):
    """A softmax down each column. The calls to libm have a loop of their own."""
    (slots, n), flat = logits.shape, logits.reshape(-1)
    line[:] = -3e38
    for s in range(0, slots, 2):
        one, other = logits[s], logits[min(s + 1, slots - 1)]
        for t in range(n):
            line[t] = max(max(line[t], one[t]), other[t])
    for s in range(slots):
        for t in range(n):
            logits[s, t] -= line[t]
    for i in range(len(flat)):
        flat[i] = math.exp(flat[i])
    line[:] = 0
    for s in range(slots):
        for t in range(n):
            line[t] += logits[s, t]
    for s in range(slots):
        total = f32(0)
        for t in range(n):
            logits[s, t] = mask = logits[s, t] / line[t]
            total += mask
        totals[s] += total


@finite
def recur(given, own, slots):
    width, one = slots.shape[1], f32(1)
    for s in range(len(slots)):
        for c in range(width):
            reset = one / (one + math.exp(-given[s, c] - own[s, c]))
            keep = one / (one + math.exp(-given[s, width + c] - own[s, width + c]))
            fresh = math.tanh(given[s, 2 * width + c] + reset * own[s, 2 * width + c])
            slots[s, c] = keep * slots[s, c] + (one - keep) * fresh


@finite
def bind_slots(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds, k, v, masks):
    (n, width), count = x.shape, len(slots)
    block, work, line = np.empty((PIXELS, width), f32), np.empty(count * PIXELS, f32), np.empty(PIXELS, f32)
    product = np.empty_like(slots)
    for turn in range(rounds):
        q = normalise_block(slots, product) @ W_q * f32(width**-0.5)
        updates, totals = np.zeros_like(slots), np.zeros(count, f32)
        for lo in range(0, n, PIXELS):
            hi = min(lo + PIXELS, n)
            if turn == 0:
                part = normalise_block(x[lo:hi], block)
                np.dot(part, W_k, k[lo:hi])
                np.dot(part, W_v, v[lo:hi])
            logits = np.dot(q, k[lo:hi].T, work[: count * (hi - lo)].reshape(count, hi - lo))
            compete(logits, line, totals)
            add_multiple(updates.reshape(-1), f32(1), np.dot(logits, v[lo:hi], product).reshape(-1))
            if turn == rounds - 1:
                out = masks[lo:hi]
                for t in range(hi - lo):
                    for s in range(count):
                        out[t, s] = logits[s, t]
        updates /= totals.reshape(-1, 1) + f32(1e-8)
        recur(updates @ W_input, slots @ W_hidden, slots)


@threaded
def bind_all_slots(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds, k, v, masks):
    for part in prange(len(k)):
        lo, hi = share(part, len(k), len(x))
        for i in range(lo, hi):
            bind_slots(x[i], slots[i], W_q, W_k, W_v, W_input, W_hidden, rounds, k[part], v[part], masks[i])


def slot_attention(x, slots, W_q, W_k, W_v, W_input, W_hidden, rounds):
    slots, masks = slots.copy(), np.empty((*x.shape[:2], slots.shape[1]), f32)
    k, v = np.empty((2, get_num_threads(), *x.shape[1:]), f32)
    bind_all_slots(np.ascontiguousarray(x), slots, W_q, W_k, W_v, W_input, W_hidden, rounds, k, v, masks)
    return slots, masks


@finite
def encode_ray(origin, direction, t, features):
    """A row for each feature. Higher octaves come from the formulas for double angles."""
    for c in range(3):
        for i in range(len(t)):
            features[c, i] = x = origin[c] + t[i] * direction[c]
            features[3 + c, i], features[6 + c, i] = math.sin(x), math.cos(x)
    flat, n = features.reshape(-1), 3 * len(t)
    for at in range(n, len(flat) - 2 * n, 2 * n):
        sine, cosine, next_sine, next_cosine = flat[at:], flat[at + n :], flat[at + 2 * n :], flat[at + 3 * n :]
        for i in range(n):
            s, k = sine[i], cosine[i]
            next_sine[i], next_cosine[i] = f32(2) * s * k, (k - s) * (k + s)


@finite
def dense_layer(x, W, b, out):
    """A ray at a time. Products of so few rows stay on the calling thread, so BLAS leaves no threads spinning."""
    np.dot(x, W, out)
    for i in range(len(out)):
        for c in range(len(b)):
            out[i, c] = max(out[i, c] + b[c], f32(0))


@inlined
def project(row, weights):
    total = f32(0)
    for c in range(len(row)):
        total += row[c] * weights[c]
    return total


@finite
def render_rays(origins, directions, t, weights, biases, far, colours, depths):
    W, W_density, W_view, W_colour = weights[0], weights[-3].reshape(-1), weights[-2], weights[-1].T.copy()
    b, b_density, b_view, b_colour, n, one = biases[0], biases[-3][0], biases[-2], biases[-1], t.shape[1], f32(1)
    features, h, spare = np.empty((len(W), n), f32), np.empty((n, len(b)), f32), np.empty((n, len(b)), f32)
    view, bias = np.empty((n, len(b_view)), f32), np.empty_like(b_view)
    for ray in range(len(t)):
        d = directions[ray]
        encode_ray(origins[ray], d, t[ray], features)
        dense_layer(features.T, W, b, h)
        for k in range(1, len(weights) - 3):
            dense_layer(h, weights[k], biases[k], spare)
            h, spare = spare, h
        for c in range(len(bias)):
            bias[c] = b_view[c] + d[0] * W_view[-3, c] + d[1] * W_view[-2, c] + d[2] * W_view[-1, c]
        dense_layer(h, W_view[:-3], bias, view)
        light, depth = one, f32(0)
        colours[ray] = 0
        for i in range(n):
            density = math.log1p(math.exp(project(h[i], W_density) + b_density))
            clear = math.exp(-density * ((t[ray, i + 1] if i + 1 < n else far) - t[ray, i]))
            weight, light = light * (one - clear), light * clear
            depth += weight * t[ray, i]
            for c in range(3):
                colours[ray, c] += weight / (one + math.exp(-project(view[i], W_colour[c]) - b_colour[c]))
        for c in range(3):
            colours[ray, c] += light
        depths[ray] = depth


@threaded
def render_all_rays(origins, directions, t, weights, biases, far, colours, depths):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(t))
        render_rays(origins[lo:hi], directions[lo:hi], t[lo:hi], weights, biases, far, colours[lo:hi], depths[lo:hi])


def radiance_field(origins, directions, t, trunk, density_head, view_layer, colour_head, octaves=6, far=3.0):
    if len(trunk[0][0]) != 3 + 6 * octaves:
        raise ValueError("expected a first layer with a row for each feature")
    colours, depths = np.empty_like(origins), np.empty(len(t), f32)
    weights, biases = zip(*trunk, density_head, view_layer, colour_head)
    render_all_rays(origins, directions, t, weights, biases, f32(far), colours, depths)
    return colours, depths


ADVERTS = 32  # At a time. Products of so few rows stay on the calling thread, so BLAS leaves no threads spinning.


@finite
def rectified_layers(h, weights, biases, lo, hi):
    for k in range(lo, hi):
        h, b = np.dot(h, weights[k]), biases[k]
        for i in range(len(h)):
            for c in range(len(b)):
                h[i, c] = max(h[i, c] + b[c], f32(0))
    return h


@finite
def pool_bags(table, bags, out):
    """Three rows at a time."""
    whole = bags.shape[1] - bags.shape[1] % 3
    for i in range(len(out)):
        for k in range(0, whole, 3):
            p, q, r = u64(bags[i, k]), u64(bags[i, k + 1]), u64(bags[i, k + 2])
            for c in range(out.shape[1]):
                out[i, c] += table[p, c] + table[q, c] + table[r, c]
        for k in range(whole, bags.shape[1]):
            p = u64(bags[i, k])
            for c in range(out.shape[1]):
                out[i, c] += table[p, c]


@finite
def interact_features(features, h):
    fields, n, width = features.shape
    for i in range(n):
        for c in range(width):
            h[i, c] = features[0, i, c]
        at = u64(width)
        for p in range(fields):
            for q in range(p):
                total = f32(0)
                for c in range(width):
                    total += features[p, i, c] * features[q, i, c]
                h[i, at], at = total, at + u64(1)


@finite
def score_adverts(counts, ids, tables, weights, biases, bottom, lo, out):
    n, fields = len(out), len(tables)
    x = rectified_layers(np.log1p(counts[lo : lo + n]), weights, biases, 0, bottom)
    features, h = np.zeros((fields + 1, n, x.shape[1]), f32), np.empty((n, len(weights[bottom])), f32)
    add_multiple(features[0].reshape(-1), f32(1), x.reshape(-1))
    for field in range(fields):
        pool_bags(tables[field], ids[field, lo : lo + n], features[field + 1])
    interact_features(features, h)
    logits = np.dot(rectified_layers(h, weights, biases, bottom, len(weights) - 1), weights[-1])
    for i in range(n):
        out[i] = f32(1) / (f32(1) + math.exp(-logits[i, 0] - biases[-1][0]))


@threaded
def score_all_adverts(counts, ids, tables, weights, biases, bottom, out):
    for group in prange(-(-len(out) // ADVERTS)):
        lo = i64(group) * ADVERTS
        score_adverts(counts, ids, tables, weights, biases, bottom, lo, out[lo : lo + ADVERTS])


def click_probability(counts, ids, tables, bottom, top):
    out = np.empty(len(counts), f32)
    score_all_adverts(counts, ids, tables, *zip(*bottom, *top), len(bottom), out)
    return out


@inlined
def exact_logistic(x):
    return f32(1) / (f32(1) + math.exp(-x))


@finite
def normalise_sum(values):
    total = f32(0)
    for i in range(len(values)):
        total += values[i]
    for i in range(len(values)):
        values[i] /= total


@finite
def soften(values):
    top = largest(values)
    for i in range(len(values)):
        values[i] = math.exp(values[i] - top)
    normalise_sum(values)


@finite
def run_memory_head(states, W, bias, start, reads, final, last_focus):
    """One sequence. The memory is transposed, and a write shares its pass with the next step's comparison."""
    (slots, width), one = start.shape, f32(1)
    memory, orders = start.T.copy(), np.zeros((len(states) + 1, len(bias)), f32)
    for lo in range(0, len(states), 16):  # Products of so few rows stay on the calling thread.
        hi = min(lo + 16, len(states))
        np.dot(states[lo:hi].copy(), W, orders[lo:hi])
    for t in range(len(states)):
        for c in range(len(bias)):
            orders[t, c] += bias[c]
    focus, gated = np.full(slots, f32(1 / slots)), np.empty(slots + 2, f32)
    match, squares = np.zeros(slots, f32), np.zeros(slots, f32)
    for c in range(width):
        for n in range(slots):
            match[n] += memory[c, n] * orders[0, c]
            squares[n] += memory[c, n] * memory[c, n]
    for t in range(len(states)):
        order, rest, power = orders[t], orders[t, 3 * width :], f32(0)
        strength, gate, shift = f32(5) * math.log1p(math.exp(rest[0])), exact_logistic(rest[1]), rest[3:]
        sharpness = one + math.log1p(math.exp(rest[2] - f32(2)))
        for c in range(width):
            power += order[c] * order[c]
        for n in range(slots):
            match[n] *= strength / (math.sqrt(squares[n] * power) + f32(1e-6))
        soften(match)
        soften(shift)
        for n in range(slots):
            gated[n + 1], match[n], squares[n] = gate * match[n] + (one - gate) * focus[n], 0, 0
        gated[0], gated[-1] = gated[-2], gated[1]
        for n in range(slots):
            focus[n] = shift[0] * gated[n + 2] + shift[1] * gated[n + 1] + shift[2] * gated[n]
        for n in range(slots):
            focus[n] **= sharpness
        normalise_sum(focus)
        for c in range(width, 3 * width):
            order[c] = math.exp(-order[c] if c < 2 * width else f32(-2) * order[c])
        for c in range(width):
            erase, add = one / (one + order[width + c]), f32(2) / (one + order[2 * width + c]) - one
            key, read = orders[t + 1, c], f32(0)
            for n in range(slots):
                old = memory[c, n]
                new = old + focus[n] * (add - erase * old)
                read += focus[n] * old
                memory[c, n], match[n], squares[n] = new, match[n] + new * key, squares[n] + new * new
            reads[t, c] = read
    for n in range(slots):
        last_focus[n] = focus[n]
        for c in range(width):
            final[n, c] = memory[c, n]


@threaded
def run_memory_heads(states, W, bias, memory, reads, final, focus):
    for b in prange(len(memory)):
        run_memory_head(states[:, b], W, bias, memory[b], reads[:, b], final[b], focus[b])


def turing_memory(states, W, bias, memory):
    batch, slots, width = memory.shape
    results = np.empty((len(states), batch, width), f32), np.empty_like(memory), np.empty((batch, slots), f32)
    run_memory_heads(states, W, bias, memory, *results)
    return results


@finite
def add_synapses(x, synapses, work, drive, load):
    """The sigmoids have a long loop of their own, whose short chains of operations overlap."""
    for i in range(len(x)):
        value = x[i]
        for j in range(len(drive)):
            work[i, j] = min(max(synapses[2, i, j] * (value - synapses[1, i, j]), f32(-20)), f32(20))
    flat, weights = work.reshape(-1), synapses[0].reshape(-1)
    for k in range(len(weights)):
        above, below = exp_fraction(flat[k])
        flat[k] = weights[k] * above / (above + below)
    for i in range(len(x)):
        for j in range(len(drive)):
            conductance = work[i, j]
            drive[j], load[j] = drive[j] + conductance * synapses[3, i, j], load[j] + conductance


@finite
def liquid_sequence(samples, gaps, sensory, recurrent, membrane, unfolds, b, states):
    (capacitance, leak, resting), units = (membrane[0], membrane[1], membrane[2]), membrane.shape[1]
    v, drive, load = np.zeros(units, f32), np.empty(units, f32), np.empty(units, f32)
    outer_drive, outer_load = np.empty(units, f32), np.empty(units, f32)
    work = np.empty((max(units, samples.shape[2]), units), f32)
    for t in range(len(samples)):
        rate = f32(unfolds) / gaps[t, b]
        for j in range(units):
            outer_drive[j], outer_load[j] = leak[j] * resting[j], leak[j] + rate * capacitance[j]
        add_synapses(samples[t, b], sensory, work, outer_drive, outer_load)
        for _ in range(unfolds):
            for j in range(units):
                drive[j], load[j] = outer_drive[j] + rate * capacitance[j] * v[j], outer_load[j]
            add_synapses(v, recurrent, work, drive, load)
            for j in range(units):
                v[j] = drive[j] / load[j]
        for j in range(units):
            states[t, b, j] = v[j]


@threaded
def liquid_sequences(samples, gaps, sensory, recurrent, membrane, unfolds, states):
    for b in prange(samples.shape[1]):
        liquid_sequence(samples, gaps, sensory, recurrent, membrane, unfolds, i64(b), states)


def liquid_time_constants(samples, gaps, sensory, recurrent, membrane, unfolds=6):
    states = np.empty((*gaps.shape, membrane.shape[1]), f32)
    liquid_sequences(samples, gaps, sensory, recurrent, membrane, unfolds, states)
    return states


POINTS = 48  # At a time. Products of so few rows stay on the calling thread.


@finite
def activate_jets(z, bias, out):
    """The five planes are the value, its three derivatives and its Laplacian."""
    value, h = z[0], out[0]
    for k in range(len(h)):
        above, below = exp_fraction(min(max(f32(2) * (value[k] + bias[k]), f32(-20)), f32(20)))
        h[k] = (above - below) / (above + below)
    second, laplacian, x, y, w = z[4], out[4], z[1], z[2], z[3]
    for k in range(len(h)):
        square = x[k] * x[k] + y[k] * y[k] + w[k] * w[k]
        laplacian[k] = (f32(1) - h[k] * h[k]) * (second[k] - f32(2) * h[k] * square)
    for axis in range(1, 4):
        tangent, derivative = z[axis], out[axis]
        for k in range(len(h)):
            derivative[k] = (f32(1) - h[k] * h[k]) * tangent[k]


@finite
def network_jets(points, first, hidden, last, biases, lo, hi, out):
    """One product carries all five planes through a layer."""
    width = first.shape[1]
    start, z, h = (
        np.zeros((5, POINTS, width), f32),
        np.empty((5, POINTS * width), f32),
        np.empty((5, POINTS * width), f32),
    )
    block, ends, rows = np.zeros((POINTS, 3), f32), np.empty((5, POINTS), f32), h.reshape(-1, width)
    for axis in range(3):
        start[axis + 1] = first[axis]
    for at in range(lo, hi, POINTS):
        count = min(POINTS, hi - at)
        for k, axis in np.ndindex(count, 3):
            block[k, axis] = points[at + k, axis]
        np.dot(block, first, start[0])
        activate_jets(start.reshape(5, -1), biases[0], h)
        for layer in range(len(hidden)):
            np.dot(rows, hidden[layer], z.reshape(-1, width))
            activate_jets(z, biases[layer + 1], h)
        np.dot(rows, last, ends.reshape(-1))
        for plane, k in np.ndindex(5, count):
            out[plane, at + k] = ends[plane, k]


@threaded
def all_network_jets(points, first, hidden, last, biases, parts, out):
    for part in prange(parts):
        lo, hi = share(part, parts, len(points))
        network_jets(points, first, hidden, last, biases, lo, hi, out)


def physics_informed_loss(points, source, weights, biases, wavenumber=2.0):
    """Points have three coordinates, and the hidden layers have one width."""
    layers = weights[0], np.array(weights[1:-1]), weights[-1].ravel(), np.tile(biases[:-1], POINTS)
    out = np.empty((5, len(points)), f32)
    all_network_jets(points, *layers, get_num_threads(), out)
    u = out[0] + biases[-1]
    residual = out[4] + wavenumber**2 * u - source
    return np.mean(residual**2), residual, u, out[1:4]


STRIP = 128  # At a time. Products of so few columns stay on the calling thread.
SIZE = 7


@finite
def spread_kernels(source, at, plane, stride, kernels, sums):
    """Four channels share each load of a kernel. `at` is the corner of the first pixel's window in the first one."""
    sums[:] = 0
    for i in range(SIZE):
        row, start = u64(at + i * stride), u64(i * SIZE * STRIP)
        p, q, r = row + u64(plane), row + u64(2 * plane), row + u64(3 * plane)
        for k in range(STRIP):
            a, b, c, d = sums[k], sums[k + STRIP], sums[k + 2 * STRIP], sums[k + 3 * STRIP]
            for j in range(SIZE):
                weight, x = kernels[start + u64(j * STRIP + k)], u64(k + j)
                a, b = a + weight * source[row + x], b + weight * source[p + x]
                c, d = c + weight * source[q + x], d + weight * source[r + x]
            sums[k], sums[k + STRIP], sums[k + 2 * STRIP], sums[k + 3 * STRIP] = a, b, c, d


@finite
def involve_tiles(old, inside, stride, narrow, bias, span, lo, hi, new):
    """A plane is flat, with a rim of zeros that its rows share, so a tile runs on from one row to the next."""
    (_, channels, plane), tiles, centre = old.shape, len(inside) // STRIP, SIZE // 2 * (stride + 1)
    block, code = np.empty((channels, STRIP), f32), np.empty((len(bias), STRIP), f32)
    kernels, sums, members = np.empty((SIZE * SIZE, STRIP), f32), np.empty(4 * STRIP, f32), channels // len(span)
    weights, source, target = kernels.reshape(-1), old.reshape(-1), new.reshape(-1)
    for tile in range(lo, hi):
        image, first = tile // tiles, tile % tiles * STRIP
        corner, mask = image * channels * plane + first, inside[first:]
        for c in range(channels):
            at = u64(corner + c * plane + centre)
            for k in range(STRIP):
                block[c, k] = source[at + u64(k)]
        np.dot(narrow, block, code)
        for c in range(len(bias)):
            shift = bias[c]
            for k in range(STRIP):
                code[c, k] = max(code[c, k] + shift, f32(0)) * mask[k]
        for group in range(len(span)):
            np.dot(span[group], code, kernels)
            for c in range(group * members, (group + 1) * members, 4):
                spread_kernels(source, corner + c * plane, plane, stride, weights, sums)
                for m in range(4):
                    at, own = u64(corner + (c + m) * plane + centre), u64(c + m)
                    for k in range(STRIP):
                        value = sums[m * STRIP + k]
                        target[at + u64(k)] = block[own, k] + max(value, f32(0.1) * value)


@threaded
def involve(old, inside, stride, narrow, bias, span, parts, new):
    for part in prange(parts):
        lo, hi = share(part, parts, len(old) * (len(inside) // STRIP))
        involve_tiles(old, inside, stride, narrow, bias, span, lo, hi, new)


@threaded
def lay_out(x, stride, old, new):
    (planes, height, width), centre = x.shape, SIZE // 2 * (stride + 1)
    for p in prange(planes):
        old[p], new[p, :centre], new[p, -centre:] = 0, 0, 0
        for y in range(height):
            row = old[p, centre + y * stride :]
            for k in range(width):
                row[k] = x[p, y, k]


@threaded
def take_back(flat, stride, x):
    (planes, height, width), centre = x.shape, SIZE // 2 * (stride + 1)
    for p in prange(planes):
        for y in range(height):
            row = flat[p, centre + y * stride :]
            for k in range(width):
                x[p, y, k] = row[k]


def involution_layers(x, narrow, biases, span):
    """Kernels are seven pixels wide, and a group's channels come in fours."""
    (batch, channels, height, width), out = x.shape, np.empty_like(x)
    stride = width + SIZE // 2
    pixels = np.arange(-(-height * stride // STRIP) * STRIP)
    inside = ((pixels % stride < width) & (pixels < height * stride)).astype(f32)
    old, new = np.empty((2, batch * channels, len(pixels) + SIZE // 2 * 2 * (stride + 1)), f32)
    lay_out(x.reshape(-1, height, width), stride, old, new)
    old, new = old.reshape(batch, channels, -1), new.reshape(batch, channels, -1)
    for W, b, S in zip(narrow, biases, span):
        involve(old, inside, stride, W, b, S.reshape(len(S), SIZE * SIZE, -1), get_num_threads(), new)
        old, new = new, old
    take_back(old.reshape(batch * channels, -1), stride, out.reshape(-1, height, width))
    return out


@finite
def silu(values):
    flat = values.reshape(-1)
    for k in range(len(flat)):
        top, bottom = exp_fraction(min(max(flat[k], f32(-20)), f32(20)))
        flat[k] *= top / (top + bottom)


@finite
def pass_messages(h, x, real, W1, b1, W2, w, U1, U2):
    """The first product is made once an atom, not once a pair. Products of so few rows stay on the calling thread."""
    (atoms, width), kept = h.shape, np.flatnonzero(real)
    own, other, places = np.dot(h, W1[:width]), np.dot(h[kept], W1[width:-1]), x[kept].T.copy()
    n, by_square, means = len(kept), W1[-1], np.zeros_like(h)
    hidden, messages, squares, pulls = np.empty_like(other), np.empty_like(other), np.empty(n, f32), np.empty(n, f32)
    for at, i in enumerate(kept):
        a, b, c, base, mean = places[0, at], places[1, at], places[2, at], own[i], means[i]
        for k in range(width):
            base[k] += b1[k]
        for j in range(n):
            square = squares[j] = (a - places[0, j]) ** 2 + (b - places[1, j]) ** 2 + (c - places[2, j]) ** 2
            for k in range(width):
                hidden[j, k] = base[k] + other[j, k] + square * by_square[k]
        silu(hidden)
        np.dot(hidden, W2, messages)
        silu(messages)
        messages[at] = 0
        for j in range(n):
            total = f32(0)
            for k in range(width):
                total += messages[j, k] * w[k]
                mean[k] += messages[j, k] * f32(1 / atoms)
            pulls[j] = total
        dx = dy = dz = f32(0)
        for j in range(n):
            top, bottom = exp_fraction(min(max(f32(2) * pulls[j], f32(-20)), f32(20)))
            gain = (top - bottom) / ((top + bottom) * (np.sqrt(squares[j]) + f32(1)) * f32(atoms))
            dx, dy, dz = dx + gain * (a - places[0, j]), dy + gain * (b - places[1, j]), dz + gain * (c - places[2, j])
        x[i, 0], x[i, 1], x[i, 2] = a + dx, b + dy, c + dz
    inner = np.dot(h, U1[:width]) + np.dot(means, U1[width:])
    silu(inner)
    h += np.dot(inner, U2)


@threaded
def update_molecules(h, x, real, W1, b1, W2, w, U1, U2):
    for m in prange(len(h)):
        for k in range(len(W1)):
            pass_messages(h[m], x[m], real[m], W1[k], b1[k], W2[k], w[k], U1[k], U2[k])


def equivariant_layers(h, x, real, edge_in, edge_bias, edge_out, pull, node_in, node_out):
    h, x = h.copy(), x.copy()
    update_molecules(h, x, real, edge_in, edge_bias, edge_out, pull, node_in, node_out)
    return h, x


DESCRIPTORS = 64  # At a time. Products of so few stay on the calling thread.


@inlined
def inverse_length(row):
    total = f32(0)
    for k in range(len(row)):
        total += row[k] * row[k]
    return f32(1) / max(np.sqrt(total), f32(1e-12))


@finite
def soft_assign(logits, bias, inverses, work, totals):
    """A descriptor to a lane. The shares come out divided by their descriptors' lengths."""
    (clusters, n), top, norm = logits.shape, work[0], work[1]
    top[:], norm[:] = -1e30, 0
    for c in range(clusters):
        for k in range(n):
            value = logits[c, k] * inverses[k] + bias[c]
            logits[c, k], top[k] = value, max(top[k], value) + f32(0)
    for c in range(clusters):
        for k in range(n):
            above, below = exp_fraction(max(logits[c, k] - top[k], f32(-20)))
            logits[c, k] = above / below
            norm[k] += above / below
    for k in range(n):
        norm[k] = f32(1) / norm[k]
    for c in range(len(totals)):
        total = f32(0)
        for k in range(n):
            weight = logits[c, k] * norm[k]
            logits[c, k], total = weight * inverses[k], total + weight
        totals[c] += total


@finite
def pool_image(x, assign, bias, centres, out):
    (clusters, width), totals, sums = centres.shape, np.zeros(len(centres), f32), np.empty_like(centres)
    work, space = np.empty((3, DESCRIPTORS), f32), np.empty((2, DESCRIPTORS * len(bias)), f32)
    out[:] = 0
    for lo in range(0, len(x), DESCRIPTORS):
        some = x[lo : lo + DESCRIPTORS]
        n = len(some)
        products, logits = space[0, : n * len(bias)].reshape(n, -1), space[1, : n * len(bias)].reshape(-1, n)
        for k in range(n):
            work[2, k] = inverse_length(some[k])
        np.dot(some, assign, products)
        for c in range(len(bias)):
            for k in range(n):
                logits[c, k] = products[k, c]
        soft_assign(logits, bias, work[2], work, totals)
        np.dot(logits[:clusters], some, sums)
        for c in range(clusters):
            for k in range(width):
                out[c, k] += sums[c, k]
    for c in range(clusters):
        for k in range(width):
            out[c, k] -= totals[c] * centres[c, k]
        out[c] *= inverse_length(out[c])
    out *= inverse_length(out.ravel())


@finite
def pool_images(x, assign, bias, centres, project, hidden):
    pooled = np.empty((16, *centres.shape), f32)
    for lo in range(0, len(x), len(pooled)):
        some = hidden[lo : lo + len(pooled)]
        for k in range(len(some)):
            pool_image(x[lo + k], assign, bias, centres, pooled[k])
        for c in range(len(centres)):
            some += np.dot(pooled[: len(some), c].copy(), project[c])


@threaded
def pool(x, assign, bias, centres, project, parts, hidden):
    for part in prange(parts):
        lo, hi = share(part, parts, len(x))
        pool_images(x[lo:hi], assign, bias, centres, project, hidden[lo:hi])


def pool_descriptors(x, assign, bias, centres, project, gate):
    x, hidden = x.reshape(len(x), -1, x.shape[-1]), np.zeros((len(x), len(gate)), f32)
    pool(x, assign, bias, centres, project.reshape(*centres.shape, -1), get_num_threads(), hidden)
    hidden /= 1 + np.exp(-np.vecmat(hidden, gate))
    return hidden / np.maximum(np.linalg.norm(hidden, axis=-1, keepdims=True), 1e-12)


RECORDS = 64  # At a time, one to a lane. Products of so few stay on the calling thread.


@inlined
def gated(value, gate):
    above, below = exp_fraction(min(max(gate, f32(-20)), f32(20)))
    return value * above / (above + below)


@finite
def transform_records(features, shared, own, products, hidden):
    np.dot(shared, features, products)
    values, gates, out = products.ravel(), products[len(hidden) :].ravel(), hidden.ravel()
    for k in range(len(out)):
        out[k] = gated(values[k], gates[k])
    np.dot(own, hidden, products)
    for k in range(len(out)):
        out[k] = (out[k] + gated(values[k], gates[k])) * f32(0.5**0.5)


@finite
def simplex_thresholds(z, work):
    """Michelot's iteration, which needs no sort. A threshold only rises, and stops when its support does."""
    work[:RECORDS], before = -1e30, f32(-1)
    while True:
        work[RECORDS:] = 0
        for c in range(0, len(z), 4):
            for k in range(RECORDS):
                total, count = work[k + RECORDS], work[k + 2 * RECORDS]
                for d in range(4):
                    value = z[u64(c + d), k]
                    total += value if value > work[k] else f32(0)
                    count += f32(1) if value > work[k] else f32(0)
                work[k + RECORDS], work[k + 2 * RECORDS] = total, count
        support = f32(0)
        for k in range(RECORDS):
            work[k] = max(work[k], (work[k + RECORDS] - f32(1)) / work[k + 2 * RECORDS]) + f32(0)
            support += work[k + 2 * RECORDS]
        if support == before:
            return
        before = support


@finite
def attend_records(table, shared, own, attend, head, relaxation, shares, importance):
    features, half, work, votes = table.shape[1], len(head), np.empty(3 * RECORDS, f32), np.empty(RECORDS, f32)
    space, products = np.zeros((4, features, RECORDS), f32), np.empty((4 * half, RECORDS), f32)
    x, prior, z, masked = space[0], space[1], space[2], space[3]
    hidden, decisions = np.empty((2 * half, RECORDS), f32), np.empty((half, RECORDS), f32)
    for lo in range(0, len(table), RECORDS):
        some = table[lo : lo + RECORDS]
        for c in range(features):
            for k in range(len(some)):
                x[c, k] = some[k, c]
        prior[:], decisions[:] = 1, 0
        transform_records(x, shared, own[0], products, hidden)
        for step in range(len(attend)):
            np.dot(attend[step], hidden[half:], z)
            scores, priors = z.ravel(), prior.ravel()
            for k in range(len(scores)):
                scores[k] *= priors[k]
            simplex_thresholds(z, work)
            for c in range(features):
                for k in range(x.shape[1]):
                    mask = max(z[c, k] - work[k], f32(0))
                    z[c, k], masked[c, k], prior[c, k] = mask, mask * x[c, k], prior[c, k] * (relaxation - mask)
            transform_records(masked, shared, own[step + 1], products, hidden)
            votes[:] = 0
            for c in range(half):
                for k in range(len(some)):
                    decision = max(hidden[c, k], f32(0))
                    decisions[c, k] += decision
                    votes[k] += decision
            importance += np.dot(z, votes)
        odds = np.dot(head.T, decisions)
        votes[:] = 0
        for c in range(len(odds)):
            for k in range(len(some)):
                above, below = exp_fraction(odds[c, k])
                odds[c, k] = above / below
                votes[k] += above / below
        for k in range(len(some)):
            for c in range(len(odds)):
                shares[u64(lo + k), c] = odds[c, k] / votes[k]


@threaded
def attend_table(x, shared, own, attend, head, relaxation, shares, importance):
    for part in prange(len(importance)):
        lo, hi = share(part, len(importance), len(x))
        attend_records(x[lo:hi], shared, own, attend, head, relaxation, shares[lo:hi], importance[part])


def tabular_attention(x, shared, own, attend, head, relaxation=1.3):
    """For a multiple of four columns."""
    shares, importance = np.empty((len(x), head.shape[1]), f32), np.zeros((get_num_threads(), x.shape[1]))
    attend_table(x, shared.T.copy(), own.mT.copy(), attend.mT.copy(), head, f32(relaxation), shares, importance)
    return shares, (importance.sum(axis=0) / importance.sum()).astype(f32)


CHANNELS, BATCH = 12, 96
CELL = np.dtype([("channels", f32, CHANNELS)])  # Copied with two vector moves.


@leaf
def perceive_row(up, mid, down, smooth, slope, features):
    n, c = len(mid), CHANNELS
    for i in range(n):
        smooth[i + c], slope[i + c] = up[i] + f32(2) * mid[i] + down[i], down[i] - up[i]
    for i in range(c):
        smooth[i], smooth[n + c + i], slope[i], slope[n + c + i] = (
            smooth[n + i],
            smooth[c + i],
            slope[n + i],
            slope[c + i],
        )
    for i in range(n):
        features[0, i] = smooth[i + 2 * c] - smooth[i]
        features[1, i] = slope[i] + f32(2) * slope[i + c] + slope[i + 2 * c]
        features[2, i] = smooth[i] + f32(2) * smooth[i + c] + smooth[i + 2 * c] - f32(16) * mid[i]


@finite
def fire_cells(seen, places, w1, biases, w2, kept, hidden, change, new):
    count = len(places)
    flat = np.dot(seen[:count], w1, hidden[:count]).reshape(-1)
    for i in range(len(flat)):
        flat[i] = max(flat[i] + biases[i], f32(0))
    np.dot(hidden[:count], w2, change[:count])
    for k in range(count):
        for c in range(CHANNELS):
            new[places[k], c] = kept * seen[k, c] + change[k, c]


@finite
def automaton_rows(state, new, fires, lo, hi, w1, biases, w2, kept):
    """Only the cells that fire go through the network."""
    (height, width), count = fires.shape, 0
    rows, cells, targets = state.reshape(height, -1), state.reshape(-1).view(CELL), new.reshape(-1, CHANNELS)
    lines, features = np.empty((2, (width + 2) * CHANNELS), f32), np.empty((3, width * CHANNELS), f32)
    seen, places, chosen = aligned_empty((BATCH, 4 * CHANNELS), f32), np.empty(BATCH, u64), np.empty(width + 1, i64)
    hidden, change = aligned_empty((BATCH, len(w2)), f32), aligned_empty((BATCH, w2.shape[1]), f32)
    source, gathered, copies = features.view(CELL), seen.view(CELL), new.reshape(height, -1)
    for y in range(lo, hi):
        perceive_row(rows[y - 1], rows[y], rows[(y + 1) % height], lines[0], lines[1], features)
        for i in range(width * CHANNELS):
            copies[y, i] = rows[y, i]
        found = u64(0)
        for x in range(width):
            chosen[found] = x
            found += u64(fires[y, x])
        for k in range(found):
            x, at = u64(chosen[k]), u64(count)
            places[at] = y * width + chosen[k]
            gathered[at, 0], gathered[at, 1] = cells[places[at]], source[0, x]
            gathered[at, 2], gathered[at, 3] = source[1, x], source[2, x]
            count += 1
            if count == BATCH:
                fire_cells(seen, places, w1, biases, w2, kept, hidden, change, targets)
                count = 0
    if count:
        fire_cells(seen, places[:count], w1, biases, w2, kept, hidden, change, targets)


@threaded
def automaton_step(state, new, fires, w1, biases, w2, kept, parts):
    for part in prange(parts):
        lo, hi = share(part, parts, len(state))
        automaton_rows(state, new, fires, lo, hi, w1, biases, w2, kept)


def neural_automaton(state, w1, b1, w2, firing, leak=0.05):
    if state.shape[2] != CHANNELS:
        raise ValueError("expected twelve channels")
    buffers, biases = aligned_empty((2, *state.shape), f32), np.tile(b1, BATCH)
    first, second = aligned_empty(w1.shape, f32), aligned_empty((len(w2), 16), f32)
    first[:], second[:, :CHANNELS], second[:, CHANNELS:] = w1, w2, 0
    for step, fires in enumerate(firing):
        automaton_step(state, buffers[step % 2], fires, first, biases, second, f32(1 - leak), get_num_threads())
        state = buffers[step % 2]
    return state, 1 / (1 + np.exp(-state[..., :3].copy()))


@finite
def transpose_into(source, out):
    rows, cols = source.shape
    for lo in range(0, rows, 16):
        for j in range(cols):
            for i in range(u64(lo), u64(min(lo + 16, rows))):
                out[j, i] = source[i, j]


@finite
def apply_gates(both, hidden):
    width, n = len(hidden), both.shape[1]
    margin = u64(hidden.shape[1] - n)
    for c in range(width):
        for t in range(u64(n)):
            hidden[c, margin + t] = both[c, t] / (f32(1) + both[u64(width + c), t])


@finite
def lower_by_maximum(logits, taps):
    for h in range(len(logits)):
        head, top = logits[h], logits[h, 0].copy()
        for k in range(1, len(taps)):
            for t in range(len(top)):
                top[t] = max(top[t], head[k, t])
        for k in range(len(taps)):
            for t in range(len(top)):
                head[k, t] -= top[t]


@finite
def mix_tokens(kernels, hidden, mixed, tokens, taps):
    """The length of the tuple `taps` fixes the span when this is compiled."""
    (heads, _, n), span = kernels.shape, len(taps)
    group, scale = len(hidden) // heads, np.empty(n, f32)
    for h in range(heads):
        head = kernels[h]
        for t in range(n):
            total = f32(0)
            for k in range(len(taps)):
                total += head[k, t]
            scale[t] = f32(1) / total
        for start in range(0, n, tokens):
            for k in range(span - 1):
                for t in range(min(span - 1 - k, tokens)):
                    head[k, start + t] = 0
        for c in range(h * group, (h + 1) * group, 2):
            a, b = hidden[c, hidden.shape[1] - n - span + 1 :], hidden[c + 1, hidden.shape[1] - n - span + 1 :]
            first, second = mixed[c], mixed[c + 1]
            for t in range(n):
                p = q = f32(0)
                for k in range(len(taps)):
                    p, q = p + head[k, t] * a[t + k], q + head[k, t] * b[t + k]
                first[t], second[t] = p * scale[t], q * scale[t]


@finite
def add_and_normalise(x, update, gain, bias):
    width, n = x.shape
    mean, scale = np.zeros(n, f32), np.zeros(n, f32)
    for c in range(width):
        for t in range(n):
            value = x[c, t] + update[c, t]
            x[c, t] = value
            mean[t] += value
            scale[t] += value * value
    for t in range(n):
        mean[t] /= f32(width)
        scale[t] = f32(1) / math.sqrt(scale[t] / f32(width) - mean[t] * mean[t] + f32(1e-5))
    for c in range(width):
        g, b = gain[c], bias[c]
        for t in range(n):
            x[c, t] = g * (x[c, t] - mean[t]) * scale[t] + b


def dynamic_convolution(x, layers, block=800):
    batch, tokens, width = x.shape
    out, sentences, n = np.empty_like(x), max(block // tokens, 1), 0
    margin, signs = max(layer[1].shape[2] for layer in layers), np.repeat(f32([1, -1]), width)
    layers = [((project * signs).T, *rest) for project, *rest in layers]
    for lo in range(0, batch, sentences):  # Tokens run along the rows, so that every loop vectorises.
        part = x[lo : lo + sentences].reshape(-1, width)
        if len(part) != n:
            n = len(part)
            state, both, hidden = (
                np.empty((width, n), f32),
                np.empty((2 * width, n), f32),
                np.zeros((width, margin + n), f32),
            )
        transpose_into(part, state)
        for project, predict, output, gain, bias in layers:
            _, heads, span = predict.shape
            np.matmul(project, state, out=both)
            np.exp(both[width:], out=both[width:])
            apply_gates(both, hidden)
            kernels = (predict.reshape(width, -1).T @ hidden[:, margin:]).reshape(heads, span, n)
            lower_by_maximum(kernels, (0,) * span)
            mix_tokens(np.exp(kernels, out=kernels), hidden, both[:width], tokens, (0,) * span)
            add_and_normalise(state, np.matmul(output.T, both[:width], out=both[width:]), gain, bias)
        transpose_into(state, out[lo : lo + sentences].reshape(-1, width))
    return out


@leaf
def lift_offsets(places, lo, neighbours, lift, out):
    count = neighbours.shape[1]
    for i in range(len(neighbours)):
        for k in range(count):
            own, other, row = places[lo + i], places[neighbours[i, k]], out[i * count + k]
            x, y, z = own[0] - other[0], own[1] - other[1], own[2] - other[2]
            for c in range(len(row)):
                row[c] = max(x * lift[0, c] + y * lift[1, c] + z * lift[2, c], f32(0))


@leaf
def relate_points(projected, lo, neighbours, position, out):
    count, width = neighbours.shape[1], out.shape[1]
    for i in range(len(neighbours)):
        for k in range(count):
            query, key = projected[lo + i], projected[neighbours[i, k], width:]
            row, code = out[i * count + k], position[i * count + k]
            for c in range(width):
                row[c] = query[c] - key[c] + code[c]


@leaf
def rectify(values):
    for k in range(len(values)):
        values[k] = max(values[k], f32(0))


@leaf
def attend_points(projected, neighbours, position, logits, top, total, out):
    count, width = neighbours.shape[1], out.shape[1]
    for i in range(len(neighbours)):
        mixed = out[i]
        for c in range(width):
            top[c], total[c], mixed[c] = logits[i * count, c], 0, 0
        for k in range(1, count):
            row = logits[i * count + k]
            for c in range(width):
                top[c] = max(top[c], row[c])
        for k in range(count):
            row, code, value = logits[i * count + k], position[i * count + k], projected[neighbours[i, k], 2 * width :]
            for c in range(width):
                numerator, denominator = exp_fraction(max(row[c] - top[c], f32(-20)))
                weight = numerator / denominator
                total[c] += weight
                mixed[c] += weight * (value[c] + code[c])
        for c in range(width):
            mixed[c] /= total[c]


@finite
def attend_range(x, projected, places, neighbours, lift, encode, compare, score, output, first, last, out, block=32):
    """A block of points stays in cache from its offsets to its result."""
    count, width = neighbours.shape[1], x.shape[1]
    work, small = aligned_empty((3, block * count, width), f32), aligned_empty((block + 2, width), f32)
    for lo in range(first, last, block):
        hi = min(lo + block, last)
        near, rows, mixed = neighbours[lo:hi], (hi - lo) * count, small[2 : 2 + hi - lo]
        a, b, position = work[0, :rows], work[1, :rows], work[2, :rows]
        lift_offsets(places, lo, near, lift, a)
        np.dot(a, encode, position)
        relate_points(projected, lo, near, position, a)
        np.dot(a, compare, b)
        rectify(b.reshape(-1))
        np.dot(b, score, a)
        attend_points(projected, near, position, a, small[0], small[1], mixed)
        np.dot(mixed, output, out[lo:hi])
        for i in range(u64(lo), u64(hi)):
            for c in range(width):
                out[i, c] += x[i, c]


@threaded
def attention_layer(x, places, neighbours, project, lift, encode, compare, score, output, projected, out, parts):
    for part in prange(parts):
        lo, hi = share(part, parts, len(x))
        np.dot(x[lo:hi], project, projected[lo:hi])
    for part in prange(parts):
        lo, hi = share(part, parts, len(x))
        attend_range(x, projected, places, neighbours, lift, encode, compare, score, output, lo, hi, out)


def point_transformer(x, places, neighbours, layers):
    projected, out = aligned_empty((len(x), 3 * x.shape[1]), f32), aligned_empty((2, *x.shape), f32)
    with thread_pools().limit(limits=1, user_api="blas"):  # Each of Numba's threads has products of its own.
        for k, layer in enumerate(layers):
            attention_layer(x, places, neighbours, *layer, projected, out[k % 2], get_num_threads())
            x = out[k % 2]
    return x


SAMPLES = 128


@finite
def hidden_features(x, members, weights, bias, out):
    """Each block has the samples along its rows. Places past the end of a class repeat a sample."""
    gathered = np.empty((SAMPLES, x.shape[1]), f32)
    for i in range(SAMPLES):
        row = x[members[i]]
        for c in range(len(row)):
            gathered[i, c] = row[c]
    np.dot(weights.T, gathered.T, out)
    for c in range(len(out)):
        shift = bias[c]
        for i in range(SAMPLES):
            out[c, i] = max(out[c, i] + shift, f32(0))


@leaf
def descend_tree(logits, bias, inner, reach):
    nodes = len(logits)
    inner[0] = 1
    for node in range(nodes):
        k = 2 * node + 1
        children = inner[k : k + 2] if k < nodes else reach[k - nodes : k - nodes + 2]
        logit, arriving, shift, left, right = logits[node], inner[node], bias[node], children[0], children[1]
        for i in range(SAMPLES):
            top, bottom = exp_fraction(min(max(logit[i] + shift, f32(-20)), f32(20)))
            scale = arriving[i] / (top + bottom)
            left[i], right[i] = scale * top, scale * bottom


@leaf
def count_shares(reach, leaves, present, scale, counts):
    """Two leaves at a time."""
    scale[:] = 0
    for k in range(0, len(leaves), 2):
        a, b, p, q = leaves[k], leaves[k + 1], reach[k], reach[k + 1]
        for i in range(SAMPLES):
            scale[i] += a * p[i] + b * q[i]
    for i in range(SAMPLES):
        scale[i] = f32(1) / scale[i] if i < present else f32(0)
    for k in range(0, len(leaves), 2):
        a, b, p, q = f32(0), f32(0), reach[k], reach[k + 1]
        for i in range(SAMPLES):
            a, b = a + scale[i] * p[i], b + scale[i] * q[i]
        counts[k] += a * leaves[k]
        counts[k + 1] += b * leaves[k + 1]


@unrolled
def four_terms(w, rows, i):
    return w[0] * rows[i] + w[1] * rows[SAMPLES + i] + w[2] * rows[2 * SAMPLES + i] + w[3] * rows[3 * SAMPLES + i]


@unrolled
def four_weights(weights, m, k):
    return weights[m, k], weights[m, k + 1], weights[m, k + 2], weights[m, k + 3]


@leaf
def add_block_product(weights, rows, out):
    """`out += weights @ rows`, where the other two are flat runs of `SAMPLES`. It is too small for BLAS to be best."""
    tall, deep = weights.shape
    for m in range(0, tall - 3, 4):
        sums = out[m * SAMPLES :]
        for k in range(0, deep - 3, 4):
            a, b = four_weights(weights, m, k), four_weights(weights, m + 1, k)
            c, d, part = four_weights(weights, m + 2, k), four_weights(weights, m + 3, k), rows[k * SAMPLES :]
            for i in range(SAMPLES):
                p, q, r, s = (
                    four_terms(a, part, i),
                    four_terms(b, part, i),
                    four_terms(c, part, i),
                    four_terms(d, part, i),
                )
                sums[i] += p
                sums[SAMPLES + i] += q
                sums[2 * SAMPLES + i] += r
                sums[3 * SAMPLES + i] += s
    for m in range(tall):
        sums = out[m * SAMPLES :]
        if m >= tall - tall % 4:
            for k in range(0, deep - 3, 4):
                a, part = four_weights(weights, m, k), rows[k * SAMPLES :]
                for i in range(SAMPLES):
                    sums[i] += four_terms(a, part, i)
        for k in range(deep - deep % 4, deep):
            add_multiple(sums[:SAMPLES], weights[m, k], rows[k * SAMPLES :])


@finite
def refit_tree(features, blocks, weights, bias, leaves, rounds, prior, reach, votes):
    size = leaves.shape[1]
    work, counts = aligned_empty((2, size, SAMPLES), f32), np.empty_like(leaves)
    for b in range(len(blocks)):
        work[0] = 0
        add_block_product(weights, features[b].reshape(-1), work[0].reshape(-1))
        descend_tree(work[0, : size - 1], bias, work[1], reach[b])
    for _ in range(rounds):
        counts[:] = prior
        for b in range(len(blocks)):
            count_shares(reach[b], leaves[blocks[b, 0]], blocks[b, 1], work[0, 0], counts[blocks[b, 0]])
        leaves[:] = counts / counts.sum(axis=0)
    for b in range(len(blocks)):
        add_block_product(leaves, reach[b].reshape(-1), votes[b].reshape(-1))


@serial
def blocks_by_class(labels, classes):
    """The samples of each block, and its class and size."""
    sizes = np.zeros(classes, i64)
    for label in labels:
        sizes[label] += 1
    taken = round_up(sizes, SAMPLES)
    at, count = np.cumsum(taken) - taken, taken.sum() // SAMPLES
    members, blocks = np.zeros(count * SAMPLES, i64), np.zeros((count, 2), i64)
    for i, label in enumerate(labels):
        b, k = divmod(at[label], SAMPLES)
        members[at[label]], blocks[b, 0], blocks[b, 1] = i, label, k + 1
        at[label] += 1
    return members.reshape(count, SAMPLES), blocks


@threaded
def refit_forest(x, members, blocks, w_hidden, b_hidden, weights, bias, leaves, rounds, prior, reach, votes):
    trees, classes, _ = leaves.shape
    features, out = aligned_empty((len(blocks), len(b_hidden), SAMPLES), f32), np.empty((len(x), classes), f32)
    for b in prange(len(blocks)):
        hidden_features(x, members[b], w_hidden, b_hidden, features[b])
    for part in prange(len(votes)):
        lo, hi = share(part, len(votes), trees)
        for t in range(lo, hi):
            refit_tree(features, blocks, weights[t], bias[t], leaves[t], rounds, prior, reach[part], votes[part])
    for b in prange(len(blocks)):
        for i in range(blocks[b, 1]):
            for c in range(classes):
                total = f32(0)
                for each in range(len(votes)):
                    total += votes[each, b, c, i]
                out[members[b, i], c] = total / f32(trees)
    return out


def neural_forest(x, labels, w_hidden, b_hidden, w_split, b_split, leaves, rounds=5, prior=0.01):
    (classes, trees, size), parts = leaves.shape, get_num_threads()
    members, blocks = blocks_by_class(labels, classes)
    splits, leaves = (
        (w_split.T.reshape(trees, size - 1, -1).copy(), b_split.reshape(trees, -1)),
        leaves.swapaxes(0, 1).copy(),
    )
    reach, votes = (
        aligned_empty((parts, len(blocks), size, SAMPLES), f32),
        np.zeros((parts, len(blocks), classes, SAMPLES), f32),
    )
    with thread_pools().limit(limits=1, user_api="blas"):  # Each of Numba's threads has products of its own.
        out = refit_forest(x, members, blocks, w_hidden, b_hidden, *splits, leaves, rounds, prior, reach, votes)
    return out, leaves.swapaxes(0, 1).copy()


POSES = 256


@leaf
def squash_hidden(hidden):
    for i in range(len(hidden)):
        top, bottom = exp_fraction(min(max(f32(2) * hidden[i], f32(-20)), f32(20)))
        hidden[i] = (top - bottom) / (top + bottom)


@leaf
def column_exponentials(rows, peak, total):
    """Leaves the exponentials in `rows`, and their sum in `total`."""
    for i in range(POSES):
        peak[i], total[i] = rows[0, i], 0
    for c in range(1, len(rows)):
        for i in range(POSES):
            peak[i] = max(peak[i], rows[c, i])
    for c in range(len(rows)):
        for i in range(POSES):
            rows[c, i] = value = exp32(rows[c, i] - peak[i])
            total[i] += value


@leaf
def mixture_gradient(out, y, present, joint, work):
    """Replace the outputs with their gradients. Returns the log-likelihood of the samples that are present."""
    k, joints, (peak, total, evidence) = len(joint), len(y), (work[0], work[1], work[2])
    column_exponentials(out[:k], peak, total)
    for c in range(k):
        density = joint[c]
        density[:] = 0
        for d in range(joints):
            mean, scale, target = out[k + c * joints + d], out[k + (k + c) * joints + d], y[d]
            for i in range(POSES):
                precision = exp32(-scale[i])
                z = (target[i] - mean[i]) * precision
                density[i] -= f32(0.5) * z * z + scale[i]
                mean[i], scale[i] = -z * precision, f32(1) - z * z
    column_exponentials(joint, peak, evidence)
    evidence[:] = 0
    for c in range(k):
        for i in range(POSES):
            out[c, i] = prior = out[c, i] / total[i]
            joint[c, i] = value = prior * joint[c, i]
            evidence[i] += value
    likelihood = 0.0
    for i in range(present):
        likelihood += peak[i] + logarithm(evidence[i])
    for c in range(k):
        posterior = joint[c]
        for i in range(POSES):
            posterior[i] /= evidence[i]
            out[c, i] -= posterior[i]
        for d in range(joints):
            mean, scale = out[k + c * joints + d], out[k + (k + c) * joints + d]
            for i in range(POSES):
                mean[i], scale[i] = mean[i] * posterior[i], scale[i] * posterior[i]
    out[:, present:] = 0
    return likelihood


@leaf
def through_tanh(back, hidden):
    for i in range(len(back)):
        back[i] *= f32(1) - hidden[i] * hidden[i]


@finite
def batch_gradients(lo, hi, x, y, n, first, second, sum_first, sum_second):
    """The samples lie along the rows. A row of ones carries the biases."""
    width, outputs = first.shape[1], second.shape[1]
    hidden, back = aligned_empty((width + 1, POSES), f32), aligned_empty((width, POSES), f32)
    out, work = aligned_empty((outputs, POSES), f32), aligned_empty((3 + outputs // (1 + 2 * y.shape[1]), POSES), f32)
    d_first, d_second, likelihood = np.empty_like(first), np.empty_like(second), 0.0
    hidden[width], sum_first[:], sum_second[:] = 1, 0, 0
    for b in range(lo, hi):
        np.dot(first.T, x[b], hidden[:width])
        squash_hidden(hidden[:width].reshape(-1))
        np.dot(second.T, hidden, out)
        likelihood += mixture_gradient(out, y[b], min(POSES, n - b * POSES), work[3:], work)
        np.dot(second[:width], out, back)
        through_tanh(back.reshape(-1), hidden.reshape(-1))
        add_multiple(sum_second.reshape(-1), f32(1), np.dot(hidden, out.T, d_second).reshape(-1))
        add_multiple(sum_first.reshape(-1), f32(1), np.dot(x[b], back.T, d_first).reshape(-1))
    return likelihood


@finite
def in_batches(samples):
    """Transposed, and with a row of ones. Places past the end repeat the last sample."""
    n, width = samples.shape
    out = aligned_empty((round_up(n, POSES) // POSES, width + 1, POSES), f32)
    for b in range(len(out)):
        for i in range(POSES):
            row = samples[min(b * POSES + i, n - 1)]
            for c in range(width):
                out[b, c, i] = row[c]
        out[b, width] = 1
    return out


@threaded
def descend(x, y, n, first, second, epochs, rate, parts):
    sums_first, sums_second = np.empty((parts,) + first.shape, f32), np.empty((parts,) + second.shape, f32)
    losses, likelihoods, joints = np.empty(epochs, f32), np.empty(parts), y.shape[1]
    for epoch in range(epochs):
        for part in prange(parts):
            lo, hi = share(part, parts, len(x))
            likelihoods[part] = batch_gradients(lo, hi, x, y, n, first, second, sums_first[part], sums_second[part])
        loss = 0.5 * joints * math.log(2 * math.pi)
        for each in range(parts):
            loss -= likelihoods[each] / n
            add_multiple(first.reshape(-1), f32(-rate / n), sums_first[each].reshape(-1))
            add_multiple(second.reshape(-1), f32(-rate / n), sums_second[each].reshape(-1))
        losses[epoch] = loss
    return losses


def mixture_density_network(x, y, w1, b1, w2, b2, epochs=8, rate=0.1):
    first, second, targets = np.vstack([w1, b1]), np.vstack([w2, b2]), in_batches(y)[:, :-1].copy()
    with thread_pools().limit(limits=1, user_api="blas"):  # Each of Numba's threads has products of its own.
        losses = descend(in_batches(x), targets, len(x), first, second, epochs, rate, get_num_threads())
    w1[:], b1[:], w2[:], b2[:] = first[:-1], first[-1], second[:-1], second[-1]
    return losses


@leaf
def score_pairs(embeddings, outputs, centre, target, labels, rate, hidden, pull, error):
    """Returns the loss. Leaves each pair's error, and each word's vector and gradient."""
    n, choices = target.shape
    for b in range(n):
        source, h = embeddings[centre[b]], hidden[b]
        for d in range(len(h)):
            h[d] = source[d]
        for k in range(choices):
            row, score = outputs[target[b, k]], f32(0)
            for d in range(len(h)):
                score += h[d] * row[d]
            error[b * choices + k] = score
    loss = 0.0
    for i in range(n * choices):
        score = error[i]
        small = decay(-abs(score))
        loss += max(score, 0) + logarithm(1 + small) - labels[i] * score
        error[i] = rate * (labels[i] - (1 if score > 0 else small) / (1 + small))
    for b in range(n):
        out = pull[b]
        out[:] = 0
        for k in range(choices):
            row, weight = outputs[target[b, k]], error[b * choices + k]
            for d in range(len(out)):
                out[d] += weight * row[d]
    return loss


@leaf
def push_vectors(embeddings, outputs, centre, target, hidden, pull, error, owners, part):
    n, choices = target.shape
    for b in range(n):
        h, gradient = hidden[b], pull[b]
        if owners[centre[b]] == part:
            row = embeddings[centre[b]]
            for d in range(len(row)):
                row[d] += gradient[d]
        for k in range(choices):
            if owners[target[b, k]] == part:
                row, weight = outputs[target[b, k]], error[b * choices + k]
                for d in range(len(row)):
                    row[d] += weight * h[d]


@threaded
def train_vectors(embeddings, outputs, centres, targets, rate, labels, owners, hidden, pull, parts):
    steps, n, choices = targets.shape
    losses, error = np.empty(steps, f32), np.empty(n * choices, f32)
    for step in range(steps):
        centre, target, pace, loss = centres[step], targets[step], rate * (1 - step / steps), 0.0
        for part in prange(parts):
            lo, hi = share(part, parts, n)
            pairs, own = target[lo:hi], error[lo * choices :]
            loss += score_pairs(embeddings, outputs, centre[lo:], pairs, labels, pace, hidden[lo:], pull[lo:], own)
        for part in prange(parts):
            push_vectors(embeddings, outputs, centre, target, hidden, pull, error, owners, i64(part))
        losses[step] = loss / n
    return losses


def skip_gram(embeddings, outputs, centres, targets, rate=0.05):
    (_, n, choices), (words, width), parts = targets.shape, embeddings.shape, get_num_threads()
    labels, owners = (np.arange(n * choices) % choices == 0).astype(f32), (np.arange(words) // 8 % parts).astype(i32)
    hidden, pull = aligned_empty((2, n, width), f32)
    return train_vectors(embeddings, outputs, centres, targets, rate, labels, owners, hidden, pull, parts)


@leaf
def column_squares(x, out):
    """The samples lie side by side, and the features are padded to a multiple of four."""
    out[:] = 0
    for d in range(0, len(x), 4):
        a, b, c, e = x[d], x[d + 1], x[d + 2], x[d + 3]
        for p in range(SINGLES):
            out[p] += a[p] * a[p] + b[p] * b[p] + c[p] * c[p] + e[p] * e[p]


@leaf
def cross_ball(x, inwards, floor, scale):
    """Maps into the ball or out of it, and raises the result to the floor."""
    column_squares(x, scale)
    if inwards:
        for p in range(SINGLES):
            length = max(np.sqrt(scale[p]), f32(1e-7))
            small = decay(-2.0 * length)
            scale[p] = (1 - small) / ((1 + small) * length)
    else:
        for p in range(SINGLES):
            length = max(np.sqrt(scale[p]), f32(1e-7))
            inside = min(length, f32(1 - 1e-5))
            scale[p] = f32(0.5 * logarithm((1.0 + inside) / (1.0 - inside))) / length
    for d in range(len(x)):
        row = x[d]
        for p in range(SINGLES):
            row[p] = max(row[p] * scale[p], floor)


@leaf
def add_bias(x, bias, yy, own, other):
    column_squares(x, other)
    weighted_rows(own, bias, x)
    for p in range(SINGLES):
        xx, common = other[p], f32(1) + f32(2) * own[p]
        scale = f32(1) / (common + xx * yy)
        own[p], other[p] = (common + yy) * scale, (f32(1) - xx) * scale
    for d in range(len(x)):
        row, y = x[d], bias[d]
        for p in range(SINGLES):
            row[p] = own[p] * row[p] + other[p] * y


@leaf
def plane_logits(x, point, normal, xx, size, work, out):
    """`point` is negated. The first row of `work` has the samples' squares."""
    squares, own, other, along, zz = work[0], work[1], work[2], work[3], work[4]
    weighted_rows(own, point, x)
    for p in range(SINGLES):
        common = f32(1) + f32(2) * own[p]
        scale = f32(1) / (common + xx * squares[p])
        own[p], other[p], along[p], zz[p] = (common + squares[p]) * scale, (f32(1) - xx) * scale, 0, 0
    for d in range(0, len(x), 4):
        q, r, s, t = x[d], x[d + 1], x[d + 2], x[d + 3]
        a, b, c, e = point[d], point[d + 1], point[d + 2], point[d + 3]
        f, g, h, k = normal[d], normal[d + 1], normal[d + 2], normal[d + 3]
        for p in range(SINGLES):
            u, v = own[p], other[p]
            z0, z1, z2, z3 = u * a + v * q[p], u * b + v * r[p], u * c + v * s[p], u * e + v * t[p]
            along[p] += f * z0 + g * z1 + h * z2 + k * z3
            zz[p] += z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
    gain = f32(2) / (f32(1) - xx) * size
    for p in range(SINGLES):
        ratio = f32(2) * along[p] / ((f32(1) - zz[p]) * size)
        out[p] = gain * math.copysign(f32(logarithm(abs(ratio) + np.sqrt(f32(1) + ratio * ratio))), ratio)


@leaf
def log_softmax_columns(logits, top, total):
    for p in range(SINGLES):
        top[p], total[p] = logits[0, p], 0
    for k in range(len(logits)):
        for p in range(SINGLES):
            top[p] = max(top[p], logits[k, p]) + f32(0)
    for k in range(len(logits)):
        for p in range(SINGLES):
            logits[k, p] -= top[p]
            total[p] += exp32(logits[k, p])
    for p in range(SINGLES):
        total[p] = logarithm(total[p])


@finite
def classify_samples(features, matrices, biases, points, normals, bias_squares, point_squares, sizes, out):
    (n, width), classes, none = features.shape, len(points), f32(-3e38)
    both, work = aligned_empty((2, biases.shape[1], SINGLES), f32), aligned_empty((5 + classes, SINGLES), f32)
    both[:], logits = 0, work[5:]
    for top in range(0, n, SINGLES):
        x, y, count, given, result = both[0], both[1], min(SINGLES, n - top), features[top:], out[top:]
        for d in range(width):
            for p in range(count):
                x[d, p] = given[p, d]
        cross_ball(x, True, none, work[0])
        for layer in range(len(matrices)):
            cross_ball(x, False, none, work[0])
            for d in range(len(x)):
                weighted_rows(y[d], matrices[layer, d], x)
            x, y = y, x
            cross_ball(x, True, none, work[0])
            add_bias(x, biases[layer], bias_squares[layer], work[0], work[1])
            cross_ball(x, False, f32(0), work[0])
            cross_ball(x, True, none, work[0])
        column_squares(x, work[0])
        for k in range(classes):
            plane_logits(x, points[k], normals[k], point_squares[k], sizes[k], work, logits[k])
        log_softmax_columns(logits, work[0], work[1])
        for p in range(count):
            for k in range(classes):
                result[p, k] = logits[k, p] - work[1, p]


@threaded
def classify_all(features, matrices, biases, points, normals, bias_squares, point_squares, sizes, parts):
    out = np.empty((len(features), len(points)), f32)
    for part in prange(parts):
        lo, hi = share(part, parts, len(features))
        classify_samples(
            features[lo:hi], matrices, biases, points, normals, bias_squares, point_squares, sizes, out[lo:]
        )
    return out


def hyperbolic_classifier(features, matrices, biases, points, normals):
    matrices, vectors = matrices.swapaxes(1, 2).copy(), (biases, -points, normals)
    if extra := -features.shape[1] % 4:
        matrices = np.pad(matrices, ((0, 0), (0, extra), (0, extra)))
        vectors = [np.pad(rows, ((0, 0), (0, extra))) for rows in vectors]
    norms = np.sum(biases**2, axis=1), np.sum(points**2, axis=1), np.linalg.norm(normals, axis=1)
    return classify_all(features, matrices, *vectors, *norms, get_num_threads())


@leaf
def fire(states, out):
    for d in range(len(states)):
        for p in range(SINGLES):
            top, bottom = exp_fraction(min(max(f32(2) * states[d, p], f32(-18)), f32(18)))
            out[d, p] = (top - bottom) / (top + bottom)


@leaf
def predict(firing, transposed, bias, out):
    for d in range(len(out)):
        row, offset = out[d], bias[d]
        weighted_rows(row, transposed[d], firing)
        for p in range(SINGLES):
            row[p] += offset


@leaf
def subtract_from(states, predictions, errors):
    for d in range(len(states)):
        for p in range(SINGLES):
            errors[d, p] = states[d, p] - predictions[d, p]


@leaf
def relax_samples(states, firing, errors, work, weights, transposed, biases, steps, rate):
    """The samples lie side by side. `work` keeps the prediction from the inputs, which never changes."""
    depth, first, scratch = len(weights), work[0], work[1]
    for k in range(depth - 1):
        fire(states[k], firing[k])
        predict(firing[k], transposed[k], biases[k], states[k + 1])
    fire(states[0], firing[0])
    predict(firing[0], transposed[0], biases[0], first)
    for step in range(steps + 1):
        subtract_from(states[1], first, errors[0])
        for k in range(1, depth):
            fire(states[k], firing[k])
            predict(firing[k], transposed[k], biases[k], scratch)
            subtract_from(states[k + 1], scratch, errors[k])
        for k in range(1, depth if step < steps else 0):
            for d in range(len(first)):
                row, active, own, back = states[k, d], firing[k, d], errors[k - 1, d], scratch[0]
                weighted_rows(back, weights[k, d], errors[k])
                for p in range(SINGLES):
                    row[p] += rate * ((f32(1) - active[p] * active[p]) * back[p] - own[p])


@finite
def learn_samples(inputs, targets, weights, transposed, biases, steps, rate, hebbian, drift, energy):
    depth, width = biases.shape
    store = aligned_empty((3 * depth + 3, width, SINGLES), f32)
    states, firing, errors, work = store[: depth + 1], store[depth + 1 :], store[2 * depth + 1 :], store[-2:]
    store[:] = 0
    for top in range(0, len(inputs), SINGLES):
        count, given, wanted, out = min(SINGLES, len(inputs) - top), inputs[top:], targets[top:], energy[top:]
        for d in range(width):
            for p in range(count):
                states[0, d, p], states[depth, d, p] = given[p, d], wanted[p, d]
        relax_samples(states, firing, errors, work, weights, transposed, biases, steps, rate)
        for k in range(depth):
            errors[k, :, count:] = 0
            hebbian[k] += np.dot(firing[k], errors[k].T)
            for d in range(width):
                row, total = errors[k, d], f32(0)
                for p in range(count):
                    total += row[p]
                    out[p] += f32(0.5) * row[p] * row[p]
                drift[k, d] += total


@threaded
def learn_all(inputs, targets, weights, transposed, biases, steps, rate, hebbian, drift, energy):
    for part in prange(len(drift)):
        lo, hi = share(part, len(drift), len(inputs))
        given, wanted, out = inputs[lo:hi], targets[lo:hi], energy[lo:hi]
        learn_samples(given, wanted, weights, transposed, biases, steps, rate, hebbian[part], drift[part], out)


def predictive_coding(inputs, targets, weights, biases, steps=16, rate=0.2):
    n, parts, transposed = len(inputs), get_num_threads(), weights.swapaxes(1, 2).copy()
    hebbian, drift = np.zeros((parts, *weights.shape), f32), np.zeros((parts, *biases.shape), f32)
    energy = np.zeros(n, f32)
    with thread_pools().limit(limits=1, user_api="blas"):
        learn_all(inputs, targets, weights, transposed, biases, steps, f32(rate), hebbian, drift, energy)
    return hebbian.sum(axis=0) / n, drift.sum(axis=0) / n, energy


ABREAST = 64  # Samples that lie side by side.


@unrolled
def sigmoid(a):
    return f32(1) / (f32(1) + exp32(-a))


@leaf
def predict_pixels(x, W, V, c, b, a, logits):
    for k in range(len(c)):
        for j in range(ABREAST):
            a[k * ABREAST + j] = c[k]
    for i in range(len(W)):
        given, out = x[i], logits[i]
        out[:] = b[i]
        for k in range(len(c)):
            w, v, own = W[i, k], V[i, k], a[k * ABREAST :]
            for j in range(ABREAST):
                s = own[j]
                own[j], out[j] = s + w * given[j], out[j] + v * sigmoid(s)


@leaf
def score_pixels(x, logits, weight, loss, db):
    """Turns the logits into errors."""
    for i in range(len(x)):
        total = f32(0)
        for j in range(len(loss)):
            z = logits[i, j]
            small = exp32(-abs(z))
            loss[j] += max(z, f32(0)) - x[i, j] * z + logarithm(1.0 + small)
            logits[i, j] = error = ((f32(1) if z > 0 else small) / (f32(1) + small) - x[i, j]) * weight
            total += error
        logits[i, len(loss) :] = 0
        db[i] += total


@leaf
def blame_pixels(x, W, V, errors, a, da, dW, dV, dc):
    da[:] = 0
    for i in range(len(W) - 1, -1, -1):
        given, error = x[i], errors[i]
        for k in range(len(dc)):
            w, v, own, back, first, second = W[i, k], V[i, k], a[k * ABREAST :], da[k * ABREAST :], f32(0), f32(0)
            for j in range(ABREAST):
                p, e, d = given[j], error[j], back[j]
                s = own[j] - w * p
                h = sigmoid(s)
                own[j], back[j], first, second = s, d + e * v * (h - h * h), first + p * d, second + e * h
            dW[i, k] += first
            dV[i, k] += second
    for k in range(len(dc)):
        for j in range(ABREAST):
            dc[k] += da[k * ABREAST + j]


@finite
def learn_images(x, W, V, c, b, weight, loss, gradients, dc, db):
    batch, logits = aligned_empty((len(W), ABREAST), f32), aligned_empty((len(W), ABREAST), f32)
    a, da = aligned_empty((len(c) * ABREAST,), f32), aligned_empty((len(c) * ABREAST,), f32)
    gradients[:], batch[:] = 0, 0
    for top in range(0, len(x), ABREAST):
        count = min(ABREAST, len(x) - top)
        for i in range(len(W)):
            for j in range(count):
                batch[i, j] = x[top + j, i]
        predict_pixels(batch, W, V, c, b, a, logits)
        score_pixels(batch, logits, weight, loss[top : top + count], db)
        blame_pixels(batch, W, V, logits, a, da, gradients[0], gradients[1], dc)


@threaded
def learn_density(x, W, V, c, b, loss, gradients, dc, db):
    for part in prange(len(dc)):
        lo, hi = share(part, len(dc), len(x))
        learn_images(x[lo:hi], W, V, c, b, f32(1 / len(x)), loss[lo:hi], gradients[part], dc[part], db[part])


def autoregressive_density(x, W, V, c, b):
    parts, loss = get_num_threads(), np.zeros(len(x))
    gradients, dc, db = (
        np.empty((parts, 2, *W.shape), f32),
        np.zeros((parts, len(c)), f32),
        np.zeros((parts, len(b)), f32),
    )
    learn_density(x, W, V, c, b, loss, gradients, dc, db)
    return loss.astype(f32), *gradients.sum(axis=0), dc.sum(axis=0), db.sum(axis=0)


@leaf
def blend_gates(logits, blend, truth):
    """Each gate's output is `t0 + t1 * a + t2 * b + t3 * a * b`. `blend` has one row for each function."""
    n = len(logits)
    for g in range(n):
        for k in range(16):
            blend[k, g] = logits[g, k]
    for g in range(n):
        top = blend[0, g]
        for k in range(1, 16):
            top = max(top, blend[k, g])
        truth[0, g] = top
    for k in range(16):
        for g in range(n):
            blend[k, g] = exp32(blend[k, g] - truth[0, g])
    for g in range(n):
        total = f32(0)
        for k in range(16):
            total += blend[k, g]
        truth[0, g] = f32(1) / total
    for k in range(16):
        for g in range(n):
            blend[k, g] *= truth[0, g]
    truth[:] = 0
    for k in range(16):
        for c in range(4):
            weight = gate_term(k, c)
            if weight:
                add_multiple(truth[c], weight, blend[k])


@unrolled
def gate_term(k, c):
    t00, t01, t10, t11 = k >> 3 & 1, k >> 2 & 1, k >> 1 & 1, k & 1
    return f32((t00, t10 - t00, t01 - t00, t11 - t10 - t01 + t00)[c])


@leaf
def run_gates(given, wires, truth, out):
    for g in range(len(out)):
        a, b, own = given[u64(wires[0, g])], given[u64(wires[1, g])], out[g]
        t0, t1, t2, t3 = truth[0, g], truth[1, g], truth[2, g], truth[3, g]
        for j in range(ABREAST):
            own[j] = t0 + t2 * b[j] + a[j] * (t1 + t3 * b[j])


@leaf
def blame_gates(given, wires, truth, back, group, d_truth, earlier, onward):
    """Each row of `back` serves `group` gates."""
    if onward:
        earlier[:] = 0
    for g in range(truth.shape[1]):
        left, right, error = u64(wires[0, g]), u64(wires[1, g]), back[u32(g) // u32(group)]
        a, b, d0, d1, d2, d3 = given[left], given[right], f32(0), f32(0), f32(0), f32(0)
        for j in range(ABREAST):
            e = error[j]
            d0, d1, d2, d3 = d0 + e, d1 + e * a[j], d2 + e * b[j], d3 + e * a[j] * b[j]
        for c, d in enumerate((d0, d1, d2, d3)):
            d_truth[c, g] += d
        if onward:
            t1, t2, t3, first, second = truth[1, g], truth[2, g], truth[3, g], earlier[left], earlier[right]
            for j in range(ABREAST):
                first[j] += error[j] * (t1 + t3 * b[j])
            for j in range(ABREAST):
                second[j] += error[j] * (t2 + t3 * a[j])


@finite
def train_circuit(lo, hi, x, labels, wires, truth, temperature, chances, d_truth):
    (layers, _, gates), classes, loss = truth.shape, len(chances), 0.0
    values, bits = aligned_empty((layers, gates, ABREAST), f32), aligned_empty((len(x), ABREAST), f32)
    spare, scores = aligned_empty((gates, ABREAST), f32), aligned_empty((classes, ABREAST), f32)
    bits[:], d_truth[:], group = 0, 0, gates // classes
    for top in range(lo, hi, ABREAST):
        count = min(ABREAST, hi - top)
        for i in range(len(x)):
            for j in range(count):
                bits[i, j] = x[i, u64(top + j)]
        for layer in range(layers):
            run_gates(values[layer - 1] if layer else bits, wires[layer], truth[layer], values[layer])
        scores[:] = 0
        for c in range(classes):
            for g in range(c * group, (c + 1) * group):
                for j in range(ABREAST):
                    scores[c, j] += values[layers - 1, u64(g), j] - f32(0.5)
        for j in range(count):
            highest, total = scores[:, j].max(), f32(0)
            for c in range(classes):
                scores[c, j] = exp32((scores[c, j] - highest) / temperature)
                total += scores[c, j]
            for c in range(classes):
                chances[c, top + j] = scores[c, j] / total
                scores[c, j] = (chances[c, top + j] - (c == labels[top + j])) / (temperature * len(labels))
            loss -= math.log(chances[labels[top + j], top + j])
        scores[:, count:] = 0
        back, earlier, other = scores, spare, values[layers - 1]
        for layer in range(layers - 1, -1, -1):
            given, served = values[layer - 1] if layer else bits, group if layer == layers - 1 else 1
            blame_gates(given, wires[layer], truth[layer], back, served, d_truth[layer], earlier, layer > 0)
            back, earlier, other = earlier, other, earlier
    return loss


@leaf
def update_gates(logits, blend, truth, d_truths, layer, rate):
    """Overwrites `blend` with the gradient, and returns its norm."""
    d, squares = d_truths[0, layer], 0.0
    for part in range(1, len(d_truths)):
        for c in range(4):
            for g in range(len(logits)):
                d[c, g] += d_truths[part, layer, c, g]
    for k in range(16):
        t0, t1, t2, t3, total = gate_term(k, 0), gate_term(k, 1), gate_term(k, 2), gate_term(k, 3), f32(0)
        for g in range(len(logits)):
            slope = (t0 - truth[0, g]) * d[0, g] + (t1 - truth[1, g]) * d[1, g]
            blend[k, g] *= slope + (t2 - truth[2, g]) * d[2, g] + (t3 - truth[3, g]) * d[3, g]
            total += blend[k, g] * blend[k, g]
        squares += total
    for g in range(len(logits)):
        for k in range(16):
            logits[g, k] -= rate * blend[k, g]
    return math.sqrt(squares)


@threaded
def train_gates(x, labels, wires, logits, classes, temperature, rate, parts):
    (layers, gates, _), loss = logits.shape, 0.0
    blend, truth = np.empty((layers, 16, gates), f32), np.empty((layers, 4, gates), f32)
    d_truth, chances = np.empty((parts, layers, 4, gates), f32), np.empty((classes, len(labels)), f32)
    norms = np.empty(layers, f32)
    for layer in prange(layers):
        blend_gates(logits[layer], blend[layer], truth[layer])
    for part in prange(parts):
        lo, hi = share(part, parts, len(labels))
        loss += train_circuit(lo, hi, x, labels, wires, truth, temperature, chances, d_truth[part])
    for layer in prange(layers):
        norms[layer] = update_gates(logits[layer], blend[layer], truth[layer], d_truth, layer, rate)
    return loss / len(labels), chances, norms


def logic_gate_network(x, labels, wires, logits, classes=10, temperature=30.0, rate=500.0):
    loss, *rest = train_gates(x, labels, wires, logits, classes, f32(temperature), f32(rate), get_num_threads())
    return f32(loss), *rest


UNITS, SENTENCES, NODES = 64, 12, 6  # The size of a state, the trees in a block, and the rows of a tile.


@intrinsic
def affine_tile(_, out, inputs, weights, bias):
    """`out[:6] = inputs[:6] @ weights + bias`, summed in registers."""

    def generate(context, builder, signature, args):
        target, given, matrix, offsets = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(ir.FloatType(), UNITS)
        start = builder.load(vector_at(builder, offsets, vector), align=4)
        totals = [cgutils.alloca_once_value(builder, start) for _ in range(NODES)]
        with cgutils.for_range(builder, builder.extract_value(matrix.shape, 0)) as loop:
            row = builder.load(row_pointer(builder, matrix, loop.index, vector), align=4)
            for i, total in enumerate(totals):
                term = scaled(builder, row_pointer(builder, given, i, ir.FloatType()), loop.index, row)
                builder.store(builder.fadd(builder.load(total), term, flags=FUSED), total)
        for i, total in enumerate(totals):
            builder.store(builder.load(total), row_pointer(builder, target, i, vector), align=4)
        return context.get_dummy_value()

    return types.void(out, inputs, weights, bias), generate


@unrolled
def rational_sigmoid(a):
    top, bottom = exp_fraction(min(max(a, f32(-20)), f32(20)))
    return top / (top + bottom)


@unrolled
def rational_tanh(a):
    top, bottom = exp_fraction(f32(2) * min(max(a, f32(-10)), f32(10)))
    return (top - bottom) / (top + bottom)


@leaf
def climb_trees(tokens, trees, embeddings, W, bias, cell, hidden, gates, flat, roots):
    """Parents overwrite their children. A row of `cell` or `hidden` holds two siblings."""
    count, size = len(tokens), embeddings.shape[1]
    for i in range(count):
        word, c, h = embeddings[u64(tokens[i])], cell[i >> 1, (i & 1) * size :], hidden[i >> 1, (i & 1) * size :]
        for j in range(size):
            c[j], h[j] = word[j], rational_tanh(word[j])
    while count > trees:
        count //= 2
        for top in range(0, count, gates.shape[1]):
            n = min(gates.shape[1], count - top)
            for k in range(5):
                for i in range(0, n, NODES):
                    affine_tile(gates[k, i:], hidden[top + i :], W[k], bias[k])
                values = flat[k, : n * size]
                if k < 4:
                    for q in range(len(values)):
                        values[q] = rational_sigmoid(values[q])
                else:
                    for q in range(len(values)):
                        values[q] = flat[0, q] * rational_tanh(values[q])
            for i in range(n):
                left, right = cell[top + i], cell[top + i, size:]
                for j in range(size):
                    gates[4, i, j] += gates[1, i, j] * left[j] + gates[2, i, j] * right[j]
            for i in range(n):
                row, at = (top + i) >> 1, ((top + i) & 1) * size
                c, h = cell[row, at:], hidden[row, at:]
                for j in range(size):
                    c[j], h[j] = gates[4, i, j], gates[3, i, j] * rational_tanh(gates[4, i, j])
    for i in range(trees):
        h = hidden[i >> 1, (i & 1) * size :]
        for j in range(size):
            roots[i, j] = h[j]


@leaf
def classify(roots, classes, scores):
    for i in range(len(roots)):
        for c in range(len(classes)):
            scores[i, c] = dot(roots[i], classes[c])
        softmax(scores[i])


@threaded
def read_sentences(tokens, words, embeddings, W, bias, classes, states, gates, flat):
    n = len(tokens) // words
    chances, roots = np.empty((n, len(classes)), f32), np.empty((n, UNITS), f32)
    for part in prange(len(gates)):
        lo, hi = share(part, len(gates), n)
        cell, hidden = states[part, 0], states[part, 1]
        for top in range(lo, hi, SENTENCES):
            end = min(top + SENTENCES, hi)
            own, out = tokens[top * words : end * words], roots[top:end]
            climb_trees(own, end - top, embeddings, W, bias, cell, hidden, gates[part], flat[part], out)
            classify(out, classes, chances[top:end])
    return chances, roots


def tree_lstm(tokens, embeddings, W, bias, classifier):
    words, parts = tokens.shape[1], get_num_threads()
    if embeddings.shape[1] != UNITS or words.bit_count() != 1:
        raise ValueError("expected 64 units, and a number of words that is a power of two")
    packed, gates = aligned_empty((5, 2 * UNITS, UNITS), f32), aligned_empty((parts, 5, 8 * NODES, UNITS), f32)
    states = aligned_empty((parts, 2, SENTENCES * words // 2, 2 * UNITS), f32)
    packed[:], states[:] = W.reshape(-1, 5, UNITS).swapaxes(0, 1), 0
    model = embeddings, packed, bias.reshape(5, UNITS), classifier.T.copy()
    return read_sentences(tokens.ravel(), words, *model, states, gates, gates.reshape(parts, 5, -1))
