"""Every loss against cvxpy and scikit-learn."""

import numpy as np
import pytest
import random_problems
from scipy import sparse
from sklearn import linear_model, svm

import wellposed as wp
from wellposed.penalties import L1, L1L2, L2
from wellposed.solvers import choice, hinge, quasi_newton, smooth, support_vectors


@pytest.mark.parametrize("seed", [*range(84), 481])
def test_random_problem(seed):
    random_problems.check_loss(seed)


@pytest.mark.parametrize("loss", ["huber", "poisson", "logistic", "multinomial", "squared_hinge"])
@pytest.mark.parametrize("penalty", [L1(), L2()])
def test_conjugate_gradients_agree_with_the_direct_step(rng, monkeypatch, loss, penalty):
    X = sparse.random_array((200, 40), density=0.3, rng=rng)
    y = random_problems.draw_target(rng, loss, X.toarray())
    direct = wp.solve(X, y, penalty, 0.003, loss=loss)
    monkeypatch.setattr(smooth, "_LARGEST_HESSIAN", 3)
    iterative = wp.solve(X, y, penalty, 0.003, loss=loss)
    assert iterative.objective == pytest.approx(direct.objective, rel=2e-9)


@pytest.mark.parametrize("seed", range(16))
def test_steps_by_sparse_descent_agree_with_dense_steps(seed):
    rng = np.random.default_rng(seed)
    loss = ["huber", "poisson", "logistic", "squared_hinge"][seed % 4]
    X = sparse.random_array((300, 700), density=0.01, rng=rng).toarray() * rng.lognormal(size=700)
    X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 0, rng.normal(50, 1, 300)
    y = random_problems.draw_target(rng, loss, X)
    options = {"loss": loss, "fit_intercept": seed % 5 > 0, "standardize": seed % 3 == 0}
    options |= {"sample_weight": rng.integers(0, 4, 300), "unpenalized": [3], "n_alphas": 4}
    options["bounds"] = (-2, 5) if seed % 7 < 2 else None
    found, dense = (
        wp.path(each, y, L1L2([1, 0.8][seed >= 8]), **options) for each in (sparse.csr_array(X), X)
    )
    np.testing.assert_allclose(found.objectives, dense.objectives, rtol=1e-8)
    assert found.gaps.max() <= 1e-9


@pytest.mark.parametrize("seed", range(24))
def test_support_vectors_agree_with_newton(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    (n, p), loss = [(25, 60), (60, 12)][seed % 3 == 0], ["hinge", "squared_hinge"][seed % 3 == 1]
    X = rng.normal(size=(n, p)) * rng.lognormal(size=p) + rng.choice([0, 5])
    y = np.append([0, 1], X[2:, 0] + rng.normal(size=n - 2) > np.quantile(X[:, 0], rng.random()))
    X[-1], X[-2], alphas = X[0], X[1], [100, 1, 0.01, 1e-4]
    options = {"loss": loss, "fit_intercept": seed % 4 > 0, "standardize": seed % 7 < 3}
    options["sample_weight"] = rng.integers(0, 4, n) + (np.arange(n) < 2)
    options["offset"] = rng.normal(size=n) * (seed % 5 == 0)
    with monkeypatch.context() as patch:
        patch.setattr(choice, "PathSolver", None)  # the dual must need no help
        found = wp.path(X, y, L2(), alphas, **options)
    monkeypatch.setattr(choice, "suits_dual", lambda problem: False)
    newton = wp.path(X, y, L2(), alphas, **options)
    np.testing.assert_allclose(found.objectives, newton.objectives, atol=1e-8)
    assert found.gaps.max() <= 1e-9


@pytest.mark.parametrize("seed", range(12))
def test_hinges_near_the_margin_stand_for_all(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 8)) * rng.lognormal(size=8)
    y = X @ rng.normal(size=8) + rng.choice([0.01, 1, 5]) * rng.normal(size=1500)
    loss = "absolute" if seed % 4 == 3 else "hinge"
    y = y if loss == "absolute" else y > np.quantile(y, rng.uniform(0.05, 0.95))
    options = {"loss": loss, "fit_intercept": seed % 5 > 0, "sample_weight": rng.random(1500)}
    options["offset"] = rng.normal(size=1500) if seed % 7 < 2 else None
    penalty, alphas = [L1(), L1L2(0.5), L2()][seed % 3], [0.1, 0.01, 1e-4]
    found = wp.path(X, y, penalty, alphas, **options)
    monkeypatch.setattr(hinge, "_MANY_SAMPLES", np.inf)
    whole = wp.path(X, y, penalty, alphas, **options)
    np.testing.assert_allclose(found.objectives, whole.objectives, atol=2e-8)
    assert found.gaps.max() <= 1e-9


@pytest.mark.parametrize("seed", [1, 5, 11])
def test_a_free_column_of_one_class_keeps_a_modest_hinge_coefficient(seed):
    rng = np.random.default_rng(seed)
    X, y = sparse.random_array((100, 200), density=0.03, rng=rng).toarray(), rng.random(100) < 0.2
    X[:, 0], rows = 0, np.flatnonzero(~y)[:2]
    X[rows, 0] = rng.random(2)
    fit = wp.solve(X, y, L2(), 0.01, loss="hinge", unpenalized=[0], fit_intercept=False)
    assert fit.status == "optimal"
    assert np.abs(X @ fit.coef).max() < 1e4


@pytest.mark.parametrize("seed", [62, 791, 1400])
def test_a_hinge_fit_is_certified_with_many_samples_at_the_kink(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.choice([200, 1500]), 12)) > 0.7
    z = X @ rng.normal(size=12) + rng.choice([0, 0.3, 1]) * rng.normal(size=len(X))
    assert wp.solve(1.0 * X, z > np.median(z), L1(), 1e-6, loss="hinge").status == "optimal"


@pytest.mark.parametrize("seed", range(4))
def test_a_hinge_fit_survives_a_ridge_too_weak_for_its_dual(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 60))
    y = X[:, :5].sum(axis=1) + 2 * rng.normal(size=300) > 0
    found, plain = (wp.solve(X, y, L2(), alpha, loss="hinge") for alpha in (1e-40, 0))
    assert found.status == "optimal"
    assert found.objective == pytest.approx(plain.objective, abs=2e-9)


@pytest.mark.parametrize("seed", range(40))
def test_quasi_newton_agrees_with_newton(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    loss = ["huber", "poisson", "logistic", "multinomial", "squared_hinge"][seed % 5]
    n, p = [(150, 12), (40, 60), (300, 250)][seed % 3]
    X = sparse.random_array((n, p), density=0.4, rng=rng).toarray() * (np.arange(p) > 0)
    y, alphas = random_problems.draw_target(rng, loss, X), [1, 0.01, 1e-5]
    options = {"loss": loss, "fit_intercept": seed % 4 > 0, "standardize": seed % 7 < 3}
    options["sample_weight"] = rng.integers(0, 4, n) + (np.arange(n) < 10)
    options["offset"] = None if loss == "multinomial" else rng.normal(size=n) / 3
    X = sparse.csr_array(X) if seed % 2 else np.asarray(X, order="CF"[seed % 8 > 3])
    monkeypatch.setattr(choice, "suits_dual", lambda problem: False)
    monkeypatch.setattr(quasi_newton, "_LEAST_SIZE", np.inf)
    newton = wp.path(X, y, L2(), alphas, **options)
    monkeypatch.setattr(quasi_newton, "_LEAST_SIZE", 0)
    found = wp.path(X, y, L2(), alphas, **options)
    null = wp.solve(X, y, L2(), 1e12, **options).objective
    excess = (found.objectives - newton.objectives) / null
    assert (np.abs(excess) <= found.gaps + newton.gaps + 1e-13).all() and found.gaps.max() <= 1e-9
    assert not np.array_equal(found.coefs.data, newton.coefs.data)


@pytest.mark.parametrize("seed", range(24))
def test_dual_descent_agrees_with_newton(seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((120, 200), density=[0.01, 0.02, 0.2][seed % 3], rng=rng).toarray()
    X[:, 0], X[-1], X[-2] = (seed % 5 == 1) * rng.normal(5, size=120), X[0], X[1]
    X, y = sparse.csr_array(X * 10 ** rng.uniform(-2, 2)), rng.random(120) < rng.uniform(0.1, 0.5)
    options = {"loss": ["hinge", "squared_hinge"][seed % 2], "fit_intercept": seed % 8 > 1}
    options["sample_weight"], options["standardize"] = rng.integers(0, 4, 120), seed % 7 < 2
    options["offset"] = rng.normal(size=120) * (seed % 5 == 0)
    alphas = np.array([1e4, 10, 0.01, 1e-4]) * (1 if options["standardize"] else X.max() ** 2)
    newton = wp.path(X, y, L2(), alphas, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(support_vectors, "_MANY_FEATURES", 0)
        patch.setattr(choice, "PathSolver", None)  # the dual must need no help
        dual = wp.path(X, y, L2(), alphas, **options)
    np.testing.assert_allclose(dual.objectives, newton.objectives, atol=4e-9)


@pytest.mark.parametrize("loss", random_problems.LOSSES)
def test_grid_starts_at_the_empty_model(rng, loss):
    X = rng.normal(size=(60, 100))
    y = random_problems.draw_target(rng, loss, X)
    fits = wp.path(X, y, L1L2(0.8), loss=loss, n_alphas=3)
    assert not fits[0].coef.any() and fits[1].coef.any()
    if loss != "hinge":  # whose empty model has many dual points, so the start is only a bound
        assert wp.solve(X, y, L1L2(0.8), fits.alphas[0] * 0.9999, loss=loss).coef.any()


@pytest.mark.parametrize("classes", [2, 3])
def test_logistic_regression_translates(rng, classes):
    X, y = rng.normal(size=(90, 8)), np.arange(90) % classes
    X[:, 0] += y
    peer = linear_model.LogisticRegression(tol=1e-12, solver="newton-cg").fit(X, y)
    ours = wp.Classifier(L2(), alpha=1 / 90).fit(X, y)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)


def test_support_vector_machines_translate(rng):
    X, y = rng.normal(size=(80, 6)), np.arange(80) % 2
    X[:, 0] += 2 * y
    ours = wp.Classifier(L2(), "hinge", alpha=1 / (3 * 80)).fit(X, y)
    np.testing.assert_allclose(
        ours.coef_, svm.SVC(C=3, kernel="linear", tol=1e-9).fit(X, y).coef_, atol=1e-4
    )
    ours = wp.Classifier(L2(), "squared_hinge", alpha=1 / (3 * 80), fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(
        ours.coef_, svm.LinearSVC(C=3, fit_intercept=False, tol=1e-10).fit(X, y).coef_, atol=1e-6
    )


def test_an_offset_is_an_exposure(rng):
    X, exposure = rng.normal(size=(100, 4)), rng.uniform(1, 9, 100)
    counts = rng.poisson(exposure * np.exp(X[:, 0] / 2))
    peer = linear_model.PoissonRegressor(
        alpha=0.1 / exposure.mean(), tol=1e-12, solver="newton-cholesky"
    ).fit(X, counts / exposure, exposure)
    ours = wp.Regressor(L2(), "poisson", alpha=0.1).fit(X, counts, offset=np.log(exposure))
    np.testing.assert_allclose(
        ours.predict(X, np.log(exposure)), exposure * peer.predict(X), rtol=1e-7
    )
    with pytest.raises(ValueError, match="fitted with an offset"):
        ours.predict(X)


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_separable_classes_have_no_optimum(rng, loss):
    X = rng.normal(size=(40, 3))
    with pytest.raises(ValueError, match="no optimum exists"):
        wp.solve(X, X[:, 0] > 0, L1(), 0, loss=loss)
    y = np.arange(40) % 2
    X[:, 1] = (y == 1) & (np.arange(40) < 10)  # separates just a few samples
    with pytest.raises(ValueError, match="no optimum exists"):
        wp.solve(X, y, L2(), 0.1, loss=loss, unpenalized=[1])
    assert wp.solve(X, X[:, 0] > 0, L1(), 1e-6, loss=loss).status == "optimal"


def test_counts_that_are_all_zero_in_a_category_have_no_optimum():
    with pytest.raises(ValueError, match="no optimum exists"):
        wp.solve([[0], [0], [1], [1]], [2, 3, 0, 0], L1(), 0, loss="poisson")


@pytest.mark.parametrize("loss", ["logistic", "hinge", "multinomial"])
def test_a_stopped_fit_reports_a_true_gap(rng, loss):
    X = rng.normal(size=(50, 200))
    y = random_problems.draw_target(rng, loss, X)
    with pytest.warns(wp.ConvergenceWarning):
        fit = wp.solve(X, y, L1(), 1e-3, loss=loss, max_iter=1)
    excess = fit.objective - wp.solve(X, y, L1(), 1e-3, loss=loss).objective
    assert fit.status == "max_iter" and 0 < excess <= fit.gap * max(fit.objective, np.log(3))
