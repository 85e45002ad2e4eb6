"""Writes random expressions of a wanted shape. Types are left to chance: a line that NumPy rejects is tried again."""

from itertools import permutations

from tests.fuzz.scope import Extent, Scope

ARITHMETIC = ["{} + {}"] * 5 + ["{} - {}", "{} * {}"] * 3
BINARY = [
    *("np.maximum({}, {})", "np.minimum({}, {})", "{} // (abs({}) + 1)", "{} % (abs({}) + 2)", "{} / (abs({}) + 1)"),
    *("{} & {}", "{} | {}", "{} ^ {}", "{} / {}", "{} // {}", "{} % {}", "{} << ({} & 3)", "{} >> ({} & 3)"),
]
UNARY = [
    *("-{}", "abs({})", "{} % 5", "{} // 2", "{} / 2", "{} * 0.5", "{} ** 2", "~{}", "np.sign({})", "np.floor({})"),
    *("np.clip({}, -2, 3)", "np.sqrt(abs({}))", "np.floor(np.sqrt(abs({})))", "np.real({})", "np.conj({})"),
    *("rounded(np.sin({} * np.float64(1)))", "rounded(np.exp(-abs({} * np.float64(1))))"),
    *("rounded(np.tanh({} * np.float64(1)))", "rounded(np.log1p(abs({} * np.float64(1))))"),
]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
LITERALS = ["0", "1", "1", "2", "2", "3", "-1", "0.0", "1.0", "2.0", "0.5", "-2.0", "True"]
TYPED_LITERALS = ["np.float32(2)", "np.int64(3)", "np.float64(-1)", "np.int32(1)", "np.uint8(2)"]
REDUCTIONS = ["sum"] * 6 + ["max", "min", "max", "any", "all", "prod", "mean", "argmax", "argmin"]


class Expressions:
    """Each program favours a few forms, since a fault often needs several uses of one."""

    def __init__(self, random, sizes, dtypes):
        self.random, self.sizes, self.dtypes = random, sizes, dtypes
        self.scope = Scope()
        self.shapes = set()  # Those of all arrays and of all nests of loops, which limit the sizes.
        self.focus = None  # An array that operands should mostly come from.
        self.helpers = []
        self.forms = self.favour(
            dict(unary=3, choice=2, cast=1, reduction=4, scan=1, product=3, rolled=1, joined=2, padded=1, gathered=2)
            | dict(reshaped=1, transposed=1, sliced=2, created=1, windowed=1, matrix=1, helped=2)
            | dict(centred=1.5, pairwise=1, layered=0.5, solved=0.4, drawn=0.4, ordered=0.7)
            | dict(recast=0.5, interpolated=0.4)
        ) | {"binary": 10}
        self.rare = self.pick(0, 0.1, 0.3)
        self.is_regular = self.chance(0.3)  # Whether whole axes keep their direction, and indices follow the loops.

    def favour(self, weights):
        return {name: weight * self.pick(0, 0, 1, 1, 4) for name, weight in weights.items()}

    def pick(self, *options):
        return self.random.choice(options)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def chance(self, probability):
        return self.random.random() < probability

    def dtype(self):
        return repr(self.pick(*self.dtypes))

    # Shapes and indices

    def part_of(self, extent):
        """The extent itself, or that of a slice of it."""
        if extent.cuts or extent.is_constant or extent.factors or self.chance(0.45):
            return extent
        points = [point for axis, point in self.scope.points if axis == extent]
        if points and self.chance(0.5):
            return self.pick(*extent.split_at(self.pick(*points)))
        if extent.is_whole and self.chance(0.2):
            return self.pick(*extent.halves())
        return extent.trimmed(self.pick(1, 2, 2)) if extent.trim < 2 else extent

    def extent(self):
        if self.chance(0.1):
            return Extent.of(self.pick(1, 2, 3, 4))
        size = self.pick(*self.sizes)
        return self.part_of(size) if self.chance(0.3) else size

    def shape(self):
        if self.chance(0.07):
            return (Extent.flattened(self.pick(*self.sizes), self.pick(*self.sizes)),)
        if self.chance(0.25):
            return tuple(self.extent() for _ in range(self.pick(1, 1, 2, 2, 3)))
        shape = self.pick(*self.scope.arrays.values())
        return tuple(map(self.part_of, shape)) if self.chance(0.3) else shape

    def index(self, extent, taken=(), nested=False):
        """A position along the axis, mostly from a loop over it that is not `taken`."""
        counters = [counter for counter in self.scope.counters if counter.extent.length == extent.length]
        counters = [counter for counter in counters if counter.name not in taken] or counters
        if counters and (self.is_regular or self.chance(0.93)):
            counter = self.pick(*counters)
            name, size, shift = counter.name, extent.length, self.random.randint(-counter.margin, counter.margin)
            if not self.is_regular and self.chance(self.rare):
                wrapped = f"({name} + 1) % {size}", f"{name} * 2 % {size}", f"min({name} + 1, {size} - 1)"
                return self.pick(f"{size} - 1 - {name}", f"{name} - 1", f"{name} // 2", f"-{name}", *wrapped)
            return f"{name} {'+-'[shift < 0]} {abs(shift)}" if shift else name
        if not nested and self.chance(0.3 if self.scope.counters else 0.1):
            return f"int({self.element(nested=True)}) % {extent.length}"
        if self.scope.counters and self.chance(0.3):
            return f"{self.pick(*self.scope.counters).name} % {extent.length}"
        return self.pick("0", "0", "-1", "-1", "1", f"{extent.length} // 2", f"{extent.length} - 1")

    def indices(self, shape, extent):
        """An array of positions along the axis."""
        positions = f"{self.array(shape, 1)}.astype(np.intp)"
        if len(shape) == 1 and self.chance(0.5):
            positions = f"(np.arange({shape[0].length}) * {self.pick(1, 3, 7)} + {self.pick('0', '2', positions)})"
        return self.pick(*[f"{positions} % {extent.length}"] * 5, f"{positions} % {extent.length} - 1", positions)

    def subscript(self, axes, slices, nested=False):
        parts = []
        for position, extent in enumerate(axes):
            parts.append(slices.get(position) or self.index(extent, parts, nested))
        while parts and parts[-1] == ":":
            parts.pop()
        return f"[{', '.join(parts)}]" if parts else ""

    def view(self, name, shape):
        """A view of the named array with this shape, if there is one."""
        axes = self.scope.arrays[name]
        fits = [
            order
            for order in permutations(range(len(axes)), len(shape))
            if all(extent.slices_from(axes[at]) for extent, at in zip(shape, order))
        ]
        if not fits:
            return None
        order = fits[0] if self.is_regular or self.chance(0.6) else self.pick(*fits)
        options = {at: extent.slices_from(axes[at]) for extent, at in zip(shape, order)}
        slices = {at: self.pick(*texts[: 7 if self.is_regular else None]) for at, texts in options.items()}
        text, ranks = name + self.subscript(axes, slices), tuple(sorted(order).index(at) for at in order)
        return text if list(order) == sorted(order) else f"{text}.T" if len(order) == 2 else f"{text}.transpose{ranks}"

    def names(self):
        """The arrays in scope, in the order to try them: the focus and the newer ones tend to come first."""
        names = list(self.scope.arrays)
        names.sort(key=lambda name: -self.random.random() * (3 + list(self.scope.arrays).index(name)))
        return [self.focus, *names] if self.focus in names and self.chance(0.7) else names

    # Scalars

    def element(self, nested=False):
        name = self.names()[0]
        return name + self.subscript(self.scope.arrays[name], {}, nested)

    def literal(self):
        return self.pick(*TYPED_LITERALS) if self.chance(self.rare) else self.pick(*LITERALS)

    def scalar(self, depth):
        scope, in_loop = self.scope, bool(self.scope.counters)
        if depth <= 0 or self.chance(0.15):
            integers = [counter.name for counter in scope.counters] + [size.length for size in self.sizes[:1]]
            leaf = self.weighted(dict(literal=2, name=3 * bool(scope.scalars), integer=0.7, element=1 + 5 * in_loop))
            if leaf in ("name", "integer"):
                return self.pick(*(scope.scalars if leaf == "name" else integers))
            return getattr(self, leaf)()
        a, b = self.scalar(depth - 1), self.scalar(depth - 1)
        arrays = 0 if len(scope.loops) > 1 and self.chance(0.8) else 1 if in_loop else 6
        weights = dict(arithmetic=6, other=2, reduction=arrays, product=arrays / 4, masked=arrays / 6)
        match self.weighted(weights | {"drawn": self.forms["drawn"] / 4}):
            case "arithmetic":
                return f"({self.pick(*ARITHMETIC).format(a, b)})"
            case "other":
                forms = ["max({}, {})", "min({}, {})", "float({})", "int({})", "({} or {})", "({} > {})"]
                forms += [f"({{}} if {self.condition(depth - 1)} else {{}})"] * 2
                return f"({self.pick(*forms, *forms, *BINARY, *UNARY).format(a, b)})"
            case "masked":
                shape = self.shape()
                return f"{self.array(shape, depth - 1)}[{self.mask(shape, 1)}].{self.pick('sum', 'sum', 'max')}()"
            case form:
                return getattr(self, form)((), depth)

    def condition(self, depth=1):
        if self.scope.counters and self.chance(0.3):
            name = self.pick(*self.scope.counters).name
            return self.pick(f"{name} % 2", f"{name} % 3 == 1", f"{name} > 2", f"{name} == 0", f"{name} == 4")
        if depth > 0 and self.chance(0.15):
            return f"({self.condition(0)} {self.pick('and', 'or', 'and not')} {self.condition(0)})"
        return f"{self.scalar(depth)} {self.pick(*COMPARISONS)} {self.pick('0', '1', '2', self.scalar(0))}"

    # Arrays

    def array(self, shape, depth):
        """An expression of just this shape, which needs no brackets around it."""
        if not shape:
            return self.scalar(depth)
        self.shapes.add(("array", shape))
        if depth > 0 and len(shape) <= 3 and self.chance(0.85):
            return getattr(self, self.weighted(self.forms))(shape, depth - 1) or self.binary(shape, depth - 1)
        if view := next(filter(None, (self.view(name, shape) for name in self.names())), None):
            return view
        if len(shape) > 1:
            first = f"{self.array(shape[:1], 0)}[:{', None' * (len(shape) - 1)}]"
            return f"({self.pick(*ARITHMETIC).format(first, self.array(shape[1:], 0))})"
        return self.reshaped(shape, 0) or f"(np.arange({shape[0].length}) % 5)"

    def operand(self, shape, depth):
        """An expression that broadcasts to this shape."""
        if not shape or self.chance(0.2):
            return self.scalar(min(depth, self.pick(0, 0, 2)))
        if len(shape) == 1 or self.chance(0.7):
            return self.array(shape, depth)
        gone = self.random.randrange(len(shape))
        smaller = self.array(shape[:gone] + shape[gone + 1 :], depth)
        return f"{smaller}[{':, ' * gone}None]" if gone else smaller

    def mask(self, shape, depth):
        other = self.pick("0", "1", "2", self.operand(shape, 0))
        tested = self.array(shape, depth - 1)
        if len(shape) <= 2 and self.chance(0.1):
            rows = f"np.arange({shape[0].length})[:, None] {self.pick(*'+-')} " * (len(shape) == 2)
            tested, other = f"{rows}np.arange({shape[-1].length})", self.pick("1", "p", "n - 2", "n // 2")
        test = f"({tested} {self.pick(*COMPARISONS)} {other})"
        return f"({test} {self.pick(*'&|^')} {self.pick('', '~')}{self.mask(shape, 0)})" if self.chance(0.15) else test

    def binary(self, shape, depth):
        operands = [self.array(shape, depth), self.operand(shape, depth)]
        self.random.shuffle(operands)
        return f"({self.pick(*(BINARY if self.chance(self.rare) else ARITHMETIC)).format(*operands)})"

    def unary(self, shape, depth):
        return f"({self.pick(*UNARY).format(self.array(shape, depth))})"

    def choice(self, shape, depth):
        mask = self.mask(shape, depth)
        return self.pick(mask, *[f"np.where({mask}, {self.operand(shape, depth)}, {self.operand(shape, depth)})"] * 3)

    def cast(self, shape, depth):
        method = self.pick(f"astype({self.dtype()})", f"astype({self.dtype()})", "copy()", "copy('F')")
        return f"{self.array(shape, depth)}.{method}"

    def recast(self, shape, depth):
        """The bits of an array, as numbers of the same width or in narrower parts."""
        source, same, narrow = self.pick(("f4", "u4", "u2"), ("f8", "i8", "i4"), ("i2", "u2", "u1"), ("u8", "i8", "u1"))
        whole = f"{self.array(shape, depth)}.astype({source!r}, {self.pick(*'CCK')!r})"
        parts = f"{whole}.view({narrow!r}).reshape({lengths(shape)} + (-1,))"
        flipped = f"({whole}.view({same!r}) ^ 1).view({source!r})"
        return self.pick(f"({whole}.view({same!r}) % 7)", flipped, f"{parts}[..., -1]", f"{parts}.max(-1)")

    def interpolated(self, shape, depth):
        extent = self.pick(*self.sizes)
        steps = self.pick(f"np.ones({extent.length})", f"({self.indices((extent,), extent)} % 3 + 1)")
        keys = self.pick("{}", "{} * 0.75", "np.sort({} * 2.5)").format(self.array(shape, depth))
        ends = self.pick("", "", ", left=0, right=x")
        return f"np.interp({keys}, np.cumsum({steps}) - 3, {self.array((extent,), 0)}{ends})"

    def reduction(self, shape, depth):
        name, larger = self.pick(*REDUCTIONS), list(shape)
        for _ in range(1 if name.startswith("arg") or len(shape) > 1 or self.chance(0.7) else 2):
            larger.insert(self.random.randint(0, len(larger)), None)
        axes = tuple(at for at, extent in enumerate(larger) if extent is None)
        larger = tuple(extent or self.extent() for extent in larger) if shape else self.shape()
        whole = self.pick(*self.scope.arrays.values())
        if shape and len(whole) > len(shape) and whole[: len(shape)] == shape and not name.startswith("arg"):
            larger, axes = self.pick((larger, axes), (whole, tuple(range(len(shape), len(whole)))))
        operand = self.mask(larger, depth) if name in ("any", "all") else self.array(larger, depth)
        along = f"axis={axes if len(axes) > 1 else axes[0]}" if shape else ""
        if name.startswith("arg") and self.chance(0.4):
            return f"({operand}.{name}({along}) + {operand}.{name.removeprefix('arg')}({along}))"
        return f"{operand}.{name}({along})"

    def scan(self, shape, depth):
        function = self.pick("cumsum", "cumsum", "cumsum", "cumprod", "maximum.accumulate", "subtract.accumulate")
        return f"np.{function}({self.array(shape, depth)}, axis={self.random.randrange(len(shape))})"

    def ordered(self, shape, depth):
        at, extent = self.random.randrange(len(shape)), self.pick(self.extent(), self.sizes[-1])
        match self.pick("sort", "search", "middle", "keys", "member"):
            case "sort":
                return f"np.{self.pick('sort', 'argsort')}({self.array(shape, depth)}, {at}, 'stable')"
            case "keys":
                return f"np.lexsort(({self.array(shape, depth)}, {self.array(shape, 0)}), {at})"
            case "member":
                return f"np.isin({self.array(shape, depth)}, {self.array((extent,), depth)})"
            case "search":
                table, side = f"np.sort({self.array((extent,), 0)})", self.pick("left", "right")
                return f"np.searchsorted({table}, {self.array(shape, depth)}, {side!r})"
        function = self.pick("median", "median", "nanmedian", "fmin.reduce", "bitwise_xor.reduce")
        return f"np.{function}({self.array((*shape[:at], extent, *shape[at:]), depth)}, {at})"

    def product(self, shape, depth):
        inner = self.extent()
        self.shapes.add(("product", (*shape, inner)))

        def factor(*extents):
            chained = depth > 0 and self.chance(0.3)
            return self.product(extents, depth - 1) if chained else self.array(extents, depth - self.pick(0, 1))

        if len(shape) == 3:
            return f"({factor(*shape[:2], inner)} @ {factor(*shape[: self.pick(0, 1)], inner, shape[2])})"
        if not shape and self.chance(0.3):
            return f"np.trace({self.product((inner, inner), depth - 1)})"
        if len(shape) == 2 and self.chance(0.15):
            return f"np.outer({factor(shape[0])}, {factor(shape[1])})"
        split = self.pick(0, 1) if len(shape) == 1 else len(shape) // 2
        left, right, labels = (*shape[:split], inner), (inner, *shape[split:]), "ij"[: len(shape)]
        if self.chance(0.15):
            subscripts = f"{labels[:split]}z,{labels[split:]}z->{labels}"
            return f"np.einsum('{subscripts}', {factor(*left)}, {factor(*right[::-1])})"
        return self.pick("({} @ {})", "({} @ {})", "np.dot({}, {})").format(factor(*left), factor(*right))

    def rolled(self, shape, depth):
        shift = self.pick("1", "-1", "1", "-1", "2", "-5", "p", *(counter.name for counter in self.scope.counters))
        return f"np.roll({self.array(shape, depth)}, {shift}, {self.pick(*range(len(shape)), 0, None)})"

    def joined(self, shape, depth):
        at = self.random.randrange(len(shape))
        extent, before, after = shape[at], shape[:at], shape[at + 1 :]
        if extent.is_constant and len(shape) > 1:
            parts = [self.array(before + after, depth - 1) for _ in range(int(extent.length))]
            return f"np.stack([{', '.join(parts)}], {at})"
        if extent.cuts or extent.is_constant:
            return None
        one = Extent.of(1)
        splits = [(one, extent.trimmed(1)), (one, extent.trimmed(2), one), (one, one, extent.trimmed(3), one)]
        if extent.is_whole:
            splits += [extent.halves(), *(extent.split_at(p) for axis, p in self.scope.points if axis == extent)]
        extents = self.pick(*splits)[:: self.pick(1, -1)]
        parts = [self.array((*before, part, *after), depth - (len(extents) > 2)) for part in extents]
        return f"np.concatenate(({', '.join(parts)}), {at})"

    def padded(self, shape, depth):
        fixed = [extent.cuts or extent.is_constant for extent in shape]
        widths = [(0, 0) if stays else self.pick((1, 1), (1, 1), (0, 1), (2, 0), (0, 0)) for stays in fixed]
        inner = tuple(extent.trimmed(sum(ends)) if sum(ends) else extent for extent, ends in zip(shape, widths))
        mode = self.pick("", "", ", constant_values=2", ", 'edge'", ", 'wrap'", ", 'reflect'", ", 'symmetric'")
        return f"np.pad({self.array(inner, depth)}, {tuple(widths)}{mode})"

    def gathered(self, shape, depth):
        at, extent, other = self.random.randrange(len(shape)), self.extent(), self.extent()
        match self.pick("axis", "axis", "table", "pairs"):
            case "axis":
                source = self.array((*shape[:at], extent, *shape[at + 1 :]), depth)
                return f"{source}[{':, ' * at}{self.indices(shape[at : at + 1], extent)}]"
            case "table":
                return f"{self.array((extent,), depth)}[{self.indices(shape, extent)}]"
        return f"{self.array((extent, other), depth)}[{self.indices(shape, extent)}, {self.indices(shape[-1:], other)}]"

    def reshaped(self, shape, depth):
        if len(shape) == 1 and shape[0].factors:
            first, second = shape[0].factors
            if self.chance(0.25):
                return f"np.{self.pick('repeat', 'tile')}({self.array((first,), depth)}, {second.length})"
            return self.array((first, second), depth) + self.pick(".ravel()", ".reshape(-1)", ".flatten('F')")
        if len(shape) == 1:
            return None
        source = self.pick(shape[::-1], (*shape[1:], shape[0]), (Extent.flattened(*shape[:2]), *shape[2:]))
        return f"{self.array(source, depth)}.reshape({lengths(shape)}, order={self.pick(*'CCF')!r})"

    def transposed(self, shape, depth):
        return f"{self.array(shape[::-1], depth)}{'.T' if len(shape) > 1 else '[::-1]'}"

    def sliced(self, shape, depth):
        axes = [Extent.of(extent.whole, extent.bound) for extent in shape]
        slices = [self.pick(*extent.slices_from(axis) or [":"]) for extent, axis in zip(shape, axes)]
        if len(shape) < 3 and self.chance(0.4):
            at = self.random.randint(0, len(shape))
            axes.insert(at, self.extent())
            slices.insert(at, None)
        return self.array(tuple(axes), depth) + self.subscript(axes, dict(enumerate(slices)))

    def created(self, shape, depth):
        if shape[0].is_constant and self.chance(0.6):
            return f"np.array([{', '.join(self.array(shape[1:], depth) for _ in range(int(shape[0].length)))}])"
        return self.pick(
            f"np.{self.pick('zeros', 'zeros', 'ones')}({lengths(shape)}, {self.dtype()})",
            f"np.full({lengths(shape)}, {self.scalar(0)})",
            f"np.zeros_like({self.array(shape, 0)})",
            f"np.broadcast_to({self.operand(shape, depth)}, {lengths(shape)})",
        )

    def windowed(self, shape, depth):
        at = self.random.randrange(len(shape))
        if not (trim := shape[at].trim):
            return None
        source = self.array((*shape[:at], shape[at].trimmed(-trim), *shape[at + 1 :]), depth)
        windows = f"np.lib.stride_tricks.sliding_window_view({source}, {trim + 1}, {at})"
        if len(shape) == 1 and self.chance(0.3):
            return f"np.convolve({source}, {self.array((Extent.of(trim + 1),), 0)}, 'valid')"
        return self.pick(f"np.diff({source}, {trim}, {at})", f"{windows}.{self.pick('sum', 'max')}(-1)")

    def matrix(self, shape, depth):
        if len(shape) == 1:
            counts = f"{self.indices((other := self.extent(),), shape[0])} % {shape[0].length}"
            weights = self.pick("", f", weights={self.array((other,), depth)}")
            diagonal = f"np.diag({self.array(shape * 2, depth)})"
            return self.pick(diagonal, f"np.bincount({counts}{weights}, minlength={shape[0].length})")
        if len(shape) == 2 and shape[0] == shape[1] and self.chance(0.7):
            return self.pick(f"np.eye({shape[0].length})", f"np.diag({self.array(shape[:1], depth)})")
        return f"np.{self.pick('triu', 'tril')}({self.array(shape, depth)}, {self.pick(0, 0, 1, -1)})"

    def centred(self, shape, depth):
        """An array and a reduction of it, as in a softmax."""
        whole, axis = self.array(shape, depth), self.pick(-1, -1, 0, None)
        summary = f"{whole}.{self.pick('max', 'min', 'sum')}(axis={axis}, keepdims=True)"
        return f"({self.pick(*ARITHMETIC).format(whole, summary)})"

    def pairwise(self, shape, depth):
        """A reduction over all pairs of rows, as in an N-body force or a search for the nearest centre."""
        if len(shape) == 3:
            return None
        rows, others, inner = shape[0], (*shape[1:], self.pick(*self.sizes))[0], self.sizes[-1]
        self.shapes.add(("array", (rows, others, inner)))
        gaps = f"({self.array((rows, inner), 0)}[:, None] - {self.array((others, inner), depth)})"
        distances = self.pick("({} ** 2).sum(-1)", "abs({}).sum(2)", "abs({}).max(-1)").format(gaps)
        return distances if len(shape) == 2 else f"{distances}.{self.pick('min', 'argmin', 'sum')}(1)"

    def layered(self, shape, depth):
        """A costly function between two products, as in the gradient of a regression."""
        if len(shape) != 1:
            return None
        table = self.array((self.sizes[0], *shape), 0)
        scores = f"({table} @ {self.array(shape, depth)}) * np.float64(0.25)"
        return f"({table}.T @ rounded(np.{self.pick('tanh', 'sin')}({scores})))"

    def solved(self, shape, depth):
        """Linear algebra on matrices with a large diagonal, whose rows may be reversed so that pivots matter."""
        is_square = len(shape) > 1 and shape[-1] == shape[-2]
        size = shape[-min(len(shape), 2)]
        square = (*shape[:-2], size, size)
        self.shapes.add(("product", (*square, size, Extent.of(20))))
        noise = f"np.sign({self.array(square, depth)} * 1.0)"
        matrix = f"({noise} + np.eye({size.length}) * ({size.length} + 1)){self.pick('', '[..., ::-1, :]')}"
        if is_square and self.chance(0.7):
            return f"rounded({self.pick('np.linalg.inv({} / 64)', 'np.linalg.cholesky({} * 4)').format(matrix)})"
        return f"rounded(np.linalg.solve({matrix}, {self.array(shape, depth)} * 8.0))"

    def drawn(self, shape, depth):
        size = f"size={lengths(shape)}" if shape else ""
        whole = self.pick("rng.integers(5, ", "rng.integers(-2, p + 1, ", "np.random.randint(0, 4, ", "rng.poisson(2, ")
        real = self.pick("rng.random(", "np.random.random(", "rng.normal(x, 2, ", "np.random.uniform(-1, 3, ")
        return self.pick(f"{whole}{size})", f"{real}{size})", f"np.floor(4 * {real}{size}))")

    def helped(self, shape, depth):
        if not self.helpers:
            return None
        name, wanted = self.pick(*self.helpers)
        if len(wanted) != len(shape):
            return None
        return f"{name}({self.array(shape, depth)}, {self.array(shape, 0)}, {self.scalar(0)})"


def lengths(shape):
    return f"({', '.join(extent.length for extent in shape)}{',' * (len(shape) == 1)})"
