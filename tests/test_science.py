"""Every scientific program compiles whole, and agrees with NumPy at a small size."""

import numpy as np
import pytest

from benchmarks.plan import PORT, plan
from benchmarks.science import WORKLOADS
from benchmarks.suites import SCIENCE_PORTS, select
from clearwing.tools.bench.session import run_jobs
from tests.oracle import check

# These cover triangles, ragged rows, grids and shrinking arrays. The others are resized only in the slow tests.
QUICK_TO_RESIZE = {"lu_solve", "gram_schmidt", "symmetric_rank_2k", "levinson_durbin", "csr_product", "breadth_first"}
QUICK_TO_RESIZE |= {"rna_folding", "all_shortest_paths", "heat_3d", "maxwell_2d", "lasso_descent", "american_option"}
QUICK_TO_RESIZE |= {"ising_metropolis", "two_stream", "biquad_cascade", "momentum_backtest"}


def agree(name, *scales):
    function, make_args = WORKLOADS[name]
    for seed, scale in enumerate(scales):
        function = check(function, *make_args(np.random.default_rng(seed), scale), checked=False)
    assert function.cache_info().fallbacks == 0


@pytest.mark.parametrize("name", WORKLOADS)
def test_agrees(name):
    agree(name, 1e-5, *[0.03] * (name in QUICK_TO_RESIZE))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(WORKLOADS.keys() - QUICK_TO_RESIZE))
def test_agrees_at_run_time_sizes(name):
    agree(name, 1e-5, 0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", SCIENCE_PORTS)
def test_ports_are_right(name):
    pytest.importorskip("numba")
    results = run_jobs(plan(select([name]), [PORT], scale=0.01, budget=0.001), timeout=300)
    assert results[name][PORT.name].status == "right"
