"""Losses for a numeric target. The residual r is `y - score`."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.kernels import losses
from wellposed.losses.base import Loss


class Squared(Loss):
    """`r^2 / 2`."""

    name, kind = "squared", losses.SQUARED

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        return (y - offsets) @ weights


class Huber(Loss):
    """`r^2 / 2` up to `|r| = threshold`, and linear beyond, so that outliers pull no harder.

    The default threshold is 1.345 robust standard deviations of y, which follows y's units.

    >>> import wellposed as wp
    >>> fit = wp.solve([[0]] * 5, [1, 2, 3, 4, 900], wp.penalties.L1(), 1, loss=Huber(0.5))
    >>> round(fit.intercept, 6)
    3.0
    """

    name, kind = "huber", losses.HUBER

    def __init__(self, threshold: float | None = None) -> None:
        self.threshold = (
            None if threshold is None else checks.as_number(threshold, "threshold", 1e-100)
        )

    @property
    def parameter(self) -> float:
        return self.threshold or 1.0

    def settled(self, y: np.ndarray, weights: np.ndarray) -> Loss:
        if self.threshold is not None:
            return self
        deviations = np.abs(y - _median(y, weights))
        spread = 1.4826 * _median(deviations, weights) or np.average(deviations, weights=weights)
        return Huber(1.345 * spread or 1.0)

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        return np.array([_median(y - offsets[0], weights)])


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    # Just past a half, so that rounding in the weights cannot break a tie either way.
    return float(np.quantile(values, 0.5 + 1e-9, weights=weights, method="inverted_cdf"))


class Poisson(Loss):
    """Half the deviance of counts with mean `exp(score)`: `mean - y + y * log(y / mean)`."""

    name, kind, is_likelihood = "poisson", losses.POISSON, True

    def encode(self, y: Any, weights: np.ndarray) -> np.ndarray:
        y = super().encode(y, weights)
        checks.check_nonnegative(y, "y")
        if not y @ weights > 0:
            raise ValueError("no optimum exists: every count in y is zero")
        return y

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        top = offsets.max()
        return np.log(max(y @ weights, 1e-30) / (np.exp(offsets - top) @ weights)) - top

    def mean(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(scores)

    def escapes(self, y: np.ndarray, outputs: int) -> tuple[Any, Any]:
        samples = sparse.eye_array(len(y), format="csr")
        return -samples[y == 0], samples[y > 0]
