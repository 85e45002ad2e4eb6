"""What both dialects print alike: the function, its control flow, and the arguments of host calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from clearwing.backends.numpy_source.code import (
    Assign,
    Branch,
    Code,
    Do,
    Repeat,
    Statement,
    Variable,
    attribute,
    binary,
    call,
    conditional,
    joined,
    subscript,
    text,
    tuple_of,
    unary,
)
from clearwing.backends.numpy_source.expressions import Expressions
from clearwing.backends.numpy_source.naming import Names
from clearwing.backends.numpy_source.placement import Placement
from clearwing.backends.numpy_source.source import Source, Writer
from clearwing.ir import ops
from clearwing.ir.builder import constant_of
from clearwing.ir.graph import Graph, Node, Region, Value, arriving_dims
from clearwing.ir.types import Opaque, Ref, Type, dims_of
from clearwing.support.spans import Spans
from clearwing.symbolic import Symbol, dense_strides
from clearwing.symbolic.expr import INT64_MAX

PYTHON_TYPES = {"b": "bool", "i": "int", "u": "int", "f": "float", "c": "complex"}


class Program(ABC):
    """Prints one graph. A dialect says how values are computed and stored."""

    decorator: str

    def __init__(self, graph: Graph, expressions: Expressions) -> None:
        self.graph, self.preamble, self.dims = graph, expressions.preamble, expressions.dims
        self.variables, self.symbols = expressions.variables, expressions.symbols
        self.placement = Placement(graph, self.may_inline)
        self.statements: list[Statement] = []
        self.spans: Spans = ()

    def may_inline(self, value: Value, users: Sequence[Node]) -> bool:
        return True

    def kind(self, type_: Type | None) -> Hashable:
        """Only variables of one kind may share a name. A symbol's type is None."""
        return None

    @abstractmethod
    def scalar(self, value: Value) -> Code:
        """A scalar, which may be a Python number."""

    @abstractmethod
    def owned(self, value: Value) -> Code:
        """A value that a variable can hold: no later write changes it, and a scalar has its dtype."""

    @abstractmethod
    def failure(self, check: ops.Check, details: Sequence[Value]) -> Code:
        """The exception that a check raises."""

    @abstractmethod
    def compute(self, node: Node) -> None:
        """The statements of a node that is not control flow."""

    def print(self) -> Source:
        body = self.graph.body
        parameters = [self.declare(value, value.name or "argument") for value in body.parameters]
        passed = self.bind_extents(body.parameters, body.symbols)
        parameters += [self.declare_symbol(symbol) for symbol in passed]
        self.region(body)
        if body.results:
            self.spans = body.nodes[-1].spans if body.nodes else ()
            self._return([self.owned(result) for result in body.results])
        function = self.preamble.unique(self.graph.name)
        names = Names(parameters, self.statements, self.preamble.reserved)
        writer = Writer(names.__getitem__)
        for line in (*self.preamble.lines(), "", "", self.decorator):
            writer.line(0, line)
        writer.line(0, "def ", call(function, *parameters), ":")
        writer.line(1, '"""', *self._summary(), '"""')
        writer.block(1, self.statements, names)
        positions = tuple(map(body.symbols.index, passed))
        return Source("\n".join([*writer.lines, ""]), function, positions, self.preamble.objects, tuple(writer.mapped))

    # Statements

    def do(self, *parts: str | Code) -> None:
        self.statements.append(Do(text(*parts), self.spans))

    def assign(self, target: Variable, source: Code) -> None:
        self.statements.append(Assign((target,), (source,), self.spans))

    def declare(self, value: Value, wish: str | None = None) -> Variable:
        variable = Variable(wish or value.name, self.kind(value.type))
        is_dense = isinstance(value.type, Ref) and value.strides == dense_strides(value.shape)
        is_flat = not isinstance(value.type, Opaque) and len(value.shape) == 1
        self.variables[value] = text(variable).ordered(is_dense or is_flat)
        return variable

    def declare_symbol(self, symbol: Symbol, wish: str | None = None) -> Variable:
        variable = Variable(wish or symbol.name, self.kind(None))
        self.symbols[symbol] = text(variable)
        return variable

    def define(self, value: Value, code: Code) -> Code:
        """Gives a value a variable that holds `code`."""
        variable = self.declare(value)
        self.assign(variable, code)
        is_row_major = code.is_row_major or self.variables[value].is_row_major
        self.variables[value] = text(variable).weak(code.is_weak).ordered(is_row_major)
        return self.variables[value]

    @contextmanager
    def nested(self, wrap: Callable[[list[Statement]], Statement]) -> Iterator[None]:
        """Collects the statements of a block, and appends the statement that holds them."""
        outer, spans = self.statements, self.spans
        self.statements = []
        yield
        inner, self.statements, self.spans = self.statements, outer, spans
        outer.append(wrap(inner))

    def when(self, test: Code) -> AbstractContextManager[None]:
        return self.nested(lambda body: Branch(test, body, [], self.spans))

    def region(self, region: Region) -> None:
        for node in region.nodes:
            self.spans = node.spans
            match node.op:
                case _ if len(node.outputs) == 1 and node.output in self.placement.inlined:
                    pass
                case ops.If():
                    self._branch(node)
                case ops.Loop() as loop:
                    self._loop(loop, node)
                case ops.Bind():
                    self.assign(self.declare_symbol(node.symbols[0]), call("int", self.scalar(node.inputs[0])))
                case ops.Check() as check:
                    with self.when(self._negated(node.inputs[0])):
                        self.do("raise ", self.failure(check, node.inputs[1:]))
                case _:
                    self.compute(node)

    def invocation(self, op: ops.Call, operand: Callable[[ops.Operand], Code]) -> Code:
        def spelled(item: Any) -> Code:
            match item:
                case ops.Operand():
                    return operand(item)
                case tuple() if type(item) is tuple:
                    return tuple_of(map(spelled, item))
                case list() if type(item) is list:
                    return text("[", joined(map(spelled, item)), "]")
                case dict() if type(item) is dict:
                    return text("{", joined(text(spelled(key), ": ", spelled(item[key])) for key in item), "}")
                case slice():
                    return call("slice", *map(spelled, (item.start, item.stop, item.step)))
            return text(self.preamble.spell(item))

        function = "str.format" if op.function is str.format else self.preamble.spell(op.function)
        self.preamble.reserved.add("str")
        if all(name.isidentifier() for name in op.keywords):
            return call(function, *map(spelled, op.arguments), **{k: spelled(v) for k, v in op.keywords.items()})
        return call(function, *map(spelled, op.arguments), text("**", spelled(op.keywords)))

    def bind_extents(self, values: Sequence[Value], symbols: Sequence[Symbol]) -> list[Symbol]:
        """Reads symbols off the arrays in whose types they stand alone, and gives those that are left."""
        left = list(symbols)
        for value in values:
            for position, dim in enumerate(dims_of(value.type)):
                if isinstance(dim, Symbol) and dim in left:
                    left.remove(dim)
                    array, rank = self.variables[value], len(value.shape)
                    dims = attribute(array, "shape" if position < rank else "strides")
                    code = subscript(dims, [str(position % rank)])
                    size = code if position < rank else binary(code, "//", attribute(array, "itemsize"))
                    self.assign(self.declare_symbol(dim), size)
        return left

    def _return(self, results: list[Code]) -> None:
        """The last result needs no temporary if it has only just been computed."""
        last, variable = self.statements[-1] if self.statements else None, results[-1].variable
        is_temporary = variable and not variable.wish and not any(variable in x.variables() for x in results[:-1])
        if is_temporary and isinstance(last, Assign) and last.targets == (variable,) and last.is_pure:
            results[-1] = last.sources[0]
            self.statements.pop()
        self.do("return ", joined(results))

    def _summary(self) -> list[str | Code]:
        numeric = [value for value in self.graph.body.parameters if not isinstance(value.type, Opaque)]
        described = [text(self.variables[value], ": ", _described(value)) for value in numeric]
        return ["Specialised to ", joined(described) if described else "its constants", "."]

    def _negated(self, truth: Value) -> Code:
        if truth.op == ops.Elementwise("invert") and truth not in self.variables:
            return self.scalar(truth.operands[0])
        return unary("not ", self.scalar(truth))

    # Control flow

    def _arrivals(
        self, sources: Sequence[Value], targets: Sequence[Value], symbols: Sequence[Symbol]
    ) -> list[tuple[Code, Code]]:
        """The variables of a merge, each with what arrives in it."""
        sizes = arriving_dims(sources, targets, symbols)
        pairs = [(self.variables[target], self.owned(source)) for source, target in zip(sources, targets, strict=True)]
        return [*((self.symbols[symbol], self.dims(dim)) for symbol, dim in sizes.items()), *pairs]

    def _move(self, pairs: Sequence[tuple[Code, Code]]) -> None:
        """Assigns as if all at once: one by one where there is an order that spoils no source."""
        waiting = {
            target.variable: source for target, source in pairs if target.variable not in (None, source.variable)
        }
        while waiting:
            needed = {x for target, source in waiting.items() for x in source.variables() if x is not target}
            targets = [target for target in waiting if target not in needed][:1] or list(waiting)
            sources = tuple(waiting.pop(target) for target in targets)
            self.statements.append(Assign(tuple(filter(None, targets)), sources, self.spans))

    def _branch(self, node: Node) -> None:
        test, outer, paths = self.scalar(node.inputs[0]), self.statements, []
        for position, output in enumerate(node.outputs):
            self.declare(output, _first_name(output, *node.sources(position)))
        for symbol in node.symbols:
            self.declare_symbol(symbol)
        for region in node.regions:
            self.statements = []
            self.region(region)
            self.spans = node.spans
            self._move(self._arrivals(region.results, node.outputs, node.symbols))
            paths.append(self.statements)
        self.statements = outer
        outer.append(Branch(test, paths[0], paths[1], node.spans))

    def _loop(self, loop: ops.Loop, node: Node) -> None:
        (body,), (enters, *initial) = node.regions, node.inputs
        for position, parameter in enumerate(body.parameters):
            self.declare(parameter, _first_name(parameter, node.outputs[position], *node.sources(position)[::-1]))
        for symbol in body.symbols:
            self.declare_symbol(symbol)
        never_stops = bool(constant_of(body.results[0]))
        is_plain = never_stops and bool(constant_of(enters))
        running = text(Variable("running", self.kind(enters.type)))
        entering = [] if is_plain else [(running, self.scalar(enters))]
        self._move([*entering, *self._arrivals(initial, body.parameters, body.symbols)])
        index, over = None, text("True") if is_plain else running
        if loop.count is not None or loop.index is not None:
            index = self.declare_symbol(loop.index) if loop.index is not None else Variable("_", self.kind(None))
            count = self.dims(INT64_MAX if loop.count is None else loop.count)
            over = call("range", count if constant_of(enters) else conditional(running, count, text("0")))
        with self.nested(lambda inner: Repeat(index, over, inner, node.spans)):
            self.region(body)
            self.spans = node.spans
            continuing = [] if never_stops else [(running, self.scalar(body.results[0]))]
            self._move([*continuing, *self._arrivals(body.results[1:], body.parameters, body.symbols)])
            if index is not None and not never_stops:
                with self.when(unary("not ", running)):
                    self.do("break")
        self._leave(node)

    def _leave(self, loop: Node) -> None:
        """After a loop, its outputs are in the variables of its parameters."""
        parameters = loop.regions[0].parameters
        self.variables.update(zip(loop.outputs, map(self.variables.__getitem__, parameters), strict=True))
        for symbol, dim in arriving_dims(parameters, loop.outputs, loop.symbols).items():
            self.symbols[symbol] = self.dims(dim)


def _first_name(*values: Value) -> str | None:
    return next((value.name for value in values if value.name), None)


def _described(value: Value) -> str:
    extents = ", ".join(str(extent) if isinstance(extent, int) else ":" for extent in value.shape)
    return f"{value.dtype}[{extents}]" if isinstance(value.type, Ref) else str(value.dtype)
