"""Finds the programs that some tests drive. Without one a test is skipped, except in CI, where it fails."""

import os
import shutil

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or lacking(names[0])
