"""The elastic net on sparse columns, where a Gram matrix would cost more than it saves.

Coordinate descent finds the signs, and conjugate gradients converge on them. Residuals are
kept uncentred, beside their component along the root weights, so each step stays sparse.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blas import add_multiple, dot
from wellposed.kernels.compiler import jit
from wellposed.kernels.optimality import Terms, face, rounding_noise, shrink, violation
from wellposed.kernels.preconditioner import Preconditioner, new_preconditioner, precondition
from wellposed.kernels.sparse import SparseColumns, add_stored, stored_dot

_SWEEPS = 12  # while the signs are far from settled
_OVERSHOOT = 10.0  # stop once the face is this much more wrong than the solution on it
_REDUCTION = 1e-3  # of the gradient, before the signs are checked again
_MISFITS = 0.003  # the share of the face that may change before the preconditioner is remade


class Quadratic(NamedTuple):
    """`|target - X @ b|^2 / 2 - linear @ b` and the elastic net."""

    X: SparseColumns
    target: np.ndarray
    linear: np.ndarray
    terms: Terms
    l1: float
    l2: float


@jit
def _objective(model: Quadratic, coef: np.ndarray, residual: np.ndarray) -> tuple[float, float]:
    """The objective at `coef`, and the size of its terms. Also writes its uncentred residual."""
    X, target, linear, terms, l1, l2 = model
    for i in range(len(target)):
        residual[i] = target[i]
    penalty = gain = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            add_stored(X, j, -coef[j], residual)
            penalty += l1 * terms.weights[j] * abs(coef[j])
            penalty += l2 * terms.ridges[j] * coef[j] ** 2 / 2
            gain += linear[j] * coef[j]
    mean = dot(X.offsets, coef, len(coef))
    squares = (dot(residual, residual, len(residual)) - mean**2) / 2
    return squares + penalty - gain, squares + penalty + abs(gain)


@jit
def _sweep(
    model: Quadratic, coef: np.ndarray, residual: np.ndarray, tol: float, noise: float
) -> float:
    """Minimize along each coordinate in turn. Returns the worst violation over its allowance."""
    X, _, linear, terms, l1, l2 = model
    mean, worst = -dot(X.offsets, coef, len(coef)), 0.0
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        correlation = stored_dot(X, j, residual) - X.offsets[j] * mean + linear[j]
        ridge, norm = l2 * terms.ridges[j], terms.norms[j]
        excess = abs(violation(b, correlation - ridge * b, threshold, low, high))
        if excess > noise * norm and norm**2 + ridge > 0:
            worst = max(worst, excess / (tol * (threshold + ridge * abs(b)) + 2 * noise * norm))
            coef[j] = shrink(correlation + norm**2 * b, threshold, norm**2 + ridge, low, high)
            add_stored(X, j, b - coef[j], residual)
            mean += (b - coef[j]) * X.offsets[j]
    return worst


@jit
def _advance(model: Quadratic, coef: np.ndarray, goal: np.ndarray, residual: np.ndarray) -> None:
    """Move toward `goal`, clipped to the face, as far as halving finds a lower objective."""
    terms, (limit, size) = model.terms, _objective(model, coef, residual)
    trial, length = np.empty(len(coef)), 1.0
    for _ in range(40):
        for j in range(len(coef)):
            low, high = face(coef[j], model.l1 * terms.weights[j], terms.lower[j], terms.upper[j])
            trial[j] = min(max(coef[j] + length * (goal[j] - coef[j]), low), high)
        if _objective(model, trial, residual)[0] <= limit + 1e-13 * size:
            for j in range(len(coef)):
                coef[j] = trial[j]
            return
        length /= 2
    _objective(model, coef, residual)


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
    model: Quadratic,
    coef: np.ndarray,
    residual: np.ndarray,
    members: np.ndarray,
    preconditioner: Preconditioner,
    reduction: float,
) -> int:
    """Descend on the face of `members`, perhaps past its edges. Returns the number of steps."""
    (X, _, linear, terms, l1, l2), size, n = model, len(members), len(residual)
    slopes, scaled, curved, ridges = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    direction = np.zeros(size)
    point, lows, highs, diagonal = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    mean, image = -dot(X.offsets, coef, len(coef)), np.empty(n)
    for i in range(size):
        j = members[i]
        point[i], threshold, ridges[i] = coef[j], l1 * terms.weights[j], l2 * terms.ridges[j]
        diagonal[i] = terms.norms[j] ** 2 + ridges[i]
        slopes[i] = stored_dot(X, j, residual) - X.offsets[j] * mean + linear[j]
        slopes[i] -= ridges[i] * coef[j] + threshold * np.sign(coef[j])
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
            curved[i] = stored_dot(X, j, image) - X.offsets[j] * mean + ridges[i] * direction[i]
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
def descend(
    model: Quadratic,
    coef: np.ndarray,
    trial: np.ndarray,
    tol: float,
    least_noise: float,
    rounds: int,
    sweeps: int,
    hard: bool,
) -> tuple[int, bool]:
    """Minimize in place, first trying `trial`.

    Returns the passes over X, and whether the problem has proved `hard` enough to precondition.
    """
    X, terms, target = model.X, model.terms, model.target
    residual, target_norm = np.empty(len(target)), np.sqrt(dot(target, target, len(target)))
    ridges, passes = model.l2 * terms.ridges, 0
    preconditioner = new_preconditioner(X, terms.norms, ridges, np.empty(0, np.int64), hard)
    for done in range(rounds + 1):
        _advance(model, coef, trial, residual)
        noise = max(rounding_noise(coef, terms.norms, target_norm) / 4, least_noise)
        worst = _sweep(model, coef, residual, tol / 4, noise)
        passes += 2
        if worst <= 1 or done == rounds:
            break
        for _ in range(sweeps if worst * tol > 1e-3 else 1):
            worst = _sweep(model, coef, residual, tol / 4, noise)
            passes += 1
            if worst <= 1:
                return passes, hard
        members, misfits = _free_columns(terms, coef), 0
        for j in range(len(coef)):
            trial[j] = coef[j]
            misfits += (coef[j] != 0) != preconditioner.covered[j]
        if hard and misfits > _MISFITS * len(members):
            preconditioner = new_preconditioner(X, terms.norms, ridges, members, hard)
        reduction = max(0.03 / max(worst, 1.0), _REDUCTION)
        steps = _conjugate_gradients(model, trial, residual, members, preconditioner, reduction)
        passes += steps
        hard = hard or steps > 40
    return passes, hard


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
    m, hard = len(start), np.bool_(False)
    coefs, trial = np.empty((len(l1s), m)), np.empty(m)
    for t in range(len(l1s)):
        last, before = coefs[t - 1] if t else start, coefs[t - 2] if t > 1 else start
        for j in range(m):  # the path is piecewise linear, so go on as before
            coefs[t, j], trial[j] = last[j], 2 * last[j] - before[j] if last[j] != 0 else 0.0
        model = Quadratic(X, target, np.zeros(m), terms, l1s[t], l2s[t])
        _, hard = descend(model, coefs[t], trial, tol, 0.0, max_iter, np.int64(_SWEEPS), hard)
    return coefs
