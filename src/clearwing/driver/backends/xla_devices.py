"""Takes the calls that have JAX arrays among their arguments, and keeps those and the results on their device.

Guards and capture know only NumPy's arrays. A warm call shows them blank arrays of the same types, which nothing
reads. Any other call shows them copies, since capture may need values and the plain function certainly does.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import optree

from clearwing.capture.boundary.results import Built, Choice, Output, Recipe, rebuild
from clearwing.driver.backends.xla_bridge import is_tracer
from clearwing.driver.backends.xla_memory import Array, View
from clearwing.driver.dispatch import errstate_is_harmless
from clearwing.driver.variants import Call, Runnable
from clearwing.support.errors import GuardFailed, Rerun

if TYPE_CHECKING:
    from clearwing.driver.dispatch import Dispatcher


def front(dispatcher: Dispatcher, /, *args: Any, **kwargs: Any) -> Any:
    arrays = {id(leaf): leaf for leaf in _leaves((args, kwargs)) if isinstance(leaf, jax.Array)}
    if not arrays:
        return dispatcher.call(*args, **kwargs)
    device = _device_of(list(arrays.values()))
    blanks = {key: _blank(array.shape, array.dtype).view() for key, array in arrays.items()}
    real = {id(blanks[key]): array for key, array in arrays.items()}
    call = Call(_replaced(args, blanks), _replaced(kwargs, blanks), dispatcher.settings.options())
    if not call.options.disable and errstate_is_harmless():
        for variant in dispatcher.variants:
            with contextlib.suppress(GuardFailed, Rerun):
                if variant.admits(call) and (result := _run(variant, call, real, device)):
                    dispatcher.hits[0] += 1
                    variant.last_used = dispatcher.hits[0]
                    return result[0]
    return _call_with_copies(dispatcher, (args, kwargs), arrays, device)


def _call_with_copies(dispatcher: Dispatcher, arguments: Any, arrays: dict[int, Any], device: Any) -> Any:
    copies = {key: np.asarray(array).view() for key, array in arrays.items()}
    args, kwargs = _replaced(arguments, copies)
    with jax.default_device(device):
        returned = dispatcher.call(*args, **kwargs)
    originals = {id(copies[key]): array for key, array in arrays.items()}
    if [id(originals.get(id(leaf), leaf)) for leaf in _leaves((args, kwargs))] != list(map(id, _leaves(arguments))):
        raise TypeError("a jitted function cannot change a container that holds JAX arrays: return a new one")
    known = {id(leaf): leaf for leaf in _leaves(arguments)} | originals
    made = {id(leaf): _put(leaf, device) for leaf in _leaves(returned) if _is_array(leaf) and id(leaf) not in known}
    return _replaced(returned, known | made)


def _leaves(tree: Any) -> list[Any]:
    try:
        leaves: list[Any] = optree.tree_leaves(tree)
    except RecursionError:  # A container that holds itself.
        return []
    return leaves


def _replaced(tree: Any, by_identity: dict[int, Any]) -> Any:
    """The tree with other leaves. A container with none of those stays the same object, as the call may change it."""

    def is_untouched(part: Any) -> bool:
        return all(by_identity.get(id(leaf), leaf) is leaf for leaf in _leaves(part))

    return optree.tree_map(lambda part: by_identity.get(id(part), part), tree, is_leaf=is_untouched)


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biufc" and value.dtype.isnative


def _device_of(arrays: Sequence[Any]) -> Any:
    if any(map(is_tracer, arrays)):
        raise TypeError("a jitted function cannot be called within a JAX transformation: use `clearwing.to_jax`")
    devices = {device for array in arrays for device in array.devices()}
    if len(devices) > 1:
        raise ValueError(f"the arguments are on {len(devices)} devices, and a jitted function runs on one")
    return devices.pop()


@functools.lru_cache(maxsize=64)
def _blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Its pages are never touched, so it takes no memory."""
    array = np.empty(shape, dtype)
    array.flags.writeable = False
    return array


def _put(array: Any, device: Any) -> Any:
    with jax.enable_x64(True):
        return jax.device_put(array.copy(), device)  # JAX may keep using the memory that it is given.


def _run(variant: Runnable, call: Call, real: dict[int, Any], device: Any) -> tuple[Any] | None:
    """The call's result, or None if it has to run on the host."""
    captured = variant.compilation.captured
    inputs = [real.get(id(value), value) for value in map(call.fetch, captured.sources)]
    if any(id(leaf) in real for value in inputs for leaf in _leaves(value)):
        return None
    symbols = [call.symbols[symbol] for symbol in captured.graph.body.symbols]
    results = variant.runner.run(inputs, symbols, device)  # type: ignore[attr-defined]
    if results is None:
        return None
    outputs = [_on_device(result) if isinstance(result, View) else result for result in results]
    return (rebuild(_as_objects(captured.recipe), inputs, outputs, {}),)


def _on_device(view: View) -> Any:
    if view.contents.shape == view.shape:
        return view.contents
    with jax.enable_x64(True):
        return view.contents[view.elements]


@functools.lru_cache(maxsize=1024)
def _as_objects(recipe: Recipe) -> Recipe:
    """The recipe, with its arrays passed on as they come."""
    match recipe:
        case Output(position, "array"):
            return Output(position, "object")
        case Built(parts=parts):
            return replace(recipe, parts=tuple(map(_as_objects, parts)))
        case Choice(alternatives=alternatives):
            return replace(recipe, alternatives=tuple(map(_as_objects, alternatives)))
    return recipe
