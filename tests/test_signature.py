import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import Reference
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import wellposed as wp
from wellposed.estimators.preprocessing import preprocess


def by_hand(X, y, tau, mu, ridge):
    """One list and its predictor, from scikit-learn's parts."""
    weights = compute_sample_weight("balanced", y)
    X = np.where(np.isnan(X), means := np.ma.average(np.ma.masked_invalid(X), 0, weights).data, X)
    scaler = StandardScaler().fit(X, sample_weight=weights)
    net = ElasticNet(alpha=tau / 2 + mu, l1_ratio=tau / (tau + 2 * mu), tol=1e-13, max_iter=10**6)
    used = np.flatnonzero(net.fit(scaler.transform(X), y, weights).coef_)
    model = Ridge(alpha=ridge * len(y)).fit(scaler.transform(X)[:, used], y, weights)
    return used, lambda new: model.predict(
        scaler.transform(np.where(np.isnan(new), means, new))[:, used]
    )


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("missing", [0, 0.05])
def test_both_stages_match_a_version_by_hand(two_classes, rng, missing, storage):
    X, y = two_classes[0][:, :90], np.where(two_classes[1] == "case", -1, 1)
    X[rng.random(X.shape) < missing] = np.nan
    taus, ridges, cv = [0.6, 0.2, 0.05], [0.1, 1], StratifiedKFold(3, shuffle=True, random_state=1)
    model = wp.SignatureClassifier(tau=taus, ridge=ridges, mus=[0, 0.3, 3], cv=cv).fit(
        storage(X), y
    )

    weights, errors = compute_sample_weight("balanced", y), np.zeros((3, 2))
    for train, test in cv.split(X, y):
        for i, j in np.ndindex(3, 2):
            predict = by_hand(X[train], y[train], taus[i], 0, ridges[j])[1]
            errors[i, j] += weights[test] @ (predict(X[test]) - y[test]) ** 2 / len(y)
    np.testing.assert_allclose(model.curve_.errors, errors, rtol=1e-8)
    assert errors[taus.index(model.tau_), ridges.index(model.ridge_)] == errors.min()
    for each in model.lists_:
        used, predict = by_hand(X, y, model.tau_, each.mu, model.ridge_)
        assert each.columns.tolist() == used.tolist()
        np.testing.assert_allclose(
            model.decision_function(storage(X), each.mu), predict(X), atol=1e-9
        )


def test_correlated_features_join_as_mu_grows(two_classes):
    model = wp.SignatureClassifier(tau=0.6).fit(*two_classes)
    assert set(model.features()) < set(range(6)) <= set(model.features(3))
    joined = model.companions_
    planted = joined.columns < 6
    assert (
        planted.any()
        and (joined.anchors[planted] < 6).all()
        and (joined.correlations[planted] > 0.8).all()
    )


def test_containment_is_reported_and_can_be_made_strict(rng):
    X = rng.normal(size=(30, 200)) + rng.normal(size=(30, 1))
    y = X[:, :8] @ rng.normal(size=8)
    free, strict = (
        wp.SignatureRegressor(tau=0.1, strict=each).fit(X, y).lists_ for each in (False, True)
    )
    shares = [np.isin(a.columns, b.columns).mean() for a, b in zip(free, free[1:])]  # noqa: RUF007
    assert [each.contained_in_next for each in free] == [*shares, None]
    assert min(shares) < 1
    assert [each.contained_in_next for each in strict] == [1, 1, 1, 1, None]
    assert strict[0].columns.tolist() == free[0].columns.tolist()


def test_tau_is_extended_while_the_error_clearly_falls(rng):
    X = rng.normal(size=(150, 60))
    y = X[:, :14] @ 0.7 ** np.arange(14) + 1e-3 * rng.normal(size=150)
    model = wp.SignatureRegressor().fit(X, y)
    assert model.tau_ < 0.05 * model.tau_max_
    assert set(range(12)) <= set(model.features())


@pytest.mark.parametrize("unit", [1e2, 1e4, 1e6, 1e8])
@pytest.mark.parametrize(
    ("kind", "least"), [(wp.SignatureRegressor, 0.95), (wp.SignatureClassifier, 0.85)]
)
def test_an_irrelevant_column_in_large_units_hides_nothing(kind, least, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 300)) * np.r_[unit, np.ones(299)]
    y = 2 * X[:, 1] - 2 * X[:, 2] + 0.3 * rng.normal(size=1000)
    y = y > 0 if kind is wp.SignatureClassifier else y
    model = kind(standardize=False).fit(X[:80], y[:80])
    assert model.score(X[80:], y[80:]) > least and model.gap_ <= 1e-9
    result = wp.assess(
        model, X[:80], y[:80], repeats=1, permutations=0, stability_pairs=5, n_jobs=1
    )
    assert {1, 2} <= set(result.stability.columns)


@pytest.mark.parametrize("unit", [30, 1e4, 1e7])
@pytest.mark.parametrize("p", [3, 60])
def test_the_ridge_follows_the_harmonic_mean_variance(rng, p, unit):
    X, y = rng.normal(size=(40, p)) * np.r_[np.ones(p - 1), unit], rng.normal(size=40)
    model = wp.SignatureRegressor(tau=1e-6, ridge=0.5, mus=[1], standardize=False).fit(X, y)
    X, ridge = X - X.mean(axis=0), 40 * 0.5 / np.mean(1 / X.var(axis=0))
    expected = np.linalg.solve(X.T @ X + ridge * np.eye(p), X.T @ y)
    np.testing.assert_allclose(model.coef_, expected, rtol=1e-6)


def test_many_classes_share_one_list(rng):
    y, X = np.repeat(list("abc"), 20), rng.normal(size=(60, 200))
    X[:, :3] += 4 * (y[:, None] == np.array(list("abc")))
    model = wp.SignatureClassifier().fit(X, y)
    assert {0, 1, 2} <= set(model.features())
    assert model.coef_.shape == (3, 200) and model.score(X, y) > 0.95
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_covariates_are_unpenalized_and_absorb_what_they_explain(rng):
    batch, age, X = rng.choice(list("xyz"), 60), rng.normal(50, 10, 60), rng.normal(size=(60, 80))
    X[:, 9] += 5 * (batch == "x")  # a gene that only marks the batch
    y = 4 * (batch == "x") + 0.1 * age + X[:, 2] + 0.1 * rng.normal(size=60)
    covariates = pd.DataFrame({"batch": batch, "age": age})
    model = wp.SignatureRegressor(tau=0.2, ridge=0.1, mus=[0]).fit(X, y, covariates=covariates)
    assert 9 in wp.SignatureRegressor(tau=0.2).fit(X, y).features()
    joint = np.column_stack([X, batch == "x", batch == "y", age])
    expected = Reference(joint, y, 1, np.r_[np.ones(80), 0, 0, 0], standardize=True).cvxpy(0.1)
    assert model.features() == np.flatnonzero(abs(expected[:80]) > 1e-7).tolist() == [2]
    A = np.column_stack([X[:, 2] / X[:, 2].std(), joint[:, 80:], np.ones(60)])
    refit = A @ np.linalg.solve(A.T @ A + np.diag([60 * 0.1, 0, 0, 0, 0]), A.T @ y)
    np.testing.assert_allclose(model.predict(X, covariates=covariates), refit, atol=1e-9)
    assert model.score(X, refit, covariates=covariates) == pytest.approx(1)
    with pytest.raises(ValueError, match="needs the covariate 'batch'"):
        model.predict(X)
    with pytest.warns(UserWarning, match="new categories.*'w'"):
        model.predict(X[:1], covariates={"batch": ["w"], "age": [50]})


def at_prevalence(probabilities, share):
    return probabilities[:, 1] * share / (probabilities @ [1 - share, share])


@pytest.mark.parametrize("counts", [(12, 88), (12, 28, 60)])
def test_the_predicted_class_is_the_most_probable(counts, rng):
    y, X = np.repeat(np.arange(len(counts)), counts), rng.normal(size=(100, 40))
    X[:, :2] += y[:, None] == [0, 1]
    model, new = wp.SignatureClassifier().fit(X, y), rng.normal(size=(300, 40))
    np.testing.assert_array_equal(model.predict_proba(new).argmax(axis=1), model.predict(new))


def test_ready_made_splits_are_refused(two_classes):
    with pytest.raises(ValueError, match="not the splits themselves"):
        wp.SignatureClassifier(cv=StratifiedKFold(3).split(*two_classes)).fit(*two_classes)


def test_probabilities_are_calibrated(rng):
    def draw(n):
        y, X = rng.random(n) < 0.25, rng.normal(size=(n, 100))
        X[:, :3] += y[:, None]
        return X, y

    X, y = draw(6000)
    probability = at_prevalence(wp.SignatureClassifier().fit(*draw(300)).predict_proba(X), 0.25)
    for part in np.array_split(np.argsort(probability), 4):
        assert probability[part].mean() == pytest.approx(y[part].mean(), abs=0.07)


def test_probabilities_on_noise_stay_near_the_class_shares(rng):
    model = wp.SignatureClassifier().fit(rng.normal(size=(80, 1000)), np.arange(80) < 16)
    probabilities = model.predict_proba(rng.normal(size=(200, 1000)))
    assert abs(at_prevalence(probabilities, 0.2) - 0.2).mean() < 0.1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_names(two_classes, frame):
    X, y = two_classes
    table = frame({f"g{j}": X[:, j] for j in range(300)})
    model = wp.SignatureClassifier().fit(table, y)
    names = [f"g{j}" for j in wp.SignatureClassifier().fit(X, y).features()]
    assert model.features() == model.get_feature_names_out().tolist() == names
    np.testing.assert_array_equal(model.predict(table[names[::-1]]), model.predict(table))
    with pytest.raises(ValueError, match=f"lacks 1 .* features: '{names[0]}'"):
        model.predict(table[[*names[1:], "g299"]])


def test_selects_features_in_a_pipeline(two_classes):
    pipeline = make_pipeline(wp.SignatureClassifier(default_mu=1), LogisticRegression()).fit(
        *two_classes
    )
    assert pipeline[1].n_features_in_ == len(pipeline[0].features(1))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_log_and_counts_follow_their_rules(storage):
    def transformed(X, rule):
        return sparse.csr_array(preprocess(storage(np.array(X)), rule)).toarray()

    np.testing.assert_allclose(transformed([[-5, 0, 3, np.nan]], "log"), [[0, 0, 2, np.nan]])
    expected = np.log2(1 + np.array([[2.5e5, 0, 7.5e5]] * 2))
    np.testing.assert_allclose(transformed([[1.0, 0, 3], [10, 0, 30]], "counts"), expected)
    with pytest.raises(ValueError, match=r"X\[0, 1\] is -1"):
        transformed([[1.0, -1]], "counts")
    with pytest.raises(ValueError, match=r"total count of sample \[1\] is 0"):
        transformed([[1.0, 1], [0, 0]], "counts")


def test_small_classes_get_fewer_folds_or_are_named(two_classes):
    X, y = two_classes
    assert wp.SignatureClassifier().fit(X[16:], y[16:]).features()
    with pytest.raises(ValueError, match="class 'case' has only 1 sample"):
        wp.SignatureClassifier().fit(X[17:], y[17:])


def test_too_large_a_tau_says_so(two_classes):
    with pytest.warns(UserWarning, match="selects nothing"):
        assert wp.SignatureClassifier(tau=5).fit(*two_classes).features() == []
