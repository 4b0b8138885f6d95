"""Passes over a dense matrix of either memory order, in float32 or float64."""

import numpy as np

from wellposed.kernels.compiler import difference, jit


@jit
def column_moments(
    X: np.ndarray, rows: np.ndarray, weights: np.ndarray, by_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of each column over `rows`, whose weights sum to one.

    Sums are taken about the heaviest row, so that a large offset costs no precision and a
    constant column gets a variance of exactly zero.
    """
    n, p = X.shape
    means, variances, origin = np.zeros(p), np.zeros(p), np.empty(p)
    heaviest, count = 0, len(rows)
    for i in range(count):
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    for j in range(p):
        origin[j] = X[rows[heaviest], j]
    if by_rows:
        for i in range(0, count, 4):  # four rows for each load and store of the sums
            i1, i2, i3 = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
            x0, x1, x2, x3 = X[rows[i]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
            w0, w1 = weights[i], weights[i1] * (i1 > i)
            w2, w3 = weights[i2] * (i2 > i1), weights[i3] * (i3 > i2)
            for j in range(p):
                a, b = difference(x0[j], origin[j]), difference(x1[j], origin[j])
                c, d = difference(x2[j], origin[j]), difference(x3[j], origin[j])
                means[j] += w0 * a + w1 * b + w2 * c + w3 * d
                variances[j] += w0 * a * a + w1 * b * b + w2 * c * c + w3 * d * d
    else:
        spread = np.zeros(n)
        for i in range(count):
            spread[rows[i]] = weights[i]
        for j in range(p):
            first = second = 0.0
            for i in range(n):
                a = difference(X[i, j], origin[j])
                first += spread[i] * a
                second += spread[i] * a * a
            means[j], variances[j] = first, second
    for j in range(p):
        variances[j] -= means[j] ** 2
        means[j] += origin[j]
    return means, variances


@jit
def gather_columns(
    X: np.ndarray,
    rows: np.ndarray,
    root_weights: np.ndarray,
    columns: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """Centred, scaled and weighted columns, one to a row."""
    out = np.empty((len(columns), len(rows)))
    for start in range(0, len(rows), 32):  # a band of rows keeps a row-major X in the cache
        band, roots = rows[start : start + 32], root_weights[start : start + 32]
        for k in range(len(columns)):
            j, target = np.uint64(columns[k]), out[k, start:]
            mean, factor = means[j], 1 / scales[j]
            for i in range(len(band)):
                target[i] = difference(X[np.uint64(band[i]), j], mean) * factor * roots[i]
    return out


@jit
def gather_rows(
    X: np.ndarray, rows: np.ndarray, root_weights: np.ndarray, means: np.ndarray, out: np.ndarray
) -> None:
    """Centred and weighted rows."""
    for i in range(len(rows)):
        row, root = np.uint64(rows[i]), root_weights[i]
        for j in range(len(means)):
            out[i, j] = difference(X[row, j], means[j]) * root


@jit
def centred_products(X: np.ndarray, means: np.ndarray, u: np.ndarray, by_rows: bool) -> np.ndarray:
    """`(X - means).T @ u`."""
    n, p = X.shape
    out = np.zeros(p)
    if by_rows:
        for i in range(n):
            if u[i] != 0:
                for j in range(p):
                    out[j] += difference(X[i, j], means[j]) * u[i]
    else:
        for j in range(p):
            total = 0.0
            for i in range(n):
                total += difference(X[i, j], means[j]) * u[i]
            out[j] = total
    return out
