"""The interpreter's one way to anything that existed before the call."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from clearwing.array.trace import builder
from clearwing.array.tracer import Tracer
from clearwing.capture.boundary import guards
from clearwing.capture.boundary.attributes import read_attribute
from clearwing.capture.boundary.history import History, Recapture
from clearwing.capture.boundary.inputs import Inputs, contents_of
from clearwing.capture.boundary.overlap import find_overlaps
from clearwing.capture.boundary.results import Recipe, RecipeWriter
from clearwing.capture.boundary.sources import (
    MISSING,
    Argument,
    Attribute,
    Computed,
    Fetcher,
    Fixed,
    Item,
    Source,
    describe,
)
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Value
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.symbolic import Dim, Symbol, evaluate, free_symbols


class ProgramRaises(Exception):
    """The plain function would raise its `__cause__` in this call, so it is left to do so."""


@frozen(eq=False)
class Captured:
    """A graph, and all that a call needs around it. `sources` follows the graph's parameters."""

    graph: Graph
    sources: tuple[Source, ...]
    guards: tuple[guards.Guard, ...]
    recipe: Recipe


class Boundary:
    """Every read through it is guarded, and gives the same held object each time.

    Arrays become tracers, floats and NumPy scalars traced scalars, and containers copies with lifted
    items. Other objects stay real. Instances and local functions are guarded by their type or code alone,
    so whatever else matters about them has to be read through here too.

    `is_for_cpu` says that the graph becomes native code, where host calls and lists that grow are no obstacle.
    """

    def __init__(self, history: History | None = None, general: bool = True, is_for_cpu: bool = True) -> None:
        self.is_for_cpu = is_for_cpu
        self.history = history or History()
        self.inputs = Inputs(Fetcher(()), self.history, general)
        self.name = "main"
        self._specialised: set[Symbol | Value] = set()
        self._listed: set[Source] = set()

    @property
    def values(self) -> Mapping[Value, Any]:
        """The real value of each parameter so far, in order."""
        return self.inputs.values

    @property
    def symbols(self) -> Mapping[Symbol, int]:
        """The real value of each symbol of the graph so far, in order."""
        return self.inputs.sizes.values

    def enter(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """The lifted function and arguments. `operator.call` makes the function an input like any other."""
        is_indirect = function is operator.call
        callee = args[0] if is_indirect else function
        self.name = getattr(callee, "__name__", type(callee).__name__)
        self.inputs.fetch.arguments = (*args, *kwargs.values())
        names = (self.name,) * is_indirect + _positional_names(callee)
        labels = [names[position] if position < len(names) else "" for position in range(len(args))] + list(kwargs)
        held = [self.inputs.read(Argument(position, label)) for position, label in enumerate(labels)]
        lifted = held[0] if is_indirect else self.inputs.read(Fixed(function))
        return lifted, tuple(held[is_indirect : len(args)]), dict(zip(kwargs, held[len(args) :], strict=True))

    def code(self, function: FunctionType) -> CodeType:
        code: CodeType = self.inputs.read(Attribute(self.inputs.source_of(function), "__code__"))
        return code

    def read_global(self, function: FunctionType, name: str) -> Any:
        for namespace in (function.__globals__, function.__builtins__):  # type: ignore[attr-defined, unused-ignore]
            if (value := self.inputs.read(Item(Fixed(namespace), name, name))) is not MISSING:
                return value
        raise NameError(f"name {name!r} is not defined")

    def read_cell(self, function: FunctionType, index: int) -> Any:
        name = function.__code__.co_freevars[index]
        source = self.inputs.source_of(function)
        closure = function.__closure__ or ()
        cell = Fixed(closure[index]) if isinstance(source, Fixed) else Item(Attribute(source, "__closure__"), index)
        if (value := self.inputs.read(Attribute(cell, "cell_contents", label=name))) is MISSING:
            raise NameError(f"cannot access free variable {name!r} where it is not associated with a value")
        return value

    def default(self, function: FunctionType, name: str) -> Any:
        """The default of a parameter, or `MISSING`."""
        code, source = self.code(function), self.inputs.source_of(function)
        positional = code.co_varnames[: code.co_argcount]
        if name in positional:
            place = Item(Attribute(source, "__defaults__"), positional.index(name) - len(positional), name)
        else:
            place = Item(Attribute(source, "__kwdefaults__"), name, name)
        return self.inputs.read(place, steady=True)

    def attribute(self, owner: Any, name: str) -> Any:
        """An attribute of a module, class or instance: its lifted value, `Deferred` or `MISSING`."""
        return read_attribute(self.inputs, owner, name)

    def attributes(self, instance: Any, is_wanted: Callable[[str], bool] = bool) -> dict[str, Any]:
        """An instance's `__dict__`, lifted, or as much of it as is wanted. All its keys are guarded."""
        source = self.inputs.source_of(instance)
        if source not in self._listed:
            self._listed.add(source)
            self.inputs.require(guards.HasKeys(Attribute(source, "__dict__"), tuple(vars(instance))))
        return {name: self.inputs.read(Attribute(source, name)) for name in vars(instance) if is_wanted(name)}

    def has_read(self, instance: Any, name: str) -> bool:
        return self.inputs.has_read(Attribute(self.inputs.source_of(instance), name))

    def module(self, module: ModuleType) -> ModuleType:
        self.inputs.read(Fixed(module))
        return module

    def computed(self, function: Callable[[], Any]) -> Any:
        """The lifted result of a pure function, which each call runs again to test its guards."""
        return self.inputs.read(Computed(function), steady=True)

    def is_external(self, held: Any) -> bool:
        """Whether the object existed before the call, or stands for one that did."""
        return self.inputs.origin(held) is not None or self.is_shared(held)

    def is_shared(self, held: Any) -> bool:
        """Whether the object was read from outside the call, and is guarded by its identity."""
        return self.inputs.is_shared(held)

    def tracer_of(self, array: Any) -> Tracer | None:
        """The tracer of a real array, if the array has been read."""
        origin = self.inputs.origin(array)
        return origin.held if origin and isinstance(origin.held, Tracer) else None

    def real(self, held: Any) -> Any:
        """What the held object stands for in this call. Nothing that is learnt from it is guarded."""
        origin = self.inputs.origin(held)
        return origin.real if origin else held

    def pin(self, held: Any) -> None:
        """Guards the identity of an object."""
        self.inputs.pin(held)

    def opaque(self, held: Any) -> Value:
        """A parameter that holds the real object, for host calls."""
        return self.inputs.opaque(self.inputs.source_of(held))

    def make_live(self, container: Any) -> None:
        """Starts capture again, with the container as a `Live` object in place of a copy."""
        origin = self.inputs.origin(container)
        assert origin is not None and origin.source not in self.history.live
        self.history.live.add(origin.source)
        raise Recapture

    def take_items(self, *sources: Source) -> NoReturn:
        """Starts capture again, with lists of numbers taken item by item rather than as arrays."""
        self.history.constant.update((source, None) for source in sources)
        raise Recapture

    def specialise(self, *leaves: Symbol | Value) -> None:
        """Makes input symbols and scalar parameters constants, by capturing again at the end. Ignores other leaves."""
        inputs = self.inputs
        for leaf in set(leaves) - self._specialised:
            if isinstance(leaf, Symbol) and leaf in inputs.sizes.places:
                self.history.constant.update(inputs.sizes.places[leaf])
            elif isinstance(leaf, Value) and leaf in inputs.scalars:
                self.history.constant.add(inputs.scalars[leaf])
            else:
                continue
            self._specialised.add(leaf)

    def concrete(self, dim: Dim) -> int | None:
        """The value of an expression in input symbols, which become constants. None for any other expression."""
        if not free_symbols(dim) <= self.symbols.keys():
            return None
        self.specialise(*free_symbols(dim))
        return int(evaluate(dim, self.symbols.__getitem__))

    def finish(self, result: Any, convert: Callable[[Any], Any] = lambda held: held) -> Captured:
        """Closes the active trace's graph. `convert` sees each object within the result first."""
        if self._specialised:
            raise Recapture
        inputs = self.inputs
        self._refuse_changed_inputs()
        nested = [source for source in inputs.tables if type(inputs.fetch(source)[0]) is list]
        if nested and any(type(real) is list for real in inputs.values.values()):
            self.take_items(*nested)  # A list that the host can change may be one of their rows.
        writer = RecipeWriter(inputs, convert)
        recipe = writer.write(result)
        body = builder().blocks[0].finish(writer.results, list(inputs.values), list(self.symbols))
        for node in body.walk():
            if isinstance(node.op, ops.Call):
                self._pin_within((node.op.function, node.op.arguments, node.op.keywords))
        overlaps, apart = find_overlaps(inputs, body)
        graph = Graph(self.name, body, overlaps)
        return Captured(graph, tuple(inputs.sources.values()), (*self._guards(), *apart), recipe)

    def close(self) -> tuple[guards.Guard, ...]:
        """The guards so far. It lets go of the real values, which capture's cycles would keep until a collection."""
        found = tuple(self._guards())
        self.inputs.forget()
        return found

    def _guards(self) -> Iterator[guards.Guard]:
        yield from self.inputs.guards
        by_type: dict[type, list[Source]] = {}
        for source in self.inputs.distinct:
            by_type.setdefault(type(self.inputs.fetch(source)), []).append(source)
        yield from (guards.Distinct(tuple(sources)) for sources in by_type.values() if len(sources) > 1)

    def _refuse_changed_inputs(self) -> None:
        for origin, before in self.inputs.copies:
            after = contents_of(origin.held)
            if len(after) != len(before) or not all(map(operator.is_, after, before)):
                kind = type(origin.real).__name__
                raise Unsupported(
                    f"it changes `{describe(origin.source)}`, a {kind} that outlives the call",
                    advice="Return the value instead, or move the change outside the function.",
                )
        for parameter, layout in self.inputs.layouts.items():
            tracer = self.tracer_of(self.values[parameter])
            if tracer is None or tracer.ref is not parameter or tracer.writeable != layout.writeable:
                name = describe(self.inputs.sources[parameter])
                raise Unsupported(f"it changes the shape or the flags of `{name}` itself", advice="Make a view first.")

    def _pin_within(self, template: Any) -> None:
        """Pins the real objects that a host call has built in, rather than received as operands."""
        origin = self.inputs.origin(template)
        if type(template) in (tuple, list, dict):
            for part in contents_of(template):
                self._pin_within(part)
        elif origin is not None:
            self.pin(template)
        elif inspect.ismethod(template) or inspect.isbuiltin(template):
            self._pin_within(template.__self__)


def _positional_names(function: Any) -> tuple[str, ...]:
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return ()
    return function.__code__.co_varnames[: function.__code__.co_argcount]
