"""Writes the body of a random function a line at a time, keeping each line that NumPy can run."""

from contextlib import ExitStack, contextmanager
from itertools import count

from tests.fuzz.expressions import Expressions, lengths
from tests.fuzz.scope import Counter, Extent

_ATTEMPTS = 6
_MOST_DEPTH = 4
UPDATES = ["="] * 6 + ["+="] * 4 + ["-=", "*=", "^=", "//="]
SIMPLE = dict(define=5, alias=1, rebind=2, write=4, stencil=2, masked=2, scatter=1.5, ufunc=0.7, swap=1, compress=1)
SIMPLE |= dict(new_scalar=2, update_scalar=2, write_element=1, failure=0.4, effect=0.15, jump=1)
COMPOUND = dict(branch=2, time_loop=3, index_loop=3, scalar_nest=3, while_loop=1, row_loop=0.5, growth=0.5, listing=0.4)
COMPOUND |= dict(map_loop=2)


class Statements(Expressions):
    """`runs(lines)` says whether the function is sound so far."""

    def __init__(self, random, sizes, dtypes, runs):
        super().__init__(random, sizes, dtypes)
        self.runs, self.lines, self.numbers = runs, [], count()
        self.simple = self.favour(SIMPLE) | {"define": 4, "write": 3}
        self.compound = self.favour(COMPOUND)
        self.in_scalar_nest = False
        self.exit = None  # What an early return gives.
        self.budget = self.pick(2, 3, 4, 6, 8, 11)
        self.most_nesting = self.pick(1, 2, 2, 3)

    def stress(self, names):
        """Makes these forms of statement and expression the commonest."""
        for weights in (self.simple, self.compound, self.forms):
            weights |= {name: 15 for name in names if name in weights}

    def fresh(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def newest(self):
        return list(self.scope.arrays)[-1]

    def add(self, *lines):
        lines = ["    " * (self.scope.depth + 1) + line for line in lines]
        if accepted := self.runs(self.lines + lines):
            self.lines += lines
        return accepted

    def body(self):
        for _ in range(40):
            if self.budget > 0:
                self.statement()

    def statement(self):
        weights = self.simple
        if self.in_scalar_nest:
            weights = dict(write_element=9, update_scalar=3, new_scalar=2, write=0.5, failure=0.2, jump=0.5, branch=1.5)
            weights |= dict(while_loop=0.4, index_loop=1)
            if self.scope.shared:
                weights |= dict(write_element=0.3 + 3 * bool(self.scope.arrays.keys() - self.scope.shared), write=0.1)
        elif self.budget > 0:
            weights = weights | self.compound
        if self.scope.depth >= _MOST_DEPTH:
            weights = {name: weight for name, weight in weights.items() if name not in self.compound}
        for _ in range(_ATTEMPTS):
            self.focus = None
            if getattr(self, self.weighted(weights))():
                self.budget -= 1
                return

    @contextmanager
    def block(self, header, *loops):
        """Lines within it see a scope of their own."""
        outer = self.scope
        self.lines.append("    " * (outer.depth + 1) + header)
        self.scope, start = outer.nested(*loops), len(self.lines)
        self.shapes.add(("loops", self.scope.loops))
        yield self.scope
        if len(self.lines) == start:
            self.lines.append("    " * (outer.depth + 2) + "pass")
        if self.chance(self.rare / 2):  # Names that are unbound if the block does not run.
            outer.arrays, outer.scalars = self.scope.arrays | outer.arrays, self.scope.scalars
        self.scope = outer

    def some(self, most=3):
        for _ in range(self.random.randint(1, most)):
            self.statement()

    def nesting(self):
        return self.random.randint(1, self.most_nesting)

    def target(self):
        """The name of an array, and the shape and text of a view of it."""
        name = self.pick(*self.scope.writable(self.scope.arrays))
        axes = self.scope.arrays[name]
        looped = {counter.extent for counter in self.scope.counters}
        kept = [extent for extent in axes if self.chance(0.3 if extent in looped else 0.85)] or axes[-1:]
        shape = tuple(map(self.part_of, kept))
        view = self.view(name, shape)
        return name, shape, view if view.endswith("]") else f"{view}[{self.pick(':', '...')}]"

    # Simple statements

    def named(self, shape, text):
        if accepted := self.add(f"{(name := self.fresh('t'))} = {text}"):
            self.scope.arrays[name] = shape
        return accepted

    def define(self):
        shape = self.shape()
        return self.named(shape, self.array(shape, self.nesting()))

    def alias(self):
        return self.named(*self.target()[1:])

    def rebind(self):
        name = self.focus = self.pick(*self.scope.writable(self.scope.arrays))
        return self.add(f"{name} {self.pick(*UPDATES)} {self.array(self.scope.arrays[name], self.nesting())}")

    def write(self):
        name, shape, view = self.target()
        self.focus = self.pick(name, None)
        return self.add(f"{view} {self.pick(*UPDATES)} {self.operand(shape, self.nesting() - self.pick(0, 1))}")

    def stencil(self):
        name = self.pick(*self.scope.arrays)
        axes = self.scope.arrays[name]
        shape = tuple(axis if axis.cuts or axis.is_constant else axis.trimmed(self.pick(2, 2, 1)) for axis in axes)
        self.focus = self.pick(name, name, *(other for other in self.scope.arrays if self.scope.arrays[other] == axes))
        total = " + ".join(self.array(shape, self.pick(0, 0, 0, 1)) for _ in range(self.pick(2, 3, 4)))
        value = self.pick("{}", "({}) % 7", "({}) // 2", "({}) * 0.25").format(total)
        view = self.view(name, shape)
        return self.add(f"{view}{'' if view.endswith(']') else '[:]'} {self.pick('=', '=', '+=')} {value}")

    def masked(self):
        name, shape, view = self.target()
        self.focus, mask = self.pick(name, None), self.fresh("mask")
        covered = shape if self.chance(0.8) else shape[:1]
        other = f"{self.array(shape, 1)}[{mask}]"
        value = self.pick(self.scalar(0), other, f"{view}[{mask}] * 2 + {other}", f"{other}[::-1]", f"{other}.sum()")
        return self.add(f"{mask} = {self.mask(covered, 1)}", f"{view}[{mask}] {self.pick(*UPDATES)} {value}")

    def scatter(self):
        name, shape, view = self.target()
        self.focus, at, extent = self.pick(name, None), self.random.randrange(len(shape)), self.extent()
        indices = self.indices((extent,), shape[at])
        value = self.operand((*shape[:at], extent, *shape[at + 1 :]), 1)
        if at == 0 and self.chance(0.4):
            return self.add(f"np.{self.pick('add', 'add', 'maximum')}.at({view}, {indices}, {value} * 1)")
        return self.add(f"{view}[{':, ' * at}{indices}] {self.pick(*UPDATES)} {value}")

    def ufunc(self):
        self.focus, shape, view = self.target()
        operands = f"{self.array(shape, 1)}, {self.operand(shape, 0)}"
        where = self.pick("", f", where={self.mask(shape, 0)}")
        return self.add(f"np.{self.pick('add', 'multiply', 'subtract', 'minimum')}({operands}, out={view}{where})")

    def swap(self):
        name, shape, view = self.target()
        alike = [other for other, axes in self.scope.arrays.items() if axes == self.scope.arrays[name]]
        if len(alike) == 1 or self.chance(0.2):
            other = self.view(name, shape)
            return other.endswith("]") and self.add(f"{view}, {other} = {other}.copy(), {view}.copy()")
        names = self.random.sample(alike, self.random.randint(2, min(len(alike), 3)))
        last = self.pick(names[0], names[0], self.array(self.scope.arrays[name], 1))
        return self.add(f"{', '.join(names)} = {', '.join([*names[1:], last])}")

    def sized(self, name, bound, rest=()):
        """Gives a name to the length of an array, which is known only at run time."""
        if accepted := self.add(f"{(size := self.fresh('size'))} = len({name})"):
            self.scope.arrays[name] = (Extent.of(size, bound), *rest)
        return accepted

    def compress(self):
        shape, name = self.shape(), self.fresh("t")
        rank = self.pick(1, len(shape))
        if self.chance(0.1):
            counts = f"{self.indices(shape[:1], shape[0])} % 3 * {self.pick(1, 1, 15)}"
            repeated = self.add(f"{name} = np.repeat({self.array(shape, 1)}, {counts}, 0)")
            return repeated and self.sized(name, f"30 * {shape[0].bound}", shape[1:])
        mask = self.mask(shape[:rank], 1)
        text, rest = self.pick(*[(f"{self.array(shape, 1)}[{mask}]", shape[rank:])] * 3, (f"np.nonzero({mask})[0]", ()))
        return self.add(f"{name} = {text}") and self.sized(name, " * ".join(e.bound for e in shape[:rank]), rest)

    def new_scalar(self, value=None):
        if accepted := self.add(f"{(name := self.fresh('s'))} = {value or self.scalar(self.nesting())}"):
            self.scope.scalars.append(name)
        return accepted

    def update_scalar(self):
        if not self.scope.scalars:
            return False
        names = self.scope.writable(self.scope.scalars)
        name, value = self.pick(*names, names[-1]), self.scalar(self.nesting() - 1)
        extreme = f"= {self.pick('max', 'min')}({name}, {value})"
        return self.add(f"{name} {self.pick(*(f'{update} {value}' for update in UPDATES[4:]), extreme)}")

    def write_element(self):
        name = self.pick(*self.scope.writable(self.scope.arrays))
        element = name + self.subscript(self.scope.arrays[name], {})
        self.focus = self.pick(name, None, None)
        return self.add(f"{element} {self.pick(*UPDATES)} {self.scalar(self.nesting())}")

    def failure(self):
        """A line that raises for some data or sizes, after earlier lines have written."""
        name = self.pick(*self.scope.arrays)
        reach = self.pick("p * 3", f"int({self.element()}) * 2", *(f"{c.name} * 2 - 9" for c in self.scope.counters))
        return self.add(
            *self.pick(
                [f"if {self.condition()}:", "    raise ValueError('stop')"],
                [f"assert {self.element()} != {self.pick(5, 7, -3)}"],
                [f"{name}[{reach}] += 1"],
                [f"{name}[{reach}]"],
                [f"1 // (int({self.element()}) - 5)"],
            )
        )

    def effect(self):
        return self.add(f"print({self.scalar(1)})")

    def jump(self):
        jumps = ["break", "continue"] * 2 * bool(self.scope.loops) + [f"return {self.exit()}"]
        return self.add(f"if {self.condition()}:", f"    {self.pick(*jumps)}")

    # Compound statements

    def branch(self):
        """Each side is written as if it were sure to run, so that its lines are tried."""
        start, condition = len(self.lines), self.condition()
        with self.block("if True:"):
            self.some(2)
        if self.chance(0.5):
            self.lines[start] = self.lines[start].replace("True", "False")
            with self.block("else:"):
                self.some(2)
        self.lines[start] = f"{self.lines[start].partition('if')[0]}if {condition}:"
        if not (accepted := self.add()):
            del self.lines[start:]
        return accepted

    def otherwise(self):
        if self.chance(0.07):
            with self.block("else:"):
                self.some(1)
        return True

    def accumulator(self):
        if self.chance(0.4):
            self.new_scalar(self.pick("0", "0.0", "np.int64(0)", "np.float64(0)", self.literal()))

    def time_loop(self):
        self.accumulator()
        name, steps = self.fresh("step"), self.pick("p", "p", "p + 2", "3", "4", "7", "12")
        with self.block(f"for {name} in range({steps}):", Extent.of(6)) as scope:
            scope.counters.append(Counter(name, Extent.of(name, 6)))
            if self.chance(0.4):
                self.stencil() or self.stencil()
            if self.chance(0.3):
                self.pick(self.update_scalar, self.write_element)()
            self.some()
        return self.otherwise()

    @contextmanager
    def counting(self, extent, margin=None):
        name, size, first_line = self.fresh("i"), extent.length, len(self.lines)
        margin = self.pick(0, 0, 1, 1, 2) if margin is None else margin
        start, stop = (str(margin), f"{size} - {margin}") if margin else ("0", size)
        ranges = [f"range({start}, {stop})"] * 6 + [
            f"range({stop} - 1, {margin - 1}, -1)",
            f"range({start}, {stop}, 2)",
        ]
        for outer in self.scope.counters:
            if outer.extent == extent and outer.margin >= margin:
                ranges += [f"range({start}, {outer.name})", f"range({outer.name} + 1, {stop})"] * 2
        with self.block(f"for {name} in {(chosen := self.pick(*ranges))}:", extent) as scope:
            scope.counters.append(Counter(name, extent, margin))
            scope.points += [(extent, name), (extent, f"({name} + 1)")] * extent.is_whole
            yield
        if chosen == ranges[0] and self.chance(0.1):
            self.count_by_hand(first_line, name, start, stop)

    def count_by_hand(self, first_line, name, start, stop):
        """Turns the `for` loop that has just ended into a `while` loop."""
        indent, before, body = "    " * (self.scope.depth + 1), self.lines[:first_line], self.lines[first_line + 1 :]
        header = [f"{indent}{name} = {start}", f"{indent}while {name} < {stop}:"]
        lines = [*before, *header, *body, f"{indent}    {name} += 1"]
        if not any(line.endswith("continue") for line in body) and self.runs(lines):
            self.lines = lines

    @contextmanager
    def counting_all(self, axes, margin=None):
        """A nest of loops, within which statements work on single elements."""
        outer, self.in_scalar_nest = self.in_scalar_nest, True
        with ExitStack() as loops:
            for extent in axes:
                loops.enter_context(self.counting(extent, margin))
            yield
        self.in_scalar_nest = outer

    def index_loop(self):
        self.accumulator()
        with self.counting(self.pick(*self.pick(*self.scope.arrays.values()))):
            self.some()
        return self.otherwise()

    def scalar_nest(self, axes=None):
        """Loops over all the axes of an array, and perhaps one more, around statements on single elements."""
        if axes is None:
            axes = [*self.pick(*self.scope.arrays.values()), self.pick(*self.sizes)][: self.pick(1, 2, 2, 3)]
            if self.chance(0.3):
                self.random.shuffle(axes)
        outer, self.in_scalar_nest = self.in_scalar_nest, True
        self.accumulator()
        with self.counting(axes[0]):
            if axes[1:]:
                self.scalar_nest(axes[1:])
            if not axes[1:] or self.chance(0.4):
                self.some(2)
        self.in_scalar_nest = outer
        return True

    def map_loop(self):
        """Trips that each compute their own part of a new array, with branches, loops and small arrays on the way."""
        shape = self.pick(*self.scope.arrays.values())
        if not self.buffer(shape):
            return False
        out, sizes, axes = self.newest(), self.sizes, shape[: self.pick(1, 1, 2)]
        with self.counting_all(axes):
            scope, own = self.scope, ", ".join(counter.name for counter in self.scope.counters[-len(axes) :])
            scope.shared = frozenset([*scope.arrays, *scope.scalars])
            del scope.arrays[out]
            self.sizes = [*self.sizes[1:], Extent.of(3)]
            self.new_scalar(self.element())
            if self.chance(0.4):
                small = tuple(self.pick(*self.sizes[-2:]) for _ in range(self.pick(1, 1, 2)))
                self.named(small, f"{self.array(small, 1)} * {scope.scalars[-1]}")
            for _ in range(self.pick(0, 1, 2)):
                self.pick(self.branch, self.while_loop, self.index_loop, self.update_scalar, self.statement)()
            for _ in range(_ATTEMPTS):
                value = f"{self.operand(shape[len(axes) :], self.nesting())} + {scope.scalars[-1]}"
                store = f"{out}[{own}] {self.pick('=', '=', '+=')} {value}"
                if self.add(*self.pick([store], [store], [f"if {self.condition()}:", f"    {store}"])):
                    break
        self.sizes = sizes
        return True

    def while_loop(self):
        name = self.fresh("trips")
        limit = self.pick("3", "5", "p", f"{self.element()}")
        test = f"{name} < {limit} and {name} < 9{self.pick('', f' and {self.condition()}')}"
        if not self.add(f"{name} = {self.pick('0', 'np.int64(0)')}", f"bool({test})"):
            return False
        self.lines.pop()
        with self.block(f"while {test}:", Extent.of(4)) as scope:
            self.add(f"{name} += 1")
            scope.counters.append(Counter(name, Extent.of(name, 9)))
            self.some(2)
        return self.otherwise()

    def row_loop(self):
        shape, counter, row = self.shape(), self.fresh("i"), self.fresh("row")
        if not self.named(shape, self.array(shape, self.pick(0, 1))):
            return False
        with self.block(f"for {counter}, {row} in enumerate({self.newest()}):", shape[0]) as scope:
            scope.counters.append(Counter(counter, shape[0]))
            if shape[1:]:
                scope.arrays[row] = shape[1:]
            else:
                scope.scalars.append(row)
            self.some(2)
        return True

    def growth(self):
        """An array whose length changes in each trip."""
        name, extent = self.fresh("t"), self.pick(*self.sizes)
        if not self.add(f"{name} = {self.array((extent,), 1)}"):
            return False
        with self.block(f"for _ in range({self.pick('p', '3')}):", Extent.of(6)):
            longer = f"np.concatenate(({name}, {self.array((Extent.of(2),), 1)}))"
            kept = f"{name}[{name} != {self.scalar(0)}]"
            self.add(f"{name} = {self.pick(longer, kept, f'{name}[1:]', f'{name}[::2]', f'{name}[1:] - {name}[:-1]')}")
            self.some(1)
        return self.sized(name, f"({extent.bound} + 12)")

    def listing(self):
        name, shape = self.fresh("t"), self.shape()[:2]
        self.add(f"{name} = [{self.array(shape, 0) if self.chance(0.2) else ''}]")
        with self.block(f"for _ in range({self.pick('p + 1', 'p + 1', 'p', '20')}):", Extent.of(6)):
            if self.chance(0.6):
                self.statement()
            self.add(f"{name}.append({self.array(shape, self.nesting())})")
            if self.chance(0.2):
                self.statement()
        if shape and self.chance(0.2):
            joined = self.add(f"{name} = np.concatenate({name})")
            return joined and self.sized(name, f"21 * {shape[0].bound}", shape[1:])
        return self.add(f"{name} = np.{self.pick('stack', 'array')}({name})") and self.sized(name, 21, shape)

    def buffer(self, shape):
        self.shapes.add(("array", shape))
        return self.named(shape, f"np.zeros({lengths(shape)}, {self.dtype()})")
