"""What the generator knows at a line of a program: the names, and the shape of each array in terms of the sizes."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Extent:
    """The length of an axis, as source text. `cuts` are the slices that give it from an axis of length `whole`.

    It is at most `bound`, which mentions `n`, `m` and `k` only. A flattened axis has `factors`.
    """

    length: str
    whole: str
    bound: str
    cuts: tuple[str, ...] = ()
    trim: int = 0
    factors: tuple["Extent", ...] = ()

    @staticmethod
    def of(length, bound=None):
        return Extent(str(length), str(length), str(bound or length))

    @staticmethod
    def flattened(first, second):
        whole = Extent.of(f"({first.length} * {second.length})", f"{first.bound} * {second.bound}")
        return replace(whole, factors=(first, second))

    @property
    def is_whole(self):
        return self.length == self.whole

    @property
    def is_constant(self):
        return self.length.isdigit()

    def trimmed(self, count):
        """Shorter by a constant, which may be negative to undo an earlier trim."""
        trim = self.trim + count
        return Extent(f"({self.whole} - {trim})" if trim else self.whole, self.whole, self.bound, trim=trim)

    def halves(self):
        size = self.whole
        upper, lower = f"(({size} + 1) // 2)", f"({size} // 2)"
        return (
            Extent(upper, size, self.bound, ("::2", "::-2", f":{upper}", f"{lower}:")),
            Extent(lower, size, self.bound, ("1::2", "-2::-2", ":-1:2", f":{lower}", f"{upper}:")),
        )

    def split_at(self, point):
        size = self.whole
        return (
            Extent(point, size, self.bound, (f":{point}", f":{point}", f"{size} - {point}:", f"0:{point}:1")),
            Extent(f"({size} - {point})", size, self.bound, (f"{point}:", f"{point}:{size}", f":{size} - {point}")),
        )

    def slices_from(self, axis):
        """The slices that turn `axis` into this one."""
        if axis.length == self.length:
            return [":"] * 7 + ["::-1"]
        if self.is_constant and not axis.is_constant:
            return [f":{self.length}", f"-{self.length}:", f"1:{int(self.length) + 1}"]
        if axis.whole != self.whole or axis.cuts:
            return []
        if self.cuts:
            return list(self.cuts) if axis.is_whole else []
        spare = self.trim - axis.trim
        ends = [(start, start - spare) for start in range(spare + 1)]
        forwards = [f"{start or ''}:{stop or ''}" for start, stop in ends]
        counted = [f"{start}:{self.length} + {start}" for start, _ in ends]
        return forwards * 5 + counted + [f"{stop - 1}:{start - 1 if start else ''}:-1" for start, stop in ends]


@dataclass(frozen=True)
class Counter:
    """A loop's index. It stays `margin` away from both ends of `extent`."""

    name: str
    extent: Extent
    margin: int = 0


@dataclass
class Scope:
    arrays: dict[str, tuple[Extent, ...]] = field(default_factory=dict)
    scalars: list[str] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    points: list[tuple[Extent, str]] = field(default_factory=list)  # Run-time positions at which to split an axis.
    loops: tuple[Extent, ...] = ()
    depth: int = 0
    shared: frozenset[str] = frozenset()  # Names to leave unchanged, so that the trips of a loop stay independent.

    def nested(self, *loops):
        names = dict(self.arrays), [*self.scalars], [*self.counters], [*self.points]
        return Scope(*names, self.loops + loops, self.depth + 1, self.shared)

    def writable(self, names):
        return [name for name in names if name not in self.shared] or list(names)
