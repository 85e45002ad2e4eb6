"""A fixed sample of generated programs. For more, run `python -m tests.fuzz --backend xla`."""

import random

import pytest

from tests.fuzz.generate import generate
from tests.fuzz.verdict import judge

pytest.importorskip("jax")


def test_generated_programs_agree_with_numpy_or_are_refused():
    verdicts = {seed: judge(generate(random.Random(seed), backend="xla")) for seed in range(4)}
    assert not {seed: verdict for seed, verdict in verdicts.items() if verdict.is_failure}
    assert any(verdict.kind == "agrees" for verdict in verdicts.values())
