"""Index maps as NumPy spells them: slices, transposes and broadcasts where those will do."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from clearwing.backends.numpy_source.code import Code, attribute, binary, call, method, subscript, text, tuple_of
from clearwing.backends.numpy_source.dims import Dims
from clearwing.symbolic import (
    Compound,
    Dim,
    IndexMap,
    Operator,
    Shape,
    at_most,
    axes_in,
    axis,
    dense_strides,
    free_symbols,
    hint,
    maximum,
    product,
    split_linear,
)

_WHOLE = text(":")
_LETTERS = "ijklmnopqrstuvwxyzabcdefgh"


class _Run(NamedTuple):
    """A target that is `start + step * axis(position)`."""

    position: int
    step: int
    start: Dim


def varying(index_map: IndexMap) -> set[int]:
    """The axes that a map needs no broadcasting to fill."""
    used = free_symbols(*index_map.targets)
    return {position for position, extent in enumerate(index_map.shape) if axis(position) in used or extent == 1}


def is_identity(index_map: IndexMap, source: Shape) -> bool:
    return index_map == IndexMap.identity(source)


def letters(labels: Sequence[int]) -> str:
    return "".join((_LETTERS + _LETTERS.upper())[label] for label in labels)


def transposed(array: Code, order: Sequence[int]) -> Code:
    if list(order) == sorted(order):
        return array
    return attribute(array, "T") if list(order) == sorted(order)[::-1] else method(array, "transpose", *map(str, order))


class Views:
    def __init__(self, dims: Dims) -> None:
        self.dims = dims

    def of_tensor(self, array: Code, source: Shape, index_map: IndexMap, *, loose: bool = False) -> Code:
        """A view or a copy. If `loose`, it need only broadcast to the map's shape."""
        array, index_map = self._unrolled(array, source, index_map)
        if is_identity(index_map, source):
            return array
        view = self._sliced(array, source, index_map, writeable=False)
        if view is None and (reshaped := self._reshaped(array, source, index_map)) is not None:
            return reshaped
        return self._filled(view or subscript(array, map(self._grid(index_map), index_map.targets)), index_map, loose)

    def of_ref(self, array: Code, source: Shape, index_map: IndexMap, *, plain: bool = False) -> Code:
        """A view that can be written. If `plain`, it uses nothing that Numba lacks."""
        if is_identity(index_map, source):
            return array
        runs = [run.position for target in index_map.targets if (run := _run(target))]
        is_simple = len(varying(index_map)) == len(index_map.shape)
        if plain:
            is_simple = is_simple and len(runs) == len(set(runs)) == len(index_map.shape) > 0
        view = self._sliced(array, source, index_map, writeable=True) if is_simple else None
        if view is None:
            return self._strided(array, index_map)
        return view if index_map.shape else subscript(array, [*self._items(source, index_map), "..."])

    def target(self, array: Code, source: Shape, index_map: IndexMap) -> Code:
        """What to assign to, in order to write through a view."""
        positions = [run.position for target in index_map.targets if (run := _run(target))]
        is_sliced = all(_run(target) or not axes_in(target) for target in index_map.targets)
        if is_sliced and positions == list(range(len(index_map.shape))) and not _runs_back(index_map):
            return subscript(array, _trimmed(self._items(source, index_map)) or ["..."])
        return subscript(self.of_ref(array, source, index_map), ["..."])

    def indices(self, index_map: IndexMap, *, loose: bool = False) -> Code:
        """The array that holds a map's one target."""
        return self._filled(self._grid(index_map)(index_map.targets[0]), index_map, loose)

    def _filled(self, array: Code, index_map: IndexMap, loose: bool) -> Code:
        """Broadcasts an array that lacks leading axes, or has just one element along some."""
        is_full = len(varying(index_map)) == len(index_map.shape)
        if loose or (is_full and (not index_map.shape or index_map.shape[0] != 1)):
            return array
        return call("np.broadcast_to", array, self.dims.shape(index_map.shape))

    def _reshaped(self, array: Code, source: Shape, index_map: IndexMap) -> Code | None:
        """A `reshape` and then a transpose, if that is what the map is."""
        shape, layout = index_map.shape, index_map.strides(dense_strides(source))
        if layout is None or layout[0] != 0 or product(shape) != product(source):
            return None
        order = sorted(range(len(shape)), key=lambda position: -hint(layout[1][position]))
        if any(n != 1 and a != b for n, a, b in zip(shape, layout[1], dense_strides(shape, order), strict=True)):
            return None
        reshaped = method(array, "reshape", *(self.dims(shape[position]) for position in order))
        return transposed(reshaped, [order.index(position) for position in range(len(shape))])

    def _grid(self, index_map: IndexMap) -> Dims:
        grids = {}
        for position, extent in enumerate(index_map.shape):
            line, after = call("np.arange", self.dims(extent)), len(index_map.shape) - 1 - position
            grids[axis(position)] = subscript(line, [_WHOLE, *["None"] * after]) if after else line.fresh(True)
        return Dims(ChainMap(grids, self.dims.symbols))

    def _unrolled(self, array: Code, source: Shape, index_map: IndexMap) -> tuple[Code, IndexMap]:
        """Takes the rotations of whole axes out of a map."""
        targets = list(index_map.targets)
        for along, target in enumerate(targets):
            is_cyclic = isinstance(target, Compound) and target.operator in (Operator.WRAP, Operator.MODULO)
            if is_cyclic and isinstance(target, Compound) and target.right == source[along]:
                run = _run(target.left)
                if run and run.step == 1 and index_map.shape[run.position] == source[along]:
                    shift = -run.start
                    if isinstance(shift, int) and isinstance(target.right, int) and 2 * shift > target.right:
                        shift -= target.right
                    array = call("np.roll", array, self.dims(shift), axis=str(along)).fresh(array.is_row_major)
                    targets[along] = axis(run.position)
        return array, IndexMap(index_map.shape, tuple(targets))

    def _sliced(self, array: Code, source: Shape, index_map: IndexMap, *, writeable: bool) -> Code | None:
        """The view, with one element along the axes that the map does not use. Leading ones only if `writeable`."""
        runs = [_run(target) for target in index_map.targets]
        if any(run is None and axes_in(target) for run, target in zip(runs, index_map.targets, strict=True)):
            return None
        positions = [run.position for run in runs if run]
        order = list(dict.fromkeys(positions))
        first = 0 if writeable else min(order, default=len(index_map.shape))
        spread = [_WHOLE if position in order else text("None") for position in range(first, len(index_map.shape))]
        items, is_row_major = self._items(source, index_map), array.is_row_major and positions == sorted(order)
        if positions == sorted(order) and not _runs_back(index_map) and (order or not writeable):
            return _indexed(array, _interleaved(items, runs, first, len(index_map.shape))).ordered(is_row_major)
        view = _indexed(array, items)
        if _runs_back(index_map):
            view = _indexed(view, [text(f"::{run.step}") if _is_backward(run) else _WHOLE for run in runs if run])
        if max(Counter(positions).values(), default=1) == 1:
            view = transposed(view, [order.index(position) for position in sorted(order)])
        elif len(positions) == 2 and not writeable:
            view = call("np.diagonal", view)
        else:
            view = call("np.einsum", f'"{letters(positions)}->{letters(sorted(order))}"', view)
        if writeable and not order:
            return _indexed(subscript(array, [*items, "..."]), spread)
        return _indexed(view, spread).ordered(is_row_major)

    def _items(self, source: Shape, index_map: IndexMap) -> list[Code]:
        return [
            self._slice(run, index_map.shape[run.position], extent)
            if (run := _run(target))
            else self.dims(_unwrapped(target, extent))
            for target, extent in zip(index_map.targets, source, strict=True)
        ]

    def _slice(self, run: _Run, count: Dim, extent: Dim) -> Code:
        """One that runs backwards from a start that is not a number only bounds its elements: it is turned later."""
        start, stop, step = run.start, run.start + run.step * count, "" if run.step == 1 else f":{run.step}"
        if _is_backward(run):
            start, stop, step = stop - run.step, start + 1, ""
        elif run.step < 0:
            ends = [] if at_most(stop, -1) else [self.dims(stop)]
            if ends and not at_most(0, stop):
                ends = [text("(", self.dims(stop), " if ", self.dims(stop), " >= 0 else None)")]
            return text(*[] if start == extent - 1 else [self.dims(start)], ":", *ends, step)
        elif run.step == 1 and (given := _given_stop(start, count, extent)) is not None:
            return text(self.dims(_unclamped(start, extent)) if start != 0 else "", ":", self.dims(given))
        if start == 0 and at_most(extent, stop) and not step:
            return _WHOLE
        end = "" if at_most(extent, stop) else self.dims(_from_nearer_end(stop, extent))
        return text("" if start == 0 else self.dims(_unclamped(start, extent)), ":", end, step)

    def _strided(self, array: Code, index_map: IndexMap) -> Code:
        corner = [text(self.dims(start), ":") for start in index_map(*[0] * len(index_map.shape))]
        strides = []
        for position in range(len(index_map.shape)):
            terms = []
            for along, target in enumerate(index_map.targets):
                slope, _ = split_linear(target, axis(position)) or (0, 0)
                stride = subscript(attribute(array, "strides"), [str(along)])
                terms += [] if slope == 0 else [stride if slope == 1 else binary(self.dims(slope), "*", stride)]
            strides.append(reduce(lambda left, right: binary(left, "+", right), terms) if terms else text("0"))
        start = subscript(array, corner) if corner else array
        return call("np.lib.stride_tricks.as_strided", start, self.dims.shape(index_map.shape), tuple_of(strides))


def _run(target: Dim) -> _Run | None:
    match axes_in(target):
        case [position] if (parts := split_linear(target, axis(position))) and isinstance(parts[0], int):
            return _Run(position, parts[0], parts[1])
    return None


def _is_backward(run: _Run) -> bool:
    return run.step < 0 and not at_most(0, run.start)


def _runs_back(index_map: IndexMap) -> bool:
    return any(_is_backward(run) for target in index_map.targets if (run := _run(target)))


def _interleaved(items: Sequence[Code], runs: Sequence[_Run | None], first: int, rank: int) -> list[Code]:
    """The items of a subscript, with `None` for each axis from `first` on that no run stands for."""
    merged: list[Code] = []
    for item, run in zip(items, runs, strict=True):
        if run is not None:
            merged += [text("None")] * (run.position - first)
            first = run.position + 1
        merged.append(item)
    return merged + [text("None")] * (rank - first)


def _trimmed(items: Sequence[Code]) -> Sequence[Code]:
    return _trimmed(items[:-1]) if items and items[-1] is _WHOLE else items


def _indexed(array: Code, items: Sequence[Code]) -> Code:
    return subscript(array, _trimmed(items)) if _trimmed(items) else array


def _unwrapped(index: Dim, extent: Dim) -> Dim:
    """An index without the step that Python takes by itself, of counting negative ones from the end."""
    is_wrapped = isinstance(index, Compound) and index.operator is Operator.WRAP and index.right == extent
    return index.left if is_wrapped and isinstance(index, Compound) else index


def _unclamped(bound: Dim, extent: Dim) -> Dim:
    """The bound of a slice as the user gave it, if `bound` is what Python makes of that."""
    inner, limits = bound, {Operator.MINIMUM: extent, Operator.MAXIMUM: 0}
    while isinstance(inner, Compound) and limits.get(inner.operator) in (inner.left, inner.right):
        inner = inner.right if inner.left == limits[inner.operator] else inner.left
    given = _unwrapped(inner, extent)
    return given if given is not inner and at_most(0, bound) else bound


def _given_stop(start: Dim, count: Dim, extent: Dim) -> Dim | None:
    """The stop of a slice whose length is `max(0, stop - start)`, which Python works out by itself."""
    if not isinstance(count, Compound) or not at_most(0, start):
        return None
    for length in (count.left, count.right, count):
        if maximum(length, 0) == count and at_most(0, length + start):
            return _unclamped(length + start, extent)
    return None


def _from_nearer_end(stop: Dim, extent: Dim) -> Dim:
    gap = stop - extent
    return gap if isinstance(gap, int) and -8 <= gap < 0 and not at_most(stop, -2 * gap) else stop
