"""The elastic net on sparse columns, where a Gram matrix would cost more than it saves.

Coordinate descent finds the signs, and conjugate gradients converge on them. Residuals are
kept uncentred, beside their component along the root weights, so each step stays sparse.
"""

import numpy as np

from wellposed.kernels.blas import add_multiple, dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import Terms, face, rounding_noise, shrink, violation
from wellposed.kernels.preconditioner import Preconditioner, new_preconditioner, precondition
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot

_SWEEPS, _DUAL_SWEEPS = 12, 4  # while the signs are far from settled; a dual has a negative l1
_OVERSHOOT = 10.0  # stop once the face is this much more wrong than the solution on it
_REDUCTION = 1e-3  # of the gradient, before the signs are checked again
_MISFITS = 0.003  # the share of the face that may change before the preconditioner is remade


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
                worst, excess / (tol * (abs(threshold) + l2 * abs(b)) + 2 * noise * terms.norms[j])
            )
            square = terms.norms[j] ** 2
            coef[j] = shrink(correlation + square * b, threshold, square + l2, low, high)
            add_stored(X, j, b - coef[j], residual)
            mean += (b - coef[j]) * X.offsets[j]
    return worst


@jit
def _advance(
    X: SparseColumns,
    target: np.ndarray,
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    goal: np.ndarray,
    residual: np.ndarray,
) -> None:
    """Move toward `goal`, clipped to the face, as far as halving finds a lower objective."""
    limit = _objective(X, target, terms, l1, l2, coef, residual)
    limit += 1e-13 * abs(limit)
    trial, length = np.empty(len(coef)), 1.0
    for _ in range(40):
        for j in range(len(coef)):
            low, high = face(coef[j], l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            trial[j] = min(max(coef[j] + length * (goal[j] - coef[j]), low), high)
        if _objective(X, target, terms, l1, l2, trial, residual) <= limit:
            for j in range(len(coef)):
                coef[j] = trial[j]
            return
        length /= 2
    _objective(X, target, terms, l1, l2, coef, residual)


@jit
def _free_columns(terms: Terms, coef: np.ndarray) -> np.ndarray:
    members, size = np.empty(len(coef), np.int64), 0
    for j in range(len(coef)):
        if coef[j] != 0 and terms.lower[j] < coef[j] < terms.upper[j]:
            members[size] = j
            size += 1
    return members[:size]


@jit
def _conjugate_gradients(
    X: SparseColumns,
    terms: Terms,
    l1: float,
    l2: float,
    coef: np.ndarray,
    residual: np.ndarray,
    members: np.ndarray,
    preconditioner: Preconditioner,
    reduction: float,
) -> int:
    """Descend on the face of `members`, perhaps past its edges. Returns the number of steps."""
    size, n = len(members), len(residual)
    slopes = np.empty(size)
    scaled = np.empty(size)
    direction = np.zeros(size)
    curved = np.empty(size)
    point, lows, highs, diagonal = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    mean, image = -dot(X.offsets, coef, len(coef)), np.empty(n)
    for i in range(size):
        j = members[i]
        point[i], threshold, diagonal[i] = coef[j], l1 * terms.weights[j], terms.norms[j] ** 2 + l2
        slopes[i] = (
            stored_dot(X, j, residual)
            - X.offsets[j] * mean
            - l2 * coef[j]
            - threshold * np.sign(coef[j])
        )
        lows[i], highs[i] = face(coef[j], threshold, terms.lower[j], terms.upper[j])
    fit, goal, steps = np.inf, 0.0, 0
    while steps < 50 + size:
        remaining = outside = 0.0
        for i in range(size):
            remaining += slopes[i] ** 2 / diagonal[i]
            outside += (point[i] - min(max(point[i], lows[i]), highs[i])) ** 2 * diagonal[i]
        goal = goal if steps else remaining * reduction**2
        if not remaining > goal or outside > _OVERSHOOT * remaining:
            break
        precondition(preconditioner, members, slopes, scaled)
        last, fit, flat, mean = fit, dot(slopes, scaled, size), 0.0, 0.0
        for i in range(n):
            image[i] = 0.0
        for i in range(size):
            direction[i] = scaled[i] + fit / last * direction[i]
            flat += 1e-11 * direction[i] ** 2 * diagonal[i]
            mean += X.offsets[members[i]] * direction[i]
            add_stored(X, members[i], direction[i], image)
        for i in range(size):
            j = members[i]
            curved[i] = stored_dot(X, j, image) - X.offsets[j] * mean + l2 * direction[i]
        curvature = dot(direction, curved, size)
        if not curvature > flat:  # dependent columns: the face has no minimum
            break
        add_multiple(point, fit / curvature, direction, size)
        add_multiple(slopes, -fit / curvature, curved, size)
        steps += 1
    for i in range(size):
        coef[members[i]] = point[i]
    return steps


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
    coefs, trial, residual = np.empty((len(l1s), m)), np.empty(m), np.empty(n)
    target_norm, hard = np.sqrt(dot(target, target, n)), np.bool_(False)
    for t in range(len(l1s)):
        l1, l2, coef = l1s[t], l2s[t], coefs[t]
        last, before = coefs[t - 1] if t else start, coefs[t - 2] if t > 1 else start
        for j in range(m):  # the path is piecewise linear, so go on as before
            coef[j], trial[j] = last[j], 2 * last[j] - before[j] if last[j] != 0 else 0.0
        preconditioner = new_preconditioner(
            X, terms.norms, l2, _free_columns(terms, coef)[:0], hard
        )
        for _ in range(max_iter):
            _advance(X, target, terms, l1, l2, coef, trial, residual)
            noise = rounding_noise(coef, terms.norms, target_norm) / 4
            worst = _sweep(X, terms, l1, l2, coef, residual, tol / 4, noise)
            if worst <= 1:
                break
            sweeps = _DUAL_SWEEPS if l1 < 0 else _SWEEPS
            for _ in range(sweeps if worst * tol > 1e-3 else 1):
                worst = _sweep(X, terms, l1, l2, coef, residual, tol / 4, noise)
            members, misfits = _free_columns(terms, coef), 0
            for j in range(m):
                trial[j] = coef[j]
                misfits += (coef[j] != 0) != preconditioner.covered[j]
            if misfits > _MISFITS * len(members):
                preconditioner = new_preconditioner(X, terms.norms, l2, members, hard)
            steps = _conjugate_gradients(
                X,
                terms,
                l1,
                l2,
                trial,
                residual,
                members,
                preconditioner,
                max(0.03 / max(worst, 1.0), _REDUCTION),
            )
            hard = hard or (steps > 40 and l1 > 0)
    return coefs
