"""Proximal gradient descent on `loss(forward(coef)) + penalty(coef)`, for any linear map."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

Map = Callable[[np.ndarray], np.ndarray]
_GROWTH = 1.05  # of the step, which finds the curvature where the iterates are
_REFRESH = 50  # iterations after which the scores are computed anew, against rounding


class Iterate(NamedTuple):
    coef: np.ndarray
    step: float


def proximal_gradient(
    forward: Map,
    adjoint: Map,
    residual: Map,
    prox: Callable[[np.ndarray, float], np.ndarray],
    coef: np.ndarray,
    step: float,
    *,
    accelerate: bool = True,
) -> Iterator[Iterate]:
    """Yield iterates for as long as the caller wants them. It is the caller who certifies.

    `residual(scores)` is minus the gradient of the loss. `step` is a first guess, halved whenever
    it is too long for the loss's curvature. The plain form is iterative thresholding,
    `b <- prox(b + step * adjoint(residual(forward(b))), step)`. The accelerated form adds
    momentum, drops it when it points uphill, and lets the step grow again.
    """
    scores = forward(coef)
    ahead, ahead_scores, age, count = coef, scores, 1, 0
    while True:
        before = residual(ahead_scores)
        pulls = adjoint(before)
        for _ in range(200):
            new = prox(ahead + step * pulls, step)
            change = new - ahead
            shift = forward(change)
            new_scores = ahead_scores + shift
            # Slopes still tell the curvature when values agree in all their digits.
            bend, room = np.vdot(before - residual(new_scores), shift), np.vdot(change, change)
            if step * bend <= room * (1 + 1e-9) or room <= 1e-30 * np.vdot(new, new):
                break
            step /= 2
        count += 1
        if count % _REFRESH == 0:
            scores, new_scores = forward(coef), forward(new)
        advance = new - coef
        age = age + 1 if accelerate and np.vdot(change, advance) >= 0 else 1
        momentum = (age - 1) / (age + 2)
        ahead = new + momentum * advance
        ahead_scores = new_scores + momentum * (new_scores - scores)
        coef, scores = new, new_scores
        yield Iterate(coef, step)
        if accelerate and 0 < 2 * step * bend < room:
            step *= _GROWTH
