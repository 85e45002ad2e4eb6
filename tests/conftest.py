"""Keeps the tests away from the user's settings and disk cache."""

import os

import pytest

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it once, on import.
pytest.register_assert_rewrite("tests.oracle")


@pytest.fixture(scope="session", autouse=True)
def private_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("CLEARWING_")]:
            patch.delenv(name)
        patch.setenv("CLEARWING_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # Tests count compiles, which must not depend on which other tests have run.
        patch.setenv("CLEARWING_CACHE", "0")
        yield
