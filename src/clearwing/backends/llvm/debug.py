"""Line tables: a module whose instructions carry the Python expression that they came from.

A location has the real file, line and column, for debuggers, and each helper is an inlined frame. Expressions can
start at one column (`a * b + c`), so its discriminator also holds the position of its spans in `origins`.
Line tables do not change the machine code.
"""

from __future__ import annotations

import os
from typing import Any

from clearwing.backends.llvm.assembler import Function, Module
from clearwing.backends.llvm.target import Target
from clearwing.ir.graph import Graph
from clearwing.support.spans import Span, Spans
from clearwing.support.tracebacks import visible_stack

LAST_COLUMN = 65535  # LLVM cannot parse a later one.


class LocatedModule(Module):
    """A module with line tables for the code of a graph. Its method `locate` is the emitter's `Locator`."""

    def __init__(self, target: Target, graph: Graph) -> None:
        super().__init__(target)
        self.origins: list[Spans] = [()]
        stacks = (visible_stack(span) for node in graph.body.walk() for span in node.spans)
        self._root = next((stack[-1] for stack in stacks if stack), Span("<unknown>", 0, 0, 0, 0, graph.name))
        self._subprograms: dict[Function, str] = {}
        self._locations: dict[tuple[Function, Spans], str] = {}
        self._latest: Spans = ()
        self._type = self.metadata("!DISubroutineType(types: !{})")
        self._unit = self.metadata(
            f"distinct !DICompileUnit(language: DW_LANG_C, file: {self._file(self._root)}, "
            'producer: "clearwing", isOptimized: true, emissionKind: FullDebug)'
        )
        flags = ('!{i32 2, !"Debug Info Version", i32 3}', '!{i32 7, !"Dwarf Version", i32 4}')
        self.add(f"!llvm.dbg.cu = !{{{self._unit}}}")
        self.add(f"!llvm.module.flags = !{{{', '.join(map(self.metadata, flags))}}}")

    def define(self, name: str, *signature: Any, **qualities: Any) -> Function:
        """A function that is outlined, such as a long formula, belongs to the first expression that needs it."""
        function = super().define(name, *signature, **qualities)
        self._subprograms[function] = self._subprogram(self._root, len(self.functions))
        function.attributes += f" !dbg {self._subprograms[function]}"
        function.location = self.locate(function, self._latest)
        return function

    def locate(self, function: Function, spans: Spans) -> str:
        self._latest = spans
        if (function, spans) not in self._locations:
            self._locations[function, spans] = self._location(function, spans)
        return self._locations[function, spans]

    def _location(self, function: Function, spans: Spans) -> str:
        stack = next(filter(None, map(visible_stack, spans)), None)
        if stack is None:
            return self.metadata(f"!DILocation(line: 0, scope: {self._subprograms[function]})")
        location = ""
        for span in reversed(stack):
            self.origins.append(spans if span is stack[0] else (span,))
            owner = self._subprogram(span) if location else self._subprograms[function]
            scope = self.metadata(
                f"!DILexicalBlockFile(scope: {owner}, file: {self._file(span)}, discriminator: {len(self.origins) - 1})"
            )
            place = f"line: {span.line}, column: {min(span.column + 1, LAST_COLUMN)}, scope: {scope}"
            location = self.metadata(f"!DILocation({place}{f', inlinedAt: {location}' if location else ''})")
        return location

    def _subprogram(self, span: Span, serial: int = 0) -> str:
        """Nodes are shared by their text, and no two functions may share one: `serial` keeps them apart."""
        file = self._file(span)
        return self.metadata(
            f"distinct !DISubprogram(name: {_quoted(span.function)}, scope: {file}, file: {file}, type: {self._type}, "
            f"spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: {self._unit}) ; {serial}"
        )

    def _file(self, span: Span) -> str:
        return self.metadata(f'!DIFile(filename: {_quoted(span.file)}, directory: "")')


def _quoted(text: str) -> str:
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in os.fsencode(text)) + '"'
