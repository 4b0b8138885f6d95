"""Several tasks at once."""

import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import MultiTaskLasso
from sklearn.metrics.pairwise import rbf_kernel
from structured_problems import optimum, random_case

import wellposed as wp
from wellposed.penalties import Clustered, MeanConstrained, Nuclear, RowL2, TaskGraph

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
CHAIN = np.array([[0, 1, 0], [1, 0, 2], [0, 2, 0]])


@pytest.fixture
def shared(rng):
    X = rng.normal(size=(40, 8))
    return X, X[:, :2] @ rng.normal(size=(2, 3)) + rng.normal(size=(40, 3)) + [0, 10, -5]


@pytest.mark.parametrize("seed", [*range(30), 1170, 1279])
def test_own_rows_against_cvxpy(seed):
    case = random_case(seed, own_rows=True)
    is_classes = case.loss in ("logistic", "squared_hinge")
    kind, alpha = wp.MultiTaskClassifier if is_classes else wp.MultiTaskRegressor, case.fraction / 3
    loss = wp.losses.Huber(0.7) if case.loss == "huber" else case.loss
    model = kind(case.penalty, loss, alpha=alpha, **case.options)
    model.fit(case.X, case.y, case.sample_weight, tasks=case.tasks)
    reached = optimum(case, alpha, model.coef_.T, model.intercept_)
    assert model.gap_ <= 1e-9 and reached == pytest.approx(optimum(case, alpha), abs=3e-6)


def test_shared_sparsity_matches_scikit_learn(shared):
    ours, theirs = wp.MultiTaskRegressor(alpha=0.2), MultiTaskLasso(0.2, tol=1e-12)
    np.testing.assert_allclose(ours.fit(*shared).coef_, theirs.fit(*shared).coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict(shared[0]), theirs.predict(shared[0]), atol=1e-7)


@pytest.mark.parametrize("penalty", [RowL2(), Nuclear(), TaskGraph(CHAIN)])
@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_shared_rows_are_own_rows_repeated(shared, penalty, alpha):
    X, Y = shared
    tasks = np.repeat(["a", "b", "c"], 40)
    own = wp.MultiTaskRegressor(penalty, alpha=alpha / 3, standardize=True)
    own.fit(np.tile(X, (3, 1)), Y.T.ravel(), tasks=tasks)
    together = wp.MultiTaskRegressor(penalty, alpha=alpha, standardize=True).fit(X, Y)
    np.testing.assert_allclose(
        own.predict(np.tile(X, (3, 1)), tasks), together.predict(X).T.ravel(), atol=1e-6
    )


@pytest.mark.parametrize("own_rows", [False, True])
def test_kernel_model_against_its_closed_form(shared, rng, tmp_path, own_rows):
    (X, Y), new, alpha = shared, rng.normal(size=(5, 8)), 0.02
    coupling = np.linalg.inv(0.9 * (np.diag(CHAIN.sum(axis=0)) - CHAIN) + 0.1 * np.eye(3))
    model = wp.MultiTaskRegressor(
        TaskGraph(CHAIN, l2_ratio=0.1), alpha=alpha, kernel="rbf", gamma=0.1, fit_intercept=False
    )
    rows, tasks = (np.arange(40), np.arange(40) % 3) if own_rows else np.divmod(np.arange(120), 3)
    gram = rbf_kernel(X[rows], gamma=0.1) * coupling[np.ix_(tasks, tasks)]
    dual = np.linalg.solve(gram + 40 * alpha * np.eye(len(rows)), Y[rows, tasks])
    expected = rbf_kernel(new, X[rows], gamma=0.1) * coupling[1, tasks] @ dual
    model.fit(X, Y[rows, tasks], tasks=tasks) if own_rows else model.fit(X, Y)
    wp.save(model, tmp_path / "model.npz")
    model = wp.load(tmp_path / "model.npz")
    found = model.predict(new, [1] * 5) if own_rows else model.predict(new)[:, 1]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_clusters_are_learned(rng):
    X, tasks, kinds = rng.normal(size=(480, 6)), np.arange(480) % 24, np.arange(24) % 3
    y = np.sum(X * (2 * rng.normal(size=(3, 6)))[kinds[tasks]], axis=1) + rng.normal(size=480)
    learned, given = (
        wp.MultiTaskRegressor(Clustered(each), alpha=0.05).fit(X, y, tasks=tasks)
        for each in (3, kinds)
    )
    assert learned.clusters_.tolist() == kinds.tolist() and learned.status_ == "heuristic"
    np.testing.assert_allclose(learned.coef_, given.coef_, atol=1e-6)


@pytest.mark.parametrize("rule", ["cv", "bic"])
def test_tuning_borrows_strength(rng, rule):
    """Some tasks have one sample, so that folds miss them."""
    X, tasks = rng.normal(size=(300, 10)), np.append(np.arange(296) % 20, [20, 21, 22, 23])
    true = rng.normal(size=10) + 0.2 * rng.normal(size=(24, 10))
    y = np.sum(X * true[tasks], axis=1) + rng.normal(size=300)
    errors = [
        np.mean(
            (
                wp.MultiTaskRegressor(MeanConstrained(l2_ratio=ratio), alpha=rule)
                .fit(X, y, tasks=tasks)
                .coef_
                - true
            )
            ** 2
        )
        for ratio in (0.01, 1)
    ]
    assert errors[0] < errors[1] / 4


def test_classes_in_each_task(rng):
    X, tasks = rng.normal(size=(200, 6)), np.arange(200) % 2
    y = np.where(X[:, 0] * (2 * tasks - 1) > 0, "yes", "no")
    model = wp.MultiTaskClassifier(alphas=[1, 0.1]).fit(X, y, tasks=tasks)
    assert model.score(X, y, tasks=tasks) > 0.95 and not model.coef_[:, 1:].any()
    assert (
        model.classes_[model.predict_proba(X, tasks).argmax(axis=1)] == model.predict(X, tasks)
    ).all()


def test_a_thousand_tasks_need_memory_like_the_data(rng):
    X, tasks = rng.normal(size=(10_000, 30)), np.arange(10_000) % 1000
    model = wp.MultiTaskRegressor(MeanConstrained(), alpha=0.01).fit(
        X[:50], X[:50, 0], tasks=tasks[:50] % 2
    )
    tracemalloc.start()
    model.fit(X, X[:, 0], tasks=tasks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.gap_ <= 1e-9 and peak < 25 * X.nbytes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TaskGraph(np.triu(CHAIN)), "must be symmetric"),
        (lambda: TaskGraph(-CHAIN), "must not be negative"),
        (lambda: TaskGraph(np.ones((2, 2))), "there are 3 tasks"),
        (lambda: Clustered([0, 1]), "2 entries, but there are 3 tasks"),
        (lambda: Clustered(4), "clusters is 4, but there are 3 tasks"),
        (lambda: MeanConstrained(l2_ratio=0), "l2_ratio is 0"),
    ],
)
def test_bad_penalties(shared, make, message):
    with pytest.raises(ValueError, match=message):
        wp.MultiTaskRegressor(make(), alpha=0.1).fit(*shared)


def test_bad_tasks(shared):
    (X, Y), tasks = shared, np.arange(40) % 2
    model = wp.MultiTaskRegressor(alpha=0.1).fit(X, Y[:, 0], tasks=tasks)
    for call, message in [
        (lambda: model.predict(X), "needs tasks"),
        (lambda: model.predict(X, tasks + 1), "not fitted on task '2'"),
        (lambda: model.fit(X, Y, tasks=tasks), "y must be a vector"),
        (lambda: model.fit(X, Y[:, 0], tasks=tasks[:5]), "tasks has 5 entries"),
        (lambda: model.set_params(kernel="rbf").fit(X, Y), "a kernel needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
