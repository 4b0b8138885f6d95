"""Ridge refits on many small supports."""

import numpy as np

from wellposed.kernels.blas import add_gram, dot, factor_rows
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit


@jit
def refit(
    columns: np.ndarray, targets: np.ndarray, supports: np.ndarray, ridges: np.ndarray
) -> np.ndarray:
    """Minimize `|target - X b|^2 + ridges[s, r] * |b|^2` on each support s, for each target.

    Returns coefficients by support, ridge, target and column. Each system is solved on its
    smaller side: columns or samples.
    """
    m, n = columns.shape
    coefs = np.zeros((len(supports), ridges.shape[1], len(targets), m))
    places, chosen = np.empty(m, np.int64), np.empty((m, n))
    for s in range(len(supports)):
        k = 0
        for j in range(m):
            if supports[s, j]:
                places[k] = j
                for i in range(n):
                    chosen[k, i] = columns[j, i]
                k += 1
        size, primal = min(k, n), k <= n
        gram, factor, x = np.zeros((size, size)), np.empty((size, size)), np.empty(size)
        add_gram(gram, 1.0, chosen[:k], primal)
        for r in range(ridges.shape[1]):
            for i in range(size):
                for j in range(i + 1):
                    factor[i, j] = gram[i, j]
                factor[i, i] += ridges[s, r]
            if not factor_rows(factor, np.int64(0), size):
                raise ValueError("the ridge of the refit is too small for these features")
            for t in range(len(targets)):
                for i in range(size):
                    x[i] = dot(chosen[i], targets[t], n) if primal else targets[t, i]
                solve_factored(factor, size, x)
                for i in range(k):
                    coefs[s, r, t, places[i]] = x[i] if primal else dot(chosen[i], x, n)
    return coefs
