"""The manual's generated lists are current."""

import numpy as np
import pytest

from tests import manual
from tests.capture import library_survey


def test_the_list_of_functions_is_current():
    listed, actual = manual.parsed("functions"), manual.function_rows()
    shared = listed.keys() & actual.keys()
    assert {key: listed[key] for key in shared} == {key: actual[key] for key in shared}, (
        "run `python -m tests.manual functions`"
    )
    if f"NumPy {np.__version__.rpartition('.')[0]}." in (manual.DOCS / "functions.md").read_text():
        assert listed.keys() == actual.keys()
    assert len(shared) > 400


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.slow)], ids=["a sample", "all"])
def test_the_list_of_library_functions_is_current(step):
    """The libraries take up more of the Array API with each release, so only the listed versions need agree."""
    listed, trials = manual.parsed("scikit-learn"), library_survey.trials()
    assert listed.keys() == trials.keys(), "run `python -m tests.manual scikit-learn`"
    actual = {key: trials[key]() for key in list(trials)[::step]}
    if library_survey.VERSIONS in (manual.DOCS / "scikit-learn.md").read_text():
        assert actual == {key: listed[key] for key in actual}, "run `python -m tests.manual scikit-learn`"
    assert "Falls back" not in actual.values()
