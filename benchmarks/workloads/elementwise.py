"""Chains of elementwise work: fusion, vector math and threads decide the time."""

import numpy as np

from .registry import workload

EARTH_RADIUS_KM = 6371.0


def normal_cdf(d):
    k = 1.0 / (1.0 + 0.2316419 * np.abs(d))
    poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = np.exp(-0.5 * d * d) / np.sqrt(2.0 * np.pi) * poly
    return np.where(d > 0, 1.0 - tail, tail)


@workload(lambda r, s: (r.uniform(5, 30, n := s(2_000_000)), r.uniform(1, 100, n), r.uniform(0.25, 10, n), 0.02, 0.3))
def black_scholes(spot, strike, years, rate, vol):
    spread = vol * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * vol**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


@workload(lambda r, s: (r.uniform(-80, 80, s(1500, 2)), r.uniform(-180, 180, s(1500, 2))))
def haversine_matrix(lat, lon):
    phi, lam = np.radians(lat), np.radians(lon)
    a = (
        np.sin((phi[:, None] - phi[None, :]) / 2) ** 2
        + np.cos(phi)[:, None] * np.cos(phi)[None, :] * np.sin((lam[:, None] - lam[None, :]) / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(a))


@workload(lambda r, s: tuple(r.integers(0, 256, (s(1080, 2), s(1920, 2), c), dtype=np.uint8) for c in (3, 3, 1)))
def alpha_blend(front, back, alpha):
    weight = alpha.astype(np.float32) / 255
    mixed = front * weight + back * (1 - weight)
    return np.clip(mixed + 0.5, 0, 255).astype(np.uint8)


@workload(lambda r, s: (*(r.random(s(3_000_000), dtype=np.float32) for _ in range(4)), 7, 1e-3))
def adam_step(weights, grad, m, v, step, rate):
    m *= 0.9
    m += 0.1 * grad
    v *= 0.999
    v += 0.001 * grad**2
    weights -= rate * (m / (1 - 0.9**step)) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)


@workload(
    lambda r, s: (
        r.uniform(-1, 1, 64) + 1j * r.uniform(-1, 1, 64),
        r.uniform(0, 30, 64),
        np.linspace(-1.5, 1.5, s(30_000)),
    )
)
def beam_pattern(gains, positions, angles):
    steering = np.exp(2j * np.pi * np.sin(angles)[:, None] * positions[None, :])
    return 20 * np.log10(np.abs((steering * gains).sum(axis=1)))
