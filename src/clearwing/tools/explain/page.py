"""A report as one HTML file. The user's text reaches it only escaped, or as JSON that the script shows as text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import Any

from clearwing.support.spans import Span, Spans
from clearwing.support.tracebacks import visible_stack
from clearwing.tools.explain import wording
from clearwing.tools.explain.findings import Findings
from clearwing.tools.explain.lines import Place
from clearwing.tools.figures import duration
from clearwing.tools.sourcemaps.maps import SourceMapDump, source_column, utf16_length

Sources = Mapping[str, Mapping[int, str]]


def format_page(findings: Findings, sources: Sources, dumps: Sequence[SourceMapDump]) -> str:
    markup = _Markup(findings, sources)
    tables = _Tables(sources)
    stages = [tables.stage(dump) for dump in dumps]
    refusal = findings.refusal.span if findings.refusal else None
    selected = tables.span(refusal) if refusal else -1
    data = {"stages": stages, "spans": tables.spans, "origins": tables.origins, "selected": selected}
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=_asset("page.js"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        name=escape(findings.signature.partition("(")[0]),
        parameters=escape("".join(findings.signature.partition("(")[1:])),
        settings=escape(findings.settings),
        summary="".join(
            f"<div><dt>{label}</dt><dd>{escape(text)}</dd></div>" for label, text in wording.summary(findings)
        ),
        alerts="".join(markup.alerts()),
        source="".join(markup.source()),
        sections="".join(markup.sections()),
    )


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


class _Tables:
    """What the script reads. Columns count UTF-16 units, and an origin is a list of positions in `spans`."""

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self.files = {file: number for number, file in enumerate(sources)}
        self.spans: list[list[int]] = []
        self.origins: list[list[int]] = []
        self._numbers: dict[Span | Spans, int] = {}

    def stage(self, dump: SourceMapDump) -> dict[str, Any]:
        lines = dump.generated_code.removesuffix("\n").split("\n")
        pieces = [
            [line, utf16_length(lines[line][:start]), utf16_length(lines[line][:end]), self._origin(spans)]
            for line, start, end, spans in dump.source_map.pieces
        ]
        return {"name": dump.pass_name, "lines": lines, "pieces": pieces}

    def span(self, span: Span) -> int:
        """A row has the file, the line and column of the start and of the end, and the caller."""
        if span not in self._numbers:
            caller = next(map(self.span, visible_stack(span)[1:]), -1)
            lines = self.sources.get(span.file, {})
            start = source_column([lines.get(span.line, "")], 1, span.column)
            end = source_column([lines.get(span.end_line, "")], 1, span.end_column)
            self._numbers[span] = len(self.spans)
            self.spans.append([self.files.get(span.file, -1), span.line, start, span.end_line, end, caller])
        return self._numbers[span]

    def _origin(self, spans: Spans) -> int:
        if spans not in self._numbers:
            self._numbers[spans] = len(self.origins)
            self.origins.append([self.span(span) for span in spans])
        return self._numbers[spans]


class _Markup:
    def __init__(self, findings: Findings, sources: Sources) -> None:
        self.findings, self.sources = findings, sources
        self.files = {file: number for number, file in enumerate(sources)}

    def alerts(self) -> Iterator[str]:
        if self.findings.refusal is not None:
            cause = escape(str(self.findings.refusal))
            yield f'<div class="alert"><strong>This call runs as plain NumPy.</strong><pre>{cause}</pre></div>'
        for place, advice in self.findings.advice():
            yield f'<div class="alert">{self._link([place])} {_prose(advice)}</div>'

    def source(self) -> Iterator[str]:
        for file, lines in self.sources.items():
            title = escape(wording.file_title(file))
            yield f'<div class="file" title="{title}"><bdi>{title}</bdi></div>'
            for position, (number, text) in enumerate(lines.items()):
                yield self._line(Place(file, number), text, follows_gap=position > 0 and number - 1 not in lines)

    def sections(self) -> Iterator[str]:
        findings, total = self.findings, sum(self.findings.compile_seconds.values())
        steps = [
            _row(name, _bar(share) if findings.has_shares else "", self._link(places), _notes(notes))
            for name, share, places, notes in wording.steps(findings)
        ]
        rewrites = [
            f'<div class="rewrite"><p>{self._link([rewrite.place] if rewrite.place else [])} '
            f"{_notes(('loop', rule) for rule in rewrite.rules)} {wording.saving(rewrite)}</p>"
            f"<dl><dt>before</dt><dd>{escape(rewrite.before)}</dd>"
            f"<dt>after</dt><dd>{escape(rewrite.after)}</dd></dl></div>"
            for rewrite in findings.rewrites
        ]
        stages = [
            _row(escape(stage), _bar(seconds / total), duration(seconds))
            for stage, seconds in findings.compile_seconds.items()
        ]
        yield "<div>"
        yield _section("Rewrites", "{}", rewrites)
        yield _section("Loops and calls", _table("", "Run time", "Lines", "How it runs"), steps)
        yield _section("Recompiles and fallbacks", "<ul>{}</ul>", [f"<li>{_prose(x)}</li>" for x in findings.history])
        yield "</div>"
        yield _section("Compile time", _table("Stage", "Share", "Time"), stages)

    def _line(self, place: Place, text: str, follows_gap: bool) -> str:
        facts = self.findings.lines.facts.get(place)
        share = _bar(facts.share) if facts and facts.has_code and self.findings.has_shares else ""
        indent = len(text.expandtabs(4)) - len(text.expandtabs(4).lstrip())
        rows = "".join(
            f'<div class="notes">{_notes(row)}</div>'
            for row in (wording.notes(facts, self.findings.has_loops) if facts else ())
        )
        return (
            f'<div class="line{" gap" * follows_gap}" id="{self._anchor(place)}"><span class="share">{share}</span>'
            f'<span class="number">{place.line}</span>'
            f'<div style="--indent: {indent}ch"><code>{escape(text)}</code>{rows}</div></div>'
        )

    def _anchor(self, place: Place) -> str:
        return f"line-{self.files.get(place.file, -1)}-{place.line}"

    def _link(self, places: Sequence[Place]) -> str:
        return f'<a href="#{self._anchor(places[0])}">{escape(wording.where(places))}</a>' if places else ""


def _section(title: str, frame: str, items: Sequence[str]) -> str:
    return f"<section><h2>{title}</h2>{frame.format(''.join(items))}</section>" if items else ""


def _table(*headings: str) -> str:
    return f"<table><tr>{''.join(f'<th>{heading}</th>' for heading in headings)}</tr>{{}}</table>"


def _row(*cells: str) -> str:
    return f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"


def _bar(share: float) -> str:
    return f'<span class="bar" style="--share: {share:.1%}">{escape(wording.percent(share))}</span>'


def _notes(notes: Iterable[wording.Note]) -> str:
    return " ".join(f'<span class="note {kind}">{escape(text)}</span>' for kind, text in notes)


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(text))
