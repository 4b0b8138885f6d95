"""A SciPy sparse matrix of any format, centred implicitly."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from wellposed.checks import check_finite, check_magnitudes
from wellposed.designs.base import Cosines, Design, View
from wellposed.kernels.sparse import SparseColumns, weigh_and_centre


def kernel_columns(block: sparse.csc_array, offsets: np.ndarray | None = None) -> SparseColumns:
    starts, rows = block.indptr.astype(np.uint64), block.indices.astype(np.uint32)
    offsets = np.zeros(block.shape[1]) if offsets is None else offsets
    return SparseColumns(starts, rows, block.data, offsets, block.shape[0])


class Sparse(Design):
    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape = sparse.csc_array(matrix, dtype=np.float64), matrix.shape
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        check_finite(self.matrix, "X")
        check_magnitudes(
            np.abs([self.matrix.data.min(initial=0.0), self.matrix.data.max(initial=0.0)]), "X"
        )

    def subset(self, columns: np.ndarray) -> "Sparse":
        return Sparse(self.matrix[:, columns])

    def view(self, weights: np.ndarray, centre: bool, standardize: bool) -> "SparseView":
        return SparseView(self, weights, centre, standardize)


class SparseView(View):
    """Holds its own weighted and scaled copy of the stored entries."""

    design: Sparse

    def __init__(
        self, design: Sparse, weights: np.ndarray, centre: bool, standardize: bool
    ) -> None:
        super().__init__(design, weights, centre, standardize)
        own = design.matrix if self.shape == design.shape else design.matrix[self.rows]
        values, means, variances, offsets = weigh_and_centre(
            own.indptr, own.indices, own.data, self.weights, centre
        )
        self._set_moments(means, variances)
        if standardize:
            values /= np.repeat(self.scales, np.diff(own.indptr))
        self.stored, self.offsets = copy(own), offsets / self.scales
        self.stored.data = values

    def gather(self, columns: np.ndarray) -> np.ndarray:
        dense = self.stored[:, columns].T.toarray(order="C")
        dense -= np.outer(self.offsets[columns], self.root_weights)
        return dense

    def predict(self, rows: np.ndarray, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        return self._multiplier(rows, columns)(coefs)

    def multiplier(
        self, rows: np.ndarray, factors: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        multiply = self._multiplier(rows, np.arange(self.shape[1]))
        return lambda coefs: multiply(coefs) * factors

    def _multiplier(
        self, rows: np.ndarray, columns: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        entries = self.design.matrix[:, columns][rows]
        scales = self.scales[columns]
        means = self.means[columns]
        return lambda coefs: (entries @ (coefs / scales).T - coefs / scales @ means).T

    def correlate(self, residual: np.ndarray) -> np.ndarray:
        return self.stored.T @ residual - self.offsets * (self.root_weights @ residual)

    def correlate_rows(self, residuals: np.ndarray) -> np.ndarray:
        return residuals @ self.stored - np.outer(residuals @ self.root_weights, self.offsets)

    def cosines(self, residuals: np.ndarray) -> Cosines:
        stored, lengths = self.stored, np.linalg.norm(residuals, axis=1)
        units = residuals.T / np.where(lengths > 0, lengths, 1)
        products = stored.T @ units
        products /= np.where(self.norms > 0, self.norms, 1)[:, None]
        return Cosines(products.T.astype(np.float32, order="C"), lengths, 1e-6)
