"""Models from finance, economics, biology and the earth sciences, and the optimisers that go with them."""

import math
from dataclasses import dataclass, field

import numpy as np

from .registry import workload


@workload(lambda r, s: (100, 100, 1, 0.06, 0.2, s(3000, 2, least=5), "put"))
def american_option(S0, K, T, r, sigma, N, kind="call"):
    dt = T / N
    u = math.exp(sigma * math.sqrt(dt))
    q = (math.exp(r * dt) - 1 / u) / (u - 1 / u)
    payoff = (lambda S: np.maximum(S - K, 0)) if kind == "call" else (lambda S: np.maximum(K - S, 0))
    S = S0 * u ** np.arange(-N, N + 1, 2)
    V = payoff(S)
    for _ in np.arange(N - 1, -1, -1):
        S = S[:-1] * u
        V = np.maximum(np.exp(-r * dt) * (q * V[1:] + (1 - q) * V[:-1]), payoff(S))
    return V.item()


@dataclass(frozen=True)
class Household:
    beta: float = 0.9
    gamma: float = 2.0
    rate: float = 0.03
    income: tuple = (0.5, 1.5)
    transition: np.ndarray = field(default_factory=lambda: np.array([[0.8, 0.2], [0.1, 0.9]]))

    def utility(self, c):
        return np.log(c) if self.gamma == 1 else c ** (1 - self.gamma) / (1 - self.gamma)


@workload(lambda r, s: (Household(), np.linspace(0, 12, s(400, 2, least=7))))
def value_iteration(model, grid, tol=1e-6, max_iter=1000):
    c = (1 + model.rate) * grid[:, None, None] + np.asarray(model.income)[None, :, None] - grid
    reward = np.full_like(c, -np.inf)
    reward[c > 0] = model.utility(c[c > 0])
    v = np.zeros((len(grid), len(model.income)))
    error, i = tol + 1, 0
    while error > tol and i < max_iter:
        values = reward + model.beta * (model.transition @ v.T)
        policy = values.argmax(axis=2)
        v_new = np.take_along_axis(values, policy[..., None], axis=2).squeeze(-1)
        error = np.max(np.abs(v_new - v))
        v[:] = v_new
        i += 1
    if i == max_iter:
        print("Failed to converge!")
    return v, grid[policy]


@workload(lambda r, s: (100 * np.exp(0.01 * r.standard_normal((s(2500, least=45), 12)).cumsum(0)), 20))
def momentum_backtest(prices, lookback):
    returns = prices[1:] / prices[:-1] - 1
    weights = np.full(returns.shape, np.nan)
    for t in range(lookback, len(returns)):
        window = returns[t - lookback : t]
        signal = ((1 + window).prod(axis=0) - 1) / window.std(axis=0)
        ranks = signal.argsort().argsort()
        weights[t] = (ranks >= 9) / 3 - (ranks < 3) / 3
    pnl = np.nansum(weights * returns, axis=1)[lookback:]
    equity = np.cumprod(1 + pnl)
    drawdown = 1 - equity / np.maximum.accumulate(equity)
    return dict(sharpe=np.sqrt(252) * pnl.mean() / pnl.std(), drawdown=drawdown.max(), var=-np.quantile(pnl, 0.05))


STOICHIOMETRY = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


@workload(lambda r, s: ((2.0, 0.1, 1.0, 0.05), float(s(200)), np.random.default_rng(5)))
def gillespie(rates, t_max, rng):
    k_m, g_m, k_p, g_p = rates
    t, state = 0.0, np.zeros(2, dtype=int)
    times, states = [t], [state.copy()]
    while True:
        mrna, protein = state
        propensities = np.array([k_m, g_m * mrna, k_p * mrna, g_p * protein])
        total = propensities.sum()
        t += rng.exponential(1 / total)
        if t > t_max:
            break
        state += STOICHIOMETRY[np.searchsorted(np.cumsum(propensities), rng.uniform() * total)]
        times.append(t)
        states.append(state.copy())
    return np.array(times), np.array(states)


@workload(lambda r, s: (r.normal(0, 1.5, (n := s(800, 2, least=9), n)), r.uniform(3, 12, n), s(1000, 2, least=31)))
def spiking_network(S, drive, duration):
    n = len(drive)
    a, b, c, d = 0.02, 0.2, -65, 8
    v = -65 * np.ones(n)
    u = b * v
    firings = np.empty((0, 2), dtype=int)
    for t in range(duration):
        (fired,) = np.nonzero(v >= 30)
        if len(fired):
            firings = np.concatenate((firings, np.column_stack((np.full(fired.size, t), fired))))
        v[fired] = c
        u[fired] += d
        I = drive + np.round(S[:, fired]).sum(axis=1)
        for _ in range(2):
            v += 0.5 * (0.04 * v**2 + 5 * v + 140 - u + I)
        u += a * (b * v - u)
    return firings


NEIGHBOURS = [(di, dj) for di in (-1, 0, 1) for dj in (-1, 0, 1) if (di, dj) != (0, 0)]


@workload(lambda r, s: (r.random((s(250, 2, least=5), s(300, 2, least=7))).cumsum(0), 30.0))
def flow_accumulation(dem, cellsize):
    ny, nx = dem.shape
    padded = np.pad(dem, 1, constant_values=np.inf)
    drops = np.array(
        [(dem - padded[1 + di : ny + 1 + di, 1 + dj : nx + 1 + dj]) / math.hypot(di, dj) for di, dj in NEIGHBOURS]
    )
    direction = np.where(drops.max(axis=0) > 0, drops.argmax(axis=0), -1)
    area = np.full(dem.shape, cellsize**2)
    for index in np.argsort(-dem, axis=None):
        i, j = divmod(index, nx)
        if direction[i, j] != -1:
            di, dj = NEIGHBOURS[direction[i, j]]
            area[i + di, j + dj] += area.flat[index]
    dzdy, dzdx = np.gradient(dem, cellsize)
    return np.log(area / (np.hypot(dzdx, dzdy) + 1e-3))


def rosenbrock(x):
    return sum(100.0 * (x[1:] - x[:-1] ** 2.0) ** 2.0 + (1 - x[:-1]) ** 2.0)


@workload(lambda r, s: (rosenbrock, [(-2, 2)] * 6, s(60, 2, least=7), s(60, 2)))
def differential_evolution(objective, bounds, popsize, generations, F=0.5, CR=0.7):
    rng = np.random.default_rng(0)
    low, high = np.asarray(bounds).T
    pop = rng.uniform(low, high, size=(popsize, len(bounds)))
    fitness = np.array([objective(individual) for individual in pop])
    for _ in range(generations):
        for j in range(popsize):
            a, b, c = pop[rng.choice(np.delete(np.arange(popsize), j), 3, replace=False)]
            trial = np.where(rng.random(len(bounds)) < CR, np.clip(a + F * (b - c), low, high), pop[j])
            if (f := objective(trial)) < fitness[j]:
                pop[j], fitness[j] = trial, f
    return pop[fitness.argmin()], fitness.min()


@workload(lambda r, s: (r.random((n := s(150, 3), 2 * n)) + 0.1, 1 + r.random(n), r.random(2 * n)))
def simplex_method(A, b, c):
    m, n = A.shape
    tableau = np.block([[A, np.eye(m), b[:, None]], [-c, np.zeros(m + 1)]])
    basis = list(range(n, n + m))
    while (tableau[-1, :-1] < -1e-9).any():
        col = tableau[-1, :-1].argmin()
        ratios = [tableau[i, -1] / tableau[i, col] if tableau[i, col] > 1e-9 else math.inf for i in range(m)]
        row = ratios.index(min(ratios))
        tableau[row] /= tableau[row, col]
        for i in range(m + 1):
            if i != row:
                tableau[i] -= tableau[i, col] * tableau[row]
        basis[row] = col
    x = np.zeros(n + m)
    x[basis] = tableau[:-1, -1]
    return x[:n], tableau[-1, -1]
