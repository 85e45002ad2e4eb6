import json
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.chart import chart
from benchmarks.flops import FLOPS
from benchmarks.machine import Machine
from benchmarks.plan import PORT, RESIZED, plan
from benchmarks.registry import Scale
from benchmarks.report import Report
from benchmarks.suites import select
from clearwing.tools.bench.contenders import CLEARWING, JAX, NUMBA, NUMPY
from clearwing.tools.bench.session import run_jobs
from clearwing.tools.bench.trial import Measurement, Status
from clearwing.tools.scripts import UsageError


def test_scaled_extents_follow_the_work():
    assert [Scale(factor)(1000, 2) for factor in (1e-9, 0.01, 1, 4)] == [3, 101, 1000, 2000]


def test_selection_by_program_group_and_suite():
    assert len(select([])) == len(select(["main", "kmeans"])) == 35
    assert len(select(["elementwise", "reductions", "stencils"])) == 18
    assert sum(bool(program.port_module) for program in select([])) == 29
    with pytest.raises(UsageError, match="did you mean kmeans"):
        select(["kmean"])


@pytest.mark.parametrize("program", select([]), ids=lambda program: program.name)
def test_estimated_work_grows_with_the_scale(program):
    small, large = (FLOPS[program.name](*program.load(scale).args) for scale in (0.001, 0.03))
    assert 0 < 2 * small < large


def test_the_resized_job_sees_two_other_sizes_first():
    [job] = plan(select(["black_scholes"]), [RESIZED], scale=0.001, budget=0.1)["black_scholes"]
    assert len({load().args[0].size for load in (*job.earlier, job.load)}) == 3


@pytest.mark.parametrize(
    ("name", "contender", "status"),
    [("collatz", NUMBA, "right"), ("runge_kutta", PORT, "right"), ("adam_step", JAX, "wrong")],
)
def test_peers_run_and_are_checked(name, contender, status):
    pytest.importorskip(contender.needs[0])
    results = run_jobs(plan(select([name]), [contender], scale=0.001, budget=0.001), timeout=300)
    assert results[name][contender.name].status == status


@pytest.fixture
def report():
    def right(seconds):
        return Measurement(Status.RIGHT, "", seconds, seconds + 1, 10**6, 10**9)

    results = {
        "wave_2d": {
            "numpy": right(16),
            "clearwing": right(1),
            "port": right(2),
            "jax": Measurement(Status.WRONG, "off"),
        },
        "collatz": {"numpy": right(8), "clearwing": Measurement(Status.REFUSED, "why"), "port": right(1)},
        "matrix_chain": {"numpy": right(8), "clearwing": right(2), "jax": right(6)},
    }
    machine = Machine("a processor", 2, {}, bytes_per_second=4e9, flops_per_second=1e12)
    return Report(select(list(results)), [NUMPY, CLEARWING, PORT, JAX], results, machine, scale=0.001)


def test_means_count_a_failure_at_numpys_speed(report):
    overall, arrays, ported, algebra = report.comparisons()
    means = [comparison.geometric_mean for comparison in (overall, arrays, ported, algebra)]
    np.testing.assert_allclose(means, [4, 16, 0.5, 3])
    assert (ported.programs, ported.minimum, ported.worst) == (2, 1 / 8, "collatz")


def test_every_format_shows_the_run(report):
    markdown = "\n".join(table.markdown() for table in report.tables())
    assert "| wave_2d | 16.0 s | 16.0x | 8.00x | wrong | 2.00x | 25% |" in markdown
    assert "collatz, Clearwing, refused: why" in markdown
    assert "Speed over the best of Numba port / JAX / NumPy, under 0.8x: collatz (0.12x)." in markdown
    assert json.loads(json.dumps(report.as_json()))["programs"]["wave_2d"]["share_of_limit"] == 0.25
    legend, dots = 3, 5
    assert len(ElementTree.fromstring(chart(report)).findall("{*}circle")) == legend + dots
