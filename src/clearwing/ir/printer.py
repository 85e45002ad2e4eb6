"""Graphs as text, for people and for cache keys. Equal programs print alike in every process."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Region, Value
from clearwing.ir.types import DType, Opaque, Ref, Type
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Expr, IndexMap, Symbol, dense_strides, format_dim
from clearwing.symbolic.index_map import AXES

_SHOWN_ELEMENTS = 8


@frozen(slots=True)
class Line:
    """A line of a printed graph, and the node that it belongs to."""

    text: str
    node: Node | None


def format_graph(graph: Graph) -> str:
    return "\n".join(line.text for line in graph_lines(graph))


class PrintedGraph:
    """A graph whose `str` is its text, which is what users are shown."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __repr__(self) -> str:
        return format_graph(self.graph)


def graph_lines(graph: Graph) -> list[Line]:
    return list(_Printer().graph(graph))


def graph_key(graph: Graph) -> str:
    """A digest of all that the compiled code depends on, which leaves out spans and the user's names.

    A host call counts by its function's name and its plain arguments, since code only refers to it.
    """
    printer = _KeyPrinter()
    lines = [line.text for line in printer.graph(graph)]
    return hashlib.sha256("\n".join([*lines, *printer.bounds]).encode(errors="backslashreplace")).hexdigest()


def format_dtype(dtype: DType) -> str:
    name = "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"
    return name if dtype.isnative else f"swapped_{name}"


class _Printer:
    """Writes scalar constants and scalar `Dim`s where they are used, and gives other values a line."""

    def __init__(self) -> None:
        self.names: dict[Value | Symbol, str] = {}
        self.taken: Counter[str] = Counter()

    def graph(self, graph: Graph) -> Iterator[Line]:
        body = graph.body
        symbols = f"[{self.dims(body.symbols)}]" if body.symbols else ""
        overlaps = f" overlapping {sorted(graph.overlaps)}" if graph.overlaps else ""
        yield Line(f"graph {self.title(graph)}{symbols}({self.declare(body.parameters)}){overlaps}:", None)
        yield from self.region(body, "  ", "return", None)

    def region(self, region: Region, indent: str, verb: str, owner: Node | None) -> Iterator[Line]:
        for node in region.nodes:
            if not self.inline(node):
                yield from self.node(node, indent)
        if region.results:
            yield Line(f"{indent}{verb} {self.operands(region.results)}", owner)

    def node(self, node: Node, indent: str) -> Iterator[Line]:
        defined = ", ".join(filter(None, [self.declare(node.outputs), self.dims(node.symbols)]))
        start = f"{indent}{defined} = " if defined else indent
        match node.op:
            case ops.If():
                yield Line(f"{start}if {self.operands(node.inputs)}:", node)
                yield from self.region(node.regions[0], indent + "  ", "yield", node)
                if otherwise := list(self.region(node.regions[1], indent + "  ", "yield", node)):
                    yield from (Line(f"{indent}else:", node), *otherwise)
            case ops.Loop(index, count):
                (body,) = node.regions
                limit = "" if count is None else f" < {self.dim(count)}"
                counter = limit if index is None else f" {self.dim(index)}{limit}"
                carried = ", ".join(
                    f"{self.declare([parameter])} = {self.name(initial)}"
                    for parameter, initial in zip(body.parameters, node.inputs[1:], strict=False)
                )
                fresh = f"[{self.dims(body.symbols)}]" if body.symbols else ""
                yield Line(f"{start}loop{counter} while {self.name(node.inputs[0])} {fresh}({carried}):", node)
                yield from self.region(body, indent + "  ", "next", node)
            case _:
                yield Line(start + self.operation(node), node)

    def operation(self, node: Node) -> str:
        operands = self.operands(node.inputs)
        match node.op:
            case ops.Elementwise(name):
                return f"{name}({operands})"
            case ops.Constant() as constant:
                return f"constant({self.array(constant.array)})"
            case ops.Reindex(index_map):
                return f"{operands}[{self.dims(index_map.targets)}]"
            case ops.Cast() | ops.Reshape() | ops.Reinterpret() | ops.Compress():
                attributes: list[str] = []  # The output's type shows them.
            case ops.Allocate(order) if list(order) == sorted(order):
                attributes = []
            case op:
                attributes = [f"{field.name}={self.attribute(getattr(op, field.name))}" for field in fields(op)]
        return f"{type(node.op).__name__.lower()}({', '.join(filter(None, [operands, *attributes]))})"

    def attribute(self, value: Any) -> str:
        match value:
            case Expr():
                return self.dim(value)
            case IndexMap(_, targets):
                return f"[{self.dims(targets)}]"
            case ops.Operand(position, python):
                return f"${position}{'.item()' * python}"
            case tuple() | list():
                items = ", ".join(map(self.attribute, value))
                return f"({items})" if isinstance(value, tuple) else f"[{items}]"
            case dict():
                return "{" + ", ".join(f"{self.attribute(k)}: {self.attribute(v)}" for k, v in value.items()) + "}"
            case slice():
                return f"slice{self.attribute((value.start, value.stop, value.step))}"
            case None | int() | float() | complex() | str() | bytes() | np.generic() | np.dtype():
                return repr(value)
        name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
        if not isinstance(name, str):
            return f"<{type(value).__qualname__}>"
        module = getattr(value, "__module__", None)
        return name if module in (None, "builtins") else f"{module}.{name}"

    def inline(self, node: Node) -> bool:
        if isinstance(node.op, ops.Constant) and not node.op.shape:
            self.names[node.output] = str(node.op.array[()])
        elif isinstance(node.op, ops.Iota) and not node.op.map.shape:
            self.names[node.output] = f"{{{self.dims(node.op.map.targets)}}}"
        else:
            return False
        return True

    def title(self, graph: Graph) -> str:
        return graph.name

    def array(self, array: np.ndarray[Any, Any]) -> str:
        return ", ".join([*map(str, array.flat[:_SHOWN_ELEMENTS]), *["..."] * (array.size > _SHOWN_ELEMENTS)])

    def stem(self, item: Value | Symbol) -> str:
        return item.name or ""

    def name(self, item: Value | Symbol) -> str:
        if item not in self.names:
            stem = "%" * isinstance(item, Value) + self.stem(item)
            serial = self.taken[stem]
            self.taken[stem] += 1
            self.names[item] = f"%{serial}" if stem == "%" else f"{stem}.{serial}" if serial else stem
        return self.names[item]

    def operands(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.type(value.type)}" for value in values)

    def dim(self, dim: Dim) -> str:
        return format_dim(dim, lambda symbol: f"#{symbol.name[1:]}" if symbol in AXES else self.name(symbol))

    def dims(self, dims: Iterable[Dim]) -> str:
        return ", ".join(map(self.dim, dims))

    def type(self, type_: Type) -> str:
        if isinstance(type_, Opaque):
            return "object"
        text = format_dtype(type_.dtype) + (f"[{self.dims(type_.shape)}]" if type_.shape else "")
        if not isinstance(type_, Ref):
            return text
        return f"&{text}" if type_.strides == dense_strides(type_.shape) else f"&{text}@({self.dims(type_.strides)})"


class _KeyPrinter(_Printer):
    """Leaves nothing of the program out, and nothing of the user's names in."""

    def __init__(self) -> None:
        super().__init__()
        self.bounds: list[str] = []

    def inline(self, node: Node) -> bool:
        return False

    def title(self, graph: Graph) -> str:
        return ""

    def array(self, array: np.ndarray[Any, Any]) -> str:
        return hashlib.sha256(array.tobytes()).hexdigest()

    def stem(self, item: Value | Symbol) -> str:
        return "" if isinstance(item, Value) else "s"

    def name(self, item: Value | Symbol) -> str:
        fresh = item not in self.names
        name = super().name(item)
        if fresh and isinstance(item, Symbol):
            # Code is tuned to a hint's order of magnitude, so sizes within one share an entry.
            self.bounds.append(f"{name} in {self.dims([item.low, item.high])} near {item.hint.bit_length() // 3}")
        return name
