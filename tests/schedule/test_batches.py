"""Each small member of a batch goes through a run of statements by itself, as one lane of a vector."""

import numpy as np
import pytest

from clearwing.loops import statements as st
from tests.oracle import check
from tests.schedule.shapes import Scheduled, random

MEMBERS, BEADS = 203, 11
NEIGHBOURS = np.array([[(bead + step) % BEADS for step in (1, 4, 7)] for bead in range(BEADS)])


def pull(x):
    bonds = x[:, 1:] - x[:, :-1]
    tension = bonds / np.sqrt((bonds * bonds).sum(axis=2, keepdims=True) + 1)
    force = np.zeros_like(x)
    force[:, :-1] += tension
    force[:, 1:] -= tension
    return force


def chains(x, v, steps):
    for _ in range(steps):
        v += 0.01 * pull(x)
        x += 0.01 * v
    return (v * v).sum(axis=(1, 2))


def rumours(known, links, rounds):
    for _ in range(rounds):
        heard = np.bitwise_or.reduce(known[:, links], axis=2)
        known = known ^ (np.bitwise_and.reduce(heard[:, links], axis=2) >> 1)
    return known


def steps_within_lanes(made):
    return [part for lanes in made.all(st.Lanes) for part in lanes.body.walk() if getattr(part, "written", False)]


def test_a_vector_of_chains_takes_all_its_steps():
    made = Scheduled(chains, random(MEMBERS, BEADS, 3), random(MEMBERS, BEADS, 3), 30)
    assert steps_within_lanes(made)
    for members, beads, steps in [(MEMBERS + 2, BEADS, 3), (1, BEADS, 2), (0, BEADS, 2), (40, 600, 2), (40, 1, 0)]:
        check(made.jitted, random(members, beads, 3), random(members, beads, 3), steps)


def test_members_gather_by_a_table_that_they_share():
    known = random(MEMBERS * 10, BEADS, dtype=np.uint16)
    made = Scheduled(rumours, known, NEIGHBOURS, 30)
    assert steps_within_lanes(made)
    check(made.jitted, known, NEIGHBOURS - 3, 30)
    check(made.jitted, known, NEIGHBOURS + 1, 30, raises=IndexError)
    check(made.jitted, known[:37], NEIGHBOURS, 0)


def test_arguments_that_overlap_give_numpys_answer():
    both = random(MEMBERS + 1, BEADS, 3)
    check(chains, both[1:], both[:-1], 30)


MIXERS = {
    "neighbours": lambda x: np.roll(x, 1, axis=0),
    "first": lambda x: x[:1],
    "mean": lambda x: x.mean(axis=0),
    "largest": lambda x: x.max(),
}


@pytest.mark.parametrize("name", MIXERS)
def test_members_that_meet_wait_for_each_other(name):
    mix = MIXERS[name]

    def coupled(x, v, steps):
        for _ in range(steps):
            v += 0.01 * (pull(x) + mix(x))
            x += 0.01 * v

    assert not steps_within_lanes(Scheduled(coupled, random(MEMBERS, BEADS, 3), random(MEMBERS, BEADS, 3), 30))


def test_a_pivot_from_each_row_leaves_the_rows_in_place():
    def eliminate(words):
        rows, each = words.copy(), np.arange(len(words))
        for column in range(16):
            bits = rows >> column & 1
            rows ^= bits * rows[each, bits.argmax(axis=1)][:, None]
        return rows

    made = Scheduled(eliminate, np.random.default_rng(0).integers(0, 2**32, (4000, 32), np.uint32))
    assert not made.all(st.Move) and made.heap_sizes == [4000 * 32]


def test_particles_that_mix_their_own_components_go_through_all_steps():
    def gyrate(x, v):
        for _ in range(200):
            v += 0.001 * np.cross(v, x / np.linalg.norm(x, axis=1, keepdims=True))
            x += 0.01 * v

    made = Scheduled(gyrate, random(2000, 3), random(2000, 3) - 4)
    assert not made.all(st.Move)
    assert any(isinstance(part, st.For) and part.written for lanes in made.all(st.Lanes) for part in lanes.body.walk())


TURNS = [[3, 14, 15, 9, 26], [5, 35, 8, 9, 7], [9, 32, 38, 46, 26], [43, 38, 32, 7, 9], [50, 28, 8, 41, 9]]


def scrambled(state, keys):
    for key in keys:
        mixed, moved = state ^ np.bitwise_xor.reduce(state, axis=0), np.empty_like(state)
        for x in range(5):
            for y in range(5):
                turn = TURNS[x][y]
                moved[(x + 2 * y) % 5, y] = mixed[y, x] << turn | mixed[y, x] >> 64 - turn
        state = moved ^ np.roll(moved, 1, axis=1) & np.roll(moved, 2, axis=1) ^ key
    return state[0, :2]


def test_a_state_of_many_words_stays_in_registers_through_all_rounds():
    state, keys = (np.random.default_rng(0).integers(0, 2**64, shape, "u8") for shape in [(5, 5, 4000), 12])
    made = Scheduled(scrambled, state, keys)
    assert not made.all(st.Fail)
    assert any(part.written for lanes in made.all(st.Lanes) for part in lanes.body.walk() if isinstance(part, st.For))
