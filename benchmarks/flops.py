"""Estimates of the arithmetic that each program needs, as functions of its arguments.

They count the best algorithm known to us rather than the program as written, in float64 operations: a multiply-add
is two, a narrower type counts by its width, and slow functions count as below. Loops whose length depends on the data
use a typical length. They are good to a factor of about two, and ignore latency: a chain of dependent steps, as in
`runge_kutta`, cannot come near the limit that they give.
"""

DIVIDE = 16  # A division or a square root occupies its unit for as long as about eight multiply-adds.
EXP = 30  # `exp`, `log`, `sin` and the like: a range reduction and a polynomial.
FLOAT32, INT8 = 1 / 2, 1 / 8

FLOPS = {
    "matrix_chain": lambda a, b, c, v: 2 * (a.size + b.size + c.size),
    "trace_of_product": lambda a, b: 2 * a.size,
    "predictive_variance": lambda x, covariance: 2 * len(x) * covariance.size + 2 * x.size,
    "weighted_least_squares": lambda x, w, y: x.size * (x.shape[1] + 3),
    "householder_apply": lambda a, v: 4 * a.size,
    "low_rank_margins": lambda u, v: 3 * (u.size + v.size),
    "black_scholes": lambda spot, *_: spot.size * (4 * EXP + 7 * DIVIDE + 50),
    "haversine_matrix": lambda lat, lon: lat.size**2 * (3 * EXP + DIVIDE + 10),
    "alpha_blend": lambda front, back, alpha: FLOAT32 * (9 * front.size + DIVIDE * alpha.size),
    "adam_step": lambda weights, *_: FLOAT32 * weights.size * (4 * DIVIDE + 10),
    "beam_pattern": lambda gains, positions, angles: gains.size * angles.size * (2 * EXP + 9),
    "layernorm_gelu": lambda x, *_: FLOAT32 * x.size * (EXP + 2 * DIVIDE + 16),
    "cross_entropy": lambda logits, labels: FLOAT32 * logits.size * (EXP + 3),
    "pairwise_distances": lambda x, y: len(x) * (3 * y.size + DIVIDE * len(y)),
    "kmeans": lambda points, centres, rounds: rounds * len(points) * (3 * centres.size + 2 * len(centres)),
    "standardise_with_gaps": lambda table: table.size * (DIVIDE + 10),
    "lennard_jones": lambda pos, box: len(pos) ** 2 * (DIVIDE + 36),
    "sigma_clip": lambda values, limit: 7 * values.size * 7,
    "causal_attention": lambda q, k, v: FLOAT32 * q.shape[1] / 2 * (4 * q.size + (EXP + 4) * q[..., 0].size),
    "time_warping": lambda a, b: 5 * a.size * b.size,
    "garch_likelihood": lambda returns, *_: returns.size * (EXP + DIVIDE + 12),
    "collatz": lambda starts: 130 * starts.size * 6,
    "pagerank_csr": lambda starts, sources, weights, rounds: 2 * rounds * weights.size,
    "ldl_factor": lambda a: len(a) ** 3 / 3,
    "viterbi": lambda log_move, log_emit, seen: 3 * seen.size * log_move.size,
    "kalman_filter": lambda readings, *_: 700 * len(readings),
    "runge_kutta": lambda y, beta, gamma, dt, steps: 60 * steps,
    "conjugate_gradient": lambda b, tolerance: 180 * b.size * 15,
    "logistic_regression": lambda x, y, rate, epochs: epochs * (4 * x.size + (EXP + DIVIDE) * y.size),
    "train_two_layers": lambda params, x, target, epochs: (
        epochs * len(x) * (4 * params["w1"].size + 6 * params["w2"].size + (EXP + DIVIDE) * params["b1"].size)
    ),
    "gray_scott": lambda u, v, feed, kill, steps: steps * u.size * 24,
    "wave_2d": lambda start, speed2, steps: steps * start.size * 9,
    "game_of_life": lambda board, generations: INT8 * generations * board.size * 13,
    "lattice_boltzmann": lambda f, omega, steps: steps * (14 * f.size + (2 * DIVIDE + 22) * f[0].size),
    "julia_masks": lambda z, c, limit: limit / 2 * z.size * 12,
}
