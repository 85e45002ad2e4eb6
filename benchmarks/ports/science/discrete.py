"""Ports of programs in `benchmarks.science.discrete`."""

import math
from functools import cache

import numpy as np
from llvmlite import ir
from numba import get_num_threads, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from benchmarks.ports.common import (
    CHUNKS,
    LARGEST,
    WORD,
    add_multiple,
    aligned_empty,
    chunk,
    exact,
    f32,
    finite,
    higher,
    inlined,
    leaf,
    magnitude,
    ordered,
    repeated,
    round_up,
    row_pointer,
    serial,
    share,
    threaded,
    total_of,
    transpose_tile,
    unbounded,
    unpack_arrays,
    unrolled,
    vector_at,
)
from benchmarks.science.discrete import ABUNDANCES, RESIDUES, SLOPES, kimura_transitions, root_velocity

i16, i32, i64, u8, u32, u64 = np.int16, np.int32, np.int64, np.uint8, np.uint32, np.uint64


@serial
def rna_folding(N, seq):
    table, mirror = np.zeros((N, N), np.int32), np.zeros((N, N), np.int32)  # The mirror makes columns contiguous.
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            best = max(table[i, j - 1], table[i + 1, j])
            if i < j - 1:
                best = max(best, np.int32(table[i + 1, j - 1] + (seq[i] + seq[j] == 3)))
            left, below = table[i, i + 1 : j], mirror[j, i + 2 : j + 1]
            for k in range(len(left)):
                best = max(best, np.int32(left[k] + below[k]))
            table[i, j] = mirror[j, i] = best
    return table


@serial
def knapsack(weights, values, capacity):
    n = len(weights)
    row, fresh = np.zeros(capacity + 1, np.int64), np.empty(capacity + 1, np.int64)
    taken = np.empty((n, capacity + 1), np.bool_)  # Two rows of values and the decisions stand for the table.
    for i in range(n):
        w, value = weights[i], values[i]
        for j in range(w):
            fresh[j], taken[i, j] = row[j], False
        without, out, took = row[w:], fresh[w:], taken[i, w:]
        for j in range(len(out)):
            kept, packed = without[j], row[j] + value
            out[j], took[j] = max(kept, packed), packed > kept
        row, fresh = fresh, row
    chosen, room = np.zeros(n, np.bool_), capacity
    for i in range(n - 1, -1, -1):
        if taken[i, room]:
            chosen[i] = True
            room -= weights[i]
    return row[capacity], chosen


@finite
def cheapest_steps(above, energy, out, cols):
    for j in range(cols):
        out[j + 1] = energy[j] + min(above[j], above[j + 1], above[j + 2])


@serial
def seam_carving(energy, seams):
    rows, width = energy.shape
    energy, cost = energy.copy(), np.zeros((rows + 1, width + 2))
    wall = np.finfo(np.float64).max
    cost[:, 0] = wall
    for cols in range(width, width - seams, -1):
        for i in range(rows):
            cheapest_steps(cost[i], energy[i], cost[i + 1], cols)
            cost[i + 1, cols + 1] = wall
        j = np.argmin(cost[rows, : cols + 1])
        for i in range(rows - 1, -1, -1):
            tail, above = energy[i, j - 1 : cols], cost[i]
            for k in range(len(tail) - 1):
                tail[k] = tail[k + 1]
            best = j - 1 if above[j - 1] <= above[j] else j
            j = best if above[best] <= above[j + 1] else j + 1
    return energy[:, : width - seams]


@finite
def cheapest_start(offset, sums, weights, end, bound):
    """Counts the starts under the bound a block at a time, which vectorises, and searches only blocks that have one."""
    at, total = 0, sums[end]
    for lo in range(0, end, 128):
        a, s, w, under = offset[lo : min(lo + 128, end)], sums[lo:], weights[lo:], 0
        for j in range(len(a)):
            under += a[j] - (total - s[j]) ** 2 * w[j] < bound
        for j in range(len(a) if under else 0):
            cost = a[j] - (total - s[j]) ** 2 * w[j]
            if cost < bound:
                bound, at = cost, lo + j
    return at, bound


@serial
def change_points(series, penalty):
    n = len(series)
    sums, offset, last = np.zeros(n + 1), np.zeros(n + 1), np.zeros(n + 1, np.int64)
    weights = 1 / np.arange(n, 0, -1)
    for end in range(1, n + 1):
        sums[end] = sums[end - 1] + series[end - 1]
        guess = last[end - 1]
        bound = offset[guess] - (sums[end] - sums[guess]) ** 2 / (end - guess) + 1e-3
        last[end], cost = cheapest_start(offset, sums, weights[n - end :], end, bound)
        offset[end] = cost + penalty  # The best cost so far, less the sum of squares so far.
    starts, end = np.zeros(n, np.bool_), n
    while end > 0:
        end = last[end]
        starts[end] = True
    return offset[n] + np.sum(series * series), np.flatnonzero(starts)


@finite
def shortest_tour(distance):
    """Walks the set bits alone, and finds each parent again on the way back instead of storing them all."""
    n = len(distance) - 1
    everything, cost, arrive = (1 << n) - 1, np.empty((1 << n, n)), distance.T.copy()
    lowest = np.zeros(1 << n, np.uint8)  # The first city of each subset.
    for city in range(n):
        cost[1 << city, city], lowest[1 << city :: 2 << city] = distance[n, city], city
    for visited in range(1, everything):
        free = everything ^ visited
        while free:
            city, rest, best = lowest[u64(free)], visited, 1e308
            while rest:
                last = lowest[u64(rest)]
                best = min(best, cost[u64(visited), last] + arrive[city, last])
                rest &= rest - 1
            cost[u64(visited | (free & -free)), city] = best
            free &= free - 1
    tour, visited, city = np.full(n + 1, n), everything, n
    for stop in range(n, 0, -1):
        best = 1e308
        for last in range(n):
            if visited >> last & 1 and cost[visited, last] + arrive[city, last] < best:
                best, tour[stop] = cost[visited, last] + arrive[city, last], last
        city = tour[stop]
        visited ^= 1 << city
    return cost[everything, tour[n]] + distance[tour[n], n], tour


NEVER = -1e30  # Stands for the logarithm of zero.


@finite
def transcript_loss(log_probs, labels, blank):
    """Blanks and labels are kept apart. What may enter a label is what enters the blank before it, or that blank."""
    frames, n = len(log_probs), len(labels)
    blanks, letters = np.full(n + 1, NEVER), np.full(n + 1, NEVER)  # `letters[i]` comes just before `blanks[i]`.
    joined, entering, gap = np.empty(n + 1), np.empty(n), np.empty(n + 1)
    blanks[0], letters[1] = log_probs[0, blank], log_probs[0, labels[0]]
    for t in range(1, frames):
        lo, hi = max(n - (frames - t) - 1, 0), min(t + 1, n)  # The states that lie on a whole alignment.
        add_logs(blanks[lo : hi + 1], letters[lo:], gap, joined[lo:])
        for i in range(u64(lo), u64(hi)):
            entering[i] = joined[i] if labels[i] != labels[np.int64(i) - 1] else blanks[i]
        add_logs(entering[lo:hi], letters[lo + 1 :], gap, entering[lo:])
        for i in range(u64(lo), u64(hi)):
            letters[i + u64(1)] = entering[i] + log_probs[t, u64(labels[i])]
        for i in range(u64(lo), u64(hi + 1)):
            blanks[i] = joined[i] + log_probs[t, blank]
    return -np.logaddexp(blanks[n], letters[n])


@finite
def add_logs(a, b, gap, out):
    for i in range(len(a)):
        gap[i] = math.exp(max(-abs(a[i] - b[i]), -40.0))
    for i in range(len(a)):
        out[i] = max(a[i], b[i]) + math.log(1 + gap[i])  # libm's log1p is slow.


@threaded
def ctc_loss(log_probs, labels, blank=0):
    loss = np.empty(len(labels))
    for b in prange(len(labels)):
        loss[b] = transcript_loss(log_probs[b], labels[b], blank)
    return loss


@inlined
def best_sum(a, i, b, j, count):
    top = -1e300
    for k in range(u64(count)):
        value = a[u64(i) + k] + b[u64(j) + k]
        top = value if value > top else top
    return top


@inlined
def best_place(a, i, b, j, count):
    top, at = -1e300, 0
    for k in range(count):
        if a[i + k] + b[j + k] > top:
            top, at = a[i + k] + b[j + k], k
    return at


@finite
def eisner(score, heads):
    """`mirror` is the transpose of `complete`, so that all runs are contiguous. Only the tree's splits are sought."""
    n = len(score)
    complete, mirror, incomplete = np.zeros(n * n), np.zeros(n * n), np.zeros(n * n)
    for width in range(1, n):
        for i in range(n - width):
            j = i + width
            ii, ij, ji = i * n + i, i * n + j, j * n + i
            joined = best_sum(complete, ii, complete, ji + 1, width)
            incomplete[ij], incomplete[ji] = joined + score[i, j], joined + score[j, i]
            complete[ji] = mirror[ij] = best_sum(incomplete, ji, mirror, ii, width)
            complete[ij] = mirror[ji] = best_sum(incomplete, ii + 1, mirror, ji + 1, width)
    heads[0], stack = -1, [(0, n - 1)]
    while stack:
        head, end = stack.pop()
        if head != end:
            first = min(head + 1, end)
            child = first + best_place(incomplete, head * n + first, mirror, end * n + first, abs(head - end))
            heads[child], i, j = head, min(head, child), max(head, child)
            k = i + best_place(complete, i * n + i, complete, j * n + i + 1, j - i)
            stack.extend([(child, end), (i, k), (j, k + 1)])
    return complete[n - 1]


@threaded
def dependency_trees(scores):
    heads, totals = np.empty(scores.shape[:2], np.int64), np.empty(len(scores))
    for sentence in prange(len(scores)):
        totals[sentence] = eisner(scores[sentence], heads[sentence])
    return heads, totals


SITES = 64  # The partial likelihoods of this many sites stay in the cache for the whole tree.


@finite
def prune_sites(bases, first, children, P, partial, out):
    species, rates, n = len(bases), partial.shape[1], len(out)
    scale = np.empty(n)
    for tip in range(species):
        seen = bases[tip, first:]
        for a in range(4):
            for j in range(n):
                partial[tip, 0, a, j] = (seen[j] == a) | (seen[j] == 4)
    for j in range(n):
        out[j] = 0.0
    for node in range(len(children)):
        left, right, joint = children[node, 0], children[node, 1], partial[species + node]
        for j in range(n):
            scale[j] = 0.0
        for rate in range(rates):
            x, y = partial[left, rate if left >= species else 0], partial[right, rate if right >= species else 0]
            for a in range(4):
                p0, p1, p2, p3 = P[node, 0, rate, :, a]
                q0, q1, q2, q3 = P[node, 1, rate, :, a]
                for j in range(n):
                    value = p0 * x[0, j] + p1 * x[1, j] + p2 * x[2, j] + p3 * x[3, j]
                    value *= q0 * y[0, j] + q1 * y[1, j] + q2 * y[2, j] + q3 * y[3, j]
                    joint[rate, a, j], scale[j] = value, max(scale[j], value)
        for j in range(n):
            out[j] += math.log(scale[j])
        for j in range(n):
            scale[j] = 1 / scale[j]
        for rate in range(rates):
            for a in range(4):
                for j in range(n):
                    joint[rate, a, j] *= scale[j]
    for j in range(n):
        total = 0.0
        for rate in range(rates):
            for a in range(4):
                total += partial[-1, rate, a, j]
        out[j] += math.log(total / (4 * rates))


@threaded
def prune(bases, children, P, out):
    for c in prange(CHUNKS):
        partial = np.empty((2 * len(bases) - 1, P.shape[2], 4, SITES))
        lo, hi = chunk(c, (len(out) + SITES - 1) // SITES)
        for first in range(lo * SITES, hi * SITES, SITES):
            prune_sites(bases, first, children, P, partial, out[first : first + SITES])


def tree_likelihood(bases, children, lengths, rates, kappa=2.0):
    out = np.empty(bases.shape[1])
    prune(bases, children, np.ascontiguousarray(kimura_transitions(lengths[..., None] * rates, kappa)), out)
    return out


@serial
def battery_moves(charge, motor, resistance, capacity):
    """The level below each next state, the weight of the level above, and an infinite cost where it is infeasible."""
    shape, n = (len(charge), len(motor)), len(charge)
    level, weight, barrier = np.empty(shape, np.uint32), np.empty(shape), np.empty(shape)
    for i in range(n):
        voltage = 280 + 60 * charge[i]
        for k in range(len(motor)):
            drawn = 1e3 * (motor[k] / 0.9 if motor[k] > 0 else motor[k] * 0.9)
            current = (voltage - math.sqrt(voltage**2 - 4 * resistance * drawn)) / (2 * resistance)
            following = charge[i] - current / capacity
            place = (following - charge[0]) * (n - 1) / (charge[-1] - charge[0])
            level[i, k] = min(max(int(place), 0), n - 2)
            weight[i, k], barrier[i, k] = place - level[i, k], 0.0 if charge[0] <= following <= charge[-1] else np.inf
    return level, weight, barrier


@threaded
def best_settings(level, weight, barrier, fuel, cost, slope, motor, new_cost, settings):
    for i in prange(len(cost)):
        best, choice = np.inf, 0
        for k in range(len(fuel)):
            total = fuel[k] + barrier[i, k] + cost[level[i, k]] + weight[i, k] * slope[level[i, k]]
            if total < best:
                best, choice = total, k
        new_cost[i], settings[i] = best, motor[choice]


@serial
def hybrid_power_split(demand, charge, motor, resistance=0.25, capacity=9000.0, target=0.6):
    level, weight, barrier = battery_moves(charge, motor, resistance, capacity)
    cost = 4e3 * np.maximum(target - charge, 0) ** 2 + 200 * (charge[-1] - charge)
    new_cost, slope, fuel = np.empty_like(cost), np.empty_like(cost), np.empty_like(motor)
    settings = np.empty((len(demand), len(charge)))
    for t in range(len(demand) - 1, -1, -1):
        for k in range(len(motor)):
            engine = demand[t] - motor[k]
            fuel[k] = (0.15 + 0.055 * engine + 4e-4 * engine**2 if engine > 0 else 0.0) + 1e-4 * motor[k] ** 2
        for i in range(len(cost) - 1):
            slope[i] = cost[i + 1] - cost[i]
        best_settings(level, weight, barrier, fuel, cost, slope, motor, new_cost, settings[t])
        cost, new_cost = new_cost, cost
    return cost, settings


@serial
def least_sum(left, right):
    best = left[0] + right[0]
    for r in range(len(left)):
        best = min(best, left[r] + right[r])
    return best


@threaded
def fill_diagonal(cost, length, misses, cumulative):
    for i in prange(len(misses) - length):
        lo = np.int64(i)
        hi = lo + length
        total = least_sum(cost[lo, lo:hi], cost[hi, lo + 1 :]) + misses[lo] + cumulative[hi] - cumulative[lo]
        cost[lo, hi] = cost[hi, lo] = total


@serial
def optimal_search_tree(hits, misses):
    """The table is mirrored, so that both operands are contiguous. Only the roots of the final tree are sought."""
    n = len(hits)
    cost, cumulative, depth = np.diag(misses), np.zeros(n + 1, np.int64), np.empty(n, np.int64)
    cumulative[1:] = np.cumsum(hits + misses[1:])
    for length in range(1, n + 1):
        fill_diagonal(cost, length, misses, cumulative)
    pending = [(0, n, 0)]
    while pending:
        lo, hi, level = pending.pop()
        if lo < hi:
            root = lo + np.argmin(cost[lo, lo:hi] + cost[hi, lo + 1 : hi + 1])
            depth[root] = level
            pending.append((lo, root, level + 1))
            pending.append((root + 1, hi, level + 1))
    return cost[0, n], depth


LANES = 32  # Reads that are aligned side by side.
PHRED = 10 ** (np.arange(256) / -10)


@finite
def align_row(above, priors, haplotype, gap_open, gap_extend, row):
    """A row holds the match, insertion and deletion states of every lane, for each place in the haplotype."""
    for j in range(len(haplotype)):
        at, base = u64(3 * LANES * j), u64(haplotype[j]) * u64(LANES)
        for lane in range(LANES):
            m, i, d = at + u64(lane), at + u64(LANES + lane), at + u64(2 * LANES + lane)
            step = u64(3 * LANES)
            reached = (1 - 2 * gap_open) * above[m] + (1 - gap_extend) * (above[i] + above[d])
            match = priors[base + u64(lane)] * reached
            insertion = gap_open * above[m + step] + gap_extend * above[i + step]
            deletion = gap_open * row[m] + gap_extend * row[d]
            row[m + step], row[i + step], row[d + step] = match, insertion, deletion


@serial
def align_reads(reads, quality, haplotype, gap_open, gap_extend, out):
    n = len(haplotype)
    above, row, priors = np.zeros((n + 1, 3, LANES)), np.zeros((n + 1, 3, LANES)), np.ones((4, LANES))
    above[:, 2] = 1 / n
    for i in range(reads.shape[1]):
        for lane in range(len(reads)):
            error = PHRED[quality[lane, i]]
            for base in range(4):
                priors[base, lane] = 1 - error if base == reads[lane, i] else error / 3
        row[0] = 0
        align_row(above.ravel(), priors.ravel(), haplotype, gap_open, gap_extend, row.ravel())
        above, row = row, above
    for lane in range(len(reads)):
        total = 0.0
        for j in range(n):
            total += above[j + 1, 0, lane] + above[j + 1, 1, lane]
        out[lane] = math.log10(total)


@threaded
def read_likelihoods(reads, quality, haplotype, gap_open=1e-4, gap_extend=0.1):
    out = np.empty(len(reads))
    for group in prange((len(reads) + LANES - 1) // LANES):
        lo = i64(group) * LANES
        align_reads(reads[lo : lo + LANES], quality[lo : lo + LANES], haplotype, gap_open, gap_extend, out[lo:])
    return out


@finite
def choose_treatments(V, n, s1, top, prior, new):
    """States with over `top` outcomes lead to nothing that is returned."""
    a1, b1, a2, b2 = prior[0, 0], prior[0, 1], prior[1, 0], prior[1, 1]
    for f1 in range(min(n, top - s1) + 1):
        cured, failed, same, out = V[s1 + 1, f1], V[s1, f1 + 1], V[s1, f1], new[s1, f1]
        p1, rest, count = (a1 + s1) / (a1 + b1 + s1 + f1), float(n - s1 - f1), min(n, top - s1 - f1) + 1
        for s2 in range(count):
            cures = float(i32(s2))
            p2 = (a2 + cures) / (a2 + b2 + max(rest, cures))
            first = failed[s2] + p1 * (1 + cured[s2] - failed[s2])
            out[s2] = max(first, same[s2] + p2 * (1 + same[s2 + 1] - same[s2]))


@threaded
def induct(V, new, prior, pilot):
    for n in range(len(V) - 2, pilot - 1, -1):
        for c in prange(CHUNKS):
            for s1 in range(i64(c), n + 1, CHUNKS):
                choose_treatments(V, n, s1, n + 2 * pilot, prior, new)
        V, new = new, V
    return V


def adaptive_trial(patients, prior, pilot):
    V = induct(*np.zeros((2, patients + 1, patients + 1, patients + 1)), prior, pilot)
    return V[: pilot + 1, : pilot + 1, : pilot + 1].copy()


@finite
def cheapest(costs):
    """Takes the bits of costs, which are not negative and so keep their order. A minimum of integers vectorises."""
    least = costs[0]
    for q in range(len(costs)):
        least = min(least, costs[q])
    return least


@finite
def order_stocks(bought, lorry, fixed, price, lo, hi, V, orders):
    """`bought` is the cost of filling an empty store to each level and carrying on from there."""
    bits, at = bought.view(i64), -1
    for x in range(lo, hi):
        stop = min(x + lorry + 1, len(bought))
        best, orders[x] = bought[x], 0
        if x + 1 < stop:
            least = cheapest(bits[x + 1 : stop])
            if fixed + i64(least).view(np.float64) < best:
                if at <= x or bits[at] != least:
                    at = x + 1
                    while bits[u64(at)] != least:
                        at += 1
                best, orders[x] = fixed + bought[at], at - x
        V[x] = best - price * x


@finite
def expect_costs(after, chance, price, bought):
    """`after` is the cost by stock less demand, starting from the largest shortfall."""
    most = len(chance)
    for y in range(len(bought)):
        bought[y] = price * y
    for d in range(0, most - 3, 4):
        shifted, a, b, c, e = after[most - 4 - d :], chance[d + 3], chance[d + 2], chance[d + 1], chance[d]
        for y in range(len(bought)):
            bought[y] += a * shifted[y] + b * shifted[y + 1] + c * shifted[y + 2] + e * shifted[y + 3]
    for d in range(most - most % 4, most):
        shifted, a = after[most - 1 - d :], chance[d]
        for y in range(len(bought)):
            bought[y] += a * shifted[y]


@threaded
def order_week(bought, lorry, fixed, price, V, orders):
    for c in prange(CHUNKS):
        lo, hi = chunk(c, len(V))
        order_stocks(bought, lorry, fixed, price, lo, hi, V, orders)


@serial
def plan_orders(chances, prices, capacity, lorry, fixed, holding, penalty, discount):
    most, V, policy = chances.shape[1], np.zeros(capacity + 1), np.empty((len(prices), capacity + 1), i64)
    after, bought = np.empty(most + capacity), np.empty(capacity + 1)
    stocked = after[most - 1 :]
    for t in range(len(prices) - 1, -1, -1):
        for k in range(most - 1):
            after[k] = penalty * (most - 1 - k) + discount * V[0]
        for k in range(len(V)):
            stocked[k] = holding * k + discount * V[k]
        expect_costs(after, chances[t], prices[t], bought)
        order_week(bought, lorry, fixed, prices[t], V, policy[t])
    return V, policy


def inventory_policy(chances, prices, capacity, lorry, fixed=40.0, holding=0.05, penalty=5.0, discount=0.995):
    return plan_orders(chances, prices, capacity, lorry, fixed, holding, penalty, discount)


@finite
def smooth_onsets(padded, bell, out):
    """`bell` runs from the centre outwards."""
    reach = len(bell) - 1
    for lo in range(0, len(out), 1024):
        part = out[lo : lo + 1024]
        add_multiple(part, bell[0], padded[lo + reach :])
        for k in range(1, len(bell)):
            before, after, tap = padded[lo + reach - k :], padded[lo + reach + k :], bell[k]
            for t in range(len(part)):
                part[t] += tap * (before[t] + after[t])


@inlined
def larger(a, b):
    return a if a > b else b


@finite
def chain_beats(score, penalty, period):
    """Frames within half a period do not depend on one another, so they are innermost, under eight lags at a time."""
    block, lags = period // 2, len(penalty)
    best = np.empty(-(-block // 16) * 16)  # Whole vectors: the extra lanes read earlier frames or padding.
    for lo in range(2 * period, len(score) - 32, block):
        best[:] = -1e300
        for k in range(0, lags, 8):
            at, p = u64(lo - 2 * period + k), penalty[k:]
            p0, p1, p2, p3, p4, p5, p6, p7 = p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7]
            s = score[at:]
            for t in range(len(best)):
                early = larger(larger(s[t] - p0, s[t + 1] - p1), larger(s[t + 2] - p2, s[t + 3] - p3))
                late = larger(larger(s[t + 4] - p4, s[t + 5] - p5), larger(s[t + 6] - p6, s[t + 7] - p7))
                best[t] = larger(best[t], larger(early, late))
        add_multiple(score[lo : min(lo + block, len(score) - 32)], 1.0, best)


@serial
def trace_beats(score, penalty, period):
    """Links are worked out only for the frames on the best chain."""
    beats = [len(score) - period + np.argmax(score[-period:])]
    while beats[-1] >= 2 * period:
        start, top, at = beats[-1] - 2 * period, -1e300, 0
        for k in range(len(penalty)):
            candidate = score[u64(start + k)] - penalty[k]
            if candidate > top:
                top, at = candidate, k
        beats.append(start + at)
    return np.array(beats[::-1])


def track_beats(onsets, period, tightness=100.0):
    reach, padded = period // 8, np.zeros(len(onsets) + 32)
    bell, score = np.exp(-0.5 * (32 * np.arange(reach + 1) / period) ** 2) / onsets.std(), padded[:-32]
    smooth_onsets(np.concatenate([np.zeros(reach), onsets, np.zeros(reach)]), bell, score)
    penalty = tightness * np.log(np.arange(2 * period, period // 2 - 1, -1) / period) ** 2
    chain_beats(padded, np.append(penalty, np.full(-len(penalty) % 8, 1e300)), period)
    return trace_beats(score, penalty, period), score


@serial
def align_planes(ab, ac, bc, nb, nc, planes):
    """A plane's row is an antidiagonal, whose cells are independent. Two rows and a column of padding come first.

    Scores are raised by `2 * gap` for each letter used, so that a letter against two gaps adds nothing.
    """
    for i in range(len(ab)):
        last, plane = planes[(i + 1) % 2], planes[i % 2]
        plane[2, 1] = 0
        for d in range(1, nb + nc + 1):
            lo = max(d - nc, 0)
            n = (min(d, nb) - lo + 32) // 32 * 32  # Whole vectors: extras are unread or far below zero.
            out, p1, p2 = plane[d + 2, lo + 1 :], plane[d + 1, lo:], plane[d, lo:]
            l0, l1, l2 = last[d + 2, lo + 1 :], last[d + 1, lo:], last[d, lo:]
            x, y, z = ab[i, lo:], ac[i, nc - d + lo :], bc[d, lo:]
            for j in range(n):
                single = max(l0[j], max(p1[j], p1[j + 1]))
                double = max(i32(l1[j] + x[j]), max(i32(l1[j + 1] + y[j]), i32(p2[j] + z[j])))
                out[j] = max(single, max(double, i32(l2[j] + x[j] + y[j] + z[j])))


def three_way_alignment(a, b, c, scores, gap):
    nb, nc, table = len(b), len(c), np.pad(scores + 2 * gap, (0, 1)).astype(i32)
    spare = np.full(32, -1)
    a, b, c = np.r_[-1, a], np.r_[-1, b, spare], np.r_[-1, c]
    j, k = np.ogrid[: nb + 1, : nc + 1]
    bc, planes = np.zeros((nb + nc + 1, len(b)), i32), np.full((2, nb + nc + 3, len(b) + 1), -(10**8), i32)
    bc[j + k, j] = table[b[j], c[k]]
    align_planes(table[a].take(b, axis=1), table[a].take(np.r_[c[::-1], spare], axis=1), bc, nb, nc, planes)
    return planes[(len(a) - 1) % 2, j + k + 2, j + 1] - 2 * gap * (len(a) - 1 + j + k)


BLOCK_LANES = 64  # Blocks at a time, one to each lane.


@finite
def branch_metrics(systematic, parity, t, gamma):
    """A row for each pair of a data bit and a parity bit."""
    for b in range(len(systematic)):
        x, y = f32(0.5) * systematic[b, t], f32(0.5) * parity[b, t]
        gamma[0, b], gamma[1, b] = x + y, x - y
    for b in range(BLOCK_LANES):
        gamma[2, b], gamma[3, b] = -gamma[1, b], -gamma[0, b]


@inlined
def subtract_first(best, out):
    for s in range(len(best)):
        for b in range(BLOCK_LANES):
            out[s, b] = best[s, b] - best[0, b]


@finite
def decode_lanes(systematic, parity, following, label, incoming, ratios):
    length, states = systematic.shape[1], len(following)
    alpha, gamma = np.empty((length, states, BLOCK_LANES), f32), np.zeros((length, 4, BLOCK_LANES), f32)
    best, beta = np.empty((states, BLOCK_LANES), f32), np.zeros((states, BLOCK_LANES), f32)
    zero, one = np.empty(BLOCK_LANES, f32), np.empty(BLOCK_LANES, f32)
    alpha[0], alpha[0, 0] = -1e9, 0
    for t in range(length):
        branch_metrics(systematic, parity, t, gamma[t])
    for t in range(length - 1):
        for s in range(states):
            p, q = incoming[s, 0], incoming[s, 1]
            a0, a1, g0, g1 = alpha[t, p >> 1], alpha[t, q >> 1], gamma[t, label[p]], gamma[t, label[q]]
            for b in range(BLOCK_LANES):
                best[s, b] = max(a0[b] + g0[b], a1[b] + g1[b])
        subtract_first(best, alpha[t + 1])
    for t in range(length - 1, -1, -1):
        zero[:], one[:] = -3e38, -3e38
        for s in range(states):
            b0, b1, a = beta[following[s, 0]], beta[following[s, 1]], alpha[t, s]
            g0, g1 = gamma[t, label[2 * s]], gamma[t, label[2 * s + 1]]
            for b in range(BLOCK_LANES):
                x, y = g0[b] + b0[b], g1[b] + b1[b]
                best[s, b], zero[b], one[b] = max(x, y), max(zero[b], a[b] + x), max(one[b], a[b] + y)
        subtract_first(best, beta)
        for b in range(len(ratios)):
            ratios[b, t] = zero[b] - one[b]


@threaded
def decode_blocks(systematic, parity, following, label, incoming, ratios):
    for group in prange(-(-len(ratios) // BLOCK_LANES)):
        lo, hi = i64(group) * BLOCK_LANES, (i64(group) + 1) * BLOCK_LANES
        decode_lanes(systematic[lo:hi], parity[lo:hi], following, label, incoming, ratios[lo:hi])


def soft_decoding(systematic, parity, following, emitted):
    incoming, ratios = np.argsort(following.ravel(), kind="stable").reshape(-1, 2), np.empty_like(systematic)
    decode_blocks(systematic, parity, following, (emitted + [0, 2]).ravel(), incoming, ratios)
    return ratios


@finite
def best_durations(opened, log_duration, t, best):
    """Four durations at a time. The last is repeated to fill the group."""
    last = min(t, len(log_duration)) - 1
    best[:] = -1e300
    for first in range(0, last + 1, 4):
        a, b, c, d = u64(first), u64(min(first + 1, last)), u64(min(first + 2, last)), u64(min(first + 3, last))
        now = u64(t - 1)
        for s in range(len(best)):
            near = max(opened[now - a, s] + log_duration[a, s], opened[now - b, s] + log_duration[b, s])
            far = max(opened[now - c, s] + log_duration[c, s], opened[now - d, s] + log_duration[d, s])
            best[s] = max(max(best[s], near), far)


@finite
def best_moves(leave, log_move, best):
    last = len(leave) - 1
    best[:] = -1e300
    for first in range(0, last + 1, 4):
        a, b, c, d = u64(first), u64(min(first + 1, last)), u64(min(first + 2, last)), u64(min(first + 3, last))
        p, q, r, w = leave[a], leave[b], leave[c], leave[d]
        for s in range(len(best)):
            near, far = max(p + log_move[a, s], q + log_move[b, s]), max(r + log_move[c, s], w + log_move[d, s])
            best[s] = max(max(best[s], near), far)


@finite
def best_segments(x, means, log_move, log_duration, opened, leave, labels):
    """`opened` is the score on entry, less the evidence so far. Choices are found again only along the best path."""
    frames, (longest, states) = len(x), log_duration.shape
    evidence, best = np.zeros(states), np.empty(states)
    opened[0] = 0
    for t in range(1, frames + 1):
        for c in range(len(means)):
            value = x[t - 1, c]
            for s in range(states):
                evidence[s] -= 0.5 * (value - means[c, s]) ** 2
        best_durations(opened, log_duration, t, best)
        for s in range(states):
            leave[t, s] = best[s] + evidence[s]
        best_moves(leave[t], log_move, best)
        for s in range(states):
            opened[t, s] = best[s] - evidence[s]
    t, state = frames, leave[frames].argmax()
    while t > 0:
        start = max(t - longest, 0)
        first = t - 1 - (opened[start:t, state][::-1] + log_duration[: t - start, state]).argmax()
        labels[first:t] = state
        t, state = first, (leave[max(first, 1)] + log_move[:, state]).argmax()


def semi_markov_segments(x, means, log_move, log_duration):
    (opened, leave), labels = np.empty((2, len(x) + 1, len(means))), np.empty(len(x), i64)
    best_segments(x, means.T.copy(), log_move, log_duration, opened, leave, labels)
    return labels, leave[-1].max()


CLOSED = 1e300


@finite
def relax_columns(x, y, columns, offset, i, distance, previous):
    """Costs are found as they are needed. Distances are never negative."""
    xs, ys, price, least, j = columns[0], columns[1], columns[2], LARGEST, 0
    for c in range(len(distance)):
        reduced, old, source = offset + (x - xs[c]) ** 2 + (y - ys[c]) ** 2 - price[c], distance[c], previous[c]
        new = min(reduced, old)
        distance[c], previous[c] = new, i if reduced < old else source
        least = min(least, magnitude(new))
    for c in range(len(distance)):
        j = max(j, c if magnitude(distance[c]) == least else 0)
    return j


@finite
def assign(rows, targets, match):
    """A closed column has a price so low that no path reaches it again."""
    n, columns, total = len(rows), np.zeros((3, len(rows))), 0.0
    columns[:2] = targets.T
    u, v, distance, prices, arrivals = np.zeros(n), columns[2], np.empty(n), np.empty(n), np.empty(n)
    owner, previous, passed = np.full(n, -1), np.empty(n, i64), np.empty(n, i64)
    for start in range(n):
        distance[:] = CLOSED
        i, j, reached, count = start, 0, 0.0, 0
        while i >= 0:
            j = relax_columns(rows[i, 0], rows[i, 1], columns, reached - u[i], i, distance, previous)
            i, reached = owner[j], distance[j]
            passed[count], prices[count], arrivals[count], count = j, v[j], reached, count + 1
            v[j], distance[j] = -2 * CLOSED, CLOSED
        u[start] += reached
        for k in range(count):
            c, slack = passed[k], reached - arrivals[k]
            v[c] = prices[k] - slack
            if owner[c] >= 0:
                u[owner[c]] += slack
        while i != start:
            i = owner[j] = previous[j]
            match[i], j = j, match[i]
    for i in range(n):
        total += (rows[i, 0] - targets[match[i], 0]) ** 2 + (rows[i, 1] - targets[match[i], 1]) ** 2
    return total


@threaded
def assign_frames(frames, matches, totals):
    for t in prange(len(totals)):
        totals[t] = assign(frames[t], frames[i64(t) + 1], matches[t])


def link_cells(frames):
    if frames.shape[2] != 2:
        raise ValueError("expected positions in a plane")
    tracks, totals = np.empty(frames.shape[:2], i64), np.empty(len(frames) - 1)
    tracks[0] = np.arange(frames.shape[1])
    assign_frames(frames, tracks[1:], totals)
    for t in range(1, len(tracks)):
        tracks[t] = tracks[t, tracks[t - 1]]
    return tracks, totals


@serial
def contract_edges(u, v, w, edges, label, kept, least, best):
    """Relabels the edges, keeps those that still cross, and finds the shortest at each component. Returns how many."""
    (new_u, new_v, new_w, new_edges), count = kept, u64(0)
    for e in range(len(w)):
        a, b = label[u64(u[e])], label[u64(v[e])]
        new_u[count], new_v[count], new_w[count], new_edges[count] = a, b, w[e], edges[e]
        count += u64(a != b)
    least[:] = LARGEST
    for e in range(i64(count)):
        a, b, length = new_u[e], new_v[e], new_w[e]
        mask = -i64(length < least[a])
        least[a], best[a] = min(length, least[a]), best[a] ^ (best[a] ^ e) & mask
        mask = -i64(length < least[b])
        least[b], best[b] = min(length, least[b]), best[b] ^ (best[b] ^ e) & mask
    return count


@threaded
def contract_all_edges(u, v, w, edges, label, n, starts, counts, kept, least, best):
    new_u, new_v, new_w, new_edges = kept
    for part in prange(len(counts)):
        lo, hi = starts[part], starts[part] + counts[part]
        own = new_u[lo:hi], new_v[lo:hi], new_w[lo:hi], new_edges[lo:hi]
        counts[part] = contract_edges(
            u[lo:hi], v[lo:hi], w[lo:hi], edges[lo:hi], label, own, least[part, :n], best[part]
        )


@threaded
def hook_components(u, v, edges, starts, least, best, parent, chosen):
    for c in prange(len(parent)):
        shortest, e = LARGEST, 0
        for part in range(len(least)):
            e = starts[part] + best[part, c] if least[part, c] < shortest else e
            shortest = min(shortest, least[part, c])
        parent[c] = c
        if shortest < LARGEST:
            parent[c], chosen[edges[e]] = u[e] ^ v[e] ^ u32(c), True


@serial
def number_roots(parent, label):
    roots = 0
    for c in range(len(parent)):
        root = (parent[parent[c]] == c) & (c <= parent[c])
        parent[c], label[c] = c if root else parent[c], roots
        roots += root
    return roots


@threaded
def follow_parents(parent, numbers, label):
    for c in prange(len(parent)):
        root = parent[parent[parent[c]]]
        while parent[root] != root:
            root = parent[root]
        label[c] = numbers[root]


def spanning_forest(n, tails, heads, lengths):
    """Each thread keeps its own share of the edges. Positive lengths are compared as integers."""
    m, parts = len(lengths), get_num_threads()
    starts, chosen, label = np.arange(parts + 1) * m // parts, np.zeros(m, bool), np.arange(n, dtype=u32)
    kept = np.empty(m, u32), np.empty(m, u32), np.empty(m, i64), np.arange(m, dtype=u32)
    least, best, (parent, numbers) = np.empty((parts, n), i64), np.zeros((parts, n), u32), np.empty((2, n), u32)
    counts = np.diff(starts)
    contract_all_edges(tails, heads, lengths.view(i64), kept[3], label, n, starts, counts, kept, least, best)
    while counts.any():
        hook_components(kept[0], kept[1], kept[3], starts, least, best, parent[:n], chosen)
        roots = number_roots(parent[:n], numbers)
        follow_parents(parent[:n], numbers, label)
        n = roots
        contract_all_edges(*kept, label, n, starts, counts, kept, least, best)
    edges = np.flatnonzero(chosen)
    return edges, lengths[edges].sum()


@serial
def join_parts(cost, subset, out):
    """Two splits to a pass."""
    rest = subset & (subset - 1)
    for j in range(len(out)):
        out[j] = cost[rest, j] + cost[subset ^ rest, j]
    p = (rest - 1) & rest
    while p:
        q = (p - 1) & rest
        a, b, c, d = u64(p), u64(subset ^ p), u64(q), u64(subset ^ q)
        for j in range(len(out)):
            out[j] = min(out[j], i32(cost[a, j] + cost[b, j]), i32(cost[c, j] + cost[d, j]))
        p = (q - 1) & rest


@serial
def grow_trees(distance, subsets, cost):
    """Two subsets share each pass over four rows of the distances."""
    n = len(distance)
    first, second, x, y = np.empty(n, i32), np.empty(n, i32), np.empty(n, i32), np.empty(n, i32)
    for k in range(0, len(subsets), 2):
        s, t = subsets[k], subsets[min(k + 1, len(subsets) - 1)]
        join_parts(cost, s, first)
        join_parts(cost, t, second)
        x[:] = y[:] = np.iinfo(i32).max
        for i in range(0, n, 4):
            a, b, c, d = u64(i), u64(min(i + 1, n - 1)), u64(min(i + 2, n - 1)), u64(min(i + 3, n - 1))
            xa, xb, xc, xd = first[a], first[b], first[c], first[d]
            ya, yb, yc, yd = second[a], second[b], second[c], second[d]
            for j in range(n):
                e, f, g, h = distance[a, j], distance[b, j], distance[c, j], distance[d, j]
                x[j] = min(x[j], i32(xa + e), i32(xb + f), i32(xc + g), i32(xd + h))
                y[j] = min(y[j], i32(ya + e), i32(yb + f), i32(yc + g), i32(yd + h))
        for j in range(n):
            cost[s, j], cost[t, j] = x[j], y[j]


@threaded
def grow_all_trees(distance, subsets, parts, cost):
    for part in prange(parts):
        lo, hi = share(part, parts, len(subsets))
        grow_trees(distance, subsets[lo:hi], cost)


def steiner_tree(distance, terminals):
    """Subsets of one size do not depend on each other."""
    k, n = len(terminals) - 1, len(distance)
    cost, sizes = np.zeros((1 << k, n), i32), np.bitwise_count(np.arange(1 << k))
    cost[1 << np.arange(k)] = distance[terminals[:-1]]
    for size in range(2, k + 1):
        grow_all_trees(distance, np.flatnonzero(sizes == size), get_num_threads(), cost)
    return cost[-1, terminals[-1]], cost


WIDTH = 16  # Pairs of strings side by side, so that the recurrence along a row reaches back by whole vectors.


@finite
def extend_subsequences(match, shorter, decay, run, row):
    for k in range(len(match)):
        along = decay * run[k] + match[k] * shorter[k]
        run[k + WIDTH], row[k + WIDTH] = along, decay * row[k + WIDTH] + along


@finite
def kernel_block(strings, first, second, order, decay, K):
    """Keeps one row of the table for each length, and updates the longest first."""
    length = strings.shape[1]
    ours, theirs = np.zeros((length, WIDTH), u8), np.zeros((length, WIDTH), u8)
    for lane in range(len(first)):
        for i in range(length):
            ours[i, lane], theirs[i, lane] = strings[first[lane], i], strings[second[lane], i]
    rows, run = np.zeros((order, (length + 1) * WIDTH)), np.zeros((length + 1) * WIDTH)
    match, total, letters = np.empty(length * WIDTH), np.zeros(length * WIDTH), np.empty(length * WIDTH, u8)
    rows[0], other, longest = 1.0, theirs.reshape(-1), rows[-1]
    for i in range(length):
        wide, low, high = letters.view(u64), ours[i].view(u64)[0], ours[i].view(u64)[1]
        for j in range(length):
            wide[2 * j], wide[2 * j + 1] = low, high
        for k in range(len(match)):
            match[k] = same = 1.0 if letters[k] == other[k] else 0.0
            total[k] += same * longest[k]
        for level in range(order - 1, 0, -1):
            extend_subsequences(match, rows[level - 1], decay, run, rows[level])
    for lane in range(len(first)):
        K[first[lane], second[lane]] = K[second[lane], first[lane]] = total[lane::WIDTH].sum()


@threaded
def kernel_blocks(strings, first, second, order, decay, K):
    for block in prange(-(-len(first) // WIDTH)):
        lo = i64(block) * WIDTH
        kernel_block(strings, first[lo : lo + WIDTH], second[lo : lo + WIDTH], order, decay, K)


def subsequence_kernel(strings, order, decay=0.7):
    """The decay of the letters that match cancels in the normalisation."""
    K = np.empty((len(strings), len(strings)))
    kernel_blocks(strings, *np.triu_indices(len(strings)), order, decay, K)
    norms = np.sqrt(np.diag(K))
    return K / np.outer(norms, norms)


@finite
def solve_plane(demand, thinking, first, second, order, width, north, west, here, throughput):
    """Holds one more than each queue. A class with no jobs has no throughput, so any finite row does for it."""
    for state in order:
        third, fourth = divmod(i64(state), width)
        up, back = u64(state - width * (third > 0)), u64(state - (fourth > 0))
        a, b, c, d = thinking[0], thinking[1], thinking[2], thinking[3]
        for k in range(demand.shape[1]):
            a, b = a + demand[0, k] * north[state, k], b + demand[1, k] * west[state, k]
            c, d = c + demand[2, k] * here[up, k], d + demand[3, k] * here[back, k]
        a, b, c, d = first / a, second / b, third / c, fourth / d
        throughput[state, 0], throughput[state, 1], throughput[state, 2], throughput[state, 3] = a, b, c, d
        for k in range(demand.shape[1]):
            outer = a * demand[0, k] * north[state, k] + b * demand[1, k] * west[state, k]
            here[state, k] = 1 + outer + c * demand[2, k] * here[up, k] + d * demand[3, k] * here[back, k]


@threaded
def solve_planes(demand, thinking, total, order, width, old, new, throughput):
    lo, hi = max(0, total - throughput.shape[1] + 1), min(total + 1, len(throughput))
    for plane in prange(hi - lo):
        i = lo + i64(plane)
        north, out = old[max(i - 1, 0)], throughput[i, total - i]
        solve_plane(demand, thinking, i, total - i, order, width, north, old[i], new[i], out)


def mean_value_analysis(demand, thinking, population):
    """There are four classes. Threads share a diagonal of the first two, and only the last diagonal is kept."""
    a, b, c, d = (population + 1).tolist()
    order = np.argsort(np.add.outer(np.arange(c), np.arange(d)), axis=None, kind="stable").astype(u32)
    (old, new), throughput = np.zeros((2, a, c * d, demand.shape[1])), np.empty((a, b, c * d, 4))
    for total in range(a + b - 1):
        solve_planes(demand, thinking, total, order, d, old, new, throughput)
        old, new = new, old
    return throughput.reshape(a, b, c, d, 4), old[-1, -1] - 1


@inlined
def among_others(sets, v):
    return sets & ((1 << v) - 1) | sets >> (v + 1) << v


@inlined
def lowest_bit(k):
    return (np.float64(k & -k).view(i64) >> 52) - 1023


@exact
def best_subsets(scores, best):
    """Eight sets at a time. Each aligned run is folded into the next as soon as both are complete, while cached."""
    for lo in range(0, len(best), 8):
        at = u64(lo)
        a, c, e, g = scores[at], scores[at + u64(2)], scores[at + u64(4)], scores[at + u64(6)]
        b, d = max(a, scores[at + u64(1)]), max(c, scores[at + u64(3)])
        f, h = max(e, scores[at + u64(5)]), max(g, scores[at + u64(7)])
        c, d, g, h = max(a, c), max(b, d), max(e, g), max(f, h)
        for k, value in enumerate((a, b, c, d, max(a, e), max(b, f), max(c, g), max(d, h))):
            best[at + u64(k)] = value
        end, run = lo + 8, 8
        while end & run == 0:
            first, second = u64(end - 2 * run), u64(end - run)
            for k in range(run):
                best[second + u64(k)] = higher(best[second + u64(k)], best[first + u64(k)])
            run *= 2


@threaded
def best_families(scores, best):
    for v in prange(len(scores)):
        best_subsets(scores[v], best[v])


@exact
def best_orders(best, total):
    """Sets go in numerical order. One whose lowest variable is `v` starts a run that can all end with `v`."""
    for lo in range(0, len(total), 8):
        if lo:
            v = lowest_bit(lo)
            before, after, family = u64(lo - (1 << v)), u64(lo), u64(among_others(lo - (1 << v), v))
            for k in range(1 << v):
                score, known = total[before + u64(k)] + best[u64(v), family + u64(k)], total[after + u64(k)]
                total[after + u64(k)] = higher(known, score)
        for k in range(1, 8):
            top = total[u64(lo + k)]
            for v in range(3):
                if k >> v & 1:
                    score = total[u64(lo + k - (1 << v))] + best[v, u64(lo // 2 + among_others(k - (1 << v), v))]
                    top = score if score > top else top
            total[u64(lo + k)] = top


@serial
def trace_arcs(best, total, arcs):
    """Sinks and parents are found again from the tables, so no choice is stored."""
    n, left = len(best), len(total) - 1
    while left:
        v = 0
        while not left >> v & 1 or total[left ^ 1 << v] + best[v, among_others(left ^ 1 << v, v)] != total[left]:
            v += 1
        left ^= 1 << v
        parents = among_others(left, v)
        for bit in range(n - 2, -1, -1):
            if best[v, parents & ~(1 << bit)] == best[v, parents]:
                parents &= ~(1 << bit)
            arcs[bit + (bit >= v), v] = parents >> bit & 1


def bayesian_structure(scores):
    """There are at least four variables."""
    n, best = len(scores), np.empty_like(scores)
    arcs, total = np.zeros((n, n), bool), np.full(1 << n, -np.inf)
    total[0] = 0
    best_families(scores, best)
    best_orders(best, total)
    trace_arcs(best, total, arcs)
    return arcs, total


FAMILIES = 32  # Side by side, one to a lane.


@serial
def spread_costs(tree, cost, a, b, loss, never, lanes, work, out):
    """Adds speciations to the costs, and packs the least at or below each species with the least apart from it."""
    species, down, free, apart = len(tree) + 1, work[0], work[1], work[2]
    for k in range(species * FAMILIES):
        down[k] = free[k] = cost[k]
    for node in range(len(tree)):
        at, l, r = u64((node + species) * FAMILIES), u64(tree[node, 0] * FAMILIES), u64(tree[node, 1] * FAMILIES)
        for k in range(u64(lanes)):
            cost[at + k] = min(cost[at + k], min(i32(a[l + k] + b[r + k]), i32(a[r + k] + b[l + k])))
        for k in range(u64(lanes)):
            down[at + k] = min(cost[at + k], i32(loss + min(down[l + k], down[r + k])))
        for k in range(u64(lanes)):
            free[at + k] = min(cost[at + k], min(free[l + k], free[r + k]))
    apart[-FAMILIES:] = never
    for node in range(len(tree) - 1, -1, -1):
        at, l, r = u64((node + species) * FAMILIES), u64(tree[node, 0] * FAMILIES), u64(tree[node, 1] * FAMILIES)
        for k in range(u64(lanes)):
            apart[l + k] = min(apart[at + k], free[r + k])
        for k in range(u64(lanes)):
            apart[r + k] = min(apart[at + k], free[l + k])
    for k in range(len(out)):
        out[k] = down[k] | apart[k] << 16


@serial
def reconcile_families(tree, gene_trees, hosts, duplication, transfer, loss, never, totals, origins):
    """A leaf's costs depend only on its species, so the table opens with a lane for each. Costs stop at `never`."""
    species, genes = len(tree) + 1, hosts.shape[1]
    size, known = (2 * species - 1) * FAMILIES, -(-species // FAMILIES)
    table, work, sources = np.empty((known + genes - 1) * size, i32), np.empty((3, size), i32), np.zeros(FAMILIES, u64)
    cost, a, b = np.empty(size, i32), np.full(size, never, i32), np.full(size, never, i32)
    for row in range(known):
        cost[:] = never
        for host in range(row * FAMILIES, min((row + 1) * FAMILIES, species)):
            cost[host * FAMILIES + host % FAMILIES] = 0
        spread_costs(tree, cost, a, b, loss, never, len(sources), work, table[row * size : (row + 1) * size])
    for lo in range(0, len(hosts), FAMILIES):
        lanes = min(FAMILIES, len(hosts) - lo)
        for g in range(genes - 1):
            for side, packed in enumerate((a, b)):
                for k in range(lanes):
                    child = gene_trees[lo + k, g, side]
                    host = hosts[lo + k, min(child, genes - 1)]
                    leaf, inner = host // FAMILIES * size + host % FAMILIES, (known + child - genes) * size + k
                    sources[k] = leaf if child < genes else inner
                for k in range(0, FAMILIES, 4):
                    p, q, r, s = sources[k], sources[k + 1], sources[k + 2], sources[k + 3]
                    for node in range(2 * species - 1):
                        at, to = u64(node * FAMILIES), u64(node * FAMILIES + k)
                        packed[to], packed[to + u64(1)] = table[p + at], table[q + at]
                        packed[to + u64(2)], packed[to + u64(3)] = table[r + at], table[s + at]
            for k in range(size):
                x, y = i32(a[k] & 0xFFFF), i32(b[k] & 0xFFFF)
                jump = min(i32(x + (b[k] >> 16)), i32(y + (a[k] >> 16)))
                a[k], b[k], cost[k] = x, y, min(min(i32(duplication + x + y), i32(transfer + jump)), i32(never))
            out = table[(known + g) * size : (known + g + 1) * size]
            spread_costs(tree, cost, a, b, loss, never, len(sources), work, out)
        for k in range(lanes):
            totals[lo + k], origins[lo + k] = cost[k::FAMILIES].min(), cost[k::FAMILIES].argmin()


@threaded
def reconcile_all(tree, gene_trees, hosts, costs, parts, totals, origins):
    duplication, transfer, loss, never = costs
    for part in prange(parts):
        lo, hi = share(part, parts, len(hosts))
        trees, own = gene_trees[lo:hi], hosts[lo:hi]
        reconcile_families(tree, trees, own, duplication, transfer, loss, never, totals[lo:hi], origins[lo:hi])


def reconcile_trees(species_tree, gene_trees, hosts, duplication=2, transfer=3, loss=1, never=10_000):
    results = np.empty(len(hosts), i32), np.empty(len(hosts), int)
    reconcile_all(species_tree, gene_trees, hosts, (duplication, transfer, loss, never), get_num_threads(), *results)
    return results


UNITS = 32  # Side by side, one to a lane.
AGES = 8
BARRED = 1e30


@inlined
def dispatch(table, k, price):
    """A table has a run for each of the limits and the costs, and then for each state's cost of switching."""
    return min(max((price - table[k + 3 * UNITS]) * table[k + 5 * UNITS], table[k]), table[k + UNITS])


@finite
def plan_units(table, lanes, prices, switches, supply, power, keep):
    """An hour's choices for all states are the bits of one word. Returns the sum of the least costs."""
    value, earlier, state = np.zeros(2 * AGES * UNITS), np.empty(2 * AGES * UNITS), np.full(UNITS, AGES - 1, i64)
    costs = np.empty((len(prices), UNITS))
    for t in range(len(prices)):
        for k in range(lanes):
            output = dispatch(table, k, prices[t])
            slope = table[k + 3 * UNITS] + table[k + 4 * UNITS] * output - prices[t]
            costs[t, k], switches[t, k] = table[k + 2 * UNITS] + output * slope, 0
    for t in range(len(prices) - 1, -1, -1):
        for age in range(AGES):
            at, older, half = u64(age * UNITS), u64(min(age + 1, AGES - 1) * UNITS), u64(AGES * UNITS)
            for k in range(u64(lanes)):
                running, fee = costs[u64(t), k], u64(6 * UNITS) + at + k
                idle, start = value[older + k], table[fee] + (value[half + k] + running)
                busy, stop = value[half + older + k] + running, table[half + fee] + value[k]
                earlier[at + k], earlier[half + at + k] = min(idle, start), min(busy, stop)
                switches[u64(t), k] |= i64(start < idle) << age | i64(stop < busy) << AGES + age
        value, earlier = earlier, value
    for t in range(len(prices)):
        price, choices, total, row = prices[t], switches[t], 0.0, power[t * keep]
        for k in range(lanes):
            now = state[k]
            now = ~now & AGES if choices[k] >> now & 1 else min(now + 1, now | AGES - 1)
            output = dispatch(table, k, price) * (now >= AGES)
            state[k], row[k], total = now, output, total + output
        supply[t] += total
    return value[(AGES - 1) * UNITS :][:lanes].sum()


@threaded
def plan_all(tables, prices, keep, supplies, power):
    total = 0.0
    for part in prange(len(supplies)):
        lo, hi = share(part, len(supplies), len(tables))
        switches, outputs = np.empty((len(prices), UNITS), i64), np.empty((len(prices), UNITS))
        for b in range(lo, hi):
            lanes = min(UNITS, power.shape[1] - b * UNITS)
            total += plan_units(tables[b], lanes, prices, switches, supplies[part], outputs, keep)
            for t in range(len(prices) * keep):
                for k in range(lanes):
                    power[t, u64(b * UNITS + k)] = outputs[t, k]
    return total


def unit_commitment(demand, least, most, idle, linear, quadratic, start, up, down, rounds, memory=8, cooling=4.0):
    """For a memory of eight hours."""
    age, capacity, bounds = np.arange(1, AGES + 1)[:, None], most.sum(), np.empty(rounds)
    starting, stopping = np.where(age >= down, start * (2 - np.exp(-age / cooling)), BARRED), BARRED * (age < up)
    rows = np.zeros((6 + 2 * AGES, -(-len(most) // UNITS) * UNITS))
    rows[:, : len(most)] = np.vstack([least, most, idle, linear, quadratic, 0.5 / quadratic, starting, stopping])
    tables = rows.reshape(len(rows), -1, UNITS).swapaxes(0, 1).reshape(-1, len(rows) * UNITS)
    prices, power = 40 * demand / capacity + 5, np.empty((len(demand), len(most)))
    for iteration in range(rounds):
        supplies = np.zeros((get_num_threads(), len(demand)))
        bounds[iteration] = plan_all(tables, prices, iteration == rounds - 1, supplies, power) + prices @ demand
        prices = prices + 15 / (1 + iteration) * (demand - supplies.sum(axis=0)) / capacity
    return power, prices, bounds


LIGHTEST, HEAVIEST = int(RESIDUES[0]), int(RESIDUES[-1])
RING = 256  # Masses that are kept: more than a residue spans.


@serial
def best_scores(gains, parent):
    """No mass depends on the 56 before it, so those go side by side. Impossible masses stand before zero."""
    best = np.full(HEAVIEST + parent + 1, -(10**6), i32)
    best[HEAVIEST] = 0
    for lo in range(LIGHTEST, parent + 1, LIGHTEST):
        run, extra = best[HEAVIEST + lo : HEAVIEST + lo + LIGHTEST], gains[lo:]
        for residue in RESIDUES:
            earlier = best[HEAVIEST + lo - residue :]
            for k in range(len(run)):
                run[k] = max(run[k], i32(earlier[k] + extra[k]))
    return best


@finite
def judge_spectrum(gains, parent, peptide):
    """Rows count down from each mass's best score. What falls over ten behind can never catch up, and is dropped."""
    best, table, starts = best_scores(gains, parent), np.zeros(RING * 32), np.empty(len(RESIDUES), u32)
    table[16] = 1
    for m in range(LIGHTEST, parent + 1):
        top = best[u64(HEAVIEST + m)] - gains[m]
        for r in range(len(RESIDUES)):
            behind = min(top - best[u64(HEAVIEST + m - RESIDUES[r])], 16)
            starts[r] = ((m - RESIDUES[r]) & RING - 1) * 32 + 16 - max(behind, 0)
        for k in range(11):
            total = 0.0
            for r in range(len(RESIDUES)):
                total += ABUNDANCES[r] * table[starts[r] + u64(k)]
            table[u64((m & RING - 1) * 32 + 16 + k)] = total
    m, length = parent, 0
    while m > 0:
        r = 0
        while best[HEAVIEST + m - RESIDUES[r]] + gains[m] != best[HEAVIEST + m]:
            r += 1
        peptide[length], m, length = RESIDUES[r], m - RESIDUES[r], length + 1
    return best[-1], table[parent % RING * 32 :][:32].sum()


@threaded
def judge_spectra(evidence, parents, peptides, scores, chances):
    for k in prange(len(parents)):
        scores[k], chances[k] = judge_spectrum(evidence[k], parents[k], peptides[k])


def peptide_significance(evidence, parents):
    peptides = np.zeros((len(parents), evidence.shape[1] // LIGHTEST), int)
    scores, chances = np.empty(len(parents), int), np.empty(len(parents))
    judge_spectra(evidence, parents, peptides, scores, chances)
    return peptides, scores, chances


RISE, RUN = np.array(SLOPES).T.copy()
FIRST = np.cumsum(RISE) - RISE  # Where each slope's rows of stretched samples start.
UNREACHED, SAMPLES = 1e300, int(RISE.sum())


@unrolled
def arrival(cost, stretched, wanted, i, j, k):
    """The cost at a node by slope `k`. The table has four rows and four columns of padding in front."""
    total = cost[u64(i + 4 - RISE[k]), u64(j + 4 - RUN[k])]
    for t in range(RISE[k]):
        total += (stretched[u64(FIRST[k] + t), u64(j)] - wanted[4 - RISE[k] + t]) ** 2
    return total


@leaf
def cheapest_arrivals(cost, stretched, wanted, i, lo, out):
    for step in range(len(out)):
        at = cost, stretched, wanted, i, lo + step
        first = min(arrival(*at, 0), arrival(*at, 1), arrival(*at, 2), arrival(*at, 3))
        second = min(arrival(*at, 4), arrival(*at, 5), arrival(*at, 6), arrival(*at, 7))
        out[step] = min(first, second, arrival(*at, 8), arrival(*at, 9), arrival(*at, 10))


@inlined
def last_four(target, i):
    return target[max(i - 3, 0)], target[max(i - 2, 0)], target[max(i - 1, 0)], target[i]


@finite
def register_curves(curves, q, target, warps, aligned, distances):
    n = len(target)
    cost, stretched, row = (
        np.full((n + 4, n + 20), UNREACHED),
        aligned_empty((SAMPLES, n // 8 * 8 + 24)),
        aligned_empty((n + 24,)),
    )
    cost[4, 4], stretched[:] = 0, 0
    for c in range(len(curves)):
        for k in range(len(RISE)):
            a, b = RISE[k], RUN[k]
            for t in range(a):
                whole, part = (t + 1) * b // a, (t + 1) * b % a / a
                left, right, out = q[c, whole:], q[c, whole + (part > 0) :], stretched[FIRST[k] + t, b:]
                for j in range(n - b):
                    out[j] = math.sqrt(b / a) * (left[j] + part * (right[j] - left[j]))
        for i in range(1, n):
            rest = n - 1 - i  # No path between the corners leaves these bounds.
            lo, hi = max((i + 3) // 4, n - 1 - 4 * rest), min(4 * i, n - 1 - (rest + 3) // 4) + 1
            lo -= lo % 8
            cheapest_arrivals(cost, stretched, last_four(target, i), i, lo, row[: (hi - lo + 7) // 8 * 8])
            out = cost[i + 4, lo + 4 :]
            for j in range(hi - lo):
                out[j] = row[j]
        i = j = n - 1
        distances[c], warps[c, 0], aligned[c, 0] = math.sqrt(cost[i + 4, j + 4] / (n - 1)), 0, curves[c, 0]
        while i > 0:
            best, a, b, wanted = UNREACHED, 1, 1, last_four(target, i)
            for k in range(len(RISE)):
                option = arrival(cost, stretched, wanted, i, j, k)
                if option < best:
                    best, a, b = option, RISE[k], RUN[k]
            for t in range(a):
                place = j - t * b / a
                whole = min(int(place), n - 2)
                warps[c, i - t] = place / (n - 1)
                aligned[c, i - t] = curves[c, whole] + (place - whole) * (curves[c, whole + 1] - curves[c, whole])
            i, j = i - a, j - b


@threaded
def register_all(curves, q, target, parts):
    warps, aligned, distances = np.empty_like(curves), np.empty_like(curves), np.empty(len(curves))
    for part in prange(parts):
        lo, hi = share(part, parts, len(curves))
        register_curves(curves[lo:hi], q[lo:hi], target, warps[lo:hi], aligned[lo:hi], distances[lo:hi])
    return warps, aligned, distances


def elastic_registration(curves, template):
    return register_all(curves, root_velocity(curves), root_velocity(template), min(get_num_threads(), len(curves)))


ABSENT = -(2**30)


@serial
def best_cuts(strips, diagonals, d, lo, hi, best):
    """For the rectangles `(d - k, k)` with `lo <= k <= hi`, the best cut of the first side. Four cuts go at once."""
    for k in range(len(best)):
        best[k] = ABSENT
    for x in range(1, (d - lo) // 2 + 1, 4):
        a, b, c, e = u64(x), u64(x + 1), u64(x + 2), u64(x + 3)
        p, q, r, s = u64(d - x), u64(max(d - x - 1, 0)), u64(max(d - x - 2, 0)), u64(max(d - x - 3, 0))
        for k in range(u64(lo), u64(lo + (min(hi, d - 2 * x) - lo + 16) // 16 * 16)):
            one = max(i32(strips[a, k] + diagonals[p, k]), i32(strips[b, k] + diagonals[q, k]))
            two = max(i32(strips[c, k] + diagonals[r, k]), i32(strips[e, k] + diagonals[s, k]))
            best[k] = max(best[k], max(one, two))


@serial
def guillotine_cutting(sizes, prices, width, height, cut_cost=3):
    """Fills in one antidiagonal at a time, and finds again only the cuts that the whole sheet needs."""
    value = np.zeros((width + 1, height + 1), i64)
    for k in range(len(sizes)):
        w, h = sizes[k]
        if w <= width and h <= height:
            if prices[k] * (width * height) >= -ABSENT * w * h:
                raise ValueError("expected values that fit 30 bits")
            value[w, h] = max(value[w, h], prices[k])
    whole = np.zeros(height + 1, i64)
    for w in range(1, width + 1):
        top = 0
        for h in range(1, height + 1):
            top = max(top, value[w, h])
            value[w, h] = whole[h] = max(whole[h], top)
    tall, wide, last = height + 17, width + 17, width + height
    by_width, by_height = np.full((width + 4, tall), ABSENT, i32), np.full((height + 4, wide), ABSENT, i32)
    along_height, along_width = np.full((last + 1, tall), ABSENT, i32), np.full((last + 1, wide), ABSENT, i32)
    across, down = np.empty(tall, i32), np.empty(wide, i32)
    for d in range(2, last + 1):
        lo, hi = max(d - width, 1), min(d - 1, height)
        best_cuts(by_width, along_height, d, lo, hi, across)
        best_cuts(by_height, along_width, d, d - hi, d - lo, down)
        for k in range(u64(lo), u64(hi + 1)):
            j = u64(d) - k
            value[j, k] = top = max(value[j, k], max(across[k], down[j]) - cut_cost)
            by_width[j, k] = by_height[k, j] = along_height[u64(d), k] = along_width[u64(d), j] = top
    counts, pieces = np.zeros(len(sizes), i64), [(width, height)]
    while pieces:
        w, h = pieces.pop()
        pane, price = -1, 0
        for k in range(len(sizes)):
            if sizes[k, 0] <= w and sizes[k, 1] <= h and prices[k] > price:
                pane, price = k, prices[k]
        if price == value[w, h]:
            if pane >= 0:
                counts[pane] += 1
            continue
        x = y = 1
        while 2 * x <= w and value[x, h] + value[w - x, h] - cut_cost != value[w, h]:
            x += 1
        if 2 * x <= w:
            pieces.extend([(x, h), (w - x, h)])
            continue
        while value[w, y] + value[w, h - y] - cut_cost != value[w, h]:
            y += 1
        pieces.extend([(w, y), (w, h - y)])
    return value, counts


@inlined
def rank_option(option, i, low, runner, source):
    better = option < low
    worse = low if better else option
    return option if better else low, worse if worse < runner else runner, i if better else source


@unbounded
def extend_routes(cost, start, spare, before, low, runner, source):
    """From every last customer at one load to every next one, four last customers at a time."""
    for j in range(len(low)):
        low[j], runner[j], source[j] = np.inf, np.inf, 0
    for i in range(0, len(cost), 4):
        p, q, r, s = cost[i], cost[i + 1], cost[i + 2], cost[i + 3]
        a, b, c, d = start[i], start[i + 1], start[i + 2], start[i + 3]
        e, f, g, h = spare[i], spare[i + 1], spare[i + 2], spare[i + 3]
        w, x, y, z = before[i], before[i + 1], before[i + 2], before[i + 3]
        for j in range(len(low)):
            one, two, k = rank_option((e if j == w else a) + p[j], i, low[j], runner[j], source[j])
            one, two, k = rank_option((f if j == x else b) + q[j], i + 1, one, two, k)
            one, two, k = rank_option((g if j == y else c) + r[j], i + 2, one, two, k)
            low[j], runner[j], source[j] = rank_option((h if j == z else d) + s[j], i + 3, one, two, k)


@threaded
def price_routes(cost, demand, best, second, before, work, sources):
    """Each load extends its routes to the later loads. Loads closer than the least demand are independent."""
    capacity, least, parts = len(best) - 1, demand.min(), len(work)
    wave = least - least % parts if least > parts else least
    for first in range(least, capacity - least + 1, wave):
        for part in prange(parts):
            low, runner, source = work[part, 0], work[part, 1], sources[part]
            for load in range(first + i64(part), min(first + wave, capacity - least + 1), parts):
                extend_routes(cost, best[load], second[load], before[load], low, runner, source)
                for j in range(len(demand)):
                    later = load + demand[j]
                    if later <= capacity:
                        best[later, j], second[later, j], before[later, j] = low[j], runner[j], source[j]


def vehicle_route_pricing(distance, demand, prices, capacity):
    n, parts = len(demand), get_num_threads()
    customers, tall, wide = np.arange(n), (n + 3) // 4 * 4, (n + 15) // 16 * 16
    cost = aligned_empty((tall, wide))
    cost.fill(np.inf)
    cost[:n, :n] = distance[1:, 1:] - prices
    cost[customers, customers] = np.inf
    (best, second), before = np.full((2, capacity + 1, tall), np.inf), np.full((capacity + 1, tall), -1)
    best[demand, customers] = distance[0, 1:] - prices
    price_routes(cost, demand, best, second, before, aligned_empty((parts, 2, wide)), aligned_empty((parts, wide), i64))
    loads = best[:, :n].argmin(axis=0)
    return best[loads, customers] + distance[1:, 0], loads, before[loads, customers]


@leaf
def copy_site(cost, alleles, penalties, one, both, moves, low, partner):
    """One site's costs, and their least in each column. `penalties` has a row for each allele."""
    for i in range(len(cost)):
        row, penalty, move, own, at = cost[i], penalties[alleles[i]], moves[i], one[i], i32(i)
        for j in range(len(row)):
            best, other = row[j], one[j]
            way, best = i32(own < best), min(own, best)
            way, best = i32(2) if other < best else way, min(other, best)
            way, best = i32(3) if both < best else way, i32(min(both, best) + penalty[j])
            row[j], move[j] = best, way
            least, source = low[j], partner[j]
            low[j], partner[j] = min(best, least), max(source, i32(at & -i32(best < least)))


@finite
def trace_mosaic(panel, penalties, recombination, moves):
    (sites, n), wide = panel.shape, moves.shape[2]
    cost, work = aligned_empty((n, wide), i32), aligned_empty((2 + penalties.shape[1], wide), i32)
    partners, leaders = np.zeros((sites + 1, wide), i32), np.empty(sites, i64)
    cost[:], work[:] = 0, 0
    one, low, by_allele = work[0], work[1], work[2:]
    for t in range(sites):
        alleles, switch = panel[t], recombination[t]
        for j in range(wide):
            one[j], low[j] = low[j] + switch, 2**31 - 1
        leaders[t] = one[:n].argmin()
        for allele in range(alleles.min(), alleles.max() + 1):
            for j in range(n):
                by_allele[allele, j] = penalties[t, u64(allele + alleles[j])]
        copy_site(cost, alleles, by_allele, one, i32(one[leaders[t]] + switch), moves[t], low, partners[t + 1])
    path = np.empty((sites, 2), i64)
    i, j = divmod(cost[:, :n].argmin(), n)
    total = cost[i, j]
    for t in range(sites - 1, -1, -1):
        path[t, 0], path[t, 1], move = i, j, moves[t, i, j]
        if move == 3:
            i = leaders[t]
        if move == 2:
            i = partners[t, j]
        elif move:
            j = partners[t, i]
    return path, total


def haplotype_mosaic(panel, penalties, recombination):
    moves = np.empty((*panel.shape, (panel.shape[1] + 15) // 16 * 16), np.int8)  # NumPy asks for huge pages.
    path, total = trace_mosaic(panel, penalties, recombination, moves)
    return path, i32(total)


@cache
def trellis_for(choices):
    """With the number of quantisers fixed, the search among them unrolls and the loop over the levels vectorises."""

    @ordered
    def best_arrivals(cost, jump, best, previous):
        for level in range(len(best)):
            least, source = cost[0, level] + jump[0], 0
            for q in range(1, choices):
                candidate = cost[q, level] + jump[q]
                source, least = (q, candidate) if candidate < least else (source, least)
            best[level], previous[level] = least, source

    @ordered
    def encode_frame(lo, hi, cost, jump, sizes, distortion, capacity, drain, best, previous, out):
        for q in range(lo, hi):
            best_arrivals(cost, jump[q], best, previous[q])
            shift, added = min(max(sizes[q] - drain, -capacity), capacity), distortion[q]
            start, stop = max(shift, 0), min(capacity + shift, capacity)
            source, target = best[start - shift :], out[q, start:stop]
            for level in range(len(target)):
                target[level] = source[level] + added
            out[q, :start], out[q, stop:] = np.inf, np.inf

    @threaded
    def fill_trellis(costs, jump, sizes, distortion, capacity, drain, best, previous):
        for t in range(len(sizes)):
            for part in prange(len(best)):
                (lo, hi), cost, out = share(part, len(best), choices), costs[t & 1], costs[~t & 1]
                encode_frame(lo, hi, cost, jump, sizes[t], distortion[t], capacity, drain, best[part], previous[t], out)

    return fill_trellis


@serial
def trace_quantisers(previous, sizes, drain, q, level):
    chosen, fullness = np.empty(len(sizes), i64), np.empty(len(sizes), i64)
    for t in range(len(sizes) - 1, -1, -1):
        chosen[t], fullness[t] = q, level
        level -= sizes[t, q] - drain
        q = i64(previous[t, q, level])
    return chosen, fullness


def rate_control(sizes, distortion, capacity, drain=20, flicker=0.4):
    (frames, choices), wide = sizes.shape, (capacity + 15) // 16 * 16
    jump = flicker * np.subtract.outer(np.arange(choices), np.arange(choices)) ** 2
    costs, previous = aligned_empty((2, choices, wide)), np.empty((frames, choices, wide), np.uint8)
    costs[:] = np.inf
    costs[0, :, capacity // 2] = 0
    best = aligned_empty((get_num_threads(), wide))
    trellis_for(choices)(costs, jump, sizes, distortion, capacity, drain, best, previous)
    cost = costs[frames & 1, :, : capacity // 2 + 1]
    return *trace_quantisers(previous, sizes, drain, *np.unravel_index(cost.argmin(), cost.shape)), cost.min()


ABREAST = 32  # Paragraphs that are set side by side.


@unbounded
def line_ratios(start, end, room, stretch, shrink, limit, ratios):
    """Returns whether any of the lines fits."""
    fits = 0
    for p in range(ABREAST):
        slack = room - (end[p] - start[p])
        ratios[p] = ratio = min(slack / (stretch if slack > 0 else shrink), limit)
        fits += ratio >= -1
    return fits > 0


@unbounded
def line_totals(ratios, best, clash, origin, out):
    """`out` has the totals, the classes, and four times the start plus the class before."""
    for p in range(ABREAST):
        ratio = ratios[p]
        demerits = (10 + 100 * abs(ratio) ** 3) ** 2 if ratio >= -1 else np.inf
        a, b = best[p] + (clash if ratio >= 0.5 else 0.0), best[ABREAST + p] + (clash if ratio >= 1 else 0.0)
        c = best[2 * ABREAST + p] + (clash if ratio < -0.5 else 0.0)
        d = best[3 * ABREAST + p] + (clash if ratio < 0.5 else 0.0)
        a, first = (b, 1.0) if b < a else (a, 0.0)
        c, second = (d, 3.0) if d < c else (c, 2.0)
        out[p], out[2 * ABREAST + p] = (c if c < a else a) + demerits, origin + (second if c < a else first)
        out[ABREAST + p] = (
            (1.0 if ratio >= -0.5 else 0.0) + (1.0 if ratio >= 0.5 else 0.0) + (1.0 if ratio >= 1 else 0.0)
        )


@unbounded
def keep_best(lines, best, origins):
    for c in range(4):
        least, origin = best[c * ABREAST :], origins[c * ABREAST :]
        for p in range(ABREAST):
            total, source = lines[p], lines[2 * ABREAST + p]
            if (lines[ABREAST + p] == c) & (total < least[p]):
                least[p], origin[p] = total, source


@unbounded
def fill_breaks(edges, best, origins, work, measure, space, stretch, shrink, most, clash):
    n, ratios, lines = len(edges) - 1, work[:ABREAST], work[ABREAST:]
    best[0] = np.inf
    best[0, ABREAST : 2 * ABREAST] = 0
    for j in range(1, n + 1):
        first, limit = max(j - most, 0), 0.0 if j == n else np.inf
        for i in range(first, j):
            gaps = j - 1 - i
            room, give = measure - gaps * space, max(gaps, 1)
            if line_ratios(edges[i], edges[j], room, give * stretch, give * shrink, limit, ratios) or i == first:
                line_totals(ratios, best[i], clash, 4.0 * i, lines)
                if i == first:
                    for c in range(4):
                        for p in range(ABREAST):
                            best[j, c * ABREAST + p], origins[j, c * ABREAST + p] = np.inf, lines[2 * ABREAST + p]
                keep_best(lines, best[j], origins[j])


@serial
def set_paragraphs(lo, hi, widths, measure, space, stretch, shrink, most, clash, begins, demerits):
    n = widths.shape[1]
    edges, work = aligned_empty((n + 1, ABREAST)), aligned_empty((4 * ABREAST,))
    best, origins = aligned_empty((n + 1, 4 * ABREAST)), aligned_empty((n + 1, 4 * ABREAST))
    edges[0] = 0
    for top in range(lo, hi, ABREAST):
        for j in range(n):
            for p in range(ABREAST):
                edges[j + 1, p] = edges[j, p] + widths[min(top + p, hi - 1), j]
        fill_breaks(edges, best, origins, work, measure, space, stretch, shrink, most, clash)
        for p in range(min(ABREAST, hi - top)):
            j, c = n, best[n, p::ABREAST].argmin()
            demerits[top + p] = best[n, c * ABREAST + p]
            while j > 0:
                j, c = divmod(i64(origins[j, c * ABREAST + p]), 4)
                begins[top + p, j] = True


@threaded
def set_pages(widths, measure, space, stretch, shrink, most, clash, parts):
    begins, demerits = np.zeros(widths.shape, np.bool_), np.empty(len(widths))
    for part in prange(parts):
        lo, hi = share(part, parts, len(widths))
        set_paragraphs(lo, hi, widths, measure, space, stretch, shrink, most, clash, begins, demerits)
    return begins, demerits


def break_paragraphs(widths, measure=340.0, space=3.33, stretch=1.67, shrink=1.11, most=20, clash=3000.0):
    return set_pages(widths, measure, space, stretch, shrink, most, clash, get_num_threads())


@intrinsic
def least_rows(_, out, table, after):
    """`out[:8] = table[after[:6] + 1, :8].min(axis=0)`, for rows of eight."""

    def generate(context, builder, signature, args):
        target, source, places = (context.make_array(t)(context, builder, a).data for t, a in zip(signature.args, args))
        vector, word, least = ir.VectorType(ir.DoubleType(), 8).as_pointer(), ir.IntType(64), None
        for k in range(6):
            at = builder.add(builder.sext(builder.load(builder.gep(places, [word(k)])), word), word(1))
            row = builder.load(builder.gep(builder.bitcast(source, vector), [at]), align=8)
            least = row if least is None else builder.select(builder.fcmp_ordered("<", row, least), row, least)
        builder.store(least, builder.bitcast(target, vector), align=8)
        return context.get_dummy_value()

    if after.dtype == types.int32:
        return types.void(out, table, after), generate


@unbounded
def value_boards(lo, hi, moves, once, doubles, pairs, pips, rolls, waste):
    """Boards are shifted by one, past the forbidden move. `once` holds the rolls in column six."""
    for board in range(u64(lo), u64(hi)):
        own, total = board + u64(1), 0.0
        for die in range(6):
            after, third, fourth = moves[board, die], np.inf, np.inf
            least_rows(pairs[die], once, after)
            for point in range(6):
                at = u64(after[point] + 1)
                a, b = doubles[at, die, 0], doubles[at, die, 1]
                third, fourth = a if a < third else third, b if b < fourth else fourth
            once[own, die], doubles[own, die, 0], doubles[own, die, 1] = pairs[die, 6], pairs[die, die], third
            total += fourth
        for die in range(6):
            for other in range(die):
                a, b = pairs[die, other], pairs[other, die]
                total += 2 * (a if a < b else b)
        once[own, 6] = rolls[board] = value = 1 + total / 36
        once[own, 7], waste[board] = 0, 49 / 6 * value - pips


@threaded
def value_levels(moves, levels, once, doubles, pairs):
    parts, rolls, waste = len(pairs), np.empty(len(moves)), np.empty(len(moves))
    rolls[0] = waste[0] = 0
    for pips in range(1, len(levels) - 1):
        first, count = levels[pips], levels[pips + 1] - levels[pips]
        if count < 64:
            value_boards(first, first + count, moves, once, doubles, pairs[0], pips, rolls, waste)
        else:
            for part in prange(parts):
                lo, hi = share(part, parts, count)
                value_boards(first + lo, first + hi, moves, once, doubles, pairs[part], pips, rolls, waste)
    return rolls, waste


def bear_off(moves, levels):
    once, doubles = aligned_empty((len(moves) + 1, 8)), aligned_empty((len(moves) + 1, 6, 2))
    once[0], doubles[0], once[1], doubles[1] = np.inf, np.inf, 0, 0
    return value_levels(np.ascontiguousarray(moves), levels, once, doubles, aligned_empty((get_num_threads(), 64, 8)))


@leaf
def plan_stretch(i, j, cost, plan, elapsed, taping, sizes, tapes, never, choice):
    best, m = cost[i, j], cost.shape[2]
    need = min(tapes[i], m)
    after, rest = cost[i + 1, j], best[need:]
    best[:need], choice[:] = never, 0
    for s in range(m - need):
        rest[s] = after[s] + taping[i]
    for k in range(i + 1, j):
        need, time, option = min(sizes[k], m), elapsed[k] - elapsed[i], k - i
        for s in range(need):
            if never < best[s]:
                best[s], choice[s] = never, option
        after, before, rest, chosen = cost[k, j], cost[i, k, need:], best[need:], choice[need:]
        for s in range(m - need):
            value, held = time + after[s] + before[s], rest[s]
            rest[s], chosen[s] = min(value, held), max(chosen[s], option if value < held else 0)
    out = plan[i, j]
    for s in range(m):
        best[s], out[s] = min(best[s], never), choice[s]


@threaded
def plan_chain(cost, plan, elapsed, taping, sizes, tapes, never, choices):
    n, parts = len(sizes), len(choices)
    for length in range(1, n + 1):
        for part in prange(parts):
            lo, hi = share(part, parts, n - length + 1)
            for k in range(hi - lo):  # To and fro, so that each length starts on rows that are still in the cache.
                i = lo + k if length & 1 else hi - 1 - k
                plan_stretch(
                    i, i + length, cost, plan, elapsed, taping, sizes, tapes, never, choices[part, : cost.shape[2]]
                )


def rematerialise_chain(forward, backward, sizes, tapes, slots, never=10**9):
    n, elapsed = len(forward), np.concatenate([[0], np.cumsum(forward)])
    cost, plan = np.empty((n + 1, n + 1, slots + 1), int), np.zeros((n + 1, n + 1, slots + 1), np.int16)
    cost[np.arange(n + 1), np.arange(n + 1)] = 0
    choices = np.empty((get_num_threads(), slots + 64), int)
    plan_chain(cost, plan, elapsed, forward + backward, sizes, tapes, never, choices)
    return cost[0, n].copy(), plan


@leaf
def add_counts(target, source):
    for q in range(len(target)):
        target[q] += source[q]


@finite
def count_coalitions(votes, losing, lightest, heaviest):
    """Each row is empty outside its bounds. Two voters go down the rows together, while these are in the cache."""
    n, quota = len(votes), losing.shape[1]
    for first in range(0, n, 2):
        for lead in range(first, -2, -1):
            for lag in range(min(2, n - first)):
                size, w = lead + lag, votes[first + lag]
                if size >= 0 and lightest[size] + w < quota:
                    lo, hi = lightest[size] + w, min(heaviest[size] + w, quota - 1)
                    add_counts(losing[size + 1, lo : hi + 1], losing[size, lo - w :])
                    lightest[size + 1], heaviest[size + 1] = min(lightest[size + 1], lo), max(heaviest[size + 1], hi)


@threaded
def count_swings(votes, losing, lightest, heaviest, swings):
    """Taking a voter out and summing are fused: each stretch of a row counts towards one size, with a sign."""
    parts, n, quota = len(swings), len(votes), losing.shape[1]
    for part in prange(parts):
        for size in range(i64(part), n, parts):
            for i in range(n):
                for back in range(n - size):
                    lo = max(quota - (back + 1) * votes[i], lightest[size])
                    hi = min(quota - back * votes[i], heaviest[size] + 1)
                    if lo < hi:
                        swings[part, i, size + back] += (1 - 2 * (back & 1)) * total_of(losing[size, lo:hi])


def voting_power(votes, quota):
    n, sizes = len(votes), np.arange(1, len(votes))
    losing, lightest, heaviest = np.zeros((n + 1, quota), i64), np.full(n + 1, quota), np.zeros(n + 1, i64)
    losing[0, 0], lightest[0], shares = 1, 0, np.zeros((get_num_threads(), n, n), i64)
    count_coalitions(np.sort(votes), losing, lightest, heaviest)  # The small first, so that the rows stay short.
    count_swings(votes, losing, lightest, heaviest, shares)
    swings = shares.sum(axis=0)
    decisive = swings.sum(axis=1)
    return swings @ np.cumprod(np.append(1 / n, sizes / (n - sizes))), decisive / decisive.sum(), decisive


@intrinsic
def least_of_rows(_, out, table, chosen):
    """`out[:32] = table[chosen, :32].min(axis=0)`, for a tuple of rows."""

    def generate(context, builder, signature, args):
        target, source = unpack_arrays(context, builder, signature, args)
        vector = ir.VectorType(context.get_value_type(table.dtype), 32)
        places = [row_pointer(builder, source, row, vector) for row in cgutils.unpack_tuple(builder, args[2])]
        least, *rows = (builder.load(place, align=2) for place in places)
        for row in rows:
            least = builder.select(builder.icmp_signed("<", row, least), row, least)
        builder.store(least, builder.bitcast(target.data, vector.as_pointer()), align=2)
        return context.get_dummy_value()

    return types.void(out, table, chosen), generate


@unrolled
def move_cop(moves, table, out):
    for i in range(len(moves)):
        chosen = moves[i, 0], moves[i, 1], moves[i, 2], moves[i, 3], moves[i, 4]
        for j in range(0, table.shape[1], 32):
            least_of_rows(out[i, j:], table[:, j:], chosen)


@leaf
def pursue(robber, moves, old, new, first, second, flat):
    """The robber's place is the first index. The table is symmetric in the cops, so one transpose is enough."""
    n, wide, won, to = len(moves), first.shape[1], 0, moves[robber]
    a, b, c, d, e = old[to[0]], old[to[1]], old[to[2]], old[to[3]], old[to[4]]
    for q in range(n * wide):
        flat[0, q] = max(a[q], b[q], c[q], d[q], e[q])
    first[robber], first[:, robber] = 0, 0
    move_cop(moves, first, second)
    for i in range(0, n, 8):
        for j in range(0, n, 8):
            transpose_tile(first[j:, i:], second[i:, j:])
    move_cop(moves, first, second)
    before, after, chasing = old[robber], new[robber], flat[1]
    for q in range(n * wide):
        later = i16(chasing[q] + 1)
        after[q], won = min(later, before[q]), i32(won + (later < before[q]))
    return won


@threaded
def pursue_all(moves, old, new, work, flat):
    won = 0
    for part in prange(len(work)):
        lo, hi = share(part, len(work), len(moves))
        for robber in range(lo, hi):
            won += pursue(robber, moves, old, new, work[part, 0], work[part, 1], flat[part])
    return won


def cops_and_robber(moves, never=10_000):
    if moves.shape[1] != 5:
        raise ValueError("expected five moves")
    n, wide, parts, won = len(moves), round_up(len(moves), 32), get_num_threads(), []
    (old, new), work = aligned_empty((2, n, n * wide), i16), aligned_empty((parts, 2, wide, wide), i16)
    start, places = old.reshape(n, n, wide), np.arange(n)
    start[:], work[:] = never, 0
    start[..., n:] = start[places, places] = start[places, :, places] = 0
    while count := pursue_all(moves, old, new, work, work.reshape(parts, 2, -1)):
        won.append(count)
        old, new = new, old
    rounds = old.reshape(n, n, wide)
    return rounds[..., :n].transpose(1, 2, 0), np.argmin(rounds.max(axis=0)[:, :n]), np.array(won)


READS = 32  # They lie side by side.
LOWEST = -(2**30)


@intrinsic
def sweep_loci(_, score, ring, bases, donors, acceptors, read, costs, shortest):
    """One base of each read against the whole of its locus, with the running maxima in registers.

    `bases` starts one column late. The length of `ring` is a power of two, and it holds the introns that are open.
    """

    def generate(context, builder, signature, args):
        scores, opened, *flags, own = unpack_arrays(context, builder, signature, args)
        words, octets = ir.VectorType(WORD, READS), ir.VectorType(ir.IntType(8), READS)
        match, mismatch, gap, intron, unusual = (
            repeated(builder, cost, READS) for cost in cgutils.unpack_tuple(builder, args[6])
        )
        base = builder.load(vector_at(builder, own, octets), align=1)
        wrap = builder.sub(builder.extract_value(opened.shape, 0), ir.IntType(64)(1))
        corner, run, inside = (cgutils.alloca_once_value(builder, words([LOWEST] * READS)) for _ in range(3))

        def greater(a, b):
            return builder.select(builder.icmp_signed(">", a, b), a, b)

        def slot(column):
            return row_pointer(builder, opened, builder.and_(column, wrap), words)

        with cgutils.for_range(builder, builder.extract_value(scores.shape, 0)) as loop:
            rows = (builder.load(row_pointer(builder, array, loop.index, octets), align=1) for array in flags)
            same, donor, acceptor = (
                builder.icmp_unsigned("==", row, wanted) for row, wanted in zip(rows, (base, *[octets(None)] * 2))
            )
            place = row_pointer(builder, scores, loop.index, words)
            above = builder.load(place, align=4)
            diagonal = builder.add(builder.load(corner), builder.select(same, match, mismatch))
            best = greater(greater(builder.sub(above, gap), diagonal), builder.sub(builder.load(run), gap))
            entered = greater(builder.load(inside), builder.select(donor, best, builder.sub(best, unusual)))
            builder.store(entered, slot(loop.index), align=4)
            spliced = builder.sub(builder.load(slot(builder.sub(loop.index, args[7])), align=4), intron)
            builder.store(greater(best, builder.select(acceptor, spliced, builder.sub(spliced, unusual))), place, 4)
            for value, variable in ((above, corner), (best, run), (entered, inside)):
                builder.store(value, variable)
        return context.get_dummy_value()

    return types.void(score, ring, bases, donors, acceptors, read, costs, types.int64), generate


@leaf
def splice_reads(reads, loci, costs, shortest, score, ring, letters, flat, best, ends):
    """In the second and third planes of `letters`, zero marks a usual end of an intron."""
    (n, span), bases, read = loci.shape, letters[0], letters[0, 0]
    bases[:], score[:] = 255, 0
    for i in range(n):
        for j in range(span):
            bases[j + 2, i] = loci[i, j]
    for q in range(READS * (span + 1)):
        flat[1, q] = flat[0, q + 2 * READS] ^ 2 | flat[0, q + 3 * READS] ^ 3
    for q in range(READS * (span + 1)):
        flat[2, q] = flat[0, q] | flat[0, q + READS] ^ 2
    for k in range(reads.shape[1]):
        ring[:] = LOWEST
        for i in range(n):
            read[i] = reads[i, k]
        sweep_loci(score, ring, bases[1:], letters[1], letters[2], read, costs, shortest)
    top, at = ring[0], ring[1]
    top[:] = LOWEST
    for j in range(span + 1):
        for i in range(len(top)):
            top[i], at[i] = max(top[i], score[j, i]), i32(j) if score[j, i] > top[i] else at[i]
    for i in range(n):
        best[i], ends[i] = top[i], at[i]


@threaded
def align_all(reads, loci, costs, shortest, scores, rings, letters, flat):
    best, ends = np.empty(len(reads), i32), np.empty(len(reads), i64)
    for part in prange(len(scores)):
        lo, hi = share(part, len(scores), len(reads))
        score, ring = scores[part], rings[part]
        for top in range(lo, hi, READS):
            own, places = reads[top : min(top + READS, hi)], loci[top : min(top + READS, hi)]
            splice_reads(own, places, costs, shortest, score, ring, letters[part], flat[part], best[top:], ends[top:])
    return best, ends


def spliced_alignment(reads, loci, match=2, mismatch=-3, gap=4, intron=12, unusual=8, shortest=20):
    span, parts, costs = loci.shape[1], get_num_threads(), tuple(i32([match, mismatch, gap, intron, unusual]))
    scores, letters = aligned_empty((parts, span + 1, READS), i32), np.empty((parts, 3, span + 4, READS), u8)
    rings = aligned_empty((parts, 1 << shortest.bit_length(), READS), i32)
    return align_all(reads, loci, costs, shortest, scores, rings, letters, letters.reshape(parts, 3, -1))
