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

from clearwing.tools.cli.arguments import add_json, print_json
from clearwing.tools.cli.watching import add_script, file_names, watch_script


def configure(parser: argparse.ArgumentParser) -> None:
    add_script(parser)
    parser.add_argument("--html", type=Path, metavar="FOLDER", help="also write a page for each function there")
    parser.add_argument("--no-timing", action="store_true", help="run each function only as the script does")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    reports = importlib.import_module("clearwing.tools.explain.report")  # It imports the compiler.

    def explain(jitted: Any, args: Any, kwargs: Any) -> Any:
        report = reports.Report(jitted, args, kwargs, options.passes, {}, run=not options.no_timing)
        return report.with_stages() if options.html else report

    made, status = watch_script(options, explain)
    pages = {jitted: options.html / f"{name}.html" for jitted, name in file_names(made).items()} if options.html else {}
    for jitted, report in made.items():
        report.update_history()
        if jitted in pages:
            options.html.mkdir(parents=True, exist_ok=True)
            report.save(pages[jitted])
    if options.json:
        print_json([report.as_data() for report in made.values()])
    elif made:
        notes = {jitted: f"\n\nThe page is {page}" for jitted, page in pages.items()}
        print("\n\n".join(str(report) + notes.get(jitted, "") for jitted, report in made.items()))
    return status or int(any(report.findings.refusal for report in made.values()))
