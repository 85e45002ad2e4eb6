"""Compiled code as the disk cache holds it.

Its sites refer to spans, functions and other objects of this process. Those are stored as positions in the
traced graph, which the next process has too, so an entry holds no path or line and survives unrelated edits.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clearwing.backends.llvm.abi import Site
from clearwing.ir import ops
from clearwing.ir.graph import Graph
from clearwing.support.spans import Span
from clearwing.symbolic import Symbol


@dataclass(frozen=True, slots=True)
class Code:
    object_code: bytes
    sites: Sequence[Site]


def encode(code: Code, traced: Graph) -> bytes | None:
    """The bytes of an entry, or None if a site holds something that another process could not find."""
    stream = io.BytesIO()
    try:
        _Encoder(stream, traced).dump(code)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return None
    return stream.getvalue()


def decode(data: bytes, traced: Graph) -> Code | None:
    try:
        code: Code = _Decoder(io.BytesIO(data), traced).load()
    except (pickle.UnpicklingError, LookupError, AttributeError, ImportError):
        return None
    return code


def sharing(traced: Graph) -> str:
    """Which of the graph's places hold the same thing. Positions mean the same only in graphs that agree on it."""
    first: dict[Hashable, int] = {}
    return repr([first.setdefault(_identity(item), len(first)) for item in _landmarks(traced)])


def _landmarks(traced: Graph) -> Iterator[Any]:
    for node in traced.body.walk():
        yield from node.spans
        match node.op:
            case ops.Call(function, arguments, keywords):
                yield from (node.op, function, arguments, keywords)
            case ops.Check(error):
                yield error


def _identity(item: Any) -> Hashable:
    return item if isinstance(item, Span) else id(item)


class _Encoder(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, traced: Graph) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.positions = {_identity(item): position for position, item in enumerate(_landmarks(traced))}

    def persistent_id(self, item: Any) -> int | None:
        position = self.positions.get(_identity(item))
        if position is None and isinstance(item, Span):
            raise pickle.PicklingError("a pass has made a span of its own")
        return position

    def reducer_override(self, item: Any) -> Any:
        """A symbol loses its name, which may be one of the user's."""
        return (Symbol, ("n", item.low, item.high, item.hint)) if isinstance(item, Symbol) else NotImplemented


class _Decoder(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, traced: Graph) -> None:
        super().__init__(stream)
        self.landmarks = list(_landmarks(traced))

    def persistent_load(self, position: int) -> Any:
        return self.landmarks[position]
