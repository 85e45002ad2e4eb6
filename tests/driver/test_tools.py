"""A jitted function in the tools that people use it from."""

import copy
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import time

import jupyter_client.manager
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import clearwing as cw

X = np.arange(6.0)


@cw.jit(strict=True)
def rosenbrock(x, stiffness=100.0):
    return np.sum(stiffness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.fixture
def shared_cache(monkeypatch):
    """Spares each child process the compile of the runtime."""
    monkeypatch.setenv("CLEARWING_CACHE", "1")


def run_script(folder, text):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(text))
    finished = subprocess.run([sys.executable, "-W", "error::UserWarning", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.splitlines()


def test_minimize():
    rosenbrock.cache_clear()
    found = scipy.optimize.minimize(rosenbrock, np.zeros(4), args=(10.0,))
    np.testing.assert_allclose(found.x, 1, atol=1e-4)
    assert rosenbrock.cache_info()[:3] == (found.nfev - 1, 1, 1)


def test_solve_ivp():
    oscillator = cw.jit(lambda t, y, omega: np.array([y[1], -(omega**2) * y[0]]), strict=True)
    solved, plain = (
        scipy.integrate.solve_ivp(function, (0, 3), [1.0, 0.0], args=(2.0,))
        for function in (oscillator, oscillator.py_func)
    )
    np.testing.assert_allclose(solved.y, plain.y, atol=1e-12)
    assert oscillator.cache_info().compiles <= 2  # The time arrives both as Python's float and as NumPy's.


def test_curve_fit_reads_the_signature():
    line = cw.jit(lambda x, slope, offset: slope * x + offset, strict=True)
    np.testing.assert_allclose(scipy.optimize.curve_fit(line, X, 3 * X + 1 + 1e-9 * X**2)[0], [3, 1])


def plain_double(x):
    return x * 2


def test_pickle_and_copy():
    assert pickle.loads(pickle.dumps(rosenbrock)) is copy.deepcopy(rosenbrock) is rosenbrock
    restored = pickle.loads(pickle.dumps(cw.jit(plain_double, strict=True, math="exact")))
    assert (restored(X).tolist(), restored.settings.math) == ((X * 2).tolist(), "exact")


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_calls_and_compiles_in_a_forked_child():
    large = np.linspace(0, 1, 400_000)
    expected = [rosenbrock(large), rosenbrock.py_func(X.astype("i4"))]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(rosenbrock, [large, X.astype("i4")]).get(120) == expected


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_fork_waits_for_another_threads_compile():
    started, finished = threading.Event(), []

    def linger(program):
        started.set()
        time.sleep(0.05)
        finished.append(program)

    thread = threading.Thread(target=cw.jit(plain_double, on_traced=linger), args=(X,))
    thread.start()
    started.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert finished
        assert pool.apply_async(cw.jit(plain_double), [X[:2]]).get(120).tolist() == [0, 2]
    thread.join()


def test_functions_of_a_script_in_other_processes(tmp_path, shared_cache):
    printed = run_script(
        tmp_path,
        """
        import multiprocessing, joblib, numpy as np, clearwing as cw

        GAIN = 2.0

        def helper(x):
            return x * GAIN

        @cw.jit(strict=True)
        def total(n):
            return float(helper(np.arange(n)).sum())

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(total, [3]))
            for GAIN in (3.0, 4.0):
                print(joblib.Parallel(2)(joblib.delayed(total)(n) for n in [3]))
        """,
    )
    assert printed == ["[6.0]", "[9.0]", "[12.0]"]


def test_a_jupyter_kernel_with_cells_redefined(tmp_path, monkeypatch, shared_cache):
    for variable in ("JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    manager, client = jupyter_client.manager.start_new_kernel()
    printed = []
    try:
        for cell in [
            "import numpy as np, clearwing as cw, joblib",
            "def helper(x):\n    return x + 1",
            "%config Completer.use_jedi = False\n@cw.jit(strict=True)\ndef f(x):\n    return helper(x).sum()",
            "print(f(np.ones(3)))",
            "def helper(x):\n    return x + 2",
            "print(f(np.ones(3)), f.cache_info().compiles)",
            "print(*joblib.Parallel(2)([joblib.delayed(f)(np.ones(2))]))",
            "@cw.jit(strict=True)\ndef f(x):\n    return helper(x).prod()\nprint(f(np.ones(3)))",
        ]:
            reply = client.execute_interactive(
                cell, timeout=120, output_hook=lambda message: printed.append(message["content"].get("text", ""))
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert "".join(printed).split() == ["6.0", "9.0", "2", "6.0", "27.0"]


@pytest.fixture
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, and then Python installs no handler."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_a_loop_and_the_function_still_works(interruptible):
    @cw.jit(strict=True)
    def spin(x, limit):
        while x[0] < limit:
            x[0] = x[0] % 1000 + 1
        return x[0]

    assert spin(np.zeros(1), 5.0) == 5
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        spin(np.zeros(1), np.inf)
    assert spin(np.zeros(1), 7.0) == 7


def test_a_failed_allocation_is_a_memory_error():
    jitted = cw.jit(lambda n: np.ones(n), strict=True)
    for n in (2, 3):
        assert jitted(n).shape == (n,)
    with pytest.raises(MemoryError):
        jitted(2**47)


def test_type_checkers_see_the_signature(tmp_path):
    api = pytest.importorskip("mypy.api")
    program = """
        import clearwing as cw
        class Model:
            @cw.jit(strict=True)
            def step(self, x: float) -> int: ...
        reveal_type(Model().step(1.0))
        Model().step("text")
        Model.step.cache_info().hits
    """
    config = tmp_path / "mypy.ini"
    config.write_text(
        "[mypy]\nfollow_imports = skip\ndisable_error_code = empty-body\n"
        "[mypy-clearwing,clearwing.driver.jit,clearwing.driver.settings,clearwing.support.*]\nfollow_imports = silent\n"
    )
    flags = ["--config-file", str(config), "--cache-dir", os.devnull]
    revealed, error, summary = api.run([*flags, "-c", textwrap.dedent(program)])[0].splitlines()
    assert revealed.endswith('int"') and 'expected "float"' in error and "1 error" in summary
