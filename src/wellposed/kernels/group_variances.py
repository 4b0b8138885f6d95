"""Least squares with disjoint groups, by Newton's method on one variance for each group.

With `M = I + sum(v_g X_g X_g')`, the ridge fit of these prior variances has the residual
`R = inv(M) Y` and the coefficients `v_g X_g' R`. It is the group lasso's solution where v >= 0
minimizes the convex `(Y . R + sum(v_g threshold_g^2)) / 2`. Groups enter and leave within a step,
correlated columns do not slow it, and one n-by-n factor serves several steps.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.active_set import solve_on_gram
from wellposed.kernels.blas import (
    add_gram,
    add_multiple,
    combine_rows,
    divide_rows,
    dot,
    factor_rows,
    inner_products,
)
from wellposed.kernels.cholesky import solve_factored
from wellposed.kernels.compiler import jit
from wellposed.kernels.face import empty_face
from wellposed.kernels.optimality import Terms

_NEARLY_IN = 0.98  # share of its threshold from which a group joins the Hessian
_MOST_STALLS = 3
_LEAST_GAIN = 4.0  # the factor by which a step must shrink the error, or else the factor is remade


class Grouping(NamedTuple):
    """Variable k is the column `X[rows[k]]`. Group g is the variables `starts[g]:starts[g + 1]`."""

    X: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    thresholds: np.ndarray


@jit
def _by_column(groups: Grouping, variances: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(groups.X))
    for g in range(len(variances)):
        for k in range(groups.starts[g], groups.starts[g + 1]):
            sums[groups.rows[k]] += variances[g]
    return sums


@jit
def _factor(groups: Grouping, variances: np.ndarray, L: np.ndarray) -> bool:
    """Put the Cholesky factor of M in L."""
    X, sums, n, count = groups.X, _by_column(groups, variances), len(L), 0
    scaled = np.empty((min(len(X), 256), n))
    for i in range(n):
        for j in range(n):
            L[i, j] = i == j
    for j in range(len(X)):
        if sums[j] > 0:
            root = np.sqrt(sums[j])
            for i in range(n):
                scaled[count, i] = root * X[j, i]
            count += 1
        if count == len(scaled) or j == len(X) - 1:
            add_gram(L, 1.0, scaled[:count], np.bool_(False))
            count = 0
    return factor_rows(L, np.int64(0), n)


@jit
def _correct(
    groups: Grouping,
    sums: np.ndarray,
    L: np.ndarray,
    target: np.ndarray,
    residual: np.ndarray,
    pulls: np.ndarray,
) -> np.ndarray:
    """Bring the residual nearer to that of new variances, and return its pulls.

    `pulls` are those of the present residual, by output and column, and are overwritten.
    """
    outputs, n = target.shape
    for t in range(outputs):
        for j in range(len(sums)):
            pulls[t, j] *= sums[j]
    misses = combine_rows(pulls, groups.X)
    for t in range(outputs):
        for i in range(n):
            misses[t, i] = target[t, i] - residual[t, i] - misses[t, i]
        solve_factored(L, n, misses[t])
        add_multiple(residual[t], 1.0, misses[t], n)
    return inner_products(residual, groups.X)


@jit
def _pressures(groups: Grouping, pulls: np.ndarray) -> np.ndarray:
    """The length of each group's pulls, over its threshold."""
    lengths = np.empty(len(groups.thresholds))
    for g in range(len(lengths)):
        squares = 0.0
        for t in range(len(pulls)):
            for k in range(groups.starts[g], groups.starts[g + 1]):
                squares += pulls[t, groups.rows[k]] ** 2
        lengths[g] = np.sqrt(squares) / groups.thresholds[g]
    return lengths


@jit
def _hessian(groups: Grouping, members: np.ndarray, L: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Over these groups: the products, through `inv(M)`, of each one's `X_g X_g' R`."""
    (X, rows, starts, _), outputs, size, n = groups, len(pulls), len(members), len(L)
    hessian, count = np.zeros((size, size)), 0
    for g in members:
        count += starts[g + 1] - starts[g]
    if count > size:
        for t in range(outputs):
            images = np.zeros((size, n))
            for a, g in enumerate(members):
                for k in range(starts[g], starts[g + 1]):
                    add_multiple(images[a], pulls[t, rows[k]], X[rows[k]], n)
            divide_rows(L, images)
            add_gram(hessian, 1.0, images, np.bool_(True))
    else:  # the outputs share the products of single columns
        images, own = np.zeros((size, n)), np.empty((size, outputs))
        for a, g in enumerate(members):
            add_multiple(images[a], 1.0, X[rows[starts[g]]], n)
            for t in range(outputs):
                own[a, t] = pulls[t, rows[starts[g]]]
        divide_rows(L, images)
        add_gram(hessian, 1.0, images, np.bool_(True))
        shared = inner_products(own, own)
        for a in range(size):
            for b in range(a + 1):
                hessian[a, b] *= shared[a, b]
    for a in range(size):
        for b in range(a):
            hessian[b, a] = hessian[a, b]
    return hessian


@jit
def _error(variances: np.ndarray, pressures: np.ndarray) -> float:
    worst = 0.0
    for g in range(len(variances)):
        excess = abs(pressures[g] - 1) if variances[g] > 0 else pressures[g] - 1
        worst = worst if excess <= worst else excess
    return worst


@jit
def _steps(
    groups: Grouping,
    L: np.ndarray,
    target: np.ndarray,
    variances: np.ndarray,
    residual: np.ndarray,
    pulls: np.ndarray,
    goal: float,
    is_bold: bool,
) -> tuple[np.ndarray, float]:
    """Move the variances while this factor serves. Returns the last pulls and their error.

    A bold step uses that a pressure's reciprocal is nearly linear in its variance. It goes much
    farther than Newton's plain step, but only that one is sure to point downhill.
    """
    pressures, members, size = _pressures(groups, pulls), np.empty(len(variances), np.int64), 0
    for group in range(len(variances)):
        members[size] = group
        size += variances[group] > 0 or pressures[group] > _NEARLY_IN
    members, error = members[:size], _error(variances, pressures)
    hessian, free = _hessian(groups, members, L, pulls), empty_face(size)
    norms, prices, start, slopes = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for a, g in enumerate(members):
        norms[a], prices[a] = np.sqrt(hessian[a, a]), groups.thresholds[g] ** 2 / 2
    terms = Terms(norms, prices, np.zeros(size), np.full(size, np.inf), np.zeros(size))
    l1, l2 = np.ones(1), np.zeros(1)
    while error > goal:
        for a, g in enumerate(members):
            start[a] = variances[g]
            weight = 2 * pressures[g] ** 2 if is_bold else pressures[g] + 1
            slopes[a] = prices[a] * (1 + weight * (pressures[g] - 1))
        moved = solve_on_gram(hessian, free, terms, start, slopes, l1, l2, 0.0, np.int64(100))
        for a, g in enumerate(members):
            variances[g] = moved[0, a]
        sums = _by_column(groups, variances)
        for _ in range(2):
            pulls = _correct(groups, sums, L, target, residual, pulls)
        pressures = _pressures(groups, pulls)
        before, error = error, _error(variances, pressures)
        if not error * _LEAST_GAIN < before:
            break
    return pulls, error


@jit
def solve_variances(
    groups: Grouping, target: np.ndarray, coef: np.ndarray, goal: float, most: int
) -> bool:
    """Improve `coef` until no pull misses its threshold by a share of `goal`, in at `most` factors.

    Returns whether they sufficed. If not, `coef` is the best ridge fit found.
    """
    (outputs, n), (X, _, starts, thresholds) = target.shape, groups
    count, L, stalls, misses = len(thresholds), np.empty((n, n)), 0, 0
    variances, kept, least, error = np.zeros(count), np.zeros(count), np.inf, np.inf
    for g in range(count):
        for k in range(starts[g], starts[g + 1]):
            variances[g] += dot(coef[k], coef[k], outputs)
        variances[g] = np.sqrt(variances[g]) / thresholds[g]

    for _ in range(most):
        residual, value = target.copy(), np.inf
        if _factor(groups, variances, L):
            value = 0.0
            for t in range(outputs):
                solve_factored(L, n, residual[t])
                value += dot(target[t], residual[t], n)
            for g in range(count):
                value += variances[g] * thresholds[g] ** 2
        stalls += abs(value - least) <= 1e-11 * value < np.inf  # rounding hides what is left
        if stalls == _MOST_STALLS:
            break
        if not value <= least * (1 + 1e-13) or value == np.inf:  # the steps went too far
            misses += 1
            for g in range(count):
                variances[g] = kept[g] + (variances[g] - kept[g]) / 4
            if misses == 3:  # start again from the best, with plain steps
                variances, least = kept.copy(), np.inf
            continue
        misses *= misses >= 3
        least, pulls = value, inner_products(residual, X)
        kept = variances.copy()
        _spread(groups, variances, pulls, coef)
        pulls, error = _steps(groups, L, target, variances, residual, pulls, goal, misses < 3)
        if error <= goal:
            _spread(groups, variances, pulls, coef)
            return True
    return False


@jit
def _spread(groups: Grouping, variances: np.ndarray, pulls: np.ndarray, coef: np.ndarray) -> None:
    for g in range(len(variances)):
        for k in range(groups.starts[g], groups.starts[g + 1]):
            for t in range(len(pulls)):
                coef[k, t] = variances[g] * pulls[t, groups.rows[k]]
