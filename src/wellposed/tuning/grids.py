"""Default grids for columns in very different units."""

from collections.abc import Callable

import numpy as np

_SPREAD = 10.0  # the ratio of column norms that a default grid spans as it is
_ENOUGH = 100  # features; past these a longer grid is slow, and left to the held-out error
_NEGLIGIBLE = 1e-10  # a norm this far below the largest may be rounding


def lengthened(
    grid: np.ndarray,
    norms: np.ndarray,
    n_samples: int,
    size_at: Callable[[float], int] | None = None,
    power: float = 1.0,
) -> np.ndarray:
    """The geometric grid, continued to where penalized columns of small `norms` can enter.

    The largest columns set where a grid starts, whether or not they matter. A column enters at an
    alpha in proportion to its norm to this `power`. `size_at` counts the features of a fit.
    """
    norms = norms[norms > _NEGLIGIBLE * norms.max(initial=0.0)]
    enough = min(len(norms), n_samples // 2, _ENOUGH)
    if enough < 2:
        return grid
    excess = norms.max() / np.partition(norms, -enough)[-enough] / _SPREAD
    fall = np.log(grid[0] / grid[1])
    count, stride = len(grid) + int(power * np.log(excess) / fall), max(int(1 / fall), 1)
    while len(grid) < count and (size_at is None or size_at(grid[-1]) < enough):
        steps = np.arange(1, min(stride, count - len(grid)) + 1)
        grid = np.append(grid, grid[-1] * np.exp(-fall * steps))
    return grid
