"""A view with unpenalized covariates projected out of its columns and targets."""

import numpy as np

from wellposed.designs.base import Cosines, View


def orthonormalize(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis of their span, and the map from row vectors to least-squares coefficients."""
    lengths = np.linalg.norm(columns, axis=0)
    lengths[lengths == 0] = 1.0
    left, values, right = np.linalg.svd(columns / lengths, full_matrices=False)
    rank = np.count_nonzero(values > 1e-7)
    return left[:, :rank], left[:, :rank] / values[:rank] @ right[:rank] / lengths


def project_out(basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Row vectors less their parts in the span of an orthonormal basis."""
    return vectors - vectors @ basis @ basis.T


class Adjusted(View):
    """Fitting this view gives the coefficients of a joint fit with the covariates.

    `covariates` has a row for each row of the design. A NaN stands for the view's mean.
    """

    def __init__(self, plain: View, covariates: np.ndarray) -> None:
        vars(self).update({name: getattr(plain, name) for name in _SHARED})
        self.plain, self._given = plain, covariates
        inside = covariates[plain.rows]
        origin = np.nan_to_num(np.fmax.reduce(inside))  # keeps a constant column exactly constant
        present = np.maximum(self.weights @ ~np.isnan(inside), 1e-300)
        self.covariate_means = origin + self.weights @ np.nan_to_num(inside - origin) / present
        self.covariates = np.nan_to_num(covariates - self.covariate_means)
        self._basis, self._inverse = orthonormalize(
            self.covariates[plain.rows] * self.root_weights[:, None]
        )

    def subset(self, columns: np.ndarray) -> View:
        return Adjusted(self.plain.subset(columns), self._given)

    def effects(self, remainders: np.ndarray) -> np.ndarray:
        """The covariates' least-squares coefficients for residuals of the plain view."""
        return remainders @ self._inverse

    def transform_target(self, y: np.ndarray) -> tuple[np.ndarray, float]:
        target, mean = self.plain.transform_target(y)
        # Twice, in case little is left.
        adjusted = project_out(self._basis, project_out(self._basis, target))
        explained = np.linalg.norm(adjusted) <= 1e-10 * np.linalg.norm(target)
        return adjusted * (not explained), mean

    @property
    def reach(self) -> np.ndarray:
        return self.plain.reach

    def gather(self, columns: np.ndarray) -> np.ndarray:
        return project_out(self._basis, self.plain.gather(columns))

    def predict(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        effects = self.effects(coefs @ self.plain.gather(columns))
        return self.plain.predict(rows, columns, coefs) - effects @ self.covariates[rows].T

    # Residuals are orthogonal to the covariates already, so the plain columns serve.
    def correlate(self, residual: np.ndarray) -> np.ndarray:
        return self.plain.correlate(residual)

    def cosines(self, residuals: np.ndarray) -> Cosines:
        return self.plain.cosines(residuals)


_SHARED = ("rows", "weights", "root_weights", "shape", "means", "scales", "norms", "is_remote")
