"""Best subset, the LAD lasso, the Dantzig selector and basis pursuit."""

import numpy as np
import pandas as pd
import pytest
import random_problems
import sparse_problems
from scipy import sparse
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.linear_model import OrthogonalMatchingPursuit, QuantileRegressor
from sparse_problems import correlated, exhaustive

import wellposed as wp
from wellposed.penalties import L1, L1L2
from wellposed.solvers import quantile, simplex


def noisy(rng, n, p):
    X = rng.normal(size=(n, p))
    return X, X[:, :3] @ [2, -1.5, 1] + 3 + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize("seed", [*range(1, 7), 159, 180, 181, 516, 715])
@pytest.mark.parametrize("kind", ["quantile", "dantzig", "pursuit"])
def test_random_problems(kind, seed):
    getattr(sparse_problems, f"check_{kind}")(seed)


@pytest.mark.parametrize("seed", [1, 2, 3, 159, 180, 181, 516, 715])
@pytest.mark.parametrize("kind", ["quantile", "dantzig"])
@pytest.mark.parametrize("method", ["tableau", "highs", "both"])
def test_each_simplex_method(monkeypatch, method, kind, seed):
    if method == "tableau":
        monkeypatch.setattr(simplex, "Highs", None)
    elif method == "highs":
        monkeypatch.setattr(simplex, "_TABLEAUS", 0)
    else:
        monkeypatch.setattr(simplex, "_LARGEST_TABLEAU", 150)
    test_random_problems(kind, seed)


@pytest.mark.parametrize("seed", range(8))
def test_quantile_loss_with_every_penalty_and_option(seed):
    random_problems.check_loss(seed, "absolute")


@pytest.mark.parametrize("seed", [1, 2, 3, 4, 1077, 1140, 1158, 1185])
def test_samples_that_share_a_variable(monkeypatch, seed):
    """The method for tall data, with a band so narrow that it is often wrong."""
    monkeypatch.setattr(quantile, "_MANY_SAMPLES", 16)
    monkeypatch.setattr(quantile, "_BAND", 0.5)
    sparse_problems.check_quantile(seed)


def test_a_pilot_that_fits_noise_is_left_early(rng, monkeypatch):
    X = sparse.random_array((2000, 3000), density=0.01, rng=rng, format="csc")
    y = X[:, :5].sum(axis=1) + rng.normal(size=2000) / 10
    alpha = np.abs(X.T @ np.sign(y - np.median(y))).max() / 2000 / 1.5
    sizes, solve = [], simplex.Program.solve
    monkeypatch.setattr(
        simplex.Program, "solve", lambda *given: sizes.append(given[1].shape[0]) or solve(*given)
    )
    found = wp.LADLasso(alpha).fit(X, y)
    assert found.status_ == "optimal" and max(sizes) < 150
    monkeypatch.setattr(quantile, "_MANY_SAMPLES", np.inf)
    np.testing.assert_allclose(found.coef_, wp.LADLasso(alpha).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize("level", [0.5, 0.2])
def test_lad_equals_scikit_learn_at_half_the_alpha(rng, level):
    X, y = noisy(rng, 2100 if level == 0.5 else 80, 4)
    ours, theirs = wp.LADLasso(0.1, quantile=level), QuantileRegressor(quantile=level, alpha=0.05)
    np.testing.assert_allclose(ours.fit(X, y).predict(X), theirs.fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("unpenalized", [None, [4]])
def test_lad_grid_starts_where_the_model_empties_despite_ties(rng, unpenalized):
    X, y = noisy(rng, 50, 30)
    options = {"loss": "absolute", "unpenalized": unpenalized}
    (top,) = wp.path(X, y > 4, L1(), n_alphas=1, **options).alphas
    fits = wp.path(X, y > 4, L1(), [top, top * (1 - 1e-6)], **options)
    assert not np.delete(fits[0].coef, 4).any() and np.delete(fits[1].coef, 4).any()


@pytest.mark.parametrize("alpha", [0.1, "cv", "bic"])
def test_lad_ignores_how_far_out_the_outliers_are(rng, alpha):
    X, y = noisy(rng, 100, 12)
    fits = [wp.LADLasso(alpha, cv=3).fit(X, np.r_[[far] * 6, y[6:]]) for far in (1e3, 1e9)]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-9)
    np.testing.assert_allclose(fits[1].coef_[:3], [2, -1.5, 1], atol=0.5)


def test_adaptive_lad_follows_the_units_of_y(rng):
    X, y = noisy(rng, 50, 6)
    model = wp.LADLasso("bic", adaptive=1)
    coef = clone(model).fit(X, y).coef_
    np.testing.assert_allclose(model.fit(X, 1e6 * y).coef_ / 1e6, coef, atol=1e-6)
    assert coef[:3].all()


@pytest.mark.parametrize(
    "model", [wp.LADLasso(0.01, max_iter=1), wp.DantzigSelector(0.01, max_iter=1)]
)
def test_the_iteration_cap_is_reported(rng, model):
    with pytest.warns(wp.ConvergenceWarning, match="Raise max_iter"):
        model.fit(*noisy(rng, 40, 30))
    assert model.path_.statuses == ("max_iter",) and model.gap_ > 1e-9


def test_dantzig_soft_thresholds_orthogonal_columns_and_refits(rng):
    X = np.linalg.qr(rng.normal(size=(40, 5)))[0] * np.sqrt(40)
    truth, options = np.array([3, -2, 0.4, 0, 1]), {"fit_intercept": False}
    plain = wp.DantzigSelector(0.5, **options).fit(X, X @ truth)
    np.testing.assert_allclose(plain.coef_, [2.5, -1.5, 0, 0, 0.5], rtol=1e-12)
    refitted = wp.DantzigSelector(0.5, refit=True, **options).fit(X, X @ truth)
    np.testing.assert_allclose(refitted.coef_, [3, -2, 0, 0, 1], rtol=1e-12)


@pytest.mark.parametrize(
    "model", [wp.DantzigSelector(0.003), wp.LADLasso(0.002), wp.BestSubset(2), wp.BasisPursuit(0.1)]
)
def test_a_huge_sparse_matrix_is_never_dense(rng, model):
    """Dense, X would take 8 GB and its Gram matrix 2 TB."""
    n, p = 2000, 500_000
    rest = sparse.random_array((n, p - 2), density=2e-5, rng=rng)
    X = sparse.hstack([sparse.csr_array(rng.normal(size=(n, 2))), rest], "csc")
    coef = model.fit(X, X[:, :2] @ np.array([2.0, -1.0])).coef_
    assert np.flatnonzero(coef).tolist() == [0, 1] and model.gap_ <= 1e-9


def test_basis_pursuit_recovers_coefficients_of_any_size(rng):
    X, truth = rng.normal(size=(50, 300)), np.zeros(300)
    truth[[3, 40, 99, 250]] = [1e3, -1, 1e-3, -1e-5]
    coef = wp.BasisPursuit(fit_intercept=False).fit(X, X @ truth).coef_
    np.testing.assert_allclose(coef, truth, rtol=1e-6)  # so the zeros are exact


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cause", ["weights", "scales"])
@pytest.mark.parametrize("span", [1e12, 1e20, 1e40])
def test_basis_pursuit_reaches_the_dearest_columns(rng, span, cause, storage):
    """Three columns are as good as free, which leaves a well-scaled program for the rest."""
    X, y, is_dear = rng.normal(size=(12, 40)), rng.normal(size=12), np.arange(40) >= 3
    costs = np.where(is_dear, span, 1.0)
    weights, scales = (costs, 1.0) if cause == "weights" else (None, 1 / costs)
    model = wp.BasisPursuit(weights=weights, fit_intercept=False).fit(storage(X * scales), y)
    parts = linprog(np.tile(is_dear, 2), A_eq=np.c_[X, -X], b_eq=y).x
    np.testing.assert_allclose(model.coef_ * scales, parts[:40] - parts[40:], atol=1e-9)
    assert model.gap_ <= 1e-9


@pytest.mark.parametrize("share", [0, 0.1])
@pytest.mark.parametrize("decades", [6, 20])
def test_feasibility_does_not_depend_on_scales(rng, decades, share):
    X, y = rng.normal(size=(12, 14)) * np.logspace(-decades, decades, 14), rng.normal(size=12)
    model = wp.BasisPursuit(share * y.std())
    assert np.std(y - model.fit(X, y).predict(X)) == pytest.approx(model.alpha, abs=1e-9)
    X = np.c_[X, rng.normal(size=(12, 16)) * 10.0**-decades]
    with pytest.raises(ValueError, match=r"infeasible.* root mean square of 1\. "):
        model.fit(np.vstack([X, X]), np.r_[y + 1, y - 1])


def test_denoising_is_the_lasso_with_that_residual(rng):
    X, y = noisy(rng, 40, 200)
    lasso = wp.Lasso(0.1).fit(X, y)
    model = wp.BasisPursuit(np.std(y - lasso.predict(X))).fit(X, y)
    np.testing.assert_allclose(model.coef_, lasso.coef_, rtol=1e-8)
    assert not wp.BasisPursuit(y.std() * 1.001).fit(X, y).coef_.any()


def test_the_elastic_net_path_tends_to_the_generalized_solution(rng):
    (X, y), weights, l2 = noisy(rng, 20, 60), rng.uniform(0.5, 2, 60), 1.4
    limit = wp.BasisPursuit(l2=l2, weights=weights).fit(X, y)
    np.testing.assert_allclose(limit.predict(X), y, atol=1e-10)
    fits = wp.path(X, y, L1L2(1 / (1 + l2), weights), [1e-3, 1e-4, 1e-5, 1e-6])
    distances = np.linalg.norm(fits.coefs.toarray() - limit.coef_, axis=1)
    assert (distances[1:] < distances[:-1] / 5).all() and distances[-1] < 1e-5
    assert np.count_nonzero(limit.coef_) > 20


@pytest.mark.parametrize(("alpha", "l2"), [(0, 0), (0, 2), (0.05, 0), (0.05, 2)])
@pytest.mark.parametrize("p", [5, 80])
def test_an_infeasible_system_is_reported(rng, p, alpha, l2):
    X = rng.normal(size=(20, p))
    y = np.r_[X[:, 0] + 1, X[:, 0] - 1]  # each sample twice, with targets that disagree
    with pytest.raises(ValueError, match=r"infeasible.* root mean square of 1\. "):
        wp.BasisPursuit(alpha, l2=l2).fit(np.vstack([X, X]), y)


def test_best_subset_equals_exhaustive_search():
    for seed in range(200):
        X, y = correlated(seed)
        model = wp.BestSubset(4).fit(X, y)
        best = exhaustive(X - X.mean(axis=0), y - y.mean(), 4)
        assert np.sum((y - model.predict(X)) ** 2) / 2 == pytest.approx(best, rel=1e-9)
        assert model.status_ == "optimal" and np.count_nonzero(model.coef_) == 4


@pytest.mark.parametrize("seed", range(4))
def test_best_subset_on_degenerate_problems(seed):
    sparse_problems.check_subsets(seed)


@pytest.mark.parametrize("method", ["exact", "omp"])
def test_every_size_of_a_path_is_bounded(method):
    X, y = correlated(3, p=10)
    path = wp.BestSubset("aic", l2=0.05, method=method).fit(X, y).path_
    A, b = (X - X.mean(axis=0)) / np.sqrt(30), (y - y.mean()) / np.sqrt(30)
    best = np.array([exhaustive(A, b, size, 0.05) for size in range(11)])
    assert (path.objectives - path.gaps * best[0] <= best + 1e-12).all()
    assert (path.objectives >= best - 1e-12).all()
    assert (set(path.statuses) == {"optimal"}) == (method == "exact")


def test_forty_features_are_proven_and_a_spent_budget_is_reported():
    X, y = correlated(1, 100, 40)
    proven = wp.BestSubset(10).fit(X, y)
    with pytest.warns(wp.ConvergenceWarning, match="1 of 1 sizes are unproven after max_nodes=20"):
        stopped = wp.BestSubset(10, max_nodes=20).fit(X, y)
    assert (proven.status_, stopped.status_, stopped.n_nodes_) == ("optimal", "max_nodes", 20)
    least = stopped.path_.objectives[0] - stopped.gap_ * y.var() / 2
    assert wp.solve(X, y, L1(), 0).objective < least < proven.path_.objectives[0]


def test_no_swap_improves_the_heuristic():
    X, y = correlated(2, 25, 70)
    model = wp.BestSubset(4).fit(X, y)
    used, A = np.flatnonzero(model.coef_), X - X.mean(axis=0)
    swaps = [[*np.delete(used, i), j] for i in range(4) for j in range(70)]
    least = min(exhaustive(A[:, each], y - y.mean(), 4) for each in swaps)
    assert model.path_.objectives[0] == pytest.approx(least / 25) and model.status_ == "heuristic"


def test_matching_pursuit_equals_scikit_learn():
    X, y = correlated(5, 40, 100)
    X /= X.std(axis=0)  # which scikit-learn assumes
    theirs = OrthogonalMatchingPursuit(n_nonzero_coefs=8).fit(X, y)
    np.testing.assert_allclose(wp.BestSubset(8, method="omp").fit(X, y).coef_, theirs.coef_)


@pytest.mark.parametrize("rule", ["ebic", "mdl", "cv-1se"])
def test_rules_find_the_true_size(rule):
    model = wp.BestSubset(rule).fit(*noisy(np.random.default_rng(4), 100, 300))
    assert np.flatnonzero(model.coef_).tolist() == [0, 1, 2] and model.size_ == 3


@pytest.mark.parametrize(("n", "p"), [(60, 60), (60, 500), (100, 20)])
def test_the_default_rule_seldom_adds_false_features(n, p):
    extra = 0
    for rng in map(np.random.default_rng, range(15)):
        X = rng.normal(size=(n, p))
        model = wp.BestSubset().fit(X, 3 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=n))
        assert model.coef_[:2].all()
        extra += model.size_ > 2
    assert extra <= 3


@pytest.mark.parametrize(("n", "l2", "size"), [(60, 0, 30), (12, 0, 11), (12, 0.1, 30)])
def test_size_counts_the_features_that_can_be_had(rng, n, l2, size):
    model = wp.BestSubset(100, l2=l2).fit(rng.normal(size=(n, 30)), rng.normal(size=n))
    assert model.size_ == np.count_nonzero(model.coef_) == size


def test_the_range_of_sizes_grows(rng):
    X = rng.normal(size=(300, 60))
    model = wp.BestSubset("mdl").fit(X, X[:, :30].sum(axis=1) + rng.normal(size=300))
    assert model.coef_[:30].all() and model.size_ <= 32
    with pytest.warns(wp.ConvergenceWarning, match="chose 10 features, the most that it tried"):
        wp.BestSubset("aic", noise_variance=1e-9).fit(X[:20], rng.normal(size=20))


@pytest.mark.parametrize(
    "model",
    [wp.BestSubset(1), wp.BestSubset(1, l2=1e-9), wp.DantzigSelector(0.5, refit=True),
     wp.BasisPursuit(), wp.BasisPursuit(l2=0.02), wp.LADLasso(0.3)],
)  # fmt: skip
def test_covariates_are_free(rng, model):
    X, site = rng.normal(size=(40, 60)), np.arange(40) % 3
    y = 2 * X[:, 7] + np.array([0.01, 5, -5])[site]
    covariates = pd.DataFrame({"site": site.astype(str)})
    fitted = wp.TableModel(model).fit(X, y, covariates=covariates)
    np.testing.assert_allclose(fitted.predict(X, covariates=covariates), y, atol=1e-6)
    assert fitted.score(X, y, covariates=covariates) == pytest.approx(1)
    assert fitted.used_columns().tolist() == [7]


@pytest.mark.parametrize("unpenalized", [[1], ["g1"], np.arange(4) == 1])
@pytest.mark.parametrize("limits", [{"positive": True}, {"bounds": (0, [9, 9, 9, 9])}])
def test_covariates_escape_bounds_and_join_the_unpenalized(rng, unpenalized, limits):
    X, age = pd.DataFrame(rng.normal(size=(40, 4))).add_prefix("g"), rng.normal(size=40)
    model = wp.TableModel(wp.Lasso(100, unpenalized=unpenalized, **limits))
    model.fit(X, 2 * X["g1"] - 3 * age, covariates={"age": age})
    np.testing.assert_allclose(model.estimator_.coef_, [0, 2, 0, 0, -3], atol=1e-7)


@pytest.mark.parametrize("kind", [int, float])
def test_numbered_categories_match_whatever_their_type(rng, kind):
    X, site = rng.normal(size=(30, 4)), np.arange(30) % 3
    declared = {"site": pd.Categorical(site.astype(kind))}
    model = wp.TableModel(wp.Lasso(100)).fit(X, 5.0 * site, covariates=declared)
    with_gap = pd.Categorical([0, 2, None])  # which pandas hands over as floats
    for new in (with_gap, [0, 2, np.nan]):
        predicted = model.predict(X[:3], covariates={"site": new})
        np.testing.assert_allclose(predicted, [0, 10, 5], atol=1e-7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wp.BestSubset(2.5), "size is 2.5"),
        (wp.BestSubset("best"), "size is 'best'"),
        (wp.BestSubset(method="lars"), "method is 'lars'"),
        (wp.BestSubset(3, method="exact"), "at most 100 features, but X has 120"),
        (wp.BestSubset(3, l2=-1), "l2 is -1"),
        (wp.LADLasso(quantile=1), "quantile's level is 1"),
        (wp.LADLasso("gcv"), "not defined for the absolute loss"),
        (wp.BasisPursuit(l2=-1), "l2 is -1"),
        (wp.DantzigSelector(-1), "alpha is -1"),
    ],
)
def test_bad_arguments_are_named(rng, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*noisy(rng, 20, 120))
