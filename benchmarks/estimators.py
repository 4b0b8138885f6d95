"""Estimators beside scikit-learn's and himalaya's, in one process with the same threads."""

import resource
import time
import warnings

import cases
import numpy as np
from sklearn import kernel_ridge, linear_model, model_selection, svm
from threadpoolctl import threadpool_limits
from timing import case_parser, compare, note

import wellposed as wp


def lasso_cv():
    for name in cases.CANCER:
        X, y = cases.load(name)
        folds = model_selection.KFold(5, shuffle=True, random_state=0)
        compare(
            f"cross-validated lasso, {name}",
            ("alpha", lambda model: model.alpha_),
            lambda: wp.Lasso(cv=folds).fit(X, y),
            LassoCV=lambda: linear_model.LassoCV(cv=folds).fit(X, y),
            same_grid=lambda: linear_model.LassoCV(cv=folds, eps=0.01).fit(X, y),
        )


def small_fit():
    X = np.random.default_rng(0).normal(size=(100, 20))
    y = X[:, :5].sum(axis=1) + np.random.default_rng(1).normal(size=100)

    def objective(model):
        return np.mean((y - model.predict(X)) ** 2) / 2 + 0.05 * np.abs(model.coef_).sum()

    compare(
        "one lasso fit, 100 x 20",
        ("objective", objective),
        lambda: wp.Lasso(0.05).fit(X, y),
        Lasso=lambda: linear_model.Lasso(0.05).fit(X, y),
    )


def ridge():
    alphas = np.geomspace(1e3, 1e-4, 50)
    for name in ("prostate", "2000x5000", "20000x500"):
        X, y = cases.load(name)
        scale = {wp.Tikhonov: 1, linear_model.RidgeCV: len(y) - 1}
        compare(
            f"leave-one-out ridge, 50 alphas, {name}",
            ("alpha", lambda model: model.alpha_ / scale[type(model)]),
            lambda: wp.Tikhonov(alphas=alphas).fit(X, y),
            RidgeCV=lambda: linear_model.RidgeCV(alphas * (len(y) - 1)).fit(X, y),
        )


def wave(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    return X, np.sin(X[:, 0] * X[:, 1]) + np.cos(X[:, 2]) + 0.3 * rng.normal(size=n)


def kernel():
    from himalaya.kernel_ridge import KernelRidgeCV

    (X, y), (new, truth), alphas = wave(2000, 0), wave(5000, 1), np.geomspace(1e-1, 1e-7, 20)
    search = model_selection.GridSearchCV(
        kernel_ridge.KernelRidge(kernel="rbf", gamma=0.125), {"alpha": 2000 * alphas}
    )
    compare(
        "tuned kernel ridge, 20 alphas, 2,000 samples",
        ("test error", lambda model: np.mean((model.predict(new) - truth) ** 2)),
        lambda: wp.KernelTikhonov(gamma=0.125, alphas=alphas).fit(X, y),
        himalaya=lambda: KernelRidgeCV(
            2000 * alphas, kernel="rbf", kernel_params={"gamma": 0.125}
        ).fit(X, y),
        grid_search=lambda: search.fit(X, y),
    )


def hinge():
    """No intercept, since LinearSVC would penalize its own."""
    for name in ("prostate", "news20"):
        X, y = cases.load(name)
        X = X.tocsr() if name == "news20" else np.ascontiguousarray(X)
        signs = np.where(y > 0, 1, -1)
        options = {"loss": "hinge", "fit_intercept": False}

        def objective(model):
            coef = model.coef_[0]
            return np.maximum(1 - signs * (X @ coef), 0).mean() + coef @ coef / (2 * len(y))

        compare(
            f"hinge loss at C = 1, {name}",
            ("objective", objective),
            lambda: wp.Classifier(wp.penalties.L2(), alpha=1 / len(y), **options).fit(X, signs),
            LinearSVC=lambda: svm.LinearSVC(**options).fit(X, signs),
            tightened=lambda: svm.LinearSVC(tol=1e-7, max_iter=20_000, **options).fit(X, signs),
        )


def nystrom():
    """Run it alone, for a peak memory that is its own."""
    (X, y), (new, truth), start = wave(200_000, 0), wave(5000, 1), time.perf_counter()
    model = wp.KernelTikhonov().fit(X, y)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    error = np.mean((model.predict(new) - truth) ** 2)
    note(
        f"Nystrom, 200,000 samples, tuned: {seconds:.1f} s, peak {peak:.0f} MB, "
        f"gap {model.gap_:.0e}, test error {error:.3f}"
    )


if __name__ == "__main__":
    parser = case_parser(__doc__, nystrom, lasso_cv, small_fit, ridge, kernel, hinge)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(arguments.threads):
        for case in arguments.only:
            case()
