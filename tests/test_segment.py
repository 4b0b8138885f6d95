"""The Potts model against an unpruned dynamic programme, and on hard inputs."""

import itertools

import numpy as np
import pandas as pd
import pytest
import signal_oracles as oracles

import wellposed as wp
from wellposed.kernels import potts


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["ties", "steps", "walk"])
def test_a_line_gets_the_optimum_and_so_does_the_path(rng, loss, channels, kind):
    n = 75
    y = rng.integers(0, 3, (n, channels)) if kind == "ties" else rng.normal(size=(n, channels))
    y = y.cumsum(axis=0) if kind == "walk" else y + 4 * (np.arange(n)[:, None] // 33)
    weights = np.ones(n) if kind == "ties" else np.exp(rng.normal(size=n))
    losses = oracles.least_losses(y, weights, loss == "absolute")
    options = {"loss": loss, "weights": weights, "channel_axis": 1}
    for alpha in (0, 0.1, 1, 3, 30, 1e4):
        fit = wp.segment(y, alpha, **options)
        assert fit.objective == pytest.approx(np.min(losses + alpha * np.arange(n)), abs=1e-9)
        assert (fit.gap, fit.status) == (0, "optimal")
    path = wp.segment(y, n_jumps=range(10), **options)
    assert [fit.loss for fit in path] == pytest.approx(losses[:10])
    assert all(len(fit.jumps) <= most for most, fit in enumerate(path))


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e8), (1e-8, 0), (1e8, 0)])
def test_a_step_at_22_is_found_at_22(rng, loss, scale, shift):
    y = 3.0 * (np.arange(60) >= 22) + 0.3 * rng.normal(size=60)
    y[[0, 5, 40, 59]] = np.nan
    fit = wp.segment(y * scale + shift, loss=loss)
    assert fit.jumps.tolist() == [22] and np.array_equal(fit.labels, np.arange(60) >= 22)
    assert (fit.coef[-1] - shift) / scale == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_huge_step_hides_no_small_one(rng, loss):
    y = np.repeat([0, 1e9, 1e9 + 8, 0, 8], 50) + rng.normal(size=250)
    assert wp.segment(y, 12, loss=loss).jumps.tolist() == [50, 100, 150, 200]


def test_few_jumps_take_nearly_linear_work(rng):
    n = 100_000
    y, best = rng.normal(size=(1, n)) + (np.arange(n) > n / 2), np.full(n + 1, -15.0)
    assert potts.cut_squared(y, np.ones(n), 15.0, best, best, np.empty(n + 1, np.int32)) < 60 * n


def test_noise_alone_rarely_gets_a_jump(rng):
    assert sum(len(wp.segment(y).jumps) > 0 for y in rng.normal(size=(100, 300))) <= 4


@pytest.mark.parametrize("shape", [(600,), (40, 40)])
@pytest.mark.parametrize("kind", ["counts", "rounded"])
def test_coarse_noise_is_not_taken_for_signal(rng, kind, shape):
    noise = rng.poisson(0.1, shape) if kind == "counts" else rng.normal(0, 0.3, shape).round()
    step = 2.0 * (np.arange(shape[-1]) >= shape[-1] // 2) + np.zeros(shape)
    for method in (wp.segment, wp.denoise):
        fit = method(step + noise)
        assert fit.noise == pytest.approx(noise.std(), rel=0.25)
        assert np.var(fit.coef - step) < 0.5 * noise.var()
        np.testing.assert_allclose(method(step).coef, step, atol=1e-9)


def test_the_absolute_loss_ignores_an_outlier():
    assert wp.segment([1, 1, 9, 1, 1], 5, loss="absolute").coef.tolist() == [1] * 5


@pytest.mark.parametrize(
    ("line", "found"), [("05296", {10: 1, 11: -1, 23: 1}), ("13330", {1: 1, 4: -1})]
)
def test_the_known_gains_and_losses_of_the_coriell_lines(real_data, line, found):
    table = pd.read_csv(real_data / "coriell_cgh.csv").sort_values("Position", kind="stable")
    calls = set()
    for chromosome, rows in table.groupby("Chromosome"):
        fit = wp.segment(rows[f"Coriell.{line}"])
        long = fit.coef[np.bincount(fit.labels)[fit.labels] >= 5]
        calls |= {(chromosome, np.sign(level)) for level in long[np.abs(long) > 0.3]}
    assert calls == set(found.items())


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("shape", [(32, 32), (24, 24, 3), (12, 12, 12)], ids=str)
def test_a_grid_gets_its_regions_and_is_called_a_heuristic(rng, loss, shape):
    truth = np.zeros(shape)
    truth[3:9, 2:8], truth[10:] = 100, 200
    y = truth + 8 * rng.normal(size=shape)
    y[5, 5] = np.nan
    fit = wp.segment(y, loss=loss)
    assert fit.status == "heuristic" and np.isnan(fit.gap)
    assert fit.labels.max() == 2 and np.abs(fit.coef - truth).max() < 5


def test_the_heuristic_is_near_the_optimum_of_tiny_images(rng):
    pairs = [(a, b) for a in range(6) for b in range(a) if a - b == 3 or (a - b == 1 and a != 3)]
    labelings = np.array(list(itertools.product(*map(range, range(1, 7)))))
    members = labelings[:, :, None] == np.arange(6)
    jumps = sum(labelings[:, a] != labelings[:, b] for a, b in pairs)
    for y in rng.normal(size=(20, 6)):
        losses = (y @ y - np.sum((y @ members) ** 2 / np.maximum(members.sum(1), 1), axis=1)) / 2
        least = np.min(losses + 0.3 * jumps)
        assert least - 1e-9 <= wp.segment(y.reshape(2, 3), 0.3).objective <= 1.05 * least


@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        ([1, 2], {"loss": "huber"}, "loss is 'huber'"),
        ([1, 2], {"n_jumps": -1}, "n_jumps is -1"),
        ([1, 2], {"n_jumps": 1, "alpha": 1}, "place of alpha"),
        (np.eye(5), {"n_jumps": 1}, "on a line"),
        (np.zeros(10**5), {"n_jumps": 10**5}, "past the limit"),
        (np.zeros((10**5, 2)), {"loss": "absolute"}, "up to 50,000 points"),
    ],
)
def test_bad_requests_are_named(signal, options, message):
    with pytest.raises(ValueError, match=message):
        wp.segment(signal, **options)
