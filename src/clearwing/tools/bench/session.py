"""What the benchmark commands share: their options, a run of many jobs, and its verdict."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from clearwing.tools.bench.contenders import CLEARWING, Contender
from clearwing.tools.bench.isolation import take_turns
from clearwing.tools.bench.measure import Job, measure
from clearwing.tools.bench.trial import Measurement, Status

Item = TypeVar("Item")
Results = dict[str, dict[str, Measurement]]
"""Measurements by program, then by contender."""
TIMEOUT = 60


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
    add("--timeout", type=positive, default=TIMEOUT, metavar="S", help="seconds for one stage (default: %(default)s)")
    add("--json", action="store_true", help="print the figures as JSON")


def run_jobs(jobs: Mapping[str, Sequence[Job]], timeout: float, starting_together: int = 1) -> Results:
    """Measure one program after another. A program's jobs take turns, so that the machine's drift hits them alike."""
    results: Results = {}
    for program in with_progress(list(jobs)):
        answers = take_turns([partial(measure, job) for job in jobs[program]], timeout, starting_together)
        results[program] = {job.contender.name: answer for job, answer in zip(jobs[program], answers, strict=True)}
    return results


def with_progress(items: Sequence[Item], describe: Callable[[Item], str] = str) -> Iterator[Item]:
    """Yield the items, behind a progress bar on standard error."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    # Drawing takes a core from the job that is being timed, so it happens between items only.
    with Progress(*columns, console=console, auto_refresh=False, transient=True) as progress:
        task = progress.add_task("", total=len(items))
        for done, item in enumerate(items):
            progress.update(task, completed=done, description=describe(item), refresh=True)
            if not console.is_terminal:
                console.print(f"{done + 1}/{len(items)} {describe(item)}", markup=False, highlight=False)
            yield item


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
