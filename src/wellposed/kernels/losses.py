"""Every loss's value and first two derivatives. A loss sees predictions and targets, never X."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from wellposed.kernels.compiler import inlined, jit
from wellposed.kernels.elementary import exp, log_of_sum

SQUARED, LOGISTIC, MULTINOMIAL, HINGE, SQUARED_HINGE, HUBER, POISSON = range(7)
_SPAN = 512  # samples that stay in the cache from one loop to the next


class Targets(NamedTuple):
    kind: int
    parameter: float  # Huber's threshold, or the stiffness of a smoothed hinge (zero: unsmoothed)
    y: np.ndarray  # a number, a sign, or the index of a class
    multipliers: np.ndarray  # about which a hinge is smoothed


class State(NamedTuple):
    """The loss at some scores, as outputs by samples.

    The multinomial's "curvatures" are its probabilities p; its Hessian is `diag(p) - p p'`.
    """

    scores: np.ndarray
    residuals: np.ndarray  # minus the derivatives
    curvatures: np.ndarray
    values: np.ndarray  # above the loss's least value, one for each sample


@register_jitable
def new_state(scores: np.ndarray) -> State:
    return State(scores, np.empty(scores.shape), np.empty(scores.shape), np.empty(scores.shape[1]))


@inlined
def _piecewise(
    kind: int, parameter: float, y: float, multiplier: float, score: float
) -> tuple[float, float, float]:
    """The value, residual and curvature of a loss that is made of parabolas and lines."""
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
def _multinomial(y: np.ndarray, state: State, first: int, last: int) -> None:
    values, count = state.values[first:last], last - first
    tops, own, others = np.full(count, -np.inf), np.zeros(count), np.zeros(count)
    for c in range(len(state.scores)):
        scores = state.scores[c, first:last]
        for i in range(count):
            tops[i] = max(tops[i], scores[i])
    for c in range(len(state.scores)):
        scores, odds = state.scores[c, first:last], state.curvatures[c, first:last]
        for i in range(count):
            odds[i] = exp(scores[i] - tops[i])
        for i in range(count):
            own[i] += odds[i] if y[i] == c else 0.0
            others[i] += 0.0 if y[i] == c else odds[i]
    for i in range(count):
        values[i] = tops[i] - state.scores[np.uint64(y[i]), np.uint64(first + i)]
    inverses = tops
    for i in range(count):
        values[i] += log_of_sum(own[i], others[i])
        inverses[i] = 1 / (own[i] + others[i])
    for c in range(len(state.scores)):
        shares, residuals = state.curvatures[c, first:last], state.residuals[c, first:last]
        for i in range(count):
            residuals[i] = (others[i] if y[i] == c else -shares[i]) * inverses[i]
            shares[i] *= inverses[i]


@jit
def evaluate_span(targets: Targets, state: State, first: int, last: int) -> None:
    """Bring these samples' part of the state up to date with its scores."""
    kind, y, multipliers = targets.kind, targets.y[first:last], targets.multipliers[first:last]
    scores, residuals = state.scores[0, first:last], state.residuals[0, first:last]
    curvatures, values = state.curvatures[0, first:last], state.values[first:last]
    if kind == MULTINOMIAL:
        _multinomial(y, state, first, last)
    elif kind == LOGISTIC:
        for i in range(len(y)):
            curvatures[i] = exp(-abs(scores[i]))
        for i in range(len(y)):
            margin, odds = y[i] * scores[i], curvatures[i]
            likelier = 1 / (1 + odds)
            values[i] = log_of_sum(1.0, odds) + max(-margin, 0.0)
            residuals[i] = y[i] * (odds * likelier if margin > 0 else likelier)
            curvatures[i] = odds * likelier**2
    elif kind == POISSON:
        for i in range(len(y)):
            curvatures[i] = exp(min(scores[i], 300.0))
        for i in range(len(y)):
            surprise = y[i] * (log_of_sum(0.0, y[i] if y[i] > 0 else 1.0) - scores[i])
            residuals[i] = y[i] - curvatures[i]
            values[i] = (surprise if y[i] > 0 else 0.0) - residuals[i]
    else:
        for i in range(len(y)):
            values[i], residuals[i], curvatures[i] = _piecewise(
                kind, targets.parameter, y[i], multipliers[i], scores[i]
            )


@jit
def evaluate(targets: Targets, state: State) -> None:
    """Bring the state up to date with its scores."""
    n = len(state.values)
    for first in range(0, n, _SPAN):
        evaluate_span(targets, state, first, min(first + _SPAN, n))
