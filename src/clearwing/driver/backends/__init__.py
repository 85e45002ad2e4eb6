"""The table of back ends. Each is a module here, imported on first use, with a `build` function.

`build(compilation)` takes the compilation through the stages that it needs, and gives a `Runner`. A module may
also have `sizing_symbols(graph)`, the symbols that it needs as constants, and `front(dispatcher, *args, **kwargs)`,
which receives each call before the dispatcher does.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


class Runner(Protocol):
    """Runs a graph. Refs are arrays, scalar results are NumPy's, and 0 threads means all."""

    def __call__(self, inputs: Sequence[Any], symbols: Sequence[int], threads: int, /) -> Sequence[Any]: ...


class MissingExtra(ImportError):
    """An optional dependency is not installed."""


@dataclass(frozen=True, slots=True)
class Backend:
    """`extra` installs the `packages` that the module needs."""

    module: str
    extra: str = ""
    packages: tuple[str, ...] = ()

    def load(self) -> Any:
        name = f"{__name__}.{self.module}"
        if name in sys.modules or not self.packages:
            return importlib.import_module(name)
        for package in self.packages:
            if importlib.util.find_spec(package) is None:
                raise MissingExtra(f"this needs {package}: install it with `pip install 'clearwing[{self.extra}]'`")
        state = np.random.get_state(legacy=False)  # Importing JAX draws from the user's global generator.
        try:
            return importlib.import_module(name)
        finally:
            np.random.set_state(state)


BACKENDS = {
    "native": Backend("native"),
    "xla": Backend("xla", "xla", ("jax",)),
    "numpy": Backend("numpy"),
    "numba": Backend("numba", "numba", ("numba", "scipy")),
    "_evaluator": Backend("evaluator"),
}
