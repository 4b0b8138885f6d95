"""Gradient descent on the squared loss, whose number of steps is the regularization."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

Map = Callable[[np.ndarray], np.ndarray]  # on a matrix with a row for each output


def safe_step(forward: Map, backward: Map, n: int) -> float:
    """One over the largest eigenvalue of the loss's Hessian."""

    def multiply(vector: np.ndarray) -> np.ndarray:
        return forward(backward(vector.reshape(1, n)))[0]

    start = np.random.default_rng(0).normal(size=n)
    if not multiply(start).any():
        return 1.0
    if n == 1:
        return 1 / multiply(np.ones(1))[0]
    return 1 / eigsh(LinearOperator((n, n), multiply, dtype=float), 1, v0=start, tol=1e-10)[0][0]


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
