"""Ports of the programs in `benchmarks.workloads.elementwise`."""

import math

import numpy as np
from numba import prange

from benchmarks.ports.common import (
    f32,
    inlined,
    threaded,
)


@inlined
def normal_cdf(d):
    k = 1.0 / (1.0 + 0.2316419 * abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = math.exp(-0.5 * d * d) / math.sqrt(2.0 * math.pi) * poly
    return 1.0 - tail if d > 0 else tail


@threaded
def black_scholes(spot, strike, years, rate, vol):
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(len(spot)):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * vol * vol) * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@threaded
def haversine_matrix(lat, lon):
    n = len(lat)
    phi, lam = np.radians(lat), np.radians(lon)
    cos_phi, out = np.cos(phi), np.empty((n, n))
    for i in prange(n):
        for j in range(n):
            north, east = math.sin((phi[i] - phi[j]) / 2), math.sin((lam[i] - lam[j]) / 2)
            out[i, j] = 2 * 6371.0 * math.asin(math.sqrt(north * north + cos_phi[i] * cos_phi[j] * east * east))
    return out


@threaded
def alpha_blend(front, back, alpha):
    rows, cols, channels = front.shape
    if channels != 3:
        raise ValueError("expected three channels")
    out = np.empty_like(front)
    for i in prange(rows):
        f, b, a, o = front[i].ravel(), back[i].ravel(), alpha[i].ravel(), out[i].reshape(-1)
        for j in range(cols):
            weight = f32(a[j]) / f32(255)
            for c in range(3):
                mixed = f32(f[3 * j + c]) * weight + f32(b[3 * j + c]) * (f32(1) - weight)
                o[3 * j + c] = min(max(np.int32(mixed + f32(0.5)), np.int32(0)), np.int32(255))
    return out


@threaded
def adam_step(weights, grad, m, v, step, rate):
    m_scale, v_scale = f32(rate / (1 - 0.9**step)), f32(1 / (1 - 0.999**step))
    for i in prange(len(weights)):
        g = grad[i]
        mi, vi = f32(0.9) * m[i] + f32(0.1) * g, f32(0.999) * v[i] + f32(0.001) * g * g
        m[i], v[i] = mi, vi
        weights[i] -= m_scale * mi / (math.sqrt(vi * v_scale) + f32(1e-8))


@threaded
def beam_pattern(gains, positions, angles):
    out = np.empty(len(angles))
    for i in prange(len(angles)):
        wave, total = 2 * math.pi * math.sin(angles[i]), 0j
        for j in range(len(positions)):
            phase = wave * positions[j]
            total += complex(math.cos(phase), math.sin(phase)) * gains[j]
        out[i] = 20 * math.log10(abs(total))
    return out
