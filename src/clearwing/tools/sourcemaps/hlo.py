"""Finds the origin of each instruction in HLO text.

XLA keeps our node's number in `op_name`, but gives no name to much of what its own passes make: copies, splits of a
reduction, the wrappers of fusions. Such an instruction belongs to what it computes, or else to what it is made for.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from clearwing.backends.stablehlo import Module
from clearwing.support.spans import Spans

_COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%?([\w.-]+) = .*? ([a-z][\w-]*)\((.*)")
_OP_NAME = re.compile(r'op_name="([^"]*)"')
_CALLED = re.compile(r"\b(?:calls|to_apply|body|condition)=%?([\w.-]+)")
_NAME = re.compile(r"[\w.-]+")
_PLUMBING = ("parameter", "tuple")


def hlo_lines(text: str, module: Module) -> list[tuple[str, Spans]]:
    lines = text.rstrip().split("\n")
    spans: dict[int, Spans] = {}
    roots: dict[str, int] = {}
    defined: dict[str, int] = {}
    plumbing: set[int] = set()
    callers: dict[int, list[int]] = defaultdict(list)
    operands: dict[int, list[int]] = defaultdict(list)
    users: dict[int, list[int]] = defaultdict(list)
    computation = ""
    for number, line in enumerate(lines):
        if opened := _COMPUTATION.match(line):
            computation, defined = opened[1], {}
        elif instruction := _INSTRUCTION.match(line):
            is_root, name, opcode, rest = instruction.groups()
            named = _OP_NAME.search(rest)
            if named and (node := module.node_named(named[1])) and node.spans:
                spans[number] = node.spans
            for operand in (defined[word] for word in _NAME.findall(rest.partition("metadata=")[0]) if word in defined):
                operands[number].append(operand)
                users[operand].append(number)
            for root in (roots[called] for called in _CALLED.findall(rest) if called in roots):
                operands[number].append(root)
                callers[root].append(number)
            defined[name] = number
            if is_root:
                roots[computation] = number
            if opcode in _PLUMBING:
                plumbing.add(number)
    _spread(spans, callers)
    _spread(spans, operands)
    _spread(spans, users, callers, operands)
    return [(line, () if number in plumbing else spans.get(number, ())) for number, line in enumerate(lines)]


def _spread(spans: dict[int, Spans], *edges: Mapping[int, Sequence[int]]) -> None:
    """Gives each instruction that has no spans those of the nearest one that reaches it along the edges."""
    pending = deque(spans)
    while pending:
        known = pending.popleft()
        for neighbour in (number for kind in edges for number in kind.get(known, ()) if number not in spans):
            spans[neighbour] = spans[known]
            pending.append(neighbour)
