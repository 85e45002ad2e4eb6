"""Clearwing against NumPy with a hundredth of the work, the usual work, and ten times the work."""

import statistics
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial

from benchmarks.suites import Program
from clearwing.runtime.cores import usable_cores
from clearwing.tools.bench.contenders import CLEARWING, NUMPY
from clearwing.tools.bench.isolation import take_turns
from clearwing.tools.bench.measure import blaming, reference
from clearwing.tools.bench.session import with_progress
from clearwing.tools.bench.tables import Table, megabytes
from clearwing.tools.bench.trial import Measurement, Observation, Trial
from clearwing.tools.figures import duration, figure

SMALL, USUAL, LARGE = SCALES = (0.01, 1.0, 10.0)
SLOWEST = 0.9
"""The least speed over NumPy that is not reported as a loss."""
STEEPEST = 2 * LARGE
"""The most growth that is not reported. It exceeds the work's, since larger data fall out of the caches."""
MEMORY_NOISE = 4e6
"""Growth in memory counts from at least this many bytes: stacks and pools move a smaller peak about."""
CLOSE = 1.3
"""Under this speed over NumPy, both are timed for longer."""
SLOW_SECONDS = 0.25
"""A NumPy call that takes longer is made only once, unless the result is close."""


@dataclass(frozen=True)
class Pair:
    """Both contenders on one program at one scale."""

    numpy: Measurement
    clearwing: Measurement

    @property
    def speed_up(self) -> float:
        return self.numpy.seconds / self.clearwing.seconds


Pairs = dict[float, Pair]


def measure_scaling(programs: Sequence[Program], budget: float, timeout: float) -> "Scaling":
    """Compiling is most of the cost and is not timed here, so a batch of programs does it on all the cores."""
    cores = usable_cores()
    batches = [programs[start : start + 2 * cores] for start in range(0, len(programs), 2 * cores)]
    answers = {}
    for batch in with_progress(batches, lambda batch: ", ".join(program.name for program in batch)):
        tasks = [partial(stages, program, budget) for program in batch]
        answers.update(zip((program.name for program in batch), take_turns(tasks, timeout * len(SCALES), cores)))
    failures = {name: answer for name, answer in answers.items() if isinstance(answer, Measurement)}
    return Scaling({name: answer for name, answer in answers.items() if name not in failures}, failures)


def stages(program: Program, budget: float, scales: Sequence[float] = SCALES) -> Generator[None, None, Pairs]:
    """Each scale gets a jitted function of its own, as in a run that sees one size."""
    with blaming(CLEARWING):
        trials = {scale: Trial(CLEARWING, program.load(scale)) for scale in scales}
        firsts = {scale: trial.observe() for scale, trial in trials.items()}
        yield
        return {scale: _race(trials.pop(scale), firsts.pop(scale), scale, budget) for scale in scales}


def _race(ours: Trial, first: Observation, scale: float, budget: float) -> Pair:
    plain = Trial(NUMPY, ours.call)
    expected = reference(plain)
    ours.require(expected, first, f"at scale {scale:g}, ")
    for trial in (ours, plain) * 2 if plain.seconds < SLOW_SECONDS else (ours,) * 2:
        trial.time_for(budget / 8)
    ours.require(expected, ours.observe(), f"at scale {scale:g}, in a warm call, ")
    if plain.seconds < CLOSE * ours.seconds:
        for trial in (plain, ours) * 2:
            trial.time_once()
            trial.time_for(budget / 2)
    return Pair(plain.measurement(), ours.measurement())


@dataclass(frozen=True)
class Scaling:
    measured: Mapping[str, Pairs]
    failures: Mapping[str, Measurement]

    def exit_status(self) -> int:
        return int(bool(self.failures))

    def losses(self) -> list[str]:
        return [
            f"{name} at scale {scale:g} ({pair.speed_up:.2f}x)"
            for name, pairs in self.measured.items()
            for scale, pair in pairs.items()
            if pair.speed_up < SLOWEST
        ]

    def steep_growth(self) -> list[str]:
        return [
            f"{name} in {what} ({ours:.0f}x; NumPy {theirs:.0f}x)"
            for name, pairs in self.measured.items()
            for what, (theirs, ours) in _growth(pairs).items()
            if ours > STEEPEST
        ]

    def tables(self) -> Iterator[Table]:
        header = [
            *("Program", "NumPy", *(f"At {scale:g}" for scale in SCALES)),
            *(f"Growth in {what}, {who.label}" for what in ("time", "memory") for who in (NUMPY, CLEARWING)),
            *(f"Peak at {LARGE:g}, {who.label}" for who in (NUMPY, CLEARWING)),
        ]
        rows = [
            [
                *(name, duration(pairs[USUAL].numpy.seconds)),
                *(figure(pairs[scale].speed_up, "x") for scale in SCALES),
                *(figure(factor, "x") for both in _growth(pairs).values() for factor in both),
                *(megabytes(each.peak_bytes) for each in (pairs[LARGE].numpy, pairs[LARGE].clearwing)),
            ]
            for name, pairs in self.measured.items()
        ]
        yield Table(f"Speed-up over NumPy at each scale, and growth from {USUAL:g} to {LARGE:g}", header, rows)
        notes = [
            f"Under {SLOWEST}x NumPy: {', '.join(self.losses()) or 'none'}.",
            f"Growing over {STEEPEST:g}x for {LARGE:g}x the work: {', '.join(self.steep_growth()) or 'none'}.",
            *(f"{name}, {failure.status}: {failure.detail}" for name, failure in self.failures.items()),
        ]
        header = ["Scale", "Programs", "Geometric mean", "Median", "Minimum"]
        yield Table("Speed over NumPy in summary", header, list(self._summary()), notes=notes)

    def _summary(self) -> Iterator[list[str]]:
        for scale in SCALES:
            if values := [pairs[scale].speed_up for pairs in self.measured.values()]:
                means = (mean(values) for mean in (statistics.geometric_mean, statistics.median, min))
                yield [f"{scale:g}", str(len(values)), *(figure(mean, "x") for mean in means)]

    def as_json(self) -> dict:
        return asdict(self) | {"losses": self.losses(), "steep_growth": self.steep_growth()}


def _growth(pairs: Pairs) -> dict[str, tuple[float, ...]]:
    """NumPy's growth and then Clearwing's. NumPy's shows whether the inputs do scale the work."""
    sides = [(pairs[USUAL].numpy, pairs[LARGE].numpy), (pairs[USUAL].clearwing, pairs[LARGE].clearwing)]
    return {
        "time": tuple(large.seconds / usual.seconds for usual, large in sides),
        "memory": tuple(_floored_peak(large) / _floored_peak(usual) for usual, large in sides),
    }


def _floored_peak(measurement: Measurement) -> float:
    return max(measurement.peak_bytes or 0, MEMORY_NOISE)
