"""Every scientific program compiles whole, and agrees with NumPy at a small size."""

import numpy as np
import pytest

from benchmarks.science import WORKLOADS
from tests.oracle import check


@pytest.mark.parametrize("name", WORKLOADS)
def test_agrees_at_fixed_and_run_time_sizes(name):
    function, make_args = WORKLOADS[name]
    jitted = check(function, *make_args(np.random.default_rng(0), scale=1e-5), checked=False)
    check(jitted, *make_args(np.random.default_rng(1), scale=2e-3), checked=False)
    assert jitted.cache_info().fallbacks == 0
