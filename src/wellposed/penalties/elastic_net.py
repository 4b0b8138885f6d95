"""The lasso, ridge and elastic-net penalties."""

from typing import Any

import numpy as np

from wellposed.checks import as_number, as_vector, check_length, reject
from wellposed.penalties.base import Penalty


class L1L2(Penalty):
    """The elastic net, `l1_ratio * sum(weights * |b|) + (1 - l1_ratio) * |b|^2 / 2`.

    A feature of weight 0 is free of the L1 term, and one of weight `inf` is left out.

    >>> L1L2(0.5).value([1.0, -2.0])
    2.75
    """

    def __init__(self, l1_ratio: float, weights: Any = None) -> None:
        self.l1_ratio = as_number(l1_ratio, "l1_ratio", 0, 1)
        self.weights = None if weights is None else as_vector(weights, "weights")
        if self.weights is not None:
            reject(~(self.weights >= 0), self.weights, "weights", "zero, positive or inf")

    def feature_weights(self, n_features: int) -> np.ndarray:
        """The L1 weight of each feature."""
        if self.weights is None:
            return np.ones(n_features)
        check_length(self.weights, "weights", n_features, "feature")
        return self.weights

    def strengths(self, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factors of the L1 and the L2 term."""
        return alphas * self.l1_ratio, alphas * (1 - self.l1_ratio)

    def _weights_like(self, coef: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.feature_weights(len(coef)), coef.T.shape).T

    def value(self, coef: Any) -> float:
        coef = np.asarray(coef, dtype=float)
        weights, coef = self._weights_like(coef)[coef != 0], coef[coef != 0]
        if np.isinf(weights).any():
            return np.inf
        return float(self.l1_ratio * weights @ np.abs(coef) + (1 - self.l1_ratio) * coef @ coef / 2)

    def prox(self, coef: Any, step: float) -> np.ndarray:
        coef = np.asarray(coef, dtype=float)
        limits: Any = step * self.l1_ratio
        if self.weights is not None:
            weights = self._weights_like(coef)
            finite = np.nan_to_num(weights, posinf=0)  # a ratio of zero times inf would be NaN
            limits = np.where(np.isinf(weights), np.inf, limits * finite)
        return (coef - coef.clip(-limits, limits)) / (1 + step * (1 - self.l1_ratio))

    def __repr__(self) -> str:
        arguments = [f"l1_ratio={self.l1_ratio}"] if type(self) is L1L2 else []
        arguments += [] if self.weights is None else [f"weights={self.weights!r}"]
        return f"{type(self).__name__}({', '.join(arguments)})"


class L1(L1L2):
    """The lasso, `sum(weights * |b|)`. Weight 0 means unpenalized, and `inf` left out.

    >>> L1(weights=[0, 2]).value([1.0, -2.0])
    4.0
    """

    def __init__(self, weights: Any = None) -> None:
        super().__init__(1.0, weights)


class L2(L1L2):
    """Ridge, `|b|^2 / 2`.

    >>> L2().value([1.0, -2.0])
    2.5
    """

    def __init__(self) -> None:
        super().__init__(0.0)
