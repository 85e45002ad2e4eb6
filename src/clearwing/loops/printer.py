"""Loop IR as text that reads like Python."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, Place, View
from clearwing.loops.terms import Apply, Choose, Index, Let, Literal, Load, Position, Prefix, Term, Threads
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import Dim, Symbol, format_dim
from clearwing.symbolic.index_map import AXES

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "greater": ">", "equal": "=="}


@frozen
class Line:
    text: str
    spans: Spans = ()


def program_lines(program: st.Program) -> list[Line]:
    printer = _Printer()
    parameters = ", ".join(printer.declaration(array) for array in program.parameters)
    return [Line(f"def {program.graph.name}({parameters}):"), *printer.block(program.body)]


def format_program(program: st.Program) -> str:
    return "\n".join(line.text for line in program_lines(program))


class _Printer:
    def __init__(self) -> None:
        self.names: dict[object, str] = {axis: axis.name.replace("i", "_") for axis in AXES}
        self.taken: Counter[str] = Counter()
        self.shared: dict[Term, str] = {}

    def name(self, thing: Array | Symbol) -> str:
        if thing not in self.names:
            count = self.taken[thing.name]
            self.taken[thing.name] += 1
            self.names[thing] = f"{thing.name}_{count}" if count else thing.name
        return self.names[thing]

    def dim(self, dim: Dim) -> str:
        return format_dim(dim, self.name)

    def declaration(self, array: Array) -> str:
        shape = f"[{', '.join(map(self.dim, array.shape))}]" if array.shape else ""
        return f"{self.name(array)}: {array.dtype}{shape}"

    def text(self, part: Term | Place | View | None) -> str:
        match part:
            case Term() if part in self.shared:
                return self.shared[part]
            case Literal(_, number):
                return str(number)
            case Index(_, dim):
                return self.dim(dim)
            case Load(_, place) | View(place):
                return self.text(place)
            case Place(array, indices):
                return self.name(array) + (f"[{', '.join(map(self.dim, indices))}]" if indices else "")
            case Apply(_, name, (left, right)) if name in _INFIX:
                return f"({self.text(left)} {_INFIX[name]} {self.text(right)})"
            case Apply(dtype, name, arguments):
                return f"{dtype if name == 'cast' else name}({', '.join(map(self.text, arguments))})"
            case Choose(_, bounds, inside, outside):
                test = " and ".join(f"{self.dim(bound)} >= 0" for bound in bounds)
                return f"({self.text(inside)} if {test} else {self.text(outside)})"
            case Position(_, index, extent):
                return f"position({self.text(index)}, {self.text(extent)})"
            case Prefix(_, combiner, element):
                return f"{combiner}.accumulate({self.text(element)})"
            case Threads():
                return "threads"
            case Let(_, symbol, value, body):
                return f"({self.text(body)} for {self.name(symbol)} = {self.text(value)})"
        return "None"

    def block(self, block: st.Block, outer: Spans = ()) -> list[Line]:
        """A statement with no spans of its own belongs to the one around it."""
        arrays = [Line(self.declaration(array)) for array in block.arrays if array.shape]
        lines = [line for statement in block.statements for line in self.statement(statement, statement.spans or outer)]
        return [Line("  " + line.text, line.spans) for line in arrays + lines or [Line("pass", outer)]]

    def statement(self, statement: st.Statement, spans: Spans) -> Iterator[Line]:
        """A term that is used twice, or that comes from another expression in the source, gets its own line."""
        self.shared = {}
        uses = Counter(operand for term in statement.terms for operand in term.operands)
        for term in statement.terms:
            if isinstance(term, Apply | Choose) and uses[term] and (uses[term] > 1 or term.spans != statement.spans):
                yield Line(f"%{len(self.shared)} = {self.text(term)}", term.spans or spans)
                self.shared[term] = f"%{len(self.shared)}"
        yield Line(self.head(statement), spans)
        for name, block in statement.blocks.items():
            if name == "otherwise" and block.statements:
                yield Line("else:", spans)
            if name != "otherwise" or block.statements:
                yield from self.block(block, spans)

    def head(self, statement: st.Statement) -> str:
        text = self.text
        match statement:
            case st.Store(place, value, combiner):
                return f"{text(place)} {_INFIX.get(combiner or '', combiner or '')}= {text(value)}"
            case st.Assign(symbol, value):
                return f"{self.name(symbol)} = {text(value)}"
            case st.For(index, start, stop, _, proceed):
                kind = "tasks" if statement.parallel else "range"
                test = f" while {text(proceed)}" if proceed else ""
                return f"for {self.name(index)} in {kind}({self.dim(start)}, {self.dim(stop)}){test}:"
            case st.Lanes(index, width, _, active):
                mask = f", active={self.dim(active)}" if active is not None else ""
                return f"for {self.name(index)} in lanes({width}{mask}):"
            case st.Attempt():
                return "attempt:"
            case st.While(proceed):
                return f"while {text(proceed)}:"
            case st.If(condition):
                return f"if {text(condition)}:"
            case st.Fail(check, details):
                return f"raise {check.error.__name__}({', '.join([repr(check.message), *map(text, details)])})"
            case st.Move(handles, sources, symbols, dims):
                targets = ", ".join([*map(self.name, handles), *map(self.name, symbols)])
                return f"{targets} = {', '.join([*map(text, sources), *map(self.dim, dims)])}"
            case st.HostCall(node, inputs, outputs):
                function = getattr(getattr(node.op, "function", None), "__name__", "function")
                results = f"{', '.join(map(self.name, outputs))} = " if outputs else ""
                return f"{results}host {function}({', '.join(map(text, inputs))})"
            case st.Routine(name, inputs, outputs):
                return f"{', '.join(map(text, outputs))} = {name}({', '.join(map(text, inputs))})"
            case st.Transpose(rows, vectors, stores):
                return "{} = transpose({})".format(*map(text, (rows, vectors) if stores else (vectors, rows)))
            case st.Pack(elements, bits, kept):
                return f"{text(kept)} = pack({text(elements)}, {text(bits)})"
            case st.Atomic(place, operation, operands, results):
                inputs_text = ", ".join([text(place), *map(text, operands)])
                return f"{', '.join(map(text, results))} = atomic {operation}({inputs_text})"
            case st.Fence() | st.Barrier() | st.Abandon():
                return type(statement).__name__.lower()
            case st.Return(results):
                return f"return {', '.join(map(text, results))}"
            case st.Allocate(array):
                return f"allocate {self.declaration(array)}"
            case st.Release(array):
                return f"release {self.name(array)}"
        return "poll"
