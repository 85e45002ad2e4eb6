"""A fixed sample of generated programs, and the parts of the fuzzer that decide what counts as a failure."""

import random

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.internal import constants_ast
from hypothesis.internal.conjecture import providers

from clearwing.loops.dependence import Dependences
from tests.fuzz.generate import generate, programs
from tests.fuzz.program import Program
from tests.fuzz.reduce import reduce
from tests.fuzz.referee import Ambiguous, Referee
from tests.fuzz.verdict import Isolated, compare, judge

ARGUMENTS = "def arguments(n, m, k):\n    return data(0, (n,), 'f8'), data(1, (n,), 'i4')\n"


def written(*lines):
    return Program(ARGUMENTS + "def program(a, b):\n" + "".join(f"    {line}\n" for line in lines), ((50, 0, 0),))


@pytest.mark.parametrize("batch", range(4))
def test_generated_programs_agree_with_numpy(batch, monkeypatch):
    # Hypothesis would mix in the constants of whichever modules earlier tests imported, and so vary the sample.
    monkeypatch.setattr(providers, "_get_local_constants", constants_ast.Constants)
    providers.CONSTANTS_CACHE.cache.clear()

    @seed(batch)
    @settings(
        max_examples=8, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(programs())
    def agrees(program):
        compare(program)

    agrees()


def test_a_seed_gives_one_program():
    assert generate(random.Random(5)) == generate(random.Random(5))


@pytest.mark.parametrize(
    "line",
    ["(a / 3).sum()", "a @ (a * 2.0**50)", "b[:] = a * 1e12", "len(a) ** 20", "1 / (a * 0).max()", "a[::2] = a[:25]"],
)
def test_the_referee_rejects_a_call_with_several_right_answers(line):
    program = written(line)
    with pytest.raises(Ambiguous):
        Referee(program.source).rule(program.sizes[0])


def test_a_planted_fault_is_found(monkeypatch):
    program = written("a[1:] = a[:-1] + b[1:]")
    assert judge(program).kind == "agrees"
    monkeypatch.setattr(Dependences, "trips_are_independent", lambda self, loop: True)
    assert judge(program).kind == "differs"


def test_a_failing_program_is_cut_down_to_its_core():
    program = written("c = a * 2", "for i in range(3):", "    b += 1", "    c = c + np.roll(a, 1)", "return b, c")
    reduced = reduce(program, lambda candidate: "np.roll" in candidate.source)
    assert reduced.source.endswith("def program(a, b):\n    c = np.roll(a, 1)\n")


def test_a_crash_is_a_verdict_and_the_next_program_still_runs():
    isolated = Isolated()
    assert isolated(written("__import__('os')._exit(1)")).kind == "crashes or hangs"
    assert isolated(written("return a + b")).kind == "agrees"


def test_the_referee_rejects_a_layout_that_depends_on_the_reuse_of_a_temporary():
    referee = Referee(written("c = np.outer(a, a)", "return c.T * 2 + c").source)
    referee.rule((50, 0, 0))
    with pytest.raises(Ambiguous):
        referee.rule((200, 0, 0))


def test_a_mean_of_an_outer_product_is_compared_only_under_exact_math():
    assert Referee(written("return (a[:, None] * a).mean(1)").source).rule((50, 0, 0)).needs_exact_math
    assert not Referee(written("return (a * a).mean()").source).rule((50, 0, 0)).needs_exact_math
