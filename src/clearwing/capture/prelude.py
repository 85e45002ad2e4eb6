"""Built-in and standard functions that loop, written in Python so that the interpreter stages their loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

ABSENT: Any = object()


def total(items: Iterable[Any], /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def multiplied(items: Iterable[Any], /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def any_of(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def in_order(first: Any, second: Any, reverse: bool) -> tuple[Any, Any]:
    is_wrong = first < second if reverse else second < first
    return (second, first) if is_wrong else (first, second)


def _matches(item: Any, wanted: Any) -> Any:
    return (isinstance(item, np.ndarray) and item is wanted) or item == wanted


def contains(items: Iterable[Any], wanted: Any) -> bool:
    return any_of(_matches(item, wanted) for item in items)


def count_of(items: Iterable[Any], wanted: Any) -> Any:
    return total(1 for item in items if _matches(item, wanted))


def index_of(items: Iterable[Any], wanted: Any) -> int:
    for position, item in enumerate(items):
        if _matches(item, wanted):
            return position
    raise ValueError("the item is not in the sequence")


def looked_up(keys: tuple[int, ...], values: tuple[Any, ...], key: Any) -> Any:
    """`keys` are in order."""
    is_range = keys[-1] - keys[0] == len(keys) - 1
    position = int(key) - keys[0] if is_range else int(np.searchsorted(keys, key))
    if not 0 <= position < len(keys) or not (is_range or keys[position] == key):
        raise KeyError(key)
    return values[position]


def extreme(beats: Callable[[Any, Any], Any], items: Iterable[Any], key: Any = None, default: Any = ABSENT) -> Any:
    best = ABSENT
    for item in items:
        score = item if key is None else key(item)
        if best is ABSENT or beats(score, best[0]):
            best = score, item
    if best is not ABSENT:
        return best[1]
    if default is ABSENT:
        raise ValueError("the iterable argument is empty")
    return default


def better(beats: Callable[[Any, Any], Any], best: Any, item: Any) -> Any:
    return item if beats(item, best) else best


def with_first_axis_at(array: Any, axis: int) -> Any:
    return np.moveaxis(array, 0, axis).copy()


def reduced(function: Callable[[Any, Any], Any], items: Iterable[Any], state: Any = ABSENT, /) -> Any:
    for item in items:
        state = item if state is ABSENT else function(state, item)
    if state is ABSENT:
        raise TypeError("reduce() of empty iterable with no initial value")
    return state


def first(items: Iterable[Any], default: Any = ABSENT) -> Any:
    for item in items:
        return item
    if default is ABSENT:
        raise StopIteration
    return default


def python_numbers(vector: Any) -> Iterator[Any]:
    for number in vector:
        yield number.item()


def extend(target: list[Any], items: Iterable[Any]) -> None:
    for item in items:
        target.append(item)


def fill(target: list[Any], items: Iterable[Any]) -> None:
    for position, item in enumerate(items):
        target[position] = item


def add_all(target: set[Any], items: Iterable[Any]) -> None:
    for item in items:
        target.add(item)


def put_all(target: dict[Any, Any], pairs: Iterable[Any]) -> None:
    for key, item in pairs:
        target[key] = item


def each(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:  # noqa: UP028
        yield item


def as_it_grows(items: list[Any]) -> Iterator[Any]:
    position = 0
    while position < len(items):
        yield items[position]
        position += 1


def pieces(array: Any, cuts: Iterable[Any], before: tuple[slice, ...]) -> list[Any]:
    found, start = [], 0
    for cut in cuts:
        found.append(array[(*before, slice(start, int(cut)))])
        start = int(cut)
    found.append(array[(*before, slice(start, None))])
    return found


def numbered(items: Iterable[Any], number: int) -> Iterator[Any]:
    for item in items:
        yield number, item
        number += 1


def mapped(function: Callable[..., Any], items: Iterable[Any]) -> Iterator[Any]:
    return (function(item) for item in items)


def star_mapped(function: Callable[..., Any], items: Iterable[Any], /) -> Iterator[Any]:
    return (function(*item) for item in items)


def filtered(test: Any, items: Iterable[Any], /) -> Iterator[Any]:
    return (item for item in items if (item if test is None else test(item)))


def chained(*iterables: Iterable[Any]) -> Iterator[Any]:
    return (item for items in iterables for item in items)


def flattened(iterables: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return (item for items in iterables for item in items)


def taken_while(test: Callable[[Any], Any], items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if not test(item):
            return
        yield item


def dropped_while(test: Callable[[Any], Any], items: Iterable[Any], /) -> Iterator[Any]:
    has_started = False
    for item in items:
        has_started = has_started or not test(item)
        if has_started:
            yield item


def sliced(items: Iterable[Any], start: int, stop: int | None, step: int) -> Iterator[Any]:
    """As `itertools.islice`, which takes no item that it does not need."""
    if stop is not None and max(start, stop) == 0:
        return
    for position, item in enumerate(items):
        if position >= start and (position - start) % step == 0 and (stop is None or position < stop):
            yield item
        if stop is not None and position + 1 >= max(start, stop):
            return


def limit(count: Any) -> int:
    """A negative count means all."""
    return int(count) if count >= 0 else 2**52


def zipped(before: Any, items: Iterable[Any], after: Any, most_before: int, most_after: int) -> Iterator[Any]:
    """As `zip`, where all iterables but one can be indexed. The one is advanced just as often as `zip` would."""
    if most_before <= 0:
        return
    for position, item in enumerate(items):
        if position >= most_after:
            return
        yield *before[position], item, *after[position]
        if position + 1 >= most_before:
            return


def neighbours(items: Iterable[Any], /) -> Iterator[tuple[Any, Any]]:
    previous = ABSENT
    for item in items:
        if previous is not ABSENT:
            yield previous, item
        previous = item


def accumulated(items: Iterable[Any], func: Any = None, *, initial: Any = None) -> Iterator[Any]:
    state = ABSENT if initial is None else initial
    if initial is not None:
        yield initial
    for item in items:
        state = item if state is ABSENT else state + item if func is None else func(state, item)
        yield state


def product(outer: Iterable[Any], *inner: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    for item in outer:
        if inner:
            for others in product(*inner):
                yield item, *others
        else:
            yield (item,)


def pairs(items: Any) -> Iterator[tuple[Any, Any]]:
    return ((items[i], items[j]) for i in range(len(items)) for j in range(i + 1, len(items)))


def indexed(array: Any, indices: Iterable[Any]) -> Iterator[Any]:
    return ((index, array[index]) for index in indices)


def vectorized(function: Callable[..., Any], dtype: Any, /, *arguments: Any) -> Any:
    arrays = [np.asarray(argument) for argument in arguments]
    if dtype is None:
        if any_of(array.size == 0 for array in arrays):
            raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        dtype = scalar_dtype(function(*[array.flat[0] for array in arrays]))
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    arrays = [np.broadcast_to(array, shape) for array in arrays]
    result = np.empty(shape, dtype)
    for index in np.ndindex(shape):
        result[index] = function(*[array[index].item() for array in arrays])
    return result


def along_axis(func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    start = (0,) * len(outer)
    first = np.asarray(func1d(lines[start], *args, **kwargs))
    results = np.zeros(outer + first.shape, first.dtype)
    results[start] = first
    for place in np.ndindex(outer):
        if sum(place) > 0:
            results[place] = np.asarray(func1d(lines[place], *args, **kwargs))
    position = axis % lines.ndim
    return np.moveaxis(results, tuple(range(len(outer), results.ndim)), tuple(range(position, position + first.ndim)))


def sparse_product(shape: Any, is_by_rows: bool, data: Any, indices: Any, starts: Any, x: Any, dtype: Any) -> Any:
    if len(x) != shape[1]:
        raise ValueError("dimension mismatch")
    y = np.zeros((shape[0], *x.shape[1:]), dtype)
    for line in range(len(y if is_by_rows else x)):
        entries = slice(starts[line], starts[line + 1])
        for entry, across in zip(data[entries], indices[entries]):
            row, column = (line, across) if is_by_rows else (across, line)
            y[row] += entry * x[column]
    return y


def scalar_dtype(number: Any) -> Any:
    """Has a handler, which refuses anything but a number."""
    return np.asarray(number).dtype


def pulled(iterator: Any, advance: Callable[[Any], tuple[bool, Any]]) -> Iterator[Any]:
    while True:
        found, item = advance(iterator)
        if not found:
            return
        yield item


def in_step(items: Iterable[Any], ticks: Iterator[Any]) -> Iterator[Any]:
    """The items, while a real iterator over the same ones keeps pace."""
    for item in items:
        next(ticks, None)
        yield item
    next(ticks, None)


def unchanged(value: Any) -> Any:
    return value


def pick_items(keys: tuple[Any, ...], owner: Any) -> Any:
    return owner[keys[0]] if len(keys) == 1 else tuple(owner[key] for key in keys)


def pick_attributes(names: tuple[str, ...], owner: Any) -> Any:
    values = tuple(reduced(getattr, name.split("."), owner) for name in names)
    return values[0] if len(names) == 1 else values
