"""Turns the measurements of a run into its means, its tables and its JSON."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass

from benchmarks.flops import FLOPS
from benchmarks.machine import Machine
from benchmarks.plan import PLAIN, PORT, RESIZED
from benchmarks.suites import Program
from clearwing.tools.bench.contenders import CLEARWING, JAX, NUMBA, NUMPY, Contender
from clearwing.tools.bench.session import Results, exit_status
from clearwing.tools.bench.tables import Table, megabytes, ratio
from clearwing.tools.bench.trial import Measurement, Status
from clearwing.tools.figures import duration, figure

ARRAY_GROUPS = ("elementwise", "reductions", "stencils")
PEERS = (PORT, JAX, NUMPY)
LAGGING = 0.8
"""A summary names every program whose ratio is under this."""


@dataclass(frozen=True)
class Comparison:
    """Clearwing against something else over some programs. Above 1 is in Clearwing's favour."""

    title: str
    programs: int
    geometric_mean: float
    median: float
    minimum: float
    worst: str
    lagging: dict[str, float]


@dataclass(frozen=True)
class Report:
    programs: Sequence[Program]
    contenders: Sequence[Contender]
    results: Results
    machine: Machine
    scale: float

    def measured(self, program: Program, contender: Contender) -> Measurement | None:
        return self.results[program.name].get(contender.name)

    def seconds(self, program: Program, contender: Contender) -> float | None:
        measurement = self.measured(program, contender)
        return measurement and measurement.seconds

    def speed_up(self, program: Program, contender: Contender) -> float | None:
        return ratio(self.seconds(program, NUMPY), self.seconds(program, contender))

    def against(self, program: Program, peers: Sequence[Contender]) -> float | None:
        """Clearwing's speed over the fastest right peer's. Where Clearwing failed, it has NumPy's speed."""
        times = [seconds for peer in peers if (seconds := self.seconds(program, peer))]
        return ratio(min(times, default=None), self.seconds(program, CLEARWING) or self.seconds(program, NUMPY))

    def share_of_limit(self, program: Program) -> float | None:
        """The least time that the machine allows, as a fraction of Clearwing's."""
        measurement = self.measured(program, CLEARWING)
        if program.name not in FLOPS or measurement is None or measurement.seconds is None:
            return None
        flops = FLOPS[program.name](*program.load(self.scale).args)
        return self.machine.least_seconds(measurement.traffic_bytes, flops) / measurement.seconds

    def comparisons(self) -> list[Comparison]:
        if CLEARWING not in self.contenders:
            return []
        peers = [peer for peer in PEERS if peer in self.contenders]
        arrays = [program for program in self.programs if program.group in ARRAY_GROUPS]
        ported = [program for program in self.programs if program.port_module and PORT in peers]
        algebra = [program for program in self.programs if program.group == "algebra"]
        fastest = " / ".join(peer.label for peer in peers)
        unported = " / ".join(peer.label for peer in peers if peer is not PORT)
        plainly_ported = [program for program in self.programs if self.measured(program, PLAIN)]
        plain_peers = [PLAIN, *(peer for peer in peers if peer is not PORT)]
        rows = [
            ("Speed over NumPy", self.programs, lambda p: self.against(p, [NUMPY])),
            ("  on elementwise, reductions, stencils", arrays, lambda p: self.against(p, [NUMPY])),
            (f"Speed over the best of {fastest}", ported, lambda p: self.against(p, peers)),
            (
                f"Speed over the best of {PLAIN.label} / {unported}",
                plainly_ported,
                lambda p: self.against(p, plain_peers),
            ),
            (f"Algebra over the best of {unported}", algebra, lambda p: self.against(p, peers)),
            ("Speed kept after other sizes", self.programs, self._speed_kept),
            ("  on elementwise, reductions, stencils", arrays, self._speed_kept),
            ("Numba's compile time over Clearwing's", self.programs, self._compile_advantage),
        ]
        return [found for title, programs, value in rows if (found := _compare(title, programs, value))]

    def _speed_kept(self, program: Program) -> float | None:
        if RESIZED not in self.contenders:
            return None
        return ratio(self.seconds(program, CLEARWING), self.seconds(program, RESIZED) or self.seconds(program, NUMPY))

    def _compile_advantage(self, program: Program) -> float | None:
        theirs, ours = self.measured(program, NUMBA), self.measured(program, CLEARWING)
        return theirs and ratio(theirs.compile_seconds, ours.compile_seconds)

    def tables(self) -> Iterator[Table]:
        yield self._figures("First call, with an empty disk cache", "first_seconds", duration)
        yield self._figures("Peak memory of a warm call", "peak_bytes", megabytes)
        yield self._speeds()
        if comparisons := self.comparisons():
            yield self._summary(comparisons)

    def _summary(self, comparisons: Sequence[Comparison]) -> Table:
        rows = [
            [c.title, str(c.programs), *(figure(v, "x") for v in (c.geometric_mean, c.median, c.minimum)), c.worst]
            for c in comparisons
        ]
        notes = [
            f"{c.title}, under {LAGGING}x: {', '.join(f'{name} ({value:.2f}x)' for name, value in c.lagging.items())}."
            for c in comparisons
            if c.lagging and not c.title.startswith(" ")  # An indented row is a part of the one above it.
        ]
        header = ["", "Programs", "Geometric mean", "Median", "Minimum", "Worst"]
        return Table("Clearwing in summary", header, rows, notes=[*notes, f"Scale {self.scale:g} on {self.machine}."])

    def _figures(self, title: str, field: str, show: Callable) -> Table:
        """One field of the measurements, with a column for each contender that has it."""
        every = {c.label: [getattr(self.measured(p, c), field, None) for p in self.programs] for c in self.contenders}
        columns = {label: column for label, column in every.items() if set(column) != {None}}
        rows = [[program.name, *map(show, values)] for program, *values in zip(self.programs, *columns.values())]
        medians = [statistics.median(value for value in column if value is not None) for column in columns.values()]
        return Table(title, ["Program", *columns], rows, [["Median", *map(show, medians)]])

    def _speeds(self) -> Table:
        others = [contender for contender in self.contenders if contender is not NUMPY]
        header = ["Program", "NumPy", *(contender.label for contender in others)]
        rows = [[p.name, *(self._speed_cell(p, contender) for contender in (NUMPY, *others))] for p in self.programs]
        right = [[value for p in self.programs if (value := self.speed_up(p, contender))] for contender in others]
        tried = [sum(self.measured(p, contender) is not None for p in self.programs) for contender in others]
        padded = [values + [1.0] * (len(self.programs) - len(values)) for values in right]
        totals = [
            ["Right", "", *(f"{len(values)} of {count}" for values, count in zip(right, tried))],
            ["Geometric mean, right", "", *(figure(_geometric_mean(values), "x") for values in right)],
            ["All, the rest as 1x", "", *(figure(_geometric_mean(values), "x") for values in padded)],
        ]
        if CLEARWING in self.contenders:
            header += ["Over best peer", "Share of limit"]
            totals = [[*row, "", ""] for row in totals]
            for row, program in zip(rows, self.programs):
                share = self.share_of_limit(program)
                lead = self.seconds(program, CLEARWING) and self.against(program, PEERS)
                row += [figure(lead, "x"), "" if share is None else f"{share:.0%}"]
        return Table("Warm call: speed-up over NumPy", header, rows, totals, list(self._failures()))

    def _speed_cell(self, program: Program, contender: Contender) -> str:
        measurement = self.measured(program, contender)
        if measurement is None:
            return ""
        if measurement.status is not Status.RIGHT:
            return measurement.status
        return duration(measurement.seconds) if contender is NUMPY else figure(self.speed_up(program, contender), "x")

    def _failures(self) -> Iterator[str]:
        """Explain each failure but a peer's refusal, of which there are dozens; the JSON has those too."""
        for program in self.programs:
            for contender in self.contenders:
                found = self.measured(program, contender)
                if found and found.detail and (found.status is not Status.REFUSED or contender not in (NUMBA, JAX)):
                    yield f"{program.name}, {contender.label}, {found.status}: {found.detail}"

    def exit_status(self) -> int:
        return exit_status(self.results, {contender.name: contender for contender in self.contenders})

    def as_json(self) -> dict:
        return {
            "machine": asdict(self.machine),
            "scale": self.scale,
            "summary": [asdict(comparison) for comparison in self.comparisons()],
            "programs": {
                program.name: {
                    "group": program.group,
                    "share_of_limit": self.share_of_limit(program),
                    "contenders": {name: asdict(each) for name, each in self.results[program.name].items()},
                }
                for program in self.programs
            },
        }


def _geometric_mean(values: Sequence[float]) -> float | None:
    return statistics.geometric_mean(values) if values else None


def _compare(title: str, programs: Sequence[Program], value: Callable[[Program], float | None]) -> Comparison | None:
    ratios = {program.name: found for program in programs if (found := value(program))}
    if not ratios:
        return None
    values, worst = list(ratios.values()), min(ratios, key=ratios.get)
    mean, median = statistics.geometric_mean(values), statistics.median(values)
    lagging = {name: ratios[name] for name in sorted(ratios, key=ratios.get) if ratios[name] < LAGGING}
    return Comparison(title, len(values), mean, median, ratios[worst], worst, lagging)
