"""Gradient descent on the squared loss, whose number of steps is the regularization."""

from collections.abc import Callable, Iterator

import numpy as np

Map = Callable[[np.ndarray], np.ndarray]  # on a matrix with a row for each output


def safe_step(forward: Map, backward: Map, n: int) -> float:
    """About one over the largest eigenvalue. Power iteration falls short of it, hence the margin."""
    vector, value = np.random.default_rng(0).normal(size=(1, n)), 0.0
    for _ in range(100):
        vector = forward(backward(vector / np.linalg.norm(vector)))
        last, value = value, float(np.linalg.norm(vector))
        if value <= last * (1 + 1e-4):
            break
    return 0.95 / value if value else 1.0


def iterates(
    forward: Map, backward: Map, target: np.ndarray, step: float, accelerated: bool
) -> Iterator[np.ndarray]:
    """Coefficients from zero on: `b + step * backward(target - forward(b))`.

    The accelerated form takes that step from Nesterov's extrapolated point, and needs about the
    square root of the plain form's number of steps.
    """
    coef = ahead = 0 * backward(target)
    count = 0
    while True:
        yield coef
        count += 1
        previous, coef = coef, ahead + step * backward(target - forward(ahead))
        ahead = coef + (count - 1) / (count + 2) * (coef - previous) if accelerated else coef
