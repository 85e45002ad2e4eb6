"""Reads the line tables of a `LocatedModule` back from LLVM's output: IR before or after its passes, or assembly."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from clearwing.backends.llvm.debug import LAST_COLUMN
from clearwing.support.spans import Spans
from clearwing.support.tracebacks import visible_stack

Line = tuple[str, Spans]

_NODE = re.compile(r"^(!\d+) = (?:distinct )?!DI\w+\((.*)\)", re.MULTILINE)
_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,]*)')
_ATTACHED = re.compile(r",? !dbg (!\d+)")
_DEBUG_METADATA = re.compile(r"!\d+ = (distinct )?!DI|!llvm\.dbg\.")

_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+(?:"(?:[^"\\]|\\.)*"\s+)?"((?:[^"\\]|\\.)*)"', re.MULTILINE)
_LOC = re.compile(r"\s*\.loc\s+(\d+)\s+(\d+)\s+(\d+)(?:.*discriminator (\d+))?")
_DEBUG_SECTION = re.compile(r"\s*\.section\s+(\.debug|__DWARF)")
_DEBUG_DIRECTIVE = re.compile(r"\s*\.(file|cfi_\w+)\b|(\.?L|\$L__)(tmp|func_begin|func_end)\d+:")
_FUNCTION = re.compile(r"(?!LBB)[\w\"].*:|\{")
_INSTRUCTION = re.compile(r"\s+[a-z@]")
_ESCAPED = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}


class _Origins:
    """An instruction that LLVM merged from two has no discriminator, and is known by as much as they shared."""

    def __init__(self, origins: Sequence[Spans]) -> None:
        self.origins = origins
        self.by_place: dict[tuple[str, int, int], Spans] = {}
        for spans in origins:
            for span in next(filter(None, map(visible_stack, spans)), [])[:1]:
                for column in (min(span.column + 1, LAST_COLUMN), 0):
                    self.by_place.setdefault((span.file, span.line, column), spans)

    def find(self, file: str, line: int, column: int, discriminator: int) -> Spans:
        if line and 0 < discriminator < len(self.origins):
            return self.origins[discriminator]
        return self.by_place.get((file, line, column), ())


def ir_lines(text: str, origins: Sequence[Spans]) -> Iterator[Line]:
    """The lines of a module with their spans, and without the line tables themselves."""
    known = _Origins(origins)
    nodes = {name: dict(_FIELD.findall(fields)) for name, fields in _NODE.findall(text)}

    def spans_of(node: dict[str, str]) -> Spans:
        scope = nodes[node["scope"]]
        file = re.sub(rb"\\(\w\w|\\)", _hexadecimal, nodes[scope["file"]]["filename"][1:-1].encode())
        numbers = node.get("line", 0), node.get("column", 0), scope.get("discriminator", 0)
        return known.find(os.fsdecode(file), *map(int, numbers))

    located = {name: spans_of(node) for name, node in nodes.items() if "line" in node and "name" not in node}
    for line in text.rstrip().split("\n"):
        if attached := _ATTACHED.search(line):
            yield line[: attached.start()] + line[attached.end() :], located.get(attached[1], ())
        elif not _DEBUG_METADATA.match(line):
            yield line, ()


def assembly_lines(text: str, origins: Sequence[Spans]) -> Iterator[Line]:
    """The same for assembly or PTX.

    LLVM gives no location to what it copies, spills or hoists, mostly for the sake of the next instruction that has
    one. So it goes with that, or at the end of a basic block, with the one before. A prologue goes with none.
    """
    latest: Spans = ()
    for block in _basic_blocks(_located_assembly(text, _Origins(origins))):
        latest = () if _FUNCTION.match(block[0][0]) else latest
        upcoming = deque(spans for _, spans in block if spans)
        for line, spans in block:
            if spans:
                latest = upcoming.popleft()
            elif latest and _INSTRUCTION.match(line):
                spans = upcoming[0] if upcoming else latest
            yield line, spans


def _basic_blocks(lines: Iterable[Line]) -> list[list[Line]]:
    blocks: list[list[Line]] = []
    for line in lines:
        if not blocks or not line[0][:1].isspace():
            blocks.append([])
        blocks[-1].append(line)
    return blocks


def _located_assembly(text: str, known: _Origins) -> Iterator[Line]:
    """As in a debugger, an instruction belongs to the last `.loc` before it."""
    files = {n: os.fsdecode(re.sub(rb"\\([0-7]{3}|.)", _octal, name.encode())) for n, name in _FILE.findall(text)}
    spans: Spans = ()
    in_debug_section = False
    for line in text.rstrip().split("\n"):
        if line.lstrip().startswith((".section", ".text")):
            in_debug_section = bool(_DEBUG_SECTION.match(line))
        if loc := _LOC.match(line):
            spans = known.find(files.get(loc[1], ""), int(loc[2]), int(loc[3]), int(loc[4] or 0))
        elif not in_debug_section and not _DEBUG_DIRECTIVE.match(line):
            yield line, spans if _INSTRUCTION.match(line) else ()


def _hexadecimal(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 16)]) if len(escape[1]) == 2 else escape[1]


def _octal(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else _ESCAPED.get(escape[1], escape[1])
