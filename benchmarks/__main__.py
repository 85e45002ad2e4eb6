"""Check the benchmark programs against NumPy, then time them with each contender.

examples:
  python -m benchmarks stencils kmeans --contenders clearwing,port
  python -m benchmarks main science --scaling --json
  python -m benchmarks --markdown table.md --svg chart.svg
"""

import argparse
import json
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.latency import measure_latency
from benchmarks.machine import measure_machine
from benchmarks.plan import CONTENDERS, PLAIN, RESIZED, enters, plan
from benchmarks.report import Report
from benchmarks.scaling import measure_scaling
from benchmarks.suites import SUITES, select
from clearwing.runtime.cores import usable_cores
from clearwing.tools.bench.contenders import choose
from clearwing.tools.bench.session import add_options, positive, run_jobs
from clearwing.tools.bench.tables import show
from clearwing.tools.cli import reporting_mistakes

COMPARISON_OPTIONS = ("contenders", "scale", "resized", "cold_ports", "svg")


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
    study = parser.add_mutually_exclusive_group().add_argument
    study("--scaling", action="store_true", help="instead, time Clearwing and NumPy at 0.01, 1 and 10 times the work")
    study("--latency", action="store_true", help="instead, time a tiny call, a transformer's compile and the import")
    options = parser.parse_args(argv)
    if options.scaling or options.latency:
        for name in COMPARISON_OPTIONS:
            if getattr(options, name) != parser.get_default(name):
                parser.error(f"--{name.replace('_', '-')} does not go with --scaling or --latency")
    return options


def output_file(text: str) -> Path:
    """Refuse a missing folder now, rather than after minutes of measuring."""
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"no such folder: {Path(text).parent}")
    return Path(text)


def compare_contenders(options: argparse.Namespace) -> Report:
    programs = select(options.names)
    contenders = choose(options.contenders, CONTENDERS) + [RESIZED] * options.resized
    if not any(enters(PLAIN, program) for program in programs):
        contenders = [contender for contender in contenders if contender is not PLAIN]
    jobs = plan(programs, contenders, options.scale, options.budget, options.cold_ports)
    results = run_jobs(jobs, options.timeout, usable_cores())
    report = Report(programs, contenders, results, measure_machine(), options.scale)
    if options.svg:
        options.svg.write_text(chart(report), encoding="utf-8")
    return report


def run(options: argparse.Namespace) -> int:
    if options.scaling:
        report = measure_scaling(select(options.names), options.budget, options.timeout)
    elif options.latency:
        report = measure_latency(options.timeout)
    else:
        report = compare_contenders(options)
    tables = list(report.tables())
    if options.json:
        print(json.dumps(report.as_json(), indent=2))
    else:
        show(tables)
    if options.markdown:  # A terminal is read from the bottom, and a page from the top.
        options.markdown.write_text("\n".join(table.markdown() for table in reversed(tables)), encoding="utf-8")
    return report.exit_status()


if __name__ == "__main__":
    raise SystemExit(reporting_mistakes("benchmarks", lambda: run(parse())))
