"""`backend="numba"`. Numba takes a second or more for each program, so most of these run only with `-m slow`."""

import numpy as np
import pytest

import clearwing as cw
from benchmarks.workloads import WORKLOADS
from tests.oracle import check

pytest.importorskip("numba")

QUICK = ("householder_apply", "sigma_clip", "time_warping")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in WORKLOADS]
)
def test_workloads(name):
    function, make_args = WORKLOADS[name]
    check(function, *make_args(np.random.default_rng(0), scale=1e-5), backend="numba", checked=False)


@pytest.mark.slow
def test_linear_discriminant_analysis():
    function, make_args = pytest.importorskip("benchmarks.library_workloads").WORKLOADS["lda"]
    check(function, *make_args(np.random.default_rng(0), scale=1e-5), backend="numba", checked=False)


def test_an_error_has_its_numbers():
    jitted = cw.jit(lambda a, at: a[at[0]], backend="numba", strict=True)
    assert jitted(np.arange(3.0), np.array([-1])) == 2
    with pytest.raises(IndexError, match=r"index 7 .* size 3"):
        jitted(np.arange(3.0), np.array([7]))


def test_what_numba_lacks_is_refused():
    with pytest.raises(cw.Unsupported, match="float16"):
        cw.jit(lambda a: a + 1, backend="numba", strict=True)(np.ones(3, np.float16))
