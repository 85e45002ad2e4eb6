"""Seven classic kernels, each with its inputs, NumPy's answer, and the same algorithm in OpenCL C."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import clearwing as cw

TILE = 16
BINS = 256
ITEMS_PER_WORKER = 64


@cw.kernel
def vector_add(item, out, a, b):
    i = item.get_id(0)
    out[i] = a[i] + b[i]


@cw.kernel
def stencil(item, out, u):
    i, j = item.get_id(0), item.get_id(1)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        out[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@cw.kernel
def tiled_product(item, out, a, b, left, right):
    i, j = item.get_global_id(0), item.get_global_id(1)
    row, column = item.get_local_id(0), item.get_local_id(1)
    total = np.float32(0)
    for tile in range(a.shape[1] // TILE):
        left[row, column] = a[i, tile * TILE + column]
        right[row, column] = b[tile * TILE + row, j]
        cw.group_barrier(item.get_group())
        for k in range(TILE):
            total += left[row, k] * right[k, column]
        cw.group_barrier(item.get_group())
    out[i, j] = total


@cw.kernel
def tree_reduction(item, sums, x, partial):
    group, own = item.get_group(), item.get_local_id(0)
    partial[own] = x[item.get_global_id(0)]
    stride = item.get_local_range(0) // 2
    while stride > 0:
        cw.group_barrier(group)
        if own < stride:
            partial[own] += partial[own + stride]
        stride //= 2
    if own == 0:
        sums[group.get_group_id(0)] = partial[0]


@cw.kernel
def prefix_scan(item, out, x, sums):
    group, own = item.get_group(), item.get_local_id(0)
    total = x[item.get_global_id(0)]
    offset = 1
    while offset < item.get_local_range(0):
        sums[own] = total
        cw.group_barrier(group)
        if own >= offset:
            total += sums[own - offset]
        cw.group_barrier(group)
        offset *= 2
    out[item.get_global_id(0)] = total


@cw.kernel
def histogram(item, counts, x, bins):
    group, own, size = item.get_group(), item.get_local_id(0), item.get_local_range(0)
    for b in range(own, BINS, size):
        bins[b] = 0
    cw.group_barrier(group)
    for i in range(item.get_global_id(0), x.shape[0], item.get_global_range(0)):
        cw.AtomicRef(bins, x[i]).fetch_add(1)
    cw.group_barrier(group)
    for b in range(own, BINS, size):
        cw.AtomicRef(counts, b).fetch_add(bins[b])


@cw.func
def inverse_cube(squared):
    return 1 / (squared * np.sqrt(squared))


@cw.kernel
def n_body(item, out, position, mass):
    i = item.get_id(0)
    x, y, z = position[0, i], position[1, i], position[2, i]
    ax = ay = az = np.float32(0)
    for j in range(mass.shape[0]):
        dx, dy, dz = position[0, j] - x, position[1, j] - y, position[2, j] - z
        pull = mass[j] * inverse_cube(dx * dx + dy * dy + dz * dz + 0.01)
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    out[0, i], out[1, i], out[2, i] = ax, ay, az


OPENCL_C = """
kernel void vector_add(global float *out, global const float *a, global const float *b, long n) {
    size_t i = get_global_id(0);
    out[i] = a[i] + b[i];
}

kernel void stencil(global float *out, global const float *u, long n) {
    long i = get_global_id(1), j = get_global_id(0);
    if (0 < i && i < n - 1 && 0 < j && j < n - 1)
        out[i * n + j] = 0.25f * (u[(i - 1) * n + j] + u[(i + 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]);
}

kernel void tiled_product(global float *out, global const float *a, global const float *b,
                          local float *left, local float *right, long n) {
    long i = get_global_id(1), j = get_global_id(0), row = get_local_id(1), column = get_local_id(0);
    float total = 0;
    for (long tile = 0; tile < n / TILE; tile++) {
        left[row * TILE + column] = a[i * n + tile * TILE + column];
        right[row * TILE + column] = b[(tile * TILE + row) * n + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            total += left[row * TILE + k] * right[k * TILE + column];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[i * n + j] = total;
}

kernel void tree_reduction(global float *sums, global const float *x, local float *partial, long n) {
    long own = get_local_id(0);
    partial[own] = x[get_global_id(0)];
    for (long stride = get_local_size(0) / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < stride)
            partial[own] += partial[own + stride];
    }
    if (own == 0)
        sums[get_group_id(0)] = partial[0];
}

kernel void prefix_scan(global int *out, global const int *x, local int *sums, long n) {
    long own = get_local_id(0);
    int total = x[get_global_id(0)];
    for (long offset = 1; offset < get_local_size(0); offset *= 2) {
        sums[own] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own >= offset)
            total += sums[own - offset];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = total;
}

kernel void histogram(global int *counts, global const uchar *x, local int *bins, long n) {
    long own = get_local_id(0), size = get_local_size(0);
    for (long b = own; b < BINS; b += size)
        bins[b] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long i = get_global_id(0); i < n; i += get_global_size(0))
        atomic_add(&bins[x[i]], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long b = own; b < BINS; b += size)
        atomic_add(&counts[b], bins[b]);
}

float inverse_cube(float squared) {
    return 1 / (squared * sqrt(squared));
}

kernel void n_body(global float *out, global const float *position, global const float *mass, long n) {
    long i = get_global_id(0);
    float x = position[i], y = position[n + i], z = position[2 * n + i], ax = 0, ay = 0, az = 0;
    for (long j = 0; j < n; j++) {
        float dx = position[j] - x, dy = position[n + j] - y, dz = position[2 * n + j] - z;
        float pull = mass[j] * inverse_cube(dx * dx + dy * dy + dz * dz + 0.01f);
        ax += pull * dx;
        ay += pull * dy;
        az += pull * dz;
    }
    out[i] = ax;
    out[n + i] = ay;
    out[2 * n + i] = az;
}
"""


@dataclass(frozen=True)
class Launch:
    """The kernel writes its first argument, which starts as zeros. `expected` computes that with NumPy."""

    space: Any
    args: tuple[Any, ...]
    expected: Callable[[], np.ndarray]


def _floats(rng, *shape):
    return rng.random(shape, np.float32)


def _vector_add(rng, n, group):
    a, b = _floats(rng, n), _floats(rng, n)
    return Launch(cw.Range(n), (np.zeros_like(a), a, b), lambda: a + b)


def _stencil(rng, n, group):
    u = _floats(rng, n, n)
    return Launch(
        cw.Range(n, n),
        (np.zeros_like(u), u),
        lambda: np.pad(0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]), 1),
    )


def _tiled_product(rng, n, group):
    a, b = _floats(rng, n, n), _floats(rng, n, n)
    tiles = [cw.LocalAccessor((TILE, TILE), np.float32) for _ in range(2)]
    return Launch(cw.NdRange((n, n), (TILE, TILE)), (np.zeros_like(a), a, b, *tiles), lambda: a @ b)


def _tree_reduction(rng, n, group):
    x = _floats(rng, n)
    args = np.zeros(n // group, np.float32), x, cw.LocalAccessor(group, np.float32)
    return Launch(cw.NdRange(n, group), args, lambda: x.reshape(-1, group).sum(1))


def _prefix_scan(rng, n, group):
    x = rng.integers(-100, 100, n, np.int32)
    args = np.zeros_like(x), x, cw.LocalAccessor(group, np.int32)
    return Launch(cw.NdRange(n, group), args, lambda: x.reshape(-1, group).cumsum(1, np.int32).ravel())


def _histogram(rng, n, group):
    x = rng.integers(0, BINS, n, np.uint8)
    workers = -(-n // (ITEMS_PER_WORKER * group)) * group
    args = np.zeros(BINS, np.int32), x, cw.LocalAccessor(BINS, np.int32)
    return Launch(cw.NdRange(workers, group), args, lambda: np.bincount(x, minlength=BINS).astype(np.int32))


def _n_body(rng, n, group):
    position, mass = _floats(rng, 3, n), _floats(rng, n) / n

    def expected():
        out = np.empty_like(position)
        for start in range(0, n, 64):
            gaps = position[:, None, :] - position[:, start : start + 64, None]
            out[:, start : start + 64] = (gaps * mass * ((gaps**2).sum(0) + 0.01) ** -1.5).sum(2)
        return out

    return Launch(cw.Range(n), (np.zeros_like(position), position, mass), expected)


@dataclass(frozen=True)
class Case:
    """`make(rng, n, group)` gives a launch of size `n`. `sizes` are those for a test, a CPU and a GPU."""

    kernel: Any
    make: Callable[[np.random.Generator, int, int], Launch]
    sizes: tuple[int, int, int]


CASES = {
    case.kernel.__name__: case
    for case in [
        Case(vector_add, _vector_add, (203, 1 << 23, 1 << 27)),
        Case(stencil, _stencil, (21, 2048, 8192)),
        Case(tiled_product, _tiled_product, (32, 512, 4096)),
        Case(tree_reduction, _tree_reduction, (128, 1 << 22, 1 << 27)),
        Case(prefix_scan, _prefix_scan, (128, 1 << 21, 1 << 26)),
        Case(histogram, _histogram, (2500, 3_000_000, 300_000_000)),
        Case(n_body, _n_body, (37, 4096, 16384)),
    ]
}
