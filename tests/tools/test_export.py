"""`clearwing export`, and exported modules on StableHLO's reference interpreter, which shares nothing with XLA."""

import numpy as np
import optree
import pytest

from benchmarks.workloads import WORKLOADS
from clearwing.interop.closed import is_variable
from clearwing.interop.to_text import export
from clearwing.tools.cli import main
from tests.backends.stablehlo.harness import interpret

SCRIPT = """
import numpy as np

WEIGHTS = np.array([1.0, 2.0, 3.0])

def step(u, gain, steps):
    for _ in range(steps):
        u[1:] += gain * u[:-1]
    return {"total": u @ WEIGHTS}

def noisy(u):
    return u + np.random.random()

def wrong(u):
    return u + WEIGHTS[:2]

step(np.ones(3), 0.5, 2)
noisy(np.ones(3))
wrong(np.ones(3))
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "model.py").write_text(SCRIPT)
    return tmp_path / "model.py"


def test_the_module_stands_alone_and_gives_back_what_it_writes(script, tmp_path, capsys):
    assert main(["export", f"{script}:step", "-o", str(tmp_path / "model.mlir")]) == 0
    text = (tmp_path / "model.mlir").read_text()
    total, u = interpret(text, [np.array([1.0, 0, 0]), 2.0])
    assert (total, u.tolist()) == (21, [1, 4, 4])
    assert """{clearwing.name = "result['total']"}, tensor<3xf64> {clearwing.name = "u"})""" in text
    assert main(["export", f"{script}:step"]) == 0
    assert capsys.readouterr().out == text


@pytest.mark.parametrize(("name", "status", "message"), [("noisy", 1, "model.py:12"), ("wrong", 2, "ValueError")])
def test_a_failure_writes_no_file(script, tmp_path, capsys, name, status, message):
    assert main(["export", f"{script}:{name}", "-o", str(tmp_path / "model.mlir")]) == status
    assert message in capsys.readouterr().err
    assert not (tmp_path / "model.mlir").exists()


SAMPLE = "black_scholes beam_pattern lennard_jones sigma_clip time_warping ldl_factor kalman_filter wave_2d julia_masks"


@pytest.mark.parametrize("name", SAMPLE.split())
def test_workloads_on_the_reference_interpreter(name):
    function, make_args = WORKLOADS[name]
    args = make_args(np.random.default_rng(0), scale=1e-5)
    results = interpret(export(function, args, {}), filter(is_variable, optree.tree_leaves(args)))
    for actual, expected in zip(results, optree.tree_leaves(function(*args)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)
