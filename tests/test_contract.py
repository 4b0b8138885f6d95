"""Inputs that break other libraries. An estimator, loss or penalty joins by a line in MODELS."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from array_libraries import DEVICES, to_device
from oracles import assert_same
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import wellposed as wp
from wellposed.penalties import L1, L1L2, L2, MeanConstrained, Nuclear, TotalVariation

MODELS = {
    "lasso": wp.Lasso(),
    "elastic net": wp.ElasticNet(standardize=True),
    "huber": wp.Regressor(L1(), "huber"),
    "logistic": wp.Classifier(L1L2(0.9), standardize=True),
    "squared hinge": wp.Classifier(L1(), "squared_hinge"),
    "hinge": wp.Classifier(L2(), "hinge", alpha=0.05, standardize=True),
    "lad": wp.LADLasso(alphas=[0.3, 0.02], cv=2, standardize=True),
    "dantzig": wp.DantzigSelector(cv=2),
    "basis pursuit": wp.BasisPursuit(cv=2, alpha="cv"),
    "best subset": wp.BestSubset("cv", cv=2, max_size=4),
    "groups": wp.GroupLasso(cv=2, l1_ratio=0.2, standardize=True),
    "slope": wp.Slope(cv=2),
    "tasks": wp.MultiTaskRegressor(MeanConstrained(), cv=2),
    "task classes": wp.MultiTaskClassifier(Nuclear(), alpha=0.05, standardize=True),
    "fused": wp.Regressor(TotalVariation(0.2), cv=2),
    "tikhonov": wp.Tikhonov("cv", alphas=[1, 0.1, 0.01], standardize=True),
    "kernel": wp.KernelTikhonov("cv"),
    "kernel classes": wp.KernelTikhonovClassifier(0.01),
    "early stopping": wp.EarlyStopping(),
    "early stopping kernel": wp.EarlyStopping(kernel="rbf"),
    "signature": wp.SignatureRegressor(),
    "signature classes": wp.SignatureClassifier(),
    "table": wp.TableModel(wp.Lasso()),
}
Y_SCALE_MATTERS = {"elastic net"}  # its L1 and L2 terms have different units
EVERY_COLUMN_COUNTS = {"slope", "fused"}  # in the weights, or in the chain
FOR_MANY_FITS = {
    "groups": {"alpha": 0.02},
    "slope": {"alpha": 0.02},
    "tasks": {"alpha": 0.02},
    "task classes": {"tol": 1e-12},
    "fused": {"alpha": 0.02},
    "lad": {"alpha": 0.02},
    "dantzig": {"alpha": 0.02},
    "basis pursuit": {"alpha": "gcv"},
    "best subset": {"size": 2},
}


@pytest.fixture(autouse=True)
def short_grids(monkeypatch):
    monkeypatch.setattr("wellposed.tuning.selectors._POINTS", 4)


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture
def model(name):
    return clone(MODELS[name])


@pytest.fixture
def base(rng):
    X = rng.normal(size=(60, 12))
    return X, X[:, :3] @ [2, -1.5, 1] + 3 + 0.5 * rng.normal(size=60)


@pytest.fixture
def data(base, model):
    return (base[0], base[1] > 3) if is_classifier(model) else base


def scores(model, X, y, new=None, **options):
    fitted = clone(model).fit(X, y, **options)
    return getattr(fitted, "decision_function", fitted.predict)(X if new is None else new)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(name, model):
    results = check_estimator(model.set_params(**FOR_MANY_FITS.get(name, {})), on_fail=None)
    assert [
        (each["check_name"], each["exception"]) for each in results if each["status"] == "failed"
    ] == []


@pytest.mark.parametrize("factor", [1e-8, 1e8])
def test_units(name, model, data, factor):
    X, y = data
    assert_same(scores(model, X * factor, y), scores(model, X, y))
    if not is_classifier(model) and name not in Y_SCALE_MATTERS:
        assert_same(scores(model, X, y * factor) / factor, scores(model, X, y))
        assert_same(scores(model, X, y + 1000) - 1000, scores(model, X, y))


@pytest.mark.parametrize(
    ("storage", "offset"), [(np.asarray, 1e9), (sparse.csr_array, 1e9), (np.float32, 1e4)]
)
def test_column_offsets(model, data, storage, offset):
    X, y = data
    shifted = storage(X + offset)
    held = sparse.csr_array(shifted).toarray().astype(float) - offset  # what survived rounding
    assert_same(scores(model, shifted, y), scores(model, held, y), 1e-5)


def test_constant_zero_and_duplicated_columns(name, model, data):
    X, y = data
    padded = np.column_stack([X, np.zeros(60), np.full(60, 0.1)])
    tolerance = 0.02 if name in EVERY_COLUMN_COUNTS else 1e-6
    assert_same(scores(model, padded, y), scores(model, X, y), tolerance)
    assert np.isfinite(scores(model, np.tile(X, 8)[:20], y[:20])).all()


@pytest.mark.parametrize("library", DEVICES)
def test_everything_on_a_device(model, data, library):
    weights = {"sample_weight": 1.0 + np.arange(60) % 3}
    options = weights if has_fit_parameter(model, "sample_weight") else {}
    moved = {name: to_device(values, library) for name, values in options.items()}
    X, y = (to_device(each, library) for each in data)
    assert_same(scores(model, X, y, **moved), scores(model, *data, **options))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "int64", "repeated"])
def test_sparse_equals_dense(model, data, form):
    X, y = data[0] * (abs(data[0]) > 0.5), data[1]
    stored = sparse.csr_matrix(X)
    if form == "int64":
        stored.indices = stored.indices.astype(np.int64)
        stored.indptr = stored.indptr.astype(np.int64)
    elif form == "repeated":
        stored = sparse.csr_matrix(
            (stored.data.repeat(2) / 2, stored.indices.repeat(2), 2 * stored.indptr), X.shape
        )
    else:
        stored = stored.asformat(form)
    options = (
        {"sample_weight": 1 + np.arange(60) % 3}
        if has_fit_parameter(model, "sample_weight")
        else {}
    )
    entries = stored.nnz
    assert_same(scores(model, stored, y, **options), scores(model, X, y, **options))
    assert stored.nnz == entries


@pytest.mark.parametrize(
    "name", [name for name, model in MODELS.items() if has_fit_parameter(model, "sample_weight")]
)
def test_weights_are_repeated_rows(model, data):
    (X, y), counts = data, np.arange(60) % 4
    rows = np.arange(60).repeat(counts)

    def with_folds(samples):
        return model.set_params(
            cv=[
                (np.flatnonzero(samples % 3 != k), np.flatnonzero(samples % 3 == k))
                for k in range(3)
            ]
        )

    expected = scores(with_folds(rows), X[rows], y[rows], X)
    assert_same(scores(with_folds(np.arange(60)), X, y, sample_weight=100 * counts), expected)
    with pytest.raises(ValueError, match=r"sample_weight\[0\] is -1"):
        model.fit(X, y, sample_weight=counts - 1)


def test_bad_values_are_located(model, data):
    X, y = data[0].copy(), data[1].astype(float)
    with pytest.raises(ValueError, match="y has 59 entries, but X has 60"):
        model.fit(X, y[1:])
    with pytest.raises(ValueError, match=r"y\[4\] is NaN"):
        model.fit(X, np.where(np.arange(60) == 4, np.nan, y))
    for value in [np.inf] if get_tags(model).input_tags.allow_nan else [np.inf, np.nan]:
        X[7, 2] = value
        for stored in (X, sparse.csr_array(X)):
            with pytest.raises(ValueError, match=r"X\[7, 2\] is (inf|NaN)"):
                model.fit(stored, y)


def test_integer_read_only_and_mapped_input(model, data, tmp_path):
    X, y = (10 * data[0]).round(), data[1]
    np.save(tmp_path / "X.npy", X)
    expected, strided = scores(model, X.copy(), y), X.repeat(2, axis=1)[:, ::2]
    for stored in (
        X.astype(np.int16),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        strided,
    ):
        assert_same(scores(model, stored, y), expected)
        np.testing.assert_array_equal(stored, X)


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, lambda columns: pl.DataFrame({str(k): v for k, v in columns.items()})]
)
def test_reordered_frames_are_aligned(model, data, frame):
    X, y = data
    table = frame({7000 + j: X[:, j] for j in range(12)})  # numbers, as Entrez ids are
    assert_same(scores(model, table, y, table[list(table.columns)[::-1]]), scores(model, X, y))
    assert model.fit(table, y).feature_names_in_[1] == "7001"


@pytest.mark.parametrize(
    "name", [name for name, model in MODELS.items() if not is_classifier(model)]
)
def test_constant_target(model, base):
    np.testing.assert_allclose(scores(model, base[0], np.full(60, 0.1)), 0.1)
    assert np.isfinite(scores(model, base[0], np.r_[5.0, np.zeros(59)])).all()  # in a fold


@pytest.mark.parametrize("name", ["logistic", "squared hinge", "signature classes"])
def test_sorted_and_small_classes(model, base):
    X = base[0][np.argsort(base[0][:, 0])]
    assert model.fit(X, np.arange(60) < 3).score(X, np.arange(60) < 3) > 0.8
    with pytest.raises(ValueError, match="class 'rare' has only 1 sample"):
        model.fit(X, ["rare"] + ["common"] * 59)


def test_saves_and_loads(model, data, tmp_path):
    X, y = pd.DataFrame(data[0]).add_prefix("g"), data[1]
    if "cv" in model.get_params():
        model.set_params(cv=RepeatedKFold(n_splits=3, n_repeats=1, random_state=0))
    wp.save(model.fit(X, y), tmp_path / "model.npz")
    loaded = wp.load(tmp_path / "model.npz")
    assert repr(loaded) == repr(model) and vars(loaded).keys() == vars(model).keys()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["lasso", "logistic", "tikhonov", "early stopping"])
def test_works_inside_scikit_learn(model, data):
    pipeline = make_pipeline(
        StandardScaler(), SelectFromModel(model, max_features=3, threshold=0), model
    )
    search = GridSearchCV(
        pipeline, {"selectfrommodel__estimator__standardize": [True, False]}, cv=KFold(2)
    )
    assert search.fit(*data).best_estimator_[1].get_support(indices=True).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "model", [wp.EarlyStopping(), wp.MultiTaskRegressor(Nuclear(), alpha=0.1, n_centres=None)]
)
def test_a_precomputed_kernel_is_split_both_ways_and_then_forgotten(model, base):
    (X, y), kernelized = base, clone(model).set_params(kernel="precomputed")
    for each in (kernelized, wp.TableModel(kernelized)):
        assert cross_val_score(each, X @ X.T, y, cv=2, error_score="raise").min() > 0.5
    refitted = kernelized.fit(X @ X.T, y).set_params(kernel=None).fit(X, y)
    assert vars(refitted).keys() == vars(clone(model).fit(X, y)).keys()


def test_penalty_weights_and_alpha_zero(base):
    X, y = base
    least_squares = np.linalg.lstsq(np.column_stack([X, np.ones(60)]), y)[0][:12]
    for penalty, alpha in ((L1(), 0), (L1(np.zeros(12)), 5)):
        np.testing.assert_allclose(wp.solve(X, y, penalty, alpha).coef, least_squares, atol=1e-12)
    fit = wp.solve(X, y, L1(np.r_[np.inf, 0, np.ones(10)]), 100)
    np.testing.assert_allclose(
        fit.coef, np.r_[0, np.polyfit(X[:, 1], y, 1)[0], np.zeros(10)], atol=1e-12
    )


def test_duplicates_share_their_coefficient_under_an_l2_term(base):
    coef = wp.solve(np.tile(base[0], 2), base[1], L1L2(0.999), 0.2).coef
    assert coef[0] > 0.5
    np.testing.assert_allclose(coef[:12], coef[12:], atol=1e-9)


def test_a_sign_constraint_moves_the_start_of_the_grid(base):
    fits = wp.path(*base, L1(), bounds=(None, 0))
    assert (
        not fits[0].coef.any()
        and fits[1].coef[1] < 0
        and fits.alphas[0] < wp.path(*base, L1()).alphas[0]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: wp.solve(X, y, L1(), -1), "alpha is -1"),
        (lambda X, y: wp.path(X, y, L1(), [1, np.nan]), r"alphas\[1\] is NaN"),
        (
            lambda X, y: wp.solve(X, y, L1([1, 2]), 1),
            "weights has 2 entries, but X has 12 features",
        ),
        (lambda X, y: L1([1, -2]), r"weights\[1\] is -2"),
        (lambda X, y: L1L2(1.5), "l1_ratio is 1.5"),
        (lambda X, y: wp.solve(X, y, L1(), 1, bounds=(1, 0)), r"bounds\[0\]"),
        (lambda X, y: wp.solve(X, y, L1(), 1, loss="cubic"), "loss is 'cubic'"),
        (lambda X, y: wp.solve(X, y, L1(), 1, unpenalized=[12]), r"unpenalized\[0\] is 12"),
        (lambda X, y: wp.solve(X * 1e200, y, L1(), 1), "X has a scale outside"),
        (lambda X, y: wp.solve(X + 0j, y, L1(), 1), "X must hold real numbers"),
        (lambda X, y: wp.solve(X, y - 9, L1(), 1, loss="poisson"), r"y\[0\]"),
        (lambda X, y: wp.Lasso("best").fit(X, y), "alpha is 'best'"),
    ],
)
def test_bad_arguments_are_named(base, call, message):
    with pytest.raises(ValueError, match=message):
        call(*base)
