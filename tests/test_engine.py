"""`solve` and `path` against independent optimality checks, cvxpy and closed forms."""

import tracemalloc

import numpy as np
import pytest
import random_problems
from oracles import Reference
from scipy import sparse
from sklearn import linear_model

import wellposed as wp
from wellposed.designs import as_design
from wellposed.penalties import L1, L1L2, L2
from wellposed.solvers import least_squares
from wellposed.solvers.path import PathSolver
from wellposed.solvers.problem import Problem, Statement


def correlated(rng, n, p, correlation=0.7):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, p)) + np.sqrt(correlation) * rng.normal(
        size=(n, 1)
    )
    return X, X[:, :5] @ [2, -2, 1, -1, 1] + rng.normal(size=n) + 3


def assert_exact(X, y, l1_ratio, **grid):
    fits, reference = wp.path(X, y, L1L2(l1_ratio), **grid), Reference(X, y, l1_ratio)
    assert fits.gaps.max() <= 1e-9
    assert max(reference.gap(fit.coef, alpha) for alpha, fit in zip(fits.alphas, fits)) <= 1e-9
    return fits


@pytest.mark.parametrize("seed", [*range(400), 1724])
def test_random_problem(seed):
    random_problems.check(seed)


@pytest.mark.parametrize("seed", range(200))
def test_random_problem_by_sparse_descent(seed, monkeypatch):
    monkeypatch.setattr(least_squares, "_LARGEST_SPARSE_GRAM", 0)
    random_problems.check(seed, storage=sparse.csc_array)


@pytest.mark.parametrize("l1_ratio", [1, 1 - 1e-10, 0.5, 0.02])
@pytest.mark.parametrize("shape", [(40, 600), (300, 30), (150, 140)])
def test_path_is_exact_and_starts_at_the_empty_model(rng, shape, l1_ratio):
    X, y = correlated(rng, *shape)
    fits = assert_exact(X, y, l1_ratio, n_alphas=40, alpha_min_ratio=1e-4)
    assert not fits[0].coef.any()
    assert wp.solve(X, y, L1L2(l1_ratio), fits.alphas[0] * (1 - 1e-6)).coef.any()


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_large_support_on_a_reused_factor(rng, l1_ratio):
    fits = assert_exact(*correlated(rng, 400, 900, 0.2), l1_ratio, alpha_min_ratio=0.003)
    assert np.count_nonzero(fits[-1].coef) > 300


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("name", ["golub_leukemia", "gordon_lung", "singh_prostate"])
def test_cancer_sets(real_data, name, l1_ratio):
    table = wp.read_table(real_data / f"{name}.csv.gz", target="label")
    X, y = (table.X - table.X.mean(axis=0)) / table.X.std(axis=0), 1.0 * (table.y == table.y[0])
    assert_exact(X, y, l1_ratio)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1, 0.6, 0])
@pytest.mark.parametrize("bounds", [None, (0, None), (-0.3, 0.5), ([0.2] + [-1] * 59, None)])
@pytest.mark.parametrize(("fit_intercept", "standardize"), [(True, True), (False, False)])
def test_agrees_with_cvxpy(rng, storage, l1_ratio, bounds, fit_intercept, standardize):
    X, y = correlated(rng, 35, 60)
    X *= rng.uniform(0.3, 3, 60)
    weights = np.r_[1, 0, np.inf, rng.uniform(0.5, 2, 57)]
    options = {
        "sample_weight": rng.uniform(0, 2, 35), "bounds": bounds,
        "fit_intercept": fit_intercept, "standardize": standardize,
    }  # fmt: skip
    fit = wp.solve(storage(X), y, L1L2(l1_ratio, weights), 0.05, **options)
    reference = Reference(X, y, l1_ratio, weights, **options)
    expected = reference.cvxpy(0.05)
    assert fit.objective <= reference.objective(expected, 0.05) * (1 + 1e-10)
    assert fit.objective == pytest.approx(reference.objective(fit.coef, 0.05), rel=1e-12)
    np.testing.assert_allclose(fit.coef, expected, atol=1e-5)
    assert fit.intercept == pytest.approx(reference.intercept(fit.coef), abs=1e-10)


def test_means_what_scikit_learn_means(rng):
    X, y = correlated(rng, 50, 80)
    peer = linear_model.ElasticNet(alpha=0.1, l1_ratio=0.7, tol=1e-14, max_iter=10**5).fit(X, y)
    np.testing.assert_allclose(wp.solve(X, y, L1L2(0.7), 0.1).coef, peer.coef_, atol=1e-8)


def test_wide_ridge_has_its_closed_form(rng):
    X, y = correlated(rng, 30, 6000)
    A, b = X - X.mean(axis=0), y - y.mean()
    expected = A.T @ np.linalg.solve(A @ A.T + 30 * 0.5 * np.eye(30), b)
    np.testing.assert_allclose(wp.solve(X, y, L2(), 0.5).coef, expected, atol=1e-11)


def test_results_follow_the_order_of_alphas(rng):
    X, y = correlated(rng, 30, 100)
    fits = wp.path(X, y, L1(), [0.05, 0.5, 0.2, 0.5])
    for alpha, fit in zip([0.05, 0.5, 0.2, 0.5], fits):
        np.testing.assert_allclose(fit.coef, wp.solve(X, y, L1(), alpha).coef, atol=1e-9)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_grid_starts_beside_unpenalized_columns(rng, l1_ratio):
    X, y = correlated(rng, 40, 100)
    penalty = L1L2(l1_ratio, np.r_[0, 0, np.ones(98)])
    fits = wp.path(X, y, penalty, n_alphas=1)
    assert np.flatnonzero(fits[0].coef).tolist() == [0, 1]
    assert wp.solve(X, y, penalty, fits.alphas[0] * (1 - 1e-6)).coef[2:].any()


def test_wild_rows_of_weight_zero_do_not_blind_the_screening(rng):
    X, y = correlated(rng, 40, 500)
    X[0] *= 1e12
    fit = wp.solve(X, y, L1(), 0.05, sample_weight=np.arange(40) > 0)
    np.testing.assert_allclose(fit.coef, wp.solve(X[1:], y[1:], L1(), 0.05).coef, atol=1e-9)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
def test_a_stopped_fit_reports_a_true_gap(rng, storage):
    X, y = correlated(rng, 60, 300, 0.95)
    with pytest.warns(wp.ConvergenceWarning, match=r"gap of up to .*, above tol=1e-09"):
        fit = wp.solve(storage(X), y, L1(), 0.001, max_iter=1)
    excess = fit.objective - wp.solve(X, y, L1(), 0.001).objective
    assert fit.status == "max_iter"
    assert 0 < excess / (y.var() / 2) <= fit.gap


def peak_bytes(call):
    call()  # compiles
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_dense_matrix_is_not_copied(rng, dtype, order):
    X, y = correlated(rng, 300, 10_000)
    X = np.array(X, dtype, order=order)
    assert (
        peak_bytes(lambda: wp.path(X, y, L1(), n_alphas=5, alpha_min_ratio=0.3, standardize=True))
        < X.nbytes
    )


def test_a_sparse_matrix_stays_sparse(rng):
    X = sparse.random_array((20_000, 50_000), density=1e-4, rng=rng, format="csr")
    y, weights = X @ (np.arange(50_000) < 40) + 5, rng.uniform(size=20_000)
    assert peak_bytes(lambda: wp.path(X, y, L1(), n_alphas=5, sample_weight=weights)) < 40e6


@pytest.mark.parametrize("degree", [11, 60])
def test_least_squares_needs_no_good_conditioning(rng, degree):
    X = (
        np.vander(np.linspace(0, 1, 50), degree + 1)[:, :-1]
        if degree < 50
        else rng.normal(size=(50, degree))
    )
    A, y = X - X.mean(axis=0), rng.normal(size=50)
    fit = wp.solve(X, y, L1(), 0)
    np.testing.assert_allclose(
        A @ fit.coef, A @ np.linalg.lstsq(A, y - y.mean(), 1e-12)[0], atol=1e-6
    )
    assert fit.status == "optimal"


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial", "absolute", "hinge"])
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
def test_unpenalized_powers_of_a_year_fit_like_orthogonal_ones(rng, storage, loss, l1_ratio):
    year, genes = rng.integers(1990, 2021, 80) * 1.0, rng.normal(size=(80, 20))
    raw, even = (np.vander(each, 4)[:, :-1] for each in (year, (year - 2005) / 10))
    y = random_problems.draw_target(rng, loss, np.c_[genes[:, :2], even[:, 0] - even[:, 2]])
    options = {"loss": loss, "unpenalized": range(4), "n_alphas": 3, "alpha_min_ratio": 0.3}
    options |= {"standardize": l1_ratio == 0.5, "sample_weight": np.arange(80) % 7, "tol": 1e-8}
    found, expected = (
        wp.path(storage(np.c_[powers, year, genes]), y, L1L2(l1_ratio), **options)
        for powers in (raw, even)
    )
    np.testing.assert_allclose(found.objectives, expected.objectives, rtol=1e-7)
    assert found.gaps.max() <= 1e-8


@pytest.mark.parametrize("weighted", [False, True])
def test_a_column_that_enters_only_between_anchors_is_found(rng, weighted):
    """It points along a bend of the path, so that it passes its threshold only there."""
    X, weights = rng.normal(size=(60, 12)), rng.uniform(0.2, 3, 60) if weighted else np.ones(60)
    y, shares = X @ rng.normal(size=12), weights / weights.sum()
    options = {"sample_weight": weights, "fit_intercept": False}
    plain = wp.path(X, y, L1(), n_alphas=12, alpha_min_ratio=0.5, **options)
    duals = (y - plain.coefs @ X.T) * shares / plain.alphas[:, None]
    # A correlation of 1.0001 times alpha at point 5, and less at the anchors 0, 3, 7 and 11.
    wanted = [0.9, 0.999, 1.0001, 0.999, 0.9]
    column = np.linalg.lstsq(duals[[0, 3, 5, 7, 11]], wanted)[0]
    assert duals[5] @ column > 1
    problem = Problem(
        as_design(np.column_stack([X, column])).view(weights, False, False), Statement(y)
    )
    solver = PathSolver(problem)
    solver._begin(problem.rest, False)
    solver.working.admit(np.arange(12), np.empty(0, int))
    residuals = np.ascontiguousarray(duals * plain.alphas[:, None] / np.sqrt(shares))
    assert len(solver._anchors(residuals, plain.alphas)[0]) == 4
    cleared, violators = solver._clear(residuals, plain.alphas, np.zeros(12))
    assert cleared == np.argmax(duals @ column > 1) and violators.tolist() == [12]
