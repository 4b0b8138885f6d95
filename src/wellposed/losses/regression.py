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


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: Any) -> np.ndarray:
    return np.quantile(values, np.clip(levels, 0, 1), weights=weights, method="inverted_cdf")


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    # Just past a half, so that rounding in the weights cannot break a tie either way.
    return float(_quantiles(values, weights, 0.5 + 1e-9))


class Quantile(Loss):
    """`|r| + (2 * level - 1) * r`, whose best constant is that quantile of y.

    This is twice the pinball loss, so that the default, which is named `"absolute"`, is `|r|`.

    >>> import wellposed as wp
    >>> wp.solve([[0]] * 5, [1, 2, 3, 4, 900], wp.penalties.L1(), 1, loss=Quantile(0.7)).intercept
    4.0
    """

    name = "absolute"

    def __init__(self, level: float = 0.5) -> None:
        self.level = checks.as_number(level, "the quantile's level", 1e-6, 1 - 1e-6)

    @property
    def tilt(self) -> float:
        return 2 * self.level - 1

    @property
    def slopes(self) -> tuple[float, float]:
        """For negative and for positive residuals."""
        return self.tilt - 1, self.tilt + 1

    def of_residuals(self, residuals: np.ndarray) -> np.ndarray:
        return np.abs(residuals) + self.tilt * residuals

    def evaluate(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.of_residuals(y - scores[0]), np.zeros(scores.shape)

    def targets(self, y: np.ndarray) -> losses.Targets:
        raise ValueError("the absolute and quantile losses take the penalties L1, L2 and L1L2 only")

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """The best constant, or the middle of a range of them."""
        levels = self.level + np.array([-1e-11, 1e-11])
        return _quantiles(y - offsets[0], weights, levels).mean(keepdims=True)

    def dispersion(self, residuals: np.ndarray, weights: np.ndarray, dof: float) -> float:
        """The divisor that makes a fall in twice the summed loss chi-squared.

        It is `2 q (1 - q)` over the density of the noise at its quantile q, so outliers leave it
        alone. The fit passes through `dof` samples, whose residuals say nothing of the noise.
        """
        kept, q = np.abs(residuals).argsort()[min(int(dof), len(residuals) - 1) :], self.level
        width = min(q, 1 - q) * min(2 * len(kept) ** (-1 / 3), 0.8)
        low, high = _quantiles(residuals[kept], weights[kept], [q - width, q + width])
        usual = np.average(self.of_residuals(residuals[kept]), weights=weights[kept])
        spread = q * (1 - q) * (high - low) / width
        return float(spread if spread > 1e-9 * usual else usual)  # tied residuals have no density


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
