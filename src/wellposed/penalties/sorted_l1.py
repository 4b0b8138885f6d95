"""The sorted L1 norm of SLOPE, and its usual weights."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from wellposed import checks
from wellposed.kernels.sorted_l1 import shrink_sorted
from wellposed.penalties.base import Norm

SEQUENCES = ("bh", "gaussian", "oscar", "lasso")


class SortedL1(Norm):
    """`sum(weights * |b| sorted from the largest down)`, for weights that never increase.

    With several outputs, all coefficients are sorted together. `weights` has one entry for each
    coefficient, or names a sequence:

    - `"bh"`: the Benjamini-Hochberg thresholds `Phi^-1(1 - q i / (2 p))`.
    - `"gaussian"`: those, raised for the noise that shrinkage adds in a random design.
    - `"oscar"`: `1 + q (p - i)`, which pulls all pairs of coefficients toward a common size.
    - `"lasso"`: all ones.

    >>> SortedL1([3, 1]).value([1.0, -2.0])
    7.0
    """

    def __init__(self, weights: Any = "bh", *, q: float = 0.1) -> None:
        self.q = checks.as_number(q, "q", 1e-100, 1)
        if isinstance(weights, str):
            if weights not in SEQUENCES:
                known = ", ".join(SEQUENCES)
                raise ValueError(f"weights is {weights!r}, but must be numbers or one of {known}")
        else:
            weights = checks.as_vector(weights, "weights")
            checks.check_nonnegative(weights, "weights")
            rising = np.diff(weights, prepend=np.inf) > 0
            checks.reject(rising, weights, "weights", "at most the weight before it")
            if not weights.any():
                raise ValueError("weights must not all be zero")
        self.weights = weights

    def sequence(self, size: int, n_samples: int | None = None) -> np.ndarray:
        """The weights for this many coefficients."""
        if not isinstance(self.weights, str):
            if len(self.weights) != size:
                count = len(self.weights)
                raise ValueError(f"weights has {count} entries, but there are {size} coefficients")
            return self.weights
        ranks = np.arange(1, size + 1)
        if self.weights in ("oscar", "lasso"):
            return 1 + self.q * (size - ranks) * (self.weights == "oscar")
        weights = np.abs(ndtri(self.q * ranks / (2 * size)))
        if self.weights == "gaussian":
            if n_samples is None:
                raise ValueError("the gaussian sequence needs the number of samples")
            squares, kept = weights[0] ** 2, 1
            while kept < min(size, n_samples - 1):
                raised = weights[kept] * np.sqrt(1 + squares / (n_samples - kept - 1))
                if raised > weights[kept - 1]:
                    break
                weights[kept], squares, kept = raised, squares + raised**2, kept + 1
            weights[kept:] = weights[kept - 1]
        return weights

    def value(self, coef: Any) -> float:
        sizes = np.sort(np.abs(coef), axis=None)
        return float(self.sequence(len(sizes)) @ sizes[::-1])

    def prox(self, coef: Any, step: float) -> np.ndarray:
        coef = np.asarray(coef, dtype=float)
        flat = coef.flatten()
        shrunk = shrink_sorted(flat, np.abs(flat).argsort(), self.sequence(len(flat)), float(step))
        return shrunk.reshape(coef.shape)

    def dual_norm(self, pulls: np.ndarray) -> float:
        sums = np.sort(np.abs(pulls), axis=None)[::-1].cumsum()
        return float((sums / self.sequence(len(sums)).cumsum()).max(initial=0.0))
