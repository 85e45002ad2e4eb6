"""A fixed sample of generated programs. For more, run `python -m tests.fuzz --backend xla`."""

import random
from dataclasses import replace

import pytest

from tests.fuzz.generate import generate
from tests.fuzz.verdict import judge

pytest.importorskip("jax")


def test_generated_programs_agree_with_numpy_or_are_refused():
    """Each runs at one size, since XLA would compile anew for every other."""
    programs = {seed: generate(random.Random(seed), backend="xla") for seed in range(4)}
    verdicts = {seed: judge(replace(program, sizes=program.sizes[:1])) for seed, program in programs.items()}
    assert not {seed: verdict for seed, verdict in verdicts.items() if verdict.is_failure}
    assert any(verdict.kind == "agrees" for verdict in verdicts.values())
