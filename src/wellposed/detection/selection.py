"""Two stages from all rectangle features to a few that are weakly correlated."""

from typing import Any

import numpy as np

import wellposed as wp

_ALPHA_RATIO = 0.01  # of the alpha that selects nothing
_L1_RATIO = 0.05  # the grouping effect leaves stage two a choice among similar features
_PARTS, _ROUNDS = 10, 3  # of the random subsets


def shortlist(
    features: Any, targets: np.ndarray, weights: np.ndarray, scheme: str, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The support of an elastic net on standardized features, and the largest gap on the way.

    With `"subsets"`, the features are first split into parts at random, several times over. Only
    those that are selected within their part every time take part in the last fit.
    """
    options: dict[str, Any] = {"sample_weight": weights, "standardize": True}
    top = wp.path(features, targets, wp.penalties.L1L2(_L1_RATIO), n_alphas=1, **options).alphas[0]
    alphas, gaps = top * np.geomspace(1, _ALPHA_RATIO, 10), []

    def selected(allowed: np.ndarray) -> np.ndarray:
        penalty = wp.penalties.L1L2(_L1_RATIO, np.where(allowed, 1.0, np.inf))
        fit = wp.path(features, targets, penalty, alphas, **options)[-1]
        gaps.append(fit.gap)
        return fit.coef != 0

    survivors = np.ones(features.shape[1], bool)
    for _ in range(_ROUNDS if scheme == "subsets" else 0):
        parts = rng.permutation(len(survivors)) % _PARTS
        survivors &= np.any([selected(parts == part) for part in range(_PARTS)], axis=0)
    return np.flatnonzero(selected(survivors)), max(gaps)


def weakly_correlated(
    terms: np.ndarray, targets: np.ndarray, weights: np.ndarray, count: int, limit: float
) -> np.ndarray:
    """Up to `count` features with no correlation above `limit`, by forward selection.

    The columns of `terms` are the features, and then a second term for each. This is a heuristic:
    each step takes the allowed feature whose two terms lower the squared error most.
    """
    units = (terms - weights @ terms / weights.sum()).T
    units *= np.sqrt(weights)
    units /= np.maximum(np.sqrt(np.einsum("ij,ij->i", units, units)), 1e-300)[:, None]
    m = len(units) // 2
    # What the chosen terms leave of each feature's Gram matrix, and of its products with targets.
    pairs = units.reshape(2, m, -1)
    grams = np.einsum("ajn,bjn->jab", pairs, pairs) + 1e-9 * np.eye(2)
    pulls, factor = units @ (targets * np.sqrt(weights)), np.empty((0, 2 * m))
    chosen, allowed = list[int](), np.ones(m, bool)
    while len(chosen) < count and allowed.any():
        own = pulls.reshape(2, m).T[:, :, None]
        gains = np.sum(own * np.linalg.solve(grams, own), axis=(1, 2))
        best = int(np.argmax(np.where(allowed, gains, -1)))
        products = pairs[:, best] @ units.T
        allowed &= np.abs(products[0, :m]) <= limit
        allowed[best], whitening = False, np.linalg.inv(np.linalg.cholesky(grams[best]))
        new = whitening @ (products - factor[:, [best, best + m]].T @ factor)
        pulls = pulls - (whitening @ own[best]).ravel() @ new
        grams -= np.einsum("kaj,kbj->jab", new.reshape(2, 2, m), new.reshape(2, 2, m))
        grams[best], factor = np.eye(2), np.vstack([factor, new])
        chosen.append(best)
    return np.array(chosen, int)
