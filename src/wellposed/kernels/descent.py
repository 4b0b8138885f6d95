"""The elastic net on sparse columns, where a Gram matrix would cost more than it saves.

Coordinate descent finds the signs, and conjugate gradients converge on them. Residuals are
kept uncentred, beside their component along the root weights, so each step stays sparse.
"""

import numpy as np

from wellposed.kernels.blas import dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import Terms, face, rounding_noise, shrink, violation
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot


@jit
def _objective(
    X: SparseColumns,
    target: np.ndarray,
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    residual: np.ndarray,
) -> float:
    """The objective at `coef`. Also writes its uncentred residual."""
    for i in range(len(target)):
        residual[i] = target[i]
    penalty = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            add_stored(X, j, -coef[j], residual)
            penalty += l1 * terms.weights[j] * abs(coef[j]) + l2 * coef[j] ** 2 / 2
    mean = dot(X.offsets, coef, len(coef))
    return (dot(residual, residual, len(residual)) - mean**2) / 2 + penalty


@jit
def _sweep(
    X: SparseColumns,
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    residual: np.ndarray,
    tol: float,
    noise: float,
) -> float:
    """Minimize along each coordinate in turn. Returns the worst violation over its allowance."""
    mean, worst = -dot(X.offsets, coef, len(coef)), 0.0
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        correlation = stored_dot(X, j, residual) - X.offsets[j] * mean
        excess = abs(violation(b, correlation - l2 * b, threshold, low, high))
        if excess > noise * terms.norms[j] and terms.norms[j] > 0:
            worst = max(
                worst, excess / (tol * (threshold + l2 * abs(b)) + 2 * noise * terms.norms[j])
            )
            square = terms.norms[j] ** 2
            coef[j] = shrink(correlation + square * b, threshold, square + l2, low, high)
            add_stored(X, j, b - coef[j], residual)
            mean += (b - coef[j]) * X.offsets[j]
    return worst


@jit
def _conjugate_gradients(
    X: SparseColumns,
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    residual: np.ndarray,
    reduction: float,
) -> None:
    """Descend on the current face. A coefficient that reaches its edge stays there."""
    m, n = len(coef), len(residual)
    members, size = np.empty(m, np.int64), 0
    slopes, direction, curved = np.empty(m), np.empty(m), np.empty(m)
    inverse, point, lows, highs = np.empty(m), np.empty(m), np.empty(m), np.empty(m)
    mean, fit = -dot(X.offsets, coef, m), 0.0
    for j in range(m):
        b, threshold = coef[j], l1 * terms.weights[j]
        if b != 0 and terms.lower[j] < b < terms.upper[j]:
            slope = (
                stored_dot(X, j, residual) - X.offsets[j] * mean - l2 * b - threshold * np.sign(b)
            )
            members[size], point[size], slopes[size] = j, b, slope
            lows[size], highs[size] = face(b, threshold, terms.lower[j], terms.upper[j])
            inverse[size] = 1 / (terms.norms[j] ** 2 + l2)
            direction[size] = slope * inverse[size]
            fit += slope * direction[size]
            size += 1
    goal, image = fit * reduction**2, np.empty(n)
    for _ in range(50 + size):
        if not fit > goal:
            break
        for i in range(n):
            image[i] = 0.0
        mean = flat = 0.0
        for i in range(size):
            flat += 1e-11 * direction[i] ** 2 / inverse[i]
            add_stored(X, members[i], direction[i], image)
            mean += X.offsets[members[i]] * direction[i]
        for i in range(size):
            j = members[i]
            curved[i] = stored_dot(X, j, image) - X.offsets[j] * mean + l2 * direction[i]
        curvature = dot(direction, curved, size)
        if not curvature > flat:  # dependent columns: the face has no minimum
            break
        length, last, fit, outside = fit / curvature, fit, 0.0, 0.0
        for i in range(size):
            point[i] += length * direction[i]
            slopes[i] -= length * curved[i]
            fit += slopes[i] ** 2 * inverse[i]
            outside += (point[i] - min(max(point[i], lows[i]), highs[i])) ** 2 / inverse[i]
        if outside > 10 * fit:  # the face is more wrong than the solution on it
            break
        for i in range(size):
            direction[i] = slopes[i] * inverse[i] + fit / last * direction[i]
    for i in range(size):
        coef[members[i]] = min(max(point[i], lows[i]), highs[i])


@jit
def solve_sparse(
    X: SparseColumns,
    target: np.ndarray,
    terms: Terms,
    start: np.ndarray,
    l1s: np.ndarray,
    l2s: np.ndarray,
    tol: float,
    max_iter: int,
) -> np.ndarray:
    """One row of coefficients for each pair of penalties."""
    m, n = len(start), len(target)
    coefs, residual, trial, trial_residual = (
        np.empty((len(l1s), m)),
        np.empty(n),
        np.empty(m),
        np.empty(n),
    )
    target_norm = np.sqrt(dot(target, target, n))
    for t in range(len(l1s)):
        l1, l2, coef = l1s[t], l2s[t], coefs[t]
        last = coefs[t - 1] if t else start
        for j in range(m):
            coef[j] = last[j]
        _objective(X, target, terms, l1, l2, coef, residual)
        for _ in range(max_iter):
            noise = rounding_noise(coef, terms.norms, target_norm) / 4
            if _sweep(X, terms, l1, l2, coef, residual, tol / 4, noise) <= 1:
                break
            worst = _sweep(X, terms, l1, l2, coef, residual, tol / 4, noise)
            current = _objective(X, target, terms, l1, l2, coef, residual)
            for j in range(m):
                trial[j] = coef[j]
            _conjugate_gradients(
                X, terms, l1, l2, trial, residual, max(0.1 / max(worst, 1.0), 1e-4)
            )
            for _ in range(8):  # clipping to the face can spoil the step
                if _objective(X, target, terms, l1, l2, trial, trial_residual) <= current * (
                    1 + 1e-13
                ):
                    for j in range(m):
                        coef[j] = trial[j]
                    residual, trial_residual = trial_residual, residual
                    break
                for j in range(m):
                    trial[j] = (trial[j] + coef[j]) / 2
    return coefs
