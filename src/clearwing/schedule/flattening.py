"""Puts off a reshape that merges axes, if all that follows can work on the axes as they were.

To merge axes of a computed or strided tensor takes a copy, whereas to split one costs nothing. So
`windows.reshape(-1, 9) @ weights` is computed as the windows lie, and only its result is flat. To join equal parts
merges axes too, as in a state vector that is cut into its fields again and again.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, combinations, count, islice

from clearwing.analysis.aliasing import Aliasing
from clearwing.analysis.uses import Uses
from clearwing.ir import ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.ir.types import Tensor
from clearwing.schedule import forms
from clearwing.schedule.forms import typical_size
from clearwing.schedule.sums import label_extents
from clearwing.simplify.base import Pass
from clearwing.simplify.dead_code import remove_dead_code
from clearwing.symbolic import (
    Dim,
    IndexMap,
    Shape,
    at_most,
    axes_in,
    axis,
    dense_strides,
    dot,
    hint,
    product,
    split_linear,
    substitute,
)

_LEAST_SIZE = 4096
_SMALLER = 4  # A result this many times smaller than what was merged may well be copied.
_MOST_FIELDS, _LEAST_FIELD = 6, 64
_LONG_ROW = 128  # Of the indices of a scatter, whose steps overlap only within a row.

Groups = tuple[Shape, ...]
"""For each axis of a tensor, the extents that it is merged from."""


def put_off_flattening(graph: Graph, aliasing: Aliasing) -> Graph:
    merges = {node for node in graph.body.walk() if _copies_to_merge(node)}
    uses = Uses(graph) if merges else None
    while uses and merges:
        plan = _Plan(graph, merges)
        if not (in_vain := plan.copied_anyway(uses)):
            return remove_dead_code(_Unflatten(graph, plan).run())
        merges -= in_vain
    return graph


def _copies_to_merge(node: Node) -> bool:
    if isinstance(node.op, ops.Concatenate):
        return _joins_fields(node, node.op.axis) and typical_size(node.output) >= _LEAST_SIZE
    if not isinstance(node.op, ops.Reshape) or not isinstance(node.output.type, Tensor) or not forms.needs_memory(node):
        return False
    source = forms.memory_under(node.output)
    if source.node is None or not forms.is_inlinable(source.node) or isinstance(source.op, ops.Constant):
        return False
    is_dense = isinstance(source.op, ops.Read) and source.operands[0].strides == dense_strides(source.shape)
    return not is_dense and typical_size(source) >= _LEAST_SIZE and bool(_groups(node.inputs[0].shape, node.op.shape))


def _joins_fields(join: Node, along: int) -> bool:
    first, *others = (part.shape[along] for part in join.inputs)
    return set(others) == {first} and len(others) < _MOST_FIELDS and hint(first) >= _LEAST_FIELD


def _groups(source: Shape, shape: Shape) -> Groups | None:
    """Those of a reshape that splits no axis."""
    extents, groups = iter(extent for extent in source if extent != 1), []
    for wanted in shape:
        group: Shape = ()
        while product(group) != wanted:
            if (extent := next(extents, None)) is None:
                return None
            group += (extent,)
        groups.append(group or (1,))
    return tuple(groups) if next(extents, None) is None else None


def _whole(shape: Shape) -> Groups:
    return tuple((extent,) for extent in shape)


def _unmerged(groups: Iterable[Shape]) -> Shape:
    return tuple(chain.from_iterable(groups))


def _positions(groups: Groups) -> list[tuple[int, ...]]:
    """The axes that stand for each merged one."""
    numbers = count()
    return [tuple(islice(numbers, len(group))) for group in groups]


def _finest(operands: list[Groups]) -> Groups:
    return tuple(max(column, key=len) for column in zip(*filter(None, operands), strict=True))


def _can_split(given: Groups, wanted: Groups) -> bool:
    return all(want in (have, (1, *have)) or len(have) == 1 for have, want in zip(given, wanted, strict=True))


def _split(given: Groups, wanted: Groups) -> IndexMap:
    """The view that unmerges the axes which are still merged."""
    targets: list[Dim] = []
    for have, want, own in zip(given, wanted, _positions(wanted), strict=True):
        targets += map(axis, own[-len(have) :]) if len(have) > 1 else [dot(map(axis, own), dense_strides(want))]
    return IndexMap(_unmerged(wanted), tuple(targets))


class _Plan:
    """The nodes that work on unmerged axes, with the groups of each operand, and then of any result."""

    def __init__(self, graph: Graph, merges: set[Node]) -> None:
        self.groupings: dict[Node, list[Groups]] = {}
        self.groups: dict[Value, Groups] = {}  # Of the tensors that are left unmerged.
        self.origins: dict[Value, set[Node]] = {}
        for node in graph.body.walk():
            known = [value for value in node.inputs if value in self.groups]
            if not (known or node in merges) or (found := self._groupings(node)) is None:
                continue
            self.groupings[node] = found
            if node.outputs and found[-1] != _whole(node.output.shape):
                self.groups[node.output] = found[-1]
                self.origins[node.output] = ({node} & merges).union(*(self.origins[value] for value in known))

    def copied_anyway(self, uses: Uses) -> set[Node]:
        """The merges of which some large result must be flat after all, and not as it fills a new buffer."""
        in_vain: set[Node] = set()
        for value, origins in self.origins.items():
            users = uses.users(value)
            is_home = len(users) == 1 and users[0].op == ops.Allocate(tuple(range(len(value.shape))))
            if uses.is_result(value) or not (is_home or all(self._takes(user, value) for user in users)):
                in_vain.update(
                    merge for merge in origins if _SMALLER * typical_size(value) > typical_size(merge.output)
                )
        return in_vain

    def _takes(self, user: Node, value: Value) -> bool:
        pairs = zip(user.inputs, self.groupings.get(user, ()), strict=False)
        return user in self.groupings and all(_can_split(self.groups[value], form) for x, form in pairs if x is value)

    def _groupings(self, node: Node) -> list[Groups] | None:
        if node.regions or isinstance(node.op, ops.Call):
            return None
        given = [self.groups.get(value) or _whole(value.shape) for value in node.inputs]
        first = next((self.groups[value] for value in node.inputs if value in self.groups), ())
        match node.op:
            case ops.Reshape(shape):
                groups = _groups(_unmerged(given[0]), shape)
                return None if groups is None else [given[0], groups]
            case ops.Elementwise() | ops.Cast():
                return [_finest(given) if value.shape else () for value in (*node.inputs, node.output)]
            case ops.Write():
                return [first, first]
            case ops.Reindex(index_map):
                groups = _through(index_map, first)
                return None if groups is None else [first, groups]
            case ops.Reduce(_, axes):
                return [first, tuple(group for k, group in enumerate(first) if k not in axes)]
            case ops.Concatenate(k) if _joins_fields(node, k):
                finest, counts = _finest(given), (*[1] * len(given), len(given))
                return [(*finest[:k], (fields, *finest[k]), *finest[k + 1 :]) for fields in counts]
            case ops.Concatenate(k) if len(first[k]) == 1:
                return [(*first[:k], (value.shape[k],), *first[k + 1 :]) for value in (*node.inputs, node.output)]
            case ops.Contract(operands, result) if _has_one_matrix(node):
                pairs = (pair for each in zip(operands, given, strict=True) for pair in zip(*each, strict=True))
                groups_of = dict(sorted(pairs, key=lambda pair: len(pair[1])))
                return [tuple(groups_of[label] for label in labels) for labels in (*operands, result)]
            case ops.Gather() if node.inputs[0] not in self.groups:
                return [given[0], *[first] * (len(given) - 1), first + given[0][len(given) - 1 :]]
            case ops.Scatter() if (leading := first[: len(given[2])]) and hint(leading[-1][-1]) >= _LONG_ROW:
                return [given[0], leading + given[0][len(given) - 2 :], *[leading] * (len(given) - 2)]
        return None


def _through(index_map: IndexMap, source: Groups) -> Groups | None:
    """The groups of a view that takes, of each merged axis, some of its parts whole."""
    groups = list(_whole(index_map.shape))
    for target, group in zip(index_map.targets, source, strict=True):
        if len(group) > 1:
            if (digits := _digits(target, group, index_map.shape)) is None:
                return None
            for k in axes_in(target):
                if sum(k in axes_in(other) for other in index_map.targets) > 1:
                    return None
                groups[k] = tuple(extent for extent, digit in zip(group, digits, strict=True) if digit is None)
    return tuple(groups)


def _digits(target: Dim, group: Shape, shape: Shape) -> list[int | None] | None:
    """The index along each axis of a group, or None for those that the one axis of the target runs through."""
    axes, strides = axes_in(target), dense_strides(group)
    line = split_linear(target, axis(axes[0])) if axes else (0, target)
    if len(axes) > 1 or line is None or min(map(hint, group)) < 1:
        return None
    step, offset = line
    digits = [hint(offset) // hint(stride) % hint(extent) for stride, extent in zip(strides, group, strict=True)]
    if dot(digits, strides) != offset or not all(
        not d or at_most(d + 1, n) for d, n in zip(digits, group, strict=True)
    ):
        return None
    if not axes:
        return list(digits)
    for first, stop in combinations(range(len(group) + 1), 2):
        if (product(group[first:stop]), strides[stop - 1]) == (shape[axes[0]], step) and not any(digits[first:stop]):
            return [*digits[:first], *[None] * (stop - first), *digits[stop:]]
    return None


def _has_one_matrix(contraction: Node) -> bool:
    """Whether one operand has every label, so that no element of it serves twice, as it would in BLAS."""
    assert isinstance(contraction.op, ops.Contract)
    return any(len(labels) == len(label_extents(contraction)) for labels in contraction.op.operands)


class _Unflatten(Pass):
    def __init__(self, graph: Graph, plan: _Plan) -> None:
        super().__init__(graph)
        self.plan = plan
        self.unmerged: dict[Value, Value] = {}

    def visit(self, node: Node) -> None:
        if (found := self.plan.groupings.get(node)) is None:
            return self.copy(node)
        operands = [self._operand(*pair) for pair in zip(node.inputs, found, strict=False)]
        op = self.op(_on_unmerged(node.op, found))
        if not node.outputs:
            self.builder.emit(op, operands)
            return None
        self.unmerged[node.output] = result = self.builder.apply(op, *operands)
        self.lend_name(node.output, result)
        return self.define(node.output, self.builder.apply(ops.Reshape(self.dims(node.output.shape)), result))

    def _operand(self, old: Value, wanted: Groups) -> Value:
        given, value = _whole(old.shape), self.value(old)
        if old in self.plan.groups and _can_split(self.plan.groups[old], wanted):
            given, value = self.plan.groups[old], self.unmerged[old]
        return value if given == wanted else self.builder.apply(self.op(ops.Reindex(_split(given, wanted))), value)


def _on_unmerged(op: ops.Op, found: list[Groups]) -> ops.Op:
    source, result = found[0], found[-1]
    match op:
        case ops.Reshape():
            return ops.Reshape(_unmerged(result))
        case ops.Reindex(index_map):
            return ops.Reindex(IndexMap(_unmerged(result), tuple(_targets(index_map, source, result))))
        case ops.Reduce(combiner, axes):
            return ops.Reduce(combiner, tuple(position for k in axes for position in _positions(source)[k]))
        case ops.Concatenate(k):
            return ops.Concatenate(_positions(source)[k][0])
        case ops.Contract(operands, kept):
            groups = dict(zip(chain(*operands), chain(*found), strict=False))
            parts = dict(zip(groups, _positions(tuple(groups.values())), strict=True))
            *factors, last = (tuple(part for label in labels for part in parts[label]) for labels in (*operands, kept))
            return ops.Contract(tuple(factors), last)
    return op


def _targets(index_map: IndexMap, source: Groups, result: Groups) -> Iterator[Dim]:
    positions = _positions(result)
    renamed = {axis(k): axis(own[0]) for k, own in enumerate(positions)}
    for target, group in zip(index_map.targets, source, strict=True):
        if len(group) == 1:
            yield substitute(target, renamed)
            continue
        own = (axis(position) for k in axes_in(target) for position in positions[k])
        yield from (next(own) if digit is None else digit for digit in _digits(target, group, index_map.shape) or ())
