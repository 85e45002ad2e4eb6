"""Closes a call into a graph that stands alone: a parameter for each chosen leaf of the arguments, and no guards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import optree

from clearwing.backends.stablehlo import written_arguments
from clearwing.capture.boundary import Captured, History
from clearwing.capture.boundary.results import Built, Choice, Constant, Input, Output, Recipe
from clearwing.capture.boundary.sources import Fetcher, describe
from clearwing.driver.jit import Jitted
from clearwing.driver.pipeline import Compilation, optimize, trace
from clearwing.driver.reporting import refuse_handlers
from clearwing.driver.settings import Settings
from clearwing.ir.builder import Builder, constant_of
from clearwing.ir.graph import Graph, Region, Value
from clearwing.ir.types import INT64, Opaque, Ref
from clearwing.support.errors import Unsupported
from clearwing.support.locks import COMPILER_LOCK
from clearwing.support.spans import Span


@dataclass(frozen=True, eq=False)
class Closed:
    """The graph's parameters are the leaves and then the `constants`, and its results are the leaves of `result`.

    `result` is the function's result with a value of the graph for each number, and `written` has the name and the
    first write of each parameter that changes.
    """

    graph: Graph
    constants: Mapping[Value, Any]
    result: Any
    written: Mapping[Value, tuple[str, Span | None]]

    def returning(self, results: Sequence[Value]) -> Graph:
        return replace(self.graph, body=replace(self.graph.body, results=tuple(results)))


def is_variable(leaf: Any) -> bool:
    """Whether a leaf of the arguments becomes a parameter. Python's integers and booleans are constants."""
    return isinstance(leaf, np.ndarray | np.number | np.bool_ | float | complex)


def distinct_copy(leaf: Any) -> Any:
    """An equal object that no other leaf is, or shares memory with, so that its parameter is its own."""
    if isinstance(leaf, np.ndarray | np.bool_):
        return np.array(leaf, subok=True)
    return np.array(leaf)[()] if isinstance(leaf, np.generic) else np.array(leaf).item()


def close_call(fn: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Closed:
    """Closes a call over each leaf that `is_variable`."""
    given: Any = tuple(args), dict(kwargs)
    call: Any = optree.tree_map(lambda leaf: distinct_copy(leaf) if is_variable(leaf) else leaf, given)
    return close(fn, call[0], call[1], list(filter(is_variable, optree.tree_leaves(call))))


def close(
    fn: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    variables: Sequence[Any],
    leaves_of: Callable[[Any], list[Any]] = optree.tree_leaves,
) -> Closed:
    """Closes a call over `variables`, which are distinct objects within its arguments."""
    function, settings = (fn.py_func, fn.settings) if isinstance(fn, Jitted) else (fn, Settings())
    compilation = Compilation(replace(settings, backend="_evaluator", xla_options=None), settings.options())
    with COMPILER_LOCK:
        captured = trace(compilation, function, args, kwargs, History())
        graph = optimize(compilation)
    refuse_handlers(graph)
    fetch, body = Fetcher((*args, *kwargs.values())), graph.body
    given = {parameter: fetch(source) for parameter, source in zip(body.parameters, captured.sources, strict=True)}
    by_identity = {id(value): parameter for parameter, value in given.items()}
    if not all(id(variable) in by_identity for variable in variables):
        raise Unsupported(
            "it needs the value of an argument while compiling, and a module takes its arguments only when it runs",
            advice="Make that argument a Python integer, or bind it with a closure or `functools.partial`.",
        )
    parameters = [by_identity[id(variable)] for variable in variables]
    constants = {parameter: value for parameter, value in given.items() if parameter not in parameters}
    builder = Builder()
    result = _ResultReader(body, given, builder).read(captured.recipe)
    if strangers := [leaf for leaf in leaves_of(result) if not isinstance(leaf, Value)]:
        raise Unsupported(
            f"the result holds a {type(strangers[0]).__name__}, and a module gives only arrays and numbers"
        )
    region = Region((*parameters, *constants), (*body.nodes, *builder.blocks[0].nodes), tuple(leaves_of(result)))
    return Closed(Graph(graph.name, region), constants, result, _written(graph, captured, constants))


def _written(graph: Graph, captured: Captured, constants: Mapping[Value, Any]) -> dict[Value, tuple[str, Span | None]]:
    names = dict(zip(graph.body.parameters, map(describe, captured.sources), strict=True))
    written = {parameter: (names[parameter], span) for parameter, span in written_arguments(graph).items()}
    for parameter, (name, span) in written.items():
        if parameter in constants:
            reason = f"it writes to `{name}`, which a module would hold as a constant"
            raise Unsupported(reason, span, "Pass it as an argument, and return its new value.")
    return written


@dataclass(frozen=True)
class _ResultReader:
    body: Region
    given: Mapping[Value, Any]
    builder: Builder

    def read(self, recipe: Recipe) -> Any:
        """The result, with a value of the graph for each array and number."""
        match recipe:
            case Output(position):
                return self.body.results[position]
            case Input(position):
                parameter = self.body.parameters[position]
                return self._of(self.given[parameter]) if isinstance(parameter.type, Opaque) else parameter
            case Constant(value):
                return self._of(value)
            case Built(kind, _, [Constant(value)]) if kind is np.ndarray:
                return self._of(value)
            case Built(_, make, parts):
                return make([self.read(part) for part in parts])
            case Choice(tag, alternatives):
                return self._choose(self.body.results[tag], alternatives)

    def _choose(self, tag: Value, alternatives: Sequence[Recipe]) -> Any:
        """Results that differ only in the types of their numbers, as `max(0, x)` does, take a common one."""
        trees = [self.read(alternative) for alternative in alternatives]
        forms = [optree.tree_map(lambda leaf: str(getattr(leaf, "shape", None)), tree) for tree in trees]
        leaves = [leaf for tree in trees for leaf in optree.tree_leaves(tree)]
        if any(form != forms[0] for form in forms) or not all(isinstance(leaf, Value) for leaf in leaves):
            raise Unsupported(
                "the form of its result depends on the path taken, and a module's results have fixed shapes",
                advice="Return arrays of the same shapes on every path.",
            )
        return optree.tree_map(partial(self._select, self.builder.cast(tag, INT64)), *trees)

    def _select(self, tag: Value, *options: Value) -> Value:
        builder = self.builder
        tensors = [builder.read(option) if isinstance(option.type, Ref) else option for option in options]
        dtypes = [x.dtype for x in tensors if constant_of(x) != 0]  # Every type holds the 0 that a sum starts from.
        dtype = np.result_type(*dtypes or [x.dtype for x in tensors])
        chosen, *others = (builder.cast(tensor, dtype) for tensor in tensors)
        for position, other in enumerate(others, 1):
            is_taken = builder.elementwise("equal", tag, builder.constant(position, INT64))
            chosen = builder.elementwise("where", is_taken, other, chosen)
        return chosen

    def _of(self, tree: Any) -> Any:
        parameters = {id(value): parameter for parameter, value in self.given.items() if isinstance(value, np.ndarray)}

        def value_of(leaf: Any) -> Any:
            is_number = isinstance(leaf, np.ndarray | np.generic | int | float | complex)
            if not is_number or np.asarray(leaf).dtype.kind not in "biufc":
                return leaf
            return parameters.get(id(leaf)) or self.builder.constant(leaf)

        return optree.tree_map(value_of, tree)
