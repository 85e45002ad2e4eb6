"""The seven classic kernels against NumPy."""

import numpy as np
import pytest

from benchmarks.kernels import CASES
from tests.kernels.harness import everywhere, launch


def check(name, size, group, device):
    case = CASES[name]
    made = case.make(np.random.default_rng(0), size, group)
    launch(case.kernel, made.space, *made.args, device=device)
    np.testing.assert_allclose(made.args[0], made.expected(), rtol=1e-4, atol=1e-5)


@everywhere
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name, device):
    check(name, CASES[name].sizes[0], 32, device)


@pytest.mark.parametrize("name", CASES)
def test_other_sizes_become_run_time_values_and_use_threads(name):
    for factor, group in [(2, 32), (3, 8), (11, 8)]:
        check(name, CASES[name].sizes[0] * factor, group, "cpu")
