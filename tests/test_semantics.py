"""The cases on which NumPy compilers tend to depart from NumPy."""

import numpy as np
import pytest

import clearwing as cw
from tests.oracle import check
from tests.semantics_cases import CASES

FALL_BACK = {"masked_array_argument", "errstate_raise"}


@pytest.mark.parametrize("name", [name for name in CASES if name not in FALL_BACK])
def test_compiles_and_agrees(name):
    function, make_args = CASES[name]
    check(function, *make_args(np.random.default_rng(0)), raises=...)


@pytest.mark.parametrize("name", sorted(FALL_BACK))
def test_falls_back_and_agrees(name):
    function, make_args = CASES[name]
    args = make_args(np.random.default_rng(0))
    jitted = cw.jit(function)
    with pytest.warns(cw.FallbackWarning):
        check(jitted, *args, raises=...)
