"""The examples of the manual's page on XLA run, in order, and their assertions hold."""

import re
import runpy
from pathlib import Path

import pytest

pytest.importorskip("jax")
pytest.importorskip("xdsl")


@pytest.mark.filterwarnings("error::clearwing.FallbackWarning")
def test_the_examples(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "xla.md").read_text()
    (tmp_path / "examples.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    assert runpy.run_path(str(tmp_path / "examples.py"))["diffuse"].cache_info().compiles == 1
