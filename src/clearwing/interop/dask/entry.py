"""Takes a call from Dask arrays to Dask arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from clearwing.capture.boundary import History
from clearwing.capture.boundary.results import Built, Choice, Output, Recipe, rebuild
from clearwing.capture.boundary.sources import Fetcher, describe
from clearwing.driver.pipeline import Compilation, optimize, trace
from clearwing.driver.reporting import refuse_handlers, reporting
from clearwing.driver.settings import Settings
from clearwing.interop.dask.flatten import flatten
from clearwing.interop.dask.planner import Planner
from clearwing.support.errors import Unsupported
from clearwing.support.locks import COMPILER_LOCK


def call(function: Any, settings: Settings, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Never falls back, since the plain function could compute a whole array without a word."""
    with reporting(function):
        return _call(function, Compilation(settings, settings.options()), args, kwargs)


def _call(function: Any, compilation: Compilation, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if (backend := compilation.settings.backend) != "native":
        raise Unsupported(f"backend={backend!r} does not take Dask arrays", advice="Use it within `map_blocks`.")
    with COMPILER_LOCK:
        captured = trace(compilation, function, args, kwargs, History(takes_lazy_arrays=True))
        graph = optimize(compilation)
    refuse_handlers(graph)
    inputs = list(map(Fetcher((*args, *kwargs.values())), captured.sources))
    names = list(map(describe, captured.sources))
    for name, given in zip(names, inputs, strict=True):
        if isinstance(given, da.Array) and type(given._meta) is not np.ndarray:
            raise Unsupported(f"the chunks of `{name}` are of type {type(given._meta).__name__}, not plain arrays")
    planner = Planner(graph.name, compilation.options)
    outputs = planner.results(flatten(graph, inputs, names, planner))
    return rebuild(_lazy(captured.recipe, outputs, {}), inputs, outputs, {})


def _lazy(recipe: Recipe, outputs: Sequence[Any], made: dict[Recipe, Recipe]) -> Recipe:
    """The recipe that hands over each Dask array as it is."""
    if recipe not in made:
        match recipe:
            case Output(position) if isinstance(outputs[position], da.Array):
                made[recipe] = Output(position, "object")
            case Built(parts=parts):
                made[recipe] = replace(recipe, parts=tuple(_lazy(part, outputs, made) for part in parts))
            case Choice(tag) if isinstance(outputs[tag], da.Array):
                raise Unsupported("the type of its result depends on the contents of a Dask array")
            case Choice(tag, alternatives):
                made[recipe] = _lazy(alternatives[int(outputs[tag])], outputs, made)
    return made.get(recipe, recipe)
