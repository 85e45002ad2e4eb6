"""Makes a whole program from a source of random numbers."""

import math
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from hypothesis import strategies

from tests.fuzz.array_idioms import ON_ARRAYS, ArrayIdioms
from tests.fuzz.column_idioms import ON_COLUMNS, ColumnIdioms
from tests.fuzz.ensemble_idioms import ON_ENSEMBLES, EnsembleIdioms
from tests.fuzz.expressions import lengths
from tests.fuzz.field_idioms import ON_FIELDS, FieldIdioms
from tests.fuzz.grid_idioms import ON_GRIDS, GridIdioms
from tests.fuzz.program import LAYOUTS, Program
from tests.fuzz.referee import Ambiguous, Referee
from tests.fuzz.scalar_idioms import ON_ELEMENTS, ScalarIdioms
from tests.fuzz.scope import Extent
from tests.fuzz.statements import Statements
from tests.fuzz.tuning import THRESHOLDS

N, M, K = Extent.of("n"), Extent.of("m"), Extent.of("k")
TRIAL_SIZES = (7, 6, 5)
TRIAL_STEPS = 8000
MOST = {"array": 150_000, "product": 4_000_000, "loops": 4000}
FAMILIES = {
    "vector": [(N,)],
    "vectors": [(N,), (N,), (M,)],
    "grid": [(N, M)],
    "table": [(N, M), (N, M), (N,), (M,)],
    "square": [(N, N), (N, N), (N,)],
    "factors": [(N, M), (M, N), (M, K), (N,)],
    "points": [(N, K), (N, K), (N,), (K,)],
    "image": [(N, M, K), (N, M, K), (N, M), (K,)],
    "batch": [(N, M, K), (M, K), (K, M), (N,)],
}
PALETTES = [
    *[["f8"]] * 5,
    *[["f4"], ["i8"], ["f8", "i8"]] * 2,
    *(["i4"], ["u1"], ["f4", "f8"], ["f4", "i4", "?"], ["u1", "i2", "f4"], ["c16", "f8"], ["c8", "f4"], ["f2", "f4"]),
    ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"],
]
# The ranges of n and m: empty and single elements, tails alone, whole vectors, swapped buffers, tiles and threads.
SCALES = {
    "tiny": ((0, 4), (0, 4)),
    "small": ((4, 20), (4, 20)),
    "medium": ((33, 90), (17, 70)),
    "large": ((200, 400), (130, 380)),
    "tall": ((20_000, 70_000), (3, 9)),
    "wide": ((3, 9), (3000, 30_000)),
    "rows": ((30, 300), (2, 5)),
}


@dataclass(frozen=True)
class Theme:
    """A style of program. Most transforms apply only where several things meet, which chance alone seldom brings."""

    forms: str = ""
    scales: str = "small small medium medium medium large large tall wide rows rows"
    families: str = " ".join(FAMILIES)
    opening: str = ""  # An idiom that the program is sure to try.

    @property
    def name(self):
        return self.opening or self.forms.partition(" ")[0] or "general"


THEMES = [
    *[Theme()] * 4,
    *[Theme("map_loop", "small medium rows tall")] * 2,
    Theme("time_loop stencil write", "medium medium large tall", "vector grid table square image"),
    Theme("index_loop write rebind", "medium large", "grid table image"),
    Theme("product define matrix", "medium large rows", "table square factors points"),
    Theme("transposed reduction define", "large large rows tall", "table square factors points image batch"),
    Theme("rolled padded joined sliced define", "small medium large"),
    Theme("masked compress scatter gathered", "medium large tall"),
    Theme("centred pairwise layered define", "small medium rows rows", "table square factors points"),
    Theme("ordered scan interpolated define", "small medium rows"),
    Theme("listing write rebind", "small medium rows"),
    Theme("recast reshaped transposed define", "small medium large rows"),
    Theme("solved drawn define", "small small rows", "table square points image batch"),
    *(Theme("", "small medium medium large", "grid table square image", idiom) for idiom in ON_ARRAYS),
    *(Theme("", "medium large", "grid table image", idiom) for idiom in ("sweeps", "stencil_chain", "marching")),
    *(Theme("", "small medium medium large", "vector vectors grid table square", idiom) for idiom in ON_FIELDS),
    *(Theme("", "small medium medium large", "vector grid grid table image", idiom) for idiom in ON_GRIDS),
    Theme("", "medium large rows", "vector vectors table points", "rebinding"),
    *(
        Theme("", "small medium medium large", "vectors grid table points", idiom)
        for idiom in ON_ENSEMBLES + ON_COLUMNS
    ),
    Theme("", "small medium", "grid table square", "wavefront"),
    *(Theme("", "small medium rows", "vector vectors table square factors points", idiom) for idiom in ON_ELEMENTS),
]


class _Writer(ArrayIdioms, ColumnIdioms, EnsembleIdioms, FieldIdioms, GridIdioms, ScalarIdioms):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        idioms = ON_ARRAYS + ON_COLUMNS + ON_ENSEMBLES + ON_FIELDS + ON_GRIDS + ON_ELEMENTS
        self.compound |= self.favour(dict.fromkeys(idioms, 0.25))


class _Drawn(Random):
    """Lets Hypothesis make each choice. Its simplest draw, 0, takes the first option and lets every chance pass."""

    def __init__(self, draw):
        super().__init__(0)
        self.draw = draw

    def getrandbits(self, count):
        return self.draw(strategies.integers(0, 2**count - 1))

    def random(self):
        return 1 - (self.getrandbits(7) + 0.5) / 128


@strategies.composite
def programs(draw, **settings):
    """A Hypothesis strategy. `reduce.py` cuts a failing program down in far fewer compilations than shrinking."""
    return generate(_Drawn(draw), **settings)


def generate(random, themes=THEMES, **settings):
    """`settings` fix fields of the `Program` that are otherwise left to chance."""
    while True:
        theme = random.choice(themes)
        source, shapes = _write(random, theme)
        calls = _choose_calls(random, Referee(source), shapes, theme.scales.split())
        needs_exact = any(ruling.needs_exact_math for _, ruling in calls)
        chosen = {
            "checked": random.random() < 0.2,
            "eager": tuple(name for name in THRESHOLDS if random.random() < 0.7) * (random.random() < 0.6),
            "most_compiles": 2 if random.random() < 0.9 else 9,
            "vector_bytes": random.choice([None, None, 16, 32, 64]),
            "math": "exact" if needs_exact or random.random() < 0.2 else "default",
        }
        program = Program(source, tuple(sizes for sizes, _ in calls), **chosen | settings)
        if calls and (program.math == "exact" or not needs_exact):
            return program


def _write(random, theme):
    family, dtypes = FAMILIES[random.choice(theme.families.split())], random.choice(PALETTES)
    shapes = dict(zip("abcd", [family[0], *random.choices(family, k=random.randint(1, 3))]))
    sizes = list(dict.fromkeys(extent for shape in shapes.values() for extent in shape))
    *arguments, returned = _arguments(random, shapes, dtypes)
    helpers, signatures = _helper(random, family[0], dtypes) if random.random() < 0.2 else ([], [])

    def source(lines):
        draws = any("rng." in line for line in lines)
        header = [f"def program({', '.join(shapes)}, p, x{', rng' * draws}):", *_measurements(shapes)]
        last = returned + ", np.random.default_rng(n)" * draws
        return "\n".join([*arguments, last, "", *helpers, *header, "    q = min(p, n)", *lines, ""])

    writer = _Writer(random, sizes, dtypes, lambda lines: _runs(random, source(lines)))
    writer.scope.arrays, writer.scope.scalars, writer.scope.points = dict(shapes), ["x"], [(N, "q")]
    writer.shapes |= {("array", shape) for shape in shapes.values()}
    writer.helpers = signatures
    writer.stress(theme.forms.split())
    if random.random() < (0.15 if theme.opening else 0.5):
        writer.buffer(writer.shape())
    early = f"{random.choice(list(writer.scope.arrays))}, x"
    writer.exit = lambda: early
    if theme.opening:
        writer.budget, writer.is_regular = random.choice([0, 0, 1, 2, 4]), random.random() < 0.7
        writer.now_and_then()
        writer.first_of(getattr(writer, theme.opening))
    wanted = {*writer.scope.arrays, *writer.scope.scalars} - shapes.keys() if theme.opening else ()
    writer.body()
    names, share = [*writer.scope.arrays, *writer.scope.scalars], random.choice([0.5, 0.8, 1])
    results = [name for name in names if name in wanted or random.random() < (0.15 if name in shapes else share)]
    if any(line.endswith(f"return {early}") for line in writer.lines):
        results = [early]
    return source([*writer.lines, f"    return {', '.join(results or names[-1:])}"]), writer.shapes


def _arguments(random, shapes, dtypes):
    lines, odd = ["def arguments(n, m, k):"], random.choice([0, 0, 0.3, 0.8])
    for seed, (name, shape) in enumerate(shapes.items()):
        twins = [other for other in list(shapes)[:seed] if shapes[other] == shape]
        if twins and random.random() < odd / 2:
            twin, view = random.choice(twins), random.choice(["", "[:]", "[::-1]", ".T" * (shape == shape[::-1]), None])
            if view is None:
                lines.append(f"    {twin} = np.concatenate(({twin}, {twin}[:1]))")
            lines.append(
                f"    {twin}, {name} = {twin}[:-1], {twin}[1:]" if view is None else f"    {name} = {twin}{view}"
            )
            continue
        layout = f", {random.choice(['F', *LAYOUTS])!r}" if random.random() < odd else ""
        special = ", special=True" * (random.random() < 0.07)
        lines.append(f"    {name} = data({seed}, {lengths(shape)}, {random.choice(dtypes)!r}{layout}{special})")
    p = random.choice(["(n + m + k) % 7", "2 + (n + m) % 4", "3", "4"])
    x = random.choice(["2.0", "0.5 * (n % 4)", "k - 3", "np.float32(k)", "np.int64(2)", "n % 2 == 1"])
    return [*lines, f"    return {', '.join(shapes)}, {p}, {x}"]


def _measurements(shapes):
    found = {extent.length: (name, at) for name, shape in shapes.items() for at, extent in enumerate(shape)}
    return [f"    {size} = {name}.shape[{at}]" for size, (name, at) in found.items()]


def _helper(random, shape, dtypes):
    """A function of two arrays of one shape, which may write to them and may return a view."""
    shape = (N, M, K)[: len(shape)]
    shapes = {"a": shape, "b": shape}
    header = ["def helper(a, b, x, p=3):", *_measurements(shapes)]
    trial = ["def arguments(n, m, k):", f"    return [data(i, {lengths(shape)}, {dtypes[0]!r}) for i in (0, 1)] + [2]"]

    def runs(lines):
        return _runs(random, "\n".join([*trial, *header, *lines]).replace("def helper", "def program"))

    writer = Statements(random, list(shape), dtypes, runs)
    writer.scope.arrays, writer.scope.scalars, writer.budget = shapes, ["x"], random.randint(1, 2)
    writer.forms |= {"reduction": 0, "product": 0, "gathered": 0, "matrix": 0, "sliced": 0, "drawn": 0}
    writer.shape = lambda: shape
    writer.exit = lambda: writer.array(shape, 1)
    writer.body()
    return [*header, *writer.lines, f"    return {writer.exit()}", ""], [("helper", shape)]


def _runs(random, source):
    """Whether the function has one right answer. Now and then, that may be an error that depends on the data."""
    try:
        error = Referee(source).rule(TRIAL_SIZES, TRIAL_STEPS).error
    except Ambiguous:
        return False
    return error is None or (isinstance(error, IndexError | ArithmeticError | AssertionError) and random.random() < 0.1)


def _choose_calls(random, referee, shapes, usual):
    """The first call compiles for constant sizes, and the second for run-time ones, which later calls mostly reuse."""
    second = random.choice(usual)
    scales = [random.choice(["tiny", *usual]), second, random.choice([second, "small"]), "small"]
    k, calls = random.choice([2, 3, 3, 4, 5, 8, 16]), []
    keeps_k, short = random.random() < 0.7, random.random() < 0.25 and random.randint(2, 5)
    for scale in scales + ["tiny"] * (random.random() < 0.3):
        sizes = (*(random.randint(*limits) for limits in SCALES[scale]), k if keeps_k else random.randint(2, 9))
        if random.random() < 0.15:
            sizes = (*(1 << size.bit_length() >> 1 for size in sizes[:2]), sizes[2])
        sizes = _within_limits((sizes[0], short or sizes[1], sizes[2]), shapes)
        for attempt in (sizes, tuple(min(size, 9 + size % 29) for size in sizes)):
            with suppress(Ambiguous):
                calls.append((attempt, referee.rule(attempt)))
                break
    return calls if any(ruling.error is None for _, ruling in calls) or random.random() < 0.2 else []


def _within_limits(sizes, shapes):
    sizes = dict(zip("nmk", sizes))
    for kind, shape in sorted(shapes, key=repr):
        bound = " * ".join(extent.bound for extent in shape) or "1"
        while eval(bound, {}, sizes) > MOST[kind]:
            largest = max((name for name in sizes if name in bound), key=sizes.get, default=None)
            if largest is None or sizes[largest] < 4:
                break
            sizes[largest] = math.floor(sizes[largest] * 0.8)
    return tuple(sizes.values())
