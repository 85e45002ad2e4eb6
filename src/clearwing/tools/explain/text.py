"""A report as plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping

from clearwing.tools.explain import wording
from clearwing.tools.explain.findings import Findings
from clearwing.tools.explain.lines import Place
from clearwing.tools.figures import duration


def format_findings(findings: Findings, sources: Mapping[str, Mapping[int, str]]) -> str:
    head = [findings.signature, *filter(None, [findings.settings])]
    head += (f"{label}: {figure}" for label, figure in wording.summary(findings))
    if findings.refusal is not None:
        sections = {"Fallback: this call runs as plain NumPy": str(findings.refusal).split("\n")}
    else:
        own = [file for position, file in enumerate(sources) if not position or not wording.is_library(file)]
        sections = {wording.file_title(file): list(_listing(findings, file, sources[file])) for file in own}
    sections |= {
        "What to change": [f"{wording.where([place])}: {advice}" for place, advice in findings.advice()],
        "Loops and calls": list(_steps(findings)),
        "Rewrites": list(_rewrites(findings)),
        "Recompiles and fallbacks": findings.history,
        "Compile time by stage": [
            f"{stage:<10}{duration(seconds):>9}" for stage, seconds in findings.compile_seconds.items()
        ],
    }
    return "\n\n".join(["\n".join(head), *(_section(title, body) for title, body in sections.items() if body)])


def _section(title: str, body: Iterable[str]) -> str:
    return f"{title}\n" + textwrap.indent("\n".join(line.rstrip() for line in body), "  ")


def _listing(findings: Findings, file: str, lines: Mapping[int, str]) -> Iterator[str]:
    for position, (number, text) in enumerate(lines.items()):
        if position and number - 1 not in lines:
            yield ""
        facts = findings.lines.facts.get(Place(file, number))
        share = wording.percent(facts.share) if facts and facts.has_code and findings.has_shares else ""
        yield f"{share:>4} {number:>4} | {text}"
        indent = text[: len(text) - len(text.lstrip())]
        for row in wording.notes(facts, findings.has_loops) if facts else ():
            yield f"{'':9} | {indent}  ^ {'; '.join(note for _, note in row)}"


def _steps(findings: Findings) -> Iterator[str]:
    for name, share, places, notes in wording.steps(findings):
        figure = wording.percent(share) if findings.has_shares else ""
        yield f"{figure:>4}  {name} ({wording.where(places)}): {'; '.join(note for _, note in notes)}"


def _rewrites(findings: Findings) -> Iterator[str]:
    for rewrite in findings.rewrites:
        place = f"{wording.where([rewrite.place])}: " if rewrite.place else ""
        yield f"{place}{', '.join(rewrite.rules)}: {wording.saving(rewrite)}"
        yield f"  before: {rewrite.before}"
        yield f"  after:  {rewrite.after}"
