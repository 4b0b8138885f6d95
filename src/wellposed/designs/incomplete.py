"""A matrix with missing values, which each view fills with the means of its own rows."""

from typing import Any

import numpy as np
from scipy import sparse

from wellposed.checks import check_finite
from wellposed.designs.base import Design, View
from wellposed.designs.dense import Dense
from wellposed.designs.sparse import Sparse


class Incomplete(Design):
    """Held-out rows are filled with the training means too, so nothing leaks from them."""

    def __init__(self, matrix: Any) -> None:
        self.shape = matrix.shape
        if sparse.issparse(matrix):
            matrix = sparse.csc_array(matrix, dtype=np.float64, copy=True)
            matrix.sum_duplicates()
            missing = np.flatnonzero(np.isnan(matrix.data))
            self.rows = matrix.indices[missing]
            self.columns = np.searchsorted(matrix.indptr, missing, side="right") - 1
        else:
            matrix = np.array(matrix, order="C")
            missing = np.flatnonzero(np.isnan(matrix))
            self.rows, self.columns = np.divmod(missing, self.shape[1])
        self.zeroed, self.missing = matrix, missing
        self._entries(matrix)[missing] = 0
        check_finite(matrix, "X")

    @staticmethod
    def _entries(matrix: Any) -> np.ndarray:
        return matrix.data if sparse.issparse(matrix) else matrix.reshape(-1)

    def view(self, weights: np.ndarray, centre: bool, standardize: bool) -> View:
        filled, p = self.zeroed.copy(), self.shape[1]
        absent = np.bincount(self.columns, weights[self.rows], p)
        seen = np.bincount(self.columns, weights[self.rows] > 0, p) < np.count_nonzero(weights)
        means = np.divide(weights @ filled, weights.sum() - absent, out=np.zeros(p), where=seen)
        self._entries(filled)[self.missing] = means[self.columns]
        design = Sparse(filled) if sparse.issparse(filled) else Dense(filled)
        view = design.view(weights, centre, standardize)
        # Filling a constant column with its rounded mean must not make it vary.
        rounding = 1e3 * np.finfo(filled.dtype).eps * abs(means)
        constant = (absent > 0) & (view.norms * view.scales <= rounding)
        view.norms = np.where(constant & centre, 0.0, view.norms)
        view.source = self
        return view
