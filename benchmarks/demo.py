"""`make demo`: a few of the benchmark programs, each checked against NumPy and then timed."""

from benchmarks.plan import CONTENDERS, plan
from benchmarks.suites import select
from clearwing.runtime.cores import usable_cores
from clearwing.tools.bench.contenders import CLEARWING, NUMPY
from clearwing.tools.bench.measure import Job
from clearwing.tools.bench.session import TIMEOUT, exit_status, run_jobs
from clearwing.tools.bench.tables import Table, ratio, show
from clearwing.tools.bench.trial import Measurement
from clearwing.tools.cli import reporting_mistakes
from clearwing.tools.figures import duration, figure

PROGRAMS = ("black_scholes", "pairwise_distances", "wave_2d", "time_warping", "kalman_filter", "matrix_chain")


def row(name: str, plain: Measurement, compiled: Measurement) -> list[str]:
    times = map(duration, (compiled.compile_seconds, plain.seconds, compiled.seconds))
    return [name, compiled.status, *times, figure(ratio(plain.seconds, compiled.seconds), "x")]


def main() -> int:
    results = run_jobs(plan(select(PROGRAMS), [NUMPY, CLEARWING], 1.0, Job.budget), TIMEOUT, usable_cores())
    rows = [row(name, each[NUMPY.name], each[CLEARWING.name]) for name, each in results.items()]
    notes = [f"{name}: {found.detail}" for name, each in results.items() for found in each.values() if found.detail]
    notes.append("The programs are in benchmarks/workloads. `make bench` runs all 35, beside Numba and JAX.")
    header = ["Program", "Answer", "Compile", "NumPy", "Clearwing", "Speed-up"]
    show([Table("Plain NumPy programs under @cw.jit", header, rows, notes=notes)])
    return exit_status(results, CONTENDERS)


if __name__ == "__main__":
    raise SystemExit(reporting_mistakes("demo", main))
