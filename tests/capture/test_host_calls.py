"""What capture cannot trace runs on the host, once per call and in order."""

import heapq
import logging
import math
import random
import time
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import scipy.special
import scipy.stats

import clearwing as cw
from clearwing.ir import ops
from clearwing.ir.types import Opaque
from tests.capture.programs import GRID, LONG, WHOLE, Programs, X, graph_of, nodes_of
from tests.oracle import check

program = Programs()


@program(X)
def printing(x):
    print("start", x[:2], len(x), sep="|")
    for i, value in enumerate(x):
        x[i] = 0
        if i % 4 == 0:
            print(f"{i:3d} {value:.3f} {value!r} {x[:2]} {{}}", f"{max(0, value)}")
            print("%d: %s" % (i, value), "{}".format(i))  # noqa: UP031, UP032
    return f"sum {x.sum():.1f}", str(x[0]) + "!", ", ".join(f"{v}" for v in x[:3])


@program(5, 9, 12)
def global_draws(n):
    total = np.zeros(n)
    for _ in range(7):
        total += np.random.normal(0, 1, n) * np.random.rand() + random.random()
    order = np.random.permutation(n)
    np.random.shuffle(total)
    return total[order], np.random.randint(0, n, size=(n, 2)), random.choice([1, "a"]), random.randint(0, n)


@program((np.random.default_rng(3), X), (np.random.default_rng(4), LONG))
def draws_of_a_generator(rng, x):
    weights = np.abs(x) / np.abs(x).sum()
    picked = rng.choice(len(x), size=4, p=weights)
    return x[picked] + rng.standard_normal(4, dtype=np.float32), rng.normal(x), rng.integers(10) + 1


@program(3, 4)
def generator_made_inside(seed):
    rng, inside = np.random.default_rng(seed), 0
    for _ in range(20):
        x, y = rng.random(2)
        inside += x * x + y * y < 1
    return inside


@program(GRID, GRID[:4])
def pure_library_functions(grid):
    q, r = scipy.linalg.qr(grid)
    smooth = scipy.ndimage.gaussian_filter(grid, 1.0)
    return (
        q @ r + smooth,
        scipy.special.j0(grid) * 2,
        scipy.special.comb(5, 2),
        math.comb(6, 3),
        np.finfo(grid.dtype).eps,
    )


@program(GRID)
def library_function_writes_its_argument(grid):
    out = np.zeros_like(grid)
    scipy.ndimage.uniform_filter(grid, 3, output=out)
    scipy.special.j1(grid, out=grid)
    return out + grid


@program(np.eye(2), np.array([[0.0, 1.0], [-1.0, 0.0]]))
def result_type_depends_on_data(matrix):
    values, _ = np.linalg.eig(matrix)
    return values * 2, float(abs(values[0]))


@program(X)
def heap_on_the_host(x):
    heap = []
    for value in x:
        heapq.heappush(heap, value)
    return heapq.heappop(heap), len(heap)


@program((X, iter([1.0, 2.0])))
def iterator_from_outside(x, extras):
    for extra in extras:
        x += extra
    return x


@program(X)
def warnings_are_filtered(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.warn("hidden", stacklevel=1)
    return x + 1


@program(WHOLE, WHOLE + 1, WHOLE)
def value_needed_while_compiling(whole):
    return np.ones((2, 3)).sum(axis=whole[0] % 2)


class Diverged(Exception):
    def __init__(self, step, size):
        super().__init__(f"step {step}: {size}")


@program(X, raises=Diverged)
def exception_with_fields(x):
    for step in range(50):
        x *= 2
        if x.max() > 100:
            raise Diverged(step, x.max())


@program(X)
def text_of_arrays_and_views(x):
    sums = {"all": x.sum()}
    print("x = %s" % x, b"%r" % x[:2], sums.items(), sums.keys())  # noqa: UP031
    sums["first"] = x[0]
    return str(sums.values())


@program((scipy.sparse.csr_array(np.eye(11, k=1)), X))
def objects_of_scipy(matrix, x):
    y = np.zeros(matrix.shape[0])
    for _ in range(5):
        y += matrix @ scipy.stats.norm.cdf(x + y)
    return y


test_agrees_with_python = program.test()


def test_draws_and_pure_calls_give_traced_arrays():
    sparse = scipy.sparse.eye_array(11, format="csr")
    for function, *arguments in ((global_draws, 5), (pure_library_functions, GRID), (objects_of_scipy, sparse, X)):
        calls = nodes_of(graph_of(function, *arguments), ops.Call)
        opaque = [node for node in calls if any(isinstance(value.type, Opaque) for value in node.outputs)]
        assert calls
        assert len(opaque) <= 1


def test_capture_itself_has_no_effects(tmp_path, capsys):
    def noisy(x):
        print("once")
        np.save(tmp_path / "x.npy", x + np.random.rand())

    state = np.random.get_state()[2]
    graph_of(noisy, X)
    assert (capsys.readouterr().out, list(tmp_path.iterdir()), np.random.get_state()[2]) == ("", [], state)


def test_a_time_loop_logs_saves_and_reads_the_clock(tmp_path, caplog):
    logger = logging.getLogger("simulation")

    def simulate(x, folder):
        start = time.perf_counter()
        with open(f"{folder}/log.txt", "w") as log:
            for step in range(30):
                x = x * 0.5
                if step % 10 == 0:
                    logger.warning("step %d", step)
                    log.write(f"{step}\n")
                    np.save(f"{folder}/{step:03d}.npy", x)
        return time.perf_counter() - start

    assert cw.jit(simulate, strict=True, backend="_evaluator")(X, str(tmp_path)) > 0
    assert caplog.messages == ["step 0", "step 10", "step 20"]
    assert (tmp_path / "log.txt").read_text() == "0\n10\n20\n"
    np.testing.assert_array_equal(np.load(tmp_path / "010.npy"), X / 2**11)


def test_a_progress_bar_keeps_its_loop_native(capsys):
    tqdm = pytest.importorskip("tqdm")

    def with_bars(x):
        for i in tqdm.trange(len(x)):
            x[i] += i
        bar = tqdm.tqdm(x, desc="rows")
        for value in bar:
            x[0] += value
            bar.set_postfix(last=value)
        with tqdm.tqdm(total=5) as manual:
            manual.update(5)

    check(with_bars, X, backend="_evaluator")
    assert capsys.readouterr().err.count("11/11") >= 6
    assert [loop.op.count for loop in nodes_of(graph_of(with_bars, X), ops.Loop)] == [11, 11]


def test_messages_hold_run_time_values():
    def checked(x):
        for i, value in enumerate(x):
            if value < 0:
                raise ValueError(f"item {i} is {value:.2f} {{sic}}")

    with pytest.raises(ValueError, match=r"^item 1 is -1.25 \{sic\}$"):
        cw.jit(checked, strict=True, backend="_evaluator")(X)


def test_a_library_outside_site_packages_is_still_called_on_the_host():
    def title(text):
        class Label:  # No function that is interpreted may define a class.
            pass

        print(text)

    title = type(title)(title.__code__, {"__name__": "matplotlib.pyplot"})

    def plot(x):
        title("heat")
        return x + 1

    check(plot, np.arange(3.0))
