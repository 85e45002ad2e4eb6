"""Tables of benchmark programs, with inputs that scale."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scale:
    """Resizes a program's inputs so that it does about `factor` times its usual work."""

    factor: float

    def __call__(self, usual: int, power: int = 1, least: int = 3) -> int:
        """Scale an extent, where the work goes as the `power` of all the extents that are scaled.

        Reduced extents are odd, so that they never fill a whole number of vectors.
        """
        extent = round(usual * self.factor ** (1 / power))
        return extent if self.factor >= 1 else min(max(extent, least) | 1, usual)


class Workloads(dict[str, tuple[Callable, Callable]]):
    """Maps a name to `(function, make_args)`; `make_args(rng, scale=1.0)` returns fresh positional arguments."""

    def workload(self, inputs: Callable[[np.random.Generator, Scale], tuple]) -> Callable:
        """Return a decorator that adds a program, and leaves the function itself as it is."""

        def make_args(rng: np.random.Generator, scale: float = 1.0) -> tuple:
            return tuple(inputs(rng, Scale(scale)))

        def register(fn: Callable) -> Callable:
            self[fn.__name__] = (fn, make_args)
            return fn

        return register
