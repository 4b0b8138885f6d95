import subprocess
import sys

import numpy as np
import pytest

from wellposed.designs import as_design
from wellposed.kernels.cholesky import delete_row, solve_factored
from wellposed.kernels.elementary import exp, log_of_sum
from wellposed.kernels.neighbours import nearest
from wellposed.kernels.skinny import add_rows, row_products


def test_exponential_and_logarithm(rng):
    x = rng.uniform(-700, 700, 400) * 10.0 ** rng.integers(-3, 1, 400)
    errors = np.array([exp(each) for each in x]) / np.exp(x) - 1
    assert (np.abs(errors) <= 4e-16 * np.maximum(np.abs(x), 1)).all()
    for first, exact in (1.0, np.log1p), (0.0, np.log):
        found = [log_of_sum(first, each) for each in np.exp(x)]
        np.testing.assert_allclose(found, exact(np.exp(x)), rtol=1e-15)
    assert exp(0.0) == 1 and exp(-np.inf) == 0 == log_of_sum(1.0, 0.0)
    assert np.isnan([exp(np.nan), log_of_sum(1.0, np.nan)]).all()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_skinny_products(rng, count):
    shapes = (12, 24), (count, 24), (count, 16)
    X, vectors, factors = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    sums, products = vectors.copy(), factors.copy()
    add_rows(X, factors, sums)
    row_products(X, vectors, products)
    np.testing.assert_allclose(sums, vectors + factors[:, :12] @ X, atol=1e-5)
    np.testing.assert_allclose(products, np.hstack([vectors @ X.T, factors[:, 12:]]), atol=1e-5)


@pytest.mark.parametrize("count", [1, 4, 29])
def test_nearest_neighbours(rng, count):
    points = rng.normal(size=(30, 20))
    exact = np.linalg.norm(points[:, None] - points, axis=2)
    distances, neighbours = nearest(points @ points.T, count)
    np.testing.assert_array_equal(neighbours, exact.argsort()[:, 1 : count + 1])
    np.testing.assert_allclose(distances, np.sort(exact)[:, 1 : count + 1])


@pytest.mark.parametrize("size", [1, 2, 5, 8, 23])
def test_factor_updates_and_solves(rng, size):
    A = rng.normal(size=(size, 2 * size))
    gram = A @ A.T
    for row in range(size):
        factor, rest = np.linalg.cholesky(gram), np.delete(np.delete(gram, row, 0), row, 1)
        delete_row(factor, size, row)
        np.testing.assert_allclose(np.tril(factor[:-1, :-1]), np.linalg.cholesky(rest), atol=1e-12)
        x = rng.normal(size=size - 1) * (np.arange(size - 1) >= row)
        expected = np.linalg.solve(rest, x)
        solve_factored(factor, size - 1, x)
        np.testing.assert_allclose(x, expected, atol=1e-10)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("centre", [True, False])
@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (500, 50)])
def test_sketch_keeps_its_error_bound(rng, shape, centre, order):
    X = np.array(rng.standard_cauchy(shape) * 10.0 ** rng.uniform(-6, 6, shape[1]), order=order)
    view = as_design(X).view(np.r_[1, rng.integers(0, 3, shape[0] - 1)] / 2, centre, True)
    columns = view.gather(np.arange(shape[1]))
    residuals = np.vstack(
        [columns[:5], -columns[:1], view.transform_target(rng.normal(size=shape[0]))[0]]
    )
    values, lengths, error = view.cosines(residuals)
    units = np.outer(lengths, view.reach)
    assert (abs(values[:, : shape[1]] * units - residuals @ columns.T) <= error * units).all()


@pytest.mark.parametrize("order", "CF")
def test_a_fold_downdates_its_gram_matrix(rng, order):
    X = np.array(rng.normal(size=(3000, 6)) + 5, order=order)
    X[:, 0] = 1.5
    fold = as_design(X).view(rng.uniform(size=3000), True, True).only(np.arange(300, 3000))
    columns = fold.gather(np.arange(6))
    np.testing.assert_allclose(fold.gram(), columns @ columns.T, atol=1e-13)


def test_an_interrupt_inside_a_kernel_is_an_exception():
    code = """
import signal, numpy as np, wellposed as wp
X = np.random.default_rng(0).normal(size=(60, 300))
fit = lambda: wp.path(X, X[:, 0] > 0, wp.penalties.L1(), loss="logistic")
fit(), signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in np.linspace(1e-4, 3e-3, 60):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while True:
            fit()
    except (KeyboardInterrupt, SystemError):
        pass
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=200).returncode == 0
