"""Gets, sets and deletes the items of all that the interpreter holds."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clearwing.array.registry import lookup
from clearwing.array.traced import Traced
from clearwing.capture import containers, sequences, words
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import each_option
from clearwing.capture.callees import is_record
from clearwing.capture.containers import CONTAINERS, is_known
from clearwing.capture.context import Context
from clearwing.capture.host import call_host
from clearwing.capture.lists import GrowingList
from clearwing.capture.natives import apply, natively
from clearwing.capture.objects import special_method
from clearwing.capture.signals import Raised
from clearwing.capture.values import (
    Symbolic,
    Variant,
    is_array_helper,
)
from clearwing.capture.words import Word
from clearwing.support.errors import Unsupported


def get_item(context: Context, owner: Any, key: Any) -> Any:
    if isinstance(owner, Traced):
        return apply(context, operator.getitem, (owner, key))
    if isinstance(owner, Variant):
        return each_option(context, owner, lambda option: get_item(context, option, key))
    if (method := special_method(context, owner, "__getitem__")) is not None:
        return context.call(method, key)
    if isinstance(owner, (*CONTAINERS, sequences.Sequence)):
        if isinstance(key, Variant):
            return each_option(context, key, lambda option: get_item(context, owner, option))
        return containers.get_item(context, owner, key)
    if owner is np.s_ or owner is np.index_exp or is_array_helper(owner) or (is_constant(owner) and is_known(key)):
        return natively(operator.getitem, owner, key)
    if isinstance(owner, Live | Symbolic):
        return call_host(context, operator.getitem, owner, key)
    member = getattr(type(owner), "__getitem__", None)
    if member is None:
        raise Raised(TypeError(f"'{type(owner).__name__}' object is not subscriptable"))
    return apply(context, member if lookup(member) else operator.getitem, (owner, key))


def set_item(context: Context, owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Traced):
        if words.may_be_word(value):
            each_option(context, value, lambda option: set_item(context, owner, key, option))
        else:
            stored = value.beside(context, owner) if isinstance(value, Word) else value
            apply(context, operator.setitem, (owner, key, stored))
    elif isinstance(owner, Variant):
        each_option(context, owner, lambda option: set_item(context, option, key, value))
    elif (method := special_method(context, owner, "__setitem__")) is not None:
        context.call(method, key, value)
    elif isinstance(owner, (*CONTAINERS, GrowingList)) or is_constant(owner):
        if isinstance(key, Variant):
            each_option(context, key, lambda option: set_item(context, owner, option, value))
        else:
            containers.set_item(context, owner, key, value)
    else:
        _require_host_object(owner)
        call_host(context, operator.setitem, owner, key, value, kind=type(None), borrows=False)


def delete_item(context: Context, owner: Any, key: Any) -> None:
    if (method := special_method(context, owner, "__delitem__")) is not None:
        context.call(method, key)
    elif isinstance(owner, (*CONTAINERS, GrowingList)):
        containers.delete_item(context, owner, key)
    else:
        _require_host_object(owner)
        call_host(context, operator.delitem, owner, key, kind=type(None), borrows=False)


def _require_host_object(owner: Any) -> None:
    if is_array_helper(owner) or (not isinstance(owner, Live | Traced) and is_record(type(owner))):
        raise Unsupported(f"the items of a `{type(owner).__name__}` are changed in a way that is not compiled")
