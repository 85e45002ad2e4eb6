"""The held-out programs and their ports agree with NumPy. Nothing here looks at speed."""

import numpy as np
import pytest

from benchmarks.plan import PLAIN, PORT, plan
from benchmarks.suites import select
from benchmarks.unseen import WORKLOADS
from clearwing.tools.bench.session import run_jobs
from tests.oracle import check


@pytest.mark.parametrize("name", WORKLOADS)
def test_agrees(name):
    function, make_args = WORKLOADS[name]
    jitted = check(function, *make_args(np.random.default_rng(0), 1e-3), checked=False)
    assert jitted.cache_info().fallbacks == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_ports_are_right(name):
    pytest.importorskip("numba")
    results = run_jobs(plan(select([name]), [PORT, PLAIN], scale=0.01, budget=0.001), timeout=300)
    assert [results[name][port.name].status for port in (PORT, PLAIN)] == ["right", "right"]
