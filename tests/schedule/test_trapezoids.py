"""Time loops over grids, in which a band of rows goes through several steps at once."""

import numpy as np
import pytest

import clearwing as cw
from clearwing.loops import statements as st
from tests.fuzz.tuning import tuned
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

EAGER = ["loops.trapezoids", "loops.stencils", "analysis.doubts"]


def is_cut(program):
    return any(isinstance(step, st.Assign) and step.symbol.name == "low" for step in program.body.walk())


def grids(rows, columns=11):
    return random(rows, columns), random(rows, columns + 1)[:, 1:].copy()


def around(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def in_turns(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = around(a) / 4
        a[1:-1, 1:-1] = around(b) / 4


def with_walls(u, b, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (around(u) - 4 * u[1:-1, 1:-1])
        u[0], u[-1] = u[1], u[-2]
        u[:, 0] = u[:, 1]


def staggered(e, h, steps):
    for t in range(steps):
        e[0] = t
        e[1:] -= 0.5 * (h[1:] - h[:-1])
        h[:-1] -= 0.5 * (e[1:] - e[:-1])


def periodic(u, v, steps):
    for _ in range(steps):
        u, v = u + 0.1 * (np.roll(v, 2, 0) - v), v + 0.1 * (np.roll(u, -1, 0) - np.roll(u, 1, 1))
    return u, v


def ghost_rows(u, b, steps):
    for _ in range(steps):
        u[0], u[-1] = u[-2], u[1]
        u[1:-1] = (u[:-2] + u[2:]) / 2


def three_levels(u, old, steps):
    for _ in range(steps):
        new = np.zeros_like(u)
        new[1:-1, 1:-1] = around(u) / 2 - old[1:-1, 1:-1]
        old, u = u, new
    return old, u


def through_fluxes(u, b, steps):
    for _ in range(steps):
        flux = np.sqrt(np.abs(np.diff(u, axis=0)) + b[1:]) / (1 + u[1:] * u[:-1])
        u[1:-1] += 0.01 * np.diff(flux, axis=0)


def with_a_clock(u, b, steps):
    clock, times, probe = 0.0, np.zeros(steps), np.zeros(steps)
    for t in range(steps):
        clock += 0.25
        u[1:-1, 1:-1] = around(u) / 4 + clock * b[1:-1, 1:-1]
        if t % 3 == 1:
            u[2, 3] += clock
        times[t], probe[t] = clock, u[-3, 2]
    return clock, times, probe


def with_records(u, b, steps):
    peaks, counts = np.zeros(steps), np.zeros(steps, int)
    for t in range(steps):
        u[1:-1, 1:-1] = around(u) / 4
        peaks[t], counts[t] = 2 * u[1:-1].max(), np.count_nonzero(u > 5)
    return peaks, counts


def with_snapshots(u, b, steps):
    film = np.zeros((steps, *u.shape))
    for t in range(steps):
        u[1:-1, 1:-1] = around(u) / 4
        film[t] = u
    return film


def along_a_line(a, b, steps):
    u = a.ravel()
    for _ in range(steps):
        u = (np.roll(u, 1) + np.roll(u, -3)) / 2
    return u


def of_components(a, b, steps):
    q = np.stack([a, b, a * b])
    for _ in range(steps):
        q[:, 1:-1] = (q[:, :-2] + q[::-1, 2:]) / 2
    return q


STENCILS = [
    in_turns,
    with_walls,
    staggered,
    periodic,
    ghost_rows,
    three_levels,
    through_fluxes,
    with_a_clock,
    with_records,
    with_snapshots,
    along_a_line,
    of_components,
]


@pytest.mark.parametrize("function", STENCILS)
def test_bands_give_the_same_bits(function):
    with tuned(EAGER, None):
        scheduled = Scheduled(function, *grids(120), 7, exact=True)
        assert is_cut(scheduled.program)
        check(scheduled.jitted, *grids(131), 8, exact=True)
        assert all(is_cut(each.compilation.product("schedule")) for each in scheduled.jitted.dispatcher.variants)
        for rows, steps in [(97, 2), (64, 3), (300, 70), (120, 0), (97, 1), (31, 5), (17, 9), (9, 4), (4, 3)]:
            check(scheduled.jitted, *grids(rows), steps, exact=True)


@pytest.mark.parametrize("function", [in_turns, periodic, with_records])
def test_a_large_grid_is_cut_for_the_threads(function):
    scheduled = Scheduled(function, *grids(701, 300), 21, exact=True)
    assert is_cut(scheduled.program)
    with cw.options(threads=5):
        check(scheduled.jitted, *grids(701, 300), 37, exact=True)
        check(scheduled.jitted, *grids(820, 333), 18, exact=True)


def test_a_total_over_components_counts_each_once():
    def counts(q, steps):
        log = np.zeros(steps, int)
        for t in range(steps):
            q[:, 1:-1] = (q[:, :-2] + q[:, 2:]) / 2
            log[t] = np.count_nonzero(q > 5)
        return log

    assert is_cut(Scheduled(counts, random(4, 700, 200), 9).program)


def test_only_the_band_that_holds_a_probe_stores_what_it_finds():
    def probed(a, b, out, steps):
        for _ in range(steps):
            b[1:-1, 1:-1] = around(a) / 4
            a[1:-1, 1:-1] = around(b) / 4
            out[0] += a[350, 5]

    scheduled = Scheduled(probed, *grids(701, 300), np.zeros(2), 21)
    assert is_cut(scheduled.program)
    guarded = [step for branch in scheduled.all(st.If) for step in branch.then.walk()]
    assert all(store in guarded for store in scheduled.all(st.Store) if store.place.array.name == "out")


def test_a_small_grid_is_not_cut():
    assert not is_cut(Scheduled(in_turns, *grids(120, 120), 21).program)


def test_a_sum_does_not_depend_on_the_threads():
    def energies(u, steps):
        log = np.zeros(steps)
        for t in range(steps):
            u[1:-1, 1:-1] = around(u) / 4
            log[t] = np.sum(u * u)
        return log

    scheduled = Scheduled(energies, random(701, 300), 21)
    assert is_cut(scheduled.program)
    with cw.options(threads=1):
        alone = scheduled.jitted(random(701, 300), 21)
    with cw.options(threads=3):
        np.testing.assert_array_equal(scheduled.jitted(random(701, 300), 21), alone)


def normalises(u, b, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = around(u) / u.max()


def steers_by_a_record(u, b, steps):
    rate = 0.25
    for _ in range(steps):
        u[1:-1, 1:-1] = around(u) * rate
        rate = 1 / u.max()


def feeds_back_a_probe(u, b, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = around(u) / u[50, 5]


def mirrors(u, b, steps):
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[:1:-1]) / 2


def links_far_rows(u, b, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = around(u) / 4
        u[20] = u[90]


@pytest.mark.parametrize("function", [normalises, steers_by_a_record, feeds_back_a_probe, mirrors, links_far_rows])
def test_rows_that_depend_on_distant_ones_are_not_cut(function):
    with tuned(EAGER, None):
        assert not is_cut(Scheduled(function, *grids(120), 7).program)


def test_grids_that_overlap_are_not_cut():
    both = random(125, 11)
    with tuned(EAGER, None):
        assert not is_cut(Scheduled(in_turns, both[:-5], both[5:], 7).program)
