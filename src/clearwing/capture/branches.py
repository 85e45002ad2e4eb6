"""Traces both sides of a choice that is made at run time, and merges what they did."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from clearwing.array.scalars import python_scalar
from clearwing.capture.context import Context, Path
from clearwing.capture.heap import UNBOUND, Contents, Location
from clearwing.capture.layouts import NOTHING, Edge, same
from clearwing.capture.packing import Declarer, Packer, free_extents, has_tag
from clearwing.capture.signals import Raised, Unreachable
from clearwing.capture.values import Variant
from clearwing.ir import ops
from clearwing.ir.builder import Block, constant_of
from clearwing.ir.graph import Node, Value
from clearwing.ir.types import Type
from clearwing.symbolic import Symbol

_ARITHMETIC = (ops.Constant, ops.Iota, ops.Undefined, ops.Elementwise, ops.Cast)
_FREE = (ops.Constant, ops.Iota, ops.Undefined)


def branch(
    context: Context, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any], alike: bool = False
) -> Any:
    """`if_true() if condition else if_false()`, for a `bool` or a traced one.

    If the sides are `alike`, scalar arithmetic is done before the branch, where the two can share it.
    """
    known = condition if isinstance(condition, bool) else _known(context, condition.value)
    if known is not None:
        return if_true() if known else if_false()
    test = condition.value
    paths = [_trace_side(context, test, holds, run, alike) for holds, run in ((True, if_true), (False, if_false))]
    if paths[0].fails or paths[1].fails:
        return _after_failure(context, test, paths)
    context.forks += alike and any(path.block.nodes for path in paths)
    return _merge(context, test, paths)


def each_option(context: Context, variant: Variant, run: Callable[[Any], Any], first: int = 0) -> Any:
    """`run(option)` for whichever option the variant holds."""
    if first == len(variant.options) - 1:
        return run(variant.options[first])
    return branch(
        context,
        python_scalar(has_tag(context.builder, variant.tag, first)),
        lambda: run(variant.options[first]),
        lambda: each_option(context, variant, run, first + 1),
        alike=True,
    )


def bound(context: Context, value: Any, error: Callable[[], Exception]) -> Any:
    """A variable's or an attribute's value, on the paths where it has one. The others raise."""
    if value is UNBOUND:
        raise Raised(error())
    if isinstance(value, Variant) and any(option is UNBOUND for option in value.options):
        return each_option(context, value, lambda option: bound(context, option, error))
    return value


def negation(context: Context, condition: Any) -> Any:
    """`not condition`, for a `bool` or a traced one."""
    return not condition if isinstance(condition, bool) else python_scalar(_inverse(context, condition.value))


def _inverse(context: Context, test: Value) -> Value:
    return test.operands[0] if test.op == ops.Elementwise("invert") else context.builder.elementwise("invert", test)


def _plain(test: Value, holds: bool) -> tuple[Value, bool]:
    return _plain(test.operands[0], not holds) if test.op == ops.Elementwise("invert") else (test, holds)


def _known(context: Context, test: Value) -> bool | None:
    """What the branches taken so far say about a condition."""
    if (constant := constant_of(test)) is not None:
        return bool(constant)
    test, positive = _plain(test, True)
    for block in context.builder.blocks:
        if (holds := context.facts.get(block, {}).get(test)) is not None:
            return holds == positive
    return None


def _trace_side(context: Context, test: Value, holds: bool, run: Callable[[], Any], alike: bool) -> Path:
    def assuming() -> Any:
        context.facts[context.builder.blocks[-1]] = dict([_plain(test, holds)])
        return run()

    path = context.trace_path(assuming)
    if not path.fails and _has_only(path.block.nodes, _ARITHMETIC if alike else _FREE):
        _inline(context, path.block)
    return path


def _has_only(nodes: Sequence[Node], kinds: tuple[type, ...]) -> bool:
    """Whether the nodes make scalars by operations that are safe on any path."""
    return all(isinstance(node.op, kinds) and node.output.is_scalar for node in nodes)


def _inline(context: Context, block: Block) -> None:
    outer = context.builder.blocks[-1]
    outer.nodes += block.nodes
    for key, node in block.shared.items():
        outer.shared.setdefault(key, node)
    block.nodes, block.shared = [], {}


def _after_failure(context: Context, test: Value, paths: list[Path]) -> Any:
    """Only one side can go on, so its nodes follow the branch and nothing has to be merged."""
    builder = context.builder
    if paths[0].fails and paths[1].fails:
        builder.emit(ops.If(), [test], regions=[path.block.finish([]) for path in paths])
        raise Unreachable
    failing, surviving = paths if paths[0].fails else paths[::-1]
    *before, last = failing.block.nodes
    if isinstance(last.op, ops.Check) and _has_only(before, _ARITHMETIC):
        _inline(context, failing.block)
        builder.blocks[-1].nodes.pop()
        passes = _inverse(context, test) if paths[0].fails else test
        builder.emit(last.op, [passes, *last.inputs[1:]]).spans = last.spans
    else:
        builder.emit(ops.If(), [test], regions=[(path.block if path.fails else Block()).finish([]) for path in paths])
    context.facts.setdefault(builder.blocks[-1], {}).update(context.facts[surviving.block])
    _inline(context, surviving.block)
    for location, value in surviving.changes.items():
        context.heap.store(location, value)
    return surviving.result


def _merge(context: Context, test: Value, paths: list[Path]) -> Any:
    builder = context.builder
    locations = list({**paths[0].changes, **paths[1].changes})
    sides = [
        [*(path.changes[place] if place in path.changes else place.get() for place in locations), path.result]
        for path in paths
    ]
    for location, first, second in zip(locations, *sides):
        require_one_form(context, location, first, second)
    edge = Edge(context, [path.block for path in paths])
    layouts = [edge.join(edge.join(NOTHING, first), second) for first, second in zip(*sides)]
    packer = Packer(context)
    results = []
    for path, values in zip(paths, sides):
        with builder.block(path.block):
            results.append([packed for layout, value in zip(layouts, values) for packed in packer.pack(layout, value)])
    declarer, types = Declarer(), []
    for layout, *arriving in zip(layouts, *sides):
        pairs = zip(*(free_extents(context, layout, value) for value in arriving))
        types += declarer.types(layout, (object() if None in pair else pair for pair in pairs))
    merged = iter(_meet(context, test, [path.block for path in paths], results, types, declarer.symbols))
    *values, result = [packer.unpack(layout, merged) for layout in layouts]
    for location, value in zip(locations, values):
        context.heap.store(location, value)
    return result


def _meet(
    context: Context,
    test: Value,
    blocks: list[Block],
    results: list[list[Value]],
    types: list[Type],
    symbols: list[Symbol],
) -> Sequence[Value]:
    builder = context.builder
    are_scalars = all(value.is_scalar for value in results[0])
    if are_scalars and all(_has_only(block.nodes, _ARITHMETIC) for block in blocks) and _are_cheap(blocks):
        for block in blocks:
            _inline(context, block)
        return [_select(context, test, first, second) for first, second in zip(*results)]
    regions = [block.finish(values) for block, values in zip(blocks, results)]
    return builder.emit(ops.If(), [test], types, regions, symbols).outputs


def _are_cheap(blocks: list[Block]) -> bool:
    """Whether the sides only pass values along. Costlier ones are for `simplify` to weigh."""
    operations = (node.op for block in blocks for node in block.nodes)
    return all(op.name in ("where", "equal", "invert") for op in operations if isinstance(op, ops.Elementwise))


def _select(context: Context, test: Value, first: Value, second: Value) -> Value:
    if isinstance(first.op, ops.Undefined) or isinstance(second.op, ops.Undefined):
        return second if isinstance(first.op, ops.Undefined) else first
    if first.dtype.kind == "b" and constant_of(first) is not None and constant_of(second) is not None:
        if constant_of(first) == constant_of(second):
            return first
        return test if constant_of(first) else _inverse(context, test)
    return context.builder.elementwise("where", test, first, second)


def require_one_form(context: Context, location: Location, first: Any, second: Any) -> None:
    """Refuses a container whose length or keys depend on the path."""
    if not isinstance(location, Contents):
        return
    container = location.holder
    if isinstance(container, dict):
        alike = same(tuple(key for key, _ in first), tuple(key for key, _ in second))
    else:
        alike = same(first, second) if isinstance(container, set) else len(first) == len(second)
    if not alike:
        context.refuse_growth(container, [*first, *second])
