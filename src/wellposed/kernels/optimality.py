"""Optimality conditions and the duality gap of the elastic net on a working set.

Every kernel solves `|y - X b|^2 / 2 + l1 * sum(weights * |b|) + l2 * |b|^2 / 2` within bounds.
A *correlation* is `x_j . residual`: minus the derivative of the loss.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.blas import dot
from wellposed.kernels.compiler import jit

EPSILON = float(np.finfo(np.float64).eps)


class Terms(NamedTuple):
    """What the solvers know of each column, besides its values."""

    norms: np.ndarray
    weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


class Certificates(NamedTuple):
    objectives: np.ndarray
    gaps: np.ndarray  # relative to the objective of the empty model
    # With an L2 term the gap is the square of the error, so it can pass with coefficients that
    # are right to five digits only. A polished point is also optimal to first order.
    polished: np.ndarray
    noises: np.ndarray


@jit
def shrink(value: float, threshold: float, curvature: float, low: float, high: float) -> float:
    """Minimize `curvature * b^2 / 2 - value * b + threshold * |b|` over `low <= b <= high`."""
    excess = value - min(max(value, -threshold), threshold)
    return min(max(excess / curvature, low), high)


@jit
def violation(coef: float, pull: float, threshold: float, low: float, high: float) -> float:
    """The objective's rate of descent along one coordinate, signed by its direction."""
    up = pull - (threshold if coef >= 0 else -threshold)
    if up > 0 and coef < high:
        return up
    down = pull + (threshold if coef <= 0 else -threshold)
    return down if down < 0 and coef > low else 0.0


@jit
def face(sign: float, threshold: float, low: float, high: float) -> tuple[float, float]:
    """The interval on one side of zero within which the penalty is smooth."""
    if threshold == 0:
        return low, high
    return (max(low, 0.0), high) if sign > 0 else (low, min(high, 0.0))


@jit
def rounding_noise(coef: np.ndarray, norms: np.ndarray, target_norm: float) -> float:
    """How far rounding alone moves the correlation of a unit column."""
    magnitude = target_norm
    for j in range(len(coef)):
        magnitude += abs(coef[j]) * norms[j]
    # The cap keeps huge coefficients that cancel from excusing a real violation.
    return 8 * EPSILON * min(magnitude, 1e5 * target_norm)


@jit
def _rescaled_gap(
    coef: np.ndarray,
    correlations: np.ndarray,
    squares: float,
    terms: Terms,
    l1: float,
    l2: float,
    noise: float,
) -> float:
    """The gap at the residual, shrunk until feasible. The L2 term counts as extra rows of X."""
    pulls = np.empty(len(coef))
    scale = 1.0
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        pull = correlations[j] - l2 * b
        excused = noise * terms.norms[j]
        pulls[j] = pull = pull - min(
            max(violation(b, pull, threshold, low, high), -excused), excused
        )
        if (pull > threshold and b < high) or (pull < -threshold and b > low):
            scale = min(scale, threshold / abs(pull) * (1 - 4 * EPSILON))
    gap = (1 - scale) ** 2 * squares / 2
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        gain = 0.0
        for corner in (low, min(max(0.0, low), high), high):
            if abs(corner) < np.inf:
                gain = max(
                    gain, scale * pulls[j] * (corner - b) - threshold * (abs(corner) - abs(b))
                )
        gap += gain
    return gap


@jit
def certify(
    coefs: np.ndarray,
    correlations: np.ndarray,
    residual_squares: np.ndarray,
    terms: Terms,
    l1s: np.ndarray,
    l2s: np.ndarray,
    target_norm: float,
    tol: float,
) -> Certificates:
    """One certificate for each row of `coefs`."""
    polished = np.empty(len(coefs), np.bool_)
    objectives, gaps, noises = np.empty(len(coefs)), np.empty(len(coefs)), np.empty(len(coefs))
    for t in range(len(coefs)):
        coef, l1, l2 = coefs[t], l1s[t], l2s[t]
        squares = residual_squares[t] + l2 * dot(coef, coef, len(coef))
        objective = squares / 2
        smooth_gap = 0.0 if l2 > 0 else np.inf  # with an L2 term the residual itself is feasible
        for j in range(len(coef)):
            b, g, threshold = coef[j], correlations[t, j], l1 * terms.weights[j]
            objective += threshold * abs(b)
            if l2 > 0:
                best = shrink(g, threshold, l2, terms.lower[j], terms.upper[j])
                gain = (g - l2 * (best + b) / 2) * (best - b) - threshold * (abs(best) - abs(b))
                smooth_gap += max(gain, 0.0)
        unit = max(target_norm**2 / 2, objective, 1e-300)
        noises[t] = rounding_noise(coef, terms.norms, max(target_norm, np.sqrt(squares)))
        gap = _rescaled_gap(coef, correlations[t], squares, terms, l1, l2, 0.0)
        if not gap <= tol * unit:
            # An unpenalized column needs a correlation of exactly zero, which floats cannot give.
            gap = min(gap, _rescaled_gap(coef, correlations[t], squares, terms, l1, l2, noises[t]))
        polished[t] = gap <= tol * unit
        if not polished[t] and smooth_gap <= tol * unit:
            slack = tol / 100 * target_norm
            polished[t] = (
                _rescaled_gap(coef, correlations[t], squares, terms, l1, l2, slack)
                <= tol / 10 * unit
            )
        objectives[t], gaps[t] = (
            objective,
            min(gap, smooth_gap) / unit if objective < np.inf else np.inf,
        )
    return Certificates(objectives, gaps, polished, noises)
