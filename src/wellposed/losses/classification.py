"""Losses for classes. Of two labels the larger has sign 1, and the margin m is `sign * score`."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed import checks
from wellposed.kernels import losses
from wellposed.losses.base import Loss, no_rows


class ClassLoss(Loss):
    def encode(self, y: Any, weights: np.ndarray) -> np.ndarray:
        names, classes = checks.as_classes(y, len(weights))
        if (absent := np.bincount(classes, weights) == 0).any():
            raise ValueError(f"class {checks.some(names[absent])} has a total weight of zero")
        if self.kind == losses.MULTINOMIAL:
            return classes.astype(float)
        if len(names) > 2:
            raise ValueError(f"the {self.name} loss takes two classes, but y has {len(names)}")
        return 2.0 * classes - 1


class Logistic(ClassLoss):
    """`log(1 + exp(-m))`."""

    name, kind, is_likelihood = "logistic", losses.LOGISTIC, True

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        return np.diff(_log_shares(y > 0, weights, 2)) - offsets @ weights

    def escapes(self, y: np.ndarray, outputs: int) -> tuple[Any, Any]:
        return sparse.diags_array(y), no_rows(len(y))


class Multinomial(ClassLoss):
    """`log(sum(exp(scores))) - score of the true class`, with one score for each class."""

    name, kind, is_likelihood = "multinomial", losses.MULTINOMIAL, True

    def n_outputs(self, y: np.ndarray) -> int:
        return int(y.max()) + 1

    def first_intercepts(
        self, y: np.ndarray, weights: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        return _log_shares(y, weights, len(offsets)) - offsets @ weights

    def escapes(self, y: np.ndarray, outputs: int) -> tuple[Any, Any]:
        n = len(y)
        scores = sparse.eye_array(outputs * n, format="csr")
        return scores[np.tile(y.astype(int) * n + np.arange(n), outputs)] - scores, no_rows(
            outputs * n
        )


def _log_shares(classes: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    return np.log(np.maximum(np.bincount(classes.astype(int), weights, count), 1e-15))


class Hinge(ClassLoss):
    """`max(1 - m, 0)`, the loss of the support vector machine."""

    name, kind = "hinge", losses.HINGE


class SquaredHinge(ClassLoss):
    """`max(1 - m, 0)^2`."""

    name, kind = "squared_hinge", losses.SQUARED_HINGE
