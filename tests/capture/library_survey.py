"""Tries the estimators, metrics and SciPy functions that the manual lists."""

import warnings
from functools import partial

import numpy as np
import scipy
import sklearn
from scipy import special, stats
from sklearn import (
    decomposition,
    discriminant_analysis,
    kernel_approximation,
    linear_model,
    metrics,
    mixture,
    naive_bayes,
    preprocessing,
)
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.metrics import pairwise

import clearwing as cw
from clearwing.ir import ops
from tests.oracle import check

VERSIONS = f"scikit-learn {sklearn.__version__} and SciPy {scipy.__version__}"

X, LABELS = make_classification(60, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
X = np.abs(X) + 0.1
TARGET, GUESS = X[:, 0] + np.sin(LABELS) + 1, X[:, 0] + X[:, 1] / 3

ESTIMATORS = [
    decomposition.PCA(3),
    decomposition.PCA(3, svd_solver="full"),
    decomposition.PCA(3, svd_solver="covariance_eigh"),
    decomposition.PCA(3, svd_solver="randomized", random_state=0),
    decomposition.PCA(0.9, svd_solver="full"),
    decomposition.PCA("mle"),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    kernel_approximation.Nystroem(n_components=9, random_state=0),
    linear_model.LinearRegression(),
    linear_model.LogisticRegression(),
    linear_model.PoissonRegressor(),
    linear_model.Ridge(),
    linear_model.Ridge(solver="svd"),
    linear_model.RidgeCV(),
    linear_model.RidgeClassifier(),
    linear_model.RidgeClassifierCV(),
    mixture.GaussianMixture(2, init_params="random", random_state=0),
    naive_bayes.GaussianNB(),
    preprocessing.Binarizer(threshold=1),
    preprocessing.KernelCenterer(),
    preprocessing.MinMaxScaler(),
    preprocessing.Normalizer(),
    preprocessing.PolynomialFeatures(),
    preprocessing.StandardScaler(),
]

FUNCTIONS = [
    (
        metrics,
        (TARGET, GUESS),
        """d2_absolute_error_score d2_pinball_score d2_tweedie_score explained_variance_score max_error
        mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss mean_poisson_deviance
        mean_squared_error mean_squared_log_error mean_tweedie_deviance median_absolute_error r2_score
        root_mean_squared_error root_mean_squared_log_error""",
    ),
    (
        metrics,
        (LABELS % 2, (GUESS > 1.5).astype(int)),
        """accuracy_score balanced_accuracy_score cohen_kappa_score confusion_matrix f1_score hamming_loss jaccard_score
        multilabel_confusion_matrix precision_score recall_score zero_one_loss""",
    ),
    (
        metrics,
        (LABELS % 2, GUESS / 9),
        "average_precision_score brier_score_loss det_curve log_loss precision_recall_curve roc_curve",
    ),
    (metrics, (X, LABELS), "calinski_harabasz_score davies_bouldin_score"),
    (
        pairwise,
        (X, X[::-1] * 0.9),
        """additive_chi2_kernel chi2_kernel cosine_distances cosine_similarity euclidean_distances laplacian_kernel
        linear_kernel manhattan_distances paired_cosine_distances paired_euclidean_distances pairwise_distances
        pairwise_kernels polynomial_kernel rbf_kernel sigmoid_kernel""",
    ),
    (special, (X,), "erf erfc expit gammaln log_softmax logsumexp ndtr softmax"),
    (stats, (X,), "entropy gmean gzscore hmean kurtosis moment rankdata sem skew tmean tvar variation zscore"),
]


def outcome(function, *arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            jitted = check(function, *arguments, backend="_evaluator")
    except cw.Unsupported:
        return "Falls back"
    graph = jitted.dispatcher.variants[0].compilation.captured.graph
    calls = [node.op.function for node in graph.body.walk() if isinstance(node.op, ops.Call)]
    return "Native" if all(str(getattr(f, "__module__", "")).startswith("numpy") for f in calls) else "Host call"


def inputs_for(estimator):
    x = X @ X.T if isinstance(estimator, preprocessing.KernelCenterer) else X
    return x, LABELS if is_classifier(estimator) else TARGET


def use_of(estimator):
    return "predict" if hasattr(estimator, "predict") else "transform"


def try_fitting(estimator):
    kind, options, use = type(estimator), estimator.get_params(), use_of(estimator)

    def fitting(x, y):
        with sklearn.config_context(array_api_dispatch=True):
            return getattr(kind(**options).fit(x, y), use)(x)

    return outcome(fitting, *inputs_for(estimator))


def try_using(estimator):
    (x, y), use = inputs_for(estimator), use_of(estimator)
    fitted = clone(estimator).fit(x, y)
    return outcome(lambda x: getattr(fitted, use)(x), x)


def try_function(function, arguments):
    return outcome(lambda *given: function(*given), *arguments)


def trials():
    """`{(group, name): trial}`, where a trial says how the entry runs."""
    found = {}
    for estimator in ESTIMATORS:
        name = repr(estimator).replace("'", '"')
        found["Fitting an estimator, and then using it", name] = partial(try_fitting, estimator)
        found["`predict` or `transform` of an estimator fitted earlier", name] = partial(try_using, estimator)
    for module, arguments, names in FUNCTIONS:
        for name in names.split():
            found[module.__name__, name] = partial(try_function, getattr(module, name), arguments)
    return found
