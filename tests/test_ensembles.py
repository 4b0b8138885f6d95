"""Ensemble inversion, against the Kalman formulas and quadrature."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import wellposed as wp


def linear(rng, members=30, parameters=12, size=8):
    prior = 3 + rng.normal(size=(members, parameters)) * rng.uniform(0.5, 2, parameters)
    G = rng.normal(size=(size, parameters))
    return G, G @ (rng.dirichlet(np.ones(members)) @ prior) + rng.normal(0, 0.3, size), prior


def kalman(G, data, prior, R):
    C, mean = np.cov(prior.T), prior.mean(axis=0)
    gain = C @ G.T @ np.linalg.inv(G @ C @ G.T + R)
    return mean + gain @ (data - G @ mean), C - gain @ G @ C


def assert_posterior(result, mean, covariance):
    np.testing.assert_allclose(result.coef, mean, atol=1e-8)
    np.testing.assert_allclose(result.realizations.mean(axis=0), mean, atol=1e-8)
    np.testing.assert_allclose(np.cov(result.realizations.T), covariance, atol=1e-8)


@pytest.mark.parametrize("shape", [(30, 12, 8), (10, 40, 60), (50, 5, 20), (2, 3, 1), (20, 60, 4)])
@pytest.mark.parametrize("kind", ["matrix", "sparse", "operator", "function", "predictions"])
@pytest.mark.parametrize("dimensions", [0, 1, 2])
def test_the_exact_linear_gaussian_posterior(shape, kind, dimensions, rng):
    G, data, prior = linear(rng, *shape)
    levels = rng.uniform(0.2, 0.6, len(data)) if dimensions else np.full(len(data), 0.3)
    R = np.diag(levels**2) + 0.05 * (dimensions == 2)
    forward = {
        "matrix": G,
        "sparse": sparse.coo_matrix(G),
        "operator": aslinearoperator(G),
        "function": lambda x: G @ x,
    }.get(kind)
    runs = prior @ G.T if forward is None else None
    result = wp.invert_ensemble(
        forward, data, prior, [0.3, levels, R][dimensions], predictions=runs
    )
    assert_posterior(result, *kalman(G, data, prior, R))
    np.testing.assert_allclose(result.predictions, result.realizations @ G.T, atol=1e-8)
    miss = data - G @ prior.mean(axis=0)
    minimum = miss @ np.linalg.solve(G @ np.cov(prior.T) @ G.T + R, miss) / 2
    if kind == "function":
        assert (result.status, result.n_runs) == ("heuristic", 3 * len(prior))
    else:
        assert (result.status, result.objective) == ("optimal", pytest.approx(minimum))


def test_a_mildly_nonlinear_posterior_agrees_with_quadrature(rng):
    def forward(x):
        return np.array([np.exp(x[0] / 2) + x[1], x[0] * (1 + x[1] / 5)])

    prior, data = rng.normal(size=(200, 2)), np.array([2.0, 1.0])
    grid = np.mgrid[-3:3:0.02, -3:3:0.02].reshape(2, -1)
    offsets = grid - prior.mean(axis=0)[:, None]
    squares = offsets * np.linalg.solve(np.cov(prior.T), offsets)
    density = np.exp(-np.sum(squares + ((forward(grid) - data[:, None]) / 0.1) ** 2, axis=0) / 2)
    result = wp.invert_ensemble(forward, data, prior, 0.1)
    covariance = np.cov(grid, aweights=density)
    errors = (result.coef - grid @ density / density.sum()) / np.sqrt(covariance.diagonal())
    assert np.abs(errors).max() < 0.2
    np.testing.assert_allclose(np.cov(result.realizations.T), covariance, rtol=0.2)


@pytest.mark.parametrize("truth", [[1.8, -3.1, 1.0], [1.1, 1.8, -2.6]])
@pytest.mark.parametrize("forward", [lambda x: x**3 + x, lambda x: np.exp(2 * x)])
def test_strong_curvature(forward, truth, rng):
    result = wp.invert_ensemble(forward, forward(np.array(truth)), rng.normal(size=(50, 3)), 0.01)
    assert result.misfit < 1.5


@pytest.mark.parametrize("rank", [None, 40])
def test_history_matching(rank):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/groundwater.py"))
    truth, data, prior = example["problem"](0, members=70)
    result = wp.invert_ensemble(example["heads"], data, prior, example["NOISE"], rank=rank)
    assert result.misfit < 1.3
    assert np.std(result.coef - truth) < np.std(truth) / 2
    assert np.mean(np.abs(result.coef - truth) < 2 * result.realizations.std(axis=0)) > 0.75


def test_truncation_moves_along_the_leading_axes_only(rng):
    G, data, prior = linear(rng)
    result = wp.invert_ensemble(G, data, prior, 0.3, rank=3)
    assert np.linalg.matrix_rank(result.realizations - prior, tol=1e-9) == 3
    assert_posterior(
        wp.invert_ensemble(G, data, prior, 0.3, rank=99), *kalman(G, data, prior, 0.09 * np.eye(8))
    )


@pytest.mark.parametrize("is_function", [False, True])
def test_the_noise_is_estimated(is_function, rng):
    G, data, prior = linear(rng, size=400)
    result = wp.invert_ensemble((lambda x: G @ x) if is_function else G, data, prior)
    assert result.noise == pytest.approx(0.3, rel=0.1)
    assert_posterior(result, *kalman(G, data, prior, result.noise**2 * np.eye(400)))
    with pytest.warns(UserWarning, match="pass `noise`"):
        wp.invert_ensemble(G[:2], data[:2], prior)


@pytest.mark.parametrize("is_function", [False, True])
def test_units_offsets_and_fixed_parameters(is_function, rng):
    G, data, prior = linear(rng)
    prior[:, 0], prior[1], units = 3, prior[0], np.geomspace(1e-12, 1e12, 12)
    forward = (lambda x: 1e8 * G @ (x / units)) if is_function else 1e8 * G / units
    result = wp.invert_ensemble(
        forward, 1e8 * (data + G.sum(axis=1) * 1e6), (prior + 1e6) * units, 3e7
    )
    mean = kalman(G, data, prior, 0.09 * np.eye(8))[0]
    np.testing.assert_allclose(result.coef / units - 1e6, mean, atol=1e-6)
    assert (result.realizations[:, 0] == (3 + 1e6) * units[0]).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("size", [3, 40])
def test_a_float32_memory_map_is_not_copied(order, size, rng, tmp_path):
    np.save(
        tmp_path / "prior.npy",
        np.asarray(1e4 + rng.standard_normal((30, 200_000), np.float32), order=order),
    )
    prior = np.load(tmp_path / "prior.npy", mmap_mode="r")
    arguments = {"data": np.full(size, 1e4), "noise": 0.5, "predictions": prior[:, :size]}
    tracemalloc.start()
    result = wp.invert_ensemble(None, prior=prior, **arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.25 * prior.nbytes
    assert result.realizations.dtype == result.coef.dtype == np.float32
    precise = wp.invert_ensemble(None, prior=prior[:, ::997].astype(float), **arguments)
    np.testing.assert_allclose(result.realizations[:, ::997], precise.realizations, 0, 6e-4)


def test_failed_runs_lose_no_other_member(rng):
    G, data, prior = linear(rng)
    calls = iter(range(1000))

    def forward(x):
        call, output = next(calls), G @ x
        x[:] = 0  # a simulator may write to its input
        if call in (4, 35, 60):
            raise RuntimeError("diverged")
        return output * np.nan if call == 7 else output

    with pytest.warns(UserWarning, match="27 of 30.*4 forward runs.*member 4.*diverged"):
        result = wp.invert_ensemble(forward, data, prior, 0.3)
    assert [each[:2] for each in result.failures] == [(0, 4), (0, 7), (1, 6), (2, 2)]
    survivors = np.delete(np.arange(30), [4, 7])
    expected = wp.invert_ensemble(G, data, prior[survivors], 0.3).realizations
    assert result.members.tolist() == survivors[survivors != 2].tolist()
    np.testing.assert_allclose(result.realizations, expected[survivors != 2], atol=1e-8)


def test_failed_rows_of_given_predictions(rng):
    G, data, prior = linear(rng)
    runs = prior @ G.T
    runs[0, 3] = np.nan
    with pytest.warns(UserWarning, match="29 of 30"):
        result = wp.invert_ensemble(None, data, prior, 0.3, predictions=runs)
    assert_posterior(result, *kalman(G, data, prior[1:], 0.09 * np.eye(8)))


def test_a_simulator_that_dies_leaves_the_last_good_ensemble(rng):
    G, data, prior = linear(rng)
    with pytest.warns(UserWarning) as caught:
        result = wp.invert_ensemble(lambda x: 1 / 0, data, prior, 0.3, predictions=prior @ G.T)
    assert [each.category for each in caught] == [UserWarning, wp.ConvergenceWarning]
    np.testing.assert_allclose(result.realizations, prior)


def test_a_run_that_explodes_does_not_end_the_iteration(rng):
    G, data, prior = linear(rng)
    calls = iter(range(1000))
    result = wp.invert_ensemble(lambda x: G @ x + 9e59 * (next(calls) == 40), data, prior, 0.3)
    assert_posterior(result, *kalman(G, data, prior, 0.09 * np.eye(8)))


def test_nothing_stops_early_in_silence(rng):
    prior = rng.normal(size=(20, 2))
    with pytest.warns(wp.ConvergenceWarning, match="max_iter=1"):
        assert wp.invert_ensemble(np.exp, [2, 3], prior, 0.01, max_iter=1).status == "max_iter"
    with pytest.warns(wp.ConvergenceWarning, match="miss the data"):
        wp.invert_ensemble(np.tanh, [2, 3], prior, 0.01)


def test_jobs_change_nothing(rng):
    prior = rng.normal(size=(10, 2))
    with parallel_config("threading"):
        one, two = (wp.invert_ensemble(np.exp, [2, 3], prior, 0.1, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.realizations, two.realizations)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": [[1, 2]]}, "each of 2 to"),
        ({"prior": [[1, 2], [3, np.inf], [0, 1]]}, r"prior\[1, 1\] is inf"),
        ({"prior": [[1, 2], [3, np.nan], [0, 1]], "predictions": np.eye(3, 2)}, r"prior\[1, 1\]"),
        ({"prior": np.ones((3, 2))}, "all the same"),
        ({"prior": np.eye(2, 3)}, "a row for each member"),
        ({"data": [1, np.nan]}, r"data\[1\] is NaN"),
        ({"noise": 0}, "noise is 0, but must be positive"),
        ({"noise": [1, 2, 3]}, "noise has shape"),
        ({"noise": [[1, 2], [2, 1]]}, "positive definite"),
        ({"noise": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"forward": None}, "predictions must be given"),
        ({"forward": "model"}, "forward must hold real numbers"),
        ({"forward": [[1, np.nan], [0, 1]]}, r"forward\[0, 1\] is NaN"),
        ({"forward": lambda x: x[:1]}, r"fewer than two.*has shape \(1,\)"),
        ({"predictions": np.eye(2, 3)}, "members by data"),
        ({"rank": 0}, "rank is 0"),
    ],
)
def test_bad_input(change, message):
    arguments = {"forward": np.eye(2), "data": [1, 2], "prior": np.eye(3, 2), "noise": 1}
    with pytest.raises(ValueError, match=message):
        wp.invert_ensemble(**arguments | change)
