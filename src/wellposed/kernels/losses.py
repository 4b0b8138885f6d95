"""Every loss's value and first two derivatives. A loss sees predictions and targets, never X."""

from typing import NamedTuple

import numpy as np

from wellposed.kernels.compiler import jit

SQUARED, LOGISTIC, MULTINOMIAL, HINGE, SQUARED_HINGE, HUBER, POISSON = range(7)


class Targets(NamedTuple):
    kind: int
    parameter: float  # Huber's threshold, or the stiffness of a smoothed hinge (zero: unsmoothed)
    y: np.ndarray  # a number, a sign, or the index of a class
    multipliers: np.ndarray  # about which a hinge is smoothed


@jit
def _single(
    kind: int, parameter: float, y: float, multiplier: float, score: float
) -> tuple[float, float, float]:
    """The loss above its least value, minus its derivative, and its second derivative."""
    if kind == LOGISTIC:
        margin = y * score
        odds = np.exp(-abs(margin))
        wrong = (odds if margin > 0 else 1.0) / (1 + odds)
        return np.log1p(odds) + max(-margin, 0.0), y * wrong, odds / (1 + odds) ** 2
    if kind == POISSON:
        mean = np.exp(min(score, 300.0))
        return mean - y + (y * (np.log(y) - score) if y > 0 else 0.0), y - mean, mean
    if kind == SQUARED_HINGE:
        short = max(1 - y * score, 0.0)
        return short**2, 2 * y * short, 2.0 if short > 0 else 0.0
    if kind == HINGE:
        if parameter == 0:
            return max(1 - y * score, 0.0), y * multiplier, 0.0
        push = multiplier + parameter * (1 - y * score)
        held = min(max(push, 0.0), 1.0)
        return held * (push - held / 2) / parameter, y * held, parameter if 0 <= push <= 1 else 0.0
    error = y - score
    held = min(max(error, -parameter), parameter) if kind == HUBER else error
    return held * (error - held / 2), held, 1.0 if held == error else 0.0


@jit
def evaluate(
    targets: Targets,
    scores: np.ndarray,
    values: np.ndarray,
    residuals: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """Fill the last three arrays from `scores`, which are outputs by samples.

    The multinomial's "curvatures" are its probabilities p; its Hessian is `diag(p) - p p'`.
    """
    (outputs, n), (kind, parameter, y, multipliers) = scores.shape, targets
    for i in range(n):
        if kind != MULTINOMIAL:
            values[i], residuals[0, i], curvatures[0, i] = _single(
                kind, parameter, y[i], multipliers[i], scores[0, i]
            )
            continue
        top, others, true = scores[0, i], 0.0, int(y[i])
        for c in range(outputs):
            top = max(top, scores[c, i])
        for c in range(outputs):
            curvatures[c, i] = np.exp(scores[c, i] - top)
            others += curvatures[c, i] if c != true else 0.0
        total = others + curvatures[true, i]
        for c in range(outputs):
            curvatures[c, i] /= total
            residuals[c, i] = -curvatures[c, i]
        residuals[true, i] = others / total
        values[i] = (
            np.log1p(others) if scores[true, i] == top else np.log(total) + top - scores[true, i]
        )
