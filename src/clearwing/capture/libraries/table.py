"""Which libraries may run on tracers. Capture runs their code for real, so it must have no effects."""

from __future__ import annotations

import os
from types import FunctionType
from typing import Any

from clearwing.support.frozen import frozen


@frozen
class Library:
    """Modules whose functions and classes take arrays through the Array API.

    With `fixes_numbers`, a Python number that is known only at run time is compiled in, since the library's
    objects cannot live on the host. Without it, such a call goes to the host.
    """

    modules: tuple[str, ...]
    excluded: tuple[str, ...] = ()
    fixes_numbers: bool = True

    def covers(self, module: str) -> bool:
        return _within(module, self.modules) and not _within(module, self.excluded)


SCIKIT_LEARN = Library(
    tuple(
        f"sklearn.{name}"
        for name in (
            *("base", "covariance", "decomposition", "discriminant_analysis", "kernel_approximation", "linear_model"),
            *("metrics", "mixture", "naive_bayes", "pipeline", "preprocessing", "utils.extmath", "utils.validation"),
        )
    ),
    excluded=("sklearn.metrics._plot",),
)

SCIPY = Library(("scipy.special", "scipy.stats"), fixes_numbers=False)

EFFECTFUL_OPTIONS = {"n_jobs": (None, 1), "memory": (None,), "verbose": (None, 0)}
"""Arguments and attributes that start workers, write files or print, unless they have one of these values."""

SEEDS = ("rng", "seed")
"""Parameters that make a function draw fresh entropy, which leaves no trace, unless they are given."""


def library_of(callee: Any) -> Library | None:
    """The library of a function or a class. `CLEARWING_LIBRARIES` names more modules, separated by commas."""
    if not isinstance(callee, FunctionType | type):
        return None
    added = Library(tuple(os.environ.get("CLEARWING_LIBRARIES", "").replace(",", " ").split()))
    return next((library for library in (added, SCIKIT_LEARN, SCIPY) if library.covers(str(callee.__module__))), None)


def _within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)
