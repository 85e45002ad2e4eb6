"""Runs egglog programs. It imports only the standard library, so that it can also run as a script."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import subprocess
import sys
import threading
from dataclasses import asdict
from typing import Any

from clearwing.support.frozen import frozen

Tables = dict[str, list[list[int]]]
"""The rows of each table, inputs first. A term is the number of its class."""

_EXTENSION = "egglog.bindings"
_USER = "_clearwing_process"
# A fork never finds it held, since it waits for the whole compile. To take it first as well would deadlock.
_LOADING = threading.Lock()


@frozen
class Job:
    """Each of the `problems` is added to the `prelude`, and grown by `step` until nothing changes or a budget ends."""

    prelude: list[str]
    problems: list[list[str]]
    step: str
    exported: list[str]
    most_steps: int
    most_rows: int
    most_rows_in_all: int


def run(job: Job) -> list[Tables]:
    """The tables of the first problems, as many as the budget for all of them allows."""
    if not _may_be_forked():
        return _run_here(job)
    request = json.dumps({"path": [str(folder) for folder in sys.path], "job": asdict(job)})
    child = subprocess.run([sys.executable, "-I", __file__], input=request, capture_output=True, text=True, check=True)
    tables: list[Tables] = json.loads(child.stdout)
    return tables


def _may_be_forked() -> bool:
    """Whether a parent process may have used egglog, whose threads a forked child would wait for in vain."""
    bindings = sys.modules.get(_EXTENSION)
    if bindings is None:
        return False
    if hasattr(bindings, _USER):
        return bool(getattr(bindings, _USER) != os.getpid())
    processes = sys.modules.get("multiprocessing")
    return processes is not None and processes.parent_process() is not None


def _load() -> Any:
    """The extension alone, since the package around it takes thirty times as long to import."""
    if _EXTENSION not in sys.modules:
        package = importlib.util.find_spec("egglog")
        spec = package and importlib.machinery.PathFinder.find_spec(_EXTENSION, package.submodule_search_locations)
        if spec is None or spec.loader is None:
            raise ImportError("egglog is not installed")
        # It cannot be initialised twice, so a later `import egglog` has to find this very module.
        sys.modules[_EXTENSION] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    setattr(sys.modules[_EXTENSION], _USER, os.getpid())
    return sys.modules[_EXTENSION]


def _run_here(job: Job) -> list[Tables]:
    session = _Session(job)
    try:
        solved: list[Tables] = []
        rows = 0
        for problem in job.problems:
            if rows < job.most_rows_in_all:
                solved.append(session.solve(problem))
                rows += sum(map(len, solved[-1].values()))
        return solved
    finally:
        del session.egraph  # It must be freed by the thread that made it, whoever keeps a traceback.


class _Session:
    def __init__(self, job: Job) -> None:
        self.job = job
        with _LOADING:
            self.egraph = _load().EGraph()
        self.execute(*job.prelude)

    def execute(self, *commands: str) -> list[Any]:
        """Commands are parsed one by one, since the time to parse a text grows with the square of its length."""
        parsed = [command for text in commands for command in self.egraph.parse_program(text)]
        return list(self.egraph.run_program(*parsed))

    def solve(self, problem: list[str]) -> Tables:
        self.execute("(push)", *problem)
        for _ in range(self.job.most_steps):
            ran, counted = self.execute(self.job.step, "(print-size)")
            rows = sum(size for name, size in counted.sizes if name in self.job.exported)
            if not ran.report.updated or rows > self.job.most_rows:
                break
        tables = self.export()
        self.execute("(pop)")
        return tables

    def export(self) -> Tables:
        classes: dict[Any, int] = {}

        def number(value: Any, sort: str) -> int:
            return int(self.egraph.value_to_i64(value)) if sort == "i64" else classes.setdefault(value, len(classes))

        functions = self.egraph.freeze().functions
        tables = {}
        for name in self.job.exported:
            sorts = [*functions[name].input_sorts, functions[name].output_sort]
            tables[name] = [list(map(number, [*row.inputs, row.output], sorts)) for row in functions[name].rows]
        return tables


def _serve() -> None:
    request = json.load(sys.stdin)
    sys.path[:] = request["path"]
    json.dump(_run_here(Job(**request["job"])), sys.stdout)


if __name__ == "__main__":
    _serve()
