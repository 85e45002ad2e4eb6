"""The contract between compiled code and the runtime.

A module defines `i32 @cw_main(ptr call, ptr frame)`, which runs without the GIL. It returns 0 on
success. Once a runtime function has reported a failure, it returns nonzero at once, with no cleaning
up: the runtime knows the exception, and frees whatever is still live. `call` belongs to one thread,
so a parallel task uses the one that it is given.

**Slots.** Values cross the boundary in arrays of 8-byte slots.

    scalar        2 slots: its bytes as NumPy stores them, so a bool is one byte
    object        1 slot: an owner
    symbol        1 slot: an int64
    bare ref      2 slots: data, owner
    full ref      2 + 2 * rank slots: data, owner, extents, strides in bytes

The frame holds the graph's parameters (refs are bare), its symbols, and its results (refs are full).
The slots of a host call hold its inputs, the values of `HostSite.symbols`, and its outputs. There all
refs are full, and a tensor with axes goes as one too. Such an input may have a null owner, and such an
output is dense in C order.

**Owners.** An owner is a counted reference that keeps a buffer or a Python object alive. Those of
inputs are borrowed. Those of outputs are handed over, so `cw_main` retains an input that it returns.
Null may be retained and released, and so may a Python object that outlives the call, whose owner is
its address plus `BORROWED`. A task releases what it allocates, and never drops the last reference to
anything else.

**Functions.** Those that return `i32` give 0 on success, and nonzero on failure.

`cw_allocate(call, bytes)` gives an owner, or null on failure. The address of the memory is at
`DATA_OFFSET` in the owner, and is a multiple of `ALIGNMENT`. A negative size fails, so saturate or
pass -1 when a size overflows. `cw_allocate_zeroed` leaves the pages of a huge buffer untouched.

`cw_fail(call, site, count, details)` records a failed check, with its `count` scalars in the slots at
`details`.

`cw_host(call, site, slots)` makes a host call, never from a task. Outputs arrive with the declared
dtype, extents and strides; the node's own symbols are read from where they stand alone.

`cw_draw(call, distribution, generator, parameters, length, output)` stands in for a host call that draws
from one of `DISTRIBUTIONS`, given the generator's owner and two slots of parameters. It puts a scalar in the
slots at `output` if `length` is -1, and otherwise a bare ref. If it gives `DECLINED`, make the host call.

`cw_poll(call)` fails after Ctrl-C, or when an earlier task has failed. It takes a few nanoseconds.

`cw_parallel(call, body, environment, tasks)` covers the tasks `0 .. tasks - 1` with calls of
`i32 body(call, environment, first, last)`, each for `first .. last - 1`. After a failure, the tasks
before it still run, and those after it may not: the failure of the earliest task is the one raised.
It polls, and runs inline when nested.

`cw_gemm(call, blocked, kind, m, n, k, a, a_row, a_column, b, b_row, b_column, c, c_row, c_column)` sets
`c[m, n] = a[m, k] @ b[k, n]`, for `kind` in `BLAS_KINDS`. Strides count elements and may be anything. `c`
overlaps neither operand. It threads, polls and nests like `cw_parallel`. `blocked` is null or the function that
`blocked_product` names, and takes the tiles that suit it. The others go to `gemv`, `syrk` or `gemm`.

`cw_gesv(call, kind, n, columns, a, b)` and `cw_potrf(call, kind, n, a)` are LAPACK's solve and lower
Cholesky factor, in place on dense matrices in Fortran order, on one thread: leave large ones to host
calls. The upper triangle is left as it was. They give `SINGULAR`, which is not a failure yet, where
NumPy raises `LinAlgError`.

`cw_gufunc(call, loop, data, extents, steps)` runs the inner loop of one of `GUFUNCS`, whose `loop` is at the address
that `numpy_symbol` names. It too may give `SINGULAR`. These four exist only if `runtime.blas.available()`.

NumPy's own `sort(data, n, array)` and `argsort(data, order, n, array)` have the names that `numpy_symbol` gives, and
so has the `array`, which only shows them the dtype. They fail for want of memory, and do not record that.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]
from numpy.linalg import _umath_linalg

from clearwing.ir.graph import Graph, Node
from clearwing.ir.ops import Call, Check
from clearwing.ir.types import DType, Opaque, Ref, Tensor, Type, dims_of
from clearwing.support.frozen import frozen
from clearwing.support.spans import Spans
from clearwing.symbolic import Expr, free_symbols

MAIN = "cw_main"
SLOT_BYTES = 8
SCALAR_SLOTS = 2
DATA_OFFSET = 8
ALIGNMENT = 64
BORROWED = 1
SINGULAR = DECLINED = 2
MOST_DRAWS = 2**30  # In one call. Extents are cut off just above it as they are multiplied, so none overflows.

_WHOLE = ("integers", "poisson", "permutation")
NUMPY_DISTRIBUTIONS = (*_WHOLE, "uniform", "normal", "lognormal", "exponential", "gamma", "beta")
DISTRIBUTIONS = (*NUMPY_DISTRIBUTIONS, "randrange", "getrandbits", "gauss", "normalvariate", "expovariate")
"""What `cw_draw` knows, numbered in order. A `random.Random` has `integers`, `uniform`, and the last five."""

BLAS_KINDS: dict[DType, int] = {np.dtype(code): kind for kind, code in enumerate("fdFD")}

IMPOSSIBLE_SIZE = -1  # To allocate this is to record that memory ran out.

GUFUNCS: dict[str, np.ufunc] = {
    name: gufunc
    for module in (_umath_linalg, _pocketfft_umath)
    for name, gufunc in vars(module).items()
    if isinstance(gufunc, np.ufunc)
}

MAX_DETAILS = 64
"""How many scalars a check may report."""


def blocked_product(dtype: DType) -> str:
    return f"cw_blocked_{dtype.name}"


def numpy_symbol(name: str, dtype: DType) -> str:
    return f"numpy_{name}_{dtype.name}"


def slot_count(type_: Type, *, bare: bool = False) -> int:
    match type_:
        case Opaque():
            return 1
        case Tensor(shape=()):
            return SCALAR_SLOTS
        case Tensor() | Ref():
            return 2 if bare else 2 + 2 * len(type_.shape)


@frozen(slots=True)
class Layout:
    """The first slot of each value in an array of `size` slots."""

    inputs: tuple[int, ...]
    symbols: tuple[int, ...]
    outputs: tuple[int, ...]
    size: int

    @staticmethod
    def of(inputs: Sequence[Type], symbols: int, outputs: Sequence[Type], *, bare_inputs: bool) -> Layout:
        counts = [slot_count(type_, bare=bare_inputs) for type_ in inputs] + [1] * symbols
        *starts, size = accumulate(counts + [slot_count(type_) for type_ in outputs], initial=0)
        first, second = len(inputs), len(counts)
        return Layout(tuple(starts[:first]), tuple(starts[first:second]), tuple(starts[second:]), size)


@frozen
class Signature:
    """What `cw_main` takes and gives."""

    inputs: tuple[Type, ...]
    symbols: int
    outputs: tuple[Type, ...]

    @staticmethod
    def of(graph: Graph) -> Signature:
        body = graph.body
        inputs, outputs = (tuple(value.type for value in values) for values in (body.parameters, body.results))
        return Signature(inputs, len(body.symbols), outputs)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.inputs, self.symbols, self.outputs, bare_inputs=True)


@frozen
class CheckSite:
    """A check that can fail, with the dtypes of the scalars in its message."""

    op: Check
    details: tuple[DType, ...] = ()
    spans: Spans = ()


@frozen
class HostSite:
    """A host call. It is told what is `known` of its outputs: their older symbols, and the extents made of those."""

    op: Call
    inputs: tuple[Type, ...]
    known: tuple[Expr, ...]
    outputs: tuple[Type, ...]
    spans: Spans = ()

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.inputs, len(self.known), self.outputs, bare_inputs=False)


Site: TypeAlias = CheckSite | HostSite


def site_of(node: Node) -> Site:
    """The site of a `Check` or `Call` node. Equal graphs give equal orders of symbols, in any process."""
    if isinstance(node.op, Check):
        return CheckSite(node.op, tuple(value.dtype for value in node.inputs[1:]), node.spans)
    assert isinstance(node.op, Call)
    outputs = tuple(value.type for value in node.outputs)
    older = free_symbols(*(dim for type_ in outputs for dim in dims_of(type_))) - set(node.symbols)
    extents = (n for type_ in outputs if not isinstance(type_, Opaque) for n in type_.shape if isinstance(n, Expr))
    known = [*sorted(older, key=lambda symbol: symbol.key), *(extent for extent in extents if extent.symbols <= older)]
    inputs = tuple(value.type for value in node.inputs)
    return HostSite(node.op, inputs, tuple(dict.fromkeys(known)), outputs, node.spans)
