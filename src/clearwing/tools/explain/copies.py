"""Lets compiled code run without leaving a trace on its arguments, on a random stream, or on standard output."""

from __future__ import annotations

import contextlib
import copy
import ctypes
import io
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import optree
from numpy.lib.array_utils import byte_bounds

from clearwing.ir import ops
from clearwing.ir.graph import Graph

_ALIGNMENT = 64


def copied(inputs: Sequence[Any]) -> list[Any]:
    """Deep copies in which arrays keep their strides, their alignment and their overlaps, as the code expects."""
    arrays = [item for item in inputs if isinstance(item, np.ndarray) and item.size and not item.dtype.hasobject]
    twins: dict[int, Any] = {}
    for low, high, members in _overlapping(arrays):
        memory = np.empty(high - low + _ALIGNMENT, np.uint8)
        start = (low - memory.ctypes.data) % _ALIGNMENT
        ctypes.memmove(memory.ctypes.data + start, low, high - low)
        for array in members:
            twin = np.ndarray(array.shape, array.dtype, memory, start + array.ctypes.data - low, array.strides)
            twin.flags.writeable = array.flags.writeable
            twins[id(array)] = twin
    return copy.deepcopy(list(inputs), twins)


@contextlib.contextmanager
def undisturbed(graph: Graph, inputs: Sequence[Any]) -> Iterator[None]:
    """Drops what is printed, and rewinds the global generators and any other that a host call is bound to."""
    calls = [node.op for node in graph.body.walk() if isinstance(node.op, ops.Call)]
    parts: Any = [[call.function, call.arguments, call.keywords] for call in calls]
    held = [np.random.random, random.random, *inputs, *optree.tree_leaves(parts)]
    with contextlib.ExitStack() as stack:
        for owner in (getattr(item, "__self__", item) for item in held):
            match owner:
                case np.random.Generator():
                    stack.callback(setattr, owner.bit_generator, "state", owner.bit_generator.state)
                case np.random.RandomState():
                    stack.callback(owner.set_state, owner.get_state(legacy=False))
                case random.Random() if not isinstance(owner, random.SystemRandom):
                    stack.callback(owner.setstate, owner.getstate())
        if any(call.effects for call in calls):
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        yield


def _overlapping(arrays: Sequence[Any]) -> list[tuple[int, int, list[Any]]]:
    """Disjoint ranges of addresses, each with the arrays that lie in it."""
    groups: list[tuple[int, int, list[Any]]] = []
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if groups and low < groups[-1][1]:
            first, last, members = groups.pop()
            groups.append((first, max(last, high), [*members, array]))
        else:
            groups.append((low, high, [array]))
    return groups
