"""Check one of your functions against NumPy, then time it with each compiler.

Each contender runs the script in a fresh process, and calls the function on copies of its arguments.

examples:
  clearwing bench model.py:step
  clearwing bench model.py:step --contenders clearwing,numba --json -- --grid 512
"""

from __future__ import annotations

import argparse
from dataclasses import asdict
from functools import partial

from clearwing.tools.bench.contenders import CONTENDERS, NUMPY, choose
from clearwing.tools.bench.measure import Job
from clearwing.tools.bench.session import add_options, exit_status, run_jobs
from clearwing.tools.bench.tables import Table, megabytes, ratio, show
from clearwing.tools.bench.trial import Measurement, Status
from clearwing.tools.cli.arguments import add_target, print_json, target_of
from clearwing.tools.figures import duration, figure
from clearwing.tools.scripts import intercept


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_options(parser, CONTENDERS)


def run(options: argparse.Namespace) -> int:
    target = target_of(options)
    jobs = [Job(partial(intercept, target), contender, options.budget) for contender in choose(options.contenders)]
    results = run_jobs({target.name: jobs}, options.timeout)
    measurements = results[target.name]
    if options.json:
        print_json({name: asdict(measurement) for name, measurement in measurements.items()})
    else:
        show([_table(options.target, measurements)])
    return 1 if measurements[NUMPY.name].status is not Status.RIGHT else exit_status(results, CONTENDERS)


def _table(title: str, measurements: dict[str, Measurement]) -> Table:
    baseline = measurements[NUMPY.name]
    rows = [
        [
            CONTENDERS[name].label,
            measured.status,
            duration(measured.seconds),
            figure(ratio(baseline.seconds, measured.seconds), "x"),
            duration(measured.first_seconds),
            megabytes(measured.peak_bytes),
        ]
        for name, measured in measurements.items()
    ]
    notes = [f"{CONTENDERS[name].label}: {each.detail}" for name, each in measurements.items() if each.detail]
    if baseline.status is Status.WRONG:
        notes.append("The function gives different answers for the same arguments, so nothing can be checked.")
    return Table(title, ["", "Answer", "Warm call", "Speed-up", "First call", "Peak memory"], rows, notes=notes)
