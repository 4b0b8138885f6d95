"""The graph solver, against closed forms, exact arithmetic and cvxpy."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from sklearn.neighbors import kneighbors_graph

import wellposed as wp
from wellposed.similarity import as_similarity, laplacian
from wellposed.solvers import harmonic
from wellposed.solvers.harmonic import extend_labels

KINDS = ["plane", "chain", "random", "star", "tree"]


def graph(kind, n, rng, decades=1.0):
    rows = np.arange(1, n)
    if kind == "plane":
        rows, columns = kneighbors_graph(rng.random((n, 2)), 5).nonzero()
    elif kind == "random":
        rows, columns = rng.integers(n, size=(2, 4 * n))
    else:
        columns = {"chain": rows - 1, "star": rows % 3, "tree": rng.integers(rows)}[kind]
    weights = 10 ** (-decades * rng.random(len(rows))) * (rows != columns)
    edges = sparse.csr_array((weights, (rows, columns)), (n, n))
    return edges + edges.T


def closed_form(W, nodes, y, weights, alpha):
    n, shares = W.shape[0], weights / weights.sum()
    parts = connected_components(W)[1]
    free, f = np.isin(parts, parts[nodes]), np.tile(shares @ y, (n, 1))
    L = sparse.csr_array(sparse.csgraph.laplacian(W))
    if alpha:
        pull = sparse.csr_array((shares, (nodes, np.arange(len(nodes)))), (n, len(nodes)))
        system, b = alpha * L + sparse.diags_array(pull.sum(axis=1)), pull @ y
    else:
        f[nodes], free[nodes], system, b = y, False, L, -L[:, nodes] @ y
    scales = sparse.diags_array(1 / system.diagonal()[free])  # or else pivoting loses digits
    solution = spsolve((scales @ system[free][:, free]).tocsc(), scales @ b[free])
    f[free] = solution.reshape(-1, y.shape[1])
    return f


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("alpha", [0, 1e-12, 0.1, 100])
@pytest.mark.parametrize(("n", "decades"), [(40, 1), (900, 0), (900, 4)])
def test_closed_form(kind, alpha, n, decades, rng):
    W, nodes = graph(kind, n, rng, decades), rng.choice(n, 7, replace=False)
    y, weights = rng.normal(size=(7, 5)), rng.uniform(0.2, 1, 7)
    fit = extend_labels(W, nodes, y, weights, alpha)
    np.testing.assert_allclose(fit.values, closed_form(W, nodes, y, weights, alpha), atol=1e-5)
    assert fit.gap <= 1e-9
    assert fit.iterations < 60


def test_soft_labels_minimize_the_stated_objective(rng):
    W, y = graph("plane", 30, rng).toarray(), np.full(30, np.nan)
    y[:6], weights, f = rng.normal(size=6), rng.uniform(1, 3, 30), cp.Variable(30)
    i, j = np.triu(W).nonzero()
    loss = weights[:6] @ (y[:6] - f[:6]) ** 2 / weights[:6].sum()
    cp.Problem(cp.Minimize(loss / 2 + 0.3 * W[i, j] @ (f[i] - f[j]) ** 2 / 2)).solve(cp.CLARABEL)
    model = wp.LaplacianRegressor(0.3, affinity="precomputed").fit(W, y, weights)
    np.testing.assert_allclose(model.transduction_, f.value, atol=1e-6)


@pytest.mark.parametrize("kind", ["plane", "chain", "random"])
def test_an_early_stop_warns_and_its_gap_bounds_the_excess(kind, rng, monkeypatch):
    monkeypatch.setattr(harmonic, "_MAX_ITER", 2)
    monkeypatch.setattr(harmonic, "_LARGEST_DIRECT", 0)
    W, nodes, y = graph(kind, 800, rng), np.array([3, 700]), np.array([[-1.0], [1.0]])
    with pytest.warns(wp.ConvergenceWarning, match="duality gap"):
        fit = extend_labels(W, nodes, y, np.ones(2), 0)
    error = (fit.values - closed_form(W, nodes, y, np.ones(2), 0))[:, 0]
    assert 0 < error @ laplacian(W) @ error / W[nodes].sum() <= fit.gap


def test_weights_that_differ_by_a_hundred_decades(rng):
    """On a chain, the solution is linear in the resistance."""
    weights = 10 ** (-100 * rng.random(399))
    W = sparse.diags_array([weights, weights], offsets=[1, -1], format="csr")
    resistances = np.cumsum([0] + [1 / Fraction(each) for each in weights])
    fit = extend_labels(W, np.array([0, 399]), np.array([[0.0], [1.0]]), np.ones(2), 0)
    np.testing.assert_allclose(
        fit.values[:, 0], (resistances / resistances[-1]).astype(float), atol=1e-13
    )


def test_faint_ties_in_a_large_graph_are_reported(rng):
    weights = np.where(np.arange(4999) == 4000, 1e-30, 1)
    W = sparse.diags_array([weights, weights], offsets=[1, -1], format="csr")
    with pytest.warns(wp.ConvergenceWarning, match="999 points are tied"):
        fit = extend_labels(W, np.array([0, 2000]), np.array([[0.0], [1.0]]), np.ones(2), 0)
    np.testing.assert_allclose(fit.values[:2001, 0], np.linspace(0, 1, 2001), atol=1e-5)


def test_the_work_does_not_grow_with_the_graph(rng):
    W = graph("chain", 20_000, rng)
    fit = extend_labels(W, np.array([0, 19_999]), np.array([[0.0], [1.0]]), np.ones(2), 0)
    resistances = np.cumsum(np.append(0, 1 / W.diagonal(1)))
    np.testing.assert_allclose(fit.values[:, 0], resistances / resistances[-1], atol=1e-5)
    assert fit.iterations < 60


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0, 1], [2, 0]], r"symmetric, but W\[1, 0\] is 2 and W\[0, 1\] is 1"),
        ([[0, -1], [-1, 0]], r"W\[0, 1\] is -1, but must not be negative"),
        ([[0, 1], [np.nan, 0]], r"W\[1, 0\] is NaN"),
        ([[0, 1j], [1j, 0]], "real numbers"),
        (np.ones((2, 3)), r"shape \(2, 3\)"),
    ],
)
@pytest.mark.parametrize("storage", [np.array, sparse.coo_matrix])
def test_bad_similarities(matrix, message, storage):
    with pytest.raises(ValueError, match=message):
        as_similarity(storage(matrix), 2, "W")


def test_a_similarity_loses_its_diagonal_and_its_rounding():
    matrix = sparse.coo_array(([1e9, 1, 1, 2 + 1e-9], ([0, 0, 0, 1], [0, 1, 1, 0])))
    L = laplacian(as_similarity(matrix, 2, "W")).toarray()
    np.testing.assert_allclose(L, [[2, -2], [-2, 2]])
    assert L[0, 1] == L[1, 0]
