"""Penalties on the differences between neighbouring coefficients.

In a regression the neighbours are consecutive features, and each output is treated by itself.
In `invert` they are the neighbours on the unknown's grid.
"""

from typing import Any

import numpy as np

from wellposed.checks import as_number
from wellposed.kernels.potts import cut_lines
from wellposed.kernels.runs import steepest_run
from wellposed.kernels.variation_line import flatten
from wellposed.penalties.base import Norm, Penalty


def _outputs(coef: Any) -> np.ndarray:
    """A new array with a row for each output."""
    return np.array(np.atleast_2d(np.transpose(coef)), float, order="C")


class TotalVariation(Norm):
    """The fused lasso, `(1 - l1_ratio) * sum(|diff(b)|) + l1_ratio * sum(|b|)`.

    `isotropic` matters only to `invert` on an image or volume, and is as in `denoise`.

    >>> TotalVariation(l1_ratio=0.5).prox([0.0, 1.0, 5.0, 5.0], 2.0)
    array([0. , 0. , 3.5, 3.5])
    """

    def __init__(self, l1_ratio: float = 0.0, isotropic: bool = True) -> None:
        self.l1_ratio, self.isotropic = as_number(l1_ratio, "l1_ratio", 0, 1), bool(isotropic)

    def value(self, coef: Any) -> float:
        jumps, sizes = np.abs(np.diff(coef, axis=0)).sum(), np.abs(coef).sum()
        return float((1 - self.l1_ratio) * jumps + self.l1_ratio * sizes)

    def prox(self, coef: Any, step: float) -> np.ndarray:
        rows, limit = _outputs(coef), step * self.l1_ratio
        flat = rows.copy()
        if step > limit:
            for row, out in zip(rows, flat):
                flatten(row, None, float(step - limit), out)
        return (flat - flat.clip(-limit, limit)).T.reshape(np.shape(coef))

    def dual_norm(self, pulls: np.ndarray) -> float:
        if self.l1_ratio:
            return steepest_run(_outputs(pulls), self.l1_ratio)
        return float(np.abs(np.cumsum(pulls, axis=0)[:-1]).max(initial=0.0))

    def free_directions(self, n_features: int) -> np.ndarray:
        return np.ones((0 if self.l1_ratio else 1, n_features))


class Potts(Penalty):
    """The number of jumps, `count_nonzero(diff(b))`. It is not convex, so a fit is a heuristic.

    >>> Potts().prox([1.0, 2.0, 0.0, 8.0, 10.0], 2.0)
    array([1., 1., 1., 9., 9.])
    """

    def value(self, coef: Any) -> float:
        return float(np.count_nonzero(np.diff(coef, axis=0)))

    def prox(self, coef: Any, step: float) -> np.ndarray:
        rows = _outputs(coef)
        cut_lines(rows.reshape(len(rows), 1, -1), float(step))
        return rows.T.reshape(np.shape(coef))

    def free_directions(self, n_features: int) -> np.ndarray:
        return np.ones((1, n_features))
