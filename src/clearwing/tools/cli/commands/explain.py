"""Run a script, and report on each jitted function that it calls.

A function is explained for the largest arguments that it gets, and timed on copies of them. A host call whose effects
reach beyond its arguments, such as one that writes a file, then happens once more: --no-timing avoids that.

example:
  clearwing explain model.py --html reports -- --steps 100
"""

from __future__ import annotations

import argparse
import importlib
from pathlib import Path
from typing import Any

from clearwing.tools.cli.watching import add_script, file_names, watch_script


def configure(parser: argparse.ArgumentParser) -> None:
    add_script(parser)
    parser.add_argument("--html", type=Path, metavar="FOLDER", help="also write a page for each function there")
    parser.add_argument("--no-timing", action="store_true", help="do not run any function but as the script does")


def run(options: argparse.Namespace) -> int:
    reports = importlib.import_module("clearwing.tools.explain.report")  # It imports the compiler.

    def explain(jitted: Any, args: Any, kwargs: Any) -> Any:
        report = reports.Report(jitted, args, kwargs, options.passes, {}, run=not options.no_timing)
        return report.with_stages() if options.html else report

    made, status = watch_script(options, explain)
    for position, (jitted, name) in enumerate(file_names(made).items()):
        report = made[jitted]
        report.update_history()
        print("\n" * bool(position) + str(report))
        if options.html:
            options.html.mkdir(parents=True, exist_ok=True)
            report.save(options.html / f"{name}.html")
            print(f"\nThe page is {options.html / name}.html")
    return status
