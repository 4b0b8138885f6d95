"""Seeded combinations of shape, storage, degeneracy, scale, weights and bounds."""

import warnings

import numpy as np
from oracles import Reference, cvxpy_fit
from scipy import sparse

import wellposed as wp


def draw(seed):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def chance(probability):
        return bool(rng.random() < probability)

    n, p = pick(1, 2, 5, 20, 41, 90), pick(1, 3, 12, 40, 150, 400)
    shared = pick(0, 0, 0.5, 0.99, 0.9999)
    X = np.sqrt(1 - shared) * rng.normal(size=(n, p)) + np.sqrt(shared) * rng.normal(size=(n, 1))
    if chance(0.15):
        X = np.round(X)
    if chance(0.3):
        X *= rng.random((n, p)) < pick(0.05, 0.3)
    if chance(0.3):
        X[:, rng.integers(p, size=p // 3)] = X[:, rng.integers(p, size=p // 3)]
    if chance(0.2):
        X[:, rng.integers(p)] = pick(0.0, 3.7)
    if chance(0.15):
        X[rng.integers(n, size=n // 3)] = X[rng.integers(n, size=n // 3)]
    y = X[:, :4].sum(axis=1) + pick(0, 0.1, 2) * rng.normal(size=n) + 3
    if chance(0.2):
        X *= 10.0 ** rng.uniform(-3, 3, p)
    options = {"fit_intercept": chance(0.75), "standardize": chance(0.4)}
    if options["fit_intercept"] and chance(0.15):
        X += pick(1e2, 1e4)
    x_unit, y_unit = pick(1, 1, 1, 1e-8, 1e8), pick(1, 1, 1, 1e-8, 1e8)
    X, y = (X * x_unit).astype(pick(float, float, np.float32)), y * y_unit
    if chance(0.35):
        options["sample_weight"] = pick(rng.integers(0, 3, n), rng.exponential(size=n) ** 3)
        options["sample_weight"][0] = 1
    weights = None
    if chance(0.35):
        weights = rng.uniform(0.2, 3, p)
        weights[rng.random(p) < pick(0, 0.02, 0.3)] = 0
        weights[rng.random(p) < pick(0, 0.2)] = np.inf
    if chance(0.35):
        unit = y_unit / x_unit
        floor = np.where(rng.random(p) < 0.1, 0.05, -rng.random(p)) * unit
        floor = floor if weights is None else np.where(np.isinf(weights), 0, floor)
        options["bounds"] = pick((0, None), (None, 0), (-0.2 * unit, 0.3 * unit), (floor, unit))
    l1_ratio = pick(1, 1, 1, 1 - 1e-12, 1 - 1e-6, 0.9, 0.5, 0.05, 0)
    X = pick(np.ascontiguousarray, np.asfortranarray, sparse.csr_array)(X)
    grid = {"n_alphas": pick(2, 6, 25), "alpha_min_ratio": pick(0.1, 1e-2, 1e-4, 1e-7)}
    return X, y, l1_ratio, weights, options, grid


def check(seed, storage=None):
    X, y, l1_ratio, weights, options, grid = draw(seed)
    X = storage(X) if storage else X
    fits = wp.path(X, y, wp.penalties.L1L2(l1_ratio, weights), **options, **grid)
    reference = Reference(X, y, l1_ratio, weights, **options)
    for alpha, fit in zip(fits.alphas, fits):
        assert fit.status == "optimal" and 0 <= fit.gap <= 1e-9
        assert reference.violation(fit.coef, alpha) < 5e-5  # what a gap of 1e-9 implies
        objective = reference.objective(fit.coef, alpha)
        assert abs(fit.objective - objective) <= 1e-9 * max(reference.null, objective)
        if l1_ratio and weights is None and "bounds" not in options and reference.null:
            assert reference.gap(fit.coef, alpha) <= 1e-9


LOSSES = ["squared", "huber", "poisson", "logistic", "multinomial", "hinge", "squared_hinge"]


def draw_target(rng, loss, X):
    signal = X[:, :3].sum(axis=1) - X[:, :3].sum(axis=1).mean()
    signal *= 2 / (signal.std() or 1)
    if loss == "poisson":
        return rng.poisson(np.exp(1 + signal / 3)).astype(float)
    noisy = signal + rng.standard_t(3, len(X))
    if loss in ("squared", "huber", "absolute"):
        return noisy + 3
    return np.argsort(np.argsort(noisy)) * (3 if loss == "multinomial" else 2) // len(X)


def check_loss(seed, loss=None):
    """Any loss with any penalty, against cvxpy."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    loss, n, p = loss or LOSSES[seed % 7], pick(24, 60), pick(4, 15, 90)
    X = rng.normal(size=(n, p)) + pick(0, 2) * rng.normal(size=(n, 1))
    X = X * (rng.random((n, p)) < pick(1, 0.4)) + pick(0, 0, 10)
    X[:, -1] = pick(X[:, -1], X[:, 0], 1.0)
    y, l1_ratio = draw_target(rng, loss, X), pick(1, 1, 0.5, 0)
    weights = pick(None, rng.uniform(0.3, 2, p)) if l1_ratio else None
    options = {
        "sample_weight": pick(None, rng.uniform(0.1, 2, n)),
        "fit_intercept": pick(True, True, False),
        "standardize": pick(True, False),
        "bounds": pick(None, None, (-0.1, 0.4)),
        "offset": pick(0, 0.3) * rng.normal(size=(n, 3) if loss == "multinomial" else n),
        "unpenalized": pick([], [], [3] if n > 24 else []),
    }
    if not options["unpenalized"]:
        del options["unpenalized"]
    named = {"huber": wp.losses.Huber(0.7), "absolute": wp.losses.Quantile(0.3)}.get(loss, loss)
    stored = pick(np.asarray, sparse.csr_array)(X)
    grid = {"n_alphas": pick(3, 30), "alpha_min_ratio": pick(1e-2, 1e-3)}
    fits = wp.path(stored, y, wp.penalties.L1L2(l1_ratio, weights), loss=named, **options, **grid)
    assert fits.gaps.max() <= 1e-9
    at = pick(-1, len(fits) // 2)
    options |= {"threshold": 0.7, "level": 0.3}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # cvxpy's, about its own accuracy
        best, objective = cvxpy_fit(
            X, y, l1_ratio, fits.alphas[at], loss, weights=weights, **options
        )
    assert abs(objective(fits[at]) - fits[at].objective) <= 1e-10 * fits.objectives[0]
    assert fits[at].objective <= best + 2e-9 * fits.objectives[0]
