"""Rules that judge a fit on its own training data. See docs/tuning.md for their formulas."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from wellposed.tuning.family import Family, Fits

PENALIZED_LIKELIHOODS = ("aic", "aicc", "bic", "ebic", "mdl")
_BAND = 2**22  # scores held at once


class Statistics(NamedTuple):
    """One entry for each alpha. Samples count with weights that average one."""

    deviances: np.ndarray  # twice the summed loss: for squares, the residual sum of squares
    dof: np.ndarray
    sizes: np.ndarray | None
    products: np.ndarray  # of the fitted values of each pair of alphas
    n: int  # observations: samples times separate targets


def statistics(family: Family, alphas: np.ndarray, fits: Fits | None = None) -> Statistics:
    """Of the family's fits at these alphas, which may be at hand already."""
    task, fits = family.task, fits or family.fit(alphas)
    weights = task.weights / task.weights[task.rows].mean()
    deviances, products = np.zeros(len(alphas)), np.zeros((len(alphas),) * 2)
    n = len(task.rows) * len(task.targets)
    for rows in np.array_split(task.rows, min(1 + n * len(alphas) // _BAND, len(task.rows))):
        scores = fits.scores(rows)
        deviances += 2 * task.losses(scores, rows) @ weights[rows]
        changes = ((scores - scores[-1]) * np.sqrt(weights[rows])).reshape(len(alphas), -1)
        products += changes @ changes.T
    return Statistics(deviances, fits.degrees_of_freedom(), fits.sizes(), products, n)


def _log_subsets(fit: Statistics, p: float) -> np.ndarray | float:
    """The log of the number of supports of each size."""
    if fit.sizes is None:
        return 0.0
    return gammaln(p + 1) - gammaln(fit.sizes + 1) - gammaln(p - fit.sizes + 1)


def penalized_likelihood(rule: str, fit: Statistics, p: float, variance: float) -> np.ndarray:
    """The variance is held fixed: estimated at each alpha, it would reward interpolation."""
    n, dof, misfit = fit.n, fit.dof, fit.deviances / variance
    if rule == "aic":
        return misfit + 2 * dof
    if rule == "aicc":
        return misfit + np.where(dof < n - 1, 2 * dof * n / np.maximum(n - dof - 1, 1e-9), np.inf)
    extended = max(1 - np.log(n) / (2 * np.log(max(p, 2))), 0.0)
    share = {"bic": 0.0, "ebic": extended, "mdl": 1.0}[rule]
    return misfit + np.log(n) * dof + 2 * share * _log_subsets(fit, p)


def firm_variance(fit: Statistics, p: float, place: int) -> float:
    """The residual variance of the subset at `place`, less the last features that fail `mdl` in a
    likelihood-ratio test, which needs no noise level. Subsets are listed by size."""
    costs = penalized_likelihood("mdl", fit, p, np.inf)
    room, logs = np.maximum(fit.n - fit.dof, 1), np.log(fit.deviances + 1e-300)
    while place and room[place] * (logs[place - 1] - logs[place]) < costs[place] - costs[place - 1]:
        place -= 1
    return fit.deviances[place] / room[place]


def generalized_cross_validation(fit: Statistics, p: float) -> np.ndarray:
    """A wide selector is barred past n/2 degrees of freedom, where the ratio sinks to zero."""
    limit = fit.n / 2 if fit.sizes is not None and p > fit.n / 2 else fit.n * (1 - 1e-6)
    room = np.maximum(1 - fit.dof / fit.n, 1e-9)
    return np.where(fit.dof < limit, fit.deviances / fit.n / room**2, np.inf)


def imbalance(fit: Statistics, p: float, variance: float) -> np.ndarray:
    """For each alpha, its fit's largest distance from a weaker penalty's, over that one's noise."""
    squares = np.diag(fit.products)
    distances = np.maximum(squares[:, None] + squares - 2 * fit.products, 0.0)
    noise = variance * np.minimum(1 + fit.dof + 2 * _log_subsets(fit, p), fit.n)
    return np.sqrt(np.triu(distances / noise).max(axis=1))
