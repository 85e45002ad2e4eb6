"""Assigns to an attribute or an item of an object that existed before the call."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from clearwing.array.scalars import NumpyScalar, PythonScalar, Scalar
from clearwing.capture.boundary.array_lists import is_numeric
from clearwing.capture.context import Context
from clearwing.capture.host import NO_KEYWORDS, HostCall
from clearwing.capture.values import fits_a_word, is_number
from clearwing.support.errors import Unsupported


def assign_on_host(context: Context, place: tuple[int, Hashable], call: tuple[Any, ...], replaces: bool) -> None:
    """`call` is a setter that cannot fail, with an owner, a key and a value. `place` starts with the owner's identity.

    A number that `replaces` something may be put off (`late_stores`), since no order of keys depends on it.
    """
    setter, owner, key, value = call
    if place[0] in context.seen_whole:
        refuse_dict()
    may_wait = replaces and context.regions and context.is_for_cpu and _fits_a_scalar(value)
    if may_wait and not isinstance(value, Scalar):
        value = (NumpyScalar if isinstance(value, np.generic) else PythonScalar)(context.builder.constant(value))
    op = HostCall(context, setter, (owner, key, value), NO_KEYWORDS, borrows=False).emit_node([]).op
    if may_wait:
        context.number_stores[op] = place


def _fits_a_scalar(value: Any) -> bool:
    if isinstance(value, np.generic):
        return is_numeric(value.dtype, type(value))
    return is_number(value) and fits_a_word(value)


def refuse_dict() -> NoReturn:
    raise Unsupported("`__dict__` is used where attributes may be set")
