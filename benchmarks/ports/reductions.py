"""Ports of the programs in `benchmarks.workloads.reductions`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import (
    CHUNKS,
    chunk,
    f32,
    largest,
    mean_and_variance,
    serial,
    threaded,
)


@threaded
def layernorm_gelu(x, gain, bias):
    rows, n = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        total, squares = f32(0), f32(0)
        for j in range(n):
            total += x[i, j]
        mean = total / f32(n)
        for j in range(n):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = f32(1) / math.sqrt(squares / f32(n) + f32(1e-5))
        for j in range(n):
            h = (x[i, j] - mean) * scale * gain[j] + bias[j]
            u = f32(0.7978845608) * (h + f32(0.044715) * h * h * h)
            out[i, j] = h / (f32(1) + math.exp(f32(-2) * u))  # 0.5 h (1 + tanh u); libm's tanh is slow.
    return out


@threaded
def mean_loss(logits, labels):
    loss = 0.0
    for i in prange(len(labels)):
        row = logits[i]
        top, total = largest(row), f32(0)
        for j in range(len(row)):
            total += math.exp(row[j] - top)
        loss += math.log(total) - (row[labels[i]] - top)
    return loss / len(labels)


def cross_entropy(logits, labels):
    return f32(mean_loss(logits, labels))  # Numba returns every float scalar as a Python float.


@serial
def squared_distances(point, columns, out):
    out[:] = 0.0
    for d in range(len(point)):
        p = point[d]
        for j in range(len(out)):
            out[j] += (p - columns[d, j]) ** 2


@threaded
def pairwise_distances(x, y):
    columns, out = np.ascontiguousarray(y.T), np.empty((len(x), len(y)))
    for i in prange(len(x)):
        row = out[i]
        squared_distances(x[i], columns, row)
        for j in range(len(row)):
            row[j] = math.sqrt(row[j])
    return out


@serial
def assign_points(points, centres, labels, sums, counts):
    block, dims = 256, points.shape[1]
    columns, distance, best = np.empty((dims, block)), np.empty(block), np.empty(block)
    for lo in range(0, len(points), block):
        part, nearest = points[lo : lo + block], labels[lo : lo + block]
        for i in range(len(part)):
            best[i], nearest[i] = np.inf, 0
            for d in range(dims):
                columns[d, i] = part[i, d]
        for k in range(len(centres)):
            squared_distances(centres[k], columns, distance[: len(part)])
            for i in range(len(part)):
                if distance[i] < best[i]:
                    best[i], nearest[i] = distance[i], k
        for i in range(len(part)):
            label = np.uint64(nearest[i])
            counts[label] += 1
            for d in range(dims):
                sums[label, d] += part[i, d]


@threaded
def kmeans(points, centres, rounds):
    centres, labels = centres.copy(), np.empty(len(points), np.int64)
    k, dims = centres.shape
    for _ in range(rounds):
        sums, counts = np.zeros((CHUNKS, k, dims)), np.zeros((CHUNKS, k))
        for c in prange(CHUNKS):
            lo, hi = chunk(c, len(points))
            assign_points(points[lo:hi], centres, labels[lo:hi], sums[c], counts[c])
        for j in range(k):
            for d in range(dims):
                total = members = 0.0
                for part in range(CHUNKS):
                    total += sums[part, j, d]
                    members += counts[part, j]
                centres[j, d] = total / members
    return centres, labels


@threaded
def standardise_with_gaps(table):
    rows, cols = table.shape
    sums, counts, squares = np.zeros((CHUNKS, cols)), np.zeros((CHUNKS, cols)), np.zeros((CHUNKS, cols))
    for c in prange(CHUNKS):
        lo, hi = chunk(c, rows)
        for i in range(lo, hi):
            for j in range(cols):
                value = table[i, j]
                sums[c, j] += value if value == value else 0.0
                counts[c, j] += 1.0 if value == value else 0.0
    present = counts.sum(axis=0)
    mean = sums.sum(axis=0) / present
    for c in prange(CHUNKS):
        lo, hi = chunk(c, rows)
        for i in range(lo, hi):
            for j in range(cols):
                gap = table[i, j] - mean[j]
                squares[c, j] += gap * gap if gap == gap else 0.0
    scale, out = 1 / np.sqrt(squares.sum(axis=0) / present), np.empty_like(table)
    for i in prange(rows):
        for j in range(cols):
            score = (table[i, j] - mean[j]) * scale[j]
            out[i, j] = score if score == score else 0.0
    return out


@threaded
def lennard_jones(pos, box):
    n = len(pos)
    p, forces, energy = np.ascontiguousarray(pos.T), np.empty((n, 3)), 0.0
    for i in prange(n):
        fx, fy, fz, own = 0.0, 0.0, 0.0, 0.0
        for j in range(n):
            dx, dy, dz = p[0, i] - p[0, j], p[1, i] - p[1, j], p[2, i] - p[2, j]
            dx -= box * np.rint(dx / box)
            dy -= box * np.rint(dy / box)
            dz -= box * np.rint(dz / box)
            inv2 = 1.0 / (dx * dx + dy * dy + dz * dz) if j != np.int64(i) else 0.0
            inv6 = inv2 * inv2 * inv2
            pull = 48 * inv6 * (inv6 - 0.5) * inv2
            fx += pull * dx
            fy += pull * dy
            fz += pull * dz
            own += inv6 * (inv6 - 1)
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz
        energy += own
    return forces, 2 * energy


@serial
def sigma_clip(values, limit):
    buffer = np.empty(len(values))
    while True:
        mean, variance = mean_and_variance(values)
        reach, kept = limit * math.sqrt(variance), np.uint64(0)
        for i in range(len(values)):
            value = values[i]
            buffer[kept] = value
            kept += np.uint64(abs(value - mean) < reach)
        if kept == len(values):
            return mean, len(values)
        values = buffer[:kept]


@serial
def causal_attention(q, k, v):
    heads, n, depth = q.shape
    block, scale, out = 128, f32(depth**-0.5), np.empty((heads, n, v.shape[2]), f32)
    for h in range(heads):
        for lo in range(0, n, block):
            hi = min(lo + block, n)
            scores = q[h, lo:hi] @ k[h, :hi].T
            for i in range(hi - lo):
                row = scores[i, : lo + i + 1]
                top, total = largest(row), f32(0)
                for j in range(len(row)):
                    row[j] = math.exp((row[j] - top) * scale)
                    total += row[j]
                for j in range(len(row)):
                    row[j] /= total
                scores[i, lo + i + 1 :] = 0
            np.dot(scores, v[h, :hi], out[h, lo:hi])
    return out
