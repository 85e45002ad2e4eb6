"""What the writers of idioms share. An idiom is a pattern that a transform looks for, with random parts."""

from tests.fuzz.expressions import ARITHMETIC
from tests.fuzz.statements import Statements


class Idioms(Statements):
    """A near miss tests a transform's conditions, so each pattern is often spoilt a little."""

    def now_and_then(self):
        if self.chance(0.15):
            self.statement()

    def first_of(self, attempt):
        return any(attempt() for _ in range(3))

    def grid(self, least_rank=1):
        """An array to work on, which is a fresh copy about half of the time."""
        arrays = self.scope.arrays
        plain = [name for name, axes in arrays.items() if not any(axis.cuts or axis.is_constant for axis in axes)]
        name = self.pick(*[name for name in plain if len(arrays[name]) >= least_rank] or plain or arrays)
        copy = self.pick(f"{name}.copy()", f"{name} * 1", f"{name} * 1.0", f"{name}.copy('F')")
        return self.newest() if self.chance(0.45) and self.named(arrays[name], copy) else name

    def alike(self, name):
        return [other for other, axes in self.scope.arrays.items() if axes == self.scope.arrays[name]]

    def inside(self, axes):
        return tuple(axis if axis.cuts or axis.is_constant else axis.trimmed(self.pick(2, 2, 1, 0)) for axis in axes)

    def window(self, name, shape):
        """Like `view`, but it keeps the axes and their direction, and can be assigned to."""
        spares = [extent.trim - axis.trim for extent, axis in zip(shape, self.scope.arrays[name])]
        if min(spares) < 0 or self.chance(self.rare / 3):
            return f"{self.view(name, shape) or self.array(shape, 0)}[...]"
        starts = [self.random.randint(0, spare) for spare in spares]
        return f"{name}[{', '.join(f'{at or str()}:{at - spare or str()}' for at, spare in zip(starts, spares))}]"

    def blend(self, terms):
        total = terms[0]
        for term in terms[1:]:
            total = f"({self.pick(*ARITHMETIC[:7], 'np.maximum({}, {})').format(total, term)})"
        return self.pick("{}", "{}", "{} * 0.5", "{} * 0.25", "{} // 2", "{} * x").format(total)

    def neighbours(self, names, shape):
        terms = [self.window(self.pick(*names), shape) for _ in range(self.pick(2, 3, 3, 4))]
        return self.blend(terms + [self.operand(shape, 1)] * self.chance(0.15))

    def rolls(self, name):
        rank = len(self.scope.arrays[name])
        shifted = [f"np.roll({name}, {self.pick(1, -1)}, {self.random.randrange(rank)})" for _ in range(2)]
        return self.blend([*shifted, name][: self.pick(2, 3)])

    def at(self, name, *indices):
        return f"{name}[{', '.join(indices)}]"

    def small(self, bound):
        """A Python `int` below `bound` that depends on the data."""
        return f"int({self.element()}) % {bound}"
