"""SciPy and scikit-learn, running on tracers as they are."""

import os
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pytest
import sklearn
from scipy import special, stats
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import clearwing as cw
from benchmarks.library_workloads import WORKLOADS
from clearwing.ir import ops
from tests.oracle import check

BACKEND = os.getenv("ORACLE_BACKEND", "_evaluator")


def labelled(seed=0, weights=None, classes=3):
    return make_classification(120, 6, n_informative=4, n_classes=classes, weights=weights, random_state=seed)


X = np.random.default_rng(0).standard_normal((120, 6)) * np.arange(1, 7)
TARGET = X @ np.arange(6.0) + np.sin(np.arange(120))


def library_calls(jitted):
    """The host calls that went to anything but NumPy."""
    graph = jitted.dispatcher.variants[0].compilation.captured.graph
    calls = [node.op for node in graph.body.walk() if isinstance(node.op, ops.Call)]
    return [call for call in calls if not str(getattr(call.function, "__module__", "")).startswith("numpy")]


def check_traced(function, *args, **options):
    jitted = check(function, *args, **{"backend": BACKEND, **options})
    assert not library_calls(jitted)
    return jitted


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lda", labelled()),
        ("pca", (X,)),
        ("ridge", (X, TARGET)),
        ("scalers", (X,)),
        ("rbf", (X / 9, X[:50] / 9)),
        ("scipy_rows", (X,)),
    ],
)
def test_workload_compiles_whole(name, arguments):
    check_traced(WORKLOADS[name][0], *arguments, backend="native")


def test_other_class_sizes_do_not_compile_again_but_another_class_does():
    jitted = check_traced(WORKLOADS["lda"][0], *labelled())
    check(jitted, *labelled(1, [0.6, 0.3, 0.1]))
    assert jitted.cache_info().compiles == 1
    check(jitted, *labelled(2, classes=4))
    assert jitted.cache_info().compiles == 2


@pytest.mark.parametrize("bad_first", [pytest.param(False, marks=pytest.mark.slow), True])
def test_bad_data_raises_the_error_of_the_library(bad_first):
    x, y = labelled()
    jitted = cw.jit(WORKLOADS["lda"][0], strict=True, backend=BACKEND)
    spoilt = np.where(x > 3, np.nan, x)
    for data in [spoilt, x, spoilt] if bad_first else [x, spoilt, x]:
        check(jitted, data, y, raises=ValueError if data is spoilt else None)
    check(jitted, x, y * 0, raises=...)
    assert not library_calls(jitted)


def test_a_fitted_model_is_a_hidden_argument_and_refitting_is_noticed():
    model = make_pipeline(StandardScaler(), PCA(3), Ridge()).fit(X, TARGET)
    jitted = check_traced(lambda x: model.predict(x), X)
    model.fit(X[::-1] ** 2, TARGET)
    check(jitted, X)
    model.set_params(pca__n_components=2, standardscaler__with_mean=False).fit(X, TARGET)
    check(jitted, X)
    assert not library_calls(jitted)


def test_a_model_as_an_argument():
    x, y = labelled()
    check_traced(lambda model, x: (model.predict_proba(x), model.predict(x)), LinearDiscriminantAnalysis().fit(x, y), x)


def test_a_fitted_model_serves_in_a_loop_after_a_write():
    scaler = StandardScaler().fit(X)

    def iterate(x, steps):
        for _ in range(steps):
            x[:] = special.softmax(scaler.transform(x), axis=1)

    check(iterate, X, 50, backend=BACKEND)


def test_fitting_an_older_model_happens_on_the_host():
    def refit(model, x):
        before = model.transform(x)
        return before, model.fit(x * 2).transform(x), model.mean_

    assert library_calls(check(refit, StandardScaler().fit(X), X, backend=BACKEND))


def test_a_model_that_outlives_the_call_holds_real_arrays():
    model = check_traced(lambda x: PCA(2).fit(x), X)(X)
    np.testing.assert_allclose(model.transform(X), PCA(2).fit_transform(X), atol=1e-12)


def test_a_model_that_the_host_touches_is_made_there():
    def adjusted(x, y):
        model = Ridge()
        model.alpha = 500.0
        return model.fit(x, y).predict(x), LinearRegression().fit(x, y).predict(x)

    assert library_calls(check(adjusted, X, TARGET, backend=BACKEND))


def test_a_returned_float_stays_a_run_time_value():
    model = PCA(2).fit(X)
    jitted = check_traced(lambda x, y: (1 - r2_score(y, x[:, 5] * 5), model.score(x)), X, TARGET)
    check(jitted, X + 1, TARGET * 2)
    assert jitted.cache_info().compiles == 1


def test_a_float_that_the_library_computes_with_is_never_compiled_in():
    jitted = check(lambda x: PCA("mle").fit_transform(x), X, backend=BACKEND)
    check(jitted, X * [1, 1, 1, 1e-3, 1e-3, 1e-3])


def test_a_changed_option_or_configuration_is_seen():
    jitted = check_traced(lambda x, gamma: rbf_kernel(x, gamma=gamma), X, 0.01)
    check(jitted, X, 0.02)
    check(jitted, X * np.nan, 0.02, raises=ValueError)
    with sklearn.config_context(assume_finite=True):
        check(jitted, X * np.nan, 0.02)
    check(jitted, X * np.nan, 0.02, raises=ValueError)


def test_draws_from_the_global_generator_happen_in_each_call():
    assert library_calls(check(lambda x: PCA(2, svd_solver="randomized").fit_transform(x), X, backend=BACKEND))
    check_traced(lambda x: PCA(2, svd_solver="randomized", random_state=0).fit_transform(x), X)


def test_a_function_outside_the_array_api_is_a_host_call_at_any_size():
    jitted = check(lambda x: special.j0(x) + stats.zscore(x[x > 0]).max(), X, backend=BACKEND)
    for rows in range(10, 15):
        check(jitted, X[:rows])
    assert jitted.cache_info().compiles == 2


@pytest.mark.parametrize("function", [special.erf, special.erfc, special.expit, special.logit, special.ndtr])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_functions_that_are_formulas(function, dtype):
    x = np.array([*np.linspace(-6, 6, 41), -800, 800, np.inf, -np.inf, np.nan], dtype)
    jitted = check_traced(lambda x: (function(x), function(x[3])), x)
    np.testing.assert_allclose(jitted(x)[0], function(x), rtol=32 * np.finfo(dtype).eps)


def test_real_arrays_that_a_library_makes_are_fresh_in_each_call():
    def program(x, n):
        chosen, nodes = Nystroem(n_components=4, random_state=0).fit(x).component_indices_, special.roots_legendre(3)[0]
        for _ in range(n):
            chosen += 1
            nodes *= 2
        return chosen, nodes

    check(program, X, 20, backend=BACKEND)


def test_a_changing_float_for_scipy_costs_no_compile():
    jitted = check(lambda x, b: special.logsumexp(x, b=b), X, 0.5, backend=BACKEND)
    check(jitted, X, 0.7)
    assert jitted.cache_info().compiles == 1


def test_mixed_dtypes_promote_as_on_numpy():
    check(lambda x, y: rbf_kernel(x, y), (X / 9).astype(np.float32), (X / 9).astype(int), backend=BACKEND)


def test_interpreted_code_gets_numpy_as_its_namespace():
    def normalised(x):
        xp = x.__array_namespace__()
        return xp.divide(x, xp.linalg.vector_norm(x, axis=0)), xp is np

    check_traced(normalised, X)


def test_users_can_add_a_library(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages"
    folder.mkdir()
    source = "def centred(x):\n    xp = x.__array_namespace__()\n    return x - xp.mean(x), xp.__name__\n"
    (folder / "centring.py").write_text(source)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("CLEARWING_LIBRARIES", "other, centring")
    centred = __import__("centring").centred
    result, namespace = cw.jit(lambda x: centred(x), strict=True, backend=BACKEND)(X)
    np.testing.assert_allclose(result, X - X.mean())
    assert namespace == "clearwing.array.namespace"


def test_the_message_names_the_missing_variable(tmp_path):
    script = """
        import numpy as np, clearwing as cw
        from scipy.special import softmax
        cw.jit(lambda x: softmax(x), strict=True)(np.ones(3))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    environment = {name: value for name, value in os.environ.items() if name != "SCIPY_ARRAY_API"}
    done = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True)
    assert "Unsupported" in done.stderr and "SCIPY_ARRAY_API=1" in done.stderr


def test_demanded_values_follow_writes_loops_and_branches():
    def program(x, n):
        scratch, other = np.zeros(x.shape), np.ones(x.shape)
        chosen = scratch if x[0, 0] > 0 else other
        for row in range(n):
            chosen[row] = x[row]
        first = StandardScaler().fit_transform(scratch + other)
        scratch[5:, 0] = np.nan if x[0, 1] > 9 else 1.0
        return first, PCA(2).fit_transform(scratch * x)

    jitted = check_traced(program, X, 100)
    check(jitted, np.where(np.arange(6) == 1, 10.0, X), 100, raises=ValueError)


@pytest.mark.slow
def test_capture_keeps_few_large_intermediates():
    x, peaks = np.random.default_rng(0).standard_normal((40_000, 10)), []

    def note_peak(program):
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    jitted = cw.jit(WORKLOADS["scalers"][0], strict=True, backend=BACKEND, on_traced=note_peak)
    jitted(x[:50])
    tracemalloc.start()
    jitted(x)
    assert x.nbytes < peaks[1] < 4 * x.nbytes
