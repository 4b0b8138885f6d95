"""Two stages from all rectangle features to a few that are weakly correlated."""

from typing import Any

import numpy as np

import wellposed as wp

_ALPHA_RATIO = 0.01  # of the alpha that selects nothing
_PARTS, _ROUNDS = 10, 5  # of the random subsets


def shortlist(
    features: Any, targets: np.ndarray, weights: np.ndarray, scheme: str, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The support of a lasso on standardized features, and the largest gap on the way to it.

    With `"subsets"`, the features are first split into parts at random, several times over. Only
    those that a lasso on their part selects every time take part in the last lasso.
    """
    options = {"sample_weight": weights, "standardize": True}
    top = wp.path(features, targets, wp.penalties.L1(), n_alphas=1, **options).alphas[0]
    alphas, gaps = top * np.geomspace(1, _ALPHA_RATIO, 20), []

    def selected(allowed: np.ndarray) -> np.ndarray:
        penalty = wp.penalties.L1(np.where(allowed, 1.0, np.inf))
        fit = wp.path(features, targets, penalty, alphas, **options)[-1]
        gaps.append(fit.gap)
        return fit.coef != 0

    survivors = np.ones(features.shape[1], bool)
    for _ in range(_ROUNDS if scheme == "subsets" else 0):
        parts = rng.permutation(len(survivors)) % _PARTS
        survivors &= np.any([selected(parts == part) for part in range(_PARTS)], axis=0)
    return np.flatnonzero(selected(survivors)), max(gaps)


def weakly_correlated(
    values: np.ndarray, targets: np.ndarray, weights: np.ndarray, count: int, limit: float
) -> np.ndarray:
    """Up to `count` columns with no correlation above `limit`, by forward selection.

    This is a heuristic: each step takes the allowed column that lowers the squared error most.
    """
    moments = np.cov(values, targets, rowvar=False, aweights=weights)
    deviations = np.sqrt(np.diag(moments))
    correlations = moments / np.outer(deviations, deviations)
    left, allowed = correlations.copy(), np.arange(len(moments)) < values.shape[1]
    chosen: list[int] = []
    while len(chosen) < count and (allowed := allowed & (np.diag(left) > 1e-9)).any():
        candidates = np.flatnonzero(allowed)
        best = candidates[np.argmax(left[-1, candidates] ** 2 / np.diag(left)[candidates])]
        chosen.append(best)
        allowed &= np.abs(correlations[best]) <= limit
        left -= np.outer(left[best], left[best] / left[best, best])
    return np.array(chosen, int)
