"""The thread pool behind `cw_parallel`.

The tasks are grouped into units, and each thread is dealt the same contiguous share of them every time,
so its data is still in its cache. It takes units from the front of its share, and then from the back of
the others. Nobody waits for a thread that has taken nothing, so a sleeping or descheduled worker costs
only its help. A thread reads the job only while it holds units of it, which keeps the job from ending.
"""

from __future__ import annotations

from clearwing.runtime.dsl import (
    BOOL,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    Array,
    Global,
    Pointer,
    Struct,
    Value,
    Variable,
    atomic,
    atomic_load,
    atomic_store,
    break_,
    call_pointer,
    compare_and_swap,
    count,
    function,
    loop,
    minimum,
    return_,
    select,
    when,
)
from clearwing.runtime.native import calls, memory, system
from clearwing.runtime.native.state import CALL, Call, Event, Failure

MAX_THREADS = 256
UNITS_PER_THREAD = 32
WORKER_SPIN = 500 * system.MICROSECOND
CALLER_SPIN = 200 * system.MICROSECOND
NO_FAILURE = 2**63 - 1
INTERRUPTED = -1  # As the earliest failure, it cancels every task.

_GAP = Array(I8, 128)  # Keeps what different threads write on different cache lines.

Worker = Struct(share=I64, summons=I64, gap=_GAP, bed=system.Bed, thread=PTR, call=CALL, index=I64, end=_GAP)
"""`share` holds the first unit that is left in its upper half, and the end in its lower. The caller is worker 0.

A worker waits for `summons` to grow, and not for a share, which another may have taken before it looks.
"""
WORKER = Pointer(Worker)

Pool = Struct(
    body=PTR,
    environment=PTR,
    root=CALL,
    width=I64,
    caller_core=I64,
    tasks_per_unit=I64,
    longer_units=I64,
    earliest_failure=I64,
    first_gap=_GAP,
    unfinished=I64,
    second_gap=_GAP,
    busy=I64,
    started=I64,
    stopping=I64,
    cores=I64,
    knows_affinity=I64,
    failure_lock=I64,
    failure=Failure,
    workers=Array(Worker, MAX_THREADS),
)
pool = Global("pool", Pool)


# Doing a job


def _bounds(share: Value) -> tuple[Value, Value]:
    return share >> 32, share & 0xFFFFFFFF


@function(VOID, CALL, I64)
def _record_failure(call: Value, task: Value) -> None:
    rank = select(call.failure.event == Event.EXCEPTION, INTERRUPTED, task)
    with system.locked(pool.address("failure_lock")), when(rank < pool.earliest_failure):
        system.memcpy(pool.failure, call.failure, Failure.size)
        atomic_store(pool.address("earliest_failure"), rank)


@function(VOID, CALL, I64, I64)
def _run_units(call: Value, first_unit: Value, last_unit: Value) -> None:
    first, last = (unit * pool.tasks_per_unit + minimum(unit, pool.longer_units) for unit in (first_unit, last_unit))
    with when(atomic_load(pool.address("earliest_failure")) < first):
        return_()
    call.root, call.task = pool.root, first
    with when(call_pointer(pool.body, I32, call, pool.environment, first, last) != 0):
        _record_failure(call, first)
        with when(call != pool.root):
            memory.cw_release_all(call)


@function(VOID, CALL, WORKER, BOOL)
def _drain(call: Value, worker: Value, from_front: Value) -> None:
    """Runs what is left of a share, a third at a time."""
    done = Variable(0)
    with loop():
        share = atomic_load(worker.address("share"))
        first, end = _bounds(share)
        with when(first >= end):
            break_()
        taken = (end - first + 2) // 3
        with when(compare_and_swap(worker.address("share"), share, share + select(from_front, taken << 32, -taken))):
            start = select(from_front, first, end - taken)
            _run_units(call, start, start + taken)
            done.set(done + taken)
    with when(done > 0), when(atomic("sub", pool.address("unfinished"), done) == done):
        system.wake(pool.workers[0].bed)


@function(VOID, CALL, I64)
def _work(call: Value, index: Value) -> None:
    _drain(call, pool.workers[index], True)
    width = atomic_load(pool.address("width"))
    with when(index < width):
        for distance in count(width, start=1):
            _drain(call, pool.workers[(index + distance) % width], False)


# Workers


def _summon(worker: Value) -> None:
    atomic("add", worker.address("summons"), 1)
    system.wake(worker.bed)


@function(VOID, WORKER, I64)
def _wait_for_summons(worker: Value, answered: Value) -> None:
    deadline, summons = system.now() + WORKER_SPIN, worker.address("summons")
    with loop(lambda: system.now() < deadline):
        for _ in count(1024):
            with when(atomic_load(summons) != answered):
                return_()
            system.pause()
        system.sched_yield()  # On a busy machine, lose the core now rather than in the middle of a task.
    system.lie_down(worker.bed)
    system.sleep(worker.bed, select(atomic_load(summons) != answered, 0, system.FOREVER))


@function(PTR, WORKER)
def _worker_main(worker: Value) -> None:
    with loop():
        answered = atomic_load(worker.address("summons"))
        with when(atomic_load(pool.address("stopping")) != 0):
            break_()
        # With no core idle, as when OpenBLAS's workers are still spinning, Linux wakes us on the caller's own.
        with when(atomic_load(pool.address("width")) <= pool.cores):
            system.leave_core(atomic_load(pool.address("caller_core")))
        _work(worker.call, worker.index)
        _wait_for_summons(worker, answered)


@function(I64, I64)
def _start_workers(wanted: Value) -> Value:
    """How many threads there are to use, the caller among them. The system may refuse some."""
    with loop(lambda: pool.started < wanted):
        worker = pool.workers[pool.started]
        with when(worker.call.is_null):
            worker.call = system.calloc(Call.size, 1)
        with when(worker.call.is_null | ~system.make_bed(worker.bed)):
            break_()
        worker.index, worker.call.earliest_failure = pool.started, pool.address("earliest_failure")
        with when(worker.index > 0):
            refused = system.pthread_create(worker.address("thread"), None, _worker_main, worker) != 0
            with when(refused):
                break_()
        pool.started += 1
    return minimum(wanted, pool.started)


@function(VOID)
def cw_stop_pool() -> None:
    """Ends the workers unless they are in use. The next job starts new ones."""
    with when(system.try_lock(pool.address("busy"))):
        atomic("xchg", pool.address("stopping"), 1)
        for index in count(pool.started, start=1):
            _summon(pool.workers[index])
        for index in count(pool.started, start=1):
            system.pthread_join(pool.workers[index].thread, None)
        pool.started, pool.stopping = 0, 0
        system.unlock(pool.address("busy"))


@function(VOID, I64)
def cw_reset_pool(cores: Value) -> None:
    """For a process that has no workers: a new one, or the child of a fork."""
    system.memset(pool, 0, Pool.size)
    pool.cores = cores


# The caller


@function(I64, CALL)
def cw_threads(call: Value) -> Value:
    """How many threads a job would be shared between."""
    with when(pool.knows_affinity == 0):  # The child of a fork often pins itself before its first job.
        pool.cores, pool.knows_affinity = system.allowed_cores(pool.cores), 1
    wanted = minimum(select(call.threads > 0, call.threads, pool.cores), MAX_THREADS)
    return select(call.earliest_failure.is_null, wanted, 1)


@function(VOID, I64, I64)
def _deal(tasks: Value, width: Value) -> None:
    units = minimum(tasks, width * UNITS_PER_THREAD)
    pool.tasks_per_unit, pool.longer_units = tasks // units, tasks % units
    pool.earliest_failure = NO_FAILURE
    atomic_store(pool.address("caller_core"), system.current_core())
    atomic_store(pool.address("width"), width)
    atomic_store(pool.address("unfinished"), units)
    for index in count(width):
        first, end = (units * bound // width for bound in (index, index + 1))
        atomic_store(pool.workers[index].address("share"), (first << 32) | end)
    for index in count(width, start=1):
        _summon(pool.workers[index])


@function(VOID, CALL)
def _wait_for_workers(call: Value) -> None:
    """In the end it sleeps, which frees this core for a worker that was descheduled in a task."""
    unfinished, bed = pool.address("unfinished"), pool.workers[0].bed
    deadline = Variable(0)
    with loop():
        for _ in count(128):
            with when(atomic_load(unfinished) == 0):
                return_()
            system.pause()
        now = system.now()
        with when(deadline == 0):
            deadline.set(now + CALLER_SPIN)
        with when(now > deadline):
            system.lie_down(bed)
            system.sleep(bed, select(atomic_load(unfinished) == 0, 0, calls.SIGNAL_INTERVAL // system.MICROSECOND))
            with when(call.failure.event != Event.EXCEPTION), when(calls.cw_poll(call) != 0):
                _record_failure(call, INTERRUPTED)


@function(I32, CALL, PTR, PTR, I64)
def cw_parallel(call: Value, body: Value, environment: Value, tasks: Value) -> Value:
    with when(tasks <= 0):
        return_(0)
    wanted, status, width = minimum(cw_threads(call), tasks), Variable(0, I32), Variable(1)
    with when(wanted > 1), when(system.try_lock(pool.address("busy"))):
        width.set(_start_workers(wanted))
        with when(width > 1):
            pool.body, pool.environment, pool.root = body, environment, call
            _deal(tasks, width)
            call.earliest_failure = pool.address("earliest_failure")
            _work(call, 0)
            call.earliest_failure = None
            _wait_for_workers(call)
            with when(pool.earliest_failure != NO_FAILURE):
                system.memcpy(call.failure, pool.failure, Failure.size)
                status.set(1)
        system.unlock(pool.address("busy"))
    with when(width <= 1):
        status.set(call_pointer(body, I32, call, environment, 0, tasks))
    with when(status == 0):
        status.set(calls.cw_poll(call))
    return status


EXPORTS = (cw_parallel, cw_threads, cw_stop_pool, cw_reset_pool)
