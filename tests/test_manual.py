"""The manual's list of NumPy functions is current."""

import numpy as np

from tests import manual


def test_the_list_of_functions_is_current():
    listed, actual = manual.parsed("functions"), manual.function_rows()
    shared = listed.keys() & actual.keys()
    assert {key: listed[key] for key in shared} == {key: actual[key] for key in shared}, (
        "run `python -m tests.manual functions`"
    )
    if f"NumPy {np.__version__.rpartition('.')[0]}." in (manual.DOCS / "functions.md").read_text():
        assert listed.keys() == actual.keys()
    assert len(shared) > 400
