"""Preparing a tile of a stored matrix for a product in single precision."""

import numpy as np

from wellposed.kernels.compiler import difference, jit


@jit
def centre_tile(
    X: np.ndarray,
    top: int,
    left: int,
    means: np.ndarray,
    factors: np.ndarray,
    by_rows: bool,
    out: np.ndarray,
) -> None:
    """Put `(X - means) * factors` from this corner in `out`, transposed unless `by_rows`."""
    if by_rows:
        for i in range(out.shape[0]):
            row, target = X[top + i, left:], out[i]
            for j in range(len(target)):
                target[j] = difference(row[j], means[j]) * factors[j]
    else:
        for j in range(out.shape[0]):
            column, target = X[top:, left + j], out[j]
            for i in range(len(target)):
                target[i] = difference(column[i], means[j]) * factors[j]
