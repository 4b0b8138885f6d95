"""The narrow interface between a data matrix and the solvers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Cosines(NamedTuple):
    """`x_j . r_t` lies within `(values[t, j] +- error) * view.reach[j] * lengths[t]`."""

    values: np.ndarray
    lengths: np.ndarray
    error: float


class Design(ABC):
    """A checked matrix of samples by features, in the user's units. It is never modified."""

    shape: tuple[int, int]

    @abstractmethod
    def view(self, weights: np.ndarray, centre: bool, standardize: bool) -> "View":
        """The matrix as a solver sees it. Rows of weight zero are left out."""

    def subset(self, columns: np.ndarray) -> "Design":
        """A copy of these columns."""
        raise NotImplementedError


class View(ABC):
    """The matrix `root_weights[:, None] * (X[rows] - means) / scales`, never formed.

    The weights sum to one, so a plain sum of squares in a view is a weighted mean.
    """

    means: np.ndarray
    scales: np.ndarray
    norms: np.ndarray
    has_gram = False  # whether one pass gives `gram`
    is_remote = False  # whether a pass costs far more than solving on some columns in memory

    def __init__(
        self, design: Design, weights: np.ndarray, centre: bool, standardize: bool
    ) -> None:
        self.design, self.centre, self.standardize = design, centre, standardize
        self.source = design  # what folds are views of
        self.rows = np.flatnonzero(weights)
        self.weights = weights[self.rows] / weights.sum()
        self.root_weights = np.sqrt(self.weights)
        self.shape = (len(self.rows), design.shape[1])

    def _set_moments(self, means: np.ndarray, variances: np.ndarray) -> None:
        deviations = np.sqrt(variances)
        self.means = means if self.centre else np.zeros_like(means)
        self.norms = deviations if self.centre else np.hypot(deviations, means)
        self.scales = np.ones_like(means)
        if self.standardize:
            np.copyto(self.scales, deviations, where=deviations > 0)
            self.norms = self.norms / self.scales

    def spread(self, values: np.ndarray) -> np.ndarray:
        """One value for each row of the design, with zeros in the rows left out."""
        spread = np.zeros(self.design.shape[0])
        spread[self.rows] = values
        return spread

    def only(self, rows: np.ndarray) -> "View":
        """The view of a training fold, centred and scaled by its own statistics.

        A row that is listed twice counts twice.
        """
        weights = self.spread(self.weights) * np.bincount(rows, minlength=self.design.shape[0])
        return self.source.view(weights, self.centre, self.standardize)

    def subset(self, columns: np.ndarray) -> "View":
        """The same view of a copy of these columns."""
        design = self.design.subset(columns)
        return design.view(self.spread(self.weights), self.centre, self.standardize)

    def gram(self) -> np.ndarray:
        """`view.T @ view`."""
        raise NotImplementedError

    def transform_target(self, y: np.ndarray) -> tuple[np.ndarray, float]:
        """A target with one value for each row of the design, as the view sees it; its mean."""
        y = y[self.rows]
        mean = y[0] + self.weights @ (y - y[0]) if self.centre else 0.0  # exact for a constant
        return (y - mean) * self.root_weights, float(mean)

    def multiplier(
        self, rows: np.ndarray, factors: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """`predict` on all columns, times a factor for each row, for repeated use."""
        columns = np.arange(self.shape[1])
        return lambda coefs: self.predict(rows, columns, coefs) * factors

    @property
    def reach(self) -> np.ndarray:
        """The factor of each column in `Cosines`."""
        return self.norms

    @abstractmethod
    def gather(self, columns: np.ndarray) -> np.ndarray:
        """These columns, dense, one to a row."""

    @abstractmethod
    def predict(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """`coefs @ ((X[rows, columns] - means) / scales).T`, for held-out rows too."""

    @abstractmethod
    def correlate(self, residual: np.ndarray) -> np.ndarray:
        """`view.T @ residual`, to full precision."""

    def correlate_rows(self, residuals: np.ndarray) -> np.ndarray:
        """`residuals @ view`."""
        return np.array([self.correlate(each) for each in residuals])

    @abstractmethod
    def cosines(self, residuals: np.ndarray) -> Cosines:
        """A quick estimate of `residuals @ view`, with a guaranteed error."""
