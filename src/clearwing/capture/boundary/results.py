"""Recipes: how to rebuild a call's Python result from a graph's outputs."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from types import FunctionType, MethodType
from typing import Any, Literal, TypeAlias

import numpy as np

from clearwing.array.scalars import PythonScalar, Scalar
from clearwing.array.tracer import NO_TOKEN, Tracer
from clearwing.capture.boundary.inputs import Inputs, Live, contents_of, is_constant, is_named_tuple
from clearwing.ir import ops
from clearwing.ir.graph import Value
from clearwing.support.errors import Unsupported
from clearwing.support.frozen import frozen
from clearwing.support.instances import fields_of, instance_of, is_plain_class


@frozen(slots=True, eq=False)
class Tagged:
    """`alternatives[tag]`, for an integer or boolean scalar `tag`."""

    tag: Value
    alternatives: tuple[Any, ...]


@frozen(slots=True, eq=False)
class Output:
    """One of the graph's results. A `merged` array may turn out to be an input. One `token` means one view."""

    position: int
    form: Literal["array", "numpy", "python", "object"]
    writeable: bool = True
    merged: bool = False
    token: int | Output = NO_TOKEN

    @property
    def may_be_another(self) -> bool:
        """Whether it is a view that only the run can tell from its base, or from other views."""
        return isinstance(self.token, Output) or (self.merged and self.token != NO_TOKEN)


@frozen(slots=True, eq=False)
class Input:
    """The very object that the call received for one of the graph's parameters."""

    position: int


@frozen(slots=True, eq=False)
class Constant:
    value: Any


@frozen(slots=True, eq=False)
class Built:
    """`make(parts)`. `kind` is the type that it makes."""

    kind: type
    make: Callable[[Sequence[Any]], Any]
    parts: tuple[Recipe, ...]


@frozen(slots=True, eq=False)
class Choice:
    tag: int
    alternatives: tuple[Recipe, ...]


Recipe: TypeAlias = Output | Input | Constant | Built | Choice


def _may_be_input(result: Value) -> bool:
    """Whether only the run can tell if a result is one of the arrays that the call received."""
    return isinstance(result.op, ops.If | ops.Loop | ops.Call)


def existing_arrays(results: Sequence[Value]) -> set[int]:
    """The positions of the results that, if they are the whole of an array that exists, are that very object.

    The others are views, such as `x[:]`, whose ref may be the same as their base's.
    """
    fresh = {result: results.index(result) for result in results if isinstance(result.op, ops.Allocate)}
    return {*fresh.values(), *(position for position, result in enumerate(results) if _may_be_input(result))}


def rebuild(recipe: Recipe, inputs: Sequence[Any], outputs: Sequence[Any], made: dict[Any, Any]) -> Any:
    """The result. `made` starts empty, and ensures that a recipe or a token that occurs twice gives one object."""
    if recipe not in made:
        match recipe:
            case Output(position, token=held) if token := _token(held, outputs):
                made[recipe] = made.setdefault(token, _view(outputs[position], recipe.writeable))
            case Output(position):
                # A merged array may rightly be the very one that a later output is.
                earlier = [value for other, value in made.items() if not _is_merged(other)]
                made[recipe] = _deliver(recipe, outputs[position], inputs, earlier)
            case Input(position):
                made[recipe] = inputs[position]
            case Constant(value):
                made[recipe] = value
            case Built(_, make, parts):
                made[recipe] = make([rebuild(part, inputs, outputs, made) for part in parts])
            case Choice(tag, alternatives):
                made[recipe] = rebuild(alternatives[int(outputs[tag])], inputs, outputs, made)
    return made[recipe]


def _is_merged(recipe: Any) -> bool:
    return isinstance(recipe, Choice) or (isinstance(recipe, Output) and recipe.merged)


def _token(held: int | Output, outputs: Sequence[Any]) -> int:
    return int(outputs[held.position]) if isinstance(held, Output) else held


def _view(array: Any, writeable: bool) -> Any:
    view = array.view()
    view.flags.writeable &= writeable
    return view


def _is_alike(held: Any, array: Any) -> bool:
    return isinstance(held, np.ndarray) and held.__array_interface__ == array.__array_interface__


def _deliver(output: Output, value: Any, inputs: Sequence[Any], earlier: Iterable[Any]) -> Any:
    if output.form == "python":
        return value.item()
    if output.form != "array":
        return value
    if output.merged and not any(value is given for given in inputs):
        for given in inputs:
            if _is_alike(given, value):
                return given
    is_taken = not output.merged and any(value is other for other in (*inputs, *earlier))
    return _view(value, output.writeable) if is_taken or (not output.writeable and value.flags.writeable) else value


class RecipeWriter:
    """Turns what the interpreter holds into a recipe, and collects the graph `results` that it needs."""

    def __init__(self, inputs: Inputs, convert: Callable[[Any], Any]) -> None:
        self.inputs = inputs
        self.convert = convert
        self.results: list[Value] = []
        self._written: dict[int, tuple[Any, Recipe | None]] = {}

    def write(self, held: Any) -> Recipe:
        if id(held) not in self._written:
            self._written[id(held)] = held, None
            self._written[id(held)] = held, self._write(self.convert(held))
        recipe = self._written[id(held)][1]
        if recipe is None:
            raise Unsupported("the result contains itself")
        return recipe

    def _output(self, value: Value) -> int:
        self.results.append(value)
        return len(self.results) - 1

    def _write(self, held: Any) -> Recipe:
        if (origin := self.inputs.origin(held)) is not None:
            is_array = isinstance(origin.held, Tracer)
            parameter = origin.held.ref if is_array else self.inputs.opaque(origin.source)
            return Input(list(self.inputs.values).index(parameter))
        match held:
            case Tracer():
                return self._array(held)
            case Scalar():
                return Output(self._output(held.value), "python" if isinstance(held, PythonScalar) else "numpy")
            case Live(value):
                return Output(self._output(value), "object")
            case Tagged(tag, alternatives):
                return Choice(self._output(tag), tuple(map(self.write, alternatives)))
        if is_constant(held) or isinstance(held, PurePath) or self.inputs.is_shared(held):
            return Constant(held)
        return self._take_apart(held)

    def _array(self, array: Tracer) -> Output:
        position = self._output(array.ref)
        token = Output(self._output(array.token), "numpy") if isinstance(array.token, Value) else array.token
        return Output(position, "array", array.writeable, _may_be_input(array.ref), token)

    def _take_apart(self, held: Any) -> Recipe:
        kind = type(held)
        if kind is np.ndarray and not held.dtype.hasobject:
            return Built(kind, lambda parts: parts[0].copy("K"), (Constant(held),))
        if kind in (tuple, list, set):
            return self._built(kind, kind, held)
        if kind is slice:
            return self._built(kind, lambda parts: slice(*parts), (held.start, held.stop, held.step))
        if kind is MethodType:
            return self._built(kind, lambda parts: MethodType(*parts), (held.__func__, held.__self__))
        if is_named_tuple(kind):
            return self._built(kind, lambda parts: tuple.__new__(kind, parts), held)
        if kind is dict:
            keys_and_values = contents_of(held)
            return self._built(kind, lambda parts: dict(zip(parts[::2], parts[1::2])), keys_and_values)
        # Few results get this far, and the import takes as long as a small compile.
        parts, structure = importlib.import_module("optree").tree_flatten(held, lambda part: part is not held)
        if not structure.is_leaf() and (not isinstance(held, dict) or all(map(is_constant, held))):
            return self._built(kind, structure.unflatten, parts)
        if is_plain_class(kind):
            state = fields_of(held)
            names = tuple(state)
            return self._built(kind, lambda parts: instance_of(kind, names, parts), state.values())
        what = "function" if kind is FunctionType else kind.__name__
        raise Unsupported(f"the result holds a {what} that was made during the call", advice="Return its data instead.")

    def _built(self, kind: type, make: Callable[[Sequence[Any]], Any], parts: Any) -> Built:
        return Built(kind, make, tuple(map(self.write, parts)))
