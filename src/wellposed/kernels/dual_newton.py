"""The elastic net by semismooth Newton on its dual, for supports larger than the sample.

With an L2 term the coefficients are a function of the residual r, `b(r) = shrink(X.T @ r)`, and
the optimum solves the n piecewise linear equations `r - y + X @ b(r) = 0`.
"""

import numpy as np

from wellposed.kernels.blas import add_gram, add_multiple, dot, factor_rows
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import Terms, shrink

_CHUNK = 256  # columns per update of the kernel matrix


@jit
def _update_kernel(kernel: np.ndarray, columns: np.ndarray, changes: np.ndarray) -> None:
    """Add the outer products of the columns marked 1, and subtract those marked -1."""
    m, n = columns.shape
    chunk = np.empty((min(m, _CHUNK), n))
    for sign in (1.0, -1.0):
        count = 0
        for j in range(m):
            if changes[j] == sign:
                for i in range(n):
                    chunk[count, i] = columns[j, i]
                count += 1
            if count == _CHUNK or j == m - 1:
                add_gram(kernel, sign, chunk[:count], np.bool_(False))
                count = 0


@jit
def _step_length(
    terms: Terms,
    l1: float,
    l2: float,
    correlations: np.ndarray,
    rates: np.ndarray,
    slope: float,
    curvature: float,
    enough: float,
) -> float:
    """Minimize the dual along a direction, by bracketed Newton on its derivative."""
    length, short, long = 1.0, 0.0, np.inf
    for _ in range(60):
        first, second = slope + length * curvature, curvature
        for j in range(len(rates)):
            low, high = terms.lower[j], terms.upper[j]
            b = shrink(correlations[j] + length * rates[j], l1 * terms.weights[j], l2, low, high)
            first += b * rates[j]
            second += rates[j] ** 2 / l2 if b != 0 and low < b < high else 0.0
        if abs(first) <= enough:
            break
        short, long = (short, length) if first > 0 else (length, long)
        length -= first / second
        if not short < length < long:
            length = (short + long) / 2 if long < np.inf else short
    return length


@jit
def solve_dual(
    columns: np.ndarray,
    target: np.ndarray,
    terms: Terms,
    start_residual: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    max_iter: int,
) -> np.ndarray:
    """One row of coefficients for each pair of penalties. Every l2 is positive."""
    m, n = columns.shape
    coefs, kernel, hessian = np.empty((len(l1s), m)), np.zeros((n, n)), np.empty((n, n))
    correlations, rates, changes, inside = np.empty(m), np.empty(m), np.empty(m), np.zeros(m)
    residual, error, direction = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        residual[i] = start_residual[i]
    for j in range(m):
        correlations[j] = dot(columns[j], residual, n)
    enough = 1e-28 * dot(target, target, n)

    for t in range(len(l1s)):
        l1, l2, coef = l1s[t], l2s[t], coefs[t]
        if t and l1 > 0:  # keeps the support of the last point
            for i in range(n):
                residual[i] *= l1 / l1s[t - 1]
            for j in range(m):
                correlations[j] *= l1 / l1s[t - 1]
        last_size, stale = np.inf, True
        for iteration in range(max_iter + 1):
            for i in range(n):
                error[i] = target[i] - residual[i]
            moved = False
            for j in range(m):
                low, high = terms.lower[j], terms.upper[j]
                coef[j] = b = shrink(correlations[j], l1 * terms.weights[j], l2, low, high)
                if b != 0:
                    add_multiple(error, -b, columns[j], n)
                changes[j] = (1.0 if b != 0 and low < b < high else 0.0) - inside[j]
                moved |= changes[j] != 0
            size = dot(error, error, n)
            at_rounding = not moved and size > last_size / 4 and size < 1e12 * enough
            if size <= enough or at_rounding or iteration == max_iter:
                break
            last_size = size
            if moved or stale:
                _update_kernel(kernel, columns, changes)
                add_multiple(inside, 1.0, changes, m)
                for i in range(n):
                    for j in range(i + 1):
                        hessian[i, j] = kernel[i, j] / l2
                    hessian[i, i] += 1.0
                if not factor_rows(hessian, n - n, n):
                    break
                stale = False
            for i in range(n):
                direction[i] = error[i]
            solve_factored(hessian, n, direction)
            for j in range(m):
                rates[j] = dot(columns[j], direction, n)
            descent = dot(error, direction, n)
            slope, curvature = -descent - dot(coef, rates, m), dot(direction, direction, n)
            length = 1.0
            if size > 1e12 * enough:  # closer than that, the derivative is rounding noise
                length = _step_length(
                    terms, l1, l2, correlations, rates, slope, curvature, descent / 10
                )
            add_multiple(residual, length, direction, n)
            add_multiple(correlations, length, rates, m)
    return coefs
