"""Tikhonov, kernels and early stopping against closed forms and scikit-learn."""

import tracemalloc
import warnings
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import wellposed as wp
from wellposed.designs import as_design
from wellposed.solvers.refinement import refined_ridge

SHAPES = [(40, 7), (15, 60), (20, 19), (20, 20)]


@pytest.mark.parametrize("seed", range(24))
def test_large_ridge_fits_keep_every_digit(seed):
    rng = np.random.default_rng(seed)
    (n, p), outputs = (
        [(1700, 70), (90, 1600), (800, 160), (90, 1600)][seed // 4 % 2 * 2 + seed % 2],
        [1, 3][seed // 2 % 2],
    )
    X = rng.normal(size=(n, p)) + rng.choice([0, 30]) * rng.normal(size=(n, 1))
    X = X * rng.lognormal(size=p) * (np.arange(p) != 3) + rng.choice([0, 100])
    X = X.astype(rng.choice([np.float32, float]), "CF"[seed % 3 == 0])
    Y, weights = rng.normal(size=(n, outputs)), rng.integers(0, 9, n) / 1
    options = {"fit_intercept": seed % 5 > 0, "standardize": seed % 7 < 3}
    view = as_design(X).view(weights, *options.values())
    alpha = view.norms.max() ** 2 * 10.0 ** rng.uniform(-6, 0)
    left, values, right = np.linalg.svd(view.gather(np.arange(p)).T, full_matrices=False)
    targets = np.array([view.transform_target(y)[0] for y in Y.T])
    exact = targets @ left * (values / (values**2 + alpha)) @ right
    if alpha > 1e-4 * values[0] ** 2:
        assert refined_ridge(view, targets, alpha) is not None
    for model in wp.Tikhonov(alpha), wp.Regressor(wp.penalties.L2(), alpha=alpha):
        found = model.set_params(**options).fit(X, Y, weights).coef_ * view.scales
        assert np.abs(found - exact).max() < 1e-7 * np.abs(exact).max() and model.gap_ < 1e-9
        residuals = weights @ (Y - model.predict(X.astype(float))) / weights.sum()
        assert not options["fit_intercept"] or np.abs(residuals).max() < 1e-9
    if found := refined_ridge(view, targets, alpha):
        assert np.abs(found[0] - exact).max() < 1e-10 * np.abs(exact).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_tikhonov_is_ridge(rng, shape, storage, fit_intercept):
    X = rng.normal(1, size=shape)
    Y = rng.normal(size=(shape[0], 3))
    weights = rng.uniform(size=shape[0])
    ours = wp.Tikhonov(0.3, fit_intercept=fit_intercept).fit(storage(X), Y, weights)
    peer = Ridge(0.3 * weights.sum(), fit_intercept=fit_intercept).fit(X, Y, weights)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-9)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-8)
    assert ours.gap_ < 1e-9


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("order", [None, 0, 2])
def test_penalty_matrix_and_prior(rng, shape, storage, order):
    (n, p), X, y = shape, rng.normal(size=shape), rng.normal(size=shape[0])
    L = np.diff(np.diag(rng.uniform(1, 2, p) if order == 0 else np.ones(p)), order or 0, axis=0)
    prior = rng.normal(size=p)
    A = X - X.mean(axis=0)
    expected = np.linalg.solve(A.T @ A / n + 0.2 * L.T @ L, A.T @ y / n + 0.2 * L.T @ L @ prior)
    model = wp.Tikhonov(0.2, matrix=None if order is None else L, prior=prior).fit(storage(X), y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-7)
    assert model.intercept_ == pytest.approx(np.mean(y - X @ expected), abs=1e-7)


def test_alpha_zero_is_least_squares_even_when_ill_conditioned(rng):
    X, y = np.vander(np.linspace(0, 1, 80), 12)[:, :-1], rng.normal(size=80)
    A = np.column_stack([X, np.ones(80)])
    np.testing.assert_allclose(
        wp.Tikhonov(0).fit(X, y).predict(X), A @ np.linalg.lstsq(A, y)[0], atol=1e-6
    )
    X, y = rng.normal(size=(10, 30)), y[:10]
    np.testing.assert_allclose(
        wp.Tikhonov(0).fit(X, y).coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-10
    )


def exact_ridge(X, y, alpha):
    """In rational arithmetic, from the dual."""
    X, y = (np.vectorize(Fraction)(each) for each in (X, y))
    X, y, n = X - X.mean(axis=0), y - y.mean(), len(y)
    system = np.c_[X @ X.T + np.diag([n * Fraction(alpha or 1e-70)] * n), y]
    for row, others in enumerate(~np.eye(n, dtype=bool)):
        system[row] /= system[row, row]
        system[others] -= np.outer(system[others, row], system[row])
    return (system[:, -1] @ X).astype(float)


@pytest.mark.parametrize("alpha", [0, 1e-6, 1])
@pytest.mark.parametrize(
    ("p", "decades", "twin"), [(10, 4, 0), (10, 4, 1), (14, 12, 1), (6, 8, 0), (7, 12, 1)]
)
def test_columns_of_any_scale_keep_their_digits(rng, p, decades, twin, alpha):
    X, y = rng.normal(size=(10, p)), rng.normal(size=10)
    X[twin] = X[0]
    X *= rng.permutation(np.logspace(-decades, decades, p))
    model = wp.Tikhonov(alpha).fit(X, y)
    np.testing.assert_allclose(model.coef_, exact_ridge(X, y, alpha), rtol=1e-8)
    assert model.gap_ <= 1e-9


@pytest.mark.parametrize("twin", [0, 1])
def test_leave_one_out_on_columns_of_any_scale(rng, twin):
    X, y = rng.normal(size=(8, 10)) * np.logspace(-6, 6, 10), rng.normal(size=8)
    X[twin] = X[0]
    expected = [
        y[rest].mean() + (row - X[rest].mean(axis=0)) @ exact_ridge(X[rest], y[rest], 1e-6)
        for row, rest in zip(X, ~np.eye(8, dtype=bool))
    ]
    model = wp.Tikhonov("loo", alphas=[1e-6]).fit(X, y)
    np.testing.assert_allclose(model.held_out_, expected, rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["plain", "matrix", "kernel"])
@pytest.mark.parametrize("least_reduced", [2, 300])
def test_leave_one_out_equals_refitting(rng, monkeypatch, shape, weighted, kind, least_reduced):
    monkeypatch.setattr("wellposed.solvers.resolvent._LEAST_REDUCED", least_reduced)
    X, n = rng.normal(size=shape), shape[0]
    y, weights = X[:, 0] + rng.normal(size=n), rng.uniform(0.2, 3, n) if weighted else np.ones(n)
    model = {
        "plain": wp.Tikhonov(),
        "matrix": wp.Tikhonov(matrix=np.diff(np.eye(shape[1]), axis=0)),
        "kernel": wp.KernelTikhonov(gamma=0.05),
    }[kind]
    alphas, expected = [1.0, 1e-2, 1e-6], np.empty((3, n))
    for place, left in np.ndindex(3, n):
        rest = np.arange(n) != left
        expected[place, left] = (
            model.set_params(alpha=alphas[place])
            .fit(X[rest], y[rest], weights[rest])
            .predict(X[[left]])[0]
        )
    model.set_params(alpha="loo", alphas=alphas).fit(X, y, weights)
    np.testing.assert_allclose(
        model.curve_.errors, np.average((expected - y) ** 2 / 2, 1, weights), rtol=1e-6
    )
    np.testing.assert_allclose(model.held_out_, expected[alphas.index(model.alpha_)], atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_gcv_follows_its_formula(rng, shape):
    (n, _), X, y = shape, rng.normal(size=shape), rng.normal(size=shape[0])
    A = X - X.mean(axis=0)
    hat = 1 / n + A @ np.linalg.solve(A.T @ A + n * 0.5 * np.eye(shape[1]), A.T)
    expected = np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / n) ** 2
    assert wp.Tikhonov("gcv", alphas=[0.5]).fit(X, y).curve_.errors[0] == pytest.approx(expected)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "polynomial", "linear"])
def test_kernels_match_scikit_learn(rng, kernel):
    X, y, new = rng.normal(1, size=(40, 3)), rng.normal(size=40), rng.normal(size=(9, 3))
    ours = wp.KernelTikhonov(0.01, kernel=kernel, gamma=0.4, fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(
        ours.predict(new),
        KernelRidge(0.4, kernel=kernel, gamma=0.4).fit(X, y).predict(new),
        atol=1e-9,
    )

    K, K_new = (
        pairwise_kernels(each, X, kernel, filter_params=True, gamma=0.4) for each in (X, new)
    )
    bordered = np.block([[K + 0.4 * np.eye(40), np.ones((40, 1))], [np.ones(40), 0]])
    *dual, intercept = np.linalg.solve(bordered, np.r_[y, 0])
    for model, train, test in (
        (ours, X, new),
        (wp.KernelTikhonov(0.01, kernel="precomputed"), K, K_new),
    ):
        np.testing.assert_allclose(
            model.set_params(fit_intercept=True).fit(train, y).predict(test),
            K_new @ dual + intercept,
            atol=1e-8,
        )


@pytest.mark.parametrize("alpha", [0.0, 1e-14, 1e-3])
def test_dependent_rows_survive_the_tridiagonal_form(rng, alpha):
    X, y = rng.normal(size=(160, 400))[np.arange(320) % 160], rng.normal(size=320)
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    filters = (values > 1e-9) * values / (values**2 + 320 * alpha + 1e-300)
    for model in (wp.Tikhonov(alpha), wp.Tikhonov(alphas=[alpha or 1e-30])):
        np.testing.assert_allclose(model.fit(X, y).coef_, y @ left * filters @ right, atol=1e-9)


@pytest.mark.parametrize("alpha", [1e-3, "loo"])
def test_an_exact_kernel_fit_holds_one_kernel(rng, monkeypatch, alpha):
    monkeypatch.setattr("wellposed.solvers.spectral._LARGEST_KEPT", 0)
    monkeypatch.setattr("wellposed.solvers.spectral._BLOCK", 2**16)
    X, model = rng.normal(size=(1300, 3)), wp.KernelTikhonov(alpha)
    model.fit(X[:400], X[:400, 0])
    tracemalloc.start()
    model.fit(X, np.sin(X[:, 0]) + rng.normal(size=1300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * 8 * 1300**2


def test_high_differences_on_a_wide_matrix_keep_their_digits(rng):
    X, y, L = rng.normal(size=(120, 400)), rng.normal(size=120), np.diff(np.eye(400), 3, axis=0)
    stacked = np.vstack([X / 120**0.5, 1e-3**0.5 * L])
    expected = np.linalg.lstsq(stacked, np.append(y / 120**0.5, np.zeros(len(L))))[0]
    model = wp.Tikhonov(1e-3, matrix=L, fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-7)


@pytest.mark.parametrize("n", [60, 299, 320, 1000])
def test_rounding_is_no_reason_for_a_small_alpha(rng, n):
    for model, p in ((wp.KernelTikhonov(), 4), (wp.Tikhonov(), n + 9)):
        assert model.fit(np.ones((n, p)), rng.normal(size=n)).alpha_ > 1e-5


def test_bad_kernels_are_refused(rng):
    K, y = rng.normal(size=(9, 9)), np.arange(9.0)
    for kernel, message in (
        (K, "symmetric"),
        (K + K.T + 2 * np.eye(9), "semidefinite"),
        (K[:, :4], "square"),
    ):
        with pytest.raises(ValueError, match=message):
            wp.KernelTikhonov(kernel="precomputed").fit(kernel, y)


def test_nystrom_is_optimal_in_the_span_of_its_centres(rng):
    X = rng.normal(size=(500, 3))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=500)
    model = wp.KernelTikhonov(1e-3, gamma=0.5, n_centres=30).fit(X, y)
    K = rbf_kernel(X - X.mean(axis=0), model.centres_, gamma=0.5)
    A = K - K.mean(axis=0)
    dual = np.linalg.solve(
        A.T @ A / 500 + 1e-3 * rbf_kernel(model.centres_, gamma=0.5), A.T @ y / 500
    )
    np.testing.assert_allclose(model.predict(X), A @ dual + y.mean(), atol=1e-7)
    assert not model.is_exact_ and model.gap_ < 1e-9


@pytest.mark.parametrize("alpha", [1e-30, 1e-300, 1e-320])
def test_a_vanishing_alpha_gives_the_unpenalized_kernel_fit(rng, alpha):
    X, y = rng.normal(size=(200, 1)), rng.normal(size=200)
    with pytest.warns(wp.ConvergenceWarning) as caught:
        model = wp.KernelTikhonov(alpha).fit(X, y)
    assert len(caught) == 1 and model.gap_ < 1
    with warnings.catch_warnings(action="ignore", category=wp.ConvergenceWarning):
        unpenalized = wp.KernelTikhonov(0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), unpenalized.predict(X), atol=1e-3)


def test_gamma_is_tuned_with_alpha(rng):
    x = rng.uniform(0, 10, (150, 1))
    assert wp.KernelTikhonov(gamma=[1e-4, 3, 1e4]).fit(x, np.sin(4 * x[:, 0])).gamma_ == 3


@pytest.mark.parametrize("kernel", [None, "linear"])
def test_landweber_is_the_neumann_series(rng, kernel):
    X, y = rng.normal(size=(30, 8)), rng.normal(size=30)
    model = wp.EarlyStopping(kernel=kernel, accelerated=False, step=0.2, cv=None, max_iter=17).fit(
        X, y
    )
    A = X - X.mean(axis=0)
    series = sum(np.linalg.matrix_power(np.eye(8) - 0.2 * A.T @ A / 30, i) for i in range(17))
    np.testing.assert_allclose(
        model.predict(X), A @ (0.2 * series @ A.T @ y / 30) + y.mean(), atol=1e-12
    )


def test_early_stopping_returns_the_best_iterate_and_acceleration_gets_there_sooner(rng):
    X = rng.normal(size=(120, 70)) * np.geomspace(1, 0.02, 70)
    y, split = X.sum(axis=1) + 0.3 * rng.normal(size=120), [(np.arange(80), np.arange(80, 120))]
    plain, fast = (wp.EarlyStopping(accelerated=each, cv=split).fit(X, y) for each in (False, True))
    for model in (plain, fast):
        assert np.mean((model.predict(X[80:]) - y[80:]) ** 2) / 2 == pytest.approx(
            model.curve_.errors.min()
        )
        assert model.n_iter_ < len(model.curve_.errors) - 1
    assert fast.n_iter_ < plain.n_iter_ / 3
    with pytest.warns(wp.ConvergenceWarning, match="max_iter=3"):
        wp.EarlyStopping(max_iter=3).fit(X, y)
