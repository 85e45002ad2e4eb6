"""Graphs and dynamic programming."""

import math
from itertools import pairwise

import numpy as np

from .registry import workload
from .sparse import sparse_rows


@workload(lambda r, s: (*sparse_rows(r, s(15_000, least=19), 4)[:2], 0))
def breadth_first(indptr, indices, source):
    n = len(indptr) - 1
    level = -np.ones(n, dtype=np.int32)
    queue = np.zeros(n, dtype=np.int64)
    head, tail = 0, 1
    queue[0], level[source] = source, 0
    while head < tail:
        node = queue[head]
        head += 1
        for other in indices[indptr[node] : indptr[node + 1]]:
            if level[other] >= 0:
                continue
            level[other] = level[node] + 1
            queue[tail] = other
            tail += 1
    return level, queue[:tail]


def pairs_up(a, b):
    if a + b == 3:
        return 1
    else:
        return 0


@workload(lambda r, s: (n := s(100, 3, least=9), r.integers(0, 4, n).astype(np.int32)))
def rna_folding(N, seq):
    table = np.zeros((N, N), np.int32)
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            table[i, j] = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + pairs_up(seq[i], seq[j]))
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


@workload(lambda r, s: (r.integers(1, 999, (s(500, 3, least=5),) * 2).astype(np.int32),))
def all_shortest_paths(path):
    np.fill_diagonal(path, 0)
    for k in range(path.shape[0]):
        path[:] = np.minimum(path[:], np.add.outer(path[:, k], path[k, :]))


@workload(lambda r, s: (r.integers(0, 4, s(250, 2, least=9)), r.integers(0, 4, s(300, 2, least=11))))
def local_alignment(a, b, match=3, mismatch=-3, gap=2):
    H = np.zeros((len(a) + 1, len(b) + 1), int)
    for i in range(1, H.shape[0]):
        for j in range(1, H.shape[1]):
            diagonal = H[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            H[i, j] = max(diagonal, H[i - 1, j] - gap, H[i, j - 1] - gap, 0)
    i, j = np.unravel_index(H.argmax(), H.shape)
    score, path = H[i, j], []
    while H[i, j] > 0:
        path.append((i, j))
        if H[i, j] == H[i - 1, j] - gap:
            i -= 1
        elif H[i, j] == H[i, j - 1] - gap:
            j -= 1
        else:
            i, j = i - 1, j - 1
    return score, np.array(path[::-1])


@workload(lambda r, s: (*r.integers(1, 200, (2, s(600, 2, least=9))), s(20_000, 2, least=301)))
def knapsack(weights, values, capacity):
    n = len(weights)
    table = np.zeros((n + 1, capacity + 1), dtype=np.int64)
    for i in range(n):
        w = weights[i]
        table[i + 1, :w] = table[i, :w]
        table[i + 1, w:] = np.maximum(table[i, w:], table[i, :-w] + values[i])
    chosen = np.zeros(n, dtype=bool)
    room = capacity
    for i in range(n, 0, -1):
        if table[i, room] != table[i - 1, room]:
            chosen[i - 1] = True
            room -= weights[i - 1]
    return table[n, capacity], chosen


@workload(lambda r, s: (r.random((s(300, 3, least=5), s(400, 3, least=13))), s(30, 3)))
def seam_carving(energy, seams):
    """Remove the cheapest connected path from top to bottom, again and again."""
    for _ in range(seams):
        rows, cols = energy.shape
        cost = np.full((rows, cols + 2), np.inf)
        cost[0, 1:-1] = energy[0]
        for i in range(1, rows):
            above = cost[i - 1]
            cost[i, 1:-1] = energy[i] + np.minimum(np.minimum(above[:-2], above[1:-1]), above[2:])
        keep = np.ones((rows, cols), dtype=bool)
        j = np.argmin(cost[-1])
        keep[-1, j - 1] = False
        for i in range(rows - 2, -1, -1):
            j += np.argmin(cost[i, j - 1 : j + 2]) - 1
            keep[i, j - 1] = False
        energy = energy[keep].reshape(rows, cols - 1)
    return energy


@workload(lambda r, s: (r.standard_normal(n := s(5000, 2, least=9)) + 3 * (np.arange(n) // 170 % 3), 18.0))
def change_points(series, penalty):
    """The best partition into stretches of constant mean, with a fixed penalty for each stretch."""
    n = len(series)
    sums = np.concatenate([[0], np.cumsum(series)])
    squares = np.concatenate([[0], np.cumsum(series**2)])
    best, last = np.zeros(n + 1), np.zeros(n + 1, dtype=int)
    for end in range(1, n + 1):
        lengths = end - np.arange(end)
        cost = best[:end] + squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / lengths
        last[end] = np.argmin(cost)
        best[end] = cost[last[end]] + penalty
    starts = np.zeros(n, dtype=bool)
    end = n
    while end > 0:
        end = last[end]
        starts[end] = True
    return best[n], np.flatnonzero(starts)


@workload(lambda r, s: (r.uniform(1, 100, (n := s(8192, least=9).bit_length(), n)),))
def shortest_tour(distance):
    """The travelling salesman's best tour, by Held and Karp's recurrence over subsets. It starts at the last city."""
    n = len(distance) - 1
    cities = np.arange(n)
    cost = np.full((1 << n, n), np.inf)
    parent = np.zeros((1 << n, n), dtype=int)
    cost[1 << cities, cities] = distance[n, :n]
    for visited in range(1, 1 << n):
        free = cities[(visited >> cities) & 1 == 0]
        options = cost[visited, :, None] + distance[:n, free]
        cost[visited | (1 << free), free] = options.min(axis=0)
        parent[visited | (1 << free), free] = options.argmin(axis=0)
    closed = cost[-1] + distance[:n, n]
    tour = np.full(n + 1, n)
    visited, city = (1 << n) - 1, closed.argmin()
    for stop in range(n, 0, -1):
        tour[stop] = city
        visited, city = visited ^ (1 << city), parent[visited, city]
    return closed.min(), tour


def utterances(rng, batch, frames, symbols=29):
    log_probs = np.log(rng.dirichlet(np.ones(symbols), (batch, frames)))
    return log_probs, rng.integers(1, symbols, (batch, frames // 5))


@workload(lambda r, s: utterances(r, s(32, 3), s(400, 3, least=11)))
def ctc_loss(log_probs, labels, blank=0):
    """Minus the log probability of each transcript, summed over all its alignments with the frames."""
    batch, frames, _ = log_probs.shape
    states = np.full((batch, 2 * labels.shape[1] + 1), blank)
    states[:, 1::2] = labels
    may_skip = states[:, 2:] != states[:, :-2]
    emit = np.take_along_axis(log_probs, states[:, None, :], axis=2)
    alpha = np.full(states.shape, -np.inf)
    alpha[:, :2] = emit[:, 0, :2]
    for t in range(1, frames):
        arrive = alpha.copy()
        arrive[:, 1:] = np.logaddexp(arrive[:, 1:], alpha[:, :-1])
        arrive[:, 2:] = np.where(may_skip, np.logaddexp(arrive[:, 2:], alpha[:, :-2]), arrive[:, 2:])
        alpha = arrive + emit[:, t]
    return -np.logaddexp(alpha[:, -1], alpha[:, -2])


def eisner(score):
    """Index `[h, e]` is the span from the head `h` to the end `e`, which may lie on either side of it."""
    n = len(score)
    complete, incomplete = np.zeros((n, n)), np.zeros((n, n))
    complete_split, incomplete_split = np.zeros((n, n), dtype=int), np.zeros((n, n), dtype=int)
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            joined = complete[i, i:j] + complete[j, i + 1 : j + 1]
            k = joined.argmax()
            incomplete[i, j], incomplete[j, i] = joined[k] + score[i, j], joined[k] + score[j, i]
            incomplete_split[i, j] = incomplete_split[j, i] = i + k
            leftward = incomplete[j, i:j] + complete[i:j, i]
            k = leftward.argmax()
            complete[j, i], complete_split[j, i] = leftward[k], i + k
            rightward = incomplete[i, i + 1 : j + 1] + complete[i + 1 : j + 1, j]
            k = rightward.argmax()
            complete[i, j], complete_split[i, j] = rightward[k], i + 1 + k
    heads = np.full(n, -1)
    stack = [(0, n - 1)]
    while stack:
        head, end = stack.pop()
        if head != end:
            child = complete_split[head, end]
            heads[child] = head
            k = incomplete_split[head, child]
            stack += [(child, end), (min(head, child), k), (max(head, child), k + 1)]
    return heads, complete[0, n - 1]


@workload(lambda r, s: (r.standard_normal((s(16, 3), n := s(50, 3), n)),))
def dependency_trees(scores):
    """The best projective tree of each sentence, by Eisner's algorithm. Word 0 is the root."""
    heads, totals = np.empty(scores.shape[:2], dtype=int), np.empty(len(scores))
    for sentence, score in enumerate(scores):
        heads[sentence], totals[sentence] = eisner(score)
    return heads, totals


def aligned_species(rng, species, sites):
    roots, children = list(range(species)), []
    for node in range(species, 2 * species - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    bases = np.where(
        rng.random((species, sites)) < 0.2, rng.integers(0, 5, (species, sites)), rng.integers(0, 4, sites)
    )
    lengths = rng.uniform(0.01, 0.2, (species - 1, 2))
    return bases.astype(np.uint8), np.array(children), lengths, np.array([0.14, 0.48, 1.0, 2.38])


def kimura_transitions(t, kappa):
    """The chance of each substitution among A, C, G and T, for each of the distances `t`."""
    slow, fast = np.exp(-4 * t / (kappa + 2)), np.exp(-2 * t * (kappa + 1) / (kappa + 2))
    chances = np.stack([1 + slow + 2 * fast, 1 - slow, 1 + slow - 2 * fast, 1 - slow], axis=-1) / 4
    return chances[..., (np.arange(4)[:, None] - np.arange(4)) % 4]


@workload(lambda r, s: aligned_species(r, s(60, 2), s(4000, 2)))
def tree_likelihood(bases, children, lengths, rates, kappa=2.0):
    """The log likelihood of each site on a phylogeny, by Felsenstein's pruning over equally likely rates.

    Nodes are numbered with the leaves first and the root last. Base 4 is a gap.
    """
    species, sites = bases.shape
    leaf = np.vstack([np.eye(4), np.ones(4)])
    partial = np.empty((2 * species - 1, len(rates), sites, 4))
    partial[:species] = leaf[bases][:, None]
    log_scale = np.zeros(sites)
    for node, (left, right) in enumerate(children):
        P = kimura_transitions(np.outer(lengths[node], rates), kappa)
        joint = (partial[left] @ P[0]) * (partial[right] @ P[1])
        scale = joint.max(axis=(0, 2))
        partial[species + node] = joint / scale[:, None]
        log_scale += np.log(scale)
    return np.log(partial[-1].mean(axis=(0, 2))) + log_scale


def drive_cycle(rng, seconds, levels, settings):
    demand = 12 + 18 * np.sin(np.arange(seconds) / 17) + rng.normal(0, 3, seconds)
    return demand, np.linspace(0.4, 0.8, levels), np.linspace(-20, 25, settings)


@workload(lambda r, s: drive_cycle(r, s(400, 3, least=5), s(301, 3, least=9), s(91, 3, least=7)))
def hybrid_power_split(demand, charge, motor, resistance=0.25, capacity=9000.0, target=0.6):
    """The least fuel for a hybrid car's journey from each state of charge, and the motor's best setting at each second.

    Powers are in kW. The levels of charge are evenly spaced, and the cost to go is interpolated between them.
    """
    voltage = (280 + 60 * charge)[:, None]
    drawn = 1e3 * np.where(motor > 0, motor / 0.9, motor * 0.9)
    current = (voltage - np.sqrt(voltage**2 - 4 * resistance * drawn)) / (2 * resistance)
    following = charge[:, None] - current / capacity
    feasible = (following >= charge[0]) & (following <= charge[-1])
    cost = 4e3 * np.maximum(target - charge, 0) ** 2 + 200 * (charge[-1] - charge)
    policy = np.empty((len(demand), len(charge)), dtype=int)
    for t in reversed(range(len(demand))):
        engine = demand[t] - motor
        fuel = np.where(engine > 0, 0.15 + 0.055 * engine + 4e-4 * engine**2, 0) + 1e-4 * motor**2
        total = np.where(feasible, fuel + np.interp(following, charge, cost), np.inf)
        policy[t] = np.argmin(total, axis=1)
        cost = total.min(axis=1)
    return cost, motor[policy]


def word_counts(rng, n):
    return 100_000 // rng.permutation(np.arange(1, n + 1)), rng.integers(0, 200, n + 1)


@workload(lambda r, s: word_counts(r, s(500, 3, least=7)))
def optimal_search_tree(hits, misses):
    """The least cost of a binary search tree, and the depth of each key. `misses` counts searches between keys."""
    n = len(hits)
    cumulative = np.concatenate([[0], np.cumsum(hits + misses[1:])])
    cost = np.diag(misses)
    root = np.zeros_like(cost)
    for length in range(1, n + 1):
        i = np.arange(n - length + 1)
        j = i + length
        roots = i[:, None] + np.arange(length)
        options = cost[i[:, None], roots] + cost[roots + 1, j[:, None]]
        root[i, j] = i + options.argmin(axis=1)
        cost[i, j] = options.min(axis=1) + misses[i] + cumulative[j] - cumulative[i]
    depth = np.zeros(n, dtype=int)
    for key in range(n):
        lo, hi = 0, n
        while root[lo, hi] != key:
            lo, hi = (lo, root[lo, hi]) if key < root[lo, hi] else (root[lo, hi] + 1, hi)
            depth[key] += 1
    return cost[0, n], depth


def pileup(rng, count, length=100, span=250):
    haplotype = rng.integers(0, 4, span, dtype=np.uint8)
    reads = haplotype[rng.integers(0, span - length, (count, 1)) + np.arange(length)]
    quality = rng.integers(10, 41, reads.shape, dtype=np.uint8)
    reads[rng.random(reads.shape) < 0.02] ^= 1
    return reads, quality, haplotype


@workload(lambda r, s: pileup(r, s(256)))
def read_likelihoods(reads, quality, haplotype, gap_open=1e-4, gap_extend=0.1):
    """The log likelihood of each read over all its alignments, by a pair hidden Markov model along antidiagonals."""
    count, m = reads.shape
    n = len(haplotype)
    error = 10 ** (quality / -10)
    before, last = np.zeros((2, 3, count, m + 1))
    before[2, :, 0] = last[2, :, 0] = 1 / n  # A read may start anywhere.
    total = np.zeros(count)
    for d in range(2, m + n + 1):
        lo, hi = max(1, d - n), min(m, d - 1) + 1
        here, above = slice(lo, hi), slice(lo - 1, hi - 1)
        same = reads[:, above] == haplotype[d - hi : d - lo][::-1]
        prior = np.where(same, 1 - error[:, above], error[:, above] / 3)
        current = np.zeros_like(last)
        match, insertion, deletion = current
        closed = (1 - gap_extend) * (before[1, :, above] + before[2, :, above])
        match[:, here] = prior * ((1 - 2 * gap_open) * before[0, :, above] + closed)
        insertion[:, here] = gap_open * last[0, :, above] + gap_extend * last[1, :, above]
        deletion[:, here] = gap_open * last[0, :, here] + gap_extend * last[2, :, here]
        deletion[:, 0] = 1 / n
        total += match[:, m] + insertion[:, m]
        before, last = last, current
    return np.log10(total)


@workload(lambda r, s: (s(68, 4, least=9), r.uniform(0.5, 2, (2, 2)), 4))
def adaptive_trial(patients, prior, pilot):
    """The most cures to expect from two treatments with beta priors, by backward induction on a two-armed bandit.

    The result is for the patients who follow a pilot study. Its axes count the first treatment's cures and failures
    and the second's cures in that study. Counts that add up to more than `pilot` cannot occur.
    """
    (a1, b1), (a2, b2) = prior
    V = np.zeros((patients + 1,) * 3)
    for n in range(patients - 1, pilot - 1, -1):
        s1, f1, s2 = np.ogrid[: n + 1, : n + 1, : n + 1]
        f2 = np.maximum(n - s1 - f1 - s2, 0)
        p1, p2 = (a1 + s1) / (a1 + b1 + s1 + f1), (a2 + s2) / (a2 + b2 + s2 + f2)
        first = p1 * (1 + V[1:, :-1, :-1]) + (1 - p1) * V[:-1, 1:, :-1]
        second = p2 * (1 + V[:-1, :-1, 1:]) + (1 - p2) * V[:-1, :-1, :-1]
        V = np.maximum(first, second)
    return V


def seasonal_demand(rng, weeks, most):
    """The chance of each demand in each week, and each week's price from the supplier."""
    mean = most * (0.4 + 0.15 * np.sin(2 * np.pi * np.arange(weeks) / 52))[:, None]
    chances = np.exp(-0.5 * ((np.arange(most) - mean) / (0.35 * mean)) ** 2)
    return chances / chances.sum(axis=1, keepdims=True), rng.uniform(1.8, 2.2, weeks)


@workload(lambda r, s: (*seasonal_demand(r, s(52, 3), s(150, 3, least=5)), s(900, 3, least=17), s(300, 3, least=7)))
def inventory_policy(chances, prices, capacity, lorry, fixed=40.0, holding=0.05, penalty=5.0, discount=0.995):
    """The least expected cost of running a store with lost sales, and the best order for each week and stock."""
    stock, demand, orders = np.arange(capacity + 1), np.arange(chances.shape[1]), np.arange(lorry + 1)
    left, lost = np.maximum(stock[:, None] - demand, 0), np.maximum(demand - stock[:, None], 0)
    filled = stock[:, None] + orders
    V, policy = np.zeros(capacity + 1), np.empty((len(prices), capacity + 1), dtype=int)
    for t in reversed(range(len(prices))):
        expected = (holding * left + penalty * lost + discount * V[left]) @ chances[t]
        cost = fixed * (orders > 0) + prices[t] * orders + expected[np.minimum(filled, capacity)]
        cost[filled > capacity] = np.inf
        policy[t] = cost.argmin(axis=1)
        V = cost.min(axis=1)
    return V, policy


def drum_onsets(rng, frames, period):
    beats = np.cumsum(1 + 0.08 * np.sin(np.arange(frames) / 900)) / period
    return np.cos(np.pi * beats) ** 60 + 0.4 * np.sin(np.pi * beats) ** 60 + rng.exponential(0.2, frames), period


@workload(lambda r, s: drum_onsets(r, s(30_000, least=701), 125))
def track_beats(onsets, period, tightness=100.0):
    """Ellis's beat tracker: the best chain of strong onsets about a period apart, and the best score at each frame."""
    reach = period // 8
    bell = np.exp(-0.5 * (32 * np.arange(-reach, reach + 1) / period) ** 2)
    local = np.convolve(onsets / onsets.std(), bell, mode="same")
    lags = np.arange(2 * period, period // 2 - 1, -1)
    penalty = tightness * np.log(lags / period) ** 2
    score, backlink = local.copy(), np.full(len(local), -1)
    for t in range(2 * period, len(local)):
        candidates = score[t - lags] - penalty
        best = np.argmax(candidates)
        score[t] += candidates[best]
        backlink[t] = t - lags[best]
    beats = [len(score) - period + np.argmax(score[-period:])]
    while backlink[beats[-1]] >= 0:
        beats.append(backlink[beats[-1]])
    return np.array(beats[::-1]), score


def related_proteins(rng, *lengths):
    """Mutated descendants of one sequence, and a symmetric table of substitution scores."""
    ancestor, noise = rng.integers(0, 20, max(lengths) + 9), rng.integers(-2, 1, (20, 20))
    kept = [ancestor[np.sort(rng.choice(len(ancestor), n, replace=False))] for n in lengths]
    mutated = [np.where(rng.random(len(k)) < 0.3, rng.integers(0, 20, len(k)), k) for k in kept]
    return *mutated, noise + noise.T + 8 * np.eye(20, dtype=int)


@workload(lambda r, s: (*related_proteins(r, s(120, 3), s(130, 3), s(140, 3)), 4))
def three_way_alignment(a, b, c, scores, gap):
    """The best sum-of-pairs score for aligning all of `a` with every prefix of `b` and every prefix of `c`."""
    ab, ac, bc = scores[np.ix_(a, b)], scores[np.ix_(a, c)], scores[np.ix_(b, c)]
    ramp = 2 * gap * np.arange(len(c) + 1)
    plane = np.full((len(b) + 1, len(c) + 1), -(10**8))
    plane[0, 0] = 0
    for i in range(len(a) + 1):
        if i > 0:
            last, plane = plane, plane - 2 * gap
            plane[1:] = np.maximum(plane[1:], last[:-1] + ab[i - 1, :, None] - 2 * gap)
            plane[:, 1:] = np.maximum(plane[:, 1:], last[:, :-1] + ac[i - 1] - 2 * gap)
            plane[1:, 1:] = np.maximum(plane[1:, 1:], last[:-1, :-1] + ab[i - 1, :, None] + ac[i - 1] + bc)
        for j in range(len(b) + 1):
            if j > 0:
                plane[j] = np.maximum(plane[j], plane[j - 1] - 2 * gap)
                plane[j, 1:] = np.maximum(plane[j, 1:], plane[j - 1, :-1] + bc[j - 1] - 2 * gap)
            plane[j] = np.maximum.accumulate(plane[j] + ramp) - ramp
    return plane


def coded_blocks(rng, blocks, length):
    """Noisy log likelihood ratios of data and parity, and the trellis of a recursive code with eight states."""
    state, bit = np.ogrid[:8, :2]
    fed = (bit ^ state >> 1 ^ state) & 1
    following, emitted = fed << 2 | state >> 1, (fed ^ state >> 2 ^ state) & 1
    data, parity, now = rng.integers(0, 2, (blocks, length)), np.empty((blocks, length)), np.zeros(blocks, dtype=int)
    for t in range(length):
        parity[:, t], now = emitted[now, data[:, t]], following[now, data[:, t]]
    received = 1 - 2 * np.array([data, parity]) + rng.normal(0, 0.8, (2, blocks, length))
    return *(2 / 0.8**2 * received).astype(np.float32), following, emitted


@workload(lambda r, s: coded_blocks(r, s(256, 2), s(500, 2, least=9)))
def soft_decoding(systematic, parity, following, emitted):
    """Max-log BCJR: for each bit, how far the best path through a trellis with a zero beats the best with a one."""
    (blocks, length), states, sign = systematic.shape, len(following), np.array([0.5, -0.5], dtype=np.float32)
    gamma = systematic.T[:, :, None, None] * sign + parity.T[:, :, None, None] * sign[emitted]
    source, bit = np.divmod(np.argsort(following.ravel(), kind="stable").reshape(states, 2), 2)
    alpha = np.full((length, blocks, states), -1e9, dtype=np.float32)
    alpha[0, :, 0] = 0
    for t in range(length - 1):
        best = np.max(alpha[t][:, source] + gamma[t][:, source, bit], axis=2)
        alpha[t + 1] = best - best[:, :1]
    beta, ratios = np.zeros((blocks, states), dtype=np.float32), np.empty_like(systematic)
    for t in reversed(range(length)):
        onward = gamma[t] + beta[:, following]
        through = np.max(alpha[t][:, :, None] + onward, axis=1)
        ratios[:, t] = through[:, 0] - through[:, 1]
        best = onward.max(axis=2)
        beta = best - best[:, :1]
    return ratios


def behaviour_recording(rng, frames, states=32, longest=96):
    """Noisy features, each state's mean, and the log probabilities of its successors and of its durations."""
    means, moves, typical = rng.normal(0, 1, (states, 6)), rng.random((states, states)), rng.uniform(10, 40, states)
    np.fill_diagonal(moves, 1e-30)
    durations = np.exp(-2 * np.log(np.arange(1, longest + 1)[:, None] / typical) ** 2)
    truth = np.repeat(rng.integers(0, states, frames), rng.integers(8, 50, frames))[:frames]
    x = means[truth] + rng.standard_normal((frames, 6))
    return x, means, np.log(moves / moves.sum(axis=1, keepdims=True)), np.log(durations / durations.sum(axis=0))


@workload(lambda r, s: behaviour_recording(r, s(3200, least=31)))
def semi_markov_segments(x, means, log_move, log_duration):
    """The likeliest state at each frame, where each state has its own law of durations, and the score of that path."""
    frames, (longest, states) = len(x), log_duration.shape
    evidence, enter = np.zeros((frames + 1, states)), np.zeros((frames + 1, states))
    evidence[1:] = np.cumsum(-0.5 * np.sum((x[:, None] - means) ** 2, axis=2), axis=0)
    length, source = np.zeros((frames + 1, states), dtype=int), np.zeros((frames + 1, states), dtype=int)
    for t in range(1, frames + 1):
        first = max(t - longest, 0)
        options = (enter[first:t] + evidence[t] - evidence[first:t])[::-1] + log_duration[: t - first]
        leave, length[t] = options.max(axis=0), options.argmax(axis=0) + 1
        moves = leave[:, None] + log_move
        enter[t], source[t] = moves.max(axis=0), moves.argmax(axis=0)
    labels, t, state = np.empty(frames, dtype=int), frames, leave.argmax()
    while t > 0:
        first = t - length[t, state]
        labels[first:t] = state
        t, state = first, source[first, state]
    return labels, leave.max()


def wandering_cells(rng, frames, n):
    """The positions of cells at unit density that move at random, in a new order in each frame."""
    paths = rng.uniform(0, n**0.5, (n, 2)) + np.cumsum(rng.normal(0, 0.5, (frames + 1, n, 2)), axis=0)
    return (np.array([rng.permutation(frame) for frame in paths]),)


def assign(cost):
    """The column of each row in a cheapest matching, by the Hungarian method with shortest augmenting paths."""
    n = len(cost)
    u, v, owner, match = np.zeros(n), np.zeros(n), np.full(n, -1), np.full(n, -1)
    for start in range(n):
        distance, previous, done = np.full(n, np.inf), np.zeros(n, dtype=int), np.zeros(n, dtype=bool)
        i, reached = start, 0.0
        while i >= 0:
            reduced = reached + cost[i] - u[i] - v
            closer = ~done & (reduced < distance)
            distance[closer], previous[closer] = reduced[closer], i
            j = np.argmin(np.where(done, np.inf, distance))
            i, reached, done[j] = owner[j], distance[j], True
        passed = done & (owner >= 0)
        u[start] += reached
        u[owner[passed]] += reached - distance[passed]
        v[passed] -= reached - distance[passed]
        while i != start:
            i = owner[j] = previous[j]
            match[i], j = j, match[i]
    return match


@workload(lambda r, s: wandering_cells(r, s(4, 3), s(300, 3, least=7)))
def link_cells(frames):
    """Follow each cell from frame to frame, with the least squared movement. Also returns each frame's total."""
    tracks, totals = [np.arange(frames.shape[1])], np.zeros(len(frames) - 1)
    for t in range(len(frames) - 1):
        cost = np.sum((frames[t, :, None] - frames[t + 1]) ** 2, axis=2)
        match = assign(cost)
        totals[t] = cost[np.arange(len(match)), match].sum()
        tracks.append(match[tracks[-1]])
    return np.array(tracks), totals


def road_network(rng, n):
    """Links between junctions, most of them close in number, and lengths that all differ."""
    tails = np.repeat(np.arange(n), 4)
    heads = (tails + np.ceil(rng.lognormal(3, 2, len(tails))).astype(int)) % n
    return n, tails, heads, 1 + rng.permutation(len(tails)) / len(tails)


@workload(lambda r, s: road_network(r, s(200_000, least=9)))
def spanning_forest(n, tails, heads, lengths):
    """The edges and length of the minimum spanning forest, by Boruvka's rounds. No two lengths may be equal."""
    chosen, edges, u, v, w = np.zeros(len(lengths), dtype=bool), np.arange(len(lengths)), tails, heads, lengths
    while np.any(crossing := u != v):
        edges, u, v, w = edges[crossing], u[crossing], v[crossing], w[crossing]
        least, own, parent = np.full(n, np.inf), np.arange(n), np.arange(n)
        np.minimum.at(least, u, w)
        np.minimum.at(least, v, w)
        for here, there in ((u, v), (v, u)):
            best = w == least[here]
            parent[here[best]], chosen[edges[best]] = there[best], True
        root = (parent[parent] == own) & (own <= parent)
        parent[root] = own[root]
        while not np.all(root[parent]):
            parent = parent[parent]
        label = (np.cumsum(root) - 1)[parent]
        n, u, v = np.count_nonzero(root), label[u], label[v]
    return np.flatnonzero(chosen), lengths[chosen].sum()


def pins_on_a_chip(rng, n, pins):
    """The lengths of wire, along the axes, between places on a chip, and the places that must be joined."""
    places = rng.integers(0, 10_000, (n, 2))
    return np.abs(places[:, None] - places).sum(axis=2).astype(np.int32), rng.choice(n, pins, replace=False)


@workload(lambda r, s: pins_on_a_chip(r, s(240, 3, least=13), max(4, 12 + round(np.log2(s.factor) / 3))))
def steiner_tree(distance, terminals):
    """Dreyfus and Wagner's shortest tree through the terminals. Also returns that of each subset and one more place."""
    *others, root = terminals
    subsets = np.arange(1 << len(others))
    cost = np.zeros((len(subsets), len(distance)), dtype=distance.dtype)
    for bit, terminal in enumerate(others):
        cost[1 << bit] = distance[terminal]
    for subset in range(1, len(subsets)):
        rest = subset & (subset - 1)
        if rest == 0:
            continue
        parts = np.flatnonzero(subsets[: rest + 1] & ~rest == 0)[1:]
        joined = np.min(cost[parts] + cost[subset ^ parts], axis=0)
        cost[subset] = np.min(joined[:, None] + distance, axis=0)
    return cost[-1, root], cost


def protein_families(rng, n, length):
    ancestors = rng.integers(0, 20, (4, length))[rng.integers(0, 4, n)]
    return np.where(rng.random((n, length)) < 0.4, rng.integers(0, 20, (n, length)), ancestors).astype(np.uint8)


@workload(lambda r, s: (protein_families(r, s(40, 4), s(72, 4, least=11)), 4))
def subsequence_kernel(strings, order, decay=0.7):
    """Lodhi's similarity of each two strings: the subsequences of one length that they share, less for every gap."""
    n, length = strings.shape
    K = np.zeros((n, n))
    for a in range(n):
        match = decay**2 * (strings[a][:, None, None] == strings[a:].T)
        ending = match.copy()
        for _ in range(order - 1):
            for i in range(1, length):
                ending[i] += decay * ending[i - 1]
            for j in range(1, length):
                ending[:, j] += decay * ending[:, j - 1]
            longer = np.zeros_like(ending)
            longer[1:, 1:] = match[1:, 1:] * ending[:-1, :-1]
            ending = longer
        K[a, a:] = K[a:, a] = ending.sum(axis=(0, 1))
    norms = np.sqrt(np.diag(K))
    return K / np.outer(norms, norms)


def job_classes(rng, *population, stations=32):
    """The service that each class of job needs at each station, its time away from them, and how many there are."""
    return rng.uniform(0.01, 0.3, (len(population), stations)), rng.uniform(1, 5, len(population)), np.array(population)


@workload(lambda r, s: job_classes(r, *(s(size, 4) - 1 for size in (23, 21, 17, 15))))
def mean_value_analysis(demand, thinking, population):
    """Reiser and Lavenberg's throughputs of a closed network for every smaller mix of jobs, and its last queues."""
    shape = tuple(population + 1)
    mixes = np.indices(shape).reshape(len(shape), -1).T
    strides, sizes = np.append(np.cumprod(shape[:0:-1])[::-1], 1), mixes.sum(axis=1)
    queues, throughput = np.zeros((len(mixes), demand.shape[1])), np.zeros(mixes.shape)
    for size in range(1, population.sum() + 1):
        states = np.flatnonzero(sizes == size)
        jobs = mixes[states]
        one_fewer = np.where(jobs > 0, states[:, None] - strides, 0)
        residence = demand * (1 + queues[one_fewer])
        throughput[states] = rate = jobs / (thinking + residence.sum(axis=2))
        queues[states] = np.einsum("sc,sck->sk", rate, residence)
    return throughput.reshape(*shape, -1), queues[-1].copy()


def family_scores(rng, n):
    """For each variable and each set of the others as its parents, a fit less a penalty on the set's size."""
    fit = np.zeros((n, 1))
    for gain in rng.exponential(6, (n - 1, n, 1)):
        fit = np.hstack([fit, fit + gain])
    return fit + rng.normal(-200, 2, fit.shape) - 2.0 ** np.bitwise_count(np.arange(fit.shape[1]))


def among_others(sets, v):
    """Renumber sets that lack variable `v`, so that they leave no gap for it."""
    return sets & ((1 << v) - 1) | sets >> (v + 1) << v


@workload(lambda r, s: (family_scores(r, s(330_000, least=31).bit_length() - 1),))
def bayesian_structure(scores):
    """Silander and Myllymäki's best Bayesian network, as a matrix of arcs, and the best score of every subset."""
    n, best = len(scores), scores.copy()
    for bit in range(n - 1):
        halves = best.reshape(n, -1, 2, 1 << bit)
        halves[:, :, 1] = np.maximum(halves[:, :, 0], halves[:, :, 1])
    sizes = np.bitwise_count(np.arange(1 << n))
    total, sink = np.where(sizes == 0, 0, -np.inf), np.zeros(1 << n, int)
    for size in range(n):
        sets = np.flatnonzero(sizes == size)
        for v in range(n):
            before = sets[sets >> v & 1 == 0]
            score, after = total[before] + best[v, among_others(before, v)], before | 1 << v
            better = score > total[after]
            total[after[better]], sink[after[better]] = score[better], v
    arcs, left, families = np.zeros((n, n), bool), (1 << n) - 1, np.arange(scores.shape[1])
    while left:
        v = sink[left]
        left ^= 1 << v
        parents = np.argmax(np.where(families & ~among_others(left, v) == 0, scores[v], -np.inf))
        arcs[np.arange(n) != v, v] = parents >> np.arange(n - 1) & 1
    return arcs, total


def random_tree(rng, leaves):
    """The two children of each inner node. The leaves are numbered first, and children come before their parents."""
    roots, children = list(range(leaves)), []
    for node, draw in enumerate(rng.random(leaves - 1), leaves):
        k = int(draw * (len(roots) - 1))
        children.append(roots[k : k + 2])
        roots[k : k + 2] = [node]
    return np.array(children)


def gene_families(rng, families, genes, species):
    """A tree of species, a tree for each family, and the species of each gene."""
    hosts = (np.sort(rng.integers(0, species, (families, genes))) + (rng.random((families, genes)) < 0.1) * 7) % species
    return random_tree(rng, species), np.array([random_tree(rng, genes) for _ in range(families)]), hosts


@workload(lambda r, s: gene_families(r, s(600, 3), s(64, 3), s(48, 3, least=5)))
def reconcile_trees(species_tree, gene_trees, hosts, duplication=2, transfer=3, loss=1, never=10_000):
    """Bansal, Alm and Kellis's least cost of duplications, transfers and losses for each family, and its origin."""
    (families, genes), species = hosts.shape, len(species_tree) + 1
    nodes, each, (left, right) = 2 * species - 1, np.arange(families), species_tree.T
    below, elsewhere = np.empty((2, 2 * genes - 1, families, nodes), np.int32)
    for g in range(2 * genes - 1):
        if g < genes:
            cost = np.where(np.arange(nodes) == hosts[:, g, None], 0, never)
        else:
            first, second = gene_trees[:, g - genes].T
            a, b = below[first, each], below[second, each]
            jump = np.minimum(a + elsewhere[second, each], b + elsewhere[first, each])
            cost = np.minimum(duplication + a + b, transfer + jump)
            split = np.minimum(a[:, left] + b[:, right], a[:, right] + b[:, left])
            cost[:, species:] = np.minimum(cost[:, species:], split)
        down, free, apart = cost.copy(), cost.copy(), np.full_like(cost, never)
        for node, (l, r) in enumerate(species_tree, species):
            down[:, node] = np.minimum(cost[:, node], loss + np.minimum(down[:, l], down[:, r]))
            free[:, node] = np.minimum(cost[:, node], np.minimum(free[:, l], free[:, r]))
        for node in range(nodes - 1, species - 1, -1):
            l, r = species_tree[node - species]
            apart[:, l], apart[:, r] = np.minimum(apart[:, node], free[:, r]), np.minimum(apart[:, node], free[:, l])
        below[g], elsewhere[g] = down, apart
    return cost.min(axis=1), cost.argmin(axis=1)


def power_stations(rng, units, hours):
    """Demand; each unit's limits, its three coefficients of cost, its cost to start and least hours up and down."""
    most = rng.uniform(50, 400, units)
    t = np.arange(hours) * 2 * np.pi / 24
    demand = most.sum() * (0.55 - 0.2 * np.cos(t) + 0.05 * np.sin(2 * t) + rng.normal(0, 0.01, hours))
    costs = rng.uniform(1, 3, units) * most, rng.uniform(12, 35, units), rng.uniform(1, 4, units) / most
    return demand, 0.3 * most, most, *costs, rng.uniform(2, 10, units) * most, *rng.integers(1, 9, (2, units))


@workload(lambda r, s: (*power_stations(r, s(400, 2, least=7), s(168, 2, least=13)), 8))
def unit_commitment(demand, least, most, idle, linear, quadratic, start, up, down, rounds, memory=8, cooling=4.0):
    """Each unit plans its cheapest hours at prices that move to meet demand. Returns output, prices and dual bounds."""
    units, hours, each = len(most), len(demand), np.arange(len(most))
    age, prices, bounds = np.arange(1, memory + 1), 40 * demand / most.sum() + 5, []
    # A state is whether the unit runs, and for how many hours that has been so.
    starting = np.where(age >= down[:, None], start[:, None] * (2 - np.exp(-age / cooling)), np.inf)
    switching = np.stack([starting, np.where(age >= up[:, None], 0, np.inf)], axis=1)
    for iteration in range(rounds):
        power = np.clip((prices[:, None] - linear) / (2 * quadratic), least, most)
        running = idle + power * (linear + quadratic * power - prices[:, None])
        value, switches = np.zeros((units, 2, memory)), np.empty((hours, units, 2, memory), bool)
        for t in reversed(range(hours)):
            value[:, 1] += running[t, :, None]
            stay, change = value[:, :, np.minimum(age, memory - 1)], switching + value[:, ::-1, :1]
            switches[t] = change < stay
            value = np.minimum(stay, change)
        on, held = np.zeros(units, int), np.full(units, memory - 1)
        for t in range(hours):
            switch = switches[t, each, on, held]
            on, held = on ^ switch, np.where(switch, 0, np.minimum(held + 1, memory - 1))
            power[t] *= on
        bounds.append(value[:, 0, -1].sum() + prices @ demand)
        prices = prices + 15 / (1 + iteration) * (demand - power.sum(axis=1)) / most.sum()
    return power, prices, np.array(bounds)


RESIDUES = np.array([57, 71, 87, 97, 99, 101, 103, 113, 114, 115, 128, 129, 131, 137, 147, 156, 163, 186])
ABUNDANCES = np.array([71, 83, 66, 47, 69, 54, 14, 156, 41, 55, 98, 67, 24, 23, 39, 55, 29, 9]) / 1000


def scored_spectra(rng, count, mass):
    """For each peptide, the evidence that a prefix has each whole mass; and its own mass."""
    evidence, parents = rng.geometric(0.55, (count, mass + 1)) - 1, np.empty(count, int)
    for k in range(count):
        prefixes = np.cumsum(rng.choice(RESIDUES, mass // 57 + 1, p=ABUNDANCES))
        prefixes = prefixes[prefixes <= mass]
        evidence[k, prefixes] += rng.integers(0, 8, len(prefixes))
        parents[k] = prefixes[-1]
    return evidence, parents


@workload(lambda r, s: scored_spectra(r, s(6, 2, least=1), s(1800, 2, least=301)))
def peptide_significance(evidence, parents):
    """The best peptide for each spectrum, from its end; its score; and the chance of a random one within ten of it."""
    peptides = np.zeros((len(parents), evidence.shape[1] // 57), int)
    scores, chances = np.empty(len(parents), int), np.empty(len(parents))
    for k, (gains, parent) in enumerate(zip(evidence, parents)):
        best, last = np.full(parent + 1, -(10**6)), np.zeros(parent + 1, int)
        best[0] = 0
        for m in range(57, parent + 1):
            options = best[m - RESIDUES[RESIDUES <= m]]
            last[m], best[m] = RESIDUES[options.argmax()], options.max() + gains[m]
        # Kim, Gupta and Pevzner's generating function: the chance of each mass and score.
        width = best.max() + 1
        table = np.zeros((parent + 1, width))
        table[0, 0] = 1
        for m in np.flatnonzero(best >= 0)[1:]:
            fits = RESIDUES <= m
            table[m, gains[m] :] = ABUNDANCES[fits] @ table[m - RESIDUES[fits], : width - gains[m]]
        scores[k], chances[k] = best[parent], table[parent, max(best[parent] - 10, 0) :].sum()
        m, length = parent, 0
        while m > 0:
            peptides[k, length] = last[m]
            m, length = m - last[m], length + 1
    return peptides, scores, chances


SLOPES = [(a, b) for a in range(1, 5) for b in range(1, 5) if math.gcd(a, b) == 1]


def growth_curves(rng, count, n):
    """Curves that pass through the same spurts, each at its own pace; and their template."""
    t, pace = np.linspace(0, 1, n), rng.uniform(-0.6, 0.6, (count + 1, 1))
    age = t + pace * t * (1 - t)
    curves = 1 + 2 * age + rng.uniform(0.2, 0.4, (count + 1, 1)) * np.sin(17 * age) + rng.normal(0, 0.02 / n, age.shape)
    return curves[1:], curves[0]


def root_velocity(f):
    slope = np.gradient(f, 1 / (f.shape[-1] - 1), axis=-1)
    return np.sign(slope) * np.sqrt(np.abs(slope))


@workload(lambda r, s: growth_curves(r, s(24, 3), s(260, 3, least=15)))
def elastic_registration(curves, template):
    """Srivastava's warps of time, through a grid by a few slopes. Returns warps, aligned curves and distances."""
    count, n = curves.shape
    q, target, ticks = root_velocity(curves), root_velocity(template), np.arange(n)
    stretched = []
    for a, b in SLOPES:
        places = ticks[: n - b] + np.arange(1, a + 1)[:, None] * b / a
        stretched.append(math.sqrt(b / a) * np.array([np.interp(places, ticks, row) for row in q]))
    cost, choice = np.full((n, count, n), np.inf), np.zeros((n, count, n), np.int8)
    cost[0, :, 0] = 0
    for i in range(1, n):
        options = np.full((len(SLOPES), count, n), np.inf)
        for k, (a, b) in enumerate(SLOPES):
            if a <= i:
                misfit = np.sum((stretched[k] - target[i - a + 1 : i + 1, None]) ** 2, axis=1)
                options[k, :, b:] = cost[i - a, :, :-b] + misfit
        cost[i], choice[i] = options.min(axis=0), options.argmin(axis=0)
    warps, aligned = np.empty((count, n)), np.empty((count, n))
    for c in range(count):
        path = [(n - 1, n - 1)]
        while path[-1][0] > 0:
            i, j = path[-1]
            a, b = SLOPES[choice[i, c, j]]
            path.append((i - a, j - b))
        knots = np.array(path[::-1])
        warps[c] = np.interp(ticks, knots[:, 0], knots[:, 1])
        aligned[c] = np.interp(warps[c], ticks, curves[c])
    return warps / (n - 1), aligned, np.sqrt(cost[-1, :, -1] / (n - 1))


def glass_orders(rng, width, height, kinds=30):
    """The sizes and prices of the panes that sell, and the size of the sheet."""
    sizes = rng.integers([width // 14 + 1, height // 14 + 1], [width // 3 + 2, height // 3 + 2], (kinds, 2))
    return sizes, (sizes.prod(axis=1) * rng.uniform(8, 12, kinds)).astype(int), width, height


@workload(lambda r, s: glass_orders(r, s(220, 3, least=9), s(170, 3, least=7)))
def guillotine_cutting(sizes, prices, width, height, cut_cost=3):
    """Gilmore and Gomory's best value of every rectangle, and how many of each pane the whole sheet gives."""
    value, pane = np.zeros((width + 1, height + 1), int), np.full((width + 1, height + 1), -1)
    for k, (w, h) in enumerate(sizes):
        better = prices[k] > value[w:, h:]
        value[w:, h:][better], pane[w:, h:][better] = prices[k], k
    cut = np.zeros_like(value)  # Positive across the width, negative across the height.
    for w in range(1, width + 1):
        if w > 1:
            x = np.arange(1, w // 2 + 1)
            options = value[x] + value[w - x] - cut_cost
            best = options.max(axis=0)
            cut[w] = np.where(best > value[w], x[options.argmax(axis=0)], 0)
            value[w] = np.maximum(value[w], best)
        for h in range(2, height + 1):
            options = value[w, 1 : h // 2 + 1] + value[w, h - 1 : (h - 1) // 2 : -1]
            y = options.argmax()
            if options[y] - cut_cost > value[w, h]:
                value[w, h], cut[w, h] = options[y] - cut_cost, -(y + 1)
    counts, pieces = np.zeros(len(sizes), int), [(width, height)]
    while pieces:
        w, h = pieces.pop()
        if cut[w, h] > 0:
            pieces += [(cut[w, h], h), (w - cut[w, h], h)]
        elif cut[w, h] < 0:
            pieces += [(w, -cut[w, h]), (w, h + cut[w, h])]
        elif pane[w, h] >= 0:
            counts[pane[w, h]] += 1
    return value, counts


def delivery_district(rng, n, capacity):
    """The distances between a depot and its customers; their demands; the dual price of serving each; the capacity."""
    places = np.vstack([[50, 50], rng.uniform(0, 100, (n, 2))])
    demand = rng.integers(capacity // 100 + 1, capacity // 12 + 3, n)
    prices = rng.uniform(0.5, 1.5, n) * demand * 400 / capacity
    return np.linalg.norm(places[:, None] - places, axis=-1), demand, prices, capacity


@workload(lambda r, s: delivery_district(r, s(250, 3, least=7), s(700, 3, least=13)))
def vehicle_route_pricing(distance, demand, prices, capacity):
    """Christofides, Mingozzi and Toth's q-routes, which never turn straight back.

    For each last customer: the least reduced cost of a route, its load, and the customer before.
    """
    n = len(demand)
    customers = np.arange(n)
    arrive = distance[1:, 1:].T - prices[:, None]
    np.fill_diagonal(arrive, np.inf)
    best, second = np.full((2, capacity + 1, n), np.inf)
    before = np.full((capacity + 1, n), -1)
    best[demand, customers] = distance[0, 1:] - prices
    for load in range(demand.min() + 1, capacity + 1):
        j = np.flatnonzero(demand < load)
        earlier, each = load - demand[j], np.arange(len(j))
        options = np.where(before[earlier] == j[:, None], second[earlier], best[earlier]) + arrive[j]
        i = options.argmin(axis=1)
        best[load, j], before[load, j] = options[each, i], i
        options[each, i] = np.inf
        second[load, j] = options.min(axis=1)
    loads = best.argmin(axis=0)
    return best[loads, customers] + distance[1:, 0], loads, before[loads, customers]


def genotyped_person(rng, sites, haplotypes):
    """A panel's alleles by site; the Phred cost of each genotype; and the cost of a recombination before each site."""
    panel = (rng.random((sites, haplotypes)) < rng.uniform(0.1, 0.6, (sites, 1))).astype(np.uint8)
    copied = np.repeat(rng.integers(0, haplotypes, (sites // 40 + 1, 2)), 40, axis=0)[:sites]
    genotype = np.take_along_axis(panel, copied, axis=1).sum(axis=1, keepdims=True, dtype=int)
    penalties = np.abs(np.arange(3) - genotype) * rng.integers(3, 30, (sites, 1)) + rng.integers(0, 6, (sites, 3))
    return panel, penalties.astype(np.int32), rng.integers(25, 50, sites, np.int32)


@workload(lambda r, s: genotyped_person(r, s(500, 3, least=9), s(160, 3, least=7)))
def haplotype_mosaic(panel, penalties, recombination):
    """Phase a genotype by Li and Stephens's model: the two haplotypes that it copies at each site, and the cost."""
    sites, n = panel.shape
    cost = np.zeros((n, n), np.int32)
    moves, partners, leaders = np.empty((sites, n, n), np.int8), np.empty((sites, n), int), np.empty(sites, int)
    for t, (alleles, switch) in enumerate(zip(panel, recombination)):
        partners[t], one = cost.argmin(axis=0), cost.min(axis=0) + switch  # The costs are symmetric.
        leaders[t] = one.argmin()
        options = np.stack(np.broadcast_arrays(cost, one[:, None], one, one.min() + switch))
        moves[t] = options.argmin(axis=0)
        cost = options.min(axis=0) + penalties[t, alleles[:, None] + alleles]
    path = np.empty((sites, 2), int)
    i, j = divmod(cost.argmin(), n)
    for t in reversed(range(sites)):
        path[t] = i, j
        move = moves[t, i, j]
        if move == 3:
            i = leaders[t]
        if move == 2:
            i = partners[t, j]
        elif move:
            j = partners[t, i]
    return path, cost.min()


def trial_encodings(rng, frames, quantisers=12):
    """The size in packets and the distortion of each frame at each quantiser."""
    detail = np.repeat(rng.uniform(0.6, 1.6, frames // 25 + 1), 25)[:frames] * rng.uniform(0.8, 1.2, frames)
    detail[::12] *= 2.5
    step = 2 ** (np.arange(quantisers) / 3)
    return np.ceil(60 * detail[:, None] / step).astype(int), np.sqrt(detail[:, None]) * step**1.5


@workload(lambda r, s: (*trial_encodings(r, s(400, 2, least=9)), s(900, 2, least=91)))
def rate_control(sizes, distortion, capacity, drain=20, flicker=0.4):
    """Ortega and Ramchandran's trellis: the best quantisers for which a buffer neither overflows nor runs dry.

    Returns them, the buffer's level after each frame, and the cost.
    """
    frames, choices = sizes.shape
    quantisers, levels = np.arange(choices), np.arange(capacity)
    jump = flicker * np.subtract.outer(quantisers, quantisers) ** 2
    cost = np.full((choices, capacity), np.inf)
    cost[:, capacity // 2] = 0
    previous = np.empty((frames, choices, capacity), np.uint8)
    for t in range(frames):
        candidates = cost + jump[:, :, None]
        previous[t] = candidates.argmin(axis=1)
        before = levels - (sizes[t] - drain)[:, None]
        best = np.take_along_axis(candidates.min(axis=1), np.clip(before, 0, capacity - 1), axis=1)
        cost = np.where((before >= 0) & (before < capacity), best + distortion[t][:, None], np.inf)
    cost = cost[:, : capacity // 2 + 1]  # It must end no fuller than it began.
    q, level = np.unravel_index(cost.argmin(), cost.shape)
    chosen, fullness = np.empty(frames, int), np.empty(frames, int)
    for t in reversed(range(frames)):
        chosen[t], fullness[t] = q, level
        level -= sizes[t, q] - drain
        q = previous[t, q, level]
    return chosen, fullness, cost.min()


@workload(lambda r, s: (r.uniform(4.2, 5.8, shape := (s(450, 2), s(160, 2, least=31))) * r.integers(2, 10, shape),))
def break_paragraphs(widths, measure=340.0, space=3.33, stretch=1.67, shrink=1.11, most=20, clash=3000.0):
    """Knuth and Plass's lines, with demerits for badness and for a tight line next to a loose one.

    Returns which words of each paragraph begin a line, and its demerits.
    """
    paragraphs, n = widths.shape
    rows, classes = np.arange(paragraphs), np.arange(4)
    edges = np.pad(np.cumsum(widths, axis=1), ((0, 0), (1, 0)))
    contrast = clash * (np.abs(classes[:, None] - classes) > 1)
    best = np.full((paragraphs, n + 1, 4), np.inf)
    best[:, 0, 1] = 0
    start, former = np.zeros(best.shape, int), np.zeros(best.shape, int)
    for j in range(1, n + 1):
        first = max(j - most, 0)
        gaps = j - 1 - np.arange(first, j)
        slack = measure - (edges[:, j, None] - edges[:, first:j]) - gaps * space
        ratio = slack / (np.maximum(gaps, 1) * np.where(slack > 0, stretch, shrink))
        if j == n:
            ratio = np.minimum(ratio, 0)
        demerits = np.where(ratio >= -1, (10 + 100 * np.abs(ratio) ** 3) ** 2, np.inf)
        fitness = np.digitize(ratio, [-0.5, 0.5, 1])
        options = best[:, first:j] + contrast[fitness]
        totals, came_from = options.min(axis=2) + demerits, options.argmin(axis=2)
        for c in classes:
            candidates = np.where(fitness == c, totals, np.inf)
            i = candidates.argmin(axis=1)
            best[:, j, c], start[:, j, c], former[:, j, c] = candidates[rows, i], first + i, came_from[rows, i]
    begins = np.zeros((paragraphs, n), bool)
    j, c = np.full(paragraphs, n), best[:, n].argmin(axis=1)
    while np.any(j > 0):
        j, c = start[rows, j, c], former[rows, j, c]
        begins[rows, j] = True
    return begins, best[:, n].min(axis=1)


def home_boards(checkers):
    """Number the boards by their pips. Returns where each board, die and point leads, and where each count begins.

    A move that is not allowed leads to -1. The empty board leads to itself.
    """
    boards = np.zeros((1, 0), int)
    for _ in range(6):
        fits = [boards[boards.sum(axis=1) + k <= checkers] for k in range(checkers + 1)]
        boards = np.vstack([np.column_stack([part, np.full(len(part), k)]) for k, part in enumerate(fits)])
    worth = (checkers + 1) ** np.arange(6) + np.arange(1, 7) * (checkers + 1) ** 6
    boards = boards[np.argsort(boards @ worth)]
    keys, moves = boards @ worth, np.full((len(boards), 6, 6), -1, np.int32)
    for die, point in np.ndindex(6, 6):
        allowed = (boards[:, point] > 0) & ((point >= die) | ~boards[:, point + 1 :].any(axis=1))
        landing = worth[point - die - 1] if point > die else 0
        moves[allowed, die, point] = np.searchsorted(keys, keys[allowed] - worth[point] + landing)
    moves[0] = 0
    return moves, np.searchsorted(boards @ np.arange(1, 7), np.arange(6 * checkers + 2))


@workload(lambda r, s: home_boards(s(18, 6, least=5) - 3))
def bear_off(moves, levels):
    """Backgammon's ending: the rolls that the best play needs from each board, and the pips that it wastes."""
    n, dice = len(moves), np.arange(6)
    rolls = np.full(n + 1, np.inf)  # Forbidden moves find the last entry.
    once, twice, thrice = np.full((3, n + 1, 6), np.inf)
    rolls[0] = once[0] = twice[0] = thrice[0] = 0
    for lo, hi in pairwise(levels[1:]):
        after = moves[lo:hi]
        once[lo:hi] = rolls[after].min(axis=2)
        pairs = once[after].min(axis=2)
        twice[lo:hi] = pairs[:, dice, dice]
        thrice[lo:hi] = twice[after, dice[:, None]].min(axis=2)
        outcomes = np.minimum(pairs, pairs.transpose(0, 2, 1))
        outcomes[:, dice, dice] = thrice[after, dice[:, None]].min(axis=2)
        rolls[lo:hi] = 1 + outcomes.mean(axis=(1, 2))
    pips = np.repeat(np.arange(len(levels) - 1), np.diff(levels))
    return rolls[:n], 49 / 6 * rolls[:n] - pips


def layer_profile(rng, n, slots):
    """Each layer's times forward and backward, the slots that its input and its whole tape take, and the budget."""
    forward, sizes = rng.integers(50, 900, n), rng.integers(1, slots // 25 + 3, n)
    return forward, 2 * forward + rng.integers(0, 200, n), sizes, sizes + rng.integers(1, slots // 12 + 2, n), slots


@workload(lambda r, s: layer_profile(r, s(64, 4), s(300, 4, least=9)))
def rematerialise_chain(forward, backward, sizes, tapes, slots, never=10**9):
    """Beaumont and others' quickest way to differentiate a chain of layers, for each amount of memory.

    Also returns the plan for each stretch: zero to tape its first layer, or how many to run before a checkpoint.
    """
    n, memory = len(forward), np.arange(slots + 1)
    elapsed = np.concatenate([[0], np.cumsum(forward)])
    cost, plan = np.zeros((n + 1, n + 1, slots + 1), int), np.zeros((n + 1, n + 1, slots + 1), np.int16)
    for length in range(1, n + 1):
        for i in range(n - length + 1):
            j = i + length
            spare = memory - np.append(tapes[i], sizes[i + 1 : j])[:, None]
            following = np.append(i + 1, np.arange(i + 1, j))
            options = cost[following[:, None], j, np.maximum(spare, 0)]
            options[0] += forward[i] + backward[i]
            options[1:] += (elapsed[i + 1 : j] - elapsed[i])[:, None] + cost[i, i + 1 : j]
            options[spare < 0] = never
            cost[i, j], plan[i, j] = np.minimum(options.min(axis=0), never), options.argmin(axis=0)
    return cost[0, n].copy(), plan


def shareholders(rng, shares, n=48):
    """The votes of each holder, and the two thirds of them that carry a motion."""
    votes = 1 + rng.multinomial(shares, rng.dirichlet(np.full(n, 1.5)))
    return votes, 2 * int(votes.sum()) // 3


@workload(lambda r, s: shareholders(r, s(60_000)))
def voting_power(votes, quota):
    """Shapley and Shubik's and Banzhaf's indices, from the number of losing coalitions of each size and weight.

    Also returns how many coalitions each voter turns from losing to winning.
    """
    n = len(votes)
    losing = np.zeros((n + 1, quota), np.int64)
    losing[0, 0] = 1
    for i, w in enumerate(votes):
        for size in range(i, -1, -1):
            losing[size + 1, w:] += losing[size, :-w]

    swings = np.empty((n, n), np.int64)
    for i, w in enumerate(votes):
        without = losing[:n].copy()
        for size in range(1, n):
            without[size, w:] -= without[size - 1, :-w]
        swings[i] = without[:, -w:].sum(axis=1)
    sizes = np.arange(1, n)
    orders = np.cumprod(np.append(1 / n, sizes / (n - sizes)))
    decisive = swings.sum(axis=1)
    return swings @ orders, decisive / decisive.sum(), decisive


def street_map(rng, rows, columns):
    """The five moves from each crossing of a grid. A move along a closed street is the same as staying."""
    place = np.arange(rows * columns).reshape(rows, columns)
    moves = np.repeat(place.reshape(-1, 1), 5, axis=1)
    for k, (first, second) in enumerate(((place[:-1], place[1:]), (place[:, :-1], place[:, 1:]))):
        is_open = rng.random(first.shape) < (0.8, 1)[k]
        moves[first[is_open], 1 + 2 * k], moves[second[is_open], 2 + 2 * k] = second[is_open], first[is_open]
    return (moves,)


@workload(lambda r, s: street_map(r, s(9, 7), s(10, 7)))
def cops_and_robber(moves, never=10_000):
    """Solve the pursuit of a robber by two cops on a graph, by backward induction from the captures.

    Returns the rounds that the cops need from each position, their best start, and the positions won in each round.
    """
    n = len(moves)
    first, second, robber = np.ogrid[:n, :n, :n]
    caught = (first == robber) | (second == robber)
    rounds, won = np.where(caught, 0, never).astype(np.int16), []
    while True:
        fleeing = rounds[:, :, moves].max(axis=3)
        fleeing[caught] = 0
        chasing = fleeing[moves].min(axis=1)[:, moves].min(axis=2)
        better = chasing + 1 < rounds
        if not better.any():
            break
        rounds[better] = chasing[better] + 1
        won.append(np.count_nonzero(better))
    return rounds, np.argmin(rounds.max(axis=2)), np.array(won)


def two_exon_genes(rng, n, length, span):
    """Reads with a few errors, and the loci that they were spliced from. The bases A, C, G and T are 0 to 3."""
    loci, rows = rng.integers(0, 4, (n, span), np.uint8), np.arange(n)[:, None]
    start, first = rng.integers(0, span // 4, (n, 1)), rng.integers(length // 3, 2 * length // 3, (n, 1))
    intron = rng.integers(span // 4, span // 2, (n, 1))
    loci[rows, start + first + [0, 1]], loci[rows, start + first + intron - [2, 1]] = (2, 3), (0, 2)
    reads = loci[rows, start + np.arange(length) + intron * (np.arange(length) >= first)]
    return np.where(rng.random(reads.shape) < 0.04, rng.integers(0, 4, reads.shape, np.uint8), reads), loci


@workload(lambda r, s: two_exon_genes(r, s(120, 3), s(120, 3, least=19), s(1000, 3, least=101)))
def spliced_alignment(reads, loci, match=2, mismatch=-3, gap=4, intron=12, unusual=8, shortest=20):
    """Align each whole read within its locus. An intron of any length costs the same, and more unless it is GT...AG.

    Returns the best scores, and where in the loci those alignments end.
    """
    n, span = loci.shape
    opening, closing = np.full((2, n, span + 1), unusual, np.int32)
    opening[:, :-2][(loci[:, :-1] == 2) & (loci[:, 1:] == 3)] = 0
    closing[:, 2:][(loci[:, :-1] == 0) & (loci[:, 1:] == 2)] = 0
    ramp = gap * np.arange(span + 1, dtype=np.int32)
    score = np.zeros((n, span + 1), np.int32)
    for base in reads.T:
        diagonal = score[:, :-1] + np.where(loci == base[:, None], np.int32(match), np.int32(mismatch))
        score -= gap
        score[:, 1:] = np.maximum(score[:, 1:], diagonal)
        score = np.maximum.accumulate(score + ramp, axis=1) - ramp
        inside = np.maximum.accumulate(score - opening, axis=1) - intron
        score[:, shortest:] = np.maximum(score[:, shortest:], inside[:, :-shortest] - closing[:, shortest:])
    return score.max(axis=1), score.argmax(axis=1)
