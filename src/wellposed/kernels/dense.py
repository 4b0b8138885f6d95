"""Passes over a dense matrix of either memory order, in float32 or float64."""

import numpy as np

from wellposed.kernels.compiler import difference, jit


@jit
def column_moments(
    X: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    by_rows: bool,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """Put in `out` the means and variances of these columns over `rows`, whose weights sum to one.

    Sums are taken about the heaviest row, so that a large offset costs no precision and a
    constant column gets a variance of exactly zero.
    """
    n, p = len(X), last - first
    means, variances, origin = np.zeros(p), np.zeros(p), np.empty(p)
    heaviest, count = 0, len(rows)
    for i in range(count):
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    for j in range(p):
        origin[j] = X[rows[heaviest], first + j]
    if by_rows:
        for i in range(0, count, 4):  # four rows for each load and store of the sums
            i1, i2, i3 = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
            x0, x1, x2, x3 = X[rows[i]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
            w0, w1 = weights[i], weights[i1] * (i1 > i)
            w2, w3 = weights[i2] * (i2 > i1), weights[i3] * (i3 > i2)
            for j in range(p):
                at = np.uint64(first + j)
                a, b = difference(x0[at], origin[j]), difference(x1[at], origin[j])
                c, d = difference(x2[at], origin[j]), difference(x3[at], origin[j])
                means[j] += w0 * a + w1 * b + w2 * c + w3 * d
                variances[j] += w0 * a * a + w1 * b * b + w2 * c * c + w3 * d * d
    else:
        spread = np.zeros(n)
        for i in range(count):
            spread[rows[i]] = weights[i]
        for j in range(p):
            total = squares = 0.0
            for i in range(n):
                a = difference(X[i, np.uint64(first + j)], origin[j])
                total += spread[i] * a
                squares += spread[i] * a * a
            means[j], variances[j] = total, squares
    for j in range(p):
        out[0, first + j], out[1, first + j] = origin[j] + means[j], variances[j] - means[j] ** 2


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
def narrow_rows(
    X: np.ndarray,
    rows: np.ndarray,
    root_weights: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`gather_rows`, with each column times its factor."""
    p = len(means)
    width = p if X.strides[0] > X.strides[1] else 64  # columns whose cache lines all stay loaded
    for start in range(0, p, width):
        for i in range(len(rows)):
            row, root = np.uint64(rows[i]), root_weights[i]
            for j in range(np.uint64(start), np.uint64(min(start + width, p))):
                out[i, j] = difference(X[row, j], means[j]) * factors[j] * root


@jit
def centred_products(
    X: np.ndarray,
    means: np.ndarray,
    u: np.ndarray,
    by_rows: bool,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    """Add `(X - means).T @ u` to `out`, in these columns."""
    if by_rows:
        rows, count = np.empty(len(X), np.uint64), 0
        for i in range(len(X)):
            rows[count] = i
            count += u[i] != 0
        for i in range(0, count, 4):  # four rows for each load and store of the sums
            a, b = rows[i], rows[min(i + 1, count - 1)]
            c, d = rows[min(i + 2, count - 1)], rows[min(i + 3, count - 1)]
            ua, ub, uc, ud = u[a], u[b] * (b > a), u[c] * (c > b), u[d] * (d > c)
            for j in range(np.uint64(first), np.uint64(last)):
                out[j] += (
                    difference(X[a, j], means[j]) * ua
                    + difference(X[b, j], means[j]) * ub
                    + difference(X[c, j], means[j]) * uc
                    + difference(X[d, j], means[j]) * ud
                )
    else:
        for j in range(np.uint64(first), np.uint64(last)):
            total = 0.0
            for i in range(len(X)):
                total += difference(X[i, j], means[j]) * u[i]
            out[j] += total


@jit
def centred_scores(
    X: np.ndarray, means: np.ndarray, coef: np.ndarray, rows: np.ndarray, by_rows: bool
) -> np.ndarray:
    """`(X[rows] - means) @ coef`."""
    (n, p), count = X.shape, len(rows)
    out, whole = np.empty(count), np.zeros(0 if by_rows else n)
    if by_rows:
        for i in range(0, count, 2):
            other, first, second = min(i + 1, count - 1), 0.0, 0.0
            a, b = np.uint64(rows[i]), np.uint64(rows[other])
            for j in range(p):
                first += difference(X[a, j], means[j]) * coef[j]
                second += difference(X[b, j], means[j]) * coef[j]
            out[i], out[other] = first, second
        return out
    for j in range(p):
        mean, factor = means[j], coef[j]
        for i in range(n):
            whole[i] += difference(X[i, j], mean) * factor
    for i in range(count):
        out[i] = whole[rows[i]]
    return out
