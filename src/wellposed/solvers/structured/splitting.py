"""Douglas-Rachford splitting with Anderson's extrapolation.

It alternates the penalty's prox with a ridge step on the loss. Unlike a gradient step, that one
hardly minds correlated columns, or columns of very different scales.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

_MEMORY = 10
_RELAXATION = 1.6


class Metric(NamedTuple):
    """About the loss's Hessian, as `roots @ roots.T`. The columns of `roots` are orthogonal."""

    roots: Any
    transpose: Any
    squares: np.ndarray  # their squared lengths, as a column

    @staticmethod
    def of_roots(roots: Any) -> "Metric":
        return Metric(roots, roots.T, (roots * roots).sum(axis=0)[:, None])

    @staticmethod
    def of_block(block: np.ndarray) -> "Metric":
        if len(block) > block.shape[1]:
            return Metric.of_roots(block @ np.linalg.eigh(block.T @ block)[1])
        values, vectors = np.linalg.eigh(block @ block.T)
        return Metric.of_roots(vectors * np.sqrt(np.maximum(values, 0.0)))

    def solve(self, right: np.ndarray, ridge: float) -> np.ndarray:
        return (right - self.roots @ (self.transpose @ right / (self.squares + ridge))) / ridge


def douglas_rachford(
    pull: Callable[[np.ndarray], np.ndarray],
    prox: Callable[[np.ndarray, float], np.ndarray],
    metric: Metric,
    coef: np.ndarray,
    ridge: float,
    is_exact: bool,
) -> Iterator[np.ndarray]:
    """Yield iterates for as long as the caller wants them. `pull` is minus the loss's gradient.

    The state is the prox's argument, and the point at which the loss is linearized. If the metric
    `is_exact`, that point can stay at the start, which spares half of the products.
    """
    point, pulls = coef, pull(coef)
    state = safe = np.array([coef + pulls / ridge, point][: 2 - is_exact])
    changes, advances = np.empty((2, _MEMORY, state.size))
    gram, count, last, before = np.empty((_MEMORY, _MEMORY)), 0, np.inf, state.ravel()
    while True:
        argument = state[0]
        if not is_exact:
            point, pulls = state[1], pull(state[1])
        coef = prox(argument.copy(), 1 / ridge)
        step = metric.solve(pulls + ridge * (2 * coef - argument - point), ridge)
        move = np.array([_RELAXATION * (point + step - coef), step][: len(state)]).ravel()
        size = move @ move
        if count > 1 and not size <= 2 * last:  # the extrapolation has failed
            state, count = safe, 0
            continue
        yield coef
        plain = state + move.reshape(state.shape)
        state, held = plain, min(count, _MEMORY)
        if count:
            slot = (count - 1) % _MEMORY
            changes[slot], advances[slot] = move - before, (plain - safe).ravel()
            gram[slot, :held] = gram[:held, slot] = changes[:held] @ changes[slot]
            gram[slot, slot] *= 1 + 1e-10
            _, mix, failure = lapack.dposv(gram[:held, :held], changes[:held] @ move)
            if not failure:
                state = plain - (mix @ advances[:held]).reshape(plain.shape)
        safe, before, last, count = plain, move, size, count + 1
