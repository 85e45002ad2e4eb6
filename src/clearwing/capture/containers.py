"""Python's containers and strings, which capture keeps real for as long as their structure is known."""

from __future__ import annotations

import operator
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from clearwing.array.checks import check, is_at_most
from clearwing.array.convert import as_dim
from clearwing.array.scalars import Scalar, python_int
from clearwing.array.traced import Traced, concrete
from clearwing.capture import limits, prelude, sequences
from clearwing.capture.assignments import assign_on_host
from clearwing.capture.boundary import Live
from clearwing.capture.boundary.inputs import is_constant
from clearwing.capture.branches import branch, each_option
from clearwing.capture.callees import Invoke
from clearwing.capture.context import Arguments, Context, Keywords
from clearwing.capture.demands import origins_of
from clearwing.capture.heap import Contents
from clearwing.capture.host import NO_KEYWORDS, HostCall, boxed, call_host, unpacked
from clearwing.capture.iteration import Body, iterate
from clearwing.capture.lists import GrowingList, made, refuse_growth
from clearwing.capture.natives import apply, leaves_of, natively, replaced
from clearwing.capture.picking import among
from clearwing.capture.sequences import Window, index_within, sequence_of, table_of
from clearwing.capture.signals import NeedsUnrolling, Raised, Restart
from clearwing.capture.values import DICT_VIEWS, MUTABLE_CONTAINERS, Symbolic, Text, Variant, fits_a_word
from clearwing.ir.types import INT64
from clearwing.support.errors import Unsupported
from clearwing.symbolic import LARGEST_EXTENT, Expr, maximum

_IN_BINARY = re.compile(r"\{:#?(0\d+)?b\}")

CONTAINERS: tuple[type[Any], ...] = (tuple, frozenset, str, bytes, range, *MUTABLE_CONTAINERS, *DICT_VIEWS)

_UNKNOWN_KEY = "is indexed by a value known only at run time"
_READERS = frozenset({"copy", "keys", "values", "items", "get", "_replace", "_asdict", "most_common"})
_SET_READERS = frozenset({"union", "intersection", "difference", "issubset", "issuperset", "isdisjoint"})
_KEYED = frozenset({"get", "setdefault", "pop", "insert", "add", "discard", "remove", "rotate", "move_to_end"})
_STRUCTURAL = frozenset({"append", "appendleft", "popleft", "popitem", "clear", "reverse", "update"}) | _KEYED


def is_known(value: Any) -> bool:
    """Whether Python can compare and hash a value now, without running the user's code."""
    leaves = leaves_of([value])
    return all(is_constant(leaf) or (isinstance(leaf, set) and all(map(is_constant, leaf))) for leaf in leaves)


def items_of(context: Context, iterable: Any) -> list[Any]:
    """All the items of an iterable, whose number has to be known while compiling."""
    if type(iterable) in (tuple, list):
        return list(iterable)
    sequence = sequence_of(context, iterable)
    if sequence is None:
        if isinstance(iterable, Live):
            raise Unsupported("the number of items in an object from a host call is needed while compiling")
        collected = to_list(context, iterable)
        return items_of(context, collected)
    count = int(python_int(sequence.length))
    if count > limits.NODES:
        raise Unsupported(f"{count} items are too many to take one by one")
    items = [sequence.item(context, index) for index in range(count)]
    sequence.finish(context)
    return items


def to_list(context: Context, iterable: Any) -> Any:
    if isinstance(iterable, Live):
        return call_host(context, list, iterable, kind=list)
    if isinstance(iterable, CONTAINERS) and len(iterable) <= limits.FOLDED_ITEMS:
        return made(context, list(iterable))
    target = made(context, [])
    context.call(prelude.extend, target, iterable)
    return target


def unpack(context: Context, iterable: Any, count: int) -> Sequence[Any]:
    """Exactly `count` items, as an assignment to several targets takes them."""
    if isinstance(iterable, Variant):
        return each_option(context, iterable, lambda option: tuple(unpack(context, option, count)))  # type: ignore[no-any-return]
    if isinstance(iterable, Live):
        return unpacked(context, iterable, count)
    sequence = sequence_of(context, iterable)
    if sequence is None:
        return unpack(context, to_list(context, iterable), count)
    length = python_int(sequence.length)
    natively(check, length <= count, ValueError, f"too many values to unpack (expected {count})")
    natively(check, length >= count, ValueError, f"not enough values to unpack (expected {count}, got {{}})", length)
    return [sequence.item(context, index) for index in range(count)]


def _known_key(context: Context, container: Any, key: Any, may_grow: bool) -> Any:
    """A key or an index as a constant. A container that cannot have one gets another plan, in which it `may_grow`."""
    if is_known(key):
        return key
    leaves = list(leaves_of([key]))
    try:
        if any(isinstance(leaf, Live | Symbolic) for leaf in leaves):
            raise NeedsUnrolling(f"a {type(container).__name__} {_UNKNOWN_KEY}")
        if any(isinstance(leaf, Traced) for leaf in leaves) and isinstance(container, dict | set):
            return replaced(key, lambda leaf: _steady(context, leaf))
        for leaf in leaves:
            context.boundary.pin(leaf)
        return replaced(key, concrete)
    except NeedsUnrolling as request:
        if not isinstance(container, MUTABLE_CONTAINERS):
            raise
        try:
            _leave_to_run_time(context, container, may_grow)
        except NeedsUnrolling as plan:
            plan.causes = request.causes
            raise


def _steady(context: Context, key: Any) -> Any:
    """A key that comes from the data would cost a compilation for each of its values."""
    if isinstance(key, Traced) and not _is_pure(context, key):
        raise NeedsUnrolling(f"a dict or a set {_UNKNOWN_KEY}", frozenset())
    return concrete(key)


def _leave_to_run_time(context: Context, container: Any, may_grow: bool) -> NoReturn:
    def make_it_live() -> NoReturn:
        context.boundary.make_live(container)
        raise Restart

    if context.boundary.is_external(container):
        raise NeedsUnrolling(_UNKNOWN_KEY, None, make_it_live, limits.PATIENT_TRIPS)
    if isinstance(container, list) and may_grow:
        refuse_growth(context, container, container, _UNKNOWN_KEY)
    context.refuse_container(container, _UNKNOWN_KEY)


def get_item(context: Context, container: Any, key: Any) -> Any:
    if isinstance(container, sequences.Sequence):
        if isinstance(key, slice) and container.python_type is deque:
            raise Raised(TypeError("sequence index must be integer, not 'slice'"))
        if isinstance(key, slice) and container.python_type is tuple:
            container.refuse(context, "is sliced")
        return _of_sequence(context, container, key)
    if isinstance(key, Scalar) and isinstance(container, tuple | list | range | str | bytes):
        return _at_traced_index(context, container, key)
    if isinstance(key, Live) and not isinstance(container, MUTABLE_CONTAINERS):
        return call_host(context, operator.getitem, container, key)
    if _is_table(context, container, key):
        keys = sorted(container)
        return context.call(prelude.looked_up, tuple(keys), tuple(container[own] for own in keys), key)
    key = _known_key(context, container, key, may_grow=False)
    if isinstance(container, defaultdict) and key not in container and container.default_factory is not None:
        set_item(context, container, key, context.call(container.default_factory))
    item = natively(operator.getitem, container, key)
    return made(context, item) if isinstance(key, slice) and isinstance(item, list) else item


def _of_sequence(context: Context, sequence: sequences.Sequence, key: Any) -> Any:
    if not isinstance(key, slice):
        return sequence.item(context, index_within(key, sequence.length, "sequence"))
    step = 1 if key.step is None else int(key.step)
    length = maximum(sequence.length, 0)
    positions = apply(context, operator.getitem, (sequences.Range(0, 1, length), key))
    count = positions.dims[0]
    first = branch(context, python_int(count) > 0, lambda: context.call(int, positions[0]), lambda: 0)
    window = Window(sequence, as_dim(first), step, count)
    if isinstance(sequence, sequences.Range):
        return sequences.Range(sequence.start + sequence.step * window.start, sequence.step * step, count)
    is_for_host = step == 1 and context.site in context.lessons.live_containers
    if is_for_host and isinstance(sequence, GrowingList) and sequence.is_flat:
        return sequence.listed(context, count, window.start)
    return to_list(context, window)


def _at_traced_index(context: Context, container: Any, key: Scalar) -> Any:
    """Looks numbers up in a table. Among other items it branches, unless unrolling a loop makes the index known."""
    if isinstance(container, range):
        return get_item(context, sequence_of(context, container), key)
    position = index_within(key, len(container), type(container).__name__)
    table = table_of(container)
    if table is not None:
        return table.item(context, position)
    if _is_pure(context, key) and context.site not in context.lessons.host_calls:
        try:
            return natively(operator.getitem, container, int(key))
        except NeedsUnrolling as request:
            request.remedy, request.patience = context.remedy_by_host_call(), limits.PATIENT_TRIPS
            raise
    are_traced = all(isinstance(item, Traced) for item in container)
    if len(container) > (limits.PICKED_ITEMS if are_traced else 2 * limits.CHEAP_TRIPS):
        is_real = context.boundary.is_external(container)
        if is_real and not all(isinstance(leaf, Traced) or is_constant(leaf) for leaf in _within_tuples(container)):
            context.boundary.make_live(container)  # The host may change the item, which is read as the call begins.
        whole = Live(context.boundary.opaque(container), type(container)) if is_real else boxed(context, container)
        return call_host(context, operator.getitem, whole, key)
    return among(context, container, position)


def _within_tuples(items: Sequence[Any]) -> Iterator[Any]:
    for item in items:
        yield from _within_tuples(item) if isinstance(item, tuple) else [item]


def _is_table(context: Context, mapping: Any, key: Any) -> bool:
    """Whether a dict of numbers by integers is looked into with an integer from the data."""
    if type(mapping) is not dict or not isinstance(key, Scalar) or not np.can_cast(key.element, INT64):
        return False
    has_whole_keys = all(type(own) is int and fits_a_word(own) for own in mapping)
    return has_whole_keys and table_of(list(mapping.values())) is not None and not _is_pure(context, key)


def _is_pure(context: Context, key: Traced) -> bool:
    return all(node.op.pure for node in origins_of(context, key.read()).nodes)


def set_item(context: Context, container: Any, key: Any, item: Any) -> None:
    if isinstance(container, GrowingList):
        if isinstance(key, slice):
            container.refuse(context, "has a slice assigned")
        container.put(context, index_within(key, container.length, "list assignment"), item)
        return
    if not isinstance(container, MUTABLE_CONTAINERS):
        raise Raised(TypeError(f"'{type(container).__name__}' object does not support item assignment"))
    if isinstance(container, list | dict) and _holds(container, key) and container[key] is item:
        return  # As after `+=` on an array.
    if context.boundary.is_external(container):
        key = _known_key(context, container, key, may_grow=True)
        if _holds(container, key):
            _write_through(context, container, key, item)
            return
    context.before_change(Contents(container))
    key = _known_key(context, container, key, may_grow=True)
    natively(operator.setitem, container, key, items_of(context, item) if isinstance(key, slice) else item)


def _holds(container: Any, key: Any) -> bool:
    if isinstance(container, dict):
        return is_constant(key) and key in container
    return isinstance(container, list) and type(key) is int and -len(container) <= key < len(container)


def _write_through(context: Context, copy: Any, key: Any, item: Any) -> None:
    """Replaces an item of a container that outlives the call, and of its copy, so that its items stay compiled."""
    if copy[key] is item:
        return
    real = Live(context.boundary.opaque(copy), type(copy))
    place = id(copy), key % len(copy) if isinstance(copy, list) else key
    assign_on_host(context, place, (operator.setitem, real, key, item), replaces=True)
    context.borrowed.setdefault(Contents(copy), Contents(copy).get())
    context.heap.announce(Contents(copy))
    copy[key] = item


def delete_item(context: Context, container: Any, key: Any) -> None:
    if isinstance(container, GrowingList):
        if not container.has_method("pop"):
            container.refuse(context, "loses an item")
        container.before_change(context)
        container.pop(context, key)
        return
    if isinstance(container, MUTABLE_CONTAINERS):
        context.before_change(Contents(container))
    natively(operator.delitem, container, _known_key(context, container, key, may_grow=True))


def repeated(context: Context, items: Any, times: Any) -> Any:
    """`items * times`. A long list, or one of a run-time length, is filled by a loop if it may grow."""
    count = natively(as_dim, times)
    if isinstance(items, list) and context.site in context.lessons.live_containers:
        return HostCall(context, _repeated, (tuple(items), times), NO_KEYWORDS, borrows=False).result(list)
    if isinstance(items, list) and context.site in context.lessons.lists:
        natively(check, is_at_most(count, LARGEST_EXTENT), MemoryError, "the list is too long")
        target = made(context, [])
        target.reserve(context, count * len(items))

        def add_once(_: Any) -> bool:
            target.extend(context, items)
            return False

        iterate(context, sequences.Range(0, 1, count), Body(add_once))
        return target
    if isinstance(items, list) and isinstance(count, Expr) and table_of(items) is not None:
        refuse_growth(context, made(context, list(items)), items, "has a run-time length", patience=0)
    result = natively(operator.mul, items, int(times))
    return made(context, result) if isinstance(result, list) else result


def _repeated(items: tuple[Any, ...], times: int) -> list[Any]:
    return list(items) * times


def contains(context: Context, container: Any, item: Any) -> Any:
    if isinstance(container, sequences.Range | range) and isinstance(item, Scalar) and item.element.kind in "iu":
        span = sequence_of(context, container)
        if isinstance(span, sequences.Range) and span.step == 1:
            offset = context.call(int, item) - python_int(span.start)
            return (offset >= 0) & (offset < python_int(span.count))
    if not isinstance(container, Symbolic) and is_known(item) and (isinstance(container, dict) or is_known(container)):
        return natively(operator.contains, container, item)
    if isinstance(container, str | bytes) or isinstance(item, Live):
        return call_host(context, operator.contains, container, item, kind=bool)
    if isinstance(container, tuple | list) and any(member is item for member in container):
        return True
    return context.call(prelude.contains, container, item)


def call_method(context: Context, owner: Any, name: str, arguments: Arguments, keywords: Keywords) -> Any:
    """A method of a list, a tuple, a dict, a set or a deque."""
    if name in ("index", "count") and len(arguments) == 1 and not is_known([owner, *arguments]):
        return context.call(prelude.index_of if name == "index" else prelude.count_of, owner, *arguments)
    if name == "extend" and arguments and arguments[0] is owner:
        arguments = [to_list(context, owner)]
    if isinstance(owner, GrowingList):
        if not owner.has_method(name):
            is_copy = name == "copy" and owner.kind is list
            return to_list(context, owner) if is_copy else owner.refuse(context, f"has `{name}` called")
        owner.before_change(context)
        return getattr(owner, name)(context, *arguments)
    if isinstance(owner, MUTABLE_CONTAINERS) and name not in _READERS | _SET_READERS | {"index", "count"}:
        context.before_change(Contents(owner))
    if name == "extend" and isinstance(owner, list | deque):
        return context.call(prelude.extend, owner, *arguments)
    if name == "sort" and not arguments:
        ordered = context.call(sorted, owner, **keywords)
        if not isinstance(ordered, list):
            context.refuse_container(owner, "is sorted by values known only at run time", patience=0)
        owner[:] = ordered
        return None
    if name in _KEYED and arguments:
        arguments = [_known_key(context, owner, arguments[0], may_grow=isinstance(owner, list)), *arguments[1:]]
    if name == "update":
        arguments = [items if isinstance(items, dict) else items_of(context, items) for items in arguments]
    compares = name not in _READERS | _STRUCTURAL or (name == "remove" and not isinstance(owner, set))
    if compares and not is_known([list(owner), *arguments]):
        context.refuse_container(owner, f"with items known only at run time has `{name}` called", patience=0)
    result = natively(getattr(owner, name), *arguments, **keywords)
    return (
        made(context, result) if name in _SET_READERS | {"copy"} and isinstance(result, MUTABLE_CONTAINERS) else result
    )


def call_text_method(context: Context, text: Any, name: str, arguments: Arguments, keywords: Keywords) -> Any:
    if name == "join" and len(arguments) == 1 and not isinstance(arguments[0], Traced):
        arguments = [to_list(context, arguments[0])]
    if is_known([text, *arguments, *keywords.values()]):
        result = natively(getattr(text, name), *arguments, **keywords)
        return made(context, result) if isinstance(result, list) else result
    counts_ones = name == "count" and not keywords and is_known(arguments) and list(arguments) == ["1"]
    if counts_ones and isinstance(text, Text) and _IN_BINARY.fullmatch(text.template):
        return context.call(int, apply(context, np.bitwise_count, text.numbers))
    call = HostCall(context, Invoke(name), (text, *arguments), keywords, borrows=True)
    return call.result(str if name in ("format", "join") else None, effects=False)
