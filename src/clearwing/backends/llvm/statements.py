"""Statements as instructions: stores, control flow in one lane or many, memory, and parallel tasks."""

from __future__ import annotations

from contextlib import ExitStack

from clearwing.backends.llvm import abi, boundary
from clearwing.backends.llvm.assembler import NULL, POINTER, Value, constant, constant_vector
from clearwing.backends.llvm.atomics import emit_atomic, emit_exclusive
from clearwing.backends.llvm.boundary import Slots
from clearwing.backends.llvm.dims import checked_position, emit_dim
from clearwing.backends.llvm.division import plan_relief
from clearwing.backends.llvm.memory import Memory, stored_dtype, view_address
from clearwing.backends.llvm.packing import emit_pack
from clearwing.backends.llvm.routines import emit_routine
from clearwing.backends.llvm.scope import Mask, Scope
from clearwing.backends.llvm.transposes import emit_transpose
from clearwing.backends.llvm.values import Values
from clearwing.ir.types import BOOL, FLOAT64, INT32, INT64
from clearwing.loops import statements as st
from clearwing.loops.arrays import Array, Kind
from clearwing.loops.summary import Effect, summarise
from clearwing.loops.terms import Apply, Term, as_bounds
from clearwing.symbolic import Compound, Symbol, interval, product

_POLL_EVERY = 200_000  # Units of work, of about a nanosecond each.
_COPIED_BYTES = 256  # A task takes its own copy of a stack array up to this size, which can then stay in registers.


class Emitter:
    """Writes one function. Only `cw_main` has a frame and a signature, and so can return results."""

    def __init__(self, scope: Scope, frame: Slots | None = None, signature: abi.Signature | None = None) -> None:
        self.scope, self.function, self.frame, self.signature = scope, scope.function, frame, signature
        self.memory = Memory(scope)
        self.after_attempt: str | None = None
        self.runs = 1  # How often a call usually reaches the statement at hand.
        self.loops: list[st.For] = []  # Those around it.
        self.function.store(scope.cell("budget"), constant(_POLL_EVERY))

    def declare(self, array: Array) -> None:
        if array not in self.scope.stack:
            count = max(array.greatest_size * (2 if array.dtype.kind == "c" else 1), 1)
            align = min(self.function.module.target.vector_bytes, abi.ALIGNMENT) if count > 2 else None
            self.scope.stack[array] = self.function.alloca(stored_dtype(array.dtype), count=count, align=align)

    def block(self, block: st.Block) -> None:
        for array in block.arrays:
            self.declare(array)
        positions = dict(self.scope.positions)
        for statement in block.statements:
            # An unrolled loop defines a symbol again, which would move a store that is waiting.
            is_fresh = isinstance(statement, st.Assign) and not self.memory.waits_on(statement.symbol)
            if not isinstance(statement, st.Store) and not is_fresh:
                self.memory.flush()
            if not self.function.terminated:
                self.scope.locate(statement.spans)
                if self.scope.unit.probe:
                    self.scope.unit.probe(self.function, statement)
                self._statement(statement, Values(self.scope, self.memory, statement.terms))
        self.memory.flush()
        self.scope.positions = {atom: at for atom, at in positions.items() if self.scope.positions.get(atom) is at}

    def _statement(self, statement: st.Statement, values: Values) -> None:
        scope = self.scope
        match statement:
            case st.Store():
                self._store(statement, values)
            case st.Assign(symbol, value):
                scope.symbols[symbol] = values.real(value)
                scope.positions = {atom: at for atom, at in scope.positions.items() if symbol not in atom.symbols}
            case st.For(parallel=True):
                self._parallel(statement)
            case st.For():
                self._for(statement, emit_dim(scope, statement.start), emit_dim(scope, statement.stop))
            case st.Lanes():
                self._lanes(statement)
            case st.While(proceed, body):
                self._while(proceed, body)
            case st.If() if (atom := checked_position(statement, scope)) is not None:
                self._check_index(statement, atom)
            case st.If():
                self._if(statement, values.real(statement.condition))
            case st.Fail():
                boundary.emit_fail(scope, values, statement)
            case st.Attempt(body):
                self._attempt(body)
            case st.Abandon():
                self._abandon()
            case st.HostCall():
                boundary.emit_host_call(scope, values, statement)
            case st.Routine():
                emit_routine(scope, self.memory, statement, self.runs)
            case st.Transpose():
                emit_transpose(self.memory, statement)
            case st.Pack(_, bits):
                emit_pack(self.memory, statement, values.real(bits))
            case st.Atomic():
                self._atomic(statement, values)
            case st.Fence():
                self.function.do("fence seq_cst")
            case st.Move():
                self._move(statement)
            case st.Return():
                self._return(statement, values)
            case st.Allocate(array, zeroed):
                self._allocate(array, "cw_allocate_zeroed" if zeroed else "cw_allocate")
            case st.Release(array):
                self.function.call_void("cw_release", [scope.call, scope.owner(array)])
            case st.Poll(work):
                self._poll(work)

    def _store(self, store: st.Store, values: Values) -> None:
        term, place = store.value, store.place
        if store.combiner is None:
            value = values(term)
        elif store.contracts and isinstance(term, Apply) and term.name == "multiply" and term.dtype.char in "fdFD":
            value = values.multiply_add(*map(values, term.arguments), self.memory.load(place))
        else:
            step = values(term)
            step = values.across_lanes(store.combiner, step) if self.memory.is_uniform(place) else step
            value = values.primitive(store.combiner, self.memory.load(place), step)
        self.memory.store(place, value)

    def _atomic(self, atomic: st.Atomic, values: Values) -> None:
        emit, place = emit_exclusive if atomic.exclusive else emit_atomic, atomic.place
        operands = [values.real(operand) for operand in atomic.operands]
        outputs = emit(self.function, self.memory.address(place), place.array.dtype, atomic.operation, operands)
        for variable, output in zip(atomic.results, outputs, strict=True):
            self.memory.store(variable, output)

    # Control flow

    def _for(self, loop: st.For, start: Value, stop: Value) -> None:
        f, stopped = self.function, self.function.fresh("stopped")
        outer, self.runs = self.runs, self.runs * loop.typical_trips
        self.loops.append(loop)
        with f.counted_loop(start, stop) as index, ExitStack() as masks:
            self.scope.symbols[loop.index] = index
            if loop.proceed is not None:
                going, test = f.fresh("going"), Values(self.scope, self.memory).real(loop.proceed)
                active = test if test.lanes == 1 else masks.enter_context(self.scope.masked(test))
                f.branch(f.any_lane(active), going, stopped)
                f.start(going)
            self.block(loop.body)
            self.scope.locate(loop.spans)
        f.start(stopped)
        self.loops.pop()
        self.runs = outer

    def _lanes(self, lanes: st.Lanes) -> None:
        scope, f, width = self.scope, self.function, lanes.width
        scope.lane, scope.lanes = lanes.index, width
        scope.truth_registers = (
            lanes.registers if _computes_with_truths(lanes) and not f.module.target.has("avx512f") else 1
        )
        scope.blended, scope.lanes_own = _blended(lanes), summarise(lanes).declared
        scope.relief = plan_relief(lanes, self.loops, self.runs, f.module.target, scope.unit.fast)
        scope.symbols[lanes.index] = constant_vector(range(width))
        if lanes.active is not None:
            count = f.convert("trunc", f.intrinsic("smin", emit_dim(scope, lanes.active), constant(width)), INT32)
            active = f.compare("slt", constant_vector(range(width), INT32), f.splat(count, width))
            scope.mask = Mask(active, True, lanes.active if isinstance(lanes.active, int) else None)
        self.block(lanes.body)
        scope.lane, scope.lanes, scope.mask = None, 1, None

    def _while(self, proceed: Term, body: st.Block) -> None:
        f = self.function
        head, going, done = f.fresh("while"), f.fresh("going"), f.fresh("done")
        f.start(head)
        condition = Values(self.scope, self.memory).real(proceed)

        def repeat(test: Value) -> None:
            f.branch(test, going, done)
            f.start(going)
            self.block(body)
            if not f.terminated:
                f.jump(head)

        if condition.lanes == 1:
            repeat(condition)
        else:
            with self.scope.masked(condition) as active:
                repeat(f.any_lane(active))
        f.start(done)

    def _if(self, branch: st.If, condition: Value) -> None:
        f, blocks = self.function, (branch.then, branch.otherwise)
        if condition.lanes == 1:
            fails = [block.fails for block in blocks]
            margins = self.scope.margins
            found = None if Effect.MOVES in summarise(branch.then).effects else as_bounds(branch.condition)
            with f.if_else(condition, likely=fails[1] if fails[0] != fails[1] else None) as (then, otherwise):
                with then:
                    self.scope.margins = [*margins, *(found or ())]
                    self.block(branch.then)
                self.scope.margins = margins
                with otherwise:
                    self.block(branch.otherwise)
            return
        negated = f.binary("xor", condition, constant(True, condition.dtype, condition.lanes))
        for taken, block in zip((condition, negated), blocks, strict=True):
            if block.statements:
                rarely = False if block.fails else None
                with self.scope.masked(taken) as active, f.if_then(f.any_lane(active), likely=rarely):
                    self.block(block)

    def _check_index(self, check: st.If, atom: Compound) -> None:
        """One test finds that an index is in range and does not count from the end, as nearly all do not."""
        f, index, extent = self.function, emit_dim(self.scope, atom.left), emit_dim(self.scope, atom.right)

        def from_the_end() -> list[Value]:
            self._if(check, Values(self.scope, self.memory, check.terms).real(check.condition))
            return [f.binary("add", index, extent)]

        is_unusual = f.compare("uge", index, extent)
        (self.scope.positions[atom],) = f.choose(is_unusual, from_the_end, lambda: [index], likely=False)

    def _attempt(self, body: st.Block) -> None:
        self.after_attempt = self.function.fresh("attempted")
        self.block(body)
        self.function.start(self.after_attempt)

    def _abandon(self) -> None:
        """A task that is within an attempt just ends."""
        if self.after_attempt is None:
            self.function.ret(constant(0, INT32))
        else:
            self.function.jump(self.after_attempt)

    def _poll(self, work: int) -> None:
        f, cell = self.function, self.scope.cell("budget")
        left = f.binary("sub", f.load(cell, INT64), constant(min(work, _POLL_EVERY)))
        f.store(cell, left)
        with f.if_then(f.compare("sle", left, constant(0)), likely=False):
            self.scope.attempt("cw_poll")
            f.store(cell, constant(_POLL_EVERY))

    # Buffers

    def _allocate(self, array: Array, allocator: str) -> None:
        scope, f, itemsize = self.scope, self.function, array.dtype.itemsize
        size = product(array.shape) * itemsize
        count = emit_dim(scope, size) if not isinstance(size, int) or size < 2**62 else constant(-1)
        if not isinstance(size, int) and interval(size)[1] >= 2**63:
            # A float cannot wrap around, so it shows when the exact size has.
            rough = constant(itemsize, FLOAT64)
            for extent in array.shape:
                rough = f.binary("fmul", rough, f.convert("sitofp", emit_dim(scope, extent), FLOAT64))
            count = f.select(f.compare("olt", rough, constant(2.0**62, FLOAT64)), count, constant(-1))
        owner = scope.runtime(allocator, POINTER, count)
        scope.leave_if(f.compare("eq", owner, NULL))
        scope.point(array, f.load(f.offset(owner, abi.DATA_OFFSET), POINTER), owner)

    def _move(self, move: st.Move) -> None:
        scope, f = self.scope, self.function
        sources = [(view_address(scope, v), scope.owner(v.array)) if v else (NULL, NULL) for v in move.sources]
        numbers = [emit_dim(scope, dim) for dim in move.dims]
        inherited = set(move.takes)
        for view, (_, owner) in zip(move.sources, sources, strict=True):
            if view and view.array.root in inherited:
                inherited.remove(view.array.root)
            elif view:
                f.call_void("cw_retain", [scope.call, owner])
        for handle, (data, owner) in zip(move.handles, sources, strict=True):
            scope.repoint(handle, data, owner)
        for symbol, number in zip(move.symbols, numbers, strict=True):
            f.store(scope.cell(symbol), number)

    def _return(self, statement: st.Return, values: Values) -> None:
        assert self.frame is not None
        assert self.signature is not None
        outputs = zip(self.signature.layout.outputs, self.signature.outputs, statement.results, strict=True)
        for slot, type_, result in outputs:
            if (owner := self.frame.put_value(slot, type_, result, values)) is not NULL:
                self.function.call_void("cw_retain", [self.scope.call, owner])

    # Tasks

    def _parallel(self, loop: st.For) -> None:
        """Outlines the loop, and passes it what it needs from this function in an array of slots."""
        scope, f, summary = self.scope, self.function, summarise(loop)
        name = f"task{len(scope.unit.tasks)}"
        body = f.module.define(name, INT32, [POINTER, POINTER, INT64, INT64], linkage="internal")
        inner = Emitter(Scope(scope.unit, body, body.parameters[0], scope.tags and scope.tags.within(loop.body)))
        inner.scope.locate(loop.spans)
        inner.runs = self.runs

        symbols: list[Symbol] = sorted(summary.free_symbols, key=lambda symbol: symbol.key)
        roots = dict.fromkeys(array.root for array in summary.by_array)
        arrays = [array for array in roots if array not in summary.declared and array.kind is not Kind.CONSTANT]
        sizes = [self._copied_bytes(array) if array not in summary.written else 0 for array in arrays]
        widths = [-(-size // abi.SLOT_BYTES) or 2 for size in sizes]
        here, there = Slots.on_stack(scope, len(symbols) + sum(widths)), Slots(inner.scope, body.parameters[1])
        for slot, symbol in enumerate(symbols):
            here.put(slot, scope.symbol(symbol))
            inner.scope.symbols[symbol] = body.load(there.at(slot), INT64)
        slot = len(symbols)
        for array, size, width in zip(arrays, sizes, widths, strict=True):
            if size:
                inner.declare(array)
                self._copy(here.at(slot), scope.data(array), size)
                inner._copy(inner.scope.data(array), there.at(slot), size)
            else:
                here.put(slot, scope.data(array), scope.owner(array))
                inner.scope.point(array, body.load(there.at(slot), POINTER), body.load(there.at(slot + 1), POINTER))
            slot += width

        inner._for(loop, *body.parameters[2:])
        body.ret(constant(0, INT32))
        scope.attempt("cw_parallel", scope.unit.shared_task(body), here.address, emit_dim(scope, loop.stop))

    def _copied_bytes(self, array: Array) -> int:
        size = (array.fixed_size or 0) * array.dtype.itemsize
        return size if array in self.scope.stack and size <= _COPIED_BYTES else 0

    def _copy(self, target: Value, source: Value, size: int) -> None:
        volatile = constant(False, BOOL)
        self.function.call_void("llvm.memcpy.p0.p0.i64", [target, source, constant(size), volatile])


def _blended(lanes: st.Lanes) -> set[Array]:
    """The arrays whose stores may choose between a new value and the old one."""
    statements = list(lanes.body.walk())
    names = {term.name for statement in statements for term in statement.terms if isinstance(term, Apply)}
    if names.isdisjoint(["where", "maximum", "minimum"]) and not any(isinstance(part, st.If) for part in statements):
        return set()
    return {access.place.array for access in summarise(lanes).accesses if not access.writes or access.combiner}


def _computes_with_truths(lanes: st.Lanes) -> bool:
    """Whether it does more with a comparison than to select by it."""
    applied = (term for statement in lanes.body.walk() for term in statement.terms if isinstance(term, Apply))
    return any(term.name != "where" and term.arguments[0].dtype == BOOL for term in applied)
