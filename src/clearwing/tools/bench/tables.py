"""Tables of figures, for a terminal or for Markdown."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from clearwing.tools.bench.trial import Status

STYLES: dict[str, str] = {
    Status.WRONG: "bold red",
    Status.CRASHED: "bold red",
    Status.REFUSED: "yellow",
    Status.TIMED_OUT: "yellow",
}


@dataclass(frozen=True)
class Table:
    """Rows of text with a name in the first column. `totals` stand apart at the foot, and `notes` below."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    totals: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()

    def markdown(self) -> str:
        rule = ["---", *["---:"] * (len(self.header) - 1)]
        totals = [[f"**{cell}**" if cell else "" for cell in row] for row in self.totals]
        lines = [f"| {' | '.join(row)} |" for row in (self.header, rule, *self.rows, *totals)]
        return "\n".join([f"### {self.title}", "", *lines, *(f"\n{note}" for note in self.notes), ""])


def show(tables: Iterable[Table]) -> None:
    console = Console(highlight=False, markup=False, width=None if sys.stdout.isatty() else 200)
    for table in tables:
        drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for index, heading in enumerate(table.header):
            drawn.add_column(heading, justify="right" if index else "left", overflow="fold", no_wrap=not index)
        for row in table.rows:
            drawn.add_row(*(Text(cell, STYLES.get(cell, "")) for cell in row))
        drawn.add_section()
        for row in table.totals:
            drawn.add_row(*row, style="bold")
        console.print(f"\n{table.title}", style="bold underline")
        console.print(drawn)
        for note in table.notes:
            console.print(note, style="dim", soft_wrap=True)


def megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:.1f} MB"


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None
