import time

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import Reference
from sklearn import linear_model
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
)

import wellposed as wp
from wellposed.penalties import L1, L1L2, L2
from wellposed.tuning import rules


def sparse_truth(rng, n, p, noise=1.0):
    X = rng.normal(size=(n, p))
    return X, X[:, :4] @ [3, -3, 2, -2] + noise * rng.normal(size=n)


@pytest.mark.parametrize("shape", [(40, 90), (200, 15)])
@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(4)])
def test_cross_validation_matches_scikit_learn(rng, shape, cv):
    X, y = sparse_truth(rng, *shape)
    ours = wp.ElasticNet(l1_ratio=[0.3, 0.95], alphas=np.geomspace(2, 0.02, 9), cv=cv).fit(X, y)
    peer = linear_model.ElasticNetCV(
        l1_ratio=[0.3, 0.95], alphas=ours.alphas, cv=cv, tol=1e-12, max_iter=10**6
    ).fit(X, y)
    np.testing.assert_allclose(
        [2 * each.errors for each in ours.curves_], peer.mse_path_.mean(axis=2), rtol=1e-7
    )
    assert (ours.alpha_, ours.l1_ratio_) == (peer.alpha_, peer.l1_ratio_)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-8)


@pytest.mark.parametrize("kept", [0, 2**24])
@pytest.mark.parametrize("options", [{"standardize": True}, {"adaptive": 1, "relax": 0.3}])
def test_held_out_predictions_come_from_folds_that_learn_everything(
    rng, monkeypatch, kept, options
):
    monkeypatch.setattr(rules, "_KEPT_SCORES", kept)
    (X, y), groups = sparse_truth(rng, 40, 30), np.arange(40) // 4
    model = wp.Lasso(cv=GroupKFold(3), **options).fit(X, y, groups=groups)
    expected = cross_val_predict(
        wp.Lasso(model.alpha_, **options), X, y, cv=GroupKFold(3), groups=groups
    )
    np.testing.assert_allclose(model.held_out_, expected, atol=1e-8)


def test_one_standard_error_rule_and_leave_one_out(rng):
    X, y = sparse_truth(rng, 30, 40)
    best, cautious = wp.Lasso().fit(X, y), wp.Lasso("cv-1se").fit(X, y)
    curve, at = best.curve_, best.curve_.errors.argmin()
    assert (
        cautious.alpha_
        == curve.grid[curve.errors <= curve.errors[at] + curve.standard_errors[at]].max()
        > best.alpha_
    )
    np.testing.assert_allclose(
        wp.Lasso("loo").fit(X, y).curve_.errors, wp.Lasso(cv=LeaveOneOut()).fit(X, y).curve_.errors
    )


@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "balanced_accuracy"])
def test_any_scorer(rng, scoring):
    X, y = sparse_truth(rng, 60, 20, noise=4)
    y, alphas = np.where(y > 0, "up", "down"), [0.1, 0.03, 0.01]
    ours = wp.Classifier(alphas=alphas, cv=KFold(3), scoring=scoring).fit(X, y)
    search = GridSearchCV(wp.Classifier(), {"alpha": alphas}, cv=KFold(3), scoring=scoring).fit(
        X, y
    )
    np.testing.assert_allclose(
        -ours.curve_.errors, search.cv_results_["mean_test_score"], rtol=1e-7
    )


def test_folds_in_threads_score_their_own_predictions(rng, monkeypatch):
    def slow_scorer(model, X, y):
        time.sleep(0.01)  # lets another fold in
        return -np.mean((model.predict(X) - y) ** 2) / 2

    monkeypatch.setattr("wellposed.tuning.cross_validation._WORTH_THREADS", 0)
    monkeypatch.setattr("wellposed.threads.count", lambda: 2)
    (X, y), alphas = sparse_truth(rng, 60, 20), [0.3, 0.1, 0.03]
    scored = wp.Lasso(alphas=alphas, scoring=slow_scorer).fit(X, y)
    plain = wp.Lasso(alphas=alphas).fit(X, y)
    np.testing.assert_allclose(scored.curve_.errors, plain.curve_.errors)


@pytest.mark.parametrize("kind", [wp.Lasso, wp.EarlyStopping, wp.SignatureRegressor])
def test_given_folds_must_keep_groups_whole_and_fit_the_data(rng, kind):
    (X, y), rows = sparse_truth(rng, 60, 20), np.arange(60)
    model = kind(cv=list(KFold(3).split(X)))
    model.fit(X, y, groups=rows // 2)
    with pytest.raises(ValueError, match="cv splits a group"):
        model.fit(X, y, groups=rows % 30)
    with pytest.raises(ValueError, match="cv does not fit the 50 samples"):
        model.fit(X[:50], y[:50])


@pytest.mark.parametrize("rule", ["cv", "bic", "discrepancy"])
def test_the_grid_is_extended_past_its_edge(rng, rule):
    model = wp.Lasso(rule).fit(*sparse_truth(rng, 100, 10, noise=1e-3))
    assert model.curve_.grid[-1] < model.alpha_ < model.curve_.grid[0] / 1000


@pytest.mark.parametrize("rule", ["aic", "bic"])
def test_information_criteria_match_scikit_learn(rng, rule):
    X, y = sparse_truth(rng, 80, 12, noise=3)
    peer = linear_model.LassoLarsIC(rule).fit(X, y)
    ours = wp.Lasso(rule, alphas=peer.alphas_ * (1 + 1e-9)).fit(X, y)
    assert ours.noise_variance_ == pytest.approx(peer.noise_variance_)
    np.testing.assert_allclose(
        ours.curve_.errors - ours.curve_.errors[0], peer.criterion_ - peer.criterion_[0], atol=1e-5
    )


@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1}, {"l1_ratio": 0.3, "unpenalized": [5], "bounds": (-1, 9)}]
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(rng, options):
    X, y = sparse_truth(rng, 25, 40)

    def fit(y):
        return wp.ElasticNet(0.3, **options).fit(X, y).predict(X)

    divergence = sum((fit(y + 1e-6 * unit) - fit(y)) @ unit / 1e-6 for unit in np.eye(25))
    aic = wp.ElasticNet("aic", alphas=[0.3], noise_variance=1, **options).fit(X, y).curve_.errors[0]
    assert (aic - np.sum((y - fit(y)) ** 2)) / 2 == pytest.approx(divergence, abs=1e-3)


def test_a_multinomial_of_two_classes_has_the_logistic_criterion(rng):
    X, y = sparse_truth(rng, 50, 8, noise=4)
    two, one = (
        wp.Classifier(L2(), loss, alpha="aic", alphas=[alpha]).fit(X, y > 0)
        for loss, alpha in (("multinomial", 0.2), ("logistic", 0.1))
    )
    assert two.curve_.errors == pytest.approx(one.curve_.errors)


@pytest.mark.parametrize("rule", rules.RULES)
@pytest.mark.parametrize("shape", [(70, 500), (300, 20)])
def test_every_rule_gives_a_sensible_sparse_model(rng, rule, shape):
    model = wp.ElasticNet(rule, l1_ratio=0.99).fit(*sparse_truth(rng, *shape))
    assert np.linalg.norm(model.coef_ - np.r_[3, -3, 2, -2, np.zeros(shape[1] - 4)]) < 2
    assert np.count_nonzero(model.coef_) < (15 if rule in ("ebic", "mdl") else 50)


@pytest.mark.parametrize("rule", rules.RULES)
@pytest.mark.parametrize("kind", [wp.Tikhonov, wp.KernelTikhonov])
def test_every_rule_is_near_the_best_alpha_in_hindsight(rng, rule, kind):
    X = rng.normal(size=(600, 5)) @ rng.normal(size=(5, 150)) + 0.3 * rng.normal(size=(600, 150))
    y = X[:, :30].mean(axis=1) * 3 + rng.normal(size=600)

    def error(alpha):
        return np.mean((kind(alpha).fit(X[:100], y[:100]).predict(X[100:]) - y[100:]) ** 2)

    assert error(rule) < 1.4 * min(map(error, np.geomspace(1e-4, 100, 13)))


def test_discrepancy_matches_the_noise(rng):
    X, y = sparse_truth(rng, 200, 30)
    model = wp.Lasso("discrepancy", noise_variance=2).fit(X, y)
    assert np.mean((y - model.predict(X)) ** 2) == pytest.approx(2, rel=0.03)


def test_an_undefined_rule_is_refused(rng):
    X, y = sparse_truth(rng, 40, 6)
    with pytest.raises(ValueError, match="not defined for the hinge loss"):
        wp.Classifier(loss="hinge", alpha="bic").fit(X, y > 0)
    with pytest.raises(ValueError, match="alpha must be a rule"):
        wp.ElasticNet(1.0, l1_ratio=[0.1, 0.9]).fit(X, y)


def test_relaxed_and_adaptive_fits(rng):
    X, y = sparse_truth(rng, 60, 20)
    used = np.flatnonzero(wp.Lasso(0.5).fit(X, y).coef_)
    np.testing.assert_allclose(
        wp.Lasso(0.5, relax=0).fit(X, y).coef_[used],
        linear_model.LinearRegression().fit(X[:, used], y).coef_,
    )
    pilot = wp.Tikhonov(0.01 * (1 + 20 / 60), standardize=True).fit(X, y).coef_
    expected = Reference(X, y, 1, 1 / pilot**2).cvxpy(0.1)
    np.testing.assert_allclose(wp.Lasso(0.1, adaptive=2).fit(X, y).coef_, expected, atol=1e-6)
    assert wp.Lasso(relax=[1, 0]).fit(X, y).relax_ == 0


@pytest.mark.parametrize("classes", [2, 3])
def test_warm_start_and_class_weights(rng, classes):
    X, y = rng.normal(size=(90, 400)), np.minimum(np.arange(90) // 15, classes - 1)
    model = wp.Classifier(alpha=0.02, warm_start=True, class_weight="balanced").fit(X, y)
    cold, rounds = model.coef_, model.n_iter_
    assert model.fit(X, y).n_iter_ == 1 < rounds
    np.testing.assert_allclose(model.coef_, cold, atol=1e-7)
    np.testing.assert_allclose(
        wp.Classifier(alpha=0.02).fit(X, y, 1 / np.bincount(y)[y]).coef_, cold, atol=1e-7
    )


def test_unpenalized_columns_by_name(rng):
    X, y = sparse_truth(rng, 40, 6)
    model = wp.Regressor(L1L2(0.5), alpha=1e3, unpenalized=["g1"]).fit(
        pd.DataFrame(X).add_prefix("g"), y
    )
    np.testing.assert_allclose(model.coef_, np.eye(6)[1] * np.polyfit(X[:, 1], y, 1)[0])


def test_a_tuned_setting_of_the_penalty_is_an_attribute(rng):
    X, y = sparse_truth(rng, 40, 6)
    slope = wp.Slope(q=[0.05, 0.2], alphas=[0.1], cv=2).fit(X, y)
    groups = wp.GroupLasso([[0, 1, 2], [3, 4, 5]], l1_ratio=[0.1, 0.5], alphas=[0.1], cv=2)
    assert slope.q_ == slope.penalty_.q
    assert groups.fit(X, y).l1_ratio_ == groups.penalty_.l1_ratio


def test_plots_draw_the_fitted_values(rng):
    X, y = sparse_truth(rng, 40, 6)
    model = wp.Regressor(L1()).fit(pd.DataFrame(X).add_prefix("$g"), y)
    np.testing.assert_array_equal(
        wp.plot_curve(model, Figure().subplots()).lines[0].get_ydata(), model.curve_.errors
    )
    axes = wp.plot_path(model, Figure().subplots())
    name = axes.get_legend().get_texts()[0].get_text()
    np.testing.assert_array_equal(
        axes.lines[0].get_ydata()[::-1], model.path_.coefs.toarray()[:, int(name[2:])]
    )


def easy_problem(seed, n=60, p=30):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 3 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=n)


@pytest.mark.parametrize("unit", [1e3, 1e6])
@pytest.mark.parametrize(
    "model",
    [wp.Lasso(), wp.Lasso("bic"), wp.ElasticNet(), wp.LADLasso(), wp.DantzigSelector(),
     wp.BasisPursuit("cv"), wp.Regressor(L2()), wp.Classifier(L1()),
     wp.GroupLasso(groups=np.arange(30).reshape(10, 3).tolist())],
)  # fmt: skip
def test_a_column_in_large_units_does_not_hide_the_others(model, unit):
    X, y = easy_problem(0)
    X[:, 2] *= unit
    y = y > 0 if isinstance(model, wp.Classifier) else y
    assert model.fit(X, y).score(X, y) > 0.9


def test_scales_that_vary_a_little_keep_the_usual_grid():
    X, y = easy_problem(0)
    assert len(wp.Lasso("bic").fit(X * np.linspace(1, 6, 30), y).curve_.grid) == 100


def test_many_tiny_columns_keep_the_usual_grid():
    X, y = easy_problem(0, p=500)
    X[:, 60:] *= 1e-4
    assert len(wp.Lasso("bic").fit(X, y).curve_.grid) == 100


@pytest.mark.parametrize("model", [wp.Lasso(0.1), wp.Tikhonov(), wp.BestSubset(1)])
def test_messages_say_what_to_use_instead(model):
    X, y = easy_problem(0, p=3)
    with pytest.raises(ValueError, match="text in these columns: 'site'"):
        model.fit(pd.DataFrame(X).assign(site="north").rename(columns=str), y)
    with pytest.raises(ValueError, match="use Classifier"):
        model.fit(X, np.where(y > 0, "case", "control"))
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"X\[4, 1\] is NaN.*TableModel"):
        model.fit(X, y)
