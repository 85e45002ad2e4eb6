"""Check the benchmark programs against NumPy, then time them with each contender.

examples:
  python -m benchmarks stencils kmeans --contenders clearwing,port
  python -m benchmarks --scale 0.01 --contenders clearwing --json
  python -m benchmarks --markdown table.md --svg chart.svg
"""

import argparse
import json
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.machine import measure_machine
from benchmarks.plan import ALL_CONTENDERS, CONTENDERS, RESIZED, plan
from benchmarks.report import Report
from benchmarks.suites import SUITES, select
from clearwing.tools.bench.contenders import choose
from clearwing.tools.bench.session import add_options, exit_status, positive, run_jobs
from clearwing.tools.bench.tables import show
from clearwing.tools.cli import reporting_mistakes


def parse(argv: list[str] | None = None) -> argparse.Namespace:
    summary, _, examples = __doc__.partition("\n\n")
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=summary, epilog=examples, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help=f"programs, groups, or the suites {', '.join(suite.name for suite in SUITES)}")
    add_options(parser, CONTENDERS)
    add("--scale", type=positive, default=1.0, help="multiply each program's work by about this much")
    add("--resized", action="store_true", help="also time Clearwing after calls at two other sizes")
    add("--cold-ports", action="store_true", help="compile the Numba ports afresh, and show their first call")
    add("--markdown", type=output_file, metavar="FILE", help="also write the tables as Markdown")
    add("--svg", type=output_file, metavar="FILE", help="also write a chart of the speed-ups")
    return parser.parse_args(argv)


def output_file(text: str) -> Path:
    """Refuse a missing folder now, rather than after minutes of measuring."""
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"no such folder: {Path(text).parent}")
    return Path(text)


def run(options: argparse.Namespace) -> int:
    programs = select(options.names)
    contenders = choose(options.contenders, CONTENDERS) + [RESIZED] * options.resized
    jobs = plan(programs, contenders, options.scale, options.budget, options.cold_ports)
    results = run_jobs(jobs, options.timeout)
    report = Report(programs, contenders, results, measure_machine(), options.scale, options.cold_ports)
    tables = list(report.tables())
    if options.json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        show(tables)
    if options.markdown:
        options.markdown.write_text("\n".join(table.markdown() for table in reversed(tables)), encoding="utf-8")
    if options.svg:
        options.svg.write_text(chart(report), encoding="utf-8")
    return exit_status(results, ALL_CONTENDERS)


if __name__ == "__main__":
    raise SystemExit(reporting_mistakes("benchmarks", lambda: run(parse())))
