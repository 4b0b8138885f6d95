"""Leverages from a tridiagonal form, in one recurrence for each row and shift."""

import numpy as np

from wellposed.kernels.compiler import jit

_BAND = 128  # rows whose recurrences run side by side


@jit
def inverse_diagonals(basis: np.ndarray, pivots: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The diagonal of `basis.T @ inv(L @ D @ L.T) @ basis` for each of several factorizations.

    `D = diag(pivots[a])`, and L has ones on its diagonal and `ratios[a, 1:]` below it.
    """
    count, n = pivots.shape
    out = np.empty((count, n))
    for start in range(0, n, _BAND):
        width = min(_BAND, n - start)
        solved, sums = np.zeros((count, width)), np.zeros((count, width))
        for k in range(n):
            row = basis[k, start : start + width]
            for a in range(count):
                ratio, inverse = ratios[a, k], 1 / pivots[a, k]
                for i in range(width):
                    solved[a, i] = value = row[i] - ratio * solved[a, i]
                    sums[a, i] += inverse * value * value
        for a in range(count):
            for i in range(width):
                out[a, start + i] = sums[a, i]
    return out
