"""The native entry: one `METH_FASTCALL` function that finds a call's plan, runs its code and boxes the result.

It is the same for every jitted function, so it is compiled once. Whatever it cannot settle goes to the slow path.
"""

from __future__ import annotations

from collections.abc import Callable

from clearwing.backends.llvm import abi
from clearwing.backends.llvm.target import Effort
from clearwing.runtime.dsl import (
    BOOL,
    I32,
    I64,
    PTR,
    Operand,
    Pointer,
    Value,
    Variable,
    break_,
    call_pointer,
    count,
    function,
    otherwise,
    return_,
    select,
    stack,
    when,
)
from clearwing.runtime.entry import guards
from clearwing.runtime.entry.tables import LAYOUT, PLAN, STATE, STEP, Op
from clearwing.runtime.modules import RuntimeModule
from clearwing.runtime.native import objects, system
from clearwing.runtime.native.arrays import ARRAY, SIZE
from clearwing.runtime.native.boxes import cw_box
from clearwing.runtime.native.calls import cw_begin, cw_end, cw_run, cw_run_briefly
from clearwing.runtime.native.objects import LIST, OBJECTS, PAYLOAD, WORDS, items_of, retained, size_of, type_of

NO_MATCH = 1
"""What `try_plan` gives in place of an object when the plan does not suit the call."""


@function(PTR, Pointer(STATE), PTR, PTR)
def fetch_item(state: Value, container: Value, key: Value) -> Value:
    with when(objects.has_flag(container, objects.IS_DICT)):
        found = objects.get_from_dict(container, key)
        return_(retained(select(found.is_null, state.missing, found)))
    arguments = stack(PTR, 2)
    arguments[0], arguments[1] = container, key
    return objects.vectorcall(state.item_of, arguments, 2, None)


@function(PTR, Pointer(STATE), PTR, Pointer(STEP))
def fetch_index(state: Value, container: Value, step: Value) -> Value:
    is_list = type_of(container) == objects.LIST_TYPE
    with when(is_list | objects.has_flag(container, objects.IS_TUPLE)):
        index = select(step.number < 0, step.number + size_of(container), step.number)
        with when((index < 0) | (index >= size_of(container))):
            return_(retained(state.missing))
        with when(is_list):
            return_(retained(container.to(Pointer(LIST)).items[index]))
        return_(retained(items_of(container)[index]))
    return fetch_item(state, container, step.pointer)


@function(PTR, Pointer(STATE), PTR, Pointer(STEP))
def fetch_attribute(state: Value, owner: Value, step: Value) -> Value:
    found = Variable(None)
    with when(step.number != 0):
        found.set(objects.get_generic_attribute(owner, step.pointer))
    with otherwise():
        found.set(objects.get_attribute(owner, step.pointer))
    with when(found.is_null), when(objects.error_matches(objects.ATTRIBUTE_ERROR.load()) != 0):
        objects.clear_error()
        found.set(retained(state.missing))
    return found


@function(PTR, OBJECTS, WORDS, I64)
def make_tuple(registers: Value, listed: Value, length: Value) -> Value:
    made = objects.new_tuple(length)
    for index in count(select(made.is_null, 0, length)):
        items_of(made)[index] = retained(registers[listed[index]])
    return made


class _Machine:
    """Writes the code of the steps of one plan. A rule gives a new object, or whether to go on."""

    def __init__(self, state: Value, plan: Value, arguments: Value, given: Value) -> None:
        self.state, self.plan, self.given = state, plan, given
        self.registers, self.frame = stack(PTR, plan.registers), stack(I64, plan.slots)
        self.filled = Variable(given)
        for index in count(given):
            self.registers[index] = arguments[index]

    def follow(self, first: Operand, last: Value, rules: Callable[[Value], dict[Op, Callable[[], Operand]]]) -> Value:
        """Whether every step from `first` up to `last` succeeded."""
        succeeded = Variable(True)
        for index in count(last, first):
            step = self.plan.steps[index]
            op = step.op
            for code, rule in rules(step).items():
                with when(op == int(code)):
                    outcome = rule()
                    if isinstance(outcome, Value):
                        succeeded.set(outcome if outcome.type is BOOL else self._keep(outcome))
            with when(~succeeded):
                break_()
        return succeeded.get()

    def clear(self) -> None:
        for index in count(self.filled.get(), self.given):
            objects.release(self.registers[index])

    def _keep(self, made: Value) -> Value:
        self.registers[self.filled] = made
        self.filled.set(self.filled + 1)
        return ~made.is_null

    def entry_rules(self, step: Value) -> dict[Op, Callable[[], Operand]]:
        state, registers, frame = self.state, self.registers, self.frame
        subject, number, pointer = registers[step.subject], step.number, step.pointer

        def pass_array() -> None:
            frame[number] = subject.to(ARRAY).data.to(I64)
            frame[number + 1] = subject.to(I64) + abi.BORROWED

        def pass_scalar() -> None:
            system.memcpy(frame.advance(number), subject.advance(PAYLOAD), pointer.to(I64))

        def has_bits() -> Value:
            return _both(
                type_of(subject) == objects.FLOAT_TYPE, lambda: subject.advance(PAYLOAD).to(WORDS).load() == number
            )

        def has_keys() -> Value:
            return ~_both(~guards.has_very_keys(subject, pointer), lambda: ~guards.satisfies(subject, number.to(PTR)))

        return {
            Op.CONSTANT: lambda: retained(pointer),
            Op.ITEM: lambda: fetch_item(state, subject, pointer),
            Op.INDEX: lambda: fetch_index(state, subject, step),
            Op.ATTRIBUTE: lambda: fetch_attribute(state, subject, step),
            Op.COMPUTE: lambda: objects.call(pointer),
            Op.APPLY: lambda: objects.call_with(pointer, subject),
            Op.IS: lambda: subject == pointer,
            Op.HAS_TYPE: lambda: type_of(subject) == pointer,
            Op.EQUALS: lambda: guards.equals(subject, pointer),
            Op.HAS_BITS: has_bits,
            Op.HAS_LENGTH: lambda: objects.length(subject) == number,
            Op.HAS_KEYS: has_keys,
            Op.SATISFIES: lambda: guards.satisfies(subject, pointer),
            Op.SAME: lambda: subject == registers[number],
            Op.INTEGER: lambda: guards.fits_integer(subject, pointer.to(Pointer(SIZE)), frame),
            Op.ARRAY: lambda: guards.fits_layout(subject, pointer.to(Pointer(LAYOUT)), frame),
            Op.DISTINCT: lambda: guards.are_distinct(registers, pointer, number),
            Op.APART: lambda: guards.lies_apart(subject, registers, pointer, number),
            Op.PASS_ARRAY: pass_array,
            Op.PASS_OBJECT: lambda: frame.advance(number).store(subject.to(I64) + abi.BORROWED),
            Op.PASS_SCALAR: pass_scalar,
        }

    def result_rules(self, step: Value) -> dict[Op, Callable[[], Operand]]:
        number, pointer = step.number, step.pointer
        return {
            Op.CONSTANT: lambda: retained(pointer),
            Op.BOX: lambda: cw_box(pointer, self.frame),
            Op.TUPLE: lambda: make_tuple(self.registers, pointer, number),
            Op.APPLY: lambda: objects.call_with(pointer, self.registers[step.subject]),
        }


def _both(first: Value, second: Callable[[], Value]) -> Value:
    """`first and second()`."""
    both = Variable(first)
    with when(first):
        both.set(second())
    return both.get()


@function(BOOL, PTR, PTR)
def same_keywords(given: Value, expected: Value) -> Value:
    with when(given.is_null):
        return_(size_of(expected) == 0)
    return objects.compare(given, expected, objects.EQUAL) == 1


@function(PTR, Pointer(STATE), Pointer(PLAN), OBJECTS, PTR)
def try_plan(state: Value, plan: Value, arguments: Value, keywords: Value) -> Value:
    """The call's result, null for an error, or `NO_MATCH`."""
    machine = _Machine(state, plan, arguments, plan.positional + size_of(plan.keywords))
    result, passing = Variable(None), Variable(objects.EXCEPTION.load())
    is_miss = Variable(~machine.follow(0, plan.before, machine.entry_rules))
    with when(~is_miss & plan.main.is_null):
        machine.clear()
        return_(objects.vectorcall(plan.handler, arguments, plan.positional, keywords))
    with when(~is_miss):
        passing.set(state.retry_errors)
        state.hits.store(state.hits.load() + 1)
        plan.last_used = state.hits.load()
        call = cw_begin(state.threads, plan.handler)
        with when(~call.is_null):
            run = select(plan.is_brief != 0, cw_run_briefly, cw_run)
            with when(call_pointer(run, I32, call, plan.main, machine.frame) == 0):
                boxed = machine.follow(plan.before, plan.length, machine.result_rules)
                with when(boxed):
                    result.set(retained(machine.registers[plan.result]))
            cw_end(call)
    with when(result.is_null):
        with when(_both(~objects.pending_error().is_null, lambda: objects.error_matches(passing) != 0)):
            objects.clear_error()
        with when(objects.pending_error().is_null):
            state.hits.store(state.hits.load() - (~is_miss).to(I64))
            result.set(NO_MATCH)
    machine.clear()
    return result


@function(BOOL, Pointer(STATE), I64)
def context_holds(state: Value, position: Value) -> Value:
    held = stack(PTR)
    objects.get_from_context(items_of(state.variables)[position], None, held)
    objects.release(held.load())
    return held.load() == state.context.to(Pointer(LIST)).items[position]


@function(PTR, PTR, OBJECTS, I64, PTR)
def clearwing_entry(holder: Value, arguments: Value, positional: Value, keywords: Value) -> Value:
    """`holder` is a tuple that keeps the tables alive. Its first item is the `bytes` of the `STATE`."""
    state = items_of(holder)[0].advance(objects.BYTES_PAYLOAD).to(Pointer(STATE))
    applies = Variable(True)
    with when(~context_holds(state, 0) | ~context_holds(state, 1)):
        answer = objects.call(state.accept_context)
        with when(answer.is_null):
            return_(None)
        applies.set(answer == objects.TRUE)
        objects.release(answer)
    for index in count(select(applies, state.count, 0)):
        plan = state.plans[index]
        with when(plan.positional == positional), when(same_keywords(keywords, plan.keywords)):
            result = try_plan(state, plan, arguments, keywords)
            with when(result != NO_MATCH):
                return_(result)
    return objects.vectorcall(state.slow_path, arguments, positional, keywords)


ENTRY = RuntimeModule("entry", (clearwing_entry,), effort=Effort.MODULE)
