"""Helpers, closures, classes and state that outlives the call."""

import copy
import dataclasses
import enum
import functools
import types
from collections import namedtuple
from typing import NamedTuple

import numpy as np

import clearwing as cw
from tests.capture.programs import GRID, LONG, Programs, X

program = Programs()
Point = namedtuple("Point", "x y")


def flexible(a, b=2.0, /, *rest, scale=1, **named):
    return (a + b + sum(rest)) * scale + named.get("shift", 0)


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
@doubled
def decorated(x):
    return x + 1


@cw.jit
def jitted(x, power=2):
    return x**power


def power_by_halving(x, n):
    return 1 if n == 0 else power_by_halving(x * x, n // 2) * (x if n % 2 else 1)


@program(X)
def helpers_of_every_kind(x):
    options = {"scale": 3, "shift": x}
    partial = functools.partial(flexible, scale=2)
    return flexible(x), flexible(x, *x[:3], **options), partial(x, 1), decorated(x), jitted(x), power_by_halving(x, 5)


@program(X, raises=TypeError)
def wrong_arguments(x):
    return flexible(b=x)


@program((X, np.sin), (X, decorated), (X, lambda v: -v), (X, functools.partial(flexible, scale=4)))
def function_as_argument(x, function):
    return function(x)


@program(LONG)
def closures(x):
    count, scale = 0, 2.0

    def visit(value, bias=scale):
        nonlocal count
        if value > 0:
            count += 1
        return value * scale + bias

    scale = 3.0
    total = 0.0
    for value in x:
        total += visit(value)
    return total, count, [f(1) for f in [lambda v, k=k: v + k for k in range(3)]]


@program(X)
def local_imports(x):
    import math as m

    import numpy.linalg
    from numpy import fft, sqrt

    return sqrt(numpy.linalg.norm(x)) + m.pi, fft.fftshift(x)


@program((X, 3), (X.astype(np.float32), 2.5), ([1.0, 2.0], np.int8(3)))
def questions_about_types(x, k):
    kinds = isinstance(x, np.ndarray), isinstance(k, int | np.integer), type(k) is float, np.isscalar(k)
    return kinds, hasattr(x, "shape"), getattr(k, "ndim", None), callable(x), type(x[0]).__name__, x is x


@program(X)
def questions_about_new_arrays(x):
    values = x + 1, x[1:], np.zeros(3), np.array(x[0]), x[0], [v for v in x if v > 0], range(len(x))
    kinds = [(type(v).__name__, isinstance(v, np.ndarray)) for v in values]
    return kinds, [hasattr(v, name) for v in values for name in ("__call__", "__name__", "__len__")]


class Kind(enum.Enum):
    PLAIN = 1
    FANCY = 2


class Bounds(NamedTuple):
    low: float
    high: float = 1.0

    @property
    def width(self):
        return self.high - self.low

    def clip(self, x):
        return np.clip(x, self.low, self.high)


@dataclasses.dataclass
class State:
    position: np.ndarray
    time: float = 0.0
    notes: list = dataclasses.field(default_factory=list)

    def __post_init__(self):
        self.start = self.position[0]


@dataclasses.dataclass(frozen=True, slots=True)
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)

    def __abs__(self):
        return (self.x**2 + self.y**2) ** 0.5


@program((X, Kind.FANCY), (X, Kind.PLAIN))
def named_tuples_and_enums(x, kind):
    bounds, point = Bounds(x[1]), Point(x[0], y=x)
    y = bounds.clip(x) * bounds.width if kind is Kind.FANCY else x * kind.value
    return y, point._replace(x=0), point._asdict(), kind == Kind(1), [member.name for member in Kind]


@program((X, 9))
def dataclass_changed_in_a_loop(x, n):
    state = State(x.copy())
    for _ in range(n):
        state.position = state.position * 0.5
        state.time += 0.25
    state.notes.append("done")
    return state, dataclasses.replace(state, time=-1.0).time


@program(LONG)
def operators_of_a_class(x):
    total = Vector(0.0, 0.0)
    for value in x:
        total = total + 0.5 * Vector(value, 1.0)
    return total, abs(total)


class Base:
    damping = 0.5

    def __init__(self, u):
        self.u = u
        self.__steps = 0

    def step(self):
        self.u = self.u * self.damping
        self.__steps += 1

    @staticmethod
    def norm(u):
        return np.abs(u).sum()

    @classmethod
    def ones(cls, n):
        return cls(np.ones(n))


class Solver(Base):
    def __init__(self, u):
        super().__init__(u)
        self.time, self.history = 0.0, []

    def step(self):
        super().step()
        self.u += 1
        self.time += 0.1
        self.history.append(self.norm(self.u))

    @property
    def mean(self):
        return self.u.mean()

    @mean.setter
    def mean(self, level):
        self.u += level - self.u.mean()

    def __call__(self, steps):
        for _ in range(steps):
            self.step()
        self.mean = 3.0
        return self.time, self.mean

    def __len__(self):
        return len(self.u)

    def __getitem__(self, index):
        return self.u[index]


@program((Solver(X), 20), (Solver(LONG), 3))
def object_from_outside(solver, steps):
    return solver(steps), len(solver), solver[2], len(solver.history)


@program(20)
def object_made_inside(steps):
    solver = Solver.ones(5)
    return solver(steps), solver


@program((types.SimpleNamespace(rate=0.5), X), (types.SimpleNamespace(rate=0.5), -X))
def attribute_set_on_one_side(settings, x):
    if x[0] > 0:
        settings.rate = x[1]
    settings.log = []
    settings.log.append(settings.rate)
    return settings.rate * 2


@program(({"w": X.copy(), "count": 0}, [1.0], X))
def containers_from_outside(params, log, x):
    params["w"] -= 0.1 * x
    params["count"] += 1
    log.append(x.sum())
    return len(log)


@program(GRID)
def copies(grid):
    nested = {"grid": grid.T, "list": [1, grid[0]]}
    shallow, deep = copy.copy(nested), copy.deepcopy(nested)
    grid += 1
    del shallow["list"]
    return shallow, deep, nested


@program(GRID)
def slices_as_objects(grid):
    index = [slice(None)] * grid.ndim
    index[1] = slice(1, None, 2)
    return grid[tuple(index)], grid[np.s_[::2, 1]]


@program((X, {"a": 1}))
def errors_caught_while_compiling(x, table):
    try:
        scale = table["b"]
    except (KeyError, IndexError):
        scale = 2
    else:
        scale = 3
    finally:
        x = x + 1
    with np.errstate(divide="ignore"):
        return scale / x


@np.vectorize
def ramp(value, slope):
    return 0 if value < 0 else value * slope


@program(X, -X, GRID)
def vectorized_functions(x):
    return ramp(x, 2.5), np.vectorize(lambda v: v > 0, otypes=[float])(x)


@program(X, X.astype(np.float32))
def equality_of_other_things(x):
    nothing = None
    return x.dtype == float, np.float32 == x.dtype, x[0] == nothing, x.shape != (11,), np.sin == np.cos


@program(({"w": X.copy(), "b": X * 2}, [X.copy(), 0.5]))
def items_from_outside_are_replaced_in_a_loop(params, pair):
    for step in range(12):
        for name in params:
            params[name] = params[name] - pair[1] * pair[0]
        pair[0] *= 0.5
        if step % 2:
            pair[1] = params["b"][0]
    return params, params["w"] * pair[1]


test_agrees_with_python = program.test()

CALLS = 0


def count_calls(x):
    global CALLS
    for value in x:
        if value > 0:
            CALLS += 1
    return CALLS


def test_a_global_is_written_and_read_again(monkeypatch):
    monkeypatch.setitem(globals(), "CALLS", 0)
    compiled = cw.jit(count_calls, strict=True, backend="_evaluator")
    assert [compiled(X) for _ in range(4)] == [7, 14, 21, 28]
    assert CALLS == 28


def test_each_closure_has_its_own_cell():
    def make():
        total = 0.0

        def add(x):
            nonlocal total
            total += x.sum()
            return total

        return add

    compiled = cw.jit(lambda add, x: add(x) + add(x), strict=True, backend="_evaluator")
    first, second, ones = make(), make(), np.ones(2)
    assert [compiled(first, ones), compiled(second, ones), compiled(first, ones)] == [6.0, 6.0, 14.0]
