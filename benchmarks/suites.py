"""The suites of programs, and the selection of programs by name. A new suite is one more row of `SUITES`."""

import difflib
import importlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clearwing.tools.scripts import Call, UsageError


@dataclass(frozen=True)
class Suite:
    """Names a module with `WORKLOADS`, and optionally one with `PORTS` for some of them.

    Those are the programs named in `ported`, or else all whose group is not `unported`.
    """

    name: str
    workloads: str
    ports: str | None = None
    unported: tuple[str, ...] = ()
    ported: tuple[str, ...] = ()

    def programs(self) -> Iterator["Program"]:
        for name, (function, _) in self.table().items():
            yield Program(name, function.__module__.rpartition(".")[2], self)

    def table(self) -> dict:
        os.environ.setdefault("SCIPY_ARRAY_API", "1")  # SciPy reads this once, as it is imported.
        return importlib.import_module(self.workloads).WORKLOADS


@dataclass(frozen=True)
class Program:
    """One benchmark program. Its group is the module that defines it."""

    name: str
    group: str
    suite: Suite

    @property
    def has_port(self) -> bool:
        if self.suite.ported:
            return self.name in self.suite.ported
        return self.suite.ports is not None and self.group not in self.suite.unported

    def load(self, scale: float) -> Call:
        function, make_args = self.suite.table()[self.name]
        return Call(function, make_args(np.random.default_rng(0), scale))


SCIENCE_PORTS = (
    *("gram_schmidt", "driven_cavity", "horizontal_diffusion", "star_cluster", "asian_option"),
    *("harris_corners", "digit_classifier", "csr_product", "rna_folding", "morton_codes"),
)
SUITES = (
    Suite("main", "benchmarks.workloads", ports="benchmarks.numba_ports", unported=("algebra",)),
    Suite("science", "benchmarks.science", ports="benchmarks.science_ports", ported=SCIENCE_PORTS),
    Suite("library", "benchmarks.library_workloads"),
    Suite("textbook", "benchmarks.textbook"),
)


def select(names: Sequence[str]) -> list[Program]:
    """Return the programs that the names of programs, groups and suites stand for; without names, the first suite."""
    return list(dict.fromkeys(program for name in names or [SUITES[0].name] for program in _named(name)))


def _named(name: str) -> list[Program]:
    known = set()
    for suite in SUITES:  # One at a time, since a later suite may take seconds to import.
        labels = {program: (program.name, program.group, suite.name) for program in suite.programs()}
        if found := [program for program in labels if name in labels[program]]:
            return found
        known.update(*labels.values())
    hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, known, n=1))
    raise UsageError(f"no program, group or suite is called {name!r}{hint}")
