"""Generated code with the origin of each piece, and its encoding as a version 3 source map (ECMA-426)."""

from __future__ import annotations

import json
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from typing import NamedTuple

from clearwing.support.spans import Span, Spans
from clearwing.support.tracebacks import visible_stack

_BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

Segment = tuple[int, ...]
"""A generated column, and unless that is unmapped, its source, line, column and name. All count from 0."""


class Piece(NamedTuple):
    """Part of a generated line, and the expressions that it came from. Lines and characters count from 0."""

    line: int
    column: int
    end_column: int
    spans: Spans


class Line(NamedTuple):
    text: str
    spans: Spans = ()


@dataclass(frozen=True, repr=False)
class SourceMap:
    """Each of the `pieces` of `code` comes before those within it. `sources` has the lines of the user's files."""

    file: str
    code: str
    pieces: tuple[Piece, ...]
    sources: Mapping[str, Sequence[str]]

    @staticmethod
    def of(file: str, code: str, pieces: Iterable[Piece]) -> SourceMap:
        """Reads the sources now, since they may change. A place in Clearwing itself gives way to its caller."""
        pieces = list(pieces)
        visible = {spans: _visible(spans) for spans in dict.fromkeys(piece.spans for piece in pieces)}
        kept = tuple(piece._replace(spans=spans) for piece in pieces if (spans := visible[piece.spans]))
        files = dict.fromkeys(at.file for spans in visible.values() for span in spans for at in visible_stack(span))
        return SourceMap(file, code, kept, {name: tuple(linecache.getlines(name)) for name in files})

    def to_json(self) -> str:
        spans = dict.fromkeys(span for piece in self.pieces for span in piece.spans)
        files, names = _numbered(span.file for span in spans), _numbered(span.function for span in spans)
        places = {span: (files[span.file], span.line - 1, self._column(span), names[span.function]) for span in spans}
        by_line = defaultdict(list)
        for piece in self.pieces:
            by_line[piece.line].append(piece)
        lines = (_segments(text, by_line[number], places) for number, text in enumerate(self.code.split("\n")))
        return json.dumps(
            {
                "version": 3,
                "file": self.file,
                "sources": list(files),
                "sourcesContent": ["".join(self.sources[file]) or None for file in files],
                "names": list(names),
                "mappings": encode_mappings(lines),
            }
        )

    def _column(self, span: Span) -> int:
        return source_column(self.sources[span.file], span.line, span.column)

    def __repr__(self) -> str:
        return f"<source map of {self.file}: {len(self.pieces)} pieces from {', '.join(self.sources) or 'no file'}>"


@dataclass(frozen=True, repr=False)
class SourceMapDump:
    """The code of one stage, and the map from it to the source."""

    source_map: SourceMap
    generated_code: str
    pass_name: str

    @staticmethod
    def of_pieces(pass_name: str, code: str, pieces: Iterable[Piece]) -> SourceMapDump:
        return SourceMapDump(SourceMap.of(pass_name, code, pieces), code, pass_name)

    @staticmethod
    def of_lines(pass_name: str, lines: Iterable[tuple[str, Spans]]) -> SourceMapDump:
        """A dump in which each line has one origin, or none."""
        split = [(part, spans) for text, spans in lines for part in text.split("\n")]
        pieces = (Piece(number, 0, len(text), spans) for number, (text, spans) in enumerate(split) if text)
        return SourceMapDump.of_pieces(pass_name, "".join(f"{text}\n" for text, _ in split), pieces)

    @property
    def lines(self) -> list[Line]:
        """Each line of the code, with the origins of all its pieces."""
        spans: dict[int, dict[Span, None]] = defaultdict(dict)
        for piece in self.source_map.pieces:
            spans[piece.line].update(dict.fromkeys(piece.spans))
        texts = self.generated_code.removesuffix("\n").split("\n")
        return [Line(text, tuple(spans[number])) for number, text in enumerate(texts)]

    def __repr__(self) -> str:
        return f"<dump of {self.pass_name}: {len(self.generated_code.splitlines())} lines>"


def encode_mappings(lines: Iterable[Iterable[Segment]]) -> str:
    """Each field is relative to its last value, and the generated column starts again on each line."""
    last, groups = [0] * 5, []
    for segments in lines:
        last[0], group = 0, []
        for segment in segments:
            group.append("".join(_vlq(field - before) for field, before in zip(segment, last)))
            last[: len(segment)] = segment
        groups.append(",".join(group))
    return ";".join(groups)


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def source_column(lines: Sequence[str], line: int, column: int) -> int:
    """A span's column, which counts UTF-8 bytes, in the UTF-16 units that maps and browsers count."""
    if line > len(lines):
        return column
    return utf16_length(lines[line - 1].encode(errors="replace")[:column].decode(errors="ignore"))


def _segments(text: str, pieces: Sequence[Piece], places: Mapping[Span, Segment]) -> Iterator[Segment]:
    """The innermost piece has a character. A segment has one origin, so a piece's further ones get a character each."""
    if not pieces:
        return
    origins: list[Iterator[Segment]] = [repeat(())] * (len(text) + 1)
    for _, start, end, spans in pieces:
        own = list(dict.fromkeys(places[span] for span in spans))
        origins[start:end] = [chain(own, repeat(own[0]))] * (end - start)
    column = 0
    for place, run in groupby(map(next, origins)):
        if place or column:
            yield (utf16_length(text[:column]), *place)
        column += len(list(run))


def _vlq(number: int) -> str:
    rest, digits = abs(number) << 1 | (number < 0), ""
    while rest >= 32:
        digits, rest = digits + _BASE64[32 | rest & 31], rest >> 5
    return digits + _BASE64[rest]


def _visible(spans: Spans) -> Spans:
    return tuple(dict.fromkeys(stack[0] for stack in map(visible_stack, spans) if stack))


def _numbered(items: Iterable[str]) -> dict[str, int]:
    return {item: number for number, item in enumerate(dict.fromkeys(items))}
