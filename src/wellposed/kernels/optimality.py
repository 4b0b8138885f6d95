"""Optimality conditions and the duality gap of the elastic net on a working set.

Every kernel minimizes `loss + l1 * sum(weights * |b|) + l2 * sum(ridges * b^2) / 2` within bounds.
The *residual* is minus the loss's gradient in the predictions, and a *correlation* is its product
with a column.
"""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit

EPSILON = float(np.finfo(np.float64).eps)


class Terms(NamedTuple):
    """What the solvers know of each column, besides its values."""

    norms: np.ndarray
    weights: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    ridges: np.ndarray  # zero for an unpenalized column; the least-squares kernels need all ones


class Losses(NamedTuple):
    """The loss's side of the duality gap, with one entry for each solution.

    Shrinking the dual point by a factor s opens a gap of at most
    `mismatch + (1 - s)^order * value`. For squares this is exact with order 2. For any other
    loss it holds with order 1, because that gap is convex in s and at most `value` at zero.
    """

    values: np.ndarray  # of a loss that is never negative
    mismatches: np.ndarray  # zero if the dual point is the loss's own gradient
    noises: np.ndarray  # rounding in the correlation of a unit column, beyond that of squares
    order: int


class Certificates(NamedTuple):
    objectives: np.ndarray
    gaps: np.ndarray  # relative to the objective of the empty model
    # With an L2 term the gap is the square of the error, so it can pass with coefficients that
    # are right to five digits only. A polished point is also optimal to first order.
    polished: np.ndarray
    noises: np.ndarray


@jit
def shrink(value: float, threshold: float, curvature: float, low: float, high: float) -> float:
    """Minimize `curvature * b^2 / 2 - value * b + threshold * |b|` over `low <= b <= high`.

    The threshold may be negative if `low` is not.
    """
    excess = value - threshold if value > threshold else min(value + threshold, 0.0)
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
    smooth_part: float,
    order: int,
    terms: Terms,
    l1: float,
    l2: float,
    noise: float,
) -> float:
    """The gap at the residual, shrunk until feasible. The L2 term counts as part of the loss."""
    pulls = np.empty(len(coef))
    scale = 1.0
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        pull, excused = correlations[j] - l2 * terms.ridges[j] * b, noise * terms.norms[j]
        pull -= min(max(violation(b, pull, threshold, low, high), -excused), excused)
        pulls[j] = pull
        if (pull > threshold and b < high) or (pull < -threshold and b > low):
            scale = min(scale, threshold / abs(pull) * (1 - 4 * EPSILON))
    gap = (1 - scale) * (1 - scale if order == 2 else 1.0) * smooth_part
    for j in range(len(coef)):
        b, low, high, threshold = coef[j], terms.lower[j], terms.upper[j], l1 * terms.weights[j]
        gain, pull = 0.0, scale * pulls[j]
        for corner in (low, min(max(0.0, low), high), high):
            if abs(corner) < np.inf:
                gain = max(gain, pull * (corner - b) - threshold * (abs(corner) - abs(b)))
        gap += gain
    return gap


@jit
def _ridge_gap(
    coef: np.ndarray, correlations: np.ndarray, terms: Terms, l1: float, l2: float, noise: float
) -> float:
    """The gap at the residual itself, which an L2 term makes feasible."""
    gap = 0.0
    for j in range(len(coef)):
        b = coef[j]
        g = correlations[j]
        threshold = l1 * terms.weights[j]
        ridge = l2 * terms.ridges[j]
        if ridge > 0:
            best = shrink(g, threshold, ridge, terms.lower[j], terms.upper[j])
            gap += max(
                (g - ridge * (best + b) / 2) * (best - b) - threshold * (abs(best) - abs(b)), 0.0
            )
        elif (
            abs(violation(b, g, threshold, terms.lower[j], terms.upper[j])) > noise * terms.norms[j]
        ):
            return np.inf
    return gap


@jit
def penalty_parts(coef: np.ndarray, terms: Terms, l1: float, l2: float) -> tuple[float, float]:
    """The L1 term and the L2 term."""
    absolute = squares = 0.0
    for j in range(len(coef)):
        absolute += terms.weights[j] * abs(coef[j])
        squares += terms.ridges[j] * coef[j] ** 2
    return l1 * absolute, l2 * squares / 2


@jit
def certify(
    coefs: np.ndarray,
    correlations: np.ndarray,
    losses: Losses,
    terms: Terms,
    l1s: np.ndarray,
    l2s: np.ndarray,
    null_loss: float,
    tol: float,
) -> tuple[np.ndarray, ...]:
    """The fields of `Certificates`, with one entry for each row of `coefs`."""
    count, order = len(coefs), losses.order
    objectives, gaps, noises = np.empty(count), np.empty(count), np.empty(count)
    polished = np.empty(count, np.bool_)
    for t in range(count):
        coef, pulls, l1, l2 = coefs[t], correlations[t], l1s[t], l2s[t]
        absolute, squares = penalty_parts(coef, terms, l1, l2)
        smooth = losses.values[t] + squares
        objectives[t] = smooth + absolute
        unit = max(null_loss, objectives[t], 1e-300)
        noise = losses.noises[t]
        if order == 2:
            noise = max(
                noise, rounding_noise(coef, terms.norms, np.sqrt(2 * max(null_loss, smooth)))
            )
        allowed = tol * unit - losses.mismatches[t]
        gap = _rescaled_gap(coef, pulls, smooth, order, terms, l1, l2, 0.0)
        if not gap <= allowed:
            # An unpenalized column needs a correlation of exactly zero, which floats cannot give.
            gap = min(gap, _rescaled_gap(coef, pulls, smooth, order, terms, l1, l2, noise))
        polished[t] = gap <= allowed
        if l2 > 0:
            gap = min(gap, _ridge_gap(coef, pulls, terms, l1, l2, noise))
        if gap <= allowed and not polished[t]:
            slack = tol / 100 * np.sqrt(2 * null_loss)
            polished[t] = (
                _rescaled_gap(coef, pulls, smooth, order, terms, l1, l2, slack) <= allowed / 10
            )
        gaps[t] = (gap + losses.mismatches[t]) / unit if objectives[t] < np.inf else np.inf
        noises[t] = noise
    return objectives, gaps, polished, noises
