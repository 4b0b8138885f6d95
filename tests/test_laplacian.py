"""The semi-supervised estimators."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.semi_supervised import LabelSpreading
from sklearn.utils.estimator_checks import check_estimator

import wellposed as wp

MODELS = {
    "classes": wp.LaplacianClassifier(),
    "soft numbers": wp.LaplacianRegressor(0.01, standardize=True),
    "kernel classes": wp.LaplacianClassifier(0.001, kernel="rbf"),
    "kernel numbers": wp.LaplacianRegressor(kernel="rbf"),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


@pytest.fixture
def data(model, rng):
    X = rng.normal(size=(60, 6))
    y = X[:, :3] @ [2, -1.5, 1]
    y = np.digitize(y, [-1, 1]) if is_classifier(model) else y
    y[25:] = -1 if is_classifier(model) else np.nan
    return X, y


def scores(model, X, y, new=None, **options):
    fitted = clone(model).fit(X, y, **options)
    return getattr(fitted, "predict_proba", fitted.predict)(X if new is None else new)


def few_labels(truth, count, rng):
    y = np.full(len(truth), -1)
    for each in np.unique(truth):
        y[rng.choice(np.flatnonzero(truth == each), count, replace=False)] = each
    return y


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(model):
    # scikit-learn spares its own semi-supervised classes, by name, the use of -1 as a class.
    for each in check_estimator(model, on_fail=None):
        assert each["status"] != "failed" or (
            each["check_name"] == "check_classifiers_classes"
            and "-1 marks an unlabelled row" in str(each["exception"])
        ), each


@pytest.mark.parametrize(("count", "least"), [(1, 0.86), (3, 0.92), (10, 0.97)])
def test_digits_with_few_labels(count, least, rng):
    X, truth = load_digits(return_X_y=True)
    draws = [few_labels(truth, count, rng) for _ in range(4)]
    ours, theirs = (
        np.mean([(model.fit(X, y).transduction_ == truth)[y < 0] for y in draws])
        for model in (wp.LaplacianClassifier(), LabelSpreading("knn", max_iter=1000))
    )
    assert ours >= max(least, theirs)


def test_calibration_cures_a_flat_solution(rng):
    X, truth = make_blobs(1000, 30, centers=2, cluster_std=17, random_state=0)
    draws = [few_labels(truth, 2, rng) for _ in range(5)]
    plain, calibrated = (
        np.mean([model.fit(X, y).transduction_ == truth for y in draws])
        for model in (wp.LaplacianClassifier(calibrate=False), wp.LaplacianClassifier())
    )
    assert calibrated > plain + 0.1


@pytest.mark.parametrize("share", [0.0, 0.3, 0.99])
def test_calibration_leaves_a_rare_class_rare(share, rng):
    X, truth = make_blobs([570, 30], centers=[[0, 0], [6, 0]], random_state=0)
    y = np.where(rng.random(600) < share, truth, few_labels(truth, 3, rng))
    model = wp.LaplacianClassifier().fit(X, y)
    assert np.mean(model.transduction_ == truth) > 0.98
    assert (model.transduction_ == y)[y >= 0].all()
    assert (model.predict(X) == model.transduction_).all()


def test_the_plain_classifier_is_the_harmonic_solution(rng):
    W, y = rbf_kernel(rng.normal(size=(200, 2)), gamma=2), np.full(200, -1)
    y[:6] = [0, 1, 2, 2, 1, 0]
    L, known = np.diag(W.sum(axis=1)) - W, np.eye(3)[y[:6]]
    expected = np.vstack([known, -np.linalg.solve(L[6:, 6:], L[6:, :6] @ known)])
    model = wp.LaplacianClassifier(affinity="precomputed", calibrate=False).fit(W, y)
    assert_same(model.label_distributions_, expected)
    new = rng.random((3, 200))
    assert_same(model.predict_proba(new), new @ expected / new.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("n_centres", [None, 12])
def test_the_kernel_form_solves_its_normal_equations(n_centres, rng):
    X, new, y = rng.normal(size=(40, 3)), rng.normal(size=(5, 3)), np.full((40, 2), np.nan)
    y[:15], W, weights = rng.normal(size=(15, 2)), rbf_kernel(X, gamma=2), rng.uniform(1, 2, 40)
    model = wp.LaplacianRegressor(
        0.01, affinity=W, kernel="rbf", gamma=0.7, smoothness=3, n_centres=n_centres
    ).fit(X, y, weights)
    centres = model.centres_ + model.kernel_.origin
    K = rbf_kernel(X, centres, gamma=0.7)
    penalty = rbf_kernel(centres, gamma=0.7) + 3 * K.T @ (np.diag(W.sum(axis=1)) - W) @ K
    design, shares = np.c_[K[:15], np.ones(15)], weights[:15] / weights[:15].sum()
    hessian = design.T * shares @ design + 0.01 * np.pad(penalty, (0, 1))
    coef = np.linalg.solve(hessian, design.T * shares @ y[:15])
    assert_same(model.predict(new), rbf_kernel(new, centres, gamma=0.7) @ coef[:-1] + coef[-1])
    assert model.gap_ < 1e-9
    assert model.is_exact_ == (n_centres is None)


def test_no_smoothness_is_kernel_tikhonov(rng):
    X, y = rng.normal(size=(40, 3)), np.r_[rng.normal(size=20), np.full(20, np.nan)]
    model = wp.LaplacianRegressor(0.01, kernel="rbf", gamma=0.5, smoothness=0)
    expected = wp.KernelTikhonov(0.01, gamma=0.5).fit(X[:20], y[:20]).predict(X)
    assert_same(scores(model, X, y), expected)


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "gamma": 10}])
def test_two_labels_classify_new_moons(options):
    X, truth = make_moons(300, noise=0.06, shuffle=False, random_state=0)
    y = np.where(np.isin(np.arange(300), [0, 299]), truth, -1)
    model = wp.LaplacianClassifier(**options).fit(X, y)
    assert model.score(*make_moons(200, noise=0.06, random_state=1)) > 0.98


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "smoothness": [0, 10]}])
def test_cross_validation_softens_noisy_labels(options, rng):
    X = rng.random((140, 1))
    y = np.where(rng.random(140) < 0.7, np.sin(4 * X[:, 0]) + rng.normal(0, 0.5, 140), np.nan)
    hard, tuned = wp.LaplacianRegressor(), wp.LaplacianRegressor("cv", **options)
    errors = [np.std(each.fit(X, y).transduction_ - np.sin(4 * X[:, 0])) for each in (hard, tuned)]
    assert errors[1] < 0.7 * errors[0]


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_units_and_offsets(model, data, factor):
    X, y = data
    expected = scores(model, X, y)
    assert_same(scores(model, X * factor, y), expected)
    assert_same(scores(model, X + 1e9, y), expected, 1e-4)
    assert_same(scores(model, np.c_[X, np.zeros(60), np.full(60, 0.1)], y), expected)
    if not is_classifier(model):
        assert_same(scores(model, X, y * factor) / factor, expected)
        assert_same(scores(model, X, y + 1000) - 1000, expected)


def test_sparse_float32_and_frames(model, data):
    X, y = (data[0] * (abs(data[0]) > 0.3)).astype(np.float32), data[1]
    new, frame = X[:20] * 0.9, pd.DataFrame(X, columns=list("abcdef"))
    X.flags.writeable = y.flags.writeable = False
    expected = scores(model, X.astype(float), y, new)
    assert_same(scores(model, X, y, sparse.csc_matrix(new)), expected)
    assert_same(scores(model, sparse.coo_array(X), y, new), expected)
    assert_same(scores(model, frame, pd.Series(y), frame.iloc[:20, ::-1] * 0.9), expected, 1e-5)


def test_weights_repeat_and_drop_rows(model, data, rng):
    (X, y), counts = data, rng.integers(3, size=60)
    model.set_params(alpha=0.01)
    expected = scores(model, X.repeat(counts, axis=0), y.repeat(counts), X)
    assert_same(scores(model, X, y, sample_weight=100 * counts), expected)
    assert model.fit(X, y, counts).transduction_ == pytest.approx(model.predict(X))


def test_many_equal_rows_stay_in_the_graph():
    X, y = np.arange(6.0).repeat(30)[:, None], np.full(180, np.nan)
    y[[0, 1, -1]] = [0, 2, 7]
    values = wp.LaplacianRegressor().fit(X, y).transduction_.reshape(6, 30)
    assert (np.diff(values[:, 0]) > 0).all()
    np.testing.assert_allclose(values[[0, -1]], np.repeat([[1], [7]], 30, axis=1))


def test_constant_inputs(rng):
    y = np.r_[3.0, 3.0, np.full(198, np.nan)]
    assert (wp.LaplacianRegressor().fit(rng.random((200, 2)), y).transduction_ == 3).all()
    model = wp.LaplacianClassifier().fit(np.ones((4, 2)), [0, 0, 1, -1])
    np.testing.assert_allclose(model.label_distributions_, [[2 / 3, 1 / 3]] * 4, atol=1e-3)


def test_a_component_with_no_label_gets_the_class_shares(rng):
    X, y = rng.normal(size=(60, 2)) + np.repeat([0, 100], 30)[:, None], np.full(60, -1)
    y[:4] = [0, 0, 0, 1]
    with pytest.warns(UserWarning, match="No label reaches 30 of 60"):
        model = wp.LaplacianClassifier().fit(X, y)
    assert model.reached_.tolist() == [True] * 30 + [False] * 30
    np.testing.assert_allclose(model.label_distributions_[30:], [[0.75, 0.25]] * 30)
    assert model.reaches([[0, 0], [100, 100]]).tolist() == [True, False]


def test_a_far_query_gets_the_prior(model, data):
    (X, y), far = data, np.full((1, 6), 1e4)
    prior = np.bincount(y[:25]) / 25 if is_classifier(model) else y[:25].mean()
    with pytest.warns(UserWarning, match="No label reaches 1 of 1"):
        np.testing.assert_allclose(scores(model, X, y, far)[0], prior)
    assert model.fit(X, y).reaches(np.r_[far, X[:1] + 0.1]).tolist() == [False, True]


@pytest.mark.parametrize("blank", [-1, "-1", None, np.nan, "", pd.NA])
@pytest.mark.parametrize("storage", [list, pd.Series, lambda y: np.array(y, object)])
def test_unlabelled_rows_among_strings(blank, storage):
    y = storage(["a", blank, blank, "b"])
    model = wp.LaplacianClassifier().fit([[0], [1], [9], [10]], y)
    assert model.transduction_.tolist() == ["a", "a", "b", "b"]


def test_saving(model, data, tmp_path):
    wp.save(model.fit(*data), tmp_path / "model.npz")
    new = data[0] + 0.1
    np.testing.assert_array_equal(wp.load(tmp_path / "model.npz").predict(new), model.predict(new))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (wp.LaplacianClassifier(), [-1, 1, -1], "-1 marks an unlabelled row"),
        (wp.LaplacianClassifier(), [-1, -1, -1], "no class"),
        (wp.LaplacianRegressor(), [np.nan] * 3, "no label"),
        (wp.LaplacianRegressor(), [np.nan, 1, np.inf], r"y\[2\] is inf"),
        (wp.LaplacianRegressor(), [[1, 1], [1, np.nan], [2, 2]], r"y\[1, 1\] is NaN"),
        (wp.LaplacianRegressor(), [1, 2], "y has 2 entries"),
        (wp.LaplacianRegressor(-1), [1, 2, 3], "alpha is -1"),
        (wp.LaplacianRegressor("bic"), [1, 2, 3], "alpha is 'bic'"),
        (wp.LaplacianRegressor(n_neighbors=0), [1, 2, 3], "n_neighbors is 0"),
        (wp.LaplacianRegressor(affinity="rbf"), [1, 2, 3], "affinity is 'rbf'"),
        (wp.LaplacianRegressor(affinity=np.eye(3)), [1, 2, 3], "pass the matrix as X"),
        (wp.LaplacianRegressor(affinity="precomputed"), [1, 2, 3], "X must be symmetric"),
        (wp.LaplacianRegressor(kernel="rbf", smoothness=-1), [1, 2, 3], "smoothness is -1"),
    ],
)
def test_bad_input(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.arange(9.0).reshape(3, 3), y)
