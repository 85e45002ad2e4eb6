"""What the benchmark commands share: their options, a run of many jobs, and its verdict."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from clearwing.tools.bench.contenders import CLEARWING, Contender
from clearwing.tools.bench.isolation import measure_in_fresh_process
from clearwing.tools.bench.measure import Job, Measurement, Status

Results = dict[str, dict[str, Measurement]]
"""Measurements by program, then by contender."""


def positive(text: str) -> float:
    """Parse an option that must be a number above zero."""
    value = float(text)
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above zero, not {text}")
    return value


def add_options(parser: argparse.ArgumentParser, contenders: Iterable[str]) -> None:
    add = parser.add_argument
    names = ", ".join(contenders)
    add("--contenders", type=lambda text: text.split(","), metavar="A,B", help=f"of {names} (default: all installed)")
    add("--budget", type=positive, default=Job.budget, metavar="S", help="seconds of warm calls (default: %(default)s)")
    add("--timeout", type=positive, default=40, metavar="S", help="seconds for each process (default: %(default)s)")
    add("--json", action="store_true", help="print the figures as JSON")


def run_jobs(jobs: Iterable[tuple[str, Job]], timeout: float) -> Results:
    """Run each program's jobs one after another, behind a progress bar on standard error."""
    results: Results = {}
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    # Drawing takes a core from the job that is being timed, so it happens between jobs only.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        queue = list(jobs)
        task = progress.add_task("", total=len(queue))
        for done, (program, job) in enumerate(queue):
            description = f"{program}: {job.contender.label}"
            progress.update(task, completed=done, description=description, refresh=True)
            if not console.is_terminal:
                console.print(f"{done + 1}/{len(queue)} {description}", markup=False, highlight=False)
            results.setdefault(program, {})[job.contender.name] = measure_in_fresh_process(job, timeout)
    return results


def exit_status(results: Results, contenders: Mapping[str, Contender]) -> int:
    """Return 1 if Clearwing did not get a program right, or any variant of it was wrong or crashed, and else 0."""
    return int(
        any(
            measurement.status is not Status.RIGHT
            and (name == CLEARWING.name or measurement.status in (Status.WRONG, Status.CRASHED))
            for row in results.values()
            for name, measurement in row.items()
            if contenders[name].is_clearwing
        )
    )
