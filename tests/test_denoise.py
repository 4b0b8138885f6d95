"""Total variation against cvxpy, and on hard inputs."""

import cvxpy as cp
import numpy as np
import pytest
import signal_oracles as oracles

import wellposed as wp
from wellposed.kernels import variation_line
from wellposed.penalties import Potts, TotalVariation


def disc(size):
    rows, columns = np.indices((size, size)) / size - 0.5
    return 1.0 * (rows**2 + columns**2 < 0.1) + 0.5 * (columns > 0.2)


def error(fit, truth):
    return np.sqrt(np.mean((fit.coef - truth) ** 2))


@pytest.mark.parametrize("shape", [(40, 1), (30, 2), (7, 9, 1), (34, 5, 3), (4, 3, 5, 2)], ids=str)
@pytest.mark.parametrize("isotropic", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_gap_bounds_the_distance_from_cvxpy(rng, shape, isotropic, weighted):
    y, weights = rng.normal(size=shape).cumsum(axis=0), np.ones(shape[:-1])
    if weighted:
        weights = rng.exponential(size=weights.shape) * (rng.random(weights.shape) < 0.8)
    fit = wp.denoise(
        y, 1.5, weights=weights if weighted else None, isotropic=isotropic, channel_axis=-1
    )
    least, objective = oracles.denoised(y, weights, 1.5, isotropic)
    mean = np.average(y.reshape(-1, shape[-1]), axis=0, weights=weights.ravel())
    empty = objective(np.broadcast_to(mean, shape))
    assert fit.status == "optimal" and fit.objective == pytest.approx(objective(fit.coef))
    assert -1e-6 <= fit.objective - least <= fit.gap * empty + 1e-6 <= 1e-4 * least + 2e-6


def test_both_algorithms_on_a_line_agree(rng):
    for n in rng.integers(1, 300, 200):
        y = [rng.normal(size=n), rng.integers(0, 3, n) * 1.0, np.sin(np.arange(n) / 30)][n % 3]
        weights, alpha = np.exp(rng.normal(size=n)), 10 ** rng.uniform(-3, 2)
        fit, other = wp.denoise(y, alpha, weights=weights), np.empty(n)
        variation_line._programme(y, weights, alpha, 0.0, 0, other)
        assert fit.gap < 1e-20 and np.abs(fit.coef - other).max() < 1e-9


def test_a_slowly_bending_curve_takes_linear_work():
    y = np.linspace(0, 1, 50_000) ** 2
    assert variation_line.flatten(y, None, 100.0, np.empty(len(y))) < 11 * len(y)
    assert wp.denoise(y, 100.0).gap < 1e-20


@pytest.mark.parametrize("shape", [(60,), (12, 14)], ids=str)
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e8)])
def test_units_and_offsets_change_nothing(rng, shape, scale, shift):
    y = rng.normal(size=shape)
    plain, moved = (wp.denoise(y * a + b, 0.7 * a, tol=1e-9) for a, b in [(1, 0), (scale, shift)])
    assert moved.status == "optimal"
    assert np.allclose((moved.coef - shift) / scale, plain.coef, atol=1e-5)


def test_a_large_alpha_converges_by_default_in_few_steps(rng):
    y = disc(96) + 0.1 * rng.normal(size=(96, 96))
    for alpha in (1.0, 4.0, 100.0, 1e30):
        fit = wp.denoise(y, alpha)
        assert fit.status == "optimal" and fit.iterations < 1500
    assert np.allclose(fit.coef, y.mean())


def test_faint_noise_beside_strong_edges_is_removed(rng):
    truth = np.kron([[0, 6e4], [6e4, 0]], np.ones((16, 16)))
    assert error(wp.denoise(truth + rng.normal(size=truth.shape)), truth) < 0.4


def test_gaps_have_weight_zero(rng):
    y = rng.normal(size=30)
    y[[0, 7, 8, 29]] = np.nan
    fit, known = wp.denoise(y, 0.3), ~np.isnan(y)
    assert np.array_equal(fit.coef[known], wp.denoise(y[known], 0.3).coef)
    assert fit.coef[0] == fit.coef[1] and fit.coef[8] == fit.coef[6]
    assert np.array_equal(wp.denoise(np.ma.masked_invalid(y), 0.3).coef, fit.coef)
    image = disc(40)
    image[17:23, 17:23] = np.nan
    assert error(wp.denoise(image, 0.01), disc(40)) < 0.02


def test_an_integer_image_keeps_its_units_and_is_not_changed(rng):
    image = rng.integers(0, 256, (12, 10, 3), np.uint8)
    image.flags.writeable = False
    fit = wp.denoise(image, 20)
    assert fit.coef.mean(axis=(0, 1)) == pytest.approx(image.mean(axis=(0, 1)), abs=1e-3)
    first = wp.denoise(np.moveaxis(image, 2, 0), 20, channel_axis=0)
    assert np.array_equal(np.moveaxis(first.coef, 0, 2), fit.coef)


@pytest.mark.parametrize("y", [[3.0], np.full((5, 6), 0.1), disc(48), np.repeat([0.0, 5], 3)])
def test_a_signal_without_noise_is_left_alone(y):
    assert np.array_equal(wp.denoise(y).coef, y) and np.array_equal(wp.segment(y).coef, y)


@pytest.mark.parametrize("truth", [np.repeat([0.0, 2, 1, 3], 250), disc(64)], ids=["line", "image"])
def test_the_default_alpha_is_near_the_best(rng, truth):
    y = truth + 0.3 * rng.normal(size=truth.shape)
    fit = wp.denoise(y)
    best = min(error(wp.denoise(y, fit.alpha * 2.0**k), truth) for k in range(-2, 3))
    assert fit.noise == pytest.approx(0.3, rel=0.1) and error(fit, truth) < 1.25 * best
    heavy = wp.denoise(y, weights=np.full(y.shape, 100.0))
    assert heavy.alpha == pytest.approx(100 * fit.alpha)


def test_a_cap_on_iterations_warns(rng):
    with pytest.warns(wp.ConvergenceWarning, match="max_iter"):
        assert wp.denoise(rng.normal(size=(20, 20)), 0.5, max_iter=3).status == "max_iter"


@pytest.mark.parametrize("function", [wp.denoise, wp.segment])
@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        ([1, np.inf], {}, r"signal\[1\] is inf"),
        ([np.nan, np.nan], {}, "no point"),
        ([], {}, "some points"),
        ([1j, 2], {}, "complex"),
        ([1e200, 0], {}, "scale"),
        ([1e-200, -1e-200], {}, "scale"),
        (np.ones((2, 2, 2, 2)), {}, "three axes"),
        ([[1, 2], [3, np.nan]], {"channel_axis": 1}, r"signal\[1, 1\] is NaN"),
        ([1, 2], {"channel_axis": 1}, "channel_axis"),
        ([1, 2], {"alpha": -1}, "alpha"),
        ([1, 2], {"weights": [1]}, "weights has shape"),
        ([1, 2], {"weights": [1, -1]}, r"weights\[1\]"),
        ([1, 2], {"noise": -1}, "noise"),
    ],
)
def test_bad_input_is_named(function, signal, options, message):
    with pytest.raises(ValueError, match=message):
        function(signal, **options)


@pytest.fixture
def blocks(rng):
    X, coef = rng.normal(size=(30, 40)), np.repeat([0.0, 2, 0, -1], 10)
    return X, X @ coef + 3 + 0.3 * rng.normal(size=30), coef


@pytest.mark.parametrize("ratio", [0.0, 0.3, 1.0])
def test_the_fused_lasso_agrees_with_cvxpy(blocks, ratio):
    X, y, _ = blocks
    b, intercept = cp.Variable(40), cp.Variable()
    penalty = (1 - ratio) * cp.norm1(cp.diff(b)) + ratio * cp.norm1(b)
    least = oracles.minimum(cp.sum_squares(y - X @ b - intercept) / 60 + 0.2 * penalty)
    fit = wp.solve(X, y, TotalVariation(ratio), 0.2)
    assert fit.status == "optimal" and fit.objective == pytest.approx(least, abs=1e-6)
    path = wp.path(X, y, TotalVariation(ratio))
    assert set(path.statuses) == {"optimal"}
    assert (
        TotalVariation(ratio).value(path[0].coef) < 1e-6 < TotalVariation(ratio).value(path[1].coef)
    )


def test_a_regressor_finds_the_blocks_and_survives_saving(blocks, tmp_path):
    X, y, coef = blocks
    model = wp.Regressor(TotalVariation(), alphas=[1, 0.3, 0.1], cv=3).fit(X, y)
    assert np.abs(model.coef_ - coef).mean() < 0.15
    wp.save(model, tmp_path / "model.npz")
    assert np.array_equal(wp.load(tmp_path / "model.npz").predict(X), model.predict(X))


def test_potts_as_a_penalty_is_a_heuristic_that_finds_the_blocks(blocks):
    X, y, coef = blocks
    fit = wp.solve(X, y, Potts(), 0.3)
    assert np.isnan(fit.gap) and np.array_equal(np.diff(fit.coef) != 0, np.diff(coef) != 0)
