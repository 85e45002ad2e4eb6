"""Prints a function as MLIR text, in the generic form that needs no dialect to parse.

Each op has the location `"n17"("model.py":11:5 to 11:20)`: its node's place in `Region.walk`, which XLA keeps as
the end of `op_name`, and that node's first span. Columns count UTF-8 bytes from 1, as MLIR's do.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from clearwing.backends.stablehlo.terms import Block, Instruction, Kind, Term
from clearwing.ir.graph import Graph, Node
from clearwing.ir.printer import Line
from clearwing.ir.types import DType, real_dtype
from clearwing.support.frozen import frozen
from clearwing.support.spans import Span

_MOST_SPELLED = 16  # A constant with more elements is printed as bytes.


@frozen(eq=False)
class Module:
    """A module whose function `main` is `body`. `library` has the text of each function that it calls, and a caller.

    `notes` are attributes of main's parameters and results.
    """

    graph: Graph
    body: Block
    library: Sequence[tuple[str, Node | None]] = ()
    notes: Mapping[tuple[str, int], str] = field(default_factory=dict)

    @property
    def parameters(self) -> list[Kind]:
        return [term.kind for term in self.body.parameters]

    @property
    def results(self) -> list[Kind]:
        return [term.kind for term in self.body.results]

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes, by the numbers in locations."""
        return tuple(self.graph.body.walk())

    def node_named(self, op_name: str) -> Node | None:
        """The node that an HLO instruction with this `op_name` came from."""
        numbers = re.findall(r"(?:^|/)n(\d+)(?=$|[/;])", op_name)
        return self.nodes[int(numbers[-1])] if numbers and int(numbers[-1]) < len(self.nodes) else None

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        """Each line of the text, with the node that it was lowered from."""
        name = re.sub(r"\W", "_", self.graph.name, flags=re.ASCII).lstrip("0123456789") or "main"
        called = [Line(text, caller) for function, caller in self.library for text in function.splitlines()]
        return (Line(f"module @{name} {{", None), *_Printer(self).function("  "), *called, Line("}", None))

    @cached_property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)

    def function_text(self) -> str:
        """The function `main` alone, located by where each expression starts, for parsers that know no ranges."""
        return "\n".join(line.text for line in _Printer(self, ranges=False).function(""))

    def __str__(self) -> str:
        return self.text


def format_kind(kind: Kind) -> str:
    return f"tensor<{''.join(f'{size}x' for size in kind.shape)}{_element(kind.dtype)}>"


def _element(dtype: DType) -> str:
    if dtype.kind == "c":
        return f"complex<{_element(real_dtype(dtype))}>"
    return "i1" if dtype.kind == "b" else f"{'ui' if dtype.kind == 'u' else dtype.kind}{dtype.itemsize * 8}"


def quoted(text: str) -> str:
    """An MLIR string."""
    data = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data) + '"'


def _literal(array: np.ndarray[Any, Any]) -> str:
    """Decimals are for reading. Bytes are exact for NaNs too, but MLIR's versions pack booleans differently."""
    if array.dtype.kind != "b" and (array.size > _MOST_SPELLED or not np.isfinite(array).all()):
        return f'"0x{array.astype(array.dtype.newbyteorder("<")).tobytes().hex().upper()}"'
    return _spelled(array.tolist())


def _spelled(value: Any) -> str:
    match value:
        case list():
            return f"[{', '.join(map(_spelled, value))}]"
        case complex():
            return f"({_spelled(value.real)},{_spelled(value.imag)})"
        case float():
            return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
    return str(value).lower()


def _resolved(term: Term) -> Term:
    while term.alias is not None:
        term = term.alias
    return term


def _needed(block: Block, used: set[Term]) -> Iterator[Instruction]:
    """The instructions at any depth that the block's results depend on."""
    used.update(map(_resolved, block.results))
    for instruction in reversed(block.instructions):
        if not used.isdisjoint(instruction.results):
            yield instruction
            used.update(map(_resolved, instruction.operands))
            for inner in instruction.blocks:
                yield from _needed(inner, used)


class _Printer:
    def __init__(self, module: Module, ranges: bool = True) -> None:
        self.module, self.ranges = module, ranges
        self.numbers = {node: number for number, node in enumerate(module.nodes)}
        self.needed = set(_needed(module.body, set()))
        self.names: dict[Term, str] = {}

    def function(self, indent: str) -> Iterator[Line]:
        body, notes = self.module.body, self.module.notes
        parameters = [self.declare(term) + notes.get(("parameter", k), "") for k, term in enumerate(body.parameters)]
        results = [format_kind(term.kind) + notes.get(("result", k), "") for k, term in enumerate(body.results)]
        yield Line(f"{indent}func.func public @main({', '.join(parameters)}) -> ({', '.join(results)}) {{", None)
        yield from self.instructions(body, indent + "  ")
        last = next((made.node for made in reversed(body.instructions) if made in self.needed), None)
        yield self.terminator("func.return", body, indent + "  ", last)
        yield Line(indent + "}", None)

    def instructions(self, block: Block, indent: str) -> Iterator[Line]:
        for instruction in block.instructions:
            if instruction in self.needed:
                yield from self.instruction(instruction, indent)

    def instruction(self, made: Instruction, indent: str) -> Iterator[Line]:
        name = made.name if "." in made.name else f"stablehlo.{made.name}"
        attributes = made.attributes
        if made.literal is not None:
            attributes = f"value = dense<{_literal(made.literal)}> : {self.kinds(made.results)}"
        head = f'{indent}{self.operands(made.results)} = "{name}"({self.operands(made.operands)})'
        head += f" <{{{attributes}}}>" if attributes else ""
        results = self.kinds(made.results) if len(made.results) == 1 else f"({self.kinds(made.results)})"
        tail = f" : ({self.kinds(made.operands)}) -> {results}{self.location(made.node)}"
        for position, block in enumerate(made.blocks):
            yield Line(f"{indent}}}, {{" if position else f"{head} ({{", made.node)
            if block.parameters:
                yield Line(f"{indent}^bb0({', '.join(map(self.declare, block.parameters))}):", made.node)
            yield from self.instructions(block, indent + "  ")
            yield self.terminator("stablehlo.return", block, indent + "  ", made.node)
        yield Line(f"{indent}}}){tail}" if made.blocks else head + tail, made.node)

    def terminator(self, name: str, block: Block, indent: str, node: Node | None) -> Line:
        call = f'"{name}"({self.operands(block.results)}) : ({self.kinds(block.results)}) -> ()'
        return Line(indent + call + self.location(node), node)

    def location(self, node: Node | None) -> str:
        if node is None:
            return ""
        return f' loc("n{self.numbers[node]}"{f"({self.place(node.spans[0])})" if node.spans else ""})'

    def place(self, span: Span) -> str:
        start = f"{quoted(span.file)}:{span.line}:{span.column + 1}"
        return f"{start} to {span.end_line}:{span.end_column + 1}" if self.ranges else start

    def declare(self, term: Term) -> str:
        return f"{self.operands([term])}: {format_kind(term.kind)}"

    def operands(self, terms: Iterable[Term]) -> str:
        return ", ".join(self.names.setdefault(_resolved(term), f"%{len(self.names)}") for term in terms)

    def kinds(self, terms: Iterable[Term]) -> str:
        return ", ".join(format_kind(term.kind) for term in terms)
