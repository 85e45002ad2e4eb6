"""What device code may not do, since it has neither Python nor a heap."""

from __future__ import annotations

import functools

from clearwing.analysis.aliasing import base_of
from clearwing.analysis.outputs import written_refs
from clearwing.ir import intrinsics, ops
from clearwing.ir.graph import Graph, Node, Value
from clearwing.support.errors import Unsupported
from clearwing.support.tracebacks import located
from clearwing.symbolic import free_symbols

_MISTAKES = (TypeError, AttributeError)


@functools.cache
def reserve(rank: int) -> ops.Allocate:
    """The op of a local or private array. Its identity tells such an array from one that NumPy would allocate."""
    return ops.Allocate(tuple(range(rank)))


def require_device_code(graph: Graph, forked: bool) -> None:
    """Refuses what needs Python or a heap, and raises a mistake that lies in a branch.

    If the code has `forked` on the type of a value, such a branch may be for a type that never arrives.
    """
    written = {base_of(ref) for node in graph.body.walk() for ref in written_refs(node)}
    for node in graph.body.walk():
        match node.op:
            case ops.Call(function) if not isinstance(function, intrinsics.Intrinsic):
                name = getattr(function, "__name__", "a function")
                raise Unsupported(
                    f"`{name}` needs a host call to Python, which device code cannot make",
                    node.span,
                    'Do that outside the kernel, or use device="simulator" to debug it.',
                )
            case ops.Allocate() if _allocates(node, written):
                raise Unsupported(
                    "it allocates an array, which device code cannot do",
                    node.span,
                    "Use a `cw.PrivateArray`, pass the array in, or work on one element at a time.",
                )
            case ops.Check(error, message) if error is NameError or (error in _MISTAKES and not forked):
                raise located(error(message.format(*"?" * len(node.inputs))), node.spans)


def _allocates(node: Node, written: set[Value]) -> bool:
    """An array with no axes needs no memory, and nor does a table that is only read, as of a tuple that is indexed."""
    shape = node.output.shape
    is_listed = any(isinstance(contents.op, ops.Constant | ops.Concatenate) for contents in node.inputs)
    is_table = is_listed and not free_symbols(*shape) and node.output not in written
    return bool(shape) and not is_table and node.op is not reserve(len(shape))
